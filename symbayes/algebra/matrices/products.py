"""Products that have a plainer form: of a slice and what it cuts, and of Kronecker products."""

from __future__ import annotations

from sympy import Basic, MatrixExpr, Transpose

from symbayes.algebra.matrices.words import Word, bare, transposed
from symbayes.special.array_nodes import Block, Kron, Vec, Window
from symbayes.special.arrays import kron, vec, window
from symbayes.special.matrices import ENTRY, as_matrix, chain, element, same_size, stack, trace, transpose
from symbayes.special.matrix_nodes import Diagonal, Stack, Unit


def merged(word: Word) -> MatrixExpr | None:
    """The product with one run of its atoms multiplied out; None where no rule applies."""
    if not any(isinstance(bare(atom), (Window, Kron, Vec)) for atom in word):
        return None
    for start in range(len(word) - 1):
        for run in (word[start : start + 2], word[start : start + 3]):
            if (found := _multiplied(*run)) is None and (found := _multiplied(*transposed(run))) is not None:
                found = transpose(found)
            if found is not None:
                return chain(*word[:start], found, *word[start + len(run) :])
    return None


def _multiplied(left: MatrixExpr, right: MatrixExpr, after: MatrixExpr | None = None) -> MatrixExpr | None:
    if after is not None:
        return _block_of(right, left, transpose(after)) if isinstance(right, Block) else None
    if isinstance(right, Window) and isinstance(left, Transpose) and isinstance(left.arg, Unit):
        return transpose(Unit(left.arg.position + right.first - 1, right.shape[1]))
    if isinstance(left, Window):
        return _cut(left, right)
    if isinstance(left, Transpose) and isinstance(left.arg, Vec) and isinstance(right, Vec):
        one, other = left.arg.args[0], right.args[0]
        return as_matrix(trace(chain(transpose(one), other))) if _fits(one.shape, other.shape) else None
    if not isinstance(left, Kron):
        return None
    a, b = left.args
    if isinstance(right, Kron) and _fits((a.shape[1], b.shape[1]), (part.shape[0] for part in right.args)):
        return kron(chain(a, right.args[0]), chain(b, right.args[1]))
    if isinstance(right, Vec) and _fits((b.shape[1], a.shape[1]), right.args[0].shape):
        return vec(chain(b, right.args[0], transpose(a)))
    return None


def _fits(first: Basic, second: Basic) -> bool:
    return all(map(same_size, first, second))


def _cut(rows: Window, matrix: MatrixExpr) -> MatrixExpr | None:
    count, shift = rows.shape[0], rows.first - 1
    if isinstance(matrix, Window):
        return window(matrix.first + shift, matrix.first + rows.last - 1, matrix.shape[1])
    if matrix == transpose(rows):
        return window(rows.first - shift, count, count)
    if isinstance(matrix, Stack) and matrix.sequence is None:
        return stack(element(matrix, ENTRY + shift), (ENTRY, 1, count))
    if isinstance(matrix, Diagonal):
        return chain(Diagonal(chain(rows, matrix.args[0])), rows)
    if isinstance(matrix, Block) and len(matrix.grid[0]) == 1 and rows in matrix.windows(0):
        return matrix.grid[matrix.windows(0).index(rows)][0]
    return None


def _block_of(matrix: Block, rows: MatrixExpr, columns: MatrixExpr) -> MatrixExpr | None:
    down, across = ([window(w.first, w.last, w.shape[1]) for w in matrix.windows(axis)] for axis in (0, 1))
    return matrix.grid[down.index(rows)][across.index(columns)] if rows in down and columns in across else None
