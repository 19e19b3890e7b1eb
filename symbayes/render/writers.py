"""Composed sections as LaTeX, Markdown or text, and LaTeX as a PDF."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from symbayes.calculus.steps import Equation, Step
from symbayes.errors import ModelError, UnsupportedError
from symbayes.render.boxes import Box, Style
from symbayes.render.document import Display, Paragraph, Section
from symbayes.render.glyphs import in_markdown, in_prose
from symbayes.render.printer import Printer

PDF_SECONDS = 120
_LABEL = re.compile(r"[A-Za-z0-9:.\-]+")
_NO_BREAK = "\ue000"


def _paragraph(items: Paragraph, escape: Callable[[str], str]) -> str:
    return "".join(escape(item) if isinstance(item, str) else f"${item.source.strip()}$" for item in items).strip()


def _rows(display: Display, labels: Iterator[str] | None = None) -> list[str]:
    """The rows of an alignment. Tall ones stand further apart, and only an equation's last is numbered."""
    rows: list[str] = []
    tall = False
    for lines in display.equations:
        for place, line in enumerate(lines.right, 1):
            if rows:
                rows[-1] += r" \\[1ex]" if tall and line.height > 1 else r" \\"
            left, tall = lines.left.source if place == 1 else "", line.height > 1
            tag = "" if labels is None else next(labels) if place == len(lines.right) else r" \notag"
            rows.append(f"{'{}' * left.startswith('[')}{left} &{line.source.strip()}{tag}".strip())
    return rows


def _lone_line(display: Display) -> str | None:
    first = display.equations[0]
    return first.left.source + first.right[0].source if len(display.equations) == len(first.right) == 1 else None


def aligned(display: Display) -> str:
    """The display as one formula, with no environment of its own round it."""
    rows = "\n".join(_rows(display))
    return _lone_line(display) or f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"


def _latex_display(display: Display, labels: Iterator[str] | None) -> str:
    if line := _lone_line(display):
        if labels is None:
            return f"\\[\n  {line}\n\\]"
        return f"\\begin{{equation}}\n  {line}{next(labels)}\n\\end{{equation}}"
    environment, body = "align*" if labels is None else "align", "\n  ".join(_rows(display, labels))
    return f"\\begin{{{environment}}}\n  {body}\n\\end{{{environment}}}"


def as_latex(title: str, sections: Iterable[Section], numbered: bool, label: str | None) -> str:
    if label is not None and not _LABEL.fullmatch(label):
        raise ModelError(f"a label holds only letters, digits, ':', '.' and '-', unlike {label!r}")
    labels = (f" \\label{{{label}:{k}}}" if label else "" for k in count(1)) if numbered else None
    parts = []
    for section in sections:
        blocks = [
            _latex_display(block, labels) if isinstance(block, Display) else _paragraph(block, in_prose)
            for block in section.blocks
        ]
        parts.append("\n".join([f"\\paragraph{{{in_prose(section.title)}.}}", *blocks]))
    heading = f"\\subsection*{{{in_prose(title)}}}\n\n" if title else ""
    # Inline maths leaves TeX few places to break a line; the group lets it stretch spaces instead.
    opening = "\\begingroup\\allowdisplaybreaks\\sloppy\n"
    return opening + heading + "\n\n".join(parts) + "\n\\par\\endgroup\n"


def as_document(fragment: str) -> str:
    preamble = "\\documentclass{article}\n\\usepackage{amsmath,amssymb}\n"
    return f"{preamble}\\begin{{document}}\n{fragment}\\end{{document}}\n"


