"""Formulas in the form that vectorises: matrices in index notation, and products on the log scale."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import sympy
from sympy import Add, Basic, Dummy, Eq, Expr, MatrixBase, Mul, S, Sum, Tuple
from sympy.core.symbol import Str

from symbayes import special
from symbayes.calculus.nodes import indicator
from symbayes.render.code.lowering import refusal
from symbayes.render.code.sweeps.variables import Variables
from symbayes.special import Element, Plate, cases, matrix_nodes, over, replace
from symbayes.special.array_nodes import Block, Kron, Tabulated, Vec, Window
from symbayes.special.arrays import as_sum
from symbayes.special.base import Node
from symbayes.special.matrices import index_over, is_matrix, split, transpose
from symbayes.special.requirements import Wrapper
from symbayes.special.sequences import Loop

_EXTREME: tuple[type, ...] = (
    sympy.exp,
    sympy.gamma,
    sympy.factorial,
    sympy.beta,
    sympy.binomial,
    sympy.Product,
    special.Det,
)
_EXTREME += (special.MultiGamma, special.Phi, special.NormalDensity)


class Call(Node):
    """Call(template, shape, *operands): a NumPy function of whole vectors and matrices, with a result of that shape."""

    def __new__(cls, template: str | Str, shape: Any, *operands: Basic) -> Expr:
        return Expr.__new__(cls, template if isinstance(template, Str) else Str(template), Tuple(*shape), *operands)


class Grouped(Node):
    """A factor that is computed by itself, whatever order the rest of its product takes."""


class LogSum(Loop):
    """log Σ exp(body)."""


def sizes_of(node: Basic) -> tuple[Expr, ...]:
    """The extent of each axis of its array: a scalar has none, and a vector one."""
    return () if not is_matrix(node) else tuple(map(S, node.shape[: 1 if node.shape[1] == 1 else 2]))


def delta(first: Expr, second: Expr) -> Expr:
    return S.One if first == second else indicator(Eq(first, second, evaluate=first.is_Number and second.is_Number))


def summed(body: Expr, *plates: Plate) -> Expr:
    return over(Sum, body, *plates) if plates else body


def entry(matrix: Basic, row: Expr, column: Expr, known: Variables) -> Expr:
    """One entry as a scalar formula. The inverse of a symmetric matrix is used through its Cholesky factor."""

    def of(part: Basic, i: Expr = row, j: Expr = column) -> Expr:
        return entry(part, i, j, known) if is_matrix(part) else part

    places = (row, column)[: len(sizes_of(matrix))]
    if isinstance(matrix, special.Generic):
        return cases((of(matrix.args[0]), matrix.args[1]), (of(matrix.args[2]), True))
    if isinstance(matrix, (Wrapper, matrix_nodes.Sized)):
        return of(matrix.args[0])
    if isinstance(matrix, sympy.MatAdd):
        return Add(*map(of, matrix.args))
    if isinstance(matrix, sympy.HadamardProduct):
        return Mul(*map(of, matrix.args))
    if isinstance(matrix, sympy.Transpose):
        return of(matrix.arg, column, row)
    if isinstance(matrix, sympy.ZeroMatrix):
        return S.Zero
    if isinstance(matrix, sympy.Identity):
        return delta(row, column)
    if isinstance(matrix, matrix_nodes.Unit):
        return delta(matrix.position, row)
    if isinstance(matrix, special.Diagonal):
        return delta(row, column) * of(matrix.args[0], row, S.One)
    if isinstance(matrix, special.Stack):
        return replace(matrix.body, {matrix.plate.variable: row + matrix.plate.lower - 1})
    if isinstance(matrix, Tabulated):
        return matrix.at(row, column)
    if isinstance(matrix, Window):
        return delta(matrix.first + row - 1, column)
    if isinstance(matrix, Block):
        return of(as_sum(matrix))
    if isinstance(matrix, Vec):
        return of(matrix.args[0], *_within(row, matrix.args[0].shape[0])[::-1])
    if isinstance(matrix, Kron):
        outer, inner = zip(*map(_within, (row, column), matrix.args[1].shape), strict=True)
        return of(matrix.args[0], *outer) * of(matrix.args[1], *inner)
    if isinstance(matrix, (special.MatrixSum, special.MatrixMean)):
        fresh = Dummy(matrix.plate.variable.name, integer=True, positive=matrix.plate.variable.is_positive)
        body = of(replace(matrix.body, {matrix.plate.variable: fresh}))
        plate = Plate(fresh, *matrix.plate[1:])
        return summed(body, plate) if isinstance(matrix, special.MatrixSum) else special.Mean(body, plate)
    if isinstance(matrix, MatrixBase):
        rows = Tuple(*matrix) if matrix.cols == 1 else Tuple(*(Tuple(*each) for each in matrix.tolist()))
        return Element(rows, *places)
    if isinstance(matrix, special.Member):
        if is_matrix(matrix.base):
            return of(matrix.base, matrix.indices[0], row)
        return Element(matrix.base, *matrix.indices, *places)
    if isinstance(matrix, sympy.MatrixSymbol):
        return Element(matrix, *places)
    if isinstance(matrix, (sympy.MatMul, sympy.MatPow)):
        scale, parts = split(matrix)
        return scale * _chained([each for part in parts for each in _unpowered(part)], row, column, known)
    raise refusal(f"a scheme that holds {type(matrix).__name__}")


def _within(place: Expr, size: Expr) -> tuple[Expr, Expr]:
    """Which block of that size holds a place, and where in it."""
    before = sympy.floor((place - 1) / size)
    return before + 1, place - before * size


def entry_at(matrix: Basic, places: Sequence[Expr], known: Variables) -> Expr:
    """A vector takes one place."""
    row, column, *_ = *places, S.One, S.One
    return entry(matrix, row, column, known)


def _unpowered(matrix: Basic) -> list[Basic]:
    if not isinstance(matrix, sympy.MatPow) or matrix.exp == -1:
        return [matrix]
    return [matrix.base if matrix.exp > 0 else sympy.Inverse(matrix.base)] * abs(int(matrix.exp))


def _chained(parts: list[Basic], row: Expr, column: Expr, known: Variables) -> Expr:
    def factor(part: Basic, i: Expr, j: Expr) -> Expr:
        if isinstance(part, Call):
            return Element(part, i, j)
        if not isinstance(part, sympy.MatPow):
            return entry(part, i, j, known)
        if isinstance(part.base, special.Diagonal):
            return delta(i, j) / entry(part.base.args[0], i, S.One, known)
        return Element(Call("np.linalg.inv({0})", part.shape, part.base), i, j)

    for place, part in enumerate(parts):
        if (
            isinstance(part, sympy.MatPow)
            and not isinstance(part.base, special.Diagonal)
            and known.is_symmetric(part.base)
        ):
            # B A⁻¹ C is (WBᵀ)ᵀ(WC), where W is the inverse of A's Cholesky factor.
            whitener, inner = Call("_whitener({0})", part.shape, part.base), index_over(part.shape[0], "s")
            left, right = [*map(transpose, reversed(parts[:place]))], parts[place + 1 :]
            sides = (
                Grouped(_chained([whitener, *others], inner.variable, end, known))
                for others, end in ((left, row), (right, column))
            )
            return summed(Mul(*sides), inner)
    widths = [part.args[1][1] if isinstance(part, Call) else part.shape[1] for part in parts[:-1]]
    inner_plates = [None if width == 1 else index_over(S(width)) for width in widths]
    indices = [row, *(plate.variable if plate else S.One for plate in inner_plates), column]
    factors = (factor(part, *ends) for part, ends in zip(parts, pairwise(indices), strict=True))
    return summed(Mul(*factors), *filter(None, inner_plates))


def is_extreme(node: Basic) -> bool:
    """Whether ordinary values can take it out of the range of floats."""
    if node.is_Pow:
        return not node.exp.is_Number or is_extreme(node.base)
    if node.is_Mul or node.is_Add:
        return any(map(is_extreme, node.args))
    if isinstance(node, sympy.Piecewise):
        return any(is_extreme(value) for value, _ in node.args)
    return is_extreme(node.args[0]) if isinstance(node, (Sum, Wrapper)) else isinstance(node, _EXTREME)


def log_size(node: Expr, known: Variables) -> Expr:
    """log |node|, with no part that overflows."""
    logarithm = partial(log_size, known=known)
    if node.is_Number:
        return special.log(abs(node))
    if node.is_Mul:
        return Add(*map(logarithm, node.args))
    if node.is_Pow:
        return node.exp * logarithm(node.base)
    if isinstance(node, sympy.exp):
        return node.args[0]
    if isinstance(node, special.Generic):
        return logarithm(cases(node.args[:2], (node.args[2], True)))
    if isinstance(node, Wrapper):
        return logarithm(node.args[0])
    if isinstance(node, sympy.Piecewise):
        return cases(*((logarithm(value), condition) for value, condition in node.args))
    if isinstance(node, sympy.Product):
        return over(Sum, logarithm(node.function), *node.limits)
    if isinstance(node, special.MultiGamma):
        return logarithm(node.as_product())
    if isinstance(node, (sympy.gamma, sympy.factorial)):
        return sympy.loggamma(node.args[0] + int(isinstance(node, sympy.factorial)), evaluate=False)
    if isinstance(node, sympy.binomial):
        total, chosen = node.args
        return logarithm(special.factorial(total) / (special.factorial(chosen) * special.factorial(total - chosen)))
    if isinstance(node, sympy.beta):
        return Call("sc.betaln({0}, {1})", (), *node.args)
    if isinstance(node, special.Phi):
        return Call("sc.log_ndtr({0})", (), *node.args)
    if isinstance(node, special.NormalDensity):
        return -(node.args[0] ** 2) / 2 - sympy.log(2 * S.Pi) / 2
    if isinstance(node, special.Det):
        return Call("np.linalg.slogdet({0}).logabsdet", (), node.matrix)
    if is_extreme(node) and known.is_nonnegative(node):
        if node.is_Add:
            return Call("np.logaddexp({0}, {1})", (), *map(logarithm, node.as_two_terms()))
        total = logarithm(node.function)
        for limit in node.limits:
            total = LogSum(total, limit)
        return total
    return Call("np.log({0})" if node.is_positive and node.is_Symbol else "_log({0})", (), node)


def general_entry(node: Basic, known: Variables) -> tuple[Expr, list[Plate]]:
    """A scalar, vector or matrix at fresh indices, with their ranges."""
    if not is_matrix(node):
        return node, []
    plates = [index_over(size) for size in sizes_of(node)]
    return entry_at(node, [plate.variable for plate in plates], known), plates
