"""Rectangular unknowns, against the regression on vec B in dense NumPy, and against SciPy's densities."""

import numpy as np
import pytest
from scipy import stats

import symbayes as sb

RANDOM = np.random.default_rng(1)
X, Y, M = (RANDOM.integers(-8, 8, shape) / 4 for shape in ((6, 3), (6, 2), (3, 2)))
U, V = np.eye(3) + 0.25, np.array([[2, 0.5], [0.5, 1]])
SHAPES = "matrix X[n, p]; matrix M[p, q]; matrix U[p, p]; matrix V[q, q]"
KNOWN = f"{SHAPES}; B ~ MatrixNormal(M, rows=U, columns=V)"
UNKNOWN = f"{SHAPES}; S ~ InverseWishart(6, V); B ~ MatrixNormal(M, rows=U, columns=S)"
LIKELIHOODS = ("Y ~ MatrixNormal(X @ B, rows=I(n), columns={})", "Y[i] ~ MvNormal(B.T @ X[i], cov={}) for i in 1..n")
VALUES = {"X": X, "Y": Y, "M": M, "U": U, "V": V}

DESIGN, PRIOR = np.kron(np.eye(2), X), np.kron(V, U)
SPREAD = DESIGN @ PRIOR @ DESIGN.T + np.kron(V, np.eye(6))
GAIN = PRIOR @ DESIGN.T @ np.linalg.inv(SPREAD)
MEAN, COV = M + (GAIN @ (Y - X @ M).T.ravel()).reshape(2, 3).T, PRIOR - GAIN @ DESIGN @ PRIOR
ROWS = np.linalg.inv(np.linalg.inv(U) + X.T @ X)
SCATTER = V + (Y - X @ MEAN).T @ (Y - X @ MEAN) + (MEAN - M).T @ np.linalg.solve(U, MEAN - M)


def number(model, query):
    return np.array(sb.evaluate(model.query(query), digits=12, atol=1e-14), dtype=float)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("E(B)", MEAN),
        ("Var(vec(B))", COV),
        ("Var(B)", np.diag(COV).reshape(2, 3).T),
        ("Var(B[2])", COV[1::3, 1::3]),
        ("Cov(B[1, 2], B[3, 1])", COV[3, 2]),
        ("Cov(B[1], B[2])", COV[0::3, 1::3]),
        (
            "P(B[1, 1] > B[2, 2])",
            stats.norm.sf(0, MEAN[0, 0] - MEAN[1, 1], (COV[0, 0] + COV[4, 4] - 2 * COV[0, 4]) ** 0.5),
        ),
        ("E(B.T @ B)", MEAN.T @ MEAN + np.trace(ROWS) * V),
        ("E(trace(B @ B.T))", (MEAN**2).sum() + np.trace(COV)),
        ("Var(trace(M.T @ B))", M.T.ravel() @ COV @ M.T.ravel()),
        ("log_evidence()", stats.multivariate_normal((X @ M).T.ravel(), SPREAD).logpdf(Y.T.ravel())),
        ("entropy(B)", stats.multivariate_normal(cov=COV).entropy()),
    ],
)
def test_known_covariance(likelihood, query, expected):
    model = sb.Model(f"{KNOWN}; {likelihood.format('V')}; observe Y").given(VALUES)
    assert number(model, query) == pytest.approx(expected)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_unknown_covariance(likelihood):
    text = f"{UNKNOWN}; {likelihood.format('S')}; vector x[p]; next ~ MvNormal(B.T @ x, cov=S); observe Y"
    model, df = sb.Model(text).given(VALUES, x=X[0]), 11
    assert [model.posterior(name).family for name in ("S", "B", "next")] == ["InverseWishart", "MatrixT", "MvStudentT"]
    assert number(model, "E(S)") == pytest.approx(SCATTER / 9)
    assert number(model, "Var(vec(B))") == pytest.approx(np.kron(SCATTER, ROWS) / 9)
    assert number(model, "Var(B[1, 1] - B[2, 2])") == pytest.approx(
        (np.eye(6)[0] - np.eye(6)[4]) @ np.kron(SCATTER, ROWS) @ (np.eye(6)[0] - np.eye(6)[4]) / 9
    )
    assert number(model, "Var(next)") == pytest.approx((1 + X[0] @ ROWS @ X[0]) * SCATTER / 9)
    entry = stats.t(df, MEAN[1, 0], (ROWS[1, 1] * SCATTER[0, 0] / df) ** 0.5)
    assert number(model, "P(B[2, 1] > 0)") == pytest.approx(entry.sf(0))
    # Bayes' rule at one point.
    joint = stats.invwishart(6, V).logpdf(V) + stats.matrix_normal(M, U, V).logpdf(M)
    joint += stats.matrix_normal(X @ M, np.eye(6), V).logpdf(Y)
    given = stats.matrix_normal(MEAN, ROWS, V).logpdf(M)
    assert number(model, "log_evidence()") == pytest.approx(joint - given - stats.invwishart(12, SCATTER).logpdf(V))
    marginal = given + stats.invwishart(12, SCATTER).logpdf(V)
    marginal -= stats.invwishart(15, SCATTER + (M - MEAN).T @ np.linalg.solve(ROWS, M - MEAN)).logpdf(V)
    assert number(model, "logpdf(B, M)") == pytest.approx(marginal)


