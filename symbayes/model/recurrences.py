"""Writes derived sequences that read their own earlier elements as one pass along their time axis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace as changed
from itertools import product

from sympy import Add, And, Basic, Dummy, Eq, Expr, Mul, Product, S, Sum, Tuple
from sympy.core.relational import Relational

from symbayes.errors import ModelError
from symbayes.model.limits import bounded
from symbayes.model.structure import Definition
from symbayes.special import Element, cases, free, nodes, rebuild, replace, rewrite
from symbayes.special.sequences import Recurrence

LONGEST_START, MOST_STATES = 20, 64
Cell = tuple[Basic, tuple[Expr, ...]]
"""A sequence, and its indices along the axes other than time."""


def solved(group: Sequence[Definition]) -> list[Definition]:
    """Definitions that read one another, each with a value that reads none of them."""
    system = _System(group)
    return [changed(each, value=bounded(system.general(each))) for each in group]


class _System:
    def __init__(self, group: Sequence[Definition]) -> None:
        self.time = Dummy("s", integer=True, positive=True)
        self.group = {each.symbol: each for each in group}
        self.name = group[0].symbol
        self.group = {symbol: changed(each, value=self._unrolled(each.value)) for symbol, each in self.group.items()}
        if any(each.node.is_Matrix or any(plate.lower != 1 for plate in each.plates) for each in group):
            raise self._refusal("each of its plates starts at 1, and each of its elements is one number")
        lags = {
            axis
            for own, read in self._pairs()
            for axis, (first, second) in enumerate(zip(own.indices, read.indices, strict=False))
            if (gap := first - second).is_Integer and gap > 0
        }
        if len(lags) != 1 or any(len(each.plates) <= max(lags) for each in group):
            raise self._refusal("it reads its own elements a fixed number of steps back, along one index")
        (self.axis,) = lags
        self.coupled = {
            axis
            for own, read in self._pairs()
            for axis, index in enumerate(read.indices)
            if axis != self.axis and own.indices[axis : axis + 1] != (index,)
        }
        self.first = self._first_regular_time()
        self.states: dict[tuple[Cell, int], Dummy] = {}
        self.known: dict[tuple[Cell, Expr], Expr | None] = {}

    def _refusal(self, rule: str) -> ModelError:
        return ModelError(f"{self.name} depends on itself; in a recurrence {rule}")

    def _reads(self, value: Basic) -> Iterator[Element]:
        return (node for node in nodes(value) if isinstance(node, Element) and node.base in self.group)

    def _pairs(self) -> Iterator[tuple[Element, Element]]:
        return ((each.node, read) for each in self.group.values() for read in self._reads(each.value))

    def _unrolled(self, value: Expr) -> Expr:
        """With each sum or product over the sequences' own elements written out."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if not isinstance(node, (Sum, Product)) or free(node).isdisjoint(self.group):
                return rebuild(node, parts)
            body, (index, lower, upper) = parts
            if not (lower.is_Integer and upper.is_Integer and upper - lower < MOST_STATES):
                raise self._refusal(f"a sum over its own elements has a written number of terms, up to {MOST_STATES}")
            terms = (replace(body, {index: S(k)}) for k in range(lower, upper + 1))
            return (Add if isinstance(node, Sum) else Mul)(*terms)

        return rewrite(value, rule)

    def _tests(self, value: Basic, time: Basic) -> list[Relational]:
        """The comparisons of the time with a small number."""
        found = (node for node in nodes(value) if isinstance(node, Relational))
        return [t for t in found if time in t.args and any(s.is_Integer and s <= LONGEST_START for s in t.args)]

    def _first_regular_time(self) -> int:
        """From it on, every step is the same formula."""
        tests = [(t, each.node.indices[self.axis]) for each in self.group.values() for t in nodes(each.value)]
        tests = [(test, time) for test, time in tests if isinstance(test, Relational) and self._tests(test, time)]
        late = S(LONGEST_START + 1)
        odd = [
            k
            for test, time in tests
            for k in range(1, LONGEST_START + 1)
            if replace(test, {time: S(k)}) != replace(test, {time: late})
        ]
        return max(odd, default=0) + 1

    def _cell(self, read: Element) -> Cell:
        if not all(read.indices[axis].is_Integer for axis in self.coupled if axis < len(read.indices)):
            raise self._refusal("each index other than time is the statement's own, or runs to a written number")
        return read.base, (*read.indices[: self.axis], *read.indices[self.axis + 1 :])

    def _at(self, cell: Cell, time: Expr) -> Expr:
        """An element at a numbered time; or at the general time, in the states."""
        if (cell, time) in self.known:
            if (value := self.known[cell, time]) is None:
                raise self._refusal("no element reads itself")
            return value
        own, others = self.group[cell[0]], cell[1]
        indices = (*others[: self.axis], time, *others[self.axis :])
        outside = (
            index.is_Integer and (index < 1 or (index - plate.upper).is_positive)
            for index, plate in zip(indices, self._plates(own), strict=True)
        )
        if any(outside):
            raise self._refusal(
                f"{cell[0]}{list(indices)} is read but not defined; start with `... if t == 1 else ...`"
            )
        self.known[cell, time] = None
        value = replace(own.value, dict(zip(own.node.indices, indices, strict=True)))
        late = {self.time: S(LONGEST_START + 1)}
        value = replace(value, {test: replace(test, late) for test in self._tests(value, self.time)})
        value = replace(value, {read: self._read(read, time) for read in self._reads(value)})
        self.known[cell, time] = value
        return value

    def _plates(self, own: Definition) -> list:
        return [next(plate for plate in own.plates if plate.variable == index) for index in own.node.indices]

    def _read(self, read: Element, now: Expr) -> Expr:
        for axis, index in enumerate(read.indices):
            size = self._plates(self.group[read.base])[axis].upper
            if axis in self.coupled and not index.is_Integer and size.is_Integer and free(index).isdisjoint(self.group):
                # Data pick the element, so each is read under its label.
                labelled = (
                    Element(read.base, *read.indices[:axis], k, *read.indices[axis + 1 :]) for k in range(1, size + 1)
                )
                options = [(self._read(each, now), Eq(index, each.indices[axis])) for each in labelled]
                return cases(*options[:-1], (options[-1][0], True))
        cell, when = self._cell(read), read.indices[self.axis]
        lag = now - when
        if when.is_Integer and when < self.first and not lag.is_negative:
            return self._at(cell, when)
        if not lag.is_Integer or lag < 0:
            raise self._refusal("it reads its own elements a fixed number of steps back, along one index")
        return self._state(cell, int(lag)) if lag else self._at(cell, now)

    def _state(self, cell: Cell, lag: int) -> Dummy:
        """Stands for the element that many steps before the present one."""
        if (cell, lag) not in self.states:
            marks = [index for index in cell[1] if index.is_Integer] + [lag] * (lag > 1)
            self.states[cell, lag] = Dummy("_".join(map(str, (cell[0], *marks))), real=True)
        return self.states[cell, lag]

    def _fold(self, cell: Cell, time: Expr) -> Expr:
        steps: dict[tuple[Cell, int], Expr] = {}
        pending = [(cell, 1)]
        while pending:
            each, lag = key = pending.pop()
            if key not in steps:
                self._state(each, lag)
                steps[key] = self._at(each, self.time) if lag == 1 else self._state(each, lag - 1)
                pending += [other for other, state in self.states.items() if state in free(steps[key])]
            if len(steps) > MOST_STATES:
                raise self._refusal(f"at most {MOST_STATES} numbers are carried from one step to the next")
        keys = sorted(steps, key=str)
        start = [self._at(each, S(self.first - lag)) for each, lag in keys]
        states = [self.states[key] for key in keys]
        fold = Recurrence(
            self.states[cell, 1], states, start, [steps[key] for key in keys], (self.time, self.first, time)
        )
        early = ((self._at(cell, S(k)), Eq(time, k)) for k in range(1, self.first - 1))
        return cases(*early, (fold, True))

    def general(self, own: Definition) -> Expr:
        indices, plates = own.node.indices, self._plates(own)
        coupled = [axis for axis in sorted(self.coupled) if axis < len(indices)]
        sizes = [plates[axis].upper for axis in coupled]
        if free(Tuple(*sizes)) or Mul(*sizes) > MOST_STATES:
            raise self._refusal(f"an index along which the elements mix runs to a written number, up to {MOST_STATES}")
        options = []
        for labels in product(*(range(1, size + 1) for size in sizes)):
            fixed = {indices[axis]: S(label) for axis, label in zip(coupled, labels, strict=True)}
            cell = self._cell(replace(own.node, fixed))
            options.append((self._fold(cell, indices[self.axis]), And(*(Eq(*pair) for pair in fixed.items()))))
        return cases(*options[:-1], (options[-1][0], True))
