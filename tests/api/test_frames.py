import numpy as np
import pandas as pd
import pytest
from sympy import Rational

import symbayes as sb

GROUPS = sb.Model("theta[j] ~ Normal(0, sd=1) for j in 1..J; y[i] ~ Normal(theta[g[i]], sd=s) for i in 1..n; observe y")
FRAME = pd.DataFrame({"note": list("abcd"), "G": ["south", "north", "south", "east"], "y": [1, 2, 5, 3], "s": 1})


@pytest.mark.parametrize("kind", [object, "category", "string"])
def test_a_frame_with_groups_named_by_text(kind):
    summary = GROUPS.given(FRAME.astype({"G": kind}).set_axis([9, 7, 8, 3])).summary()
    assert [record["quantity"] for record in summary.records()] == ["theta[south]", "theta[north]", "theta[east]"]
    assert summary["theta[south]"]["mean"].value == summary["theta[1]"]["mean"].value == 2
    assert "theta[east]" in str(summary)


def test_the_groups_may_be_a_frames_index():
    assert sb.evaluate(GROUPS.given(FRAME.set_index("G")).query("E(theta[1])")) == 2


def test_two_columns_that_index_one_plate_share_their_numbers():
    model = sb.Model(
        "s[j] ~ Normal(0, sd=1) for j in 1..J; d[i] ~ Normal(s[home[i]] - s[away[i]], sd=1) for i in 1..n; observe d"
    )
    named = model.given(home=["b", "c"], away=["a", "b"], d=[3, 1])
    # The precision is [[3, -1, -1], [-1, 2, 0], [-1, 0, 2]] for b, a, c, and the information is (2, -3, 1).
    assert sb.evaluate(named.query("E(s[2])")) == Rational(-5, 4)


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (["a", "2"], "both names and numbers"),
        (["North", "north"], "both 'North' and 'north'"),
        (["a", None], r"g\[2\]"),
    ],
)
def test_doubtful_names_are_refused(g, message):
    with pytest.raises(sb.DomainError, match=message):
        GROUPS.given(g=g, y=[1, 2])


def test_a_frame_with_none_of_the_models_names():
    with pytest.raises(sb.DomainError, match="no column"):
        GROUPS.given(FRAME[["note"]])


SAMPLE = sb.Model("mu ~ Normal(0, sd=1); y[i] ~ Normal(mu + x[i], sd=1) for i in 1..n; observe y")


@pytest.mark.parametrize(
    "y",
    [
        [4, None, 2, None],
        ["4", "NA", "2", ""],
        np.array([4, np.nan, 2, np.nan]),
        np.ma.array([4, 9, 2, 9], mask=[0, 1, 0, 1]),
        pd.Series([4, None, 2, None], dtype="Int64"),
    ],
)
def test_a_missing_datum_is_unknown(y):
    model = SAMPLE.given(y=y, x=[0, 5, 0, 1])
    answers = [sb.evaluate(model.query(query)) for query in ("E(mu)", "E(y[2])", "3 * Var(y[2])")]
    assert (answers, model.missing) == ([2, 7, 4], {"y": 2})


def test_a_summary_counts_and_shows_the_missing_data():
    summary = SAMPLE.given(pd.DataFrame({"y": [4, None, 2], "x": [0, 5, 0]})).summary()
    assert list(summary.cells) == ["mu", "y[2]"]
    assert "Missing values of y, taken as unknown: 1." in str(summary)


def test_new_data_replace_the_gaps_of_the_old():
    model = SAMPLE.given(y=[4, None, 2]).given(x=[0, 0, 0]).given(y=[4, 2, 2])
    assert (sb.evaluate(model.query("E(mu)")), model.missing) == (2, {})


def test_a_missing_member_of_a_chain_is_integrated_out():
    text = "y[1] ~ Normal(0, sd=1); y[t] ~ Normal(y[t - 1], sd=1) for t in 2..T; observe y"
    model = sb.Model(text).given(y=[1, None, 5, 6])
    assert [sb.evaluate(model.query(query)) for query in ("E(y[2])", "Var(y[2])")] == [3, 0.5]


