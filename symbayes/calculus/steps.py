"""The steps of a derivation, as data. `symbayes.render` prints them and `symbayes.check` checks them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import sympy
from sympy import Basic, Expr, Tuple
from sympy.core.symbol import Str

from symbayes.families import Distribution
from symbayes.special import Requirement
from symbayes.special.base import as_text

Maths: TypeAlias = Basic | Distribution
Relation = Literal["=", "∝", "~", "≤", "≈", "←"]
Sentence = tuple[str | Maths, ...]
"""Plain text, which carries its own spaces and punctuation, and inline maths."""


class Applied(Expr):
    """A letter applied to subjects, perhaps given something: `letter(subjects | given)`. It is only for display.

    A subject or a given is any SymPy object: a symbol, an element, an expression or an event.
    """

    is_commutative = True
    is_number = False

    def __new__(cls, letter: str | Str, subjects: Iterable[Basic], given: Iterable[Basic] = ()) -> Applied:
        return Expr.__new__(cls, as_text(letter), Tuple(*subjects), Tuple(*given))

    @property
    def letter(self) -> str:
        return str(self.args[0].name)

    @property
    def subjects(self) -> tuple[Basic, ...]:
        return tuple(self.args[1])

    @property
    def given(self) -> tuple[Basic, ...]:
        return tuple(self.args[2])

    def _sympystr(self, printer: Any) -> str:
        lists = [", ".join(map(printer._print, items)) for items in (self.subjects, self.given) if items]
        return f"{self.letter}({' | '.join(lists)})"


class Pdf(Applied):
    """A density or mass function, whose letter is printed as a symbol's name is: π(θ | x) is `Pdf("pi", [θ], [x])`."""


class Operator(Applied):
    """E, Var, Cov, SD, P and the like, whose letter is printed upright: `Operator("E", [θ], [x])`."""


class Given(Expr):
    """`subject | given`, the left side of a "~". With nothing given it is the subject alone."""

    is_commutative = True
    is_number = False

    def __new__(cls, subject: Basic, *given: Basic) -> Given:
        return Expr.__new__(cls, subject, *given)

    def _sympystr(self, printer: Any) -> str:
        subject, *given = map(printer._print, self.args)
        return f"{subject} | {', '.join(given)}" if given else subject


class Written(Expr):
    """Arithmetic that stays as it was written: nothing is merged, cancelled or reordered."""

    is_commutative = True
    is_number = False

    def __new__(cls, *parts: Basic | int) -> Written:
        return Expr.__new__(cls, *(sympy.Integer(part) if isinstance(part, int) else part for part in parts))

    def worked_out(self, *parts: Basic) -> Basic:
        """The ordinary expression, from these parts in place of its own."""
        raise NotImplementedError


class Factors(Written):
    """A product, left to right. A factor that is a sum is bracketed, and a first factor of −1 is a minus sign."""

    def worked_out(self, *parts: Basic) -> Basic:
        product = parts[0]
        for part in parts[1:]:
            product = product * part
        return product

    def _sympystr(self, printer: Any) -> str:
        return "*".join(f"({printer._print(part)})" for part in self.args)


class Terms(Written):
    """A sum, left to right. A term with a leading minus sign is subtracted."""

    def worked_out(self, *parts: Basic) -> Basic:
        return sum(parts[1:], parts[0])

    def _sympystr(self, printer: Any) -> str:
        return f"({' + '.join(map(printer._print, self.args))})"


class Ratio(Written):
    """`Ratio(numerator, denominator)`: one fraction."""

    def worked_out(self, *parts: Basic) -> Basic:
        return parts[0] / parts[1]

    def _sympystr(self, printer: Any) -> str:
        return "({})/({})".format(*map(printer._print, self.args))


@dataclass(frozen=True)
class Equation:
    """`left`, then each (relation, right side) in turn, one to a line. Only "~" has a Distribution on its right."""

    left: Basic
    run: tuple[tuple[Relation, Maths], ...]
    plates: tuple[tuple[Basic, Expr, Expr], ...] = ()
    """(index, first, last) for each index that the equation holds for, printed after it as "i = 1, …, n"."""
    domain: tuple[Basic, ...] = ()
    """Comparisons that say where it holds, printed after it: "θ > 0"."""

    @classmethod
    def of(cls, left: Basic, *rights: Maths, relation: Relation = "=", **rest: Any) -> Equation:
        """A run with one relation throughout, less any side that repeats the one before it."""
        sides = [right for before, right in zip((left, *rights), rights, strict=False) if right != before]
        return cls(left, tuple((relation, right) for right in sides or rights[:1]), **rest)


@dataclass(frozen=True)
class Name:
    """A short name for a longer expression. It holds in its own step and in every later one.

    A symbol's name is written as in a model, with `_` before a subscript; `xbar` and `betahat` carry accents.
    """

    symbol: Basic
    value: Basic
    plates: tuple[tuple[Basic, Expr, Expr], ...] = ()


Check = Callable[["Step", Mapping[Basic, Name]], Iterable[str]]
"""Checks the equations of the step that it is handed, given every name so far.

It says what it checked, one text for each relation, or raises a `SymbayesError`.
"""


@dataclass(frozen=True)
class Step:
    title: str
    sentence: Sentence
    """What comes before the equations. It ends in a colon, or in a full stop where there are none."""
    equations: tuple[Equation, ...] = ()
    where: tuple[Name, ...] = ()
    conditions: tuple[Requirement | Basic, ...] = ()
    """What the step needs: requirements or plain comparisons."""
    brief: bool = True
    """Whether a brief derivation keeps the step. It must still show the `where` names of the steps that it drops."""
    check: Check | None = None
    """A step with equations and no check fails verification."""
    heading: Sentence = ()
    """Opens a part of the document at this step."""
    algorithm: tuple[Step, ...] = ()
    """Numbered lines, set in a box after the sentence. They repeat what earlier steps have shown."""


def stem_of(symbol: Basic) -> str:
    """What names an update of it: κ for κ₀, but v for σ², whose update is no σ."""
    return "v" if re.match(r"(sigma|tau|σ|τ)2", symbol.name) else symbol.name.rstrip("_0123456789")
