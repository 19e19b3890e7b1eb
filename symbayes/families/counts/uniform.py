"""The uniform law on a run of integers."""

from __future__ import annotations

from typing import Any

from sympy import Expr, S

from symbayes.families.counts.base import Count
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import falling
from symbayes.families.moments import affine_moment, from_factorial_moments
from symbayes.families.parameters import INTEGER, Parameter
from symbayes.families.support import Outline, Support
from symbayes.families.truncated import Truncated
from symbayes.special import Requirement, ceiling


class DiscreteUniform(Count):
    """Each integer from `lower` to `upper` with the same probability."""

    declared = (Parameter("lower", INTEGER), Parameter("upper", INTEGER))

    @property
    def support(self) -> Support:
        return Support(*self.args)

    @property
    def _size(self) -> Expr:
        lower, upper = self.args
        return upper - lower + 1

    def density(self, x: Expr) -> Expr:
        return 1 / self._size

    def _joint_requirements(self) -> list[Requirement]:
        lower, upper = self.args
        return [Requirement(lower, "<=", upper, "DiscreteUniform's lower must be at most its upper")]

    def _cdf(self, x: Expr) -> Expr:
        return (x - self.args[0] + 1) / self._size

    def _sf(self, x: Expr) -> Expr:
        return (self.args[1] - x) / self._size

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self.args[0] + ceiling(p * self._size) - 1

    def _moment(self, order: int) -> Expr:
        # X − lower has the factorial moments (size − 1) … (size − k)/(k + 1).
        def from_zero(n: int) -> Expr:
            return from_factorial_moments(lambda k: falling(self._size - 1, k) / (k + 1), n)

        return affine_moment(from_zero, S.One, self.args[0], order)

    def _variance(self) -> Expr:
        return (self._size**2 - 1) / 12

    def _peaks(self) -> tuple[Expr, Expr]:
        return self.args[0], self.args[1]

    def _outline(self) -> Outline:
        return Outline.FLAT

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        if scale not in (1, -1) or not shift.is_integer:
            return None
        lower, upper = (scale * end + shift for end in self.args[:: int(scale)])
        return DiscreteUniform.of(lower=lower, upper=upper)

    def _within(self, part: Truncated) -> Distribution:
        return DiscreteUniform.of(lower=part.support.lower, upper=part.support.upper)

    def _scipy(self, stats: Any) -> Any:
        lower, upper = map(int, self._floats())
        return stats.randint(lower, upper + 1)
