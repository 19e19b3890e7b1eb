"""Noncommutative algebra for matrices whose dimensions are symbols."""

from symbayes.algebra.matrices.identities import is_zero_matrix, simplified, woodbury
from symbayes.algebra.matrices.normal import entry_sum, normalised, terms

__all__ = ["entry_sum", "is_zero_matrix", "normalised", "simplified", "terms", "woodbury"]
