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
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.rules.unrolling import parents_first
from symbayes.families import Binomial, Distribution, Poisson, Transformed
from symbayes.model.structure import Draw, Graph
from symbayes.special import Generic, free, replace


def thin(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """For a model that thins a sum of counts, or thins one count twice. A single thinning has a named posterior."""
    if not any(type(draw.law) is Binomial for draw in graph.draws):
        return NoMatch()
    needed, bearing = set(graph.observed), list[Draw]()
    for draw in reversed(graph.draws):
        if not needed.isdisjoint(draw.symbols):
            bearing.insert(0, draw)
            needed |= free(expressions_of(draw.law))
    latent = [d for d in bearing if type(d.law) in (Poisson, Binomial) and d.nodes[0] in graph.random - graph.observed]
    counts = frozenset(draw.symbols[0] for draw in latent)
    thinnings = [d for d in bearing if type(d.law) is Binomial and mentions(_size(d), counts)]
    sources = [draw for draw in latent if type(draw.law) is Poisson]
    thinned = [symbol for draw in thinnings for symbol in free(_size(draw)) & counts]
    others = [d.law.parameters["p"] if d in thinnings else expressions_of(d.law) for d in bearing]
    others += [
        *(e.condition for e in graph.events),
        *(d.value for d in graph.definitions if d.symbol in graph.observed),
    ]
    terms = [pair for draw in thinnings for pair in collect(_size(draw), counts).items() if pair[0] is not S.One]
    if (
        len(thinned) == len(set(thinned)) == len(thinnings)
        or all(draw.symbols[0].is_Dummy or draw.symbols[0] not in thinned for draw in sources)
        or mentions(Tuple(*others), counts)
        or not all(term in counts and weight.is_Integer for term, weight in terms)
    ):
        return NoMatch()
    places = {draw.symbols[0]: place for place, draw in enumerate(bearing)}

    def turn(draw: Draw) -> tuple[int, bool]:
        """A datum is taken as soon as its size is known, before that is split for any other purpose."""
        is_datum = draw.symbols[0] in graph.observed and not draw.plates
        return max(places.get(s, 0) for s in (free(_size(draw)) if is_datum else draw.symbols)), is_datum

    population, thinnings = _Population(graph, sources), sorted(thinnings, key=turn)
    for k, draw in enumerate(thinnings):
        population.merge([population.written(_size(later)) for later in thinnings[k:]])
        if draw.plates:
            break
        population.thin(draw)
    return Restatement("thin", graph, population.restated(), population.written) if population.values else NoMatch()


def _size(draw: Draw) -> Expr:
    return draw.law.parameters["n"]


class _Population:
    """The model's counts as sums of independent Poisson groups and of bounded counts."""

    def __init__(self, graph: Graph, sources: list[Draw]) -> None:
        self.graph, self.facts = graph, Facts(graph.assumptions)
        self.draws = [draw for draw in graph.draws if draw not in sources]
        self.rates: dict[Basic, Expr] = {draw.symbols[0]: draw.law.parameters["rate"] for draw in sources}
        self.values: dict[Basic, Expr] = {}
        """Of each count that has been replaced."""
        self._serial = count(1)

    def written(self, expression: Basic) -> Basic:
        return replace(expression, self.values)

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
        size, p, node = self.written(_size(draw)), draw.law.parameters["p"], draw.nodes[0]
        if not (groups := [group for group in self.rates if group in Add.make_args(size)]):
            return
        self.draws.remove(draw)
        rates, rest = [self.rates.pop(group) for group in groups], size - Add(*groups)
        if draw.symbols[0] in self.graph.observed:
            # Drawing those that are missed leaves the next size with one unknown: the datum plus the missed.
            again = rest - self._binomial(rest, 1 - p)
            law: Distribution = Poisson.of(rate=tidy(p * Add(*rates)))
            self.draws.append(updated(draw, law=Transformed.linear(law, S.One, again, True) if again != 0 else law))
            kept = self._shares(node - again, rates)
        else:
            kept = [self._group(p * rate) for rate in rates]
            self._define(node, Add(*kept, self._binomial(rest, p)))
        for group, rate, part in zip(groups, rates, kept, strict=True):
            self._define(group, part + self._group((1 - p) * rate))

    def restated(self) -> Graph:
        draws = [updated(d, law=d.law.map(self.written)) for d in self.draws]
        draws += [Draw((group,), (group,), Poisson.of(rate=rate)) for group, rate in self.rates.items()]
        return updated(self.graph, draws=parents_first(draws, self.graph))

    def _define(self, symbol: Basic, value: Expr) -> None:
        self.values = {**{old: replace(e, {symbol: value}) for old, e in self.values.items()}, symbol: value}

    def _symbol(self, letter: str) -> Dummy:
        return Dummy(f"{letter}{next(self._serial)}", integer=True, nonnegative=True)

    def _group(self, rate: Expr) -> Expr:
        self.rates[group := self._symbol("u")] = tidy(rate)
        return group

    def _binomial(self, size: Expr, p: Expr) -> Expr:
        if size == 0:
            return size
        symbol = self._symbol("k")
        self.draws.append(Draw((symbol,), (symbol,), Binomial.of(n=size, p=p)))
        return symbol

    def _shares(self, total: Expr, rates: list[Expr]) -> list[Expr]:
        """Independent Poisson counts, given their total."""
        found: list[Expr] = []
        for k, rate in enumerate(rates[:-1]):
            left = Add(*rates[k:])
            chance = Generic(tidy(rate / left) if left != 0 else 0, simplified(relation(left, ">"), self.facts), 0)
            found.append(self._binomial(total - Add(*found), chance))
        return [*found, total - Add(*found)]
