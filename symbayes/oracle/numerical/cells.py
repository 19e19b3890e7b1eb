"""Boxes in one or more variables, and branch and bound over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, log

import numpy as np
from sympy import Basic

from symbayes.oracle.numerical.enclosures import Constants, Enclosure
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.jets import Array, Jet

# A cell that is this narrow, relative to its distance from 0, is as narrow as floats allow.
RESOLUTION = 2.0**-44
# How far below the estimate of an integral, on the natural log scale, a cell's bound must lie beyond the goal.
MARGIN = 10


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
    """Bounds on an integrand's mass in cells, relative to a rough estimate of all of it in the `start` cells."""

    def __init__(self, integrand: Integrand, constants: Constants, variables: Sequence[Basic], start: Cells) -> None:
        self.integrand, self.constants, self.variables, self.start = integrand, constants, variables, start

    def _sizes(self, cells: Cells) -> tuple[Array, Array]:
        self.integrand.engine.check()
        size = cells.enclosure(self.constants, self.variables).size(self.integrand.plan.whole.expression)
        return cells.rows(size.height) + cells.log_volume, cells.rows(size.share)[0]

    @cached_property
    def floor(self) -> float:
        """What is negligible, judging by the heaviest cell on which the integrand is nearly level."""
        best, cells, waiting = -inf, self.start, self.start[:0]
        for _ in range(64):
            masses, share = self._sizes(cells)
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
        masses, share = self._sizes(cells)
        weight = masses[0] + np.log(share)
        return Cells(cells.low, cells.high, weight)[weight > self.floor]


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
