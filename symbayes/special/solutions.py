"""Values that an iterative method finds together, such as the parameters of a variational fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sympy import Atom, Basic, Expr, MatrixSymbol, Tuple
from sympy.core.symbol import Str

from symbayes.special.base import Node, free
from symbayes.special.matrix_nodes import DefiniteSized, DefiniteSymbol, Member, Sized
from symbayes.special.sequences import Element


class Method(Atom):
    """Method(inputs, outputs, *formulas) computes the outputs from the inputs. Both are tuples of symbols.

    It is an atom so that no value is ever written into its formulas: they are compiled once, for any data.
    """

    __slots__ = ("content",)
    content: tuple[Basic, ...]

    def __new__(cls, *content: Basic) -> Method:
        method = Atom.__new__(cls)
        method.content = content
        return method

    def __getnewargs__(self) -> tuple[Basic, ...]:
        return self.content

    def _hashable_content(self) -> tuple[Basic, ...]:
        return self.content

    def _sympystr(self, printer: Any) -> str:
        return type(self).__name__

    inputs = property(lambda self: self.content[0])
    outputs = property(lambda self: self.content[1])

    def results(self, given: Mapping[Basic, Basic]) -> dict[Basic, Basic]:
        """The expression of each output. An input that is not given stays a symbol."""
        solution = Solution(self, *(given.get(symbol, symbol) for symbol in self.inputs))
        return {symbol: _shaped(Fitted(solution, Str(symbol.name), k), symbol) for k, symbol in enumerate(self.outputs)}


class Iteration(Method):
    """Iteration(inputs, outputs, start, updates, steps) runs `start` once, and then `updates` so many times.

    Each of those is a tuple of (target, value, plates, in turn). For infinitely many steps, the outputs are the limit.
    """

    rough: Any = None
    """From the inputs as arrays, by name, it gives the updates as a function in floats. It only saves time."""
    start = property(lambda self: self.content[2])
    updates = property(lambda self: self.content[3])
    steps = property(lambda self: self.content[4])


class Maximum(Method):
    """Maximum(inputs, outputs, vectors, starts, unpacking, height, gradient, hessian, is_global) is a smooth peak.

    `unpacking` holds updates, as in an `Iteration`, that give the formulas' variables from the vectors. The gradient
    has a block for each vector, and the Hessian one for each pair on or above the diagonal. The outputs are the vectors
    joined, the inverse of minus the Hessian, the first coordinate, the height, that inverse's determinant, and for each
    vector the matrix that picks it out.
    """


class Solution(Basic):
    """Solution(method, *values) is the list of a method's outputs at these values of its inputs."""


class Fitted(Node):
    """Fitted(solution, name, position) is one output: a number, a sequence or a matrix."""

    def __new__(cls, solution: Basic, name: Str, position: Any) -> Expr:
        return Expr.__new__(cls, solution, name, Tuple(position)[0])

    name = property(lambda self: self.args[1].name)

    def _sympystr(self, printer: Any) -> str:
        return f"fitted({self.name})"


def _shaped(value: Fitted, symbol: Basic) -> Basic:
    if not isinstance(symbol, MatrixSymbol):
        return value
    return (DefiniteSized if isinstance(symbol, DefiniteSymbol) else Sized)(value, *symbol.shape)


def whole_of(target: Basic) -> Basic:
    """The symbol of which the target is a member or an entry."""
    return whole_of(target.base) if isinstance(target, (Element, Member)) else target


def indices_of(target: Basic) -> tuple[Basic, ...]:
    """Those that lead to it from its symbol."""
    return (*indices_of(target.base), *target.indices) if isinstance(target, (Element, Member)) else ()


def read_first(updates: Tuple) -> list[Basic]:
    """What the updates of an `Iteration` read before they have written it."""
    found: set[Basic] = set()
    written: set[Basic] = set()
    for target, value, plates, _ in updates:
        indices = {plate[0] for plate in plates}
        found |= (free(Tuple(value, plates)) | (free(target) - {whole_of(target)})) - indices - written
        written.add(whole_of(target))
    return sorted(found, key=str)
