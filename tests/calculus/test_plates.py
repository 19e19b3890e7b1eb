import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sympy import Piecewise

import symbayes as sb
from tests.gaussians import Network, number

GROUPS = "mu ~ Normal(1, var=4)\ntheta[j] ~ Normal(mu, var=t2) for j in 1..J\n"
TABLE = np.array([[1, 2, 4], [0, 3, 5], [2, -1, 7]])


def groups():
    net = Network()
    mu = net.normal(1, 4)
    return net, mu, [net.normal(mu, 2) for _ in range(3)]


def check(model, net, mu, theta):
    mean, covariance = net.moments(*theta)
    assert model.posterior("theta").family == "Normal"
    assert number(model.query("E(theta)")) == approx(mean)
    assert number(model.query("Var(theta)")) == approx(covariance)
    assert number(model.query("Cov(mu, theta[2])")) == approx(net.covariance(mu, theta[1]))
    assert number(model.query("log_evidence()")) == approx(net.log_evidence())


@pytest.mark.parametrize("ranges", ["i in 1..n, j in 1..J", "i in 1..J, j in 1..J", "j in 1..J, i in 1..J"])
def test_nested_plates(ranges):
    net, mu, theta = groups()
    net.observe([net.normal(theta[j], 3) for _ in range(3) for j in range(3)], TABLE.ravel())
    model = sb.Model(GROUPS + f"y[i, j] ~ Normal(theta[j], var=3) for {ranges}\nobserve y")
    assert not model.query("E(mu)").has(Piecewise)
    check(model.given(t2=2, y=TABLE), net, mu, theta)


def test_group_labels_with_an_empty_group():
    net, mu, theta = groups()
    net.observe([net.normal(theta[g], 3) for g in (0, 2, 2, 0, 2)], [1, 2, 3, 5, 4])
    model = sb.Model(GROUPS + "y[i] ~ Normal(theta[g[i]], var=3) for i in 1..n\nobserve y")
    check(model.given(t2=2, J=3, g=[1, 3, 3, 1, 3], y=[1, 2, 3, 5, 4]), net, mu, theta)


def test_one_member_singled_out_and_a_shorter_plate():
    net, mu, theta = groups()
    net.observe([net.normal(theta[1], 3), net.normal(theta[2], 3), net.normal(theta[0], 1)], [1, 5, 2])
    text = "y[k] ~ Normal(theta[k + 1], var=3) for k in 1..J - 1\nw ~ Normal(theta[1], var=1)\nobserve y, w"
    check(sb.Model(GROUPS + text).given(t2=2, y=[1, 5], w=2), net, mu, theta)


def test_observed_derived_plate():
    net, mu, theta = groups()
    net.observe([member + net.normal(0, 3) for member in theta], TABLE[0])
    text = "noise[j] ~ Normal(0, var=3) for j in 1..J\ny[j] = theta[j] + noise[j] for j in 1..J\nobserve y"
    check(sb.Model(GROUPS + text).given(t2=2, y=TABLE[0]), net, mu, theta)


def test_three_levels():
    net, mu, theta = groups()
    inner, data = [[net.normal(member, 1) for _ in range(2)] for member in theta], np.arange(12).reshape(3, 2, 2) % 5
    net.observe([net.normal(b, 3) for pair in inner for b in pair for _ in range(2)], data.ravel())
    model = sb.Model(
        GROUPS + "b[j, k] ~ Normal(theta[j], var=1) for j in 1..J, k in 1..K\n"
        "y[j, k, i] ~ Normal(b[j, k], var=3) for j in 1..J, k in 1..K, i in 1..n\nobserve y"
    ).given(t2=2, y=data)
    check(model, net, mu, theta)
    assert number(model.query("Cov(b[1, 2], b[1, 1])")) == approx(net.covariance(inner[0][1], inner[0][0]))
    total = "sum(b[j, k] for j in 1..J, k in 1..K)"
    assert number(model.posterior(total).variance()) == approx(net.covariance(sum(map(sum, inner))))


