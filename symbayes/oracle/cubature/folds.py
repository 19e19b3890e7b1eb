"""Recurrences over arrays: all the nodes of a grid take each step together."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy
from sympy import Basic, Tuple

from symbayes.errors import UnsupportedError
from symbayes.oracle.cubature.pointwise import POINTWISE, operation
from symbayes.oracle.cubature.scalars import Grid, Inverted
from symbayes.oracle.cubature.scopes import Scope, Table, look_up, stacked
from symbayes.special import free

STRETCH = 1 << 15
"""How many values of an input are computed at once."""
State = list[Any]


@lru_cache(maxsize=256)
def _inputs(node: Basic, state: frozenset[Basic], time: Basic) -> frozenset[Basic]:
    """The largest scalars in a step that depend on the time, but not on the state or on a loop in the step."""
    if time not in free(node) or isinstance(node, Grid):
        return frozenset()
    if free(node).isdisjoint(state) and isinstance(node, sympy.Expr) and not isinstance(node, Inverted):
        return frozenset([node])
    inner = state.union(getattr(node, "bound_symbols", ()))
    return frozenset().union(*(_inputs(part, inner, time) for part in node.args))


class _Straight:
    """A step whose state meets only pointwise nodes, as a list of calls: walking it costs more than its arithmetic."""

    def __init__(self, names: Tuple, step: Tuple) -> None:
        self.leaves: list[Basic] = []
        self._names, order = frozenset(names), dict[Basic, None]()
        self.is_possible = all(self._visit(part, order) for part in step)
        if self.is_possible:
            slots = {node: slot for slot, node in enumerate([*names, *self.leaves, *order])}
            self._calls = [(f, [slots[x] for x in operands]) for f, operands in map(operation, order)]
            self._results = [slots[part] for part in step]

    def _visit(self, node: Basic, order: dict[Basic, None]) -> bool:
        if node in order or node in self._names or node in self.leaves:
            return True
        if self._names.isdisjoint(free(node)):
            self.leaves.append(node)
            return True
        is_possible = isinstance(node, POINTWISE) and all(self._visit(part, order) for part in operation(node)[1])
        order[node] = None
        return is_possible

    def __call__(self, leaves: list[Any], state: State) -> State:
        values = state + leaves
        for function, slots in self._calls:
            values.append(function(*[values[slot] for slot in slots]))
        return [values[slot] for slot in self._results]


_straight = lru_cache(maxsize=256)(_Straight)


def _steps(scope: Scope, fold: Basic, first: int, count: int) -> Iterator[Callable[[State], State]]:
    """Each step as a function of the state. What the state does not enter is computed for many times at once."""
    _, names, _, step, (time, *_) = fold.args
    inputs, length = _inputs(step, frozenset(names), time), max(STRETCH // scope.width, 1)
    straight = _straight(names, step)
    for start in range(first, first + count, length):
        times = np.arange(start, min(start + length, first + count), dtype=float)
        ahead = Scope({time: times.reshape(-1, *(1,) * scope.depth)}, scope, 1)
        if straight.is_possible and not any(type(ahead(leaf)) is Table for leaf in straight.leaves):
            columns = [_in_turn(ahead(leaf), ahead.depth, len(times)) for leaf in straight.leaves]
            yield from (partial(straight, [column[k] for column in columns]) for k in range(len(times)))
            continue
        known = {part: _in_turn(x, ahead.depth, len(times)) for part in inputs if type(x := ahead(part)) is not Table}
        for k, now in enumerate(times):
            yield partial(_step, scope, {time: now, **{part: x[k] for part, x in known.items()}}, names, step)


def _in_turn(value: Any, depth: int, count: int) -> Any:
    """Its value at each time."""
    if np.ndim(value) < depth:
        return [value] * count
    return value if len(value) == count else [value[0]] * count


def _step(scope: Scope, known: dict[Basic, Any], names: Tuple, step: Tuple, state: State) -> State:
    own = [next(iter(known)), *names]
    return list(map(Scope(known | dict(zip(names, state, strict=True)), scope, 0, own), step))


def fold(scope: Scope, node: Basic) -> Any:
    """Where the end varies along a plate, the recurrence runs once and each row picks its state."""
    result, names, start, _, (_, lower, upper) = node.args
    first, last = scope.whole(lower), scope(upper)
    if np.ptp(scope(lower)):
        raise UnsupportedError("a recurrence whose start varies along a plate cannot be evaluated on a grid")
    if np.size(last) == 1:
        if (run := node.args[1:]) not in scope.notes:  # each entry of the last state may be a node of its own
            state = list(map(scope, start))
            for advance in _steps(scope, node, first, scope.whole(upper) + 1 - first):
                state = advance(state)
            scope.notes[run] = state
        state = scope.notes[run]
    else:
        taken, wanted = np.maximum(last - first + 1, 0).astype(np.intp), free(result)
        home, states = _history(scope, node, first, int(taken.max()))
        state = [_picked(home, states, k, taken) if name in wanted else None for k, name in enumerate(names)]
    return Scope(dict(zip(names, state, strict=True)), scope)(result)


def _history(scope: Scope, node: Basic, first: int, count: int) -> tuple[Scope, list[State]]:
    """The scope in which the recurrence runs, and its states for at least that many steps."""
    _, names, start, step, (time, *_) = node.args
    home = scope.home(free(start) | free(step).difference(node.bound_symbols))
    states = home.notes.setdefault((names, start, step, time, first), [list(map(home, start))])
    for advance in _steps(home, node, first + len(states) - 1, count + 1 - len(states)):
        states.append(advance(states[-1]))
    return home, states


def _picked(home: Scope, states: list[State], entry: int, taken: np.ndarray) -> Any:
    """One entry of the state, after each number of steps."""
    if home.depth == 1 and taken.shape[-1] == 1 and type(states[0][entry]) is not Table:
        rows = stacked(home, [states[k][entry] for k in taken.flat]).array
        return rows.reshape(*taken.shape[:-1], -1)
    low, high = taken.min(), taken.max()
    return look_up(stacked(home, [state[entry] for state in states[low : high + 1]]), [taken - low + 1])


def log_fold(scope: Scope, node: Basic) -> Any:
    fold = node.args[0]
    result, (name,), (start,), _, (_, lower, upper) = fold.args
    if np.ptp(scope(lower)) or np.ptp(scope(upper)):
        return np.log(scope(fold))
    state, scale = scope(start), 0
    for advance in _steps(scope, fold, scope.whole(lower), scope.whole(upper - lower) + 1):
        top = np.maximum(np.abs(state.array).max(axis=tuple(range(state.rank))), 1e-300)
        (state,), scale = advance([Table(state.array / top, state.rank)]), scale + np.log(top)
    return np.log(Scope({name: state}, scope)(result)) + scale
