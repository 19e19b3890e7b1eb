"""Finds the factors that belong to one member of a plate of unknowns."""

from __future__ import annotations

from sympy import Add, And, Basic, Dummy, Tuple

from symbayes.calculus.kernel import Kernel
from symbayes.calculus.link import Unknown
from symbayes.calculus.nodes import relation
from symbayes.calculus.parts import Unsolvable
from symbayes.calculus.sums import Plates
from symbayes.special import Element, Member, Plate, free, nodes, replace


def members(expression: Basic, symbol: Basic) -> list[Basic]:
    """The elements of a sequence that the expression mentions."""
    return [node for node in nodes(expression) if isinstance(node, (Element, Member)) and node.args[0] == symbol]


def indices_of(member: Basic) -> tuple[Basic, ...]:
    return tuple(member.args[1]) if isinstance(member, Member) else member.indices


def localised(kernel: Kernel, unknown: Unknown) -> tuple[Kernel, Kernel]:
    """The factors of the unknown's general member, written in its `variable`; and all that does not mention it."""
    touched, rest = kernel.split(unknown.symbol)
    if unknown.node == unknown.symbol:
        return touched, rest
    single = [
        (Kernel({(base, ()): term}), Tuple(base, term), plates)
        for (base, plates), exponent in touched.powers.items()
        for term in Add.make_args(exponent)
    ]
    single += [(Kernel(constraints=((condition, ()),)), condition, plates) for condition, plates in touched.constraints]
    return Kernel.product(_of_member(*entry, unknown) for entry in single), rest


def _of_member(factor: Kernel, written: Basic, plates: Plates, unknown: Unknown) -> Kernel:
    found = members(written, unknown.symbol)
    if len(found) != 1 or not free(found[0]) <= free(written):
        raise Unsolvable(f"the members of {unknown.symbol} depend on one another")
    (member,) = found
    factor = factor.map(lambda part: replace(part, {member: unknown.variable}))
    if member == unknown.node and set(unknown.plates) <= set(plates):
        return factor.within(tuple(plate for plate in plates if plate not in unknown.plates))
    # Π_i f(θ[g_i]) = Π_j Π_i f(θ[j])^[g_i = j].
    own = {plate.variable for plate in unknown.plates}
    fresh = {plate.variable: Dummy("k", integer=True) for plate in plates if plate.variable in own}
    plates = tuple(Plate(*(replace(part, fresh) for part in plate)) for plate in plates)
    pairs = zip(indices_of(member), indices_of(unknown.node), strict=True)
    chosen = And(*(relation(replace(index, fresh), "==", own_index) for index, own_index in pairs))
    return factor.map(lambda part: replace(part, fresh)).when(chosen).within(plates)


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
