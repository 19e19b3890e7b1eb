"""Expectations under the law of one vector or matrix. Every other symbol is held fixed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod

from sympy import Add, Basic, Dummy, Expr, Inverse, MatrixExpr, MatrixSymbol, Mul, S, Sum, ZeroMatrix, exp, log

from symbayes.algebra import collect, mentions, tidy
from symbayes.algebra.matrices import (
    Mismatch,
    affine,
    entry_sum,
    linear_form,
    normalised,
    simplified,
    terms,
    trace_form,
)
from symbayes.algebra.matrices.forms import middle_of, symmetrised
from symbayes.algebra.matrices.words import written
from symbayes.calculus.matrices.rectangular import fresh, in_vector
from symbayes.families.formulas import digamma, rising
from symbayes.families.moments import generic_value, inside
from symbayes.families.multivariate_base import Multivariate, entry
from symbayes.families.multivariate_correlation import LKJ
from symbayes.families.multivariate_elliptical import MvNormal, MvStudentT
from symbayes.families.multivariate_matrix import MatrixNormal, MatrixT, OfRectangular, VecNormal
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.families.multivariate_wishart import OfDefinite
from symbayes.special import Det, Element, Generic, Mean, cases, gamma, over, replace, undefined
from symbayes.special.array_nodes import Kron
from symbayes.special.matrices import as_scalar, chain, is_matrix, total, trace, transpose

HIGHEST_DEGREE = 8


def expected(expression: Basic, variable: MatrixExpr, law: Multivariate) -> Basic:
    """E(expression), for a scalar or a matrix; `Mismatch` where no rule gives it."""
    law = law.under(())
    if not mentions(expression, {variable}):
        return expression
    if isinstance(law, OfDefinite):
        return _of_matrix(normalised(expression, frozenset((variable,))), variable, law)
    try:
        return _of_polynomial(expression, variable, law)
    except Mismatch:
        if is_matrix(expression):
            raise
        return _termwise(normalised(expression), variable, lambda function: _of_function(function, variable, law))


def _termwise(expression: Expr, variable: Basic, mean_of: Callable[[Expr], Expr]) -> Expr:
    """By linearity, through sums over plates too."""
    parts = []
    for function, coefficient in collect(expression, frozenset((variable,))).items():
        if isinstance(function, (Sum, Mean)):
            body = _termwise(function.args[0], variable, mean_of)
            function = over(Sum, body, *function.limits) if isinstance(function, Sum) else Mean(body, function.plate)
        elif function.is_Piecewise and not any(mentions(test, {variable}) for _, test in function.args):
            function = cases(*((_termwise(value, variable, mean_of), test) for value, test in function.args))
        elif function is not S.One:
            function = mean_of(function)
        parts.append(coefficient * function)
    return Add(*parts)


def _multiplicities(function: Expr) -> list[Expr]:
    pairs = [factor.as_base_exp() for factor in Mul.make_args(function)]
    if not all(order.is_Integer and order > 0 for _, order in pairs) or sum(k for _, k in pairs) > HIGHEST_DEGREE:
        raise Mismatch
    return [base for base, order in pairs for _ in range(order)]


def _bilinear(matrix: MatrixExpr, mean_of: Callable[[Expr], Expr]) -> MatrixExpr:
    """E(M), read off from E(uᵀMw) for arbitrary u and w."""
    left, right = (
        MatrixSymbol(str(Dummy(name)) + name, size, 1) for name, size in zip("uw", matrix.shape, strict=True)
    )
    row, _ = linear_form(mean_of(as_scalar(chain(transpose(left), matrix, right))), right)
    return transpose(affine(transpose(row), left)[0])


def _of_polynomial(expression: Basic, vector: MatrixExpr, law: Multivariate) -> Basic:
    """Writes the vector as its mean plus noise, whose moments are sums over pairings."""
    noise, degrees = MatrixSymbol(str(Dummy("noise")), *vector.shape), [1]
    mean = generic_value(law.mean())
    if not is_matrix(mean):
        return mean
    opened, centred = frozenset((noise,)), replace(expression, {vector: total(mean, noise)})
    column = noise if vector.shape[1] == 1 else fresh("column", vector.shape[0] * vector.shape[1])

    def of_monomial(function: Expr) -> Expr:
        rows, middles = [], []
        for factor in _multiplicities(function):
            if (middle := middle_of(factor, column)) is not None:
                middles.append(symmetrised(middle))
            else:
                row, constant = linear_form(factor, column)
                if constant != 0:
                    raise Mismatch
                rows.append(row)
        degrees.append(degree := len(rows) + 2 * len(middles))
        if degree == 1:
            return S.Zero
        scale, spread = _pair_law(law, degree)
        return scale * _pairings(rows, middles, spread)

    def of_scalar(scalar: Expr) -> Expr:
        scalar = scalar if column is noise else in_vector(scalar, noise, column)
        return _termwise(normalised(scalar, frozenset((column,))), column, of_monomial)

    if is_matrix(expression):
        found, parts = terms(centred, opened), [ZeroMatrix(*expression.shape)]
        for word, coefficient in found.words.items():
            body = written(word, found.shape[0])
            parts.append(
                _bilinear(chain(coefficient, body), of_scalar)
                if mentions(body, opened)
                else chain(of_scalar(coefficient), body)
            )
        value = simplified(total(*parts))
    else:
        value = tidy(simplified(of_scalar(centred)))
    if not isinstance(law, (MvStudentT, MatrixT)):
        return value
    message = f"{law.family} has moments of order {max(degrees)} only for df > {max(degrees)}"
    return Generic(value, law.args[0] > max(degrees), undefined(message))


def _pair_law(law: Multivariate, degree: int) -> tuple[Expr, MatrixExpr]:
    """(c, C): the central moments of this degree are c times those of a normal law with covariance C."""
    if isinstance(law, MvStudentT):
        df = law.args[0]
        return prod((df / (df - 2 * k) for k in range(1, degree // 2 + 1) if df != 2 * k), start=S.One), law.spread
    if isinstance(law, LKJ) or (degree > 2 and not isinstance(law, (MvNormal, MatrixNormal, VecNormal))):
        raise Mismatch
    spread = generic_value(law.vec_covariance()) if isinstance(law, (OfRectangular, VecNormal)) else law.variance()
    if not is_matrix(spread):
        raise Mismatch
    return S.One, spread


def _pairings(rows: list[MatrixExpr], middles: list[MatrixExpr], spread: MatrixExpr) -> Expr:
    """E(∏ row·z ∏ zᵀAz) for z ~ N(0, spread): one z pairs with each of the others in turn (Isserlis, 1918)."""
    if len(rows) % 2:
        return S.Zero

    def each(items: list[MatrixExpr]) -> list[tuple[MatrixExpr, list[MatrixExpr]]]:
        return [(item, items[:k] + items[k + 1 :]) for k, item in enumerate(items)]

    if rows:
        first = chain(rows[0], spread)
        closed = (
            normalised(as_scalar(chain(first, transpose(row)))) * _pairings(rest, middles, spread)
            for row, rest in each(rows[1:])
        )
        return Add(*closed, *(2 * _pairings([chain(first, a), *rows[1:]], rest, spread) for a, rest in each(middles)))
    if not middles:
        return S.One
    first = chain(middles[0], spread)
    joined = (2 * _pairings([], [symmetrised(chain(first, a)), *rest], spread) for a, rest in each(middles[1:]))
    return Add(normalised(trace(first)) * _pairings([], middles[1:], spread), *joined)


def _of_function(function: Expr, vector: MatrixExpr, law: Multivariate) -> Expr:
    """The moment generating function of a normal vector; powers and logs of a Dirichlet's entries."""
    if isinstance(law, MvNormal) and isinstance(function, exp):
        row, constant = linear_form(function.args[0], vector)
        centre, spread = as_scalar(chain(row, law.centre)), as_scalar(chain(row, law.spread, transpose(row)))
        return exp(normalised(constant + centre + spread / 2))
    if not isinstance(law, Dirichlet):
        return _of_polynomial(function, vector, law)
    whole = entry_sum(law.weights)

    def weight(share: Expr) -> Expr:
        if not (isinstance(share, Element) and share.base == vector):
            raise Mismatch
        return entry(law.weights, *share.indices)

    if isinstance(function, log):
        return digamma(weight(function.args[0])) - digamma(whole)
    pairs = [factor.as_base_exp() for factor in Mul.make_args(function)]
    if len(pairs) == 2 and pairs[0][1] == pairs[1][1] == 1:
        for (share, _), (other, _) in (pairs, pairs[::-1]):
            if other == log(share):
                return weight(share) / whole * (digamma(weight(share) + 1) - digamma(whole + 1))
    starts = [weight(share) for share, _ in pairs]
    if any(mentions(order, {vector}) or (len(pairs) > 1 and not share.indices[0].is_Integer) for share, order in pairs):
        raise Mismatch

    def grown(start: Expr, order: Expr) -> Expr:
        return rising(start, int(order)) if order.is_Integer and order >= 0 else gamma(start + order) / gamma(start)

    orders = [order for _, order in pairs]
    value = Mul(*map(grown, starts, orders)) / grown(whole, Add(*orders))
    for start, order in zip(starts, orders, strict=True):
        value = value if order.is_nonnegative else Generic(value, start + order > 0, S.Infinity)
    return value


