"""The families of vectors and matrices. Each has a `shape`, and `outcome_requirements` for an observed value."""

from symbayes.families.multivariate_base import Ellipsoid, Multivariate
from symbayes.families.multivariate_elliptical import MvNormal, MvStudentT
from symbayes.families.multivariate_simplex import Dirichlet, DirichletMultinomial, Multinomial
from symbayes.families.multivariate_wishart import InverseWishart, Wishart

__all__ = [
    "Dirichlet",
    "DirichletMultinomial",
    "Ellipsoid",
    "InverseWishart",
    "Multinomial",
    "Multivariate",
    "MvNormal",
    "MvStudentT",
    "Wishart",
]
