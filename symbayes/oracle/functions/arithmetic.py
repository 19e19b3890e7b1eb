"""Numbers, sums, products and powers."""

from typing import Any

import sympy
from flint import arb, fmpq
from sympy import Basic, S

from symbayes.errors import DomainError
from symbayes.oracle.compiler import Compiler, function, rule
from symbayes.oracle.engines import EXACT_BITS_PER_BIT, Engine
from symbayes.oracle.inputs import exact
from symbayes.oracle.numbers import (
    HALF,
    NEGATIVE_OO,
    ONE,
    OO,
    ZERO,
    Indeterminate,
    Infinite,
    Number,
    Pole,
    Undecided,
    compare,
    is_integer,
    is_zero,
    rational,
    show,
    sign,
    whole,
)
from symbayes.special import Held, Log1p

# An exact result made of more than this many inputs is looked at, and becomes a ball if it has grown long.
UNWATCHED_HEIGHT = 24
LARGEST_EXACT_ROOT = 64


@rule(sympy.Rational, sympy.Float, Held, type(S.Infinity), type(S.NegativeInfinity))
def _number(compiler: Compiler, node: Basic) -> str:
    return compiler.constant(exact(node))


def _without_value(error: type[DomainError], message: str) -> Any:
    def refuse(engine: Engine) -> None:
        raise error(message)

    return refuse


function(type(S.NaN))(_without_value(DomainError, "the expression is undefined (NaN)"))
function(type(S.ComplexInfinity))(_without_value(DomainError, "the expression divides by zero"))
function(type(S.ImaginaryUnit))(_without_value(DomainError, "the expression is complex"))
function(type(S.Pi))(lambda engine: engine.pi())
function(type(S.Exp1))(lambda engine: engine.ball(1).exp())
function(type(S.EulerGamma))(lambda engine: -engine.ball(1).digamma())


def _chain(compiler: Compiler, terms: list[tuple[str, str]]) -> str:
    """The source of operands joined by their operators; the first one's is ignored."""
    source, height = terms[0][1], compiler.heights.get(terms[0][1], 1)
    for operator, operand in terms[1:]:
        source, height = f"{source} {operator} {operand}", height + compiler.heights.get(operand, 1)
        if height > UNWATCHED_HEIGHT:
            result = compiler.fresh()
            compiler.write(f"{result} = E.tame({source})")
            source, height = result, 1
    compiler.heights[source] = height
    return source


@rule(sympy.Add)
def _sum(compiler: Compiler, node: sympy.Add) -> str:
    added, taken = [], []
    for term in node.args:
        if term.is_Mul and len(term.args) == 2 and term.args[0] is S.NegativeOne:
            taken.append(("-", compiler.value(term.args[1])))
        else:
            added.append(("+", compiler.value(term)))
    source = _chain(compiler, (added or [("+", compiler.constant(ZERO))]) + taken)
    if not compiler.watched:
        return source
    noted = compiler.call(_noted, compiler.constant(node), source, *(operand for _, operand in added + taken))
    compiler.heights[noted] = compiler.heights[source]
    return noted


def _noted(engine: Engine, node: Basic, total: Number, *terms: Number) -> Number:
    if engine.sums is not None:
        engine.sums[node] = total, *terms
    return total


@rule(sympy.Mul)
def _product(compiler: Compiler, node: sympy.Mul) -> str:
    above, below = [], []
    logarithms: list[str] = []
    for factor in node.args:
        if factor.is_Pow and factor.exp is S.NegativeOne:
            below.append(("*", compiler.value(factor.base)))
        elif isinstance(factor, (sympy.log, Log1p)) and not logarithms:
            logarithms.append(compiler.value(factor))
        else:
            above.append(("*", compiler.value(factor)))
    source = _chain(compiler, above or [("*", compiler.constant(ONE))])
    height = compiler.heights[source]
    if logarithms:
        source = compiler.call(times_log, source, *logarithms)
    if below:
        divisor = _chain(compiler, below)
        source, height = compiler.call(divide, source, divisor), height + compiler.heights[divisor]
    compiler.heights[source] = height
    return source


