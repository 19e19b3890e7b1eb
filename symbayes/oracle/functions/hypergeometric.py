"""Hypergeometric, Bessel and related functions.

The libraries' own routines cannot be interrupted, so they are called only where they are known to be quick. Past
that, a function is its integral, by quadrature.
"""

from collections.abc import Callable
from typing import Any

import sympy
from flint import acb, arb
from sympy import Basic, Integral, cosh, oo

from symbayes import special
from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle.compiler import Compiler, function, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.functions.arcs import circular_arc, hyperbolic_tail
from symbayes.oracle.functions.arithmetic import power
from symbayes.oracle.functions.elementary import exp
from symbayes.oracle.functions.gamma import gamma, is_pole, positive, reciprocal_gamma, short_count
from symbayes.oracle.functions.refinement import refined
from symbayes.oracle.functions.tails import incomplete_gamma, kummer_series
from symbayes.oracle.numbers import (
    HALF,
    NEGATIVE_OO,
    ONE,
    OO,
    ZERO,
    Indeterminate,
    Infinite,
    Number,
    compare,
    is_integer,
    is_zero,
    show,
    sign,
    whole,
)
from symbayes.oracle.program import program_of
from symbayes.special import over

LARGEST_PARAMETER = {"arb": 10_000, "mpmath": 300}
MOST_EXTRA_BITS = 1 << 14
# So near 1 or ∞, with exponents there so far apart, Arb's own ₂F₁ may stall.
NEAR_POLE, WIDEST_GAP = HALF**8, 300
LONGEST_SERIES = 20_000
LARGEST_BESSEL_ORDER = 100
Route = Callable[[], Number]

_a, _b, _c, _d, _x, _y, _t = sympy.symbols("a b c d x y t", real=True)
_EULER = _t ** (_a - 1) * (1 - _t) ** (_c - _a - 1) / sympy.beta(_a, _c - _a)
_KUMMER = over(Integral, _EULER * sympy.exp(_x * _t), (_t, 0, 1))
_APPELL = over(Integral, _EULER * (1 - _x * _t) ** -_b * (1 - _y * _t) ** -_d, (_t, 0, 1))
_TRICOMI = over(Integral, sympy.exp(-_x * _t) * _t ** (_a - 1) * (1 + _t) ** (_b - _a - 1), (_t, 0, oo))
_CYLINDER = over(Integral, _t ** (_a - 1) * sympy.exp(-(_t**2) / 2 - _x * _t), (_t, 0, oo))
_BESSEL_K = over(Integral, sympy.exp(_a * _t - _x * cosh(_t)) / 2, (_t, _y, oo))
_BESSEL_I = over(Integral, sympy.exp(_x * sympy.cos(_t)), (_t, _a, _b))


def _integral(engine: Engine, formula: Basic, **values: Number) -> Number:
    program = program_of(formula)
    return program.run(engine, *(values[name] for name in program.names))


def _refuse_infinite(*arguments: Number) -> None:
    if Infinite in map(type, arguments):
        raise Indeterminate("a special function needs finite arguments here")


def _library(
    engine: Engine,
    in_arb: Callable[..., Any],
    in_mpmath: Callable[..., Any],
    parameters: list[Number],
    points: list[Number],
    otherwise: Route | None = None,
) -> Number:
    """A library's function of parameters and points; `otherwise` where that would be slow or loses its digits."""
    arguments = [*parameters, *points]
    _refuse_infinite(*arguments)
    if not all(abs(parameter) < LARGEST_PARAMETER[engine.name if otherwise else "arb"] for parameter in parameters):
        if otherwise is None:
            raise PrecisionError(f"no method reaches a special function with parameters {list(map(show, parameters))}")
        return otherwise()
    if engine.name == "mpmath":
        try:
            return engine.estimate(in_mpmath, *arguments)
        except PrecisionError:
            if otherwise is None:
                raise
            return otherwise()
    # More bits cannot make up for the radius of an argument.
    exact = all(not hasattr(argument, "rad") or argument.is_exact() for argument in arguments)
    value = refined(engine, lambda: in_arb(*map(arb, arguments)), 0, MOST_EXTRA_BITS if exact else engine.bits)
    usable = value.is_finite() and value.rel_accuracy_bits() > engine.goal // 2
    return value if usable or otherwise is None or not (exact or engine.bits > 1000) else otherwise()


