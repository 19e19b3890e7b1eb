"""Kernels that are no named family, but whose integral is known. Each rule's docstring is its kernel."""

from __future__ import annotations

from dataclasses import replace

from sympy import Expr, Max, Min, Mul, S, exp, log, oo, pi, sqrt

from symbayes.algebra import collect, is_zero, linear, square_root, tidy
from symbayes.calculus.conditions import simplified
from symbayes.calculus.nodes import as_plain_sums, relation
from symbayes.calculus.recognisers import continuous
from symbayes.calculus.recognisers.continuous import (
    beta_area,
    completed_square,
    is_gaussian,
    origin_factor,
    quadratic_curve,
)
from symbayes.calculus.recognisers.match import Match, Rule, all_positive, scale_of
from symbayes.calculus.shape import LinearFactor, Shape
from symbayes.special import (
    AppellF1,
    BetaExceeds,
    BetaI,
    FaddeevaRe,
    GammaP,
    GammaQ,
    Generic,
    HurwitzZeta,
    Hyp1F1,
    Hyp2F1,
    ParabolicD,
    Phi,
    ScaledE1Im,
    TricomiU,
    UpperGamma,
    free,
    gamma,
    power,
)


def _is_finite(shape: Shape) -> bool:
    return shape.bounded_below and shape.bounded_above


def _is_half_line(shape: Shape) -> bool:
    return shape.bounded_below and not shape.bounded_above


def _is_exponential(shape: Shape) -> bool:
    return shape.statistics.keys() == {shape.variable}


def _may_vanish(start: Expr, shape: Shape) -> bool:
    """A linear factor is 0 for ordinary data at an end such as max(0, x − h), where these formulas are singular."""
    return start.has(Max, Min) and not shape.facts.positive(start)


def _beta_part(shape: Shape, first: LinearFactor, last: LinearFactor) -> tuple[Expr, Expr, Expr]:
    """(a, b, the integral of the two linear factors that vanish at the ends)."""
    a, b = tidy(first.exponent + 1), tidy(last.exponent + 1)
    return a, b, beta_area(first, last, a, b, tidy(shape.upper - shape.lower))


def exponential(shape: Shape) -> Match | None:
    """exp(rx) on a finite range, for r of either sign."""
    if shape.lines or shape.curves or not (_is_exponential(shape) and _is_finite(shape)):
        return None
    rate = shape.coefficient(shape.variable)
    return Match("exponential", (exp(rate * shape.upper) - exp(rate * shape.lower)) / rate)


def power_law(shape: Shape) -> Match | None:
    """(c + sx)^(a−1) on a finite range away from its root, for any a."""
    if shape.statistics or shape.curves or len(shape.lines) != 1 or not _is_finite(shape):
        return None
    (line,) = shape.lines
    if shape.rising(line) is None:
        return None
    order, start, end = tidy(line.exponent + 1), line.at(shape.lower), line.at(shape.upper)
    limit = log(tidy(end / start))
    area = limit if order == 0 else (power(end, order) - power(start, order)) / order
    # The oracle takes a limit by moving a value a little, which it cannot do to a count.
    if any(symbol.is_integer for symbol in free(order)) and not shape.scope.varies(area):
        area = Generic(area, simplified(relation(order, "!="), shape.facts), limit)
    return Match("power", area / line.slope)


def upper_gamma(shape: Shape) -> Match | None:
    """(x − c)^(a−1) exp(−bx) from above c, for any a."""
    if not _is_exponential(shape) or (line := origin_factor(shape)) is None:
        return None
    order, rate = tidy(line.exponent + 1), tidy(-shape.coefficient(shape.variable))
    if shape.bounded_above and (line.vanishes_at(shape.lower) or not shape.facts.positive(rate)):
        return None
    tail = UpperGamma(order, tidy(rate * (shape.lower - line.root)))
    if shape.bounded_above:
        tail -= UpperGamma(order, tidy(rate * (shape.upper - line.root)))
    return Match(
        "incomplete gamma", scale_of(line) * exp(-rate * line.root) * power(rate, -order) * tail, None, (rate,)
    )


def kummer(shape: Shape) -> Match | None:
    """t^(a−1) (1 − t)^(b−1) exp(zt), with t the position in a finite range."""
    if shape.curves or not (_is_exponential(shape) and _is_finite(shape)):
        return None
    first, last, others = shape.at_ends()
    if others:
        return None
    a, b, area = _beta_part(shape, first, last)
    rate = shape.coefficient(shape.variable)
    series = Hyp1F1(a, tidy(a + b), tidy(rate * (shape.upper - shape.lower)))
    return Match("Kummer", area * exp(rate * shape.lower) * series, None, (a, b))


