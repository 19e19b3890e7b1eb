"""A function's range cut into stretches on which it rises, falls or is flat."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf, log
from typing import Any, NamedTuple

import sympy
from flint import fmpq

from symbayes.oracle.numbers import OO, Indeterminate, Infinite, Number, Undecided, show
from symbayes.oracle.numerical.brackets import certain_sign, narrow
from symbayes.oracle.numerical.features import Search
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.layout import surveyed, uncover
from symbayes.oracle.numerical.segments import End, Point, place_size, size, to_place
from symbayes.oracle.numerical.survey import SURVEY_GOAL, Survey

# Gaps within this many bits of the top are halved a few times, to show shallow dips.
SHALLOW_DROP, HALVINGS = 24, 3
CENTRAL = 16
LARGEST_HEIGHT_BITS = 1000
TURN_ROUNDS = 40


class Negative(Exception):
    """The function is not a density, so it has no logarithm to survey."""


class DensitySurvey(Survey):
    """Samples of f itself, with no dt/du. The ends are approached, whatever f does there."""

    def measure(self, point: Point) -> Number:
        try:
            return self.integrand.at(point, SURVEY_GOAL, self.negligible)
        except Indeterminate:
            return self.integrand.at(self.integrand.beside(point), SURVEY_GOAL, self.negligible)

    def height(self, value: Number) -> Any:
        if value < 0:
            raise Negative
        return inf if value is OO else super().height(value)

    def is_spent(self, side: int) -> bool:
        return True

    def top(self) -> Any:
        """The greatest height, but for that at an end where the function is unbounded."""
        central = [self.heights[u] for u in self.places if abs(u) <= CENTRAL]
        summits = [self.heights[self.places[k]] for k in self.summits() if 0 < k < len(self.places) - 1]
        return max(height for height in [-inf, *central, *summits] if height < inf)

    @staticmethod
    def search(surveys: list[Any]) -> Search | None:
        integrand, top = surveys[0].integrand, max(survey.top() for survey in surveys)
        whole, is_log = integrand.plan.whole.expression, type(surveys[0]) is LogDensitySurvey
        if not abs(top) < 1e300:
            return None
        floor = float(top) * (1 if is_log else log(2)) - surveys[0].goal * log(2)
        return Search(integrand, sympy.exp(whole, evaluate=False) if is_log else whole, floor, by_mass=False)


class LogDensitySurvey(DensitySurvey):
    """The same for a function of any sign, which is taken as a height already."""

    def height(self, value: Number) -> Any:
        if type(value) is Infinite or size(value) > LARGEST_HEIGHT_BITS:
            return inf if value > 0 else -inf
        return to_place(value) if size(value) > -LARGEST_HEIGHT_BITS else 0.0


class Knot(NamedTuple):
    """The function's value at `t`, or its limit there. `position` is a ball round `t` if that is only close."""

    t: Number
    value: Number
    position: Number


@dataclass
class Stretch:
    """Knots from left to right, along which the function rises (1), falls (−1) or is flat (0)."""

    knots: list[Knot]
    direction: int


def reach_of_turn(left: Stretch, right: Stretch) -> Number:
    """A height that polishing cannot carry a turn past: many times its rise above its neighbours."""
    value = left.knots[-1].value
    return value + ((value - left.knots[-2].value) + (value - right.knots[1].value)) * 1000


