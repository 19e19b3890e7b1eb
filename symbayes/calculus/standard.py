"""Takes a location and a scale out of an integral that has no closed form, so that it is computed only once."""

from __future__ import annotations

from itertools import product

from sympy import Basic, Dummy, Expr, Integral, S

from symbayes.algebra import mentions, tidy
from symbayes.calculus.scope import Scope
from symbayes.special import free, is_infinite, over, rebuild, replace, rewrite


def without_parameters(expression: Basic, symbols: frozenset[Basic], scope: Scope) -> Basic:
    """Each integral that a shift or a stretch of its variable frees of the symbols is written in that way."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        node = rebuild(node, parts)
        is_single = isinstance(node, Integral) and len(node.limits) == 1
        return (is_single and _standard(node, free(node) & symbols, scope)) or node

    return rewrite(expression, rule)


def _standard(integral: Integral, symbols: frozenset[Basic], scope: Scope) -> Expr | None:
    x, *ends = integral.limits[0]
    if not 0 < len(symbols) <= 2:
        return None
    own = sorted(symbols, key=str)
    scales = [symbol**order for symbol in own if scope.facts.positive(symbol) for order in (1, -1)]
    for location, scale in product([*own, S.Zero], [S.One, *scales]):
        lower, upper = (end if is_infinite(end) else tidy((end - location) / scale) for end in ends)
        if mentions(Basic(lower, upper), symbols) or not symbols <= free(Basic(location, scale)):
            continue
        z = Dummy("z", positive=True) if lower.is_nonnegative else Dummy("z", real=True)
        moved = rewrite(replace(integral.function, {x: location + scale * z}), _cancelled)
        outside, inside = tidy(scope.facts.refine(moved)).as_independent(z, as_Add=False)
        if not mentions(inside, symbols):
            return scale * outside * over(Integral, inside, (z, lower, upper))
    return None


def _cancelled(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    node = rebuild(node, parts)
    return tidy(node) if node.is_Add else node
