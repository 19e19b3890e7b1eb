"""Error rates of tests: conditional on the strength of the evidence, and among p-values in a band."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sympy import Add, And, Basic, Dummy, Expr, Max, S, log

from symbayes.algebra import collect, mentions, tidy
from symbayes.calculus.factors.kernel import EULER
from symbayes.calculus.inversion import as_affine
from symbayes.calculus.nodes import indicator, negation, relation
from symbayes.calculus.sums import summed
from symbayes.errors import DomainError, ModelError, UnsupportedError
from symbayes.families import Distribution
from symbayes.families.arguments import undecided
from symbayes.inference.frequentist.experiment import Experiment, repeated_data, sampling_graph, sampling_law
from symbayes.inference.hypotheses.points import Point, marginal_kernel, pinned, required_point
from symbayes.inference.hypotheses.weighing import Hypothesis, updated_weights
from symbayes.inference.objective.sampling import ancestors
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Graph
from symbayes.special import Requirement, Root, Where, cases, free, replace
from symbayes.special.held import extremum

# At the least value of S the two p-values are equal, which no precision could tell from a near miss.
_TIE = S(10) ** -100


@dataclass(frozen=True)
class SimpleTest:
    """Large values of the statistic T speak for the alternative, so p₀ = P₀(T ≥ t) and p₁ = P₁(T ≤ t)."""

    posterior: Posterior
    points: tuple[Point, Point]
    values: Mapping[str, Any]

    @cached_property
    def graphs(self) -> list[Graph]:
        graphs = [pinned(self.posterior.resolved, point) for point in self.points]
        data = repeated_data(self.posterior.graph)
        if any(free_unknowns := [ancestors(graph, data) - data for graph in graphs]):
            name = min(map(str, set().union(*free_unknowns)))
            raise ModelError(f"a simple hypothesis fixes every parameter, but {name} has no value")
        return graphs

    @cached_property
    def log_ratio(self) -> Expr:
        """log f₁(x) − log f₀(x)."""
        sides, scope = [Posterior(graph) for graph in self.graphs], self.posterior.trace.scope
        null, other = map(marginal_kernel, sides)
        if not (null and other) or set(null.constraints) != set(other.constraints):
            raise UnsupportedError("the conditional test needs the same range of data under both hypotheses")
        terms = []
        for (base, plates), exponent in (other / null).powers.items():
            varying = self.posterior.graph.observed | {plate.variable for plate in plates}
            parts = collect(exponent * (1 if base is EULER else log(base)), varying)
            terms += [tidy(factor) * summed(part, plates, scope) for part, factor in parts.items()]
        return Add(*terms)

    @cached_property
    def statistic(self) -> Expr:
        """A function of the data with which the likelihood ratio rises."""
        data, facts = self.posterior.graph.observed, self.posterior.scope.facts
        if not mentions(self.log_ratio, data):
            raise DomainError("the two hypotheses give the data the same law")
        if affine := as_affine(self.log_ratio, data):
            _, slope, function = affine
        elif len(used := free(self.log_ratio) & data) == 1 and min(used).name not in self.posterior.graph.layouts:
            function, slope = min(used), self.log_ratio.diff(min(used))
        else:
            raise UnsupportedError("the likelihood ratio is no monotone function of one statistic with a known law")
        if not (direction := facts.direction(tidy(slope))):
            raise UnsupportedError(
                f"it is not known whether the likelihood ratio rises or falls with {function}; where constants decide "
                "that, give them values or `assume` their order"
            )
        return direction * function

    @cached_property
    def laws(self) -> list[Distribution]:
        laws = [sampling_law(graph, self.statistic, self.values) for graph in self.graphs]
        if not all(law.continuous for law in laws):
            raise UnsupportedError(
                "the conditional test needs a statistic with a density: among counts, a value of max(p0, p1) seldom "
                "arises both where the test accepts and where it rejects"
            )
        return laws

    def p_values(self, t: Expr) -> tuple[Expr, Expr]:
        return self.laws[0].sf(t), self.laws[1].cdf(t)

    @cached_property
    def strength(self) -> Expr:
        return extremum(Max, *self.p_values(self.statistic))

    @cached_property
    def rejects(self) -> Basic:
        null, other = self.p_values(self.statistic)
        return relation(null, "<=", other)

    @cached_property
    def critical(self) -> Expr:
        """Where the two p-values are equal."""
        t, support = Dummy("t", real=True), self.laws[0].support
        null, other = self.p_values(t)
        return Root(t, other - null, support.lower, support.upper)

    @property
    def unconditional(self) -> Expr:
        """Either error rate: they are equal."""
        return self.laws[0].sf(self.critical)

    def preimages(self, s: Expr) -> tuple[Expr, Expr]:
        """The values of T at which S = s: one where the test accepts, and one where it rejects."""
        return self.laws[0].isf(s), self.laws[1].quantile(s)

    def branches(self, truth: int, places: tuple[Expr, Expr]) -> tuple[Expr, Expr]:
        """The density of S that each preimage brings: that of T, over the slope of the p-value that S equals there."""
        accept, reject = (
            S.One if own == truth else self.laws[truth].density(t) / self.laws[own].density(t)
            for own, t in enumerate(places)
        )
        return accept, reject

    def error(self, truth: int, places: tuple[Expr, Expr]) -> Expr:
        """The chance, given S, of the wrong verdict when hypothesis `truth` holds."""
        accept, reject = self.branches(truth, places)
        return (accept if truth else reject) / (accept + reject)

    def error_at(self, truth: int, s: Expr) -> Expr:
        places, message = self.preimages(s), "max(p0, p1) is never below the unconditional error rate"
        rule = Requirement(self.p_values(places[1])[0], "<", s * (1 + _TIE), message)
        return Where(self.error(truth, places), Requirement(s, "<", 1, "max(p0, p1) is below 1"), rule)

    @cached_property
    def reported(self) -> Expr:
        """α(s) where the test rejects, and β(s) where it accepts. The data are themselves one of the preimages."""
        t = self.statistic
        null, other = self.p_values(t)
        alpha, beta = self.error(0, (self.preimages(other)[0], t)), self.error(1, (t, self.preimages(null)[1]))
        return cases((self.posterior.simplified(alpha), self.rejects), (self.posterior.simplified(beta), True))


@dataclass(frozen=True)
class Band:
    """The tests whose p-value, P₀(T ≥ t), lies in (lowest, highest]."""

    null: Hypothesis
    statistic: Expr
    lowest: Expr
    highest: Expr
    prior: Expr
    values: Mapping[str, Any]

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        message = "a band of p-values runs upwards within [0, 1]"
        pairs = ((self.lowest, ">=", 0), (self.lowest, "<", self.highest), (self.highest, "<=", 1))
        return undecided([Requirement(left, sign, right, message) for left, sign, right in pairs])

    @cached_property
    def null_graph(self) -> Graph:
        posterior = self.null.posterior
        data = repeated_data(posterior.graph)
        if not mentions(self.statistic, data) or mentions(self.statistic, posterior.graph.random - data):
            raise ModelError(f"a test statistic is a function of the data alone, which {self.statistic} is not")
        return pinned(posterior.resolved, required_point(posterior.graph, self.null.event))

    @cached_property
    def law(self) -> Distribution:
        return sampling_law(self.null_graph, self.statistic, self.values)

    @cached_property
    def ends(self) -> tuple[Expr, Expr]:
        """The p-value is in the band where T is above the first and not above the second."""
        return self.law.isf(self.highest), self.law.isf(self.lowest)

    @cached_property
    def under_null(self) -> Expr:
        return self.highest - self.lowest if self.law.continuous else self.law.mass(*self.ends)

    def otherwise(self, low: Expr, high: Expr) -> Experiment:
        """That the null is false and T is between the ends, under the model's own prior."""
        is_false = S.true if self.null.is_massless else negation(self.null.event)
        event = And(relation(self.statistic, ">", low), relation(self.statistic, "<=", high), is_false)
        return Experiment.of(sampling_graph(self.null.posterior.resolved, free(event)), indicator(event), self.values)

    @cached_property
    def under_alternative(self) -> Expr:
        return self.otherwise_between(*self.ends)

    def otherwise_between(self, *ends: Expr) -> Expr:
        """The chance, where the null is false, that T is between these ends."""
        low, high = (Dummy(name, real=True) for name in ("low", "high"))
        experiment, support = self.otherwise(low, high), self.law.support
        sampling = Posterior(experiment.graph)
        facts = [relation(low, "<=", high), relation(low, ">=", support.lower)]
        chance = sampling.simplified(sampling.expectation(experiment.question, tuple(facts)))
        return replace(chance, dict(zip((low, high), ends, strict=True))) / (1 - self.null.before)

    @cached_property
    def share(self) -> Expr:
        rules = [*self.requirements, *self.null_graph.requirements]
        return Where(
            updated_weights([self.prior, 1 - self.prior], [self.under_null, self.under_alternative])[0], *rules
        )
