"""The law of some quantities given each node, as weighted points in the unknowns that were integrated out there."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sympy import Basic, Dummy, Expr, Sum

from symbayes.errors import UnsupportedError
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.effects import RULES, Effects, hermite
from symbayes.oracle.cubature.gaussian import LONGEST_PREDICTOR, Factor, Form, affine
from symbayes.oracle.cubature.grids import Batch
from symbayes.oracle.cubature.nodes import Nodes
from symbayes.oracle.cubature.terms import Rows, written_out
from symbayes.special import Element, Mean, free, over, rebuild

MOST_INNER = 3
# Numbers kept of Gaussian factors and of effects' moments, for later queries; and in one array of a query.
MOST_STORED, LARGEST_ARRAY = 50_000_000, 1 << 21
_SIZES = WeakKeyDictionary[Batch, int]()
Cloud = tuple[list[np.ndarray], np.ndarray]
"""Each quantity's values and their probabilities, by point and node."""
Work = Callable[[Scope, int, Factor | None], np.ndarray]
"""For the outer unknowns at so many nodes, and the Gaussian factor there."""


def _may_store(batch: Batch, each: int) -> bool:
    """Takes room for so many numbers a node, until the batch is dropped."""
    size = each * batch.points.shape[1]
    if fits := sum(_SIZES.values()) + size < MOST_STORED:
        _SIZES[batch] = _SIZES.get(batch, 0) + size
    return fits


