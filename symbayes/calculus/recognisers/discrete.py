"""Kernels on the integers, recognised by the ratio of each term to the one before."""

from __future__ import annotations

from dataclasses import dataclass

from sympy import Expr, Mul, S, exp

from symbayes.algebra import is_zero, linear, tidy
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.products import gamma_parts
from symbayes.calculus.recognisers.match import Match, Rule, all_positive, moved, on_range, same, scale_of
from symbayes.calculus.shape import Shape
from symbayes.families import (
    BetaBinomial,
    BetaNegativeBinomial,
    Binomial,
    DiscreteUniform,
    Distribution,
    Hypergeometric,
    NegativeBinomial,
    Poisson,
)
from symbayes.special import HurwitzZeta, Hyp1F1, Hyp2F1, beta, factorial, free, gamma, power, replace

LARGEST_GAMMA_POWER = 4


@dataclass(frozen=True)
class Series:
    """first × zʲ × Π Γ(a + j)/Γ(a) × Π Γ(c − j)/Γ(c) over the same products below, and over j!, for j = k − origin."""

    origin: Expr
    first: Expr
    ratio: Expr
    rising_above: list[Expr]
    rising_below: list[Expr]
    falling_above: list[Expr]
    falling_below: list[Expr]

    @property
    def pattern(self) -> tuple[int, int, int, int]:
        return len(self.rising_above), len(self.rising_below), len(self.falling_above), len(self.falling_below)


def _gamma_factors(shape: Shape) -> dict[tuple[Expr, Expr], Expr] | None:
    """(intercept, slope) → exponent, where every factor is a power of Γ(intercept ± k)."""
    found: list[tuple[Expr, Expr]] = []
    for base, exponent in shape.curves.items():
        if (pieces := gamma_parts(base)) is None:
            return None
        found += [(argument, order * exponent) for argument, order in pieces if shape.variable in free(argument)]
    for line in shape.lines:
        distance = (line.intercept + line.slope * shape.variable) / abs(line.slope)
        found += [(distance + 1, line.exponent), (distance, -line.exponent)]
    merged: dict[tuple[Expr, Expr], Expr] = {}
    for argument, exponent in found:
        if (line_parts := linear(argument, shape.variable)) is None or abs(line_parts[1]) != 1:
            return None
        key = (tidy(line_parts[0]), line_parts[1])
        merged[key] = merged.get(key, S.Zero) + exponent
    merged = {key: exponent for key, exponent in merged.items() if exponent != 0}
    return merged if all(e.is_Integer and abs(e) <= LARGEST_GAMMA_POWER for e in merged.values()) else None


def _constant_gammas(shape: Shape) -> Expr:
    """The gamma functions within the shape's beta and binomial factors that are free of the variable."""
    found = ((part, order * e) for base, e in shape.curves.items() for part, order in gamma_parts(base) or ())
    return Mul(*(gamma(part) ** order for part, order in found if shape.variable not in free(part)))


def _as_series(shape: Shape) -> Series | None:
    k = shape.variable
    if not (shape.has_only(k) and shape.bounded_below) or (factors := _gamma_factors(shape)) is None:
        return None
    # The terms begin where a factorial in the denominator does.
    starts = [1 - c for (c, slope), e in factors.items() if slope == 1 and e < 0 and c.is_integer]
    usable = [start for start in starts if same(start, shape.lower)]
    usable = usable or [start for start in starts if shape.facts.at_most(start, shape.lower) and len(starts) == 1]
    origin = usable[0] if usable else shape.lower
    groups: dict[tuple[bool, bool], list[Expr]] = {(up, above): [] for up in (True, False) for above in (True, False)}
    for (intercept, slope), exponent in factors.items():
        groups[slope == 1, bool(exponent > 0)] += [tidy(intercept + slope * origin)] * abs(int(exponent))
    if any(shape.facts.at_most(start, S.Zero) for start in (*groups[True, True], *groups[True, False])):
        return None  # the first term is 0, or a pole
    if S.One in groups[True, False]:
        groups[True, False].remove(S.One)
    else:
        groups[True, True].append(S.One)
    ratio = tidy(Kernel.of(exp(shape.coefficient(k)), shape.scope).expression(shape.scope))
    if shape.lines:
        # (k + 1) k! is (k + 1)!, which begins at −1, where neither factor has a value of its own.
        powers = [gamma(tidy(c + slope * origin)) ** exponent for (c, slope), exponent in factors.items()]
        powers += [scale_of(*shape.lines), _constant_gammas(shape)]
    else:
        powers = [power(replace(base, {k: origin}), exponent) for base, exponent in shape.curves.items()]
    first = Mul(power(ratio, origin), *powers)
    return Series(origin, first, ratio, *(groups[up, above] for up in (True, False) for above in (True, False)))


