"""A model's own expressions in floats, at many points at once. It shares no code with what evaluates an answer.

Axis 0 of every array runs over the points, and has length 1 where the value is the same at all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
from scipy import special
from sympy import Basic, Integral, MatrixBase, MatrixSymbol, Piecewise, Product, S, Sum, Tuple

from symbayes.calculus.nodes import dimensions
from symbayes.errors import UnsupportedError
from symbayes.special import Element, Generic, Held, Length, Member, MultiGamma, free
from symbayes.special.array_nodes import Tabulated
from symbayes.special.matrices import is_matrix
from symbayes.special.requirements import Wrapper

SERIES_TERMS = 60
LARGEST_BATCH, _IS_NESTED = 2**16, object()
Array = Any
Values = Mapping[Any, Array]
"""By name, or by the node itself for a bound variable."""


def _folded(operation: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *parts: reduce(operation, parts)


def _equal(left: Array, right: Array) -> Array:
    close: Array = np.isclose(left, right, rtol=1e-14, atol=0)
    return close.reshape(len(close), -1).all(axis=1)


def _product(*parts: Array) -> Array:
    matrices = [part for part in parts if part.ndim == 3]
    scale = reduce(np.multiply, (part for part in parts if part.ndim == 1), np.ones(1))
    return scale[:, None, None] * reduce(np.matmul, matrices) if matrices else scale


def _inverse(matrix: Array) -> Array:
    """NaN where rounding would leave no digit of it."""
    is_sound = abs(np.linalg.det(matrix)) > 1e-12 * abs(np.diagonal(matrix, axis1=1, axis2=2).prod(axis=1))
    is_sound = is_sound[:, None, None]
    return np.where(is_sound, np.linalg.inv(np.where(is_sound, matrix, np.eye(matrix.shape[1]))), np.nan)


def _power(base: Array, exponent: Array) -> Array:
    if base.ndim < 3:
        return base**exponent
    return np.linalg.matrix_power(_inverse(base) if exponent[0] < 0 else base, abs(int(exponent[0])))


def _stacked(*parts: Array) -> Array:
    return np.stack(np.broadcast_arrays(*parts), axis=1)


def _kron(first: Array, second: Array) -> Array:
    whole = first[:, :, None, :, None] * second[:, None, :, None, :]
    return whole.reshape(len(whole), first.shape[1] * second.shape[1], -1)


def _block(width: Array, *parts: Array) -> Array:
    step, count = int(width[0]), max(map(len, parts))
    blocks = [np.broadcast_to(part, (count, *part.shape[1:])) for part in parts]
    return np.block([blocks[start : start + step] for start in range(0, len(blocks), step)])


def _chosen(options: Iterable[tuple[Array, Array]]) -> Array:
    result = np.full(1, np.nan)
    for value, condition in reversed(list(options)):
        result = np.where(condition.reshape(-1, *[1] * (value.ndim - 1)), value, result)
    return result


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Add": _folded(np.add),
    "Alternatives": _folded(np.add),
    "Convergent": lambda integral, *_: integral,
    "Mul": _product,
    "Pow": _power,
    "MatPow": _power,
    "HadamardProduct": _folded(np.multiply),
    "Max": _folded(np.maximum),
    "Min": _folded(np.minimum),
    "And": _folded(np.logical_and),
    "Or": _folded(np.logical_or),
    "Not": np.logical_not,
    "ITE": np.where,
    "Equality": _equal,
    "Unequality": lambda a, b: ~_equal(a, b),
    "LessThan": lambda a, b: (a < b) | _equal(a, b),
    "GreaterThan": lambda a, b: (a > b) | _equal(a, b),
    "StrictLessThan": lambda a, b: (a < b) & ~_equal(a, b),
    "StrictGreaterThan": lambda a, b: (a > b) & ~_equal(a, b),
    "KroneckerDelta": lambda a, b: 1.0 * (a == b),
    **{
        name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tan", "cosh", "sinh", "tanh", "floor", "sign")
    },
    **{name: getattr(special, name) for name in ("gamma", "beta", "erf", "erfc", "factorial", "polygamma")},
    "Abs": np.abs,
    "ceiling": np.ceil,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "Log1p": np.log1p,
    "Expm1": np.expm1,
    "loggamma": special.gammaln,
    "binomial": special.binom,
    "Phi": special.ndtr,
    "PhiInverse": special.ndtri,
    "NormalDensity": lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi),
    "GammaP": special.gammainc,
    "GammaQ": special.gammaincc,
    "BetaI": lambda a, b, x, _: special.betainc(a, b, x),
    "BesselK": special.kv,
    "BesselI": special.iv,
    "ParabolicD": lambda order, z: special.pbdv(order, z)[0],
    "TricomiU": special.hyperu,
    "FaddeevaRe": lambda x, y: special.wofz(x + 1j * y).real,
    "FaddeevaIm": lambda x, y: special.wofz(x + 1j * y).imag,
    "HurwitzZeta": special.zeta,
    "Hyp1F1": special.hyp1f1,
    "Hyp2F1": special.hyp2f1,
    **dict.fromkeys(("Undefined", "ComplexInfinity", "ImaginaryUnit"), lambda: np.full(1, np.nan)),
    "Tuple": _stacked,
    "Transpose": lambda matrix: matrix.swapaxes(1, 2),
    "Scalar": lambda matrix: matrix[:, 0, 0],
    "Det": np.linalg.det,
    "Trace": lambda matrix: np.trace(matrix, axis1=1, axis2=2),
    "Diagonal": lambda vector: vector * np.eye(vector.shape[1]),
    "Identity": lambda size: np.eye(int(size[0]))[None],
    "ZeroMatrix": lambda rows, columns: np.zeros((1, int(rows[0]), int(columns[0]))),
    "Unit": lambda place, size: 1.0 * (np.arange(1, size[0] + 1)[:, None] == place[:, None, None]),
    "Window": lambda first, count, size: np.eye(int(count[0]), int(size[0]), int(first[0]) - 1)[None],
    "Vec": lambda matrix: matrix.swapaxes(1, 2).reshape(len(matrix), -1, 1),
    "Kron": _kron,
    "Block": _block,
    "Sized": lambda matrix, rows, _: matrix.reshape(len(matrix), int(rows[0]), -1),
}
_LOOPS: dict[str, Callable[[list[Array]], Array]] = {
    **dict.fromkeys(("Sum", "MatrixSum"), lambda terms: sum(terms, np.zeros(1))),
    **dict.fromkeys(("Mean", "MatrixMean"), lambda terms: sum(terms, np.zeros(1)) / max(len(terms), 1)),
    "Product": lambda terms: _product(*terms),
    "Largest": lambda terms: reduce(np.maximum, terms, np.full(1, -np.inf)),
    "Smallest": lambda terms: reduce(np.minimum, terms, np.full(1, np.inf)),
    "Stack": lambda terms: _stacked(*terms)[:, :, None],
}
_LOGARITHMS: dict[str, Callable[..., Array]] = {
    "exp": lambda x: x,
    "gamma": special.gammaln,
    "factorial": lambda n: special.gammaln(n + 1),
    "beta": special.betaln,
    "binomial": lambda n, k: -special.betaln(k + 1, n - k + 1) - np.log(n + 1),
    "Phi": special.log_ndtr,
}


def _entry(table: Mapping[str, Any], node: Basic) -> Any:
    return next((table[kind.__name__] for kind in type(node).__mro__ if kind.__name__ in table), None)


def value_of(node: Basic, values: Values) -> Array:
    """Scalars have one axis, and vectors and matrices three."""
    if node in values:
        return values[node]
    if isinstance(node, (MatrixSymbol, Member)):
        is_member = isinstance(node, Member)
        whole = _indexed(value_of(node.base, values), node.indices, values) if is_member else values[node.name]
        return whole.reshape(len(whole), size_of(node.shape[0], values), -1)
    if node.is_Symbol:
        return values[node.name]
    if node.is_Number or node.is_NumberSymbol or isinstance(node, Held):
        return np.full(1, float(getattr(node, "value", node)))
    if node.is_Boolean and not node.args:
        return np.full(1, bool(node))
    if isinstance(node, Element):
        entry = _indexed(value_of(node.base, values), node.indices, values)
        return entry if is_matrix(node) or entry[0].size > 1 else entry.reshape(-1)
    if isinstance(node, Length):
        return np.full(1, float(value_of(node.args[0], values).shape[node.args[1]]))
    if isinstance(node, MatrixBase):
        return value_of(Tuple(*node), values).reshape(-1, *node.shape)
    if isinstance(node, (Piecewise, Wrapper)):
        return _by_cases(value_of, node, values)
    if isinstance(node, MultiGamma):
        return value_of(node.as_product(), values)
    if isinstance(node, Integral):
        return _integral(node, values)
    if isinstance(node, Tabulated):
        entries = _stacked(*(value_of(node.body, at) for at in members(node.plates, values)))
        return entries.reshape(len(entries), size_of(node.shape[0], values), -1)
    if isinstance(node, Sum) and len(node.limits) == 1 and node.limits[0][2] is S.Infinity:
        return _series(node, values)
    if loop := _entry(_LOOPS, node):
        return loop([value_of(node.args[0], at) for at in members(node.args[:0:-1], values)])
    if function := _entry(_FUNCTIONS, node):
        return function(*(value_of(part, values) for part in node.args if type(part).__name__ != "Str"))
    raise UnsupportedError(f"it has no float form for {type(node).__name__}")


def log_of(node: Basic, values: Values) -> Array:
    """log |node|, where the value itself may be far beyond the floats."""
    if is_matrix(node):
        return np.log(abs(value_of(node, values)))
    if node.is_Mul:
        return sum(log_of(factor, values) for factor in node.args)
    if node.is_Pow:
        exponent = value_of(node.exp, values)
        return np.where(exponent == 0, 0, exponent * log_of(node.base, values))
    if isinstance(node, (Piecewise, Wrapper)):
        return _by_cases(log_of, node, values)
    if isinstance(node, Product):
        return sum((log_of(node.args[0], at) for at in members(node.args[:0:-1], values)), np.zeros(1))
    if logarithm := _entry(_LOGARITHMS, node):
        return logarithm(*(value_of(part, values) for part in node.args))
    return np.log(abs(value_of(node, values)))


def floats(point: Mapping[str, Any]) -> Values:
    """One point."""
    listed = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in point.items()}
    return {name: _padded(value)[None] for name, value in listed.items()}


def _padded(value: Any) -> Array:
    """A table of floats, with NaN past the end of each row of a ragged one."""
    if not isinstance(value, list) or not any(isinstance(row, list) for row in value):
        return np.array(value, dtype=float)
    rows = list(map(_padded, value))
    deepest = [row for row in rows if row.ndim == max(each.ndim for each in rows)]
    table: Array = np.full((len(rows), *np.max([row.shape for row in deepest], axis=0)), np.nan)
    for place, row in enumerate(rows):
        table[(place, *map(slice, row.shape))] = row if row.size else np.nan
    return table


def size_of(node: Basic, values: Values) -> int:
    size = value_of(node, values)
    if len(size) > 1 or not np.isfinite(size[0]):
        raise UnsupportedError(f"a range that ends at {node} has no fixed length")
    return int(size[0])


def members(plates: Iterable[Any], values: Values) -> Iterator[Values]:
    """The values with each setting of the indices in turn. The plates are outermost first."""
    if not (listed := list(plates)):
        yield values
        return
    (index, lower, upper), *inner = listed
    for place in range(size_of(lower, values), size_of(upper, values) + 1):
        yield from members(inner, {**values, index: np.full(1, float(place))})


def stretched(u: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The real line mapped onto a range, with the logarithm of the slope."""
    has_lower, has_upper = np.isfinite(lower).any(), np.isfinite(upper).any()
    if has_lower and has_upper:
        width = upper - lower
        return lower + width * special.expit(u), np.log(width) + special.log_expit(u) + special.log_expit(-u)
    return (lower + np.exp(u), u) if has_lower else (upper - np.exp(u), u) if has_upper else (u, np.zeros(1))


