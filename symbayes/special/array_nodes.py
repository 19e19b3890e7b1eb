"""Matrices that are built from parts: by a formula in two indices, from blocks, or as a Kronecker product."""

from collections.abc import Iterable
from typing import Any

from sympy import Add, Basic, Expr, MatrixExpr, S, Tuple

from symbayes.special.matrix_nodes import MatrixLoop, MatrixNode
from symbayes.special.sequences import Plate
from symbayes.special.traversal import replace


class Tabulated(MatrixLoop):
    """Tabulated(body, columns, rows): the matrix whose entries are a scalar body. As in a `Sum`, inner plate first."""

    def __new__(cls, body: Basic, columns: Iterable[Basic], rows: Iterable[Basic]) -> MatrixExpr:
        return MatrixNode.__new__(cls, body, Tuple(*columns), Tuple(*rows))

    plates = property(lambda self: (Plate(*self.args[2]), Plate(*self.args[1])))
    bound_symbols = property(lambda self: tuple(plate.variable for plate in self.plates))
    shape = property(lambda self: tuple(plate.size for plate in self.plates))

    def at(self, *position: Expr) -> Expr:
        """The entry, counting from 1."""
        places = zip(self.plates, position, strict=True)
        return replace(self.body, {plate.variable: place + plate.lower - 1 for plate, place in places})

    def _sympystr(self, printer: Any) -> str:
        return "[[{}] for {} in {}..{}]".format(self._comprehension(printer), *map(printer._print, self.plates[0]))


class SymmetricTabulated(Tabulated):
    """One whose body stays the same when its indices change places."""


class DefiniteTabulated(SymmetricTabulated):
    """One that the requirements of the model make positive definite."""


class Window(MatrixNode):
    """Window(first, count, size): that many rows of the identity, from the first. It cuts a slice out of a vector."""

    first = property(lambda self: self.args[0])
    last = property(lambda self: self.args[0] + self.args[1] - 1)
    shape = property(lambda self: self.args[1:])

    def _sympystr(self, printer: Any) -> str:
        return "I({})[{}..{}]".format(*map(printer._print, (self.shape[1], self.first, self.last)))


class Block(MatrixNode):
    """Block(width, *blocks): a matrix of matrices, row by row, with that many in a row."""

    @property
    def grid(self) -> list[tuple[MatrixExpr, ...]]:
        width, blocks = int(self.args[0]), self.args[1:]
        return [blocks[start : start + width] for start in range(0, len(blocks), width)]

    @property
    def sizes(self) -> tuple[list[Expr], list[Expr]]:
        """The height of each row of blocks, and the width of each column."""
        return [S(row[0].shape[0]) for row in self.grid], [S(block.shape[1]) for block in self.grid[0]]

    shape = property(lambda self: tuple(Add(*sizes) for sizes in self.sizes))

    def windows(self, axis: int) -> list[Window]:
        """What cuts out each row of blocks, for axis 0, or each column."""
        sizes = self.sizes[axis]
        return [Window(1 + Add(*sizes[:k]), size, Add(*sizes)) for k, size in enumerate(sizes)]

    def _sympystr(self, printer: Any) -> str:
        rows = (f"[{', '.join(map(printer._print, row))}]" for row in self.grid)
        return f"[{', '.join(rows)}]"


class Kron(MatrixNode):
    """Kron(A, B) is the Kronecker product A ⊗ B, whose blocks are aⱼₖB."""

    shape = property(lambda self: tuple(S(a) * b for a, b in zip(self.args[0].shape, self.args[1].shape, strict=True)))

    def _sympystr(self, printer: Any) -> str:
        return "kron({}, {})".format(*map(printer._print, self.args))


class Vec(MatrixNode):
    """The columns of a matrix, one above another."""

    shape = property(lambda self: (S(self.args[0].shape[0]) * self.args[0].shape[1], S.One))

    def _sympystr(self, printer: Any) -> str:
        return f"vec({printer._print(self.args[0])})"
