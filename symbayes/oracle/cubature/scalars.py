"""Rewrites a density for arrays: matrices as their entries, and products as sums of logarithms that cannot overflow."""

from functools import lru_cache

import sympy
from sympy import Add, Basic, Expr, Mul, Piecewise, Product, S, Sum, Tuple, pi

from symbayes.errors import UnsupportedError
from symbayes.oracle.numerical.bulk import LOG_GAMMAS
from symbayes.special import (
    Det,
    Diagonal,
    Element,
    Fold,
    Log1p,
    MatrixMean,
    MatrixSum,
    Member,
    MultiGamma,
    NormalDensity,
    Phi,
    Scalar,
    Stack,
    Trace,
    cases,
    free,
    over,
    rebuild,
    replace,
)
from symbayes.special.array_nodes import Block, Kron, Tabulated, Vec, Window
from symbayes.special.arrays import as_sum
from symbayes.special.base import Node
from symbayes.special.matrices import index_over, is_matrix, split
from symbayes.special.matrix_nodes import Selector, Sized, Unit
from symbayes.special.requirements import Either, Where
from symbayes.special.sequences import Binder, Mean


class Log(Node):
    """The logarithm, which SymPy leaves alone."""


class LogGamma(Node):
    """log Γ(x)."""


class LogPhi(Node):
    """log Φ(z)."""


class LogSum(Node):
    """LogSum(c₁, x₁, c₂, x₂, …) is log(c₁ exp(x₁) + c₂ exp(x₂) + …)."""


class LogTotal(Binder):
    """LogTotal(c, x, plate) is the logarithm of the sum of c exp(x) over the plate."""

    bound_symbols = property(lambda self: (self.args[2][0],))


class LogFold(Node):
    """The logarithm of a `Fold` that is proportional to its one vector of state, which can therefore be rescaled."""


class Grid(Binder):
    """Grid(body, rows, columns) is the matrix of a scalar over two plates."""

    bound_symbols = property(lambda self: (self.args[1][0], self.args[2][0]))


class Inverted(Node):
    """The inverse of a `Grid`."""


class LogDet(Node):
    """The logarithm of the determinant of a `Grid`."""


@lru_cache(maxsize=1 << 14)
def scalar(node: Basic) -> Basic:
    """The same value, with no matrix operation and with stable logarithms."""
    if not node.args or node.is_symbol:
        return node
    if isinstance(node, (Where, Either)):
        return scalar(node.args[0])
    if isinstance(node, sympy.log):
        return logarithm(node.args[0])
    if isinstance(node, Log1p) and _has_exponent(node.args[0]):
        return logarithm(1 + node.args[0])
    if isinstance(node, Element) and is_matrix(node.base):
        return entry(node.base, *map(scalar, node.indices))
    if isinstance(node, Scalar):
        return entry(node.matrix, S.One, S.One)
    if isinstance(node, Trace):
        plate = index_over(node.matrix.shape[0])
        return over(Sum, entry(node.matrix, plate.variable, plate.variable), plate)
    if isinstance(node, (Det, MultiGamma, sympy.beta, sympy.binomial)):
        return sympy.exp(logarithm(node), evaluate=False)
    if is_matrix(node):
        return grid(node)
    return rebuild(node, tuple(map(scalar, node.args)))


@lru_cache(maxsize=1 << 10)
def grid(matrix: Basic) -> Expr:
    rows, columns = map(index_over, map(S, matrix.shape))
    column = S.One if matrix.shape[1] == 1 else columns.variable
    return Grid(entry(matrix, rows.variable, column), Tuple(*rows), Tuple(*columns))


def entry(matrix: Basic, row: Expr, column: Expr = S.One) -> Expr:
    """One entry as a scalar formula."""
    place = (row,) if matrix.shape[1] == 1 else (row, column)
    if isinstance(matrix, sympy.MatrixSymbol):
        return Element(matrix, *place)
    if isinstance(matrix, Member):
        indices = tuple(map(scalar, matrix.indices))
        return entry(matrix.base, indices[0], row) if is_matrix(matrix.base) else Element(matrix.base, *indices, *place)
    if isinstance(matrix, (Sized, Where)):
        return entry(matrix.args[0], row, column) if is_matrix(matrix.args[0]) else Element(matrix.args[0], *place)
    if isinstance(matrix, sympy.MatrixBase):
        rows = [Tuple(*map(scalar, each)) for each in matrix.tolist()]
        return Element(Tuple(*rows), row, column)
    if isinstance(matrix, sympy.MatMul):
        return _entry_of_product(matrix, row, column)
    if isinstance(matrix, sympy.MatAdd):
        return Add(*(entry(term, row, column) for term in matrix.args))
    if isinstance(matrix, sympy.Transpose):
        return entry(matrix.arg, column, row)
    if isinstance(matrix, sympy.Inverse):
        return Element(Inverted(grid(matrix.arg)), row, column)
    if isinstance(matrix, sympy.ZeroMatrix):
        return S.Zero
    if isinstance(matrix, (sympy.Identity, Diagonal, Unit)):
        same = sympy.KroneckerDelta(row, scalar(matrix.position) if isinstance(matrix, Unit) else column)
        return same * entry(matrix.args[0], row) if isinstance(matrix, Diagonal) else same
    if isinstance(matrix, Window):
        return sympy.KroneckerDelta(row + scalar(matrix.first) - 1, column)
    if isinstance(matrix, Selector):
        return sympy.KroneckerDelta(row, (scalar(matrix.position) - 1) * matrix.shape[1] + column)
    if isinstance(matrix, Tabulated):
        return scalar(matrix.at(row, column))
    if isinstance(matrix, (Block, Kron, Vec)):
        return entry(as_sum(matrix), row, column)
    if isinstance(matrix, Stack):
        return replace(scalar(matrix.body), {matrix.plate.variable: row + matrix.plate.lower - 1})
    if isinstance(matrix, (MatrixSum, MatrixMean)):
        body = entry(matrix.body, row, column)
        return over(Sum, body, matrix.plate) if isinstance(matrix, MatrixSum) else Mean(body, matrix.plate)
    raise UnsupportedError(f"the matrix {matrix} cannot be evaluated on a grid")


