"""Equations that fit a line: where they break, and which parts get a name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from symbayes.render.arithmetic import Factors, Fraction, Terms, subscript
from symbayes.render.boxes import COMMA, Atom, Box, Fence, Joint, Letter, Print, Rank, Style, call, joined, listed
from symbayes.render.names import Names
from symbayes.render.products import ONE, multiplied
from symbayes.render.scalars import RELATIONS
from symbayes.render.stacks import Grid

SHORTEST_NAMED = 0.2
"""The share of a line that a part must fill to be worth a name."""
LEAST_SAVED = 0.27
"""The share of a line that a name must save, where the equation could be broken without it."""
WIDEST_NESTED = 0.5
WIDEST_ALIGNED_LEFT = 0.34
_INDENT = Atom(r"\quad ", "  ", 10)
APART = Atom(r", \qquad ", ",   ", 25)


class Named(Letter):
    """A part's name. It has no parts, so it is never named in turn, and naming always ends."""

    def __init__(self, form: Box, letters: tuple[Letter, ...]) -> None:
        super().__init__(form)
        self.letters = letters


@dataclass(frozen=True)
class Formula:
    """`left`, each (relation, side) in turn, and a remark such as "i = 1, …, n"."""

    left: Box
    run: tuple[tuple[str, Box], ...] = ()
    remark: Box | None = None

    @property
    def sides(self) -> list[Box]:
        return [self.left, *(side for _, side in self.run)]

    def with_sides(self, sides: list[Box]) -> Formula:
        run = tuple((relation, side) for (relation, _), side in zip(self.run, sides[1:], strict=True))
        return replace(self, left=sides[0], run=run)


@dataclass(frozen=True)
class Lines:
    """A broken equation: what stands left of the point of alignment on its first line, and each line right of it."""

    left: Print
    right: list[Print]


