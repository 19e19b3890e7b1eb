"""A seeded search for the input at which a function is least accurate."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from os import PathLike
from typing import Any

import mpmath
import numpy as np

from symbayes.errors import SymbayesError
from symbayes.oracle import Oracle
from symbayes.oracle.options import positive_count, seeded
from symbayes.testing.accuracy import (
    UNDEFINED,
    Measurement,
    Point,
    flattened,
    in_ulps,
    measured,
    require_subjects,
    truth,
)
from symbayes.testing.domains import Space
from symbayes.testing.parallel import Progress, Workers, reporter

ROUNDS, LEADERS = 10, 8
NUDGE, NUDGED_DIGITS = Fraction(1, 1 << 70), 34
# An error within this factor of the condition number is what rounding the inputs alone could cause.
STABLE_FACTOR = 16


@dataclass(frozen=True, repr=False)
class Audit:
    measurements: list[Measurement]
    """Every legal point tried, the worst first."""
    condition: float
    """Σ |x ∂f/∂x| / |f| at the worst point, over the float inputs in which f does not jump. NaN if unknown."""
    unexplained: tuple[Measurement, float] | None
    """The worst point whose error is more than its condition number explains, and that number."""
    undefined: int
    """Points outside the model's domain, which are left out."""
    undecided: int
    """Points at which the oracle gave no digits, which are left out."""
    seed: int

    @property
    def worst(self) -> Measurement:
        return self.measurements[0]

    @property
    def verdict(self) -> str:
        if self.worst.ulps <= STABLE_FACTOR:
            return "accurate"
        if self.unexplained is None:
            return "ill-conditioned problem"
        return "inaccurate" if math.isnan(self.unexplained[1]) else "unstable algorithm"

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """The error against each input, as a Matplotlib figure.

        >>> oracle = sb.Oracle(sb.Model("y ~ Exponential(rate=r)").query("E(y)"), ["r"])
        >>> figure = audit(lambda r: 1 / r, oracle, {"r": (1, 2)}, samples=40).plot()
        """
        from symbayes.render.plots import error_figure, saved

        return saved(
            error_figure([one.inputs for one in self.measurements], list(map(in_ulps, self.measurements))), path
        )

    def __repr__(self) -> str:
        errors = [one.ulps for one in self.measurements]
        finite = next((one for one in self.measurements if one.ulps < math.inf), None)
        lines = [
            f"{len(errors)} points (seed {self.seed}); {self.undefined} more undefined, {self.undecided} undecided",
            f"median error {errors[len(errors) // 2]:.3g} ulps; {errors.count(math.inf)} errors are infinite",
            f"worst: {self.worst}",
            f"condition number {self.condition:.3g}",
        ]
        if self.unexplained and self.unexplained[0] is not self.worst:
            lines += [f"worst unexplained: {self.unexplained[0]}", f"condition number {self.unexplained[1]:.3g}"]
        lines[-1] += f": {self.verdict}"
        return "\n".join(lines + ([f"worst finite: {finite}"] if finite and finite is not self.worst else []))


def audit(
    function: Callable[..., Any],
    oracle: Oracle,
    domain: Mapping[Any, Any] | None = None,
    *,
    samples: int = 2000,
    seed: int = 0,
    vectorised: bool = False,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Try `samples` points: half spread over the domain, and half close to the worst so far.

    The domain maps a name to `(lower, upper)`, a `Range`, a list of values or one value. A `vectorised` function is
    called with arrays, once for each of the 11 rounds of the search.

    >>> import math
    >>> oracle = sb.Oracle(sb.Model("y ~ Exponential(rate=1)").query("cdf(y, x)"), ["x"])
    >>> audit(lambda x: 1 - math.exp(-x), oracle, {"x": (0, 1)}, samples=40).verdict
    'unstable algorithm'
    """
    require_subjects(function, oracle)
    samples = positive_count(samples, "samples")
    space, random = Space(oracle, domain), seeded(seed)
    truths: dict[str, Any] = {}
    found: list[Measurement] = []
    each_round = samples // (2 * ROUNDS) if oracle.names else 0
    tried = 0
    report = reporter(progress)
    with Workers(executor, lambda done, _: report(tried + done, samples)) as workers:
        for count in (samples - ROUNDS * each_round, *[each_round] * ROUNDS):
            leaders = [tuple(one.inputs.values()) for one in found if one.ulps < math.inf][:LEADERS]
            drawn = (
                space.near(random.choice(leaders), random) if leaders else space.draw(random) for _ in range(count)
            )
            fresh = {key: point for point in drawn if (key := repr(point)) not in truths}
            truths.update(zip(fresh, workers.map(partial(truth, oracle), list(fresh.values())), strict=True))
            legal = {key: point for key, point in fresh.items() if not isinstance(truths[key], SymbayesError)}
            calls = measured(function, oracle, list(legal.values()), [truths[key] for key in legal], vectorised)
            found += [max(call, key=in_ulps) for call in calls]
            found.sort(key=in_ulps, reverse=True)
            tried += count
            workers.progress(0, count)
    if not found:
        reason = next(iter(truths.values()))
        raise type(reason)(f"none of the {len(truths)} points tried has a true value: {reason}")
    undefined = sum(isinstance(true, UNDEFINED) for true in truths.values())

    def condition_at(one: Measurement, enough: float = math.inf) -> float:
        point = tuple(one.inputs.values())
        output = next(k for k, entry in enumerate(flattened(truths[repr(point)])) if entry is one.true)
        return condition_number(oracle, point, output, enough)

    # A hard point with a large error must not hide an easy one with a smaller error.
    suspects = ((one, condition_at(one, one.ulps / STABLE_FACTOR)) for one in found if one.ulps > STABLE_FACTOR)
    unexplained = next((pair for pair in suspects if not pair[0].ulps <= STABLE_FACTOR * pair[1] < math.inf), None)
    return Audit(found, condition_at(found[0]), unexplained, undefined, len(truths) - len(found) - undefined, seed)


def condition_number(oracle: Oracle, point: Point, output: int = 0, enough: float = math.inf) -> float:
    """By differences at high precision, from the other side at the edge of the domain. It stops at `enough`."""
    centre = truth(oracle, point, NUDGED_DIGITS)
    if isinstance(centre, SymbayesError) or not mpmath.isnormal(value := flattened(centre)[output]):
        return math.nan

    def slope(place: int, index: tuple[int, ...], step: Fraction) -> float | None:
        entries = np.array(point[place], dtype=object)
        entries[index] = Fraction(float(entries[index])) * (1 + step)
        moved = truth(oracle, (*point[:place], entries.tolist(), *point[place + 1 :]), NUDGED_DIGITS)
        return (
            None if isinstance(moved, SymbayesError) else float(abs((flattened(moved)[output] - value) / value / step))
        )

    total = 0.0
    for place, argument in enumerate(point):
        for index, entry in np.ndenumerate(np.array(argument, dtype=object)):
            if total >= enough or not isinstance(entry, (float, np.floating)) or not 0 < abs(float(entry)) < math.inf:
                continue
            for step in (NUDGE, -NUDGE):
                if (near := slope(place, index, step)) is not None:
                    # Across a jump the difference does not grow with the step.
                    total += near if near < 2 * (slope(place, index, 16 * step) or 0) else 0
                    break
    return total
