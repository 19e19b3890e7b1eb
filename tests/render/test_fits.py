"""Generated variational and EM modules, against scikit-learn and against what their objectives must do."""

import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

import symbayes as sb

RNG = np.random.default_rng(0)
Z = RNG.integers(1, 4, 300)
CENTRES = np.array([[0, 0], [3, 1], [-1, 4.0]])
X = CENTRES[Z - 1] + RNG.normal(size=(300, 2)) @ [[1, 0.3], [0, 0.8]]
LABELS = "z[i] ~ Categorical(w) for i in 1..n\n"
BAYESIAN = f"""vector alpha[K]; vector m[p]; matrix W0[p, p]; w ~ Dirichlet(alpha)
    Lambda[k] ~ Wishart(nu, W0) for k in 1..K; mu[k] ~ MvNormal(m, prec=kappa * Lambda[k]) for k in 1..K
    {LABELS} x[i] ~ MvNormal(mu[z[i]], prec=Lambda[z[i]]) for i in 1..n; observe x"""
PRIOR = {"alpha": [0.7] * 3, "m": [1, 1], "W0": [[2, 0.5], [0.5, 1]], "nu": 3, "kappa": 0.4}
LIKELIHOOD = f"""vector w[K]; matrix mu[K, p]; matrix Sigma[p, p]; Sigma[k] ~ Flat() for k in 1..K
    {LABELS} x[i] ~ MvNormal(mu[z[i]], cov=Sigma[z[i]]) for i in 1..n; observe x"""
START = {"w": [0.5, 0.25, 0.25], "mu": CENTRES + 0.5, "Sigma": [np.eye(2)] * 3}


def module(scheme):
    exec(sb.code(scheme, "numpy"), names := {})
    return names


@pytest.fixture(scope="module")
def variational():
    return module(sb.Model(BAYESIAN).variational("z", "w", "mu, Lambda"))


@pytest.fixture(scope="module")
def em():
    return module(sb.Model(LIKELIHOOD).em("w", "mu", "Sigma"))


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_em_takes_scikit_learns_steps(em):
    inits = {"weights_init": START["w"], "means_init": START["mu"], "precisions_init": START["Sigma"]}
    theirs = GaussianMixture(3, reg_covar=0, tol=0, max_iter=4, **inits).fit(X)
    ours = em["fit"]({"x": X, "K": 3}, START, steps=4)
    for name, value in (("w", theirs.weights_), ("mu", theirs.means_), ("Sigma", theirs.covariances_)):
        np.testing.assert_allclose(ours[name], value, rtol=1e-10)


def test_the_variational_mixture_is_scikit_learns(variational):
    theirs = BayesianGaussianMixture(
        n_components=3,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=0.7,
        mean_precision_prior=0.4,
        mean_prior=PRIOR["m"],
        degrees_of_freedom_prior=3,
        covariance_prior=np.linalg.inv(PRIOR["W0"]),
        reg_covar=0,
        tol=1e-12,
        max_iter=2000,
        random_state=0,
    ).fit(X)
    ours = variational["fit"](PRIOR | {"x": X}, {"z": theirs.predict(X) + 1})
    pairs = (("alpha_w", theirs.weight_concentration_), ("E_mu", theirs.means_), ("E_Lambda", theirs.precisions_))
    for name, value in pairs:
        np.testing.assert_allclose(ours[name], value, rtol=1e-4)


def test_data_far_from_zero_lose_only_their_own_digits(variational, em):
    near, far = (em["fit"]({"x": X + c, "K": 3}, START | {"mu": START["mu"] + c}, steps=5) for c in (0, 1e8))
    np.testing.assert_allclose(far["Sigma"], near["Sigma"], atol=1e-6)
    near, far = (variational["fit"](PRIOR | {"x": X + c, "m": np.ones(2) + c}, {"z": Z}, steps=5) for c in (0, 1e8))
    np.testing.assert_allclose(far["E_Lambda"], near["E_Lambda"], atol=1e-6)


TOPICS = """vector alpha[K]; vector eta[V]
    theta[d] ~ Dirichlet(alpha) for d in 1..D; phi[k] ~ Dirichlet(eta) for k in 1..K
    z[i] ~ Categorical(theta[doc[i]]) for i in 1..n; w[i] ~ Categorical(phi[z[i]]) for i in 1..n; observe w"""
PROBIT = """matrix X[n, p]; beta ~ MvNormal(zeros(p), cov=I(p)); z[i] ~ Normal(X[i] @ beta, var=1) for i in 1..n
    y[i] = 1 if z[i] > 0 else 0 for i in 1..n; observe y"""
CHAIN = """vector p0[K]; matrix A[K, K]; vector lam[K]; z[1] ~ Categorical(p0)
    z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T; y[t] ~ Poisson(lam[z[t]]) for t in 1..T; observe y"""
SCHEMES = {
    "mixture": (
        lambda: sb.Model(BAYESIAN).variational(),
        PRIOR | {"x": X},
        {"z": RNG.permutation(Z), "Lambda": [np.eye(2)] * 3, "mu": CENTRES},
    ),
    "topics": (
        lambda: sb.Model(TOPICS).variational(),
        {"alpha": [0.1] * 3, "eta": [0.2] * 9, "D": 5, "doc": RNG.integers(1, 6, 300), "w": RNG.integers(1, 10, 300)},
        {"z": Z},
    ),
    "probit": (lambda: sb.Model(PROBIT).variational(), {"X": X, "y": Z == 2}, {"beta": [-9, 9]}),
    "hidden Markov": (
        lambda: sb.Model(CHAIN).em("A", "lam"),
        {"p0": [0.5, 0.5], "y": RNG.poisson(np.repeat([20, 90, 90], 100))},
        {"A": [[0.5, 0.5], [0, 1]], "lam": [40, 50]},
    ),
}


@pytest.mark.parametrize("name", SCHEMES)
def test_the_objective_never_falls(name):
    make, data, start = SCHEMES[name]
    begin, sweep = module(make())["prepare"](data)
    states = [begin(start)]
    for _ in range(15):
        states.append(sweep(states[-1]))
    objectives = np.array([state["objective"] for state in states[1:]])
    assert (np.diff(objectives) > -1e-9).all() and objectives[-1] > objectives[0] + 0.1


def test_the_objective_of_em_is_the_log_likelihood(em):
    fit = em["fit"]({"x": X, "K": 3}, START)
    parts = [w * stats.multivariate_normal.pdf(X, m, s) for w, m, s in zip(*map(fit.get, START), strict=True)]
    assert fit["objective"] == pytest.approx(np.log(sum(parts)).sum(), rel=1e-12)


def test_a_start_outside_the_domain_is_named(em):
    with pytest.raises(ValueError, match="sum to 1"):
        em["fit"]({"x": X, "K": 3}, START | {"w": [0.5, 0.5, 0.5]})


def test_a_step_with_no_closed_form_has_no_code():
    model = sb.Model("r[i] ~ Gamma(a, rate=b) for i in 1..n; y[i] ~ Poisson(r[i]) for i in 1..n; observe y")
    with pytest.raises(sb.UnsupportedError, match="no closed form"):
        sb.code(model.em("a", "b"))
