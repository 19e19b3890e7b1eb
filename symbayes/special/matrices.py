"""Vectors and matrices whose dimensions may be symbols.

- A matrix is a `MatrixExpr` (`is_matrix`), and a vector is an n×1 matrix. A name is a `MatrixSymbol`; one that the
  model uses as a covariance, precision or scale is a `DefiniteSymbol` or `SymmetricSymbol` (see `definiteness`).
- A plate of vectors or matrices is a plain `Symbol`, like any sequence, and x[i] is `Member(x, (i,), rows, columns)`.
- A list is an `ImmutableMatrix` (`as_matrix`); a vector given by a formula in an index, or a sequence of scalars used
  as a vector, is a `Stack`.
- Entries are `Element`s and count from 1: `element(v, j)`, `element(A, j, k)`. `element(A, j)` is row j, as a vector.
- A scalar that holds matrices is a `Scalar` (a 1×1 product), a `Det` or a `Trace`. All three commute.
- `Where` and `Generic` take a matrix as their value, and are then matrices.

Build with the functions here, never with SymPy's operators, which evaluate and reorder. They simplify next to nothing,
take lists for matrices, and raise `ModelError` where shapes differ. `product`, `add`, `inverse`, `transpose`, `det` and
`trace` take scalars too. `product` and `add` turn a 1×1 result into a scalar; `as_matrix` turns it back.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import sympy
from sympy import (
    Basic,
    Dummy,
    Expr,
    Identity,
    ImmutableMatrix,
    Inverse,
    MatAdd,
    MatMul,
    MatrixBase,
    MatrixExpr,
    MatrixSymbol,
    Mul,
    S,
    Sum,
    Transpose,
    Tuple,
    ZeroMatrix,
)

from symbayes.errors import ModelError
from symbayes.special.arithmetic import mul
from symbayes.special.array_nodes import Block, Kron, SymmetricTabulated, Tabulated
from symbayes.special.held import over
from symbayes.special.matrix_nodes import (
    Chain,
    DefiniteMember,
    DefiniteSized,
    DefiniteSymbol,
    Det,
    Diagonal,
    MatrixMean,
    MatrixSum,
    Member,
    Scalar,
    Sized,
    Stack,
    SymmetricSymbol,
    Total,
    Trace,
)
from symbayes.special.sequences import Element, Plate
from symbayes.special.traversal import replace

LARGEST_MATRIX_POWER = 64


def is_matrix(value: Any) -> bool:
    return isinstance(value, (MatrixExpr, MatrixBase))


@lru_cache(maxsize=1 << 16)
def has_matrix(expression: Basic) -> bool:
    return is_matrix(expression) or any(map(has_matrix, expression.args))


def same_size(first: Expr, second: Expr) -> bool:
    return first == second or sympy.expand(first - second) == 0


def may_match(first: Expr, second: Expr) -> bool:
    """Once some values are put in, a number stands where another matrix still has its dimension's name."""
    return same_size(first, second) or S(first).is_Integer != S(second).is_Integer


def described(matrix: MatrixExpr) -> str:
    return "{} ({}×{})".format(matrix, *matrix.shape)


def as_matrix(value: Any) -> MatrixExpr:
    """A matrix from a matrix, a list of scalars (a vector), a list of rows, or a scalar (1×1)."""
    if is_matrix(value):
        return value if isinstance(value, MatrixExpr) else value.as_immutable()
    if isinstance(value, Scalar):
        return value.matrix
    if not isinstance(value, (list, tuple, Tuple)):
        return ImmutableMatrix([[value]])
    rows = [list(row) if isinstance(row, (list, tuple, Tuple, MatrixBase)) else [row] for row in value]
    if len(set(map(len, rows))) != 1 or any(not isinstance(S(x), Expr) or is_matrix(x) for row in rows for x in row):
        raise ModelError(f"{list(value)} is not a vector or matrix: it needs rows of scalars, all of one length")
    return ImmutableMatrix(rows)


