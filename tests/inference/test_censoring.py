"""Samples that are censored by min and max, against quadrature of the likelihood that SciPy gives."""

import numpy as np
import pytest
from scipy import integrate, stats

import symbayes as sb

MODEL = "lam ~ Gamma(3, rate=2); t[i] ~ {} for i in 1..n; y[i] = {} for i in 1..n; observe y"
LIMITS = np.array([2, 1.5, 3, 1.25])
EARLY, LATE = np.array([1.125, 1.5, 2.5, 1.25]), np.array([2.5, 1.5, 3, 4])
RIGHT, LEFT = "min(t[i], c[i])", "max(t[i], c[i])"


@pytest.mark.parametrize(
    ("law", "frozen", "censored", "family"),
    [
        ("Exponential(rate=lam)", lambda r: stats.expon(scale=1 / r), RIGHT, "Gamma"),
        ("Exponential(rate=lam)", lambda r: stats.expon(scale=1 / r), "t[i] if t[i] < c[i] else c[i]", "Gamma"),
        ("Weibull(shape=1.5, scale=lam^(-2/3))", lambda r: stats.weibull_min(1.5, scale=r ** (-2 / 3)), RIGHT, "Gamma"),
        ("Rayleigh(1 / sqrt(lam))", lambda r: stats.rayleigh(scale=r**-0.5), RIGHT, "Gamma"),
        ("Pareto(shape=lam, minimum=1)", stats.pareto, RIGHT, "Gamma"),
        ("Lomax(lam, 1)", stats.lomax, RIGHT, "Gamma"),
        ("Gumbel(log(lam), 1)", lambda r: stats.gumbel_r(np.log(r)), LEFT, "Gamma"),
        ("Exponential(rate=lam)", lambda r: stats.expon(scale=1 / r), LEFT, None),
        ("Normal(lam, sd=1)", stats.norm, LEFT, None),
        ("Gamma(2, rate=lam)", lambda r: stats.gamma(2, scale=1 / r), RIGHT, None),
    ],
)
def test_one_side(law, frozen, censored, family):
    y = LATE if censored == LEFT else EARLY

    def term(rate, order):
        tail = frozen(rate).cdf if censored == LEFT else frozen(rate).sf
        return rate ** (2 + order) * 4 * np.exp(-2 * rate) * np.where(y == LIMITS, tail(y), frozen(rate).pdf(y)).prod()

    model = sb.Model(MODEL.format(law, censored))
    assert family is None or model.posterior("lam").family == family
    evidence, first = (integrate.fixed_quad(np.vectorize(term), 0, 25, (order,), n=70)[0] for order in (0, 1))
    found = sb.evaluate(model.given(c=LIMITS, y=y).query("[evidence(), E(lam)]"), digits=8)
    assert list(map(float, found)) == pytest.approx([evidence, first / evidence], rel=1e-5)


def test_both_sides():
    def term(rate, order):
        return rate ** (3 + order) * np.exp(-(2 + 2 + 3) * rate) * -np.expm1(-rate)

    model = sb.Model(MODEL.format("Exponential(rate=lam)", "min(max(t[i], 1), 3)")).given(y=[1, 2, 3])
    below, above = (integrate.quad(term, 0, np.inf, (order,))[0] for order in (0, 1))
    assert float(sb.evaluate(model.query("E(lam)"), digits=8)) == pytest.approx(above / below)


def test_limits_that_are_infinite_or_zero_and_data_past_them():
    model = sb.Model(MODEL.format("Exponential(rate=lam)", RIGHT))
    assert model.given(c=["oo", 0, 3], y=[5, 0, 3]).query("E(lam)") * 10 == 4
    with pytest.raises(sb.DomainError, match="impossible"):
        model.given(c=[1], y=[2]).query("E(lam)")


def test_counts():
    model = sb.Model(
        "p ~ Beta(1, 1); t[i] ~ Geometric(p) for i in 1..n; y[i] = min(t[i], c[i]) for i in 1..n; observe y"
    )
    assert str(model.given(c=[3, 3, 0], y=[1, 3, 0]).posterior("p")) == "Beta(a=2, b=5)"


def test_steps_verify():
    assert sb.Model(MODEL.format("Exponential(rate=lam)", RIGHT)).derive("lam").verify()
