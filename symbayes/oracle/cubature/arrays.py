"""Evaluates a scalar expression over NumPy arrays.

The last axis runs over the nodes of a grid, and each loop puts one more axis in front. As in the exact program, a
subexpression is computed once, in the outermost scope that binds its symbols.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial, reduce
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Basic, Tuple

from symbayes import special
from symbayes.errors import UnsupportedError
from symbayes.lowering.definitions import definition, peel
from symbayes.lowering.nodes import Log, LogDet, LogGamma, LogPhi, LogSum, LogTotal, ScaledBesselI, ScaledBesselK
from symbayes.oracle.cubature.scalars import Grid, Inverted, LogFold
from symbayes.special import Element, Fold, free

Rule = Callable[["Scope", Any], Any]
RULES: dict[type, Rule] = {}
LARGEST_EXPONENT, STRETCH = 700, 1 << 15
ONE, ZERO = sympy.S.One, sympy.S.Zero


class Table(NamedTuple):
    """An array whose first `rank` axes are its own. The others are those of the scope that made it."""

    array: np.ndarray
    rank: int


class Scope:
    """Values of some symbols, and of all that has been computed from them. `depth` counts the axes in use."""

    def __init__(
        self, values: dict[Basic, Any], parent: Scope | None = None, axes: int = 0, names: Iterable[Basic] | None = None
    ) -> None:
        self.known, self.parent = values, parent
        self.names = frozenset(values if names is None else names)
        self.depth: int = (parent.depth if parent else 1) + axes
        self.width: int = parent.width if parent else 1
        """How many nodes there are."""
        self.notes: dict[Any, Any] = {}
        self.chosen: dict[Basic, int] = parent.chosen if parent else {}
        """The one term to keep of some `LogSum`s, in the search for each term's peak."""

    def home(self, names: frozenset[Basic]) -> Scope:
        scope = self
        while scope.parent is not None and names.isdisjoint(scope.names):
            scope = scope.parent
        return scope

    def __call__(self, node: Basic) -> Any:
        scope = self.home(free(node))
        if (value := scope.known.get(node)) is None:
            value = scope.known[node] = _rule(node.__class__)(scope, node)
        return value

    def whole(self, node: Basic) -> int:
        return round(float(np.ravel(self(node))[0]))

    def looping(self, index: Basic, lower: Basic, upper: Basic) -> tuple[Scope, Any]:
        """The scope inside a loop; and where the loop is ragged, which terms count."""
        first, last = self(lower), self(upper)
        count = max(int(np.max(last - first, initial=-1)) + 1, 0)
        values = first + np.arange(count, dtype=float).reshape(-1, *(1,) * self.depth)
        return Scope({index: values}, self, 1), None if np.size(last - first) == 1 else values <= last


@cache
def _rule(kind: type) -> Rule:
    return next((RULES[base] for base in kind.__mro__ if base in RULES), _by_definition)


def _by_definition(scope: Scope, node: Basic) -> Any:
    if (plainer := definition(node)) is None:
        raise UnsupportedError(f"{type(node).__name__} cannot be evaluated on a grid")
    return scope(plainer)


def rule(*kinds: type) -> Callable[[Rule], Rule]:
    def register(evaluate: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, evaluate))
        return evaluate

    return register


def scipy_special() -> Any:
    return import_module("scipy.special")  # slow to load