def _family(series: Series) -> tuple[Distribution, Expr, tuple[Expr, ...]] | None:
    """The law of j, the sum of the terms over the first, and what must be positive."""
    z, unit = series.ratio, is_zero(series.ratio - 1)
    match series.pattern:
        case (0, 0, 0, 0):
            return Poisson.of(rate=z), exp(z), ()
        case (1, 0, 0, 0) if not unit:
            (r,), p = series.rising_above, tidy(1 - z)
            return NegativeBinomial.of(r=r, p=p), power(p, -r), (r, p)
        case (0, 0, 0, 1):
            n = series.falling_below[0] - 1
            return Binomial.of(n=n, p=tidy(z / (1 + z))), power(tidy(1 + z), n), ()
        case (1, 0, 1, 1) if unit:
            n = series.falling_below[0] - 1
            a, b = series.rising_above[0], tidy(series.falling_above[0] - n)
            return BetaBinomial.of(n=n, a=a, b=b), beta(a, b) / beta(a, tidy(b + n)), (a, b)
        case (2, 1, 0, 0) if unit:
            r, b = sorted(series.rising_above, key=lambda value: len(free(value)))
            a = tidy(series.rising_below[0] - r - b)
            return BetaNegativeBinomial.of(r=r, a=a, b=b), beta(a, b) / beta(tidy(a + r), b), (r, a, b)
    return None


def uniform(shape: Shape) -> Match | None:
    """1, on a finite range."""
    if not shape.is_flat:
        return None
    law = DiscreteUniform.of(lower=shape.lower, upper=shape.upper)
    return Match("DiscreteUniform", tidy(shape.upper - shape.lower + 1), law)


def counting_family(shape: Shape) -> Match | None:
    """Terms whose ratio is that of the Poisson, binomial, negative binomial or their beta mixtures."""
    series = _as_series(shape)
    if series is None or (found := _family(series)) is None:
        return None
    law, total, convergence = found
    end = law.support.upper
    if end is not S.Infinity and not (end.is_integer and shape.facts.at_most(shape.upper - series.origin, end)):
        return None
    whole = same(shape.lower, series.origin) and same(shape.upper - series.origin, end)
    if not whole and not all_positive(shape, *convergence):
        return None
    return on_range(Match(law.family, series.first * total, law, convergence), shape, series.origin)


def vandermonde(shape: Shape) -> Match | None:
    """1/((k − a)! (k − b)! (c − k)! (d − k)!), wherever that is not 0, whichever of a and b is the larger."""
    factors = None if shape.statistics or shape.lines else _gamma_factors(shape)
    if not factors or len(factors) != 4 or set(factors.values()) != {-1}:
        return None
    starts = [1 - c for c, slope in factors if slope == 1]
    ends = [c - 1 for c, slope in factors if slope == -1]
    if len(starts) != 2 or (shape.facts.largest(*starts), shape.facts.smallest(*ends)) != (shape.lower, shape.upper):
        return None
    if not all(end.is_integer for end in (*starts, *ends)):
        return None
    origin, other = sorted(starts, key=lambda start: len(free(start)))
    successes, draws = (end - origin for end in ends)
    population = tidy(successes + draws + origin - other)
    total = factorial(population) / Mul(*(factorial(tidy(end - start)) for start in starts for end in ends))
    law = Hypergeometric.of(population=population, successes=successes, draws=draws)
    return Match("Hypergeometric", _constant_gammas(shape) * total, moved(law, origin))


def hypergeometric_series(shape: Shape) -> Match | None:
    """Terms of a ₁F₁ or ₂F₁, from the first."""
    series = None if shape.bounded_above else _as_series(shape)
    if series is None or not same(series.origin, shape.lower):
        return None
    if series.pattern == (1, 1, 0, 0):
        return Match("Kummer", series.first * Hyp1F1(*series.rising_above, *series.rising_below, series.ratio))
    if series.pattern == (2, 1, 0, 0) and shape.facts.positive(1 - series.ratio):
        return Match("Gauss", series.first * Hyp2F1(*series.rising_above, *series.rising_below, series.ratio))
    return None


def zeta(shape: Shape) -> Match | None:
    """(k + a)^(−s)."""
    if shape.statistics or shape.curves or len(shape.lines) != 1 or shape.bounded_above or not shape.bounded_below:
        return None
    (line,) = shape.lines
    order, start = tidy(-line.exponent), tidy(shape.lower - line.root)
    if not (shape.rising(line) and shape.facts.positive(start)):
        return None
    return Match("Hurwitz zeta", scale_of(line) * HurwitzZeta(order, start), None, (order - 1,))


RULES: tuple[Rule, ...] = (uniform, vandermonde, counting_family, zeta, hypergeometric_series)
