"""Integrates out, at every node, a plate of unknowns that are independent given it: random effects, or labels."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from sympy import Basic

from symbayes.lowering.nodes import LogSum
from symbayes.oracle.cubature.arrays import Scope, Table
from symbayes.oracle.cubature.coordinates import Unknown, bounded
from symbayes.oracle.cubature.scopes import BEST_ARRAY
from symbayes.oracle.cubature.terms import Gather, Rows, Tally, Term, written_out
from symbayes.special import Element, free, nodes, rebuild, rewrite

MOST_STEPS, MOST_LABELS, LONGEST_UNROLLED = 30, 4096, 12
# Gauss–Hermite rules by their size; then trapezoid rules after a sinh map, by their step and their reach.
RULES: tuple[int | tuple[float, int], ...] = (
    *(5, 7, 9, 13, 19),
    *((0.6, 9), (0.45, 10), (0.33, 11), (0.24, 12), (0.17, 13), (0.12, 15), (0.08, 17), (0.05, 20)),
)
SEARCH_RULE = 3
# Where a second mode is looked for, in widths of the first.
SCAN = 2 * 1.3 ** np.arange(36)
# A rule's points are taken a few at a time, so that one array can span many nodes and still fit in the cache.
POINTS_AT_ONCE = 4


@cache
def hermite(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of the Gauss rule for the standard normal law, and weights that sum to 1."""
    points, weights = np.polynomial.hermite_e.hermegauss(size)
    return points, weights / weights.sum()