def _entry_of_product(matrix: Basic, row: Expr, column: Expr) -> Expr:
    coefficient, (first, *others) = split(matrix)
    if not others:
        return scalar(coefficient) * entry(first, row, column)
    plate = index_over(S(first.shape[1]))
    between = S.One if plate.upper == 1 else plate.variable
    body = entry(first, row, between) * entry(sympy.MatMul(*others) if others[1:] else others[0], between, column)
    return scalar(coefficient) * (body if plate.upper == 1 else over(Sum, body, plate))


@lru_cache(maxsize=1 << 14)
def logarithm(node: Expr) -> Expr:
    """log(node), where the node is not negative."""
    if isinstance(node, Piecewise):
        return cases(*((logarithm(value), scalar(condition)) for value, condition in node.args))
    coefficient, exponent = _scaled(node)
    if coefficient is S.One:
        return exponent
    if coefficient.is_Pow and coefficient.exp.is_Integer:  # the sign of an odd power is that of its base
        base = coefficient.base
        return exponent + coefficient.exp * Log(sympy.Abs(base, evaluate=False) if coefficient.exp.is_even else base)
    return exponent + (S.NegativeInfinity if coefficient is S.Zero else Log(coefficient))


def _scaled(node: Expr) -> tuple[Expr, Expr]:
    """c and x, where the node is c exp(x). Every factor that may overflow goes into x."""
    plain, logs = [], []
    for factor in Mul.make_args(node):
        if (found := _logarithm_of_factor(factor)) is None:
            plain.append(scalar(factor))
        else:
            logs.append(found)
    return Mul(*plain), Add(*logs)


def _has_exponent(node: Expr) -> bool:
    return _scaled(node)[1] is not S.Zero


def _logarithm_of_factor(node: Expr) -> Expr | None:
    """None for a factor that is safe to compute as it stands, or that may be negative."""
    if isinstance(node, (Where, Either)):
        return _logarithm_of_factor(node.args[0])
    if node is S.Exp1:
        return S.One
    if isinstance(node, sympy.exp):
        return scalar(node.args[0])
    if node.is_Pow:
        base = _logarithm_of_factor(node.base) if node.exp.is_Integer else logarithm(node.base)
        return None if base is None else scalar(node.exp) * base
    if isinstance(node, NormalDensity):
        return -(scalar(node.args[0]) ** 2) / 2 - Log(2 * pi) / 2
    if isinstance(node, Phi):
        return LogPhi(scalar(node.args[0]))
    if type(node) in LOG_GAMMAS:
        return Add(*(sign * LogGamma(scalar(x)) for sign, x in LOG_GAMMAS[type(node)](*node.args)))
    if isinstance(node, MultiGamma):
        return logarithm(node.as_product())
    if isinstance(node, Det):
        return LogDet(grid(node.matrix))
    if isinstance(node, Product):
        return over(Sum, logarithm(node.function), *node.limits)
    if isinstance(node, Fold) and len(node.args[1]) == 1 and is_matrix(state := node.args[1][0]):
        fold = scalar(node)
        return LogFold(fold) if all(_is_proportional(part, state) for part in (fold.args[0], *fold.args[3])) else None
    if isinstance(node, Piecewise) and all(value.is_nonnegative or _is_positive(value) for value, _ in node.args):
        return logarithm(node)
    return _logarithm_of_sum(node) if node.is_Add or isinstance(node, Sum) else None


def _is_positive(node: Expr) -> bool:
    coefficient, exponent = _scaled(node)
    return exponent is not S.Zero and not coefficient.could_extract_minus_sign()


def _logarithm_of_sum(node: Expr) -> Expr | None:
    if isinstance(node, Sum):
        *inner, plate = node.limits
        coefficient, exponent = _scaled(over(Sum, node.function, *inner) if inner else node.function)
        is_positive = exponent is not S.Zero and not coefficient.could_extract_minus_sign()
        return LogTotal(coefficient, exponent, plate) if is_positive else None
    if isinstance(rest := 1 - node, Phi):
        return LogPhi(-scalar(rest.args[0]))
    if rest.is_Pow and rest.exp == -1 and isinstance(odds := rest.base - 1, sympy.exp):
        return -LogSum(S.One, S.Zero, S.One, -scalar(odds.args[0]))  # 1 − expit(z) is expit(−z)
    pairs = [_scaled(term) for term in node.args]
    if all(exponent is S.Zero for _, exponent in pairs) or any(c.could_extract_minus_sign() for c, _ in pairs):
        return None
    return LogSum(*(part for pair in pairs for part in pair))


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
