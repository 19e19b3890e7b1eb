"""Turns "positive definite", said of a random matrix, into requirements on the constants."""

from contextlib import suppress
from itertools import combinations

from sympy import Add, Basic, Inverse, MatrixBase, S, Transpose

from symbayes.algebra import cancelled
from symbayes.algebra.matrices import Mismatch, normalised
from symbayes.algebra.matrices.kernels import Kernels
from symbayes.model.domains import Eliminator
from symbayes.model.parents import owner
from symbayes.model.signs import Leaves, Rules
from symbayes.special import Requirement, free, replace
from symbayes.special.array_nodes import Block, Kron, SymmetricTabulated, Window
from symbayes.special.definiteness import DEFINITE, SEMIDEFINITE, definiteness
from symbayes.special.matrices import chain, element, index_over, is_symmetric, split, transpose
from symbayes.special.matrix_nodes import Diagonal, Sized

LARGEST_WRITTEN_COVARIANCE = 4


def definite(matrix: Basic, eliminator: Eliminator, *, strict: bool = True) -> Rules:
    """For a positive-definite matrix, or a semidefinite one where it need not be strict."""
    if definiteness(matrix) >= (DEFINITE if strict else SEMIDEFINITE):
        return []
    if isinstance(matrix, (Inverse, Transpose, Sized)):
        return definite(matrix.args[0], eliminator, strict=strict or isinstance(matrix, Inverse))
    if isinstance(matrix, Diagonal):
        return _positive_entries(matrix.args[0], eliminator, strict)
    if isinstance(matrix, Kron):
        return [rule for part in matrix.args for rule in definite(part, eliminator, strict=strict)]
    # With known values, a sum of kernels may be definite where none of its terms is.
    if isinstance(matrix, SymmetricTabulated) and (eliminator.is_random(matrix) or not (strict and matrix.body.is_Add)):
        with suppress(Mismatch, Leaves):
            return _kernel(matrix, eliminator, strict)
    is_multiple = matrix.is_MatMul and (not strict or chain(*split(matrix)[1]).is_Identity)
    if not eliminator.is_random(matrix) and not is_multiple:
        return [Requirement(matrix, "positive definite")]
    if matrix.is_MatAdd and (choice := next((c for c, _ in map(split, matrix.args) if c.is_Piecewise), None)):
        # `A if test else B` is a sum of which one term is 0.
        sides = (normalised(replace(matrix, {choice.args[0][1]: side})) for side in (S.true, S.false))
        return [rule for side in sides for rule in definite(side, eliminator, strict=strict)]
    if matrix.is_MatAdd:
        # The term that is likeliest to have full rank carries the strictness.
        anchor = max(matrix.args, key=lambda term: (definiteness(chain(*split(term)[1])), -len(split(term)[1])))
        return [rule for term in matrix.args for rule in definite(term, eliminator, strict=strict and term is anchor)]
    if matrix.is_MatMul:
        return _product(matrix, eliminator, strict)
    rows = list(enumerate(matrix.grid)) if isinstance(matrix, Block) and is_symmetric(matrix) else []
    if rows and all(part.is_ZeroMatrix for k, row in rows for part in row[:k]):
        return [rule for k, row in rows for rule in definite(row[k], eliminator, strict=strict)]
    if isinstance(matrix, MatrixBase):
        return _written(matrix, eliminator)
    if eliminator.parents.laws(owner(matrix)):
        return []  # Wishart laws and kernels alike live on the positive-definite matrices.
    raise Leaves(certain=False)


def _kernel(matrix: SymmetricTabulated, eliminator: Eliminator, strict: bool) -> Rules:
    """By the form of its formula, which spares the values a factorisation that rounding would defeat."""
    (rows, columns), proof = matrix.plates, Kernels(*matrix.plates).semidefinite(matrix.body)
    distance = Add(*(each for each in proof.distances if not eliminator.is_random(each)))
    if strict and distance == 0:
        raise Mismatch
    rules = [rule.within(plates) for sign, plates in proof.signs for rule in eliminator.above(sign, strict)]
    pairs = rows, columns._replace(upper=rows.variable - 1)
    return [*rules, Requirement(distance, ">").within(pairs)] if strict and free(distance) else rules


def _positive_entries(vector: Basic, eliminator: Eliminator, strict: bool) -> Rules:
    if isinstance(vector, MatrixBase):
        return [rule for entry in vector for rule in eliminator.above(entry, strict)]
    plate = index_over(vector.shape[0])
    return [rule.within([plate]) for rule in eliminator.above(element(vector, plate.variable), strict)]


def _product(matrix: Basic, eliminator: Eliminator, strict: bool) -> Rules:
    """c·BABᵀ, which has full rank where BBᵀ has."""
    scale, factors = split(matrix)
    half = len(factors) // 2
    rules = eliminator.above(scale, strict)
    if any(factors[-1 - k] not in (transpose(factors[k]), Transpose(factors[k])) for k in range(half)):
        if eliminator.is_random(rest := chain(*factors)):
            raise Leaves(certain=False)
        return [*rules, Requirement(rest, "positive definite")]
    if len(factors) % 2:
        rules += definite(factors[half], eliminator, strict=strict)
    if strict and not all(isinstance(factor, Window) for factor in factors[:half]):
        outer = chain(*factors[:half])
        if isinstance(outer, Diagonal):
            return rules + _positive_entries(outer.args[0], eliminator, strict)
        if eliminator.is_random(outer):
            raise Leaves(certain=False)
        rules.append(Requirement(chain(outer, transpose(outer)), "positive definite"))
    return rules


def _written(matrix: MatrixBase, eliminator: Eliminator) -> Rules:
    """Sylvester's criterion: every leading minor is positive."""
    pairs = list(combinations(range(matrix.rows), 2))
    if all(matrix[j, k] == 0 == matrix[k, j] for j, k in pairs):
        return _positive_entries(matrix.diagonal(), eliminator, strict=True)
    if matrix.rows > LARGEST_WRITTEN_COVARIANCE:
        raise Leaves(certain=False)
    rules = [rule for j, k in pairs for rule in eliminator.meet(matrix[j, k] - matrix[k, j], "==")]
    minors = [matrix[:size, :size].det(method="berkowitz") for size in range(1, matrix.rows + 1)]
    return rules + [rule for minor in minors for rule in eliminator.above(cancelled(minor), True)]
