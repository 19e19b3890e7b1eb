"""Censored data as factors: a member that is known only to lie in a range weighs its parents by that range's chance."""

from __future__ import annotations

from dataclasses import replace as updated
from typing import NamedTuple

from sympy import And, Basic, Dummy, Expr, Max, Min, S, ceiling, floor, oo

from symbayes.calculus.factors.densities import expressions_of, has_plain_density, support_of
from symbayes.calculus.nodes import relation
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.errors import UnsupportedError
from symbayes.families import Truncated
from symbayes.families.built import Potential
from symbayes.model.structure import Definition, Draw, Event, Graph
from symbayes.special import Element, cases, conjuncts, free, rebuild, replace
from symbayes.special.matrices import is_matrix


class Censored(NamedTuple):
    """One member lies from `lower` to `upper`, and gives the factor `weight`. `value` is the member itself, in terms of
    a draw from its law truncated to that range."""

    weight: Expr
    lower: Expr
    upper: Expr
    value: Expr


def censor(graph: Graph) -> Restatement | NoMatch:
    """For plates and counts on which no law depends, seen through bounds or through one `min` or `max`."""
    unknowns, after = graph.random - graph.observed, graph
    restated: dict[Basic, tuple[list[Basic], Expr]] = {}
    parents = frozenset().union(*(free(expressions_of(draw.law)) for draw in graph.draws))
    for draw in graph.draws:
        (x, *others), law = draw.symbols, draw.law
        is_alone = not others and sum(x in other.symbols for other in graph.draws) == 1
        is_plain = not is_matrix(draw.nodes[0]) and has_plain_density(law) and (law.continuous or law.on_integers)
        if x not in unknowns or x in parents or not (is_alone and is_plain and (draw.plates or law.on_integers)):
            continue
        indices = [plate.variable for plate in draw.plates]
        if draw.nodes[0] != (Element(x, *indices) if indices else x):
            continue
        events = [each for each in after.events if x in free(each.condition)]
        seen = [each for each in after.definitions if each.symbol in graph.observed and x in free(each.value)]
        if {each.plates for each in events} | {each.plates for each in seen} != {draw.plates}:
            continue
        found = _bounded(draw, events, unknowns) if events and not seen else None
        if found := _clipped(draw, seen[0], unknowns) if len(seen) == 1 and not events else found:
            datum = Dummy("psi", real=True)
            node = Element(datum, *indices) if indices else datum
            factor = Draw((datum,), (node,), Potential(found.weight), draw.plates, draw.line)
            rest = updated(draw, law=Truncated.of(law, found.lower, found.upper))
            restated |= {x: (indices, found.value)} if seen else {}
            after = updated(
                after,
                draws=(*(other for other in after.draws if other is not draw), factor, rest),
                definitions=tuple(each for each in after.definitions if each not in seen),
                events=tuple(each for each in after.events if each not in events),
                observed=after.observed | {datum},
            )

    def translate(expression: Basic) -> Basic:
        if not (asked := free(expression).intersection(restated)):
            return expression
        if expression in asked or (isinstance(expression, Element) and expression.base in asked):
            indices, value = restated[expression.base if expression.args else expression]
            if len(indices) != len(expression.args[1:]):
                raise UnsupportedError(f"a grid has summaries only of single members of the censored {expression}")
            return replace(value, dict(zip(indices, map(translate, expression.args[1:]), strict=True)))
        return rebuild(expression, tuple(map(translate, expression.args)))

    return NoMatch() if after is graph else Restatement("censor", graph, after, translate)


def _bounded(draw: Draw, events: list[Event], unknowns: frozenset[Basic]) -> Censored | None:
    """For at most one known bound on each side."""
    node, law, ends = draw.nodes[0], draw.law, {}
    for condition in (part for event in events for part in conjuncts(event.condition)):
        if not condition.is_Relational or condition.rel_op in ("==", "!=") or node not in condition.args:
            return None
        side = 1 if condition.gts == node else -1
        end = condition.lts if side > 0 else condition.gts
        if side in ends or free(end) & unknowns:
            return None
        is_strict = law.on_integers and condition.rel_op in ("<", ">")
        ends[side] = (floor if side > 0 else ceiling)(end) + side if is_strict else end
    lower, upper = ends.get(1, -oo), ends.get(-1, oo)
    return Censored(_chance(draw, lower, upper), lower, upper, node)


def _clipped(draw: Draw, seen: Definition, unknowns: frozenset[Basic]) -> Censored | None:
    value, node, y = seen.value, draw.nodes[0], seen.node
    limits = [part for part in value.args if part != node]
    if not isinstance(value, (Min, Max)) or len(limits) != 1 or free(limit := limits[0]) & unknowns:
        return None
    ends, side = ((y, oo), "<") if isinstance(value, Min) else ((-oo, y), ">")
    is_inside, is_at_limit = relation(y, side, limit), relation(y, "==", limit)
    possible = [*support_of(draw.law, y, False), *[relation(y, "==", floor(y))] * draw.law.on_integers]
    density = cases((draw.law.density(y), And(*possible)), (S.Zero, True))
    weight = cases((density, is_inside), (_chance(draw, *ends), is_at_limit), (S.Zero, True))
    return Censored(weight, *ends, cases((y, is_inside), (node, True)))


def _chance(draw: Draw, lower: Expr, upper: Expr) -> Expr:
    """Of a closed range. It is 0 where the ends cross."""
    mass = draw.law._between(lower, upper)
    return mass if lower == -oo or upper == oo else cases((mass, relation(lower, "<=", upper)), (S.Zero, True))
