"""What each draw depends on, and which draws bear on what is observed."""

from __future__ import annotations

from sympy import Basic, Tuple

from symbayes.calculus.factors.densities import expressions_of
from symbayes.model.structure import Draw, Graph
from symbayes.special import free


def parents(draw: Draw) -> frozenset[Basic]:
    return free(expressions_of(draw.law))


def constrained(graph: Graph) -> frozenset[Basic]:
    """What the observed events and derived quantities mention."""
    values = (each.value for each in graph.definitions if each.symbol in graph.observed)
    return free(Tuple(*(event.condition for event in graph.events), *values))


def bearing(graph: Graph) -> frozenset[Basic]:
    """All that is observed, and its ancestors."""
    found = graph.observed | constrained(graph)
    for draw in reversed(graph.draws):
        found |= parents(draw) if found.intersection(draw.symbols) else set()
    return found
