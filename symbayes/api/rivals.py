"""Rival explanations, weighed by the data: the hypotheses that `Model.test` returns, and a `Comparison` of models."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import methodcaller
from typing import Any

from sympy import Add, Basic, Expr, S, Tuple

from symbayes.api.claims import claim
from symbayes.api.derivation import Derivation
from symbayes.api.reading import Reader
from symbayes.budget import budgeted, budgeted_methods
from symbayes.check.claims import Claim
from symbayes.errors import ImproperPosteriorError, ModelError
from symbayes.explain import hypotheses as working
from symbayes.families import Distribution, Mixture
from symbayes.families.arguments import as_probabilities
from symbayes.inference.hypotheses.weighing import (
    Hypothesis,
    checked_weights,
    model_marginal,
    quotient,
    updated_weights,
)
from symbayes.model import Ask, read_query
from symbayes.model.structure import Bar
from symbayes.model.tokens import words
from symbayes.oracle import substitute
from symbayes.special import free
from symbayes.special.requirements import split

_NO_BAR = "an average over models takes no bar, which would change their weights too; `observe` it in each model"
_AVERAGES = ("E", "P", "pdf", "cdf", "sf")


@budgeted_methods
class Rivals:
    """Named explanations of the same data. With no names given, a ratio is of the first to the second."""

    def __init__(self, model: Reader, names: Iterable[Any], prior: Any) -> None:
        self.names, self._model = list(names), model
        self._weights = None if prior is None else self._read_weights(prior)

    def _read_weights(self, prior: Any) -> list[Expr]:
        if isinstance(prior, Mapping) and set(prior) != set(self.names):
            raise ModelError(f"prior= needs a probability for each of {self.names}, and no other")
        prior = [prior[name] for name in self.names] if isinstance(prior, Mapping) else prior
        if isinstance(prior, (list, tuple)):
            read = [self._model._scalar(entry) if isinstance(entry, (str, Basic)) else entry for entry in prior]
            weights = list(as_probabilities(read))
        else:
            weights = [first := self._model._scalar(prior), 1 - first]
        if len(weights) != len(self.names) or self._model.inference.scope.varies(Basic(*weights)):
            raise ModelError(f"prior= needs a known probability for each of {self.names}")
        weights = list(map(self._model.bound, weights))
        checked_weights(weights)
        return weights

    def _support(self, place: int) -> Expr:
        """The marginal density of the data, up to a factor that all share."""
        raise NotImplementedError

    def _finished(self, value: Expr) -> Expr:
        raise NotImplementedError

    @cached_property
    def _before(self) -> list[Expr]:
        assert self._weights is not None
        return self._weights

    @cached_property
    def _after(self) -> list[Expr]:
        return updated_weights(self._before, [self._support(place) for place in range(len(self.names))])

    def _places(self, first: Any, second: Any) -> tuple[int, int]:
        if strangers := [name for name in (first, second) if name is not None and name not in self.names]:
            raise ModelError(f"there is no {strangers[0]!r} among {self.names}")
        one = 0 if first is None else self.names.index(first)
        return one, int(one == 0) if second is None else self.names.index(second)

    @property
    def prior_probabilities(self) -> dict[Any, Expr]:
        return {name: self._model.bound(value) for name, value in zip(self.names, self._before, strict=True)}

    @property
    def probabilities(self) -> dict[Any, Expr]:
        """The posterior probability of each."""
        return dict(zip(self.names, map(self._finished, self._after), strict=True))

    def odds(self, first: Any = None, second: Any = None) -> Expr:
        """The posterior odds, P(first | x) / P(second | x).

        >>> coin = sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").given(x=1)
        >>> float(coin.test("p > 1/2").odds())
        3.0
        """
        above, below = (self._after[place] for place in self._places(first, second))
        return self._finished(quotient(above, below, "neither has any posterior probability"))

    def bayes_factor(self, first: Any = None, second: Any = None) -> Expr:
        """The posterior odds over the prior odds, which is p(x | first) / p(x | second).

        >>> coin = sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").given(x=1)
        >>> float(coin.test("p > 1/2", prior="0.1").bayes_factor())
        3.0
        """
        above, below = map(self._support, self._places(first, second))
        return self._finished(quotient(above, below, "the data are impossible under both"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.names})"


@budgeted_methods
class Hypotheses(Rivals):
    """Events in the unknowns of one model. Within each, the prior is the model's own, restricted to it."""

    def __init__(self, model: Reader, events: Mapping[Any, Basic], prior: Any = None) -> None:
        super().__init__(model, events, prior)
        self._hypotheses = [Hypothesis(model.inference, event) for event in events.values()]

    def _support(self, place: int) -> Expr:
        return self._hypotheses[place].support

    def _finished(self, value: Expr) -> Expr:
        return self._model._answer(value)

    def _require_mass(self) -> None:
        for each in self._hypotheses:
            if each.is_thin(each.event):
                raise ModelError(f"the prior gives {each.event} no probability; give it some, as in prior='1/2'")

    @cached_property
    def _before(self) -> list[Expr]:
        if self._weights is None:
            self._require_mass()
        return self._weights or [each.before for each in self._hypotheses]

    @cached_property
    def _after(self) -> list[Expr]:
        if self._weights is not None:
            return updated_weights(self._weights, [each.support for each in self._hypotheses])
        self._require_mass()
        return [each.after for each in self._hypotheses]

    def derive(self) -> Derivation:
        """The working of the Bayes factors and the posterior probabilities.

        >>> sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").given(x=1).test("p > 1/2").derive().title
        'A test of hypotheses'
        """
        steps = working.hypothesis_steps(self._hypotheses, self._weights)
        return Derivation("A test of hypotheses", steps, self._claims)

    def _claims(self) -> Iterator[Claim]:
        def on(model: Reader) -> Hypotheses:
            other = copy.copy(self)
            other._model = model
            return other

        kinds = ("_of_value" if each.point else "_of_equation" * each.is_massless for each in self._hypotheses)
        supports = [Ask(f"support{kind}", each.event) for kind, each in zip(kinds, self._hypotheses, strict=True)]
        chances = [Ask("P", each.event) for each in self._hypotheses]
        if self._weights is not None:
            terms = [weight * support for weight, support in zip(self._weights, supports, strict=True)]
            chances = [term / Add(*terms) for term in terms]
        names = ("the posterior probabilities", "the Bayes factor")
        yield claim(self._model, Tuple(*chances), lambda m: Tuple(*on(m).probabilities.values()), title=names[0])
        # An improper prior leaves the probabilities, but no Bayes factor.
        with suppress(ImproperPosteriorError):
            yield claim(self._model, supports[0] / supports[1], lambda m: on(m).bayes_factor(), title=names[1])


