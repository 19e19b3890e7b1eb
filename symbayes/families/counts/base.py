"""What the families on the integers share."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Expr, S, Sum, oo

from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import normal_quantile, root
from symbayes.families.moments import from_factorial_moments
from symbayes.families.parameters import COUNT, POSITIVE, Parameter
from symbayes.families.support import Support
from symbayes.families.truncated import Truncated
from symbayes.special import Shortcut, cases, ceiling, factorial, floor, gamma
from symbayes.special.sequences import Series

# Past this, an expectation adds only the terms that matter, and bounds the rest.
LONGEST_PLAIN_SUM = 2000
TRIALS, SUCCESSES = Parameter("n", COUNT), Parameter("r", POSITIVE)


class Count(Family):
    """A law on the integers, from 0 upwards unless it says otherwise."""

    kind = "Counts"

    @property
    def support(self) -> Support:
        return Support(S.Zero, oo)

    def _factorial_moment(self, order: int) -> Expr:
        """E(X (X − 1) … (X − order + 1))."""
        raise NotImplementedError

    def _size_biased(self, order: int) -> Distribution | None:
        """The law of X − order, once weighted by X (X − 1) … (X − order + 1)."""
        return None

    def _turning_point(self) -> Expr:
        """The t for which the mass rises from k − 1 to k exactly when k < t."""
        raise NotImplementedError

    def _moment(self, order: int) -> Expr:
        return from_factorial_moments(self._factorial_moment, order)

    def _moment_within(self, order: int, part: Truncated) -> Expr | None:
        def factorial_moment(k: int) -> Expr:
            biased = self._size_biased(k) or self
            return self._factorial_moment(k) * biased._between(part.lower - k, part.upper - k) / part.normaliser

        return None if self._size_biased(1) is None else from_factorial_moments(factorial_moment, order)

    def _peaks(self) -> tuple[Expr, Expr]:
        turn = self._turning_point()
        return self.support.clip(ceiling(turn) - 1), self.support.clip(floor(turn))

    def _expect_over(self, weight: Callable[[Expr], Expr], part: Support) -> Expr:
        total = super()._expect_over(weight, part)
        if not isinstance(total, Sum) or part.upper == oo:
            return total
        is_short = part.upper - part.lower < LONGEST_PLAIN_SUM
        return total if is_short is S.true else Shortcut(total, cases((total, is_short), (Series(*total.args), True)))

    def _near_normal_quantile(self, p: Expr, q: Expr) -> Expr:
        return self._search(p, q, self._mean() + root(self._variance()) * normal_quantile(p, q))


def arrangements(successes: Expr, failures: Expr) -> Expr:
    """The orders of trials that end in a success."""
    return S.One if successes == 1 else gamma(failures + successes) / (gamma(successes) * factorial(failures))
