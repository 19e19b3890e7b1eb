"""The algorithms of scalar functions, each written once over the numbers of either engine."""

from symbayes.oracle.functions import (
    arithmetic,
    elementary,
    exceedance,
    gamma,
    hypergeometric,
    noncentral,
    normal,
    tails,
)
