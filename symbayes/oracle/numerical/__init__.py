"""Integrals, infinite series, maximisers and level sets. `docs/quadrature.md` says how they work."""

from symbayes.oracle.numerical import integrals, level_sets, maximisers, series  # noqa: F401  (they register rules)
