"""Finds the peaks of a log density by Newton's method on differences, from many starts at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product

import numpy as np

from symbayes.errors import PrecisionError
from symbayes.lowering.nodes import LogSum
from symbayes.oracle.cubature.arrays import Table
from symbayes.oracle.cubature.coordinates import VALLEY, unbounded
from symbayes.oracle.cubature.density import Density
from symbayes.special import free, nodes

STEP, MOST_STEPS, WIDEST = 0.05, 80, 1e14
LENGTHS = np.array([1, 3, 12, 0.4, 0.1, 0.01])
# A peak whose log mass is this far below the greatest is left out.
NEGLIGIBLE = 42
# A climb stops once its pace would leave it this far below the highest point.
HOPELESS = 100
MOST_PEAKS, MOST_COMPONENTS = 24, 32


@dataclass
class Peak:
    """The density is about exp(height − |z|²/2) at point + frame·z."""

    point: np.ndarray
    height: float
    frame: np.ndarray

    @property
    def mass(self) -> float:
        return self.height + float(np.linalg.slogdet(self.frame)[1])

    def distances(self, u: np.ndarray) -> np.ndarray:
        """Squared, of each column."""
        return np.square(np.linalg.solve(self.frame, u - self.point[:, None])).sum(axis=0)


@cache
def _stencil(size: int) -> np.ndarray:
    axes = np.eye(size)
    half = np.vstack([axes, *(axes[i] + axes[j] for i, j in combinations(range(size), 2))])
    return np.vstack([np.zeros(size), half, -half])


def _derivatives(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The gradients and the negated Hessians."""
    above, below = np.split(values[:, 1:] - values[:, :1], 2, axis=1)
    bends, hessians = -(above + below) / STEP**2, np.zeros((len(values), size, size))
    i, j = np.triu_indices(size, 1)
    hessians[:, i, j] = hessians[:, j, i] = (bends[:, size:] - bends[:, i] - bends[:, j]) / 2
    hessians[:, range(size), range(size)] = bends[:, :size]
    return (above - below)[:, :size] / (2 * STEP), hessians


