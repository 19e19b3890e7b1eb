"""Jointly normal unknowns as one long vector, with sizes left as symbols: a chain, or crossed or tied plates.

Its precision is a sum of one small term for each repeat of each statement, so the oracle sees how sparse it is.

This is a Gaussian Markov random field in canonical form (Rue and Held, 2005, "Gaussian Markov Random Fields").
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as updated
from functools import cached_property, partial
from typing import Any

from sympy import Add, Basic, Expr, Identity, MatrixExpr, MatrixSymbol, Mul, S, Tuple, ZeroMatrix, log, pi

from symbayes.algebra import mentions
from symbayes.algebra.matrices import Mismatch, Square, affine, linear_form, normalised, terms
from symbayes.algebra.matrices.forms import over_plates
from symbayes.calculus.ancestry import bearing, constrained, parents
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import choices, indicator
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.rules.scans.path import Observations, Path, Surroundings, common_scale
from symbayes.calculus.sums import Plates, scaled
from symbayes.families import Flat, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.model.structure import Draw, Graph
from symbayes.special import (
    Element,
    MatrixMean,
    MatrixSum,
    Member,
    Requirement,
    Stack,
    free,
    nodes,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import (
    as_matrix,
    as_scalar,
    chain,
    det,
    difference,
    index_over,
    inverse,
    is_matrix,
    quadratic,
    split,
    stack,
    total,
    transpose,
)
from symbayes.special.matrix_nodes import DefiniteSized, Selector, Unit


class Stacked(MvNormal):
    """The law of the whole vector. No rule may mix another unknown into it, which would fill in its precision."""


@dataclass(frozen=True)
class Stacking:
    """The unknowns one above another, and the members of each in the order of their indices."""

    extents: dict[Basic, tuple[Expr, ...]]
    sizes: dict[Basic, Expr]
    """Of one member of each."""
    picked: dict[Basic, Basic] = field(default_factory=dict, compare=False)
    """The member that each expression from `in_whole` stands for."""

    @cached_property
    def symbols(self) -> frozenset[Basic]:
        return frozenset(self.sizes)

    @cached_property
    def block(self) -> Expr:
        """The size that all members share, else 1."""
        first, *others = set(self.sizes.values())
        return S.One if others else first

    @cached_property
    def starts(self) -> list[Expr]:
        """The number of blocks before each unknown, and last the number of them all."""
        counts = [Mul(*extents) * self.sizes[symbol] / self.block for symbol, extents in self.extents.items()]
        return [Add(*counts[:k]) for k in range(len(counts) + 1)]

    @cached_property
    def whole(self) -> MatrixSymbol:
        """No model can spell its name."""
        first, *others = self.extents
        name = f"({', '.join(map(str, self.extents))})" if others else f"{first}[1..{self.starts[-1]}]"
        return MatrixSymbol(name, self.starts[-1] * self.block, 1)

    def _picked(self, symbol: Basic, indices: Sequence[Expr]) -> MatrixExpr:
        before, size = S.Zero, self.sizes[symbol]
        for index, extent in zip(indices, self.extents[symbol], strict=True):
            before = before * extent + index - 1
        before = self.starts[list(self.extents).index(symbol)] + before * size / self.block
        if size == self.block:
            return chain(transpose(Selector(before + 1, self.starts[-1], size)), self.whole)
        plate = index_over(size)
        entry = chain(Selector(before + plate.variable, self.starts[-1], 1), transpose(Unit(plate.variable, size)))
        return chain(transpose(MatrixSum(entry, plate)), self.whole)

    def in_whole(self, expression: Basic) -> Basic:
        """The expression with each member picked out of the whole."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if isinstance(node, MatrixMean) and mentions(node, self.symbols):
                return chain(1 / node.plate.size, MatrixSum(*parts))
            if isinstance(node, (Element, Member)) and self.extents.get(node.args[0]):
                member = self._picked(node.args[0], parts[1].args if isinstance(node, Member) else parts[1:])
            elif self.extents.get(node) == ():
                member = self._picked(node, ())
            else:
                return rebuild(node, parts)
            self.picked[member := member if is_matrix(node) else as_scalar(member)] = node
            return member

        return rewrite(expression, rule) if mentions(expression, self.symbols) else expression

    def affine(self, vector: MatrixExpr) -> tuple[MatrixExpr, MatrixExpr]:
        """(B, c) with vector = B·whole + c."""

        def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if node.is_Piecewise and self.whole in free(node):
                return Add(*(indicator(when) * value for when, value in choices(node) or ()))
            if not (isinstance(node, Stack) and self.whole in free(node)):
                return rebuild(node, parts)
            (row, constant), plate = linear_form(parts[0], self.whole), node.plate
            rows = MatrixSum(chain(Unit(plate.variable - plate.lower + 1, plate.size), row), plate)
            return total(chain(rows, self.whole), stack(constant, plate))

        return affine(rewrite(self.in_whole(vector), rule), self.whole)


