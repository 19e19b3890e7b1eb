import pytest

import symbayes as sb

NORMAL = "v ~ InverseGamma(2, 3); mu ~ Normal(4, var=v / 2); x[i] ~ Normal(mu, var=v) for i in 1..n; observe x"
COINS = "p ~ Beta(1, 2); x[i] ~ Bernoulli(p) for i in 1..n; observe x"
LINE = "a ~ Flat(); b ~ Flat(); y[i] ~ Normal(a + b * x[i], sd=1) for i in 1..n; observe y"
UNIFORM = "t ~ Pareto(shape=2, minimum=1); x[i] ~ Uniform(0, t) for i in 1..n; observe x"
SPREAD = "sum((x[i] - mean(x))^2 for i in 1..n)"
SQUARES = "sum(x[i]^2 for i in 1..n)"


@pytest.mark.parametrize(
    ("text", "data", "statistics", "queries"),
    [
        (NORMAL, {"x": [1, 2, 6]}, {"mean(x)": 3, SPREAD: 14}, ["E(v)", "Var(mu)", "log_evidence()", "P(mu > 3)"]),
        (NORMAL, {"x": [1, 2, 6]}, {SQUARES: 41, "sum(x)": 9}, ["E(v)", "E(mu)"]),
        (COINS, {"x": [1, 0, 1]}, {"mean(x)": "2/3"}, ["E(p)", "evidence()"]),
        (UNIFORM, {"x": [1, 5, 2]}, {"max(x)": 5}, ["E(t)"]),
        (
            LINE,
            {"x": [1, 2, 6], "y": [2, 1, 3]},
            {"sum(x)": 9, "sum(y)": 6, SQUARES: 41, "sum(x[i] * y[i] for i in 1..n)": 22},
            ["E(b)", "Var(a)"],
        ),
    ],
)
def test_statistics_give_what_the_data_give(text, data, statistics, queries):
    model = sb.Model(text)
    for query in queries:
        expected = sb.evaluate(model.given(data).query(query))
        assert abs(sb.evaluate(model.given(statistics, n=3).query(query)) / expected - 1) < 1e-28


def test_values_that_are_not_zero_may_sum_to_zero():
    model = sb.Model("m ~ Flat(); x[i] ~ Normal(m, sd=1) for i in 1..n; observe x; assume x[i] != 0 for i in 1..n")
    assert model.given({"mean(x)": 0}, n=3).query("E(m)") == 0


def test_the_statistics_that_the_model_found_serve_as_keys():
    model = sb.Model(COINS)
    (total,) = model.statistics()
    assert model.given({total: 7}, n=10).posterior("p") == sb.Beta(8, 5)


@pytest.mark.parametrize(
    ("text", "values", "error"),
    [
        (COINS, {"sum(x)": 4}, sb.DomainError),
        (COINS, {"sum(x)": "1.5"}, sb.DomainError),
        (NORMAL, {"mean(x)": 3, SQUARES: 26}, sb.DomainError),
        (NORMAL, {"mean(x)": 3, "sum(x)": 10}, sb.DomainError),
        (UNIFORM, {"min(x)": 5, "max(x)": 2}, sb.DomainError),
        (UNIFORM, {"mean(x)": 5, "max(x)": 2}, sb.DomainError),
        (NORMAL, {SPREAD: 14}, sb.DomainError),
        (NORMAL, {"mean(x)": 3, "x": [1, 2, 6]}, sb.ModelError),
        (NORMAL, {"exp(mu)": 3}, sb.ModelError),
    ],
)
def test_statistics_that_no_data_have_are_refused(text, values, error):
    with pytest.raises(error):
        sb.Model(text).given(values, n=3)


@pytest.mark.parametrize(
    ("text", "statistics", "size", "query"),
    [
        (COINS, {"sum(x)": 5}, 4, "E(p)"),
        (NORMAL, {"mean(x)": 2, SPREAD: 2}, 1, "E(v)"),
        (UNIFORM, {"max(x)": 2}, 0, "E(t)"),
    ],
)
def test_an_answer_keeps_what_the_statistics_ask_of_the_sample_size(text, statistics, size, query):
    answer = sb.Model(text).given(statistics).query(query)
    assert sb.evaluate(answer, {"n": 9}) > 0
    with pytest.raises(sb.DomainError):
        sb.evaluate(answer, {"n": size})
