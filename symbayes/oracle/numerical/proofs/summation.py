"""Proved sums over the integers. A cell runs between half-integers, and stands for the terms inside it.

A short cell is added term by term. A long one is its integral with Euler and Maclaurin's corrections at its ends,
whose remainder Cauchy's estimate bounds.
"""

from math import factorial

from flint import arb, arb_series, ctx, fmpq, fmpq_poly

from symbayes.oracle.numbers import HALF, OO, TWO, ZERO, Infinite, Number, magnitude
from symbayes.oracle.numerical.proofs.boxes import Box
from symbayes.oracle.numerical.proofs.cells import FIRST_STRIDE, Cell, End
from symbayes.oracle.numerical.proofs.ends import Asymptotics
from symbayes.oracle.numerical.proofs.functions import Unbounded, finite
from symbayes.oracle.numerical.proofs.quadrature import Piece, Quadrature
from symbayes.oracle.numerical.proofs.terms import Unproved

SHORT, MOST_ADDED = 48, 100_000


class Summation(Quadrature):
    added = 0

    def total(self, lower: Number, upper: Number, goal: int) -> arb:
        ends = [end for end in (lower, upper) if type(end) is not Infinite]
        octave = max([4, *(magnitude(end) + 1 for end in ends)])
        left = [End(HALF, -1, octave, FIRST_STRIDE)] if lower is -OO else []
        right = [End(HALF, 1, octave, FIRST_STRIDE)] if upper is OO else []
        middle = Cell(left[0].high if left else lower - HALF, right[0].low if right else upper + HALF)
        return self.solved([Piece(cell) for cell in (*left, middle, *right)], goal)

    def parts(self, cell: Cell, is_rough: bool) -> list[Cell]:
        if type(cell) is End:
            return [part if type(part) is End else Cell(part.low, part.high) for part in cell.halves()]
        near, far = sorted(map(magnitude, (cell.low, cell.high)))
        if cell.low < -1 and cell.high > 1:
            return cell.cut(HALF)
        if far - near > 3:
            return cell.cut(TWO ** ((near + far) // 2) * (1 if cell.high > 1 else -1) + HALF)
        return cell.cut(((cell.low + cell.high) * HALF).floor() + HALF)

    def _beyond(self, far: Asymptotics) -> arb | None:
        """A sum of falling terms differs from their integral by less than the first."""
        order, size = far.leading(far.of(self.root))
        value = far.integral(self.root)
        return value if value is None or value.is_zero() else value + arb(0, finite(size * far.at_start(order)))

    def _is_short(self, cell: Cell) -> bool:
        return type(cell) is Cell and cell.high - cell.low <= SHORT

    def _improve(self, piece: Piece, guess: arb, goal: int) -> bool:
        if not self._is_short(piece.cell):
            return super()._improve(piece, guess, goal)
        self.region(None)
        indices = range(int(piece.cell.low.ceil()), int(piece.cell.high.ceil()))
        self.added += len(indices)
        if self.added > MOST_ADDED:
            raise Unproved("its terms fall slowly and are not smooth")
        values = [self.integrand.evaluate(self.integrand.plan.whole, fmpq(k), goal + 8) for k in indices]
        if any(type(value) is Infinite for value in values):
            raise Unproved("it diverges")
        piece.value, piece.weight = sum(map(arb, values)), arb(sum(abs(arb(value)) for value in values)).mid()
        piece.goal, piece.is_limited = goal, True
        return True

    def _solve(self, piece: Piece, tolerance: arb, goal: int) -> bool:
        before = piece.value, piece.weight, piece.goal
        if super()._solve(piece, tolerance, goal) and (correction := self._correction(piece, tolerance)) is not None:
            piece.value += correction
            piece.is_limited |= correction.rad() > tolerance
            return True
        piece.value, piece.weight, piece.goal = before
        return False

    def _correction(self, piece: Piece, tolerance: arb) -> arb | None:
        """The sum less the integral. After the derivatives below order 2m, the rest is below 4 ∫ |f⁽²ᵐ⁾|/(2π)²ᵐ."""
        assert piece.majorant is not None
        region = self.region(piece.cell)
        reach = 2 * arb.pi() * (piece.majorant.wide - region.radius).min(piece.majorant.high)
        for order in range(2, self.bits, 2):
            rest = 4 * piece.cell.mass() * piece.majorant.size * factorial(order) / reach**order
            if rest < tolerance:
                break
        else:
            return None
        cap, ctx.cap = ctx.cap, order
        try:
            ends = [arb_series([arb(t), 1], prec=order) for t in (piece.cell.low, piece.cell.high)]
            first, last = (Box(region, t, self.engine).value(self.root) for t in ends)
        except Unbounded:
            return None
        finally:
            ctx.cap = cap
        total = sum(
            (fmpq_poly.bernoulli_poly(k)(HALF) / k * (last[k - 1] - first[k - 1]) for k in range(2, order + 1, 2)), ZERO
        )
        return total + arb(0, finite(rest)) if total.is_finite() else None
