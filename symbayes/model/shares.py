"""Rewritings that show weights to sum to 1."""

from sympy import Add, Basic, Expr, Mul, S, Sum

from symbayes.algebra.matrices import entry_sum
from symbayes.special import Element, Plate, free, nodes, over, rebuild, replace, rewrite
from symbayes.special.matrices import ENTRY, element

MOST_LISTED_SHARES = 1000


def totals(value: Expr, shares: Basic) -> dict[Basic, Basic]:
    """The replacements that say that a vector's entries sum to 1."""
    size = shares.shape[0]
    swaps: dict[Basic, Basic] = {entry_sum(shares): S.One}
    for node in nodes(value):
        if isinstance(node, Sum) and len(node.limits) == 1:
            plate = Plate(*node.limits[0])
            if plate[1:] == (1, size) and node.function == element(shares, plate.variable):
                swaps[node] = S.One
        elif node == Element(shares, size) and size.is_Integer and size <= MOST_LISTED_SHARES:
            swaps[node] = 1 - Add(*(element(shares, index) for index in range(1, size)))
    return swaps


def plain_sums(value: Expr) -> Expr:
    """Each sum on one index, with its fixed factors outside, so that equal sums cancel."""

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Sum) or len(parts) != 2:
            return rebuild(node, parts)
        index, lower, upper = parts[1]
        factors = Mul.make_args(parts[0])
        body = Mul(*(factor for factor in factors if index in free(factor)))
        if index != ENTRY and body.has(ENTRY):
            return rebuild(node, parts)
        fixed = Mul(*(factor for factor in factors if index not in free(factor)))
        return fixed * over(Sum, replace(body, {index: ENTRY}), (ENTRY, lower, upper))

    return rewrite(value, rule)
