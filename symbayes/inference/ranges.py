"""Where an expression is real or flat, the ranges of one variable on which conditions hold, and log kernels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import sympy
from sympy import Add, And, Basic, Expr, Or, Piecewise, S, oo

from symbayes.algebra import mentions, tidy
from symbayes.calculus.factors.kernel import EULER, Constraint, Kernel
from symbayes.calculus.nodes import branches, choices, is_loop, negation, relation
from symbayes.calculus.parts import Part, parts
from symbayes.calculus.scope import Scope
from symbayes.special import PhiInverse, is_infinite, nodes


def real_where(expression: Basic, variables: frozenset[Basic], poles: bool = True) -> Iterator[Basic]:
    """Conditions on the variables. Without `poles`, single points at which it is infinite are ignored."""
    if not mentions(expression, variables) or is_loop(expression):
        return
    if isinstance(expression, Piecewise):
        for when, value in choices(expression) or ():
            inner = S.false if value is oo else And(*real_where(value, variables, poles))
            yield Or(negation(when), inner)
        return
    for argument in expression.args:
        yield from real_where(argument, variables, poles)
    if not expression.args or not mentions(inner := expression.args[0], variables):
        return
    if isinstance(expression, (sympy.log, PhiInverse)) or (expression.is_Pow and not expression.exp.is_integer):
        yield relation(inner, ">=" if expression.is_Pow and expression.exp.is_positive else ">")
    if isinstance(expression, PhiInverse):
        yield relation(inner, "<", 1)
    if poles and expression.is_Pow and expression.exp.is_integer and expression.exp.is_negative:
        yield Or(relation(inner, "<"), relation(inner, ">"))


def ranges_where(conditions: Iterable[Basic | Constraint], variable: Basic, scope: Scope) -> list[Part]:
    """Disjoint open ranges. What could not be solved for the variable stays among each one's constraints."""
    constraints = tuple(each if isinstance(each, tuple) else (each, ()) for each in conditions)
    return parts(Kernel(constraints=constraints), variable, scope)


def logarithm(kernel: Kernel) -> Expr:
    """Of its powers, factor by factor. A factor under a plate gives the term of the general member."""
    return Add(*(order * (1 if base is EULER else sympy.log(base)) for (base, _), order in kernel.powers.items()))


def between(variable: Basic, lower: Basic, upper: Basic, closed: bool = False) -> tuple[Basic, ...]:
    ends = ((">", lower), ("<", upper))
    return tuple(relation(variable, side + "=" * closed, end) for side, end in ends if not is_infinite(end))


def may_be_flat(expression: Expr, variables: frozenset[Basic]) -> bool:
    """Whether a branch of it, or of a term of a loop in it, is constant: then continuous variables give it an atom."""
    terms = [node.args[0] for node in nodes(expression) if is_loop(node) and mentions(node.args[0], variables)]
    formulas = (formula for whole in (expression, *terms) for _, formula in branches(whole, variables))
    return any(not mentions(tidy(formula), variables) for formula in formulas)
