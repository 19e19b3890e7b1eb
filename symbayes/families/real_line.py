"""Families on the whole real line."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Abs, EulerGamma, Expr, Ne, S, atan, exp, oo, pi, tan

from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import Powers, by_smaller_tail, digamma, minus_log, normal_quantile, root
from symbayes.families.moments import (
    affine_moment,
    exceeds,
    finite_if,
    from_cumulants,
    generic_value,
    inside,
    no_moment,
)
from symbayes.families.parameters import POSITIVE, VARIANCE, Parameter
from symbayes.families.support import Outline
from symbayes.families.truncated import Truncated
from symbayes.special import (
    BetaI,
    Either,
    Expm1,
    Generic,
    HurwitzZeta,
    NormalDensity,
    Phi,
    PhiInverse,
    Quantile,
    beta,
    cases,
    factorial,
    gamma,
    is_infinite,
    log,
    minus,
    mul,
    power,
    quotient,
)

LOC, SCALE = Parameter("loc"), Parameter("scale", POSITIVE)


class LocationScale(Family):
    """loc + scale·Z. A subclass states the formulas of Z, which is symmetric unless it says otherwise."""

    kind = "Real line"

    @property
    def loc(self) -> Expr:
        return self.parameters["loc"]

    @property
    def scale(self) -> Expr:
        return self.parameters["scale"]

    def _unit_cdf(self, z: Expr) -> Expr:
        raise NotImplementedError

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        raise NotImplementedError

    def _unit_moment(self, order: int) -> Expr:
        raise NotImplementedError

    def _unit_moment_within(self, order: int, part: Truncated) -> Expr | None:
        return None

    def _standardised(self, x: Expr) -> Expr:
        return x if is_infinite(x) else (x - self.loc) / self.scale

    def _cdf(self, x: Expr) -> Expr:
        return self._unit_cdf((x - self.loc) / self.scale)

    def _sf(self, x: Expr) -> Expr:
        return self._unit_cdf((self.loc - x) / self.scale)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self.loc + self.scale * self._unit_quantile(p, q)

    def _moment(self, order: int) -> Expr:
        return affine_moment(self._unit_moment, self.scale, self.loc, order)

    def _variance(self) -> Expr:
        return self._spread(self._unit_moment(1), self._unit_moment(2))

    def _spread(self, first: Expr, second: Expr) -> Expr:
        return inside(second, lambda square: power(self.scale, 2) * (square - power(generic_value(first), 2)))

    def _moment_within(self, order: int, part: Truncated) -> Expr | None:
        if self._unit_moment_within(1, part) is None:
            return None
        return affine_moment(lambda k: self._unit_moment_within(k, part), self.scale, self.loc, order)

    def _variance_within(self, part: Truncated) -> Expr | None:
        first = self._unit_moment_within(1, part)
        return None if first is None else self._spread(first, self._unit_moment_within(2, part))

    def _zero_if_centred(self, odd_moment: Expr, part: Truncated) -> Expr:
        """No rounding could find the exact 0 that a range centred on `loc` gives."""
        if is_infinite(part.lower) or is_infinite(part.upper):
            return odd_moment
        return Generic(odd_moment, Ne(self.loc - part.lower, part.upper - self.loc), 0)

    def _peaks(self) -> tuple[Expr, Expr]:
        return self.loc, self.loc

    def _outline(self) -> Outline | None:
        return Outline.SYMMETRIC

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return self.of(**{**self.parameters, "loc": scale * self.loc + shift, "scale": Abs(scale) * self.scale})


class Normal(LocationScale):
    """The Gaussian law."""

    declared = (Parameter("mean"), VARIANCE)
    latex_name = r"\mathcal{N}"

    @property
    def loc(self) -> Expr:
        return self.args[0]

    @property
    def scale(self) -> Expr:
        return self.written["sd"] if self.written and "sd" in self.written else root(self.args[1])

    def powers(self, x: Expr) -> Powers:
        mean, var = self.args
        return [(S.Exp1, quotient(mul(-S.Half, power(minus(x, mean), 2)), var)), (mul(2, pi, var), -S.Half)]

    def _mean(self) -> Expr:
        return self.args[0]

    def _unit_cdf(self, z: Expr) -> Expr:
        return Phi(z)

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        return normal_quantile(p, q)

    def _unit_moment(self, order: int) -> Expr:
        return S.Zero if order % 2 else sympy.factorial2(order - 1)

    def _unit_moment_within(self, order: int, part: Truncated) -> Expr:
        def boundary(end: Expr, exponent: int) -> Expr:
            z = self._standardised(end)
            if is_infinite(z):
                return S.Zero
            return Generic(power(z, exponent) * NormalDensity(_unsigned(z)), Ne(end, oo) & Ne(end, -oo), 0)

        # By parts, E(Z^k) = (k − 1) E(Z^(k−2)) − [z^(k−1) φ(z)] / normaliser.
        moment, normaliser = S.One, part.normaliser
        for k in range(2 - order % 2, order + 1, 2):
            moment = (k - 1) * moment + (boundary(part.lower, k - 1) - boundary(part.upper, k - 1)) / normaliser
        return self._zero_if_centred(moment, part) if order % 2 else moment

    def _variance(self) -> Expr:
        return self.args[1]

    def _entropy(self) -> Expr:
        return log(2 * pi * S.Exp1 * self.args[1]) / 2

    def _entropy_within(self, part: Truncated) -> Expr:
        return log(root(2 * pi) * self.scale * part.normaliser) + self._unit_moment_within(2, part) / 2

    def _affine(self, scale: Expr, shift: Expr) -> Distribution:
        return Normal.of(mean=scale * self.loc + shift, var=power(scale, 2) * self.args[1])

    def _scipy(self, stats: Any) -> Any:
        mean, var = self._floats()
        return stats.norm(mean, var**0.5)

    def _scipy_within(self, stats: Any, lower: float, upper: float) -> Any:
        mean, var = self._floats()
        return stats.truncnorm((lower - mean) / var**0.5, (upper - mean) / var**0.5, mean, var**0.5)


class StudentLike(LocationScale):
    """Student's t law, whose degrees of freedom are 1 unless declared."""

    @property
    def df(self) -> Expr:
        return self.parameters.get("df", S.One)

    def density(self, x: Expr) -> Expr:
        return self._unit_density((x - self.loc) / self.scale) / self.scale

    def _unit_density(self, z: Expr) -> Expr:
        df = self.df
        return gamma((df + 1) / 2) / (gamma(df / 2) * root(pi * df)) * power(1 + power(z, 2) / df, -(df + 1) / 2)

    def _size_tails(self, z: Expr) -> tuple[Expr, Expr]:
        """P(|Z| ≤ |z|) and its complement."""
        df, square = self.df, power(z, 2)
        near, far = square / (df + square), df / (df + square)
        return BetaI(S.Half, df / 2, near, far), BetaI(df / 2, S.Half, far, near)

    def _unit_cdf(self, z: Expr) -> Expr:
        if self.df == 1:
            textbook = S.Half + atan(z) / pi
            return Either(textbook, cases((atan(-1 / z) / pi, z < -1), (textbook, True))) if z != 0 else textbook
        within, beyond = self._size_tails(z)
        return cases((beyond / 2, z < 0), ((1 + within) / 2, True))

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        if p == q:
            return S.Zero
        if self.df == 1:
            return Either(tan(pi * (p - S.Half)), by_smaller_tail(p, -1 / tan(pi * p), 1 / tan(pi * q)))
        if self.df == 2:
            return (p - q) / root(2 * p * q)
        return cases((-self._size(p), p < q), (self._size(q), p > q), (0, True))

    def _size(self, tail: Expr) -> Expr:
        """The z > 0 with P(Z > z) = tail."""
        z = self._dummy()
        start = root(self.df * Expm1(PhiInverse(tail) ** 2 / self.df))
        return Quantile(z, *self._size_tails(z), 2 * self._unit_density(z), 0, oo, 1 - 2 * tail, 2 * tail, start)

    def _unit_moment(self, order: int) -> Expr:
        df = self.df
        if order % 2:
            return Generic(0, df > order, no_moment(self.family, order))
        return finite_if(exceeds(df, order), sympy.Mul(*((k - 1) * df / (df - k) for k in range(2, order + 1, 2))))

    def _variance(self) -> Expr:
        no_mean = no_moment(self.family, 1)
        return Generic(
            power(self.scale, 2) * self.df / (self.df - 2), self.df > 2, cases((oo, self.df > 1), (no_mean, True))
        )

    def _unit_moment_within(self, order: int, part: Truncated) -> Expr:
        df, lower, upper = self.df, self._standardised(part.lower), self._standardised(part.upper)
        if is_infinite(lower) and is_infinite(upper):
            return self._unit_moment(order)

        def boundary(z: Expr, exponent: int) -> Expr:
            return S.Zero if is_infinite(z) else power(z, exponent) * (df + power(z, 2)) * self._unit_density(z)

        # By parts, (df − k) E(Z^k) = (k − 1) df E(Z^(k−2)) − [z^(k−1) (df + z²) f(z)] / normaliser.
        moment, normaliser, steps = S.One, part.normaliser, range(2 - order % 2, order + 1, 2)
        for k in steps:
            moment = ((k - 1) * df * moment + (boundary(lower, k - 1) - boundary(upper, k - 1)) / normaliser) / (df - k)
        if is_infinite(lower) or is_infinite(upper):
            return Generic(moment, df > order, -oo if order % 2 and is_infinite(lower) else oo)
        integral = part._expect(lambda x: power(self._standardised(x), order))
        moment = Generic(moment, sympy.And(*(Ne(df, k) for k in steps)), integral)
        return self._zero_if_centred(moment, part) if order % 2 else moment

    def _entropy(self) -> Expr:
        df = self.df
        if df == 1:
            return log(4 * pi * self.scale)
        spread = log(self.scale * root(df) * beta(df / 2, S.Half))
        return spread + (digamma((df + 1) / 2) - digamma(df / 2)) * (df + 1) / 2


