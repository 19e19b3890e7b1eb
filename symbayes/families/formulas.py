"""Small pieces that many laws' formulas share."""

import sympy
from sympy import Basic, Eq, Expr, Max, Min, Mul, S, exp, oo

from symbayes.special import (
    Either,
    Expm1,
    Generic,
    Log1p,
    PhiInverse,
    add,
    cases,
    gamma,
    log,
    mul,
    polygamma,
    power,
    undefined,
)
from symbayes.special.held import extremum

LONGEST_WRITTEN_PRODUCT = 32
Powers = list[tuple[Expr, Expr | int]]
"""Bases that are not negative, with their exponents."""


def root(value: Expr) -> Expr:
    return power(value, S.Half)


def larger(first: Expr, second: Expr) -> Expr:
    return ordered[1] if (ordered := _in_order(first, second)) else extremum(Max, first, second)


def smaller(first: Expr, second: Expr) -> Expr:
    return ordered[0] if (ordered := _in_order(first, second)) else extremum(Min, first, second)


def _in_order(first: Expr, second: Expr) -> tuple[Expr, Expr] | None:
    """The smaller and the larger, where that is plain. SymPy's `Max` takes milliseconds to find that it is not."""
    first, second = S(first), S(second)
    if first == -oo or second == oo:
        return first, second
    if second == -oo or first == oo:
        return second, first
    if first.has(oo, -oo) and second.has(oo, -oo):
        return None  # the gap may be ∞ − ∞
    if (gap := first - second).is_extended_nonnegative:
        return second, first
    return (first, second) if gap.is_extended_nonpositive else None


def when(condition: Basic, value: Expr) -> Expr:
    return cases((value, condition), (0, True))


def as_generic(value: Expr) -> Expr:
    """A `Piecewise` whose last piece is the rule and whose constant pieces are the exceptions."""
    if not isinstance(value, sympy.Piecewise):
        return value
    *exceptions, (rule, _) = value.args
    if not all(piece.is_Number for piece, _ in exceptions):
        return value
    for piece, condition in reversed(exceptions):
        rule = Generic(rule, ~condition, piece)
    return rule


def log_of(value: Expr) -> Expr:
    """The log, with log 0 = −∞ and with exponentials taken outside."""
    value = S(value)
    if value is S.Zero:
        return -oo
    if isinstance(value, sympy.Piecewise):
        return cases(*((log_of(piece), condition) for piece, condition in value.args))
    if isinstance(value, Generic):
        return Generic(log_of(value.args[0]), value.args[1], log_of(value.args[2]))
    exponentials, others = sympy.sift(Mul.make_args(value), lambda factor: isinstance(factor, exp), binary=True)
    return log(Mul(*others)) + sum(factor.args[0] for factor in exponentials)


def surprise(probability: Expr) -> Expr:
    """−p log p, which is 0 at p = 0."""
    return Generic(-probability * log(probability), probability > 0, 0)


def log_tail(tail: Expr, other: Expr) -> Expr:
    """The log of a probability, given its complement too."""
    if tail.is_Rational or isinstance(tail, exp):
        return log_of(tail)
    return Either(log_of(tail), Log1p(-other))


def by_smaller_tail(p: Expr, from_p: Expr, from_q: Expr) -> Expr:
    """One of two forms of a quantile: the first is accurate for small p, the second for small 1 − p."""
    if p.is_Rational:
        return from_p if p <= S.Half else from_q
    return Either(from_p, from_q)


def normal_quantile(p: Expr, q: Expr) -> Expr:
    return by_smaller_tail(p, PhiInverse(p), -PhiInverse(q))


def rising(start: Expr, count: int) -> Expr:
    """start (start + 1) … with `count` factors."""
    if count > LONGEST_WRITTEN_PRODUCT:
        return gamma(start + count) / gamma(start)
    return mul(*(add(start, step) for step in range(count)))


def falling(start: Expr, count: int) -> Expr:
    """start (start − 1) … with `count` factors."""
    return mul(*(add(start, -step) for step in range(count)))


def digamma(argument: Expr) -> Expr:
    return polygamma(0, argument)


def power_limit(exponent: Expr, coefficient: Expr) -> Expr:
    """The limit of c·t^exponent as t falls to 0, given c for the exponent 0."""
    return cases((oo, exponent < 0), (coefficient, Eq(exponent, 0)), (0, True))


def not_unique(what: str, family: str) -> Expr:
    return undefined(f"the {what} of this {family} law is not unique")


def minus_log(p: Expr, q: Expr) -> Expr:
    """−log p, where q = 1 − p."""
    return Either(-log(p), -Log1p(-q)) if not p.is_Rational or p > S.Half else -log(p)


def power_complement(base: Expr, rest: Expr, exponent: Expr) -> Expr:
    """1 − base^exponent, where rest = 1 − base."""
    if exponent == 1:
        return rest
    return Either(1 - power(base, exponent), -Expm1(exponent * Log1p(-rest)))


def odds_guess(a: Expr, b: Expr, p: Expr, q: Expr) -> Expr:
    """Roughly the p-quantile of the odds of a Beta(a, b) variable, whose log is nearly normal."""
    return a / b * exp(normal_quantile(p, q) * root(1 / a + 1 / b))
