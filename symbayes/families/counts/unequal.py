"""Successes in trials whose chances differ."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Add, Basic, Dummy, Expr, MatrixSymbol, S, Sum, Tuple

from symbayes.families.arguments import as_float
from symbayes.families.family import Family
from symbayes.families.formulas import larger, normal_quantile, root, when
from symbayes.families.parameters import CHANCES, Parameter, length
from symbayes.families.support import Support
from symbayes.special import Element, IntegerArgMax, Stack, ceiling, floor, over
from symbayes.special.matrix_nodes import Unit
from symbayes.special.sequences import Fold, NonnegativeFold

LONGEST_WRITTEN_OUT = 6


class PoissonBinomial(Family):
    """The number of successes in independent trials, where trial i succeeds with probability probs[i].

    The masses are the coefficients of ∏ (1 − probs[i] + probs[i]·z), multiplied out one trial at a time.

    >>> import symbayes as sb
    >>> sb.PoissonBinomial(["1/2", "1/3"]).pdf(1)
    1/2
    """

    kind = "Counts"
    declared = (Parameter("probs", CHANCES),)

    @property
    def support(self) -> Support:
        return Support(S.Zero, length(self.args[0]))

    def _from_masses(self, result: Callable[[Basic], Expr], kind: type[Fold] = Fold) -> Expr:
        """A function of the list of masses, in which that of k is entry k + 1."""
        probs, size = self.args[0], self.support.upper + 1
        if isinstance(probs, Tuple) and len(probs) <= LONGEST_WRITTEN_OUT:
            masses = [S.One]
            for p in probs:
                masses = [(1 - p) * same + p * fewer for same, fewer in zip([*masses, 0], [0, *masses], strict=True)]
            return result(Tuple(*masses))
        i, k = Dummy("i", integer=True, positive=True), Dummy("k", integer=True, positive=True)
        state, p = MatrixSymbol("masses so far", size, 1), Element(probs, i)
        step = (1 - p) * Element(state, k) + when(k > 1, p * Element(state, larger(k - 1, S.One)))
        return kind(result(state), [state], [Unit(S.One, size)], [Stack(step, (k, S.One, size))], (i, S.One, size - 1))

    def density(self, x: Expr) -> Expr:
        return self._from_masses(lambda masses: Element(masses, x + 1), NonnegativeFold)

    def _total(self, weight: Callable[[Expr], Expr], lower: Expr, upper: Expr) -> Expr:
        k = self._dummy()
        return self._from_masses(lambda masses: over(Sum, weight(k) * Element(masses, k + 1), (k, lower, upper)))

    def _over_trials(self, term: Callable[[Expr], Expr]) -> Expr:
        probs, i = self.args[0], Dummy("i", integer=True, positive=True)
        if isinstance(probs, Tuple):
            return Add(*map(term, probs))
        return over(Sum, term(Element(probs, i)), (i, S.One, length(probs)))

    def _extremes(self) -> tuple[Expr, Expr]:
        return self._over_trials(lambda p: when(p >= 1, S.One)), self._over_trials(lambda p: when(p > 0, S.One))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._search(p, q, self._mean() + root(self._variance()) * normal_quantile(p, q))

    def _mean(self) -> Expr:
        return self._over_trials(lambda p: p)

    def _variance(self) -> Expr:
        return self._over_trials(lambda p: p * (1 - p))

    def _mode(self) -> Expr:
        # By Darroch's rule, it is less than 1 from the mean.
        k = self._dummy()
        return IntegerArgMax(k, self.density(k), floor(self._mean()), ceiling(self._mean()))

    def _scipy(self, stats: Any) -> Any:
        if not isinstance(self.args[0], Tuple):
            return super()._scipy(stats)
        return stats.poisson_binom([as_float(p) for p in self.args[0]])
