"""Where inputs come from: ranges, narrowed by what an answer requires of its symbols."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
from sympy import Basic, Dummy, Tuple, oo

from symbayes.algebra import linear
from symbayes.errors import DomainError
from symbayes.oracle import Oracle
from symbayes.special import Element, Requirement, Where, free, nodes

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


def requirements_of(expression: Basic) -> list[Requirement]:
    """Those that hold wherever the answer has a value, rather than in one of its cases."""
    if isinstance(expression, Where):
        return list(expression.args[1:])
    return [rule for entry in expression for rule in requirements_of(entry)] if isinstance(expression, Tuple) else []


def legal_ranges(expression: Basic, requirements: Sequence[Requirement]) -> dict[str, Range]:
    """For each name, the range that its symbol and the requirements on it alone allow."""
    ranges: dict[str, Range] = {}
    for symbol in free(expression):
        lower = 0 if getattr(symbol, "is_nonnegative", None) else -math.inf
        upper = 0 if getattr(symbol, "is_nonpositive", None) else math.inf
        ranges[symbol.name] = ranges.get(symbol.name, Range()) & Range(lower, upper, bool(symbol.is_integer))
    for rule in requirements:
        if (found := _range_in(rule)) and found[0] in ranges:
            ranges[found[0]] &= found[1]
    return ranges


def _range_in(rule: Requirement) -> tuple[str, Range] | None:
    if rule.relation not in ("<", "<=", ">", ">=", "integer") or abs(rule.right) == oo or rule.left.is_Matrix:
        return None
    gap = rule.left - rule.right
    entries = [node for node in nodes(gap) if isinstance(node, Element) and node.base.is_symbol]
    whole = [entry for entry in entries if set(entry.indices) <= set(rule.bound_symbols)]
    subjects = whole if entries else list(free(gap))
    if len(subjects) != 1 or subjects[0].is_Matrix:
        return None
    line = linear(gap.xreplace({subjects[0]: (x := Dummy())}), x)
    if line is None or not all(part.is_Rational for part in line):
        return None
    name, end = (subjects[0].base if entries else subjects[0]).name, float(-line[0] / line[1])
    if rule.relation == "integer":
        return (name, Range(integer=True)) if line == (0, 1) else None
    return name, Range(lower=end) if (">" in rule.relation) == bool(line[1] > 0) else Range(upper=end)


class Space:
    """The inputs of an oracle. A name that the domain leaves out ranges over all that the model allows."""

    def __init__(self, oracle: Oracle, domain: Mapping[Any, Any] | None) -> None:
        if not hasattr(domain or {}, "items"):
            raise DomainError('a domain maps names to ranges, such as {"x": (0, 100)}')
        stated = {str(name): part for name, part in (domain or {}).items()}
        if strays := sorted(stated.keys() - set(oracle.names)):
            raise DomainError(f"the domain names {', '.join(strays)}, but the inputs are {', '.join(oracle.names)}")
        legal = legal_ranges(oracle.expression, requirements_of(oracle.expression))
        self.dtype = oracle.dtype
        self.axes: list[Range | Choice] = []
        for name in oracle.names:
            try:
                self.axes.append(_axis(stated.get(name, Range()), legal.get(name, Range()), name in oracle.sequences))
            except DomainError as error:
                raise DomainError(f"the domain of {name}: {error}") from None
        self._scalars = [k for k, axis in enumerate(self.axes) if isinstance(axis, Range) and axis.length is None]

    def draw(self, random: Random) -> tuple[Any, ...]:
        point = [axis.draw(random) for axis in self.axes]
        if len(self._scalars) > 1 and random.random() < 0.25:
            # Algorithms change regime where two arguments are close: x near the mean, a count near its total.
            one, other = random.sample(self._scalars, 2)
            point[one] = self.axes[one].near(point[other], random)
        return self._rounded(point)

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
        return self._rounded(moved)

    def _rounded(self, point: list[Any]) -> tuple[Any, ...]:
        if self.dtype == np.float64:
            return tuple(point)
        with np.errstate(over="ignore"):
            return tuple(self.dtype.type(value) if isinstance(value, float) else value for value in point)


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
