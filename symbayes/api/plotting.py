"""The numbers behind `Model.plot`."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Basic, Dummy, S

from symbayes.api.summary import credible_level
from symbayes.errors import DomainError, ImproperPosteriorError, ModelError, PrecisionError, SymbayesError
from symbayes.families import Distribution, Mixture
from symbayes.families.arguments import as_scalar
from symbayes.oracle import evaluate
from symbayes.render.plots import Curve, Picture, law_figure, probability_figure, saved
from symbayes.special import free, replace

if TYPE_CHECKING:
    from symbayes.api.model import Model

DIGITS, NEGLIGIBLE = 6, "1e-300"
FIRST_POINTS, MOST_POINTS, MOST_BARS = 49, 400, 300
SMOOTH = 0.002
"""How far a point may lie from the chord of its neighbours, as a share of the height."""
TAILS = ("0.002", "0.1", "0.25", "0.5", "0.75", "0.9", "0.998")
AT = Dummy("plotted point", real=True)


class Plotter:
    def __init__(self, model: Model, quantity: Any, timeout: float) -> None:
        self.model, self.name, self.timeout = model, str(quantity), timeout
        self.node = model.quantity(quantity)
        if self.node.is_Matrix or self.name in model.graph.layouts:
            raise ModelError(f"a plot is of one number: name a member, such as {self.name}[1]")
        self.law: Distribution = model.posterior(quantity)
        self.deadline = monotonic() + timeout
        self.notes: list[str] = []

    def numbers(self, expression: Basic, at: float | None = None) -> Any:
        left = self.deadline - monotonic()
        if left <= 0:
            raise PrecisionError(f"it takes more than {self.timeout:g} s to compute")
        # Enough digits to place a narrow peak far from zero.
        digits, values = (DIGITS, {AT.name: at}) if at is not None else (12, None)
        return np.array(evaluate(expression, values, digits=digits, atol=NEGLIGIBLE, timeout=left), dtype=float)[()]

    def along(self, expression: Basic, points: np.ndarray) -> np.ndarray:
        return np.array([self.numbers(expression, float(point)) for point in points])

    def optional(self, what: str, compute: Callable[[], Any]) -> Any:
        """A part that the picture can do without: where it is refused, a note says why."""
        self.deadline = monotonic() + self.timeout
        try:
            return compute()
        except SymbayesError as error:
            self.notes.append(f"No {what}: {error}")
            return None

    def landmarks(self, law: Distribution) -> np.ndarray:
        """Quantiles, with a heavy tail cut short."""
        marks = np.array([self.numbers(law.quantile(p)) for p in TAILS])
        spread = marks[-2] - marks[1]
        return np.clip(marks, marks[1] - 1.5 * spread, marks[-2] + 1.5 * spread) if spread else marks

    def window(self, marks: Any, limits: Any) -> tuple[float, float]:
        if limits is not None:
            lower, upper = (float(as_scalar(end)) for end in limits)
            if not -np.inf < lower < upper < np.inf:
                raise DomainError(f"the range must be finite and increasing, not {lower:g} to {upper:g}")
            return lower, upper
        lower, upper = min(marks), max(marks)
        margin = 0.08 * (upper - lower) or 1
        least, most = (self.numbers(end) for end in (self.law.support.lower, self.law.support.upper))
        return max(lower - margin, min(least, lower)), min(upper + margin, max(most, upper))

    def traced(self, expression: Basic, window: tuple[float, float], marks: Any) -> tuple[np.ndarray, np.ndarray]:
        """A curve, with more points wherever it bends."""
        x = np.unique([*np.linspace(*window, FIRST_POINTS), *(mark for mark in marks if window[0] < mark < window[1])])
        y = self.along(expression, x)
        while len(x) < MOST_POINTS:
            capped = np.minimum(y, 4 * np.percentile(y[np.isfinite(y)], 95) or np.inf)
            chord = capped[:-2] + (capped[2:] - capped[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
            bent = np.abs(capped[1:-1] - chord) > SMOOTH * capped.max()
            split = (np.append(bent, False) | np.append(False, bent)) & (np.diff(x) > 2e-4 * np.ptp(x))
            if not split.any():
                break
            fresh = ((x[:-1] + x[1:]) / 2)[split]
            x, order = np.unique(np.append(x, fresh), return_index=True)
            y = np.append(y, self.along(expression, fresh))[order]
        return x, y

    def atoms_within(self, window: tuple[float, float]) -> np.ndarray:
        if not self.law.on_integers and (atoms := self.law.atoms()) is not None:
            return np.unique([self.numbers(value) for value, _ in atoms])
        lower, upper = np.ceil(window[0]), np.floor(window[1])
        return np.arange(lower, upper + 1, np.ceil((upper - lower + 1) / MOST_BARS) or 1)

    def curve(self, role: str, law: Distribution, points: np.ndarray) -> Curve:
        if law.discrete and not law.on_integers and (atoms := law.atoms()) is not None:
            masses = self.masses(atoms)
            return Curve(role, role, np.array([masses.get(point, 0) for point in points]))
        height, atoms = _split(law)
        return Curve(role, role, self.along(height, points), self.masses(atoms))

    def masses(self, atoms: list[tuple[Basic, Basic]]) -> dict[float, float]:
        masses: dict[float, float] = {}
        for value, mass in atoms:
            masses[self.numbers(value)] = masses.get(self.numbers(value), 0) + self.numbers(mass)
        return masses

    def prior(self) -> Distribution | Basic:
        """The prior law, or its kernel where it is improper."""
        try:
            law = self.model.prior().posterior(self.name)
            self.numbers(law.cdf(0))
            return law
        except ImproperPosteriorError:
            factors = [f for f in self.model.inference.joint.factors if f.draw and f.draw.nodes == (self.node,)]
            kernel = (
                self.model.bound(factors[0].kernel.unconstrained().expression(self.model.inference.scope))
                if factors
                else None
            )
            if kernel is None or not free(kernel) <= {self.node}:
                raise
            return replace(kernel, {self.node: AT})

    def kernel_heights(self, kernel: Basic, points: np.ndarray) -> np.ndarray:
        """An improper kernel may have a pole at an end of its range, which is left undrawn."""
        inner = (points > self.numbers(self.law.support.lower)) & (points < self.numbers(self.law.support.upper))
        heights = np.full(len(points), np.nan)
        heights[inner | self.law.discrete] = self.along(kernel, points[inner | self.law.discrete])
        return heights


def _split(law: Distribution) -> tuple[Basic, list[tuple[Basic, Basic]]]:
    """The height of a law's curve, and any atoms that it has beside a density."""
    if law.discrete or law.continuous or not isinstance(law, Mixture):
        return law.pdf(AT), []
    height, atoms = S.Zero, []
    for weight, part in zip(law.weights, law.components, strict=True):
        own, masses = (S.Zero, part.atoms() or []) if part.discrete else _split(part)
        height, atoms = height + weight * own, atoms + [(value, weight * mass) for value, mass in masses]
    return height, atoms


