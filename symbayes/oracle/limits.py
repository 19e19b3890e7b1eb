"""The limit of a formula at a point where it is 0/0 or the like. It is an estimate, from points that close in."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from flint import fmpq

from symbayes.errors import DomainError, ImproperPosteriorError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import OO, ZERO, Indeterminate, Infinite, Number, Undecided, is_zero, magnitude, sign
from symbayes.special import At

HIGHEST_ORDER = 32


@rule(At)
def _at(compiler: Compiler, node: At) -> str:
    body, symbols, values = node.args
    return compiler.call(value_or_limit, compiler.function(body, *symbols), compiler.value(values))


def value_or_limit(engine: Engine, compute: Callable[..., Any], point: list[Any]) -> Any:
    try:
        return compute(*point)
    except Indeterminate as failure:
        return limit(engine, compute, point, failure)


def limit(engine: Engine, compute: Callable[..., Any], point: list[Any], failure: Indeterminate) -> Any:
    """The value that every legal approach agrees on: along each argument, from each side, and along all at once."""
    depth = engine.goal + max((x.height_bits() for x in point if type(x) is fmpq), default=0)
    limits, movable = [], {}

    def approach(direction: dict[int, int]) -> bool:
        """Whether the direction is legal."""
        try:
            limits.append(
                _extrapolate(engine, [_near(engine, compute, point, direction, k * depth) for k in (1, 2, 4)])
            )
        except Indeterminate:
            return True
        except (DomainError, ImproperPosteriorError):
            return False
        return True

    for place in (place for place, x in enumerate(point) if type(x) is fmpq):
        for side in (-1, 1):
            if approach({place: side}):
                movable[place] = side * (2 * place + 3)
    if len(movable) > 1:
        approach(movable)
    if not limits or not all(_agree(engine, limits[0], other) for other in limits):
        raise failure
    engine.estimated = True
    return limits[0]


def _near(engine: Engine, compute: Any, point: list[Any], direction: dict[int, int], depth: int) -> Any:
    moved = [x + fmpq(direction[place], 1 << depth) if place in direction else x for place, x in enumerate(point)]
    order = 1
    while order <= HIGHEST_ORDER:
        engine.check()
        try:
            with engine.precision(engine.bits + order * depth + 30, engine.goal + order * depth):
                value = compute(*moved)
            value = value.tolist() if hasattr(value, "tolist") else value
            if _is_accurate(engine, value):
                return value
        except Undecided:
            pass  # the next order has more bits
        order *= 2
    return None


def _is_accurate(engine: Engine, value: Any) -> bool:
    if type(value) is list:
        return all(_is_accurate(engine, entry) for entry in value)
    return type(value) is bool or engine.accurate(value)


def _extrapolate(engine: Engine, values: list[Any]) -> Any:
    """The limit of values at h, h² and h⁴, or None."""
    last = values[-1]
    if any(value is None or type(value) is bool for value in values):
        return None
    if type(last) is list:
        return [_extrapolate(engine, list(entries)) for entries in zip(*values, strict=True)]
    if any(type(value) is Infinite or is_zero(value) for value in values):
        return last if all(value is last or (is_zero(value) and is_zero(last)) for value in values) else None
    change = engine.ball(last - values[1])
    if magnitude(change) < magnitude(last) - engine.goal:
        return engine.around(last, change.abs_upper() + abs(last) * engine.dyadic(1, -engine.goal - 8))
    # A power of h moves the exponent twice as far in the second step as in the first.
    first, second = (after - before for before, after in pairwise(map(magnitude, values)))
    if abs(first) > 8 and first * second > 0 and abs(second) > 1.9 * abs(first) - 4:
        return ZERO if first < 0 else OO * sign(last)
    return None


def _agree(engine: Engine, one: Number, other: Number) -> bool:
    if type(one) is list and type(other) is list:
        return len(one) == len(other) and all(_agree(engine, *pair) for pair in zip(one, other, strict=True))
    if one is None or other is None or Infinite in (type(one), type(other)):
        return one is other is not None
    return engine.ball(one).overlaps(engine.ball(other))
