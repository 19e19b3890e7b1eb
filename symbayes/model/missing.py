"""Missing values of observed variables. Each makes that datum an unknown, so the plate is observed only in part."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace as updated
from itertools import count
from typing import Any, NamedTuple

from sympy import Basic

from symbayes.deferred import np
from symbayes.errors import DomainError, UnsupportedError
from symbayes.model.cells import is_missing
from symbayes.model.checker import check
from symbayes.model.outline import head
from symbayes.model.structure import Graph
from symbayes.model.syntax import parse_model


class Gaps(NamedTuple):
    seen: np.ndarray
    """The indices of each member that has a value, one row a member."""
    size: int

    @property
    def number(self) -> int:
        return self.size - len(self.seen)


def gaps_in(graph: Graph, values: Mapping[Any, Any]) -> dict[str, Gaps]:
    """For each plate that the model observes whole, and whose values have a None, a NaN or an "NA"."""
    found = {}
    for name, value in ((str(key), value) for key, value in values.items()):
        layout = graph.layouts.get(name)
        if layout is None or graph.symbols.get(name) not in graph.observed or name in graph.arrangements:
            continue
        blanks = _blanks(value)
        if blanks.ndim != len(layout.sizes) or not blanks.any():
            continue
        inner = tuple(range(len(layout.extents) or 1, blanks.ndim))
        absent = blanks.all(axis=inner)
        if (in_part := blanks.any(axis=inner) & ~absent).any():
            place = (np.argwhere(in_part)[0] + 1).tolist()
            raise UnsupportedError(
                f"{name}{place} lacks only some of its entries; a vector in a plate is missing whole"
            )
        if absent.all():
            raise DomainError(f"every value of {name} is missing")
        found[name] = Gaps(np.argwhere(~absent) + 1, absent.size)
    return found


def _blanks(value: Any) -> np.ndarray:
    if isinstance(value, (Basic, str)):
        return np.array(False)
    if getattr(getattr(value, "dtype", None), "kind", "O") in "biuf":
        return np.ma.getmask(value) | np.isnan(np.asarray(value, dtype=float))
    table = np.array(value, dtype=object)
    if set(map(type, table.flat)) <= {int, float}:
        return np.asarray(table != table, dtype=bool)
    return np.reshape([type(x) is not int and _is_blank(x) for x in table.flat], table.shape).astype(bool)


def _is_blank(entry: Any) -> bool:
    return entry is None or (
        not isinstance(entry, Basic) and not hasattr(entry, "denominator") and is_missing(str(entry))
    )


def observed_in_part(graph: Graph, gaps: Mapping[str, Gaps]) -> tuple[Graph, dict[str, Any]]:
    """The model that observes only the members with values, and the lists of those members."""
    taken = {*graph.symbols, *(plate.variable.name for plate in graph.plates)}

    def fresh(stem: str) -> str:
        taken.add(name := next(each for k in count() if (each := stem + "_" * k) not in taken))
        return name

    lines, lists = [], dict[str, Any]()
    for name, own in gaps.items():
        index, number = fresh("k"), fresh(f"n_{name}")
        columns = {
            fresh(f"{name}_seen{axis + 1 if own.seen.shape[1] > 1 else ''}"): c for axis, c in enumerate(own.seen.T)
        }
        lines.append(f"observe {name}[{', '.join(f'{each}[{index}]' for each in columns)}] for {index} in 1..{number}")
        lists |= {number: len(own.seen), **columns}
    kept = []
    for statement in graph.statements:
        if statement.kind == "observe":
            others = (s for s in statement.subjects if s.kind not in ("name", "index") or head(s)[0] not in gaps)
            statement = updated(statement, subjects=tuple(others))
        kept += [statement] * bool(statement.subjects)
    return check((*kept, *parse_model("\n".join(lines)))), lists
