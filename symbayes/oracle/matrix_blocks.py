"""Large matrices with few blocks that are not zero, at run time. A banded one is solved in time linear in its size.

The functions stand in for those of `matrix_values` wherever an operand is a `Blocks`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from heapq import heappop, heappush

from flint import fmpq, fmpq_mat

from symbayes.oracle import matrix_grids as grids
from symbayes.oracle import matrix_values as values
from symbayes.oracle.engines import Engine
from symbayes.oracle.matrix_grids import Grid
from symbayes.oracle.matrix_values import Dense, Lazy, Matrix
from symbayes.oracle.numbers import ONE, ZERO, Number

Pair = tuple[int, int]
Line = dict[int, Grid]
MOST_BLOCKS_KEPT_EXACT = 16


class Blocks(Dense):
    """`rows[j][k]` is a block, counting from 0. The whole is written out only for an operation that needs it so."""

    def __init__(self, engine: Engine, counts: Pair, sizes: Pair, rows: dict[int, Line]) -> None:
        self.engine, self.counts, self.sizes, self.rows = engine, counts, sizes, rows

    @property
    def shape(self) -> Pair:
        return self.counts[0] * self.sizes[0], self.counts[1] * self.sizes[1]

    def __iter__(self) -> Iterator[tuple[int, int, Grid]]:
        return ((j, k, block) for j, row in self.rows.items() for k, block in row.items())

    @cached_property
    def grid(self) -> Grid:  # type: ignore[override]
        (height, width), (rows, columns) = self.sizes, self.shape
        grids.check_size(rows, columns)
        flat = [ZERO] * (rows * columns)
        for j, k, block in self:
            for place, value in enumerate(block.entries()):
                flat[(j * height + place // width) * columns + k * width + place % width] = value
        return grids.grid_of(self.engine, rows, columns, flat)

    @cached_property
    def transposed(self) -> Blocks:
        other = _gathered(self.engine, self.counts[::-1], self.sizes[::-1], ((k, j, b.transpose()) for j, k, b in self))
        other.transposed = self
        return other

    @cached_property
    def inverse(self) -> Elimination:
        """Of a symmetric matrix; `ZeroDivisionError` where a pivot is singular."""
        return Elimination(self)


def _gathered(engine: Engine, counts: Pair, sizes: Pair, blocks: Iterable[tuple[int, int, Grid]]) -> Blocks:
    rows: dict[int, Line] = defaultdict(dict)
    for j, k, block in blocks:
        _add(engine, rows[j], k, block)
    return Blocks(engine, counts, sizes, dict(rows))


def _add(engine: Engine, line: Line, place: int, block: Grid) -> None:
    line[place] = grids.plus(engine, line[place], block) if place in line else block


def selector(engine: Engine, position: int, count: int, size: int) -> Blocks:
    """The identity in one block of a column, counting from 1."""
    identity = fmpq_mat(size, size, [int(j == k) for j in range(size) for k in range(size)])
    # Rationals only grow along a long band, so they are kept only once balls have failed.
    is_exact = engine.careful or count <= MOST_BLOCKS_KEPT_EXACT
    block = identity if is_exact else grids.as_balls(engine, identity)
    return Blocks(engine, (count, 1), (size, size), {position - 1: {0: block}})


def _cut(engine: Engine, matrix: Matrix, sizes: Pair) -> Blocks:
    if isinstance(matrix, Blocks) and matrix.sizes == sizes:
        return matrix
    (height, width), counts = sizes, (matrix.shape[0] // sizes[0], matrix.shape[1] // sizes[1])
    if isinstance(matrix, Lazy) and matrix.is_zero:
        return Blocks(engine, counts, sizes, {})
    whole = values.grid(engine, matrix)
    if counts == (1, 1):
        return Blocks(engine, counts, sizes, {0: {0: whole}})

    def block(j: int, k: int) -> Grid:
        return grids.block(engine, whole, range(j * height, (j + 1) * height), range(k * width, (k + 1) * width))

    return Blocks(engine, counts, sizes, {j: {k: block(j, k) for k in range(counts[1])} for j in range(counts[0])})


def _settled(matrix: Blocks) -> Matrix:
    return Dense(matrix.rows[0][0] if matrix.rows else matrix.grid) if matrix.counts == (1, 1) else matrix


def transposed(engine: Engine, matrix: Blocks) -> Matrix:
    return matrix.transposed


def scaled(engine: Engine, matrix: Matrix, scale: Number) -> Matrix:
    if not isinstance(matrix, Blocks):
        return values.scaled(engine, matrix, scale)
    if type(scale) is fmpq and scale == ONE:
        return matrix
    return _gathered(
        engine, matrix.counts, matrix.sizes, ((j, k, grids.scaled(engine, b, scale)) for j, k, b in matrix)
    )


def total(engine: Engine, terms: Iterable[Matrix]) -> Matrix:
    terms = list(terms)
    like = next(term for term in terms if isinstance(term, Blocks))
    return _gathered(engine, like.counts, like.sizes, (b for term in terms for b in _cut(engine, term, like.sizes)))


def _times(engine: Engine, first: Matrix, second: Matrix) -> Matrix:
    if not isinstance(first, Blocks):
        if not isinstance(second, Blocks):
            return values.product(engine, [first, second])
        first = _cut(engine, first, (first.shape[0], second.sizes[0]))
    width = second.sizes[1] if isinstance(second, Blocks) else second.shape[1]
    rows = _cut(engine, second, (first.sizes[1], width)).rows
    blocks = ((i, k, grids.times(engine, a, b)) for i, j, a in first for k, b in rows.get(j, {}).items())
    return _settled(_gathered(engine, (first.counts[0], second.shape[1] // width), (first.sizes[0], width), blocks))


def product(engine: Engine, factors: list[Matrix]) -> Matrix:
    for k in range(1, len(factors) - 1):
        left, middle, right = factors[k - 1 : k + 2]
        if isinstance(middle, Elimination):
            form = middle.between(left, right)
            return product(engine, [*factors[: k - 1], form, *factors[k + 2 :]])
    if factors[-1].shape[1] < factors[0].shape[0]:
        return reduce(lambda right, left: _times(engine, left, right), reversed(factors))
    return reduce(lambda left, right: _times(engine, left, right), factors)


def is_definite(engine: Engine, matrix: Blocks) -> bool:
    mirrored = matrix.transposed.rows
    if not all(k in mirrored.get(j, {}) and grids.may_equal(block, mirrored[j][k]) for j, k, block in matrix):
        return False
    try:
        return all(grids.is_definite(engine, step.pivot) for step in matrix.inverse.steps)
    except ZeroDivisionError:
        return False


def _dissected(first: int, last: int, band: int) -> list[int]:
    """Both halves of a range, and then the blocks between them."""
    if last - first <= band:
        return list(range(first, last))
    middle = (first + last - band) // 2
    halves = _dissected(first, middle, band) + _dissected(middle + band, last, band)
    return [*halves, *range(middle, middle + band)]


@dataclass(frozen=True)
class _Step:
    pivot: Grid
    inverse: Grid
    multipliers: Line
    """What each later row gains for each unit of this one, by its place in the order of elimination."""


class Elimination(Dense):
    """The inverse of a symmetric `Blocks`, as the factors of LDLᵀ.

    From first block to last, the radius of a ball would grow by a fixed factor at each step. By nested dissection,
    each block is only a logarithmic number of steps from the input, and from the last block eliminated.
    """

    def __init__(self, matrix: Blocks) -> None:
        self.matrix, engine = matrix, matrix.engine
        order = _dissected(0, matrix.counts[0], max(abs(j - k) for j, k, _ in matrix) or 1)
        self.places = places = {index: place for place, index in enumerate(order)}
        upper: list[Line] = [{} for _ in order]
        for j, k, block in matrix:
            if places[j] <= places[k]:
                upper[places[j]][places[k]] = block
        self.steps: list[_Step] = []
        for place, row in enumerate(upper):
            if place not in row:
                raise ZeroDivisionError
            pivot = row.pop(place)
            inverse = grids.inverted(engine, pivot)
            negated = grids.scaled(engine, inverse, -ONE)
            multipliers = {j: grids.times(engine, block.transpose(), negated) for j, block in row.items()}
            for j, multiplier in multipliers.items():
                for k in (k for k in row if k >= j):
                    _add(engine, upper[j], k, grids.times(engine, multiplier, row[k]))
            self.steps.append(_Step(pivot, inverse, multipliers))
        self._reduced: dict[Matrix, Line] = {}

    @property
    def shape(self) -> Pair:
        return self.matrix.shape

    @cached_property
    def grid(self) -> Grid:  # type: ignore[override]
        return grids.inverted(self.matrix.engine, self.matrix.grid)

    @property
    def determinant(self) -> Number:
        """Of the matrix, not of its inverse."""
        engine = self.matrix.engine
        return reduce(lambda so_far, step: engine.tame(so_far * grids.determinant(engine, step.pivot)), self.steps, ONE)

    def between(self, left: Matrix, right: Matrix) -> Dense:
        """left · inverse · right. With one block on either side, only the steps above that block are visited."""
        engine = self.matrix.engine
        row = left.transposed if isinstance(left, Blocks) else values.transposed(engine, left)
        first, second = self._forward(row), self._forward(right)
        form = fmpq_mat(left.shape[0], right.shape[1])
        for place in (place for place in min(first, second, key=len) if place in first and place in second):
            weighed = grids.times(engine, self.steps[place].inverse, second[place])
            form = grids.plus(engine, form, grids.times(engine, first[place].transpose(), weighed))
        return Dense(form)

    def _forward(self, column: Matrix) -> Line:
        """L⁻¹ · column."""
        if column not in self._reduced:
            engine = self.matrix.engine
            blocks = _cut(engine, column, (self.matrix.sizes[0], column.shape[1]))
            line = self._reduced[column] = {self.places[j]: block for j, _, block in blocks}
            waiting = sorted(line)
            while waiting:
                place = heappop(waiting)
                for later, multiplier in self.steps[place].multipliers.items():
                    if later not in line:
                        heappush(waiting, later)
                    _add(engine, line, later, grids.times(engine, multiplier, line[place]))
        return self._reduced[column]
