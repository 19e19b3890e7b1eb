"""Models with vectors and matrices, against explicit linear algebra and SciPy."""

import numpy as np
import pytest
import sympy
from scipy import integrate, special, stats

import symbayes as sb

RNG = np.random.default_rng(7)
N, P = 7, 3
inv = np.linalg.inv


def definite(size):
    root = RNG.integers(-4, 5, size=(size, size))
    return (root @ root.T + size * np.eye(size)) / 8


X, Y, M, XNEW, W = (
    RNG.normal(size=(N, P)),
    RNG.normal(size=N),
    RNG.normal(size=P),
    RNG.normal(size=P),
    RNG.uniform(1, 2, N),
)
V, S, DATA = definite(P), definite(P), RNG.normal(size=(N, P))
VALUES = {"X": X, "y": Y, "m": M, "V": V, "S": S, "xnew": XNEW, "w": W, "x": DATA, "s": 0.75, "a": 3, "b": 2, "g": 5}
HEAD = "matrix X[n, p]; vector m[p]; matrix V[p, p]; matrix S[p, p]; vector xnew[p]; vector w[n]\n"


def asker(text, **changes):
    model, values = sb.Model(text), VALUES | changes
    values = {
        name: value
        for name, value in values.items()
        if name in model.symbols and name not in model.inference.joint.base.unknowns
    }

    def ask(query):
        return np.array(sb.evaluate(model.query(query), values, digits=12, atol=1e-20), dtype=float)

    ask.model = model
    return ask


def conditioned(mean, cov, design, noise, data):
    """Kalman's update, written out: the mean, the covariance and the log evidence."""
    spread = design @ cov @ design.T + noise
    gain = cov @ design.T @ inv(spread)
    evidence = stats.multivariate_normal(design @ mean, spread).logpdf(data)
    return mean + gain @ (data - design @ mean), cov - gain @ design @ cov, evidence


LIKELIHOODS = {
    "y ~ MvNormal(X @ beta, cov=s^2 * I(n))": (X, 0.75**2 * np.eye(N)),
    "y ~ MvNormal(X @ beta, cov=diag(w))": (X, np.diag(W)),
    "y ~ MvNormal(X @ beta, prec=s * diag(w))": (X, np.diag(1 / W) / 0.75),
    "y ~ MvNormal(X @ beta, cov=X @ S @ X.T + s * I(n))": (X, X @ S @ X.T + 0.75 * np.eye(N)),
    "y[i] ~ Normal(X[i] @ beta, sd=s) for i in 1..n": (X, 0.75**2 * np.eye(N)),
    "y[i] ~ Normal(X[i] @ beta, var=w[i]) for i in 1..n": (X, np.diag(W)),
    "y[i] ~ Normal(sum(X[i, j] * beta[j] for j in 1..p), sd=s) for i in 1..n": (X, 0.75**2 * np.eye(N)),
    "y[i] ~ Normal(beta[1] + beta[2] * w[i], sd=s) for i in 1..n": (
        np.c_[np.ones(N), W, np.zeros(N)],
        0.75**2 * np.eye(N),
    ),
    "y[i] ~ Normal(xnew.T @ beta, sd=s) for i in 1..n": (np.tile(XNEW, (N, 1)), 0.75**2 * np.eye(N)),
}


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_regression_however_it_is_written(likelihood):
    ask = asker(f"{HEAD}beta ~ MvNormal(m, cov=V)\n{likelihood}\nobserve y")
    mean, cov, evidence = conditioned(M, V, *LIKELIHOODS[likelihood], Y)
    assert ask.model.posterior("beta").family == "MvNormal"
    assert ask("E(beta)") == pytest.approx(mean)
    assert ask("Var(beta)") == pytest.approx(cov)
    assert ask("log_evidence()") == pytest.approx(evidence)


@pytest.mark.parametrize("likelihood", list(LIKELIHOODS)[::6])
def test_a_plate_of_coefficients_is_a_vector(likelihood):
    ask = asker(f"{HEAD}beta[j] ~ Normal(m[j], var=j * a) for j in 1..p\n{likelihood}\nobserve y")
    mean, cov, evidence = conditioned(M, 3 * np.diag([1, 2, 3]), *LIKELIHOODS[likelihood], Y)
    assert ask("E(beta)") == pytest.approx(mean)
    assert ask("Cov(beta[1], beta[3])") == pytest.approx(cov[0, 2])
    assert ask("log_evidence()") == pytest.approx(evidence)


