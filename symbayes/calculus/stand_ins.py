"""Gives a draw of its own to each member of a plate that an observation names, and leaves the plate whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace as updated
from functools import partial

from sympy import Basic, Symbol, Tuple

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.plates import members
from symbayes.calculus.positions import distinct_members, law_at
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.trace import Trace
from symbayes.errors import UnsupportedError
from symbayes.model.structure import Draw, Graph
from symbayes.special import Element, free, replace


def draw_members(graph: Graph, eliminated: Callable[[Graph], Trace]) -> Restatement | NoMatch:
    """Without those observations, the members are independent given the unknowns that are eliminated after them.

    So a new unknown with one member's conditional law can stand in for it.
    """
    plated = {draw.symbols[0] for draw in graph.draws if draw.plates and isinstance(draw.nodes[0], Element)}
    plated -= graph.observed
    events = [each for each in graph.events if not each.plates and free(each.condition) & plated]
    tied = [d for d in graph.definitions if d.symbol in graph.observed and not d.plates and free(d.value) & plated]
    if not events and not tied:
        return NoMatch()
    seen = Tuple(*(each.condition for each in events), *(each.value for each in tied))
    others = tuple(each for each in graph.events if each not in events)
    try:
        trace = eliminated(updated(graph, events=others, observed=graph.observed - {each.symbol for each in tied}))
        own = [each for each in trace.mentioned(seen) if each.unknown.plates]
        pairs = [(each, member) for each in own for member in distinct_members(seen, each, trace.supports)]
        if any(each.named is None for each in own):
            return NoMatch()
        names = {member: Symbol(str(member), **each.variable.assumptions0) for each, member in pairs}
        translate = partial(_translated, trace=trace, own=own, names=names)
        change = partial(replace, replacements=names)
        translate(seen)
    except UnsupportedError:
        return NoMatch()
    new = (Draw((names[m],), (names[m],), law_at(each, m).under(()).map(change)) for each, m in reversed(pairs))
    restated = updated(
        graph,
        draws=(*graph.draws, *new),
        events=(*others, *(updated(each, condition=change(each.condition)) for each in events)),
        definitions=tuple(updated(d, value=change(d.value)) if d in tied else d for d in graph.definitions),
    )
    restore = partial(replace, replacements={name: member for member, name in names.items()})
    return Restatement("draw members", graph, restated, translate, restore)


def _translated(expression: Basic, trace: Trace, own: list[Conditional], names: dict[Basic, Basic]) -> Basic:
    """The plate keeps a member that its stand-in has replaced, so nothing that is asked may depend on that one."""
    for each in own:
        symbol, whole = each.unknown.symbol, Tuple(expression, *names)
        if any(symbol in child.parents for child in trace.ancestry(whole)):
            raise UnsupportedError(f"this depends on members of {symbol} through other unknowns")
        if members(expression, symbol):
            distinct_members(whole, each, trace.supports)
    return replace(expression, names)
