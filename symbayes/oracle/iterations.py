"""Runs an `Iteration`. A solution is remembered, so that one solve serves every question about a fit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from flint import fmpq
from sympy import Basic, Symbol, Tuple

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle import matrix_grids as grids
from symbayes.oracle import matrix_values as values
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.fixed_points import SPARE_BITS, Degenerate, Limit
from symbayes.oracle.loops import Body, compile_range, position, stretches
from symbayes.oracle.matrices import loaded
from symbayes.oracle.numbers import ZERO, Infinite, rational
from symbayes.special import Data, Member, free
from symbayes.special.solutions import Fitted, Iteration, Method, Solution, indices_of, read_first, whole_of

Values = dict[Basic, Any]
SOLVERS: dict[type, Callable[[Any, Values], Callable[[Engine], list[Any]]]] = {}
"""For each kind of method: from it and its inputs, the function that gives its outputs to an engine's goal."""


@rule(Fitted)
def _compile_fitted(compiler: Compiler, node: Fitted) -> str:
    return f"{compiler.value(node.args[0])}[{int(node.args[2])}]"


@rule(Solution)
def _compile_solution(compiler: Compiler, node: Solution) -> str:
    return compiler.call(_solution, compiler.constant(node.args[0]), *map(compiler.value, node.args[1:]))


class Problem:
    """A method with the values of its inputs. Two are equal where those are exact and the same."""

    def __init__(self, engine: Engine, method: Method, inputs: tuple[Any, ...]) -> None:
        self.method, self.inputs, self.key = method, inputs, (engine.name, method, *map(_frozen, inputs))
        self.goal = self.bits = 0

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self.key == other.key

    def outputs(self, engine: Engine) -> list[Any]:
        if self.goal < engine.goal:
            if not self.goal:
                known = dict(zip(self.method.inputs, self.inputs, strict=True))
                self.solve = SOLVERS[type(self.method)](self.method, known)
            before, engine.estimated = engine.estimated, False
            with engine.precision(engine.bits + SPARE_BITS):
                try:
                    self.found = self.solve(engine)
                except BaseException:
                    self.goal = 0  # it may have stopped in the middle of a step
                    raise
            self.goal, self.is_estimated, engine.estimated = engine.goal, engine.estimated, before
        engine.estimated |= self.is_estimated
        return self.found


def _frozen(value: Any) -> Any:
    if type(value) in (fmpq, Data, Infinite):
        return value
    if type(value) is list or hasattr(value, "tolist"):
        return tuple(map(_frozen, value if type(value) is list else value.tolist()))
    return object()  # a ball, which equals nothing


@lru_cache(maxsize=16)
def _remembered(problem: Problem) -> Problem:
    return problem


def _solution(engine: Engine, method: Method, *inputs: Any) -> list[Any]:
    return _remembered(Problem(engine, method, inputs)).outputs(engine)


class Cell(Basic):
    """Cell(value, *indices): a value and the place that it goes to."""


class Cells(Basic):
    """Cells(body, plate): those of the body for each index in turn."""

    bound_symbols = property(lambda self: (self.args[1][0],))


@rule(Cell)
def _compile_cell(compiler: Compiler, node: Cell) -> str:
    place = compiler.pack(position(compiler, index) for index in node.args[1:])
    return f"[({compiler.value(node.args[0])}, {place})]"


@rule(Cells)
def _compile_cells(compiler: Compiler, node: Cells) -> str:
    body, (index, lower, upper) = node.args
    return compiler.call(_cells, compiler.function(body, index, counters=True), compile_range(compiler, lower, upper))


def _cells(engine: Engine, body: Body, indices: range) -> list[Any]:
    return [cell for stretch in stretches(engine, indices) for index in stretch for cell in body(index)]


@lru_cache(maxsize=512)
def compiled(expression: Basic) -> Callable[[Engine, Values], Any]:
    """The expression as a function of the values of its symbols."""
    symbols = list(free(expression))
    run = Compiler([symbol] for symbol in symbols).compile(expression)
    return lambda engine, known: run(engine, *[known[symbol] for symbol in symbols])


def _tabulated(value: Basic, indices: Any, plates: Tuple) -> Callable[[Engine, Values], Any]:
    cells: Basic = Cell(value, *indices)
    for plate in reversed(plates):
        cells = Cells(cells, plate)
    return compiled(cells)


def assign(engine: Engine, known: Values, update: Tuple) -> None:
    target, value, plates, in_turn = update
    symbol, indices = whole_of(target), indices_of(target)
    if not indices:
        known[symbol] = engine.tame(compiled(value)(engine, known))
        return
    # A member that is written entry by entry is kept as a list until it is read.
    is_listed = symbol.is_Matrix or not isinstance(target, Member)
    table = _listed(known.get(symbol, []), is_listed)
    if not in_turn:
        for entry, place in _tabulated(value, indices, plates)(engine, known):
            _store(table, place, engine.tame(entry))
    else:
        variables, member = [plate[0] for plate in plates], _tabulated(value, indices, Tuple())
        for _, at in _tabulated(Tuple(), variables, plates)(engine, known):
            known.update(zip(variables, map(fmpq, at), strict=True))
            known[symbol] = table
            ((entry, place),) = member(engine, known)
            _store(table, place, engine.tame(entry))
    known[symbol] = loaded(engine, symbol, table) if symbol.is_Matrix else table


