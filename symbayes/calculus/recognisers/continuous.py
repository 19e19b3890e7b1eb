"""Kernels of named families with a density. Each rule's docstring is the kernel that it knows."""

from __future__ import annotations

import sympy
from sympy import Abs, Add, Expr, S, cos, pi, sin, sqrt

from symbayes.algebra import coefficients, linear, square_root, tidy
from symbayes.calculus.factors.gaussian import Gaussian, of_scalar
from symbayes.calculus.recognisers.match import DIVERGENT, Match, Rule, all_positive, on_range, same, scale_of
from symbayes.calculus.shape import LinearFactor, Shape
from symbayes.families import (
    GIG,
    Beta,
    BetaPrime,
    Gamma,
    InverseGamma,
    Laplace,
    Lomax,
    Normal,
    Pareto,
    StudentT,
    VonMises,
)
from symbayes.special import BesselI, BesselK, add, beta, gamma, mul, power

ROOT_TWO_PI = sqrt(2 * pi)


def completed_square(shape: Shape) -> Gaussian:
    x = shape.variable
    polynomial = shape.offset, *(shape.statistics.get(statistic, S.Zero) for statistic in (x, x**2))
    return of_scalar(shape.terms, x, polynomial, shape.scope)


def is_gaussian(shape: Shape) -> bool:
    x = shape.variable
    return shape.has_only(x, x**2) and x**2 in shape.statistics


def normal(shape: Shape) -> Match | None:
    """exp(bx − ax²)."""
    if shape.lines or shape.curves or not is_gaussian(shape):
        return None
    precision = (square := completed_square(shape)).precision
    if shape.bounded_below and shape.bounded_above and not shape.facts.nonnegative(precision):
        return None
    law, volume = Normal.of(mean=square.centre, var=square.covariance), mul(ROOT_TWO_PI, power(precision, -S.Half))
    return on_range(Match("Normal", volume, law, (precision,), square.log_height, square=square), shape)


def origin_factor(shape: Shape) -> LinearFactor | None:
    """The one power of the distance from a point at or below the range; exponent 0 where there is none."""
    if shape.curves or len(shape.lines) > 1 or not shape.bounded_below:
        return None
    line = shape.lines[0] if shape.lines else LinearFactor(-shape.lower, S.One, S.Zero)
    return line if shape.rising(line) else None


def gamma_family(shape: Shape) -> Match | None:
    """(x − c)^(a−1) exp(−bx)."""
    if shape.statistics.keys() != {shape.variable} or (line := origin_factor(shape)) is None:
        return None
    order, rate = tidy(add(line.exponent, 1)), shape.rate(shape.variable)
    # Away from an end of the support, a parameter's sign no longer decides whether the integral converges.
    from_origin = line.vanishes_at(shape.lower)
    if not (from_origin or shape.facts.positive(order)):
        return None
    # From the origin, Kummer's function also covers a rate of 0.
    if shape.bounded_above and not (shape.facts.positive if from_origin else shape.facts.nonnegative)(rate):
        return None
    convergence = (order,) if shape.bounded_above else (order, rate)
    normaliser = mul(
        scale_of(line), sympy.exp(-rate * line.root) if line.root else 1, gamma(order), power(rate, mul(-1, order))
    )
    return on_range(Match("Gamma", normaliser, Gamma.of(shape=order, rate=rate), convergence), shape, line.root)


def _power_of_variable(shape: Shape) -> Expr | None:
    """p where the only other factor is x^(p−1), on positive x."""
    if shape.curves or any(line.intercept != 0 or line.slope != 1 for line in shape.lines):
        return None
    return tidy(Add(1, *(line.exponent for line in shape.lines))) if shape.facts.at_most(S.Zero, shape.lower) else None


