"""Multinomial counts of which only sums are observed. The sums are multinomial again, and each splits binomially."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as updated
from typing import Any

from sympy import Add, Basic, Dummy, Expr, ImmutableMatrix, MatrixBase, S

from symbayes.algebra import tidy
from symbayes.algebra.matrices import normalised
from symbayes.calculus.nodes import relation
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.rules.unrolling import parents_first
from symbayes.families import Binomial
from symbayes.families.multivariate_simplex import Multinomial
from symbayes.model.structure import Draw, Graph
from symbayes.special import Element, Generic, free, replace
from symbayes.special.matrices import element


def pool_cells(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """For observed sums of disjoint cells: either several numbers, or one vector that takes in every cell."""
    for draw in graph.draws:
        (x, *_), law = draw.symbols, draw.law
        seen = [each for each in graph.definitions if each.symbol in graph.observed and x in free(each.value)]
        if type(law) is not Multinomial or draw.plates or x in graph.observed or not seen or not x.shape[0].is_Integer:
            continue
        masses = {Element(x, k): element(law.weights, k) for k in range(1, x.shape[0] + 1)}
        is_vector = isinstance(seen[0].value, MatrixBase) and len(seen) == 1
        groups = [Add.make_args(value) for value in (seen[0].value if is_vector else [each.value for each in seen])]
        pooled = [cell for group in groups for cell in group]
        rest = [cell for cell in masses if cell not in pooled]
        if len(pooled) + len(rest) != len(masses) or (is_vector and rest) or any(each.plates for each in seen):
            continue
        size, chances = law.args[0], [tidy(Add(*(masses[cell] for cell in group))) for group in groups]
        if is_vector:
            totals = [element(seen[0].symbol, k + 1) for k in range(len(groups))]
            new = [Draw((seen[0].symbol,), (seen[0].symbol,), Multinomial.of(n=size, probs=ImmutableMatrix(chances)))]
        else:
            totals = [each.symbol for each in seen]
            new = list(_in_turn(totals, size, chances, S.One))
        entries: dict[Basic, Expr] = {}
        for group, whole in zip([*groups, rest], [*totals, size - Add(*totals)], strict=True):
            counts = [Dummy(str(cell), integer=True, nonnegative=True) for cell in group[1:]]
            new += _in_turn(counts, whole, [masses[cell] for cell in group[1:]], Add(*map(masses.get, group)))
            entries |= dict(zip(group, [whole - Add(*counts), *counts], strict=False))
        cells = ImmutableMatrix([entries[cell] for cell in masses])

        def translate(expression: Basic, x: Basic = x, cells: Basic = cells) -> Basic:
            return normalised(replace(expression, {x: cells}), free(cells)) if x in free(expression) else expression

        left = updated(
            graph,
            draws=tuple(other for other in graph.draws if other is not draw),
            definitions=tuple(each for each in graph.definitions if each not in seen),
        ).map(translate)
        return Restatement("pool", graph, updated(left, draws=parents_first([*left.draws, *new], left)), translate)
    return NoMatch()


def _in_turn(counts: Sequence[Basic], size: Expr, masses: Sequence[Expr], whole: Expr) -> Iterator[Draw]:
    """Each count is a binomial share of what those before it have left."""
    for count, mass in zip(counts, masses, strict=True):
        left = tidy(whole)
        yield Draw((count,), (count,), Binomial.of(n=size, p=Generic(tidy(mass / left), relation(left, ">"), 0)))
        size, whole = size - count, whole - mass
