"""The NumPy function for each node that acts on arrays entry by entry."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from importlib import import_module
from typing import Any

import numpy as np
import sympy
from sympy import Basic, S

from symbayes import special
from symbayes.lowering.nodes import Log, LogGamma, LogPhi, LogSum, ScaledBesselI, ScaledBesselK

LARGEST_EXPONENT = 700
_LOWEST: Any = np.float64(-1e300)


def scipy_special() -> Any:
    return import_module("scipy.special")  # slow to load


def _scipy(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(scipy_special(), name)(*arguments)


def _scipy_at_nodes(name: str, of_data: Callable[[float], float], least: float) -> Callable[[Any], Any]:
    """Many models need a function only of their data, which is not worth loading SciPy for."""

    def function(x: Any) -> Any:
        is_data = x.shape[-1:] in ((), (1,)) and ((x > least) & (x < 1e300)).all()
        return np.vectorize(of_data, [float])(x)[()] if is_data else _scipy(name)(x)

    return function


def _log_phi(x: float) -> float:
    tail = math.erfc(abs(x) / math.sqrt(2)) / 2
    return math.log1p(-tail) if x > 0 else math.log(tail)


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
    **dict.fromkeys((sympy.loggamma, LogGamma), _scipy_at_nodes("gammaln", math.lgamma, 0)),
    LogPhi: _scipy_at_nodes("log_ndtr", _log_phi, -30),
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
_POWERS: dict[Any, Callable[[Any], Any]] = {
    S(2): np.square,
    S(-1): np.reciprocal,
    S(-2): lambda x: 1 / (x * x),
    S.Half: np.sqrt,
    -S.Half: lambda x: 1 / np.sqrt(x),
}
POINTWISE = (sympy.Add, sympy.Mul, sympy.Pow, sympy.Piecewise, LogSum, *FUNCTIONS)


@lru_cache(maxsize=1 << 12)
def operation(node: Basic) -> tuple[Callable[..., Any], Sequence[Basic]]:
    """A function, and the nodes whose values it takes."""
    if node.is_Add or node.is_Mul:
        combine = operator.add if node.is_Add else operator.mul
        return combine if len(node.args) == 2 else partial(_smallest_first, combine), node.args
    if node.is_Pow:
        return (_POWERS[node.exp], node.args[:1]) if node.exp in _POWERS else (operator.pow, node.args)
    if isinstance(node, sympy.Piecewise):
        return _choose, [part for case in node.args for part in case]
    if isinstance(node, LogSum):
        factors, exponents = node.args[::2], node.args[1::2]
        if any(factor is not S.One for factor in factors):
            return _log_weighted_sum, node.args
        return (_softplus, exponents[1:]) if exponents[:-1] == (S.Zero,) else (_log_sum, exponents)
    return next(FUNCTIONS[kind] for kind in type(node).__mro__ if kind in FUNCTIONS), node.args


def _smallest_first(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    return reduce(combine, sorted(values, key=operator.attrgetter("size")))


def _choose(*cases: Any) -> Any:
    result: Any = np.float64(np.nan)
    for value, condition in zip(cases[-2::-2], cases[::-2], strict=True):
        result = value if condition is np.True_ else np.where(condition, value, result)
    return result


def _softplus(x: Any) -> Any:
    return np.log1p(np.exp(x)) if np.max(x, initial=0) < LARGEST_EXPONENT else np.logaddexp(0, x)


def _scaled_sum(*terms: Any) -> tuple[Any, Any]:
    """For pairs of a weight and an exponent: a logarithm, and the sum over its exponential. A weight may be 0."""
    if len(terms) == 4 and all((c > 0).all() for c in terms[::2]):
        # One exponential serves for two terms.
        first, second = (x + np.log(c) if c.ndim or c != 1 else x for c, x in (terms[:2], terms[2:]))
        if (top := np.maximum(first, second)).min(initial=0) > _LOWEST:
            return top, 1 + np.exp(np.minimum(first, second) - top)
    pairs = [
        (c, x if np.count_nonzero(c) == c.size else np.where(c, x, -np.inf))
        for c, x in zip(terms[::2], terms[1::2], strict=True)
    ]
    top = reduce(np.maximum, [x for _, x in pairs], _LOWEST)
    return top, reduce(operator.add, [c * np.exp(x - top) for c, x in pairs])


def _log_weighted_sum(*terms: Any) -> Any:
    top, rest = _scaled_sum(*terms)
    return np.log(rest) + top


def _log_sum(*exponents: Any) -> Any:
    top = reduce(np.maximum, exponents, _LOWEST)
    return np.log(reduce(operator.add, [np.exp(x - top) for x in exponents])) + top


def sum_of_logarithms(node: Basic, value: Callable[[Basic], Any]) -> Any:
    """Of a `Log` or a `LogSum`, over the first of two axes. It takes one logarithm for the product of several rows."""
    function, operands = operation(node)
    if function is _softplus and (x := value(operands[0])).max(initial=0) < LARGEST_EXPONENT:
        top, rest = None, 1 + np.exp(x)
    else:
        top, rest = (None, value(node.args[0])) if isinstance(node, Log) else _scaled_sum(*map(value, node.args))
    whole = len(rest) // 8 * 8 if rest.min(initial=1) > 1e-36 and rest.max(initial=1) < 1e36 else 0
    total = np.log(np.vstack([rest[:whole].reshape(8, -1, rest.shape[1]).prod(axis=0), rest[whole:]])).sum(axis=0)
    return total if top is None else total + np.broadcast_to(top, rest.shape).sum(axis=0)
