"""Takes the members of a plate along its last index as one vector, so that the rules for vectors apply."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sympy import Basic, MatrixSymbol

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import ranges
from symbayes.calculus.plan import integrate
from symbayes.calculus.plates import indices_of, localised
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.scope import Scope
from symbayes.special import Element, Member, rebuild, rewrite


def as_rows(unknown: Unknown) -> tuple[Unknown, Callable[[Basic], Basic]] | NoMatch:
    """The general row of a plate of scalars, such as s[i, j] of s[i, j, k]; and what writes an expression in rows."""
    symbol, plates = unknown.symbol, unknown.plates
    is_whole = plates and plates[-1].lower == 1 and indices_of(unknown.node)[-1] == plates[-1].variable
    # A vector would forget the sign that a real symbol carries.
    has_sign = not symbol.is_integer and (symbol.is_nonnegative or symbol.is_nonpositive)
    if not isinstance(unknown.node, Element) or not is_whole or has_sign:
        return NoMatch(f"no rule takes a row of {symbol} as one vector")
    size = plates[-1].upper

    def row_of(member: Basic) -> Basic:
        outer = indices_of(member)[:-1]
        return Member(symbol, outer, size) if outer else MatrixSymbol(symbol.name, size, 1)

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = rebuild(node, parts)
        return Element(row_of(node), node.indices[-1]) if isinstance(node, Element) and node.base == symbol else node

    node = row_of(unknown.node)
    row = Unknown(symbol if isinstance(node, Member) else node, node, plates[:-1], unknown.prior)
    return row, partial(rewrite, rule=rule)


def row_conditional(kernel: Kernel, unknown: Unknown, scope: Scope) -> Conditional | NoMatch:
    """The law of the general row, given all else in the kernel."""
    if isinstance(rows := as_rows(unknown), NoMatch):
        return rows
    row, in_rows = rows
    if isinstance(found := localised(kernel.map(in_rows), row), NoMatch):
        return found
    scope = scope.including(row.variable).assuming(*ranges(row.plates))
    return integrate(FactorGraph(found[0], (row,), scope), row)
