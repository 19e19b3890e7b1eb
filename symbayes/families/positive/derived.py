"""Positive families that are an exponential or a power of a simpler law."""

from __future__ import annotations

from typing import Any

from sympy import EulerGamma, Expr, Integer, S, exp, oo, pi

from symbayes.families.arguments import as_float
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import minus_log, normal_quantile, power_limit, root
from symbayes.families.parameters import VARIANCE, Parameter
from symbayes.families.positive.base import SCALE, SHAPE, Positive
from symbayes.families.positive.gamma_like import Exponential, Gamma
from symbayes.families.truncated import Truncated
from symbayes.special import Expm1, Generic, Phi, gamma, log, power


class LogNormal(Positive):
    """exp(Y), where Y is normal with mean `mu`. The second parameter is also that of Y."""

    declared = (Parameter("mu"), VARIANCE)

    def density(self, x: Expr) -> Expr:
        mu, var = self.args
        return exp(-power(log(x) - mu, 2) / var / 2) / (x * root(2 * pi * var))

    def _cdf(self, x: Expr) -> Expr:
        mu, var = self.args
        return Phi((log(x) - mu) / root(var))

    def _sf(self, x: Expr) -> Expr:
        mu, var = self.args
        return Phi((mu - log(x)) / root(var))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        mu, var = self.args
        return exp(mu + root(var) * normal_quantile(p, q))

    def _moment(self, order: int) -> Expr:
        mu, var = self.args
        return exp(order * mu + order**2 * var / 2)

    def _variance(self) -> Expr:
        mu, var = self.args
        return Expm1(var) * exp(2 * mu + var)

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        mu, var = self.args
        return self._moment(order) * part.relative_mass(LogNormal.of(mu=mu + order * var, var=var))

    def _peak(self) -> Expr:
        mu, var = self.args
        return exp(mu - var)

    def _entropy(self) -> Expr:
        mu, var = self.args
        return mu + log(2 * pi * S.Exp1 * var) / 2

    def _scaled(self, factor: Expr) -> Distribution:
        mu, var = self.args
        return LogNormal.of(mu=mu + log(factor), var=var)

    def _scipy(self, stats: Any) -> Any:
        mu, var = self.args
        return stats.lognorm(as_float(root(var)), scale=as_float(exp(mu)))


class WeibullLike(Positive):
    """scale · E^(1/shape), where E is a unit exponential."""

    @property
    def _form(self) -> tuple[Expr, ...]:
        """The shape and the scale."""
        return self.args

    def density(self, x: Expr) -> Expr:
        shape, scale = self._form
        return shape * power(x, shape - 1) * power(scale, -shape) * exp(-self._hazard(x))

    def _hazard(self, x: Expr) -> Expr:
        """The cumulative hazard."""
        shape, scale = self._form
        return x if x == oo else power(x, shape) * power(scale, -shape)

    def _edges(self) -> tuple[Expr, None]:
        shape, scale = self._form
        return power_limit(shape - 1, 1 / scale), None

    def _cdf(self, x: Expr) -> Expr:
        return -Expm1(-self._hazard(x))

    def _sf(self, x: Expr) -> Expr:
        return exp(-self._hazard(x))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        shape, scale = self._form
        return scale * power(minus_log(q, p), 1 / shape)

    def _moment(self, order: int) -> Expr:
        shape, scale = self._form
        return power(scale, order) * gamma(1 + order / shape)

    def _moment_within(self, order: int, part: Truncated) -> Expr:
        biased = Gamma.of(shape=1 + order / self._form[0], rate=1)
        mass = biased._mass(self._hazard(part.support.lower), self._hazard(part.support.upper))
        return self._moment(order) * mass / part.normaliser

    def _peak(self) -> Expr:
        shape, scale = self._form
        return Generic(scale * power(1 - 1 / shape, 1 / shape), shape > 1, 0)

    def _entropy(self) -> Expr:
        shape, scale = self._form
        return EulerGamma * (1 - 1 / shape) + log(scale / shape) + 1


class Weibull(WeibullLike):
    """The law with P(X > x) = exp(−(x/scale)^shape)."""

    declared = (SHAPE, SCALE)

    def _specific(self) -> Distribution | None:
        shape, scale = self.args
        if shape == 1:
            return Exponential.of(rate=1 / scale)
        return Rayleigh.of(scale=scale / root(Integer(2))) if shape == 2 else None

    def _scipy(self, stats: Any) -> Any:
        shape, scale = self._floats()
        return stats.weibull_min(shape, scale=scale)


class Rayleigh(WeibullLike):
    """The length of a pair of independent normals with mean 0 and standard deviation `scale`."""

    declared = (SCALE,)

    @property
    def _form(self) -> tuple[Expr, Expr]:
        return Integer(2), root(Integer(2)) * self.args[0]

    def _variance(self) -> Expr:
        return (2 - pi / 2) * power(self.args[0], 2)

    def _scipy(self, stats: Any) -> Any:
        return stats.rayleigh(scale=self._floats()[0])
