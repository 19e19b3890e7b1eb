"""`Model`'s methods for losses, actions and risks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sympy import Basic, Dummy, Expr, Tuple, oo

from symbayes.api.claims import answers
from symbayes.api.derivation import Derivation
from symbayes.api.frequentist_claims import of_risk
from symbayes.api.reading import Reader, Text
from symbayes.budget import budgeted_methods
from symbayes.errors import DomainError, ModelError
from symbayes.explain import decisions as working
from symbayes.inference.decisions.actions import bayes_action, joint_action
from symbayes.inference.decisions.choices import BayesTest, best_of
from symbayes.inference.frequentist.risk import Risk
from symbayes.inference.objective.sampling import unfolded
from symbayes.inference.posterior import Posterior
from symbayes.model import Ask, read_quantity
from symbayes.model.expressions import is_condition
from symbayes.model.queries import action_symbol
from symbayes.model.syntax import parse_expression
from symbayes.oracle import evaluate
from symbayes.special import Length, Requirement, Where, free
from symbayes.special.matrices import is_matrix


@dataclass(frozen=True)
class Choice:
    """A problem with finitely many actions."""

    losses: dict[Any, Expr]
    """The posterior expected loss of each action."""
    index: Expr
    """The place of the best, counted from 1. Evaluating it at a tie is an error."""

    def best(self, values: Mapping[Any, Any] | None = None) -> Any:
        """The key of the action with the least expected loss. `values` gives any that the model still lacks.

        >>> sb.Model("p ~ Beta(a, b)").choose({"bet": "1 - p", "pass": "p"}).best({"a": 3, "b": 1})
        'bet'
        """
        return list(self.losses)[int(evaluate(self.index, values, digits=6)) - 1]


@budgeted_methods
class Decisions(Reader):
    def expected_loss(self, loss: Text, action: str = "a") -> Expr:
        """The posterior expected loss E[L(θ, a) | x]. The action stays a symbol, like any name that the model lacks.

        >>> sb.subs(sb.Model("t ~ Normal(1, var=2)").expected_loss("(t - a)^2"), {"a": 4})
        11
        """
        model = self._asking()
        value = model._scalar(loss)
        if self.graph.symbols.get(action) in free(value):
            raise ModelError(f"{action} is a name in the model too; call the action something else, and pass action=")
        return model._decided(Posterior.expectation, value)

    def bayes_action(
        self, loss: Text, action: str | Sequence[str] = "a", *, lower: Any = None, upper: Any = None
    ) -> Basic:
        """The action a that minimises E[L(θ, a) | x]. Under an improper prior it is the generalised Bayes rule.

        `action` names a number or a vector in the loss, or lists several numbers. `lower` and `upper` bound a number.

        >>> sb.Model("t ~ Gamma(3, rate=2)").bayes_action("(t - a)^2 / t")
        1
        """
        model = self._asking()
        value, symbol = model._problem(loss, action)
        return model._decided(lambda posterior, v: self._bayes_rule(posterior, v, symbol, lower, upper), value)

    def choose(self, losses: Mapping[Any, Text]) -> Choice:
        """The expected loss E[L(θ, a) | x] of each of finitely many actions, and which is least.

        >>> sb.Model("p ~ Beta(3, 1)").choose({"bet": "1 - p", "pass": "p"}).losses
        {'bet': 1/4, 'pass': 3/4}
        """

        def compared(posterior: Posterior, listed: Basic) -> Basic:
            expected = [posterior.simplified(posterior.expectation(loss)) for loss in listed]
            return Tuple(*expected, best_of(expected))

        model = self._asking()
        *expected, best = model._decided(compared, Tuple(*model._listed(losses).values()))
        return Choice(dict(zip(losses, expected, strict=True)), best)

    def rejection_region(self, null: Text, K0: Any = 1, K1: Any = 1) -> Basic:
        """The data for which the Bayes test rejects. Accepting a false null costs K0, and rejecting a true one K1.

        The test rejects where P(null | x) < K0/(K0 + K1).

        >>> sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").rejection_region("t >= 1")
        x < 2
        """
        return self._without_data().bound(self._test(null, K0, K1).region())

    def risk(self, loss: Text, rule: Text | None = None, action: str = "a") -> Expr:
        """R(θ) = E[L(θ, δ(X)) | θ], the expected loss of a rule δ over the data. By default δ is the Bayes rule.

        >>> sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").risk("(t - a)^2", "x")
        1
        """
        return self._without_data().bound(self._risk(loss, rule, action).function())

    def bayes_risk(self, loss: Text, rule: Text | None = None, action: str = "a") -> Expr:
        """The risk averaged over the prior, ∫ R(θ) π(θ) dθ. By default it is that of the Bayes rule.

        >>> sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").bayes_risk("(t - a)^2")
        1/2
        """
        return self._without_data().bound(self._risk(loss, rule, action).bayes())

    def derive_action(
        self, loss: Text, action: str | Sequence[str] = "a", *, lower: Any = None, upper: Any = None
    ) -> Derivation:
        """The working of `bayes_action`, from the expected loss on.

        >>> sb.Model("t ~ Normal(1, var=2)").derive_action("(t - a)^2").title
        'The Bayes action'
        """
        problem, (ends, rules) = self._problem(loss, action), self._bounds(lower, upper)
        self._bayes_rule(self.inference, *problem, lower, upper)
        best = Ask("bayes_action", *problem, *ends), lambda m: m.bayes_action(loss, action, lower=lower, upper=upper)
        return Derivation(
            "The Bayes action", working.action_steps(self.inference, *problem, ends, rules), answers(self, best)
        )

    def derive_choice(self, losses: Mapping[Any, Text]) -> Derivation:
        """The working of `choose`.

        >>> sb.Model("p ~ Beta(3, 1)").derive_choice({"bet": "1 - p", "pass": "p"}).title
        'The best action'
        """
        listed = self._listed(losses)
        expected = (
            Tuple(*(Ask("E", loss) for loss in listed.values())),
            lambda m: Tuple(*m.choose(losses).losses.values()),
        )
        return Derivation("The best action", working.choice_steps(self.inference, listed), answers(self, expected))

    def derive_rejection_region(self, null: Text, K0: Any = 1, K1: Any = 1) -> Derivation:
        """The working of `rejection_region`.

        >>> sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").derive_rejection_region("t >= 1").title
        'The Bayes test'
        """
        return Derivation("The Bayes test", working.rejection_steps(self._test(null, K0, K1)))

    def derive_risk(self, loss: Text, rule: Text | None = None, action: str = "a") -> Derivation:
        """The working of `risk` and, where the prior is proper, of `bayes_risk`.

        >>> sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").derive_risk("(t - a)^2").title
        'The risk of a rule'
        """
        steps = working.risk_steps(self._risk(loss, rule, action))
        return Derivation("The risk of a rule", steps, partial(of_risk, self, (loss, rule, action)))

    def _decided(self, question: Callable[[Posterior, Basic], Basic], losses: Basic) -> Basic:
        """Empirical Bayes puts the question to the model at a boundary too."""
        return self._answer(question(self.inference, losses))

    def _listed(self, losses: Mapping[Any, Text]) -> dict[Any, Expr]:
        if not isinstance(losses, Mapping) or len(losses) < 2:
            raise ModelError("a choice needs a mapping from at least two actions to their losses")
        return {name: self._scalar(loss) for name, loss in losses.items()}

    def _problem(self, loss: Text, action: str | Sequence[str]) -> tuple[Expr, Basic]:
        """The loss, and its action: a symbol, or a `Tuple` of several."""
        graph, is_one = self.graph, isinstance(action, (str, Basic))
        names = [str(action)] if is_one else list(map(str, action))
        if taken := [name for name in names if graph.symbols.get(name) in graph.random]:
            raise ModelError(f"{taken[0]} is a random variable; give the action another name")
        term = parse_expression(loss) if isinstance(loss, str) else None
        actions = {name: action_symbol(graph, name, term) if term else Dummy(name, real=True) for name in names}
        value = self._scalar(loss, actions)
        if not names:
            raise ModelError("name at least one action")
        if missing := [name for name, symbol in actions.items() if symbol not in free(value)]:
            raise ModelError(f"the loss does not depend on the action {missing[0]}")
        if free(value).isdisjoint(graph.random):
            raise ModelError(f"the loss {loss} is about no random variable")
        return value, actions[names[0]] if is_one else Tuple(*actions.values())

    def _bounds(self, lower: Any, upper: Any) -> tuple[tuple[Expr, Expr], list[Requirement]]:
        ends = (-oo if lower is None else self._scalar(lower), oo if upper is None else self._scalar(upper))
        if self.inference.scope.varies(Tuple(*ends)):
            raise ModelError("the bounds on an action must not be unknowns")
        rule = Requirement(ends[0], "<", ends[1], "the lower bound on an action must be below the upper one")
        if (verdict := self.inference.scope.facts.holds(rule)) is False:
            raise DomainError(rule.message)
        return ends, [] if verdict else [rule]

    def _bayes_rule(
        self, inference: Posterior, loss: Expr, action: Basic, lower: Any = None, upper: Any = None
    ) -> Basic:
        ends, rules = self._bounds(lower, upper)
        if not action.is_Dummy and ends != (-oo, oo):
            raise ModelError("lower= and upper= bound an action that is one number")
        if isinstance(action, Tuple):
            return joint_action(inference, loss, action.args)
        return Where(bayes_action(inference, loss, action, *ends), *rules)

    def _test(self, null: Text, accepting: Any, rejecting: Any) -> BayesTest:
        if not is_condition(event := self._read(null)):
            raise ModelError(f"a null hypothesis is an event, such as theta <= 0, not {null}")
        return BayesTest(self._without_data().inference, event, self._scalar(accepting), self._scalar(rejecting))

    def _risk(self, loss: Text, rule: Text | None, action: str) -> Risk:
        inference, (value, symbol) = self._without_data().inference, self._problem(loss, action)
        chosen = inference.finished(self._bayes_rule(inference, value, symbol)) if rule is None else self._read(rule)
        if isinstance(symbol, Tuple) or not isinstance(chosen, Expr) or is_matrix(chosen) != is_matrix(symbol):
            raise ModelError("a rule gives one action, a number or a vector, shaped as the loss needs it")
        written = read_quantity(self.graph, rule)[1] if isinstance(rule, str) else ()
        legal = tuple(each for each in written if not each.has(Ask, Length))
        return Risk(inference, value, symbol, unfolded(chosen, inference.values), legal)
