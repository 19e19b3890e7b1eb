"""Roots and quantiles."""
