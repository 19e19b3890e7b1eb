"""Rules for a density near the standard normal: lattices that grow to cover it, and sparse Gauss–Hermite grids."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from symbayes.oracle.cubature.effects import hermite

Weigh = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""For columns z: their points, their densities (NaN where unknown), and whether each belongs to another peak."""
MOST_NODES = 3_000_000
# The sizes of the Gauss–Hermite rules along an axis, where the density is nearly normal and where it is not.
SLOW = (1, 2, 3, 4, 5, 6, 7, 9, 11, 14, 18, 23, 30, 39, 50, 65, 85)
FAST = (1, 3, 6, 10, 15, 21, 29, 39, 52, 68, 90)
# A node this many times heavier than all its neighbours is on a ridge that the lattice is about to lose.
CONTRAST = 3


class TooLarge(Exception):
    """A grid would pass its limit."""


@dataclass(eq=False)
class Batch:
    """Nodes that were added together. `memo` holds what queries share."""

    points: np.ndarray
    memo: dict[Any, Any] = field(default_factory=dict)


class Level:
    """Nodes with weights. `doubts` are, for each node, the mass that lies beyond it and is not counted."""

    batches: list[Batch]
    weights: np.ndarray
    doubts: np.ndarray
    bandwidth: float
    """The highest frequency, in standard units, that it resolves."""

    def extend(self, importance: Any, tolerance: float) -> bool:
        """Adds nodes where the doubts matter most, unless they sum to within the tolerance."""
        return False

    def needles(self) -> np.ndarray:
        """The weight of each node that stands on a ridge too thin for the rule, and 0 for the others."""
        return np.zeros(len(self.weights))


def panel(z: np.ndarray) -> np.ndarray:
    """The functions whose integrals tell how a rule converges."""
    return np.vstack([np.ones(z.shape[1]), z, (z * z - 1) / 2])


def _distinct(keys: np.ndarray) -> np.ndarray:
    """In order. `np.unique` hashes integers, which is twenty times slower."""
    keys = np.sort(keys, axis=None)
    return keys[np.diff(keys, prepend=-1) != 0]


