"""The law of a sum, a mean or an extreme over a plate whose members are independent, given their parents."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import reduce
from typing import Any

from sympy import Basic, Dummy, Expr, S, Sum, Symbol, Tuple
from sympy.utilities.iterables import sift

from symbayes.algebra import Facts, coefficients, is_zero, mentions, tidy
from symbayes.calculus.factors.densities import expressions_of, support_of
from symbayes.calculus.matrices.conditional import new_conditionals
from symbayes.calculus.nodes import ranges, restricted
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, summed
from symbayes.calculus.totals import EXTREMES, LOOPS, Statistics, as_sum, opened, runs_once_over, totals
from symbayes.errors import UnsupportedError
from symbayes.families import (
    Bernoulli,
    Binomial,
    Cauchy,
    ChiSquared,
    Distribution,
    Exponential,
    Family,
    Gamma,
    Geometric,
    NegativeBinomial,
    Normal,
    Poisson,
    Support,
)
from symbayes.model.structure import Draw, Graph
from symbayes.special import (
    Element,
    Expm1,
    Largest,
    Mean,
    Plate,
    Requirement,
    free,
    nodes,
    over,
    power,
    rebuild,
    replace,
    rewrite,
)

ADDING = {Normal: (0, 1), Cauchy: (0, 1), Poisson: (0,), Gamma: (0,), Binomial: (0,), NegativeBinomial: (0,)}
"""The places of the parameters that add up in a sum, which stays in the family if its terms share the others."""


@dataclass(frozen=True)
class Summary:
    """Independent statistics that stand in for a plate."""

    laws: dict[Basic, Distribution]
    meanings: dict[Basic, Basic]
    swaps: dict[Basic, Basic]
    """Each loop over the plate, written in the statistics."""
    conditions: tuple[Requirement, ...] = ()

    def __call__(self, expression: Basic) -> Basic:
        written = replace(expression, self.swaps)
        if len(self.laws) == 1 or written == expression:
            return written
        # Σx² − (Σx)²/n has to come out as the scatter alone.
        return rewrite(written, lambda node, parts: (tidy if node.is_Add else S)(rebuild(node, parts)))


@dataclass(frozen=True)
class Sample:
    """The members of a sequence, each with the law at its own indices."""

    node: Basic
    law: Distribution
    scope: Scope
    name: Callable[..., Basic] = Dummy
    """Makes the symbol of a statistic from a name and traits."""

    def summary(self, expression: Basic) -> Summary | None:
        """None unless the expression sees the plate only through statistics whose law is known."""
        symbol = self.node.args[0]
        loops = list(totals(expression, frozenset((symbol,)), LOOPS))
        if not loops or symbol in free(replace(expression, dict.fromkeys(loops, Dummy()))):
            return None
        if any(isinstance(loop, EXTREMES) for loop in loops):
            return None if loops[1:] else self._extreme(loops[0])
        sums = {loop: as_sum(loop) for loop in loops}
        if len(wholes := {whole for _, whole in sums.values()}) == 1 and (found := self._total(*wholes)):
            return updated(found, swaps={loop: scale * found.swaps[whole] for loop, (scale, whole) in sums.items()})
        if (parts := Statistics.of(Tuple(*loops), symbol, self.scope)) is None:
            return None
        plain = {name: over(Sum, body, parts.plate) for name, body in parts.bodies.items()}
        found = self._total(*plain.values()) if len(plain) == 1 else self._mean_and_scatter(parts)
        if found is None:
            return None
        written = replace(parts.written, {name: found.swaps[whole] for name, whole in plain.items()})
        return updated(found, swaps=dict(zip(loops, written, strict=True)))

    def _at(self, member: Basic) -> Distribution:
        place = dict(zip(indices_of(self.node), indices_of(member), strict=True))
        return self.law.map(lambda part: replace(part, place))

    def _named(self, letter: str, law: Distribution, meaning: Basic, **traits: Any) -> Summary:
        statistic = self.name(f"{letter}_{self.node.args[0]}", **{"real": True, **traits})
        return Summary({statistic: law}, {statistic: meaning}, {meaning: statistic})

    def _extreme(self, extreme: Basic) -> Summary | None:
        member, plate = extreme.body, extreme.plate
        if not (isinstance(member, Element) and member.base == self.node.args[0] and runs_once_over(member, (plate,))):
            return None
        if plate.variable in free(expressions_of(law := self._at(member))) or not (law.continuous or law.on_integers):
            return None
        law = Extreme(law, plate.size, isinstance(extreme, Largest))
        return self._named("T", law, extreme, **member.base.assumptions0)

    def _total(self, whole: Expr) -> Summary | None:
        (member, *others), (_, body, plates) = members(whole, self.node.args[0]), opened(whole)
        if others or not runs_once_over(member, plates) or not free(member) <= free(body):
            return None
        variable, scope = Dummy("x", **member.base.assumptions0), self.scope.assuming(*ranges(plates))
        law, body = self._at(member), replace(body, {member: variable})
        if (restricted(body) or [None])[0] == 1:
            (alone,) = new_conditionals([(variable, law)], scope)
            law, body = Bernoulli.of(p=alone.average(body)), variable
        if (total := _law_of_total(_law_of_term(law, body, variable, scope), plates, scope)) is None:
            return None
        traits = {"integer": total.discrete, "nonnegative": total.discrete, "positive": isinstance(total, Gamma)}
        return self._named("T", total, whole, **{trait: True for trait, holds in traits.items() if holds})

    def _mean_and_scatter(self, parts: Statistics) -> Summary | None:
        """The sum of a normal sample is independent of its sum of squares about the mean."""
        x, plate, law = parts.member, parts.plate, self._at(parts.member)
        is_alike = isinstance(law, Normal) and plate.variable not in free(expressions_of(law))
        if not is_alike or set(parts.bodies.values()) != {x, x**2} or not (first := self._total(over(Sum, x, plate))):
            return None
        (total,), spread = first.laws, Gamma.of(shape=(plate.size - 1) / 2, rate=1 / (2 * law.parameters["var"]))
        second = self._named("S", spread, over(Sum, (x - total / plate.size) ** 2, plate), positive=True)
        squares = {over(Sum, x**2, plate): next(iter(second.laws)) + total**2 / plate.size}
        rule = Requirement(plate.size, ">", 1, "the scatter of a sample needs at least two members")
        return Summary(first.laws | second.laws, first.meanings | second.meanings, first.swaps | squares, (rule,))


class Summarising:
    """A model in which each plate that is seen only through statistics with a known law gives way to them."""

    def __init__(self, graph: Graph, question: Basic = S.Zero, whole: frozenset[Basic] = frozenset()) -> None:
        """The `whole` plates stay."""
        self.graph = graph
        self.summaries: list[Summary] = []
        plates = [draw for draw in graph.draws if isinstance(draw.nodes[0], Element) and draw.law.normalised]
        for draw in reversed(plates):
            if draw.plates and draw.symbols[0] not in graph.observed | whole:
                self._take(draw.symbols[0], self.expression(question))

    def _take(self, symbol: Basic, question: Basic) -> None:
        graph = self.graph
        (draw, *others), rest = sift(graph.draws, lambda each: symbol in each.symbols, binary=True)
        observed = [each.value for each in graph.definitions if each.symbol in graph.observed]
        uses = Tuple(question, *observed, *(e.condition for e in graph.events), *(expressions_of(d.law) for d in rest))
        loops = Tuple(*totals(uses, frozenset((symbol,)), LOOPS))
        is_chain = others or symbol in free(expressions_of(draw.law))
        # A statistic that changes along another plate is not one unknown.
        if is_chain or not loops or mentions(loops, {plate.variable for plate in graph.plates}):
            return
        bounds = (bound for d in graph.draws for node in d.nodes for bound in support_of(d.law, node, d.law.continuous))
        scope = Scope(Facts([*graph.assumptions, *bounds]), graph.random - graph.observed)
        if (found := Sample(draw.nodes[0], draw.law, scope, self._name).summary(uses)) is None:
            return
        self.summaries.append(found)
        new = [Draw((statistic,), (statistic,), law) for statistic, law in found.laws.items()]
        draws = [part for d in graph.draws for part in (new if d is draw else [updated(d, law=d.law.map(found))])]
        message = "a sum, mean or extreme of unknowns needs at least one term"
        sizes = [plate.size for loop in loops for plate in opened(loop)[2] or [loop.plate]]
        self.graph = updated(
            graph,
            draws=tuple(draws),
            events=tuple(updated(event, condition=found(event.condition)) for event in graph.events),
            definitions=tuple(updated(each, value=found(each.value)) for each in graph.definitions),
            requirements=(*graph.requirements, *(Requirement(n, ">", 0, message) for n in sizes), *found.conditions),
        )

    def _name(self, name: str, **traits: Any) -> Symbol:
        return self._name(f"{name}1", **traits) if name in self.graph.symbols else Symbol(name, **traits)

    def expression(self, expression: Basic) -> Basic:
        return reduce(lambda so_far, summary: summary(so_far), self.summaries, expression)


def summarise(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """For a model that observes a statistic of a plate of unknowns, or draws something from one."""
    work = Summarising(graph)
    gone = graph.random - work.graph.random

    def translate(expression: Basic) -> Basic:
        if mentions(written := work.expression(expression), gone):
            raise UnsupportedError(f"{expression} needs the members of a plate, of which only a statistic has a law")
        return written

    return Restatement("summarise", graph, work.graph, translate) if work.summaries else NoMatch()


def _law_of_total(term: Distribution | None, plates: Plates, scope: Scope) -> Distribution | None:
    if not isinstance(term, Family) or (adding := ADDING.get(type(term))) is None:
        return None
    if mentions(Tuple(*(p for k, p in enumerate(term.args) if k not in adding)), {p.variable for p in plates}):
        return None
    pairs = enumerate(term.parameters.items())
    return type(term).of(
        **{name: _as_means(summed(p, plates, scope), term, scope) if k in adding else p for k, (name, p) in pairs}
    )


class Extreme(Distribution):
    """The largest or the smallest of several independent draws from one law, which is continuous or on the integers."""

    family, latex_name = "Density", r"\pi"

    def __init__(self, law: Distribution, count: Expr, is_largest: bool) -> None:
        self.parameters = {"largest_of" if is_largest else "smallest_of": law, "count": count}
        self.law, self.count, self.is_largest = law, count, is_largest

    @property
    def discrete(self) -> bool:
        return self.law.discrete

    @property
    def support(self) -> Support:
        return self.law.support

    def _within(self, x: Expr) -> Expr:
        """The chance that one draw does not pass x."""
        return self.law._cdf(x) if self.is_largest else self.law._sf(x)

    def density(self, x: Expr) -> Expr:
        if self.law.continuous:
            return self.count * self.law.density(x) * power(self._within(x), self.count - 1)
        tail = self.law.under(()).cdf if self.is_largest else self.law.under(()).sf
        reached, passed = map(tail, (x, x - 1) if self.is_largest else (x - 1, x))
        # aⁿ − bⁿ, with the factor a − b taken out, so that nothing cancels in a far tail.
        j = Dummy("j", integer=True, nonnegative=True)
        ways = over(Sum, power(reached, j) * power(passed, self.count - 1 - j), (j, S.Zero, self.count - 1))
        return self.law.density(x) * ways

    def _passed(self, x: Expr) -> Expr:
        return -Expm1(self.count * (self.law.logcdf(x) if self.is_largest else self.law.logsf(x)))

    def _cdf(self, x: Expr) -> Expr:
        return power(self._within(x), self.count) if self.is_largest else self._passed(x)

    def _sf(self, x: Expr) -> Expr:
        return self._passed(x) if self.is_largest else power(self._within(x), self.count)


def _as_means(total: Expr, law: Distribution, scope: Scope) -> Expr:
    """A normal law's other terms speak of the sample mean, so this one does too, and they can be gathered."""
    sums = [node for node in nodes(total) if isinstance(node, Sum) and isinstance(node.function, (Element, Mean))]
    plain = [(node, Plate(*node.limits[0])) for node in sums if len(node.limits) == 1 and not scope.varies(node)]
    swaps = {node: plate.size * Mean(node.function, plate) for node, plate in plain}
    return replace(total, swaps) if isinstance(law, Normal) else total


