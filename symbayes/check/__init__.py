"""Checks a derivation numerically, by routes that owe nothing to the rules."""
