"""Integrals built to fool a quadrature, against closed forms in mpmath."""

import random
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Abs, Dummy, Integral, Max, Piecewise, Product, Sum, cos, exp, expand, log, oo, sin, sqrt, symbols
from sympy import Rational as R

from symbayes.errors import DomainError, ImproperPosteriorError, PrecisionError, UnsupportedError
from symbayes.oracle import evaluate
from symbayes.oracle.numerical import cache
from symbayes.oracle.numerical.integrand import Integrand
from symbayes.special import Convergent, Element, Quantile, over

mp = mpmath.mp.clone()
mp.dps = 120
t, u, v, w, a, b, x = symbols("t u v w a b x", real=True)
i = Dummy("i", integer=True)
LINE, POSITIVE, UNIT = (t, -oo, oo), (t, 0, oo), (t, 0, 1)
ROOT_PI, THIRD = mp.sqrt(mp.pi), mp.mpf(1) / 3


def integral(body, *limits):
    return over(Integral, body, *limits)


def check(expression, truth, values=None, digits=30, **options):
    value = evaluate(expression, values, digits=digits, **options)
    assert abs(mp.mpf(value) - truth) <= mp.mpf(value.error) <= abs(truth) * mp.mpf(10) ** -digits


TRAPS = {
    "sharp peak at a million": (exp(-((t - 10**6) ** 2) * 10**12), LINE, ROOT_PI / 10**6),
    "peak narrower than a float": (exp(-((t - 10**20) ** 2)), LINE, ROOT_PI),
    "peak with no zero to point at it": (t ** (10**9) * exp(-t), POSITIVE, mp.factorial(10**9)),
    "far-apart modes": (exp(-((t + 10**5) ** 2)) + 2 * exp(-((t - 10**7) ** 2)), LINE, 3 * ROOT_PI),
    "faint spike on a bump": (
        exp(-(t**2)) + exp(-((t - R(1, 3)) ** 2) * 10**20) / 10**8,
        LINE,
        ROOT_PI * (1 + mp.mpf(10) ** -18),
    ),
    "gamma spike under a wide tail": (
        exp(-t) + t ** (10**8) * exp(10**8 * (1 - t)),
        POSITIVE,
        1 + mp.exp(10**8) * mp.factorial(10**8) / mp.mpf(10**8) ** (10**8 + 1),
    ),
    "twin modes of an expanded quartic": (
        exp(-(10**6) * expand(((t - R(11, 2)) ** 2 - R(1, 4)) ** 2)),
        LINE,
        mp.pi / 4 * mp.exp(-31250) * (mp.besseli(0.25, 31250) + mp.besseli(-0.25, 31250)),
    ),
    "heavy tail": ((1 + t) ** R(-11, 10), POSITIVE, 10),
    "faint heavy tail": (exp(-t) + (1 + t) ** R(-101, 100) / 10**25, POSITIVE, 1 + mp.mpf(10) ** -23),
    "logarithmic tail": (1 / (t * log(t) ** 2), (t, 2, oo), 1 / mp.log(2)),
    "singular inside": (1 / sqrt(Abs(t - R(1, 3))), UNIT, 2 * mp.sqrt(THIRD) + 2 * mp.sqrt(2 * THIRD)),
    "singular at an irrational end": (1 / sqrt(2 - t**2), (t, 0, sqrt(2)), mp.pi / 2),
    "tiny kernel": (exp(-11513 - t**2), LINE, mp.exp(-11513) * ROOT_PI),
    "narrow indicator": (Piecewise((1, (t - 5) ** 2 < R(1, 10**12)), (0, True)) * t, LINE, mp.mpf(10) ** -5),
    "curved indicator": (
        Piecewise((exp(-t), exp(t) + t < 3), (0, True)),
        POSITIVE,
        1 - mp.exp(mp.lambertw(mp.exp(3)) - 3),
    ),
    "kink": (Max(t - 2, 0) * exp(-t), POSITIVE, mp.exp(-2)),
    "cancelling waves": (cos(12 * t) * exp(-(t**2)), LINE, ROOT_PI * mp.exp(-36)),
    "narrow window in each turn": (
        Piecewise((1, sin(t) > R(9999, 10000)), (0, True)),
        (t, 0, 20),
        6 * mp.acos(mp.mpf("0.9999")),
    ),
    "chirp": (cos(t**2) * exp(-(t**2)), LINE, mp.sqrt(mp.pi / (1 - 1j)).real),
    "reversed limits": (exp(-t), (t, oo, 0), -1),
}


@pytest.mark.parametrize("name", TRAPS)
def test_traps(name):
    body, limit, truth = TRAPS[name]
    check(integral(body, limit), truth)