def inverse_gamma(shape: Shape) -> Match | None:
    """x^(−a−1) exp(−b/x)."""
    if shape.statistics.keys() != {1 / shape.variable} or (order := _power_of_variable(shape)) is None:
        return None
    order, scale = tidy(-order), shape.rate(1 / shape.variable)
    if not all_positive(shape, *([order] if shape.bounded_above else []), *([] if shape.lower == 0 else [scale])):
        return None
    if not shape.facts.positive(order) and order.is_nonpositive:
        return DIVERGENT
    law = InverseGamma.of(shape=order, scale=scale)
    return on_range(Match("InverseGamma", mul(gamma(order), power(scale, mul(-1, order))), law, (order, scale)), shape)


def generalised_inverse_gaussian(shape: Shape) -> Match | None:
    """x^(p−1) exp(−(ax + b/x)/2)."""
    x = shape.variable
    if shape.statistics.keys() != {x, 1 / x} or (order := _power_of_variable(shape)) is None:
        return None
    if shape.lower != 0 or shape.bounded_above:
        return None
    a, b = tidy(-2 * shape.coefficient(x)), tidy(-2 * shape.coefficient(1 / x))
    argument = square_root(a * b)
    bessel = sqrt(pi / (2 * argument)) * sympy.exp(-argument) if abs(order) == S.Half else BesselK(order, argument)
    normaliser = 2 * power(b, order / 2) * power(a, -order / 2) * bessel
    return on_range(Match("GIG", normaliser, GIG.of(p=order, a=a, b=b), (a, b)), shape)


def _only_linear(shape: Shape) -> tuple[list[LinearFactor], list[LinearFactor]] | None:
    """The rising and the falling linear factors of a kernel that has nothing else."""
    sides = [shape.rising(line) for line in shape.lines]
    if shape.statistics or shape.curves or None in sides or not shape.bounded_below:
        return None
    pairs = list(zip(shape.lines, sides, strict=True))
    return [line for line, up in pairs if up], [line for line, up in pairs if not up]


def beta_area(first: LinearFactor, last: LinearFactor, a: Expr, b: Expr, width: Expr) -> Expr:
    """The integral of two linear factors, of exponents a − 1 and b − 1, between their roots."""
    return mul(scale_of(first, last), power(width, add(a, b, -1)), 1 / (a * b) if S.One in (a, b) else beta(a, b))


def beta_family(shape: Shape) -> Match | None:
    """(x − c)^(a−1) (d − x)^(b−1)."""
    sides = _only_linear(shape)
    if sides is None or not shape.bounded_above or max(map(len, sides)) > 1:
        return None
    first, last, _ = shape.at_ends()
    first, last = (*sides[0], first)[0], (*sides[1], last)[0]
    a, b, width = tidy(first.exponent + 1), tidy(last.exponent + 1), tidy(last.root - first.root)
    ends = ((a, first, shape.lower), (b, last, shape.upper))
    if not all_positive(shape, *(order for order, line, end in ends if not line.vanishes_at(end))):
        return None
    normaliser = beta_area(first, last, a, b, width)
    return on_range(Match("Beta", normaliser, Beta.of(a=a, b=b), (a, b)), shape, first.root, width)


def pareto(shape: Shape) -> Match | None:
    """(x − c)^(−a−1), on a range that starts above c."""
    sides = _only_linear(shape)
    if sides is None or shape.bounded_above or len(shape.lines) != 1 or not sides[0]:
        return None
    (line,) = shape.lines
    if line.vanishes_at(shape.lower):
        return DIVERGENT
    order, start = tidy(-line.exponent - 1), tidy(shape.lower - line.root)
    normaliser = scale_of(line) * power(start, -order) / order
    if line.root == 0:
        return on_range(Match("Pareto", normaliser, Pareto.of(shape=order, minimum=start), (order, start)), shape)
    return on_range(Match("Lomax", normaliser, Lomax.of(shape=order, scale=start), (order, start)), shape, shape.lower)


