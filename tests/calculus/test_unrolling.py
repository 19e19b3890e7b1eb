import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

import symbayes as sb
from tests.gaussians import Network, number

CROSSED = """
    a[i] ~ Normal(0, var=v) for i in 1..I
    b[j] ~ Normal(1, var=2) for j in 1..J
    y[i, j] ~ Normal(a[i] + b[j], var=1) for i in 1..I, j in 1..J
    observe y
"""


def test_crossed_plates_of_given_sizes():
    net, data = Network(), np.arange(20).reshape(4, 5) ** 2 % 7
    a, b = [net.normal(0, 3) for _ in range(4)], [net.normal(1, 2) for _ in range(5)]
    net.observe([net.normal(row + column, 1) for row in a for column in b], data.ravel())
    model = sb.Model(CROSSED).given(v=3, y=data)
    assert model.posterior("a[2]").family == "Normal"
    assert number(model.query("E(b)")) == approx(net.moments(*b)[0])
    assert number(model.query("Var(a)")) == approx(net.moments(*a)[1])
    assert number(model.query("E(a[k])"), {"k": 3}) == approx(net.mean(a[2]))
    assert number(model.query("log_evidence()")) == approx(net.log_evidence())
    chance = stats.norm.sf(0, net.mean(a[0]), np.sqrt(net.covariance(a[0])))
    assert number(model.query("bayes_factor(a[1] > 0)")) == approx(chance / (1 - chance))


def test_two_chains_that_are_seen_together():
    net = Network()
    x, z = [net.normal(0, 1)], [net.normal(0, 1), net.normal(0, 2)]
    for _ in range(3):
        x.append(net.normal(x[-1], 1))
    for _ in range(2):
        z.append(net.normal(z[-1] - z[-2] / 2, 1))
    net.observe([net.normal(one + other, 1) for one, other in zip(x, z, strict=True)], [1, 3, 2, 5])
    model = sb.Model("""
        x[1] ~ Normal(0, var=1); x[t] ~ Normal(x[t - 1], var=1) for t in 2..T
        z[1] ~ Normal(0, var=1); z[2] ~ Normal(0, var=2); z[t] ~ Normal(z[t - 1] - z[t - 2] / 2, var=1) for t in 3..T
        y[t] ~ Normal(x[t] + z[t], var=1) for t in 1..T
        observe y
    """).given(y=[1, 3, 2, 5])
    assert number(model.query("Cov(x[2], z[T])")) == approx(net.covariance(x[1], z[3]))


def test_members_defined_one_by_one_beside_a_plate_of_any_size():
    net = Network()
    line = net.normal(0, 1), net.normal(1, 2)
    net.observe([net.normal(line[0] + t * line[1], 1) for t in (1, 2, 3)], [2, 2, 5])
    text = "c[1] ~ Normal(0, var=1)\nc[2] ~ Normal(1, var=2)\n"
    text += "y[i] ~ Normal(c[1] + c[2] * i, var=1) for i in 1..n\nobserve y"
    assert number(sb.Model(text).query("E(c)"), {"y": [2, 2, 5]}) == approx(net.moments(*line)[0])


def test_order_among_members():
    model = sb.Model("x[i] ~ Exponential(rate=i) for i in 1..3\nobserve x[1] < x[2]")
    assert number(model.query("E(x)")) == approx([1 / 3, 1 / 3 + 1 / 2, 1 / 3])


def test_largest_member():
    model = sb.Model("x[i] ~ Uniform(0, i) for i in 1..n").given(n=3)
    assert number(model.query("E(max(x))")) == approx(3 - (1 / 24 + 7 / 18 + 5 / 6))
    assert number(model.posterior("max(x)").cdf("0.5")) == approx(1 / 48)


def test_short_chain_that_is_not_gaussian():
    text = (
        "z[1] ~ Gamma(2, rate=1)\nz[t] ~ Exponential(rate=z[t - 1]) for t in 2..T\ny[t] ~ Poisson(z[t]) for t in 1..T"
    )

    def weighed(second, first, power):
        density = first * np.exp(-first) * first * np.exp(-first * second)
        return second**power * density * first * np.exp(-first) * second**3 * np.exp(-second)

    total, moment = (integrate.dblquad(weighed, 0, 30, 0, 60, args=(power,))[0] for power in (0, 1))
    assert number(sb.Model(text + "\nobserve y").given(y=[1, 3]).query("E(z[2])")) == approx(moment / total)


def test_refusals_say_what_would_help():
    with pytest.raises(sb.UnsupportedError, match=r"with the size of [ab] given"):
        sb.Model(CROSSED + "\nobserve a[1] < b[1]").query("E(a[1])")
    with pytest.raises(sb.UnsupportedError, match="past the limit of 60"):
        sb.Model(CROSSED + "\nobserve a[1] < b[1]").given(I=10**6, J=10**6).query("E(a[1])")
    with pytest.raises(sb.UnsupportedError, match="tied to others"):
        sb.Model(CROSSED + "\nobserve a[1] < b[1]").given(I=12, J=12).query("E(a[1])")


VECTOR_CHAIN = """
    matrix H[q, p]
    s[1] ~ MvNormal(zeros(p), cov=I(p)); s[t] ~ MvNormal(s[t - 1], cov=I(p)) for t in 2..T
    y[t] ~ MvNormal(H @ s[t], cov=I(q)) for t in 1..T
    observe y
"""


def test_data_of_dimension_one_reach_vectors_that_are_taken_one_by_one():
    model = sb.Model(VECTOR_CHAIN).given(H=[[1, 0]], y=[[1], [3]])
    net = Network()
    first = net.normal(0, 1)
    second = net.normal(first, 1)
    net.observe([net.normal(first, 1), net.normal(second, 1)], [1, 3])
    seen = stats.multivariate_normal(*net.moments(first, second)).pdf([1, 2])
    density = model.posterior("s[1]", "s[2]").pdf(**{"s[1]": [1, 0], "s[2]": [2, 0]})
    assert number(density) == approx(seen * stats.norm.pdf(0) ** 2)
    assert model.posterior().family == "MvNormal"
    assert number(model.bayes_action("(s[1] - a) @ (s[1] - a)")) == approx([net.mean(first), 0])


def test_a_plate_of_vectors_is_summed_and_its_members_compared():
    model = sb.Model("""
        vector m[p]; mu ~ MvNormal(m, cov=I(p)); u[j] ~ MvNormal(mu, cov=I(p)) for j in 1..J
        y[j] ~ MvNormal(u[j], cov=I(p)) for j in 1..J; observe y
    """).given(m=[0, 0], y=[[1, 0], [3, 0]])
    cov = np.linalg.inv(np.linalg.inv([[2, 1], [1, 2]]) + np.eye(2))
    assert number(model.query("Cov(u[1], u[J])")) == approx(cov[0, 1] * np.eye(2))
    assert number(model.query("Var(mean(u))")) == approx(cov.mean() * np.eye(2))


def test_one_scalar_as_a_vector():
    model = sb.Model("z[i] ~ Bernoulli(1/2) for i in 1..n; y ~ MvNormal(z, cov=I(n)); observe y").given(y=[1])
    assert number(model.query("E(z[1])")) == approx(1 / (1 + np.exp(-0.5)))
