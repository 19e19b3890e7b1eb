"""Regions, poles and features that samples do not show, against formulas and quadrature in mpmath."""

import mpmath
import numpy as np
import pytest
from scipy.stats import poisson
from sympy import (
    Abs,
    Eq,
    Integral,
    Mod,
    Piecewise,
    Product,
    Sum,
    besselj,
    cos,
    cosh,
    exp,
    factorial,
    floor,
    log,
    oo,
    pi,
    sin,
    sqrt,
    symbols,
    tan,
)
from sympy import Rational as R

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle import evaluate
from symbayes.oracle.numerical import landmarks
from symbayes.oracle.numerical.integrand import Plan
from symbayes.special import ArgMax, Element, IntegerArgMax, over

mp = mpmath.mp.clone()
mp.dps = 50
s, t, x = symbols("s t x", real=True)
j, k = symbols("j k", integer=True)
LINE, POSITIVE, SQUARE = (t, -oo, oo), (t, 0, oo), ((s, 0, 1), (t, 0, 1))
ROOT_PI = mp.sqrt(mp.pi)


@pytest.fixture(autouse=True)
def no_hints(monkeypatch):
    """The zero of a square, or a mixture's term, would point to most of these features. Bounds must do without."""
    zeros = landmarks._zeros
    monkeypatch.setattr(landmarks, "_zeros", lambda f, guard, *rest: zeros(f, guard, *rest) if guard.roughness else [])
    monkeypatch.setattr(Plan, "components", [])


def integral(body, *limits):
    return over(Integral, body, *limits)


def series(term, index=k):
    return over(Sum, term, (index, 0, oo))


def where(condition, value=1):
    return Piecewise((value, condition), (0, True))


def spike(argument, width):
    return exp(-((argument / width) ** 2))


def check(expression, truth, digits=10, values=None):
    value = evaluate(expression, values, digits=digits)
    assert abs(mp.mpf(value) - truth) <= abs(truth) * mp.mpf(10) ** -digits


def window(level):
    """The integral of exp(−t) where t exp(−t) exceeds the level."""
    return mp.exp(mp.lambertw(-level)) - mp.exp(mp.lambertw(-level, -1)) if 0 < level < 1 / mp.e else 0


@pytest.mark.parametrize("gap", [3, 12, 40])
def test_a_window_under_a_maximum(gap):
    with mp.workdps(100):
        truth = window(1 / mp.e - mp.mpf(10) ** -gap)
    body = where(t * exp(-t) > exp(-1) - R(1, 10**gap), exp(-t))
    check(integral(body.subs(t, t * R(7, 9)) * R(7, 9), POSITIVE), truth)


def test_a_window_on_a_slope():
    # The condition rises at every point of a coarse scan.
    condition = t / 100 + 2 * spike(t - R(37, 10), R(1, 10**4)) > 1
    ends = [
        mp.findroot(
            lambda v: v / 100 + 2 * mp.exp(-(((v - mp.mpf("3.7")) * 10**4) ** 2)) - 1, bracket, solver="anderson"
        )
        for bracket in ((3.6999, 3.69995), (3.70005, 3.7001))
    ]
    check(integral(where(condition), (t, 0, 10)), ends[1] - ends[0])


def test_a_narrow_step_of_a_floor():
    check(
        integral(floor(t * exp(1 - t) + R(1, 10**8)) * exp(-t), (t, R(1, 2), 3)), window((1 - mp.mpf(10) ** -8) / mp.e)
    )


@pytest.mark.parametrize(
    ("condition", "width"),
    [
        ((t - pi) ** 2 < R(1, 10**160), 2 * mp.mpf(10) ** -80),
        (Abs(exp(t) - 3) < R(1, 10**90), 2 * mp.mpf(10) ** -90 / 3),
    ],
)
def test_a_window_narrower_than_the_working_precision(condition, width):
    check(integral(where(condition), (t, 0, 10)), width, 5)


@pytest.mark.parametrize(("centre", "radius"), [((1, 2), R(1, 10**4)), ((R(201, 10), -30), R(1, 10**11))])
def test_a_tiny_disc(centre, radius):
    disc = exp((s - centre[0]) ** 2 + (t - centre[1]) ** 2) < exp(radius**2)
    check(integral(where(disc), (s, -oo, oo), LINE), mp.pi * mp.mpf(radius.p) ** 2 / radius.q**2, 5)


def test_a_small_component_beside_a_large_one():
    discs = (s**2 + t**2 - 1) * (exp((s - 3) ** 2 + (t - R(1, 3)) ** 2) - exp(R(1, 10**4))) < 0
    check(integral(where(discs), (s, -5, 5), (t, -5, 5)), mp.pi * mp.mpf("1.0001"), 7)


def test_the_lens_of_two_discs_that_barely_overlap():
    gap = R(19999, 10000)
    lens = (s**2 + (t - R(1, 3)) ** 2 < 1) & ((s - gap) ** 2 + (t - R(1, 3)) ** 2 < 1)
    half = mp.mpf("0.99995")
    check(integral(where(lens), (s, -9, 9), (t, -9, 9)), 2 * (mp.acos(half) - half * mp.sqrt(1 - half**2)), 6)


