"""A function of unknowns with finitely many values, listed value by value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

from sympy import Basic, Eq, Expr, MatrixBase, Piecewise, S, Tuple
from sympy.core.symbol import Str

from symbayes.calculus.existence import has_guard
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import Dirac, relation
from symbayes.errors import UnsupportedError
from symbayes.families import Bernoulli, Distribution, Mixture
from symbayes.model.structure import Graph
from symbayes.special import Element, Member, cases, free, nodes, rebuild, replace, rewrite

MOST_STATES = 256
MOST_LISTED = 4096
FEWEST_OUTCOMES = 32
"""Up to here, the scalar rules list the cases of unknowns that depend on one another, and give plainer formulas."""
States = Mapping[Basic, tuple[Expr, ...]]
"""The values of each unknown."""


@dataclass(frozen=True)
class Table:
    states: States
    entries: tuple[Expr, ...]
    """The last unknown runs fastest."""

    @staticmethod
    def of(symbols: Iterable[Basic], states: States, entry: Callable[[dict[Basic, Basic]], Expr]) -> Table:
        own = {symbol: states[symbol] for symbol in sorted(symbols, key=lambda symbol: symbol.name)}
        if outcomes(own, states) > MOST_LISTED:
            raise UnsupportedError(
                f"one factor ties {len(own)} unknowns together, in a table of more than {MOST_LISTED} entries"
            )
        entries = tuple(entry(dict(zip(own, values, strict=True))) for values in product(*own.values()))
        parts = (node for entry in entries if not entry.is_Rational for node in nodes(entry))
        if any(map(has_guard, entries)) or any(isinstance(n, Dirac) or n in (S.NaN, S.ComplexInfinity) for n in parts):
            raise UnsupportedError(f"the table of {', '.join(map(str, own))} has an entry that is no finite number")
        return Table(own, entries)

    @staticmethod
    def listing(expression: Expr, states: States) -> Table:
        symbols = [symbol for symbol in free(expression) if symbol in states]
        return Table.of(symbols, states, lambda values: at(expression, values))

    @cached_property
    def written(self) -> Tuple:
        """As an argument of a `SumProduct`."""
        axes = (Tuple(Str(symbol.name), len(values)) for symbol, values in self.states.items())
        return Tuple(Tuple(*axes), Tuple(*self.entries))


def outcomes(symbols: Iterable[Basic], states: States) -> int:
    """How many joint values the finite unknowns among these symbols have."""
    return prod(len(states[symbol]) for symbol in symbols if symbol in states)


def at(expression: Expr, values: Mapping[Basic, Basic]) -> Expr:
    """With the values put in, and each row that they pick from a written table looked up."""

    def looked_up(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        row = parts[0] if isinstance(node, Element) else None
        if isinstance(row, Member) and isinstance(row.base, MatrixBase):
            return Element(row.base, *row.indices, parts[1])
        return rebuild(node, parts)

    if expression.is_Rational:
        return expression
    if isinstance(expression, Piecewise):
        # Most entries are reached by tests of single labels, and need none of the other branches rebuilt.
        for value, test in (pair.args for pair in expression.args):
            if test is not S.true and not (isinstance(test, Eq) and test.lhs in values and test.rhs.is_Integer):
                break
            if test is S.true or values[test.lhs] == test.rhs:
                return at(value, values)
    if isinstance(expression, Element) and isinstance(table := getattr(expression.base, "base", None), MatrixBase):
        row, column = (replace(index, values) for index in (*expression.base.indices, *expression.indices))
        if row.is_Integer and column.is_Integer and 0 < row <= table.rows and 0 < column <= table.cols:
            return at(table[row - 1, column - 1], values)
    found = replace(expression, values)
    return found if found.is_Rational else rewrite(found, looked_up)


def values_of(law: Distribution) -> tuple[Expr, ...]:
    """The integers that a law lives on, where they are few and no unknown or constant moves them; else none."""
    if not (law.normalised and law.on_integers):
        return ()
    if isinstance(law, Mixture):
        parts = [values_of(component) for component in law.components]
        return tuple(sorted(set().union(*parts))) if all(parts) else ()
    if (atoms := law.atoms()) is not None:
        values = tuple(value for value, _ in atoms)
        return values if len(values) <= MOST_STATES and all(value.is_Integer for value in values) else ()
    lower, upper = S(law.support.lower), S(law.support.upper)
    is_few = lower.is_Integer and upper.is_Integer and upper - lower < MOST_STATES
    return tuple(map(S, range(lower, upper + 1))) if is_few else ()


def mass_of(law: Distribution, node: Expr) -> Expr:
    """The probability of the node, which is one of `values_of(law)`."""
    atoms = [(S.One, law.args[0]), (S.Zero, _complement(law.args[0]))] if isinstance(law, Bernoulli) else law.atoms()
    *others, (_, last) = atoms or [(value, law.pdf(value)) for value in values_of(law)]
    return cases(*((mass, relation(node, "==", value)) for value, mass in others), (last, True))


def _complement(chance: Expr) -> Expr:
    if isinstance(chance, Piecewise):
        return cases(*((_complement(value), test) for value, test in chance.args))
    return 1 - chance


def networked(graph: Graph) -> States:
    """The scalars with finitely many values, observed or not, that are linked in a network with many joint values."""
    if len(graph.draws) < 3:
        return {}
    drawn = {draw.symbols[0]: draw for draw in graph.draws if draw.nodes == draw.symbols and len(draw.nodes) == 1}
    finite = {s: values for s, draw in drawn.items() if s.is_integer and (values := values_of(draw.law))}
    links = (free(Tuple(*draw.symbols, expressions_of(draw.law))) for draw in graph.draws) if len(finite) > 2 else ()
    # A sum of many independent terms is no network: its one table would hold every joint value.
    groups = linked(link for link in (finite.keys() & each for each in links) if outcomes(link, finite) <= MOST_LISTED)
    hidden = [(group, group - graph.observed) for group in groups]
    large = [group for group, own in hidden if len(own) > 2 and outcomes(own, finite) >= FEWEST_OUTCOMES]
    return {symbol: values for symbol, values in finite.items() if any(symbol in group for group in large)}


def linked(cliques: Iterable[Iterable[Basic]]) -> list[set[Basic]]:
    """The connected components."""
    neighbours: dict[Basic, set[Basic]] = defaultdict(set)
    for clique in map(list, cliques):
        for symbol in clique:
            neighbours[symbol].add(clique[0])
            neighbours[clique[0]].add(symbol)
    groups = []
    while neighbours:
        group, pending = set(), [next(iter(neighbours))]
        for symbol in pending:
            group.add(symbol)
            pending += neighbours.pop(symbol, ())
        groups.append(group)
    return groups
