"""A derivation as paragraphs and displayed equations, before it is written in any one format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sympy import Basic

from symbayes.calculus.steps import Equation, Name, Step
from symbayes.render.boxes import Atom, Box, Joint, Print, Style, joined, listed
from symbayes.render.layout import APART, Formula, Layout, Lines
from symbayes.render.printer import Printer
from symbayes.render.scalars import related

WIDEST_INLINE = 0.5
"""The share of a line that maths may fill inside a sentence; more is displayed."""
BOXED = 0.88
"""The share of a line that is left inside an algorithm's box."""
_BESIDE = Joint(Atom(r",\quad ", ",  ", 15), 0, closing=Atom(","))

Line = TypeVar("Line", Equation, Name)
Paragraph = tuple[str | Print, ...]
"""Plain text and inline maths."""


@dataclass(frozen=True)
class Display:
    equations: tuple[Lines, ...]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: tuple[Paragraph | Display, ...]
    heading: Paragraph = ()
    algorithm: tuple[Section, ...] = ()


def _ranges_once(lines: Sequence[Line]) -> Iterator[Line]:
    """Neighbours that all hold for k = 1, …, K say so once, after the last. A law always says so."""
    for place, line in enumerate(lines, 1):
        coming = next((other.plates for other in lines[place:] if other.plates), ())
        is_law = isinstance(line, Equation) and line.run[0][0] == "~"
        yield replace(line, plates=()) if set(line.plates) <= set(coming) and not is_law else line


class Composer:
    def __init__(self, printer: Printer, style: Style, width: float) -> None:
        self.printer, self.style = printer, style
        self.inline = style if style is Style.PLAIN else Style.INLINE
        self.layout = Layout(printer.names, style, width)
        self._bars_defined: set[Any] = set()

    def section(self, step: Step) -> Section:
        blocks = self._prose(step.sentence)
        said = {plate for equation in step.equations[-1:] for plate in equation.plates}
        where = [replace(name, plates=()) if set(name.plates) <= said else name for name in step.where]
        names = list(map(self.definition, _ranges_once(where)))
        formulas = list(map(self._formula, _ranges_once(step.equations)))
        blocks += self.displayed(formulas, [*names, *self._new_bars()])
        if conditions := self.printer.conjunction(step.conditions):
            words = ["This assumes that ", *[", "] * (len(conditions) - 2), *[" and "] * (len(conditions) > 1)]
            blocks += self._prose((*(x for pair in zip(words, conditions, strict=True) for x in pair), "."))
        heading = tuple(x if isinstance(x, str) else self.printer.show(x).set(self.inline) for x in step.heading)
        return Section(step.title, tuple(blocks), heading, tuple(map(self._in_box, step.algorithm)))

    def _new_bars(self) -> Iterator[Formula]:
        """The definitions of the means such as ȳᵢ· that have been printed since the last call."""
        for mean, kind in list(self.printer.bars.items()):
            if kind not in self._bars_defined:
                self._bars_defined.add(kind)
                yield Formula(self.printer.show(mean), (("=", self.printer.mean_in_full(mean)),))

    def _in_box(self, line: Step) -> Section:
        outer, self.layout.width = self.layout.width, self.layout.width * BOXED
        section = self.section(line)
        self.layout.width = outer
        return section

    def displayed(self, formulas: list[Formula], names: list[Formula], stop: str = ".") -> list[Paragraph | Display]:
        """Formulas, then "where" and the names given, with any that are needed to make them fit."""
        main, definitions = [], []
        for formula in formulas:
            short, fresh = self.layout.abbreviated(formula)
            main.append(short)
            definitions += fresh
        for formula in names:
            short, fresh = self.layout.abbreviated(formula)
            definitions += [short, *fresh]
        if not definitions:
            return self._displays(main, stop)
        lead = "where" if main else "Here"
        if len(definitions) > 1 and not any(formula.remark for formula in definitions):
            definitions = self._side_by_side(definitions)
        return [*self._displays(main, "," if stop else ""), (lead,), *self._displays(definitions, stop)]

    def _side_by_side(self, definitions: list[Formula]) -> list[Formula]:
        """In one row or, if there are many, in two; failing that, one to a line."""
        boxes = [related(x.left, "=", x.run[0][1]) for x in definitions]
        half = (len(boxes) + 1) // 2
        for groups in [[boxes], *[[boxes[:half], boxes[half:]]] * (len(boxes) > 3)]:
            rows = [listed(group, APART) for group in groups]
            if all(row.set(self.style).width <= 0.85 * self.layout.width for row in rows):
                return list(map(Formula, rows))
        return definitions

    def _displays(self, formulas: list[Formula], stop: str) -> list[Paragraph | Display]:
        """Neighbours share a display, aligned at their relations, as long as the whole still fits."""
        groups: list[list[Lines]] = []
        for place, formula in enumerate(formulas, 1):
            lines = self.layout.lines(formula)
            mark = stop if place == len(formulas) else ","
            lines.right[-1] = joined([lines.right[-1], Print(mark, 0)])
            if groups and self._fits([*groups[-1], lines]):
                groups[-1].append(lines)
            else:
                groups.append([lines])
        return [Display(tuple(group)) for group in groups]

    def _fits(self, group: list[Lines]) -> bool:
        left, right = max(x.left.width for x in group), max(line.width for x in group for line in x.right)
        return left + right <= self.layout.width and all(x.left.source for x in group)

    def _prose(self, sentence: Iterable[Any]) -> list[Paragraph | Display]:
        blocks: list[Paragraph | Display] = []
        run: list[str | Print] = []
        items = list(sentence)
        for place, item in enumerate(items):
            if isinstance(item, str):
                run.append(item)
                continue
            box = item if isinstance(item, Box) else self.printer.show(item)
            if box.set(self.inline).width <= WIDEST_INLINE * self.layout.width:
                run.append(box.set(self.inline))
                continue
            after = items[place + 1] if place + 1 < len(items) else ""
            stop = after[0] if isinstance(after, str) and after.startswith((".", ",", ":", ";")) else ""
            if stop:
                items[place + 1] = after[1:].lstrip()
            blocks += [tuple(run), *self.displayed([Formula(box)], [], stop)]
            run = []
        return [block for block in (*blocks, tuple(run)) if isinstance(block, Display) or any(block)]

    def _remark(self, plates: Iterable[Iterable[Basic]], domain: Iterable[Basic] = ()) -> Box | None:
        parts = [*self.printer.conjunction(domain), *map(self.printer.span, plates)]
        return listed(parts, _BESIDE) if parts else None

    def _formula(self, equation: Equation) -> Formula:
        show = self.printer.show
        left, run = show(equation.left), []
        # Sides that differ only in ways that the printer hides would read as a = a.
        before = left.set(Style.DISPLAY).source
        for relation, side in equation.run:
            box = show(side)
            if box.set(Style.DISPLAY).source != before or len(equation.run) == 1:
                run.append((str(relation), box))
            before = box.set(Style.DISPLAY).source
        return Formula(left, tuple(run), self._remark(equation.plates, equation.domain))

    def definition(self, name: Name) -> Formula:
        show = self.printer.show
        return Formula(show(name.symbol), (("=", show(name.value)),), self._remark(name.plates))