class StudentT(StudentLike):
    """Student's t law. `scale` is not the standard deviation."""

    declared = (Parameter("df", POSITIVE), Parameter("loc", default=0), Parameter("scale", POSITIVE, 1))
    latex_name = "t"

    def _specific(self) -> Distribution | None:
        return Cauchy.of(loc=self.loc, scale=self.scale) if self.df == 1 else None

    def _scipy(self, stats: Any) -> Any:
        return stats.t(*self._floats())


class Cauchy(StudentLike):
    """Student's t law with one degree of freedom."""

    declared = (LOC, SCALE)

    def _scipy(self, stats: Any) -> Any:
        return stats.cauchy(*self._floats())


class Laplace(LocationScale):
    """The double exponential law."""

    declared = (LOC, SCALE)

    def density(self, x: Expr) -> Expr:
        return exp(-Abs(x - self.loc) / self.scale) / self.scale / 2

    def _unit_cdf(self, z: Expr) -> Expr:
        return cases((exp(z) / 2, z < 0), (1 - exp(-z) / 2, True))

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        return cases((log(2 * p), p < q), (-log(2 * q), True))

    def _unit_moment(self, order: int) -> Expr:
        return S.Zero if order % 2 else factorial(order)

    def _scipy(self, stats: Any) -> Any:
        return stats.laplace(*self._floats())


