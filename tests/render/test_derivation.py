"""Derivations in every format, and whether real renderers accept them."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import sympy

import symbayes as sb
from symbayes.calculus.steps import Equation, Name, Pdf, Step
from symbayes.render.writers import as_document
from tests.typesetting import assert_renders, require

ROOT = Path(__file__).parents[2]
BY_QUERY = (
    "faults",
    "public",
    "conditioning",
    "structure",
    "collapsed",
    "variational",
    "em",
    "laplace",
    "form",
    "gradients",
    "proved",
)
AWKWARD = """
    base_rate ~ Beta(α, prior_b)
    größe[i] ~ Binomial(数, base_rate) for i in 1..n
    observe größe
"""


@pytest.fixture(scope="module")
def derivations():
    """The derivation of every model in the cases that has a posterior."""
    cases = [
        case for path in sorted(ROOT.glob("tests/cases/*.toml")) for case in tomllib.loads(path.read_text())["case"]
    ]
    sound = (case for case in cases if "model" in case and not all("raises" in check for check in case["checks"]))
    models = {case["model"]: case for case in sound if "observe" in case["model"]}
    found = {"awkward-names": sb.Model(AWKWARD).derive()}
    for text, case in models.items():
        # Some of these have very many unknowns, or none.
        queries = [check["query"] for check in case["checks"] if "query" in check and "raises" not in check]
        if case["group"] not in BY_QUERY or queries or case["group"] in ("faults", "public"):
            found[case["id"]] = sb.Model(text).derive(*queries[: case["group"] in BY_QUERY])
    return found


def test_every_derivation_compiles_with_no_line_off_the_page(derivations, tmp_path):
    require(shutil.which("pdflatex"), "pdflatex")
    parts = [
        f"\\typeout{{case {name}}}\n{steps.latex(label=f'case{k}' if k % 2 else None)}"
        for k, (name, steps) in enumerate(derivations.items())
    ]
    (tmp_path / "all.tex").write_text(as_document("\n".join(parts)), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "all.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace").stdout
    reports = re.split(r"^case ", log, flags=re.M)[1:]
    assert len(reports) == len(derivations)
    assert [report.split()[0] for report in reports if re.search(r"^(!|Overfull \\hbox)", report, re.M)] == []


def test_all_the_markdown_renders_on_github_and_in_notebooks(derivations):
    pages = "\n".join(steps.markdown(numbered=k % 2 == 1) for k, steps in enumerate(derivations.values()))
    assert assert_renders(pages) > len(derivations)


def test_a_notebook_is_offered_markdown_and_not_latex():
    assert hasattr(SHORT, "_repr_markdown_") and not hasattr(SHORT, "_repr_latex_")


x, theta, rho, tau, sigma = sympy.symbols("x theta rho tau sigma", positive=True)
POSTERIOR = Pdf("pi", [theta], [x])
SHORT = sb.Derivation(
    "50% of a_title",
    [
        Step("Square", ("Complete it in ", theta, ":"), where=(Name(rho, tau**-2 + sigma**-2),), brief=False),
        Step(
            "Kernel",
            ("Hence:",),
            (Equation.of(POSTERIOR, sympy.exp(-rho * theta), relation="∝", domain=(theta > 1,)),),
            conditions=(x > 2,),
        ),
    ],
)


def test_text_layout():
    assert SHORT.text(brief=True).splitlines()[3:] == [
        "1. Kernel",
        "   Hence:",
        "",
        "      π(θ | x) ∝ e^(−ρθ),   θ > 1,",
        "",
        "   where",
        "",
        "      ρ = 1/σ² + 1/τ².",
        "",
        "   This assumes that x > 2.",
    ]


def test_prose_stays_text():
    assert r"50\% of a\_title" in SHORT.latex()
    assert r"50% of a\_title" in SHORT.markdown()


def test_labels_number_every_equation():
    assert re.findall(r"\\label\{(.*?)\}", SHORT.latex(label="iq")) == ["iq:1", "iq:2"]
    with pytest.raises(sb.ModelError, match="label"):
        SHORT.latex(label="}\\input{x")


def test_json_holds_both_notations():
    (equation,) = json.loads(SHORT.to_json({"rho": "R"}))["steps"][1]["equations"]
    assert equation["left"] == {"latex": r"\pi(\theta \mid x)", "text": "π(θ | x)"}
    assert equation["run"][0]["latex"] == r"e^{-R \theta}"


def test_a_named_part_shows_the_unknown_that_it_hides():
    long = sum(sympy.gamma(theta + k) for k in range(1, 20))
    steps = sb.Derivation("", [Step("Long", (), (Equation.of(POSTERIOR, x / long),))])
    assert r"\frac{x}{A(\theta)}" in steps.latex()
    assert max(map(len, steps.text(width=50).splitlines())) <= 50


def test_pdf(tmp_path):
    require(shutil.which("pdflatex"), "pdflatex")
    assert SHORT.pdf(tmp_path / "short.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(sb.ModelError, match="Undefined control sequence"):
        SHORT.pdf(tmp_path / "bad.pdf", {"rho": r"\nonesuch"})


def test_pdf_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(sb.UnsupportedError, match="pdflatex"):
        SHORT.pdf(tmp_path / "short.pdf")


def test_a_name_with_many_arguments_is_not_named_again():
    unknowns = sympy.symbols("theta1:7", positive=True)
    part = sum(sympy.gamma(unknown + x) for unknown in unknowns)
    long = sum(sympy.log(part + k) / part ** (k + 1) for k in range(5))
    steps = sb.Derivation("", [Step("Long", (), (Equation.of(Pdf("pi", unknowns, [x]), long),))])
    assert 1 <= len(set(re.findall(r"([A-Z])\(θ₁, ", steps.text()))) <= 2
