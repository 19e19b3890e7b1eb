"""What the lowering leaves to a sweep: how a product of matrices is summed, and how a factor's logarithm is taken."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import sympy
from sympy import Add, Basic, Expr, Mul, S, Tuple
from sympy.core.symbol import Str

from symbayes import special
from symbayes.lowering.entries import Entries, delta, summed
from symbayes.lowering.logs import LogScale
from symbayes.lowering.nodes import Log
from symbayes.render.code.sweeps.variables import Variables
from symbayes.special import Element
from symbayes.special.base import Node, as_text
from symbayes.special.matrices import index_over, transpose


class Call(Node):
    """Call(template, shape, *operands): a NumPy function of whole vectors and matrices, with a result of that shape."""

    def __new__(cls, template: str | Str, shape: Any, *operands: Basic) -> Expr:
        return Expr.__new__(cls, as_text(template), Tuple(*shape), *operands)


class Grouped(Node):
    """A factor that is computed by itself, whatever order the rest of its product takes."""


def entries_of(known: Variables) -> Entries:
    return Entries(partial(_chained, known))


def _chained(known: Variables, parts: list[Basic], row: Expr, column: Expr) -> Expr:
    """One sum over all inner indices, whose order `contraction` picks."""
    entry = entries_of(known)

    def factor(part: Basic, i: Expr, j: Expr) -> Expr:
        if isinstance(part, Call):
            return Element(part, i, j)
        if not isinstance(part, sympy.MatPow):
            return entry(part, i, j)
        if isinstance(part.base, special.Diagonal):
            return delta(i, j) / entry(part.base.args[0], i)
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
                Grouped(_chained(known, [whitener, *others], inner.variable, end))
                for others, end in ((left, row), (right, column))
            )
            return summed(Mul(*sides), inner)
    widths = [part.args[1][1] if isinstance(part, Call) else part.shape[1] for part in parts[:-1]]
    inner_plates = [None if width == 1 else index_over(S(width)) for width in widths]
    indices = [row, *(plate.variable if plate else S.One for plate in inner_plates), column]
    factors = (factor(part, *ends) for part, ends in zip(parts, pairwise(indices), strict=True))
    return summed(Mul(*factors), *filter(None, inner_plates))


class LogSizes(LogScale):
    """Its logarithms are of sizes, with a term for each factor, so that a draw can drop those that it does not need."""

    def log_of_factor(self, factor: Expr) -> Expr:
        if factor.is_Number:
            return special.log(abs(factor))
        if factor.is_Mul:
            return Add(*map(self.log_of_factor, factor.args))
        if factor.is_Pow:
            return factor.exp * self.log_of_factor(factor.base)
        if isinstance(factor, (special.Where, special.Either)):
            return self.logarithm(factor.args[0])
        return self.logarithm(factor) if isinstance(factor, sympy.Piecewise) else Log(factor)


def log_size(node: Expr, known: Variables) -> Expr:
    """log |node|, with no part that overflows."""
    return LogSizes(known.is_nonnegative).logarithm(node)