def times_log(engine: Engine, weight: Number, logarithm: Number) -> Number:
    """0 × log 0 is 0, as 0⁰ is 1."""
    return ZERO if logarithm is NEGATIVE_OO and is_zero(weight) else weight * logarithm


def divide(engine: Engine, x: Number, y: Number) -> Number:
    if y.is_zero() if type(y) is arb else is_zero(y):
        raise (Pole if x > 0 or x < 0 else Indeterminate)("the formula divides by zero")
    return x / y


@rule(sympy.Pow)
def _power(compiler: Compiler, node: sympy.Pow) -> str:
    base = compiler.value(node.base)
    if node.exp == 2:
        return _chain(compiler, [("*", base), ("*", base)])
    if node.exp is S.NegativeOne:
        return compiler.call(divide, compiler.constant(ONE), base)
    if node.exp in (S.Half, -S.Half):
        return compiler.call(square_root if node.exp is S.Half else _reciprocal_root, base)
    return compiler.call(power, base, compiler.value(node.exp))


def square_root(engine: Engine, x: Number) -> Number:
    if not engine.careful and type(x) is not Infinite and (ball := engine.ball(x)) > 0:
        return ball.sqrt()
    return power(engine, x, HALF)


def _reciprocal_root(engine: Engine, x: Number) -> Number:
    return x.rsqrt() if type(x) is arb and x > 0 and not engine.careful else power(engine, x, -HALF)


def integer_power(engine: Engine, x: Number, n: int) -> Number:
    if type(x) is fmpq:
        height = x.height_bits()
        if height <= 1:
            if x or n >= 0:
                return x ** (n and 2 - n % 2)
            return _pole(n)
        if height * abs(n) <= (EXACT_BITS_PER_BIT if engine.careful else 4) * engine.bits:
            return x**n
        x = engine.ball(x)
    if n == 0:
        return ONE
    if x > 0 or x < 0:
        return x**n
    if x.is_zero():
        return integer_power(engine, ZERO, n)
    if n < 0 or not x.is_finite():
        raise Undecided("a divisor cannot be told from zero")
    return engine.around(ZERO, x.abs_upper() ** n)


def _pole(n: int) -> Number:
    if n % 2:
        raise Indeterminate("the formula divides by zero")
    return OO


def power(engine: Engine, x: Number, y: Number) -> Number:
    if type(x) is arb and x > 0 and not engine.careful and (type(y) is arb or (type(y) is fmpq and y.q != 1)):
        return x**y
    if type(x) is Infinite or type(y) is Infinite:
        return _infinite_power(x, y)
    if (n := whole(y)) is not None:
        return integer_power(engine, x, n)
    direction = sign(x)
    if direction == 0:
        return {1: ZERO, 0: ONE, -1: OO}[sign(y)]
    if direction < 0 and not is_integer(y):
        raise DomainError(f"{show(x)} to the power {show(y)} is not real")
    if type(x) is fmpq and x == ONE:
        return ONE
    if engine.careful and (exponent := rational(y)) and exponent.q <= LARGEST_EXACT_ROOT and (base := rational(x)):
        order = int(exponent.q)
        root = fmpq(base.p.root(order), base.q.root(order))
        if root**order == base:
            return integer_power(engine, root, int(exponent.p))
    return engine.ball(x) ** engine.ball(y)


def _infinite_power(x: Number, y: Number) -> Number:
    if type(y) is Infinite:
        size = compare(abs(x), ONE)
        if size * y.direction < 0:
            return ZERO
        if size == 0 or sign(x) < 0:
            raise Indeterminate(f"{show(x)} to an infinite power has no value")
        return OO
    direction = sign(y)
    if direction <= 0:
        return ZERO if direction else ONE
    if x is OO:
        return OO
    if not is_integer(y):
        raise DomainError(f"−∞ to the power {show(y)} is not real")
    return OO if is_integer(y / 2) else NEGATIVE_OO
