"""The pages in order, bound as one LaTeX document or as a folder of Markdown."""

import subprocess
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from derivations.markup import prose
from derivations.page import LINE_POINTS, Page

TITLE = "A handbook of Bayesian derivations"
PARTS = {
    "berger": "Berger's chapter",
    "lectures": "Berger's lectures",
    "compendium": "Compendium",
}
SCRIPTS = [
    "berger.example_01",
    "berger.example_02",
    "berger.example_03_04",
    "berger.example_05",
    "berger.mixture_priors",
    "berger.example_06",
    "berger.example_07",
    "berger.example_08",
    "berger.example_09",
    "berger.example_10",
    "berger.example_11",
    "berger.lower_bounds",
    "berger.example_12",
    "berger.results_3_to_6",
    "lectures.diagnosis",
    "lectures.variance_component",
    "lectures.multiplicity",
    "lectures.correlation",
    "lectures.plus_minus_one",
    "lectures.conditional_testing",
    "lectures.p_values",
    "compendium.conjugate_families",
    "compendium.matrices",
    "compendium.gaussian_process",
    "compendium.collapsed_lda",
    "compendium.variational_mixture",
    "compendium.hidden_markov",
]
PREFACE = [
    """symbayes writes every worked step in these pages from the model, and computes every number. The examples come
    from two sources, called the book and the lectures:""",
    """James O. Berger, *Statistical Decision Theory and Bayesian Analysis*, 2nd edition, 1985, sections 4.2–4.4.""",
    """James O. Berger, *Objective Bayesian Analysis: its uses in practice and its role in the unification of
    statistics*, Allen T. Craig Lectures, University of Iowa, April 8–9, 2004.""",
    """Where a source prints a figure that is not the true value rounded, both are shown: the printed one is marked
    as differing, or follows in square brackets. Both sources were read from scans, so a difference may be the scan's.
    Where a source gives no data, those here are invented.""",
]
USAGE = """Each page is a script in [derivations/](../../derivations), and runs by itself. One command builds
these pages and `build/handbook/handbook.pdf`; it needs Matplotlib and `pdflatex`.

```sh
python -m derivations.berger.example_01
python -m derivations
```"""
PREAMBLE = rf"""\documentclass[a4paper]{{article}}
\usepackage[T1]{{fontenc}}
\usepackage{{lmodern,amsmath,amssymb,booktabs,fancyvrb,graphicx,microtype}}
\usepackage[textwidth={LINE_POINTS}pt,vmargin=27mm]{{geometry}}
\usepackage[hidelinks]{{hyperref}}
\fvset{{fontsize=\small,xleftmargin=1.5em,samepage=true}}
\parindent=0pt \parskip=4pt plus 1pt \renewcommand\arraystretch{{1.15}}
\makeatletter
\renewcommand*\l@section{{\@dottedtocline{{1}}{{1.5em}}{{0pt}}}}
\renewcommand\paragraph{{\@startsection{{paragraph}}{{4}}{{0pt}}{{1ex plus .5ex}}{{-1em}}{{\bfseries}}}}
\makeatother
\title{{{TITLE}}}\author{{}}\date{{}}
\emergencystretch=2em \raggedbottom \setcounter{{secnumdepth}}{{0}}
"""


def built(script: str, **options: Any) -> Page:
    return import_module(f"derivations.{script}").build(**options)


def _parts(pages: dict[str, Page]) -> Iterable[tuple[str, dict[str, Page]]]:
    for folder, title in PARTS.items():
        if own := {script.partition(".")[2]: page for script, page in pages.items() if script.startswith(folder)}:
            yield title, own


def write_pdf(pages: dict[str, Page], folder: Path, passes: int = 2) -> Path:
    """The second pass fills in the contents. TeX's log is left beside the PDF."""
    folder.mkdir(parents=True, exist_ok=True)
    opening, book, lectures, closing = (prose(paragraph).latex for paragraph in PREFACE)
    sources = rf"\begin{{itemize}}\item {book}\item {lectures}\end{{itemize}}"
    body = [r"\maketitle", opening, sources, closing, r"{\parskip=0pt\tableofcontents}\clearpage"]
    for title, own in _parts(pages):
        body += [rf"\part{{{title}}}", *(page.latex() for page in own.values())]
    for page in pages.values():
        for name, figure in page.plots.items():
            figure.savefig(folder / f"{name}.pdf")
    source = folder / "handbook.tex"
    source.write_text("\n\n".join([PREAMBLE, r"\begin{document}", *body, "\\end{document}\n"]), "utf-8")
    for _ in range(passes):
        command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "-no-shell-escape", source.name]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return source.with_suffix(".pdf")


def write_markdown(pages: dict[str, Page], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    opening, book, lectures, closing = (prose(paragraph).markdown for paragraph in PREFACE)
    index = [f"# {TITLE}", opening, f"- {book}\n- {lectures}", closing, USAGE]
    for title, own in _parts(pages):
        index += [f"## {title}", "\n".join(f"- [{page.title.text}]({name}.md)" for name, page in own.items())]
    (folder / "README.md").write_text("\n\n".join(index) + "\n", "utf-8")
    for script, page in pages.items():
        footer = f"\n---\n\nGenerated by `python -m derivations` from `derivations.{script}`. [Contents](README.md)\n"
        (folder / f"{script.partition('.')[2]}.md").write_text(page.markdown() + footer, "utf-8")
        for name, figure in page.plots.items():
            figure.savefig(folder / f"{name}.png", dpi=110)
