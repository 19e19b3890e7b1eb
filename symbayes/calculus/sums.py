"""Pushes sums over a plate inwards, until the unknowns stand outside and sufficient statistics are left."""

from __future__ import annotations

from itertools import combinations_with_replacement

from sympy import Add, Basic, Eq, Expr, Mul, S, Sum, Tuple, oo
from sympy.core.relational import Relational

from symbayes.algebra import collect, linear, mentions, without
from symbayes.algebra.indices import unified
from symbayes.calculus.nodes import indicator, relation, restricted
from symbayes.calculus.scope import Scope
from symbayes.special import Generic, Largest, Mean, Plate, Smallest, add, free, mul, over, rebuild, rewrite

Plates = tuple[Plate, ...]


def summed(expression: Expr, plates: Plates, scope: Scope) -> Expr:
    """Σ over the plates, outermost first."""
    for plate in reversed(plates):
        terms = Add.make_args(_counting_misses(expression, scope))
        expression = add(*(_sum_term(term, plate, scope) for term in terms))
    return expression


def opened(expression: Expr, x: Basic, scope: Scope) -> Expr:
    """With x brought outside each finite sum and mean, as far as it can be."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        limits = Tuple(*parts[1:])
        if not isinstance(node, (Sum, Mean)) or x not in free(node) or scope.varies(limits) or limits.has(oo, -oo):
            return rebuild(node, parts)
        total = summed(parts[0], plates := tuple(Plate(*limit) for limit in reversed(limits)), scope)
        return total / plates[0].size if isinstance(node, Mean) else total

    return rewrite(expression, rule)


def _counting_misses(expression: Expr, scope: Scope) -> Expr:
    """1 − [yᵢ = cᵢ] as [yᵢ ≠ cᵢ], whose sum is plainly not negative: the number of values that were not censored."""
    number, rest = S(expression).as_coeff_Add()
    if number and (cut := restricted(-rest / number)) and cut[0] == 1 and isinstance(cut[1], Eq):
        return expression if scope.varies(cut[1]) else number * indicator(cut[1].negated)
    return expression


def _separate(term: Expr, plate: Plate) -> tuple[Expr, Expr]:
    """The factors free of the index, and the rest."""
    inside = [factor for factor in Mul.make_args(term) if plate.variable in free(factor)]
    return mul(*(factor for factor in Mul.make_args(term) if factor not in inside)), mul(*inside)


def scaled(scale: Expr, terms: Expr) -> Expr:
    """Term by term."""
    return terms if scale is S.One else add(*(mul(scale, term) for term in Add.make_args(terms)))


def _sum_term(term: Expr, plate: Plate, scope: Scope) -> Expr:
    outside, inside = _separate(term, plate)
    if inside is S.One:
        return outside * plate.size
    if inside.is_Add:
        return scaled(outside, summed(inside, (plate,), scope))
    if not scope.varies(inside):
        return outside * _statistic(inside, plate, scope)
    if (centred := _centred_square(inside, plate, scope)) is not None:
        return scaled(outside, centred)
    parts = []
    for function, coefficient in collect(inside, scope.unknowns).items():
        for piece in Add.make_args(coefficient):
            factor, rest = _separate(function * piece, plate)
            parts.append(outside * factor * (plate.size if rest is S.One else _statistic(rest, plate, scope)))
    return add(*parts)


def _statistic(body: Expr, plate: Plate, scope: Scope) -> Expr:
    """Σ body; a factor [i ≤ k] shortens the range instead of standing in the sum."""
    for factor in Mul.make_args(body):
        value, condition = restricted(factor) or (None, None)
        if isinstance(condition, Relational) and (shorter := narrowed(plate, condition, scope)):
            return summed(without(body, factor) * value, (shorter,), scope)
    return over(Sum, body, plate)


def narrowed(plate: Plate, condition: Relational, scope: Scope) -> Plate | None:
    """The part of the plate where a bound on its index holds."""
    line = linear(condition.lhs - condition.rhs, plate.variable)
    if line is None or abs(line[1]) != 1 or not line[0].is_integer or condition.rel_op in ("==", "!="):
        return None
    edge, strict = -line[0] / line[1], int("=" not in condition.rel_op)
    if (">" in condition.rel_op) == (line[1] > 0):
        shorter = plate._replace(lower=edge + strict)
    else:
        shorter = plate._replace(upper=edge - strict)
    fits = [(plate.lower, shorter.lower), (shorter.upper, plate.upper), (S.Zero, shorter.size)]
    return shorter if all(scope.facts.at_most(*pair) for pair in fits) else None


def _selects_group(factor: Expr, scope: Scope) -> bool:
    """Whether the factor is [gᵢ = j] for known labels, so that a sum has the group's count and means."""
    value, condition = restricted(factor) or (None, None)
    return value == 1 and isinstance(condition, Eq) and not scope.varies(condition)


def _centred_square(body: Expr, plate: Plate, scope: Scope) -> Expr | None:
    """Σ(a₀ + Σₖ aₖuₖ)² as n(a₀ + Σₖ aₖūₖ)² plus the centred sums of squares and products of the data uₖ."""
    group = mul(*(factor for factor in Mul.make_args(body) if _selects_group(factor, scope)))
    body = without(body, *Mul.make_args(group))
    if not (body.is_Pow and body.exp == 2 and body.base.is_Add):
        return None
    slopes = collect(body.base, frozenset((plate.variable,)))
    intercept = slopes.pop(S.One, None)
    if intercept is None or any(mentions(column, scope.unknowns) for column in slopes):
        return None
    count = plate.size if group is S.One else over(Sum, group, plate)
    means = {
        column: Mean(column, plate)
        if group is S.One
        else Generic(over(Sum, group * column, plate) / count, relation(count, ">"), 0)
        for column in slopes
    }
    spread = [
        (1 if u == v else 2) * slopes[u] * slopes[v] * over(Sum, group * (u - means[u]) * (v - means[v]), plate)
        for u, v in combinations_with_replacement(slopes, 2)
    ]
    return add(*spread, count * unified(add(intercept, *(slopes[u] * means[u] for u in slopes))) ** 2)


def extreme(bound: Expr, plates: Plates, largest: bool, scope: Scope) -> Expr:
    """The largest or smallest value over the plates, with shifts and positive scales taken outside."""
    for plate in reversed(plates):
        terms = collect(bound, frozenset((plate.variable,)))
        shift = terms.pop(S.One, S.Zero)
        if len(terms) == 1 and (signs := scope.facts.signs(add(*terms.values()))) in ({1}, {-1}):
            ((body, scale),) = terms.items()
            bound = shift + scale * (Largest if largest == (signs == {1}) else Smallest)(body, plate)
        elif terms or not scope.facts.positive(plate.size):
            bound = (Largest if largest else Smallest)(bound, plate)
    return bound
