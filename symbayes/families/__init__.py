"""Probability laws: one declaration a family, and wrappers that truncate, mix and transform them."""

from symbayes.families.distribution import Distribution, Support

__all__ = ["Distribution", "Support"]
