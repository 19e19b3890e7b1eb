"""What is settled for a whole derivation before it is printed: its steps, its names and its letters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

from sympy import Basic, Tuple

from symbayes.calculus.steps import Equation, Given, Name, Operator, Pdf, Sentence, Step
from symbayes.explain.shorthand import OwnNames, Shorthand
from symbayes.render.laws import expressions_in
from symbayes.render.printer import Printer
from symbayes.special import Element, Member, free, nodes


def _maths(steps: Iterable[Step]) -> Iterator[Any]:
    for step in steps:
        yield from (item for item in (*step.heading, *step.sentence) if not isinstance(item, str))
        yield from _maths(step.algorithm)
        yield from step.conditions
        for line in _lines(step):
            yield from _parts(line)


def _lines(step: Step) -> list[Equation | Name]:
    return [*step.where, *step.equations]


def _parts(line: Equation | Name) -> tuple[Any, ...]:
    if isinstance(line, Name):
        return line.symbol, line.value, *line.plates
    return line.left, *(side for _, side in line.run), *line.plates, *line.domain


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
    printer = Printer(things, symbols, unknowns, data - unknowns, {plate[0].name for plate in plates})
    # A chain's t = 2, …, T and its data's t = 1, …, T are two symbols, which can share a letter if they never meet.
    paired: set[Basic] = set()
    for first, second in combinations(sorted(set(plates), key=lambda p: (p[0].name in "ijkl", p[0].name)), 2):
        indices = {first[0], second[0]}
        if first[2] == second[2] and first[1] != second[1] and not (indices & paired or _meet(steps, indices)):
            printer.names.share(first[0], second[0])
            paired |= indices
    return printer


def _meet(steps: Iterable[Step], indices: set[Basic]) -> bool:
    """Whether an equation, or a loop in one, holds both indices while one of them has a value."""
    for step in steps:
        for line in _lines(step):
            whole = Tuple(*expressions_in(list(_parts(line))))
            if any(indices & free(x) and indices <= set(nodes(x)) for x in nodes(whole) if x.args):
                return True
    return False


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
