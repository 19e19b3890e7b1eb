"""Constants whose digits SymPy must not read.

SymPy takes the sign of a constant, its being zero and its integer part from `evalf(2)`, which rounds a function's
arguments first: `loggamma(1000001/1000000).is_zero` is true. It does so only where `is_number` holds, so a constant
that it would misjudge is wrapped in `Opaque`, and so stops being a number, as does everything built on it.
"""

from functools import lru_cache
from typing import Any

import sympy
from sympy import Basic, Expr, Float, UnevaluatedExpr
from sympy.core.evalf import PrecisionExhausted

from symbayes.errors import SymbayesError
from symbayes.special.base import Numeric, Special, Typeset, free, proved_sign

CHECKED_DIGITS = 30
LARGEST_OPERAND_DIGITS = 300


class Opaque(Numeric, Typeset, UnevaluatedExpr):
    """A constant whose sign and digits come from the oracle. It prints as the constant."""

    is_commutative = True
    is_extended_real = True
    is_number = False

    def _eval_is_extended_positive(self) -> bool | None:
        return None if (sign := proved_sign(self)) is None else sign > 0

    def _eval_is_extended_negative(self) -> bool | None:
        return None if (sign := proved_sign(self)) is None else sign < 0

    def doit(self, **hints: Any) -> Expr:
        return self


def _is_irrational(node: Basic) -> bool:
    return bool(node.args) and isinstance(node, Expr) and not free(node) and node.is_number


def reads_digits(node: Basic) -> bool:
    """Whether it is one of SymPy's functions or powers, which look at their arguments' digits and lose their errors."""
    return node.is_Pow or (node.is_Function and isinstance(node, Expr) and not isinstance(node, Special))


def as_result(node: Basic) -> Basic:
    """The node, opaque if it is a function's value that SymPy computes badly."""
    is_plain = not reads_digits(node) or not _is_irrational(node) or _is_rational_power(node)
    return node if is_plain or _digits(node) is not None else Opaque(node)


def as_operand(node: Basic) -> Basic:
    """The node, opaque if it is a constant that is not real, or that SymPy computes badly or cannot round."""
    is_doubtful = node is sympy.I or (_is_irrational(node) and not _is_clear(node))
    return Opaque(node) if is_doubtful else node


def _is_rational_power(node: Expr) -> bool:
    base, exponent = node.as_base_exp()
    return exponent.is_Rational and not base.args


@lru_cache(maxsize=1 << 12)
def _digits(constant: Expr) -> Expr | None:
    """SymPy's value, if it is not 0 and all of SymPy's first digits agree with it."""
    try:
        fine = constant.evalf(CHECKED_DIGITS, strict=True)
        if not (fine.is_finite and fine != 0 and not fine.is_zero):
            return None
        for digits in (2, CHECKED_DIGITS // 2):
            error = abs(fine - constant.evalf(digits, strict=True).evalf(CHECKED_DIGITS)) / abs(fine)
            if not (error.is_Number and error.is_finite and error < Float(10) ** -digits):
                return None
    except (PrecisionExhausted, SymbayesError, ValueError, OverflowError):  # the last two are mpmath's, at a pole
        return None
    return fine


@lru_cache(maxsize=1 << 12)
def _is_clear(constant: Expr) -> bool:
    value = _digits(constant)
    if value is None or not value.is_Float:
        return False
    if abs(value) < sympy.S.Half:
        return True
    if abs(value) > 10**LARGEST_OPERAND_DIGITS:
        return False
    if abs(value) > 10**10:
        value = constant.evalf(CHECKED_DIGITS + len(str(int(value))))
    return bool(1e-15 < abs(value - int(value)) < 1 - 1e-15)