def test_an_exactly_observed_contrast():
    ask = asker("vector m[p]; matrix V[p, p]\nmu ~ MvNormal(m, cov=V)\nd = mu[1] - mu[2]\nobserve d", d=1)
    mean, cov, evidence = conditioned(M, V, np.array([[1, -1, 0]]), 0, [1])
    assert ask("E(mu)") == pytest.approx(mean)
    assert ask("Var(mu)") == pytest.approx(cov)
    assert ask("log_evidence()") == pytest.approx(evidence)


def test_the_gibbs_steps_of_the_lasso():
    model = sb.Model(
        f"{HEAD}u[j] ~ Exponential(rate=a) for j in 1..p; beta ~ MvNormal(zeros(p), cov=s * diag(u))\n"
        "y ~ MvNormal(X @ beta, cov=s * I(n)); observe y"
    )
    at = VALUES | {"u": W[:P], "beta": M, "j": 2}
    expected = np.linalg.solve(X.T @ X + np.diag(1 / W[:P]), X.T @ Y)
    assert np.array(sb.evaluate(model.conditional("beta").mean(), at), dtype=float) == pytest.approx(expected)
    # The reciprocal of each scale is inverse Gaussian, of mean √(2as)/|β| and shape 2a.
    mean = abs(M[1]) / np.sqrt(6 * 0.75) + 1 / 6
    assert float(sb.evaluate(model.conditional("u").mean(), at)) == pytest.approx(mean)


def test_a_law_with_only_some_values_put_in():
    model = sb.Model(f"{HEAD}beta ~ MvNormal(m, cov=V); y ~ MvNormal(X @ beta, cov=I(n)); observe y")
    mean, cov, _ = conditioned(M, V, X, np.eye(N), Y)
    law = model.given(X=X).posterior("beta")
    assert float(sb.evaluate(law.element(2).mean(), VALUES)) == pytest.approx(mean[1])
    assert float(sb.evaluate(law.pdf(M), VALUES)) == pytest.approx(stats.multivariate_normal.pdf(M, mean, cov))
    assert np.array(law.mean().evalf(12, subs=VALUES), dtype=float).ravel() == pytest.approx(mean)


def test_a_hidden_label():
    ask = asker("t ~ Dirichlet([1, 3]); z ~ Categorical(t); u ~ Normal(z, sd=1); observe u", u=1)
    chances = np.array([1, 3]) * stats.norm.pdf(1, [1, 2])
    assert ask("E(t)") == pytest.approx((np.array([1, 3]) + chances / chances.sum()) / 5)


def test_functions_of_a_normal_vector():
    ask = asker(f"{HEAD}beta ~ MvNormal(m, cov=V)\ny ~ MvNormal(X @ beta, cov=I(n))\nobserve y")
    mean, cov, _ = conditioned(M, V, X, np.eye(N), Y)
    for query, expected in {
        "E(X @ beta - y)": X @ mean - Y,
        "X @ E(beta)": X @ mean,
        "Cov(X @ beta, beta)": X @ cov,
        "Cov(beta, beta[2])": cov[:, 1],
        "SD(beta)": np.sqrt(np.diag(cov)),
        "E((beta - m) @ (beta - m).T)": cov + np.outer(mean - M, mean - M),
        "E(beta.T @ S @ beta)": np.trace(S @ cov) + mean @ S @ mean,
        "Var(beta.T @ S @ beta)": 2 * np.trace(S @ cov @ S @ cov) + 4 * mean @ S @ cov @ S @ mean,
        "E(beta[1]^3)": stats.norm(mean[0], cov[0, 0] ** 0.5).moment(3),
        "E(exp(xnew.T @ beta))": np.exp(XNEW @ mean + XNEW @ cov @ XNEW / 2),
        "E(abs(beta[2]))": stats.foldnorm(abs(mean[1]) / cov[1, 1] ** 0.5, scale=cov[1, 1] ** 0.5).mean(),
        "Var(sum(beta[j] for j in 1..p))": cov.sum(),
        "quantile(xnew.T @ beta, 0.9)": stats.norm(XNEW @ mean, (XNEW @ cov @ XNEW) ** 0.5).ppf(0.9),
        "P(beta[1] < 0 and beta[2] < 0)": integrate.dblquad(
            lambda s, t: stats.multivariate_normal.pdf([s, t], mean[:2], cov[:2, :2]), -5, 0, -5, 0, epsabs=1e-7
        )[0],
        "entropy(beta)": stats.multivariate_normal(mean, cov).entropy(),
        "mode(beta)": mean,
    }.items():
        assert ask(query) == pytest.approx(expected), query


