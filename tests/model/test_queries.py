import pytest
from sympy import Dummy, Rational, Symbol, Tuple, sqrt

from symbayes.errors import ModelError
from symbayes.model import Ask, index_requirements, read_expression, read_model, read_query
from symbayes.special import Element, Trace, conditions

GRAPH = read_model(
    "theta ~ Normal(a, sd=1); x[i] ~ Normal(theta, sd=1) for i in 1..n; y[i] ~ Normal(theta, sd=E) for i in 1..n\n"
    "v ~ MvNormal([0, 0], cov=I(2)); gap = theta - a; observe x"
)
theta, a, y, v = map(GRAPH.symbols.get, ("theta", "a", "y", "v"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("E(gap) / E", Ask("E", theta - a) / GRAPH.symbols["E"]),
        ("sqrt(E((theta - K0)^2))", sqrt(Ask("E", (theta - Symbol("K0", real=True)) ** 2))),
        ("P(theta > E(theta))", Ask("P", theta > Ask("E", theta))),
        ("hpd(theta, level=0.95)", Ask("hpd", theta, Rational(19, 20))),
        ("pdf(v, [1, 0])", Ask("pdf", v, Tuple(1, 0))),
        ("[evidence(), Var(v)[1, 2]][1]", Ask("evidence")),
        ("interval(theta, 0.5)[2]", Element(Ask("interval", theta, Rational(1, 2)), 2)),
        ("Var(v)", Ask("Var", v)),
    ],
)
def test_queries(text, expected):
    assert read_query(GRAPH, text) == expected


def test_a_matrix_answer_keeps_its_shape_inside_an_expression():
    answer = read_query(GRAPH, "trace(Var(v))")
    assert isinstance(answer, Trace)
    assert answer.matrix.shape == (2, 2)


def test_the_action_is_bound_even_where_a_constant_has_its_name():
    loss, action = read_query(GRAPH, "bayes_action((gap - a)^2, a)").arguments
    assert isinstance(action, Dummy)
    assert loss == (theta - a - action) ** 2


def test_an_index_that_may_be_out_of_range_is_a_condition():
    assert list(map(str, conditions(read_query(GRAPH, "E(y[9])")))) == ["n >= 9"]
    assert read_expression(GRAPH, "y[9]") == Element(y, 9)
    assert list(map(str, index_requirements(GRAPH, Element(y, 9)))) == ["n >= 9"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("E(thetaa)", "did you mean theta"),
        ("E(a)", "no random variable"),
        ("theta - E(theta)", "E(theta)"),
        ("quantile(theta, theta)", "is unknown"),
        ("a + 1", "asks nothing"),
        ("mean(theta)", "E(theta)"),
        ("Pr(theta > 0)", "P(event)"),
        ("P(theta)", "a condition is needed"),
        ("P(theta = 1)", "=="),
        ("hpd(theta)", "hpd(q, level)"),
        ("2 * hpd(theta, 0.5)", "gives a list"),
        ("E(y[0])", "from 1 to n"),
        ("E(y[n + 1])", "from 1 to n"),
        ("E(y[theta])", "cannot be shown"),
        ("E(v[3])", "no entry"),
        ("bayes_action(theta^2, d)", "does not depend"),
    ],
)
def test_mistakes(text, advice):
    with pytest.raises(ModelError) as raised:
        read_query(GRAPH, text)
    assert advice in raised.value.message
    assert raised.value.source == text
