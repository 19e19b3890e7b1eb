"""An iterative scheme as the assignments of one pass: what Gibbs sampling, variational inference and EM share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from sympy import Basic

from symbayes.families import Distribution
from symbayes.model import Graph
from symbayes.special import Plate


class Update(NamedTuple):
    """`target = value`, or `target ~ value` for a law, at every index of the plates."""

    target: Basic
    """A symbol, or its member at the plates' indices. Later updates read it by that symbol."""
    value: Basic | Distribution
    plates: tuple[Plate, ...] = ()
    in_turn: bool = False
    """Whether a member reads other members of the same target, so that they cannot be updated at once."""
    own_terms: tuple[Update, ...] = ()
    """For each total that an earlier update has set, this member's part of it, at every index of the total's plates.

    It is subtracted before the member is drawn, so that `value` reads the total without it, and added again after.
    """


@dataclass(frozen=True)
class Sweep:
    """The updates in order. What one of them reads before any has written it is the state that a start must give."""

    graph: Graph
    updates: tuple[Update, ...]
    objective: Basic | None = None
    """What no sweep lowers, such as the ELBO, in the targets as they stand after one."""
    start: tuple[Update, ...] = ()
    """Run once, to turn point values of the model's own variables into the state."""
