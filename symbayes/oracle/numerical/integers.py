"""A first look at a function on the integers: every value if they are few, else its tops, bottoms and tails."""

from bisect import insort
from itertools import pairwise
from math import inf, log
from typing import Any

import sympy
from flint import fmpq
from sympy import Product, Sum

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.loops import integer
from symbayes.oracle.numbers import HALF, OO, Infinite, Number
from symbayes.oracle.numerical.features import Search, witnesses
from symbayes.oracle.numerical.formulas import formula
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.oracle.numerical.landmarks import landmarks
from symbayes.oracle.numerical.segments import End, size
from symbayes.special import Element, free, nodes

ALL_SAMPLED, NEAR = 1024, 16
# Doublings of a tail: the least, where a far term is as cheap as a near one, and the most.
LEAST_DOUBLINGS, MOST_DOUBLINGS = 48, 400
SPARE_BITS = 24
WINDOW, MAX_SAMPLES = 12, 20_000
# Between the integers these say nothing of the terms.
DISCRETE = (sympy.sin, sympy.cos, sympy.tan, sympy.floor, sympy.ceiling, sympy.frac, sympy.Mod, Element)


def _has_extension(integrand: Integrand, k: int) -> bool:
    """Whether the terms are, but for their signs, the values of a function that is as smooth between the integers."""
    plan = integrand.plan
    moving = [node for node in nodes(plan.whole.expression) if plan.variable in free(node)]
    loops = [node for node in moving if isinstance(node, (Sum, Product)) and plan.variable in free(node.args[-1])]
    if loops or any(isinstance(node, DISCRETE) for node in moving):
        return False
    # Inside a factor, as in 1 + (−1)^k, a negative base makes even and odd terms two different sequences.
    for base in (factor.base if factor.is_Pow else factor for factor in sympy.Mul.make_args(plan.whole.expression)):
        if any(node.is_Pow and plan.variable in free(node.exp) for node in nodes(base)):
            try:
                integrand.evaluate(formula(base, plan.variable), k + HALF, integrand.engine.goal)
            except DomainError:
                return False
    return True


def _rank(x: Number) -> Any:
    return inf if x is OO else size(x) if x > 0 else -inf


