"""Solves equations and inequalities for one variable, by undoing monotone functions from the outside in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import sympy
from sympy import Abs, Add, And, Basic, Dummy, Expr, Max, Min, Mul, Or, S, exp, log, oo, pi
from sympy.core.relational import Relational

from symbayes.algebra import Facts, coefficients, collect, factors, mentions, tidy, without
from symbayes.calculus.conditions import MIRRORED, simplified
from symbayes.calculus.nodes import first_split, relation, surface
from symbayes.special import Phi, PhiInverse, free, power, replace

Variables = frozenset[Basic]


@dataclass(frozen=True)
class Monotone:
    """f(inner), for a strictly monotone f whose values run from `low` to `high`."""

    inner: Expr
    inverse: Callable[[Expr], Expr]
    low: Expr = -oo
    high: Expr = oo
    increasing: bool = True


_INVERSES = {
    exp: (log, S.Zero, oo),
    log: (exp, -oo, oo),
    sympy.atan: (sympy.tan, -pi / 2, pi / 2),
    sympy.tanh: (sympy.atanh, S.NegativeOne, S.One),
    sympy.erf: (lambda t: PhiInverse((1 + t) / 2) / sympy.sqrt(2), S.NegativeOne, S.One),
    Phi: (PhiInverse, S.Zero, S.One),
    PhiInverse: (Phi, -oo, oo),
}


def outermost(function: Expr, variables: Variables, facts: Facts) -> Monotone | None:
    """The function's outermost layer, where that is monotone."""
    if function.func in _INVERSES:
        return Monotone(function.args[0], *_INVERSES[function.func])
    if function.is_Mul:
        return _saturating(function, variables, facts)
    if not function.is_Pow:
        return None
    base, order = function.args
    if not mentions(base, variables):
        slope = facts.signs(base - 1)
        if slope in ({1}, {-1}) and facts.positive(base):
            return Monotone(order, lambda t: log(t) / log(base), S.Zero, oo, slope == {1})
    elif not mentions(order, variables) and (slope := facts.signs(order)) in ({1}, {-1}):
        if facts.nonnegative(base) or not order.is_odd:
            inner = Abs(base, evaluate=False) if order.is_even and not facts.nonnegative(base) else base
            return Monotone(inner, lambda t: power(t, 1 / order), S.Zero, oo, slope == {1})
        if order > 0:
            return Monotone(base, lambda t: sympy.sign(t) * power(Abs(t), 1 / order))
    return None


def _saturating(product: Expr, variables: Variables, facts: Facts) -> Monotone | None:
    """y/√(c + d y²)."""
    roots = [factor for factor in product.args if factor.is_Pow and factor.exp == -S.Half]
    y = Dummy("y", real=True)
    for root in roots:
        inner = product / root
        found = coefficients(replace(root.base, {inner**2: y**2}), y, 2) or []
        if len(found) == 3 and found[1] == 0 and not mentions(Basic(*found), variables):
            c, _, d = found
            if facts.positive(c) and facts.positive(d):
                edge = 1 / sympy.sqrt(d)
                return Monotone(inner, lambda t, c=c, d=d: t * sympy.sqrt(c / (1 - d * t**2)), -edge, edge)  # type: ignore[misc]
    return None


def as_affine(expression: Expr, variables: Variables) -> tuple[Expr, Expr, Expr] | None:
    """(shift, scale, f) with the expression equal to shift + scale·f, and only f mentioning the variables."""
    terms = Add.make_args(expression)
    varying = [term for term in terms if mentions(term, variables)]
    if len(varying) == 1:
        inside = Mul(*(factor for factor in Mul.make_args(varying[0]) if mentions(factor, variables)))
        # x(1 − x) is a square too.
        if not (
            inside.is_Add or (inside.is_Mul and len(variables) == 1 and coefficients(inside, next(iter(variables)), 2))
        ):
            return expression - varying[0], without(varying[0], *Mul.make_args(inside)), inside
    found = collect(expression, variables)
    shift = found.pop(S.One, S.Zero)
    if len(found) == 1:
        ((function, scale),) = found.items()
        return shift, scale, function
    if len(found) == 2 and len(variables) == 1 and (square := coefficients(expression, next(iter(variables)), 2)):
        constant, slope, curvature = square
        if not tidy(curvature).is_zero and (curvature.is_Number or curvature.is_nonzero):
            centre = tidy(-slope / (2 * curvature))
            return tidy(constant - slope**2 / (4 * curvature)), curvature, (next(iter(variables)) - centre) ** 2
    return None