def _of_matrix(expression: Basic, matrix: MatrixExpr, law: OfDefinite) -> Basic:
    """Means of W and W⁻¹, products of two traces against either, and powers and logs of det W."""
    opened = frozenset((matrix,))
    laws = (law, law.inverse())

    def of_function(function: Expr) -> Expr:
        base, order = function.as_base_exp()
        if base == Det(matrix) and not mentions(order, opened):
            return law.determinant_moment(order)
        if isinstance(function, log) and (inner := function.args[0].as_base_exp())[0] == Det(matrix):
            return inner[1] * law.mean_log_determinant()
        forms = [trace_form(factor, matrix) for factor in _multiplicities(function)]
        side = int(isinstance(forms[0][0], ZeroMatrix))
        if len(forms) > 2 or any(not isinstance(form[1 - side], ZeroMatrix) or form[2] != 0 for form in forms):
            raise Mismatch
        mean = laws[side].mean()
        means = [inside(mean, partial(_traced, form[side])) for form in forms]
        if len(forms) == 1:
            return means[0]
        product = Mul(*map(generic_value, means))
        return inside(laws[side].covariance(forms[0][side], forms[1][side]), lambda spread: spread + product)

    if not is_matrix(expression):
        return _termwise(expression, matrix, of_function)
    found, parts = terms(expression, opened), [ZeroMatrix(*expression.shape)]
    for word, coefficient in found.words.items():
        body = written(word, found.shape[0])
        sides = (side for atom in word for side in (atom.args if isinstance(atom, Kron) else (atom,)))
        random = [side for side in sides if mentions(side, opened)]
        if not random:
            parts.append(chain(_termwise(coefficient, matrix, of_function), body))
        elif random in ([matrix], [Inverse(matrix)]) and not mentions(coefficient, opened):
            mean = laws[random != [matrix]].mean()
            if not is_matrix(mean):
                return mean
            parts.append(inside(mean, partial(_put_in, chain(coefficient, body), random[0])))
        else:
            raise Mismatch
    return total(*parts)


def _traced(weight: MatrixExpr, mean: MatrixExpr) -> Expr:
    return normalised(trace(chain(weight, mean)))


def _put_in(product: MatrixExpr, factor: MatrixExpr, mean: MatrixExpr) -> MatrixExpr:
    return normalised(replace(product, {factor: mean}))
