"""Maximisers and level sets, against closed forms, root finding in mpmath, and enumeration."""

from fractions import Fraction
from math import comb

import mpmath
import pytest
import sympy
from scipy import stats
from sympy import Abs, Integral, Piecewise, Sum, asin, binomial, exp, factorial, log, oo, pi, sqrt, symbols
from sympy import Rational as R

import symbayes as sb
from symbayes.errors import DomainError
from symbayes.oracle import evaluate
from symbayes.special import ArgMax, GammaQ, IntegerArgMax, IntegerLevelSet, LevelSet, Phi, over

mp = mpmath.mp.clone()
mp.dps = 60
t, u, a = symbols("t u a", real=True)
k, j = symbols("k j", integer=True)
POISSON = a**k * exp(-a) / factorial(k)


def close(values, truths):
    flat = [end for piece in values for end in piece] if isinstance(values, list) else [values]
    return all(abs(mp.mpf(value) - truth) <= abs(truth) * 1e-30 for value, truth in zip(flat, truths, strict=True))


@pytest.mark.parametrize(
    ("height", "lower", "truth"),
    [
        (3 * log(t) - t, 0, 3),
        (t ** R(1, 3) * exp(-t) / 10**5000, 0, mp.mpf(1) / 3),
        (exp(-t), 0, 0),
        (exp(-t) / sqrt(t), 0, 0),
        (exp(-(t**2)), -oo, 0),
        (exp(-((t - R(1, 10**30)) ** 2)), 0, mp.mpf(10) ** -30),
        (exp(-3 * Abs(t - R(1, 4)) - t**2), -oo, 0.25),
        (exp(-((t + 20) ** 2)) + (1 + R(1, 10**20)) * exp(-((t - 20) ** 2)), -oo, 20),
        (exp(-(t**2)) + 2 * exp(-((t - R(9, 4)) ** 2) * 10**40), -oo, 2.25),
    ],
)
def test_maximisers(height, lower, truth):
    assert close(evaluate(ArgMax(t, height, lower, oo)), [truth])


@pytest.mark.parametrize(
    ("height", "lower", "upper", "message"),
    [
        (exp(-((t**2 - 1) ** 2)), -oo, oo, "not unique"),
        (1 / sqrt(t * (1 - t)), 0, 1, "not unique"),
        (1, 0, 1, "not unique"),
        (t / (1 + t), 0, oo, "no maximum"),
    ],
)
def test_no_single_maximiser(height, lower, upper, message):
    with pytest.raises(DomainError, match=message):
        evaluate(ArgMax(t, height, lower, upper))


@pytest.mark.parametrize("level", ["0.000001", "0.95", "0.99999999999999999999"])
def test_normal_sets(level):
    end = mp.sqrt(2) * mp.erfinv(mp.mpf(level))
    assert close(evaluate(LevelSet(t, exp(-(t**2) / 2), 0, Phi(t), -oo, oo, a), {"a": level}), [-end, end])


def test_sets_at_the_boundary():
    assert close(evaluate(LevelSet(t, exp(-t), exp(-t), 1 - exp(-t), 0, oo, R(19, 20))), [0, mp.log(20)])
    arcsine, edge = 1 / (pi * sqrt(t * (1 - t))), mp.sin(mp.pi / 8) ** 2
    assert close(evaluate(LevelSet(t, arcsine, arcsine, 2 * asin(sqrt(t)) / pi, 0, 1, R(1, 2))), [0, edge, 1 - edge, 1])


def test_two_intervals_with_a_numerical_cdf():
    kernel = t**2 * exp(-(t**2))
    cdf = over(Integral, kernel.subs(t, u), (u, -oo, t)) * 2 / sqrt(pi)

    def mass(x):
        return mp.erf(x) - 2 * x * mp.exp(-x * x) / mp.sqrt(mp.pi)

    low, high = mp.findroot(lambda p, q: (2 * mp.log(p / q) - p * p + q * q, mass(q) - mass(p) - 0.75), (0.4, 1.6))
    assert close(evaluate(LevelSet(t, kernel, 0, cdf, -oo, oo, R(3, 4))), [-high, -low, low, high])


def test_flat_stretches():
    steps = Piecewise((R(3, 4), t < 1), (R(1, 4), True))
    cdf = Piecewise((3 * t / 4, t < 1), ((t + 2) / 4, True))
    assert evaluate(LevelSet(t, steps, steps, cdf, 0, 2, R(3, 4))) == [[0, 1]]
    with pytest.raises(DomainError, match="flat"):
        evaluate(LevelSet(t, steps, steps, cdf, 0, 2, R(7, 8)))


def test_integer_maximiser():
    assert evaluate(IntegerArgMax(k, POISSON, 0, oo), {"a": "1000000000.5"}) == 10**9
    with pytest.raises(DomainError, match="6 and 7"):
        evaluate(IntegerArgMax(k, POISSON, 0, oo), {"a": 7})


def most_probable(masses, level):
    chosen, total = [], 0
    for point in sorted(masses, key=masses.get, reverse=True):
        if total < level:
            chosen.append(point)
            total += masses[point]
    return sorted(chosen)


def members(intervals):
    return [point for first, last in intervals for point in range(int(first), int(last) + 1)]


@pytest.mark.parametrize("rate", [4.5, 1000000.25])
def test_integer_set_on_a_wide_support(rate):
    points = range(max(0, int(rate) - 5000), int(rate) + 5000)
    masses = dict(zip(points, stats.poisson.pmf(points, rate), strict=True))
    found = evaluate(IntegerLevelSet(k, POISSON, POISSON, GammaQ(k + 1, a), 0, oo, R(19, 20)), {"a": rate})
    assert members(found) == most_probable(masses, 0.95)


def test_integer_set_in_two_runs():
    def mass(point, choose, one):
        return choose(30, point) * sum(p**point * (1 - p) ** (30 - point) for p in (one / 5, 3 * one / 4)) / 2

    density = mass(k, binomial, sympy.S.One)
    found = evaluate(IntegerLevelSet(k, density, density, over(Sum, density.subs(k, j), (j, 0, k)), 0, 30, R(4, 5)))
    assert len(found) == 2
    assert members(found) == most_probable({n: mass(n, comb, Fraction(1)) for n in range(31)}, Fraction(4, 5))


def test_the_mode_of_a_label_that_indexes_a_vector():
    model = sb.Model("""
        vector w[K]; vector mu[K]
        z[i] ~ Categorical(w) for i in 1..n; x[i] ~ Normal(mu[z[i]], var=1) for i in 1..n; observe x
    """).given(w=[0.5, 0.5], mu=[0, 1], x=[0, 2])
    assert [sb.evaluate(model.query(f"mode(z[{i}])")) for i in (1, 2)] == [1, 2]
