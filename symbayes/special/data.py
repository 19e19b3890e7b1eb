"""Observed numbers as one SymPy atom, so that a million of them cost an expression nothing."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from flint import fmpq
from sympy import Rational, Tuple
from sympy.core.expr import AtomicExpr

from symbayes.deferred import np
from symbayes.errors import DomainError
from symbayes.special.base import not_text

LONGEST_PRINTED = 12


class Data(AtomicExpr):
    """An immutable array of exact numbers. `symbayes.oracle.exact` makes one from a user's sequence.

    `array` holds finite float64 or int64 numbers, or exact objects. Where the `rows` differ in length, it is padded
    with copies of one entry. So it is at the `blanks`, the places in a partly observed plate that were given no value.
    """

    is_commutative = True
    is_number = False
    array: np.ndarray
    rows: tuple[Data, ...]
    blanks: frozenset[tuple[int, ...]]

    def __new__(cls, array: np.ndarray, rows: tuple[Data, ...] = (), blanks: frozenset = frozenset()) -> Data:
        data = AtomicExpr.__new__(cls)
        data.array, data.rows, data.blanks = array, rows, blanks
        array.flags.writeable = False
        return data

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple[Any, ...]]:
        return Data, (self.array, self.rows, self.blanks)

    def require_rectangular(self, name: str) -> None:
        for place, row in enumerate(self.rows, 1):
            if (shape := row.array.shape) != (first := self.rows[0].array.shape):
                raise DomainError(f"{name} is ragged: entry {place} has shape {shape}, and entry 1 has shape {first}")
            row.require_rectangular(f"{name}[{place}]")

    @cached_property
    def _content(self) -> tuple[Any, ...]:
        body = str(self.array.tolist()).encode() if self.array.dtype == object else self.array.tobytes()
        return self.array.shape, self.array.dtype.kind, body, tuple(row._content for row in self.rows)

    def _hashable_content(self) -> tuple[Any, ...]:
        return self._content

    def sort_key(self, order: Any = None) -> tuple[Any, ...]:
        return self.class_key(), (1, (str(self._content[:2]), self._content[2])), Rational(1).sort_key(), Rational(1)

    def entry(self, position: int) -> Any:
        """The `fmpq` or the row at a position that counts from 0."""
        if self.array.ndim > 1 or self.array.dtype == object:
            return self.entries[position]
        return fmpq(*self.array.item(position).as_integer_ratio())

    @cached_property
    def entries(self) -> list[Any]:
        """Every `fmpq` of a sequence, or every row of a table."""
        if self.array.ndim > 1:
            return list(self.rows) or [Data(row) for row in self.array]
        items = self.array.tolist()
        return items if self.array.dtype == object else [fmpq(*item.as_integer_ratio()) for item in items]

    @cached_property
    def statistics(self) -> dict[Any, Any]:
        """Exact sums already taken over these numbers."""
        return {}

    def tolist(self) -> list[Any]:
        """Nested lists of `fmpq`."""
        return list(self.entries) if self.array.ndim == 1 else [row.tolist() for row in self.entries]

    def as_tuple(self) -> Tuple:
        """Nested tuples of SymPy numbers."""
        return Tuple(*(entry.as_tuple() if isinstance(entry, Data) else as_number(entry) for entry in self.entries))

    def _printed(self, printer: Any) -> str:
        if self.array.size > LONGEST_PRINTED:
            return f"<{'×'.join(map(str, self.array.shape))} values>"
        return f"[{', '.join(printer._print(entry) for entry in self.as_tuple())}]"

    def _sympystr(self, printer: Any) -> str:
        return self._printed(printer)

    def _latex(self, printer: Any) -> str:
        if self.array.size > LONGEST_PRINTED:
            return rf"\left[\text{{{self.array.size} values}}\right]"
        return self._printed(printer)


def as_number(value: Any) -> Any:
    """The SymPy number of an `fmpq`, or of one of the oracle's infinities. An expression stays as it is."""
    return Rational.from_coprime_ints(int(value.p), int(value.q)) if type(value) is fmpq else not_text(value)