def test_a_missing_cell_of_a_table():
    model = sb.Model("r ~ Gamma(1, rate=1); y[i, j] ~ Poisson(r) for i in 1..n, j in 1..m; observe y")
    assert sb.evaluate(model.given(y=[[1, None], [4, 2]]).query("E(y[1, 2])")) == 2


def test_a_missing_constant_is_an_error():
    with pytest.raises(sb.DomainError, match=r"x\[2\]"):
        SAMPLE.given(y=[1, 2], x=[0, None])


def test_a_stan_program_reads_a_file_with_named_groups(tmp_path):
    program = sb.Model.from_stan("""
        data { int N; int J; array[N] int<lower=1, upper=J> g; vector[N] y; }
        parameters { vector[J] theta; }
        model { theta ~ normal(0, 1); y ~ normal(theta[g], 1); }
    """)
    FRAME.to_csv(path := tmp_path / "farms.csv")
    for source in (FRAME, path, str(path)):
        assert program.given(source).summary()["theta[south]"]["mean"].value == 2


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (["a", "b", "a", "Gesamt"], r"row 4 \(Gesamt\) looks like a total"),
        (["a", "O'Neil", "O’Neil", "a"], "spell one group one way"),
        (["NA", "EU", "NA", "EU"], r"g\[1\] is empty or reads as missing"),
    ],
)
def test_a_frame_that_would_be_misread_is_refused(g, message):
    with pytest.raises(sb.DomainError, match=message):
        GROUPS.given(pd.DataFrame({"g": g, "y": [11, 25, 37, 73], "s": 1}))


def test_a_long_sample_with_gaps_has_the_posterior_of_its_values():
    x = np.random.default_rng(0).integers(-50, 50, 200) / 4
    x[::7] = np.nan
    model = sb.Model("v ~ InverseGamma(2, 1); x[i] ~ Normal(0, var=v) for i in 1..n; observe x").given(x=x)
    assert float(model.query("E(v)")) == pytest.approx((1 + np.nansum(x**2) / 2) / (1 + np.isfinite(x).sum() / 2))


@pytest.mark.parametrize("labels", [int, float, str])
def test_long_groups_with_gaps_match_the_normal_equations(labels):
    rng = np.random.default_rng(0)
    g = rng.permutation([1] * 40 + [2] * 30 + [4] * 3)
    x, y = rng.normal(size=(2, len(g)))
    y[::3] = np.nan
    model = sb.Model("""
        b ~ Normal(0, sd=1); theta[j] ~ Normal(0, sd=1) for j in 1..J
        y[i] ~ Normal(theta[g[i]] + b * x[i], sd=1) for i in 1..n; observe y
    """).given(g=g.astype(labels).tolist(), x=x, y=y, J=4)
    design, seen = np.column_stack([x, np.eye(4)[g - 1]]), ~np.isnan(y)
    covariance = np.linalg.inv(np.eye(5) + design[seen].T @ design[seen])
    mean, summary = covariance @ design[seen].T @ y[seen], model.summary(digits=12)
    rows = {"b": np.eye(5)[0], "theta[2]": np.eye(5)[2], "theta[3]": np.eye(5)[3], "y[10]": design[9]}
    assert sum(name.startswith("y[") for name in summary.cells) == 10 < model.missing["y"]
    for name, row in rows.items():
        expected = row @ mean, np.sqrt(row @ covariance @ row + (name == "y[10]"))
        assert [float(summary[name][column].value) for column in ("mean", "sd")] == pytest.approx(expected)


@pytest.mark.parametrize("label", [0, 1.5, 4])
def test_an_illegal_label_in_a_long_sample_with_gaps_is_refused(label):
    with pytest.raises(sb.DomainError, match="whole number from 1 to J"):
        model = GROUPS.given(g=[1, 2, 3] * 5 + [label] + [1, 2, 3] * 5, y=[None, *range(30)], s=1, J=3)
        sb.evaluate(model.query("E(theta[1])"))
