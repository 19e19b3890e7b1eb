"""Turns a requirement on random variables into requirements on the constants, by putting in the ends of their ranges.

What comes out is always enough for the requirement to hold with probability 1.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as changed

import sympy
from sympy import Basic, Dummy, Expr, Max, Min, Piecewise, S

from symbayes.algebra import Facts, cancelled, collect, is_zero, size
from symbayes.families import Dirichlet, Mixture
from symbayes.families.arguments import decided
from symbayes.model.limits import LARGEST_EXPRESSION, substituted
from symbayes.model.parents import Parents, owner
from symbayes.model.reads import branches, plates_of
from symbayes.model.shares import plain_sums, totals
from symbayes.model.signs import Leaves, Rules, Signs
from symbayes.model.structure import Graph
from symbayes.special import Element, Length, Plate, Requirement, conjuncts, free, nodes, replace
from symbayes.special.matrices import index_over, is_matrix
from symbayes.special.matrix_nodes import Member
from symbayes.special.sequences import Recurrence

MOST_STEPS = 400


def guarded(rule: Requirement, guard: Basic, unknowns: frozenset[Basic]) -> Requirement:
    """The requirement, only where the part of the guard that is free of unknowns holds."""
    guard = sympy.And(*(part for part in conjuncts(guard) if free(part).isdisjoint(unknowns)))
    if guard is S.true:
        return rule
    whole = sympy.Eq(sympy.floor(rule.left), rule.left) if rule.relation == "integer" else rule.condition
    return Requirement(sympy.Or(sympy.Not(guard), whole), "holds", 0, rule.message, rule.plates)


@dataclass
class Budget:
    steps: int = MOST_STEPS


@dataclass(frozen=True)
class Eliminator(Signs):
    """Removes `unknowns` from requirements, where `facts` and the conditions of the `branch` hold."""

    budget: Budget

    def assuming(self, condition: Basic) -> Eliminator:
        if condition is S.true:
            return self
        conditions = conjuncts(condition)
        facts = self.facts.assuming(*conditions, *self.parents.facts(conditions))
        return changed(self, facts=facts, branch=(*self.branch, *conditions))

    def meet(self, value: Expr, relation: str) -> Rules:
        """For `value relation 0`, where the relation is >, >=, ==, != or "integer"."""
        self.budget.steps -= 1
        if self.budget.steps < 0 or size(value) > LARGEST_EXPRESSION or value.has(S.NaN, S.ComplexInfinity):
            raise Leaves(certain=False)
        rule = Requirement(value, relation)
        verdict = decided(rule) if value.is_number else self.facts.holds(rule)
        if verdict is False:
            raise Leaves
        if verdict:
            return []
        if not self.is_random(value):
            if relation in (">", ">="):
                return self._product(value, relation == ">")
            shift, rest = value.as_coeff_Add()
            return [rule if relation == "integer" else Requirement(rest, relation, -shift)]
        if isinstance(value, Recurrence) and relation in (">", ">="):
            return self._induction(value, relation)
        if (forked := self._fork(value, relation)) is not None:
            return forked
        if relation in (">", ">="):
            return self._sign(value, relation == ">")
        return {"==": self._zero, "!=": self._nonzero, "integer": self._integer}[relation](value)

    def _induction(self, fold: Recurrence, relation: str) -> Rules:
        """States keep their sign if they start with it, and no step loses it: one alone, or else all together."""
        result, states, start, step, clock = fold.args
        for kept in dict.fromkeys(((result,), states.args)) if result in states else ():
            signed = {
                each: Dummy(each.name, **{"positive" if relation == ">" else "nonnegative": True}) for each in kept
            }
            first, then = ([replace(values[states.index(each)], signed) for each in kept] for values in (start, step))
            inner = changed(self, facts=self.facts.assuming(*self.parents.facts([*first, *then])))
            with suppress(Leaves):
                rules = [
                    rule.within([Plate(*clock)]) for value in (*first, *then) for rule in inner.meet(value, relation)
                ]
                if all(free(rule).isdisjoint((*signed.values(), *states)) for rule in rules):
                    return rules
        raise Leaves(certain=False)

    def _fork(self, value: Expr, relation: str) -> Rules | None:
        """Takes each branch of a choice in turn, and each entry that a random index may pick."""
        for node in nodes(value):
            picked = isinstance(node, (Element, Member)) and self.is_random(node) and not self.is_random(node.base)
            if picked and free(node) <= free(value):
                return self._every_entry(value, node, relation)
        for node in self._outer(value):
            if isinstance(node, Piecewise):
                options = list(branches(node))
            elif isinstance(node, (Max, Min)):
                beats = sympy.Ge if isinstance(node, Max) else sympy.Le
                options = [(one, sympy.And(*(beats(one, other) for other in node.args))) for one in node.args]
            else:
                continue
            rules = []
            for option, condition in options:
                if self.facts.holds(condition) is not False:
                    found = self.assuming(condition).meet(substituted(value, {node: option}), relation)
                    rules += [guarded(rule, condition, self.unknowns) for rule in found]
            return rules
        return None

    def _every_entry(self, value: Expr, node: Element | Member, relation: str) -> Rules:
        plates = {
            axis: index_over(node.base.shape[axis] if is_matrix(node.base) else Length(node.base, axis + 1), "r")
            for axis, index in enumerate(node.indices)
            if self.is_random(index)
        }
        indices = [plates[axis].variable if axis in plates else index for axis, index in enumerate(node.indices)]
        entry = Member(node.base, indices, *node.shape) if is_matrix(node) else Element(node.base, *indices)
        return [rule.within(plates.values()) for rule in self.meet(replace(value, {node: entry}), relation)]

    def _nonzero(self, value: Expr) -> Rules:
        if value.is_Mul or value.is_Pow:
            factors = value.args if value.is_Mul else (value.base,)
            return [rule for factor in factors for rule in self.meet(factor, "!=")]
        if self._varies(value):
            return []
        node = self._latest(value)
        spans = [] if node is None else list(self._spans(node))
        if spans and all(span.lower == span.upper for span in spans):
            return [rule for span in spans for rule in self.meet(substituted(value, {node: span.lower}), "!=")]
        try:
            return self.above(value, True)
        except Leaves:
            return self.above(-value, True)

    def _zero(self, value: Expr) -> Rules:
        for vector in (node for node in nodes(value) if is_matrix(node) and node.shape[1] == 1):
            laws = self.parents.laws(owner(vector))
            parts = [part for law in laws for part in (law.components if isinstance(law, Mixture) else [law])]
            if parts and all(isinstance(part, Dirichlet) for part in parts):
                value = replace(value, totals(value, vector))
        if is_zero(value) or is_zero(plain_sums(value)):
            return []
        if not self.is_random(value):
            return self.meet(value, "==")
        terms = collect(cancelled(value).as_numer_denom()[0], self.unknowns)
        try:
            return [rule for scale in terms.values() for rule in self.meet(scale, "==")]
        except Leaves:
            raise Leaves(certain=False) from None

    def _integer(self, value: Expr) -> Rules:
        natural_power = value.is_Pow and value.exp.is_Integer and value.exp > 0
        if value.is_Add or value.is_Mul or natural_power or isinstance(value, sympy.Abs):
            if not any(part.is_Rational and not part.is_Integer for part in value.args):
                return [rule for part in value.args for rule in self.meet(part, "integer")]
        elif isinstance(value, (sympy.floor, sympy.ceiling)):
            return []
        elif isinstance(value, (sympy.Sum, sympy.Product)):
            return [rule.within(plates_of(value)) for rule in self.meet(value.args[0], "integer")]
        node = self._latest(value)
        if node is None:
            raise Leaves(certain=False)
        rules = []
        for span in self._spans(node):
            if span.lower == span.upper:
                rules += self.meet(substituted(value, {node: span.lower}), "integer")
            elif not (span.integer and value == node):
                raise Leaves(certain=span.open)
        return rules


def on_constants(condition: Basic, graph: Graph, facts: Facts) -> Rules | None:
    """Requirements on the constants that make a strict inequality hold with probability 1, if any are found."""
    if not isinstance(condition, (sympy.Gt, sympy.Lt)):
        return None
    parents = Parents(graph.draws)
    eliminator = Eliminator(
        parents, graph.random - graph.observed, facts.assuming(*parents.facts([condition])), Budget()
    )
    try:
        return eliminator.above(condition.gts - condition.lts, strict=True)
    except Leaves:
        return None
