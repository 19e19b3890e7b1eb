"""A cell with its boxes: the signs of guards on it, where a term is monotone, and bounds by Taylor's theorem."""

from typing import Any

from flint import acb, arb, fmpq

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import rational
from symbayes.oracle.numerical.proofs.boxes import NO_SIGN, Box, exactly, product_of_sizes
from symbayes.oracle.numerical.proofs.cells import Cell
from symbayes.oracle.numerical.proofs.functions import (
    NIL,
    SERIES,
    UNIT,
    Quantity,
    Unbounded,
    finite,
    finite_or_fail,
)
from symbayes.oracle.numerical.proofs.terms import (
    Term,
    add,
    line,
)


class Region:
    """A cell at one precision, with its boxes and the sign of each guard on it.

    kinks:    points inside at which a guard is known to change sign.
    crossing: guards that are monotone and change sign somewhere inside.
    """

    def __init__(self, engine: Engine, cell: Cell) -> None:
        self.engine, self.cell = engine, cell
        self.centre, self.radius = cell.coordinates()
        self.kinks: list[fmpq] = []
        self.crossing: list[Term] = []
        self._signs: dict[Term, int | None] = {}
        self._boxes: dict[Any, Box] = {}

    @staticmethod
    def of(engine: Engine, cell: Cell) -> "Region":
        if engine.bits not in cell.stored:
            cell.stored[engine.bits] = Region(engine, cell)
        region = cell.stored[engine.bits]
        region.engine = engine
        return region

    def box(self, shape: Any, length: int = 1) -> Box:
        """`shape` is "cell", a place from −1 to 1, or the half-sides of a rectangle in radii. `length` is a series'."""
        if (box := self._boxes.get((shape, length))) is None:
            if type(shape) is tuple:
                x = acb(self.centre + UNIT * (self.radius * shape[0]), UNIT * (self.radius * shape[1]))
            else:
                x = self.centre + self.radius * (UNIT if shape == "cell" else shape)
            box = self._boxes[shape, length] = Box(
                self, SERIES[type(x)]([x, 1], prec=length) if length > 1 else x, self.engine
            )
        box.engine = self.engine
        return box

    def prune(self) -> None:
        for box in self._boxes.values():
            box.prune()

    def sign(self, guard: Term) -> int | None:
        """The sign that a guard keeps on the open cell."""
        if guard not in self._signs:
            try:
                self._signs[guard] = self._sign(guard)
            except Unbounded:
                self._signs[guard] = None
        return self._signs[guard]

    def _sign(self, guard: Term) -> int | None:
        if guard.is_linear:
            ends = [exactly(guard, t) for t in (self.cell.low, self.cell.high)]
        else:
            if found := self.box("cell").logarithm(guard):
                return found[0]
            if self.box("cell").value(guard).is_zero():
                return 0
            if not self.direction(guard):
                return None
            ends = [self.box(side).value(guard) for side in (-1, 1)]
        for sign in (-1, 1):
            if all(sign * end >= 0 for end in ends) and any(sign * end > 0 for end in ends):
                return sign
        if guard.is_linear and type(ends[0]) is type(ends[1]) is fmpq:
            self.kinks.append(-line(guard)[0] / line(guard)[1])
        elif ends[0] * ends[1] < 0:
            self.crossing.append(guard)
        return None

    def floor(self, x: Term) -> arb:
        """A ball for the whole part of a term on the open cell. It is exact if the term passes no integer."""
        values = finite_or_fail(self.box("cell").value(x))
        step = values.mid().floor()
        if (whole := values.floor()).is_exact() or (at := rational(step)) is None:
            return whole
        signs = [self.sign(add(x, -at - above)) for above in (0, 1)]
        if signs[0] == -1 and self.sign(add(x, 1 - at)) == 1:
            return step - 1
        return step if signs == [1, -1] else whole

    def direction(self, x: Term) -> int:
        """1 or −1 where the term is shown to rise or fall strictly on the cell, and else 0."""
        for scaled in (True, False):

            def jet(shape: Any, length: int, scaled: bool = scaled) -> Quantity:
                box = self.box(shape, length)
                if not scaled:
                    return box.value(x)
                if not (found := box.logarithm(x)):
                    raise Unbounded(NO_SIGN)
                return box.exponent(found) * found[0]

            try:
                _, slope, bend = (jet("cell", 3)[k] for k in range(3))
                if slope > 0 or slope < 0:
                    slopes = [slope]
                elif bend > 0 or bend < 0:
                    slopes = [jet(side, 2)[1] for side in (-1, 1)]
                else:
                    slopes = [jet(0, 2)[1] + 2 * bend * self.radius * UNIT]
            except Unbounded:
                continue
            for sign in (-1, 1):
                if all(sign * s >= 0 for s in slopes) and any(sign * s > 0 for s in slopes):
                    return sign * self.cell.side
            break
        return 0

    def sharp_size(self, x: Term, shape: Any) -> arb:
        """A bound by Taylor's theorem for the logarithm, which sees its terms cancel where `Box.size` does not."""
        plain = self.box(shape)
        if x.op == "sum" and not x.is_linear:
            parts = zip(x.data[1], x.args, strict=True)
            return finite(sum((abs(w) * self.sharp_size(part, shape) for w, part in parts), abs(arb(x.data[0]))))
        if x.op == "cases":
            return max(self.sharp_size(branch, shape) for branch in plain.branches(x))
        curved, centre = self.box(shape, 3), self.box(0, 2)
        bend, near, others = curved.zero, centre.zero, []
        for factor in x.args if x.op == "product" else [x]:
            if (found := curved.logarithm(factor)) and (at_centre := centre.logarithm(factor)):
                bend, near = bend + found[2], near + centre.exponent(at_centre)
            else:
                others.append(factor)
        wide, high = (self.radius * side for side in shape) if type(shape) is tuple else (self.radius, NIL)
        slope, most, least = abs(near[1]), bend[2].real.upper(), bend[2].real.lower()
        is_inside = most < 0 and slope < -2 * most * wide
        rise = slope * slope / (-4 * most) if is_inside else _at_far_side(slope, most, wide)
        rise += (-least).max(NIL) * high * high + 2 * abs(bend[2].imag) * wide * high
        rest = product_of_sizes(
            lambda f: (
                self.sharp_size(f, shape) if f is not x and f.op in ("sum", "cases", "product") else plain.size(f)
            ),
            others,
        )
        return finite((near[0] + rise).upper().exp() * rest)


def _at_far_side(slope: arb, bend: arb, wide: arb) -> arb:
    """A bound on slope × h + bend × h² for h from 0 to `wide`."""
    return slope * wide + (bend * wide * wide if bend > 0 or slope > -2 * bend * wide else NIL)