def climb(
    log: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    frames: np.ndarray,
    most: int,
    slack: float = 0.01,
    best_known: float = -np.inf,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Points, heights, frames and whether each has settled. A point moves only along its frame's columns."""
    points, frames, size = points.copy(), frames.copy(), points.shape[1]
    heights, settled = np.full(len(points), -np.inf), np.zeros(len(points), bool)
    active, is_held = np.arange(len(points)), np.asarray(~frames.any(axis=1))

    def around(offsets: np.ndarray) -> np.ndarray:
        values = log(np.moveaxis(points[active, None] + offsets @ frames[active].swapaxes(1, 2), 2, 0))
        return np.where(np.isnan(values), -np.inf, values)

    for turn in range(most):
        values = around(STEP * _stencil(size))
        heights[active], is_smooth = values[:, 0], np.isfinite(values).all(axis=1)
        slopes, hessians = _derivatives(np.where(is_smooth[:, None], values, 0), size)
        hessians[:, range(size), range(size)] += is_held[active] + 100 * ~is_smooth[:, None]
        bends, axes = np.linalg.eigh(hessians)
        scales = 1 / np.sqrt(np.clip(abs(bends), 0.01, 1e12))
        steps = np.einsum("mij,mi->mj", axes, slopes) * scales**2
        steps += (bends < -0.1) * np.copysign(scales, steps)  # off a saddle
        is_scaled = ((bends > 0.3) & (bends < 3)).all(axis=1)
        is_done = is_scaled & (np.linalg.norm(steps / scales, axis=1) < slack)
        steps = np.einsum("mij,mj->mi", axes, steps)
        steps *= np.minimum(1, 100 / np.linalg.norm(steps, axis=1, keepdims=True))
        tried = around(LENGTHS[:, None] * steps[:, None])
        best = np.where(is_done, 0, tried.argmax(axis=1))
        gains = tried[range(len(active)), best] - heights[active]
        moved = active[gains > 0]
        points[moved] += np.einsum("mij,mj->mi", frames[active], steps * LENGTHS[best, None])[gains > 0]
        heights[moved] += gains[gains > 0]
        is_stuck, is_near = ~(gains > 1e-6), np.linalg.norm(steps, axis=1) < 2
        # On a straight slope a frame grows until every step overshoots, and must then shrink.
        scales[is_stuck & ~is_near] = np.minimum(scales[is_stuck & ~is_near], 1)
        frames[active] = frames[active] @ (axes * scales[:, None]) @ axes.swapaxes(1, 2)
        frames[active[is_stuck & ~is_near]] /= 10
        is_hopeless = (turn > 12) & (
            heights[active] + gains * (most - turn) * 3 < max(best_known, heights.max()) - HOPELESS
        )
        settled[active] = is_done | (is_scaled & is_stuck & is_near)  # the second, at a kink
        active = active[
            ~settled[active]
            & ~is_hopeless
            & np.isfinite(heights[active])
            & (abs(frames[active]).max(axis=(1, 2)) < WIDEST)
        ]
        if not len(active):
            break
    return points, heights, frames, settled


class Search:
    def __init__(self, density: Density) -> None:
        self.density, self.size, self.random = density, density.dimension, np.random.default_rng(0)
        self.peaks: list[Peak] = []
        self.unsettled: list[Peak] = []

    def run(self) -> list[Peak]:
        """The heaviest first."""
        spread = self.random.standard_normal((60 * self.size, self.size)) * self.random.choice(
            [0.5, 2, 8], (60 * self.size, 1)
        )
        cuts, centre = self.density.cuts, np.zeros(self.size)
        centre[cuts] = VALLEY
        self.density(centre[:, None])  # which works out the constants that `_at_data` reads
        self._from(np.vstack([centre, centre + spread, self._at_data(centre)]), 3 + self.size)
        if not self.peaks and self.unsettled and self.density.has_kinks:
            self._settle_at_a_kink()
        if cuts and self.peaks:
            sides = np.tile(self.peaks[0].point, (2 ** len(cuts), 1))
            sides[:, cuts] *= list(product((1, -1), repeat=len(cuts)))
            self._from(sides[1:], len(sides))
        seen = 0
        while seen < len(self.peaks) <= MOST_PEAKS and self.peaks[seen].mass > self.heaviest - NEGLIGIBLE:
            peak, seen = self.peaks[seen], seen + 1
            self._from(self._images(peak), 2 + self.size)
            self._from(np.vstack([self._about(peak), self._at_data(peak.point)]), 2 + self.size, is_screened=True)
            if seen == 1:
                self._from(np.array(list(self._of_components(peak))).reshape(-1, self.size), MOST_COMPONENTS)
        return self._checked()

    @property
    def heaviest(self) -> float:
        return max((peak.mass for peak in self.peaks), default=-np.inf)

    def _settle_at_a_kink(self) -> None:
        """Newton's method hops across a kink. The highest point serves as a peak if the density falls all round it."""
        best = max(self.unsettled, key=lambda peak: peak.height)
        around = best.point[:, None] + 100 * best.frame @ _stencil(self.size)[1:].T
        if not (self.density(around) > best.height - 2).any():
            self.peaks, self.unsettled = [best], [peak for peak in self.unsettled if peak is not best]

    def _checked(self) -> list[Peak]:
        floor = self.heaviest - NEGLIGIBLE
        peaks = sorted((peak for peak in self.peaks if peak.mass > floor), key=lambda peak: -peak.mass)
        self.unsettled = [peak for peak in self.unsettled if peak.mass > floor]
        if not peaks:
            cause = (
                "has no peak that can be found, and may be improper" if self.unsettled else "is 0 wherever it is tried"
            )
            raise PrecisionError(f"the density of {self.density.names} {cause}")
        cuts = self.density.cuts
        sides = {tuple(peak.point[cuts] > 0) for peak in self.peaks}
        if any(tuple(stray.point[cuts] > 0) not in sides for stray in self.unsettled):
            raise PrecisionError(f"the density of {self.density.names} has no peak that can be found beside a kink")
        if len(peaks) > MOST_PEAKS:
            raise PrecisionError(f"the density of {self.density.names} has more than {MOST_PEAKS} peaks")
        return peaks

    def _from(self, starts: np.ndarray, count: int, is_screened: bool = False) -> None:
        """Climbs from the highest of the starts and from some others; if screened, from those beyond a valley."""
        heights = self.density(starts.T) if len(starts) else np.empty(0)
        if is_screened and len(starts):
            nearest = np.array([p.point for p in self.peaks])[np.argmin([p.distances(starts.T) for p in self.peaks], 0)]
            between = starts[:, None] + np.array([0.01, 0.1, 0.3, 0.6])[:, None] * (nearest - starts)[:, None]
            path = np.hstack([heights[:, None], self.density(np.moveaxis(between, 2, 0))])
            is_beyond = (np.diff(path, axis=1) < -1e-6 * (1 + abs(path[:, 1:]))).any(axis=1)
            heights = np.where(is_beyond | (self.random.random(len(starts)) < 3 / len(starts)), heights, np.nan)
        order = np.argsort(-heights)[: np.isfinite(heights).sum()]
        chosen = starts[[*order[:count], *self.random.permutation(order[count:])[:count]]]
        if len(chosen):
            frames = 0.1 * np.maximum(abs(chosen[:, :, None]) / 10, 1) * np.eye(self.size)
            self._record(
                *climb(
                    self.density,
                    chosen,
                    frames,
                    MOST_STEPS,
                    best_known=max((p.height for p in self.peaks), default=-np.inf),
                )
            )

    def _record(self, points: np.ndarray, heights: np.ndarray, frames: np.ndarray, settled: np.ndarray) -> None:
        for k in np.argsort(-heights)[: np.isfinite(heights).sum()]:
            found = Peak(points[k], float(heights[k]), frames[k])
            if not np.isfinite(found.mass):
                continue
            is_known = any(
                peak.distances(found.point[:, None]) < 0.25
                and (abs(peak.height - found.height) < 0.3 or not settled[k])
                for peak in self.peaks
            )
            if not is_known:
                (self.peaks if settled[k] else self.unsettled).append(found)
        self.peaks.sort(key=lambda peak: peak.mass < self.heaviest - NEGLIGIBLE)

    def _about(self, peak: Peak) -> np.ndarray:
        directions = np.vstack(
            [
                _stencil(self.size)[1:] @ peak.frame.T,
                np.diag(scales := np.linalg.norm(peak.frame, axis=1)),
                -np.diag(scales),
            ]
        )
        directions = self.random.permutation(directions)[: 6 * self.size]
        return peak.point + np.vstack([far * directions for far in (3, 6, 15, 50)])

    def _images(self, peak: Peak) -> np.ndarray:
        """With signs changed and with labels swapped, where that leaves the density high."""
        point, images = peak.point, [-peak.point]
        images += list(point * (1 - 2 * np.eye(self.size)))
        pairs = [list(pair) for pair in combinations(range(self.size), 2)]
        for swaps in (*combinations(pairs, 1), *combinations(pairs[:15], 2)):
            images.append(image := point.copy())
            for pair in swaps:
                image[pair] = image[pair[::-1]]
        found = np.array(images)
        return found[peak.distances(found.T) > 4]

    def _at_data(self, point: np.ndarray) -> np.ndarray:
        """With one coordinate at a number that the model holds, where a peak of the likelihood or the prior may be."""
        values = [np.ravel(v.array if type(v) is Table else v) for v in self.density.root.known.values()]
        numbers = np.unique(np.concatenate([[0.0], *(v for v in values if v.dtype == float)]))
        numbers = numbers[np.isfinite(numbers)]
        numbers = numbers[
            np.unique(np.linspace(0, len(numbers) - 1, 40 if self.density.cost < 2000 else 8).astype(int))
        ]
        starts = []
        for axis, ends in enumerate(self.density.ranges()):
            moved = unbounded(numbers, *ends)
            starts.append(np.where(np.arange(self.size) == axis, moved[np.isfinite(moved), None], point))
        return np.vstack(starts)

    def _of_components(self, peak: Peak) -> Iterator[np.ndarray]:
        """The peak under each component alone of a mixture outside the plates, however narrow or far it is."""
        density = self.density
        parts = {node for term in density.terms if not term.plates for f in term.factors for node in nodes(f)}
        known = density.unknowns | density.root.names  # not the state of a recurrence
        sums = [node for node in parts if isinstance(node, LogSum) and free(node) & density.unknowns]
        sums = sorted((node for node in sums if free(node) <= known), key=str)
        for node, k in [(each, j) for each in sums for j in range(len(each.args) // 2)][:MOST_COMPONENTS]:
            density.root.chosen[node] = k
            try:
                points, _, frames, settled = climb(density, peak.point[None], peak.frame[None], MOST_STEPS // 2)
            finally:
                density.root.chosen.clear()
            if settled[0]:
                self._record(*climb(density, points, frames, MOST_STEPS))
                yield points[0]
