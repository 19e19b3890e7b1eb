"""Where a sweep leads from a start, as expressions that the oracle evaluates."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace as updated
from typing import Any

from sympy import Basic, S, Tuple, oo

from symbayes.errors import ModelError
from symbayes.inference.sweeps import Sweep, Update
from symbayes.model import Graph, check_values
from symbayes.oracle.inputs import as_expression, by_name, exact
from symbayes.oracle.options import positive_count
from symbayes.special.solutions import Iteration, read_first, whole_of


def fitted(sweep: Sweep, start: Mapping[Basic, Any], steps: int | None = None, rough: Any = None) -> dict[Basic, Basic]:
    """The value of each target's symbol after so many sweeps, or in the limit. `replace` puts them into a formula.

    The start gives values to symbols that `sweep.start` or the first sweep reads. Constants and data stay symbols.
    """
    count = oo if steps is None else S(positive_count(steps, "steps"))
    first, updates = _stated(sweep.start), _stated(sweep.updates)
    inputs = read_first(first + updates)
    outputs = list(dict.fromkeys(whole_of(update[0]) for update in first + updates))
    if missing := [symbol for symbol in inputs if symbol in outputs and symbol not in start]:
        raise ModelError(f"the start needs a value for {', '.join(map(str, missing))}")
    given = {symbol: _atom(value, symbol.name) for symbol, value in start.items()}
    method = Iteration(Tuple(*inputs), Tuple(*outputs), first, updates, count)
    method.rough = rough
    return method.results(given)


def checked_start(
    graph: Graph, values: Mapping[str, Any], start: Any, symbols: Collection[Basic], whole: bool = True
) -> tuple[dict[Basic, Any], dict[str, Any]]:
    """Exact values for some of the symbols or, if `whole`, for all; and the model's, with the sizes that follow."""
    given, names = by_name(start), {symbol.name: symbol for symbol in symbols}
    if strays := [str(name) for name in given if name not in names]:
        raise ModelError(f"the start cannot give {strays[0]}; it takes {', '.join(names)}")
    if whole and (missing := [name for name in names if name not in given]):
        raise ModelError(f"the start needs a value for {', '.join(missing)}")
    seen = updated(graph, observed=graph.observed | (graph.random & {names[name] for name in given}))
    checked = check_values(seen, {**values, **given}) if given else dict(values)
    return {names[name]: checked.pop(name) for name in given}, checked


def _stated(updates: Iterable[Update]) -> Tuple:
    return Tuple(*(Tuple(u.target, u.value, Tuple(*(Tuple(*p) for p in u.plates)), S(u.in_turn)) for u in updates))


def _atom(value: Any, name: str) -> Basic:
    return value if isinstance(value, Basic) else as_expression(exact(value, name))
