"""Chooses between an answer's nested integrals and its estimate on a grid, by the digits that are wanted."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from sympy import Basic

from symbayes.budget import seconds
from symbayes.errors import BudgetError, ImproperPosteriorError, PrecisionError, UnsupportedError
from symbayes.oracle.estimation import MOST_NESTED, USUAL_DIGITS, by_route, depth, exact_form, integrands
from symbayes.oracle.options import positive_count

# The digits by default, and the seconds that nested integrals get for them before fewer will do.
DIGITS, PATIENCE = 30, 2
# A costly integral in one dimension is estimated on a grid, and not proved, up to this many.
FEW_DIGITS = 8
GRID_FAILURES = PrecisionError, UnsupportedError, ImproperPosteriorError
_TOO_COSTLY: WeakSet[Any] = WeakSet()
Exactly = Callable[[Basic, float | None, int], Any]
"""The value of a form within so many seconds, to so many digits unless the user has named a number."""
OnGrid = Callable[[Basic, bool], Any]
"""The estimate of a form; if the flag is set, from a few seconds' work."""


def by_best_route(answer: Basic, digits: int | None, timeout: float | None, exactly: Exactly, on_grid: OnGrid) -> Any:
    are_many = digits is None or positive_count(digits, "digits") > FEW_DIGITS
    nested, estimate = exact_form(answer, lambda later: are_many and later.is_single), by_route(answer, 1)
    if nested is not None and are_many and depth(nested) < 2:
        return exactly(nested, timeout, DIGITS)
    patience, is_quick = min(PATIENCE, seconds(timeout) / 4), nested is not None
    try:
        found = on_grid(estimate, is_quick)
    except GRID_FAILURES:
        if (nested := exact_form(answer, lambda _: True)) is None:
            raise
        if is_quick and depth(nested) >= MOST_NESTED:
            # Three nested integrals seldom finish, so a finer grid is tried before they get the rest of the time.
            with suppress(BudgetError):
                return exactly(nested, patience, USUAL_DIGITS)
            with suppress(*GRID_FAILURES):
                return on_grid(estimate, False)
        return without_grid(nested, digits, timeout, exactly)
    if digits is None and nested is not None and not (densities := integrands(estimate)) <= set(_TOO_COSTLY):
        for usual in [DIGITS] if _fewest_digits(found) >= USUAL_DIGITS else [DIGITS, USUAL_DIGITS]:
            with suppress(BudgetError, PrecisionError):
                return exactly(nested, patience, usual)
        _TOO_COSTLY.update(densities)
    return found


def without_grid(answer: Basic, digits: int | None, timeout: float | None, exactly: Exactly) -> Any:
    if digits is not None or depth(answer) < 2:
        return exactly(answer, timeout, DIGITS)
    with suppress(BudgetError):
        return exactly(answer, min(4 * PATIENCE, seconds(timeout) / 4), DIGITS)
    return exactly(answer, timeout, USUAL_DIGITS)


def _fewest_digits(found: Any) -> int:
    return min(map(_fewest_digits, found)) if type(found) is list else getattr(found, "digits", DIGITS)
