"""What a derivation asserts: an answer, exactly as the public call returns it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sympy import Basic

from symbayes.families import Distribution
from symbayes.model import Graph


@dataclass(frozen=True)
class Claim:
    """In this model, given what it observes, the subject has this law or value."""

    graph: Graph
    subject: Basic
    """A quantity, whose result is a law, or an expression in `Ask`s, whose result is a value."""
    result: Distribution | Basic
    values: Mapping[str, Any] = field(default_factory=dict)
    is_full_conditional: bool = False
    """Whether it is given every other variable, and not the data alone."""
    collapse: frozenset[Basic] = frozenset()
    """What a full conditional is not given, but has integrated out."""
    is_optional: bool = False
    """Whether its steps have independent checks of their own, so that it is no failure if no route reaches it."""
    estimates: Mapping[Basic, Basic] = field(default_factory=dict)
    """Constants that are set from the data."""
    title: str = ""
    """What a report calls it, where that is not the subject."""
    general: Callable[[], Claim] | None = None
    """The same claim with no values given."""
