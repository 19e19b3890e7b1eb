"""Checks a step's displayed equations at random legal values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import product
from math import inf
from typing import Any

from mpmath import mpf
from sympy import Abs, And, Basic, Dummy, Expr, Float, Integral, Rational, S, Sum, Tuple
from sympy.core.relational import Relational

from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.nodes import dimensions
from symbayes.calculus.steps import Applied, Equation, Given, Maths, Name, Operator, Pdf, Step, Written
from symbayes.calculus.tallies import instance
from symbayes.check.conditioning import require_apart, require_listed
from symbayes.check.declared import (
    ATOM,
    NEGLIGIBLE,
    density_of,
    is_delta,
    swapped,
    whole_of,
    with_atoms_apart,
)
from symbayes.check.points import ILLEGAL, Point, Sampler, is_met, listed, placed, rational
from symbayes.check.verification import RESTATED, Probe
from symbayes.deferred import np
from symbayes.errors import DomainError, ImproperPosteriorError, PrecisionError, VerificationError
from symbayes.families import Distribution
from symbayes.inference.ranges import between
from symbayes.oracle import evaluate
from symbayes.special import Element, cases, free, nodes, over, rebuild, rewrite
from symbayes.special.matrices import is_matrix
from symbayes.special.matrices import product as inner

DIGITS, TOLERANCE, ROUNDING, SECONDS = 9, 1e-7, 2e-5, 20
POINTS, POINTS_BY_QUADRATURE, MOST_POINTS, VARIATIONS, MOST_VARIATIONS = 3, 2, 60, 4, 30
MOST_FAILED_QUADRATURES = 3
_MOMENTS = ("E", "Var", "SD", "Cov")
_CONDITIONALS = (*_MOMENTS, "P", "pi")
NEAR_ZERO = 1e-11
"""How close to 0 a side must come where the other is 0, which no quadrature can prove of a moment."""


class UpToConstant(Basic):
    """The meaning of a "~" in too many dimensions to integrate: a family's density need only be proportional to it."""


@dataclass(frozen=True)
class Checker:
    """A `Check`. Each side of a relation is evaluated as it is displayed, and compared with the side before it."""

    sampler: Sampler
    meanings: Mapping[Basic, Maths] = field(default_factory=dict)
    """What each display node stands for, by a route that owes nothing to the step. The left side of a "~" stands
    for a density, which is written in the variables and may hold `Integral`s, or else for a law."""
    varied: tuple[Basic, ...] = ()
    """What a "∝" is checked by changing, where that is not the subjects of the density on its left."""
    standing: frozenset[Basic] = frozenset()
    """Variables whose integrals stay undone on both sides, so that it is enough to compare integrands."""
    defined: Mapping[Basic, Basic] = field(default_factory=dict)
    """Random variables that the model lacks, each a function of those that it has."""

    def __call__(self, step: Step, names: Mapping[Basic, Name]) -> Iterator[Any]:
        reading = Reading(self, step, names)
        lines = list(reading.relations(step))
        # With every integral in place, so that a variable that is integrated out does not count as mentioned.
        whole = Reading(replace(self, standing=frozenset()), step, names)
        for equation in step.equations:
            whole.require_conditioning(equation)
        probes = (reading.probed(step, condition, gap) for condition, gap in _convergence_gaps(step))
        return iter([*lines, *filter(None, probes)])


