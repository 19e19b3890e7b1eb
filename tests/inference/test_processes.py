"""Kernel matrices, blocks, slices and Kronecker products, against dense NumPy and quadrature."""

import numpy as np
import pytest
import sympy
from scipy import integrate, stats

import symbayes as sb

X, Y = np.array([0.2, 0.9, 1.7, 2.4, 1.3]), np.array([0.3, 1.1, 0.9, -0.6])
D = abs(np.subtract.outer(X, X))
GAP = "abs(x[i] - x[j])"
KERNELS = {
    "exp(-(x[i] - x[j])^2 / (2 * l^2))": lambda s: np.exp(-(D**2) / (2 * s**2)),
    "exp(-((x[i] - x[j]) / l)^2)": lambda s: np.exp(-((D / s) ** 2)),
    f"exp(-{GAP} / l)": lambda s: np.exp(-D / s),
    f"exp(-({GAP} / l)^1.5)": lambda s: np.exp(-((D / s) ** 1.5)),
    f"(1 + sqrt(3) * {GAP} / l) * exp(-sqrt(3) * {GAP} / l)": lambda s: (
        (1 + 3**0.5 * D / s) * np.exp(-(3**0.5) * D / s)
    ),
    f"(1 + sqrt(5) * {GAP} / l + 5 * {GAP}^2 / (3 * l^2)) * exp(-sqrt(5) * {GAP} / l)": lambda s: (
        (1 + 5**0.5 * D / s + 5 * D**2 / (3 * s**2)) * np.exp(-(5**0.5) * D / s)
    ),
    f"exp(-2 * sin(pi * {GAP} / 3)^2 / l^2)": lambda s: np.exp(-2 * np.sin(np.pi * D / 3) ** 2 / s**2),
    "(1 + (x[i] - x[j])^2 / (4 * l^2))^-2": lambda s: (1 + D**2 / (4 * s**2)) ** -2,
    f"exp(-{GAP}^2 / l) * cos(2 * (x[i] - x[j]))": lambda s: np.exp(-(D**2) / s) * np.cos(2 * D),
    "l * min(x[i], x[j])": lambda s: s * np.minimum.outer(X, X),
    "(l + x[i] * x[j])^2 + (1 if i == j else 0)": lambda s: (s + np.outer(X, X)) ** 2 + np.eye(5),
    f"2 + l * exp(-{GAP}) + x[i] * x[j]": lambda s: 2 + s * np.exp(-D) + np.outer(X, X),
    "(1 / (1 + l))^abs(i - j) + x[i] * x[j]": lambda s: (
        (1 + s) ** -abs(np.subtract.outer(*[np.arange(5.0)] * 2)) + np.outer(X, X)
    ),
}
PROCESS = """
    K[i, j] = {} for i in 1..n, j in 1..n
    f ~ MvNormal(zeros(n), cov=K)
    y[i] ~ Normal(f[i], var=v) for i in 1..m
    observe y
"""
SQUARED = PROCESS.format(next(iter(KERNELS)))


def number(model, query, digits=12):
    return np.array(sb.evaluate(model.query(query), digits=digits, atol=1e-14), dtype=float)


def predicted(kernel, y=Y, noise=0.25):
    """The mean and variance of the last value, and the evidence."""
    spread, cross = kernel[: len(y), : len(y)] + noise * np.eye(len(y)), kernel[-1, : len(y)]
    gain = np.linalg.solve(spread, cross)
    return gain @ y, kernel[-1, -1] - gain @ cross, stats.multivariate_normal(cov=spread).logpdf(y)


