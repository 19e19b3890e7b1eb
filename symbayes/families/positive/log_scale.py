"""Positive families whose logarithm has a location-scale law with an exponential upper tail."""

from __future__ import annotations

from typing import Any

from sympy import EulerGamma, Expr, exp, pi, sin

from symbayes.families.formulas import minus_log, power_limit
from symbayes.families.moments import exceeds, finite_if
from symbayes.families.parameters import POSITIVE, Parameter
from symbayes.families.positive.base import SCALE, SHAPE, Positive
from symbayes.special import Expm1, Generic, gamma, log, power


class Frechet(Positive):
    """The law with P(X ≤ x) = exp(−(x/scale)^(−shape)): the reciprocal of a Weibull variable."""

    declared = (SHAPE, SCALE)

    def _rarity(self, x: Expr) -> Expr:
        shape, scale = self.args
        return power(scale, shape) * power(x, -shape)

    def density(self, x: Expr) -> Expr:
        shape, scale = self.args
        return shape * power(scale, shape) * power(x, -shape - 1) * exp(-self._rarity(x))

    def _cdf(self, x: Expr) -> Expr:
        return exp(-self._rarity(x))

    def _sf(self, x: Expr) -> Expr:
        return -Expm1(-self._rarity(x))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        shape, scale = self.args
        return scale * power(minus_log(p, q), -1 / shape)

    def _moment(self, order: int) -> Expr:
        shape, scale = self.args
        return finite_if(exceeds(shape, order), power(scale, order) * gamma(1 - order / shape))

    def _peak(self) -> Expr:
        shape, scale = self.args
        return scale * power(shape / (1 + shape), 1 / shape)

    def _entropy(self) -> Expr:
        shape, scale = self.args
        return EulerGamma * (1 + 1 / shape) + log(scale / shape) + 1

    def _scipy(self, stats: Any) -> Any:
        shape, scale = self._floats()
        return stats.invweibull(shape, scale=scale)


class LogLogistic(Positive):
    """The law whose odds P(X ≤ x)/P(X > x) are (x/scale)^shape. `scale` is its median."""

    declared = (Parameter("shape", POSITIVE, named=True), Parameter("scale", POSITIVE, named=True))

    def _odds(self, x: Expr) -> Expr:
        shape, scale = self.args
        return power(x / scale, shape)

    def density(self, x: Expr) -> Expr:
        return self.args[0] * self._odds(x) / (x * power(1 + self._odds(x), 2))

    def _edges(self) -> tuple[Expr, None]:
        shape, scale = self.args
        return power_limit(shape - 1, 1 / scale), None

    def _cdf(self, x: Expr) -> Expr:
        return self._odds(x) / (1 + self._odds(x))

    def _sf(self, x: Expr) -> Expr:
        return 1 / (1 + self._odds(x))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        shape, scale = self.args
        return scale * power(p / q, 1 / shape)

    def _moment(self, order: int) -> Expr:
        shape, scale = self.args
        return finite_if(exceeds(shape, order), power(scale, order) * pi * order / (shape * sin(pi * order / shape)))

    def _peak(self) -> Expr:
        shape, scale = self.args
        return Generic(scale * power((shape - 1) / (shape + 1), 1 / shape), shape > 1, 0)

    def _entropy(self) -> Expr:
        shape, scale = self.args
        return log(scale / shape) + 2

    def _scipy(self, stats: Any) -> Any:
        shape, scale = self._floats()
        return stats.fisk(shape, scale=scale)
