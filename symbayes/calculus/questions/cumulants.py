"""The mean of a polynomial in sums over a plate: the joint cumulants of such sums are the sums of their terms' own.

Moments are sums of products of cumulants over partitions (McCullagh, 1987, "Tensor Methods in Statistics").
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import factorial, inf

from sympy import Add, And, Expr, Mul, S, Tuple, oo
from sympy.utilities.iterables import multiset_partitions

from symbayes.algebra import collect, tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.existence import NO_EXPECTATION, unguarded
from symbayes.calculus.nodes import ranges
from symbayes.calculus.questions.averaging import over_conditional
from symbayes.calculus.questions.spread import has_all_moments, light_unknowns
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.rules.scans.path import Path
from symbayes.calculus.sums import summed
from symbayes.calculus.totals import Statistics, throughout
from symbayes.calculus.trace import Reduction, Trace, Working
from symbayes.special import Element, Generic, free, replace

HIGHEST_DEGREE = 6


def by_cumulants(trace: Trace, weight: Expr, mean: Callable[[Trace, Expr], Reduction]) -> Reduction | NoMatch:
    """Over the first plate that the weight sums over; `mean` then averages over the other unknowns."""
    used = trace.mentioned(weight)
    plate = next((each for each in used if isinstance(each.unknown.node, Element)), None)
    if plate is None or isinstance(plate.unknown.prior, Path):
        return NoMatch()
    symbol, scope, others = plate.unknown.symbol, trace.supports, [each for each in used if each is not plate]
    is_parent = any(each is plate for each in trace.ancestry(Tuple(*(each.unknown.symbol for each in others))))
    if is_parent or (sums := Statistics.of(weight, symbol, scope)) is None:
        return NoMatch()
    terms = collect(sums.written, frozenset(sums.bodies))
    if not 1 < max(map(_degree, terms), default=0) <= HIGHEST_DEGREE:
        return NoMatch()
    # An inner mean of 0 would hide that another unknown's moment is infinite.
    parts = Tuple(*terms.values(), *sums.bodies.values())
    if (others or plate.parents) and not has_all_moments(parts, light_unknowns(trace.conditionals, scope), scope):
        return NoMatch()
    total, finite = _conditional_mean(terms, sums, plate, trace)
    work = Working(trace, [Reduction("average", weight, total, trace, (plate,))])
    value = work(mean(trace, total)) if scope.varies(total) else total
    is_square = scope.facts.nonnegative(weight) or scope.facts.nonnegative(sums.written)
    finite = S.true if scope.varies(finite) else finite
    return work.gives("cumulants", weight, Generic(value, finite, oo if is_square else NO_EXPECTATION))


def _conditional_mean(terms: dict[Expr, Expr], sums: Statistics, plate: Conditional, trace: Trace) -> tuple[Expr, Expr]:
    """With the condition that every moment it uses is finite."""
    scope, needed = trace.supports.assuming(*ranges([sums.plate])), []

    @cache
    def moment(product: Expr) -> Expr:
        value, existence = unguarded(over_conditional(plate, replace(product, sums.bodies), scope), scope)
        needed.append(throughout(existence.finite, (sums.plate,), trace.supports))
        return value

    @cache
    def cumulant(product: Expr) -> Expr:
        signed = ((-1) ** (len(p) - 1) * factorial(len(p) - 1) * Mul(*map(moment, p)) for p in _partitions(product))
        return summed(tidy(Add(*signed)), (sums.plate,), trace.supports)

    total = Add(*(c * Mul(*map(cumulant, blocks)) for f, c in terms.items() for blocks in _partitions(f)))
    return tidy(total), And(*needed)


def _degree(function: Expr) -> float:
    """Infinite for what is no monomial."""
    powers = function.as_powers_dict() if free(function) else {}
    is_monomial = all(base.is_Symbol and S(order).is_Integer and order > 0 for base, order in powers.items())
    return sum(powers.values()) if is_monomial else inf


def _partitions(product: Expr) -> list[list[Expr]]:
    """Every way to put the product's factors, told apart, into groups."""
    if product == 1:
        return [[]]
    factors = [base for base, order in product.as_powers_dict().items() for _ in range(order)]
    return [[Mul(*(factors[k] for k in block)) for block in blocks] for blocks in multiset_partitions(len(factors))]
