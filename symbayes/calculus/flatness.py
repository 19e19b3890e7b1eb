"""Where constants that are 0 take the continuous unknowns out of a quantity, as c = 0 does in c·x, and leave atoms."""

from __future__ import annotations

from collections.abc import Iterator

from sympy import Add, And, Basic, Dummy, Eq, Expr, Or, S, atan, erf, exp, log, oo, to_dnf

from symbayes.algebra import Facts, collect
from symbayes.calculus.conditions import simplified
from symbayes.calculus.inversion import levelling
from symbayes.calculus.nodes import choices, is_count, negation, relation
from symbayes.calculus.plates import members
from symbayes.calculus.scope import Scope
from symbayes.special import Phi, conjuncts, disjuncts, free, replace
from symbayes.special.matrices import has_matrix, is_matrix


def moves(expression: Basic, unknowns: frozenset[Basic]) -> Basic:
    """False where constants that are 0 take every continuous unknown out of it, which leaves atoms."""
    if is_count(expression, unknowns):
        return S.false
    if options := choices(expression):
        return And(*(moves(value, unknowns) for _, value in options if not is_count(value, unknowns)))
    if expression.is_Add:
        terms = collect(expression, unknowns).items()
        return Or(*(relation(c, "!=") & (S.true if f.is_Add else moves(f, unknowns)) for f, c in terms))
    if not (expression.is_Mul or expression.is_Pow or isinstance(expression, (exp, log, Phi, atan, erf))):
        return S.true
    fixed = [part for part in expression.args if free(part).isdisjoint(unknowns) and not is_matrix(part)]
    own = Or(*(moves(part, unknowns) for part in expression.args))
    if len(found := free(expression) & unknowns) == 1 and not has_matrix(expression):
        (symbol,), x = found, Dummy("x", real=True)
        if len(inside := members(expression, symbol) or [symbol]) == 1:
            fixed += levelling(replace(expression, {inside[0]: x}), x, Facts())
    return And(*(relation(part, "!=") for part in fixed), own)


def flattened(subject: Expr, quantity: Expr, scope: Scope) -> Iterator[tuple[Basic, Expr]]:
    """Each condition on the constants under which the quantity does not move, and what the subject is then."""
    for level in disjuncts(to_dnf(simplified(negation(moves(quantity, scope.unknowns)), scope.facts))):
        rest = subject
        for gap in (each.lhs - each.rhs for each in conjuncts(level) if isinstance(each, Eq) and free(each)):
            scale, name = next(term.as_coeff_Mul() for term in Add.make_args(gap) if free(term))
            rest = replace(rest, {name: name - gap / scale})
        if rest != subject and not rest.has(S.NaN, S.ComplexInfinity, oo, -oo):
            yield level, rest