def as_scalar(value: Basic) -> Expr:
    """A scalar from a scalar or a 1×1 matrix."""
    if not is_matrix(value):
        return value
    if value.shape != (1, 1):
        raise ModelError(f"{described(value)} is not a scalar")
    if isinstance(value, (MatrixBase, Identity, ZeroMatrix)):
        return value[0, 0]
    coefficient, factors = split(value)
    return Scalar(value) if coefficient == 1 else coefficient * as_scalar(chain(*factors))


def sized(matrix: MatrixExpr, rows: Expr, columns: Expr) -> MatrixExpr:
    """The matrix with another name for its shape: the list [1, 1] as a vector of length p."""
    return matrix if all(map(same_size, matrix.shape, (rows, columns))) else Sized(matrix, rows, columns)


def split(matrix: MatrixExpr) -> tuple[Expr, tuple[MatrixExpr, ...]]:
    """A product's scalar coefficient and its matrix factors."""
    parts = matrix.args if isinstance(matrix, MatMul) else (matrix,)
    return Mul(*(part for part in parts if not is_matrix(part))), tuple(filter(is_matrix, parts))


def chain(*factors: Any, match: Callable[[Expr, Expr], bool] = may_match) -> MatrixExpr:
    """The product of scalars and at least one matrix, left a matrix even when it is 1×1."""
    coefficient = S.One
    parts: list[MatrixExpr] = []
    for factor in factors:
        scale, matrices = split(factor) if is_matrix(factor) else (factor, ())
        coefficient *= scale
        parts.extend(matrices)
    for left, right in pairwise(parts):
        if not match(left.shape[1], right.shape[0]):
            raise ModelError(f"{described(left)} cannot multiply {described(right)}")
    if coefficient == 0 or any(isinstance(part, ZeroMatrix) for part in parts):
        return ZeroMatrix(parts[0].shape[0], parts[-1].shape[1])
    parts = [part for part in parts if not isinstance(part, Identity)] or parts[:1]
    if coefficient == 1:
        return parts[0] if len(parts) == 1 else Chain(*parts)
    return Chain(coefficient, *parts)


def total(*terms: MatrixExpr, match: Callable[[Expr, Expr], bool] = may_match) -> MatrixExpr:
    """The sum of matrices, left a matrix even when it is 1×1."""
    for left, right in pairwise(terms):
        if not all(map(match, left.shape, right.shape)):
            raise ModelError(f"{described(left)} cannot be added to {described(right)}")
    flat = [part for term in terms for part in (term.args if isinstance(term, MatAdd) else (term,))]
    kept = [term for term in flat if not isinstance(term, ZeroMatrix)] or flat[:1]
    return kept[0] if len(kept) == 1 else Total(*kept)


def _operand(value: Any) -> Basic:
    return as_matrix(value) if isinstance(value, (list, tuple, Tuple, MatrixBase)) else S(value)


def _collapsed(matrix: MatrixExpr) -> Basic:
    return as_scalar(matrix) if matrix.shape == (1, 1) else matrix


def product(*factors: Any) -> Basic:
    """`A @ B` and `c * A`. The product of two vectors of one length is their inner product."""
    parts = [_operand(factor) for factor in factors]
    if len(parts) == 2 and all(map(is_matrix, parts)) and parts[0].shape == parts[1].shape and parts[0].shape[1] == 1:
        parts[0] = transpose(parts[0])
    return _collapsed(chain(*parts, match=same_size)) if any(map(is_matrix, parts)) else mul(*map(S, parts))


def add(*terms: Any) -> Basic:
    """`A + B`; write `A - B` as add(A, product(-1, B))."""
    parts = [_operand(term) for term in terms]
    matrices = [part for part in parts if is_matrix(part) and part.shape != (1, 1)]
    if not matrices:
        return sympy.Add(*map(as_scalar, parts))
    if scalars := [part for part in parts if not is_matrix(part) and part != 0]:
        raise ModelError(f"the scalar {scalars[0]} cannot be added to {described(matrices[0])}")
    return total(*filter(is_matrix, parts), match=same_size)


