"""Averages over one unknown of a trace after another, with the conditions under which the mean exists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial, reduce
from math import inf
from operator import and_

from sympy import Abs, Add, And, Basic, Dummy, Expr, Integral, Mul, S, Sum, oo, sqrt

from symbayes.algebra import coefficients, collect, tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.existence import Existence, added, has_guard, unguarded
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import Dirac, dimensions, relation
from symbayes.calculus.positions import distinct_members, position
from symbayes.calculus.questions.spread import bounds, has_all_moments, is_bounded, light_unknowns
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.errors import UnsupportedError
from symbayes.families.moments import generic_value
from symbayes.special import Generic, all_of, any_of, free, nodes, rebuild, replace


def _in_general(conditional: Conditional, weight: Expr, member: Basic) -> tuple[Expr, dict[Basic, Basic]]:
    """The weight in the conditional's variable, and the swaps that turn a result back into the member's."""
    if not conditional.unknown.plates:
        return weight, {}
    at, x = position(conditional, member), conditional.variable
    # An integral over another member runs over the same variable, and would capture this one.
    loops = (n for n in nodes(weight) if isinstance(n, (Integral, Sum)) and x in n.variables and n.has(member))
    fresh = partial(replace, replacements={x: Dummy(x.name, **x.assumptions0)})
    weight = replace(weight, {loop: rebuild(loop, tuple(map(fresh, loop.args))) for loop in loops})
    # The plate's own indices may be in use in the weight, for another member.
    aside = {index: Dummy("i", integer=True) for index in at if index in free(weight) and at[index] != index}
    return replace(replace(weight, {member: conditional.variable}), aside), {
        **at,
        **{new: old for old, new in aside.items()},
    }


def over_conditional(conditional: Conditional, weight: Expr, scope: Scope) -> Expr:
    """E(weight) over the conditional's unknown, or over each member of its plate that the weight mentions."""
    return Averaging(Trace((conditional,), Kernel(), scope)).mean(weight, is_signed=False, keep_guards=True)[0]


def is_polynomial(expression: Expr, scope: Scope) -> bool:
    return all(
        factor is S.One
        or (
            factor.as_base_exp()[1].is_Integer
            and factor.as_base_exp()[1] > 0
            and _is_unknown(factor.as_base_exp()[0], scope)
        )
        for function in collect(expression, scope.unknowns)
        for factor in Mul.make_args(function)
    )


def _is_unknown(node: Basic, scope: Scope) -> bool:
    return node in scope.unknowns or getattr(node, "base", None) in scope.unknowns


class Averaging:
    """Takes weights along the conditionals, one member at a time."""

    def __init__(self, trace: Trace, most_cases: float = inf) -> None:
        """Past `most_cases` case distinctions in a weight, it gives up."""
        self.trace, self.scope, self.most_cases = trace, trace.scope, most_cases
        self._integrable: dict[Expr, Basic] = {}

    @cached_property
    def _light(self) -> set[Basic]:
        return light_unknowns(self.trace.conditionals, self.scope)

    def mean(
        self, weight: Expr, is_signed: bool, keep_guards: bool = False, work: Working | None = None
    ) -> tuple[Expr, Existence]:
        """The iterated mean. For a weight that changes sign, that is the mean only if each spread is integrable."""
        existence, numeric = Existence(), set()
        for conditional in self.trace.conditionals:
            for member in (
                distinct_members(weight, conditional, self.scope) if conditional.unknown.symbol in free(weight) else ()
            ):
                if self.most_cases < inf and sum(node.is_Piecewise for node in nodes(weight)) > self.most_cases:
                    raise UnsupportedError("this order of integration has too many cases")
                general, back = _in_general(conditional, weight, member)
                is_shared = conditional.parents or free(general) & self.scope.unknowns - {conditional.variable}
                if is_signed and is_shared and not has_all_moments(weight, self._light, self.scope):
                    condition, is_whole = self._spread(conditional, weight, general, back)
                    existence, is_signed = existence & Existence.only_if(condition), not is_whole
                value = conditional.average(general)
                if general.has(Dirac) and value.has(S.NaN):
                    raise UnsupportedError("this order of integration divides one atom by another")
                if is_signed and conditional.variable.is_integer and dimensions(value) > dimensions(general):
                    # A series may converge only in the order of its terms.
                    is_plain = is_bounded(general, self.trace.supports) or self.trace.supports.facts.direction(weight)
                    existence &= Existence.only_if(S.true if is_plain else self._finite(Abs(weight), is_signed=False))
                if not keep_guards and has_guard(value):
                    value, own = unguarded(value, self.trace.supports)
                    existence &= own.map(partial(replace, replacements=back))
                before, weight = weight, replace(value, back)
                if work:
                    work(Reduction("average", before, weight, self.trace, (conditional,)))
                if is_signed and dimensions(weight):
                    numeric |= {part for part in _open_parts(weight) if not self.scope.varies(part)}
        # A later mean of 0 wipes out an integral that may diverge.
        return weight, existence & Existence.only_if(_are_finite(*numeric.difference(nodes(weight) if numeric else ())))

    def _spread(
        self, conditional: Conditional, weight: Expr, general: Expr, back: dict[Basic, Basic]
    ) -> tuple[Basic, bool]:
        """That the weight's spread over one member is integrable; and whether that settles the whole weight."""
        scope = self.trace.supports.including(conditional.variable).assuming(*conditional.local.conditions)
        if is_bounded(general, scope) or (conditional.grade is Grade.NUMERIC and scope.facts.direction(general)):
            return S.true, True
        found = []
        with suppress(UnsupportedError):
            for bound, is_sharp in bounds(conditional, general, scope):
                found.append(all_of(*(self.integrable(replace(size, back)) for size in bound)))
                if is_sharp or (found[-1] is S.true):
                    return any_of(*found), False
        if scope.facts.direction(general):
            return S.true, True
        # √(1 + f²) grows as |f| does, and gives quadrature no kink.
        factors = Mul.make_args(weight) if is_polynomial(weight, self.scope) else [weight]
        smooth = (f if self.trace.supports.facts.nonnegative(f) else sqrt(1 + f**2) for f in factors)
        size = Mul(*smooth) if conditional.grade is Grade.NUMERIC else Abs(weight)
        whole = self._finite(size, is_signed=False)
        return any_of(*found, whole), not found

    def integrable(self, weight: Expr) -> Basic:
        """The condition that E|weight| is finite."""
        factors = [f for f in Mul.make_args(weight) if self.scope.varies(f) or 0 in self.scope.facts.signs(f)]
        if (weight := Mul(*factors)) not in self._integrable:
            kept = Mul(*(f for f in factors if not (self.scope.varies(f) and is_bounded(f, self.trace.supports))))
            tries = (
                self._finite(each, not self.trace.supports.facts.direction(each))
                for each in dict.fromkeys((kept, weight))
            )
            self._integrable[weight] = S.true if (first := next(tries)) is S.true else next(tries, first)
        return self._integrable[weight]

    def _finite(self, weight: Expr, is_signed: bool) -> Basic:
        if has_all_moments(weight, self._light, self.scope) or is_bounded(weight, self.trace.supports):
            return S.true
        value, existence = self.mean(weight, is_signed)
        value, constant = unguarded(value, self.scope)
        return all_of(existence.finite, constant.finite, _are_finite(value))


