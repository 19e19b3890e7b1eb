"""The least value at which a condition holds, where it need not hold from there on.

Bounds over cells show where the condition cannot hold. What is left is tried from below: every integer, or the ends
of the cells, with a root search between the last that fails and the first that holds.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from math import ceil, floor
from typing import Any

from flint import fmpq
from sympy import Add, And, Basic, Eq, Expr, Max, Min, Or

from symbayes.deferred import np
from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Infinite, Number, Undecided, rational, show, sign
from symbayes.oracle.numerical.cells import Cells, edges
from symbayes.oracle.numerical.enclosures import Constants, Opaque, floats
from symbayes.oracle.numerical.formulas import formula
from symbayes.oracle.roots import root
from symbayes.special import free
from symbayes.special.implicit import Least
from symbayes.special.requirements import RELATIONS

MOST_TRIED, MOST_UNDEFINED, SCOUTING_BITS = 20_000, 100, 64
ROUNDS, BATCH, NARROW, PEAK_STEPS = 60, 256, 2.0**-20, 30
NEAR = (*(k / 2 for k in range(21)), *range(11, 20), *range(20, 41, 4))
FAR = (48, 64, 128, 256)
"""Powers of 2 at which the range is cut. A condition with no bounds is tried only at the near ones."""
Function = Callable[[Number], Any]


@rule(Least)
def _least(compiler: Compiler, node: Least) -> str:
    symbols = sorted(free(node.args[1]) - {node.args[0]}, key=str)
    values = compiler.pack(map(compiler.value, symbols))
    return compiler.call(least, *map(compiler.constant, (node, symbols)), values, *map(compiler.value, node.args[2:]))


def least(engine: Engine, node: Least, symbols: list[Basic], values: list[Any], lower: Number, upper: Number) -> Number:
    search = _Search(engine, node.args[0], dict(zip(symbols, values, strict=True)), lower, upper)
    condition = node.args[1]
    if not isinstance(condition, Eq):
        return search.first(condition)
    # The first root is where the gap first loses the sign that it starts with.
    gap = search.function(_gap(condition))
    start = next((value for _, value in search.tried(gap, map(_exact, search.edges(NEAR)))), None)
    if start is None:
        raise search.none()
    found = search.first(RELATIONS["<=" if sign(start) > 0 else ">="](*condition.args, evaluate=False))
    if type(found) is fmpq and sign(gap(found)) == 0:
        return found
    if node.args[0].is_integer:
        raise DomainError(
            f"{search.name} is a whole number, and the two sides cross between {found - 1} and {found} without "
            "meeting; write >= or <= in place of =="
        )
    ends = (rational(end) for end in (engine.ball(found).lower(), engine.ball(found).upper()))
    if any(abs(engine.ball(gap(end))) > abs(engine.ball(start)) / (1 << engine.goal // 2) for end in ends):
        raise DomainError(f"the two sides jump past each other at {search.name} = {show(found)}, and never meet there")
    return found


def _gap(condition: Basic) -> Expr:
    """Not negative where the condition holds."""
    if isinstance(condition, (And, Or)):
        return (Min if isinstance(condition, And) else Max)(*map(_gap, condition.args), evaluate=False)
    high, low = condition.args[::-1] if "<" in condition.rel_op else condition.args
    return Add(high, -low, evaluate=False) if low != 0 else high


def _exact(x: float) -> fmpq:
    return fmpq(*float(x).as_integer_ratio())


class _Search:
    def __init__(self, engine: Engine, x: Basic, values: dict[Basic, Any], lower: Number, upper: Number) -> None:
        self.engine, self.x, self.values, self.lower, self.upper = engine, x, values, lower, upper
        self.name, self.constants = x.name, Constants(engine, values)

    def function(self, expression: Basic) -> Function:
        """With few bits, where they settle the sign."""
        engine, compiled = self.engine, formula(expression, self.x)
        with engine.precision(SCOUTING_BITS, SCOUTING_BITS // 4):
            rough = compiled.bind(engine, self.values)
        fine = compiled.bind(engine, self.values)

        def value(x: Number) -> Any:
            with suppress(Undecided), engine.precision(SCOUTING_BITS, SCOUTING_BITS // 4):
                if isinstance(found := rough(x), bool) or found > 0 or found < 0:
                    return found
            return fine(x)

        return value

    def edges(self, exponents: Any) -> Any:
        low, high = floats(self.lower)[0], floats(self.upper)[1]
        return edges(low, high, exponents, np.linspace(low, high, 33) if np.isfinite(high - low) else ())

    def tried(self, function: Function, points: Iterator[Number]) -> Iterator[tuple[Number, Any]]:
        """The function at each point in the range where it has a value."""
        failures = 0
        for point in points:
            self.engine.check()
            inside = self.lower if point < self.lower else self.upper if point > self.upper else point
            try:
                yield inside, function(inside)
            except DomainError:
                if (failures := failures + 1) == MOST_UNDEFINED:
                    raise

    def none(self) -> DomainError:
        return DomainError(f"the condition holds at no value of {self.name} that was searched")

    def first(self, condition: Basic) -> Number:
        with np.errstate(all="ignore"):
            cells, is_bounded = self._open(condition)
        if not self.x.is_integer:
            return self._real(_gap(condition), cells, is_bounded)
        if type(self.lower) is Infinite:
            raise DomainError(f"{self.name} has no lower bound to count from; `assume` one")
        holds, count = self.function(condition), 0
        for count, (k, verdict) in enumerate(self.tried(holds, islice(self._integers(cells), MOST_TRIED)), 1):  # noqa: B007
            if verdict:
                return k
        if count > MOST_TRIED - MOST_UNDEFINED:
            raise PrecisionError(f"the condition fails up to {self.name} = {k}, and the limit is {MOST_TRIED:,} tries")
        raise self.none()

    def _integers(self, cells: Cells) -> Iterator[fmpq]:
        for run in cells.runs():
            yield from map(fmpq, range(ceil(run.low.min()), floor(run.high.max()) + 1))

    def _open(self, condition: Basic) -> tuple[Cells, bool]:
        """The cells where the condition may hold, up to the first where it must; and whether it has bounds at all."""
        cells = Cells.grid([self.edges(NEAR + FAR)])
        for _ in range(ROUNDS):
            self.engine.check()
            bounds = cells.enclosure(self.constants, [self.x])
            may_hold, may_fail = (cells.rows(side)[0] for side in bounds.truth(condition))
            if bounds.partial:
                return Cells.grid([self.edges(NEAR)]), False
            cells = cells[may_hold & (np.cumsum(~may_fail) - ~may_fail == 0)]
            is_wide = ~cells.is_narrow(2.0**-44 if self.x.is_integer else NARROW)[0]
            is_wide &= cells.high[0] - cells.low[0] > (2 if self.x.is_integer else 0)
            is_wide[-1:] &= may_fail.all()
            is_wide &= np.cumsum(is_wide) <= BATCH
            if not is_wide.any():
                break
            cells = cells[~is_wide] + cells[is_wide].split(8)
            cells = cells[np.argsort(cells.low[0])]
        return cells, True

    def _real(self, gap: Expr, cells: Cells, is_bounded: bool) -> Number:
        engine, function, seen = self.engine, self.function(gap), list[tuple[Number, Number]]()
        points = map(_exact, np.unique(np.concatenate([cells.low[0], cells.high[0]]))[:MOST_TRIED])
        for x, value in self.tried(function, points):
            if sign(value) < 0:
                seen.append((x, value))
                if is_bounded or (top := self._peak(function, seen[-3:])) is None:
                    continue
                x, seen = top, seen[:-2]
            if not seen and not x > self.lower:
                return self.lower
            if not seen:
                raise DomainError(f"the condition holds however low {self.name} is searched, so no value is the least")
            if not (is_bounded and self._is_first(gap, cells[cells.low[0] < float(x)])):
                engine.estimated, engine.reason = True, f"lower values of {self.name} were tried on a grid"
            return root(engine, formula(gap, self.x).bind(engine, self.values), seen[-1][0], x)
        raise self.none()

    def _peak(self, function: Function, last: list[tuple[Number, Number]]) -> Number | None:
        """A point where the gap reaches 0, near a peak that the grid has stepped over."""
        if len(last) < 3 or not (last[1][1] > last[0][1] and last[1][1] > last[2][1]):
            return None
        low, high = last[0][0], last[2][0]
        for _ in range(PEAK_STEPS):
            inner = [(x, function(x)) for x in (low + (high - low) * fmpq(k, 16) for k in (7, 9))]
            if reached := [x for x, value in inner if value >= ZERO]:
                return reached[0]
            low, high = (inner[0][0], high) if inner[0][1] < inner[1][1] else (low, inner[1][0])
        return None

    def _is_first(self, gap: Expr, cells: Cells) -> bool:
        """Whether the gap is monotone on each cell, so that it changes sign only as it does at their ends."""
        # The cell next to 0 is beyond the range that is searched.
        cells = cells[cells.low[0] * cells.high[0] != 0]
        with np.errstate(all="ignore"), suppress(Opaque):
            bounds = cells.enclosure(self.constants, [self.x])
            if (slope := bounds.value(gap).slope) is not None:
                return bool((~cells.rows(bounds.broken)[0] & cells.rows((slope[0] > 0) | (slope[1] < 0))[0]).all())
        return False
