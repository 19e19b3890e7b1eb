"""Summaries with steps in them: the probability of an event, and the mean of a quantity with kinks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import sympy
from sympy import Basic, Dummy, Expr, Mul, S, Tuple

from symbayes.errors import PrecisionError, UnsupportedError
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.charts import Tier
from symbayes.oracle.cubature.coordinates import bounded, unbounded
from symbayes.oracle.cubature.grids import TooLarge
from symbayes.oracle.cubature.nodes import Nodes
from symbayes.oracle.cubature.pointwise import scipy_special
from symbayes.oracle.cubature.quantities import Quantities, degree
from symbayes.oracle.cubature.summaries import Moment, Reading, Summary
from symbayes.oracle.cubature.transport import LOWER_TAILS, SCORES, Warp
from symbayes.special import Element, Generic, free, nodes, rebuild, replace, rewrite

LARGEST_CLOUD, HIGHEST_SOLVED = 12_000_000, 6


class Scores:
    """A quantity on a scale where its law is near a standard normal, so that a step in it can be smoothed evenly."""

    def __init__(self, values: np.ndarray, shares: np.ndarray, limits: list[float]) -> None:
        """Of the `limits`, the nearest on each side of the values is taken as an end of their range."""
        live, shares = values[shares != 0], shares / shares.sum()
        ends = [
            max((limit for limit in limits if limit <= live.min()), default=None),
            min((limit for limit in limits if limit >= live.max()), default=None),
        ]
        self.ends, moved = ends, np.clip(unbounded(values, *ends), -1e300, 1e300)
        order = np.argsort(moved, axis=None)
        ladder, below = moved.ravel()[order], np.cumsum(shares.ravel()[order]) - shares.ravel()[order] / 2
        middle = abs(SCORES) <= 3.5
        quantiles = np.interp(LOWER_TAILS[middle], np.maximum.accumulate(below), ladder)
        if not 0 < np.ptp(quantiles) < 1e299:
            raise PrecisionError("the law of a quantity is too narrow for a grid to resolve")
        self.warp = Warp.through(SCORES[middle], quantiles)
        if shares.min() < 0:  # a sparse grid has good moments, but no quantiles
            near = np.clip(moved, quantiles[0] - 3 * np.ptp(quantiles), quantiles[-1] + 3 * np.ptp(quantiles))
            mean = np.sum(shares * near)
            self.warp = Warp(mean, {0: math.sqrt(abs(np.sum(shares * (near - mean) ** 2)))})
        self.values = self.warp.inverse(moved)

    def of(self, x: float) -> float:
        moved = unbounded(np.float64(x), *self.ends)
        return float(moved if np.isinf(moved) else self.warp.inverse(moved))

    def above(self, y: float, bandwidth: float) -> np.ndarray:
        """The step at y, without its frequencies beyond the bandwidth."""
        return 0.5 + scipy_special().sici(bandwidth * (self.values - y))[0] / math.pi

    def residue(self, shares: np.ndarray, bandwidth: float) -> float:
        """From the law's spectrum just below the cut, where it should have died away."""
        return max(abs(np.sum(shares * np.exp(1j * part * bandwidth * self.values))) for part in (0.9, 1)) / 4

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
        self.limits = [_limits(nodes, expression) for expression in expressions]

    def cloud(self, tier: Tier) -> tuple[np.ndarray, np.ndarray, float]:
        """Values by quantity, point and node; their shares of the mass; and the bandwidth."""
        quantities, size = self.quantities, self.quantities.size(tier.order, True)

        def work(scope: Scope, count: int, factor: Any) -> np.ndarray:
            values, chances = quantities.cloud(scope, count, factor, tier.order, True)
            if chances.size / count * len(tier.weights) * (1 + len(values)) > LARGEST_CLOUD:
                raise TooLarge
            return np.stack([chances, *values])

        shares, width = tier.shares, quantities.width(tier.order, True)
        cloud = np.where(
            shares == 0, 0, np.concatenate([quantities.over(b, work, width, True) for b in tier.batches], axis=-1)
        )
        return (
            cloud[1:],
            cloud[0] * shares,
            min(self.bandwidth, tier.bandwidth, 1.3 * math.sqrt(size) if len(cloud[0]) > 1 else math.inf),
        )