@pytest.mark.parametrize("kernel", KERNELS)
def test_prediction(kernel):
    model = sb.Model(PROCESS.format(kernel)).given(x=X, y=Y, l=0.75, v=0.25)
    found = [number(model, query) for query in ("E(f[n])", "Var(f[n])", "log_evidence()")]
    assert found == pytest.approx(predicted(KERNELS[kernel](0.75)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_prediction_with_an_unknown_in_the_kernel(kernel):
    def term(scale, is_weighted):
        mean, _, evidence = predicted(KERNELS[kernel](scale))
        return np.exp(evidence) * (mean if is_weighted else 1)

    model = sb.Model(f"l ~ Uniform(0.5, 2){PROCESS.format(kernel)}").given(x=X, y=Y, v=0.25)
    above, below = (integrate.quad(term, 0.5, 2, (flag,))[0] for flag in (True, False))
    assert number(model, "E(f[n])", 8) == pytest.approx(above / below)


@pytest.mark.parametrize(
    "kernel",
    [
        f"exp(-({GAP} / l)^3)",
        f"(1 + 2 * {GAP} / l) * exp(-{GAP} / l)",
        "exp((x[i] - x[j])^2 / l)",
        "exp(-(x[i] + x[j])^2 / l)",
        f"1 - l * exp(-{GAP})",
        "x[i] * exp(-(x[i] - x[j])^2 / l)",
        "exp(-l * (x[i] - x[j])^4)",
    ],
)
def test_a_formula_that_is_no_kernel_is_refused(kernel):
    with pytest.raises(sb.ModelError, match="positive definite"):
        sb.Model(f"l ~ Gamma(2, rate=1){PROCESS.format(kernel)}")


def test_known_values_must_make_the_matrix_definite():
    with pytest.raises(sb.DomainError, match="positive definite"):
        sb.Model(SQUARED).given(x=[1, 2, 1], y=[0, 1], l=1, v=1)
    with pytest.raises(sb.DomainError, match="positive definite"):
        sb.Model(PROCESS.format(f"1 - {GAP}")).given(x=[0, 5, 9], y=[0, 1], v=1)


def test_two_hundred_close_points():
    x = np.append(np.linspace(0, 10, 200), 4.321)
    model = sb.Model(SQUARED).given(x=x, y=np.sin(x[:-1]), l=1, v=0.25)
    expected = predicted(np.exp(-(np.subtract.outer(x, x) ** 2) / 2), np.sin(x[:-1]))[1]
    assert number(model, "Var(f[n])") == pytest.approx(expected)


@pytest.mark.parametrize(
    "distance", ["sum((X[i, k] - X[j, k])^2 / w[k] for k in 1..p)", "(X[i] - X[j]).T @ (X[i] - X[j]) / w[1]"]
)
def test_inputs_of_several_dimensions(distance):
    inputs = np.stack([X, X[::-1] ** 2], axis=1)
    model = sb.Model("matrix X[n, p]; vector w[p]" + PROCESS.format(f"exp(-{distance})"))
    kernel = np.exp(-((inputs[:, None] - inputs) ** 2).sum(axis=2) / 2)
    assert number(model.given(X=inputs, w=[2, 2], y=Y, v=0.25), "E(f[n])") == pytest.approx(predicted(kernel)[0])


def test_an_unknown_amplitude_is_conjugate():
    model = sb.Model(f"""
        s2 ~ InverseGamma(3, 2)
        K[i, j] = s2 * exp(-{GAP}) for i in 1..n, j in 1..n
        y ~ MvNormal(zeros(n), cov=K); observe y
    """)
    assert model.posterior("s2").family == "InverseGamma"
    expected = (2 + Y @ np.linalg.solve(np.exp(-D[:4, :4]), Y) / 2) / 4
    assert number(model.given(x=X[:4], y=Y), "E(s2)") == pytest.approx(expected)


def test_an_unknown_mean():
    model = sb.Model("mu ~ Normal(0, var=3)" + SQUARED.replace("zeros(n)", "mu * ones(n)"))
    expected = predicted(3 + np.exp(-(D**2) / 2))
    assert number(model.given(x=X, y=Y, l=1, v=0.25), "Var(f[n])") == pytest.approx(expected[1])


def test_inputs_that_are_observed_more_than_once():
    model = sb.Model(SQUARED.replace("f[i]", "f[at[i]]")).given(x=X, y=Y, at=[1, 1, 3, 3], l=1, v=0.25)
    places = np.ix_(*[[0, 0, 2, 2, 4]] * 2)
    assert number(model, "Var(f[n])") == pytest.approx(predicted(np.exp(-(D**2) / 2)[places])[1])


def test_random_effects_beside_flat_fixed_ones():
    model = sb.Model("""
        matrix X[n, p]; matrix K[n, n]; vector beta[p]
        beta ~ Flat(); u ~ MvNormal(zeros(n), cov=K)
        y ~ MvNormal(X @ beta + u, cov=v * I(n)); observe y
    """)
    assert "K**(-1)" not in str(sb.formula(model.query("[E(u[1]), Var(u[1])]")))
    design, kernel = np.stack([np.ones(4), X[:4]], axis=1), np.exp(-D[:4, :4])
    weight = np.linalg.inv(kernel + np.eye(4) / 4)
    weight -= weight @ design @ np.linalg.solve(design.T @ weight @ design, design.T @ weight)
    fit = model.given(X=design, K=kernel, v=0.25, y=Y)
    assert number(fit, "E(u)") == pytest.approx(kernel @ weight @ Y)
    assert number(fit, "Var(u)") == pytest.approx(kernel - kernel @ weight @ kernel)


def test_the_kernel_is_never_inverted():
    model = sb.Model("""
        matrix K[n, n]; vector k[n]
        f ~ MvNormal(zeros(n), cov=K)
        g ~ Normal(k.T @ inv(K) @ f, var=c - k.T @ inv(K) @ k)
        y ~ MvNormal(f, cov=v * I(n)); observe y
    """)
    for answer in (model.query("Var(g)"), model.posterior("g").variance()):
        assert str(sb.formula(answer)) == "c - k.T @ (v*I(n) + K)**(-1) @ k"
    inverses = sb.formula(sb.Model(SQUARED).query("Var(f[n])")).atoms(sympy.Inverse)
    assert [each.arg.is_MatAdd for each in inverses] == [True]


def test_an_entry_of_an_inverse_keeps_its_brackets():
    model = sb.Model("matrix K[n, n]; f ~ MvNormal(zeros(n), prec=K)")
    assert r"\left[\mathbf{K}^{-1}\right]_{" in sb.latex(model.query("Var(f[2])")).replace("[", r"\left[").replace(
        "]", r"\right]"
    )


A, B, C = np.array([[2, 0.5], [0.5, 1]]), np.array([[0.5, -0.25, 0], [0.25, 0.5, 0.125]]), np.eye(3) + 0.25
WHOLE = np.block([[A, B], [B.T, C]])
PARTS = {
    "M[2..q, 1..p]": WHOLE[1:3, :2],
    "M[p, p + 1..p + q]": WHOLE[1, 2:],
    "M[2..3, q]": WHOLE[1:3, 2],
    "M[1..p]": WHOLE[:2],
    "[[A, 0], [0, C]]": np.block([[A, 0 * B], [0 * B.T, C]]),
    "[[A, B[1..p, 1]], [B[1..p, 1].T, 7]]": np.block([[A, B[:, :1]], [B[:, :1].T, 7]]),
    "[A[1], C[2]]": np.append(A[0], C[1]),
    "kron(B, A)": np.kron(B, A),
    "inv(kron(A, 2 * C)) @ vec(B.T)": np.linalg.solve(np.kron(A, 2 * C), B.ravel()),
    "det(kron(A, C)) + trace(kron(C, A))": np.linalg.det(np.kron(A, C)) + np.trace(np.kron(C, A)),
    "vec(B).T @ kron(C, A) @ vec(B)": B.T.ravel() @ np.kron(C, A) @ B.T.ravel(),
    "[[i * B[i, j] for j in 2..q] for i in 1..p]": B[:, 1:] * [[1], [2]],
    "[[1, C[i, 1]] for i in 1..q]": np.stack([np.ones(3), C[:, 0]], axis=1),
    "[2 * B[i] for i in 1..p]": 2 * B,
    "ones(p, q) + B": 1 + B,
    "sum(M[1][2..q + 1])": WHOLE[0, 1:4].sum(),
}
BLOCKS = "matrix A[p, p]; matrix B[p, q]; matrix C[q, q]; M = [[A, B], [B.T, C]]"
BUILT = sb.Model(f"{BLOCKS}; u ~ Normal(1, var=1)")


@pytest.mark.parametrize("text", PARTS)
def test_matrices_from_parts(text):
    answer, values = BUILT.query(f"E(u * ({text}))"), {"A": A, "B": B, "C": C, "p": 2, "q": 3}
    assert np.array(sb.evaluate(answer, values, atol=1e-20), dtype=float) == pytest.approx(PARTS[text])
    assert number(BUILT.given(values), f"E(u * ({text}))") == pytest.approx(PARTS[text])
    assert sb.latex(answer)
    for language in ("numpy", "mpmath"):
        exec(sb.code(answer, language, arguments=values), module := {})
        found = module["answer"](*(np.asarray(value).tolist() for value in values.values()))
        assert np.array(getattr(found, "tolist", lambda x=found: x)(), dtype=float).squeeze() == pytest.approx(
            PARTS[text]
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[A, B], [B, C]]", "does not fit"),
        ("[[A, B], [C]]", "same number of blocks"),
        ("A[0..1]", "must lie within"),
        ("A[1..p + 1]", "must lie within"),
        ("A[3..2]", "is empty"),
        ("[A, C][1]", "does not fit|choose among them"),
        ("[[1 for j in 1..i] for i in 1..p]", "one length"),
    ],
)
def test_parts_that_do_not_fit(text, message):
    with pytest.raises(sb.ModelError, match=message):
        BUILT.query(f"E(u * {text})")


