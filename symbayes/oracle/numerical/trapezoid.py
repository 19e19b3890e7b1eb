"""The trapezoid rule after a sinh map centred on the bulk: few nodes.

Its error falls exponentially with the number of nodes, so each halving of the step about doubles the digits.
"""

from math import inf, log2, sqrt
from typing import Any

from flint import fmpq
from gmpy2 import mpq

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Ball, Number
from symbayes.oracle.numerical.cache import CACHE
from symbayes.oracle.numerical.segments import (
    Place,
    Point,
    Segment,
    from_place,
    place_size,
    power_of_two,
    size,
    to_place,
)
from symbayes.oracle.numerical.survey import SURVEY_GOAL, Survey

# Nodes are numbered on the finest grid, which has this many to a unit of v.
FINEST, FIRST_STEP = 1 << 12, 1 << 10
# The digits at one step are taken to be this multiple of those at twice the step, if they have been growing so.
# An integral that does not nest can afford to assume less.
GAIN, GAIN_ALONE = 1.6, 1.25
BULK_DROP, FLANK_DROP = 3, 24
# The flanks of a normal curve are a little shorter than its bulk is wide.
NORMAL_FLANK = mpq(5, 4)
NODES_PER_BIT, NODES_PER_BIT_ALONE = 24, 8
FEWEST_NODES = 12
# Bits grow about as the nodes do. The rule is given up once this many times that growth would not do.
HOPE = 1.25
FARTHEST = 1 << 14
SPARE_BITS = 6


class Chart:
    """u = centre + scale·sinh v; on the whole line, t = centre + scale·sinh(sinh v)."""

    def __init__(self, segment: Segment, centre: Place, scale: Place) -> None:
        self.segment, self.centre, self.scale = segment, from_place(centre), from_place(scale)
        self.on_line = not any(segment.bounded)
        self.bits = segment.bits + 16 + max(0, int(place_size(abs(centre) + 1) - place_size(scale)))
        self.points: dict[int, Point] = {}

    def point(self, engine: Engine, node: int) -> Point:
        if node not in self.points:
            with engine.precision(self.bits):
                v = engine.ball(fmpq(node, FINEST))
                x, slope = v.sinh(), v.cosh() * self.scale
                if self.on_line:
                    point = Point((self.centre + self.scale * x.sinh()).mid(), x.cosh())
                else:
                    point = self.segment.locate(engine, self.centre + self.scale * x)
                self.points[node] = Point(point.t, point.slope * slope)
            CACHE.charge(2, self.bits)
        return self.points[node]

    def position(self, engine: Engine, u: Place) -> tuple[Ball, Ball]:
        """The v of a place, counted in nodes, and du/dv there."""
        if not self.on_line:
            x = engine.ball((from_place(u) - self.centre) / self.scale)
            return x.asinh() * FINEST, (1 + x * x).sqrt() * self.scale
        point = self.segment.point(engine, u)
        x = engine.ball((point.t - self.centre) / self.scale).asinh()
        return x.asinh() * FINEST, (1 + x * x).sqrt() * x.cosh() * self.scale / point.slope


def _edges(survey: Survey, drops: list[float], drop: float) -> list[Place]:
    """Where the integrand first and last comes within that many bits of its top: in u, or in t on the whole line."""
    places, segment = survey.places, survey.segment
    above = [index for index, own in enumerate(drops) if own <= drop]
    edges = []
    for inner, outer in ((above[0], max(0, above[0] - 1)), (above[-1], min(len(places) - 1, above[-1] + 1))):
        near, far = sqrt(drops[inner]), sqrt(drops[outer])
        u = places[inner] + (places[outer] - places[inner]) * mpq((sqrt(drop) - near) / (far - near or 1))
        if not any(segment.bounded):
            with survey.engine.precision(segment.bits + u.denominator.bit_length()):
                u = to_place(survey.engine.ball(from_place(u)).sinh())
        edges.append(u)
    return edges


def _chart(survey: Survey) -> Chart:
    """A chart on a coarse grid of centres and scales, so that related integrands often share it."""
    segment = survey.segment
    top = max(survey.heights.values())
    drops = [float(min(top - survey.heights[u], 1e300)) for u in survey.places]
    (left, right), (far_left, far_right) = _edges(survey, drops, BULK_DROP), _edges(survey, drops, FLANK_DROP)
    # Nodes are densest at the centre, and the steeper flank needs them most.
    flanks = left - far_left, far_right - right
    lean = mpq(float((flanks[0] - flanks[1]) / (sum(flanks) or 1)))
    centre, width = (left + right + lean * (right - left + min(*flanks, right - left))) / 2, place_size(right - left)
    if any(segment.bounded):
        # The map to u has singularities 2 or 3 off the axis, which a wider chart would come near.
        scale = power_of_two(min(width + 1.5, max(1, width - 3)))
    else:
        scale = power_of_two(width + (1.5 if max(flanks) < NORMAL_FLANK * (right - left) else 0))
    unit = min(scale, power_of_two(width)) / 2
    centre = round(centre / unit) * unit
    if (centre, scale) not in segment.charts:
        segment.charts[centre, scale] = Chart(segment, centre, scale)
    return segment.charts[centre, scale]


