"""A loss to be minimised over one real action, and what a rule finds out about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from sympy import And, Basic, Expr, Max, Min, S, Tuple, oo

from symbayes.calculus.nodes import dimensions, is_unbounded
from symbayes.calculus.scope import Scope
from symbayes.errors import DomainError, UnsupportedError
from symbayes.inference.expectation import lifted
from symbayes.inference.posterior import Posterior
from symbayes.inference.pushforward import law_of
from symbayes.inference.ranges import between, ranges_where, real_where
from symbayes.special import ArgMax, Requirement, Root, Where, free
from symbayes.special.held import extremum

INFINITE = "the expected loss is infinite or undefined, so no action is best"
NOT_UNIQUE = "the Bayes action is not unique"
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
        support = law_of(self.posterior, end).support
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
        value, conditions = lifted(whole, lambda node: self.variable not in free(node.args[1]))
        if is_unbounded(lifted(value, lambda _: True)[0]):
            raise DomainError(INFINITE)
        rules = [Requirement(c, "holds", 0, f"{INFINITE}, unless {c}") for c in And.make_args(And(*conditions))]
        return value, [rule for rule in rules if not rule.decided()]

    def finiteness(self, weight: Expr, by_quadrature: bool = False) -> list[Requirement]:
        """For a term that does not move the minimum. No integral is asked of an answer that is otherwise closed."""
        value, rules = self.finite(weight)
        if by_quadrature and dimensions(value) and self.scope.facts.direction(weight):
            rules.append(Requirement(abs(value), "<", oo, INFINITE))
        return [rule for rule in rules if by_quadrature or not dimensions(rule)]

    def clipped(self, action: Expr) -> Expr:
        """The best action within the bounds, for an expected loss that falls up to `action` and then rises."""
        return extremum(Min, extremum(Max, action, self.lower), self.upper)

    def by_root(self, slope: Expr, rules: list[Requirement]) -> Minimum:
        """For a slope that is strictly increasing."""
        root = Root(self.variable, slope, *self.ends)
        return Minimum(Where(root, *rules, *self._attained(root)), "root", slope)

    def by_search(self, expected: Expr, rules: list[Requirement]) -> Minimum:
        return Minimum(Where(ArgMax(self.variable, -expected, *self.ends), *rules), "search")

    def _attained(self, action: Expr) -> list[Requirement]:
        message = "the expected loss keeps falling, so no action is best"
        return [Requirement(abs(action), "<", oo, message)] if Tuple(*self.ends).has(oo, S.NegativeInfinity) else []
