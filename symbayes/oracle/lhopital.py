"""The limit of a short formula that is 0/0 at a point, as a formula."""

from collections import Counter
from collections.abc import Callable, Sequence

import sympy
from sympy import Add, Basic, Dummy, Expr, Mul, Symbol

from symbayes.special import Expm1, Log1p, Phi, free, nodes, replace

MOST_NODES, HIGHEST_ORDER = 120, 3
# Each is analytic wherever it and its derivatives are finite.
_SMOOTH = (
    *(Symbol, Add, Mul, sympy.Pow, sympy.exp, sympy.log, Expm1, Log1p, Phi, sympy.erf, sympy.gamma),
    *(sympy.sin, sympy.cos, sympy.tan, sympy.atan, sympy.sinh, sympy.cosh, sympy.tanh),
)


def exact_limit(formula: Expr, symbols: Sequence[Symbol], at_point: Callable[[Basic], Basic]) -> Expr | None:
    """L'Hôpital's rule along a general direction. It is None unless every direction gives one finite answer."""
    if not all(isinstance(node, _SMOOTH) or free(node).isdisjoint(symbols) for node in nodes(formula)):
        return None
    steps = {symbol: Dummy() for symbol in symbols}
    pair = formula.as_numer_denom()
    for _ in range(HIGHEST_ORDER + 1):
        if sum(1 for part in pair for _ in nodes(part)) > MOST_NODES:
            return None
        above, below = (sympy.expand_mul(at_point(part)) for part in pair)
        if any(_may_be_infinite(node) for part in (above, below) for node in nodes(part)):
            return None
        if below != 0:
            tops, bottoms = (sympy.Poly(part, *steps.values(), domain="EX").as_dict() for part in (above, below))
            ratios = {tops.get(term, 0) / bottom for term, bottom in bottoms.items()}
            is_regular = tops.keys() <= bottoms.keys() and all(bottom.is_zero is False for bottom in bottoms.values())
            is_limit = is_regular and len(ratios) == 1 and _is_removable(formula, symbols, at_point)
            return ratios.pop() if is_limit else None
        if above != 0:
            return None
        pair = tuple(Add(*(step * part.diff(symbol) for symbol, step in steps.items())) for part in pair)
    return None


def _is_removable(formula: Expr, symbols: Sequence[Symbol], at_point: Callable[[Basic], Basic]) -> bool:
    """Whether the numerator vanishes wherever the divisor does near the point, and to as high an order.

    Agreement along lines is not enough: x²/y is 0 along each line through the origin on which it is defined.
    """
    if len(free(formula).intersection(symbols)) < 2:
        return True
    above, below = formula.as_numer_denom()
    orders: Counter[tuple[Symbol, Expr]] = Counter()
    for base, count in (factor.as_base_exp() for factor in Mul.make_args(sympy.factor_terms(below))):
        if sympy.expand_mul(at_point(base)) != 0:
            continue
        names = sorted(free(base).intersection(symbols), key=str)
        simple = [name for name in names if at_point(base.diff(name)).is_zero is False]
        linear = [name for name in simple if name not in free(base.diff(name))]
        if not count.is_Integer or not (linear or (simple and len(names) == 1)):
            return False
        name = (linear or simple)[0]
        zero = at_point(name) if len(names) == 1 else -replace(base, {name: sympy.S.Zero}) / base.diff(name)
        orders[name, sympy.expand(zero)] += int(count)
    return all(
        sympy.expand(replace(above.diff(name, k), {name: zero})) == 0
        for (name, zero), order in orders.items()
        for k in range(order)
    )


def _may_be_infinite(node: Basic) -> bool:
    return node in (sympy.oo, -sympy.oo) or (node.is_Pow and node.base == 0)
