"""The outcomes of an experiment: all of them with their probabilities, or a seeded sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np
from sympy import Basic, Expr, S, Symbol, oo

from symbayes.algebra import mentions
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import relation
from symbayes.errors import DomainError, UnsupportedError
from symbayes.families import Distribution
from symbayes.model.structure import Graph
from symbayes.oracle import Oracle, holds, substitute
from symbayes.special import Element, Plate, free, nodes, replace, unhold

MOST_OUTCOMES, MOST_SIMULATED_VALUES = 250_000, 10**8
_TAIL_STRIDE = 16
Weighted = tuple[dict[Basic, Expr], Expr]


def is_discrete(graph: Graph) -> bool:
    return all(draw.law.discrete and not draw.nodes[0].is_Matrix for draw in graph.draws)


def enumerated(graph: Graph, values: Mapping[str, Any], tail: Expr) -> tuple[list[Weighted], Expr]:
    """Every outcome of scalar discrete variables with its probability, and a bound on the probability left out.

    A count with no greatest value is listed until less than `tail` remains.
    """
    outcomes: list[Weighted] = [({}, S.One)]
    neglected = S.Zero
    for draw in graph.draws:
        (symbol,), law = draw.symbols, draw.law.map(partial(substitute, values=values))
        parents = sorted(free(expressions_of(law)) & graph.random - {symbol}, key=str)
        atoms: dict[tuple[Expr, ...], list[tuple[Expr, Expr]]] = {}
        longer: list[Weighted] = []
        for outcome, mass in outcomes:
            if (key := tuple(outcome[parent] for parent in parents)) not in atoms:
                atoms[key] = list(_atoms(law.map(partial(replace, replacements=outcome)), symbol, tail))
            if len(longer) + len(atoms[key]) > MOST_OUTCOMES:
                raise _too_many()
            longer += [({**outcome, symbol: value}, mass * own) for value, own in atoms[key] if own != 0]
        outcomes = longer
        neglected += tail if law.support.upper == oo and not law.atoms() else 0
    return outcomes, neglected


def _too_many() -> UnsupportedError:
    return UnsupportedError(f"the data have more than {MOST_OUTCOMES} outcomes")


def _atoms(law: Distribution, symbol: Basic, tail: Expr) -> Iterator[tuple[Expr, Expr]]:
    if atoms := law.atoms():
        yield from atoms
        return
    lower, upper = law.support.lower, law.support.upper
    if not (law.on_integers and lower.is_Integer and (upper.is_Integer or upper == oo)):
        raise UnsupportedError(f"the values of {symbol} cannot be listed until its range is a known one")
    if upper == oo and free(expressions_of(law)):
        raise UnsupportedError(f"{symbol} has no greatest value, so every parameter of its law needs a number")
    if upper == oo:
        if holds(relation(law.sf(lower + MOST_OUTCOMES), ">", tail)):
            raise _too_many()
        ends = (lower + _TAIL_STRIDE * step**2 for step in count(1))
        upper = next(end for end in ends if holds(relation(law.sf(end), "<", tail)))
    if upper - lower >= MOST_OUTCOMES:
        raise _too_many()
    for value in map(S, range(lower, upper + 1)):
        yield value, unhold(law.pdf(value))


def simulated(graph: Graph, values: Mapping[str, Any], size: int, seed: int) -> list[dict[str, Any]]:
    """Outcomes drawn parents first. They are all drawn here, so that they do not depend on who judges them."""
    generator = np.random.default_rng(seed)
    columns: dict[Basic, np.ndarray] = {}
    for draw in graph.draws:
        if draw.nodes[0].is_Matrix:
            raise UnsupportedError(f"{draw.symbols[0]} is a vector or matrix; only numbers and plates are simulated")
        for at in _members(draw.plates, values):
            if (len(columns) + 1) * size > MOST_SIMULATED_VALUES:
                raise UnsupportedError(f"a simulation draws at most {MOST_SIMULATED_VALUES} values")
            law = draw.law.map(lambda part, at=at: substitute(replace(part, at), values))  # type: ignore[misc]
            columns[replace(draw.nodes[0], at)] = _drawn(law, columns, size, generator)
    arrays = {symbol.name: _gathered(symbol, columns) for draw in graph.draws for symbol in draw.symbols}
    return [{name: array[place] for name, array in arrays.items()} for place in range(size)]


def _members(plates: tuple[Plate, ...], values: Mapping[str, Any]) -> Iterator[dict[Basic, Basic]]:
    ends = [[substitute(end, values) for end in plate[1:]] for plate in plates]
    if open_ones := [end for pair in ends for end in pair if not end.is_Integer]:
        raise DomainError(f"a simulation needs a value for {open_ones[0]}")
    for indices in product(*(range(lower, upper + 1) for lower, upper in ends)):
        yield {plate.variable: S(index) for plate, index in zip(plates, indices, strict=True)}


def _drawn(law: Distribution, columns: Mapping[Basic, np.ndarray], size: int, generator: Any) -> np.ndarray:
    written = expressions_of(law)
    parents = {
        node: Symbol(f"parent {k}", real=True) for k, node in enumerate(n for n in nodes(written) if n in columns)
    }
    if not free(written):
        try:
            return law.to_scipy().rvs(size=size, random_state=generator)
        except UnsupportedError:
            pass  # its quantile function serves as well, more slowly
    u = Symbol("uniform draw", positive=True)
    quantile = Oracle(replace(law.quantile(u), parents), [u, *parents.values()])
    return quantile(generator.random(size), *(columns[node] for node in parents))


def _gathered(symbol: Basic, columns: Mapping[Basic, np.ndarray]) -> np.ndarray:
    """One row an outcome, and an axis for each index."""
    if symbol in columns:
        return columns[symbol]
    own = {node: column for node, column in columns.items() if mentions(node, {symbol})}
    return np.moveaxis(by_index(own), -1, 0)


def by_index(members: Mapping[Element, Any]) -> np.ndarray:
    """The members' entries as one array."""
    order = sorted(members, key=lambda member: tuple(map(int, member.indices)))
    entries = np.array([members[member] for member in order])
    return entries.reshape(*map(int, order[-1].indices), *entries.shape[1:])
