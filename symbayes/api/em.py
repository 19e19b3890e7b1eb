"""`EM`: the steps of expectation maximisation for some of a model's parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sympy import Add, Basic

from symbayes.api.core import Core
from symbayes.api.derivation import Derivation
from symbayes.api.fits import fitted
from symbayes.budget import budgeted_methods
from symbayes.errors import ModelError
from symbayes.explain.em import EMStory, claims
from symbayes.inference.em.estimates import Iterated, exact_sweep
from symbayes.inference.em.scheme import Scheme
from symbayes.inference.fits import checked_start
from symbayes.inference.sweeps import Sweep
from symbayes.model.outline import suggestion
from symbayes.special.solutions import whole_of


@budgeted_methods
class EM:
    """Repeats θ ← argmax Q(θ), where Q(θ) = E[log p(data, missing, θ)] under the missing data's present posterior.

    The algorithm is Dempster, Laird and Rubin's. No step lowers the likelihood, or the posterior density.
    """

    def __init__(self, model: Core, names: Sequence[Any], plugged: Callable[[Any, Iterated], Any]) -> None:
        """`plugged` gives the model at some estimates."""
        if not names:
            raise ModelError('name the parameters to estimate, as in em("w", "mu")')
        self._model, self._plugged, self.timeout = model, plugged, model.timeout
        symbols = [self._parameter(name) for name in dict.fromkeys(map(str, names))]
        self._scheme = Scheme(model.inference.resolved, symbols, model.values)

    def _parameter(self, name: str) -> Basic:
        graph = self._model.graph
        fixed = graph.observed | {each.symbol for each in graph.definitions}
        allowed = [each for each, symbol in graph.symbols.items() if symbol not in fixed and not symbol.is_integer]
        if name not in graph.symbols:
            raise ModelError(f"the model has no {name}{suggestion(name, allowed)}")
        if name not in allowed:
            raise ModelError(f"{name} is observed, derived or a whole number; EM estimates real constants and unknowns")
        if name in self._model.values:
            raise ModelError(f"{name} is given a value, so it cannot be estimated")
        return graph.symbols[name]

    @property
    def expectations(self) -> dict[str, Basic]:
        """The E step: each expectation that Q needs, at its general member, and any recursion that it rests on."""
        return {str(update.target): self._model.bound(update.value) for update in self._scheme.e_step}

    @property
    def Q(self) -> Basic:
        """The expected log density of the data and the missing data, without the terms that are free of parameters."""
        return self._model.bound(Add(*(term.whole for term in self._scheme.expected)))

    @property
    def updates(self) -> dict[str, Basic]:
        """The M step: each parameter's new value at its general member, in the new values of those before it."""
        own = (update for update in self._scheme.m_step if whole_of(update.target) in self._scheme.symbols)
        return {whole_of(u.target).name: self._model.bound(self._scheme.written_out(u.value)) for u in own}

    @property
    def sweep(self) -> Sweep:
        """One E step and one M step, in symbols."""
        return self._scheme.sweep

    def fit(self, start: Mapping[Any, Any] | None = None, steps: int | None = None) -> Any:
        """The model at the parameters that EM reaches from the start: after so many steps, or in the limit.

        >>> model = sb.Model("z ~ Normal(m, var=1); x ~ Normal(z, var=1); observe x").given(x=4)
        >>> float(model.em("m").fit(start={"m": 0}, steps=2).estimates["m"])  # each step halves the gap to x
        3.0
        """
        model = self._model
        point, values = checked_start(model.graph, model.values, start, self._scheme.symbols)
        estimates = Iterated(self._scheme, fitted(exact_sweep(self._scheme), point, steps, self.sweep))
        return self._plugged(model._with(estimates.posterior, values), estimates)

    def derive(self) -> Derivation:
        """The complete log density, the E step, Q and each M step, and the algorithm that they make.

        >>> sb.Model("z ~ Normal(m, var=1); x ~ Normal(z, var=1); observe x").em("m").derive().title
        'Expectation maximisation'
        """
        return Derivation("Expectation maximisation", EMStory(self._scheme).page.steps, partial(claims, self._scheme))

    def __repr__(self) -> str:
        return "\n".join(f"{update.target} = {update.value}" for update in (*self._scheme.e_step, *self._scheme.m_step))