def as_markdown(title: str, sections: Iterable[Section], numbered: bool) -> str:
    numbers = count(1)
    parts = [f"### {in_markdown(title)}"] if title else []
    for section in sections:
        blocks = []
        for block in section.blocks:
            if not isinstance(block, Display):
                blocks.append(_paragraph(block, in_markdown))
            elif numbered:
                singles = (aligned(Display((lines,))) for lines in block.equations)
                blocks += [f"$$\n{formula} \\tag{{{next(numbers)}}}\n$$" for formula in singles]
            else:
                blocks.append(f"$$\n{aligned(block)}\n$$")
        heading = f"**{in_markdown(section.title)}.**"
        leads = bool(blocks) and not isinstance(section.blocks[0], Display)
        parts += [f"{heading} {blocks[0]}", *blocks[1:]] if leads else [heading, *blocks]
    return "\n\n".join(parts) + "\n"


def plain_lines(display: Display, numbers: Iterator[int] | None = None) -> list[str]:
    margin = int(max(lines.left.width for lines in display.equations))
    rows = []
    for lines in display.equations:
        first = " " * (margin - int(lines.left.width)) + lines.left.source
        rows += [(" " * margin if place else first) + line.source for place, line in enumerate(lines.right)]
        rows[-1] += f"   ({next(numbers)})" if numbers else ""
    return rows


def as_text(title: str, sections: Iterable[Section], numbered: bool, width: int) -> str:
    numbers = count(1) if numbered else None
    parts = [f"{title}\n{'=' * len(title)}"] if title else []
    for place, section in enumerate(sections, 1):
        rows = [f"{place}. {section.title}"]
        for block in section.blocks:
            if isinstance(block, Display):
                rows += ["", *(f"      {row}" for row in plain_lines(block, numbers)), ""]
            else:
                text = "".join(x if isinstance(x, str) else x.source.replace(" ", _NO_BREAK) for x in block)
                wrapped = textwrap.wrap(text, width - 3, break_long_words=False, break_on_hyphens=False)
                rows += [f"   {row.replace(_NO_BREAK, ' ')}" for row in wrapped]
        parts.append("\n".join(rows).replace("\n\n\n", "\n\n").rstrip())
    return "\n\n".join(parts)


def as_record(step: Step, printer: Printer) -> dict[str, Any]:
    """A step as plain data."""

    def both(box: Box) -> dict[str, str]:
        return {"latex": box.set(Style.DISPLAY).source, "text": box.set(Style.PLAIN).source}

    def record(equation: Equation) -> dict[str, Any]:
        return {
            "left": both(printer.show(equation.left)),
            "run": [{"relation": relation, **both(printer.show(side))} for relation, side in equation.run],
            "for": [*map(both, (*map(printer.show, equation.domain), *map(printer.span, equation.plates)))],
        }

    def sentence(style: Style) -> Paragraph:
        return tuple(item if isinstance(item, str) else printer.show(item).set(style) for item in step.sentence)

    return {
        "title": step.title,
        "sentence": {
            "latex": _paragraph(sentence(Style.INLINE), in_prose),
            "text": "".join(item if isinstance(item, str) else item.source for item in sentence(Style.PLAIN)),
        },
        "equations": list(map(record, step.equations)),
        "where": [record(Equation(name.symbol, (("=", name.value),), name.plates)) for name in step.where],
        "conditions": [both(printer.show(condition)) for condition in step.conditions],
    }


def write_pdf(document: str, path: Path) -> None:
    if (program := shutil.which("pdflatex")) is None:
        raise UnsupportedError("a PDF needs pdflatex, which is not on the PATH; install TeX, or ask for LaTeX instead")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "derivation.tex")
        source.write_text(document, encoding="utf-8")
        command = [program, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", source.name]
        try:
            run = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=PDF_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise UnsupportedError(f"pdflatex did not finish in {PDF_SECONDS} seconds") from None
        if run.returncode:
            complaint = "\n".join(run.stdout[run.stdout.find("\n!") + 1 :].splitlines()[:3])
            raise ModelError(f"pdflatex failed; check any LaTeX given for symbols:\n{complaint}")
        shutil.copyfile(source.with_suffix(".pdf"), path)
