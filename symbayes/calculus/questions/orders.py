"""Orders in which to take an expectation. Each is right; they differ in whether a closed form comes out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from sympy import Basic, Dummy, Expr, S
from sympy.core.relational import Relational

from symbayes.algebra import collect, tidy
from symbayes.calculus.network import Network
from symbayes.calculus.nodes import choices, relation, surface
from symbayes.calculus.scope import Scope
from symbayes.calculus.trace import Trace
from symbayes.special import free, replace

Order = Callable[[], tuple[Trace, Basic]]
"""Builds a trace, and gives the weight as it is written there."""
MOST_STATISTICS = 3


def reordered(network: Network) -> tuple[Iterator[Order], Iterator[Order]]:
    """The promising orders, and those to try when quadrature is needed and only its cost is in question."""
    weight = network.expression
    involved = network.mentioned(weight)

    def ending_in(*stages: list) -> tuple[Trace, Basic]:
        return network.trace(*stages), weight

    def promising() -> Iterator[Order]:
        yield from (partial(_along, network, statistic) for statistic in _statistics(weight, network.scope))
        yield partial(ending_in, involved)

    return promising(), (partial(ending_in, [u], [v for v in involved if v is not u]) for u in involved[1:])


def _tests(weight: Basic, scope: Scope) -> dict[Relational, Expr]:
    """The comparisons in the weight that involve several unknowns, with their gaps."""
    found = {}
    for node in surface(weight, scope.unknowns):
        for when, _ in choices(node) or ():
            for test in surface(when, scope.unknowns):
                if isinstance(test, Relational) and len(free(test) & scope.unknowns) > 1:
                    found[test] = test.lhs - test.rhs
    return found


def _statistics(weight: Expr, scope: Scope) -> list[Expr]:
    """Single quantities through which the weight, or a condition in it, depends on several unknowns."""
    sums, ratios = [], []
    for gap in [*_tests(weight, scope).values(), weight]:
        involved = sorted(free(gap) & scope.unknowns, key=str)
        terms = collect(gap, scope.unknowns)
        shift = terms.pop(S.One, S.Zero)
        if len(involved) > 1 and gap is not weight and all(len(free(f) & scope.unknowns) == 1 for f in terms):
            sums.append(gap - shift)
        if len(involved) == 2 and all(symbol.is_positive for symbol in involved):
            scaled = tidy(replace(gap, {involved[0]: Dummy(positive=True) * involved[1]}))
            if involved[1] not in free(scaled) or (shift == 0 and terms.keys() == set(involved)):
                ratios.append(involved[0] / involved[1])
    found = [*ratios, *sums]
    return [c for k, c in enumerate(found) if c not in found[:k] and -c not in found[:k]][:MOST_STATISTICS]


def _along(network: Network, statistic: Expr) -> tuple[Trace, Basic]:
    trace = network.trace_to(statistic, "d")
    new, swaps = trace.conditionals[-1].variable, {}
    for test, gap in _tests(network.expression, network.scope).items():
        for sign in (1, -1):
            if not network.scope.varies(gap - sign * statistic):
                swaps[test] = relation(gap - sign * statistic + sign * new, test.rel_op)
    return trace, replace(network.expression, swaps)
