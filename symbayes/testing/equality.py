"""Whether a user's own formula equals an answer, by comparing them at random legal values."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from random import Random
from typing import Any

import mpmath
import numpy as np
import sympy
from sympy import Basic, S

from symbayes.algebra import linear
from symbayes.errors import DomainError, PrecisionError, UnsupportedError
from symbayes.model import Graph, Layout, read_expression
from symbayes.oracle import evaluate
from symbayes.oracle.inputs import as_expression
from symbayes.oracle.options import positive_count, seeded
from symbayes.oracle.program import plate_sizes, symbols_by_name
from symbayes.special import Element, Length, Member, Requirement, Root, Where, conditions, free, nodes, replace
from symbayes.testing.accuracy import UNDEFINED, flattened
from symbayes.testing.constraints import counts_of, steps_of, support_of
from symbayes.testing.domains import Range, legal_ranges

DIGITS, NEGLIGIBLE = 30, "1e-200"
EXACT_TOLERANCE, FLOAT_TOLERANCE = 1e-27, 1e-9
LONGEST_SEQUENCE, REPAIRS, ATTEMPTS_A_POINT = 5, 60, 10
# How far values are drawn from 0. A right formula in floats may overflow or cancel at the far ones.
REACHES, FAR = (1, 3, 3, 10, 10, 30, 300), (3000, 100_000)


@dataclass(frozen=True, repr=False)
class Comparison:
    """True if the two agree at every point tried. Otherwise it holds a point at which they differ."""

    points: int
    counterexample: dict[str, Any] | None = None
    """Exact values, as integers and text."""
    mine: Any = field(default=None, compare=False)
    answer: Any = field(default=None, compare=False)

    def __bool__(self) -> bool:
        return self.counterexample is None

    def __repr__(self) -> str:
        if self:
            return f"the same at {self.points} random legal points"
        mine = f"undefined ({self.mine})" if isinstance(self.mine, Exception) else self.mine
        return f"different at {self.counterexample}:\n  mine   {mine}\n  answer {self.answer}"


def compare(mine: Any, answer: Basic, points: int, seed: int) -> Comparison:
    points = positive_count(points, "points")
    is_function = callable(mine) and not isinstance(mine, Basic)
    formula = S.Zero if is_function else _in_names_of(answer, mine)
    rounds = is_function or formula.has(sympy.Float) or answer.has(sympy.Float)
    value_of = _caller(mine, answer) if is_function else lambda point: _value(formula, point)
    sampler, agreed = Sampler(answer, formula, seeded(seed), REACHES + FAR * (not rounds)), 0
    reason: Exception | str = "its conditions were never met"
    wanted = points if sampler.symbols else 1
    for _ in range(wanted * ATTEMPTS_A_POINT):
        if (point := sampler.legal_point()) is None:
            continue
        try:
            expected = _value(answer, point)
        except (*UNDEFINED, PrecisionError) as error:
            reason = error
            continue
        try:
            got = value_of(point)
        except (*UNDEFINED, ArithmeticError, ValueError) as error:
            got = error
        if isinstance(got, Exception) or not _close(got, expected, FLOAT_TOLERANCE if rounds else EXACT_TOLERANCE):
            return Comparison(agreed + 1, {name: _shown(value) for name, value in point.items()}, got, expected)
        if (agreed := agreed + 1) == wanted:
            return Comparison(agreed)
    raise UnsupportedError(f"only {agreed} points were found at which the answer has a value: {reason}")


def _value(expression: Basic, point: dict[str, Any]) -> Any:
    return evaluate(expression, point, digits=DIGITS, atol=NEGLIGIBLE)


def _close(got: Any, expected: Any, tolerance: float) -> bool:
    ours, theirs = flattened(got), flattened(expected)
    if not all(hasattr(entry, "__float__") for entry in ours):
        return False
    with mpmath.workdps(DIGITS + 10):
        pairs = [
            [mpmath.mpf(getattr(x, "_mpf_", None) or float(x)) for x in pair]
            for pair in zip(ours, theirs, strict=False)
        ]
        return len(ours) == len(theirs) and all(
            x == y or (mpmath.isfinite(y) and abs(x - y) <= tolerance * abs(y) + 1e-199) for x, y in pairs
        )


def _shown(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_shown, value))
    return int(value) if value.denominator == 1 else str(value)


def _in_names_of(answer: Basic, mine: Any) -> Basic:
    """The formula in the answer's own symbols, so that it assumes no more than the answer does."""
    symbols = {name: group[0] for name, group in symbols_by_name(answer).items()}
    if isinstance(mine, str):
        layouts = {name: Layout(tuple(sizes)) for name, sizes in _shapes(answer).items()}
        layouts |= {name: Layout(shape=symbol.shape) for name, symbol in symbols.items() if symbol.is_Matrix}
        return read_expression(Graph(symbols, (), layouts=layouts), mine)
    formula = as_expression(mine)
    return replace(
        formula, {s: own for s in free(formula) if s.is_Symbol and (own := symbols.get(s.name, s)).is_Symbol}
    )


