"""Sums over a whole network of unknowns with finitely many values: variable elimination on tables.

See Zhang and Poole (1994), "A simple approach to Bayesian network computations".
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, product
from typing import NoReturn

from sympy import Add, And, Basic, Expr, Mul, Or, Piecewise, S

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.factors.table import States, Table, at, linked, outcomes
from symbayes.calculus.nodes import choices, indicator, negation, restricted
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Grade
from symbayes.errors import UnsupportedError
from symbayes.special import free
from symbayes.special.tables import SumProduct, TotalMass, elimination_order

MOST_TIED_OUTCOMES = 256
MOST_TERMS = 2000
LARGEST_UNSPLIT = 16


@dataclass(frozen=True, eq=False)
class Tables:
    """The joint law of a network's unknowns, up to its total, given the unknowns that are integrated out later."""

    states: States
    bearing: tuple[Table, ...]
    priors: Mapping[Basic, Table]
    """Of the unknowns that nothing observed depends on. Each sums to 1, so a question takes only what it needs."""
    parents: frozenset[Basic]

    @cached_property
    def total(self) -> Expr:
        return self.summed(())

    def summed(self, further: Sequence[Table], kind: type[SumProduct] = TotalMass) -> Expr:
        """The sum, over all joint values, of the product of these tables and the network's own."""
        needed, seen = list(further), set()
        for table in needed:
            fresh = [symbol for symbol in table.states if symbol in self.priors and symbol not in seen]
            seen.update(fresh)
            needed += [self.priors[symbol] for symbol in fresh]
        written = [table.written for table in (*self.bearing, *needed)]
        elimination_order(tuple(axes.args for axes, _ in written))
        return kind(*written)

    def mass(self, values: Mapping[Basic, Expr]) -> Expr:
        """The part of the total on which some unknowns have these values."""
        own = [(symbol, self.states[symbol], value) for symbol, value in values.items()]
        return self.summed([Table({s: every}, tuple(S(int(v == value)) for v in every)) for s, every, value in own])

    def average(self, weight: Expr, scope: Scope) -> Expr:
        terms = []
        for factors in _products(weight, self.states):
            outside = [factor for factor in factors if outcomes(free(factor), self.states) == 1]
            tables = [Table.listing(factor, self.states) for factor in factors if factor not in outside]
            entries = [entry for table in tables for entry in table.entries]
            kind = TotalMass if all(map(scope.facts.nonnegative, entries)) else SumProduct
            terms.append(Mul(*outside, self.summed(tables, kind) / self.total if tables else S.One))
        return Add(*terms)


@dataclass(frozen=True)
class TableConditional(Conditional):
    """One unknown of a network. They are all summed over together, so its law given the others is never formed."""

    tables: Tables = field(kw_only=True)

    rule = property(lambda self: "table")
    grade = property(lambda self: Grade.CLOSED)
    named = property(lambda self: None)
    scope = property(lambda self: self.outer)
    parents = property(lambda self: self.tables.parents)
    after = property(lambda self: Kernel())

    def _not_formed(self) -> NoReturn:
        raise UnsupportedError(f"this law needs too many joint values of {self.unknown} and the rest of its network")

    normaliser = pieces = measure = law = property(_not_formed)

    def average(self, weight: Expr) -> Expr:
        """Over every unknown of the network at once."""
        return self.tables.average(weight, self.outer)


def before_network(factors: FactorGraph) -> set[Basic]:
    """The other unknowns that can go first, because integrating them out ties only a few of the network's together."""
    others = {unknown.symbol for unknown in factors.unknowns} - factors.states.keys()
    touched = {symbol: factors.kernel.split(symbol)[0].symbols | {symbol} for symbol in others}
    groups = linked(symbols & others for symbols in touched.values())
    tied = [(group, frozenset().union(*map(touched.__getitem__, group))) for group in groups]
    return set().union(*(group for group, own in tied if outcomes(own, factors.states) <= MOST_TIED_OUTCOMES))


