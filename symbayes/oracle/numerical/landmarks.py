"""Where the guards of an integrand vanish: the cuts between its segments, and marks where features may hide."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from flint import fmpq
from gmpy2 import mpq

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle.engines import Engine
from symbayes.oracle.loops import integer
from symbayes.oracle.numbers import ONE, ZERO, Infinite, Number, Undecided
from symbayes.oracle.numerical.brackets import Probe, certain_sign, halfway, narrow
from symbayes.oracle.numerical.cache import identity
from symbayes.oracle.numerical.formulas import Values, formula
from symbayes.oracle.numerical.integrand import Function, Integrand
from symbayes.oracle.numerical.segments import End, Segment, as_rational, size
from symbayes.oracle.numerical.structure import Guard, Roughness, phases
from symbayes.oracle.program import is_iterative

MAX_CUTS = 20_000
# Kinks are sought for every index of a loop. Other guards are for at most this many, spread over the loop.
MOST_INDICES, MOST_INDICES_NESTED, MOST_INDICES_SCANNED = 2000, 24, 24
SCAN = [mpq(u) for u in (-64, -16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16, 64)]
FINE_SCAN = sorted({*SCAN, *(mpq(k, 4) for k in range(-24, 25)), *map(mpq, (-512, -32, -12, 12, 32, 512))})
DIP_ROUNDS = 60
SIMPLE_DENOMINATOR = 10**12


def landmarks(
    integrand: Integrand, lower: End, upper: End, nested: bool, grid: Sequence[fmpq] = ()
) -> tuple[list[End], list[fmpq]]:
    """The ends and the cuts between them, in order; and the marks. A periodic guard is scanned on the `grid`."""
    engine = integrand.engine
    segment = Segment.between(engine, lower, upper)
    cuts: list[End] = []
    marks: dict[Any, fmpq] = {}
    for guard in integrand.plan.guards:
        if guard.roughness != Roughness.KINK and is_iterative(guard.function.expression):
            continue
        is_periodic = phases(guard.function.expression, guard.function.variable)
        points = grid if is_periodic else _scan(engine, segment, nested) if guard.degree > 2 else []
        most = MOST_INDICES_NESTED if nested else MOST_INDICES if guard.degree <= 2 else MOST_INDICES_SCANNED
        for values in _indexed(
            engine, guard.plates, integrand.values, 0 if guard.roughness == Roughness.KINK else most
        ):
            for zero, crosses in _zeros(engine, guard, values, points, nested):
                if not lower.at < zero < upper.at or (
                    type(zero) is not fmpq and abs(size(zero)) > 1 << 19 and zero != 0
                ):
                    continue
                end = End.of(zero, guard.roughness == Roughness.SINGULARITY)
                if crosses and guard.roughness:
                    cuts.append(end)
                else:
                    marks[identity(end.at)] = end.at
    return _merged(lower, cuts, upper), sorted(marks.values())


def _indexed(engine: Engine, plates: tuple[Any, ...], values: Values, most: int) -> Iterator[Values]:
    if not plates:
        yield values
        return
    index, *ends = plates[0]
    first, last = (integer(engine, formula(end, index).bind(engine, values)(ZERO)) for end in ends)
    for position in range(first, last + 1, (last - first) // most + 1 if most and last > first else 1):
        engine.check()
        inner = most and max(1, most // (last - first + 1))
        yield from _indexed(engine, plates[1:], {**values, index: fmpq(position)}, inner)


def _merged(lower: End, cuts: list[End], upper: End) -> list[End]:
    ends = [lower]
    for end in [*sorted(cuts), upper]:
        last = ends[-1]
        if Infinite in (type(last.at), type(end.at)) or end.at - last.at > (last.blur + end.blur) * (1 << 20):
            ends.append(end)
            continue
        kept = lower if last is lower else upper if end is upper else last
        blur = max(abs(one.at - kept.at) + one.blur for one in (last, end))
        ends[-1] = End(kept.at, blur, last.singular or end.singular)
    if len(ends) > MAX_CUTS:
        raise UnsupportedError(f"an integrand with {len(ends)} kinks is past the limit of {MAX_CUTS}")
    if len(ends) < 2:
        raise Undecided("the limits of an integral cannot be told apart")
    return ends


def _zeros(
    engine: Engine, guard: Guard, values: Values, points: Sequence[Number], nested: bool
) -> list[tuple[Number, bool]]:
    """Each zero, with True; and each point where the guard comes close to zero and turns back, with False."""
    bits = engine.bits * (3 if guard.roughness == Roughness.SINGULARITY else 2)
    with engine.precision(bits, bits if guard.degree <= 2 or not nested else engine.goal):
        function = guard.function.bind(engine, values)
        if guard.degree > 2:
            return _scanned(engine, function, points, bits - 30 if guard.roughness else engine.goal // 2)
        try:
            return _solved(engine, function, guard.degree)
        except DomainError:
            # The guard is in a branch that these values never take.
            return []


def _scan(engine: Engine, segment: Segment, nested: bool) -> list[Number]:
    places = SCAN if nested else FINE_SCAN
    return [segment.point(engine, u).t for u in places if -segment.reach[-1] <= u <= segment.reach[1]]


def _solved(engine: Engine, function: Function, degree: int) -> list[tuple[Number, bool]]:
    constant, right = function(ZERO), function(ONE)
    if type(constant) is Infinite or type(right) is Infinite:
        return []
    curvature = (right + function(-ONE)) / 2 - constant if degree == 2 else ZERO
    slope = right - constant - curvature
    if not certain_sign(curvature):
        return [(-constant / slope, True)] if certain_sign(slope) else []
    vertex = -slope / (2 * curvature)
    square = vertex * vertex - constant / curvature
    if not square > 0:
        return [(vertex, not square < 0)]
    root = engine.ball(square).sqrt()
    if type(square) is fmpq and (exact := fmpq(square.p.isqrt(), square.q.isqrt())) ** 2 == square:
        root = exact
    far = vertex + root if vertex > 0 else vertex - root
    return [(far, True), (ZERO if constant == 0 else constant / curvature / far, True), (vertex, False)]


def _scanned(engine: Engine, function: Function, points: Sequence[Number], bits: int) -> list[tuple[Number, bool]]:
    def attempt(t: Number) -> Number:
        """The value, or a ball of no sign where there is none."""
        try:
            return function(t)
        except (Undecided, DomainError):
            return engine.around(ZERO, ONE)

    scanned = [(t, attempt(t)) for t in points]
    probes = [(t, value) for t, value in scanned if certain_sign(value)]
    found: list[tuple[Number, bool]] = []
    for before, (t, value), after in zip(scanned, scanned[1:], scanned[2:], strict=False):
        if value == 0 and certain_sign(before[1]) * certain_sign(after[1]) > 0:
            found.append((as_rational(t), True))
    for triple in zip(probes[:], probes[1:], probes[2:], strict=False):
        left, middle, right = (value * certain_sign(triple[1][1]) for _, value in triple)
        if middle < left and middle < right:
            lowest = _dip(attempt, *((as_rational(t), value) for t, value in triple))
            found.append((lowest[0], not certain_sign(lowest[1])))
            probes.append(lowest)
    probes.sort(key=lambda probe: as_rational(probe[0]) if found else 0)
    for (low, below), (high, above) in pairwise(probes):
        if certain_sign(below) * certain_sign(above) < 0:
            ends = narrow(engine, attempt, (as_rational(low), below), (as_rational(high), above), bits)
            found.append((_simplest(engine, attempt, *ends), True))
    return found


def _dip(function: Function, left: Probe, middle: Probe, right: Probe) -> Probe:
    """A point near the bottom of a dip towards zero, or one where it has crossed."""
    direction = certain_sign(middle[1])
    for _ in range(DIP_ROUNDS):
        before, after = middle[0] - left[0], right[0] - middle[0]
        # Level values show a shallow dip only where the gaps are alike: a wide one may hold a crossing.
        is_level = all(abs(side[1]) < 2 * abs(middle[1]) for side in (left, right))
        if is_level and before <= 2 * after and after <= 2 * before:
            break
        on_left = before > after if is_level else abs(left[1]) > abs(right[1])
        t = halfway(left[0], middle[0]) if on_left else halfway(middle[0], right[0])
        probe = t, function(t)
        if certain_sign(probe[1]) != direction:
            return probe
        if abs(probe[1]) < abs(middle[1]):
            left, middle, right = (left, probe, middle) if on_left else (middle, probe, right)
        else:
            left, right = (probe, right) if on_left else (left, probe)
    return middle


def _simplest(engine: Engine, function: Function, low: fmpq, high: fmpq) -> Number:
    """The zero in a bracket: exact if it is a simple fraction."""
    near = Fraction(int(low.p), int(low.q)).limit_denominator(SIMPLE_DENOMINATOR)
    simple = fmpq(near.numerator, near.denominator)
    if low <= simple <= high and function(simple) == 0:
        return simple
    return low if low == high else engine.ball(low).union(engine.ball(high))
