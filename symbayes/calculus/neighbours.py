"""Takes one member of a sequence out of a kernel, so that it is an unknown of its own and the other members are not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as updated
from functools import cache, partial

from sympy import And, Basic, Dummy, Expr, MatrixSymbol, Or, S, Sum, Tuple

from symbayes.algebra import Facts, collect, mentions, tidy
from symbayes.algebra.matrices import normalised
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import support_of
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.nodes import indicator, negation, ranges, relation
from symbayes.calculus.plan import integrate
from symbayes.calculus.plates import Meeting, indices_of, members, renamed_apart, single_factors
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import Plates, narrowed, scaled
from symbayes.calculus.totals import opened, runs_once_over, totals
from symbayes.errors import UnsupportedError
from symbayes.model.structure import Graph
from symbayes.special import Element, Generic, Mean, Stack, cases, conjuncts, free, over, rebuild, replace, rewrite
from symbayes.special.matrices import chain, index_over, is_matrix, name_of, total
from symbayes.special.matrix_nodes import Unit

MOST_POSITIONS = 6
OTHER = Dummy("other", integer=True, nonnegative=True)
"""OTHER[j] is 1 where j is not the member's index, and 0 where it is. No rule looks inside it."""


@dataclass(frozen=True)
class Apart:
    own: Kernel
    """The factors that mention the member, written in its variable."""
    others: Kernel
    """The rest, each weighted by `OTHER`."""
    positions: tuple[Basic, ...]
    """The conditions on the member's position, such as t < T, under which each of its factors takes part."""


def differs(indices: Sequence[Basic], member: Basic) -> Basic:
    return Or(*(relation(index, "!=", own) for index, own in zip(indices, indices_of(member), strict=True)))


def without_member(expression: Basic, member: Basic) -> Basic:
    """With `OTHER` written as the indicator that it stands for."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        is_weight = isinstance(node, Element) and parts[0] == OTHER
        return indicator(differs(parts[1:], member)) if is_weight else rebuild(node, parts)

    return rewrite(expression, rule) if OTHER in free(expression) else expression


def as_unknown(graph: Graph, member: Basic) -> tuple[Unknown, list[Basic], list[Basic]]:
    """The member as an unknown; that its indices are in range; and the bounds that every member shares."""
    symbol = member.args[0]
    sizes = graph.layouts[symbol.name].sizes
    inside = ranges((k, 1, n) for k, n in zip(indices_of(member), sizes, strict=False))
    draws = [draw for draw in graph.draws if symbol in draw.symbols]
    laws = [draw.law for draw in draws]
    if is_matrix(symbol):
        variable = Dummy(str(member), real=True, **dict.fromkeys(("integer", "positive") * laws[0].discrete, True))
        return Unknown(variable, variable), inside, []
    variable = name_of(member) if member.is_Matrix else Dummy(str(member), **symbol.assumptions0)
    bounds = set.intersection(*(set(support_of(law, variable, law.continuous)) for law in laws))
    varying = graph.random.union(plate.variable for plate in graph.plates)
    general = indices_of(draws[-1].nodes[draws[-1].symbols.index(symbol)])
    at = {index: own for index, own in zip(general, indices_of(member), strict=True) if index.is_Symbol}
    prior = laws[-1].map(partial(replace, replacements=at)) if len({type(law) for law in laws}) == 1 else None
    return Unknown(variable, variable, (), prior), inside, [b for b in bounds if free(b).isdisjoint(varying)]


def apart(kernel: Kernel, member: Basic, variable: Basic, scope: Scope, shared: Sequence[Basic] = ()) -> Apart:
    """The kernel as own × others. `shared` bounds on the variable are stated once, for all of its factors."""
    symbol, facts = member.args[0], scope.facts
    touched, rest = kernel.split(symbol)
    own, others, positions = [Kernel().where(*shared, scope=scope)], [rest], dict[Basic, None]()
    for factor, plates in _factors(touched, member, variable, scope):
        for part, inner, met, missed in _repeats(factor, plates, member, variable, facts, S.true, Tuple()):
            known = facts.assuming(*ranges(inner)) if missed else facts
            gaps = {each: gap for each in missed if not known.holds(gap := differs(indices_of(each), member))}
            if variable not in part.symbols:
                others.append(_weighted(part, gaps).within(inner))
            elif part.powers or not all(map(Facts(shared).holds, part.conditions)):
                when = And(met, *gaps.values())
                own.append((part if when is S.true else part.when(when)).within(inner))
                if when is not S.true and not mentions(when, {plate.variable for plate in inner}):
                    positions[when] = None
    if len(positions) > MOST_POSITIONS:
        raise UnsupportedError(f"the law of {member} has too many cases; ask about one member, such as {symbol}[1]")
    return Apart(Kernel.product(own), Kernel.product(others), tuple(positions))


def _weighted(factor: Kernel, gaps: dict[Basic, Basic]) -> Kernel:
    powers = factor.powers
    for other in gaps:
        powers = {key: scaled(Element(OTHER, *indices_of(other)), exponent) for key, exponent in powers.items()}
    return Kernel(powers, tuple((Or(negation(And(*gaps.values())), c), ()) for c in factor.conditions))


def _factors(kernel: Kernel, member: Basic, variable: Basic, scope: Scope) -> Iterator[tuple[Kernel, Plates]]:
    """Each factor under plates whose indices are not the member's, with the member out of any sum or vector in it."""
    symbol = member.args[0]
    renamed = cache(partial(renamed_apart, taken=free(member)))
    for factor, written, plates in single_factors(kernel, symbol):
        swaps, plates = renamed(plates)
        factor, written = factor.renamed(swaps), replace(written, swaps)
        if not _reads_whole(written, symbol):
            yield factor, plates
            continue
        factor = factor.renamed(_with_member_apart(written, member, variable, scope.facts))
        powers = [(base, exponent) for (base, _), exponent in factor.powers.items()]
        for (base, inner), exponent in Kernel.of_powers(powers, scope).powers.items():
            # What is free of the member in an exponent is then a factor of its own.
            terms = collect(exponent, frozenset((variable,))) if base is EULER else {exponent: S.One}
            yield from ((Kernel({(base, ()): tidy(c) * f}), (*plates, *inner)) for f, c in terms.items())
        yield from ((Kernel(constraints=(each,)), plates) for each in factor.constraints)


