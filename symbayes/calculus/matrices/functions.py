"""The law of an expression in one vector or matrix: by name, or as an expression in a few scalars with named laws."""

from __future__ import annotations

from contextlib import suppress

from sympy import Add, Basic, Dummy, Expr, Inverse, MatrixExpr, S, Tuple, ZeroMatrix
from sympy.core.relational import Relational

from symbayes.algebra import Facts, cancelled, collect, is_zero, mentions, tidy
from symbayes.algebra.matrices import (
    Mismatch,
    Quadratic,
    affine,
    entry_sum,
    is_zero_matrix,
    linear_form,
    normalised,
    simplified,
    terms,
    trace_form,
)
from symbayes.algebra.matrices.forms import word_of
from symbayes.algebra.matrices.words import transposed, written
from symbayes.calculus import conditions
from symbayes.calculus.factors.gaussian import in_turn
from symbayes.calculus.matrices.rectangular import around, fresh, in_vector, linear_parts, without_rows
from symbayes.calculus.nodes import is_loop, relation
from symbayes.families import Beta, BetaBinomial, Binomial, Distribution, Normal
from symbayes.families.multivariate_base import Multivariate, entry
from symbayes.families.multivariate_correlation import LKJ
from symbayes.families.multivariate_elliptical import Elliptical, MvNormal
from symbayes.families.multivariate_matrix import MatrixNormal, OfRectangular, VecNormal
from symbayes.families.multivariate_simplex import Composition, Dirichlet, Multinomial
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special import Element, free, nodes, rebuild, replace
from symbayes.special.arrays import vec
from symbayes.special.matrices import as_matrix, as_scalar, chain, is_matrix, transpose

Scalars = list[tuple[Dummy, Distribution]]
"""Each law may mention the symbols before it."""


def law_of_function(expression: Basic, variable: MatrixExpr, law: Multivariate) -> Distribution:
    """The named law of a linear map, a Mahalanobis distance, a total of categories, or aᵀWa, or an inverse."""
    if expression == variable:
        return law.under(())
    law, expression = law.under(()), normalised(expression)
    if isinstance(law, OfDefinite):
        return _of_definite(expression, variable, law)
    if isinstance(law, LKJ):
        if isinstance(expression, Element) and expression.base == variable:
            return law.element(*expression.indices)
        raise Mismatch
    if isinstance(law, VecNormal):
        return law_of_function(*_stacked(expression, variable, law))
    if isinstance(law, OfRectangular):
        return _of_rectangular(expression, variable, law)
    if isinstance(law, Elliptical):
        with suppress(Mismatch):
            return law.linear(*affine(expression, variable))
        if not is_matrix(expression):
            return _distance(expression, variable, law)
    if is_matrix(expression):
        raise Mismatch
    value, scalars = as_scalars(expression, variable, law)
    if len(scalars) != 1 or tidy(value) != scalars[0][0]:
        raise Mismatch
    return scalars[0][1]


def _named(law: Distribution | None) -> Distribution:
    if law is None:
        raise Mismatch
    return law


def _distance(expression: Expr, vector: MatrixExpr, law: Elliptical) -> Distribution:
    """c·uᵀVar(u)⁻¹u for a centred linear map u."""
    form = Quadratic.of(expression, vector)
    if len(form.squares) != 1 or form.linear or not is_zero_matrix((square := form.squares[0]).gap(law.centre)):
        raise Mismatch
    spread = chain(square.design, law.spread, transpose(square.design))
    ratio = terms(simplified(chain(square.weight, spread))).words
    if set(ratio) != {()}:
        raise Mismatch
    family = law.of(**dict(zip(law.parameters, (*law.args[:-2], square.target, spread), strict=True)))
    standard, scale = family.distance_law()
    return _named(standard.affine(tidy(scale * ratio[()]), form.constant))


