"""Long loops over data in NumPy, on the log scale and with a running bound on the rounding error.

They serve where an integrand needs few digits. Where the bound is too large, the exact loop runs.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from flint import fmpq
from sympy import Basic, Expr, Integral, Product, Sum, Tuple

from symbayes.lowering.logs import LogScale
from symbayes.lowering.nodes import Log, LogGamma, LogPhi
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.loops import compile_range
from symbayes.oracle.numbers import Infinite, Number
from symbayes.oracle.numerical.cache import CACHE
from symbayes.special import Data, Element, Log1p, Root, Where, free, nodes, replace
from symbayes.special.base import Node

FEWEST_TERMS, HIGHEST_GOAL = 48, 40
ROUNDING = 2.0**-53
# NumPy's exp and log are within 2 units in the last place, and SciPy's functions are taken to be within 16.
ELEMENTARY, SPECIAL = 4 * ROUNDING, 32 * ROUNDING
SUMMING = 64 * float(np.finfo(np.longdouble).eps)
TINY = 1e-300
Bounded = tuple[Any, Any]  # values, and bounds on their errors to first order


class Bulk(Node):
    """Bulk(loop) is the loop, by whichever route meets the goal."""


class NotVectorised(Exception):
    """The body of a loop has a function that has no rule here."""


def _add(*terms: Bounded) -> Bounded:
    value, error = terms[0]
    for other, slack in terms[1:]:
        value = value + other
        error = error + slack + ROUNDING * abs(value)
    return value, error


def _multiply(*factors: Bounded) -> Bounded:
    value, error = factors[0]
    for other, slack in factors[1:]:
        error = error * (abs(other) + slack) + abs(value) * (slack + ROUNDING * abs(other)) + TINY
        value = value * other
    return value, error


def _exp(x: Bounded) -> Bounded:
    value = np.exp(x[0])
    return value, value * (np.expm1(x[1]) + ELEMENTARY) + TINY


def _log(x: Bounded) -> Bounded:
    value = np.log(x[0])
    return value, x[1] / abs(x[0] - np.minimum(x[1], x[0])) + ELEMENTARY * abs(value)


def _log_gamma(x: Bounded) -> Bounded:
    from scipy.special import gammaln  # slow to load

    value, steepest = gammaln(x[0]), abs(np.log(x[0])) + 1 / x[0]
    return value, 2 * steepest * x[1] + SPECIAL * (abs(value) + 1)


def _log_phi(x: Bounded) -> Bounded:
    from scipy.special import log_ndtr  # slow to load

    value = log_ndtr(x[0])
    return value, (abs(x[0]) + x[1] + 1) * x[1] + SPECIAL * (abs(value) + 1)


_FUNCTIONS: dict[type, Callable[[Bounded], Bounded]] = {
    sympy.Abs: lambda x: (abs(x[0]), x[1]),
    sympy.exp: _exp,
    Log: _log,
    **dict.fromkeys((LogGamma, sympy.loggamma), _log_gamma),
    LogPhi: _log_phi,
}


class _OfIndex(LogScale):
    """What is free of the index is left to the exact program."""

    def __init__(self, index: Basic) -> None:
        super().__init__(lambda _: False)
        self.index = index

    def _decide(self, node: Basic) -> bool:
        return self.index in free(node) and super()._decide(node)

    def log_of_factor(self, factor: Expr) -> Expr:
        if factor.is_Mul:
            return sympy.Add(*map(self.log_of_factor, factor.args))
        is_root = factor.is_Pow and not factor.exp.is_Integer
        return factor.exp * Log(factor.base) if is_root else super().log_of_factor(factor)


class Vectorised:
    """The body of a loop as steps on arrays. `leaves` are its sequences and what does not depend on the index."""

    def __init__(self, loop: Basic) -> None:
        body, (self.index, *_) = loop.args
        self.multiplies = isinstance(loop, Product)
        self.leaves: list[Basic] = []
        self._steps: list[tuple[Callable[..., Bounded] | None, Any]] = []
        self._slots: dict[Basic, int] = {}
        self._scale = _OfIndex(self.index)
        if any(isinstance(node, Where) for node in nodes(body)):
            raise NotVectorised
        self._result = self._value(self._scale.logarithm(body) if self.multiplies else body)

    def _step(self, operation: Callable[..., Bounded] | None, operands: Any) -> int:
        self._steps.append((operation, operands))
        return len(self._steps) - 1

    def _value(self, node: Basic) -> int:
        if node not in self._slots:
            self._slots[node] = self._new_value(node)
        return self._slots[node]

    def _new_value(self, node: Basic) -> int:
        is_entry = isinstance(node, Element) and node.indices == (self.index,) and self.index not in free(node.base)
        if is_entry or self.index not in free(node):
            self.leaves.append(node.base if is_entry else node)
            return self._step(None, len(self.leaves) - 1)
        if node.is_Add or node.is_Mul:
            fixed = [part for part in node.args if self.index not in free(part)]
            parts = [node.func(*fixed, evaluate=False)] if fixed else []
            parts += [part for part in node.args if self.index in free(part)]
            return self._step(_add if node.is_Add else _multiply, list(map(self._value, parts)))
        if node.is_Pow and node.exp == 2:
            return self._step(_multiply, [self._value(node.base)] * 2)
        if type(node) in _FUNCTIONS:
            return self._step(_FUNCTIONS[type(node)], [self._value(node.args[0])])
        if isinstance(node, (sympy.log, Log1p)) and len(node.args) == 1:
            return self._value(self._scale.logarithm(node.args[0] + int(isinstance(node, Log1p))))
        if node.is_Pow or self._scale.scaled(node)[1] != 0:
            return self._step(_exp, [self._value(self._scale.logarithm(node))])
        raise NotVectorised

    def run(self, engine: Engine, leaves: list[Any], indices: range) -> Number | None:
        """The loop's value as a ball; None where floats fail."""
        inputs = [_floats(leaf, indices) for leaf in leaves]
        if any(entry is None for entry in inputs):
            return None
        results: list[Any] = []
        with np.errstate(all="ignore"):
            for operation, operands in self._steps:
                results.append(operation(*(results[slot] for slot in operands)) if operation else inputs[operands])
            terms, errors = results[self._result]
            total = float(terms.sum(dtype=np.longdouble))
            error = float(errors.sum() + SUMMING * abs(terms).sum() + ROUNDING * abs(total)) * 1.01
        if not error < 2.0**-engine.goal:
            return None
        engine.estimated = True
        ball = engine.around(total, error)
        return ball.exp() if self.multiplies else ball