def test_a_strip_that_runs_out_along_the_inner_tail():
    strip = s / (1 + s) > R(1, 2) + 10**8 * (exp(t) - 3) ** 2

    def height(v):
        return mp.exp(1 - 1 / (mp.mpf(1) / 2 - v**2)) / (3 + v / 10**4) / 10**4

    truth = mp.quad(height, [-mp.sqrt(0.5) + 1e-6, 0, mp.sqrt(0.5) - 1e-6])
    check(integral(where(strip, exp(-s)), (s, 0, oo), (t, 0, 5)), truth, 5)


def test_an_empty_region_is_zero():
    assert evaluate(integral(where(s * t * exp(-s - t) > R(14, 100), exp(-s - t)), (s, 0, oo), POSITIVE)) == 0


def test_a_condition_without_bounds_is_not_taken_to_be_empty():
    with pytest.raises(PrecisionError, match="may hold between"):
        evaluate(integral(where(besselj(0, t) > 2), (t, 0, 3)), digits=3)


def test_endless_kinks_that_matter_are_refused():
    with pytest.raises(PrecisionError, match="cannot tell where"):
        evaluate(integral(where(sin(t) > R(1, 2), 1 / (1 + t**2)), LINE), digits=6)


COUNTS = np.arange(8000, 12000)


@pytest.mark.parametrize(
    ("condition", "chosen"),
    [
        (k * exp(1 - k / 10070) > 10070 - R(1, 10**3), COUNTS * np.exp(1 - COUNTS / 10070) > 10070 - 1e-3),
        (sin(k / 5) > R(9999, 10000), np.sin(COUNTS / 5) > 0.9999),
        (Eq(Mod(k, 1000), 77), COUNTS % 1000 == 77),
    ],
)
def test_a_condition_on_a_count(condition, chosen):
    total = series(where(condition, x**k * exp(-x) / factorial(k)))
    check(total, poisson.pmf(COUNTS[chosen], 10**4).sum(), 8, {"x": 10**4})


def test_a_region_of_two_counts():
    counts = np.arange(200.0)
    chosen = np.outer(counts * np.exp(-counts / 25), counts * np.exp(-counts / 45)) > 152.2
    truth = (np.outer(0.5**counts, 0.5**counts) * chosen).sum()
    check(series(series(where(k * j * exp(-k / 25 - j / 45) > R(1522, 10), 2 ** (-k - j))), j), truth, 6)


def test_a_region_of_a_count_and_a_real():
    truth = sum(window(mp.mpf("1.3533") * mp.exp(mp.mpf(n) / 10) / n) / 2**n for n in range(1, 30))
    body = where(k * t * exp(-k / 10 - t) > R(13533, 10000), exp(-t) / 2**k)
    check(integral(series(body), POSITIVE), truth, 5)
    check(series(integral(body, POSITIVE)), truth, 5)


@pytest.mark.parametrize("digits", [5, 30])
@pytest.mark.parametrize(
    "weight", [1 / (t - pi), 1 / (t - sqrt(2)), 1 / (exp(t) - 3), 1 / log(t), (t - pi) ** -3, tan(t)]
)
def test_a_pole_with_two_signs(weight, digits):
    with pytest.raises(DomainError, match="both"):
        evaluate(integral(weight * t * exp(-t), POSITIVE), digits=digits)


@pytest.mark.parametrize(
    "expression",
    [
        integral(exp(-t) / Abs(t - pi), POSITIVE),
        integral(exp(-t) / (t - pi) ** 2, POSITIVE),
        integral(Abs(s - t) / (s + t) ** 3, *SQUARE),
        integral(1 / ((s - 1 / pi) ** 2 + (t - exp(-1)) ** 2), *SQUARE),
        integral(1 / Abs(exp((s - R(1, 3)) ** 2 + (t - R(1, 7)) ** 2) - 1 - R(1, 10**6)), *SQUARE),
        series(Abs((-2) ** k / (k + 1), evaluate=False) / 2**k),
    ],
)
def test_infinite_absolute_values(expression):
    assert evaluate(expression, digits=3) == mp.inf


def test_finite_absolute_values():
    check(integral(1 / sqrt(Abs(t - pi)), (t, 0, 4)), 2 * mp.sqrt(mp.pi) + 2 * mp.sqrt(4 - mp.pi))
    check(integral(Abs(s - t) / (s + t) ** 2, *SQUARE), 2 - 2 * mp.log(2), 5)
    check(series(Abs((-2) ** k / (k + 1) ** 2, evaluate=False) / 2**k), mp.pi**2 / 6)
    fourier = -mp.log(2) - mp.nsum(lambda n: 1 / (n * (1 + 4 * n**2)), [1, mp.inf])
    check(integral(log(Abs(sin(t))) * exp(-t), POSITIVE), fourier, 6)


