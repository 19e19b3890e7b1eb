"""A law's curves, quantiles and credible sets, to the few digits that a picture shows."""

from time import monotonic
from typing import Any

import numpy as np
from sympy import Basic, Integral, S, Symbol

from symbayes.errors import PrecisionError
from symbayes.families import Distribution, Mixture
from symbayes.oracle import evaluate
from symbayes.special import free, nodes

AT = Symbol("plotted point", real=True)
# A position needs enough digits to place a narrow peak far from zero.
HEIGHT_DIGITS, POSITION_DIGITS, NEGLIGIBLE = 5, 14, "1e-100"
FIRST_POINTS, MOST_POINTS, MOST_BARS, FINE_POINTS = 49, 400, 300, 20_001
SMOOTH = 0.002
"""How far a point may lie from the chord of its neighbours, as a share of the height."""
TAILS = ("0.002", "0.1", "0.5", "0.9", "0.998")
Window = tuple[float, float]


def split(law: Distribution) -> tuple[Basic, list[tuple[Basic, Basic]]]:
    """The height of a law's curve, and any atoms that it has beside a density."""
    if law.discrete or law.continuous or not isinstance(law, Mixture):
        return law.pdf(AT), []
    height = S.Zero
    atoms: list[tuple[Basic, Basic]] = []
    for weight, part in zip(law.weights, law.components, strict=True):
        own, masses = (S.Zero, part.atoms() or []) if part.discrete else split(part)
        height, atoms = height + weight * own, atoms + [(value, weight * mass) for value, mass in masses]
    return height, atoms


def is_costly(law: Distribution) -> bool:
    """Whether each point of the density is an integral of its own, so that the oracle's searches take minutes."""
    return law.continuous and any(isinstance(node, Integral) and AT in free(node) for node in nodes(law.pdf(AT)))


class Numbers:
    """Evaluates against a clock, which `restart` winds for the next curve."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.restart()

    def restart(self) -> None:
        self._deadline = monotonic() + self.timeout

    def __call__(self, expression: Basic, at: float | None = None) -> Any:
        if (left := self._deadline - monotonic()) <= 0:
            raise PrecisionError(f"a curve takes more than {self.timeout:g} s; raise `timeout`")
        digits, values = (POSITION_DIGITS, None) if at is None else (HEIGHT_DIGITS, {AT.name: float(at)})
        return np.array(evaluate(expression, values, digits=digits, atol=NEGLIGIBLE, timeout=left), dtype=float)[()]

    def along(self, expression: Basic, points: np.ndarray) -> np.ndarray:
        return np.array([self(expression, point) for point in points])

    def quantiles(self, law: Distribution, chances: Any) -> np.ndarray:
        if not is_costly(law):
            return np.array([self(law.quantile(p)) for p in chances])
        from scipy.optimize import brentq  # slow to load

        cdf, found = law.cdf(AT), []
        for p in map(float, chances):
            lower, upper = -1.0, 1.0
            while self(cdf, lower) > p:
                lower, upper = 16 * lower, lower
            while self(cdf, upper) < p:
                lower, upper = upper, 16 * upper

            def gap(x: float, p: float = p) -> float:
                excess = self(cdf, x) - p
                return 0 if abs(excess) < 0.005 * min(p, 1 - p) else excess

            found.append(brentq(gap, lower, upper, xtol=1e-300, disp=False))
        return np.array(found)

    def landmarks(self, law: Distribution) -> list[float]:
        """Quantiles, with a heavy tail cut short."""
        marks = self.quantiles(law, TAILS)
        if not np.isfinite(marks).all():
            raise PrecisionError("the law lies beyond the range of floats, so it cannot be drawn")
        reach = 1.5 * (marks[-2] - marks[1]) or np.inf
        return np.clip(marks, marks[1] - reach, marks[-2] + reach).tolist()

    def traced(self, expression: Basic, window: Window, marks: Any) -> tuple[np.ndarray, np.ndarray]:
        """A curve, with more points wherever it bends."""
        x = np.unique([*np.linspace(*window, FIRST_POINTS), *(mark for mark in marks if window[0] < mark < window[1])])
        y = self.along(expression, x)
        while len(x) < MOST_POINTS:
            capped = np.minimum(y, y[np.isfinite(y)].max(initial=0))
            chord = capped[:-2] + (capped[2:] - capped[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
            bent = np.abs(capped[1:-1] - chord) > SMOOTH * np.maximum(capped[1:-1], np.percentile(capped, 90))
            wide = (np.append(bent, False) | np.append(False, bent)) & (np.diff(x) > 2e-4 * np.ptp(x))
            fresh = np.setdiff1d(((x[:-1] + x[1:]) / 2)[wide], x)
            if not fresh.size:
                break
            x, order = np.unique(np.append(x, fresh), return_index=True)
            y = np.append(y, self.along(expression, fresh))[order]
        return x, y

    def upper_tail(self, law: Distribution, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """P(X > x) for a costly law: the tail beyond the window, plus the area under the traced density."""
        from scipy.interpolate import PchipInterpolator  # slow to load

        x, heights = self.traced(law.pdf(AT), window, [0])
        if not np.isfinite(heights).all():
            return self.traced(law.sf(AT), window, [0])
        area = PchipInterpolator(x, heights).antiderivative()(x)
        chances = self(law.sf(AT), x[-1]) + area[-1] - area
        chances[x == 0] = self.along(law.sf(AT), x[x == 0])  # the picture prints this one
        return x, chances

    def values_within(self, law: Distribution, window: Window) -> np.ndarray:
        """The values of a discrete law; every so many of them, where there are too many to draw."""
        if not law.on_integers and (atoms := law.atoms()) is not None:
            return np.unique([self(value) for value, _ in atoms])
        lower, upper = np.floor(window[0]), np.ceil(window[1])
        return np.arange(lower, upper + 1, np.ceil((upper - lower + 1) / MOST_BARS))

    def masses(self, atoms: list[tuple[Basic, Basic]]) -> dict[float, float]:
        masses: dict[float, float] = {}
        for value, mass in atoms:
            masses[self(value)] = masses.get(self(value), 0) + self(mass)
        return masses


def highest_density(points: np.ndarray, heights: np.ndarray, level: float) -> list[list[float]]:
    """The HPD set, read off a traced density."""
    from scipy.interpolate import PchipInterpolator  # slow to load

    if not np.isfinite(heights).all():
        raise PrecisionError("the density has a pole")
    x = np.linspace(points[0], points[-1], FINE_POINTS)
    y = PchipInterpolator(points, heights)(x)
    ranked = np.sort(y)[::-1]
    place = np.searchsorted(np.cumsum(ranked) * (x[1] - x[0]), level)
    if place == len(x):
        raise PrecisionError("it reaches beyond the range drawn")
    edges = np.flatnonzero(np.diff(y >= ranked[place], prepend=False, append=False)).reshape(-1, 2)
    return [[x[start], x[stop - 1]] for start, stop in edges]
