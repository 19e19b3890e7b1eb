"""A stretch with no kink inside, and the coordinate u in which it is explored.

u is the logarithm of the distance to an end, so a power law in t is an exponential in u.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from math import floor, inf, log, log2
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq
from gmpy2 import mpq

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ONE, ZERO, Ball, Infinite, Number, Undecided, magnitude, rational
from symbayes.oracle.numerical.cache import CACHE, identity

Place = Any  # a value of u, as a gmpy2.mpq
# How far u goes towards 0 or infinity, where only an exponent grows, and towards another end, where digits do.
FARTHEST, FARTHEST_BESIDE_NUMBER = 1 << 256, 1 << 17
# Closer than this to an end, t is an exact rational, so that t − end does not cancel.
CLOSE_BITS = 16
HUGE_EXPONENT = 1 << 40


class End(NamedTuple):
    """A rational or an infinity. The true end is within `blur` of it."""

    at: Number
    blur: fmpq = ZERO
    singular: bool = True

    @staticmethod
    def of(x: Number, singular: bool = True) -> "End":
        if type(x) in (fmpq, Infinite):
            return End(x, ZERO, singular)
        return End(as_rational(x.mid() if x.is_finite() else x), as_rational(x.rad()), singular)

    def value(self, engine: Engine) -> Number:
        return engine.around(self.at, self.blur) if self.blur else self.at


class Point:
    """An exact t and dt/du there. Points are made once, and their identity keys the values of integrands."""

    __slots__ = ("slope", "stretch", "t")

    def __init__(self, t: Number, slope: Number) -> None:
        self.t, self.slope, self.stretch = t, slope, size(slope)


def as_rational(x: Number) -> fmpq:
    value = rational(x)
    if value is None:
        raise Undecided("a point of an integral's range is out of reach")
    return value


def to_place(x: Number) -> Place:
    value = x if type(x) is fmpq else as_rational(x.mid())
    return mpq(int(value.p), int(value.q))


def from_place(u: Place) -> fmpq:
    return fmpq(int(u.numerator), int(u.denominator))


def size(x: Number) -> Any:
    """log₂ of a bound on |x|: a float, or an exact rational where a float would lose the units."""
    if type(x) is fmpq:
        return log2(abs(int(x.p))) - log2(int(x.q)) if x else -inf
    bound = x.abs_upper()
    if 1e-300 < (number := float(bound)) < 1e300:
        return log2(number)
    mantissa, exponent = bound.man_exp()
    if not mantissa:
        return -inf
    scale, rest = int(exponent), log2(int(mantissa))
    return scale + rest if abs(scale) < HUGE_EXPONENT else scale + mpq(rest)


def place_size(u: Place) -> float:
    return log2(abs(int(u.numerator))) - log2(int(u.denominator)) if u else -inf


def power_of_two(exponent: float) -> Place:
    return mpq(2) ** floor(exponent)


class Segment:
    """The range from `lower` to `upper`. If `plain`, t is linear in u, which runs from −1 to 1."""

    def __init__(self, lower: End, upper: End, plain: bool, bits: int) -> None:
        self.lower, self.upper, self.plain, self.bits = lower, upper, plain, bits
        self.bounded = type(lower.at) is fmpq, type(upper.at) is fmpq
        self.width = upper.at - lower.at if all(self.bounded) else ONE
        self.reach = {-1: self._reach(lower), 1: self._reach(upper)}
        self.points: dict[Place, Point] = {}
        self.marks: dict[Hashable, Place | None] = {}
        # The nodes of the two rules: by panel and order, and by centre and scale.
        self.grids: dict[tuple[Place, Place, int], list[Point]] = {}
        self.charts: dict[tuple[Place, Place], Any] = {}

    @staticmethod
    def between(engine: Engine, lower: End, upper: End, plain: bool = False) -> "Segment":
        key = "segment", engine.name, engine.bits, plain, *(identity(x) for end in (lower, upper) for x in end[:2])
        return CACHE.get(key, lambda: Segment(lower, upper, plain, engine.bits))

    def end(self, side: int) -> End:
        return self.upper if side > 0 else self.lower

    def _reach(self, end: End) -> int:
        if self.plain:
            return 1
        if not end.blur:
            return FARTHEST if type(end.at) is Infinite or not end.at else FARTHEST_BESIDE_NUMBER
        reach = floor((size(self.width) - size(end.blur) - 2) * log(2))
        if reach < 8:
            raise Undecided("a limit of an integral is too uncertain")
        return min(reach, FARTHEST_BESIDE_NUMBER)

    def point(self, engine: Engine, u: Place) -> Point:
        if u not in self.points:
            with engine.precision(self.bits + max(u.numerator.bit_length(), u.denominator.bit_length())):
                self.points[u] = self.locate(engine, engine.ball(from_place(u)))
            CACHE.charge(2, self.bits)
        return self.points[u]

    def locate(self, engine: Engine, u: Ball) -> Point:
        """The point at u, at the present precision."""
        if self.plain:
            return self._plain_point(u)
        if not any(self.bounded):
            return Point(u.sinh().mid(), u.cosh())
        if not all(self.bounded):
            distance = u.exp() if self.bounded[0] else (-u).exp()
            return Point(self._inside(-1 if self.bounded[0] else 1, distance), distance)
        share = 1 / (1 + abs(u).exp())
        distance = share * self.width
        return Point(self._inside(1 if u > 0 else -1, distance), distance * (1 - share))

    def _plain_point(self, u: Ball) -> Point:
        # The value at a jump belongs to either side, so the ends are taken from just inside.
        side = 1 if u > 0 else -1
        margin = 4 * self.end(side).blur + self.width / (1 << self.bits)
        return Point(self._inside(side, ((1 - abs(u)) * self.width / 2).max(u * 0 + margin)), self.width / 2)

    def _inside(self, side: int, distance: Ball) -> Number:
        end = self.end(side).at
        if end and magnitude(distance) < magnitude(end) - CLOSE_BITS:
            return end - side * as_rational(distance.mid())
        return (end - side * distance).mid()

    def coordinate(self, engine: Engine, t: fmpq) -> Ball:
        """The u of a point inside."""
        if self.plain:
            return engine.ball((2 * t - self.lower.at - self.upper.at) / self.width)
        if not any(self.bounded):
            return engine.ball(t).asinh()
        above = t - self.lower.at if self.bounded[0] else ONE
        below = self.upper.at - t if self.bounded[1] else ONE
        return engine.ball(above / below).log()

    def rough_places(self, t: Any, low: float, high: float) -> Any:
        """The u of an array of floats, given the ends as floats."""
        if self.plain:
            return (2 * t - low - high) / (high - low)
        if not any(self.bounded):
            return np.arcsinh(t)
        return np.log((t - low if self.bounded[0] else 1) / (high - t if self.bounded[1] else 1))

    def places(self, engine: Engine, points: list[fmpq]) -> list[Place]:
        """The places of those of the sorted points that are inside and in reach."""
        inside = points[bisect_right(points, self.lower.at) : bisect_left(points, self.upper.at)]
        return [u for t in inside if (u := self._mark(engine, t)) is not None]

    def _mark(self, engine: Engine, t: fmpq) -> Place | None:
        """The point at this place has exactly this t, however narrow the feature there."""
        key = identity(t)
        if key not in self.marks:
            with engine.precision(2 * self.bits):
                u = to_place(self.coordinate(engine, t))
                inside = -self.reach[-1] < u < self.reach[1]
                if inside and u not in self.points:
                    self.points[u] = Point(t, self.locate(engine, engine.ball(from_place(u))).slope)
            self.marks[key] = u if inside else None
            CACHE.charge(3, self.bits)
        return self.marks[key]
