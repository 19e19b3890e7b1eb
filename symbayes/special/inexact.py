"""A computed number, with its error, inside an expression."""

from typing import Any
from uuid import uuid4

from mpmath.libmp import from_rational, fzero
from sympy import Atom, Expr, Float, Rational, S, UnevaluatedExpr


class Enclosure(Atom):
    """A midpoint and a radius, as mpmath's tuples, and whether the radius is proved.

    `identity` keeps apart two numbers that have the same digits, which SymPy would otherwise cancel.
    """

    __slots__ = ("content",)
    content: tuple[Any, Any, bool, int]

    def __new__(cls, midpoint: Any, radius: Any, proved: bool, identity: int) -> "Enclosure":
        enclosure = Atom.__new__(cls)
        enclosure.content = midpoint, radius, proved, identity
        return enclosure

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.content

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.content


class Inexact(UnevaluatedExpr):
    """Inexact(digits, enclosure): it prints as its digits, SymPy reads its midpoint, and the oracle takes the ball."""

    is_commutative = True
    is_extended_real = True
    is_number = True

    def __new__(cls, digits: Expr, enclosure: Enclosure) -> "Inexact":
        return Expr.__new__(cls, digits, enclosure)

    def _eval_evalf(self, prec: int) -> Expr:
        return Float._new(self.args[1].content[0], prec)

    def doit(self, **hints: Any) -> Expr:
        return self


def error_within(bound: Rational) -> Expr:
    """A number of which it is proved only that its size is at most the bound."""
    return Inexact(S.Zero, Enclosure(fzero, from_rational(bound.p, bound.q, 30, "u"), True, uuid4().int))