def _of_rectangular(expression: Basic, matrix: MatrixExpr, law: OfRectangular) -> Distribution:
    """ABC + D, or its transpose; and for a normal matrix, any linear function of its entries."""
    expression = without_rows(expression, matrix)
    if not is_matrix(expression):
        parts = collect(normalised(expression, frozenset((matrix,))), frozenset((matrix,)))
        shift = as_matrix(parts.pop(S.One, S.Zero))
        word = word_of(*parts) if len(parts) == 1 else ()
        word = word if matrix in word else transposed(word)
        if word.count(matrix) == 1 and word[0].shape[0] == 1:
            left, right = around(word, matrix)
            if not mentions(Tuple(left, right), {matrix}):
                return law.linear(chain(*parts.values(), left), right, shift)
    elif (found := linear_parts(expression, matrix)) and len(found[0]) == 1:
        left, right = found[0][0]
        return law.linear(left, right, found[1])
    elif (found := linear_parts(transpose(expression), matrix)) and len(found[0]) == 1:
        turned = law.of(**law.parameters | {"mean": transpose(law.centre), "rows": law.columns, "columns": law.rows})
        return turned.linear(*map(transpose, (*found[0][0][::-1], found[1])))
    return law_of_function(*_stacked(expression, matrix, law))


def _stacked(expression: Basic, matrix: MatrixExpr, law: Multivariate) -> tuple[Basic, MatrixExpr, MvNormal]:
    """The expression in vec B, that vector, and its law."""
    if not isinstance(law, (MatrixNormal, VecNormal)):
        raise Mismatch
    vector = fresh("column", law.shape[0] * law.shape[1])
    return in_vector(expression, matrix, vector), vector, MvNormal.of(mean=vec(law.mean()), cov=law.vec_covariance())


