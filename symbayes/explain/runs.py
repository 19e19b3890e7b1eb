"""Puts names in place of matrices, even where their factors are part of a longer product."""

from __future__ import annotations

from sympy import Basic, MatMul, Transpose

from symbayes.algebra.matrices import normalised
from symbayes.special import Scalar, rebuild, rewrite
from symbayes.special.matrices import as_scalar, chain, is_matrix, split, transpose
from symbayes.special.matrix_nodes import Unit


class Runs(dict[tuple[Basic, ...], Basic]):
    """Neighbouring factors of a matrix product, and what stands for them."""

    def add(self, value: Basic, name: Basic) -> None:
        for long, short in ((value, name), (normalised(transpose(value)), transpose(name))):
            scale, factors = split(long)
            self.setdefault(factors, chain(1 / scale, short))

    def __call__(self, expression: Basic) -> Basic:
        return rewrite(expression, self.rule) if self else expression

    def rule(self, node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if isinstance(node, Scalar) and parts != node.args:
            return as_scalar(parts[0])
        if not is_matrix(node):
            return rebuild(node, parts)
        old, new = (list(node.args), list(parts)) if isinstance(node, MatMul) else ([node], [rebuild(node, parts)])
        is_changed = False
        for run in sorted(self, key=len, reverse=True):
            for place in range(len(old)):
                if tuple(old[place : place + len(run)]) == run and not (run[1:] and _picks_entry(old[:place])):
                    old[place : place + len(run)] = new[place : place + len(run)] = [self[run]]
                    is_changed = True
        return chain(*new) if is_changed else rebuild(node, parts)


def _picks_entry(before: list[Basic]) -> bool:
    """Whether the factors end in eᵢᵀ. One entry of a product reads better in full than in the product's name."""
    return bool(before) and isinstance(before[-1], Transpose) and isinstance(before[-1].arg, Unit)
