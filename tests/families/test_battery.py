"""Every univariate family, against SciPy and against mpmath's quadrature of its density.

Parameters stay symbols until evaluation, as they do in a model.
"""

import pickle
from functools import cache

import mpmath
import numpy as np
import pytest
import sympy
from scipy import stats
from sympy.utilities.lambdify import implemented_function

from symbayes import special
from symbayes.errors import DomainError
from symbayes.families import FAMILIES
from symbayes.families.parameters import Range
from symbayes.oracle import evaluate
from symbayes.special import formula, nodes


def image(base, forward, back, slope):
    """The law on (0, 1) of the X for which forward(X) has the base law."""
    methods = {
        "_pdf": lambda _, x: base.pdf(forward(x)) * slope(x),
        "_cdf": lambda _, x: base.cdf(forward(x)),
        "_ppf": lambda _, p: back(base.ppf(p)),
    }
    return type("Image", (stats.rv_continuous,), methods)(a=0, b=1)()


class WholeWeibull(stats.rv_discrete):
    def _pmf(self, k):
        scale = (-np.log(0.875)) ** (-1 / 1.5)
        return stats.weibull_min.sf(k, 1.5, scale=scale) - stats.weibull_min.sf(k + 1, 1.5, scale=scale)


REFERENCES = {
    "Normal": ((1.5, 2.25), stats.norm(1.5, 1.5)),
    "StudentT": ((9.5, -1, 2), stats.t(9.5, -1, 2)),
    "Cauchy": ((0.5, 2), stats.cauchy(0.5, 2)),
    "Laplace": ((0.5, 2), stats.laplace(0.5, 2)),
    "Logistic": ((0.5, 2), stats.logistic(0.5, 2)),
    "Gumbel": ((0.5, 2), stats.gumbel_r(0.5, 2)),
    "Exponential": ((4,), stats.expon(scale=0.25)),
    "Gamma": ((2.5, 4), stats.gamma(2.5, scale=0.25)),
    "InverseGamma": ((7.5, 3), stats.invgamma(7.5, scale=3)),
    "ChiSquared": ((5,), stats.chi2(5)),
    "LogNormal": ((0.5, 0.25), stats.lognorm(0.5, scale=np.exp(0.5))),
    "BetaPrime": ((2.5, 7.5, 3), stats.betaprime(2.5, 7.5, scale=3)),
    "F": ((5, 15), stats.f(5, 15)),
    "Pareto": ((7.5, 3), stats.pareto(7.5, scale=3)),
    "Lomax": ((7.5, 3), stats.lomax(7.5, scale=3)),
    "Weibull": ((1.75, 3), stats.weibull_min(1.75, scale=3)),
    "Rayleigh": ((3,), stats.rayleigh(scale=3)),
    "InverseGaussian": ((1.5, 4), stats.invgauss(0.375, scale=4)),
    "GIG": ((-1.25, 1, 4), stats.geninvgauss(-1.25, 2, scale=2)),
    "Uniform": ((-1, 2.5), stats.uniform(-1, 3.5)),
    "Beta": ((2.5, 4.25), stats.beta(2.5, 4.25)),
    "VonMises": ((0, 1.5), stats.vonmises_line(1.5)),
    "Bernoulli": ((0.375,), stats.bernoulli(0.375)),
    "Binomial": ((12, 0.375), stats.binom(12, 0.375)),
    "Poisson": ((4.5,), stats.poisson(4.5)),
    "Geometric": ((0.375,), stats.geom(0.375, loc=-1)),
    "NegativeBinomial": ((3.5, 0.375), stats.nbinom(3.5, 0.375)),
    "BetaBinomial": ((12, 2.5, 4.25), stats.betabinom(12, 2.5, 4.25)),
    "BetaNegativeBinomial": ((6, 20.5, 9.5), stats.betanbinom(6, 20.5, 9.5)),
    "Hypergeometric": ((30, 20, 14), stats.hypergeom(30, 20, 14)),
    "DiscreteUniform": ((-2, 6), stats.randint(-2, 7)),
    "NoncentralChiSquared": ((5, 2.5), stats.ncx2(5, 2.5)),
    "NoncentralBeta": (
        (2.5, 4.25, 3),
        image(stats.ncf(5, 8.5, 3), lambda x: 1.7 * x / (1 - x), lambda f: f / (f + 1.7), lambda x: 1.7 / (1 - x) ** 2),
    ),
    "NoncentralF": ((5, 15, 2.5), stats.ncf(5, 15, 2.5)),
    "NoncentralT": ((9.5, 1.25), stats.nct(9.5, 1.25)),
    "Rice": ((3, 2), stats.rice(1.5, scale=2)),
    "Skellam": ((4.5, 2.25), stats.skellam(4.5, 2.25)),
    "ScaledInverseChiSquared": ((15, 0.5), stats.invgamma(7.5, scale=3.75)),
    "SkewNormal": ((0.5, 2, 1.5), stats.skewnorm(1.5, 0.5, 2)),
    "ExpModNormal": ((0.5, 4, 0.25), stats.exponnorm(2, 0.5, 2)),
    "AsymmetricLaplace": ((0.5, 2, 0.25), stats.laplace_asymmetric(3**-0.5, 0.5, 8 / 3**0.5)),
    "Moyal": ((0.5, 2), stats.moyal(0.5, 2)),
    "JonesFaddyT": ((6.5, 4.25, 0.5, 2), stats.jf_skew_t(6.5, 4.25, 0.5, 2)),
    "GeneralizedExtremeValue": ((0.5, 2, 0.125), stats.genextreme(-0.125, 0.5, 2)),
    "GeneralizedPareto": ((0.5, 2, -0.25), stats.genpareto(-0.25, 0.5, 2)),
    "Frechet": ((7.5, 3), stats.invweibull(7.5, scale=3)),
    "LogLogistic": ((7.5, 3), stats.fisk(7.5, scale=3)),
    "Kumaraswamy": (
        (2.5, 4.25),
        image(stats.beta(1, 4.25), lambda x: x**2.5, lambda y: y**0.4, lambda x: 2.5 * x**1.5),
    ),
    "LogitNormal": ((0.5, 0.25), stats.johnsonsb(-1, 2)),
    "Triangular": ((-1, 0.5, 3), stats.triang(0.375, -1, 4)),
    "DiscreteWeibull": ((0.875, 1.5), WholeWeibull()()),
}
WITHOUT_CLOSED_TAILS = {
    "GIG",
    "VonMises",
    "Rice",
    "Skellam",
    "SkewNormal",
    *(name for name in REFERENCES if name.startswith("Noncentral")),
}
NOT_IN_SCIPY = {"NoncentralBeta", "Kumaraswamy", "DiscreteWeibull"}
LEVELS = (0.0625, 0.40625, 0.96875)
X = sympy.Symbol("x")
each_family = pytest.mark.parametrize("name", REFERENCES)


