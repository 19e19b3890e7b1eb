"""A model's joint density just as it is written, for quadrature to take whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from sympy import Basic, Expr, Integral, S, Tuple, oo

from symbayes.calculus.factors.densities import expressions_of, has_plain_density, support_of
from symbayes.calculus.joint import Joint
from symbayes.calculus.nodes import Alternatives
from symbayes.calculus.products import polished
from symbayes.errors import UnsupportedError
from symbayes.families import (
    LKJ,
    Dirichlet,
    Distribution,
    Flat,
    InverseWishart,
    Mixture,
    Truncated,
    Wishart,
)
from symbayes.families.built import Potential
from symbayes.model.structure import Draw, Graph
from symbayes.special import Member, free
from symbayes.special.estimates import Block, Integrand, Plates
from symbayes.special.matrices import is_matrix

Power = tuple[Expr, Expr, Plates]


class Written:
    """`integrand` leaves out the `loose` draws, on which nothing observed depends, and the `constants`."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.unknowns = graph, graph.random - graph.observed
        if tied := [str(each.symbol) for each in graph.definitions if each.symbol in graph.observed]:
            raise UnsupportedError(f"a grid cannot condition on the derived quantity {', '.join(tied)}")
        needed = set().union(*(free(event.condition) for event in graph.events))
        self.loose: list[Draw] = []
        self.bearing: list[Draw] = []
        for draw in reversed(graph.draws):
            is_unused = self.unknowns.issuperset(draw.symbols) and needed.isdisjoint(draw.symbols)
            is_alone = sum(other.symbols == draw.symbols for other in graph.draws) == 1
            # The rules average over a loose unknown, and they know little of a correlation matrix.
            if is_unused and is_alone and len(draw.symbols) == 1 and not isinstance(draw.law, LKJ):
                self.loose.append(draw)
            else:
                self.bearing.insert(0, draw)
                needed |= free(expressions_of(draw.law)).union(draw.symbols)
        self.constraints: list[tuple[Basic, Plates]] = [(event.condition, event.plates) for event in graph.events]
        symbols = dict.fromkeys(s for draw in self.bearing for s in draw.symbols if s in self.unknowns)
        blocks = tuple(map(self._block, symbols))
        powers = [
            (S(base), S(exponent), draw.plates + plates)
            for draw in self.bearing
            for base, exponent, plates in self._powers(draw)
        ]
        self.constants = [p for p in powers if not free(Tuple(*p[:2])) & self.unknowns and p[0].has(Integral)]
        """Normalisers that need a quadrature of their own. They matter only to the evidence."""
        powers = [power for power in powers if power not in self.constants]
        self.integrand = Integrand(blocks, tuple(powers), tuple(self.constraints))

    @cached_property
    def joint(self) -> Joint:
        return Joint(self.graph)

    def _block(self, symbol: Basic) -> Block:
        draws = [(draw, draw.nodes[draw.symbols.index(symbol)]) for draw in self.bearing if symbol in draw.symbols]
        kinds, layout = {_kind(draw.law, node) for draw, node in draws}, self.graph.layouts.get(symbol.name)
        if len(kinds) > 1 or None in kinds:
            raise UnsupportedError(f"a grid cannot integrate over {symbol}, whose law is {draws[0][0].law.family}")
        members = tuple((_indices(node), draw.plates) for draw, node in draws if _indices(node))
        block = Block(symbol, tuple(map(S, layout.sizes)) if layout else (), members, str(kinds.pop()))
        if is_matrix(draws[0][1]):
            return block
        ends = {Tuple(draw.law.support.lower, draw.law.support.upper) for draw, _ in draws}
        own = {symbol, *(plate.variable for draw, _ in draws for plate in draw.plates)}
        if len(ends) == 1 and own.isdisjoint(free(shared := next(iter(ends)))):
            return block._replace(lower=shared[0], upper=shared[1])
        self.constraints += [(c, draw.plates) for draw, node in draws for c in support_of(draw.law, node, False)]
        return block

    def _powers(self, draw: Draw) -> Iterator[Power]:
        law, node = draw.law, draw.nodes[0]
        if isinstance(law, Flat) and not is_matrix(node):
            width = law.support.upper - law.support.lower
            yield from [] if width.has(oo, -oo) else [(width, S.NegativeOne, ())]
        elif has_plain_density(law) and len(draw.nodes) == 1:
            yield from _declared(law, node)
        else:
            for factor in (factor for factor in self.joint.factors if factor.draw is draw):
                outer = len(draw.plates)
                if len(factor.plates) < outer:
                    raise UnsupportedError(f"a grid cannot integrate over the atoms of {node}")
                for (base, plates), exponent in factor.kernel.powers.items():
                    yield polished(base) if base.has(Alternatives) else base, exponent, plates
                implied = support_of(law, node, True) + support_of(law, node, False) if len(draw.nodes) == 1 else []
                self.constraints += [(c, draw.plates + p) for c, p in factor.kernel.constraints if c not in implied]
        if self.unknowns.isdisjoint(draw.symbols) and not isinstance(law, Potential):
            self.constraints += [(c, draw.plates) for c in support_of(law, node, False) if free(c) & self.unknowns]


def _indices(node: Basic) -> tuple[Expr, ...]:
    return tuple(node.indices) if isinstance(node, Member) or hasattr(node, "indices") else ()


def _kind(law: Distribution, node: Basic) -> str | None:
    if isinstance(law, LKJ):
        return "correlation"
    if isinstance(law, Mixture) and any(_kind(part, node) == "correlation" for part in law.components):
        return "correlation" if all(isinstance(part, LKJ) for part in law.components) else None
    if isinstance(law, Dirichlet):
        return "simplex"
    if isinstance(law, (Wishart, InverseWishart)) or type(node).__name__.startswith("Definite"):
        return "definite"
    if is_matrix(node):
        return None if law.discrete else "real"
    return "real" if law.continuous else "integer" if law.on_integers else None


def _declared(law: Distribution, node: Basic) -> Sequence[Power]:
    if isinstance(law, Truncated):
        return [*_declared(law.base, node), (law.normaliser, S.NegativeOne, ())]
    if type(law).density is Distribution.density:
        return [(base, exponent, ()) for base, exponent in law.powers(node)]
    return [(law.density(node), S.One, ())]
