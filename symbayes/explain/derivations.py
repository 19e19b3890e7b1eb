"""What a user can ask to have derived."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sympy import Basic

from symbayes.calculus.nodes import dimensions
from symbayes.calculus.steps import Step
from symbayes.errors import ModelError
from symbayes.explain.narrative import Narrative
from symbayes.explain.page import given_as
from symbayes.explain.queries import tell_query
from symbayes.explain.recursions import filter_steps, filtered_chains
from symbayes.explain.summaries import tell_moments
from symbayes.explain.values import Result, Results, tell_values
from symbayes.inference.posterior import Posterior
from symbayes.model import Ask
from symbayes.model.queries import SIGNATURES
from symbayes.oracle import evaluate
from symbayes.special import Where, free


def is_query(text: str) -> bool:
    return not SIGNATURES.keys().isdisjoint(re.findall(r"(\w+)\s*\(", text))


def derivation(posterior: Posterior, subjects: Sequence[Basic], values: Mapping[str, Any]) -> tuple[str, list[Step]]:
    """A title, and the steps to each subject, which is a quantity or a query. With no subject, to every unknown."""
    joint = posterior.joint
    if filtered_chains(posterior):
        return "The Kalman filter", filter_steps(posterior, list(subjects))
    if len(subjects) == 1 and isinstance(subjects[0], Ask) and subjects[0].name == "bayes_action":
        from symbayes.explain.decisions import action_steps  # which few derivations need, and is slow to load

        return "The Bayes action", action_steps(posterior, *subjects[0].arguments)
    if not (
        subjects := subjects or [conditional.unknown.node for conditional in reversed(posterior.trace.conditionals)]
    ):
        raise ModelError("the model has no unknown, so there is nothing to derive")
    if seen := [subject for subject in subjects if not joint.base.varies(subject) and not subject.has(Ask)]:
        raise ModelError(f"{seen[0]} is observed; for its marginal law, derive it from the model's prior()")
    story = Narrative(posterior, subjects)
    results: Results = {}
    for subject in subjects:
        if subject.has(Ask):
            results |= tell_query(story, subject)
        elif found := story.marginal(subject):
            if found.law is not None:
                law = found.law.map(story.page.spelt_out)
                results[given_as(found.pdf)] = Result(law, law)
            results |= tell_moments(story, subject, found)
    if values:
        ready = [rule for rule in posterior.requirements if all(symbol.name in values for symbol in free(rule))]
        evaluate(Where(1, *(rule for rule in ready if dimensions(rule) < 2)), values, digits=3)
        tell_values(story.page, results, values)
    return "The posterior distribution" if story.page.data else "The prior distribution", story.page.steps
