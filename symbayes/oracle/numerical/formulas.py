"""Functions of one variable, compiled on their own so that they can be run again with more bits."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import sympy
from sympy import Add, Basic, Dummy, Expr, Integral, Mul, Product
from sympy.concrete.expr_with_limits import ExprWithLimits

from symbayes.lowering.definitions import peel
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import Number
from symbayes.oracle.numerical.bulk import in_bulk
from symbayes.oracle.program import iterates
from symbayes.special import free, nodes, over, replace

Values = Mapping[Basic, Any]


class InnerCompiler(Compiler):
    """Compiles an integrand. An integral that it meets is one of many, each at another point of an outer one."""


class Closure(Basic):
    """Closure(variable, body): its value is a callable."""

    @property
    def bound_symbols(self) -> tuple[Basic]:
        return (self.args[0],)


rule(Closure)(lambda compiler, node: compiler.function(node.args[1], node.args[0]))


@lru_cache(maxsize=1 << 16)
def _token(description: Hashable) -> object:
    return object()


def fingerprint(expression: Basic, labels: dict[Basic, Hashable]) -> object:
    """One object for all expressions that differ only in the names of their symbols."""
    done: dict[Basic, object] = {}

    def binding(bound: Any) -> dict[Basic, Hashable]:
        level = 1 + max((label[0] for label in labels.values() if isinstance(label, tuple)), default=0)
        return labels | {symbol: (level, place) for place, symbol in enumerate(bound)}

    def describe(node: Basic) -> Any:
        if node in labels:
            return "symbol", labels[node]
        if not node.args:
            return type(node), node
        if isinstance(node, ExprWithLimits):
            body, (variable, *ends) = peel(node)
            return type(node), fingerprint(body, binding([variable])), *map(visit, ends)
        if bound := getattr(node, "bound_symbols", ()):
            return type(node), *(fingerprint(argument, binding(bound)) for argument in node.args)
        if node.is_Add or (node.is_Mul and node.is_commutative):
            return type(node), frozenset(Counter(map(visit, node.args)).items())
        return type(node), *map(visit, node.args)

    def visit(node: Basic) -> object:
        if node not in done:
            done[node] = _token(describe(node))
        return done[node]

    return visit(expression)


class Formula:
    """An expression as a function of `variable`. Formulas with one `key` agree when their `symbols` do."""

    def __init__(self, expression: Expr, variable: Basic) -> None:
        self.expression, self.variable = expression, variable
        self.symbols = sorted(free(expression) - {variable}, key=lambda s: (getattr(s, "dummy_index", 0), s.name))

    @cached_property
    def key(self) -> object:
        return fingerprint(self.expression, {s: place for place, s in enumerate([self.variable, *self.symbols])})

    @cached_property
    def _program(self) -> Callable[..., Any]:
        body = in_bulk(self.expression, self.variable)
        return InnerCompiler([symbol] for symbol in self.symbols).compile(Closure(self.variable, body))

    def bind(self, engine: Engine, values: Values) -> Callable[[Number], Number]:
        """The function. What does not depend on the variable is computed once, at the present precision."""
        return self._program(engine, *(values[symbol] for symbol in self.symbols))


formula = lru_cache(maxsize=4096)(Formula)


def without_constants(expression: Expr, variable: Basic) -> tuple[Expr, dict[Basic, Basic]]:
    """The expression with a symbol for each costly constant, and what each of its other symbols stands for."""
    outside = free(expression) - {variable}
    costly = {node: Dummy(real=True) for node in nodes(expression) if iterates(node) and free(node) <= outside}
    body = replace(expression, costly) if costly else expression
    meanings = {symbol: node for node, symbol in costly.items()}
    return body, {symbol: meanings.get(symbol, symbol) for symbol in free(body) - {variable}}


def separate(expression: Expr, variable: Basic) -> tuple[list[Expr], list[Expr]]:
    """The factors that are free of the variable, and the others."""
    if variable not in free(expression):
        return [expression], []
    if expression.is_Mul:
        parts = [separate(factor, variable) for factor in expression.args]
        return [f for fixed, _ in parts for f in fixed], [f for _, moving in parts for f in moving]
    if isinstance(expression, sympy.exp):
        terms = Add.make_args(expression.args[0])
        if fixed := [term for term in terms if variable not in free(term)]:
            moving = [term for term in terms if variable in free(term)]
            return [sympy.exp(Add(*fixed), evaluate=False)], [sympy.exp(Add(*moving), evaluate=False)]
    if isinstance(expression, (Product, Integral)):
        body, limit = peel(expression)
        if isinstance(expression, Integral):
            # What leaves an inner integral is evaluated once for it, and lets more integrals share its value.
            outer, inner = separate(body, limit[0])
            if outer and inner:
                fixed, moving = separate(product(outer), variable)
                rest = separate(over(Integral, product(inner), limit), variable)
                return fixed + rest[0], moving + rest[1]
        elif variable not in free(limit):
            fixed, moving = separate(body, variable)
            if fixed:
                return [over(Product, product(fixed), limit)], [over(Product, product(moving), limit)]
    return [], [expression]


def product(factors: list[Expr]) -> Expr:
    """The product of the factors just as they are."""
    return Mul(*factors, evaluate=False)
