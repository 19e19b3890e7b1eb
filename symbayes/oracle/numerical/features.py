"""The search for features that no sample shows: a range is split until each cell is smooth or negligible."""

from collections.abc import Container, Sequence
from math import inf, log

import numpy as np
from flint import fmpq
from sympy import Expr

from symbayes.errors import PrecisionError
from symbayes.oracle.numerical.cells import RESOLUTION, Cells, Mass, bisect, edges
from symbayes.oracle.numerical.enclosures import Constants
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.jets import Array

EXPONENTS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
BUDGET, SHORT_BUDGET, CROWDED = 400_000, 3000, 1000
# A cell this narrow, relative to its place, is left to the exact samples if they close in on a point of it.
TINY = 2.0**-36
# Beside a cut, cells shrink by this factor each.
APPROACH = 4.0 ** -np.arange(1, 22)


class Search:
    """The cells of a range, on each of which a function is smooth or has a rough part below e^floor.

    With `by_mass`, the floor is for that part's integral over the cell, and else for its height.
    """

    def __init__(self, integrand: Integrand, expression: Expr, floor: float, by_mass: bool = True) -> None:
        self.integrand, self.expression, self.floor, self.by_mass = integrand, expression, floor, by_mass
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
        is_blurred = cells.rows(bounds.blurred)[0] | (16 * share[1:] > share[0]).all(0)
        return heights + (cells.log_volume if self.by_mass else 0), share[0], is_blurred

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
        finite = np.array([cut for cut in cuts if 0 < abs(cut) < inf])
        beside = [finite * (1 + side * RESOLUTION / 4) for side in (-1, 1)]
        beside += [end * (1 + side * APPROACH) for end in singular if abs(end) < inf for side in (-1, 1)]
        start = Cells.grid([edges(cuts[0], cuts[-1], EXPONENTS, np.concatenate(beside))])
        self._judge_by_known_factors(start)
        anchors = np.sort([0.0, *finite, *known])
        smooth, stuck = [start[:0]], [start[:0]]

        def unsettled(cells: Cells, rounds: int) -> Cells:
            sizes, share, is_blurred = self.sizes(cells)
            rough = np.where(share > 0, sizes[0] + np.log(share), -inf)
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
            point = narrowest.centre * (1 + side * 2.0**-20)
            narrowest = (
                narrowest[~self.sizes(Cells(point, point, narrowest.weight))[2]] if len(narrowest) else narrowest
            )
        self.give_up(left + narrowest)
        return sum(smooth[1:], smooth[0])

    @np.errstate(all="ignore")
    def missed_integers(self, gaps: Sequence[tuple[float, float]], seen: Container[int]) -> list[int]:
        """Some integers strictly inside the gaps, and not `seen`, at which the function may be above the floor."""
        ranges = [Cells.grid([edges(low + 1, high - 1, EXPONENTS)]) for low, high in gaps if high - low >= 2]
        ranges += [Cells.grid([np.full(2, low + 1)]) for low, high in gaps if high - low == 2]
        if not ranges or not len(start := sum(ranges[1:], ranges[0])):
            return []
        found: list[int] = []
        self.sizes(start[:1])
        if self.is_partial:
            return []

        def unsettled(cells: Cells, rounds: int) -> Cells:
            cells = Cells(np.ceil(cells.low), np.floor(cells.high), cells.weight)
            if found or not len(cells := cells[(cells.low <= cells.high)[0]]):
                return cells[:0]
            sizes, _, is_blurred = self.sizes(cells)
            is_single, weight = cells.is_narrow()[0] & (cells.high - cells.low != 1)[0], sizes[0]
            cells = Cells(cells.low, cells.high, weight + np.log1p(cells.high - cells.low)[0])
            matters = (cells.weight > self.floor) & ~(is_blurred & ~is_single)
            heaviest = cells[matters & is_single].heaviest(len(cells))[0]
            found.extend(k for k in map(int, heaviest.low[0]) if k not in seen)
            pairs = cells[matters & (cells.high - cells.low == 1)[0]]
            singles = Cells(pairs.low, pairs.low, pairs.weight) + Cells(pairs.high, pairs.high, pairs.weight)
            return singles + cells[matters & ~is_single & (cells.high - cells.low != 1)[0]]

        left = bisect(start, unsettled, BUDGET, 64)
        self.give_up(left[:0] if found else left)
        return found[:64]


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
