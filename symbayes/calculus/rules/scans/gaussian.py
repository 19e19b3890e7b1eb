"""Kalman's recursions for a linear Gaussian chain of scalars.

One state's law joins a pass forwards to a pass backwards, and the oracle shares both among the states. A weighted
sum of states is carried along beside the filter. Each entry of a recurrence is written so that it mentions its own
last value once, and the radius of a ball then shrinks as the true error does.

The filter is that of Kalman (1960), and the two passes are the two-filter smoother of Fraser and Potter (1969).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

from sympy import Add, Basic, Dummy, Expr, Mul, S, Sum, Tuple, log, pi

from symbayes.algebra import Facts, coefficients, collect, mentions
from symbayes.algebra.matrices import Mismatch
from symbayes.calculus.factors.gaussian import in_turn
from symbayes.calculus.nodes import indicator, ranges, relation
from symbayes.calculus.plates import Meeting
from symbayes.calculus.rules.scans.path import Markov, Recurrence, common_scale
from symbayes.calculus.scope import Scope
from symbayes.calculus.sums import summed
from symbayes.families import Distribution, Normal, Point
from symbayes.special import Element, Fold, Plate, free, nodes, replace
from symbayes.special.sequences import NonnegativeFold, PositiveFold

Entries = dict[Basic, Expr]


@cache
def _entry(name: str, *key: int) -> Basic:
    """One symbol for each entry of the recurrence, so that equal recurrences are equal expressions."""
    return Dummy(f"{name}_{''.join(map(str, key))}" if any(key) else name, real=True)


VARIANCE, LOGS, COVARIANCE = _entry("P"), _entry("L"), _entry("V")
PRECISION, INFORMATION = _entry("J"), _entry("h")
STEPS_BACK = Dummy("r", integer=True, positive=True)


@dataclass(frozen=True)
class _Linear:
    """Normal(offset + slope·state, var=noise)."""

    offset: Expr
    slope: Expr
    noise: Expr

    @staticmethod
    def of(law: Distribution, state: Basic) -> _Linear:
        if not isinstance(law, Normal):
            raise Mismatch
        found = coefficients(law.args[0], state, 1)
        if found is None or state in free(law.args[1]):
            raise Mismatch
        return _Linear(found[0], Add(*found[1:]), law.args[1])


class GaussianPath(Recurrence):
    """Means are linear in the offsets, so unknowns that only shift the chain stay outside the recurrences, and so
    does an unknown factor common to every variance. Both can then be conjugate.
    """

    def __init__(self, markov: Markov, unknowns: frozenset[Basic]) -> None:
        super().__init__(markov, unknowns)
        factors = [_Linear.of(law, markov.state) for law in markov.laws]
        indices = {markov.time, *(plate.variable for reading in markov.readings for plate in reading.plates)}
        self.scale = common_scale((factor.noise for factor in factors if factor.noise != 0), unknowns, indices)
        factors = [_Linear(factor.offset, factor.slope, factor.noise / self.scale) for factor in factors]
        self.start, self.move, *self.sensors = factors
        self.shifts = unknowns - free(Tuple(*(part for factor in factors for part in (factor.slope, factor.noise))))
        functions = (function for factor in factors for function in collect(factor.offset, self.shifts))
        self.basis = list(dict.fromkeys([S.One, *functions]))
        if mentions(Tuple(*self.basis), indices):
            raise Mismatch
        self.scope = Scope(Facts(), unknowns)

    def _part(self, offset: Expr, k: int) -> Expr:
        return collect(offset, self.shifts).get(self.basis[k], S.Zero)

    def _over_readings(self, term: Callable[[_Linear, list[Expr]], Expr]) -> Expr:
        """Σ term(sensor, the parts of its value less its offset) over the readings of the present state."""
        total = []
        for reading, sensor in zip(self.markov.readings, self.sensors, strict=True):
            gaps = [reading.node * int(k == 0) - self._part(sensor.offset, k) for k in range(len(self.basis))]
            total.append(reading.meeting.total(Sum, term(sensor, gaps) / sensor.noise))
        return Add(*total)

    def _precision(self) -> Expr:
        return self._over_readings(lambda sensor, _: sensor.slope**2)

    def _information(self, k: int) -> Expr:
        return self._over_readings(lambda sensor, gaps: sensor.slope * gaps[k])

    def _advanced(self, factor: _Linear, before: Callable[[Basic], Expr], weights: Sequence[Expr]) -> Entries:
        """Every entry after one more state is drawn from the factor and read."""
        places = range(len(self.basis))
        spread = factor.slope**2 * before(VARIANCE) + factor.noise
        guesses = [factor.slope * before(_entry("m", k)) + self._part(factor.offset, k) for k in places]
        precision, informed = self._precision(), list(map(self._information, places))
        kept = 1 / (1 + spread * precision)
        means = [kept * (guess + spread * h) for guess, h in zip(guesses, informed, strict=True)]
        variance = S.Zero if spread == 0 else 1 / (1 / spread + precision)
        entries = {VARIANCE: variance, **{_entry("m", k): means[k] for k in places}, LOGS: before(LOGS) + log(1 / kept)}
        for j, k in combinations_with_replacement(places, 2):
            # The residual before the update times the one after it is the innovation squared over its variance.
            entries[_entry("Q", j, k)] = before(_entry("Q", j, k)) + self._over_readings(
                lambda s, gaps, j=j, k=k: (gaps[j] - s.slope * guesses[j]) * (gaps[k] - s.slope * means[k])  # type: ignore[misc]
            )
        if weights:
            names = [_entry("C", weights.index(weight)) for weight in weights]
            first, second = (factor.slope * before(name) * kept for name in names)
            for k in places:
                revision = first * (informed[k] - precision * guesses[k])
                entries[_entry("e", k)] = before(_entry("e", k)) + revision + weights[0] * means[k]
            entries |= {n: c + w * variance for n, c, w in zip(names, (first, second), weights, strict=True)}
            learnt = first * second * precision / kept
            added = weights[0] * second + weights[1] * first + weights[0] * weights[1] * variance
            entries[COVARIANCE] = before(COVARIANCE) - learnt + added
        return entries

    def _fold(self, kind: type[Fold], result: Basic, *weights: Expr, last: Expr | None = None) -> Expr:
        start = self._advanced(self.start, lambda _: S.Zero, weights)
        step = self._advanced(self.move, lambda entry: entry, weights)
        zeros = {entry for entry in start if start[entry] == 0}
        while moving := {e for e in zeros if replace(step[e], dict.fromkeys(zeros, S.Zero)) != 0}:
            zeros -= moving
        step = {entry: replace(value, dict.fromkeys(zeros, S.Zero)) for entry, value in step.items()}
        return S.Zero if result in zeros else self.markov.fold(kind, result, start, step, last)

    def _backwards(self, kind: type[Fold], result: Basic, k: int, first: Expr) -> Expr:
        """The precision, or one part of the information, that the readings after a time put on the state then."""
        if first == self.length or not self.sensors:
            return S.Zero
        move, seen = self.move, PRECISION + self._precision()
        kept = 1 / (1 + move.noise * seen)
        step = {PRECISION: move.slope**2 * (seen if move.noise == 0 else (1 - kept) / move.noise)}
        if result is INFORMATION:
            step[INFORMATION] = (
                move.slope * kept * (INFORMATION + self._information(k) - seen * self._part(move.offset, k))
            )
        earlier = replace(Tuple(*step.values()), {self.markov.time: self.length + 1 - STEPS_BACK})
        return kind(result, step, [S.Zero] * len(step), earlier, (STEPS_BACK, 1, self.length - first))

    def _filtered(self, time: Expr) -> tuple[Expr, Expr]:
        """The state's variance given the readings so far, and the share of it that the later ones leave."""
        variance = self._fold(PositiveFold, VARIANCE, last=time)
        return variance, 1 / (1 + variance * self._backwards(NonnegativeFold, PRECISION, 0, time))

    def filtered(self, time: Expr) -> Distribution:
        """The state's law given the readings up to its own time."""
        means = (part * self._fold(Fold, _entry("m", k), last=time) for k, part in enumerate(self.basis))
        return Normal.of(mean=Add(*means), var=self.scale * self._fold(PositiveFold, VARIANCE, last=time))

    def log_evidence(self) -> Expr:
        terms = [self._fold(NonnegativeFold, LOGS)]
        for reading, sensor in zip(self.markov.readings, self.sensors, strict=True):
            terms += [summed(log(part), reading.plates, self.scope) for part in (2 * pi, self.scale, sensor.noise)]
        for j, k in combinations_with_replacement(range(len(self.basis)), 2):
            square = self._fold(NonnegativeFold if j == k else Fold, _entry("Q", j, k))
            terms.append((1 if j == k else 2) * self.basis[j] * self.basis[k] * square / self.scale)
        return Add(*(-term / 2 for term in terms))

    def _weight(self, quantity: Expr) -> Expr:
        """What the state at each time is multiplied by, in a linear combination of states and `Sum`s of them."""
        time = self.markov.time
        if quantity.is_Add or quantity.is_Mul:
            terms = (term.as_coeff_Mul() for term in Add.make_args(quantity))
            return Add(*(slope * self._weight(part) for slope, part in terms))
        if isinstance(quantity, Element):
            return indicator(relation(time, "==", quantity.indices[0]))
        (member,) = (n for n in nodes(quantity) if isinstance(n, Element) and n.base == self.markov.symbol)
        found = coefficients(replace(quantity.function, {member: self.markov.state}), self.markov.state, 1)
        if found is None or len(found) != 2 or found[0] != 0 or self.scope.varies(Tuple(found[1], *member.indices)):
            raise Mismatch
        plates = tuple(Plate(*limit) for limit in reversed(quantity.limits))
        facts = Facts(ranges((Plate(time, S.One, self.markov.length),)))
        return Meeting.of(member.indices, plates, [time], facts).total(Sum, found[1])

    def _expected(self, quantity: Expr) -> Expr:
        return Add(*(function * self._part_of_mean(quantity, k) for k, function in enumerate(self.basis)))

    def _part_of_mean(self, quantity: Expr, k: int) -> Expr:
        if not isinstance(quantity, Element):
            return self._fold(Fold, _entry("e", k), *[self._weight(quantity)] * 2)
        (time,) = quantity.indices
        variance, kept = self._filtered(time)
        return kept * (
            self._fold(Fold, _entry("m", k), last=time) + variance * self._backwards(Fold, INFORMATION, k, time)
        )

    def _covariance(self, first: Expr, second: Expr) -> Expr:
        if first == second and isinstance(first, Element):
            return Mul(*self._filtered(*first.indices))
        return self._fold(PositiveFold if first == second else Fold, COVARIANCE, *map(self._weight, (first, second)))

    def law_given(self, quantity: Expr, earlier: Sequence[tuple[Expr, Basic]]) -> Distribution:
        if self.start.noise == 0 and quantity == Element(self.markov.symbol, 1):
            return Point.of(value=self.start.offset)
        every = [*(each for each, _ in earlier), quantity]
        means, values = list(map(self._expected, every)), [value for _, value in earlier]
        mean, variance = in_turn(means, lambda j, k: self._covariance(every[j], every[k]), values)[-1]
        return Normal.of(mean=mean, var=self.scale * variance)
