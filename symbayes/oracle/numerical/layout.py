"""A range cut into segments, each surveyed."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, log

import numpy as np
from flint import fmpq

from symbayes.errors import DomainError
from symbayes.oracle.numerical.cells import Mass
from symbayes.oracle.numerical.enclosures import nearest
from symbayes.oracle.numerical.features import unseen_peaks, witnesses
from symbayes.oracle.numerical.integrand import InfiniteValues, Integrand
from symbayes.oracle.numerical.landmarks import landmarks
from symbayes.oracle.numerical.periods import wider_grid
from symbayes.oracle.numerical.segments import End, Place, Segment
from symbayes.oracle.numerical.survey import Survey

# With more segments than this, those between two kinks are not searched for singularities at their ends.
FEW_SEGMENTS = 3
NARROWEST_PLAIN_PEAK = 0.5
MOST_PEAKS_CUT = 6
# A feature needs a witness if it is this many times narrower than the gap between the samples round it.
FINE, FARTHEST_FLOAT = 8, 512


def surveyed(kind: type[Survey], integrand: Integrand, lower: End, upper: End, goal: int, nested: bool) -> list[Survey]:
    """A survey of each segment of a range."""
    grid: list[fmpq] = []
    while True:
        layout = segments_of(integrand, lower, upper, nested, grid)
        surveys = [_explored(kind(integrand, segment, goal, nested), marks, grid) for segment, marks in layout]
        if not (integrand.plan.phases and (wider := wider_grid(integrand, surveys, grid))):
            return surveys
        grid = sorted(wider)


@np.errstate(all="ignore")
def uncover(surveys: list[Survey]) -> None:
    """Give the surveys a witness of each feature that is much narrower than the gaps between their samples."""
    if not (search := surveys[0].search(surveys)):
        return
    engine = surveys[0].engine
    ends = [surveys[0].segment.lower, *(survey.segment.upper for survey in surveys)]
    known = [
        survey.position(u)
        for survey in surveys
        for u in (*survey.marks, *(survey.places[index] for index in survey.summits()))
        if abs(u) < FARTHEST_FLOAT
    ]
    cuts = [nearest(end.at) for end in ends]
    singular = [cut for cut, end in zip(cuts, ends, strict=True) if end.singular]
    cells = search.smooth_cells(cuts, singular, list(map(nearest, known)))
    owners = np.searchsorted(cuts, cells.centre[0]) - 1
    for index in np.unique(owners[(owners >= 0) & (owners < len(surveys))]):
        survey, own = surveys[index], cells[owners == index]
        low, high = (survey.segment.rough_places(t[0], *cuts[index : index + 2]) for t in (own.low, own.high))
        places = np.array([-inf, *map(float, survey.places), inf])
        gaps = np.diff(places)[np.clip(np.searchsorted(places, (low + high) / 2) - 1, 0, len(places) - 2)]
        is_fine = (high - low < np.minimum(gaps, 2) / FINE) & (own.weight != 0)
        survey.witness(survey.segment.places(engine, witnesses(own, is_fine)))


def segments_of(
    integrand: Integrand, lower: End, upper: End, nested: bool, grid: Sequence[fmpq] = ()
) -> list[tuple[Segment, list[Place]]]:
    """The segments of a range, each with the places of its marks."""
    engine = integrand.engine
    ends, marks = landmarks(integrand, lower, upper, nested, grid)
    found = []
    for low, high in pairwise(ends):
        plain = len(ends) > FEW_SEGMENTS + 1 and not (low.singular or high.singular)
        segment = Segment.between(engine, low, high, plain)
        found.append((segment, segment.places(engine, marks)))
    return found


def _explored(survey: Survey, marks: list[Place], grid: list[fmpq]) -> Survey:
    """The survey, explored with the peaks of each component of a mixture as further marks."""
    integrand, segment = survey.integrand, survey.segment
    for plan in integrand.plan.components:
        component = type(survey)(integrand.component(plan), segment, survey.goal, True)
        try:
            marks = marks + [peak.place for peak in component.explore(marks).peaks()]
        except (InfiniteValues, DomainError):  # a term alone may have no value where the whole has one
            continue
    for u in segment.places(survey.engine, grid):
        survey.add(u)
    return survey.explore(marks)


def made_plain(survey: Survey) -> Survey:
    """A survey in t itself, where f is broad and a power series at both ends: few nodes then do. Else the same one."""
    engine, segment, peaks = survey.engine, survey.segment, survey.peaks()
    if segment.plain or not all(segment.bounded) or not peaks or min(p.width for p in peaks) < NARROWEST_PLAIN_PEAK:
        return survey
    if survey.integrand.plan.systems:
        return survey  # where a region begins, a square root may hide under the other terms
    for side in (-1, 1):
        before, last = survey.tail(side, 2)
        if abs(before) < 16 or not (
            survey.values[before] / survey.values[last] > 0 if survey.values[last] != 0 else False
        ):
            return survey
        fall = survey.heights[before] - survey.heights[last]
        if not 0 < fall < 128 * abs(last - before):
            return survey
        power = float(fall) * log(2) / float(abs(last - before))
        if not 0.5 < power < 64 or abs(power - round(power)) > 1e-6:
            return survey
    plain = Segment.between(engine, segment.lower, segment.upper, plain=True)
    marks = plain.places(engine, sorted(map(survey.position, survey.marks + survey.witnesses)))
    return Survey(survey.integrand, plain, survey.goal, survey.nested).explore(marks)


def cut_at_peaks(survey: Survey) -> list[Survey]:
    """Surveys of the parts between a few peaks and their midpoints. On the log scale each part is one broad bump."""
    engine, segment, peaks = survey.engine, survey.segment, survey.peaks()
    if not 0 < len(peaks) <= MOST_PEAKS_CUT:
        return []
    tops = [survey.position(peak.place) for peak in peaks]
    cuts = sorted({*tops, *((a + b) / 2 for a, b in pairwise(tops))})
    marks = sorted(map(survey.position, survey.marks + survey.witnesses))
    parts = []
    for low, high in pairwise([segment.lower, *map(End, cuts), segment.upper]):
        part = Segment.between(engine, low, high)
        parts.append(Survey(survey.integrand, part, survey.goal, True).explore(part.places(engine, marks)))
    return parts


def uncover_inside(surveys: list[Survey], any_sign: bool) -> bool:
    """Whether a box in all the variables of a nested integral shows a peak that the samples miss. It gets a witness."""
    integrand, engine = surveys[0].integrand, surveys[0].engine
    floor = max(survey.floor() for survey in surveys)
    samples = [
        (
            nearest(survey.position(u)),
            float(min(max(survey.heights[u], -1e300), 1e300) - survey.segment.point(engine, u).stretch) * log(2),
        )
        for survey in surveys
        for u in survey.places
        if abs(u) < FARTHEST_FLOAT
    ]
    if not (integrand.plan.inner_limits and abs(floor) < 1e300 and len(samples) > 1):
        return False
    mass = Mass.over(integrand, surveys[0].segment.lower.at, surveys[-1].segment.upper.at, integrand.plan.inner_limits)
    positions, heights = np.array(samples).T
    peaks = unseen_peaks(mass, positions, heights, float(floor) * log(2), any_sign)
    for survey in surveys:
        survey.witness(survey.segment.places(engine, peaks))
    return bool(peaks)
