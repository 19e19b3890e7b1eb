"""The search for features that no sample shows: a range is split until each cell is smooth or negligible."""

from collections.abc import Container, Sequence
from contextlib import suppress
from math import inf, log

import numpy as np
from flint import fmpq
from sympy import Expr, Piecewise

from symbayes.errors import PrecisionError
from symbayes.oracle.numbers import ONE, ZERO
from symbayes.oracle.numerical.cells import NOTHING, RESOLUTION, Cells, Mass, bisect, edges
from symbayes.oracle.numerical.enclosures import Constants, Opaque
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.jets import Array

EXPONENTS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
BUDGET, SHORT_BUDGET, CROWDED = 400_000, 3000, 1000
BUDGET_OF_BOXES, LOOP_ALLOWANCE = 12_000, 400_000
# A cell this narrow, relative to its place, is left to the exact samples if they close in on a point of it.
TINY = 2.0**-36
# Beside a cut, cells shrink by this factor each.
APPROACH = 4.0 ** -np.arange(1, 22)


class Search:
    """The cells of a range, on each of which a function is smooth or has a rough part below e^floor.

    With `by_mass`, the floor is for that part's integral over the cell, and else for its height.
    """

    def __init__(self, integrand: Integrand, expression: Expr, floor: float, by_mass: bool = True) -> None:
        self.integrand, self.expression, self.floor, self.by_mass = integrand, expression, max(floor, NOTHING), by_mass
        self.constants, self.variables = Constants(integrand.engine, integrand.values), [integrand.plan.variable]
        self.is_partial = self._trusting = False

    def sizes(self, cells: Cells) -> tuple[Array, Array, Array]:
        """Bounds on the size in each row, the share that may be rough, and where floats say nothing."""
        self.integrand.engine.check()
        self._trusting |= len(cells) > CROWDED
        bounds = cells.enclosure(self.constants, self.variables, self._trusting)
        size = bounds.size(self.expression)
        self.is_partial |= bounds.partial
        heights, share = cells.rows(size.height), cells.rows(size.share)
        sizes = heights + (cells.log_volume if self.by_mass else 0)
        is_rough_at_points = (sizes[1:] + np.log(share[1:]) > self.floor - 4) & (16 * share[1:] > share[0])
        return sizes, share[0], is_rough_at_points.all(0)

    def give_up(self, cells: Cells) -> None:
        """Refuse, unless a factor without bounds may be what makes these cells negligible."""
        if len(cells) and not self.is_partial:
            place = f"{self.variables[0].name} = {cells.heaviest(1)[0].centre[0, 0]:.8g}"
            raise PrecisionError(f"cannot rule out a narrow peak near {place}, where the bounds stay too wide")

    def _judge_by_known_factors(self, start: Cells) -> None:
        self.sizes(start[:1])
        if self.is_partial:
            self.floor = Mass(self.integrand, self.constants, self.variables, start).floor

    @np.errstate(all="ignore")
    def smooth_cells(
        self, cuts: Sequence[float], singular: Sequence[float], known: Sequence[float], on_integers: bool = False
    ) -> Cells:
        """The smooth cells that matter, each with the weight of the rough cell that it came from.

        The `cuts` include the range's ends. What is narrower than floats can show must be at a cut or a `known` point.
        """
        self.constants.is_cut = not (on_integers or self.integrand.is_sampled)
        finite = np.array([cut for cut in cuts if 0 < abs(cut) < inf])
        more = [finite * (1 + side * RESOLUTION / 4) for side in (-1, 1)]
        more += [end * (1 + side * APPROACH) for end in singular if abs(end) < inf for side in (-1, 1)]
        start = Cells.grid([edges(cuts[0], cuts[-1], EXPONENTS, np.concatenate(more))])
        self._judge_by_known_factors(start)
        anchors = np.sort([0.0, *finite, *known])
        smooth, stuck = [start[:0]], [start[:0]]

        def unsettled(cells: Cells, rounds: int) -> Cells:
            sizes, share, is_blurred = self.sizes(cells)
            rough = np.where(share > 0, sizes[0] + np.log(share), -inf)
            if self.integrand.plan.phases:
                # A wave has endless poles. Those that matter have been cut at, and found to be integrable.
                rough = np.where((rough == inf) & (sizes[1:].min(0) < self.floor - 20), -inf, rough)
            is_tiny = cells.is_narrow(TINY)[0]
            is_rough = (rough > self.floor) & (is_tiny | ~is_blurred)
            is_rough &= ~(on_integers & ((cells.high - cells.low)[0] < 1))
            smooth.append(cells[~is_rough & ~is_blurred & (sizes[0] > self.floor)])
            cells, is_narrow = Cells(cells.low, cells.high, rough), cells.is_narrow()[0] | is_blurred
            reach = abs(cells.centre[0]) * TINY
            first, last = (np.searchsorted(anchors, x) for x in (cells.low[0] - reach, cells.high[0] + reach + 1e-300))
            is_explored = (first < last) & is_tiny
            stuck.append(cells[is_rough & is_narrow & ~is_explored])
            return cells[is_rough & ~is_narrow & ~is_explored]

        left = bisect(start, unsettled, SHORT_BUDGET if self.is_partial else BUDGET, parts=4)
        narrowest = sum(stuck[1:], stuck[0])
        for side in (-1, 1):
            # The edge of a stretch where floats fail is no feature.
            shift = narrowest.centre * side * 2.0**-20
            beside = Cells(narrowest.low + shift, narrowest.high + shift, narrowest.weight)
            narrowest = narrowest[~self.sizes(beside)[2]] if len(narrowest) else narrowest
        self.give_up(left + narrowest)
        return sum(smooth[1:], smooth[0])

    @np.errstate(all="ignore")
    def missed_integers(self, gaps: Sequence[tuple[float, float]], seen: Container[int]) -> list[int]:
        """Some integers strictly inside the gaps, and not `seen`, at which the function may be above the floor."""
        plan, inner = self.integrand.plan, []
        if plan.inner_limits and plan.whole.expression.has(Piecewise):
            # A term that is an integral or a series over a region is bounded together with its variables.
            box = Mass.over(self.integrand, ZERO, ONE, plan.inner_limits)
            self.variables = list(box.variables)
            inner = [np.unique([*low, *high]) for low, high in zip(box.start.low[1:], box.start.high[1:], strict=True)]
        ranges = [
            Cells.grid([edges(low + 1, high - 1, EXPONENTS) if high - low > 2 else np.full(2, low + 1), *inner])
            for low, high in gaps
            if high - low >= 2
        ]
        if not ranges or not len(start := sum(ranges[1:], ranges[0])):
            return []
        self.sizes(start[:1])
        found: dict[int, None] = {}

        def unsettled(cells: Cells, rounds: int) -> Cells:
            cells = _on_integers(cells)
            if found or not len(cells):
                return cells[:0]
            sizes, _, is_blurred = self.sizes(cells)
            counts = cells.high - cells.low
            counts[0] += 1
            cells = Cells(cells.low, cells.high, sizes[0] + np.log(counts).sum(0))
            is_single = cells.is_narrow()[0]
            is_new = np.array(
                [not single or int(k) not in seen for k, single in zip(cells.low[0], is_single, strict=True)]
            )
            matters = (cells.weight > self.floor) & is_new & (is_single | ~is_blurred)
            is_found = matters & is_single & ((sizes[1] > sizes[0] - 8) | (rounds > 16 or not inner))
            found.update(dict.fromkeys(map(int, cells[is_found].heaviest(len(cells))[0].low[0])))
            return cells[matters & ~is_found]

        left = start[:0] if self.is_partial else bisect(start, unsettled, BUDGET, 64)
        self.give_up(left[:0] if found else left)
        return list(found)[:64]


