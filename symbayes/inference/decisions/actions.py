"""The Bayes action: one real number, several, or a vector."""

from __future__ import annotations

from dataclasses import replace as updated

from sympy import Add, Basic, Expr, ImmutableMatrix, MatrixExpr, Piecewise, S, Tuple, ZeroMatrix, oo

from symbayes.algebra import collect, mentions, tidy
from symbayes.algebra.matrices import Mismatch, Quadratic, normalised, simplified
from symbayes.calculus.existence import is_exception
from symbayes.calculus.nodes import choices, dimensions, first_split, indicator
from symbayes.errors import DomainError, UnsupportedError
from symbayes.inference.decisions.kinks import kinked_minimum
from symbayes.inference.decisions.problem import INFINITE, Minimum, Problem
from symbayes.inference.decisions.smooth import NO_MINIMUM, smooth_minimum
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import real_where
from symbayes.special import Requirement, Where, conditions, formula, free, rebuild, replace, rewrite
from symbayes.special.matrices import chain, inverse, is_matrix


def _weighted(problem: Problem) -> Expr:
    """The loss with cases that only the unknowns decide as indicator weights, since they are no kink in the action."""
    actions, scope = frozenset((problem.variable,)), problem.posterior.scope

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = rebuild(node, parts)
        options = (
            choices(node) if isinstance(node, Piecewise) and mentions(node, actions) and not node.has(oo) else None
        )
        if not options or not all(scope.varies(when) and not mentions(when, actions) for when, _ in options):
            return node
        if any(scope.varies(needed) for _, value in options for needed in real_where(value, actions)):
            return node
        return Add(*(indicator(when) * value for when, value in options))

    return rewrite(problem.loss, rule)


def minimum(problem: Problem) -> Minimum:
    problem.posterior.require_anchored(problem.loss)
    problem = updated(problem, loss=_weighted(problem))
    if not (problem.loss.has(oo) and len(problem.ranges) == 1):
        return _least(problem)
    # An infinite loss is one more way to state bounds, but these may be open.
    loss = problem.scope.facts.refine(problem.loss)
    found = _least(Problem(problem.posterior, loss, problem.variable, *problem.ends))
    return updated(found, action=Where(found.action, *problem.attained(found.action)))


def _least(problem: Problem) -> Minimum:
    is_smooth = first_split(problem.loss, frozenset((problem.variable,))) is None
    return smooth_minimum(problem) if is_smooth else kinked_minimum(problem)


def bayes_action(posterior: Posterior, loss: Expr, action: Basic, lower: Expr = -oo, upper: Expr = oo) -> Basic:
    if is_matrix(action):
        return vector_action(posterior, loss, action)
    return minimum(Problem(posterior, loss, action, lower, upper)).action


def joint_action(posterior: Posterior, loss: Expr, actions: tuple[Basic, ...]) -> Tuple:
    """For a loss that is a sum of one term for each action, or is quadratic in them all."""
    terms = Add.make_args(loss)
    if all(len(free(term).intersection(actions)) <= 1 for term in terms):
        level = Add(*(term for term in terms if free(term).isdisjoint(actions)))
        best = (bayes_action(posterior, Add(*(t for t in terms if a in free(t))), a) for a in actions)
        return Where(Tuple(*best), *Problem(posterior, level, actions[0]).finiteness(level))
    if not collect(loss, frozenset(actions)).keys() <= {a * b for a in (S.One, *actions) for b in (S.One, *actions)}:
        raise UnsupportedError("several actions need a loss that is quadratic in them, or a sum of one term for each")
    problem, origin = Problem(posterior, loss, actions[0]), dict.fromkeys(actions, S.Zero)
    rules = problem.finiteness(replace(loss, origin))

    def expected(weight: Expr) -> Expr:
        value, needs = problem.finite(tidy(replace(weight, origin)))
        rules.extend(needs)
        return value

    bend = ImmutableMatrix([[expected(loss.diff(a, b)) for b in actions] for a in actions])
    information = ImmutableMatrix([-expected(loss.diff(a)) for a in actions])
    minors = [tidy(bend[:k, :k].det("berkowitz")) for k in range(1, len(actions) + 1)]
    message = f"{NO_MINIMUM} unless its quadratic form is positive definite"
    if any(posterior.scope.facts.at_most(minor, S.Zero) for minor in minors):
        raise DomainError(message)
    rules += [Requirement(minor, ">", 0, message) for minor in minors if not posterior.scope.facts.positive(minor)]
    return Tuple(*(Where(tidy(entry / minors[-1]), *rules) for entry in bend.adjugate("berkowitz") * information))


def normal_equations(posterior: Posterior, loss: Expr, action: MatrixExpr) -> tuple[Basic, Basic]:
    """(A, b) for an expected loss aᵀAa − 2bᵀa + constant."""
    try:
        form = Quadratic.of(loss, action)
    except Mismatch:
        raise UnsupportedError("a vector action needs a loss that is quadratic in it") from None
    return posterior.expectation(form.precision), posterior.expectation(form.information)


def vector_action(posterior: Posterior, loss: Expr, action: MatrixExpr) -> Basic:
    posterior.require_anchored(loss)
    bend, information = normal_equations(posterior, loss, action)
    level = posterior.expectation(normalised(replace(loss, {action: ZeroMatrix(*action.shape)})))
    if not (is_matrix(bend) and is_matrix(information)) or is_exception(level):
        raise DomainError(INFINITE)
    rules = [Requirement(r.left, r.relation, r.right, INFINITE) for r in conditions(Tuple(bend, information, level))]
    bend, information = formula(bend), formula(information)
    if isinstance(bend, ZeroMatrix):
        raise DomainError(NO_MINIMUM)
    rules.append(Requirement(bend, "positive definite", 0, f"{NO_MINIMUM} unless {bend} is positive definite"))
    rules += [Requirement(abs(formula(level)), "<", oo, INFINITE)] if dimensions(formula(level)) else []
    return Where(simplified(chain(inverse(bend), information)), *rules)
