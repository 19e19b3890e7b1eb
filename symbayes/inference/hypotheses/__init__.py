"""Hypotheses and models weighed against one another, and bounds on the result."""
