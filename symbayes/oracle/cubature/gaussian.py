"""Integrates out, at every node, the unknowns in which the log density is a quadratic.

The quadratic is −½ gᵀQg in those unknowns followed by a 1. Each entry of Q is a fixed combination of a few functions of
the node, with coefficients from Gram matrices, so a node's cost is free of the number of data. Q is then factored as
LDLᵀ, in rounds whose pivots do not touch one another: the groups of a hierarchy take one round between them.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sympy import Basic, Expr, Mul, Piecewise, S, Sum

from symbayes.errors import UnsupportedError
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.terms import Gather, Rows, Tally, Term, distinct_rows, written_out
from symbayes.special import Element, Mean, cases, free, over, rebuild, replace

LONGEST_PREDICTOR, MOST_UPDATES = 400, 3_000_000
# A pivot that has lost all but this share of itself belongs to a direction that nothing bounds.
SINGULAR = 1e-13
# In variances.
FAR = 1e4
Form = list[tuple[tuple[Expr, ...], Basic | None]]
"""A sum of products, each times one unknown or, for None, times 1."""


def affine(node: Expr, symbols: frozenset[Basic], unknowns: frozenset[Basic], root: Scope) -> Form | None:
    """The node as a linear function of the symbols or their elements, whose indices no unknown moves."""
    if free(node).isdisjoint(symbols):
        is_mixed = node.is_Add and free(node) & unknowns
        return [(Mul.make_args(term), None) for term in (node.args if is_mixed else (node,))]
    if node in symbols or (isinstance(node, Element) and node.base in symbols):
        return (
            None
            if any(free(index) & unknowns for index in node.args[1:] if isinstance(node, Element))
            else [((), node)]
        )
    scaled: list[tuple[tuple[Expr, ...], Expr]] = []
    if node.is_Add:
        scaled = [((), term) for term in node.args]
    elif node.is_Mul and len(moving := [factor for factor in node.args if free(factor) & symbols]) == 1:
        scaled = [(tuple(factor for factor in node.args if factor is not moving[0]), moving[0])]
    elif isinstance(node, Sum) and (whole := written_out(node, root, LONGEST_PREDICTOR)) is not node:
        scaled = [((), whole)]
    elif isinstance(node, Mean):
        scaled = [((1 / node.plate.size,), over(Sum, node.body, node.plate))]
    elif isinstance(node, Piecewise) and not any(free(test) & unknowns for _, test in node.args):
        tests = [test for _, test in node.args]
        for k, (value, _) in enumerate(node.args):
            scaled.append(((cases(*((S(int(j == k)), test) for j, test in enumerate(tests))),), value))
    form: Form = []
    for factors, part in scaled:
        if (inner := affine(part, symbols, unknowns, root)) is None:
            return None
        form += [((*factors, *others), unknown) for others, unknown in inner]
    return form if scaled else None


def bilinear(
    term: Term, symbols: frozenset[Basic], unknowns: frozenset[Basic], root: Scope
) -> tuple[Term, Form, Form] | None:
    """The term as a weight times two linear functions."""
    weights, sides = [], []
    for factor in term.factors:
        if free(factor).isdisjoint(symbols):
            weights.append(factor)
        else:
            sides += [factor.base] * 2 if factor.is_Pow and factor.exp == 2 else [factor]
    forms = {side: affine(side, symbols, unknowns, root) for side in sides} if len(sides) <= 2 else {}
    first, second = [*(forms.get(side) for side in sides), [((), None)]][:2]
    return None if first is None or second is None else (Term(tuple(weights), term.plates), first, second)


def prior_mean(
    symbol: Basic, count: int, terms: list[Term], unknowns: frozenset[Basic], root: Scope
) -> tuple[Basic, Expr] | None:
    """The symbol's general member and its mean, where its prior variance is unknown and may come near 0.

    Measured from that mean, the members have the prior's precision on the diagonal of Q alone, where it cannot cancel.
    """
    term = next(term for term in terms if symbol in term.symbols)
    member = Element(symbol, *(plate.variable for plate in term.plates)) if term.plates else symbol
    squares = [factor.base for factor in term.factors if factor.is_Pow and factor.exp == 2 and symbol in free(factor)]
    if (
        len(squares) != 1
        or not (term.symbols - free(squares[0])) & unknowns
        or Rows.of(root, term.plates).count != count
    ):
        return None
    means = (member - sign * squares[0] for sign in (1, -1))
    return next(((member, mean) for mean in means if symbol not in free(mean) and mean != 0), None)


def shifted(node: Basic, member: Basic, mean: Expr) -> Basic:
    """With the mean added to each member."""
    symbol = member.base if isinstance(member, Element) else member
    if symbol not in free(node):
        return node
    if node == symbol or (isinstance(node, Element) and node.base == symbol):
        return node + replace(mean, dict(zip(member.args[1:], node.args[1:], strict=False)))
    return rebuild(node, tuple(shifted(part, member, mean) for part in node.args))


class Round(NamedTuple):
    """Pivots that are eliminated together. Each `link` is an entry of Q between a pivot and a later unknown."""

    pivots: np.ndarray
    diagonal: np.ndarray
    links: np.ndarray
    owners: np.ndarray
    """For each link, its pivot's place in the round."""
    ends: np.ndarray
    """For each link, the later unknown."""
    left: np.ndarray
    right: np.ndarray
    updates: Gather
    back: Gather


