"""What one evaluation leaves for the next. Programs run under the evaluator's lock, which guards this too."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from flint import fmpq

from symbayes.oracle.numbers import Infinite
from symbayes.special import Data

# In units of one stored number at ordinary precision: about 100 MB in all.
CAPACITY = 400_000
ENTRY_SIZE = 4
BITS_PER_UNIT = 1024
Entry = TypeVar("Entry")


class Cache:
    """A table that is emptied when it is full. Entries report their growth with `charge`."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, Any] = {}
        self.size = 0

    def get(self, key: Hashable, make: Callable[[], Entry]) -> Entry:
        if key not in self._entries:
            entry = make()
            self.charge(ENTRY_SIZE)
            self._entries[key] = entry
        return self._entries[key]

    def charge(self, numbers: int, bits: int = 0) -> None:
        self.size += numbers * (1 + bits // BITS_PER_UNIT)
        if self.size > CAPACITY:
            self.clear()

    def clear(self) -> None:
        self._entries, self.size = {}, 0


CACHE = Cache()


def identity(value: Any) -> Hashable:
    """A key that equal values share."""
    kind = type(value)
    if kind is fmpq:
        return int(value.p), int(value.q)
    if kind is Data:
        CACHE.charge(value.array.size // BITS_PER_UNIT)
        return value
    if kind in (Infinite, bool):
        return value
    if kind is list or hasattr(value, "tolist"):
        return "list", *map(identity, value if kind is list else value.tolist())
    if not value.is_finite():
        return object()
    return "ball", *map(int, value.mid().man_exp()), *map(int, value.rad().man_exp())
