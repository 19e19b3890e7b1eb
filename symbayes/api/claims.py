"""The answers that a derivation is verified to lead to. Each is fetched by the call that a user would make."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any

from sympy import Basic

from symbayes.check.claims import Claim
from symbayes.errors import UnsupportedError
from symbayes.explain.derivations import is_query
from symbayes.model import read_query
from symbayes.model.summaries import Summaries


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
        if is_query(text):
            yield claim(model, read_query(model.graph, text), methodcaller("query", text))
        else:
            yield claim(model, model.quantity(text), methodcaller("posterior", text))
    for node in () if subjects else _unknowns(model):
        with suppress(UnsupportedError):
            yield from of_subjects(model, [node])


def of_conditionals(model: Any) -> Iterator[Claim]:
    # The page is in symbols, and the unknowns that it conditions on have to be drawn together with the data.
    model = model._with(model.inference, {})
    for node in _unknowns(model):
        yield claim(model, node, methodcaller("conditional", node), is_full_conditional=True)


def _unknowns(model: Any) -> list[Basic]:
    graph = model.graph
    return [n for draw in graph.draws for s, n in zip(draw.symbols, draw.nodes, strict=True) if s not in graph.observed]
