import pickle
from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

import symbayes as sb
from tests.gaussians import Network, number

STEPS = "z[t] ~ Normal(a * z[t - 1] + u[t], var=q) for t in 2..T\n"
CHAIN = "z[1] ~ Normal(m, var=v)\n" + STEPS
SEEN = "y[t] ~ Normal(h[t] * z[t], var=r) for t in 1..T\nobserve y\n"
Y, U, H = [1, 2, 0.5, 3, -1], [0, 1, 0, -1, 0.5], [1, 2, 0, 1, -1]
VALUES = {"m": 0.5, "v": 4, "a": 0.75, "q": 0.5, "r": 1.5, "y": Y, "u": U, "h": H}


def states(net, q=0.5, drift=0):
    z = [net.normal(0.5, 4)]
    for t in range(1, 5):
        z.append(net.normal(0.75 * z[-1] + U[t] * net.one + drift, q))
    return z


def filtered(q=0.5):
    net = Network()
    z = states(net, q)
    net.observe([net.normal(h * state, 1.5) for h, state in zip(H, z, strict=True)], Y)
    return net, z


def test_filter_smoother_and_evidence():
    model, (net, z) = sb.Model(CHAIN + SEEN), filtered()
    mean, covariance = net.moments(*z)
    assert model.posterior("z[k]").family == "Normal"
    assert number(model.query("E(z)"), VALUES) == approx(mean)
    assert number(model.query("Var(z)"), VALUES) == approx(covariance)
    assert number(model.query("E(z[T])"), VALUES) == approx(mean[-1])
    assert number(model.query("Var(z[T])"), VALUES) == approx(covariance[-1, -1])
    assert number(model.query("log_evidence()"), VALUES) == approx(net.log_evidence())
    for k, other in ((2, 4), (4, 2), (3, 3)):
        found = number(model.query("Cov(z[k], z[l])"), {**VALUES, "k": k, "l": other})
        assert found == approx(covariance[k - 1, other - 1])


def test_functions_of_several_states_and_forecasts():
    future = "w ~ Normal(z[T], var=2)\nf[1] ~ Normal(z[T], var=1)\nf[k] ~ Normal(f[k - 1] / 2, var=1) for k in 2..3\n"
    model, (net, z) = sb.Model(CHAIN + SEEN + future).given(VALUES), filtered()
    w, f = net.normal(z[-1], 2), net.normal(net.normal(net.normal(z[-1], 1) / 2, 1) / 2, 1)
    bend = z[0] - 2 * z[2] + z[3]
    chance = stats.norm.sf(0, net.mean(bend), np.sqrt(net.covariance(bend)))
    assert number(model.query("P(z[1] + z[4] > 2 * z[3])")) == approx(chance)
    assert number(model.query("Cov(w, z[2])")) == approx(net.covariance(w, z[1]))
    assert number(model.query("Var(f[3] - w)")) == approx(net.covariance(f - w))
    assert number(model.query("Cov(mean(z), z[2])")) == approx(net.covariance(sum(z) / 5, z[1]))
    assert number(model.query("Var(sum(t * z[t] for t in 2..4))")) == approx(
        net.covariance(2 * z[1] + 3 * z[2] + 4 * z[3])
    )
    squares = sum(net.mean(state) ** 2 + net.covariance(state) for state in z)
    assert number(model.query("E(sum(z[t]^2 for t in 1..T))")) == approx(squares)


def test_data_that_stop_early_repeat_or_skip():
    model = sb.Model(
        CHAIN + "y[t, j] ~ Normal(z[t], var=r) for t in 1..n, j in 1..2\nx[i] ~ Normal(z[g[i]], var=1) for i in 1..3\n"
        "w ~ Normal(z[3], var=2)\nobserve y, x, w"
    ).given(m=0.5, v=4, a=0.75, q=0.5, r=1.5, u=U, T=5, y=[[1, 2], [0, 3]], x=[1, 0, 2], g=[4, 1, 4], w=2)
    net = Network()
    z = states(net)
    net.observe([net.normal(z[t], 1.5) for t in (0, 0, 1, 1)], [1, 2, 0, 3])
    net.observe([*(net.normal(z[t], 1) for t in (3, 0, 3)), net.normal(z[2], 2)], [1, 0, 2, 2])
    assert number(model.query("E(z)")) == approx(net.moments(*z)[0])
    assert number(model.query("Var(z[T])")) == approx(net.covariance(z[-1]))
    assert number(model.query("log_evidence()")) == approx(net.log_evidence())