def _reads_whole(written: Basic, symbol: Basic) -> bool:
    found = members(written, symbol)
    is_bound = any(not free(each) <= free(written) for each in found)
    return is_bound or symbol in free(replace(written, {each: _hidden(each) for each in found}))


def meeting_of(indices: Sequence[Expr], plates: Plates, member: Basic, facts: Facts) -> Meeting:
    """In a triangle j < i, the repeats with j = k run over i > k, so that no datum is read outside it."""
    meeting = Meeting.of(indices, plates, indices_of(member), facts)
    kept, tests = list(meeting.plates), []
    for test in conjuncts(meeting.condition):
        places = [k for k, plate in enumerate(kept) if test.is_Relational and plate.variable in free(test)]
        if len(places) == 1 and (shorter := narrowed(kept[places[0]], test, Scope(facts, frozenset()))):
            kept[places[0]] = shorter
        else:
            tests.append(test)
    return Meeting(meeting.swaps, tuple(kept), And(*tests))


def _repeats(
    factor: Kernel,
    plates: Plates,
    member: Basic,
    variable: Basic,
    facts: Facts,
    met: Basic,
    missed: Tuple,
) -> Iterator[tuple[Kernel, Plates, Basic, Tuple]]:
    """Splits a statement's repeats by which of the members that it reads is this one, as z[i] and z[j] both may be.

    Each comes with the condition that the indices meet, and the members that are some other.
    """
    written = Tuple(*factor.parts)
    pending = (each for each in members(written, member.args[0]) if free(each) <= free(written) and each not in missed)
    if (found := min(pending, key=str, default=None)) is None:
        yield factor, plates, met, missed
        return
    if member.args[0] in free(Tuple(*indices_of(found))):
        raise UnsupportedError(f"no rule gives the law of {member}, where one member picks another")
    meeting = meeting_of(indices_of(found), plates, member, facts)
    if indices_of(found) == (1,) and meeting.condition is not S.true and facts.holds(meeting.condition) is None:
        # Written so, it is plainly the opposite of the next statement's t ≥ 2.
        meeting = updated(meeting, condition=relation(indices_of(member)[0], "<", 2))
    if facts.holds(meeting.condition) is not False and member not in (moved := replace(missed, meeting.swaps)):
        own = factor.renamed({found: variable}).renamed(meeting.swaps)
        when = And(replace(met, meeting.swaps), meeting.condition)
        yield from _repeats(own, meeting.plates, member, variable, facts, when, moved)
    if found != member:
        yield from _repeats(factor, plates, member, variable, facts, met, Tuple(*missed, found))


