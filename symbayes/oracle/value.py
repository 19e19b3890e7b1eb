"""The type of every result."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import uuid4

import mpmath
import sympy
from gmpy2 import mpz
from mpmath import libmp
from mpmath.libmp import fzero, libmpi, mpf_add, mpf_le, mpf_sub, to_str
from sympy.core.sympify import converter

from symbayes.errors import PrecisionError
from symbayes.oracle.numbers import Raw
from symbayes.special.inexact import Enclosure, Inexact

GUARD_BITS = 40
# Past this binary exponent a number is always written with its exponent.
WIDEST_FORMATTED_BITS = 1 << 20
LONGEST_PLAIN_EXPONENT_BITS = 500
SMALLEST_FLOAT_BITS, SMALLEST_NORMAL_FLOAT_BITS = -1075, -1021
_new = object.__new__


def bits_for(digits: int) -> int:
    return digits * 3322 // 1000 + 1


def is_vast(number: Raw) -> bool:
    """Whether its exponent is so long that mpmath is slow to print or read it."""
    return abs(number[2]).bit_length() > LONGEST_PLAIN_EXPONENT_BITS


def as_text(number: Raw, digits: int) -> str:
    if not is_vast(number):
        mantissa, mark, exponent = to_str(number, digits).partition("e")
        # To three digits, mpmath writes 212.7 as 213.0, whose last digit is wrong.
        is_padded = mantissa.endswith(".0") and len(mantissa.lstrip("-0")) - 1 > digits
        return (mantissa[:-2] if is_padded else mantissa) + mark + exponent
    wide = mpmath.mp.clone()
    wide.prec = abs(number[2]).bit_length() + bits_for(digits) + GUARD_BITS
    logarithm = wide.log10(abs(wide.make_mpf(number)))
    exponent = libmp.to_int(logarithm._mpf_, "f") - 1
    mantissa, _, shift = to_str((10 ** (logarithm - exponent))._mpf_, digits, max_fixed=0).partition("e")
    return f"{'-' * number[0]}{mantissa}e{mpz(exponent + int(shift)):+d}"


def make_value(number: Raw, error: Raw, proved: bool, digits: int, reason: str = "") -> "Value":
    value = _new(Value)
    value._mpf_, value._error, value.proved, value.digits = number, error, proved, digits
    value.reason = "" if proved else reason or "a step of its calculation has no proved bound"
    return value


def _arithmetic(name: str, swap: bool = False) -> Callable[["Value", Any], Any]:
    plain, enclose = getattr(operator, name), getattr(libmpi, f"mpi_{name.removeprefix('true')}")

    def method(self: "Value", other: Any) -> Any:
        digits = max(self.digits, mpmath.mp.dps, other.digits if type(other) is Value else 0)
        bits = bits_for(digits) + GUARD_BITS
        ends = _ends(other, bits)
        if ends is None:
            return NotImplemented
        pair: Any = (ends, _ends(self, bits)) if swap else (_ends(self, bits), ends)
        try:
            low, high = enclose(*pair, bits)
        except libmp.ComplexResult:
            low = high = libmp.fnan
        if low[3] < 0 or high[3] < 0:
            # Infinite, undefined or complex: there are no digits to keep.
            if any(_may_be_zero(*interval) for interval in pair):
                raise PrecisionError("an operand cannot be told from zero")
            return plain(*(mpmath.mp.make_mpf(interval[0]) for interval in pair))
        middle = fzero if _may_be_zero(low, high) else libmp.mpf_shift(mpf_add(low, high, bits + 2, "n"), -1)
        error = mpf_sub(high, low, 30, "c")
        if error[1]:
            digits = max(1, min(digits, int(middle[2] + middle[3] - error[2] - error[3] - 2) * 1000 // 3322))
        reason = self.reason or getattr(other, "reason", "")
        return make_value(middle, error, not reason, digits, reason)

    return method


def _may_be_zero(low: Raw, high: Raw) -> bool:
    return low != high and mpf_le(low, fzero) and mpf_le(fzero, high)


def _ends(x: Any, bits: int) -> tuple[Raw, Raw] | None:
    if type(x) is Value:
        return mpf_sub(x._mpf_, x._error, bits, "f"), mpf_add(x._mpf_, x._error, bits, "c")
    if isinstance(x, (Fraction, Decimal, sympy.Rational)):
        p, q = (x.p, x.q) if isinstance(x, sympy.Rational) else x.as_integer_ratio()
        return libmp.from_rational(p, q, bits, "f"), libmp.from_rational(p, q, bits, "c")
    if isinstance(x, (int, float, mpmath.mpf)):
        point = mpmath.mp.convert(x)._mpf_
        return point, point
    return None


class Value(mpmath.mpf):
    """An `mpmath.mpf` that keeps its `digits` whatever mpmath's precision is.

    The true value lies within `error` of it: for certain if `proved`, and else by a running estimate, with a `reason`.
    Arithmetic carries the error along, and drops the digits that it spoils.
    """

    __slots__ = ("_error", "_identity", "digits", "proved", "reason")
    _error: Raw
    _identity: int
    digits: int
    proved: bool
    reason: str

    def __new__(cls, number: Any = 0) -> "Value":
        if type(number) is Value:
            return number
        return make_value(mpmath.mpf(number)._mpf_, fzero, False, mpmath.mp.dps)

    @property
    def error(self) -> mpmath.mpf:
        return mpmath.mp.make_mpf(self._error)

    def __reduce__(self) -> tuple[Any, ...]:
        number, error = ((part[0], int(part[1]), *part[2:]) for part in (self._mpf_, self._error))
        return _restore, (number, error, self.proved, self.digits, self.reason)

    def __str__(self) -> str:
        return as_text(self._mpf_, self.digits)

    __repr__ = __str__

    def __format__(self, specification: str) -> str:
        if not specification:
            return str(self)
        layout, places, kind = re.findall(r"(?s)(.*?)(?:\.(\d+))?([eEfFgGn%]?)\Z", specification)[0]
        if abs(self._mpf_[2] + self._mpf_[3]) > WIDEST_FORMATTED_BITS:
            return as_text(self._mpf_, min(self.digits, int(places or self.digits) + 1))
        # Digits that the error leaves open are not shown.
        last_known = (
            math.ceil(max(mpmath.mag(self.error), -4 * WIDEST_FORMATTED_BITS) * math.log10(2)) + 1
            if self.error
            else -math.inf
        )
        point = {"f": 0, "%": 2}.get(kind.lower())
        if not mpmath.isnormal(self):
            if places and point is not None:
                specification = f"{layout}.{max(0, min(int(places), -last_known - point))}{kind}"
            return format(float(self), specification)
        shown = Decimal(str(self))
        known = max(shown.adjusted() + 1 - last_known, self.digits)
        before = int(kind.lower() == "e") if point is None else shown.adjusted() + 1 + point
        if not places or before + int(places) > known:
            return format(shown, layout + ("e" if before > (known if places else self.digits) else kind))
        return format(Decimal(to_str(self._mpf_, max(before, 0) + int(places) + GUARD_BITS)), specification)

    def __float__(self) -> float:
        negative, mantissa, exponent, length = self._mpf_
        if mantissa and SMALLEST_FLOAT_BITS <= exponent + length <= SMALLEST_NORMAL_FLOAT_BITS:
            # mpmath would round to 53 bits and then again to the fewer that a subnormal has.
            return (-1) ** negative * int(mantissa) / (1 << -int(exponent))
        return libmp.to_float(self._mpf_, rnd="n")

    @property
    def is_exact(self) -> bool:
        return self.proved and self._error == fzero

    def _sympy_(self) -> sympy.Expr:
        shown = sympy.Float._new(self._mpf_, libmp.dps_to_prec(self.digits), zero=False)
        if not self.is_exact:
            self._identity = getattr(self, "_identity", None) or uuid4().int
            return Inexact(shown, Enclosure(self._mpf_, self._error, self.proved, self._identity))
        return sympy.Float._new(self._mpf_, max(libmp.dps_to_prec(self.digits), self._mpf_[3]), zero=False)

    def __neg__(self) -> "Value":
        return make_value(libmp.mpf_neg(self._mpf_), self._error, self.proved, self.digits, self.reason)

    def __pos__(self) -> "Value":
        return self

    def __abs__(self) -> "Value":
        return -self if self._mpf_[0] else self

    __add__ = __radd__ = _arithmetic("add")
    __mul__ = __rmul__ = _arithmetic("mul")
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("truediv"), _arithmetic("truediv", swap=True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", swap=True)


def _restore(number: Raw, error: Raw, proved: bool, digits: int, reason: str = "") -> Value:
    number, error = ((part[0], libmp.MPZ(part[1]), *part[2:]) for part in (number, error))
    return make_value(number, error, proved, digits, reason)


converter[Value] = Value._sympy_
