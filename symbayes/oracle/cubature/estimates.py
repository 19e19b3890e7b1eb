"""An `Estimate` as a ball: the finest level's value, with an error from comparing levels."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Add, Basic, Tuple

from symbayes.errors import PrecisionError, UnsupportedError
from symbayes.oracle.cubature.arrays import Scope, Table
from symbayes.oracle.cubature.density import Density
from symbayes.oracle.cubature.grids import TooLarge
from symbayes.oracle.cubature.marginals import summary_of
from symbayes.oracle.cubature.nodes import ROUNDING, Nodes
from symbayes.oracle.cubature.scalars import scalar
from symbayes.oracle.cubature.summaries import Reading, Summary
from symbayes.special import Data
from symbayes.special.estimates import Integrand, Question

MOST_KEPT, MOST_EXTENSIONS = 2, 400
# Levels that differ by more than this have not begun to converge.
ROUGH, FINEST = 0.05, 1e-15
# Every level loses a thinning ridge at much the same place. What follows is taken as this many times the last of it.
BEYOND_NEEDLES = 20
_KEPT: OrderedDict[Any, Kept] = OrderedDict()


def floats(value: Any) -> Any:
    """A value of the exact program, for a `Scope`."""
    if type(value) is Data:
        if "floats" not in value.statistics:
            value.statistics["floats"] = Table(value.array.astype(float)[..., None], value.array.ndim)
        return value.statistics["floats"]
    if isinstance(value, (list, Tuple)) or hasattr(value, "tolist"):
        array = np.array(value.tolist() if hasattr(value, "tolist") else value, dtype=object).astype(float)
        return Table(array[..., None], array.ndim)
    return np.float64(float(value.mid() if hasattr(value, "mid") else value))


class Kept:
    """A density, with its nodes once they are needed."""

    def __init__(self, integrand: Integrand, constants: dict[Basic, Any]) -> None:
        with np.errstate(all="ignore"):
            self.density = Density(integrand, constants)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.density)


def kept(integrand: Integrand, constants: dict[Basic, Any]) -> Kept:
    """The latest few are kept, so that separate evaluations share their nodes."""
    own = {name: constants[name] for name in sorted(integrand.constants, key=lambda symbol: symbol.name)}
    key = integrand, *(v.array.tobytes() if type(v) is Table else v for v in own.values())
    if (found := _KEPT.pop(key, None)) is None:
        while len(_KEPT) >= MOST_KEPT:
            _KEPT.popitem(last=False)
        found = Kept(integrand, own)
    _KEPT[key] = found
    return found


def density_of(integrand: Integrand, values: Mapping[str, Any]) -> Density:
    """An `UnsupportedError` where no grid can serve."""
    return kept(integrand, {name: floats(values[name.name]) for name in integrand.constants}).density


class Estimator:
    """`value` and `error`, which `improve` makes better."""

    def __init__(self, question: Question, values: list[Any], tolerance: float) -> None:
        constants = dict(zip(question.constants, map(floats, values), strict=True))
        self.tolerance, self.value, self.error, self.is_spent = tolerance, 0.0, np.inf, False
        with np.errstate(all="ignore"):
            self.nodes = kept(question.integrand, constants).nodes
            root, quantities = Scope(constants), list(map(scalar, question.quantities))
            try:
                self.summaries = [summary_of(question.kind, self.nodes, root, quantities)]
            except UnsupportedError:
                if question.kind != "E" or not quantities[0].is_Add:
                    raise
                self.summaries = [summary_of("E", self.nodes, root, [term]) for term in Add.make_args(quantities[0])]
            try:
                self._measure()
                while self.error == np.inf:
                    self.nodes.refine()
                    self._measure()
            except TooLarge:
                raise PrecisionError(
                    f"the density of {self.nodes.density.names} has tails too heavy, or peaks too unlike, for a grid "
                    "within the limit on nodes; the integral may diverge"
                ) from None

    @property
    def next_work(self) -> float:
        return self.nodes.next_work * (1 if self.is_coarse else 0.5)

    def improve(self) -> None:
        """Sets `is_spent` once no more can be done."""
        before = self.value, self.error
        with np.errstate(all="ignore"):
            try:
                if not self.is_coarse:
                    self.tolerance = max(self.tolerance / 100, FINEST)
                elif self.measured is self.nodes.tiers[-1]:
                    self.nodes.refine()
                self._measure()
            except TooLarge:
                self.is_spent = True
        if self.is_coarse and self.error > before[1] / 2:
            self.tolerance = max(self.tolerance / 10, FINEST)
        if self.error == np.inf:
            self.value, self.error = before

    def _read(self, summary: Summary, back: int) -> Reading:
        """From so many levels back, grown until what lies beyond it does not matter to this summary."""
        # Levels that cut a step alike would agree on its bias.
        tier, summary.bandwidth = self.nodes.tiers[-1 - back], self.nodes.tiers[-1].bandwidth * 0.8**back
        if summary.is_stepped:
            # A density or a mode magnifies what the rim leaves out.
            while tier.extend(np.ones(len(tier.weights)), max(self.tolerance / 300, FINEST) * tier.weights.sum()):
                pass
        for _ in range(MOST_EXTENSIONS):
            reading = summary(tier)
            if not np.isfinite(reading.value):
                raise PrecisionError("the quantity has no finite value at some nodes of the grid")
            scale = abs(tier.weights) @ reading.influence + ROUNDING * reading.size * tier.weights.sum()
            if summary.is_stepped or not tier.extend(reading.influence, self.tolerance * scale):
                return reading
        raise TooLarge

    def _measure(self) -> None:
        nodes = self.nodes
        nodes.require(self.tolerance)
        readings = [[self._read(summary, 0)] for summary in self.summaries]
        self.measured = tier = nodes.tiers[-1]
        try:
            for summary, own in zip(self.summaries, readings, strict=True):
                own += [self._read(summary, 1), self._read(summary, 2)]
        except UnsupportedError:
            # A coarse level may show ripples in a density that has one peak. A further level leaves it behind.
            self.error, self.is_coarse = np.inf, True
            return
        last, earlier, *first = nodes.differences()
        # Two levels may agree by chance. So none is taken to gain much more than the one before it did.
        last = max(last, earlier * min(earlier / first[0], 1) ** 2 / 4 if first and first[0] > 0 else earlier / 1000)
        ratio = min(last / earlier, 1) if earlier > 0 else 1
        total, parts, value = tier.weights.sum(), np.zeros(3), 0.0
        for summary, (fine, middle, coarse) in zip(self.summaries, readings, strict=True):
            spread = np.sqrt(abs(tier.weights @ fine.influence**2) / total)
            steps = abs(fine.value - middle.value), abs(middle.value - coarse.value)
            slowest = max(ratio, nodes.density.has_kinks, summary.is_stepped * (1 if nodes.peaks[1:] else 0.3))
            # The panel's pace says little about a quantity that moves far more than the panel does.
            slowest = max(slowest, 0.3 * (steps[1] > 100 * spread * earlier))
            change = max(
                steps[0], steps[1] * slowest, spread * (max(last, earlier) if nodes.density.has_kinks else last) / 3
            )
            lost = tier.doubts @ fine.influence / total + 3 * spread * nodes.inner_error
            lost += fine.inner * nodes.moment_error
            rounding = spread * nodes.noise + fine.size * (4 * ROUNDING + nodes.density.rounding)
            # The slower the levels converge, the more of the error is still to come.
            margin = min(1 + 25 * max(slowest, steps[0] / steps[1] if steps[1] else 1), 6)
            hidden = 0 if summary.is_stepped else BEYOND_NEEDLES * (tier.needles @ fine.influence) / total
            parts += max(change * margin, spread * fine.residue, hidden), lost, rounding
            value += fine.value
        self.value, self.error = value, parts.sum() if last < ROUGH else np.inf
        self.is_coarse = parts[0] > 10 * parts[1] or (parts[0] > parts[1] and self.tolerance <= FINEST)
        self.is_spent = parts[0] + parts[1] < 3 * parts[2] or (not self.is_coarse and self.tolerance <= FINEST)
