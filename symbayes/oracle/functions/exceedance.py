"""The chance that a Beta(a, b) exceeds a Beta(c, d), which is also the tail of every urn law.

Read the shapes as the table [[a, b], [c, d]]. The chance is the same with a and d swapped, or b and c. Z, the log of
the two variables' odds ratio, has the moment function M(t) ∝ Γ(a + t) Γ(b − t) Γ(c − t) Γ(d + t), which is least near
the t that turns the table into its expected counts. A recurrence is quick where one of those is small, and the
inversion of M where none is. Both cost a number of terms that depends on the precision alone.
"""

from itertools import count

from flint import acb, fmpq

from symbayes.errors import PrecisionError
from symbayes.oracle import interval
from symbayes.oracle.compiler import function
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.gamma import beta, log_beta, positive, rising, short_count
from symbayes.oracle.functions.refinement import MOST_EXTRA_BITS, finite, refined
from symbayes.oracle.numbers import HALF, ONE, ZERO, Ball, Number, is_zero, magnitude, raw
from symbayes.special import BetaExceeds

STRETCH = 16


@function(BetaExceeds)
def beta_exceeds(engine: Engine, a: Number, b: Number, c: Number, d: Number) -> Number:
    positive("a beta distribution", a, b, c, d)
    if (is_zero(a - c) and is_zero(b - d)) or (is_zero(a - b) and is_zero(c - d)):
        return HALF
    if engine.careful and all(type(x) is fmpq for x in (a, b, c, d)):
        for table, flipped in (((a, b, c, d), 0), ((d, b, c, a), 0), ((b, a, d, c), 1), ((c, a, d, b), 1)):
            if type(value := _finite_sum(engine, *table)) is fmpq:
                return ONE - value if flipped else value
    size = a + b + c + d
    if (extra := 30 + max(0, magnitude(size))) > MOST_EXTRA_BITS:
        raise PrecisionError("a count or a shape is too large for its tail to be computed")
    diagonal = min(magnitude((a + b) * (a + c)), magnitude((d + b) * (d + c)))
    across = min(magnitude((b + a) * (b + d)), magnitude((c + a) * (c + d)))
    if min(diagonal, across) - magnitude(size) > engine.goal.bit_length():
        method, flipped = _inversion, a * d > b * c
    else:
        method, flipped = _recurrence, diagonal < across

    def compute() -> Ball:
        if flipped:
            return 1 - method(engine, *map(engine.ball, (c, d, a, b)))
        return method(engine, *map(engine.ball, (a, b, c, d)))

    return refined(engine, compute, extra)


def _finite_sum(engine: Engine, a: Number, b: Number, c: Number, d: Number) -> Number | None:
    """The rational that a short whole a and another short whole shape give, which settles ties."""
    if not (terms := short_count(engine, a)):
        return None
    if short_count(engine, b) or short_count(engine, c):
        b, c = (b, c) if short_count(engine, b) else (c, b)
        term = rising(engine, d, b) / rising(engine, c + d, b)
    else:
        term = beta(engine, c, b + d) / beta(engine, c, d)
    total = ZERO
    for k in range(terms):
        if type(term) is not fmpq:
            return None
        total += term
        term = engine.tame(term * (b + k) * (c + k) / ((k + 1) * (b + c + d + k)))
    return total


def _log_moment(a: Ball, b: Ball, c: Ball, d: Ball, t: Ball) -> Ball:
    """log M(t), but for its constant."""
    return (a + t).lgamma() + (b - t).lgamma() + (c - t).lgamma() + (d + t).lgamma()


def _recurrence(engine: Engine, a: Ball, b: Ball, c: Ball, d: Ball) -> Ball:
    """Raising b or c by 1 lowers the chance by step/b or step/c. Chernoff's bound holds the rest."""
    step = (log_beta(a + c, b + d) - log_beta(a, b) - log_beta(c, d)).exp()
    total, small, size = engine.ball(0), engine.dyadic(1, -engine.bits), a + b + c + d
    while True:
        for _ in range(STRETCH):
            total += (drop := step / b)
            step, b, size = drop * (b + d) * (a + b) / size, b + 1, size + 1
            total += (other := step / c)
            step, c, size = other * (a + c) * (c + d) / size, c + 1, size + 1
        finite(total)
        engine.check()
        # Halfway to the pole the bound is surely finite, where the table is too lopsided for the best t.
        if drop + other < (enough := total.abs_upper() * small) and (t := ((b * c - a * d) / size).mid()) > 0:
            t = t.min(b.min(c) - HALF).mid()
            rest = (_log_moment(a, b, c, d, t) - _log_moment(a, b, c, d, engine.ball(0))).exp()
            finite(rest)
            if rest < enough:
                return engine.around(total, rest)


def _complex_log_gamma(engine: Engine, x: Ball, y: Ball) -> tuple[Ball, Ball]:
    """The parts of log Γ(x + iy), for x > 1."""
    if engine.name == "arb":
        value = acb(x, y).lgamma()
        return value.real, value.imag
    mp = interval.context
    value = mp.loggamma(mp.make_mpc((raw(x.mid()), raw(y.mid()))))
    # Both |log Γ| / |z| and |ψ| are below this.
    slope = 2 + abs(magnitude(x + abs(y)))
    error = slope * (x.rad() + y.rad() + (x + abs(y)) * engine.dyadic(1, 4 - engine.bits))
    return engine.around(engine.from_mpf(value.real), error), engine.around(engine.from_mpf(value.imag), error)


def _inversion(engine: Engine, a: Ball, b: Ball, c: Ball, d: Ball) -> Ball:
    """∫ M(t)/t dt / 2πi up a vertical line, by trapezoids.

    With the step 2π/T they give Σ P(Z > mT) e^(mT·Re t) over all whole m, and Chernoff bounds all but m = 0.
    """
    t = (b * c - a * d) / (a + b + c + d)
    width = (1 / (a + t) + 1 / (b - t) + 1 / (c - t) + 1 / (d + t)) ** -0.5
    depth = engine.ball(engine.goal * 0.7 + 20)
    t = t.max(width * 4).mid()
    shift = t.min(width * (2 * depth).sqrt()).min((b.min(c) - t) / 2).lower()
    height = _log_moment(a, b, c, d, t)
    rise = (_log_moment(a, b, c, d, t - shift).max(_log_moment(a, b, c, d, t + shift)) - height).upper()
    period = ((depth + rise + (t / width).log()) / shift).mid()
    finite(period)
    aliases = 2 * rise.exp() / (shift * period).expm1()
    step, total, small = 2 * engine.pi() / period, 1 / (2 * t), (-depth).exp() * width / t
    for k in count(1):
        engine.check()
        y = step * k
        parts = [_complex_log_gamma(engine, *z) for z in ((a + t, y), (b - t, -y), (c - t, -y), (d + t, y))]
        log_size, angle = (sum(part, engine.ball(0)) for part in zip(*parts, strict=True))
        size = (log_size - height).exp()
        total += size * (t * angle.cos() + y * angle.sin()) / (t * t + y * y)
        # Further up, |Γ(x + iy)| falls at least as fast as 1/|x + iy|.
        rest = size * (a.min(d) + t + y) / y
        finite(rest)
        if rest.lower() < small:
            break
    scale = (height - _log_moment(a, b, c, d, engine.ball(0))).exp()
    return scale * engine.around(total * 2 / period, aliases + rest)