def close(expected, rel=1e-9):
    return pytest.approx(float(expected), rel=rel, abs=1e-14)


def plain(density):
    """With mpmath's functions in place of the package's own."""
    names = {
        "BesselK": "besselk",
        "BesselI": "besseli",
        "Hyp1F1": "hyp1f1",
        "ParabolicD": "pcfd",
        "Phi": "ncdf",
        "Log1p": "log1p",
    }
    for name, other in names.items():
        density = density.replace(getattr(special, name), implemented_function(other, getattr(mpmath, other)))
    return density


class Example:
    def __init__(self, name):
        numbers, self.scipy = REFERENCES[name]
        self.family = FAMILIES[name]
        self.values = dict(zip((parameter.name for parameter in self.family.declared), numbers, strict=True))
        self.law = self.family(**{key: sympy.Symbol(key) for key in self.values})
        self.numeric = self.family(**self.values)
        self.height = self.scipy.pmf if self.law.discrete else self.scipy.pdf
        self.points = [float(self.scipy.ppf(level)) for level in LEVELS]
        self.density = cache(sympy.lambdify(X, plain(formula(self.numeric.density(X))), "mpmath"))

    def at(self, answer, **more):
        return evaluate(answer, {**self.values, **more}, digits=17)

    def total(self, weight, lower=-np.inf, upper=np.inf):
        lower, upper = max(lower, self.scipy.support()[0]), min(upper, self.scipy.support()[1])
        if self.law.discrete:
            counts = np.arange(np.ceil(max(lower, -200)), min(upper, 3000) + 0.5)
            return sum(weight(k) * mass for k, mass in zip(counts, self.height(counts), strict=True) if mass > 1e-40)
        # A Gumbel density is too small to write out far below its peak.
        lower = max(lower, -15) if self.law.family in ("Gumbel", "Moyal") else lower
        cuts = sorted({lower, upper, *(cut for cut in (0.5, self.scipy.median(), *self.points) if lower < cut < upper)})
        return mpmath.quad(lambda x: weight(x) * self.density(x) if self.density(x) else 0, cuts)