def sum_network(factors: FactorGraph) -> tuple[list[Conditional], Kernel]:
    """A conditional for each unknown of the network, and the kernel that is left."""
    states = factors.states
    members = [unknown for unknown in factors.unknowns if unknown.symbol in states]
    local, rest = factors.kernel.split(*states)
    scope = factors.scope.assuming(*rest.conditions)
    priors = {unknown.symbol: _prior(unknown, states) for unknown in factors.loose}
    # A table of ones matters only where no other has its unknown.
    bearing = [table for table in _tabulated(local, states, scope) if set(table.entries) != {S.One}]
    listed = {symbol for table in bearing for symbol in table.states}
    bearing += [Table.of([u.symbol], states, lambda _: S.One) for u in members if u.symbol not in listed]
    symbols = frozenset().union(*(free(entry) for table in bearing for entry in table.entries))
    tables = Tables(states, tuple(bearing), priors, symbols & scope.unknowns)
    total = Kernel.of(tables.total, scope) if tables.total.is_Number else Kernel({(tables.total, ()): S.One})
    return [TableConditional(u, Kernel(), scope, tables=tables) for u in (*factors.loose, *members)], rest * total


def _prior(unknown: Unknown, states: States) -> Table:
    assert unknown.density is not None
    mass = Mul(*(base for base, _ in unknown.density.powers))
    return Table.of({unknown.symbol, *(s for s in free(mass) if s in states)}, states, partial(at, mass))


def _tabulated(kernel: Kernel, states: States, scope: Scope) -> list[Table]:
    """One table for each set of unknowns that a factor mentions."""
    factors = [Kernel(constraints=(constraint,)) for constraint in kernel.constraints]
    for (base, plates), exponent in kernel.powers.items():
        # p^(1 − z) stays whole: taken apart, it would be 0/0 at p = 0.
        is_split = exponent.is_Add and scope.facts.positive(base)
        factors += [Kernel({(base, plates): term}) for term in (exponent.args if is_split else [exponent])]
    groups: dict[frozenset[Basic], list[Kernel]] = defaultdict(list)
    for factor in factors:
        groups[frozenset(symbol for symbol in factor.symbols if symbol in states)].append(factor)

    def entry(own: Kernel, values: dict[Basic, Basic]) -> Expr:
        is_plain = all(exponent is S.One and not plates for (_, plates), exponent in own.powers.items())
        if is_plain and all(at(condition, values) is S.true for condition in own.conditions):
            return Mul(*(at(base, values) for base, _ in own.powers))
        return at(own.substitute(values, scope).expression(scope), {})

    return [Table.of(own, states, partial(entry, Kernel.product(parts))) for own, parts in groups.items()]


def _products(weight: Expr, states: States) -> list[list[Expr]]:
    """The weight as a sum of products, each of whose factors mentions few unknowns, as far as its form allows."""
    options: Iterable[list[Expr]]
    if weight.is_Mul or (weight.is_Pow and weight.exp.is_Integer and weight.exp > 1 and _is_wide(weight, states)):
        parts = weight.args if weight.is_Mul else [weight.base] * weight.exp
        choices_of = [_products(part, states) for part in parts]
        options = ([factor for term in terms for factor in term] for terms in product(*choices_of))
    elif weight.is_Add and (_is_wide(weight, states) or not free(weight) <= states.keys()):
        options = (term for part in weight.args for term in _products(part, states))
    elif not (isinstance(weight, Piecewise) and _is_wide(weight, states)):
        return [[weight]]
    elif (cut := restricted(weight)) is None or cut[0] != 1:
        options = (t for when, value in choices(weight) or () for t in _products(indicator(when) * value, states))
    elif isinstance(cut[1], And):
        return _products(Mul(*map(indicator, cut[1].args)), states)
    elif isinstance(cut[1], Or):
        # The first alternative that holds: the terms are disjoint, so nothing cancels.
        events = cut[1].args
        firsts = (Mul(indicator(e), *map(indicator, map(negation, events[:k]))) for k, e in enumerate(events))
        options = (term for first in firsts for term in _products(first, states))
    else:
        return [[weight]]
    if len(found := list(islice(options, MOST_TERMS + 1))) > MOST_TERMS:
        raise UnsupportedError(f"over this network, the question has more than {MOST_TERMS} terms")
    return found


def _is_wide(weight: Expr, states: States) -> bool:
    return outcomes(free(weight), states) > LARGEST_UNSPLIT
