"""`IntegerLevelSet`: a selection among the heights of monotone runs, by bisection and with no enumeration."""

from collections.abc import Callable
from itertools import pairwise

from flint import fmpq

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Infinite, Number, compare
from symbayes.oracle.numerical.integers import IntegerScan
from symbayes.oracle.numerical.integrand import Function, Integrand, working_bits

# A run up to this length is added term by term, which keeps rational masses exact.
SHORT_RUN = 64
Run = tuple[int, int, int]  # the highest integer, the step downhill, and the length


def integer_level_set(
    engine: Engine, height: Integrand, cdf: Function, lower: Number, upper: Number, level: Number, density: Function
) -> list[list[Number]]:
    engine.estimated, engine.reason = True, engine.reason or "a level set on the integers is not proved"
    goal = engine.goal
    with engine.precision(2 * working_bits(engine), 2 * goal):
        scan = IntegerScan(height, lower, upper, signed=True)
        runs = _monotone_runs(scan)

        def mass(counts: list[int]) -> Number:
            engine.goal = goal
            return sum((_mass(cdf, density, first, last, lower) for first, last in _intervals(runs, counts)), ZERO)

        if level == 1:
            counts = [_count(scan, run, 0, run[2], lambda value: value > 0) for run in runs]
        else:
            counts = _select(scan, runs, lambda counts: compare(mass(counts), level) >= 0)
    intervals = [[fmpq(first), fmpq(last)] for first, last in _intervals(runs, counts)]
    for side, end in ((0, lower), (-1, upper)):
        if type(end) is Infinite and intervals[side][side] == scan.places[side]:
            if level != 1:
                raise PrecisionError("an end of the set is too far out to be found")
            intervals[side][side] = end
    return intervals


def _monotone_runs(scan: IntegerScan) -> list[Run]:
    cuts = sorted({scan.places[0], *scan.turns(1), *scan.turns(-1), scan.places[-1]})
    runs = [(cuts[0], 1, 1)]
    for before, last in pairwise(cuts):
        rises = scan.value(last) > scan.value(before)
        runs.append((last, -1, last - before) if rises else (before + 1, 1, last - before))
    return runs


def _count(scan: IntegerScan, run: Run, least: int, most: int, is_in: Callable[[Number], bool]) -> int:
    """How many of a run's integers are in, from its top."""
    while least < most:
        middle = (least + most) // 2
        least, most = (middle + 1, most) if is_in(scan.value(run[0] + run[1] * middle)) else (least, middle)
    return least


def _select(scan: IntegerScan, runs: list[Run], enough: Callable[[list[int]], bool]) -> list[int]:
    few, many = [0] * len(runs), [length for _, _, length in runs]
    while few != many:
        widest = max(range(len(runs)), key=lambda index: many[index] - few[index])
        top, step, _ = runs[widest]
        pivot = top + step * ((few[widest] + many[widest] - 1) // 2)
        height = scan.value(pivot)
        at_least, higher = (
            [_count(scan, *bounds, test) for bounds in zip(runs, few, many, strict=True)]
            for test in (lambda value, h=height: not value < h, lambda value, h=height: value > h)
        )
        if not enough(at_least):
            few = at_least
        elif enough(higher):
            many = higher
        else:
            if enough([count - (index == widest) for index, count in enumerate(at_least)]):
                raise DomainError(f"the set is not unique: other values are as probable as {pivot}")
            return at_least
    raise PrecisionError("an end of the set is too far out to be found")


def _intervals(runs: list[Run], counts: list[int]) -> list[list[int]]:
    intervals: list[list[int]] = []
    for (top, step, _), count in zip(runs, counts, strict=True):
        if count:
            first, last = sorted((top, top + step * (count - 1)))
            if intervals and intervals[-1][1] + 1 == first:
                intervals[-1][1] = last
            else:
                intervals.append([first, last])
    return intervals


def _mass(cdf: Function, density: Function, first: int, last: int, lower: Number) -> Number:
    if last - first < SHORT_RUN:
        return sum((density(fmpq(k)) for k in range(first, last + 1)), ZERO)
    return cdf(fmpq(last)) - (ZERO if lower == first else cdf(fmpq(first - 1)))
