"""CSV as people and spreadsheets save it. Whatever could be read two ways is an error, and no row is dropped."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from symbayes.errors import DomainError
from symbayes.model.tokens import plain_name

MOST_ROWS_ABOVE_HEADER = 100
# Where the header shows no delimiter there is one column, and the first of these leaves its commas alone.
DELIMITERS = ("\t", ";", ",")

_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[+-]?(?:inf|infinity|[0-9]+/[0-9]+)", re.I)
_TWO_WAYS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_WRITTEN = {
    mark: re.compile(
        rf"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other} '’])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*)"
        rf"(?:[{mark}][0-9]+)?(?<=[0-9])(?:[eE][+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_MATRIX_COLUMN = re.compile(r"(.+?)\s*(?:\[\s*,?\s*([0-9]{1,6})\s*\]|\.([0-9]{1,6}))")
_SUMMARY = re.compile(r"(?:grand |sub)?(?:totals?|sum|mean|average)\W*", re.I)
_TRUTH = {"true": "1", "false": "0"}

Row = tuple[int, list[str]]


class Names:
    """The names that a model takes, matched whatever their case and the spaces round them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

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


class Header(NamedTuple):
    delimiter: str
    row: int
    labels: list[str]


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Rows that are not blank, numbered as in a spreadsheet."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    quoted = '"' in text
    for number, cells in enumerate(reader, start=1):
        if quoted and any("\n" in cell and delimiter in cell.partition("\n")[2] for cell in cells):
            raise DomainError(f"row {number} has a quoted cell that holds other rows; is a quote left open?")
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            yield number, stripped


def _header(text: str, names: Names) -> Header:
    """The first row that names a column, unless the next names as many and holds no number: then it was a title."""
    found = []
    for delimiter in DELIMITERS:
        best: tuple[int, int, Header] | None = None
        try:
            for number, cells in islice(_rows(text[:1_000_000], delimiter), MOST_ROWS_ABOVE_HEADER):
                count = sum(map(names.mentioned, cells))
                if best and (count < best[0] or any(map(_marks, cells))):
                    break
                best = (count, len(cells), Header(delimiter, number, cells)) if count else None
        except (csv.Error, DomainError):
            pass  # Under the right delimiter, reading the rows reports it.
        found += [best] if best else []
    if not found:
        raise names.none_found("column in a header row")
    return max(found, key=lambda entry: entry[:2])[2]


def _positions(labels: list[str], names: Names) -> dict[str, list[int] | int]:
    """The column of each name; a matrix has several, headed X[1], X[2] or X.1, X.2."""
    positions: dict[str, list[int] | int] = dict(names.among(labels))
    parts: dict[str, list[tuple[int, int]]] = {}
    for position, label in enumerate(labels):
        if (part := _MATRIX_COLUMN.fullmatch(label)) and len(found := names.candidates(part[1])) == 1:
            parts.setdefault(found[0], []).append((int(part[2] or part[3]), position))
    for name, numbered in parts.items():
        if name in positions or [index for index, _ in sorted(numbered)] != list(range(1, len(numbered) + 1)):
            raise DomainError(
                f"the columns of {name} must be {name} alone, or {name}[1], {name}[2] and so on, once each"
            )
        positions[name] = [position for _, position in sorted(numbered)]
    return positions


def read_table(text: str, names: Names) -> dict[str, list[Any]]:
    """Each named column as a list of exact decimals, and each matrix as a list of rows."""
    header = _header(text, names)
    positions = _positions(header.labels, names)
    used = [position for entry in positions.values() for position in (entry if isinstance(entry, list) else [entry])]
    try:
        rows, cells = _cells(text, header, used, names)
    except csv.Error as error:
        raise DomainError(f"this is not readable as CSV: {error}") from None
    mark = _decimal_mark([cell for column in cells.values() for cell in column], header)
    columns = {position: _column(rows, cells[position], header.labels[position], mark) for position in used}
    table: dict[str, list[Any]] = {}
    for name, entry in positions.items():
        if isinstance(entry, int):
            table[name] = columns[entry]
            continue
        if len({len(columns[position]) for position in entry}) > 1:
            short = min(entry, key=lambda position: len(columns[position]))
            raise DomainError(f"row {rows[len(columns[short])]}, column {header.labels[short]} is empty")
        table[name] = list(map(list, zip(*(columns[position] for position in entry), strict=True)))
    return table


