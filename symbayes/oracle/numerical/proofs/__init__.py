"""Proved integrals, series, maximisers and level sets in one variable. `docs/quadrature.md` gives the method.

Values come from the compiled program. This package adds the bounds that turn a sum of values into an enclosure.
"""
