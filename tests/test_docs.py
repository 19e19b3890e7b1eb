"""The manual's examples run and print what it says, and its links lead somewhere."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import symbayes as sb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHOWN_OUTPUT = re.compile(r"^print\(.*\)\n# (.*)$", re.MULTILINE)
LINK = re.compile(r"\]\(([\w./-]+\.\w+|LICENSE)(?:#[\w-]+)?\)")
SECTION_LINK = re.compile(r"\]\(([\w./-]+\.md)?#([\w-]+)\)")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Examples may write files and declare families."""
    monkeypatch.chdir(tmp_path)
    known = set(sb.FAMILIES)
    yield
    for name in sb.FAMILIES.keys() - known:
        del sb.FAMILIES[name]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each([page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))])
def test_examples_run_and_print_what_is_shown(page, scratch, capsys):
    namespace = {"__name__": "example"}
    for example in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        exec(compile(example, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        assert [line for line in SHOWN_OUTPUT.findall(example) if line not in printed] == [], printed


@each(PAGES)
def test_links_lead_to_files(page):
    targets = LINK.findall(page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_lead_to_sections(page):
    links = SECTION_LINK.findall(page.read_text(encoding="utf-8"))
    assert [(name, anchor) for name, anchor in links if anchor not in anchors(page.parent / (name or page.name))] == []


def test_the_notebook_runs_and_shows_mathematics(scratch):
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(r"\mathcal{N}" in data.get("text/latex", "") for data in shown)
    assert any("Complete the square" in data.get("text/markdown", "") for data in shown)
    assert any("image/png" in data for data in shown)