@pytest.mark.parametrize("name", ["faint spike on a bump", "singular inside", "heavy tail"])
def test_traps_in_mpmath(name):
    body, limit, truth = TRAPS[name]
    check(integral(body, limit), truth, digits=20, engine="mpmath")


@pytest.mark.parametrize("shape", ["0.001", "0.000001"])
def test_nearly_divergent_ends(shape):
    check(integral(t ** (a - 1) * (1 - t) ** (a - 1), UNIT), mp.beta(shape, shape), {"a": shape})


def test_a_frequency_with_many_local_peaks():
    times = np.random.default_rng(0).uniform(0, 100, 8).round(1)
    grid = np.linspace(0, 3, 100_001)
    truth = np.trapezoid(np.exp(-50 * ((np.sin(1.37 * times) - np.sin(grid[:, None] * times)) ** 2).sum(axis=1)), grid)
    body = exp(-50 * over(Sum, (Element(a, i) - sin(t * Element(x, i))) ** 2, (i, 1, 8)))
    value = evaluate(integral(body, (t, 0, 3)), {"a": np.sin(1.37 * times), "x": times}, digits=8)
    assert float(value) == pytest.approx(truth, rel=1e-8)


def test_windows_all_along_the_line():
    edge = mp.acos(mp.mpf("0.999"))
    truth = sum(mp.erf((2 * mp.pi * k + edge) / 4) - mp.erf((2 * mp.pi * k - edge) / 4) for k in range(-20, 21))
    body = Piecewise((exp(-(t**2) / 16), cos(t) > R(999, 1000)), (0, True))
    check(integral(body, LINE), 2 * ROOT_PI * truth, digits=5)


def test_a_tail_that_is_out_of_reach_soon_after_it_is_spent():
    # The two factors are a Mills ratio, and each alone has an exponent of thousands of bits at t = −3000.
    def kernel(library, s):
        return library.exp(library.exp(-2 * s)) * library.erfc(library.exp(-s)) * library.exp(-s / 2)

    with mp.workdps(60):
        truth = mp.quad(lambda s: kernel(mp, s), [-50, -20, -5, 0]) + 2 * mp.exp(-25) / ROOT_PI
    check(integral(kernel(sympy, t), (t, -oo, 0)), truth, digits=10)


def test_many_digits():
    check(integral(exp(-t) / (1 + t), POSITIVE), mp.e * mp.e1(1), digits=100)


def test_kinks_in_a_data_loop():
    data = sorted(R(j * j % 101, 7) for j in range(21))
    edges = [mp.mpf(point.p) / point.q for point in data]
    heights = [mp.exp(-sum(abs(edge - other) for other in edges)) for edge in edges]
    truth = (heights[0] + heights[-1]) / 21 + sum((heights[j] - heights[j - 1]) / (21 - 2 * j) for j in range(1, 21))
    check(integral(exp(-over(Sum, Abs(t - Element(x, i)), (i, 1, 21))), LINE), truth, {"x": data})


def test_random_mixtures():
    rng = random.Random(1)
    body = exp(-((t - a) ** 2) / b**2) / b + w * v / (v**2 + t**2 - 2 * u * t + u**2)
    for _ in range(12):
        values = {name: R(rng.randint(1, 999)) * R(10) ** rng.randint(-9, 3) for name in "abuvw"}
        check(integral(body, LINE), ROOT_PI + mp.pi * values["w"].p / values["w"].q, values, rng.choice([6, 15, 30]))


@pytest.mark.parametrize(
    ("body", "limit", "value", "place"),
    [
        (1 / t, UNIT, "inf", "t → 0"),
        (1 / (1 - t), UNIT, "inf", "t → 1"),
        (-1 / (t * log(t)), (t, 2, oo), "-inf", "t → ∞"),
        (exp(-(t**2)) + R(1, 10**100), LINE, "inf", "t → -∞"),
        (1 / (t - R(1, 4)) ** 2, UNIT, "inf", "t → 0.25"),
        (exp(t**2), POSITIVE, "inf", "t → ∞"),
    ],
)
def test_divergence(body, limit, value, place):
    assert evaluate(integral(body, limit)) == mp.mpf(value)
    with pytest.raises(ImproperPosteriorError, match=place):
        evaluate(Convergent(integral(body, limit)))


def test_slow_convergence_is_not_divergence():
    check(integral(t**-a, (t, 1, oo)), mp.mpf(10) ** 20, {"a": "1.00000000000000000001"})


def test_cauchy_mean_is_undefined():
    with pytest.raises(DomainError, match="both"):
        evaluate(integral(t / (1 + t**2), LINE))


