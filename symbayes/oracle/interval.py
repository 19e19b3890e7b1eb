"""The ball of the mpmath engine: mpmath's interval arithmetic behind the methods of `flint.arb`."""

from collections.abc import Callable
from typing import Any

import mpmath
from flint import fmpq, fmpz
from mpmath import libmp
from mpmath.libmp import (
    finf,
    fninf,
    fone,
    from_float,
    from_int,
    from_rational,
    fzero,
    libmpi,
    mpf_abs,
    mpf_add,
    mpf_le,
    mpf_lt,
    mpf_neg,
    mpf_shift,
    mpf_sub,
)

from symbayes.oracle.numbers import Raw

# A private context, so that the caller's precision neither leaks in nor changes.
context = mpmath.mp.clone()
GUARD_BITS = 20
RADIUS_BITS = 30
LARGEST_ARGUMENT_BITS = 1 << 16


def _lift(x: Any) -> tuple[Raw, Raw] | None:
    kind = type(x)
    if kind is Interval:
        return x.ends
    if kind is fmpq and x.q != 1:
        p, q = int(x.p), int(x.q)
        return from_rational(p, q, context._prec, "f"), from_rational(p, q, context._prec, "c")
    if kind in (int, fmpz, fmpq):
        point = from_int(int(x))
    elif isinstance(x, float):
        point = from_float(x)
    else:
        return None
    return point, point


def _binary(operation: Callable[..., Any], swap: bool = False) -> Callable[["Interval", Any], "Interval"]:
    def method(self: "Interval", other: Any) -> "Interval":
        ends = other.ends if type(other) is Interval else _lift(other)
        if ends is None:
            return NotImplemented
        return Interval(
            operation(ends, self.ends, context._prec) if swap else operation(self.ends, ends, context._prec)
        )

    return method


def _comparison(test: Callable[[Any, Any], bool]) -> Callable[["Interval", Any], bool]:
    def method(self: "Interval", other: Any) -> bool:
        ends = _lift(other)
        return NotImplemented if ends is None else test(self.ends, ends)

    return method


def _unary(
    operation: Callable[..., Any], above: Raw = fninf, bounded: bool = True
) -> Callable[["Interval"], "Interval"]:
    def method(self: "Interval") -> "Interval":
        if not (self.is_finite() and mpf_lt(above, self.ends[0])) or (bounded and self._is_vast()):
            return WHOLE
        # mpmath's directed rounding of these functions is not strict, so its results are trusted to a few last bits.
        bits = context._prec
        low, high = operation(self.ends, bits + GUARD_BITS)
        if low[3] < 0 or high[3] < 0:
            return WHOLE
        below, above_high = mpf_shift(mpf_abs(low), -bits), mpf_shift(mpf_abs(high), -bits)
        return Interval((mpf_sub(low, below, bits, "f"), mpf_add(high, above_high, bits, "c")))

    return method


def _monotone(name: str, above: Raw = fninf) -> Callable[["Interval"], "Interval"]:
    """One of mpmath's functions, from its values at the two ends."""

    def operation(ends: tuple[Raw, Raw], bits: int) -> tuple[Raw, Raw]:
        with context.workprec(bits):
            values = sorted(getattr(context, name)(context.make_mpf(end)) for end in set(ends))
        return values[0]._mpf_, values[-1]._mpf_

    return _unary(operation, above)


def _least(a: Raw, b: Raw) -> Raw:
    return a if mpf_le(a, b) else b


def _greatest(a: Raw, b: Raw) -> Raw:
    return b if mpf_le(a, b) else a


