"""Families on the positive half-line."""

from symbayes.families.positive.derived import LogNormal, Rayleigh, Weibull
from symbayes.families.positive.gamma_like import GIG, ChiSquared, Exponential, Gamma, InverseGamma, InverseGaussian
from symbayes.families.positive.power_tailed import BetaPrime, F, Lomax, Pareto

__all__ = [
    "GIG",
    "BetaPrime",
    "ChiSquared",
    "Exponential",
    "F",
    "Gamma",
    "InverseGamma",
    "InverseGaussian",
    "LogNormal",
    "Lomax",
    "Pareto",
    "Rayleigh",
    "Weibull",
]
