"""Averages in the names that a page has given to a law's parameters: Φ(√ρ (c − μ₁)), not that written out."""

from __future__ import annotations

from sympy import Basic, Eq, Expr, Tuple

from symbayes.algebra import cost
from symbayes.calculus.existence import unguarded
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import dimensions, indicator
from symbayes.calculus.products import polished
from symbayes.explain.narrative import Narrative
from symbayes.families import Family, Mixture, Point
from symbayes.inference.posterior import Posterior
from symbayes.model import build_graph
from symbayes.special import free, replace

LONGEST_RESTATED = 16


def forms_of_average(story: Narrative, weight: Basic, value: Basic) -> list[Basic]:
    """What to print for the posterior mean of the weight, which is this value."""
    if dimensions(value):
        return []
    short = _in_names(story, weight)
    if short is None or dimensions(short) or cost(short) >= cost(story.page.abridged(value)):
        return [value]
    return [short, value] if cost(story.page.abridged(value)) <= LONGEST_RESTATED else [short]


def _in_names(story: Narrative, weight: Basic) -> Expr | None:
    laws = story.ancestry(weight)
    if len(laws) != 1 or (law := laws[0].law) is None or not (x := laws[0].subject).is_Symbol:
        return None
    if isinstance(law, Mixture):
        return _weight_of_atom(law, x, weight)
    known = story.page.graph.symbols
    symbols = free(expressions_of(law))
    is_scalar = all(symbol.is_Symbol and symbol.name not in story.page.graph.layouts for symbol in symbols)
    if not (isinstance(law, Family) and is_scalar and symbols - set(known.values())):
        return None
    alone = Posterior(build_graph({x: law.under(())}))
    # The new model makes symbols of its own, with the same names.
    inwards = {s: alone.graph.symbols.get(s.name, s) for s in free(Tuple(weight, *symbols, x))}
    value = unguarded(alone.simplified(alone.expectation(replace(weight, inwards))))[0]
    return polished(replace(value, {new: old for old, new in inwards.items()}))


def _weight_of_atom(law: Mixture, x: Basic, weight: Basic) -> Expr | None:
    parts = list(zip(law.parameters["weights"], law.parameters["components"], strict=True))
    atoms = [(share, part) for share, part in parts if not part.continuous]
    if len(atoms) == 1 and isinstance(atom := atoms[0][1], Point):
        return atoms[0][0] if weight == indicator(Eq(x, atom.parameters["value"])) else None
    return None
