"""The limiting laws of maxima and of excesses over a threshold."""

from __future__ import annotations

from typing import Any

from sympy import Add, EulerGamma, Expr, Mul, Ne, S, exp, oo

from symbayes.families.distribution import Distribution
from symbayes.families.formulas import minus_log, not_unique, power_limit
from symbayes.families.moments import finite_if
from symbayes.families.parameters import Parameter
from symbayes.families.real_line import LOC, SCALE, Gumbel
from symbayes.families.skewed import Skewed
from symbayes.families.support import Outline, Support
from symbayes.special import Expm1, Generic, Log1p, binomial, cases, factorial, gamma, is_infinite, log, power


class Warped(Skewed):
    """loc + scale·(exp(shape·Y) − 1)/shape, which is loc + scale·Y at shape 0. A subclass states the law of Y.

    The sign of the shape decides which end of the support is finite. Until it is known, the support is the wider one
    and the density is 0 beyond the end.
    """

    @property
    def _shape(self) -> Expr:
        return self.args[2]

    @property
    def _end(self) -> Expr:
        return self.loc - self.scale / self._shape

    def _warped(self, y: Expr) -> Expr:
        return cases((Expm1(self._shape * y) / self._shape, Ne(self._shape, 0)), (y, True))

    def _unwarped(self, z: Expr) -> Expr:
        return Generic(Log1p(self._shape * z) / self._shape, Ne(self._shape, 0), z)

    def _within_end(self, z: Expr, value: Expr, beyond: Expr) -> Expr:
        return value if self._shape.is_Number else cases((value, self._shape * z > -1), (beyond, True))

    def _pdf(self, x: Expr) -> Expr:
        if is_infinite(x):
            return S.Zero
        at_end = power_limit(self._shape + 1, 1 / self.scale)
        gap = self._shape * self._standardised(x) + 1
        return at_end if gap == 0 else Generic(super()._pdf(x), Ne(gap, 0), at_end)

    def _extremes(self) -> tuple[Expr, Expr]:
        return self.support.lower, cases((self._end, self._shape < 0), (oo, True))


class GeneralizedExtremeValue(Warped):
    """The law with P(X ≤ x) = exp(−(1 + shape·z)^(−1/shape)) in z = (x − loc)/scale, where 1 + shape·z > 0.

    A positive shape has a heavy upper tail, and a shape of 0 is the Gumbel law.

    >>> import symbayes as sb
    >>> sb.GeneralizedExtremeValue(0, 1, -1).quantile(1)
    1
    """

    declared = (LOC, SCALE, Parameter("shape"))
    latex_name = r"\mathrm{GEV}"

    @property
    def support(self) -> Support:
        if not self._shape.is_Number or self._shape == 0:
            return Support()
        return Support(self._end, oo, lower_open=True) if self._shape > 0 else Support(-oo, self._end, upper_open=True)

    def _unit_density(self, z: Expr) -> Expr:
        y = self._unwarped(z)
        return self._within_end(z, exp(-(1 + self._shape) * y - exp(-y)), S.Zero)

    def _unit_cdf(self, z: Expr) -> Expr:
        return self._within_end(z, exp(-exp(-self._unwarped(z))), cases((0, z < 0), (1, True)))

    def _unit_sf(self, z: Expr) -> Expr:
        return self._within_end(z, -Expm1(-exp(-self._unwarped(z))), cases((1, z < 0), (0, True)))

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        return self._warped(-log(minus_log(p, q)))

    def _extremes(self) -> tuple[Expr, Expr]:
        return cases((self._end, self._shape > 0), (-oo, True)), super()._extremes()[1]

    def _unit_moment(self, order: int) -> Expr:
        shape = self._shape
        terms = ((-1) ** (order - k) * binomial(order, k) * gamma(1 - k * shape) for k in range(order + 1))
        limit = Gumbel.of(loc=0, scale=1)._unit_moment(order)
        return finite_if(order * shape < 1, cases((Add(*terms) / power(shape, order), Ne(shape, 0)), (limit, True)))

    def _unit_peak(self) -> Expr:
        return Generic(self._warped(-Log1p(self._shape)), self._shape > -1, -1 / self._shape)

    def _entropy(self) -> Expr:
        return log(self.scale) + EulerGamma * (1 + self._shape) + 1

    def _specific(self) -> Distribution | None:
        return Gumbel.of(**self.parameters) if self._shape == 0 else None

    def _scipy(self, stats: Any) -> Any:
        loc, scale, shape = self._floats()
        return stats.genextreme(-shape, loc, scale)


class GeneralizedPareto(Warped):
    """The law with P(X > x) = (1 + shape·z)^(−1/shape) in z = (x − loc)/scale, where z ≥ 0 and 1 + shape·z > 0.

    A positive shape has a heavy upper tail, and a shape of 0 is an exponential law.
    """

    declared = (LOC, SCALE, Parameter("shape"))
    latex_name = r"\mathrm{GPD}"

    @property
    def support(self) -> Support:
        return Support(self.loc, self._end if self._shape.is_Number and self._shape < 0 else oo, upper_open=True)

    def _unit_density(self, z: Expr) -> Expr:
        shape = self._shape
        value = exp(-z) if shape == 0 else Generic(power(1 + shape * z, -1 - 1 / shape), Ne(shape, 0), exp(-z))
        return self._within_end(z, value, S.Zero)

    def _unit_cdf(self, z: Expr) -> Expr:
        return self._within_end(z, -Expm1(-self._unwarped(z)), S.One)

    def _unit_sf(self, z: Expr) -> Expr:
        return self._within_end(z, exp(-self._unwarped(z)), S.Zero)

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        return self._warped(minus_log(q, p))

    def _unit_moment(self, order: int) -> Expr:
        shape = self._shape
        return finite_if(order * shape < 1, factorial(order) / Mul(*(1 - k * shape for k in range(1, order + 1))))

    def _peaks(self) -> tuple[Expr, Expr]:
        return Generic(self.loc, self._shape >= -1, self._end), Generic(self.loc, self._shape > -1, self._end)

    def _mode(self) -> Expr:
        return Generic(
            self.loc, self._shape > -1, cases((self._end, self._shape < -1), (not_unique("mode", self.family), True))
        )

    def _outline(self) -> Outline | None:
        return Outline.DECREASING if (self._shape + 1).is_positive else None

    def _entropy(self) -> Expr:
        return log(self.scale) + self._shape + 1

    def _scipy(self, stats: Any) -> Any:
        loc, scale, shape = self._floats()
        return stats.genpareto(shape, loc, scale)
