"""A model's posterior: the one object that every question is put to. Its answers are bare until `finished`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace as updated
from functools import cached_property

from sympy import And, Basic, Eq, Expr, Max, Min, Ne, Piecewise, S, Sum, Tuple, oo
from sympy.core.relational import Relational

from symbayes.algebra import collect, tidy
from symbayes.calculus.elimination import Chain
from symbayes.calculus.joint import Joint
from symbayes.calculus.network import Network
from symbayes.calculus.nodes import Alternatives, Dirac, choices, dimensions, indicator, relation, surface
from symbayes.calculus.products import polished
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade
from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.inference.expectation import NO_EXPECTATION, expectation, is_polynomial, lifted, split_covariance
from symbayes.model.structure import Graph
from symbayes.special import Convergent, Generic, Requirement, Undefined, Where, free, nodes, replace, undefined

IMPOSSIBLE = "what is observed is impossible under the model"


class Posterior:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._expectations: dict[Expr, Expr] = {}

    @cached_property
    def joint(self) -> Joint:
        return Joint(self.graph)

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
        return Posterior(updated(self.graph, observed=frozenset(), events=()))

    def given_all_but(self, *symbols: Basic) -> Posterior:
        """The same model with every other random variable observed."""
        others = {symbol for draw in self.graph.draws for symbol in draw.symbols}.difference(symbols)
        return Posterior(updated(self.graph, observed=self.graph.observed.difference(symbols) | others))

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
        rules = [*self.joint.requirements]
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
        return tuple(map(polished, rules))

    def simplified(self, value: Basic) -> Basic:
        return _with_distinct_constants(polished(self.chain.scope.facts.refine(value)))

    def finished(self, value: Basic) -> Basic:
        """An answer fit for a user: tidy, and carrying its conditions."""
        value = Tuple(*map(self.finished, value)) if isinstance(value, Tuple) else self.simplified(value)
        return Where(value, *self.requirements)

    def evidence(self) -> Expr:
        self.require_anchored(Tuple(*self.joint.unanchored))
        return self.chain.remainder.unconstrained().expression(self.chain.scope)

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

    def network(self, expression: Basic) -> Network:
        return Network.of(self.chain, expression, self.joint.requirements)

    def probability(self, event: Basic) -> Expr:
        return self.expectation(indicator(event))

    def expectation(self, weight: Expr, facts: tuple[Basic, ...] = ()) -> Expr:
        """E(weight). The facts are about constants in the weight, and the answer holds only where they do."""
        if facts:
            return self._assuming(facts).expectation(weight)
        if weight not in self._expectations:
            self.require_anchored(weight)
            self._expectations[weight] = self._best_expectation(weight) if self.scope.varies(weight) else weight
        return self._expectations[weight]

    def _assuming(self, facts: tuple[Basic, ...]) -> Posterior:
        narrower = Posterior(self.graph)
        chain = self.chain
        links = tuple(updated(link, outer=link.outer.assuming(*facts)) for link in chain.links)
        narrower.joint = Joint.__new__(Joint)
        vars(narrower.joint).update(vars(self.joint), chain=Chain(links, chain.remainder, chain.scope.assuming(*facts)))
        return narrower

    def _best_expectation(self, weight: Expr) -> Expr:
        """The first route that ends in a closed form; else the one that leaves the least to quadrature."""
        direction, found, refusal = self.scope.facts.direction(weight), [], None
        routes = self._routes(weight)
        while route := next(routes, None):
            try:
                found.append(expectation(*route(), direction))
            except UnsupportedError as error:
                refusal = refusal or error
            if found and not dimensions(lifted(found[-1], lambda _: True)[0]):
                return found[-1]
        if not found:
            raise refusal or UnsupportedError(f"no rule gives the expectation of {weight}")
        return min(found, key=_burden)

    def _routes(self, weight: Expr) -> Iterator:
        """Ways to order the unknowns, each with the weight as it is written there."""
        used = [link for link in self.chain.links if link.unknown.symbol in free(weight)]
        is_simple = is_polynomial(weight, self.scope) or (
            len(used) == 1 and not used[0].parents and not used[0].unknown.plates
        )
        is_numeric = any(link.grade is Grade.NUMERIC for link in self.chain.links)
        if is_simple or is_numeric:
            yield lambda: (self.chain, weight)
        if is_simple:
            return
        try:
            network = self.network(weight)
        except UnsupportedError:
            yield lambda: (self.chain, weight)
            return
        written = network.expression
        involved = network.mentioned(written)
        for carrier in _carriers(written, network.scope):
            yield lambda carrier=carrier: _along(network, carrier)
        yield lambda: (network.chain(involved), written)
        if not is_numeric:
            yield lambda: (self.chain, weight)
        for first in involved[1:]:
            yield lambda first=first: (network.chain([first], [u for u in involved if u is not first]), written)

    def covariance(self, first: Expr, second: Expr) -> Expr:
        self.require_anchored(Tuple(first, second))
        is_variance = first == second
        within, first, second, needed = split_covariance(self.chain, first, second)
        means = [self.expectation(side) for side in (first, second)]
        if self.scope.varies(first) and self.scope.varies(second):
            parts = [self.expectation(within + first * second), *means]
        else:
            parts = [self.expectation(within), *means]
        (total, finite), (one, exists), (other, exists_too) = (lifted(part, lambda _: True) for part in parts)
        if self.scope.varies(first) and self.scope.varies(second):
            finite += [relation(total, "<", oo)] if dimensions(total) and is_variance else []
            total = total if total in (oo, -oo) else total - one * other
        if not is_variance:
            return Generic(
                total, And(*needed, *finite, *exists, *exists_too), undefined("the covariance diverges or is undefined")
            )
        return Generic(total, And(*needed, *finite, *exists), oo)

    def variance(self, quantity: Expr) -> Expr:
        """Infinite where the second moment is, and undefined where the mean is."""
        value, conditions = lifted(self.covariance(quantity, quantity), lambda _: True)
        if not conditions and value is not oo:
            return value
        mean = self.expectation(quantity)
        defined = And(*(n.args[1] for n in nodes(mean) if isinstance(n, Generic) and isinstance(n.args[2], Undefined)))
        infinite = mean if isinstance(mean, Undefined) else Generic(oo, defined, undefined(NO_EXPECTATION))
        return infinite if value is oo else Generic(value, And(*conditions), infinite)


def _burden(value: Expr) -> tuple[int, int]:
    kinks = sum(isinstance(node, (Max, Min, Piecewise)) for node in nodes(value))
    return dimensions(value), kinks


def _carriers(weight: Expr, scope: Scope) -> list[Expr]:
    """Single quantities that may decide a condition between several unknowns: their difference, then their ratio."""
    found: list[Expr] = []
    for node in surface(weight, scope.unknowns):
        for condition in (part for when, _ in choices(node) or () for part in surface(when, scope.unknowns)):
            if not isinstance(condition, Relational):
                continue
            gap = condition.lhs - condition.rhs
            involved = sorted(free(gap) & scope.unknowns, key=str)
            terms = collect(gap, scope.unknowns)
            shift = terms.pop(S.One, S.Zero)
            if len(involved) > 1 and terms.keys() <= set(involved):
                found.append(gap - shift)
            if len(involved) == 2 and all(symbol.is_positive for symbol in involved):
                ratio = involved[0] / involved[1]
                scaled = tidy(replace(gap, {involved[0]: S.Pi * involved[1]}))
                found += [ratio] if involved[1] not in free(scaled) or (shift == 0 and len(terms) == 2) else []
    unique = [carrier for k, carrier in enumerate(found) if carrier not in found[:k] and -carrier not in found[:k]]
    return unique[:2]


def _along(network: Network, carrier: Expr) -> tuple[Chain, Basic]:
    wider, unknown = network.defining(carrier, "d")
    return wider.chain(network.mentioned(carrier), [unknown]), network.expression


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