def test_the_marginal_of_the_data():
    model = sb.Model(
        f"{HEAD}v ~ InverseGamma(a, b)\nbeta ~ MvNormal(m, cov=v * V)\ny ~ MvNormal(X @ beta, cov=v * I(n))\nobserve y"
    )
    expected = stats.multivariate_t(X @ M, 2 / 3 * (np.eye(N) + X @ V @ X.T), 6).pdf(Y)
    assert model.marginal("y").family == "MvStudentT"
    assert float(sb.evaluate(model.marginal("y").pdf(Y), VALUES)) == pytest.approx(expected)
    assert float(sb.evaluate(model.query("evidence()"), VALUES)) == pytest.approx(expected)


FLAT = f"{HEAD}vector beta[p]\nv ~ Density(1/v, lower=0)\nbeta ~ Flat()\ny ~ MvNormal(X @ beta, cov=v * I(n))\n"
HAT = np.linalg.lstsq(X, Y)[0]
SSE = np.sum((Y - X @ HAT) ** 2)


def test_the_flat_prior_gives_least_squares():
    ask = asker(FLAT + "ynew ~ Normal(xnew.T @ beta, var=v)\nobserve y")
    spread = SSE / (N - P) * (1 + XNEW @ inv(X.T @ X) @ XNEW)
    assert ask("E(beta)") == pytest.approx(HAT)
    assert ask("Var(ynew)") == pytest.approx(spread * (N - P) / (N - P - 2))
    assert ask("interval(ynew, 0.9)") == pytest.approx(stats.t(N - P, XNEW @ HAT, spread**0.5).interval(0.9))
    region = sb.evaluate(ask.model.query("hpd(beta, 0.9)"), VALUES)
    assert float(region[2]) == pytest.approx(P * stats.f(P, N - P).ppf(0.9))


@pytest.mark.parametrize(
    ("query", "changes", "error", "complaint"),
    [
        ("E(beta)", {"X": np.c_[X[:, :2], X[:, 0]]}, sb.ImproperPosteriorError, "X has full column rank"),
        ("E(v)", {"X": X[:3], "y": Y[:3], "w": W[:3]}, sb.ImproperPosteriorError, "improper"),
        ("E(beta)", {"X": X[:4], "y": Y[:4], "w": W[:4]}, sb.DomainError, "df > 1"),
        ("E(beta[1])", {"X": X[:4], "y": Y[:4], "w": W[:4]}, sb.DomainError, "df > 1|undefined"),
        ("E(beta * v)", {"X": X[:4], "y": Y[:4], "w": W[:4]}, sb.DomainError, "undefined"),
        ("E(beta)", {"y": Y[:5]}, sb.DomainError, r"\b[Xy] must"),
    ],
)
def test_flat_regressions_that_fail(query, changes, error, complaint):
    with pytest.raises(error, match=complaint):
        asker(FLAT + "observe y", **changes)(query)


def test_a_covariance_that_is_not_definite_is_named():
    model = sb.Model("vector m[p]; matrix V[p, p]; mu ~ MvNormal(m, cov=V); z ~ MvNormal(mu, cov=I(p)); observe z")
    values = {"m": M, "V": -V, "z": M}
    for route in (
        lambda: sb.evaluate(model.query("E(mu)"), values),
        lambda: sb.evaluate(model.given(values).query("E(mu)")),
    ):
        with pytest.raises(sb.DomainError, match=r"\bV\b"):
            route()


def test_the_g_prior_shrinks_least_squares():
    ask = asker(
        f"{HEAD}v ~ Density(1/v, lower=0)\nbeta ~ MvNormal(zeros(p), cov=g * v * inv(X.T @ X))\n"
        "y ~ MvNormal(X @ beta, cov=v * I(n))\nobserve y"
    )
    misfit = Y @ Y - 5 / 6 * Y @ X @ HAT
    assert ask("E(beta)") == pytest.approx(5 / 6 * HAT)
    assert ask("Var(beta)") == pytest.approx(5 / 6 * misfit / (N - 2) * inv(X.T @ X))
    assert ask("evidence()") == pytest.approx(special.gamma(N / 2) * (np.pi * misfit) ** (-N / 2) * 6 ** (-P / 2))
    assert not sb.formula(ask.model.query("evidence()")).atoms(sb.special.Det)


