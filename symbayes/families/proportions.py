"""Bounded families that stand in for the beta law."""

from __future__ import annotations

from typing import Any

from sympy import Add, Eq, Expr, Ne, S, exp, pi

from symbayes.families.bounded import Beta
from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import (
    Powers,
    digamma,
    minus_log,
    normal_quantile,
    power_complement,
    power_limit,
    root,
)
from symbayes.families.parameters import VARIANCE, Parameter
from symbayes.families.support import Support
from symbayes.special import Expm1, Generic, Phi, Requirement, beta, cases, log, power

UNIT = Support(S.Zero, S.One, lower_open=True, upper_open=True)


class Kumaraswamy(Family):
    """The law with P(X > x) = (1 − x^a)^b."""

    kind = "Bounded"
    declared = Beta.declared
    support = UNIT

    def powers(self, x: Expr) -> Powers:
        a, b = self.args
        return [(a * b, 1), (x, a - 1), (1 - power(x, a), b - 1)]

    def _edges(self) -> tuple[Expr, Expr]:
        a, b = self.args
        return power_limit(a - 1, b), power_limit(b - 1, a)

    def _cdf(self, x: Expr) -> Expr:
        a, b = self.args
        return power_complement(1 - power(x, a), power(x, a), b)

    def _sf(self, x: Expr) -> Expr:
        a, b = self.args
        return power(power_complement(x, 1 - x, a), b)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        a, b = self.args
        return power(-Expm1(-minus_log(q, p) / b), 1 / a)

    def _moment(self, order: int) -> Expr:
        a, b = self.args
        return b * beta(1 + order / a, b)

    def _mode(self) -> Expr:
        # Without a peak inside, it is highest at the same end as the beta law.
        a, b = self.args
        return Generic(power((a - 1) / (a * b - 1), 1 / a), (a > 1) & (b > 1), Beta.of(a=a, b=b)._mode())

    def _entropy(self) -> Expr:
        a, b = self.args
        return 1 - 1 / b + (1 - 1 / a) * (digamma(b + 1) - digamma(S.One)) - log(a * b)

    def _specific(self) -> Distribution | None:
        return Beta.of(**self.parameters) if S.One in self.args else None


class LogitNormal(Family):
    """expit(Y), where Y is normal with mean `mu`. The second parameter is also that of Y."""

    kind = "Bounded"
    declared = (Parameter("mu"), VARIANCE)
    support = UNIT

    def _score(self, x: Expr) -> Expr:
        return (log(x / (1 - x)) - self.args[0]) / root(self.args[1])

    def density(self, x: Expr) -> Expr:
        mu, var = self.args
        return exp(-power(log(x) - log(1 - x) - mu, 2) / var / 2) / (x * (1 - x) * root(2 * pi * var))

    def _edges(self) -> tuple[Expr, Expr]:
        return S.Zero, S.Zero

    def _cdf(self, x: Expr) -> Expr:
        return Phi(self._score(x))

    def _sf(self, x: Expr) -> Expr:
        return Phi(-self._score(x))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        mu, var = self.args
        return 1 / (1 + exp(-mu - root(var) * normal_quantile(p, q)))

    def _mean(self) -> Expr:
        return Generic(super()._mean(), Ne(self.args[0], 0), S.Half)

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return self.of(mu=-self.args[0], var=self.args[1]) if (scale, shift) == (-1, 1) else None

    def _scipy(self, stats: Any) -> Any:
        mu, var = self._floats()
        return stats.johnsonsb(-mu / var**0.5, var**-0.5)


class Triangular(Family):
    """A density that rises in a line from `left` to `peak`, and falls in a line to `right`."""

    kind = "Bounded"
    declared = (Parameter("left"), Parameter("peak"), Parameter("right"))

    @property
    def support(self) -> Support:
        return Support(self.args[0], self.args[2])

    def _joint_requirements(self) -> list[Requirement]:
        (left, peak, right), message = self.args, "Triangular's left must be below its right, and its peak between them"
        pairs = ((left, "<", right), (left, "<=", peak), (peak, "<=", right))
        return [Requirement(*pair, message) for pair in pairs]

    def density(self, x: Expr) -> Expr:
        left, peak, right = self.args
        rising, falling = (x - left) / (peak - left), (right - x) / (right - peak)
        if peak in (left, right):
            return 2 * (falling if peak == left else rising) / (right - left)
        return 2 * cases((rising, (x < peak) | Eq(peak, right)), (falling, True)) / (right - left)

    def _tails(self, x: Expr) -> tuple[Expr, Expr]:
        left, peak, right = self.args
        below, above = (
            power(x - end, 2) / ((right - left) * gap) for end, gap in ((left, peak - left), (right, right - peak))
        )
        if peak in (left, right):
            return (1 - above, above) if peak == left else (below, 1 - below)
        return cases((below, x < peak), (1 - above, True)), cases((1 - below, x < peak), (above, True))

    def _cdf(self, x: Expr) -> Expr:
        return self._tails(x)[0]

    def _sf(self, x: Expr) -> Expr:
        return self._tails(x)[1]

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        left, peak, right = self.args
        width = right - left
        return cases(
            (left + root(p * width * (peak - left)), p * width < peak - left),
            (right - root(q * width * (right - peak)), True),
        )

    def _moment(self, order: int) -> Expr:
        left, peak, right = self.args
        terms = (
            power(left, i) * power(peak, j) * power(right, order - i - j)
            for i in range(order + 1)
            for j in range(order + 1 - i)
        )
        return 2 * Add(*terms) / ((order + 1) * (order + 2))

    def _variance(self) -> Expr:
        left, peak, right = self.args
        return (power(right - left, 2) - (peak - left) * (right - peak)) / 18

    def _peaks(self) -> tuple[Expr, Expr]:
        return self.args[1], self.args[1]

    def _entropy(self) -> Expr:
        return S.Half + log((self.args[2] - self.args[0]) / 2)

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        if not (scale.is_positive or scale.is_negative):
            return None
        left, peak, right = (scale * point + shift for point in self.args[:: 1 if scale.is_positive else -1])
        return self.of(left=left, peak=peak, right=right)

    def _scipy(self, stats: Any) -> Any:
        left, peak, right = self._floats()
        return stats.triang((peak - left) / (right - left), left, right - left)
