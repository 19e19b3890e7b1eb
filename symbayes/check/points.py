"""Seeded random values for every name in a model, at which a derivation is checked."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import product
from random import Random
from typing import Any

from sympy import Basic, Expr, S, Tuple

from symbayes.calculus.nodes import dimensions
from symbayes.check.declared import indices_in, whole_of
from symbayes.deferred import np
from symbayes.errors import DomainError, ImproperPosteriorError, PrecisionError, UnsupportedError
from symbayes.families import CRP, Distribution, Mixture
from symbayes.families.built import Potential
from symbayes.families.multivariate_matrix import OfRectangular, VecNormal
from symbayes.families.multivariate_simplex import Counts, Dirichlet
from symbayes.model import Draw, Graph
from symbayes.model.arrangements import Ragged
from symbayes.oracle import evaluate, holds
from symbayes.special import Length, Plate, Requirement, SymmetricSymbol, Where, free, nodes
from symbayes.special.matrices import is_matrix

Point = dict[str, Any]
GRID, LONGEST = 1009, 12
MARGIN = Fraction(1, 4)
"""How far from 0 a gap is put, on either side of a condition."""
MOST_STARTS, BLIND_REPAIRS, MOST_REPAIRS, MOST_SIMULATIONS = 60, 30, 200, 20
ILLEGAL = (DomainError, ImproperPosteriorError, PrecisionError)


def rational(expression: Basic, point: Mapping[str, Any], digits: int = 45) -> Any:
    """The value as fractions: exactly where they are short, so that it can land on an atom. An infinity is a float."""

    def fraction(value: Any) -> Any:
        if isinstance(value, list):
            return [fraction(entry) for entry in value]
        return float(value) if math.isinf(value) else Fraction(str(value)).limit_denominator(10**18)

    return fraction(evaluate(expression, point, digits=digits))


def is_met(condition: Basic, point: Point) -> bool:
    with suppress(*ILLEGAL):
        if isinstance(condition, Requirement):
            return evaluate(Where(S.One, condition), point, digits=3) == 1
        return holds(condition, point)
    return False


class Sampler:
    """Points that meet a model's requirements. Each random variable lies in its support, given its parents."""

    def __init__(
        self,
        graph: Graph,
        requirements: Iterable[Basic] = (),
        fixed: Mapping[str, Any] | None = None,
        extra: Iterable[Basic] = (),
    ) -> None:
        """`fixed` values are kept, and `extra` names are constants that the model lacks."""
        self.graph, self.fixed, self.random = graph, dict(fixed or {}), Random(0)
        # Whether an integral converges is too slow to ask at every attempt.
        rules = [rule for rule in dict.fromkeys((*graph.assumptions, *requirements)) if not dimensions(rule)]
        rules += [Requirement(event.condition, "holds").within(event.plates) for event in graph.events]
        self.on_constants = [rule for rule in rules if free(rule).isdisjoint(graph.random)]
        self.on_draws = [rule for rule in rules if rule not in self.on_constants]
        derived = {definition.symbol for definition in graph.definitions}
        names = {*graph.symbols.values(), *free(Tuple(*rules)), *extra} - graph.random - derived
        self.constants = sorted(names - {plate.variable for plate in graph.plates}, key=str)
        layouts = graph.layouts.values()
        self.dimensions = free(Tuple(*(size for layout in layouts for size in layout.shape)))
        self.counts = free(Tuple(*(size for layout in layouts for size in layout.extents)))
        tall = (layout.shape for layout in layouts if layout.shape and layout.shape[1] not in (1, layout.shape[0]))
        self.rows = free(Tuple(*(shape[0] for shape in tall)))
        self._found: list[Point] = []
        self._stretch = 1
        """How far an endless range is drawn from. It grows to reach an event such as y > 100."""

    def points(self, count: int) -> Iterator[Point]:
        for number in range(count):
            if number == len(self._found):
                self._found.append(self._search(number))
            yield self._found[number]

    def is_legal(self, point: Point) -> bool:
        """Whether the model itself allows the point."""
        return all(is_met(rule, point) for rule in self.graph.assumptions if not dimensions(rule))

    def movable(self, gap: Expr) -> list[Basic]:
        """The single constants and data in it that have no fixed value, real ones first."""
        own = free(gap) & {*self.constants, *self.graph.observed}
        scalars = (s for s in own if s.name not in self.graph.layouts and s.name not in self.fixed)
        return sorted(scalars, key=lambda symbol: (bool(symbol.is_integer), symbol.name))

    def beside(self, gap: Expr, point: Point) -> tuple[Point, Point] | None:
        """Legal points where the gap is just positive, and just not. A count may be made small to reach them."""
        scalars = self.movable(gap)
        sizes = self.counts | self.dimensions
        kept = {s.name: point[s.name] for s in self.constants if s.name not in self.graph.layouts}

        def moved(start: Point, symbol: Basic, value: Any) -> Point:
            if symbol not in sizes:
                return {**start, symbol.name: value}
            if not 0 <= value <= LONGEST:
                raise DomainError("no sample has that size")
            return next(Sampler(self.graph, (), {**kept, **self.fixed, symbol.name: value}, self.constants).points(1))

        for small, symbol in product((None, *(s for s in scalars if s.is_integer)), scalars):
            with suppress(*ILLEGAL, UnsupportedError):
                start = point if small is None else moved(point, small, int(small in sizes))
                here = rational(gap, start)
                slope = rational(gap, moved(start, symbol, start[symbol.name] + 1)) - here
                if not slope:
                    continue
                edge, way = start[symbol.name] - here / slope, 1 if slope > 0 else -1
                outer = way * math.floor(way * edge)
                ends = (outer + way, outer) if symbol.is_integer else (edge + MARGIN / slope, edge - MARGIN / slope)
                inside, outside = (moved(start, symbol, end) for end in ends)
                if rational(gap, inside) > 0 >= rational(gap, outside) and all(map(self.is_legal, (inside, outside))):
                    return inside, outside
        return None

    def redrawn(self, point: Point, node: Basic) -> Point:
        """The point with one variable, or one member of a plate, drawn afresh."""
        symbol = whole_of(node)
        position = [rational(index, point) for index in indices_in(node)]
        if is_matrix(symbol) and position:
            return placed(point, node, self.random.randint(1, 1 + max(point[symbol.name])))  # a label of a partition
        if is_matrix(node) and not self.graph.layouts[symbol.name].shape:
            return placed(point, node, self._row(node, point))
        for draw in self.graph.draws:
            for own in (own for own in draw.nodes if whole_of(own) == symbol):
                for at in self._members(draw.plates, point):
                    if [rational(index, at) for index in indices_in(own)] == position:
                        return placed(point, node, self._outcome(draw.law, own, at))
        raise DomainError(f"the model has no {node} here")

    def _row(self, node: Basic, point: Point) -> list[Any]:
        """New values for a row of a plate of scalars. Counts keep their total."""
        row = rational(node, point)
        if not self.graph.symbols[whole_of(node).name].is_integer:
            return [self._between(-1, 2) for _ in row]
        falls = [self.random.randrange(len(row)) for _ in range(int(np.sum(row)))]
        return [falls.count(place) for place in range(len(row))]

    def _search(self, number: int) -> Point:
        for start in range(MOST_STARTS):
            self._stretch = 2 ** max(0, start // 6 - 1)
            with suppress(*ILLEGAL):
                if (constants := self._legal_constants(number, start)) is not None:
                    for _ in range(MOST_SIMULATIONS):
                        point = self._simulated(constants)
                        if all(is_met(rule, point) for rule in self.on_draws):
                            return point
        raise UnsupportedError("no values were found that meet the model's conditions")

    def _legal_constants(self, number: int, start: int) -> Point | None:
        """Draws again a name in a broken requirement until none is broken."""
        point = dict(self.fixed)
        open_ones = [symbol for symbol in self.constants if symbol.name not in point]
        sizes = [s for s in open_ones if s in self.dimensions | self.counts and s.name not in self.graph.layouts]
        for symbol in sizes:
            # Most designs are tall, but some laws exist only for one that is not.
            is_small = symbol in (self.dimensions if number % 5 == 4 else self.dimensions - self.rows)
            least = 2 + number % 3 if is_small else 3 + number % 8 + 2 * (symbol in self.rows)
            point[symbol.name] = least + self.random.randint(0, start // 2)
        others = sorted((s for s in open_ones if s not in sizes), key=lambda s: (s.name in self.graph.layouts, s.name))
        for symbol in others:
            point[symbol.name] = self._constant(symbol, point, False)
        pending = list(self.on_constants)
        for repair in range(MOST_REPAIRS):
            pending = [rule for rule in pending if not is_met(rule, point)]
            if not pending:
                return point
            if not (culprits := [symbol for symbol in others if symbol in free(pending[0])]):
                return None
            symbol = self.random.choice(culprits)
            point[symbol.name] = self._constant(symbol, point, True)
            if getattr(pending[0], "relation", "") == "==":
                point = _balanced(pending[0], symbol, point)
            elif repair > BLIND_REPAIRS and getattr(pending[0], "relation", "") in ("<", "<=", ">", ">="):
                point = self._near_edge(pending[0], symbol, point)
            pending += [rule for rule in self.on_constants if symbol in free(rule) and rule not in pending]
        return None

    def _near_edge(self, rule: Requirement, symbol: Basic, point: Point) -> Point:
        """Reaches a bound such as a > 50, which lies outside the usual ranges."""
        if symbol.name in self.graph.layouts:
            return point
        edge = _balanced(rule, symbol, point)[symbol.name]
        value = edge * (1 + self._between(-1, 1) / self.random.choice((2, 20, 200)))
        value = round(value) if symbol.is_integer else value
        return {**point, symbol.name: value} if value > 0 or not symbol.is_nonnegative else point

    def _constant(self, symbol: Basic, point: Point, is_repair: bool) -> Any:
        layout = self.graph.layouts.get(symbol.name)
        ranges = [(0.5, 3.0)] * 2 + [(0.1, 0.9)] * 2 * is_repair + [(3.0, 9.0)] * is_repair
        ranges += [] if symbol.is_nonnegative else [(-1.0, 2.0)]
        low, high = (-3.0, -0.2) if symbol.is_nonpositive else self.random.choice(ranges)
        if is_matrix(symbol) and not is_repair:
            low, high = -1.0, 2.0

        def entry() -> Any:
            is_whole = symbol.is_integer or (is_repair and is_matrix(symbol) and high > 5)
            return self.random.randint(1, 3 * round(high)) if is_whole else self._between(low, high)

        if layout is None:
            return entry()
        if layout.definite or isinstance(symbol, SymmetricSymbol) or (is_repair and high < 1 and _is_square(layout)):
            sizes = self._sizes(layout.sizes, point)
            return _filled(sizes[: len(layout.extents)], lambda: self._definite(sizes[-1]))
        return self._table(symbol.name, point, entry)

    def _table(self, name: str, point: Point, entry: Any) -> Any:
        """A value of the name's shape, whose rows have their own lengths where it is ragged."""
        layout, ragged = self.graph.layouts[name], self.graph.arrangements.get(name)
        if not isinstance(ragged, Ragged):
            return _filled(self._sizes(layout.sizes, point), entry)

        def row(places: list[int]) -> Any:
            if len(places) == len(ragged.axes):
                return _filled(self._sizes(layout.sizes[len(places) :], point), entry)
            size = ragged.length(list(map(S, places)))
            return [row([*places, k + 1]) for k in range(LONGEST if size.has(Length) else int(rational(size, point)))]

        return row([])

    def _sizes(self, sizes: Iterable[Expr], point: Point) -> list[int]:
        # A length that the model leaves open only has to reach the indices in use.
        longest = max((point[s.name] for s in self.counts if isinstance(point.get(s.name), int)), default=8)
        is_open = [any(isinstance(n, Length) and n.args[0].name not in point for n in nodes(S(s))) for s in sizes]
        return [longest if flag else int(rational(S(size), point)) for size, flag in zip(sizes, is_open, strict=True)]

    def _between(self, low: Any, high: Any) -> Fraction:
        return Fraction(low) + (Fraction(high) - Fraction(low)) * Fraction(self.random.randint(1, GRID - 1), GRID)

    def _definite(self, size: int) -> Any:
        root = np.array(_filled([size, size], lambda: Fraction(self.random.randint(-8, 8), 8)), dtype=object)
        return (root @ root.T + np.eye(size, dtype=int).astype(object) * self._between(0.5, 1.5)).tolist()

    def _members(self, plates: tuple[Plate, ...], point: Point) -> Iterator[Point]:
        if not plates:
            yield point
            return
        index, lower, upper = plates[0]
        for value in range(int(rational(lower, point)), int(rational(upper, point)) + 1):
            yield from self._members(plates[1:], {**point, index.name: value})

    def _simulated(self, constants: Point) -> Point:
        point = dict(constants)
        for draw in self.graph.draws:
            for node in () if isinstance(draw.law, Potential) else draw.nodes:
                point = self._written(point, node, draw, lambda at, d=draw, n=node: self._outcome(d.law, n, at))
        for each in self.graph.definitions:
            if each.symbol in self.graph.observed:
                point = self._written(point, each.node, each, lambda at, value=each.value: rational(value, at))
        for index, lower, upper in self.graph.plates:
            ends = int(rational(lower, point)), int(rational(upper, point))
            point.setdefault(index.name, self.random.randint(ends[0], max(ends)))
        return point

    def _written(self, point: Point, node: Basic, statement: Draw | Any, outcome: Any) -> Point:
        name = whole_of(node).name
        if name in self.fixed:
            return point
        if indices_in(node) and name not in point:
            point = {**point, name: self._table(name, point, lambda: 1)}
        for at in list(self._members(statement.plates, point)):
            at = {**at, name: point[name]} if name in point else at
            point = {**point, name: placed(at, node, outcome(at))[name]}
        return point

    def _outcome(self, law: Distribution, node: Basic, at: Point) -> Any:
        if is_matrix(node):
            return self._array(law, node, at)
        if isinstance(law, Mixture):
            return self._outcome(self.random.choice(law.components), node, at)
        if atoms := law.atoms():
            return rational(self.random.choice(atoms)[0], at)
        low, high = (rational(S(end), at) for end in (law.support.lower, law.support.upper))
        if low > high:
            raise DomainError(f"the support of {node} is empty")
        reach = (6 if law.discrete else 3) * self._stretch
        low = low if low != -math.inf else min(-self._stretch, high - reach)
        high = high if high != math.inf else low + reach
        if law.discrete:
            return self.random.randint(int(low), int(high))
        return self._between(low + (high - low) / 20, high - (high - low) / 20)

    def _array(self, law: Distribution, node: Basic, at: Point) -> Any:
        rows, columns = self._sizes(node.shape, at)
        if isinstance(law, CRP):
            labels = [1]
            while len(labels) < rows:
                labels.append(self.random.randint(1, 1 + max(labels)))
            return labels
        if isinstance(law, Counts):
            falls = [self.random.randrange(rows) for _ in range(int(rational(law.args[0], at)))]
            return [falls.count(row) for row in range(rows)]
        if isinstance(law.components[0] if isinstance(law, Mixture) else law, Dirichlet):
            weights = [self._between(0.2, 1) for _ in range(rows)]
            return [weight / sum(weights) for weight in weights]
        if node.shape[1] != 1 and rows == columns and not isinstance(law, (OfRectangular, VecNormal)):
            return self._definite(rows)
        return _filled([rows] if node.shape[1] == 1 else [rows, columns], lambda: self._between(-1, 2))


def placed(point: Point, node: Basic, value: Any) -> Point:
    """The point with a value for a symbol, or for one member of a sequence."""

    def put(whole: Any, position: list[int]) -> Any:
        if not position:
            return value
        return [put(entry, position[1:]) if k == position[0] else entry for k, entry in enumerate(whole, 1)]

    name = whole_of(node).name
    return {**point, name: put(point.get(name), [int(rational(index, point)) for index in indices_in(node)])}


def listed(point: Point, symbols: Iterable[Basic]) -> str:
    names = sorted(symbol.name for symbol in symbols if symbol.name in point)
    values = (point[name].tolist() if hasattr(point[name], "tolist") else point[name] for name in names)
    return ", ".join(f"{name} = {_text(value)}" for name, value in zip(names, values, strict=True))


def _text(value: Any) -> str:
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, list) else str(value)


def _filled(sizes: list[int], entry: Any) -> Any:
    return [_filled(sizes[1:], entry) for _ in range(sizes[0])] if sizes else entry()


def _is_square(layout: Any) -> bool:
    return bool(layout.shape) and layout.shape[0] == layout.shape[1] != 1


def _balanced(rule: Requirement, symbol: Basic, point: Point) -> Point:
    """Scales a name's value so as to meet an equation that is linear in it, such as that weights sum to 1."""

    def scaled(factor: Any) -> Point:
        return {**point, symbol.name: np.multiply(np.array(point[symbol.name], dtype=object), factor, dtype=object)}

    if rule.plates and rule.right == 1 and (rows := np.abs(np.array(point[symbol.name], dtype=object))).ndim > 1:
        return {**point, symbol.name: (rows * Fraction(1) / rows.sum(axis=-1, keepdims=True)).tolist()}
    with suppress(*ILLEGAL):
        once, twice = (rational(rule.left - rule.right, scaled(factor)) for factor in (1, 2))
        if once != twice:
            return {**point, symbol.name: np.array(scaled(1 - once / (twice - once))[symbol.name]).tolist()}
    return point