def plot(
    model: Model, quantity: Any, level: Any, curve: bool, limits: Any, path: Any, axes: Any, timeout: float
) -> Any:
    if quantity is None:
        unknowns = sorted(symbol.name for symbol in model.graph.random - model.graph.observed)
        if len(unknowns) != 1:
            raise ModelError(f"name what to plot: the unknowns are {', '.join(unknowns) or 'none'}")
        quantity = unknowns[0]
    plotter = Plotter(model, quantity, timeout)
    return saved(_probability_curve(plotter, limits, axes) if curve else _laws(plotter, level, limits, axes), path)


def _laws(plotter: Plotter, level: Any, limits: Any, axes: Any) -> Any:
    model, share = plotter.model, credible_level(level)
    law, (height, atoms) = plotter.law, _split(plotter.law)
    marks = [*plotter.landmarks(law), *(plotter.numbers(value) for value, _ in atoms)]
    credible, kind = plotter.optional("HPD set", lambda: plotter.numbers(law.hpd(share)).tolist()), "HPD set"
    if credible is None:
        credible, kind = (
            plotter.optional("interval", lambda: [plotter.numbers(law.interval(share)).tolist()]),
            "interval",
        )
    marks += [end for piece in credible or () for end in piece]
    prior = plotter.optional("prior", plotter.prior) if model.graph.observed or model.graph.events else None
    if isinstance(prior, Distribution) and limits is None:
        # The prior widens the view, but not so far that the posterior is lost in it.
        low, high = min(marks), max(marks)
        ends = plotter.optional("range of the prior", lambda: plotter.numbers(prior.interval("0.95")))
        marks += [] if ends is None else np.clip(ends, 2 * low - high, 2 * high - low).tolist()
    plotter.deadline = monotonic() + plotter.timeout
    window = plotter.window(marks, limits)
    if law.discrete:
        posterior = plotter.curve("posterior", law, points := plotter.atoms_within(window))
    else:
        points, heights = plotter.traced(height, window, marks)
        posterior = Curve("posterior", "posterior", heights, plotter.masses(atoms))
    curves = (
        [] if prior is None else plotter.optional("prior", lambda: _beside(plotter, prior, posterior, points)) or []
    )
    pieces = " ∪ ".join(f"[{', '.join(_rounded(end, window) for end in piece)}]" for piece in credible or ())
    label = f"{100 * float(share):.10g}% {kind}" + (f" {pieces}" if len(pieces) < 48 else "")
    picture = Picture(plotter.name, points, [*curves, posterior], law.discrete, credible or [], label, plotter.notes)
    return law_figure(picture, axes)


def _rounded(x: float, window: tuple[float, float]) -> str:
    """To the digits that the picture can resolve."""
    width = window[1] - window[0] or 1
    return f"{x:.{min(12, 3 + int(np.log10(1 + abs(x) / width) + 0.7))}g}"


def _beside(plotter: Plotter, prior: Distribution | Basic, posterior: Curve, points: np.ndarray) -> list[Curve]:
    """The prior, and the likelihood: posterior over prior, with every other unknown integrated out."""
    peak = np.max(posterior.heights[np.isfinite(posterior.heights)], initial=0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if isinstance(prior, Distribution):
            before = plotter.curve("prior", prior, points)
        else:
            heights = plotter.kernel_heights(prior, points)
            before = Curve("prior", "prior (improper, scaled)", heights * (0.3 * peak / np.nanmedian(heights)))
        ratio = posterior.heights / np.where(before.heights > 1e-290, before.heights, np.nan)
    if not np.any(ratio[np.isfinite(ratio)] > 0):
        return [before]
    return [before, Curve("likelihood", "likelihood (scaled)", ratio * (peak / ratio[np.isfinite(ratio)].max()))]


def _probability_curve(plotter: Plotter, limits: Any, axes: Any) -> Any:
    law = plotter.law
    window = plotter.window(plotter.landmarks(law) if limits is None else (), limits)
    if law.discrete and law.on_integers:
        points = plotter.atoms_within((window[0] - 1, window[1] + 1))
        chances = plotter.along(law.sf(AT), points)
    else:
        points, chances = plotter.traced(law.sf(AT), window, [0])
    return probability_figure(plotter.name, points, chances, law.discrete, axes)