def _caller(function: Callable[..., Any], answer: Basic) -> Callable[[dict[str, Any]], Any]:
    parameters = inspect.signature(function).parameters.values()
    known = symbols_by_name(answer)
    needed = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    if strays := [name for name in needed if name not in known]:
        raise DomainError(f"the function takes {', '.join(strays)}, but the answer has {', '.join(known)}")
    names = (
        list(known)
        if any(p.kind is p.VAR_KEYWORD for p in parameters)
        else [p.name for p in parameters if p.name in known]
    )

    counts = counts_of(answer)

    def plain(value: Any, name: str) -> Any:
        array = np.array(value, dtype=int if known[name][0].is_integer or name in counts else float)
        return array if array.ndim else array.item()

    return lambda point: function(**{name: plain(point[name], name) for name in names})


def _shapes(expression: Basic) -> dict[str, list[Basic]]:
    """The size along each axis of each sequence and matrix. Where nothing fixes one, it is its own `Length`."""
    found: dict[str, dict[int, Basic]] = {}
    for node in nodes(expression):
        if isinstance(node, sympy.MatrixSymbol):
            found.setdefault(node.name, {}).update(enumerate(node.shape[:1] if node.shape[1] == 1 else node.shape))
        elif (
            isinstance(node, (Element, Length, Member, sympy.Indexed))
            and not node.args[0].is_Matrix
            and hasattr(base := node.args[0], "name")
        ):
            axes = found.setdefault(base.name, {})
            rank = int(node.args[1]) if isinstance(node, Length) else len(node.indices)
            for axis in range(rank):
                axes.setdefault(axis, Length(sympy.Symbol(base.name), axis + 1))
            if isinstance(node, Member):
                axes.update(enumerate(node.shape[:1] if node.shape[1] == 1 else node.shape, rank))
    for rule in nodes(expression):
        if isinstance(rule, Requirement) and rule.relation == "==":
            for length, size in ((rule.left, rule.right), (rule.right, rule.left)):
                if isinstance(length, Length) and not size.has(Length) and hasattr(length.args[0], "name"):
                    found[length.args[0].name][int(length.args[1]) - 1] = size
    return {name: [axes[axis] for axis in sorted(axes)] for name, axes in found.items()}


