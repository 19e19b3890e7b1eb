"""What a model asks of its constants. The expected conditions are worked out by hand."""

import random

import pytest
from sympy import Rational

from symbayes.errors import DomainError, ModelError, SymbayesError
from symbayes.model import check_values, read_model, without_observations
from symbayes.oracle import evaluate

BETA, GAMMA, NORMAL = "p ~ Beta(2, 3); ", "l ~ Gamma(2, rate=1); ", "z ~ Normal(0, sd=1); "
GRID = [Rational(k, 2) for k in range(-3, 6)]


def accepts(graph, values):
    try:
        check_values(graph, values)
    except DomainError:
        return False
    return True


@pytest.mark.parametrize(
    ("text", "legal"),
    [
        ("x ~ Normal(a, var=1 - a^2)", lambda a: -1 < a < 1),
        ("x ~ Normal(0, var=a^2 / b)", lambda a, b: a > 0 and b > 0),
        ("x ~ Normal(a, var=a^2)", lambda a: a != 0),
        ("x ~ Normal(0, var=a^2 + b^2)", lambda a, b: min(a, b) >= 0 and a + b > 0),
        ("x ~ Normal(sqrt(a), sd=1)", lambda a: a >= 0),
        ("x ~ Normal(sqrt(a)^2, sd=1)", lambda a: a >= 0),
        ("x ~ Normal(a * b / a, sd=1)", lambda a, b: a != 0),
        ("u = log(a); x ~ Normal(exp(u), sd=1)", lambda a: a > 0),
        ("u = exp(log(a)); x ~ Normal(u if b > 0 else 0, sd=1)", lambda a, b: a > 0 or b <= 0),
        ("u = exp(log(a)); x ~ Normal(a, sd=1)", lambda a: True),
        ("x ~ Normal(0, sd=a if a > 0 else b)", lambda a, b: a > 0 or b > 0),
        ("x ~ Density(1 + a * x, lower=-1, upper=1)", lambda a: -1 <= a <= 1),
        (NORMAL + "x ~ Normal(z / (a - b), sd=1)", lambda a, b: a != b),
        (NORMAL + "x ~ Normal(z / a if b > 0 else z, sd=1)", lambda a, b: a != 0 or b <= 0),
        (BETA + "x ~ Bernoulli(a * p)", lambda a: 0 <= a <= 1),
        (BETA + "x ~ Bernoulli(a * p + (1 - b) * (1 - p))", lambda a, b: 0 <= a <= 1 and 0 <= b <= 1),
        (BETA + "x ~ Bernoulli(1 - (1 - p)^a)", lambda a: a >= 0),
        (BETA + "x ~ Normal(0, sd=a + b * p)", lambda a, b: a >= 0 and a + b >= 0 and (a, b) != (0, 0)),
        (GAMMA + "x ~ Poisson(a + b * l)", lambda a, b: a >= 0 and b >= 0),
        (GAMMA + "x ~ Normal(0, var=l / a)", lambda a: a > 0),
        (GAMMA + "x ~ Bernoulli(1 - exp(-l * a))", lambda a: a >= 0),
        (GAMMA + "x ~ NegativeBinomial(a, a / (a + l))", lambda a: a > 0),
        (NORMAL + "x ~ Poisson(a + b * z^2)", lambda a, b: a >= 0 and b >= 0),
        (NORMAL + "x ~ Bernoulli(a + (1 - a) * expit(z))", lambda a: 0 <= a <= 1),
        (NORMAL + "x ~ Poisson(a if z > 0 else b * -z)", lambda a, b: a >= 0 and b >= 0),
        ("u ~ Uniform(a, b); x ~ Bernoulli(u)", lambda a, b: 0 <= a < b <= 1),
        ("u ~ Normal(0, sd=1, lower=a); x ~ Normal(0, sd=u)", lambda a: a >= 0),
        ("u ~ Mixture([1/2, 1/2], [Point(a), Gamma(1, rate=1)]); x ~ Normal(0, sd=u)", lambda a: a > 0),
        ("u ~ Finite([a, b], [1/2, 1/2]); x ~ Binomial(u, 1/2)", lambda a, b: {a, b} <= {0, 1, 2}),
        ("k ~ Poisson(1); x ~ Gamma(k + a, rate=1)", lambda a: a > 0),
        ("k ~ Binomial(2, 1/2); x ~ Hypergeometric(a, k, 1)", lambda a: a == 2),
        ("u ~ Jeffreys(); x ~ Poisson(u * a)", lambda a: a >= 0),
        ("r ~ Uniform(0, 1); x ~ MvNormal([0, 0], cov=[[1, a * r], [a * r, 1]])", lambda a: -1 <= a <= 1),
        ("a ~ Normal(0, sd=1); x ~ Poisson(a); observe a", lambda a: a >= 0),
        (NORMAL + "x ~ Normal(0, var=(z - 1)^2 + a)", lambda a: a >= 0),
        (NORMAL + "x ~ Categorical([Phi(a - z), Phi(b - z) - Phi(a - z), 1 - Phi(b - z)])", lambda a, b: a <= b),
        ("x ~ Flat(); assume 0 < a <= b", lambda a, b: 0 < a <= b),
    ],
)
def test_legal_constants(text, legal):
    graph, names = read_model(text), legal.__code__.co_varnames
    draw = random.Random(text)
    points = [(value,) for value in GRID] if len(names) == 1 else [draw.choices(GRID, k=2) for _ in range(25)]
    for point in [*points, [0] * len(names)]:
        assert accepts(graph, dict(zip(names, point, strict=True))) == bool(legal(*point)), point


