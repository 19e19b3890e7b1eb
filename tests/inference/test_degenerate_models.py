"""Constants of 0, atoms, dead branches and infinite means, against values worked out by hand or by mpmath."""

from math import e, exp, inf, pi, sqrt

import pytest
import sympy
from mpmath import ncdf, npdf, quad

import symbayes as sb

SPIKE = "a ~ Mixture([0.4, 0.6], [Point(0), Exponential(rate=1)])"
COUNT = "a ~ Poisson(1); b ~ Normal(1, sd=1)"
CENSORED = (
    "l ~ Gamma(2, rate=1); t[i] ~ Exponential(rate=l) for i in 1..n; y[i] = min(t[i], c[i]) for i in 1..n; observe y"
)
UNKNOWN_SCALE = "s ~ Density(1/s, lower=0); m ~ Flat(); x[i] ~ {} for i in 1..n; observe x"
SHARED_SCALE = "v ~ InverseGamma(k, 1); a ~ Normal(0, var=v); b ~ Normal(0, var=v)"
HEAVY = "Pareto(shape=s, minimum=1)"


def pareto_mean(rate):
    first, total = (quad(lambda t, k=k: t**k * exp(-rate * t), [2, 20, inf]) for k in (-3.5, -4.5))
    return first / total


VALUES = [
    *(
        (f"a ~ Mixture([w, 1 - w], [{law}, Exponential(rate=2)])", query, {"w": w, "s": "0.4"}, inf if w else value)
        for law in (HEAVY, "Pareto(shape=0.4, minimum=s)")
        for query, value in (("E(a)", 0.5), ("Var(a)", 0.25))
        for w in (0, "0.5")
    ),
    *(
        ("t ~ Pareto(shape=s + 3, minimum=2); x ~ InverseGaussian(3, t); observe x", "E(t)", {"s": 1, "x": x}, mean)
        for x, mean in ((1, pareto_mean(2 / 9)), (3, pareto_mean(0)))
    ),
    *((SHARED_SCALE, query, {"k": "1.1"}, 0) for query in ("E(a * abs(a))", "E(a * b)", "Cov(a, b)")),
    (COUNT, "sf(a / (1 + b^2), 0)", {}, 1 - 1 / e),
    (COUNT, "P(a * b == 0)", {}, 1 / e),
    (COUNT, "P(exp(k * a) == 1)", {"k": 0}, 1),
    (COUNT, "pdf(b * (1 - b), 0)", {}, npdf(0) + npdf(1)),
    ("a ~ Finite([c, 1, -1], [0.2, 0.3, 0.5])", "quantile(min(a, 1), 0.71)", {"c": 0}, 1),
    ("a ~ Exponential(rate=2)", "E(exp(-z * a^2))", {"z": 0}, 1),
    (f"a ~ {HEAVY}", "E(a * exp(-z * a))", {"z": 0, "s": 2}, 2),
    ("a ~ Pareto(shape=0.5, minimum=1)", "E(a^2)", {}, inf),
    ("a ~ Normal(1, sd=1, lower=c)", "sf(sqrt(abs(a)), 1.5)", {"c": 1}, 2 * ncdf(-1.25)),
    ("a ~ Uniform(0, 1); b ~ InverseGamma(1, 2)", "pdf(a + b, z)", {"z": "0.8"}, exp(-2 / 0.8)),
    (f"{SPIKE}; b ~ Poisson(2); observe a - 2 * b > 1", "evidence()", {}, 0.6 * exp(2 / e**2 - 3)),
    (f"{SPIKE}; b ~ Categorical([1, 0]); observe abs(a - b) < 1", "E(abs(a - b))", {}, 2 * (e - 1) / (e**2 - 1)),
    ("a ~ DiscreteUniform(-2, 3); b ~ Poisson(2, lower=1); observe a^2 + b^2 > 0.5", "E(a)", {}, 0.5),
    (CENSORED, "E(l)", {"y": [1, 3], "c": [2, 3]}, 3 / 5),
    ("t ~ Normal(0, sd=1); y = 1 if t > 1 else 0; observe y", "E(t)", {"y": 1}, npdf(1) / ncdf(-1)),
    (UNKNOWN_SCALE.format("Normal(m, sd=s)"), "E(m / s)", {"x": [1, 2]}, 3 / sqrt(pi)),
    ("t ~ Jeffreys(); x ~ Density(exp(-(x - t)^4) / (1 + (x - t)^2)); observe x", "E(t)", {"x": 2}, 2),
    (
        "t ~ Mixture([0.5, 0.5], [Binomial(3, 0.5), Bernoulli(q)]); x[i] ~ Uniform(0, t + 0.5) for i in 1..n; "
        "observe x; w ~ Gamma(t + 1, rate=1)",
        "pdf(w, 1)",
        {"q": "0.5", "x": [2]},
        (3 / 2.5 / 2 + 1 / 3.5 / 6) / (3 / 2.5 + 1 / 3.5) / e,
    ),
]

