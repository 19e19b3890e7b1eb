"""Jointly normal plates as one factor, against explicit linear algebra."""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

import symbayes as sb
from tests.gaussians import Network, number

RNG = np.random.default_rng(5)
EFFECTS = "a[k] ~ Normal(0, var={0}) for k in 1..I\nb[l] ~ Normal(1, var=2 * {0}) for l in 1..J\n"
TABLE = "y[k, l] ~ Normal({} + a[k] + b[l], var={}) for k in 1..I, l in 1..J\nobserve y"
DATA = RNG.normal(size=(5, 4))


def table(prior=3, noise=1, level=0):
    net = Network()
    mu = net.normal(0, level)
    a, b = [net.normal(0, prior) for _ in range(5)], [net.normal(1, 2 * prior) for _ in range(4)]
    net.observe([net.normal(mu + row + column, noise) for row in a for column in b], DATA.ravel())
    return net, mu, a, b


def test_a_table_of_any_size():
    net, mu, a, b = table(level=4)
    text = "mu ~ Normal(0, var=4)\n" + EFFECTS.format("v") + TABLE.format("mu", 1)
    model, values = sb.Model(text + "\nnew ~ Normal(mu + a[2] + b[J], var=1)"), {"v": 3, "y": DATA}
    gap = stats.norm(net.mean(a[0] - a[1]), np.sqrt(net.covariance(a[0] - a[1])))
    expected = {
        "E(mu)": net.mean(mu),
        "E(a)": net.moments(*a)[0],
        "Var(b)": net.moments(*b)[1],
        "Cov(a[2], b[3])": net.covariance(a[1], b[2]),
        "Var(mean(a))": net.covariance(sum(a) / 5),
        "Var(new)": net.covariance(mu + a[1] + b[3]) + 1,
        "P(a[1] > a[2])": gap.sf(0),
        "interval(a[1] - a[2], 0.9)": gap.interval(0.9),
        "log_evidence()": net.log_evidence(),
    }
    for query, value in expected.items():
        assert number(model.query(query), values) == approx(value), query
    with pytest.raises(sb.DomainError, match="I = 5"):
        number(model.query("E(a[6])"), values)


@pytest.mark.parametrize(("rows", "columns", "count"), [(20, 15, 300), (150, 20, 200), (3, 2, 50)])
def test_labels_slopes_and_a_vector_of_coefficients(rows, columns, count):
    g, h = RNG.integers(rows, size=count), RNG.integers(columns, size=count)
    x, w, y, X = *RNG.uniform(1, 2, size=(3, count)), RNG.normal(size=(count, 2))
    text = "matrix X[n, p]; vector beta[p]; beta ~ Flat()\n" + EFFECTS.format(1)
    text += "y[i] ~ Normal(X[i] @ beta + a[g[i]] + x[i] * b[h[i]], var=w[i]) for i in 1..n\nobserve y"
    model = sb.Model(text).given(I=rows, J=columns, g=g + 1, h=h + 1, x=x, w=w, y=y, X=X)
    design = np.hstack([X, np.eye(rows)[g], np.eye(columns)[h] * x[:, None]])
    prior = np.repeat([0, 1, 0.5], [2, rows, columns])
    cov = np.linalg.inv(np.diag(prior) + design.T / w @ design)
    mean = cov @ (design.T @ (y / w) + prior * (prior == 0.5))
    assert number(model.query("E(beta)")) == approx(mean[:2])
    assert number(model.query("E(b)")) == approx(mean[-columns:])
    assert number(model.query("SD(a)")) == approx(np.sqrt(np.diag(cov)[2:-columns]))
    assert number(model.query("Cov(beta[2], a[1])")) == approx(cov[1, 2])


