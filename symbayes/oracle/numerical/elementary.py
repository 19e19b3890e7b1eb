"""Restates an expression in the few functions, and the forms, that can be bounded well."""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import sympy
from sympy import Basic, Product, S, Sum

from symbayes.oracle import sums
from symbayes.oracle.numerical.bulk import LOG_GAMMAS
from symbayes.oracle.numerical.formulas import peel
from symbayes.special import (
    Data,
    Either,
    Element,
    Expm1,
    Generic,
    Log1p,
    NormalDensity,
    Phi,
    Shortcut,
    Where,
    free,
    over,
)

HIGHEST_WHOLE_POWER = 8


def _exp(x: Basic) -> Basic:
    return sympy.exp(x, evaluate=False)


def _cases(*branches: tuple[Any, Any]) -> Basic:
    return sympy.Piecewise(*branches, evaluate=False)


def _extreme(relation: Any) -> Callable[..., Basic]:
    return lambda *xs: reduce(lambda x, y: _cases((x, relation(x, y, evaluate=False)), (y, True)), xs)


# Each of these is bounded as the expression that defines it.
_DEFINITIONS: dict[type, Callable[..., Basic]] = {
    sympy.tan: lambda x: sympy.sin(x) / sympy.cos(x),
    sympy.cot: lambda x: sympy.cos(x) / sympy.sin(x),
    sympy.sec: lambda x: 1 / sympy.cos(x),
    sympy.csc: lambda x: 1 / sympy.sin(x),
    sympy.sinh: lambda x: (Expm1(x) - Expm1(-x)) / 2,
    sympy.cosh: lambda x: (_exp(x) + _exp(-x)) / 2,
    sympy.tanh: lambda x: 1 - 2 / (1 + _exp(2 * x)),
    sympy.sech: lambda x: 2 / (_exp(x) + _exp(-x)),
    sympy.asinh: lambda x: sympy.sign(x) * sympy.log(abs(x) + sympy.sqrt(1 + x**2)),
    sympy.atanh: lambda x: (Log1p(x) - Log1p(-x)) / 2,
    sympy.asin: lambda x: 2 * sympy.atan(x / (1 + sympy.sqrt(1 - x**2))),
    sympy.acos: lambda x: 2 * sympy.atan(sympy.sqrt(1 - x) / sympy.sqrt(1 + x)),
    sympy.erf: lambda x: 2 * Phi(sympy.sqrt(2) * x) - 1,
    sympy.erfc: lambda x: 2 * Phi(-sympy.sqrt(2) * x),
    NormalDensity: lambda x: _exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi),
    sympy.ceiling: lambda x: -sympy.floor(-x, evaluate=False),
    sympy.frac: lambda x: x - sympy.floor(x, evaluate=False),
    sympy.Mod: lambda x, y: x - y * sympy.floor(x / y, evaluate=False),
    sympy.sign: lambda x: _cases((1, sympy.Gt(x, 0, evaluate=False)), (-1, True)),
    sympy.Heaviside: lambda x, *_: _cases((1, sympy.Gt(x, 0, evaluate=False)), (0, True)),
    sympy.KroneckerDelta: lambda x, y: _cases((1, sympy.Eq(x, y, evaluate=False)), (0, True)),
    sympy.DiracDelta: lambda *_: S.Zero,
    sympy.Max: _extreme(sympy.Gt),
    sympy.Min: _extreme(sympy.Lt),
    Generic: lambda value, condition, otherwise: _cases((value, condition), (otherwise, True)),
    Shortcut: lambda _, value: value,
    **dict.fromkeys((Where, Either, sympy.UnevaluatedExpr, sympy.re), lambda value, *_: value),
}


@lru_cache(maxsize=1 << 12)
def defined(node: Basic) -> Basic:
    return defined(_DEFINITIONS[type(node)](*node.args)) if type(node) in _DEFINITIONS else node


@lru_cache(maxsize=256)
def confined(node: Basic) -> Basic:
    """The body of an integral or series, and 0 beyond those of its limits that move."""
    body, (variable, lower, upper) = peel(node)
    gaps = [side * (variable - end) for end, side in ((lower, 1), (upper, -1)) if free(end)]
    return _cases((body, sympy.And(*(sympy.Ge(gap, 0) for gap in gaps))), (0, True)) if gaps else body


def factors_of(node: Basic) -> list[Basic]:
    node = defined(node)
    return [factor for part in node.args for factor in factors_of(part)] if node.is_Mul else [node]


def is_exponential(node: Basic) -> bool:
    """Whether a factor is best bounded through its logarithm."""
    if node.is_Pow:
        return not (node.exp.is_Integer and 0 < node.exp <= HIGHEST_WHOLE_POWER)
    return isinstance(node, (sympy.exp, Phi, Product, *LOG_GAMMAS))


@lru_cache(maxsize=1 << 12)
def may_overflow(node: Basic) -> bool:
    if node.is_Add or node.is_Mul:
        return any(map(may_overflow, node.args))
    return is_exponential(defined(node)) or isinstance(node, (NormalDensity, sympy.erfc, sympy.cosh))


@lru_cache(maxsize=256)
def by_moments(loop: Basic) -> Basic | None:
    """A sum of a polynomial in data, in terms of the data's power sums."""
    body, limit = peel(loop)
    terms = sums.polynomial(body, limit[0])
    if terms is None or not all(isinstance(sequence, (sympy.Symbol, Data)) for key in terms for sequence in key):
        return None
    moments = {key: over(Sum, sympy.Mul(*(Element(sequence, limit[0]) for sequence in key)), limit) for key in terms}
    return sympy.Add(*(weight * moments[key] for key, weight in terms.items())) if len(terms) > 1 else None
