"""Variational inference by coordinate ascent, over mean-field and structured families."""
