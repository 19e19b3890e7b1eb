"""What one level of nodes gives for a question: a moment, a probability, a quantile or the evidence."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import sympy
from sympy import Basic, Dummy, Expr, Mul, S, Tuple

from symbayes.errors import DomainError, PrecisionError, UnsupportedError
from symbayes.oracle.cubature.arrays import Scope, scipy_special
from symbayes.oracle.cubature.coordinates import bounded, unbounded
from symbayes.oracle.cubature.grids import Batch, TooLarge
from symbayes.oracle.cubature.nodes import Nodes, Tier
from symbayes.oracle.cubature.quantities import Quantities
from symbayes.oracle.cubature.transport import LOWER_TAILS, SCORES, Warp
from symbayes.special import Element, Generic, free, rebuild, rewrite

LARGEST_CLOUD = 12_000_000


class Reading(NamedTuple):
    value: float
    influence: Any
    """For each node, about how far the value moves when the node gains a share of the mass, over that share."""
    size: float
    """Of the numbers whose rounding it inherits."""


def _shares(tier: Tier) -> np.ndarray:
    weights = tier.weights
    return weights / weights.sum()


class Summary:
    is_stepped = False

    def __call__(self, tier: Tier) -> Reading:
        raise NotImplementedError


class Evidence(Summary):
    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes

    def __call__(self, tier: Tier) -> Reading:
        nodes, weights = self.nodes, tier.weights
        value = np.log(weights.sum()) + nodes.top + nodes.density.constant
        return Reading(value, np.ones(len(weights)), abs(nodes.top) + nodes.density.magnitude)


class Moment(Summary):
    """The mean of one quantity, or the covariance of two."""

    def __init__(self, nodes: Nodes, root: Scope, expressions: list[Basic]) -> None:
        self.quantities, self.known = Quantities(nodes, root, expressions), WeakKeyDictionary[Batch, Any]()
        given = self._given(nodes.probes[0], 0) if nodes.size else np.zeros((3, 0))
        if where := nodes.diverging(
            np.log(
                abs(given[0] if len(expressions) == 1 else given[0] * given[1]) + abs(given[2]) * (len(expressions) > 1)
            )
        ):
            raise PrecisionError(f"a moment is infinite or undefined: its integral diverges {where}")

    def _given(self, batch: Batch, order: int) -> np.ndarray:
        """By node: the means of the first and the last quantity, and their covariance."""
        quantities = self.quantities

        def work(scope: Scope, count: int, factor: Any) -> np.ndarray:
            values, chances = quantities.cloud(scope, count, factor, order)
            first, last = ((chances * each).sum(axis=0) for each in (values[0], values[-1]))
            return np.stack([first, last, (chances * (values[0] - first) * (values[-1] - last)).sum(axis=0)])

        known, key = self.known.setdefault(batch, {}), None if quantities.is_fixed() else order
        if key not in known:
            known[key] = quantities.over(batch, work, quantities.size(order) ** len(quantities.forms))
        return known[key]

    def __call__(self, tier: Tier) -> Reading:
        shares, given = _shares(tier), np.hstack([self._given(batch, tier.order) for batch in tier.batches])
        first, last, within = np.where(shares == 0, 0, given)
        means = shares @ first, shares @ last
        if len(self.quantities.expressions) == 1:
            return Reading(means[0], abs(first - means[0]), abs(shares) @ (abs(first) + np.sqrt(abs(within))))
        terms = (first - means[0]) * (last - means[1]) + within
        value, spread = shares @ terms, math.sqrt(abs(shares) @ abs(terms))
        return Reading(value, abs(terms - value), spread * (spread + abs(means[0]) + abs(means[1])))


class Normal(Summary):
    """The distribution of a quantity that is normal at each node."""

    def __init__(self, kind: str, quantities: Quantities, at: float) -> None:
        self.kind, self.quantities, self.at = kind, quantities, at

    def _work(self, scope: Scope, count: int, factor: Any) -> np.ndarray:
        (mean,), ((spread,),) = self.quantities.normal_law(scope, factor)
        return np.stack(np.broadcast_arrays(mean, spread))

    def __call__(self, tier: Tier) -> Reading:
        shares, given = _shares(tier), np.hstack([self.quantities.over(b, self._work, 1) for b in tier.batches])
        means, spreads = np.where(shares == 0, 1, given)
        sign = -1 if self.kind in ("sf", "isf") else 1

        def law(x: float) -> tuple[np.ndarray, np.ndarray]:
            z = (x - means) / spreads
            return scipy_special().ndtr(sign * z), np.exp(-z * z / 2) / (spreads * math.sqrt(2 * math.pi))

        if self.kind not in ("quantile", "isf"):
            terms = law(self.at)[self.kind == "pdf"]
            return Reading(value := shares @ terms, abs(terms - value), abs(value))
        centre, width = shares @ means, abs(shares) @ spreads
        x = _root(lambda x: tuple(shares @ part for part in law(x)), self.at, sign, centre, width)
        tails, heights = law(x)
        return Reading(x, abs(tails - self.at) / (shares @ heights), abs(x) + width)


def _root(law: Callable[[float], Any], goal: float, sign: int, x: float, width: float) -> float:
    """Where a tail reaches the goal: Newton's method, inside a bracket."""
    low, high = -math.inf, math.inf
    for _ in range(200):
        tail, height = law(x)
        low, high = (x, high) if sign * (tail - goal) < 0 else (low, x)
        step = np.clip(sign * (goal - tail) / height, -width, width) if height > 0 else width if low == x else -width
        if min(abs(step), high - low) < 1e-14 * (abs(x) + width):
            break
        x, width = x + step if low < x + step < high else (low + high) / 2, max(width, 2 * abs(step))
    return x


