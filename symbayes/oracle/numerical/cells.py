"""Boxes in one or more variables, and branch and bound over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

import numpy as np
from sympy import Basic

from symbayes.oracle.numbers import OO, Number
from symbayes.oracle.numerical.enclosures import Constants, Enclosure, floats
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.jets import Array, Jet
from symbayes.special import free

# A cell that is this narrow, relative to its distance from 0, is as narrow as floats allow.
RESOLUTION = 2.0**-44
# How far below the estimate of an integral, on the natural log scale, a cell's bound must lie beyond the goal.
MARGIN = 10
# A size below e to this power is a 0 that has been rounded.
NOTHING = -1e290
COARSE_EXPONENTS = (0, 2, 4, 16, 64)


@dataclass
class Cells:
    """Arrays of (variable, cell). `weight` says how much each cell, or the one that it came from, may matter."""

    low: Array
    high: Array
    weight: Array

    @staticmethod
    def grid(edges: Sequence[Array]) -> "Cells":
        low, high = (
            np.array([axis.ravel() for axis in np.meshgrid(*(edge[part] for edge in edges))])
            for part in (slice(-1), slice(1, None))
        )
        return Cells(low, high, np.zeros(low.shape[1]))

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, chosen: Array) -> "Cells":
        return Cells(self.low[:, chosen], self.high[:, chosen], self.weight[chosen])

    def __add__(self, other: "Cells") -> "Cells":
        pairs = (self.low, other.low), (self.high, other.high), (self.weight, other.weight)
        return Cells(*(np.concatenate(pair, axis=-1) for pair in pairs))

    @property
    def centre(self) -> Array:
        return self.low / 2 + self.high / 2

    @property
    def log_volume(self) -> Array:
        return np.log(self.high - self.low).sum(0)

    def is_narrow(self, resolution: float = RESOLUTION) -> Array:
        """For each variable. The cell next to 0 is never split."""
        touches_zero = (self.low == 0) | (self.high == 0)
        return touches_zero | (self.high - self.low <= resolution * np.maximum(-self.low, self.high))

    def split(self, parts: int, axis: int = 0) -> "Cells":
        """Equal parts, on the log scale where the ends are of very different sizes."""
        whole = self.is_narrow()[axis]
        cells = self[~whole]
        low, high, steps = cells.low[axis, :, None], cells.high[axis, :, None], np.arange(parts + 1) / parts
        is_wide = (high / low > 4) | (low / high > 4)
        edges = np.where(is_wide, low * abs(high / low) ** steps, low + (high - low) * steps)
        edges[:, :1], edges[:, -1:] = low, high
        cells = cells[np.repeat(np.arange(len(cells)), parts)]
        cells.low[axis], cells.high[axis] = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        return cells + self[whole]

    def divided(self, parts: int = 0) -> "Cells":
        """Split along every variable."""
        cells = self
        for axis in range(len(self.low)):
            cells = cells.split(parts or {1: 8, 2: 4}.get(len(self.low), 2), axis)
        return cells

    def enclosure(self, constants: Constants, variables: Sequence[Basic], trusting: bool = False) -> Enclosure:
        jets, more = {}, len(variables) - 1
        for axis, (low, centre, high) in enumerate(zip(self.low, self.centre, self.high, strict=True)):
            radius = np.zeros((4 + more, len(low)))
            radius[axis and 3 + axis] = np.maximum(high - centre, centre - low)
            ends = (np.array([end, centre, low, high, *[end] * more]) for end in (low, high))
            jets[variables[axis]] = Jet(next(ends), next(ends), (radius, radius))
        return Enclosure(constants, jets, trusting and self.is_narrow(0.5)[0])

    def rows(self, values: Array) -> Array:
        """A result of an enclosure, with an entry for each row and cell even where it is constant."""
        return np.broadcast_to(values, (3 + len(self.low), len(self)))[:4]

    def heaviest(self, count: int) -> tuple["Cells", "Cells"]:
        """That many cells of the greatest weight, and the others."""
        order = np.argsort(-self.weight, kind="stable")
        return self[order[:count]], self[order[count:]]

    def runs(self) -> list["Cells"]:
        """The groups of cells that touch along the first variable, in order."""
        cells = self[np.argsort(self.low[0])]
        starts = np.flatnonzero(cells.low[0, 1:] > np.maximum.accumulate(cells.high[0])[:-1]) + 1
        return [cells[group] for group in np.split(np.arange(len(cells)), starts) if len(group)]


def edges(low: float, high: float, exponents: Sequence[int], more: Array = ()) -> Array:
    """The ends of a range, with 0, ±2 to each exponent and its negative, and more points, where they are inside.

    A range goes no further out than the last of these.
    """
    powers = 2.0 ** np.array([*exponents, *(-exponent for exponent in exponents)])
    points = np.concatenate([[low, high, 0], powers, -powers, more])
    reach = powers.max()
    return np.unique(points[(max(low, -reach) <= points) & (points <= min(high, reach))])


class Mass:
    """Bounds on an integrand's mass in cells, relative to a rough estimate of all of it in the `start` cells.

    The first of the variables is the integrand's own, and the others belong to integrals or series inside it.
    """

    def __init__(self, integrand: Integrand, constants: Constants, variables: Sequence[Basic], start: Cells) -> None:
        self.integrand, self.constants, self.variables, self.start = integrand, constants, variables, start
        self.is_partial = False

    @staticmethod
    def over(integrand: Integrand, lower: Number, upper: Number, limits: Sequence[Any]) -> "Mass":
        """The same for a range and for inner limits. One that moves is taken to be infinite."""
        constants = Constants(integrand.engine, integrand.values)
        ranges = [(lower, upper)]
        for _, *ends in limits:
            known = [constants.of(end) if free(end) <= integrand.values.keys() else None for end in ends]
            ranges.append((-OO if known[0] is None else known[0], OO if known[1] is None else known[1]))
        start = Cells.grid([edges(floats(low)[0], floats(high)[1], COARSE_EXPONENTS) for low, high in ranges])
        return Mass(integrand, constants, [integrand.plan.variable, *(limit[0] for limit in limits)], start)

    def sizes(self, cells: Cells) -> tuple[Array, Array]:
        """The logarithm of the volume times the size in each row, and the share that may be rough."""
        self.integrand.engine.check()
        bounds = cells.enclosure(self.constants, self.variables)
        size = bounds.size(self.integrand.plan.whole.expression)
        self.is_partial |= bounds.partial
        return cells.rows(size.height) + cells.log_volume, cells.rows(size.share).max(0)

    def weighed(self, cells: Cells) -> Cells:
        return Cells(cells.low, cells.high, self.sizes(cells)[0][0])

    @cached_property
    @np.errstate(all="ignore")
    def floor(self) -> float:
        """What is negligible, judging by the heaviest cell on which the integrand is nearly level."""
        best, cells, waiting = NOTHING, self.start, self.start[:0]
        for _ in range(64):
            masses, share = self.sizes(cells)
            least = masses.min(0)
            best = least.max(where=(share < 0.01) & (masses[0] - least < 8), initial=best)
            waiting += Cells(cells.low, cells.high, masses[0])[~cells.is_narrow().all(0)]
            cells, waiting = waiting[waiting.weight > best + 10].heaviest(24)
            if not len(cells):
                break
            cells = cells.divided()
        return best - self.integrand.goal * log(2) - MARGIN

    def mattering(self, cells: Cells) -> Cells:
        """The cells where a jump or a kink may matter, with their weights."""
        masses, share = self.sizes(cells)
        weight = masses[0] + (0 if self.is_partial else np.log(share))
        return Cells(cells.low, cells.high, weight)[weight > self.floor]

    @np.errstate(all="ignore")
    def extent(self, axis: int) -> tuple[float, float]:
        """Bounds on one variable, outside which the mass is negligible."""
        cells, inside = self.weighed(self.start), self.start[:0]
        for _ in range(12):
            cells = cells[cells.weight > self.floor] + inside
            if not len(cells):
                return 0, 0
            low, high = cells.low[axis].min(), cells.high[axis].max()
            is_outer = (cells.low[axis] == low) | (cells.high[axis] == high)
            is_outer &= cells.high[axis] - cells.low[axis] > 1
            if not 0 < is_outer.sum() < 20_000:
                break
            cells, inside = self.weighed(cells[is_outer].divided()), cells[~is_outer]
        return low, high


def bisect(
    cells: Cells, unsettled: Callable[[Cells, int], Cells], budget: int, batch: int = 512, parts: int = 0
) -> Cells:
    """Split the cells that `unsettled(cells, round)` returns, heaviest first. Return those that the budget leaves."""
    waiting, rounds = cells[:0], 0
    while len(cells):
        budget -= max(len(cells), 64)
        waiting += unsettled(cells, rounds)
        if budget <= 0:
            break
        cells, waiting = waiting.heaviest(batch)
        cells, rounds = cells.divided(parts), rounds + 1
    return waiting
