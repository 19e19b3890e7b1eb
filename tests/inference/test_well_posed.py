"""Questions that are undefined, or whose mean does not exist, against values worked out by hand or by mpmath."""

from math import atan, e, inf, log, pi

import pytest
from mpmath import euler, ncdf, quad

import symbayes as sb

NORMAL = "t ~ Normal(1/2, var=1/2)"
COUNTS = "p ~ Beta(1, 1); k ~ Binomial(2, p); j ~ Binomial(2, p)"
SQUARE = "s ~ Uniform(0, 1); u ~ Uniform(0, 1)"
CAUCHY = "y ~ Cauchy(0, 1)"
PAIR = "a ~ Normal(0, sd=1); b ~ Normal(0, sd=1)"
SCALE = "s ~ Pareto(shape=k, minimum=1); a ~ Exponential(scale=s); b ~ Exponential(scale=s)"
VARIANCE = "v ~ InverseGamma(k, 1); x ~ Normal(0, var=v)"
SHIFT = "m ~ Cauchy(0, 1); x ~ Normal(m, sd=1)"
TAIL = "a ~ Gamma(2, rate=1{}); x[i] ~ Density(x[i]^(-a), lower=1) for i in 1..n; observe x{}"
DATA = {"x": [2, 3, 10]}


def tail_mean():
    first, total = (quad(lambda a, k=k: a**k * (a - 1) ** 3 * (60 * 2.718281828459045) ** -a, [1, inf]) for k in (2, 1))
    return first / total


