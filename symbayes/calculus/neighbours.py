"""The law of one member of a sequence given all the others, where the members depend on one another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace as updated

from sympy import Basic, Dummy, Expr, Or, S, Sum, Tuple

from symbayes.algebra import Facts, mentions, tidy
from symbayes.algebra.matrices import normalised
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import support_of
from symbayes.calculus.factors.graph import FactorGraph, Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.joint import Joint
from symbayes.calculus.network import require_distinct
from symbayes.calculus.nodes import negation, ranges, relation
from symbayes.calculus.plan import integrate
from symbayes.calculus.plates import Meeting, indices_of, members, renamed_apart, single_factors
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.scope import Scope
from symbayes.calculus.totals import opened, runs_once_over, totals
from symbayes.errors import UnsupportedError
from symbayes.special import Generic, Stack, cases, free, over, replace
from symbayes.special.matrices import name_of

MOST_POSITIONS = 6


def member_conditional(joint: Joint, member: Basic) -> tuple[Conditional, list[Basic]]:
    """With the conditions on the member's position, such as t < T, under which each factor takes part."""
    symbol = member.args[0]
    extents = joint.graph.layouts[symbol.name].extents
    inside = ranges((k, 1, n) for k, n in zip(indices_of(member), extents, strict=True))
    variable = name_of(member) if member.is_Matrix else Dummy(str(member), **symbol.assumptions0)
    scope = updated(joint.base, unknowns=frozenset((variable,))).assuming(*inside)
    laws = [draw.law for draw in joint.graph.draws if symbol in draw.symbols]
    bounds = set.intersection(*(set(support_of(law, variable, law.continuous)) for law in laws))
    shared = [bound for bound in bounds if free(bound) == {variable}]
    parts = [Kernel().where(*shared, scope=scope)]
    conditions: dict[Basic, None] = {}
    touched = Kernel.product(factor.whole for factor in joint.factors).split(symbol)[0]
    for factor, written, plates in single_factors(touched, symbol):
        if any(not free(found) <= free(written) for found in members(written, symbol)):
            swaps, plates = renamed_apart(plates, free(member))
            parts.append(_with_member_apart(factor.renamed(swaps), member, variable, scope.facts).within(plates))
            continue
        for found in members(written, symbol):
            meeting = Meeting.of(indices_of(found), plates, indices_of(member), scope.facts)
            if scope.facts.holds(meeting.condition) is False:
                continue
            if indices_of(found) == (1,) and meeting.condition is not S.true:
                # Written so, it is plainly the opposite of the next statement's t ≥ 2.
                meeting = updated(meeting, condition=relation(indices_of(member)[0], "<", 2))
            own = factor.renamed({found: variable}).renamed(meeting.swaps)
            for other in members(Tuple(*own.parts), symbol):
                if other == member:
                    raise UnsupportedError(f"no rule gives the law of {member}, which one statement reads in two ways")
                require_distinct([member, other], scope.assuming(meeting.condition))
            if own.powers or not all(map(Facts(shared).holds, own.conditions)):
                parts.append(
                    (own if meeting.condition is S.true else own.when(meeting.condition)).within(meeting.plates)
                )
                if not mentions(meeting.condition, {plate.variable for plate in meeting.plates}):
                    conditions[meeting.condition] = None
    conditions.pop(S.true, None)
    if len(conditions) > MOST_POSITIONS:
        raise UnsupportedError(f"the law of {member} has too many cases; ask about one member, such as {symbol}[1]")
    prior = laws[-1] if len({type(law) for law in laws}) == 1 else None
    return conditional_of(Unknown(variable, variable, (), prior), Kernel.product(parts), scope), list(conditions)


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


def _with_member_apart(factor: Kernel, member: Basic, variable: Basic, facts: Facts) -> Kernel:
    """Σⱼ f(βⱼ) inside a factor is f(βₖ) plus the sum over j ≠ k."""
    symbol, written, swaps = member.args[0], Tuple(*factor.parts), {}
    for total in totals(written, frozenset((symbol,))):
        scale, body, plates = opened(total)
        found = members(body, symbol)
        if len(found) == 1 and runs_once_over(found[0], plates):
            meeting = Meeting.of(indices_of(found[0]), plates, indices_of(member), facts)
            pairs = zip(indices_of(found[0]), indices_of(member), strict=True)
            # The term's own index may be the letter that the member is written with.
            fresh, limits = renamed_apart(plates)
            other = Or(*(relation(replace(index, fresh), "!=", own) for index, own in pairs))
            rest = over(Sum, cases((replace(body, fresh), other), (0, True)), *reversed(limits))
            if meeting.condition is S.true and not meeting.plates:
                swaps[total] = scale * (meeting.total(Sum, replace(body, {found[0]: variable})) + rest)
    if not swaps or members(replace(written, dict.fromkeys(swaps, Dummy())), symbol):
        raise UnsupportedError(f"no rule takes one member of {symbol} out of this function of them all")
    return factor.renamed(swaps)
