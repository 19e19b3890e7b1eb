"""Each full conditional is held to the joint density, written out with SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import symbayes as sb
from tests.gaussians import number

normal = stats.norm.logpdf

HIERARCHY = """
    mu ~ Normal(0, var=9); t2 ~ InverseGamma(2, 1); s2 ~ InverseGamma(3, 2)
    theta[j] ~ Normal(mu, var=t2) for j in 1..J
    y[i] ~ Normal(theta[g[i]], var=s2) for i in 1..n
    observe y
"""
LASSO = """
    matrix X[n, p]
    s2 ~ InverseGamma(3, 2); l2 ~ Gamma(2, rate=1)
    t2[j] ~ Exponential(rate=l2 / 2) for j in 1..p
    b[j] ~ Normal(0, var=s2 * t2[j]) for j in 1..p
    y[i] ~ Normal(sum(X[i, j] * b[j] for j in 1..p), var=s2) for i in 1..n
    observe y
"""
BLOCKED_LASSO = LASSO.replace("sum(X[i, j] * b[j] for j in 1..p)", "X[i] @ b")
MIXTURE = """
    vector alpha[K]
    w ~ Dirichlet(alpha)
    mu[k] ~ Normal(0, var=9) for k in 1..K
    v[k] ~ InverseGamma(3, 2) for k in 1..K
    z[i] ~ Categorical(w) for i in 1..n
    y[i] ~ Normal(mu[z[i]], var=v[z[i]]) for i in 1..n
    observe y
"""
SWITCH = """
    w ~ Beta(2, 3); d ~ Normal(0, var=9)
    z[i] ~ Bernoulli(w) for i in 1..n
    y[i] ~ Normal(d if z[i] == 1 else 0, var=1) for i in 1..n
    observe y
"""
VOLATILITY = """
    z[1] ~ Normal(0, var=4)
    z[t] ~ Normal(z[t - 1] / 2, var=1) for t in 2..T
    y[t] ~ Normal(0, var=exp(z[t])) for t in 1..T
    observe y
"""
LEVEL = VOLATILITY.replace("0, var=exp(z[t])", "z[t], var=3") + "\nq ~ InverseGamma(3, 2)"
LEVEL = LEVEL.replace("var=1)", "var=q)")
RATES = """
    z[1] ~ Gamma(2, rate=1)
    z[t] ~ Gamma(3, rate=z[t - 1]) for t in 2..T
    y[t] ~ Poisson(z[t]) for t in 1..T
    observe y
"""
HIDDEN = """
    matrix A[K, K]; vector p[K]
    z[1] ~ Categorical(p)
    z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T
    y[t] ~ Normal(z[t], var=1) for t in 1..T
    observe y
