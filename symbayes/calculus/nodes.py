"""Nodes that live only while a density is being worked on, and tools to take case distinctions apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import sympy
from sympy import Abs, And, Basic, Expr, Integral, Max, Min, Or, Piecewise, Product, S, Sum
from sympy.core.relational import Relational

from symbayes.special import Either, Expm1, all_of, any_of, cases, compared, free, rebuild, replace, rewrite
from symbayes.special.base import Node
from symbayes.special.requirements import RELATIONS


class Alternatives(Node):
    """A sum of densities whose terms stay apart, so that each can be integrated on its own."""

    is_nonnegative = True

    def __new__(cls, *terms: Expr) -> Expr:
        kept = [term * count for term, count in Counter(terms).items() if term != 0]
        return Expr.__new__(cls, *kept) if len(kept) > 1 else sympy.Add(*kept)

    def _sympystr(self, printer: Any) -> str:
        return f"({' + '.join(map(printer._print, self.args))})"


class Dirac(Node):
    """δ(gap): an atom where the gap is zero."""

    is_nonnegative = True


def relation(left: Expr, operator: str, right: Expr | int = 0) -> Basic:
    """A comparison that SymPy decides only between plain numbers."""
    left, right = S(left), S(right)
    kind = RELATIONS[operator]
    return compared(kind, left, right) if left.is_Number and right.is_Number else kind(left, right, evaluate=False)


def ranges(limits: Iterable[Any]) -> list[Basic]:
    """That each variable lies between its two ends."""
    return [relation(x, side, end) for x, lower, upper in limits for side, end in ((">=", lower), ("<=", upper))]


@lru_cache(maxsize=1 << 14)
def negation(condition: Basic) -> Basic:
    if isinstance(condition, (And, Or)):
        return (any_of if isinstance(condition, And) else all_of)(*map(negation, condition.args))
    if isinstance(condition, sympy.Not):
        return condition.args[0]
    return condition.negated if isinstance(condition, Relational) else sympy.Not(condition)


def indicator(condition: Basic) -> Expr:
    return cases((1, condition), (0, True))


def restricted(expression: Expr) -> tuple[Expr, Basic] | None:
    """(value, condition) where the expression is the value on the condition and 0 off it."""
    if not (isinstance(expression, Piecewise) and len(expression.args) == 2 and expression.args[1][1] is S.true):
        return None
    (first, condition), (second, _) = expression.args
    return (first, condition) if second == 0 else (second, negation(condition)) if first == 0 else None


def is_count(expression: Basic, unknowns: frozenset[Basic]) -> bool:
    """Whether each unknown in it is an integer."""
    return all(symbol.is_integer for symbol in free(expression) & unknowns)


def is_loop(node: Basic) -> bool:
    return isinstance(node, (Sum, Product, Integral)) or bool(getattr(node, "bound_symbols", ()))


def surface(expression: Basic, variables: frozenset[Basic]) -> Iterator[Basic]:
    """The subexpressions that mention the variables, outermost first, without entering loops or alternatives."""
    seen, pending = set(), [expression]
    for node in pending:
        if node not in seen and not free(node).isdisjoint(variables):
            seen.add(node)
            yield node
            if not (is_loop(node) or isinstance(node, Alternatives)):
                pending.extend(node.args)


def choices(node: Basic) -> list[tuple[Basic, Expr]] | None:
    """A piecewise node as values on disjoint conditions."""
    if isinstance(node, Piecewise):
        earlier = [negation(condition) for _, condition in node.args]
        return [(all_of(*earlier[:k], condition), value) for k, (value, condition) in enumerate(node.args)]
    if isinstance(node, (Abs, sympy.sign)):
        inner = node.args[0]
        if isinstance(node, Abs):
            return [(relation(inner, "<"), -inner), (relation(inner, ">="), inner)]
        return [(relation(inner, "<"), S.NegativeOne), (relation(inner, "=="), S.Zero), (relation(inner, ">"), S.One)]
    if isinstance(node, (Max, Min)):
        first, rest = node.args[0], node.func(*node.args[1:], evaluate=False)
        wins = relation(first, ">=" if isinstance(node, Max) else "<=", rest)
        return [(wins, first), (negation(wins), rest)]
    return None


def first_split(
    expression: Basic, variables: frozenset[Basic], wanted: Callable[[Basic], bool] = lambda _: True
) -> list[tuple[Basic, Basic]] | None:
    """The expression on each side of its outermost case distinction that involves the variables."""
    for node in surface(expression, variables):
        if wanted(node) and (found := choices(node)):
            # An earlier normaliser has to stay as it is, to cancel.
            kept = {part: part for part in surface(expression, variables) if isinstance(part, Alternatives)}
            return [(when, replace(expression, {**kept, node: value})) for when, value in found if when is not S.false]
    return None


def branches(expression: Expr, variables: frozenset[Basic]) -> Iterator[tuple[Basic, Expr]]:
    """Each formula that the expression follows as the variables move, with the condition for it."""
    if (sides := first_split(expression, variables)) is None:
        yield S.true, expression
        return
    for when, value in sides:
        yield from ((all_of(when, inner), part) for inner, part in branches(value, variables))


def plateaus(expression: Expr, variables: frozenset[Basic]) -> list[tuple[Basic, Expr]]:
    """The branches that are constant or a count, which give atoms to a function of continuous variables."""
    if is_count(expression, variables):
        return []
    return [
        (when, level)
        for when, level in branches(expression, variables)
        if not (own := free(level) & variables) or all(symbol.is_integer for symbol in own)
    ]


@lru_cache(maxsize=1 << 16)
def dimensions(expression: Basic) -> int:
    """How deeply integrals and infinite series are nested, counting only those inside another's variable."""
    if not expression.args:
        return 0
    inner = max(map(dimensions, expression.args))
    if isinstance(expression, (Integral, Sum)):
        endless = [
            v
            for v, *ends in expression.limits
            if isinstance(expression, Integral) or Basic(*ends).has(S.Infinity, S.NegativeInfinity)
        ]
        return max(inner, len(endless) + _depending(expression.function, frozenset(expression.variables)))
    return inner


def _depending(expression: Basic, variables: frozenset[Basic]) -> int:
    if not dimensions(expression) or free(expression).isdisjoint(variables):
        return 0
    if isinstance(expression, Integral):
        return dimensions(expression)
    return max(_depending(argument, variables) for argument in expression.args)


def as_plain_sums(expression: Expr, variables: frozenset[Basic]) -> Expr:
    """With the forms that guard against cancellation written as the sums that they are."""

    def rule(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        if isinstance(node, (Either, Expm1)) and not free(node).isdisjoint(variables):
            return arguments[0] if isinstance(node, Either) else sympy.exp(arguments[0]) - 1
        return rebuild(node, arguments)

    return rewrite(expression, rule)
