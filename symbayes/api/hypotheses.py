"""`Model`'s methods for tests: Bayes factors, their lower bounds, and error rates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sympy import Basic, Dummy, Expr, S

from symbayes.api.derivation import Derivation
from symbayes.api.reading import Reader, Text
from symbayes.api.rivals import Hypotheses
from symbayes.budget import budgeted_methods
from symbayes.calculus.nodes import negation, relation
from symbayes.errors import ModelError
from symbayes.explain import frequentist as frequentist_working
from symbayes.explain import hypotheses as working
from symbayes.inference.frequentist.testing import Band, SimpleTest
from symbayes.inference.hypotheses.bounds import AnyAlternative, SymmetricAlternative
from symbayes.inference.hypotheses.points import required_point
from symbayes.inference.hypotheses.weighing import Hypothesis, updated_weights
from symbayes.model.expressions import is_condition
from symbayes.special import Where, replace

Bound = AnyAlternative | SymmetricAlternative
_ALTERNATIVES: dict[str, type[Bound]] = {"all": AnyAlternative, "symmetric": SymmetricAlternative}


@budgeted_methods
class LowerBound:
    """The most that the data can say against a point null, over a class of priors on the alternative."""

    def __init__(self, model: Reader, null: Bound, prior: Expr) -> None:
        self._null, self._prior = null, prior
        self.bayes_factor: Expr = model.bound(null.bayes_factor)
        self.probability: Expr = model.bound(updated_weights([prior, 1 - prior], [null.bayes_factor, S.One])[0])
        """The least posterior probability of the null."""
        self.least_favourable: Expr = model.bound(Where(null.least_favourable, *null.requirements))
        """The prior that reaches the bound: the place of its atom or, if it is symmetric, its half-width."""

    def derive(self) -> Derivation:
        """The worked steps of the bound.

        >>> sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); observe x").lower_bound("t == 0").derive().title
        'A lower bound on the Bayes factor'
        """
        return Derivation("A lower bound on the Bayes factor", working.bound_steps(self._null, self._prior))

    def __repr__(self) -> str:
        return f"LowerBound(bayes_factor={self.bayes_factor})"


@budgeted_methods
class ConditionalTest:
    """A test of two simple hypotheses whose error rates are conditional on S = max(p₀, p₁)."""

    def __init__(self, model: Reader, test: SimpleTest) -> None:
        self._model, self._test = model, test
        self._rules = [rule for graph in test.graphs for rule in graph.requirements]
        self.statistic: Expr = model.bound(test.statistic)
        """Large values speak for the alternative."""
        self.p_values = tuple(map(self._of_data, test.p_values(test.statistic)))
        self.strength: Expr = self._of_data(test.strength)
        """S at the data."""
        self.rejects: Basic = model.bound(test.rejects)
        self.error: Expr = self._of_data(test.reported)
        """The conditional probability of the error that the verdict risks."""
        self.unconditional_error: Expr = self._of_constants(test.unconditional)

    def _of_data(self, value: Expr) -> Expr:
        return self._model.bound(Where(value, *self._test.graphs[0].assumptions, *self._rules))

    def _of_constants(self, value: Expr) -> Expr:
        return self._model.bound(Where(value, *self._rules))

    def alpha(self, s: Any) -> Expr:
        """P(reject | S = s) under the null.

        >>> test = sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); observe x").conditional_test("t == -1", "t == 1")
        >>> sb.evaluate(test.alpha("0.5"), digits=4)
        0.1192
        """
        return self._of_constants(self._test.error_at(0, self._model._scalar(s)))

    def beta(self, s: Any) -> Expr:
        """P(accept | S = s) under the alternative.

        >>> test = sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); observe x").conditional_test("t == -1", "t == 1")
        >>> sb.evaluate(test.beta("0.5"), digits=4)
        0.1192
        """
        return self._of_constants(self._test.error_at(1, self._model._scalar(s)))

    def derive(self) -> Derivation:
        """The worked steps of the test and its error rates.

        >>> test = sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); observe x").conditional_test("t == -1", "t == 1")
        >>> test.derive().title
        'The conditional frequentist test'
        """
        return Derivation("The conditional frequentist test", frequentist_working.test_steps(self._test))

    def __repr__(self) -> str:
        return f"ConditionalTest(statistic={self.statistic})"


@budgeted_methods
class TestsOfHypotheses(Reader):
    def test(self, hypotheses: Text | Sequence[Text] | Mapping[Any, Text], prior: Any = None) -> Hypotheses:
        """Posterior probabilities, odds and Bayes factors. One event is "H0", and is tested against its complement.

        A list is named "H0", "H1" and so on. `prior` gives them prior probabilities in place of the model's own.

        >>> sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").given(x=1).test("p < 1/2").probabilities["H0"]
        1/4
        """
        model = self._asking()
        if isinstance(hypotheses, (str, Basic)):
            null = model._event(hypotheses)
            return Hypotheses(model, {"H0": null, "H1": negation(null)}, prior)
        if isinstance(hypotheses, Sequence):
            hypotheses = {f"H{place}": text for place, text in enumerate(hypotheses)}
        if not isinstance(hypotheses, Mapping) or len(hypotheses) < 2:
            raise ModelError("a test needs one event, or a list or mapping of at least two")
        return Hypotheses(model, {name: model._event(text) for name, text in hypotheses.items()}, prior)

    def lower_bound(self, null: Text, alternatives: str = "all", prior: Any = "1/2") -> LowerBound:
        """Bounds for a point null over "all" priors on the alternative, or over "symmetric" unimodal ones.

        The least Bayes factor is f(x | θ₀) / sup ∫ f(x | θ) g(θ) dθ, over the priors g (Berger and Sellke, 1987).

        >>> sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); observe x").lower_bound("t == 0").bayes_factor
        exp(-x**2/2)
        """
        if not isinstance(alternatives, str) or alternatives not in _ALTERNATIVES:
            raise ModelError(f'alternatives is "all" or "symmetric", not {alternatives!r}')
        first, *others = required_point(self.graph, self._event(null)).items()
        if others:
            raise ModelError("a bound is for a null that gives a value to one parameter")
        bound = _ALTERNATIVES[alternatives](self.inference, *first)
        return LowerBound(self, bound, self._scalar(prior))

    def conditional_test(self, null: Text, alternative: Text) -> ConditionalTest:
        """The conditional frequentist test of two hypotheses that each give a value to every parameter.

        With B the likelihood ratio of null to alternative, the error is B/(1 + B) on rejecting and 1/(1 + B) on
        accepting (Berger, Brown and Wolpert, 1994).

        >>> model = sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); observe x").given(x=1)
        >>> sb.evaluate(model.conditional_test("t == -1", "t == 1").error, digits=4)
        0.1192
        """
        points = (required_point(self.graph, self._event(text)) for text in (null, alternative))
        first, second = ({symbol: self.bound(value) for symbol, value in point.items()} for point in points)
        return ConditionalTest(self, SimpleTest(self.inference, (first, second), self._without_data().values))

    def share_of_true_nulls(self, null: Text, statistic: Text, band: Sequence[Any], prior: Any = None) -> Expr:
        """The long-run share of true nulls among tests whose p-value is above band[0] and at most band[1].

        Large values of the statistic count against the null. Where the null is false, the parameter comes from the
        model's prior. `prior` is the share of true nulls among all tests: by default the model's own, or else 1/2.

        The share is P(null | p-value in the band), as in Sellke, Bayarri and Berger (2001).

        >>> tests = sb.Model("t ~ Normal(0, sd=2); x ~ Normal(t, sd=1); observe x")
        >>> sb.evaluate(tests.share_of_true_nulls("t == 0", "abs(x)", ("0.049", "0.05")), digits=4)
        0.3233
        """
        return self._without_data().bound(self._band(null, statistic, band, prior).share)

    def derive_share_of_true_nulls(
        self, null: Text, statistic: Text, band: Sequence[Any], prior: Any = None
    ) -> Derivation:
        """The working of `share_of_true_nulls`.

        >>> tests = sb.Model("t ~ Normal(0, sd=2); x ~ Normal(t, sd=1); observe x")
        >>> tests.derive_share_of_true_nulls("t == 0", "abs(x)", ("0.049", "0.05")).title
        'The share of true nulls'
        """
        steps = frequentist_working.band_steps(self._band(null, statistic, band, prior))
        return Derivation("The share of true nulls", steps)

    def _band(self, null: Text, statistic: Text, band: Sequence[Any], prior: Any) -> Band:
        if not isinstance(band, (list, tuple)) or len(band) != 2:
            raise ModelError('a band of p-values is a pair, such as ("0.049", "0.05")')
        hypothesis = Hypothesis(self.inference, self._event(null))
        weight = self._scalar(prior) if prior is not None else S.Half if hypothesis.is_massless else hypothesis.before
        low, high = map(self._scalar, band)
        return Band(hypothesis, self._scalar(statistic), low, high, weight, self._without_data().values)

    def _outside_prior(self, text: str) -> Basic:
        """An equation that the prior rules out, such as theta == 0 under a gamma prior, which SymPy calls false."""
        graph = self.graph
        own = {Dummy(s.name, real=True): s for s in graph.random - graph.observed if s.name not in graph.layouts}
        event = self._read(text, {symbol.name: symbol for symbol in own})
        return relation(replace(event.lhs, own), "==", replace(event.rhs, own)) if event.is_Equality else S.false

    def _event(self, text: Text) -> Basic:
        if (event := self._read(text)) is S.false and isinstance(text, str):
            event = self._outside_prior(text)
        if not is_condition(event) or not self.inference.joint.base.varies(event):
            raise ModelError(f"a hypothesis is an event in the unknowns, such as theta <= 0, not {text}")
        return event
