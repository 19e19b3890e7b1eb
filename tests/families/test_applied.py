"""Families that the battery cannot cover, and the newer ones inside models, against SciPy's quadrature."""

import numpy as np
import pytest
import sympy
from scipy import integrate, special, stats

import symbayes as sb

s, x = sympy.symbols("s x")


def number(answer, **values):
    return float(sb.evaluate(answer, values, digits=10))


def posterior_mean(density, lower, upper, **options):
    top, bottom = (integrate.quad(lambda t, k=k: t**k * density(t), lower, upper, **options)[0] for k in (1, 0))
    return top / bottom


@pytest.mark.parametrize("shape", [-1.5, -1, -0.25, 0.375, 1.5])
@pytest.mark.parametrize("family", ["GeneralizedExtremeValue", "GeneralizedPareto"])
def test_the_shape_moves_an_end(family, shape):
    theirs = stats.genpareto(shape, 1, 2) if "Pareto" in family else stats.genextreme(-shape, 1, 2)
    for law in (sb.FAMILIES[family](1, 2, s), sb.FAMILIES[family](1, 2, shape)):
        for method in ("pdf", "cdf", "sf"):
            found = [number(getattr(law, method)(x), s=shape, x=at) for at in (-9, 0.5, 1, 2, 40)]
            assert found == pytest.approx(getattr(theirs, method)([-9, 0.5, 1, 2, 40]))
        assert [number(law.quantile(p), s=shape) for p in (0, 0.25, 1)] == pytest.approx(theirs.ppf([0, 0.25, 1]))
        assert number(law.mean(), s=shape) == (pytest.approx(theirs.mean()) if shape < 1 else np.inf)


Y = np.array([0.4, 1.3, 2.9])
LIKELIHOODS = {
    "GeneralizedExtremeValue(1, 1, t - 1)": lambda t: stats.genextreme(1 - t, 1, 1),
    "GeneralizedPareto(0, 2, t - 1)": lambda t: stats.genpareto(t - 1, 0, 2),
    "GeneralizedPareto(0, t + 1, -0.5)": lambda t: stats.genpareto(-0.5, 0, t + 1),
    "NoncentralChiSquared(3, t)": lambda t: stats.ncx2(3, t),
    "NoncentralF(3, 5, t)": lambda t: stats.ncf(3, 5, t),
    "Rice(t, 1)": lambda t: stats.rice(t),
    "SkewNormal(0, 1, t)": stats.skewnorm,
    "ExpModNormal(t, sd=1, rate=2)": lambda t: stats.exponnorm(0.5, t),
    "AsymmetricLaplace(t, 1, p=0.2)": lambda t: stats.laplace_asymmetric(0.5, t, 2.5),
    "JonesFaddyT(2, 3, t)": lambda t: stats.jf_skew_t(2, 3, t),
    "Frechet(2, t)": lambda t: stats.invweibull(2, scale=t),
    "LogLogistic(shape=t, scale=1)": stats.fisk,
    "Triangular(0, t, 4)": lambda t: stats.triang(t / 4, 0, 4),
}


@pytest.mark.parametrize("law", LIKELIHOODS)
def test_as_a_likelihood(law):
    model = sb.Model(f"t ~ Uniform(0, 2); y[i] ~ {law} for i in 1..n; observe y").given(y=Y)
    edges = [0.4, 1.3, 0.45, 1 - 1 / 1.9, 1 - 2 / 2.9]
    expected = posterior_mean(lambda t: LIKELIHOODS[law](t).pdf(Y).prod(), 0, 2, points=edges, epsrel=1e-6, epsabs=0)
    assert number(model.query("E(t)")) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("size", [4, 30])
