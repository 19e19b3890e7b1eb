"""The law of one continuous quantity, from one level of nodes: its tails, density, quantiles, mode and HPD interval."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
from sympy import Basic, Gt, Lt

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.charts import Tier
from symbayes.oracle.cubature.nodes import Nodes
from symbayes.oracle.cubature.pointwise import scipy_special
from symbayes.oracle.cubature.quantities import Quantities
from symbayes.oracle.cubature.steps import Blend, Scores, Stepped, as_polynomial, with_steps
from symbayes.oracle.cubature.summaries import Evidence, Moment, Reading, Summary
from symbayes.special import free

SCAN, GAP = np.linspace(-3, 3, 19), 1e-4
Law = Callable[[float], Any]
"""For a point on a scale where the law is near a standard normal: the mass below it, and the density there."""


def _quantile(law: Law, goal: float) -> float:
    """Newton's method, inside a bracket."""
    low, high, y, width = -math.inf, math.inf, float(scipy_special().ndtri(goal)), 0.5
    for _ in range(200):
        below, height = law(y)
        low, high = (y, high) if below < goal else (low, y)
        step = np.clip((goal - below) / height, -width, width) if height > 0 else width if low == y else -width
        if min(abs(step), high - low) < 1e-14 * (abs(y) + 1):
            break
        y, width = y + step if low < y + step < high else (low + high) / 2, max(width, 2 * abs(step))
    return y


def _located(kind: str, law: Law, slope: Callable[[float], float], level: float, rise: Law | None) -> float:
    """A quantile, the mode or an end of the HPD interval.

    `slope` is the quantity's own along the scale, and `rise` the density's, where that has a closed form.
    """
    if kind == "quantile":
        return _quantile(law, level)

    def height(y: float) -> float:
        return law(y)[1] / slope(y)

    heights, solvers = np.array(list(map(height, SCAN))), import_module("scipy.optimize")  # slow to load
    top, rises = int(heights.argmax()), np.diff(heights) / heights.max()
    is_single = 0 < top < len(SCAN) - 1 and (rises[:top] > -0.01).all() and (rises[top:] < 0.01).all()
    if is_single and kind == "mode":
        with suppress(ValueError):
            rise = rise or (lambda y: height(y + GAP) - height(y - GAP))
            return solvers.brentq(rise, SCAN[top - 1], SCAN[top + 1], xtol=1e-13)
    elif is_single:
        start = [_quantile(law, (1 + side * level) / 2) for side in (-1, 1)]
        found = solvers.root(
            lambda ends: [
                law(ends[1])[0] - law(ends[0])[0] - level,
                (height(ends[1]) - height(ends[0])) / heights.max(),
            ],
            start,
            tol=1e-11,
        )
        if abs(found.fun).max() < 1e-10 and found.x[0] < SCAN[top] < found.x[1] and abs(found.x).max() < 5:
            return found.x[int(kind == "hpd_upper")]
    raise UnsupportedError(
        "a grid gives a mode or an HPD set only for a density that rises to one peak inside its range"
    )


def _reading(kind: str, law: Law, back: Law, at: float, ones: np.ndarray, rise: Law | None = None) -> Reading:
    y = _located(kind, law, lambda y: back(y)[1], at, rise)
    x, slope = back(y)
    # Differences leave an error of GAP² in a mode, which stands in the place of rounding.
    rounding = 1 if kind != "mode" else 1e3 if rise else 1e7
    return Reading(x, ones * (scale := slope / abs(law(y)[1])), abs(x) + scale * rounding)


class Normal(Summary):
    """For a quantity that is normal at each node, so that no step has to be smoothed."""

    def __init__(self, kind: str, quantities: Quantities, at: float) -> None:
        self.kind, self.quantities, self.at = kind, quantities, at

    def _work(self, scope: Scope, count: int, factor: Any) -> np.ndarray:
        (mean,), ((spread,),) = self.quantities.normal_law(scope, factor)
        return np.stack(np.broadcast_arrays(mean, spread))

    def __call__(self, tier: Tier) -> Reading:
        shares, given = tier.shares, np.hstack([self.quantities.over(b, self._work, 1) for b in tier.batches])
        means, spreads = np.where(shares == 0, 1, given)

        def each(x: float) -> np.ndarray:
            z = (x - means) / spreads
            tails = scipy_special().ndtr(-z if self.kind == "sf" else z)
            return np.stack([tails, np.exp(-z * z / 2) / (spreads * math.sqrt(2 * math.pi))])

        if self.kind in ("cdf", "sf", "pdf"):
            terms = each(self.at)[int(self.kind == "pdf")]
            return Reading(value := shares @ terms, abs(terms - value), abs(value))
        centre = shares @ means
        width = abs(shares) @ np.hypot(spreads, means - centre)

        def law(y: float) -> np.ndarray:
            return each(centre + width * y) @ shares * [1, width]

        def rise(y: float) -> float:
            return (each(x := centre + width * y)[1] * (means - x) / spreads**2) @ shares

        ones = np.full(len(shares), 0.5)
        return _reading(self.kind, law, lambda y: (centre + width * y, width), self.at, ones, rise)