class IntegerScan:
    """Samples of f, or of |f| unless `signed`, between which it is taken to be monotone."""

    def __init__(self, integrand: Integrand, lower: Number, upper: Number, signed: bool = False) -> None:
        self.integrand, self.engine, self.signed = integrand, integrand.engine, signed
        self.goal = self.engine.goal
        self.lower, self.upper = (float(x) if type(x) is Infinite else integer(self.engine, x) for x in (lower, upper))
        self.places: list[int] = []
        self.anchors: list[int] = []
        self.spent = {-1: True, 1: True}
        self._values: dict[int, Number] = {}
        self._levels: dict[int, Number] = {}
        if self.lower > self.upper:
            raise DomainError("a range of integers is empty")
        self.smooth = _has_extension(integrand, int(max(self.lower, min(self.upper - 1, 0))))
        integrand.needs_kinks = self.smooth and not integrand.plan.iterative
        if self.upper - self.lower < ALL_SAMPLED:
            self._add(*range(int(self.lower), int(self.upper) + 1))
        else:
            self._explore(lower, upper)

    def value(self, k: int) -> Number:
        if k not in self._values:
            self.engine.check()
            self._values[k] = self.integrand.evaluate(self.integrand.plan.whole, fmpq(k), self.goal)
        return self._values[k]

    def level(self, k: int) -> Number:
        return self.value(k) if self.signed else abs(self.value(k))

    def height(self, k: int) -> Any:
        """The size of a term, or of the largest of a few in a row where some may vanish."""
        values = [self.value(j) for j in range(k, k + (1 if self.smooth else WINDOW)) if j == k or j <= self.upper]
        return max(inf if type(value) is Infinite else size(value) for value in values)

    def _add(self, *places: int) -> None:
        for k in places:
            if self.lower <= k <= self.upper and k not in self._levels:
                self._levels[k] = self.level(k)
                insort(self.places, k)

    def _explore(self, lower: Number, upper: Number) -> None:
        plan = self.integrand.plan
        whole = plan.whole.expression
        ends, marks = landmarks(self.integrand, End(lower), End(upper), True)
        self.anchors = sorted({int(t.floor()) for t in (*marks, *(end.at for end in ends[1:-1]))})
        for component in plan.components:
            self.anchors += IntegerScan(self.integrand.component(component), lower, upper).turns(1)
        origins = [int(end) for end in (self.lower, self.upper) if abs(end) < inf] or [0]
        for origin in origins:
            self._add(*range(origin - NEAR, origin + NEAR + 1))
        for anchor in self.anchors:
            self._add(*range(anchor - 1, anchor + 3))
        # A loop whose length is the variable, or a sequence that it indexes, cannot be asked for far values.
        slow = plan.iterative or any(
            plan.variable in free(node.args[-1]) for node in nodes(whole) if isinstance(node, (Sum, Product, Element))
        )
        for origin in origins:
            for side in (-1, 1):
                self._follow(origin, side, 0 if slow else LEAST_DOUBLINGS)
        self._zoom()
        if self.signed and 0 < (top := max(self._levels.values(), key=_rank)) < OO:
            self.uncover(self.lower, self.upper, size(top) - self.goal // 2, inf)

    def uncover(self, first: Any, last: Any, floor: Any, widest: float) -> None:
        """Anchor each feature of a range that is higher than 2^floor and narrower than `widest`."""
        search = Search(self.integrand, self.integrand.plan.whole.expression, float(floor) * log(2), by_mass=False)
        cells = search.smooth_cells([float(first), float(last)], [], [], on_integers=True)
        found = witnesses(cells, (cells.weight != 0) & ((cells.high - cells.low)[0] < widest))
        anchors = [int(t.floor()) + step for t in found for step in (-1, 0, 1)]
        self.anchors += anchors
        self.include(anchors)

    def include(self, places: list[int]) -> None:
        """Sample these too, and close in on the turns that they show."""
        self._add(*places)
        self._zoom()

    def _follow(self, origin: int, side: int, least: int) -> None:
        end = self.upper if side > 0 else self.lower
        beyond = max((side * anchor for anchor in self.anchors), default=-inf)
        quiet, top = 0, max(map(self.height, self.places))
        for doubling in range(NEAR.bit_length(), MOST_DOUBLINGS if abs(end) == inf else 1 << 20):
            k = origin + side * (1 << doubling)
            if side * k > side * end:
                return
            before = self.height(origin + side * (1 << doubling - 1))
            self._add(k, *((k - side * (1 << doubling - 2), k + side) if doubling < 16 else ()))
            height = self.height(k)
            top = max(top, height)
            falling = height == -inf or (height - before < -1.1 and height - top + doubling < -self.goal - SPARE_BITS)
            quiet = quiet + 1 if falling else 0
            if abs(end) == inf and quiet > 1 and doubling >= least and side * k > beyond:
                return
        self.spent[side] = False

    def _zoom(self) -> None:
        """Close in on each top and bottom until its neighbours are adjacent."""
        while True:
            turning = set(self.turns(1)) | (set(self.turns(-1)) if self.signed else set())
            turning -= {k for k, end in ((self.places[0], self.lower), (self.places[-1], self.upper)) if k != end}
            gaps = [(a, b) for a, b in pairwise(self.places) if b - a > 1 and (a in turning or b in turning)]
            if not gaps or not (self.smooth or self.signed):
                return
            if len(self.places) > MAX_SAMPLES:
                raise PrecisionError("a function on the integers rises and falls too often to be searched")
            self._add(*((a + b) // 2 for a, b in gaps))

    def turns(self, direction: int) -> list[int]:
        """The tops (1) or the bottoms (−1). Of a level run that is one, both its ends count."""
        runs = [[self.places[0]]]
        for k in self.places[1:]:
            level, last = self._levels[k], self._levels[runs[-1][0]]
            if level > last or level < last:
                runs.append([])
            runs[-1].append(k)
        levels = [self._levels[run[0]] * direction for run in runs]
        return [
            k
            for index, run in enumerate(runs)
            if not any(other > levels[index] for other in levels[max(0, index - 1) : index + 2])
            for k in dict.fromkeys((run[0], run[-1]))
        ]
