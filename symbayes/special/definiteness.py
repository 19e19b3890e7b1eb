"""Whether a matrix is positive definite or semidefinite, as far as its structure and the marks on its names show."""

from collections.abc import Callable
from functools import lru_cache

from sympy import (
    Basic,
    Identity,
    Inverse,
    MatAdd,
    MatMul,
    MatrixBase,
    MatrixExpr,
    MatrixSymbol,
    Transpose,
)

from symbayes.special.array_nodes import Block, DefiniteTabulated, Kron, SymmetricTabulated, Window
from symbayes.special.matrices import chain, is_matrix, is_sandwich, split
from symbayes.special.matrix_nodes import (
    DefiniteMember,
    DefiniteSized,
    DefiniteSymbol,
    Diagonal,
    MatrixMean,
    MatrixSum,
    Member,
    Stack,
    SymmetricSymbol,
)

LARGEST_DECIDED_MATRIX = 12
UNKNOWN, SEMIDEFINITE, DEFINITE = range(3)


def marked(covariance: MatrixExpr, definite: bool = True) -> dict[Basic, Basic]:
    """What each name or member in a covariance, precision or scale becomes, so that the algebra knows its symmetry.

    Replace it throughout the model, and require it to be "positive definite" if it has become a `DefiniteSymbol` or
    `DefiniteMember` and "symmetric" otherwise. Where a name gets both marks, the definite one wins.
    """
    factors = split(covariance)[1]
    middle = factors[len(factors) // 2]
    if len(factors) > 1:
        return marked(middle, definite=False) if len(factors) % 2 and is_sandwich(factors) else {}
    if isinstance(middle, MatAdd):
        return {old: new for term in middle.args for old, new in marked(term, definite=False).items()}
    if isinstance(middle, (Inverse, Transpose)):
        return marked(middle.arg, definite)
    if isinstance(middle, (Kron, Block)):
        parts = middle.args if isinstance(middle, Kron) else [row[k] for k, row in enumerate(middle.grid) if row[k:]]
        marks = (marked(part, definite and split(part)[0] == 1) for part in parts)
        return {old: new for found in marks for old, new in found.items()}
    if isinstance(middle, SymmetricTabulated) and definite:
        return {middle: DefiniteTabulated(*middle.args)}
    if isinstance(middle, MatrixSymbol) and not isinstance(middle, DefiniteSymbol):
        return {middle: (DefiniteSymbol if definite else SymmetricSymbol)(*middle.args)}
    return {middle: DefiniteMember(*middle.args)} if isinstance(middle, Member) and definite else {}


@lru_cache(maxsize=1 << 10)
def is_plainly_definite(matrix: MatrixBase) -> bool | None:
    """For a small matrix of rational numbers; None for any other."""
    if matrix.rows > LARGEST_DECIDED_MATRIX or not all(entry.is_Rational for entry in matrix):
        return None
    return bool(matrix == matrix.T and matrix.is_positive_definite)


def declared(value: Basic) -> int:
    """The definiteness that a scalar's assumptions, or a matrix's class, give it."""
    if isinstance(value, MatrixBase):
        return DEFINITE if is_plainly_definite(value) else UNKNOWN
    if is_matrix(value):
        is_marked = isinstance(value, (DefiniteSymbol, DefiniteMember, DefiniteSized, DefiniteTabulated, Identity))
        return DEFINITE if is_marked else UNKNOWN
    return DEFINITE if value.is_positive else SEMIDEFINITE if value.is_nonnegative else UNKNOWN


@lru_cache(maxsize=1 << 12)
def definiteness(matrix: MatrixExpr, known: Callable[[Basic], int] = declared) -> int:
    """What a matrix's structure shows it to be, from what is known of the scalars and matrices in it."""
    level = UNKNOWN
    if isinstance(matrix, MatMul):
        coefficient, factors = split(matrix)
        if is_sandwich(factors):
            core = definiteness(factors[len(factors) // 2], known) if len(factors) % 2 else DEFINITE
            is_full = all(isinstance(factor, Window) for factor in factors[: len(factors) // 2])
            shape = max(min(core, DEFINITE if is_full else SEMIDEFINITE), known(chain(*factors)))
            level = min(known(coefficient), shape)
    elif isinstance(matrix, MatAdd):
        levels = [definiteness(term, known) for term in matrix.args]
        level = min(levels) and max(levels)
    elif isinstance(matrix, Kron):
        level = min(definiteness(part, known) for part in matrix.args)
    elif isinstance(matrix, Inverse):
        level = definiteness(matrix.arg, known) and DEFINITE
    elif isinstance(matrix, Diagonal) and isinstance(matrix.args[0], Stack):
        level = known(matrix.args[0].body)
    elif isinstance(matrix, (MatrixSum, MatrixMean)):
        level = min(definiteness(matrix.body, known), SEMIDEFINITE)
    return max(level, known(matrix))