@dataclass
class Layout:
    names: Names
    style: Style
    width: float
    named: dict[str, Box] = field(default_factory=dict)
    """The name of each part that has one, by the part's LaTeX. A name holds to the end of the document."""

    def _width(self, box: Box) -> float:
        return box.set(self.style).width

    def _hangs(self, formula: Formula) -> bool:
        """Whether the left side is so wide that the others start beneath it."""
        return self._width(formula.left) > WIDEST_ALIGNED_LEFT * self.width

    def _room(self, formula: Formula) -> float:
        margin = self._width(_INDENT) if self._hangs(formula) else self._width(formula.left)
        return self.width - margin - self._width(RELATIONS["="])

    def abbreviated(self, formula: Formula) -> tuple[Formula, list[Formula]]:
        """The formula with its repeated and its unbreakable parts named, and the definitions of the new names."""
        pending, done = [formula], []
        while pending:
            current, fresh = pending.pop(0), []
            while part := self._next_part(current):
                key = _key(part)
                if key not in self.named:
                    self.named[key] = self._name(part)
                    fresh.append(Formula(self.named[key], (("=", part),)))
                current = current.with_sides([_swapped(side, key, self.named[key]) for side in current.sides])
            done.append(current)
            pending += fresh
        return done[0], done[1:]

    def _next_part(self, formula: Formula) -> Box | None:
        room = self._room(formula)
        for side in formula.sides:
            if self._width(side) > room:
                wide = self._too_wide(side, room)
                if part := self._repeated(side, 0 if wide else LEAST_SAVED * self.width) or wide:
                    return part
        cramped = (part for side in formula.sides for box in side.walk() for part in self._cramped(box))
        return next(cramped, None)

    def _cramped(self, box: Box) -> list[Box]:
        """A long sum of fractions above or below a fraction bar, where it would be set in tiny type."""
        if not isinstance(box, Fraction) or self.style is Style.PLAIN:
            return []
        sums = (x for x in box.parts if isinstance(x, Terms) and self._width(x) > WIDEST_NESTED * self.width)
        return [
            x for x in sums if any(isinstance(term, Fraction) and term.set(Style.NESTED).height for term in x.parts)
        ]

    def _parts(self, box: Box) -> list[Box]:
        """The parts that are wide enough to name, outermost first."""
        whole = self._width(box)
        return [x for x in box.walk() if x.nameable and SHORTEST_NAMED * self.width <= self._width(x) < whole]

    def _repeated(self, side: Box, least_saved: float) -> Box | None:
        parts = self._parts(side)
        counts = Counter(map(_key, parts))
        known = [
            part
            for part in parts
            if (_key(part) in self.named or (counts[_key(part)] - 1) * self._width(part) > least_saved)
            and self._saves_room(part)
        ]
        return max(known, key=lambda part: counts[_key(part)] * self._width(part), default=None)

    def _saves_room(self, part: Box) -> bool:
        """Whether the part is much wider than the arguments that its name would carry."""
        return 2 * sum(self._width(x) + self._width(COMMA) for x in part.letters if x.vary) < self._width(part)

    def _too_wide(self, side: Box, room: float) -> Box | None:
        limit = room - self._width(_INDENT)
        for run in self._unbreakable(side, limit):
            if sum(map(self._width, run)) > limit:
                # A name stands for a value, and the condition of a case is none.
                grids = (box for box in side.walk() if isinstance(box, Grid) and box.kind == "cases")
                tests = (x for grid in grids for _, test in grid.rows for x in test.walk() if not x.nameable)
                present = {_key(part) for part in side.walk()} - {_key(side), *map(_key, tests)}
                inner = [x for piece in run for x in piece.walk() if _is_value(x) and _key(x) in present]
                wide = [x for x in inner if self._width(x) > SHORTEST_NAMED * self.width and x not in run]
                if wide := [x for x in wide if x.nameable] or wide:
                    return max(wide, key=self._width)
        return None

    def _unbreakable(self, side: Box, limit: float) -> Iterator[list[Box]]:
        run: list[Box] = []
        for piece, _ in self._flattened(side, limit):
            if isinstance(piece, Joint):
                yield run
                run = []
            else:
                run.append(piece)
        yield run

    def _name(self, part: Box) -> Box:
        varying = [letter for letter in part.letters if letter.vary]
        name = self.names.spare("ACDGHLMRSTVW", bold=part.matrix, keep=True)
        indices = [letter for letter in varying if letter.index]
        name = subscript(name, listed(indices, Atom(","))) if indices else name
        arguments = [letter for letter in varying if not letter.index]
        return Named(call(name, *arguments) if arguments else name, tuple(varying))

    def _flattened(self, box: Box, limit: float, depth: int = 0) -> Iterator[tuple[Box, int]]:
        """The pieces of a box with the depth of each, opening whatever fills most of a line."""
        pieces = box.pieces(self.style) if self._width(box) > 0.6 * limit else None
        if pieces is None and isinstance(box, Fraction) and self._width(box) > limit:
            above, below = box.parts
            if self._width(below) < limit / 2:
                pieces = multiplied([Fraction(ONE, below), above]).pieces(self.style)
        if pieces is None:
            yield box, depth
            return
        for piece in pieces:
            yield from self._flattened(piece, limit, depth + 2 * isinstance(box, Fence) + isinstance(box, Factors))

    def _broken(self, side: Box, room: float) -> list[Print]:
        """The side in as few lines as fit, broken as far outside brackets as can be."""
        if self._width(side) <= room:
            return [side.set(self.style)]
        pieces = list(self._flattened(side, room - self._width(_INDENT)))
        offsets = [0.0]
        for piece, _ in pieces:
            offsets.append(offsets[-1] + self._width(piece))
        joints = {k: piece for k, (piece, _) in enumerate(pieces) if isinstance(piece, Joint)}
        best: dict[int, tuple[float, int]] = {-1: (0, -1)}
        for end in [*joints, len(pieces)]:
            options: list[tuple[float, int]] = []
            for start in reversed(best):
                slack = room - offsets[end] + offsets[start + 1] - (start >= 0) * self._width(_INDENT)
                if slack < 0 and options:
                    break
                toll = 6 + joints[end].cost + 2 * pieces[end][1] + 4 * (slack / room) ** 2 if end in joints else 0
                options.append((best[start][0] + toll + 100 * (slack < 0), start))
            best[end] = min(options)
        lines: list[Print] = []
        end = len(pieces)
        while end >= 0:
            start = best[end][1]
            line = [piece for piece, _ in pieces[start + 1 : end]]
            line = [_INDENT, joints[start].opening, *line] if start >= 0 else line
            line += [joints[end].closing] if end in joints else []
            lines.insert(0, joined(piece.set(self.style) for piece in line))
            end = start
        return lines

    def lines(self, formula: Formula) -> Lines:
        style = self.style
        relations = [RELATIONS[relation] for relation, _ in formula.run]
        left = formula.left.set(style)
        sides = [side for _, side in formula.run]
        whole = joined(x.set(style) for pair in zip(relations, sides, strict=True) for x in pair)
        if left.width + whole.width <= self.width:
            rows = [whole]
        else:
            hangs, room = self._hangs(formula), self._room(formula)
            rows = self._broken(formula.left, self.width - self._width(_INDENT)) if hangs else []
            left = Print("", 0) if hangs else left
            indent = [_INDENT.set(style)] * hangs
            for relation, side in zip(relations, sides, strict=True):
                first, *rest = self._broken(side, room)
                rows.append(joined([*indent, relation.set(style), first]))
                rows += [joined([*indent, Atom("", " ").set(style), line]) for line in rest]
        if formula.remark:
            remark = joined([rows[-1], APART.set(style), formula.remark.set(style)])
            if left.width + remark.width <= self.width:
                rows[-1] = remark
            else:
                rows[-1] = joined([rows[-1], Atom(",").set(style)])
                lines = self._broken(formula.remark, self.width - left.width - 2 * self._width(_INDENT))
                rows += [joined([_INDENT.set(style), _INDENT.set(style), line]) for line in lines]
        return Lines(left, rows)


def _is_value(box: Box) -> bool:
    """Whether it is compound, and no relation or list of arguments."""
    is_arguments = isinstance(box, Fence) and box.hugs
    return bool(box.parts) and not is_arguments and box.rank(Style.DISPLAY) > Rank.RELATION


def _key(box: Box) -> str:
    return box.set(Style.DISPLAY).source


def _swapped(box: Box, key: str, name: Box) -> Box:
    if box.parts and _key(box) == key:
        return name
    parts = [_swapped(part, key, name) for part in box.parts]
    return box if all(new is old for new, old in zip(parts, box.parts, strict=True)) else box.with_parts(parts)
