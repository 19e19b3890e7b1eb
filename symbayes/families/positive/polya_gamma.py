"""The law that makes a logistic likelihood normal in its linear predictor."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Dummy, Expr, Ne, Rational, S, Sum, cosh, exp, oo, pi, sinh, tanh

from symbayes.families.family import Family
from symbayes.families.formulas import root
from symbayes.families.parameters import POSITIVE, Parameter
from symbayes.families.support import Support
from symbayes.special import Generic, Phi, factorial, gamma, over, power

_TERM = Dummy("k", integer=True, nonnegative=True)


class PolyaGamma(Family):
    """PG(b, c): the law of Σₖ gₖ/(2π²(k − ½)² + c²/2) over k = 1, 2, …, for independent gₖ ~ Gamma(b, rate=1).

    Its density is coshᵇ(c/2) exp(−c²x/2) times that of PG(b, 0), an alternating series (Polson, Scott and Windle, 2013,
    "Bayesian inference for logistic models using Pólya-Gamma latent variables"). Its mean is b tanh(c/2)/(2c).

    >>> import symbayes as sb
    >>> sb.PolyaGamma(2, 0).mean()
    1/2
    """

    kind = "Positive"
    declared = (Parameter("b", POSITIVE), Parameter("c"))

    @property
    def support(self) -> Support:
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x: Expr) -> Expr:
        b, c = self.args
        series = self._series(lambda _, a: a * exp(-power(a, 2) / x / 2))
        # 2 cosh(c/2) is written with the factor 1 + exp(−c), which a logistic likelihood cancels.
        tilt = power(1 + exp(-c), b) * exp(b * c / 2 - power(c, 2) * x / 2)
        return tilt * power(x, Rational(-3, 2)) * series / root(2 * pi)

    def _series(self, term: Callable[[Expr, Expr], Expr]) -> Expr:
        """Σₖ (−1)ᵏ Γ(b + k)/(Γ(b) k!) term(k, k + b/2)."""
        b, k = self.args[0], _TERM
        weight = power(S.NegativeOne, k) * (S.One if b == 1 else gamma(b + k) / (gamma(b) * factorial(k)))
        return over(Sum, weight * term(k, k + b / 2), (k, S.Zero, oo))

    def _cdf(self, x: Expr) -> Expr:
        b, c = self.args

        def passage(k: Expr, a: Expr) -> Expr:
            """Each term of the density is that of the time at which Brownian motion with drift c first reaches a."""
            return exp(-k * c) * Phi((c * x - a) / root(x)) + exp((k + b) * c) * Phi(-(c * x + a) / root(x))

        return power(1 + exp(-c), b) * self._series(passage)

    def _sf(self, x: Expr) -> Expr:
        return 1 - self._cdf(x)

    def _edges(self) -> tuple[Expr | None, Expr | None]:
        return S.Zero, None

    def _mean(self) -> Expr:
        b, c = self.args
        return b / 4 if c == 0 else Generic(b * tanh(c / 2) / (2 * c), Ne(c, 0), b / 4)

    def _variance(self) -> Expr:
        b, c = self.args
        return b / 24 if c == 0 else Generic(b * (sinh(c) - c) / (4 * c**3 * cosh(c / 2) ** 2), Ne(c, 0), b / 24)

    def _moment(self, order: int) -> Expr:
        if order > 2:
            return super()._moment(order)
        return self._mean() if order == 1 else self._variance() + power(self._mean(), 2)
