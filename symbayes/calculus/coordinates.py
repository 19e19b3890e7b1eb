"""The free coordinates of a continuous variable, and derivatives along them as vectors and matrices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import sympy
from sympy import Add, Basic, Dummy, Expr, MatrixSymbol, Max, Min, Mul, S, Sum, Transpose, ZeroMatrix

from symbayes.algebra import collect, mentions, tidy
from symbayes.algebra.matrices import Mismatch, linear_form, normalised
from symbayes.algebra.matrices.forms import over_plates, word_of
from symbayes.algebra.matrices.words import transposed, written
from symbayes.calculus.nodes import relation
from symbayes.calculus.sums import Plates
from symbayes.model.structure import Layout
from symbayes.special import (
    DefiniteMember,
    Element,
    MatrixSum,
    Member,
    Plate,
    Scalar,
    Stack,
    cases,
    over,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.array_nodes import Tabulated
from symbayes.special.matrices import add, chain, difference, element, index_over, product, total, transpose
from symbayes.special.matrix_calculus import derivative
from symbayes.special.matrix_nodes import Selector, Unit

_STEP = Dummy("h", real=True)


@dataclass(frozen=True)
class Coordinates:
    """A variable as one vector, member after member.

    Shares leave out their last entry. A symmetric matrix lists its diagonal, and then the rows below it.
    """

    symbol: Basic
    layout: Layout
    kind: Literal["free", "shares", "symmetric"] = "free"

    @property
    def is_scalar(self) -> bool:
        return not self.layout.sizes

    @property
    def width(self) -> Expr:
        """The number of coordinates of one member that is a vector or a matrix."""
        rows = S(self.layout.shape[0])
        return rows * (rows + 1) / 2 if self.kind == "symmetric" else Mul(*self._axes[len(self.layout.extents) :])

    @property
    def _axes(self) -> list[Expr]:
        """The lengths of the array of free entries."""
        sizes = list(map(S, self.layout.sizes))
        return [*sizes[:-1], sizes[-1] - 1] if self.kind == "shares" else sizes

    @property
    def size(self) -> Expr:
        return Mul(*self.layout.extents, self.width) if self.kind == "symmetric" else Mul(*self._axes)

    @cached_property
    def plates(self) -> Plates:
        return tuple(index_over(size, name) for size, name in zip(self.layout.extents, "ijklmn", strict=False))

    @property
    def node(self) -> Basic:
        """The general member."""
        indices = [plate.variable for plate in self.plates]
        if indices and self.layout.shape:
            return (DefiniteMember if self.layout.definite else Member)(self.symbol, indices, *self.layout.shape)
        return Element(self.symbol, *indices) if indices else self.symbol

    def vector(self, name: str) -> MatrixSymbol:
        """A name for the coordinates that no model can spell."""
        return MatrixSymbol(f"{name}'{self.symbol.name}", self.size, 1)

    def member(self, vector: Basic, indices: Sequence[Expr], whole: Expr = S.One, offset: Expr = S.Zero) -> Basic:
        """The member at the indices, from the coordinates that follow the offset. Shares sum to `whole`."""
        if not self.layout.shape:
            return self._entry(vector, indices, whole, offset)
        j, k = (index_over(size, name) for size, name in zip(self.layout.shape, "jk", strict=True))
        if k.upper != 1:
            return Tabulated(self._entry(vector, [*indices, j.variable, k.variable], whole, offset), k, j)
        picked = Selector(self._place(indices) + 1, Mul(*self.layout.extents), self.width)
        own = chain(transpose(picked), vector) if indices else vector
        if self.kind != "shares":
            return own
        last, entry = Unit(j.upper, j.upper), index_over(self.width, "l")
        shift = chain(difference(Unit(entry.variable, j.upper), last), transpose(Unit(entry.variable, self.width)))
        return total(chain(MatrixSum(shift, entry), own), chain(whole, last))

    def _entry(self, vector: Basic, indices: Sequence[Expr], whole: Expr, offset: Expr) -> Expr:
        if self.kind != "shares":
            return element(vector, offset + self._position(indices))
        other = index_over(self._axes[-1], "l")
        own, others = (
            Element(vector, offset + self._position([*indices[:-1], k])) for k in (indices[-1], other.variable)
        )
        return cases((own, relation(indices[-1], "<=", other.upper)), (whole - over(Sum, others, other), True))

    def flattened(self) -> Basic:
        """The coordinates, from the variable."""
        plates = [index_over(size) for size in self._axes]
        if self.kind == "symmetric":
            plates[-1] = plates[-1]._replace(upper=plates[-2].variable)
        indices, outer = [plate.variable for plate in plates], len(self.plates)
        entry = replace(self.node, {own.variable: index for own, index in zip(self.plates, indices, strict=False)})
        entry = element(entry, *indices[outer:]) if self.layout.shape else entry
        vector = chain(entry, Unit(self._position(indices), self.size))
        for plate in reversed(plates):
            vector = MatrixSum(vector, plate)
        return vector

    def _place(self, indices: Sequence[Expr]) -> Expr:
        """How many come before this one, along as many axes as it has indices."""
        place = S.Zero
        for index, extent in zip(indices, self._axes, strict=False):
            place = place * extent + index - 1
        return place

    def _position(self, indices: Sequence[Expr]) -> Expr:
        """The coordinate of an entry."""
        if self.kind != "symmetric":
            return self._place(indices) + 1
        *outer, j, k = indices
        below = self.layout.shape[0] + (Max(j, k) - 1) * (Max(j, k) - 2) / 2 + Min(j, k)
        return self._place(outer) * self.width + cases((j, relation(j, "==", k)), (below, True))

    def moved(self, value: Basic, direction: Basic, step: Expr) -> Basic:
        """The value after a step along a direction in the coordinates. A scalar has just one, so it needs none."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            is_member = isinstance(node, (Element, Member)) and node.base == self.symbol
            if not (is_member if self.layout.extents else node == self.symbol):
                return rebuild(node, parts)
            way = S.One if self.is_scalar else self.member(direction, node.indices if self.plates else (), S.Zero)
            return add(node, product(step, way))

        return rewrite(value, rule)

    def differential(self, value: Expr, direction: Basic) -> Expr:
        if self.is_scalar:
            slope = derivative(value, self.symbol)
        else:
            slope = replace(derivative(self.moved(value, direction, _STEP), _STEP), {_STEP: S.Zero})
        # A kink has no slope, and elsewhere it adds nothing.
        return normalised(slope.replace(sympy.DiracDelta, lambda *_: S.Zero))


