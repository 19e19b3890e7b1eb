"""Every method of the SciPy object of a built law, against sums and quadrature over the parts."""

import math

import numpy as np
import pytest
import sympy
from scipy import stats
from sympy import oo

import symbayes as sb

x = sympy.Symbol("x", real=True)
HALVES = ["1/2", "1/2"]
K = np.arange(-2000, 2000)


def normalised(masses):
    return masses / masses.sum()


COUNTS = {
    "far modes": (
        sb.Mixture(["0.4", "0.6"], [sb.Poisson(2), sb.Poisson(200)]),
        0.4 * stats.poisson.pmf(K, 2) + 0.6 * stats.poisson.pmf(K, 200),
    ),
    "truncated": (sb.Poisson(1000, lower=1), normalised(stats.poisson.pmf(K, 1000) * (K >= 1))),
    "far tail": (sb.Poisson(2, lower=60), normalised(stats.poisson.pmf(K, 2) * (K >= 60))),
    "inflated": (
        sb.Mixture(["0.2", "0.8"], [sb.Point(0), sb.Binomial(900, "0.5")]),
        0.2 * (K == 0) + 0.8 * stats.binom.pmf(K, 900, 0.5),
    ),
    "reflected": (
        sb.Transformed(sb.Poisson(300), x, 5 - x, 5 - x, False, sb.Support(-oo, 5)),
        stats.poisson.pmf(5 - K, 300),
    ),
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts(name):
    law, masses = COUNTS[name]
    frozen, mean = law.to_scipy(), masses @ K
    central = [masses @ (K - mean) ** order for order in (2, 3, 4)]
    shape = [central[1] / central[0] ** 1.5, central[2] / central[0] ** 2 - 3]
    assert frozen.stats("mvsk") == pytest.approx([mean, central[0], *shape], abs=1e-8)
    assert frozen.moment(5) == pytest.approx(masses @ K**5.0)
    assert frozen.entropy() == pytest.approx(stats.entropy(masses))
    assert frozen.expect(lambda k: k**2) == pytest.approx(masses @ K**2)
    above = mean < K
    assert frozen.expect(lb=mean, conditional=True) == pytest.approx(masses @ (K * above) / (masses @ above))
    levels = np.array([1e-20, 0.05, 0.5, 0.95])
    assert frozen.ppf(levels).tolist() == K[np.searchsorted(masses.cumsum(), levels)].tolist()
    assert frozen.isf(1e-30) == K[::-1][np.searchsorted(masses[::-1].cumsum(), 1e-30)]
    assert abs(frozen.rvs(2000, random_state=0).mean() - mean) < 5 * math.sqrt(central[0] / 2000)


def test_narrow_modes_far_apart():
    frozen = sb.Mixture(HALVES, [sb.Normal(-1000, sd="1e-3"), sb.Normal(3000, sd="1e-3")]).to_scipy()
    assert frozen.stats("mvsk") == pytest.approx([1000, 4e6, 0, -2], abs=1e-5)
    assert frozen.entropy() == pytest.approx(stats.norm(0, 1e-3).entropy() + math.log(2))
    assert frozen.expect(lambda t: t**2) == pytest.approx(5e6)
    assert frozen.interval(0.5) == pytest.approx((-1000, 3000), 1e-12)
    assert frozen.isf(1e-40) == pytest.approx(stats.norm(3000, 1e-3).isf(2e-40), 1e-12)
    assert frozen.logpdf(3001) == pytest.approx(stats.norm(3000, 1e-3).logpdf(3001) - math.log(2))


def test_a_median_between_modes():
    assert sb.Mixture(HALVES, [sb.Normal(-20, sd=1), sb.Normal(24, sd=1)]).to_scipy().median() == pytest.approx(2)
    assert sb.Mixture(HALVES, [sb.Uniform(0, 1), sb.Uniform(5, 6)]).to_scipy().median() == pytest.approx(1)


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        (sb.Gamma(3, scale="1e-30", upper=1), stats.gamma(3, scale=1e-30)),
        (sb.Normal(0, sd=1, lower=0), stats.halfnorm()),
        (sb.Transformed(sb.Normal(0, sd=2), x, sympy.exp(x), sympy.log(x), True, sb.Support(0, oo)), stats.lognorm(2)),
        (sb.Transformed(sb.Gamma(6, rate=1), x, 1 / x, 1 / x, False, sb.Support(0, oo)), stats.invgamma(6)),
    ],
    ids=["tiny", "half normal", "lognormal", "inverse gamma"],
)
def test_continuous_laws(law, reference):
    def summaries(frozen):
        return [*frozen.stats("mvsk"), frozen.entropy(), frozen.median(), *frozen.interval(0.9), frozen.isf(1e-30)]

    frozen = law.to_scipy()
    assert summaries(frozen) == pytest.approx(summaries(reference), rel=1e-8, abs=0)
    assert frozen.expect() == pytest.approx(reference.mean(), rel=1e-8, abs=0)
    assert stats.kstest(frozen.rvs(500, random_state=0), reference.cdf).pvalue > 1e-3


def test_moments_that_do_not_exist():
    half = sb.Cauchy(0, 1, lower=0).to_scipy()
    assert (half.mean(), half.var(), half.support()) == (math.inf, math.inf, (0, math.inf))
    with pytest.raises(sb.PrecisionError):
        half.expect()
    assert np.isnan(sb.Mixture(HALVES, [sb.Cauchy(0, 1), sb.Normal(0, sd=1)]).to_scipy().stats("mv")).all()
    assert sb.Mixture(HALVES, [sb.StudentT(2), sb.Normal(2, sd=1)]).to_scipy().stats("mv") == (1, math.inf)


@pytest.mark.parametrize("law", [sb.Poisson(2, lower=400), sb.Gamma(2, rate=1, lower=1, upper="1.00000000000001")])
def test_a_range_that_floats_cannot_weigh_is_refused(law):
    with pytest.raises(sb.PrecisionError):
        law.to_scipy()
