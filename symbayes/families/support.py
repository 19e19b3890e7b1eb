"""Where a scalar law lives, and the shape of its density there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from sympy import Basic, Expr, oo

from symbayes.families.formulas import larger, smaller
from symbayes.special.base import not_text

Change = Callable[[Basic], Basic]


@dataclass(frozen=True)
class Support:
    """The range of a scalar law. An open end is not a legal datum."""

    lower: Expr = -oo
    upper: Expr = oo
    lower_open: bool = False
    upper_open: bool = False

    def __post_init__(self) -> None:
        for end in ("lower", "upper"):
            object.__setattr__(self, end, not_text(getattr(self, end)))

    def clip(self, x: Expr) -> Expr:
        return larger(self.lower, smaller(self.upper, x))

    def map(self, change: Change) -> Support:
        return Support(change(self.lower), change(self.upper), self.lower_open, self.upper_open)


class Outline(Enum):
    """A shape of density whose highest-density set follows from its quantiles."""

    SYMMETRIC = "symmetric about its one peak"
    DECREASING = "strictly decreasing"
    INCREASING = "strictly increasing"
    FLAT = "constant"
