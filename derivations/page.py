"""`Page`: what a script fills with prose, derivations, tables and plots. Printing one gives its text."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import sympy
from matplotlib.figure import Figure

import symbayes as sb
from derivations.markup import Forms, Printed, inline, line, numeral, prose, tex

MODELS = Path(__file__).with_name("models")
LINE_POINTS, LINE_CHARACTERS = 430, 100


class Page:
    def __init__(self, title: str) -> None:
        self.title = prose(title)
        self.blocks: list[Forms] = []
        self.figures: dict[str, Any] = {}
        """The values that the tests check, by id. In an id, a decimal point is a "p"."""
        self.plots: dict[str, Figure] = {}
        self.derivations: list[sb.Derivation] = []

    def __str__(self) -> str:
        return "\n\n".join([f"{self.title.text}\n{'=' * len(self.title.text)}", *(b.text for b in self.blocks)])

    def markdown(self) -> str:
        return "\n\n".join([f"# {self.title.markdown}", *(block.markdown for block in self.blocks)]) + "\n"

    def latex(self) -> str:
        body = "\n\n".join([f"\\section{{{self.title.latex}}}", *(block.latex for block in self.blocks)])
        # A display belongs to the paragraph that leads up to it.
        return body.replace("\n\n\\[", "\n\\[") + "\n"

    def record(self, name: str, value: Any) -> Any:
        self.figures[name.replace(".", "p")] = value
        return value

    def section(self, title: str) -> None:
        text, markdown, latex = prose(title)
        self.blocks.append(Forms(f"{text}\n{'-' * len(text)}", f"## {markdown}", f"\\subsection*{{{latex}}}"))

    def say(self, *items: Any, style: str = ".5g") -> None:
        """A paragraph of prose, numbers and formulas."""
        text, markdown, latex = line(items, style)
        self.blocks.append(Forms(textwrap.fill(text, LINE_CHARACTERS), markdown, latex))

    def show(self, left: str, right: Any, relation: str = "=", stop: str = ".") -> None:
        """Display `left`, which is Unicode maths, as equal to a formula or distributed as a law."""
        if isinstance(right, sb.Distribution):
            relation, source = "∼", rf"{tex(left)} \sim {sb.latex(right)}{stop}"
        else:
            name = sympy.Symbol("left")
            line = sympy.Rel(name, sb.formula(right), {"=": "==", "≥": ">="}[relation], evaluate=False)
            source = sb.latex(line, {"left": tex(left)}, width=LINE_POINTS - 20)
            body, end, rest = source.partition("\n\\end{")
            source = f"{body}{stop}{end}{rest}"
        text = f"      {left} {relation} {sb.text(right)}{stop}"
        self.blocks.append(Forms(text, sb.markdown(source, display=True), f"\\[\n{source}\n\\]"))

    def model(self, name: str) -> sb.Model:
        """List a model file, and return the model."""
        path = MODELS / f"{name}.sb"
        lines = "\n".join(line for line in path.read_text("utf-8").splitlines() if not line.startswith("#"))
        latex = f"\\begin{{Verbatim}}\n{lines}\n\\end{{Verbatim}}"
        self.blocks.append(Forms(textwrap.indent(lines, "      "), f"```text\n{lines}\n```", latex))
        return sb.Model.read(path, timeout=600)

    def work(self, derivation: sb.Derivation, start: str = "", stop: str = "", brief: bool = False) -> None:
        """A derivation, or the part of it from the step called `start` to just before the one called `stop`."""
        self.derivations.append(derivation)
        first, last = ([step.title for step in derivation].index(title) if title else None for title in (start, stop))
        steps = sb.Derivation("", derivation.steps[first:last])
        options = {"brief": brief, "width": LINE_POINTS}
        self.blocks.append(Forms(steps.text(brief=brief), steps.markdown(**options).strip(), steps.latex(**options)))

    def table(self, header: Sequence[Any], rows: Iterable[Sequence[Any]], style: str = ".5g") -> None:
        grid = [[inline(cell, style, size=r"\displaystyle ") for cell in row] for row in (header, *rows)]
        widths = [max(len(cell.text) for cell in column) for column in zip(*grid, strict=True)]
        text = ["  ".join(cell.text.ljust(w) for cell, w in zip(row, widths, strict=True)).rstrip() for row in grid]
        text.insert(1, "  ".join("-" * width for width in widths))
        markdown = ["| " + " | ".join(cell.markdown.replace("|", r"\vert ") for cell in row) + " |" for row in grid]
        markdown.insert(1, "|---" * len(header) + "|")
        head, *body = (" & ".join(cell.latex for cell in row) for row in grid)
        body = [row + (r" \\ \addlinespace[1ex]" if r"\displaystyle" in row else r" \\") for row in body]
        opening = rf"\begin{{center}}\small\begin{{tabular}}{{@{{}}{'l' * len(header)}@{{}}}}"
        latex = [opening, r"\toprule", head + r" \\ \midrule", *body, r"\bottomrule", r"\end{tabular}\end{center}"]
        self.blocks.append(Forms(*map("\n".join, (text, markdown, latex))))

    def entries(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """A list whose rows are a label, and then prose and formulas."""
        cells = [(label, line(items, size=r"\displaystyle ")) for label, *items in rows]
        body = "\n".join(rf"{label} & {cell.latex} \\ \addlinespace[1.2ex]" for label, cell in cells)
        self.blocks.append(
            Forms(
                "\n".join(f"{label:<16} {cell.text}" for label, cell in cells),
                "\n".join(f"- **{label}:** {cell.markdown}" for label, cell in cells),
                f"{{\\small\\begin{{tabular}}{{@{{}}ll@{{}}}}\n{body}\n\\end{{tabular}}}}",
            )
        )

    def values(self, *rows: tuple[Any, ...], style: str = "#.6g") -> None:
        """A table of (quantity, value) or (quantity, value, printed figure). A value is a number or an answer."""
        lines = []
        for label, answer, *figure in rows:
            value = sb.evaluate(answer, digits=10) if isinstance(answer, sympy.Basic) else answer
            lines.append([label, value])
            if any(len(row) > 2 for row in rows):
                note = ", which differs" if figure and Printed(value, *figure).differs else ""
                lines[-1].append(f"${numeral(*figure, '')}${note}" if figure else "")
        self.table(["Quantity", "Value", "Printed"][: len(lines[0])], lines, style)

    def posterior(self, name: str, model: sb.Model, caption: str) -> None:
        """A plot of the prior, the likelihood and the posterior of θ."""
        axes = self.plot(name, caption)
        model.plot("theta", axes=axes)
        axes.set_xlabel("θ", loc="right")

    def plot(self, name: str, caption: str) -> Any:
        """Axes to draw on, which the page shows here."""
        self.plots[name] = figure = Figure(figsize=(5.8, 3.1), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        text, markdown, latex = prose(caption)
        picture = rf"\includegraphics[width=0.8\linewidth]{{{name}}}\par"
        self.blocks.append(
            Forms(
                textwrap.fill(f"[Plot: {text}]", LINE_CHARACTERS),
                f"![{text}]({name}.png)\n\n{markdown}",
                rf"\begin{{center}}\begin{{minipage}}{{0.95\linewidth}}\centering{picture}\small {latex}"
                r"\end{minipage}\end{center}",
            )
        )
        return axes
