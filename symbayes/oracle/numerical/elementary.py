"""Restates an expression in the few functions, and the forms, that can be bounded well."""

from functools import lru_cache
from typing import Any

import sympy
from sympy import Basic, Product, S, Sum

from symbayes.lowering.definitions import GAMMAS, definition, peel
from symbayes.oracle import sums
from symbayes.special import (
    Convergent,
    Data,
    Element,
    Expm1,
    Inexact,
    Log1p,
    NormalDensity,
    Opaque,
    Phi,
    Shortcut,
    Where,
    cases,
    free,
    over,
)

HIGHEST_WHOLE_POWER = 8


def _step(x: Basic, below: int) -> Basic:
    return cases((1, sympy.Gt(x, 0, evaluate=False)), (below, True))


# Bounds leave out what happens at single points, and conditions.
_ALMOST_EVERYWHERE: dict[type, Any] = {
    sympy.sign: lambda x: _step(x, -1),
    sympy.Heaviside: lambda x, *_: _step(x, 0),
    sympy.DiracDelta: lambda *_: S.Zero,
    Shortcut: lambda _, value: value,
    Where: lambda value, *_: value,
}
_BOUNDED_WHOLE = (Expm1, Log1p, sympy.loggamma, Convergent, Inexact, Opaque, *GAMMAS)


@lru_cache(maxsize=1 << 12)
def defined(node: Basic) -> Basic:
    if type(node) in _ALMOST_EVERYWHERE:
        return defined(_ALMOST_EVERYWHERE[type(node)](*node.args))
    plainer = None if node.is_Matrix or isinstance(node, _BOUNDED_WHOLE) else definition(node)
    return node if plainer is None else defined(plainer)


@lru_cache(maxsize=256)
def confined(node: Basic) -> Basic:
    """The body of an integral or series, and 0 beyond those of its limits that move."""
    body, (variable, lower, upper) = peel(node)
    gaps = [side * (variable - end) for end, side in ((lower, 1), (upper, -1)) if free(end)]
    return cases((body, sympy.And(*(sympy.Ge(gap, 0) for gap in gaps))), (0, True)) if gaps else body


def factors_of(node: Basic) -> list[Basic]:
    node = defined(node)
    return [factor for part in node.args for factor in factors_of(part)] if node.is_Mul else [node]


def is_exponential(node: Basic) -> bool:
    """Whether a factor is best bounded through its logarithm."""
    if node.is_Pow:
        return type(node.base) in GAMMAS or not (node.exp.is_Integer and 0 < node.exp <= HIGHEST_WHOLE_POWER)
    return isinstance(node, (sympy.exp, Phi, Product, *GAMMAS))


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