def _by_cases(route: Callable[[Basic, Values], Array], node: Basic, values: Values) -> Array:
    if isinstance(node, Piecewise):
        return _chosen((route(value, values), value_of(condition, values)) for value, condition in node.args)
    if not isinstance(node, Generic):
        return route(node.args[0], values)
    value, condition, otherwise = node.args
    return _chosen([(route(value, values), value_of(condition, values)), (route(otherwise, values), np.ones(1, bool))])


def _indexed(whole: Array, indices: Iterable[Basic], values: Values) -> Array:
    """An index out of range can only be in a branch that is not taken, so any entry will do for it."""
    whole = whole if whole.size else np.full(np.maximum(whole.shape, 1), np.nan)
    places = [np.nan_to_num(value_of(index, values)) for index in indices]
    inside = (np.clip(place, 1, size).astype(int) - 1 for place, size in zip(places, whole.shape[1:], strict=False))
    return whole[(np.arange(len(whole)), *inside)]


def _series(node: Sum, values: Values) -> Array:
    """By its first terms; NaN where they have not died away, or where they cancel."""
    index, lower, _ = node.limits[0]
    terms = [value_of(node.function, at) for at in members([(index, lower, lower + SERIES_TERMS)], values)]
    whole, size = sum(terms), sum(map(abs, terms))
    return np.where((abs(terms[-1]) + abs(terms[-2]) <= 1e-14 * size) & (abs(whole) >= 1e-14 * size), whole, np.nan)