def _of_definite(expression: Basic, matrix: MatrixExpr, law: OfDefinite) -> Distribution:
    if is_matrix(expression):
        scale, word = terms(expression).bracketed()
        if word not in ((matrix,), (Inverse(matrix),)) or not scale.is_positive or mentions(scale, {matrix}):
            raise Mismatch
        law = law if word == (matrix,) else law.inverse()
        return law.of(df=law.df, scale=normalised(chain(scale, law.scale)))
    direct, inverted, constant = trace_form(expression, matrix)
    if isinstance(direct, ZeroMatrix) == isinstance(inverted, ZeroMatrix):
        raise Mismatch
    law, weight = (law, direct) if isinstance(inverted, ZeroMatrix) else (law.inverse(), inverted)
    scale, word = terms(weight).bracketed()
    half = word[: len(word) // 2]
    if not half or half[-1].shape[1] != 1 or word != half + transposed(half):
        raise Mismatch
    return _named(law.quadratic(chain(*half)).affine(scale, constant))


def as_scalars(expression: Basic, variable: MatrixExpr, law: Multivariate) -> tuple[Basic, Scalars]:
    """A scalar or an event in terms of scalar variables, and their laws."""
    law, expression = law.under(()), normalised(expression)
    if isinstance(law, (MatrixNormal, VecNormal)):
        return as_scalars(*_stacked(expression, variable, law))
    if isinstance(law, Composition):
        return _broken_stick(normalised(expression, frozenset((variable,))), variable, law)
    rows: dict[MatrixExpr, Dummy] = {}
    others: dict[Basic, tuple[Dummy, Distribution]] = {}

    def visit(node: Basic) -> Basic:
        if not mentions(node, {variable}):
            return node
        if is_matrix(node) or (is_loop(node) and not isinstance(law, Elliptical)):
            raise Mismatch
        if isinstance(node, Relational) and mentions(node.rhs, {variable}):
            return relation(visit(node.lhs - node.rhs), node.rel_op)
        if isinstance(node, Expr) and isinstance(law, Elliptical):
            with suppress(Mismatch):
                row, constant = linear_form(node, variable)
                if is_zero(simplified(as_scalar(chain(row, law.spread, transpose(row))))):
                    return tidy(simplified(constant + as_scalar(chain(row, law.centre))))
                scale, word = terms(row).bracketed()
                return constant + scale * rows.setdefault(written(word, S.One), Dummy("t", real=True))
        if isinstance(node, Expr) and any(map(is_matrix, node.args)):
            return others.setdefault(node, (Dummy("q", real=True), law_of_function(node, variable, law)))[0]
        if is_loop(node):
            raise Mismatch
        return rebuild(node, tuple(map(visit, node.args)))

    value = visit(expression)
    if len(others) + bool(rows) > 1:
        raise Mismatch
    return value, list(others.values()) or linear_laws(rows, law)


def linear_laws(rows: dict[MatrixExpr, Dummy], law: Multivariate) -> Scalars:
    """Each linear function given those before it."""
    if not isinstance(law, Elliptical) or (len(rows) > 1 and not isinstance(law, MvNormal)):
        raise Mismatch
    if len(rows) == 1:
        return [(symbol, law.linear(row)) for row, symbol in rows.items()]
    means = [normalised(as_scalar(chain(row, law.centre))) for row in rows]
    spread = [[normalised(as_scalar(chain(a, law.spread, transpose(b)))) for b in rows] for a in rows]
    moments = in_turn(means, lambda j, k: spread[j][k], list(rows.values()), tidy)
    return [(t, Normal.of(mean=mean, var=variance)) for t, (mean, variance) in zip(rows.values(), moments, strict=True)]


def _groups(expression: Basic, vector: MatrixExpr, law: Composition) -> tuple[Basic, dict[Dummy, Expr]]:
    """The expression in totals of categories, each with its weight. Categories that only ever add up are one."""
    places = sorted((node for node in nodes(expression) if isinstance(node, Element) and node.base == vector), key=str)
    if len(places) > 1 and not all(place.indices[0].is_Integer for place in places):
        raise Mismatch
    stand_ins = {place: Dummy("x", positive=True) for place in places}
    value = replace(expression, stand_ins)
    if mentions(value, {vector}) or any(not free(place.indices[0]) <= free(expression) for place in places):
        raise Mismatch
    sides = [node.lhs - node.rhs for node in nodes(value) if isinstance(node, Relational)]
    sides += [value] if isinstance(value, Expr) else []
    weights: dict[Dummy, Expr] = {}
    for place, x in stand_ins.items():
        twin = next(
            (y for y in weights if all(is_zero(side - replace(side, {y: x + y, x: S.Zero})) for side in sides)), x
        )
        weights[twin] = weights.get(twin, S.Zero) + entry(law.weights, *place.indices)
        value = value if twin is x else replace(value, {x: S.Zero})
    return value, weights


def _broken_stick(expression: Basic, vector: MatrixExpr, law: Composition) -> tuple[Basic, Scalars]:
    """The named categories' total first, and then each one's share of what is left: independent betas."""
    value, weights = _groups(expression, vector, law)
    remaining, scalars, parts = Add(*weights.values()), [], {}
    is_shares = isinstance(law, Dirichlet)

    def drawn(part: Distribution) -> Dummy:
        symbol = Dummy("b", positive=True) if is_shares else Dummy("k", integer=True, nonnegative=True)
        scalars.append((symbol, part))
        return symbol

    whole = S.One if isinstance(law, Multinomial) else entry_sum(law.weights)
    left = (S.One if is_shares else law.args[0]) if is_zero(whole - remaining) else drawn(law.aggregate(remaining))
    totals = len(scalars)
    *firsts, last = weights
    for x in firsts:
        remaining -= weights[x]
        if is_shares:
            share = drawn(Beta.of(a=weights[x], b=remaining))
            parts[x], left = left * share, left * (1 - share)
        else:
            shared = Binomial.of(n=left, p=weights[x] / (weights[x] + remaining))
            parts[x] = drawn(
                shared if isinstance(law, Multinomial) else BetaBinomial.of(n=left, a=weights[x], b=remaining)
            )
            left -= parts[x]
    value = replace(value, {**parts, last: left})
    if not is_shares:
        return value, scalars
    # The total is 1 where the named categories turn out to be all that there are.
    facts = Facts(relation(symbol, "<", 1) for symbol, _ in scalars[totals:])
    tests = {node: conditions.simplified(node, facts) for node in nodes(value) if isinstance(node, Relational)}
    value = cancelled(replace(value, tests)) if isinstance(value, Expr) else conditions.simplified(value, facts)
    return value, [(symbol, part) for symbol, part in scalars if symbol in free(value)]