def _floats(value: Any, indices: range) -> Bounded | None:
    if type(value) is Data:
        if value.array.ndim != 1 or indices.start < 1 or indices.stop > len(value.array) + 1:
            return None
        entries, error = column(value)
        return entries[indices.start - 1 : indices.stop - 1], error[indices.start - 1 : indices.stop - 1]
    if type(value) in (Infinite, list) or not abs(value) < 1 << 900:
        return None
    number = np.float64(float(value))
    return number, ROUNDING * abs(number) + TINY + (0 if type(value) is fmpq else float(value.rad()))


def column(data: Data) -> Bounded:
    def convert() -> Bounded:
        if data.array.dtype == object:
            entries = np.vectorize(lambda x: float(x) if abs(x) < 1 << 900 else np.nan, [float])(data.array)
        else:
            entries = data.array.astype(float)
        CACHE.charge(entries.size // 16)
        return entries, ROUNDING * abs(entries) + TINY

    return CACHE.get(("floats", data), convert)


@lru_cache(maxsize=1024)
def _vectorised(loop: Basic) -> Vectorised | None:
    try:
        return Vectorised(loop) if len(loop.args) == 2 and loop.args[1][0] in free(loop.args[0]) else None
    except NotVectorised:
        return None


def data_loops(expression: Basic, variable: Basic) -> list[Basic]:
    """The outermost loops that depend on the variable and can be vectorised."""
    if variable not in free(expression) or isinstance(expression, (Integral, Root)):
        return []
    if isinstance(expression, (Sum, Product)):
        finite = not any(end.is_infinite for end in expression.args[-1][1:])
        return [expression] if finite and _vectorised(expression) else []
    return [loop for argument in expression.args for loop in data_loops(argument, variable)]


def in_bulk(expression: Expr, variable: Basic) -> Expr:
    loops = data_loops(expression, variable)
    return replace(expression, {loop: Bulk(loop) for loop in loops}) if loops else expression


@rule(Bulk)
def _compile_bulk(compiler: Compiler, node: Bulk) -> str:
    loop = node.args[0]
    body = _vectorised(loop)
    assert body is not None
    operands = compiler.lazy(Tuple(*body.leaves)), compiler.lazy(loop), compile_range(compiler, *loop.args[1][1:])
    return compiler.call(_run, compiler.constant(body), *operands)


def _run(engine: Engine, body: Vectorised, leaves: Callable[[], Any], exact: Callable[[], Any], indices: range) -> Any:
    if engine.goal > HIGHEST_GOAL or len(indices) < FEWEST_TERMS:
        return exact()
    value = body.run(engine, leaves(), indices)
    return exact() if value is None else value
