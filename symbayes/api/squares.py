"""`complete_square`."""

from __future__ import annotations

from dataclasses import dataclass, field

from sympy import Basic, Expr

from symbayes.api.derivation import Derivation
from symbayes.budget import budgeted
from symbayes.explain.quadratics import completed_form


@dataclass(frozen=True)
class CompletedSquare:
    """`expression` is curvature·(x − centre)² + remainder, or (x − centre)ᵀ curvature (x − centre) + remainder."""

    expression: Expr
    centre: Basic
    curvature: Basic
    remainder: Expr
    steps: Derivation = field(repr=False, compare=False)

    def _sympy_(self) -> Expr:
        return self.expression

    def __str__(self) -> str:
        return str(self.expression)

    def _repr_markdown_(self) -> str:
        return self.steps.markdown()


@budgeted
def complete_square(expression: Basic, variable: Basic | str) -> CompletedSquare:
    """Completes the square of a quadratic in a scalar or a column vector, which is given as a symbol or by its name.

    For a scalar, ax² + bx + c = a(x + b/2a)² + c − b²/4a.

    >>> from sympy.abc import x
    >>> square = sb.complete_square(2 * x**2 - 12 * x + 19, x)
    >>> square.curvature, square.centre, square.remainder
    (2, 3, 1)
    """
    form = completed_form(expression, variable)
    steps = Derivation("Completing the square", form.steps)
    return CompletedSquare(form.expression, form.centre, form.curvature, form.remainder, steps)
