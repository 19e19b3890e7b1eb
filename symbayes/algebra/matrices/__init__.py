"""Noncommutative algebra for matrices whose dimensions are symbols."""

from symbayes.algebra.matrices.forms import Mismatch, Quadratic, Square, affine, linear_form, trace_form
from symbayes.algebra.matrices.identities import factored, is_zero_matrix, simplified, woodbury
from symbayes.algebra.matrices.normal import entry_sum, normalised, terms
from symbayes.algebra.matrices.squares import Completed, completed, completed_outer

__all__ = [
    "Completed",
    "Mismatch",
    "Quadratic",
    "Square",
    "affine",
    "completed",
    "completed_outer",
    "entry_sum",
    "factored",
    "is_zero_matrix",
    "linear_form",
    "normalised",
    "simplified",
    "terms",
    "trace_form",
    "woodbury",
]
