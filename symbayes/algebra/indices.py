"""Sums, products and means that differ only in the letter of their index are one quantity."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sympy import Add, Basic, Eq, Expr, Mul, Product, Sum

from symbayes.special import Largest, Mean, Plate, Smallest, cases, free, nodes, over, rebuild, replace, rewrite
from symbayes.special.held import kind_of


def _is_loop(node: Basic) -> bool:
    return isinstance(node, (Sum, Product, Mean, Largest, Smallest)) and len(node.args) == 2


@lru_cache(maxsize=1 << 14)
def index_free(node: Basic, bound: tuple[Basic, ...] = ()) -> Any:
    """A key in which each bound index is replaced by how many loops out it was bound (de Bruijn's numbering)."""
    if not node.args:
        return ("index", bound.index(node)) if node in bound else node
    if _is_loop(node):
        index, *ends = node.args[1]
        return kind_of(node), index_free(node.args[0], (index, *bound)), *(index_free(end, bound) for end in ends)
    parts = tuple(index_free(part, bound) for part in node.args)
    return type(node), frozenset(Counter(parts).items()) if isinstance(node, (Add, Mul, Eq)) else parts


@lru_cache(maxsize=1 << 16)
def _loops(node: Basic) -> frozenset[Basic]:
    return frozenset([node] if _is_loop(node) else ()).union(*map(_loops, node.args))


def unified(expression: Basic) -> Basic:
    """With one spelling for each loop, so that Σᵢxᵢ − Σⱼxⱼ cancels. Beside x̄, Σᵢxᵢ is nx̄."""
    loops = _loops(expression)
    if len(loops) < 2 or len({index_free(loop)[1:] for loop in loops}) == len(loops):
        return expression
    first: dict[Any, Basic] = {}
    averaged = {index_free(loop)[1:] for loop in loops if isinstance(loop, Mean)}

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        new = rebuild(node, parts)
        if isinstance(node, Sum) and node in loops and index_free(node)[1:] in averaged:
            node, plate = Mean(*node.args), Plate(*parts[1])
            return plate.size * first.setdefault(index_free(node), Mean(parts[0], plate))
        return first.setdefault(index_free(node), new) if node in loops else new

    return rewrite(expression, rule)


def over_labels(node: Basic, at_most: Callable[[Expr, Expr], bool]) -> Basic:
    """Σⱼ Σᵢ 𝟙{zᵢ = j} fᵢ(j) is Σᵢ fᵢ(zᵢ), where every label zᵢ is known to lie in the range of j."""
    if not (isinstance(node, Sum) and isinstance(node.function, Sum) and _is_loop(node) and _is_loop(node.function)):
        return node
    (j, first, last), inner, body = node.limits[0], Plate(*node.function.limits[0]), node.function.function
    # A loop inside the term could capture the label's index, and would run again for each i.
    if any(j in free(part) and getattr(part, "bound_symbols", ()) for part in nodes(body)):
        return node
    for flag, test in ((factor, factor.args[0].cond) for factor in Mul.make_args(body) if factor.is_Piecewise):
        if isinstance(test, Eq) and j in test.args and flag == cases((1, test), (0, True)):
            label = test.rhs if test.lhs == j else test.lhs
            is_apart = j not in free(Basic(label, *inner)) and inner.variable not in free(node.limits[0])
            if is_apart and label.is_integer and at_most(first, label) and at_most(label, last):
                term = replace(body / flag, {j: label})
                return over(Sum, term, inner) if inner.variable in free(term) else inner.size * term
    return node