class Sampler:
    """Draws small exact values, then redraws or repairs whatever breaks a condition."""

    def __init__(self, answer: Basic, formula: Basic, random: Random, reaches: tuple[int, ...]) -> None:
        both = Basic(answer, formula)
        self.random, self.symbols = random, symbols_by_name(both)
        own = free(answer)
        self.rules = [rule for rule in conditions(answer) if free(rule) <= own and not rule.has(sympy.Integral)]
        self.rules += support_of(answer)
        self.ranges, self.shapes = legal_ranges(formula, ()) | legal_ranges(answer, self.rules), _shapes(both)
        self.steps = {name: (line.constant, slope) for line in steps_of(answer) for name, slope in line.slopes.items()}
        # The length of a loop sets the cost of a point.
        limits = (node.args[1:] for node in nodes(both) if isinstance(node, (sympy.Sum, sympy.Product, Root)))
        self.reaches = REACHES if any(limits) else reaches
        self.sizes = {
            symbol.name
            for shape in self.shapes.values()
            for size in shape
            if not size.has(Length)
            for symbol in free(size)
        }
        self.sizes.update(plate_sizes(both))
        indices = (index for node in nodes(both) if isinstance(node, (Element, Member)) for index in node.indices)
        self.shortest = max((int(index) for index in indices if index.is_Integer), default=1)

    def legal_point(self) -> dict[str, Any] | None:
        point: dict[str, Any] = {}
        self._length = self.shortest + self.random.randrange(LONGEST_SEQUENCE)
        for name in sorted(self.symbols, key=lambda name: name in self.shapes):
            point[name] = self._draw(name, point)
        for _ in range(REPAIRS):
            broken = next((rule for rule in self.rules if not _meets(rule, point)), None)
            if broken is None:
                return point
            if not self._repair(broken, point):
                return None
        return None

    def _draw(self, name: str, point: dict[str, Any]) -> Any:
        legal = self.ranges[name]
        if name in self.sizes:
            return Fraction(int(legal.clip(max(legal.lower, self.shortest) + self.random.randrange(LONGEST_SEQUENCE))))
        shape = [
            self._length if size.has(Length) else max(0, int(evaluate(size, point)))
            for size in self.shapes.get(name, ())
        ]
        if name in self.steps and not shape and not legal.integer and self.random.random() < 0.5:
            constant, slope = (Fraction(str(part)) for part in self.steps[name])
            return (round(self._number(legal) * slope) - constant) / slope
        return np.array([self._number(legal) for _ in range(int(np.prod(shape)))], dtype=object).reshape(shape).tolist()

    def _number(self, legal: Range) -> Fraction:
        """Mostly within a few units of zero or of an end, and now and then far out."""
        random, lower, upper = self.random, legal.lower, legal.upper
        reach = random.choice(self.reaches)
        step = Fraction(random.randint(0, reach)) if legal.integer else Fraction(random.randint(1, 1000 * reach), 1000)
        if legal.integer and random.random() < 0.1:
            inside = Fraction(legal.clip(0))
        elif np.isfinite(lower) and np.isfinite(upper):
            inside = Fraction(lower) + (Fraction(upper) - Fraction(lower)) * Fraction(random.randint(1, 999), 1000)
        elif np.isfinite(lower) or np.isfinite(upper):
            inside = Fraction(lower) + step if np.isfinite(lower) else Fraction(upper) - step
        else:
            inside = step * random.choice((-1, 1))
        return Fraction(round(inside)) if legal.integer else inside.limit_denominator(10**30)

    def _repair(self, rule: Requirement, point: dict[str, Any]) -> bool:
        names = sorted(symbol.name for symbol in free(rule))
        loose = [name for name in names if name not in self.sizes]
        if not loose:
            return False
        name = self.random.choice(loose)
        table = np.array(point[name], dtype=object)
        if (
            rule.relation in ("symmetric", "positive definite")
            and table.ndim > 1
            and table.shape[-1] == table.shape[-2]
        ):
            square = (
                table @ np.swapaxes(table, -1, -2)
                if rule.relation != "symmetric"
                else table + np.swapaxes(table, -1, -2)
            )
            point[name] = (square + np.eye(table.shape[-1], dtype=int)).tolist()
        elif rule.relation == "==" and rule.right == 1 and table.ndim and np.all(table.sum(axis=-1) != 0):
            point[name] = (table / table.sum(axis=-1, keepdims=True)).tolist()
        elif (
            rule.relation == "=="
            and not rule.plates
            and not table.ndim
            and (solved := _solved(rule, self.symbols[name][0], point)) is not None
        ):
            point[name] = solved
        else:
            point[name] = self._draw(name, point)
        return True


def _meets(rule: Requirement, point: dict[str, Any]) -> bool:
    try:
        evaluate(Where(S.Zero, rule), point, digits=5)
    except (*UNDEFINED, PrecisionError):
        return False
    return True


def _solved(rule: Requirement, symbol: Basic, point: dict[str, Any]) -> Fraction | None:
    """The value of a symbol that an equation is linear in."""
    if (line := linear(rule.left - rule.right, symbol)) is None:
        return None
    try:
        return Fraction(str(evaluate(-line[0] / line[1], point, atol=NEGLIGIBLE))).limit_denominator(10**12)
    except UNDEFINED:
        return None
