"""Bounded families."""

from sympy import *  # noqa
from symbayes.families.distribution import Support
from symbayes.families.family import Family
from symbayes.families.formulas import larger, root, smaller
from symbayes.families.parameters import *  # noqa
from symbayes.special import BesselI, BesselK, Requirement, beta, binomial, factorial, gamma, power


class Uniform(Family):
    kind = "Bounded"
    declared = (
        Parameter("lower", REAL),
        Parameter("upper", REAL),
    )

    @property
    def support(self):
        return Support(*self.args)

    def density(self, x):
        a, b = self.args
        return 1 / (b - a)

    def _joint_requirements(self):
        return [Requirement(self.args[0], "<", self.args[1], "Uniform's lower must be below its upper")]


class Beta(Family):
    kind = "Bounded"
    declared = (
        Parameter("a", POSITIVE),
        Parameter("b", POSITIVE),
    )

    @property
    def support(self):
        return Support(S.Zero, S.One, True, True)

    def density(self, x):
        a, b = self.args
        return power(x, a - 1) * power(1 - x, b - 1) / beta(a, b)


class VonMises(Family):
    kind = "Bounded"
    declared = (
        Parameter("loc", REAL),
        Parameter("concentration", NONNEGATIVE),
    )

    @property
    def support(self):
        return Support(-pi, pi, lower_open=True)

    def density(self, x):
        m, k = self.args
        return exp(k * cos(x - m)) / (2 * pi * BesselI(0, k))
