"""NumPy expressions whose axes have names, and the statements made of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import NamedTuple

from sympy import Expr

LOOSE, SUM, PRODUCT, POWER, ATOM = range(5)
"""How tightly a term binds. In a template, `{0:2}` puts argument 0 in brackets if it binds less than a product."""
LONGEST_INLINE = 70


@dataclass(frozen=True, eq=False)
class Term:
    """A variable has no arguments, and is a new term after each assignment to it."""

    template: str
    args: tuple[Term, ...] = ()
    depth: int = 0
    """How many loops it must stand inside."""
    binding: int = ATOM
    stem: str = "t"
    """Of its name, if it gets one. A term with none is cheap enough to repeat.

    Of an assignment, it is the variable, if that keeps its value and so can stand for it.
    """


class Terms:
    """Makes equal terms one object, so that a repeat is computed once."""

    def __init__(self) -> None:
        self._made = cache(Term)

    def __call__(self, template: str, *args: Term, binding: int = ATOM, stem: str = "t") -> Term:
        return self._made(template, args, max((arg.depth for arg in args), default=0), binding, stem)


class Axis(NamedTuple):
    """The range of an index. Axes that are long, as those of the data are, go last, where NumPy is fastest."""

    is_long: bool
    rank: int
    """Its place among the ranges, by first use."""
    copy: int
    """Tells apart nested indices with one range."""
    lower: Expr
    upper: Expr

    @property
    def size(self) -> Expr:
        return self.upper - self.lower + 1


Axes = tuple[Axis, ...]


class Array(NamedTuple):
    term: Term
    axes: Axes = ()


def volume(axes: Iterable[Axis]) -> int:
    """A guess at the number of entries, to choose the order of operations."""
    return prod(10**4 if axis.is_long else 10 for axis in axes)


def common_axes(arrays: Sequence[Array]) -> Axes:
    """Those of all the arrays, in an order that one of them already has if that is possible."""
    every = {axis for array in arrays for axis in array.axes}
    return next((array.axes for array in arrays if len(array.axes) == len(every)), tuple(sorted(every)))


def aligned(terms: Terms, array: Array, axes: Axes) -> Term:
    """The array in a shape that broadcasts against one with these axes."""
    term, order = array.term, tuple(array.axes.index(axis) for axis in axes if axis in array.axes)
    if order != tuple(sorted(order)):
        if len(order) == 2 and term.template == "{0:4}.T":
            term = term.args[0]
        else:
            term = terms("{0:4}.T" if len(order) == 2 else f"{{0:4}}.transpose{order}", term, stem="")
    slots = "".join(":" if axis in array.axes else "n" for axis in axes).lstrip("n").rstrip(":")
    if "n" not in slots:
        return term
    return terms(f"{{0:4}}[{', '.join('None' if slot == 'n' else slot for slot in slots)}]", term, stem="")


@dataclass
class Block:
    """A loop or a function: its first line, and its statements."""

    head: Term
    body: list[Term | Block] = field(default_factory=list)


class _Text(NamedTuple):
    text: str
    binding: int

    def __format__(self, least: str) -> str:
        return f"({self.text})" if self.binding < int(least or LOOSE) else self.text


class Printer:
    """A term gets a name where it is used twice, is long, or need not be computed again on each turn of a loop."""

    def __init__(self, statements: list[Term | Block], fresh: Callable[[str], str]) -> None:
        self._fresh = fresh
        self._uses: Counter[Term] = Counter()
        self._names: dict[Term, str] = {}
        self._open: list[list[str]] = []
        self._count(statements)
        self.lines = self._block(statements)

    def _count(self, parts: Iterable[Term | Block]) -> None:
        for part in parts:
            if isinstance(part, Block):
                self._count([part.head, *part.body])
                continue
            self._uses[part] += 1
            if self._uses[part] == 1 or not part.stem:
                self._count(part.args)

    def _block(self, statements: list[Term | Block]) -> list[str]:
        self._open.append(lines := [])
        for statement in statements:
            head = statement.head if isinstance(statement, Block) else statement
            depth = len(self._open) - 1
            if head.stem and head.args[0].args and head.args[0].depth == depth and head.args[0] not in self._names:
                own = [head.template.format(self._filled(head.args[0], depth))]
                self._names[head.args[0]] = head.stem
            else:
                own = self._filled(head, depth).split("\n")
            if isinstance(statement, Block):
                own += [f"    {line}" for line in self._block(statement.body)]
            lines += own
        return self._open.pop()

    def _filled(self, term: Term, depth: int) -> str:
        if not term.args:
            return term.template
        # What is assigned needs no second name.
        is_assignment = term.template.endswith("= {0}")
        texts = [self._text(arg, depth, is_assignment) for arg in term.args]
        return term.template.format(*texts, **{f"g{k}": format(text, str(ATOM)) for k, text in enumerate(texts)})

    def _text(self, term: Term, depth: int, may_be_long: bool) -> _Text:
        if term not in self._names:
            can_name = bool(term.args and term.stem)
            is_shared = can_name and (self._uses[term] > 1 or term.depth < depth)
            text = self._filled(term, term.depth if is_shared else depth)
            if not is_shared and not (can_name and len(text) > LONGEST_INLINE and not may_be_long):
                return _Text(text, term.binding)
            self._names[term] = self._fresh(term.stem)
            self._open[term.depth].append(f"{self._names[term]} = {text}")
        return _Text(self._names[term], ATOM)
