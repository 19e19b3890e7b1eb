"""Exact algebra that SymPy is too slow at: cancelling, collecting, and deciding signs."""

from symbayes.algebra.facts import Facts
from symbayes.algebra.polynomials import cancelled, coefficients, collect, linear, mentions, without
from symbayes.algebra.rational import is_zero
from symbayes.algebra.textbook import cost, factors, square_root, tidy
from symbayes.special import size
