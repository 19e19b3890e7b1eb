"""Incomplete gamma and beta functions, proved for every size of parameter.

The tail that leads away from the bulk is a series of positive terms where that converges fast. Near the bulk of a
large shape it does not; there the density is expanded once in a Taylor series, with Cauchy's bound on what is dropped.
Both cost a number of terms that depends on the precision alone.
"""

import math
from collections.abc import Callable
from itertools import count

import sympy
from flint import acb, fmpq

from symbayes.errors import DomainError
from symbayes.oracle.compiler import function
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.arithmetic import power
from symbayes.oracle.functions.gamma import beta, gamma, log_beta, positive, short_count
from symbayes.oracle.functions.refinement import finite, refined
from symbayes.oracle.numbers import HALF, ONE, OO, ZERO, Ball, Number, is_zero, magnitude, rational, show, sign
from symbayes.special import BetaI, GammaP, GammaQ

# Arb's own functions cannot be interrupted, and are quick only up to about here.
LARGEST_BUILT_IN_SHAPE = 500
FAST_RATIO = 0.85
STRETCH = 8


def _series(engine: Engine, start: Ball, rise: Ball, offset: Ball) -> Ball:
    """Σ of terms that begin at 1 and have the ratios (start + rise·k)/(offset + k), for rise < 1."""
    term = total = engine.ball(1)
    small = engine.dyadic(1, -engine.bits)
    for first in count(0, STRETCH):
        for k in range(first, first + STRETCH):
            ratio = (start + rise * k) / (offset + k)
            term *= ratio
            total += term
        # The ratios move steadily towards `rise`.
        ratio = ratio.max(rise)
        if ratio < 1 and (rest := term / (1 - ratio)) < total * small:
            break
        finite(total)
        engine.check()
    return engine.around(total, rest)


def _taylor(engine: Engine, alpha: Ball, p: Ball, beta: Ball, q: Ball, rate: Ball) -> tuple[Ball, Ball, Ball] | None:
    """∫ (1 + ps)^α (1 + qs)^β e^(−rate·s) ds from 0 to an S where it is negligible; S; and the integrand there.

    One of q and the rate is 0. It is None where S comes too near a singularity.
    """
    fall, bend = rate - alpha * p - beta * q, (alpha * p * p + beta * q * q).max(engine.ball(0))
    depth = engine.goal + 60
    reach = (2 * depth / (fall + (fall * fall + 2 * depth * bend).sqrt())).mid()
    p, q, rate = p * reach, q * reach, rate * reach
    if not (reach > 0 and abs(p) < 0.25 and abs(q) < 0.25):
        return None
    first, second, total_pq, product_pq = -fall * reach, (alpha + beta) * p * q - rate * p, p + q, p * q
    # On |s| = 2S, |log(1 + z) − z| ≤ |z|² bounds the integrand, and so its coefficients.
    growth = 2 * abs(first) + 4 * (abs(alpha) * p * p + abs(beta) * q * q)
    terms = int(1.45 * float(growth.upper())) + depth
    before, coefficient, total = engine.ball(0), engine.ball(1), engine.ball(1)
    for k in range(terms):
        following = (first - total_pq * k) * coefficient + (second - product_pq * (k - 1)) * before
        before, coefficient = coefficient, following / (k + 1)
        total += coefficient / (k + 2)
        if not k % 64:
            engine.check()
    integral = engine.around(total, growth.exp() * engine.dyadic(1, -terms)) * reach
    return integral, reach, (alpha * p.log1p() + beta * q.log1p() - rate).exp()


def _gamma_tail(engine: Engine, a: Number, x: Number, upper: bool) -> Ball:
    a, x, zero = engine.ball(a), engine.ball(x), engine.ball(0)
    below = not x > a + 1
    density = ((a - 1) * x.log() - x - a.lgamma()).exp()
    if not (below and x < FAST_RATIO * (a + 1)):
        direction = -1 if below else 1
        with engine.precision(engine.bits + 3 * engine.goal):
            found = _taylor(engine, a - 1, direction / x, zero, zero, engine.ball(direction))
        if found:
            integral, reach, height = found
            end = x + direction * reach
            rest = height * end / (a * (1 - end / (a + 1)) if below else end - (a - 1).max(zero))
            tail = density * engine.around(integral, rest)
            return 1 - tail if upper == below else tail
    tail = density * x / a * _series(engine, x, zero, a + 1)
    return 1 - tail if upper else tail


def _beta_tail(engine: Engine, a: Number, b: Number, x: Number, y: Number) -> Ball:
    a, b, x, y = map(engine.ball, (a, b, x, y))
    flipped = x * (b + 1) > y * (a + 1)
    if flipped:
        a, b, x, y = b, a, y, x
    density = ((a - 1) * x.log() + (b - 1) * y.log() - log_beta(a, b)).exp()
    found = None
    if not ((a + b) * x / (a + 1)).max(x) < FAST_RATIO:
        with engine.precision(engine.bits + 3 * engine.goal):
            found = _taylor(engine, a - 1, -1 / x, b - 1, 1 / y, engine.ball(0))
    if found:
        integral, reach, height = found
        x, y = x - reach, y + reach
        tail = density * engine.around(integral, height * x * y / (a * (1 - ((a + b) * x / (a + 1)).max(x))))
    else:
        if y < 1 - FAST_RATIO:
            a, b, x, y, flipped = b, a, y, x, not flipped
        tail = density * x * y / a * _series(engine, (a + b) * x, x, a + 1)
    return 1 - tail if flipped else tail


