"""Builds matrices from parts, and writes each in plainer nodes for what has no rule of its own for it."""

from collections.abc import Iterator, Sequence
from typing import Any

from sympy import Basic, Expr, Identity, ImmutableMatrix, Inverse, MatrixBase, MatrixExpr, MatrixSymbol, S, ZeroMatrix

from symbayes.errors import ModelError
from symbayes.special.array_nodes import Block, Kron, Tabulated, Vec, Window
from symbayes.special.matrices import (
    as_matrix,
    as_scalar,
    chain,
    described,
    element,
    index_over,
    is_matrix,
    same_size,
    stack,
    total,
    transpose,
)
from symbayes.special.matrix_nodes import MatrixSum, Selector, Unit
from symbayes.special.sequences import Element, Plate

_ROW, _COLUMN = (index_over(S.One, name).variable for name in "ik")


def tabulated(body: Expr, rows: Plate, columns: Plate, kind: type[Tabulated] = Tabulated) -> MatrixExpr:
    """[[body for each column] for each row]."""
    if columns.size == 1 or rows.size == 1:
        table, (long, _) = Tabulated(body, columns, rows), (rows, columns)[:: 1 if columns.size == 1 else -1]
        place = long.variable - long.lower + 1
        return stack(table.at(place, S.One), long) if long is rows else transpose(stack(table.at(S.One, place), long))
    if (
        isinstance(body, Element)
        and body.indices == (rows.variable, columns.variable)
        and isinstance(body.base, MatrixSymbol)
    ):
        return sliced(body.base, rows[1:], columns[1:])
    return kind(body, columns, rows)


def window(first: Expr, last: Expr, size: Expr) -> MatrixExpr:
    """The matrix that cuts the entries from first to last out of a vector of that size."""
    if first == 1 and same_size(last, size):
        return Identity(size)
    return transpose(Unit(first, size)) if first == last else Window(first, last - first + 1, size)


def sliced(matrix: MatrixExpr, rows: Sequence[Expr], columns: Sequence[Expr] = ()) -> MatrixExpr:
    """The rows, and the columns, between two ends each."""
    (top, bottom), (left, right) = rows, columns or (S.One, S(matrix.shape[1]))
    if isinstance(matrix, MatrixBase) and all(end.is_Integer for end in (top, bottom, left, right)):
        return matrix[top - 1 : bottom, left - 1 : right]
    return chain(window(top, bottom, matrix.shape[0]), matrix, transpose(window(left, right, matrix.shape[1])))


def slices_in(factors: Sequence[MatrixExpr]) -> Iterator[tuple[Any, MatrixExpr, Any]]:
    """Each factor of a product, between the windows or unit vectors that cut its rows and its columns, if any do."""
    pending = list(factors)
    while pending:
        turned = [transpose(factor) for factor in pending[:3]]
        has_rows = len(pending) > 1 and (isinstance(pending[0], Window) or isinstance(turned[0], Unit))
        rest = pending[int(has_rows) :]
        columns = turned[has_rows + 1] if rest[1:] and isinstance(turned[has_rows + 1], Window) else None
        if has_rows and isinstance(pending[0], Window) and rest[1:] and isinstance(rest[1], Unit):
            columns = rest[1]
        rows = (pending[0] if isinstance(pending[0], Window) else turned[0]) if has_rows else None
        if not (isinstance(rows, Window) or isinstance(columns, Window)) or isinstance(rest[0], Inverse):
            yield None, pending.pop(0), None
        else:
            yield rows, rest[0], columns
            pending = rest[1 + (columns is not None) :]


def block(grid: Sequence[Sequence[Basic]]) -> MatrixExpr:
    """A matrix of matrices. A number is a 1×1 block, and 0 a block of any shape."""
    if len(set(map(len, grid))) != 1:
        raise ModelError("each row of a block matrix must have the same number of blocks")

    def size(line: Sequence[Basic], axis: int) -> Expr:
        parts = [as_matrix(part) for part in line if part != 0]
        for part in parts:
            if not same_size(part.shape[axis], parts[0].shape[axis]):
                way = ("beside", "below")[axis]
                raise ModelError(f"the block {described(part)} does not fit {way} {described(parts[0])}")
        return parts[0].shape[axis] if parts else S.One

    heights, widths = [size(row, 0) for row in grid], [size(column, 1) for column in zip(*grid, strict=True)]
    blocks = [
        ZeroMatrix(height, width) if part == 0 else as_matrix(part)
        for row, height in zip(grid, heights, strict=True)
        for part, width in zip(row, widths, strict=True)
    ]
    return Block(len(widths), *blocks) if blocks[1:] else blocks[0]


def kron(first: Basic, second: Basic) -> MatrixExpr:
    """A ⊗ B."""
    left, right = as_matrix(first), as_matrix(second)
    if (1, 1) in (left.shape, right.shape):
        return chain(as_scalar(left), right) if left.shape == (1, 1) else chain(as_scalar(right), left)
    if isinstance(left, Identity) and isinstance(right, Identity):
        return Identity(left.rows * right.rows)
    return Kron(left, right)


def vec(value: Basic) -> MatrixExpr:
    """The columns, one above another."""
    if 1 in (matrix := as_matrix(value)).shape:
        return matrix if matrix.shape[1] == 1 else transpose(matrix)
    entry = matrix.body if isinstance(matrix, Tabulated) else None
    if isinstance(entry, Element) and matrix.bound_symbols == (_ROW, _COLUMN) and is_matrix(entry.base):
        return entry.base
    if isinstance(matrix, ZeroMatrix):
        return ZeroMatrix(matrix.rows * matrix.cols, 1)
    return ImmutableMatrix(matrix.vec()) if isinstance(matrix, MatrixBase) else Vec(matrix)


def unvec(vector: MatrixExpr, height: Expr, width: Expr) -> MatrixExpr:
    """The matrix that has the vector for its `vec`."""
    rows, columns = Plate(_ROW, S.One, height), Plate(_COLUMN, S.One, width)
    return tabulated(element(vector, _ROW + (_COLUMN - 1) * height), rows, columns)


def as_sum(node: Tabulated | Block | Kron | Vec) -> MatrixExpr:
    """As a sum of its columns or blocks, each moved to its place."""
    if isinstance(node, Tabulated):
        rows, columns = node.plates
        place = Unit(columns.variable - columns.lower + 1, columns.size)
        return MatrixSum(chain(stack(node.body, rows), transpose(place)), columns)
    if isinstance(node, Block):
        rows_of = zip(node.windows(0), node.grid, strict=True)
        placed = ((a, part, b) for a, row in rows_of for b, part in zip(node.windows(1), row, strict=True))
        return total(*(chain(transpose(a), part, b) for a, part, b in placed))
    (height, width), inner = node.args[0].shape, node.args[-1]
    j, k = index_over(S(height)), index_over(S(width), "k")
    if isinstance(node, Vec):
        return MatrixSum(chain(Selector(k.variable, width, height), inner, Unit(k.variable, width)), k)
    left, right = Selector(j.variable, height, inner.shape[0]), Selector(k.variable, width, inner.shape[1])
    term = chain(element(node.args[0], j.variable, k.variable), left, inner, transpose(right))
    return MatrixSum(MatrixSum(term, k), j)