class Lattice(Level):
    """The trapezoid rule on the lattice Aₙ*, turned and shifted at random. It has as many nodes as the mass needs.

    Its error for an analytic density falls exponentially in 1/step. The dual lattice is a dense packing, so it takes
    2^(d/2)/√(d + 1) times fewer nodes than a square one for the same error.
    """

    def __init__(self, weigh: Weigh, step: float, seeds: np.ndarray, most: int, random: np.random.Generator) -> None:
        size = len(seeds)
        turn = np.linalg.qr(random.standard_normal((size, size)))[0]
        self.basis = step * math.sqrt(2) * turn @ np.linalg.cholesky(np.eye(size) - 1 / (size + 1)).T
        self.weigh, self.offset, self.most = weigh, random.uniform(-0.5, 0.5, (size, 1)), min(most, MOST_NODES)
        self.step, self.volume = step, abs(np.linalg.det(self.basis))
        # Below the sampling limit π/step by more at each level, since a quantity may vary faster than z in places.
        self.bandwidth = math.pi / step * min(step / 0.8, 1) ** 0.45
        self.radix = 1 << min(62 // size, 24)
        self.places = self.radix ** np.arange(size)
        self.moves = np.array([*self.places, self.places.sum()]) * [[1], [-1]]
        self.batches, self.keys, self.sorted = [], np.empty(0, np.int64), np.empty(0, np.int64)
        self.weights, self.lost, self.is_open = np.empty(0), np.empty(0), np.empty(0, bool)
        self.moments, self.foreign, self._needles = np.zeros(2 * size + 1), 0.0, np.empty(0)
        whole = np.rint(np.linalg.solve(self.basis, seeds) - self.offset).astype(np.int64) + self.radix // 2
        self._add(_distinct(self.places @ whole))

    @property
    def doubts(self) -> np.ndarray:  # type: ignore[override]
        # A tail that falls by e in a unit of z has 1/step layers to come.
        return (self.weights * self.is_open + self.lost) * (2 + 2 / self.step)

    def needles(self) -> np.ndarray:
        if len(self._needles) < len(self.keys):
            order = np.argsort(self.keys, kind="stable")
            left = order[~self.is_open[order]]
            for move in self.moves.ravel():
                beside = order[np.searchsorted(self.sorted, self.keys[left] + move) % len(order)]
                left = left[self.weights[left] > CONTRAST * self.weights[beside]]
            self._needles = np.zeros(len(order))
            self._needles[left] = self.weights[left]
        return self._needles

    def scores(self, keys: np.ndarray) -> np.ndarray:
        whole = keys // self.places[:, None] % self.radix
        if whole.size and (whole.min() < 2 or whole.max() > self.radix - 3):
            raise TooLarge
        return self.basis @ (whole - self.radix // 2 + self.offset)

    def _add(self, keys: np.ndarray) -> np.ndarray:
        """Returns the keys of those that have no value."""
        if not len(keys):
            return keys
        if len(self.keys) + len(keys) > self.most:
            raise TooLarge
        points, densities, is_foreign = self.weigh(z := self.scores(keys))
        weights = np.nan_to_num(densities) * self.volume
        self.foreign += weights[is_foreign].sum()
        self.lost, weights = np.append(self.lost, weights * is_foreign), weights * ~is_foreign
        self.keys, self.weights = np.append(self.keys, keys), np.append(self.weights, weights)
        self.is_open = np.append(self.is_open, np.ones(len(keys), bool))
        self.sorted = np.sort(np.append(self.sorted, keys), kind="stable")
        self.moments += panel(z) @ weights
        self.batches.append(Batch(points))
        return keys[np.isnan(densities)]

    def extend(self, importance: Any, tolerance: float) -> bool:
        rim = np.flatnonzero(self.is_open)
        shares = (self.weights * importance)[rim] * (2 + 2 / self.step)
        if shares.sum() <= tolerance:
            return False
        order = np.argsort(shares)
        chosen = rim[order[np.cumsum(shares[order]) > tolerance / 2]]
        new = []
        for part in np.array_split(self.keys[chosen], 1 + len(chosen) // 200_000):
            near = _distinct(part[:, None] + self.moves.ravel())
            new.append(near[self.sorted[np.searchsorted(self.sorted, near) % len(self.sorted)] != near])
        failed = self._add(_distinct(np.concatenate(new)))
        self.is_open[chosen] = False
        if len(failed):
            beside = chosen[np.isin(self.keys[chosen], failed[:, None] + self.moves.ravel())]
            self.lost[beside] = self.weights[beside]
        return True

    def cover(self, tolerance: float) -> None:
        known = len(self.batches) * (len(self.batches) > 1)
        while self.extend(1, tolerance * self.weights.sum()):
            pass
        if len(self.batches) > known + 1:
            self.batches[known:] = [Batch(np.hstack([batch.points for batch in self.batches[known:]]))]

    def seeds(self) -> np.ndarray:
        """Where a finer lattice will need nodes."""
        return self.scores(self.keys[~self.is_open])


class Fixed(Level):
    def __init__(self, batches: list[Batch], weights: np.ndarray, moments: np.ndarray, bandwidth: float) -> None:
        self.batches, self.weights, self.moments, self.bandwidth = batches, weights, moments, bandwidth
        self.doubts = np.zeros(len(weights))


Index = tuple[int, ...]


class Sparse:
    """Smolyak's combination of Gauss–Hermite rules, refined where the differences are largest.

    Gerstner and Griebel (2003), "Dimension-adaptive tensor-product quadrature".
    """

    def __init__(self, weigh: Weigh, bends: list[float]) -> None:
        self.weigh, self.size, self.sizes = weigh, len(bends), [FAST if bend > 0.7 else SLOW for bend in bends]
        self.batches: list[Batch] = []
        self.weights: dict[Index, np.ndarray] = {}
        self.moments: dict[Index, np.ndarray] = {}
        self.coefficients: dict[Index, int] = defaultdict(int)
        self.frontier: dict[Index, float] = {}
        self.refined: dict[Index, float] = {}
        self.count = 0
        self._add([(0,) * self.size])
        for _ in range(3):
            self._refine(list(self.frontier))

    def _add(self, indices: list[Index]) -> None:
        rules = [[hermite(sizes[order]) for sizes, order in zip(self.sizes, index, strict=True)] for index in indices]
        grids = [np.stack(np.meshgrid(*(x for x, _ in rule), indexing="ij")).reshape(self.size, -1) for rule in rules]
        points, densities, _ = self.weigh(z := np.hstack(grids))
        ratios = np.nan_to_num(densities) * np.exp((z * z).sum(axis=0) / 2) * (2 * math.pi) ** (self.size / 2)
        self.batches.append(Batch(points))
        self.count += z.shape[1]
        parts = np.split(ratios, np.cumsum([grid.shape[1] for grid in grids[:-1]], dtype=int))
        for index, rule, grid, ratio in zip(indices, rules, grids, parts, strict=True):
            self.weights[index] = ratio * reduce(np.multiply.outer, (w for _, w in rule)).ravel()
            self.moments[index] = panel(grid) @ self.weights[index]
            lower = list(product(*((order, order - 1) if order else (0,) for order in index)))
            signs = [1 - 2 * ((sum(index) - sum(other)) % 2) for other in lower]
            for other, sign in zip(lower, signs, strict=True):
                self.coefficients[other] += sign
            difference = abs(signs @ np.array([self.moments[other] for other in lower])).max()
            # One that is small by chance must not hold up those behind it.
            floor = min((self.refined[other] for other in self._parents(index)), default=0) / 100
            self.frontier[index] = max(difference, floor)

    def _parents(self, index: Index) -> list[Index]:
        return [(*index[:k], order - 1, *index[k + 1 :]) for k, order in enumerate(index) if order]

    def _refine(self, chosen: list[Index]) -> None:
        self.refined |= {index: self.frontier.pop(index) for index in chosen}
        children = {(*index[:k], index[k] + 1, *index[k + 1 :]) for index in chosen for k in range(self.size)}
        ready = sorted(child for child in children if all(other in self.refined for other in self._parents(child)))
        if any(order == len(sizes) for index in ready for sizes, order in zip(self.sizes, index, strict=True)):
            raise TooLarge
        if ready:
            self._add(ready)

    def level(self, count: int) -> Fixed:
        """The rule once it has about this many nodes."""
        known = len(self.batches)
        while self.count < count:
            ranked = sorted(self.frontier, key=lambda index: -self.frontier[index] / len(self.weights[index]) ** 0.5)
            self._refine(ranked[: 1 + len(ranked) // 8])
        # An axis that is exactly normal needs three nodes for the moments, but more at each level for a tail.
        fewest = 2.5 * math.log(self.count / 10)
        while short := [i for i in self.frontier if np.count_nonzero(i) == 1 and len(self.weights[i]) < fewest]:
            self._refine(short)
        if len(self.batches) > known + 1:
            self.batches[known:] = [Batch(np.hstack([batch.points for batch in self.batches[known:]]))]
        weights = np.concatenate([self.coefficients[index] * each for index, each in self.weights.items()])
        moments = sum(self.coefficients[index] * each for index, each in self.moments.items())
        return Fixed(list(self.batches), weights, np.asarray(moments), math.sqrt(fewest))
