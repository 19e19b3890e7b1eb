"""What the families on the positive half-line share."""

from __future__ import annotations

from sympy import Expr, S, oo

from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.parameters import POSITIVE, Parameter
from symbayes.families.support import Outline, Support

SHAPE, SCALE = Parameter("shape", POSITIVE), Parameter("scale", POSITIVE)


class HalfLine(Family):
    """A law on (0, ∞)."""

    kind = "Positive"

    @property
    def support(self) -> Support:
        return Support(S.Zero, oo, lower_open=True)

    def _edges(self) -> tuple[Expr | None, Expr | None]:
        return S.Zero, None


class Positive(HalfLine):
    """One with one peak, whose family is closed under scaling."""

    def _scaled(self, factor: Expr) -> Distribution:
        return self.of(**{**self.parameters, "scale": factor * self.parameters["scale"]})

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        return self._scaled(scale) if shift == 0 and scale.is_positive else None

    def _peak(self) -> Expr:
        raise NotImplementedError

    def _peaks(self) -> tuple[Expr, Expr]:
        return self._peak(), self._peak()

    def _outline(self) -> Outline | None:
        return Outline.DECREASING if self._peak() == self.support.lower else None
