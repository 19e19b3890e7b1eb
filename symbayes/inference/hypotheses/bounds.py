"""The least Bayes factor for a point null over a class of priors on the alternative."""

from __future__ import annotations

from dataclasses import dataclass
from dataclasses import replace as updated
from functools import cached_property

from sympy import And, Basic, Dummy, Expr, Integral, S

from symbayes.algebra import mentions
from symbayes.calculus.nodes import dimensions, relation
from symbayes.errors import ImproperPosteriorError, ModelError, UnsupportedError
from symbayes.families import Distribution, Family, Flat, Support
from symbayes.families.arguments import undecided
from symbayes.families.truncated import Truncated
from symbayes.inference.empirical import Estimates
from symbayes.inference.hypotheses.points import about_means, marginal_density, marginal_kernel, pinned, propriety
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import between
from symbayes.special import ArgMax, Generic, Requirement, Where, cases, is_infinite, over, replace


@dataclass(frozen=True)
class PointNull:
    """Of the parameter's prior only the range counts. Any other unknown is integrated out under its own."""

    posterior: Posterior
    parameter: Basic
    value: Expr

    @cached_property
    def range(self) -> Support:
        law = next(draw.law for draw in self.posterior.resolved.draws if self.parameter in draw.symbols)
        if law.discrete or self.parameter.is_Matrix or self.posterior.scope.varies(Basic(*_ends(law.support))):
            raise ModelError(f"a bound needs {self.parameter} to be one real number, with a prior on a known range")
        return law.support

    @cached_property
    def given(self) -> Posterior:
        """The model in which the parameter is a constant."""
        graph = pinned(self.posterior.resolved, {self.parameter: self.parameter})
        inside = [Requirement(c.lhs, c.rel_op, c.rhs) for c in between(self.parameter, *_ends(self.range))]
        return Posterior(updated(graph, requirements=(*graph.requirements, *inside)), self.posterior.values)

    @cached_property
    def likelihood(self) -> Expr:
        value = marginal_density(self.given)
        if not mentions(value, {self.parameter}):
            raise ModelError(f"nothing observed depends on {self.parameter}, so there is no likelihood")
        return value

    def at(self, value: Expr) -> Expr:
        return replace(self.likelihood, {self.parameter: value})

    @cached_property
    def requirements(self) -> list[Requirement]:
        message = f"the null value of {self.parameter} must lie inside the range of its prior"
        ends = zip("><", _ends(self.range), strict=True)
        inside = [Requirement(self.value, side, end, message) for side, end in ends if not is_infinite(end)]
        return [*undecided(inside), *(r for r in propriety(self.given) if not mentions(r, {self.parameter}))]


class AnyAlternative(PointNull):
    """No prior does better for the alternative than an atom at the maximum likelihood estimate."""

    @cached_property
    def least_favourable(self) -> Expr:
        t = Dummy("t", real=True)
        search = ArgMax(t, self.at(t), *_ends(self.range))
        try:
            estimates = Estimates(self.given, [self.parameter])
        except UnsupportedError:
            return search
        (stage,) = estimates.stages
        needs = And(*(rule.condition for rule in stage.needs))
        return Generic(estimates.values[self.parameter], needs, search) if stage.is_closed else search

    @cached_property
    def bayes_factor(self) -> Expr:
        best, scope = self.least_favourable, self.given.trace.scope
        if isinstance(best, ArgMax):
            return Where(self.at(self.value) / self.at(best), *self.requirements)
        own, _ = marginal_kernel(self.given).split(self.parameter)
        peak = Dummy("peak", **self.parameter.assumptions0)
        ratio = own.renamed({self.parameter: self.value}) / own.renamed({self.parameter: peak})
        value = self.posterior.simplified(ratio.expression(self.posterior.trace.scope))
        if isinstance(best, Generic):
            exception = replace(value, {peak: best.args[2]})
            value = Generic(scope.facts.refine(replace(value, {peak: best.args[0]})), best.args[1], exception)
        return Where(self.posterior.simplified(about_means(replace(value, {peak: best}))), *self.requirements)


class SymmetricAlternative(PointNull):
    """A symmetric unimodal prior is a mixture of centred uniform ones, so one of those does best."""

    width = Dummy("k", nonnegative=True)

    @cached_property
    def widest(self) -> Expr:
        return self.posterior.scope.facts.smallest(self.value - self.range.lower, self.range.upper - self.value)

    @cached_property
    def _flat(self) -> tuple[Distribution, Basic] | None:
        """The likelihood as a named law in the parameter, and when it is one."""
        graph, flat = self.posterior.resolved, Flat.of(lower=self.range.lower, upper=self.range.upper)
        draws = tuple(updated(d, law=flat) if self.parameter in d.symbols else d for d in graph.draws)
        posterior = Posterior(updated(graph, draws=draws), self.posterior.values)
        try:
            law, rules = posterior.law(self.parameter), posterior.requirements
        except (ImproperPosteriorError, UnsupportedError):
            return None
        needs = [rule for rule in rules if rule not in graph.assumptions]
        is_named = isinstance(law, (Family, Truncated)) and law.normalised and not dimensions(law.cdf(self.width))
        if not is_named or any(rule.plates or rule.decided() is False for rule in needs):
            return None
        return law, And(*(rule.condition for rule in needs))

    def integrated(self, k: Expr) -> Expr:
        """The marginal density of the data under the uniform prior of half-width k."""
        t = Dummy("t", real=True)
        return over(Integral, self.at(t), (t, self.value - k, self.value + k)) / (2 * k)

    @cached_property
    def forms(self) -> list[tuple[Expr, Expr]]:
        """The likelihood at the null and its average over ± width, on one scale; first in closed form, if any."""
        numeric = self.at(self.value), self.integrated(self.width)
        if self._flat is None:
            return [numeric]
        law, k = self._flat[0], self.width
        closed = law.pdf(self.value), law.mass(self.value - k, self.value + k) / (2 * k)
        return [closed] if self._flat[1] is S.true else [closed, numeric]

    def _either(self, values: list[Expr]) -> Expr:
        return Generic(values[0], self._flat[1], values[1]) if self._flat and values[1:] else values[0]

    def _best(self, centre: Expr, average: Expr) -> Expr:
        return ArgMax(self.width, cases((average, relation(self.width, ">")), (centre, True)), 0, self.widest)

    @cached_property
    def least_favourable(self) -> Expr:
        """The half-width. It is 0 where no such prior does better than the null itself."""
        return self._either([self._best(*form) for form in self.forms])

    @cached_property
    def bayes_factor(self) -> Expr:
        ratios = (
            replace(Generic(centre / average, relation(self.width, ">"), 1), {self.width: self._best(centre, average)})
            for centre, average in self.forms
        )
        return Where(self._either(list(ratios)), *self.requirements)


def _ends(support: Support) -> tuple[Expr, Expr]:
    return support.lower, support.upper