def difference(first: MatrixExpr, second: MatrixExpr) -> MatrixExpr:
    return total(first, chain(-1, second))


def _square(value: Any, operation: str) -> MatrixExpr:
    matrix = as_matrix(value)
    if not same_size(*matrix.shape):
        raise ModelError(f"{described(matrix)} is not square, so it has no {operation}")
    return matrix


def inverse(value: Any) -> Basic:
    if not is_matrix(value := _operand(value)):
        return 1 / value
    coefficient, factors = split(_square(value, "inverse"))
    matrix = chain(*factors)
    if isinstance(matrix, (Identity, Inverse)):
        return chain(1 / coefficient, matrix.arg if isinstance(matrix, Inverse) else matrix)
    return chain(1 / coefficient, Inverse(matrix))


def transpose(value: Any) -> Basic:
    if not is_matrix(value := _operand(value)) or is_symmetric(value):
        return value
    if isinstance(value, MatMul):
        coefficient, factors = split(value)
        return chain(coefficient, *map(transpose, reversed(factors)))
    if isinstance(value, (ZeroMatrix, MatrixBase)):
        return value.T
    if isinstance(value, Kron):
        return Kron(*map(transpose, value.args))
    return value.arg if isinstance(value, Transpose) else Transpose(value)


def det(value: Any) -> Expr:
    matrix = _square(value, "determinant")
    return S.One if isinstance(matrix, Identity) else as_scalar(matrix) if matrix.shape == (1, 1) else Det(matrix)


def trace(value: Any) -> Expr:
    matrix = _square(value, "trace")
    if isinstance(matrix, (Identity, ZeroMatrix)):
        return matrix.shape[0] if isinstance(matrix, Identity) else S.Zero
    return as_scalar(matrix) if matrix.shape == (1, 1) else Trace(matrix)


def matrix_power(value: Any, exponent: Expr) -> MatrixExpr:
    matrix = _square(value, "powers")
    if not S(exponent).is_Integer or abs(exponent) > LARGEST_MATRIX_POWER:
        raise ModelError(f"a power of {matrix} must be a whole number of size at most {LARGEST_MATRIX_POWER}")
    return chain(Identity(matrix.shape[0]), *[matrix if exponent > 0 else inverse(matrix)] * abs(int(exponent)))


def quadratic(vector: MatrixExpr, matrix: MatrixExpr) -> Expr:
    """vᵀAv."""
    return as_scalar(chain(transpose(vector), matrix, vector))


def _dimension(size: Any) -> Expr:
    size = S(size)
    if not isinstance(size, Expr) or is_matrix(size) or size.is_integer is False or size.is_positive is False:
        raise ModelError(f"a dimension must be a positive whole number, not {size}")
    return size


def identity(size: Any) -> MatrixExpr:
    return Identity(_dimension(size))


def zeros(rows: Any, columns: Any = 1) -> MatrixExpr:
    return ZeroMatrix(_dimension(rows), _dimension(columns))


def ones(size: Expr) -> MatrixExpr:
    return Stack(S.One, (ENTRY, 1, size))


def filled(rows: Any, columns: Any = 1) -> MatrixExpr:
    """A vector or matrix of ones."""
    column = ones(_dimension(rows))
    return column if columns == 1 else chain(column, transpose(ones(_dimension(columns))))


def diag(value: Any) -> MatrixExpr:
    vector = as_matrix(value)
    if vector.shape[1] != 1:
        raise ModelError(f"diag takes a vector, not {described(vector)}")
    return Diagonal(vector)


def stack(body: Expr, plate: Iterable[Basic]) -> MatrixExpr:
    """The vector [body for i in lower..upper]."""
    vector = Stack(as_scalar(body), plate)
    whole = vector.sequence
    return whole if is_matrix(whole) and whole.shape == vector.shape else vector


