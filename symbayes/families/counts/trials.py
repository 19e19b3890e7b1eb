"""Counts of independent trials and events."""

from __future__ import annotations

from typing import Any

import sympy
from sympy import Expr, Ne, S, oo

from symbayes.families.arguments import as_float
from symbayes.families.counts.base import SUCCESSES, TRIALS, Count, arrangements
from symbayes.families.distribution import Distribution
from symbayes.families.formulas import Powers, falling, minus_log, power_complement, rising, surprise
from symbayes.families.parameters import NONNEGATIVE, POSITIVE_PROBABILITY, PROBABILITY, Parameter
from symbayes.families.support import Outline, Support
from symbayes.special import (
    BetaI,
    Expm1,
    GammaP,
    GammaQ,
    Generic,
    binomial,
    cases,
    factorial,
    log,
    power,
)


class BinomialLike(Count):
    """The successes in n trials, where n is 1 unless declared."""

    @property
    def _form(self) -> tuple[Expr, Expr]:
        return self.parameters.get("n", S.One), self.parameters["p"]

    @property
    def support(self) -> Support:
        return Support(S.Zero, self._form[0])

    def _extremes(self) -> tuple[Expr, Expr]:
        n, p = self._form
        return Generic(0, p < 1, n), Generic(n, p > 0, 0)

    def _factorial_moment(self, order: int) -> Expr:
        n, p = self._form
        return falling(n, order) * power(p, order)

    def _variance(self) -> Expr:
        n, p = self._form
        return n * p * (1 - p)

    def _turning_point(self) -> Expr:
        n, p = self._form
        return (n + 1) * p

    def _affine(self, scale: Expr, shift: Expr) -> Distribution | None:
        n, p = self._form
        return self.of(n=n, p=1 - p) if (scale, shift) == (-1, n) else None


class Bernoulli(BinomialLike):
    """1 with probability p, and otherwise 0."""

    declared = (Parameter("p", PROBABILITY),)

    def powers(self, x: Expr) -> Powers:
        (p,) = self.args
        return [(p, x), (1 - p, 1 - x)]

    def _cdf(self, x: Expr) -> Expr:
        return cases((1 - self.args[0], x < 1), (1, True))

    def _sf(self, x: Expr) -> Expr:
        return cases((self.args[0], x < 1), (0, True))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return cases((0, q >= self.args[0]), (1, True))

    def _entropy(self) -> Expr:
        (p,) = self.args
        return surprise(p) + surprise(1 - p)

    def _scipy(self, stats: Any) -> Any:
        return stats.bernoulli(*self._floats())


class Binomial(BinomialLike):
    """The successes in n independent trials of probability p."""

    declared = (TRIALS, Parameter("p", PROBABILITY))

    def powers(self, x: Expr) -> Powers:
        n, p = self.args
        return [(binomial(n, x), 1), (p, x), (1 - p, n - x)]

    def _cdf(self, x: Expr) -> Expr:
        n, p = self.args
        return BetaI(n - x, x + 1, 1 - p, p)

    def _sf(self, x: Expr) -> Expr:
        n, p = self.args
        return power_complement(1 - p, p, n) if x == 0 else BetaI(x + 1, n - x, p, 1 - p)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._near_normal_quantile(p, q)

    def _size_biased(self, order: int) -> Distribution:
        n, p = self.args
        return Binomial.of(n=n - order, p=p)

    def _specific(self) -> Distribution | None:
        n, p = self.args
        return Bernoulli.of(p=p) if n == 1 else None

    def _scipy(self, stats: Any) -> Any:
        n, p = self._floats()
        return stats.binom(int(n), p)


class Poisson(Count):
    """The number of events, where `rate` is their mean."""

    declared = (Parameter("rate", NONNEGATIVE),)

    def powers(self, x: Expr) -> Powers:
        (rate,) = self.args
        return [(rate, x), (S.Exp1, -rate), (factorial(x), -1)]

    def _extremes(self) -> tuple[Expr, Expr]:
        return S.Zero, Generic(oo, self.args[0] > 0, 0)

    def _cdf(self, x: Expr) -> Expr:
        return GammaQ(x + 1, self.args[0])

    def _sf(self, x: Expr) -> Expr:
        return -Expm1(-self.args[0]) if x == 0 else GammaP(x + 1, self.args[0])

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._near_normal_quantile(p, q)

    def _factorial_moment(self, order: int) -> Expr:
        return power(self.args[0], order)

    def _size_biased(self, order: int) -> Distribution:
        return self.under(())

    def _variance(self) -> Expr:
        return self.args[0]

    def _turning_point(self) -> Expr:
        return self.args[0]

    def _scipy(self, stats: Any) -> Any:
        return stats.poisson(*self._floats())


class NegativeBinomialLike(Count):
    """The failures before the r-th success, where r is 1 unless declared."""

    @property
    def _form(self) -> tuple[Expr, Expr]:
        return self.parameters.get("r", S.One), self.parameters["p"]

    def density(self, x: Expr) -> Expr:
        r, p = self._form
        return arrangements(r, x) * power(p, r) * power(1 - p, x)

    def _extremes(self) -> tuple[Expr, Expr]:
        return S.Zero, Generic(oo, self._form[1] < 1, 0)

    def _cdf(self, x: Expr) -> Expr:
        r, p = self._form
        return power_complement(1 - p, p, x + 1) if r == 1 else BetaI(r, x + 1, p, 1 - p)

    def _sf(self, x: Expr) -> Expr:
        r, p = self._form
        return BetaI(x + 1, r, 1 - p, p)

    def _factorial_moment(self, order: int) -> Expr:
        r, p = self._form
        return rising(r, order) * power((1 - p) / p, order)

    def _size_biased(self, order: int) -> Distribution:
        r, p = self._form
        return NegativeBinomial.of(r=r + order, p=p)

    def _variance(self) -> Expr:
        r, p = self._form
        return r * (1 - p) / power(p, 2)

    def _turning_point(self) -> Expr:
        r, p = self._form
        return (r - 1) * (1 - p) / p

    def _scipy(self, stats: Any) -> Any:
        return stats.nbinom(*map(as_float, self._form))


class Geometric(NegativeBinomialLike):
    """The failures before the first success of probability p."""

    declared = (Parameter("p", POSITIVE_PROBABILITY),)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        (success,) = self.args
        if success == 1:
            return S.Zero
        trials = minus_log(q, p) / minus_log(1 - success, success)
        # At a tie `trials` is a whole number, which no rounding can show but an exact power can. The irrational
        # offset keeps the floor itself clear of a tie.
        whole = sympy.floor(trials + 1 / sympy.pi, evaluate=False)
        is_clear = Ne(power(1 - success, whole), q, evaluate=False)
        return Generic(Generic(sympy.ceiling(trials, evaluate=False) - 1, is_clear, whole - 1), success < 1, 0)

    def _outline(self) -> Outline:
        return Outline.DECREASING

    def _entropy(self) -> Expr:
        (p,) = self.args
        return surprise(1 - p) / p - log(p)


class NegativeBinomial(NegativeBinomialLike):
    """The failures before the r-th success of probability p. r need not be whole."""

    declared = (SUCCESSES, Parameter("p", POSITIVE_PROBABILITY))

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        return self._near_normal_quantile(p, q)

    def _specific(self) -> Distribution | None:
        r, p = self.args
        return Geometric.of(p=p) if r == 1 else None
