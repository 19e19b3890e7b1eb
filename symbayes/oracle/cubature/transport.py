"""A smooth change of variables under which the density near a peak is close to a standard normal.

It is triangular, as the Knothe–Rosenblatt map is. Each coordinate in turn is warped to fit its skew and its tails, and
shifts and scales those after it, which straightens a curved ridge or a funnel. A poor fit costs nodes, never accuracy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symbayes.oracle.cubature.density import Density
from symbayes.oracle.cubature.modes import Peak, climb

RATES = (0.125, -0.125, 0.25, -0.25, 0.5, -0.5, 1, -1)
HINGES = tuple((side, knee) for side in (1, -1) for knee in (-3, -1.5, 0, 1.5, 3))
SCORES = np.linspace(-5.5, 5.5, 23)
LOWER_TAILS = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in SCORES])
# A walk goes deeper into a tail that falls as a power, since much of a moment lies there.
DEEPEST, DEEPEST_HEAVY, MOST_STATIONS, DEGREE = 8.2, 10.0, 44, 6
CLOSE = 0.01
# Tails are heavy if both walks go this many widths from the peak.
HEAVY = 40


def _ramp(number: int, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One of the increasing functions that a warp is made of, and its slope: y, exponentials, and soft hinges."""
    if not number:
        return y, np.ones(y.shape)
    if number <= len(RATES):
        grown = np.expm1((rate := RATES[number - 1]) * y)
        return grown / rate, 1 + grown
    side, knee = HINGES[number - 1 - len(RATES)]
    grown = np.exp(side * np.clip(y - knee, -600, 600))
    return side * np.log1p(grown), grown / (1 + grown)