def _terminating(engine: Engine, above: list[Number], below: list[Number], z: Number) -> Number | None:
    """The polynomial that a short negative integer above gives."""
    degrees = [n for a in above if (n := short_count(engine, -a)) is not None]
    if is_zero(z):
        return ONE
    if not degrees:
        if any(is_pole(b) and not any(is_pole(a) and a >= b for a in above) for b in below):
            raise DomainError("a hypergeometric function has a pole here")
        return None
    term = total = ONE
    for k in range(min(degrees)):
        for a in above:
            term *= a + k
        for b in below:
            if is_zero(b + k):
                raise DomainError("a hypergeometric function has a pole here")
            term /= b + k
        term = engine.tame(term * z / (k + 1))
        total += term
    return total


@function(special.Hyp1F1)
def kummer(engine: Engine, a: Number, b: Number, z: Number) -> Number:
    if (polynomial := _terminating(engine, [a], [b], z)) is not None:
        return polynomial
    if engine.name == "arb" and b > a > ZERO and b is not OO and abs(z) < LONGEST_SERIES:
        if z > ZERO:
            return kummer_series(engine, a, b, arb(z))
        if z < ZERO:
            return exp(engine, z) * kummer_series(engine, b - a, b, arb(-z))
    if engine.name == "arb" and a > b > ZERO and z > ZERO and LARGEST_PARAMETER["arb"] <= a < 10**12 and z < 10**12:
        # The terms are positive, and past the largest they fall at least as fast as a Poisson law's.
        gap, depth = float(z - b) / 2, 0.7 * engine.bits
        peak = gap + (gap * gap + float(a * z)) ** 0.5
        if peak < 50 * LONGEST_SERIES:
            return acb(z).hypgeom([a], [b], n=int(peak + (2 * depth * abs(peak)) ** 0.5 + 2 * depth)).real
    euler = (lambda: _integral(engine, _KUMMER, a=a, c=b, x=z)) if b > a > ZERO else None
    return _library(engine, lambda a, b, z: z.hypgeom_1f1(a, b), lambda mp, *x: mp.hyp1f1(*x), [a, b], [z], euler)


@function(special.Hyp2F1)
def gauss(engine: Engine, a: Number, b: Number, c: Number, z: Number) -> Number:
    if (polynomial := _terminating(engine, [a, b], [c], z)) is not None:
        return polynomial
    if not (is_pole(a) or is_pole(b)):
        side = compare(z, ONE)
        if side > 0:
            raise DomainError(f"₂F₁ is not real at {show(z)}")
        if side == 0 and sign(c - a - b) <= 0:
            return OO * gamma(engine, c) / (gamma(engine, a) * gamma(engine, b))
        if side == 0:
            return (
                gamma(engine, c)
                * gamma(engine, c - a - b)
                * reciprocal_gamma(engine, c - a)
                * reciprocal_gamma(engine, c - b)
            )
    if not c > a > ZERO:
        a, b = b, a
    euler = (lambda: _integral(engine, _APPELL, a=a, b=b, c=c, d=ZERO, x=z, y=ZERO)) if c > a > ZERO else None
    # Arb takes a limit where these are integers, which it cannot see in balls.
    differences = {"ab": a - b, "ac": a - c, "bc": b - c, "abc": a + b - c}
    flags = {name: whole(difference) is not None for name, difference in differences.items()}
    is_far = z < -1 / NEAR_POLE
    gap = "ab" if is_far else "abc"
    stalls = (is_far or abs(1 - z) < NEAR_POLE) and abs(differences[gap]) > WIDEST_GAP
    if stalls and flags[gap] and euler and not (is_pole(b) or is_pole(c - b)):
        return euler()

    def in_arb(a: arb, b: arb, c: arb, z: arb) -> arb:
        if not stalls or flags[gap]:
            return z.hypgeom_2f1(a, b, c, **flags)
        return (
            _about_one(engine, a, c - b, c, 1 / (1 - z)) / (1 - z) ** a
            if is_far
            else _about_one(engine, a, b, c, 1 - z)
        )

    return _library(engine, in_arb, lambda mp, *x: mp.hyp2f1(*x), [a, b, c], [z], euler)


