"""The public names."""

from symbayes.errors import DomainError, ImproperPosteriorError, ModelError, PrecisionError, SymbayesError

__all__ = ["DomainError", "ImproperPosteriorError", "ModelError", "PrecisionError", "SymbayesError"]
