import csv
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import mpmath
import pytest

import symbayes as sb
from symbayes.testing import audit, make_table, parallel, read_table

GAMMA = "y ~ Gamma(a, rate=b)"
AWKWARD = [0.1, 1 / 3, 5e-324, 1.7976931348623157e308, math.inf, 2.0000000000000004]


@pytest.fixture(scope="module")
def table():
    return make_table(GAMMA, "sf(y, x)", grid={"a": [1, -1], "x": [*AWKWARD[:3], 700.0]}, values={"b": "0.5"})


def test_values_are_those_at_the_exact_floats(table):
    with mpmath.workdps(40):
        for row in table.rows[:4]:
            true = mpmath.exp(-mpmath.mpf(row.inputs[1]) / 2)
            assert abs(mpmath.mpf(row.value) / true - 1) < 1e-29
            assert (row.float64, row.status) == (float(true), "proved")
    assert {(row.value, row.status) for row in table.rows[4:]} == {("nan", "undefined")}


@pytest.mark.parametrize("name", ["t.json", "t.csv"])
def test_inputs_round_trip_exactly(tmp_path, name):
    made = make_table("y ~ Cauchy(0, 1) # θ\n", "cdf(y, x)", grid={"x": AWKWARD})
    made.write(tmp_path / name)
    stored = read_table(tmp_path / name)
    assert stored == made
    assert [row.inputs[0] for row in stored.rows] == AWKWARD
    assert stored.check() == []


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_a_stored_version_1_file_still_reads_and_agrees(suffix):
    stored = read_table(Path(__file__).with_name(f"version1.{suffix}"))
    assert stored.check() == []
    # Gamma(2 + 3 + 4, rate=1/10 + 2) has mean 9/2.1.
    assert (stored.rows[0].inputs, stored.rows[0].value) == ((2.0,), "4.2857142857142857143")


def test_the_json_is_strict(table):
    assert json.loads(table.text(), parse_constant=pytest.fail)["rows"][-1]["true.float64"] == "nan"


def test_text_stays_text_in_csv(tmp_path):
    source = 'y ~ Normal(0, sd=1) # ,=1+1;@SUM(A1), "+2", -x\t=3'
    make_table(source, "cdf(y, -x)", grid={"x": [1]}).write(tmp_path / "t.csv")
    comments = [line for line in (tmp_path / "t.csv").read_text().splitlines() if line.startswith("#")]
    for delimiter in ",;\t":
        cells = [cell for line in comments for cell in next(csv.reader([line], delimiter=delimiter))]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    assert read_table(tmp_path / "t.csv").model == source


@pytest.mark.parametrize(
    "change", [{"value": "0.95122942450071400645123329685"}, {"float64": 0.95}, {"status": "undefined"}]
)
def test_a_changed_row_is_found(table, change):
    (fault,) = replace(table, rows=(table.rows[0]._replace(**change), *table.rows[1:])).check()
    assert fault.startswith("row 1,")


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("# version: 1", "# version: 2", sb.UnsupportedError),
        ("# count: 8", "# count: 9", sb.DomainError),
        ("700.0", "700.5", sb.DomainError),
        ("true.status", "status", sb.DomainError),
        ("# format", "format", sb.DomainError),
        ("proved", "guessed", sb.DomainError),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, table, old, new, error):
    (tmp_path / "t.csv").write_text(table.text("csv").replace(old, new))
    with pytest.raises(error):
        read_table(tmp_path / "t.csv")


def test_an_interrupted_write_leaves_the_old_file(tmp_path, table, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "t.json").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        table.write(tmp_path / "t.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.json", "old")]


def test_a_sample_is_seeded_and_legal_and_reports_progress():
    model, seen = sb.Model("p ~ Beta(1, 1)\nk ~ Binomial(n, p)\nobserve k"), []
    made = make_table(model, "E(p)", sample=40, domain={"n": (0, 50)}, progress=lambda *pair: seen.append(pair))
    assert made == make_table(model, "E(p)", sample=40, domain={"n": (0, 50)})
    assert len({row.inputs for row in made.rows}) == 40
    assert all(k <= n <= 50 and row.float64 == (k + 1) / (n + 2) for row in made.rows for n, k in [row.inputs])
    assert seen[-1] == (40, 40)


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("E(y)", {}),
        ("E(y)", {"grid": {"a": [1]}}),
        ("E(y)", {"grid": {"a": [1], "b": [1], "c": [1]}}),
        ("E(y)", {"grid": {"a": [], "b": [1]}}),
        ("interval(y, 0.9)", {"grid": {"a": [1], "b": [1]}}),
        ("E(y)", {"grid": {"a": range(10**4), "b": range(10**4)}}),
    ],
)
def test_bad_requests_are_refused(query, options):
    with pytest.raises(sb.SymbayesError):
        make_table(GAMMA, query, **options)


def test_a_prior_does_not_pass_for_its_model():
    with pytest.raises(sb.DomainError, match="text"):
        make_table(sb.Model("m ~ Normal(c, sd=1)\nx ~ Normal(m, sd=1)\nobserve x").prior(), "E(m)", grid={"c": [1]})


def process_of(_):
    return os.getpid()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_pool_starts_only_for_a_job_that_pays_for_it(monkeypatch):
    with parallel.Workers() as workers:
        assert set(workers.map(process_of, range(50))) == {os.getpid()}
    monkeypatch.setattr(parallel, "TRIAL_SECONDS", 0)
    monkeypatch.setattr(parallel, "WORTH_A_POOL_SECONDS", 0)
    with parallel.Workers() as workers:
        assert os.getpid() not in workers.map(process_of, range(50))[1:]


def jobs(executor):
    made = make_table(GAMMA, "cdf(y, x)", sample=30, domain={"a": (1, 9), "b": 1, "x": (0, 9)}, executor=executor)
    report = audit(lambda a, b, x: x, made.oracle, {"a": 2, "b": 1, "x": (0, 1)}, samples=19, executor=executor)
    return made, made.check(executor=executor), report.measurements


def test_threads_give_the_same_results():
    with ThreadPoolExecutor(2) as executor:
        assert jobs(executor) == jobs(None)


def test_a_dask_cluster_gives_the_same_results():
    from distributed import Client, LocalCluster

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        assert jobs(client.get_executor()) == jobs(None)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 10
