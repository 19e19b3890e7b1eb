"""Positive families."""

from sympy import *  # noqa
from symbayes.families.distribution import Support
from symbayes.families.family import Family
from symbayes.families.formulas import larger, root, smaller
from symbayes.families.parameters import *  # noqa
from symbayes.special import BesselI, BesselK, Requirement, beta, binomial, factorial, gamma, power


class Exponential(Family):
    kind = "Positive"
    declared = (RATE,)

    @property
    def support(self):
        return Support(S.Zero, oo)

    def density(self, x):
        (rate,) = self.args
        return rate * exp(-rate * x)


class Gamma(Family):
    kind = "Positive"
    declared = (
        Parameter("shape", POSITIVE),
        RATE,
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        a, rate = self.args
        return power(rate, a) * power(x, a - 1) * exp(-rate * x) / gamma(a)


class InverseGamma(Family):
    kind = "Positive"
    declared = (
        Parameter("shape", POSITIVE),
        Parameter("scale", POSITIVE),
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        a, b = self.args
        return power(b, a) * power(x, -a - 1) * exp(-b / x) / gamma(a)


class ChiSquared(Family):
    kind = "Positive"
    declared = (Parameter("df", POSITIVE),)

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        (df,) = self.args
        return power(2, -df / 2) * power(x, df / 2 - 1) * exp(-x / 2) / gamma(df / 2)


class LogNormal(Family):
    kind = "Positive"
    declared = (
        Parameter("mu", REAL),
        VARIANCE,
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        mu, var = self.args
        return exp(-((log(x) - mu) ** 2) / var / 2) / (x * root(2 * pi * var))


class BetaPrime(Family):
    kind = "Positive"
    declared = (
        Parameter("a", POSITIVE),
        Parameter("b", POSITIVE),
        Parameter("scale", POSITIVE, 1),
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        a, b, s = self.args
        return power(s, b) * power(x, a - 1) * power(s + x, -a - b) / beta(a, b)


class F(Family):
    kind = "Positive"
    declared = (
        Parameter("df1", POSITIVE),
        Parameter("df2", POSITIVE),
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        m, n = self.args
        return power(n / m, n / 2) * power(x, m / 2 - 1) * power(n / m + x, -m / 2 - n / 2) / beta(m / 2, n / 2)


class Pareto(Family):
    kind = "Positive"
    declared = (
        Parameter("shape", POSITIVE, named=True),
        Parameter("minimum", POSITIVE, named=True),
    )

    @property
    def support(self):
        return Support(self.args[1], oo)

    def density(self, x):
        a, m = self.args
        return a * power(m, a) * power(x, -a - 1)


class Lomax(Family):
    kind = "Positive"
    declared = (
        Parameter("shape", POSITIVE),
        Parameter("scale", POSITIVE),
    )

    @property
    def support(self):
        return Support(S.Zero, oo)

    def density(self, x):
        a, s = self.args
        return a * power(s, a) * power(s + x, -a - 1)


class Weibull(Family):
    kind = "Positive"
    declared = (
        Parameter("shape", POSITIVE),
        Parameter("scale", POSITIVE),
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        k, s = self.args
        return k * power(x, k - 1) * power(s, -k) * exp(-power(x, k) * power(s, -k))


class Rayleigh(Family):
    kind = "Positive"
    declared = (Parameter("scale", POSITIVE),)

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        (s,) = self.args
        return x * exp(-(x**2) / s**2 / 2) / s**2


class InverseGaussian(Family):
    kind = "Positive"
    declared = (
        Parameter("mean", POSITIVE),
        Parameter("shape", POSITIVE),
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        m, s = self.args
        return root(s / pi / 2) * power(x, -S(3) / 2) * exp(-s * (x - m) ** 2 / (m**2 * x) / 2)


class GIG(Family):
    kind = "Positive"
    declared = (
        Parameter("p", REAL),
        Parameter("a", POSITIVE),
        Parameter("b", POSITIVE),
    )

    @property
    def support(self):
        return Support(S.Zero, oo, lower_open=True)

    def density(self, x):
        p, a, b = self.args
        return power(a / b, p / 2) * power(x, p - 1) * exp(-a * x / 2 - b / x / 2) / BesselK(p, root(a * b)) / 2
