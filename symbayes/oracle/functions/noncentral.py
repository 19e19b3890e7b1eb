"""Poisson mixtures of incomplete gamma and beta functions, proved.

One tail is computed in full, at the end of the range of terms that matter where it is least. Its neighbours follow by
adding positive steps, so nothing cancels, and geometric series bound the terms beyond both ends. The cost grows as the
square root of the largest term's index.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sympy
from sympy import Integral, oo

from symbayes import special
from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.compiler import function
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.gamma import log_beta, positive
from symbayes.oracle.functions.normal import erfc
from symbayes.oracle.functions.refinement import finite, refined
from symbayes.oracle.functions.tails import incomplete_beta, incomplete_gamma
from symbayes.oracle.numbers import HALF, ONE, OO, ZERO, Ball, Infinite, Number, is_zero, magnitude, sign
from symbayes.oracle.program import program_of

STRETCH = 16
FURTHEST_PEAK = 1 << 36
MOST_CANCELLED_BITS = 1500
LARGEST_SUMMED_SHIFT = 1000

_df, _c, _t, _u = sympy.symbols("df c t u", real=True)
_BY_SPREAD = special.over(
    Integral, special.Phi(_t * _u - _c) * _u ** (_df - 1) * sympy.exp(-_df * _u**2 / 2), (_u, 0, oo)
)


class Ladder(NamedTuple):
    """A tail at the shapes a + k. Its steps have the ratios dₖ₊₁/dₖ = (start + rise·k)/(a + k + 1).

    With sₖ = (start + rise·k)/(a + k), which falls with k, a lower tail is multiplied by at most min(1, sₖ) from k to
    k + 1, and an upper tail by at least max(1, sₖ).
    """

    a: Ball
    start: Ball
    rise: Ball
    tail: Callable[[int], Number]
    step: Callable[[int], Ball]


def _mixture(engine: Engine, ladder: Ladder, rate: Ball, shift: Ball, upper: bool) -> Ball:
    """Σ e^(−rate) rate^(k + shift)/Γ(k + shift + 1) times the tail at k."""
    a, start, rise, tail, step = ladder
    finite(a, start, rate)
    one = engine.ball(1)

    def ratio(k: int) -> Ball:
        s = (start + rise * k) / (a + k)
        return rate / (shift + (k + 1)) * (s.max(one) if upper else s.min(one))

    def is_past(k: int) -> bool:
        return not ratio(k) > 1

    reach = next((1 << n for n in range(0, FURTHEST_PEAK.bit_length(), 4) if is_past(1 << n)), None)
    if reach is None:
        raise PrecisionError("the noncentrality is too large, or the point too far out, for a tail to be computed")
    peak, depth = bisect_left(range(reach), True, key=is_past), 0.7 * engine.goal + 12
    if upper:
        k = max(0, peak - 2 - int(math.sqrt(2 * depth * (peak + 1))))
    else:
        height, slope = math.lgamma(peak + 2), math.log(peak + 2)
        k = bisect_left(
            range(2 * peak + 4 * engine.goal + 64),
            depth,
            lo=peak + 2,
            key=lambda k: math.lgamma(k + 1) - height - (k - peak) * slope,
        )
    weight = ((shift + k) * rate.log() - rate - (shift + (k + 1)).lgamma()).exp()
    term, drop = weight * tail(k), weight * step(k)
    if upper:
        beyond = term / (ratio(k - 1) - 1) if k else 0 * one
        total = _upwards(engine, ladder, rate, shift, k, term, drop)
    else:
        beyond = term / (1 / ratio(k) - 1) if ratio(k) < 1 else one
        total = _downwards(engine, ladder, rate, shift, k, term, drop, weight)
    return engine.around(total, beyond)


def _upwards(engine: Engine, ladder: Ladder, rate: Ball, shift: Ball, k: int, term: Ball, drop: Ball) -> Ball:
    """The terms from k on. `drop` is the weight times the step."""
    one, rise, small = engine.ball(1), ladder.rise, engine.dyadic(1, -engine.goal - 12)
    total, count, above, below = term, shift + (k + 1), ladder.start + rise * k, ladder.a + (k + 1)
    while True:
        for _ in range(STRETCH):
            gain = rate / count
            term, drop = (term + drop) * gain, drop * gain * above / below
            total, count, above, below = total + term, count + one, above + rise, below + one
        finite(total, growth := drop / term)
        engine.check()
        # The tail never again grows by more than its present factor or the largest ratio of steps to come.
        ratio = rate / count * (1 + growth).max(above / below).max(rise)
        if ratio < 1 and (rest := term / (1 - ratio)).lower() < total.upper() * small:
            return engine.around(total, rest)


def _downwards(
    engine: Engine, ladder: Ladder, rate: Ball, shift: Ball, k: int, term: Ball, drop: Ball, weight: Ball
) -> Ball:
    """The terms from k down to 0."""
    one, rise, small = engine.ball(1), ladder.rise, engine.dyadic(1, -engine.goal - 12)
    total, first = term, (ladder.a + 1) / ladder.start
    while True:
        count, above, below = shift + k, ladder.start + rise * (k - 1), ladder.a + k
        if k and (fall := count / rate) < 1:
            # As above, from the largest ratio of steps; or else, the tail is at most 1.
            ratio = fall * (1 + drop * below / above / term).max(below / above).max(first)
            rest = weight / (1 - fall)
            rest = rest.min(term / (1 - ratio)) if ratio < 1 else rest
            if rest.lower() < total.upper() * small:
                return engine.around(total, rest)
        if not k:
            return total
        for _ in range(steps := min(k, STRETCH)):
            gain = count / rate
            weight, drop = weight * gain, drop * gain * below / above
            term = term * gain + drop
            total, count, above, below = total + term, count - one, above - rise, below - one
        k -= steps
        finite(total)
        engine.check()


def _is_central(rate: Number) -> bool:
    if sign(rate) < 0 or rate is OO:
        raise DomainError("a noncentrality must be finite and at least 0")
    return is_zero(rate)


def _bits(engine: Engine, *sizes: Number) -> int:
    """Enough for exponents of these sizes."""
    return engine.bits + 16 + min(max(0, *map(magnitude, sizes)), MOST_CANCELLED_BITS)


def gamma_mixture(engine: Engine, a: Number, rate: Number, x: Number, upper: bool) -> Number:
    positive("the incomplete gamma function", a)
    if _is_central(rate) or sign(x) <= 0 or x is OO:
        return incomplete_gamma(engine, a, x, upper)
    with engine.precision(_bits(engine, a, rate, x)):
        shape, point, zero = map(engine.ball, (a, x, 0))
        ladder = Ladder(
            shape,
            point,
            zero,
            lambda k: incomplete_gamma(engine, a + k, x, upper),
            lambda k: ((shape + k) * point.log() - point - (shape + (k + 1)).lgamma()).exp(),
        )
        return _mixture(engine, ladder, engine.ball(rate), zero, upper)


def beta_mixture(
    engine: Engine, a: Number, b: Number, rate: Number, x: Number, y: Number, upper: bool, shift: Number = ZERO
) -> Number:
    def tail(k: int) -> Number:
        return incomplete_beta(engine, b, a + k, y, x) if upper else incomplete_beta(engine, a + k, b, x, y)

    positive("the incomplete beta function", a, b)
    if _is_central(rate) or sign(x) <= 0 or sign(y) <= 0:
        return tail(0)
    with engine.precision(_bits(engine, a, b, rate)):
        first, second, near, far = map(engine.ball, (a, b, x, y))

        def step(k: int) -> Ball:
            return ((first + k) * near.log() + second * far.log() - log_beta(first + k, second)).exp() / (first + k)

        ladder = Ladder(first, near * (first + second), near, tail, step)
        return _mixture(engine, ladder, engine.ball(rate), engine.ball(shift), upper)


function(special.NoncentralGammaP)(partial(gamma_mixture, upper=False))
function(special.NoncentralGammaQ)(partial(gamma_mixture, upper=True))
function(special.NoncentralBetaP)(partial(beta_mixture, upper=False))
function(special.NoncentralBetaQ)(partial(beta_mixture, upper=True))


@function(special.NoncentralTP)
def noncentral_t(engine: Engine, df: Number, c: Number, t: Number) -> Number:
    """The even and odd parts in c of the normal density each give one mixture of beta tails.

    Where those would be long, or cancel too far, it is the mean of a normal tail over the denominator.
    """
    positive("the noncentral t distribution", df)
    if type(t) is Infinite:
        return ONE if t is OO else ZERO
    side = sign(t)

    def at_zero() -> Number:
        return HALF if is_zero(c) else erfc(engine, c * engine.ball(0.5).sqrt()) * HALF

    def total() -> Number:
        square = t * t
        part = partial(beta_mixture, engine, b=df / 2, rate=c * c / 2, x=square / (df + square), y=df / (df + square))
        even = part(a=HALF, upper=side < 0)
        odd = ZERO if is_zero(c) else sign(c) * part(a=ONE, upper=side < 0, shift=HALF)
        return (even - odd) / 2 if side < 0 else at_zero() + (even + odd) / 2

    if not side:
        return at_zero()
    # Elsewhere the parts cancel only in a term that is added to a tail above a half.
    cancels = side < 0 and sign(c) > 0
    if not cancels and abs(c) < LARGEST_SUMMED_SHIFT:
        return total()
    if (lost := c * c * 3 / 4) < MOST_CANCELLED_BITS:

        def sharper() -> Number:
            with engine.precision(engine.bits, engine.bits - 16):
                return total()

        return refined(engine, sharper, 16 + int(float(lost)), 2 * MOST_CANCELLED_BITS)
    program, values, half = program_of(_BY_SPREAD), {"df": df, "c": c, "t": t}, engine.ball(df) / 2
    return 2 * half**half / half.gamma() * program.run(engine, *(values[name] for name in program.names))
