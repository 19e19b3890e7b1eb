"""Skewed families on the whole real line."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Abs, Add, EulerGamma, Expr, Ne, S, exp, oo, pi

from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import digamma, normal_quantile, root
from symbayes.families.moments import from_cumulants, no_moment, where_defined
from symbayes.families.parameters import OPEN_PROBABILITY, POSITIVE, RATE, VARIANCE, Parameter
from symbayes.families.positive.power_tailed import BetaPrime
from symbayes.families.real_line import LOC, SCALE, Laplace, LocationScale, Normal, StudentT, zeta
from symbayes.families.support import Outline
from symbayes.special import (
    BetaI,
    GammaP,
    Generic,
    NoncentralTP,
    Phi,
    PhiInverse,
    Shortcut,
    beta,
    binomial,
    cases,
    factorial,
    gamma,
    log,
    power,
)


class Skewed(LocationScale):
    """loc + scale·Z, where Z is not symmetric."""

    def density(self, x: Expr) -> Expr:
        return self._unit_density(self._standardised(x)) / self.scale

    def _unit_density(self, z: Expr) -> Expr:
        raise NotImplementedError

    def _unit_sf(self, z: Expr) -> Expr:
        raise NotImplementedError

    def _unit_peak(self) -> Expr | None:
        return S.Zero

    def _sf(self, x: Expr) -> Expr:
        return self._unit_sf(self._standardised(x))

    def _variance(self) -> Expr:
        return where_defined(self._unit_moment(1), super()._variance())

    def _peaks(self) -> Any:
        return None if (peak := self._unit_peak()) is None else (self.loc + self.scale * peak,) * 2

    def _outline(self) -> Outline | None:
        return None

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return super()._affine(scale, shift) if scale.is_positive else None


class SkewNormal(Skewed):
    """Azzalini's law, with the density 2 φ(z) Φ(shape·z) in z = (x − loc)/scale.

    >>> import symbayes as sb
    >>> sb.SkewNormal(0, 1, 1).mean()
    1/sqrt(pi)
    """

    declared = (LOC, SCALE, Parameter("shape"))

    def density(self, x: Expr) -> Expr:
        normal = Normal.of(mean=self.loc, var=power(self.scale, 2))
        return 2 * normal.density(x) * Phi(self.args[2] * self._standardised(x))

    def _quick_tail(self, z: Expr, shape: Expr) -> Expr:
        """Both this and the noncentral t law of one degree of freedom measure a wedge under a bivariate normal."""
        return NoncentralTP(1, -z * root(1 + power(shape, 2)), -shape)

    def _cdf(self, x: Expr) -> Expr:
        return Shortcut(Family._cdf(self, x), self._quick_tail(self._standardised(x), self.args[2]))

    def _sf(self, x: Expr) -> Expr:
        return Shortcut(Family._sf(self, x), self._quick_tail(-self._standardised(x), -self.args[2]))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._search(p, q, self._mean() + root(self._variance()) * normal_quantile(p, q))

    def _unit_moment(self, order: int) -> Expr:
        # Z is (shape·|U| + V)/√(1 + shape²), for standard normals U and V.
        shape = self.args[2]
        if order % 2 == 0:
            return sympy.factorial2(order - 1)
        terms = (
            binomial(order, k) * power(shape, k) * sympy.factorial2(k - 1) * sympy.factorial2(order - k - 1)
            for k in range(1, order + 1, 2)
        )
        return root(2 / pi) * Add(*terms) / power(1 + power(shape, 2), S(order) / 2)

    def _unit_peak(self) -> Expr | None:
        return S.Zero if self.args[2] == 0 else None

    def _specific(self) -> Distribution | None:
        return Normal.of(mean=self.loc, var=power(self.scale, 2)) if self.args[2] == 0 else None

    def _scipy(self, stats: Any) -> Any:
        loc, scale, shape = self._floats()
        return stats.skewnorm(shape, loc, scale)


class ExpModNormal(Family):
    """The exponentially modified normal, or ex-Gaussian: a normal of mean `mu` plus an independent exponential."""

    declared = (Parameter("mu"), VARIANCE, RATE)

    def _delayed(self, x: Expr) -> Expr:
        """The chance that the normal is below x and the sum is above it."""
        mu, var, rate = self.args
        return exp(rate * (mu - x) + power(rate, 2) * var / 2) * Phi((x - mu - rate * var) / root(var))

    def density(self, x: Expr) -> Expr:
        return self.args[2] * self._delayed(x)

    def _cdf(self, x: Expr) -> Expr:
        return Phi((x - self.args[0]) / root(self.args[1])) - self._delayed(x)

    def _sf(self, x: Expr) -> Expr:
        return Phi((self.args[0] - x) / root(self.args[1])) + self._delayed(x)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._search(p, q, self._mean() + root(self._variance()) * normal_quantile(p, q))

    def _moment(self, order: int) -> Expr:
        mu, var, rate = self.args
        return from_cumulants(lambda k: {1: mu, 2: var}.get(k, 0) + factorial(k - 1) / power(rate, k), order)

    def _variance(self) -> Expr:
        return self.args[1] + power(self.args[2], -2)

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        mu, var, rate = self.args
        return (
            self.of(mu=scale * mu + shift, var=power(scale, 2) * var, rate=rate / scale) if scale.is_positive else None
        )

    def _scipy(self, stats: Any) -> Any:
        mu, var, rate = self._floats()
        return stats.exponnorm(1 / (rate * var**0.5), mu, var**0.5)


class AsymmetricLaplace(Skewed):
    """The likelihood of quantile regression: `loc` is the p-quantile, and the log density is minus the check loss."""

    declared = (LOC, SCALE, Parameter("p", OPEN_PROBABILITY, named=True))

    def density(self, x: Expr) -> Expr:
        loc, scale, p = self.args
        return p * (1 - p) * exp(-(Abs(x - loc) + (2 * p - 1) * (x - loc)) / scale / 2) / scale

    def _outer_tails(self, z: Expr) -> tuple[Expr, Expr]:
        p = self.args[2]
        return p * exp((1 - p) * z), (1 - p) * exp(-p * z)

    def _unit_cdf(self, z: Expr) -> Expr:
        below, above = self._outer_tails(z)
        return cases((below, z < 0), (1 - above, True))

    def _unit_sf(self, z: Expr) -> Expr:
        below, above = self._outer_tails(z)
        return cases((1 - below, z < 0), (above, True))

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        share = self.args[2]
        return cases((log(p / share) / (1 - share), p < share), (-log(q / (1 - share)) / share, True))

    def _unit_moment(self, order: int) -> Expr:
        p = self.args[2]
        return factorial(order) * ((1 - p) / power(p, order) + p / power(p - 1, order))

    def _entropy(self) -> Expr:
        return 1 + log(self.scale / (self.args[2] * (1 - self.args[2])))

    def _specific(self) -> Distribution | None:
        return Laplace.of(loc=self.loc, scale=2 * self.scale) if self.args[2] == S.Half else None

    def _scipy(self, stats: Any) -> Any:
        loc, scale, p = self._floats()
        return stats.laplace_asymmetric((p / (1 - p)) ** 0.5, loc, scale / (p * (1 - p)) ** 0.5)


class Moyal(Skewed):
    """loc − scale·log V, where V is ChiSquared(1)."""

    declared = (LOC, SCALE)

    def _unit_density(self, z: Expr) -> Expr:
        return exp(-z / 2) * exp(-exp(-z) / 2) / root(2 * pi)

    def _unit_cdf(self, z: Expr) -> Expr:
        return 2 * Phi(-exp(-z / 2))

    def _unit_sf(self, z: Expr) -> Expr:
        return GammaP(S.Half, exp(-z) / 2)

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        return -2 * log(-PhiInverse(p / 2))

    def _unit_moment(self, order: int) -> Expr:
        def cumulant(k: int) -> Expr:
            if k == 1:
                return EulerGamma + log(2)
            return factorial(k - 1) * (2**k - 1) * zeta(k)

        return from_cumulants(cumulant, order)

    def _entropy(self) -> Expr:
        return log(self.scale) + (log(4 * pi) + EulerGamma + 1) / 2

    def _scipy(self, stats: Any) -> Any:
        return stats.moyal(*self._floats())


class JonesFaddyT(Skewed):
    """Jones and Faddy's skew t law. Its lower tail is that of a t law with 2a degrees of freedom, and its upper, 2b."""

    declared = (Parameter("a", POSITIVE), Parameter("b", POSITIVE), *StudentT.declared[1:])

    def _shares(self, z: Expr) -> tuple[Expr, Expr]:
        """A function of Z that is Beta(a, b), and 1 less it."""
        total = self.args[0] + self.args[1]
        length = root(total + power(z, 2))

        def share(u: Expr) -> Expr:
            written = (1 + u / length) / 2
            return Shortcut(written, cases((total / (2 * length * (length - u)), u < 0), (written, True)))

        return share(z), share(-z)

    def _unit_density(self, z: Expr) -> Expr:
        (a, b), (below, above) = self.args[:2], self._shares(z)
        return 4 * power(below, a + S.Half) * power(above, b + S.Half) / (beta(a, b) * root(a + b))

    def _unit_cdf(self, z: Expr) -> Expr:
        return BetaI(*self.args[:2], *self._shares(z))

    def _unit_sf(self, z: Expr) -> Expr:
        return BetaI(self.args[1], self.args[0], *self._shares(z)[::-1])

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        a, b = self.args[:2]
        odds = BetaPrime.of(a=a, b=b)._quantile(p, q)
        return Generic(root(a + b) * (odds - 1) / (2 * root(odds)), Ne(a, b) | Ne(p, q), 0)

    def _unit_moment(self, order: int) -> Expr:
        (a, b), half = self.args[:2], S(order) / 2
        terms = ((-1) ** k * binomial(order, k) * gamma(a + half - k) * gamma(b - half + k) for k in range(order + 1))
        value = power((a + b) / 4, half) * Add(*terms) / (gamma(a) * gamma(b))
        if order % 2 == 0:
            return Generic(value, (a > half) & (b > half), oo)
        heavy = Generic(oo, a > half, Generic(-oo, b > half, no_moment(self.family, order)))
        return Generic(cases((value, Ne(a, b)), (0, True)), (a > half) & (b > half), heavy)

    def _unit_peak(self) -> Expr:
        a, b = self.args[:2]
        return (a - b) * root((a + b) / ((2 * a + 1) * (2 * b + 1)))

    def _entropy(self) -> Expr:
        a, b = self.args[:2]
        logs = Add(*((shape + S.Half) * (digamma(shape) - digamma(a + b)) for shape in (a, b)))
        return log(self.scale * root(a + b) * beta(a, b) / 4) - logs

    def _specific(self) -> Distribution | None:
        a, b, loc, scale = self.args
        return StudentT.of(df=2 * a, loc=loc, scale=scale) if a == b else None

    def _scipy(self, stats: Any) -> Any:
        return stats.jf_skew_t(*self._floats())
