"""The expected log density as a function of one member of a plate, with the other members at their expectations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sympy import Add, Basic, Dummy, Expr, Max, Min, Mul, Or, S, Sum, Tuple

from symbayes.algebra import Facts, collect, mentions, without
from symbayes.algebra.matrices import Mismatch, normalised
from symbayes.calculus.expectations.means import Expectations, Inseparable, as_vector, label_value, monomials, stand_in
from symbayes.calculus.expectations.terms import Term, alike, occurrences
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.nodes import indicator, ranges, relation
from symbayes.calculus.plates import Meeting, indices_of
from symbayes.calculus.sums import Plates
from symbayes.special import Element, Plate, cases, free, nodes, replace
from symbayes.special.held import extremum
from symbayes.special.matrices import chain, stack, total
from symbayes.special.matrix_nodes import Unit


def is_coupled(term: Term, unknown: Unknown) -> bool:
    """Whether the term holds several members of the unknown."""
    found = occurrences(term.value, unknown)
    return len(found) > 1 or any(not free(member) <= free(term.value) for member in found)


class OneMember:
    """Reads terms in which no other unknown is left. The member is the unknown's general one."""

    def __init__(self, unknown: Unknown, expectations: Expectations) -> None:
        self.unknown, self.expectations = unknown, expectations
        self.own = tuple(plate.variable for plate in unknown.plates)

    def natural(self, terms: Iterable[Term]) -> dict[Expr, Expr]:
        """The coefficient of each function of the unknown's `variable`."""
        found = defaultdict(list)
        for term in terms:
            try:
                for function, coefficient in self._natural(term):
                    found[function].append(coefficient)
            except Mismatch:
                raise Inseparable(term.value, self.unknown.symbol) from None
        return {function: Add(*map(alike, parts)) for function, parts in found.items() if function is not S.One}

    def log_weight(self, terms: Iterable[Term], label: Plate) -> Expr:
        """For a label, at the plate's index."""
        parts = []
        for term in terms:
            for member in occurrences(term.value, self.unknown):
                tests = [factor for factor in Mul.make_args(term.value) if label_value(factor, member) is not None]
                rest = Mul(*(factor for factor in Mul.make_args(term.value) if factor not in tests))
                if len(tests) != 1 or rest.has(member):
                    raise Inseparable(term.value, self.unknown.symbol)
                at = (*self._indices(member), label_value(tests[0], member))
                parts.append(self.total(self._averaged(rest, term.plates), at, term.plates, (label,)))
        return Add(*parts)

    def apart(self, term: Term) -> Iterator[Term]:
        """For a plate of vectors, terms in the general member alone: one for each place that it can take in it."""
        for member in occurrences(term.value, self.unknown):
            if not free(member) <= free(term.value):
                raise Inseparable(term.value, self.unknown.symbol)
            held = stand_in(member, "x'")
            meeting = Meeting.of(indices_of(member), term.plates, self.own, Facts(ranges(self.unknown.plates)))
            value = _in_range(self._averaged(replace(term.value, {member: held}), term.plates), meeting, term.plates)
            for part in (part for part in Add.make_args(value) if held in free(part)):
                own = indicator(meeting.condition) * replace(part, {held: self.unknown.node})
                yield Term(own, (*self.unknown.plates, *meeting.plates))

    def total(self, body: Expr, indices: tuple[Basic, ...], plates: Plates, more: Plates = ()) -> Expr:
        """The sum of the body over those repeats of the plates at which the indices are the general member's."""
        own = (*self.unknown.plates, *more)
        targets = [plate.variable for plate in own]
        targets *= len(indices) // len(targets) if targets else 1
        meeting = Meeting.of(indices, plates, targets, facts := Facts(ranges(own)))
        if facts.holds(meeting.condition) is False:
            return S.Zero
        found = []
        for part in Add.make_args(body):
            inside = [f for f in Mul.make_args(part) if mentions(f, {plate.variable for plate in plates})]
            found.append(without(part, *inside) * meeting.total(Sum, Mul(*inside)))
        return Add(*found)

    def _indices(self, member: Basic) -> tuple[Basic, ...]:
        return indices_of(member) if self.own else ()

    def _averaged(self, value: Expr, plates: Plates) -> Expr:
        return Add(*(term.value for term in self.expectations.mean(Term(value, plates), [self.unknown.symbol])))

    def _natural(self, term: Term) -> Iterator[tuple[Expr, Expr]]:
        value, x = term.value, self.unknown.variable
        found = occurrences(value, self.unknown)
        if any(not free(member) <= free(value) for member in found):
            yield from self._in_vector(term) if as_vector(value, self.unknown.symbol) else self._in_sums(term)
            return
        for member in found:
            for function, coefficient in collect(replace(value, {member: x}), frozenset((x,))).items():
                if mentions(function, {self.unknown.symbol, *(plate.variable for plate in term.plates)} - {x}):
                    raise Mismatch
                yield function, self.total(self._averaged(coefficient, term.plates), self._indices(member), term.plates)

    def _mean(self, member: Basic) -> Basic:
        return self.expectations.of("E", member, member, self.unknown)

    def _in_vector(self, term: Term) -> Iterator[tuple[Expr, Expr]]:
        """In a quadratic, the other members' variances are constants, so their means can stand for them."""
        vector, x, place = as_vector(term.value, self.unknown.symbol), self.unknown.variable, Dummy(integer=True)
        assert vector is not None
        if len(self.own) != 1:
            raise Mismatch
        others = indicator(relation(vector.plate.variable, "!=", place)) * self._mean(vector.body)
        whole = total(stack(others, vector.plate), chain(x, Unit(place, vector.shape[0])))
        found = collect(normalised(replace(term.value, {vector: whole}), frozenset((x,))), frozenset((x,)))
        if not found.keys() <= {S.One, x, x**2} or self.own[0] in {plate.variable for plate in term.plates}:
            raise Mismatch
        for function, coefficient in found.items():
            yield function, Term(replace(coefficient, {place: self.own[0]}), term.plates).whole

    def _in_sums(self, term: Term) -> Iterator[tuple[Expr, Expr]]:
        x, places = self.unknown.variable, [Dummy(integer=True) for _ in self.own]
        for coefficient, found, inner in monomials(term.value, self.unknown.symbol):
            plates, listed = (*term.plates, *inner), [member for member, _ in found]
            if len(listed) > 2:
                raise Mismatch
            if len(listed) == 1:
                yield x, self.total(coefficient, indices_of(listed[0]), plates)
            for one, other in (listed, listed[::-1]) if len(listed) == 2 else ():
                pairs = zip(indices_of(other), indices_of(one), places, strict=True)
                apart = Or(*(relation(index, "!=", place) for index, own, place in pairs if index != own))
                whole = self.total(coefficient * indicator(apart) * self._mean(other), indices_of(one), plates)
                yield x, replace(whole, dict(zip(places, self.own, strict=True)))
            if len(listed) == 2:
                yield x**2, self.total(coefficient, (*indices_of(listed[0]), *indices_of(listed[1])), plates)


def _in_range(value: Expr, meeting: Meeting, plates: Plates) -> Expr:
    """The value at the meeting. Where its condition fails, it still reads no member that does not exist."""
    if meeting.condition is S.true:
        return replace(value, meeting.swaps)
    swaps, indices = dict(meeting.swaps), {plate.variable for plate in plates}
    for index, lower, upper in (plate for plate in plates if plate.variable in swaps):
        if not swaps[index].is_Dummy and not mentions(Tuple(lower, upper), indices):
            swaps[index] = extremum(Min, extremum(Max, swaps[index], lower), upper)
    data = (node for node in nodes(value) if isinstance(node, Element) and len(node.indices) > 1)
    guarded = {d: cases((replace(d, swaps), meeting.condition), (1, True)) for d in data if free(d) <= free(value)}
    return replace(value, guarded | swaps)
