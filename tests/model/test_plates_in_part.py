"""Ragged and partly observed plates, against the dense joint normal law and counts made by hand."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import symbayes as sb
from symbayes.cli import main

Y = [0.3, 1.1, -0.4, 0.9, 1.6, 0.2]
SAMPLE = "mu ~ Normal(0, var=4); y[i] ~ Normal(mu, var=1) for i in 1..n"
CHAIN = "y[1] ~ Normal(0, var=1); y[t] ~ Normal(y[t - 1] / 2, var=1) for t in 2..n"
VECTOR = "y ~ MvNormal(zeros(n), cov=[[2^-abs(i - j) for j in 1..n] for i in 1..n])"
STEPS = np.linalg.inv(np.eye(6) - np.eye(6, k=-1) / 2)
COVARIANCES = {SAMPLE: 4 + np.eye(6), CHAIN: STEPS @ STEPS.T, VECTOR: 0.5 ** abs(np.subtract.outer(*[range(6)] * 2))}
PARTS = {
    "y[i] for i in 2..n": ({}, [2, 3, 4, 5, 6]),
    "y[i] for i in 1..m": ({"m": 4}, [1, 2, 3, 4]),
    "y[1..m - 1], y[m + 1..n]": ({"m": 3}, [1, 2, 4, 5, 6]),
    "y[4], y[2]": ({}, [2, 4]),
    "y[seen[k]] for k in 1..m": ({"seen": [4, 1, 2]}, [1, 2, 4]),
}


def number(model, query):
    return np.array(sb.evaluate(model.query(query), digits=12, atol=1e-14), dtype=float)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("text", COVARIANCES, ids=("sample", "chain", "vector"))
def test_part_of_a_normal_model(text, part):
    values, places = PARTS[part]
    seen, cov, y = np.array(places) - 1, COVARIANCES[text], np.array(Y)
    data = [value if place in places else None for place, value in enumerate(Y, 1)]
    model = sb.Model(f"{text}; observe {part}").given(n=6, y=data, **values)
    gain = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen]).T
    gap = max(set(range(6)) - set(seen))
    assert number(model, f"E(y[{gap + 1}])") == pytest.approx(gain[gap] @ y[seen])
    assert number(model, f"Var(y[{gap + 1}])") == pytest.approx(cov[gap, gap] - gain[gap] @ cov[seen, gap])
    assert number(model, f"E(y[{places[1]}])") == pytest.approx(Y[places[1] - 1])
    evidence = stats.multivariate_normal(cov=cov[np.ix_(seen, seen)]).logpdf(y[seen])
    assert number(model, "log_evidence()") == pytest.approx(evidence)


COUNTS = sb.Model("lam ~ Gamma(2, rate=1); y[i] ~ Poisson(lam) for i in 1..n; observe y[i] for i in 1..m")


@pytest.mark.parametrize("y", [[3, 1], [3, 1, -9, 0.5], [3, 1, "NA"], np.array([3, 1, np.nan, np.nan])])
def test_other_entries_are_ignored_or_left_off(y):
    model = COUNTS.given(n=4, m=2, y=y)
    assert (model.query("E(lam)"), model.query("E(sum(y))")) == (2, 8)
    assert model.posterior("y[3]").family == "NegativeBinomial"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"m": 3, "y": [3, 1]}, "from m to n"),
        ({"m": 2, "y": [3, 1, 1, 1, 1]}, "from m to n"),
        ({"m": 2, "y": [3, None, 1]}, r"member \[2\] of y is observed"),
        ({"y": [3, None, 1]}, "which entries are observed"),
        ({"m": 5}, "in order within its plate"),
    ],
)
def test_values_that_do_not_fit_the_observed_part(values, message):
    with pytest.raises(sb.DomainError, match=message):
        COUNTS.given(n=4, **values)


def test_an_entry_that_was_left_blank_cannot_be_observed_later():
    with pytest.raises(sb.DomainError, match=r"member \[3\]"):
        COUNTS.given(n=4, m=2, y=[3, 1, None, 2]).given(m=4)


def test_the_total_of_the_members_to_come():
    model = sb.Model("p ~ Beta(1, 1); y[i] ~ Bernoulli(p) for i in 1..n; observe y[1..m]")
    for total in ("sum(y[m + 1..n])", "sum(y[i] for i in m + 1..n)"):
        assert str(model.given(y=[1, 0], m=2, n=5).posterior(total)) == "BetaBinomial(n=3, a=2, b=2)"


def test_listed_cells_of_a_table():
    model = sb.Model("""
        lam[j] ~ Gamma(2, rate=1) for j in 1..q
        y[i, j] ~ Poisson(lam[j]) for i in 1..n, j in 1..q
        observe y[r[k], c[k]] for k in 1..m
    """)
    fit = model.given(y=[[4, None], [6, 1]], r=[1, 2, 2], c=[1, 1, 2])
    assert number(fit, "E(y[1, 2])") == 1.5
    assert number(fit, "E(lam[1])") == 4
    with pytest.raises(sb.DomainError, match="more than once"):
        model.given(y=[[4, 2], [6, 1]], r=[1, 1], c=[2, 2])


GROUPS = """
    lam[g] ~ Gamma(2, rate=1) for g in 1..G
    y[g, i] ~ Poisson(lam[g] * t[g, i]) for g in 1..G, i in 1..m[g]
    observe y
