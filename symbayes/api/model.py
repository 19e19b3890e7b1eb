"""`Model`: what a user holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sympy import Basic

from symbayes.api.coverage import Sets
from symbayes.api.decisions import Decisions
from symbayes.api.hypotheses import TestsOfHypotheses
from symbayes.api.objective import ObjectivePriors
from symbayes.budget import budgeted_methods

if TYPE_CHECKING:
    from symbayes.api.empirical import EmpiricalBayes


@budgeted_methods
class Model(Decisions, TestsOfHypotheses, Sets, ObjectivePriors):
    """A Bayesian model, from text or from a mapping of variables to laws.

    With text, a law passed as `previous=law` is used as `theta ~ previous`. With a mapping, the keywords are
    `observe`, `assume` and `define`.
    """

    def empirical_bayes(self, *names: str | Basic) -> EmpiricalBayes:
        """The model with the named constants set to the values that make the data most likely; see `.estimates`."""
        from symbayes.api.empirical import EmpiricalBayes  # which is a kind of Model

        return EmpiricalBayes(self, names)