class StackedPath(Path):
    """Each member is a linear function of the whole, which is an unknown of its own."""

    def __init__(self, stacking: Stacking, symbol: Basic) -> None:
        self.length = Mul(*stacking.extents[symbol])
        self.stacking, self.parameters = stacking, {"given": Tuple(stacking.whole)}


@dataclass(frozen=True)
class _Statement:
    """target ~ MvNormal(design · whole, cov=noise), for each repeat of the plates."""

    target: MatrixExpr
    design: MatrixExpr
    noise: MatrixExpr
    plates: Plates

    @staticmethod
    def of(draw: Draw, stacking: Stacking) -> _Statement | None:
        if not isinstance(draw.law, (Normal, MvNormal)) or mentions(draw.law.args[1], stacking.symbols):
            return None
        mean, noise = (normalised(as_matrix(parameter)) for parameter in draw.law.args)
        node = as_matrix(draw.nodes[0])
        try:
            design, offset = stacking.affine(
                difference(node, mean) if draw.symbols[0] in stacking.symbols else difference(mean, node)
            )
        except Mismatch:
            return None
        return _Statement(normalised(chain(-1, offset)), design, noise, draw.plates)

    def precision(self, weight: MatrixExpr) -> MatrixExpr:
        """A scalar's square is multiplied out, so that each product is summed over only the indices that it has."""
        if self.design.shape[0] != 1:
            return self._summed(Square(self.target, self.design, weight).precision)
        return normalised(
            total(*(self._summed(chain(transpose(a), weight, b)) for a in self._rows for b in self._rows))
        )

    def information(self, weight: MatrixExpr) -> MatrixExpr:
        return total(*(self._summed(Square(self.target, row, weight).information) for row in self._rows))

    @property
    def _rows(self) -> list[MatrixExpr]:
        is_sum = self.design.shape[0] == 1 and (words := terms(self.design).words)
        return [chain(scale, *word) for word, scale in words.items()] if is_sum else [self.design]

    def _summed(self, term: MatrixExpr) -> MatrixExpr:
        return term if isinstance(term, ZeroMatrix) else over_plates(term, self.plates)

    @property
    def constant(self) -> Expr:
        """Its share of −2 log density where the whole is 0."""
        parts = self.noise.shape[0] * log(2 * pi), log(det(self.noise)), quadratic(self.target, inverse(self.noise))
        return Add(*(over_plates(normalised(part), self.plates) for part in parts))


