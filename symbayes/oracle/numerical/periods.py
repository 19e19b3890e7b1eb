"""A grid on which no sine or cosine in an integrand skips a turn. Each turn may hold a narrow peak of its own."""

from functools import cache
from itertools import pairwise
from math import inf

from flint import fmpq

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.numerical.brackets import halfway
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.survey import SURVEY_GOAL, Survey

# In radians: the longest step, a range that is covered whole, and the margins round what matters in a longer one.
STEP, SHORT_RANGE, MARGIN, MARGIN_NESTED = 0.75, 4096, 64, 12
MOST_POINTS = 30_000
FARTHEST, LARGEST_PHASE = 512, 1 << 900


def wider_grid(integrand: Integrand, surveys: list[Survey], grid: list[fmpq]) -> list[fmpq]:
    """A grid that reaches well past the samples that matter; nothing if the given one does."""
    engine, floor = integrand.engine, max(survey.floor() for survey in surveys)

    @cache
    def angles(t: fmpq) -> list[float]:
        engine.check()
        if angles.cache_info().currsize > MOST_POINTS:
            raise PrecisionError("the integrand oscillates too often for its digits to be certain")
        try:
            values = [integrand.evaluate(phase, t, SURVEY_GOAL) for phase in integrand.plan.phases]
        except DomainError:
            return []  # the wave is in a branch that this point does not take
        return [float(value if abs(value) < LARGEST_PHASE else LARGEST_PHASE) for value in values]

    def turn(a: fmpq, b: fmpq) -> float:
        return max((abs(x - y) for x, y in zip(angles(a), angles(b), strict=False)), default=0)

    def walk(points: list[fmpq], distance: float = inf) -> list[fmpq]:
        """The points, with more put in between, until the phase has moved that far."""
        done, pending = points[:1], points[:0:-1]
        while pending and distance > 0:
            if (step := turn(done[-1], pending[-1])) > STEP:
                pending.append(halfway(*sorted((done[-1], pending[-1]))))
            else:
                done.append(pending.pop())
                distance -= step
        return done

    def length(points: list[fmpq]) -> float:
        return sum(turn(a, b) for a, b in pairwise(points))

    places = [(survey, u) for survey in surveys for u in survey.places if abs(u) <= FARTHEST]
    samples = [survey.position(u) for survey, u in places]
    live = [k for k, (survey, u) in enumerate(places) if survey.matters(u, floor)] or [len(places) // 2]
    if length(samples) < SHORT_RANGE:
        return [] if grid else walk(samples)
    sides = samples[live[0] :: -1], samples[live[-1] :]
    margin = MARGIN_NESTED if surveys[0].nested else MARGIN
    if grid and all(grid[0] <= walk(side, margin)[-1] <= grid[-1] for side in sides):
        return []
    inside = samples[live[0] : live[-1] + 1]
    left, right = (walk(side, 2 * margin + length(inside) / 4) for side in sides)
    return walk(sorted({*grid, *left, *inside, *right}))
