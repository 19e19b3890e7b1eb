"""Questions about several members of a plate or a chain, put back as questions about single unknowns."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sympy import Add, Basic, Dummy, Eq, Expr, Mul, Piecewise, S, Sum, Tuple

from symbayes.algebra import collect, mentions, without
from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.chains.gaussian import GaussianPath
from symbayes.calculus.chains.path import Recurrence
from symbayes.calculus.conditions import simplified
from symbayes.calculus.densities import expressions_of
from symbayes.calculus.existence import added, unguarded
from symbayes.calculus.link import Link
from symbayes.calculus.matrices.links import standing_links
from symbayes.calculus.network import Coincidence, distinct_members, position, require_distinct
from symbayes.calculus.nodes import indicator, negation, ranges, relation, restricted, surface
from symbayes.calculus.plates import members, renamed_apart
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import summed
from symbayes.calculus.totals import Extreme, as_sum, law_of_total, opened, runs_once_over, totals
from symbayes.families import Bernoulli, Distribution, Gamma, Point
from symbayes.inference.expectation import over_link
from symbayes.special import (
    Element,
    Largest,
    Mean,
    Plate,
    Requirement,
    Smallest,
    Where,
    cases,
    free,
    nodes,
    over,
    replace,
)

if TYPE_CHECKING:
    from symbayes.inference.posterior import Posterior

MOST_STATES_ASKED = 6
_EXTREMES = (Largest, Smallest)
Moment = Callable[..., Expr]


def _plated(posterior: Posterior) -> frozenset[Basic]:
    return frozenset(link.unknown.symbol for link in posterior.chain.links if isinstance(link.unknown.node, Element))


def nonempty(posterior: Posterior, expression: Basic) -> list[Requirement]:
    """That each sum over unknowns has a term: the law of an empty one is not of the family."""
    sizes = [plate.size for total in totals(expression, _plated(posterior)) for plate in opened(total)[2]]
    sizes += [extreme.plate.size for extreme in totals(expression, _plated(posterior), _EXTREMES)]
    known = set(posterior.graph.symbols.values()) | free(expression)
    message = "a sum, mean or extreme of unknowns needs at least one term"
    rules = [Requirement(size, ">", 0, message) for size in sizes if free(size) <= known]
    return [rule for rule in rules if not posterior.scope.facts.holds(rule)]


def singled_out(posterior: Posterior, expression: Basic) -> tuple[Posterior, Basic] | None:
    """A posterior with an unknown for each state of a chain and each sum over a plate, and the expression in them.

    None where the expression needs neither, or where a sum has no named law.
    """
    links, work = posterior.chain.links, _Singling(posterior, expression)
    if not _plated(posterior):
        return None
    with suppress(Mismatch):
        for k, link in enumerate(links):
            if not work.is_open(links[k:]):
                break
            if link.unknown.symbol in free(work.pending):
                work.take(link)
        if work.expression != expression:
            posterior = posterior.assuming(*nonempty(posterior, expression))
            return posterior.extended(standing_links(work.laws, posterior.scope)), work.expression
    return None


class _Singling:
    """Walks along the links, children first, and draws a copy of each unknown that the expression depends on."""

    def __init__(self, posterior: Posterior, expression: Basic) -> None:
        self.scope, self.plated, self.expression = posterior.scope, _plated(posterior), expression
        self.laws: list[tuple[Basic, Distribution]] = []
        """Parents first."""

    @property
    def pending(self) -> Basic:
        return Tuple(self.expression, *(expressions_of(law) for _, law in self.laws))

    def is_open(self, links: tuple[Link, ...]) -> bool:
        involved = set(free(self.pending))
        for link in links:
            if link.unknown.symbol in involved:
                if isinstance(link.unknown.prior, Recurrence):
                    return True
                involved |= link.parents
        return any(True for _ in totals(self.pending, self.plated, (Sum, Mean, *_EXTREMES)))

    def _swap(self, swaps: dict[Basic, Basic]) -> None:
        self.expression = replace(self.expression, swaps)
        self.laws = [(symbol, law.map(lambda part: replace(part, swaps))) for symbol, law in self.laws]

    def take(self, link: Link) -> None:
        symbol = link.unknown.symbol
        sums = {total: as_sum(total) for total in totals(self.pending, frozenset((symbol,)))}
        names = {whole: Dummy(f"sum({symbol})", real=True) for _, whole in sums.values()}
        if any(mentions(whole, {copy for copy, _ in self.laws}) for whole in names):
            raise Mismatch
        self._swap({total: scale * names[whole] for total, (scale, whole) in sums.items()})
        if isinstance(link.unknown.prior, Recurrence):
            self._states(link.unknown.prior, link, names)
        elif link.named is None or link.variable.is_Matrix:
            raise Mismatch
        elif extreme := next(totals(self.pending, frozenset((symbol,)), _EXTREMES), None):
            self._extreme(link, extreme, is_alone=not names)
        elif names:
            self._total(link, names)
        else:
            for node in distinct_members(self.pending, link, self.scope) if link.unknown.plates else [symbol]:
                copy = Dummy(str(node), **link.variable.assumptions0)
                self._swap({node: copy})
                self.laws.insert(0, (copy, _law_at(link, node)))

    def _states(self, path: Recurrence, link: Link, names: dict[Expr, Basic]) -> None:
        states = sorted(members(self.pending, link.unknown.symbol), key=str)
        if any(len(members(whole, link.unknown.symbol)) != 1 for whole in names):
            raise Mismatch
        if len(states) + len(names) > MOST_STATES_ASKED or self.scope.varies(Tuple(*(s.indices[0] for s in states))):
            raise Mismatch
        if not free(Tuple(*states)) <= free(self.pending):
            raise Mismatch
        require_distinct(states, self.scope)
        names = {**{state: Dummy(str(state), **link.variable.assumptions0) for state in states}, **names}
        self._swap({state: names[state] for state in states})
        if isinstance(path, GaussianPath) and len(names) > 1:
            names = self._combined(names) or names
        earlier: list[tuple[Expr, Basic]] = []
        for quantity, name in names.items():
            if isinstance(law := path.law_given(quantity, earlier), Point):
                self._swap({name: law.args[0]})
            else:
                self.laws.insert(len(earlier), (name, law))
                earlier.append((quantity, name))

    def _combined(self, names: dict[Expr, Basic]) -> dict[Expr, Basic] | None:
        """One name for several, where they occur only in one linear combination."""
        symbols, whole = frozenset(names.values()), Dummy("combination", real=True)
        for node in nodes(self.pending):
            if not (node.is_Add or node.is_Relational) or not symbols <= free(node):
                continue
            terms = collect(node if node.is_Add else node.lhs - node.rhs, symbols)
            line = whole + terms.pop(S.One, S.Zero)
            swaps = {node: line if node.is_Add else relation(line, node.rel_op)}
            is_linear = terms.keys() == symbols and all(slope.is_Number for slope in terms.values())
            if is_linear and not mentions(replace(self.pending, swaps), symbols):
                self._swap(swaps)
                return {Add(*(terms[name] * quantity for quantity, name in names.items())): whole}
        return None

    def _extreme(self, link: Link, extreme: Basic, is_alone: bool) -> None:
        symbol, member, plate = link.unknown.symbol, extreme.body, extreme.plate
        if not (
            is_alone and isinstance(member, Element) and member.base == symbol and runs_once_over(member, (plate,))
        ):
            raise Mismatch
        law, name = _law_at(link, member), Dummy(f"extreme({symbol})", **link.variable.assumptions0)
        self._swap({extreme: name})
        if symbol in free(self.pending) or plate.variable in free(expressions_of(law)) or not law.continuous:
            raise Mismatch
        self.laws.insert(0, (name, Extreme(law, plate.size, isinstance(extreme, Largest))))

    def _total(self, link: Link, names: dict[Expr, Basic]) -> None:
        (whole, name), *others = names.items()
        found, (_, body, plates) = members(whole, link.unknown.symbol), opened(whole)
        if others or link.unknown.symbol in free(self.pending) or len(found) != 1:
            raise Mismatch
        if not runs_once_over(found[0], plates) or not free(found[0]) <= free(body):
            raise Mismatch
        law: Distribution
        if (restricted(body) or [None])[0] == 1:
            law, body = Bernoulli.of(p=over_link(link, body, self.scope)), link.variable
        else:
            law, body = _law_at(link, found[0]), replace(body, {found[0]: link.variable})
        law = law_of_total(law, body, link.variable, plates, link.scope.assuming(*ranges(plates)))
        traits = {"integer": law.discrete, "nonnegative": law.discrete, "positive": isinstance(law, Gamma)}
        typed = Dummy(name.name, real=True, **{trait: True for trait, holds in traits.items() if holds})
        self._swap({name: typed})
        self.laws.insert(0, (typed, law))


def _law_at(link: Link, node: Basic) -> Distribution:
    assert link.named is not None
    at = position(link, node) if link.unknown.plates else {}
    return link.named.map(lambda part: replace(part, at))


def where_spread(value: Expr, weight: Basic, wider: Posterior, posterior: Posterior) -> Expr:
    """An event can be settled by the mere fact that a new unknown has a density, which aᵀθ lacks where a is 0."""
    if not weight.has(Piecewise):
        return value
    laws = [link.unknown.prior for link in wider.chain.links[: -len(posterior.chain.links)]]
    message = "the event is about a function of the unknowns that does not vary at these values"
    rules = [
        Requirement(rule.left, ">", rule.right, message)
        for law in laws
        if law is not None and law.continuous
        for rule in law.requirements()
        # A formula in one unknown that holds its spread fails by itself where that is 0.
        if rule.relation == ">" and (len(laws) > 1 or not free(rule) <= free(value))
    ]
    return Where(value, *(r for r in rules if not (wider.scope.varies(r) or posterior.scope.facts.holds(r))))


def moment(posterior: Posterior, plain: Moment, *sides: Expr) -> Expr:
    """`plain(posterior, *sides)`, a moment that is linear in each side, where the sides may hold sums and states."""
    try:
        if found := singled_out(posterior, Tuple(*sides)):
            return where_spread(plain(found[0], *found[1]), found[1], found[0], posterior)
        for k in range(len(sides)):
            if (value := _term_by_term(posterior, plain, sides, k)) is not None:
                return value
        return plain(posterior, *sides)
    except Coincidence as tie:
        first, second = tie.indices
        merged = [
            side for pair in (tie.indices, tie.indices[::-1]) if (side := _merged(posterior, sides, *pair)) != sides
        ]
        same, apart = (relation(first, operator, second) for operator in ("==", "!="))
        merged = [side for side in merged if _count(posterior, side) < _count(posterior, sides)]
        if not merged or posterior.scope.facts.signs(first - second) == {0}:
            raise
        together = moment(posterior.assuming(same), plain, *merged[0])
        return cases((together, same), (moment(posterior.assuming(apart), plain, *sides), True))


def _count(posterior: Posterior, sides: tuple[Expr, ...]) -> int:
    return sum(len(members(Tuple(*sides), symbol)) for symbol in _plated(posterior))


def _merged(posterior: Posterior, sides: tuple[Expr, ...], old: Expr, new: Expr) -> tuple[Expr, ...]:
    found = [member for symbol in _plated(posterior) for member in members(Tuple(*sides), symbol)]
    swaps = {m: Element(m.base, *(new if index == old else index for index in m.indices)) for m in found}
    return tuple(replace(side, swaps) for side in sides)


def _term_by_term(posterior: Posterior, plain: Moment, sides: tuple[Expr, ...], k: int) -> Expr | None:
    """Takes the moment inside the sums that are factors of one side."""
    wholes = set(totals(sides[k], _plated(posterior)))
    parts, rest = [], []
    for function, coefficient in collect(sides[k], posterior.scope.unknowns).items() if wholes else ():
        powers = (factor.as_base_exp() for factor in Mul.make_args(function))
        total, order = next(((b, e) for b, e in powers if b in wholes and e.is_Integer and e > 0), (None, 0))
        if total is None:
            rest.append(coefficient * function)
            continue
        scale, body, plates = opened(total)
        fresh, plates = renamed_apart(plates)
        term = replace(body, fresh) * total ** (order - 1) * without(function, total**order)
        value = moment(posterior.assuming(*ranges(plates)), plain, *sides[:k], term, *sides[k + 1 :])
        parts.append(coefficient * scale * _sum_of_moments(posterior, value, plates))
    if parts and rest:
        parts.append(moment(posterior, plain, *sides[:k], Add(*rest), *sides[k + 1 :]))
    return added(parts, posterior.scope) if parts else None


def _sum_of_moments(posterior: Posterior, value: Expr, plates: tuple[Plate, ...]) -> Expr:
    """The sum is finite where every term is, and is infinite only where no two diverge in opposite directions."""
    value, existence = unguarded(value, posterior.scope.assuming(*ranges(plates)))
    for k, plate in reversed(list(enumerate(plates))):
        value = _with_tie_apart(value, plate, posterior.scope.assuming(*ranges(plates[:k])))
    return existence.map(lambda side: _throughout(side, plates, posterior.scope)).around(value)


def _throughout(condition: Basic, plates: tuple[Plate, ...], scope: Scope) -> Basic:
    """That a condition holds for every index, as it does where there is none."""
    if condition is S.true:
        return condition
    if mentions(Tuple(condition, *(plate.size for plate in plates)), {plate.variable for plate in plates}):
        return relation(over(Sum, indicator(negation(condition)), *reversed(plates)), "==")
    return condition | simplified(relation(Mul(*(plate.size for plate in plates)), "=="), scope.facts)


def _with_tie_apart(value: Expr, plate: Plate, scope: Scope) -> Expr:
    """Σₖ (A if k = j, else B) is A − B at k = j, plus Σₖ B."""
    ties = [node for node in surface(value, frozenset((plate.variable,))) if isinstance(node, Eq)]
    if len(ties) == 1 and plate.variable in ties[0].args:
        place = ties[0].lhs + ties[0].rhs - plate.variable
        inside = scope.facts.at_most(plate.lower, place) and scope.facts.at_most(place, plate.upper)
        if inside and place.is_integer and plate.variable not in free(place):
            on, off = (replace(value, {ties[0]: side}) for side in (S.true, S.false))
            return replace(on - off, {plate.variable: place}) + summed(off, (plate,), scope)
    return summed(value, (plate,), scope)
