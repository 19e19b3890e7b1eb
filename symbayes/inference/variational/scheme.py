"""Coordinate ascent on the evidence lower bound: every factor's update, the bound, and the order of one sweep."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import cached_property

import sympy
from sympy import Add, Basic, Expr, Mul, S, Sum, Tuple

from symbayes.algebra import mentions, without
from symbayes.algebra.matrices import normalised
from symbayes.calculus.expectations.means import Inseparable, Statistic
from symbayes.calculus.expectations.terms import LogDensity, Term, label_count, occurrences, with_logs_opened
from symbayes.calculus.factors.densities import support_of
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.nodes import dimensions, ranges, relation
from symbayes.calculus.plates import indices_of, members
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import Bernoulli, Categorical, Mixture
from symbayes.inference.sweeps import Sweep, Update
from symbayes.inference.variational.chains import Chain
from symbayes.inference.variational.laws import Optimiser, Optimum, by_case, gathered_terms
from symbayes.inference.variational.members import is_coupled
from symbayes.inference.variational.parameters import Parameters
from symbayes.model.structure import Graph
from symbayes.special import Det, Element, Generic, Plate, Requirement, free, log, nodes, replace
from symbayes.special.matrices import index_over, is_matrix, zeros
from symbayes.special.solutions import whole_of
from symbayes.special.traversal import swapped


@dataclass(frozen=True, eq=False)
class Factor:
    """One factor of q, or one for each member of a plate."""

    unknowns: tuple[Unknown, ...]
    """The law of each is given the later ones."""
    optimum: Optimum
    is_chain: bool = False

    @property
    def symbols(self) -> list[Basic]:
        return [unknown.symbol for unknown in self.unknowns]

    @property
    def plates(self) -> tuple[Plate, ...]:
        """Those that all its unknowns have, along which it is a product."""
        shared = (p for p in self.unknowns[0].plates if all(p in unknown.plates for unknown in self.unknowns))
        return () if self.is_chain else tuple(shared)


class Scheme:
    """Each factor is exp E(log p) under the others, normalised (Blei, Kucukelbir and McAuliffe, 2017, section 2.4)."""

    def __init__(self, graph: Graph, groups: Sequence[Sequence[Basic]]) -> None:
        """The unknowns of each group share a factor. Any other has one of its own, as each of its members has."""
        self.graph, self.density = graph, LogDensity(graph)
        if not self.density.unknowns:
            raise ModelError("the model has no unknown to approximate")
        named = [symbol for group in groups for symbol in group]
        groups = [*groups, *([symbol] for symbol in self.density.unknowns if symbol not in named)]
        chains = [symbol for symbol in named if self._is_chain(self.density.unknowns[symbol])]
        renamed = {s: s if s in chains else self._joined(s, s in named) for s in list(self.density.unknowns)}
        self.parameters = Parameters(self.density, chains)
        self.unknowns, self.totals = self.density.unknowns, self.parameters.totals
        self._chains = {symbol: Chain(self.unknowns[symbol], self.parameters) for symbol in chains}
        self._best = Optimiser(self.density, self.parameters, self.totals)
        blocks = [part for group in groups for part in self._connected([renamed[symbol] for symbol in group])]
        self._order = [symbol for block in blocks for symbol in block]
        # A structured factor comes first, since its form decides what the others expect of it.
        structured = [block for block in blocks if len(block) > 1]
        for block in structured if len(structured) > 1 else ():
            self._factor(block)
        found = {block[0]: self._factor(block) for block in sorted(blocks, key=lambda block: len(block) == 1)}
        self.factors = [found[block[0]] for block in blocks]
        self.totals.is_closed = True
        self.expected_logs = [(statement, self._bound(terms)) for statement, terms in self.density.statements]
        self.entropies = {symbol: self._bound(self._entropy(symbol), False) for symbol in self._order}

    def _is_chain(self, unknown: Unknown) -> bool:
        is_sequence = label_count(unknown) is not None and len(unknown.plates) == 1
        is_markov = sum(unknown.symbol in draw.symbols for draw in self.graph.draws) > 1
        return is_sequence and is_markov and any(is_coupled(term, unknown) for term in self.density.terms)

    def _joined(self, symbol: Basic, is_named: bool) -> Basic:
        """Members that must share a factor, and that the density ties together, become the entries of a vector."""
        unknown = self.density.unknowns[symbol]
        is_tied = any(is_coupled(Term(condition), unknown) for condition, _ in self.density.constraints)
        if is_tied or (is_named and any(is_coupled(term, unknown) for term in self.density.terms)):
            return self.density.as_rows(symbol)
        return symbol

    def _connected(self, group: list[Basic]) -> list[list[Basic]]:
        """Unknowns that no term ties together are independent at the optimum, even within one factor."""
        parts = [[symbol] for symbol in group]
        conditions = (*self.density.constraints, *self.density.ties)
        for value in (*(term.value for term in self.density.terms), *(c for c, _ in conditions)):
            first, *others = [part for part in parts if mentions(value, set(part))] or [[]]
            first += (symbol for part in others for symbol in part)
            parts = [part for part in parts if part not in others]
        return parts

    def _factor(self, block: list[Basic]) -> Factor:
        others = [symbol for symbol in self._order if symbol not in block]
        if chain := self._chains.get(block[0]) if len(block) == 1 else None:
            return Factor((chain.unknown,), self._best([chain.unknown], others, chain.optimum), is_chain=True)
        optimum = self._best([unknown for symbol, unknown in self.unknowns.items() if symbol in block], others)
        place = min(map(self._order.index, block))
        self._order[place : place + len(block)] = optimum.laws
        for symbol in optimum.laws:
            self.parameters.freeze(self.unknowns[symbol], optimum)
        return Factor(tuple(self.unknowns[symbol] for symbol in optimum.laws), optimum)

    def _entropy(self, symbol: Basic) -> list[Term]:
        """Given the later unknowns of its factor."""
        unknown, law = self.unknowns[symbol], self.parameters.laws[symbol]
        if symbol in self._chains:
            return self._chains[symbol].entropy
        if isinstance(law, Mixture):
            # Where the datum is the value itself, nothing is left to integrate.
            return [Term(by_case(law, lambda part: S.Zero if part.discrete else part.entropy()), unknown.plates)]
        scope = self.density.scope.assuming(*ranges(unknown.plates), *law.requirements())
        is_summed = law.discrete and not isinstance(law, (Bernoulli, Categorical))
        if is_summed or dimensions(value := normalised(law.entropy())):
            # A mean with no closed form, such as that of log x!, may cancel against the model's own.
            value = -with_logs_opened(
                log(law.density(unknown.node)), scope.assuming(*support_of(law, unknown.node, law.continuous))
            )
        elif not (law.discrete or value.is_Piecewise):
            known = (s for s in self.parameters.named.values() if s.symbol == symbol and s.function.has(Det))
            value = with_logs_opened(replace(value, {self.statistic_update(s).value: s.target for s in known}), scope)
        return list(_unsummed(Term(value, unknown.plates)))

    def _bound(self, terms: Iterable[Term], is_regrouped: bool = True) -> list[Term]:
        """Their mean under the whole of q, in the sums that the updates have named."""
        found: list[Term] = []
        for term in terms:
            picked = [u for u in self.unknowns.values() if _is_picked_by_data(term, u)] if is_regrouped else []
            term = self._best.gathered(term, picked[0], []) if len(picked) == 1 else term
            try:
                parts = self.parameters.mean(term, self._order)
            except Inseparable as failure:
                raise UnsupportedError(f"the ELBO has no closed form: {failure}") from None
            found += (each for part in parts for each in self._summed(part))
        return found

    def _summed(self, term: Term) -> Iterable[Term]:
        """A constant such as a probability may be 0 where the weight of its logarithm is, and the term is then 0."""
        facts, factors = self.density.scope.facts.assuming(*ranges(term.plates)), Mul.make_args(term.value)
        logs = [f for f in factors if isinstance(f, sympy.log) and not mentions(f, self.parameters.names.symbols)]
        if (
            len(logs) != 1
            or facts.positive(logs[0].args[0])
            or not mentions(term.value, self.graph.observed | self.parameters.names.symbols)
        ):
            return self.totals.summed(term)
        parts = list(self.totals.summed(term))
        parts = parts if all(logs[0] in Mul.make_args(part.value) for part in parts) else [term]
        return [Term(Generic(value, relation(without(value, logs[0]), "!="), 0), plates) for value, plates in parts]

    @cached_property
    def elbo(self) -> Expr:
        terms = [term for _, own in self.expected_logs for term in own]
        terms += [term for own in self.entropies.values() for term in own]
        return gathered_terms(map(self.by_own_index, terms))

    def by_own_index(self, term: Term) -> Term:
        """With the model's index for a new one over the same range, so that like terms meet."""
        for place, plate in enumerate(term.plates):
            used = {p.variable for p in term.plates}.union(
                *(getattr(n, "bound_symbols", ()) for n in nodes(term.value))
            )
            own = next((p for p in self.graph.plates if p[1:] == plate[1:] and p.variable not in used), None)
            if plate.variable.is_Dummy and own and not Tuple(*(Tuple(*p[1:]) for p in term.plates)).has(plate.variable):
                plates = (*term.plates[:place], own, *term.plates[place + 1 :])
                term = Term(replace(term.value, {plate.variable: own.variable}), plates)
        return term

    def statistic_update(self, statistic: Statistic) -> Update:
        unknown, scope = self.unknowns[statistic.symbol], updated(self.density.scope, unknowns=frozenset())
        value = self.parameters.value_of(statistic.kind, statistic.function, unknown, scope)
        return Update(statistic.target, value, statistic.plates)

    @cached_property
    def updates(self) -> dict[Factor, list[Update]]:
        """Each factor's parameters, and then those of its expectations that something reads."""
        own = {f: [u for s in f.symbols for u in self.parameters.updates[s]] for f in self.factors}
        for factor in (factor for factor in self.factors if factor.is_chain):
            own[factor] += self.parameters.recursions[factor.symbols[0]]
        read = self.reads(Tuple(self.elbo, *(update.value for updates in own.values() for update in updates)))
        for statistic in self.parameters.named.values():
            if (
                whole_of(statistic.target) in read - self.parameters.roles.keys()
                and statistic.symbol not in self._chains
            ):
                own[next(f for f in own if statistic.symbol in f.symbols)].append(self.statistic_update(statistic))
        return own

    def reads(self, expression: Basic) -> set[Basic]:
        """The names in it, and in the sums that it names."""
        found = set(free(expression))
        for total in reversed(self.totals.named):
            found |= free(total.value) if whole_of(total.target) in found else set()
        return found & self.parameters.names.symbols

    def written_out(self, expression: Basic, keep_customary: bool = False) -> Basic:
        """With each named sum in place of its name."""
        for total in reversed(self.totals.named):
            if whole_of(total.target) in free(expression) and not (keep_customary and total.is_customary):
                uses = members(expression, whole_of(total.target)) if total.plates else [total.target]
                expression = swapped(expression, {use: at_member(total.value, total.plates, use) for use in uses})
        return expression

    def _at_a_point(self, unknown: Unknown) -> list[Update]:
        """The expectations of an unknown that has the value of its own symbol."""
        found = []
        for statistic in (each for each in self.parameters.named.values() if each.symbol == unknown.symbol):
            nothing = zeros(*statistic.target.shape) if is_matrix(statistic.target) else S.Zero
            found.append(
                Update(statistic.target, statistic.function if statistic.kind == "E" else nothing, statistic.plates)
            )
        points = self.parameters.at_a_point
        return found + [
            u._replace(value=points[u.target]) for u in self.parameters.updates[unknown.symbol] if u.target in points
        ]

    def order_from(self, started: Iterable[Basic]) -> list[Factor]:
        """The other factors, each as soon as all that it reads is known, and then those of the started unknowns."""
        started = set(started)
        known = {whole_of(update.target) for symbol in started for update in self._at_a_point(self.unknowns[symbol])}
        known |= {whole_of(total.target) for total in self.totals.named}
        order: list[Factor] = []
        for is_last in (False, True):
            pending = [factor for factor in self.factors if is_last != started.isdisjoint(factor.symbols)]
            while pending:
                if (ready := next((f for f in pending if self._needs(f) <= known), None)) is None:
                    missing = [f for f in self.factors if (self._needs(pending[0]) - known) & self._writes(f)]
                    names = ", ".join(symbol.name for f in missing for symbol in f.symbols if symbol not in started)
                    raise ModelError(f"the start needs values for {names}, which q({pending[0].unknowns[0]}) reads")
                order.append(pending.pop(pending.index(ready)))
                known |= self._writes(ready)
        return order

    def _writes(self, factor: Factor) -> set[Basic]:
        return {whole_of(update.target) for update in self.updates[factor]}

    def _needs(self, factor: Factor) -> set[Basic]:
        own = {whole_of(update.target) for update in self.updates[factor] if not update.in_turn}
        return self.reads(Tuple(*(update.value for update in self.updates[factor]))) - own

    @cached_property
    def usual_start(self) -> list[Basic]:
        """Few unknowns that are enough to start from: labels if they will do, and otherwise single numbers."""
        started = list(self.unknowns)
        for symbol in sorted(self.unknowns, key=self._worth_starting):
            try:
                self.order_from(fewer := [each for each in started if each != symbol])
            except ModelError:
                continue
            started = fewer
        return started

    def _worth_starting(self, symbol: Basic) -> tuple[bool, ...]:
        is_label = label_count(unknown := self.unknowns[symbol]) is not None
        return is_label, not self.parameters.laws[symbol].discrete, not unknown.plates, bool(symbol.is_positive)

    def sweep(self, started: Sequence[Basic]) -> Sweep:
        """A named sum is assigned once what it adds up has changed, if it is read before the next change."""
        order = self.order_from(started)
        wanted = [*(self._needs(factor) for factor in order), self.reads(self.elbo)]
        after: list[list[Update]] = [[] for _ in order]
        first = [update for symbol in started for update in self._at_a_point(self.unknowns[symbol])]
        for total in self.totals.named:
            update, name = Update(*total[:3]), whole_of(total.target)
            sources = [k for k, factor in enumerate(order) if self.reads(total.value) & self._writes(factor)]
            uses = [k for k, names in enumerate(wanted) if name in names]
            latest = {max((k for k in sources if k < use), default=None) for use in uses}
            first += [update] if None in latest else []
            for place in {max(sources) if k is None else k for k in latest} if sources else ():
                after[place].append(update)
        updates = tuple(
            u for factor, sums in zip(order, after, strict=True) for u in (*self._assignments(factor), *sums)
        )
        read = set(free(self.elbo))
        for update in reversed(updates):
            read = read - {whole_of(update.target)} | free(update.value)
        for update in reversed(first):
            read |= free(update.value) if whole_of(update.target) in read else set()
        return Sweep(self.graph, updates, self.elbo, tuple(u for u in first if whole_of(u.target) in read))

    def _assignments(self, factor: Factor) -> list[Update]:
        updates = self.updates[factor]
        if factor.is_chain or label_count(factor.unknowns[0]) is None or not updates[1].in_turn:
            return updates
        weight, share = updates
        uses = members(share.value, whole_of(weight.target))
        return [
            share._replace(value=swapped(share.value, {u: at_member(weight.value, weight.plates, u) for u in uses}))
        ]

    @cached_property
    def approximation(self) -> Graph:
        """q as a model with nothing to observe, whose constants are its parameters."""
        draws = (d for factor in self.factors for s in reversed(factor.symbols) for d in self.parameters.draws[s])
        return updated(self.graph, draws=tuple(draws), definitions=(), events=(), requirements=self.assumptions)

    @cached_property
    def assumptions(self) -> tuple[Requirement, ...]:
        """On the constants and the data."""
        unknowns = self.graph.random - self.graph.observed
        return tuple(rule for rule in self.density.joint.requirements if not mentions(rule, unknowns))

    @cached_property
    def propriety(self) -> list[Requirement]:
        """Under an improper prior, the data and the start decide whether each factor is a law."""
        found = []
        for symbol, law in self.parameters.laws.items() if self.density.joint.is_improper else ():
            for rule in getattr(law, "base", law).requirements():
                if not mentions(rule, set(self.unknowns)) and rule.relation == ">":
                    message = f"q({symbol}) is improper: {rule.message}"
                    own = Requirement(rule.left, ">", rule.right, message, rule.plates, "ImproperPosteriorError")
                    found.append(own.within(self.unknowns[symbol].plates))
        return found


