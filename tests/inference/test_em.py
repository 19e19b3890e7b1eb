from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import symbayes as sb
from symbayes.errors import VerificationError

RANDOM = np.random.default_rng(0)
SIDE, U = RANDOM.random(30) < 0.5, RANDOM.normal(size=30)
POINTS, HEAVY = RANDOM.normal(size=(30, 2)) + 3 * SIDE[:, None], RANDOM.standard_t(3, 30)
LINES = np.where(SIDE, 1 + 2 * U, -1 - U) + 0.4 * RANDOM.normal(size=30)
LABELS = "vector w[K]; z[i] ~ Categorical(w) for i in 1..n\n"
MIXTURE = LABELS + "x[i] ~ Normal(mu[z[i]], var=v[z[i]]) for i in 1..n; observe x"
CHAIN = """
    vector p0[K]; matrix A[K, K]
    z[1] ~ Categorical(p0); z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T
    y[t] ~ Normal(mu[z[t]], var=1) for t in 1..T; observe y
"""
ALLELES = """
    x ~ Multinomial(n, [p^2, 2*p*(1 - p - q), q^2, 2*q*(1 - p - q), 2*p*q, (1 - p - q)^2])
    y = [x[1] + x[2], x[3] + x[4], x[5], x[6]]; observe y
"""
HALVES, normal = [0.5, 0.5], stats.norm


def estimates(text, values, start, steps=None):
    fit = sb.Model(text).given(values).em(*start).fit(start, steps)
    return {name: np.array(sb.evaluate(value, digits=20), dtype=float) for name, value in fit.estimates.items()}


def blood_groups(p, q):
    o = 1 - p - q
    return np.log([p * (p + 2 * o), q * (q + 2 * o), 2 * p * q, o * o]) @ [186, 38, 13, 284]


@pytest.mark.parametrize(
    ("text", "values", "start", "height"),
    [
        (ALLELES, {"n": 521, "y": [186, 38, 13, 284]}, {"p": 0.25, "q": 0.125}, blood_groups),
        (
            "u[i] ~ Gamma(2, rate=2) for i in 1..n; x[i] ~ Normal(m, var=v / u[i]) for i in 1..n; observe x",
            {"x": HEAVY},
            {"m": 0.5, "v": 1},
            lambda m, v: stats.t.logpdf(HEAVY, 4, m, v**0.5).sum(),
        ),
        (
            "t[i] ~ Normal(m, sd=s) for i in 1..n; y[i] = min(t[i], 1/2) for i in 1..n; observe y",
            {"y": np.minimum(U, 0.5)},
            {"m": 0.5, "s": 1},
            lambda m, s: np.where(U < 0.5, normal.logpdf(U, m, s), normal.logsf(0.5, m, s)).sum(),
        ),
        (
            "x[i] ~ Mixture([w, 1 - w], [Normal(a + b * u[i], sd=1), Normal(-1, sd=1)]) for i in 1..n; observe x",
            {"x": LINES, "u": U},
            {"w": 0.5, "a": 1, "b": 2},
            lambda w, a, b: np.log(w * normal.pdf(LINES, a + b * U) + (1 - w) * normal.pdf(LINES, -1)).sum(),
        ),
        (
            "r[i] ~ Gamma(a, rate=b) for i in 1..n; y[i] ~ Poisson(r[i]) for i in 1..n; observe y",
            {"y": [0, 1, 9, 2, 14, 3]},
            {"a": 1, "b": 1},
            lambda a, b: stats.nbinom.logpmf([0, 1, 9, 2, 14, 3], a, b / (1 + b)).sum(),
        ),
    ],
    ids=["alleles", "student", "censored", "profiled", "searched"],
)
def test_the_limit_maximises_the_likelihood(text, values, start, height):
    best = optimize.minimize(lambda t: -height(*t), list(start.values()), method="Nelder-Mead", tol=1e-10).x
    assert list(estimates(text, values, start).values()) == pytest.approx(best, rel=1e-5)


def test_a_step_of_a_multivariate_mixture():
    text = LABELS + "matrix mu[K, p]; matrix S[p, p]; S[k] ~ Flat() for k in 1..K\n"
    text += "x[i] ~ MvNormal(mu[z[i]], cov=S[z[i]]) for i in 1..n; observe x"
    found = estimates(text, {"x": POINTS}, {"w": HALVES, "mu": [[0, 0], [2, 2]], "S": [np.eye(2)] * 2}, 1)
    shares = np.array([stats.multivariate_normal.pdf(POINTS, [m, m]) for m in (0, 2)])
    shares /= shares.sum(0)
    assert found["w"] == pytest.approx(shares.mean(1))
    assert found["S"] == pytest.approx(np.array([np.cov(POINTS.T, aweights=r, bias=True) for r in shares]))