def test_unknown_drift_and_offset_stay_normal():
    text = CHAIN.replace("u[t]", "u[t] + d") + SEEN.replace("* z[t]", "* z[t] + c * t")
    model, net = sb.Model(text + "d ~ Normal(1, var=2)\nc ~ Normal(0, var=3)").given(VALUES), Network()
    d, c = net.normal(1, 2), net.normal(0, 3)
    z = states(net, drift=d)
    net.observe([net.normal(H[t] * z[t] + (t + 1) * c, 1.5) for t in range(5)], Y)
    assert model.posterior("d").family == "Normal"
    assert number(model.query("E(z[2])")) == approx(net.mean(z[1]))
    assert number(model.query("Cov(z[2], c)")) == approx(net.covariance(z[1], c))
    assert number(model.query("Var(d)")) == approx(net.covariance(d))
    assert number(model.query("log_evidence()")) == approx(net.log_evidence())


def test_flat_first_state():
    model, steps = sb.Model("z[1] ~ Flat()\n" + STEPS + SEEN), (np.eye(5) - 0.75 * np.eye(5, k=-1))[1:]
    covariance = np.linalg.inv(steps.T @ steps / 0.5 + np.diag(H) ** 2 / 1.5)
    mean = covariance @ (steps.T @ U[1:] / 0.5 + np.diag(H) @ Y / 1.5)
    assert number(model.query("E(z)"), VALUES) == approx(mean)
    assert number(model.query("Var(z)"), VALUES) == approx(covariance)
    chance = stats.norm.sf(0, mean[0] - mean[2], np.sqrt(covariance[0, 0] + covariance[2, 2] - 2 * covariance[0, 2]))
    assert number(model.query("P(z[1] > z[3])"), VALUES) == approx(chance)


def test_variance_left_to_quadrature():
    model = sb.Model(CHAIN + SEEN + "q ~ Exponential(rate=1)")

    def weighed(q, power):
        net, z = filtered(q=q)
        return np.exp(net.log_evidence() - q) * net.mean(z[1]) ** power

    total, moment = (integrate.quad(weighed, 0, 60, args=(power,), epsabs=0)[0] for power in (0, 1))
    assert number(model.query("E(z[2])"), VALUES) == approx(moment / total)


def test_a_scale_common_to_all_variances_is_conjugate():
    text = (CHAIN + SEEN).replace("var=", "var=s * ") + "s ~ InverseGamma(3, 2)"
    model, (net, _) = sb.Model(text).given(VALUES), filtered()
    seen = np.array(net.rows)
    gap = Y - seen[:, 0]
    square = gap @ np.linalg.solve(seen[:, 1:] @ seen[:, 1:].T, gap)
    assert (model.posterior("s").family, model.posterior("z[2]").family) == ("InverseGamma", "StudentT")
    assert number(model.query("E(s)")) == approx((2 + square / 2) / (3 + 5 / 2 - 1))


@pytest.mark.parametrize("slope", [0.75, -3])
def test_long_chain_keeps_its_digits(slope):
    y = np.random.default_rng(1).normal(size=1000)
    model = sb.Model(CHAIN + SEEN).given({**VALUES, "a": slope, "y": y, "u": [0] * 1000, "h": [1] * 1000})
    precision = np.diag([1 / 4 + 1 / 1.5] + [2 + 1 / 1.5] * 999) + np.diag([2 * slope**2] * 999 + [0])
    precision -= 2 * slope * (np.eye(1000, k=1) + np.eye(1000, k=-1))
    found = sb.evaluate(model.query("E(z[400])"), digits=40)
    assert found.proved
    assert float(found) == approx(np.linalg.solve(precision, y / 1.5 + np.eye(1000)[0] / 8)[399])


