"""Probability laws: one declaration a family, and wrappers that truncate, mix and transform them."""

from symbayes.families.bounded import Beta, Uniform, VonMises
from symbayes.families.built import Density, Flat, Jeffreys, Mass, Reference
from symbayes.families.counts.lifetimes import DiscreteWeibull
from symbayes.families.counts.trials import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from symbayes.families.counts.unequal import PoissonBinomial
from symbayes.families.counts.uniform import DiscreteUniform
from symbayes.families.counts.urns import BetaBinomial, BetaNegativeBinomial, Hypergeometric
from symbayes.families.distribution import Distribution
from symbayes.families.extremes import GeneralizedExtremeValue, GeneralizedPareto
from symbayes.families.family import FAMILIES, Family
from symbayes.families.finite import Categorical, Finite, Point
from symbayes.families.mixture import Mixture
from symbayes.families.multivariate_base import Multivariate
from symbayes.families.multivariate_correlation import LKJ
from symbayes.families.multivariate_elliptical import MvNormal, MvStudentT
from symbayes.families.multivariate_matrix import MatrixNormal, MatrixT, VecNormal
from symbayes.families.multivariate_simplex import Dirichlet, DirichletMultinomial, Multinomial
from symbayes.families.multivariate_wishart import InverseWishart, Wishart
from symbayes.families.noncentral import NoncentralBeta, NoncentralChiSquared, NoncentralF, NoncentralT, Rice, Skellam
from symbayes.families.ordinal import OrderedLogistic, OrderedProbit
from symbayes.families.parameters import Domain, Parameter
from symbayes.families.partitions import CRP
from symbayes.families.positive.derived import LogNormal, Rayleigh, Weibull
from symbayes.families.positive.gamma_like import (
    GIG,
    ChiSquared,
    Exponential,
    Gamma,
    InverseGamma,
    InverseGaussian,
    ScaledInverseChiSquared,
)
from symbayes.families.positive.log_scale import Frechet, LogLogistic
from symbayes.families.positive.polya_gamma import PolyaGamma
from symbayes.families.positive.power_tailed import BetaPrime, F, Lomax, Pareto
from symbayes.families.positive.wiener import Wiener
from symbayes.families.proportions import Kumaraswamy, LogitNormal, Triangular
from symbayes.families.real_line import Cauchy, Gumbel, Laplace, Logistic, Normal, StudentT
from symbayes.families.skewed import AsymmetricLaplace, ExpModNormal, JonesFaddyT, Moyal, SkewNormal
from symbayes.families.support import Support
from symbayes.families.transformed import Transformed
from symbayes.families.truncated import Truncated

__all__ = [
    "CRP",
    "FAMILIES",
    "GIG",
    "LKJ",
    "AsymmetricLaplace",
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
    "DiscreteWeibull",
    "Distribution",
    "Domain",
    "ExpModNormal",
    "Exponential",
    "F",
    "Family",
    "Finite",
    "Flat",
    "Frechet",
    "Gamma",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "Hypergeometric",
    "InverseGamma",
    "InverseGaussian",
    "InverseWishart",
    "Jeffreys",
    "JonesFaddyT",
    "Kumaraswamy",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "LogitNormal",
    "Lomax",
    "Mass",
    "MatrixNormal",
    "MatrixT",
    "Mixture",
    "Moyal",
    "Multinomial",
    "Multivariate",
    "MvNormal",
    "MvStudentT",
    "NegativeBinomial",
    "NoncentralBeta",
    "NoncentralChiSquared",
    "NoncentralF",
    "NoncentralT",
    "Normal",
    "OrderedLogistic",
    "OrderedProbit",
    "Parameter",
    "Pareto",
    "Point",
    "Poisson",
    "PoissonBinomial",
    "PolyaGamma",
    "Rayleigh",
    "Reference",
    "Rice",
    "ScaledInverseChiSquared",
    "Skellam",
    "SkewNormal",
    "StudentT",
    "Support",
    "Transformed",
    "Triangular",
    "Truncated",
    "Uniform",
    "VecNormal",
    "VonMises",
    "Weibull",
    "Wiener",
    "Wishart",
]
