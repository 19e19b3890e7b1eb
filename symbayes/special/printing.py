"""Hooks for SymPy's Python code printers, so that plain `sympy.lambdify` is right on this package's nodes.

A node prints as a call to the function that `sb.code` writes for it. An answer is one `Where`, so all of it goes that
way: past SymPy's overflowing products, its sums that count from 0 and the functions that its printers lack.
"""

import pickle
from collections.abc import Callable
from functools import lru_cache, partialmethod
from typing import Any

from sympy import Basic

from symbayes.errors import DomainError
from symbayes.special.base import Numeric
from symbayes.special.data import Data
from symbayes.special.matrix_nodes import MatrixNode
from symbayes.special.sequences import Element
from symbayes.special.traversal import free

LANGUAGES = {"_numpycode": "numpy", "_pythoncode": "numpy", "_lambdacode": "numpy", "_mpmathcode": "mpmath"}


def _symbols(node: Basic) -> dict[str, Basic]:
    return {symbol.name: symbol for symbol in sorted(free(node), key=lambda symbol: symbol.name)}


@lru_cache(maxsize=256)
def symbayes_function(pickled: bytes, language: str) -> Callable[..., Any]:
    from symbayes.render.code.loading import load  # printed code calls back here, against the direction of imports

    node = pickle.loads(pickled)
    return load(node, list(_symbols(node)), language)


def symbayes_element(sequence: Any, *indices: Any) -> Any:
    """An entry in a loop of SymPy's own, which must not convert the whole sequence each time."""
    for index in indices:
        if not 1 <= index <= len(sequence):
            raise DomainError(f"the index {index} is out of range: indices run from 1 to {len(sequence)}")
        sequence = getattr(sequence, "iloc", sequence)[int(index) - 1]
    return sequence


def _printed(node: Basic, printer: Any, *, language: str) -> str:
    if isinstance(node, Element) and node.base.is_Symbol:
        arguments = ", ".join(map(printer._print, node.args))
        entry = f"{printer._module_format(f'{__name__}.symbayes_element')}({arguments})"
        return f"{printer._module_format('mpmath.mpmathify')}({entry})" if language == "mpmath" else entry
    arguments = ", ".join(map(printer._print, _symbols(node).values()))
    return (
        f"{printer._module_format(f'{__name__}.symbayes_function')}({pickle.dumps(node)!r}, {language!r})({arguments})"
    )


for _kind in (Numeric, MatrixNode, Data):
    for _hook, _language in LANGUAGES.items():
        setattr(_kind, _hook, partialmethod(_printed, language=_language))
