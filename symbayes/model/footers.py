"""Rows of totals, which would pass for observations."""

import re
from collections import Counter
from collections.abc import Sequence
from math import fsum, isfinite, sqrt
from typing import Any, NamedTuple

from symbayes.errors import DomainError
from symbayes.model.cells import is_text, marks_of

_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum)\W*", re.I)
_MEAN = re.compile(r"(?:(?:grand )?(?:mean|average)|median|st(?:d|andard)?\W*dev(?:iation)?)\W*", re.I)
MOST_FOOTERS = 5


def check_labels(rows: Sequence[int], labels: list[list[str]]) -> None:
    """The word "average" may also name a group, as it does if it repeats."""
    for column in labels:
        for label, count in Counter(column).items():
            if _TOTAL.fullmatch(label) or (count == 1 and _MEAN.fullmatch(label)):
                row = rows[column.index(label)]
                raise DomainError(f"row {row} is labelled {label!r}, so it may be no observation; remove or relabel it")


def check_footers(rows: Sequence[int], labels: list[list[str]], columns: list[list[Any]]) -> None:
    """In any language: a row at the foot whose numbers sum up those above it. Other such rows may follow it."""
    for end in (*range(max(len(rows) - MOST_FOOTERS + 1, 4), len(rows)), len(rows)):
        own, whole = [each[:end] for each in labels], [each[:end] for each in columns if len(each) >= end]
        if end > 2 and whole and (_is_footer(own, whole) if labels else all(map(_is_plain_total, whole))):
            label = next((f" ({each[-1]:.40})" for each in own if is_text(each[-1])), "")
            remedy = "remove the columns that only label the rows" if labels else "give the data as JSON"
            raise DomainError(
                f"row {rows[end - 1]}{label} looks like a total or a mean of the rows above it; "
                f"remove it, or if it is an observation, {remedy}"
            )


def _is_footer(labels: list[list[str]], columns: list[list[Any]]) -> bool:
    """Whether the last row is labelled unlike the others, and sums them up."""
    first = labels[0]
    if is_text(first[-1]) and first[0] in ("0", "1") and all(map(marks_of, first[:-1])):
        return True
    is_odd = any(map(_stands_out, labels))
    is_named = any(is_text(column[-1]) and column.count(column[-1]) == 1 for column in labels)
    return (is_odd or is_named) and any(_sums_up(column, allow_chance=is_odd) for column in columns)


def _stands_out(labels: list[str]) -> bool:
    """A blank under labels, or words under numbers or blanks."""
    *above, last = labels
    return all(above) if not last else is_text(last) and not any(map(is_text, set(above)))


class _Last(NamedTuple):
    """A column's last cell, and the values above it."""

    value: float
    above: list[float]
    digits: int
    unit: float
    """Of the last digit that it shows."""

    def is_near(self, other: float, units: float = 0.5) -> bool:
        return abs(other - self.value) <= max(units * self.unit, 1e-12 * abs(self.value))


def _last(column: list[Any]) -> _Last | None:
    try:
        value, above = float(column[-1]), [float(cell) for cell in column[:-1] if cell is not None]
    except (TypeError, ValueError, OverflowError):
        return None  # a gap, or a fraction
    if not (above and isfinite(value + sum(above))):
        return None
    mantissa, _, exponent = str(column[-1]).lower().partition("e")
    unit = float(f"1e{int(exponent or 0) - len(mantissa.partition('.')[2])}")
    return _Last(value, above, len(re.sub(r"\D", "", mantissa).lstrip("0")), unit)


def _sums_up(column: list[Any], allow_chance: bool) -> bool:
    """To the digits that the last cell shows. Small counts often add up by chance."""
    if not (last := _last(column)) or (len(set(last.above)) < 2 and not allow_chance):
        return False
    total, count = fsum(last.above), len(last.above)
    # A spreadsheet saves the digits that it shows, but adds up the digits that it holds.
    units = sqrt(count) if last.unit < 1 and count > 2 and min(last.above) > count * last.unit else 0.5
    is_total = last.is_near(total, units) and (allow_chance or last.digits > 1 or sum(map(bool, last.above)) > 3)
    return is_total or (last.is_near(total / count) and (allow_chance or last.digits > 3))


def _is_plain_total(column: list[Any]) -> bool:
    """With no label to go by, only a total of positive values that chance could hardly give."""
    if not (last := _last(column)) or last.digits < 3 or len(last.above) < 4:
        return False
    # Each term of 1, 1, 2, 4, 8, … is the total of those before it.
    return min(last.above) > 0 and last.is_near(fsum(last.above)) and 2 * last.above[-1] != last.value