def _are_finite(*values: Expr) -> Basic:
    return And(*(relation(Abs(part, evaluate=False), "<", oo) for value in values for part in _open_parts(value)))


def _open_parts(value: Expr) -> Iterator[Expr]:
    """The parts of a formula that only evaluation can show to be finite. A divisor is a normaliser."""
    if value.is_Mul or value.is_Add:
        yield from (part for argument in value.args for part in _open_parts(argument))
    elif not (value.is_Pow and value.exp.is_negative) and (dimensions(value) or value.has(oo, Integral)):
        yield value


def averaged(trace: Trace, weight: Expr, sign: int | None, most_cases: float = inf) -> Reduction:
    """`sign` is the weight's, where it has one."""
    averaging = Averaging(trace, most_cases)
    value, existence = averaging.mean(weight, is_signed=not sign, work=(work := Working(trace)))
    if not sign and existence.finite is not S.true:
        # An integral in the formula may diverge the other way.
        existence &= Existence(S.true, *[_are_finite(value)] * 2)
        existence |= _by_signs(averaging, weight) if existence.defined is not S.true else existence
    return work.gives("mean", weight, trace.written_out(existence.around(value, sign)))


def _by_signs(averaging: Averaging, weight: Expr) -> Existence:
    """A term of one sign has a mean, if only an infinite one, however wide its spread is: x² − 1 has one."""
    groups: dict[int | None, list[Expr]] = defaultdict(list)
    for function, coefficient in collect(weight, averaging.scope.unknowns).items():
        if function is not S.One:
            sign = averaging.trace.supports.facts.direction(function)
            whole = averaging.trace.supports.facts.direction(coefficient * function)
            groups[whole or (sign and coefficient * sign)].append(coefficient * function)
    if not any(groups):
        return Existence.only_if(S.false)
    parts = []
    for sign, terms in groups.items():
        value, existence = averaging.mean(Add(*terms), is_signed=not sign)
        if sign:
            term = sign * Generic(1, existence.finite & _are_finite(value), oo)
            parts.append(unguarded(term, averaging.scope)[1])
        else:
            parts.append(existence & Existence.only_if(_are_finite(value)))
    return reduce(and_, parts)


def _slope(side: Expr, member: Basic, conditional: Conditional) -> Expr | None:
    """The side's coefficient of the member, where it is linear in the conditional's unknown."""
    found = coefficients(replace(side, {member: conditional.variable}), conditional.variable, 1)
    slope = None if found is None else (*found, S.Zero)[1]
    return None if slope is None or conditional.unknown.symbol in free(slope) else slope


def split_covariance(trace: Trace, first: Expr, second: Expr) -> tuple[Expr, Expr, Expr]:
    """Cov(first, second) as E(within) + Cov(first′, second′), by the law of total covariance, where that is plain."""
    within = []
    for conditional in trace.conditionals:
        if conditional.unknown.symbol not in free(first) | free(second):
            continue
        found = distinct_members(Basic(first, second), conditional, trace.scope)
        law = conditional.named if conditional.is_plain or not conditional.parents else None
        if law is None or conditional.variable.is_Matrix:
            break
        slopes = [[_slope(side, member, conditional) for side in (first, second)] for member in found]
        if any(None in pair for pair in slopes):
            break
        mean, variance = (tidy(conditional.scope.facts.refine(moment)) for moment in (law.mean(), law.variance()))
        if dimensions(variance) or (not conditional.parents and variance is oo):
            break
        for member, pair in zip(found, slopes, strict=True):
            at = position(conditional, member)
            if (product := Mul(*pair)) != 0:
                within.append(product * replace(variance, at))
            centre = replace(generic_value(mean) if product != 0 else mean, at)
            first, second = (replace(side, {member: centre}) for side in (first, second))
    return added(within, trace.scope), first, second
