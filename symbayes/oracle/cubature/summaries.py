"""What one level of nodes gives for a question: here, a moment or the evidence."""

from __future__ import annotations

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from sympy import Basic

from symbayes.errors import PrecisionError
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.charts import Tier
from symbayes.oracle.cubature.grids import Batch
from symbayes.oracle.cubature.nodes import Nodes
from symbayes.oracle.cubature.quantities import Quantities


class Reading(NamedTuple):
    value: float
    influence: Any
    """For each node, about how far the value moves when the node gains a share of the mass, over that share."""
    size: float
    """Of the numbers whose rounding it inherits."""
    residue: float = 0.0
    """The share of the mass that smoothing its steps may have moved."""
    inner: float = 0.0
    """How far the value moves when the effects' means and sds are out by one sd."""


class Summary:
    is_stepped = False
    bandwidth = math.inf
    """The most that its steps may use."""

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
        self.is_zero = len(expressions) == 1 and self.quantities.is_centred
        first, last, within = abs(self._given(nodes.probes[0], 0)) if nodes.size else np.zeros((3, 0))
        if where := nodes.diverging(
            np.log(first + np.sqrt(within) if len(expressions) == 1 else first * last + within)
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
            known[key] = quantities.over(batch, work, quantities.width(order))
        return known[key]

    def __call__(self, tier: Tier) -> Reading:
        if self.is_zero:
            return Reading(0.0, np.zeros(len(tier.weights)), 0.0)
        shares, given = tier.shares, np.hstack([self._given(batch, tier.order) for batch in tier.batches])
        first, last, within = np.where((shares == 0) & (tier.doubts == 0), 0, given)
        means, is_inner = (shares @ first, shares @ last), bool(self.quantities.linear)
        if len(self.quantities.expressions) == 1:
            inner = abs(shares) @ np.sqrt(abs(within))
            return Reading(means[0], abs(first - means[0]), abs(shares) @ abs(first) + inner, inner=inner * is_inner)
        terms = (first - means[0]) * (last - means[1]) + within
        value, spread = shares @ terms, math.sqrt(abs(shares) @ abs(terms))
        return Reading(
            value, abs(terms - value), spread * (spread + abs(means[0]) + abs(means[1])), inner=2 * spread**2 * is_inner
        )