def _about_one(engine: Engine, a: arb, b: arb, c: arb, w: arb) -> arb:
    """₂F₁ at 1 − w, for a small w and a c − a − b that is no integer. Arb would take millions of terms."""
    terms, gap = int(2 * float(abs(a) + abs(b) + abs(c))) + engine.bits, c - a - b
    regular = acb(w).hypgeom([a, b], [1 - gap], n=terms).real * gap.gamma() * (c - a).rgamma() * (c - b).rgamma()
    singular = acb(w).hypgeom([c - a, c - b], [1 + gap], n=terms).real * (-gap).gamma() * a.rgamma() * b.rgamma()
    return c.gamma() * (regular + w**gap * singular)


@function(special.AppellF1, sympy.appellf1)
def appell(engine: Engine, a: Number, b: Number, d: Number, c: Number, x: Number, y: Number) -> Number:
    if is_zero(y) or is_zero(d) or is_zero(x - y):
        return gauss(engine, a, b + d if is_zero(x - y) else b, c, x)
    if is_zero(x) or is_zero(b):
        return gauss(engine, a, d, c, y)
    if min(sign(a), sign(c - a), sign(1 - x), sign(1 - y)) <= 0:
        raise DomainError("Appell's F₁ is evaluated for c > a > 0 and x, y < 1")
    return _integral(engine, _APPELL, a=a, b=b, c=c, d=d, x=x, y=y)


@rule(sympy.hyper)
def _hyper(compiler: Compiler, node: sympy.hyper) -> str:
    above, below = (compiler.pack(map(compiler.value, part)) for part in (node.ap, node.bq))
    return compiler.call(hyper, above, below, compiler.value(node.argument))


def hyper(engine: Engine, above: list[Number], below: list[Number], z: Number) -> Number:
    p, q = len(above), len(below)
    if (p, q) in ((1, 1), (2, 1)):
        return kummer(engine, above[0], below[0], z) if p == 1 else gauss(engine, above[0], above[1], below[0], z)
    if (polynomial := _terminating(engine, above, below, z)) is not None:
        return polynomial
    if (p, q) == (1, 0):
        return power(engine, 1 - z, -above[0])
    if p > q + 1 or (p > q and z > ONE):
        raise DomainError(f"the hypergeometric series diverges at {show(z)}")

    def in_mpmath(mp: Any, *x: Any) -> Any:
        return mp.hyper(x[:p], x[p:-1], x[-1])

    if p > q and not abs(z) < 1 - HALF**6:
        return engine.estimate(in_mpmath, *above, *below, z)
    return _library(engine, lambda *x: x[-1].hypgeom(x[:p], x[p:-1]), in_mpmath, [*above, *below], [z])


@function(special.TricomiU)
def tricomi(engine: Engine, a: Number, b: Number, z: Number) -> Number:
    if is_zero(z) and sign(1 - b) > 0:
        return gamma(engine, 1 - b) * reciprocal_gamma(engine, a - b + 1)
    if is_zero(z):
        return OO * reciprocal_gamma(engine, a)
    positive("Tricomi's U", z)
    laplace = (lambda: _integral(engine, _TRICOMI, a=a, b=b, x=z) / gamma(engine, a)) if a > ZERO else None
    return _library(engine, lambda a, b, z: z.hypgeom_u(a, b), lambda mp, *x: mp.hyperu(*x), [a, b], [z], laplace)