def _scipy(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(scipy_special(), name)(*arguments)


def _in_turn(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *values: reduce(function, values)


FUNCTIONS: dict[type, Callable[..., Any]] = {
    sympy.exp: np.exp,
    sympy.log: np.log,
    Log: np.log,
    special.Log1p: np.log1p,
    special.Expm1: np.expm1,
    sympy.Abs: np.abs,
    sympy.sign: np.sign,
    sympy.floor: np.floor,
    sympy.Max: _in_turn(np.maximum),
    sympy.Min: _in_turn(np.minimum),
    **{getattr(sympy, name): getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{
        getattr(sympy, f"a{name}"): getattr(np, f"arc{name}")
        for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]
    },
    sympy.And: _in_turn(np.logical_and),
    sympy.Or: _in_turn(np.logical_or),
    sympy.Not: np.logical_not,
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    special.BetaI: lambda a, b, x, _: scipy_special().betainc(a, b, x),
    **{getattr(sympy, name): _scipy(name) for name in ("gamma", "erf", "erfc", "polygamma")},
    sympy.loggamma: _scipy("gammaln"),
    LogGamma: _scipy("gammaln"),
    LogPhi: _scipy("log_ndtr"),
    special.Phi: _scipy("ndtr"),
    special.PhiInverse: _scipy("ndtri"),
    special.GammaP: _scipy("gammainc"),
    special.GammaQ: _scipy("gammaincc"),
    special.BesselK: _scipy("kv"),
    special.BesselI: _scipy("iv"),
    ScaledBesselK: _scipy("kve"),
    ScaledBesselI: _scipy("ive"),
    special.HurwitzZeta: _scipy("zeta"),
}


@rule(*FUNCTIONS)
def _apply(scope: Scope, node: Basic) -> Any:
    return next(FUNCTIONS[kind] for kind in type(node).__mro__ if kind in FUNCTIONS)(*map(scope, node.args))


rule(sympy.Number, sympy.NumberSymbol)(lambda scope, node: np.float64(float(node)))
rule(special.Held)(lambda scope, node: scope(special.unhold(node)))
rule(sympy.logic.boolalg.BooleanAtom)(lambda scope, node: np.bool_(bool(node)))
rule(special.Undefined)(lambda scope, node: np.float64(np.nan))
rule(special.Length)(lambda scope, node: np.float64(scope(node.args[0]).array.shape[int(node.args[1]) - 1]))
rule(special.Data)(lambda scope, node: Table(node.array.astype(float)[..., None], node.array.ndim))


def _smallest_first(values: Iterable[Any]) -> list[Any]:
    return sorted(values, key=lambda value: value.size)


@rule(sympy.Mul)
def _multiply(scope: Scope, node: Basic) -> Any:
    return reduce(operator.mul, _smallest_first(map(scope, node.args)))


@rule(sympy.Add)
def _add(scope: Scope, node: Basic) -> Any:
    """Terms that are a column of data times a row of nodes, as in a linear predictor, are one product of matrices."""
    if scope.depth != 2:
        return reduce(operator.add, _smallest_first(map(scope, node.args)))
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


@rule(sympy.Pow)
def _power(scope: Scope, node: Basic) -> Any:
    base = scope(node.base)
    if node.exp.is_Rational and (simple := _POWERS.get(node.exp)):
        return simple(base)
    return base ** scope(node.exp)


_POWERS: dict[Any, Callable[[Any], Any]] = {
    sympy.S(2): np.square,
    sympy.S(-1): np.reciprocal,
    sympy.S(-2): lambda x: 1 / (x * x),
    sympy.S.Half: np.sqrt,
    -sympy.S.Half: lambda x: 1 / np.sqrt(x),
}


@rule(sympy.Piecewise)
def _choose(scope: Scope, node: Basic) -> Any:
    result: Any = np.float64(np.nan)
    for value, condition in reversed(node.args):
        result = scope(value) if condition is sympy.true else np.where(scope(condition), scope(value), result)
    return result


@rule(LogSum)
def _log_sum(scope: Scope, node: Basic) -> Any:
    pairs = node.terms
    if node in scope.chosen:
        pairs = [pairs[scope.chosen[node]]]
    if len(pairs) == 2 and pairs[0][1] is ZERO and pairs[0][0] is pairs[1][0] is ONE:
        x = scope(pairs[1][1])
        return np.log1p(np.exp(x)) if np.max(x, initial=0) < LARGEST_EXPONENT else np.logaddexp(0, x)
    exponents = [scope(x) if c is ONE or scope(c).all() else np.where(scope(c), scope(x), -np.inf) for c, x in pairs]
    top = np.maximum(reduce(np.maximum, exponents), -1e300)
    terms = (
        np.exp(x - top) if c is ONE else scope(c) * np.exp(x - top) for (c, _), x in zip(pairs, exponents, strict=True)
    )
    return np.log(reduce(operator.add, terms)) + top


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
    if plate[1].is_infinite or plate[2].is_infinite:
        raise UnsupportedError("an infinite series cannot be evaluated on a grid")
    (combine, neutral), (inner, counted) = _REDUCTIONS[kind], scope.looping(*plate)
    if kind is sympy.Sum and counted is None and body.is_Mul and body not in inner.known:
        *small, large = _smallest_first(map(inner, body.args))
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


def _stacked(scope: Scope, parts: list[Any]) -> Table:
    rank = parts[0].rank if type(parts[0]) is Table else 0
    arrays = [part.array if rank else np.asarray(part) for part in parts]
    padded = (x.reshape(*x.shape[:rank], *(1,) * (scope.depth + rank - x.ndim), *x.shape[rank:]) for x in arrays)
    return Table(np.stack(np.broadcast_arrays(*padded)), rank + 1)


rule(Tuple)(lambda scope, node: _stacked(scope, list(map(scope, node.args))))


def look_up(table: Table, indices: list[Any]) -> Any:
    """An index that is out of range is in a branch or a term that does not count."""
    array, rank = table
    places = [
        np.clip(index - 1, 0, size - 1).astype(np.intp)
        for index, size in zip(indices, array.shape[:rank], strict=False)
    ]
    is_whole = len(places) == rank or all(size == 1 for size in array.shape[len(places) : rank])
    if not is_whole:
        own = [np.arange(1, size + 1) for size in array.shape[len(places) : rank]]
        depth = max(array.ndim - rank, *map(np.ndim, indices))
        spread = [axis.reshape(*axis.shape, *(1,) * depth) for axis in np.ix_(*own)]
        return Table(look_up(table, [*indices, *spread]), len(own))
    places += [np.intp(0)] * (rank - len(places))
    if all(place.ndim == 0 for place in places):
        return array[tuple(places)]
    if array.ndim == rank + 1 and all(place.shape[-1:] in ((), (1,)) for place in places):
        return array[tuple(place[..., 0] if place.ndim else place for place in places)]
    return array[(*places, *np.ix_(*map(np.arange, array.shape[rank:])))]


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


@lru_cache(maxsize=256)
def _inputs(node: Basic, state: frozenset[Basic], time: Basic) -> frozenset[Basic]:
    """The largest scalars in a step that depend on the time, but not on the state or on a loop in the step."""
    if time not in free(node) or isinstance(node, Grid):
        return frozenset()
    if free(node).isdisjoint(state) and isinstance(node, sympy.Expr) and not isinstance(node, Inverted):
        return frozenset([node])
    inner = state.union(getattr(node, "bound_symbols", ()))
    return frozenset().union(*(_inputs(part, inner, time) for part in node.args))


def _steps(scope: Scope, fold: Basic, first: int, count: int) -> Iterator[Callable[[list[Any]], list[Any]]]:
    """Each step as a function of the state. What the state does not enter is computed for many times at once."""
    _, names, _, step, (time, *_) = fold.args
    inputs, length = _inputs(step, frozenset(names), time), max(STRETCH // scope.width, 1)
    for start in range(first, first + count, length):
        times = np.arange(start, min(start + length, first + count), dtype=float)
        ahead = Scope({time: times.reshape(-1, *(1,) * scope.depth)}, scope, 1)
        columns = {
            part: value for part in inputs if type(value := ahead(part)) is np.ndarray and value.ndim == ahead.depth
        }
        for k, now in enumerate(times):
            known = {time: now, **{part: column[k % len(column)] for part, column in columns.items()}}
            yield partial(_step, scope, known, names, step)


def _step(scope: Scope, known: dict[Basic, Any], names: Tuple, step: Tuple, state: list[Any]) -> list[Any]:
    own = [next(iter(known)), *names]
    return list(map(Scope(known | dict(zip(names, state, strict=True)), scope, 0, own), step))


@rule(Fold)
def _fold(scope: Scope, node: Basic) -> Any:
    """Where the end varies along a plate, the recurrence runs once and each row picks its state."""
    result, names, start, step, (time, lower, upper) = node.args
    first, last = scope.whole(lower), scope(upper)
    if np.ptp(scope(lower)):
        raise UnsupportedError("a recurrence whose start varies along a plate cannot be evaluated on a grid")
    if np.size(last) == 1:
        if (run := node.args[1:]) not in scope.notes:  # each entry of the last state may be a node of its own
            state = list(map(scope, start))
            for advance in _steps(scope, node, first, scope.whole(upper) + 1 - first):
                state = advance(state)
            scope.notes[run] = state
        state = scope.notes[run]
    else:
        home = scope.home(free(start) | free(step).difference(node.bound_symbols))
        key, steps = (names, start, step, time, first), max(int(last.max()) - first + 1, 0)
        if key not in home.notes or len(home.notes[key][0].array) <= steps:
            states = [list(map(home, start))]
            for advance in _steps(home, node, first, steps):
                states.append(advance(states[-1]))
            home.notes[key] = [_stacked(home, list(history)) for history in zip(*states, strict=True)]
        wanted = free(result)
        state = [
            look_up(history, [last - first + 2]) if name in wanted else None
            for name, history in zip(names, home.notes[key], strict=True)
        ]
    return Scope(dict(zip(names, state, strict=True)), scope)(result)


@rule(LogFold)
def _log_fold(scope: Scope, node: Basic) -> Any:
    fold = node.args[0]
    result, (name,), (start,), _, (_, lower, upper) = fold.args
    if np.ptp(scope(lower)) or np.ptp(scope(upper)):
        return np.log(scope(fold))
    state, scale = scope(start), 0
    for advance in _steps(scope, fold, scope.whole(lower), scope.whole(upper - lower) + 1):
        top = np.maximum(np.abs(state.array).max(axis=tuple(range(state.rank))), 1e-300)
        (state,), scale = advance([Table(state.array / top, state.rank)]), scale + np.log(top)
    return np.log(Scope({name: state}, scope)(result)) + scale
