"""Expected losses that jump. A search sees only the limits on either side of a jump, and not the value at it."""

from __future__ import annotations

from sympy import And, Basic, Expr, Or, S, ceiling, floor
from sympy.core.relational import Relational

from symbayes.algebra import is_zero, tidy
from symbayes.calculus.inversion import roots
from symbayes.calculus.nodes import indicator, relation
from symbayes.errors import UnsupportedError
from symbayes.inference.decisions.problem import NOT_ATTAINED, Minimum, Problem
from symbayes.special import Requirement, free, is_infinite, nodes, replace

NO_RULE = "no rule minimises this loss, which jumps {}; list the actions and use `choose`"


def jumping_minimum(problem: Problem) -> Minimum | None:
    """Where the least limit is also the value there, and no single action does better. None if nothing jumps."""
    a, loss = problem.variable, problem.loss
    tests = [node for node in nodes(loss) if isinstance(node, Relational) and a in free(node)]
    gaps = {test: test.lts - test.gts for test in tests if _makes_jump(problem, test)}
    if not gaps:
        return None
    (expected, rules), (lower, upper) = problem.finite(loss), problem.ends
    if any(a in free(step) for step in expected.atoms(floor, ceiling)):
        raise UnsupportedError(NO_RULE.format("at each value of a count"))
    best = problem.search(expected)
    places = [end for end in (lower, upper) if not is_infinite(end)]
    places += [place for gap in gaps.values() for place in _places(problem, gap, len(gaps) == 1)]
    on_edge = indicator(Or(*(relation(gap, "==") for gap in gaps.values())))

    def rise(side: int) -> Expr:
        """From the expected loss at the action to its limit on that side."""
        beside = {
            test: relation(gap, "<") | (relation(gap, "==") & relation(side * gap.diff(a), "<"))
            for test, gap in gaps.items()
        }
        return problem.posterior.expectation(on_edge * (replace(loss, beside) - loss))

    left, right = rise(-1), rise(1)

    def is_low(place: Expr, operator: str) -> Basic:
        sides = ((left, relation(place, "<=", lower)), (right, relation(place, ">=", upper)))
        return And(*(is_end | relation(replace(step, {a: place}), operator) for step, is_end in sides))

    rules.append(Requirement(is_low(best, ">="), "holds", 0, NOT_ATTAINED))
    for place in dict.fromkeys(places):
        is_pit = And(relation(place, ">=", lower), relation(place, "<=", upper), is_low(place, ">"))
        if is_pit is not S.false:
            is_worse = relation(replace(expected, {a: place}), ">", replace(expected, {a: best}))
            message = f"the single action {place} may be the best; compare it with the others by `choose`"
            rules.append(Requirement(~is_pit | relation(best, "==", place) | is_worse, "holds", 0, message))
    return problem.by_search(expected, rules)


def _makes_jump(problem: Problem, test: Relational) -> bool:
    a, gap = problem.variable, test.lts - test.gts
    step = replace(problem.loss, {test: S.true}) - replace(problem.loss, {test: S.false})
    edges = roots(gap, a, problem.scope.facts)
    if edges and all(is_zero(tidy(replace(step, {a: edge}))) for edge, _ in edges):
        return False
    return not problem.scope.varies(gap) or problem.expect(indicator(relation(gap, "=="))) != 0


def _places(problem: Problem, gap: Expr, is_alone: bool) -> list[Expr]:
    """Where a jump may leave one action lower than both its neighbours."""
    a, scope = problem.variable, problem.scope
    if is_alone and scope.facts.direction(gap.diff(a)):
        return []
    edges = None if scope.varies(gap) else roots(gap, a, scope.facts)
    if not edges or any(tidy(replace(gap.diff(a), {a: edge})) == 0 for edge, _ in edges):
        raise UnsupportedError(NO_RULE.format(f"where {gap} is 0"))
    return [edge for edge, _ in edges]
