"""A range cut into segments, each surveyed."""

from bisect import bisect_left, bisect_right
from itertools import pairwise
from math import log
from typing import Any

from symbayes.oracle.numerical.integrand import InfiniteValues, Integrand
from symbayes.oracle.numerical.landmarks import landmarks
from symbayes.oracle.numerical.segments import End, Segment, as_rational
from symbayes.oracle.numerical.survey import Survey

# With more segments than this, those between two kinks are not searched for singularities at their ends.
FEW_SEGMENTS = 3
NARROWEST_PLAIN_PEAK = 0.5
MOST_PEAKS_CUT = 6


def segments_of(integrand: Integrand, lower: End, upper: End, nested: bool) -> list[tuple[Segment, list[Any]]]:
    """The segments of a range, each with the places of its marks."""
    engine = integrand.engine
    ends, marks = landmarks(integrand, lower, upper, nested)
    found = []
    for low, high in pairwise(ends):
        plain = len(ends) > FEW_SEGMENTS + 1 and not (low.singular or high.singular)
        segment = Segment.between(engine, low, high, plain)
        inside = marks[bisect_right(marks, low.at) : bisect_left(marks, high.at)]
        found.append((segment, [u for t in inside if (u := segment.mark(engine, t)) is not None]))
    return found


def explored(
    kind: type[Survey], integrand: Integrand, segment: Segment, marks: list[Any], goal: int, nested: bool
) -> Any:
    """A survey that also marks the peaks of each component of a mixture."""
    for plan in integrand.plan.components:
        component = kind(integrand.component(plan), segment, goal, True)
        try:
            marks = marks + [peak.place for peak in component.explore(marks).peaks()]
        except InfiniteValues:
            continue
    survey = kind(integrand, segment, goal, nested).explore(marks)
    if not (nested or segment.plain) and integrand.plan.bounded:
        survey.hunt()
    return survey


def made_plain(survey: Survey) -> Survey:
    """A survey in t itself, where f is broad and a power series at both ends: few nodes then do. Else the same one."""
    engine, segment, peaks = survey.engine, survey.segment, survey.peaks()
    if segment.plain or not all(segment.bounded) or not peaks or min(p.width for p in peaks) < NARROWEST_PLAIN_PEAK:
        return survey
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
    marks = [plain.mark(engine, as_rational(segment.point(engine, u).t)) for u in survey.marks]
    return Survey(survey.integrand, plain, survey.goal, survey.nested).explore(u for u in marks if u is not None)


def cut_at_peaks(survey: Survey) -> list[Survey]:
    """Surveys of the parts between a few peaks and their midpoints. On the log scale each part is one broad bump."""
    engine, segment, peaks = survey.engine, survey.segment, survey.peaks()
    if not 0 < len(peaks) <= MOST_PEAKS_CUT:
        return []

    def position(u: Any) -> Any:
        return as_rational(segment.point(engine, u).t)

    tops = [position(peak.place) for peak in peaks]
    cuts = sorted({*tops, *((a + b) / 2 for a, b in pairwise(tops))})
    marks = [position(u) for u in survey.marks]
    parts = []
    for low, high in pairwise([segment.lower, *map(End, cuts), segment.upper]):
        part = Segment.between(engine, low, high)
        places = [u for t in marks if (u := part.mark(engine, t)) is not None]
        parts.append(Survey(survey.integrand, part, survey.goal, True).explore(places))
    return parts