example = cache(Example)


def test_the_battery_covers_every_family_with_scalar_parameters():
    scalar = {name for name, kind in FAMILIES.items() if all(isinstance(p.domain, Range) for p in kind.declared)}
    assert scalar - {"Point", "CRP", "PolyaGamma", "Wiener", "LKJ"} == set(REFERENCES)


@each_family
def test_density(name):
    e = example(name)
    assert e.total(lambda _: 1) == close(1)
    for x in (*e.points, e.points[1] + 0.5, e.points[0] - 100, e.points[2] + 100):
        assert float(e.at(e.law.pdf(X), x=x)) == close(e.height(x))
        assert float(evaluate(e.numeric.pdf(x))) == close(e.height(x))
    assert float(e.at(e.law.logpdf(X), x=e.points[0])) == close(np.log(e.height(e.points[0])))


@each_family
def test_tails(name):
    e = example(name)
    for method in ("cdf", "sf", "logcdf", "logsf"):
        for x in (*e.points, e.points[1] + 0.5):
            expected = getattr(e.scipy, method)(np.floor(x) if e.law.discrete else x)
            assert float(e.at(getattr(e.law, method)(X), x=x)) == close(expected, 1e-7)
        assert float(evaluate(getattr(e.numeric, method)(x))) == close(expected, 1e-7)
    assert float(e.at(e.law.cdf(X), x=e.points[1])) == close(e.total(lambda _: 1, upper=e.points[1]))
    assert [e.numeric.cdf(-np.inf), e.numeric.sf(-np.inf), e.numeric.cdf("oo"), e.numeric.pdf("oo")] == [0, 1, 1, 0]


@each_family
def test_tails_are_closed(name):
    law = example(name).law
    parts = [*nodes(law.cdf(X)), *nodes(law.sf(X))]
    endless = [part for part in parts if isinstance(part, sympy.Sum) and part.limits[0][2] == sympy.oo]
    assert bool(endless or any(isinstance(part, sympy.Integral) for part in parts)) == (name in WITHOUT_CLOSED_TAILS)


@each_family
def test_quantiles(name):
    e = example(name)
    for level, x in zip(LEVELS, e.points, strict=True):
        assert float(e.at(e.law.quantile(X), x=level)) == close(x, 1e-7)
    assert float(e.at(e.law.isf(X), x=1 - LEVELS[0])) == close(e.points[0], 1e-7)
    assert float(evaluate(e.numeric.median(), digits=17)) == close(e.scipy.median(), 1e-7)
    assert [float(e.at(e.law.quantile(X), x=end)) for end in (0, 1)] == list(e.scipy.support())
    with pytest.raises(DomainError, match="probability"):
        e.at(e.law.quantile(X), x=1.5)


@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - {"Cauchy"}))
def test_moments(name):
    e = example(name)
    raw = [e.total(lambda x, k=k: x**k) for k in range(5)]
    for order in range(5):
        assert float(e.at(e.law.moment(order))) == close(raw[order])
    for law in (e.law, e.numeric):
        assert float(e.at(law.mean())) == close(raw[1])
        assert float(e.at(law.variance())) == close(raw[2] - raw[1] ** 2)
    assert float(e.at(e.law.sd())) == close(e.scipy.std(), 1e-7)


@each_family
def test_entropy(name):
    e = example(name)
    height = e.height if e.law.discrete else e.density
    assert float(e.at(e.law.entropy())) == close(e.total(lambda x: -mpmath.log(height(x))))


@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - {"Uniform", "DiscreteUniform"}))
def test_mode(name):
    e = example(name)
    mode, step = float(e.at(e.law.mode())), 1 if e.law.discrete else 1e-5
    assert e.height(mode) > max(e.height(mode - step), e.height(mode + step))
    assert float(evaluate(e.numeric.mode())) == close(mode)


