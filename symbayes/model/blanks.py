"""Values of a partly observed plate, whose other entries may be anything or nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from flint import fmpq
from sympy import Tuple

from symbayes.deferred import np
from symbayes.errors import DomainError
from symbayes.model.arrangements import Partial, Ragged, Scattered
from symbayes.model.structure import Graph
from symbayes.oracle import evaluate, exact
from symbayes.oracle.inputs import NotRational
from symbayes.oracle.program import assumptions_of, broken_assumption
from symbayes.special import Data, Element, Stack, free
from symbayes.special.matrices import ENTRY


def filled(graph: Graph, name: str, value: Any) -> Any:
    """With a legal number in place of each entry that is none, such as None or NaN. `Data.blanks` says where."""
    part = graph.arrangements.get(name)
    if isinstance(part, Ragged) and isinstance(value, list):
        # In a file, a short row is filled out with empty cells.
        return [_trimmed(row) if isinstance(row, list) else row for row in value]
    if not isinstance(part, (Partial, Scattered)) or isinstance(value, (Data, str)):
        return value
    words = assumptions_of(graph.symbols[name])

    def is_blank(entry: Any) -> bool:
        try:
            number = exact(entry)
        except DomainError as error:
            return not isinstance(error, NotRational)
        return type(number) is not fmpq or any(broken_assumption(name, number, word) for word in words)

    table: Any = np.ma.array(value, dtype=object).filled("NA")
    blanks = np.vectorize(is_blank, otypes=[bool])(table)
    if table.ndim != len(graph.layouts[name].sizes) or not blanks.any() or blanks.all():
        return value
    table[blanks] = table[~blanks][0]
    with suppress(NotRational):
        return Data(exact(table.tolist(), name).array, blanks=frozenset(map(tuple, (np.argwhere(blanks) + 1).tolist())))
    return value


def _trimmed(row: list[Any]) -> list[Any]:
    return row[: max((place for place, cell in enumerate(row, 1) if cell is not None), default=0)]


def check_blanks(graph: Graph, values: Mapping[str, Any]) -> None:
    """That no observed entry was filled in, and that none is listed twice."""
    for name, part in graph.arrangements.items():
        blanks: frozenset[Any] = getattr(values.get(name), "blanks", frozenset())
        if isinstance(part, Ragged) or not (blanks or isinstance(part, Scattered)):
            continue
        axes, places = observed_places(name, part, values)
        if blanks and places is None:
            raise DomainError(f"{name} has entries with no legal value, so say with it which entries are observed")
        if twice := [place for place, count in Counter(places or ()).items() if count > 1]:
            raise DomainError(f"member {list(twice[0])} of {name} is listed as observed more than once")
        if seen := {tuple(blank[axis] for axis in axes) for blank in blanks}.intersection(places or ()):
            raise DomainError(f"member {list(min(seen))} of {name} is observed, but has no value that it can take")


def observed_places(
    name: str, part: Partial | Scattered, values: Mapping[str, Any]
) -> tuple[list[int], list[Any] | None]:
    """The axes that tell observed members from the others, and the observed places along them if those are known."""
    if isinstance(part, Scattered):
        axes, lists = [axis for axis, _ in part.indices], [Stack(index, part.plate) for _, index in part.indices]
    else:
        own = (each for each in part.stretches if each.name == name)
        axes, lists = [part.axis], [Stack(ENTRY, (ENTRY, each.lower, each.upper)) for each in own]
    if not all(symbol.name in values for symbol in free(Tuple(*lists))):
        return axes, None
    found = [_listed(each, values) for each in lists]
    return axes, list(zip(*found, strict=True)) if isinstance(part, Scattered) else [(k,) for ks in found for k in ks]


def _listed(places: Stack, values: Mapping[str, Any]) -> list[int]:
    """The start of a given list is read without evaluating each entry."""
    body, (index, first, last) = places.body, places.plate
    given = values.get(str(body.base)) if isinstance(body, Element) and body.args[1:] == (index,) else None
    if isinstance(given, Data) and first == 1 and given.array.ndim == 1:
        return given.array[: max(int(evaluate(last, values)), 0)].astype(int).tolist()
    return np.array(evaluate(places, values), dtype=float).astype(int).ravel().tolist()
