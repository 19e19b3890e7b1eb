"""`LevelSet`: the height is lowered until the set above it holds the probability asked for."""

from bisect import insort
from itertools import pairwise
from typing import Any

from flint import fmpq

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ONE, ZERO, Infinite, Number, Undecided, compare, show
from symbayes.oracle.numerical.brackets import certain_sign, narrow
from symbayes.oracle.numerical.integer_level_sets import integer_level_set
from symbayes.oracle.numerical.integrand import Function, Integrand, compile_shape, working_bits
from symbayes.oracle.numerical.profiles import Knot, Profile, Stretch, reach_of_turn
from symbayes.oracle.numerical.proofs.attempts import bulk_of, certify_level_set
from symbayes.oracle.numerical.segments import size
from symbayes.special import IntegerLevelSet, LevelSet

SPARE_BITS = 10
MOST_SQUARINGS = 16
NEARLY_ALL = 1 - fmpq(1, 10**6)
Edge = tuple[Number, Number]  # exact bounds on an end of an interval
Piece = list[Edge]


@rule(LevelSet)
def compile_level_set(compiler: Compiler, node: LevelSet) -> str:
    x, height, density, cdf, lower, upper, level = node.args
    operands = [compile_shape(compiler, height, x), compiler.function(cdf, x)]
    operands += [*map(compiler.value, (lower, upper)), compiler.call(_probability, compiler.value(level))]
    if isinstance(node, IntegerLevelSet):
        return compiler.call(integer_level_set, *operands, compiler.function(density, x))
    return compiler.call(level_set, *operands)


def _probability(engine: Engine, level: Number) -> Number:
    if compare(level, ZERO) <= 0 or compare(level, ONE) > 0:
        raise DomainError(f"the level of a set must be above 0 and at most 1, not {show(level)}")
    return level


def level_set(
    engine: Engine, height: Integrand, cdf: Function, lower: Number, upper: Number, level: Number
) -> list[list[Number]]:
    goal, estimated = engine.goal, engine.estimated
    with engine.precision(working_bits(engine)):
        ends = bulk_of(height, lower, upper) if level < NEARLY_ALL else (lower, upper)
        search = Search(Profile(height, *ends, goal + 2 * SPARE_BITS), cdf, goal)
        inner, outer = search.solve(level)
        if len(inner) != len(outer):
            raise Undecided("the number of intervals in the set cannot be told")
        # Of the search, the proof takes only the probabilities on trust.
        engine.estimated = estimated or search.is_estimated
        certify_level_set(height, inner, outer, search.heights, lower, upper)
        return [
            [search.enclose(*one, *other) for one, other in zip(small, large, strict=True)]
            for small, large in zip(inner, outer, strict=True)
        ]


