"""A loss to be minimised over one real action, and what a rule finds out about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from sympy import Basic, Expr, Max, Min, S, StrictGreaterThan, StrictLessThan, Tuple, oo

from symbayes.calculus.existence import is_exception, unguarded
from symbayes.calculus.nodes import dimensions, negation, relation
from symbayes.calculus.scope import Scope
from symbayes.errors import DomainError, UnsupportedError
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import between, ranges_where, real_where
from symbayes.special import ArgMax, Generic, Requirement, Root, Where, conjuncts, is_infinite, replace
from symbayes.special.held import extremum

INFINITE = "the expected loss is infinite or undefined, so no action is best"
NOT_UNIQUE = "the Bayes action is not unique"
KEEPS_FALLING = "the expected loss keeps falling, so no action is best"
NOT_ATTAINED = "the expected loss approaches a least value that no action reaches, so none is best"
UNBOUNDED = "the expected loss is unbounded below; if the action is meant to be bounded, give lower= or upper="


@dataclass(frozen=True)
class Minimum:
    action: Expr
    """Carries the conditions under which it is the only minimiser."""
    rule: str
    """One of stationary, quantile, root, mode and search."""
    slope: Expr | None = None
    """Of the expected loss."""
    quantity: Expr = S.Zero
    """What the action is a quantile or the mode of."""
    level: Expr = S.Half
    moments: dict[Basic, tuple[Expr, Expr]] = field(default_factory=dict)
    """For each symbol that stands for a mean, what it is the mean of, and its value."""
    general: tuple[Expr, ...] = ()
    """The slope and its zero, in those symbols. For a quantile, the slope over cdf − level."""


@dataclass(frozen=True)
class Problem:
    posterior: Posterior
    loss: Expr
    variable: Basic
    lower: Expr = -oo
    upper: Expr = oo

    @cached_property
    def ranges(self) -> list[tuple[Expr, Expr]]:
        """The ranges of actions, among those that reach inside the bounds, whose loss is real whatever is unknown."""
        a, scope = self.variable, self.posterior.scope
        found = []
        for part in ranges_where(real_where(self.loss, frozenset((a,))), a, scope):
            ends = self._outermost(part.lower, Max), self._outermost(part.upper, Min)
            if scope.facts.at_most(ends[1], self.lower) or scope.facts.at_most(self.upper, ends[0]):
                continue
            if part.kernel.constraints:
                raise UnsupportedError(
                    f"no rule tells for which {a.name} the loss is real: {part.kernel.conditions[0]}"
                )
            found += [] if scope.facts.at_most(ends[1], ends[0]) else [ends]
        if not found:
            raise DomainError(f"the loss is real for no action {a.name}")
        return found

    def _outermost(self, end: Expr, kind: type[Expr]) -> Expr:
        if not self.posterior.scope.varies(end):
            return end
        support = self.posterior.law(end).support
        return support.upper if kind is Max else support.lower

    @cached_property
    def hull(self) -> tuple[Expr, Expr]:
        lowers, uppers = zip(*self.ranges, strict=True)
        return self.posterior.scope.facts.smallest(*lowers), self.posterior.scope.facts.largest(*uppers)

    @property
    def ends(self) -> tuple[Expr, Expr]:
        """The hull, cut to the bounds."""
        facts = self.posterior.scope.facts
        return facts.largest(self.hull[0], self.lower), facts.smallest(self.hull[1], self.upper)

    @property
    def inside(self) -> tuple[Basic, ...]:
        return between(self.variable, *self.hull)

    @cached_property
    def scope(self) -> Scope:
        return self.posterior.scope.assuming(*self.inside)

    def expect(self, weight: Expr) -> Expr:
        return self.posterior.simplified(self.posterior.expectation(weight, self.inside))

    def finite(self, weight: Expr) -> tuple[Expr, list[Requirement]]:
        """E(weight), with what must hold of constants and data for it to be finite."""
        whole = self.expect(weight)
        # A guard that depends on the action stays in the value.
        value, existence = unguarded(whole, Scope(self.scope.facts, frozenset((self.variable,))))
        if existence.finite is S.false or is_exception(value):
            raise DomainError(INFINITE)
        rules = [Requirement(c, "holds", 0, f"{INFINITE}, unless {c}") for c in conjuncts(existence.finite)]
        return value, [rule for rule in rules if not rule.decided()]

    def finiteness(self, weight: Expr, action: Expr = S.Zero) -> list[Requirement]:
        """That E(weight) is finite at the action. A slope, or a term that does not move the minimum, would not tell."""
        value, rules = self.finite(weight)
        return [*rules, *self._bounded(value, action)]

    def _bounded(self, value: Expr, action: Expr) -> list[Requirement]:
        if not (dimensions(value) or value.has(Generic, oo, -oo)):
            return []
        if dimensions(value) and not action.is_Number:
            # Quadrature is slow at an action that is known only to so many digits, so another stands in for it.
            lower, upper = self.ends
            inner = S.Zero if upper is oo else upper - 1
            action = inner if lower is -oo else lower + 1 if upper is oo else (lower + upper) / 2
        value = replace(value, {self.variable: action})
        return [Requirement(value, "<", oo, INFINITE), Requirement(value, ">", -oo, INFINITE)]

    def clipped(self, action: Expr) -> Expr:
        """The best action within the bounds, for an expected loss that falls up to `action` and then rises."""
        return extremum(Min, extremum(Max, action, self.lower), self.upper)

    def by_root(self, slope: Expr, rules: list[Requirement]) -> Minimum:
        """For a slope that is strictly increasing."""
        if (direction := self.scope.facts.direction(slope)) and is_infinite(self.ends[direction < 0]):
            raise DomainError(KEEPS_FALLING)
        root = Root(self.variable, slope, *self.ends)
        near = [Requirement(abs(root), "<", oo, KEEPS_FALLING)] if Tuple(*self.ends).has(oo, -oo) else []
        needs = [*rules, *near, *self.attained(root), *self.finiteness(self.loss, root)]
        return Minimum(Where(root, *needs), "root", slope)

    def search(self, expected: Expr) -> Expr:
        return ArgMax(self.variable, -expected, *self.ends)

    def by_search(self, expected: Expr, rules: list[Requirement]) -> Minimum:
        # The search ignores the terms that do not move with the action.
        best, level = self.search(expected), expected.as_independent(self.variable, as_Add=True)[0]
        return Minimum(Where(best, *rules, *self.attained(best), *self._bounded(level, best)), "search")

    def attained(self, action: Expr) -> list[Requirement]:
        """That the action is not an open end of its range, where the loss is infinite or has only a limit."""
        rules = []
        for needed in real_where(self.loss, frozenset((self.variable,))):
            if needed.has(StrictLessThan, StrictGreaterThan):
                if self.scope.varies(needed):
                    needed = relation(self.posterior.probability(negation(needed)), "<=")
                rules.append(Requirement(replace(needed, {self.variable: action}), "holds", 0, NOT_ATTAINED))
        return rules
