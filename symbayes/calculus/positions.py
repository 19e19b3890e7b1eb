"""Which members of a plate an expression mentions, and whether they are surely distinct."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from sympy import Basic, Expr

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.rules.scans.path import Path
from symbayes.calculus.scope import Scope
from symbayes.errors import UnsupportedError
from symbayes.families import Distribution
from symbayes.special import free, replace


def distinct_members(expression: Basic, conditional: Conditional, scope: Scope) -> list[Basic]:
    """The members of the plate that the expression mentions. They are independent, given the later unknowns."""
    if not conditional.unknown.plates:
        return [conditional.variable]
    found = members(expression, conditional.unknown.symbol)
    if found and isinstance(conditional.unknown.prior, Path):
        raise UnsupportedError(f"no rule gives the law of this function of the chain {conditional.unknown.symbol}")
    if any(not free(member) <= free(expression) or scope.varies(Basic(*indices_of(member))) for member in found):
        raise UnsupportedError(f"no rule averages this function of the whole plate {conditional.unknown.symbol}")
    require_distinct(found, scope)
    return found


class Coincidence(UnsupportedError):
    """Two members that are one and the same if two indices are equal."""

    indices: tuple[Expr, Expr]


def require_distinct(found: Sequence[Basic], scope: Scope) -> None:
    for k, member in enumerate(found):
        for other in found[:k]:
            pairs = [(a, b) for a, b in zip(indices_of(member), indices_of(other), strict=True) if a != b]
            if all(0 in scope.facts.signs(a - b) for a, b in pairs):
                tie = Coincidence(f"{member} and {other} may be the same member; `assume` that their indices differ")
                tie.indices = pairs[0]
                raise tie


def law_at(conditional: Conditional, member: Basic) -> Distribution:
    """The named law of one member of the conditional's plate."""
    assert conditional.named is not None
    return conditional.named.map(partial(replace, replacements=position(conditional, member)))


def position(conditional: Conditional, member: Basic) -> dict[Basic, Basic]:
    """The values of the plate's indices at a member."""
    if not conditional.unknown.plates:
        return {}
    return dict(zip(indices_of(conditional.unknown.node), indices_of(member), strict=True))
