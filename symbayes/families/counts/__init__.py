"""Families on the integers."""

from symbayes.families.counts.trials import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from symbayes.families.counts.uniform import DiscreteUniform
from symbayes.families.counts.urns import BetaBinomial, BetaNegativeBinomial, Hypergeometric

__all__ = [
    "Bernoulli",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "Binomial",
    "DiscreteUniform",
    "Geometric",
    "Hypergeometric",
    "NegativeBinomial",
    "Poisson",
]
