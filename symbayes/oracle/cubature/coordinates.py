"""Maps unconstrained coordinates to unknowns with bounds, to shares and to covariance matrices."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import sympy
from sympy import Basic, Expr

from symbayes.oracle.cubature.arrays import Scope, Table
from symbayes.oracle.cubature.gaussian import affine
from symbayes.oracle.cubature.scalars import scalar
from symbayes.oracle.cubature.terms import Rows, Term
from symbayes.special import Element, free
from symbayes.special.estimates import Block, Plates

VALLEY = 48.0


def bounded(u: np.ndarray, lower: Any, upper: Any) -> tuple[Any, Any]:
    """The value, which rises with u, and its log Jacobian. A bound that does not exist is None."""
    if lower is None and upper is None:
        return u, 0.0
    if lower is None or upper is None:
        return (lower + np.exp(u), u) if upper is None else (upper - np.exp(-u), -u)
    width, small = np.maximum(upper - lower, 0), np.exp(-np.abs(u))
    gap = width * small / (1 + small)
    return np.where(u < 0, lower + gap, upper - gap), np.log(width) - np.abs(u) - 2 * np.log1p(small)


def unbounded(x: Any, lower: Any, upper: Any) -> Any:
    """The inverse of `bounded`; infinite at a bound and beyond it."""
    if lower is None and upper is None:
        return x
    above = 0 if lower is None else np.log(np.maximum(x - lower, 0))
    return above - (0 if upper is None else np.log(np.maximum(upper - x, 0)))


def _either_side(u: np.ndarray, kink: float) -> tuple[np.ndarray, Any]:
    """The kink plus a tiny multiple of sinh u. Each side of it is then a smooth peak, with a deep valley between."""
    size, small = np.abs(u) - VALLEY, np.exp(-2 * np.abs(u))
    return kink + np.sign(u) * np.exp(size) * (1 - small), size + np.log1p(small)


def _shares(u: np.ndarray) -> tuple[np.ndarray, Any]:
    logs = np.vstack([u, np.zeros(u.shape[1])])
    logs -= np.logaddexp.reduce(logs, axis=0)
    return np.exp(logs), logs.sum(axis=0)


def _covariance(u: np.ndarray, size: int) -> tuple[np.ndarray, Any]:
    """LLᵀ, where row k of L is exp(uₖ) times free numbers that end in a 1."""
    root, scales = np.zeros((size, size, u.shape[1])), u[:size]
    root[np.diag_indices(size)], root[np.tril_indices(size, -1)] = 1, u[size:]
    root *= np.exp(scales)[:, None]
    return np.einsum("ikn,jkn->ijn", root, root), size * np.log(2) + (size + 1) * scales.sum(axis=0)


def _correlation(u: np.ndarray, size: int) -> tuple[np.ndarray, Any]:
    """LLᵀ with rows of length 1, from the partial correlations tanh(u)."""
    rows, columns = np.tril_indices(size, -1)
    partial, logs = np.tile(np.eye(size)[:, :, None], u.shape[1]), np.zeros((size, size, u.shape[1]))
    partial[rows, columns], logs[rows, columns] = np.tanh(u), np.log(2) - np.logaddexp(u, -u)
    root = partial * np.exp(logs.cumsum(axis=1) - logs)
    return np.einsum("ikn,jkn->ijn", root, root), (size - columns) @ logs[rows, columns]


_MATRICES = {"definite": _covariance, "correlation": _correlation}


@dataclass
class Unknown:
    """A block with its sizes known."""

    block: Block
    shape: tuple[int, ...]
    used: np.ndarray
    """Which entries exist. Of shares and matrices, which members."""
    limits: dict[int, list[tuple[Expr, Expr, dict[Basic, Any], bool]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """For an entry, each slope × entry + rest > 0 that bounds it: with the rows, and whether the slope is positive."""
    kinks: dict[int, float] = field(default_factory=dict)
    """For an entry with no bounds, the one value at which the density has a kink."""

    @staticmethod
    def of(block: Block, root: Scope) -> Unknown:
        shape = tuple(root.whole(size) for size in block.sizes)
        used = np.full(
            shape[: len(shape) - {"simplex": 1, "definite": 2, "correlation": 2}.get(block.kind, 0)], not block.members
        )
        for indices, plates in block.members:
            rows = Rows.of(root, plates)
            used[tuple(rows.column(scalar(index)).astype(np.intp) - 1 for index in indices)] = True
        ends = (
            end if free(end) - root.names or np.isfinite(root(scalar(end))) else sign * sympy.oo
            for end, sign in ((block.lower, -1), (block.upper, 1))
        )
        return Unknown(block._replace(**dict(zip(("lower", "upper"), ends, strict=True))), shape, used)

    @property
    def symbol(self) -> Basic:
        return self.block.symbol

    @property
    def is_free(self) -> bool:
        return self.block.kind == "real" and self.block.lower.is_infinite is self.block.upper.is_infinite is True

    @property
    def each(self) -> int:
        """The coordinates of one member."""
        size = self.shape[-1] if self.shape else 1
        pairs = size * (size - 1) // 2
        return {"simplex": size - 1, "definite": size + pairs, "correlation": pairs}.get(self.block.kind, 1)

    @property
    def dimension(self) -> int:
        return int(self.used.sum()) * self.each

    def ends(self, scope: Scope) -> list[Any]:
        return [None if end.is_infinite else scope(scalar(end)) for end in (self.block.lower, self.block.upper)]

    def bind(self, u: np.ndarray, scope: Scope) -> Any:
        """Gives the symbol its values in the scope, and returns the log Jacobian."""
        array, total = np.zeros((self.used.size, *self.shape[self.used.ndim :], u.shape[1])), 0.0
        whole = array.reshape(*self.shape, -1)
        scope.known[self.symbol] = Table(whole, len(self.shape)) if self.shape else whole
        for k, place in enumerate(np.flatnonzero(self.used).tolist()):
            own = u[k * self.each : (k + 1) * self.each]
            if place in self.kinks:
                array[place], slope = _either_side(own[0], self.kinks[place])
            elif self.block.kind == "real":
                array[place], slope = bounded(own[0], *self._range(place, scope))
            elif self.block.kind == "simplex":
                array[place], slope = _shares(own)
            else:
                array[place], slope = _MATRICES[self.block.kind](own, self.shape[-1])
            total = total + slope
        return total

    def _range(self, place: int, scope: Scope) -> list[Any]:
        ends = self.ends(scope)
        for slope, rest, indices, is_lower in self.limits.get(place, ()):
            # A scope of its own, since what it computes from an unfinished array must not be remembered.
            rows = Scope(
                dict(indices), Scope({name: scope.known[name] for name in scope.names & free(rest)}, scope.parent), 1
            )
            tighter = np.maximum if is_lower else np.minimum
            end = tighter.reduce(np.atleast_2d(-rows(rest) / rows(slope)), axis=0)
            ends[not is_lower] = end if ends[not is_lower] is None else tighter(ends[not is_lower], end)
        return ends


def as_bounds(condition: Basic, plates: Plates, outer: list[Unknown], unknowns: frozenset[Basic], root: Scope) -> bool:
    """Makes an inequality a bound on the last unknown in it, if it is linear in that one."""
    mentioned = [unknown for unknown in outer if unknown.symbol in free(condition)]
    is_inequality = condition.is_Relational and condition.rel_op not in ("==", "!=")
    if not is_inequality or not mentioned or len(mentioned) < len(free(condition) & unknowns):
        return False
    last, rows = mentioned[-1], Rows.of(root, plates)
    form = affine(condition.gts - condition.lts, frozenset([last.symbol]), unknowns, root)
    if form is None or last.block.kind != "real":
        return False
    parts = [(sympy.Mul(*factors), entry) for factors, entry in form]
    entries = list(dict.fromkeys(entry for _, entry in parts if entry is not None))
    places = np.array([rows.positions(e.indices if isinstance(e, Element) else (), last.shape) for e in entries])
    slopes = [sympy.Add(*(factor for factor, entry in parts if entry == chosen)) for chosen in entries]
    if any(free(slope) & unknowns for slope in slopes):
        return False
    latest = places.argmax(axis=0)
    signs = np.array([np.sign(rows.column(slope)) for slope in slopes])[latest, np.arange(rows.count)]
    if not signs.all() or ((places == places.max(axis=0)).sum(axis=0) > 1).any():
        return False
    for k, place, sign in set(zip(latest.tolist(), places.max(axis=0).tolist(), signs.tolist(), strict=True)):
        here = (latest == k) & (places[k] == place) & (signs == sign)
        rest = sympy.Add(*(factor * (1 if entry is None else entry) for factor, entry in parts if entry != entries[k]))
        last.limits[place].append((slopes[k], rest, {name: rows(name)[here] for name in rows.names}, sign > 0))
    return True


def kinks_of(terms: list[Term], unknown: Unknown, unknowns: frozenset[Basic], root: Scope) -> dict[Basic, set[Any]]:
    """Each factor |slope × entry + constant|, as a Laplace prior has, with the entries and values where it is 0."""
    found: dict[Basic, set[Any]] = defaultdict(set)
    for factor, plates in ((factor, term.plates) for term in terms for factor in term.factors):
        if isinstance(factor, sympy.Abs) and free(factor) & unknowns == {unknown.symbol}:
            form = affine(factor.args[0], frozenset([unknown.symbol]), unknowns, root) or []
            if len(entries := {entry for _, entry in form} - {None}) == 1:
                entry, rows = cast(Basic, entries.pop()), Rows.of(root, plates)
                slope, rest = (sum(rows.product(f) for f, own in form if own == key) for key in (entry, None))
                places = rows.positions(entry.args[1:], unknown.shape)
                found[factor] |= set(zip(places.tolist(), np.ravel(-rest / slope).tolist(), strict=True))
    return found
