"""The nodes of one posterior, at rising levels. All its queries share them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from symbayes.errors import ImproperPosteriorError, PrecisionError
from symbayes.oracle.cubature.density import Density
from symbayes.oracle.cubature.effects import RULES
from symbayes.oracle.cubature.grids import MOST_NODES, Batch, Fixed, Lattice, Level, Sparse, TooLarge
from symbayes.oracle.cubature.modes import Peak, Search
from symbayes.oracle.cubature.transport import Transport

# Operations on numbers for one level: about a minute.
MOST_WORK = 3e10
FIRST_STEP, FINEST_STEP = 1.6, 1e-4
# Past these many nodes, a lattice is the better rule for the dimension.
MOST_SPARSE = {4: 12_000, 5: 120_000, 6: 1_000_000, 7: MOST_NODES, 8: MOST_NODES}
SPARSE_GROWTH, OVERLAP = 2.2, 1e-11
# A ridge is lost where it is this many times narrower than the step.
THIN = 4
PROBES = 44
ROUNDING = 2.0**-52


class Tier:
    """One level of refinement: a grid for each separate peak."""

    def __init__(self, parts: list[Any], order: int) -> None:
        self.parts: list[Level] = parts
        self.order, self.bandwidth = order, min(part.bandwidth for part in parts)

    batches = property(lambda self: [batch for part in self.parts for batch in part.batches])
    weights = property(lambda self: np.concatenate([part.weights for part in self.parts]))
    shares = property(lambda self: (weights := self.weights) / weights.sum())
    doubts = property(lambda self: np.concatenate([part.doubts for part in self.parts]))
    moments = property(lambda self: np.concatenate([part.moments for part in self.parts]))

    @property
    def spans(self) -> list[slice]:
        """The nodes of each peak."""
        ends = np.cumsum([0, *(len(part.weights) for part in self.parts)])
        return [slice(*span) for span, part in zip(pairwise(ends), self.parts, strict=True) if part.weights.any()]

    def extend(self, importance: np.ndarray, tolerance: float) -> bool:
        shares = np.split(importance, np.cumsum([len(part.weights) for part in self.parts])[:-1])
        tolerance /= max(len(shares) - 1, 1)
        return sum(part.extend(share, tolerance) for part, share in zip(self.parts, shares, strict=True)) > 0


def _coarsest(by_rule: Callable[[int], Any], distance: Callable[..., float], goal: float) -> tuple[int, float]:
    """The first inner rule that agrees with the next two, or else the finest; and by how much they differ."""
    results = [by_rule(0), by_rule(1)]
    for rule in range(2, len(RULES)):
        results.append(by_rule(rule))
        if (gap := max(distance(rough, results[-1]) for rough in results[-3:-1])) < goal:
            return rule - 2, gap
    return rule, gap


class Nodes:
    def __init__(self, density: Density) -> None:
        self.density, self.size = density, density.dimension
        self.peaks, self.strays = self._peaks()
        self.top = self.peaks[0].mass
        self.tolerance, self.inner_error, self.moment_error = 1.0, 0.0, 0.0
        self.tiers: list[Tier] = []
        self.is_merged, self.stored = False, 0
        self.sparse: Sparse | None = None
        self.transports = [Transport(density, peak) for peak in self.peaks]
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
            rays += [start[:, None] + np.outer(np.arange(self.size) == axis, sign * distances) for sign in (-1, 1)]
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
                is_up = bool(ray % 2) is not (ends[0] is None and ends[1] is not None)
                return f"towards the {'upper' if is_up else 'lower'} end of {name}"
        return ""

    def _weigh(self, number: int, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = [self.transports[number](part) for part in np.array_split(z, 1 + z.shape[1] // 8192, axis=1)]
        points, slopes = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        densities = np.exp(self.density(points) + slopes - self.top)
        if np.isinf(densities).any() or densities.max(initial=0, where=densities > 0) > 1e30:
            raise PrecisionError(f"the density of {self.density.names} rises far from its peak, and may be improper")
        if len(self.transports) == 1:
            return points, densities, np.zeros(len(densities), bool)
        nearest = np.argmin([peak.distances(points) / 2 - peak.height for peak in self.peaks], axis=0)
        return points, densities, nearest != number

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
        parts = [self._weigh(number, z) for number in range(len(self.transports))]
        points, weights = np.hstack([part[0] for part in parts]), np.nan_to_num(np.concatenate([p[1] for p in parts]))
        scope, weights = self.density.scope(points)[0], weights / weights.max()
        before, count = [(effects.rule, effects.moment_rule) for effects in continuous], len(weights)
        goal, self.inner_error, self.moment_error = max(tolerance / 2, 2 * self.noise), 0.0, 0.0
        for effects in continuous:
            effects.rule, gap = _coarsest(
                partial(effects.log_integrals, scope, count),
                lambda rough, fine, counts=effects.counts: np.nansum(weights * (counts @ abs(rough - fine))),
                goal,
            )
            self.inner_error += 2 * gap
            effects.moment_rule, gap = _coarsest(
                partial(effects.moments, scope, count),
                lambda rough, fine: np.nansum(weights * (abs(rough - fine).sum(axis=0) / fine[1]).max(axis=0)),
                goal,
            )
            self.moment_error += 2 * gap
        return before != [(effects.rule, effects.moment_rule) for effects in continuous]

    @property
    def next_work(self) -> float:
        return (
            len(self.tiers[-1].weights)
            * (SPARSE_GROWTH if self.sparse else self._ratio**-self.size)
            * self.density.cost
        )

    @property
    def _ratio(self) -> float:
        return {1: 0.6, 2: 0.7, 3: 0.76, 4: 0.81}.get(self.size, 0.84)

    def differences(self) -> list[float]:
        """Between successive levels, the latest first: the most that any moment in the panel has moved."""
        moments = [tier.moments / tier.weights.sum() for tier in self.tiers]
        totals = [tier.weights.sum() for tier in self.tiers]
        moved = [
            abs(b - a).max() + abs(d / c - 1)
            for (a, b), (c, d) in zip(pairwise(moments), pairwise(totals), strict=True)
        ]
        return moved[::-1]

    def refine(self) -> None:
        """Adds a level, or raises `TooLarge`."""
        order, most = self.tiers[-1].order + 1 if self.tiers else 0, int(MOST_WORK / self.density.cost)
        if self.tiers and self.next_work > min(MOST_WORK, MOST_NODES * self.density.cost) and not self.sparse:
            raise TooLarge
        if not self.size:
            points, weights, _ = self._weigh(0, np.empty((0, 1)))
            parts: list[Any] = [Fixed([Batch(points)], weights, weights, 2.0 + order)]
        elif self.sparse or not (
            self.tiers or self.strays or self.peaks[1:] or self.density.has_kinks or self.size < 4
        ):
            if (level := self._sparse(most)) is None:
                before = self.tiers, self.sparse
                self.tiers, self.sparse = [], None
                try:
                    for order in range(3):
                        self.tiers.append(Tier(self._lattices(most), order))
                except TooLarge:
                    self.tiers, self.sparse = before
                    raise
                return
            parts = [level]
        else:
            parts = self._lattices(most)
        self.tiers = [*self.tiers[-3:], Tier(parts, order)]

    def _sparse(self, most: int) -> Fixed | None:
        """None once a lattice would do better."""
        self.sparse = self.sparse or Sparse(partial(self._weigh, 0), [s.warp.bend for s in self.transports[0].stages])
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

    def _lattices(self, most: int) -> list[Lattice]:
        parts, random = [], np.random.default_rng(self.tiers[-1].order + 1 if self.tiers else 0)
        for number, transport in enumerate(self.transports):
            if self.tiers:
                coarse: Any = self.tiers[-1].parts[number]
                step, seeds = coarse.step * self._ratio, coarse.seeds()
            else:
                step, seeds = FIRST_STEP * self._narrowest(transport), np.zeros((self.size, 1))
                if step < FINEST_STEP:
                    raise TooLarge
            marks = [*(self.peaks if self.is_merged else self.peaks[number : number + 1]), *self.strays]
            marked = transport.inverse(np.array([mark.point for mark in marks]).T)
            seeds = np.hstack([seeds, marked[:, (abs(marked) < 40).all(axis=0)]])
            parts.append(
                lattice := Lattice(partial(self._weigh, number), step, seeds, most // len(self.transports), random)
            )
            lattice.cover(self.tolerance / 8)
            if not number and not lattice.weights.any():
                raise TooLarge
            if lattice.foreign > OVERLAP * lattice.weights.sum() and not self.tiers:
                self.is_merged = True
                broadest = max(self.peaks, key=lambda peak: peak.mass - peak.height)
                choices = [self.transports[0], Transport(self.density, broadest, is_fitted=False)]
                self.transports = [max(choices, key=lambda each: self._narrowest(each) * (1 + (each is choices[0])))]
                return self._lattices(most)
        return [*parts, self._unresolved([lattice.step for lattice in parts])]

    def _unresolved(self, steps: list[float]) -> Fixed:
        """Points on ridges too thin for a lattice to follow, with no weight but with their mass as a doubt.

        Every level loses such a ridge at much the same place, so comparing levels would not show it.
        """
        points, doubts = [], []
        for transport, step in zip(self.transports, steps, strict=True):
            is_thin = transport.ridge.widths < step / THIN
            points.append(transport.ridge.points[:, is_thin])
            doubts.append(np.exp(transport.ridge.log_masses[is_thin] - self.top))
        part = Fixed([Batch(np.hstack(points))], 0 * np.concatenate(doubts), np.zeros(2 * self.size + 1), np.inf)
        part.doubts = np.concatenate(doubts)
        part.batches = part.batches if len(part.doubts) else []
        return part

    def _narrowest(self, transport: Transport) -> float:
        """The least width, in standard units, of the peaks that one lattice has to resolve."""
        widths = [1.0]
        for peak in self.peaks if self.is_merged else ():
            z = transport.inverse(peak.point[:, None] + np.hstack([0 * peak.frame[:, :1], 1e-3 * peak.frame]))
            if not abs(z).max() < 40:
                return 0.0
            widths.append(np.linalg.svd(z[:, 1:] - z[:, :1], compute_uv=False).min() * 1e3)
        return min(widths)