def _limits(nodes: Nodes, quantity: Basic) -> list[float]:
    """Where its range may end: at an unknown's bounds or its kink; for any other quantity, at 0 or 1."""
    symbol, density = quantity.base if isinstance(quantity, Element) else quantity, nodes.density
    unknown = next((u for u in density.all if u.symbol == symbol and u.block.kind == "real" and not u.limits), None)
    if not unknown or (free(unknown.block.lower) | free(unknown.block.upper)) & density.unknowns:
        return [0.0, 1.0]
    return [*(np.ravel(end)[0] for end in unknown.ends(density.root) if end is not None), *unknown.kinks.values()]


class Blend(Stepped):
    """The mean of a function of steps, each of which is a `Dummy` for quantity > level."""

    def __init__(self, nodes: Nodes, root: Scope, blend: Basic, steps: dict[tuple[Expr, Expr], Dummy]) -> None:
        parts: dict[Basic, Dummy] = {}

        def named(node: Basic) -> Basic:
            if isinstance(node, Tuple) or not free(node).isdisjoint(steps.values()):
                return rebuild(node, tuple(map(named, node.args))) if node.args else node
            return parts.setdefault(node, Dummy()) if free(node) & nodes.density.unknowns else node

        self.blend, self.steps, self.parts = named(blend), steps, parts
        super().__init__(nodes, root, [*(quantity for quantity, _ in steps), *parts])
        if parts:
            Moment(nodes, root, [sympy.Add(*(abs(part) for part in parts))])  # which refuses one that diverges

    def __call__(self, tier: Tier) -> Reading:
        values, shares, bandwidth = self.cloud(tier)
        known = dict(zip(self.parts.values(), values[len(self.steps) :], strict=True))
        residue = 0.0
        for ((_, level), name), each, limits in zip(self.steps.items(), values, self.limits, strict=False):
            known[name] = np.zeros(shares.shape)
            for peak in tier.spans:
                scores = Scores(each[:, peak], shares[:, peak], limits)
                residue += scores.residue(shares[:, peak], bandwidth)
                known[name][:, peak] = scores.above(scores.of(float(self.root(level))), bandwidth)
        terms = Scope(known, self.root, 1)(self.blend)
        size = 1 + np.sum(abs(shares * terms))
        return Reading(np.sum(shares * terms), size + abs(terms).mean(axis=0), size, residue)


def as_polynomial(quantity: Basic, unknowns: frozenset[Basic]) -> tuple[Basic, list[Expr]] | None:
    """Its one scalar unknown and its coefficients, if it is curved. Its density has a pole wherever it turns."""
    found = {n for n in nodes(quantity) if isinstance(n, Element) and n.base in unknowns} or free(quantity) & unknowns
    if len(found) != 1 or not 1 < (degree(quantity, frozenset(found)) or 0) <= HIGHEST_SOLVED:
        return None
    polynomial = replace(quantity, dict.fromkeys(found, x := Dummy())).as_poly(x)
    if polynomial is None or polynomial.degree() < 2 or free(polynomial.as_expr()) & unknowns:
        return None
    return next(iter(found)), polynomial.all_coeffs()


def with_steps(
    quantity: Basic, moving: frozenset[Basic], unknowns: frozenset[Basic], root: Scope
) -> tuple[Basic, dict]:
    """Conditions on the moving symbols, and the kinks and choices that they make, as arithmetic in steps."""
    steps: dict[tuple[Expr, Expr], Dummy] = {}

    def above(gap: Expr) -> Expr:
        if not free(gap).isdisjoint(steps.values()):
            raise UnsupportedError("on a grid, a condition may not be about a quantity that has conditions in it")
        if polynomial := as_polynomial(gap, unknowns):
            coefficients = np.trim_zeros([np.ravel(root(c))[0] for c in polynomial[1]], "f") or [0]
            total = S(int(coefficients[0] * (-1) ** (len(coefficients) - 1) > 0))
            side = 1 - 2 * total
            for k, zero in enumerate(sorted(z.real for z in np.roots(coefficients) if not z.imag)):
                total += side * (-1) ** k * steps.setdefault((polynomial[0], sympy.Float(zero)), Dummy(real=True))
            return total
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
