"""CSV as people and spreadsheets save it. Whatever could be read two ways is an error, and no row is dropped."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from symbayes.errors import DomainError
from symbayes.model.cells import decimal_mark, is_missing, is_text, marks_of, numbers_of
from symbayes.model.columns import Names, by_layout, columns_in_use, positions_of
from symbayes.model.footers import check_footers, check_labels

MOST_ROWS_ABOVE_HEADER = 100
# Where the header shows no delimiter there is one column, and the first of these leaves its commas alone.
DELIMITERS = ("\t", ";", ",")

Row = tuple[int, list[str]]


class Header(NamedTuple):
    delimiter: str
    row: int
    labels: list[str]


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Rows that are not blank, numbered as in a spreadsheet."""
    lines = list(io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    quoted = '"' in text
    for number, cells in enumerate(reader, start=1):
        if quoted and any("\n" in cell and delimiter in cell.partition("\n")[2] for cell in cells):
            raise DomainError(f"row {number} has a quoted cell that holds other rows; is a quote left open?")
        stripped = [cell.strip() for cell in cells]
        # In a file of one column, "" is how a missing value is told from a blank row.
        if any(stripped) or (cells == [""] and lines[reader.line_num - 1].strip() == '""'):
            yield number, stripped[:-1] if delimiter == " " and len(stripped) > 1 and not stripped[-1] else stripped


def find_header(text: str, names: Names) -> Header | None:
    """Spaces separate the columns only where that finds more names, or where R has written the rows' own names."""
    found = [best for delimiter in DELIMITERS if (best := _header(text, delimiter, names))]
    usual = max(found, key=lambda entry: (*entry[:2], _quotes_its_rows(text, entry[2])), default=None)
    spaced = _header(text, " ", names)
    if spaced and (not usual or spaced[0] > usual[0] or (usual[1] == 1 and _quotes_its_rows(text, spaced[2]))):
        below = next((cells for number, cells in _rows(text, " ") if number > spaced[2].row), [])
        if len(below) - spaced[1] in (0, 1) and not all(map(is_text, below)):
            return spaced[2]
    return usual[2] if usual else None


def _header(text: str, delimiter: str, names: Names) -> tuple[int, int, Header] | None:
    """The first row that names a column, unless the next names as many and holds no number: then it was a title."""
    best = None
    # Under the right delimiter, reading the rows reports what goes wrong here.
    with suppress(csv.Error, DomainError):
        for number, cells in islice(_rows(text[:1_000_000], delimiter), MOST_ROWS_ABOVE_HEADER):
            count = sum(map(names.mentioned, cells))
            if best and (count < best[0] or any(map(marks_of, cells))):
                break
            best = (count, len(cells), Header(delimiter, number, cells)) if count else None
    return best


def _quotes_its_rows(text: str, header: Header) -> bool:
    top, first, *_ = [*islice(io.StringIO(text, newline=None), header.row - 1, header.row + 1), "", ""]
    return top.startswith('"') and first.startswith('"') and f'"{header.delimiter}' in first[1:].rstrip()


def _with_row_names(text: str, header: Header, rows: list[Row]) -> Header:
    """R's write.table puts a name before each row, and no heading above those names."""
    if any(len(cells) != len(header.labels) + 1 or not cells[-1] for _, cells in rows):
        return header
    is_serial = all(cells[0] == str(place) for place, (_, cells) in enumerate(rows, 1))
    if _quotes_its_rows(text, header) or (is_serial and header.delimiter != ","):
        return header._replace(labels=["", *header.labels])
    return header


def read_table(text: str, names: Names) -> dict[str, Any]:
    """The values of the names that head its columns: exact decimals, the names of groups, and None where missing."""
    if not (header := find_header(text, names)):
        raise names.none_found("column in a header row")
    try:
        rows = list(_rows(text, header.delimiter))
    except csv.Error as error:
        raise DomainError(f"this is not readable as CSV: {error}") from None
    for number, title in rows[:MOST_ROWS_ABOVE_HEADER]:
        _check_title(number, title, header, names)
    if not (rows := [row for row in rows if row[0] > header.row]):
        raise DomainError(f"there are no rows below the header in row {header.row}")
    header = _with_row_names(text, header, rows)
    used, numbers = columns_in_use(positions_of(header.labels, names)), [number for number, _ in rows]
    cells = _cells(rows, header)
    if len(cells) == 1:
        _check_lone_column(cells[0])
    groups = [at for at, name in used.items() if name in names.labels and any(map(is_text, set(cells[at])))]
    mark = decimal_mark([cell for at in used if at not in groups for cell in cells[at]], header.delimiter == ";")
    others = [column for at, column in enumerate(cells) if at not in used]
    labels = [*others, *(cells[at] for at in groups)]
    check_labels(numbers, labels)
    lengths = _lengths(numbers, cells, used, others, names)
    columns: dict[int, Any] = {
        at: [None if is_missing(cell) else cell for cell in cells[at][: lengths[at]]]
        if at in groups
        else numbers_of(numbers, cells[at][: lengths[at]], header.labels[at], mark, name in names.observed)
        for at, name in used.items()
    }
    check_footers(numbers, labels, [columns[at] for at in used if at not in groups])
    return by_layout(header.labels, columns, names)


def _cells(rows: list[Row], header: Header) -> list[list[str]]:
    """Column by column."""
    width = max(position for position, label in enumerate(header.labels) if label) + 1
    for number, cells in rows:
        if len(cells) == width:
            continue
        if header.delimiter == " " and len(cells) < width:
            raise DomainError(f"row {number} has {len(cells)} of {width} values; spaces cannot show a gap, so write NA")
        if any(cells[width:]):
            remedy = "if the first holds the names of the rows, give it a heading"
            if header.delimiter == ",":
                remedy = f"if its commas are decimal commas, separate the columns with semicolons, and {remedy}"
            raise DomainError(
                f"row {number} has a value in column {len(cells)}, but the header names {width}; {remedy}"
            )
        cells += [""] * (width - len(cells))
    return [[cells[position] for _, cells in rows] for position in range(width)]


def _check_lone_column(cells: list[str]) -> None:
    """R writes a row's number before its value unless it is told not to, and no two rows have one number."""
    starts = {cell.partition(" ")[0] if " " in cell else "" for cell in cells}
    if len(starts) == len(cells) and all(map(str.isdecimal, starts)):
        raise DomainError(
            f"{cells[0]!r:.40} may be one number, or a row number and a value; drop the spaces, or head both columns"
        )


def _lengths(
    numbers: list[int], cells: list[list[str]], used: dict[int, str], others: list[list[str]], names: Names
) -> dict[int, int]:
    """A column ends with the longest of those that the model makes as long as it, or with the last labelled row."""
    filled = {at: next((k for k in range(len(numbers), 0, -1) if cells[at][k - 1]), 0) for at in used}
    layouts = names.graph.layouts
    sizes = {at: layouts[name].sizes[0] if name in layouts else at for at, name in used.items()}
    longest = {size: max(filled[at] for at in used if sizes[at] == size) for size in sizes.values()}
    last = max(filled.values())
    for row, column in ((row, column) for row in range(last, len(numbers)) for column in others):
        cell, top = column[row], column[0]
        starts = (0, 1, int(top)) if top.isdecimal() and len(top) < 19 else (0, 1)
        if is_text(cell) or cell in (str(start + row) for start in starts):
            if is_text(cell) != is_text(top) or any(
                filled[at] == last and used[at] not in names.observed for at in used
            ):
                raise DomainError(
                    f"row {numbers[row]} ({cell:.40}) has no value in the model's columns; fill it in or remove it"
                )
            longest |= {sizes[at]: row + 1 for at in used if filled[at] == last}
    return {at: longest[size] for at, size in sizes.items()}


def _check_title(number: int, cells: list[str], header: Header, names: Names) -> None:
    numeric = [bool(marks_of(cell)) for cell in cells if cell]
    if number < header.row and any(numeric) and (all(numeric) or any(map(names.mentioned, cells))):
        raise DomainError(f"row {number} holds data, but is above the header in row {header.row}; move or remove it")
