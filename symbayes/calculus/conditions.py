"""Brings conditions to the form `gap relation 0`, without the parts that the facts decide."""

from __future__ import annotations

from sympy import And, Basic, Expr, Mul, Not, Or, S
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanFunction

from symbayes.algebra import Facts, cost, factors, tidy
from symbayes.calculus.nodes import negation, relation
from symbayes.special import all_of, any_of, minus

MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "==": "==", "!=": "!="}


def simplified(condition: Basic, facts: Facts) -> Basic:
    if isinstance(condition, (And, Or)):
        return (all_of if isinstance(condition, And) else any_of)(*(simplified(part, facts) for part in condition.args))
    if isinstance(condition, Not):
        return simplified(negation(condition.args[0]), facts)
    if isinstance(condition, BooleanFunction):
        return simplified(condition.to_nnf(simplify=False), facts)
    if not isinstance(condition, Relational) or condition.lhs.is_Matrix:
        return S(condition)
    if (verdict := facts.holds(condition)) is not None:
        return S(verdict)
    if not (condition.lhs.args or condition.rhs.args) or condition.has(S.Infinity, S.NegativeInfinity):
        return condition
    whole = minus(condition.lhs, condition.rhs)
    constant, found = factors(whole)
    direction, kept = (1 if constant > 0 else -1 if constant < 0 else 0), []
    for factor, multiplicity in found:
        signs = facts.signs(factor)
        # A denominator is not zero wherever the condition has a meaning.
        if len(signs - ({0} if multiplicity < 0 else set())) == 1 and signs != {0}:
            direction *= sum(signs) ** (multiplicity % 2)
        elif multiplicity > 0 or (multiplicity % 2 and condition.rel_op not in ("==", "!=")):
            kept.append(factor ** (2 - multiplicity % 2))
    gap = Mul(*kept) if direction else S.Zero
    if kept == [factor**k for factor, k in found] and direction and cost(whole) <= cost(tidy(whole)):
        return condition
    shorter = relation(gap, condition.rel_op if direction > 0 else MIRRORED[condition.rel_op])
    return shorter if (verdict := facts.holds(shorter)) is None else S(verdict)


def positive(gap: Expr) -> Basic:
    """gap > 0, with subtracted terms moved to the right."""
    terms = gap.args if gap.is_Add else (gap,)
    right = [term for term in terms if term.as_coeff_Mul()[0] < 0]
    return relation(gap - sum(right), ">", -sum(right))
