"""Summaries of built laws that are infinite or undefined, and parts that have no probability."""

import numpy as np
import pytest
import sympy
from scipy import stats
from sympy import oo

import symbayes as sb

x, w = sympy.symbols("x w", real=True)
HALVES = ["1/2", "1/2"]
RIGHT, LEFT = sb.Cauchy(0, 1, lower=0), sb.Cauchy(0, 1, upper=0)
HEAVY = sb.Density(1 / (1 + x**2), lower=0)


def number(answer, **values):
    return float(sb.evaluate(answer, values, digits=10))


@pytest.mark.parametrize(
    "law",
    [
        HEAVY,
        sb.Mass(1 / x**2, lower=1),
        sb.Truncated(sb.Mixture(HALVES, [sb.Cauchy(0, 1), sb.Normal(0, sd=1)]), 0),
        sb.Transformed(sb.Uniform(0, 1), x, 1 / x, 1 / x, False, sb.Support(1, oo)),
        sb.BetaNegativeBinomial(2, "1/2", 1, lower=1),
        sb.Mixture(HALVES, [HEAVY, sb.Normal(0, sd=1)]),
    ],
    ids=lambda law: law.family,
)
def test_an_infinite_mean_has_an_infinite_variance(law):
    assert [number(law.mean()), number(law.variance()), number(law.sd())] == [np.inf] * 3


@pytest.mark.parametrize(
    "build",
    [
        lambda: sb.Mixture(HALVES, [RIGHT, LEFT]),
        lambda: sb.Mixture(HALVES, [HEAVY, LEFT]),
        lambda: sb.Mixture(HALVES, [sb.Pareto(shape=w, minimum=1), LEFT]),
        lambda: sb.Density(1 / (1 + x**2)),
        lambda: sb.Model("y ~ Normal(0, sd=1)").posterior("1 / y"),
    ],
)
def test_an_undefined_mean_has_no_variance(build):
    law = build()
    for answer in (law.mean(), law.variance(), law.sd(), law.moment(3)):
        with pytest.raises(sb.DomainError):
            number(answer, w="1/2")


@pytest.mark.parametrize("other", [sb.Cauchy(0, 1), LEFT, HEAVY, sb.Point(-1)], ids=lambda law: law.family)
def test_a_component_of_weight_zero_does_not_count(other):
    law, alone = sb.Mixture([w, 1 - w], [sb.Gamma(3, rate=1), other]), stats.gamma(3)
    answers = [law.mean(), law.variance(), law.moment(3), law.quantile(0), law.median()]
    assert [number(answer, w=1) for answer in answers] == pytest.approx([3, 3, 60, 0, alone.median()])


@pytest.mark.parametrize("scale", [0.5, 3, -0.25, -2])
@pytest.mark.parametrize(
    ("text", "mass"),
    [
        ("Poisson(3.5)", stats.poisson(3.5).pmf),
        ("Binomial(3, 1/2, lower=1, upper=2)", lambda k: ((k == 1) | (k == 2)) / 2),
        ("Poisson(3.5, lower=5)", lambda k: (k >= 5) * stats.poisson.pmf(k, 3.5) / stats.poisson.sf(4, 3.5)),
        ("Mixture([0.1, 0.9], [Point(0), Poisson(7.5)])", lambda k: 0.1 * (k == 0) + 0.9 * stats.poisson.pmf(k, 7.5)),
    ],
    ids=lambda entry: entry if isinstance(entry, str) else "",
)
def test_a_rescaled_count(text, mass, scale):
    law = sb.Transformed.linear(sb.Model(f"k ~ {text}").posterior("k"), sympy.Rational(scale), sympy.S.One, scale > 0)
    counts = np.arange(60)[:: int(np.sign(scale))]
    values, masses = scale * counts + 1, mass(counts)
    at, mode = 6 * scale + 1, np.flatnonzero(masses == masses.max())
    found = [law.mean(), law.entropy(), law.median(), law.cdf(at), law.pdf(at), law.between(at, at + 0.5)]
    expected = [masses @ values, stats.entropy(masses), values[np.searchsorted(masses.cumsum(), 0.5)]]
    expected += [masses @ (values <= at), masses @ (values == at), masses @ ((values >= at) & (values <= at + 0.5))]
    assert list(map(number, found)) == pytest.approx(expected)
    if len(mode) == 1:
        assert number(law.mode()) == values[mode[0]]
    else:
        with pytest.raises(sb.DomainError, match="not unique"):
            number(law.mode())


@pytest.mark.parametrize(
    ("law", "ends"),
    [
        (sb.Density(sympy.Max(0, 1 - abs(x)), lower=-2, upper=2), [-1, 1]),
        (sb.Density(sympy.Max(0, 4 - x**2)), [-2, 2]),
        (sb.Density(x**2 * sympy.exp(-(x**2))), [-np.inf, np.inf]),
        (sb.Mass(x * (5 - x), upper=5), [1, 4]),
        (sb.Mass(x**2 * sympy.exp(-x)), [1, np.inf]),
    ],
)
def test_the_extreme_quantiles_leave_out_where_a_kernel_is_zero(law, ends):
    assert [number(law.quantile(0)), number(law.quantile(w), w=1)] == pytest.approx(ends)
