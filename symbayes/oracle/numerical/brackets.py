"""The zero of a function between two points where its signs differ."""

from collections.abc import Callable
from math import inf

from flint import fmpq

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import Infinite, Number
from symbayes.oracle.numerical.segments import as_rational, size

Probe = tuple[fmpq, Number]  # a point and the function's value there


def certain_sign(x: Number) -> int:
    """−1 or 1, or 0 where the sign is not certain."""
    return 1 if x > 0 else -1 if x < 0 else 0


def snap(engine: Engine, x: Number, spacing: fmpq) -> fmpq:
    """A short dyadic number within `spacing` of x."""
    unit = fmpq(2) ** int(size(spacing) // 1 - 1)
    return fmpq(((x if type(x) is fmpq else as_rational(x.mid())) / unit).round()) * unit


def halfway(low: fmpq, high: fmpq) -> fmpq:
    """The middle, on the log scale where the ends are of very different sizes."""
    if low < 0 < high:
        return fmpq(0)
    if low and high and abs(size(high) - size(low)) > 4:
        return fmpq(2) ** int((size(high) + size(low)) // 2) * (1 if low > 0 else -1)
    return (low + high) / 2


def narrow(engine: Engine, function: Callable[[fmpq], Number], low: Probe, high: Probe, bits: int) -> tuple[fmpq, fmpq]:
    """A bracket of the zero with that many bits, or as many as the function's own error allows.

    Secant steps, with a halving whenever they stall. A zero that is hit exactly comes back as both ends.
    """
    falling = certain_sign(low[1]) > 0
    least = (high[0] - low[0]) / (1 << 2 * bits) if low[0] <= 0 <= high[0] else fmpq(0)
    older, newer, steps = low, high, [inf, inf]
    while (width := high[0] - low[0]) > (tolerance := max(min(abs(low[0]), abs(high[0])) / (1 << bits), least)):
        engine.check()
        x = _secant(engine, older, newer, tolerance / 8)
        if x is None or not low[0] <= x <= high[0] or size(x - newer[0]) > steps[-2] - 1 or low[0] < 0 < high[0]:
            x, steps = halfway(low[0], high[0]), [size(width)] * 2
        else:
            steps.append(max(size(x - newer[0]), size(tolerance) - 2))
            x = min(max(x, low[0] + tolerance / 2), high[0] - tolerance / 2)
        value = function(x)
        if not (direction := certain_sign(value)):
            return (x, x) if value == 0 else _widen(function, x, tolerance / 2, low[0], high[0])
        older, newer = newer, (x, value)
        low, high = (newer, high) if (direction > 0) == falling else (low, newer)
    return low[0], high[0]


def _secant(engine: Engine, older: Probe, newer: Probe, spacing: fmpq) -> fmpq | None:
    if Infinite in (type(older[1]), type(newer[1])):
        return None
    before, now = engine.ball(older[1]).mid(), engine.ball(newer[1]).mid()
    share = now / (now - before) if now != before else None
    if share is None or not share.is_finite() or size(share) > engine.bits:
        return None
    step = as_rational(share.mid()) * (older[0] - newer[0]) if size(share) > -8 * engine.bits else 0
    return snap(engine, newer[0] + step, spacing)


def _widen(function: Callable[[fmpq], Number], x: fmpq, step: fmpq, low: fmpq, high: fmpq) -> tuple[fmpq, fmpq]:
    """The nearest points round x where the signs are certain."""
    ends = []
    for side, limit in ((-1, low), (1, high)):
        distance, growth = step, 4
        while distance < abs(limit - x) and not certain_sign(function(x + side * distance)):
            distance, growth = distance * growth, growth * 2
        ends.append(x + side * min(distance, abs(limit - x)))
    return ends[0], ends[1]