def stack_normals(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """Stacks every unknown that the data bear on and that is normal, jointly with the rest, given those left out."""
    needed = bearing(graph)
    draws = [draw for draw in graph.draws if needed.intersection(draw.symbols)]
    others = {symbol for draw in draws if not _is_stackable(draw, graph) for symbol in draw.symbols}
    others |= graph.observed | constrained(graph)
    while (stacking := _stacking(graph, [s for draw in draws for s in draw.symbols if s not in others])) is not None:
        for draw in (draw for draw in draws if parents(draw) & stacking.symbols):
            is_inside = draw.symbols[0] in stacking.symbols or draw.symbols[0] in graph.observed
            if not (is_inside and _Statement.of(draw, stacking)):
                # A loading or a log scale is left out before the plate that it acts on.
                tied = parents(draw) & stacking.symbols
                others |= {symbol for symbol in tied if not stacking.extents[symbol]} or tied
                break
        else:
            return stacked(graph, list(stacking.sizes), "stack")
    return NoMatch()


def _is_stackable(draw: Draw, graph: Graph) -> bool:
    """Whether it is normal or flat, and leaves no place in its stretch of the whole empty."""
    if len(draw.nodes) != 1 or not (isinstance(draw.law, (Normal, MvNormal)) or draw.law == Flat()):
        return False
    indices, node = tuple(plate.variable for plate in draw.plates), draw.nodes[0]
    if as_matrix(node).shape[1] != 1 or mentions(Tuple(*(plate.size for plate in draw.plates)), set(indices)):
        return False
    if node == draw.symbols[0] or sum(other.symbols == draw.symbols for other in graph.draws) > 1:
        return True
    extents = graph.layouts[draw.symbols[0].name].extents
    ranges = {plate.variable: (plate.lower, plate.upper) for plate in draw.plates}
    return [ranges.get(index) for index in indices_of(node)] == [(1, extent) for extent in extents]


def _stacking(graph: Graph, symbols: Sequence[Basic]) -> Stacking | None:
    """None unless one of them is a plate."""
    own = {draw.symbols[0]: draw.nodes[0] for draw in graph.draws if draw.symbols[0] in symbols}
    extents = {symbol: () if node == symbol else graph.layouts[symbol.name].extents for symbol, node in own.items()}
    sizes = {symbol: S(as_matrix(node).shape[0]) for symbol, node in own.items()}
    return Stacking(extents, sizes) if any(extents.values()) else None


def stacked(graph: Graph, symbols: Sequence[Basic], rule: str) -> Restatement | NoMatch:
    """The model with one vector for the symbols, and one density for all that is observed of them."""
    around, stacking = Surroundings.of(graph, symbols), _stacking(graph, symbols)
    if around is None or stacking is None:
        return NoMatch()
    unknowns, draws = graph.random - graph.observed, (*around.own, *around.seen)
    written, names = Tuple(*(expressions_of(draw.law) for draw in draws)), ", ".join(map(str, symbols))
    indexed = {n.args[0] for n in nodes(written) if isinstance(n, (Element, Member)) and n.args[0].is_Symbol}
    labels = Tuple(*(Tuple(*indices_of(m)) for s in symbols if stacking.extents[s] for m in members(written, s)))
    if outside := indexed & unknowns - set(symbols) | free(labels) & unknowns:
        return NoMatch(f"integrating {names} out would tie together the unknown {', '.join(sorted(map(str, outside)))}")
    found = [_Statement.of(draw, stacking) for draw in draws if draw.law != Flat()]
    if not found or len(statements := list(filter(None, found))) < len(found):
        return NoMatch()
    indices, count = {plate.variable for each in statements for plate in each.plates}, stacking.whole.shape[0]
    scale = common_scale((split(each.noise)[0] for each in statements), unknowns, indices)
    weights = [(each, chain(scale, inverse(each.noise))) for each in statements]
    sparse = total(*(each.precision(weight) for each, weight in weights))
    information = normalised(total(*(each.information(weight) for each, weight in weights)))
    spread = inverse(precision := DefiniteSized(sparse, count, count))
    law = Stacked.of(mean=chain(spread, information), cov=chain(scale, spread))
    new = [Draw((stacking.whole,), (stacking.whole,), law)]
    if around.seen:
        volume = log(det(precision)) - count * log(2 * pi * scale)
        doubled = Add(*(each.constant for each in statements)) - quadratic(information, spread) / scale + volume
        new.insert(0, Draw(around.seen[0].symbols, around.seen[0].symbols, Observations(scaled(-S.Half, doubled))))
    new += {draw.symbols: updated(draw, law=StackedPath(stacking, draw.symbols[0])) for draw in around.own}.values()
    new += [updated(draw, law=draw.law.map(stacking.in_whole)) for draw in around.after]
    rules = _determined(statements, sparse, unknowns, names) if len(statements) < len(draws) else ()
    restated = updated(graph, draws=(*around.before, *new), requirements=(*graph.requirements, *rules))
    return Restatement(
        rule, graph, restated, stacking.in_whole, partial(replace, replacements=stacking.picked), conditions=rules
    )


def _determined(
    statements: list[_Statement], precision: MatrixExpr, unknowns: frozenset[Basic], names: str
) -> tuple[Requirement, ...]:
    """That the data make up for each flat prior. Whether they do is the same for all positive variances."""
    if mentions(precision, unknowns):
        precision = total(*(each.precision(Identity(each.noise.shape[0])) for each in statements))
    message = f"the posterior is improper unless the data determine the members of {names} that have a flat prior"
    rule = Requirement(precision, "positive definite", 0, message, error="ImproperPosteriorError")
    return () if mentions(precision, unknowns) else (rule,)
