"""Large matrices with few blocks that are not zero, at run time. A band or a tree is solved in linear time.

The functions stand in for those of `matrix_values` wherever an operand is a `Blocks`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from heapq import heappop, heappush
from itertools import groupby
from statistics import median_high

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
# The costs of updating one block and of writing out one entry, in multiplications inside a dense product.
BLOCK_COST, ENTRY_COST = 600, 130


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


def _entered(engine: Engine, block: Grid, count: int) -> Grid:
    """Rationals only grow in a long elimination, so they are kept only once balls have failed."""
    return block if engine.careful or count <= MOST_BLOCKS_KEPT_EXACT else grids.as_balls(engine, block)


def selector(engine: Engine, position: int, count: int, size: int) -> Blocks:
    """The identity in one block of a column, counting from 1."""
    identity = fmpq_mat(size, size, [int(j == k) for j in range(size) for k in range(size)])
    return Blocks(engine, (count, 1), (size, size), {position - 1: {0: _entered(engine, identity, count)}})


def sparse(engine: Engine, shape: Pair, entries: dict[Pair, Number]) -> Blocks:
    blocks = ((j, k, _entered(engine, grids.grid_of(engine, 1, 1, [x]), max(shape))) for (j, k), x in entries.items())
    return _gathered(engine, shape, (1, 1), blocks)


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
    # A long diagonal between two dense factors must not be written out.
    runs = groupby(factors, lambda factor: isinstance(factor, (Blocks, Elimination)))
    factors = [f for is_sparse, run in runs for f in (run if is_sparse else [values.product(engine, list(run))])]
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


def _ordered(matrix: Blocks) -> tuple[list[int], list[int], list[int]]:
    """The blocks to eliminate one by one; then some that are not tied to each other; then the rest, as one block.

    Each round takes blocks that have few neighbours, and no two of which are neighbours.
    """
    ties = {j: set(matrix.rows.get(j, ())) - {j} for j in range(matrix.counts[0])}
    order: list[int] = []
    while ties:
        matrix.engine.check()
        most, apart, touched = median_high(map(len, ties.values())), [], set[int]()
        for j in sorted(ties, key=lambda j: len(ties[j])):
            if j not in touched and len(ties[j]) <= most:
                apart.append(j)
                touched |= ties[j]
        rest = len(ties) - len(apart)
        at_once = len(ties) * rest * (ENTRY_COST + 2 * rest)
        if rest and matrix.sizes == (1, 1) and at_once < BLOCK_COST * sum(len(ties[j]) ** 2 for j in apart):
            return order, apart, sorted(ties.keys() - apart)
        order += apart
        for j in apart:
            for k in (joined := ties.pop(j)):
                ties[k] |= joined
                ties[k] -= {j, k}
    return order, [], []


@dataclass(frozen=True)
class _Step:
    pivot: Grid
    inverse: Grid
    multipliers: Line
    """What each later row gains for each unit of this one, by its place in the order of elimination."""


class Elimination(Dense):
    """The inverse of a symmetric `Blocks`, as the factors of LDLᵀ.

    From the first block of a band to the last, the radius of a ball would grow by a fixed factor at each step. In
    rounds, each block is only a logarithmic number of steps from the input, and from the last block eliminated.
    """

    def __init__(self, matrix: Blocks) -> None:
        self.matrix, engine = matrix, matrix.engine
        singly, apart, rest = _ordered(matrix)
        self.places = places = {index: place for place, index in enumerate([*singly, *apart, *rest])}
        self.core = range(len(places) - len(rest), len(places))
        """The places that are eliminated as one block, in the first of them."""
        upper: list[Line] = [{} for _ in places]
        for j, k, block in matrix:
            if places[j] <= places[k]:
                upper[places[j]][places[k]] = block
        if not all(place in row for place, row in enumerate(upper)):
            raise ZeroDivisionError
        self.steps: list[_Step] = []
        for place, row in enumerate(upper[: len(singly)]):
            multipliers = self._step(row.pop(place), {j: block.transpose() for j, block in row.items()})
            for j, multiplier in multipliers.items():
                for k in (k for k in row if k >= j):
                    _add(engine, upper[j], k, grids.times(engine, multiplier, row[k]))
        if rest:
            self._finish(upper, range(len(singly), self.core.start))
        self._reduced: dict[Matrix, tuple[Line, Line]] = {}

    def _step(self, pivot: Grid, below: Line) -> Line:
        engine = self.matrix.engine
        negated = grids.scaled(engine, inverse := grids.inverted(engine, pivot), -ONE)
        self.steps.append(_Step(pivot, inverse, {j: grids.times(engine, block, negated) for j, block in below.items()}))
        return self.steps[-1].multipliers

    def _finish(self, upper: list[Line], apart: range) -> None:
        """A diagonal with a dense border, as in a crossed table. One dense product gives the Schur complement."""
        engine, core = self.matrix.engine, self.core
        grids.check_size(len(apart) + len(core), len(core))

        def entry(j: int, k: int) -> Number:
            return upper[j][k][0, 0] if k in upper[j] else ZERO

        border = [grids.grid_of(engine, len(core), 1, [entry(j, k) for k in core]) for j in apart]
        gains = [self._step(upper[j][j], {core.start: side})[core.start] for j, side in zip(apart, border, strict=True)]
        left, right = (grids.stacked(engine, [column.transpose() for column in side]) for side in (gains, border))
        left = grids.grid_of(engine, len(apart), len(core), grids.summable(engine, left.entries()))
        own = grids.grid_of(engine, len(core), len(core), [entry(min(j, k), max(j, k)) for j in core for k in core])
        self._step(grids.plus(engine, own, grids.times(engine, left.transpose(), right)), {})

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
        (first, _), (second, weighed) = self._forward(row), self._forward(right)
        form = fmpq_mat(left.shape[0], right.shape[1])
        for place in (place for place in min(first, second, key=len) if place in first and place in second):
            if place not in weighed:
                weighed[place] = grids.times(engine, self.steps[place].inverse, second[place])
            form = grids.plus(engine, form, grids.times(engine, first[place].transpose(), weighed[place]))
        return Dense(form)

    def _forward(self, column: Matrix) -> tuple[Line, Line]:
        """L⁻¹ · column, and as much of D⁻¹L⁻¹ · column as has been needed."""
        if column not in self._reduced:
            engine, core, width = self.matrix.engine, self.core, column.shape[1]
            line = {self.places[j]: block for j, _, block in _cut(engine, column, (self.matrix.sizes[0], width))}
            waiting, whole = sorted(line), dict[int, Grid]()
            while waiting and (place := heappop(waiting)) not in core:
                for later, multiplier in self.steps[place].multipliers.items():
                    is_whole = multiplier.nrows() > self.matrix.sizes[0]
                    if not (is_whole or later in line):
                        heappush(waiting, later)
                    _add(engine, whole if is_whole else line, later, grids.times(engine, multiplier, line[place]))
            if any(place in core for place in line):
                zero = fmpq_mat(1, width)
                _add(engine, whole, core.start, grids.stacked(engine, [line.pop(place, zero) for place in core]))
            self._reduced[column] = line | whole, {}
        return self._reduced[column]
