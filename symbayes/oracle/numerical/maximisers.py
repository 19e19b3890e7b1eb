"""`ArgMax` and `IntegerArgMax`: every top is found and polished, and the highest must stand alone."""

from itertools import pairwise

from flint import fmpq
from sympy import Add

from symbayes.errors import DomainError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ZERO, Infinite, Number, Undecided, compare, show
from symbayes.oracle.numerical.integers import IntegerScan
from symbayes.oracle.numerical.integrand import Integrand, compile_shape, working_bits
from symbayes.oracle.numerical.profiles import Knot, Profile, Stretch, reach_of_turn
from symbayes.oracle.numerical.proofs.attempts import bulk_of, proved_integer_maximiser, proved_maximiser
from symbayes.oracle.numerical.symmetry import has_parity
from symbayes.special import ArgMax, IntegerArgMax, free

# A maximum at an end is checked against points this many bits from it.
BESIDE_END = (64, 128, 256, 512, 1024)


@rule(ArgMax)
def compile_argmax(compiler: Compiler, node: ArgMax) -> str:
    x, height, lower, upper = node.args
    if height.is_Add:
        height = Add(*(term for term in height.args if x in free(term)))
    search = maximise_integer if isinstance(node, IntegerArgMax) else maximise
    return compiler.call(search, compile_shape(compiler, height, x), compiler.value(lower), compiler.value(upper))


def maximise(engine: Engine, function: Integrand, lower: Number, upper: Number) -> Number:
    if compare(lower, upper) == 0:
        return lower
    goal, estimated = engine.goal, engine.estimated
    with engine.precision(working_bits(engine)):
        profile = Profile(function, *bulk_of(function, lower, upper), goal)
        turns = [(left, right) for left, right in profile.turns() if left.direction > 0]
        samples = [left.knots[-1] for left, _ in turns]
        ends = [(knot, stretch) for stretch in profile.stretches for knot in _high_ends(stretch) if knot not in samples]
        tops = [profile.polish(left, right, goal) for left, right in _contenders(turns, [knot for knot, _ in ends])]
        best = _alone([*tops, *(knot for knot, _ in ends)])
        for knot, stretch in ends:
            if knot is best:
                _confirm_end(profile, knot, stretch)
        is_centred = type(best.position) is not fmpq and best.position.contains(0) and has_parity(function, ZERO, 1)
    engine.estimated = estimated  # the proof takes nothing from the search on trust
    return proved_maximiser(function, ZERO if is_centred else best.position, lower, upper)


def _high_ends(stretch: Stretch) -> list[Knot]:
    first, last = stretch.knots[0], stretch.knots[-1]
    return [[first, last], [last], [first]][stretch.direction]


def _contenders(turns: list[tuple[Stretch, Stretch]], ends: list[Knot]) -> list[tuple[Stretch, Stretch]]:
    """The turns that polishing could lift to the top."""
    values = [left.knots[-1].value for left, _ in turns] + [knot.value for knot in ends]
    return [turn for turn in turns if not any(value > reach_of_turn(*turn) for value in values)]


def _alone(tops: list[Knot]) -> Knot:
    highest = [top for top in tops if not any(other.value > top.value for other in tops)]
    places = sorted({show(top.t): top.t for top in highest}.items(), key=lambda item: item[1])
    if any(top.t != highest[0].t for top in highest):
        raise DomainError(f"the maximum is not unique: it is reached at {' and '.join(p for p, _ in places[:4])}")
    if type(highest[0].t) is Infinite:
        raise DomainError(f"there is no maximum: the function keeps rising towards {places[0][0]}")
    return highest[0]


def _confirm_end(profile: Profile, end: Knot, stretch: Stretch) -> None:
    """Make sure that no top lies so close to the end that the working precision hid it."""
    plan = profile.integrand.plan
    if plan.iterative or not plan.bounded or type(end.position) is not fmpq or type(end.value) is Infinite:
        return
    inward = stretch.knots[len(stretch.knots) // 2].t - end.t
    values = [profile.value(end.t + inward / (1 << bits), 2 * BESIDE_END[-1] + 64) for bits in BESIDE_END]
    if any(farther > closer for farther, closer in pairwise(values)):
        raise Undecided("the maximum cannot be told from the end of its range")


def maximise_integer(engine: Engine, function: Integrand, lower: Number, upper: Number) -> Number:
    estimated = engine.estimated
    with engine.precision(2 * working_bits(engine), 2 * engine.goal):
        scan = IntegerScan(function, lower, upper, signed=True)
        tops = [Knot(fmpq(k), scan.value(k), fmpq(k)) for k in scan.turns(1)]
    for side, end in ((0, lower), (-1, upper)):
        if type(end) is Infinite:
            tops = [top._replace(t=end) if top.t == scan.places[side] else top for top in tops]
    engine.estimated = estimated
    return proved_integer_maximiser(function, _alone(tops).position, lower, upper)
