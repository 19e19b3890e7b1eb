"""A linear Gaussian chain as one long vector. Its precision is banded, which the oracle turns to account."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sympy import Add, Basic, Expr, MatrixExpr, MatrixSymbol, S, Tuple, ZeroMatrix, log, pi

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Mismatch, affine, normalised
from symbayes.algebra.matrices.forms import over_plates
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.rules.scans.path import Observations, Path, common_scale
from symbayes.calculus.sums import Plates, scaled
from symbayes.families import Flat, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.model.structure import Draw, Graph
from symbayes.special import Element, MatrixMean, MatrixSum, Member, Requirement, Stack, free, nodes, rebuild, rewrite
from symbayes.special.matrices import (
    as_matrix,
    as_scalar,
    chain,
    det,
    difference,
    inverse,
    quadratic,
    split,
    total,
    transpose,
)
from symbayes.special.matrix_nodes import DefiniteSized, Selector


class Stacked(MvNormal):
    """The law of all the states at once. No rule may mix another unknown into it, which would fill in the band."""


@dataclass(frozen=True)
class Stacking:
    """States of one size, one above another."""

    symbol: Basic
    length: Expr
    size: Expr

    @property
    def whole(self) -> MatrixSymbol:
        return MatrixSymbol(f"{self.symbol}[1..{self.length}]", self.length * self.size, 1)  # no model can spell it

    def in_whole(self, expression: Basic) -> Basic:
        """The expression with each state picked out of the whole."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if isinstance(node, MatrixMean) and self.symbol in free(node):
                return chain(1 / node.plate.size, MatrixSum(*parts))
            if not (isinstance(node, (Element, Member)) and node.args[0] == self.symbol):
                return rebuild(node, parts)
            state = chain(transpose(Selector(*indices_of(node), self.length, self.size)), self.whole)
            return state if isinstance(node, Member) else as_scalar(state)

        return rewrite(expression, rule) if self.symbol in free(expression) else expression


class StackedPath(Path):
    """Each state is a linear function of the whole, which is an unknown of its own."""

    def __init__(self, stacking: Stacking) -> None:
        self.stacking, self.length, self.parameters = stacking, stacking.length, {"given": Tuple(stacking.whole)}


@dataclass(frozen=True)
class _Statement:
    """target ~ MvNormal(design · whole, cov=noise), for each repeat of the plates."""

    target: MatrixExpr
    design: MatrixExpr
    noise: MatrixExpr
    plates: Plates

    @staticmethod
    def of(draw: Draw, stacking: Stacking) -> _Statement:
        if not isinstance(draw.law, (Normal, MvNormal)):
            raise Mismatch
        mean, noise = (normalised(as_matrix(parameter)) for parameter in draw.law.args)
        node = as_matrix(draw.nodes[0])
        gap = difference(node, mean) if draw.symbols == (stacking.symbol,) else difference(mean, node)
        design, offset = affine(stacking.in_whole(gap), stacking.whole)
        if mentions(noise, {stacking.symbol}):
            raise Mismatch
        return _Statement(normalised(chain(-1, offset)), design, noise, draw.plates)

    def weighed(self, right: MatrixExpr, scale: Expr) -> MatrixExpr:
        term = chain(scale, transpose(self.design), inverse(self.noise), right)
        return term if isinstance(term, ZeroMatrix) else over_plates(term, self.plates)

    @property
    def constant(self) -> Expr:
        """Its share of −2 log density where the whole is 0."""
        parts = self.noise.shape[0] * log(2 * pi), log(det(self.noise)), quadratic(self.target, inverse(self.noise))
        return Add(*(over_plates(normalised(part), self.plates) for part in parts))


def stacked(
    graph: Graph, own: Sequence[Draw], seen: Sequence[Draw]
) -> tuple[StackedPath, list[Draw], list[Requirement]]:
    """The path, the statements that replace the chain's own and those that see it, and what makes it proper."""
    (symbol,), unknowns = own[0].symbols, graph.random - graph.observed
    if len(extents := graph.layouts[symbol.name].extents) != 1:
        raise Mismatch
    written = Tuple(*(expressions_of(draw.law) for draw in (*own, *seen)))
    # Another plate of unknowns would have its own members tied together.
    indexed = {
        node.args[0] for node in nodes(written) if isinstance(node, (Element, Member)) and node.args[0].is_Symbol
    }
    if indexed & unknowns - {symbol} or any(
        mentions(Tuple(*indices_of(m)), unknowns) for m in members(written, symbol)
    ):
        raise Mismatch
    if any(isinstance(node, Stack) and symbol in free(node) for node in nodes(written)):
        raise Mismatch
    stacking = Stacking(symbol, extents[0], S(as_matrix(own[0].nodes[0]).shape[0]))
    statements = [_Statement.of(draw, stacking) for draw in (*own, *seen) if draw.law != Flat()]
    if not statements:
        raise Mismatch
    indices = {plate.variable for each in statements for plate in each.plates}
    scale, count = (
        common_scale((split(each.noise)[0] for each in statements), unknowns, indices),
        stacking.whole.shape[0],
    )
    banded = total(*(each.weighed(each.design, scale) for each in statements))
    spread = inverse(precision := DefiniteSized(banded, count, count))
    pull = normalised(total(*(each.weighed(each.target, scale) for each in statements)))
    law = Stacked.of(mean=chain(spread, pull), cov=chain(scale, spread))
    draws = [Draw((stacking.whole,), (stacking.whole,), law)]
    if seen:
        volume = log(det(precision)) - count * log(2 * pi * scale)
        doubled = Add(*(each.constant for each in statements)) - quadratic(pull, spread) / scale + volume
        draws.insert(0, Draw(seen[0].symbols, seen[0].symbols, Observations(scaled(-S.Half, doubled))))
    message = f"the posterior is improper unless the data determine the states of {symbol} that have a flat prior"
    rule = Requirement(banded, "positive definite", 0, message, error="ImproperPosteriorError")
    return (
        StackedPath(stacking),
        draws,
        [rule] if len(statements) < len(own) + len(seen) and not mentions(banded, unknowns) else [],
    )