class Scores:
    """A quantity on a scale where its law is near a standard normal, so that a step in it can be smoothed evenly."""

    def __init__(self, values: np.ndarray, shares: np.ndarray, ends: list[Any] | None) -> None:
        live = values[shares != 0]
        if ends is None:
            ends = [0.0 if live.min() >= 0 else None, 1.0 if live.min() >= 0 and live.max() <= 1 else None]
        self.ends, moved = ends, np.clip(unbounded(values, *ends), -1e300, 1e300)
        order = np.argsort(moved, axis=None)
        ladder, below = moved.ravel()[order], np.cumsum(shares.ravel()[order]) - shares.ravel()[order] / 2
        middle = abs(SCORES) <= 3.5
        quantiles = np.interp(LOWER_TAILS[middle], np.maximum.accumulate(below), ladder)
        if not 0 < np.ptp(quantiles) < 1e299:
            raise PrecisionError("the law of a quantity is too narrow for a grid to resolve")
        self.warp = Warp.through(SCORES[middle], quantiles)
        if shares.min() < 0:  # a sparse grid has good moments, but no quantiles
            mean = np.sum(shares * moved)
            self.warp = Warp(mean, {0: math.sqrt(abs(np.sum(shares * (moved - mean) ** 2)))})
        self.values = self.warp.inverse(moved)

    def of(self, x: float) -> float:
        moved = unbounded(np.float64(x), *self.ends)
        return float(moved if np.isinf(moved) else self.warp.inverse(moved))

    def above(self, y: float, bandwidth: float) -> np.ndarray:
        """The step at y, without its frequencies beyond the bandwidth."""
        return 0.5 + scipy_special().sici(bandwidth * (self.values - y))[0] / math.pi

    def spike(self, y: float, bandwidth: float) -> np.ndarray:
        return np.sinc(bandwidth * (self.values - y) / math.pi) * bandwidth / math.pi

    def back(self, y: float) -> tuple[float, float]:
        """The quantity and its slope."""
        moved, slope = self.warp(np.array(y))
        x, log_slope = bounded(moved, *self.ends)
        return float(x), float(slope * np.exp(log_slope))


