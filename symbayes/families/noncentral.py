"""The laws of test statistics under an alternative, and others that are Poisson mixtures of gamma laws."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Abs, Add, Dummy, Expr, Integral, S, Sum, exp, oo, pi

from symbayes.families.bounded import Beta
from symbayes.families.counts.base import Count
from symbayes.families.counts.trials import Poisson
from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import falling, normal_quantile, odds_guess, power_limit, rising, root
from symbayes.families.moments import exceeds, finite_if, from_cumulants, no_moment
from symbayes.families.parameters import NONNEGATIVE, POSITIVE, Parameter
from symbayes.families.positive.base import SCALE, HalfLine
from symbayes.families.positive.derived import Rayleigh
from symbayes.families.positive.gamma_like import ChiSquared
from symbayes.families.positive.power_tailed import F
from symbayes.families.real_line import Normal, StudentT
from symbayes.families.support import Support
from symbayes.special import (
    BesselI,
    BetaI,
    GammaP,
    GammaQ,
    Generic,
    Hyp1F1,
    IntegerArgMax,
    NoncentralBetaP,
    NoncentralBetaQ,
    NoncentralGammaP,
    NoncentralGammaQ,
    NoncentralTP,
    ParabolicD,
    Phi,
    Shortcut,
    binomial,
    cases,
    ceiling,
    floor,
    gamma,
    over,
    power,
)

DF, NONCENTRALITY = Parameter("df", POSITIVE), Parameter("c", NONNEGATIVE)
_TERM, _SPREAD = Dummy("j", integer=True, nonnegative=True), Dummy("s", positive=True)


def _mixed(rate: Expr, term: Callable[[Expr], Expr]) -> Expr:
    """The mean of term(J) for a Poisson J."""
    if rate == 0:
        return term(S.Zero)
    return over(Sum, Poisson.of(rate=rate).density(_TERM) * term(_TERM), (_TERM, S.Zero, oo))


def _gamma_tail(a: Expr, rate: Expr, x: Expr, upper: bool) -> Expr:
    central, quick = (GammaQ, NoncentralGammaQ) if upper else (GammaP, NoncentralGammaP)
    return Shortcut(_mixed(rate, lambda j: central(a + j, x)), quick(a, rate, x))


def _beta_tail(a: Expr, b: Expr, rate: Expr, x: Expr, y: Expr, upper: bool) -> Expr:
    written = _mixed(rate, lambda j: BetaI(b, a + j, y, x) if upper else BetaI(a + j, b, x, y))
    return Shortcut(written, (NoncentralBetaQ if upper else NoncentralBetaP)(a, b, rate, x, y))


def _gamma_moment(a: Expr, rate: Expr, order: int) -> Expr:
    """Of a Gamma(a + J, rate=1) variable, for a Poisson J."""
    return Add(*(binomial(order, j) * power(rate, j) * rising(a + j, order - j) for j in range(order + 1)))


class NoncentralChiSquared(HalfLine):
    """The sum of `df` squared normals of variance 1, whose squared means add up to c.

    >>> import symbayes as sb
    >>> sb.NoncentralChiSquared(3, 2).variance()
    14
    """

    declared = (DF, NONCENTRALITY)
    latex_name = r"{\chi'}^2"

    def density(self, x: Expr) -> Expr:
        df, c = self.args
        bessel = power(x, df / 4 - S.Half) * power(c, S.Half - df / 4) * BesselI(df / 2 - 1, root(c * x))
        return Generic(exp(-(x + c) / 2) * bessel / 2, c > 0, ChiSquared.of(df=df).density(x))

    def _edges(self) -> tuple[Expr, None]:
        df, c = self.args
        return power_limit(df / 2 - 1, exp(-c / 2) / 2), None

    def _cdf(self, x: Expr) -> Expr:
        return _gamma_tail(self.args[0] / 2, self.args[1] / 2, x / 2, upper=False)

    def _sf(self, x: Expr) -> Expr:
        return _gamma_tail(self.args[0] / 2, self.args[1] / 2, x / 2, upper=True)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        mean = self._mean()
        return self._search(p, q, mean * exp(normal_quantile(p, q) * root(self._variance()) / mean))

    def _moment(self, order: int) -> Expr:
        return 2**order * _gamma_moment(self.args[0] / 2, self.args[1] / 2, order)

    def _variance(self) -> Expr:
        return 2 * self.args[0] + 4 * self.args[1]

    def _specific(self) -> Distribution | None:
        return ChiSquared.of(df=self.args[0]) if self.args[1] == 0 else None

    def _scipy(self, stats: Any) -> Any:
        return stats.ncx2(*self._floats())


class NoncentralBeta(Family):
    """U/(U + V), where U is NoncentralChiSquared(2a, c) and V is ChiSquared(2b)."""

    kind = "Bounded"
    declared = (*Beta.declared, NONCENTRALITY)
    support = Support(S.Zero, S.One, lower_open=True, upper_open=True)

    def density(self, x: Expr) -> Expr:
        a, b, c = self.args
        return Beta.of(a=a, b=b).density(x) * exp(-c / 2) * Hyp1F1(a + b, a, c * x / 2)

    def _edges(self) -> tuple[Expr, Expr]:
        a, b, c = self.args
        return power_limit(a - 1, b * exp(-c / 2)), power_limit(b - 1, a + c / 2)

    def _cdf(self, x: Expr) -> Expr:
        a, b, c = self.args
        return _beta_tail(a, b, c / 2, x, 1 - x, upper=False)

    def _sf(self, x: Expr) -> Expr:
        a, b, c = self.args
        return _beta_tail(a, b, c / 2, x, 1 - x, upper=True)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        a, b, c = self.args
        return self._search(p, q, 1 / (1 + odds_guess(b, a + c / 2, q, p)))

    def _moment(self, order: int) -> Expr:
        a, b, c = self.args
        return _mixed(c / 2, lambda j: Beta.of(a=a + j, b=b)._moment(order))

    def _specific(self) -> Distribution | None:
        return Beta.of(**self.parameters) if self.args[2] == 0 else None


class NoncentralF(HalfLine):
    """(U/df1)/(V/df2), where U is NoncentralChiSquared(df1, c) and V is ChiSquared(df2)."""

    declared = (*F.declared, NONCENTRALITY)
    latex_name = "F'"

    def _as_beta(self, x: Expr) -> tuple[Expr, Expr, Expr, Expr, Expr]:
        first, second, c = self.args
        return first / 2, second / 2, c / 2, first * x / (first * x + second), second / (first * x + second)

    def density(self, x: Expr) -> Expr:
        a, b, rate, share, _ = self._as_beta(x)
        return F.of(**self.parameters).density(x) * exp(-rate) * Hyp1F1(a + b, a, rate * share)

    def _edges(self) -> tuple[Expr, None]:
        return power_limit(self.args[0] / 2 - 1, exp(-self.args[2] / 2)), None

    def _cdf(self, x: Expr) -> Expr:
        return _beta_tail(*self._as_beta(x), upper=False)

    def _sf(self, x: Expr) -> Expr:
        return _beta_tail(*self._as_beta(x), upper=True)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        first, second, c = self.args
        return self._search(p, q, second / first * odds_guess((first + c) / 2, second / 2, p, q))

    def _moment(self, order: int) -> Expr:
        first, second, c = self.args
        value = power(second / first, order) * _gamma_moment(first / 2, c / 2, order) / falling(second / 2 - 1, order)
        return finite_if(exceeds(second, 2 * order), value)

    def _specific(self) -> Distribution | None:
        return F.of(**self.parameters) if self.args[2] == 0 else None

    def _scipy(self, stats: Any) -> Any:
        return stats.ncf(*self._floats())


class NoncentralT(Family):
    """(Z + c)/√(V/df), where Z is standard normal and V is ChiSquared(df)."""

    declared = (DF, Parameter("c"))
    latex_name = "t'"

    def density(self, x: Expr) -> Expr:
        df, c = self.args
        spread = df + power(x, 2)
        constant = 2 * power(df / 2, df / 2) * gamma(df + 1) / (gamma(df / 2) * root(2 * pi))
        decay = exp(-power(c, 2) * (1 + df / spread) / 4)
        return constant * power(spread, -(df + 1) / 2) * decay * ParabolicD(-df - 1, -c * x / root(spread))

    def _lower_tail(self, c: Expr, x: Expr) -> Expr:
        df, s = self.args[0], _SPREAD
        weight = 2 * power(df / 2, df / 2) * power(s, df - 1) * exp(-df * s**2 / 2) / gamma(df / 2)
        return Shortcut(over(Integral, Phi(x * s - c) * weight, (s, S.Zero, oo)), NoncentralTP(df, c, x))

    def _cdf(self, x: Expr) -> Expr:
        return self._lower_tail(self.args[1], x)

    def _sf(self, x: Expr) -> Expr:
        return self._lower_tail(-self.args[1], -x)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        df, c = self.args
        return self._search(p, q, c + normal_quantile(p, q) * root(1 + power(c, 2) / (2 * df)))

    def _moment(self, order: int) -> Expr:
        df, c = self.args
        stretch = power(df / 2, S(order) / 2) * gamma((df - order) / 2) / gamma(df / 2)
        value = Normal.of(mean=c, var=1)._moment(order) * stretch
        return Generic(value, df > order, no_moment(self.family, order) if order % 2 else oo)

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return self.of(df=self.args[0], c=-self.args[1]) if (scale, shift) == (-1, 0) else None

    def _specific(self) -> Distribution | None:
        return StudentT.of(df=self.args[0]) if self.args[1] == 0 else None

    def _scipy(self, stats: Any) -> Any:
        return stats.nct(*self._floats())


class Rice(HalfLine):
    """The length of a pair of independent normals of standard deviation `scale`, whose mean has the length `nu`."""

    declared = (Parameter("nu", NONNEGATIVE), SCALE)

    def _half_square(self, x: Expr) -> Expr:
        return power(x / self.args[1], 2) / 2

    def density(self, x: Expr) -> Expr:
        nu, var = self.args[0], power(self.args[1], 2)
        return x / var * exp(-self._half_square(x) - self._half_square(nu)) * BesselI(0, x * nu / var)

    def _cdf(self, x: Expr) -> Expr:
        return _gamma_tail(S.One, self._half_square(self.args[0]), self._half_square(x), upper=False)

    def _sf(self, x: Expr) -> Expr:
        return _gamma_tail(S.One, self._half_square(self.args[0]), self._half_square(x), upper=True)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        nu, scale = self.args
        return self._search(p, q, (nu + scale) * exp(normal_quantile(p, q) * scale / (nu + 2 * scale)))

    def _moment(self, order: int) -> Expr:
        return Rayleigh.of(**self.parameters)._moment(order) * Hyp1F1(
            -S(order) / 2, 1, -self._half_square(self.args[0])
        )

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return (
            self.of(nu=scale * self.args[0], scale=scale * self.args[1]) if shift == 0 and scale.is_positive else None
        )

    def _specific(self) -> Distribution | None:
        return Rayleigh.of(**self.parameters) if self.args[0] == 0 else None

    def _scipy(self, stats: Any) -> Any:
        nu, scale = self._floats()
        return stats.rice(nu / scale, scale=scale)


class Skellam(Count):
    """The difference of two independent Poisson counts: the first less the second."""

    declared = (Parameter("rate1", POSITIVE), Parameter("rate2", POSITIVE))
    support = Support()

    def density(self, x: Expr) -> Expr:
        first, second = self.args
        n, z = Abs(x), 2 * root(first * second)
        # Kummer's form shows how fast it falls with n, and is quick however large n is.
        kummer = power(z / 2, n) * exp(-z) * Hyp1F1(n + S.Half, 2 * n + 1, 2 * z) / gamma(n + 1)
        return exp(-first - second) * power(first / second, x / 2) * Shortcut(BesselI(n, z), kummer)

    def _tail_at(self, x: Expr, upper: bool) -> Expr:
        first, second = self.args
        return cases(
            (_gamma_tail(-x, first, second, upper), x < 0), (_gamma_tail(x + 1, second, first, not upper), True)
        )

    def _cdf(self, x: Expr) -> Expr:
        return self._tail_at(x, upper=False)

    def _sf(self, x: Expr) -> Expr:
        return self._tail_at(x, upper=True)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._near_normal_quantile(p, q)

    def _moment(self, order: int) -> Expr:
        return from_cumulants(lambda k: self.args[0] + (-1) ** k * self.args[1], order)

    def _variance(self) -> Expr:
        return Add(*self.args)

    def _peaks(self) -> Any:
        return None

    def _mode(self) -> Expr:
        # As for any sum of independent trials, it is less than 1 from the mean.
        k = self._dummy()
        return IntegerArgMax(k, self.density(k), floor(self._mean()), ceiling(self._mean()))

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return self.of(rate1=self.args[1], rate2=self.args[0]) if (scale, shift) == (-1, 0) else None

    def _scipy(self, stats: Any) -> Any:
        return stats.skellam(*self._floats())
