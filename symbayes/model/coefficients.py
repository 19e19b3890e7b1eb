"""Reads a plate of independent normal unknowns as one vector, where the model only ever uses them together."""

from __future__ import annotations

from dataclasses import replace as updated

from sympy import Basic, MatrixSymbol, S, Sum, Tuple

from symbayes.algebra.matrices import normalised
from symbayes.families import Flat, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.model.reads import expressions_of
from symbayes.model.structure import Draw, Graph, Layout
from symbayes.special import Diagonal, Element, Stack, free, nodes, rebuild, rewrite
from symbayes.special.matrices import stack


def with_vector_coefficients(graph: Graph) -> Graph:
    """βⱼ ~ Normal for j in 1..p, in Xβ or Σⱼ xⱼβⱼ, cannot be integrated out member by member; as a vector it can."""
    for draw in graph.draws:
        if _is_stackable(draw, graph):
            return with_vector_coefficients(_stacked(draw, graph))
    return graph


def _is_stackable(draw: Draw, graph: Graph) -> bool:
    symbol, law = draw.symbols[0], draw.law
    is_unbounded = isinstance(law, Normal) or (isinstance(law, Flat) and law == Flat())
    if not is_unbounded or len(draw.plates) != 1 or draw.plates[0].lower != 1 or symbol in graph.observed:
        return False
    others = [other for other in graph.draws if other is not draw]
    plated = {name for other in graph.draws if other.plates for name in other.symbols}
    if draw.nodes != (Element(symbol, draw.plates[0].variable),):
        return False
    # With a scale for each member, a sum over the index is left to the Gibbs steps of single members.
    uses = Stack if plated & free(Tuple(*expressions_of(law))) else (Stack, Sum)
    return not any(symbol in other.symbols for other in others) and any(
        isinstance(node, uses) and symbol in free(node)
        for other in others
        if isinstance(other.law, (Normal, MvNormal))
        for node in nodes(other.law.args[0])
    )


def _stacked(draw: Draw, graph: Graph) -> Graph:
    (symbol,), (plate,) = draw.symbols, draw.plates
    vector = MatrixSymbol(symbol.name, plate.upper, 1)

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        return vector if node == symbol else stack(*parts) if isinstance(node, Stack) else rebuild(node, parts)

    def change(expression: Basic) -> Basic:
        return rewrite(expression, rule) if symbol in free(expression) else expression

    law = draw.law
    if isinstance(law, Normal):
        mean, variance = (stack(parameter, plate) for parameter in law.args)
        law = MvNormal.of(mean=normalised(mean), cov=normalised(Diagonal(variance)))
    whole = updated(draw, symbols=(vector,), nodes=(vector,), law=law, plates=())
    draws = tuple(whole if other is draw else other for other in graph.draws)
    return updated(
        updated(graph, draws=draws).map(change),
        symbols={**graph.symbols, symbol.name: vector},
        definitions=tuple(updated(each, value=change(each.value)) for each in graph.definitions),
        data_requirements={change(name): tuple(map(change, rules)) for name, rules in graph.data_requirements.items()},
        layouts={**graph.layouts, symbol.name: Layout(shape=(plate.upper, S.One))},
    )
