"""Laplace's approximation: the normal law with the posterior's mode, and its curvature there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace as updated
from functools import cached_property, partial
from itertools import accumulate, combinations_with_replacement
from typing import Any

from sympy import Add, Basic, Expr, MatrixSymbol, Mod, Mul, S, Sum, Symbol, Tuple, log, oo, pi

from symbayes.calculus.coordinates import Coordinates, partial_derivative
from symbayes.calculus.expectations.terms import logarithm
from symbayes.calculus.factors.kernel import EULER, Kernel
from symbayes.calculus.joint import Factor, Joint
from symbayes.calculus.nodes import Alternatives, Dirac, indicator, relation
from symbayes.calculus.sums import Plates
from symbayes.deferred import np
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import Distribution, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.inference.posterior import Posterior
from symbayes.inference.requirements import IMPOSSIBLE, fixed_scale
from symbayes.model.structure import Definition, Draw, Graph, Layout
from symbayes.oracle import exact
from symbayes.special import (
    DefiniteSymbol,
    Element,
    Member,
    Requirement,
    Stack,
    SymmetricSymbol,
    Where,
    free,
    over,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import chain, element, index_over
from symbayes.special.solutions import Maximum

Terms = list[tuple[Expr, Plates]]


class Expansion:
    """The log kernel to second order, in symbols."""

    def __init__(self, posterior: Posterior) -> None:
        self.graph = posterior.resolved
        self.joint = Joint(self.graph)
        # With no data, it is the prior that is approximated.
        self.factors: list[Factor] = self.joint.bearing or self.joint.factors
        draws = [f.draw for f in self.factors if f.draw and self.joint.base.varies(Tuple(*f.draw.symbols))]
        self.laws = {symbol: draw.law for draw in reversed(draws) for symbol in draw.symbols[::-1]}
        self.blocks = [self._coordinates(symbol, law) for symbol, law in reversed(self.laws.items())]
        if not self.blocks:
            raise ModelError("the data bear on no unknown, so there is no posterior to approximate")
        self.kernel = Kernel.product(factor.whole for factor in self.factors)
        if any(base.has(Dirac) for base, _ in self.kernel.powers):
            raise UnsupportedError("the posterior has an atom or lies on a surface, so no normal law approximates it")
        self.terms = log_terms(self.kernel)
        self.size = Add(*(block.size for block in self.blocks))

    def _coordinates(self, symbol: Basic, law: Distribution) -> Coordinates:
        if not law.continuous:
            raise UnsupportedError(
                f"{symbol} is not continuous, so it has no gradient; sum it out, as a `Mixture` does for a label"
            )
        layout = self.graph.layouts.get(symbol.name, Layout())
        is_symmetric = layout.definite or isinstance(symbol, SymmetricSymbol)
        return Coordinates(
            symbol, layout, "shares" if isinstance(law, Dirichlet) else "symmetric" if is_symmetric else "free"
        )

    @property
    def log_kernel(self) -> Expr:
        return Add(*(over(Sum, value, *reversed(plates)) if plates else value for value, plates in self.terms))

    @cached_property
    def gradient(self) -> dict[Coordinates, Basic]:
        return {block: partial_derivative(self.terms, block) for block in self.blocks}

    @cached_property
    def hessian(self) -> dict[tuple[Coordinates, ...], Basic]:
        """The blocks on and above the diagonal."""
        return {pair: partial_derivative(self.terms, *pair) for pair in combinations_with_replacement(self.blocks, 2)}

    @cached_property
    def _constraints(self) -> list[Requirement]:
        rules = [Requirement(c, "holds", 0, IMPOSSIBLE).within(plates) for c, plates in self.kernel.constraints]
        for block in self.blocks:
            if block.kind == "symmetric":
                rules.append(Requirement(block.node, "positive definite").within(block.plates))
            elif block.kind == "shares":
                entry = index_over(block.layout.shape[0])
                rules.append(Requirement(element(block.node, entry.variable), ">").within((*block.plates, entry)))
        return rules

    @property
    def requirements(self) -> list[Requirement]:
        """On the constants and the data."""
        return [r for r in (*self.joint.requirements, *self._constraints) if not self.joint.base.varies(r)]

    @cached_property
    def names(self) -> dict[str, Basic]:
        """What the approximation is written in. No model can spell them."""
        picks = {f"pick'{b.symbol.name}": (b.size, self.size) for b in self.blocks}
        return {
            "mode": MatrixSymbol("mode'", self.size, 1),
            "covariance": DefiniteSymbol("covariance'", self.size, self.size),
            "centre": Symbol("centre'", real=True),
            "height": Symbol("height'", real=True),
            "volume": Symbol("volume'", positive=True),
            **{name: MatrixSymbol(name, *shape) for name, shape in picks.items()},
        }

    @property
    def log_evidence(self) -> Expr:
        value = self.names["height"] + self.size * log(2 * pi) / 2 + log(self.names["volume"]) / 2
        return Where(value, *fixed_scale(self.joint))

    def solved(self, start: Mapping[Basic, Any]) -> dict[Basic, Basic]:
        """The expression of each of the `names`. With a start, the mode is the one uphill from it."""
        inside = [rule for rule in self._constraints if self.joint.base.varies(rule)]
        vectors = [block.vector("u") for block in self.blocks]
        unpacking = (
            Tuple(b.node, b.member(u, [p.variable for p in b.plates]), Tuple(*(Tuple(*p) for p in b.plates)), False)
            for b, u in zip(self.blocks, vectors, strict=True)
        )
        starts = [block.vector("start") for block in self.blocks]
        formulas = Where(self.log_kernel, *inside), Tuple(*self.gradient.values()), Tuple(*self.hessian.values())
        content = Tuple(Tuple(*vectors), Tuple(*starts), Tuple(*unpacking), *formulas, not start)
        own = {*vectors, *self.laws, *(plate.variable for block in self.blocks for plate in block.plates)}
        method = Maximum(Tuple(*sorted(free(content) - own, key=str)), Tuple(*self.names.values()), *content)
        return method.results(dict(zip(starts, self._starts(start), strict=True)))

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
            yield _flattened(block, given[block.symbol]) if block.symbol in given else Stack(value, entry)

    @cached_property
    def normal(self) -> Graph:
        """The model in which the unknowns have the normal law, and the data are constants."""
        mode, covariance = self.names["mode"], self.names["covariance"]
        whole = MatrixSymbol("theta'", self.size, 1)
        law: Distribution = MvNormal.of(mean=mode, cov=covariance)
        if self.size == 1:
            whole = Symbol("theta'", real=True)
            law = Normal.of(mean=self.names["centre"], var=self.names["volume"])
        offsets = dict(zip(self.blocks, accumulate((b.size for b in self.blocks), initial=S.Zero), strict=False))

        def member(block: Coordinates, indices: Any) -> Basic:
            if self.size == 1 or not block.layout.shape or block.layout.shape[1] != 1:
                return block.member(whole, indices, offset=offsets[block])
            pick = self.names[f"pick'{block.symbol.name}"]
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


def log_terms(kernel: Kernel) -> Terms:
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
    return [(plain(Add(*parts)), plates) for plates, parts in found.items()]


def _flattened(block: Coordinates, value: Any) -> Basic:
    array = np.array(value.tolist() if hasattr(value, "tolist") else value, dtype=object)
    if block.kind == "symmetric":
        rows, columns = np.tril_indices(array.shape[-1], -1)
        array = np.concatenate([np.diagonal(array, axis1=-2, axis2=-1), array[..., rows, columns]], axis=-1)
    return exact((array[..., :-1] if block.kind == "shares" else array).ravel().tolist())
