"""Models from Python objects are the models that the same text gives."""

import pickle

import pytest
import sympy
from sympy import Identity, IndexedBase, MatrixSymbol, Sum, Symbol, symbols

from symbayes.errors import ModelError
from symbayes.families import (
    Beta,
    Density,
    Exponential,
    Flat,
    Gamma,
    Mixture,
    MvNormal,
    Normal,
    Point,
    Poisson,
    Reference,
)
from symbayes.model import build_graph, read_model
from symbayes.oracle import evaluate
from symbayes.special import Element, Mean, Requirement, over

theta, mu, tau, sigma, x, a, i, n, t, p = symbols("theta mu tau sigma x a i n t p")
y, z, w = map(IndexedBase, "yzw")
X, beta = MatrixSymbol("X", n, p), MatrixSymbol("beta", p, 1)


def essentials(graph):
    draws = [(draw.nodes, draw.law.family, draw.law.parameters, draw.plates) for draw in graph.draws]
    derived = [(each.node, each.value) for each in graph.definitions]
    events = [(event.condition, event.plates) for event in graph.events]
    return graph.symbols, draws, derived, graph.observed, events, set(map(str, graph.assumptions))


@pytest.mark.parametrize(
    ("text", "variables", "options"),
    [
        (
            "theta ~ Normal(mu, sd=tau); x ~ Normal(theta, var=sigma^2); observe x",
            {x: Normal(theta, var=sigma**2), theta: Normal(mu, sd=tau)},
            {"observe": [x]},
        ),
        (
            "theta ~ Gamma(a, rate=1); y[i] ~ Poisson(theta * w[i]) for i in 1..n; observe y; assume a > 2",
            {"theta": Gamma(a, rate=1), y[i]: (Poisson(theta * w[i]), (i, 1, n))},
            {"observe": y, "assume": a > 2},
        ),
        (
            "z[1] ~ Flat(); z[t] ~ Normal(z[t - 1], sd=1) for t in 2..n; x = sum(z[i] for i in 1..n); observe x",
            {z[1]: Flat(), "z[t]": (Normal(z[t - 1], sd=1), (t, 2, n))},
            {"define": {x: Sum(z[i], (i, 1, n))}, "observe": "x"},
        ),
        (
            "theta ~ Flat(lower=0); y[i] ~ Exponential(rate=theta) for i in 1..n; observe y[i] > w[i] for i in 1..n",
            {theta: Flat(lower=0), y[i]: (Exponential(rate=theta), (i, 1, n))},
            {"observe": [(y[i] > w[i], (i, 1, n))]},
        ),
        (
            "mu, sigma ~ Reference(); x ~ Mixture([a, 1 - a], [Point(0), Normal(mu, sd=sigma, lower=0)])",
            {(mu, sigma): Reference(), x: Mixture([a, 1 - a], [Point(0), Normal(mu, sd=sigma, lower=0)])},
            {},
        ),
        ("theta ~ Density(theta^-a, lower=1)", {theta: Density(t**-a, t, lower=1)}, {}),
        (
            "matrix X[n, p]; vector beta[p]; beta ~ Flat(); x ~ MvNormal(X @ beta, cov=sigma^2 * I(n)); observe x",
            {beta: Flat(), x: MvNormal(X * beta, cov=sigma**2 * Identity(n))},
            {"observe": [x]},
        ),
    ],
)
def test_objects_and_text_agree(text, variables, options):
    graph = build_graph(variables, **options)
    assert essentials(graph) == essentials(read_model(text))
    assert essentials(pickle.loads(pickle.dumps(graph))) == essentials(graph)


def test_a_law_is_the_next_prior_and_brings_its_conditions():
    previous = Beta(a + x, 1 + n - x).under([Requirement(x, "<=", n, "a count is at most its trials")])
    graph = read_model("p ~ previous; k ~ Binomial(m, p); observe k", previous=previous)
    names = graph.symbols
    assert graph.draws[0].law.args == (names["a"] + names["x"], 1 + names["n"] - names["x"])
    assert graph.draws[0].law.conditions == ()
    assert "n >= x" in map(str, graph.requirements)


def test_what_a_symbol_assumes_is_required():
    positive = Symbol("a", positive=True)
    assert "a > 0" in map(str, build_graph({x: Normal(sympy.Abs(positive), sd=1)}).requirements)
    with pytest.raises(ModelError, match="says that it is positive"):
        build_graph({positive: Normal(0, sd=1), x: Normal(sympy.Abs(positive), sd=1)})


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: build_graph({theta: Normal(0, sd=1), x: Poisson(theta)}), "some values of theta"),
        (lambda: build_graph({theta: 3}), "expected the law"),
        (lambda: build_graph([theta]), "expected a dict"),
        (lambda: build_graph({theta + 1: Flat()}), "expected a name"),
        (lambda: build_graph({y[i]: (Flat(), (i, n))}), r"\(i, 1, n\)"),
        (lambda: build_graph({theta: Normal(Symbol("pi"), sd=1)}), "rename"),
        (lambda: read_model("x ~ Flat()", previous=Flat()), "does not use previous"),
        (lambda: read_model("x ~ Normal(previous, sd=1)", previous=Flat()), "after `~`"),
    ],
)
def test_mistakes(build, advice):
    with pytest.raises(ModelError, match=advice):
        build()


def test_a_prior_may_nest_sums_over_one_index():
    spread = over(Sum, (Element(x, i) - Mean(Element(x, i), (i, 1, n))) ** 2, (i, 1, n))
    graph = read_model("v[i] ~ previous for i in 1..n", previous=Gamma(a, rate=1 + spread))
    assert evaluate(graph.draws[0].law.parameters["rate"], {"x": [1, 2, 6], "n": 3}) == 15


def test_a_prior_in_the_new_data_is_explained():
    with pytest.raises(ModelError, match="rename the new data"):
        read_model("p ~ previous; x ~ Bernoulli(p); observe x", previous=Beta(1 + x, 2 - x))