def test_a_scalar_intercept():
    ask = asker(
        f"{HEAD}c ~ Normal(0, var=4)\nbeta ~ MvNormal(m, cov=V)\n"
        "y[i] ~ Normal(c + X[i] @ beta, sd=s) for i in 1..n\nobserve y"
    )
    prior = np.block([[4, np.zeros(P)], [np.zeros((P, 1)), V]])
    mean, cov, evidence = conditioned(np.r_[0, M], prior, np.c_[np.ones(N), X], 0.75**2 * np.eye(N), Y)
    assert [ask.model.posterior(name).family for name in ("c", "beta")] == ["Normal", "MvNormal"]
    assert np.r_[ask("E(c)"), ask("E(beta)")] == pytest.approx(mean)
    assert ask("Var(beta)") == pytest.approx(cov[1:, 1:])
    assert ask("Cov(c, beta[2])") == pytest.approx(cov[0, 2])
    assert ask("P(c > beta[1])") == pytest.approx(
        stats.norm.cdf((mean[0] - mean[1]) / (cov[0, 0] + cov[1, 1] - 2 * cov[0, 1]) ** 0.5)
    )
    assert ask("log_evidence()") == pytest.approx(evidence)


def test_an_unknown_variance_that_is_not_conjugate():
    ask = asker(
        f"{HEAD}v ~ InverseGamma(a, b)\nbeta ~ MvNormal(m, cov=V)\ny ~ MvNormal(X @ beta, cov=v * I(n))\nobserve y"
    )

    def weighted(v):
        mean, _, evidence = conditioned(M, V, X, v * np.eye(N), Y)
        return stats.invgamma.pdf(v, 3, scale=2) * np.exp(evidence) * np.r_[1, mean]

    moments = integrate.quad_vec(weighted, 0.01, 300, epsabs=0, epsrel=1e-9)[0]
    moments /= moments[0]
    assert ask("E(beta)") == pytest.approx(moments[1:])
    assert [ask.model.conditional(name).family for name in ("beta", "v")] == ["MvNormal", "InverseGamma"]


def test_filter_smoother_and_forecast():
    steps, A, H = 4, RNG.normal(size=(P, P)) / 2, RNG.normal(size=(2, P))
    R, seen = definite(2), RNG.normal(size=(steps, 2))
    lines = [
        "vector m[p]; matrix V[p, p]; matrix S[p, p]; matrix A[p, p]; matrix H[q, p]; matrix R[q, q]",
        "s1 ~ MvNormal(m, cov=V)",
    ]
    for t in range(1, steps + 1):
        lines += [f"y{t} ~ MvNormal(H @ s{t}, cov=R); observe y{t}", f"s{t + 1} ~ MvNormal(A @ s{t}, cov=S)"]
    ask = asker("\n".join(lines), A=A, H=H, R=R, **{f"y{t + 1}": seen[t] for t in range(steps)})
    lift = np.block(
        [[np.linalg.matrix_power(A, max(t - u, 0)) * (t >= u) for u in range(steps + 1)] for t in range(steps + 1)]
    )
    shocks = np.kron(np.eye(steps + 1), S)
    shocks[:P, :P] = V
    design = np.kron(np.eye(steps, steps + 1), H)
    mean, cov, evidence = conditioned(
        lift[:, :P] @ M, lift @ shocks @ lift.T, design, np.kron(np.eye(steps), R), seen.ravel()
    )
    for t in range(steps + 1):
        block = slice(t * P, (t + 1) * P)
        assert ask(f"E(s{t + 1})") == pytest.approx(mean[block])
        assert ask(f"Var(s{t + 1})") == pytest.approx(cov[block, block])
    assert ask("Cov(s1, s2)") == pytest.approx(cov[:P, P : 2 * P])
    assert ask("E(s2 - s1)") == pytest.approx(mean[P : 2 * P] - mean[:P])
    assert ask("Var(s2 - s1)") == pytest.approx(
        cov[:P, :P] + cov[P : 2 * P, P : 2 * P] - cov[:P, P : 2 * P] - cov[P : 2 * P, :P]
    )
    assert ask("log_evidence()") == pytest.approx(evidence)


