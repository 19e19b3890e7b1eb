"""Integrals, infinite series, maximisers and level sets. `docs/quadrature.md` says how they work."""

from symbayes.oracle.numerical import integrals  # noqa: F401  (it registers rules)
