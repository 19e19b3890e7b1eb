"""The sum of a product of tables over all their axes, by variable elimination.

Written out, such a sum repeats each partial result once for every path to it, so it grows exponentially. As one node
it is as long as its tables.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from heapq import heappop, heappush
from itertools import combinations
from math import prod
from operator import mul
from typing import Any, TypeAlias

from flint import fmpq
from sympy import Add, Basic, Expr, Rational, S, Tuple

from symbayes.deferred import np
from symbayes.errors import UnsupportedError
from symbayes.special.base import Node

MOST_ENTRIES = 1 << 17
MOST_WRITTEN_ENTRIES = 64
Axis: TypeAlias = Tuple
"""A name, and the number of values along it."""
Axes = tuple[Axis, ...]


@lru_cache(maxsize=64)
def elimination_order(layout: tuple[Axes, ...]) -> tuple[tuple[Axis, Axes], ...]:
    """Each axis, with those that summing over it ties together. Greedily, the one that adds the fewest new ties."""
    axes = list(dict.fromkeys(axis for own in layout for axis in own))
    places, sizes = {axis: k for k, axis in enumerate(axes)}, [int(axis[1]) for axis in axes]
    tied: dict[int, set[int]] = {k: set() for k in range(len(axes))}
    for own in layout:
        for k in (together := {places[axis] for axis in own}):
            tied[k] |= together - {k}

    def cost(k: int) -> tuple[float, float, int]:
        if len(tied[k]) > MOST_ENTRIES.bit_length() or (size := prod(sizes[j] for j in (k, *tied[k]))) > MOST_ENTRIES:
            return np.inf, len(tied[k]), k
        return sum(b not in tied[a] for a, b in combinations(tied[k], 2)), size, k

    queue, order = sorted(map(cost, tied)), []
    while tied:
        *_, k = best = heappop(queue)
        if k not in tied:
            continue
        if best != cost(k):
            heappush(queue, cost(k))
            continue
        if best[0] == np.inf:
            raise UnsupportedError(
                f"the treewidth of the network is too large: in the best order found, summing over {axes[k][0]} ties "
                f"{len(tied[k])} other unknowns together, in a table of more than {MOST_ENTRIES} entries"
            )
        others = tied.pop(k)
        for j in others:
            tied[j] |= others
            tied[j] -= {j, k}
        for j in others:
            heappush(queue, cost(j))
        order.append((axes[k], tuple(axes[j] for j in sorted(others))))
    return tuple(order)


def contracted(
    layout: tuple[Axes, ...],
    tables: Iterable[Sequence[Any]],
    add: Callable[..., Any],
    multiply: Callable[[Any, Any], Any] = mul,
) -> Any:
    """In any arithmetic. A table's entries are flat, its last axis running fastest."""
    order = elimination_order(layout)
    turns = {axis: turn for turn, (axis, _) in enumerate(order)}
    sizes = [int(axis[1]) for axis, _ in order]
    # From here on an axis is its turn, since SymPy compares tuples slowly.
    waiting: dict[int, list[tuple[list[int], np.ndarray]]] = defaultdict(list)

    def put(axes: list[int], entries: Sequence[Any]) -> None:
        array = np.fromiter(entries, object, len(entries)).reshape([sizes[axis] for axis in axes])
        waiting[min(axes, default=len(order))].append((axes, array))

    def spread(axes: list[int], array: np.ndarray, wider: list[int]) -> np.ndarray:
        turned = array.transpose([axes.index(axis) for axis in wider if axis in axes])
        return turned.reshape([sizes[axis] if axis in axes else 1 for axis in wider])

    for axes, entries in zip(layout, tables, strict=True):
        put([turns[axis] for axis in axes], entries)
    for turn, (_, tied) in enumerate(order):
        others = [turns[axis] for axis in tied]
        whole = reduce(np.frompyfunc(multiply, 2, 1), (spread(*table, [turn, *others]) for table in waiting.pop(turn)))
        put(others, list(map(add, *whole.reshape(len(whole), -1))))
    return reduce(multiply, (array.item() for _, array in waiting[len(order)]))


class SumProduct(Node):
    """SumProduct((axes, entries), ...). Tables that name the same axis share its index."""

    def __new__(cls, *tables: Tuple) -> Expr:
        if not all(entry.is_Rational for _, entries in tables for entry in entries):
            return Expr.__new__(cls, *tables)
        exact = ([fmpq(entry.p, entry.q) for entry in entries] for _, entries in tables)
        total = (
            contracted(tuple(axes.args for axes, _ in tables), exact, lambda *terms: sum(terms)) if tables else fmpq(1)
        )
        return Rational(int(total.p), int(total.q))

    @property
    def layout(self) -> tuple[Axes, ...]:
        return tuple(axes.args for axes, _ in self.args)

    @property
    def tables(self) -> list[tuple[Expr, ...]]:
        return [entries.args for _, entries in self.args]

    def written_out(self) -> Expr:
        """In plain arithmetic, where that is short."""
        is_short = sum(map(len, self.tables)) <= MOST_WRITTEN_ENTRIES and len(elimination_order(self.layout)) <= 6
        return contracted(self.layout, self.tables, Add) if is_short else self

    def _sympystr(self, printer: Any) -> str:
        def names(axes: Iterable[Axis]) -> str:
            return ", ".join(dict.fromkeys(name.name for name, _ in axes))

        tables = (f"{printer._print(list(entries))}[{names(axes)}]" for axes, entries in self.args)
        return f"sum({'*'.join(tables)} for {names(axis for axes in self.layout for axis in axes)})"

    def _eval_derivative(self, symbol: Basic) -> Expr:
        terms = []
        for k, (axes, entries) in enumerate(self.args):
            slopes = [entry.diff(symbol) for entry in entries]
            if any(slope is not S.Zero for slope in slopes):
                terms.append(SumProduct(*self.args[:k], Tuple(axes, Tuple(*slopes)), *self.args[k + 1 :]))
        return Add(*terms)


class TotalMass(SumProduct):
    """One with no negative entry."""

    is_nonnegative = True
