"""Collects an expression in one variable, leaving everything free of it unexpanded."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache

from sympy import Basic, Expr, Mul, S, cos, pi, sin

from symbayes.algebra.textbook import factors
from symbayes.special import add, free, mul, power

LARGEST_EXPANDED_POWER = 24

Terms = dict[Expr, Expr]


def mentions(expression: Basic, variables: frozenset[Basic] | set[Basic]) -> bool:
    return not free(expression).isdisjoint(variables)


def collect(expression: Expr, variables: frozenset[Basic]) -> Terms:
    """The expression as Σ coefficient × function of the variables, keyed by function; 1 keys the free part."""
    return dict(_collect(expression, variables))


@lru_cache(maxsize=1 << 14)
def _collect(expression: Expr, variables: frozenset[Basic]) -> Terms:
    if not mentions(expression, variables):
        return {S.One: expression}
    if expression.is_Add:
        gathered = defaultdict(list)
        for term in expression.args:
            for function, coefficient in _collect(term, variables).items():
                gathered[function].append(coefficient)
        return _summed(gathered)
    if expression.is_Mul:
        parts = [_collect(factor, variables) for factor in expression.args if mentions(factor, variables)]
        constant = mul(*(factor for factor in expression.args if not mentions(factor, variables)))
        return _multiplied([{S.One: constant}, *parts])
    if expression.is_Pow and expression.exp.is_Integer and expression.base.is_Add:
        if 1 < expression.exp.p <= LARGEST_EXPANDED_POWER:
            return _multiplied([_collect(expression.base, variables)] * int(expression.exp))
        inner = _collect(expression.base, variables)
        if len(inner) == 1:
            ((function, coefficient),) = inner.items()
            return _multiplied([{S.One: coefficient**expression.exp}, _collect(function**expression.exp, variables)])
    if expression.as_base_exp()[0] is S.Exp1:
        inner = collect(expression.as_base_exp()[1], variables)
        constant = inner.pop(S.One, S.Zero)
        return {S.Exp1 ** add(*(c * f for f, c in inner.items())): S.Exp1**constant}
    if isinstance(expression, (cos, sin)):
        inner = collect(expression.args[0], variables)
        shift = inner.pop(S.One, S.Zero)
        angle = add(*(c * f for f, c in inner.items()))
        if shift != 0:
            turn = pi / 2 if isinstance(expression, sin) else 0
            return _collect(cos(shift - turn) * cos(angle) - sin(shift - turn) * sin(angle), variables)
    return {expression: S.One}


def _summed(gathered: dict[Expr, list[Expr]]) -> Terms:
    return {function: total for function, parts in gathered.items() if (total := add(*parts)) is not S.Zero}


def _multiplied(parts: list[Terms]) -> Terms:
    product = parts[0]
    for part in parts[1:]:
        gathered = defaultdict(list)
        for left, first in product.items():
            for right, second in part.items():
                scale, function = mul(left, right).as_coeff_Mul()
                gathered[function].append(mul(first if scale is S.One else mul(scale, first), second))
        product = _summed(gathered)
    return product


def coefficients(expression: Expr, variable: Basic, degree: int = LARGEST_EXPANDED_POWER) -> list[Expr] | None:
    """[c₀, c₁, ...] where the expression is a polynomial in the variable of at most that degree."""
    found = {}
    for function, coefficient in _collect(expression, frozenset((variable,))).items():
        base, order = (variable, S.Zero) if function is S.One else function.as_base_exp()
        if base != variable or not order.is_Integer or not 0 <= order.p <= degree:
            return None
        found[int(order)] = coefficient
    return [found.get(order, S.Zero) for order in range(max(found, default=0) + 1)]


def linear(expression: Expr, variable: Basic) -> tuple[Expr, Expr] | None:
    """(intercept, slope) where the expression is of degree exactly one in the variable."""
    found = coefficients(expression, variable, 1)
    return (found[0], found[1]) if found and len(found) == 2 else None


def cancelled(expression: Expr) -> Expr:
    """The expression as a product of irreducible factors."""
    constant, found = factors(expression)
    return mul(constant, *(power(factor, multiplicity) for factor, multiplicity in found))


def without(product: Expr, *factors_left_out: Expr) -> Expr:
    """The product's other factors. Dividing would not do: SymPy inverts a `Piecewise` piece by piece."""
    return mul(*(factor for factor in Mul.make_args(product) if factor not in factors_left_out))