"""
RAGGED = {"m": [2, 0, 3], "y": [[1, 4], [], [0, 2, 2]], "t": [[1, 2], [], [1, 1, 1]]}


@pytest.mark.parametrize("t", [RAGGED["t"], [[1, 2, 9], [9, 9, 9], [1, 1, 1]]])
def test_groups_of_their_own_sizes(t):
    model = sb.Model(GROUPS)
    assert number(model.given(RAGGED, t=t), "E(lam)").tolist() == [1.75, 2, 1.5]
    assert sb.evaluate(model.query("E(lam[3] + sum(y[1]) + sum(y))"), RAGGED | {"t": t}) == 1.5 + 5 + 9


@pytest.mark.parametrize(
    "y", [[[1], [], [0, 2, 2]], [[1, 4, 1], [], [0, 2, 2]], [[1, 4], []], [[1, -4], [], [0, 2, 2]]]
)
def test_each_row_has_its_length(y):
    with pytest.raises(sb.DomainError):
        sb.Model(GROUPS).given(RAGGED, y=y)


def test_a_rectangular_plate_refuses_ragged_values():
    model = sb.Model("mu ~ Flat(); y[i, j] ~ Normal(mu, var=1) for i in 1..n, j in 1..m; observe y")
    for route in (model.given, lambda values: sb.evaluate(model.query("E(mu)"), values)):
        with pytest.raises(sb.DomainError, match="ragged"):
            route({"y": [[1, 2], [3]]})


def test_rows_that_start_past_the_diagonal():
    model = sb.Model("""
        theta[i] ~ Normal(0, var=1) for i in 1..n
        y[i, j] ~ Normal(theta[i] - theta[j], var=1) for i in 1..n, j in i + 1..n
        observe y
    """).given(y=[[1, 2], [-3], []])
    design = np.array([[1, -1, 0], [1, 0, -1], [0, 1, -1]])
    assert number(model, "E(theta)") == pytest.approx(
        np.linalg.solve(np.eye(3) + design.T @ design, design.T @ [1, 2, -3])
    )
    assert number(model, "E(y[2, 3])") == -3


@pytest.mark.parametrize(
    ("text", "name", "content", "query", "expected"),
    [
        (GROUPS, "d.json", json.dumps(RAGGED), "E(lam[1])", "1.75"),
        (GROUPS.replace(" * t[g, i]", ""), "d.csv", "m,y[1],y[2]\n2,1,4\n0,,\n1,3,\n", "E(lam[3])", "2.5"),
        (f"{SAMPLE}; observe y[2..n]", "d.json", '{"y": [null, 9, 9]}', "E(mu)", "8"),
        (f"{SAMPLE}; observe y[2..n]", "d.csv", "y\nNA\n9\n9\n", "E(mu)", "8"),
    ],
)
def test_from_a_file(tmp_path, text, name, content, query, expected):
    (tmp_path / "m.sb").write_text(text)
    (tmp_path / name).write_text(content)
    result = CliRunner().invoke(main, ["eval", str(tmp_path / "m.sb"), query, "--data", str(tmp_path / name)])
    assert result.exit_code == 0, result.output
    assert expected in result.output


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        (GROUPS, "lam"),
        (f"{SAMPLE}; observe y[2..n]", "y[1]"),
        (f"{SAMPLE}; observe y[1..m]", "mu"),
        (f"{SAMPLE}; observe y[seen[k]] for k in 1..m", "mu"),
        (f"phi ~ Normal(0, var=1); {CHAIN.replace('/ 2', '* phi')}; observe y[1..m]", "phi"),
        (f"{VECTOR}; observe y[2..n]", "y[1]"),
    ],
)
def test_steps_verify(text, subject):
    assert sb.Model(text).derive(subject).verify()


@pytest.mark.parametrize(
    ("query", "datum", "unknown"), [("E(y[3])", 6, 1), ("Var(y[3])", 0, 4 / 3), ("E(y[3]^2)", 36, 7 / 3)]
)
def test_one_formula_serves_a_member_whether_it_is_observed_or_not(query, datum, unknown):
    model = sb.Model("mu ~ Normal(0, sd=1); y[i] ~ Normal(mu, sd=1) for i in 1..n; observe y[i] for i in 1..m")
    answer = model.query(query)
    assert float(sb.evaluate(answer, {"n": 4, "m": 3, "y": [1, 2, 6]})) == datum
    assert float(sb.evaluate(answer, {"n": 4, "m": 2, "y": [1, 2]})) == pytest.approx(unknown)
