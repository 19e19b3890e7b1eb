"""Positive families whose log density is linear in x, 1/x and log x."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Add, Expr, Integer, Rational, S, exp, oo, pi

from symbayes.families.arguments import as_float
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import Powers, falling, minus_log, normal_quantile, power_limit, rising, root
from symbayes.families.moments import exceeds, finite_if
from symbayes.families.parameters import POSITIVE, RATE, Parameter
from symbayes.families.positive.base import SCALE, SHAPE, Positive
from symbayes.families.support import Support
from symbayes.families.truncated import Truncated
from symbayes.special import (
    BesselK,
    Expm1,
    GammaP,
    GammaQ,
    Generic,
    IncompleteBesselK,
    Phi,
    Shortcut,
    UpperGamma,
    add,
    cases,
    factorial,
    gamma,
    log,
    mul,
    power,
    quotient,
)


def _unit_quantile(shape: Expr, p: Expr, q: Expr) -> Expr:
    """The quantile of the gamma law of rate 1."""
    if shape == 1:
        return minus_log(q, p)
    # Wilson and Hilferty's cube, unless it falls below the bound that the series' first term gives.
    cube = shape * (1 - 1 / (9 * shape) + normal_quantile(p, q) / (3 * root(shape))) ** 3
    bound = power(p * gamma(shape + 1), 1 / shape)
    start = cases((cube, sympy.Gt(cube, bound, evaluate=False)), (bound, True))
    return Gamma.of(shape=shape, rate=1)._search(p, q, start)


class GammaLike(Positive):
    """The gamma law, under any of its names."""

    @property
    def _form(self) -> tuple[Expr, ...]:
        """The shape and the rate."""
        return self.args

    def powers(self, x: Expr) -> Powers:
        shape, rate = self._form
        return [(rate, shape), (x, add(shape, -1)), (S.Exp1, mul(-1, rate, x)), (gamma(shape), -1)]

    def _edges(self) -> tuple[Expr | None, None]:
        shape, rate = self._form
        return None if shape == 1 else power_limit(shape - 1, rate), None

    def _cdf(self, x: Expr) -> Expr:
        shape, rate = self._form
        return -Expm1(-rate * x) if shape == 1 else GammaP(shape, rate * x)

    def _sf(self, x: Expr) -> Expr:
        shape, rate = self._form
        return GammaQ(shape, rate * x)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        shape, rate = self._form
        return _unit_quantile(shape, p, q) / rate

    def _moment(self, order: int) -> Expr:
        shape, rate = self._form
        return quotient(rising(shape, order), power(rate, order))

    def _variance(self) -> Expr:
        shape, rate = self._form
        return quotient(shape, power(rate, 2))

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        shape, rate = self._form
        if shape == 1 and order == 1 and part.upper == oo:
            return part.support.lower + 1 / rate
        return self._moment(order) * part.relative_mass(Gamma.of(shape=shape + order, rate=rate))

    def _variance_within(self, part: Truncated) -> Expr | None:
        return self._variance() if self._form[0] == 1 and part.upper == oo else None

    def _peak(self) -> Expr:
        shape, rate = self._form
        return Generic((shape - 1) / rate, shape >= 1, 0)

    def _general(self) -> Distribution:
        shape, rate = self._form
        return Gamma.of(shape=shape, rate=rate)

    def _scaled(self, factor: Expr) -> Distribution:
        shape, rate = self._form
        return Gamma.of(shape=shape, rate=rate / factor)


class Exponential(GammaLike):
    """The waiting time at a constant rate. Its mean is the scale, 1/rate."""

    declared = (RATE,)

    @property
    def _form(self) -> tuple[Expr, Expr]:
        return S.One, self.args[0]

    @property
    def support(self) -> Support:
        return Support(S.Zero, oo)

    def _scaled(self, factor: Expr) -> Distribution:
        return Exponential.of(rate=self.args[0] / factor)

    def _scipy(self, stats: Any) -> Any:
        return stats.expon(scale=1 / self._floats()[0])


class Gamma(GammaLike):
    """The gamma law. The scale is 1/rate."""

    declared = (SHAPE, RATE)

    def _specific(self) -> Distribution | None:
        shape, rate = self.args
        if shape == 1:
            return Exponential.of(rate=rate)
        return ChiSquared.of(df=2 * shape) if rate == S.Half and (2 * shape).is_integer else None

    def _scipy(self, stats: Any) -> Any:
        shape, rate = self._floats()
        return stats.gamma(shape, scale=1 / rate)


class ChiSquared(GammaLike):
    """The sum of `df` squared standard normals."""

    declared = (Parameter("df", POSITIVE),)
    latex_name = r"\chi^2"

    @property
    def _form(self) -> tuple[Expr, Expr]:
        return self.args[0] / 2, S.Half

    def _specific(self) -> Distribution | None:
        return Exponential.of(rate=S.Half) if self.args[0] == 2 else None

    def _scipy(self, stats: Any) -> Any:
        return stats.chi2(*self._floats())


class InverseGammaLike(Positive):
    """The inverse gamma law, under any of its names."""

    @property
    def _form(self) -> tuple[Expr, ...]:
        """The shape and the scale."""
        return self.args

    def powers(self, x: Expr) -> Powers:
        shape, scale = self._form
        return [(scale, shape), (x, -shape - 1), (S.Exp1, -scale / x), (gamma(shape), -1)]

    def _cdf(self, x: Expr) -> Expr:
        shape, scale = self._form
        return GammaQ(shape, scale / x)

    def _sf(self, x: Expr) -> Expr:
        shape, scale = self._form
        return GammaP(shape, scale / x)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        shape, scale = self._form
        return scale / _unit_quantile(shape, q, p)

    def _moment(self, order: int) -> Expr:
        shape, scale = self._form
        return finite_if(exceeds(shape, order), quotient(power(scale, order), falling(shape - 1, order)))

    def _variance(self) -> Expr:
        shape, scale = self._form
        return finite_if(exceeds(shape, 2), quotient(power(scale, 2), mul(power(shape - 1, 2), shape - 2)))

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        shape, scale = self._form
        heavy = oo
        if part.upper != oo:
            below = Generic(UpperGamma(shape - order, scale / part.lower), part.lower > 0, 0)
            mass = UpperGamma(shape - order, scale / part.upper) - below
            heavy = power(scale, order) * mass / (gamma(shape) * part.normaliser)
        if (shape > order) is S.false:
            return heavy
        biased = part.relative_mass(InverseGamma.of(shape=shape - order, scale=scale))
        return Generic(power(scale, order) / falling(shape - 1, order) * biased, shape > order, heavy)

    def _peak(self) -> Expr:
        shape, scale = self._form
        return scale / (shape + 1)

    def _general(self) -> Distribution:
        shape, scale = self._form
        return InverseGamma.of(shape=shape, scale=scale)

    def _scipy(self, stats: Any) -> Any:
        shape, scale = map(as_float, self._form)
        return stats.invgamma(shape, scale=scale)


class InverseGamma(InverseGammaLike):
    """1/Y, where Y is gamma with this shape and with rate `scale`."""

    declared = (SHAPE, SCALE)


class ScaledInverseChiSquared(InverseGammaLike):
    """df·scale2/Y, where Y is ChiSquared(df). It is InverseGamma(df/2, df·scale2/2)."""

    declared = (Parameter("df", POSITIVE), Parameter("scale2", POSITIVE))
    latex_name = r"\mathrm{Inv}\text{-}\chi^2"

    @property
    def _form(self) -> tuple[Expr, Expr]:
        df, scale2 = self.args
        return df / 2, df * scale2 / 2

    def _scaled(self, factor: Expr) -> Distribution:
        return self.of(df=self.args[0], scale2=factor * self.args[1])


class InverseGaussian(Positive):
    """The first-passage time of Brownian motion with drift. Its variance is mean³/shape."""

    declared = (Parameter("mean", POSITIVE), SHAPE)

    def density(self, x: Expr) -> Expr:
        mean, shape = self.args
        exponent = -shape * power(x - mean, 2) / (mean**2 * x) / 2
        return root(shape / pi / 2) * power(x, Rational(-3, 2)) * exp(exponent)

    def _passage(self, x: Expr) -> tuple[Expr, Expr]:
        """The standardised distance past the barrier at time x, and the chance of having crossed it and come back."""
        mean, shape = self.args
        return root(shape / x) * (x / mean - 1), exp(2 * shape / mean) * Phi(-root(shape / x) * (x / mean + 1))

    def _cdf(self, x: Expr) -> Expr:
        z, returned = self._passage(x)
        return Phi(z) + returned

    def _sf(self, x: Expr) -> Expr:
        z, returned = self._passage(x)
        return Phi(-z) - returned

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        mean, shape = self.args
        # The x at which the cdf's first term alone reaches p.
        half = normal_quantile(p, q) * root(mean / shape) / 2
        return self._search(p, q, mean * (half + root(1 + half**2)) ** 2)

    def _moment(self, order: int) -> Expr:
        mean, shape = self.args
        terms = (rising(Integer(order - k), 2 * k) / factorial(k) * power(mean / shape / 2, k) for k in range(order))
        return power(mean, order) * Add(*terms)

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        mean, shape = self.args
        return self._moment(order) * part.relative_mass(GIG.of(p=order - S.Half, a=shape / power(mean, 2), b=shape))

    def _variance(self) -> Expr:
        mean, shape = self.args
        return power(mean, 3) / shape

    def _peak(self) -> Expr:
        mean, shape = self.args
        skew = 3 * mean / shape / 2
        return mean / (root(1 + skew**2) + skew)

    def _entropy(self) -> Expr:
        mean, shape = self.args
        ratio = 2 * shape / mean
        return log(2 * pi * S.Exp1 * power(mean, 3) / shape) / 2 - 3 * exp(ratio) * UpperGamma(0, ratio) / 2

    def _scaled(self, factor: Expr) -> Distribution:
        mean, shape = self.args
        return InverseGaussian.of(mean=factor * mean, shape=factor * shape)

    def _scipy(self, stats: Any) -> Any:
        mean, shape = self._floats()
        return stats.invgauss(mean / shape, scale=shape)


class GIG(Positive):
    """The generalised inverse Gaussian law."""

    declared = (Parameter("p"), Parameter("a", POSITIVE), Parameter("b", POSITIVE))

    def density(self, x: Expr) -> Expr:
        p, a, b = self.args
        return power(a / b, p / 2) * power(x, p - 1) * exp(-a * x / 2 - b / x / 2) / BesselK(p, root(a * b)) / 2

    def _outer_mass(self, x: Expr, side: int) -> Expr:
        p, a, b = self.args
        return IncompleteBesselK(side * p, root(a * b), side * log(x * root(a / b))) / BesselK(p, root(a * b))

    def _cdf(self, x: Expr) -> Expr:
        return Shortcut(super()._cdf(x), self._outer_mass(x, -1))

    def _sf(self, x: Expr) -> Expr:
        return Shortcut(super()._sf(x), self._outer_mass(x, 1))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        order, a, b = self.args
        # The peak of the density of log X, and roughly its spread.
        peak, spread = sympy.asinh(order / root(a * b)), power(1 + power(order, 2) + a * b, Rational(-1, 4))
        return self._search(p, q, root(b / a) * exp(peak + 2 * sympy.asinh(normal_quantile(p, q) * spread / 2)))

    def _moment(self, order: int) -> Expr:
        p, a, b = self.args
        return power(b / a, Rational(order, 2)) * BesselK(p + order, root(a * b)) / BesselK(p, root(a * b))

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        p, a, b = self.args
        return self._moment(order) * part.relative_mass(GIG.of(p=p + order, a=a, b=b))

    def _peak(self) -> Expr:
        p, a, b = self.args
        return (p - 1 + root(power(p - 1, 2) + a * b)) / a

    def _scaled(self, factor: Expr) -> Distribution:
        p, a, b = self.args
        return GIG.of(p=p, a=a / factor, b=b * factor)

    def _specific(self) -> Distribution | None:
        p, a, b = self.args
        return InverseGaussian.of(mean=root(b / a), shape=b) if p == -S.Half else None

    def _scipy(self, stats: Any) -> Any:
        p, a, b = self._floats()
        return stats.geninvgauss(p, (a * b) ** 0.5, scale=(b / a) ** 0.5)
