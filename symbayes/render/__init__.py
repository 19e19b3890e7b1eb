"""Expressions, laws and derivations as LaTeX, Markdown, text, code and plots."""
