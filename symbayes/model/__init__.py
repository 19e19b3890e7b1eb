"""From model text or Python objects to a checked `Graph`."""

from collections.abc import Mapping
from typing import Any

from symbayes.errors import UnsupportedError
from symbayes.families import Distribution
from symbayes.families.built import Potential
from symbayes.model.checker import check
from symbayes.model.datafiles import read_data, read_text
from symbayes.model.meaning import index_requirements, requirements_of
from symbayes.model.objects import statements_of, with_laws
from symbayes.model.printed import parse_model
from symbayes.model.queries import read_expression, read_quantity, read_query
from symbayes.model.structure import Ask, Definition, Draw, Event, Graph, Layout
from symbayes.model.values import check_values
from symbayes.special import free


def read_model(text: str, /, **laws: Distribution) -> Graph:
    """The model that a text states. A law passed as `previous=law` is used as `theta ~ previous`."""
    statements = parse_model(text)
    return check(with_laws(statements, laws) if laws else statements)


def build_graph(
    variables: Mapping[Any, Any], *, observe: Any = (), assume: Any = (), define: Mapping[Any, Any] | None = None
) -> Graph:
    """The model that Python objects state. Symbols match by name, and a string is read as model text.

    `variables` maps `theta`, `x[i]` or the tuple of a joint prior to a law, and `define` maps them to expressions.
    `observe` lists variables and events, and `assume` conditions. Any of these values goes in a plate as
    `(value, (i, 1, n))`.
    """
    return check(statements_of(variables, observe, assume, define or {}))


def without_observations(graph: Graph) -> Graph:
    """The same model with nothing observed. It is checked again: a parent that was data may now leave its domain."""
    factors = {statement.place.line for statement in graph.statements if statement.kind == "factor"}
    random = [d.line for d in graph.draws if isinstance(d.law, Potential) and free(d.law.weight) & graph.random]
    if lines := [*random, *(event.line for event in graph.events if event.line in factors)]:
        raise UnsupportedError(f"the factor on line {lines[0]} may be prior or likelihood, so the prior is not known")
    return check(tuple(statement for statement in graph.statements if statement.kind not in ("observe", "factor")))