def _varying_factors(gap: Expr, variables: Variables) -> list[tuple[Expr, int]] | None:
    """The gap's factors, where factoring changes it."""
    constant, found = factors(gap)
    varying = [(factor, k) for factor, k in found if mentions(factor, variables)]
    if len(found) == 1 and found[0][1] == 1:
        return None
    return [(Mul(constant, *(f**k for f, k in found if not mentions(f, variables))), 1), *varying]


def roots(gap: Expr, variable: Basic, facts: Facts) -> list[tuple[Expr, Basic]] | None:
    """Every value of the variable at which the gap is 0, each with the condition for it to be one."""
    variables = frozenset((variable,))
    if affine := as_affine(gap, variables):
        shift, scale, function = affine
        target = tidy(-shift / scale)
        if function == variable:
            return [(target, S.true)]
        if isinstance(function, Abs):
            sides = [roots(function.args[0] - side * target, variable, facts) for side in (1, -1)]
            if sides[0] is None or sides[1] is None:
                return None
            signs = (">=", ">")
            return [
                (x, And(c, relation(target, op))) for side, op in zip(sides, signs, strict=True) for x, c in side or ()
            ]
        if layer := outermost(function, variables, facts):
            # 0 is a value of a positive power, which matters on the integers.
            lowest = ">=" if function.is_Pow and layer.increasing and mentions(function.base, variables) else ">"
            reached = And(relation(target, lowest, layer.low), relation(target, "<", layer.high))
            inner = roots(layer.inner - layer.inverse(target), variable, facts.assuming(reached))
            return None if inner is None else [(value, And(reached, condition)) for value, condition in inner]
    parts = _varying_factors(gap, variables)
    zeros = [factor for factor, k in (parts or [])[1:] if k > 0 and 0 in facts.signs(factor)]
    return roots(zeros[0], variable, facts) if len(zeros) == 1 and zeros[0] != gap else None


def levelling(gap: Expr, variable: Basic, facts: Facts) -> list[Expr]:
    """Factors that may be 0, and then take the variable out of the gap."""
    variables = frozenset((variable,))
    if sides := first_split(gap, variables):
        return [factor for _, side in sides if variable in free(side) for factor in levelling(side, variable, facts)]
    _, scale, function = as_affine(gap, variables) or (S.Zero, S.One, gap)
    inner = [part for part in function.args if variable in free(part)]
    if function.is_Pow and inner == [function.exp]:
        scale *= function.base - 1
    elif len(inner) > 1 and all(_is_elementary(node) for node in surface(function, variables)):
        # x/(x + z) is level where z is 0.
        scale *= Mul(*(f for f, k in factors(function.diff(variable))[1] if k > 0 and variable not in free(f)))
    found = [factor for factor, k in factors(scale)[1] if k > 0 and 0 in facts.signs(factor)]
    return found + (levelling(inner[0], variable, facts) if len(inner) == 1 and isinstance(inner[0], Expr) else [])


def _is_elementary(node: Basic) -> bool:
    return node.is_Symbol or node.is_Add or node.is_Mul or node.is_Pow or isinstance(node, (exp, log))


def is_bound(condition: Basic, variable: Basic) -> bool:
    return isinstance(condition, Relational) and condition.lhs == variable and variable not in free(condition.rhs)