class Quantities:
    def __init__(self, nodes: Nodes, root: Scope, expressions: Sequence[Basic]) -> None:
        self.nodes, self.density, self.root = nodes, nodes.density, root
        self.gaussian = self.density.gaussian
        self.normal = frozenset(self.gaussian.places if self.gaussian else ())
        self.names: dict[Basic, Dummy] = {}
        self.forms: dict[Dummy, Form] = {}
        self.members: dict[Dummy, Any] = {}
        self.kinds: dict[Dummy, tuple[Effects, int]] = {}
        self.expressions = [self._named(self.density.translated(expression)) for expression in expressions]
        if len(self.forms) + len(self.members) > MOST_INNER:
            raise UnsupportedError(
                f"on a grid, a quantity may depend on up to {MOST_INNER} random effects or linear functions of the "
                "normal unknowns"
            )
        degrees = [degree(expression, frozenset(self.forms)) for expression in self.expressions]
        self.degree = None if None in degrees else 2 * max(degrees)  # type: ignore[type-var,operator]
        self.linear = [
            name
            for name, member in self.members.items()
            if member.labels is None and all(degree(each, frozenset([name])) in (0, 1) for each in self.expressions)
        ]
        """The effects of which a moment needs only the mean and the variance."""

    def _named(self, node: Basic) -> Basic:
        """With a name for each largest linear function of the normal unknowns, and for each random effect."""
        density = self.density
        if node in self.names or free(node).isdisjoint(self.normal.union(density.effects)):
            return self.names.get(node, node)
        symbol = node.base if isinstance(node, Element) else node
        if symbol in density.effects and free(node) - {symbol} <= self.root.names:
            effects = density.effects[symbol]
            (place,) = Rows(self.root, ()).positions(node.args[1:], effects.unknown.shape)
            name, kind = self.names.setdefault(node, Dummy()), effects.kinds[int(place)]
            self.members[name], self.kinds[name] = effects.only(kind), (effects, kind)
            return name
        is_known = free(node) <= self.root.names | density.unknowns.difference(density.effects)
        if is_known and isinstance(node, Expr) and (form := affine(node, self.normal, density.unknowns, self.root)):
            self.forms[self.names.setdefault(node, Dummy())] = form
            return self.names[node]
        if isinstance(node, Mean):
            return self._named(over(Sum, node.body, node.plate) / node.plate.size)
        if (whole := written_out(node, self.root, LONGEST_PREDICTOR)) is not node:
            return self._named(whole)
        if isinstance(node, Element) or (hasattr(node, "bound_symbols") and node.bound_symbols):
            raise UnsupportedError(f"on a grid, no rule averages {node} over the unknowns inside it")
        return rebuild(node, tuple(map(self._named, node.args)))

    @property
    def is_normal(self) -> bool:
        """Whether the first is normal given the node."""
        return self.expressions[0] in self.forms

    @property
    def is_centred(self) -> bool:
        """Whether the first is normal about exactly 0, as the slope of a group with no data on it is."""
        if not (self.gaussian and self.is_normal):
            return False
        places = (self.gaussian.position(entry, Rows(self.root, ())) for _, entry in self.forms[self.expressions[0]])
        return not any(self.gaussian.is_tied[place] for place in places)

    def size(self, order: int, is_stepped: bool = False) -> int:
        """The points for each normal dimension. They rise with the level, so that comparing levels tests them too."""
        if self.degree is not None and not is_stepped:
            return self.degree // 2 + 1
        return (8 + 6 * order, 6 + 4 * order, 5 + 2 * order)[max(len(self.forms) + len(self.members), 1) - 1]

    def rule(self, name: Dummy, order: int) -> int:
        return min(max(self.kinds[name][0].rule - 1, 3) + order, len(RULES) - 1)

    def width(self, order: int, is_stepped: bool = False) -> int:
        """The size of the largest array in `cloud`, for one node."""
        members = {name: member for name, member in self.members.items() if is_stepped or name not in self.linear}
        points = math.prod(member.points(self.rule(name, order)) for name, member in members.items())
        points *= 2 ** (len(self.members) - len(members)) * self.size(order, is_stepped) ** len(self.forms)
        return points * max((member.rows for member in members.values()), default=1)

    def is_fixed(self) -> bool:
        """Whether every level treats a node alike."""
        return self.degree is not None and all(
            member.labels is not None or name in self.linear for name, member in self.members.items()
        )

    def _moments(self, batch: Batch, effects: Effects, kind: int) -> np.ndarray:
        """A member's mean and sd at each node. Once a second member is asked about, all are worked out together."""
        known = batch.memo.setdefault(effects, {})
        if kind in known:
            return known[kind]
        is_all = bool(known) and _may_store(batch, 2 * effects.size)
        chosen, density = effects if is_all else effects.only(kind), self.density
        parts = density.in_chunks(lambda u: chosen.moments(density.scope(u)[0], u.shape[1]), batch.points, chosen.width)
        found = np.concatenate(parts, axis=-1).swapaxes(0, 1)
        if not is_all:
            known.clear()
        known.update(enumerate(found, 0 if is_all else kind))
        return known[kind]

    def over(self, batch: Batch, work: Work, width: int, is_stepped: bool = False) -> np.ndarray:
        """Joins what `work` gives for parts of a batch, along the last axis."""
        density, gaussian, count = self.density, self.gaussian if self.forms else None, batch.points.shape[1]
        linear = [] if is_stepped else self.linear

        def solved(u: np.ndarray) -> Any:
            return gaussian and gaussian.solve(density.scope(u)[0], u.shape[1])

        def part(rows: np.ndarray, factor: Factor | None = None) -> np.ndarray:
            u, moments = np.split(rows, [density.dimension])
            scope = density.scope(u, self.root)[0]
            scope.notes.update(zip(linear, moments.reshape(len(linear), 2, u.shape[1]), strict=True))
            return work(scope, u.shape[1], factor or solved(u))

        rows = np.vstack([batch.points, *(self._moments(batch, *self.kinds[name]) for name in linear)])
        if gaussian and gaussian not in batch.memo and _may_store(batch, len(gaussian.keys) + gaussian.size):
            parts = density.in_chunks(solved, batch.points)
            batch.memo[gaussian] = Factor(gaussian, *(np.hstack([getattr(p, name) for p in parts]) for name in _STORED))
        if gaussian in batch.memo and width * count <= LARGEST_ARRAY:
            return part(rows, batch.memo[gaussian])
        width = max(width, gaussian.width if gaussian else 1, density.loops)
        return np.concatenate(density.in_chunks(part, rows, width), axis=-1)

    def normal_law(self, scope: Scope, factor: Factor) -> tuple[list[Any], list[list[Any]]]:
        """The forms' means, and the Cholesky factor of their covariance."""
        means, loadings, row = [], [], Rows(self.root, ())
        for form in self.forms.values():
            weights: dict[int, Any] = {}
            for factors, unknown in form:
                place, weight = int(factor.gaussian.position(unknown, row)[0]), np.float64(1)
                for part in factors:
                    weight = weight * scope(part)
                weights[place] = weights.get(place, 0) + weight
            means.append(sum(weight * factor.means[place] for place, weight in weights.items()))
            loadings.append(factor.loadings({p: w for p, w in weights.items() if p < factor.gaussian.size}))
        root: list[list[Any]] = []
        for k, own in enumerate(loadings):
            root.append([])
            for j, other in enumerate(loadings[: k + 1]):
                rest = sum(own[p] * other[p] for p in own.keys() & other.keys()) - sum(
                    a * b for a, b in zip(root[k], root[j], strict=False)
                )
                root[k].append(
                    np.sqrt(np.maximum(rest, 0)) if j == k else np.where(root[j][j] == 0, 0, rest / root[j][j])
                )
        return means, root

    def cloud(self, scope: Scope, count: int, factor: Factor | None, order: int, is_stepped: bool = False) -> Cloud:
        points, weights = hermite(self.size(order, is_stepped))
        axes: list[tuple[Any, Any]] = [(points[:, None], weights[:, None])] * len(self.forms)
        for name, member in self.members.items():
            if name in scope.notes:
                mean, deviation = scope.notes[name]
                axes.append((np.stack([mean - deviation, mean + deviation]), np.full((2, 1), 0.5)))
            else:
                values, masses = member.cloud(scope, count, self.rule(name, order))
                axes.append((values[:, 0], masses[:, 0]))
        places: Any = np.indices([len(values) for values, _ in axes]).reshape(len(axes), -1) if axes else []
        spread = [values[place] for (values, _), place in zip(axes, places, strict=True)]
        chances = np.ones((1, count))
        for (_, masses), place in zip(axes, places, strict=True):
            chances = chances * masses[place]
        if factor:
            means, root = self.normal_law(scope, factor)
            spread[: len(means)] = [m + sum(map(np.multiply, row, spread)) for m, row in zip(means, root, strict=True)]
        inner = Scope(dict(zip([*self.forms, *self.members], spread, strict=True)), scope, 1)
        values = [np.broadcast_to(inner(expression), chances.shape) for expression in self.expressions]
        return [np.where(chances > 0, each, 0) for each in values], chances


_STORED = ("entries", "log_integral", "kept")


def degree(node: Basic, names: frozenset[Basic]) -> int | None:
    """As a polynomial in the names, which are symbols or elements; None for anything else."""
    if node in names or not node.has(*names):
        return int(node in names)
    parts: Any = [degree(part, names) for part in node.args]
    if None in parts:
        return None
    if node.is_Pow and node.exp.is_Integer and 0 < node.exp < 20:
        return parts[0] * int(node.exp)
    return max(parts) if node.is_Add else sum(parts) if node.is_Mul else None