class Stepped(Summary):
    """A summary with steps in it. A grid resolves a smooth density but no step, so each is cut to the grid's bandwidth.

    That changes the integral only by the density's own spectrum beyond the bandwidth, which falls level by level.
    """

    is_stepped = True

    def __init__(self, nodes: Nodes, root: Scope, expressions: list[Basic]) -> None:
        self.quantities, self.root = Quantities(nodes, root, expressions), root
        self.ends = [_ends(nodes, expression) for expression in expressions]

    def cloud(self, tier: Tier) -> tuple[np.ndarray, np.ndarray, float]:
        """Values by quantity, point and node; their shares of the mass; and the bandwidth."""
        quantities, size = self.quantities, self.quantities.size(tier.order, True)

        def work(scope: Scope, count: int, factor: Any) -> np.ndarray:
            values, chances = quantities.cloud(scope, count, factor, tier.order, True)
            if chances.size / count * len(tier.weights) * (1 + len(values)) > LARGEST_CLOUD:
                raise TooLarge
            return np.stack([chances, *values])

        shares, width = _shares(tier), size ** len(quantities.forms)
        cloud = np.where(
            shares == 0, 0, np.concatenate([quantities.over(b, work, width) for b in tier.batches], axis=-1)
        )
        return (
            cloud[1:],
            cloud[0] * shares,
            min(tier.bandwidth, 1.3 * math.sqrt(size) if len(cloud[0]) > 1 else math.inf),
        )


def _ends(nodes: Nodes, quantity: Basic) -> list[Any] | None:
    symbol, density = quantity.base if isinstance(quantity, Element) else quantity, nodes.density
    unknown = next((u for u in density.all if u.symbol == symbol and u.block.kind == "real" and not u.limits), None)
    is_known = unknown and (free(unknown.block.lower) | free(unknown.block.upper)).isdisjoint(density.unknowns)
    return unknown.ends(density.root) if unknown and is_known else None


class Marginal(Stepped):
    """The distribution of one continuous quantity."""

    def __init__(self, kind: str, nodes: Nodes, root: Scope, quantity: Basic, at: float) -> None:
        super().__init__(nodes, root, [quantity])
        self.kind, self.at = kind, at

    def __call__(self, tier: Tier) -> Reading:
        (values,), shares, bandwidth = self.cloud(tier)
        scores, sign, ones = (
            Scores(values, shares, self.ends[0]),
            -1 if self.kind in ("sf", "isf") else 1,
            np.ones(shares.shape[1]),
        )

        def law(y: float) -> tuple[float, float]:
            above = scores.above(y, bandwidth)
            return np.sum(shares * (above if sign < 0 else 1 - above)), np.sum(shares * scores.spike(y, bandwidth))

        if self.kind in ("quantile", "isf"):
            y = _root(law, self.at, sign, sign * scipy_special().ndtri(self.at), 0.5)
            x, slope = scores.back(y)
            return Reading(x, ones * (scale := slope / abs(law(y)[1])), abs(x) + scale)
        y = scores.of(self.at)
        if self.kind != "pdf":
            return Reading(law(y)[0], ones, 1)
        return Reading(law(y)[1] / (slope := scores.back(y)[1]), ones / slope, 1 / slope)


class Blend(Stepped):
    """The mean of a function of steps, each of which is a `Dummy` for quantity > level."""

    def __init__(self, nodes: Nodes, root: Scope, blend: Basic, steps: dict[tuple[Expr, Expr], Dummy]) -> None:
        parts: dict[Basic, Dummy] = {}

        def named(node: Basic) -> Basic:
            if not free(node).isdisjoint(steps.values()):
                return rebuild(node, tuple(map(named, node.args))) if node.args else node
            return parts.setdefault(node, Dummy()) if free(node) & nodes.density.unknowns else node

        self.blend, self.steps, self.parts = named(blend), steps, parts
        super().__init__(nodes, root, [*(quantity for quantity, _ in steps), *parts])
        if parts:
            Moment(nodes, root, [sympy.Add(*(abs(part) for part in parts))])  # which refuses one that diverges

    def __call__(self, tier: Tier) -> Reading:
        values, shares, bandwidth = self.cloud(tier)
        known = dict(zip(self.parts.values(), values[len(self.steps) :], strict=True))
        for ((_, level), name), each, ends in zip(self.steps.items(), values, self.ends, strict=False):
            scores = Scores(each, shares, ends)
            known[name] = scores.above(scores.of(float(self.root(level))), bandwidth)
        terms = Scope(known, self.root, 1)(self.blend)
        size = 1 + np.sum(abs(shares * terms))
        return Reading(np.sum(shares * terms), size + abs(terms).mean(axis=0), size)