def test_answers_survive_pickling_and_code():
    answer, (net, z) = sb.Model(CHAIN + SEEN).query("Var(z[2])"), filtered()
    values = {**VALUES, "T": 5}
    assert number(pickle.loads(pickle.dumps(answer)), values) == approx(net.covariance(z[1]))
    names = sorted(symbol.name for symbol in answer.free_symbols)
    assert sb.lambdify(names, answer)(*map(values.get, names)) == approx(net.covariance(z[1]))


def test_slope_of_the_evidence():
    slope = sb.diff(sb.Model(CHAIN + SEEN).query("log_evidence()"), "q")
    above, below = (filtered(q=0.5 + step)[0].log_evidence() for step in (1e-5, -1e-5))
    assert number(slope, VALUES) == approx((above - below) / 2e-5)


def test_observed_autoregression_is_conjugate():
    text = (
        "rho ~ Normal(0, var=2)\ny[1] ~ Normal(0, var=1)\ny[t] ~ Normal(rho * y[t - 1], var=3) for t in 2..T\nobserve y"
    )
    net = Network()
    rho = net.normal(0, 2)
    net.observe([net.normal(before * rho, 3) for before in Y[:-1]], Y[1:])
    assert number(sb.Model(text).posterior("rho").mean(), {"y": Y}) == approx(net.mean(rho))


@pytest.mark.parametrize("size", ["K", "3"])
def test_hidden_markov_model_against_every_path(size):
    moves, start, levels = np.array([[4, 4, 0], [1, 5, 2], [2, 0, 6]]) / 8, np.array([2, 6, 0]) / 8, [0, 1, 3]
    model = sb.Model(f"""
        matrix A[{size}, {size}]; vector p[{size}]
        z[1] ~ Categorical(p)
        z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T
        y[t] ~ Normal(mu[z[t]], sd=1) for t in 1..T
        w ~ Normal(mu[z[T]], sd=1)
        observe y
    """).given(A=moves, p=start, mu=levels, y=Y)
    paths = np.array(list(product(range(3), repeat=5)))
    means = np.take(levels, paths)
    weights = start[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(1) * stats.norm.pdf(Y, means).prod(1)
    assert model.posterior("z[2]").family == "Categorical"
    assert number(model.query("evidence()")) == approx(weights.sum())
    for query, values in {
        "P(z[2] == 3)": paths[:, 1] == 2,
        "P(z[1] == z[4])": paths[:, 0] == paths[:, 3],
        "E(w)": means[:, -1],
        "E(sum(1 if z[t] == 1 else 0 for t in 1..T))": (paths == 0).sum(1),
    }.items():
        assert number(model.query(query)) == approx(np.average(values, weights=weights)), query


def test_switching_chain_with_an_unknown_chance():
    model = sb.Model("""
        stay ~ Beta(2, 2)
        z[1] ~ Bernoulli(1/2)
        z[t] ~ Bernoulli(stay if z[t - 1] == 1 else 1 - stay) for t in 2..T
        y[t] ~ Poisson(1 + 3 * z[t]) for t in 1..T
        observe y
    """).given(y=[0, 1, 5, 4])
    paths = np.array(list(product(range(2), repeat=4)))
    kept = (paths[:, 1:] == paths[:, :-1]).sum(1)
    weights = stats.poisson.pmf([0, 1, 5, 4], 1 + 3 * paths).prod(1) / stats.beta.pdf(0.5, 2 + kept, 5 - kept)
    assert number(model.query("E(stay)")) == approx(np.average((2 + kept) / 7, weights=weights))
    assert number(model.query("E(z[2])")) == approx(np.average(paths[:, 1], weights=weights))


def test_other_chains_are_refused_with_the_way_out():
    with pytest.raises(sb.UnsupportedError, match="with the size of z given"):
        sb.Model(CHAIN + "y[t] ~ Poisson(exp(z[t])) for t in 1..T\nobserve y").query("E(z[1])")