class Reading:
    """One run of a checker over one step."""

    def __init__(self, checker: Checker, step: Step, names: Mapping[Basic, Name]) -> None:
        self.checker, self.names = checker, names
        self._indexed = {whole_of(node): name for node, name in names.items() if name.plates}
        self.compared_integrands = False
        self.conditions = [self.plain(condition) for condition in step.conditions]
        self._values: dict[tuple[Basic, str], Any] = {}
        self._probe: Point | None = None

    def relations(self, step: Step) -> Iterator[str]:
        for equation in step.equations:
            before: Maths = equation.left
            for sign, side in equation.run:
                yield self.checked(equation, before, sign, side)
                before = before if isinstance(side, Distribution) else side

    def require_conditioning(self, equation: Equation) -> None:
        left = equation.left
        if not isinstance(left, Given) and getattr(left, "letter", "") not in _CONDITIONALS:
            return
        require_apart(left)
        graph = self.checker.sampler.graph
        # A frequentist's P(C) is at a fixed parameter, which by custom goes unsaid.
        variables = graph.observed if isinstance(left, Operator) and not left.given else graph.random
        for sign, side in equation.run[-1:]:
            # A kernel may keep a factor in any other variable, and a restatement says nothing new.
            if sign != "∝" and not (isinstance(side, Distribution) and self.checker.meanings.get(left) == side):
                parts = expressions_of(side) if isinstance(side, Distribution) else side
                require_listed(left, self.plain(Tuple(parts, *equation.domain)), variables)

    def probed(self, step: Step, condition: Basic, gap: Expr) -> Probe | None:
        """The step must hold just inside the condition, which it needs if it breaks down just outside."""
        if max(dimensions(self._reference(equation)) for equation in step.equations) != 1:
            return None
        gap, start = self.plain(gap), next(self.points())
        sampler = self.checker.sampler
        if dimensions(gap) or not (sides := sampler.beside(gap, start)):
            return None
        inside, outside = sides
        if not (
            self._is_met(inside) and all(is_met(rule, inside) for rule in (*sampler.on_constants, *sampler.on_draws))
        ):
            return None
        try:
            self._probe = inside
            list(self.relations(step))
        except VerificationError as error:
            raise VerificationError(f"just inside the condition {gap} > 0, {error}") from None
        self._probe, self._values = outside, {}
        try:
            list(self.relations(step))
            is_needed = any(abs(entry) == inf for value in self._values.values() for entry in np.ravel(value))
        except VerificationError:
            is_needed = True
        self._probe = None
        return Probe(condition, is_needed, listed(outside, free(gap)))

    def _reference(self, equation: Equation) -> Basic:
        meaning = self.checker.meanings.get(equation.left, equation.left)
        return S.Zero if isinstance(meaning, Distribution) else self.plain(meaning)

    def plain(self, expression: Basic) -> Basic:
        """The expression as the oracle can evaluate it."""

        def weighed(node: Basic, parts: tuple[Basic, ...]) -> Basic:
            if not is_delta(node):
                return rebuild(node, parts)
            gap = parts[1][0]
            is_zero = inner(gap, gap) < NEGLIGIBLE**2 if is_matrix(gap) else Abs(gap) < NEGLIGIBLE
            return cases((ATOM, is_zero), (0, True))

        return rewrite(self._opened(expression), weighed)

    def _opened(self, node: Basic) -> Basic:
        if node in self.checker.meanings:
            return self._opened(self.checker.meanings[node])
        if node in self.names:
            return self._opened(self.names[node].value)
        if (name := self._indexed.get(whole_of(node))) and type(name.symbol) is type(node):
            return self._opened(instance(name, node))
        if isinstance(node, (Applied, Given)) and not is_delta(node):
            raise VerificationError(f"{node} has no independent meaning")
        if isinstance(node, Float):
            return Rational(str(node))
        parts = tuple(map(self._opened, node.args))
        if isinstance(node, Written):
            return node.worked_out(*parts)
        if not isinstance(node, (Integral, Sum)):
            return rebuild(node, parts)
        body = parts[0]
        for limit in parts[1:]:
            body = self._totalled(Sum if isinstance(node, Sum) else Integral, body, *limit)
        return body

    def _totalled(self, kind: type[Basic], body: Expr, node: Basic, lower: Expr, upper: Expr) -> Expr:
        variable = Dummy("t", **node.base.assumptions0) if isinstance(node, Element) else node
        atoms, body = with_atoms_apart(kind, swapped(body, {node: variable}), variable, lower, upper)
        if body == 0 or (kind is Integral and lower == upper):
            return atoms
        # An integral that mentions no other variable is a prior's own constant.
        if node not in self.checker.standing or free(body).isdisjoint(self.checker.sampler.graph.random - {node}):
            return atoms + over(kind, body, (variable, lower, upper))
        self.compared_integrands = True
        inside = between(node, lower, upper, closed=True)
        return atoms + cases((swapped(body, {variable: node}), And(*inside)), (0, True))

    def checked(self, equation: Equation, before: Maths, sign: str, side: Maths) -> str:
        self.compared_integrands = False
        if isinstance(side, Distribution):
            reference = self.checker.meanings.get(before, before)
            if isinstance(reference, Distribution):
                return self._same_law(reference, side)
            subject = before.args[0] if isinstance(before, Given) else before
            is_known = whole_of(subject) in self.checker.sampler.graph.observed
            side = density_of(side, subject, is_known)
            if isinstance(reference, UpToConstant):
                density = Equation(Pdf("pi", [subject]), (), equation.plates)
                return "~" + self.checked(density, reference.args[0], "∝", side)[1:]
        is_rounded = any(isinstance(node, Float) for node in nodes(side))
        domain = self.plain(And(*equation.domain))
        sides = [self.plain(part) for part in (before, side)]
        if sign == "=" and sides[0] == sides[1] and domain is S.true:
            return "= as the same formula"
        if domain is not S.true:
            # A density is 0 outside its domain, and that is checked too.
            sides = [
                p if isinstance(w, Pdf) else cases((p, domain), (0, True))
                for p, w in zip(sides, (before, side), strict=True)
            ]
        # A density at a stated point may well be 0 there.
        is_density = isinstance(equation.left, (Pdf, Given)) and not _is_at_point(equation.left)
        by_quadrature = any(map(dimensions, sides))
        wanted, passed, stalled = POINTS_BY_QUADRATURE if by_quadrature else POINTS, 0, 0
        trouble = "no random point met its conditions"
        ranges = [bound for plate in equation.plates for bound in between(*plate, closed=True)]
        for point in (point for point in self.points() if all(is_met(bound, point) for bound in ranges)):
            try:
                if sign == "∝":
                    passed += self._proportional(sides, point, equation)
                else:
                    passed += self._compared(sides, sign, point, is_density, ROUNDING if is_rounded else TOLERANCE)
            except ILLEGAL as error:
                trouble, stalled = str(error), stalled + isinstance(error, PrecisionError)
            except Disagreement as difference:
                raise VerificationError(
                    f"{before} {sign} {side} fails: {difference} at {listed(point, free(Tuple(*sides)))}"
                ) from None
            if passed == wanted or stalled == MOST_FAILED_QUADRATURES:
                break
        if not passed:
            raise VerificationError(f"{before} {sign} {side} could not be evaluated: {trouble}")
        route = "by quadrature" if by_quadrature else "by integrands" if self.compared_integrands else "by evaluation"
        return f"{sign} {'by ratios' if sign == '∝' else route} at {passed} point{'s' * (passed > 1)}"

    def _same_law(self, reference: Distribution, law: Distribution) -> str:
        mine, theirs = expressions_of(law), expressions_of(reference)
        if law.family != reference.family or len(mine) != len(theirs):
            raise VerificationError(f"{law} is not {reference}")
        if mine == theirs:
            return RESTATED
        for first, second in zip(theirs, mine, strict=True):
            if first != second and isinstance(first, Expr):
                self.checked(Equation(first, ()), first, "=", second)
            elif first != second:
                raise VerificationError(f"{law} is not {reference}")
        return "~ parameter by parameter"

    def points(self) -> Iterator[Point]:
        if self._probe is not None:
            yield self._probe
            return
        for point in self.checker.sampler.points(MOST_POINTS):
            with suppress(*ILLEGAL):
                for symbol, value in self.checker.defined.items():
                    point = placed(point, symbol, rational(self.plain(value), point))
            if self._is_met(point):
                yield point

    def _is_met(self, point: Point) -> bool:
        return all(dimensions(condition) or is_met(condition, point) for condition in self.conditions)

    def _pair(self, sides: list[Basic], point: Point, atol: float) -> list[Any]:
        """Where the earlier side has a value, the later one must have one too."""
        first = self._value(sides[0], point, atol)
        try:
            return [first, self._value(sides[1], point, atol)]
        except DomainError as error:
            raise Disagreement(f"the right side is undefined ({error})") from None

    def _value(self, side: Basic, point: Point, atol: float) -> Any:
        key = side, repr(point)
        if key not in self._values:
            self._values[key] = evaluate(side, point, digits=DIGITS, atol=atol, timeout=SECONDS)
        return self._values[key]

    def _compared(self, sides: list[Basic], sign: str, point: Point, is_density: bool, tolerance: float) -> bool:
        atol = 0 if is_density else NEAR_ZERO
        left, right = (np.array(value, dtype=object).ravel() for value in self._pair(sides, point, atol))
        if len(left) != len(right):
            raise Disagreement("the sides differ in shape")
        scale = max((abs(value) for value in (*left, *right) if abs(value) != inf), default=inf)
        for a, b in zip(left, right, strict=True):
            # Two small numbers, such as normalisers, must still share their digits.
            slack = a.error + b.error if a and b else 10 * atol
            is_close = a == b or (scale != inf and abs(a - b) <= tolerance * scale + slack)
            if not (is_close or (sign == "≤" and a < b)):
                raise Disagreement(f"the left side is {a} and the right side {b}")
        return bool(scale) or not is_density

    def _proportional(self, sides: list[Basic], point: Point, equation: Equation) -> bool:
        varied = self.checker.varied or (equation.left.subjects if isinstance(equation.left, Pdf) else ())
        if not varied:
            raise VerificationError("a proportionality needs a variable to vary")
        ratios, seen = [], set()
        for moved in self._variations(point, equation, varied):
            if repr(moved) in seen:
                continue
            seen.add(repr(moved))
            with suppress(DomainError, ImproperPosteriorError):
                left, right = self._pair(sides, moved, 0)
                if (left == 0) != (right == 0):
                    raise Disagreement(f"only one side is 0 ({left} and {right})")
                ratios += [mpf(left) / mpf(right)] if left else []
            if len(ratios) > VARIATIONS:
                break
        if any(abs(ratio / ratios[0] - 1) > TOLERANCE for ratio in ratios):
            raise Disagreement(f"the ratio of the sides takes the values {[float(ratio) for ratio in ratios]}")
        # A variable with one possible value leaves no second ratio.
        return len(ratios) >= min(len(seen), 2)

    def _variations(self, point: Point, equation: Equation, varied: tuple[Basic, ...]) -> Iterator[Point]:
        """The point, one on either side of each end of the domain, and others with the variables drawn afresh."""
        yield point
        for bound in equation.domain:
            for (node, end), side in product(_ends(bound, varied), (1, -1)):
                with suppress(*ILLEGAL):
                    step = 1 if node.is_integer else Fraction(1, 1000)
                    yield placed(point, node, rational(self.plain(end), point) + side * step)
        for _ in range(MOST_VARIATIONS):
            with suppress(*ILLEGAL):
                moved = point
                for node in varied:
                    moved = self._redrawn(moved, node)
                yield moved

    def _redrawn(self, point: Point, node: Basic) -> Point:
        sampler = self.checker.sampler
        if node not in self.checker.defined:
            return sampler.redrawn(point, node)
        value, other = self.plain(self.checker.defined[node]), point
        unknowns = sampler.graph.random - sampler.graph.observed
        inner = [part for part in nodes(value) if whole_of(part) in {*unknowns, *self.checker.defined}]
        for part in sorted(inner, key=str):
            if isinstance(part, Element) or whole_of(part).name not in sampler.graph.layouts:
                other = self._redrawn(other, part)
        return placed(point, node, rational(value, other))


class Disagreement(Exception):
    """Two sides differ at a legal point."""


def _convergence_gaps(step: Step) -> list[tuple[Basic, Expr]]:
    """Each condition, with what must be positive, of a step that takes a moment or a normalising integral."""
    lefts = [equation.left for equation in step.equations]
    if not any(isinstance(left, (Given, Integral, Sum)) or getattr(left, "letter", "") in _MOMENTS for left in lefts):
        return []
    tests = {c: c.condition if getattr(c, "error", None) is ImproperPosteriorError else c for c in step.conditions}
    return [(c, test.gts - test.lts) for c, test in tests.items() if getattr(test, "rel_op", "") in ("<", ">")]


def _is_at_point(left: Basic) -> bool:
    """Also true of an action, which is written as a density is."""
    return isinstance(left, Pdf) and (left.letter == "delta_pi" or any(each.is_Equality for each in left.subjects))


def _ends(bound: Basic, varied: tuple[Basic, ...]) -> list[tuple[Basic, Expr]]:
    pairs = (bound.args, bound.args[::-1]) if isinstance(bound, Relational) else ()
    return [(node, end) for node, end in pairs if node in varied]
