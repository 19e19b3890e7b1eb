"""The file format of reference tables, version 1. docs/testing.md describes it."""

import csv
import json
import math
import os
import re
import secrets
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from symbayes.errors import DomainError, UnsupportedError
from symbayes.model import read_text

FORMAT, VERSION = "symbayes-table", 1
FIELDS = {"model": str, "query": str, "values": dict, "digits": int, "inputs": list, "count": int}
# No name in a model has a dot, so these never clash with an input.
RESULTS = ("true.value", "true.float64", "true.status")
# A spreadsheet splits a comment line into cells too, and runs any that starts like this.
_FORMULA = re.compile(r'([,;][\s"\\]*)([=+@-])')
_DECIMAL = re.compile(r"nan|-?(inf|[0-9]+(\.[0-9]*)?(e[+-]?[0-9]+)?)")


def format_of(path: str | PathLike[str]) -> str:
    return "csv" if Path(path).suffix.lower() == ".csv" else "json"


def _columns(names: Sequence[str]) -> list[str]:
    return [*names, *RESULTS, *(f"{name}.hex" for name in names)]


def _number(x: float) -> float | str:
    return x if math.isfinite(x) else repr(x)


def render(header: dict[str, Any], rows: Sequence[tuple[Any, ...]], format: str) -> str:
    header = {"format": FORMAT, "version": VERSION, **header, "count": len(rows)}
    columns = _columns(header["inputs"])
    cells = (
        [*map(_number, inputs), value, _number(rounded), status, *map(float.hex, inputs)]
        for inputs, value, rounded, status in rows
    )
    if format == "json":
        head = "".join(f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in header.items())
        body = ",\n".join(f"    {json.dumps(dict(zip(columns, row, strict=True)))}" for row in cells)
        return f'{{\n{head}  "rows": [\n{body}\n  ]\n}}\n'
    if format != "csv":
        raise DomainError(f'a table is "json" or "csv", not {format!r}')
    comments = (f"# {key}: {json.dumps(value)}" for key, value in header.items())
    lines = [_FORMULA.sub(lambda found: f"{found[1]}\\u{ord(found[2]):04x}", line) for line in comments]
    # Names are identifiers and the rest are numbers, so no cell needs quotes.
    return "\n".join([*lines, ",".join(columns), *(",".join(map(str, row)) for row in cells), ""])


def write_atomically(path: str | PathLike[str], text: str) -> None:
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise DomainError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | PathLike[str]) -> tuple[dict[str, Any], list[tuple[Any, ...]]]:
    text = read_text(path)
    try:
        header = json.loads(text) if text.lstrip().startswith("{") else _from_csv(text.splitlines())
        if header.get("format") != FORMAT:
            raise ValueError(f'it lacks the field format: "{FORMAT}"')
        if header.get("version") != VERSION:
            raise UnsupportedError(f"{path} has format version {header.get('version')}, and only {VERSION} is known")
        if wrong := [key for key, kind in FIELDS.items() if not isinstance(header.get(key), kind)]:
            raise ValueError(f"its field {wrong[0]} is missing or wrong")
        if not all(str.isidentifier(name) for name in header["inputs"]):
            raise ValueError("an input's name is not a name")
        rows = [_row(number, record, header["inputs"]) for number, record in enumerate(header["rows"], 1)]
        if len(rows) != header["count"]:
            raise ValueError(f"it has {len(rows)} of its {header['count']} rows")
    except (ValueError, KeyError, TypeError, RecursionError, csv.Error) as fault:
        raise DomainError(f"{path} is not a sound table: {fault}") from None
    return header, rows


def _from_csv(lines: Iterable[str]) -> dict[str, Any]:
    header, body = {}, []
    for line in lines:
        if line.startswith("#"):
            key, _, value = line[1:].partition(":")
            header[key.strip()] = json.loads(value)
        else:
            body.append(line)
    return header | {"rows": csv.DictReader(body)}


def _row(number: int, record: dict[str, Any], names: Sequence[str]) -> tuple[Any, ...]:
    try:
        inputs = tuple(float(record[name]) for name in names)
        value, rounded, status = (record[column] for column in RESULTS)
        if inputs != tuple(float.fromhex(record[f"{name}.hex"]) for name in names):
            raise ValueError("an input differs from its hexadecimal form")
        if not _DECIMAL.fullmatch(value):
            raise ValueError(f"{value!r:.60} is not a number")
        return inputs, value, float(rounded), status
    except (ValueError, KeyError, TypeError, OverflowError) as fault:
        raise ValueError(f"row {number}: {'no column ' if isinstance(fault, KeyError) else ''}{fault}") from None
