"""`Integral` and `Convergent`. Several dimensions are integrals inside integrands."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Any
from weakref import WeakSet

import sympy
from flint import fmpq
from gmpy2 import mpq
from sympy import Basic, Integral

from symbayes.errors import ImproperPosteriorError, UnsupportedError
from symbayes.lowering.definitions import peel
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Indeterminate, Infinite, Number, Undecided, compare
from symbayes.oracle.numerical import panels
from symbayes.oracle.numerical.cache import CACHE, identity
from symbayes.oracle.numerical.cells import NOTHING, Mass
from symbayes.oracle.numerical.formulas import product, separate
from symbayes.oracle.numerical.integrand import InfiniteValues, Integrand, compile_integrand, plan_of, working_bits
from symbayes.oracle.numerical.landmarks import landmarks
from symbayes.oracle.numerical.layout import cut_at_peaks, made_plain, segments_of, surveyed, uncover, uncover_inside
from symbayes.oracle.numerical.panels import Mesh
from symbayes.oracle.numerical.proofs.attempts import proved_integral
from symbayes.oracle.numerical.segments import End, Segment, as_rational, size
from symbayes.oracle.numerical.survey import SURVEY_GOAL, Survey
from symbayes.oracle.numerical.symmetry import has_parity
from symbayes.oracle.numerical.tails import WHERE, NoSign, approach, infinite_total, remainder
from symbayes.oracle.numerical.trapezoid import trapezoid
from symbayes.special import Convergent, free, rebuild, rewrite

MAX_DIMENSIONS = 3
# Bits beyond the goal, which usually pay for what a variance or a tail cancels without a second run.
SPARE_BITS, SPARE_BITS_OUTERMOST = 14, 2
MOST_SOLUTIONS = 16
# With more features than this, panels beat the trapezoid rule at the many digits of an integral that does not nest.
FEW_MARKS = 2
# A step of a limit is short if the integrand changes by fewer bits than this along it.
LEVEL_STEP_BITS = 3
# The evaluations in which a peak has been found to hide, so that each inner integral is searched too.
THOROUGH: WeakSet[Engine] = WeakSet()


@dataclass
class Solution:
    """An integral that has been computed. With meshes, it gives the integral over any part of its range."""

    ends: tuple[Any, Any]
    lower: Number
    upper: Number
    goal: int
    value: Number
    meshes: list[Mesh] = field(default_factory=list)
    where: str = ""
    blurred: bool = False

    def part(self, engine: Engine, lower: Number, upper: Number) -> Number | None:
        if not self.meshes:
            return None
        inside = [mesh for mesh in self.meshes if mesh.segment.upper.at > lower and mesh.segment.lower.at < upper]
        parts: list[Number] = [mesh.between(engine, lower, upper) for mesh in inside]
        return None if any(part is None for part in parts) else sum(parts, ZERO)


def dimensions(node: Basic, outer: frozenset[Basic] = frozenset()) -> list[Basic]:
    """The longest chain of variables whose integrals have to be computed one inside another."""
    if outer and outer.isdisjoint(free(node)):
        return []
    if isinstance(node, Integral):
        body, (variable, *_) = peel(node)
        return [variable, *dimensions(product(separate(body, variable)[1]), frozenset([variable]))]
    return max((dimensions(argument, outer) for argument in node.args), key=len, default=[])


@rule(Integral)
def compile_integral(compiler: Compiler, node: Integral) -> str:
    if any(len(limit) != 3 for limit in node.limits):
        raise UnsupportedError("an integral needs both of its limits to be evaluated")
    if len(variables := dimensions(node)) > MAX_DIMENSIONS:
        names = ", ".join(variable.name for variable in variables)
        raise UnsupportedError(f"an integral over {names} is past the limit of {MAX_DIMENSIONS} dimensions")
    body, (variable, lower, upper) = peel(node)
    fixed, moving = separate(body, variable)
    integrand = compile_integrand(compiler, product(moving), variable)
    operands = compiler.value(product(fixed)), compiler.value(lower), compiler.value(upper)
    return compiler.call(_scaled, integrand, *operands)


def _scaled(engine: Engine, integrand: Integrand, factor: Number, lower: Number, upper: Number) -> Number:
    return ZERO if factor == 0 else factor * integrate(engine, integrand, lower, upper)


def integrate(engine: Engine, integrand: Integrand, lower: Number, upper: Number) -> Number:
    """The integral, from an earlier one if that covers it."""
    ends = identity(lower), identity(upper)
    if ends[0] == ends[1] and (type(lower) in (fmpq, Infinite) or lower.is_exact()):
        return ZERO
    if compare(lower, upper) > 0:
        return -integrate(engine, integrand, upper, lower)
    if integrand.plan.whole.expression is sympy.S.One and Infinite not in (type(lower), type(upper)):
        return upper - lower
    inner, goal, low, high = integrand.is_inner, engine.goal, End.of(lower), End.of(upper)
    if (value := proved_integral(integrand, low, high)) is not None:
        return ZERO if type(value) is not fmpq and value.contains(0) and _is_odd(integrand, low, high) else value
    solutions: list[Solution] = CACHE.get(("integrals", integrand.key(integrand.plan.whole)), list)
    with engine.precision(working_bits(engine)):
        for known in solutions:
            if known.ends == ends and (known.goal >= goal or engine.accurate(known.value)):
                WHERE[engine] = known.where or WHERE.get(engine, "")
                return known.value
        nested = inner or integrand.plan.iterative
        spare = 0 if inner else SPARE_BITS_OUTERMOST if nested else SPARE_BITS
        if not (nested or low.blur or high.blur) and (part := _part(integrand, solutions, low.at, high.at)) is not None:
            return part
        value = _stepped(integrand, solutions, low, high, goal + spare) if nested and not inner else None
        meshes: list[Mesh] | None = []
        engine.goal = goal
        if value is None or not engine.accurate(value):
            value, meshes = _solve(integrand, low, high, goal + spare, nested)
        vague = meshes is not None and type(value) not in (fmpq, Infinite) and value.contains(0)
        if vague and _is_odd(integrand, low, high):
            value = ZERO
    where = WHERE.get(engine, "") if type(value) is Infinite else ""
    solutions.append(Solution(ends, low.at, high.at, goal, value, meshes or [], where, bool(low.blur or high.blur)))
    del solutions[MOST_SOLUTIONS // 2 : -MOST_SOLUTIONS // 2]
    return value


def _part(integrand: Integrand, solutions: list[Solution], lower: Number, upper: Number) -> Number | None:
    """The integral as a part of a known one, if that meets the goal. The first such request builds its meshes."""
    engine = integrand.engine
    goal = engine.goal
    for known in solutions:
        if not (known.lower <= lower and upper <= known.upper) or known.blurred or type(known.value) is Infinite:
            continue
        if known.goal + SPARE_BITS < goal:
            continue
        if not known.meshes:
            ends = End(known.lower), End(known.upper)
            known.meshes = _solve(integrand, *ends, known.goal + SPARE_BITS, False, cumulative=True)[1] or []
            engine.goal = goal
        if (part := known.part(engine, lower, upper)) is not None and engine.accurate(part):
            return part
    return None


def _stepped(integrand: Integrand, solutions: list[Solution], lower: End, upper: End, goal: int) -> Number | None:
    """A known integral plus that over a short step of one limit, as in the search for a quantile; else None."""
    steps = [
        (known, start, stop)
        for known in solutions
        for shared, start, stop in (
            (known.lower == lower.at, known.upper, upper.at),
            (known.upper == upper.at, lower.at, known.lower),
        )
        if shared
        and type(start) is type(stop) is fmpq
        and start != stop
        and type(known.value) not in (fmpq, Infinite)
        and not known.blurred
    ]
    if not steps or integrand.plan.phases or lower.blur or upper.blur:
        return None
    known, start, stop = min(steps, key=lambda step: abs(step[2] - step[1]))
    engine = integrand.engine
    layout = segments_of(integrand, End(min(start, stop)), End(max(start, stop)), True)
    if len(layout) > 1 or layout[0][1] or integrand.plan.components or known.value.contains(0):
        return None
    segment = Segment.between(engine, layout[0][0].lower, layout[0][0].upper, plain=True)
    heights = [size(integrand.weighted(segment.point(engine, mpq(u)), SURVEY_GOAL)) for u in (0, -1, 1)]
    if not max(heights) - min(heights) < LEVEL_STEP_BITS:
        return None
    goal = max(SURVEY_GOAL, goal + 4 + int(max(heights) - size(known.value)))
    step, _ = _finite([Survey(integrand, segment, goal, True).explore([])], [[ZERO, ZERO]], goal, False)
    return known.value + (step if start < stop else -step)


def _solve(
    integrand: Integrand, lower: End, upper: End, goal: int, nested: bool, cumulative: bool = False
) -> tuple[Number, list[Mesh] | None]:
    """The value and its meshes; None for those of a divergent integral."""
    engine = integrand.engine
    try:
        surveys = surveyed(Survey, integrand, lower, upper, goal, nested)
        beyond = [[remainder(survey, side) for side in (-1, 1)] for survey in surveys]
        if infinite := [
            (mass, approach(survey, side))
            for survey, masses in zip(surveys, beyond, strict=True)
            for side, mass in zip((-1, 1), masses, strict=True)
            if type(mass) is Infinite
        ]:
            return infinite_total(engine, infinite), None
        if all(survey.is_zero() for survey in surveys) and not integrand.is_surely_zero():
            return _sliver(integrand, lower, upper), []
        if engine in THOROUGH or not integrand.is_inner:
            uncover(surveys)
            if uncover_inside(surveys, engine in THOROUGH) and engine not in THOROUGH:
                THOROUGH.add(engine)
                CACHE.clear()
                raise Undecided("an inner integral may have missed a narrow peak")
        return _finite(surveys, beyond, goal, cumulative)
    except InfiniteValues as infinity:
        return infinity.value, None


def _sliver(integrand: Integrand, lower: End, upper: End) -> Number:
    """A ball round 0 for a region too thin to be told from an empty one: a negligible share of all the mass."""

    def unconditional(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
        is_choice = isinstance(node, sympy.Piecewise)
        return sympy.Add(*(pair.args[0] for pair in arguments)) if is_choice else rebuild(node, arguments)

    engine, plan = integrand.engine, integrand.plan
    whole = integrand.component(plan_of(rewrite(plan.whole.expression, unconditional), plan.variable))
    whole.goal = integrand.goal
    if (floor := Mass.over(whole, lower.at, upper.at, whole.plan.inner_limits).floor) < NOTHING / 2:
        raise Undecided("a region cannot be told from an empty one")
    return engine.around(ZERO, engine.ball(float(floor)).exp())


def _finite(
    surveys: list[Survey], beyond: list[list[Number]], goal: int, cumulative: bool
) -> tuple[Number, list[Mesh]]:
    engine, total, rest = surveys[0].engine, ZERO, []
    whole = True
    for survey, masses in zip(surveys, beyond, strict=True):
        suits = not (cumulative or survey.segment.plain) and (survey.nested or len(survey.marks) <= FEW_MARKS)
        if suits and all(mass == 0 for mass in masses):
            value, left = _by_trapezoids(made_plain(survey), goal, may_cut=survey.nested)
            total, whole = total + value, False
            rest += [(part, [remainder(part, side) for side in (-1, 1)]) for part in left]
        else:
            rest.append((survey, masses))
    meshes = []
    for (survey, masses), solved in zip(rest, panels.solve([s for s, _ in rest], goal) if rest else [], strict=True):
        meshes.append(Mesh(survey.segment, solved, [mass + _neglected(survey) for mass in masses]))
        total = sum(meshes[-1].parts(engine), total)
        CACHE.charge(0 if survey.nested else sum(len(panel.values) for panel in solved), engine.bits)
    return total, meshes if whole else []


def _by_trapezoids(survey: Survey, goal: int, may_cut: bool) -> tuple[Number, list[Survey]]:
    """The integral over the parts of a segment that suit the trapezoid rule, and the other parts."""
    if survey.segment.plain or not (survey.is_spent(-1) and survey.is_spent(1)):
        return ZERO, [survey]
    if (value := trapezoid(survey, goal)) is not None:
        return value, []
    parts = [_by_trapezoids(part, goal, may_cut=False) for part in (cut_at_peaks(survey) if may_cut else [])]
    if not parts:
        return ZERO, [survey]
    return sum((value for value, _ in parts), ZERO), [part for _, left in parts for part in left]


def _neglected(survey: Survey) -> Number:
    """A bound on what the panels leave out on one side."""
    engine, segment, floor = survey.engine, survey.segment, survey.floor()
    if survey.is_zero():
        return ZERO
    if segment.plain:
        blur = max(segment.lower.blur, segment.upper.blur) / segment.width
        return engine.around(ZERO, 16 * blur * sum(map(abs, survey.values.values())))
    return engine.around(ZERO, sum(map(abs, survey.values.values())) if floor == -inf else engine.dyadic(1, int(floor)))


def _is_odd(integrand: Integrand, lower: End, upper: End) -> bool:
    if lower.blur or upper.blur or (type(lower.at) is Infinite) != (type(upper.at) is Infinite):
        return False
    if type(lower.at) is fmpq:
        return has_parity(integrand, (lower.at + upper.at) / 2, -1)
    ends, marks = landmarks(integrand, lower, upper, integrand.is_inner)
    centres = [ZERO, *marks, *(as_rational(end.at) for end in ends[1:-1])]
    return any(has_parity(integrand, centre, -1) for centre in centres[:8])


@rule(Convergent)
def compile_convergent(compiler: Compiler, node: Convergent) -> str:
    return compiler.call(_convergent, compiler.lazy(node.args[0]))


def _convergent(engine: Engine, normaliser: Callable[[], Number]) -> Number:
    try:
        value = normaliser()
        if type(value) is not Infinite:
            return value
    except (NoSign, Indeterminate):
        if not WHERE.get(engine):
            raise
    raise ImproperPosteriorError(f"the posterior is improper: its normaliser diverges {WHERE.get(engine, '')}".strip())
