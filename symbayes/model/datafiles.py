"""Reads a model's values from a data file: JSON in CmdStan's layout, or a table with one column a sequence."""

import csv
import json
from collections import Counter
from functools import partial
from io import BytesIO, StringIO
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from symbayes.errors import DomainError, UnsupportedError
from symbayes.model.columns import Names
from symbayes.model.structure import Graph
from symbayes.model.tables import find_header, read_table
from symbayes.oracle.inputs import MOST_DIMENSIONS
from symbayes.oracle.options import require_kind

LARGEST_FILE, PIECE = 200_000_000, 1_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def _read_bytes(path: str | PathLike[str], stream: BinaryIO | None = None) -> bytes:
    require_kind(path, (str, PathLike), "a file is named by its path")
    try:
        with stream or Path(path).open("rb") as file:
            # One read of the largest size would reserve that much memory for any file.
            pieces = list(islice(iter(partial(file.read, PIECE), b""), LARGEST_FILE // PIECE + 1))
    except OSError as error:
        raise DomainError(f"cannot read {path}: {error.strerror}") from None
    if len(pieces) > LARGEST_FILE // PIECE:
        raise UnsupportedError(f"{path} is larger than {LARGEST_FILE // 10**6} MB")
    return b"".join(pieces)


def read_text(path: str | PathLike[str], stream: BinaryIO | None = None) -> str:
    """A UTF-8 file's text, without any byte-order mark. With a stream, the path only names it."""
    try:
        return StringIO(_read_bytes(path, stream).decode("utf-8-sig"), newline=None).read()
    except UnicodeDecodeError:
        raise DomainError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_data(path: str | PathLike[str], graph: Graph) -> dict[str, Any]:
    """The file's values for the names that the model takes, ready for `given`. Decimals stay exact text."""
    from bs4 import UnicodeDammit  # slow to load

    content, names, suffix = _read_bytes(path), Names(graph), Path(path).suffix.lower()
    try:
        if suffix in WORKBOOKS:
            return _read_workbook(content, names)
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
        return (_read_json if suffix == ".json" or text.lstrip().startswith("{") else read_table)(text, names)
    except DomainError as error:
        raise DomainError(f"{path}: {error}") from None


def _read_workbook(content: bytes, names: Names) -> dict[str, Any]:
    """Each sheet that has a column of the model's is read as the text that Excel would save."""
    from python_calamine import CalamineError, load_workbook

    values: dict[str, Any] = {}
    try:
        book = load_workbook(BytesIO(content))
        opened = (book.get_sheet_by_name(title, load_merged_cells=False) for title in book.sheet_names)
        sheets = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in opened}
    except CalamineError as error:
        raise DomainError(f"this is not readable as a workbook: {error}") from None
    for title, rows in sheets.items():
        csv.writer(page := StringIO(), delimiter="\t").writerows(map(_shown, row) for row in rows)
        try:
            found = read_table(page.getvalue(), names) if find_header(page.getvalue(), names) else {}
        except DomainError as error:
            raise DomainError(f"sheet {title}: {error}") from None
        if twice := sorted(found.keys() & values.keys()):
            raise DomainError(f"{twice[0]} is in sheet {title}, and in an earlier sheet too; keep one")
        values |= found
    if not values:
        raise names.none_found("column in a header row")
    return values


def _shown(cell: Any) -> str:
    """A spreadsheet's numbers have 15 digits."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise DomainError(f"{twice[0]} is given twice")
    return dict(pairs)


def _whole(digits: str) -> int | str:
    """A machine integer where it fits, since those are summed fastest."""
    return int(digits) if len(digits) < 19 else digits


def _read_json(text: str, names: Names) -> dict[str, Any]:
    try:
        content = json.loads(text, parse_float=str, parse_int=_whole, parse_constant=str, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise DomainError(f"line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise DomainError("the JSON is nested too deeply") from None
    if not isinstance(content, dict):
        raise DomainError('the JSON must be one object, such as {"n": 3, "x": [1, 2, 4]}')
    keys = list(content)
    values = {name: content[keys[position]] for name, position in names.among(keys).items()}
    if not values:
        raise names.none_found("key")
    for name, value in values.items():
        _check_entries(name, value, (), name in names.observed)
    return values


def _check_entries(name: str, value: Any, position: tuple[int, ...], is_observed: bool) -> None:
    if len(position) > MOST_DIMENSIONS:
        raise DomainError(f"{name} is nested more than {MOST_DIMENSIONS} deep")
    if (value is None and not (is_observed and position)) or isinstance(value, dict):
        found = "null; fill it in or remove it" if value is None else "an object, not a number or an array"
        raise DomainError(f"{name}{list(position) or ''} is {found}")
    if isinstance(value, list) and not set(map(type, value)) <= {int, str}:
        for index, entry in enumerate(value, start=1):
            _check_entries(name, entry, (*position, index), is_observed)
