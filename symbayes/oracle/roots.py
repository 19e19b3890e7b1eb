"""Roots and quantiles. A root is returned as a bracket whose two signs are certain."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flint import fmpq
from sympy import Basic
from sympy.core.relational import Relational

from symbayes.errors import DomainError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.elementary import floor
from symbayes.oracle.integer_roots import least_integer
from symbayes.oracle.numbers import (
    HALF,
    NEGATIVE_OO,
    OO,
    ZERO,
    Ball,
    Infinite,
    Number,
    Undecided,
    compare,
    is_zero,
    magnitude,
    rational,
    show,
    sign,
)
from symbayes.special import IntegerQuantile, Quantile, Root, free, nodes

Function = Callable[[Number], Number]
# A jump at 0 is told from a root next to 0 at −2^(−NEXT_TO_ZERO).
NEXT_TO_ZERO = 1 << 100
LONGEST_EXACT_POINT = 4096
EXTRA_GOAL, STEERING_BITS = 12, 16


class Reading(NamedTuple):
    """Whether the function has reached 0 (None if that is uncertain), and a height and slope that guide the search."""

    reached: bool | None
    height: Ball | None = None
    slope: Ball | None = None


def _reached(x: Number, y: Number) -> bool | None:
    return True if x >= y else False if x < y else None


class Search:
    """Newton or secant steps on a log or logit scale, kept inside a bracket that does not hold 0."""

    def __init__(self, engine: Engine, read: Callable[[Number], Reading], lower: Number, upper: Number) -> None:
        self.engine, self.read = engine, read
        self.lower, self.upper = self.low, self.high = lower, upper
        self.tolerance = engine.dyadic(1, -engine.goal)
        self._is_far = True

    def probe(self, x: Number) -> Reading:
        self.engine.check()
        if not self.low < x < self.high:
            return Reading(_reached(x, self.high) or (False if x <= self.low else None))
        if type(x) is not fmpq and x.is_exact() and abs(magnitude(x)) < LONGEST_EXACT_POINT:
            x = rational(x)
        reading = self._read(x)
        if reading.reached:
            self.high = x
        elif reading.reached is not None:
            self.low = x
        return reading

    def _read(self, x: Number) -> Reading:
        """Far from the root, half the bits steer as well, and spare an integral most of its work."""
        if self._is_far:
            with self.engine.precision(self.engine.bits, self.engine.goal // 2):
                reading = self.read(x)
            if reading.height is not None and reading.height.rel_accuracy_bits() > STEERING_BITS:
                return reading
            self._is_far = False
        return self.read(x)

    def solve(self, start: Number, breaks: list[Number]) -> Number:
        if rational(self.low) is not None and self._starts_reached():
            return self.low
        for point in (ZERO, *breaks):
            if self.low < point < self.high:
                reading = self.probe(point)
                if is_zero(point) and (found := self._at_zero(reading)) is not None:
                    return found
        if (is_zero(self.high) or any(self.high is point for point in breaks)) and self._jumps_at_high():
            return ZERO if is_zero(self.high) else self.engine.around(self.high, self.high * self.tolerance)
        return self._iterate(start)

    def _at_zero(self, reading: Reading) -> Number | None:
        """The root, if the reading at 0 shows it to be there: no relative step could close in on it."""
        if reading.reached is None:
            self.probe(-self.tolerance), self.probe(self.tolerance)
            return self.bracket() if self.low < ZERO < self.high else None
        if reading.height is not None and is_zero(reading.height) and self.read(-self.tolerance).reached is False:
            # Without a slope, a flat stretch shorter than the tolerance would go unseen.
            self.engine.estimated |= reading.slope is None
            return ZERO
        return None

    def bracket(self) -> Ball:
        if Infinite in (type(self.low), type(self.high)):
            raise Undecided("a root cannot be bracketed")
        return self.engine.ball(self.low).union(self.engine.ball(self.high))

    def _starts_reached(self) -> bool:
        try:
            return bool(self.read(self.low).reached)
        except (DomainError, Undecided):
            return False  # the formula need not hold at an open end

    def _jumps_at_high(self) -> bool:
        gap = self.engine.dyadic(1, -NEXT_TO_ZERO) if is_zero(self.high) else abs(self.high) * self.tolerance / 2
        try:
            point = (self.high - gap).mid()
            return point <= self.low or self.read(point).reached is False
        except Undecided:
            return False

    def _iterate(self, start: Number) -> Number:
        engine = self.engine
        # The scale is u = log(x − left) − log(right − x), without the term of an infinite end.
        left, right = (self.lower, self.upper)
        if left < ZERO < right:
            left, right = (ZERO, right) if self.low >= ZERO else (left, ZERO)
        self.ends = [None if type(end) is Infinite else engine.ball(end) for end in (left, right)]
        x = engine.ball(start).mid() if self.low < start < self.high else self._split(engine.ball(1))
        reach, steps, previous, checked = engine.ball(2), [OO, OO], None, False
        while True:
            reading = self.probe(x)
            if reading.reached is None:
                return self._close_in(x)
            if self._is_tight():
                return self.bracket()
            u = self._to_scale(x)
            step = self._step(x, u, reading, previous)
            previous = (u, reading.height) if reading.height is not None else previous
            if step is not None and abs(step) < steps[-2] * HALF and abs(step) < reach:
                following = self._from_scale(u + step)
                if abs(following - x) < abs(x) * self.tolerance:
                    # Step just past the root, to close the bracket from the other side.
                    following = (x + abs(x) * self.tolerance * (-1 if reading.reached else 1)).mid()
                if self.low < following < self.high:
                    x, steps = following, [steps[-1], abs(step)]
                    continue
            if self.high is self.upper and type(self.high) is not Infinite and reach > 100 and not checked:
                checked = True
                if self._jumps_at_high():
                    return engine.around(self.high, self.high * self.tolerance)
            if reach > NEXT_TO_ZERO and (self.high is OO or self.low is NEGATIVE_OO):
                return self._endless()
            if reach > NEXT_TO_ZERO and (is_zero(self.low) or is_zero(self.high)):
                return self.bracket()  # nearer to 0 than any digits could be found
            x, steps = self._split(reach), [OO, OO]
            reach = reach * 3 if reach < NEXT_TO_ZERO * 3 else reach

    def _endless(self) -> Number:
        self.engine.estimated = True
        return OO if self.high is OO else NEGATIVE_OO

    def _is_tight(self) -> bool:
        if Infinite in (type(self.low), type(self.high)):
            return False
        return self.high - self.low < 4 * abs(self.high) * self.tolerance

    def _step(self, x: Ball, u: Ball, reading: Reading, previous: Any) -> Ball | None:
        if reading.height is None:
            return None
        if reading.slope is not None:
            rate = sum(1 / abs(x - end) for end in self.ends if end is not None)
            step = -reading.height.mid() * rate / reading.slope
        elif previous:
            step = -reading.height.mid() * (u - previous[0]) / (reading.height.mid() - previous[1].mid())
        else:
            return None
        return step.mid() if step.is_finite() else None

    def _to_scale(self, x: Number) -> Number:
        left, right = self.ends
        if type(x) is Infinite:
            return x
        x = self.engine.ball(x)
        if left is not None and not x > left:
            return NEGATIVE_OO
        if right is not None and not x < right:
            return OO
        above, below = (ZERO if left is None else (x - left).log()), (ZERO if right is None else (right - x).log())
        return (above - below).mid()

    def _from_scale(self, u: Ball) -> Ball:
        left, right = self.ends
        if left is None or right is None:
            return (left + u.exp() if right is None else right - (-u).exp()).mid()
        width = right - left
        return (left + width / (1 + (-u).exp()) if u < 0 else right - width / (1 + u.exp())).mid()

    def _split(self, reach: Ball) -> Ball:
        low, high = self._to_scale(self.low), self._to_scale(self.high)
        if Infinite not in (type(low), type(high)):
            x = self._from_scale((low + high) / 2)
        elif type(low) is type(high):
            x = self._from_scale(self.engine.ball(0))
        else:
            x = self._from_scale(high - reach if type(low) is Infinite else low + reach)
        if not self.low < x < self.high:
            x = self.bracket().mid()
        return x

    def _close_in(self, x: Ball) -> Ball:
        """x cannot be told from the root: find the nearest points that can."""
        for direction in (-1, 1):
            gap = abs(x) * self.tolerance
            while self.probe((x + direction * gap).mid()).reached is None:
                gap = gap * 256
                if not gap < abs(x):
                    raise Undecided("a function cannot be told from zero near its root")
        found = self.bracket()
        if not found.overlaps(self.engine.around(x, gap * (1 << 32))):
            raise Undecided("a function is too uncertain to find its root")
        return found


def _search(engine: Engine, read: Any, lower: Number, upper: Number, start: Number, breaks: list[Any]) -> Number:
    if lower >= upper:
        return upper
    points = []
    for point in breaks:
        try:
            points.append(point())
        except DomainError:
            continue  # it belongs to a branch that these values never take
    with engine.precision(engine.bits + EXTRA_GOAL, engine.goal + EXTRA_GOAL):
        search = Search(engine, read, lower, upper)
        search.tolerance *= 1 << (EXTRA_GOAL - 2)
        return search.solve(start, points)


def _breaks(compiler: Compiler, x: Basic, function: Basic) -> str:
    """The points that x is compared with, where the function may jump."""
    pairs = [node.args for node in nodes(function) if isinstance(node, Relational) and x in node.args]
    outer = free(function) - {x}
    return compiler.pack(
        map(compiler.lazy, dict.fromkeys(side for pair in pairs for side in pair if free(side) <= outer))
    )


@rule(Root)
def _root(compiler: Compiler, node: Root) -> str:
    x, function, *ends = node.args
    return compiler.call(
        root, compiler.function(function, x), *map(compiler.value, ends), _breaks(compiler, x, function)
    )


def root(engine: Engine, function: Function, lower: Number, upper: Number, breaks: Any = ()) -> Number:
    def read(x: Number) -> Reading:
        try:
            value = function(x)
        except Undecided:
            return Reading(None)
        return Reading(_reached(value, ZERO), None if type(value) is Infinite else engine.ball(value))

    return _search(engine, read, lower, upper, ZERO, breaks)


@rule(Quantile)
def _quantile(compiler: Compiler, node: Quantile) -> str:
    x, cdf, sf, density, *numbers, start = node.args
    operands = [
        compiler.function(cdf, x),
        compiler.function(sf, x),
        *map(compiler.value, numbers),
        compiler.lazy(start),
    ]
    if isinstance(node, IntegerQuantile):
        return compiler.call(integer_quantile, *operands)
    return compiler.call(quantile, *operands, compiler.function(density, x), _breaks(compiler, x, cdf))


def _extreme(lower: Number, upper: Number, p: Number, q: Number) -> Number | None:
    """The quantile at 0, and at 1 where the support has no end."""
    if sign(p) < 0 or sign(q) < 0:
        raise DomainError(f"a probability must lie between 0 and 1, not {show(p)}")
    return lower if is_zero(p) else OO if is_zero(q) and upper is OO else None


def _hint(compute: Callable[..., Number], *arguments: Number) -> Number:
    """A start or a slope, which only speeds the search: 0 where it has no finite value."""
    try:
        value = compute(*arguments)
    except (DomainError, Undecided):
        return ZERO
    return value if type(value) is fmpq or (type(value) is not Infinite and value.is_finite()) else ZERO


def quantile(
    engine: Engine,
    cdf: Function,
    sf: Function,
    lower: Number,
    upper: Number,
    p: Number,
    q: Number,
    start: Callable[[], Number],
    density: Function,
    breaks: Any,
) -> Number:
    if (end := _extreme(lower, upper, p, q)) is not None:
        return end
    tail, target, direction = (sf, q, -1) if q < p else (cdf, p, 1)

    def read(x: Number) -> Reading:
        value = tail(x)
        if type(value) is not fmpq and not value.is_finite():
            raise Undecided("a tail probability is out of reach")
        reached = _reached(direction * value, direction * target)
        if not (value > ZERO and target > ZERO):
            return Reading(reached)
        slope = _hint(density, x) / value
        return Reading(reached, direction * engine.ball(value / target).log(), slope if slope > ZERO else None)

    return _search(engine, read, lower, upper, _hint(start), breaks)


def integer_quantile(
    engine: Engine, cdf: Function, sf: Function, lower: Number, upper: Number, p: Number, q: Number, start: Any
) -> Number:
    if (end := _extreme(lower, upper, p, q)) is not None:
        return end
    tail, target, direction = (sf, q, -1) if q < p else (cdf, p, 1)

    def read(k: fmpq) -> tuple[bool, Ball | None]:
        value = tail(k)
        height = engine.ball(value / target).log() if value > ZERO and target > ZERO else None
        return direction * compare(value, target) >= 0, height

    first = floor(engine, engine.ball(_hint(start)).mid())
    return least_integer(engine, read, -floor(engine, -lower) - 1, floor(engine, upper), first)