def _cells(text: str, header: Header, used: list[int], names: Names) -> tuple[list[int], dict[int, list[str]]]:
    """The number of each data row, and the cells of each column in use."""
    width = max(position for position, label in enumerate(header.labels) if label) + 1
    others = [position for position in range(width) if position not in used]
    numbers: list[int] = []
    first: list[str] = []
    columns: dict[int, list[str]] = {position: [] for position in used}
    for number, cells in _rows(text, header.delimiter):
        if number <= header.row:
            _check_title(number, cells, header, names)
            continue
        if len(cells) != width:
            if any(cells[width:]):
                raise DomainError(
                    f"row {number} has a value in column {len(cells)}, but the header names {width}; "
                    "if its commas are decimal commas, separate the columns with semicolons"
                )
            cells += [""] * (width - len(cells))
        if others:
            first = first or [cells[k] for k in others]
            _check_observation(number, len(numbers), [cells[k] for k in others], first, any(cells[k] for k in used))
        numbers.append(number)
        for position, column in columns.items():
            column.append(cells[position])
    if not numbers:
        raise DomainError(f"there are no rows below the header in row {header.row}")
    # In a file of one column, "" is how a missing value is told from a blank row.
    for row, line in enumerate(text.splitlines() if width == 1 and '""' in text else (), start=1):
        if line == '""' and row > header.row:
            raise DomainError(f"row {row}, column {header.labels[0]} is empty; fill it in or remove the row")
    return numbers, columns


def _check_title(number: int, cells: list[str], header: Header, names: Names) -> None:
    numeric = [bool(_marks(cell)) for cell in cells if cell]
    if number < header.row and (all(numeric) or (any(numeric) and any(map(names.mentioned, cells)))):
        raise DomainError(f"row {number} holds data, but is above the header in row {header.row}; move or remove it")


def _check_observation(number: int, earlier: int, others: list[str], first: list[str], has_value: bool) -> None:
    """Refuses a row of totals, and one that has a label or a serial number but none of the model's values."""
    for cell, top in zip(others, first, strict=True):
        if _SUMMARY.fullmatch(cell):
            raise DomainError(
                f"row {number} is labelled {cell!r}, so it may not be an observation; remove or relabel it"
            )
        if has_value or not cell:
            continue
        starts = (0, 1, int(top)) if top.isdecimal() and len(top) < 19 else (0, 1)
        if not _marks(cell) or cell in (str(start + earlier) for start in starts):
            raise DomainError(
                f"row {number} ({cell:.40}) has no value in any of the model's columns; fill it in or remove it"
            )


def _tidy(cell: str) -> str:
    return " ".join(cell.split()).replace("−", "-").replace("–", "-")


def _marks(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number."""
    return [mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(_tidy(cell))]


def _decimal_mark(cells: list[str], header: Header) -> set[str]:
    """The marks that are decimal in a number like 1,234: the one that the other cells show, else the file's usual."""
    semicolons = header.delimiter == ";"
    if not semicolons and not any("," in cell or cell.count(".") > 1 for cell in cells):
        return {"."}
    shown = {marks[0] for cell in set(cells) if len(marks := _marks(cell)) == 1}
    return set() if len(shown) > 1 else shown or {"," if semicolons else "."}


def _column(rows: list[int], cells: list[str], label: str, decimal: set[str]) -> list[Any]:
    while cells and not cells[-1]:
        cells.pop()
    if all(cell.isascii() and cell.isdigit() and len(cell) < 19 for cell in cells):
        return list(map(int, cells))
    if "." in decimal and all(map(_PLAIN.fullmatch, cells)):
        return cells
    return [_number(cell, decimal, f"row {row}, column {label}") for row, cell in zip(rows, cells, strict=False)]


def _number(cell: str, decimal: set[str], where: str) -> str:
    text = _tidy(cell)
    if two_ways := _TWO_WAYS.fullmatch(text):
        point = text.replace(",", ".")
        if two_ways[1] in decimal:
            return point
        whole = point.replace(".", "")
        raise DomainError(f"{where}: {cell} could be {point} or {whole}; add a 0 to mean the decimal, or drop the mark")
    if _PLAIN.fullmatch(text):
        return text
    if marks := _marks(text):
        return re.sub(rf"[^0-9eE+\-{marks[0]}]", "", text).replace(",", ".")
    if text.casefold() in _TRUTH:
        return _TRUTH[text.casefold()]
    if not cell:
        raise DomainError(f"{where} is empty, but the column goes on below it; fill it in or remove the row")
    raise DomainError(f"{where}: {cell!r:.40} is not a number; correct it or remove the row")
