"""Vectors under other likelihoods, switches and mixtures, and the signs of jointly normal quantities."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from sympy import Integral

import symbayes as sb
from tests.gaussians import number

V = np.array([[2, 1, -0.5], [1, 2, 0.25], [-0.5, 0.25, 1]])


def grid(cov, weight, positive=False):
    """Nodes, and their masses under a centred normal law times a weight, by Gauss–Legendre quadrature."""
    x, w = np.polynomial.legendre.leggauss(70)
    x, w = ((x + 1) * 6, w * 6) if positive else (x * 8, w * 8)
    points = np.stack(np.meshgrid(*[x] * len(cov)), -1).reshape(-1, len(cov))
    masses = np.prod(np.meshgrid(*[w] * len(cov)), 0).ravel() * stats.multivariate_normal(cov=cov).pdf(points)
    return points, masses * weight(points)


def test_a_short_vector_under_a_poisson_likelihood():
    X, y = np.array([[1, 0], [1, 0.5]]), np.array([2, 1])
    points, masses = grid(V[:2, :2] / 4, lambda m: stats.poisson.pmf(y, np.exp(m @ X.T)).prod(1))
    model = sb.Model("""
        matrix X[n, p]; matrix V[p, p]; m ~ MvNormal(zeros(p), cov=V)
        y[i] ~ Poisson(exp(X[i] @ m)) for i in 1..n; observe y
    """).given(X=X, y=y, V=V[:2, :2] / 4)
    assert float(sb.evaluate(model.query("E(m[2])"), digits=6)) == approx(
        masses @ points[:, 1] / masses.sum(), rel=1e-5
    )


def test_a_vector_of_any_size_that_is_seen_through_one_function():
    row = np.array([1, -1, 2])
    points, masses = grid([[row @ V @ row / 4]], lambda t: stats.poisson.pmf(2, np.exp(t[:, 0])))
    text = "matrix V[p, p]; vector c[p]; m ~ MvNormal(zeros(p), cov=V); y ~ Poisson(exp(c @ m)); observe y"
    expected = V @ row / (row @ V @ row) * (masses @ points[:, 0] / masses.sum())
    assert number(sb.Model(text).query("E(m)"), {"V": V / 4, "c": row, "y": 2}) == approx(expected, rel=1e-5)


@pytest.mark.parametrize("size", ["3", "p"])
def test_signs_of_three_entries(size):
    points, masses = grid(V, lambda _: 1, positive=True)
    text = f"matrix V[{size}, {size}]; x ~ MvNormal(zeros({size}), cov=V)\n"
    seen = sb.Model(text + "observe x[1] > 0; observe x[2] > 0; observe x[3] > 0")
    mean = masses @ points / masses.sum()
    for answer, expected in (
        (sb.Model(text).query("P(x[1] > 0 and x[2] > 0 and x[3] > 0)"), masses.sum()),
        (seen.query("evidence()"), masses.sum()),
        (seen.query("E(x[2])"), mean[1]),
    ):
        assert not answer.has(Integral)
        assert number(answer, {"V": V}) == approx(expected)


def test_signs_that_are_observed_and_asked_about():
    model = sb.Model(
        "a ~ Normal(0, var=1); b ~ Normal(a, var=1); c ~ Normal(a + b, var=2); observe a > 0; observe b > 0"
    )
    cov = np.array([[1, 1, 2], [1, 2, 3], [2, 3, 7]])
    points, masses = grid(cov[:2, :2], lambda _: 1, positive=True)
    centres, masses = points.sum(1), masses / masses.sum()
    expected = {
        "P(c > 0)": masses @ stats.norm.cdf(centres / np.sqrt(2)),
        "Var(c)": 2 + masses @ centres**2 - (masses @ centres) ** 2,
        "E(a^2 * b)": masses @ (points[:, 0] ** 2 * points[:, 1]),
    }
    for query, value in expected.items():
        assert not model.query(query).has(Integral)
        assert number(model.query(query)) == approx(value), query


def test_the_largest_of_four_members():
    model = sb.Model("mu ~ Normal(m, var=v); x[i] ~ Normal(mu, var=1) for i in 1..n")
    assert sb.formula(model.query("P(x[1] > x[2] and x[1] > x[3] and x[1] > x[4])")) * 4 == 1


def test_comparisons_of_many_normals():
    players = "".join(f"{p} ~ Normal(5, var=2); {p}1 ~ Normal({p}, var=1); {p}2 ~ Normal({p}, var=1)\n" for p in "abc")
    model = sb.Model(players + "observe a1 > b1; observe b2 > c1; observe c2 < a2")
    cov, cross = np.array([[6, -2, 2], [-2, 6, 2], [2, 2, 6]]), np.array([2, 0, 2])
    points, masses = grid(cov / 4, lambda _: 1, positive=True)
    assert number(model.query("evidence()")) == approx(masses.sum())
    assert number(model.query("E(a)")) == approx(5 + cross @ np.linalg.solve(cov, 2 * masses @ points / masses.sum()))


def beta_function(alpha):
    return special.gamma(alpha).prod() / special.gamma(np.sum(alpha))


@pytest.mark.parametrize(
    "prior",
    [
        "h ~ Bernoulli(1/4); w ~ Dirichlet([1, 1, 1] if h == 1 else [5, 4, 3])",
        "w ~ Mixture([1/4, 3/4], [Dirichlet([1, 1, 1]), Dirichlet([5, 4, 3])])",
    ],
)
def test_two_priors_for_shares(prior):
    y, alphas = np.array([1, 1, 4]), np.array([[1, 1, 1], [5, 4, 3]])
    odds = np.array([1, 3]) * [beta_function(alpha + y) / beta_function(alpha) for alpha in alphas]
    expected = odds / odds.sum() @ ((alphas + y) / (alphas + y).sum(1, keepdims=True))
    assert number(sb.Model(prior + "; y ~ Multinomial(6, w); observe y").query("E(w)"), {"y": y}) == approx(expected)


def test_shares_against_a_point_null():
    text = "h ~ Bernoulli(1/2); w ~ Dirichlet([1, 1]); y ~ Multinomial(5, w if h == 1 else [1/4, 3/4]); observe y"
    factor = sb.Model(text).query("bayes_factor(h == 1)")
    assert number(factor, {"y": [1, 4]}) == approx(1 / 6 / stats.binom.pmf(1, 5, 0.25))


@pytest.mark.parametrize(
    "prior",
    [
        "h ~ Bernoulli(1/4); m ~ MvNormal(u if h == 1 else zeros(p), cov=I(p) if h == 1 else 3 * I(p))",
        "m ~ Mixture([1/4, 1/2, 1/4], [MvNormal(u, cov=I(p)), {0}, {0}])".format("MvNormal(zeros(p), cov=3 * I(p))"),
    ],
)
def test_two_priors_for_a_normal_vector(prior):
    y, u = np.array([1, 2]), np.array([1, -1])
    odds = np.array([stats.multivariate_normal(u, 2).pdf(y), 3 * stats.multivariate_normal([0, 0], 4).pdf(y)])
    mean = sb.Model(f"vector u[p]; {prior}; y ~ MvNormal(m, cov=I(p)); observe y").query("E(m)")
    assert number(mean, {"y": y, "u": u}) == approx(odds / odds.sum() @ [(u + y) / 2, 3 * y / 4])


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("b ~ Normal(0, var=1); x ~ MvNormal(zeros(p), cov=I(p))", "E(x * (1 / b))"),
        ("v ~ InverseGamma(1/4, 1); x ~ MvNormal(zeros(2), cov=[[1, 0], [0, v]])", "E(x)"),
        (
            "v ~ InverseGamma(1/4, 1); x ~ MvNormal(zeros(p), cov=I(p)); z ~ MvNormal(zeros(p), cov=I(p))",
            "Cov(v * x, z)",
        ),
    ],
)
def test_a_vector_has_no_moment_where_an_entry_has_none(text, query):
    with pytest.raises(sb.DomainError, match="undefined"):
        number(sb.Model(text).query(query), {"p": 2} if "(p)" in text else {})


def test_a_long_vector_that_each_datum_sees_differently_is_refused():
    text = "matrix X[n, p]; m ~ MvNormal(zeros(p), cov=I(p)); y[i] ~ Poisson(exp(X[i] @ m)) for i in 1..n; observe y"
    with pytest.raises(sb.UnsupportedError, match="no rule integrates"):
        sb.Model(text).query("E(m)")
