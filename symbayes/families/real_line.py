"""Real line families."""

from sympy import *  # noqa
from symbayes.families.distribution import Support
from symbayes.families.family import Family
from symbayes.families.formulas import larger, root, smaller
from symbayes.families.parameters import *  # noqa
from symbayes.special import BesselI, BesselK, Requirement, beta, binomial, factorial, gamma, power


class Normal(Family):
    kind = "Real line"
    declared = (
        Parameter("mean", REAL),
        VARIANCE,
    )

    @property
    def support(self):
        return Support()

    def density(self, x):
        mean, var = self.args
        return exp(-power(x - mean, 2) / var / 2) / root(2 * pi * var)


class StudentT(Family):
    kind = "Real line"
    declared = (
        Parameter("df", POSITIVE),
        Parameter("loc", REAL, 0),
        Parameter("scale", POSITIVE, 1),
    )

    @property
    def support(self):
        return Support()

    def density(self, x):
        df, loc, scale = self.args
        return (
            gamma((df + 1) / 2)
            / (gamma(df / 2) * root(pi * df) * scale)
            * power(1 + (x - loc) ** 2 / scale**2 / df, -(df + 1) / 2)
        )


class Cauchy(Family):
    kind = "Real line"
    declared = (
        Parameter("loc", REAL),
        Parameter("scale", POSITIVE),
    )

    @property
    def support(self):
        return Support()

    def density(self, x):
        loc, scale = self.args
        return 1 / (pi * scale * (1 + (x - loc) ** 2 / scale**2))


class Laplace(Family):
    kind = "Real line"
    declared = (
        Parameter("loc", REAL),
        Parameter("scale", POSITIVE),
    )

    @property
    def support(self):
        return Support()

    def density(self, x):
        loc, scale = self.args
        return exp(-Abs(x - loc) / scale) / scale / 2


class Logistic(Family):
    kind = "Real line"
    declared = (
        Parameter("loc", REAL),
        Parameter("scale", POSITIVE),
    )

    @property
    def support(self):
        return Support()

    def density(self, x):
        loc, scale = self.args
        return exp((loc - x) / scale) / (scale * (1 + exp((loc - x) / scale)) ** 2)


class Gumbel(Family):
    kind = "Real line"
    declared = (
        Parameter("loc", REAL),
        Parameter("scale", POSITIVE),
    )

    @property
    def support(self):
        return Support()

    def density(self, x):
        loc, scale = self.args
        return exp((loc - x) / scale) * exp(-exp((loc - x) / scale)) / scale
