"""The public names."""

from symbayes import families
from symbayes.api.citizens import code, diff, lambdify, same
from symbayes.api.decisions import Choice
from symbayes.api.derivation import Derivation
from symbayes.api.divergence import kl
from symbayes.api.model import Model
from symbayes.api.rivals import Comparison
from symbayes.api.squares import CompletedSquare, complete_square
from symbayes.errors import (
    BudgetError,
    DomainError,
    ImproperPosteriorError,
    ModelError,
    PrecisionError,
    SymbayesError,
    UnsupportedError,
    VerificationError,
)
from symbayes.families import *  # noqa: F403
from symbayes.oracle import Oracle, Value, evaluate
from symbayes.oracle import substitute as subs
from symbayes.render.formulas import latex, text
from symbayes.render.markdown import markdown
from symbayes.special import Phi, PhiInverse, Root, conditions, formula

__all__ = [
    "BudgetError",
    "Choice",
    "Comparison",
    "CompletedSquare",
    "Derivation",
    "DomainError",
    "ImproperPosteriorError",
    "Model",
    "ModelError",
    "Oracle",
    "Phi",
    "PhiInverse",
    "PrecisionError",
    "Root",
    "SymbayesError",
    "UnsupportedError",
    "Value",
    "VerificationError",
    "code",
    "complete_square",
    "conditions",
    "diff",
    "evaluate",
    "formula",
    "kl",
    "lambdify",
    "latex",
    "markdown",
    "same",
    "subs",
    "text",
]
__all__ += families.__all__
