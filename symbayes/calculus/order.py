"""The order in which to try the unknowns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sympy import Add, Basic, oo

from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.factors.kernel import Kernel
from symbayes.families import Flat
from symbayes.families.multivariate_simplex import Dirichlet
from symbayes.special import free
from symbayes.special.matrices import is_matrix, is_symmetric


def by_preference(unknowns: list[Unknown], kernel: Kernel) -> list[Unknown]:
    """Deeper plates first, then switches and censored data, then locations before scales.

    Among equals, the unknown with the fewest neighbours goes first, so that a chain is filtered from its start and a
    hierarchy is never tied into one block.
    """
    cliques = [free(c) for c in kernel.conditions]
    cliques += [free(base) | free(term) for (base, _), e in kernel.powers.items() for term in Add.make_args(e)]
    by_symbol = {unknown.symbol: unknown for unknown in unknowns}
    vectors = {unknown.symbol for unknown in unknowns if is_matrix(unknown.node)}
    ranks = {unknown.symbol: _rank(unknown, kernel, vectors) for unknown in unknowns}
    return [by_symbol[symbol] for symbol, _ in least_tied_first(ranks, cliques)]


def least_tied_first(ranks: Mapping[Basic, Any], cliques: Iterable[frozenset[Basic]]) -> Iterator[tuple[Basic, int]]:
    """Each symbol, lowest rank first, with the number of others that integrating it out then ties together.

    Within a rank this is the minimum-degree ordering (Tinney and Walker, 1967).
    """
    neighbours: dict[Basic, set[Basic]] = {symbol: set() for symbol in ranks}
    for clique in cliques:
        for symbol in (tied := clique & ranks.keys()):
            neighbours[symbol] |= tied - {symbol}
    while neighbours:
        gone = min(neighbours, key=lambda symbol: (ranks[symbol], len(neighbours[symbol])))
        joined = neighbours.pop(gone)
        neighbours |= {symbol: (neighbours[symbol] | joined) - {symbol, gone} for symbol in joined}
        yield gone, len(joined)


def _rank(unknown: Unknown, kernel: Kernel, vectors: set[Basic]) -> tuple[int, bool, float]:
    prior = unknown.prior
    if prior is None:
        return -len(unknown.plates), True, bool(unknown.symbol.is_nonnegative)
    if is_matrix(unknown.node):
        # Random effects go before flat fixed effects, which then have their generalised least-squares law.
        is_late = is_symmetric(unknown.node) + isinstance(prior, Flat) / 2
        # Shares go before the labels drawn from them, which would leave a sum that no rule takes apart.
        return -len(unknown.plates) - isinstance(prior, Dirichlet), True, is_late
    ends = prior.support
    is_switch = prior.atoms() is not None or (prior.discrete and ends.upper - ends.lower == 1)
    # Summed out first, it would leave a mixture that no rule for a vector takes apart.
    is_switch &= not vectors or vectors.isdisjoint(kernel.split(unknown.symbol)[0].symbols)
    own = None if unknown.density is None else unknown.density.split(unknown.symbol)[0].powers
    is_censored = bool(own) and kernel.split(unknown.symbol)[0].powers == own
    return -len(unknown.plates), not (is_switch or is_censored), (ends.lower, ends.upper) != (-oo, oo)
