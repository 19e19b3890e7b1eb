"""Families on a bounded interval."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Add, Basic, Eq, Expr, Ne, S, cos, exp, pi

from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import (
    Powers,
    larger,
    minus_log,
    normal_quantile,
    not_unique,
    odds_guess,
    power_complement,
    power_limit,
    rising,
    root,
    smaller,
)
from symbayes.families.parameters import NONNEGATIVE, POSITIVE, Parameter
from symbayes.families.support import Outline, Support
from symbayes.families.truncated import Truncated
from symbayes.special import (
    BesselI,
    BetaI,
    Expm1,
    Generic,
    IncompleteBesselI,
    Requirement,
    Shortcut,
    beta,
    cases,
    ceiling,
    log,
    mul,
    power,
    quotient,
)


class Uniform(Family):
    """A constant density."""

    kind = "Bounded"
    declared = (Parameter("lower"), Parameter("upper"))

    @property
    def support(self) -> Support:
        return Support(*self.args)

    def density(self, x: Expr) -> Expr:
        lower, upper = self.args
        return 1 / (upper - lower)

    def _joint_requirements(self) -> list[Requirement]:
        lower, upper = self.args
        return [Requirement(lower, "<", upper, "Uniform's lower must be below its upper")]

    def _cdf(self, x: Expr) -> Expr:
        return (x - self.args[0]) * self.density(x)

    def _sf(self, x: Expr) -> Expr:
        return (self.args[1] - x) * self.density(x)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        lower, upper = self.args
        return q * lower + p * upper

    def _moment(self, order: int) -> Expr:
        lower, upper = self.args
        return Add(*(power(lower, k) * power(upper, order - k) for k in range(order + 1))) / (order + 1)

    def _variance(self) -> Expr:
        lower, upper = self.args
        return power(upper - lower, 2) / 12

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        return self._within(part)._moment(order)

    def _peaks(self) -> tuple[Expr, Expr]:
        return self.args[0], self.args[1]

    def _mode(self) -> Expr:
        return not_unique("mode", self.family)

    def _outline(self) -> Outline:
        return Outline.FLAT

    def _affine(self, scale: Expr, shift: Expr) -> Distribution:
        first, last = (scale * end + shift for end in self.args)
        if scale.is_positive or scale.is_negative:
            return Uniform.of(lower=first, upper=last) if scale.is_positive else Uniform.of(lower=last, upper=first)
        return Uniform.of(lower=smaller(first, last), upper=larger(first, last))

    def _within(self, part: Truncated) -> Distribution:
        return Uniform.of(lower=part.support.lower, upper=part.support.upper)

    def _scipy(self, stats: Any) -> Any:
        lower, upper = self._floats()
        return stats.uniform(lower, upper - lower)


class Beta(Family):
    """The beta law."""

    kind = "Bounded"
    declared = (Parameter("a", POSITIVE), Parameter("b", POSITIVE))

    @property
    def support(self) -> Support:
        return Support(S.Zero, S.One, lower_open=True, upper_open=True)

    def powers(self, x: Expr) -> Powers:
        a, b = self.args
        return [(x, a - 1), (1 - x, b - 1), (beta(a, b), -1)]

    def _edges(self) -> tuple[Expr, Expr]:
        a, b = self.args
        return power_limit(a - 1, b), power_limit(b - 1, a)

    def _cdf(self, x: Expr) -> Expr:
        a, b = self.args
        return power_complement(1 - x, x, b) if a == 1 else BetaI(a, b, x, 1 - x)

    def _sf(self, x: Expr) -> Expr:
        a, b = self.args
        return power_complement(x, 1 - x, a) if b == 1 else BetaI(b, a, 1 - x, x)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        a, b = self.args
        if b == 1:
            return power(p, 1 / a)
        if a == 1:
            return -Expm1(-minus_log(q, p) / b)
        if a == b and p == q:
            return S.Half
        if a == b == S.Half:
            return sympy.sin(pi * p / 2) ** 2
        return self._search(p, q, 1 / (1 + odds_guess(b, a, q, p)))

    def _moment(self, order: int) -> Expr:
        a, b = self.args
        return quotient(rising(a, order), rising(a + b, order))

    def _variance(self) -> Expr:
        a, b = self.args
        return quotient(a * b, mul(power(a + b, 2), a + b + 1))

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        a, b = self.args
        return self._moment(order) * part.relative_mass(Beta.of(a=a + order, b=b))

    def _has_one_peak(self) -> Basic:
        a, b = self.args
        return (a > 1) | (b > 1)

    def _peaks(self) -> tuple[Expr, Expr]:
        a, b = self.args
        is_u_shaped = (a < 1) & (b < 1)
        first, last = cases((0, (a <= b) | is_u_shaped), (1, True)), cases((1, (a >= b) | is_u_shaped), (0, True))
        return self._inner_peak(first), self._inner_peak(last)

    def _mode(self) -> Expr:
        a, b = self.args
        is_tie = ((a < 1) & (b < 1)) | (Eq(a, 1) & Eq(b, 1))
        return self._inner_peak(cases((not_unique("mode", self.family), is_tie), (0, a < b), (1, True)))

    def _inner_peak(self, otherwise: Expr) -> Expr:
        a, b = self.args
        return Generic((a - 1) / (a + b - 2), (a > 1) & (b > 1), otherwise)

    def _outline(self) -> Outline | None:
        left, right = (shape - 1 for shape in self.args)
        if left == right:
            return Outline.FLAT if left == 0 else Outline.SYMMETRIC if left.is_positive else None
        if left.is_nonpositive and right.is_nonnegative and (left - right).is_nonzero:
            return Outline.DECREASING
        return (
            Outline.INCREASING if right.is_nonpositive and left.is_nonnegative and (left - right).is_nonzero else None
        )

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        a, b = self.args
        return Beta.of(a=b, b=a) if (scale, shift) == (-1, 1) else None

    def _specific(self) -> Distribution | None:
        return Uniform.of(lower=0, upper=1) if self.args == (1, 1) else None

    def _scipy(self, stats: Any) -> Any:
        return stats.beta(*self._floats())


class VonMises(Family):
    """An angle, taken in (−π, π]. Its moments and tails are those of that number, not circular ones."""

    kind = "Bounded"
    declared = (Parameter("loc"), Parameter("concentration", NONNEGATIVE))

    @property
    def support(self) -> Support:
        return Support(-pi, pi, lower_open=True)

    def density(self, x: Expr) -> Expr:
        loc, concentration = self.args
        return exp(concentration * cos(x - loc)) / (2 * pi * BesselI(0, concentration))

    @property
    def _is_lopsided(self) -> Basic:
        loc, concentration = self.args
        return Ne(loc, 0) & (concentration > 0)

    @property
    def _centre(self) -> Expr:
        loc = self.args[0]
        return Generic(loc, (loc > -pi) & (loc <= pi), loc - 2 * pi * ceiling(loc / pi / 2 - S.Half))

    def _arc(self, lower: Expr, upper: Expr) -> Expr:
        loc, concentration = self.args
        return IncompleteBesselI(concentration, lower - loc, upper - loc) / BesselI(0, concentration)

    def _cdf(self, x: Expr) -> Expr:
        return Shortcut(super()._cdf(x), self._arc(-pi, x))

    def _sf(self, x: Expr) -> Expr:
        return Shortcut(super()._sf(x), self._arc(x, pi))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        start = self._centre + normal_quantile(p, q) / root(1 + self.args[1])
        return Generic(self._search(p, q, start), self._is_lopsided | Ne(p, q), 0)

    def _moment(self, order: int) -> Expr:
        return Generic(super()._moment(order), self._is_lopsided, 0) if order % 2 else super()._moment(order)

    def _mode(self) -> Expr:
        return Generic(self._centre, self.args[1] > 0, not_unique("mode", self.family))

    def _outline(self) -> Outline | None:
        loc, concentration = self.args
        return (
            Outline.FLAT
            if concentration == 0
            else Outline.SYMMETRIC
            if loc == 0 and concentration.is_positive
            else None
        )

    def _entropy(self) -> Expr:
        concentration = self.args[1]
        total = BesselI(0, concentration)
        return log(2 * pi * total) - concentration * BesselI(1, concentration) / total

    def _specific(self) -> Distribution | None:
        return Uniform.of(lower=-pi, upper=pi) if self.args[1] == 0 else None

    def _scipy(self, stats: Any) -> Any:
        from symbayes.families.scipy_laws import curves, frozen, restricted

        # SciPy's own is periodic, with a cdf that starts at loc − π.
        loc, concentration = self._floats()
        return frozen(self, restricted(curves(stats.vonmises(concentration, loc)), -float(pi), float(pi)))