def kummer_difference(shape: Shape) -> Match | None:
    """(x − c)^(a−1) exp(zx) on a finite range above c, for z of either sign."""
    if not (_is_exponential(shape) and _is_finite(shape)) or (line := origin_factor(shape)) is None:
        return None
    a, rate = tidy(line.exponent + 1), shape.coefficient(shape.variable)
    if not shape.facts.positive(a):
        return None
    start, end = (
        power(t, a) * Hyp1F1(a, a + 1, tidy(rate * t)) for t in (shape.lower - line.root, shape.upper - line.root)
    )
    return Match("Kummer", scale_of(line) * exp(rate * line.root) * (end - start) / a)


def euler(shape: Shape) -> Match | None:
    """t^(a−1) (1 − t)^(b−1) times one or two powers (1 − zt)^(−c), with t the position in a finite range."""
    if shape.statistics or shape.curves or not _is_finite(shape):
        return None
    first, last, others = shape.at_ends()
    if len(others) not in (1, 2):
        return None
    a, b, area = _beta_part(shape, first, last)
    starts = [line.at(shape.lower) for line in others]
    if any(_may_vanish(start, shape) for start in starts):
        return None
    points = [tidy(1 - line.at(shape.upper) / start) for line, start in zip(others, starts, strict=True)]
    orders = [tidy(-line.exponent) for line in others]
    scale = Mul(*(power(start, -order) for start, order in zip(starts, orders, strict=True)))
    if len(others) == 1:
        return Match("Gauss", area * scale * Hyp2F1(orders[0], a, tidy(a + b), points[0]), None, (a, b))
    return Match("Appell", area * scale * AppellF1(a, *orders, tidy(a + b), *points), None, (a, b))


def tricomi(shape: Shape) -> Match | None:
    """t^(a−1) (s + t)^c exp(−bt), for t = x − lower > 0."""
    if shape.curves or not (_is_exponential(shape) and _is_half_line(shape)):
        return None
    first, _, others = shape.at_ends()
    if len(others) != 1 or not shape.rising(others[0]):
        return None
    a, rate = tidy(first.exponent + 1), tidy(-shape.coefficient(shape.variable))
    distance, c = tidy(shape.lower - others[0].root), others[0].exponent
    if _may_vanish(distance, shape):
        return None
    scale = scale_of(first, others[0]) * exp(-rate * shape.lower) * power(distance, a + c)
    return Match("Tricomi", scale * gamma(a) * TricomiU(a, tidy(a + c + 1), tidy(rate * distance)), None, (a, rate))


def parabolic_cylinder(shape: Shape) -> Match | None:
    """t^(a−1) exp(bx − cx²), for t = x − lower > 0."""
    if not (is_gaussian(shape) and _is_half_line(shape)) or (line := origin_factor(shape)) is None:
        return None
    if not line.vanishes_at(shape.lower):
        return None
    precision, centre = (square := completed_square(shape)).precision, square.centre
    a, z = tidy(line.exponent + 1), tidy((shape.lower - centre) * square_root(precision))
    value = scale_of(line) * power(precision, -a / 2) * gamma(a) * exp(tidy(-(z**2) / 4)) * ParabolicD(-a, z)
    return Match("parabolic cylinder", value, None, (a, precision), square.log_height, square=square)


def _cauchy_factor(shape: Shape) -> tuple[Expr, Expr, Expr] | None:
    """(a, m, s) where the only factor besides the exponential is 1/(a((x − m)² + s²))."""
    curve = None if shape.lines else quadratic_curve(shape)
    if curve is None or curve[3] != -1:
        return None
    return curve[0], curve[1], square_root(curve[2] / curve[0])


def voigt(shape: Shape) -> Match | None:
    """exp(bx − cx²)/((x − m)² + s²), on the whole line."""
    if not is_gaussian(shape) or shape.bounded_below or shape.bounded_above or not (cauchy := _cauchy_factor(shape)):
        return None
    (a, location, scale), square = cauchy, completed_square(shape)
    precision, centre = square.precision, square.centre
    unit = square_root(precision) / sqrt(2)
    value = pi * FaddeevaRe(tidy((centre - location) * unit), tidy(scale * unit)) / (a * scale)
    return Match("Faddeeva", value, None, (precision,), square.log_height, square=square)


