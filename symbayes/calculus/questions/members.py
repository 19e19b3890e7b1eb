"""Questions about several members of a plate or a chain, put back as questions about single unknowns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace as updated

from sympy import Add, Basic, Dummy, Eq, Expr, Mul, Piecewise, S, Tuple

from symbayes.algebra import collect, mentions, without
from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.existence import added, unguarded
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.matrices.conditional import new_conditionals
from symbayes.calculus.nodes import ranges, relation, surface
from symbayes.calculus.plates import members, renamed_apart
from symbayes.calculus.positions import Coincidence, distinct_members, law_at, require_distinct
from symbayes.calculus.questions.cumulants import by_cumulants
from symbayes.calculus.questions.networks import over_network
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.rules.scans.gaussian import GaussianPath
from symbayes.calculus.rules.scans.path import Recurrence
from symbayes.calculus.rules.totals import Sample
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import summed
from symbayes.calculus.totals import EXTREMES, LOOPS, as_sum, opened, throughout, totals
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.families import Distribution, Point
from symbayes.special import (
    Element,
    Plate,
    Requirement,
    Where,
    cases,
    free,
    nodes,
    replace,
)

MOST_STATES_ASKED = 6
Moment = Callable[..., Reduction]


def _plated(trace: Trace) -> frozenset[Basic]:
    return frozenset(
        conditional.unknown.symbol
        for conditional in trace.conditionals
        if isinstance(conditional.unknown.node, Element)
    )


def nonempty(trace: Trace, expression: Basic) -> list[Requirement]:
    """That each sum over unknowns has a term: the law of an empty one is not of the family."""
    if not _plated(trace):
        return []
    sizes = [plate.size for total in totals(expression, _plated(trace)) for plate in opened(total)[2]]
    sizes += [extreme.plate.size for extreme in totals(expression, _plated(trace), EXTREMES)]
    indices = {symbol for node in nodes(expression) for symbol in getattr(node, "bound_symbols", ())}
    message = "a sum, mean or extreme of unknowns needs at least one term"
    rules = [Requirement(size, ">", 0, message) for size in sizes if free(size).isdisjoint(indices)]
    return [rule for rule in rules if not trace.supports.facts.holds(rule)]


def singled_out(trace: Trace, expression: Basic) -> Reduction | NoMatch:
    """The expression in new unknowns, one for each state of a chain and each sum over a plate that has a named law."""
    if not _plated(trace):
        return NoMatch()
    conditionals, work = trace.conditionals, _Singling(trace, expression)
    try:
        for k, conditional in enumerate(conditionals):
            if not work.is_open(conditionals[k:]):
                break
            if conditional.unknown.symbol in free(work.pending):
                work.take(conditional)
    except Mismatch:
        return NoMatch(f"a function of a whole plate in {expression} has no named law")
    if work.expression == expression:
        return NoMatch()
    rules = [*nonempty(trace, expression), *(r for r in work.conditions if not trace.supports.facts.holds(r))]
    new = new_conditionals(work.laws, (trace := trace.assuming(*rules)).supports)
    wider = updated(trace.extended(new), definitions=tuple(work.meanings.items()))
    return Reduction("single out", expression, work.expression, wider, tuple(new), tuple(rules))


class _Singling:
    """Walks along the conditionals, children first, and draws a copy of each unknown that the expression depends on."""

    def __init__(self, trace: Trace, expression: Basic) -> None:
        self.scope, self.plated, self.expression = trace.supports, _plated(trace), expression
        self.laws: list[tuple[Basic, Distribution]] = []
        """Parents first."""
        self.meanings: dict[Basic, Basic] = {}
        """What each new unknown stands for."""
        self.conditions: list[Requirement] = []

    @property
    def pending(self) -> Basic:
        return Tuple(self.expression, *(expressions_of(law) for _, law in self.laws))

    def is_open(self, conditionals: tuple[Conditional, ...]) -> bool:
        involved = set(free(self.pending))
        for conditional in conditionals:
            if conditional.unknown.symbol in involved:
                if isinstance(conditional.unknown.prior, Recurrence):
                    return True
                involved |= conditional.parents
        return any(True for _ in totals(self.pending, self.plated, LOOPS))

    def _swap(self, swaps: dict[Basic, Basic]) -> None:
        self.expression = replace(self.expression, swaps)
        self.meanings |= {new: self.meanings.pop(old, old) for old, new in swaps.items() if new.is_Dummy}
        self.laws = [(symbol, law.map(lambda part: replace(part, swaps))) for symbol, law in self.laws]

    def take(self, conditional: Conditional) -> None:
        symbol = conditional.unknown.symbol
        if isinstance(conditional.unknown.prior, Recurrence):
            self._states(conditional.unknown.prior, conditional)
        elif conditional.named is None or conditional.variable.is_Matrix:
            raise Mismatch
        elif any(True for _ in totals(self.pending, frozenset((symbol,)), LOOPS)):
            self._summarise(conditional, conditional.named)
        else:
            for node in distinct_members(self.pending, conditional, self.scope):
                copy = Dummy(str(node), **conditional.variable.assumptions0)
                self._swap({node: copy})
                self.laws.insert(0, (copy, law_at(conditional, node)))

    def _states(self, path: Recurrence, conditional: Conditional) -> None:
        symbol = conditional.unknown.symbol
        sums = {total: as_sum(total) for total in totals(self.pending, frozenset((symbol,)))}
        names = {whole: Dummy(f"sum({symbol})", real=True) for _, whole in sums.values()}
        if any(mentions(whole, {copy for copy, _ in self.laws}) for whole in names):
            raise Mismatch
        self._swap({total: scale * names[whole] for total, (scale, whole) in sums.items()})
        self.meanings |= {name: whole for whole, name in names.items()}
        states = sorted(members(self.pending, conditional.unknown.symbol), key=str)
        if any(len(members(whole, conditional.unknown.symbol)) != 1 for whole in names):
            raise Mismatch
        if len(states) + len(names) > MOST_STATES_ASKED or self.scope.varies(Tuple(*(s.indices[0] for s in states))):
            raise Mismatch
        if not free(Tuple(*states)) <= free(self.pending):
            raise Mismatch
        require_distinct(states, self.scope)
        names = {**{state: Dummy(str(state), **conditional.variable.assumptions0) for state in states}, **names}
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
                self.meanings[whole] = Add(*(terms[name] * quantity for quantity, name in names.items()))
                return {self.meanings[whole]: whole}
        return None

    def _summarise(self, conditional: Conditional, law: Distribution) -> None:
        found = Sample(conditional.unknown.node, law, conditional.scope).summary(self.pending)
        if found is None or mentions(Tuple(*found.meanings.values()), {copy for copy, _ in self.laws}):
            raise Mismatch
        self.expression = found(self.expression)
        self.laws = [*found.laws.items(), *((symbol, law.map(found)) for symbol, law in self.laws)]
        self.meanings |= found.meanings
        self.conditions += found.conditions


def where_spread(value: Expr, weight: Basic, wider: Trace, trace: Trace) -> Expr:
    """An event can be settled by the mere fact that a new unknown has a density, which aᵀθ lacks where a is 0."""
    if not weight.has(Piecewise):
        return value
    laws = [conditional.unknown.prior for conditional in wider.conditionals[: -len(trace.conditionals)]]
    message = "the event is about a function of the unknowns that does not vary at these values"
    rules = [
        Requirement(rule.left, ">", rule.right, message)
        for law in laws
        if law is not None and law.continuous
        for rule in law.requirements()
        # A formula in one unknown that holds its spread fails by itself where that is 0.
        if rule.relation == ">" and (len(laws) > 1 or not free(rule) <= free(value))
    ]
    return Where(value, *(r for r in rules if not (wider.supports.varies(r) or trace.supports.facts.holds(r))))


def moment(trace: Trace, plain: Moment, *sides: Expr) -> Reduction:
    """`plain(trace, *sides)`, a moment that is linear in each side, where the sides may hold sums and states."""
    return over_network(trace, Tuple(*sides), lambda each: _moment(each, plain, *sides))


def _moment(trace: Trace, plain: Moment, *sides: Expr) -> Reduction:
    work, whole = Working(trace), Tuple(*sides)
    if choice := next((node for node in nodes(whole) if _may_be_datum(node, whole, trace)), None):
        (datum, seen), (unknown, _) = choice.args
        known, otherwise = (work(moment(trace, plain, *replace(whole, {choice: x}))) for x in (datum, unknown))
        return work.gives("settled cases", whole, cases((known, seen), (otherwise, True)))
    try:
        found = singled_out(trace, whole)
        further = [] if isinstance(found, NoMatch) else [r for r in found.conditions if r not in nonempty(trace, whole)]
        # Cumulants need no law, and so hold for a sample of one too.
        if len(sides) == 1 and (further or not found):
            other = by_cumulants(trace, sides[0], lambda inner, weight: moment(inner, plain, weight))
            if isinstance(other, Reduction):
                return other
        if isinstance(found, Reduction):
            value = Where(work(plain(found.trace, *work(found))), *further)
            return work.gives("single out", whole, where_spread(value, found.after, found.trace, trace))
        for k in range(len(sides)):
            if isinstance(found := _term_by_term(trace, plain, sides, k), Reduction):
                return found
        return plain(trace, *sides)
    except Coincidence as tie:
        first, second = tie.indices
        merged = (_merged(trace, sides, *pair) for pair in (tie.indices, tie.indices[::-1]))
        fewer = next((each for each in merged if _count(trace, each) < _count(trace, sides)), None)
        if fewer is None or trace.supports.facts.signs(first - second) == {0}:
            raise
        same, apart = (relation(first, operator, second) for operator in ("==", "!="))
        work = Working(trace)
        together, distinct = (
            work(_moment_if((c,), trace, plain, *each)) for c, each in ((same, fewer), (apart, sides))
        )
        return work.gives("cases", whole, cases((together, same), (distinct, True)))


def _may_be_datum(node: Basic, whole: Basic, trace: Trace) -> bool:
    """Such as a member of a partly observed plate. Its datum may not exist, so it must stay inside its own branch."""
    if not (node.is_Piecewise and len(node.args) == 2 and node.args[1].cond is S.true and trace.scope.varies(node)):
        return False
    first = node.args[0]
    return first.expr.has(Element) and not trace.scope.varies(first) and free(node) <= free(whole)


def _moment_if(facts: tuple[Basic, ...], trace: Trace, plain: Moment, *sides: Expr) -> Reduction:
    found = moment(trace.assuming(*facts), plain, *sides)
    return updated(found, conditions=(*facts, *found.conditions))


def _count(trace: Trace, sides: tuple[Expr, ...]) -> int:
    return sum(len(members(Tuple(*sides), symbol)) for symbol in _plated(trace))


def _merged(trace: Trace, sides: tuple[Expr, ...], old: Expr, new: Expr) -> tuple[Expr, ...]:
    found = [member for symbol in _plated(trace) for member in members(Tuple(*sides), symbol)]
    swaps = {m: Element(m.base, *(new if index == old else index for index in m.indices)) for m in found}
    return tuple(replace(side, swaps) for side in sides)


def _term_by_term(trace: Trace, plain: Moment, sides: tuple[Expr, ...], k: int) -> Reduction | NoMatch:
    """Takes the moment inside the sums that are factors of one side."""
    wholes = set(totals(sides[k], _plated(trace)))
    work, parts, rest = Working(trace), [], []
    for function, coefficient in collect(sides[k], trace.supports.unknowns).items() if wholes else ():
        powers = (factor.as_base_exp() for factor in Mul.make_args(function))
        total, order = next(((b, e) for b, e in powers if b in wholes and e.is_Integer and e > 0), (None, 0))
        if total is None:
            rest.append(coefficient * function)
            continue
        scale, body, plates = opened(total)
        fresh, plates = renamed_apart(plates)
        term = replace(body, fresh) * total ** (order - 1) * without(function, total**order)
        value = work(_moment_if(tuple(ranges(plates)), trace, plain, *sides[:k], term, *sides[k + 1 :]))
        parts.append(coefficient * scale * _sum_of_moments(trace, value, plates))
    if parts and rest:
        parts.append(work(moment(trace, plain, *sides[:k], Add(*rest), *sides[k + 1 :])))
    return work.gives("linearity", Tuple(*sides), added(parts, trace.supports)) if parts else NoMatch()


def _sum_of_moments(trace: Trace, value: Expr, plates: tuple[Plate, ...]) -> Expr:
    """The sum is finite where every term is, and is infinite only where no two diverge in opposite directions."""
    value, existence = unguarded(value, trace.supports.assuming(*ranges(plates)))
    for k, plate in reversed(list(enumerate(plates))):
        value = _with_tie_apart(value, plate, trace.supports.assuming(*ranges(plates[:k])))
    return existence.map(lambda side: throughout(side, plates, trace.supports)).around(value)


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
