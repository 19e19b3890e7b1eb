"""Matrices at run time. An identity, a diagonal, and either plus a product of low rank are never written out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from flint import fmpq

from symbayes.oracle import matrix_grids as grids
from symbayes.oracle.engines import EXACT_BITS_PER_BIT, Engine
from symbayes.oracle.matrix_grids import Grid
from symbayes.oracle.numbers import ONE, ZERO, Number, is_zero, show, sign

SMALLEST_KEPT_LAZY = 24
MOST_ENTRIES_SHOWN = 16


@dataclass(eq=False)
class Dense:
    grid: Grid
    found: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Its inverse and determinant, for which a loop over data asks again and again."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid.nrows(), self.grid.ncols()

    def tolist(self) -> list:
        """Rows; a vector's entries."""
        entries, width = self.grid.entries(), self.grid.ncols()
        return entries if width == 1 else [entries[start : start + width] for start in range(0, len(entries), width)]

    def __str__(self) -> str:
        if self.shape[0] * self.shape[1] > MOST_ENTRIES_SHOWN:
            return "a {}×{} matrix".format(*self.shape)
        rows = [f"[{', '.join(map(show, row))}]" if type(row) is list else show(row) for row in self.tolist()]
        return f"[{', '.join(rows)}]"


@dataclass(eq=False)
class Lazy:
    """D + UKV, where D is a number times the identity or a list of diagonal entries, and `update` is (U, K, V)."""

    engine: Engine
    size: int
    diagonal: Any
    update: tuple[Grid, Grid, Grid] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def is_zero(self) -> bool:
        return self.update is None and type(self.diagonal) is not list and is_zero(self.diagonal)

    def entries(self) -> list[Number]:
        return self.diagonal if type(self.diagonal) is list else [self.diagonal] * self.size

    def tolist(self) -> list:
        return Dense(grid(self.engine, self)).tolist()

    def __str__(self) -> str:
        return f"a {self.size}×{self.size} matrix"


Matrix = Dense | Lazy


def _grid_product(engine: Engine, *factors: Grid) -> Grid:
    return reduce(lambda right, left: grids.times(engine, left, right), reversed(factors))


def grid(engine: Engine, matrix: Matrix) -> Grid:
    """The matrix written out."""
    if isinstance(matrix, Dense):
        return matrix.grid
    diagonal = grids.diagonal_grid(engine, matrix.entries())
    return grids.plus(engine, diagonal, _grid_product(engine, *matrix.update)) if matrix.update else diagonal


def entry(engine: Engine, matrix: Matrix, row: int, column: int) -> Number:
    """Counting from 0."""
    if isinstance(matrix, Dense):
        return matrix.grid[row, column]
    value = ZERO if row != column else matrix.diagonal[row] if type(matrix.diagonal) is list else matrix.diagonal
    if matrix.update is None:
        return value
    left, core, right = matrix.update
    ends = (
        grids.block(engine, left, [row], range(core.nrows())),
        grids.block(engine, right, range(core.ncols()), [column]),
    )
    return value + _grid_product(engine, ends[0], core, ends[1])[0, 0]


def transposed(engine: Engine, matrix: Matrix) -> Matrix:
    if isinstance(matrix, Dense):
        return Dense(matrix.grid.transpose())
    if matrix.update is None:
        return matrix
    left, core, right = matrix.update
    return Lazy(engine, matrix.size, matrix.diagonal, (right.transpose(), core.transpose(), left.transpose()))


def scaled(engine: Engine, matrix: Matrix, scale: Number) -> Matrix:
    if isinstance(matrix, Dense):
        return Dense(grids.scaled(engine, matrix.grid, scale))
    diagonal = [x * scale for x in matrix.diagonal] if type(matrix.diagonal) is list else matrix.diagonal * scale
    update = matrix.update and (matrix.update[0], grids.scaled(engine, matrix.update[1], scale), matrix.update[2])
    return Lazy(engine, matrix.size, diagonal, update)


