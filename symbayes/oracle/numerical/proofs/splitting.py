"""Where a cell is split: at a kink of the term, towards a singular end, or in half."""

from typing import Any

from flint import arb, fmpq

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO
from symbayes.oracle.numerical.brackets import narrow
from symbayes.oracle.numerical.proofs.boxes import Box
from symbayes.oracle.numerical.proofs.cells import Cell
from symbayes.oracle.numerical.proofs.functions import Unbounded
from symbayes.oracle.numerical.proofs.regions import Region
from symbayes.oracle.numerical.proofs.terms import Term

# A proof is given up after this many splits: the fewer, the larger the term. A cut at a kink counts for little.
FEWEST_SPLITS, MOST_SPLITS, MOST_WORK, KINK = 200, 2000, 50_000, 1 / 16


class Splitter:
    """Splits cells at the kinks and singular points of one term."""

    def __init__(self, engine: Engine, root: Term) -> None:
        self.engine, self.root, self.bits = engine, root, engine.bits
        self.most_splits = min(max(MOST_WORK // root.size, FEWEST_SPLITS), MOST_SPLITS)
        # Points at which the term may be singular.
        self.suspects: set[Any] = {ZERO}

    def region(self, cell: Cell | None) -> Any:
        """The cell's `Region`. This also sets the precision: with no cell, to the ordinary one."""
        self.engine.check()
        if (bits := cell.bits(self.bits) if cell else self.bits) != self.engine.bits:
            self.engine.bits = bits
            self.engine.exchange(bits)
        return cell and Region.of(self.engine, cell)

    def parts(self, cell: Cell, is_rough: bool) -> list[Cell]:
        """`is_rough` says that the term may not be analytic near the cell."""
        if type(cell) is not Cell:
            return cell.halves()
        region, middle = self.region(cell), (cell.low + cell.high) / 2
        if region.kinks:
            self.suspects.add(kink := min(region.kinks, key=lambda kink: abs(kink - middle)))
            return cell.cut(kink)
        if region.crossing and (points := self._bracket(region, region.crossing[0])):
            return cell.cut(*points)
        for side, end in ((1, cell.low), (-1, cell.high)):
            if is_rough and end in self.suspects and self._is_singular(cell, end, side):
                return cell.towards(side)
        return cell.halves()

    def _bracket(self, region: Region, guard: Term) -> list[fmpq]:
        """Points just either side of a guard's zero."""
        cell, engine = region.cell, self.engine

        def value(t: fmpq) -> arb:
            return Box(region, arb(t), engine).value(guard)

        with engine.precision(engine.bits + 64):
            found = narrow(engine, value, (cell.low, value(cell.low)), (cell.high, value(cell.high)), self.bits - 12)
        return sorted({t for t in found if cell.low < t < cell.high})

    def _is_singular(self, cell: Cell, end: fmpq, side: int) -> bool:
        near = Cell(*sorted([end, end + side * (cell.high - cell.low) / (1 << 30)]))
        try:
            self.region(near).box((2, 2)).size(self.root)
        except Unbounded:
            return True
        return False
