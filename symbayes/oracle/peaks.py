"""Finds a `Maximum` by Newton's method from several starts. That no other peak is higher is not proved."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement
from math import log2
from typing import Any

import numpy as np
from sympy import Basic, S

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle import matrix_grids as grids
from symbayes.oracle import matrix_values as values
from symbayes.oracle.engines import Engine
from symbayes.oracle.iterations import SOLVERS, Values, assign, compiled, entries, refilled
from symbayes.oracle.numbers import ONE, ZERO, Infinite, Undecided, is_zero, magnitude
from symbayes.special import Data, Where, free
from symbayes.special.requirements import split
from symbayes.special.solutions import Maximum

Vector = np.ndarray  # of numbers
SEARCH_BITS = 128
MOST_STEPS, MOST_HALVINGS = 200, 80
# A large problem gets fewer starts: their number times the size of the data stays near `EFFORT`.
FEWEST_STARTS, MOST_STARTS, EFFORT = 3, 30, 3000
# In units of the standard deviations.
SETTLED_BITS, NEARBY, SAME_PEAK = 32, 2.0**-16, 1e-4
LEAST_EIGENVALUE = 1e-13
# Floats lead the way from this many data, while the data times the unknowns would still fit in memory.
LONG, MOST_FOR_FLOATS, ROUGH_BITS = 50, 3e7, 10
ILLEGAL = (DomainError, Undecided)


@dataclass
class Curvature:
    """Minus the Hessian, scaled to a unit diagonal, by its eigenvalues."""

    scale: Vector
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray

    def step(self, engine: Engine, gradient: Vector) -> tuple[Vector, float]:
        """Newton's step, turned uphill where the surface curves upwards; and log₂ of its length in the scale."""
        slope = gradient * self.scale
        if all(map(is_zero, slope)):
            return slope, -np.inf
        exponent = max(map(magnitude, slope))
        scaled = (slope * engine.dyadic(1, -exponent)).astype(float)
        step = self.eigenvectors @ (scaled @ self.eigenvectors / np.maximum(abs(self.eigenvalues), LEAST_EIGENVALUE))
        return _balls(engine, step) * self.scale * engine.dyadic(1, exponent), log2(abs(step).max()) + exponent


@dataclass
class Climb:
    """Where one search ended. `trouble` says why that is no peak."""

    point: Vector
    height: Any
    curvature: Curvature | None = None
    trouble: str = ""


class Rough:
    """The height and its derivatives in arrays of floats. Conditions that run over the data are not checked."""

    def __init__(self, formulas: list[Basic], inputs: Values) -> None:
        from symbayes.oracle.cubature import arrays, estimates, scalars  # slow to load, and small data need none

        self.floats, self.scope = estimates.floats, arrays.Scope
        self.inputs = {symbol: self.floats(value) for symbol, value in inputs.items()}
        self.formulas = [list(map(scalars.scalar, parts)) for parts in (formulas[:1], *formulas[1:])]
        data = {symbol for symbol, value in self.inputs.items() if np.size(getattr(value, "array", 0)) >= LONG}
        self.support = Where(S.One, *(rule for rule in split(formulas[0])[1] if free(rule).isdisjoint(data)))

    def __call__(self, engine: Engine, order: int, known: Values) -> Any:
        compiled(self.support)(engine, known)
        scope = self.scope({s: self.inputs[s] if s in self.inputs else self.floats(x) for s, x in known.items()})
        with np.errstate(all="ignore"):
            found = list(map(scope, self.formulas[order]))
        parts = [list(_balls(engine, np.ravel(getattr(part, "array", part)))) for part in found]
        return parts if order else parts[0][0]


