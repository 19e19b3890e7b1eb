"""The law of repeated data, brought down to as few scalar variables as a question needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from dataclasses import replace as updated
from typing import Any

from sympy import Basic, Expr, Tuple

from symbayes.calculus.ancestry import constrained
from symbayes.calculus.nodes import relation
from symbayes.calculus.rules.totals import Summarising
from symbayes.calculus.rules.unrolling import Unrolling
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import Distribution
from symbayes.inference.objective.sampling import ancestors, data_of, roots, with_fixed
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Graph
from symbayes.special import free


def repeated_data(graph: Graph) -> frozenset[Basic]:
    if hidden := constrained(graph) & graph.random:
        raise UnsupportedError(f"repeating needs data with a law of their own, which {min(map(str, hidden))} lacks")
    if not (data := data_of(graph)):
        raise ModelError("the model has no data to repeat")
    return data


def held_fixed(graph: Graph, subject: Basic) -> frozenset[Basic]:
    """Unknowns with no random parent, and those above the data that the subject mentions."""
    return (roots(graph) | (ancestors(graph, data_of(graph)) & free(subject))) - data_of(graph)


def sampling_graph(graph: Graph, wanted: Iterable[Basic], fixed: Iterable[Basic] = ()) -> Graph:
    """The wanted variables and their ancestors, up to the fixed ones, which become constants. Nothing is observed."""
    moving = ancestors(graph, wanted, fixed).difference(fixed)
    draws = [draw for draw in graph.draws if moving.intersection(draw.symbols)]
    return with_fixed(graph, draws, (relation(plate.size, ">=", 1) for draw in draws for plate in draw.plates))


@dataclass(frozen=True)
class Experiment:
    """A question about variables of which none is observed."""

    graph: Graph
    question: Basic
    members: Mapping[Basic, Mapping[Basic, Basic]]
    """For each plate that is written out, the symbol of each member."""
    statistics: Mapping[Basic, Basic]
    """The equation that defines each statistic."""

    @classmethod
    def of(cls, graph: Graph, question: Basic, values: Mapping[str, Any], whole: Iterable[Basic] = ()) -> Experiment:
        """A plate gives way to its statistics where their laws are known, and else to its members.

        The `whole` variables stay, whether or not the question needs them.
        """
        work = Summarising(graph, question, frozenset(whole))
        question, graph = work.expression(question), work.graph
        needed = ancestors(graph, free(question).union(whole))
        draws = [draw for draw in graph.draws if needed.intersection(draw.symbols)]
        graph = updated(graph, draws=tuple(draws))
        statistics = {s: relation(s, "==", meaning) for each in work.summaries for s, meaning in each.meanings.items()}
        if not any(draw.plates for draw in draws):
            return cls(graph, question, {}, statistics)
        unrolling = Unrolling(graph, values)
        if unrolling.obstacles:
            raise UnsupportedError(f"no rule gives the law of this function of the data: {unrolling.obstacles[0]}")
        return cls(unrolling.graph(), unrolling.expression(question), unrolling.scalars, statistics)


def sampling_law(graph: Graph, statistic: Expr, values: Mapping[str, Any]) -> Distribution:
    """The law of a function of the data, with every unknown that is left averaged over its prior."""
    experiment = Experiment.of(sampling_graph(graph, free(statistic)), Tuple(statistic), values)
    return Posterior(experiment.graph).law(experiment.question[0])
