"""Means, variances and covariances of scalars."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace as updated
from itertools import takewhile
from math import inf

from sympy import Basic, Expr, Integral, Max, Min, Piecewise, S, Tuple, oo

from symbayes.algebra import square_root
from symbayes.algebra.matrices import Mismatch, normalised
from symbayes.calculus import orthants
from symbayes.calculus.existence import unguarded
from symbayes.calculus.flatness import flattened
from symbayes.calculus.inversion import peeled
from symbayes.calculus.matrices.moments import expected
from symbayes.calculus.network import Network
from symbayes.calculus.nodes import dimensions, indicator, negation, relation, restricted
from symbayes.calculus.questions.averaging import Averaging, averaged, is_polynomial, split_covariance
from symbayes.calculus.questions.extremes import factorised
from symbayes.calculus.questions.members import moment, where_spread
from symbayes.calculus.questions.orders import Order, reordered
from symbayes.calculus.questions.projections import (
    involves_matrix,
    marginal_vector,
    named_law,
    peeled_covariance,
    projected,
    vectors_in,
)
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.solve import Grade
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.errors import UnsupportedError
from symbayes.families import Family, Normal
from symbayes.families.moments import inside
from symbayes.families.multivariate_elliptical import MvStudentT
from symbayes.special import Generic, Requirement, Where, all_of, free, nodes, replace, undefined
from symbayes.special.base import Special
from symbayes.special.matrices import as_matrix, as_scalar, is_matrix

SPARE_CASES = 2


def mean(trace: Trace, weight: Expr) -> Reduction:
    if ("mean", weight) not in trace.memo:
        trace.memo["mean", weight] = moment(trace, _mean, weight)
    return trace.memo["mean", weight]


def covariance(trace: Trace, first: Expr, second: Expr) -> Reduction:
    return moment(trace, _covariance, first, second)


def variance(trace: Trace, quantity: Expr) -> Reduction:
    """Infinite where the second moment is, and undefined where the mean is."""
    work = Working(trace)
    value, existence = unguarded(work(found := covariance(trace, quantity, quantity)), trace.supports)
    if existence.finite is S.true:
        return found if value == found.after else work.gives("variance", quantity, value)
    centre, of_mean = unguarded(work(mean(trace, quantity)), trace.supports)
    defined = of_mean.defined
    if dimensions(centre) and not trace.supports.facts.direction(quantity):
        # Evaluating the mean raises the error where it has no value.
        defined &= relation(centre, "<=", oo)
    return work.gives("variance", quantity, Generic(value, existence.finite, Generic(oo, defined, of_mean.reason)))


def _mean(trace: Trace, weight: Expr) -> Reduction:
    """By the first order that ends in a closed form; else by the one that leaves the least to quadrature."""
    scope = trace.supports
    if (cut := restricted(weight)) and cut[0] == 1:
        # A constant under a root in a denominator is positive wherever the event has a meaning.
        roots = [node.base for node in nodes(cut[1]) if node.is_Pow and node.exp == -S.Half]
        roots = [base for base in roots if not (scope.varies(base) or scope.facts.positive(base))]
        if roots and not cut[1].has(Piecewise) and free(Tuple(*roots)) <= free(weight):
            rules = tuple(Requirement(base, ">", 0, f"{base} must be positive") for base in roots)
            inner = mean(trace.assuming(*rules), weight)
            return updated(inner, after=Where(inner.after, *rules), conditions=rules)
        weight = indicator(peeled(cut[1], scope.unknowns, scope.facts))
    if not scope.varies(weight):
        return Reduction("constant", weight, weight, trace)
    if isinstance(apart := factorised(trace, weight), Reduction):
        work = Working(trace)
        return work.gives(apart.rule, weight, work(mean(trace, work(apart))))
    has_matrices = involves_matrix(trace, weight)
    if has_matrices and isinstance(of_vector := _mean_over_vector(trace, weight), Reduction):
        return of_vector
    if isinstance(of_signs := orthants.mean(trace, weight), Reduction):
        return of_signs
    found: list[Reduction] = []
    sign, refusal = scope.facts.direction(weight), None
    for order in (
        [lambda: (trace, weight)] if has_matrices and not weight.has(Piecewise) else _orders(trace, weight, found)
    ):
        try:
            # Once there is an answer, an order that breeds case distinctions will not give a better one.
            most_cases = SPARE_CASES + sum(node.is_Piecewise for node in nodes(weight)) if found else inf
            found.append(_where_flat(averaged(*order(), sign, most_cases), trace, weight))
        except UnsupportedError as error:
            refusal = refusal or error
        if found and not dimensions(unguarded(found[-1].after)[0]):
            return found[-1]
    if not found:
        raise refusal or UnsupportedError(f"no rule gives the expectation of {weight}")
    return min(found, key=_burden)


def _where_flat(found: Reduction, trace: Trace, weight: Expr) -> Reduction:
    """A change of variable to c·x + d·y finds a density, which there is not where c and d are 0."""
    for _, statistic in found.trace.definitions if found.trace is not trace and weight.has(Piecewise) else ():
        for level, rest in flattened(weight, found.trace.written_out(statistic), found.trace.scope):
            found = updated(found, after=Generic(found.after, negation(level), mean(trace, rest).after))
    return found


def _orders(trace: Trace, weight: Expr, found: list[Reduction]) -> Iterator[Order]:
    """`found` holds what the orders so far have given."""

    def own() -> tuple[Trace, Basic]:
        return trace, weight

    used = trace.mentioned(weight)
    is_simple = is_polynomial(weight, trace.scope) or (
        len(used) == 1 and not (used[0].parents or used[0].unknown.plates)
    )
    # Integrals in the posterior's own order share their normaliser, so they win ties.
    is_numeric = any(conditional.grade is Grade.NUMERIC for conditional in trace.conditionals)
    if is_simple or is_numeric:
        yield own
    if is_simple:
        return
    try:
        promising, others = reordered(Network.of(trace, weight))
    except UnsupportedError:
        promising = others = iter(())
    yield from (*promising, *([] if is_numeric else [own]))
    # Another order can take long to work out, and is worth it only to be rid of a kink.
    yield from takewhile(lambda _: not found or min(map(_burden, found))[1], others)


def _burden(found: Reduction) -> tuple[int, int, int]:
    """Quadrature slows with each dimension, each kink, and each special function in an integrand."""
    inner = [part for node in nodes(found.after) if isinstance(node, Integral) for part in nodes(node)]
    kinks = sum(isinstance(node, (Max, Min, Piecewise)) for node in inner)
    return dimensions(found.after), kinks, sum(len(node.args) for node in inner if isinstance(node, Special))


def _mean_over_vector(trace: Trace, weight: Expr) -> Reduction | NoMatch:
    """No match where the mean is best taken one unknown after another."""
    work = Working(trace)
    marginal = marginal_vector(trace, weight, work)
    with suppress(Mismatch):
        # Where a mean may be infinite, the scalar rules tell ∞ from undefined.
        if marginal and not (isinstance(marginal[2], MvStudentT) and trace.supports.facts.direction(weight)):
            return work.gives("moment of a vector", weight, expected(*marginal))
        first = next(each for each in trace.mentioned(weight) if is_matrix(each.unknown.node))
        for member, name, law in vectors_in(trace, first, weight)[:1]:
            expected(replace(weight, {member: name}), name, law)
        return NoMatch()
    if isinstance(found := projected(trace, weight), NoMatch):
        return found
    work = Working(trace, [found])
    return work.gives("project", weight, where_spread(work(mean(found.trace, found.after)), weight, found.trace, trace))


def _covariance(trace: Trace, first: Expr, second: Expr) -> Reduction:
    if isinstance(found := _covariance_over_vector(trace, first, second), Reduction):
        return found
    work, pair, scope = Working(trace), Tuple(first, second), trace.supports
    within, first, second = work(Reduction("total covariance", pair, split_covariance(trace, first, second), trace))
    means = [work(mean(trace, side)) for side in (first, second)]
    are_random = scope.varies(first) and scope.varies(second)
    parts = [work(mean(trace, within + first * second if are_random else within)), *means]
    (value, spread), (one, exists), (other, exists_too) = (unguarded(part, scope) for part in parts)
    finite, is_variance = all_of(spread.finite, exists.finite, exists_too.finite), pair[0] == pair[1]
    if are_random:
        finite &= relation(value, "<", oo) if dimensions(value) and is_variance else S.true
        value -= one * other
    if is_variance:
        return work.gives("covariance", pair, Generic(value, finite, oo))
    if Tuple(first, second) != pair:
        # The law of total covariance drops terms of mean 0, which must have a mean.
        finite &= trace.written_out(Averaging(trace).integrable(pair[0] * pair[1]))
    return work.gives("covariance", pair, Generic(value, finite, undefined("the covariance diverges or is undefined")))


def _covariance_over_vector(trace: Trace, first: Expr, second: Expr) -> Reduction | NoMatch:
    """For scalars that are linear in a vector."""
    work, pair = Working(trace), Tuple(first, second)
    used = trace.mentioned(pair) if any(is_matrix(each.unknown.node) for each in trace.conditionals) else []
    if (
        first == second
        and used
        and isinstance(found := named_law(trace, first), Reduction)
        and isinstance(found.after, Family)
    ):
        law = work(found)
        return work.gives("moment of a law", pair, (law.under(()) if isinstance(law, Normal) else law).variance())
    if used and is_matrix(used[0].unknown.node) and used[0].variable.shape[1] == 1:
        with suppress(Mismatch):
            within, one, other = peeled_covariance(trace, used[0], as_matrix(first), as_matrix(second))
            spread = inside(within, lambda matrix: work(mean(trace, normalised(as_scalar(matrix)))))
            one, other = (normalised(as_scalar(side)) for side in (one, other))
            between = work(covariance(trace, one, other)) if all(map(trace.scope.varies, (one, other))) else 0
            return work.gives("covariance", pair, spread + between)
    return NoMatch()


def deviation(trace: Trace, quantity: Expr) -> Reduction:
    work = Working(trace)
    return work.gives("root", quantity, inside(trace.simplified(work(variance(trace, quantity))), square_root))