def test_a_kronecker_covariance():
    model = sb.Model("""
        matrix A[p, p]; matrix C[q, q]; matrix Y[p, q]
        f ~ MvNormal(zeros(q * p), cov=kron(C, A))
        y ~ MvNormal(f, cov=v * I(p * q)); observe y
    """).given(A=A, C=C, v=0.5, y=B.ravel())
    prior = np.kron(C, A)
    assert number(model, "E(f)") == pytest.approx(prior @ np.linalg.solve(prior + np.eye(6) / 2, B.ravel()))


def test_an_autoregression_on_a_slice_of_its_own_past():
    model = sb.Model("""
        phi ~ MvNormal(zeros(2), cov=I(2))
        y[t] ~ Normal(0, var=1) for t in 1..2
        y[t] ~ Normal(phi.T @ y[t - 2..t - 1], var=1) for t in 3..T; observe y
    """).given(y=X)
    lags = np.stack([X[:-2], X[1:-1]], axis=1)
    assert number(model, "E(phi)") == pytest.approx(np.linalg.solve(np.eye(2) + lags.T @ lags, lags.T @ X[2:]))


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        (SQUARED, "f[n]"),
        (f"l ~ Gamma(3, rate=2){SQUARED}", "l"),
        (
            f"{BLOCKS}; x ~ MvNormal(ones(p + q), cov=M); last = x[p + 1..p + q]; observe last",
            "x[1..p]",
        ),
        ("matrix A[p, p]; matrix C[q, q]; v ~ InverseGamma(3, 1); y ~ MvNormal(0, cov=v * kron(C, A)); observe y", "v"),
    ],
)
def test_steps_verify(text, subject):
    assert sb.Model(text).derive(subject).verify()
