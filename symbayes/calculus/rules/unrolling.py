"""Writes plates of unknowns out as scalars, for models and questions that no rule for a whole plate covers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace as updated
from functools import partial
from graphlib import TopologicalSorter
from itertools import islice
from typing import Any

from sympy import Add, And, Basic, Dummy, ImmutableMatrix, Max, Min, Mul, Piecewise, Product, S, Sum, Symbol, Tuple

from symbayes.algebra import mentions
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.table import values_of
from symbayes.calculus.nodes import relation
from symbayes.calculus.order import least_tied_first
from symbayes.calculus.plates import indices_of, members
from symbayes.calculus.rewrite import NoMatch, Restatement
from symbayes.calculus.sums import Plates
from symbayes.errors import DomainError, UnsupportedError
from symbayes.model.structure import Draw, Graph
from symbayes.oracle import substitute
from symbayes.special import (
    Element,
    Largest,
    Length,
    MatrixMean,
    MatrixSum,
    Mean,
    Member,
    Plate,
    Smallest,
    Stack,
    cases,
    free,
    over,
    rebuild,
    replace,
)
from symbayes.special.held import extremum
from symbayes.special.matrices import chain, name_of, total

MOST_UNROLLED_UNKNOWNS = 60
MOST_UNROLLED_STATEMENTS = 1000
MOST_TIED_TOGETHER = 8
MOST_SHORT_STATEMENTS = 20
_TOO_DENSE = f"taken one by one, a member would be tied to others past the limit of {MOST_TIED_TOGETHER}"
Swaps = dict[Basic, Basic]

_WRITTEN_OUT: dict[type, Any] = {
    Sum: Add,
    Product: Mul,
    Mean: lambda *terms: Add(*terms) / max(len(terms), 1),
    Largest: partial(extremum, Max),
    Smallest: partial(extremum, Min),
    MatrixSum: total,
    MatrixMean: lambda *terms: chain(S.One / len(terms), total(*terms)),
    Stack: lambda *entries: ImmutableMatrix(entries),
}


def unroll(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    work = Unrolling(graph, values)
    remark = next(iter(work.obstacles), "")
    if not work.scalars:
        return NoMatch(remark)
    try:
        return Restatement("unroll", graph, work.graph(), work.expression, work.restored, remark)
    except UnsupportedError as refusal:
        return NoMatch(str(refusal))


def unroll_if_short(graph: Graph, values: Mapping[str, Any]) -> Restatement | NoMatch:
    """A few scalars give plainer formulas than a vector that stacks them."""
    count = Add(*(Mul(*(plate.size for plate in draw.plates)) for draw in graph.draws))
    is_known = all(symbol.name in values for symbol in free(count))
    return unroll(graph, values) if is_known and substitute(count, values) <= MOST_SHORT_STATEMENTS else NoMatch()


class Unrolling:
    """Every sequence of unknowns whose size is known and fits the limit, the shortest first. Given values go in too."""

    def __init__(self, graph: Graph, values: Mapping[str, Any]) -> None:
        self.source, self.values = graph, values
        self.scalars: dict[Basic, Swaps] = {}
        """For each sequence, the symbol of each member."""
        self.obstacles: list[str] = []
        """Why each of the other sequences stays whole."""
        sequences = {
            d.symbols[0]: None for d in graph.draws if d.nodes != d.symbols and d.symbols[0] not in graph.observed
        }
        # Unknowns that all have finitely many values are summed out as tables, at a cost linear in their number.
        is_network = all(values_of(draw.law) for draw in graph.draws if draw.symbols[0] not in graph.observed)
        self.most = room = MOST_UNROLLED_STATEMENTS if is_network else MOST_UNROLLED_UNKNOWNS
        listed = {symbol: found for symbol in sequences if (found := self._members(symbol)) is not None}
        for symbol, found in sorted(listed.items(), key=lambda pair: len(pair[1])):
            if (room := room - len(found)) >= 0:
                self.scalars[symbol] = found
            else:
                self.obstacles.append(f"{symbol} is past the limit of {self.most} members taken one by one")

    def _members(self, symbol: Basic) -> Swaps | None:
        found = {}
        for draw in (draw for draw in self.source.draws if symbol in draw.symbols):
            for at, left in islice(self._repeats(draw.plates, {p.variable for p in draw.plates}), self.most + 1):
                member = self._known_indices(replace(draw.nodes[0], at))
                if left or not all(index.is_Integer for index in indices_of(member)):
                    self.obstacles.append(f"with the size of {symbol} given, its members are taken one by one")
                    return None
                traits = {"real": True, "integer": True} if draw.law.on_integers else {"real": True}
                traits = (
                    {**traits, **symbol.assumptions0} if draw.law.on_integers == bool(symbol.is_integer) else traits
                )
                found[member] = name_of(member) if member.is_Matrix else Symbol(str(member), **traits)
        return found

    def _known(self, node: Basic) -> Basic:
        """The number, where the given values make the node one."""
        if node.is_Number or not all(symbol.name in self.values for symbol in free(node)):
            return node
        value = substitute(node, self.values)
        return value if value.is_Rational else node

    def _known_indices(self, member: Basic) -> Basic:
        return replace(member, {index: self._known(index) for index in indices_of(member) if not index.is_Number})

    def _repeats(self, plates: Plates, wanted: set[Basic]) -> Iterator[tuple[Swaps, Plates]]:
        """Each value of the wanted indices whose ranges are known, with the plates that are left."""
        if not plates:
            yield {}, ()
            return
        index, lower, upper = plates[0]
        lower, upper = self._known(lower), self._known(upper)
        if index not in wanted or not (lower.is_Integer and upper.is_Integer):
            yield from ((at, (plates[0], *left)) for at, left in self._repeats(plates[1:], wanted))
            return
        for value in map(S, range(lower, upper + 1)):
            inner = tuple(Plate(*(replace(part, {index: value}) for part in plate)) for plate in plates[1:])
            yield from (({index: value, **at}, left) for at, left in self._repeats(inner, wanted))

    def _spread(self, written: Basic, plates: Plates) -> list[tuple[Swaps, Plates]]:
        """The repeats of a statement or a loop that tell the unrolled members in it apart."""
        wanted = set(free(Tuple(*(m for symbol in self.scalars for m in members(written, symbol)))))
        for plate in reversed(plates):
            wanted |= free(Tuple(*plate)) if plate.variable in wanted else set()
        found = list(islice(self._repeats(plates, wanted), MOST_UNROLLED_STATEMENTS + 1))
        if len(found) > MOST_UNROLLED_STATEMENTS:
            raise UnsupportedError(f"a plate is past the limit of {MOST_UNROLLED_STATEMENTS} terms taken one by one")
        return found

    def expression(self, node: Basic) -> Basic:
        """In the scalars, and with the given numbers in it."""
        if isinstance(node, Length) and node.args[0] in self.scalars:
            return max((indices_of(m)[node.args[1] - 1] for m in self.scalars[node.args[0]]), default=S.Zero)
        if node in self.scalars:
            raise UnsupportedError(f"{node} is used as a whole, so its members cannot be taken one by one")
        if isinstance(node, (Element, Member)) and node.args[0] in self.scalars:
            return self._member(node)
        if isinstance(node, (Element, Symbol)) and (number := self._known(node)).is_Number:
            return number
        if isinstance(node, Piecewise):
            # A case that the values rule out may name a member that does not exist.
            tests = [self.expression(test) for _, test in node.args]
            reached = node.args[: tests.index(S.true) + 1] if S.true in tests else node.args
            taken = zip(reached, tests, strict=False)
            return cases(*((self.expression(case.expr), test) for case, test in taken if test is not S.false))
        if type(node) in _WRITTEN_OUT and mentions(node, set(self.scalars)):
            body, *inner, limit = node.args
            body = over(type(node), body, *inner) if inner else body
            repeats = self._spread(body, (Plate(*limit),))
            if isinstance(node, (Largest, Smallest)) and len(repeats) > MOST_TIED_TOGETHER:
                raise UnsupportedError(_TOO_DENSE)
            if not any(left for _, left in repeats) and (repeats or not node.is_Matrix):
                terms = [self.expression(replace(body, at)) for at, _ in repeats]
                if isinstance(node, Stack) and len(terms) == 1 and node.plate.size != 1:
                    return Stack(terms[0], limit)  # a 1×1 list would pass for a scalar
                return _WRITTEN_OUT[type(node)](*terms)
        if (node.is_Matrix and node.is_symbol) or not node.args:
            return node
        # A named matrix keeps the names of its dimensions, so those beside it must too.
        kept = node.args[1:] if isinstance(node, Stack) else node.shape if node.is_Matrix else ()
        parts = tuple(part if part in kept else self.expression(part) for part in node.args)
        return rebuild(node, parts)

    def _member(self, node: Basic) -> Basic:
        listed, indices = self.scalars[node.args[0]], tuple(map(self.expression, indices_of(node)))
        options = []
        for member, scalar in listed.items():
            pairs = zip(indices, indices_of(member), strict=True)
            if (condition := And(*(relation(a, "==", b) for a, b in pairs))) is not S.false:
                options.append((scalar, condition))
        if not options:
            raise DomainError(f"the model has no {node.args[0]}{list(indices)}")
        if node.is_Matrix and len(options) > 1:
            raise UnsupportedError(f"give the index of {node}")
        return cases(*options[:-1], (options[-1][0], True))

    def restored(self, expression: Basic) -> Basic:
        """In the model's own members again."""
        return replace(expression, {s: member for listed in self.scalars.values() for member, s in listed.items()})

    def graph(self) -> Graph:
        source = self.source
        draws = [
            self._draw(draw, at, left)
            for draw in source.draws
            for at, left in self._spread(Tuple(*draw.nodes, expressions_of(draw.law)), draw.plates)
        ]
        events = [
            updated(event, condition=self.expression(replace(event.condition, at)), plates=left)
            for event in source.events
            for at, left in self._spread(event.condition, event.plates)
        ]
        definitions = [
            updated(each, node=replace(each.node, at), value=self.expression(replace(each.value, at)), plates=left)
            for each in source.definitions
            if each.symbol in source.observed
            for at, left in self._spread(each.value, each.plates)
        ]
        statements = [Tuple(*draw.nodes, expressions_of(draw.law)) for draw in draws]
        statements += [*(event.condition for event in events), *(each.value for each in definitions)]
        scalars = sorted((scalar for listed in self.scalars.values() for scalar in listed.values()), key=str)
        # The algebra grows steeply with the number of scalars that are tied together.
        if any(
            tied > MOST_TIED_TOGETHER for _, tied in least_tied_first(dict.fromkeys(scalars, 0), map(free, statements))
        ):
            raise UnsupportedError(_TOO_DENSE)
        return updated(source, draws=parents_first(draws, source), events=tuple(events), definitions=tuple(definitions))

    def _draw(self, draw: Draw, at: Swaps, plates: Plates) -> Draw:
        nodes = tuple(replace(node, at) for node in draw.nodes)
        # A kernel is normalised over its own variable, which must then stay a symbol.
        aside = {node: Dummy() for node in nodes if draw.symbols[0] not in self.scalars and not draw.law.normalised}
        back = {stand_in: node for node, stand_in in aside.items()}
        law = draw.law.map(lambda part: replace(self.expression(replace(replace(part, at), aside)), back))
        nodes = nodes if aside or nodes == draw.symbols else tuple(map(self.expression, nodes))
        symbols = nodes if draw.symbols[0] in self.scalars else draw.symbols
        return updated(draw, symbols=symbols, nodes=nodes, law=law, plates=plates)


def parents_first(draws: list[Draw], graph: Graph) -> tuple[Draw, ...]:
    """Two chains that feed each other are declared one after the other, but drawn in turn."""
    places = {s: k for k, draw in enumerate(draws) for s in draw.symbols if s not in graph.observed}
    parents = {
        k: sorted(places[s] for s in free(expressions_of(draw.law)) - set(draw.symbols) if s in places)
        for k, draw in enumerate(draws)
    }
    return tuple(draws[k] for k in TopologicalSorter(parents).static_order())