@cache
def _rule(number: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and log weights, for plain length."""
    if isinstance(rule := RULES[number], int):
        points, weights = hermite(rule)
        return points, np.log(weights) + (points**2 + np.log(2 * np.pi)) / 2
    step, reach = rule
    t = step * np.arange(-round(reach / step), round(reach / step) + 1)
    return 4 * np.sinh(t / 4), np.log(step * np.cosh(t / 4))


def member_in(term: Term, symbol: Basic, unknowns: frozenset[Basic]) -> Basic | None:
    """The one element of the symbol that a term reads in each row, if the data alone say which it is."""
    parts = {node for factor in term.factors for node in nodes(factor)}
    found = [node for node in parts if isinstance(node, Element) and node.base == symbol] or [symbol]
    known = term.symbols - unknowns
    return found[0] if len(found) == 1 and free(found[0]) - {symbol} <= known else None


def _at_columns(nodes: Scope, kept: np.ndarray) -> Scope:
    """The outer unknowns at some of the nodes."""
    values = {name: nodes.known[name] for name in nodes.names}
    taken = {k: v._replace(array=v.array[..., kept]) if type(v) is Table else v[..., kept] for k, v in values.items()}
    return Scope(taken, nodes.parent)


class Effects:
    """Each member is integrated by a rule that is centred at its mode and scaled by its curvature there."""

    def __init__(self, unknown: Unknown, terms: list[Term], unknowns: frozenset[Basic], root: Scope) -> None:
        self.unknown, self.tallies = unknown, list[Tally]()
        self.rule = self.moment_rule = SEARCH_RULE
        signatures: list[list[Any]] = [[] for _ in range(unknown.used.size)]

        def unrolled(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            return written_out(rebuild(node, parts), root, LONGEST_UNROLLED)

        for number, term in enumerate(terms):
            # With its short loops written out, a term shows which members have the same data.
            term = term._replace(factors=tuple(rewrite(factor, unrolled) for factor in term.factors))
            member = member_in(term, unknown.symbol, unknowns)
            assert member is not None
            targets = Rows.of(root, term.plates).positions(member.args[1:], unknown.shape)
            self.tallies.append(tally := Tally(term, root, unknowns, targets, member))
            table = np.hstack([tally.weights[:, None], *tally.leaves.values()])
            for target, row in zip(tally.targets.tolist(), table.tolist(), strict=True):
                signatures[target].append((number, *row))
        # Members with the same data have the same integral.
        alike = defaultdict(list)
        for place in np.flatnonzero(unknown.used):
            alike[tuple(signatures[place])].append(place)
        self.kinds = {int(place): kind for kind, places in enumerate(alike.values()) for place in places}
        self.counts = np.array([len(places) for places in alike.values()], float)
        self._keep(np.array([places[0] for places in alike.values()]))
        self.start, self.spread = np.zeros((len(alike), 1)), np.ones((len(alike), 1))
        self.drift: tuple[np.ndarray, np.ndarray] | None = None
        """The peak, and the slopes of each member's mode in the outer coordinates there."""
        self.labels = None
        if unknown.block.kind == "integer":
            self.labels = np.arange(root.whole(unknown.block.lower), root.whole(unknown.block.upper) + 1, dtype=float)

    def _keep(self, members: np.ndarray) -> None:
        """Drops the rows of all other members, and numbers these from 0."""
        tallies = []
        for tally in map(copy.copy, self.tallies):
            if (kept := np.isin(tally.targets, members)).any():
                tally.weights, tally.targets = tally.weights[kept], np.searchsorted(members, tally.targets[kept])
                tally.leaves = {leaf: column[kept] for leaf, column in tally.leaves.items()}
                tallies.append(tally)
        self.tallies, self.size = tallies, len(members)
        self.gathers = [Gather(tally.targets, tally.weights) for tally in tallies]

    def only(self, number: int) -> Effects:
        """The same for one kind of member."""
        one, kind = copy.copy(self), [number]
        one._keep(np.array(kind))
        one.counts, one.start, one.spread = np.ones(1), self.start[kind], self.spread[kind]
        one.drift = self.drift and (self.drift[0], self.drift[1][kind])
        return one

    def settle(self, near: Scope, point: np.ndarray, frame: np.ndarray) -> None:
        """`near` is the peak, and half a step to each side of it along the frame."""
        modes, scales, _ = self.modes(near, 1 + 2 * len(point))
        if np.isfinite(modes).all():
            above, below = np.split(modes[:, 1:], 2, axis=1)
            self.start, self.spread = modes[:, :1], scales[:, :1]
            self.drift = point[:, None], (above - below) @ np.linalg.inv(frame)

    def points(self, rule: int) -> int:
        return len(_rule(rule)[0] if self.labels is None else self.labels)

    rows = property(lambda self: max([self.size, *(len(tally.weights) for tally in self.tallies)]))
    width = property(lambda self: self.rows * (POINTS_AT_ONCE if self.labels is None else len(self.labels)))

    def _log_density(self, nodes: Scope, rows: list[Scope], u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members' values and log densities, by point, member and node."""
        x, slope = (u, 0.0) if self.labels is not None else bounded(u, *self.unknown.ends(nodes))
        total = np.zeros(u.shape) + slope
        for tally, gather, scope in zip(self.tallies, self.gathers, rows, strict=True):
            is_whole = len(gather.targets) == self.size
            own = x if is_whole and len(tally.targets) == self.size else x[:, tally.targets]
            values = tally.values(Scope({tally.member: own}, scope, 1, [self.unknown.symbol]))
            part = gather(np.broadcast_to(values, own.shape))
            total[:, slice(None) if is_whole else gather.targets] += tally.scaled(nodes, part)
        return x, total

    def _start(self, nodes: Scope, count: int, rows: list[Scope]) -> tuple[np.ndarray, np.ndarray]:
        best, scale = (np.repeat(x, count, axis=1) for x in (self.start, self.spread))
        if self.drift:
            best += np.clip(self.drift[1] @ (nodes.notes["coordinates"] - self.drift[0]), -12 * scale, 12 * scale)
        # An effect is measured from its prior mean, which is the better start where the prior is tight.
        guessed, at_zero = self._log_density(nodes, rows, np.stack([best, 0 * best]))[1]
        best[at_zero > guessed] = 0
        return best, scale

    def modes(self, nodes: Scope, count: int, rows: list[Scope] | None = None, start: Any = None) -> np.ndarray:
        """Each member's mode (NaN where none is found), the scale there, and about the log density there.

        It is Newton's method on differences, with steps that shrink where they overshoot.
        """
        rows = rows or [tally.scope(nodes) for tally in self.tallies]
        best, scale = self._start(nodes, count, rows) if start is None else start
        height, step, reach = np.full(best.shape, -np.inf), np.zeros(best.shape), 3 * scale
        found, columns = np.empty((3, *best.shape)), np.arange(count)
        for left in reversed(range(MOST_STEPS)):
            at, gap = best + step, scale / 16
            below, here, above = self._log_density(nodes, rows, np.stack([at - gap, at, at + gap]))[1]
            slope, bend = (above - below) / (2 * gap), (2 * here - above - below) / gap**2
            is_better = (here >= height - 1e-3) & np.isfinite(bend)
            newton, fitted = slope / bend, 1 / np.sqrt(bend)
            is_done = is_better & (abs(newton) < 0.2 * fitted) & (fitted < 4 * scale) & (scale < 4 * fitted)
            if is_done.all():
                found[..., columns] = at + newton, fitted, here
                break
            newton = np.where(bend > 0, newton, np.sign(slope) * reach)
            # Far up an exponential wall Newton's steps stay short, so each that still leads the same way is doubled.
            is_slow = (newton * step > 0) & (abs(newton) > 0.4 * abs(step)) & (abs(newton) > 4 * scale)
            newton = np.where(is_slow, np.sign(newton) * np.maximum(2 * abs(step), abs(newton)), newton)
            fitted = np.where(bend > 0, np.minimum(fitted, 8 * scale), 2 * scale)
            best, height = np.where(is_better, at, best), np.where(is_better, here, height)
            step = np.where(is_better, np.clip(newton, -reach, reach), step / 4)
            scale = np.where(is_better, np.maximum(fitted, (abs(newton) >= scale / 1e3) * scale / 1e3), scale)
            reach = np.maximum(reach, 4 * abs(step))
            is_done |= ~is_better & (abs(step) < 0.01 * scale)
            is_open = ~(is_done | np.isinf(height)).all(axis=0) & bool(left)
            if 3 * is_open.sum() <= 2 * len(columns):
                found[..., columns] = np.where(is_done | (abs(step) < 0.05 * scale), best + step, np.nan), scale, height
                if not is_open.any():
                    break
                best, scale, height, step, reach = (x[:, is_open] for x in (best, scale, height, step, reach))
                columns, nodes = columns[is_open], _at_columns(nodes, is_open)
                rows = [tally.scope(nodes) for tally in self.tallies]
        return found

    def _other_modes(self, nodes: Scope, count: int, main: np.ndarray) -> Iterator[np.ndarray]:
        """As `modes`: beyond a valley on each side of the main one, and under each component alone of a mixture."""
        rows, (centre, scale, top) = [tally.scope(nodes) for tally in self.tallies], main
        for side in (-1, 1):
            points = centre + side * scale * SCAN[:, None, None]
            parts = np.array_split(points, min(1 + len(SCAN) * self.rows * count // BEST_ARRAY, len(SCAN)))
            logs = np.concatenate([top[None], *(self._log_density(nodes, rows, part)[1] for part in parts)])
            heights = np.where((np.diff(logs, axis=0) > 1e-3) & np.isfinite(logs[1:]), logs[1:], -np.inf)
            if (is_found := np.isfinite(heights).any(axis=0)).any():
                highest = np.take_along_axis(points, heights.argmax(axis=0)[None], 0)[0]
                yield self.modes(nodes, count, rows, (np.where(is_found, highest, centre), scale))
        mixtures = [t.mixed[0] for t in self.tallies if list(map(type, t.mixed)) == [LogSum] and t.weights.min() > 0]
        for node, k in ((each, j) for each in mixtures for j in range(len(each.terms))):
            nodes.chosen[node] = k
            try:
                found = self.modes(nodes, count, rows, (centre, scale))
            finally:
                nodes.chosen.clear()
            yield found

    def missed(self, nodes: Scope, count: int) -> np.ndarray:
        """By rule, member and node: the share of the second moment in other modes that its points do not resolve.

        Coarse rules all miss a far or a narrow mode, so comparing them would not show it.
        """
        total, main = np.zeros((len(RULES), self.size, count)), self.modes(nodes, count)
        for centre, scale, top in self._other_modes(nodes, count, main):
            z, width = abs(centre - main[0]) / main[1], scale / main[1]
            odds = np.where((z > 3) | (width < 0.5), width * np.exp(top - main[2]) * (1 + z * z), 0)
            shares = 1 / (1 + 1 / odds)
            for number, rule in enumerate(RULES):
                step, reach = (1, 0) if isinstance(rule, int) else rule
                aliased = 2 * np.exp(-2 * np.pi**2 * width**2 / (step**2 * (1 + z * z / 16)))
                total[number] += np.nan_to_num(shares * np.where(z < 4 * np.sinh(reach / 4) - 3 * width, aliased, 1))
        return total

    def _blocks(self, nodes: Scope, count: int, rule: int) -> tuple[Any, Iterator[tuple[np.ndarray, np.ndarray]]]:
        """The logarithm of a unit of mass for each member; and its points with their masses, a few at a time."""
        rows = [tally.scope(nodes) for tally in self.tallies]
        if self.labels is not None:
            x, logs = self._log_density(nodes, rows, np.tile(self.labels[:, None, None], (1, self.size, count)))
            return (top := logs.max(axis=0, initial=-1e300)), iter([(x, np.exp(logs - top))])
        (centre, scale, top), (points, weights) = self.modes(nodes, count, rows), _rule(rule)

        def block(part: slice) -> tuple[np.ndarray, np.ndarray]:
            x, logs = self._log_density(nodes, rows, centre + scale * points[part, None, None])
            if (is_far := abs(points[part]) > 6).any():  # there, 0 × ∞ stands for no mass
                logs[np.isnan(logs) & is_far[:, None, None]] = -np.inf
            logs -= top
            logs += weights[part, None, None]
            return x, np.exp(np.maximum(logs, -700, out=logs), out=logs)

        size = max(POINTS_AT_ONCE, BEST_ARRAY // max(self.rows * count, 1))
        return top + np.log(scale), (block(slice(k, k + size)) for k in range(0, len(points), size))

    def cloud(self, nodes: Scope, count: int, rule: int) -> tuple[np.ndarray, np.ndarray]:
        """Each member's points and their probabilities."""
        x, masses = map(np.concatenate, zip(*self._blocks(nodes, count, rule)[1], strict=True))
        return x, np.where(masses < 1e-300, 0, masses) / masses.sum(axis=0)

    def log_integrals(self, nodes: Scope, count: int, rule: int | None = None) -> np.ndarray:
        """By member and node."""
        unit, blocks = self._blocks(nodes, count, self.rule if rule is None else rule)
        return np.log(sum(masses.sum(axis=0) for _, masses in blocks)) + unit

    def moments(self, nodes: Scope, count: int, rule: int | None = None) -> np.ndarray:
        """The means and the standard deviations, by member and node."""
        total = mean = square = 0.0
        for x, masses in self._blocks(nodes, count, self.moment_rule if rule is None else rule)[1]:
            # Chan's update, in which nothing cancels.
            x, part = np.where(masses < 1e-300, 0, x), masses.sum(axis=0)
            centre = np.einsum("i...,i...->...", masses, x) / part
            x -= centre
            square += np.einsum("i...,i...,i...->...", masses, x, x) + (centre - mean) ** 2 * (
                total / (1 + total / part)
            )
            total += part
            mean += (centre - mean) * (part / total)
        return np.stack([mean, np.sqrt(square / total)])
