"""Completing the square in any quadratic that a user brings."""

from __future__ import annotations

from dataclasses import dataclass

import sympy
from sympy import Add, Basic, Expr, Indexed, MatrixSymbol, S, Sum, Symbol, Tuple

from symbayes.algebra import Facts, coefficients, tidy
from symbayes.algebra.matrices import Mismatch, Quadratic
from symbayes.calculus.factors.gaussian import completed
from symbayes.calculus.scope import Scope
from symbayes.calculus.steps import Equation, Factors, Ratio, Step, Terms
from symbayes.calculus.sums import opened
from symbayes.check.points import Sampler
from symbayes.errors import ModelError
from symbayes.explain.page import Page
from symbayes.explain.squares import TITLE, by_power, scalar_lines, vector_lines
from symbayes.model import Graph, Layout
from symbayes.special import DefiniteSymbol, Element, Requirement, free, nodes, rebuild, rewrite
from symbayes.special.matrices import as_scalar, chain, difference, inverse, is_matrix, quadratic, trace

UNSTATED_LENGTH = 8


@dataclass(frozen=True)
class SquareForm:
    """curvature·(x − centre)² + remainder; for a vector, (x − centre)ᵀ curvature (x − centre) + remainder."""

    expression: Expr
    centre: Basic
    curvature: Basic
    remainder: Expr
    steps: tuple[Step, ...]


def completed_form(expression: Basic, variable: Basic | str) -> SquareForm:
    if not isinstance(expression, Expr):
        raise ModelError(f"complete_square takes a SymPy expression, not {type(expression).__name__}")
    if is_matrix(expression) and expression.shape != (1, 1):
        raise ModelError("complete_square takes a scalar, and {} is {}×{}".format(expression, *expression.shape))
    expression = rewrite(as_scalar(expression), _with_elements)
    named = [symbol for symbol in free(expression) if symbol.name == str(variable)]
    if len(named) != 1:
        problem = "has several symbols named" if named else "does not mention"
        raise ModelError(f"{expression} {problem} {variable}")
    page = Page(Sampler(graph_of(expression)))
    parts = (_of_vector if is_matrix(named[0]) else _of_scalar)(page, expression, named[0])
    return SquareForm(*parts, tuple(page.steps))


def _with_elements(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    if isinstance(node, sympy.Trace):
        return trace(*parts)
    return Element(node.base.label, *parts[1:]) if isinstance(node, Indexed) else rebuild(node, parts)


def graph_of(expression: Basic) -> Graph:
    """A model with nothing but the expression's constants, from which to draw values."""
    symbols = {symbol.name: symbol for symbol in free(expression)}
    ends = {limit[0]: limit[2] for node in nodes(expression) if isinstance(node, Sum) for limit in node.limits}
    layouts = {
        name: Layout(shape=symbol.shape, definite=isinstance(symbol, DefiniteSymbol))
        for name, symbol in symbols.items()
        if isinstance(symbol, MatrixSymbol)
    }
    for node in nodes(expression):
        if isinstance(node, Element) and isinstance(node.base, Symbol):
            layouts[node.base.name] = Layout(tuple(ends.get(index, S(UNSTATED_LENGTH)) for index in node.indices))
    sizes = free(Tuple(*(size for layout in layouts.values() for size in layout.sizes)))
    return Graph(symbols | {size.name: size for size in sizes}, (), layouts=layouts)


def _of_scalar(page: Page, expression: Expr, x: Basic) -> tuple[Expr, Basic, Basic, Expr]:
    whole = opened(expression, x, Scope(Facts(), frozenset((x,))))
    found = coefficients(whole, x)
    found = found and [tidy(coefficient) for coefficient in found]
    if not found or len(found) < 3 or found[2] == 0 or any(coefficient != 0 for coefficient in found[3:]):
        raise ModelError(f"{expression} is not a polynomial of degree two in {x}")
    if whole != expression:
        page.add("Open the sums", ["Bring ", x, " outside the sums:"], Equation.of(expression, whole))
    terms = Add.make_args(whole)
    terms = terms if all(coefficients(term, x, 2) for term in terms) else [c * x**k for k, c in enumerate(found[:3])]
    fixed = Add(*(term for term in terms if x not in free(term)))
    c, b, a = found[:3]
    apart = tidy(c - fixed - b**2 / (4 * a)) + fixed
    centre, remainder = tidy(-b / (2 * a)), apart if any(isinstance(n, Sum) for n in nodes(fixed)) else tidy(apart)
    terms = sorted(terms, key=lambda term: -len(coefficients(term, x) or ()))
    _, pull, weights = by_power(terms, x)
    curvature = a if a.is_Atom else page.name(weights, "a", "rho", "k")
    is_sum, shown = isinstance(pull, Terms), centre
    if not page.shown(centre).is_Atom:
        shown = page.name(Factors(Ratio(1, curvature), pull) if is_sum else centre, "m", "c", "h")
    lines = [scalar_lines(terms, x, curvature, shown, remainder), *([Equation.of(shown, centre)] if is_sum else [])]
    needs = [] if a.is_nonzero else [Requirement(a, "!=")]
    page.add(
        TITLE,
        ["Gather the powers of ", x, ", and add and subtract the square of the centre:"],
        *lines,
        conditions=needs,
    )
    return a * (x - centre) ** 2 + remainder, centre, a, remainder


def _of_vector(page: Page, expression: Expr, x: Basic) -> tuple[Expr, Basic, Basic, Expr]:
    try:
        if x.shape[1] != 1:
            raise Mismatch
        form = Quadratic.of(expression, x)
        done = completed(form)
    except Mismatch:
        raise ModelError(f"{expression} is not a quadratic form in a column vector {x}") from None
    curvature = done.precision if done.precision.is_symbol else page.name(done.precision, "M", "K", "Q")
    centre = (
        done.centre if done.centre.is_symbol else page.name(chain(inverse(curvature), form.information), "m", "c", "h")
    )
    sentence = ["Multiply out the quadratic in ", x, " and complete the square, for which ", curvature]
    line = Equation.of(expression, *vector_lines(form, curvature, centre, done))
    page.add(TITLE, [*sentence, " must have an inverse:"], line)
    return (
        quadratic(difference(x, done.centre), done.precision) + done.remainder,
        done.centre,
        done.precision,
        done.remainder,
    )
