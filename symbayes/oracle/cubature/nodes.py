"""The nodes of one posterior, at rising levels. All its queries share them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from symbayes.errors import ImproperPosteriorError, PrecisionError
from symbayes.oracle.cubature.charts import Chart, Tier, step_ratio
from symbayes.oracle.cubature.density import Density
from symbayes.oracle.cubature.effects import RULES
from symbayes.oracle.cubature.grids import MOST_NODES, Batch, Fixed, Sparse, TooLarge
from symbayes.oracle.cubature.modes import Peak, Search

# Operations on numbers for one level: about a minute.
MOST_WORK = 3e10
# Past these many nodes, a lattice is the better rule for the dimension.
MOST_SPARSE = {4: 12_000, 5: 120_000, 6: 1_000_000, 7: MOST_NODES, 8: MOST_NODES}
SPARSE_GROWTH = 2.2
# The first lattice of a normal law in two dimensions; and the multiple of that at which other orders are tried.
USUAL_NODES, PATIENCE, WORTHWHILE = 72, 120, 0.75
PROBES = 44
ROUNDING = 2.0**-52


def _orders(size: int) -> list[tuple[int, ...]]:
    """Other orders of the coordinates: all of them up to three, and beyond that with each coordinate first."""
    if size <= 3:
        return list(permutations(range(size)))[1:]
    return [(first, *(k for k in range(size) if k != first)) for first in range(1, size)]


def _coarsest(
    by_rule: Callable[[int], Any], distance: Callable[..., float], goal: float, missed: np.ndarray
) -> tuple[int, float]:
    """The first inner rule that misses no mode and agrees with the next two, or else the finest; and its error."""
    first = next((rule for rule in range(len(RULES) - 3) if missed[rule] < goal), len(RULES) - 3)
    results = [by_rule(first), by_rule(first + 1)]
    for rule in range(first + 2, len(RULES)):
        results.append(by_rule(rule))
        if (gap := missed[rule - 2] + max(distance(rough, results[-1]) for rough in results[-3:-1])) < goal:
            return rule - 2, gap
    return rule, gap


class Nodes:
    def __init__(self, density: Density) -> None:
        self.density, self.size = density, density.dimension
        self.peaks, self.strays = self._peaks()
        self.top = self.peaks[0].mass
        self.tolerance, self.inner_error, self.moment_error = 1.0, 0.0, 0.0
        self.tiers: list[Tier] = []
        self.is_ordered = not 2 <= self.size <= 5
        self.sparse: Sparse | None = None
        self.chart = Chart(density, self.peaks, self.strays, range(self.size))
        if where := self.diverging(0.0):
            raise ImproperPosteriorError(f"the posterior is improper: its integral diverges {where}")

    def _peaks(self) -> tuple[list[Peak], list[Peak]]:
        density = self.density
        if not self.size:
            density.settle(np.empty(0), np.empty((0, 0)))
            if not np.isfinite(height := density(np.empty((0, 1)))[0]):
                raise PrecisionError("the density has no finite integral that can be found")
            return [Peak(np.empty(0), height, np.empty((0, 0)))], []
        peaks = (search := Search(density)).run()
        density.settle(peaks[0].point, peaks[0].frame)
        for peak in peaks:
            peak.height = float(np.fmax(density(peak.point[:, None])[0], peak.height - 1))
        return peaks, search.unsettled

    @cached_property
    def noise(self) -> float:
        """The rounding error of the log density: its fourth differences at points too close for any to be real."""
        peak, offsets = self.peaks[0], 0.37 + 1e-5 * np.arange(24)
        values = self.density(peak.point[:, None] + peak.frame.sum(axis=1)[:, None] * offsets)
        return float(np.nan_to_num(np.diff(values, 4).std() / 4) + 2 * ROUNDING * (abs(peak.height) + 4))

    @cached_property
    def probes(self) -> tuple[Batch, np.ndarray]:
        """Points at doubling distances along each coordinate, and the log densities there; a ray at a time."""
        peak, rays = self.peaks[0], [np.empty((self.size, 0))]
        spreads = np.linalg.norm(peak.frame, axis=1)
        start = peak.point + 0.3 * spreads * np.cos(np.arange(self.size))
        for axis, ends in enumerate(self.density.ranges()):
            distances = 8 * spreads[axis] * 2.0 ** np.arange(PROBES)
            # A coordinate that is a logarithm soon leaves the range of floats.
            distances[distances > (np.inf if ends == [None, None] else 200)] = np.nan
            for sign in (-1, 1):
                rays.append(ray := np.tile(start[:, None], PROBES))
                ray[axis] = sign * distances + (sign * abs(start[axis]) if axis in self.density.cuts else start[axis])
        points = np.hstack(rays)
        is_used = np.isfinite(points).all(axis=0)
        logs = np.full(points.shape[1], np.nan)
        logs[is_used] = self.density(points[:, is_used])
        return Batch(np.where(is_used, points, start[:, None])), logs

    def diverging(self, log_weights: Any) -> str:
        """Where the density times a weight at the probes falls too slowly to be integrable, if anywhere."""
        for ray, values in enumerate((self.probes[1] + log_weights).reshape(-1, PROBES)):
            name, ends = self.density.labels[ray // 2], self.density.ranges()[ray // 2]
            is_ended = np.isneginf(self.probes[1].reshape(-1, PROBES)[ray]).any()
            falls = np.diff(values[np.isfinite(values)])[-3:]
            if len(falls) > 1 and not is_ended and (falls > (-np.log(2) if ends == [None, None] else 0) - 1e-6).all():
                return f"towards the {'upper' if ray % 2 else 'lower'} end of {name}"
        return ""

    def require(self, tolerance: float) -> None:
        """Three levels, in which truncation and the inner rules lose no more than this share of the mass."""
        if tolerance < self.tolerance:
            if self._calibrate(tolerance):
                self.tiers, self.sparse = [], None
            self.tolerance = tolerance
        while len(self.tiers) < 3:
            self.refine()

    def _calibrate(self, tolerance: float) -> bool:
        """Picks each inner rule by comparing it with a finer one, along the axes. Says whether any has changed."""
        continuous = [effects for effects in self.density.effects.values() if effects.labels is None]
        if not continuous:
            return False
        z = np.hstack(
            [np.zeros((self.size, 1)), *(far * np.eye(self.size) for far in (-6, -4.5, -3, -1.5, 1.5, 3, 4.5, 6))]
        )
        parts = [self.chart.weigh(number, z) for number in range(len(self.chart.transports))]
        points, weights = np.hstack([part[0] for part in parts]), np.nan_to_num(np.concatenate([p[1] for p in parts]))
        scope, weights = self.density.scope(points)[0], weights / weights.max()
        before, count = [(effects.rule, effects.moment_rule) for effects in continuous], len(weights)
        goal, self.inner_error, self.moment_error = max(tolerance / 2, 2 * self.noise), 0.0, 0.0
        for effects in continuous:
            missed = effects.counts @ effects.missed(scope, count) @ weights
            if not missed[-1] < 0.01:
                raise PrecisionError(f"{effects.unknown.symbol} has modes too far apart, or too unlike, for a grid")
            effects.rule, gap = _coarsest(
                partial(effects.log_integrals, scope, count),
                lambda rough, fine, counts=effects.counts: np.nansum(weights * (counts @ abs(rough - fine))),
                goal,
                missed,
            )
            self.inner_error += 2 * gap
            effects.moment_rule, gap = _coarsest(
                partial(effects.moments, scope, count),
                lambda rough, fine: np.nansum(weights * (abs(rough - fine).sum(axis=0) / fine[1]).max(axis=0)),
                goal,
                missed,
            )
            self.moment_error += 2 * gap
        return before != [(effects.rule, effects.moment_rule) for effects in continuous]

    @property
    def next_work(self) -> float:
        growth = SPARSE_GROWTH if self.sparse else step_ratio(self.size) ** -self.size
        return len(self.tiers[-1].weights) * growth * self.density.cost

    def differences(self) -> list[float]:
        """Between successive levels, the latest first."""
        return [fine.distance(coarse) for coarse, fine in pairwise(self.tiers)][::-1]

    def refine(self) -> None:
        """Adds a level, or raises `TooLarge`."""
        order, most = self.tiers[-1].order + 1 if self.tiers else 0, int(MOST_WORK / self.density.cost)
        if self.tiers and self.next_work > min(MOST_WORK, MOST_NODES * self.density.cost) and not self.sparse:
            raise TooLarge
        is_rough = self.strays or self.peaks[1:] or self.density.has_kinks
        if not self.size:
            points, weights, _ = self.chart.weigh(0, np.empty((0, 1)))
            self.tiers = [*self.tiers[-3:], Tier([Fixed([Batch(points)], weights, weights, 2.0 + order)], order)]
        elif not self.sparse and (self.tiers or is_rough or self.size < 4):
            self.tiers = self._lattices(self.tiers, most)
        elif level := self._sparse(most):
            self.tiers = [*self.tiers[-3:], Tier([level], order)]
        else:
            tiers: list[Tier] = []
            while len(tiers) < 3:
                tiers = self._lattices(tiers, most)
            self.tiers, self.sparse = tiers, None

    def _sparse(self, most: int) -> Fixed | None:
        """None once a lattice would do better."""
        bends = [stage.warp.bend for stage in self.chart.transports[0].stages]
        self.sparse = self.sparse or Sparse(partial(self.chart.weigh, 0), bends)
        count, limit = int(self.sparse.count * (SPARSE_GROWTH if self.tiers else 2)), MOST_SPARSE[self.size]
        gap = self.differences()[0] if len(self.tiers) > 2 else 0
        # The closer it has come, the longer it is worth going on.
        if self.size < 7 and gap and count > limit * (1 / 6 if gap > 1e-3 else 1 if gap > 1e-5 else 8):
            return None
        if count > min(most, MOST_NODES) and len(self.tiers) > 2:
            raise TooLarge
        try:
            return self.sparse.level(count)
        except TooLarge:
            self.sparse.count = MOST_NODES
            return None

    def _lattices(self, tiers: list[Tier], most: int) -> list[Tier]:
        """With one more level. Once levels are costly and gain little, other orders of the coordinates are tried."""
        is_converging = len(tiers) > 2 and tiers[-1].distance(tiers[-2]) < tiers[-2].distance(tiers[-3]) / 5
        if not (self.is_ordered or is_converging):
            usual = USUAL_NODES * 6 ** (self.size - 2) * len(self.chart.transports)
            patience = min(int(PATIENCE * usual), most)
            with suppress(TooLarge):
                if not tiers or len(tiers[-1].weights) < patience * step_ratio(self.size) ** self.size:
                    return self.chart.grown(tiers, self.tolerance, patience)
            self.is_ordered, price = True, self.chart.price * WORTHWHILE
            total = tiers[-1].weights.sum() if len(tiers) > 2 else 0
            for order in _orders(self.size):
                with suppress(TooLarge):
                    chart, trial = Chart(self.density, self.peaks, self.strays, order), list[Tier]()
                    while len(trial) < 3:
                        trial = chart.grown(trial, self.tolerance, patience // 2 if price < np.inf else patience)
                    # One that converges fast because it has lost some of the mass is no better.
                    if chart.price < price and trial[-1].weights.sum() > total * (1 - trial[-1].distance(trial[-2])):
                        self.chart, tiers, price = chart, trial, chart.price
                        self.tiers, self.sparse = trial, None
        return self.chart.grown(tiers, self.tolerance, most)