def test_a_hierarchy_of_vectors():
    ask = asker(
        "vector m[p]; matrix V[p, p]; matrix S[p, p]\nmu ~ MvNormal(m, cov=V)\n"
        "theta[i] ~ MvNormal(mu, cov=S) for i in 1..n\nx[i] ~ MvNormal(theta[i], cov=I(p)) for i in 1..n\nobserve x"
    )
    prior = np.kron(np.ones((N, N)), V) + np.kron(np.eye(N), S)
    mean, cov, evidence = conditioned(np.tile(M, N), prior, np.eye(N * P), np.eye(N * P), DATA.ravel())
    assert ask("E(theta[2])") == pytest.approx(mean[P : 2 * P])
    assert ask("Var(theta[2])") == pytest.approx(cov[P : 2 * P, P : 2 * P])
    assert ask("Cov(theta[1], theta[2])") == pytest.approx(cov[:P, P : 2 * P])
    assert ask("log_evidence()") == pytest.approx(evidence)
    assert [ask.model.conditional(name).family for name in ("mu", "theta")] == ["MvNormal"] * 2


SCATTER = (DATA - DATA.mean(0)).T @ (DATA - DATA.mean(0))


@pytest.mark.parametrize("side", ["cov", "prec"])
@pytest.mark.parametrize("rows", [0, N])
def test_an_unknown_mean_and_covariance(side, rows):
    prior = "InverseWishart(8, S)" if side == "cov" else "Wishart(8, inv(S))"
    ask = asker(
        f"vector m[p]; matrix S[p, p]\nC ~ {prior}\nmu ~ MvNormal(m, {side}=C {'/' if side == 'cov' else '*'} b)\n"
        f"x[i] ~ MvNormal(mu, {side}=C) for i in 1..n\nz ~ MvNormal(mu, {side}=C)\nobserve x",
        x=DATA[:rows],
    )
    centre, scale, count, df, evidence = M, S, 2, 8, 0
    for row in DATA[:rows]:
        evidence += stats.multivariate_t(centre, scale * (count + 1) / count / (df - P + 1), df - P + 1).logpdf(row)
        scale = scale + count / (count + 1) * np.outer(row - centre, row - centre)
        centre, count, df = (count * centre + row) / (count + 1), count + 1, df + 1
    covariance = "C" if side == "cov" else "inv(C)"
    assert ask("E(mu)") == pytest.approx(centre)
    assert ask(f"E({covariance})") == pytest.approx(scale / (df - P - 1))
    assert ask(f"Var({covariance})") == pytest.approx(stats.invwishart(df, scale).var())
    assert ask(f"Var({covariance}[1, 2])") == pytest.approx(stats.invwishart(df, scale).var()[0, 1])
    assert ask(f"median({covariance}[2, 2])") == pytest.approx(
        stats.invgamma((df - P + 1) / 2, scale=scale[1, 1] / 2).median()
    )
    assert ask("Var(z)") == pytest.approx(scale / (df - P - 1) * (count + 1) / count)
    assert ask("Cov(z, mu)") == pytest.approx(scale / (df - P - 1) / count)
    assert ask("log_evidence()") == pytest.approx(evidence)


def test_the_reference_prior_for_a_mean_and_covariance():
    ask = asker(
        "vector mu[p]; matrix C[p, p]\nC ~ Density(abs(det(C))^(-(p + 1)/2))\nmu ~ Flat()\n"
        "x[i] ~ MvNormal(mu, cov=C) for i in 1..n\nobserve x"
    )
    assert ask("E(C)") == pytest.approx(SCATTER / (N - P - 2))
    assert ask("pdf(mu, [0, 0, 0])") == pytest.approx(
        stats.multivariate_t(DATA.mean(0), SCATTER / N / (N - P), N - P).pdf([0] * 3)
    )


def test_a_kernel_in_a_vector_is_normalised():
    ask = asker(
        "vector t[p]; vector m[p]; matrix V[p, p]\nt ~ Density(exp(-t.T @ V @ t / 2 + m.T @ t))\n"
        "z ~ MvNormal(t, cov=I(p))\nobserve z",
        z=XNEW,
    )
    mean, _, evidence = conditioned(inv(V) @ M, inv(V), np.eye(P), np.eye(P), XNEW)
    assert ask("E(t)") == pytest.approx(mean)
    assert ask("log_evidence()") == pytest.approx(evidence)


