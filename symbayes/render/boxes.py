"""A formula as a tree of boxes, which can be set as LaTeX or as plain text and knows its own width.

Brackets are not part of the tree. Each box says how tightly it binds, and its parent brackets it when it is set.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from enum import Enum, IntEnum
from functools import cached_property
from typing import NamedTuple

from symbayes.errors import UnsupportedError
from symbayes.render.glyphs import width_of

MOST_BOXES = 200_000
SCRIPT_SCALE = 0.78
THIN, MEDIUM, THICK = 1.7, 2.3, 2.8


class Style(Enum):
    DISPLAY = "on a line of its own"
    NESTED = "inside a displayed fraction"
    INLINE = "inside a sentence"
    SCRIPT = "in an exponent or a subscript"
    PLAIN = "as Unicode text"

    @property
    def script(self) -> Style:
        return self if self is Style.PLAIN else Style.SCRIPT

    @property
    def nested(self) -> Style:
        return {Style.DISPLAY: Style.NESTED, Style.NESTED: Style.SCRIPT, Style.INLINE: Style.SCRIPT}.get(self, self)


class Rank(IntEnum):
    """How tightly a box binds."""

    RELATION = 0
    SUM = 1
    LOOP = 2  # Σ and ∫ reach over all the factors on their right
    QUOTIENT = 3  # with a slash
    PRODUCT = 4
    OPERATOR = 5  # log x reaches over the next factor
    POWER = 6
    ATOM = 7


class Print(NamedTuple):
    """A box as it is set. Widths are points at 10 pt, or characters; a height of 2 is that of a displayed fraction."""

    source: str
    width: float
    height: int = 0


class Box:
    nameable = False
    matrix = False
    binds: frozenset[Box] = frozenset()

    def __init__(self, *parts: Box) -> None:
        self.parts = parts
        self.size: int = 1 + sum(part.size for part in parts)
        if self.size > MOST_BOXES:
            raise UnsupportedError(f"the formula is too long to print: it has over {MOST_BOXES:,} parts")
        self.summed: frozenset[Box] = frozenset().union(*(part.summed for part in parts))
        """The indices that loops inside it run over."""
        self._prints: dict[Style, Print] = {}

    def rank(self, style: Style) -> Rank:
        return Rank.ATOM

    def pieces(self, style: Style) -> list[Box] | None:
        """What the box is from left to right, where a line may end inside it."""
        return None

    def set(self, style: Style) -> Print:
        if style not in self._prints:
            self._prints[style] = self._set(style)
        return self._prints[style]

    def _set(self, style: Style) -> Print:
        return joined(piece.set(style) for piece in self.pieces(style) or ())

    def at_least(self, rank: Rank, style: Style) -> Box:
        return self if self.rank(style) >= rank else Fence(self, grouping=True)

    def with_parts(self, parts: Iterable[Box]) -> Box:
        box = copy.copy(self)
        Box.__init__(box, *parts)
        vars(box).pop("letters", None)
        return box

    def walk(self) -> Iterator[Box]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @cached_property
    def letters(self) -> tuple[Letter, ...]:
        """The free symbols, in reading order."""
        return tuple(dict.fromkeys(x for part in self.parts for x in part.letters if x not in self.binds))


def joined(prints: Iterable[Print]) -> Print:
    source, width, height = "", 0.0, 0
    for item in prints:
        source, width, height = source + item.source, width + item.width, max(height, item.height)
    return Print(source, width, height)


class Atom(Box):
    def __init__(self, latex: str, text: str | None = None, width: float | None = None, height: int = 0) -> None:
        super().__init__()
        self.latex, self.text, self.height = latex, latex if text is None else text, height
        self.width = width_of(self.text) if width is None else width

    def _set(self, style: Style) -> Print:
        if style is Style.PLAIN:
            return Print(self.text, len(self.text))
        if style is Style.SCRIPT:
            return Print(self.latex, self.width * SCRIPT_SCALE)
        return Print(self.latex, self.width, self.height)


def word(text: str) -> Atom:
    """Fixed words inside a formula."""
    return Atom(rf"\text{{{text}}}", text)


class Joint(Atom):
    """A place where a line may end: `closing` then ends it and `opening` starts the next."""

    def __init__(self, inline: Atom, cost: int, opening: Atom | None = None, closing: Atom | None = None) -> None:
        super().__init__(inline.latex, inline.text, inline.width)
        self.cost, self.opening, self.closing = cost, opening or Atom(""), closing or Atom("")


def infix(latex: str, text: str, cost: int = 0, space: float = THICK) -> Joint:
    width = width_of(text)
    return Joint(Atom(f" {latex} ", f" {text} ", width + 2 * space), cost, Atom(f"{latex} ", f"{text} ", width + 5))


def connective(text: str) -> Joint:
    return Joint(word(f" {text} "), 0, word(f"{text} "))


PLUS, MINUS = infix("+", "+", 1, MEDIUM), infix("-", "−", 1, MEDIUM)
COMMA = Joint(Atom(", ", width=4.5), -2, closing=Atom(","))


class Letter(Box):
    """A symbol. A named part shows the letters that `vary`: as subscripts where they are indices, else as arguments."""

    def __init__(self, form: Box, vary: bool = False, index: bool = False) -> None:
        super().__init__()
        self.form, self.vary, self.index = form, vary, index

    def rank(self, style: Style) -> Rank:
        return self.form.rank(style)

    def _set(self, style: Style) -> Print:
        return self.form.set(style)

    @cached_property
    def letters(self) -> tuple[Letter, ...]:
        return (self,)


class Row(Box):
    """Boxes side by side, never bracketed."""

    def __init__(self, *parts: Box, rank: Rank = Rank.ATOM, binds: Iterable[Box] = (), nameable: bool = False):
        super().__init__(*parts)
        self._rank, self.binds, self.nameable = rank, frozenset(binds), nameable

    def rank(self, style: Style) -> Rank:
        return self._rank

    def pieces(self, style: Style) -> list[Box]:
        return list(self.parts)


class Loop(Row):
    """A sum, a product or an extreme over an index."""

    def __init__(self, sign: Box, body: Box, index: Box) -> None:
        super().__init__(sign, body, rank=Rank.LOOP, binds=[index], nameable=True)
        self.summed |= self.binds

    def with_parts(self, parts: Iterable[Box]) -> Box:
        box = super().with_parts(parts)
        box.summed |= self.binds
        return box


def listed(items: Iterable[Box], between: Box = COMMA) -> Row:
    return Row(*[part for item in items for part in (between, item)][1:], rank=Rank.RELATION)


class Operand(Box):
    """A box that is bracketed unless it binds at least this tightly."""

    def __init__(self, body: Box, needed: Rank) -> None:
        super().__init__(body)
        self.needed = needed

    def pieces(self, style: Style) -> list[Box]:
        return [self.parts[0].at_least(self.needed, style)]


class Variant(Box):
    """Variant(for LaTeX, for text), where the two notations differ in more than their glyphs."""

    def rank(self, style: Style) -> Rank:
        return self.parts[style is Style.PLAIN].rank(style)

    def pieces(self, style: Style) -> list[Box]:
        return [self.parts[style is Style.PLAIN]]

    def walk(self) -> Iterator[Box]:
        yield self
        yield from self.parts[0].walk()


class Fence(Box):
    def __init__(self, body: Box, marks: str = "()", grouping: bool = False, hugs: bool = False) -> None:
        super().__init__(body)
        self.marks, self.grouping, self.hugs = marks, grouping, hugs

    def _ends(self, style: Style, sizes: tuple[str, str], width: float) -> list[Atom]:
        body = self.parts[0].set(style)
        # Round brackets that hold others turn square, so that the eye can pair them.
        square = self.grouping and style is not Style.PLAIN and "(" in body.source and "[" not in body.source
        marks = "[]" if square else self.marks
        spelt = {"{": r"\{", "}": r"\}", "⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil "}
        ends = zip(sizes, marks, strict=True)
        return [Atom(size + spelt.get(mark, mark), mark, width or width_of(mark), body.height) for size, mark in ends]

    def pieces(self, style: Style) -> list[Box]:
        """Brackets of a fixed size, since `\\left` and `\\right` cannot span lines."""
        tall = self.parts[0].set(style).height > 1
        left, right = self._ends(style, (r"\biggl", r"\biggr") if tall else (r"\bigl", r"\bigr"), 7.5 if tall else 5.8)
        return [left, self.parts[0], right]

    def _set(self, style: Style) -> Print:
        body = self.parts[0].set(style)
        sizes = (r"\!\left" if self.hugs else r"\left", r"\right") if body.height else ("", "")
        left, right = self._ends(style, sizes, (0, 7, 9)[body.height])
        if self.marks == "||" and body.source.startswith("-") and style is not Style.PLAIN:
            body = body._replace(source="{-}" + body.source[1:])  # or TeX would subtract it from the bar
        return joined((left.set(style), body, right.set(style)))


class Call(Box):
    """Call(head, bracketed arguments)."""

    nameable = True

    def pieces(self, style: Style) -> list[Box]:
        return list(self.parts)


def call(head: Box, *arguments: Box, marks: str = "()") -> Call:
    return Call(head, Fence(listed(arguments), marks, hugs=True))
