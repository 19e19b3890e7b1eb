"""How a rule fares on average: over the data at fixed parameters, and then over the prior."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from sympy import Basic, Expr, Tuple

from symbayes.algebra import mentions
from symbayes.algebra.matrices import normalised
from symbayes.calculus.factors.densities import support_of
from symbayes.errors import DomainError, ModelError
from symbayes.inference.frequentist.experiment import held_fixed, repeated_data, sampling_graph
from symbayes.inference.objective.sampling import is_chained, unfolded
from symbayes.inference.posed import almost_surely
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import may_be_flat
from symbayes.model import requirements_of
from symbayes.oracle import substitute
from symbayes.special import Requirement, Where, free, nodes, rebuild, replace, rewrite
from symbayes.special.matrices import has_matrix


@dataclass(frozen=True)
class Risk:
    posterior: Posterior
    loss: Expr
    action: Basic
    rule: Basic
    """A function of the data. It may carry conditions."""
    legal: tuple[Requirement, ...] = ()
    """That each operation in the rule is legal as it was written, before any of them cancelled."""

    @cached_property
    def data(self) -> frozenset[Basic]:
        graph = self.posterior.graph
        if peeked := free(self.rule) & graph.random - (data := repeated_data(graph)):
            raise ModelError(f"a rule is a function of the data alone, but this one uses {min(map(str, peeked))}")
        return data

    @cached_property
    def fixed(self) -> frozenset[Basic]:
        return held_fixed(self.posterior.graph, self.loss)

    @cached_property
    def sampling(self) -> Posterior:
        graph = sampling_graph(self.posterior.resolved, self.data | free(self.loss), self.fixed)
        return Posterior(graph, self.posterior.values)

    @cached_property
    def incurred(self) -> Expr:
        """The loss of the rule's action."""
        bare = rewrite(self.rule, lambda node, parts: parts[0] if isinstance(node, Where) else rebuild(node, parts))
        loss = replace(self.loss, {self.action: self.sampling.scope.facts.refine(bare)})
        return normalised(loss) if has_matrix(loss) else loss

    @cached_property
    def requirements(self) -> list[Requirement]:
        """On the constants. The rule's own conditions on the data must hold with probability 1."""
        rules = list(self.posterior.graph.requirements)
        own = [rule for node in nodes(self.rule) if isinstance(node, Where) for rule in node.args[1:]]
        for rule in own:
            if not mentions(rule, self.data):
                rules.append(rule)
            elif not (self._is_assumed(rule) or self._is_almost_sure(rule)):
                raise DomainError(f"the rule has no value for some data, as it needs {rule}; see `formula`")
        plates = (plate for draw in self.sampling.graph.draws for plate in draw.plates)
        message = "a risk needs at least one observation"
        rules += almost_surely(self.sampling, dict.fromkeys([*self.legal, *requirements_of(self.incurred)]))
        return [*rules, *(Requirement(plate.size, ">", 0, message) for plate in plates)]

    def _is_assumed(self, rule: Requirement) -> bool:
        return rule in self.posterior.graph.assumptions or bool(self.sampling.scope.facts.holds(rule))

    def _is_almost_sure(self, rule: Requirement) -> bool:
        """A sum of continuous data, or of their squares, that cannot be negative is 0 with probability 0."""
        return (
            rule.relation == ">"
            and all(draw.law.continuous for draw in self.sampling.graph.draws)
            and self.sampling.scope.facts.at_most(rule.right, rule.left)
            and not may_be_flat(rule.left - rule.right, self.data)
        )

    @cached_property
    def bare(self) -> Expr:
        value = self.sampling.simplified(self.sampling.expectation(self.incurred))
        graph, values = self.posterior.graph, self.posterior.values
        # A chain's length decides which of its members are the same one.
        is_chain = any(is_chained(graph, symbol) for symbol in graph.random)
        return substitute(unfolded(value, values), values) if is_chain else value

    def function(self) -> Expr:
        """R(θ), on the support of the prior."""
        rules = [
            Requirement(bound.lhs, bound.rel_op, bound.rhs, f"{node} is outside its support").within(draw.plates)
            for draw in self.posterior.resolved.draws
            for symbol, node in zip(draw.symbols, draw.nodes, strict=True)
            if symbol in self.fixed
            for bound in support_of(draw.law, node, False)
        ]
        laws = (rule.within(draw.plates) for draw in self.sampling.graph.draws for rule in draw.law.requirements())
        rules += [rule for rule in laws if mentions(rule, self.fixed) and not self.sampling.scope.varies(rule)]
        return Where(self.bare, *self.requirements, *(r for r in rules if not mentions(r, self._others)))

    @property
    def _others(self) -> frozenset[Basic]:
        """Random variables that the risk does not depend on, and so need no value."""
        return self.posterior.graph.random - free(self.bare)

    def bayes(self) -> Expr:
        prior = self.posterior.prior
        prior.require_anchored(Tuple(*self.fixed))
        return Where(prior.finished(prior.expectation(self.bare)), *self.requirements)
