"""Sequences whose members are not kept where their indices say: ragged plates, and partly observed ones."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from sympy import Add, And, Basic, Dummy, Expr, Lt, Or, S

from symbayes.errors import ModelError
from symbayes.special import Element, Largest, Length, Plate, Requirement, Smallest, free, replace

Ends = tuple[Expr, Expr]
_COUNTER = Dummy("l", integer=True, positive=True)


@dataclass(frozen=True)
class Ragged:
    """Rows of their own lengths. Each is kept from 1, whichever index it starts at."""

    axes: tuple[Plate, ...]
    """The range that is kept along each axis, in the indices before it."""
    offsets: tuple[Expr, ...]
    """What each index exceeds its kept place by."""

    def _at(self, expression: Expr, places: Sequence[Expr]) -> Expr:
        return replace(expression, {axis.variable: place for axis, place in zip(self.axes, places, strict=False)})

    def kept(self, indices: Sequence[Expr]) -> list[Expr]:
        places: list[Expr] = []
        for index, offset in zip(indices, self.offsets, strict=False):
            places.append(index - self._at(offset, places))
        return places

    def length(self, places: Sequence[Expr]) -> Expr:
        """Of the row that is kept at these places."""
        return self._at(self.axes[len(places)].upper, places)

    def ends(self, indices: Sequence[Expr]) -> Ends:
        """The first and last index of a row."""
        offset = self._at(self.offsets[len(indices)], places := self.kept(indices))
        return offset + 1, offset + self.length(places)

    @property
    def extents(self) -> tuple[Expr, ...]:
        """Of the smallest table that holds every row."""
        found = []
        for depth, axis in enumerate(self.axes):
            size = axis.upper
            for outer in reversed(self.axes[:depth]):
                size = Largest(size, outer) if outer.variable in free(size) else size
            found.append(size)
        return tuple(found)

    def requirements(self, symbol: Basic) -> Iterator[Requirement]:
        """That each row has its length."""
        for depth, axis in enumerate(self.axes):
            outer = self.axes[:depth]
            row = Element(symbol, *(plate.variable for plate in outer)) if outer else symbol
            if axis.upper != Length(row):
                yield Requirement(Length(row), "==", axis.upper, f"{row} must have {axis.upper} values", outer)

    def map(self, change: Callable[[Basic], Basic]) -> Ragged:
        return Ragged(tuple(Plate(*map(change, axis)) for axis in self.axes), tuple(map(change, self.offsets)))


class Stretch(NamedTuple):
    """Members in a row, which the sequence of this name keeps at their index less the offset."""

    name: str
    lower: Expr
    upper: Expr
    offset: Expr = S.Zero


@dataclass(frozen=True)
class Partial:
    """The observed stretches keep the name and their indices. Each gap is a sequence of unknowns, counted from 1."""

    axis: int
    stretches: tuple[Stretch, ...]
    whole: str = ""
    """For a vector, which has one law: the name of the unknown vector that all its entries are read from."""

    @staticmethod
    def of(name: str, axis: int, seen: Sequence[Ends], size: Expr, taken: Container[str], is_vector: bool) -> Partial:
        spare = spare_names(name, taken, is_vector)
        whole = next(spare) if is_vector else ""
        stretches, reached = [], S.Zero
        # A number comes before a name, whose range is then required to follow it.
        for lower, upper in (
            *sorted(seen, key=lambda ends: ends[0] if ends[0].is_Integer else S.Infinity),
            (size + 1, None),
        ):
            if (lower - reached - 1).is_negative:
                raise ModelError(
                    f"{name}[{lower if upper else reached}] is observed twice, or is past the end of {name}"
                )
            if lower - reached != 1:
                stretches.append(Stretch(whole or next(spare), reached + 1, lower - 1, reached))
            stretches += [] if upper is None else [Stretch(name, lower, upper)]
            reached = upper
        return Partial(axis, tuple(stretches), whole)

    def includes(self, indices: Sequence[Expr]) -> Basic:
        """That this entry of a vector is observed."""
        seen = (each for each in self.stretches if each.name != self.whole)
        return Or(*(And(each.lower <= indices[0], indices[0] <= each.upper) for each in seen))

    def cuts(self, lower: Expr, upper: Expr, is_chain: bool) -> Iterator[Stretch]:
        """A statement's members in each stretch. In a chain the first is apart, as it reads the stretch before."""
        for each in self.stretches:
            first = lower if (lower - each.lower).is_Integer and lower - each.lower >= 0 else each.lower
            is_short = (each.upper - upper).is_Integer and each.upper - upper > 0
            last = upper if is_short or (upper.is_Integer and not each.upper.is_Integer) else each.upper
            if ((last - first).is_Integer and last - first < 0) or (upper.is_Integer and not first.is_Integer):
                continue
            if is_chain and first == each.lower != 1:
                yield each._replace(lower=first, upper=first)
                first += 1
            if last - first != -1:
                yield each._replace(lower=first, upper=last)

    def map(self, change: Callable[[Basic], Basic]) -> Partial:
        stretches = tuple(Stretch(name, *map(change, ends)) for name, *ends in self.stretches)
        return Partial(self.axis, stretches, self.whole)


@dataclass(frozen=True)
class Scattered:
    """The observed members are listed, as in y[seen[k]]. The sequence `other` is unknown, and stands for the rest.

    It has a member in every place. Nothing reads those in the observed places, so they integrate to 1.
    """

    indices: tuple[tuple[int, Expr], ...]
    """Each axis with a list, and the index along it."""
    plate: Plate
    other: str
    whole: str = ""
    """As in `Partial`."""

    def includes(self, indices: Sequence[Expr]) -> Basic:
        """That the member at these indices is observed."""
        at = {self.plate.variable: _COUNTER}
        distance = Add(*(abs(replace(own, at) - indices[axis]) for axis, own in self.indices))
        return Lt(Smallest(distance, self.plate._replace(variable=_COUNTER)), 1, evaluate=False)

    def map(self, change: Callable[[Basic], Basic]) -> Scattered:
        indices = tuple((axis, change(index)) for axis, index in self.indices)
        return Scattered(indices, Plate(*map(change, self.plate)), self.other, self.whole)


def spare_names(name: str, taken: Container[str], is_vector: bool) -> Iterator[str]:
    """For the unknown parts of a name."""
    stem = f"{name}_all" if is_vector else f"{name}_missing"
    return (each for k in count(1) if (each := f"{stem}{k if k > 1 else ''}") not in taken)


Arrangement = Ragged | Partial | Scattered
