"""Proofs that a maximiser or a level set, which a search has found, is the true one."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from flint import arb, fmpq

from symbayes.oracle.numbers import Infinite, Number, show
from symbayes.oracle.numerical.proofs.cells import Cell, End, cover
from symbayes.oracle.numerical.proofs.ends import LEVEL, Asymptotics
from symbayes.oracle.numerical.proofs.functions import Unbounded
from symbayes.oracle.numerical.proofs.regions import Region
from symbayes.oracle.numerical.proofs.splitting import Splitter
from symbayes.oracle.numerical.proofs.terms import Unproved
from symbayes.oracle.numerical.segments import End as Limit

# In a cell this many bits deep, a kink whose place is rounded may be on the wrong side of an end.
ROUNDING_DEPTH = 64
# Halving should close in on a few points. If this many smooth cells of one width all fail, the bounds are too wide.
MOST_AT_ONE_DEPTH = 32
Intervals = Sequence[Sequence[tuple[Number, Number]]]  # each end of each interval lies in an exact bracket


class Refuted(Exception):
    """The search has missed something: the function is on the wrong side of the height at this place."""


class Certifier(Splitter):
    def _at(self, region: Region, place: int) -> arb:
        return region.box(place).value(self.root)

    def stays(self, lower: Number, upper: Number, side: int, height: Number) -> None:
        """Show that the function is above (1) or below (−1) a height between two points."""
        if not lower < upper:
            return
        self.suspects.update(end for end in (lower, upper) if type(end) is fmpq)
        pending, reason = list(cover(lower, upper)), "the function comes too close to the height that decides it"
        failures = Counter[int]()
        for done in count():
            if not pending:
                return
            if done > 4 * self.most_splits or max(failures.values(), default=0) > MOST_AT_ONE_DEPTH:
                raise Unproved(reason)
            cell, is_rough = pending.pop(), False
            try:
                if self._end_stays(cell, side, height) if type(cell) is End else self._stays(cell, side, height):
                    continue
            except Unbounded as failure:
                reason, is_rough = str(failure), True
            if type(cell) is Cell and not (is_rough or self.region(cell).kinks):
                failures[cell.depth] += 1
            pending += self.parts(cell, is_rough)

    def _end_stays(self, cell: End, side: int, height: Number) -> bool:
        self.region(None)
        far = Asymptotics.of_cell(self.engine, cell)
        order, size = far.leading(expansion := far.of(self.root))
        if order <= LEVEL:
            return side * (far.over(expansion, LEVEL) - height) > 0
        least = far.least(order, side * arb(size))
        return least > 0 and least > side * height

    def _stays(self, cell: Cell, side: int, height: Number) -> bool:
        region = self.region(cell)
        try:
            box, is_capped = region.box("cell"), side < 0 < height
            if is_capped and box.size(self.root) < height:
                return True
            with suppress(Unbounded):
                if not is_capped and side * (box.value(self.root) - height) > 0:
                    return True
            if direction := region.direction(self.root):
                gap = side * (self._at(region, -side * direction * cell.side) - height)
            elif is_capped and region.sharp_size(self.root, "cell") < height:
                return True
            else:
                gap = (side * (self._at(region, 0) - height)).min(arb(0))
            if gap < 0 and cell.depth < ROUNDING_DEPTH:
                raise Refuted(show(cell.low / 2 + cell.high / 2))
            return gap > 0
        finally:
            region.prune()

    def _flank(self, top: fmpq, end: Number, side: int) -> tuple[fmpq, arb]:
        """A point out to which the function falls from the top, and its limit at the top."""
        cell = min(cover(*sorted([top, end])), key=lambda cell: cell.low != top and cell.high != top)
        for _ in range(self.bits):
            region = self.region(cell)
            if region.direction(self.root) == -side:
                return cell.high if side > 0 else cell.low, self._at(region, -side)
            cell = self.parts(cell, False)[0 if side > 0 else -1]
        raise Unproved("its slope has no sign beside the top")

    def maximiser(self, low: fmpq, high: fmpq, lower: Limit, upper: Limit) -> None:
        """Show that the function is greatest between `low` and `high`."""
        ends = lower.at - lower.blur, upper.at + upper.blur
        flanks = {
            side: self._flank(top, end, side)
            for side, top, end in ((-1, low, ends[0]), (1, high, ends[1]))
            if side * (end - top) > 0
        }
        height = max(value.lower() for _, value in flanks.values())
        for side, (point, _) in flanks.items():
            self.stays(*((point, ends[1]) if side > 0 else (ends[0], point)), -1, height)

    def level_set(self, inner: Intervals, outer: Intervals, heights: Any, lower: Limit, upper: Limit) -> None:
        """Show that these are the sets above two heights, the lower of which is the first and gives the outer set."""

        def widened(t: Number) -> Number:
            if type(t) is Infinite:
                return t
            return t - lower.blur if t == lower.at else t + upper.blur if t == upper.at else t

        def stays(start: Number, stop: Number, side: int, height: Number) -> None:
            self.stays(widened(start), widened(stop), side, height)

        (low, high), last = heights, lower.at
        for (start, stop), (before, after) in zip(inner, outer, strict=True):
            stays(last, before[0], -1, low)
            stays(before[0], start[0], -1, high)
            stays(before[1], start[1], 1, low)
            stays(start[1], stop[0], 1, high)
            stays(stop[0], after[0], 1, low)
            stays(stop[1], after[1], -1, high)
            last = after[1]
        stays(last, upper.at, -1, low)
