import json
import os
import shutil
import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
from click.testing import CliRunner

from symbayes.cli import main

IQ = str(Path(__file__).parents[2] / "derivations" / "models" / "iq.sb")
VALUES = ["--set", "mu=100", "--set", "tau=15", "--set", "sigma=10", "--set", "x=115"]
COUNTS = "r ~ Gamma(a, rate=1)\nx[i] ~ Poisson(r) for i in 1..n\nobserve x"


def run(*arguments, text=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=text, catch_exceptions=False)


def test_eval_gives_proved_digits():
    result = run("eval", IQ, "E(theta)", *VALUES, "--digits", 50)
    assert result.stdout == "E(theta) = 110.38461538461538461538461538461538461538461538462  (proved)\n"


def test_json_holds_a_true_error_bound_and_a_query_may_have_its_own_constant():
    mean, chance, hpd = json.loads(
        run("eval", IQ, "E(theta)", "P(theta < c)", "hpd(theta, 0.95)", *VALUES, "--set", "c=1435/13", "--json").stdout
    )
    assert abs(Fraction(mean["value"]) - Fraction(1435, 13)) <= Fraction(mean["error_bound"]) < 1e-27
    assert chance["value"] == "0.5"
    assert [round(float(end), 2) for end in hpd["value"][0]] == [94.08, 126.69]


def test_missing_values_give_the_closed_form():
    lines = run("eval", IQ, "Var(theta)").stdout.splitlines()
    assert lines[0] == "Var(theta) = sigma**2*tau**2/(sigma**2 + tau**2)"
    assert "sigma > 0" in "".join(lines[1:])


def test_a_closed_form_is_one_line_with_only_the_conditions_that_matter():
    assert "1" + "0" * 5000 in run("eval", IQ, "E(theta)", "--set", "mu=1e5000").stdout
    ridge = "matrix X[n, p]; w ~ MvNormal(zeros(p), cov=v * I(p)); y ~ MvNormal(X @ w, cov=I(n)); observe y"
    lines = run("eval", "-", "E(w)", "--set", "X=[[1,2],[3,4]]", "--set", "y=1,2", text=ridge).stdout.splitlines()
    assert lines[1:] == ["  where v > 0"]
    assert run("eval", "-", "Var(z)", text="z ~ InverseGamma(k / 2, 1)").stdout.splitlines()[1:] == ["  where k > 4"]


def test_an_integral_is_said_to_be_proved_or_why_it_is_estimated():
    asked, text = ("eval", "-", "E(z)", "--digits", 5), "z ~ Density(exp(sin(z)), lower=0, upper=1)"
    assert run(*asked, text=text).stdout.endswith("0.56938  (proved)\n")
    result = run(*asked, "--engine", "mpmath", text=text)
    assert result.stdout.endswith("0.56938  (estimated)\n") and "trusted, not proved" in result.stderr


def test_one_bad_query_does_not_lose_the_others():
    result = run("eval", "-", "E(z)", "median(z)", text="z ~ Cauchy(2, 1)")
    assert (result.exit_code, result.stdout) == (1, "median(z) = 2.0  (proved)\n")
    assert "E(z)" in result.stderr


def test_summary():
    assert run("summary", IQ, *VALUES).stdout.splitlines()[2].split()[:4] == ["theta", "Normal", "110.385", "8.3205"]
    (row,) = json.loads(run("summary", "-", "--json", text="z ~ Cauchy(2, 1)").stdout)
    assert (row["family"], row["mean"]["status"], row["median"]["value"]) == ("Cauchy", "undefined", "2.0")