def plus(engine: Engine, first: Matrix, second: Matrix) -> Matrix:
    if isinstance(first, Dense) or isinstance(second, Dense):
        return Dense(grids.plus(engine, grid(engine, first), grid(engine, second)))
    if list in (type(first.diagonal), type(second.diagonal)):
        diagonal = [x + y for x, y in zip(first.entries(), second.entries(), strict=True)]
    else:
        diagonal = first.diagonal + second.diagonal
    if first.update is None or second.update is None:
        return Lazy(engine, first.size, diagonal, first.update or second.update)
    rank = first.update[1].nrows() + second.update[1].nrows()
    left = grids.stacked(engine, [first.update[0].transpose(), second.update[0].transpose()]).transpose()
    cores, start = [ZERO] * rank**2, 0
    for core in (first.update[1], second.update[1]):
        for place, value in enumerate(core.entries()):
            cores[(start + place // core.ncols()) * rank + start + place % core.ncols()] = value
        start += core.nrows()
    right = grids.stacked(engine, [first.update[2], second.update[2]])
    return Lazy(engine, first.size, diagonal, (left, grids.grid_of(engine, rank, rank, cores), right))


def total(engine: Engine, terms: Iterable[Matrix]) -> Matrix:
    return reduce(lambda left, right: plus(engine, left, right), terms)


def _diagonal_times(engine: Engine, diagonal: Number | list[Number], other: Grid) -> Grid:
    return (grids.rows_scaled if type(diagonal) is list else grids.scaled)(engine, other, diagonal)


def _applied(engine: Engine, matrix: Matrix, other: Grid) -> Grid:
    if isinstance(matrix, Dense):
        return grids.times(engine, matrix.grid, other)
    result = _diagonal_times(engine, matrix.diagonal, other)
    return grids.plus(engine, result, _grid_product(engine, *matrix.update, other)) if matrix.update else result


def _times(engine: Engine, first: Matrix, second: Matrix) -> Matrix:
    if isinstance(second, Dense):
        return Dense(_applied(engine, first, second.grid))
    if isinstance(first, Dense):
        return Dense(_applied(engine, transposed(engine, second), first.grid.transpose()).transpose())
    # (D + UKV)(E + U′K′V′) is DE + UK(VE) + ((D + UKV)U′)K′V′.
    update = first.update and (
        *first.update[:2],
        _diagonal_times(engine, second.diagonal, first.update[2].transpose()).transpose(),
    )
    result = Lazy(engine, first.size, [x * y for x, y in zip(first.entries(), second.entries(), strict=True)], update)
    if second.update is None:
        return result
    return plus(
        engine, result, Lazy(engine, first.size, ZERO, (_applied(engine, first, second.update[0]), *second.update[1:]))
    )


def product(engine: Engine, factors: list[Matrix]) -> Matrix:
    """Multiplies outwards from the narrowest place, so that no wide intermediate is formed."""
    widths = [factors[0].shape[0], *(factor.shape[1] for factor in factors)]
    narrowest, outer = min(widths), max(widths[0], widths[-1])
    for cut in range(2, len(factors) - 1):
        # In yᵀX·A·Xᵀy, each long side is reduced on its own.
        if outer <= widths[cut] < min(max(widths[:cut]), max(widths[cut:])):
            return _times(engine, product(engine, factors[:cut]), product(engine, factors[cut:]))
    if widths[-1] == narrowest:
        return reduce(lambda right, left: _times(engine, left, right), reversed(factors))
    if widths[0] == narrowest:
        return reduce(lambda left, right: _times(engine, left, right), factors)
    start, end = widths.index(narrowest), len(widths) - 1 - widths[::-1].index(narrowest)
    middle = factors[start:end] or [Lazy(engine, narrowest, ONE)]
    left, core, right = (grid(engine, product(engine, part)) for part in (factors[:start], middle, factors[end:]))
    if widths[0] == widths[-1] >= max(SMALLEST_KEPT_LAZY, 2 * narrowest):
        return Lazy(engine, widths[0], ZERO, (left, core, right))
    return Dense(_grid_product(engine, left, core, right))


def _is_regular(matrix: Lazy) -> bool:
    """Whether D is invertible."""
    return all(map(sign, matrix.diagonal if type(matrix.diagonal) is list else [matrix.diagonal]))


def _reciprocals(matrix: Lazy) -> Any:
    return [1 / x for x in matrix.diagonal] if type(matrix.diagonal) is list else 1 / matrix.diagonal


def _capacitance(engine: Engine, matrix: Lazy, left: Grid, core: Grid, right: Grid) -> Grid:
    """I + VD⁻¹UK, the small matrix that decides both the inverse and the determinant."""
    undo = _reciprocals(matrix)
    if type(undo) is list:
        gram = grids.times(engine, right, grids.rows_scaled(engine, left, undo))
    else:
        gram = grids.scaled(engine, grids.times(engine, right, left), undo)
    return grids.plus(engine, grids.diagonal_grid(engine, [ONE] * core.nrows()), grids.times(engine, gram, core))


def _once(compute: Callable[[Engine, Grid], Any], engine: Engine, matrix: Matrix) -> Any:
    found, key = matrix.found if type(matrix) is Dense else {}, (compute, engine.name, engine.bits, engine.careful)
    if key not in found:
        found[key] = compute(engine, grid(engine, matrix))
    return found[key]


def inverse(engine: Engine, matrix: Matrix) -> Matrix:
    """By Woodbury's identity where it applies; `ZeroDivisionError` for a singular matrix."""
    if isinstance(matrix, Lazy) and _is_low_rank(matrix):
        raise ZeroDivisionError
    if isinstance(matrix, Dense) or not _is_regular(matrix):
        return Dense(_once(grids.inverted, engine, matrix))
    undo = _reciprocals(matrix)
    if matrix.update is None:
        return Lazy(engine, matrix.size, undo)
    left, core, right = matrix.update
    core = grids.times(engine, core, grids.inverted(engine, _capacitance(engine, matrix, left, core, right)))
    if type(undo) is not list:
        return Lazy(engine, matrix.size, undo, (left, grids.scaled(engine, core, -undo * undo), right))
    left, right = grids.rows_scaled(engine, left, undo), grids.rows_scaled(engine, right.transpose(), undo).transpose()
    return Lazy(engine, matrix.size, undo, (left, grids.scaled(engine, core, -ONE), right))


def _is_low_rank(matrix: Lazy) -> bool:
    return sum(map(is_zero, matrix.entries())) > (matrix.update[1].nrows() if matrix.update else 0)


def determinant(engine: Engine, matrix: Matrix) -> Number:
    if isinstance(matrix, Lazy) and _is_low_rank(matrix):
        return ZERO
    if isinstance(matrix, Dense) or not _is_regular(matrix):
        return _once(grids.determinant, engine, matrix)
    if type(diagonal := matrix.diagonal) is list:
        value = reduce(lambda so_far, x: engine.tame(so_far * x), diagonal, ONE)
    else:
        long = type(diagonal) is fmpq and (diagonal.height_bits() - 1) * matrix.size > EXACT_BITS_PER_BIT * engine.bits
        value = (engine.ball(diagonal) if long else diagonal) ** matrix.size
    return value * grids.determinant(engine, _capacitance(engine, matrix, *matrix.update)) if matrix.update else value


def trace(engine: Engine, matrix: Matrix) -> Number:
    if isinstance(matrix, Dense):
        return sum((matrix.grid[k, k] for k in range(matrix.shape[0])), ZERO)
    value = sum(matrix.entries(), ZERO)
    if matrix.update is None:
        return value
    left, core, right = matrix.update
    return value + trace(engine, Dense(grids.times(engine, core, grids.times(engine, right, left))))


def _is_sandwich(matrix: Matrix) -> bool:
    """Whether it is D + UKUᵀ with K symmetric."""
    if isinstance(matrix, Dense) or matrix.update is None:
        return isinstance(matrix, Lazy)
    left, core, right = matrix.update
    return left.transpose() == right and grids.is_symmetric(core)


def is_symmetric(engine: Engine, matrix: Matrix) -> bool:
    return _is_sandwich(matrix) or grids.is_symmetric(grid(engine, matrix))


def is_definite(engine: Engine, matrix: Matrix) -> bool:
    if not is_symmetric(engine, matrix) or (isinstance(matrix, Lazy) and _is_low_rank(matrix)):
        return False
    if isinstance(matrix, Lazy):
        positive = all(sign(x) > 0 for x in matrix.entries())
        if matrix.update is None:
            return positive
        if positive and _is_sandwich(matrix) and grids.is_definite(engine, matrix.update[1]):
            return True
    return grids.is_definite(engine, grid(engine, matrix))
