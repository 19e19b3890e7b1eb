"""Exponential-family forms against quadrature, and against SciPy's densities."""

import numpy as np
import pytest
from scipy import integrate, stats
from sympy import MatrixSymbol, Symbol, exp, oo, pi, sqrt

import symbayes as sb
from symbayes.families import FAMILIES, Family, Parameter, Support
from symbayes.families.expfam import entropy, form_of, kl
from symbayes.families.parameters import POSITIVE

PAIRS = [
    (sb.Normal(1, var=2), sb.Normal(-1, sd=3)),
    (sb.LogNormal(0.5, var=0.25), sb.LogNormal(0, var=1)),
    (sb.Gamma(3, rate=2), sb.Exponential(rate=0.5)),
    (sb.Exponential(rate=3), sb.ChiSquared(5)),
    (sb.InverseGamma(4, 3), sb.InverseGamma(2, 5)),
    (sb.InverseGaussian(2, 3), sb.InverseGaussian(1, 4)),
    (sb.GIG(1.5, 2, 3), sb.GIG(1.5, 1, 5)),
    (sb.Beta(2, 3.5), sb.Beta(1, 1)),
    (sb.BetaPrime(2, 5, 3), sb.Lomax(4, 3)),
    (sb.Weibull(1.5, 2), sb.Weibull(1.5, 3)),
    (sb.Rayleigh(2), sb.Rayleigh(1)),
    (sb.Pareto(shape=3, minimum=2), sb.Pareto(shape=5, minimum=2)),
    (sb.Laplace(1, 2), sb.Laplace(1, 0.5)),
    (sb.Gumbel(1, 2), sb.Gumbel(0, 2)),
    (sb.VonMises(1, 2), sb.VonMises(-2, 0.5)),
    (sb.Bernoulli(0.25), sb.Bernoulli(0.5)),
    (sb.Binomial(7, 0.25), sb.Binomial(7, 0.875)),
    (sb.Poisson(3), sb.Poisson(0.5)),
    (sb.Geometric(0.25), sb.Geometric(0.5)),
    (sb.NegativeBinomial(2.5, 0.5), sb.NegativeBinomial(2.5, 0.75)),
]
X = Symbol("x", real=True)


def number(value, **values):
    return np.array(sb.evaluate(value, values, digits=12, atol="1e-20"), dtype=float)


def log_density(law):
    frozen = law.to_scipy()
    return frozen.logpmf if law.discrete else frozen.logpdf


def mean_of(function, law):
    density, (lower, upper) = log_density(law), law.to_scipy().support()
    if law.discrete:
        return sum(function(k) * np.exp(density(k)) for k in range(int(min(upper, 150)) + 1))
    cuts = [max(lower, -60), float(law.median()), upper if lower > -np.inf else min(upper, 90)]
    return sum(integrate.quad(lambda x: function(x) * np.exp(density(x)), *ends)[0] for ends in (cuts[:2], cuts[1:]))


@pytest.mark.parametrize(("q", "p"), PAIRS, ids=lambda law: law.family)
def test_scalar_laws(q, p):
    form, first, second = form_of(q, X), log_density(q), log_density(p)
    at = 1 if q.discrete else 0.75 * float(q.median()) + 0.25 * float(q.quantile(0.75))
    whole = sum(eta * statistic for statistic, eta in form.natural.items()) + form.log_base - form.log_partition
    assert number(whole, x=at) == pytest.approx(first(at))
    for statistic, mean in form.means.items():
        assert number(mean) == pytest.approx(mean_of(sb.lambdify("x", statistic), q), rel=1e-6)
    assert number(kl(q, p)) == pytest.approx(mean_of(lambda x: first(x) - second(x), q), rel=1e-6)


def test_normal_vectors():
    mean, cov, other = np.array([1, 2]), np.array([[2, 1], [1, 3]]), np.array([[1, 0], [0, 1]])
    # Three Hermite nodes an axis are exact for a quadratic.
    z, weights = np.polynomial.hermite_e.hermegauss(3)
    points = mean + np.stack(np.meshgrid(z, z), axis=-1) @ np.linalg.cholesky(cov).T
    gap = stats.multivariate_normal(mean, cov).logpdf(points) - stats.multivariate_normal([0, -1], other).logpdf(points)
    expected = weights @ gap @ weights / (2 * np.pi)
    assert number(kl(sb.MvNormal(mean, cov=cov), sb.MvNormal([0, -1], cov=other))) == pytest.approx(expected)
    symbolic = sb.MvNormal(MatrixSymbol("m", 2, 1), cov=MatrixSymbol("S", 2, 2))
    assert number(kl(symbolic, sb.MvNormal([0, -1], prec=other)), m=mean, S=cov) == pytest.approx(expected)


