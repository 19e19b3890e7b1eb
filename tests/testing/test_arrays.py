import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import symbayes as sb
from symbayes.testing import assert_accurate, audit, make_table

CDF = sb.Model("y ~ Exponential(rate=r)").query("cdf(y, x)")


def test_an_array_is_correctly_rounded():
    rng = np.random.default_rng(0)
    a, x = rng.uniform(0.05, 30, 300), rng.uniform(0, 40, 300)
    got = sb.Oracle(sb.Model("y ~ Gamma(a, rate=1)").query("sf(y, x)"), ["a", "x"])(a, x)
    with mpmath.workdps(50):
        assert got.tolist() == [float(mpmath.gammainc(*pair, regularized=True)) for pair in zip(a, x, strict=True)]


@pytest.mark.parametrize("nudge", [-1, 1])
def test_a_value_next_to_a_tie_is_rounded_the_right_way(nudge):
    x, y, z = sympy.symbols("x y z")
    # Halfway between 1/2 and each of its neighbours, which are not equally far.
    halves, tiny = np.array([2.0**-54, -(2.0**-55)]), nudge * 2.0**-120
    exact = [float(Fraction(1, 2) + Fraction(half) + Fraction(tiny)) for half in halves]
    assert sb.Oracle(x + y + z, [x, y, z])(0.5, halves, tiny).tolist() == exact


def test_an_illegal_element_is_nan_only_if_that_is_asked_for():
    rates = np.array([2.0, -1.0, np.nan])
    with pytest.raises(sb.DomainError):
        sb.Oracle(CDF, ["r", "x"])(rates, 0.5)
    oracle = pickle.loads(pickle.dumps(sb.Oracle(CDF, ["r", "x"], illegal="nan")))
    np.testing.assert_array_equal(oracle(rates, 0.5), [-np.expm1(-1), np.nan, np.nan])
    assert np.isnan(oracle(-1.0, 0.5))
    with pytest.raises(sb.DomainError):
        oracle("two", 0.5)


def test_an_illegal_element_of_an_interval_is_a_row_of_nan():
    oracle = sb.Oracle(sb.Model("y ~ Uniform(0, b)").query("interval(y, 1/2)"), ["b"], illegal="nan")
    np.testing.assert_array_equal(oracle(np.array([-1.0, 4.0])), [[np.nan, np.nan], [1, 3]])


def test_a_vectorised_function_is_called_with_whole_columns():
    oracle, sizes = sb.Oracle(CDF, ["r", "x"]), []

    def cdf(r, x):
        sizes.append(len(x))
        return 1 - np.exp(-r * x)

    with pytest.raises(AssertionError, match="1 of 3 inputs"):
        assert_accurate(cdf, oracle, {"r": 2.0, "x": [1e-12, 0.5, 30.0]}, vectorised=True)
    assert sizes == [3]
    assert audit(cdf, oracle, {"x": (1e-9, 9)}, samples=100, vectorised=True).verdict == "unstable algorithm"
    assert len(sizes) <= 12
    with pytest.raises(sb.DomainError, match="shape"):
        assert_accurate(lambda r, x: 0.5, oracle, {"r": 2.0, "x": [1.0, 2.0]}, vectorised=True)


def test_a_quantile_far_below_the_floats_is_zero():
    assert sb.Oracle(sb.Model("y ~ Gamma(a, rate=1)").query("quantile(y, 0.3)"), ["a"], timeout=20)(1e-50) == 0


def test_a_table_with_an_undefined_row_equals_itself():
    first, second, third = (make_table("y ~ Poisson(r)", "E(y)", grid={"r": [r, 2]}) for r in (-1, -1, -2))
    assert first == pickle.loads(pickle.dumps(second)) != third
