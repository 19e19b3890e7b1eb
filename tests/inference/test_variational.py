"""Variational fits against updates written out in NumPy, and the checks that their derivations carry."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import sympy
from scipy import stats
from scipy.special import digamma, gammaln, logsumexp, softmax

import symbayes as sb
from symbayes.errors import VerificationError

X = np.array([[1, -1, 0.5], [1, -0.25, 0.75], [1, 0.25, -1], [1, 1, 0.5], [1, 1.5, 2.5]])
Y = np.array([-0.25, 0.5, 1.5, 1.75, 1.25])
COUNTS, LABELS, SWEEPS = np.array([0, 1, 2, 7, 3, 8]), np.array([1, 1, 1, 2, 2, 2]), 3
NORMAL_GAMMA = """
tau ~ Gamma(a, rate=b)
mu ~ Normal(0, prec=tau)
x[i] ~ Normal(mu, prec=tau) for i in 1..n
observe x
"""
RELEVANCE = """
matrix X[n, p]
alpha[j] ~ Gamma(2, rate=1) for j in 1..p
w[j] ~ Normal(0, prec=alpha[j]) for j in 1..p
observe y
"""
SPELLINGS = [
    "y ~ MvNormal(X @ w, cov=I(n))",
    "y[i] ~ Normal(X[i] @ w, var=1) for i in 1..n",
    "y[i] ~ Normal(sum(X[i, j] * w[j] for j in 1..p), var=1) for i in 1..n",
]
HIDDEN = """
vector p0[K]; vector alpha[K]
A[k] ~ Dirichlet(alpha) for k in 1..K
lam[k] ~ Gamma(2, rate=1) for k in 1..K
z[1] ~ Categorical(p0)
z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T
y[t] ~ Poisson(lam[z[t]]) for t in 1..T
observe y
"""
MIXTURE = """
vector alpha[K]
w ~ Dirichlet(alpha)
tau[k] ~ Gamma(2, rate=1) for k in 1..K
mu[k] ~ Normal(0, prec=tau[k] / 4) for k in 1..K
z[i] ~ Categorical(w) for i in 1..n
x[i] ~ Normal(mu[z[i]], prec=tau[z[i]]) for i in 1..n
observe x
"""


def near(answer, expected):
    return np.allclose(np.array(sb.evaluate(answer, digits=12), dtype=float), expected, rtol=1e-9, atol=0)


def mean_logs(alpha):
    return digamma(alpha) - digamma(alpha.sum(axis=-1, keepdims=True))


def gamma_divergence(a, b, a0, b0):
    return np.sum((a - a0) * digamma(a) - gammaln(a) + gammaln(a0) + a0 * np.log(b / b0) + a * (b0 - b) / b)


def flat_dirichlet_divergence(alpha):
    return -stats.dirichlet(alpha).entropy() - gammaln(len(alpha))


@pytest.mark.parametrize("likelihood", SPELLINGS)
def test_a_named_plate_of_coefficients_has_one_joint_law(likelihood):
    precision = np.ones(3)
    for _ in range(SWEEPS):
        cov = np.linalg.inv(np.diag(precision) + X.T @ X)
        mean = cov @ X.T @ Y
        precision = 2.5 / (1 + (mean**2 + np.diag(cov)) / 2)
    fit = sb.Model(RELEVANCE + likelihood).given(X=X, y=Y).variational("w").fit({"alpha": [1, 1, 1]}, steps=SWEEPS)
    assert near(fit.query("E(w)"), mean)
    assert near(fit.query("Cov(w[1], w[3])"), cov[0, 2])
    assert near(fit.query("E(alpha)"), precision)


@pytest.mark.parametrize("likelihood", SPELLINGS)
def test_the_members_of_a_plate_that_is_not_named_are_updated_in_turn(likelihood):
    mean, var = np.array([0.0, 1, 1]), np.zeros(3)
    for _ in range(SWEEPS):
        var = 1 / (2.5 / (1 + (mean**2 + var) / 2) + (X**2).sum(axis=0))
        for j in range(3):
            mean[j] = var[j] * X[:, j] @ (Y - X @ mean + X[:, j] * mean[j])
    fit = sb.Model(RELEVANCE + likelihood).given(X=X, y=Y).variational().fit({"w": [0, 1, 1]}, steps=SWEEPS)
    assert near(fit.query("E(w)"), mean)
    assert near(fit.query("Var(w[1] + w[3])"), var[0] + var[2])


def test_a_poisson_mixture_and_its_bound():
    r = np.eye(2)[LABELS - 1]
    for _ in range(SWEEPS):
        alpha, shape, rate = 1 + r.sum(axis=0), 2 + COUNTS @ r, 1 + r.sum(axis=0)
        logs = mean_logs(alpha) + np.outer(COUNTS, digamma(shape) - np.log(rate)) - shape / rate
        r = softmax(logs, axis=1)
    elbo = logsumexp(logs, axis=1).sum() - gammaln(COUNTS + 1).sum()
    elbo -= gamma_divergence(shape, rate, 2, 1) + flat_dirichlet_divergence(alpha)
    model = sb.Model("""
        w ~ Dirichlet([1, 1])
        lam[k] ~ Gamma(2, rate=1) for k in 1..2
        z[i] ~ Categorical(w) for i in 1..n
        x[i] ~ Poisson(lam[z[i]]) for i in 1..n
        observe x
    """)
    fit = model.given(x=COUNTS).variational().fit({"z": LABELS}, steps=SWEEPS)
    assert near(fit.query("E(lam)"), shape / rate)
    assert near(fit.query("P(z[5] == 1)"), r[4, 0])
    assert near(fit.elbo, elbo)


def test_a_chain_of_labels_against_a_list_of_all_its_paths():
    paths = np.eye(2)[list(product((0, 1), repeat=6))]
    steps = np.einsum("ptj,ptk->pjk", paths[:, :-1], paths[:, 1:])
    q = 1.0 * (paths == np.eye(2)[LABELS - 1]).all(axis=(1, 2))
    for _ in range(SWEEPS):
        r = np.einsum("p,ptk->tk", q, paths)
        alpha, shape, rate = 1 + np.einsum("p,pjk->jk", q, steps), 2 + COUNTS @ r, 1 + r.sum(axis=0)
        emitted = np.outer(COUNTS, digamma(shape) - np.log(rate)) - shape / rate - gammaln(COUNTS + 1)[:, None]
        logs = paths[:, 0] @ np.log([0.25, 0.75]) + (steps * mean_logs(alpha)).sum(axis=(1, 2))
        q = softmax(logs := logs + (paths * emitted).sum(axis=(1, 2)))
    elbo = logsumexp(logs) - gamma_divergence(shape, rate, 2, 1) - sum(map(flat_dirichlet_divergence, alpha))
    fit = sb.Model(HIDDEN).given(p0=[0.25, 0.75], alpha=[1, 1], y=COUNTS).variational("z").fit({"z": LABELS}, SWEEPS)
    assert near(fit.query("P(z[2] == 1 and z[5] == 2)"), q @ (paths[:, 1, 0] * paths[:, 4, 1]))
    assert near(fit.elbo, elbo)


def test_factor_analysis():
    y = np.array([[3.0, 1, 2], [-2, 1, -3], [1, -2, 2], [-4, -1, -3]])
    w, w_cov = np.array([[1.0, 0], [0, 1], [1, 1]]), np.zeros((2, 2))
    for _ in range(SWEEPS):
        z_cov = np.linalg.inv(np.eye(2) + 2 * (w.T @ w + 3 * w_cov))
        z = 2 * y @ w @ z_cov
        w_cov = np.linalg.inv(np.eye(2) + 2 * (z.T @ z + 4 * z_cov))
        w = 2 * y.T @ z @ w_cov
    model = sb.Model("""
        W[j] ~ MvNormal(zeros(q), cov=I(q)) for j in 1..D
        z[i] ~ MvNormal(zeros(q), cov=I(q)) for i in 1..n
        y[i, j] ~ Normal(W[j] @ z[i], prec=2) for i in 1..n, j in 1..D
        observe y
    """)
    fit = model.given(q=2, y=y).variational().fit({"W": [[1, 0], [0, 1], [1, 1]]}, steps=SWEEPS)
    assert near(fit.query("E(W[3])"), w[2])
    assert near(fit.query("Var(z[2])"), z_cov)


def test_a_block_model_whose_nodes_have_links_to_themselves():
    y = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 1, 1], [0, 1, 1, 0]])
    r, apart = np.eye(2)[[0, 0, 1, 1]], 1 - np.eye(4)
    for _ in range(SWEEPS):
        counts = [1 + r.T @ (side * apart) @ r + np.diag(np.diag(side) @ r) for side in (y, 1 - y)]
        logs = [digamma(count) - digamma(sum(counts)) for count in counts]
        for i in range(4):
            pairs = zip((y, 1 - y), logs, strict=True)
            parts = (b @ ((s * apart)[i] @ r) + (s * apart)[:, i] @ r @ b + s[i, i] * np.diag(b) for s, b in pairs)
            r[i] = softmax(sum(parts))
    model = sb.Model("""
        B[k, l] ~ Beta(1, 1) for k in 1..2, l in 1..2
        z[i] ~ Categorical([1/2, 1/2]) for i in 1..n
        y[i, j] ~ Bernoulli(B[z[i], z[j]]) for i in 1..n, j in 1..n
        observe y
    """)
    fit = model.given(y=y).variational().fit({"z": [1, 1, 2, 2]}, steps=SWEEPS)
    assert near(fit.query("P(z[2] == 1)"), r[1, 0])
    assert near(fit.query("E(B[1, 2])"), (counts[0] / sum(counts))[0, 1])
    assert sb.evaluate(model.given(y=y).variational().fit({"z": [1, 1, 2, 2]}).elbo - fit.elbo, digits=5) > 0


def test_a_structured_factor_can_start_at_a_point():
    x, u = np.array([[-1.5, 0.25], [-1, -0.75], [2, 1.25]]), np.array([6 / 6.3125, 6 / 5.5625, 6 / 9.5625])
    model = sb.Model("""
        L ~ Wishart(3, I(2))
        mu ~ MvNormal(zeros(2), prec=L)
        u[i] ~ Gamma(2, rate=2) for i in 1..n
        x[i] ~ MvNormal(mu, prec=u[i] * L) for i in 1..n
        observe x
    """)
    fit = model.given(x=x).variational("mu, L").fit({"mu": [0, 0], "L": np.eye(2)}, steps=1)
    assert near(fit.query("E(mu)"), u @ x / (1 + u.sum()))


def test_censored_times():
    mean = 1.0
    for _ in range(SWEEPS):
        late, mean = 2.5 + 1 / mean, 5 / (1 + 2 + 2.5 + 1 / mean)
    model = sb.Model("""
        lam ~ Gamma(2, rate=1)
        t[i] ~ Exponential(rate=lam) for i in 1..n
        y[i] = min(t[i], c[i]) for i in 1..n
        observe y
    """)
    fit = model.given(c=[3, 2.5, 4], y=[1.25, 2.5, 0.75]).variational().fit({"lam": 1}, steps=SWEEPS)
    assert near(fit.query("E(lam)"), mean)
    assert near(fit.query("E(t)"), [1.25, late, 0.75])


def test_one_factor_for_everything_is_the_posterior_and_its_bound_the_evidence():
    model = sb.Model(NORMAL_GAMMA).given(a=2, b=1, x=Y)
    fit = model.variational("mu, tau").fit()
    assert near(fit.elbo, float(sb.evaluate(model.query("log_evidence()"))))
    assert fit.posterior("mu").family == "StudentT"
    assert near(fit.query("Var(mu)"), float(sb.evaluate(model.query("Var(mu)"))))


def test_a_matrix_of_coefficients():
    y = np.column_stack([Y, Y**2])
    model = sb.Model("""
        matrix X[n, p]
        S ~ InverseWishart(4, I(2))
        B ~ MatrixNormal(zeros(p, 2), rows=I(p), columns=S)
        Y ~ MatrixNormal(X @ B, rows=I(n), columns=S)
        observe Y
    """)
    mean = np.linalg.solve(np.eye(3) + X.T @ X, X.T @ y)
    scale = 4 * np.eye(2) + mean.T @ mean + (y - X @ mean).T @ (y - X @ mean)
    fit = model.given(X=X, Y=y).variational().fit({"S": np.eye(2)}, steps=1)
    assert near(fit.query("E(B)"), mean)
    assert near(fit.query("E(S)"), scale / (4 + 3 + 5 - 3))


def test_a_probability_of_zero_drops_its_component():
    text = "vector w[K]; m[k] ~ Normal(0, var=1) for k in 1..K; z ~ Categorical(w); x ~ Normal(m[z], var=1); observe x"
    fit = sb.Model(text).given(w=[1, 0], x=2).variational().fit({"z": 1}, steps=1)
    assert near(fit.elbo, stats.norm(0, 2**0.5).logpdf(2))


def test_a_component_that_starts_empty_keeps_its_prior():
    fit = sb.Model(MIXTURE).given(alpha=[1, 1], x=Y).variational("mu, tau").fit({"z": [1] * 5}, steps=1)
    assert near(fit.query("E(tau[2])"), 2)


def test_factors_are_in_the_expectations_of_the_others():
    law = sb.Model(NORMAL_GAMMA).variational().factors["tau"]
    values = {"a": 2, "b": 1, "x": Y, "E_mu": 0.5, "Var_mu": 0.25}
    assert near(sb.subs(law.mean(), values), 5 / (1 + (0.25 + ((Y - 0.5) ** 2).sum() + 6 * 0.25) / 2))


def test_an_improper_factor_is_refused():
    model = sb.Model("mu ~ Flat(); v ~ Flat(lower=0); x[i] ~ Normal(mu, var=v) for i in 1..n; observe x")
    with pytest.raises(sb.ImproperPosteriorError, match=r"q\(v\) is improper"):
        sb.evaluate(model.given(x=[1]).variational().fit({"v": 1}, steps=1).query("E(mu)"))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a ~ Exponential(rate=1); y ~ Gamma(a, rate=1)", r"q\(a\) has no conjugate update.*loggamma\(a\)"),
        ("a ~ Exponential(rate=1); b ~ Exponential(rate=1); y ~ Normal(0, var=a + b)", r"q\(a\).*a \+ b"),
        ("a ~ Exponential(rate=1); b ~ Uniform(0, a); y ~ Normal(b, var=1)", r"q\(a\).*b < a"),
        ("a ~ Normal(0, var=1); b ~ Normal(0, var=1); y = a + b", r"q\(a\).*fix it exactly"),
    ],
)
def test_a_factor_with_no_conjugate_update_is_named_with_the_reason(text, reason):
    with pytest.raises(sb.UnsupportedError, match=reason):
        sb.Model(f"{text}; observe y").variational()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.variational("tua"), sb.ModelError, "tau"),
        (lambda m: m.variational("x"), sb.ModelError, "not one of the model's unknowns"),
        (lambda m: m.variational("mu", "mu, tau"), sb.ModelError, "named twice"),
        (lambda m: m.variational(["mu", "tau"]), sb.ModelError, "one string"),
        (lambda m: m.variational().fit({"z": [1] * 5}), sb.ModelError, "needs values for mu"),
        (lambda m: m.variational("mu, tau").fit({"z": [1, 2]}), sb.DomainError, "z has 2|needs"),
        (lambda m: m.variational("mu, tau").fit({"z": [1, 2, 3, 1, 1]}), sb.DomainError, "z"),
        (lambda m: m.variational().fit({"z": [1] * 5, "tau": [1, -1]}), sb.DomainError, "tau"),
        (lambda m: m.variational("mu, tau").fit({"z": [1] * 5}, steps=0), sb.SymbayesError, "steps"),
        (lambda m: m.variational("mu, tau").fit({"z": [1] * 5}).query("log_evidence()"), sb.ModelError, "elbo"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(sb.Model(MIXTURE).given(alpha=[1, 1], x=Y))


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        (MIXTURE, ["mu, tau"]),
        (HIDDEN, ["z"]),
        (RELEVANCE + SPELLINGS[0], []),
        (
            "m ~ Normal(0, var=4); z[i] ~ Normal(m, var=1) for i in 1..n; y[i] = max(z[i], 0) for i in 1..n; observe y",
            [],
        ),
        ("w ~ Beta(1, 1); z[i] ~ Bernoulli(w) for i in 1..n; y[i] ~ Poisson(2 * z[i]) for i in 1..n; observe y", []),
    ],
    ids=["mixture", "chain", "members in turn", "censored", "switch"],
)
def test_derivations_verify(text, groups):
    derivation = sb.Model(text).variational(*groups).derive()
    assert "the ELBO is stationary there" in repr(derivation.verify())
    assert derivation[-1].algorithm


def test_the_page_has_the_customary_names():
    page = sb.Model(MIXTURE).variational("mu, tau").derive().latex()
    assert all(name in page for name in ("r_{i k}", "N_{k}", r"\bar{x}_{k}", "S_{k}"))


def test_every_corrupted_formula_fails():
    derivation = sb.Model(NORMAL_GAMMA).variational().derive()
    tried = 0
    for place, step in list(enumerate(derivation))[1:]:
        for number, equation in enumerate(step.equations):
            if isinstance(side := equation.run[-1][1], sympy.Expr):
                wrong = replace(equation, run=(("=", sympy.Rational(5, 4) * side),))
                equations = (*step.equations[:number], wrong, *step.equations[number + 1 :])
                steps = [*derivation.steps[1:place], replace(step, equations=equations)]
                with pytest.raises(VerificationError, match=rf"step {place} "):
                    sb.Derivation("", steps).verify()
                tried += 1
    assert tried >= 14


@pytest.mark.parametrize("name", ["tau", "mu", "z", "w"])
def test_a_corrupted_update_does_not_make_the_bound_stationary(name):
    vb = sb.Model(MIXTURE).variational("mu, tau")
    updates = vb.scheme.parameters.updates[vb.model.symbols[name]]
    index = sympy.Add(*(plate.variable for plate in updates[0].plates))
    updates[0] = updates[0]._replace(value=(1 + (1 + index) / 100) * updates[0].value)
    steps = [replace(step, check=step.check if "family" in step.title else lambda *_: ()) for step in vb.derive()]
    with pytest.raises(VerificationError, match="does not make the ELBO stationary"):
        sb.Derivation("", steps).verify()