VALUES = [
    (NORMAL, "P(t > 0 and log(t) < 0)", {}, 2 * ncdf(0.5**0.5) - 1),
    (NORMAL, "P(t <= 0 or log(t) < 0)", {}, ncdf(0.5**0.5)),
    (NORMAL, "E(t / t)", {}, 1),
    (NORMAL, "E(t^c)", {"c": 2}, 0.75),
    ("t ~ Uniform(a, b)", "E(log(t))", {"a": 0, "b": 1}, -1),
    ("t ~ Normal(0, sd=1); observe t > 0", "E(sqrt(t)^2)", {}, (2 / 3.141592653589793) ** 0.5),
    (COUNTS, "E(k / (k + j) if k + j > 0 else 0)", {}, 0.4),
    ("k ~ Binomial(3, p)", "E(1 / k)", {"p": 1}, 1 / 3),
    ("z ~ Bernoulli(p); t ~ Gamma(2, rate=1)", "E(log(z * t))", {"p": 1}, 1 - euler),
    (TAIL.format(", lower=c", ""), "E(a)", {**DATA, "c": 1}, tail_mean()),
    (TAIL.format("", "; observe a > 1"), "E(a)", DATA, tail_mean()),
    (SQUARE, "E(s / (s + u)^3)", {}, inf),
    (CAUCHY, "E(y^2) + E(y^4)", {}, inf),
    (CAUCHY, "E(y^2 - y)", {}, inf),
    (CAUCHY, "E(c * y^2)", {"c": -1}, -inf),
    (CAUCHY, "E(1 + c^2 * y^2 + c * y)", {"c": 0}, 1),
    (f"{CAUCHY}; z ~ Bernoulli(p)", "E(1 + z * y^2)", {"p": 0}, 1),
    (f"{CAUCHY}; z ~ Bernoulli(p)", "E(1 + z * y^2)", {"p": "0.1"}, inf),
    ("r ~ Exponential(rate=20)", "E((1 - exp(-10 * r)) / r - 8)", {}, 20 * log(1.5) - 8),
    (PAIR, "E(1 + a * exp(b^2 / 4))", {}, 1),
    (SCALE, "E(1 + a - b)", {"k": 2}, 1),
    (SCALE, "E(a + b - 3)", {"k": "0.5"}, inf),
    (SCALE, "E(log(a))", {"k": "0.5"}, 2 - euler),
    (SHIFT, "E(1 + x - m)", {}, 1),
    (VARIANCE, "E(x^2 - 1)", {"k": "0.4"}, inf),
    (VARIANCE, "E(x + 1)", {"k": "0.6"}, 1),
    ("k ~ Geometric(1/2)", "E((-1)^k / (k + 1))", {}, log(1.5)),
    ("k ~ Poisson(3.5)", "E(binomial(k, 2))", {}, 3.5**2 / 2),
    ("k ~ Poisson(0); y ~ Beta(2 + k, 2)", "cdf(y, 1/2)", {}, 0.5),
    ("x[i] ~ Normal(i, sd=1) for i in 1..5", "Var(sum(x[i + 1] - x[i] for i in 1..4))", {}, 2),
    ("t ~ Cauchy(1/2, 1); u ~ DiscreteUniform(-1, 1)", "cdf(t / (t + u), 0)", {}, (atan(0.5) + atan(1.5)) / (3 * pi)),
    ("t ~ Uniform(-1, s)", "cdf(1 / t if t > 0 else 0, 0)", {"s": "0.5"}, 2 / 3),
    ("t ~ Normal(m, sd=1)", "cdf(1 / (t + 1), c)", {"m": 0, "c": "0.5"}, 2 * ncdf(-1)),
    *((NORMAL, q, {"c": 0, "d": 0}, 1) for q in ("cdf(c * t, 0)", "median(t / (t + c))", "cdf((c - d) * t, 0)")),
    (PAIR, "quantile(c * a + d * b + 2, 0.9)", {"c": 0, "d": 0}, 2),
    (PAIR, "P(c * a + d * b <= 0)", {"c": 0, "d": 0}, 1),
    (PAIR, "cdf(max(c * a, a), 0)", {"c": 0}, 0.5),
    (f"{NORMAL}; u ~ DiscreteUniform(-1, 1)", "P(c * t + u == 0)", {"c": 0}, 1 / 3),
    ("t ~ Mixture([1/4, 3/4], [Point(0), Uniform(0, 1)])", "E(sqrt(log(t) if t > c else c))", {"c": 1}, 1),
    ("t ~ Uniform(-1, s); u ~ Bernoulli(1/4)", "cdf(u / t, 0)", {"s": 3}, 13 / 16),
    (f"{NORMAL}; u ~ Point(c)", "cdf(u * t, 0)", {"c": 0}, 1),
    ("t ~ Geometric(1/2); u ~ Geometric(1/2)", "P(u * t <= 1/2)", {}, 3 / 4),
    ("t ~ Cauchy(0, 1, lower=0); u ~ Bernoulli(1/4)", "P(u * t <= 1)", {}, 7 / 8),
    ("t ~ Mixture([w, 1 - w], [Cauchy(0, 1), Uniform(0, 1)])", "E(1 - exp(-t))", {"w": 0}, 1 / e),
    ("t ~ Normal(c, sd=1)", "cdf(1 / (t - c), z)", {"c": 2, "z": "0.5"}, 0.5 + ncdf(-2)),
    ("t ~ Normal(0, sd=s)", "cdf(1 / t, 0)", {"s": 2}, 0.5),
    ("t ~ Laplace(1, 1); y ~ Normal(c * t, sd=1); observe y", "E(t)", {"c": 0, "y": 0}, 1),
    ("t ~ Binomial(3, w)", "cdf(c / t, 1/2)", {"w": 1, "c": 1}, 1),
    ("t ~ Uniform(0, 2); u ~ Bernoulli(w)", "cdf((t - c) / u, 0)", {"w": 1, "c": 1}, 0.5),
    ("t ~ Uniform(-1, s)", "E(log(abs(t)))", {"s": 1}, -1),
    ("t ~ Density(1 / t^2, lower=c); observe t > 4", "evidence()", {"c": 2}, 0.5),
    (
        "t ~ Mixture([w, 1 - w], [Point(0), Uniform(-1, 1)]); u ~ Bernoulli(1/2)",
        "E(1 - u / (u + abs(t)))",
        {"w": 0},
        1 - log(2) / 2,
    ),
    ("t ~ Uniform(0, 1); u ~ Point(c)", "E(t * log(abs(u)))", {"c": 2}, log(2) / 2),
    ("t ~ Uniform(0, 1)", "1 - E(1 / (t - c) + exp(t^2))", {"c": 0}, -inf),
    ("t ~ Uniform(-1, s); u ~ Bernoulli(1/4)", "cdf(u / log(abs(t)), 0)", {"s": 3}, 7 / 8),
    (
        "t[i] ~ Density(exp(-t[i]^4 + t[i]), lower=0, upper=1) for i in 1..2",
        "E(t[1] * exp(t[2] * t[1]))",
        {},
        quad(lambda s, t: s * e ** (s * t + s + t - s**4 - t**4), [0, 1], [0, 1], maxdegree=4)
        / quad(lambda t: e ** (t - t**4), [0, 1]) ** 2,
    ),
    ("t ~ Normal(0, sd=s)", "E((t + c) / t if t / (t + c) > 0 else 0)", {"s": 1, "c": 0}, 1),
    (NORMAL, "cdf(c^t, 1)", {"c": 1}, 1),
    (SQUARE, "P(s / (s + 1 / ((1 / u if u > c else c) - c)) > -1)", {"c": 0}, 1),
    ("x ~ Bernoulli(1/2); y ~ Bernoulli(1/2); observe x >= y", "P(0^(x - y) == 1)", {}, 2 / 3),
]
UNDEFINED = [
    ("t ~ Pareto(shape=2, minimum=1); y ~ Poisson(r * t); observe y", "E(exp(-t))", {"r": 0, "y": 1}),
    ("t ~ Beta(2, 2); u ~ Bernoulli(w)", "cdf(log(t) / u, 0)", {"w": "0.25"}),
    (NORMAL, "P(sqrt(log(t) if t > c else c) <= 1)", {"c": "0.5"}),
    (NORMAL, "P(1 / (t if t > 0 else c) <= 1)", {"c": 0}),
    *((NORMAL, q, {}) for q in ("cdf(log(t), 0)", "E(sqrt(t)^2)", "mode(exp(log(t)))", "P(logit(t) > 0)")),
    (NORMAL, "E(t^c)", {"c": "2.5"}),
    (NORMAL, "E(c * t / c)", {"c": 0}),
    (f"{NORMAL}; r = sqrt(t)^2", "E(r)", {}),
    ("t[i] ~ Normal(0, sd=1) for i in 1..3; r = sum(sqrt(t[i])^2 for i in 1..3)", "E(r)", {}),
    ("t ~ Uniform(a, b)", "P(log(t) < 0)", {"a": -1, "b": 2}),
    ("t ~ Mixture([0.1, 0.9], [Point(0), Normal(0, sd=1)])", "P(1 / t > 0)", {}),
    ("t ~ Normal(0, sd=1); observe t > 0", "bayes_factor(log(t) > 0)", {}),
    *((COUNTS, q, {}) for q in ("E(k / (k + j))", "E(1 - j / (k + j))", "E(k / k)", "P(gamma(k) > 0)")),
    *(("x[i] ~ Cauchy(0, 1) for i in 1..5", q, {}) for q in ("E(x[1] - mean(x))", "E(x[1] - x[2])", "Var(mean(x))")),
    *((SQUARE, q, {}) for q in ("E((s - u) / (s + u)^3)", "E(1 / s - 1 / u)", "E((s^2 - u^2) / (s^2 + u^2)^2)")),
    *((CAUCHY, q, {}) for q in ("E(y^3) / E(y^2)", "E(y) - E(y)", "0 * E(y^2)", "E((y - E(y))^2)")),
    *((PAIR, q, {}) for q in ("E(a / b)", "E(a * exp(b^2))", "Cov(a, 1 / b)")),
    *((SCALE, q, {"k": "0.5"}) for q in ("E(a - b)", "E(a - s / 2)", "2 * E(a) - E(b)", "E(a) / E(b)")),
    *((SHIFT, q, {}) for q in ("E((x - m) * m)", "Cov(x - m, m)")),
    *((VARIANCE, q, {"k": k}) for q, k in (("E(x)", "0.4"), ("E(x^3)", "1.2"), ("E(x^2 - v)", "0.9"))),
    (CAUCHY, "c * E(y)", {"c": 0}),
    ("k ~ Binomial(3, p)", "E(1 / k)", {"p": "0.9"}),
    ("k ~ Geometric(1/2)", "E((-2)^k / (k + 1))", {}),
    ("z ~ Normal(0, sd=1); y ~ Density(1 / (1 + y^2 + log(1 + y^2)), lower=0)", "E(z * y)", {}),
]


