"""The law of repeated data, brought down to as few scalar variables as a question needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from dataclasses import replace as updated
from typing import Any

from sympy import Basic, Expr, Sum, Symbol, Tuple

from symbayes.algebra import mentions, tidy
from symbayes.calculus.densities import expressions_of
from symbayes.calculus.nodes import relation
from symbayes.calculus.unrolling import Unrolling
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import Distribution, Gamma, Normal
from symbayes.inference.objective.sampling import ancestors, data_of, observed_through, parents_of, with_fixed
from symbayes.inference.objective.totals import Sample
from symbayes.inference.posterior import Posterior
from symbayes.inference.pushforward import law_of
from symbayes.model.structure import Draw, Graph
from symbayes.special import free, over, rebuild, replace, rewrite


def repeated_data(graph: Graph) -> frozenset[Basic]:
    if hidden := observed_through(graph):
        raise UnsupportedError(f"repeating needs data with a law of their own, which {min(map(str, hidden))} lacks")
    if not (data := data_of(graph)):
        raise ModelError("the model has no data to repeat")
    return data


def held_fixed(graph: Graph, subject: Basic) -> frozenset[Basic]:
    """Unknowns with no random parent, and those above the data that the subject mentions."""
    roots = {symbol for draw in graph.draws if not parents_of(draw) & graph.random for symbol in draw.symbols}
    return frozenset(roots | (ancestors(graph, data_of(graph)) & free(subject))) - data_of(graph)


def sampling_graph(graph: Graph, wanted: Iterable[Basic], fixed: Iterable[Basic] = ()) -> Graph:
    """The wanted variables and their ancestors, up to the fixed ones, which become constants. Nothing is observed."""
    moving = ancestors(graph, wanted, fixed).difference(fixed)
    draws = [draw for draw in graph.draws if moving.intersection(draw.symbols)]
    return with_fixed(graph, draws, (relation(plate.size, ">=", 1) for draw in draws for plate in draw.plates))


class _Summarised(Sample):
    def reduced(self, question: Basic, meanings: dict[Basic, Basic]) -> tuple[list[Draw], Basic]:
        """The laws of the plate's statistics, and the question in them. What each one is goes into `meanings`."""
        written = rewrite(question, self._named)
        used = {key: symbol for key, symbol in self.statistics.items() if symbol in free(written)}
        law, node, size = self.draw.law, self.draw.nodes[0], self.plate.size
        is_normal = isinstance(law, Normal) and self.plate.variable not in free(expressions_of(law))
        if self.symbol in free(written):
            raise self._refusal()
        if is_normal and used.keys() == {(Sum, node), (Sum, node**2)}:
            # The sum of a normal sample is independent of its sum of squares about the mean.
            total, scatter = self._symbol("T", real=True), self._symbol("S", positive=True)
            spread = Gamma.of(shape=(size - 1) / 2, rate=1 / (2 * law.parameters["var"]))
            laws = {total: self._law(Sum, node, total), scatter: spread}
            meanings[total] = over(Sum, node, self.plate)
            meanings[scatter] = over(Sum, (node - total / size) ** 2, self.plate)
            written = replace(written, {used[Sum, node]: total, used[Sum, node**2]: scatter + total**2 / size})
            written = rewrite(written, lambda n, parts: tidy(rebuild(n, parts)) if n.is_Add else rebuild(n, parts))
        elif len(used) == 1:
            ((key, dummy),) = used.items()
            total = self._symbol("T", **dummy.assumptions0)
            laws, written = {total: self._law(*key, total)}, replace(written, {dummy: total})
            meanings[total] = over(Sum, key[1], self.plate) if key[0] is Sum else key[0](key[1], self.plate)
        else:
            raise self._refusal()
        return [Draw((symbol,), (symbol,), own) for symbol, own in laws.items()], written

    def _symbol(self, letter: str, **traits: Any) -> Symbol:
        name = f"{letter}_{self.symbol}"
        while name in self.graph.symbols:
            name += "1"
        return Symbol(name, **traits)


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
        draws: list[Draw] = []
        meanings: dict[Basic, Basic] = {}
        for draw in reversed(graph.draws):
            needed = set(whole).union(*map(parents_of, draws))
            if needed.intersection(draw.symbols) or sum(d.symbols == draw.symbols for d in graph.draws) > 1:
                draws.insert(0, draw)
            elif mentions(question, set(draw.symbols)):
                found, question = _summarised(graph, draw, question, meanings)
                draws = found + draws
        graph = updated(graph, draws=tuple(draws))
        statistics = {symbol: relation(symbol, "==", meaning) for symbol, meaning in meanings.items()}
        if not any(draw.plates for draw in draws):
            return cls(graph, question, {}, statistics)
        unrolling = Unrolling(graph, values)
        if unrolling.obstacles:
            raise UnsupportedError(f"no rule gives the law of this function of the data: {unrolling.obstacles[0]}")
        return cls(unrolling.graph(), unrolling.expression(question), unrolling.scalars, statistics)


def _summarised(graph: Graph, draw: Draw, question: Basic, meanings: dict[Basic, Basic]) -> tuple[list[Draw], Basic]:
    if len(draw.plates) != 1 or draw.symbols[0] in parents_of(draw) or draw.nodes[0].is_Matrix:
        return [draw], question
    try:
        return _Summarised(graph, draw).reduced(question, meanings)
    except UnsupportedError:
        return [draw], question


def sampling_law(graph: Graph, statistic: Expr, values: Mapping[str, Any]) -> Distribution:
    """The law of a function of the data, with every unknown that is left averaged over its prior."""
    experiment = Experiment.of(sampling_graph(graph, free(statistic)), Tuple(statistic), values)
    return law_of(Posterior(experiment.graph), experiment.question[0])
