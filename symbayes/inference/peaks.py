"""A smooth function of several variables, its derivatives, and its peak as expressions that the oracle evaluates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, combinations_with_replacement

from sympy import Add, Basic, Expr, MatrixSymbol, S, Symbol, Tuple

from symbayes.calculus.coordinates import Coordinates, partial_derivative
from symbayes.calculus.expectations.terms import Term
from symbayes.special import DefiniteSymbol, Element, Requirement, Stack, Where, free
from symbayes.special.matrices import element, index_over
from symbayes.special.solutions import Maximum


class Surface:
    """The sum of the terms, where the requirements hold."""

    def __init__(self, blocks: Sequence[Coordinates], terms: Sequence[Term], inside: Sequence[Requirement]) -> None:
        self.blocks, self.terms, self.inside = blocks, terms, inside
        self.height: Expr = Add(*(term.whole for term in terms))
        *offsets, self.size = accumulate((block.size for block in blocks), initial=S.Zero)
        self.offsets = dict(zip(blocks, offsets, strict=True))

    @cached_property
    def gradient(self) -> dict[Coordinates, Basic]:
        return {block: partial_derivative(self.terms, block) for block in self.blocks}

    @cached_property
    def hessian(self) -> dict[tuple[Coordinates, ...], Basic]:
        """The blocks on and above the diagonal."""
        return {pair: partial_derivative(self.terms, *pair) for pair in combinations_with_replacement(self.blocks, 2)}

    @cached_property
    def names(self) -> dict[str, Basic]:
        """The outputs of a `Maximum`. No model can spell them."""
        return {
            "mode": MatrixSymbol("mode'", self.size, 1),
            "covariance": DefiniteSymbol("covariance'", self.size, self.size),
            "centre": Symbol("centre'", real=True),
            "height": Symbol("height'", real=True),
            "volume": Symbol("volume'", positive=True),
            **{b.symbol.name + "'": MatrixSymbol(f"pick'{b.symbol.name}", b.size, self.size) for b in self.blocks},
        }

    def parts(self, vector: Basic) -> dict[Coordinates, Basic]:
        """Each block's share of all the coordinates."""
        plates = {block: index_over(block.size) for block in self.blocks}
        return {b: Stack(Element(vector, self.offsets[b] + plate.variable), plate) for b, plate in plates.items()}

    def solved(self, starts: Sequence[Basic], is_global: bool) -> dict[Basic, Basic]:
        """The expression of each of the `names`, from each block's start. A local peak is the one uphill of it."""
        vectors, first = ([block.vector(name) for block in self.blocks] for name in ("u", "start"))
        unpacking = (
            Tuple(b.node, b.member(u, [p.variable for p in b.plates]), Tuple(*(Tuple(*p) for p in b.plates)), False)
            for b, u in zip(self.blocks, vectors, strict=True)
        )
        height = Where(self.height, *self.inside, *(rule for block in self.blocks for rule in _domain(block)))
        formulas = height, Tuple(*self.gradient.values()), Tuple(*self.hessian.values())
        content = Tuple(Tuple(*vectors), Tuple(*first), Tuple(*unpacking), *formulas, is_global)
        own = {*vectors, *(s for block in self.blocks for s in (block.symbol, *(p.variable for p in block.plates)))}
        method = Maximum(Tuple(*sorted(free(content) - own, key=str)), Tuple(*self.names.values()), *content)
        return method.results(dict(zip(first, starts, strict=True)))


def _domain(block: Coordinates) -> list[Requirement]:
    if block.kind == "symmetric":
        return [Requirement(block.node, "positive definite").within(block.plates)]
    if block.kind == "shares" and block.layout.shape[1:] == (1,):
        entry = index_over(block.layout.shape[0])
        return [Requirement(element(block.node, entry.variable), ">").within((*block.plates, entry))]
    return []