def isolated(condition: Relational, variable: Basic, facts: Facts) -> Basic | None:
    """An equivalent condition one step nearer to bounds on the variable; None where no step is known."""
    variables, gap, operator = frozenset((variable,)), condition.lhs - condition.rhs, condition.rel_op
    if operator == "!=":
        return Or(relation(gap, "<"), relation(gap, ">"))
    if operator == "==":
        return And(relation(gap, "<="), relation(gap, ">="))
    if affine := as_affine(gap, variables):
        shift, scale, function = affine
        target = tidy(-shift / scale)
        options = []
        for side, turned in ((">", operator), ("<", MIRRORED[operator])):
            if (case := simplified(relation(scale, side), facts)) is not S.false:
                options.append((case, _undone(function, turned, target, variables, facts)))
        if all(step is not None for _, step in options):
            level = simplified(And(relation(scale, "=="), relation(shift, operator)), facts)
            return Or(*(And(case, step) for case, step in options), level)
    if sides := first_split(gap, variables):
        # A side that divides by 0 has no probability, or the question would have been refused.
        defined = (side for side in sides if not side[1].has(S.NaN, S.ComplexInfinity))
        return Or(*(And(when, relation(value, operator)) for when, value in defined))
    if (parts := _varying_factors(gap, variables)) and len(parts) > 1:
        (first, k), rest = parts[1], Mul(parts[0][0], *(factor**k for factor, k in parts[2:]))
        if first**k != gap:
            below = operator if k % 2 == 0 else MIRRORED[operator]
            signs = [
                And(relation(first, ">"), relation(rest, operator)),
                And(relation(first, "<"), relation(rest, below)),
            ]
            return Or(*signs, relation(first, "==") if "=" in operator and k > 0 else S.false)
    return None


def peeled(condition: Basic, variables: Variables, facts: Facts) -> Basic:
    """An equivalent condition without the monotone functions that are wrapped round all the variables at once."""
    if isinstance(condition, (And, Or)):
        return condition.func(*(peeled(part, variables, facts) for part in condition.args))
    if (
        not isinstance(condition, Relational)
        or condition.rel_op in ("==", "!=")
        or len(free(condition) & variables) < 2
    ):
        return condition
    shift, scale, function = as_affine(condition.lhs - condition.rhs, variables) or (S.Zero, S.Zero, S.One)
    if (signs := facts.signs(scale)) not in ({1}, {-1}) or not outermost(function, variables, facts):
        return condition
    operator = condition.rel_op if signs == {1} else MIRRORED[condition.rel_op]
    return peeled(_undone(function, operator, tidy(-shift / scale), variables, facts), variables, facts)


def _undone(function: Expr, operator: str, target: Expr, variables: Variables, facts: Facts) -> Basic | None:
    """`function operator target` with the function's outermost layer removed."""
    above = ">" in operator
    if function in variables:
        return relation(function, operator, target)
    if isinstance(function, (Abs, Max, Min)):
        parts = (function.args[0], -function.args[0]) if isinstance(function, Abs) else function.args
        join = Or if above != isinstance(function, Min) else And
        return join(*(relation(part, operator, target) for part in parts))
    layer = outermost(function, variables, facts)
    if layer is None:
        return None
    # Where the function attains its lowest value, a target equal to it is a real bound.
    attained = function.is_Pow and layer.increasing and mentions(function.base, variables)
    under, beyond = relation(target, "<" if attained else "<=", layer.low), relation(target, ">=", layer.high)
    if attained and layer.low == 0 and target.is_negative:
        return S(above)
    inner = relation(layer.inner, operator if layer.increasing else MIRRORED[operator], layer.inverse(target))
    under, beyond = simplified(under, facts), simplified(beyond, facts)
    if S.true in (under, beyond):
        return S((under is S.true) == above)
    return Or(under if above else beyond, And(~under, ~beyond, inner))
