"""The limit of a formula at a point where it is 0/0 or the like. It is an estimate, from points that close in."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

from flint import fmpq

from symbayes.errors import DomainError, ImproperPosteriorError, PrecisionError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import OO, Indeterminate, Infinite, Number, Undecided, is_zero, magnitude, sign
from symbayes.oracle.value import bits_for
from symbayes.special import At

HIGHEST_ORDER = 32
# In bits: how much closer than the digits need the points may come, and a change of size that is no accident.
MOST_EXTRA_DEPTH, CLEAR_CHANGE = 1 << 14, 8
CURVES = (0, 1), (1, 1), (0, 0, 0, 1)
Path = dict[int, tuple[int, ...]]
"""For each argument that moves, the coefficients of h, h², … in its distance from the point."""
Shares = dict[tuple[Any, int], int]


@rule(At)
def _at(compiler: Compiler, node: At) -> str:
    body, symbols, values = node.args
    return compiler.call(value_or_limit, compiler.function(body, *symbols, watched=True), compiler.value(values))


def value_or_limit(engine: Engine, compute: Callable[..., Any], point: list[Any]) -> Any:
    try:
        return compute(*point)
    except Indeterminate as failure:
        return limit(engine, compute, point, failure)


def limit(engine: Engine, compute: Callable[..., Any], point: list[Any], failure: Indeterminate) -> Any:
    """The value that every legal approach agrees on: along each argument, along all at once, and on curves."""
    if engine.goal > bits_for(engine.digits) + MOST_EXTRA_DEPTH // 8:
        raise PrecisionError("the formula is 0/0 here, and its limit cannot be settled; if it may be zero, pass `atol`")
    depth = engine.goal + max((x.height_bits() for x in point if type(x) is fmpq), default=0)
    limits, movable, resolving = [], {}, set()

    def approach(path: Path) -> list[Any] | None:
        """The limit along a legal path, in a list that is empty where the formula has no value on it."""
        try:
            return [_extrapolate(engine, _closing_in(engine, compute, point, path, depth))]
        except Indeterminate:
            return []
        except (DomainError, ImproperPosteriorError):
            return None

    for place in (place for place, x in enumerate(point) if type(x) is fmpq):
        for side in (-1, 1):
            if (found := approach({place: (side,)})) is not None:
                movable[place] = side
                limits += found
                resolving.update([place] if found else [])
    if len(movable) > 1:
        limits += approach({place: (side * (2 * place + 3),) for place, side in movable.items()}) or []
        # x²/y and xy/(x − y) agree along these lines, and differ on curves that hug the zeros of their divisors.
        for place, curve in product(resolving, CURVES):
            path = {other: (side,) for other, side in movable.items()}
            found = approach(path | {place: tuple(movable[place] * c for c in curve)})
            limits += [value for value in found or () if _is_settled(value)]
    if not limits or not all(agree(engine, limits[0], other) for other in limits):
        raise failure
    engine.estimated = True
    return limits[0]


def one_sided(engine: Engine, compute: Callable[[Number], Any], side: int) -> Any:
    """The limit of compute(h) as h goes to 0 with this sign, or None."""
    try:
        return _extrapolate(engine, _closing_in(engine, compute, [fmpq(0)], {0: (side,)}, 4 * engine.goal))
    except DomainError:
        return None


def _closing_in(engine: Engine, compute: Any, point: list[Any], path: Path, start: int) -> list[Any]:
    """The values at h, h² and h⁴, for an h so small that no small term of a sum is still gaining on the sum.

    1 + exp(-3000)/h seems to settle at 1 until h is as small as exp(-3000).
    """
    depth = start
    while depth <= start + MOST_EXTRA_DEPTH:
        values, (first, _, last) = zip(
            *(_near(engine, compute, point, path, k * depth) for k in (1, 2, 4)), strict=True
        )
        if not any(share < min(last.get(term, share), 0) - CLEAR_CHANGE for term, share in first.items()):
            return list(values)
        depth *= 2
    raise PrecisionError("the formula is 0/0 here, and its terms differ too much in size for its limit to be found")


def _near(engine: Engine, compute: Any, point: list[Any], path: Path, depth: int) -> tuple[Any, Shares]:
    moved = list(point)
    for place, coefficients in path.items():
        moved[place] += sum(fmpq(c, 1 << (power * depth)) for power, c in enumerate(coefficients, 1))
    order = 1
    while order <= HIGHEST_ORDER:
        engine.check()
        outer, engine.sums = engine.sums, {}
        try:
            with engine.precision(engine.bits + order * depth + 30, engine.goal + order * depth):
                value = compute(*moved)
            value = value.tolist() if hasattr(value, "tolist") else value
            if _is_accurate(engine, value):
                return value, _shares(engine.sums)
        except Undecided:
            pass  # the next order has more bits
        finally:
            engine.sums = outer
        order *= 2
    return None, {}


def _shares(sums: dict[Any, tuple[Number, ...]]) -> Shares:
    """The size of each term against that of its sum, in bits."""
    return {
        (node, place): magnitude(term) - magnitude(total)
        for node, (total, *terms) in sums.items()
        for place, term in enumerate(terms)
        if type(total) is not Infinite and not is_zero(total) and not is_zero(term)
    }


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
    # A limit of 0 is a ball round 0: points that close in cannot tell it from one far smaller than their distance.
    if magnitude(change) < max(magnitude(last) - engine.goal, magnitude(values[1] - values[0]) - CLEAR_CHANGE):
        return engine.around(last, 2 * change.abs_upper() + abs(last) * engine.dyadic(1, -engine.goal - 8))
    # A power of h moves the exponent twice as far in the second step as in the first.
    first, second = (after - before for before, after in pairwise(map(magnitude, values)))
    return OO * sign(last) if first > CLEAR_CHANGE and 10 * second > 19 * first - 40 else None


def _is_settled(value: Any) -> bool:
    return all(map(_is_settled, value)) if type(value) is list else value is not None


def agree(engine: Engine, one: Number, other: Number) -> bool:
    if type(one) is list and type(other) is list:
        return len(one) == len(other) and all(agree(engine, *pair) for pair in zip(one, other, strict=True))
    if one is None or other is None or Infinite in (type(one), type(other)):
        return one is other is not None
    return engine.ball(one).overlaps(engine.ball(other))
