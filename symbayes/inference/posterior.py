"""A model's posterior: the one object that every question is put to. Its answers are bare until `finished`."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace as updated
from functools import cached_property, partial
from itertools import takewhile
from math import inf

from sympy import (
    Add,
    And,
    Basic,
    Eq,
    Expr,
    Integral,
    Max,
    Min,
    Ne,
    Or,
    Piecewise,
    S,
    Sum,
    Tuple,
    factorial,
    gamma,
    log,
    loggamma,
    oo,
)

from symbayes.algebra import size
from symbayes.calculus.chains.finding import with_paths
from symbayes.calculus.chains.stacked import StackedPath
from symbayes.calculus.conditions import simplified
from symbayes.calculus.densities import expressions_of
from symbayes.calculus.elimination import Chain
from symbayes.calculus.existence import unguarded
from symbayes.calculus.inversion import peeled
from symbayes.calculus.joint import Joint
from symbayes.calculus.kernel import EULER, Kernel
from symbayes.calculus.link import Link
from symbayes.calculus.matrices.stacking import with_stacked_plates
from symbayes.calculus.network import Network
from symbayes.calculus.nodes import (
    Alternatives,
    Dirac,
    dimensions,
    indicator,
    relation,
    restricted,
    surface,
)
from symbayes.calculus.products import polished
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade
from symbayes.calculus.sums import summed
from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.families import Distribution
from symbayes.families.built import Derived, Objective
from symbayes.families.formulas import log_of
from symbayes.inference import matrices, members
from symbayes.inference.expectation import Averaging, expectation, is_polynomial, split_covariance
from symbayes.inference.routes import Route, reordered
from symbayes.model import without_observations
from symbayes.model.structure import Graph
from symbayes.special import (
    Convergent,
    Element,
    Generic,
    Length,
    Requirement,
    Where,
    free,
    nodes,
    replace,
    undefined,
)
from symbayes.special.base import Special

SPARE_CASES = 2
LARGEST_SIMPLIFIED = 20_000
IMPOSSIBLE = "what is observed is impossible under the model"


class Posterior:
    def __init__(self, graph: Graph, *, is_step: bool = False) -> None:
        """A Gibbs step keeps plates and chains as they are written."""
        self.graph, self.is_step = graph if is_step else with_stacked_plates(graph), is_step
        self._expectations: dict[Expr, Expr] = {}
        self.vector_laws: dict[Basic, Distribution] = {}

    @cached_property
    def resolved(self) -> Graph:
        """The model with a kernel in place of each prior that its likelihood decides."""
        if not any(isinstance(draw.law, Objective) for draw in self.graph.draws):
            return self.graph
        from symbayes.inference.objective.priors import resolved  # which takes expectations, and so needs this class

        return resolved(self.graph)

    @cached_property
    def joint(self) -> Joint:
        return Joint(self.resolved if self.is_step else with_paths(self.resolved))

    @property
    def chain(self) -> Chain:
        return self.joint.chain

    @cached_property
    def scope(self) -> Scope:
        """Knows the supports of all the unknowns."""
        return self.chain.scope.assuming(*(c for factor in self.joint.factors for c in factor.kernel.conditions))

    @cached_property
    def prior(self) -> Posterior:
        """The same model with nothing observed."""
        graph = without_observations(self.graph)
        # The graph is checked afresh, and would forget which data an objective prior came from.
        kept = {str(draw.nodes): draw.law for draw in self.resolved.draws if isinstance(draw.law, Derived)}
        retyped = partial(
            replace, replacements={old: graph.symbols.get(name, old) for name, old in self.graph.symbols.items()}
        )
        draws = (updated(d, law=kept[key].map(retyped)) if (key := str(d.nodes)) in kept else d for d in graph.draws)
        return Posterior(updated(graph, draws=tuple(draws)))

    def given_all_but(self, *symbols: Basic) -> Posterior:
        """The same model with every other random variable observed."""
        others = {symbol for draw in self.graph.draws for symbol in draw.symbols}.difference(symbols)
        return Posterior(
            updated(self.resolved, observed=self.graph.observed.difference(symbols) | others), is_step=True
        )

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        """All that must hold of constants and data for the posterior to exist."""
        chain, remainder = self.chain, self.chain.remainder
        if not remainder:
            raise DomainError(IMPOSSIBLE)
        if any(base.has(Dirac) for base, _ in remainder.powers):
            raise UnsupportedError(
                "the observed quantities determine one another, or fall on an atom, so they have no density"
            )
        rules = [*self.joint.requirements, *self.joint.sign_checks]
        rules += [
            Requirement(c, "holds", 0, f"{IMPOSSIBLE} unless {c}").within(plates) for c, plates in remainder.constraints
        ]
        improper = any(factor.proper is not S.true for factor in self.joint.bearing)
        rules += [rule for link in chain.links for rule in link.propriety()] if improper else []
        for (base, plates), exponent in remainder.powers.items():
            total = polished(base)
            if dimensions(base) and improper and exponent == 1 and not isinstance(base, Generic):
                rules.append(Requirement(Convergent(total), ">", 0, IMPOSSIBLE).within(plates))
            elif exponent == 1 and isinstance(base, (Alternatives, Sum)) and not chain.scope.facts.positive(total):
                rules.append(Requirement(total, ">", 0, IMPOSSIBLE).within(plates))
        return tuple(polished(rule) if rule.has(Alternatives) else rule for rule in rules)

    def simplified(self, value: Basic) -> Basic:
        if size(value) > LARGEST_SIMPLIFIED and not any(isinstance(node, Alternatives) for node in nodes(value)):
            return value
        return _with_distinct_constants(polished(self.chain.scope.facts.refine(value)))

    def finished(self, value: Basic, *subjects: Basic) -> Basic:
        """An answer about the subjects, fit for a user: tidy, and carrying its conditions."""
        if isinstance(value, Tuple):
            return Tuple(*(self.finished(entry, *subjects) for entry in value))
        return Where(self.simplified(value), *self.requirements_for(Tuple(value, *subjects)))

    def requirements_for(self, subject: Basic) -> list[Requirement]:
        """Without those on constants that only other future data use: an answer does not ask for their values."""
        used, bearing = set(free(subject)), {id(factor.draw) for factor in self.joint.bearing}
        used.update(*(factor.whole.symbols for factor in self.joint.bearing), self.graph.observed)
        for draw in reversed(self.joint.graph.draws):
            if id(draw) in bearing or not used.isdisjoint(draw.symbols):
                used |= free(Tuple(expressions_of(draw.law), *(Tuple(*plate[1:]) for plate in draw.plates)))
        # A condition that ties a constant to a used one may have been relied on; a shape never is.
        ties = [free(rule) for rule in self.requirements if not rule.left.has(Length)]
        while reached := [symbols for symbols in ties if symbols & used and symbols - used]:
            used.update(*reached)
        sized = {node.args[0] for rule in self.requirements for node in nodes(rule.left) if isinstance(node, Length)}
        kept = [r for r in self.requirements if free(r) & sized <= used and (not free(r) or free(r) & used)]
        # The evidence of impossible data is 0, and they have no posterior.
        return [*kept, *self._possibility()] if self.scope.varies(subject) and not self.is_step else kept

    def _possibility(self) -> Iterator[Requirement]:
        """That no factor of the likelihood is 0 for all values of the unknowns, as with a count at no exposure."""
        scope = self.joint.base
        for factor in self.joint.bearing:
            if not (factor.draw and factor.draw.law.normalised and factor.draw.law.discrete):
                continue
            for (base, plates), exponent in factor.whole.split(*scope.unknowns)[1].powers.items():
                is_plain = all(n.is_Add or n.is_Mul or n.is_Atom or isinstance(n, Element) for n in nodes(base))
                if is_plain and base is not EULER and not scope.facts.positive(base):
                    rule = simplified(Or(relation(base, ">"), relation(exponent, "<=")), scope.facts)
                    if rule is not S.true:
                        yield Requirement(rule, "holds", 0, IMPOSSIBLE).within(plates)

    def evidence(self) -> Expr:
        self.require_anchored(Tuple(*self.joint.unanchored))
        return Where(self.chain.remainder.unconstrained().expression(self.chain.scope), *self._scale_rules())

    def log_evidence(self) -> Expr:
        """As a sum of logarithms, wherever a factor is known to be positive."""
        self.require_anchored(Tuple(*self.joint.unanchored))
        scope, terms, others = self.chain.scope, [], {}
        for (base, plates), exponent in self.chain.remainder.powers.items():
            if base is EULER or (scope.facts.positive(base) and not isinstance(base, Alternatives)):
                terms.append(summed(exponent * _logarithm(base), plates, scope))
            else:
                others[base, plates] = exponent
        rest = log_of(self.simplified(Kernel(others, sign=self.chain.remainder.sign).expression(scope)))
        return Where(Add(*terms, rest), *self._scale_rules())

    def _scale_rules(self) -> Iterator[Requirement]:
        """That the evidence depends on no arbitrary constant."""
        for factor in self.joint.bearing:
            if factor.draw and isinstance(factor.draw.law, Derived) and factor.proper is not S.true:
                names = ", ".join(map(str, factor.draw.symbols))
                message = f"the objective prior of {names} is improper, so the evidence has an arbitrary constant"
                if factor.proper is S.false:
                    raise ImproperPosteriorError(message)
                yield Requirement(factor.proper, "holds", 0, message, error="ImproperPosteriorError")

    def require_anchored(self, expression: Basic) -> None:
        """Refuses an expression that depends on an unknown with an improper prior and no data."""
        involved = set(free(expression))
        for link in self.chain.links if self.joint.unanchored else ():
            involved |= link.parents if link.unknown.symbol in involved else set()
        if loose := involved.intersection(self.joint.unanchored):
            names = ", ".join(sorted(map(str, loose)))
            raise ImproperPosteriorError(
                f"the prior of {names} is improper and nothing observed depends on it: its integral diverges"
            )

    def stacked(self, expression: Basic) -> Basic:
        """With the states of each chain that is held as one vector picked out of that vector."""
        for draw in self.joint.graph.draws:
            expression = draw.law.stacking.in_whole(expression) if isinstance(draw.law, StackedPath) else expression
        return expression

    def network(self, expression: Basic) -> Network:
        return Network.of(self.chain, expression, self.joint.requirements)

    def prior_probability(self, event: Basic) -> Expr:
        """It may be conditional on a parameter with an improper prior, as long as it is the same for all its values."""
        prior = self.prior
        if loose := prior.joint.unanchored:
            links = tuple(link for link in prior.chain.links if link.unknown.symbol not in loose)
            chance = prior.simplified(expectation(updated(prior.chain, links=links), indicator(event), 1))
            if not prior.scope.varies(chance):
                return chance
        return prior.probability(event)

    def probability(self, event: Basic) -> Expr:
        return self.expectation(indicator(event))

    def expectation(self, weight: Expr, facts: tuple[Basic, ...] = ()) -> Expr:
        """E(weight). The facts are about constants in the weight, and the answer holds only where they do."""
        if facts:
            return self.assuming(*facts).expectation(weight)
        if weight not in self._expectations:
            self.require_anchored(weight)
            self._expectations[weight] = members.moment(self, Posterior._best_expectation, self.stacked(weight))
        return self._expectations[weight]

    def assuming(self, *facts: Basic) -> Posterior:
        chain = self.chain
        links = tuple(updated(link, outer=link.outer.assuming(*facts)) for link in chain.links)
        return self.along(Chain(links, chain.remainder, chain.scope.assuming(*facts)))

    def extended(self, links: list[Link]) -> Posterior:
        """With further unknowns, whose laws may mention these."""
        scope = self.chain.scope.including(*(link.variable for link in links))
        wider = self.along(Chain((*links, *self.chain.links), self.chain.remainder, scope))
        wider.scope = wider.scope.assuming(*(c for link in links for c in link.local.conditions))
        return wider

    def along(self, chain: Chain) -> Posterior:
        other = Posterior(self.graph, is_step=self.is_step)
        other.joint = copy(self.joint)
        other.joint.chain = chain
        return other

    def _best_expectation(self, weight: Expr) -> Expr:
        """The first route that ends in a closed form; else the one that leaves the least to quadrature."""
        if (cut := restricted(weight)) and cut[0] == 1:
            # A constant under a root in a denominator is positive wherever the event has a meaning.
            roots = [node.base for node in nodes(cut[1]) if node.is_Pow and node.exp == -S.Half]
            roots = [base for base in roots if not (self.scope.varies(base) or self.scope.facts.positive(base))]
            if roots and not cut[1].has(Piecewise) and free(Tuple(*roots)) <= free(weight):
                rules = tuple(Requirement(base, ">", 0, f"{base} must be positive") for base in roots)
                return Where(self.expectation(weight, rules), *rules)
            weight = indicator(peeled(cut[1], self.scope.unknowns, self.scope.facts))
        if not self.scope.varies(weight):
            return weight
        has_matrices = matrices.involves_matrix(self, weight)
        if has_matrices and (value := matrices.scalar_mean(self, weight)) is not None:
            return value
        found: list[Expr] = []
        direction, refusal = self.scope.facts.direction(weight), None
        for route in (
            [lambda: (self.chain, weight)]
            if has_matrices and not weight.has(Piecewise)
            else self._routes(weight, found)
        ):
            try:
                # Once there is an answer, a route that breeds case distinctions will not give a better one.
                most_cases = SPARE_CASES + sum(node.is_Piecewise for node in nodes(weight)) if found else inf
                found.append(expectation(*route(), direction, most_cases))
            except UnsupportedError as error:
                refusal = refusal or error
            if found and not dimensions(unguarded(found[-1])[0]):
                return found[-1]
        if not found:
            raise refusal or UnsupportedError(f"no rule gives the expectation of {weight}")
        return min(found, key=_burden)

    def _routes(self, weight: Expr, found: list[Expr]) -> Iterator[Route]:
        """`found` holds what the routes so far have given."""

        def own() -> tuple[Chain, Basic]:
            return self.chain, weight

        used = [link for link in self.chain.links if link.unknown.symbol in free(weight)]
        is_simple = is_polynomial(weight, self.scope) or (
            len(used) == 1 and not used[0].parents and not used[0].unknown.plates
        )
        # Integrals along the posterior's own chain share their normaliser, so they win ties.
        is_numeric = any(link.grade is Grade.NUMERIC for link in self.chain.links)
        if is_simple or is_numeric:
            yield own
        if is_simple:
            return
        try:
            promising, others = reordered(self.network(weight))
        except UnsupportedError:
            promising = others = iter(())
        yield from (*promising, *([] if is_numeric else [own]))
        # Another order can take long to work out, and is worth it only to be rid of a kink.
        yield from takewhile(lambda _: not found or min(map(_burden, found))[1], others)

    def covariance(self, first: Expr, second: Expr) -> Expr:
        self.require_anchored(Tuple(first, second))
        return members.moment(self, Posterior._covariance, *self.stacked(Tuple(first, second)))

    def _covariance(self, first: Expr, second: Expr) -> Expr:
        if (value := matrices.scalar_covariance(self, first, second)) is not None:
            return value
        is_variance, product = first == second, first * second
        within, first, second = split_covariance(self.chain, first, second)
        means = [self.expectation(side) for side in (first, second)]
        are_random = self.scope.varies(first) and self.scope.varies(second)
        parts = [self.expectation(within + first * second if are_random else within), *means]
        (total, spread), (one, exists), (other, exists_too) = (unguarded(part, self.scope) for part in parts)
        finite = spread.finite & exists.finite & exists_too.finite
        if are_random:
            finite &= relation(total, "<", oo) if dimensions(total) and is_variance else S.true
            total -= one * other
        if is_variance:
            return Generic(total, finite, oo)
        averaging = Averaging(self.chain.links, self.chain.scope)
        finite &= self.chain.written_out(averaging.integrable(product))
        return Generic(total, finite, undefined("the covariance diverges or is undefined"))

    def variance(self, quantity: Expr) -> Expr:
        """Infinite where the second moment is, and undefined where the mean is."""
        value, existence = unguarded(self.covariance(quantity, quantity), self.scope)
        if existence.finite is S.true:
            return value
        mean, of_mean = unguarded(self.expectation(quantity), self.scope)
        defined = of_mean.defined
        if dimensions(mean) and not self.scope.facts.direction(quantity):
            # Evaluating the mean raises the error where it has no value.
            defined &= relation(mean, "<=", oo)
        return Generic(value, existence.finite, Generic(oo, defined, of_mean.reason))


def _logarithm(base: Expr) -> Expr:
    if isinstance(base, (gamma, factorial)):
        return loggamma(base.args[0] + int(isinstance(base, factorial)), evaluate=False)
    return log(base)


def _burden(value: Expr) -> tuple[int, int, int]:
    """Quadrature slows with each dimension, each kink, and each special function in an integrand."""
    inside = [part for node in nodes(value) if isinstance(node, Integral) for part in nodes(node)]
    kinks = sum(isinstance(node, (Max, Min, Piecewise)) for node in inside)
    return dimensions(value), kinks, sum(len(node.args) for node in inside if isinstance(node, Special))


def _with_distinct_constants(value: Basic) -> Basic:
    """Treats two atoms that happen to coincide as an exception, so that the formula need not mention it."""
    if not isinstance(value, Expr) or value.is_Matrix:
        return value
    tests = {c for node in surface(value, free(value)) if isinstance(node, Piecewise) for _, c in node.args}
    ties = [
        c for c in tests if isinstance(c, (Eq, Ne)) and c.lhs.is_Symbol and c.rhs.is_Symbol and not c.lhs.is_integer
    ]
    if not ties:
        return value
    generic = polished(replace(value, {tie: S(isinstance(tie, Ne)) for tie in ties}))
    return (
        value
        if generic.has(S.NaN, S.ComplexInfinity)
        else Generic(generic, And(*(Ne(*tie.args) for tie in ties)), value)
    )