def test_an_odd_integrand_with_poles_is_not_zero():
    with pytest.raises(DomainError, match="both"):
        evaluate(integral(t * exp(-(t**2)) / cos(t), LINE), digits=5)


PLACE = 5 - mp.lambertw(mp.exp(5))  # where eᵗ + t is 5
HIDDEN = exp(20 * spike(exp(t) + t - 5, R(1, 10**9)) * spike(t, 10**6))


def test_a_peak_inside_an_exponent():
    area = mp.quad(lambda v: mp.expm1(20 * mp.exp(-(v**2))), [-8, -1, 0, 1, 8]) / (mp.exp(PLACE) + 1) / 10**9
    check(integral(exp(-(t**2)) * HIDDEN, LINE), ROOT_PI + area * mp.exp(-(PLACE**2)), 7)


def test_a_faint_peak_in_one_term_of_a_loop():
    data, widths = np.linspace(5, 6, 20), np.full(20, 1e-30)
    data[1], widths[1] = 0.3, 1e-6
    loop = over(Product, 1 + spike(t - Element(x, k), Element(s, k)) / 10, (k, 1, 20))
    check(
        integral(exp(-(t**2)) * loop, (t, -1, 1)),
        ROOT_PI * (mp.erf(1) + mp.exp(-0.09) / 10**7),
        9,
        {"x": data, "s": widths},
    )


def test_a_narrow_plateau_between_two_logistic_curves():
    rise, fall = (1 / (1 + exp(side * 10**9 * (exp(t) - edge))) for side, edge in ((-1, 3), (1, R(300001, 100000))))
    truth = ROOT_PI + mp.quad(lambda v: mp.exp(-(v**2)), [mp.log(3), mp.log(mp.mpf("3.00001"))])
    check(integral(exp(-(t**2)) / (1 - rise * fall / 2), LINE), truth, 8)


def test_a_peak_that_only_the_search_shows_is_the_mode():
    check(ArgMax(t, exp(-(t**2)) * HIDDEN, -oo, oo), PLACE)
    assert evaluate(IntegerArgMax(k, exp(-k / 10**6 + 20 * spike(k**3 + k - 76543**3, 10**11)), 0, oo)) == 76543


def test_a_term_far_beyond_the_bulk_of_a_series():
    bump = exp(1000 * spike(k**3 + k - 777**3 - 777, 1000))
    check(series(bump / 2**k), 2 + mp.exp(1000) / mp.mpf(2) ** 777)


def test_a_peak_in_two_dimensions():
    body = exp(20 * exp(-(10**6) * ((s**3 + s - R(3, 5)) ** 2 + (t**3 + t - R(4, 5)) ** 2)))
    slopes = [3 * mp.findroot(lambda v, c=c: v**3 + v - c, 0.5) ** 2 + 1 for c in (0.6, 0.8)]
    check(integral(body, *SQUARE), 1 + mp.pi * (mp.ei(20) - mp.euler - mp.log(20)) / 10**6 / mp.fprod(slopes), 3)


def test_a_single_term_that_stands_out_of_a_wide_bulk():
    bump = exp(5 * spike(k**3 + k - 7777**3 - 7777, 10**7))
    check(series(bump * exp(-k / 10**4)), 1 / -mp.expm1(-(mp.mpf(10) ** -4)) + mp.expm1(5) * mp.exp(-mp.mpf("0.7777")))


@pytest.mark.parametrize(
    ("bump", "area"),
    [
        (lambda z: 1 / (1 - exp(-(z**2)) / 2), ROOT_PI * mp.polylog(0.5, 0.5).real),
        (lambda z: exp(1 / cosh(z)), mp.quad(lambda v: 2 * mp.expm1(mp.sech(v)), [0, 1, 5, 100])),
    ],
)
def test_a_peak_near_the_resolution_of_floats(bump, area):
    place = mp.log((mp.sqrt(1 + 4 * mp.exp(4)) - 1) / 2)
    truth = ROOT_PI + area * mp.exp(-(place**2)) / (1 + 1 / (1 + mp.exp(-place))) / 10**11
    check(integral(exp(-(t**2)) * bump(10**11 * (t + log(1 + exp(t)) - 4)), LINE), truth, 16)


def test_a_peak_beyond_the_resolution_of_floats_is_refused_where_there_is_no_proof():
    with pytest.raises(PrecisionError, match="cannot rule out a narrow peak near t = 1"):
        evaluate(integral(exp(-(t**2) + 99 * spike(exp(t) + t - 5, R(1, 10**20))), LINE), digits=5, engine="mpmath")


def test_a_part_that_may_be_empty_does_not_spoil_a_sum():
    nothing = integral(where(t**2 < 2, exp(-t)), (t, sqrt(2), 3))
    check(nothing + integral(exp(-t), POSITIVE), 1)
    with pytest.raises(PrecisionError, match="atol"):
        evaluate(nothing, digits=3)
