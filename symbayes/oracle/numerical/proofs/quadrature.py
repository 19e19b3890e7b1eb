"""Gauss–Legendre quadrature with a proved error, on cells that are split where the bounds call for it.

If f is analytic and below M inside the Bernstein ellipse of parameter ρ, then n nodes on (−1, 1) err by at most
(64/15) M ρ^(2 − 2n)/(ρ² − 1): Trefethen, Approximation Theory and Approximation Practice, Theorem 19.3.
"""

from collections.abc import Iterator
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count
from math import ceil, inf
from operator import mul
from typing import Any, NamedTuple

from flint import arb, ctx, fmpq

from symbayes.oracle.numbers import Infinite, Number, Undecided
from symbayes.oracle.numerical.bulk import HIGHEST_GOAL
from symbayes.oracle.numerical.cache import CACHE
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.proofs.cells import Cell, End, Octaves, cover
from symbayes.oracle.numerical.proofs.ends import Asymptotics
from symbayes.oracle.numerical.proofs.functions import NIL, UNIT, Unbounded
from symbayes.oracle.numerical.proofs.regions import Region
from symbayes.oracle.numerical.proofs.samples import Samples
from symbayes.oracle.numerical.proofs.splitting import FEWEST_SPLITS, KINK, Splitter
from symbayes.oracle.numerical.proofs.terms import Term, Unproved, pruned
from symbayes.oracle.value import bits_for

# The half-axes of the ellipses of parameter 4 and 32, in radii of the cell.
ELLIPSE, LONG_ELLIPSE = (2.125, 1.875), (16.015625, 15.984375)
INFINITE = arb.pos_inf()
# A bound is loose if it is this many times the value at the centre.
LOOSE, STEEP = arb(1 << 30), 1 << 10
# Bits beyond the goal for each cell, which pay for their number and for what a variance or a tail cancels.
SPARE_BITS = 14
MOST_LOST_BITS, LARGE_TERM = 300, 2000


