"""Enclosures of single functions on wide real or complex balls, and of their Taylor coefficients.

A *quantity* is an `arb`, an `acb` or a series of either. Each function raises `Unbounded` unless it is analytic on the
whole of its argument's ball, so no branch cut is ever crossed.
"""

from math import comb, perm
from typing import Any

from flint import acb, acb_series, arb, arb_series, ctx

from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import Infinite, Number
from symbayes.oracle.numerical.proofs.terms import Unproved

Quantity = Any
SERIES = {arb: arb_series, acb: acb_series}
NIL, UNIT = arb(0), arb(0, 1)
DISC = acb(UNIT, UNIT)
# Further out, Mills's ratio is bounded by its asymptotic series alone.
FAR = 1 << 20
GAMMA_BOTTOM = arb(-0.125)  # below the least value of log Γ, which is at 1.46


class Unbounded(Unproved):
    """No bound was found on this ball. A smaller one may have one."""


def finite_or_fail(x: arb) -> arb:
    if not x.is_finite():
        raise Unbounded("its size has no bound")
    return x


def finite(x: Any) -> arb:
    """An upper bound on the size of a ball."""
    return finite_or_fail(x.abs_upper())


def monotone(engine: Engine, function: Any, low: Number, high: Number) -> arb:
    """The range of a `Primitive` over the part of an interval that is in its domain."""
    if (
        not all(type(end) is Infinite or end.is_finite() for end in (low, high))
        or high < function.lower
        or low > function.upper
    ):
        raise Unbounded("an incomplete gamma or beta function has no bounds at the end of its range")
    ends = low if low > function.lower else function.lower, high if high < function.upper else function.upper
    return arb(function.value(engine, ends[0])).union(arb(function.value(engine, ends[1])))


def is_series(x: Quantity) -> bool:
    return type(x) is arb_series or type(x) is acb_series


def head(x: Quantity) -> Any:
    return x[0] if type(x) is arb_series or type(x) is acb_series else x


def within(x: Any, radius: arb) -> Any:
    """A ball of x's type that holds every number of at most that size."""
    return (DISC if type(x) is acb else UNIT) * radius.abs_upper()


def compose(coefficients: list[Any], x: Quantity) -> Quantity:
    """f(x), from the Taylor coefficients of f at the head of x."""
    if not is_series(x):
        return coefficients[0]
    step = x * 1
    step[0] = 0
    result = step * 0 + coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = result * step + coefficient
    return result


def _real_square(x: arb) -> arb:
    if x.is_exact():
        return x * x
    least, most = x.abs_lower(), x.abs_upper()
    return (least * least).union(most * most)


def square(x: Quantity) -> Quantity:
    """x × x would let a wide ball reach far below 0."""
    if type(x) is arb:
        return _real_square(x)
    if type(x) is acb:
        real, imaginary = x.real, x.imag
        return acb(_real_square(real) - _real_square(imaginary), 2 * real * imaginary)
    result = x * x
    result[0] = square(x[0])
    return result


def _least(z: Any) -> arb:
    if not (least := z.real.lower()) > 0:
        raise Unbounded("a gamma function has no bounds where its argument is negative")
    return least


def binet(x: Quantity, order: int) -> Quantity:
    """A derivative of log Γ(z) − (z − ½) log z + z − log √(2π) − 1/(12z) = −∫ θ(s) s² exp(−zs) ds/720, 0 < θ < 1."""
    z = head(x)
    least, orders = _least(z), range(order, order + (x.prec if is_series(x) else 1))
    if z.rel_accuracy_bits() > ctx.prec // 2 and least < 1 << ctx.prec // 4:
        cap, ctx.cap = ctx.cap, orders.stop
        try:
            y = SERIES[type(z)]([z, 1], prec=orders.stop)
            rest = y.lgamma() - (y - 0.5) * y.log() + y - (2 * arb.pi()).log() / 2 - y.inv() / 12
        finally:
            ctx.cap = cap
        return compose([rest[k] * perm(k, order) for k in orders], x)
    return compose([within(z, comb(k + 2, 2) * perm(k, order) / (360 * least ** (k + 3))) for k in orders], x)


def log_gamma(x: Quantity) -> Quantity:
    """Arb's own is of no use on a wide ball. There, ψ and ψ′ come from Stirling's series with its remainder."""
    z = head(x)
    least = _least(z)
    if z.rel_accuracy_bits() > ctx.prec // 2 or (is_series(x) and x.prec > 3):
        return x.lgamma()
    inverse, small = 1 / z, 1 / least
    bend = inverse * (1 + inverse / 2) / 2 + within(z, small**3 / 12)
    if type(z) is arb:
        most = z.upper()
        value = least.lgamma().union(most.lgamma())
        value = value.union(GAMMA_BOTTOM) if least < 1.5 and most > 1.4 else value
    else:
        centre = z.real.mid()
        value = centre.lgamma() + centre.digamma() * (z - centre) + bend * square(z - centre)
    if not is_series(x):
        return value
    return compose([value, z.log() - inverse / 2 + within(z, small * small / 12), bend], x)


def _density(x: Any) -> Any:
    return (square(x) / -2).exp() / (2 * arb.pi()).sqrt()


def _mills(z: Any) -> Any:
    """Φ(−z)/φ(z) = ∫ exp(−zs − s²/2) ds. Its derivative is zm − 1, and is greatest in size at the least real part."""
    least, centre = z.real.lower(), z.real.mid()
    reach = (z - centre).abs_upper()
    if least > FAR or (least > 2 and reach * least > 1):
        return (1 + within(z, 1 / (least * least))) / z
    at_least, at_centre = ((x / arb(2).sqrt()).erfc() / (2 * _density(x)) for x in (least, centre))
    return at_centre + within(z, reach * (1 - least * at_least))


def _log_phi_and_slope(x: Any) -> tuple[Any, Any]:
    if type(x) is arb and not x.is_exact():
        ends = zip(_log_phi_and_slope(x.lower()), _log_phi_and_slope(x.upper()), strict=True)
        value, slope = (one.union(other) for one, other in ends)
        return value, slope
    if x.real.mid() > 0:
        density = _density(x)
        tail = density * _mills(x)
        if (1 - tail).real > 0:
            return (-tail).log1p(), density / (1 - tail)
    elif (ratio := _mills(-x)).real > 0:
        return ratio.log() - (square(x) + (2 * arb.pi()).log()) / 2, 1 / ratio
    raise Unbounded("a normal tail has no bounds")


def log_phi(x: Quantity) -> Quantity:
    """log Φ(x). Its slope λ solves λ′ = −λ(x + λ), which gives the further coefficients."""
    z = head(x)
    value, slope = _log_phi_and_slope(z)
    slopes = [slope]
    for k in range(x.prec - 2 if is_series(x) else 0):
        shifted = [slopes[0] + z, *(s + int(j == 0) for j, s in enumerate(slopes[1:]))]
        slopes.append(-sum(a * b for a, b in zip(slopes, reversed(shifted), strict=True)) / (k + 1))
    return compose([value, *(s / (k + 1) for k, s in enumerate(slopes))], x)