def _on_integers(cells: Cells) -> Cells:
    """The cells shrunk to whole numbers along the first variable, and those that hold just two of them split."""
    cells = cells[np.ceil(cells.low[0]) <= np.floor(cells.high[0])]
    cells.low[0], cells.high[0] = np.ceil(cells.low[0]), np.floor(cells.high[0])
    is_pair = cells.high[0] - cells.low[0] == 1
    second = cells[is_pair]
    second.low[0], cells.high[0, is_pair] = second.high[0], cells.low[0, is_pair]
    return cells + second


@np.errstate(all="ignore")
def witnesses(cells: Cells, is_fine: Array) -> list[fmpq]:
    """Points that show the features in the fine cells: where a run of them is finest, and may hide the most."""
    found = []
    for run in cells[is_fine].runs():
        level = np.rint(run.log_volume / log(2))
        plateaus = np.split(np.arange(len(run)), np.flatnonzero(np.diff(level)) + 1)
        levels = [inf, *(level[plateau[0]] for plateau in plateaus), inf]
        for plateau, before, own, after in zip(plateaus, levels, levels[1:], levels[2:], strict=False):
            if before > own < after:
                found += [fmpq(*float(t).as_integer_ratio()) for t in run[plateau].heaviest(4)[0].centre[0]]
    return sorted(found)


@np.errstate(all="ignore")
def unseen_peaks(mass: Mass, positions: Array, heights: Array, floor: float, any_sign: bool) -> list[fmpq]:
    """Values of the outer variable where a box holds more than the samples of the inner integral either side allow.

    `heights` are the logarithms of those samples. Terms of both signs may explain a low one, so such an integrand is
    judged only with `any_sign`.
    """
    mass.constants.allowance = LOOP_ALLOWANCE
    found = [mass.start[:0]]

    def unsettled(cells: Cells, rounds: int) -> Cells:
        masses, share = mass.sizes(cells)
        if mass.is_partial:
            return cells[:0]
        after = np.clip(np.searchsorted(positions, cells.centre[0]), 1, len(positions) - 1)
        allowed = np.maximum(heights[after - 1], heights[after]) + np.log(cells.high - cells.low)[0] + 3
        least = masses[1:].min(0)
        is_unseen = (share < 0.01) & (masses[0] - least < 8) & (least > np.maximum(allowed, floor))
        found.append(Cells(cells.low, cells.high, least)[is_unseen])
        rough = masses[0] + np.log(share)
        cells = Cells(cells.low, cells.high, np.where(masses[0] - least < 8, rough, masses[0]))
        return cells[(cells.weight > floor) & ~cells.is_narrow().all(0)]

    bisect(mass.start, unsettled, BUDGET_OF_BOXES, 32)
    runs = sum(found[1:], found[0]).runs()
    if runs and not any_sign:
        with suppress(Opaque):
            boxes, mass.constants.allowance = sum(runs, mass.start), inf
            signs = boxes.enclosure(mass.constants, mass.variables).sign(mass.integrand.plan.whole.expression)
            runs = [] if np.min(signs) < 0 < np.max(signs) else runs
    return sorted({fmpq(*float(run.heaviest(1)[0].centre[0, 0]).as_integer_ratio()) for run in runs})
