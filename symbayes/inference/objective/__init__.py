"""Priors that the likelihood decides."""
