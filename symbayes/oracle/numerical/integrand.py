"""A function of one variable: its plan, made once from the expression, and its values in one run."""

from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache, partial
from math import inf
from typing import Any
from weakref import WeakKeyDictionary

import sympy
from flint import fmpq
from sympy import Basic, Expr

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.compiler import Compiler
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import ONE, ZERO, Indeterminate, Infinite, Number, Undecided, is_zero, magnitude, sign
from symbayes.oracle.numerical.bulk import HIGHEST_GOAL, data_loops
from symbayes.oracle.numerical.cache import CACHE, identity
from symbayes.oracle.numerical.formulas import (
    Formula,
    InnerCompiler,
    Values,
    formula,
    product,
    separate,
    without_constants,
)
from symbayes.oracle.numerical.segments import Point, size
from symbayes.oracle.numerical.structure import Guard, System, components, guards, inner_limits, phases, systems
from symbayes.oracle.program import is_iterative
from symbayes.oracle.value import bits_for
from symbayes.special import Element, free, nodes
from symbayes.special.base import Special

LIMB = 64
ENOUGH_SPARE_BITS = 13
# A value that cancels is computed again with twice the bits, at most this many times.
MOST_DOUBLINGS, MOST_REACH = 3, 1 << 13
# A ball round zero that is below 2 to this power is an underflow, and more bits would be wasted on it.
UNDERFLOW = -(1 << 60)
CHEAP = (sympy.Add, sympy.Mul, sympy.Pow, sympy.exp, sympy.log, sympy.Abs, Element)
UNKNOWN = 0, False, ZERO
Function = Callable[[Number], Number]
# The evaluations in which an inner integral was taken to be 0 without proof; True where a condition was sampled.
DOUBTS: WeakKeyDictionary[Engine, bool] = WeakKeyDictionary()


