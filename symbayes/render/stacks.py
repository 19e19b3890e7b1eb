"""Boxes that stack their parts: large operators, cases, matrices and binomial coefficients."""

from __future__ import annotations

from symbayes.render.arithmetic import EMPTY
from symbayes.render.boxes import THIN, Atom, Box, Fence, Joint, Print, Style, call, listed
from symbayes.render.glyphs import lowered, raised, width_of


class Limits(Box):
    """Limits(below, above): a large operator."""

    def __init__(self, latex: str, text: str, below: Box, above: Box = EMPTY) -> None:
        super().__init__(below, above)
        self.latex, self.text = latex, text

    def _set(self, style: Style) -> Print:
        low, high = (part.set(style.script) for part in self.parts)
        if style is Style.PLAIN:
            text = self.text + lowered(low.source) + raised(high.source, letters=True) + " "
            return Print(text, len(text))
        source = self.latex + "".join(f"{mark}{{{x.source}}}" for mark, x in (("_", low), ("^", high)) if x.source)
        sign, limits = (width_of(self.text) if self.text.isascii() else 11), max(low.width, high.width)
        stacked = style is Style.DISPLAY and self.text != "∫"
        height = 0 if self.text.isascii() or style is Style.SCRIPT else 2 if style is Style.DISPLAY else 1
        return Print(source + " ", (max(sign + 3.5, limits) if stacked else sign + limits + 0.5) + THIN, height)


class Grid(Box):
    """Cases, a matrix or a binomial coefficient."""

    nameable = True

    def __init__(self, kind: str, rows: list[list[Box]]) -> None:
        super().__init__(*(cell for row in rows for cell in row))
        self.kind, self.columns = kind, len(rows[0])

    @property
    def rows(self) -> list[tuple[Box, ...]]:
        return [self.parts[k : k + self.columns] for k in range(0, len(self.parts), self.columns)]

    def pieces(self, style: Style) -> list[Box] | None:
        if style is not Style.PLAIN:
            return None
        if self.kind == "binom":
            return [call(Atom("C"), *self.parts)]
        between = Joint(Atom("; "), 0, closing=Atom(";"))
        if self.kind == "cases":
            return [Fence(listed((listed(row, Joint(Atom(" "), 1)) for row in self.rows), between), "{}")]
        return [Fence(listed(map(listed, self.rows), between), "[]")]

    def _set(self, style: Style) -> Print:
        if style is Style.PLAIN:
            return super()._set(style)
        inner = {"cases": Style.DISPLAY, "binom": style.nested}.get(self.kind, Style.NESTED)
        rows = [[cell.set(inner) for cell in row] for row in self.rows]
        width = sum(max(cell.width for cell in column) + 10 for column in zip(*rows, strict=True))
        if self.kind == "binom":
            height = 2 if style is Style.DISPLAY else 1
            return Print(rf"\binom{{{rows[0][0].source}}}{{{rows[1][0].source}}}", width + 5, height)
        tall = self.kind == "cases" and any(cell.height for row in rows for cell in row)
        lines = [
            " & ".join(r"\displaystyle " * (tall and cell.height > 0) + cell.source for cell in row) for row in rows
        ]
        body = (r" \\[2ex] " if tall else r" \\ ").join("{}" * line.startswith("[") + line for line in lines)
        return Print(rf"\begin{{{self.kind}}} {body} \end{{{self.kind}}}", width + 9, 2)
