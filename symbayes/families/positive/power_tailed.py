"""Positive families whose upper tail falls as a power."""

from __future__ import annotations

from typing import Any

from sympy import Expr, Ne, S, oo

from symbayes.families.distribution import Distribution
from symbayes.families.formulas import falling, minus_log, odds_guess, power_complement, power_limit, rising
from symbayes.families.moments import exceeds, finite_if
from symbayes.families.parameters import POSITIVE, Parameter
from symbayes.families.positive.base import SCALE, SHAPE, Positive
from symbayes.families.support import Support
from symbayes.families.truncated import Truncated
from symbayes.special import BetaI, Expm1, Generic, beta, log, power


class BetaPrimeLike(Positive):
    """scale · Y/(1 − Y), where Y is beta, under any of its names."""

    @property
    def _form(self) -> tuple[Expr, ...]:
        """The shapes a and b, and the scale."""
        return self.args

    def density(self, x: Expr) -> Expr:
        a, b, scale = self._form
        constant = b if a == 1 else 1 / beta(a, b)
        return constant * power(scale, b) * power(x, a - 1) * power(scale + x, -a - b)

    def _edges(self) -> tuple[Expr | None, None]:
        a, b, scale = self._form
        return None if a == 1 else power_limit(a - 1, b / scale), None

    def _cdf(self, x: Expr) -> Expr:
        a, b, scale = self._form
        below, above = x / (scale + x), scale / (scale + x)
        return power_complement(above, below, b) if a == 1 else BetaI(a, b, below, above)

    def _sf(self, x: Expr) -> Expr:
        a, b, scale = self._form
        return BetaI(b, a, scale / (scale + x), x / (scale + x))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        a, b, scale = self._form
        if a == 1:
            return scale * Expm1(minus_log(q, p) / b)
        if b == 1:
            return scale / Expm1(minus_log(p, q) / a)
        return scale * BetaPrime.of(a=a, b=b)._search(p, q, odds_guess(a, b, p, q))

    def _moment(self, order: int) -> Expr:
        a, b, scale = self._form
        return finite_if(exceeds(b, order), power(scale, order) * rising(a, order) / falling(b - 1, order))

    def _variance(self) -> Expr:
        a, b, scale = self._form
        return finite_if(exceeds(b, 2), power(scale, 2) * a * (a + b - 1) / ((b - 1) ** 2 * (b - 2)))

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        a, b, scale = self._form
        heavy = oo if part.upper == oo else part._expect(lambda x: x**order)
        if (b > order) is S.false:
            return heavy
        biased = part.relative_mass(BetaPrime.of(a=a + order, b=b - order, scale=scale))
        return Generic(power(scale, order) * rising(a, order) / falling(b - 1, order) * biased, b > order, heavy)

    def _peak(self) -> Expr:
        a, b, scale = self._form
        return Generic(scale * (a - 1) / (b + 1), a >= 1, 0)

    def _general(self) -> Distribution:
        a, b, scale = self._form
        return BetaPrime.of(a=a, b=b, scale=scale)

    def _entropy(self) -> Expr:
        a, b, scale = self._form
        return log(scale / b) + 1 / b + 1 if a == 1 else super()._entropy()


class BetaPrime(BetaPrimeLike):
    """The odds Y/(1 − Y) of a Beta(a, b) variable, times `scale`."""

    declared = (Parameter("a", POSITIVE), Parameter("b", POSITIVE), Parameter("scale", POSITIVE, 1))

    def _specific(self) -> Distribution | None:
        a, b, scale = self.args
        if a == 1:
            return Lomax.of(shape=b, scale=scale)
        return F.of(df1=2 * a, df2=2 * b) if scale == b / a and scale != 1 else None

    def _scipy(self, stats: Any) -> Any:
        a, b, scale = self._floats()
        return stats.betaprime(a, b, scale=scale)


