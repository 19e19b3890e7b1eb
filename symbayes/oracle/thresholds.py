"""Loops over data that are run again and again for a moving threshold, as in a Laplace likelihood.

The data are sorted once, with running totals, so that each further run is a search.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import sympy
from flint import fmpq
from sympy import Basic, Sum, Tuple
from sympy.core.relational import Relational

from symbayes.errors import DomainError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.elementary import largest, smallest
from symbayes.oracle.numbers import NEGATIVE_OO, OO, ZERO, Number, Undecided
from symbayes.special import Either, Largest, Smallest, cases, free, nodes, over, replace
from symbayes.special.base import Node

SHORTEST = 16
# Whether each relation holds where its left side is below, at and above its right side.
HOLDS = {"<": (1, 0, 0), "<=": (1, 1, 0), "==": (0, 1, 0), "!=": (1, 0, 1), ">=": (0, 1, 1), ">": (0, 0, 1)}
REDUCTIONS: dict[type, tuple[Callable[..., Number], Number]] = {
    Sum: (lambda engine, x, y: engine.tame(x + y), ZERO),
    Largest: (largest, NEGATIVE_OO),
    Smallest: (smallest, OO),
}


class Sorted(Basic):
    """Sorted(row, (index, lower, upper)). A row is a key, and the terms for a key below, at and above a threshold."""

    @property
    def bound_symbols(self) -> tuple[Basic, ...]:
        return (self.args[1][0],)


class Plain(Node):
    """The body of a loop that is to be run term by term."""


rule(Plain)(lambda compiler, node: compiler.value(node.args[0]))


class Table(NamedTuple):
    """The rows in order, and for each kind of loop its running results from the left and from the right."""

    keys: list[fmpq]
    rows: list[list[Number]]
    running: dict[type, tuple[list[Number], list[Number]]]


@rule(Sorted)
def _compile_sorted(compiler: Compiler, node: Sorted) -> str:
    row, (index, *ends) = node.args
    return compiler.call(_sorted, compiler.function(row, index, counters=True), *map(compiler.value, ends))


def _sorted(engine: Engine, row: Callable[[int], list[Number]], first: Number, last: Number) -> Table | bool:
    """False where the plain loop must run: it is short, a key is not exact, or a branch has no value or is −∞."""
    if not (type(first) is type(last) is fmpq and first.q == last.q == 1 and SHORTEST <= last - first < 10**7):
        return False
    try:
        rows = [engine.check() or row(k) for k in range(int(first), int(last) + 1)]  # type: ignore[func-returns-value]
    except (DomainError, Undecided):
        return False
    if not all(type(row[0]) is fmpq for row in rows) or any(x is NEGATIVE_OO for row in rows for x in row):
        return False
    rows.sort(key=lambda row: row[0])
    return Table([row[0] for row in rows], rows, {})


def _reduced(
    engine: Engine, kind: type, table: Any, threshold: Callable[[], Number], plain: Callable[[], Number]
) -> Number:
    if not table:
        return plain()
    (join, start), at = REDUCTIONS[kind], threshold()
    first, last = bisect_left(table.keys, at), bisect_right(table.keys, at)
    if first < last and type(at) is not fmpq and not at.is_exact():
        return plain()
    if kind not in table.running:
        columns = [row[1] for row in table.rows], [row[3] for row in reversed(table.rows)]
        table.running[kind] = [list(accumulate(x, lambda a, b: join(engine, a, b), initial=start)) for x in columns]
    below, above = table.running[kind]
    total = join(engine, below[first], above[len(table.keys) - last])
    for row in table.rows[first:last]:
        total = join(engine, total, row[2])
    return total


def by_threshold(compiler: Compiler, kind: type, body: Basic, plate: Basic) -> str | None:
    """The source of a loop that changes from run to run only in one side of one comparison; else None."""
    index = plate[0]
    if kind is Sum and (lines := _without_kink(compiler, body, plate)) is not None:
        return compiler.value(lines)
    tests = [node for node in nodes(body) if isinstance(node, Relational) and index in free(node)]
    if kind not in REDUCTIONS or len(tests) != 1 or isinstance(body, Plain):
        return None
    test = tests[0] if index in free(tests[0].lhs) else tests[0].reversed
    if index in free(test.rhs) or not free(test) <= free(body):
        return None
    branches = [replace(body, {tests[0]: sympy.true if holds else sympy.false}) for holds in HOLDS[test.rel_op]]
    table = Sorted(Tuple(test.lhs, *branches), plate)
    if not compiler.outlives(table, test.rhs):
        return None
    plain = compiler.lazy(over(kind, Plain(body), plate))
    return compiler.call(_reduced, compiler.constant(kind), compiler.value(table), compiler.lazy(test.rhs), plain)


def _without_kink(compiler: Compiler, body: Basic, plate: Basic) -> Basic | None:
    """Σ |t − x| as t Σ s − Σ s x, where s is the side of x on which t lies."""
    if not isinstance(body, sympy.Abs) or not body.args[0].is_Add:
        return None
    moving = sympy.Add(*(term for term in body.args[0].args if plate[0] not in free(term)))
    knot = moving - body.args[0]
    if not compiler.outlives(Sorted(knot, plate), moving):
        return None
    side = cases((1, sympy.Le(knot, moving, evaluate=False)), (-1, True))
    return Either(moving * over(Sum, side, plate) - over(Sum, side * knot, plate), over(Sum, Plain(body), plate))