@pytest.mark.parametrize(("model", "query", "values", "expected"), VALUES)
def test_a_sound_question_is_answered(model, query, values, expected):
    assert float(sb.evaluate(sb.Model(model).query(query), values, digits=12)) == pytest.approx(float(expected), 1e-10)


@pytest.mark.parametrize(("model", "query", "values"), UNDEFINED)
def test_an_undefined_question_is_refused(model, query, values):
    with pytest.raises(sb.DomainError):
        sb.evaluate(sb.Model(model).query(query), values, digits=8)
    with pytest.raises(sb.DomainError):
        sb.evaluate(sb.subs(sb.Model(model).query(query), values), digits=8)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.posterior("log(t)").median(),
        lambda model: model.test("log(t) < 0").probabilities["H0"],
        lambda model: model.expected_loss("(exp(log(t)) - 1)^2"),
        lambda model: model.bayes_action("(sqrt(t)^2 - a)^2"),
        lambda model: model.choose({"act": "sqrt(t)^2", "wait": "t^2"}).index,
        lambda model: model.derive("sqrt(t)^2"),
        lambda model: model.derive("E(sqrt(t)^2)"),
        lambda model: model.normal_approximation("sqrt(t)^2").probability,
    ],
)
def test_every_entry_point_refuses(ask):
    with pytest.raises(sb.DomainError, match="positive probability"):
        sb.evaluate(ask(sb.Model("t ~ Normal(m, sd=1)").given(m=3)))