def test_poisson_binomial(size):
    probs = np.linspace(0, 0.875, size)
    theirs = stats.poisson_binom(probs)
    named = sb.Model("vector p[n]; y ~ PoissonBinomial(p)").given(p=probs).posterior("y")
    for law in (sb.PoissonBinomial(probs), named):
        found = [law.pdf(2), law.cdf(2), law.sf(2), law.mean(), law.variance(), law.moment(3), law.median()]
        expected = [theirs.pmf(2), theirs.cdf(2), theirs.sf(2), *theirs.stats(), theirs.moment(3), theirs.median()]
        assert list(map(number, found)) == pytest.approx(expected)
        assert (number(law.mode()), number(law.quantile(1))) == (theirs.pmf(range(size)).argmax(), size - 1)
    with pytest.raises(sb.DomainError, match="PoissonBinomial's probs"):
        sb.PoissonBinomial([0.5, 1.5])


@pytest.mark.parametrize(("family", "link"), [("OrderedLogistic", special.expit), ("OrderedProbit", special.ndtr)])
def test_ordinal_regression(family, link):
    data = {"y": [1, 2, 3, 2], "x": np.array([-1, 0.5, 2, 0])}

    def likelihood(slope, low, high):
        cuts = np.array([-np.inf, low, high, np.inf])
        return np.prod(
            [link(cuts[y] - slope * at) - link(cuts[y - 1] - slope * at) for y, at in zip(*data.values(), strict=True)],
            axis=0,
        )

    expected = posterior_mean(lambda t: stats.norm.pdf(t) * likelihood(t, 0, 1), -9, 9)
    for start, cuts, values in (("", "[0, 1]", {}), ("vector c[K]; ", "c", {"c": [0, 1]})):
        model = sb.Model(f"{start}b ~ Normal(0, sd=1); y[i] ~ {family}(b * x[i], {cuts}) for i in 1..n; observe y")
        assert number(model.given(data | values).query("E(b)")) == pytest.approx(expected)
    with pytest.raises(sb.DomainError, match="rising order"):
        model.given(data, c=[1, 0]).query("E(b)")

    prior, rest = "c[k] ~ Normal(0, sd=1) for k in 1..2", f"y[i] ~ {family}(x[i], c) for i in 1..n; observe y"
    model = sb.Model(f"{prior}; factor c[1] < c[2]; {rest}").given(data)
    gaps, weights = special.roots_legendre(40)
    gaps = 4 * (gaps + 1)

    def marginal(t):
        return stats.norm.pdf(t) * weights @ (stats.norm.pdf(t + gaps) * [likelihood(1, t, t + gap) for gap in gaps])

    assert float(sb.evaluate(model.query("E(c[1])"), digits=7)) == pytest.approx(
        posterior_mean(marginal, -7, 7), rel=1e-5
    )
    with pytest.raises(sb.ModelError, match="rising order"):
        sb.Model(f"{prior}; {rest}")


@pytest.mark.parametrize("drift", [-1.25, 0, 0.5])
def test_wiener(drift):
    law, width, start = sb.Wiener(1.5, 0.25, 0.375, s), 1.5, 0.375
    chance = np.expm1(-2 * drift * width * start) / np.expm1(-2 * drift * width) if drift else start
    k = np.arange(1, 400)

    def density(y):
        t, w = y - 0.25, 1 - start
        waves = k * np.exp(-((k * np.pi / width) ** 2) * t / 2) @ np.sin(k * np.pi * w)
        return np.pi / width**2 * np.exp(drift * width * w - drift**2 * t / 2) * waves / chance

    def total(order, lower=0.255, upper=25):
        return integrate.quad(lambda y: y**order * density(y), lower, upper, limit=200)[0]

    for at in (0.5, 2, 4):
        found = [number(answer, s=drift) for answer in (law.pdf(at), law.cdf(at), law.sf(at))]
        assert found == pytest.approx([density(at), total(0, upper=at), total(0, at)])
    assert [number(law.mean(), s=drift), number(law.variance(), s=drift)] == pytest.approx(
        [total(1), total(2) - total(1) ** 2]
    )
    assert total(0, upper=number(law.median(), s=drift)) == pytest.approx(0.5)


