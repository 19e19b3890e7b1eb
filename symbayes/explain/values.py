"""The step that puts the given values into the results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sympy import Basic, Eq, Expr, Float, ImmutableMatrix, Tuple

from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import dimensions
from symbayes.calculus.steps import Equation, Maths, Relation
from symbayes.check.points import Sampler
from symbayes.errors import PrecisionError
from symbayes.explain.page import Page, listed
from symbayes.families import Distribution
from symbayes.oracle import evaluate, holds, substitute
from symbayes.special import Data, free
from symbayes.special.matrices import is_matrix

MOST_DIMENSIONS = 2
DIGITS, LONGEST_EXACT, MOST_LISTED_VALUES = 6, 10**5, 10


@dataclass(frozen=True)
class Result:
    """A formula or a law that values can be put into."""

    formula: Maths
    meaning: Maths
    """The formula itself, where a step has verified it."""
    conditions: tuple[Basic, ...] = ()


Results = dict[Basic, Result]


def tell_values(page: Page, results: Results, values: Mapping[str, Any]) -> None:
    lines = []
    for left, result in results.items():
        decided = [condition for condition in result.conditions if _is_known(condition, values)]
        if dimensions(Tuple(*decided)) > 1 or not all(holds(condition, values) for condition in decided):
            continue
        if isinstance(result.formula, Distribution):
            law = result.formula.map(lambda part: _short(part, values))
            is_exact = not free(expressions_of(law)) and all(map(_is_plain, expressions_of(law)))
            lines += [Equation.of(left, law, relation="~")] if is_exact else []
        elif run := _run(result.formula, values):
            lines.append(Equation(left, run))
    if not lines:
        return
    symbols = page.graph.symbols
    scalars = {symbols[name]: substitute(symbols[name], values) for name in values if name not in page.graph.layouts}
    given: list[Any] = [Eq(symbol, value, evaluate=False) for symbol, value in scalars.items()]
    given = given if len(given) <= MOST_LISTED_VALUES else ["the constants"]
    given += [symbols[name] for name in values if name in page.graph.layouts]
    tail = " as given:" if len(given) > len(scalars) else ":"
    is_complete = all(symbol.name in values for symbol in page.graph.observed)
    graph = replace(page.graph, events=(), draws=() if is_complete else page.graph.draws)
    page.sampler = Sampler(graph, fixed=values, extra=page.sampler.constants)
    page.standing.clear()
    page.defined.clear()
    page.add(
        "With the values put in",
        ["With ", *listed(given), tail],
        *lines,
        against={left: result.meaning for left, result in results.items()},
    )


def _is_plain(value: Basic) -> bool:
    return (
        all(map(_is_plain, value))
        if isinstance(value, (Tuple, ImmutableMatrix))
        else value.is_Atom and not isinstance(value, Data)
    )


def _is_known(expression: Basic, values: Mapping[str, Any]) -> bool:
    return all(symbol.name in values for symbol in free(expression))


def _short(expression: Basic, values: Mapping[str, Any]) -> Basic:
    """The value as a short fraction, where it is one."""
    if (
        not isinstance(expression, Expr)
        or is_matrix(expression)
        or dimensions(expression)
        or not _is_known(expression, values)
    ):
        return expression
    value = substitute(expression, values)
    return value if value.is_Rational and max(abs(value.p), value.q) < LONGEST_EXACT else expression


def _run(result: Basic, values: Mapping[str, Any]) -> tuple[tuple[Relation, Basic], ...]:
    if dimensions(result) > MOST_DIMENSIONS:
        return ()
    if not _is_known(result, values):
        scalars = {name: value for name, value in values.items() if not isinstance(value, Data)}
        partial = substitute(result, scalars)
        return (("=", partial),) if partial != result and not dimensions(result) else ()
    exact = _short(result, values)
    if exact.is_Integer:
        return (("=", exact),)
    try:
        value = evaluate(result, values, digits=DIGITS)
    except PrecisionError:
        # Such as a mean that is 0 by symmetry. The formula stands, with no digits beside it.
        return ()
    if isinstance(value, list):
        rows = [row if isinstance(row, list) else [row] for row in value]
        return (("≈", ImmutableMatrix([[_rounded(entry) for entry in row] for row in rows])),)
    if abs(value) == float("inf"):
        return ()
    rounded: tuple[Relation, Basic] = ("≈", _rounded(value))
    return (("=", exact), rounded) if exact.is_Rational else (rounded,)


def _rounded(value: Any) -> Expr:
    return Float(str(value), DIGITS)
