"""What the constants must meet for a function of unknowns to be positive over all their ranges."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import permutations

import sympy
from sympy import Add, Basic, Dummy, Expr, Mul, S, oo
from sympy.core.relational import Relational

from symbayes.algebra import Facts, cancelled, coefficients, collect, linear
from symbayes.algebra.facts import NEGATIVE, NONNEGATIVE, POSITIVE
from symbayes.model.limits import substituted
from symbayes.model.parents import Parents, Span, owner
from symbayes.model.reads import plates_of
from symbayes.special import Element, Phi, Requirement, free, nodes, replace
from symbayes.special.matrices import is_matrix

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


def sign_rule(value: Expr, strict: bool) -> Requirement:
    """value > 0 or value ≥ 0, with the sides that one would write."""
    terms = Add.make_args(value)
    above = Add(*(term for term in terms if not term.could_extract_minus_sign()))
    left, relation, right = (above - value, "<", above) if above.is_Number else (above, ">", above - value)
    scale, rest = left.as_coeff_Mul()
    if right.is_Number and scale > 0:
        left, right = rest, right / scale
    return Requirement(left, relation + "=" * (not strict), right)


@dataclass(frozen=True)
class Signs:
    """Each step leaves simpler requirements, which it passes back to `meet`."""

    parents: Parents
    unknowns: frozenset[Basic]
    facts: Facts
    branch: tuple[Basic, ...] = field(default=(), kw_only=True)

    def meet(self, value: Expr, relation: str) -> Rules:
        raise NotImplementedError

    def above(self, value: Expr, strict: bool) -> Rules:
        return self.meet(value, ">" if strict else ">=")

    def is_random(self, value: Basic) -> bool:
        return not free(value).isdisjoint(self.unknowns)

    def _outer(self, value: Basic) -> Iterator[Basic]:
        """The random parts that no loop or index encloses, outermost first."""
        if self.is_random(value):
            yield value
            if not plates_of(value) and not isinstance(value, Element) and not is_matrix(value):
                for part in value.args:
                    yield from self._outer(part)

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