def test_shares_and_counts():
    first, second = stats.dirichlet([2, 3, 4]), stats.dirichlet([1, 5, 2])

    def term(y, x):
        at = [x, y, 1 - x - y]
        return first.pdf(at) * (first.logpdf(at) - second.logpdf(at))

    expected = integrate.dblquad(term, 0, 1, 0, lambda x: 1 - x, epsabs=1e-7)[0]
    assert number(kl(sb.Dirichlet([2, 3, 4]), sb.Dirichlet([1, 5, 2]))) == pytest.approx(expected, rel=1e-5)
    shares, counts = (
        ([0.25, 0.25, 0.5], [0.125, 0.5, 0.375]),
        [(a, b, 4 - a - b) for a, b in np.ndindex(5, 5) if a + b < 5],
    )
    expected = stats.entropy(*(stats.multinomial(4, each).pmf(counts) for each in shares))
    assert number(kl(*(sb.Multinomial(4, each) for each in shares))) == pytest.approx(expected)


@pytest.mark.parametrize(("family", "peer"), [(sb.Wishart, stats.wishart), (sb.InverseWishart, stats.invwishart)])
def test_definite_matrices(family, peer):
    first, second = peer(5, 2), peer(3, 1)
    expected = integrate.quad(lambda x: first.pdf(x) * (first.logpdf(x) - second.logpdf(x)), 0, np.inf)[0]
    assert number(kl(family(5, [[2]]), family(3, [[1]]))) == pytest.approx(expected)
    scale, unit = [[2, 1], [1, 3]], [[1, 0], [0, 1]]
    draws = np.moveaxis(peer(6, scale).rvs(4000, random_state=0), 0, -1)
    gaps = peer(6, scale).logpdf(draws) - peer(4, unit).logpdf(draws)
    assert number(kl(family(6, scale), family(4, unit))) == pytest.approx(gaps.mean(), abs=4 * stats.sem(gaps))


@pytest.mark.parametrize(
    ("q", "p"),
    [
        (sb.Normal(0, sd=1), sb.Laplace(0, 1)),
        (sb.Laplace(0, 1), sb.Laplace(1, 1)),
        (sb.Binomial(3, 0.5), sb.Binomial(4, 0.5)),
        (sb.Poisson(1), sb.Geometric(0.5)),
        (sb.Pareto(shape=3, minimum=2), sb.Pareto(shape=3, minimum=1)),
        (sb.Cauchy(0, 1), sb.Cauchy(0, 2)),
        (sb.Normal(0, sd=1, lower=0), sb.Normal(0, sd=2, lower=0)),
        (sb.Wishart(3, [[1]]), sb.InverseWishart(3, [[1]])),
        (sb.Dirichlet([1, 2]), sb.Dirichlet([1, 2, 3])),
        (sb.DirichletMultinomial(2, [1, 2]), sb.DirichletMultinomial(2, [2, 2])),
    ],
    ids=lambda law: law.family,
)
def test_laws_of_different_forms_are_refused(q, p):
    with pytest.raises(sb.UnsupportedError, match="not of one exponential family"):
        kl(q, p)


@pytest.mark.parametrize(
    ("q", "p"), [(sb.Bernoulli(0), sb.Bernoulli(0.5)), (sb.Multinomial(2, [0.5, 0.5]), sb.Multinomial(2, [0, 1]))]
)
def test_an_infinite_natural_parameter_is_refused(q, p):
    with pytest.raises(sb.DomainError, match="edge"):
        sb.evaluate(kl(q, p))


def test_a_new_family_gets_its_entropy():
    class HalfGaussian(Family):
        declared = (Parameter("weight", POSITIVE),)
        support = Support(0, oo)

        def density(self, x):
            (weight,) = self.args
            return 2 * sqrt(weight) * exp(-pi * weight * x**2)

    del FAMILIES["HalfGaussian"]
    assert number(entropy(HalfGaussian(2))) == pytest.approx(stats.halfnorm(scale=(4 * np.pi) ** -0.5).entropy())
