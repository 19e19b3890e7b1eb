"""∫ exp(νt − z cosh t) dt and ∫ exp(z cos t) dt over any range, proved, on Arb.

Both integrands are entire, and their exponents have an explicit bound on any disc. So Gauss–Legendre panels, taken
downhill from each peak, have a known error and a count that depends on the precision alone.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from flint import arb, ctx

from symbayes.errors import DomainError
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.refinement import MOST_EXTRA_BITS, finite
from symbayes.oracle.numbers import OO, Number, Undecided, magnitude

# A panel's Bernstein ellipse of parameter 4 lies within this many of its widths from its start.
REACH = 25 / 16
SPARE_NODE_BITS = 64


class Exponent(NamedTuple):
    """A function, its slope, a bound on every higher derivative, and a bound on ∫ exp of it from a point onwards."""

    value: Callable[[arb], arb]
    slope: Callable[[arb], arb]
    bend: Callable[[arb], arb]
    rest: Callable[[arb], arb | None]


@lru_cache(maxsize=1 << 14)
def _node(order: int, k: int) -> tuple[arb, arb]:
    """A node on (0, 1) and its weight; 1 − node has the same weight."""
    with ctx.workprec(4 * order + SPARE_NODE_BITS):
        root, weight = arb.legendre_p_root(order, k, weight=True)
        return (1 + root) / 2, weight / 2


def _downhill(engine: Engine, exponent: Exponent, t: arb, stop: Number) -> arb:
    order = engine.goal // 16 * 8 + 16
    budget, small, total = arb(order * 0.6), engine.dyadic(1, -engine.goal - 12), arb(0)
    while True:
        slope, bend = abs(exponent.slope(t)), exponent.bend(t)
        finite(slope, bend)
        room = budget / (bend.upper() + small)
        width = ((room + (2 * room).sqrt()).log1p().min(budget / (slope.upper() + small)) / REACH).mid()
        if is_last := stop is not OO and not t + width < stop:
            width = stop - t
        for k in range(order // 2):
            engine.check()
            node, weight = _node(order, k)
            pair = exponent.value(t + width * node).exp() + exponent.value(t + width * (1 - node)).exp()
            total += pair * weight * width
        radius = abs(width) * REACH
        largest = (exponent.value(t) + slope * radius + bend * (radius.expm1() - radius)).exp()
        total = engine.around(total, 3 * largest * width * engine.dyadic(1, -4 * order))
        if is_last:
            return total
        if not total > 0:
            raise Undecided("an argument of a special function is too uncertain")
        t += width
        if (rest := exponent.rest(t)) is not None and rest < total * small:
            return engine.around(total, rest)


def _bits(engine: Engine, size: arb) -> int:
    """Enough for an exponent of that size."""
    return engine.bits + min(max(0, magnitude(size)), MOST_EXTRA_BITS) + 16


def _hyperbolic(order: arb, z: arb) -> Exponent:
    def value(t: arb) -> arb:
        return order * t - z * t.cosh()

    def slope(t: arb) -> arb:
        return order - z * t.sinh()

    # The exponent is concave, so it lies below its tangent.
    return Exponent(
        value, slope, lambda t: z * t.cosh(), lambda t: value(t).exp() / -slope(t) if slope(t) < 0 else None
    )


def hyperbolic_tail(engine: Engine, order: Number, z: Number, start: Number) -> arb:
    """∫ exp(νt − z cosh t) dt over (start, ∞)."""
    furthest = arb(0) if start is -OO else arb(start).max(0)
    with engine.precision(_bits(engine, 1000 * abs(arb(order)) + z * furthest.cosh())):
        order, z = arb(order), arb(z)
        peak = (order / z).asinh().mid()
        if start is not -OO and not start < peak:
            return _downhill(engine, _hyperbolic(order, z), arb(start), OO)
        right = _downhill(engine, _hyperbolic(order, z), peak, OO)
        return right + _downhill(engine, _hyperbolic(-order, z), -peak, -start)


def circular_arc(engine: Engine, z: Number, start: Number, stop: Number) -> arb:
    """∫ exp(z cos t) dt over (start, stop)."""
    with engine.precision(_bits(engine, (1 + abs(arb(z))) * (1 + abs(arb(start))))):
        z, start, stop, pi = arb(z), arb(start), arb(stop), arb.pi()
        if z < 0 or stop < start or stop - start > 2 * pi:
            raise DomainError("an incomplete Bessel function I needs z ≥ 0 and a range of at most one turn")
        if not (z >= 0 and start.rad() + stop.rad() < 0.5):
            raise Undecided("an argument of a special function is too uncertain")
        first, last = (int((end / pi).mid().floor().unique_fmpz()) for end in (start, stop))
        total = arb(0)
        for half in range(min(first, last), last + 1):
            left, right = (start if half <= first else half * pi), (stop if half == last else (half + 1) * pi)
            top = (half + half % 2) * pi
            total += _from_top(engine, z, *((top - right, top - left) if half % 2 else (left - top, right - top)))
        return total


def _from_top(engine: Engine, z: arb, start: arb, stop: arb) -> arb:
    def rest(t: arb) -> arb | None:
        # Within one turn, the cosine is greatest at an end of any range.
        return (z * t.cos().max(stop.cos())).exp() * (stop - t) if t > 0 else None

    return _downhill(engine, Exponent(lambda t: z * t.cos(), lambda t: -z * t.sin(), lambda t: z, rest), start, stop)
