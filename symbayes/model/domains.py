"""Turns a requirement on random variables into requirements on the constants, by putting in the ends of their ranges.

What comes out is always enough for the requirement to hold with probability 1.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import permutations

import sympy
from sympy import Add, Basic, Dummy, Expr, Max, Min, Mul, Piecewise, S, oo
from sympy.core.relational import Relational

from symbayes.algebra import Facts, cancelled, coefficients, collect, is_zero, linear, size
from symbayes.algebra.facts import NEGATIVE, NONNEGATIVE, POSITIVE
from symbayes.families import Dirichlet, Mixture
from symbayes.families.arguments import decided
from symbayes.model.limits import LARGEST_EXPRESSION, substituted
from symbayes.model.parents import Parents, Span, owner
from symbayes.model.reads import branches, plates_of
from symbayes.model.shares import plain_sums, totals
from symbayes.model.structure import Graph
from symbayes.special import Element, Length, Phi, Plate, Requirement, free, nodes, replace
from symbayes.special.matrices import index_over, is_matrix
from symbayes.special.matrix_nodes import Member
from symbayes.special.sequences import Recurrence

MOST_STEPS = 400
Rules = list[Requirement]

_BOUNDED = {
    sympy.sin: Span(-S.One, S.One),
    sympy.cos: Span(-S.One, S.One),
    sympy.erf: Span(-S.One, S.One),
    sympy.tanh: Span(-S.One, S.One),
    sympy.atan: Span(-sympy.pi / 2, sympy.pi / 2),
    Phi: Span(S.Zero, S.One),
}
_INCREASING = (Phi, sympy.exp, sympy.erf, sympy.atan)
_VALUE = Dummy("value", real=True)


class Leaves(Exception):
    """No condition on the constants was found. It is `certain` where there is none."""

    def __init__(self, *, certain: bool = True) -> None:
        self.certain = certain


def guarded(rule: Requirement, guard: Basic, unknowns: frozenset[Basic]) -> Requirement:
    """The requirement, only where the part of the guard that is free of unknowns holds."""
    guard = sympy.And(*(part for part in sympy.And.make_args(guard) if free(part).isdisjoint(unknowns)))
    if guard is S.true:
        return rule
    whole = sympy.Eq(sympy.floor(rule.left), rule.left) if rule.relation == "integer" else rule.condition
    return Requirement(sympy.Or(sympy.Not(guard), whole), "holds", 0, rule.message, rule.plates)


def sign_rule(value: Expr, strict: bool) -> Requirement:
    """value > 0 or value ≥ 0, with the sides that one would write."""
    terms = Add.make_args(value)
    above = Add(*(term for term in terms if not term.could_extract_minus_sign()))
    left, relation, right = (above - value, "<", above) if above.is_Number else (above, ">", above - value)
    scale, rest = left.as_coeff_Mul()
    if right.is_Number and scale > 0:
        left, right = rest, right / scale
    return Requirement(left, relation + "=" * (not strict), right)


@dataclass
class Budget:
    steps: int = MOST_STEPS


@dataclass(frozen=True)
class Eliminator:
    """Removes `unknowns` from requirements, where `facts` and the conditions of the `branch` hold."""

    parents: Parents
    unknowns: frozenset[Basic]
    facts: Facts
    budget: Budget
    branch: tuple[Basic, ...] = ()

    def is_random(self, value: Basic) -> bool:
        return not free(value).isdisjoint(self.unknowns)

    def assuming(self, condition: Basic) -> Eliminator:
        if condition is S.true:
            return self
        conditions = sympy.And.make_args(condition)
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

    def above(self, value: Expr, strict: bool) -> Rules:
        return self.meet(value, ">" if strict else ">=")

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

    def _outer(self, value: Basic) -> Iterator[Basic]:
        """The random parts that no loop or index encloses, outermost first."""
        if self.is_random(value):
            yield value
            if not plates_of(value) and not isinstance(value, Element) and not is_matrix(value):
                for part in value.args:
                    yield from self._outer(part)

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

    def _latest(self, value: Expr) -> Basic | None:
        outer = set(self._outer(value))
        return next((node for node in self.parents.nodes_in(value) if node in outer), None)

    def _spans(self, node: Basic) -> Iterator[Span]:
        """The node's ranges, narrowed by the conditions of this branch."""
        for span in self.parents.spans(node):
            if span.lower == span.upper:
                if all(self.facts.holds(substituted(each, {node: span.lower})) is not False for each in self.branch):
                    yield span
                continue
            for condition in self.branch:
                if not isinstance(condition, Relational) or node not in condition.args:
                    continue
                _, end = (condition := condition if condition.lhs == node else condition.reversed).args
                if owner(node) in free(end):
                    continue
                step = int(span.integer and bool(end.is_Integer) and "=" not in condition.rel_op)
                if condition.rel_op in (">", ">=", "==") and self.facts.at_most(span.lower, end):
                    span = span._replace(lower=end + step)
                if condition.rel_op in ("<", "<=", "==") and self.facts.at_most(end, span.upper):
                    span = span._replace(upper=end - step)
            yield span

    def _sign(self, value: Expr, strict: bool) -> Rules:
        if plates := plates_of(value):
            filled = [rule for plate in plates for rule in self.above(plate.size, True)] if strict else []
            inner = self.above(value.args[0], strict)
            return [*(filled if not isinstance(value, sympy.Product) else ()), *(r.within(plates) for r in inner)]
        unsigned = -value if value.is_Mul and value.args[0] == -1 else value
        if unsigned.is_Mul or unsigned.is_Pow or isinstance(value, sympy.Abs):
            return self._product(value, strict)
        if (inverted := self._inverted(value)) is not None:
            return self.above(inverted, strict)
        node = self._latest(value)
        if node is None:
            return self._by_terms(value, strict, self.unknowns)
        form, rules = replace(value, {node: _VALUE}), []
        line = linear(form, _VALUE)
        if not line and not (factored := cancelled(value)).is_Add and factored != value:
            return self.above(factored, strict)
        for span in self._spans(node):
            if span.lower == span.upper:
                rules += self.above(substituted(value, {node: span.lower}), strict)
            elif line:
                rules += self._line(*line, span, strict)
            else:
                rules += self._curve(value, node, span, strict)
        return rules

    def _product(self, value: Expr, strict: bool) -> Rules:
        """Factors of known sign drop out. The constant ones that are left take whatever sign is needed."""
        sign, rules = 1, []
        random: list[tuple[Expr, bool]] = []
        constant: list[tuple[Expr, bool]] = []
        for factor in Mul.make_args(value):
            base, exponent = factor.args if factor.is_Pow else (factor, S.One)
            signs, divides = self.facts.signs(factor), bool(exponent.is_negative)
            if signs <= NEGATIVE:
                sign = -sign
            elif isinstance(base, sympy.Abs) or exponent.is_even:
                inner = base.args[0] if isinstance(base, sympy.Abs) else base
                rules += self.meet(inner, "!=") if strict or divides else []
            elif not exponent.is_Integer:
                rules += self.above(base, strict or divides)
            elif divides or not signs <= (POSITIVE if strict else NONNEGATIVE):
                (random if self.is_random(base) else constant).append((base, strict or divides))
        if not (random or constant) and sign < 0:
            raise Leaves
        for base, firm in random if constant else random[:-1]:
            try:
                rules += self.above(base, firm)
            except Leaves:
                rules, sign = rules + self.above(-base, firm), -sign
        if constant:
            rules += [Requirement(base, "!=") for base, firm in constant if firm and not strict and len(constant) > 1]
            firm = strict or (len(constant) == 1 and constant[0][1])
            return [*rules, sign_rule(sign * Mul(*(base for base, _ in constant)), firm)]
        return rules + (self.above(sign * random[-1][0], random[-1][1]) if random else [])

    def _inverted(self, value: Expr) -> Expr | None:
        """For a + b·exp(g), a + b·log(g) or an increasing f(g) − f(h), something of the same sign in g and h."""
        for first, second in permutations(value.args) if value.is_Add and len(value.args) == 2 else ():
            if type(first) in _INCREASING and type(-second) is type(first):
                return first.args[0] - (-second).args[0]
        shift, term = value.as_coeff_Add()
        scale, function = term.as_coeff_Mul()
        if isinstance(function, sympy.log):
            return sympy.sign(scale) * (function.args[0] - sympy.exp(-shift / scale))
        base, exponent = function.as_base_exp()
        if exponent.is_Rational or shift * scale >= 0 or not self.facts.positive(base):
            return None
        return sympy.sign(scale) * (exponent * sympy.log(base) - sympy.log(-shift / scale))

    def _line(self, intercept: Expr, slope: Expr, span: Span, strict: bool) -> Rules:
        """A line is least at an end of its range."""
        ends = [end for end in span[:2] if end not in (oo, -oo)]
        if not ends:
            raise Leaves
        direction = self.facts.direction(slope)
        if len(ends) == 1:
            direction = 1 if span.upper == oo else -1
            rules, inner = self.above(direction * slope, False), ends[0] + direction
        else:
            rules, inner = [], Add(*ends) / 2
            ends = ends[::direction][:1] if direction else ends
        for end in ends:
            rules += self.above(intercept + slope * end, strict and not span.open)
        if strict and span.open and not (direction and self.facts.positive(direction * slope)):
            rules += self.above(intercept + slope * inner, True)
        return rules

    def _curve(self, value: Expr, node: Basic, span: Span, strict: bool) -> Rules:
        form = replace(value, {node: _VALUE})
        polynomial = coefficients(form, _VALUE)
        if polynomial and all(part.is_Number for part in (*polynomial, *span[:2])):
            # It is irreducible, so it changes sign at each root, and no root is at an end.
            ends = [end if end.is_finite else None for end in span[:2]]
            if sympy.Poly(polynomial[::-1], _VALUE).count_roots(*ends):
                raise Leaves(certain=not span.integer)
            return self.above(
                substituted(value, {node: next((end for end in ends if end is not None), S.Zero)}), strict
            )
        smooth = not any(
            _VALUE in free(part) and (part.is_Pow and not self.facts.positive(replace(part.base, {_VALUE: node})))
            for part in nodes(form)
        )
        if smooth:
            slope = replace(form.diff(_VALUE), {_VALUE: node})
            if (direction := self.facts.direction(slope)) and (end := span[direction < 0]) not in (oo, -oo):
                return self.above(
                    substituted(value, {node: end}),
                    strict and not (span.open and self.facts.positive(direction * slope)),
                )
        return self._by_terms(value, strict, frozenset((owner(node),)))

    def _by_terms(self, value: Expr, strict: bool, variables: frozenset[Basic]) -> Rules:
        """Bounds one nonlinear term on its own, as though it moved apart from the rest."""
        squares = [node for node in self._outer(value) if node.is_Pow and node.base.is_Add and node.exp.is_even]
        if squares and (line := linear(replace(value, {squares[0]: _VALUE}), _VALUE)):
            terms = {squares[0]: line[1], S.One: line[0]}
        else:
            terms = collect(value, variables)
        function = next((term for term in terms if self.is_random(term) and owner(term) not in variables), None)
        try:
            if function is None or (function == value and type(function) not in _BOUNDED):
                raise Leaves
            rules, span = self._range(function)
            rest = Add(*(scale * term for term, scale in terms.items() if term != function))
            return rules + self._line(rest, terms[function], span, strict)
        except Leaves:
            raise Leaves(certain=False) from None

    def _range(self, function: Expr) -> tuple[Rules, Span]:
        if type(function) in _BOUNDED:
            return [], _BOUNDED[type(function)]._replace(open=self._varies(function.args[0]))
        rules = self.above(function, False)
        powers = [factor.args if factor.is_Pow else (factor, S.One) for factor in Mul.make_args(function)]
        small = all(
            self.facts.positive(exponent) and self.facts.at_most(base, S.One) and self.facts.at_most(-S.One, base)
            for base, exponent in powers
        )
        reached = not all(self._varies(base) for base, _ in powers) and (small or not self.facts.positive(function))
        return rules, Span(S.Zero, S.One if small else oo, open=not reached)

    def _varies(self, value: Expr) -> bool:
        """Whether it takes no one value with positive probability."""
        node = self._latest(value)
        line = node is not None and linear(replace(value, {node: _VALUE}), _VALUE)
        return bool(line and line[1].is_Number and all(span.open for span in self._spans(node)))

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
