"""Reads `observe s == 1` of a continuous s as the datum s = 1. As an event it would have probability 0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sympy import Basic, Eq

from symbayes.model.checker import check
from symbayes.model.structure import Graph
from symbayes.model.syntax import Statement, Term
from symbayes.special import conjuncts, free


def with_stated_data(graph: Graph) -> tuple[Graph, dict[str, Basic]]:
    """The model that observes each such variable, and the values that its equations gave them."""
    stated = dict(_equations(graph))
    found: dict[str, Basic] = {}

    def restated(term: Term) -> Iterator[Term]:
        if term.kind == "and":
            yield from (each for part in term.parts for each in restated(part))
            return
        is_equation = term.kind == "comparison" and [sign.text for sign in term.value] == ["=="]
        names = [side for side in term.parts if is_equation and side.kind == "name" and side.value in stated]
        found.update((name.value, stated[name.value]) for name in names)
        yield names[0] if names else term

    def observing(statement: Statement) -> Statement:
        return replace(statement, subjects=tuple(each for term in statement.subjects for each in restated(term)))

    statements = [observing(s) if stated and s.kind == "observe" and not s.loops else s for s in graph.statements]
    return (check(tuple(statements)), found) if found else (graph, {})


def _equations(graph: Graph) -> Iterator[tuple[str, Basic]]:
    """Each continuous scalar that one event, and no other, equates to a number."""
    events = [part for event in graph.events if not event.plates for part in conjuncts(event.condition)]
    equations = [part.args for part in events if isinstance(part, Eq)]
    if not equations:
        return
    laws = {symbol: draw.law for draw in graph.draws for symbol in draw.symbols if symbol not in graph.observed}
    values = {symbol: symbol for symbol, law in laws.items() if not law.discrete}
    for each in graph.definitions:
        # With an atom among its parents the event may have mass, as x*k == 0 does, and so it stays an event.
        parents = [laws[symbol] for symbol in free(each.value) if symbol in laws]
        if parents and all(law.continuous for law in parents) and each.symbol not in graph.observed:
            values[each.symbol] = each.value
    for symbol, value in values.items():
        others = [right if left == value else left for left, right in equations if value in (left, right)]
        if len(others) == 1 and not free(others[0]) and not value.is_integer:
            yield str(symbol), others[0]
