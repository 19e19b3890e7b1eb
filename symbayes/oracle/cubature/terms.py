"""A log density as a sum of terms over rows of data, in which rows that look alike are computed once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sympy import Add, And, Basic, Dummy, Expr, Mul, Not, Piecewise, S, Sum

from symbayes.errors import UnsupportedError
from symbayes.lowering.nodes import Log, LogSum
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.pointwise import sum_of_logarithms
from symbayes.oracle.cubature.scopes import BEST_ARRAY, MOST_ROWS
from symbayes.special import Plate, cases, free, nodes, over, replace
from symbayes.special.estimates import Plates

LARGEST_DENSE_SUM, FEWEST_MULTIPLIED = 1 << 12, 32


class Term(NamedTuple):
    """A product, added up over its plates."""

    factors: tuple[Expr, ...]
    plates: Plates

    @property
    def symbols(self) -> frozenset[Basic]:
        return frozenset().union(*map(free, self.factors))


def terms_of(factors: Sequence[Expr], plates: Plates, unknowns: frozenset[Basic]) -> Iterator[Term]:
    """Multiplies out a lone sum, opens loops into plates, and turns a choice that the data make into weights."""
    factors = [part for factor in factors for part in Mul.make_args(factor) if part is not S.One]
    if S.Zero in factors:
        return
    indices = {plate.variable for plate in plates}
    moving = [k for k, factor in enumerate(factors) if free(factor) & unknowns]
    mixed = [k for k in moving if free(factors[k]) & indices] or moving
    place = mixed[0] if len(mixed) == 1 else next((k for k in moving if isinstance(factors[k], Sum)), None)
    if place is None:
        yield Term(tuple(factors), plates)
        return
    part, rest = factors[place], factors[:place] + factors[place + 1 :]
    if part.is_Add:
        for term in part.args:
            yield from terms_of([*rest, term], plates, unknowns)
    elif isinstance(part, Sum) and not free(part.limits[-1]) & unknowns and not part.limits[-1].has(S.Infinity):
        *inner, (index, lower, upper) = part.limits
        body, fresh = over(Sum, part.function, *inner) if inner else part.function, index
        if index in indices:
            body = replace(body, {index: (fresh := Dummy(index.name, integer=True))})
        yield from terms_of([*rest, body], (*plates, Plate(fresh, lower, upper)), unknowns)
    elif isinstance(part, Piecewise) and not any(free(test) & unknowns for _, test in part.args):
        missed: list[Basic] = []
        for value, test in part.args:
            yield from terms_of([*rest, cases((S.One, And(test, *missed)), (S.Zero, True)), value], plates, unknowns)
            missed.append(Not(test))
    else:
        yield Term(tuple(factors), plates)


class Rows(Scope):
    """Every index of some plates, ragged ones too, along one axis."""

    def __init__(self, root: Scope, plates: Plates) -> None:
        self.count, indices = 1, dict[Basic, Any]()
        for index, lower, upper in plates:
            outer = Scope(dict(indices), root, 1)
            first, last = (np.broadcast_to(outer(end), (self.count, 1))[:, 0] for end in (lower, upper))
            counts = np.maximum(last - first + 1, 0)
            if not counts.sum() <= MOST_ROWS:
                raise UnsupportedError(f"a plate of {counts.sum():.0f} rows is past the limit of {MOST_ROWS} on a grid")
            owner = np.repeat(np.arange(self.count), counts := counts.astype(np.intp))
            indices = {name: values[owner] for name, values in indices.items()}
            indices[index] = ((first - np.cumsum(counts) + counts)[owner] + np.arange(len(owner)))[:, None]
            self.count = len(owner)
        super().__init__(indices, root, 1)

    @staticmethod
    def of(root: Scope, plates: Plates) -> Rows:
        if plates not in root.notes:
            root.notes[plates] = Rows(root, plates)
        return root.notes[plates]

    def column(self, node: Basic) -> np.ndarray:
        return np.broadcast_to(self(node) if self.count else 0.0, (self.count, 1))[:, 0]

    def product(self, factors: Sequence[Expr]) -> np.ndarray:
        """0 wherever a factor is 0, whatever the others are."""
        columns = [np.ones(self.count), *map(self.column, factors)]
        return np.where(np.all(columns, axis=0), np.prod(columns, axis=0), 0)

    def positions(self, indices: Sequence[Expr], shape: Sequence[int]) -> np.ndarray:
        """For each row, the place of an element in its flattened array."""
        if not shape:
            return np.zeros(self.count, np.intp)
        return np.ravel_multi_index([self.column(index).astype(np.intp) - 1 for index in indices], shape, mode="clip")


def _leaves(node: Basic, indices: frozenset[Basic], moving: frozenset[Basic], found: dict[Basic, None]) -> None:
    """The largest parts that depend on the row alone."""
    if free(node).isdisjoint(indices) or node in found:
        return
    if free(node).isdisjoint(moving) and (node.is_Symbol or (isinstance(node, Expr) and _is_scalar(node))):
        found[node] = None
        return
    bound = frozenset(getattr(node, "bound_symbols", ()))
    for argument in node.args:
        _leaves(argument, indices - bound, moving | bound, found)


def _is_scalar(node: Basic) -> bool:
    return type(node).__name__ not in ("Grid", "Inverted")


def distinct_rows(columns: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """A row of each kind, in the order of the first column, and the kind of every row."""
    order = np.lexsort(columns[::-1]) if len(columns) else np.arange(count)
    is_new = np.arange(count) == 0
    for column in columns:
        is_new[1:] |= column[order][1:] != column[order][:-1]
    kinds = np.empty(count, np.intp)
    kinds[order] = np.cumsum(is_new) - 1
    return order[is_new], kinds


class Tally:
    """A term at the nodes, added up by target. It is weight(row) × fixed(node) × mixed(row, node).

    Rows that agree in their target and in all that `mixed` reads are merged, so a sufficient statistic is found by
    itself. `member` is an unknown that is left out of that comparison, since the target stands for it.
    """

    def __init__(
        self,
        term: Term,
        root: Scope,
        unknowns: frozenset[Basic],
        targets: np.ndarray | None = None,
        member: Basic | None = None,
    ) -> None:
        rows = Rows.of(root, term.plates)
        self.member, self.indices = member, rows.names
        moving = [factor for factor in term.factors if free(factor) & unknowns]
        own = self.indices | (free(member) & unknowns if member is not None else frozenset())
        self.mixed = [factor for factor in moving if free(factor) & own]
        self.fixed = [factor for factor in moving if not free(factor) & own]
        weights = rows.product([factor for factor in term.factors if factor not in moving])
        kept, leaves = np.flatnonzero(weights), dict[Basic, None]({member: None})
        for factor in self.mixed:
            _leaves(factor, self.indices, unknowns, leaves)
        columns = {leaf: rows.column(leaf)[kept] for leaf in list(leaves)[1:]}
        targets = np.zeros(len(kept), np.intp) if targets is None else targets[kept]
        firsts, self.kinds = distinct_rows([targets, *columns.values()], len(kept))
        self.kept = kept
        self.weights, self.targets = np.bincount(self.kinds, weights[kept], len(firsts)), targets[firsts]
        self.leaves = {leaf: column[firsts, None] for leaf, column in columns.items()}
        loops = (node.args[-1] for factor in self.mixed for node in nodes(factor) if isinstance(node, Sum))
        self.width = len(firsts) * max((_length(root, *plate[1:]) for plate in loops), default=1)

    def scope(self, nodes: Scope, rows: Any = slice(None)) -> Scope:
        return Scope({leaf: column[rows] for leaf, column in self.leaves.items()}, nodes, 1, self.indices)

    def values(self, scope: Scope) -> Any:
        """`mixed`, at each row and node."""
        result = scope(self.mixed[0]) if self.mixed else np.float64(1)
        for factor in self.mixed[1:]:
            result = result * scope(factor)
        return result

    def scaled(self, nodes: Scope, total: Any) -> Any:
        for factor in self.fixed:
            total = total * nodes(factor)
        return total

    def total(self, nodes: Scope) -> Any:
        """The sum over all rows, in blocks that fit the processor's cache."""
        size, total = max(BEST_ARRAY * len(self.weights) // max(self.width * nodes.width, 1), 1), np.float64(0)
        for group, is_product in self._groups:
            for rows in (group[start : start + size] for start in range(0, len(group), size)):
                scope, weights = self.scope(nodes, rows), self.weights[rows]
                if is_product:
                    total = total + weights[0] * sum_of_logarithms(self.mixed[0], scope)
                else:
                    values = np.atleast_2d(self.values(scope))
                    total = total + (weights if len(values) == len(weights) else weights.sum(keepdims=True)) @ values
        return self.scaled(nodes, total)

    @cached_property
    def _groups(self) -> list[tuple[np.ndarray, bool]]:
        """The rows whose logarithms are taken of products, and the others."""
        are_alike = np.zeros(len(self.weights), bool)
        if len(self.mixed) == 1 and len(self.weights) >= FEWEST_MULTIPLIED and self.leaves:
            usual = np.sort(self.weights)[len(self.weights) // 2]
            # Rounding 1 + eˣ loses a tiny eˣ, which a large weight would magnify.
            if type(self.mixed[0]) is Log or (type(self.mixed[0]) is LogSum and abs(usual) <= 1 and not self.fixed):
                are_alike = self.weights == usual
        return [(np.flatnonzero(are_alike), True), (np.flatnonzero(~are_alike), False)]


def _length(root: Scope, lower: Expr, upper: Expr) -> int:
    """Of an inner loop, where that is the same in every row."""
    return max(root.whole(upper) - root.whole(lower) + 1, 1) if free(lower) | free(upper) <= root.names else 16


class Gather:
    """Adds weighted rows up by their targets, along the last axis but one."""

    def __init__(self, targets: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.order = None if (np.diff(targets) >= 0).all() else np.argsort(targets, kind="stable")
        ordered = targets if self.order is None else targets[self.order]
        self.targets, self.starts = np.unique(ordered, return_index=True)
        self.weights = None if weights is None else weights[:, None]
        self.matrix = None
        if len(self.targets) < len(targets) and len(self.targets) * len(targets) <= max(
            LARGEST_DENSE_SUM, 8 * len(targets)
        ):
            self.matrix = (self.targets[:, None] == targets) * (1.0 if weights is None else weights)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.matrix is not None and np.isfinite(total := self.matrix @ values).all():
            return total
        values = values if self.weights is None else values * self.weights
        values = values if self.order is None else values[..., self.order, :]
        return values if len(self.starts) == values.shape[-2] else np.add.reduceat(values, self.starts, axis=-2)


def written_out(node: Basic, root: Scope, longest: int) -> Basic:
    """A short sum whose ends are constants, term by term."""
    if not isinstance(node, Sum) or not free(node.limits[-1]) - {node.limits[-1][0]} <= root.names:
        return node
    *inner, (index, lower, upper) = node.limits
    if not root(upper) - root(lower) < longest:
        return node
    body = over(Sum, node.function, *inner) if inner else node.function
    return Add(*(replace(body, {index: S(k)}) for k in range(root.whole(lower), root.whole(upper) + 1)))