def test_questions_about_shares():
    alpha = np.array([1.5, 2, 0.5, 1]) + np.array([4, 1, 0, 2]) + np.array([1, 0, 2, 0])
    ask = asker(
        "vector al[K]\nt ~ Dirichlet(al)\nc ~ Multinomial(7, t)\nd[i] ~ Categorical(t) for i in 1..3\n"
        "f ~ Multinomial(5, t)\nobserve c, d",
        al=[1.5, 2, 0.5, 1],
        c=[4, 1, 0, 2],
        d=[3, 1, 3],
    )
    whole = alpha.sum()
    for query, expected in {
        "E(t)": alpha / whole,
        "Var(f)": stats.dirichlet_multinomial(alpha, 5).cov(),
        "P(f[1] >= 2)": stats.betabinom(5, alpha[0], whole - alpha[0]).sf(1),
        "P(t[1] > 2 * t[2])": stats.beta(alpha[0], alpha[1]).sf(2 / 3),
        "P(t[1] > t[2] + t[3])": stats.beta(alpha[0], alpha[1] + alpha[2]).sf(0.5),
        "median(t[1] + t[4])": stats.beta(alpha[0] + alpha[3], alpha[1] + alpha[2]).median(),
        "median(t[1] / (t[1] + t[2]))": stats.beta(alpha[0], alpha[1]).median(),
        "E(t[1] / t[2])": alpha[0] / (alpha[1] - 1),
        "E(log(t[3]))": special.digamma(alpha[2]) - special.digamma(whole),
        "E(-sum(t[j] * log(t[j]) for j in 1..K))": special.digamma(whole + 1)
        - alpha @ special.digamma(alpha + 1) / whole,
    }.items():
        assert ask(query) == pytest.approx(expected), query


def test_two_polls():
    ask = asker(
        "t ~ Dirichlet([1, 1, 1]); u ~ Dirichlet([1, 2, 1]); c ~ Multinomial(7, t); d ~ Multinomial(6, u);observe c, d",
        c=[4, 1, 2],
        d=[1, 2, 3],
    )
    assert ask("P(t[1] > u[1])") == pytest.approx(stats.beta(5, 5).expect(stats.beta(2, 8).cdf))
    assert ask("Var(t - u)") == pytest.approx(stats.dirichlet([5, 2, 3]).cov() + stats.dirichlet([2, 4, 4]).cov())


def test_answers_read_as_in_a_textbook():
    model = sb.Model(
        f"{HEAD}v ~ InverseGamma(a, b)\nbeta ~ MvNormal(m, cov=v * V)\ny ~ MvNormal(X @ beta, cov=v * I(n))\nobserve y"
    )
    mean = sb.formula(model.query("E(beta)"))
    assert str(mean) == "(V**(-1) + X.T @ X)**(-1) @ (V**(-1) @ m + X.T @ y)"
    assert not mean.atoms(sympy.Sum, sb.special.Element)


def test_fitted_values_have_a_covariance_although_they_have_no_density():
    ask = asker(HEAD + "beta ~ MvNormal(m, cov=V); y ~ MvNormal(X @ beta, cov=I(n)); observe y", xnew=0 * XNEW)
    assert ask("Var(X @ beta)") == pytest.approx(X @ inv(inv(V) + X.T @ X) @ X.T)
    assert ask("Var(xnew @ beta)") == 0


@pytest.mark.parametrize(
    ("text", "values", "event"),
    [
        ("vector c[p]; t ~ MvNormal(zeros(p), cov=I(p))", {"c": [0, 0]}, "c @ t == 0"),
        ("vector a[K]; w ~ Dirichlet(a)", {"a": [1, 2]}, "w[1] + w[2] >= 1"),
        ("z[1] ~ Normal(0, sd=1); z[t] ~ Normal(z[t - 1], sd=1) for t in 2..T", {"T": 1}, "mean(z) >= z[1]"),
    ],
)
def test_an_event_is_not_settled_by_a_density_that_the_values_take_away(text, values, event):
    with pytest.raises(sb.DomainError, match="does not vary"):
        sb.evaluate(sb.Model(text).query(f"P({event})"), values)


