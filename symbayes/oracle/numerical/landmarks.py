"""Where the guards of an integrand vanish: the cuts between its segments, and marks where features may hide."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil, floor
from typing import Any

from flint import fmpq
from gmpy2 import mpq
from sympy import Integer

from symbayes.errors import DomainError, PrecisionError, UnsupportedError
from symbayes.oracle.engines import Engine
from symbayes.oracle.loops import integer
from symbayes.oracle.numbers import ONE, ZERO, Infinite, Number, Undecided
from symbayes.oracle.numerical.brackets import Probe, certain_sign, halfway
from symbayes.oracle.numerical.cache import identity
from symbayes.oracle.numerical.cells import Mass
from symbayes.oracle.numerical.enclosures import Opaque
from symbayes.oracle.numerical.formulas import Values, formula
from symbayes.oracle.numerical.integrand import Function, Integrand
from symbayes.oracle.numerical.segments import End, Segment, size
from symbayes.oracle.numerical.structure import Guard, Roughness, phases
from symbayes.oracle.numerical.zeros import crossings, forgiving, separators, solutions
from symbayes.oracle.program import is_iterative

MAX_CUTS = 20_000
# Kinks are sought for every index of a loop. Other guards are for at most this many, spread over the loop.
MOST_INDICES, MOST_INDICES_NESTED, MOST_INDICES_SCANNED = 2000, 24, 24
SCAN = [mpq(u) for u in (-64, -16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16, 64)]
FINE_SCAN = sorted({*SCAN, *(mpq(k, 4) for k in range(-24, 25)), *map(mpq, (-512, -32, -12, 12, 32, 512))})
DIP_ROUNDS = 60


def landmarks(
    integrand: Integrand, lower: End, upper: End, nested: bool, grid: Sequence[fmpq] = ()
) -> tuple[list[End], list[fmpq]]:
    """The ends and the cuts between them, in order; and the marks. A periodic guard is also scanned on the `grid`."""
    engine = integrand.engine
    cuts: list[End] = []
    marks: dict[Any, fmpq] = {}
    for guard in integrand.plan.guards:
        is_kink = guard.roughness == Roughness.KINK
        if not is_kink and is_iterative(guard.function.expression):
            continue
        most = MOST_INDICES_NESTED if nested else MOST_INDICES if guard.degree <= 2 else MOST_INDICES_SCANNED
        plates = [_finite_plate(integrand, plate, lower, upper) for plate in guard.plates]
        for values in _indexed(engine, plates, integrand.values, 0 if is_kink else most):
            for zero, crosses in _zeros(integrand, guard, values, lower, upper, nested, grid):
                if not lower.at < zero < upper.at or (
                    type(zero) is not fmpq and abs(size(zero)) > 1 << 19 and zero != 0
                ):
                    continue
                end = End.of(zero, guard.roughness == Roughness.SINGULARITY)
                if crosses and guard.roughness:
                    cuts.append(end)
                else:
                    marks[identity(end.at)] = end.at
    far: list[End] = []
    for system in integrand.plan.systems:
        try:
            found = solutions(integrand, system, lower, upper)
        except Opaque:
            integrand.is_sampled |= not system.is_pole
            continue
        (far if system.far else cuts).extend(end for end in found if lower.at < end.at < upper.at)
    # A region that runs out along an inner tail has no turn, and needs a mark where it is narrow.
    for one, other in pairwise(sorted({*far, *cuts}) if far else []):
        if (one in far or other in far) and other.at - one.at < abs(one.at):
            marks[identity((one.at + other.at) / 2)] = (one.at + other.at) / 2
    return _merged(integrand, lower, cuts, upper), sorted(marks.values())


def _finite_plate(integrand: Integrand, plate: Any, lower: End, upper: End) -> Any:
    """The indices of a loop; of an infinite series, those whose terms may matter."""
    index, *ends = plate
    if not any(end.is_infinite for end in ends):
        return plate
    limits = integrand.plan.inner_limits
    if integrand.needs_kinks and plate in limits:
        first, last = Mass.over(integrand, lower.at, upper.at, limits).extent(1 + limits.index(plate))
        if last - first > MAX_CUTS:
            raise PrecisionError(f"a condition on {index} matters for too many of its values to be located")
        return index, Integer(ceil(first)), Integer(floor(last))
    integrand.is_sampled = True
    return index, Integer(1), Integer(0)


def _indexed(engine: Engine, plates: Sequence[Any], values: Values, most: int) -> Iterator[Values]:
    if not plates:
        yield values
        return
    index, *ends = plates[0]
    first, last = (integer(engine, formula(end, index).bind(engine, values)(ZERO)) for end in ends)
    for position in range(first, last + 1, (last - first) // most + 1 if most and last > first else 1):
        engine.check()
        inner = most and max(1, most // (last - first + 1))
        yield from _indexed(engine, plates[1:], {**values, index: fmpq(position)}, inner)


def _merged(integrand: Integrand, lower: End, cuts: list[End], upper: End) -> list[End]:
    ends = [lower]
    for end in [*sorted(cuts), upper]:
        last = ends[-1]
        if Infinite in (type(last.at), type(end.at)) or end.at - last.at > (last.blur + end.blur) * (1 << 20):
            ends.append(end)
            continue
        kept = lower if last is lower else upper if end is upper else last
        blur = max(abs(one.at - kept.at) + one.blur for one in (last, end))
        integrand.has_sliver |= blur > 0
        ends[-1] = End(kept.at, blur, last.singular or end.singular)
    if len(ends) > MAX_CUTS:
        raise UnsupportedError(f"an integrand with {len(ends)} kinks is past the limit of {MAX_CUTS}")
    if len(ends) < 2:
        raise Undecided("the limits of an integral cannot be told apart")
    return ends


def _zeros(
    integrand: Integrand, guard: Guard, values: Values, lower: End, upper: End, nested: bool, grid: Sequence[fmpq]
) -> list[tuple[Number, bool]]:
    """Each zero, with True; and each point where the guard comes close to zero and turns back, with False."""
    engine, is_kink = integrand.engine, guard.roughness == Roughness.KINK
    bits = engine.bits * (3 if guard.roughness == Roughness.SINGULARITY else 2)
    is_periodic = guard.degree > 2 and phases(guard.function.expression, guard.function.variable)
    points = [] if guard.degree <= 2 or is_periodic else _scan(engine, Segment.between(engine, lower, upper), nested)
    with engine.precision(bits, bits if guard.degree <= 2 or not nested else engine.goal):
        function = guard.function.bind(engine, values)
        if guard.degree <= 2:
            try:
                return _solved(engine, function, guard.degree)
            except DomainError:
                return []  # the guard is in a branch that these values never take
        function, bits = forgiving(engine, function), engine.goal // 2 if nested and not guard.roughness else bits - 30
        is_separated = False
        if is_kink or (guard.roughness and not (is_periodic or guard.plates)):
            try:
                points += separators(
                    integrand, guard.function, values, lower, upper, bits, is_kink and integrand.needs_kinks
                )
                is_separated = is_kink
            except Opaque:
                integrand.is_sampled |= is_kink
        points = _in_order([*points, *(grid if is_periodic and not is_separated else ())])
        dips = [] if is_separated else _dips(function, points)
        found = [(t, True) for t in crossings(engine, function, _in_order([*points, *(t for t, _ in dips)]), bits)]
        return found + [(t, not certain_sign(value)) for t, value in dips]


def _in_order(points: list[Number]) -> list[Number]:
    return [t for _, t in sorted({End.of(t).at: t for t in points}.items(), key=lambda pair: pair[0])]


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
        # Two zeros that may be one, or none, are given as two, which leaves a doubt where they are merged.
        return (
            [(vertex, not square < 0)]
            if square < 0 or square == 0
            else [(engine.ball(vertex), True), (engine.around(vertex, square), True)]
        )
    root = engine.ball(square).sqrt()
    if type(square) is fmpq and (exact := fmpq(square.p.isqrt(), square.q.isqrt())) ** 2 == square:
        root = exact
    far = vertex + root if vertex > 0 else vertex - root
    return [(far, True), (ZERO if constant == 0 else constant / curvature / far, True), (vertex, False)]


def _dips(function: Function, points: Sequence[Number]) -> list[Probe]:
    probes = [(End.of(t).at, value) for t in points if certain_sign(value := function(t))]
    return [
        _dip(function, *triple)
        for triple in zip(probes, probes[1:], probes[2:], strict=False)
        if type(triple[1][1]) is not Infinite
        and all((side[1] - triple[1][1]) * certain_sign(triple[1][1]) > 0 for side in triple[::2])
    ]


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
