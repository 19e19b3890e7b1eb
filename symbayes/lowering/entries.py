"""Matrices in index notation, for back ends that broadcast scalars over arrays."""

from collections.abc import Callable, Sequence

import sympy
from sympy import Add, Basic, Dummy, Eq, Expr, MatrixBase, Mul, S, Sum, Tuple

import symbayes.special as special
from symbayes.errors import UnsupportedError
from symbayes.lowering.definitions import definition
from symbayes.special import Element, Plate, cases, free, over, replace
from symbayes.special.array_nodes import Kron, Tabulated, Vec, Window
from symbayes.special.matrices import index_over, is_matrix, split
from symbayes.special.matrix_nodes import Selector, Sized, Unit
from symbayes.special.requirements import Wrapper

OF_ENTRIES = (special.Scalar, special.Trace, sympy.Trace)


def sizes_of(node: Basic) -> tuple[Expr, ...]:
    """The extent of each axis of its array: a scalar has none, and a vector one."""
    return () if not is_matrix(node) else tuple(map(S, node.shape[: 1 if node.shape[1] == 1 else 2]))


def delta(first: Expr, second: Expr) -> Expr:
    """Kronecker's."""
    if first == second:
        return S.One
    return cases((1, Eq(first, second, evaluate=first.is_Number and second.is_Number)), (0, True))


def summed(body: Expr, *plates: Plate) -> Expr:
    return over(Sum, body, *plates) if plates else body


class Entries:
    """`product(factors, row, column)` is the back end's: it orders the sums, and solves for inverses."""

    def __init__(self, product: Callable[[list[Basic], Expr, Expr], Expr]) -> None:
        self._product = product

    def __call__(self, matrix: Basic, row: Expr = S.One, column: Expr = S.One) -> Expr:
        """One entry as a scalar formula. Conditions on the matrix are left out."""
        places = (row, column)[: len(sizes_of(matrix))]
        if not is_matrix(matrix):
            return matrix
        if isinstance(matrix, sympy.MatrixSymbol):
            return Element(matrix, *places)
        if isinstance(matrix, special.Generic):
            value, condition, otherwise = matrix.args
            return cases((self(value, row, column), condition), (self(otherwise, row, column), True))
        if isinstance(matrix, (Wrapper, Sized)):
            whole = matrix.args[0]
            return self(whole, row, column) if is_matrix(whole) else Element(whole, *places)
        if isinstance(matrix, special.Member):
            if is_matrix(matrix.base):
                return self(matrix.base, matrix.indices[0], row)
            return Element(matrix.base, *matrix.indices, *places)
        if isinstance(matrix, MatrixBase):
            rows = Tuple(*matrix) if matrix.cols == 1 else Tuple(*(Tuple(*each) for each in matrix.tolist()))
            return Element(rows, *places)
        if (found := _of_pattern(matrix, row, column)) is not None:
            return found
        return self._of_operation(matrix, row, column)

    def _of_operation(self, matrix: Basic, row: Expr, column: Expr) -> Expr:
        first = matrix.args[0]
        if isinstance(matrix, (sympy.MatAdd, sympy.HadamardProduct)):
            combine = Add if isinstance(matrix, sympy.MatAdd) else Mul
            return combine(*(self(part, row, column) for part in matrix.args))
        if isinstance(matrix, (sympy.MatMul, sympy.MatPow)):
            scale, parts = split(matrix)
            return scale * self._product([each for part in parts for each in _unpowered(part)], row, column)
        if isinstance(matrix, sympy.Transpose):
            return self(first, column, row)
        if isinstance(matrix, special.Diagonal):
            return delta(row, column) * self(first, row)
        if isinstance(matrix, Vec):
            return self(first, *_within(row, first.shape[0])[::-1])
        if isinstance(matrix, Kron):
            outer, inner = zip(*map(_within, (row, column), matrix.args[1].shape), strict=True)
            return self(first, *outer) * self(matrix.args[1], *inner)
        if isinstance(matrix, (special.MatrixSum, special.MatrixMean)):
            body, plate = matrix.body, matrix.plate
            if (index := plate.variable) in free(row) | free(column):
                plate = Plate(Dummy(index.name, integer=True, positive=index.is_positive), *plate[1:])
                body = replace(body, {index: plate.variable})
            return (summed if isinstance(matrix, special.MatrixSum) else special.Mean)(self(body, row, column), plate)
        if (plainer := definition(matrix)) is None:
            raise UnsupportedError(f"the matrix {matrix!s:.80} cannot be computed entry by entry")
        return self(plainer, row, column)

    def scalar(self, node: Basic) -> Expr:
        """A node of `OF_ENTRIES`."""
        matrix = node.args[0]
        if isinstance(node, special.Scalar):
            return self(matrix)
        plate = index_over(matrix.shape[0])
        return summed(self(matrix, plate.variable, plate.variable), plate)

    def general(self, node: Basic) -> tuple[Expr, Sequence[Plate]]:
        """A scalar, vector or matrix at fresh indices, with their ranges."""
        plates = [index_over(size) for size in sizes_of(node)]
        return self(node, *(plate.variable for plate in plates)), plates


def _of_pattern(matrix: Basic, row: Expr, column: Expr) -> Expr | None:
    """Of a matrix that is given by a formula in its indices."""
    if isinstance(matrix, sympy.ZeroMatrix):
        return S.Zero
    if isinstance(matrix, sympy.Identity):
        return delta(row, column)
    if isinstance(matrix, Unit):
        return delta(matrix.position, row)
    if isinstance(matrix, Window):
        return delta(matrix.first + row - 1, column)
    if isinstance(matrix, Selector):
        return delta(row, (matrix.position - 1) * matrix.shape[1] + column)
    if isinstance(matrix, special.Stack):
        return replace(matrix.body, {matrix.plate.variable: row + matrix.plate.lower - 1})
    return matrix.at(row, column) if isinstance(matrix, Tabulated) else None


def _within(place: Expr, size: Expr) -> tuple[Expr, Expr]:
    """Which block of that size holds a place, and where in it."""
    before = sympy.floor((place - 1) / size)
    return before + 1, place - before * size


def _unpowered(matrix: Basic) -> list[Basic]:
    if not isinstance(matrix, sympy.MatPow) or matrix.exp == -1:
        return [matrix]
    return [matrix.base if matrix.exp > 0 else sympy.Inverse(matrix.base)] * abs(int(matrix.exp))
