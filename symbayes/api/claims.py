"""The answers that a derivation is verified to lead to. Each is fetched by the call that a user would make."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any

from sympy import Basic, S, Sum, Tuple, log

from symbayes.check.claims import Claim
from symbayes.check.declared import density_of
from symbayes.errors import UnsupportedError
from symbayes.explain.derivations import is_query
from symbayes.inference.divergence import comparisons, retyped
from symbayes.inference.nesting import Nested, Stage, named
from symbayes.inference.posterior import Posterior
from symbayes.inference.queries import answer, finished_law
from symbayes.model import read_query
from symbayes.model.structure import Ask, Bar
from symbayes.model.summaries import Summaries
from symbayes.special import formula, over
from symbayes.special.matrices import is_matrix
from symbayes.special.partials import unwrapped
from symbayes.special.requirements import split


def claim(model: Any, subject: Basic, ask: Callable[[Any], Any], **options: Any) -> Claim:
    """`ask` puts the question to a model."""
    bare = model._with(model.inference, {})
    bare.summaries = Summaries()
    general = partial(claim, bare, subject, ask, **options)
    # Statistics leave no data to integrate against, so it is the formula for any data that is checked.
    if model.summaries.given:
        return general()
    estimates = {model.symbols[name]: value for name, value in getattr(model, "estimates", {}).items()}
    options |= {"estimates": estimates, "general": general if model.values else None}
    return Claim(model.inference.resolved, subject, ask(model), model.values, **options)


def answers(model: Any, *questions: tuple[Basic, Callable[[Any], Any]]) -> Callable[[], Iterator[Claim]]:
    return lambda: (claim(model, subject, ask) for subject, ask in questions)


def of_subjects(model: Any, subjects: Sequence[str | Basic]) -> Iterator[Claim]:
    """With no subject, the law of every unknown that has one."""
    for text in map(str, subjects):
        query, slopes = unwrapped(read_query(model.graph, text)) if is_query(text) else (Tuple(), [])
        if query.has(Bar):
            yield from of_stages(model, query)
        elif slopes:
            # Each derivative's own step holds it to the values of this.
            yield claim(model, query, partial(_answered, query))
        elif is_query(text):
            yield claim(model, read_query(model.graph, text), methodcaller("query", text))
        else:
            yield claim(model, model.quantity(text), methodcaller("posterior", text))
    for node in () if subjects else _unknowns(model):
        with suppress(UnsupportedError):
            yield from of_subjects(model, [node])


def of_stages(model: Any, query: Basic) -> Iterator[Claim]:
    """Each call of a query with a bar, in the model that observes what the call is given."""
    (nested := Nested(model.inference, answer)).answer(query)
    for stage in nested.stages.values():
        seen, title = model._seen(stage.posterior), named(stage.call)
        if stage.call.name == "KL":
            yield from _of_divergence(model, stage, title)
        elif stage.call.name == "entropy" and is_matrix(vector := split(stage.query)[0].arguments[0]):
            yield _of_law(model, stage.posterior, vector)
            weight = -log(formula(density_of(stage.posterior.law(vector).under(()), vector)))
            yield claim(seen, Ask("E", weight), methodcaller("bound", stage.answer), title=title)
        elif stage.call.name != "solve":
            yield claim(seen, stage.query, partial(_answered, stage.query), title=title)


def _answered(query: Basic, model: Any) -> Basic:
    return model.bound(answer(model.inference, query))


def _of_law(model: Any, posterior: Posterior, node: Basic) -> Claim:
    return claim(model._seen(posterior), node, lambda m: m._law(finished_law(m.inference, node)))


def _of_divergence(model: Any, stage: Stage, title: str) -> Iterator[Claim]:
    """Each of the two laws, and then the mean of the logarithm of their ratio."""
    weight = S.Zero
    for each in comparisons(stage.posterior, split(stage.query)[0].arguments):
        for side, node in ((each.new, each.quantity), (each.old, retyped(each.new, each.old)(each.quantity))):
            yield _of_law(model, side, node)
        new, old = (log(formula(density_of(law.under(()), each.quantity))) for law in each.laws)
        weight += over(Sum, new - old, *each.plates) if each.plates else new - old
    yield claim(model._seen(stage.posterior), Ask("E", weight), methodcaller("bound", stage.answer), title=title)


def _unknowns(model: Any) -> list[Basic]:
    graph = model.graph
    return [n for draw in graph.draws for s, n in zip(draw.symbols, draw.nodes, strict=True) if s not in graph.observed]
