"""A variable as the list of what has been assigned to it, and a loop's effect on it for any number of turns.

The body of a loop is run once, on a symbolic index, with `Op("at", old, ...)` for what each variable holds when a
turn begins. Its assignments are then one of four kinds:

- to elements that move with the index, which is a plate, or a recurrence if earlier ones are read;
- increments, which are a sum or a product;
- assignments that never read the variable, of which the last one counts;
- anything else, which is a recurrence in the turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sympy import Add, Basic, Dummy, Expr, Mul, S, Tuple

from symbayes.model.stan.tensors import Tensor
from symbayes.model.stan.terms import (
    UNSET,
    Known,
    NeedsValues,
    Op,
    Range,
    at,
    between,
    changed,
    holds_op,
    is_op,
    negation,
    ops,
    over,
)
from symbayes.model.tokens import Place
from symbayes.special import free

Change = Callable[[Expr], Expr]


@dataclass(frozen=True)
class Write:
    """Written in the indices of its variable's axes."""

    pins: dict[int, Expr]
    """The axes on which it has one place."""
    condition: Expr
    value: Expr
    tensor: Tensor | None = None
    """All of the variable, where it is assigned whole."""

    def map(self, change: Change) -> Write:
        return Write({axis: change(pin) for axis, pin in self.pins.items()}, change(self.condition), change(self.value))

    @property
    def parts(self) -> Tuple:
        return Tuple(*self.pins.values(), self.condition, self.value)


@dataclass(eq=False)
class Variable:
    name: str
    form: Tensor
    """Its type and sizes."""
    axes: tuple[Range, ...]
    depth: int
    """How many of the conditions in force were so already when it was declared."""
    writes: tuple[Write, ...] = ()
    refusal: Exception | None = None
    """Why a generated quantity cannot be read."""

    @property
    def indices(self) -> tuple[Dummy, ...]:
        return tuple(axis.variable for axis in self.axes)

    def touched(self, write: Write) -> Expr:
        return Op("and", *(Op("==", self.indices[axis], pin) for axis, pin in write.pins.items()), write.condition)

    def element(self, known: Known, writes: Sequence[Write], place: Sequence[Expr]) -> Expr:
        swaps, options = dict(zip(self.indices, place, strict=True)), []
        for write in reversed(writes):
            if any((gap := place[axis] - pin).is_Integer and gap for axis, pin in write.pins.items()):
                continue
            options.append((known.decided(self.touched(write).xreplace(swaps)), write))
            if options[-1][0] is S.One:
                break
        found = UNSET
        for condition, write in reversed(options):
            found = found if condition is S.Zero else Op("if", condition, write.value.xreplace(swaps), found)
        return known.pruned(found)

    def value(self, known: Known) -> Tensor:
        """What it holds now. Later assignments leave that as it is."""
        writes = self.writes
        if writes and writes[-1].tensor:
            return writes[-1].tensor
        return replace(self.form, entry=lambda *place: self.element(known, writes, place))

    def hold(self, value: Expr) -> None:
        self.writes = (Write({}, S.One, value),)


@dataclass
class Sequenced:
    """A statement that gives a name to a value, for each index of its axes."""

    symbol: Basic
    axes: tuple[Range, ...]
    value: Expr
    place: Place
    sign: str = "="
    """`~` where the value is a law, and `data` where it is to be computed once."""


@dataclass
class Turn:
    """One variable during one turn of a loop."""

    variable: Variable
    before: tuple[Write, ...]
    old: Dummy
    writes: list[Write] = field(default_factory=list)
    pins: dict[int, Expr] = field(default_factory=dict)
    """Those that all its writes share."""
    moving: int | None = None
    """An axis whose pin is the loop's index, or its negative, plus a constant."""
    sequence: Callable[..., Expr] | None = None
    """An element of the recurrence that it needs."""
    axes: tuple[Range, ...] = ()
    symbol: Basic | None = None
    increment: str | None = None


