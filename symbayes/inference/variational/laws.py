"""The best law for one factor of q: the expected log density under the other factors, matched by the engine's rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import partial
from itertools import combinations

from sympy import Add, And, Basic, Eq, Expr, Mul, S, Sum, Tuple, exp, log, loggamma

from symbayes.algebra import Facts, collect, mentions, tidy, without
from symbayes.algebra.matrices import normalised
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.expectations.means import Expectations, Inseparable
from symbayes.calculus.expectations.sums import Totals, regrouped
from symbayes.calculus.expectations.terms import LogDensity, Term, is_binary, label_count, occurrences
from symbayes.calculus.factors.densities import support_of
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import EULER, Constraint, Kernel
from symbayes.calculus.nodes import indicator, negation, ranges, restricted
from symbayes.calculus.plan import eliminate
from symbayes.calculus.plates import indices_of
from symbayes.calculus.scope import Scope
from symbayes.errors import UnsupportedError
from symbayes.families import Bernoulli, Categorical, Distribution, Family, Mixture, Point, Transformed, Truncated
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.inference.variational.members import OneMember, is_coupled
from symbayes.special import Element, Stack, cases, factorial, free, gamma, nodes, over, replace
from symbayes.special.matrices import index_over, is_matrix
from symbayes.special.solutions import whole_of


@dataclass(frozen=True)
class Optimum:
    """A factor's best law, in the expectations of the others."""

    laws: dict[Basic, Distribution]
    """For each unknown, given the later ones."""
    log_kernel: Expr
    """Of the general member, up to a constant. For a label, it is the log weight of the value k."""


def is_named(law: Distribution) -> bool:
    """Whether it is a family, a truncation or transform of one, or one of those in each case of the data."""
    if isinstance(law, Mixture):
        return all((restricted(weight) or (0,))[0] == 1 for weight in law.weights) and all(
            map(is_named, law.components)
        )
    return (
        is_named(law.base) if isinstance(law, (Truncated, Transformed)) else isinstance(law, Family) and law.normalised
    )