def test_shares_are_compared_whether_or_not_they_are_the_only_ones():
    model = sb.Model("vector a[K]; w ~ Dirichlet(a)")
    for a in ([1, 2], [1, 2, 5]):
        assert sb.evaluate(model.query("P(w[1] > w[2])"), {"a": a}) == pytest.approx(stats.beta.sf(0.5, 1, 2))


def test_a_linear_function_that_is_observed_has_its_value():
    ask = asker(HEAD + "t ~ MvNormal(m, cov=V); s = xnew @ t; observe s")
    assert ask("P(xnew @ t == s)") == ask("P(xnew @ t >= s)") == 1


def test_the_covariance_of_two_future_counts_at_any_indices():
    answer = sb.Model("vector a[K]; w ~ Dirichlet(a); f ~ Multinomial(5, w)").query("Cov(f[j], f[k])")
    truth = stats.dirichlet_multinomial([1, 2, 4], 5).cov()
    for k in (1, 3):
        assert sb.evaluate(answer, {"a": [1, 2, 4], "j": 1, "k": k}) == pytest.approx(truth[0, k - 1])


def test_a_g_prior_leaves_the_residual_sum_of_squares_and_a_distance():
    ask = asker(
        HEAD + "v ~ InverseGamma(a, b); beta ~ MvNormal(m, cov=g * v * inv(X.T @ X))\n"
        "y ~ MvNormal(X @ beta, cov=v * I(n)); observe y"
    )
    assert "(1/(2(g + 1)))(m − (XᵀX)⁻¹Xᵀy)ᵀXᵀX(m − (XᵀX)⁻¹Xᵀy)" in sb.text(ask.model.query("E(v)"))
    gap = Y - X @ M
    square = gap @ inv(np.eye(N) + 5 * X @ inv(X.T @ X) @ X.T) @ gap
    assert ask("E(v)") == pytest.approx((2 + square / 2) / (3 + N / 2 - 1))


@pytest.mark.parametrize(("n", "p"), [(1, 2), (2, 1)])
@pytest.mark.parametrize("name", "XyV")
def test_a_law_of_which_some_values_give_a_dimension_of_one(n, p, name):
    values = {"X": X[:n, :p], "y": Y[:n], "V": V[:p, :p], "S": S[:n, :n]}
    text = "matrix X[n, p]; matrix V[p, p]; matrix S[n, n]; b ~ MvNormal(zeros(p), cov=V); y ~ MvNormal(X @ b, cov=S)"
    model = sb.Model(text + "; observe y").given({name: values[name]})
    gain = V[:p, :p] @ X[:n, :p].T @ inv(S[:n, :n] + X[:n, :p] @ V[:p, :p] @ X[:n, :p].T)
    assert sb.evaluate(model.posterior("b").element(1).mean(), values) == pytest.approx((gain @ Y[:n])[0])


def test_a_law_given_an_empty_sample_of_vectors():
    model = sb.Model("vector m[p]; mu ~ MvNormal(m, cov=I(p)); x[i] ~ MvNormal(mu, cov=I(p)) for i in 1..n; observe x")
    assert sb.evaluate(model.given(m=[1, 2], x=[]).posterior("mu").mean()) == [1, 2]


def test_the_moments_of_a_mixture_of_vectors():
    law = sb.Mixture([0.25, 0.75], [sb.MvNormal([4, 0], cov=np.eye(2)), sb.MvStudentT(4, [0, 0], np.eye(2))])
    assert sb.evaluate(law.mean()) == [1, 0]
    assert sb.evaluate(law.variance()) == [[4.75, 0], [0, 1.75]]
    with pytest.raises(sb.UnsupportedError):
        law.sd()


def test_a_square_is_completed_under_a_trace_and_takes_its_size_from_the_values():
    p = sympy.Symbol("p", integer=True, positive=True)
    x, b = (sympy.MatrixSymbol(name, p, 1) for name in "xb")
    done = sb.complete_square(sympy.Trace(x * x.T) + sympy.Trace(b * b.T * x * x.T) - 2 * sympy.Trace(b * x.T), x)
    assert np.array(sb.evaluate(done.centre, {"b": [1, 2]}), dtype=float) == pytest.approx([1 / 6, 2 / 6])


def test_a_plate_of_matrices_that_are_written_out():
    model = sb.Model("A[t] = [[1, d[t]], [0, 1]] for t in 1..T; x ~ MvNormal([1, 2], cov=I(2))").given(d=[3, 5])
    assert sb.evaluate(model.query("E(A[2] @ x)")) == [11, 2]
