"""Exponentials, logarithms, trigonometry, rounding and order."""

from collections.abc import Callable
from typing import Any

import sympy
from flint import arb, fmpq

from symbayes.errors import DomainError
from symbayes.oracle.compiler import function
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.arithmetic import divide, square_root
from symbayes.oracle.numbers import (
    HALF,
    NEGATIVE_OO,
    ONE,
    OO,
    TWO,
    ZERO,
    Indeterminate,
    Infinite,
    Number,
    Undecided,
    compare,
    is_zero,
    magnitude,
    rational,
    show,
    sign,
)
from symbayes.special import Expm1, Log1p

Function = Callable[[Engine, Number], Number]


def entire(kind: type, method: str, at_zero: fmpq, at_ends: tuple[Any, Any] | None = None) -> Function:
    """Register a method of the balls that takes any real, with its values at 0 and at −∞ and +∞."""

    of_ball = getattr(arb, method)

    def evaluate(engine: Engine, x: Number) -> Number:
        if type(x) is arb:
            return at_zero if x.is_zero() else of_ball(x)
        if type(x) is Infinite:
            if at_ends is None:
                raise Indeterminate(f"{method} has no value at {x}")
            return at_ends[x is OO]
        return at_zero if is_zero(x) else getattr(engine.ball(x), method)()

    return function(kind)(evaluate)


exp = entire(sympy.exp, "exp", ONE, (ZERO, OO))
_expm1 = entire(Expm1, "expm1", ZERO, (-ONE, OO))
sin, cos, tan = entire(sympy.sin, "sin", ZERO), entire(sympy.cos, "cos", ONE), entire(sympy.tan, "tan", ZERO)
sinh = entire(sympy.sinh, "sinh", ZERO, (NEGATIVE_OO, OO))
cosh = entire(sympy.cosh, "cosh", ONE, (OO, OO))
tanh = entire(sympy.tanh, "tanh", ZERO, (-ONE, ONE))
asinh = entire(sympy.asinh, "asinh", ZERO, (NEGATIVE_OO, OO))


@function(Expm1)
def expm1(engine: Engine, x: Number) -> Number:
    if type(x) is arb and x.is_finite() and not x.is_zero() and magnitude(x) < -engine.bits:
        return engine.around(x, x * x)  # Arb's own keeps only 30 bits of the very smallest
    return _expm1(engine, x)


@function(sympy.log)
def log(engine: Engine, x: Number, base: Number = None) -> Number:
    if base is not None:
        return divide(engine, log(engine, x), log(engine, base))
    if type(x) is arb and x > 0:
        return x.log()
    direction = sign(x)
    if direction < 0:
        raise DomainError(f"the logarithm of {show(x)} is not real")
    if direction == 0 or x is OO:
        return OO if direction else NEGATIVE_OO
    if type(x) is fmpq and HALF < x < TWO:
        # The ball of a rational next to 1 would lose what tells it from 1.
        return ZERO if x == ONE else engine.ball(x - ONE).log1p()
    return engine.ball(x).log()


@function(Log1p)
def log1p(engine: Engine, x: Number) -> Number:
    return log(engine, ONE + x) if type(x) in (fmpq, Infinite) or not x > -1 else x.log1p()


@function(sympy.atan)
def atan(engine: Engine, x: Number) -> Number:
    if type(x) is Infinite:
        return engine.pi() / (2 * x.direction)
    return ZERO if is_zero(x) else engine.ball(x).atan()


@function(sympy.atan2)
def atan2(engine: Engine, y: Number, x: Number) -> Number:
    if x > ZERO:
        return atan(engine, y / x)
    if direction := sign(y):
        return (
            engine.pi() / (2 * direction) - atan(engine, x / y)
            if not x < ZERO
            else direction * engine.pi() + atan(engine, y / x)
        )
    if sign(x):
        return engine.pi()
    raise DomainError("atan2(0, 0) has no value")


def _cosine_of(engine: Engine, x: Number) -> Number:
    if compare(abs(x), ONE) > 0:
        raise DomainError(f"the inverse sine or cosine of {show(x)} is not real")
    return square_root(engine, (ONE - x) * (ONE + x))


asin = function(sympy.asin)(lambda engine, x: atan2(engine, x, _cosine_of(engine, x)))
acos = function(sympy.acos)(lambda engine, x: atan2(engine, _cosine_of(engine, x), x))


function(sympy.Abs)(lambda engine, x: abs(x))
function(sympy.sign)(lambda engine, x: fmpq(sign(x)))


@function(sympy.floor)
def floor(engine: Engine, x: Number) -> Number:
    if type(x) is fmpq:
        return fmpq(x.floor())
    if type(x) is Infinite:
        return x
    below = x.floor()
    if not below.is_exact():
        raise Undecided("a number cannot be told from an integer")
    known = rational(below)
    return below if known is None else known


@function(sympy.Max)
def largest(engine: Engine, result: Number, *others: Number) -> Number:
    for other in others:
        if other > result:
            result = other
        elif not other <= result:
            result = engine.ball(result).max(engine.ball(other))
    return result


@function(sympy.Min)
def smallest(engine: Engine, *values: Number) -> Number:
    return -largest(engine, *(-value for value in values))