def _listed(value: Any, matrices_too: bool) -> Any:
    """A copy in nested lists."""
    if type(value) is list:
        return [_listed(entry, matrices_too) for entry in value]
    return value.tolist() if type(value) is Data or (matrices_too and hasattr(value, "tolist")) else value


def _store(table: list[Any], place: list[int], entry: Any) -> None:
    for depth, index in enumerate(place, 1 - len(place)):
        while len(table) < index:
            table.append([] if depth else ZERO)
        if depth:
            table = table[index - 1]
    table[index - 1] = entry


def entries(engine: Engine, value: Any) -> Iterator[Any]:
    """The numbers of a sequence or a matrix, row by row."""
    if type(value) in (list, Data):
        for entry in value if type(value) is list else value.entries:
            yield from entries(engine, entry)
    elif hasattr(value, "tolist"):
        yield from values.grid(engine, value).entries()
    else:
        yield value


def refilled(engine: Engine, like: Any, numbers: Iterator[Any]) -> Any:
    """A value of the same shape with the next of the numbers."""
    if type(like) in (list, Data):
        return [refilled(engine, entry, numbers) for entry in (like if type(like) is list else like.entries)]
    if not hasattr(like, "tolist"):
        return next(numbers)
    rows, columns = like.shape
    return values.Dense(grids.grid_of(engine, rows, columns, [next(numbers) for _ in range(rows * columns)]))


def labels(name: str, value: Any, place: tuple[int, ...] = ()) -> Iterator[str]:
    """What each of the `entries` is called."""
    if type(value) is not list and not hasattr(value, "tolist"):
        yield f"{name}[{', '.join(map(str, place))}]" if place else name
        return
    for index, entry in enumerate(_listed(value, True), 1):
        yield from labels(name, entry, (*place, index))


def _floats(value: Any) -> np.ndarray:
    return np.array(value.array if type(value) is Data else _listed(value, True), dtype=float)


class Run:
    """An `Iteration` on one set of inputs."""

    def __init__(self, method: Iteration, inputs: Values) -> None:
        self.method, self.inputs = method, inputs
        written = {whole_of(update[0]) for update in method.updates}
        self.state: list[Symbol] = [symbol for symbol in read_first(method.updates) if symbol in written]
        self.limit: Limit | None = None

    def __call__(self, engine: Engine) -> list[Any]:
        known = self._steps(engine, int(self.method.steps)) if self.method.steps.is_finite else self._limit(engine)
        return [known[symbol] for symbol in self.method.outputs]

    def _steps(self, engine: Engine, count: int) -> Values:
        known = self._after(engine, self.inputs, self.method.start)
        for _ in range(count):
            known = self._after(engine, known, self.method.updates)
        return known

    def _after(self, engine: Engine, before: Values, updates: Tuple) -> Values:
        known = dict(before)
        for update in updates:
            engine.check()
            assign(engine, known, update)
        return known

    def _limit(self, engine: Engine) -> Values:
        if not self.state:
            return self._steps(engine, 1)
        if self.limit is None:
            self.known = self._steps(engine, 1)
            first = self._flat(engine, self.known)
            work = len(first) + sum(value.array.size for value in self.inputs.values() if type(value) is Data)
            self.limit = Limit(lambda e, point: self._flat(e, self._from(e, point)), first, self._rough, work)
        try:
            point = self.limit.enclosed(engine)
        except Degenerate as failure:
            trouble, places = failure.args
            names = [label for symbol in self.state for label in labels(symbol.name, self.known[symbol])]
            raise DomainError(
                f"the iteration reaches no fixed point from this start: {names[places[0]] if places else 'it'} "
                f"{trouble}; try another start, or give `steps`"
            ) from None
        engine.estimated = True
        known = self._from(engine, point)
        # A step widens a ball, unless it gives a constant, as at a bound.
        pairs = zip(point, self._flat(engine, known), strict=True)
        return known | self._unpacked(engine, [old if rational(new) is None else new for old, new in pairs])

    def _rough(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """A step in floats. None where there is no code for one, as for an update that integrates or searches."""
        if self.method.rough is None:
            return None
        try:
            sweep = self.method.rough({symbol.name: _floats(value) for symbol, value in self.inputs.items()})
        except (UnsupportedError, ValueError, KeyError):
            return None
        shapes = {symbol.name: _floats(self.known[symbol]).shape for symbol in self.state}
        cuts = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1]

        def step(point: np.ndarray) -> np.ndarray:
            parts = zip(shapes.items(), np.split(point.copy(), cuts), strict=True)
            state = sweep({name: part.reshape(shape) for (name, shape), part in parts})
            return np.concatenate([np.ravel(state[name]) for name in shapes])

        return step

    def _flat(self, engine: Engine, known: Values) -> np.ndarray:
        return np.fromiter(entries(engine, [known[symbol] for symbol in self.state]), dtype=object)

    def _unpacked(self, engine: Engine, point: Iterable[Any]) -> Values:
        numbers = iter(point)
        return {symbol: refilled(engine, self.known[symbol], numbers) for symbol in self.state}

    def _from(self, engine: Engine, point: np.ndarray) -> Values:
        return self._after(engine, self.known | self._unpacked(engine, point), self.method.updates)


SOLVERS[Iteration] = Run
