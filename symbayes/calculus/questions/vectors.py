"""Means, covariances and standard deviations of vectors and matrices."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from sympy import Add, And, Basic, Expr, ImmutableMatrix, MatrixExpr, Mul, S, Tuple, ZeroMatrix, sqrt

from symbayes.algebra.matrices import Mismatch, normalised, simplified, terms
from symbayes.algebra.matrices.words import written
from symbayes.calculus.matrices.conditional import MatrixConditional
from symbayes.calculus.matrices.functions import law_of_function
from symbayes.calculus.matrices.moments import expected
from symbayes.calculus.positions import position
from symbayes.calculus.questions import moments
from symbayes.calculus.questions.averaging import Averaging
from symbayes.calculus.questions.members import throughout
from symbayes.calculus.questions.projections import involves_matrix, marginal_vector, peeled_covariance, vectors_in
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.errors import UnsupportedError
from symbayes.families.formulas import root
from symbayes.families.moments import inside
from symbayes.special import Generic, Plate, free, replace, undefined
from symbayes.special.matrices import chain, element, index_over, is_matrix, stack, total, transpose
from symbayes.special.matrix_nodes import MatrixSum, Unit

LONGEST_WRITTEN_OUT = 6


def _entrywise(shape: tuple[Expr, Expr], entry: Callable[..., Expr], *sources: Basic) -> MatrixExpr:
    """A matrix whose entries are listed one by one has no general entry."""
    is_listed = any(isinstance(source, ImmutableMatrix) for source in sources)
    if all(S(size).is_Integer and (is_listed or size <= LONGEST_WRITTEN_OUT) for size in shape):
        return ImmutableMatrix(*shape, lambda row, column: entry(S(row + 1), S(column + 1)))
    rows, columns = index_over(S(shape[0])), index_over(S(shape[1]), "k")
    if columns.size == 1:
        return stack(entry(rows.variable, S.One), rows)
    column = stack(entry(rows.variable, columns.variable), rows)
    return MatrixSum(chain(column, transpose(Unit(columns.variable, columns.size))), columns)


def _general_entry(matrix: MatrixExpr) -> tuple[Expr, tuple[Plate, ...]]:
    plates = tuple(index_over(S(size)) for size in matrix.shape[: 1 + (matrix.shape[1] != 1)])
    return normalised(element(matrix, *(plate.variable for plate in plates))), plates


def _products_are_integrable(trace: Trace, *matrices: MatrixExpr) -> Basic:
    """By the check for scalars, that every product of one entry of each is."""
    entries, ranges = zip(*map(_general_entry, matrices), strict=True)
    averaging = Averaging(trace)
    # Finite squares are enough, by Cauchy and Schwarz, and a square needs no cases.
    condition = And(*(averaging.integrable(entry**2) for entry in entries)) if entries[1:] else S.false
    try:
        condition = condition if condition is S.true else averaging.integrable(Mul(*entries))
    except UnsupportedError:
        if condition is S.false:
            raise
    return throughout(trace.written_out(condition), sum(ranges, ()), trace.supports)


def _is_integrable(trace: Trace, conditional: MatrixConditional, quantity: MatrixExpr, member: Basic) -> Basic:
    """That its spread about its mean over one member is. For a linear map, one scalar bounds every entry's."""
    is_shared = conditional.parents or trace.mentioned(quantity)[1:]
    size = conditional.deviation(replace(quantity, {member: conditional.variable})) if is_shared else S.One
    if size is None or conditional.unknown.symbol in free(size):
        return _products_are_integrable(trace, quantity)
    size, averaging = replace(size, position(conditional, member)), Averaging(trace)
    parts = Add.make_args(size**2)
    sizes = map(sqrt, parts) if parts[1:] and all(map(trace.supports.facts.nonnegative, parts)) else [size]
    return trace.written_out(And(*map(averaging.integrable, sizes)))


