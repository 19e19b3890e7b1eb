"""Stretches of the real line, and how they are split. Ends are exact, so that all integrands meet the same cells."""

from typing import Any

from flint import arb, fmpq

from symbayes.oracle.numbers import HALF, OO, TWO, ZERO, Infinite, Number, magnitude
from symbayes.oracle.numerical.cache import CACHE, identity
from symbayes.oracle.numerical.proofs.terms import Unproved

LIMB = 64
# Cells come this many bits close to 0 or ∞, and to any other point.
FARTHEST, CLOSEST = 1 << 16, 1 << 12
FIRST_STRIDE = 3


class Cell:
    """The open range from `low` to `high`, in which t is its own coordinate.

    depth:  the bits by which t is larger than the scale on which it matters.
    stored: bounds and values on this cell, which integrands share.
    """

    origin: fmpq | None = None
    side = 1

    def __init__(self, low: Number, high: Number) -> None:
        self.low, self.high = low, high
        self.stored: dict[Any, Any] = {}
        self._parts: dict[Any, list[Cell]] = {}
        self.depth = 0
        if type(self) is Cell:
            self.depth = max(0, magnitude(max(-low, high)) - magnitude(high - low))
        if self.depth > CLOSEST:
            raise Unproved(f"it has no bounds near {float(arb(low)):.6g}")
        CACHE.charge(16)

    def bits(self, working: int) -> int:
        """A precision at which the depth costs few of the working bits."""
        return working + (self.depth + 48) // LIMB * LIMB

    def coordinates(self) -> tuple[arb, arb]:
        """The centre and the radius, in the cell's coordinate."""
        return arb((self.low + self.high) * HALF), arb((self.high - self.low) * HALF)

    def mass(self) -> arb:
        return arb(self.high - self.low)

    def halves(self) -> list["Cell"]:
        if None not in self._parts:
            self._parts[None] = self._halves()
        return self._parts[None]

    def _halves(self) -> list["Cell"]:
        """Cut at 0 or at a short binary fraction, which a range with other ends would be cut at too."""
        low, high = self.low, self.high
        middle = (low + high) * HALF
        if low < 0 < high:
            middle = ZERO
        else:
            unit = TWO ** (magnitude(high - low) - 1)
            while not abs((near := (middle / unit).round() * unit) - middle) * 5 <= high - low:
                unit *= HALF
            middle = near
        return [Cell(low, middle), Cell(middle, high)]

    def cut(self, *points: fmpq) -> list["Cell"]:
        key = tuple(map(identity, points))
        if key not in self._parts:
            self._parts[key] = list(map(Cell, (self.low, *points), (*points, self.high)))
        return self._parts[key]

    def towards(self, side: int) -> list["Cell"]:
        """The cell as an `End` at its lower (1) or upper (−1) end, and the rest."""
        if side not in self._parts:
            octave = magnitude(self.high - self.low) - 3
            end = End(self.low if side > 0 else self.high, side, octave, -FIRST_STRIDE)
            self._parts[side] = [end, Cell(end.high, self.high)] if side > 0 else [Cell(self.low, end.low), end]
        return self._parts[side]


class Octaves(Cell):
    """Where t = origin + side × eᵘ, and eᵘ runs from 2^first to 2^last. The coordinate is u."""

    origin: fmpq

    def __init__(self, origin: fmpq, side: int, first: int, last: int) -> None:
        super().__init__(*(origin + side * TWO**octave for octave in (first, last)[::side]))
        self.origin, self.side, self.first, self.last = origin, side, first, last
        self.depth = max(0, magnitude(origin) - first) if origin else 0

    def coordinates(self) -> tuple[arb, arb]:
        half = arb.const_log2() / 2
        return half * (self.first + self.last), half * (self.last - self.first)

    def _halves(self) -> list[Cell]:
        if self.last - self.first == 1:
            return Cell(self.low, self.high).halves()
        middle = (self.first + self.last) // 2
        halves = (self.first, middle), (middle, self.last)
        return [Octaves(self.origin, self.side, *ends) for ends in halves[:: self.side]]


class End(Cell):
    """Where t = origin + side × w, and w runs from 2^octave to ∞ (if `stride` is positive) or to 0."""

    origin: fmpq

    def __init__(self, origin: fmpq, side: int, octave: int, stride: int) -> None:
        self.limit = side * OO if stride > 0 else origin
        if abs(octave) > (CLOSEST if origin else FARTHEST):
            raise Unproved(f"it has no bound as its variable tends to {str(self.limit).replace('oo', '∞')}")
        super().__init__(*sorted([origin + side * TWO**octave, self.limit]))
        self.origin, self.side, self.octave, self.stride = origin, side, octave, stride

    def _halves(self) -> list[Cell]:
        octave = self.octave + self.stride
        parts = [
            Octaves(self.origin, self.side, *sorted([self.octave, octave])),
            End(self.origin, self.side, octave, 2 * self.stride),
        ]
        return parts if self.side * self.stride > 0 else parts[::-1]


def cover(lower: Number, upper: Number) -> list[Cell]:
    """Cells that make up a range."""

    def make() -> list[Cell]:
        finite = [end for end in (lower, upper) if type(end) is not Infinite]
        octave = max([2, *(magnitude(end) + 1 for end in finite)])
        left = [End(ZERO, -1, octave, FIRST_STRIDE)] if lower is -OO else []
        right = [End(ZERO, 1, octave, FIRST_STRIDE)] if upper is OO else []
        return [*left, Cell(left[0].high if left else lower, right[0].low if right else upper), *right]

    return CACHE.get(("cells", identity(lower), identity(upper)), make)
