"""One test a page, so that each is computed once however the tests are shared among processes."""

import re
import shutil
import subprocess
import sys
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest

from derivations import handbook
from tests.typesetting import assert_renders, require

ROOT = Path(__file__).parents[2]
CORRECT = {row["id"]: row["correct"] for row in tomllib.loads((ROOT / "tests/tables.toml").read_text())["value"]}
OWNERS = {
    "berger.example_07": ("ex7-",),
    "berger.example_10": ("table-4-1-", "ex10-"),
    "berger.example_11": ("table-4-2-", "ex11-", "bound-4-18-", "approx-4-26-"),
    "berger.lower_bounds": ("table-4-3-", "table-4-4-", "iteration-4-25-", "figure-4-1-", "bound-4-21-"),
    "berger.results_3_to_6": ("ex1-",),
    "lectures.diagnosis": ("diagnosis-",),
    "lectures.variance_component": ("variance-component-",),
    "lectures.multiplicity": ("multiplicity-",),
    "lectures.correlation": ("correlation-",),
    "lectures.plus_minus_one": ("plus-minus-one-",),
    "lectures.conditional_testing": ("simple-test-",),
    "lectures.p_values": ("applet-",),
}
DIGITS = {"berger.example_10": 12, "lectures.multiplicity": 6, "lectures.correlation": 6}
"""Those that need quadrature. The rest are held to 28 digits, or to all that tables.toml gives."""
LIGHTER = {"lectures.diagnosis": {"samples": []}, "lectures.multiplicity": {"seeded_sizes": [10]}}
"""Leaves out slow rows that tables.toml has no values for. The cases hold the diagnosis intervals."""


def agrees(value, correct, digits):
    if isinstance(correct, list):
        return all(agrees(*pair, digits) for pair in zip(value, correct, strict=True))
    truth = Decimal(correct)
    # A short figure, such as 0.75, is exact.
    places = digits if len(truth.as_tuple().digits) < 4 else min(digits, len(truth.as_tuple().digits))
    return abs(Decimal(f"{value:.35e}") - truth) <= Decimal(10) ** (truth.adjusted() + 1 - places)


def test_every_value_belongs_to_a_page():
    assert set(OWNERS) <= set(handbook.SCRIPTS)
    assert [name for name in CORRECT if not name.startswith(sum(OWNERS.values(), ()))] == []


def test_every_script_is_in_the_handbook_and_has_its_page_in_the_docs():
    scripts = {f"{path.parent.name}.{path.stem}" for path in ROOT.glob("derivations/*/[a-z]*.py")}
    assert scripts == set(handbook.SCRIPTS)
    pages = {path.stem for path in ROOT.glob("docs/handbook/*.md")}
    assert pages == {"README", *(script.partition(".")[2] for script in scripts)}


def test_scripts_use_only_the_public_interface():
    private = re.compile(r"from symbayes|import symbayes\.|\.inference\b|\.graph\b|\._[a-z]")
    assert [path.name for path in ROOT.glob("derivations/**/*.py") if private.search(path.read_text("utf-8"))] == []


def test_a_script_runs_by_itself():
    command = [sys.executable, "-m", "derivations.berger.example_01"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=True).stdout
    assert "θ | x ~ 𝒩(1435/13, 900/13)" in printed
    assert re.search(r"E\(θ \| x\) +110\.385 +110\.39, which differs", printed)


@pytest.mark.parametrize("script", handbook.SCRIPTS)
def test_a_page_is_right_and_fit_to_print(script, tmp_path):
    page = handbook.built(script, **LIGHTER.get(script, {}))
    own = {name: correct for name, correct in CORRECT.items() if name.startswith(OWNERS.get(script, ()))}
    assert set(own) - set(page.figures) == set()
    wrong = [name for name, correct in own.items() if not agrees(page.figures[name], correct, DIGITS.get(script, 28))]
    assert {name: page.figures[name] for name in wrong} == {}
    for derivation in page.derivations:
        assert derivation.verify()

    require(shutil.which("pdflatex"), "pdflatex")
    log = handbook.write_pdf({script: page}, tmp_path, passes=1).with_suffix(".log").read_text("latin-1")
    assert re.findall(r"(?m)^(?:Overfull|Missing character).*", log) == []

    assert_renders(page.markdown())
