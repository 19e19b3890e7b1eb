import json
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import signal, stats

import symbayes as sb
from symbayes.cli import main
from symbayes.testing import assert_draws, check_draws
from symbayes.testing.draws import Truth, compared

TEXT = "r[j] ~ Gamma(2, rate=1) for j in 1..2; k[j] ~ Poisson(r[j]) for j in 1..2; observe k; total = r[1] + r[2]"
MODEL = sb.Model(TEXT).given(k=[1, 7])


def rates(seed=0, size=(4, 1000)):
    return np.random.default_rng(seed).gamma([3, 9], 1 / 2, (*size, 2))


def test_right_draws_pass_in_every_form():
    r, xarray = rates(), pytest.importorskip("xarray")
    labelled = xarray.Dataset({"r": (("draw", "j", "chain"), r.transpose(1, 2, 0))})
    for draws in ({"r": r, "lp__": r[..., 0]}, {"r": r[0]}, labelled, SimpleNamespace(posterior=labelled)):
        assert len(assert_draws(draws, MODEL).comparisons) == 8
    assert {each.quantity for each in assert_draws({"total": r.sum(axis=2)}, MODEL).comparisons} == {"total"}


@pytest.mark.parametrize(
    ("spoil", "summary"),
    [
        (lambda x: x + 0.2, "mean"),
        (lambda x: 4.5 + 1.12 * (x - 4.5), "sd"),
        (lambda x: np.maximum(x, 2.4), "5% quantile"),
    ],
)
def test_each_summary_catches_its_fault(spoil, summary):
    r = rates()
    r[..., 1] = spoil(r[..., 1])
    with pytest.raises(AssertionError, match=rf"r\[2\], {summary}"):
        assert_draws({"r": r}, MODEL)
    failures = check_draws({"r": r}, MODEL).failures
    assert summary in {each.summary for each in failures} and {each.quantity for each in failures} == {"r[2]"}


def test_scores_of_correlated_draws_are_no_wider_than_normal():
    rng, truth = np.random.default_rng(1), Truth(0, 1, 3, {p: (stats.norm.ppf(p), p, p) for p in (0.05, 0.95)})
    noise = rng.normal(size=(200, 4, 500)) * np.r_[1, [(1 - 0.9**2) ** 0.5] * 499]
    scores = np.array(
        [[each.score for each in compared("x", run, truth)] for run in signal.lfilter([1], [1, -0.9], noise)]
    )
    assert (abs(scores.std(axis=0) - 0.97) < 0.15).all()


def test_the_limit_grows_with_the_number_of_comparisons():
    report = check_draws({"r": rates()}, MODEL)
    assert 8 * 2 * stats.norm.sf(report.limit) == pytest.approx(1 / 2000)


def test_draws_that_hardly_move_are_not_passed():
    slow = np.sort(rates(size=(1, 4000)), axis=1).reshape(4, 1000, 2)
    assert check_draws({"r": slow}, MODEL).stuck == ["r[1]", "r[2]"]
    assert not check_draws({"r": np.full((4, 100, 2), [1.5, 4.5])}, MODEL).passed


def test_a_moment_that_is_not_finite_is_left_out():
    rng, model = np.random.default_rng(2), sb.Model("a ~ Cauchy(0, 1); b ~ StudentT(3)")
    report = assert_draws({"a": rng.standard_cauchy(4000), "b": rng.standard_t(3, 4000)}, model)
    kept = {(each.quantity, each.summary) for each in report.comparisons if "quantile" not in each.summary}
    assert kept == {("b", "mean")}
    assert "for a: the mean and sd, since the mean is not finite" in str(report)
    assert "for b: the sd, since the fourth moment is not finite" in str(report)


def test_counts_and_narrow_posteriors():
    rng, model = np.random.default_rng(3), sb.Model("k ~ Poisson(2); x ~ Normal(10^8 + 1/3, sd=1)")
    draws = {"k": rng.poisson(2, 4000), "x": rng.normal(1e8 + 1 / 3, 1, 4000)}
    assert check_draws(draws, model).passed
    report = check_draws({"k": np.maximum(draws["k"], 1), "x": draws["x"] + 0.2}, model)
    assert {("k", "5% quantile"), ("x", "mean")} <= {(each.quantity, each.summary) for each in report.failures}


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"s": [1.0] * 9}, "none of the model's"),
        ({"r": np.ones((9, 3))}, "shape"),
        ({"r": [[1, np.nan]] * 9}, "finite"),
        (3, "ArviZ"),
    ],
)
def test_bad_draws_are_named(draws, message):
    with pytest.raises(sb.DomainError, match=message):
        check_draws(draws, MODEL)


@pytest.mark.parametrize(("shift", "status"), [(0, 0), (0.3, 1)])
def test_the_command_reads_cmdstans_files(tmp_path, shift, status):
    (tmp_path / "model.sb").write_text(TEXT)
    for number, chain in enumerate(rates(size=(2, 1000)) + shift):
        rows = "".join(f"-3,{a},{b}\n" for a, b in chain)
        warmup = "# save_warmup = true\nlp__,r.1,r.2\n" + "-9,50,50\n" * 100 + "# Adaptation terminated\n"
        (tmp_path / f"{number}.csv").write_text(f"{warmup}# Step size = 0.9\n{rows}#\n# Elapsed Time\n")
    files = [str(tmp_path / name) for name in ("model.sb", "0.csv", "1.csv", "scores.png")]
    result = CliRunner().invoke(main, ["check", *files[:3], "--set", "k=1,7", "--json", "--plot", files[3]])
    assert (result.exit_code, json.loads(result.stdout)["passed"]) == (status, not status)
    assert (tmp_path / "scores.png").stat().st_size
