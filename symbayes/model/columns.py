"""The columns of a table or a data frame, as the values of a model's names."""

import re
from collections.abc import Sequence
from itertools import compress
from numbers import Integral
from typing import Any

from symbayes.deferred import np
from symbayes.errors import DomainError
from symbayes.model.cells import is_text
from symbayes.model.footers import check_footers, check_labels
from symbayes.model.groups import label_ranges
from symbayes.model.structure import Graph
from symbayes.model.tokens import plain_name
from symbayes.model.values import known_names

_MATRIX_COLUMN = re.compile(r"(.+?)\s*(?:\[\s*,?\s*([0-9]{1,6})\s*\]|\.([0-9]{1,6}))")


class Names:
    """The names that a model takes, matched whatever their case and the spaces round them."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.names, self.labels = graph, known_names(graph), label_ranges(graph)
        self.observed = {symbol.name for symbol in graph.observed if symbol.name in graph.layouts}

    def candidates(self, label: str) -> list[str]:
        label = plain_name(label).strip().strip("\ufeff\u200b\"'")
        return [label] if label in self.names else [name for name in self.names if name.casefold() == label.casefold()]

    def among(self, labels: Sequence[str]) -> dict[str, int]:
        """The position of each name's label. A label in the name's own case wins."""
        exact = {label.strip() for label in labels}.intersection(self.names)
        found: dict[str, int] = {}
        for position, label in enumerate(labels):
            matches = [name for name in self.candidates(label) if name == label.strip() or name not in exact]
            if len(matches) > 1:
                raise DomainError(f"{label!r} could be {' or '.join(matches)}; spell it as in the model")
            if matches and found.setdefault(matches[0], position) != position:
                raise DomainError(f"{matches[0]} is given twice, in places {found[matches[0]] + 1} and {position + 1}")
        return found

    def mentioned(self, label: str) -> bool:
        part = _MATRIX_COLUMN.fullmatch(label)
        return bool(self.candidates(label) or (part and self.candidates(part[1])))

    def none_found(self, kind: str) -> DomainError:
        return DomainError(f"no {kind} has a name that the model takes ({', '.join(self.names) or 'it takes none'})")


def positions_of(labels: list[str], names: Names) -> dict[str, list[int] | int]:
    """The column of each name; a matrix has several, headed X[1], X[2] or X.1, X.2."""
    positions: dict[str, list[int] | int] = dict(names.among(labels))
    parts: dict[str, list[tuple[int, int]]] = {}
    for position, label in enumerate(labels):
        found = names.candidates(part[1]) if (part := _MATRIX_COLUMN.fullmatch(label)) else []
        # R numbers rows in columns X, X.1 and so on, which are no part of a column x.
        if part and len(found) == 1 and (found[0] == part[1] or found[0] not in labels):
            parts.setdefault(found[0], []).append((int(part[2] or part[3]), position))
    for name, numbered in parts.items():
        if name in positions or [index for index, _ in sorted(numbered)] != list(range(1, len(numbered) + 1)):
            raise DomainError(
                f"the columns of {name} must be {name} alone, or {name}[1], {name}[2] and so on, once each"
            )
        positions[name] = [position for _, position in sorted(numbered)]
    return positions


def by_layout(labels: list[str], columns: dict[int, Any], names: Names) -> dict[str, Any]:
    """A matrix is a list of rows. A scalar is a column of one value, which a constant may repeat."""
    graph, values = names.graph, dict[str, Any]()
    for name, entry in positions_of(labels, names).items():
        if isinstance(entry, list):
            values[name] = list(map(list, zip(*(columns[position] for position in entry), strict=True)))
            continue
        column = values[name] = columns[entry]
        if labels[entry] == "X" != name and entry <= 1 and _numbers_rows(column, labels, names):
            raise DomainError(f"column X may be R's row numbers; if it does hold {name}, head it {name}")
        if name not in graph.layouts:
            repeated = graph.symbols[name] not in graph.observed and all(value == column[0] for value in column)
            if not len(column) or (len(column) > 1 and not repeated):
                raise DomainError(f"{name} is one number in the model, but column {name} has {len(column)} values")
            values[name] = column[0]
    return values


def _numbers_rows(column: Any, labels: list[str], names: Names) -> bool:
    """They count up from 0 or 1. Those of a subset only differ, so then another column must be left over."""
    if len(column) < 2 or not all(isinstance(value, Integral) for value in column):
        return False
    is_serial = column[0] in (0, 1) and (np.diff(column) == 1).all()
    return is_serial or (
        len(set(column)) == len(column) and any(label and not names.mentioned(label) for label in labels)
    )


def frame_values(frame: Any, graph: Graph) -> dict[str, Any]:
    """Of a pandas or Polars frame, whose other columns are ignored."""
    names = Names(graph)
    levels = getattr(getattr(frame, "index", None), "names", ())
    if wanted := [level for level in levels if names.mentioned(str(level or "")) and level not in frame.columns]:
        frame = frame.reset_index(wanted)  # as after groupby, which moves the groups to the index
    labels = list(map(str, frame.columns))
    if not (used := columns_in_use(positions_of(labels, names))):
        raise names.none_found("column")
    columns = [np.asarray(frame[label]) for label in frame.columns]
    is_worded = [column.ndim == 1 and len(column) > 0 and isinstance(column[-1], str) for column in columns]
    if words := [list(map(str, column)) for column in compress(columns, is_worded) if is_text(column[-1])]:
        rows = range(1, len(frame) + 1)
        check_labels(rows, words)
        check_footers(rows, words, [columns[at].tolist() for at in used if columns[at].dtype.kind in "iuf"])
    return by_layout(labels, dict(enumerate(columns)), names)


def columns_in_use(positions: dict[str, list[int] | int]) -> dict[int, str]:
    return {at: name for name, entry in positions.items() for at in (entry if isinstance(entry, list) else [entry])}
