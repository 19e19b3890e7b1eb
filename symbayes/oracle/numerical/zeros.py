"""Every zero of a guard in a range, and every place where a region of an inner integral begins, ends or has a corner.

Bounds over cells show where none can be. Exact arithmetic then locates the others.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise

import numpy as np
from flint import fmpq
from sympy import Basic, Expr

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ONE, ZERO, Infinite, Number, Undecided, show
from symbayes.oracle.numerical.brackets import certain_sign, narrow
from symbayes.oracle.numerical.cells import Cells, Mass, bisect, edges
from symbayes.oracle.numerical.enclosures import Constants, Opaque, floats
from symbayes.oracle.numerical.formulas import Formula, Values, formula
from symbayes.oracle.numerical.integrand import Function, Integrand
from symbayes.oracle.numerical.segments import End, as_rational, size
from symbayes.oracle.numerical.structure import System, derivative

EXPONENTS = (0, 1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 900)
# Numbers of cells: all that may be examined, and how many may be open before the negligible ones are dropped.
BUDGET, SHORT_BUDGET, BUDGET_OF_SYSTEMS, FEW, MANY = 200_000, 1500, 300_000, 24, 600
HIGHEST_ORDER = 3
CLUSTER, SLACK = 2.0**-30, 2.0**-24
SIMPLE_DENOMINATOR = 10**12


def exact(x: float) -> fmpq:
    return fmpq(*float(x).as_integer_ratio())


def forgiving(engine: Engine, function: Function) -> Function:
    """The function, with a ball of no sign where it has no value."""

    def attempt(t: Number) -> Number:
        try:
            return function(t)
        except (Undecided, DomainError, PrecisionError):
            return engine.around(ZERO, ONE)

    return attempt


def crossings(engine: Engine, function: Function, points: Sequence[Number], bits: int) -> list[Number]:
    """The zeros of a function that is monotone between the sorted points. It may also touch 0 at one of them."""
    probes = [(t, function(t)) for t in points]
    # A zero that is only touched counts twice.
    found = [
        t
        for before, (t, value), after in zip(probes, probes[1:], probes[2:], strict=False)
        if (value == 0 or (type(t) is not fmpq and not t.is_exact() and not certain_sign(value)))
        and certain_sign(before[1]) * certain_sign(after[1]) > 0
    ] * 2
    signed = [(End.of(t).at, value) for t, value in probes if certain_sign(value)]
    for low, high in pairwise(signed):
        if certain_sign(low[1]) != certain_sign(high[1]):
            found.append(_simplest(engine, function, *narrow(engine, function, low, high, bits)))
    return found


def _fraction(x: fmpq, denominator: int = SIMPLE_DENOMINATOR) -> fmpq:
    near = Fraction(int(x.p), int(x.q)).limit_denominator(denominator)
    return fmpq(near.numerator, near.denominator)


def _simplest(engine: Engine, function: Function, low: fmpq, high: fmpq) -> Number:
    """The zero in a bracket: exact if it is a simple fraction."""
    simple = _fraction(low)
    if low <= simple <= high and function(simple) == 0:
        return simple
    return low if low == high else engine.ball(low).union(engine.ball(high))


def _unlocated(variable: Basic, cells: Cells) -> PrecisionError:
    place = show(exact(cells.heaviest(1)[0].centre[0, 0]))
    return PrecisionError(f"cannot tell where a condition holds, or where the kinks are, near {variable} = {place:.12}")


def _spans(cells: Cells, guard: Function) -> Iterator[tuple[float, float]]:
    """Bounds with slack and no slope leave thousands of the narrowest cells round one zero. Those count as one."""
    for run in cells.runs() if len(cells) > MANY else [cells]:
        if len(run) > FEW:
            low, high = run.low[0].min(), run.high[0].max()
            if high - low < SLACK * abs(high) and certain_sign(guard(exact(low)) * guard(exact(high))) < 0:
                yield low, high
                continue
        yield from zip(run.low[0], run.high[0], strict=True)


@np.errstate(all="ignore")
def separators(
    integrand: Integrand, guard: Formula, values: Values, lower: End, upper: End, bits: int, must: bool
) -> list[Number]:
    """Points between which the guard has at most one zero that matters. Unless it `must`, it may give up early."""
    engine, variable = integrand.engine, guard.variable
    constants = Constants(engine, values)
    start = Cells.grid([edges(floats(lower.at)[0], floats(upper.at)[1], EXPONENTS if must else EXPONENTS[:-4])])
    mass = Mass(integrand, constants, [variable], start)
    found: list[tuple[int, Cells]] = []

    def unsettled(cells: Cells, rounds: int) -> Cells:
        engine.check()
        if must and (rounds > 12 or len(cells) > 8 * FEW):
            cells = mass.mattering(cells)
        bounds = cells.enclosure(constants, [variable])
        signs, slope = cells.rows(bounds.sign(guard.expression)), bounds.value(guard.expression).slope
        is_open = signs[0] == 0
        if not is_open.any() or slope is None:
            return cells[:0]
        is_smooth = ~cells.rows(bounds.broken)[0]
        is_monotone = is_smooth & cells.rows((slope[0] > 0) | (slope[1] < 0))[0]
        is_last = is_open & (is_monotone | cells.is_narrow()[0])
        found.append((1, cells[is_last & (signs[2] * signs[3] <= 0)]))
        is_open &= ~is_last
        # By Rolle's theorem, a derivative with no zero limits the zeros of those before it.
        for order in range(1, HIGHEST_ORDER + 1 if rounds > 1 else 0):
            with suppress(Opaque):
                if (is_open & is_smooth).any():
                    has_sign = cells.rows(bounds.sign(derivative(guard.expression, variable, order)))[0] != 0
                    found.append((order, cells[is_open & is_smooth & has_sign]))
                    is_open &= ~(is_smooth & has_sign)
        return cells[is_open]

    left = bisect(start, unsettled, BUDGET if must else SHORT_BUDGET, 4 * FEW)
    if must and len(left := mass.mattering(left) if len(left) else left):
        raise _unlocated(variable, left)
    points: list[Number] = []
    for highest in range(1, HIGHEST_ORDER + 1):
        cells = sum((cells for order, cells in found if order == highest), start[:0])
        for ends in _spans(cells, forgiving(engine, guard.bind(engine, values))):
            inside = [min(max(exact(end), lower.at), upper.at) for end in ends]
            for order in range(highest - 1, 0, -1):
                slope = formula(derivative(guard.expression, variable, order), variable).bind(engine, values)
                inside += crossings(engine, forgiving(engine, slope), inside, bits)
                inside.sort(key=lambda t: End.of(t).at)
            points += inside
    return points


@np.errstate(all="ignore")
def solutions(integrand: Integrand, system: System, lower: End, upper: End) -> list[End]:
    """The values of the integrand's variable at which the equations hold for some values of the hidden ones."""
    mass = Mass.over(integrand, lower.at, upper.at, system.hidden)
    engine, constants, variables, start = integrand.engine, mass.constants, mass.variables, mass.start

    def possible(cells: Cells) -> Cells:
        engine.check()
        for equation in system.equations:
            if len(cells):
                cells = cells[cells.rows(cells.enclosure(constants, variables).sign(equation))[0] == 0]
        return mass.mattering(cells) if len(cells) > MANY and not system.is_pole else cells

    clusters = [start[:0]]

    def unsettled(cells: Cells, rounds: int) -> Cells:
        cells = possible(cells)
        is_small = cells.is_narrow(CLUSTER).all(0)
        clusters.append(cells[is_small])
        return cells[~is_small]

    left = bisect(start, unsettled, BUDGET_OF_SYSTEMS // (20 if system.is_pole else 1), 4 * MANY)
    left = left[:0] if system.is_pole else left
    # Solutions that are not isolated may still share a few values of the first variable.
    while len(left) and not (left := mass.mattering(left)).is_narrow(CLUSTER)[0].all():
        if len(left) > BUDGET_OF_SYSTEMS // 4:
            raise _unlocated(variables[0], left)
        left = possible(left.split(4))
    found = []
    for run in sum(clusters, left).runs():
        # From both sides, since a cluster may hold the two ends of a tiny region.
        corners = run.low[:, 0], run.high[:, np.argmax(run.high[0])]
        low, high = (exact(corner[0]) for corner in corners)
        attempts = [_newton(integrand, system.equations, variables, corner) for corner in corners]
        if not any(attempts):
            # Where a function only touches 0, its gradient locates the point.
            integrand.has_sliver |= not system.far
            gradient = [derivative(system.equations[0], x, 1) for x in variables]
            attempts = [_newton(integrand, gradient, variables, corners[0])]
        roots = [root for root in attempts if root is not None and 2 * low - high <= root.at <= 2 * high - low]
        simple = _fraction((low + high) / 2, 10**4)
        found += [End(ZERO)] if low <= 0 <= high else []
        found += roots or ([] if low <= 0 <= high else [End(simple if low <= simple <= high else low)])
    return found


def _newton(
    integrand: Integrand, equations: Sequence[Expr], variables: Sequence[Basic], start: Sequence[float]
) -> End | None:
    """The first coordinate of the solution near a point; None unless the iteration converges."""
    engine, bits = integrand.engine, integrand.engine.bits
    point = list(map(exact, start))
    with engine.precision(3 * bits, 3 * bits), suppress(DomainError, Undecided):
        for _ in range(bits // 2):
            at = Constants(engine, {**integrand.values, **dict(zip(variables, point, strict=True))}).of
            rows = [[*(at(derivative(f, x, 1)) for x in variables), at(f)] for f in equations]
            if any(entry is None or type(entry) is Infinite for row in rows for entry in row):
                return None
            if (step := _eliminated([[engine.ball(entry) for entry in row] for row in rows])) is None:
                return None
            point = [as_rational((x - dx).mid()) for x, dx in zip(point, step, strict=True)]
            if all(size(dx) < max(size(x), -64) - 2 * bits for x, dx in zip(point, step, strict=True)):
                blur, simple = fmpq(2) ** int(max(size(point[0]), -64) - 2 * bits), _fraction(point[0])
                return End(simple) if abs(simple - point[0]) < blur else End(point[0], blur)
    return None


def _eliminated(rows: list[list[Number]]) -> list[Number] | None:
    """The solution of linear equations, given as an augmented matrix; None where it may be singular."""
    for k in range(len(rows)):
        rows[k:] = sorted(rows[k:], key=lambda row, k=k: -size(row[k].abs_lower()))  # type: ignore[misc]
        if not certain_sign(rows[k][k]):
            return None
        pivot = [entry / rows[k][k] for entry in rows[k]]
        rows = [
            pivot if j == k else [a - row[k] * b for a, b in zip(row, pivot, strict=True)] for j, row in enumerate(rows)
        ]
    return [row[-1] for row in rows]