class Optimiser:
    def __init__(self, density: LogDensity, expectations: Expectations, totals: Totals) -> None:
        self.density, self.expectations, self.totals = density, expectations, totals

    def __call__(
        self, unknowns: Sequence[Unknown], others: Sequence[Basic], rule: Callable[[list[Term]], Optimum] | None = None
    ) -> Optimum:
        """The others are averaged over in the order given. A `rule` may take the terms that are then left."""
        own = frozenset(unknown.symbol for unknown in unknowns)
        subject = f"q({', '.join(map(str, unknowns))}) has no conjugate update"
        rules = [each for each in self.density.constraints if mentions(each[0], own)]
        if any(mentions(tie, own) and mentions(tie, set(others)) for tie, _ in self.density.ties):
            raise UnsupportedError(f"{subject}: the data and the other factors' unknowns fix it exactly")
        for condition, _ in rules:
            if rule or mentions(condition, set(others)):
                raise UnsupportedError(f"{subject}: the condition {condition} restricts it along with other unknowns")
        try:
            terms = [
                part
                for term in self.density.terms
                if mentions(term.value, own)
                for part in self.expectations.mean(term, others)
                if mentions(part.value, own)
            ]
            return rule(terms) if rule else self._best(unknowns, terms, rules)
        except Inseparable as failure:
            reason = f"the log density holds {failure.function}, which is no sum of products of one unknown's functions"
            raise UnsupportedError(f"{subject}: {reason}") from None
        except UnsupportedError as refusal:
            raise UnsupportedError(f"{subject}: {refusal}") from None

    def _best(self, unknowns: Sequence[Unknown], terms: list[Term], rules: list[Constraint]) -> Optimum:
        first, *others = unknowns
        if others and (labels := [u for u in unknowns if u.symbol in self.density.labels]):
            raise UnsupportedError(f"no rule keeps the label {labels[0]} in one factor with what it picks or weighs")
        if not others and is_matrix(first.node) and any(is_coupled(term, first) for term in terms):
            terms = [part for term in terms for part in OneMember(first, self.expectations).apart(term)]
        is_local = others or not any(is_coupled(term, first) for term in terms)
        if any(first.symbol in free(tie) for tie, _ in self.density.ties) and (
            first.symbol in self.density.labels or not is_local
        ):
            raise UnsupportedError("what is observed may fix its members exactly")
        if label_count(first) is not None:
            return self._of_label(first, terms, rules)
        if is_binary(first):
            return self._of_switch(first, terms, rules)
        if is_local:
            return self._of_plates(unknowns, terms, rules)
        return self._of_member(first, terms, rules)

    def _scope(self, unknowns: Iterable[Unknown]) -> Scope:
        return updated(self.density.joint.base, unknowns=frozenset(u.symbol for u in unknowns))

    def _allowed(self, unknown: Unknown, rules: list[Constraint], value: Expr, facts: Facts) -> Basic:
        """That the general member may take the value."""
        reader, misses = OneMember(unknown, self.expectations), []
        for condition, plates in rules:
            member, *others = occurrences(condition, unknown)
            if others or not free(member) <= free(condition):
                raise UnsupportedError(f"the condition {condition} ties its members together")
            if not facts.holds(replace(condition, {member: value})):
                miss = indicator(negation(replace(condition, {member: unknown.variable})))
                whole = reader.total(miss, indices_of(member) if unknown.plates else (), plates)
                misses.append(replace(whole, {unknown.variable: value}))
        return And(*(negation(test[1]) if (test := restricted(miss)) else Eq(miss, 0) for miss in misses))

    def _of_label(self, unknown: Unknown, terms: list[Term], rules: list[Constraint]) -> Optimum:
        plate = self.expectations.entries(unknown)
        weight = OneMember(unknown, self.expectations).log_weight(terms, plate)
        allowed = self._allowed(unknown, rules, plate.variable, self.density.scope.facts.assuming(*ranges([plate])))
        weight = cases((weight, allowed), (S.NegativeInfinity, True))
        return Optimum({unknown.symbol: Categorical.of(probs=Stack(shares(weight, plate), plate))}, weight)

    def _of_switch(self, unknown: Unknown, terms: list[Term], rules: list[Constraint]) -> Optimum:
        x, found = unknown.variable, OneMember(unknown, self.expectations).natural(terms)
        odds = Add(*(c * (replace(f, {x: S.One}) - replace(f, {x: S.Zero})) for f, c in found.items()))
        off, on = (self._allowed(unknown, rules, value, self.density.scope.facts) for value in (S.Zero, S.One))
        chance = cases((1, negation(off)), (0, negation(on)), (1 / (1 + exp(-odds, evaluate=False)), True))
        return Optimum({unknown.symbol: Bernoulli.of(p=chance)}, unknown.node * odds)

    def _of_member(self, unknown: Unknown, terms: list[Term], rules: list[Constraint]) -> Optimum:
        x, law = unknown.variable, unknown.prior
        assert law is not None
        scope = self._scope([alone := Unknown(x, x, (), law)]).assuming(*ranges(unknown.plates))
        bounds = support_of(law, x, law.continuous)
        if not all(replace(c, dict.fromkeys(occurrences(c, unknown), x)) in bounds for c, _ in rules):
            raise UnsupportedError("its members depend on one another, and their ranges differ")
        parts = [Term(f * c) for f, c in OneMember(unknown, self.expectations).natural(terms).items()]
        kernel = _kernel(parts, frozenset((x,))).where(*bounds, scope=scope)
        (found,) = _matched(FactorGraph(kernel, (alone,), scope), parts)
        log_kernel = replace(Add(*(part.value for part in parts)), {x: unknown.node})
        return Optimum({unknown.symbol: _law_of(found, {x: unknown.node})}, log_kernel)

    def _of_plates(self, unknowns: Sequence[Unknown], terms: list[Term], rules: list[Constraint]) -> Optimum:
        own, parts = frozenset(unknown.symbol for unknown in unknowns), []
        # A sum over a member's neighbours changes as each of them is updated, so it gets no name.
        moments = (s.target for s in self.expectations.named.values() if s.symbol in own)
        is_in_turn = mentions(Tuple(*(term.value for term in terms)), set(map(whole_of, moments)))
        for term in terms:
            kept: list = []
            for unknown in unknowns:
                term = self.gathered(term, unknown, kept)
            summed = [term] if is_in_turn else self.totals.summed(term, tuple(kept))
            parts += [part for part in summed if mentions(part.value, own)]
        kernel = _kernel(parts, own) * Kernel(
            {tie: S.One for tie in self.density.ties if mentions(tie[0], own)}, tuple(rules)
        )
        found = _matched(FactorGraph(kernel, tuple(unknowns), self._scope(unknowns)), parts)
        back = {each.variable: each.unknown.node for each in found}
        laws = {each.unknown.symbol: _law_of(each, back) for each in found}
        for unknown in () if is_in_turn else unknowns:
            laws[unknown.symbol] = laws[unknown.symbol].map(partial(self.totals.within, plates=unknown.plates))
        shared = set.intersection(*(set(unknown.plates) for unknown in unknowns))
        log_kernel = gathered_terms(
            _like_terms((Term(v, tuple(q for q in p if q not in shared)) for v, p in parts), own)
        )
        return Optimum(laws, log_kernel)

    def gathered(self, term: Term, unknown: Unknown, kept: list) -> Term:
        """The term in the unknown's general member, or its general entry. Their plates are added to `kept`."""
        found = occurrences(term.value, unknown)
        if len(found) != 1 or not free(found[0]) <= free(term.value):
            return term
        (node,), general, plates = found, unknown.node, unknown.plates
        indices = indices_of(node) if plates else ()
        entries = [each for each in nodes(term.value) if isinstance(each, Element) and each.base == node]
        is_by_entry = isinstance(unknown.prior, Dirichlet) or (
            is_matrix(node) and bool(unknown.prior and unknown.prior.on_integers)
        )
        if is_by_entry and len(entries) == 1 and not entries[0].indices[0].is_Integer:
            plate = self.expectations.entries(unknown)
            node, general = entries[0], Element(general, plate.variable)
            indices, plates = (*indices, *node.indices), (*plates, plate)
        kept += plates
        return regrouped(term, node, indices, general, plates) if plates else term


