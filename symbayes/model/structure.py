"""A checked model, as the calculus reads it. Derived quantities are already written out wherever they are used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sympy import Basic, Expr, S, Tuple
from sympy.core.symbol import Str

from symbayes.families import Distribution
from symbayes.model.arrangements import Arrangement
from symbayes.special import Plate, Requirement
from symbayes.special.base import Node, as_text


@dataclass(frozen=True)
class Draw:
    """One `~` statement. A chain has two for one symbol: `z[1] ~ ...` and `z[t] ~ ... for t in 2..T`."""

    symbols: tuple[Basic, ...]
    """The whole variables (`theta`, `x`); several only under a joint prior."""
    nodes: tuple[Basic, ...]
    """What the left side says, for each symbol: `theta`, `x[i]`, `z[1]`."""
    law: Distribution
    """Carries no conditions: they are among the graph's requirements."""
    plates: tuple[Plate, ...] = ()
    """Outermost first."""
    line: int | None = None


@dataclass(frozen=True)
class Definition:
    """One `=` statement. `value` mentions no other derived quantity, unless that one is observed."""

    symbol: Basic
    node: Basic
    value: Basic
    plates: tuple[Plate, ...] = ()
    line: int | None = None
    partial: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    """Each `Part` of the value as it was written that is not defined everywhere. SymPy may have cancelled it."""


@dataclass(frozen=True)
class Event:
    """An observed event, for every index of its plates."""

    condition: Basic
    plates: tuple[Plate, ...] = ()
    line: int | None = None


@dataclass(frozen=True)
class Layout:
    """How the value of a name that is not one scalar is laid out."""

    extents: tuple[Expr, ...] = ()
    """Along each axis of a sequence; `Length(x, axis)` where the model leaves it open."""
    shape: tuple[Expr, ...] = ()
    """Rows and columns of a vector or matrix, or of each member of a plate of them."""
    definite: bool = False
    """Whether each member is positive definite."""

    @property
    def sizes(self) -> tuple[Expr, ...]:
        """The length of its value along each axis. A vector has one axis."""
        return (*self.extents, *(self.shape[:1] if self.shape[1:] == (1,) else self.shape))


@dataclass(frozen=True)
class Graph:
    """Plates that run over the same range share one index symbol, unless one is nested in the other."""

    symbols: dict[str, Basic]
    """Every name. A symbol's assumptions hold whatever the constants are; a sequence's describe its elements."""
    draws: tuple[Draw, ...]
    """Parents before children."""
    definitions: tuple[Definition, ...] = ()
    observed: frozenset[Basic] = frozenset()
    """Symbols whose values are known: random variables and derived quantities."""
    events: tuple[Event, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    """On the constants: domains of parameters, lengths and shapes, `assume`. None mentions a random variable."""
    data_requirements: dict[Basic, tuple[Requirement, ...]] = field(default_factory=dict)
    """For each random variable, what its value must meet were it observed: its lengths, that it is an integer, and
    the part of its support that mentions no unknown."""
    layouts: dict[str, Layout] = field(default_factory=dict)
    """For each sequence, vector and matrix."""
    plates: tuple[Plate, ...] = ()
    """Every index symbol, with its range."""
    statements: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    """What it was checked from."""
    refusals: dict[str, Exception] = field(default_factory=dict, compare=False, repr=False)
    """For each name of a program that the model had to leave out, what to tell anyone who asks for it."""
    arrangements: dict[str, Arrangement] = field(default_factory=dict)
    """For each ragged or partly observed name. The layout of a ragged one is the smallest table that holds it."""
    values: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """What tells a query whether a member that it names is observed."""

    @property
    def random(self) -> frozenset[Basic]:
        """The variables that are drawn or observed."""
        return self.observed.union(*(draw.symbols for draw in self.draws))

    def map(self, change: Callable[[Basic], Basic]) -> Graph:
        """With the change made in every law, observed definition and event."""
        return replace(
            self,
            draws=tuple(replace(draw, law=draw.law.map(change)) for draw in self.draws),
            definitions=tuple(
                replace(each, value=change(each.value)) if each.symbol in self.observed else each
                for each in self.definitions
            ),
            events=tuple(replace(event, condition=change(event.condition)) for event in self.events),
        )

    @property
    def assumptions(self) -> tuple[Requirement, ...]:
        """All that is taken to hold of the constants and the data."""
        on_data = (
            rule for symbol, rules in self.data_requirements.items() if symbol in self.observed for rule in rules
        )
        return (*self.requirements, *on_data)


class Bar(Basic):
    """What follows the bar of a call, with the requirements that must hold with probability 1 given it.

    Where a query has a bar anywhere, each of its calls has one of these, if only an empty one.
    """

    def __new__(cls, given: Any = (), rules: Any = (), own_rules: Any = ()) -> Bar:
        return Basic.__new__(cls, Tuple(*given), Tuple(*rules), Tuple(*own_rules))

    given = property(lambda self: self.args[0].args, doc="Variables, members, expressions and events.")
    rules = property(lambda self: self.args[1].args, doc="What gives the call's arguments a meaning.")
    own_rules = property(lambda self: self.args[2].args, doc="What gives a meaning to `given` itself.")


class Ask(Node):
    """One call in a query: Ask("E", q), Ask("hpd", q, level), Ask("bayes_action", loss, a). A `Bar` may come last."""

    def __new__(cls, name: str | Str, *arguments: Any) -> Expr:
        return Expr.__new__(cls, as_text(name), *map(S, arguments))

    @property
    def name(self) -> str:
        return self.args[0].name

    @property
    def arguments(self) -> tuple[Basic, ...]:
        return self.args[1:] if self.bar is None else self.args[1:-1]

    @property
    def bar(self) -> Bar | None:
        return self.args[-1] if isinstance(self.args[-1], Bar) else None