@budgeted_methods
class Comparison(Rivals):
    """Separate models of the same data, with equal prior probabilities unless `prior` says otherwise.

    An improper prior is an error, unless every model has that same prior and its unknown is named in `shared`.
    """

    @budgeted
    def __init__(self, models: Mapping[Any, Reader], prior: Any = None, *, shared: Sequence[str] = ()) -> None:
        if not isinstance(models, Mapping) or len(models) < 2 or not all(hasattr(m, "graph") for m in models.values()):
            raise ModelError("a comparison needs a mapping from at least two names to their models")
        self.models, self._shared = dict(models), {shared} if isinstance(shared, str) else set(shared)
        first, *others = self.models.values()
        super().__init__(first, models, [S.One / len(models)] * len(models) if prior is None else prior)
        if not first.graph.observed and not first.graph.events:
            raise ModelError("the models observe nothing, so there is nothing to compare them by")
        if any(_seen(model) != _seen(first) for model in others):
            raise ModelError("the models must observe the same data: the same names and values, as counts or not alike")
        for name in self._shared:
            priors = {_prior_of(model, name) for model in self.models.values()}
            if len(priors) > 1 or None in priors:
                raise ModelError(f"{name} is shared, so every model needs the same prior on it")

    @cached_property
    def _marginals(self) -> list[Expr]:
        return [model_marginal(model.inference, self._shared) for model in self.models.values()]

    def _support(self, place: int) -> Expr:
        return list(self.models.values())[place].bound(self._marginals[place])

    def _finished(self, value: Expr) -> Expr:
        return value

    def average(self, query: str) -> Expr:
        """The model average Σ P(Mₖ | x) qₖ of one E, P, pdf, cdf or sf. For any other summary, see `posterior`.

        >>> coin = sb.Model("p ~ Beta(a, 1); x ~ Bernoulli(p); observe x").given(x=1)
        >>> models = {"fair": coin.given(a=1), "biased": coin.given(a=2)}
        >>> sb.Comparison(models).average("E(p)")
        5/7
        """
        asks = [read_query(model.graph, query) for model in self.models.values()]
        if any(each.has(Bar) for each in asks):
            raise ModelError(_NO_BAR)
        if not all(isinstance(ask := split(each)[0], Ask) and ask.name in _AVERAGES for each in asks):
            raise ModelError(f"only one {', '.join(_AVERAGES)} is averaged over models; use posterior(q) for the rest")
        return Add(*(weight * self.models[name].query(query) for name, weight in self.probabilities.items()))

    def posterior(self, quantity: str) -> Distribution:
        """The model-averaged law Σ P(Mₖ | x) π(θ | x, Mₖ) of a quantity that every model names.

        >>> coin = sb.Model("p ~ Beta(a, 1); x ~ Bernoulli(p); observe x").given(x=1)
        >>> models = {"fair": coin.given(a=1), "biased": coin.given(a=2)}
        >>> sb.Comparison(models).posterior("p").mean()
        5/7
        """
        if "_BAR" in (word.kind for word in words(str(quantity), statements=False)):
            raise ModelError(_NO_BAR)
        weights, rules = zip(*map(split, self.probabilities.values()), strict=True)
        laws = [model.posterior(quantity) for model in self.models.values()]
        needs = (*rules[0], *(rule for law in laws for rule in law.conditions))
        return Mixture.of(weights=list(weights), components=[law.under(()) for law in laws]).under(needs)

    def derive(self) -> Derivation:
        """The working of each marginal density, and of the posterior probabilities.

        >>> coin = sb.Model("p ~ Beta(a, 1); x ~ Bernoulli(p); observe x").given(x=1)
        >>> models = {"fair": coin.given(a=1), "biased": coin.given(a=2)}
        >>> sb.Comparison(models).derive().title
        'A comparison of models'
        """
        rivals = [
            working.Rival(str(name), model.inference, marginal, model.values)
            for (name, model), marginal in zip(self.models.items(), self._marginals, strict=True)
        ]
        return Derivation("A comparison of models", working.comparison_steps(rivals, self._before), self._claims)

    def _claims(self) -> Iterator[Claim]:
        for (name, model), marginal in zip(self.models.items(), self._marginals, strict=True):
            yield claim(model, Ask("evidence"), methodcaller("bound", marginal), title=f"the evidence for {name}")


def _seen(model: Reader) -> tuple[Any, ...]:
    graph = model.graph
    counts = {s.name for draw in graph.draws if draw.law.discrete for s in draw.symbols if s in graph.observed}
    values = {s.name: substitute(s, model.values) if s.name in model.values else None for s in graph.observed}
    statistics = {str(key): value for key, value in model.summaries.given.items() if free(key) & graph.observed}
    return values, statistics, counts, sorted(str(model.bound(event.condition)) for event in graph.events)


def _prior_of(model: Reader, name: str) -> str | None:
    draws = (draw for draw in model.inference.resolved.draws if name in map(str, draw.symbols))
    return next((repr(model._law(draw.law)) for draw in draws), None)
