"""Families on the positive half-line."""