def test_sums_over_the_groups():
    net, mu, theta = groups()
    net.observe([net.normal(member, 3) for member in theta], TABLE[0])
    again = [net.normal(member, 3) for member in theta]
    text = "y[j] ~ Normal(theta[j], var=3) for j in 1..J\nw[j] ~ Normal(theta[j], var=3) for j in 1..J\nobserve y"
    model, centre = sb.Model(GROUPS + text).given(t2=2, y=TABLE[0]), sum(theta) / 3
    law = model.posterior("mean(theta) - mu")
    assert law.family == "Normal"
    assert number(law.mean()) == approx(net.mean(centre - mu))
    assert number(law.variance()) == approx(net.covariance(centre - mu))
    assert number(model.query("Var(mean(w))")) == approx(net.covariance(sum(again) / 3))
    assert number(model.query("Cov(mean(w), mean(theta))")) == approx(net.covariance(sum(again) / 3, centre))
    assert number(model.query("Cov(w[1], mean(theta))")) == approx(net.covariance(again[0], centre))
    mean, covariance = net.moments(*theta)
    spread = sum(net.mean(member - centre) ** 2 + net.covariance(member - centre) for member in theta)
    assert number(model.query("E(sum((theta[j] - mean(theta))^2 for j in 1..J))")) == approx(spread)
    variance = 2 * np.trace(covariance @ covariance) + 4 * mean @ covariance @ mean
    assert number(model.query("Var(sum(theta[j]^2 for j in 1..J))")) == approx(variance)
    for k, other in ((1, 1), (1, 3)):
        found = number(model.query("E(theta[k] * w[l])"), {"k": k, "l": other})
        assert found == approx(covariance[k - 1, other - 1] + mean[k - 1] * mean[other - 1])


@pytest.mark.parametrize(
    ("law", "term", "family", "reference"),
    [
        ("Normal(i, var=2)", "3 * x[i]", "Normal", stats.norm(30, np.sqrt(72))),
        ("Normal(1, var=2)", "(x[i] - 1)^2", "Gamma", stats.gamma(2, scale=4)),
        ("Normal(0, var=1)", "x[i]^2", "ChiSquared", stats.chi2(4)),
        ("Normal(0, var=1)", "1 if x[i] < 1 else 0", "Binomial", stats.binom(4, stats.norm.cdf(1))),
        ("Gamma(i, rate=2)", "x[i]", "Gamma", stats.gamma(10, scale=0.5)),
        ("Exponential(rate=i)", "i * x[i] / 2", "Gamma", stats.gamma(4, scale=0.5)),
        ("Poisson(i / 2)", "x[i]", "Poisson", stats.poisson(5)),
        ("Bernoulli(1/4)", "x[i]", "Binomial", stats.binom(4, 0.25)),
        ("Geometric(1/2)", "x[i]", "NegativeBinomial", stats.nbinom(4, 0.5)),
    ],
)
def test_named_sums(law, term, family, reference):
    total = sb.Model(f"x[i] ~ {law} for i in 1..n").posterior(f"sum({term} for i in 1..n)")
    assert total.family == family
    assert number(total.cdf(3), {"n": 4}) == approx(reference.cdf(3))


def test_extremes_of_a_sample_of_any_size():
    model = sb.Model("x[i] ~ Normal(0, sd=1) for i in 1..n")
    assert number(model.query("P(max(x) < 2)"), {"n": 300}) == approx(stats.norm.cdf(2) ** 300)
    assert number(model.query("cdf(min(x), -9)"), {"n": 300}) == approx(300 * stats.norm.cdf(-9), abs=0, rel=1e-6)
    assert number(model.query("E(max(x))"), {"n": 3}) == approx(1.5 / np.sqrt(np.pi))
    shared = sb.Model("r ~ Gamma(3, rate=2)\nx[i] ~ Exponential(rate=r) for i in 1..n")
    assert number(shared.query("P(min(x) > 1)"), {"n": 4}) == approx((2 / 6) ** 3)
    assert number(sb.Model("x[i] ~ Uniform(0, 1) for i in 1..n").query("E(max(x))"), {"n": 9}) == approx(0.9)


def test_total_of_future_counts():
    text = "lam ~ Gamma(2, rate=1)\nx[i] ~ Poisson(lam) for i in 1..n\nw[k] ~ Poisson(lam) for k in 1..m\nobserve x"
    total = sb.Model(text).posterior("sum(w[k] for k in 1..m)")
    assert total.family == "NegativeBinomial"
    assert number(total.pdf(4), {"x": [1, 3], "m": 5}) == approx(stats.nbinom(6, 3 / 8).pmf(4))
    with pytest.raises(sb.DomainError, match="at least one term"):
        number(total.pdf(4), {"x": [1, 3], "m": 0})


def test_moments_of_a_sum_with_no_named_law():
    model = sb.Model("x[i] ~ Beta(i, 2) for i in 1..n")
    assert number(model.query("Var(mean(x))"), {"n": 3}) == approx(stats.beta([1, 2, 3], 2).var().sum() / 9)


def test_a_switch_for_each_member():
    text = "z[i] ~ Bernoulli(1/4) for i in 1..n\nx[i] ~ Normal(3 * z[i], sd=1) for i in 1..n\nobserve x"
    on, off = stats.norm.pdf([1, 2], 3) / 4, stats.norm.pdf([1, 2]) * 3 / 4
    assert number(sb.Model(text).query("E(sum(z[i] for i in 1..n))"), {"x": [1, 2]}) == approx(sum(on / (on + off)))
