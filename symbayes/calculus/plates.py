"""Finds the factors that belong to one member of a plate of unknowns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sympy import Add, And, Basic, Dummy, Expr, Piecewise, Product, S, Sum, Tuple

from symbayes.algebra import Facts
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.nodes import Dirac, ranges, relation
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.sums import Plates
from symbayes.special import Element, Member, Plate, cases, free, nodes, over, replace


def members(expression: Basic, symbol: Basic) -> list[Basic]:
    """The elements of a sequence that the expression mentions."""
    return [node for node in nodes(expression) if isinstance(node, (Element, Member)) and node.args[0] == symbol]


def indices_of(member: Basic) -> tuple[Basic, ...]:
    return tuple(member.args[1]) if isinstance(member, Member) else member.indices


def localised(kernel: Kernel, unknown: Unknown) -> tuple[Kernel, Kernel] | NoMatch:
    """The factors of the unknown's general member, written in its `variable`; and all that does not mention it."""
    touched, rest = kernel.split(unknown.symbol)
    if unknown.node == unknown.symbol:
        return touched, rest
    own = []
    for factor, written, plates in single_factors(touched, unknown.symbol):
        found = members(written, unknown.symbol)
        if len(found) != 1 or not free(found[0]) <= free(written):
            return NoMatch(f"the members of {unknown.symbol} depend on one another")
        own.append(_of_member(factor, found[0], plates, unknown))
        if found[0] != unknown.node and any(b.has(Dirac) and e.has(Piecewise) for (b, _), e in own[-1].powers.items()):
            return NoMatch(f"an equation holds for some members of {unknown.symbol} and not for others")
    return Kernel.product(own), rest


def single_factors(kernel: Kernel, symbol: Basic) -> Iterator[tuple[Kernel, Basic, Plates]]:
    """Each term of each exponent, and each constraint: as a kernel, as an expression, and its plates."""
    for (base, plates), exponent in kernel.powers.items():
        # p^(1 − z) stays whole.
        is_whole = base is not EULER and len(members(Tuple(base, exponent), symbol)) == 1
        for term in [exponent] if is_whole else Add.make_args(exponent):
            yield Kernel({(base, ()): term}), Tuple(base, term), plates
    yield from ((Kernel(constraints=((condition, ()),)), condition, plates) for condition, plates in kernel.constraints)


def _of_member(factor: Kernel, member: Basic, plates: Plates, unknown: Unknown) -> Kernel:
    factor = factor.renamed({member: unknown.variable})
    if member == unknown.node and set(unknown.plates) <= set(plates):
        return factor.within(tuple(plate for plate in plates if plate not in unknown.plates))
    # Π_i f(θ[g_i]) = Π_j Π_i f(θ[j])^[g_i = j].
    facts = Facts(ranges(unknown.plates))
    meeting = Meeting.of(indices_of(member), plates, indices_of(unknown.node), facts, only_covering=True)
    factor = factor.renamed(meeting.swaps)
    return (factor if meeting.condition is S.true else factor.when(meeting.condition)).within(meeting.plates)


def renamed_apart(plates: Plates, taken: frozenset[Basic] | None = None) -> tuple[dict[Basic, Basic], Plates]:
    """New indices for those that are taken, or for all; and the plates over them."""
    own = [p.variable for p in plates if taken is None or p.variable in taken]
    swaps: dict[Basic, Basic] = {index: Dummy(index.name, **index.assumptions0) for index in own}
    return swaps, tuple(Plate(*(replace(part, swaps) for part in plate)) for plate in plates)


@dataclass(frozen=True)
class Meeting:
    """The repeats of a statement in which some indices take given values."""

    swaps: dict[Basic, Basic]
    """What to put into the statement."""
    plates: Plates
    """Those that are left to run over."""
    condition: Basic

    @staticmethod
    def of(
        indices: Sequence[Expr], plates: Plates, targets: Sequence[Expr], facts: Facts, only_covering: bool = False
    ) -> Meeting:
        """An index such as t − 1 fixes its plate's variable. One such as g[i] becomes a condition.

        With `only_covering`, so does one whose plate may miss the target, and no datum is then read out of range.
        """
        swaps = renamed_apart(plates, free(Tuple(*targets)))[0]
        left, fixed, unsolved = list(plates), [], []
        for index, target in zip(indices, targets, strict=True):
            own = [p for p in left if p.variable in free(index)]
            is_shift = len(own) == 1 and free(index - own[0].variable).isdisjoint(p.variable for p in plates)
            at = {own[0].variable: target - index + own[0].variable} if is_shift else {}
            if at and (not only_covering or all(facts.holds(replace(c, at)) for c in ranges((own[0],)))):
                swaps |= at
                left.remove(own[0])
                fixed.append(own[0])
            else:
                unsolved.append((index, target))
        conditions = [replace(bound, swaps) for bound in ranges(tuple(fixed))]
        conditions += [relation(replace(index, swaps), "==", target) for index, target in unsolved]
        kept = tuple(Plate(*(replace(part, swaps) for part in plate)) for plate in left)
        # Where a label is known to equal the target, whatever else it indexes is the target's too.
        swaps |= {index: target for index, target in unsolved if isinstance(index, Element)}
        return Meeting(swaps, kept, And(*(c for c in conditions if not facts.holds(c))))

    def total(self, kind: type[Basic], body: Expr) -> Expr:
        """The `Sum` or `Product` of a body, written as in the statement, over these repeats."""
        body, neutral = replace(body, self.swaps), S.One if kind is Product else S.Zero
        if body == neutral:
            return body
        inside = any(plate.variable in free(self.condition) for plate in self.plates)
        body = cases((body, self.condition), (neutral, True)) if inside else body
        for plate in reversed(self.plates):
            is_constant = kind is Sum and plate.variable not in free(body)
            body = plate.size * body if is_constant else over(kind, body, plate)
        return body if inside else cases((body, self.condition), (neutral, True))


def spans_plate_of(local: Kernel, others: list[Unknown]) -> bool:
    """Whether integrating would tie together the members of a plate that is still unknown."""
    looped = [(Tuple(base, exponent), plates) for (base, plates), exponent in local.powers.items()]
    return any(
        not free(member).isdisjoint(plate.variable for plate in plates)
        for written, plates in (*looped, *local.constraints)
        for other in others
        if plates and other.plates and other.symbol in free(written)
        for member in members(written, other.symbol)
    )
