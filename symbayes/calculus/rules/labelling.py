"""Gives a label to a vector or matrix whose prior is a mixture, so that it has one named law given the label."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace as updated
from typing import Any

from sympy import Basic, Dummy

from symbayes.calculus.nodes import relation
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.families import Categorical, Family, Mixture
from symbayes.model.structure import Draw, Graph
from symbayes.special import cases
from symbayes.special.matrices import add, is_matrix, product


def label_mixture(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    for place, draw in enumerate(graph.draws):
        law = draw.law
        if not (isinstance(law, Mixture) and is_matrix(draw.symbols[0])) or draw.symbols[0] in graph.observed:
            continue
        first = law.components[0]
        if isinstance(first, Family) and all(type(part) is type(first) for part in law.components) and law.normalised:
            label = Dummy("component", integer=True, positive=True)
            picked = {
                name: _chosen(label, [part.parameters[name] for part in law.components]) for name in first.parameters
            }
            new = Draw((label,), (label,), Categorical.of(probs=law.args[0])), updated(draw, law=first.of(**picked))
            return Restatement(
                "label", graph, updated(graph, draws=(*graph.draws[:place], *new, *graph.draws[place + 1 :]))
            )
    return NoMatch()


def _chosen(label: Basic, options: list[Basic]) -> Basic:
    """The option that the label picks, counting from 1."""
    *others, last = options
    if set(others) <= {last}:
        return last
    test = relation(label, "==", len(options))
    here, elsewhere = (cases((side, test), (1 - side, True)) for side in (1, 0))
    return add(product(here, last), product(elsewhere, _chosen(label, others)))
