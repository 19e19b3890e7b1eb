"""Numbers as people and spreadsheets write them."""

import re
from typing import Any

from symbayes.errors import DomainError

_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[+-]?(?:inf|infinity|[0-9]+/[0-9]+)", re.I)
_TWO_WAYS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_WRITTEN = {
    mark: re.compile(
        rf"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other} '’])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*)"
        rf"(?:[{mark}][0-9]+)?(?<=[0-9])(?:[eE][+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_TRUTH = {"true": "1", "false": "0"}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_text(cell: str) -> bool:
    return not (marks_of(cell) or is_missing(cell) or _PLAIN.fullmatch(cell) or cell.casefold() in _TRUTH)


def _tidy(cell: str) -> str:
    return " ".join(cell.split()).replace("−", "-").replace("–", "-")


def marks_of(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number."""
    return [mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(_tidy(cell))]


def decimal_mark(cells: list[str], semicolons: bool) -> set[str]:
    """The marks that are decimal in a number like 1,234: the one that the other cells show, else the file's usual."""
    if not semicolons and not any("," in cell or cell.count(".") > 1 for cell in cells):
        return {"."}
    shown = {marks[0] for cell in set(cells) if len(marks := marks_of(cell)) == 1}
    return set() if len(shown) > 1 else shown or {"," if semicolons else "."}


def numbers_of(rows: list[int], cells: list[str], label: str, decimal: set[str], is_observed: bool) -> list[Any]:
    """A column as exact decimals, with None for a datum that is missing."""
    if all(cell.isascii() and cell.isdigit() and len(cell) < 19 for cell in cells):
        return list(map(int, cells))
    if "." in decimal and all(map(_PLAIN.fullmatch, cells)):
        return cells
    return [
        None if is_observed and is_missing(cell) else _number(cell, decimal, f"row {row}, column {label}")
        for row, cell in zip(rows, cells, strict=False)
    ]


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
    if marks := marks_of(text):
        return re.sub(rf"[^0-9eE+\-{marks[0]}]", "", text).replace(",", ".")
    if text.casefold() in _TRUTH:
        return _TRUTH[text.casefold()]
    if is_missing(cell):
        state = repr(cell) if cell else "empty"
        raise DomainError(f"{where} is {state}, but only observed data may be missing; fill it in or remove the row")
    raise DomainError(f"{where}: {cell!r:.40} is not a number; correct it or remove the row")
