"""The scalar to take out of a sum of matrices."""

from __future__ import annotations

from math import gcd, lcm

from sympy import (
    Expr,
    Rational,
    S,
)

from symbayes.algebra.textbook import cost, factors, is_negated, tidy


def content_of(values: list[Expr], is_vector: bool) -> Expr:
    """The common factor whose removal leaves the simplest coefficients."""
    flipped = is_negated(values[0]) if is_vector else all(map(is_negated, values))
    sign = -1 if flipped else 1
    if all(value in (1, -1) for value in values):
        return S(sign)
    constants, powers = zip(*((constant, dict(found)) for constant, found in map(factors, values)), strict=True)
    shared = Rational(gcd(*(c.p for c in constants)), lcm(*(c.q for c in constants)))
    for base in dict.fromkeys(base for found in powers for base in found):
        shared *= base ** min(found.get(base, 0) for found in powers)
    # Dividing by one coefficient is safe only where that one cannot be 0.
    sizes = [-value if is_negated(value) else value for value in values]
    choices = [shared, *(size for size in sizes if size.is_positive)]

    def price(content: Expr) -> float:
        rest = [tidy(size / content) for size in sizes]
        return sum(cost(value) + (value != 1) + (value.as_numer_denom()[1] != 1) for value in rest)

    return sign * min(choices, key=price)
