"""The parameters that EM reaches, in the form in which empirical Bayes plugs its own into a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace as updated

from sympy import Basic, Expr, exp

from symbayes.algebra import mentions
from symbayes.calculus.factors.densities import expressions_of
from symbayes.inference.em.scheme import Scheme
from symbayes.inference.posterior import Posterior
from symbayes.inference.sweeps import Sweep
from symbayes.model import Ask
from symbayes.special import Length, nodes, replace


def exact_sweep(scheme: Scheme) -> Sweep:
    """For balls, which never underflow. Without logarithms, a state of a chain may have probability 0."""
    updates = scheme.e_step
    for smoother in scheme.expectation.smoothers.values():
        updates = list(map(smoother.in_order, updates))
    return Sweep(scheme.graph, (*updates, *scheme.m_step))


class Iterated:
    stages = ()
    """An estimate on a boundary needs no model of its own, since EM does not reach one that has no density."""

    def __init__(self, scheme: Scheme, found: Mapping[Basic, Basic]) -> None:
        self.symbols, named, graph = scheme.symbols, frozenset(scheme.symbols), scheme.given
        self.values: dict[Basic, Expr] = {symbol: found[symbol] for symbol in self.symbols}
        # Every step keeps the equations and lengths that the start meets, and no ball could show an equation.
        rules = [r for r in graph.assumptions if not (mentions(r, named) and (r.relation == "==" or r.has(Length)))]
        self.requirements = [replace(rule, self.values) for rule in rules]
        missing = graph.random - graph.observed
        # A prior is no part of the model at the estimates, unless it says something about the missing data.
        kept = [d for d in graph.draws if named.isdisjoint(d.symbols) or mentions(expressions_of(d.law), missing)]
        priors = named.intersection(symbol for draw in kept for symbol in draw.symbols)
        self.posterior = Posterior(
            updated(
                graph,
                draws=tuple(kept),
                observed=graph.observed - named | priors,
                requirements=tuple(rules),
                data_requirements={s: own for s, own in graph.data_requirements.items() if s not in named},
            )
        )
        self._priors = priors

    def with_likelihood(self, query: Basic) -> Basic:
        """The evidence is that of the data alone, also where a parameter's prior is kept as one more observation."""
        evidence = {Ask("evidence"), Ask("log_evidence")}
        if not self._priors or evidence.isdisjoint(nodes(query)):
            return query
        graph = self.posterior.graph
        seen = tuple(each for each in graph.definitions if each.symbol not in graph.observed)
        prior = Posterior(updated(graph, observed=self._priors, events=(), definitions=seen)).log_evidence()
        value = self.posterior.log_evidence() - prior
        return replace(query, {Ask("log_evidence"): value, Ask("evidence"): exp(value)})
