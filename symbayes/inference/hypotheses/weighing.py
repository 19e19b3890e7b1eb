"""Posterior probabilities and Bayes factors of events in one model, and of separate models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from sympy import Add, Basic, Eq, Expr, S

from symbayes.calculus.nodes import negation
from symbayes.errors import DomainError, ModelError
from symbayes.families.arguments import undecided
from symbayes.inference.hypotheses.points import (
    Point,
    marginal_density,
    marginal_ratio,
    point_of,
    proper_priors,
    propriety,
)
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import may_be_flat
from symbayes.special import Requirement, Where, conjuncts, free
from symbayes.special.requirements import split


def quotient(above: Expr, below: Expr, message: str) -> Expr:
    (top, rules), (bottom, more) = split(above), split(below)
    if bottom == 0 and top == 0:
        raise DomainError(message)
    return Where(S.Infinity if bottom == 0 else top / bottom, *rules, *more)


def checked_weights(weights: Sequence[Expr]) -> tuple[Requirement, ...]:
    """What is still open of the conditions that they are probabilities."""
    rules = [Requirement(weight, ">=", 0, "a prior probability cannot be negative") for weight in weights]
    return undecided([*rules, Requirement(Add(*weights), "==", 1, "prior probabilities must add up to 1")])


def updated_weights(weights: Sequence[Expr], supports: Sequence[Expr]) -> list[Expr]:
    """Bayes' rule. Each support is the marginal density of the data, up to a factor that all share."""
    values, rules = zip(*map(split, supports), strict=True)
    terms = [weight * value for weight, value in zip(weights, values, strict=True)]
    needs = [*checked_weights(weights), *(rule for own in rules for rule in own)]
    if (total := Add(*terms)) == 0:
        raise DomainError("the data are impossible under every hypothesis that has prior probability")
    return [Where(term / total, *needs) for term in terms]


@dataclass(frozen=True)
class Hypothesis:
    posterior: Posterior
    event: Basic

    def is_thin(self, event: Basic) -> bool:
        """Whether it is made of equations between continuous quantities, so that it has probability 0."""
        graph = self.posterior.resolved
        return all(draw.law.continuous for draw in graph.draws if free(event).intersection(draw.symbols)) and all(
            isinstance(part, Eq) and not may_be_flat(part.lhs - part.rhs, graph.random) for part in conjuncts(event)
        )

    def _chance(self, side: Posterior, probability: Callable[[Basic], Expr]) -> Expr:
        if self.is_thin(self.event):
            return S.Zero
        return S.One if self.is_thin(negation(self.event)) else side.simplified(probability(self.event))

    @cached_property
    def before(self) -> Expr:
        """Its probability under the model's own prior."""
        return self._chance(self.posterior.prior, self.posterior.prior_probability)

    @cached_property
    def after(self) -> Expr:
        return self._chance(self.posterior, self.posterior.probability)

    @property
    def is_massless(self) -> bool:
        """Whether it is an equation to which the model's own prior gives no probability."""
        return all(isinstance(part, Eq) for part in conjuncts(self.event)) and self.before == 0

    @cached_property
    def point(self) -> Point | None:
        return point_of(self.posterior.graph, self.event) if self.is_massless else None

    @cached_property
    def support(self) -> Expr:
        """m(x | hypothesis) / m(x)."""
        if self.point:
            return marginal_ratio(self.posterior, self.point)
        after, before = self.densities if self.is_massless else (self.after, self.before)
        rule = Requirement(before, ">", 0, f"the prior gives {self.event} no weight, so it has no Bayes factor")
        rules = () if self.posterior.scope.facts.holds(rule) else undecided([rule])
        return Where(after / before, *rules)

    @cached_property
    def densities(self) -> tuple[Expr, Expr]:
        """Of the gap between an equation's sides, at 0, after and before the data: the Savage–Dickey ratio."""
        if not isinstance(self.event, Eq):
            raise ModelError(f"{self.event} must be one equation, or give values to unknowns with priors of their own")
        gap, sides = self.event.lhs - self.event.rhs, (self.posterior, self.posterior.prior)
        after, before = (side.simplified(side.law(gap).pdf(0)) for side in sides)
        return after, before


def model_marginal(posterior: Posterior, shared: set[str]) -> Expr:
    """m(x) of one among several models. Only the shared unknowns may have improper priors."""
    own = {symbol for symbol in posterior.joint.base.unknowns if symbol.name not in shared}
    bearing = {symbol for factor in posterior.joint.bearing if factor.draw for symbol in factor.draw.symbols}
    advice = "the comparison has an arbitrary constant; if every model has the same prior on it, name it in shared="
    rules = proper_priors(posterior, own & bearing, advice)
    return Where(marginal_density(posterior), *rules, *propriety(posterior))
