"""The lowering of a density for arrays: matrices as their entries, and every logarithm on the log scale."""

from functools import lru_cache

import sympy
from sympy import Basic, Expr, Piecewise, S, Sum, Tuple

from symbayes.lowering.definitions import definition
from symbayes.lowering.entries import OF_ENTRIES, Entries, summed
from symbayes.lowering.logs import LogScale, Scaled
from symbayes.special import Det, Diagonal, Element, Fold, Log1p, MultiGamma, free, rebuild
from symbayes.special.base import Node
from symbayes.special.matrices import index_over, is_matrix
from symbayes.special.requirements import Either, Where
from symbayes.special.sequences import Binder


class LogFold(Node):
    """The logarithm of a `Fold` that is proportional to its one vector of state, which can therefore be rescaled."""


class Grid(Binder):
    """Grid(body, rows, columns) is the matrix of a scalar over two plates."""

    bound_symbols = property(lambda self: (self.args[1][0], self.args[2][0]))


class Inverted(Node):
    """The inverse of a `Grid`."""


@lru_cache(maxsize=1 << 14)
def scalar(node: Basic) -> Basic:
    """The same value, with no matrix operation and with stable logarithms."""
    if not node.args or node.is_symbol:
        return node
    if is_matrix(node):
        return _grid(node)
    if isinstance(node, (Where, Either)):
        return scalar(node.args[0])
    if isinstance(node, sympy.log):
        return scalar(definition(node)) if node.args[1:] else logarithm(node.args[0])
    if isinstance(node, Log1p) and _Densities().is_extreme(node.args[0]):
        return logarithm(1 + node.args[0])
    if isinstance(node, Element) and is_matrix(node.base) and not node.base.is_symbol:
        return scalar(_entry(node.base, *node.indices))
    if isinstance(node, OF_ENTRIES):
        return scalar(_entry.scalar(node))
    if isinstance(node, (Det, MultiGamma, sympy.beta, sympy.binomial)):
        return sympy.exp(logarithm(node), evaluate=False)
    return rebuild(node, tuple(map(scalar, node.args)))


@lru_cache(maxsize=1 << 14)
def logarithm(node: Expr) -> Expr:
    """log(node), where the node is not negative."""
    return scalar(_Densities().logarithm(node))


def _grid(matrix: Basic) -> Expr:
    rows, columns = map(index_over, map(S, matrix.shape))
    column = S.One if matrix.shape[1] == 1 else columns.variable
    return Grid(scalar(_entry(matrix, rows.variable, column)), Tuple(*rows), Tuple(*columns))


def _chained(parts: list[Basic], row: Expr, column: Expr) -> Expr:
    """Summed from the right, so that a product with a vector stays thin."""
    first, *others = parts
    if not others:
        return (
            Element(Inverted(first.base), row, column)
            if isinstance(first, sympy.MatPow)
            else _entry(first, row, column)
        )
    if isinstance(first, Diagonal):
        return _entry(first.args[0], row) * _chained(others, row, column)
    plates = [] if first.shape[1] == 1 else [index_over(S(first.shape[1]))]
    between = plates[0].variable if plates else S.One
    return summed(_chained([first], row, between) * _chained(others, between, column), *plates)


_entry = Entries(_chained)


class _Densities(LogScale):
    """A term with no minus sign is taken to be positive. Where the sum of such terms is not, its logarithm is NaN."""

    def __init__(self) -> None:
        super().__init__(lambda node: not self.scaled(node)[0].could_extract_minus_sign())

    def is_plain(self, exponent: Expr) -> bool:
        return bool(exponent.is_Integer)  # a root leaves its product, so that its logarithm is a term of its own

    def _decide(self, node: Basic) -> bool:
        if isinstance(node, Fold):
            return len(node.args[1]) == 1 and is_matrix(node.args[1][0]) and _is_rescalable(node)
        if isinstance(node, Piecewise):
            return all(value.is_nonnegative or self.is_extreme(value) for value, _ in node.args)
        return super()._decide(node)

    def _function(self, node: Expr) -> Scaled:
        return (S.One, LogFold(node)) if isinstance(node, Fold) else super()._function(node)


def _is_rescalable(node: Basic) -> bool:
    result, (state,), _, step, _ = scalar(node).args
    return all(_is_proportional(part, state) for part in (result, *step))


def _is_proportional(node: Basic, state: Basic) -> bool:
    if isinstance(node, Element):
        return node.base == state
    if node.is_Mul:
        moving = [factor for factor in node.args if state in free(factor)]
        return len(moving) == 1 and _is_proportional(moving[0], state)
    if isinstance(node, Piecewise):
        return all(state not in free(test) and (x == 0 or _is_proportional(x, state)) for x, test in node.args)
    parts = node.args if node.is_Add else node.args[:1] if isinstance(node, (Sum, Grid)) else ()
    return bool(parts) and all(_is_proportional(part, state) for part in parts)
