"""Lattices at rising levels, under one change of variables for each separate peak."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from symbayes.errors import PrecisionError
from symbayes.oracle.cubature.density import Density
from symbayes.oracle.cubature.grids import Batch, Fixed, Lattice, Level, TooLarge
from symbayes.oracle.cubature.modes import Peak
from symbayes.oracle.cubature.transport import Transport

FIRST_STEP, FINEST_STEP = 1.6, 1e-4
# Peaks get one lattice between them once this share of one's mass lies nearer to another.
OVERLAP = 1e-11
# A ridge is lost where it is this many times narrower than the step.
THIN = 4


class Tier:
    """One level of refinement: a grid for each separate peak."""

    def __init__(self, parts: list[Any], order: int) -> None:
        self.parts: list[Level] = parts
        self.order, self.bandwidth = order, min(part.bandwidth for part in parts)

    batches = property(lambda self: [batch for part in self.parts for batch in part.batches])
    weights = property(lambda self: np.concatenate([part.weights for part in self.parts]))
    shares = property(lambda self: (weights := self.weights) / weights.sum())
    doubts = property(lambda self: np.concatenate([part.doubts for part in self.parts]))
    needles = property(lambda self: np.concatenate([part.needles() for part in self.parts]))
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

    def distance(self, coarse: Tier) -> float:
        """The most that any moment in the panel has moved since a coarser level."""
        total, before = self.weights.sum(), coarse.weights.sum()
        return float(abs(self.moments / total - coarse.moments / before).max() + abs(total / before - 1))


def step_ratio(size: int) -> float:
    """From one level to the next, which then has about twice the nodes."""
    return {1: 0.6, 2: 0.7, 3: 0.76, 4: 0.81}.get(size, 0.84)


class Chart:
    """`peaks` have the heaviest first; `strays` are where climbs ended without one. `order` turns each `Transport`."""

    def __init__(self, density: Density, peaks: list[Peak], strays: list[Peak], order: Sequence[int]) -> None:
        self.density, self.peaks, self.strays, self.order = density, peaks, strays, order
        self.size, self.cuts, self.top, self.is_merged = density.dimension, density.cuts, peaks[0].mass, False
        self.transports = [Transport(density, peak, order) for peak in peaks]
        self.price = np.inf
        """In proportion to the nodes that many digits will take, as the first three levels predict."""

    def weigh(self, number: int, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = [self.transports[number](part) for part in np.array_split(z, 1 + z.shape[1] // 8192, axis=1)]
        points, slopes = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        densities = np.exp(self.density(points) + slopes - self.top)
        if np.isinf(densities).any() or densities.max(initial=0, where=densities > 0) > 1e30:
            raise PrecisionError(f"the density of {self.density.names} rises far from its peak, and may be improper")
        if self.is_merged or not (self.peaks[1:] or self.cuts):
            return points, densities, np.zeros(len(densities), bool)
        depths = np.array([peak.distances(points) / 2 - peak.height for peak in self.peaks])
        # What lies across a kink is counted by the peaks on that side.
        are_across = np.array([(points[self.cuts] * p.point[self.cuts, None] < 0).any(axis=0) for p in self.peaks])
        densities[are_across[number]], depths[are_across] = 0, np.inf
        return points, densities, depths.argmin(axis=0) != number

    def grown(self, tiers: list[Tier], tolerance: float, most: int) -> list[Tier]:
        """The last few levels with one more, of at most so many nodes."""
        parts, order = [], tiers[-1].order + 1 if tiers else 0
        random = np.random.default_rng(order)
        for number, transport in enumerate(self.transports):
            if tiers:
                coarse: Any = tiers[-1].parts[number]
                step, seeds = coarse.step * step_ratio(self.size), coarse.seeds()
            else:
                step, seeds = FIRST_STEP * self._narrowest(transport), np.zeros((self.size, 1))
                if step < FINEST_STEP:
                    raise TooLarge
            marks = [*(self.peaks if self.is_merged else self.peaks[number : number + 1]), *self.strays]
            marked = transport.inverse(np.array([mark.point for mark in marks]).T)
            seeds = np.hstack([seeds, marked[:, (abs(marked) < 40).all(axis=0)]])
            lattice = Lattice(partial(self.weigh, number), step, seeds, most // len(self.transports), random)
            lattice.cover(tolerance / 8)
            if not number and not lattice.weights.any():
                raise TooLarge
            if lattice.foreign > OVERLAP * lattice.weights.sum() and not tiers:
                self._merge()
                return self.grown(tiers, tolerance, most)
            parts.append(lattice)
        tier = Tier([*parts, self._unresolved([lattice.step for lattice in parts])], order)
        if order == 2:
            # Twice the nodes give about one more digit.
            self.price = len(tier.weights) * (tier.distance(tiers[-1]) + tier.doubts.sum() / tier.weights.sum()) ** 0.3
        return [*tiers[-3:], tier]

    def _merge(self) -> None:
        self.is_merged, broadest = True, max(self.peaks, key=lambda peak: peak.mass - peak.height)
        fitted, plain = self.transports[0], Transport(self.density, broadest, self.order, is_fitted=False)
        self.transports = [fitted if 2 * self._narrowest(fitted) >= self._narrowest(plain) else plain]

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
