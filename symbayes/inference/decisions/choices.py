"""Problems with finitely many actions, and the data for which a test rejects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy
from sympy import And, Basic, Dummy, Expr, Or, S, Sum, Tuple, oo
from sympy.core.relational import Relational

from symbayes.algebra import cancelled, mentions, tidy
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import dimensions, relation
from symbayes.calculus.scope import Scope
from symbayes.errors import ModelError
from symbayes.inference.decisions.problem import NOT_UNIQUE
from symbayes.inference.decisions.smooth import taken_apart
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import between, logarithm, ranges_where
from symbayes.model.parents import owner
from symbayes.special import (
    Element,
    Mean,
    Requirement,
    Root,
    Where,
    cases,
    free,
    is_infinite,
    nodes,
    replace,
    undefined,
)


def best_of(expected: Sequence[Expr]) -> Expr:
    """The place, from 1, of the least."""
    wins = (
        And(*(relation(own, "<", other) for j, other in enumerate(expected) if j != k))
        for k, own in enumerate(expected)
    )
    return cases(*enumerate(wins, 1), (undefined(NOT_UNIQUE), True))


@dataclass(frozen=True)
class BayesTest:
    """Wrongly accepting the null costs `accepting`, and wrongly rejecting it costs `rejecting`."""

    posterior: Posterior
    null: Basic
    accepting: Expr
    rejecting: Expr

    @cached_property
    def chance(self) -> Expr:
        if not self.posterior.scope.varies(self.null):
            raise ModelError(f"the null hypothesis {self.null} is about no unknown")
        return self.posterior.simplified(self.posterior.probability(self.null))

    @property
    def level(self) -> Expr:
        """The test rejects where the null's posterior probability is below this."""
        return tidy(self.accepting / (self.accepting + self.rejecting))

    @cached_property
    def costs(self) -> list[Requirement]:
        if self.posterior.scope.varies(Tuple(self.accepting, self.rejecting)):
            raise ModelError("the costs of a 0–K test are constants; for others, use `choose`")
        return [
            Requirement(cost, ">", 0, "the cost of an error must be positive")
            for cost in (self.accepting, self.rejecting)
        ]

    @cached_property
    def statistic(self) -> Basic | None:
        """The one datum, sum or mean through which the data bear on the null."""
        data = self.posterior.graph.observed
        found = [n for n in nodes(self.chance) if isinstance(n, (Sum, Mean, Element)) or n in data]
        for node in sorted(found, key=lambda node: -len(list(nodes(node)))):
            if node.is_Matrix or not mentions(node, data) or not free(node) <= free(self.chance):
                continue
            is_sequence = node.is_Symbol and node.name in self.posterior.graph.layouts
            if not (is_sequence or dimensions(node) or mentions(replace(self.chance, {node: Dummy()}), data)):
                return node
        return None

    def region(self) -> Basic:
        """Bounds on the statistic where they can be found, and otherwise the inequality in the probability."""
        data = self.posterior.graph.observed
        if (found := self._solved() if self.statistic is not None else None) is None:
            return relation(Where(self.posterior.finished(self.chance), *self.costs), "<", self.level)
        rules = [*self.costs, *(rule for rule in self.posterior.requirements if not mentions(rule, data))]
        guarded = {c: relation(c.lhs, c.rel_op, Where(c.rhs, *rules)) for c in comparisons(found)}
        return replace(found, guarded)

    def _solved(self) -> Basic | None:
        t = Dummy("t", real=True)
        chance = replace(self.chance, {self.statistic: t})
        scope = Scope(self.posterior.trace.scope.facts, frozenset((t,))).assuming(*self.costs)
        odds = Kernel.of(cancelled(chance / (1 - chance)), scope).expression(scope)
        for rejects in (relation(chance, "<", self.level), relation(odds, "<", self.accepting / self.rejecting)):
            ranges = ranges_where([rejects], t, scope)
            if ranges and not any(t in free(c) for part in ranges for c in part.kernel.conditions):
                sides = ([*between(t, tidy(p.lower), tidy(p.upper)), *p.kernel.conditions] for p in ranges)
                region = Or(*(And(*side) for side in sides))
                region = scope.facts.refine(taken_apart(region, free(region), scope))
                verdicts = {c: c.func(*c.args) for c in comparisons(region) if not free(c)}
                return replace(replace(region, verdicts), {t: self.statistic})
        if not (trend := self._trend(t)) or (ends := self._ends()) is None or _needs_whole(chance, t):
            return None
        gap = trend * (chance - self.level)
        critical = Root(t, gap, *ends)
        if ends[1] is not oo:
            critical = cases((oo, relation(replace(gap, {t: ends[1]}), "<")), (critical, True))
        return relation(self.statistic, "<" if trend > 0 else ">=", critical)

    def _trend(self, t: Basic) -> int:
        """The sign of the chance's slope in the statistic, by a monotone likelihood ratio; 0 where unknown."""
        posterior, null = self.posterior, self.null
        unknowns = [conditional.variable for conditional in posterior.trace.conditionals if conditional.solved]
        if (
            len(unknowns) != 1
            or not isinstance(null, Relational)
            or null.rel_op[0] not in "<>"
            or unknowns[0].is_integer
        ):
            return 0
        theta, facts = unknowns[0], posterior.scope.facts
        kernel = posterior.joint.kernel.collapsed(posterior.scope).split(theta)[0]
        cross = replace(logarithm(kernel), {self.statistic: t}).diff(t).diff(theta)
        data = posterior.graph.observed
        if mentions(
            Tuple(cross, *kernel.conditions), data
        ) or posterior.joint.kernel.symbols & posterior.scope.unknowns != {theta}:
            return 0
        return (facts.direction(tidy(cross)) or 0) * (facts.direction((null.gts - null.lts).diff(theta)) or 0)

    def _ends(self) -> tuple[Expr, Expr] | None:
        """Of the statistic's range."""
        node = self.statistic
        member = node.args[0] if isinstance(node, (Sum, Mean)) else node
        laws = [draw.law for draw in self.posterior.graph.draws if owner(member) in draw.symbols]
        if len(laws) != 1:
            return None
        ends = Tuple(laws[0].support.lower, laws[0].support.upper)
        if self.posterior.scope.varies(ends) or mentions(
            ends, {plate.variable for plate in self.posterior.graph.plates}
        ):
            return None
        size = node.limits[0][2] - node.limits[0][1] + 1 if isinstance(node, Sum) else S.One
        return tuple(end if is_infinite(end) else size * end for end in ends)


def comparisons(region: Basic) -> list[Basic]:
    return [region] if isinstance(region, Relational) else [c for part in region.args for c in comparisons(part)]


def _needs_whole(chance: Expr, t: Basic) -> bool:
    """Whether the formula has a meaning only at whole values."""
    return any(
        (isinstance(node, (sympy.floor, sympy.Piecewise)) and t in free(node))
        or (isinstance(node, Sum) and t in free(Tuple(*node.limits)))
        for node in nodes(chance)
    )
