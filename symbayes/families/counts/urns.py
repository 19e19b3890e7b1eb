"""Counts of draws that depend on one another. A tail is written as a sum, and computed as a race of two betas."""

from __future__ import annotations

from typing import Any

from sympy import Basic, Expr, S, oo

from symbayes.families.counts.base import SUCCESSES, TRIALS, Count, arrangements
from symbayes.families.counts.trials import Bernoulli
from symbayes.families.counts.uniform import DiscreteUniform
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import falling, larger, rising, smaller
from symbayes.families.moments import exceeds, finite_if
from symbayes.families.parameters import COUNT, POSITIVE, Parameter
from symbayes.families.support import Support
from symbayes.special import BetaExceeds, Generic, IntegerLevelSet, Requirement, Shortcut, beta, binomial, cases

SHAPES = Parameter("a", POSITIVE), Parameter("b", POSITIVE)


class Urn(Count):
    """A count that is at most x just when one beta variable exceeds another."""

    def _race(self, x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        """The shapes of the two, for an x below the greatest value."""
        raise NotImplementedError

    def _cdf(self, x: Expr) -> Expr:
        return Shortcut(super()._cdf(x), cases((BetaExceeds(*self._race(x)), x < self.support.upper), (1, True)))

    def _sf(self, x: Expr) -> Expr:
        a, b, c, d = self._race(x)
        written = 1 - super()._cdf(x) if self.support.upper == oo else super()._sf(x)
        return Shortcut(written, cases((BetaExceeds(c, d, a, b), x < self.support.upper), (0, True)))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._near_normal_quantile(p, q)

    def _entropy(self) -> Expr:
        return Generic(super()._entropy(), self.support.lower < self.support.upper, 0)


class BetaBinomial(Urn):
    """A binomial count whose probability is Beta(a, b)."""

    declared = (TRIALS, *SHAPES)

    @property
    def support(self) -> Support:
        return Support(S.Zero, self.args[0])

    def density(self, x: Expr) -> Expr:
        n, a, b = self.args
        return binomial(n, x) * beta(a + x, b + n - x) / beta(a, b)

    def _race(self, x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        n, a, b = self.args
        return x + 1, n - x, a, b

    def _factorial_moment(self, order: int) -> Expr:
        n, a, b = self.args
        return falling(n, order) * rising(a, order) / rising(a + b, order)

    def _variance(self) -> Expr:
        n, a, b = self.args
        return n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1))

    def _has_one_peak(self) -> Basic:
        _, a, b = self.args
        return a + b > 2

    def _turning_point(self) -> Expr:
        n, a, b = self.args
        return (n + 1) * (a - 1) / (a + b - 2)

    def _peaks(self) -> tuple[Expr, Expr]:
        n, a, b = self.args
        ends = cases((0, a <= b), (n, True)), cases((n, a >= b), (0, True))
        if (is_peaked := self._has_one_peak()) is S.false:
            return ends
        first, last = super()._peaks()
        return Generic(first, is_peaked, ends[0]), Generic(last, is_peaked, ends[1])

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        n, a, b = self.args
        return BetaBinomial.of(n=n, a=b, b=a) if (scale, shift) == (-1, n) else None

    def _specific(self) -> Distribution | None:
        n, a, b = self.args
        if n == 1:
            return Bernoulli.of(p=a / (a + b))
        return DiscreteUniform.of(lower=0, upper=n) if a == b == 1 else None

    def _scipy(self, stats: Any) -> Any:
        n, a, b = self._floats()
        return stats.betabinom(int(n), a, b)


class BetaNegativeBinomial(Urn):
    """The failures before the r-th success, where the probability of success is Beta(a, b)."""

    declared = (SUCCESSES, *SHAPES)

    def density(self, x: Expr) -> Expr:
        r, a, b = self.args
        return arrangements(r, x) * beta(a + r, b + x) / beta(a, b)

    def _race(self, x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        r, a, b = self.args
        return a, b, r, x + 1

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        r, a, b = self.args
        return self._search(p, q, r * b / a)  # the mean may be infinite

    def _hpd(self, level: Expr) -> Basic:
        # The set holds the mode and is no longer than 0..quantile. Saying so keeps the search's sums short.
        x, reach = self._dummy(), self._peaks()[1] + self._inverse(level, 1 - level) + 2
        return IntegerLevelSet(x, self.density(x), self.density(x), self._cdf(x), 0, reach, level)

    def _factorial_moment(self, order: int) -> Expr:
        r, a, b = self.args
        return finite_if(exceeds(a, order), rising(r, order) * rising(b, order) / falling(a - 1, order))

    def _variance(self) -> Expr:
        r, a, b = self.args
        return finite_if(exceeds(a, 2), r * b * (a + r - 1) * (a + b - 1) / ((a - 1) ** 2 * (a - 2)))

    def _turning_point(self) -> Expr:
        r, a, b = self.args
        return (r - 1) * (b - 1) / (a + 1)

    def _scipy(self, stats: Any) -> Any:
        r, a, b = self._floats()
        # SciPy's r is whole. The law is symmetric in r and b.
        if r.is_integer() or b.is_integer():
            return stats.betanbinom(int(r), a, b) if r.is_integer() else stats.betanbinom(int(b), a, r)
        return super()._scipy(stats)


class Hypergeometric(Urn):
    """The successes among draws made without replacement."""

    declared = (Parameter("population", COUNT), Parameter("successes", COUNT), Parameter("draws", COUNT))

    @property
    def support(self) -> Support:
        population, successes, draws = self.args
        return Support(larger(S.Zero, draws + successes - population), smaller(successes, draws))

    def density(self, x: Expr) -> Expr:
        population, successes, draws = self.args
        return binomial(successes, x) * binomial(population - successes, draws - x) / binomial(population, draws)

    def _joint_requirements(self) -> list[Requirement]:
        message = "Hypergeometric's {} must be at most its population"
        return [
            Requirement(self.parameters[name], "<=", self.args[0], message.format(name))
            for name in ("successes", "draws")
        ]

    def _race(self, x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        population, successes, draws = self.args
        return x + 1, successes - x, draws - x, population - successes - draws + x + 1

    def _factorial_moment(self, order: int) -> Expr:
        population, successes, draws = (falling(count, order) for count in self.args)
        return Generic(successes * draws / population, self.args[0] >= order, 0)

    def _variance(self) -> Expr:
        population, successes, draws = self.args
        spread = draws * successes * (population - successes) * (population - draws)
        return Generic(spread / (population**2 * (population - 1)), population > 1, 0)

    def _turning_point(self) -> Expr:
        population, successes, draws = self.args
        return (draws + 1) * (successes + 1) / (population + 2)

    def _specific(self) -> Distribution | None:
        population, successes, draws = self.args
        return Bernoulli.of(p=successes * draws / population) if 1 in (successes, draws) else None

    def _scipy(self, stats: Any) -> Any:
        return stats.hypergeom(*map(int, self._floats()))
