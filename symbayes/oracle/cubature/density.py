"""An integrand with its values, as a log density in the few coordinates that no inner rule removes."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np
import sympy
from sympy import Basic, Expr, S

from symbayes.budget import progress
from symbayes.errors import DomainError, UnsupportedError
from symbayes.lowering.nodes import Log
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.coordinates import Unknown, as_bounds, kinks_of
from symbayes.oracle.cubature.effects import MOST_LABELS, Effects, member_in
from symbayes.oracle.cubature.gaussian import Gaussian, bilinear, prior_mean, shifted
from symbayes.oracle.cubature.scalars import Grid, logarithm, scalar
from symbayes.oracle.cubature.scopes import BEST_ARRAY
from symbayes.oracle.cubature.terms import Tally, Term, terms_of
from symbayes.special import Fold, cases, conjuncts, free, nodes
from symbayes.special.estimates import MOST_DIMENSIONS, Integrand

# It keeps the memory of a thread to a few tens of megabytes.
LARGEST_ARRAY = 1 << 20
MOST_THREADS, THREADED_WORK = 8, 1 << 22
# Each doubles the number of peaks.
MOST_CUTS = 4
KINKS = (sympy.Abs, sympy.sign, sympy.Max, sympy.Min, sympy.floor, sympy.ceiling, sympy.core.relational.Relational)
Result = TypeVar("Result")


class Density:
    """The unknowns are of three kinds: `gaussian`, `effects`, and the `outer` ones that are left to a grid."""

    def __init__(self, integrand: Integrand, constants: dict[Basic, Any]) -> None:
        self.root = root = Scope(dict(constants))
        self.unknowns = symbols = frozenset(block.symbol for block in integrand.blocks)
        self.all = [Unknown.of(block, root) for block in integrand.blocks]
        terms = [
            term
            for base, exponent, plates in integrand.powers
            for term in terms_of([scalar(exponent), logarithm(base)], plates, symbols)
        ]
        constraints = [(c, plates) for whole, plates in integrand.constraints for c in conjuncts(scalar(whole))]
        constraints = [(condition, plates) for condition, plates in constraints if free(condition) & symbols]
        bounds = [condition for condition, _ in constraints] + [end for b in integrand.blocks for end in b[-2:]]
        normal, inner = self._partition(terms, frozenset().union(*map(free, bounds)))
        self.outer = [unknown for unknown in self.all if unknown.symbol not in {*normal, *inner}]
        self.dimension = sum(unknown.dimension for unknown in self.outer)
        self._require_few()
        walls = [c for c in constraints if not as_bounds(*c, self.outer, symbols, root)]
        terms += [
            Term((cases((S.Zero, condition), (S.NegativeInfinity, True)),), plates) for condition, plates in walls
        ]
        self.shifts: list[tuple[Basic, Expr]] = []
        for unknown in (unknown for unknown in self.all if unknown.is_free and unknown.symbol in normal | inner):
            shift = prior_mean(unknown.symbol, unknown.dimension, terms, symbols, root)
            if shift and (unknown.symbol in normal or free(shift[1]) <= symbols | root.names):
                self.shifts.append(shift)
                terms = [Term(tuple(shifted(factor, *shift) for factor in term.factors), term.plates) for term in terms]
        self.gaussian = self._gaussian(terms, normal) if normal else None
        self.effects = {
            unknown.symbol: Effects(unknown, [t for t in terms if unknown.symbol in t.symbols], symbols, root)
            for unknown in self.all
            if unknown.symbol in inner and unknown.dimension
        }
        scalars = {unknown.symbol for unknown in self.outer if not unknown.shape}
        self.plates = [
            (
                u.dimension,
                len(scalars.intersection(s for term in terms if u.symbol in term.symbols for s in term.symbols)),
            )
            for u in self.all
            if u.symbol in normal | inner and u.block.kind == "real"
        ]
        self.terms = [term for term in terms if term.symbols.isdisjoint({*normal, *inner})]
        tallies = [tally for term in self.terms if len((tally := Tally(term, root, symbols)).weights)]
        self.constant = sum(float(tally.weights.sum()) for tally in tallies if not tally.mixed and not tally.fixed)
        if self.constant == -np.inf:
            raise DomainError("what is observed is impossible under the model, whatever the unknowns are")
        self.tallies = [tally for tally in tallies if tally.mixed or tally.fixed]
        parts = {node for term in terms for factor in term.factors for node in nodes(factor) if free(node) & symbols}
        self._steps = max([0, *(_count(root, node.args[4]) for node in parts if isinstance(node, Fold))])
        self._entries = max(
            [1, *(_count(root, n.args[1]) * _count(root, n.args[2]) for n in parts if isinstance(n, Grid))]
        )
        self.magnitude = sum(float(abs(t.weights).sum()) for t in tallies if not t.mixed and not t.fixed)
        moving = symbols.difference(u.symbol for u in self.all if u.block.kind == "integer")
        cut = self._cut_at_kinks()
        self.has_kinks = any(
            isinstance(node, KINKS) and free(node) & moving and not _is_even(node, parts) for node in parts - cut
        )
        self.has_kinks |= any(len(limits) > 1 for unknown in self.outer for limits in unknown.limits.values())
        self.evaluations, self.rounding = 0, 0.0

    def _partition(self, terms: list[Term], bounding: frozenset[Basic]) -> tuple[frozenset[Basic], frozenset[Basic]]:
        """The largest unknowns choose first. A term may mention normal unknowns, or one effect, but not both."""
        normal, inner = frozenset[Basic](), frozenset[Basic]()
        left = sum(unknown.dimension for unknown in self.all)
        for unknown in sorted(self.all, key=lambda u: (u.block.kind != "integer", -u.dimension)):
            symbol, wider = unknown.symbol, normal | {unknown.symbol}
            own = [term for term in terms if symbol in term.symbols]
            if symbol in bounding or not own or any(term.symbols & inner for term in own):
                continue
            if unknown.is_free and all(bilinear(term, wider, self.unknowns, self.root) for term in own):
                normal = wider
            elif self._may_nest(unknown, left) and all(
                not term.symbols & normal and member_in(term, symbol, self.unknowns) is not None for term in own
            ):
                inner |= {symbol}
            else:
                continue
            left -= unknown.dimension
        return normal, inner

    def _cut_at_kinks(self) -> set[Basic]:
        """Gives an entry that has one kink a peak on each side of it. Returns the factors that are smooth then."""
        smooth: set[Basic] = set()
        for unknown in (unknown for unknown in self.outer if unknown.is_free and not unknown.limits):
            found = kinks_of(self.terms, unknown, self.unknowns, self.root)
            pairs = set().union(*found.values())
            if len(kinks := dict(pairs)) == len(pairs) and np.isfinite(list(kinks.values())).all():
                unknown.kinks = kinks
                smooth.update(found)
        if len(self.cuts) <= MOST_CUTS:
            return smooth
        for unknown in self.outer:
            unknown.kinks = {}
        return set()

    @property
    def cuts(self) -> list[int]:
        """The coordinates whose sign tells the side of a kink."""
        are_cut = [place in u.kinks for u in self.outer for place in np.flatnonzero(u.used).repeat(u.each)]
        return np.flatnonzero(are_cut).tolist()

    def _may_nest(self, unknown: Unknown, left: int) -> bool:
        block = unknown.block
        if block.kind == "integer":
            is_constant = free(block.lower) | free(block.upper) <= self.root.names
            return is_constant and bool(self.root(block.upper) - self.root(block.lower) < MOST_LABELS)
        return block.kind == "real" and (unknown.dimension > 2 or (unknown.dimension == 2 and left > MOST_DIMENSIONS))

    def _require_few(self) -> None:
        if counts := [str(unknown.symbol) for unknown in self.outer if unknown.block.kind == "integer"]:
            raise UnsupportedError(
                f"a grid cannot sum over {', '.join(counts)}: counts must have at most {MOST_LABELS} values each, and "
                "be independent given the continuous unknowns"
            )
        if self.dimension > MOST_DIMENSIONS:
            names = (f"{u.symbol} ({u.dimension})" if u.shape else str(u.symbol) for u in self.outer)
            raise UnsupportedError(
                f"no closed form removes {', '.join(sorted(names))}: that is {self.dimension} dimensions, and "
                f"quadrature goes up to {MOST_DIMENSIONS}; `conditional` gives each unknown's law given the others"
            )

    def _gaussian(self, terms: list[Term], normal: frozenset[Basic]) -> Gaussian:
        places, start = {}, 0
        for unknown in (unknown for unknown in self.all if unknown.symbol in normal):
            places[unknown.symbol] = np.where(
                unknown.used, start + np.cumsum(unknown.used).reshape(unknown.shape) - 1, -1
            )
            start += unknown.dimension
        return Gaussian([term for term in terms if term.symbols & normal], places, self.unknowns, self.root)

    @cached_property
    def labels(self) -> list[str]:
        """The unknown that each coordinate belongs to."""
        return [str(unknown.symbol) for unknown in self.outer for _ in range(unknown.dimension)]

    @property
    def names(self) -> str:
        return ", ".join(dict.fromkeys(self.labels or [str(unknown.symbol) for unknown in self.all]))

    def translated(self, quantity: Basic) -> Basic:
        """In the unknowns as they are integrated."""
        return reduce(lambda so_far, shift: shifted(so_far, *shift), self.shifts, quantity)

    def ranges(self) -> list[list[Any]]:
        """For each coordinate, ends that tell which of its sides are bounded."""
        found = []
        for unknown in self.outer:
            is_plain = unknown.block.kind == "real" and not unknown.limits and not unknown.kinks
            is_plain = is_plain and (free(unknown.block.lower) | free(unknown.block.upper)).isdisjoint(self.unknowns)
            found += [unknown.ends(self.root) if is_plain else [0.0, None]] * unknown.dimension
        return found

    def settle(self, point: np.ndarray, frame: np.ndarray) -> None:
        """Starts the inner rules from their solutions at the peak."""
        scope = self.scope(point[:, None])[0]
        near = self.scope(point[:, None] + np.hstack([0 * point[:, None], frame / 2, -frame / 2]))[0]
        for effects in (effects for effects in self.effects.values() if effects.labels is None):
            effects.settle(near, point, frame)
        if self.gaussian and np.isfinite((factor := self.gaussian.solve(scope, 1)).log_integral):
            self.gaussian.recentre(factor)
            self.rounding = 2.0**-51 / float(factor.kept[0])

    @property
    def loops(self) -> int:
        return max(self._entries, self._steps)

    @property
    def width(self) -> int:
        """The size of the largest array, for one node."""
        inner: list[Any] = [*self.effects.values(), *([self.gaussian] if self.gaussian else []), *self.tallies]
        return max([self.loops, *(part.width for part in inner)])

    @property
    def cost(self) -> int:
        """Roughly, the operations on numbers for one node."""
        inner = 3 * sum(effects.width + 12 * effects.size for effects in self.effects.values())
        inner += 3 * self.gaussian.width if self.gaussian else 0
        return 300 + inner + 5 * (self._steps + self._entries) + sum(t.width * len(t.mixed) for t in self.tallies)

    def scope(self, u: np.ndarray, root: Scope | None = None) -> tuple[Scope, Any]:
        """The outer unknowns at points that are columns of `u`, and the log Jacobian."""
        scope, start, total = Scope({}, root or self.root, 0, [unknown.symbol for unknown in self.outer]), 0, 0.0
        for unknown in self.outer:
            total = total + unknown.bind(u[start : start + unknown.dimension], scope)
            start += unknown.dimension
        scope.notes["coordinates"], scope.width = u, max(u.shape[1], 1)
        return scope, total

    def _log(self, u: np.ndarray) -> np.ndarray:
        scope, total = self.scope(u)
        total = total + np.zeros(count := u.shape[1])
        noise = np.zeros(count)
        for part in (tally.total(scope) for tally in self.tallies):
            total += part
            noise += abs(part) * 2.0**-50
        for effects in self.effects.values():
            total += effects.counts @ effects.log_integrals(scope, count)
        if self.gaussian:
            total += self.gaussian.solve(scope, count).log_integral
        # Far out, terms such as log Γ(a + x) − log Γ(a) cancel down to their rounding errors.
        return np.where((total < np.inf) & ~(noise > 1 + abs(total) / 1000), total, np.nan)

    def __call__(self, u: np.ndarray) -> np.ndarray:
        """The log density less `constant`; NaN where floats cannot give it."""
        flat = u.reshape(self.dimension, -1) if self.dimension else np.empty((0, int(np.prod(u.shape[1:]))))
        self.evaluations += flat.shape[1]
        return np.concatenate(self.in_chunks(self._log, flat)).reshape(u.shape[1:])

    def chunk(self, width: int | None = None) -> int:
        """How many nodes to take at once. A recurrence needs many, to pay for its steps."""
        width = width or self.width
        return max(BEST_ARRAY // width, min(4096 if self._steps else 48, LARGEST_ARRAY // width), 1)

    def in_chunks(self, work: Callable[[np.ndarray], Result], u: np.ndarray, width: int | None = None) -> list[Result]:
        size, count = self.chunk(width), u.shape[1]

        def quietly(start: int) -> Result:
            with np.errstate(all="ignore"):
                return work(u[:, start : start + size])

        starts, results = range(0, max(count, 1), size), []
        if len(starts) < 4 or count * self.cost < THREADED_WORK:
            return list(map(quietly, starts))
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
        try:
            for result in pool.map(quietly, starts):
                results.append(result)
                progress(f"Integrating over {self.names}: {len(results) / len(starts):.0%} of {count:,} more nodes")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return results


def _count(root: Scope, plate: Basic) -> int:
    """A guess where the ends vary."""
    return max(root.whole(plate[2]) - root.whole(plate[1]) + 1, 1) if free(plate) - {plate[0]} <= root.names else 16


def _is_even(node: Basic, parts: set[Basic]) -> bool:
    """Whether it is the |x| of log x² = 2 log |x|."""
    return isinstance(node, sympy.Abs) and Log(node) in parts
