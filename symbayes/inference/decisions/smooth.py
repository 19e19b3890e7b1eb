"""Losses with no kink. Where the action comes out of the expectation, the zero of the slope is found by inversion."""

from __future__ import annotations

from dataclasses import dataclass, field

import sympy
from sympy import Add, And, Basic, Dummy, Expr, Mul, S, exp, log, oo

from symbayes.algebra import Facts, cancelled, collect, mentions, tidy
from symbayes.calculus.conditions import simplified
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.inversion import roots
from symbayes.calculus.nodes import relation
from symbayes.calculus.scope import Scope
from symbayes.errors import DomainError
from symbayes.inference.decisions.problem import NOT_ATTAINED, NOT_UNIQUE, UNBOUNDED, Minimum, Problem
from symbayes.inference.ranges import between, logarithm
from symbayes.special import (
    Generic,
    Requirement,
    Where,
    cases,
    conjuncts,
    is_infinite,
    power,
    rebuild,
    replace,
    rewrite,
    undefined,
)

NO_MINIMUM = "the expected loss has no single minimum"


def taken_apart(loss: Expr, variables: frozenset[Basic], scope: Scope) -> Expr:
    """With logarithms and powers of products written factor by factor, where every factor is positive."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = rebuild(node, parts)
        is_root = node.is_Pow and not node.exp.is_Integer
        if not (is_root or isinstance(node, log)) or not mentions(node, variables):
            return node
        if is_root and mentions(node.exp, variables):
            return exp(node.exp * log(node.base)) if scope.facts.positive(node.base) else node
        kernel = Kernel.of(node.args[0], scope)
        if not all(scope.facts.positive(base) for base, _ in kernel.powers):
            return node
        if is_root:
            return Mul(*(power(base, order * node.exp) for (base, _), order in kernel.powers.items()))
        return logarithm(kernel)

    return rewrite(loss, rule)


@dataclass
class Moments:
    """Expectations, each known by a symbol that has its sign."""

    problem: Problem
    values: dict[Basic, Expr] = field(default_factory=dict)
    rules: list[Requirement] = field(default_factory=list)
    _symbols: dict[Expr, Basic] = field(default_factory=dict)

    def of(self, weight: Expr) -> Expr:
        scope = self.problem.scope
        constant, random = tidy(weight).as_independent(*scope.unknowns, as_Add=False)
        if not scope.varies(random):
            return constant * random
        direction = scope.facts.direction(random)
        random = (direction or 1) * random
        if random not in self._symbols:
            symbol = self._symbols[random] = Dummy("m", real=True, positive=bool(direction) or None)
            self.values[symbol], rules = self.problem.finite(random)
            self.rules += rules
            if direction and not scope.facts.positive(random) and not scope.facts.positive(self.values[symbol]):
                self.rules.append(Requirement(self.values[symbol], ">", 0, f"{NO_MINIMUM}, since E({random}) is 0"))
        return constant * (direction or 1) * self._symbols[random]

    @property
    def known(self) -> dict[Basic, tuple[Expr, Expr]]:
        return {symbol: (weight, self.values[symbol]) for weight, symbol in self._symbols.items()}

    def written(self, expression: Basic) -> Basic:
        return self.problem.posterior.simplified(replace(expression, self.values))


def smooth_minimum(problem: Problem) -> Minimum:
    a, scope = problem.variable, problem.scope
    terms = collect(taken_apart(problem.loss, frozenset((a,)), scope), frozenset((a,)))
    if any(map(scope.varies, terms)):
        if (convex := _convexity(problem)) is None:
            return problem.by_search(*problem.finite(problem.loss))
        slope, rules = problem.finite(problem.loss.diff(a))
        return problem.by_root(slope, [*rules, *convex])
    level, moments = terms.pop(S.One, S.Zero), Moments(problem)
    expected = Add(*(function * moments.of(weight) for function, weight in terms.items()))
    rules = [*problem.finiteness(level), *moments.rules]
    slope = expected.diff(a)
    if tidy(slope) == 0:
        raise DomainError(f"{NOT_UNIQUE}: every action has the same expected loss")
    limits = [limit for ends in problem.ranges for limit in _limits(problem, expected, ends)]
    if -oo in limits:
        raise DomainError(UNBOUNDED)
    curve = moments.written(expected)
    if (found := _stationary(problem, expected, limits)) is None:
        if (convex := _convexity(problem)) is None:
            return problem.by_search(curve, rules)
        return problem.by_root(moments.written(slope), [*rules, *convex])
    point, is_minimum = (moments.written(part) for part in found)
    if problem.ends == (-oo, oo):
        needs = [Requirement(c, "holds", 0, f"{NO_MINIMUM} unless {c}") for c in conjuncts(is_minimum)]
        action = Where(point, *rules, *needs)
    else:
        best = problem.search(curve)
        is_attained = And(*(rule.condition for rule in problem.attained(best)))
        otherwise = cases((best, is_attained), (undefined(NOT_ATTAINED), True))
        action = Where(Generic(problem.clipped(point), is_minimum, otherwise), *rules)
    return Minimum(action, "stationary", moments.written(slope), moments=moments.known, general=(slope, found[0]))


def _convexity(problem: Problem) -> list[Requirement] | None:
    """What makes the loss strictly convex; None where it is not known to be convex.

    A smooth curvature that is never negative vanishes on a stretch only if a constant factor of it is 0.
    """
    bend, scope = problem.loss.diff(problem.variable, 2), problem.scope
    if len(problem.ranges) > 1 or bend == 0 or not scope.facts.nonnegative(bend):
        return None
    constant = cancelled(bend).as_independent(problem.variable, *scope.unknowns, as_Add=False)[0]
    return [] if 0 not in scope.facts.signs(constant) else [Requirement(constant, "!=", 0, NOT_UNIQUE)]


def _limits(problem: Problem, expected: Expr, ends: tuple[Expr, Expr]) -> list[Expr | None]:
    """At the ends of one range of several, or of a monotone or polynomial function; None where SymPy cannot tell."""
    a, facts = problem.variable, problem.scope.facts
    if len(problem.ranges) == 1 and not (facts.direction(expected.diff(a)) or expected.is_polynomial(a)):
        return []
    found = []
    for end, side in ((facts.largest(ends[0], problem.lower), "+"), (facts.smallest(ends[1], problem.upper), "-")):
        try:
            limit = sympy.limit(expected, a, end, side)
        except NotImplementedError:
            limit = S.NaN
        found.append(limit if is_infinite(limit) or not limit.has(oo, -oo, S.NaN, S.ComplexInfinity, a) else None)
    return found


def _stationary(problem: Problem, expected: Expr, limits: list[Expr | None]) -> tuple[Expr, Basic] | None:
    """The slope's only zero, and when it is the global minimum: a slope with one zero changes sign only there."""
    a, facts = problem.variable, problem.scope.facts
    slope = expected.diff(a)
    zeros = [(x, c) for x, c in roots(slope, a, facts) or () if facts.holds(c) is not False]
    if not zeros and len(problem.ranges) == 1 and problem.hull != (-oo, oo):
        return _on_whole_line(problem, expected)
    if len(zeros) != 1 or (len(problem.ranges) > 1 and (None in limits or problem.ends != problem.hull)):
        return None
    point, exists = zeros[0]
    conditions = [exists, *(replace(bound, {a: point}) for bound in between(a, *problem.hull))]
    conditions.append(_is_positive(slope.diff(a), facts, {a: point}))
    if len(problem.ranges) > 1:
        least = tidy(replace(expected, {a: point}))
        conditions += [relation(least, "<", limit) for limit in limits if limit is not oo]
    is_minimum = simplified(And(*conditions), facts)
    return None if is_minimum is S.false else (point, is_minimum)


def _on_whole_line(problem: Problem, expected: Expr) -> tuple[Expr, Basic] | None:
    """In the logarithm or the logit of the action, where powers and logarithms of it are simpler."""
    u, (lower, upper) = Dummy("u", real=True), problem.hull
    if lower is -oo or upper is oo:
        action = lower + exp(u) if upper is oo else upper - exp(u)
    else:
        action = lower + (upper - lower) * exp(u) / (1 + exp(u))
    moved = tidy(taken_apart(replace(expected, {problem.variable: action}), frozenset((u,)), problem.scope))
    found = _stationary(Problem(problem.posterior, u, u), moved, [])
    return found and (replace(action, {u: found[0]}), found[1])


def _is_positive(bend: Expr, facts: Facts, at: dict[Basic, Expr]) -> Basic:
    return replace(simplified(relation(bend, ">"), facts), at)