def _nonnegative_fit(columns: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Lawson and Hanson's least squares. It stops adding columns once the fit is close."""
    fit, sizes = np.zeros(columns.shape[1]), np.linalg.norm(columns, axis=0)
    for _ in range(3 * len(fit)):
        gains = np.where(fit > 0, 0, columns.T @ (goal - columns @ fit) / sizes)
        if gains.max() < 1e-6 or np.linalg.norm(goal - columns @ fit) < 2e-3:
            break
        used = (fit > 0) | (gains == gains.max())
        while True:
            trial = np.zeros(len(fit))
            trial[used] = np.linalg.lstsq(columns[:, used], goal)[0]
            if not (is_negative := trial < 0).any():
                break
            shares = np.where(is_negative, fit / (fit - trial), np.inf)
            fit += shares.min() * (trial - fit)
            used[shares.argmin()] = False
        fit = trial
    return fit


@dataclass
class Warp:
    """t = shift + Σ weight × ramp(y), with no weight negative."""

    shift: float
    weights: dict[int, float]

    def __call__(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """t and dt/dy."""
        t, slope = np.full(y.shape, self.shift), np.zeros(y.shape)
        for number, weight in self.weights.items():
            height, rise = _ramp(number, y)
            t, slope = t + weight * height, slope + weight * rise
        return t, slope

    def inverse(self, t: Any) -> np.ndarray:
        scores = np.linspace(-40, 40, 4001)
        y = np.interp(t, self(scores)[0], scores)
        for _ in range(2):
            value, slope = self(y)
            y = np.clip(y - (value - t) / slope, -40, 40)
        return y

    @property
    def bend(self) -> float:
        """How far it is from a line, as the log of the ratio of its slopes."""
        return float(np.ptp(np.log(self(SCORES[abs(SCORES) <= 3])[1])))

    @staticmethod
    def through(scores: np.ndarray, t: np.ndarray) -> Warp:
        """By least squares in y."""
        slopes = np.maximum(np.gradient(t, scores), 1e-9 * np.ptp(t))
        least, weights = 0.5 * slopes.min(), np.exp(-(scores**2) / 16) / slopes
        ramps = np.column_stack([_ramp(number, scores)[0] for number in range(1 + len(RATES) + len(HINGES))])
        table = np.column_stack([ramps, t - least * scores])
        means = np.average(table, axis=0, weights=weights**2)
        table = (table - means) * weights[:, None]
        # Hinges are not entire functions, so they slow a rule down, and serve only where exponentials fail.
        fit = np.pad(_nonnegative_fit(table[:, : 1 + len(RATES)], table[:, -1]), (0, len(HINGES)))
        if abs(table[:, :-1] @ fit - table[:, -1]).max() > 3 * CLOSE:
            fit = _nonnegative_fit(table[:, :-1], table[:, -1])
        shift = float(means[-1] - means[:-1] @ fit)
        fit[0] += least
        return Warp(shift, {number: weight for number, weight in enumerate(fit.tolist()) if weight > 0})


def _basis(y: np.ndarray, t: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """t itself, polynomials that level off far from the peak, log dt/dy, and the square and the cube of t."""
    polynomials = np.polynomial.chebyshev.chebvander(2 * np.tanh(y / 12), DEGREE).T
    return np.vstack([t, polynomials, np.log(slope), t * t, t * t * t])


@dataclass
class Stage:
    """What one coordinate does to the later ones: v becomes shift + exp(log scale) × (v + shear·v)."""

    warp: Warp
    fits: np.ndarray
    """Coefficients in `_basis`: of the shifts, the log scales, and the shear's entries below its diagonal."""

    def parts(self, y: np.ndarray, t: np.ndarray, slope: np.ndarray, later: int) -> tuple[Any, Any, Iterator[Any]]:
        shifts, logs, shears = np.split(self.fits @ _basis(y, t, slope), [later, 2 * later])
        return shifts, logs, zip(*np.tril_indices(later, -1), shears, strict=True)


class Ridge(NamedTuple):
    """The stations of the walks: each one's point, the mass round it, and the ridge's width there in standard units."""

    points: np.ndarray
    log_masses: np.ndarray
    widths: np.ndarray


class Transport:
    def __init__(self, density: Density, peak: Peak, turns: Sequence[int], is_fitted: bool = True) -> None:
        """`turns` permutes the order in which the coordinates would be taken."""
        self.size = size = density.dimension
        # Bounded unknowns come first, the least certain of them foremost: the spread of the others depends on those.
        is_bounded = np.array([ends != [None, None] for ends in density.ranges()], bool)
        order = np.argsort(-np.linalg.norm(peak.frame, axis=1) * is_bounded, kind="stable")[list(turns)]
        root = np.linalg.qr(peak.frame[order].T)[1].T if size else peak.frame
        self.origin, self.axes = peak.point, root[np.argsort(order)]
        self.log_volume = float(np.log(abs(np.diag(root))).sum())
        plain = Warp(0, {0: 0.8, 3: 0.1, 4: 0.1})
        self.stages = [Stage(plain, np.zeros((_columns(size - 1 - k), DEGREE + 5))) for k in range(size)]
        self.ridge = Ridge(np.empty((size, 0)), np.empty(0), np.empty(0))
        if is_fitted and size:
            walks = _walks(lambda v: density(self._placed(v)), size, peak.height)
            self.stages = [_stage(walk, size - 1 - k) or self.stages[k] for k, walk in enumerate(walks)]
            ridges = [self._ridge(k, walk) for k, walk in enumerate(walks[:-1]) if len(walk) > 2]
            self.ridge = Ridge(*map(np.hstack, zip(self.ridge, *ridges, strict=True)))

    def _ridge(self, axis: int, walk: np.ndarray) -> Ridge:
        """Where the fit is poor, the later coordinates run away from 0, and the faster they do the thinner it is."""
        t, later = walk[:, 0], walk[:, 2 : 1 + self.size - axis].T
        points = self._placed(np.vstack([np.zeros((axis, len(t))), t, later]))
        z = self.inverse(points)
        slopes = np.linalg.norm(np.diff(z[axis + 1 :]), axis=0) / np.diff(z[axis])
        # Of a station's two sides, the gentler counts.
        widths = np.where(abs(z).max(axis=0) < 40, 1 / np.fmin([*slopes, np.inf], [np.inf, *slopes]), 0)
        # So is one whose scale the fit overstates.
        stage, count = self.stages[axis], len(later)
        fitted = stage.parts(z[axis], t, stage.warp(z[axis])[1], count)[1]
        widths = np.fmin(widths, np.exp(walk[:, 2 + count : 2 + 2 * count].T - fitted).min(axis=0) / 2)
        others = (self.size - 1) * math.log(2 * math.pi) / 2
        return Ridge(points, walk[:, 1] + np.log(np.gradient(t)) + others + self.log_volume, widths)

    def _placed(self, v: np.ndarray) -> np.ndarray:
        return np.tensordot(self.axes, v, 1) + self.origin.reshape(-1, *(1,) * (v.ndim - 1))

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points that the columns stand for, and the log Jacobian."""
        v, total = np.empty(z.shape), np.full(z.shape[1], self.log_volume)
        for k, stage in reversed(list(enumerate(self.stages))):
            v[k], slope = stage.warp(z[k])
            shifts, logs, shears = stage.parts(z[k], v[k], slope, len(later := v[k + 1 :]))
            for row, column, shear in reversed(list(shears)):
                later[row] += shear * later[column]
            later[:] = shifts + np.exp(logs) * later
            total += np.log(slope) + logs.sum(axis=0)
        return self._placed(v), total

    def inverse(self, u: np.ndarray) -> np.ndarray:
        v = np.linalg.solve(self.axes, u - self.origin[:, None])
        for k, stage in enumerate(self.stages):
            y = stage.warp.inverse(v[k])
            shifts, logs, shears = stage.parts(y, v[k], stage.warp(y)[1], len(later := v[k + 1 :]))
            v[k], later[:] = y, (later - shifts) / np.exp(logs)
            for row, column, shear in shears:
                later[row] -= shear * later[column]
        return v


def _columns(later: int) -> int:
    return later * (later + 3) // 2


def _walks(log: Any, size: int, height: float) -> list[np.ndarray]:
    """Along each axis, with the later coordinates at their best: rows of t, log mass, and what a `Stage` fits."""
    axis, step = np.repeat(np.arange(size), 2), np.tile([1.0, -1.0], size)
    points, drifts = np.zeros((2 * size, size)), np.zeros((2 * size, size))
    frames = np.eye(size) * (np.arange(size) > axis[:, None, None])
    rows = [[np.array([0, height, *np.zeros(_columns(size - 1 - k))])] for k in range(size)]
    last, active = np.full(2 * size, height), np.arange(2 * size)
    drifts[range(2 * size), axis] = 1
    for _ in range(MOST_STATIONS):
        guesses = points[active] + step[active, None] * drifts[active]
        found, heights, bases, _ = climb(log, guesses, frames[active], 6, 0.05)
        going = []
        for task, point, top, frame in zip(active, found, heights, bases, strict=True):
            k = axis[task]
            root = np.linalg.qr(frame[k + 1 :, k + 1 :].T)[1].T
            root = root * np.sign(np.diag(root))
            scales, shear = np.log(np.diag(root)), (root / np.diag(root)[:, None])[np.tril_indices(len(root), -1)]
            mass, most = top + scales.sum(), max(row[1] for row in rows[k])
            before, depth = (math.sqrt(2 * max(most - x, 0)) if np.isfinite(x) else np.inf for x in (last[task], mass))
            if depth - before > 2:
                step[task] /= 3
            else:
                rows[k].append(np.array([point[k], mass, *point[k + 1 :], *scales, *shear]))
                drifts[task] = (point - points[task]) / step[task]
                points[task], frames[task], last[task] = point, frame, mass
                step[task] *= np.clip(1.2 / max(depth - before, 1e-9), 0.6, 2)
            if not (DEEPEST_HEAVY if depth - before < 0.6 else DEEPEST) < depth <= before + 2:
                going.append(task)
        if not len(active := np.array(going)):
            break
    return [np.array(sorted(each, key=lambda row: row[0])) for each in rows]


def _stage(walk: np.ndarray, later: int) -> Stage | None:
    t, mass = walk[:, 0], walk[:, 1] - walk[:, 1].max()
    if len(t) < 5 or not np.isfinite(walk).all() or not np.diff(t).all():
        return None
    # Cubic pieces, which are exact for a normal law, give the distribution function of the profile.
    s, gaps, slopes = np.linspace(0, 1, 64, endpoint=False), np.diff(t)[:, None], np.gradient(mass, t, edge_order=2)
    left, right, rise = mass[:-1, None], mass[1:, None], np.diff(mass)[:, None]
    bulge = s * (1 - s) * ((1 - s) * (slopes[:-1, None] * gaps - rise) - s * (slopes[1:, None] * gaps - rise))
    fine, logs = (
        (t[:-1, None] + s * gaps).ravel(),
        np.minimum(left + s * rise + bulge, np.maximum(left, right) + 0.5).ravel(),
    )
    cells = 1e-300 + np.diff(fine) * np.exp((logs[1:] + logs[:-1]) / 2)
    below, above = np.log(np.cumsum(cells) / cells.sum()), np.log(np.cumsum(cells[::-1]) / cells.sum())
    tails = np.log(np.minimum(LOWER_TAILS, LOWER_TAILS[::-1]))
    quantiles = np.where(SCORES < 0, np.interp(tails, below, fine[1:]), np.interp(tails, above, fine[-2::-1]))
    warp = Warp.through(SCORES, quantiles)
    y = warp.inverse(t)
    weights, basis, values = np.exp(-np.minimum(y**2, 100) / 12), _basis(y, t, warp(y)[1]).T, walk[:, 2:].T
    # A shift matters in units of its own scale.
    units = [np.exp(np.interp(0, y, scale) - scale) for scale in values[later : 2 * later]]
    is_heavy = min(-t[0], t[-1]) > HEAVY
    fits = [
        _smoothed(basis, each, weights * (units[k] if k < later else 1), is_heavy and later <= k < 2 * later)
        for k, each in enumerate(values)
    ]
    return Stage(warp, np.reshape(fits, (-1, DEGREE + 5)))


def _smoothed(basis: np.ndarray, values: np.ndarray, weights: np.ndarray, grows: bool) -> np.ndarray:
    """The fit of least degree that is close. One that followed every wiggle would cost more nodes than it saved."""
    counts = range(2, min(DEGREE + 3, len(values) - 1))
    # Powers of t are the last resort, for a thin curved ridge, since they run wild beyond the walk.
    curves = [[0, 1, -2], [0, 1, -2, -1]] if len(values) > 6 else []
    # In a heavy tail the later scales grow as dt/dy does. A polynomial would overshoot that beyond the walk.
    if grows:
        fit = np.zeros(basis.shape[1])
        fit[[1, -3]] = np.linalg.lstsq(basis[:, [1, -3]] * weights[:, None], values * weights)[0]
        if abs((basis @ fit - values) * weights).max() < 20 * CLOSE:
            return fit
    best, least = np.zeros(basis.shape[1]), np.inf
    for used in [*(list(range(count)) for count in counts), *curves]:
        columns = basis[:, used] * weights[:, None]
        sizes = np.linalg.norm(columns, axis=0) if used[-1] < 0 else 1
        fit = np.linalg.lstsq(columns / sizes, values * weights, rcond=1e-4)[0] / sizes
        if (miss := abs(columns @ fit - values * weights).max()) < least / 4 or used[-1] > 0:
            best[:], best[used], least = 0, fit, miss
        if least < CLOSE:
            break
    return best