def partial_derivative(terms: Iterable[tuple[Expr, Plates]], *blocks: Coordinates) -> Basic:
    """Of Σ terms: the gradient in one variable, or the Hessian's block for two. It is a scalar where they all are."""
    directions = [block.vector(name) for block, name in zip(blocks, "de", strict=False)]
    opened = frozenset(directions)
    parts = [ZeroMatrix(blocks[0].size, blocks[1].size if blocks[1:] else 1)]
    is_scalar, scalars = all(block.is_scalar for block in blocks), []
    for value, plates in terms:
        for block, direction in zip(blocks, directions, strict=True):
            value = block.differential(value, direction) if mentions(value, {block.symbol}) else S.Zero
            found = collect(normalised(value, opened), opened)
            value = Add(*(function * _plainer(scale) for function, scale in found.items()))
        if is_scalar:
            scalars.append(over_plates(value, plates))
        elif value != 0:
            sides = [None if block.is_scalar else d for block, d in zip(blocks, directions, strict=True)]
            parts += _coefficients(value, plates, *sides)
    return Add(*scalars) if is_scalar else normalised(total(*parts))


def _plainer(value: Expr) -> Expr:
    return min((tidy(value), value), key=sympy.count_ops)


def _coefficients(value: Expr, plates: Plates, left: Basic | None, right: Basic | None = None) -> Iterator[Basic]:
    """Matrices that add up to A, where the sum of the value over the plates is leftᵀ A right."""
    directions = frozenset(side for side in (left, right) if side is not None)
    for function, scale in collect(normalised(value, directions), directions).items():
        if isinstance(function, Sum):
            inner = tuple(Plate(*limit) for limit in reversed(function.limits))
            if not mentions(scale, set(function.variables)):
                yield from _coefficients(scale * function.function, (*plates, *inner), left, right)
                continue
        try:
            matrix = chain(scale, bilinear_matrix(function, left, right))
        except Mismatch:
            matrix = chain(scale, by_entries(function, left, right))
        for plate in reversed(plates):
            matrix = MatrixSum(matrix, plate)
        yield matrix


def bilinear_matrix(function: Expr, left: Basic | None, right: Basic | None) -> Basic:
    """A, where the function is leftᵀ A right."""
    if isinstance(function, Scalar) and left is not None and right is not None:
        word = word_of(function)
        word = word if word[-1] == right else transposed(word)
        if (word[0], word[-1]) != (Transpose(left), right):
            raise Mismatch
        return written(word[1:-1], left.shape[0])
    factors = Mul.make_args(function)
    sides = [side for side in (left, right) if side is not None]
    own = [[factor for factor in factors if mentions(factor, {side})] for side in sides]
    if len(factors) != len(sides) or any(len(found) != 1 for found in own) or len({*map(tuple, own)}) < len(own):
        raise Mismatch
    rows = {side: linear_form(found[0], side)[0] for side, found in zip(sides, own, strict=True)}
    return chain(*([transpose(rows[left])] if left in rows else []), *([rows[right]] if right in rows else []))


def by_entries(function: Expr, left: Basic | None, right: Basic | None = None) -> Basic:
    """The function at each unit vector, or pair of them: rows for the left, and columns for the right."""
    plates = {side: index_over(side.shape[0], "l") for side in (left, right) if side is not None}
    entry = replace(function, {side: Unit(plate.variable, plate.upper) for side, plate in plates.items()})
    if len(plates) == 2:
        return Tabulated(entry, *reversed(plates.values()))
    column = Stack(entry, *plates.values())
    return transpose(column) if left is None else column
