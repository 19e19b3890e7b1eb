"""Derivatives that have no formula."""

from typing import Any

from sympy import Basic, Expr, Symbol, Tuple
from sympy.core.symbol import Str

from symbayes.errors import UnsupportedError
from symbayes.special import functions, noncentral
from symbayes.special.base import Node, as_text
from symbayes.special.matrix_nodes import Sized
from symbayes.special.requirements import Where, split
from symbayes.special.sequences import Binder

PARAMETERS = {
    **dict.fromkeys(("GammaP", "GammaQ", "UpperGamma", "BesselK", "BesselI", "HurwitzZeta", "ParabolicD"), 1),
    **dict.fromkeys(("BetaI", "TricomiU", "Hyp1F1", "IncompleteBesselK"), 2),
    **dict.fromkeys(("BetaExceeds", "AppellF1"), 4),
    **dict.fromkeys(("IncompleteBesselI", "NoncentralGammaP", "NoncentralGammaQ"), 1),
    **dict.fromkeys(("NoncentralBetaP", "NoncentralBetaQ"), 2),
    "Hyp2F1": 3,
}
"""For each function, how many of its first arguments are parameters."""
_FUNCTIONS = vars(functions) | vars(noncentral)


class Partial(Node):
    """Partial(name, orders, *arguments): a special function, differentiated so many times in each parameter."""

    def __new__(cls, name: str | Str, orders: Any, *arguments: Basic) -> Expr:
        return Expr.__new__(cls, as_text(name), Tuple(*orders), *arguments)

    function = property(lambda self: _FUNCTIONS[self.args[0].name])
    orders = property(lambda self: tuple(map(int, self.args[1])))
    arguments = property(lambda self: self.args[2:])

    def _sympystr(self, printer: Any) -> str:
        return f"D{list(self.orders)}({self.args[0].name})({', '.join(map(printer._print, self.arguments))})"


class AtKink(Binder):
    """AtKink(h, f, slope) is f's derivative at h = 0, where its formula changes. `slope` holds on either side."""

    @property
    def bound_symbols(self) -> tuple[Symbol, ...]:
        return (self.args[0],)

    def _sympystr(self, printer: Any) -> str:
        return "the limit from either side"


class Slope(Node):
    """Slope(query, name): `diff(query, name)`, until the query is answered."""

    @classmethod
    def around(cls, query: Basic, name: str) -> Basic:
        bare, rules = split(query)
        return Where(cls(bare, Str(name)), *rules)


def unwrapped(query: Basic) -> tuple[Basic, list[str]]:
    """The query inside the derivatives, and the names that they are in, the innermost first."""
    (bare, rules), names = split(query), list[str]()
    while isinstance(slope := bare.args[0] if isinstance(bare, Sized) else bare, Slope):
        bare, names = slope.args[0], [slope.args[1].name, *names]
    if bare.has(Slope):
        raise UnsupportedError("a derivative has worked steps only where it is the whole query")
    inner = bare.args[0] if names and isinstance(bare, Sized) else bare
    return (Where(inner, *rules) if names else query), names
