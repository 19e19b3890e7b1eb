"""Rows of totals, which would pass for observations."""

import re
from math import fsum
from typing import Any

from symbayes.errors import DomainError
from symbayes.model.cells import is_text, marks_of

_SUMMARY = re.compile(r"(?:grand |sub)?(?:totals?|sum|mean|average)\W*", re.I)


def check_label(rows: list[int], labels: list[str]) -> None:
    if found := {label for label in set(labels) if _SUMMARY.fullmatch(label)}:
        place = min(map(labels.index, found))
        raise DomainError(
            f"row {rows[place]} is labelled {labels[place]!r}, so it may not be an observation; remove or relabel it"
        )


def check_footer(row: int, labels: list[list[str]], columns: list[list[Any]]) -> None:
    """In any language: a last row that is labelled unlike the others, and whose numbers sum up those above it."""
    if not labels or not columns or len(labels[0]) < 3:
        return
    is_odd = any(_stands_out(column) for column in labels)
    is_named = any(is_text(column[-1]) and column.count(column[-1]) == 1 for column in labels)
    verdicts = [_sums_up(column, allow_chance=is_odd) for column in columns] if is_odd or is_named else []
    is_worded = is_text(labels[0][-1]) and all(marks_of(cell) for cell in labels[0][:-1]) and labels[0][0] in ("0", "1")
    if any(verdicts) or is_worded:
        label = next((column[-1] for column in labels if is_text(column[-1])), "")
        raise DomainError(
            f"row {row}{f' ({label:.40})' * bool(label)} looks like a total or a mean of the rows above it; "
            "remove it, or if it is an observation, remove the columns that only label the rows"
        )


def _stands_out(labels: list[str]) -> bool:
    """A blank under labels, or words under numbers or blanks."""
    *above, last = labels
    return all(above) if not last else is_text(last) and not any(map(is_text, set(above)))


def _sums_up(column: list[Any], allow_chance: bool) -> bool:
    """To the digits that the last cell shows. Small counts often add up by chance."""
    if column[-1] is None or any("/" in cell or "i" in cell.lower() for cell in column if isinstance(cell, str)):
        return False
    above, text = [float(cell) for cell in column[:-1] if cell is not None], str(column[-1]).lower()
    mantissa, _, exponent = text.partition("e")
    unit = float(f"1e{int(exponent or 0) - len(mantissa.partition('.')[2])}")
    digits, last, total = len(re.sub(r"\D", "", mantissa).lstrip("0")), float(text), fsum(above)
    if len(set(above)) < 2 and not allow_chance:
        return False
    margin = max(unit / 2, 1e-12 * abs(last))
    is_total = abs(total - last) <= margin and (allow_chance or digits > 1 or sum(map(bool, above)) > 3)
    return is_total or (abs(total / max(len(above), 1) - last) <= margin and (allow_chance or digits > 3))