class F(BetaPrimeLike):
    """The ratio of two independent chi-squared variables, each over its degrees of freedom."""

    declared = (Parameter("df1", POSITIVE), Parameter("df2", POSITIVE))
    latex_name = "F"

    @property
    def _form(self) -> tuple[Expr, Expr, Expr]:
        first, second = self.args
        return first / 2, second / 2, second / first

    def _mean(self) -> Expr:
        second = self.args[1]
        return finite_if(exceeds(second, 2), second / (second - 2))

    def _variance(self) -> Expr:
        first, second = self.args
        return finite_if(
            exceeds(second, 4), 2 * second**2 * (first + second - 2) / (first * (second - 2) ** 2 * (second - 4))
        )

    def _scaled(self, factor: Expr) -> Distribution:
        a, b, scale = self._form
        return BetaPrime.of(a=a, b=b, scale=factor * scale)

    def _specific(self) -> Distribution | None:
        a, b, scale = self._form
        return Lomax.of(shape=b, scale=scale) if a == 1 else None

    def _scipy(self, stats: Any) -> Any:
        return stats.f(*self._floats())


class Lomax(BetaPrimeLike):
    """A Pareto law shifted to start at 0."""

    declared = (SHAPE, SCALE)

    @property
    def _form(self) -> tuple[Expr, ...]:
        return S.One, *self.args

    @property
    def support(self) -> Support:
        return Support(S.Zero, oo)

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        if scale.is_positive and shift == scale * self.args[1]:
            return Pareto.of(shape=self.args[0], minimum=shift)
        return super()._affine(scale, shift)

    def _scipy(self, stats: Any) -> Any:
        shape, scale = self._floats()
        return stats.lomax(shape, scale=scale)


class Pareto(Positive):
    """The law with P(X > x) = (minimum/x)^shape."""

    declared = (Parameter("shape", POSITIVE, named=True), Parameter("minimum", POSITIVE, named=True))

    @property
    def support(self) -> Support:
        return Support(self.args[1], oo)

    def density(self, x: Expr) -> Expr:
        shape, minimum = self.args
        return shape * power(minimum, shape) * power(x, -shape - 1)

    def _edges(self) -> tuple[None, None]:
        return None, None

    def _cdf(self, x: Expr) -> Expr:
        shape, minimum = self.args
        return power_complement(minimum / x, (x - minimum) / x, shape)

    def _sf(self, x: Expr) -> Expr:
        shape, minimum = self.args
        return power(minimum / x, shape)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        shape, minimum = self.args
        return minimum * power(q, -1 / shape)

    def _moment(self, order: int) -> Expr:
        shape, minimum = self.args
        return finite_if(exceeds(shape, order), shape * power(minimum, order) / (shape - order))

    def _variance(self) -> Expr:
        shape, minimum = self.args
        return finite_if(exceeds(shape, 2), shape * power(minimum, 2) / ((shape - 1) ** 2 * (shape - 2)))

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        shape, lower, upper = self.args[0], part.support.lower, part.support.upper
        if upper == oo:
            return Pareto.of(shape=shape, minimum=lower)._moment(order)
        span = log(upper / lower)
        integral = Generic(Expm1((order - shape) * span) / (order - shape), Ne(shape, order), span)
        return -shape * power(lower, order) * integral / Expm1(-shape * span)

    def _peak(self) -> Expr:
        return self.args[1]

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        shape, minimum = self.args
        if scale.is_positive and shift == -scale * minimum:
            return Lomax.of(shape=shape, scale=-shift)
        return super()._affine(scale, shift)

    def _scaled(self, factor: Expr) -> Distribution:
        shape, minimum = self.args
        return Pareto.of(shape=shape, minimum=factor * minimum)

    def _within(self, part: Truncated) -> Distribution | None:
        return Pareto.of(shape=self.args[0], minimum=part.support.lower) if part.upper == oo else None

    def _scipy(self, stats: Any) -> Any:
        shape, minimum = self._floats()
        return stats.pareto(shape, scale=minimum)
