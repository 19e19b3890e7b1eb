"""What derivations say."""

import pytest
import sympy

import symbayes as sb
from symbayes.calculus.steps import Given, Operator

IQ = "theta ~ Normal(mu, var=tau^2); x ~ Normal(theta, var=sigma^2); observe x"
BINOMIAL = "p ~ Beta(a, b); x ~ Binomial(n, p); odds = p / (1 - p); observe x"
SAMPLE = """
    v ~ InverseGamma(a, b)
    mu ~ Normal(m, var=v / k)
    x[i] ~ Normal(mu, var=v) for i in 1..n
    observe x
"""
VECTOR = """
    vector mu[p]; matrix A[p, p]; matrix Sigma[p, p]; vector c[p]
    theta ~ MvNormal(mu, cov=A)
    x ~ MvNormal(theta, cov=Sigma)
    observe x
"""
CHAIN = """
    z[1] ~ Normal(m, sd=s)
    z[t] ~ Normal(z[t - 1], sd=q) for t in 2..T
    y[t] ~ Normal(z[t], sd=r) for t in 1..T
    observe y
"""


def titles(steps):
    return [step.title for step in steps]


def names(steps):
    return {str(name.symbol): name.value for step in steps for name in step.where}


def sides(steps, kind, letter=None):
    """The right sides of the last equation whose left side is of that kind."""
    lines = [line for step in steps for line in step.equations if isinstance(line.left, kind)]
    return [side for _, side in [line for line in lines if getattr(line.left, "letter", None) == letter][-1].run]


def families(steps):
    lines = [line for step in steps[1:] for line in step.equations if isinstance(line.left, Given)]
    return [(str(line.left.args[0]), line.run[-1][1].family) for line in lines]


def test_the_normal_mean_is_told_in_the_textbook_order():
    steps = sb.Model(IQ).derive("theta")
    assert titles(steps) == [
        "Model",
        "Joint density",
        "Kernel",
        "Complete the square",
        "Recognise the family",
        "Marginal density",
        "Marginal law",
        "Mean and variance",
    ]
    assert list(names(steps)) == ["rho", "mu_1"]


def test_the_moments_are_the_textbook_ones():
    model = sb.Model(IQ)
    mu, tau, sigma, x = (model.symbols[name] for name in ("mu", "tau", "sigma", "x"))
    steps = model.derive("theta")
    assert (sigma**2 * mu + tau**2 * x) / (sigma**2 + tau**2) in sides(steps, Operator, "E")
    assert sigma**2 * tau**2 / (sigma**2 + tau**2) in sides(steps, Operator, "Var")


def test_values_go_in_last():
    steps = sb.Model(IQ).given(mu=100, tau=15, sigma=10, x=115).derive()
    exact, rounded = sides(steps[-1:], Operator, "E")
    assert (exact, str(rounded)) == (sympy.Rational(1435, 13), "110.385")
    assert steps.verify()


def test_values_for_which_the_posterior_is_improper_are_refused():
    model = sb.Model("p ~ Density(1 / (p * (1 - p)), lower=0, upper=1); x ~ Binomial(n, p); observe x")
    assert any(step.conditions for step in model.derive()[1:])
    with pytest.raises(sb.ImproperPosteriorError):
        model.given(n=5, x=0).derive()


def test_a_moment_that_is_infinite_at_the_values_gets_no_number():
    steps = sb.Model("v ~ InverseGamma(a, b)").given(a="1.5", b=2).derive()
    assert [line.left.letter for line in steps[-1].equations if isinstance(line.left, Operator)] == ["E"]


def test_a_second_chain_uses_updated_names():
    steps = sb.Model(SAMPLE).derive("mu")
    assert {"xbar", "S_xx", "mu_n", "a_n", "b_n"} <= names(steps).keys()
    assert families(steps) == [("mu", "Normal"), ("v", "InverseGamma"), ("v", "InverseGamma"), ("mu", "StudentT")]


def test_no_name_is_one_of_the_models_own():
    steps = sb.Model("theta ~ Normal(mu1, var=rho); x ~ Normal(theta, var=m1); observe x").derive()
    assert {name.replace("_", "") for name in names(steps)}.isdisjoint({"mu1", "rho", "m1"})
    assert steps.verify()