def at_member(value: Basic, plates: Sequence[Plate], member: Basic) -> Basic:
    """The value for one member of a plate. A sum inside it keeps its index apart from the member's."""
    at = dict(zip((plate.variable for plate in plates), indices_of(member) if plates else (), strict=True))
    at = {old: new for old, new in at.items() if old != new}
    bound = {index for node in nodes(value) for index in getattr(node, "bound_symbols", ())}
    apart = {index: index_over(S.One, index.name).variable for index in bound & free(Tuple(*at.values()))}
    return replace(swapped(value, apart), at)


def _unsummed(term: Term) -> Iterator[Term]:
    for part in Add.make_args(term.value):
        scale, core = part.as_coeff_Mul()
        if isinstance(core, Sum):
            plates = (*term.plates, *(Plate(*limit) for limit in reversed(core.limits)))
            yield from (Term(scale * each.value, each.plates) for each in _unsummed(Term(core.function, plates)))
        else:
            yield Term(part, term.plates)


def _is_picked_by_data(term: Term, unknown: Unknown) -> bool:
    found = occurrences(term.value, unknown)
    entries = [node for node in nodes(term.value) if isinstance(node, Element) and node.base in found]
    indices = [index for node in (*(found if unknown.plates else ()), *entries) for index in indices_of(node)]
    return any(isinstance(index, Element) for index in indices)
