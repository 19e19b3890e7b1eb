"""The ways to integrate a model's unknowns out, from the most general to those that need its sizes given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace as updated
from functools import cached_property, reduce
from typing import Any, TypeVar

from sympy import Basic

from symbayes.calculus import orthants
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.joint import Joint
from symbayes.calculus.matrices.conditional import prior_conditional
from symbayes.calculus.plan import eliminate, local_scope
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.rules.labelling import label_mixture
from symbayes.calculus.rules.normals import project_normals, split_vectors
from symbayes.calculus.rules.pooling import pool_cells
from symbayes.calculus.rules.scans.finding import scan
from symbayes.calculus.rules.scans.stacked import stack_normals
from symbayes.calculus.rules.thinning import thin
from symbayes.calculus.rules.totals import summarise
from symbayes.calculus.rules.unrolling import unroll, unroll_if_short
from symbayes.calculus.stand_ins import draw_members
from symbayes.calculus.trace import Trace
from symbayes.errors import UnsupportedError
from symbayes.model.structure import Graph


def members_drawn(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    return draw_members(graph, lambda rest: Plan(rest).trace)


Result = TypeVar("Result")
Rule = Callable[[Graph, Mapping[str, Any]], Restatement | NoMatch]
WHOLE: tuple[Rule, ...] = (label_mixture, scan, thin, pool_cells)
"""Applied for as long as they match. They leave every size a symbol, so one plan serves all values."""
FALLBACKS: tuple[Rule, ...] = (
    summarise,
    unroll_if_short,
    stack_normals,
    split_vectors,
    project_normals,
    unroll,
    members_drawn,
)
"""Each is tried on the model as written, where the plans before it give no answer."""


class Plan:
    """A model, restated, and the elimination of its unknowns."""

    def __init__(self, graph: Graph, restatements: tuple[Restatement, ...] = ()) -> None:
        self.restatements = restatements
        self.graph = restatements[-1].after if restatements else graph

    @cached_property
    def joint(self) -> Joint:
        return Joint(self.graph, frozenset().union(*(s.before.random - s.before.observed for s in self.restatements)))

    @cached_property
    def _outcome(self) -> Trace | UnsupportedError:
        joint = self.joint
        try:
            trace = orthants.with_evidence(eliminate(joint.given_data))
        except UnsupportedError as refusal:
            return refusal
        priors, later = [], joint.kernel
        for unknown in (each for each in reversed(joint.loose) if each.symbol not in joint.network):
            assert unknown.density is not None
            priors.append(prior_conditional(unknown, local_scope(unknown, later, trace.scope)))
            later = later * Kernel(constraints=unknown.density.constraints)
        bounds = tuple(condition for factor in joint.factors for condition in factor.kernel.conditions)
        return updated(trace, conditionals=(*reversed(priors), *trace.conditionals), bounds=bounds)

    @property
    def trace(self) -> Trace:
        if isinstance(self._outcome, UnsupportedError):
            raise self._outcome
        return self._outcome

    def translate(self, expression: Basic) -> Basic:
        return reduce(lambda so_far, step: step.translate(so_far), self.restatements, expression)

    def restore(self, expression: Basic) -> Basic:
        return reduce(lambda so_far, step: step.restore(so_far), reversed(self.restatements), expression)


class Planner:
    """Puts a question to each plan in turn, so that whatever asks it, the same models are answered."""

    def __init__(self, graph: Graph, values: Mapping[str, Any], first: Plan | None = None) -> None:
        self.graph, self.values = graph, values
        self.first = first or Plan(graph, tuple(_restated(graph)))
        self._fallbacks: dict[Rule, Plan | NoMatch] = {}

    @staticmethod
    def given(graph: Graph, symbols: frozenset[Basic]) -> Planner:
        """For the law of some unknowns given all the symbols. Plates and chains stay as they are written."""
        graph = updated(graph, observed=symbols)
        return Planner(graph, {}, Plan(graph))

    def plans(self) -> Iterator[Plan | NoMatch]:
        yield self.first
        for rule in FALLBACKS:
            if rule not in self._fallbacks:
                found = rule(self.graph, self.values)
                self._fallbacks[rule] = (
                    found if isinstance(found, NoMatch) else Plan(self.graph, (found, *_restated(found.after)))
                )
            yield self._fallbacks[rule]
        if any(step.rule == "thin" for step in self.first.restatements):
            # A joint law is of the counts themselves, which that rule replaces by sums.
            yield Plan(self.graph)

    def ask(self, question: Callable[[Plan], Result], is_final: Callable[[Result], bool] = lambda _: True) -> Result:
        """The first final answer; failing that, the first answer."""
        reasons, answers = [], []
        for plan in self.plans():
            if isinstance(plan, NoMatch):
                reasons.append(plan.reason)
                continue
            try:
                answers.append(question(plan))
            except UnsupportedError as refusal:
                reasons += [str(refusal), *(step.remark for step in plan.restatements)]
                continue
            if is_final(answers[-1]):
                return answers[-1]
        if not answers:
            raise UnsupportedError("; ".join(filter(None, dict.fromkeys(reasons))))
        return answers[0]


def _restated(graph: Graph) -> Iterator[Restatement]:
    for rule in WHOLE:
        while isinstance(found := rule(graph, {}), Restatement):
            yield found
            graph = found.after
