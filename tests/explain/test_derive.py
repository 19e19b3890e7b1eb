"""What derivations say."""

import tomllib
from functools import cache
from pathlib import Path

import pytest
import sympy

import symbayes as sb
from symbayes.calculus.steps import Given, Operator
from symbayes.check.declared import swapped
from symbayes.explain.averages import bare
from symbayes.inference.queries import answer
from symbayes.model import read_query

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
    assert list(names(steps)) == ["rho", "mu_1", "B"]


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


def opened(steps, expression):
    """With the derivation's names written out."""
    known = {name.symbol: name.value for step in steps for name in step.where} | dict(
        getattr(steps[-1].check, "meanings", {})
    )
    while (longer := swapped(expression, known)) != expression:
        expression = longer
    return expression


read = cache(sb.Model)
QUERIES = {}
for path in sorted((Path(__file__).parents[1] / "cases").glob("*.toml")):
    for case in (case for case in tomllib.loads(path.read_text(encoding="utf-8"))["case"] if "model" in case):
        asked = QUERIES.setdefault(case["model"], (case["id"], {}))[1]
        asked |= {
            check["query"]: case.get("values", {})
            for check in case["checks"]
            if "query" in check and "raises" not in check
        }


@pytest.mark.parametrize("text", QUERIES, ids=[name for name, _ in QUERIES.values()])
def test_every_query_of_every_case_is_derived_and_ends_in_its_answer(text):
    for query, values in QUERIES[text][1].items():
        model = read(text)
        steps = model.derive(query)
        last = opened(steps, steps[-1].equations[-1].run[-1][1])
        expected = bare(answer(model.inference, read_query(model.graph, query)))[0]
        assert all(step.check for step in steps if step.equations), query
        # A name may let SymPy simplify, so the answer goes through the same names.
        short = {
            opened(steps, name.value): name.symbol
            for step in steps
            for name in step.where
            if isinstance(name.value, sympy.Sum)
        }
        expected = expected if last == expected else opened(steps, swapped(expected, short))
        # Each asking brings bound variables of its own, which print alike.
        if last != expected and sb.text(last) != sb.text(expected) and last.as_dummy() != expected.as_dummy():
            shown, answered = (float(sb.evaluate(side, values, digits=12)) for side in (last, expected))
            assert shown == pytest.approx(answered, rel=1e-9), query


CROSSED = """
    row[i] ~ Normal(0, sd=1) for i in 1..I
    column[j] ~ Normal(0, sd=1) for j in 1..J
    y[i, j] ~ Normal(row[i] + column[j], sd=1) for i in 1..I, j in 1..J
    observe y
"""
HIDDEN = """
    z[1] ~ Bernoulli(1 / 2); z[t] ~ Bernoulli(a if z[t - 1] == 1 else b) for t in 2..T
    y[t] ~ Normal(z[t], sd=1) for t in 1..T; observe y
"""
SCALED = """
    v ~ InverseGamma(a, b); z[1] ~ Normal(0, var=v); z[t] ~ Normal(c[t] * z[t - 1], var=v) for t in 2..T
    y[t] ~ Normal(z[t], var=v) for t in 1..T; observe y
"""
GROUPS = "m ~ Normal(0, sd=1); t[j] ~ Normal(m, sd=1) for j in 1..J; y[j] ~ Normal(t[j], sd=1) for j in 1..J; observe y"
COUNTS = "r ~ Gamma(a, rate=b); x ~ Poisson(r); y ~ Poisson(r); observe x"
SPIKE = "t ~ Mixture([w, 1 - w], [Point(0), Normal(0, sd=s)]); x ~ Normal(t, sd=1); observe x"
NETWORK = "; ".join(
    ["b1 ~ Bernoulli(0.3)", *(f"b{k + 1} ~ Bernoulli(0.2 if b{k} == 1 else 0.6)" for k in range(1, 9)), "observe b8"]
)


@pytest.mark.parametrize(
    ("text", "subject", "title"),
    [
        (IQ, "bayes_factor(theta > 0)", "Bayes factor"),
        (IQ, "sqrt(E((theta - E(theta))^2))", "Result"),
        (COUNTS, "median(y)", "Quantiles"),
        (SPIKE, "quantile(t, 0.4)", "Quantiles"),
        ("a ~ Normal(0, sd=1); b ~ Exponential(rate=1)", "max(a, b)", "Distribution function"),
        (GROUPS, "sum(t)", "The unknowns in question"),
        (GROUPS, "E(sum(t[j]^2 for j in 1..J))", "Expectation"),
        (CHAIN, "z[1]", "The Kalman filter"),
        (CHAIN, "Cov(z[1], z[T])", "Recursion"),
        (SCALED, "E(z[T])", "Recursion"),
        (HIDDEN, "z[2]", "The chain"),
        (VECTOR, "E(theta.T @ theta)", "Expectation"),
        (NETWORK, "P(b9 == 1)", "Sum over the network"),
        ("N ~ Poisson(r); M ~ Poisson(s); x ~ Binomial(N + M, p); observe x", "E(M)", "The model restated"),
        (
            "r ~ Gamma(a, rate=b); t[j] ~ Exponential(rate=r) for j in 1..J; s = sum(t); observe s",
            "r",
            "The model restated",
        ),
    ],
)
def test_each_kind_of_rewrite_is_told_and_verifies(text, subject, title):
    steps = sb.Model(text).derive(subject)
    assert title in titles(steps)
    assert steps.verify()


def test_a_smoothed_state_gets_its_numbers():
    # The states have precision [[3, -1], [-1, 2]], and the data give them the information (1, 5).
    steps = sb.Model(CHAIN).given(m=0, s=1, q=1, r=1, y=[1, 5]).derive("E(z[1])")
    assert str(sides(steps, Operator, "E")[-1]) == "1.40000"


def test_an_infinite_moment_says_where_it_diverges():
    steps = sb.Model("t ~ Pareto(shape=2, minimum=1)").derive("E(t^2)")
    assert sides(steps, Operator, "E")[-1] is sympy.oo
    assert "towards ∞" in steps.text(width=200)


def test_a_crossed_table_is_derived_from_every_entry_point():
    model = sb.Model(CROSSED).given(y=[[1, 2], [0, 1]])
    for steps in (model.derive("row[1]"), model.test("row[1] > 0").derive(), model.derive_action("(row[1] - a)^2")):
        assert steps.verify()


def test_many_like_steps_are_summarised():
    lines = ["t1 ~ Normal(0, sd=1)", *(f"t{k + 1} ~ Normal(t{k}, sd=1)" for k in range(1, 20)), "observe t20"]
    steps = sb.Model("; ".join(lines)).derive("evidence()")
    assert len(steps) < 15
    assert steps.verify()


def test_the_information_in_a_chain_is_derived():
    model = sb.Model(
        "q ~ Normal(0, sd=1); z[1] ~ Normal(0, sd=1); z[t] ~ Normal(q * z[t - 1], sd=1) for t in 2..T; observe z"
    )
    assert model.derive_information("q").verify()


def test_a_full_conditional_is_given_the_data_and_not_itself():
    model = sb.Model("""
        vector a[K]; w ~ Dirichlet(a); m ~ Normal(0, sd=1)
        z[i] ~ Categorical(w) for i in 1..n; y[i] ~ Normal(m * z[i], sd=1) for i in 1..n; observe y
    """)
    left = next(line.left for step in model.gibbs()[1:] for line in step.equations if isinstance(line.left, Given))
    assert list(map(str, left.args)) == ["w", "z", "y"]