def test_an_interaction_and_a_chain_among_the_effects():
    net = Network()
    a, b = [net.normal(0, 1) for _ in range(5)], [net.normal(0, 1)]
    for _ in range(3):
        b.append(net.normal(b[-1], 2))
    c = [net.normal(row + column, 3) for row in a for column in b]
    net.observe([net.normal(cell, 1) for cell in c], DATA.ravel())
    model = sb.Model("""
        a[k] ~ Normal(0, var=1) for k in 1..I
        b[1] ~ Normal(0, var=1); b[l] ~ Normal(b[l - 1], var=2) for l in 2..J
        c[k, l] ~ Normal(a[k] + b[l], var=3) for k in 1..I, l in 1..J
        y[k, l] ~ Normal(c[k, l], var=1) for k in 1..I, l in 1..J
        observe y
    """)
    assert number(model.query("Cov(c[2, 3], b[4])"), {"y": DATA}) == approx(net.covariance(c[6], b[3]))
    assert number(model.query("log_evidence()"), {"y": DATA}) == approx(net.log_evidence())


def test_an_effect_that_only_some_cells_have():
    net = Network()
    a, b = [net.normal(0, 1) for _ in range(5)], [net.normal(1, 2) for _ in range(4)]
    net.observe([net.normal(a[k] + b[j] * (k > j), 1) for k in range(5) for j in range(4)], DATA.ravel())
    model = sb.Model(EFFECTS.format(1) + TABLE.format(0, 1).replace("b[l]", "(b[l] if k > l else 0)"))
    assert number(model.query("E(b)"), {"y": DATA}) == approx(net.moments(*b)[0])


def test_a_common_variance_is_conjugate():
    net, _, a, _ = table(1)
    model = sb.Model("v ~ InverseGamma(3, 2)\n" + EFFECTS.format("v") + TABLE.format(0, "v"))
    seen = np.array(net.rows)
    gap = DATA.ravel() - seen[:, 0]
    mean = (2 + gap @ np.linalg.solve(seen[:, 1:] @ seen[:, 1:].T, gap) / 2) / (3 + 10 - 1)
    assert model.posterior("v").family == "InverseGamma"
    assert number(model.query("E(v)"), {"y": DATA}) == approx(mean)
    assert number(model.query("Var(a[1])"), {"y": DATA}) == approx(mean * net.covariance(a[0]))


def test_another_variance_is_integrated_numerically():
    def weighed(v, power):
        net, _, a, _ = table(v)
        return net.mean(a[0]) ** power * np.exp(net.log_evidence() + 30)

    total, moment = (integrate.quad(weighed, 1, 2, args=(power,))[0] for power in (0, 1))
    model = sb.Model("v ~ Uniform(1, 2)\n" + EFFECTS.format("v") + TABLE.format(0, 1))
    assert number(model.query("E(a[1])"), {"y": DATA}) == approx(moment / total)


@pytest.mark.parametrize("noise", ["", "v ~ InverseGamma(3, 2)\n", "v ~ Uniform(1, 2)\nu = 1\n"])
def test_flat_priors_must_be_determined_by_the_data(noise):
    text = noise + "a[k] ~ Flat() for k in 1..I\nb[l] ~ {} for l in 1..J\n" + TABLE.format(0, "v" if noise else 1)
    fitted = sb.Model(text.format("Normal(0, var=2)")).query("E(a[1])")
    assert number(fitted, {"y": DATA}) == approx(DATA[0].mean())
    with pytest.raises(sb.ImproperPosteriorError, match="determine"):
        number(sb.Model(text.format("Flat()")).query("E(a[1])"), {"y": DATA})


def test_the_joint_law_of_two_members():
    net, _, a, b = table()
    law = sb.Model(EFFECTS.format(3) + TABLE.format(0, 1)).posterior("a[1]", "b[2]")
    expected = stats.multivariate_normal(*net.moments(a[0], b[1])).pdf([0.5, 0.25])
    assert number(law.pdf(**{"a[1]": 0.5, "b[2]": 0.25}), {"y": DATA}) == approx(expected)


def test_generated_code():
    net, _, a, _ = table()
    exec(sb.code(sb.Model(EFFECTS.format(3) + TABLE.format(0, 1)).query("E(a[2])"), name="mean"), namespace := {})
    assert namespace["mean"](DATA) == approx(net.mean(a[1]))


def test_a_short_table_has_a_formula_in_scalars():
    mean = sb.Model(EFFECTS.format("v") + TABLE.format(0, 1)).given(y=[[1, 2], [0, 4]]).query("E(a[1])")
    assert sb.formula(mean).is_rational_function()
