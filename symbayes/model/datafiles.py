"""Reads a model's values from a data file: JSON in CmdStan's layout, or CSV with one column a sequence."""

import json
from collections import Counter
from functools import partial
from io import TextIOWrapper
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from symbayes.errors import DomainError, UnsupportedError
from symbayes.model.structure import Graph
from symbayes.model.tables import Names, read_table
from symbayes.model.values import known_names
from symbayes.oracle.inputs import MOST_DIMENSIONS
from symbayes.oracle.options import require_kind

LARGEST_FILE, PIECE = 200_000_000, 1_000_000


def read_text(path: str | PathLike[str], stream: BinaryIO | None = None) -> str:
    """A file's text, without any byte-order mark. With a stream, the path only names it."""
    require_kind(path, (str, PathLike), "a file is named by its path")
    try:
        with TextIOWrapper(stream or Path(path).open("rb"), encoding="utf-8-sig") as file:
            # One read of the largest size would reserve that much memory for any file.
            pieces = list(islice(iter(partial(file.read, PIECE), ""), LARGEST_FILE // PIECE + 1))
    except UnicodeDecodeError:
        raise DomainError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise DomainError(f"cannot read {path}: {error.strerror}") from None
    if len(pieces) > LARGEST_FILE // PIECE:
        raise UnsupportedError(f"{path} is larger than {LARGEST_FILE // 10**6} MB")
    return "".join(pieces)


def read_data(path: str | PathLike[str], graph: Graph) -> dict[str, Any]:
    """The file's values for the names that the model takes, ready for `check_values`. Decimals stay exact text."""
    text, names = read_text(path), Names(known_names(graph))
    is_json = Path(path).suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        return _read_json(text, names) if is_json else _by_layout(read_table(text, names), graph)
    except DomainError as error:
        raise DomainError(f"{path}: {error}") from None


def _by_layout(columns: dict[str, list[Any]], graph: Graph) -> dict[str, Any]:
    """A scalar is a column of one value. A constant may repeat it down the column."""
    values: dict[str, Any] = dict(columns)
    for name, column in columns.items():
        if name not in graph.layouts:
            repeated = graph.symbols[name] not in graph.observed and all(value == column[0] for value in column)
            if not column or (len(column) > 1 and not repeated) or isinstance(column[0], list):
                raise DomainError(f"{name} is one number in the model, but column {name} has {len(column)} values")
            values[name] = column[0]
    return values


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
        _check_entries(name, value, ())
    return values


def _check_entries(name: str, value: Any, position: tuple[int, ...]) -> None:
    if len(position) > MOST_DIMENSIONS:
        raise DomainError(f"{name} is nested more than {MOST_DIMENSIONS} deep")
    if value is None or isinstance(value, dict):
        found = "null; fill it in or remove it" if value is None else "an object, not a number or an array"
        raise DomainError(f"{name}{list(position) or ''} is {found}")
    if isinstance(value, list) and not set(map(type, value)) <= {int, str}:
        for index, entry in enumerate(value, start=1):
            _check_entries(name, entry, (*position, index))
