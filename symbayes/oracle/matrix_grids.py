"""Dense matrices at run time: exact `fmpq_mat`s while they are cheap, and then the engine's balls."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from flint import arb_mat, fmpq, fmpq_mat, fmpz

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle.engines import EXACT_BITS_PER_BIT, Engine
from symbayes.oracle.numbers import ONE, ZERO, Infinite, Number, Undecided, sign

Grid = Any  # an fmpq_mat, an arb_mat or an IntervalGrid

MOST_ENTRIES = 25_000_000
MOST_ENTRIES_WATCHED = 2500
# An exact elimination may take this many bit operations for each bit of working precision; more once balls fail.
EXACT_WORK_PER_BIT, CAREFUL_WORK_PER_BIT = 10_000, 3_000_000


class IntervalGrid:
    """The mpmath engine's matrix, with as much of `arb_mat`'s interface as is used here."""

    def __init__(self, array: np.ndarray, engine: Engine) -> None:
        self.array, self.engine = array, engine

    def nrows(self) -> int:
        return self.array.shape[0]

    def ncols(self) -> int:
        return self.array.shape[1]

    def entries(self) -> list[Number]:
        return self.array.ravel().tolist()

    def transpose(self) -> IntervalGrid:
        return IntervalGrid(self.array.T, self.engine)

    def __getitem__(self, position: tuple[int, int]) -> Number:
        return self.array[position]

    def __add__(self, other: IntervalGrid) -> IntervalGrid:
        return IntervalGrid(self.array + other.array, self.engine)

    def __mul__(self, other: Any) -> IntervalGrid:
        rows = []
        for row in self.array:
            self.engine.check()
            rows.append(row @ other.array if isinstance(other, IntervalGrid) else [entry * other for entry in row])
        return IntervalGrid(np.array(rows, dtype=object), self.engine)

    def _eliminated(self, beside: np.ndarray) -> tuple[Number, np.ndarray]:
        """Gauss–Jordan elimination: the determinant, and the solution for the columns put beside."""
        size, work, determinant = self.nrows(), np.hstack([self.array, beside]), ONE
        for column in range(size):
            self.engine.check()
            place = max(range(column, size), key=lambda row: abs(work[row, column]).mid())
            work[[column, place]] = work[[place, column]]
            pivot = work[column, column]
            if not (pivot > 0 or pivot < 0):
                raise Undecided("a matrix cannot be told from a singular one")
            determinant *= pivot if place == column else -pivot
            work[column] = [entry / pivot for entry in work[column]]
            others = np.arange(size) != column
            work[others, column + 1 :] -= np.outer(work[others, column], work[column, column + 1 :])
        return determinant, work[:, size:]

    def det(self) -> Number:
        return self._eliminated(self.array[:, :0])[0]

    def inv(self) -> IntervalGrid:
        unit = diagonal_grid(self.engine, [self.engine.ball(1)] * self.nrows())
        return IntervalGrid(self._eliminated(unit.array)[1], self.engine)


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MOST_ENTRIES:
        raise UnsupportedError(f"a {rows}×{columns} matrix is past the limit of {MOST_ENTRIES} entries")


def grid_of(engine: Engine, rows: int, columns: int, entries: list[Number]) -> Grid:
    kinds = set(map(type, entries))
    if Infinite in kinds:
        raise DomainError("a vector or matrix has an infinite entry")
    if kinds <= {fmpq}:
        return fmpq_mat(rows, columns, entries)
    balls = list(map(engine.ball, entries))
    if engine.name == "arb":
        return arb_mat(rows, columns, balls)
    return IntervalGrid(np.fromiter(balls, dtype=object).reshape(rows, columns), engine)


def diagonal_grid(engine: Engine, entries: list[Number]) -> Grid:
    size = len(entries)
    check_size(size, size)
    flat = [ZERO] * size**2
    flat[:: size + 1] = entries
    return grid_of(engine, size, size, flat)


def as_balls(engine: Engine, grid: Grid) -> Grid:
    if type(grid) is not fmpq_mat:
        return grid
    if engine.name == "arb":
        return arb_mat(grid)
    return grid_of(engine, grid.nrows(), grid.ncols(), list(map(engine.ball, grid.entries())))


def _alike(engine: Engine, first: Grid, second: Grid) -> tuple[Grid, Grid]:
    return (first, second) if type(first) is type(second) else (as_balls(engine, first), as_balls(engine, second))


def _height(grid: fmpq_mat) -> int:
    return max((entry.height_bits() for entry in grid.entries()), default=0)


def _tamed(engine: Engine, grid: Grid) -> Grid:
    watched = type(grid) is fmpq_mat and grid.nrows() * grid.ncols() <= MOST_ENTRIES_WATCHED
    return as_balls(engine, grid) if watched and _height(grid) > EXACT_BITS_PER_BIT * engine.bits else grid


def plus(engine: Engine, first: Grid, second: Grid) -> Grid:
    first, second = _alike(engine, first, second)
    return first + second


def times(engine: Engine, first: Grid, second: Grid) -> Grid:
    engine.check()
    check_size(first.nrows(), second.ncols())
    first, second = _alike(engine, first, second)
    return _tamed(engine, first * second)


def scaled(engine: Engine, grid: Grid, scale: Number) -> Grid:
    if type(scale) is Infinite:
        raise DomainError("a vector or matrix is multiplied by ∞")
    if type(scale) is fmpq and type(grid) is fmpq_mat:
        return grid if scale == ONE else grid * scale
    return as_balls(engine, grid) * engine.ball(scale)


def summable(engine: Engine, numbers: list[Number]) -> list[Number]:
    """The same, as balls if their common denominator is too long for a product to add them up exactly."""
    bits, common = EXACT_BITS_PER_BIT * engine.bits, fmpz(1)
    is_long = any((common := common.lcm(x.q)).bit_length() > bits for x in numbers if type(x) is fmpq)
    return list(map(engine.ball, numbers)) if is_long else numbers


def rows_scaled(engine: Engine, grid: Grid, scales: list[Number]) -> Grid:
    width, scales = grid.ncols(), summable(engine, scales)
    return grid_of(engine, len(scales), width, [x * scales[k // width] for k, x in enumerate(grid.entries())])


def entrywise(engine: Engine, combine: Callable[..., Number], *grids: Grid) -> Grid:
    return grid_of(engine, grids[0].nrows(), grids[0].ncols(), list(map(combine, *(g.entries() for g in grids))))


def stacked(engine: Engine, grids: list[Grid]) -> Grid:
    """One above another."""
    entries = [entry for grid in grids for entry in grid.entries()]
    return grid_of(engine, sum(grid.nrows() for grid in grids), grids[0].ncols(), entries)


def block(engine: Engine, grid: Grid, rows: Iterable[int], columns: Iterable[int]) -> Grid:
    rows, columns = list(rows), list(columns)
    return grid_of(engine, len(rows), len(columns), [grid[row, column] for row in rows for column in columns])


def _for_elimination(engine: Engine, grid: Grid) -> Grid:
    """Exact only if that is cheap. A singular matrix is never settled in balls, so it is once the precision rises."""
    engine.check()
    if type(grid) is not fmpq_mat:
        return grid
    size = grid.nrows()
    height = size * (_height(grid) + size.bit_length())
    work = CAREFUL_WORK_PER_BIT if engine.careful else EXACT_WORK_PER_BIT
    cheap = height <= EXACT_BITS_PER_BIT * engine.bits and size**3 * height <= work * engine.bits
    return grid if cheap else as_balls(engine, grid)


def inverted(engine: Engine, grid: Grid) -> Grid:
    """The inverse; `ZeroDivisionError` only where the matrix is certainly singular."""
    grid = _for_elimination(engine, grid)
    try:
        return grid.inv()
    except ZeroDivisionError:
        if type(grid) is fmpq_mat:
            raise
        raise Undecided("a matrix cannot be told from a singular one") from None


def determinant(engine: Engine, grid: Grid) -> Number:
    return _for_elimination(engine, grid).det()


def may_equal(first: Grid, second: Grid) -> bool:
    """Balls pass unless they show a difference."""
    if type(first) is type(second) is fmpq_mat:
        return bool(first == second)
    return not any(x < y or y < x for x, y in zip(first.entries(), second.entries(), strict=True))


def is_symmetric(grid: Grid) -> bool:
    return grid.nrows() == grid.ncols() and may_equal(grid, grid.transpose())


def is_definite(engine: Engine, grid: Grid) -> bool:
    """A symmetric matrix is positive definite just when a leading block and its Schur complement both are."""
    size = grid.nrows()
    if size <= 1:
        return not size or sign(grid[0, 0]) > 0
    grid, head, tail = _for_elimination(engine, grid), range(size // 2), range(size // 2, size)
    corner, side = block(engine, grid, head, head), block(engine, grid, head, tail)
    if not is_definite(engine, corner):
        return False
    explained = times(engine, side.transpose(), times(engine, inverted(engine, corner), side))
    return is_definite(engine, plus(engine, block(engine, grid, tail, tail), scaled(engine, explained, -ONE)))