REFUSALS = [
    *(
        (f"t ~ {prior}; y ~ Normal(0, var=t); observe y", "P(t > 1)", {"y": 0}, "improper")
        for prior in ("Gamma(1/4, rate=1)", "BetaPrime(1/2, 2)", "Beta(1/4, 1/2)")
    ),
    ("a ~ Normal(0, sd=1); f[i] = a if sqrt(i - 3) > 1 else 0 for i in 1..4", "E(f[1])", {}, "not a real"),
    *((SHARED_SCALE, query, {"k": "0.9"}, "undefined") for query in ("E(a * abs(a))", "E(a * b)", "Cov(a, b)")),
    ("a ~ Cauchy(0, 1)", "E(a * exp(-z * a^2))", {"z": 0}, "undefined"),
    ("a ~ Pareto(shape=6, minimum=1)", "pdf(k * a, 0)", {"k": 0}, "only where"),
    ("a ~ Normal(0, sd=1)", "mode(max(k * a, a))", {"k": 0}, "only where"),
    (f"a ~ {HEAVY}; b ~ {HEAVY}", "E(a - b)", {"s": 1}, "undefined"),
    ("a ~ Cauchy(0, 1); b ~ Cauchy(0, 1)", "E(a - b)", {}, "undefined"),
    ("a ~ Cauchy(0, 1); b ~ Cauchy(0, 1)", "Cov(a, b)", {}, "undefined"),
    (f"m ~ {HEAVY}; a ~ Exponential(scale=m)", "E(a - m)", {"s": 1}, "undefined"),
    (UNKNOWN_SCALE.format("Normal(m, sd=s)"), "E(m * s)", {"x": [1, 2, 4]}, "undefined"),
    (UNKNOWN_SCALE.format("Uniform(m - s, m + s)"), "E(m)", {"x": [1, 2]}, "undefined"),
    ("t ~ Gamma(2, rate=1); x ~ Poisson(m * t); observe x", "E(t)", {"m": 0, "x": 3}, "impossible"),
    ("t ~ Density(exp(-a * t^2)); x ~ Normal(t, sd=1); observe x", "bayes_factor(t > 0)", {"a": 0, "x": 1}, "proper"),
    ("t ~ Density(sin(t) + 0.5, lower=0, upper=6)", "E(t)", {}, "negative"),
    ("t ~ Density(1 if abs(t) > 1 else 0, lower=-2, upper=2)", "bayes_action(abs(t - a), a)", {}, "not unique"),
]


@pytest.mark.parametrize(("text", "query", "values", "expected"), VALUES)
def test_a_value(text, query, values, expected):
    assert float(sb.evaluate(sb.Model(text).query(query), values, digits=12)) == pytest.approx(float(expected), 1e-10)


@pytest.mark.parametrize(("text", "query", "values", "reason"), REFUSALS)
def test_a_refusal(text, query, values, reason):
    with pytest.raises(sb.SymbayesError, match=reason):
        sb.evaluate(sb.Model(text).query(query), values, digits=12)


def test_an_observed_product_with_an_atom_in_one_factor():
    def joint(a):
        return 0.6 * exp(-a) * npdf(1 / a) / a

    model = sb.Model(f"{SPIKE.replace('Point(0)', 'Point(1)')}; b ~ Normal(0, sd=1); y = a * b; observe y")
    atom, points = 0.4 * npdf(1), [0, 1, 10, inf]
    expected = (atom + quad(lambda a: a * joint(a), points)) / (atom + quad(joint, points))
    assert float(sb.evaluate(model.query("E(a)"), {"y": 1}, digits=10)) == pytest.approx(float(expected))


def test_a_law_on_its_own():
    x = sympy.Symbol("x")
    assert sb.Normal(0, sd=1).mass(2, 1) == sb.Poisson(2).between(3, 1) == 0
    assert sb.evaluate(sb.Normal(0, sd=1).mass(x, 1), {"x": 2}) == 0
    with pytest.raises(sb.DomainError, match="negative"):
        sb.evaluate(sb.Density(x, lower=-1, upper=2).mean())