def test_a_step_of_baum_and_welch_against_every_path():
    y, moves = np.array([0.25, 2, 3, -1, 0.5]), np.array([[0.75, 0.25], [0.5, 0.5]])
    counts = np.zeros((2, 2))
    for path in map(np.array, product((0, 1), repeat=5)):
        np.add.at(counts, (path[:-1], path[1:]), moves[path[:-1], path[1:]].prod() * normal.pdf(y, 2 * path).prod())
    found = estimates(CHAIN, {"y": y, "p0": HALVES}, {"A": moves, "mu": [0, 2]}, 1)
    assert found["A"] == pytest.approx(counts / counts.sum(1, keepdims=True))


def test_probabilistic_pca_has_tipping_and_bishops_variance():
    text = "matrix W[p, q]; z[i] ~ MvNormal(zeros(q), cov=I(q)) for i in 1..n\n"
    text += "x[i] ~ MvNormal(W @ z[i], cov=v * I(p)) for i in 1..n; observe x"
    x = np.random.default_rng(1).normal(size=(8, 4)) * [3, 2, 1, 1]
    found = estimates(text, {"x": x}, {"W": np.eye(4)[:, :2], "v": 1})
    assert found["v"] == pytest.approx(np.linalg.eigvalsh(x.T @ x / 8)[:2].mean(), rel=1e-12)


def test_steps_in_floats_change_no_digit(monkeypatch):
    start, found = {"w": HALVES, "mu": [0, 3], "v": [1, 1]}, []
    for work, engine in ((0, "auto"), (10**9, "arb")):
        monkeypatch.setattr("symbayes.oracle.fixed_points.WORK_BEFORE_FLOATS", work)
        sb.oracle.iterations._remembered.cache_clear()
        fit = sb.Model(MIXTURE).given(x=POINTS[:, 0]).em(*start).fit(start)
        found.append(str(sb.evaluate(fit.estimates["mu"], digits=40, engine=engine)))
    assert found[0] == found[1]


def test_an_estimate_stops_at_an_assumed_bound():
    text = "assume m >= 3; z[i] ~ Bernoulli(1/2) for i in 1..n; x[i] ~ Normal(m * z[i], sd=1) for i in 1..n; observe x"
    assert estimates(text, {"x": [0, 1, 2, 2]}, {"m": 4})["m"] == 3


def test_the_evidence_leaves_out_a_prior_that_depends_on_missing_data():
    text = "v ~ Exponential(rate=1/2); b ~ Normal(0, var=v); y ~ Normal(b, var=1); observe y"
    fit = sb.Model(text).given(y=3).em("b").fit({"b": 1})
    assert float(fit.estimates["b"]) == pytest.approx(2)
    assert float(fit.query("log_evidence()")) == pytest.approx(normal.logpdf(1))


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ({"w": HALVES, "mu": [1, 10], "v": [1, 1]}, r"v\[2\] falls to 0"),
        ({"w": [0.5, 0.75], "mu": [1, 10], "v": [1, 1]}, "sum to 1"),
        ({"w": HALVES, "mu": [1, 10]}, "needs a value for v"),
    ],
)
def test_a_bad_start_is_refused(start, cause):
    with pytest.raises(sb.SymbayesError, match=cause):
        sb.evaluate(sb.Model(MIXTURE).given(x=[0, 1, 2, 3, 10]).em("w", "mu", "v").fit(start).estimates["mu"])


def test_a_support_that_moves_is_refused():
    with pytest.raises(sb.UnsupportedError, match="support"):
        sb.Model("t ~ Uniform(0, c); y ~ Normal(t, sd=1); observe y").em("c")


@pytest.mark.parametrize(("text", "names"), [(MIXTURE, ("w", "mu", "v")), (CHAIN, ("A", "mu"))], ids=["plate", "chain"])
def test_the_steps_verify_and_no_corrupted_one_does(text, names):
    steps = list(sb.Model(text).em(*names).derive())
    assert "makes Q stationary" in repr(sb.Derivation("", steps).verify())
    for step in (step for step in steps[1:] if step.equations):
        *rest, last = step.equations
        wrong = replace(step, equations=(*rest, replace(last, run=(("=", last.run[-1][1] * 101 / 100),))))
        with pytest.raises(VerificationError, match="fails"):
            sb.Derivation("", [wrong]).verify()


def test_a_state_may_reach_probability_zero():
    start = {"p0": HALVES, "A": [[0.5, 0.5], [0, 1]], "mu": [0, 3]}
    found = estimates(CHAIN, {"y": [0, 1, -1, 0, 4, 5, 3]}, start)
    assert found["p0"].tolist() == [1, 0]
    assert found["A"][1].tolist() == [0, 1]
