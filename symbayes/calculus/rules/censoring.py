"""Unknowns that the data confine, as factors for a grid.

A member that is known to lie in a range weighs its parents by that range's chance; one that is known, by its density.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace as updated
from typing import NamedTuple

from sympy import Add, Basic, Dummy, Expr, Max, Min, S, Tuple, ceiling, floor, oo

from symbayes.algebra import linear
from symbayes.calculus.ancestry import parents
from symbayes.calculus.factors.densities import has_plain_density, support_of
from symbayes.calculus.nodes import branches, relation
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.errors import UnsupportedError
from symbayes.families import Truncated
from symbayes.families.built import Potential
from symbayes.families.formulas import when
from symbayes.model.structure import Definition, Draw, Graph
from symbayes.special import Element, all_of, any_of, cases, conjuncts, free, rebuild, replace
from symbayes.special.matrices import is_matrix


class Range(NamedTuple):
    """The closed range to which a condition confines a member, and the part of the condition that is about others."""

    lower: Expr
    upper: Expr
    rest: Basic = S.true


class Censored(NamedTuple):
    """A member's factor. `value` is the member in terms of a draw truncated to the range, where one range serves."""

    weight: Expr
    range: Range
    value: Expr | None


def censor(graph: Graph) -> Restatement | NoMatch:
    """For plates and counts on which no law depends, seen through bounds, or scaled, clipped, grouped or rounded."""
    unknowns, after = graph.random - graph.observed, graph
    restated: dict[Basic, tuple[list[Basic], Expr | None]] = {}
    for draw in graph.draws:
        x, indices = draw.symbols[0], [plate.variable for plate in draw.plates]
        events = [each for each in after.events if x in free(each.condition)]
        seen = [each for each in after.definitions if each.symbol in graph.observed and x in free(each.value)]
        plates = {each.plates for each in events} | {each.plates for each in seen}
        if x not in unknowns or plates != {draw.plates} or not _is_leaf(draw, after):
            continue
        if seen:
            is_alone = len(seen) == 1 and not events
            found = (_solved(draw, seen[0]) or _coarsened(draw, seen[0], unknowns)) if is_alone else None
        else:
            within = _range(draw, all_of(*(event.condition for event in events)))
            found = within and Censored(_chance(draw, within), within, draw.nodes[0])
        if not found:
            continue
        datum = Dummy("psi", real=True)
        node = Element(datum, *indices) if indices else datum
        factor = Draw((datum,), (node,), Potential(found.weight), draw.plates, draw.line)
        rest = updated(draw, law=Truncated.of(draw.law, found.range.lower, found.range.upper))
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
            if value is None or len(indices) != len(expression.args[1:]):
                raise UnsupportedError(f"a grid has no summary of the censored {expression}")
            return replace(value, dict(zip(indices, map(translate, expression.args[1:]), strict=True)))
        return rebuild(expression, tuple(map(translate, expression.args)))

    return NoMatch() if after is graph else Restatement("censor", graph, after, translate)


def _is_leaf(draw: Draw, graph: Graph) -> bool:
    """Whether it draws a whole plate of scalars, or one count, that no other statement draws or reads."""
    x, law, indices = draw.symbols[0], draw.law, [plate.variable for plate in draw.plates]
    if draw.nodes != (Element(x, *indices) if indices else x,) or is_matrix(draw.nodes[0]):
        return False
    if any(x in parents(each) or (each is not draw and x in each.symbols) for each in graph.draws):
        return False
    return has_plain_density(law) and (law.on_integers or (law.continuous and bool(indices)))


def _range(draw: Draw, condition: Basic) -> Range | None:
    node, x = draw.nodes[0], draw.symbols[0]
    ends: dict[int, list[Expr]] = {1: [], -1: []}
    for part in (part for part in conjuncts(condition) if x in free(part)):
        if not part.is_Relational or part.rel_op in ("==", "!=") or node not in part.args:
            return None
        side, end = (1, part.lts) if part.gts == node else (-1, part.gts)
        if x in free(end):
            return None
        is_strict = draw.law.on_integers and part.rel_op in ("<", ">")
        ends[side].append((floor if side > 0 else ceiling)(end) + side if is_strict else end)
    rest = all_of(*(part for part in conjuncts(condition) if x not in free(part)))
    return Range(Max(*ends[1]) if ends[1] else -oo, Min(*ends[-1]) if ends[-1] else oo, rest)


def _chance(draw: Draw, within: Range) -> Expr:
    lower, upper, rest = within
    is_ordered = S.true if lower == -oo or upper == oo else relation(lower, "<=", upper)
    return when(all_of(rest, is_ordered), draw.law._between(lower, upper))


def _solved(draw: Draw, seen: Definition) -> Censored | None:
    """For a datum that is linear in the member, as y = a + b·x + σε is in ε. It leaves the member one value."""
    t = Dummy(real=True)
    line = linear(replace(seen.value, {draw.nodes[0]: t}), t) if draw.law.continuous else None
    if not line or draw.symbols[0] in free(Tuple(*line)):
        return None
    intercept, slope = line
    member = (seen.node - intercept) / slope
    density = when(all_of(*support_of(draw.law, member, False)), draw.law.density(member) / abs(slope))
    return Censored(density, Range(-oo, oo), member)


def _pieces(value: Expr, members: frozenset[Basic]) -> Iterator[tuple[Basic, Expr]]:
    """As `branches`, but the inner `max` of min(max(x, a), b) is opened in the conditions too."""
    for side in branches(value, members):
        for inner, (outer, level) in branches(Tuple(*side), members):
            if (both := all_of(inner, outer)) is not S.false:
                yield both, level


def _coarsened(draw: Draw, seen: Definition, unknowns: frozenset[Basic]) -> Censored | None:
    """For a datum that is the member rounded, or that on each of some ranges is a known level or the member itself."""
    law, node, y = draw.law, draw.nodes[0], seen.node
    is_whole = relation(y, "==", floor(y))
    if isinstance(seen.value, (floor, ceiling)) and seen.value.args == (node,) and law.continuous:
        cell = Range(y, y + 1) if isinstance(seen.value, floor) else Range(y - 1, y)
        return Censored(when(is_whole, law._between(cell.lower, cell.upper)), cell, node)
    plateaus, slopes = [], []
    for condition, level in _pieces(seen.value, frozenset(draw.symbols)):
        if (within := _range(draw, condition)) is None or (level != node and free(level) & unknowns):
            return None
        if level == node:
            slopes.append(replace(condition, {node: y}))
        else:
            plateaus.append((relation(y, "==", level), within))
    if not plateaus:
        return None
    is_level = any_of(*(lands for lands, _ in plateaus))
    mass = Add(*(when(lands, _chance(draw, within)) for lands, within in plateaus))
    possible = all_of(any_of(*slopes), *support_of(law, y, False), is_whole if law.on_integers else S.true)
    density = when(possible, law.density(y)) if slopes else S.Zero
    # Among counts, a level may also be reached as the member itself.
    weight = cases((mass + density if law.on_integers else mass, is_level), (density, True))
    if isinstance(seen.value, (Min, Max)) and len(plateaus) == 1 and node in seen.value.args:
        beyond = Range(y, oo) if isinstance(seen.value, Min) else Range(-oo, y)
        return Censored(weight, beyond, cases((node, is_level), (y, True)))
    return Censored(weight, Range(-oo, oo), None)
