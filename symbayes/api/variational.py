"""`Variational`: the updates of coordinate-ascent variational inference, and `VariationalFit`: where they lead."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace as updated
from functools import partial
from typing import Any

from sympy import Basic, Tuple

from symbayes.api.derivation import Derivation
from symbayes.api.fits import fitted
from symbayes.api.joint import JointLaw
from symbayes.budget import budgeted_methods
from symbayes.errors import ModelError
from symbayes.explain.variational import variational_updates
from symbayes.families import Distribution
from symbayes.inference.objective.priors import ObjectivePosterior
from symbayes.inference.posterior import Posterior
from symbayes.inference.queries import answer, finished_law
from symbayes.inference.sweeps import Sweep
from symbayes.inference.variational.scheme import Scheme
from symbayes.model import Ask, check_values, read_query
from symbayes.model.checker import as_written
from symbayes.model.outline import suggestion
from symbayes.special import Where, nodes, replace
from symbayes.special.solutions import whole_of


@budgeted_methods
class Variational:
    """The best factors of q, each in the expectations of the others, and the evidence lower bound that they raise."""

    def __init__(self, model: Any, groups: Sequence[str]) -> None:
        written = as_written(model.graph.statements)
        is_stacked = written.symbols != model.graph.symbols
        self.model = model._with(ObjectivePosterior(written), model.values) if is_stacked else model
        graph = self.model.inference.resolved
        if not all(isinstance(group, str) for group in groups):
            raise ModelError('name the unknowns of each factor in one string, as in variational("mu, Lambda", "z")')
        named = [[_unknown(graph, name.strip()) for name in group.split(",")] for group in groups]
        flat = [symbol for group in named for symbol in group]
        if twice := [symbol for symbol in flat if flat.count(symbol) > 1]:
            raise ModelError(f"{twice[0]} is named twice; an unknown is in one factor")
        self.scheme = Scheme(graph, named)

    @property
    def factors(self) -> dict[str, Distribution]:
        """Each unknown's best law. In a structured factor it is given the unknowns that come before it here."""
        return {
            symbol.name: self.model._law(law.map(self.scheme.written_out).under(self.scheme.assumptions))
            for factor in self.scheme.factors
            for symbol, law in reversed(factor.optimum.laws.items())
        }

    @property
    def elbo(self) -> Basic:
        """E log p(data, unknowns) − E log q, with every constant, in the names of `updates`."""
        return self.model.bound(Where(self.scheme.written_out(self.scheme.elbo), *self.scheme.assumptions))

    @property
    def updates(self) -> dict[str, Basic]:
        """The new value of each parameter and expectation of q, at its general member."""
        found = (update for updates in self.scheme.updates.values() for update in updates)
        return {whole_of(u.target).name: self.model.bound(self.scheme.written_out(u.value)) for u in found}

    @property
    def sweep(self) -> Sweep:
        """One pass over the factors, in symbols. It starts from the labels, if there are any and they are enough."""
        return self.scheme.sweep(self.scheme.usual_start)

    def derive(self) -> Derivation:
        """Each factor's update, the ELBO and the algorithm, as worked steps.

        >>> sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").variational().derive().title
        'Variational inference'
        """
        return Derivation("Variational inference", variational_updates(self.scheme))

    def fit(self, start: Mapping[Any, Any] | None = None, steps: int | None = None) -> VariationalFit:
        """Where the updates lead from point values of some unknowns: after so many sweeps, or at their fixed point.

        A sweep updates the other unknowns, and then those.

        >>> import symbayes as sb
        >>> model = sb.Model("t ~ Gamma(2, rate=1); m ~ Normal(0, prec=t); x ~ Normal(m, var=1); observe x")
        >>> model.given(x=3).variational().fit(start={"t": 2}, steps=1).query("E(m)")
        fitted(E_m)
        >>> float(_)
        1.0
        """
        if not isinstance(start, Mapping | None):
            raise ModelError('start maps unknowns to their values, as in start={"tau": 1}')
        graph = self.scheme.graph
        given = {_unknown(graph, str(name)): value for name, value in (start or {}).items()}
        observed = updated(graph, observed=graph.observed.union(given))
        values = check_values(observed, {**self.model.values, **{s.name: value for s, value in given.items()}})
        points = {symbol: values.pop(symbol.name) for symbol in self.scheme.unknowns if symbol.name in map(str, given)}
        at = fitted(self.scheme.sweep(list(points)), points, steps)
        return VariationalFit(self.model._with(self.model.inference, values), self.scheme, at)

    def __repr__(self) -> str:
        nodes = {unknown.symbol.name: unknown for unknown in self.scheme.unknowns.values()}
        return "\n".join(f"q({nodes[name]}) = {law}" for name, law in self.factors.items())


@budgeted_methods
class VariationalFit:
    """The law q that a fit reaches. It takes the questions that a model takes."""

    def __init__(self, model: Any, scheme: Scheme, parameters: Mapping[Basic, Basic]) -> None:
        self._model, self._scheme = model, scheme
        self._at, self._q = partial(replace, replacements=parameters), Posterior(scheme.approximation, model.values)

    @property
    def elbo(self) -> Basic:
        """The lower bound on the log evidence, with every constant."""
        return self._bound(Where(self._scheme.elbo, *self._scheme.assumptions))

    def query(self, text: str) -> Basic:
        """The answer under q to a query such as "E(mu[1])".

        >>> model = sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").given(x=3)
        >>> float(model.variational().fit(start={"t": 0}, steps=1).query("E(t)"))
        1.5
        """
        query = read_query(self._model.graph, text)
        asks = (node.name for node in nodes(query) if isinstance(node, Ask))
        if name := next((name for name in asks if name.endswith(("evidence", "factor")) or name == "KL"), None):
            raise ModelError(f"q has no {name}; `elbo` is a lower bound on the model's log evidence")
        return self._bound(answer(self._q, self._scheme.density.translated(query)))

    def posterior(self, *quantities: str | Basic) -> Any:
        """The law under q of an unknown or an expression; of several unknowns, their joint law.

        >>> model = sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").given(x=3)
        >>> model.variational().fit(start={"t": 0}, steps=1).posterior("t").family
        'Normal'
        """
        model = self._model._asking()
        vectors = {symbol.name: symbol for symbol in self._scheme.unknowns if symbol.is_Matrix}
        translated = self._scheme.density.translated
        asked = [vectors[str(q)] if str(q) in vectors else translated(model.quantity(q)) for q in quantities]
        asked = asked or [draw.nodes[0] for draw in self._q.graph.draws]
        if len(asked) == 1:
            law = finished_law(self._q, asked[0])
            return model._law(law.under((*self._scheme.propriety, *law.conditions)).map(self._at))
        rules = (*self._scheme.propriety, *self._q.requirements_for(Tuple(*asked)))
        laws = self._q.joint_law(asked).items()
        return JointLaw({node: model._law(law.under(rules).map(self._at)) for node, law in laws})

    def _bound(self, value: Basic) -> Basic:
        return self._model.bound(self._at(Where(value, *self._scheme.propriety)))


def _unknown(graph: Any, name: str) -> Basic:
    unknowns = {symbol.name: symbol for draw in graph.draws for symbol in draw.symbols if symbol not in graph.observed}
    if name not in unknowns:
        hint = suggestion(name, unknowns) or f"; they are {', '.join(unknowns)}"
        raise ModelError(f"{name or 'an empty name'} is not one of the model's unknowns{hint}")
    return unknowns[name]