class Logistic(LocationScale):
    """The law of the logit of a uniform variable."""

    declared = (LOC, SCALE)

    def density(self, x: Expr) -> Expr:
        odds = exp((self.loc - x) / self.scale)
        return odds / (self.scale * (1 + odds) ** 2)

    def _unit_cdf(self, z: Expr) -> Expr:
        return 1 / (1 + exp(-z))

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        return log(p / q)

    def _unit_moment(self, order: int) -> Expr:
        return S.Zero if order % 2 else (2**order - 2) * abs(sympy.bernoulli(order)) * pi**order

    def _entropy(self) -> Expr:
        return 2 + log(self.scale)

    def _scipy(self, stats: Any) -> Any:
        return stats.logistic(*self._floats())


class Gumbel(LocationScale):
    """The law of a maximum: its long tail is the upper one."""

    declared = (LOC, SCALE)

    def density(self, x: Expr) -> Expr:
        z = (self.loc - x) / self.scale
        return exp(z) * exp(-exp(z)) / self.scale

    def _unit_cdf(self, z: Expr) -> Expr:
        return exp(-exp(-z))

    def _sf(self, x: Expr) -> Expr:
        return -Expm1(-exp((self.loc - x) / self.scale))

    def _unit_quantile(self, p: Expr, q: Expr) -> Expr:
        return -log(minus_log(p, q))

    def _unit_moment(self, order: int) -> Expr:
        # The cumulant of order k is (k − 1)! ζ(k), with Euler's constant for ζ(1).
        return from_cumulants(lambda k: EulerGamma if k == 1 else factorial(k - 1) * zeta(k), order)

    def _entropy(self) -> Expr:
        return log(self.scale) + EulerGamma + 1

    def _outline(self) -> None:
        return None

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return super()._affine(scale, shift) if scale.is_positive else None

    def _scipy(self, stats: Any) -> Any:
        return stats.gumbel_r(*self._floats())


def zeta(order: int) -> Expr:
    return HurwitzZeta(order, 1) if order % 2 else sympy.zeta(order)


def _unsigned(z: Expr) -> Expr:
    """z or −z, whichever is written with fewer minus signs."""
    return -z if z.could_extract_minus_sign() else z
