"""Where inputs come from: ranges, narrowed by what an answer requires of its symbols."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
from sympy import Basic

from symbayes.errors import DomainError
from symbayes.oracle import Oracle
from symbayes.oracle.program import plate_sizes
from symbayes.special import Requirement, free
from symbayes.testing.constraints import Line, bound_of, counts_of, line_of, requirements_of, steps_of, support_of

# The magnitudes that a range reaches where it ends at 0 or has no end.
SMALLEST, LARGEST, LARGEST_INTEGER = 1e-20, 1e13, 10**6


@dataclass(frozen=True)
class Range:
    """The numbers between two ends, inclusive. With a `length`, sequences of that many of them."""

    lower: float = -math.inf
    upper: float = math.inf
    integer: bool = False
    length: int | None = None

    def __post_init__(self) -> None:
        if not self.lower <= self.upper or (self.integer and np.ceil(self.lower) > self.upper):
            raise DomainError(
                f"there is no {'integer' if self.integer else 'number'} from {self.lower} to {self.upper}"
            )

    def __and__(self, other: "Range") -> "Range":
        lower, upper = max(self.lower, other.lower), min(self.upper, other.upper)
        return Range(lower, upper, self.integer or other.integer, self.length)

    @property
    def ends(self) -> tuple[float, float]:
        """Finite stand-ins for the ends."""
        reach = LARGEST_INTEGER if self.integer else LARGEST
        lower = self.lower if self.lower > -math.inf else min(-reach, self.upper * 1e3)
        upper = self.upper if self.upper < math.inf else max(reach, self.lower * 1e3)
        return (math.ceil(lower), math.floor(upper)) if self.integer else (lower, upper)

    def clip(self, x: float) -> float:
        lower, upper = self.ends
        inside = min(max(x, lower), upper)
        return round(inside) if self.integer else float(inside)

    def draw(self, random: Random) -> Any:
        if self.length is None:
            return self._number(random)
        return [self._number(random) for _ in range(self.length)]

    def _number(self, random: Random) -> float:
        """Mostly log-spaced; else an edge, a point that closes in on an end, or a uniform one."""
        (lower, upper), chance = self.ends, random.random()
        if chance < 0.12:
            return self.clip(random.choice((lower, upper, lower, upper, 0, 1, -1, 0.5)))
        if chance < 0.4:
            share = 10 ** random.uniform(-16, 0) if chance < 0.25 else random.random()
            start, end = random.sample((lower, upper), 2)
            return self.clip(start * (1 - share) + end * share)
        sign = random.choice([sign for sign, end in ((1, upper), (-1, -lower)) if end > 0] or [1])
        least, most = sorted((max(sign * lower, 0), max(sign * upper, 0)))
        if most == 0:
            return self.clip(0)
        least = least or (0.5 if self.integer else min(SMALLEST, most * 1e-6))
        if chance < 0.6 and least < 100 and most > 0.01:
            least, most = max(least, 0.01), min(most, 100)  # where most real inputs lie
        return self.clip(sign * math.exp(random.uniform(math.log(least), math.log(most))))

    def near(self, value: Any, random: Random) -> Any:
        """A step of any size from a value, from one ulp up to a factor of several."""
        if isinstance(value, list):
            return [self.near(entry, random) if random.random() < 0.5 else entry for entry in value]
        size = 10 ** random.uniform(*random.choice(((-16, -4), (-4, -1), (-1, 0.5)))) * random.choice((-1, 1))
        step = value * math.expm1(size) if value else size
        return self.clip(value + (math.copysign(max(abs(step), 1), step) if self.integer else step))


@dataclass(frozen=True)
class Choice:
    values: Sequence[Any]

    def draw(self, random: Random) -> Any:
        return random.choice(self.values)

    def near(self, value: Any, random: Random) -> Any:
        return self.draw(random)


def legal_ranges(expression: Basic, requirements: Sequence[Requirement]) -> dict[str, Range]:
    """For each name, the range that its symbol, its use and the requirements on it alone allow."""
    ranges = {name: Range(integer=True) for name in counts_of(expression)}
    for symbol in free(expression):
        lower = 0 if getattr(symbol, "is_nonnegative", None) else -math.inf
        upper = 0 if getattr(symbol, "is_nonpositive", None) else math.inf
        ranges[symbol.name] = ranges.get(symbol.name, Range()) & Range(lower, upper, bool(symbol.is_integer))
    for rule in requirements:
        line = line_of(rule.left) if rule.relation == "integer" else bound_of(rule)
        if line is None or len(line.slopes) > 1 or not line.slopes.keys() <= ranges.keys():
            continue
        ((name, slope),) = line.slopes.items()
        end = float(-line.constant / slope)
        if rule.relation != "integer":
            ranges[name] &= Range(lower=end) if slope > 0 else Range(upper=end)
        elif (1 / slope).is_Integer and end.is_integer():
            ranges[name] &= Range(integer=True)
    return ranges


class Space:
    """The inputs of an oracle. A name that the domain leaves out ranges over all that the model allows."""

    def __init__(self, oracle: Oracle, domain: Mapping[Any, Any] | None) -> None:
        if not hasattr(domain or {}, "items"):
            raise DomainError('a domain maps names to ranges, such as {"x": (0, 100)}')
        stated = {str(name): part for name, part in (domain or {}).items()}
        if strays := sorted(stated.keys() - set(oracle.names)):
            raise DomainError(f"the domain names {', '.join(strays)}, but the inputs are {', '.join(oracle.names)}")
        alone = [[name] for name in stated]
        # A stated range may reach past the ends of a support, but k stays within n.
        support = [rule for rule in support_of(oracle.expression) if [s.name for s in free(rule)] not in alone]
        rules = [*requirements_of(oracle.expression), *support]
        legal = legal_ranges(oracle.expression, rules)
        self.names, self.dtype = list(oracle.names), oracle.dtype
        self._bounds = [line for line in map(bound_of, rules) if line and self._ties(line) and len(line.slopes) > 1]
        counts = {name for name, part in legal.items() if part.integer}
        self._steps = [line for line in steps_of(oracle.expression) if self._ties(line) and line.slopes.keys() - counts]
        for size, sources in plate_sizes(oracle.expression).items():
            for name, axis in sources:
                if size in self.names and name in stated:
                    shape = (stated[name].length,) if isinstance(stated[name], Range) else np.shape(stated[name])
                    stated.setdefault(size, shape[axis - 1] if axis <= len(shape) else 1)
        self.axes: list[Range | Choice] = []
        for name in oracle.names:
            try:
                self.axes.append(_axis(stated.get(name, Range()), legal.get(name, Range()), name in oracle.sequences))
            except DomainError as error:
                raise DomainError(f"the domain of {name}: {error}") from None
        self._scalars = [k for k, axis in enumerate(self.axes) if isinstance(axis, Range) and axis.length is None]

    def _ties(self, line: Line) -> bool:
        return line.slopes.keys() <= set(self.names)

    def draw(self, random: Random) -> tuple[Any, ...]:
        point = [axis.draw(random) for axis in self.axes]
        if len(self._scalars) > 1 and random.random() < 0.4:
            # Algorithms change regime, and laws have their mass, where x is near another argument, or n·p, or a/b.
            one, other, *rest = random.sample(self._scalars, len(self._scalars))
            scale = point[rest[0]] if rest and point[rest[0]] else 1
            point[one] = self.axes[one].near(point[other] * random.choice((1, scale, 1 / scale)), random)
        return self._settled(point, random)

    def near(self, point: Sequence[Any], random: Random) -> tuple[Any, ...]:
        moved = list(point)
        if len(self._scalars) > 1 and random.random() < 0.25:
            factor = math.exp(random.gauss(0, 1) * 10 ** random.uniform(-3, 0))
            for place in self._scalars:
                moved[place] = self.axes[place].clip(float(point[place]) * factor)  # type: ignore[union-attr]
        else:
            for place in random.sample(range(len(moved)), random.randint(1, min(2, len(moved)))):
                value = point[place]
                moved[place] = self.axes[place].near(float(value) if isinstance(value, np.floating) else value, random)
        return self._settled(moved, random)

    def _settled(self, point: list[Any], random: Random) -> tuple[Any, ...]:
        """Within the bounds that tie inputs together, on a jump half of the time, and in the oracle's type."""
        for line in self._bounds:
            for name in random.sample(list(line.slopes), len(line.slopes)):
                place, slope = self.names.index(name), float(line.slopes[name])
                if self._height(line, point) < 0 and isinstance(axis := self.axes[place], Range):
                    end = float(-self._height(line, point, name) / slope)
                    with suppress(DomainError):  # this input has no room, but another may
                        point[place] = (axis & (Range(lower=end) if slope > 0 else Range(upper=end))).draw(random)
        for line in self._steps if self._steps and random.random() < 0.5 else ():
            for name, slope in line.slopes.items():
                if (place := self.names.index(name)) in self._scalars:
                    whole = round(point[place] * float(slope) + float(line.constant))
                    point[place] = self.axes[place].clip(float((whole - line.constant) / slope))  # type: ignore[union-attr]
        if self.dtype == np.float64:
            return tuple(point)
        with np.errstate(over="ignore"):
            return tuple(self.dtype.type(value) if isinstance(value, float) else value for value in point)

    def _height(self, line: Line, point: list[Any], without: str = "") -> Any:
        """The least value of the line over the entries of the sequences in it."""
        terms = (
            np.min(float(slope) * np.asarray(point[self.names.index(name)], dtype=float), initial=np.inf)
            for name, slope in line.slopes.items()
            if name != without
        )
        return float(line.constant) + sum(terms)


def _axis(part: Any, legal: Range, is_sequence: bool) -> Range | Choice:
    if isinstance(part, tuple):
        if len(part) != 2:
            raise DomainError("a tuple is (lower, upper); write a list to choose among values")
        part = Range(float(part[0]), float(part[1]))
    if isinstance(part, Range):
        if is_sequence and part.length is None:
            raise DomainError("it is a sequence: give its values, or Range(lower, upper, length=...)")
        return replace(part, length=part.length if is_sequence else None) & legal
    values = [part] if is_sequence or not np.ndim(part) else np.asarray(part, dtype=object).tolist()
    if not values:
        raise DomainError("the list of values is empty")
    return Choice(values)
