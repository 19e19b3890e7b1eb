"""Checks of typeset output with the programs that readers use."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import cmarkgfm
import pytest

ROOT = Path(__file__).parents[1]
RENDER = """
const katex = require("katex"), part = (name) => require(`mathjax-full/js/${name}.js`);
part("input/tex/ams/AmsConfiguration"), part("input/tex/boldsymbol/BoldsymbolConfiguration");
part("handlers/html").RegisterHTMLHandler(part("adaptors/liteAdaptor").liteAdaptor());
const tex = new (part("input/tex").TeX)({packages: ["base", "ams", "boldsymbol"], formatError: (_, e) => { throw e; }});
const mathjax = part("mathjax").mathjax.document("", {InputJax: tex}), end = part("core/MathItem").STATE.COMPILED;
for (const [source, display] of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
  try { katex.renderToString(source, {displayMode: display, strict: "error"}), mathjax.convert(source, {display, end}) }
  catch (error) { console.log(error.message, "in", source); }
}
"""


def require(present, tool):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{tool} is not installed")


def formulas_in(text):
    found = re.findall(r"(?s)\$\$(.+?)\$\$|\$(.+?)\$", text)
    return [(" ".join((display or inline).split()), bool(display)) for display, inline in found]


def assert_renders(markdown):
    """Every formula comes through GitHub's parser unchanged, and then MathJax and KaTeX both accept it."""
    written = formulas_in(re.sub(r"(?m)^> ?", "", markdown))
    assert formulas_in(html.unescape(cmarkgfm.github_flavored_markdown_to_html(markdown))) == written
    assert not re.search(r"\\(operatorname|phantom|mbox)", markdown)
    probe = ["node", "-e", "require('katex'), require('mathjax-full/package.json')"]
    require(
        shutil.which("node") and not subprocess.run(probe, cwd=ROOT, capture_output=True).returncode, "KaTeX or MathJax"
    )
    run = subprocess.run(
        ["node", "-e", RENDER], cwd=ROOT, input=json.dumps(list(set(written))), capture_output=True, text=True
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
    return len(written)
