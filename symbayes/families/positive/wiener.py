"""Response times in the drift-diffusion model."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Dummy, Expr, Ne, Rational, S, Sum, exp, oo, pi, sin, sinh, tanh

from symbayes.families.formulas import Powers, normal_quantile, root
from symbayes.families.parameters import NONNEGATIVE, OPEN_PROBABILITY, POSITIVE, Parameter
from symbayes.families.positive.base import HalfLine
from symbayes.families.support import Support
from symbayes.special import Generic, Hyp1F1, Phi, cases, over, power

_TERM = Dummy("k", integer=True, nonnegative=True)


class Wiener(HalfLine):
    """`delay` plus the time that Brownian motion with `drift` takes from start·boundary to `boundary`, given that it
    does not reach 0 first.

    Early times are a series of reflections of the start, and late times a Fourier series. Stan's `wiener` is this
    density times the chance of reaching `boundary` first.

    >>> import symbayes as sb
    >>> sb.Wiener(2, 0, "1/2", 0).mean()
    1
    """

    declared = (
        Parameter("boundary", POSITIVE),
        Parameter("delay", NONNEGATIVE),
        Parameter("start", OPEN_PROBABILITY),
        Parameter("drift"),
    )

    @property
    def support(self) -> Support:
        return Support(self.args[1], oo, lower_open=True)

    def _scale(self) -> Expr:
        """sinh(u)/sinh(start·u) for u = drift·boundary, in a form that is not 0/0 without drift."""
        boundary, _, start, drift = self.args
        u = drift * boundary
        return exp((start - 1) * u) * Hyp1F1(1, 2, 2 * u) / (start * Hyp1F1(1, 2, 2 * start * u))

    def _reflections(self, term: Callable[[Expr], Expr]) -> Expr:
        """A function of the distance from each image of the start to the boundary, added with its sign."""
        boundary, _, start, _ = self.args
        far = 2 * _TERM + 1
        return over(Sum, term(boundary * (far - start)) - term(boundary * (far + start)), (_TERM, S.Zero, oo))

    def _waves(self, term: Callable[[Expr], Expr]) -> Expr:
        """A function of each sine wave's rate of decay without drift, added with its weight."""
        (boundary, _, start, _), k = self.args, _TERM + 1
        rate = power(k * pi / boundary, 2) / 2
        return pi / power(boundary, 2) * over(Sum, k * sin(k * pi * (1 - start)) * term(rate), (_TERM, S.Zero, oo))

    def _by_time(self, x: Expr, early: Expr, late: Expr) -> Expr:
        return cases((early, x - self.args[1] < power(self.args[0], 2)), (late, True))

    def powers(self, x: Expr) -> Powers:
        t, drift = x - self.args[1], self.args[3]
        images = self._reflections(lambda gap: gap * exp(-power(gap, 2) / t / 2))
        early = power(t, Rational(-3, 2)) * images / root(2 * pi)
        late = self._waves(lambda rate: exp(-rate * t))
        return [(self._scale(), 1), (S.Exp1, -power(drift, 2) * t / 2), (self._by_time(x, early, late), 1)]

    def _tails(self, x: Expr) -> tuple[Expr, Expr]:
        """The lower tail at early times, and the upper one at late times."""
        t, drift = x - self.args[1], self.args[3]

        def passage(gap: Expr) -> Expr:
            return sum(exp(-gap * v) * Phi((v * t - gap) / root(t)) for v in (drift, -drift))

        loss = power(drift, 2) / 2
        late = exp(-loss * t) * self._waves(lambda rate: exp(-rate * t) / (rate + loss))
        return self._scale() * self._reflections(passage), self._scale() * late

    def _cdf(self, x: Expr) -> Expr:
        below, above = self._tails(x)
        return self._by_time(x, below, 1 - above)

    def _sf(self, x: Expr) -> Expr:
        below, above = self._tails(x)
        return self._by_time(x, 1 - below, above)

    def _quantile(self, p: Expr, q: Expr) -> Expr:
        delay = self.args[1]
        return self._search(p, q, delay + (self._mean() - delay) * exp(normal_quantile(p, q) / 2))

    def _cumulant(self, term: Callable[[Expr], Expr], without_drift: Callable[[Expr], Expr]) -> Expr:
        """The time from 0 to the boundary is that from 0 to the start, plus an independent copy of this one."""
        boundary, _, start, drift = self.args
        value, limit = (each(boundary) - each(boundary * start) for each in (term, without_drift))
        return Generic(value, Ne(drift, 0), limit)

    def _mean(self) -> Expr:
        v = self.args[3]
        return self.args[1] + self._cumulant(lambda a: a / (v * tanh(a * v)), lambda a: a**2 / 3)

    def _variance(self) -> Expr:
        v = self.args[3]
        return self._cumulant(
            lambda a: a / (v**3 * tanh(a * v)) + (a / (v * sinh(a * v))) ** 2, lambda a: 2 * a**4 / 45
        )
