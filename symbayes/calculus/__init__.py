"""Kernel algebra, matching and elimination."""
