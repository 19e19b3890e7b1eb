import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import symbayes as sb
from tests.gaussians import number

MEANS = "mu[i] ~ Normal({}) for i in 1..p\nx[i] ~ Normal(mu[i], var={}) for i in 1..p\nobserve x"
COUNTS = "lam[i] ~ Gamma(a, rate=b) for i in 1..p\nx[i] ~ Poisson(lam[i]) for i in 1..p\nobserve x"
WIDE, NARROW = np.array([1, 4, -3, 0.5]), np.array([0.5, 1, 0.25, -0.25])


def maximiser(height, start):
    return optimize.minimize(lambda at: -height(*at), start, method="Nelder-Mead", options={"xatol": 1e-9}).x


@pytest.mark.parametrize("x", [WIDE, NARROW], ids=["inside", "boundary"])
@pytest.mark.parametrize(("prior", "names"), [("0, var=t", "t"), ("0, sd=t", "t"), ("m, sd=t", "tm")])
def test_shrinkage(prior, names, x):
    fit = sb.Model(MEANS.format(prior, 1)).empirical_bayes(*names)
    centre = x.mean() if "m" in names else 0
    spread = max(0, np.mean((x - centre) ** 2) - 1)
    assert not fit.estimates["t"].has(sb.Root)
    assert number(fit.estimates["t"], {"x": x}) == approx(spread if "var" in prior else np.sqrt(spread))
    shrunk = centre + spread / (1 + spread) * (x - centre)
    assert number(fit.query("E(mu)"), {"x": x}) == approx(shrunk)
    assert number(fit.given(x=x).query("Var(mu[2])")) == approx(spread / (1 + spread))
    assert number(fit.given(x=x).posterior("mu[2]").mean()) == approx(shrunk[1])


def test_at_zero_the_posterior_is_an_atom_and_not_a_limit():
    fit = sb.Model(MEANS.format("0, var=t", 1)).given(x=NARROW).empirical_bayes("t")
    assert fit.posterior("mu[1]").family == "Point"
    assert number(fit.query("P(mu[1] <= 0)")) == 1
    assert number(fit.query("log_evidence()")) == approx(stats.norm.logpdf(NARROW).sum())


def test_a_precision_has_no_estimate_where_it_would_be_infinite():
    fit = sb.Model(MEANS.format("0, prec=t", 1)).empirical_bayes("t")
    assert number(fit.query("E(mu[1])"), {"x": WIDE}) == approx(1 - 1 / np.mean(WIDE**2))
    with pytest.raises(sb.DomainError, match="no single peak"):
        number(fit.estimates["t"], {"x": NARROW})


def test_an_assumed_range_bounds_the_estimate():
    fit = sb.Model(MEANS.format("0, var=t", 1) + "\nassume t <= 2").given(x=WIDE).empirical_bayes("t")
    assert fit.estimates == {"t": 2}


def test_unequal_variances_are_searched_on_the_profile():
    v = np.array([1, 2, 0.5, 3])
    fit = sb.Model(MEANS.format("m, var=t", "v[i]")).given(x=WIDE, v=v).empirical_bayes("m", "t")
    m, t = maximiser(lambda m, t: stats.norm.logpdf(WIDE, m, np.sqrt(t + v)).sum(), [0, 4])
    assert [number(value) for value in fit.estimates.values()] == approx([m, t], rel=1e-5)
    assert number(fit.query("E(mu[2])")) == approx((t * 4 + 2 * m) / (t + 2), rel=1e-5)


def test_gamma_prior_for_counts():
    x = [0, 5, 2, 9]
    fit = sb.Model(COUNTS).given(x=x).empirical_bayes("a", "b")
    a, b = maximiser(lambda a, b: stats.nbinom.logpmf(x, a, b / (1 + b)).sum(), [1, 0.3])
    assert [number(value) for value in fit.estimates.values()] == approx([a, b], rel=1e-5)
    assert number(fit.posterior("lam[2]").mean()) == approx((a + 5) / (b + 1), rel=1e-5)


@pytest.mark.parametrize("y", [[0, 2, 5, 3, 8], [0, 1, 0, 1, 0]], ids=["inside", "boundary"])
def test_step_size_of_a_chain(y):
    text = "z[1] ~ Normal(0, var=1)\nz[t] ~ Normal(z[t - 1], var=q) for t in 2..T\n"
    text += "y[t] ~ Normal(z[t], var=1) for t in 1..T"
    fit, steps = sb.Model(text + "\nobserve y").given(y=y).empirical_bayes("q"), np.minimum.outer(range(5), range(5))
    (root,) = maximiser(lambda r: stats.multivariate_normal.logpdf(y, cov=1 + r**2 * steps + np.eye(5)), [1])
    prior = 1 + root**2 * steps
    assert number(fit.estimates["q"]) == approx(root**2, rel=1e-5, abs=1e-9)
    assert number(fit.query("E(z[T])")) == approx((prior @ np.linalg.solve(prior + np.eye(5), y))[-1], rel=1e-5)


def test_derivation_is_verified():
    steps = sb.Model(MEANS.format("m, sd=tau", 1)).empirical_bayes("tau", "m").derive("mu")
    assert [step.title for step in steps][-6:] == ["Slope", "Maximum", "Profile", "Slope", "Maximum", "Plug in"]
    assert len(steps.verify().checked) == len(steps)
    assert r"\hat{\tau}" in steps.latex()


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ((), "name the constants"),
        (("tua",), "has no tua"),
        (("mu",), "not a constant"),
        (("p",), "sequence or a size"),
        (("m",), "is given a value"),
        (("c",), "does not depend on c"),
    ],
)
def test_bad_names(names, cause):
    model = sb.Model(MEANS.format("m, sd=tau", 1) + "\nw ~ Normal(mu[1], sd=c)").given(m=0)
    with pytest.raises(sb.ModelError, match=cause):
        model.empirical_bayes(*names)


def test_an_estimated_constant_takes_no_value():
    with pytest.raises(sb.ModelError, match="is estimated"):
        sb.Model(COUNTS).empirical_bayes("b").given(b=1)


def test_a_marginal_that_is_a_sum_does_not_narrow_the_search():
    model = sb.Model("t ~ Laplace(0, b); x ~ Normal(t, sd=1); observe x").given(x=3)
    # The zero of the slope of the marginal density, by mpmath's quadrature.
    assert float(sb.evaluate(model.empirical_bayes("b").estimates["b"], digits=6)) == pytest.approx(2.62335788695, 1e-5)


def test_a_chain_whose_steps_are_estimated_to_have_no_spread_is_smoothed():
    text = "z[1] ~ Normal(0, var=1); z[t] ~ Normal(z[t - 1], var=q) for t in 2..T\n"
    fit = sb.Model(text + "y[t] ~ Normal(z[t], var=1) for t in 1..T; observe y").empirical_bayes("q").given(y=[1, 1, 1])
    assert number(fit.query("E(z[2])")) == approx(3 / 4)


@pytest.mark.parametrize("x", [WIDE, NARROW], ids=["inside", "boundary"])
def test_decisions_respect_the_boundary(x):
    fit = sb.Model(MEANS.format("0, var=t", 1)).empirical_bayes("t").given(x=x)
    kept = max(0, 1 - 1 / np.mean(x**2))
    assert number(fit.bayes_action("abs(mu[1] - a)")) == approx(kept * x[0])
    assert number(fit.expected_loss("(mu[1] - a)^2"), {"a": 2}) == approx(kept + (kept * x[0] - 2) ** 2)
    assert fit.choose({"near": "mu[1]^2", "far": "(mu[1] - 9)^2"}).best() == "near"
