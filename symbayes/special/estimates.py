"""A summary of a density that no rule integrates, left whole for the oracle to estimate on a grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from sympy import Atom, Basic, Expr, S, Symbol, Tuple, oo

from symbayes.errors import UnsupportedError
from symbayes.special.base import Node, free
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_calculus import derivative
from symbayes.special.requirements import MatrixWrapper, Wrapper
from symbayes.special.sequences import Plate

MOST_DIMENSIONS = 8
Plates = tuple[Plate, ...]


class Block(NamedTuple):
    """An unknown: a scalar, or an array of them."""

    symbol: Basic
    sizes: tuple[Expr, ...] = ()
    """Along each axis: first those of its plates, then those of a vector or matrix."""
    members: tuple[tuple[tuple[Expr, ...], Plates], ...] = ()
    """The leading indices that are in use, each under its plates; empty for all."""
    kind: str = "real"
    """Or "integer"; "simplex" along the last axis; "definite" or "correlation" along the last two."""
    lower: Expr = -oo
    upper: Expr = oo


@dataclass(frozen=True)
class Integrand:
    """Π base^exponent, over the blocks and where the constraints hold. Bounds may mention earlier blocks."""

    blocks: tuple[Block, ...]
    powers: tuple[tuple[Expr, Expr, Plates], ...]
    constraints: tuple[tuple[Basic, Plates], ...] = ()

    @cached_property
    def constants(self) -> frozenset[Basic]:
        parts: list[tuple[Any, ...]] = [*self.powers, *self.constraints]
        parts += [(*block.sizes, block.lower, block.upper, ()) for block in self.blocks]
        parts += [(*indices, plates) for block in self.blocks for indices, plates in block.members]
        found: set[Basic] = set()
        for *expressions, plates in parts:
            ends = [end for plate in plates for end in plate[1:]]
            found |= free(Tuple(*expressions, *ends)).difference(plate.variable for plate in plates)
        return frozenset(found.difference(block.symbol for block in self.blocks))


class Question(Atom):
    """A `kind` of summary of some quantities under an integrand. It is an atom, so nothing rewrites its parts.

    The kinds are "E" of one quantity, "Cov" of two, "P" of an event, "log_evidence" of none, and "cdf", "sf", "pdf",
    "quantile", "mode", "hpd_lower" and "hpd_upper" of a quantity and a constant.
    """

    kind: str
    integrand: Integrand
    quantities: tuple[Basic, ...]

    def __new__(cls, kind: str, integrand: Integrand, quantities: tuple[Basic, ...]) -> Question:
        question = Atom.__new__(cls)
        question.kind, question.integrand, question.quantities = kind, integrand, quantities
        return question

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, self.integrand, self.quantities

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Question) and self.__getnewargs__() == other.__getnewargs__()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.__getnewargs__())

    def _hashable_content(self) -> tuple[int]:
        return (self._hash,)

    @cached_property
    def constants(self) -> list[Basic]:
        own = free(Tuple(*self.quantities)).difference(block.symbol for block in self.integrand.blocks)
        return sorted(self.integrand.constants | own, key=lambda symbol: symbol.name)

    def _sympystr(self, printer: Any) -> str:
        return f"{self.kind}({', '.join(map(printer._print, self.quantities))})"


class Estimate(Node):
    """Estimate(question, values): the answer, when the question's constants have these values."""

    def __new__(cls, question: Question, values: Tuple | None = None) -> Expr:
        return Expr.__new__(cls, question, Tuple(*question.constants) if values is None else values)

    @property
    def question(self) -> Question:
        return self.args[0]

    @property
    def shown(self) -> list[Basic]:
        """The quantities, with the scalar values written in."""
        pairs = zip(self.question.constants, self.args[1], strict=True)
        scalars = {name: value for name, value in pairs if isinstance(name, Symbol) and value.is_Number}
        return [quantity.xreplace(scalars) for quantity in self.question.quantities]

    def _eval_derivative(self, symbol: Basic) -> Expr:
        if symbol in free(self):
            raise UnsupportedError(f"{self} is estimated on a grid, and has no derivative in {symbol}")
        return S.Zero

    def _sympystr(self, printer: Any) -> str:
        return f"{self.question.kind}({', '.join(map(printer._print, self.shown))})"


class Later(Atom):
    """An exact form that is derived only if it is needed. A copy in another process has none."""

    derive: Callable[[], Basic] | None
    is_single: bool
    """Whether it will have one dimension, and so may be proved."""

    def __new__(cls, derive: Callable[[], Basic] | None = None, is_single: bool = False) -> Later:
        later = Atom.__new__(cls)
        later.derive, later.is_single = derive and cache(derive), is_single
        return later

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple[()]]:
        return Later, ()

    def _hashable_content(self) -> tuple[int]:
        return (id(self.derive),)


class TwoRoutes(Wrapper):
    """One answer both as nested integrals, which reach any digits, and on a grid, which is quicker for a few.

    Its arguments are the form that it prints as, and the other. The integrals may be a `Later`.
    """

    def __new__(cls, shown: Basic, other: Basic) -> Expr:
        return Expr.__new__(MatrixTwoRoutes if is_matrix(shown) else TwoRoutes, shown, other)

    @property
    def routes(self) -> tuple[Basic, Basic]:
        """The exact form, and the estimate."""
        shown, other = self.args
        return (other, shown) if isinstance(other, Later) else (shown, other)

    def _eval_derivative(self, symbol: Basic) -> Expr:
        return derivative(self.args[0], symbol)


class MatrixTwoRoutes(MatrixWrapper, TwoRoutes):
    """The same for a vector or matrix."""