def _integral(node: Integral, values: Values) -> Array:
    """By two interleaved trapezoid rules; NaN where they differ."""
    *inner, (variable, *ends) = node.limits
    body = Integral(node.function, *inner) if inner else node.function
    own = {key: values[key] for symbol in free(node) for key in (symbol, symbol.name) if key in values}
    count = max(map(len, own.values()), default=1)
    # Nested integrals multiply the number of nodes, so they get fewer.
    step = 1 / 10 if dimensions(node) > 1 or _IS_NESTED in values else 1 / 40
    halves, size = [np.zeros(count), np.zeros(count)], np.zeros(count)
    for half, places in enumerate(np.arange(-4, 4, step).reshape(-1, 2).T):
        for chunk in np.array_split(places, min(len(places), 1 + len(places) * count // LARGEST_BATCH)):
            at = {key: np.concatenate([value] * len(chunk)) if len(value) > 1 else value for key, value in own.items()}
            t = np.repeat(chunk, count)
            x, slope = stretched(np.sinh(t), *(value_of(end, at) for end in ends))
            term = value_of(body, {**at, variable: x, _IS_NESTED: x}) * np.exp(slope) * np.cosh(t) * step
            term = np.nan_to_num(term, posinf=0, neginf=0).reshape(len(chunk), count)
            halves[half], size = halves[half] + term.sum(axis=0), size + abs(term).sum(axis=0)
    return np.where(abs(halves[0] - halves[1]) <= size / 100, sum(halves), np.nan)