def exponential_integral(shape: Shape) -> Match | None:
    """exp(−bx)/((x − m)² + s²), on a range with a finite lower end."""
    if not (_is_exponential(shape) and shape.bounded_below) or not (cauchy := _cauchy_factor(shape)):
        return None
    (a, location, scale), rate = cauchy, tidy(-shape.coefficient(shape.variable))

    def tail(start: Expr) -> Expr:
        if start is oo:
            return S.Zero
        return exp(-rate * start) * ScaledE1Im(tidy(rate * (start - location)), tidy(-rate * scale))

    value = (tail(shape.lower) - tail(shape.upper)) / (a * scale)
    return Match("exponential integral", value, None, () if shape.bounded_above else (rate,))


def hurwitz(shape: Shape) -> Match | None:
    """x^(s−1) exp(−ax)/(1 − exp(−bx)), on x > 0."""
    x = shape.variable
    if not (shape.has_only(x) and _is_half_line(shape) and shape.lower == 0 and list(shape.curves.values()) == [-1]):
        return None
    first, _, others = shape.at_ends()
    terms = collect(as_plain_sums(next(iter(shape.curves)), frozenset((x,))), frozenset((x,)))
    slopes = {(S.Zero if f is S.One else tidy(log(f).expand(force=True) / x)): c for f, c in terms.items()}
    if others or len(slopes) != 2 or any(x in free(slope) for slope in slopes) or not is_zero(sum(slopes.values())):
        return None
    for (high, weight), (low, _) in (list(slopes.items()), list(slopes.items())[::-1]):
        if all_positive(shape, high - low, weight):
            order, rate, step = tidy(first.exponent + 1), tidy(high - shape.coefficient(x)), tidy(high - low)
            value = scale_of(first) * gamma(order) * power(step, -order) * HurwitzZeta(order, rate / step) / weight
            return Match("Hurwitz zeta", value, None, (order - 1, rate))
    return None


def times_tail(shape: Shape) -> Match | None:
    """A normal, gamma or beta kernel times a cdf of its own kind: the chance that one such variable exceeds another."""
    if list(shape.curves.values()) != [1]:
        return None
    (tail,), x = shape.curves, shape.variable
    rule = {
        Phi: continuous.normal,
        GammaP: continuous.gamma_family,
        GammaQ: continuous.gamma_family,
        BetaI: continuous.beta_family,
    }.get(tail.func)
    position = {Phi: 0, BetaI: 2}.get(tail.func, 1)
    if rule is None or any(x in free(argument) for argument in tail.args[:position]):
        return None
    base, line = rule(replace(shape, curves={})), linear(tail.args[position], x)
    if base is None or base.law is None or line is None or (chance := _exceedance(base, tail, *line)) is None:
        return None
    # The tail may vanish fast enough to save a kernel that diverges without it.
    if not all_positive(shape, *base.convergence) and tail.func is not Phi:
        return None
    return replace(base, rule="comparison", normaliser=base.normaliser * chance, law=None)


def _exceedance(base: Match, tail: Expr, intercept: Expr, slope: Expr) -> Expr | None:
    assert base.law is not None
    family, parameters = base.law.family, base.law.parameters
    if family == "Normal":
        spread = square_root(1 + slope**2 * parameters["var"])
        return Phi(tidy((intercept + slope * parameters["mean"]) / spread))
    if family in ("Gamma", "Exponential") and intercept == 0:
        order, rate = parameters.get("shape", S.One), parameters["rate"]
        share, rest = tidy(slope / (slope + rate)), tidy(rate / (slope + rate))
        return (
            BetaI(tail.args[0], order, share, rest) if tail.func is GammaP else BetaI(order, tail.args[0], rest, share)
        )
    if family in ("Beta", "Uniform") and (base.law.support.lower, base.law.support.upper) == (0, 1):
        a, b = parameters.get("a", S.One), parameters.get("b", S.One)
        return {(0, 1): BetaExceeds(a, b, *tail.args[:2]), (1, -1): BetaExceeds(b, a, *tail.args[:2])}.get(
            (intercept, slope)
        )
    return None


RULES: tuple[Rule, ...] = (
    exponential,
    power_law,
    upper_gamma,
    kummer,
    kummer_difference,
    euler,
    tricomi,
    parabolic_cylinder,
    voigt,
    exponential_integral,
    hurwitz,
    times_tail,
)