class Marginal(Stepped):
    def __init__(self, kind: str, nodes: Nodes, root: Scope, quantity: Basic, at: float) -> None:
        super().__init__(nodes, root, [quantity])
        self.kind, self.at = kind, at

    def __call__(self, tier: Tier) -> Reading:
        (values,), shares, bandwidth = self.cloud(tier)
        scores, ones = Scores(values, shares, self.limits[0]), np.ones(shares.shape[1])

        # Each peak's grid resolves steps on that peak's own scale. A search for a mode scans one scale for all.
        is_whole = len(tier.spans) == 1 or self.kind in ("mode", "hpd_lower", "hpd_upper")
        parts = [(scores, shares)]
        if not is_whole:
            parts = [(Scores(values[:, k], shares[:, k], self.limits[0]), shares[:, k]) for k in tier.spans]

        def law(y: float) -> tuple[float, float]:
            (x, slope), below, height = scores.back(y), 1.0, 0.0
            for own, mass in parts:
                at = y if is_whole else own.of(x)
                below -= np.sum(mass * own.above(at, bandwidth))
                if np.isfinite(at):
                    height += np.sum(mass * own.spike(at, bandwidth)) * (1 if is_whole else slope / own.back(at)[1])
            return below, height

        # Each derivative of the distribution function magnifies the high frequencies.
        order = {"pdf": 1, "hpd_lower": 1, "hpd_upper": 1, "mode": 2}.get(self.kind, 0)
        residue = sum(own.residue(mass, bandwidth) for own, mass in parts) * bandwidth**order
        if self.kind not in ("cdf", "sf", "pdf"):
            return _reading(self.kind, law, scores.back, self.at, ones)._replace(residue=residue)
        below, height = law(y := scores.of(self.at))
        if self.kind != "pdf":
            return Reading(below if self.kind == "cdf" else 1 - below, ones, 1, residue)
        return Reading(height / (slope := scores.back(y)[1]), ones / slope, 1 / slope, residue)


def summary_of(kind: str, nodes: Nodes, root: Scope, quantities: list[Basic]) -> Summary:
    density = nodes.density
    moving = frozenset(unknown.symbol for unknown in density.all if unknown.block.kind != "integer")
    if kind == "log_evidence":
        return Evidence(nodes)
    is_continuous = free(quantities[0]) & density.unknowns <= moving
    if kind in ("cdf", "sf") and is_continuous and as_polynomial(quantities[0], density.unknowns):
        kind, quantities = "P", [(Lt if kind == "cdf" else Gt)(*quantities, evaluate=False)]
    elif kind == "P" and (event := quantities[0]).is_Relational and event.rel_op not in ("==", "!="):
        level, rest = (event.gts - event.lts).as_independent(*density.unknowns, as_Add=True)
        if free(rest) & density.unknowns <= moving and not as_polynomial(rest, density.unknowns):
            is_below = rest.could_extract_minus_sign()
            kind, quantities = ("cdf", [-rest, level]) if is_below else ("sf", [rest, -level])
    found = [with_steps(quantity, moving, density.unknowns, root) for quantity in quantities]
    if kind in ("E", "P") and found[0][1]:
        return Blend(nodes, root, *found[0])
    if any(steps for _, steps in found):
        raise UnsupportedError("on a grid, a quantity with kinks or steps has a mean but no other summary")
    if kind in ("E", "P", "Cov"):
        return Moment(nodes, root, [expression for expression, _ in found])
    if not is_continuous:
        raise UnsupportedError(f"on a grid, {quantities[0]} has probabilities and moments but no other summary")
    at, given = float(np.ravel(root(quantities[1]))[0]), Quantities(nodes, root, quantities[:1])
    if kind in ("quantile", "hpd_lower", "hpd_upper") and not 0 < at < 1:
        raise DomainError(f"on a grid, a probability must be strictly between 0 and 1, not {at:g}")
    return Normal(kind, given, at) if given.is_normal else Marginal(kind, nodes, root, quantities[0], at)
