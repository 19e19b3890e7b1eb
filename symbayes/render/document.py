"""A derivation as paragraphs and displayed equations, before it is written in any one format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sympy import Basic

from symbayes.calculus.steps import Equation, Given, Name, Operator, Pdf, Sentence, Step
from symbayes.explain.shorthand import OwnNames, Shorthand
from symbayes.render.boxes import Atom, Box, Joint, Print, Style, joined, listed
from symbayes.render.laws import expressions_in
from symbayes.render.layout import APART, Formula, Layout, Lines
from symbayes.render.printer import Printer
from symbayes.render.scalars import related
from symbayes.special import Element, Member, free, nodes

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


def _maths(steps: Iterable[Step]) -> Iterator[Any]:
    for step in steps:
        yield from (item for item in (*step.heading, *step.sentence) if not isinstance(item, str))
        yield from _maths(step.algorithm)
        yield from step.conditions
        for name in step.where:
            yield from (name.symbol, name.value, *name.plates)
        for equation in step.equations:
            yield from (equation.left, *(side for _, side in equation.run), *equation.plates, *equation.domain)


def _names_of(subjects: Iterable[Basic]) -> set[str]:
    subjects = (x.lhs if x.is_Equality else x for x in subjects)
    bases = (x.base if isinstance(x, (Element, Member)) else x for x in subjects)
    return {symbol.name for base in bases for symbol in free(base)}


def printer_for(steps: tuple[Step, ...], symbols: Mapping[Any, str] | None) -> Printer:
    """A printer that knows the unknowns and the data, which it reads from π(θ | x) and f(x | θ)."""
    things = list(_maths(steps))
    found = [node for thing in things if isinstance(thing, Basic) for node in nodes(thing)]
    densities = [node for node in found if isinstance(node, Pdf)]
    unknowns = _names_of(x for node in densities if node.letter in ("pi", "Q") for x in node.subjects)
    data = _names_of(x for node in densities for x in node.subjects)
    data |= _names_of(x for node in found if isinstance(node, Given) for x in node.args[1:])
    if any(node.letter == "Q" for node in densities):
        data |= _names_of(x for node in found if isinstance(node, Operator) for x in node.given)
    steps = (*steps, *(line for step in steps for line in step.algorithm))
    plates = [plate for step in steps for equation in step.equations for plate in equation.plates]
    plates += [plate for step in steps for name in step.where for plate in name.plates]
    return Printer(things, symbols, unknowns, data - unknowns, {plate[0].name for plate in plates})


def with_names(steps: tuple[Step, ...], own: OwnNames) -> tuple[Step, ...]:
    """The steps in the user's names and the customary ones, each defined where it is first used."""
    short = Shorthand(expressions_in(list(_maths(steps))), own)
    if not short.names:
        return steps
    given: set[Name] = set()

    def defining(step: Step, known: set[Name]) -> Step:
        new = [name for name in short.needed(expressions_in(list(_maths([step])))) if name not in known]
        known.update(new)
        # Each line of an algorithm works its names out afresh.
        lines = tuple(defining(line, set()) for line in step.algorithm)
        return replace(step, where=(*new, *step.where), algorithm=lines)

    written = tuple(defining(short.step(step), given) for step in steps)
    short.require_own_among(given)
    return written


def shortened(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """The brief steps. A name from a step that is dropped is defined where it is next used."""
    kept, waiting = [], list[Name]()
    heading: Sentence = ()
    for step in steps:
        heading = step.heading or heading
        if not step.brief:
            waiting += step.where
            continue
        used = {x for thing in expressions_in(list(_maths([step]))) for x in free(thing)}
        needed: list[Name] = []
        for name in reversed(waiting):
            if _names_of([name.symbol]) & {symbol.name for symbol in used}:
                needed.insert(0, name)
                used |= free(name.value)
        waiting = [name for name in waiting if name not in needed]
        kept.append(replace(step, where=(*needed, *step.where), heading=heading))
        heading = ()
    return tuple(kept)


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

    def section(self, step: Step) -> Section:
        blocks = self._prose(step.sentence)
        said = {plate for equation in step.equations[-1:] for plate in equation.plates}
        where = [replace(name, plates=()) if set(name.plates) <= said else name for name in step.where]
        names = list(map(self.definition, _ranges_once(where)))
        blocks += self.displayed(list(map(self._formula, _ranges_once(step.equations))), names)
        if conditions := self.printer.conjunction(step.conditions):
            words = ["This assumes that ", *[", "] * (len(conditions) - 2), *[" and "] * (len(conditions) > 1)]
            blocks += self._prose((*(x for pair in zip(words, conditions, strict=True) for x in pair), "."))
        heading = tuple(x if isinstance(x, str) else self.printer.show(x).set(self.inline) for x in step.heading)
        return Section(step.title, tuple(blocks), heading, tuple(map(self._in_box, step.algorithm)))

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
