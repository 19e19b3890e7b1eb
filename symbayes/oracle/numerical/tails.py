"""What lies beyond the last sample of a tail: nothing, a remainder, or an infinite mass."""

from itertools import pairwise
from weakref import WeakKeyDictionary

from gmpy2 import mpq

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import OO, ZERO, Infinite, Number, Undecided, show
from symbayes.oracle.numerical.brackets import certain_sign
from symbayes.oracle.numerical.segments import from_place
from symbayes.oracle.numerical.survey import Survey

# A tail is called divergent only if it was followed to this u, or has grown by this many bits.
FAR_ENOUGH, OVERWHELMING = 64, 10**6
LEVEL = 2.0**-60

# Where the latest divergent integral or series of a run diverges.
WHERE: WeakKeyDictionary[Engine, str] = WeakKeyDictionary()


class NoSign(DomainError):
    """An integral or series with infinite parts of both signs."""


def infinite_total(engine: Engine, parts: list[tuple[Infinite, str]]) -> Infinite:
    """The sum of infinite parts, each with the place where it diverges."""
    WHERE[engine] = " and ".join(list(dict.fromkeys(place for _, place in parts))[:4])
    if len({value for value, _ in parts}) > 1:
        raise NoSign(f"the value is undefined: it diverges to both +∞ and −∞, {WHERE[engine]}")
    return parts[0][0]


def approach(survey: Survey, side: int) -> str:
    end = show(survey.segment.end(side).at).replace("oo", "∞")
    return f"as {survey.integrand.plan.variable.name} → {end}"


def remainder(survey: Survey, side: int) -> Number:
    """The integral beyond the last sample on one side. It is infinite where the tail diverges."""
    engine, segment = survey.engine, survey.segment
    if segment.plain or survey.is_spent(side):
        return ZERO
    places, end = survey.tail(side, 3), segment.end(side)
    last, reach = places[-1], segment.reach[side]
    if is_blurred := end.blur and abs(last) > reach // 2:
        # Close to an end that is uncertain, a pole is not where it seems, so its order is read further in.
        places = [mpq(side * reach * eighths, 8) for eighths in (2, 3, 4)]
    values = [survey.integrand.weighted(segment.point(engine, u), survey.goal) for u in places]
    if is_blurred:
        values = [engine.around(value, value * engine.dyadic(1, 8 - reach * 7 // 10)) for value in values]
    direction = certain_sign(values[-1])
    unsure = f"cannot tell whether the integral converges {approach(survey, side)}"
    if not direction or any(certain_sign(value) != direction for value in values):
        raise Undecided(unsure) if end.blur else PrecisionError(unsure)
    distances = [engine.ball(abs(from_place(u))) for u in places]
    falls = [engine.ball(a / b).log() for a, b in pairwise(values)]
    earlier, later = (fall / (b - a) for fall, (a, b) in zip(falls, pairwise(distances), strict=True))
    if later > 0 and later * 4 > earlier * 3:
        # The decay keeps its rate: a power law in t.
        mass = values[-1] / later
        if end.blur:
            return engine.around(ZERO, 2 * survey.values[last] / later)
        if abs(later - earlier) * 1000 < later:
            return engine.around(mass, 8 * mass * (later - earlier) / later)
    elif earlier < -1 and later * 4 > earlier:
        pass  # growth that levels off is the flank of a peak nearer the end than any sample
    elif distances[-1] >= FAR_ENOUGH or falls[-1] < -OVERWHELMING:
        # The mass in each doubling of u does not fall: the tail is 1/(t log t) or heavier.
        stretches = [(b / a).log() for a, b in pairwise(distances)]
        if not any(fall > stretch + LEVEL for fall, stretch in zip(falls, stretches, strict=True)):
            return OO if direction > 0 else -OO
    raise Undecided(unsure) if end.blur else PrecisionError(unsure)