class Summary:
    """Turns what one symbolic turn did into what the loop does."""

    def __init__(
        self, known: Known, span: Range, outer: Sequence[Range], variables: Sequence[Variable], place: Place
    ) -> None:
        self.known, self.span, self.outer, self.place = known, span, tuple(outer), place
        self.turns = {}
        for variable in variables:
            old = Dummy(variable.name, **{"integer": True} if variable.form.is_int else {})
            self.turns[old] = Turn(variable, variable.writes, old)
            variable.hold(Op("at", old, *variable.indices))
        self.sequences: list[Sequenced] = []

    def _reads(self, turn: Turn, value: Basic) -> list[Op]:
        return [node for node in ops(value, "at") if node.operands[0] == turn.old] if turn.old in free(value) else []

    def _before(self, turn: Turn, place: Sequence[Expr]) -> Expr:
        return turn.variable.element(self.known, turn.before, place)

    def _own(self, turn: Turn) -> list[Expr]:
        """The general element among those that it writes."""
        return [turn.pins.get(axis, index) for axis, index in enumerate(turn.variable.indices)]

    def _step(self, turn: Turn) -> Expr:
        return turn.variable.element(self.known, turn.variable.writes, self._own(turn))

    def _slope(self, pin: Expr) -> int:
        index = self.span.variable
        return next((s for s in (1, -1) if free(pin - s * index).isdisjoint((index, *self.turns))), 0)

    def _is_untouched(self, turn: Turn, place: Sequence[Expr]) -> Expr:
        """That no earlier turn wrote to this element."""
        tests = []
        for axis, pin in turn.pins.items():
            if axis == turn.moving:
                tests.append(Op(">=" if self._slope(pin) > 0 else "<=", place[axis], pin))
            elif self.span.variable not in free(pin):
                tests.append(Op("!=", place[axis], pin))
        return self.known.decided(Op("or", *tests)) if turn.writes else S.One

    def plan(self, elsewhere: Tuple) -> None:
        """Decides each variable's kind. `elsewhere` holds all else that the turn made."""
        index = self.span.variable
        for turn in self.turns.values():
            turn.writes = list(turn.variable.writes[1:])
            for axis, pin in turn.writes[0].pins.items() if turn.writes else ():
                is_fixed = free(pin).isdisjoint((index, *self.turns))
                if all(write.pins.get(axis) == pin for write in turn.writes):
                    if turn.moving is None and self._slope(pin):
                        turn.moving, turn.pins[axis] = axis, pin
                    elif is_fixed:
                        turn.pins[axis] = pin
        for turn in self.turns.values():
            others = Tuple(elsewhere, *(w.parts for t in self.turns.values() if t is not turn for w in t.writes))
            own = Tuple(*(write.parts for write in turn.writes))
            is_read = [
                any(self._is_untouched(turn, read.operands[1:]) is not S.One for read in self._reads(turn, where))
                for where in (others, own)
            ]
            if turn.moving is None and is_read == [False, True]:
                turn.increment = next(
                    (kind for kind in ("sum", "prod") if self._increment(turn, kind) is not None), None
                )
            if any(is_read) and not turn.increment:
                self._name(turn)

    def _increment(self, turn: Turn, kind: str) -> Expr | None:
        """What a turn adds to an element, or multiplies it by, if that is all that it does."""
        join, own, found = Add if kind == "sum" else Mul, self._own(turn), []
        swaps = dict(zip(turn.variable.indices, own, strict=True))
        for count, write in enumerate(turn.writes):
            here = [write.pins.get(axis, index) for axis, index in enumerate(turn.variable.indices)]
            earlier = turn.variable.element(self.known, turn.variable.writes[: count + 1], here)
            start = Op("at", turn.old, *here)
            parts = [_apart(join, value, start) for value in (write.value, earlier)]
            if parts[0] is None or parts[1] is None or turn.old in free(Tuple(*write.pins.values(), write.condition)):
                return None
            change = parts[0] - parts[1] if kind == "sum" else parts[0] / parts[1]
            found.append(Op("if", turn.variable.touched(write), change, join()).xreplace(swaps))
        return join(*found)

    def _name(self, turn: Turn) -> None:
        """Gives it a recurrence: along the moving axis, or else in the turn, with the first member before any."""
        variable, known = turn.variable, self.known
        if turn.moving is not None and self._slope(turn.pins[turn.moving]) < 0:
            raise NeedsValues((), f"{variable.name} is filled from its own elements, backwards")
        kept = [axis for axis in range(len(variable.axes)) if axis not in turn.pins or axis == turn.moving]
        clock = () if turn.moving is not None else (known.span(1, self.span.size + 1, self.span.variable.name),)
        turn.symbol, turn.axes = (
            Dummy(variable.name, **turn.old.assumptions0),
            (*clock, *(variable.axes[axis] for axis in kept)),
        )
        outer = [span.variable - span.lower + 1 for span in self.outer]
        turn.sequence = lambda place, *time: at(turn.symbol, *outer, *time, *(place[axis] for axis in kept))

    def _final(self, turn: Turn, place: Sequence[Expr]) -> Expr:
        """An element of a recurrence along an axis. Where the loop does not write, it holds what was there."""
        assert turn.sequence is not None
        if self._fills(turn):
            return turn.sequence(place)
        swaps = dict(zip(turn.variable.indices, place, strict=True))
        return Op("if", self._covered(turn).xreplace(swaps), turn.sequence(place), self._before(turn, place))

    def _solved(self, turn: Turn) -> dict[Basic, Expr]:
        """The loop's index, in that of the moving axis."""
        assert turn.moving is not None
        pin, index = turn.pins[turn.moving], self.span.variable
        return {index: (turn.variable.indices[turn.moving] - pin) * self._slope(pin) + index}

    def _covered(self, turn: Turn) -> Expr:
        (turn_of,) = self._solved(turn).values()
        return self.known.decided(between(self.span.lower, turn_of, self.span.upper))

    def _start(self, turn: Turn) -> Expr:
        """What lies along the moving axis where the loop does not reach."""
        own = [
            index if axis == turn.moving else turn.pins.get(axis, index)
            for axis, index in enumerate(turn.variable.indices)
        ]
        return self.known.pruned(Op("if", self._covered(turn), 0, self._before(turn, own)))

    def _fills(self, turn: Turn) -> bool:
        return not holds_op(self._start(turn), "unset")

    def resolved(self, value: Expr) -> Expr:
        """With what each variable held when the turn began written out."""

        def change(node: Op) -> Expr:
            if node.name != "at" or (turn := self.turns.get(node.operands[0])) is None:
                return node
            if turn.variable.refusal:
                raise turn.variable.refusal
            place = node.operands[1:]
            if turn.sequence is None or (untouched := self._is_untouched(turn, place)) is S.One:
                return self._before(turn, place)
            if turn.moving is None:
                held = turn.sequence(place, self.span.variable - self.span.lower + 1)
            else:
                held = self._final(turn, place)
            return Op("if", untouched, self._before(turn, place), held)

        return value if free(value).isdisjoint(self.turns) else self.known.pruned(changed(value, change))

    def finish(self) -> None:
        """Leaves each variable as the whole loop does."""
        finals = {turn.variable: () if turn.variable.refusal else self._writes(turn) for turn in self.turns.values()}
        for turn in self.turns.values():
            turn.variable.writes = (*turn.before, *finals[turn.variable])

    def _writes(self, turn: Turn) -> list[Write]:
        if not turn.writes:
            return []
        variable, known, (index, lower, upper) = turn.variable, self.known, self.span
        fixed = {axis: pin for axis, pin in turn.pins.items() if axis != turn.moving}
        if turn.sequence:
            return [self._recurrence(turn, fixed)]
        if turn.moving is not None:
            found = []
            for write in turn.writes:
                write = write.map(lambda part: self.resolved(part).xreplace(self._solved(turn)))
                pins = {axis: pin for axis, pin in write.pins.items() if axis != turn.moving}
                found.append(Write(pins, known.decided(Op("and", self._covered(turn), write.condition)), write.value))
            return found
        each = known.span(lower, upper, index.name)
        if turn.increment:
            change = self.resolved(self._increment(turn, turn.increment)).xreplace({index: each.variable})
            total, start = over(turn.increment, change, each), self._before(turn, self._own(turn))
            return [Write(fixed, S.One, start + total if turn.increment == "sum" else start * total)]
        writes = [write.map(self.resolved) for write in turn.writes]
        touched = known.decided(Op("or", *map(variable.touched, writes)))
        if index not in free(touched):
            last, is_any = upper, known.decided(Op(">=", upper, lower))
        else:
            last = over("max", Op("if", touched, index, lower - 1).xreplace({index: each.variable}), each)
            is_any = Op(">=", last, lower)
            writes = [
                Write({}, variable.touched(write) if count else S.One, write.value)
                for count, write in enumerate(writes)
            ]
        moved = (write.map(lambda part: part.xreplace({index: last})) for write in writes)
        return [replace(write, condition=Op("and", is_any, write.condition)) for write in moved]

    def _recurrence(self, turn: Turn, fixed: dict[int, Expr]) -> Write:
        assert turn.sequence is not None
        step, own, indices = self.resolved(self._step(turn)), self._own(turn), turn.variable.indices
        if turn.moving is None:
            clock = turn.axes[0].variable
            step = step.xreplace({self.span.variable: clock + self.span.lower - 2})
            value = Op("if", Op("==", clock, 1), self._before(turn, own), step)
            final = Write(fixed, S.One, turn.sequence(indices, self.span.size + 1))
        else:
            covered, fills = self._covered(turn), self._fills(turn)
            value = Op("if", negation(covered), self._start(turn) if fills else 0, step.xreplace(self._solved(turn)))
            final = Write(fixed, S.One if fills else covered, turn.sequence(indices))
        self.sequences.append(
            sequenced(self.known, turn.symbol, self.outer, turn.axes, self.known.pruned(value), self.place)
        )
        return final


