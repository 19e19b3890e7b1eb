"""What is known, and what is still unknown, at one point of a derivation."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sympy import Basic

from symbayes.algebra import Facts, mentions


@dataclass(frozen=True)
class Scope:
    facts: Facts
    unknowns: frozenset[Basic]
    bounded_exponent: bool = False
    """No term in the joint density's exp(...) is ever positive."""

    def assuming(self, *conditions: Basic) -> Scope:
        return replace(self, facts=self.facts.assuming(*conditions)) if conditions else self

    def including(self, *unknowns: Basic) -> Scope:
        return replace(self, unknowns=self.unknowns.union(unknowns))

    def varies(self, expression: Basic) -> bool:
        return mentions(expression, self.unknowns)
