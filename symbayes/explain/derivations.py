"""What a user can ask to have derived."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sympy import Basic

from symbayes.calculus.nodes import dimensions
from symbayes.calculus.steps import Step
from symbayes.check.declared import whole_of
from symbayes.errors import ModelError
from symbayes.explain.conditioning import tell_nested
from symbayes.explain.laws import tell_law
from symbayes.explain.moments import tell_moments
from symbayes.explain.narrative import Narrative
from symbayes.explain.page import given_as
from symbayes.explain.queries import tell_query
from symbayes.explain.slopes import tell_slopes
from symbayes.explain.values import Result, Results, tell_values
from symbayes.inference.posterior import Posterior
from symbayes.model import Ask
from symbayes.model.queries import SIGNATURES
from symbayes.model.structure import Bar
from symbayes.oracle import evaluate
from symbayes.special import Where, free
from symbayes.special.partials import unwrapped

MOST_SUBJECTS = 8


def is_query(text: str) -> bool:
    return not SIGNATURES.keys().isdisjoint(re.findall(r"(\w+)\s*\(", text))


def derivation(posterior: Posterior, subjects: Sequence[Basic], values: Mapping[str, Any]) -> tuple[str, list[Step]]:
    """A title, and the steps to each subject, which is a quantity or a query. With no subject, to every unknown."""
    results: Results = {}
    if not (subjects := subjects or _every_unknown(posterior)):
        raise ModelError("the model has no unknown, so there is nothing to derive")
    unknowns = posterior.graph.random - posterior.graph.observed
    if seen := [subject for subject in subjects if free(subject).isdisjoint(unknowns) and not subject.has(Ask)]:
        raise ModelError(f"{seen[0]} is observed; for its marginal law, derive it from the model's prior()")
    whole, subjects = subjects, [unwrapped(subject)[0] for subject in subjects]
    story = Narrative(posterior, subjects)
    for asked, subject in zip(whole, subjects, strict=True):
        if subject.has(Bar):
            results |= tell_nested(story, subject)
        elif subject.has(Ask):
            results |= tell_query(story, subject)
        elif found := tell_law(story, subject):
            if found.law is not None:
                law = found.law.map(story.page.spelt_out)
                results[given_as(found.pdf)] = Result(law, law)
            results |= tell_moments(story, subject, found)
        if asked != subject:
            tell_slopes(story, asked)
    if values:
        ready = [rule for rule in posterior.requirements if all(symbol.name in values for symbol in free(rule))]
        evaluate(Where(1, *(rule for rule in ready if dimensions(rule) < 2)), values, digits=3)
        tell_values(story.page, results, values)
    if len(subjects) == 1 and isinstance(subjects[0], Ask) and subjects[0].name == "bayes_action":
        return "The Bayes action", story.page.steps
    if len(subjects) == 1 and subjects[0].has(Bar):
        return "The answer to a query", story.page.steps
    return "The posterior distribution" if story.page.data else "The prior distribution", story.page.steps


def _every_unknown(posterior: Posterior) -> list[Basic]:
    """Those that the elimination leaves to the last come first. Of very many, only they are taken."""
    plan, graph = posterior.plan, posterior.resolved
    found = [plan.restore(conditional.unknown.node) for conditional in reversed(plan.trace.conditionals)]
    own = [node for node in found if whole_of(node) in graph.random]
    kept = set(map(whole_of, own)) | graph.observed
    own += {draw.symbols[0]: draw.nodes[0] for draw in graph.draws if draw.symbols[0] not in kept}.values()
    return own if len(own) <= MOST_SUBJECTS else own[:2]
