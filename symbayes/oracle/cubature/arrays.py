"""The rules by which a `Scope` evaluates each node over NumPy arrays."""

import operator
from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy import Basic, Tuple

from symbayes import special
from symbayes.lowering.definitions import peel
from symbayes.lowering.nodes import LogDet, LogSum, LogTotal
from symbayes.oracle.cubature.folds import fold, log_fold
from symbayes.oracle.cubature.pointwise import POINTWISE, operation
from symbayes.oracle.cubature.scalars import Grid, Inverted, LogFold
from symbayes.oracle.cubature.scopes import Scope, Table, look_up, rule, stacked
from symbayes.special import Element, Fold


@rule(*POINTWISE)
def _apply(scope: Scope, node: Basic) -> Any:
    function, operands = operation(node)
    return function(*map(scope, operands))


rule(sympy.Number, sympy.NumberSymbol)(lambda scope, node: np.float64(float(node)))
rule(special.Held)(lambda scope, node: scope(special.unhold(node)))
rule(sympy.logic.boolalg.BooleanAtom)(lambda scope, node: np.bool_(bool(node)))
rule(special.Undefined)(lambda scope, node: np.float64(np.nan))
rule(special.Length)(lambda scope, node: np.float64(scope(node.args[0]).array.shape[int(node.args[1]) - 1]))
rule(special.Data)(lambda scope, node: Table(node.array.astype(float)[..., None], node.array.ndim))


@rule(sympy.Add)
def _add(scope: Scope, node: Basic) -> Any:
    """Terms that are a column of data times a row of nodes, as in a linear predictor, are one product of matrices."""
    if scope.depth != 2:
        return _apply(scope, node)
    outer, others = [], []
    for term in node.args:
        values = [scope.known[term]] if term in scope.known else list(map(scope, sympy.Mul.make_args(term)))
        if any(value.ndim == 2 and 1 not in value.shape for value in values):
            others.append(scope(term))
        else:
            sides = ([v for v in values if (v.ndim == 2 and len(v) > 1) is is_column] for is_column in (True, False))
            outer.append([reduce(operator.mul, side, np.ones(1)).ravel() for side in sides])
    if outer:
        columns, rows = (np.stack(np.broadcast_arrays(*side)) for side in zip(*outer, strict=True))
        others.append(columns.T @ rows)
    return reduce(operator.add, others)


@rule(LogSum)
def _log_sum(scope: Scope, node: Basic) -> Any:
    return _apply(scope, LogSum(*node.terms[scope.chosen[node]]) if node in scope.chosen else node)


def _spread(inner: Scope, value: Any, counted: Any, neutral: float) -> np.ndarray:
    """A loop's body along the whole of the loop's axis."""
    (index,) = inner.names
    value = value if counted is None else np.where(counted, value, neutral)
    return np.broadcast_to(value, np.broadcast_shapes(np.shape(value), (len(inner(index)), *(1,) * (inner.depth - 1))))


_REDUCTIONS: dict[type, tuple[np.ufunc, float]] = {
    sympy.Sum: (np.add, 0),
    sympy.Product: (np.multiply, 1),
    special.Largest: (np.maximum, -np.inf),
    special.Smallest: (np.minimum, np.inf),
}


@rule(*_REDUCTIONS)
def _loop(scope: Scope, node: Basic) -> Any:
    (body, plate), kind = peel(node), special.kind_of(node)
    (combine, neutral), (inner, counted) = _REDUCTIONS[kind], scope.looping(*plate)
    if kind is sympy.Sum and counted is None and body.is_Mul and body not in inner.known:
        *small, large = sorted(map(inner, body.args), key=np.size)
        a, b = (_spread(inner, part, None, 0) for part in (reduce(operator.mul, small), large))
        a, b = (a, b) if a.shape[-1] == 1 else (b, a)
        if a.ndim == 3 and a.shape[2] == b.shape[1] == 1:
            return a[:, :, 0].T @ b[:, 0]
        return np.einsum("i...,i...->...", a, b)
    terms = _spread(inner, inner(body), counted, neutral)
    return combine.reduce(terms, axis=0, initial=neutral)


@rule(LogTotal)
def _log_total(scope: Scope, node: Basic) -> Any:
    inner, counted = scope.looping(*node.args[2])
    weights = inner(node.args[0])
    exponents = _spread(inner, np.where(weights == 0, -np.inf, inner(node.args[1])), counted, -np.inf)
    top = exponents.max(axis=0, initial=-1e300)
    return np.log((weights * np.exp(exponents - top)).sum(axis=0)) + top


rule(Tuple)(lambda scope, node: stacked(scope, list(map(scope, node.args))))


rule(Element)(lambda scope, node: look_up(scope(node.base), list(map(scope, node.indices))))


@rule(Grid)
def _grid(scope: Scope, node: Basic) -> Table:
    across = scope.looping(*node.args[2])[0]
    down = across.looping(*node.args[1])[0]
    return Table(np.broadcast_arrays(down(node.args[0]), *(down(index) for index in node.bound_symbols))[0], 2)


def _factored(scope: Scope, matrix: Basic) -> tuple[np.ndarray, np.ndarray]:
    """The matrices with their own axes last, and the identity in place of each singular one; and log det."""
    if (key := ("factored", matrix)) not in scope.notes:
        stack = np.moveaxis(scope(matrix).array, (0, 1), (-2, -1))
        sign, size = np.linalg.slogdet(stack)
        is_regular = np.isfinite(size)[..., None, None]
        scope.notes[key] = np.where(is_regular, stack, np.eye(stack.shape[-1])), np.where(sign > 0, size, np.nan)
    return scope.notes[key]


@rule(Inverted)
def _inverse(scope: Scope, node: Basic) -> Table:
    stack, size = _factored(scope, node.args[0])
    inverse = np.moveaxis(np.linalg.inv(stack), (-2, -1), (0, 1))
    return Table(np.where(np.isinf(size), np.nan, inverse), 2)


rule(LogDet)(lambda scope, node: _factored(scope, node.args[0])[1])


rule(Fold)(fold)
rule(LogFold)(log_fold)