def _law_of_term(law: Distribution, body: Expr, variable: Basic, scope: Scope) -> Distribution | None:
    """In the family that sums stay in."""
    if isinstance(law, Bernoulli):
        law = Binomial.of(n=S.One, p=law.args[0])
    elif isinstance(law, Geometric):
        law = NegativeBinomial.of(r=S.One, p=law.args[0])
    elif isinstance(law, Exponential):
        law = Gamma.of(shape=S.One, rate=law.args[0])
    elif isinstance(law, ChiSquared):
        law = Gamma.of(shape=law.args[0] / 2, rate=S.Half)
    if body == variable:
        return law
    found = coefficients(body, variable, 2) or []
    if isinstance(law, Normal) and len(found) == 2:
        return Normal.of(mean=found[0] + found[1] * law.args[0], var=found[1] ** 2 * law.args[1])
    if isinstance(law, Cauchy) and len(found) == 2 and (sign := scope.facts.direction(found[1])):
        return Cauchy.of(loc=found[0] + found[1] * law.args[0], scale=sign * found[1] * law.args[1])
    if isinstance(law, Gamma) and len(found) == 2 and found[0] == 0 and scope.facts.positive(found[1]):
        return Gamma.of(shape=law.args[0], rate=law.args[1] / found[1])
    if isinstance(law, Normal) and len(found) == 3 and scope.facts.positive(found[2]):
        mean, variance = law.args
        if is_zero(found[1] + 2 * found[2] * mean) and is_zero(found[0] - found[2] * mean**2):
            return Gamma.of(shape=S.Half, rate=tidy(1 / (2 * found[2] * variance)))
    return None