def shares(log_weight: Expr, plate: Basic) -> Expr:
    """exp(log weight) over its sum along the plate."""
    index, _, size = plate
    weight, other = exp(log_weight, evaluate=False), index_over(size, "l")
    return weight / over(Sum, exp(replace(log_weight, {index: other.variable}), evaluate=False), other)


def gathered_terms(terms: Iterable[Term]) -> Expr:
    """With one sum for all the terms that have the same plates."""
    groups: dict[frozenset, list[Term]] = {}
    for term in terms:
        groups.setdefault(frozenset(term.plates), []).append(term)
    sums = (Term(Add(*(term.value for term in group)), group[0].plates) for group in groups.values())
    return Add(
        *(each.whole if _is_indexed(each) else each.value * Mul(*(p.size for p in each.plates)) for each in sums)
    )


def _is_indexed(term: Term) -> bool:
    return mentions(Tuple(term.value, *(plate.size for plate in term.plates)), {p.variable for p in term.plates})


def _like_terms(terms: Iterable[Term], own: frozenset[Basic]) -> Iterator[Term]:
    """With the coefficients of each function of the unknowns added up. No bracket is opened."""
    found = defaultdict(list)
    for term in terms:
        inside = [factor for factor in Mul.make_args(term.value) if mentions(factor, own)]
        found[Mul(*inside), term.plates].append(without(term.value, *inside))
    return (Term(tidy(Add(*parts)) * function, plates) for (function, plates), parts in found.items())


def _kernel(terms: Iterable[Term], own: frozenset[Basic]) -> Kernel:
    return Kernel.product(Kernel({(base, t.plates): order}) for t in terms for base, order in _powers(t.value, own))


def _powers(value: Expr, own: frozenset[Basic]) -> Iterator[tuple[Expr, Expr]]:
    for term in Add.make_args(value):
        factors = Mul.make_args(term)
        inside = [factor for factor in factors if mentions(factor, own)]
        rest = Mul(*(factor for factor in factors if factor not in inside))
        if len(inside) == 1 and isinstance(inside[0], log):
            yield inside[0].args[0], rest
        elif len(inside) == 1 and isinstance(inside[0], loggamma):
            (argument,) = inside[0].args
            yield (factorial(argument - 1) if 1 in Add.make_args(argument) else gamma(argument)), rest
        else:
            yield EULER, term


def _matched(factors: FactorGraph, terms: list[Term]) -> tuple[Conditional, ...]:
    with suppress(UnsupportedError):
        found = eliminate(factors).conditionals
        if all(is_named(_law(conditional)) for conditional in found):
            return found
    own = frozenset(unknown.symbol for unknown in factors.unknowns)
    statistics = {str(f).lstrip("_") for term in terms for f in collect(term.value, own) if f is not S.One}
    raise UnsupportedError(f"its log density is linear in {', '.join(sorted(statistics))}, as no named family's is")


def _law(conditional: Conditional) -> Distribution:
    """A censored value is the datum itself in some cases, and a truncated law in the others."""
    pieces = conditional.solved
    laws = [Point.of(value=piece.part.lower) if piece.part.is_point else piece.law for piece in pieces]
    if not any(piece.part.is_point for piece in pieces) or conditional.variable.is_integer or None in laws:
        return conditional.law
    tests = [And(*(c for c, plates in piece.normaliser.constraints if not plates)) for piece in pieces]
    facts = conditional.outer.facts
    if any(facts.assuming(first).holds(second) is not False for first, second in combinations(tests, 2)):
        return conditional.law
    return Mixture.of(weights=[indicator(test) for test in tests], components=laws)


def by_case(law: Mixture, formula: Callable[[Distribution], Expr]) -> Expr:
    """Of a law whose component is picked by the data."""
    tests = [weight.args[0].cond for weight in law.weights[:-1]]
    return cases(*zip(map(formula, law.components), [*tests, True], strict=True))


def _law_of(conditional: Conditional, back: dict[Basic, Basic]) -> Distribution:
    law = _law(conditional)
    opened = frozenset(each for each in conditional.parents if is_matrix(back.get(each, each)) or each.is_Symbol)

    def finished(part: Basic) -> Basic:
        part = replace(part, back)
        return normalised(part, opened) if is_matrix(part) and mentions(part, opened) else part

    return law.under(()).map(finished)
