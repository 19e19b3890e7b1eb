"""The gamma function and its relatives."""

import sympy
from flint import acb, arb, fmpq, fmpz

from symbayes.errors import DomainError
from symbayes.oracle.compiler import function
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.refinement import finite
from symbayes.oracle.numbers import (
    HALF,
    NEGATIVE_OO,
    ONE,
    OO,
    TWO,
    ZERO,
    Ball,
    Indeterminate,
    Infinite,
    Number,
    compare,
    is_integer,
    show,
    sign,
    whole,
)
from symbayes.special import HurwitzZeta

LONGEST_EXACT_PRODUCT = 40


def positive(name: str, *arguments: Number) -> None:
    for argument in arguments:
        if sign(argument) <= 0 or argument is OO:
            raise DomainError(f"{name} needs a positive finite parameter, not {show(argument)}")


def short_count(engine: Engine, x: Number) -> int | None:
    """x, if it is a number of factors that is cheap to multiply exactly."""
    n = whole(x)
    return n if n is not None and 0 <= n <= (4 * engine.bits if engine.careful else LONGEST_EXACT_PRODUCT) else None


def is_pole(x: Number) -> bool:
    return not x > 0 and (x is NEGATIVE_OO or is_integer(x))


@function(sympy.gamma)
def gamma(engine: Engine, x: Number) -> Number:
    if type(x) is arb and not x.contains_integer():
        return x.gamma()
    if n := short_count(engine, x):
        return fmpq(fmpz.fac_ui(n - 1))
    if is_pole(x):
        raise Indeterminate(f"the gamma function has a pole at {show(x)}")
    return OO if x is OO else engine.ball(x).gamma()


def reciprocal_gamma(engine: Engine, x: Number) -> Number:
    return ZERO if is_pole(x) else ONE / gamma(engine, x)


function(sympy.factorial)(lambda engine, x: gamma(engine, x + ONE))


@function(sympy.loggamma)
def log_gamma(engine: Engine, x: Number) -> Number:
    if type(x) is arb and x > 0:
        return x.lgamma()
    if x is OO or is_pole(x):
        return OO
    if type(x) is fmpq and x in (ONE, TWO):
        return ZERO
    if sign(x) < 0:
        raise DomainError(f"the log-gamma function of {show(x)} is not real")
    return engine.ball(x).lgamma()


def log_beta(a: Ball, b: Ball) -> Ball:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


@function(sympy.RisingFactorial)
def rising(engine: Engine, x: Number, count: Number) -> Number:
    n = short_count(engine, count)
    if n is None:
        if is_pole(x) and is_integer(count):
            return (1 if is_integer(count / 2) else -1) * gamma(engine, 1 - x) * reciprocal_gamma(engine, 1 - x - count)
        return gamma(engine, x + count) * reciprocal_gamma(engine, x)
    result = ONE
    for k in range(n):
        result = engine.tame(result * (x + k))
    return result


@function(sympy.binomial)
def binomial(engine: Engine, total: Number, chosen: Number) -> Number:
    if is_pole(chosen + ONE):
        return ZERO
    rest = total - chosen
    if short_count(engine, rest) is not None and rest < chosen:
        chosen, rest = rest, chosen
    return rising(engine, rest + ONE, chosen) / gamma(engine, chosen + ONE)


@function(sympy.beta)
def beta(engine: Engine, a: Number, b: Number = None) -> Number:
    b = a if b is None else b
    if a > 0 and b > 0:
        for one, other in ((a, b), (b, a)):
            if short_count(engine, one):
                return gamma(engine, one) / rising(engine, other, one)
        if type(a) is type(b) is arb and not engine.careful:
            return a.gamma() * b.gamma() / (a + b).gamma()
    return gamma(engine, a) * gamma(engine, b) * reciprocal_gamma(engine, a + b)


@function(sympy.polygamma)
def polygamma(engine: Engine, order: Number, x: Number) -> Number:
    n = whole(order)
    if n is None or n < 0:
        raise DomainError(f"the order of a polygamma function must be a natural number, not {show(order)}")
    if x is OO:
        return ZERO if n else OO
    if is_pole(x):
        raise Indeterminate(f"the polygamma function has a pole at {show(x)}")
    if n == 0 and x > ZERO:
        return engine.ball(x).digamma()
    if engine.name == "arb":
        return acb(engine.ball(x)).polygamma(n).real
    return engine.estimate(lambda mp, x: mp.psi(n, x), x)


@function(sympy.harmonic)
def harmonic(engine: Engine, x: Number, order: Number = ONE) -> Number:
    n, exponent = short_count(engine, x), whole(order)
    if n is not None and exponent is not None and abs(exponent) < LONGEST_EXACT_PRODUCT:
        return sum((fmpq(k) ** -exponent for k in range(1, n + 1)), ZERO)
    if exponent == 1:
        return polygamma(engine, ZERO, x + ONE) - polygamma(engine, ZERO, ONE)
    return zeta(engine, order) - zeta(engine, order, x + ONE)


@function(sympy.zeta, HurwitzZeta)
def zeta(engine: Engine, s: Number, a: Number = ONE) -> Number:
    if compare(s, ONE) == 0:
        raise Indeterminate("the zeta function has a pole at 1")
    if a is OO and s > ONE:
        return ZERO
    positive("the zeta function", a)
    if type(s) is Infinite:
        raise Indeterminate("the zeta function needs a finite argument")
    if engine.name == "arb":
        return engine.ball(s).zeta(engine.ball(a))
    if not s > ONE:
        return engine.estimate(lambda mp, s, a: mp.zeta(s, a), s, a)
    return _hurwitz(engine, engine.ball(s), engine.ball(a))


def _hurwitz(engine: Engine, s: Ball, a: Ball) -> Ball:
    """Euler and Maclaurin's formula for s > 1, where mpmath's tolerance is absolute."""
    total, small = engine.ball(0), engine.dyadic(1, -engine.bits)
    while not a > (s + engine.bits) / 2:
        engine.check()
        total, a = total + (term := a**-s), a + 1
        finite(total)
        if (rest := term * a / (s - 1)) < total * small:
            return engine.around(total, rest)
    factor = a**-s
    total += factor * (a / (s - 1) + HALF)
    factor *= s / a / 2
    for k in range(2, engine.bits, 2):
        engine.check()
        total += (term := factor * fmpq.bernoulli(k))
        if abs(term) < total * small:
            break
        factor *= (s + k - 1) * (s + k) / (a * a * (k + 1) * (k + 2))
    return engine.around(total, term)
