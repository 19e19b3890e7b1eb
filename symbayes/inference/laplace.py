"""Laplace's approximation: the normal law with the posterior's mode, and its curvature there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace as updated
from functools import cached_property, partial
from typing import Any

from sympy import Add, Basic, Expr, MatrixSymbol, Mod, Mul, S, Symbol, Tuple, log, oo, pi

from symbayes.calculus.coordinates import Coordinates
from symbayes.calculus.expectations.terms import Term
from symbayes.calculus.factors.kernel import EULER, Kernel, logarithm
from symbayes.calculus.joint import Factor, Joint
from symbayes.calculus.nodes import Alternatives, Dirac, indicator, relation
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import LKJ, Distribution, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.inference.peaks import Surface
from symbayes.inference.posterior import Posterior
from symbayes.inference.requirements import IMPOSSIBLE, fixed_scale
from symbayes.model.structure import Definition, Draw, Graph, Layout
from symbayes.oracle import substitute
from symbayes.special import (
    Element,
    Member,
    Requirement,
    Stack,
    SymmetricSymbol,
    Where,
    free,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import chain, index_over


class Expansion(Surface):
    """The log kernel to second order, in symbols."""

    def __init__(self, posterior: Posterior) -> None:
        self.graph = posterior.resolved
        self.joint = Joint(self.graph)
        # With no data, it is the prior that is approximated.
        self.factors: list[Factor] = self.joint.bearing or self.joint.factors
        draws = [f.draw for f in self.factors if f.draw and self.joint.base.varies(Tuple(*f.draw.symbols))]
        self.laws = {symbol: draw.law for draw in reversed(draws) for symbol in draw.symbols[::-1]}
        blocks = [self._coordinates(symbol, law) for symbol, law in reversed(self.laws.items())]
        if not blocks:
            raise ModelError("the data bear on no unknown, so there is no posterior to approximate")
        kernel = Kernel.product(factor.whole for factor in self.factors)
        if any(base.has(Dirac) for base, _ in kernel.powers):
            raise UnsupportedError("the posterior has an atom or lies on a surface, so no normal law approximates it")
        rules = [Requirement(c, "holds", 0, IMPOSSIBLE).within(plates) for c, plates in kernel.constraints]
        super().__init__(blocks, log_terms(kernel), [rule for rule in rules if self.joint.base.varies(rule)])
        self.requirements = [rule for rule in (*self.joint.requirements, *rules) if not self.joint.base.varies(rule)]
        """On the constants and the data."""

    def _coordinates(self, symbol: Basic, law: Distribution) -> Coordinates:
        if not law.continuous:
            raise UnsupportedError(
                f"{symbol} is not continuous, so it has no gradient; sum it out, as a `Mixture` does for a label"
            )
        if isinstance(law, LKJ):
            raise UnsupportedError(f"{symbol} is a correlation matrix; make each correlation an unknown of its own")
        layout = self.graph.layouts.get(symbol.name, Layout())
        is_symmetric = layout.definite or isinstance(symbol, SymmetricSymbol)
        return Coordinates(
            symbol, layout, "shares" if isinstance(law, Dirichlet) else "symmetric" if is_symmetric else "free"
        )

    @property
    def log_evidence(self) -> Expr:
        value = self.names["height"] + self.size * log(2 * pi) / 2 + log(self.names["volume"]) / 2
        return Where(value, *fixed_scale(self.joint))

    def at_mode(self, start: Mapping[Basic, Any]) -> dict[Basic, Basic]:
        """The expression of each of the `names`. With a start, the mode is the one uphill from it."""
        return self.solved(list(self._starts(start)), is_global=not start)

    def _starts(self, given: Mapping[Basic, Any]) -> Iterator[Basic]:
        """A plain point inside each support."""
        earlier: dict[Basic, Basic] = {}
        for block in self.blocks:
            entry = index_over(block.size)
            if block.kind == "symmetric":
                value = indicator(relation(Mod(entry.variable - 1, block.width), "<", block.layout.shape[0]))
            elif block.layout.shape:
                value = S(int(block.kind == "shares")) / block.layout.shape[0]
            else:
                ends = self.laws[block.symbol].support
                lower, upper = (replace(S(end), earlier) for end in (ends.lower, ends.upper))
                value = (lower + upper) / 2 if oo not in (-lower, upper) else lower + 1 if lower != -oo else upper - 1
                is_known = value != oo and free(value) <= {*self.graph.symbols.values()} - self.joint.base.unknowns
                earlier[block.symbol] = value = value if is_known else S(int(lower != -oo))
            own = {block.symbol.name: given.get(block.symbol)}
            yield substitute(block.flattened(), own) if block.symbol in given else Stack(value, entry)

    @cached_property
    def normal(self) -> Graph:
        """The model in which the unknowns have the normal law, and the data are constants."""
        mode, covariance = self.names["mode"], self.names["covariance"]
        whole = MatrixSymbol("theta'", self.size, 1)
        law: Distribution = MvNormal.of(mean=mode, cov=covariance)
        if self.size == 1:
            whole = Symbol("theta'", real=True)
            law = Normal.of(mean=self.names["centre"], var=self.names["volume"])

        def member(block: Coordinates, indices: Any) -> Basic:
            if self.size == 1 or not block.layout.shape or block.layout.shape[1] != 1:
                return block.member(whole, indices, offset=self.offsets[block])
            pick = self.names[block.symbol.name + "'"]
            return block.member(chain(pick, whole) if self.blocks[1:] else whole, indices)

        def translated(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            for block in self.blocks:
                if block.plates and isinstance(node, (Element, Member)) and node.base == block.symbol:
                    return member(block, node.indices if len(parts) == 4 else parts[1:])
                if not block.plates and node == block.symbol:
                    return member(block, ())
            return rebuild(node, parts)

        change, graph = partial(rewrite, rule=translated), self.graph
        done = {id(factor.draw) for factor in self.factors}
        later = [updated(draw, law=draw.law.map(change)) for draw in graph.draws if id(draw) not in done]
        definitions = [Definition(b.symbol, b.node, change(b.node), b.plates) for b in self.blocks]
        definitions += [
            updated(each, value=change(each.value), partial=())
            for each in graph.definitions
            if each.symbol not in graph.observed
        ]
        layouts = graph.layouts | ({whole.name: Layout((), whole.shape)} if whole.is_Matrix else {})
        return Graph(
            graph.symbols | {whole.name: whole},
            (Draw((whole,), (whole,), law), *later),
            tuple(definitions),
            requirements=graph.assumptions,
            data_requirements=graph.data_requirements,
            layouts=layouts,
            plates=graph.plates,
        )


def log_terms(kernel: Kernel) -> list[Term]:
    """The logarithm, as one term for each nest of plates."""
    found, numbers = defaultdict(list), defaultdict(list)
    for (base, plates), exponent in kernel.powers.items():
        if base.is_number and base is not EULER:
            numbers[exponent, plates].append(base)
        else:
            found[plates].append(exponent * logarithm(base))
    for (exponent, plates), bases in numbers.items():
        found[plates].append(exponent * log(Mul(*bases)))
    plain = partial(
        rewrite, rule=lambda node, parts: Add(*parts) if isinstance(node, Alternatives) else rebuild(node, parts)
    )
    return [Term(plain(Add(*parts)), plates) for plates, parts in found.items()]
