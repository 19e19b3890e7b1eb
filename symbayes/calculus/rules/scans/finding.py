"""Finds the chains in a model, and puts a `Path` in the place of each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace as updated
from functools import partial
from typing import Any

from sympy import Dummy, S, Tuple

from symbayes.algebra import Facts, mentions
from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import ranges
from symbayes.calculus.plates import Meeting, indices_of, members
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.rules.scans.finite import FinitePath
from symbayes.calculus.rules.scans.gaussian import GaussianPath
from symbayes.calculus.rules.scans.path import Markov, Observation, Observations, Recurrence, Surroundings
from symbayes.calculus.rules.scans.stacked import stacked
from symbayes.families import Normal
from symbayes.model.structure import Draw, Graph
from symbayes.special import Element, Plate, free, nodes, replace


def scan(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """Puts a `Path` in the place of a chain that is linear and Gaussian, or finite."""
    for step in graph.draws:
        (symbol, *_), (node, *_) = step.symbols, step.nodes
        is_step = len(step.plates) == 1 and sum(draw.symbols == step.symbols for draw in graph.draws) > 1
        if not is_step or symbol in graph.observed or (around := Surroundings.of(graph, [symbol])) is None:
            continue
        try:
            path, new = _by_recurrence(graph, around.own, step, around.seen)
        except Mismatch:
            if found := stacked(graph, [symbol], "scan"):
                return found
            continue
        plate = Plate(step.plates[0].variable, S.One, path.length)
        new.append(
            updated(step, nodes=(replace(node, {indices_of(node)[0]: plate.variable}),), law=path, plates=(plate,))
        )
        origins = {draw.nodes[0]: Element(symbol, 1) for draw in new if draw.nodes[0].is_Dummy}
        restated = updated(graph, draws=(*around.before, *new, *around.after))
        return Restatement("scan", graph, restated, restore=partial(replace, replacements=origins))
    return NoMatch()


def _by_recurrence(graph: Graph, own: list[Draw], step: Draw, seen: list[Draw]) -> tuple[Recurrence, list[Draw]]:
    first, *others = (draw for draw in own if draw is not step)
    if others:
        raise Mismatch
    markov, unknowns, new = _markov(graph, first, step, seen), graph.random - graph.observed, []
    if isinstance(step.law, Normal) and not isinstance(first.law, Normal):
        # The first state is then an unknown of its own, on which the rest of the chain depends linearly.
        origin = Dummy(str(first.nodes[0]), real=True)
        law = first.law.map(lambda part: replace(part, {first.nodes[0]: origin}))
        new.append(updated(first, symbols=(origin,), nodes=(origin,), law=law))
        markov, unknowns = updated(markov, start=Normal.of(mean=origin, var=S.Zero)), unknowns | {origin}
    path = (GaussianPath if isinstance(step.law, Normal) else FinitePath)(markov, unknowns)
    if seen:
        new.append(Draw(seen[0].symbols, seen[0].symbols, Observations(path.log_evidence())))
    return path, new


def _markov(graph: Graph, first: Draw, step: Draw, seen: list[Draw]) -> Markov:
    (symbol,), (node,), (index, lower, upper) = step.symbols, step.nodes, step.plates[0]
    if first.nodes != (Element(symbol, 1),) or node != Element(symbol, index) or lower != 2:
        raise Mismatch
    time, state = Dummy("t", integer=True, positive=True), Dummy(symbol.name, **symbol.assumptions0)
    swaps = {Element(symbol, index - 1): state, index: time}
    move = step.law.map(lambda part: replace(part, swaps))
    facts = Facts([*graph.assumptions, *ranges((Plate(time, S.One, upper),))])
    readings = []
    for draw in seen:
        found = members(expressions_of(draw.law), symbol)
        if len(found) != 1 or len(draw.nodes) != 1 or not draw.law.normalised:
            raise Mismatch
        law = draw.law.map(lambda part, member=found[0]: replace(part, {member: state}))  # type: ignore[misc]
        readings.append(
            Observation(draw.nodes[0], law, draw.plates, Meeting.of(found[0].indices, draw.plates, [time], facts))
        )
    markov = Markov(symbol, time, upper, state, first.law, move, tuple(readings))
    unknowns, written = graph.random - graph.observed, Tuple(*map(expressions_of, markov.laws[1:]))
    indices = {time, *(plate.variable for draw in seen for plate in draw.plates)}
    # Another unknown that changes with time would tie its own members together.
    moving = (n for n in nodes(written) if isinstance(n, Element) and n.base in unknowns and mentions(n, indices))
    conditions = Tuple(*(reading.meeting.condition for reading in readings))
    if not move.normalised or symbol in free(written) or mentions(conditions, unknowns) or next(moving, None):
        raise Mismatch
    return markov