@pytest.mark.parametrize(
    ("text", "subject", "title"),
    [
        (BINOMIAL, "odds", "Change of variable"),
        (IQ, "theta^2", "Change of variable"),
        ("s ~ Density(1 / s, lower=0); x[i] ~ Normal(0, sd=s) for i in 1..n; observe x", "s", "Change of variable"),
        (
            "t ~ Mixture([w, 1 - w], [Point(0), Normal(0, sd=s)]); x ~ Normal(t, sd=1); observe x",
            "t",
            "Updated weights",
        ),
        ("p ~ Beta(a, b); x ~ Poisson(r * p); observe x", "p", "Normalise"),
        ("t ~ Flat(); x[i] ~ Cauchy(t, 1) for i in 1..n; observe x", "t", "The integral that remains"),
        (VECTOR, "theta", "The covariance form"),
        (VECTOR, "c.T @ theta", "A function of the vector"),
        (IQ, "P(theta > 0)", "Probability"),
        (IQ, "interval(theta, 0.9)", "Quantiles"),
        (BINOMIAL, "E(1/p)", "Expectation"),
        (BINOMIAL, "Var(odds)", "Variance"),
    ],
)
def test_each_kind_of_step_is_told_and_verifies(text, subject, title):
    steps = sb.Model(text).derive(subject)
    assert title in titles(steps)
    assert steps.verify()


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        (SAMPLE, {"x": [1, 2, 6]}, [3, 14]),
        ("t ~ Normal(0, sd=1); x[i] ~ Normal(t, sd=s) for i in 1..n; observe x", {"x": [1, 2, 6]}, [3]),
        ("r ~ Gamma(a, rate=b); x[i] ~ Poisson(r) for i in 1..n; observe x", {"x": [1, 2, 6]}, [9]),
        ("t ~ Pareto(shape=a, minimum=b); x[i] ~ Uniform(0, t) for i in 1..n; observe x", {"x": [1, 7, 6]}, [7]),
        (BINOMIAL, {"x": 4}, [4]),
    ],
)
def test_sufficient_statistics(text, values, expected):
    assert [sb.evaluate(statistic) for statistic in sb.Model(text).given(values).statistics()] == expected


def test_a_cauchy_sample_does_not_reduce():
    model = sb.Model("t ~ Flat(); x[i] ~ Cauchy(t, 1) for i in 1..n; observe x")
    assert model.statistics() == [model.symbols["x"]]
    assert "Sufficient statistics" not in titles(model.derive())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            """mu ~ Flat(); v ~ InverseGamma(a, b)
            theta[j] ~ Normal(mu, var=v) for j in 1..J
            y[j] ~ Normal(theta[j], sd=s[j]) for j in 1..J; observe y""",
            [("mu", "Normal"), ("v", "InverseGamma"), ("theta[j]", "Normal")],
        ),
        (
            """v ~ InverseGamma(a, b)
            t[j] ~ Exponential(rate=lam^2 / 2) for j in 1..p
            beta[j] ~ Normal(0, var=v * t[j]) for j in 1..p
            y[j] ~ Normal(beta[j], var=v) for j in 1..p; observe y""",
            [("v", "InverseGamma"), ("t[j]", "GIG"), ("beta[j]", "Normal")],
        ),
        (
            """w ~ Beta(a, b); m1 ~ Normal(0, sd=s); m2 ~ Normal(0, sd=s)
            z[i] ~ Bernoulli(w) for i in 1..n
            x[i] ~ Normal(m1 if z[i] == 1 else m2, sd=1) for i in 1..n; observe x""",
            [("w", "Beta"), ("m1", "Normal"), ("m2", "Normal"), ("z[i]", "Bernoulli")],
        ),
        (CHAIN, [("z[1]", "Normal"), ("z[t]", "Normal"), ("z[T]", "Normal")]),
    ],
)
def test_gibbs_gives_every_full_conditional(text, expected):
    steps = sb.Model(text).gibbs()
    assert families(steps) == expected
    assert steps.verify()


@pytest.mark.parametrize(
    ("ask", "error", "words"),
    [
        (lambda: sb.Model(IQ).derive("x"), sb.ModelError, "is observed"),
        (lambda: sb.Model(IQ).derive("mu"), sb.ModelError, "not a random variable"),
        (lambda: sb.Model("t ~ Flat()").derive(), sb.ImproperPosteriorError, "improper"),
        (
            lambda: sb.Model("a ~ Normal(0, sd=1); b ~ Normal(0, sd=1); x = a + b; observe x").gibbs(),
            sb.UnsupportedError,
            "never move",
        ),
    ],
)
def test_refusals_name_the_cause(ask, error, words):
    with pytest.raises(error, match=words):
        ask()
