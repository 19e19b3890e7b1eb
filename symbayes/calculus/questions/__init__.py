"""Means, covariances and laws of expressions, worked out over a trace. Each comes with the steps that led to it."""
