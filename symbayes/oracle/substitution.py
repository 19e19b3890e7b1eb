"""Puts values into an expression."""

from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy import Basic

from symbayes.oracle.inputs import by_name, exact
from symbayes.special import Data, free, replace
from symbayes.special.data import as_number


def symbolic(value: Any) -> Basic:
    """The SymPy form of an exact value."""
    return value if type(value) is Data else as_number(value)


# What replaces each kind of symbol: convert(symbol, exact value).
SUBSTITUTIONS: dict[type, Callable[[Any, Any], Basic]] = {
    sympy.MatrixSymbol: lambda symbol, value: sympy.ImmutableMatrix(value.as_tuple()),
}


def substitute(expression: Any, values: Mapping[Any, Any]) -> Basic:
    named = by_name(values)
    return replace(expression, {s: SUBSTITUTIONS.get(type(s), lambda _, v: symbolic(v))(s, exact(named[s.name], s.name)) for s in free(expression) if s.name in named})
