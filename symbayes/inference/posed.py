"""Whether a question is defined: each partial operation in it must be legal with probability 1."""

from __future__ import annotations

from collections.abc import Iterable

from sympy import And, Basic, Eq, Expr, Or, S

from symbayes.calculus.conditions import simplified
from symbayes.calculus.flatness import moves
from symbayes.calculus.nodes import indicator, negation, ranges, relation
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import may_be_flat
from symbayes.special import Requirement, all_of, free


def almost_surely(posterior: Posterior, rules: Iterable[Requirement]) -> list[Requirement]:
    """The requirements on constants and data under which these, which may mention unknowns, hold with probability 1.

    One that fails whatever the constants are is an error at once.
    """
    found = []
    for rule in rules:
        if not posterior.joint.base.varies(rule):
            found += [] if posterior.joint.base.facts.holds(rule) else [rule]
            continue
        inside = tuple(ranges(rule.plates))
        facts = posterior.joint.supports.facts.assuming(*inside)
        if (failure := _possible(simplified(negation(rule.condition), facts), posterior)) is S.false:
            continue
        chance = posterior.simplified(posterior.expectation(indicator(failure), inside))
        message = f"{rule.message}, which fails with positive probability"
        if facts.positive(chance) and all(plate.size.is_positive for plate in rule.plates):
            raise rule.error(message)
        found.append(Requirement(relation(chance, "<="), "holds", 0, message).within(rule.plates))
    return found


def without_illegal_atoms(posterior: Posterior, rules: Iterable[Requirement]) -> Basic:
    """The event that rules out the values of counts at which an operation is illegal. It has probability 1."""
    scope = posterior.joint.supports
    on_counts = (r for r in rules if not r.plates and any(s.is_integer for s in free(r) & scope.unknowns))
    return all_of(*(simplified(rule.condition, scope.facts) for rule in on_counts))


def _possible(event: Basic, posterior: Posterior) -> Basic:
    """The event, where an equation between continuous quantities holds only if constants of 0 make it hold."""
    scope = posterior.joint.supports
    if isinstance(event, (And, Or)):
        return event.func(*(_possible(part, posterior) for part in event.args))
    if isinstance(event, Eq) and _is_smooth(gap := event.lhs - event.rhs, posterior):
        return event & simplified(negation(moves(gap, scope.unknowns)), scope.facts)
    return event


def _is_smooth(quantity: Expr, posterior: Posterior) -> bool:
    """Whether its unknowns have a joint density, and no branch of it is constant."""
    graph, unknowns = posterior.resolved, posterior.joint.base.unknowns
    laws = (draw.law for draw in graph.draws if not free(quantity).isdisjoint(set(draw.symbols) & unknowns))
    is_tied = any(each.symbol in graph.observed for each in graph.definitions)
    return all(law.continuous for law in laws) and not is_tied and not may_be_flat(quantity, unknowns)
