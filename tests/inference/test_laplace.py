from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

import symbayes as sb
from symbayes.errors import VerificationError

RANDOM = np.random.default_rng(0)
X, COUNTS, GROUPS = RANDOM.normal(size=(12, 2)), RANDOM.poisson(2, 12), RANDOM.integers(1, 4, 12)
POISSON = """
    matrix X[n, p]
    a ~ Normal(0, sd=3); beta ~ MvNormal(zeros(p), cov=I(p))
    y[i] ~ Poisson(exp(a + X[i] @ beta)) for i in 1..n
    ynew ~ Poisson(exp(a))
    observe y
"""
CAUCHY = "t ~ Flat(); x[i] ~ Cauchy(t, 1) for i in 1..n; observe x"


def floats(answer):
    return np.array(sb.evaluate(answer, digits=15), dtype=float)


def by_differences(height, start):
    mode = optimize.minimize(lambda t: -height(t), start, method="Nelder-Mead", tol=1e-11, options={"maxiter": 9999}).x
    steps = np.eye(len(mode)) * 1e-4
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    rows = [[sum(u * v * height(mode + u * a + v * b) for u, v in signs) / 4e-8 for a in steps] for b in steps]
    covariance = np.linalg.inv(-np.array(rows))
    return mode, covariance, height(mode) + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2


def test_a_regression_with_an_intercept_and_a_future_count():
    def height(t):
        return stats.norm.logpdf(t, 0, [3, 1, 1]).sum() + stats.poisson.logpmf(COUNTS, np.exp(t[0] + X @ t[1:])).sum()

    mode, covariance, evidence = by_differences(height, [0.5, 0.1, 0.1])
    near = sb.Model(POISSON).given(X=X, y=COUNTS).laplace()
    assert floats(near.query("E(beta)")) == pytest.approx(mode[1:], rel=1e-5)
    assert floats(near.query("Cov(a, beta[2])")) == pytest.approx(covariance[0, 2], rel=1e-4)
    assert floats(near.query("log_evidence()")) == pytest.approx(evidence, rel=1e-6)
    assert floats(near.query("E(ynew)")) == pytest.approx(np.exp(mode[0] + covariance[0, 0] / 2), rel=1e-5)
    assert floats(near.posterior("a").variance()) == pytest.approx(covariance[0, 0], rel=1e-4)


def test_a_plate_that_the_data_index():
    def height(t):
        return stats.norm.logpdf(t).sum() + stats.poisson.logpmf(COUNTS, np.exp(t[GROUPS - 1])).sum()

    text = "u[j] ~ Normal(0, sd=1) for j in 1..J; y[i] ~ Poisson(exp(u[g[i]])) for i in 1..n; observe y"
    near = sb.Model(text).given(g=GROUPS, y=COUNTS, J=3).laplace()
    assert floats(near.query("log_evidence()")) == pytest.approx(by_differences(height, [0.5] * 3)[2], rel=1e-6)


def test_shares_have_one_coordinate_fewer():
    near = sb.Model("w ~ Dirichlet([3, 4, 6])").laplace(start={"w": ["0.25", "0.25", "0.5"]})
    mode = np.array([2, 3, 5]) / 10
    assert floats(near.query("Var(w)")) == pytest.approx((np.diag(mode) - np.outer(mode, mode)) / 10)


def test_a_positive_unknown_may_be_negative_under_the_normal_law():
    assert floats(sb.Model("t ~ Gamma(5, rate=2)").laplace().query("P(t < 0)")) == pytest.approx(stats.norm.cdf(-2))


def test_the_highest_peak_is_taken_unless_a_start_is_given():
    model = sb.Model(CAUCHY).given(x=[-1, 30, "30.5"])
    assert 30 < floats(model.laplace().query("E(t)")) < 30.5
    assert -1 < floats(model.laplace(start={"t": 0}).query("E(t)")) < 0


@pytest.mark.parametrize(
    ("text", "values", "cause"),
    [
        (CAUCHY, {"x": [-5, 5]}, "not unique"),
        ("p ~ Beta(1, 1); k ~ Binomial(9, p); observe k", {"k": 0}, "edge"),
        ("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b, sd=1); observe y", {"y": 1}, "singular"),
        ("a ~ Flat(); y ~ Normal((a - 1)^2, sd=1); observe y", {"y": 0}, "singular"),
        ("a ~ Flat(); y[i] ~ Bernoulli(expit(a * i)) for i in 1..n; observe y", {"y": [1, 1]}, "no mode"),
        ("k ~ Poisson(3); y ~ Normal(k, sd=1); observe y", {"y": 1}, "not continuous"),
    ],
)
def test_what_has_no_regular_mode_is_refused(text, values, cause):
    with pytest.raises(sb.SymbayesError, match=cause):
        sb.evaluate(sb.Model(text).given(values).laplace().query("log_evidence()"))


def test_the_steps_verify_and_a_wrong_hessian_does_not():
    steps = list(sb.Model(POISSON).laplace().derive())
    assert sb.Derivation("", steps).verify().relations == 7
    line = steps[-2].equations[0]
    steps[-2] = replace(steps[-2], equations=(replace(line, run=(("=", 2 * line.run[0][1]),)),))
    with pytest.raises(VerificationError, match="Hessian"):
        sb.Derivation("", steps).verify()


def test_long_data_reach_the_same_mode_through_floats():
    x = np.random.default_rng(1).gamma(3, size=120)
    text = "m ~ Flat(); x[i] ~ StudentT(4, m, min(1, c[i])) for i in 1..n; observe x"
    near = sb.Model(text).given(x=x, c=["oo"] * len(x)).laplace({"m": 0})
    mode = optimize.brentq(lambda m: ((x - m) / (4 + (x - m) ** 2)).sum(), 1, 5, xtol=1e-14)
    assert float(near.query("E(m)")) == pytest.approx(mode, rel=1e-13)


def test_floats_cannot_lead_out_of_the_support():
    model = sb.Model("m ~ Flat(); x[i] ~ Normal(m, sd=1) for i in 1..n; observe x; observe m > x[i] for i in 1..n")
    with pytest.raises(sb.DomainError, match="edge"):
        sb.evaluate(model.given(x=np.linspace(-2, -1, 60)).laplace({"m": 0}).query("E(m)"))
