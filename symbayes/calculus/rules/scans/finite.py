"""The forward recursion for a chain with finitely many states: a hidden Markov model.

See Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech recognition".
"""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Basic, Expr, MatrixSymbol, Mul, Or, Product, S, Sum, Tuple, log, oo

from symbayes.algebra import Facts, mentions
from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.nodes import indicator, relation
from symbayes.calculus.rules.scans.path import Markov, Recurrence
from symbayes.families import Bernoulli, Categorical, Distribution, Finite
from symbayes.special import Element, Stack, over, replace
from symbayes.special.matrices import index_over
from symbayes.special.matrix_nodes import MatrixFold

MOST_LISTED_STATES = 32


class FinitePath(Recurrence):
    """Every term of the recursion is non-negative, so nothing cancels however long the chain is."""

    def __init__(self, markov: Markov, unknowns: frozenset[Basic]) -> None:
        super().__init__(markov, unknowns)
        if not all(law.on_integers and law.normalised for law in (markov.start, markov.move)):
            raise Mismatch
        # A start that is known has fewer states than the steps have.
        ends = [S(end) for law in (markov.start, markov.move) for end in (law.support.lower, law.support.upper)]
        facts = Facts(markov.move.requirements())
        self.lowest, self.highest = facts.smallest(*ends[::2]), facts.largest(*ends[1::2])
        self.size = self.highest - self.lowest + 1
        self.is_listed = self.size.is_Integer and self.size <= MOST_LISTED_STATES
        is_moving = mentions(Tuple(self.lowest, self.highest), {markov.time, markov.state, *unknowns})
        if self.size is oo or is_moving or not (self.is_listed or self.lowest == 1):
            raise Mismatch
        self.old, self.new, self.label = (index_over(self.size, name) for name in "jkl")

    @property
    def discrete(self) -> bool:
        return True

    def seen(self, state: Expr) -> Expr:
        """The density of the readings at the chain's time, in this state."""
        laws = ((each, replace(each.law.pdf(each.node), {self.markov.state: state})) for each in self.markov.readings)
        return Mul(*(each.meeting.total(Product, density) for each, density in laws))

    def _chance(self, fixed: Sequence[tuple[Expr, Basic]]) -> Expr:
        """The density of the readings, jointly with the event that some states have given values."""
        markov, forward = self.markov, MatrixSymbol("alpha'", self.size, 1)  # a name that no model can spell
        before, now = (plate.variable + self.lowest - 1 for plate in (self.old, self.new))
        seen = [self.seen(now)]
        seen += [
            indicator(Or(relation(markov.time, "!=", member.indices[0]), relation(now, "==", value)))
            for member, value in fixed
        ]
        mass = Element(forward, self.old.variable)
        arriving = over(Sum, mass * replace(self.mass(markov.move, now), {markov.state: before}), self.old)
        start, step = ({forward: Stack(Mul(p, *seen), self.new)} for p in (self.mass(markov.start, now), arriving))
        return markov.fold(MatrixFold, over(Sum, mass, self.old), start, step)

    def log_evidence(self) -> Expr:
        return log(self._chance(()))

    def law_given(self, quantity: Expr, earlier: Sequence[tuple[Expr, Basic]]) -> Distribution:
        if not isinstance(quantity, Element):
            raise Mismatch

        def share(value: Expr) -> Expr:
            return self._chance([*earlier, (quantity, value)]) / self._chance(earlier)

        if (self.lowest, self.highest) == (0, 1):
            return Bernoulli.of(p=share(S.One))
        if not self.is_listed:
            return Categorical.of(probs=Stack(share(self.label.variable), self.label))
        values = [self.lowest + k for k in range(self.size)]
        return Finite.of(values=values, probs=list(map(share, values))).specific()

    def mass(self, law: Distribution, state: Expr) -> Expr:
        """A label in range picks its probability at once, where `pdf` would search the list for it."""
        is_whole = (law.support.lower, law.support.upper) == (self.lowest, self.highest)
        return law.density(state) if isinstance(law, Categorical) and is_whole else law.pdf(state)