class Search:
    def __init__(self, method: Maximum, inputs: Values) -> None:
        self.inputs = inputs
        self.vectors, self.starts, self.unpacking, *self.formulas, self.is_global = method.content[2:]
        self.peak: Climb | None = None
        self.is_concave = True
        """As far as the search has seen."""
        self.rough: Rough | None = None
        """Set while a climb is in floats."""

    def __call__(self, engine: Engine) -> list[Any]:
        self.engine = engine
        if self.peak is None:
            # Heights are compared more finely than an input that is not exact is known.
            self.known = {symbol: _centred(engine, value) for symbol, value in self.inputs.items()}
            with engine.precision(SEARCH_BITS, SEARCH_BITS // 2):
                self.peak = self._highest()
        self.known = self.inputs
        point = self._polished(self.peak, engine.goal + 32)
        engine.estimated, size = True, len(point)
        covariance = grids.inverted(engine, grids.grid_of(engine, size, size, list(-self._hessian(point).ravel())))
        rows = np.split(np.where(np.eye(size), ONE, ZERO), self.cuts[1:-1])
        return [
            _matrix(engine, point[:, None]),
            values.Dense(covariance),
            point[0],
            self._value(0, point),
            grids.determinant(engine, covariance),
            *(_matrix(engine, part) for part in rows),
        ]

    def _value(self, order: int, point: Vector) -> Any:
        """The height, or the blocks of its first or second derivative."""
        self.engine.check()
        known = dict(self.known)
        for symbol, part in zip(self.vectors, np.split(point, self.cuts[1:-1]), strict=True):
            known[symbol] = _matrix(self.engine, part[:, None])
        for update in self.unpacking:
            assign(self.engine, known, update)
        return (
            self.rough(self.engine, order, known) if self.rough else compiled(self.formulas[order])(self.engine, known)
        )

    def _height(self, point: Vector) -> Any:
        """None where the density is 0 or has no value."""
        with suppress(*ILLEGAL):
            height = self._value(0, point)
            if type(height) is not Infinite and (height := self.engine.ball(height)).is_finite():
                return height.mid()
        return None

    def _gradient(self, point: Vector) -> Vector:
        return _midpoints(self.engine, entries(self.engine, self._value(1, point)))

    def _hessian(self, point: Vector) -> np.ndarray:
        whole = np.empty((len(point), len(point)), dtype=object)
        places = combinations_with_replacement(map(slice, self.cuts, self.cuts[1:]), 2)
        for (rows, columns), block in zip(places, self._value(2, point), strict=True):
            whole[rows, columns].flat[:] = list(entries(self.engine, block))
            whole[columns, rows] = whole[rows, columns].T
        return whole

    def _curvature(self, point: Vector) -> Curvature:
        matrix = -_midpoints(self.engine, self._hessian(point).flat).reshape(len(point), -1)
        scale = _midpoints(self.engine, (ONE if is_zero(x) else 1 / abs(x).sqrt() for x in matrix.diagonal()))
        scaled = (matrix * scale * scale[:, None]).astype(float).clip(-1e100, 1e100)
        return Curvature(scale, *np.linalg.eigh(scaled))

    def _highest(self) -> Climb:
        parts = [list(entries(self.engine, self.inputs[start])) for start in self.starts]
        self.cuts = np.cumsum([0, *map(len, parts)]).tolist()
        first = _midpoints(self.engine, (x for part in parts for x in part))
        data = [x.array.ravel() for s, x in self.inputs.items() if type(x) is Data and s not in self.starts]
        count = min(MOST_STARTS, max(FEWEST_STARTS, EFFORT // (max(map(len, data), default=1) + len(first) ** 2)))
        is_large = LONG <= max(map(len, data), default=0) <= MOST_FOR_FLOATS / len(first)
        climbs: list[Climb] = []
        climb = partial(self._led, earlier=climbs) if is_large else self._climb
        if self._height(first) is not None:
            climbs.append(climb(first))
        random = np.random.default_rng(0)
        for tried in range(count * bool(self.is_global)):
            if climbs and tried >= FEWEST_STARTS and self.is_concave:
                break
            if (start := self._elsewhere(max(climbs, key=_rank, default=Climb(first, 0)), data, random)) is not None:
                climbs.append(climb(start))
        if not climbs:
            raise DomainError("the density is 0 wherever the search for its mode began; give a `start` where it is not")
        best = max(climbs, key=_rank)
        for other in (each for each in climbs if each is not best and each.height > best.height - 1e-12):
            if not (best.trouble or other.trouble) and self._is_apart(best, other):
                raise DomainError(
                    f"the mode is not unique: the density is as high at {_shown(best)} as at {_shown(other)}; "
                    "give a `start` near one of them"
                )
        if best.trouble:
            local = [each for each in climbs if not each.trouble]
            hint = f"; a `start` near {_shown(max(local, key=_rank))} gives a local mode" if local else ""
            raise DomainError(f"there is no mode to expand about: near {_shown(best)}, {best.trouble}{hint}")
        return best

    def _is_apart(self, best: Climb, other: Climb) -> bool:
        assert best.curvature is not None
        gap = ((other.point - best.point) / best.curvature.scale).astype(float)
        return bool((gap @ best.curvature.eigenvectors) ** 2 @ best.curvature.eigenvalues > SAME_PEAK)

    def _elsewhere(self, best: Climb, data: list[np.ndarray], random: np.random.Generator) -> Vector | None:
        """A start many standard deviations away, with some coordinates at values in the data."""
        size = len(best.point)
        scale = best.curvature.scale if best.curvature and not best.trouble else abs(best.point) + 1
        move = scale * _balls(self.engine, random.standard_normal(size) * 10 ** random.uniform(0.3, 2.5))
        for place in np.flatnonzero(random.random(size) < 0.5) if data else ():
            if len(column := data[random.integers(len(data))]) and np.isfinite(x := float(random.choice(column))):
                move[place] = self.engine.ball(x) - best.point[place]
        for _ in range(MOST_HALVINGS):
            if self._height(point := _midpoints(self.engine, best.point + move)) is not None:
                return point
            move[random.random(size) < 0.5] *= self.engine.ball(-0.5)
        return None

    def _led(self, start: Vector, earlier: list[Climb]) -> Climb:
        """A climb that begins where one in floats ends, if that is a peak. Only the exact formulas vouch for it."""
        if (rough := self._rough_peak(start)) is not None:
            if same := [each for each in earlier if not each.trouble and not self._is_apart(each, rough)]:
                return same[0]
            if not (found := self._climb(rough.point)).trouble:
                return found
        return self._climb(start)

    @cached_property
    def _in_floats(self) -> Rough:
        return Rough(self.formulas, self.known)

    def _rough_peak(self, start: Vector) -> Climb | None:
        self.rough = self._in_floats
        try:
            peak = self._climb(start)
            # Near the peak, floats can tell the slope from 0 long after they cease to tell the heights apart.
            for _ in range(2):
                step, size = self._curvature(peak.point).step(self.engine, self._gradient(peak.point))
                peak.point = _midpoints(self.engine, peak.point + step)
            return peak if size < -ROUGH_BITS else None
        except (*ILLEGAL, UnsupportedError):
            return None
        finally:
            self.rough = None

    def _climb(self, point: Vector) -> Climb:
        if (height := self._height(point)) is None:
            return Climb(point, None, None, "the density is 0")
        trouble = "the density keeps rising towards the edge of its support, or towards infinity"
        for _ in range(MOST_STEPS):
            try:
                curvature = self._curvature(point)
                step, size = curvature.step(self.engine, self._gradient(point))
            except ILLEGAL:
                break
            least = curvature.eigenvalues[0]
            self.is_concave &= least > -LEAST_EIGENVALUE
            if size < -SETTLED_BITS and least < -1e-8:
                step = curvature.scale * _balls(self.engine, curvature.eigenvectors[:, 0])  # off a saddle
            elif size < -SETTLED_BITS:
                if least < LEAST_EIGENVALUE or not self._is_quadratic(point, height, curvature):
                    trouble = "the Hessian is singular: the density is flat in some direction, or rises for ever"
                    break
                return Climb(point, height, curvature)
            if (found := self._uphill(point, height, step, size > -2)) is None:
                trouble = "the density is greatest at a kink or on the edge of its support, or is flat"
                break
            point, height = found
        return Climb(point, height, None, trouble)

    def _is_quadratic(self, point: Vector, height: Any, curvature: Curvature) -> bool:
        """Whether the density falls on both sides as the Hessian says. It does not where that tends to 0."""
        way = np.random.default_rng(0).uniform(1, 2, len(point))
        move = curvature.eigenvectors @ (way / np.sqrt(curvature.eigenvalues * (way @ way))) * NEARBY
        sides = (self._height(point + sign * curvature.scale * _balls(self.engine, move)) for sign in (1, -1))
        return all(side is not None and 0.4 < (height - side) / NEARBY**2 < 0.6 for side in sides)

    def _uphill(self, point: Vector, height: Any, step: Vector, may_grow: bool) -> tuple[Vector, Any] | None:
        """The step, halved until it gains, or doubled for as long as that gains more."""
        best = None
        factor = self.engine.ball(2 if may_grow else 0)
        for tried in range(MOST_HALVINGS):
            there = self._height(trial := _midpoints(self.engine, point + step))
            if there is not None and there > height:
                best, height = (trial, there), there
                if not factor > 1 or tried > 8:
                    break
            elif best is not None:
                break
            else:
                factor = self.engine.ball(0.25)
            step = step * factor
        return best

    def _polished(self, peak: Climb, bits: int) -> Vector:
        """Balls round the peak."""
        engine, last = self.engine, np.inf
        assert peak.curvature is not None
        while True:
            step, size = peak.curvature.step(engine, self._gradient(peak.point))
            peak.point = _midpoints(engine, peak.point + step)
            if size < -bits or size > last - 1:  # the second, where rounding is all that is left
                break
            last = size
        # The gradient's own radii hold the error of inputs that are not exact.
        scale, slope = peak.curvature.scale, entries(engine, self._value(1, peak.point))
        noise = sum(engine.ball(x).rad() * s for x, s in zip(slope, scale, strict=True))
        error = engine.dyadic(1, 4 + int(max(size, -bits))) + noise / engine.ball(peak.curvature.eigenvalues[0].item())
        radii = scale * error
        return np.fromiter(map(engine.around, peak.point, radii), dtype=object)


def _rank(climb: Climb) -> float:
    """A search that stalls beside a peak does not count against it."""
    return float(climb.height) - 1e-9 * bool(climb.trouble)


def _shown(climb: Climb) -> str:
    numbers = [f"{float(x):.4g}" for x in climb.point[:6]] + ["…"] * (len(climb.point) > 6)
    return f"({', '.join(numbers)})" if numbers[1:] else numbers[0]


def _centred(engine: Engine, value: Any) -> Any:
    if type(value) is Data:
        return value
    return refilled(engine, value, (x.mid() if hasattr(x, "mid") else x for x in entries(engine, value)))


def _balls(engine: Engine, numbers: np.ndarray) -> Vector:
    return np.fromiter(map(engine.ball, numbers.tolist()), dtype=object)


def _midpoints(engine: Engine, numbers: Any) -> Vector:
    found = list(numbers)
    if any(type(x) is Infinite or not engine.ball(x).is_finite() for x in found):
        raise Undecided("a derivative is not finite")
    return np.fromiter((engine.ball(x).mid() for x in found), dtype=object)


def _matrix(engine: Engine, array: np.ndarray) -> values.Dense:
    return values.Dense(grids.grid_of(engine, array.shape[0], array.shape[1], list(array.ravel())))


SOLVERS[Maximum] = Search
