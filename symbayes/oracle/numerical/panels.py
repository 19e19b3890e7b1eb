"""Adaptive Clenshaw–Curtis quadrature. Panels are dyadic in u, so integrands that share a factor share its values."""

from bisect import bisect_right
from functools import cached_property
from itertools import pairwise
from math import inf, log2
from operator import mul
from typing import Any

from flint import fmpq
from gmpy2 import mpq

from symbayes.errors import PrecisionError
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Ball, Number
from symbayes.oracle.numerical.cache import CACHE
from symbayes.oracle.numerical.segments import Place, Point, Segment, from_place, place_size, size
from symbayes.oracle.numerical.survey import SURVEY_GOAL, Survey

FIRST_ORDER, HIGHEST_ORDER = 8, 2048
MAX_SPLITS = 5000
# A panel starts no wider than this many widths of a peak in or beside it.
PEAK_WIDTHS = 8
SPARE_BITS = 12


def dot(weights: list[Any], values: list[Any]) -> Any:
    return sum(map(mul, weights, values))


class Rule:
    """Interpolation at the extrema of the Chebyshev polynomial of one degree, from 1 down to −1."""

    def __init__(self, engine: Engine, order: int) -> None:
        self.order = order
        with engine.precision(engine.bits + 32):
            quarter = [(engine.pi() * fmpq(k, order)).cos() for k in range(1, order // 2)]
            self.nodes = [engine.ball(1), *quarter, engine.ball(0), *(-x for x in reversed(quarter)), engine.ball(-1)]
            self._circle = self.nodes + self.nodes[-2:0:-1]
            moments = [
                engine.ball(fmpq(2 if k in (0, order) else 4, order * (1 - k * k))) for k in range(0, order + 1, 2)
            ]
            half = []
            for j in range(order // 2 + 1):
                engine.check()
                half.append(dot(moments, self._cosines(j)[::2]) / (1 if j else 2))
            self.weights = half + half[-2::-1]
        self.last_rows = [self.row(order - k) for k in range(3)]
        CACHE.charge(5 * order, engine.bits)

    @staticmethod
    def of(engine: Engine, order: int) -> "Rule":
        return CACHE.get(("rule", engine.name, engine.bits, order), lambda: Rule(engine, order))

    def _cosines(self, k: int) -> list[Ball]:
        circle, period = self._circle, 2 * self.order
        return [circle[j * k % period] for j in range(self.order + 1)]

    def row(self, k: int) -> list[Ball]:
        """The weights that give the k-th Chebyshev coefficient, times half the order."""
        row = self._cosines(k)
        row[0], row[-1] = row[0] / 2, row[-1] / 2
        return row

    def transform(self, values: list[Ball]) -> list[Ball]:
        """Every Chebyshev coefficient, times half the order, by a cosine transform."""
        return self._cosine_sums([values[0] / 2, *values[1:-1], values[-1] / 2])

    def _cosine_sums(self, values: list[Ball]) -> list[Ball]:
        """Σ values[j] cos(πjk/n) for each k. Even k fold into the same sums at half the size."""
        n = len(values) - 1
        if n == 1:
            return [values[0] + values[1], values[0] - values[1]]
        half, stride, period = n // 2, self.order // n, 2 * self.order
        even = self._cosine_sums([*(values[j] + values[n - j] for j in range(half)), values[half]])
        odd = [values[j] - values[n - j] for j in range(half)]
        return [
            dot([self._circle[j * k * stride % period] for j in range(half)], odd) if k % 2 else even[k // 2]
            for k in range(n + 1)
        ]

    def interpolate(self, values: list[Ball], x: Ball) -> Ball | None:
        """The interpolant at x; None next to a node."""
        gaps = [x - node for node in self.nodes]
        if any(gap.contains(0) for gap in gaps):
            return None
        weights = [sign / gap for sign, gap in zip(self.last_rows[0], gaps, strict=True)]
        return dot(weights, values) / sum(weights)


class Panel:
    """A range of u with the integrand's values at the nodes of a rule."""

    def __init__(self, segment: Segment, low: Place, high: Place) -> None:
        self.segment, self.low, self.high = segment, low, high
        self.centre, self.radius = from_place((low + high) / 2), from_place((high - low) / 2)
        self.depth = max(0, int(place_size(abs(low) + abs(high) + 1) - min(0, place_size(high - low))))
        self.values: list[Ball] = []
        self.goal = 0
        self.witnessed = False

    def _points(self, engine: Engine, rule: Rule) -> list[Point]:
        segment, key = self.segment, (self.low, self.high, rule.order)
        if key not in segment.grids:
            coarse = segment.grids.get((self.low, self.high, rule.order // 2))
            ends = {0: segment.point(engine, self.high), rule.order: segment.point(engine, self.low)}
            with engine.precision(segment.bits + self.depth + 8):
                centre, radius = engine.ball(self.centre), engine.ball(self.radius)
                segment.grids[key] = [
                    coarse[j // 2]
                    if coarse and j % 2 == 0
                    else ends.get(j) or segment.locate(engine, centre + radius * x.mid())
                    for j, x in enumerate(rule.nodes)
                ]
            CACHE.charge(rule.order, segment.bits)
        return segment.grids[key]

    def fill(self, survey: Survey, order: int, goal: int) -> None:
        """Evaluate at the nodes of that order. Sizes are base-2 logarithms."""
        engine, weighted = survey.engine, survey.weighted
        rule = self.rule = Rule.of(engine, order)
        known = self.values if goal <= self.goal and 2 * len(self.values) == order + 2 else None
        self.values = [
            known[j // 2] if known and j % 2 == 0 else weighted(point, goal)
            for j, point in enumerate(self._points(engine, rule))
        ]
        self.goal, self.witnessed = goal, False
        self.value = dot(rule.weights, self.values) * self.radius
        self.mass = size(dot(rule.weights, list(map(abs, self.values))) * self.radius)
        # The last coefficients bound the error of the interpolant, which far exceeds that of its integral.
        last = [dot(row, self.values) * (self.radius * 8 / order) for row in rule.last_rows]
        self.error: Ball = sum(coefficient.abs_upper() for coefficient in last)
        self.roughness = max(size(coefficient.abs_lower()) for coefficient in last)

    def confront(self, survey: Survey, witnesses: list[Place], allowed: Any) -> None:
        """Add to the error what the interpolant misses at the witnesses, where a feature may lie between nodes."""
        engine = survey.engine
        self.witnessed = True
        for u in witnesses[bisect_right(witnesses, self.low) : bisect_right(witnesses, self.high)]:
            if max(survey.heights[u] + int(size(self.radius)), self.mass) < allowed - 2:
                continue
            guess = self.rule.interpolate(self.values, engine.ball((from_place(u) - self.centre) / self.radius))
            if guess is not None:
                truth = survey.weighted(self.segment.point(engine, u), self.goal)
                miss = (truth - guess) * self.radius
                self.error = self.error.max(miss.abs_lower())
                self.roughness = max(self.roughness, size(miss.abs_lower()))

    def total(self, engine: Engine) -> Ball:
        return engine.around(self.value, self.error)

    @cached_property
    def _antiderivative(self) -> list[Ball]:
        """Its Chebyshev coefficients, from the first on."""
        order = self.rule.order
        series = [coefficient * (self.radius * 2 / order) for coefficient in self.rule.transform(self.values)]
        series[-1] /= 2
        series += [ZERO, ZERO]
        return [(series[k - 1] - series[k + 1]) / (2 * k) for k in range(1, order + 2)]

    def below(self, engine: Engine, u: Ball) -> Ball:
        """The integral from the panel's lower end to u."""
        x = (u - self.centre) / self.radius
        # Midpoints, since the radii of balls would grow exponentially along a recurrence that is in truth stable.
        twice, before, now = 2 * x.mid(), engine.ball(1), x.mid()
        result = ZERO
        for k, coefficient in enumerate(self._antiderivative):
            result += coefficient * (now - 1 if k % 2 else now + 1)
            before, now = now, (twice * now - before).mid()
        steepest = sum(map(abs, self.values)) * self.radius
        slip = steepest * (x.rad() + engine.dyadic(self.rule.order, -engine.bits))
        return engine.around(result, self.error + slip)


class Mesh:
    """The panels of one segment, and the integrals beyond them on each side."""

    def __init__(self, segment: Segment, panels: list[Panel], beyond: list[Number]) -> None:
        self.segment, self.panels, self.beyond = segment, panels, beyond
        self._parts: list[Number] = []
        self._lows = [panel.low for panel in panels]

    def parts(self, engine: Engine) -> list[Number]:
        if not self._parts:
            self._parts = [self.beyond[0], *(panel.total(engine) for panel in self.panels), self.beyond[1]]
        return self._parts

    def between(self, engine: Engine, lower: Number, upper: Number) -> Number | None:
        """The integral over the part of a range that is in this segment; None if an end is off the panels."""
        segment, parts = self.segment, self.parts(engine)
        first, last, correction = 0, len(parts), ZERO
        for side, t in ((-1, lower), (1, upper)):
            if not self.panels or not segment.lower.at < t < segment.upper.at:
                continue
            with engine.precision(2 * segment.bits):
                u = segment.coordinate(engine, t)
                index = bisect_right(self._lows, u, key=from_place)
                if not index or not u < from_place(self.panels[-1].high):
                    return None
                correction += side * self.panels[index - 1].below(engine, u)
            first, last = (index, last) if side < 0 else (first, index)
        return sum(parts[first:last], correction)


def _first_panels(survey: Survey) -> list[Panel]:
    segment = survey.segment
    if survey.is_zero():
        return []
    low, high = survey.extent()
    doublings = [mpq(1) * (1 << k) for k in range(int(max(-low, high, 1)).bit_length() + 1)]
    cuts = [-1, 1] if segment.plain else [*(-u for u in reversed(doublings[1:])), 0, *doublings[1:]]
    cuts = sorted({mpq(min(max(u, -segment.reach[-1]), segment.reach[1])) for u in cuts})
    low_end, high_end = survey.places[0], survey.places[-1]
    peaks, panels = survey.peaks(), []
    pending = [(max(a, low_end), min(b, high_end), peaks) for a, b in pairwise(cuts)][::-1]
    while pending:
        a, b, peaks = pending.pop()
        if not (b > low and a < high):
            continue
        if close := [peak for peak in peaks if b - a > PEAK_WIDTHS * max(peak.width, a - peak.place, peak.place - b)]:
            pending += [((a + b) / 2, b, close), (a, (a + b) / 2, close)]
        else:
            panels.append(Panel(segment, a, b))
    return panels


def solve(surveys: list[Survey], goal: int) -> list[list[Panel]]:
    """For each survey, panels whose errors together are below 2^−goal of the integral of |f|."""
    highest = min(HIGHEST_ORDER, 1 << max(5, int(log2(goal * 1.1))))
    layout = [_first_panels(survey) for survey in surveys]
    witnesses = [survey.checkpoints() for survey in surveys]
    top = max(survey.floor() for survey in surveys) + goal
    for survey, panels in zip(surveys, layout, strict=True):
        for panel in panels:
            height = max(survey.near(u) for u in (panel.low, (panel.low + panel.high) / 2, panel.high))
            panel.fill(survey, FIRST_ORDER, _needed(height + int(size(panel.radius)), top - goal, goal))
    most = sum(map(len, layout)) + MAX_SPLITS
    changed = any(layout)
    while changed:
        changed = False
        masses = [panel.mass for panels in layout for panel in panels]
        if len(masses) > most:
            raise PrecisionError("the integrand is too rough or oscillates too much for its digits to be certain")
        top = max(masses)
        if top == -inf:
            break
        allowed = top - goal + int(log2(sum(2.0 ** float(max(mass - top, -60)) for mass in masses) / len(masses)) - 1)
        for index, survey in enumerate(surveys):
            refined = []
            for panel in layout[index]:
                needed = _needed(panel.mass, allowed, goal)
                if panel.roughness <= allowed and panel.goal >= needed - SPARE_BITS and not panel.witnessed:
                    panel.confront(survey, witnesses[index], allowed)
                if panel.roughness <= allowed and panel.goal >= needed - SPARE_BITS:
                    refined.append(panel)
                else:
                    refined += _refine(survey, panel, highest, needed, allowed)
                    changed = True
            layout[index] = refined
    return layout


def _needed(mass: Any, allowed: Any, goal: int) -> int:
    """The bits that a panel's values need."""
    return SURVEY_GOAL if mass == -inf else int(max(SURVEY_GOAL, min(goal + 4, mass - allowed + SPARE_BITS + 4)))


def _is_flank(panel: Panel, highest: int) -> bool:
    """Whether the values are like an exponential's, whose convergence sets in late but within the highest order."""
    order = panel.rule.order
    first, middle, last = (size(panel.values[j]) for j in (0, order // 2, order))
    drop = abs(first - last)
    return min(first, last) > -inf and order < drop < 2 * highest and abs(first + last - 2 * middle) < drop / 2


def _refine(survey: Survey, panel: Panel, highest: int, goal: int, allowed: Any) -> list[Panel]:
    order = panel.rule.order
    if panel.roughness <= allowed:
        panel.fill(survey, order, goal)
        return [panel]
    gained, wanted = panel.mass - panel.roughness, panel.mass - allowed
    # Convergence is geometric in the order or faster, once it has set in.
    converges = gained > 3 if order == FIRST_ORDER else gained * highest / order > 0.6 * wanted
    if order < highest and (converges or _is_flank(panel, highest)):
        panel.fill(survey, 2 * order, panel.goal if panel.goal >= goal - SPARE_BITS else goal)
        return [panel]
    if panel.depth > 16 * survey.engine.bits:
        raise PrecisionError("the integrand has a singularity that its form does not show")
    middle = (panel.low + panel.high) / 2
    halves = [Panel(panel.segment, panel.low, middle), Panel(panel.segment, middle, panel.high)]
    for half in halves:
        half.fill(survey, FIRST_ORDER, goal)
    return halves
