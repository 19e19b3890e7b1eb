"""Questions about a few unknowns of a network, put to the table of their joint masses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace as updated
from itertools import product

from sympy import And, Basic

from symbayes.calculus.factors.graph import FactorGraph
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.factors.table import outcomes
from symbayes.calculus.nodes import Alternatives, indicator, relation
from symbayes.calculus.plan import eliminate
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.rules.table import TableConditional
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.errors import UnsupportedError

FEW_OUTCOMES = 8
MOST_OUTCOMES_ASKED = 256


def marginalised(trace: Trace, expression: Basic, most: int = MOST_OUTCOMES_ASKED) -> Reduction | NoMatch:
    """Over a trace that keeps, of the network, only the unknowns that the expression depends on."""
    needed = trace.ancestry(expression)
    if not (kept := [each for each in needed if isinstance(each, TableConditional)]):
        return NoMatch()
    tables, symbols = kept[0].tables, [each.unknown.symbol for each in kept]
    if outcomes(symbols, tables.states) > most:
        return NoMatch(f"{expression} depends on more than {most} joint values of a network")

    scope, terms = kept[0].outer, []
    for values in product(*(tables.states[symbol] for symbol in symbols)):
        event = And(*(relation(symbol, "==", value) for symbol, value in zip(symbols, values, strict=True)))
        terms.append(tables.mass(dict(zip(symbols, values, strict=True))) * indicator(event))
    unknowns = tuple(updated(each.unknown, density=None) for each in kept)
    kernel = Kernel.of(Alternatives(*terms), scope)
    joint = eliminate(FactorGraph(kernel, unknowns, scope)).conditionals
    place = next(k for k, each in enumerate(needed) if each is kept[0])
    conditionals = (*needed[:place], *joint, *needed[place + len(kept) :])
    return Reduction("sum out", expression, expression, updated(trace, conditionals=conditionals), joint)


def over_network(trace: Trace, expression: Basic, question: Callable[[Trace], Reduction]) -> Reduction:
    """The tables average a weight as it is. Only the scalar rules change the order, or allow an infinite entry."""
    needed = trace.ancestry(expression) if trace.factors and trace.factors.states else []
    is_mixed = not all(isinstance(each, TableConditional) for each in needed)
    if isinstance(found := marginalised(trace, expression, FEW_OUTCOMES) if is_mixed else NoMatch(), NoMatch):
        try:
            return question(trace)
        except UnsupportedError:
            if isinstance(found := marginalised(trace, expression), NoMatch):
                raise
    work = Working(trace, [found])
    return work.gives("sum out", expression, work(question(found.trace)))
