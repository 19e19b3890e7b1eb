"""A Gibbs sampler as a sweep of draws."""

from __future__ import annotations

from sympy import S

from symbayes.calculus.plates import indices_of
from symbayes.inference.conditionals import conditional_law, has_neighbours
from symbayes.inference.posterior import Posterior
from symbayes.inference.sweeps import Sweep, Update
from symbayes.special import Plate


def sweep_of(posterior: Posterior) -> Sweep:
    graph, updates = posterior.resolved, []
    # Of a chain's two statements, the later one names the general member.
    general = {s: (node, draw.plates) for draw in graph.draws for s, node in zip(draw.symbols, draw.nodes, strict=True)}
    for symbol, (node, plates) in general.items():
        if symbol not in graph.observed:
            if in_turn := has_neighbours(posterior.given_all_but(symbol), symbol):
                sizes = graph.layouts[symbol.name].extents
                plates = tuple(Plate(k, S.One, n) for k, n in zip(indices_of(node), sizes, strict=True))
            updates.append(Update(node, conditional_law(posterior, node).under(()), plates, in_turn))
    return Sweep(graph, tuple(updates))
