"""Counts families."""

from sympy import *  # noqa
from symbayes.families.distribution import Support
from symbayes.families.family import Family
from symbayes.families.formulas import larger, root, smaller
from symbayes.families.parameters import *  # noqa
from symbayes.special import BesselI, BesselK, Requirement, beta, binomial, factorial, gamma, power


class Bernoulli(Family):
    kind = "Counts"
    declared = (Parameter("p", PROBABILITY),)
    discrete = True

    @property
    def support(self):
        return Support(S.Zero, S.One)

    def density(self, x):
        (p,) = self.args
        return power(p, x) * power(1 - p, 1 - x)


class Binomial(Family):
    kind = "Counts"
    declared = (
        Parameter("n", COUNT),
        Parameter("p", PROBABILITY),
    )
    discrete = True

    @property
    def support(self):
        return Support(S.Zero, self.args[0])

    def density(self, x):
        n, p = self.args
        return binomial(n, x) * power(p, x) * power(1 - p, n - x)


class Poisson(Family):
    kind = "Counts"
    declared = (Parameter("rate", NONNEGATIVE),)
    discrete = True

    @property
    def support(self):
        return Support(S.Zero, oo)

    def density(self, x):
        (r,) = self.args
        return power(r, x) * exp(-r) / factorial(x)


class Geometric(Family):
    kind = "Counts"
    declared = (Parameter("p", POSITIVE_PROBABILITY),)
    discrete = True

    @property
    def support(self):
        return Support(S.Zero, oo)

    def density(self, x):
        (p,) = self.args
        return p * power(1 - p, x)


class NegativeBinomial(Family):
    kind = "Counts"
    declared = (
        Parameter("r", POSITIVE),
        Parameter("p", POSITIVE_PROBABILITY),
    )
    discrete = True

    @property
    def support(self):
        return Support(S.Zero, oo)

    def density(self, x):
        r, p = self.args
        return gamma(x + r) / (gamma(r) * factorial(x)) * power(p, r) * power(1 - p, x)


class BetaBinomial(Family):
    kind = "Counts"
    declared = (
        Parameter("n", COUNT),
        Parameter("a", POSITIVE),
        Parameter("b", POSITIVE),
    )
    discrete = True

    @property
    def support(self):
        return Support(S.Zero, self.args[0])

    def density(self, x):
        n, a, b = self.args
        return binomial(n, x) * beta(a + x, b + n - x) / beta(a, b)


class BetaNegativeBinomial(Family):
    kind = "Counts"
    declared = (
        Parameter("r", POSITIVE),
        Parameter("a", POSITIVE),
        Parameter("b", POSITIVE),
    )
    discrete = True

    @property
    def support(self):
        return Support(S.Zero, oo)

    def density(self, x):
        r, a, b = self.args
        return gamma(x + r) / (gamma(r) * factorial(x)) * beta(a + r, b + x) / beta(a, b)


class Hypergeometric(Family):
    kind = "Counts"
    declared = (
        Parameter("population", COUNT),
        Parameter("successes", COUNT),
        Parameter("draws", COUNT),
    )
    discrete = True

    @property
    def support(self):
        return Support(larger(S.Zero, self.args[2] + self.args[1] - self.args[0]), smaller(*self.args[1:]))

    def density(self, x):
        t, s, n = self.args
        return binomial(s, x) * binomial(t - s, n - x) / binomial(t, n)

    def _joint_requirements(self):
        return [
            Requirement(
                self.parameters[name], "<=", self.args[0], f"Hypergeometric's {name} must be at most its population"
            )
            for name in ("successes", "draws")
        ]


class DiscreteUniform(Family):
    kind = "Counts"
    declared = (
        Parameter("lower", INTEGER),
        Parameter("upper", INTEGER),
    )
    discrete = True

    @property
    def support(self):
        return Support(*self.args)

    def density(self, x):
        a, b = self.args
        return 1 / (b - a + 1)

    def _joint_requirements(self):
        return [Requirement(self.args[0], "<=", self.args[1], "DiscreteUniform's lower must be at most its upper")]