def trapezoid(survey: Survey, goal: int) -> Number | None:
    """The integral over a segment whose tails are spent; None where this rule does not suit it."""
    engine, floor = survey.engine, survey.floor()
    if floor == -inf:
        return None
    extent = survey.extent()
    if max(map(abs, extent)) > FARTHEST:
        return None
    chart = _chart(survey)
    first, last = (float(chart.position(engine, u)[0]) for u in extent)
    most = (NODES_PER_BIT if survey.nested else NODES_PER_BIT_ALONE) * max(goal, 24)
    if len(peaks := survey.peaks()) > 1:
        narrowest = min(place_size(width) - size(chart.position(engine, u)[1]) for u, width in peaks)
        if narrowest < log2((last - first) / (most * FINEST)) + 3:
            return None
    values: dict[int, Ball] = {}
    heights: dict[int, float] = {}  # above the floor
    extra, before = 0, 0.0

    def fill(node: int, height: float) -> None:
        needed = extra + (goal if height > goal else max(SURVEY_GOAL, int(height)))
        values[node] = survey.integrand.weighted(chart.point(engine, node), needed, survey.negligible)

    live = [u for u in survey.places if survey.matters(u, floor)]
    step = FIRST_STEP
    for side, least in ((-1, live[0]), (1, live[-1])):
        beyond = side * float(chart.position(engine, least)[0]) + step
        node, height = (step if side > 0 else 0), inf
        while first < node < last and (side * node <= beyond or height > 0):
            fill(node, height)
            heights[node] = _above(survey, values[node], floor)
            node, height = node + side * step, inf if side * node < beyond - step else heights[node]
    while step > 1 and 0 < len(values) < most:
        if len(values) >= FEWEST_NODES:
            total, bits = _settled(survey, chart, values, step, goal)
            if total is None and not extra and survey.integrand.plan.iterative and goal / 2 < bits <= before:
                # More nodes did not help, so some inner integral has fewer bits than it claims.
                extra = goal // 4
                for node in list(values):
                    fill(node, _above(survey, values[node], floor))
                total, bits = _settled(survey, chart, values, step, goal)
            before = bits
            if total is not None:
                return engine.around(total, engine.dyadic(1, int(floor) + 2))
            if not survey.nested and len(values) > most // 8 and bits * most * HOPE < goal * len(values):
                return None
        heights |= {node: _above(survey, value, floor) for node, value in values.items() if node not in heights}
        step //= 2
        for node in range(min(values) - step, max(values) + 2 * step, 2 * step):
            height = max(heights.get(node - step, -inf), heights.get(node + step, -inf))
            if height > -4 and first < node < last:
                fill(node, height - 2)
    return None


def _above(survey: Survey, value: Ball, floor: Any) -> float:
    return float(max(survey.height(value) - floor, -1e6))


def _settled(survey: Survey, chart: Chart, values: dict[int, Ball], step: int, goal: int) -> tuple[Ball | None, float]:
    """The sum at this step with its error, if that meets the goal; and the bits that it seems to have."""
    engine = survey.engine
    classes = [engine.ball(0)] * 8
    for node, value in values.items():
        classes[node // step % 8] += value
    mass = sum(map(abs, values.values()), engine.ball(0))
    if not mass > 0:
        return None, 0
    # The spectrum at 1/2, 3/8 and 1/4 of the sampling rate. The first alone may vanish by an accident of phase.
    a, b, c, d = (classes[k] - classes[k + 4] for k in range(4))
    half_root = engine.ball(fmpq(1, 2)).sqrt()
    spectrum = [
        abs(sum(classes[::2]) - sum(classes[1::2])),
        abs(a - (b - d) * half_root) + abs(c - (b + d) * half_root),
        abs(sum(classes[::4]) - sum(classes[2::4])) + abs(sum(classes[1::4]) - sum(classes[3::4])),
    ]
    finest, middle, coarse = (min(-size((part / mass).abs_lower()), engine.bits) for part in spectrum)
    reached = min(finest, middle * 1.8, coarse * 4)
    converging = middle > 1.2 * coarse and reached > 1.15 * middle
    bits = reached * (GAIN if survey.nested else GAIN_ALONE) if converging else reached
    if bits < goal:
        return None, bits
    allowed = size(mass) - int(min(reached, goal)) + 2
    for u in survey.checkpoints():
        if _misses(survey, chart, values, step, u, allowed):
            return None, bits
    return engine.around(sum(classes, ZERO), mass * engine.dyadic(1, -int(bits))) * fmpq(step, FINEST), bits


def _misses(survey: Survey, chart: Chart, values: dict[int, Ball], step: int, u: Place, allowed: Any) -> bool:
    """Whether the cardinal series through the nodes misses the integrand at a witness by more than is allowed."""
    engine = survey.engine
    position, slope = chart.position(engine, u)
    height = survey.heights[u] + int(size(slope))
    x = position / step
    if height < allowed or x.contains_integer():
        return False
    series = sum((-value if node // step % 2 else value) / (x - node // step) for node, value in values.items())
    guess = series * (engine.pi() * x).sin() / engine.pi()
    needed = int(max(SURVEY_GOAL, min(height - allowed + SPARE_BITS, survey.goal)))
    truth = survey.weighted(survey.segment.point(engine, u), needed) * slope
    return size((truth - guess).abs_lower()) > allowed
