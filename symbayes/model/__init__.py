"""From model text or Python objects to a checked `Graph`."""

from symbayes.model.checker import check
from symbayes.model.queries import index_requirements, read_expression, read_query
from symbayes.model.structure import Ask, Definition, Draw, Event, Graph, Layout
from symbayes.model.syntax import parse_model


def read_model(text: str) -> Graph:
    return check(parse_model(text), {})


__all__ = [
    "Ask",
    "Definition",
    "Draw",
    "Event",
    "Graph",
    "Layout",
    "index_requirements",
    "read_expression",
    "read_model",
    "read_query",
]
