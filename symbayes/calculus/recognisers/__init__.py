"""Recognises a kernel by its statistics and its range. No rule knows which prior or likelihood it came from."""

from __future__ import annotations

from sympy import Integral, Product, Sum, beta, binomial, factorial, gamma

from symbayes.calculus.nodes import Alternatives, surface
from symbayes.calculus.recognisers import continuous, discrete, integrals
from symbayes.calculus.recognisers.match import DIVERGENT, Change, Match, Rule
from symbayes.calculus.recognisers.substitutions import changes, undone
from symbayes.calculus.shape import Shape

MOST_CHANGES = 2
_BEYOND_ANY_RULE = (Alternatives, Integral, Product, Sum, beta, binomial, factorial, gamma)

__all__ = ["Change", "Match", "recognise"]

Route = tuple[Change, ...]


def recognise(shape: Shape) -> Match | None:
    """A named family if there is one, in the variable or after changing it; else a known integral."""
    if shape.is_flat and not (shape.bounded_below and shape.bounded_above):
        return DIVERGENT
    if shape.variable.is_integer:
        return _first(discrete.RULES, shape, ())
    variables = frozenset((shape.variable,))
    if any(
        isinstance(node, _BEYOND_ANY_RULE)
        for part in (*shape.statistics, *shape.curves)
        for node in surface(part, variables)
    ):
        return None
    routes: list[Route] = [()]
    for route in routes:
        if match := _first(continuous.RULES, shape, route):
            return match
        if len(route) < MOST_CHANGES:
            routes += [(*route, change) for change in changes(route[-1].shape if route else shape)]
    return next((match for route in routes if (match := _first(integrals.RULES, shape, route))), None)


def _first(rules: tuple[Rule, ...], shape: Shape, route: Route) -> Match | None:
    shapes = [shape, *(change.shape for change in route)]
    match = next((match for rule in rules if (match := rule(shapes[-1]))), None)
    for change, original in reversed(list(zip(route, shapes, strict=False))):
        match = match and undone(match, change, original)
    return match
