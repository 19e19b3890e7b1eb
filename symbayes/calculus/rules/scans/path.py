"""What the rules for a chain read, and what they give."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sympy import Basic, Expr, Mul, S, Tuple, exp

from symbayes.algebra import mentions
from symbayes.calculus.ancestry import constrained, parents
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.plates import Meeting
from symbayes.calculus.sums import Plates
from symbayes.families import Distribution
from symbayes.model.structure import Draw, Graph
from symbayes.special import Fold, free, replace
from symbayes.special.base import Node

Entries = Mapping[Basic, Basic]


@dataclass(frozen=True)
class Surroundings:
    """A model's statements, sorted by how they stand to some unknowns that are to be integrated out together."""

    own: list[Draw]
    seen: list[Draw]
    """Their observed children."""
    before: list[Draw]
    after: list[Draw]
    """Their other descendants."""

    @staticmethod
    def of(graph: Graph, symbols: Sequence[Basic]) -> Surroundings | None:
        """None where the data bear on them in any other way than through their observed children."""
        found, hidden = Surroundings([], [], [], []), set(symbols)
        for draw in graph.draws:
            if draw.symbols[0] in symbols:
                found.own.append(draw)
            elif draw.symbols[0] in graph.observed and parents(draw).intersection(symbols):
                found.seen.append(draw)
            else:
                hidden |= set(draw.symbols) if parents(draw) & hidden else set()
                found.before.append(draw)
        found.after.extend(draw for draw in found.before if draw.symbols[0] in hidden)
        found.before[:] = [draw for draw in found.before if draw.symbols[0] not in hidden]
        is_cyclic = any(parents(draw) & hidden - set(symbols) for draw in (*found.own, *found.seen))
        return None if hidden & (graph.observed | constrained(graph)) or is_cyclic else found


@dataclass(frozen=True)
class Observation:
    """An observed statement whose law mentions one state."""

    node: Basic
    law: Distribution
    plates: Plates
    meeting: Meeting
    """Its repeats that are about the state at the chain's `time`."""


@dataclass(frozen=True)
class Markov:
    """In `move`, `state` is the state before `time`. In a reading, it is the state at `time`."""

    symbol: Basic
    time: Basic
    length: Expr
    state: Basic
    start: Distribution
    move: Distribution
    readings: tuple[Observation, ...]

    @property
    def laws(self) -> list[Distribution]:
        return [self.start, self.move, *(reading.law for reading in self.readings)]

    def fold(self, kind: type[Fold], result: Expr, start: Entries, step: Entries, last: Expr | None = None) -> Expr:
        """The result after a time, by default the last. Only the entries that it needs are carried along."""
        needed = set(free(result))
        while missing := free(Tuple(*(step[entry] for entry in needed & step.keys()))) - needed:
            needed |= missing
        kept = [entry for entry in step if entry in needed]
        first = [replace(start[entry], {self.time: S.One}) for entry in kept]
        return kind(
            result, kept, first, [step[entry] for entry in kept], (self.time, 2, self.length if last is None else last)
        )


def common_scale(scales: Iterable[Expr], unknowns: frozenset[Basic], indices: set[Basic]) -> Expr:
    """The factor in the unknowns that every one of these has, else 1. Kept outside the chain, it can be conjugate."""
    found = {Mul(*(factor for factor in Mul.make_args(scale) if mentions(factor, unknowns))) for scale in scales}
    return found.pop() if len(found) == 1 and not mentions(Tuple(*found), indices) else S.One


class Along(Node):
    """Along(state, parents): the density of a state as part of its chain, which has no formula of its own."""

    is_positive = True


class Observations(Distribution):
    """Everything observed of a chain, with the states integrated out."""

    family = latex_name = "Filtered"

    def __init__(self, log_density: Expr) -> None:
        self.parameters = {"log_density": log_density}

    def density(self, x: Expr) -> Expr:
        return exp(self.parameters["log_density"], evaluate=False)


class Path(Distribution):
    """The joint law of a chain's states, given what is observed of it and the other unknowns."""

    family = latex_name = "Chain"
    length: Expr

    def density(self, x: Expr) -> Expr:
        return Along(x, self.parameters["given"])


class Recurrence(Path):
    """A chain of scalars, each of whose quantities is a `Fold`."""

    def __init__(self, markov: Markov, unknowns: frozenset[Basic]) -> None:
        self.markov, self.length = markov, markov.length
        written = Tuple(*map(expressions_of, markov.laws))
        self.parameters = {"given": Tuple(*sorted(free(written) & unknowns, key=str))}

    def log_evidence(self) -> Expr:
        """The log density of all the readings."""
        raise NotImplementedError

    def law_given(self, quantity: Expr, earlier: Sequence[tuple[Expr, Basic]]) -> Distribution:
        """The law of a state or a linear function of states, given that other such quantities equal their symbols.

        Raises `Mismatch` where no rule gives it.
        """
        raise NotImplementedError