"""


def variance(v, shape=3, scale=2):
    return stats.invgamma.logpdf(v, shape, scale=scale)


def hierarchy(mu, t2, s2, theta, y, g, **_):
    return [
        normal(mu, 0, 3),
        variance(t2, 2, 1),
        variance(s2),
        normal(theta, mu, t2**0.5),
        normal(y, theta[g - 1], s2**0.5),
    ]


def lasso(s2, l2, t2, b, y, X, **_):
    priors = [variance(s2), stats.gamma.logpdf(l2, 2), stats.expon.logpdf(t2, scale=2 / l2)]
    return [*priors, normal(b, 0, (s2 * t2) ** 0.5), normal(y, X @ b, s2**0.5)]


def mixture(w, mu, v, z, y, alpha, **_):
    priors = [stats.dirichlet.logpdf(w, alpha), normal(mu, 0, 3), variance(v)]
    return [*priors, np.log(w[z - 1]), normal(y, mu[z - 1], v[z - 1] ** 0.5)]


def switch(w, d, z, y, **_):
    return [stats.beta.logpdf(w, 2, 3), normal(d, 0, 3), stats.bernoulli.logpmf(z, w), normal(y, d * z)]


def volatility(z, y, **_):
    return [normal(z[0], 0, 2), normal(z[1:], z[:-1] / 2), normal(y, 0, np.exp(z / 2))]


def level(z, y, q, **_):
    return [variance(q), normal(z[0], 0, 2), normal(z[1:], z[:-1] / 2, q**0.5), normal(y, z, 3**0.5)]


def rates(z, y, **_):
    return [stats.gamma.logpdf(z[0], 2), stats.gamma.logpdf(z[1:], 3, scale=1 / z[:-1]), stats.poisson.logpmf(y, z)]


def hidden(z, y, A, p, **_):
    return [np.log(p[z[0] - 1]), np.log(A[z[:-1] - 1, z[1:] - 1]), normal(y, z)]


REGRESSION = {"s2": 1.5, "l2": 0.5, "t2": [0.5, 2], "b": [-1, 0.25], "X": [[1, 0], [1, 2], [1, -1], [1, 3]]}
SCALES = {"s2": "InverseGamma", "l2": "Gamma", "t2[2]": "GIG", "b[1]": "Normal"}
MODELS = {
    HIERARCHY: (
        hierarchy,
        {"mu": 1, "t2": 2, "s2": 0.5, "theta": [0.5, 1, 2], "g": [1, 3, 3, 1], "J": 3},
        {"mu": "Normal", "t2": "InverseGamma", "s2": "InverseGamma", "theta[2]": "Normal", "theta[3]": "Normal"},
    ),
    LASSO: (lasso, REGRESSION, SCALES),
    BLOCKED_LASSO: (lasso, REGRESSION, {**SCALES, "b": "MvNormal"}),
    MIXTURE: (
        mixture,
        {"w": [0.25, 0.25, 0.5], "mu": [0.5, 1, 2], "v": [1, 2, 0.5], "z": [1, 3, 3, 1], "alpha": [1, 2, 3]},
        {"w": "Dirichlet", "mu[3]": "Normal", "mu[2]": "Normal", "v[1]": "InverseGamma", "z[2]": "Categorical"},
    ),
    SWITCH: (switch, {"w": 0.25, "d": 2, "z": [0, 1, 1, 0]}, {"w": "Beta", "d": "Normal", "z[2]": "Bernoulli"}),
    VOLATILITY: (volatility, {"z": [0.5, 1, 2, -1]}, {"z[2]": "Density"}),
    LEVEL: (level, {"z": [0.5, 1, 2, -1], "q": 2}, {"q": "InverseGamma", **{f"z[{t}]": "Normal" for t in (1, 2, 4)}}),
    RATES: (rates, {"z": [0.5, 1, 2, 3]}, {f"z[{t}]": "Gamma" for t in (1, 2, 4)}),
    HIDDEN: (
        hidden,
        {"z": [2, 2, 1, 2], "A": [[0.75, 0.25], [0.125, 0.875]], "p": [0.25, 0.75]},
        {f"z[{t}]": "Categorical" for t in (1, 2, 4)},
    ),
}


@pytest.mark.parametrize("text", MODELS, ids=[joint.__name__ for joint, _, _ in MODELS.values()])
def test_conditionals_are_proportional_to_the_joint(text):
    (joint, point, families), model = MODELS[text], sb.Model(text)
    point = {name: np.array(value) for name, value in {**point, "y": [1, 2, 0, 3]}.items()}
    values = {name: value.tolist() for name, value in point.items()}
    for unknown, family in families.items():
        law, (name, _, index) = model.conditional(unknown), unknown.rstrip("]").partition("[")
        assert law.family == family, unknown
        place = int(index) - 1 if index else ...
        here = point[name][place]
        moved = point[name].astype(int if law.discrete else float)
        moved[place] = here[::-1] if np.ndim(here) else here - 1 if law.discrete else here * 0.75
        expected = sum(map(np.sum, joint(**{**point, name: moved}))) - sum(map(np.sum, joint(**point)))
        ends = [number(law.logpdf(np.array(at).tolist()), values) for at in (moved[place], here)]
        assert ends[0] - ends[1] == approx(expected), unknown


def test_the_general_state_covers_both_ends():
    law, z, y = sb.Model(LEVEL).conditional("z"), [0.5, 1, 2], [1, 2, 0]
    precisions = [1 / 4 + 1 / 8 + 1 / 3, 1 / 2 + 1 / 8 + 1 / 3, 1 / 2 + 1 / 3]
    pulls = [z[1] / 4 + y[0] / 3, z[0] / 4 + z[2] / 4 + y[1] / 3, z[1] / 4 + y[2] / 3]
    for t, (precision, pull) in enumerate(zip(precisions, pulls, strict=True), 1):
        assert number(law.mean(), {"z": z, "y": y, "q": 2, "t": t}) == approx(pull / precision)


def test_lasso_precisions_are_inverse_gaussian():
    law = sb.Model(LASSO).conditional("1 / t2[1]")
    assert law.family == "InverseGaussian"
    assert number(law.mean(), {**REGRESSION, "y": [1, 2, 0, 3]}) == approx(np.sqrt(0.5 * 1.5))


@pytest.mark.parametrize("text", [HIERARCHY, LASSO, BLOCKED_LASSO, MIXTURE, LEVEL], ids=range(5))
def test_the_whole_sampler_is_derived_and_verified(text):
    steps = sb.Model(text).gibbs()
    assert len(steps.verify().checked) == len(steps) > 4


def test_a_state_that_one_statement_reads_in_two_ways():
    model = sb.Model("z[1] ~ Normal(0, sd=1); z[t] ~ Normal(z[t - 1] + z[1], sd=1) for t in 2..T")
    law, z = model.conditional("z[1]"), [9, 1, 4, 2]
    precision = 1 + 2**2 + 2
    assert number(law.variance(), {"z": z}) == approx(1 / precision)
    assert number(law.mean(), {"z": z}) == approx((2 * z[1] + (z[2] - z[1]) + (z[3] - z[2])) / precision)
