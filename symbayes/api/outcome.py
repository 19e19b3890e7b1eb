"""What came of one query: digits, a closed form, or the reason for neither."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mpmath
from gmpy2 import mpq
from sympy import Basic, Tuple
from sympy.printing.str import StrPrinter

from symbayes.api.core import Core
from symbayes.budget import OUT_OF_TIME, within
from symbayes.errors import BudgetError, DomainError, ImproperPosteriorError, SymbayesError
from symbayes.oracle import evaluate, substitute
from symbayes.oracle.value import Value, as_text, is_vast
from symbayes.render.bounds import essential
from symbayes.special import conditions, formula, free


@dataclass(frozen=True)
class Outcome:
    query: str
    value: Any = None
    """A `Value`, a truth value or nested lists of them, where every value is given."""
    answer: Basic | None = None
    """The expression, where values are missing."""
    error: SymbayesError | None = None

    @property
    def status(self) -> str:
        """One of proved, estimated, formula, undefined, improper and refused."""
        if self.error is not None:
            kinds = {DomainError: "undefined", ImproperPosteriorError: "improper"}
            return next((word for kind, word in kinds.items() if isinstance(self.error, kind)), "refused")
        return "formula" if self.value is None else "estimated" if self.reason else "proved"

    @cached_property
    def conditions(self) -> list[str]:
        return [] if self.answer is None else list(dict.fromkeys(map(_listed, essential(conditions(self.answer)))))

    def record(self) -> dict[str, Any]:
        """For JSON. Numbers are text, so that no reader rounds them."""
        head = {"query": self.query, "status": self.status}
        if self.error is not None:
            return head | {"error": type(self.error).__name__, "message": str(self.error)}
        if self.answer is not None:
            missing = sorted(symbol.name for symbol in free(self.answer))
            return head | {"formula": str(self), "conditions": self.conditions, "missing": missing}
        head |= {"value": _each(str, self.value), "error_bound": _each(_error_bound, self.value)}
        return head | {"reason": self.reason} if self.reason else head

    @property
    def reason(self) -> str:
        """Why the value is estimated, and not proved."""
        return _reason(self.value)

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        if self.error is not None:
            return self.status
        return _listed(self.value if self.answer is None else formula(self.answer))


def outcome(model: Core, query: str, values: Mapping[str, Any] | None = None, *, timeout: float, **how: Any) -> Outcome:
    """`values` are for constants of the query's own, and `how` is for `evaluate`."""

    def answered() -> Outcome:
        answer = model.query(query)
        if {symbol.name for symbol in free(answer)} <= set(values or ()):
            return Outcome(query, value=evaluate(answer, values, timeout=timeout, **how))
        found = Outcome(query, answer=substitute(answer, values) if values else answer)
        found.record()  # a formula may be quick to derive, and too long to write out
        return found

    try:
        return within(timeout, answered) if timeout else Outcome(query, error=BudgetError(OUT_OF_TIME))
    except SymbayesError as error:
        return Outcome(query, error=error)


def _each(change: Callable[[Any], str], value: Any) -> Any:
    return [_each(change, entry) for entry in value] if isinstance(value, list) else change(value)


class _OneLine(StrPrinter):
    """As `str`, which gives each row of a matrix a line and refuses numbers of thousands of digits."""

    def _print_MatrixBase(self, matrix: Any) -> str:
        return f"Matrix({self._print(matrix.tolist())})"

    def _print_Rational(self, number: Any) -> str:
        return str(mpq(number.p, number.q))

    _print_Integer = _print_Rational


def _listed(value: Any) -> str:
    if isinstance(value, (list, Tuple)):
        return f"[{', '.join(map(_listed, value))}]"
    return _OneLine().doprint(value) if isinstance(value, Basic) else str(value)


def _reason(value: Any) -> str:
    return next(filter(None, map(_reason, value)), "") if isinstance(value, list) else getattr(value, "reason", "")


def _error_bound(value: Any) -> str:
    """Bounds the distance from the printed digits to the truth."""
    if not isinstance(value, Value) or mpmath.isinf(value):
        return "0"
    with mpmath.workdps(value.digits + 40):
        number, last_place = mpmath.mpf(value._mpf_), mpmath.mpf(10) ** (1 - value.digits)
        rounding = number * last_place if is_vast(value._mpf_) else mpmath.mpf(str(value)) - number
        # The margin covers rounding the bound itself to two digits.
        return as_text(((abs(rounding) + value.error) * 1.06)._mpf_, 2)