def test_derive_in_each_format(tmp_path):
    whole = run("derive", IQ).stdout
    assert "Complete the square" in whole
    assert len(run("derive", IQ, "--brief").stdout) < len(whole)
    assert "$$" in run("derive", IQ, "--format", "markdown").stdout
    assert json.loads(run("derive", IQ, "--format", "json").stdout)["steps"]
    assert run("derive", IQ, "--standalone").stdout.startswith(r"\documentclass")
    checked = run("derive", IQ, "theta", *VALUES, "--verify", "-o", tmp_path / "iq.tex")
    assert checked.stdout == "" and "Verified" in checked.stderr
    assert r"\begin" in (tmp_path / "iq.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_derive_a_pdf(tmp_path):
    run("derive", IQ, "-o", tmp_path / "iq.pdf")
    assert (tmp_path / "iq.pdf").read_bytes().startswith(b"%PDF")


def test_a_table_is_written_and_checked(tmp_path):
    path = tmp_path / "t.csv"
    made = run("table", "-", "E(r)", "--set", "x=3,4", "--grid", "a=2:200:3:log", "-o", path, text=COUNTS)
    assert "3 rows: 3 proved" in made.stderr
    assert path.read_text().splitlines()[-1].startswith("200.0,69.0,69.0,proved")
    assert run("table", "--check", path).exit_code == 0
    path.write_text(path.read_text().replace("69.0,69.0", "69.1,69.0"))
    checked = run("table", "--check", path)
    assert checked.exit_code == 1 and "row 3" in checked.stderr
    sample = json.loads(run("table", IQ, "E(theta)", *VALUES[:6], "--sample", 5, "--range", "x=50:150").stdout)
    assert [50 <= row["x"] <= 150 for row in sample["rows"]] == [True] * 5


def test_plot(tmp_path):
    run("plot", IQ, *VALUES, "-o", tmp_path / "iq.png")
    run("plot", IQ, "theta - 100", *VALUES, "--curve", "--range", "-20:40", "-o", tmp_path / "curve.svg")
    assert (tmp_path / "iq.png").read_bytes().startswith(b"\x89PNG")
    assert "0.894 at t = 0" in (tmp_path / "curve.svg").read_text()


def test_a_plot_that_needs_a_missing_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "cannot write" in run("plot", IQ, *VALUES, "-o", tmp_path / "iq.pgf").stderr


def test_a_vast_exponent_is_printed():
    (record,) = json.loads(run("eval", IQ, "E(theta) * 10^c", *VALUES, "--set", "c=-1e5000", "--json").stdout)
    assert record["value"] == "1.10384615384615384615384615385e-" + "9" * 4999 + "8"


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["derive", "absent.sb"], None, "cannot read"),
        (["derive", "-"], "z ~ Normal(0, 1)", "line 1"),
        (["derive", "-"], b"\xff\xfe", "UTF-8"),
        (["derive", IQ, "thta"], None, "thta"),
        (["derive", IQ, "--format", "pdf"], None, "-o"),
        (["derive", IQ, "-o", "absent/iq.tex"], None, "No such file"),
        (["eval", IQ, "E(theta"], None, "column"),
        (["eval", IQ, "E(theta)", "--set", "mu"], None, "NAME=VALUE"),
        (["eval", IQ, "E(theta)", "--set", "mu=[1,"], None, "list"),
        (["eval", IQ, "E(theta)", "--set", "mu=abc"], None, "not a number"),
        (["eval", IQ, "E(theta)", "--set", "nu=1"], None, "no nu"),
        (["eval", IQ, "E(theta)", "--set", "tau=-1"], None, "tau"),
        (["eval", IQ, "E(theta)", *VALUES, "--digits", 10**9], None, "digits"),
        (["eval", IQ, "E(theta)", "--data", "absent.csv"], None, "cannot read"),
        (["eval", IQ, "E(theta)", "--set", "mu=" + "[" * 99 + "1" + "]" * 99], None, "nested"),
        (["summary", IQ, "--level", "high"], None, "high"),
        (["summary", IQ, "--level", "1e-5000"], None, "digits"),
        (["table", IQ, "E(theta)"], None, "--grid"),
        (["table", IQ, "E(theta)", "--grid", "x=1:2"], None, "START:STOP:COUNT"),
        (["table", IQ, "E(theta)", "--grid", "x=0:2:5:log"], None, "log scale"),
        (["table", IQ, "E(theta)", "--grid", "x=1,2"], None, "mu"),
        (["table", IQ, "E(theta)", "--sample", 2, "--range", "tau=-2:-1"], None, "tau"),
        (["table", "--check", IQ], None, "not a sound table"),
        (["plot", IQ, "-o", "iq.png"], None, "give values"),
    ],
)
def test_a_mistake_gets_a_message(arguments, text, message):
    result = run(*arguments, text=text)
    assert result.exit_code in (1, 2)
    assert message in result.stderr


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "symbayes", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


def test_what_is_slow_to_import_waits_until_it_is_needed():
    assert imported_by("--help").isdisjoint({"sympy", "numpy", "rich"})
    unneeded = {"numpy", "scipy", "matplotlib", "rich", "symbayes.testing", "symbayes.render.code"}
    assert imported_by("derive", IQ).isdisjoint(unneeded)


def test_ctrl_c_is_clean_and_leaves_the_old_table(tmp_path):
    (tmp_path / "t.json").write_text("old")
    command = [
        sys.executable,
        "-m",
        "symbayes",
        "table",
        IQ,
        "cdf(theta, c)",
        *VALUES,
        "--grid",
        "c=0:200:300000",
        "-o",
        "t.json",
    ]
    # Rich then draws its bar, whose first line shows that the work has begun.
    environment = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, env=environment, start_new_session=True
    ) as process:
        seen = b""
        while seen.count(b"/300000") < 3 and (more := process.stderr.read1()):
            seen += more
        os.killpg(process.pid, signal.SIGINT)
        try:
            rest = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert b"Interrupted" in rest and b"Traceback" not in rest
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