def _with_steps(quantity: Basic, moving: frozenset[Basic], unknowns: frozenset[Basic]) -> tuple[Basic, dict]:
    """Conditions on the moving symbols, and the kinks and choices that they make, as arithmetic in steps."""
    steps: dict[tuple[Expr, Expr], Dummy] = {}

    def above(gap: Expr) -> Expr:
        if not free(gap).isdisjoint(steps.values()):
            raise UnsupportedError("on a grid, a condition may not be about a quantity that has conditions in it")
        level, rest = gap.as_independent(*unknowns, as_Add=True)
        if rest.could_extract_minus_sign():
            return 1 - steps.setdefault((-rest, level), Dummy(real=True))
        return steps.setdefault((rest, -level), Dummy(real=True))

    def number(test: Basic) -> Expr:
        return test if isinstance(test, Expr) else sympy.Piecewise((1, test), (0, True))

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if free(node).isdisjoint(moving) or not node.args:
            return node
        if node.is_Relational:
            if node.rel_op in ("==", "!="):
                return S(int(node.rel_op == "!="))
            return above(parts[0] - parts[1] if node.rel_op[0] == ">" else parts[1] - parts[0])
        if isinstance(node, (sympy.And, sympy.Or, sympy.Not)):
            if isinstance(node, sympy.And):
                return Mul(*map(number, parts))
            return 1 - (parts[0] if isinstance(node, sympy.Not) else Mul(*(1 - number(part) for part in parts)))
        if isinstance(node, sympy.functions.elementary.piecewise.ExprCondPair):
            return Tuple(*parts)
        if isinstance(node, (sympy.Piecewise, Generic)):
            pairs: Any = parts if node.is_Piecewise else [parts[:2], (parts[2], S.true)]
            if not any(isinstance(test, Expr) for _, test in pairs):
                return sympy.Piecewise(*map(tuple, pairs))
            total = S.Zero
            for value, test in reversed(pairs):
                total = value if test is S.true else number(test) * value + (1 - number(test)) * total
            return total
        if isinstance(node, (sympy.Abs, sympy.sign)):
            return (2 * above(parts[0]) - 1) * (parts[0] if isinstance(node, sympy.Abs) else 1)
        if isinstance(node, (sympy.Max, sympy.Min)) and len(parts) == 2:
            first, second = parts if isinstance(node, sympy.Max) else parts[::-1]
            return second + above(parts[0] - parts[1]) * (first - second)
        is_linear = node.is_Add or node.is_Mul or free(Tuple(*parts)).isdisjoint(steps.values())
        if isinstance(node, (sympy.Max, sympy.Min, sympy.floor, sympy.ceiling)) or not is_linear:
            raise UnsupportedError(f"a grid cannot resolve the kinks and steps of {node}")
        return rebuild(node, parts)

    return number(rewrite(quantity, rule)), steps


def summary_of(kind: str, nodes: Nodes, root: Scope, quantities: list[Basic]) -> Summary:
    density = nodes.density
    moving = frozenset(unknown.symbol for unknown in density.all if unknown.block.kind != "integer")
    if kind == "log_evidence":
        return Evidence(nodes)
    if kind == "P" and (event := quantities[0]).is_Relational and event.rel_op not in ("==", "!="):
        level, rest = (event.gts - event.lts).as_independent(*density.unknowns, as_Add=True)
        if free(rest) & density.unknowns <= moving:
            is_below = rest.could_extract_minus_sign()
            kind, quantities = ("cdf", [-rest, level]) if is_below else ("sf", [rest, -level])
    found = [_with_steps(quantity, moving, density.unknowns) for quantity in quantities]
    if kind in ("E", "P") and found[0][1]:
        return Blend(nodes, root, *found[0])
    if any(steps for _, steps in found):
        raise UnsupportedError("on a grid, a quantity with kinks or steps has a mean but no other summary")
    if kind in ("E", "P", "Cov"):
        return Moment(nodes, root, [expression for expression, _ in found])
    if not free(quantities[0]) & density.unknowns <= moving:
        raise UnsupportedError(f"on a grid, {quantities[0]} has probabilities and moments but no other summary")
    at, given = float(np.ravel(root(quantities[1]))[0]), Quantities(nodes, root, quantities[:1])
    if kind in ("quantile", "isf") and not 0 < at < 1:
        raise DomainError(f"on a grid, a quantile's probability must be strictly between 0 and 1, not {at:g}")
    return Normal(kind, given, at) if given.is_normal else Marginal(kind, nodes, root, quantities[0], at)
