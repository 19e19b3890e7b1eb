"""Bare factors, recurrences and computed data in model text."""

from math import exp, log

import mpmath
import pytest
from scipy import integrate, stats
from sympy import Rational

import symbayes as sb

Y = [1, 2, -1, 3]


def number(model, query):
    return float(sb.evaluate(model.query(query), digits=10))


def test_a_factor_is_not_normalised():
    model = sb.Model("p ~ Beta(1, 1); factor pdf(Bernoulli(p), y[i]) for i in 1..n; factor 6").given(y=[1, 0, 0])
    assert (model.query("E(p)"), model.query("evidence()")) == (Rational(2, 5), Rational(1, 2))
    assert model.derive("p").verify()
    with pytest.raises(sb.UnsupportedError, match="prior or likelihood"):
        model.prior()


@pytest.mark.parametrize("factor", ["x", "exp(log(x))", "pdf(Bernoulli(x), 1)"])
def test_the_density_is_0_where_a_factor_is_negative_or_undefined(factor):
    assert number(sb.Model(f"x ~ Uniform(-1, 1); factor {factor}"), "E(x)") == pytest.approx(2 / 3)


def test_a_condition_as_a_factor_restricts_the_unknowns_and_not_the_constants():
    assert sb.Model("x ~ Exponential(rate=1); factor x > c").given(c=2).query("E(x)") == 3


def test_a_recurrence_with_two_lags():
    def kernel(a):
        e = [0, 0]
        for y in Y:
            e.append(y - a * e[-1] + e[-2] / 2)
        return exp(-sum(x**2 for x in e) / 2)

    model = sb.Model("""
        a ~ Uniform(-1, 1)
        m[t] = 0 if t == 1 else a * e[t - 1] - (e[t - 2] / 2 if t > 2 else 0) for t in 1..T
        e[t] = y[t] - m[t] for t in 1..T
        factor pdf(Normal(0, sd=1), e[t]) for t in 1..T
    """).given(y=Y, T=4)
    expected = integrate.quad(lambda a: a * kernel(a), -1, 1)[0] / integrate.quad(kernel, -1, 1)[0]
    assert number(model, "E(a)") == pytest.approx(expected)


@pytest.mark.parametrize("step", ["e[t - 1]", "0 if t == 1 else e[t + 1]", "0 if t == 1 else e[t] + e[t - 1]"])
def test_a_recurrence_needs_a_start_and_reads_only_the_past(step):
    with pytest.raises(sb.ModelError, match="depends on itself"):
        sb.Model(f"a ~ Normal(0, sd=1); e[t] = {step} for t in 1..T; factor exp(a * e[T])")


def test_computed_data_may_be_observed():
    model = sb.Model("data z[i] = log(y[i]) for i in 1..n; m ~ Flat(); z[i] ~ Normal(m, sd=1) for i in 1..n; observe z")
    with mpmath.workdps(50):
        assert abs(sb.evaluate(model.given(y=[2, 3]).query("E(m)"), digits=40) - mpmath.log(6) / 2) < 1e-39
    with pytest.raises(sb.DomainError, match="z cannot be computed"):
        model.given(y=[2, -3])


def test_the_new_words_are_still_names():
    model = sb.Model("factor ~ Normal(floor, sd=1); data = 2 * factor; beta ~ Normal(data, sd=1)")
    assert model.given(floor=3).query("E(beta)") == 6


def test_functions():
    model = sb.Model("x ~ Uniform(0, 1); f = log1p(x) + expm1(x) + lgamma(1 + x) + erfc(x) + tanh(x) + floor(2 * x)")
    total = mpmath.quad(lambda x: mpmath.log1p(x) + mpmath.expm1(x) + mpmath.loggamma(1 + x) + mpmath.erfc(x), [0, 1])
    assert number(model, "E(f)") == pytest.approx(float(total) + log(mpmath.cosh(1)) + 0.5)
    assert number(sb.Model("x ~ Point(0.3)"), "E(probit(x))") == pytest.approx(stats.norm.ppf(0.3))