class Gaussian:
    def __init__(
        self, terms: list[Term], places: dict[Basic, np.ndarray], unknowns: frozenset[Basic], root: Scope
    ) -> None:
        """`places` numbers the entries of each symbol from 0, with −1 for those that are not in use."""
        self.places, self.unknowns, self.root = places, unknowns, root
        self.size = sum(int((place >= 0).sum()) for place in places.values())
        self.products = [found for term in terms if (found := bilinear(term, frozenset(places), unknowns, root))]
        self.centre = np.zeros(self.size + 1)
        self._assemble()

    def recentre(self, factor: Factor) -> None:
        """Measures each unknown that is far from 0 from its mean, so that the Gram matrices hold residuals."""
        means, pivots = factor.means[:-1, 0], np.empty(self.size)
        for each in self.rounds:
            pivots[each.pivots] = factor.entries[each.diagonal, 0]
        if (is_far := means**2 * pivots > FAR).any():
            self.centre = np.append(means * is_far, 0)
            self._assemble()

    def position(self, unknown: Basic | None, rows: Rows) -> np.ndarray:
        if unknown is None:
            return np.full(rows.count, self.size)
        place = self.places[unknown.base if isinstance(unknown, Element) else unknown]
        return place.ravel()[rows.positions(unknown.args[1:], place.shape)]

    def _columns(self, form: Form, rows: Rows) -> list[tuple[tuple[Expr, ...], np.ndarray, np.ndarray]]:
        """Each part of a form: its factors that move with the node, and the positions and data that they multiply."""
        columns, constants = [], defaultdict[tuple[Expr, ...], Any](float)
        for factors, unknown in form:
            moving = tuple(factor for factor in factors if free(factor) & self.unknowns)
            data = rows.product([factor for factor in factors if factor not in moving])
            if unknown is None:
                constants[moving] += data
            else:
                columns.append((moving, position := self.position(unknown, rows), data))
                constants[moving] += data * self.centre[position]
        return columns + [(moving, self.position(None, rows), data) for moving, data in constants.items()]

    def _assemble(self) -> None:
        """Q as `features`: tallies, each with the entries of Q that its rows add to, and by how much."""
        found: list[Any] = []
        span = self.size + 1
        self.is_tied = np.arange(span) == self.size
        """False for an unknown that only its own square mentions, and whose mean is therefore exactly 0."""
        for weight, *forms in self.products:
            rows, groups = Rows.of(self.root, weight.plates), defaultdict(list)
            left = self._columns(forms[0], rows)
            right = left if forms[0] is forms[1] else self._columns(forms[1], rows)
            data = rows.product([factor for factor in weight.factors if not free(factor) & self.unknowns])
            moving = [factor for factor in weight.factors if free(factor) & self.unknowns]
            for k, one in enumerate(left):
                for m, other in enumerate(right):
                    if left is not right or k <= m:
                        key = tuple(sorted((*one[0], *other[0]), key=hash))
                        groups[key].append((one, other, 2 if left is right and k < m else 1))
            for factors, pairs in groups.items():
                tally = Tally(Term((*moving, *factors), weight.plates), self.root, self.unknowns)
                parts = []
                for (_, i, a), (_, j, b), count in pairs:
                    amounts = np.where(data == 0, 0, -count * (1 + (i == j)) * data * a * b)
                    used = np.flatnonzero((amounts != 0) | (((i == self.size) | (j == self.size)) & (data != 0)))
                    self.is_tied[np.stack([i, j])[:, (amounts != 0) & (i != j)]] = True
                    keys = (np.minimum(i, j) * span + np.maximum(i, j))[used]
                    parts.append(_merged(keys, tally.kinds[used], amounts[used]))
                found.append((tally, *_merged(*map(np.concatenate, zip(*parts, strict=True)))))
        self._plan(np.unique(np.concatenate([keys for _, keys, _, _ in found])))
        simple = [feature for feature in found if not feature[0].mixed]
        self.simple: list[Tally] = [tally for tally, *_ in simple]
        self.coefficients = np.zeros((len(self.keys), len(simple)))
        for column, (_, keys, _, amounts) in enumerate(simple):
            self.coefficients[np.searchsorted(self.keys, keys), column] = amounts
        self.mixed: list[tuple[Tally, np.ndarray, Gather]] = [
            (tally, kinds, Gather(np.searchsorted(self.keys, keys), amounts))
            for tally, keys, kinds, amounts in found
            if tally.mixed and len(keys)
        ]
        self.width = max(len(self.keys), *(len(r.left) for r in self.rounds), *(len(k) for _, k, _ in self.mixed))

    def _plan(self, keys: np.ndarray) -> None:
        """Orders the pivots by least degree, and lists the entries that each one changes."""
        span, neighbours = self.size + 1, {k: {self.size} for k in range(self.size)}
        for i, j in zip(*(part.tolist() for part in np.divmod(keys, span)), strict=True):
            if i != j and j != self.size:
                neighbours[i].add(j)
                neighbours[j].add(i)
        rounds, work = [], 0
        while neighbours:
            least, touched, chosen = min(map(len, neighbours.values())), set[int](), {}
            for pivot in sorted(neighbours, key=lambda k: len(neighbours[k])):
                if pivot not in touched and len(neighbours[pivot]) <= least + 2:
                    chosen[pivot] = sorted(neighbours[pivot])
                    touched |= neighbours.pop(pivot)
            if (work := work + sum(len(ends) ** 2 // 2 for ends in chosen.values())) > MOST_UPDATES:
                raise UnsupportedError(
                    f"the {self.size} normal unknowns are too densely tied to solve for at each node"
                )
            for pivot, ends in chosen.items():
                for end in ends[:-1]:
                    neighbours[end].update(ends)
                    neighbours[end] -= {pivot, end}
            rounds.append(chosen)
        drafts = [self._draft(chosen) for chosen in rounds]
        self.keys = np.unique(np.concatenate([keys, [span * span - 1], *(k for d in drafts for k in d[-3:])]))
        self.rounds = []
        for pivots, owners, later, left, right, *entries in drafts:
            diagonal, links, changed = (np.searchsorted(self.keys, each) for each in entries)
            self.rounds.append(
                Round(pivots, diagonal, links, owners, later, left, right, Gather(changed), Gather(owners))
            )

    def _draft(self, chosen: dict[int, list[int]]) -> tuple[np.ndarray, ...]:
        span, pivots, counts = self.size + 1, np.array(list(chosen)), np.array(list(map(len, chosen.values())))
        owners, ends = np.repeat(np.arange(len(pivots)), counts), np.concatenate(list(chosen.values()))
        starts, pairs = np.cumsum(counts) - counts, []
        for count in np.unique(counts):
            pairs.append([(starts[counts == count, None] + side).ravel() for side in np.triu_indices(count)])
        left, right = map(np.concatenate, zip(*pairs, strict=True))
        order = np.argsort(changed := ends[left] * span + ends[right], kind="stable")
        links = np.minimum(pivots[owners], ends) * span + np.maximum(pivots[owners], ends)
        return pivots, owners, ends, left[order], right[order], pivots * (span + 1), links, changed[order]

    @cached_property
    def columns(self) -> dict[int, tuple[int, int, int, np.ndarray, np.ndarray]]:
        """For each pivot: its round, its place there, and its links with their ends, without the constant's."""
        return {
            int(pivot): (number, place, int(each.diagonal[place]), links[:-1], ends[:-1])
            for number, each in enumerate(self.rounds)
            for place, (pivot, links, ends) in enumerate(
                zip(each.pivots, *(np.split(x, each.back.starts[1:]) for x in (each.links, each.ends)), strict=True)
            )
        }

    def solve(self, nodes: Scope, count: int) -> Factor:
        features = np.empty((len(self.simple), count))
        for row, tally in enumerate(self.simple):
            features[row] = tally.scaled(nodes, 1.0)
        entries = self.coefficients @ features
        for tally, kinds, gather in self.mixed:
            values = np.broadcast_to(tally.values(tally.scope(nodes)), (len(tally.weights), count))
            entries[gather.targets] += tally.scaled(nodes, gather(values[kinds]))
        before = [entries[each.diagonal] for each in self.rounds]
        log_det, kept, square = np.zeros(count), np.ones(count), abs(entries[-1])
        for each, whole in zip(self.rounds, before, strict=True):
            pivots, links = entries[each.diagonal], entries[each.links]
            entries[each.links] = ratios = links / pivots[each.owners]
            entries[each.updates.targets] -= each.updates(ratios[each.left] * links[each.right])
            log_det += np.log(pivots).sum(axis=0)
            if each is not self.rounds[0]:
                kept = np.minimum(kept, (pivots / whole).min(axis=0))
        log_integral = (self.size * np.log(2 * np.pi) - log_det - entries[-1]) / 2
        is_sound = (kept > SINGULAR) & (square * SINGULAR < 1 + abs(entries[-1]))
        return Factor(self, entries, np.where(is_sound, log_integral, np.nan), kept)


def _merged(keys: np.ndarray, kinds: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, ...]:
    if len(keys) and not np.ptp(keys) and not np.ptp(kinds):
        return keys[:1], kinds[:1], amounts.sum(keepdims=True)
    firsts, merged = distinct_rows([keys, kinds], len(keys))
    return keys[firsts], kinds[firsts], np.bincount(merged, amounts, len(firsts))


class Factor:
    """L and D at some nodes. `kept` is the least share of a pivot that survives the elimination."""

    def __init__(self, gaussian: Gaussian, entries: np.ndarray, log_integral: np.ndarray, kept: np.ndarray) -> None:
        self.gaussian, self.entries, self.log_integral, self.kept = gaussian, entries, log_integral, kept

    @cached_property
    def means(self) -> np.ndarray:
        """With a last row of ones."""
        means = np.ones((self.gaussian.size + 1, self.entries.shape[1]))
        for each in reversed(self.gaussian.rounds):
            means[each.pivots] = -each.back(self.entries[each.links] * means[each.ends])
        return means + self.gaussian.centre[:, None]

    def loadings(self, weights: dict[int, Any]) -> dict[int, Any]:
        """A weighted sum of the unknowns, less its mean, as one of independent standard normals: D^(−½) L⁻¹ w."""
        columns, pending, found = self.gaussian.columns, dict(weights), {}
        while pending:
            first = min(columns[pivot][0] for pivot in pending)
            for pivot in [pivot for pivot in pending if columns[pivot][0] == first]:
                (*_, diagonal, links, ends), weight = columns[pivot], pending.pop(pivot)
                found[pivot] = weight / np.sqrt(self.entries[diagonal])
                for link, end in zip(links.tolist(), ends.tolist(), strict=True):
                    pending[end] = pending.get(end, 0) - self.entries[link] * weight
        return found