def beta_prime(shape: Shape) -> Match | None:
    """(x − c)^(a−1) (x − c + s)^(−a−b)."""
    sides = _only_linear(shape)
    if sides is None or len(sides[0]) != 2 or sides[1]:
        return None
    for near, far in (sides[0], sides[0][::-1]):
        scale = tidy(near.root - far.root)
        a, b = tidy(near.exponent + 1), tidy(-near.exponent - far.exponent - 1)
        at_start = near.vanishes_at(shape.lower)
        needed = [*([] if at_start else [a, scale]), *([b] if shape.bounded_above else [])]
        if not far.vanishes_at(shape.lower) and all_positive(shape, *needed):
            normaliser = scale_of(near, far) * power(scale, -b) * beta(a, b)
            law = BetaPrime.of(a=a, b=b, scale=scale)
            return on_range(Match("BetaPrime", normaliser, law, (a, b, scale)), shape, near.root)
    return None


def quadratic_curve(shape: Shape) -> tuple[Expr, Expr, Expr, Expr] | None:
    """(a, m, floor, exponent) where the one curve is (a(x − m)² + floor)^exponent, with no real root."""
    if len(shape.curves) != 1:
        return None
    ((base, exponent),) = shape.curves.items()
    found = coefficients(base, shape.variable, 2)
    if found is None or len(found) != 3:
        return None
    c, b, a = found
    a, floor = tidy(a), tidy(c - b**2 / (4 * a))
    # A base that is never negative on the whole line cannot have two roots.
    if (shape.bounded_below or shape.bounded_above) and not all_positive(shape, a, floor):
        return None
    return a, tidy(-b / (2 * a)), floor, exponent


def student(shape: Shape) -> Match | None:
    """(a(x − m)² + c)^(−(ν+1)/2)."""
    if shape.statistics or shape.lines or (curve := quadratic_curve(shape)) is None:
        return None
    a, centre, floor, exponent = curve
    df = tidy(-2 * exponent - 1)
    if shape.bounded_below and shape.bounded_above and not shape.facts.positive(df):
        return None
    law = StudentT.of(df=df, loc=centre, scale=square_root(floor / (a * df)) if df != 0 else S.One)
    normaliser = power(floor, -df / 2) * sqrt(pi) * power(a, -S.Half) * gamma(df / 2) / gamma(-exponent)
    return DIVERGENT if df.is_nonpositive else on_range(Match("StudentT", normaliser, law, (df, a, floor)), shape)


def laplace(shape: Shape) -> Match | None:
    """exp(−|x − m|/s), on the whole line."""
    if shape.lines or shape.curves or len(shape.statistics) != 1 or shape.bounded_below or shape.bounded_above:
        return None
    ((statistic, coefficient),) = shape.statistics.items()
    if not (isinstance(statistic, Abs) and (line := linear(statistic.args[0], shape.variable))):
        return None
    rate = tidy(-coefficient * abs(line[1]))
    return Match("Laplace", 2 / rate, Laplace.of(loc=tidy(-line[0] / line[1]), scale=tidy(1 / rate)), (rate,))


def von_mises(shape: Shape) -> Match | None:
    """exp(a cos x + b sin x), once round the circle."""
    x = shape.variable
    if shape.lines or shape.curves or not shape.statistics or not shape.has_only(cos(x), sin(x)):
        return None
    if not (same(shape.lower, -pi) and same(shape.upper, pi)):
        return None
    across, up = shape.coefficient(cos(x)), shape.coefficient(sin(x))
    concentration = sqrt(across**2 + up**2)
    law = VonMises.of(loc=sympy.atan2(up, across), concentration=concentration)
    return Match("VonMises", 2 * pi * BesselI(0, concentration), law)


RULES: tuple[Rule, ...] = (
    normal,
    gamma_family,
    inverse_gamma,
    beta_family,
    pareto,
    beta_prime,
    student,
    generalised_inverse_gaussian,
    laplace,
    von_mises,
)
