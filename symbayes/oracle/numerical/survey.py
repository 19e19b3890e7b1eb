"""A first look at a segment, on the log scale and to few digits: its peaks, their widths, and how its tails end."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from contextlib import suppress
from math import inf, log
from typing import Any, NamedTuple

import gmpy2
from flint import fmpq
from gmpy2 import mpq

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.numbers import Number, Undecided
from symbayes.oracle.numerical.brackets import certain_sign
from symbayes.oracle.numerical.features import Search
from symbayes.oracle.numerical.integrand import UNDERFLOW, Integrand
from symbayes.oracle.numerical.segments import Place, Point, Segment, as_rational, place_size, power_of_two, size

SURVEY_GOAL = 12
LATTICE = [1 << k for k in (*range(13), 14, 17, 24, 32, 64, 128, 256)]
# A tail that looks spent is still followed this far, since a heavier one may lie under it.
FOLLOWED, FOLLOWED_NESTED = 1 << 10, 1 << 5
# Where each value is an integral, a tail that has not begun to fall by here is followed no farther.
FOLLOWED_COSTLY, LEVEL_FALL = 1 << 6, 0.01
# A peak is resolved when its neighbours are within this many bits of it.
RESOLVED_DROP = 4
MOST_ZOOMS, MOST_RETREATS = 600, 5
SPARE_BITS = 10
# A value this far beyond the goal below the highest is not worth computing again when it cancels.
NEGLIGIBLE_BITS = 64


class Peak(NamedTuple):
    place: Place
    width: Place


class Survey:
    """Samples of |f| dt/du along a segment. Heights are base-2 logarithms."""

    def __init__(self, integrand: Integrand, segment: Segment, goal: int, nested: bool) -> None:
        self.integrand, self.engine, self.segment = integrand, integrand.engine, segment
        self.goal, self.nested = goal, nested
        self.places: list[Place] = []
        self.heights: dict[Place, Any] = {}
        self.values: dict[Place, Number] = {}
        self.marks: list[Place] = []
        self.witnesses: list[Place] = []
        self._tails = {side: [mpq(0)] for side in (-1, 1)}
        self._blocked: set[int] = set()
        self._zooms = 0
        self._floor: Any = None
        self.negligible = -inf

    def measure(self, point: Point) -> Number:
        return self.weighted(point, SURVEY_GOAL)

    def position(self, u: Place) -> fmpq:
        return as_rational(self.segment.point(self.engine, u).t)

    def weighted(self, point: Point, goal: int) -> Number:
        return self.integrand.weighted(point, goal, self.negligible)

    def height(self, value: Number) -> Any:
        height = size(value)
        return -inf if (height < self.negligible or height < UNDERFLOW) and not certain_sign(value) else height

    def add(self, u: Place, required: bool = True) -> bool:
        """Sample a place, unless it is known. A sample that is not required is refused if it has no certain sign."""
        if u in self.heights:
            return False
        value = self.measure(self.segment.point(self.engine, u))
        height = self.height(value)
        if not (required or height == -inf or certain_sign(value)):
            raise Undecided("an integrand cannot be told from zero far out in its tail")
        self.values[u], self.heights[u] = value, height
        insort(self.places, u)
        self._floor = None
        if certain_sign(value) and abs(self.heights[u]) < inf:
            self.negligible = max(self.negligible, self.heights[u] - self.goal - NEGLIGIBLE_BITS)
        return True

    def explore(self, marks: Iterable[Place]) -> "Survey":
        self.marks = list(marks)
        for u in (mpq(0), *self.marks):
            self.add(u)
        if not (self.nested or self.segment.plain):
            for k in range(-12, 13):
                # The lattice decides how far a tail must be known; these samples only add detail.
                with suppress(Undecided):
                    self.add(mpq(k, 2), required=False)
        while True:
            count = len(self.places)
            for side in (-1, 1):
                self._follow(side)
            self.zoom()
            if len(self.places) == count:
                return self

    def floor(self) -> Any:
        """The height, times a width, below which nothing matters."""
        if self._floor is None:
            self._floor = self._peak_mass() - self.goal - SPARE_BITS
        return self._floor

    def _peak_mass(self) -> Any:
        best = bisect_left(self.places, max(self.heights, key=self.heights.__getitem__))
        u = self.places[best]
        if abs(top := self.heights[u]) == inf:
            return top
        gaps = {v: place_size(v - u) for v in self.places[max(0, best - 1) : best + 2] if v != u}
        level = [gap for v, gap in gaps.items() if top - self.heights[v] <= RESOLVED_DROP]
        return top + int(max(level) if level else min(gaps.values(), default=0))

    def matters(self, u: Place, floor: Any) -> bool:
        height = self.heights[u]
        return height > floor or (height > -inf and height - floor + place_size(u) > 0)

    def is_spent(self, side: int) -> bool:
        """Whether the tail has become negligible, and is still falling."""
        before, last = self.tail(side, 2)
        stretch = place_size(last) - place_size(before) if before else 0
        return self._fall(side) > stretch + 0.25 and not self.matters(last, self.floor())

    def _fall(self, side: int) -> Any:
        before, last = (self.heights[u] for u in self.tail(side, 2))
        return inf if last == -inf else before - last

    def tail(self, side: int, count: int) -> list[Place]:
        """The last places to which one side has been followed, outwards."""
        return self._tails[side][-count:]

    def _follow(self, side: int) -> None:
        reach, tail = self.segment.reach[side], self._tails[side]
        least = max([FOLLOWED_NESTED if self.nested else FOLLOWED, *(2 * side * u for u in self.marks)])
        while side not in self._blocked:
            done, last = len(tail) - 1, abs(tail[-1])
            if last >= reach or (last >= least and self.is_spent(side)):
                return
            if last >= FOLLOWED_COSTLY and self.integrand.plan.iterative and self._fall(side) < LEVEL_FALL:
                return
            u = mpq(side * min(LATTICE[done], reach))
            try:
                self.add(u, required=done < 2 or not self.is_spent(side))
            except (Undecided, PrecisionError, DomainError) as failure:
                self.engine.check()
                if done < 2 or (isinstance(failure, DomainError) and not self.is_spent(side)):
                    raise
                self._blocked.add(side)
                self._stop_short(side, u)
            else:
                tail.append(u)

    def _stop_short(self, side: int, failed: Place) -> None:
        """Look for a place where the tail is spent, short of one where the formula is out of reach."""
        tail, reached = self._tails[side], self._tails[side][-1]
        for _ in range(0 if self.is_spent(side) else MOST_RETREATS):
            u = (reached + failed) / 2
            try:
                self.add(u, required=False)
            except (Undecided, PrecisionError):
                self.engine.check()
                failed = u
                continue
            tail.append(reached := u)
            if self.is_spent(side):
                return
            tail.pop()

    def summits(self) -> list[int]:
        """The indices of the samples that no neighbour exceeds, and that exceed a neighbour."""
        heights = [self.heights[u] for u in self.places]
        padded = [*heights[1:2], *heights, *heights[-2:-1]]
        return [
            index
            for index, (left, height, right) in enumerate(zip(padded, heights, padded[2:], strict=False))
            if left <= height >= right and (left < height or right < height)
        ]

    def zoom(self) -> None:
        while self._zooms < MOST_ZOOMS:
            self._zooms += 1
            wanted = [u for index in self.summits() for u in self._closer(index)]
            if not [u for u in wanted if self.add(u)]:
                return

    def _closer(self, index: int) -> list[Place]:
        """Where to sample next round a summit."""
        inner = 0 < index < len(self.places) - 1
        u = self.places[index]
        if not (inner or self.segment.plain) or self.heights[u] == inf or not certain_sign(self.values[u]):
            return []
        sides = [v for v in self.places[max(0, index - 1) : index + 2] if v != u]
        # Beside a blank, a negligible value only looks like a summit.
        if self.heights[u] < self.negligible and any(map(self._is_blank, sides)):
            return []
        drops = [self.heights[u] - self.heights[v] for v in sides]
        wanted = [_between(u, v) for v, drop in zip(sides, drops, strict=True) if drop > RESOLVED_DROP]
        # Two samples that happen to be level may stand either side of a tall peak, which the parabola shows.
        if inner and wanted and max(drops) < inf:
            left, right = u - sides[0], sides[1] - u
            rise, fall = mpq(drops[0]) / left, mpq(drops[1]) / right
            curvature = (rise + fall) / (left + right)
            width = power_of_two(-place_size(curvature) / 2)
            if 16 * width < min(left, right):
                vertex = gmpy2.f_div(*((u - left / 2 + rise / (2 * curvature)) / width).as_integer_ratio()) * width
                wanted += [v for v in (vertex - width, vertex, vertex + 2 * width) if sides[0] < v < sides[1]]
        return wanted

    def _is_blank(self, u: Place) -> bool:
        """Whether a value has lost all its bits, or is 0 with no mark to explain it, as where an indicator is off."""
        return not (certain_sign(self.values[u]) or (self.values[u] == 0 and u in self.marks))

    def peaks(self) -> list[Peak]:
        floor, found = self.floor(), []
        for index in self.summits():
            u = self.places[index]
            if self.matters(u, floor):
                found.append(Peak(u, max(abs(v - u) for v in self.places[max(0, index - 1) : index + 2])))
        return found

    def extent(self) -> tuple[Place, Place]:
        """The samples that enclose all those that matter."""
        floor = self.floor()
        live = [index for index, u in enumerate(self.places) if self.matters(u, floor)]
        if not live or self.segment.plain:
            return mpq(-1), mpq(1)
        return self.places[max(0, live[0] - 1)], self.places[min(len(self.places) - 1, live[-1] + 1)]

    def is_zero(self) -> bool:
        return all(value == 0 for value in self.values.values())

    def witness(self, places: list[Place]) -> None:
        """Sample the places, at which a rule must then reproduce the integrand."""
        self.witnesses += places
        if [u for u in places if self.add(u)]:
            self.zoom()

    def checkpoints(self) -> list[Place]:
        """Where a feature may lie between the nodes of a rule."""
        return sorted({*self.marks, *self.witnesses, *(peak.place for peak in self.peaks())})

    @staticmethod
    def search(surveys: list["Survey"]) -> Search | None:
        """What to search for hidden features; None where the samples settle the matter."""
        integrand, floor = surveys[0].integrand, max(survey.floor() for survey in surveys)
        return Search(integrand, integrand.plan.whole.expression, float(floor) * log(2)) if abs(floor) < 1e300 else None

    def near(self, u: Place) -> Any:
        """The greater height of the samples either side of a place."""
        index = bisect_left(self.places, u)
        return max(self.heights[v] for v in self.places[max(0, index - 1) : index + 1])


def _between(a: Place, b: Place) -> Place:
    """A short dyadic number near the middle, which surveys of related integrands will also choose."""
    unit = power_of_two(place_size(b - a) - 2)
    return gmpy2.f_div(*((a + b) / (2 * unit) + mpq(1, 2)).as_integer_ratio()) * unit
