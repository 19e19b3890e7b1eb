"""How large an expression may grow, checked before SymPy is asked to work on it."""

from decimal import Decimal
from functools import lru_cache

from sympy import Basic, Expr, Rational, S

from symbayes.errors import DomainError, ModelError, SymbayesError
from symbayes.special import free, guarded, replace

MOST_DIGITS = 2000
LARGEST_LITERAL_ARGUMENT = 10**15
DEEPEST_EXPRESSION = 100
LARGEST_EXPRESSION = 20_000


def number(text: str) -> Rational:
    """A literal's exact value."""
    digits, _, exponent = text.lower().partition("e")
    if len(digits) > MOST_DIGITS or len(exponent) > 6 or abs(int(exponent or 0)) > MOST_DIGITS:
        raise ModelError(f"a number has at most {MOST_DIGITS} digits, and an exponent within ±{MOST_DIGITS}")
    return Rational(*Decimal(text).as_integer_ratio())


def moderate(argument: Expr) -> Expr:
    """An exponent or a function's argument. One made of literals alone must be of a size that can be evaluated."""
    if not free(argument) and argument not in (S.Infinity, S.NegativeInfinity):
        value = argument if argument.is_Rational else _roughly(argument)
        if value.is_Number and abs(value) > LARGEST_LITERAL_ARGUMENT:
            raise ModelError(f"a literal exponent or argument is at most {LARGEST_LITERAL_ARGUMENT:.0e} in size")
    return argument


def _roughly(constant: Expr) -> Expr:
    try:
        return constant.evalf(5)
    except SymbayesError:  # a query, or a constant that cannot be told from zero
        return S.Zero


@lru_cache(maxsize=1 << 14)
def _measure(value: Basic) -> tuple[int, int]:
    """Depth and size, were every shared part written out."""
    if value in (S.NaN, S.ComplexInfinity):
        raise DomainError("this is undefined, as 1/0, log(0) and oo - oo are")
    if value is S.ImaginaryUnit or (value.is_Pow and value.base.is_Rational and value.base < 0 and value.exp.is_Number):
        raise DomainError("this is not a real number")
    if value.is_Rational and max(abs(value.p), value.q).bit_length() > 7 * MOST_DIGITS:
        raise ModelError(f"this number has more than {2 * MOST_DIGITS} digits")
    parts = [_measure(part) for part in value.args]
    return 1 + max((depth for depth, _ in parts), default=0), 1 + sum(size for _, size in parts)


def substituted(value: Basic, swaps: dict[Basic, Basic]) -> Basic:
    try:
        return replace(value, swaps)
    except (TypeError, ValueError):  # SymPy's ways to refuse an order between numbers that are not real
        raise DomainError(f"{value} is undefined at {swaps}") from None


def bounded(value: Basic) -> Basic:
    depth, size = _measure(value)
    if depth > DEEPEST_EXPRESSION or size > LARGEST_EXPRESSION:
        raise ModelError(
            f"with its derived quantities written out, an expression has at most {LARGEST_EXPRESSION:,} parts "
            f"and is at most {DEEPEST_EXPRESSION} deep"
        )
    return guarded(value)