def _over_corners(engine: Engine, tail: Callable[..., Ball], rising: list[Number], falling: list[Number]) -> Ball:
    """A monotone function of balls, from its values at two exact points: its method would magnify their radii."""
    numbers = [*rising, *falling]
    finite(*map(engine.ball, numbers))

    def at(ends: list[str]) -> Ball:
        point = [x if type(x) is fmpq else getattr(x, end)() for x, end in zip(numbers, ends, strict=True)]
        extra = 20 + max(0, *map(magnitude, point))
        return refined(engine, lambda: tail(*point), extra)

    low = at(["lower"] * len(rising) + ["upper"] * len(falling))
    if all(type(x) is fmpq or x.is_exact() for x in numbers):
        return low
    return low.union(at(["upper"] * len(rising) + ["lower"] * len(falling)))


def kummer_series(engine: Engine, a: Number, b: Number, z: Ball) -> Ball:
    """₁F₁(a; b; z) for 0 < a ≤ b and z > 0. Left to count the terms itself, Arb may take millions, or too few."""
    # Newton's steps fall towards the n at which zⁿ/n!, a bound on a term, is negligible.
    log_z, depth = math.log(float(z) + 1e-30), 0.7 * engine.bits
    terms = 3 * math.exp(log_z) + depth
    for _ in range(2):
        terms = (depth + terms) / (math.log(terms) - log_z)
    return acb(z).hypgeom([a], [b], n=int(terms) + 2).real


def _built_in(engine: Engine, first: Number, second: Number) -> bool:
    return engine.name == "arb" and first < LARGEST_BUILT_IN_SHAPE and second < LARGEST_BUILT_IN_SHAPE


def incomplete_gamma(engine: Engine, a: Number, x: Number, upper: bool) -> Number:
    positive("the incomplete gamma function", a)
    if sign(x) < 0:
        raise DomainError(f"the incomplete gamma function is not real at {show(x)}")
    if x is OO or is_zero(x):
        return ONE if upper != (x is OO) else ZERO
    if _built_in(engine, a, x):
        point, shape = engine.ball(x), engine.ball(a)
        if upper or point > shape:
            # The real function may spend seconds on a quadrature, which the complex one never tries.
            value = acb(point).gamma_upper(shape, regularized=1).real
            value = value if upper else 1 - value
        else:
            value = point**shape * (-point).exp() * kummer_series(engine, ONE, shape + 1, point) / (shape + 1).gamma()
        if engine.accurate(value):
            return value
    return _over_corners(engine, lambda x, a: _gamma_tail(engine, a, x, upper), [x], [a])


function(GammaP)(lambda engine, a, x: incomplete_gamma(engine, a, x, upper=False))
function(GammaQ)(lambda engine, a, x: incomplete_gamma(engine, a, x, upper=True))
function(sympy.lowergamma)(lambda engine, a, x: incomplete_gamma(engine, a, x, upper=False) * gamma(engine, a))


def _exact_beta(engine: Engine, a: Number, b: Number, x: Number, y: Number) -> Number | None:
    """The finite sum that an integer b gives, which settles ties."""
    terms = short_count(engine, b)
    if terms is None or any(rational(number) is None for number in (a, x, y)):
        return None
    term = total = ONE
    for k in range(1, terms):
        engine.check()
        term = engine.tame(term * y * (a + k - 1) / k)
        total += term
    return power(engine, x, a) * total


@function(BetaI)
def incomplete_beta(engine: Engine, a: Number, b: Number, x: Number, y: Number) -> Number:
    positive("the incomplete beta function", a, b)
    if sign(x) < 0 or sign(y) < 0:
        raise DomainError(f"the incomplete beta function is not real at {show(x)}")
    if is_zero(x) or is_zero(y):
        return ZERO if is_zero(x) else ONE
    if is_zero(a - b) and is_zero(x - y):
        return HALF
    if engine.careful:
        if type(value := _exact_beta(engine, a, b, x, y)) is fmpq:
            return value
        if type(value := _exact_beta(engine, b, a, y, x)) is fmpq:
            return ONE - value
    if _built_in(engine, a, b):
        # Next to 1 Arb's own may take minutes.
        if x > y:
            value = 1 - engine.ball(y).beta_lower(engine.ball(b), engine.ball(a), regularized=1)
        else:
            value = engine.ball(x).beta_lower(engine.ball(a), engine.ball(b), regularized=1)
        if engine.accurate(value):
            return value
    # The smaller of x and y holds the digits.
    if x > y:
        return _over_corners(engine, lambda b, y, a: _beta_tail(engine, a, b, 1 - y, y), [b], [y, a])
    return _over_corners(engine, lambda b, x, a: _beta_tail(engine, a, b, x, 1 - x), [b, x], [a])


@function(sympy.betainc_regularized)
def _beta_between(engine: Engine, a: Number, b: Number, lower: Number, upper: Number) -> Number:
    if lower > HALF:
        a, b, lower, upper = b, a, 1 - upper, 1 - lower
    return incomplete_beta(engine, a, b, upper, 1 - upper) - incomplete_beta(engine, a, b, lower, 1 - lower)


function(sympy.betainc)(lambda engine, a, b, *ends: _beta_between(engine, a, b, *ends) * beta(engine, a, b))
