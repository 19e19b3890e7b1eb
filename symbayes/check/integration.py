"""Weighted points that stand for a declared density: by enumeration, a dense precision, quadrature or sampling.

Every route but enumeration is random and is run several times over. The scatter of the runs measures its error.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from scipy import special, stats

from symbayes.check.arrays import Array, Values
from symbayes.check.density import Coordinates, Density
from symbayes.errors import UnsupportedError

RUNS, MOST_NODES, FEWEST_NODES, MOST_WORK = 8, 2**15, 2**11, 2**20
FEWEST_PER_AXIS, MOST_GAUSSIAN, MOST_SAMPLED, FEWEST_EFFECTIVE = 24, 200, 40, 30
TRIALS, MOST_ROUNDS, FREEDOM = 2**11, 40, 3
DEPTH = 30
"""How far a quadrature goes into each tail, in factors of e."""


@dataclass(frozen=True)
class Nodes:
    """One run. The weights add up to the integral of the density."""

    log_weights: Array
    values: Values
    thirds: Array = None
    """In which third of the way into the tails each node lies, from 0 to 2, where the route covers the tails."""

    @cached_property
    def log_shares(self) -> Array:
        return special.log_softmax(self.log_weights)


@dataclass(frozen=True)
class Frame:
    """Where the mass lies: a centre, a Cholesky factor of the spread, and the chances of each choice."""

    centre: Array
    root: Array
    chances: list[Array]


@dataclass(frozen=True)
class Integration:
    route: str
    runs: list[Nodes]
    frame: Frame | None = None


def integrated(density: Density, frame: Frame | None = None) -> Integration:
    """By the most accurate route that applies. A density that may have no finite integral needs another's frame."""
    size, counts, random = len(density.axes.is_line), density.axes.counts, np.random.default_rng(0)
    most = int(np.clip(2 ** (MOST_WORK // density.cost).bit_length() // 2, FEWEST_NODES, MOST_NODES))
    if not size and prod(counts) <= most * RUNS:
        choices = _product([np.arange(count) for count in counts]).astype(int)
        return Integration("enumeration", [Nodes(*_at(density, choices[:, :0], choices), np.zeros(len(choices), int))])
    if size > 2 and not counts and all(density.axes.is_line) and (runs := _gaussian(density, random)):
        return Integration("a dense precision matrix", runs)
    if size + len(counts) > MOST_SAMPLED:
        raise UnsupportedError(f"{size + len(counts)} unknowns that are not jointly normal are too many to integrate")
    if frame is None or (len(frame.centre), [*map(len, frame.chances)]) != (size, counts):
        frame = _fitted(density, random)
    if size and (per_axis := min(int((most / prod(counts)) ** (1 / size)), 2**13)) >= FEWEST_PER_AXIS:
        shifts = stats.qmc.LatinHypercube(size, seed=random).random(RUNS)
        return Integration(
            "quadrature", [_grid(density, frame, per_axis, shift, 1 + random.random() / 10) for shift in shifts], frame
        )
    runs = [_sampled(density, frame, most // 2, random)[0] for _ in range(RUNS)]
    if min(_effective(run.log_weights) for run in runs) < FEWEST_EFFECTIVE:
        raise UnsupportedError("importance sampling puts nearly all the weight on a few points")
    return Integration("importance sampling", runs, frame)


def _at(density: Density, reals: Array, choices: Array, frame: Frame | None = None) -> tuple[Array, Values]:
    place = (frame.centre, np.linalg.norm(frame.root, axis=1)) if frame else ()
    return density(Coordinates(reals, choices, *place))


def _product(axes: list[Array]) -> Array:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes)) if axes else np.zeros((1, 0))


def _uniform(size: int, count: int, random: np.random.Generator) -> Array:
    return stats.qmc.Sobol(size, seed=random).random(count).clip(1e-12, 1 - 1e-12)


def _effective(log_weights: Array) -> float:
    return float(np.nan_to_num(1 / (special.softmax(log_weights) ** 2).sum()))


def _gaussian(density: Density, random: np.random.Generator) -> list[Nodes] | None:
    """Where the log density is quadratic, differences give its precision exactly. The nodes have its very moments."""
    size = len(density.axes.is_line)
    if size > MOST_GAUSSIAN:
        return None
    centre, root, unit, (rows, columns) = np.zeros(size), np.eye(size), np.eye(size), np.triu_indices(size)

    def height(z: Array) -> tuple[Array, Values]:
        return _at(density, centre + z @ root.T, None)

    # The second pass, in standard units about the mean, removes the rounding of the first.
    for _ in range(2):
        heights = height(np.vstack([np.zeros(size), unit, unit[rows] + unit[columns]]))[0]
        middle, single, precision = heights[0], heights[1 : size + 1], np.zeros((size, size))
        precision[rows, columns] = precision[columns, rows] = (
            single[rows] + single[columns] - middle - heights[size + 1 :]
        )
        if not np.isfinite(precision).all() or np.linalg.eigvalsh(precision)[0] <= 0:
            return None
        centre = centre + root @ np.linalg.solve(precision, single - middle + np.diag(precision) / 2)
        root = root @ np.linalg.cholesky(np.linalg.inv(precision))
    runs, volume = [], np.linalg.slogdet(root)[1] + size * np.log(2 * np.pi) / 2
    for _ in range(RUNS):
        z = special.ndtri(_uniform(size, FEWEST_NODES, random))
        z = np.vstack([z, -z]) @ np.linalg.inv(np.linalg.cholesky(z.T @ z / len(z))).T
        heights, values = height(z)
        if not np.ptp(peaks := heights + (z * z).sum(axis=1) / 2) < 1e-6:
            return None
        runs.append(Nodes(np.full(len(z), peaks.mean() + volume - np.log(len(z))), values))
    return runs


def _sampled(density: Density, frame: Frame, count: int, random: np.random.Generator) -> tuple[Nodes, Array, Array]:
    """Importance sampling from a multivariate t law. The coordinates come with the nodes."""
    size = len(frame.centre)
    uniform = _uniform(size + 1 + len(frame.chances), count, random)
    z = special.ndtri(uniform[:, :size]) / np.sqrt(special.chdtri(FREEDOM, uniform[:, [size]]) / FREEDOM)
    proposal = special.gammaln((FREEDOM + size) / 2) - special.gammaln(FREEDOM / 2) - size * np.log(FREEDOM * np.pi) / 2
    proposal -= (FREEDOM + size) / 2 * np.log1p((z * z).sum(axis=1) / FREEDOM) + np.linalg.slogdet(frame.root)[1]
    choices = np.zeros((count, len(frame.chances)), int)
    for axis, chances in enumerate(frame.chances):
        choices[:, axis] = np.searchsorted(np.cumsum(chances)[:-1], uniform[:, size + 1 + axis])
        proposal += np.log(chances[choices[:, axis]])
    reals = frame.centre + z @ frame.root.T
    heights, values = _at(density, reals, choices, frame)
    is_held = (np.array(density.axes.is_line, bool) | (abs(reals) < 2 * DEPTH)).all(axis=1)
    return Nodes(np.where(is_held, heights - proposal - np.log(count), -np.inf), values), reals, choices


def _fitted(density: Density, random: np.random.Generator) -> Frame:
    """Moves a proposal towards the mass, with weights tempered so that each round learns from many points."""
    size, settled = len(density.axes.is_line), 0
    frame = Frame(np.zeros(size), np.eye(size), [np.full(count, 1 / count) for count in density.axes.counts])
    for _ in range(MOST_ROUNDS):
        nodes, reals, choices = _sampled(density, frame, TRIALS, random)
        if (possible := np.isfinite(nodes.log_weights).sum()) <= 2 * size:
            frame = Frame(frame.centre, 2 * frame.root, frame.chances)
            continue
        power = 1.0
        while _effective(power * nodes.log_weights) < min(possible / 2, TRIALS / 20):
            power /= 2
        weights = special.softmax(power * nodes.log_weights)
        # Taken about the old centre, the spread stays wide for as long as the centre is on the move.
        gaps = reals - frame.centre
        spread = 0.95 * (gaps.T * weights) @ gaps + 0.05 * power**2 * frame.root @ frame.root.T
        chances = [
            0.9 * np.bincount(column, weights, len(old)) + 0.1 / len(old)
            for column, old in zip(choices.T, frame.chances, strict=True)
        ]
        frame = Frame(weights @ reals, np.linalg.cholesky(spread + 1e-12 * np.diag(np.diag(spread))), chances)
        if (settled := settled + (power == 1)) == 3:
            break
    return frame


def _grid(density: Density, frame: Frame, count: int, shifts: Array, stretch: float) -> Nodes:
    """The shifted trapezoid rule, in coordinates where a tail that falls as a power falls doubly exponentially."""
    is_line = np.array(density.axes.is_line)
    # Lines come last in the Cholesky factor, so that their long reach does not move a logarithm.
    order = np.argsort(is_line, kind="stable")
    root = np.zeros_like(frame.root)
    root[np.ix_(order, order)] = np.linalg.cholesky((frame.root @ frame.root.T)[np.ix_(order, order)])
    # With one spacing for all the runs, the errors at two jumps could cancel alike in each.
    reach = stretch * np.arcsinh(np.where(is_line, DEPTH, DEPTH / np.diag(root)))
    axes = [end * (2 * (np.arange(count) + shift) / count - 1) for end, shift in zip(reach, shifts, strict=True)]
    points = _product([*axes, *map(np.arange, density.axes.counts)])
    t, choices = points[:, : len(axes)], points[:, len(axes) :].astype(int)
    once = np.sinh(t)
    gaps = np.where(is_line, np.sinh(once * is_line), once) @ root.T
    slopes = np.log(np.cosh(t) * np.cosh(once * is_line) * np.diag(root) * 2 * reach / count).sum(axis=1)
    depths = abs(np.where(is_line, once, gaps)).max(axis=1)
    heights, values = _at(density, frame.centre + gaps, choices, frame)
    thirds = np.minimum(3 * depths / DEPTH, 2).astype(int)
    return Nodes(np.where(depths <= DEPTH, heights + slopes, -np.inf), values, thirds)


def tail_ratio(runs: list[Nodes], log_size: Callable[[Nodes], Array]) -> tuple[float, float]:
    """Of the integral of a positive function: its outer third of depth over its middle third, and over the whole."""
    terms = np.concatenate([run.log_weights + log_size(run) for run in runs])
    if (top := np.max(terms, initial=-np.inf, where=terms < np.inf)) == -np.inf:
        return 0.0, 0.0
    masses = np.exp(terms - top, out=np.zeros(len(terms)), where=terms < np.inf)
    inner, middle, outer = np.bincount(np.concatenate([run.thirds for run in runs]), masses, 3)
    return (float(outer / middle), float(outer / (inner + middle + outer))) if outer else (0.0, 0.0)
