"""A lifetime that is counted in whole periods."""

from __future__ import annotations

from sympy import Expr, S, oo

from symbayes.families.counts.trials import Geometric
from symbayes.families.distribution import Distribution
from symbayes.families.family import Family
from symbayes.families.formulas import minus_log, power_complement
from symbayes.families.parameters import OPEN_PROBABILITY, POSITIVE, Parameter
from symbayes.families.support import Support
from symbayes.special import Expm1, Log1p, Shortcut, log, power


class DiscreteWeibull(Family):
    """The whole part of a Weibull variable: P(X ≥ x) = q^(x^shape)."""

    kind = "Counts"
    declared = (Parameter("q", OPEN_PROBABILITY), Parameter("shape", POSITIVE))
    support = Support(S.Zero, oo)

    def density(self, x: Expr) -> Expr:
        q, shape = self.args
        rise = -power(x + 1, shape) * Expm1(shape * Log1p(-1 / (x + 1)))  # (x + 1)^shape − x^shape
        return Shortcut(self._sf(x - 1) - self._sf(x), -self._sf(x - 1) * Expm1(rise * log(q)))

    def _cdf(self, x: Expr) -> Expr:
        q, shape = self.args
        return power_complement(q, 1 - q, power(x + 1, shape))

    def _sf(self, x: Expr) -> Expr:
        q, shape = self.args
        return power(q, power(x + 1, shape))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        survival, shape = self.args
        return self._search(p, q, power(minus_log(q, p) / minus_log(survival, 1 - survival), 1 / shape))

    def _specific(self) -> Distribution | None:
        return Geometric.of(p=1 - self.args[0]) if self.args[1] == 1 else None