AUTOREGRESSION = """
    matrix V[q, q]
    S ~ InverseWishart(6, V)
    A ~ MatrixNormal(0, rows=S, columns=I(q))
    y[1] ~ MvNormal(zeros(q), cov=I(q))
    y[t] ~ MvNormal(A @ y[t - 1], cov=S) for t in 2..T
    observe y
"""


def test_vector_autoregression():
    model, past, now = sb.Model(AUTOREGRESSION).given(V=V, y=Y), Y[:-1], Y[1:]
    mean = np.linalg.solve(np.eye(2) + past.T @ past, past.T @ now)
    assert number(model, "E(A)") == pytest.approx(mean.T)
    assert number(model, "E(S)") == pytest.approx((V + now.T @ now - now.T @ past @ mean) / 8)
    assert number(model, "E(A @ y[T])") == pytest.approx(mean.T @ Y[-1])
    assert (model.conditional("A").family, model.posterior("A").family) == ("MatrixNormal", "MatrixT")
    scatter = V + now.T @ now - now.T @ past @ mean
    assert number(model, "Var(vec(A))") == pytest.approx(np.kron(np.linalg.inv(np.eye(2) + past.T @ past), scatter) / 8)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("prior", ["MatrixNormal(M, rows=U, columns=I(q))", "VecNormal(M, cov=kron(I(q), U))"])
def test_a_prior_that_shares_no_spread_with_the_data(prior, likelihood):
    model = sb.Model(f"{SHAPES}; B ~ {prior}; {likelihood.format('V')}; observe Y").given(VALUES)
    before, noise = np.kron(np.eye(2), np.linalg.inv(U)), np.linalg.inv(V)
    cov = np.linalg.inv(before + np.kron(noise, X.T @ X))
    mean = cov @ (before @ M.T.ravel() + (X.T @ Y @ noise).T.ravel())
    assert number(model, "E(B)") == pytest.approx(mean.reshape(2, 3).T)
    assert number(model, "Var(vec(B))") == pytest.approx(cov)
    assert number(model, "Var(B)") == pytest.approx(np.diag(cov).reshape(2, 3).T)
    assert number(model, "P(B[3, 1] < 0)") == pytest.approx(stats.norm.cdf(0, mean[2], cov[2, 2] ** 0.5))
    spread = DESIGN @ np.linalg.inv(before) @ DESIGN.T + np.kron(V, np.eye(6))
    evidence = stats.multivariate_normal((X @ M).T.ravel(), spread).logpdf(Y.T.ravel())
    assert number(model, "log_evidence()") == pytest.approx(evidence)