class Interval:
    """A closed interval that holds a real number. Where a method has no finite bound, it returns the whole line."""

    __slots__ = ("ends",)

    def __init__(self, ends: tuple[Raw, Raw]) -> None:
        self.ends = ends

    @staticmethod
    def of(x: Any) -> "Interval":
        ends = _lift(x)
        if ends is None:
            raise TypeError(f"{x!r} is not a finite number")
        return Interval(ends)

    def __repr__(self) -> str:
        return libmpi.mpi_str(self.ends, context._prec)

    def __float__(self) -> float:
        return libmp.to_float(self.mid().ends[0], rnd="n")

    __add__ = __radd__ = _binary(libmpi.mpi_add)
    __mul__ = __rmul__ = _binary(libmpi.mpi_mul)
    __sub__, __rsub__ = _binary(libmpi.mpi_sub), _binary(libmpi.mpi_sub, swap=True)
    __truediv__, __rtruediv__ = _binary(libmpi.mpi_div), _binary(libmpi.mpi_div, swap=True)
    __lt__ = _comparison(lambda a, b: mpf_lt(a[1], b[0]))
    __le__ = _comparison(lambda a, b: mpf_le(a[1], b[0]))
    __gt__ = _comparison(lambda a, b: mpf_lt(b[1], a[0]))
    __ge__ = _comparison(lambda a, b: mpf_le(b[1], a[0]))
    __eq__ = _comparison(lambda a, b: a[0] == a[1] == b[0] == b[1])  # type: ignore[assignment]
    __ne__ = _comparison(lambda a, b: mpf_lt(a[1], b[0]) or mpf_lt(b[1], a[0]))  # type: ignore[assignment]
    contains = _comparison(lambda a, b: mpf_le(a[0], b[0]) and mpf_le(b[1], a[1]))
    overlaps = _comparison(lambda a, b: mpf_le(a[0], b[1]) and mpf_le(b[0], a[1]))
    union = _binary(lambda a, b, _: (_least(a[0], b[0]), _greatest(a[1], b[1])))
    intersection = _binary(lambda a, b, _: (_greatest(a[0], b[0]), _least(a[1], b[1])))
    min = _binary(lambda a, b, _: (_least(a[0], b[0]), _least(a[1], b[1])))
    max = _binary(lambda a, b, _: (_greatest(a[0], b[0]), _greatest(a[1], b[1])))

    def __neg__(self) -> "Interval":
        return Interval((mpf_neg(self.ends[1]), mpf_neg(self.ends[0])))

    def __pos__(self) -> "Interval":
        return Interval(libmpi.mpi_pos(self.ends, context._prec))

    def __abs__(self) -> "Interval":
        return Interval(libmpi.mpi_abs(self.ends))

    def __pow__(self, exponent: Any) -> "Interval":
        """As in Arb, the base must not hold zero."""
        if type(exponent) is int:
            return Interval(libmpi.mpi_pow_int(self.ends, exponent, context._prec))
        return (self.log() * exponent).exp()

    _exp = _unary(libmpi.mpi_exp)
    log = _unary(libmpi.mpi_log, fzero, bounded=False)
    sin, cos, tan = _unary(libmpi.mpi_sin), _unary(libmpi.mpi_cos), _unary(libmpi.mpi_tan)
    atan = _unary(libmpi.mpi_atan, bounded=False)
    lgamma = _unary(libmpi.mpi_loggamma, fzero)
    _expm1, log1p = _monotone("expm1"), _monotone("log1p", mpf_neg(fone))
    sinh, tanh, asinh = _monotone("sinh"), _monotone("tanh"), _monotone("asinh")
    _cosh, _erfc, erf = _monotone("cosh"), _monotone("erfc"), _monotone("erf")
    digamma = _monotone("digamma", fzero)
    _gamma = _unary(libmpi.mpi_gamma, fzero)

    def exp(self) -> "Interval":
        if self._is_vast() and self < -(1 << LARGEST_ARGUMENT_BITS - 2):
            return Interval((fzero, mpf_shift(fone, -(1 << LARGEST_ARGUMENT_BITS - 2))))
        return self._exp()

    def expm1(self) -> "Interval":
        return self.exp() - 1 if self._is_vast() else self._expm1()

    def sqrt(self) -> "Interval":
        return Interval(libmpi.mpi_sqrt(self.ends, context._prec)) if self >= 0 else WHOLE

    def cosh(self) -> "Interval":
        return abs(self)._cosh()

    def erfc(self) -> "Interval":
        # mpmath's own converts its argument to a float. Out here two terms of the asymptotic series bracket it.
        if self > 1 << 500:
            return (-self * self).exp() / (self * pi().sqrt()) * (1 - 1 / (self * self)).union(1)
        return 2 - (-self).erfc() if self < 0 else self._erfc()

    def gamma(self) -> "Interval":
        return self._gamma() if self.ends[0][0] == 0 else pi() / ((pi() * self).sin() * (1 - self)._gamma())

    def floor(self) -> "Interval":
        return Interval((libmp.mpf_floor(self.ends[0]), libmp.mpf_floor(self.ends[1])))

    def ceil(self) -> "Interval":
        return -(-self).floor()

    def _is_vast(self) -> bool:
        return any(end[2] + end[3] > LARGEST_ARGUMENT_BITS for end in self.ends)

    def is_finite(self) -> bool:
        low, high = self.ends
        return low[3] >= 0 and high[3] >= 0

    def is_exact(self) -> bool:
        return self.ends[0] == self.ends[1]

    def is_zero(self) -> bool:
        return self.ends[0] == self.ends[1] == fzero

    def contains_integer(self) -> bool:
        return not self.is_finite() or mpf_le(self.ends[0], libmp.mpf_floor(self.ends[1]))

    def mid(self) -> "Interval":
        if self.is_exact():
            return self
        if not self.is_finite():
            return _point(fzero)
        bits = max(self.ends[0][3], self.ends[1][3], context._prec) + 2
        return _point(mpf_shift(mpf_add(*self.ends, bits, "n"), -1))

    def rad(self) -> "Interval":
        middle = self.mid().ends[0]
        below, above = mpf_sub(middle, self.ends[0], RADIUS_BITS, "c"), mpf_sub(self.ends[1], middle, RADIUS_BITS, "c")
        return _point(_greatest(below, above))

    def lower(self) -> "Interval":
        return _point(self.ends[0])

    def upper(self) -> "Interval":
        return _point(self.ends[1])

    def abs_lower(self) -> "Interval":
        return abs(self).lower()

    def abs_upper(self) -> "Interval":
        return abs(self).upper()

    def man_exp(self) -> tuple[int, int]:
        """The mantissa and binary exponent of an exact number."""
        negative, mantissa, exponent, _ = self.ends[0]
        return int(-mantissa if negative else mantissa), int(exponent)

    def rel_accuracy_bits(self) -> int:
        """About −log₂(radius/|midpoint|); not positive where the interval holds zero."""
        if not self.is_finite():
            return -(1 << 62)
        if self.is_exact():
            return 1 << 62
        width, middle = mpf_sub(self.ends[1], self.ends[0], RADIUS_BITS, "c"), mpf_add(*self.ends, RADIUS_BITS, "d")
        return int(middle[2] + middle[3] - width[2] - width[3] - 1) if middle[1] else -(1 << 62)


def _point(value: Raw) -> Interval:
    return Interval((value, value))


def pi() -> Interval:
    return Interval(libmpi.mpi_pi(context._prec))


WHOLE = Interval((fninf, finf))
