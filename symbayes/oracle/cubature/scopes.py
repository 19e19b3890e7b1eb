"""Values over NumPy arrays, each computed once, in the outermost scope that binds its symbols.

The last axis runs over the nodes of a grid, and each loop puts one more axis in front. `arrays` has the rules.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sympy import Basic

from symbayes.errors import UnsupportedError
from symbayes.lowering.definitions import definition
from symbayes.special import free

Rule = Callable[["Scope", Any], Any]
RULES: dict[type, Rule] = {}
BEST_ARRAY = 1 << 16
"""Arrays of this many numbers stay in the processor's cache."""
MOST_ROWS = 5_000_000
"""Of a plate, or terms of a series."""
# Until glibc has seen a large block freed, it returns each temporary array to the system, and faulting the pages in
# again can take longer than the arithmetic.
np.empty(24 << 20, np.uint8)


class Table(NamedTuple):
    """An array whose first `rank` axes are its own. The others are those of the scope that made it."""

    array: np.ndarray
    rank: int


class Scope:
    """Values of some symbols, and of all that has been computed from them. `depth` counts the axes in use."""

    def __init__(
        self, values: dict[Basic, Any], parent: Scope | None = None, axes: int = 0, names: Iterable[Basic] | None = None
    ) -> None:
        self.known, self.parent = values, parent
        self.names = frozenset(values if names is None else names)
        self.depth: int = (parent.depth if parent else 1) + axes
        self.width: int = parent.width if parent else 1
        """How many nodes there are."""
        self.notes: dict[Any, Any] = {}
        self.chosen: dict[Basic, int] = parent.chosen if parent else {}
        """The one term to keep of some `LogSum`s, in the search for each term's peak."""

    def home(self, names: frozenset[Basic]) -> Scope:
        scope = self
        while scope.parent is not None and names.isdisjoint(scope.names):
            scope = scope.parent
        return scope

    def __call__(self, node: Basic) -> Any:
        scope = self.home(free(node))
        if (value := scope.known.get(node)) is None:
            value = scope.known[node] = _rule(node.__class__)(scope, node)
        return value

    def whole(self, node: Basic) -> int:
        return round(float(np.ravel(self(node))[0]))

    def looping(self, index: Basic, lower: Basic, upper: Basic) -> tuple[Scope, Any]:
        """The scope inside a loop; and where the loop is ragged, which terms count."""
        first, last = self(lower), self(upper)
        if not (count := np.max(last - first, initial=-1) + 1) <= MOST_ROWS:
            raise UnsupportedError(f"a series of more than {MOST_ROWS:,} terms cannot be evaluated on a grid")
        values = first + np.arange(int(count), dtype=float).reshape(-1, *(1,) * self.depth)
        return Scope({index: values}, self, 1), None if np.size(last - first) == 1 else values <= last


@cache
def _rule(kind: type) -> Rule:
    return next((RULES[base] for base in kind.__mro__ if base in RULES), _by_definition)


def _by_definition(scope: Scope, node: Basic) -> Any:
    if (plainer := definition(node)) is None:
        raise UnsupportedError(f"{type(node).__name__} cannot be evaluated on a grid")
    return scope(plainer)


def rule(*kinds: type) -> Callable[[Rule], Rule]:
    def register(evaluate: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, evaluate))
        return evaluate

    return register


def stacked(scope: Scope, parts: list[Any]) -> Table:
    rank = parts[0].rank if type(parts[0]) is Table else 0
    arrays = [part.array if rank else np.asarray(part) for part in parts]
    shapes = {x.shape: (*x.shape[:rank], *(1,) * (scope.depth + rank - x.ndim), *x.shape[rank:]) for x in arrays}
    whole = np.empty((len(arrays), *np.broadcast_shapes(*shapes.values())), np.result_type(*{x.dtype for x in arrays}))
    for k, x in enumerate(arrays):
        whole[k] = x.reshape(shapes[x.shape]) if rank else x
    return Table(whole, rank + 1)


def look_up(table: Table, indices: list[Any]) -> Any:
    """An index that is out of range is in a branch or a term that does not count."""
    array, rank = table
    places = [
        np.clip(index - 1, 0, size - 1).astype(np.intp)
        for index, size in zip(indices, array.shape[:rank], strict=False)
    ]
    is_whole = len(places) == rank or all(size == 1 for size in array.shape[len(places) : rank])
    if not is_whole:
        own = [np.arange(1, size + 1) for size in array.shape[len(places) : rank]]
        depth = max(array.ndim - rank, *map(np.ndim, indices))
        spread = [axis.reshape(*axis.shape, *(1,) * depth) for axis in np.ix_(*own)]
        return Table(look_up(table, [*indices, *spread]), len(own))
    places += [np.intp(0)] * (rank - len(places))
    if all(place.ndim == 0 for place in places):
        return array[tuple(places)]
    if array.ndim == rank + 1 and all(place.shape[-1:] in ((), (1,)) for place in places):
        return array[tuple(place[..., 0] if place.ndim else place for place in places)]
    return array[(*places, *np.ix_(*map(np.arange, array.shape[rank:])))]