@pytest.mark.parametrize(
    "text",
    [
        NORMAL + "x ~ Normal(0, var=z^2); y ~ Normal(0, sd=abs(z)); k ~ Poisson(z^2 - z + 1); m ~ Poisson(max(z, 0))",
        NORMAL + "x ~ Bernoulli(Phi(z)); y ~ Bernoulli(cos(z)^2); k ~ Bernoulli(1/2 + atan(z) / pi)",
        BETA + "x ~ Categorical([p^2, 2 * p * (1 - p), (1 - p)^2])",
        GAMMA + "x ~ Uniform(0, l); y ~ Uniform(x, l)",
        GAMMA + "N ~ Poisson(l); x ~ Binomial(N, 1/2); y ~ Binomial(N - x, 1/2); observe x",
        "w ~ Dirichlet([1, 1]); x ~ Mixture([w[1], w[2]], [Point(0), Point(1)]); y ~ Categorical(w)",
        "m[k] ~ Flat() for k in 1..2; z ~ Bernoulli(1/2); y ~ Normal(m[z + 1], sd=1)",
        "a, b ~ Density(1 if 0 < a < b < 1 else 0); x ~ Bernoulli(b - a)",
        NORMAL + "x ~ Categorical([exp(z), 1] / (1 + exp(z)))",
        "w[j] ~ Gamma(1, rate=1) for j in 1..3; x ~ Categorical(w / sum(w))",
        "S ~ Wishart(5, I(2)); x ~ Normal(0, var=S[1, 1] + det(S))",
        "x[1] ~ Normal(0, sd=1); x[2] ~ Gamma(1, rate=1); y ~ Poisson(x[2])",
        "mu, s ~ Density(1 / s); x ~ Normal(mu, var=s^2)",
    ],
)
def test_what_the_parents_imply_is_dropped(text):
    assert read_model(text).requirements == ()


@pytest.mark.parametrize(
    "text",
    [
        NORMAL + "x ~ Poisson(z)",
        NORMAL + "x ~ Poisson(a + b * z)",
        NORMAL + "x ~ Poisson(z^2 - 3 * z + 1)",
        NORMAL + "x ~ Normal(0, sd=max(z, 0))",
        NORMAL + "x ~ Normal(log(z), sd=1)",
        NORMAL + "x ~ Bernoulli(sin(z))",
        NORMAL + "x ~ MvNormal([0, 0], cov=[[1, z], [z, 1]])",
        NORMAL + "x ~ MvNormal([0, 0], cov=z * I(2))",
        GAMMA + "x ~ Bernoulli(l)",
        GAMMA + "x ~ Binomial(l, 1/2)",
        BETA + "x ~ Categorical([p, p])",
        BETA + "q ~ Beta(1, 1); x ~ Bernoulli(p + q)",
        "k ~ Poisson(1); x ~ Gamma(k, rate=1)",
        "k ~ Poisson(1); x ~ Binomial(k / 2, 1/2)",
        "u ~ Mixture([1/2, 1/2], [Point(0), Gamma(1, rate=1)]); x ~ Normal(0, sd=u)",
        "m[k] ~ Flat() for k in 1..2; z ~ Bernoulli(1/2); y ~ Normal(m[z], sd=1)",
        "x[1] ~ Normal(0, sd=1); x[t] ~ Gamma(1, rate=x[t - 1]) for t in 2..T",
        "x ~ Density(x, lower=-1, upper=1)",
    ],
)
def test_a_parent_that_leaves_the_domain_is_refused(text):
    with pytest.raises(ModelError, match=r"values? of"):
        read_model(text)


def test_a_parent_that_was_data_is_checked_again_without_it():
    assert not without_observations(read_model(NORMAL + "x ~ Normal(z, sd=1); observe x; observe z > 0")).events
    with pytest.raises(ModelError, match="some values of z"):
        without_observations(read_model(NORMAL + "x ~ Poisson(z); observe z"))


