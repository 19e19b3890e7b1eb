"""Symmetries that the form of an expression proves. No ball can show that a value is exactly zero."""

import sympy
from flint import fmpq
from sympy import Basic, Dummy, Expr, Product, Sum

from symbayes.lowering.definitions import peel
from symbayes.oracle.inputs import symbolic
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.structure import degree
from symbayes.special import Data, Element, Held, free, rebuild, replace, rewrite

LONGEST_UNROLLED = 200
HIGHEST_EXPANDED = 4
OFFSET = Dummy("offset", real=True)


def has_parity(integrand: Integrand, centre: fmpq, parity: int) -> bool:
    """Whether f(centre − s) is f(centre + s) times `parity`, which is 1 or −1."""
    whole = integrand.plan.whole
    exact = {symbol: symbolic(value) for symbol, value in integrand.values.items() if type(value) in (fmpq, Data)}
    body = _unrolled(replace(whole.expression, exact))
    left, right = (_normal(replace(body, {whole.variable: symbolic(centre) + side * OFFSET})) for side in (-1, 1))
    return left == _normal(parity * right)


def _unrolled(expression: Basic) -> Basic:
    def visit(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        node = node.value if isinstance(node, Held) and abs(node.value) < 1 else rebuild(node, arguments)
        if isinstance(node, (Sum, Product)):
            body, (index, first, last) = peel(node)
            if first.is_Integer and last.is_Integer and last - first < LONGEST_UNROLLED:
                terms = (_unrolled(replace(body, {index: sympy.Integer(k)})) for k in range(first, last + 1))
                return sympy.Add(*terms) if isinstance(node, Sum) else sympy.Mul(*terms)
        if isinstance(node, Element) and type(node.base) is Data and all(index.is_Integer for index in node.indices):
            entry = node.base
            for index in node.indices:
                entry = entry.entry(int(index) - 1)
            return symbolic(entry)
        return node

    return rewrite(expression, visit)


def _normal(expression: Expr) -> Expr:
    """The expression with its polynomials expanded, and their signs pulled out of products."""

    def visit(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        node = rebuild(node, arguments)
        if OFFSET not in free(node) or not isinstance(node, Expr):
            return node
        if degree(node, OFFSET) <= HIGHEST_EXPANDED and (node.is_Add or node.is_Pow):
            return sympy.expand(node, power_exp=False, power_base=False, log=False)
        if node.is_Mul:
            flipped = [factor.is_Add and factor.could_extract_minus_sign() for factor in node.args]
            factors = (-factor if flip else factor for factor, flip in zip(node.args, flipped, strict=True))
            return sympy.Mul((-1) ** sum(flipped), *factors)
        return node

    return rewrite(expression, visit)
