"""What `Model.plot` shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sympy import Basic, Rational

from symbayes.api.core import Core
from symbayes.api.outcome import outcome
from symbayes.api.summary import credible_level
from symbayes.budget import allowed, renew
from symbayes.errors import DomainError, ImproperPosteriorError, ModelError, SymbayesError
from symbayes.families import Distribution
from symbayes.families.arguments import as_scalar
from symbayes.inference.curves import AT, NEGLIGIBLE, Numbers, Window, highest_density, is_costly, split
from symbayes.render.plots import Curve, Picture, law_figure, probability_figure, visible_peak
from symbayes.special import free, replace

LONGEST_LABEL = 48


class Plotter:
    def __init__(self, model: Core, quantity: Any, limits: Any) -> None:
        if quantity is None:
            unknowns = sorted(symbol.name for symbol in model.graph.random - model.graph.observed)
            if len(unknowns) != 1:
                raise ModelError(f"name what to plot: the unknowns are {', '.join(unknowns) or 'none'}")
            quantity = unknowns[0]
        self.model, self.name, self.node = model, str(quantity), model.quantity(quantity)
        if self.node.is_Matrix or self.name in model.graph.layouts:
            raise ModelError(f"a plot is of one number: name a member, such as {self.name}[1]")
        ends = limits if np.ndim(limits) else [limits]
        self.limits = None if limits is None else [float(as_scalar(end)) for end in ends]
        if self.limits is not None and not (len(self.limits) == 2 and 0 < self.limits[1] - self.limits[0] < np.inf):
            raise DomainError(f"the range must be two finite numbers in increasing order, not {self.limits}")
        self.law: Distribution = model.posterior(quantity)
        if missing := sorted(symbol.name for symbol in free(self.law.cdf(AT)) - {AT}):
            raise DomainError(f"a plot needs numbers: give values to {', '.join(missing)}")
        self.numbers = Numbers(allowed())
        self.notes: list[str] = []

    def probability_curve(self, axes: Any) -> Any:
        law, numbers = self.law, self.numbers
        lower, upper = self._window([] if self.limits else self._landmarks())
        if law.discrete and law.on_integers:
            points = numbers.values_within(law, (lower - 1, upper + 1))
            chances = numbers.along(law.sf(AT), points)
        elif is_costly(law):
            points, chances = numbers.upper_tail(law, (lower, upper))
        else:
            points, chances = numbers.traced(law.sf(AT), (lower, upper), [0])
        return probability_figure(self.name, points, chances, law.discrete, axes)

    def laws(self, level: Any, axes: Any) -> Any:
        law, numbers, share = self.law, self.numbers, credible_level(level)
        height, atoms = split(law)
        marks = [*self._landmarks(), *numbers.masses(atoms)]
        credible, kind = ([], "") if is_costly(law) else self._credible(share, lambda: numbers(law.hpd(share)).tolist())
        marks += [end for piece in credible for end in piece]
        prior = self._optional("prior", self._prior) if self.model.graph.observed or self.model.graph.events else None
        if isinstance(prior, Distribution) and not is_costly(prior):
            # The prior widens the view, but not so far that the posterior is lost in it.
            low, high = min(marks), max(marks)
            ends = self._optional("range of the prior", lambda: numbers.quantiles(prior, ("0.025", "0.975")))
            marks += [] if ends is None else np.clip(ends, 1.5 * low - high / 2, 1.5 * high - low / 2).tolist()
        numbers.restart()
        window = self._window(marks)
        if law.discrete:
            posterior = self._curve("posterior", law, points := numbers.values_within(law, window))
        else:
            points, heights = numbers.traced(height, window, marks)
            posterior = Curve("posterior", "posterior", heights, numbers.masses(atoms))
        if is_costly(law):
            credible, kind = self._credible(share, lambda: highest_density(points, heights, float(share)))
        others = None if prior is None else self._optional("prior", lambda: self._beside(prior, posterior, points))
        label = f"{100 * float(share):.10g}% {kind}{_described(credible, window, is_costly(law))}"
        curves = [*(others or ()), posterior]
        return law_figure(Picture(self.name, points, curves, law.discrete, credible, label, self.notes), axes)

    def _landmarks(self) -> list[float]:
        """Points that span the posterior. Where quantiles are costly, finite moments are often closed forms."""
        if is_costly(self.law):
            moments = (
                outcome(
                    self.model, f"{query}({self.name})", digits=8, atol=NEGLIGIBLE, timeout=self.numbers.timeout / 4
                )
                for query in ("E", "SD")
            )
            mean, sd = (np.inf if moment.value is None else float(moment.value) for moment in moments)
            if np.isfinite([mean, sd]).all():
                return np.clip(mean + sd * np.linspace(-3.5, 3.5, 15), *self._support()).tolist()
        return self.numbers.landmarks(self.law)

    def _optional(self, what: str, compute: Callable[[], Any]) -> Any:
        """A part that the picture can do without: where it is refused, a note says why."""
        self.numbers.restart()
        renew()
        try:
            return compute()
        except ImproperPosteriorError:
            self.notes.append(f"No {what}: it is improper")
        except SymbayesError as error:
            self.notes.append(f"No {what}: {error}")
        finally:
            renew()
        return None

    def _credible(self, share: Rational, hpd: Callable[[], Any]) -> tuple[list[list[float]], str]:
        if (pieces := self._optional("HPD set", hpd)) is not None:
            return pieces, "HPD set"
        ends = self._optional("interval", lambda: self.numbers.quantiles(self.law, ((1 - share) / 2, (1 + share) / 2)))
        return [] if ends is None else [ends.tolist()], "equal-tailed interval"

    def _support(self) -> Window:
        return self.numbers(self.law.support.lower), self.numbers(self.law.support.upper)

    def _window(self, marks: list[float]) -> Window:
        if self.limits is not None:
            return self.limits[0], self.limits[1]
        (least, most), lower, upper = self._support(), min(marks), max(marks)
        margin = 0.08 * (upper - lower) or 1
        return max(lower - margin, min(least, lower)), min(upper + margin, max(most, upper))

    def _curve(self, role: str, law: Distribution, points: np.ndarray) -> Curve:
        if law.discrete and not law.on_integers and (listed := law.atoms()) is not None:
            masses = self.numbers.masses(listed)
            return Curve(role, role, np.array([masses.get(point, 0) for point in points]))
        height, atoms = split(law)
        return Curve(role, role, self.numbers.along(height, points), self.numbers.masses(atoms))

    def _prior(self) -> Distribution | Basic:
        """The prior law, or its kernel where it is improper."""
        try:
            law = self.model.prior().posterior(self.name)
            self.numbers(law.cdf(AT), 0)
        except ImproperPosteriorError:
            inference = self.model.inference
            for factor in inference.joint.factors:
                if factor.draw and factor.draw.nodes == (self.node,):
                    kernel = self.model.bound(factor.kernel.unconstrained().expression(inference.scope))
                    if free(kernel) <= {self.node}:
                        return replace(kernel, {self.node: AT})
            raise
        return law

    def _beside(self, prior: Distribution | Basic, posterior: Curve, points: np.ndarray) -> list[Curve]:
        """The prior, and the likelihood: posterior over prior, with every other unknown integrated out."""
        peak = visible_peak(points, posterior.heights, self.law.discrete)
        if isinstance(prior, Distribution):
            before = self._curve("prior", prior, points)
        else:
            # An improper kernel may have a pole at an end of its range, which is left undrawn.
            (least, most), heights = self._support(), np.full(len(points), np.nan)
            inner = ((least < points) & (points < most)) | (self.law.discrete & (least <= points) & (points <= most))
            heights[inner] = self.numbers.along(prior, points[inner])
            before = Curve("prior", "prior (improper, scaled)", heights * (0.3 * peak / np.nanmedian(heights)))
        with np.errstate(invalid="ignore"):
            ratio = posterior.heights / np.where(before.heights > 1e-90, before.heights, np.nan)
        if not (top := ratio[np.isfinite(ratio)].max(initial=0)):
            return [before]
        return [before, Curve("likelihood", "likelihood (scaled)", ratio * (peak / top))]


def _described(pieces: list[list[float]], window: Window, is_rough: bool) -> str:
    """The set, to the digits that the picture can resolve."""

    def shown(x: float) -> str:
        spare = np.log10(1 + min(abs(x) / (window[1] - window[0] or 1), 1e15))
        return f"{x:.{min(13, int(spare + 3.7) - is_rough)}g}"

    text = " ∪ ".join(f"{{{shown(low)}}}" if low == high else f"[{shown(low)}, {shown(high)}]" for low, high in pieces)
    return f"{' ≈' * is_rough} {text}" if len(text) < LONGEST_LABEL else ""