class Search:
    """The sets above each height, and their probabilities."""

    def __init__(self, profile: Profile, cdf: Function, goal: int) -> None:
        self.profile, self.engine, self.cdf, self.goal = profile, profile.engine, cdf, goal
        self.bits = goal + SPARE_BITS
        first, last = profile.stretches[0].knots[0], profile.stretches[-1].knots[-1]
        self._cumulative: dict[Number, Number] = {first.t: ZERO, last.t: ONE}
        self._ends = {knot.t: knot.position for s in profile.stretches for knot in (s.knots[0], s.knots[-1])}
        self.is_estimated = False
        self.heights: list[Number] = []
        self._rough = profile.turns()

    def solve(self, level: Number) -> tuple[list[Piece], list[Piece]]:
        """Two sets, one inside the other, between which the true one lies."""
        if level == 1:
            support = self._joined(
                [self._whole(s) for s in self.profile.stretches if any(k.value > 0 for k in s.knots)]
            )
            return support, support
        for stretch in self.profile.stretches:
            if not stretch.direction and (flat := self._at_flat(stretch, level)):
                return flat, flat
        unit = self._reference()

        def excess(share: fmpq) -> Number:
            return self.mass(self.above(unit * share)) - level

        probes = [(ONE, excess(ONE))]
        for squaring in range(MOST_SQUARINGS):
            if certain_sign(probes[0][1]) > 0 > certain_sign(probes[-1][1]):
                low, high = probes[:2] if certain_sign(probes[1][1]) < 0 else probes[-2:]
                shares = narrow(self.engine, excess, low if low[1] > 0 else probes[0], high, self.bits)
                self.heights = [unit * share for share in shares]
                return self.above(self.heights[1]), self.above(self.heights[0])
            factor = 1 << (1 << squaring)
            share = probes[-1][0] * factor if probes[0][1] > 0 else probes[0][0] / factor
            probes = sorted([*probes, (share, excess(share))], key=lambda probe: probe[0])
        raise Undecided("no height gives a set of the probability asked for")

    def _reference(self) -> Number:
        """An exact height at which much of the mass lies."""
        best, most = None, None
        for stretch in self.profile.stretches:
            for one, other in pairwise(stretch.knots):
                if Infinite not in map(type, (one.t, other.t, one.value, other.value)) and one.value > 0 < other.value:
                    least = one.value if one.value < other.value else other.value
                    mass = size(least * (other.t - one.t))
                    if most is None or mass > most:
                        best, most = least, mass
        if best is None:
            raise DomainError("a density is nowhere positive")
        return (self.engine.ball(best) * fmpq(3, 5)).mid()

    def _at_flat(self, stretch: Stretch, level: Number) -> list[Piece]:
        """The set, if it ends at the height of a flat stretch."""
        height = self.profile.value(stretch.knots[len(stretch.knots) // 2].t)
        if not height > 0:
            return []
        pieces = self.above(height)
        with_flat, without = self.mass(pieces), self.mass(self.above(height, with_flats=False))
        if with_flat > level and without < level:
            ends = " to ".join(show(knot.t) for knot in (stretch.knots[0], stretch.knots[-1]))
            raise DomainError(f"the set is not unique: the density is flat from {ends}")
        return pieces if not certain_sign(with_flat - level) else []

    def above(self, height: Number, with_flats: bool = True) -> list[Piece]:
        for left, right in self._rough[:]:
            # A turn matters only once the height passes its best sample.
            passed = not (left.knots[-1].value - height) * left.direction > 0
            if passed and not (height - reach_of_turn(left, right)) * left.direction > 0:
                self._rough.remove((left, right))
                self.profile.polish(left, right, self.bits // 2)
        pieces = []
        for stretch in self.profile.stretches:
            if stretch.direction:
                pieces += self._part(stretch, height)
            elif (value := stretch.knots[1].value) > height or (with_flats and not value < height):
                pieces.append(self._whole(stretch))
        return self._joined(pieces)

    @staticmethod
    def _whole(stretch: Stretch) -> Piece:
        return [(knot.t, knot.t) for knot in (stretch.knots[0], stretch.knots[-1])]

    @staticmethod
    def _joined(pieces: list[Piece]) -> list[Piece]:
        joined: list[Piece] = []
        for start, stop in pieces:
            if joined and joined[-1][1] == start:
                joined[-1][1] = stop
            else:
                joined.append([start, stop])
        return joined

    def _part(self, stretch: Stretch, height: Number) -> list[Piece]:
        rising = stretch.knots[:: stretch.direction]
        if not rising[-1].value > height:
            return []
        if not rising[0].value < height:
            return [self._whole(stretch)]
        below = next(knot for knot in reversed(rising) if knot.value < height)
        over = next(knot for knot in rising[rising.index(below) :] if knot.value > height)
        if Infinite in (type(below.t), type(over.t)):
            raise PrecisionError("an end of the set is too far out to be found")
        found: list[Knot] = []

        def gap(t: fmpq) -> Number:
            found.append(Knot(t, self.profile.value(t), t))
            return _log_ratio(self.engine, found[-1].value, height)

        low, high = [(knot.t, _log_ratio(self.engine, knot.value, height)) for knot in (below, over)][
            :: stretch.direction
        ]
        edge = narrow(self.engine, gap, low, high, self.bits + SPARE_BITS // 2)
        for knot in found[-4:]:
            insort(stretch.knots, knot, key=lambda knot: knot.t)
        top = rising[-1].t
        return [[edge, (top, top)][:: stretch.direction]]

    def mass(self, pieces: list[Piece]) -> Number:
        return sum((self._below(stop) - self._below(start) for start, stop in pieces), ZERO)

    def _below(self, edge: Edge) -> Number:
        for t in edge:
            if t not in self._cumulative:
                self.engine.goal, self.engine.estimated = self.goal, type(self.engine).estimated
                self._cumulative[t] = self.cdf(t)
                self.is_estimated |= self.engine.estimated
        low, high = (self._cumulative[t] for t in edge)
        return low if edge[0] == edge[1] else self.engine.ball(low).union(self.engine.ball(high))

    def enclose(self, *bounds: Any) -> Number:
        low, high = min(bounds), max(bounds)
        if low == high:
            return self._ends.get(low, low)
        if Infinite in (type(low), type(high)):
            raise PrecisionError("an end of the set is too far out to be found")
        return self.engine.ball(low).union(self.engine.ball(high))


def _log_ratio(engine: Engine, value: Number, height: Number) -> Number:
    """A number with the sign of value − height that is nearly linear in a tail."""
    if type(value) is Infinite or not value > 0:
        return value - height
    return engine.ball(value / height).log()
