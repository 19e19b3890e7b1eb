"""The functions that a generated module carries with it, where it uses them. Their source is copied as it stands."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.special as sc
from numpy.random import Generator
from scipy import stats

prepare: Any = None
"""Each module has its own."""


def sample(data: dict, start: dict, rng: Generator, draws: int = 1000) -> dict:
    """The value of each unknown after each sweep, stacked along a new first axis."""
    begin, sweep = prepare(data)
    chain = [begin(start)]
    for _ in range(draws):
        chain.append(_checked(sweep(chain[-1], rng)))
    return {name: np.array([state[name] for state in chain[1:]]) for name in chain[-1]}


def fit(data: dict, start: dict, steps: int | None = None, tolerance: float = 1e-10) -> dict:
    """The state after some sweeps; by default, once a sweep moves no array by more than `tolerance` of its size."""
    begin, sweep = prepare(data)
    state = begin(start)
    for _ in range(100_000 if steps is None else steps):
        before, state = state, _checked(sweep(state))
        if steps is None and all(
            np.max(abs(state[name] - value), initial=0) <= tolerance * np.max(np.abs(value), initial=1e-100)
            for name, value in before.items()
        ):
            return state
    if steps is None:
        raise ArithmeticError("100,000 sweeps did not reach a fixed point")
    return state


def _checked(state: dict) -> dict:
    for name, value in state.items():
        if np.isnan(value).any():
            raise ArithmeticError(f"{name} is no longer a number: the iteration has degenerated")
    return state


def _require(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise ValueError(message)


def _read(values: dict, name: str, axes: int, kind: type = float) -> Any:
    """In column order, so that the first axis, which runs over the data, is the fastest."""
    _require(name in values, f"no value is given for {name}")
    array = np.array(values[name], dtype=float, order="F")
    _require(array.ndim == axes, f"{name} must have {axes} axes, not {array.ndim}")
    _require(np.isfinite(array), f"{name} must be finite")
    _require(kind is float or array == np.floor(array), f"{name} must be whole")
    return array.astype(kind)[()]


def _is_definite(matrix: Any) -> Any:
    return np.allclose(matrix, matrix.mT, rtol=1e-9, atol=0) and np.linalg.eigvalsh(matrix) > 0


def _log(x: Any) -> Any:
    """log |x|, with log 0 finite, so that 0 log 0 is 0."""
    return np.maximum(np.log(np.abs(x)), -1e300)


def _log_sum_exp(x: Any, axis: int) -> Any:
    top = np.maximum(x.max(axis=axis, keepdims=True), -1e300)
    return np.log(np.exp(x - top).sum(axis=axis)) + top.squeeze(axis)


def _whitener(matrix: Any) -> Any:
    """W with WᵀW the inverse of each matrix, by triangular solves with its Cholesky factor."""
    root, identity = np.linalg.cholesky(matrix), np.eye(matrix.shape[-1])
    if root.ndim == 2:
        return scipy.linalg.solve_triangular(root, identity, lower=True, check_finite=False)
    return np.linalg.solve(root, identity)


def _totals(labels: tuple, sizes: tuple, values: Any = None) -> Any:
    """For each combination of labels, the total of the values that have it, or their number."""
    cells = np.ravel_multi_index(np.broadcast_arrays(*labels), sizes)
    if values is None:
        return np.bincount(cells.ravel(), minlength=np.prod(sizes)).reshape(sizes)
    outer = values.shape[: values.ndim - cells.ndim]
    totals = [np.bincount(cells.ravel(), values[place].ravel(), np.prod(sizes)) for place in np.ndindex(outer)]
    return np.reshape(totals, outer + sizes)


def _categorical(rng: Generator, logs: Any, size: Any) -> Any:
    """Labels from 1, with probabilities in proportion to exp(logs) along the last axis."""
    logs = (logs if size is None else np.broadcast_to(logs, np.r_[size, logs.shape[-1]])).T
    top = logs.max(axis=0)
    if not (top > -1e299).all():
        raise ArithmeticError("no label is possible, given the other unknowns")
    running = np.exp(logs - top).cumsum(axis=0)
    return 1 + (running[:-1] <= rng.random(top.shape) * running[-1]).sum(axis=0).T


def _dirichlet(rng: Generator, alpha: Any, shape: Any) -> Any:
    """Through the logarithms of gamma draws, which a small alpha would take to 0."""
    return sc.softmax(np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha, axis=-1)


def _bartlett(rng: Generator, df: Any, shape: tuple) -> Any:
    """A triangular A with AAᵀ ~ Wishart(df, I)."""
    squares = rng.chisquare(np.expand_dims(df, -1) - np.arange(shape[-1]), shape[:-1])
    return np.tril(rng.standard_normal(shape), -1) + np.sqrt(squares)[..., None] * np.eye(shape[-1])


def _matrix_normal(rng: Generator, mean: Any, rows: Any, columns: Any, shape: tuple) -> Any:
    return mean + np.linalg.cholesky(rows) @ rng.standard_normal(shape) @ np.linalg.cholesky(columns).mT


def _vec_normal(rng: Generator, mean: Any, cov: Any, shape: tuple) -> Any:
    stacked = np.linalg.cholesky(cov) @ rng.standard_normal((*shape[:-2], shape[-2] * shape[-1], 1))
    return mean + stacked.reshape(*shape[:-2], shape[-1], shape[-2]).mT


def _wishart(rng: Generator, df: Any, scale: Any, shape: tuple) -> Any:
    root = np.linalg.cholesky(scale) @ _bartlett(rng, df, shape)
    return root @ root.mT


def _inverse_wishart(rng: Generator, df: Any, scale: Any, shape: tuple) -> Any:
    root = np.linalg.solve(_bartlett(rng, df, shape), np.linalg.cholesky(scale).mT)
    return root.mT @ root


def _truncated_normal(rng: Generator, lower: Any, upper: Any, size: Any) -> Any:
    """By the inverse cdf on the log scale, reflected to where the lower tail is the small one."""
    sign = np.where(lower > -upper, -1.0, 1.0)
    first, last = np.minimum(sign * lower, sign * upper), np.maximum(sign * lower, sign * upper)
    u = rng.random(size)
    return sign * sc.ndtri_exp(np.logaddexp(sc.log_ndtr(first) + np.log(u), sc.log_ndtr(last) + np.log1p(-u)))


def _truncated(rng: Generator, law: Any, lower: Any, upper: Any, size: Any) -> Any:
    """By the inverse of whichever tail is the small one."""
    before = np.ceil(lower) - 1 if isinstance(law.dist, stats.rv_discrete) else lower
    u, is_low = rng.random(size), law.cdf(before) < 0.5
    below, above = (u * tail(before) + (1 - u) * tail(upper) for tail in (law.cdf, law.sf))
    if not np.all(np.where(is_low, below, above) > 1e-300):
        raise ArithmeticError("the range of a truncated law holds too little probability for floats")
    return np.clip(np.where(is_low, law.ppf(below), law.isf(above)), lower, upper)


def _gig(rng: Generator, p: Any, a: Any, b: Any, size: Any) -> Any:
    """For p = 1/2, the reciprocal of Michael, Schucany and Haas's inverse Gaussian draw, which allows b = 0."""
    mean = np.sqrt(b / a)
    if np.any(p != 0.5):
        return stats.geninvgauss.rvs(p, a * mean, scale=mean, size=size, random_state=rng)
    half = rng.chisquare(1, size) / (2 * a)
    root = mean + half + np.sqrt(half * (2 * mean + half))
    return np.where(rng.random(size) * (root + mean) < root, root, mean**2 / root)