@pytest.mark.parametrize("columns", ["V", "I(q)"])
def test_generated_draws(columns):
    prior = f"{SHAPES}; B ~ MatrixNormal(M, rows=U, columns={columns})"
    model = sb.Model(f"{prior}; {LIKELIHOODS[0].format('V')}; observe Y")
    exec(sb.code(model.gibbs(), "numpy"), module := {})
    draws = module["sample"](VALUES, {"B": M}, np.random.default_rng(0), 4000)["B"]
    assert draws.mean(axis=0) == pytest.approx(number(model.given(VALUES), "E(B)"), abs=0.03)
    spread = np.cov(draws.swapaxes(1, 2).reshape(-1, 6).T)
    assert spread == pytest.approx(number(model.given(VALUES), "Var(vec(B))"), abs=0.015)


def test_a_covariance_beside_an_unknown_kernel():
    model = sb.Model("""
        matrix V[q, q]; r ~ Uniform(0, 0.5); S ~ InverseWishart(6, V)
        Y ~ MatrixNormal(0, rows=[[r^abs(i - j) for j in 1..n] for i in 1..n], columns=S); observe Y
    """).given(V=V, Y=Y)
    places, weights = np.polynomial.legendre.leggauss(20)
    kernels = ((places + 1) / 4)[:, None, None] ** abs(np.subtract.outer(range(6), range(6)))
    scatters = V + Y.T @ np.linalg.inv(kernels) @ Y
    weights = weights / np.linalg.det(kernels) / np.linalg.det(scatters) ** 6
    expected = np.average(scatters, axis=0, weights=weights) / 9
    assert number(model, "E(S)") == pytest.approx(expected)
    assert number(model, "E(S[1, 2])") == pytest.approx(expected[0, 1])


def test_a_flat_prior_gives_least_squares():
    text = f"matrix X[n, p]; matrix B[p, q]; matrix V[q, q]; B ~ Flat(); {LIKELIHOODS[0].format('V')}; observe Y"
    assert number(sb.Model(text).given(X=X, Y=Y, V=V), "E(B)") == pytest.approx(np.linalg.lstsq(X, Y)[0])
    with pytest.raises(sb.ImproperPosteriorError):
        number(sb.Model(text).given(X=X[:2], Y=Y[:2], V=V), "E(B)")


def test_the_mean_of_a_sample_of_matrices():
    model = sb.Model(f"{KNOWN}; Z[k] ~ MatrixNormal(B, rows=U, columns=V) for k in 1..m; observe Z")
    sample = np.stack([Y[:3], Y[3:]])
    fit = model.given(M=M, U=U, V=V, Z=sample)
    assert number(fit, "E(B)") == pytest.approx((M + sample.sum(axis=0)) / 3)
    both = stats.multivariate_normal(np.tile(M.T.ravel(), 2), np.kron(np.eye(2) + 1, PRIOR))
    assert number(fit, "log_evidence()") == pytest.approx(both.logpdf(sample.swapaxes(1, 2).ravel()))


def test_the_matrix_t_of_one_column_is_students():
    law, student = sb.MatrixT(5, M[:, :1], rows=U, columns=[[2]]), stats.multivariate_t(M[:, 0], 2 * U / 5, 5)
    assert float(sb.evaluate(law.logpdf(M[:, 1:]))) == pytest.approx(student.logpdf(M[:, 1]))
    assert float(sb.evaluate(law.entropy())) == pytest.approx(student.entropy())


@pytest.mark.parametrize(
    ("text", "subject"), [(f"{KNOWN}; {LIKELIHOODS[0].format('V')}; observe Y", "B"), (AUTOREGRESSION, "S")]
)
def test_steps_verify(text, subject):
    assert sb.Model(text).derive(subject).verify()
