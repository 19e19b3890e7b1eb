"""Procedures that turn data into a set, and what each says of the truth at one outcome."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sympy import And, Basic, Expr, Or, Tuple

from symbayes.calculus.nodes import negation, relation
from symbayes.errors import DomainError, ModelError
from symbayes.oracle import evaluate

Outcome = Mapping[str, Any]
# A comparison is certain at any number of digits, and the oracle raises its precision for a close one.
COMPARED_DIGITS, END_DIGITS = 3, 20


class Verdict(NamedTuple):
    """Truth values, conditions or probabilities. Between two pieces of a set, the truth is none of the three."""

    covered: Any
    below: Any
    above: Any


def conditions_of(pieces: Tuple, truth: Expr) -> Verdict:
    """For closed intervals in rising order."""
    inside = (And(relation(low, "<=", truth), relation(truth, "<=", high)) for low, high in pieces)
    return Verdict(Or(*inside), relation(truth, "<", pieces[0][0]), relation(truth, ">", pieces[-1][1]))


def judged(found: Any, truth: float) -> Verdict:
    """Of a number, a pair of ends, or a list of such pairs."""
    try:
        pieces = np.array(found, dtype=float)
    except (TypeError, ValueError):
        pieces = np.empty(1)
    pieces = np.tile(pieces, 2) if pieces.ndim == 0 else pieces
    if pieces.shape[-1] != 2 or pieces.ndim > 2 or not pieces.size or isinstance(found, (bool, np.bool_)):
        raise ModelError(f"a procedure gives a number, a pair of ends or a list of pairs, not {found!r}")
    low, high = pieces.reshape(-1, 2).T
    if not (low <= high).all():
        raise DomainError(f"a procedure gave {found!r}, whose ends are not numbers in order")
    return Verdict(bool(((low <= truth) & (truth <= high)).any()), bool(truth < low.min()), bool(truth > high.max()))


@dataclass(frozen=True)
class ByConditions:
    """Judges an outcome by three conditions on it."""

    conditions: Basic

    def __call__(self, outcome: Outcome) -> Verdict:
        return Verdict(*evaluate(self.conditions, outcome, digits=COMPARED_DIGITS))


@dataclass(frozen=True)
class ByTails:
    """The truth is below an equal-tailed interval exactly when the posterior leaves less than a tail below it."""

    cdf: Expr
    tail: Expr

    @property
    def conditions(self) -> Verdict:
        below, above = relation(self.cdf, "<", self.tail), relation(self.cdf, ">", 1 - self.tail)
        return Verdict(And(negation(below), negation(above)), below, above)

    def __call__(self, outcome: Outcome) -> Verdict:
        below, above = evaluate(Tuple(*self.conditions[1:]), outcome, digits=COMPARED_DIGITS)
        return Verdict(not (below or above), below, above)


@dataclass(frozen=True)
class BySet:
    """For a set whose number of pieces is known only once it is evaluated."""

    pieces: Basic
    truth: Expr

    def __call__(self, outcome: Outcome) -> Verdict:
        pieces, truth = evaluate(Tuple(self.pieces, self.truth), outcome, digits=END_DIGITS)
        return judged(pieces, float(truth))


@dataclass(frozen=True)
class ByFunction:
    """A Python function of the data, which it takes by name. It works in floats, and so does the comparison."""

    function: Callable[..., Any]
    data: Mapping[str, Any]
    """For each argument, the name of its value, or an array of its members' names."""
    counts: frozenset[str]
    truth: Expr

    def __call__(self, outcome: Outcome) -> Verdict:
        arguments = {}
        for name, source in self.data.items():
            whole = outcome[source] if isinstance(source, str) else np.vectorize(outcome.get, [object])(source)
            arguments[name] = np.array(whole, dtype=int if name in self.counts else float)[()]
        truth = float(self.truth if self.truth.is_Number else evaluate(self.truth, outcome, digits=END_DIGITS))
        return judged(self.function(**arguments), truth)