def test_a_rule_that_some_data_leave_undefined_has_no_risk():
    model = sb.Model("p ~ Beta(1, 1); k ~ Binomial(2, p); j ~ Binomial(2, p); observe k, j")
    with pytest.raises(sb.DomainError, match="positive probability"):
        sb.evaluate(model.risk("(p - a)^2", "k / (k + j)"), {"p": "0.5"})


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (TAIL.format("", ""), DATA),
        (TAIL.format(", lower=c", ""), {**DATA, "c": "0.5"}),
        ("a ~ Gamma(2, rate=1); k ~ Mass(k^(-a), lower=1); y ~ Poisson(k); observe y", {"y": 1}),
        ("a ~ Gamma(2, rate=1); x ~ Density(1 / (1 + x^a + log(1 + x)), lower=0); observe x", {"x": 2}),
    ],
)
def test_a_kernel_must_be_proper_for_every_parent(model, values):
    with pytest.raises(sb.SymbayesError, match="truncate"):
        sb.evaluate(sb.Model(model).query("E(a)"), values, digits=6)


def test_an_answer_is_no_random_variable():
    with pytest.raises(sb.ModelError, match="about no random variable"):
        sb.Model("p ~ Beta(2, 3)").query("P(P(p > 0.6) > 0.9)")


def test_impossible_data_leave_even_a_certain_event_without_a_probability():
    model = sb.Model("t ~ Beta(2, 2); y ~ Binomial(2, w * t); observe y")
    assert sb.evaluate(model.query("evidence()"), {"w": 0, "y": 1}) == 0
    with pytest.raises(sb.DomainError, match="impossible"):
        sb.evaluate(model.query("P(t <= -1)"), {"w": 0, "y": 1})
