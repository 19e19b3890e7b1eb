"""Losses with kinks or jumps in the action. A kink at an unknown puts its cdf into the slope."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from sympy import Add, And, Basic, Dummy, Eq, Expr, Ne, Or, S, oo

from symbayes.algebra import is_zero, tidy
from symbayes.calculus.inversion import roots
from symbayes.calculus.nodes import branches, indicator, relation
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families import Distribution, Mixture
from symbayes.inference.decisions.jumps import jumping_minimum
from symbayes.inference.decisions.problem import NOT_UNIQUE, Minimum, Problem
from symbayes.inference.decisions.smooth import NO_MINIMUM, taken_apart
from symbayes.inference.ranges import between, ranges_where
from symbayes.special import Requirement, Where, cases, free, nodes, replace


class Stretch(NamedTuple):
    """Actions over which the loss is one formula."""

    lower: Expr
    upper: Expr
    loss: Expr


def kinked_minimum(problem: Problem) -> Minimum:
    a = problem.variable
    if hits := [node for node in nodes(problem.loss) if isinstance(node, (Eq, Ne)) and a in free(node)]:
        return _mode(problem, hits)
    if found := jumping_minimum(problem):
        return found
    stretches = _stretches(problem)
    if stretches and all(_is_continuous(problem, *pair) for pair in pairwise(stretches)):
        if len(stretches) == 2 and (found := _balanced(problem, *stretches)):
            return found
        if _is_strictly_convex(problem, stretches):
            pieces = [(each.loss.diff(a), relation(a, "<", each.upper)) for each in stretches[:-1]]
            return problem.by_root(*problem.finite(cases(*pieces, (stretches[-1].loss.diff(a), True))))
    return problem.by_search(*problem.finite(problem.loss))


def _stretches(problem: Problem) -> list[Stretch]:
    """From left to right; none where their order depends on the unknowns."""
    a, found = problem.variable, {}
    for when, loss in branches(problem.loss, frozenset((a,))):
        for part in ranges_where([when, *problem.inside], a, problem.posterior.scope):
            if part.kernel.constraints or part.lower in found:
                return []
            found[part.lower] = Stretch(part.lower, part.upper, loss)
    ordered, reached = [], problem.hull[0]
    while reached in found:
        ordered.append(found.pop(reached))
        reached = ordered[-1].upper
    return ordered if len(problem.ranges) == 1 and reached == problem.hull[1] and not found else []


def _is_continuous(problem: Problem, left: Stretch, right: Stretch) -> bool:
    step = taken_apart(right.loss - left.loss, frozenset((problem.variable,)), problem.scope)
    return is_zero(tidy(replace(step, {problem.variable: left.upper})))


def _is_strictly_convex(problem: Problem, stretches: list[Stretch]) -> bool:
    a, facts = problem.variable, problem.scope.facts
    turns = [replace((right.loss - left.loss).diff(a), {a: left.upper}) for left, right in pairwise(stretches)]
    return all(facts.nonnegative(tidy(turn)) for turn in turns) and all(
        facts.assuming(*between(a, each.lower, each.upper)).positive(each.loss.diff(a, 2)) for each in stretches
    )


def _balanced(problem: Problem, below: Stretch, above: Stretch) -> Minimum | None:
    """The slope is h(a)·E(over·[q ≤ a] − under·[q > a]), for one kink at q and a positive h."""
    a, scope, kink = problem.variable, problem.scope, below.upper
    rising = tidy(above.loss.diff(a))
    factor = rising.as_independent(a, as_Add=False)[1]
    under, over = tidy(-below.loss.diff(a) / factor), tidy(rising / factor)
    if a in free(under) | free(over) or scope.varies(factor) or not scope.varies(kink):
        return None
    if not scope.facts.positive(factor):
        return None
    law = problem.posterior.law(kink)
    if scope.varies(under) or scope.varies(over):
        if not (law.continuous and len(law._spans()) == 1 and all(map(scope.facts.positive, (under, over)))):
            return None
        balance = over * indicator(relation(kink, "<=", a)) - under * indicator(relation(kink, ">", a))
        slope, needs = problem.finite(balance)
        return Minimum(problem.by_root(slope, needs).action, "root", factor * slope)
    rules: list[Requirement] = []
    for cost, side in ((under, "small"), (over, "large")):
        message = f"{NO_MINIMUM} unless an action that is too {side} costs something: {cost} must be positive"
        if scope.facts.at_most(cost, S.Zero):
            return None
        rules += [] if scope.facts.positive(cost) else [Requirement(cost, ">", 0, message)]
    level = tidy(under / (under + over))
    point = law._quantile(level, tidy(over / (under + over)))
    for unique in _no_tie(law, point, level):
        # A flat stretch above the quantile does no harm where the bounds leave one point of it.
        excuses = [relation(point, ">=", problem.upper)] if problem.upper is not oo else []
        excuses += [relation(law.cdf(problem.lower), ">", level)] if problem.lower is not -oo else []
        rules.append(Requirement(Or(unique, *excuses), "holds", 0, f"{NOT_UNIQUE}: a whole interval is as good"))
    slope = factor * (over * law.cdf(a) - under * law.sf(a))
    best = problem.clipped(point)
    rules += [rule for side in (below, above) for rule in problem.finiteness(side.loss, best)]
    return Minimum(Where(best, *rules), "quantile", slope, kink, level, general=(tidy(factor * (under + over)),))


def _no_tie(law: Distribution, point: Expr, level: Expr) -> list[Basic]:
    """That the cdf does not rest at the level."""
    if law.discrete:
        return [relation(law._cdf(point) if law.on_integers else law.cdf(point), "!=", level)]
    spans = law._spans()

    def is_covered(end: Expr) -> Basic:
        return Or(*(And(present, span.lower <= end, end < span.upper) for span, present in spans))

    ends = [span.upper for span, _ in spans if span.upper is not oo] if spans[1:] else []
    return [Or(is_covered(end), relation(law.cdf(end), "!=", level)) for end in ends]


def _mode(problem: Problem, hits: list[Basic]) -> Minimum:
    """A loss that rewards only an exact hit is least at the likeliest value."""
    a, scope, hit = problem.variable, problem.scope, hits[0]
    on, off = (replace(problem.loss, {hit: S(is_equal == isinstance(hit, Eq))}) for is_equal in (True, False))
    targets = roots(hit.lhs - hit.rhs, a, scope.facts) or []
    gain = tidy(off - on)
    if len(targets) != 1 or a in free(on) | free(off) or scope.varies(gain) or problem.ends != (-oo, oo):
        raise UnsupportedError(f"no rule minimises this loss, which tests {hit}; list the actions and use `choose`")
    target, exists = targets[0]
    source = _source(problem, target)
    if scope.varies(replace(exists, {source: Dummy()})):
        raise UnsupportedError(f"no rule minimises this loss, since {hit} needs {exists}; use `choose`")
    law = problem.posterior.law(source)
    if law.continuous:
        raise DomainError(f"{NOT_UNIQUE}: no action hits {target} with positive probability")
    rules = [Requirement(gain, ">", 0, f"{NOT_UNIQUE} unless a hit costs less than a miss"), *problem.finiteness(off)]
    if isinstance(law, Mixture) and not law.discrete:
        # Only an atom can be hit.
        atoms = [pair for pair in zip(law.weights, law.components, strict=True) if not pair[1].continuous]
        weights, parts = zip(*atoms, strict=True)
        rules.append(Requirement(total := Add(*weights), ">", 0, f"{NOT_UNIQUE}: no value has positive probability"))
        law = Mixture.of(weights=[weight / total for weight in weights], components=parts) if parts[1:] else parts[0]
    likeliest = {source: law.mode()}
    rules.append(Requirement(replace(exists, likeliest), "holds", 0, f"no action hits the likeliest value of {source}"))
    return Minimum(Where(replace(target, likeliest), *rules), "mode", quantity=target)


def _source(problem: Problem, quantity: Expr) -> Expr:
    """The unknown of which the quantity is a one-to-one function, and so has the same masses; or else itself."""
    unknowns = free(quantity) & problem.scope.unknowns
    if len(unknowns) != 1 or (unknown := min(unknowns)).name in problem.posterior.graph.layouts:
        return quantity
    inverses = roots(quantity - Dummy(real=True), unknown, problem.scope.facts)
    return unknown if len(inverses or ()) == 1 else quantity