@lru_cache(maxsize=256)
def rule(order: int, bits: int) -> tuple[list[arb], list[arb]]:
    """The nodes and weights on (−1, 1), for an even order."""
    with ctx.workprec(bits):
        nodes, weights = zip(*(arb.legendre_p_root(order, k, weight=True) for k in range(order // 2)), strict=True)
        return [*nodes, *(-node for node in nodes)], [*weights, *weights]


class Majorant(NamedTuple):
    """The integrand is analytic and at most `size` on the rectangle with this centre and these half-sides."""

    centre: arb
    wide: arb
    high: arb
    size: arb


class Piece:
    """What is known of one integrand on one cell.

    value:  a ball that holds the integral, and is infinite until a bound is found.
    top:    an upper bound on the integral of the absolute value.
    weight: an estimate of that integral; 0 until the rule has been applied.
    """

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.value: Any = None
        self.top, self.weight = INFINITE, NIL
        self.parts: list[Piece] = []
        self.majorant: Majorant | None = None
        self.centre: arb | None = None
        self.is_sharp = self.is_limited = False
        self.goal = 0
        self.reason = ""


class Quadrature(Splitter):
    """The integrals of one integrand over any ranges. Its pieces form a tree, which each request refines."""

    def __init__(self, integrand: Integrand, root: Term) -> None:
        super().__init__(integrand.engine, root)
        self.roots: list[Piece] = []
        self._is_checked, self.trusts_centres = False, True
        self.bind(integrand)

    def bind(self, integrand: Integrand) -> None:
        self.integrand, self.engine = integrand, integrand.engine

    def between(self, lower: Number, upper: Number, goal: int) -> arb:
        self._extend(lower, upper)
        return self.solved([part for root in self.roots for part in self._inside(root, lower, upper)], goal)

    def solved(self, pieces: list[Piece], goal: int) -> arb:
        """Their total, to `goal` bits of the integral of the absolute value."""
        if all(piece.value is not None for piece in pieces):
            total = sum((piece.value for piece in pieces), NIL)
            if total.rel_accuracy_bits() >= goal:
                return total
        # A value at a centre may stand on a narrow spike, and so promise more mass than there is.
        for self.trusts_centres in (True, False):
            guess = self._refine(pieces, goal + SPARE_BITS)
            if _weight(pieces) * 64 >= guess:
                break
        return sum((piece.value for piece in pieces), NIL)

    def extent(self) -> tuple[Number, Number] | None:
        """The range of the pieces that were not negligible."""
        cells, pending = [], list(self.roots)
        while pending:
            pending += (piece := pending.pop()).parts
            cells += [piece.cell] if piece.weight > 0 and not piece.parts else []
        return (min(cell.low for cell in cells), max(cell.high for cell in cells)) if cells else None

    def size(self, lower: fmpq, upper: fmpq) -> arb:
        """A bound on the integral over a very short range."""
        cell = Cell(lower, upper)
        return self.region(cell).box("cell").size(self.root) * cell.mass()

    def _extend(self, lower: Number, upper: Number) -> None:
        self.suspects.update(end for end in (lower, upper) if type(end) is fmpq and not self.roots)
        first, last = (self.roots[0].cell.low, self.roots[-1].cell.high) if self.roots else (upper, upper)
        if lower < first:
            self.roots[:0] = map(Piece, cover(lower, first))
            self.suspects.add(lower)
        if last < upper:
            self.roots += map(Piece, cover(last, upper))
            self.suspects.add(upper)

    def _inside(self, piece: Piece, lower: Number, upper: Number) -> Iterator[Piece]:
        """The largest pieces that make up the part of one that is in a range."""
        pending = [piece]
        while pending:
            piece = pending.pop()
            cell = piece.cell
            if cell.high <= lower or upper <= cell.low:
                continue
            if lower <= cell.low and cell.high <= upper:
                yield piece
                continue
            if not piece.parts:
                self._cut(piece, lower if cell.low < lower else upper)
            pending += piece.parts

    def _cut(self, piece: Piece, t: fmpq) -> None:
        """Where the whole is known, only the shorter part needs new values."""
        cell = piece.cell
        if type(cell) is not Cell:
            piece.parts = list(map(Piece, cell.halves()))
            return
        piece.parts = [Piece(Cell(cell.low, t)), Piece(Cell(t, cell.high))]
        if piece.majorant and piece.goal:
            short, long = piece.parts if 2 * t < cell.low + cell.high else piece.parts[::-1]
            for part in piece.parts:
                part.majorant, part.top, part.is_sharp = piece.majorant, piece.top, True
                part.value = piece.top * UNIT
            if self._apply(short, piece.value.rad().max(piece.weight * arb((1, -piece.goal))), piece.goal, inf):
                long.value = piece.value - short.value
                long.weight, long.goal = abs(long.value).mid(), piece.goal - 1

    def _refine(self, pieces: list[Piece], goal: int) -> arb:
        """Improve the worst piece until all are good. Returns the integral of |f| that their errors were held to."""
        heap: list[tuple[arb, int, Piece]] = []
        serial, share, opened, splits, unbounded = count(), arb((1, 2 - goal)), [], 0.0, 0
        found = guess = _weight(pieces)

        def push(piece: Piece) -> None:
            if piece.value is None:
                self._bound(piece)
            heappush(heap, (-piece.value.rad(), -next(serial), piece))

        for piece in pieces:
            push(piece)
        while heap and -heap[0][0] > guess * share:
            piece = heappop(heap)[2]
            if not piece.parts:
                if piece.is_limited and piece.goal >= goal:
                    continue
                before = piece.weight, piece.goal, piece.is_sharp
                if self.trusts_centres and type(piece.cell) is not End and piece.top.is_finite():
                    guess = max(guess, self._centre(piece))
                if self._improve(piece, guess, goal):
                    found = (found + piece.weight - before[0]).mid()
                    guess = max(guess, found)
                    if piece.is_sharp != before[2]:
                        push(piece)
                    continue
                is_kinked = type(piece.cell) is Cell and bool(self.region(piece.cell).kinks)
                splits, unbounded = splits + (KINK if is_kinked else 1), unbounded + (not piece.top.is_finite())
                if splits > self.most_splits + goal or unbounded > FEWEST_SPLITS + goal:
                    raise Unproved(piece.reason or "its bounds stay too wide")
                piece.parts = list(map(Piece, self.parts(piece.cell, bool(piece.reason))))
                found = (found - piece.weight).mid()
            opened.append(piece)
            for part in piece.parts:
                push(part)
        for piece in reversed(opened):
            piece.value, piece.weight = sum((part.value for part in piece.parts), NIL), _weight(piece.parts)
        return guess

    def _improve(self, piece: Piece, guess: arb, goal: int) -> bool:
        """Sharpen the bound or apply the rule. False if the piece must be split."""
        if type(piece.cell) is End or not piece.top.is_finite():
            return False
        centre = self._centre(piece)
        if not piece.is_sharp and piece.top > centre * LOOSE:
            self._sharpen(piece)
            return True
        if type(piece.cell) is Octaves and piece.is_sharp and piece.top > centre * STEEP:
            return False  # an exponential in t is a double one in u
        scale = guess if guess > 0 and not self.trusts_centres else max(guess, centre)
        return piece.top <= scale * LOOSE and self._solve(piece, scale * arb((1, -goal)), goal)

    def _beyond(self, far: Asymptotics) -> arb | None:
        return far.integral(self.root)

    def _bound(self, piece: Piece) -> None:
        cell = piece.cell
        try:
            if type(cell) is End:
                self.region(None)
                if (value := self._beyond(Asymptotics.of_cell(self.engine, cell))) is None:
                    raise Unproved("it diverges")
                piece.value, piece.top, piece.weight = value, value.abs_upper(), value.abs_lower()
                return
            region = self.region(cell)
            try:
                piece.top = (region.box("cell").size(self.root) * cell.mass()).abs_upper()
            finally:
                region.prune()
        except Unbounded as failure:
            piece.reason = str(failure)
        piece.value = arb(0, piece.top)

    def _stretch(self, region: Region, reach: Any) -> arb:
        """A bound on |dt/dx| within so many radii of the centre."""
        return arb(1) if region.cell.origin is None else (region.centre + region.radius * reach).exp()

    def _centre(self, piece: Piece) -> arb:
        """What the integral of |f| would be if f were level. It only steers."""
        if piece.centre is None:
            region = self.region(piece.cell)
            try:
                piece.centre = (region.box(0).size(self.root) * region.radius * self._stretch(region, 0)).mid()
            except Unbounded:
                piece.centre = NIL
            region.prune()
        return piece.centre

    def _sharpen(self, piece: Piece) -> None:
        piece.is_sharp, region = True, self.region(piece.cell)
        try:
            top = (region.sharp_size(self.root, "cell") * piece.cell.mass()).abs_upper()
        except Unbounded:
            return
        finally:
            region.prune()
        if top < piece.top and not piece.goal:
            piece.top, piece.value = top, arb(0, top)

    def _solve(self, piece: Piece, tolerance: arb, goal: int) -> bool:
        """Apply the rule, if an ellipse gives it few enough nodes."""
        most = goal * 3 // 8 + 4
        if piece.majorant is None:
            piece.majorant = self._majorant(piece, ELLIPSE)
            if piece.majorant is None:
                return False
            is_level = piece.majorant.size * piece.cell.mass() < self._centre(piece) * 4
            if is_level and (longer := self._majorant(piece, LONG_ELLIPSE)):
                piece.majorant = min(piece.majorant, longer, key=lambda m: self._order(piece, m, tolerance)[0])
        return self._apply(piece, tolerance, goal, most)

    def _majorant(self, piece: Piece, shape: tuple[float, float]) -> Majorant | None:
        region, size = self.region(piece.cell), INFINITE
        stretch = self._stretch(region, shape[0])
        try:
            # The terms of a long loop always cancel, so its plain bound is not worth its cost.
            if self.root.size < LARGE_TERM or region.cell.origin is not None:
                size = region.box(shape).size(self.root)
            if size * region.radius * stretch > self._centre(piece) * LOOSE * LOOSE:
                size = min(size, region.sharp_size(self.root, shape))
        except Unbounded as failure:
            piece.reason = piece.reason or (str(failure) if shape is ELLIPSE else "")
        region.prune()
        if not size.is_finite():
            return None
        return Majorant(region.centre, region.radius * shape[0], region.radius * shape[1], size * stretch)

    def _order(self, piece: Piece, majorant: Majorant, tolerance: arb) -> tuple[Any, arb, arb]:
        """The nodes that meet the tolerance, and a and ρ such that n nodes err by at most a/ρ^(2n)."""
        region = self.region(piece.cell)
        wide, high = (
            (majorant.wide - abs(region.centre - majorant.centre)) / region.radius,
            majorant.high / region.radius,
        )
        rho = (wide + (wide * wide - 1).sqrt()).min(high + (high * high + 1).sqrt()).lower()
        if not rho > 2:
            return inf, INFINITE, rho
        factor = majorant.size * region.radius * 6  # 64/15 × ρ²/(ρ² − 1) is below 6
        if factor.is_zero():
            return 2, factor, rho
        needed = float((factor / tolerance).log() / (2 * rho.log())) if tolerance > 0 else inf
        return max(2, 2 * ceil(needed / 2)) if needed < 1e9 else inf, factor, rho

    def _apply(self, piece: Piece, tolerance: arb, goal: int, most: Any) -> bool:
        assert piece.majorant is not None
        order, factor, rho = self._order(piece, piece.majorant, tolerance)
        if order > most or order == inf:
            return False
        region = self.region(piece.cell)
        # An order that another integrand has used brings most of the values with it.
        used = piece.cell.stored.setdefault("orders", [])
        if not (known := [n for n in used if order - 2 <= n <= order + 8]):
            used.append(order)
        order = max(known or [order])
        error = (factor / rho ** (2 * order)).abs_upper()
        bits, before = self.engine.bits, INFINITE
        for _ in range(3):
            with self.engine.precision(bits, max(goal, bits - 40)):
                total = self._sum(region, order)
            if total.is_finite() and (total.rad() <= tolerance or total.rad() * 4 > before):
                break
            bits, before = 2 * bits, total.rad()
        if not total.is_finite() or (total.rad() > tolerance and goal > bits_for(self.engine.digits) + MOST_LOST_BITS):
            raise Unproved("too many digits cancel in its values")
        piece.value, piece.weight, piece.goal = total + arb(0, error), abs(total).mid(), goal
        piece.is_limited = total.rad() > tolerance
        return True

    def _sum(self, region: Region, order: int) -> arb:
        cell, engine = region.cell, self.engine
        key = "nodes", order, engine.bits
        if key not in cell.stored:
            centre, radius = cell.coordinates()
            nodes, weights = rule(order, engine.bits)
            points = [centre + radius * node for node in nodes]
            if cell.origin is not None:
                distances = list(map(arb.exp, points))
                points, weights = [cell.origin + cell.side * w for w in distances], list(map(mul, weights, distances))
            cell.stored[key] = Samples(region, points), weights, radius
            CACHE.charge(16 * order, engine.bits)
        samples, weights, radius = cell.stored[key]
        try:
            values = samples.of(self.root)
        except (Undecided, Unbounded):
            return arb.nan()
        finally:
            samples.known = pruned(samples.known)
        if not self._is_checked:
            self._check(samples.points[0], values[0])
        return sum(map(mul, weights, values)) * radius

    def _check(self, t: arb, value: arb) -> None:
        """Hold the term to the compiled program at one point, which also tests the requirements in the integrand."""
        engine = self.engine
        with engine.precision(engine.bits, max(engine.goal, HIGHEST_GOAL + 1)):
            expected = self.integrand.function(self.integrand.plan.whole)(t)
        if type(expected) is Infinite or not value.overlaps(arb(expected)):
            raise Unproved("its bounds disagree with its value")
        self._is_checked = True


def _weight(pieces: list[Piece]) -> arb:
    return sum((piece.weight for piece in pieces), NIL).mid()
