"""Pickles an answer just as it is. SymPy's constructors would refold its sums and cases, and its depth may be any."""

from typing import Any

from sympy import Basic, Integral, Piecewise, Product, Sum, Tuple
from sympy.functions.elementary.piecewise import ExprCondPair

from symbayes.special.held import over
from symbayes.special.requirements import Wrapper
from symbayes.special.sequences import Binder
from symbayes.special.traversal import rewrite


def _reduce(answer: Basic, protocol: int) -> tuple[Any, ...]:
    steps: list[Any] = []

    def note(node: Basic, places: tuple[Any, ...]) -> int:
        steps.append((type(node), places) if places else node)
        return len(steps) - 1

    rewrite(answer, note)
    return restore, (steps,)


def restore(steps: list[Any]) -> Basic:
    """Each step is an atom, or a kind of node with the places of its arguments."""
    built: list[Basic] = []
    for step in steps:
        built.append(step if isinstance(step, Basic) else _node(step[0], [built[place] for place in step[1]]))
    return built[-1]


def _node(kind: type, arguments: list[Basic]) -> Basic:
    if issubclass(kind, (Sum, Product, Integral)):
        return over(kind, *arguments)
    if kind in (Piecewise, ExprCondPair):
        return (Basic if kind is Piecewise else Tuple).__new__(kind, *arguments)
    return kind(*arguments)


for _kind in (Wrapper, Binder):
    _kind.__reduce_ex__ = _reduce  # type: ignore[method-assign,assignment]
