"""Extra precision for one function, where its own method loses bits."""

from collections.abc import Callable

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import Number, Undecided

MOST_EXTRA_BITS = 1 << 15


def refined(engine: Engine, compute: Callable[[], Number], extra: int = 0, most: int = MOST_EXTRA_BITS) -> Number:
    """`compute()` at a precision that makes it accurate, or the best of those tried if more bits do not help."""
    # One library call at millions of bits could not be interrupted.
    radius, extra = None, min(extra, most)
    while True:
        engine.check()
        with engine.precision(engine.bits + extra):
            value = compute()
        if engine.accurate(value):
            return value
        accuracy = value.rel_accuracy_bits() if value.is_finite() else 0
        if extra >= most or (radius is not None and not value.rad() * 1024 < radius):
            return value
        radius = value.rad() if value.is_finite() else None
        extra += engine.bits - accuracy if accuracy > 0 else extra + engine.bits
        extra = min(extra, most)


def finite(*numbers: Number) -> None:
    if not all(number.is_finite() for number in numbers):
        raise Undecided("an argument of a special function is too uncertain")
