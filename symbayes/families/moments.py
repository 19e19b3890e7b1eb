"""Arithmetic on moments, which may be infinite or undefined."""

from collections.abc import Callable
from math import comb

from sympy import Add, Basic, Expr, Gt, Integral, Le, Ne, Piecewise, S, oo, sign
from sympy.functions.combinatorial.numbers import stirling

from symbayes.special import Generic, Undefined, binomial, cases, compared, is_infinite, power, undefined


def is_exception(moment: Expr) -> bool:
    return isinstance(moment, Undefined) or any(map(is_infinite, moment.as_coeff_Mul()[:1]))


def may_diverge(moment: Expr) -> bool:
    """Whether only evaluating it can show that it is finite."""
    return not is_exception(moment) and moment.has(Integral, Undefined, oo, -oo, S.NaN)


def where_defined(mean: Expr, variance: Expr) -> Expr:
    """The variance, which is not infinite but undefined where the mean is."""
    if isinstance(variance, Generic):
        return Generic(where_defined(mean, variance.args[0]), variance.args[1], where_defined(mean, variance.args[2]))
    if not is_exception(variance) or isinstance(variance, Undefined):
        return variance
    no_mean = undefined("the variance is undefined, since the mean is")
    if mean is S.NaN or isinstance(mean, Undefined):
        return no_mean
    # Evaluating the mean raises the error where it has no value.
    return Generic(variance, Le(mean, oo, evaluate=False), no_mean) if may_diverge(mean) else variance


def exceeds(parameter: Expr, limit: int) -> Basic:
    return compared(Gt, parameter, S(limit))


def finite_if(condition: Basic, value: Expr) -> Expr:
    """A moment that diverges where the condition fails."""
    return Generic(value, condition, oo)


def no_moment(family: str, order: int) -> Expr:
    name = "mean" if order == 1 else f"moment of order {order}"
    return undefined(f"the {name} of this {family} law is undefined: both of its tails diverge")


def inside(moment: Expr, change: Callable[[Expr], Expr], factor: Expr = S.One) -> Expr:
    """Change a moment where it is finite. Where it is infinite it takes the sign of `factor`."""
    if isinstance(moment, Generic):
        value, condition, otherwise = moment.args
        return Generic(inside(value, change, factor), condition, inside(otherwise, change, factor))
    if isinstance(moment, Undefined):
        return moment
    return moment * sign(factor) if is_exception(moment) else change(moment)


def generic_value(moment: Expr) -> Expr:
    return generic_value(moment.args[0]) if isinstance(moment, Generic) else moment


def where_finite(moment: Expr, value: Expr) -> Expr:
    """The value where the moment is finite, and 0 elsewhere."""
    if isinstance(moment, Generic):
        return Generic(where_finite(moment.args[0], value), moment.args[1], where_finite(moment.args[2], value))
    return S.Zero if is_exception(moment) else value


def weighted(weight: Expr, moment: Expr) -> Expr:
    """weight × moment, where a weight of 0 cancels even a moment that is infinite or has no meaning."""
    if isinstance(weight, Piecewise) and weight.args[-1] == (0, True):
        return cases(*((weighted(value, moment), condition) for value, condition in weight.args[:-1]), (0, True))
    if isinstance(moment, Piecewise) and weight.has(Integral):
        # The component's normaliser cancels.
        return cases(*((weighted(weight, value), condition) for value, condition in moment.args))
    if isinstance(moment, Generic) or is_exception(moment):
        return Generic(inside(moment, lambda value: weight * value, weight), Ne(weight, 0), 0)
    return weight * moment


def affine_moment(moment: Callable[[int], Expr], scale: Expr, shift: Expr, order: int) -> Expr:
    """E((scale·X + shift)^order) from the moments of X."""

    def expansion(highest: Expr) -> Expr:
        lower = [S.One, *(generic_value(moment(k)) for k in range(1, order))] if shift != 0 else []
        terms = (binomial(order, k) * power(scale, k) * power(shift, order - k) * term for k, term in enumerate(lower))
        return power(scale, order) * highest + Add(*terms)

    return inside(moment(order), expansion, scale if order % 2 else S.One)


def from_factorial_moments(factorial_moment: Callable[[int], Expr], order: int) -> Expr:
    """E(X^order) from E(X(X − 1)…(X − k + 1)), by Stirling numbers of the second kind."""
    lower = [stirling(order, k) * generic_value(factorial_moment(k)) for k in range(1, order)]
    return inside(factorial_moment(order), lambda highest: highest + Add(*lower))


def from_cumulants(cumulant: Callable[[int], Expr], order: int) -> Expr:
    """E(X^order), by the recursion mₙ₊₁ = Σ C(n, k) κₖ₊₁ mₙ₋ₖ."""
    cumulants, moments = [cumulant(k + 1) for k in range(order)], [S.One]
    for n in range(order):
        moments.append(Add(*(comb(n, k) * cumulants[k] * moments[n - k] for k in range(n + 1))))
    return moments[order]