def test_oscillating_tail_is_refused():
    with pytest.raises(PrecisionError):
        evaluate(integral(sin(t) / t, POSITIVE))


def test_symmetry_gives_zero():
    kernel = over(Product, 1 / (1 + (t - Element(x, i)) ** 2), (i, 1, 2))
    assert evaluate(integral(t * kernel, LINE), {"x": [-3, 3]}) == 0
    assert evaluate(integral(t * kernel, LINE), {"x": [-3, "3." + "0" * 39 + "1"]}, digits=5) > 0


def test_two_dimensions():
    check(integral(exp(-((t - u) ** 2) * 10**4 - u**2), LINE, (u, -oo, oo)), mp.pi / 100, digits=20)
    check(integral(t * u, (t, 0, u), (u, 0, 1)), mp.mpf(1) / 8)
    wedge = integral(Piecewise((exp(-t - u), t < u), (0, True)), UNIT, (u, 0, 2))
    check(wedge, (1 - mp.exp(-2)) / 2 - mp.exp(-2) * (1 - mp.exp(-1)), digits=20)


def test_an_inner_limit_that_meets_a_kink_in_a_data_loop():
    gate = over(Product, Piecewise((1, Element(x, i) <= t), (0, True)), (i, 1, 2))
    check(integral(gate * exp(-u), (t, 0, u), (u, 0, oo)), mp.exp(-1.25), {"x": [0.5, 1.25]}, digits=15)


def test_far_mode_in_two_dimensions():
    body = exp(-(t**2) - u**2) + exp(-((t - u) ** 2) - (u - 1000) ** 2)
    check(integral(body, LINE, (u, -oo, oo)), 2 * mp.pi, digits=3)


def test_improper_in_two_dimensions():
    with pytest.raises(ImproperPosteriorError, match="u → ∞"):
        evaluate(Convergent(integral(exp(-((t - u) ** 2)), LINE, (u, 0, oo))))


def test_three_dimensions_and_no_more():
    check(
        integral(1 / (1 + t + u + v) ** 3, (t, 0, 1 - u - v), (u, 0, 1 - v), (v, 0, 1)),
        mp.log(2) / 2 - 0.3125,
        None,
        12,
    )
    with pytest.raises(UnsupportedError, match="w, v, u, t"):
        evaluate(integral(exp(-t * u * v * w), (t, 0, u), (u, 0, v), (v, 0, w), (w, 0, 1)))


def test_a_box_of_four_dimensions_takes_a_grid():
    value = evaluate(integral((t - 1) * exp(-t * u * v * w), UNIT, (u, 0, 1), (v, 0, 1), (w, 0, 1)), digits=3)
    assert abs(value + sum((-1) ** k / mp.factorial(k) / (k + 1) ** 4 / (k + 2) for k in range(20))) < value.error


def test_quantile_of_a_double_integral():
    cdf, sf = (integral(u * exp(-u * (1 + t)), POSITIVE, (u, *ends)) for ends in ((0, x), (x, oo)))
    check(Quantile(x, cdf, sf, 0, 0, oo, R(1, 4), R(3, 4), 0), -mp.log(0.75), digits=12)


@pytest.mark.parametrize("digits", [6, 20])
def test_long_loop_against_its_sufficient_statistics(digits):
    data = np.random.default_rng(0).normal(3, 1, size=400)
    exact = [mp.mpf(float(value)) for value in data]
    mean = sum(exact) / 400
    truth = mp.exp(-sum((value - mean) ** 2 for value in exact) / 2) * mp.sqrt(2 * mp.pi / 400)
    check(integral(over(Product, exp(-((Element(x, i) - t) ** 2) / 2), (i, 1, 400)), LINE), truth, {"x": data}, digits)


def test_parts_of_a_range_cost_no_new_values(monkeypatch):
    check(integral(exp(-(t**2) / 7), LINE), mp.sqrt(7 * mp.pi))
    check(integral(exp(-(t**2) / 7), (t, 0, oo)), mp.sqrt(7 * mp.pi) / 2)
    monkeypatch.setattr(Integrand, "at", None)
    check(integral(exp(-(u**2) / 7), (u, -oo, 1)), mp.sqrt(7 * mp.pi) * mp.ncdf(mp.sqrt(mp.mpf(2) / 7)))


def test_a_full_cache_and_threads_change_no_digit(monkeypatch):
    monkeypatch.setattr(cache, "CAPACITY", 500)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda k: check(integral(t**a * exp(-t), POSITIVE), mp.factorial(k), {"a": k}), range(1, 7)))
    assert cache.CACHE.size <= 500