def mean(trace: Trace, quantity: MatrixExpr) -> Reduction:
    work = Working(trace)
    if not (used := trace.mentioned(quantity)):
        return Reduction("constant", quantity, quantity, trace)
    with suppress(Mismatch):
        if marginal := marginal_vector(trace, quantity, work):
            return work.gives("moment of a vector", quantity, expected(*marginal))
        if isinstance(conditional := used[0], MatrixConditional):
            member, name, law = vectors_in(trace, conditional, quantity)[0]
            given = expected(replace(quantity, {member: name}), name, law)
            value = inside(
                work(Reduction("average", quantity, given, trace, (conditional,))), lambda rest: work(mean(trace, rest))
            )
            finite = _is_integrable(trace, conditional, quantity, member)
            otherwise = undefined(f"the mean of {quantity} is undefined: its tails are too heavy")
            return work.gives("mean", quantity, Generic(value, finite, otherwise))

    def entry(*at: Expr) -> Expr:
        return work(moments.mean(trace, normalised(element(quantity, *at))))

    found, parts = terms(quantity, trace.scope.unknowns), [ZeroMatrix(*quantity.shape)]
    if any(trace.scope.varies(Tuple(*word)) for word in found.words):
        return work.gives("entry by entry", quantity, _entrywise(quantity.shape, entry, quantity))
    parts += [chain(work(moments.mean(trace, c)), written(word, found.shape[0])) for word, c in found.words.items()]
    return work.gives("linearity", quantity, total(*parts))


def covariance(trace: Trace, first: MatrixExpr, second: MatrixExpr) -> Reduction:
    """By the law of total covariance, for as long as both vectors are linear in the next unknown."""
    work, pair = Working(trace), Tuple(first, second)
    with suppress(Mismatch):
        if first == second and (marginal := marginal_vector(trace, first, work)):
            # A map without full row rank leaves no density, but it does leave a covariance.
            return work.gives("moment of a vector", pair, law_of_function(*marginal).under(()).variance())
    if first.shape[1] != 1 or second.shape[1] != 1:
        raise UnsupportedError("ask for the covariances of single entries of this random matrix")
    if not (trace.scope.varies(first) and trace.scope.varies(second)):
        return Reduction("constant", pair, ZeroMatrix(first.shape[0], second.shape[0]), trace)
    conditional = trace.mentioned(pair)[0]
    with suppress(Mismatch):
        if is_matrix(conditional.unknown.node):
            within, one, other = peeled_covariance(trace, conditional, first, second)
            parts = inside(within, lambda spread: work(mean(trace, spread))), work(covariance(trace, one, other))
            value = next((part for part in parts if not is_matrix(part)), None) or simplified(total(*parts))
            # The law of total covariance drops terms of mean 0, which must have a mean.
            finite = S.true if first == second else _products_are_integrable(trace, first, second)
            otherwise = undefined("the covariance diverges or is undefined")
            return work.gives("covariance", pair, Generic(value, finite, otherwise))

    def between(row: Expr, column: Expr) -> Expr:
        return work(moments.covariance(trace, normalised(element(first, row)), normalised(element(second, column))))

    return work.gives("entry by entry", pair, _entrywise((first.shape[0], second.shape[0]), between, first, second))


def deviation(trace: Trace, vector: MatrixExpr) -> Reduction:
    """The standard deviation of each entry."""
    if vector.shape[1] != 1:
        raise UnsupportedError("ask for the standard deviation of one entry of a random matrix")
    work = Working(trace)

    def alone(row: Expr, _: Expr) -> Expr:
        return work(moments.deviation(trace, normalised(element(vector, row))))

    def roots(spread: MatrixExpr) -> MatrixExpr:
        return _entrywise(vector.shape, lambda row, _: root(normalised(element(spread, row, row))))

    if not involves_matrix(trace, vector):
        return work.gives("entry by entry", vector, _entrywise(vector.shape, alone, vector))
    return work.gives("root", vector, inside(work(covariance(trace, vector, vector)), roots))