def _polya_gamma(rng: Generator, b: Any, c: Any, size: Any) -> Any:
    """A sum of b draws of PG(1, c), each by the alternating-series sampler of Polson, Scott and Windle (2013)."""
    _require(b == np.floor(b), "Pólya-Gamma draws need a whole b")
    b, c = (np.broadcast_to(each, () if size is None else size) for each in (b, c))
    owner = np.repeat(np.arange(b.size), np.int_(b).ravel())
    total, cut = np.zeros(b.size), 0.64
    while owner.size:
        z = np.abs(c.ravel()[owner]) / 2
        rate = np.pi**2 / 8 + z**2 / 2
        # The proposal is exponential above the cut. Below it, it is a Lévy law thinned by exp(-z²x/2) where z is
        # small, and an inverse Gaussian that may overshoot the cut where z is large.
        is_small, tail = z < 1 / cut, sc.ndtr(-(cut**-0.5))
        left = np.where(is_small, np.log(4 * tail), np.log(2) - z)
        is_right = rng.random(z.size) < sc.expit(np.log(np.pi / 2 / rate) - rate * cut - left)
        levy, wald = sc.ndtri(tail * (1 - rng.random(z.size))) ** -2, rng.wald(1 / np.maximum(z, 1), 1)
        x = np.where(is_right, cut + rng.standard_exponential(z.size) / rate, np.where(is_small, levy, wald))
        kept = np.where(is_right, 1, np.where(is_small, np.exp(-(z**2) * x / 2), x <= cut))
        decay = np.where(is_right, np.pi**2 * x / 2, 2 / x)
        series = sum((-1) ** k * (2 * k + 1) * np.exp(-k * (k + 1) * decay) for k in range(4))
        accepted = rng.random(z.size) < kept * series
        total += np.bincount(owner[accepted], x[accepted] / 4, b.size)
        owner = owner[~accepted]
    return total.reshape(b.shape)


def _slice(rng: Generator, log_density: Callable, x: Any, lower: Any, upper: Any) -> Any:
    """Neal's (2003) slice sampler, shrinking from the whole range, on a scale on which that range is (0, 1)."""
    origin = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0))

    def height(u: Any) -> tuple:
        above, below = np.where(np.isfinite(upper), 0, 1 / (1 - u)), np.where(np.isfinite(lower), 0, 1 / u)
        width = np.where(np.isfinite(upper - lower), upper - lower, 0)
        point = origin + width * u + np.where(above, above - 1, 0) - np.where(below, below - 1, 0)
        return point, log_density(point) + np.log(width + above**2 + below**2)

    y = x - origin
    u = np.select(
        [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)],
        [y / (upper - lower), y / (1 + y), 1 / (1 - y)],
        2 / (2 - y + np.hypot(2, y)),
    )
    level = height(u)[1] - rng.standard_exponential(u.shape)
    _require(level > -1e299, "the start has no density, given the other unknowns")
    left, right, is_open = np.zeros(u.shape), np.ones(u.shape), np.ones(u.shape, bool)
    while is_open.any():
        trial = rng.uniform(left, right)
        point, value = height(trial)
        is_found = is_open & ((value > level) | (trial == u))
        x, is_open = np.where(is_found, point, x), is_open & ~is_found
        left, right = np.where(trial < u, trial, left), np.where(trial > u, trial, right)
    return x[()]