@function(special.UpperGamma, sympy.uppergamma)
def upper_gamma(engine: Engine, a: Number, x: Number) -> Number:
    if a > ZERO:
        return incomplete_gamma(engine, a, x, upper=True) * gamma(engine, a)
    if x is OO or is_zero(x):
        return ZERO if x is OO else OO
    positive("the upper incomplete gamma function", x)

    def laplace() -> Number:
        return power(engine, x, a) * exp(engine, -x) * _integral(engine, _TRICOMI, a=ONE, b=a + 1, x=x)

    return _library(engine, lambda a, x: x.gamma_upper(a), lambda mp, a, x: mp.gammainc(a, x), [a], [x], laplace)


function(sympy.expint)(lambda engine, n, x: power(engine, x, n - 1) * upper_gamma(engine, 1 - n, x))


@function(special.ParabolicD)
def parabolic_cylinder(engine: Engine, order: Number, z: Number) -> Number:
    def in_arb(order: arb, z: arb) -> arb:
        a, half_square = -order / 2, z * z / 2
        scale = arb(2) ** -a * (-half_square / 2).exp()
        if z > 1:
            return scale * half_square.hypgeom_u(a, 0.5)
        even = half_square.hypgeom_1f1(a, 0.5) * (a + 0.5).rgamma()
        return scale * arb.pi().sqrt() * (even - arb(2).sqrt() * z * half_square.hypgeom_1f1(a + 0.5, 1.5) * a.rgamma())

    def laplace() -> Number:
        return exp(engine, -z * z / 4) * _integral(engine, _CYLINDER, a=-order, x=z) / gamma(engine, -order)

    return _library(engine, in_arb, lambda mp, *x: mp.pcfd(*x), [order], [z], laplace if order < ZERO else None)


@function(special.BesselK, sympy.besselk)
def bessel_k(engine: Engine, order: Number, z: Number) -> Number:
    if z is OO or is_zero(z):
        return ZERO if z is OO else OO
    positive("the Bessel function K", z)
    order = abs(order)

    def by_integral() -> Number:
        return incomplete_bessel_k(engine, order, z, NEGATIVE_OO)

    if order > LARGEST_BESSEL_ORDER:
        return by_integral()  # the libraries' series cancel
    return _library(
        engine, lambda order, z: z.bessel_k(order), lambda mp, *x: mp.besselk(*x), [order], [z], by_integral
    )


@function(special.IncompleteBesselK)
def incomplete_bessel_k(engine: Engine, order: Number, z: Number, start: Number) -> Number:
    positive("the Bessel function K", z)
    _refuse_infinite(order)
    if start is OO:
        return ZERO
    if engine.name == "arb":
        return hyperbolic_tail(engine, order, z, start) / 2
    return _integral(engine, _BESSEL_K, a=order, x=z, y=start)


@function(special.IncompleteBesselI)
def incomplete_bessel_i(engine: Engine, z: Number, start: Number, stop: Number) -> Number:
    _refuse_infinite(z, start, stop)
    if engine.name == "arb":
        return circular_arc(engine, z, start, stop) / (2 * engine.pi())
    return _integral(engine, _BESSEL_I, x=z, a=start, b=stop) / (2 * engine.pi())


@function(special.BesselI, sympy.besseli)
def bessel_i(engine: Engine, order: Number, z: Number) -> Number:
    if order < ZERO and is_integer(order):
        order = -order
    if z is OO:
        return OO
    if is_zero(z):
        return (
            power(engine, z, order) * reciprocal_gamma(engine, order + 1)
            if sign(order) < 0
            else power(engine, z, order)
        )
    if z < ZERO:
        return power(engine, -ONE, order) * bessel_i(engine, order, -z)

    def poisson() -> Number:
        scale = power(engine, z / 2, order) * exp(engine, -z) / gamma(engine, order + 1)
        return scale * _integral(engine, _KUMMER, a=order + HALF, c=2 * order + 1, x=2 * z)

    route = poisson if order > ZERO else None
    return _library(engine, lambda order, z: z.bessel_i(order), lambda mp, *x: mp.besseli(*x), [order], [z], route)


