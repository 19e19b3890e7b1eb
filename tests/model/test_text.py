"""The notation: what text means, and what its mistakes are told."""

import tomllib
from pathlib import Path

import pytest
from sympy import Ge, Ne, Rational, Sum, exp, log, oo, sqrt

from symbayes.errors import DomainError, ModelError
from symbayes.model import read_expression, read_model, read_query
from symbayes.special import Element, Largest, Mean, Phi, Scalar, over
from symbayes.special.matrix_nodes import DefiniteSymbol, Member

IQ = "theta ~ Normal(mu, var=tau^2)\nx ~ Normal(theta, var=sigma^2)\nobserve x\n"
CASES = [
    case
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*.toml"))
    for case in tomllib.loads(path.read_text(encoding="utf-8"))["case"]
]


def test_every_case_is_read_or_refused_as_it_says():
    for case in CASES:
        for check in case["checks"][:2]:
            if check.get("raises") == "ModelError" and "query" in check:
                with pytest.raises(ModelError):
                    read_query(read_model(case["model"]), check["query"])
        if not any(check.get("raises") == "ModelError" for check in case["checks"]):
            graph = read_model(case["model"])
            assert all(read_query(graph, check["query"]) is not None for check in case["checks"] if "query" in check)


def test_the_iq_model():
    graph = read_model(IQ)
    theta, mu, tau, x, sigma = graph.symbols.values()
    assert [(draw.nodes, draw.law.parameters) for draw in graph.draws] == [
        ((theta,), {"mean": mu, "var": tau**2}),
        ((x,), {"mean": theta, "var": sigma**2}),
    ]
    assert graph.observed == {x}
    assert sqrt(tau**2) == tau
    assert mu.is_positive is None
    assert set(map(str, graph.assumptions)) == {"tau > 0", "sigma > 0"}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + IQ.replace("\n", "\r\n"),
        IQ.replace(" ", "\t"),
        IQ.replace(" ", "\u00a0"),
        IQ.replace("~", "∼").replace("^2", "²"),
        IQ.replace("^", "**").replace("\n", "; "),
        IQ.replace("Normal", "NORMAL"),
        "observe x  # the score\n\nx ~ Normal(theta,\n  var=sigma^2)\ntheta ~ Normal(mu, var=tau × tau,)",
    ],
)
def test_text_as_people_save_it(text):
    graph, plain = read_model(text), read_model(IQ)
    assert graph.symbols == plain.symbols
    assert [draw.law for draw in graph.draws] == [draw.law for draw in plain.draws]
    assert graph.observed == plain.observed


def test_expressions():
    graph = read_model("a ~ Normal(b, sd=1); x[i] ~ Normal(a, sd=1) for i in 1..n; d[k] = x[k] - a for k in 1..n")
    a, b, n, x = map(graph.symbols.get, "abnx")
    (plate,) = graph.draws[1].plates
    each = Element(x, plate.variable)
    for text, expected in {
        "-a^2": -(a**2),
        "2^3^2": 512,
        "2^-1 - a / b / 2": Rational(1, 2) - a / (2 * b),
        "0.1 + 1e-3": Rational(101, 1000),
        "−√4 × a⁻¹": -2 / a,
        "expit(a) + logit(b) + Phi(a)": 1 / (1 + exp(-a)) + log(b / (1 - b)) + Phi(a),
        "1 ≥ a > 0 or not b == 2": (Ge(1, a) & (a > 0)) | Ne(b, 2),
        "-∞": -oo,
        "sum(x[j]^2 for j in 1..n)": over(Sum, each**2, plate),
        "mean(x) + max(x)": Mean(each, plate) + Largest(each, plate),
        "mean(d)": Mean(each - a, plate),
        "d[n]": Element(x, n) - a,
    }.items():
        assert read_expression(graph, text) == expected, text
    choice = read_expression(graph, "1 if a < 0 else 2 if a < 1 else 3")
    assert [choice.subs(a, value) for value in (-1, 0, 1)] == [1, 2, 3]


def test_any_identifier_is_a_name():
    graph = read_model("lambda ~ Gamma(gamma, rate=E); pi = 1 / 2; observe ~ Poisson(pi * lambda * matrix); µ ~ Flat()")
    lam, matrix = graph.symbols["lambda"], graph.symbols["matrix"]
    assert graph.draws[1].law.parameters == {"rate": lam * matrix / 2}
    assert "μ" in graph.symbols


def test_plates_over_one_range_share_an_index_that_no_name_has():
    graph = read_model(
        "x[i] ~ Normal(0, sd=1) for i in 1..n; y[k] ~ Normal(x[k], sd=1) for k in 1..n; w ~ Normal(i, sd=1)\n"
        "z[k, l] ~ Normal(0, sd=1) for k in 1..n, l in 1..n"
    )
    x, y, _, z = graph.draws
    assert x.plates == y.plates == z.plates[:1]
    assert z.plates[0].variable != z.plates[1].variable
    assert not {plate.variable.name for plate in graph.plates} & set(graph.symbols)


