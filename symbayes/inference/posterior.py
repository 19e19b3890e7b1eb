"""A model's posterior: the one object that every question is put to. Its answers are bare until `finished`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace as updated
from functools import cached_property, partial
from typing import Any, Self

from sympy import Add, Basic, Expr, Tuple

from symbayes.calculus.factors.kernel import EULER, Kernel, logarithm
from symbayes.calculus.joint import Joint
from symbayes.calculus.nodes import Alternatives, indicator
from symbayes.calculus.products import with_two_pi
from symbayes.calculus.questions import marginals, moments, vectors
from symbayes.calculus.questions.averaging import averaged
from symbayes.calculus.questions.marginals import ImplicitLaw
from symbayes.calculus.questions.members import nonempty
from symbayes.calculus.rewrite import Restatement
from symbayes.calculus.scope import Scope
from symbayes.calculus.strategies import Plan, Planner
from symbayes.calculus.sums import summed
from symbayes.calculus.trace import Reduction, Trace
from symbayes.errors import ImproperPosteriorError, ModelError
from symbayes.families import Distribution
from symbayes.families.built import Derived
from symbayes.families.formulas import log_of
from symbayes.inference import requirements
from symbayes.model import without_observations
from symbayes.model.parents import owner
from symbayes.model.structure import Ask, Graph
from symbayes.special import Requirement, Where, nodes, replace
from symbayes.special.matrices import as_matrix, is_matrix


class Posterior:
    def __init__(self, graph: Graph, values: Mapping[str, Any] | None = None) -> None:
        """The values are used only by a plan that needs the sizes, and may still be missing from an answer."""
        self.values = values or {}
        self.graph = updated(graph, values=self.values) if graph.arrangements else graph
        self._symbolic: Posterior | None = None
        self._is_step = False

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """It shares with this one all that was derived in symbols."""
        other = type(self)(self.graph, values)
        other._symbolic = self._symbolic or self
        return other

    @cached_property
    def resolved(self) -> Graph:
        """The model with a kernel in place of each prior that its likelihood decides."""
        return self._symbolic.resolved if self._symbolic else self._resolve()

    def _resolve(self) -> Graph:
        return self.graph

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.resolved, self.values, self._symbolic.planner.first if self._symbolic else None)

    @property
    def joint(self) -> Joint:
        """With its plates whole."""
        return self.planner.first.joint

    @cached_property
    def plan(self) -> Plan:
        """The first that integrates every unknown out."""
        return self.planner.ask(lambda plan: (plan, plan.trace))[0]

    @property
    def trace(self) -> Trace:
        return self.plan.trace

    @cached_property
    def scope(self) -> Scope:
        """Knows the supports of all the unknowns."""
        return self.trace.supports.including(*self.joint.base.unknowns)

    @cached_property
    def prior(self) -> Posterior:
        """The same model with nothing observed."""
        if self._symbolic:
            data = {symbol.name for symbol in self.graph.observed}
            return self._symbolic.prior.with_values({name: v for name, v in self.values.items() if name not in data})
        graph = without_observations(self.graph)
        # The graph is checked afresh, and would forget which data an objective prior came from.
        kept = {str(draw.nodes): draw.law for draw in self.resolved.draws if isinstance(draw.law, Derived)}
        retyped = partial(
            replace, replacements={old: graph.symbols.get(name, old) for name, old in self.graph.symbols.items()}
        )
        draws = (updated(d, law=kept[key].map(retyped)) if (key := str(d.nodes)) in kept else d for d in graph.draws)
        return type(self)(updated(graph, draws=tuple(draws)), self.values)

    def given_all_but(self, *symbols: Basic, restated: bool = False) -> Posterior:
        """The same model with every other random variable observed. Unless `restated`, it stays as it is written."""
        planner = Planner.given(self.resolved, self.graph.random.difference(symbols))
        planner = Planner(planner.graph, self.values) if restated else planner
        step = Posterior(self.resolved)
        step.graph, step.planner, step._is_step = planner.graph, planner, True
        return step

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        """All that must hold of constants and data for the posterior to exist."""
        is_shared = self._symbolic is not None and self.plan is self.planner.first
        return self._symbolic.requirements if self._symbolic and is_shared else requirements.existence(self.plan)

    def requirements_for(self, subject: Basic) -> list[Requirement]:
        found = [*requirements.bearing_on(subject, self.plan, self.requirements), *nonempty(self.trace, subject)]
        # The evidence of impossible data is 0, and they have no posterior.
        asks = (node for node in nodes(subject) if isinstance(node, Ask) and not node.name.endswith("evidence"))
        if (self.scope.varies(subject) or next(asks, None) is not None) and not self._is_step:
            found += self._requirements_on_data
        return found

    @cached_property
    def _requirements_on_data(self) -> list[Requirement]:
        return [*requirements.possibility(self.plan.joint), *requirements.finite_at_the_edge(self.trace)]

    def simplified(self, value: Basic) -> Basic:
        return self.trace.simplified(value)

    def finished(self, value: Basic, *subjects: Basic) -> Basic:
        """An answer about the subjects, fit for a user: tidy, and carrying its conditions."""
        if isinstance(value, Tuple):
            return Tuple(*(self.finished(entry, *subjects) for entry in value))
        return Where(self.simplified(value), *self.requirements_for(Tuple(value, *subjects)))

    def require_anchored(self, expression: Basic, plan: Plan | None = None) -> None:
        """Refuses an expression that depends on an unknown with an improper prior and no data."""
        plan = plan or self.plan
        involved = plan.trace.ancestry(expression) if plan.joint.unanchored else ()
        if loose := {each.unknown.symbol for each in involved}.intersection(plan.joint.unanchored):
            names = ", ".join(sorted(map(str, loose)))
            raise ImproperPosteriorError(
                f"the prior of {names} is improper and nothing observed depends on it: its integral diverges"
            )

    def worked(
        self,
        question: Callable[..., Reduction],
        *subjects: Basic,
        facts: tuple[Basic, ...] = (),
        is_final: Callable[[Reduction], bool] = lambda _: True,
    ) -> Reduction:
        """`question(trace, *subjects)`, by the first plan that answers it, with the steps that restate the model."""

        def asked(plan: Plan) -> Reduction:
            trace, translated = plan.trace, [plan.translate(subject) for subject in subjects]
            self.require_anchored(Tuple(*translated), plan)
            found = question(trace.assuming(*facts), *translated)
            return Reduction("answer", Tuple(*subjects), found.after, trace, (*plan.restatements, found))

        return self.planner.ask(asked, is_final)

    def expectation(self, weight: Basic, facts: tuple[Basic, ...] = ()) -> Basic:
        """E(weight). The facts are about constants in the weight, and the answer holds only where they do."""
        return self.worked(mean, weight, facts=facts).after

    def probability(self, event: Basic) -> Expr:
        return self.expectation(indicator(event))

    def variance(self, quantity: Basic) -> Basic:
        return self.worked(variance, quantity).after

    def deviation(self, quantity: Basic) -> Basic:
        return self.worked(deviation, quantity).after

    def covariance(self, first: Basic, second: Basic) -> Basic:
        return self.worked(covariance, first, second).after

    def law(self, quantity: Basic) -> Distribution:
        """Without the model's conditions."""
        law = self.worked(marginals.law_of, quantity, is_final=marginals.is_explicit).after
        # What it derives later may need another plan.
        return law.asking(self) if isinstance(law, ImplicitLaw) and law.quantity == quantity else law

    def joint_law(self, unknowns: list[Basic]) -> dict[Basic, Distribution]:
        """The marginal law of one of the unknowns, then each other's law given those before it."""
        if len(set(unknowns)) < len(unknowns) or not {*map(owner, unknowns)} <= self.joint.base.unknowns:
            raise ModelError("a joint law is of distinct unknowns, not of expressions or observed variables")
        found = self.worked(marginals.joint_law_of, *unknowns)
        restatements = [step for step in found.substeps if isinstance(step, Restatement)]
        restore = Plan(self.graph, tuple(restatements)).restore
        return {restore(node): law.map(restore) for node, law in found.after.items()}

    def prior_probability(self, event: Basic) -> Expr:
        """It may be conditional on a parameter with an improper prior, as long as it is the same for all its values."""
        prior = self.prior
        if loose := prior.plan.joint.unanchored:
            kept = tuple(each for each in prior.trace.conditionals if each.unknown.symbol not in loose)
            weight = prior.plan.translate(indicator(event))
            chance = prior.simplified(averaged(updated(prior.trace, conditionals=kept), weight, 1).after)
            if not prior.scope.varies(chance):
                return chance
        return prior.probability(event)

    def evidence(self) -> Expr:
        self.require_anchored(Tuple(*self.plan.joint.unanchored))
        value = self.trace.remainder.unconstrained().expression(self.trace.scope)
        return Where(value, *requirements.fixed_scale(self.joint))

    def log_evidence(self) -> Expr:
        """As a sum of logarithms, wherever a factor is known to be positive."""
        self.require_anchored(Tuple(*self.plan.joint.unanchored))
        scope, terms, others = self.trace.scope, [], {}
        for (base, plates), exponent in self.trace.remainder.powers.items():
            if base is EULER or (scope.facts.positive(base) and not isinstance(base, Alternatives)):
                terms.append(summed(exponent * logarithm(base), plates, scope))
            else:
                others[base, plates] = exponent
        rest = log_of(self.simplified(Kernel(others, sign=self.trace.remainder.sign).expression(scope)))
        return Where(with_two_pi(Add(*terms, rest)), *requirements.fixed_scale(self.joint))


def mean(trace: Trace, quantity: Basic) -> Reduction:
    return (vectors if is_matrix(quantity) else moments).mean(trace, quantity)


def variance(trace: Trace, quantity: Basic) -> Reduction:
    return vectors.covariance(trace, quantity, quantity) if is_matrix(quantity) else moments.variance(trace, quantity)


def deviation(trace: Trace, quantity: Basic) -> Reduction:
    return (vectors if is_matrix(quantity) else moments).deviation(trace, quantity)


def covariance(trace: Trace, first: Basic, second: Basic) -> Reduction:
    if is_matrix(first) or is_matrix(second):
        return vectors.covariance(trace, as_matrix(first), as_matrix(second))
    return moments.covariance(trace, first, second)
