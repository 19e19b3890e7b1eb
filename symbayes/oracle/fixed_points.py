"""The limit of x ← F(x), to any accuracy. Its error is estimated, not proved.

The plain iteration runs until it is close, so that it alone chooses among several fixed points. Where the limit
attracts all that is near it, Newton's method takes over. At a saddle, or among a continuum of fixed points, the limit
depends on the path, and the plain iteration runs to the end.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import inf, log2

import numpy as np

from symbayes.errors import DomainError
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ONE, ZERO, Infinite, Undecided, is_zero, magnitude

Vector = np.ndarray  # of numbers
Rough = Callable[[np.ndarray], np.ndarray]
MOST_STEPS = 30_000
CLOSE_BITS = 14
# The working precision has these to spare: for rounding in long sums, and for a slow iteration's gain.
SPARE_BITS = 64
DIVERGED_BITS = 1000
MOST_DIRECTIONS = 150
MISFIT = 1e-9
RATE_WINDOW = 4
WORK_BEFORE_FLOATS, ROUGH_BITS, ROUGH_STEP, ROUGH_MARGIN = 4000, 38, 1e-5, 1e-5


class Degenerate(Exception):
    """The iteration has no limit that its own formulas allow. The arguments are the trouble and the coordinates."""


class Limit:
    """One iteration in progress. A later call for more digits goes on from where the last one stopped."""

    def __init__(
        self, step: Callable[[Engine, Vector], Vector], start: Vector, rough: Callable[[], Rough | None], work: int
    ) -> None:
        """`rough` makes the same step in floats. It is called once the steps' `work` has grown to repay that."""
        self.step, self.point, self.make_rough, self.work = step, start, rough, work
        self.taken = 0
        self.pinned: dict[int, object] = {}
        """The coordinates that end on an edge, 0 or 1, which the iteration never leaves."""
        self.slope: Slope | None = None
        self.rough: Rough | None = None
        self.rewind: tuple[Vector, int] | None = None
        """Where the steps in floats began."""

    def enclosed(self, engine: Engine) -> Vector:
        """Balls that hold the limit, to a little more than the engine's goal."""
        self.engine, wanted = engine, engine.goal + SPARE_BITS // 4
        if not self.taken:
            self.point = self.first = self._image(self.point, self.point)
        close, limit = CLOSE_BITS, self._polished(self.point, wanted) if self.slope else None
        falling: list[int] = []
        while limit is None:
            if self.rough and self.rewind:
                # The limit may depend on the path, and so on the rounding of the floats.
                (self.point, self.taken), self.rough = self.rewind, None
            self.pinned = {}
            fading = self._approach(min(close, wanted))
            point = self._at_edges(fading)
            if close >= wanted and not self.rough:
                limit = point
                falling = [k for k, edge in fading.items() if is_zero(edge)]
            elif self.pinned or not any(is_zero(edge) for edge in fading.values()):
                self.slope = Slope(self, point)
                is_stable = self.slope.attracts(ROUGH_MARGIN if self.rough else max(2.0 ** (6 - close), 1e-9))
                limit = self._polished(point, wanted) if is_stable else None
                self.slope = None if limit is None else self.slope
            close *= 2
        self.point = limit
        radii = self.scale * engine.dyadic(1, 4 - wanted)
        radii[falling] += abs(limit[falling])  # their limit may be anywhere down to 0
        return _vector(x if k in self.pinned else engine.around(x, radii[k]) for k, x in enumerate(limit))

    def _image(self, point: Vector, balls: Vector | None = None) -> Vector:
        """The midpoints of F(point). It sets `scale`, against which each coordinate's changes are measured."""
        engine = self.engine
        engine.check()
        balls = self.step(engine, point) if balls is None else balls
        if lost := [k for k, x in enumerate(balls) if type(x) is Infinite or not engine.ball(x).is_finite()]:
            raise Degenerate("is no longer finite", lost)
        self.balls = balls = _vector(map(engine.ball, balls))
        # A coordinate that cancels to nothing is measured against the terms that cancel, which its radius shows.
        noise = engine.dyadic(1, engine.bits - SPARE_BITS // 2)
        self.scale = _vector((abs(x.mid()) + x.rad() * noise).mid() for x in balls)
        image = _vector(ZERO if x.contains(0) else x.mid() for x in balls)
        image[list(self.pinned)] = list(self.pinned.values())
        return image

    def relative(self, change: Vector, scale: Vector) -> tuple[np.ndarray, int]:
        """change/scale as floats, apart from a power of two."""
        ratios = [ZERO if is_zero(s) else self.engine.ball(x).mid() / s for x, s in zip(change, scale, strict=True)]
        exponent = max((magnitude(x) for x in ratios if not is_zero(x)), default=-4 * self.engine.bits)
        unit = self.engine.dyadic(1, -exponent)
        return np.array([float(x * unit) for x in ratios]), exponent

    def _approach(self, bits: int) -> dict[int, object]:
        """Iterates until the limit is that close. It returns the coordinates that are falling to an edge."""
        sizes: list[float] = []
        while self.taken < MOST_STEPS:
            try:
                before, self.point = self.point, self._image(self.point)
            except (DomainError, Undecided) as failure:
                if not self.taken:
                    raise
                zeros = [k for k, x in enumerate(self.point) if is_zero(x) and not is_zero(self.first[k])]
                raise Degenerate("falls to 0" if zeros else f"leaves its domain, where {failure}", zeros) from None
            self.taken += 1
            if grown := [k for k, x in enumerate(self.point) if abs(x) > (abs(self.first[k]) + 1) * 2**DIVERGED_BITS]:
                raise Degenerate("grows without bound", grown)
            change, fading = self.point - before, self._fading(before, bits)
            change[[k for k, edge in fading.items() if is_zero(edge)]] = ZERO
            floats, exponent = self.relative(change, self.scale)
            sizes.append(log2(abs(floats).max()) + exponent if floats.any() else -inf)
            if sizes[-1] < SPARE_BITS // 2 + 4 - self.engine.bits or _distance(sizes) < -bits:
                return fading
            if self.rewind is None and self.taken * self.work > WORK_BEFORE_FLOATS:
                self._rush(before, sizes)
        slowest = int(abs(floats).argmax())
        trend = "falling towards 0" if abs(self.point[slowest]) * 16 < abs(self.first[slowest]) else "moving"
        raise Degenerate(f"is still {trend} after {MOST_STEPS} steps", [slowest])

    def _rush(self, before: Vector, sizes: list[float]) -> None:
        """Goes on in floats, if their step is the exact one just taken, for as long as they tell steps apart."""
        self.rewind, rough = (self.point, self.taken), self.make_rough()
        point, floor = self.point.astype(float), abs(self.first.astype(float)) * 2.0**-CLOSE_BITS + 1e-300
        with suppress(ArithmeticError, ValueError):  # the exact steps will say what is wrong
            if rough is None or not (abs(rough(before.astype(float)) - point) <= 1e-6 * (abs(point) + floor)).all():
                return
            self.rough = rough
            while self.taken < MOST_STEPS - 1 and _distance(sizes) > -ROUGH_BITS and sizes[-1] > -ROUGH_BITS - 6:
                self.engine.check()
                if not np.isfinite(image := rough(point)).all():
                    break
                sizes.append(log2((abs(image - point) / (abs(image) + floor)).max(initial=1e-300)))
                point, self.taken = image, self.taken + 1
        if self.rough:
            self.point = _vector(map(self.engine.ball, point.tolist()))

    def _fading(self, before: Vector, bits: int) -> dict[int, object]:
        found, small = {}, self.engine.dyadic(1, -bits)
        for k, (old, new, first) in enumerate(zip(before, self.point, self.first, strict=True)):
            edge = ONE if new * 2 > 1 else ZERO
            gap = abs(new - edge)
            if gap <= small * abs(first - edge) and 1000 * gap <= 999 * abs(old - edge):
                found[k] = edge
        return found

    def _at_edges(self, fading: dict[int, object]) -> Vector:
        """The point with the fading coordinates on their edges, if a step keeps them there."""
        while fading:
            point = self.point.copy()
            point[list(fading)] = list(fading.values())
            try:
                self._image(point)
            except (DomainError, Undecided, Degenerate):
                self._image(self.point)
                if stuck := [k for k in fading if abs(self.point[k]) * 2**DIVERGED_BITS < abs(self.first[k])]:
                    raise Degenerate("falls to 0", stuck) from None
                break
            kept = {k: edge for k, edge in fading.items() if self._stays(k, edge)}
            if kept == fading:
                self.pinned = kept
                return point
            fading = kept
        return self.point

    def _stays(self, place: int, edge: object) -> bool:
        return is_zero(self.balls[place]) if is_zero(edge) else self.balls[place].contains(1)

    def _polished(self, point: Vector, bits: int) -> Vector | None:
        """By Newton's method with one Jacobian. None where that does not converge quickly to a point nearby."""
        assert self.slope is not None
        last = 8.0 - CLOSE_BITS
        with suppress(DomainError, Undecided, Degenerate):
            while True:
                floats, exponent = self.relative(self._image(point) - point, self.slope.scale)
                if not all(self._stays(*pin) for pin in self.pinned.items()):
                    return None
                correction = self.slope.solve(floats)
                size = log2(abs(correction).max()) + exponent if correction.any() else -inf
                if size > last - 1:
                    return None
                point, last = self.slope.moved(point, correction, exponent), size
                if size < -bits:
                    return point
        return None


class Slope:
    """I − F′ at one point, in relative changes, known along as few directions as the systems to solve need.

    This is the generalised conjugate residual method, with each product taken by a finite difference.
    """

    def __init__(self, limit: Limit, point: Vector) -> None:
        self.limit, self.point = limit, point
        self.image = limit._image(point)
        self.scale = limit.scale.copy()
        self.scale[list(limit.pinned)] = ZERO
        self.is_free = np.array([not is_zero(size) for size in self.scale])
        self.directions = self.products = np.zeros((len(point), 0))

    def attracts(self, margin: float) -> bool:
        """Whether every eigenvalue of F′ is inside the unit circle, by more than the margin."""
        try:
            # To solve for a random vector, the directions must come to hold every outlying eigenvector.
            self.solve(np.random.default_rng(0).standard_normal(len(self.point)) * self.is_free)
        except (DomainError, Undecided, Degenerate):
            return False
        rates = abs(1 - np.linalg.eigvals(self.directions.T @ self.products))
        return bool(rates.max(initial=0) < 1 - margin)

    def solve(self, residual: np.ndarray) -> np.ndarray:
        while True:
            weights = np.linalg.lstsq(self.products, residual, rcond=None)[0]
            left = fresh = residual - self.products @ weights
            for _ in range(2):
                fresh = fresh - self.directions @ (self.directions.T @ fresh)
            if np.linalg.norm(fresh) <= MISFIT * np.linalg.norm(residual) or len(weights) >= MOST_DIRECTIONS:
                return self.directions @ weights + left
            fresh /= np.linalg.norm(fresh)
            self.directions = np.column_stack([self.directions, fresh])
            self.products = np.column_stack([self.products, fresh - self._derivative(fresh)])

    def _derivative(self, direction: np.ndarray) -> np.ndarray:
        if rough := self.limit.rough:
            point, scale = self.point.astype(float), self.scale.astype(float)
            with suppress(ArithmeticError, ValueError):
                ahead, behind = (rough(point + way * scale * direction) for way in (ROUGH_STEP, -ROUGH_STEP))
                if np.isfinite(change := (ahead - behind) / (2 * ROUGH_STEP)).all():
                    return np.divide(change, scale, out=np.zeros(len(scale)), where=scale > 1e-290)
        moved = self.limit._image(self.moved(self.point, direction, -50))
        floats, exponent = self.limit.relative(moved - self.image, self.scale)
        return np.ldexp(floats, min(exponent + 50, 500))

    def moved(self, point: Vector, change: np.ndarray, exponent: int) -> Vector:
        engine = self.limit.engine
        unit = engine.dyadic(1, exponent)
        return _vector(
            (x + size * unit * engine.ball(by)).mid() if by and not is_zero(size) else x
            for x, size, by in zip(point, self.scale, change.tolist(), strict=True)
        )


def _distance(sizes: list[float]) -> float:
    """log₂ of the sum of all later steps, were they to shrink at the slowest recent rate."""
    if len(sizes) <= RATE_WINDOW + 1:
        return inf
    recent = np.array(sizes[-RATE_WINDOW - 2 :])
    # Two steps at a time, since the sizes may alternate.
    rate = 2 ** min(0.0, (recent[2:] - recent[:-2]).max() / 2)
    return recent[-2:].max() - log2(1 - rate) if rate < 1 else inf


def _vector(numbers: object) -> Vector:
    return np.fromiter(numbers, dtype=object)  # type: ignore[call-overload]
