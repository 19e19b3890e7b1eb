"""What every law offers, and the generic formulas for whatever a law does not state."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import sympy
from sympy import Basic, Dummy, Expr, Integral, S, Sum, Tuple, log, oo

from symbayes.special import (
    ArgMax,
    Either,
    IntegerArgMax,
    IntegerLevelSet,
    IntegerQuantile,
    LevelSet,
    Log1p,
    Quantile,
    Requirement,
    Where,
    cases,
    over,
)


def as_expression(value: Any) -> Expr:
    """A float means its binary value, and a string its exact decimal."""
    return value if isinstance(value, Basic) else sympy.Rational(Fraction(value))


@dataclass(frozen=True)
class Support:
    """The range of a scalar law. An open end is not a legal datum."""

    lower: Expr = -oo
    upper: Expr = oo
    lower_open: bool = False
    upper_open: bool = False


class Distribution:
    """A law. Its public methods accept any argument, and their answers carry `conditions`.

    A subclass states `support` and `density`, and overrides the underscored formulas that it has closed forms for.
    Those may assume that their argument lies in the support, and an integer where the law is discrete.
    """

    family: str
    parameters: dict[str, Any]
    support: Support
    discrete: bool = False
    conditions: tuple[Requirement, ...] = ()

    def density(self, x: Expr) -> Expr:
        """The density or mass inside the support, as a product of powers, exponentials and gamma functions."""
        raise NotImplementedError

    def map(self, change: Callable[[Basic], Basic]) -> Self:
        """The same law with `change` applied to every expression in it."""
        raise NotImplementedError

    def under(self, conditions: Iterable[Requirement]) -> Self:
        """The same law, whose answers carry exactly these conditions."""
        law = copy.copy(self)
        law.conditions = tuple(conditions)
        return law

    def pdf(self, x: Any) -> Expr:
        x = as_expression(x)
        return self._answer(cases((0, (x < self.support.lower) | (x > self.support.upper)), (self.density(x), True)))

    def logpdf(self, x: Any) -> Expr:
        return log(self.pdf(x))

    def cdf(self, x: Any) -> Expr:
        return self._answer(self._tail(as_expression(x), self._cdf, S.Zero, S.One))

    def sf(self, x: Any) -> Expr:
        return self._answer(self._tail(as_expression(x), self._sf, S.One, S.Zero))

    def logcdf(self, x: Any) -> Expr:
        return Either(log(self.cdf(x)), Log1p(-self.sf(x)))

    def logsf(self, x: Any) -> Expr:
        return Either(log(self.sf(x)), Log1p(-self.cdf(x)))

    def mass(self, lower: Any, upper: Any) -> Expr:
        """P(lower < X ≤ upper), for lower ≤ upper."""
        if lower == -oo or upper == oo:
            return self.cdf(upper) if lower == -oo else self.sf(lower)
        return Either(self.cdf(upper) - self.cdf(lower), self.sf(lower) - self.sf(upper))

    def quantile(self, p: Any) -> Expr:
        return self._answer(self._quantile(as_expression(p), 1 - as_expression(p)))

    def isf(self, q: Any) -> Expr:
        return self._answer(self._quantile(1 - as_expression(q), as_expression(q)))

    def median(self) -> Expr:
        return self.quantile(S.Half)

    def interval(self, level: Any) -> Tuple:
        tail = (1 - as_expression(level)) / 2
        return Tuple(self.quantile(tail), self.isf(tail))

    def hpd(self, level: Any) -> Basic:
        return self._answer(self._hpd(as_expression(level)))

    def moment(self, order: int) -> Expr:
        """E(X^order) for a positive integer order."""
        return self._answer(self._moment(order))

    def mean(self) -> Expr:
        return self._answer(self._mean())

    def variance(self) -> Expr:
        return self._answer(self._variance())

    def sd(self) -> Expr:
        return self._answer(sympy.sqrt(self._variance()))

    def mode(self) -> Expr:
        return self._answer(self._mode())

    def entropy(self) -> Expr:
        return self._answer(self._entropy())

    def _answer(self, value: Basic) -> Basic:
        return Where(value, *self.conditions)

    def _tail(self, x: Expr, inside: Callable[[Expr], Expr], below: Expr, above: Expr) -> Expr:
        at = sympy.floor(x) if self.discrete else x
        return cases((below, x < self.support.lower), (above, x >= self.support.upper), (inside(at), True))

    def _total(self, weight: Callable[[Expr], Expr], lower: Expr, upper: Expr) -> Expr:
        """The integral or sum of weight × density over an inclusive range within the support."""
        t = Dummy("t", real=True)
        return over(Sum if self.discrete else Integral, weight(t) * self.density(t), (t, lower, upper))

    def _expect(self, weight: Callable[[Expr], Expr]) -> Expr:
        return self._total(weight, self.support.lower, self.support.upper)

    def _cdf(self, x: Expr) -> Expr:
        return self._total(lambda _: S.One, self.support.lower, x)

    def _sf(self, x: Expr) -> Expr:
        return self._total(lambda _: S.One, x + 1 if self.discrete else x, self.support.upper)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        x = Dummy("x", real=True)
        kind = IntegerQuantile if self.discrete else Quantile
        return kind(x, self._cdf(x), self._sf(x), self.density(x), self.support.lower, self.support.upper, p, q, 0)

    def _moment(self, order: int) -> Expr:
        return self._expect(lambda t: t**order)

    def _mean(self) -> Expr:
        return self._moment(1)

    def _variance(self) -> Expr:
        return self._moment(2) - self._mean() ** 2

    def _mode(self) -> Expr:
        x = Dummy("x", real=True)
        return (IntegerArgMax if self.discrete else ArgMax)(x, self.density(x), self.support.lower, self.support.upper)

    def _hpd(self, level: Expr) -> Basic:
        x = Dummy("x", real=True)
        kind = IntegerLevelSet if self.discrete else LevelSet
        return kind(x, self.density(x), self.density(x), self._cdf(x), self.support.lower, self.support.upper, level)

    def _entropy(self) -> Expr:
        return -self._expect(lambda t: log(self.density(t)))