def index_over(size: Expr, name: str = "j") -> Plate:
    """A fresh index that runs from 1 to a size."""
    return Plate(Dummy(name, integer=True, positive=True), S.One, size)


def sequence_vector(sequence: Basic, size: Expr) -> MatrixExpr:
    """A sequence of scalars as a vector."""
    return Stack(Element(sequence, ENTRY), (ENTRY, 1, size))


def sum_over(body: Basic, plate: Iterable[Basic]) -> Basic:
    """The sum of a scalar or a matrix over a plate."""
    return MatrixSum(body, plate) if is_matrix(body) else over(Sum, body, Plate(*plate))


def _is_outside(position: Expr, size: Expr) -> bool:
    if position.is_Integer and size.is_Symbol:  # SymPy takes a millisecond to find that the size may be larger
        return position.p < 1
    return bool(position.is_integer is False or (position - 1).is_negative or (position - size).is_positive)


def element(value: Any, *indices: Any) -> Basic:
    """v[j], A[j, k], or the row A[j] as a vector."""
    matrix, positions = as_matrix(value), tuple(map(S, indices))
    if not 1 <= len(positions) <= 2:
        raise ModelError(f"{described(matrix)} takes one or two indices, not {len(positions)}")
    for position, size in zip(positions, matrix.shape, strict=False):
        if _is_outside(position, S(size)):
            raise ModelError(f"{described(matrix)} has no entry {list(positions)}; indices start at 1")
    if matrix.shape[1] == 1:
        positions = positions[:1]
    elif len(positions) == 1:
        return Member(matrix, positions, matrix.shape[1])
    if isinstance(matrix, ZeroMatrix):
        return S.Zero
    if isinstance(matrix, Stack):
        return replace(matrix.body, {matrix.plate.variable: positions[0] + matrix.plate.lower - 1})
    return matrix.at(*positions) if isinstance(matrix, Tabulated) else Element(matrix, *positions)


def name_of(matrix: MatrixExpr) -> MatrixSymbol:
    """A name to stand for a member of a plate, or any other matrix. No model can spell it."""
    if isinstance(matrix, MatrixSymbol):
        return matrix
    return (DefiniteSymbol if isinstance(matrix, DefiniteMember) else MatrixSymbol)(str(matrix), *matrix.shape)


def is_sandwich(factors: tuple[MatrixExpr, ...]) -> bool:
    """Whether the product is BᵀB or BᵀAB."""
    return all(transpose(factors[k]) == factors[-1 - k] for k in range(len(factors) // 2))


@lru_cache(maxsize=1 << 12)
def is_symmetric(matrix: MatrixExpr) -> bool:
    """Whether its structure shows it to be symmetric."""
    if isinstance(matrix, (SymmetricSymbol, DefiniteMember, DefiniteSized, SymmetricTabulated, Identity, Diagonal)):
        return True
    if isinstance(matrix, Kron):
        return all(map(is_symmetric, matrix.args))
    if isinstance(matrix, Block):
        return matrix.grid == [tuple(map(transpose, column)) for column in zip(*matrix.grid, strict=True)]
    if isinstance(matrix, (ZeroMatrix, MatrixBase)):
        return bool(matrix == matrix.T)
    if isinstance(matrix, MatMul):
        factors = split(matrix)[1]
        return is_sandwich(factors) and (len(factors) % 2 == 0 or is_symmetric(factors[len(factors) // 2]))
    if isinstance(matrix, (Inverse, Transpose, MatrixSum, MatrixMean)):
        return is_symmetric(matrix.args[0])
    return isinstance(matrix, MatAdd) and Counter(map(transpose, matrix.args)) == Counter(matrix.args)


# One index for every sequence used as a vector, so that two such uses are the same expression.
ENTRY = index_over(S.One).variable