def conditional_of(unknown: Unknown, kernel: Kernel, scope: Scope) -> Conditional:
    """For a kernel whose every other variable is given."""
    if isinstance(found := integrate(FactorGraph(kernel, (unknown,), scope), unknown), NoMatch):
        raise UnsupportedError(found.reason)
    return found


def by_position(expression: Basic, conditions: Sequence[Basic], facts: Facts) -> Basic:
    """One formula for each case, so that none mentions a neighbour that its case lacks."""
    if not isinstance(expression, Expr) or not conditions:
        refined = facts.refine(expression)
        return normalised(refined) if refined.is_Matrix and not isinstance(refined, Stack) else tidy(refined)
    first, *rest = conditions
    if facts.holds(first) is not None:
        return by_position(expression, rest, facts)
    within, without = (by_position(expression, rest, facts.assuming(side)) for side in (first, negation(first)))
    if expression.is_Matrix:
        return Generic(within, first, without)
    return cases((within, first), (without, True))


def _with_member_apart(written: Basic, member: Basic, variable: Basic, facts: Facts) -> dict[Basic, Basic]:
    """Σⱼ f(βⱼ) is f(βₖ) plus the sum over j ≠ k, and a vector is βₖeₖ plus the vector with 0 in that place."""
    symbol, swaps = member.args[0], {}
    for loop in totals(written, frozenset((symbol,)), (Sum, Mean, Stack)):
        scale, body, plates = (S.One, loop.body, (loop.plate,)) if isinstance(loop, Stack) else opened(loop)
        found = members(body, symbol)
        if len(found) == 1 and runs_once_over(found[0], plates) and not _reads_whole(body, symbol):
            meeting = Meeting.of(indices_of(found[0]), plates, indices_of(member), facts)
            # The term's own index may be the letter that the member is written with.
            fresh, limits = renamed_apart(plates)
            other = differs(indices_of(replace(found[0], fresh)), member)
            rest = facts.assuming(other).refine(replace(body, fresh))
            term = facts.refine(replace(replace(body, {found[0]: variable}), meeting.swaps))
            if meeting.plates or meeting.condition is not S.true:
                continue
            if isinstance(loop, Stack):
                place = Unit(meeting.swaps[plates[0].variable] - plates[0].lower + 1, plates[0].size)
                swaps[loop] = total(Stack(cases((rest, other), (0, True)), limits[0]), chain(term, place))
            else:
                swaps[loop] = scale * (term + over(Sum, indicator(other) * rest, *reversed(limits)))
    entries = {each: each for each in members(written, symbol) if free(each) <= free(written)}
    left = replace(written, {key: _hidden(key) for key in (*swaps, *entries)})
    if is_matrix(symbol) and symbol.shape[1] == 1 and not members(left, symbol):
        plate = index_over(symbol.shape[0])
        rest = cases((Element(symbol, plate.variable), differs([plate.variable], member)), (0, True))
        whole = total(Stack(rest, plate), chain(variable, Unit(*indices_of(member), plate.upper)))
        return swaps | entries | {symbol: whole}
    if symbol in free(left):
        raise UnsupportedError(f"no rule takes one member of {symbol} out of this function of them all")
    return swaps


def _hidden(node: Basic) -> Basic:
    return MatrixSymbol(str(Dummy()), *node.shape) if is_matrix(node) else Dummy()
