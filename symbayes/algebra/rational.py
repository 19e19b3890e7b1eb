"""SymPy expressions as rational functions in FLINT, where cancelling and factoring take microseconds."""

from __future__ import annotations

from functools import cache, lru_cache, reduce
from math import comb, lcm, prod
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx
from sympy import Expr, Rational, S, exp

from symbayes.algebra.indices import unified
from symbayes.special import Held, add, mul, power, size

MOST_TERMS = 300
LARGEST_DEGREE = 12
LARGEST_OPENED_SUM = 160
# A call into FLINT cannot be stopped, and the cost of factoring grows steeply with the degree.
LARGEST_TOTAL_DEGREE = 400

Polynomial = Any
Ratio = tuple[Polynomial, Polynomial]
Factorisation = tuple[fmpq, list[tuple[Polynomial, int]]]
"""A constant, and irreducible factors with their multiplicities."""


class Intractable(Exception):
    """The expression is too large to expand, or is not finite."""


def _as_power(expression: Expr) -> tuple[Expr, Rational]:
    """The expression as generator ** rational."""
    if type(expression) is exp:
        coefficient, rest = expression.exp.as_content_primitive()
        if rest.could_extract_minus_sign():
            coefficient, rest = -coefficient, -rest
        if max(abs(coefficient.p), coefficient.q) <= LARGEST_DEGREE:
            return exp(rest), coefficient
    elif expression.is_Pow and expression.exp.is_Rational and not expression.base.is_Rational:
        base, order = expression.args
        if max(abs(order.p), order.q) <= LARGEST_DEGREE:
            return base, order
    return expression, S.One


def _root(base: Expr, degree: int) -> Expr:
    return (
        exp(base.exp / degree) if isinstance(base, exp) else base if degree == 1 else power(base, Rational(1, degree))
    )


@cache
def _polynomials(count: int) -> tuple[Any, tuple[Polynomial, ...], Polynomial]:
    """FLINT's ring in so many variables, those variables, and its 1."""
    context = fmpq_mpoly_ctx.get(("x", count), "lex")
    return context, context.gens(), context.constant(1)


class Ring:
    """Rational functions in whatever is not arithmetic in the given expression."""

    def __init__(self, expression: Expr, keep_decay: bool = False) -> None:
        """With `keep_decay`, exp(−t) is a generator, not 1/exp(t), unless exp(t) occurs too."""
        self._whole = expression
        self._growing: set[Expr] = set()
        self._roots: dict[Expr, int] = {}
        self._seen: set[Expr] = set()
        self._survey(expression)
        bases = sorted(self._roots, key=lambda base: (size(base), base.name if base.is_Symbol else ""))
        for base in bases if keep_decay else ():
            if type(base) is exp and base not in self._growing:
                self._roots[base] *= -1
        self.generators = [_root(base, self._roots[base]) for base in bases]
        self.context, variables, self._one = _polynomials(max(1, len(bases)))
        self._variables = dict(zip(bases, variables, strict=False))
        self._done: dict[Expr, Ratio] = {}

    def _is_arithmetic(self, node: Expr) -> bool:
        if node.is_Add:
            return node is self._whole or size(node) <= LARGEST_OPENED_SUM
        return node.is_Mul

    def _survey(self, node: Expr) -> None:
        if node in self._seen or node.is_Rational or isinstance(node, Held):
            return
        self._seen.add(node)
        if node.is_Number or not node.is_commutative:
            raise Intractable
        if self._is_arithmetic(node):
            for argument in node.args:
                self._survey(argument)
            return
        base, exponent = _as_power(node)
        if exponent.q == 1 and self._is_arithmetic(base):
            self._survey(base)
        else:
            self._roots[base] = lcm(self._roots.get(base, 1), exponent.q)
            self._growing.update([base] if exponent.p > 0 else [])

    def ratio(self, node: Expr) -> Ratio:
        """Numerator and denominator in lowest terms."""
        if (found := self._done.get(node)) is None:
            top, bottom = self._convert(node)
            if bottom.is_zero() or len(top) + len(bottom) > MOST_TERMS:
                raise Intractable
            if max(top.total_degree(), bottom.total_degree()) > LARGEST_TOTAL_DEGREE:
                raise Intractable
            found = self._done[node] = lowest_terms(top, bottom)
        return found

    def _convert(self, node: Expr) -> Ratio:
        if isinstance(node, Held):
            node = node.value
        if node.is_Rational:
            return self.context.constant(fmpq(node.p, node.q)), self._one
        if self._is_arithmetic(node):
            top, bottom = self.ratio(node.args[0])
            for above, below in map(self.ratio, node.args[1:]):
                if node.is_Mul:
                    top, bottom = top * above, bottom * below
                else:
                    shared = bottom.gcd(below)
                    top, bottom = top * (below / shared) + above * (bottom / shared), bottom * (below / shared)
                if len(top) + len(bottom) > MOST_TERMS:
                    raise Intractable
            return top, bottom
        base, exponent = _as_power(node)
        if exponent.q == 1 and self._is_arithmetic(base):
            (top, bottom), degree = self.ratio(base), exponent.p
        else:
            top, bottom, degree = self._variables[base], self._one, exponent.p * self._roots[base] // exponent.q
        if max(len(top), len(bottom)) ** min(abs(degree), 3) > 20 * MOST_TERMS:
            raise Intractable
        if abs(degree) > 3 and max(_terms_of_power(part, abs(degree)) for part in (top, bottom)) > 1000 * MOST_TERMS:
            raise Intractable
        return (top**degree, bottom**degree) if degree > 0 else (bottom**-degree, top**-degree)

    def expression(self, polynomial: Polynomial) -> Expr:
        terms = (
            mul(number(c), *(power(base, k) for base, k in zip(self.generators, map(int, degrees), strict=False) if k))
            for degrees, c in polynomial.terms()
        )
        return add(*terms)