class Profile:
    """The stretches of a function."""

    def __init__(self, integrand: Integrand, lower: Number, upper: Number, goal: int) -> None:
        self.integrand, self.engine, self.goal = integrand, integrand.engine, goal
        task = integrand, End.of(lower), End.of(upper), goal, integrand.plan.iterative
        try:
            uncover(surveys := surveyed(DensitySurvey, *task))
        except Negative:
            uncover(surveys := surveyed(LogDensitySurvey, *task))
        self.stretches = [stretch for survey in surveys for stretch in self._stretches(survey)]

    def value(self, t: Number, goal: int = 0) -> Number:
        engine = self.engine
        with engine.precision(max(engine.bits, (goal // 64 + 2) * 64)):
            return self.integrand.evaluate(self.integrand.plan.whole, t, goal or self.goal)

    def _fill(self, survey: Any) -> None:
        if (top := survey.top()) == -inf:
            return
        for _ in range(1 if survey.nested else HALVINGS):
            for a, b in list(pairwise(survey.places)):
                if max(survey.heights[a], survey.heights[b]) - top > -SHALLOW_DROP and place_size(b - a) < 4:
                    survey.add((a + b) / 2)
        survey.zoom()

    def _stretches(self, survey: Survey) -> list[Stretch]:
        self._fill(survey)
        inside = []
        for u in survey.places:
            if survey.heights[u] == inf and abs(u) > CENTRAL and type(survey.values[u]) is not Infinite:
                continue
            if abs(u) <= 1 << 12:
                t = survey.position(u)
                inside.append(Knot(t, survey.values[u], t))
        knots = [self._limit(survey, -1), *inside, self._limit(survey, 1)]
        stretches, start, extreme, direction = [], 0, 0, 0
        for index, knot in enumerate(knots):
            move = 1 if knot.value > knots[extreme].value else -1 if knot.value < knots[extreme].value else 0
            if move and move == -direction:
                stretches.append(Stretch(knots[start : extreme + 1], direction))
                start = extreme
            if move:
                extreme, direction = index, move
        return [*stretches, Stretch(knots[start:], direction)]

    def _limit(self, survey: Survey, side: int) -> Knot:
        """The limit at an end, from the last samples."""
        engine, segment = self.engine, survey.segment
        end, places = segment.end(side), survey.tail(side, 3)
        values = [self._near(survey, u) for u in places]
        limit = values[-1]
        if not segment.plain and not any(type(value) is Infinite for value in values):
            earlier, later = (b - a for a, b in pairwise(values))
            if certain_sign(later) * certain_sign(earlier) > 0 and abs(later) * 4 > abs(earlier) * 3:
                limit = OO if later > 0 else -OO
            elif later != 0 or type(later) is not fmpq:
                limit = engine.around(limit, later)
        return Knot(end.at, limit, end.value(engine))

    def _near(self, survey: Survey, u: Any) -> Number:
        try:
            return self.value(survey.segment.point(self.engine, u).t) if survey.heights[u] > -inf else survey.values[u]
        except Undecided:
            return survey.values[u]

    def turns(self) -> list[tuple[Stretch, Stretch]]:
        """The pairs of stretches that meet at a smooth top or bottom."""
        return [(left, right) for left, right in pairwise(self.stretches) if left.knots[-1] is right.knots[0]]

    def polish(self, left: Stretch, right: Stretch, bits: int) -> Knot:
        """Move the knot where two stretches meet to the zero of the slope, to that many bits."""
        engine, sample, direction = self.engine, left.knots[-1], left.direction
        low, high = (
            next(knot.t for knot in side if (sample.value - knot.value) * direction > 0)
            for side in (reversed(left.knots), right.knots)
        )
        if Infinite in (type(low), type(high)):
            raise Undecided("a function turns too far out")
        low, middle, high = self._tighten(low, sample.t, high, direction)
        step = fmpq(2) ** int(size(high - low) - bits // 2 - 10)

        def slope(t: fmpq) -> Number:
            goal = bits * 3 // 2 + 24
            after, before = self.value(t + step, goal), self.value(t - step, goal)
            with engine.precision(goal + 64):
                return after - before

        probes = [(t, slope(t)) for t in (low + 2 * step, high - 2 * step)]
        if certain_sign(probes[0][1]) != direction or certain_sign(probes[1][1]) != -direction:
            raise Undecided(f"the turn of a function near {show(middle)} cannot be located")
        first, last = narrow(engine, slope, probes[0], probes[1], bits)
        # A central difference moves the zero by about step²/width.
        t, error = (first + last) / 2, (last - first) / 2 + 256 * step * step / (high - low)
        value = self.value(t, 2 * bits)
        drift = abs(value - self.value(t + error, 2 * bits)) + abs(value - self.value(t - error, 2 * bits))
        knot = Knot(t, engine.around(value, drift), engine.around(t, error))
        left.knots = [*(k for k in left.knots if k.t < t - error and k is not sample), knot]
        right.knots = [knot, *(k for k in right.knots if k.t > t + error and k is not sample)]
        return knot

    def _tighten(self, low: fmpq, middle: fmpq, high: fmpq, direction: int) -> tuple[fmpq, fmpq, fmpq]:
        """Close in on a turn until its two sides are of like length."""
        best = self.value(middle)
        for done in range(TURN_ROUNDS):
            on_left = middle - low > high - middle
            if done > 2 and (high - low) < 8 * min(middle - low, high - middle):
                break
            t = (middle + (low if on_left else high)) / 2
            gain = certain_sign((value := self.value(t)) - best) * direction
            if gain > 0:
                low, middle, high, best = (low, t, middle, value) if on_left else (middle, t, high, value)
            elif gain < 0:
                low, high = (t, high) if on_left else (low, t)
            else:
                middle = (middle + t) / 2
                best = self.value(middle)
        return low, middle, high