def test_sequences():
    graph = read_model("m[j] ~ Gamma(1, rate=1) for j in 1..J; y[i] ~ Poisson(m[g[i]] * t[i]) for i in 1..n; observe y")
    good = {"J": 2, "g": [1, 2, 2], "t": [0, 1, 2], "y": [0, 3, 1]}
    assert accepts(graph, good)
    for change in ({"g": [1, 2, 3]}, {"g": [0, 1, 1]}, {"g": [1, 1.5, 2]}, {"t": [1, -1, 1]}, {"y": [0, 0.5, 1]}):
        assert not accepts(graph, good | change), change


def test_a_random_index_may_pick_any_row():
    graph = read_model("matrix P[2, 2]; z[1] ~ Point(1); z[t] ~ Categorical(P[z[t - 1]]) for t in 2..T")
    assert accepts(graph, {"P": [[0.1, 0.9], [0.5, 0.5]]})
    assert not accepts(graph, {"P": [[0.1, 0.9], [0.5, 0.6]]})
    assert not accepts(graph, {"P": [[-1, 2], [0.5, 0.5]]})


def test_symbols_carry_only_what_certainly_holds():
    symbols = read_model(
        "t ~ Pareto(shape=a, minimum=b); x[i] ~ Uniform(0, t) for i in 1..n; observe x\n"
        "u ~ Uniform(lo, hi); k ~ Binomial(m, 1/2); y[i] ~ Normal(w[n + 1], sd=w[i]) for i in 1..n"
    ).symbols
    assert {name for name, symbol in symbols.items() if symbol.is_positive} == {"t", "a", "b"}
    assert {name for name, symbol in symbols.items() if symbol.is_nonnegative} == {"t", "a", "b", "x", "n", "k", "m"}
    assert {name for name, symbol in symbols.items() if symbol.is_integer} == {"n", "k", "m"}


PARENTS = {
    "Normal(0, sd=1)": [-30, -1.1, -0.01, 0.3, 2.7, 30],
    "Gamma(1, rate=1)": [1e-6, 0.3, 1.1, 50],
    "Beta(1, 1)": [1e-6, 0.3, 0.51, 0.999999],
    "Uniform(-1, 2)": [-0.99999, -0.3, 0.01, 1.1, 1.99999],
    "Poisson(1)": [0, 1, 2, 3, 50],
    "Bernoulli(1/2)": [0, 1],
    "Mixture([1/2, 1/2], [Point(0), Beta(1, 1)])": [0, 1e-6, 0.3, 0.999999],
}
FORMS = [
    "A+B",
    "A+B",
    "A-B",
    "A-B",
    "A*B",
    "A*B",
    "A/B",
    "A^2",
    "A^3",
    "1-A",
    "-A",
    "exp(A)",
    "abs(A)",
    "max(A,B)",
    "min(A,B)",
    "expit(A)",
    "Phi(A)",
    "cos(A)",
    "log(A)",
]


def random_expression(draw, depth):
    if not depth or draw.random() < 0.2:
        return draw.choice(["u", "u", "u", "v", "v", "a", "b", "1", "2"])
    form = draw.choice([*FORMS, "A if u > 1/2 else B", "sqrt(A)", "A^a"])
    return "".join(f"({random_expression(draw, depth - 1)})" if part in "AB" else part for part in form)


def test_no_accepted_model_has_an_illegal_parameter():
    draw, checked = random.Random(3), 0
    slots = {"Poisson(%s)": lambda y: y >= 0, "Rayleigh(%s)": lambda y: y > 0, "Bernoulli(%s)": lambda y: 0 <= y <= 1}
    for _ in range(150):
        first, second, slot = *draw.choices(list(PARENTS), k=2), draw.choice(list(slots))
        text = f"u ~ {first}; v ~ {second}; x ~ {slot % random_expression(draw, 3)}"
        try:
            graph = read_model(text)
        except ModelError:
            continue
        constants = [{name: draw.choice(GRID) for name in "ab" if name in graph.symbols} for _ in range(6)]
        for values in [values for values in constants if accepts(graph, values)][:2]:
            for u, v in zip(draw.choices(PARENTS[first], k=8), draw.choices(PARENTS[second], k=8), strict=True):
                try:
                    parameter = evaluate(graph.draws[2].law.args[0], {**values, "u": u, "v": v * 0.97 if v % 1 else v})
                except SymbayesError:
                    continue  # An undefined parameter gives no number.
                assert slots[slot](parameter), (text, values, u, v)
                checked += 1
    assert checked > 200
