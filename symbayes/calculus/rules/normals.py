"""Restates normal unknowns that the data see in some other way than through a normal law."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace as updated
from functools import partial
from typing import Any

from sympy import Add, Basic, Dummy, Expr, ImmutableMatrix, Symbol, Tuple, oo
from sympy.core.relational import Relational

from symbayes.algebra import collect, mentions, tidy
from symbayes.algebra.matrices import normalised
from symbayes.calculus.ancestry import bearing, parents
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.gaussian import Loadings, NormalLaw, in_turn
from symbayes.calculus.matrices.functions import linear_laws
from symbayes.calculus.nodes import is_loop, relation
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.families import Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.model.structure import Draw, Graph
from symbayes.oracle import substitute
from symbayes.special import Requirement, free, rebuild, replace
from symbayes.special.matrices import add, has_matrix, is_matrix, product, transpose
from symbayes.special.matrix_nodes import Unit

MOST_SCALARS = 3
"""Quadrature goes no further."""


def split_vectors(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """Writes each short normal vector as its entries, each given those before it."""
    swaps, draws = {}, []
    for draw in graph.draws:
        vector, law = draw.nodes[0], draw.law
        is_whole = vector == draw.symbols[0] and vector not in graph.observed
        size = substitute(vector.shape[0], values) if is_whole and is_matrix(vector) else oo
        if not isinstance(law, MvNormal) or not size.is_Integer or size > MOST_SCALARS:
            draws.append(draw)
            continue
        entries = [Symbol(f"{vector}[{k + 1}]", real=True) for k in range(size)]
        rows = {transpose(Unit(k, vector.shape[0])): entry for k, entry in enumerate(entries, 1)}
        draws += [Draw((entry,), (entry,), given) for entry, given in linear_laws(rows, law)]
        swaps[vector] = ImmutableMatrix(entries)

    def translate(expression: Basic) -> Basic:
        opened = frozenset(free(Tuple(*swaps.values())))
        return normalised(replace(expression, swaps), opened) if mentions(expression, set(swaps)) else expression

    if not swaps:
        return NoMatch()
    return Restatement("split", graph, updated(graph, draws=tuple(draws)).map(translate), translate)


def project_normals(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """Draws first the few linear functions t = Ax through which alone the data see the normal unknowns x.

    The data then say nothing of the old x, and x + Cov(x, t) Var(t)⁻¹(t − Ax) has the law that x had.
    """
    laws, children = _normals(graph)
    normals, needed = frozenset(law.variable for law in laws), bearing(graph)
    seen = [draw for draw in children if needed.intersection(draw.symbols)]
    projection = _Projection(laws, graph.random - graph.observed | {plate.variable for plate in graph.plates})
    rest = updated(graph, draws=tuple(seen)).map(projection.written)
    statements = [*(expressions_of(d.law) for d in rest.draws), *(event.condition for event in rest.events)]
    statements += [each.value for each in rest.definitions if each.symbol in graph.observed]
    names, lines = list(projection.names.values()), [Loadings.of(part, laws) for part in projection.names]
    if not names or mentions(Tuple(*statements), normals) or len(found := list(filter(None, lines))) < len(lines):
        return NoMatch()
    moments = in_turn([line.mean for line in found], lambda j, k: found[j].covariance(found[k]), names, tidy)
    kept = [k for k, (_, variance) in enumerate(moments) if variance != 0]
    is_fewer = len(kept) < len(normals & needed) or has_matrix(Tuple(*normals))
    if not is_fewer or not 0 < len(kept) <= MOST_SCALARS:
        return NoMatch()
    determined: dict[Basic, Basic] = {}
    for name, (mean, variance) in zip(names, moments, strict=True):
        determined |= {name: tidy(replace(mean, determined))} if variance == 0 else {}
    rest = rest.map(partial(replace, replacements=determined))
    new = [Draw((names[k],), (names[k],), Normal.of(mean=tidy(moments[k][0]), var=moments[k][1])) for k in kept]
    spread = ImmutableMatrix([[found[j].covariance(found[k]) for k in kept] for j in kept])
    gaps = ImmutableMatrix([names[k] - list(projection.names)[k] for k in kept])
    weights = (spread.adjugate() / tidy(spread.det(method="berkowitz"))).applyfunc(tidy) * gaps
    crosses = [found[k].with_each() for k in kept]
    swaps = {x: add(x, *(product(w, cross[x]) for w, cross in zip(weights, crosses, strict=True))) for x in normals}

    def translate(expression: Basic) -> Basic:
        return normalised(replace(expression, swaps)) if mentions(expression, normals) else expression

    rewritten = iter(rest.draws)
    later = [next(rewritten) if d in seen else updated(d, law=d.law.map(translate)) for d in children]
    draws = (*(draw for draw in graph.draws if draw not in children), *new, *later)
    message = "what is observed is about a function of the unknowns that does not vary at these values"
    rules = tuple(Requirement(moments[k][1], ">", 0, message) for k in kept)
    rules = tuple(rule for rule in rules if not mentions(rule, graph.random - graph.observed))
    restated = updated(rest, draws=draws, requirements=(*graph.requirements, *rules))
    return Restatement("project", graph, restated, translate, conditions=rules)


def _normals(graph: Graph) -> tuple[list[NormalLaw], list[Draw]]:
    """Unknowns that are jointly normal, children first; and the statements of their other descendants."""
    laws: list[NormalLaw] = []
    children: list[Draw] = []
    for draw in graph.draws:
        node, law, normals = draw.nodes[0], draw.law, {each.variable for each in laws}
        below = {symbol for child in children for symbol in child.symbols}
        if isinstance(law, (Normal, MvNormal)) and node == draw.symbols[0] and node not in graph.observed:
            mean, variance = law.args
            is_linear = not mentions(mean, normals) or (not is_matrix(mean) and Loadings.of(mean, laws))
            if is_linear and not parents(draw) & below and not mentions(variance, normals):
                laws.insert(0, NormalLaw(node, mean, variance))
                continue
        if parents(draw) & (normals | below):
            children.append(draw)
    return laws, children


class _Projection:
    """Gives a name to each linear function of the normal unknowns that it meets."""

    def __init__(self, laws: list[NormalLaw], varying: frozenset[Basic]) -> None:
        """No coefficient may mention what is `varying`: the unknowns, and the indices of plates."""
        self.laws, self.normals, self.varying = laws, frozenset(law.variable for law in laws), varying
        self.names: dict[Expr, Basic] = {}

    def written(self, node: Basic) -> Basic:
        if not mentions(node, self.normals) or is_matrix(node) or is_loop(node):
            return node
        if isinstance(node, Relational) and mentions(node.rhs, self.normals):
            return relation(self.written(node.lhs - node.rhs), node.rel_op)
        if isinstance(node, Expr) and Loadings.of(node, self.laws):
            terms = collect(normalised(node, self.normals), self.normals)
            constant = terms.pop(1, 0)
            line = Add(*(slope * part for part, slope in terms.items()))
            if not mentions(line, self.varying - self.normals):
                sign = -1 if line.could_extract_minus_sign() else 1
                return constant + sign * self.names.setdefault(sign * line, Dummy("t", real=True))
        return rebuild(node, tuple(map(self.written, node.args)))