@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - {"Uniform", "DiscreteUniform"}))
def test_hpd(name):
    e = example(name)
    [(lower, upper)] = [map(float, piece) for piece in e.at(e.law.hpd("0.8"))]
    step = 1 if e.law.discrete else 1e-6
    assert min(e.height(lower), e.height(upper)) > max(e.height(lower - step), e.height(upper + step))
    inside = e.total(lambda _: 1, lower, upper)
    if e.law.discrete:
        assert inside - min(e.height(lower), e.height(upper)) < 0.8 <= inside
    else:
        assert inside == close(0.8)


@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - {"Uniform", "DiscreteUniform", "Bernoulli"}))
@pytest.mark.parametrize("sides", [("lower",), ("upper",), ("lower", "upper")], ids="-".join)
def test_truncation(name, sides):
    e = example(name)
    bounds = {side: {"lower": e.points[1], "upper": e.points[2]}[side] for side in sides}
    law = e.family(**e.law.parameters, **{side: sympy.Symbol(side) for side in sides})
    kept, x = e.total(lambda _: 1, **bounds), (e.points[1] + e.points[2]) / 2
    below = e.total(lambda _: 1, **{**bounds, "upper": np.floor(x) if law.discrete else x}) / kept
    assert float(e.at(law.normaliser, **bounds)) == close(kept)
    assert float(e.at(law.pdf(X), x=x, **bounds)) == close(e.height(x) / kept)
    assert float(e.at(law.cdf(X), x=x, **bounds)) == close(below)
    assert float(e.at(law.sf(X), x=x, **bounds)) == close(1 - below)
    assert float(e.at(law.quantile(X), x=float(below) - 1e-12, **bounds)) == close(
        np.floor(x) if law.discrete else x, 1e-8
    )
    if name == "Cauchy" and len(sides) == 1:
        assert e.at(law.mean(), **bounds) == (mpmath.inf if "lower" in sides else -mpmath.inf)
        return
    first, second, third = (e.total(lambda x, k=k: x**k, **bounds) / kept for k in (1, 2, 3))
    assert float(e.at(law.mean(), **bounds)) == close(first)
    assert float(e.at(law.variance(), **bounds)) == close(second - first**2)
    assert float(e.at(law.moment(3), **bounds)) == close(third)


@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - NOT_IN_SCIPY))
def test_to_scipy(name):
    e = example(name)
    frozen = e.numeric.to_scipy()
    assert frozen.cdf(e.points) == pytest.approx(e.scipy.cdf(e.points))
    assert frozen.support() == pytest.approx(e.scipy.support())
    with pytest.raises(DomainError, match="give values"):
        e.law.to_scipy()


@each_family
@pytest.mark.parametrize(("scale", "shift"), [(2, 0), (-1, 1), (-1, 12), (-3, 2), (2, 6), (2, -6)])
def test_an_affine_image_has_the_same_heights(name, scale, shift):
    e = example(name)
    image = e.numeric.affine(scale, shift)
    stretch = 1 if e.law.discrete else abs(scale)
    heights = [image and float(evaluate(image.pdf(scale * sympy.Rational(x) + shift))) * stretch for x in e.points]
    assert image is None or heights == pytest.approx(e.height(e.points))


@each_family
def test_laws_are_values(name):
    e = example(name)
    copy = pickle.loads(pickle.dumps(e.law))
    assert (copy, hash(copy), copy.conditions) == (e.law, hash(e.law), e.law.requirements())
    assert e.law != e.numeric
    exact = {sympy.Symbol(key): value for key, value in e.numeric.parameters.items()}
    assert e.law.map(lambda part: part.subs(exact)) == e.numeric


@each_family
def test_each_declared_domain_is_enforced(name):
    e = example(name)
    for parameter in e.family.declared:
        domain = parameter.domain
        strays = [domain.lower - int(not domain.lower_open), domain.upper + 1, *[sympy.Rational(5, 2)] * domain.integer]
        for stray in strays:
            with pytest.raises(DomainError, match=f"{name}'s {parameter.name}"):
                e.family(**{**e.values, parameter.name: stray})
            if stray.is_finite:
                with pytest.raises(DomainError, match=f"{name}'s"):
                    e.at(e.law.mean(), **{parameter.name: stray})