def test_lkj():
    # The 3×3 correlation matrices fill the volume π²/2.
    assert number(sb.LKJ(1, 3).pdf(np.eye(3))) == pytest.approx(2 / np.pi**2)
    assert number(sb.LKJ(1, 3).entropy()) == pytest.approx(np.log(np.pi**2 / 2))
    pair = stats.beta(2.5, 2.5, -1, 2)
    assert number(sb.LKJ(2.5, 2).pdf([[1, 0.25], [0.25, 1]])) == pytest.approx(pair.pdf(0.25))
    assert number(sb.LKJ(2.5, 2).entropy()) == pytest.approx(pair.entropy())
    with pytest.raises(sb.DomainError, match="diagonal"):
        sb.evaluate(sb.LKJ(2, 2).pdf([[2, 0], [0, 1]]))
    model = sb.Model("R ~ LKJ(2, 3)")
    assert number(model.query("Var(R[2, 3])")) == pytest.approx(1 / 6)
    assert "Verified" in str(model.derive("E(R[2, 3]^2)").verify())
    # The grid's own coordinates must give the same variances, and the mean of the determinant, (4/5)(5/6)².
    found = [model.query(query) for query in ("E(R[1, 2]^2 + R[2, 3]^2)", "E(det(R))")]
    assert [float(sb.evaluate(each, digits=6)) for each in found] == pytest.approx([1 / 3, 5 / 9], rel=1e-5)


def test_a_correlation_matrix_is_not_taken_for_a_covariance():
    rows = [[1, 0.5], [-1, -0.3], [0.2, 0.9]]
    model = sb.Model("R ~ LKJ(2, 2); x[i] ~ MvNormal(0, cov=R) for i in 1..n; observe x").given(x=rows)
    expected = posterior_mean(
        lambda r: (1 - r * r) * stats.multivariate_normal(cov=[[1, r], [r, 1]]).pdf(rows).prod(), -0.999, 0.999
    )
    assert number(model.query("E(R[1, 2])")) == pytest.approx(expected)
    for call in (lambda: model.posterior("R"), model.gibbs, model.variational, model.laplace, lambda: model.em("R")):
        with pytest.raises(sb.UnsupportedError):
            call()


def test_stans_names():
    model = sb.Model.from_stan("""
        data { real y; vector[3] p; matrix[2, 2] S; }
        parameters { corr_matrix[2] R; corr_matrix[2] Q; }
        model {
          R ~ lkj_corr(2);
          target += log(1 + R[1, 2]) + log(2 + Q[1, 2]) + lkj_corr_lpdf(S | 1);
          target += skew_double_exponential_lpdf(y | 1, 2, 0.2) + skew_normal_lcdf(y | 1, 2, 3);
          target += poisson_binomial_lpmf(2 | p) + poisson_binomial_lccdf(1 | p);
          target += wiener_lpdf(y | 1.5, 0.25, 0.375, 0.5);
        }""").given(y=2, p=[0.25, 0.5, 0.75], S=np.eye(2))
    count = stats.poisson_binom([0.25, 0.5, 0.75])
    wiener = number(sb.Wiener(1.5, 0.25, 0.375, 0.5).pdf(2)) * np.expm1(-0.5625) / np.expm1(-1.5)
    expected = 2 * 0.16 * np.exp(-0.2) * stats.skewnorm.cdf(2, 3, 1, 2) * count.pmf(2) * count.sf(1) * wiener
    assert number(model.query("log_evidence()")) == pytest.approx(np.log(expected))
    assert number(model.query("E(R[1, 2])")) == pytest.approx(0.2)


def test_an_unknown_drift():
    model = sb.Model("v ~ Normal(1, sd=2); y[i] ~ Wiener(1.5, 0.25, 0.5, v) for i in 1..n; observe y")
    # From the middle, the drift enters each density as cosh(3v/4) exp(−v²t/2).
    expected = posterior_mean(lambda v: stats.norm.pdf(v, 1, 2) * np.cosh(0.75 * v) ** 2 * np.exp(-1.5 * v * v), -9, 9)
    assert number(model.given(y=[0.5, 3]).query("E(v)")) == pytest.approx(expected)
