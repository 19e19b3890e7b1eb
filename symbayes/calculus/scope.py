"""What is known, and what is still unknown, at one point of a derivation."""

from __future__ import annotations

from dataclasses import dataclass

from sympy import AppliedPredicate, Basic, Q

from symbayes.algebra import Facts, mentions
from symbayes.special import Requirement


def _definite(conditions: tuple[Basic, ...]) -> set[Basic]:
    stated = {c.left for c in conditions if isinstance(c, Requirement) and c.relation == "positive definite"}
    return stated | {
        c.args[1] for c in conditions if isinstance(c, AppliedPredicate) and c.args[0] == Q.positive_definite
    }


@dataclass(frozen=True)
class Scope:
    facts: Facts
    unknowns: frozenset[Basic]
    bounded_exponent: bool = False
    """No term in the joint density's exp(...) is ever positive."""
    definite: frozenset[Basic] = frozenset()
    """Matrices known to be positive definite."""

    def assuming(self, *conditions: Basic) -> Scope:
        if not conditions:
            return self
        facts, definite = self.facts.assuming(*conditions), self.definite | _definite(conditions)
        return Scope(facts, self.unknowns, self.bounded_exponent, definite)

    def including(self, *unknowns: Basic) -> Scope:
        return Scope(self.facts, self.unknowns.union(unknowns), self.bounded_exponent, self.definite)

    def varies(self, expression: Basic) -> bool:
        return mentions(expression, self.unknowns)
