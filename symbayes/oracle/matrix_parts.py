"""The values of matrices that are built from parts."""

from collections.abc import Callable

from flint import fmpq_mat
from sympy import Basic

from symbayes.errors import DomainError
from symbayes.oracle import matrix_grids as grids
from symbayes.oracle import matrix_values as values
from symbayes.oracle.engines import Engine
from symbayes.oracle.matrix_values import Dense, Matrix
from symbayes.oracle.numbers import Number


def table(engine: Engine, body: Callable[[int, int], Number], rows: range, columns: range, mirrored: bool) -> Matrix:
    grids.check_size(len(rows), len(columns))
    entries: list[Number] = []
    for place, row in enumerate(rows):
        engine.check()
        known = entries[place :: len(columns)] if mirrored else []
        entries += [*known, *(body(row, column) for column in columns[len(known) :])]
    return Dense(grids.grid_of(engine, len(rows), len(columns), entries))


def window(engine: Engine, first: int, count: int, size: int) -> Matrix:
    if not 1 <= first <= first + count <= size + 1:
        raise DomainError(f"the slice {first}..{first + count - 1} is out of range: indices run from 1 to {size}")
    grids.check_size(count, size)
    grid = fmpq_mat(count, size)
    for row in range(count):
        grid[row, first - 1 + row] = 1
    return Dense(grid)


def block(engine: Engine, node: Basic, rows: list[list[Matrix]]) -> Matrix:
    for row in rows:
        if any(part.shape != (row[0].shape[0], top.shape[1]) for part, top in zip(row, rows[0], strict=True)):
            raise DomainError(f"the blocks of {node!s:.80} do not fit together")
    columns = ([values.grid(engine, part).transpose() for part in row] for row in rows)
    return Dense(grids.stacked(engine, [grids.stacked(engine, row).transpose() for row in columns]))


def kron(engine: Engine, first: Matrix, second: Matrix) -> Matrix:
    (p, q), (r, s) = first.shape, second.shape
    grids.check_size(p * r, q * s)
    a, b = (values.grid(engine, part).entries() for part in (first, second))
    rows = ((a[j * q : (j + 1) * q], b[k * s : (k + 1) * s]) for j in range(p) for k in range(r))
    return Dense(grids.grid_of(engine, p * r, q * s, [x * y for left, right in rows for x in left for y in right]))


def vec(engine: Engine, matrix: Matrix) -> Matrix:
    entries = values.grid(engine, matrix).transpose().entries()
    return Dense(grids.grid_of(engine, len(entries), 1, entries))
