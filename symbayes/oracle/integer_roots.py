"""The least integer at which a rising function has reached 0."""

from collections.abc import Callable
from itertools import count
from math import isqrt

from flint import fmpq

from symbayes.errors import PrecisionError
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import OO, Ball, Infinite, Number, magnitude, rational, sign

MAX_INTEGER_BITS = 1 << 12
# One step in so many halves the bracket, whatever the secant says.
BISECTION_PERIOD = 4


def least_integer(
    engine: Engine, read: Callable[[fmpq], tuple[bool, Ball | None]], low: Number, high: Number, start: Number
) -> Number:
    """It lies in (low, high]. `read` says if 0 is reached, and gives a height to steer by.

    An integer with more bits than the goal is returned as a ball.
    """
    k = min(max(start if type(start) is fmpq else fmpq(0), low + 1), high - 1)
    stride, previous, sides = 1 + isqrt(abs(int(k))) // 4, None, set()
    for step in count(1):
        if not high - low > 1:
            break
        engine.check()
        if magnitude(k) > MAX_INTEGER_BITS + 1:
            k = sign(k) * fmpq(1 << MAX_INTEGER_BITS)
            if not low < k < high:
                raise PrecisionError(f"a discrete quantile is past the limit of 2^{MAX_INTEGER_BITS}")
        reached, height = read(k)
        low, high = (low, k) if reached else (k, high)
        sides.add(reached)
        if 2 < high - low <= 2 * _unit(engine, k):
            return engine.ball(low).union(engine.ball(high))
        guess = _secant(engine, previous, (k, height)) if step % BISECTION_PERIOD else None
        previous, stride = (k, height), max(stride, _unit(engine, k))
        if len(sides) == 1:
            leap = k - stride if reached else k + stride
            stride = min(stride * (4 if step < 2 * BISECTION_PERIOD else stride + 1), 4 << MAX_INTEGER_BITS)
            guess = guess if guess is not None and low <= guess <= high else leap
        if guess is None or not low <= guess <= high:
            guess = _middle(engine, low, high)
        # A coarse grid keeps the point far enough from the root for its side to be certain.
        unit = _unit(engine, guess)
        k = fmpq((guess / unit).floor() * unit)
        k = k if low < k < high else min(max(k, low + unit), high - unit)
        k = k if low < k < high else fmpq(((low + high) / 2).floor())
    return high


def _unit(engine: Engine, k: fmpq) -> int:
    return 1 << max(0, magnitude(k) - engine.goal - 4)


def _from_scale(engine: Engine, u: Ball) -> fmpq | None:
    """The scale is asinh k, on which a power tail is a line."""
    if not u.is_finite():
        return None
    return rational(u.mid().max(-MAX_INTEGER_BITS).min(MAX_INTEGER_BITS).sinh().mid())


def _secant(engine: Engine, one: tuple[fmpq, Ball | None] | None, other: tuple[fmpq, Ball | None]) -> fmpq | None:
    if one is None or one[1] is None or other[1] is None:
        return None
    u, v = engine.ball(one[0]).asinh(), engine.ball(other[0]).asinh()
    step = -other[1] * (v - u) / (other[1] - one[1])
    # The tail may be far lighter than the line says.
    return _from_scale(engine, v + step.min(abs(v) + 2).max(-abs(v) - 2)) if step.is_finite() else None


def _middle(engine: Engine, low: Number, high: Number) -> fmpq:
    if Infinite in (type(low), type(high)):
        return low + abs(low) + 1 if high is OO else high - abs(high) - 1
    middle = (low + high) / 2
    if high - low < min(abs(low), abs(high)):
        return middle
    return _from_scale(engine, (engine.ball(low).asinh() + engine.ball(high).asinh()) / 2) or middle
