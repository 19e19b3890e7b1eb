"""Tails and quantiles at sizes that no plain sum or quadrature reaches."""

import math
from fractions import Fraction

import mpmath
import pytest
import sympy

from symbayes.errors import PrecisionError
from symbayes.families import (
    GIG,
    BetaBinomial,
    BetaNegativeBinomial,
    Binomial,
    Hypergeometric,
    InverseGaussian,
    VonMises,
)
from symbayes.oracle import evaluate
from symbayes.special import BetaExceeds, formula, nodes

A, B, C, X = sympy.symbols("a b c x")
each_engine = pytest.mark.parametrize("engine", ["auto", "mpmath"])


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(60):
        yield


def assert_close(value, expected, digits=29):
    assert abs(value / expected - 1) < mpmath.mpf(10) ** -digits


@each_engine
@pytest.mark.parametrize(
    ("population", "successes", "draws", "x"),
    [(3000, 1400, 1300, 605), (3000, 1400, 1300, 400), (3000, 1400, 1300, 5), (9000, 40, 3000, 20)],
)
def test_hypergeometric_tails_against_exact_sums(engine, population, successes, draws, x):
    below = sum(math.comb(successes, k) * math.comb(population - successes, draws - k) for k in range(x + 1))
    whole, law = math.comb(population, draws), Hypergeometric(A, B, C)
    values = {"a": population, "b": successes, "c": draws, "x": x}
    assert_close(evaluate(law.cdf(X), values, engine=engine), mpmath.mpf(below) / whole)
    assert_close(evaluate(law.sf(X), values, engine=engine), mpmath.mpf(whole - below) / whole)


@each_engine
@pytest.mark.parametrize(("n", "a", "b", "x"), [(10**13, 1e12, 3e12, 2_500_001_000_000), (10**13, 1e-20, 0.5, 10**9)])
def test_a_step_of_a_huge_beta_binomial_cdf_is_its_mass(engine, n, a, b, x):
    cdf = BetaBinomial(C, A, B).cdf(X)
    high, low = (evaluate(cdf, {"c": n, "a": a, "b": b, "x": k}, digits=55, engine=engine) for k in (x, x - 1))
    assert_close(high - low, mpmath.binomial(n, x) * mpmath.beta(mpmath.mpf(a) + x, b + n - x) / mpmath.beta(a, b), 20)
    assert high.proved == (engine == "auto")


def test_an_urn_tail_is_written_as_its_sum():
    kinds = {type(node) for node in nodes(formula(BetaBinomial(C, A, B).cdf(X)))}
    assert sympy.Sum in kinds
    assert BetaExceeds not in kinds


def test_urn_quantiles_at_exact_ties():
    first = Fraction(math.comb(7, 4), math.comb(10, 4))
    assert evaluate(Hypergeometric(10, 3, 4).quantile(first)) == 0
    assert evaluate(Hypergeometric(10, 3, 4).quantile(first + Fraction(1, 10**80))) == 1
    assert evaluate(BetaBinomial(10**12 + 1, "0.3", "0.3").median()) == 10**12 // 2
    assert evaluate(BetaBinomial(2, "1/2", "3/2").quantile("5/8")) == 0


@each_engine
def test_a_discrete_quantile_near_1e200(engine):
    # With r = 1 the tail is Γ(a + b)/Γ(b) x^(−a), to within 1/x.
    quantile = evaluate(BetaNegativeBinomial(1, "1.5", 4).isf("1e-300"), engine=engine)
    assert_close(quantile, (mpmath.gamma(5.5) / 6 * mpmath.mpf(10) ** 300) ** (mpmath.mpf(2) / 3))
    with pytest.raises(PrecisionError, match="past the limit"):
        evaluate(BetaNegativeBinomial(1, "1e-20", 4).median())


@pytest.mark.parametrize("x", ["1e-9", "0.7", "3", "1e7"])
def test_gig_tails_against_the_inverse_gaussian(x):
    for method in ("logcdf", "logsf"):
        value = evaluate(getattr(GIG("-1/2", 2, 8), method)(x))
        assert value.proved
        assert_close(value, evaluate(getattr(InverseGaussian(2, 8), method)(x)))


def test_a_gig_quantile_at_1e_300():
    value = evaluate(GIG("-1/2", 2, 8).quantile("1e-300"))
    assert value.proved
    assert_close(value, evaluate(InverseGaussian(2, 8).quantile("1e-300")))


@pytest.mark.parametrize(("loc", "x"), [(0, 1), (3, -3), (-40, 0.25), (1, 3.125)])
def test_von_mises_tails_against_their_fourier_series(loc, x):
    def primitive(t):
        waves = sum(mpmath.besseli(k, 7) * mpmath.sin(k * t) / k for k in range(1, 80))
        return (t / 2 + waves / mpmath.besseli(0, 7)) / mpmath.pi

    expected = primitive(mpmath.mpf(x) - loc) - primitive(-mpmath.pi - loc)
    value = evaluate(VonMises(loc, 7).cdf(x))
    assert value.proved
    assert_close(value, expected)
    assert_close(evaluate(VonMises(loc, 7).sf(x)), 1 - expected)


def test_a_concentrated_von_mises_law_is_nearly_normal():
    value = evaluate(VonMises(1, 10**20).isf(mpmath.ncdf(-30)))
    assert_close(value - 1, mpmath.mpf("30e-10"), 16)


def test_the_entropy_of_a_long_count():
    assert_close(evaluate(Binomial(10**9, "1/2").entropy(), digits=20), mpmath.log(mpmath.pi * mpmath.e * 5e8) / 2, 18)
    assert evaluate(BetaBinomial(C, A, B).entropy(), {"c": 0, "a": 0.3, "b": 0.7}) == 0