def _plain(kind: type, method: str, name: str, lowest: Number = NEGATIVE_OO) -> None:
    """Register a function of parameters and one point, which is real above `lowest`."""

    def evaluate(engine: Engine, *arguments: Number) -> Number:
        *parameters, z = arguments
        if compare(z, lowest) <= 0 and not (kind is sympy.besselj and (is_zero(z) or is_integer(parameters[0]))):
            raise DomainError(f"{kind.__name__} has no finite real value at {show(z)}")
        return _library(
            engine, lambda *x: getattr(x[-1], method)(*x[:-1]), lambda mp, *x: getattr(mp, name)(*x), parameters, [z]
        )

    function(kind)(evaluate)


_plain(sympy.besselj, "bessel_j", "besselj", ZERO)
_plain(sympy.bessely, "bessel_y", "bessely", ZERO)
_plain(sympy.airyai, "airy_ai", "airyai")
_plain(sympy.airybi, "airy_bi", "airybi")
_plain(sympy.erfi, "erfi", "erfi")
_plain(sympy.Ei, "ei", "ei")
_plain(sympy.li, "li", "li", ZERO)
_plain(sympy.Si, "si", "si")
_plain(sympy.Ci, "ci", "ci", ZERO)
_plain(sympy.Shi, "shi", "shi")
_plain(sympy.Chi, "chi", "chi", ZERO)
_plain(sympy.fresnels, "fresnel_s", "fresnels")
_plain(sympy.fresnelc, "fresnel_c", "fresnelc")


@function(sympy.polylog)
def polylog(engine: Engine, s: Number, z: Number) -> Number:
    if z > ONE:
        raise DomainError(f"the polylogarithm is not real at {show(z)}")
    # At a negative order mpmath's series cancels, unchecked.
    return _library(engine, lambda s, z: z.polylog(s), lambda mp, s, z: mp.re(mp.autoprec(mp.polylog)(s, z)), [s], [z])


@function(sympy.LambertW)
def lambert(engine: Engine, x: Number, branch: Number = ZERO) -> Number:
    k = whole(branch)
    if k == 0 and (x is OO or is_zero(x)):
        return x
    if k not in (0, -1) or compare(x, -engine.ball(-1).exp()) < 0 or (k and sign(x) >= 0):
        raise DomainError(f"branch {show(branch)} of Lambert's W is not real at {show(x)}")
    return _library(engine, lambda x: x.lambertw(k), lambda mp, x: mp.lambertw(x, k), [], [x])


def _complex_part(kind: type, part: str, in_arb: Callable[[acb], acb], in_mpmath: Callable[[Any, Any], Any]) -> None:
    def real_valued(mp: Any, x: Any, y: Any) -> Any:
        # One part may be far smaller than the other, and mpmath's accuracy is relative to the larger.
        sizes = [abs(mp.mag(t)) for t in (x, y) if t]
        with mp.extraprec(4 * sum(sizes) + 30):
            return getattr(in_mpmath(mp, mp.mpc(x, y)), part)

    def evaluate(engine: Engine, x: Number, y: Number) -> Number:
        if kind is special.FaddeevaIm and is_zero(x):
            return ZERO
        return _library(engine, lambda x, y: getattr(in_arb(acb(x, y)), part), real_valued, [], [x, y])

    function(kind)(evaluate)


for _part, _faddeeva, _scaled in (
    ("real", special.FaddeevaRe, special.ScaledE1Re),
    ("imag", special.FaddeevaIm, special.ScaledE1Im),
):
    _complex_part(
        _faddeeva, _part, lambda z: (-z * z).exp() * (z * -1j).erfc(), lambda mp, z: mp.exp(-z * z) * mp.erfc(z * -1j)
    )
    _complex_part(_scaled, _part, lambda z: z.exp() * z.expint(1), lambda mp, z: mp.exp(z) * mp.e1(z))
