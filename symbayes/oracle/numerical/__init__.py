"""Integrals, infinite series, maximisers and level sets. `docs/quadrature.md` says how they work."""

# Each registers its rules.
from symbayes.oracle.numerical import finiteness, integrals, level_sets, maximisers, series