def test_a_sum_in_a_derived_quantity_captures_no_index():
    graph = read_model(
        "r[i] = sum(A[i, k] for k in 1..n) for i in 1..n\ny[i, j] ~ Normal(r[j], sd=1) for i in 1..n, j in 1..n"
    )
    (draw,) = graph.draws
    mean = draw.law.parameters["mean"]
    row, column = mean.function.indices
    assert (row, column) == (draw.plates[1].variable, mean.limits[0][0])
    assert row != column


def test_a_chain_through_a_derived_quantity():
    graph = read_model("z[t] ~ Normal(m[t], sd=q) for t in 2..T; m[t] = a * z[t - 1] for t in 2..T; z[1] ~ Flat()")
    first, rest = graph.draws
    z, a = graph.symbols["z"], graph.symbols["a"]
    assert first.nodes == (Element(z, 1),)
    assert rest.law.parameters["mean"] == a * Element(z, rest.plates[0].variable - 1)
    assert graph.layouts["z"].extents == (graph.symbols["T"],)


def test_an_observed_derived_quantity_stays_a_symbol():
    graph = read_model("a ~ Flat(); b ~ Normal(0, sd=1); x = a + b; y ~ Normal(2 * x, sd=1); observe x")
    a, b, x = map(graph.symbols.get, "abx")
    assert graph.draws[-1].law.parameters["mean"] == 2 * x
    assert [(each.symbol, each.value) for each in graph.definitions] == [(x, a + b)]


def test_shapes_follow_from_laws():
    graph = read_model(
        "matrix S[p, p]; vector w[p]; mu ~ MvNormal(zeros(p), cov=S); x[i] ~ MvNormal(mu, cov=S) for i in 1..n\n"
        "y ~ Normal(w.T @ mu, sd=1)"
    )
    p = graph.symbols["p"]
    assert graph.symbols["mu"].shape == (p, 1)
    assert isinstance(graph.symbols["S"], DefiniteSymbol)
    assert isinstance(graph.draws[1].nodes[0], Member)
    assert graph.layouts["x"].sizes == (graph.symbols["n"], p)
    assert isinstance(graph.draws[2].law.parameters["mean"], Scalar)


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("x ~ Normal(100, 225)", 5, "sd="),
        ("x ~ dnorm(0, 1)", 5, "write Normal("),
        ("x ~ inv_gamma(1, 1)", 5, "write InverseGamma("),
        ("x ~ N(0, 1)", 5, "write Normal("),
        ("x ~ Exp(1)", 5, "write Exponential("),
        ("x ~ Inv-Gamma(1, 1)", 5, "write InverseGamma("),
        ("x ~ χ²(3)", 7, "write ChiSquared("),
        ("x ~ Normal(0, var=½)", 19, "a fraction with /"),
        ("x ~ Bernoulli(pⁿ)", 15, "a power with ^"),
        ("x ~ dexp(1)", 5, "write Exponential("),
        ("x ~ ddexp(0, 1)", 5, "write Laplace("),
        ("x ~ Poison(1)", 5, "did you mean Poisson"),
        ("x = Normal(0, sd=1); y ~ Flat()", 5, "after `~`"),
        ("x ~ 2 * y", 5, "with `=`"),
        ("x ~ Normal(2 mu, sd=1)", 14, "`*`"),
        ("x ~ Normal(0, sd=1", 11, "never closed"),
        ("x ~ Normal(0, sd=1))", 20, "no open bracket"),
        ("x ~ Normal(ln(a), sd=1)", 12, "log(x)"),
        ("x ~ Normal(e^a, sd=1)", 12, "exp(x)"),
        ("x ~ Normal(a if b > 0, sd=1)", 22, "else"),
        ("x ~ Normal(a if b else c, sd=1)", 17, "a condition is needed"),
        ("x ~ Normal(1 / 0, sd=1)", 14, "undefined"),
        ("x ~ Normal(sqrt(-2), sd=1)", 12, "not a real number"),
        ("x ~ Flat(); y <- 2 * x", 23, "with `=`"),
        ("x ~ Flat(); x ~ Flat()", 13, "defined twice"),
        ("a ~ Normal(b, sd=1); b ~ Normal(a, sd=1)", 1, "a → b → a"),
        ("a ~ Normal(a, sd=1)", 1, "earlier elements"),
        ("theta ~ Flat(); x ~ Normal(thetaa, sd=1); observe x", 28, "did you mean theta"),
        ("xs ~ Flat(); observe x", 22, "did you mean xs"),
        ("x[i] ~ Flat() for i in 1:n", 25, "1..n"),
        ("x[i] ~ Flat()", 3, "for i in 1..n"),
        ("x ~ Flat() for i in 1..n", 1, "write x[i]"),
        ("x[i] ~ Flat() for i in 0..n", 1, "start at 1"),
        ("x[i] ~ Flat() for i in 1..n; y ~ Normal(x, sd=1)", 41, "write x[i]"),
        ("x[i] ~ Flat() for i in 1..n; y ~ Normal(x[i], sd=1)", 43, "no plate here"),
        ("x[i] ~ Flat() for i in 1..n; observe x[1, 2]", 38, "observe x"),
        ("N ~ Poisson(1); x[i] ~ Flat() for i in 1..N", 17, "not observed"),
        ("z[t] ~ Normal(z[t - 1], sd=1) for t in 2..T", 1, "z[1] has no law"),
        ("z[t] ~ Normal(z[t - 1], sd=1) for t in 1..T", 1, "from 1 to T"),
        ("z[1] ~ Flat(); z[t] ~ Normal(z[t + 1], sd=1) for t in 2..T", 16, "earlier elements"),
        ("z[1] ~ Flat(); z[t] ~ Flat() for t in 1..T", 16, "defined twice"),
        ("a, b ~ Normal(0, sd=1)", 8, "joint prior"),
        ("x ~ Flat(); assume x > 0", 20, "observe"),
        ("x ~ Flat(); observe a > 0", 21, "assume"),
        ("x ~ Gamma(1, rate=1); observe x < 0", 31, "cannot hold"),
        ("x ~ Normal(0, sd=s); assume s < 0", 29, "cannot hold"),
        ("x ~ MvNormal(m, cov=I(2))", 14, "vector m[p]"),
        ("matrix X[n, p]; vector b[q]; y ~ MvNormal(X @ b, cov=I(n))", 45, "X (n×p) cannot multiply b (q×1)"),
        ("matrix X[n, p]; vector b[p]; y ~ MvNormal(X * b, cov=I(n))", 45, "`@`"),
        ("vector y[3]; y ~ MvNormal(zeros(2), cov=I(2))", 14, "y is 3×1"),
    ],
)
def test_mistakes_are_told_with_their_place(text, column, advice):
    with pytest.raises(ModelError) as raised:
        read_model(f"# a comment\n{text}")
    assert advice in raised.value.message
    assert (raised.value.line, raised.value.column, raised.value.source) == (2, column, text)


