"""Geweke's test of generated samplers: unknowns and data from the joint law still have that law after a sweep."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import symbayes as sb

X = np.array([[1, -1.3], [1, 0.2], [1, 0.9]])
S0 = np.array([[1.2, 0.3], [0.3, 0.9]])
SAMPLERS = {}


def sampler(text, constants, plain=True, **variants):
    """Lists a model with a function that draws from its joint law, once for each set of options to `gibbs`."""

    def listed(joint):
        for name, options in ({"": {}, **variants} if plain else variants).items():
            SAMPLERS[f"{name} {joint.__name__}".strip()] = text, constants, options, joint
        return joint

    return listed


def labels(rng, chances):
    return 1 + (np.cumsum(chances, axis=-1) < rng.random(len(chances))[:, None]).sum(axis=-1)


@sampler(
    """mu ~ Normal(1, var=2); tau2 ~ InverseGamma(a, b); sigma2 ~ InverseGamma(4, 3)
    theta[j] ~ Normal(mu, var=tau2) for j in 1..J
    y[i] ~ Normal(theta[g[i]], var=sigma2) for i in 1..n; observe y""",
    {"a": 3, "b": 2, "J": 3, "g": [1, 3, 3, 1]},
)
def hierarchy(rng):
    mu, tau2, sigma2 = rng.normal(1, 2**0.5), 2 / rng.gamma(3), 3 / rng.gamma(4)
    theta = rng.normal(mu, tau2**0.5, 3)
    return {"mu": mu, "tau2": tau2, "sigma2": sigma2, "theta": theta}, {
        "y": rng.normal(theta[[0, 2, 2, 0]], sigma2**0.5)
    }


@sampler(
    """matrix X[n, p]; sigma2 ~ InverseGamma(4, 3); tau2[j] ~ Exponential(rate=lambda^2 / 2) for j in 1..p
    beta ~ MvNormal(zeros(p), cov=sigma2 * diag(tau2)); y ~ MvNormal(X @ beta, cov=sigma2 * I(n)); observe y""",
    {"X": X, "lambda": 1.5},
)
def lasso(rng):
    sigma2, tau2 = 3 / rng.gamma(4), rng.exponential(2 / 1.5**2, 2)
    beta = rng.normal(0, np.sqrt(sigma2 * tau2))
    return {"sigma2": sigma2, "tau2": tau2, "beta": beta}, {"y": rng.normal(X @ beta, sigma2**0.5)}


@sampler(
    """vector alpha[K]; vector m[p]; matrix S0[p, p]
    w ~ Dirichlet(alpha); Sigma[k] ~ InverseWishart(nu, S0) for k in 1..K
    mu[k] ~ MvNormal(m, cov=Sigma[k] / kappa) for k in 1..K
    z[i] ~ Categorical(w) for i in 1..n; x[i] ~ MvNormal(mu[z[i]], cov=Sigma[z[i]]) for i in 1..n; observe x""",
    {"alpha": [1.5, 1], "m": [0.5, 0], "S0": S0, "nu": 5, "kappa": 2},
    collapsed={"collapse": ["w", "mu", "Sigma"]},
    blocked={"blocks": ["mu, Sigma"]},
)
def mixture(rng):
    w, rows = rng.dirichlet([1.5, 1]), rng.multivariate_normal([0, 0], np.linalg.inv(S0), (2, 5))
    Sigma = np.linalg.inv(rows.mT @ rows)
    root = np.linalg.cholesky(Sigma)
    mu, z = [0.5, 0] + (root @ rng.normal(size=(2, 2, 1)))[..., 0] / 2**0.5, labels(rng, [w] * 3)
    x = mu[z - 1] + (root[z - 1] @ rng.normal(size=(3, 2, 1)))[..., 0]
    return {"w": w, "Sigma": Sigma, "mu": mu, "z": z}, {"x": x}


@sampler(
    """vector alpha[K]; vector eta[V]
    theta[d] ~ Dirichlet(alpha) for d in 1..D; phi[k] ~ Dirichlet(eta) for k in 1..K
    z[i] ~ Categorical(theta[doc[i]]) for i in 1..n; w[i] ~ Categorical(phi[z[i]]) for i in 1..n; observe w""",
    {"alpha": [0.5, 1.2], "eta": [0.4, 0.7, 1], "D": 2, "doc": [1, 1, 2, 2]},
    collapsed={"collapse": ["theta", "phi"]},
    half_collapsed={"collapse": ["theta"]},
)
def topics(rng):
    theta, phi = rng.dirichlet([0.5, 1.2], 2), rng.dirichlet([0.4, 0.7, 1], 2)
    z = labels(rng, theta[[0, 0, 1, 1]])
    return {"theta": theta, "phi": phi, "z": z}, {"w": labels(rng, phi[z - 1])}


@sampler(
    """z[1] ~ Normal(0, var=2); z[t] ~ Normal(a * z[t - 1], var=1) for t in 2..T; v ~ InverseGamma(4, 3)
    y[t] ~ Normal(z[t], var=v) for t in 1..T; observe y""",
    {"a": 0.7},
)
def chain(rng):
    v, z = 3 / rng.gamma(4), [rng.normal(0, 2**0.5)]
    for _ in range(3):
        z.append(rng.normal(0.7 * z[-1]))
    return {"z": z, "v": v}, {"y": rng.normal(z, v**0.5)}


@sampler(
    """a ~ Gamma(4, rate=2); lam[i] ~ Gamma(a, rate=1) for i in 1..n; u[i] ~ Normal(0, sd=0.5) for i in 1..n
    y[i] ~ Poisson(lam[i] * exp(u[i])) for i in 1..n; observe y""",
    {},
)
def laws_with_no_name(rng):
    a, u = rng.gamma(4) / 2, rng.normal(0, 0.5, 2)
    lam = rng.gamma(a, size=2)
    return {"a": a, "lam": lam, "u": u}, {"y": rng.poisson(lam * np.exp(u))}


@sampler(
    """lam ~ Gamma(2, rate=1, lower=1); p ~ Beta(2, 2, upper=0.6); m ~ Normal(0, sd=1, lower=0)
    x ~ Poisson(lam); k ~ Binomial(4, p); y ~ Normal(m, sd=1); observe x, k, y""",
    {},
)
def truncated(rng):
    lam, p = special.gammainccinv(2, rng.random() * 2 / np.e), special.betaincinv(2, 2, rng.random() * 0.648)
    m = abs(rng.normal())
    return {"lam": lam, "p": p, "m": m}, {"x": rng.poisson(lam), "k": rng.binomial(4, p), "y": rng.normal(m)}


@sampler(
    """matrix X[n, p]; beta ~ MvNormal(zeros(p), cov=I(p)); z[i] ~ Normal(X[i] @ beta, var=1) for i in 1..n
    y[i] = 1 if z[i] > 0 else 0 for i in 1..n; observe y""",
    {"X": X},
)
def probit(rng):
    beta = rng.normal(size=2)
    z = rng.normal(X @ beta)
    return {"beta": beta, "z": z}, {"y": z > 0}


@sampler(
    """matrix X[n, p]; beta[j] ~ Mixture([1 - w, w], [Point(0), Normal(0, var=2)]) for j in 1..p
    y ~ MvNormal(X @ beta, cov=I(n)); observe y""",
    {"X": X, "w": 0.4},
)
def spike_and_slab(rng):
    beta = rng.normal(0, 2**0.5, 2) * (rng.random(2) < 0.4)
    return {"beta": beta}, {"y": rng.normal(X @ beta)}


def polya_gamma(rng, c):
    """By its series of gamma variables, with the mean of the terms that are left out."""
    weights = 1 / (2 * np.pi**2 * (np.arange(0.5, 40)[:, None] ** 2 + (c / 2 / np.pi) ** 2))
    return ((rng.exponential(size=weights.shape) - 1) * weights).sum(axis=0) + np.tanh(c / 2) / (2 * c)


@sampler(
    """matrix X[n, p]; beta ~ MvNormal(zeros(p), cov=4 * I(p)); y[i] ~ Bernoulli(expit(X[i] @ beta)) for i in 1..n
    omega[i] ~ PolyaGamma(1, X[i] @ beta) for i in 1..n; observe y""",
    {"X": X},
)
def logistic(rng):
    beta = rng.normal(0, 2, 2)
    return {"beta": beta, "omega": polya_gamma(rng, X @ beta)}, {"y": rng.random(3) < special.expit(X @ beta)}


@sampler(
    """W[i, k] ~ Gamma(2, rate=2) for i in 1..N, k in 1..K; H[k, j] ~ Gamma(3, rate=2) for k in 1..K, j in 1..M
    s[i, j, k] ~ Poisson(W[i, k] * H[k, j]) for i in 1..N, j in 1..M, k in 1..K
    x[i, j] = sum(s[i, j, k] for k in 1..K) for i in 1..N, j in 1..M; observe x""",
    {"K": 2},
)
def factorisation(rng):
    W, H = rng.gamma(2, 0.5, (2, 2)), rng.gamma(3, 0.5, (2, 3))
    s = rng.poisson(W[:, None] * H.T)
    return {"W": W, "H": H, "s": s}, {"x": s.sum(axis=2)}


@sampler(
    """vector alpha[K]; w ~ Dirichlet(alpha); B[k, l] ~ Beta(a, b) for k in 1..K, l in 1..K
    z[i] ~ Categorical(w) for i in 1..n; A[i, j] ~ Bernoulli(B[z[i], z[j]]) for i in 1..n, j in 1..n; observe A""",
    {"alpha": [1, 1.5], "a": 0.5, "b": 0.7},
    collapsed={"collapse": ["w", "B"]},
)
def blocks(rng):
    w, B = rng.dirichlet([1, 1.5]), rng.beta(0.5, 0.7, (2, 2))
    z = labels(rng, [w] * 3)
    return {"w": w, "B": B, "z": z}, {"A": rng.random((3, 3)) < B[z - 1][:, z - 1]}


@sampler(
    """z ~ CRP(1.5, n); mu[k] ~ Normal(0, var=4) for k in 1..n
    x[i] ~ Normal(mu[z[i]], var=1) for i in 1..n; observe x""",
    {},
    plain=False,
    collapsed={"collapse": ["mu"]},
)
def restaurant(rng):
    z, mu = [1], rng.normal(0, 2, 4)
    for seated in range(1, 4):
        z.append(max(z) + 1 if rng.random() < 1.5 / (1.5 + seated) else rng.choice(z))
    return {"z": z, "mu": mu}, {"x": rng.normal(mu[np.array(z) - 1])}


@sampler(
    """vector a[K]; vector p[K]; A[k] ~ Dirichlet(a) for k in 1..K; lam[k] ~ Gamma(2, rate=1) for k in 1..K
    z[1] ~ Categorical(p); z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T
    y[t] ~ Poisson(lam[z[t]]) for t in 1..T; observe y""",
    {"a": [0.6, 1], "p": [0.3, 0.7]},
    collapsed={"collapse": ["A"]},
)
def hidden_markov(rng):
    A, lam, z = rng.dirichlet([0.6, 1], 2), rng.gamma(2, size=2), [1 + (rng.random() < 0.7)]
    for _ in range(3):
        z.append(1 + (rng.random() < A[z[-1] - 1, 1]))
    return {"A": A, "lam": lam, "z": z}, {"y": rng.poisson(lam[np.array(z) - 1])}


@sampler(
    """matrix X[n, p]; matrix S0[q, q]; matrix V[p, p]; Sigma ~ InverseWishart(5, S0)
    B ~ MatrixNormal(zeros(p, q), rows=V, columns=Sigma)
    Y ~ MatrixNormal(X @ B, rows=I(n), columns=Sigma); observe Y""",
    {"X": X, "S0": S0, "V": S0},
)
def multivariate_regression(rng):
    rows = rng.multivariate_normal([0, 0], np.linalg.inv(S0), 5)
    root = np.linalg.cholesky(Sigma := np.linalg.inv(rows.T @ rows))
    B = np.linalg.cholesky(S0) @ rng.normal(size=(2, 2)) @ root.T
    return {"Sigma": Sigma, "B": B}, {"Y": X @ B + rng.normal(size=(3, 2)) @ root.T}


@cache
def source(name):
    text, _, options, _ = SAMPLERS[name]
    return sb.code(sb.Model(text).gibbs(**options), "numpy")


def loaded(text):
    exec(text, module := {})
    return module


def worst_score(name, text, repeats=800):
    """Of the changes in the means of bounded functions of the unknowns, and of their products with all else."""
    _, constants, _, joint = SAMPLERS[name]
    rng, prepare, rows = np.random.default_rng(1), loaded(text)["prepare"], []
    for _ in range(repeats):
        unknowns, data = joint(rng)
        begin, sweep = prepare(constants | data)
        moved = sweep(sweep(begin(unknowns), rng), rng)
        parts = [*(unknowns[key] for key in moved), *data.values()], [*moved.values(), *data.values()]
        rows.append([np.concatenate([[1], *map(np.ravel, each)]) for each in parts])
    before, after = np.arctan(rows).transpose(1, 0, 2)
    # All move, bar a restaurant's first label.
    assert (before != after).any(axis=0).sum() == sum(map(np.size, moved.values())) - ("restaurant" in name)
    gaps = (after[:, :, None] * after[:, None] - before[:, :, None] * before[:, None]).reshape(repeats, -1)
    return np.max(abs(gaps.mean(axis=0)) / (gaps.std(axis=0) + 1e-12)) * repeats**0.5


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sweep_keeps_the_joint_law(name):
    assert worst_score(name, source(name)) < 4.5


def test_a_wrong_draw_is_caught():
    text = source("hierarchy")
    assert worst_score("hierarchy", text.replace("rng.standard_normal(J)", "rng.normal(0, 0.5, J)")) > 4.5


@pytest.mark.parametrize("c", [0.01, 2, 3.2, 40])
def test_polya_gamma_draws_have_the_law_of_the_series(c):
    rng = np.random.default_rng(2)
    drawn = loaded(source("logistic"))["_polya_gamma"](rng, 1, c, 20000)
    assert stats.ks_2samp(drawn, polya_gamma(rng, np.full(20000, c))).pvalue > 1e-3


def test_a_sample_has_the_posterior_means():
    text = "mu ~ Normal(0, sd=3); v ~ InverseGamma(3, 2); x[i] ~ Normal(mu, var=v) for i in 1..n; observe x"
    x = np.array([1.2, 0.3, 2.5, 1.9])
    draws = loaded(sb.code(sb.Model(text).gibbs()))["sample"]({"x": x}, {"v": 1}, np.random.default_rng(3), 8000)
    mu = np.linspace(-8, 10, 2001)
    weights = stats.norm.pdf(mu, 0, 3) * (2 + ((x - mu[:, None]) ** 2).sum(axis=1) / 2) ** -5
    assert draws["mu"].shape == (8000,)
    assert draws["mu"].mean() == pytest.approx(np.average(mu, weights=weights), abs=0.025)


@pytest.mark.parametrize(
    ("data", "start", "message"),
    [
        ({"g": [1, 4, 3, 1]}, {}, "from 1 to J"),
        ({"g": [1, 1.5, 3, 1]}, {}, "g must be whole"),
        ({"g": [1, 2]}, {}, "g must have n values"),
        ({"a": -1}, {}, "must be positive"),
        ({"y": [1, 2, np.nan, 4]}, {}, "y must be finite"),
        ({}, {"tau2": -1}, "tau2 must be above 0"),
        ({}, {"theta": [0, 0]}, "theta must have J values"),
    ],
)
def test_bad_values_are_named(data, start, message):
    rng = np.random.default_rng(0)
    unknowns, observed = hierarchy(rng)
    with pytest.raises(ValueError, match=message):
        loaded(source("hierarchy"))["sample"](SAMPLERS["hierarchy"][1] | observed | data, unknowns | start, rng)


def test_the_models_names_never_take_the_modules_own():
    text = "rng ~ Normal(0, sd=np); state ~ Normal(rng, sd=range); data ~ Normal(state, sd=t1); observe data"
    sample = loaded(sb.code(sb.Model(text).gibbs()))["sample"]
    draws = sample({"np": 1, "range": 1, "t1": 1, "data": 3}, {"state": 0}, np.random.default_rng(0), 4000)
    assert (draws["rng"].mean(), draws["state"].mean()) == pytest.approx((1, 2), abs=0.08)