def _terms_of_power(polynomial: Polynomial, order: int) -> int:
    """A bound on their number."""
    return min(comb(len(polynomial) + order - 1, order), prod(order * int(d) + 1 for d in polynomial.degrees()))


def number(value: fmpq) -> Rational:
    return Rational(int(value.p), int(value.q))


def lowest_terms(top: Polynomial, bottom: Polynomial) -> Ratio:
    if bottom.is_one():
        return top, bottom
    shared = top.gcd(bottom) * bottom.leading_coefficient()
    return top / shared, bottom / shared


def factorised(polynomial: Polynomial) -> Factorisation:
    """FLINT's `factor`, skipping the monomials and what is plainly irreducible: they are most of the calls."""
    degrees = polynomial.degrees()
    if len(polynomial) == 1:
        variables = _polynomials(len(degrees))[1]
        return polynomial.leading_coefficient(), [(x, int(k)) for x, k in zip(variables, degrees, strict=True) if k]
    # A factor of ax + b that is free of x divides a too.
    if 1 in degrees and polynomial.gcd(polynomial.derivative(degrees.index(1))).is_one():
        content = reduce(fmpq.gcd, polynomial.coeffs()) * (1 if polynomial.leading_coefficient() > 0 else -1)
        return content, [(polynomial / content, 1)]
    constant, found = polynomial.factor()
    return constant, [(factor, int(multiplicity)) for factor, multiplicity in found]


@lru_cache(maxsize=1 << 14)
def variables_read_once(node: Expr) -> frozenset[Expr] | None:
    """Those of a rational function that mentions each of them once, so that nothing in it can cancel."""
    if node.is_Add or node.is_Mul:
        found = [own for part in node.args if (own := variables_read_once(part)) is not None]
        variables = frozenset().union(*found)
        return variables if len(found) == len(node.args) and len(variables) == sum(map(len, found)) else None
    if node.is_Pow:
        return variables_read_once(node.base) if node.exp.is_Integer else None
    return frozenset() if node.is_Rational else None if isinstance(node, (exp, Held)) else frozenset((node,))


def is_zero(expression: Expr) -> bool:
    """Whether the expression cancels to zero as a rational function."""
    if not expression.is_Add:
        return expression == 0 or (expression.is_Mul and any(map(is_zero, expression.args)))
    expression = unified(expression)
    if variables_read_once(expression):
        return False
    try:
        return bool(Ring(expression).ratio(expression)[0].is_zero())
    except Intractable:
        return False
