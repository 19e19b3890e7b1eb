"""The part of `Model` that derives and answers queries."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from typing import Any, Self

from sympy import Basic, Expr, S, Tuple

from symbayes.api import claims
from symbayes.api.derivation import Derivation
from symbayes.api.gibbs import GibbsSampler, Names, conditional
from symbayes.api.joint import JointLaw
from symbayes.budget import DEFAULT, budgeted_methods, within
from symbayes.calculus.joint import Joint
from symbayes.errors import ModelError, UnsupportedError
from symbayes.explain.derivations import derivation, is_query
from symbayes.explain.statistics import sufficient_statistics
from symbayes.families import Distribution
from symbayes.inference.conditioning import Conditioned
from symbayes.inference.nesting import Nested
from symbayes.inference.objective.priors import ObjectivePosterior
from symbayes.inference.posed import almost_surely
from symbayes.inference.posterior import Posterior
from symbayes.inference.queries import answer, finished_law
from symbayes.model import (
    Ask,
    Graph,
    build_graph,
    check_values,
    read_data,
    read_model,
    read_quantity,
    read_query,
    requirements_of,
)
from symbayes.model.bars import read_bar
from symbayes.model.columns import frame_values
from symbayes.model.equations import with_stated_data
from symbayes.model.groups import Groups, numbered, sizes_of
from symbayes.model.missing import Gaps, gaps_in, observed_in_part
from symbayes.model.printed import parse_expression
from symbayes.model.summaries import Summaries, is_statistic
from symbayes.oracle import evaluate, exact, substitute
from symbayes.oracle.inputs import as_dict
from symbayes.special import Length, Requirement, Where, free
from symbayes.special.requirements import split


@budgeted_methods
class Core:
    timeout: float | None
    _conditions: list[Requirement] | None = None
    """What the question in hand needs of the constants and data. Only a copy from `_asking` can carry any."""

    def __init__(self, source: str | Mapping[Any, Any], /, *, timeout: float | None = DEFAULT, **options: Any) -> None:
        if not isinstance(source, (str, Mapping)):
            raise ModelError(f"a model is text, or a mapping from variables to laws, not {type(source).__name__}")
        read: Any = read_model if isinstance(source, str) else build_graph
        graph, stated = within(timeout, lambda: with_stated_data(read(source, **options)))
        self.inference: Posterior = within(timeout, lambda: ObjectivePosterior(graph))
        if timeout is not DEFAULT:
            self.timeout = timeout
        self.values: dict[str, Any] = check_values(graph, stated) if stated else {}
        self._stated = dict(self.values)
        self.summaries = Summaries()
        self.groups: Groups = {}
        self._gaps: dict[str, Gaps] = {}
        self._whole: Posterior | None = None
        """The model as it was before any data were missing."""
        self.source = source if isinstance(source, str) and not options else None
        """The text, where it alone states this model."""

    @property
    def graph(self) -> Graph:
        return self.inference.graph

    @property
    def symbols(self) -> dict[str, Basic]:
        """The SymPy symbol of every name in the model."""
        return dict(self.graph.symbols)

    @property
    def assumptions(self) -> list[Requirement]:
        """What is taken to hold of the constants and the data."""
        return list(self.graph.assumptions)

    def given(self, values: Any = None, /, **named: Any) -> Self:
        new = self._offered(values) | named
        new, groups = numbered(self.graph, new, self.groups)
        statistics = {key: new.pop(key) for key in list(new) if is_statistic(key)}
        base, new = self._with_gaps(new)
        checked = check_values(base.graph, {**base.values, **new})
        if counts := sizes_of(groups, checked):
            checked = check_values(base.graph, checked | counts)
        model = base._with(base.inference, checked)
        model.groups = groups
        for name, value in self._stated.items():
            if model.values.get(name, value) != value:
                raise ModelError(
                    f"the model observes {name} == {value}; write `observe {name}` to give it other values"
                )
        if statistics or self.summaries.given:
            model.summaries, model.source = self.summaries.extended(self.graph, statistics, model.values), None
        return model

    @property
    def _inputs(self) -> Graph:
        """What names the values that the model takes."""
        return self.graph

    def _offered(self, values: Any) -> dict[Any, Any]:
        if isinstance(values, (str, PathLike)):
            return read_data(values, self._inputs)
        return frame_values(values, self._inputs) if hasattr(values, "columns") else as_dict(values)

    @property
    def missing(self) -> dict[str, int]:
        """How many values of each observed variable are missing, where any are."""
        return {name: gaps.number for name, gaps in self._gaps.items()}

    def _with_gaps(self, new: dict[Any, Any]) -> tuple[Self, dict[Any, Any]]:
        """The model that leaves the missing data unobserved, and the values with the lists that it needs."""
        whole, renewed = self._whole or self.inference, self._gaps.keys() & set(map(str, new))
        if not (found := gaps_in(whole.graph, new)) and not renewed:
            return self, new
        model = copy.copy(self)
        model._gaps = {name: gaps for name, gaps in self._gaps.items() if name not in renewed} | found
        graph, lists = observed_in_part(whole.graph, model._gaps)
        model.inference, model._whole, model.source = ObjectivePosterior(graph), whole, None
        model.values = {name: value for name, value in self.values.items() if name in whole.graph.symbols}
        return model, new | lists

    def prior(self) -> Self:
        """The same model with nothing observed."""
        data = {str(symbol) for symbol in self.graph.observed}
        return self._with(self.inference.prior, {name: v for name, v in self.values.items() if name not in data})

    def query(self, text: str) -> Basic:
        """The answer to a query such as "E(theta)", as a SymPy expression that carries its conditions.

        >>> sb.formula(sb.Model("p ~ Beta(a, b); x ~ Binomial(n, p); observe x").query("E(p)"))
        (a + x)/(a + b + n)
        """
        return self.bound(answer(self.inference, read_query(self.graph, text)))

    def solve(self, condition: str, name: str | Basic) -> Basic:
        """The least value of a constant at which a condition on queries holds; with `==`, its least root.

        It is a whole number where the model needs one. The query `solve(condition, name)` is the same.

        >>> import symbayes as sb
        >>> sb.evaluate(sb.Model("y ~ Binomial(n, 0.1)").solve("P(y >= 1) >= 0.95", "n")) == 29
        True
        """
        parse_expression(condition)  # so that an error is shown in the text as it was given
        return self.query(f"solve({condition}\n, {name})")

    def posterior(self, *quantities: str | Basic) -> Any:
        """The law of an unknown or an expression, given what is observed; of several unknowns, their joint law.

        A bar may come last, as in "mu | tau" or "theta | theta > 0". The unknowns after it stay as symbols.

        By Bayes' theorem, π(θ | x) = f(x | θ) π(θ) / ∫ f(x | θ) π(θ) dθ.

        >>> sb.Model("p ~ Beta(1, 1); x ~ Binomial(10, p); observe x").given(x=7).posterior("p")
        Beta(a=8, b=4)
        """
        model, (quantities, bar) = self._asking(), read_bar(self.graph, quantities)
        if bar.given:
            model.inference = Nested(self.inference, answer).given(bar)[0]
        nodes = [model.quantity(quantity) for quantity in quantities]
        nodes = nodes or [u.node for u in self.inference.joint.unknowns if u.symbol in self.graph.random]
        posterior, (asked, bar) = self._asked_of(Tuple(Tuple(*nodes), bar))
        posterior, needs = Nested(posterior, answer).given(bar)
        if len(nodes) == 1:
            laws = {nodes[0]: finished_law(posterior, asked[0])}
        else:
            rules = posterior.requirements_for(asked)
            laws = {node: law.under(rules) for node, law in posterior.joint_law(list(asked)).items()}
        for node, law in laws.items():
            law = law.under((*law.conditions, *needs, *(model._conditions or ())))
            laws[node] = self._law(law.map(posterior.restore) if isinstance(posterior, Conditioned) else law)
        return laws[nodes[0]] if len(nodes) == 1 else JointLaw(laws)

    def marginal(self, quantity: str | Basic) -> Distribution:
        """The law of a variable before anything is observed. For a datum it is the predictive law ∫ f(x | θ) π(θ) dθ.

        >>> sb.Model("t ~ Normal(0, sd=1); x ~ Normal(t, sd=1); observe x").marginal("x")
        Normal(mean=0, var=2)
        """
        return self.prior().posterior(quantity)

    def conditional(self, *names: str | Basic, collapse: Names = ()) -> Any:
        """The law of an unknown given every other variable: one step of a Gibbs sampler. Of several, their joint law.

        The unknowns in `collapse` are integrated out: π(θ | rest) ∝ ∫ π(θ, φ, rest) dφ. A member of a plate is given
        the other members, so the law of an observed one leaves its own value out.

        >>> import symbayes as sb
        >>> coin = sb.Model("p ~ Beta(1, 1); y[i] ~ Bernoulli(p) for i in 1..n; observe y")
        >>> coin.given(y=[1, 1, 0, 1]).conditional("y[3]", collapse=["p"])
        Bernoulli(p=4/5)
        """
        return conditional(self, names, collapse)

    def derive(self, *subjects: str | Basic) -> Derivation:
        """The worked derivation of unknowns, expressions or queries such as "P(x > 0)"; by default, every unknown.

        >>> sb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p); observe x").derive("p").title
        'The posterior distribution'
        """
        subjects, bar = read_bar(self.graph, subjects)
        if bar.given:
            return self._seen(Nested(self.inference, answer).given(bar)[0]).derive(*subjects)
        read = [read_query(self.graph, str(s)) if is_query(str(s)) else self.quantity(s) for s in subjects]
        # What is still open is a condition of the answer, and no reason to withhold its steps.
        (model := self._asking())._require(rule for subject in read for rule in split(subject)[1])
        if not free(known := model.bound(S.One)) and known != 1:
            evaluate(known, digits=3)
        return Derivation(*derivation(self.inference, read, self.values), partial(claims.of_subjects, self, subjects))

    def gibbs(self, collapse: Names = (), blocks: Iterable[Names] | str = ()) -> GibbsSampler:
        """The steps of a Gibbs sampler, as one derivation that ends with the algorithm.

        The unknowns in `collapse` are integrated out of the steps. Each of `blocks`, such as "mu, v", is drawn jointly.

        The sampler is that of Gelfand and Smith (1990), and collapsing follows Liu (1994).

        >>> import symbayes as sb
        >>> model = sb.Model("p ~ Beta(a, b); z[i] ~ Bernoulli(p) for i in 1..n")
        >>> model.gibbs(collapse=["p"]).title
        'A collapsed Gibbs sampler'
        """
        return GibbsSampler(self, collapse, blocks)

    def statistics(self) -> list[Basic]:
        """The sufficient statistics: the functions of the data through which alone they bear on the unknowns.

        >>> sb.Model("r ~ Gamma(2, rate=1); x[i] ~ Poisson(r) for i in 1..n; observe x").statistics()
        [Sum(x[i], (i, 1, n))]
        """
        as_written = Joint(self.inference.resolved)  # the posterior's own has its chains integrated out
        return [self.bound(statistic) for statistic in sufficient_statistics(as_written)]

    def quantity(self, text: str | Basic) -> Basic:
        """An expression in the model's names. The bare name of a plate stands for its general member.

        >>> sb.Model("t ~ Normal(0, sd=1); u = 2 * t").quantity("u + 1")
        2*t + 1
        """
        members = [(draw.nodes[0], draw.nodes[0]) for draw in self.graph.draws if draw.plates]
        members += [(definition.node, definition.value) for definition in self.graph.definitions if definition.plates]
        for node, value in members:
            if str(text) in (str(node), str(node.args[0])):
                self._require(rule.within(self.graph.plates) for rule in requirements_of(value))
                return value
        expression, rules = read_quantity(self.graph, str(text))
        if expression.has(Ask):
            before = self.inference.before if isinstance(self.inference, Conditioned) else self.inference
            (expression, own), rules = Nested(before, answer).inner(Tuple(expression, Tuple(*rules)))
            rules += own
        if isinstance(expression, Tuple) or free(expression).isdisjoint(self.graph.random):
            raise ModelError(f"{text} is not a random variable of the model, or an expression in them")
        if not isinstance(expression, Expr):
            raise ModelError(f"{text} is an event, not a quantity: ask for P({text}), or write `1 if {text} else 0`")
        self._require(rules)
        return expression

    def bound(self, expression: Basic) -> Basic:
        """The expression with the given values put in.

        >>> model = sb.Model("t ~ Normal(m, sd=1)").given(m=3)
        >>> model.bound(model.symbols["m"] + 1)
        4
        """
        whole = Where(expression, *self._conditions) if self._conditions else expression
        return _bound(self.summaries, self.values, whole)

    def _asking(self) -> Self:
        """A copy for one question, whose answers carry the conditions of all that it reads."""
        model = copy.copy(self)
        model._conditions = []
        return model

    def _require(self, rules: Iterable[Requirement]) -> None:
        """Every quantity and event that is read passes here, so that none is undefined with positive probability."""
        for rule in rules:
            if rule.has(Ask, Length):
                continue
            is_random = self.inference.joint.base.varies(rule)
            for condition in almost_surely(self.inference, [rule]):
                if self._conditions is not None:
                    self._conditions.append(condition)
                elif not free(known := self.bound(Where(S.One, condition))):
                    evaluate(known, digits=3)
                elif is_random:
                    names = ", ".join(sorted(map(str, free(known))))
                    raise UnsupportedError(
                        f"{rule.message}, which depends on {names}; give values, or `assume` a range"
                    )

    def _asked_of(self, subject: Basic) -> tuple[Posterior, Basic]:
        """Empirical Bayes may put the question to the model at a boundary."""
        return self.inference, subject

    def _law(self, law: Distribution) -> Distribution:
        law = law.under((*self._conditions, *law.conditions)) if self._conditions else law
        return law.map(partial(_bound, self.summaries, self.values)) if self.values or self.summaries.given else law

    def _seen(self, posterior: Posterior) -> Self:
        """The model that observes what follows a bar, with the numbers that its equations give."""
        fixed = posterior.fixed.items() if isinstance(posterior, Conditioned) else ()
        values = {**posterior.values, **{symbol.name: exact(value) for symbol, value in fixed if value.is_Rational}}
        return self._with(Posterior(posterior.resolved), values)

    def _with(self, inference: Posterior, values: dict[str, Any]) -> Self:
        model = copy.copy(self)
        model.inference, model.values = inference.with_values(values), values
        model.source = self.source if inference is self.inference else None
        return model


def _bound(summaries: Summaries, values: dict[str, Any], expression: Basic) -> Basic:
    return substitute(summaries(expression), values) if values else summaries(expression)