def working_bits(engine: Engine) -> int:
    """Whole limbs cost no more than parts of them, and runs at nearby precisions then share their values."""
    return max(2, -(-engine.bits // LIMB)) * LIMB


def _is_cheap(factor: Basic, variable: Basic) -> bool:
    return all(not node.args or isinstance(node, CHEAP) for node in nodes(factor) if variable in free(node))


def _is_rational(factor: Basic, variable: Basic) -> bool:
    moving = [node for node in nodes(factor) if variable in free(node) and node.args]
    return all(node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer) for node in moving)


def _is_gate(factor: Basic) -> bool:
    if isinstance(factor, sympy.Product):
        return _is_gate(factor.args[0])
    return isinstance(factor, (sympy.Piecewise, sympy.Heaviside))


class Plan:
    """How to evaluate an expression at many points. Each costly factor's values are kept for other integrands."""

    def __init__(self, expression: Expr, variable: Basic) -> None:
        self.variable, self.whole = variable, formula(expression, variable)
        factors = sympy.Mul.make_args(expression)
        cheap = [factor for factor in factors if _is_cheap(factor, variable)]
        # An indicator comes first: where it is zero, the other factors may have no value.
        gates = [factor for factor in factors if _is_gate(factor)]
        costly = sorted((factor for factor in factors if factor not in cheap + gates), key=is_iterative)
        self.gates = [formula(gate, variable) for gate in gates]
        self.factors = [(gate, True) for gate in self.gates]
        groups: dict[frozenset[Basic], list[Expr]] = {}
        for factor in cheap:
            groups.setdefault(free(factor), []).append(factor)
        for group in map(product, groups.values()):
            self.factors.append((formula(group, variable), not _is_rational(group, variable)))
        self.factors += [(formula(factor, variable), True) for factor in costly]
        self.iterative = is_iterative(expression)
        self.loops = data_loops(expression, variable)
        # Whether a ball over a wide range is quick to compute.
        self.bounded = not any(isinstance(node, Special) for node in nodes(expression) if variable in free(node))

    @cached_property
    def guards(self) -> list[Guard]:
        return guards(self.whole.expression, self.variable)

    @cached_property
    def systems(self) -> list[System]:
        return list(dict.fromkeys(systems(self.whole.expression, self.variable)))

    @cached_property
    def inner_limits(self) -> list[Any]:
        """Those of the integrals and series inside, if they are few enough to be searched together with the range."""
        limits = inner_limits(self.whole.expression, self.variable)
        return limits if len({limit[0] for limit in limits}) == len(limits) <= 2 else []

    @cached_property
    def phases(self) -> list[Formula]:
        whole, variable = self.whole.expression, self.variable
        return [formula(phase, variable) for phase in phases(whole, variable) if free(phase) <= free(whole)]

    @cached_property
    def components(self) -> list["Plan"]:
        return [plan_of(part, self.variable) for part in components(self.whole.expression, self.variable)]


plan_of = lru_cache(maxsize=1024)(Plan)


def compile_integrand(compiler: Compiler, expression: Expr, variable: Basic) -> str:
    """The source of an `Integrand`."""
    body, meanings = without_constants(expression, variable)
    plan, symbols = compiler.constant(plan_of(body, variable)), compiler.constant(list(meanings))
    inputs = compiler.pack(map(compiler.value, meanings.values()))
    return compiler.call(_bind, plan, symbols, inputs, str(isinstance(compiler, InnerCompiler)))


def compile_shape(compiler: Compiler, height: Expr, variable: Basic) -> str:
    """The same, less the size of any constant factor, whose error would blur differences between values."""
    fixed, moving = separate(height, variable)
    upright, flipped = (
        compile_integrand(compiler, product([*mark, *moving]), variable) for mark in ([], [-sympy.S.One])
    )
    return f"({upright} if {compiler.call(_is_positive, compiler.value(product(fixed)))} else {flipped})"


def _is_positive(engine: Engine, factor: Number) -> bool:
    if sign(factor) == 0:
        raise DomainError("the function is zero everywhere")
    return factor > 0


def _bind(engine: Engine, plan: Plan, symbols: list[Basic], inputs: list[Any], is_inner: bool) -> "Integrand":
    return Integrand(engine, plan, dict(zip(symbols, inputs, strict=True)), is_inner)


class Integrand:
    """A plan with values for its symbols. Its methods change `engine.goal`, so call them under `engine.precision`."""

    def __init__(self, engine: Engine, plan: Plan, values: Values, is_inner: bool = False) -> None:
        self.engine, self.plan, self.values, self.goal = engine, plan, values, engine.goal
        # A condition may hold where no cut shows it: if it has no bounds, or between cuts that cannot be told apart.
        self.is_sampled = self.has_sliver = False
        # Whether its integral is just one value of an outer integrand.
        self.is_inner = is_inner
        # Terms that are added one by one need no cuts.
        self.needs_kinks = True
        self._identities = {symbol: identity(value) for symbol, value in values.items()}
        # A first run at few digits makes do with what floats can give in long loops.
        enough = bits_for(engine.digits) + ENOUGH_SPARE_BITS
        self._ceiling = enough if plan.loops and enough <= HIGHEST_GOAL and not engine.careful else 1 << 30
        self._functions: dict[tuple[Formula, int], Function] = {}

    def key(self, part: Formula) -> Hashable:
        """What a formula shares with every other that has the same values."""
        return self.engine.name, part.key, *(self._identities[symbol] for symbol in part.symbols)

    def is_surely_zero(self) -> bool:
        """Call this where every sample is 0. An inner integral leaves its doubt to the outermost one."""
        if self.is_sampled or self.has_sliver:
            DOUBTS[self.engine] = DOUBTS.get(self.engine, False) or self.is_sampled
        if self.is_inner or self.engine not in DOUBTS:
            return True
        CACHE.clear()  # a value from it would not bring its doubt along
        if DOUBTS.pop(self.engine):
            raise PrecisionError("a condition holds at no point that was tried, but it may hold between them")
        return False

    def component(self, plan: Plan) -> "Integrand":
        return Integrand(self.engine, plan, self.values, self.is_inner)

    @cached_property
    def _factors(self) -> list[tuple[Formula, dict[Point, tuple[int, bool, Number]] | None]]:
        return [(f, CACHE.get(("values", self.key(f)), dict) if kept else None) for f, kept in self.plan.factors]

    def function(self, part: Formula) -> Function:
        """A formula in this integrand's symbols, at the present precision."""
        engine = self.engine
        if (part, engine.bits) not in self._functions:
            with engine.precision(engine.bits, max(engine.goal, self.goal)):
                function = part.bind(engine, self.values)
                if part is self.plan.whole and self.plan.gates and part.expression.is_Mul:
                    function = partial(_gated, list(map(self.function, self.plan.gates)), function)
            self._functions[part, engine.bits] = function
        return self._functions[part, engine.bits]

    def at(self, point: Point, goal: int, floor: Any = -inf) -> Number:
        """The value with `goal` correct bits, unless it is below 2^floor or no more bits can be had."""
        self.engine.check()
        self.engine.goal = goal = min(goal, self._ceiling)
        try:
            value = self._product(point, goal, False)
            if _settled(value, goal - 3) or (value.is_finite() and size(value) < floor):
                return value
        except Undecided:
            pass  # more bits may decide it
        return self._product(point, goal, True)

    def _product(self, point: Point, goal: int, insist: bool) -> Number:
        result = ONE
        for factor, known in self._factors:
            reached, insisted, value = known.get(point, UNKNOWN) if known else UNKNOWN
            if reached < goal or (insist and not insisted):
                value = self.evaluate(factor, point.t, goal) if insist else self.function(factor)(point.t)
                if known is not None:
                    accuracy = self.engine.bits if type(value) in (fmpq, Infinite) else value.rel_accuracy_bits()
                    known[point] = max(goal, accuracy), insist, value
                    CACHE.charge(1, self.engine.bits)
            if type(value) is fmpq and not value:
                return ZERO
            if insist and _underflows(value):
                # It was given no more bits, but another factor may be as huge as it is tiny.
                return self.evaluate(self.plan.whole, point.t, goal)
            result = value if result is ONE else result * value
        return result

    def evaluate(self, part: Formula, t: Number, goal: int) -> Number:
        """A formula's value, computed again with more bits for as long as it cancels and they help."""
        engine = self.engine
        engine.goal = goal
        value = self._attempt(part, t)
        if value is not None and (_settled(value, goal) or (self.plan.iterative and is_iterative(part.expression))):
            return value
        # Far from 1, a formula may cancel as many bits as t has before or after its point.
        reach = min(2 * abs(magnitude(t)), MOST_REACH) // LIMB * LIMB if t != 0 else 0
        for doubling in range(1, MOST_DOUBLINGS + 1):
            with engine.precision((engine.bits << doubling) + reach):
                before, value = value, self._attempt(part, t)
            if value is not None and _settled(value, goal):
                break
            if before is not None and (value is None or not value.rad() * 2 < before.rad()):
                return before
        if value is None:
            raise Undecided("an integrand cannot be evaluated at a point of its range")
        return value

    def _attempt(self, part: Formula, t: Number) -> Number | None:
        try:
            value = self.function(part)(t)
        except Undecided:
            return None
        return value if type(value) in (fmpq, Infinite) or value.is_finite() else None

    def beside(self, point: Point) -> Point:
        """A point so close that a continuous function is the same there."""
        engine = self.engine
        step = engine.ball(point.slope) * engine.dyadic(1, -engine.bits)
        with engine.precision(3 * engine.bits):
            return Point((point.t + step).mid(), point.slope)

    def weighted(self, point: Point, goal: int, floor: Any = -inf) -> Number:
        """The value times dt/du. One point where the formula has no finite value does not matter to an integral."""
        floor = floor if floor == -inf else floor - point.stretch
        try:
            value = self.at(point, goal, floor)
            if type(value) is not Infinite:
                return value * point.slope
        except Indeterminate:
            pass
        value = self.at(self.beside(point), goal, floor)
        if type(value) is Infinite:
            raise InfiniteValues(value)
        return value * point.slope


def _gated(gates: list[Function], function: Function, t: Number) -> Number:
    return ZERO if any(is_zero(gate(t)) for gate in gates) else function(t)


def _settled(value: Number, goal: int) -> bool:
    return type(value) in (fmpq, Infinite) or value.rel_accuracy_bits() >= goal or _underflows(value)


def _underflows(value: Number) -> bool:
    return type(value) not in (fmpq, Infinite) and value.is_finite() and -inf < size(value) < UNDERFLOW


class InfiniteValues(Exception):
    """The integrand is infinite on a whole stretch, as when an inner integral diverges."""

    def __init__(self, value: Infinite) -> None:
        self.value = value
