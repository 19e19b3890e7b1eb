"""The scalars of a running program: exact rationals, balls and the two infinities."""

from typing import Any

import sympy
from flint import fmpq
from mpmath.libmp import MPZ, from_rational, to_str

from symbayes.errors import DomainError

Number = Any  # an fmpq, a ball or an Infinite
Ball = Any  # a flint.arb or an Interval
Raw = tuple[Any, ...]  # mpmath's tuple for a number

ZERO, HALF, ONE, TWO = fmpq(0), fmpq(1, 2), fmpq(1), fmpq(2)
LARGEST_EXACT_EXPONENT = 1 << 20


class Undecided(Exception):
    """The balls are too wide to tell. The program is run again with more bits; in the end it is a `PrecisionError`."""


class Indeterminate(DomainError):
    """0/0, ∞ − ∞, a pole and the like: the formula has no value here, though it may have a limit."""


class Pole(Indeterminate):
    """A number that is not 0, divided by 0."""


class Infinite:
    """+∞ or −∞. There are two instances, `OO` and `NEGATIVE_OO`."""

    def __init__(self, direction: int) -> None:
        self.direction = direction

    def __repr__(self) -> str:
        return "oo" if self is OO else "-oo"

    def __reduce__(self) -> str:
        return "OO" if self is OO else "NEGATIVE_OO"

    def __float__(self) -> float:
        return self.direction * float("inf")

    def _sympy_(self) -> sympy.Expr:
        return self.direction * sympy.oo

    def __neg__(self) -> "Infinite":
        return NEGATIVE_OO if self is OO else OO

    def __abs__(self) -> "Infinite":
        return OO

    def __add__(self, other: Number) -> "Infinite":
        if other is -self:
            raise Indeterminate("∞ − ∞ has no value; is a constant, or a moment in the query, infinite?")
        if not (isinstance(other, (Infinite, fmpq, int)) or other.is_finite()):
            raise Undecided("a term may be infinite")
        return self

    def __sub__(self, other: Number) -> "Infinite":
        return self + -other

    def __rsub__(self, other: Number) -> "Infinite":
        return -self + other

    def __mul__(self, other: Number) -> "Infinite":
        direction = sign(other)
        if not direction:
            raise Indeterminate("0 × ∞ has no value")
        return self if direction > 0 else -self

    def __truediv__(self, other: Number) -> "Infinite":
        if type(other) is Infinite:
            raise Indeterminate("∞/∞ has no value")
        return self * other

    def __rtruediv__(self, other: Number) -> fmpq:
        self + other  # refuses a ball that is not finite
        return ZERO

    __radd__, __rmul__ = __add__, __mul__

    def __gt__(self, other: Number) -> bool:
        return self is OO and other is not OO

    def __lt__(self, other: Number) -> bool:
        return self is NEGATIVE_OO and other is not NEGATIVE_OO

    def __ge__(self, other: Number) -> bool:
        return self is OO or other is self

    def __le__(self, other: Number) -> bool:
        return self is NEGATIVE_OO or other is self


OO, NEGATIVE_OO = Infinite(1), Infinite(-1)


def sign(x: Number) -> int:
    """−1, 0 or 1, for certain."""
    if type(x) is fmpq:
        return 1 if x > ZERO else -1 if x else 0
    if x > 0:
        return 1
    if x < 0:
        return -1
    if x == 0:
        return 0
    raise Undecided("a number cannot be told from zero")


def compare(x: Number, y: Number) -> int:
    """The sign of x − y, for certain."""
    if x > y:
        return 1
    if x < y:
        return -1
    if x is y or x == y:
        return 0
    raise Undecided("two numbers cannot be told apart")


def is_zero(x: Number) -> bool:
    """Whether x is exactly zero; a ball round zero is not."""
    # `fmpq.is_zero` is false for 0.
    return not x if type(x) is fmpq else type(x) is not Infinite and x.is_zero()


def dyadic(mantissa: Any, exponent: int) -> fmpq:
    return fmpq(int(mantissa) << exponent) if exponent >= 0 else fmpq(int(mantissa), 1 << -exponent)


def rational(x: Number) -> fmpq | None:
    """x as an exact rational, if it is one, or a ball of radius 0."""
    if type(x) is fmpq:
        return x
    if type(x) is Infinite or not (x.is_exact() and x.is_finite()):
        return None
    mantissa, exponent = x.man_exp()
    return dyadic(mantissa, int(exponent)) if abs(exponent) <= LARGEST_EXACT_EXPONENT else None


def whole(x: Number) -> int | None:
    """x as an `int`, if it is known to be one."""
    if type(x) is fmpq:
        return int(x.p) if x.q == 1 else None
    if type(x) is Infinite or not x.contains_integer():
        return None
    value = rational(x)
    return int(value.p) if value is not None and value.q == 1 else None


def is_integer(x: Number) -> bool:
    """Whether x is an integer, for certain."""
    if type(x) is fmpq:
        return x.q == 1
    if type(x) is Infinite or not x.contains_integer():
        return False
    if x.is_exact():
        return True
    raise Undecided("a number cannot be told from an integer")


def raw(point: Ball) -> Raw:
    """mpmath's tuple for a finite ball of radius 0."""
    mantissa, exponent = point.man_exp()
    size = int(mantissa)
    return (1 if size < 0 else 0, MPZ(abs(size)), int(exponent), size.bit_length())


def magnitude(x: Number) -> int:
    """An e with |x| ≤ 2^e, close to the least. It is hugely negative for 0."""
    if type(x) is fmpq:
        return int(x.p.bit_length() - x.q.bit_length() + 1) if x else -LARGEST_EXACT_EXPONENT
    if not x.is_finite():
        raise Undecided("a ball is not finite")
    mantissa, exponent = x.abs_upper().man_exp()
    return int(exponent) + mantissa.bit_length() if mantissa else -LARGEST_EXACT_EXPONENT


def show(x: Any) -> str:
    """A value, briefly, for an error message."""
    if type(x) is fmpq:
        if x.q == 1 and x.height_bits() < 100:
            return str(x)
        return to_str(from_rational(int(x.p), int(x.q), 80), 17)
    if hasattr(x, "rad") and x.is_finite():
        return to_str(raw(x.mid()), 17)
    return str(x)
