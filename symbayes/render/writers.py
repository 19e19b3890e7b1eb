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

from symbayes.calculus.steps import Equation, Sentence, Step
from symbayes.errors import ModelError, UnsupportedError
from symbayes.render import markdown
from symbayes.render.boxes import Box, Style
from symbayes.render.document import Display, Paragraph, Section
from symbayes.render.glyphs import in_markdown, in_prose
from symbayes.render.printer import Printer

PDF_SECONDS = 120
_LABEL = re.compile(r"[A-Za-z0-9:.\-]+")
_NO_BREAK = "\ue000"


def _paragraph(items: Paragraph, escape: Callable[[str], str]) -> str:
    maths = markdown.inline if escape is in_markdown else "${}$".format
    return "".join(escape(item) if isinstance(item, str) else maths(item.source.strip()) for item in items).strip()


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


def _latex_blocks(section: Section, labels: Iterator[str] | None) -> list[str]:
    return [_latex_display(b, labels) if isinstance(b, Display) else _paragraph(b, in_prose) for b in section.blocks]


def _latex_box(lines: tuple[Section, ...]) -> list[str]:
    """A frame of rules round each line, since a page may break between the lines but not inside one \\fbox."""
    if not lines:
        return []
    rows = [
        "\\hbox to\\linewidth{\\vrule\\hfil\\vbox{\\hsize=.96\\linewidth\\linewidth=\\hsize\\kern4pt\n"
        + "\n".join([f"\\noindent {number}.", *_latex_blocks(line, None)])
        + "\n\\par\\kern4pt}\\hfil\\vrule}"
        for number, line in enumerate(lines, 1)
    ]
    between = "\n\\penalty500\\nointerlineskip\n"
    return ["\\par\\nopagebreak\\medskip\\hrule\\nobreak", between.join(rows), "\\hrule\\medskip"]


def as_latex(title: str, sections: Iterable[Section], numbered: bool, label: str | None) -> str:
    if label is not None and not _LABEL.fullmatch(label):
        raise ModelError(f"a label holds only letters, digits, ':', '.' and '-', unlike {label!r}")
    labels = (f" \\label{{{label}:{k}}}" if label else "" for k in count(1)) if numbered else None
    parts = []
    for section in sections:
        if section.heading:
            parts.append(f"\\subsubsection*{{\\boldmath {_paragraph(section.heading, in_prose)}}}")
        lead = f"\\paragraph{{{in_prose(section.title)}.}}"
        parts.append("\n".join([lead, *_latex_blocks(section, labels), *_latex_box(section.algorithm)]))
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
        parts += [f"#### {_paragraph(section.heading, in_markdown)}"] if section.heading else []
        parts += _markdown_blocks(section, section.title, numbers if numbered else None)
        # A block quote is the only frame that Markdown has.
        lines = [block for k, line in enumerate(section.algorithm, 1) for block in _markdown_blocks(line, str(k), None)]
        parts += ["\n".join(f"> {row}".rstrip() for row in "\n\n".join(lines).split("\n"))] if lines else []
    return "\n\n".join(parts) + "\n"


def _markdown_blocks(section: Section, title: str, numbers: Iterator[int] | None) -> list[str]:
    blocks = []
    for block in section.blocks:
        if not isinstance(block, Display):
            blocks.append(_paragraph(block, in_markdown))
        elif numbers:
            singles = (aligned(Display((lines,))) for lines in block.equations)
            blocks += [markdown.displayed(f"{formula} \\tag{{{next(numbers)}}}") for formula in singles]
        else:
            blocks.append(markdown.displayed(aligned(block)))
    heading = f"**{in_markdown(title)}.**"
    leads = bool(blocks) and not isinstance(section.blocks[0], Display)
    return [f"{heading} {blocks[0]}", *blocks[1:]] if leads else [heading, *blocks]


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
        if heading := "".join(x if isinstance(x, str) else x.source for x in section.heading):
            parts.append(f"{heading}\n{'-' * len(heading)}")
        lead = f"{place}. {section.title}"
        parts.append("\n".join([lead, *_text_rows(section, numbers, width), *_text_box(section.algorithm, width)]))
    return "\n\n".join(parts)


def _text_rows(section: Section, numbers: Iterator[int] | None, width: int) -> list[str]:
    rows = []
    for block in section.blocks:
        if isinstance(block, Display):
            rows += ["", *(f"      {row}" for row in plain_lines(block, numbers)), ""]
        else:
            text = "".join(x if isinstance(x, str) else x.source.replace(" ", _NO_BREAK) for x in block)
            wrapped = textwrap.wrap(text, width - 3, break_long_words=False, break_on_hyphens=False)
            rows += [f"   {row.replace(_NO_BREAK, ' ')}" for row in wrapped]
    return "\n".join(rows).replace("\n\n\n", "\n\n").rstrip().splitlines()


def _text_box(lines: tuple[Section, ...], width: int) -> list[str]:
    """Open on the right, where accents and subscripts would make the edge ragged."""
    rows: list[str] = []
    for number, line in enumerate(lines, 1):
        first, *rest = _text_rows(line, None, width - 6)
        rows += [*[""] * bool(rows), f"{number}. {first.lstrip()}", *rest]
    rule = "─" * (width - 4)
    return ["", f"   ┌{rule}", *(f"   │ {row}".rstrip() for row in rows), f"   └{rule}"] if rows else []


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

    def prose(sentence: Sentence) -> dict[str, str]:
        def items(style: Style) -> Paragraph:
            return tuple(item if isinstance(item, str) else printer.show(item).set(style) for item in sentence)

        text = "".join(item if isinstance(item, str) else item.source for item in items(Style.PLAIN))
        return {"latex": _paragraph(items(Style.INLINE), in_prose), "text": text}

    return {
        **({"heading": prose(step.heading)} if step.heading else {}),
        **({"algorithm": [as_record(line, printer) for line in step.algorithm]} if step.algorithm else {}),
        "title": step.title,
        "sentence": prose(step.sentence),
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
