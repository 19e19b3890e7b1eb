"""Sums and binomial thinnings of latent Poisson counts, restated so that the data bear only on bounded counts.

Thinning splits a Poisson count into two independent ones, and a sum of Poisson counts is one again, from which each
term is a binomial draw. So individuals that were never counted stay Poisson, whatever the counts are, and only the
fate of those that were counted is left to sum over.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace as updated
from itertools import count
from typing import Any

from sympy import Add, Basic, Dummy, Expr, S, Tuple

from symbayes.algebra import Facts, collect, mentions, tidy
from symbayes.calculus.conditions import simplified
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import relation
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.rules.unrolling import parents_first
from symbayes.errors import UnsupportedError
from symbayes.families import Binomial, Distribution, Poisson, Transformed
from symbayes.model.structure import Draw, Graph
from symbayes.special import Element, Generic, free, replace


def thin(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """For a model that thins a sum of counts, or thins one count twice. A single thinning has a named posterior."""
    if not any(type(draw.law) is Binomial for draw in graph.draws):
        return NoMatch()
    needed, bearing = set(graph.observed), list[Draw]()
    for draw in reversed(graph.draws):
        if not needed.isdisjoint(draw.symbols):
            bearing.insert(0, draw)
            needed |= free(expressions_of(draw.law))
    latent = [d for d in bearing if type(d.law) in (Poisson, Binomial) and d.symbols[0] not in graph.observed]
    # The counts of an earlier restatement have no names.
    if not any(type(draw.law) is Poisson for draw in latent) or any(draw.symbols[0].is_Dummy for draw in latent):
        return NoMatch()
    population = _Population(graph, latent)
    counts, size = population.counts, population.size
    thinnings = [d for d in bearing if type(d.law) is Binomial and mentions(size(d), counts)]
    terms = [pair for draw in thinnings for pair in collect(size(draw), counts).items() if pair[0] is not S.One]
    others = [d.law.parameters["p"] if d in thinnings else expressions_of(d.law) for d in bearing]
    others += [event.condition for event in graph.events]
    others += [each.value for each in graph.definitions if each.symbol in graph.observed]
    if (
        len(terms) == len(dict(terms)) == len(thinnings)
        or mentions(Tuple(*others), counts)
        or not all(term in counts and weight.is_Integer for term, weight in terms)
        or not all(map(population.is_alongside, latent))
    ):
        return NoMatch()
    places = {draw.symbols[0]: place for place, draw in enumerate(bearing)}

    def turn(draw: Draw) -> tuple[int, bool]:
        """A datum is taken as soon as its size is known, before that is split for any other purpose."""
        is_datum = draw.symbols[0] in graph.observed and population.is_alongside(draw)
        return max(places.get(s, 0) for s in (free(size(draw)) if is_datum else draw.symbols)), is_datum

    thinnings.sort(key=turn)
    for k, draw in enumerate(thinnings):
        population.merge([replace(size(later), population.values) for later in thinnings[k:]])
        if not population.is_alongside(draw):
            break
        population.thin(draw)
    return Restatement("thin", graph, population.restated(), population.written) if population.values else NoMatch()


class _Population:
    """The model's counts as sums of independent Poisson groups and of bounded counts.

    Where the counts share plates, each is worked on by its bare symbol, which stands for the general member.
    """

    def __init__(self, graph: Graph, latent: list[Draw]) -> None:
        self.graph, self.facts, self.plates = graph, Facts(graph.assumptions), latent[0].plates
        self.indices = tuple(plate.variable for plate in self.plates)
        self.counts = frozenset(draw.symbols[0] for draw in latent)
        sources = [draw for draw in latent if type(draw.law) is Poisson]
        self.draws = [draw for draw in graph.draws if draw not in sources]
        self.rates: dict[Basic, Expr] = {draw.symbols[0]: draw.law.parameters["rate"] for draw in sources}
        self.values: dict[Basic, Expr] = {}
        """Of each count that has been replaced."""
        self._new: list[Draw] = []
        self._symbols, self._serial = set(self.counts), count(1)

    def is_alongside(self, draw: Draw) -> bool:
        """Whether it has one value for each member of the counts' plates."""
        return draw.plates == self.plates and (not self.plates or draw.nodes[0] == self._member(draw.symbols[0]))

    def size(self, draw: Draw) -> Expr:
        return replace(draw.law.parameters["n"], {self._member(symbol): symbol for symbol in self.counts})

    def written(self, expression: Basic) -> Basic:
        """In the new counts."""
        if not self.plates:
            return replace(expression, self.values)
        swaps = {
            member: replace(self._indexed(value), dict(zip(self.indices, indices_of(member), strict=True)))
            for symbol, value in self.values.items()
            for member in members(expression, symbol)
        }
        if mentions(expression := replace(expression, swaps), set(self.values)):
            raise UnsupportedError(f"{expression} uses a plate of counts as a whole")
        return expression

    def merge(self, sizes: list[Expr]) -> None:
        """Joins the groups that the thinnings of these sizes do not tell apart."""
        weights, alike = [collect(size, frozenset(self.rates)) for size in sizes], defaultdict(list)
        for group in self.rates:
            alike[tuple(each.get(group, S.Zero) for each in weights)].append(group)
        for groups in (groups for key, groups in alike.items() if key[0] and len(groups) > 1):
            rates = [self.rates.pop(group) for group in groups]
            for group, share in zip(groups, self._shares(self._group(Add(*rates)), rates), strict=True):
                self._define(group, share)

    def thin(self, draw: Draw) -> None:
        size, p = replace(self.size(draw), self.values), draw.law.parameters["p"]
        if not (groups := [group for group in self.rates if group in Add.make_args(size)]):
            return
        self.draws.remove(draw)
        rates, rest = [self.rates.pop(group) for group in groups], size - Add(*groups)
        if draw.symbols[0] in self.graph.observed:
            # Drawing those that are missed leaves the next size with one unknown: the datum plus the missed.
            again = rest - self._binomial(rest, 1 - p)
            law: Distribution = Poisson.of(rate=tidy(p * Add(*rates)))
            self._new.append(updated(draw, law=Transformed.linear(law, S.One, again, True) if again != 0 else law))
            kept = self._shares(draw.nodes[0] - again, rates)
        else:
            kept = [self._group(p * rate) for rate in rates]
            self._define(draw.symbols[0], Add(*kept, self._binomial(rest, p)))
        for group, rate, part in zip(groups, rates, kept, strict=True):
            self._define(group, part + self._group((1 - p) * rate))

    def restated(self) -> Graph:
        new = [*self._new, *(self._draw(group, Poisson.of(rate=rate)) for group, rate in self.rates.items())]
        draws = [updated(d, law=d.law.map(self.written)) for d in self.draws]
        draws += [updated(d, law=d.law.map(lambda part: self._indexed(replace(part, self.values)))) for d in new]
        return updated(self.graph, draws=parents_first(draws, self.graph))

    def _member(self, symbol: Basic) -> Basic:
        return Element(symbol, *self.indices) if self.plates else symbol

    def _indexed(self, expression: Basic) -> Basic:
        return replace(expression, {symbol: self._member(symbol) for symbol in self._symbols})

    def _draw(self, symbol: Basic, law: Distribution) -> Draw:
        return Draw((symbol,), (self._member(symbol),), law, self.plates)

    def _define(self, symbol: Basic, value: Expr) -> None:
        self.values = {**{old: replace(e, {symbol: value}) for old, e in self.values.items()}, symbol: value}

    def _symbol(self, letter: str) -> Dummy:
        self._symbols.add(symbol := Dummy(f"{letter}{next(self._serial)}", integer=True, nonnegative=True))
        return symbol

    def _group(self, rate: Expr) -> Expr:
        self.rates[group := self._symbol("u")] = tidy(rate)
        return group

    def _binomial(self, size: Expr, p: Expr) -> Expr:
        if size == 0:
            return size
        self._new.append(self._draw(symbol := self._symbol("k"), Binomial.of(n=size, p=p)))
        return symbol

    def _shares(self, total: Expr, rates: list[Expr]) -> list[Expr]:
        """Independent Poisson counts, given their total."""
        found: list[Expr] = []
        for k, rate in enumerate(rates[:-1]):
            left = Add(*rates[k:])
            chance = Generic(tidy(rate / left) if left != 0 else 0, simplified(relation(left, ">"), self.facts), 0)
            found.append(self._binomial(total - Add(*found), chance))
        return [*found, total - Add(*found)]