def sequenced(
    known: Known, symbol: Basic, outer: Sequence[Range], axes: Sequence[Range], value: Expr, place: Place
) -> Sequenced:
    """With an axis, counted from 1, for each of the loops round it."""
    swaps: dict[Basic, Expr] = {}
    counted = []
    for span in outer:
        counted.append(known.span(1, span.size.xreplace(swaps), span.variable.name))
        swaps[span.variable] = counted[-1].variable + span.lower.xreplace(swaps) - 1
    own = (Range(axis.variable, axis.lower, axis.upper.xreplace(swaps)) for axis in axes)
    return Sequenced(symbol, (*counted, *own), value.xreplace(swaps), place)


def _apart(join: type[Expr], value: Expr, start: Op) -> Expr | None:
    """The rest, where a value is `start` joined to something that does not read its variable."""
    old = start.operands[0]
    if value == start:
        return join()
    if is_op(value, "if") and old not in free(value.operands[0]):
        sides = [_apart(join, side, start) for side in value.operands[1:]]
        return None if any(side is None for side in sides) else Op("if", value.operands[0], *sides)
    reading = [part for part in value.args if old in free(part)]
    if not isinstance(value, join) or len(reading) != 1 or (inner := _apart(join, reading[0], start)) is None:
        return None
    return join(inner, *(part for part in value.args if part is not reading[0]))