def test_an_illegal_literal_is_a_domain_error_with_a_place():
    with pytest.raises(DomainError, match=r"line 1, column 5: .*sd must be positive"):
        read_model("x ~ Normal(0, sd=-1)")


@pytest.mark.parametrize(
    "text",
    [
        "x ~ Point(9^9^9^9)",
        "x ~ Point(exp(exp(exp(exp(9)))))",
        "x ~ Point(sin(9^9^9))",
        "x ~ Point(1e999999999)",
        f"x ~ Point({'9' * 5000})",
        f"x ~ Point({'exp(' * 200}a{')' * 200})",
        f"x ~ Point({'-' * 20_000}a)",
        "x ~ Flat()\n" + "#" * 200_000,
        "".join(f"x{k} ~ Flat()\n" for k in range(2001)),
        "x ~ Flat(); a0 = 3\n" + "".join(f"a{k + 1} = a{k} * a{k}\n" for k in range(60)),
        "a0 ~ Flat()\n" + "".join(f"a{k + 1} = sin(a{k}) + cos(a{k})\n" for k in range(60)),
    ],
    ids=range(11),
)
def test_limits(text):
    with pytest.raises(ModelError, match=r"at most|more than|limit"):
        read_model(text)


@pytest.mark.parametrize(
    ("text", "sizes", "members"),
    [
        ("vector b[p]; b[j] ~ Normal(0, sd=1) for j in 1..p", "p", False),
        ("vector b[p]; b[j] ~ Flat() for j in 1..p", "p", False),
        ("vector b[p]; b[i] ~ Flat() for i in 1..n", "np", True),
        ("vector b[p]; b[i] ~ MvNormal(zeros(p), cov=I(p)) for i in 1..n", "np", True),
        ("matrix b[n, p]; b[i] ~ MvNormal(zeros(p), cov=I(p)) for i in 1..n", "np", True),
    ],
)
def test_a_declaration_gives_the_shape_of_a_plate_or_of_its_members(text, sizes, members):
    graph = read_model(text)
    assert graph.layouts["b"].sizes == tuple(map(graph.symbols.get, sizes))
    assert isinstance(graph.draws[0].nodes[0], Member) == members
