"""Noncommutative algebra for matrices whose dimensions are symbols."""

from symbayes.algebra.matrices.forms import Mismatch, Quadratic, Square, affine, linear_form, trace_form
from symbayes.algebra.matrices.identities import factored, is_zero_matrix, simplified, woodbury
from symbayes.algebra.matrices.normal import entry_sum, normalised, terms
