"""Probability laws: one declaration a family, and wrappers that truncate, mix and transform them."""

from symbayes.families.bounded import Beta, Uniform, VonMises
from symbayes.families.built import Density, Flat, Jeffreys, Mass, Reference
from symbayes.families.counts import (
    Bernoulli,
    BetaBinomial,
    BetaNegativeBinomial,
    Binomial,
    DiscreteUniform,
    Geometric,
    Hypergeometric,
    NegativeBinomial,
    Poisson,
)
from symbayes.families.distribution import Distribution
from symbayes.families.family import FAMILIES, Family
from symbayes.families.finite import Categorical, Finite, Point
from symbayes.families.mixture import Mixture
from symbayes.families.multivariate import (
    Dirichlet,
    DirichletMultinomial,
    InverseWishart,
    Multinomial,
    Multivariate,
    MvNormal,
    MvStudentT,
    Wishart,
)
from symbayes.families.parameters import Domain, Parameter
from symbayes.families.positive import (
    GIG,
    BetaPrime,
    ChiSquared,
    Exponential,
    F,
    Gamma,
    InverseGamma,
    InverseGaussian,
    LogNormal,
    Lomax,
    Pareto,
    Rayleigh,
    Weibull,
)
from symbayes.families.real_line import Cauchy, Gumbel, Laplace, Logistic, Normal, StudentT
from symbayes.families.support import Support
from symbayes.families.transformed import Transformed
from symbayes.families.truncated import Truncated

__all__ = [
    "FAMILIES",
    "GIG",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "BetaPrime",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ChiSquared",
    "Density",
    "Dirichlet",
    "DirichletMultinomial",
    "DiscreteUniform",
    "Distribution",
    "Domain",
    "Exponential",
    "F",
    "Family",
    "Finite",
    "Flat",
    "Gamma",
    "Geometric",
    "Gumbel",
    "Hypergeometric",
    "InverseGamma",
    "InverseGaussian",
    "InverseWishart",
    "Jeffreys",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Lomax",
    "Mass",
    "Mixture",
    "Multinomial",
    "Multivariate",
    "MvNormal",
    "MvStudentT",
    "NegativeBinomial",
    "Normal",
    "Parameter",
    "Pareto",
    "Point",
    "Poisson",
    "Rayleigh",
    "Reference",
    "StudentT",
    "Support",
    "Transformed",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
]
