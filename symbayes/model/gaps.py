"""Reads a model in which only some members of a plate, or some entries of a vector, are observed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace as updated
from typing import Any

from sympy import And, Basic, Eq, Expr, MatrixSymbol, Max, S, Tuple

from symbayes.errors import ModelError
from symbayes.families import Distribution, Family, Mixture
from symbayes.model.arrangements import Ends, Partial, Scattered, spare_names
from symbayes.model.outline import Outline, head
from symbayes.model.scope import at, chosen, node_indices
from symbayes.model.statements import ModelReader
from symbayes.model.structure import Definition, Draw, Layout
from symbayes.model.syntax import Statement, Term
from symbayes.model.tokens import Place
from symbayes.special import Element, Length, Plate, Requirement, cases, free
from symbayes.special.matrices import element

Narrowed = Mapping[str, tuple[Expr, ...]]
Offsets = tuple[tuple[int, Expr], ...]


def read_statements(outline: Outline) -> ModelReader:
    """The model as written; or, where that shows gaps in what is observed, with the gaps as unknowns of their own."""
    model = ModelReader(outline)
    found = {name: _observed_part(model, name) for name in outline.observed}
    gapped = {name: part for name, part in found.items() if part is not None}
    return GapReader(model, gapped) if gapped else model


def _observed_part(model: ModelReader, name: str) -> Partial | Scattered | None:
    layout, boxes = model.scope.layouts.get(name, Layout()), []
    is_vector = not layout.extents and layout.shape[1:] == (1,)
    taken = model.outline.places.keys() | model.scope.symbols.keys()
    for subject, statement in model.outline.sightings[name]:
        with at(subject.place), model.loops(statement.loops) as plates:
            indices = head(subject)[1]
            if len(indices) > len(layout.sizes):
                raise ModelError(f"{name} has no such index; write `observe {name}`")
            ranges = [_range(model, index, plates) for index in indices]
            firsts = [next((p.variable for p in plates if p[1:] == ends), ends[0]) for ends in ranges]
            whole = [model.scope.ends(name, firsts[:axis]) for axis in range(len(ranges))]
        if not (box := {axis: ends for axis, ends in enumerate(ranges) if ends != whole[axis]}):
            return None
        boxes.append(box)
    axes = {axis for box in boxes for axis in box}
    axis, counters = min(axes), frozenset(model.scope.indices)
    with at(subject.place):
        is_fixed = all(free(end).isdisjoint(counters) for box in boxes for ends in box.values() for end in ends)
        is_plain = is_vector or (max(axes) < len(layout.extents) and name not in model.scope.arrangements)
        lists = [plate for plate in plates if any(plate.variable in free(Tuple(*ends)) for ends in box.values())]
        if is_plain and len(boxes) == len(lists) == 1 and all(isinstance(ends[0], Element) for ends in box.values()):
            other = next(spare_names(name, taken, is_vector))
            return Scattered(tuple((k, ends[0]) for k, ends in box.items()), lists[0], other, other * is_vector)
        if len(axes) > 1 or not (is_fixed and is_plain):
            raise ModelError(
                f"of a vector or a rectangular plate, one can observe ranges along one index, or a list such as "
                f"{name}[seen[k]]; give any other part of {name} a name of its own, and observe that"
            )
        return Partial.of(name, axis, [box[axis] for box in boxes], layout.sizes[axis], taken, is_vector)


def _range(model: ModelReader, index: Term, plates: Sequence[Plate]) -> Ends:
    """The first and last value of an index that is a slice, one number, or that of a plate with a shift."""
    if index.kind == "range":
        return model.scalar(index.parts[0]), model.scalar(index.parts[1])
    value = model.scalar(index)
    for variable, lower, upper in plates:
        if variable in free(value) and variable not in free(shift := value - variable):
            return lower + shift, upper + shift
    return value, value


class GapReader(ModelReader):
    """Reads each statement of a partly observed name once for what is observed of it, and once for each gap."""

    def __init__(self, written: ModelReader, gapped: dict[str, Partial | Scattered]) -> None:
        self._written, self._gapped = written, gapped
        self._target: tuple[str, Offsets] | None = None
        """The sequence that keeps the members being read, and what it takes off their indices."""
        self._starts: list[tuple[str, Expr]] = []
        self._firsts: list[tuple[Basic, Any]] = []
        super().__init__(written.outline)

    def _introduce_names(self) -> None:
        super()._introduce_names()
        scope = self.scope
        scope.symbols |= {
            name: s for name, s in self._written.scope.symbols.items() if name not in scope.symbols and s.is_Symbol
        }
        for name, part in self._gapped.items():
            layout, place = self._written.scope.layouts[name], self.outline.sightings[name][0][0].place
            layouts = {part.whole: layout} if part.whole else {}
            layout = Layout(layout.sizes) if part.whole else layout
            scope.symbols.pop(name)
            scope.symbol(name)
            scope.arrangements[name] = part
            if isinstance(part, Partial):
                layouts = self._stretched(name, part, layout, place) | layouts
            else:
                layouts = {name: layout, part.other: layout} | layouts
                self._check_list(part, layout, place)
            for own, each in layouts.items():
                self.outline.places.setdefault(own, place)
                scope.layouts[own] = each
                scope.symbols[own] = scope.symbol(own) if each.extents else MatrixSymbol(own, *each.shape)

    def _stretched(self, name: str, part: Partial, layout: Layout, place: Place) -> dict[str, Layout]:
        """The layout of each sequence. Values may be left off the end of the observed one."""
        scope, extents, axis = self.scope, layout.extents, part.axis
        sizes = {each.name: each.upper - each.offset for each in part.stretches}
        for each in part.stretches:
            message = f"the observed members of {name} must lie in order within its plate"
            scope.need(Requirement(each.upper, ">=", each.lower - 1, message), place)
            scope.need(Requirement(each.upper, "integer", 0, message), place)
        if part.stretches[-1].name != name:
            last, sizes[name] = sizes[name], Length(scope.symbols[name], axis + 1)
            message = f"{name} must have from {last} to {extents[axis]} values"
            scope.need(Requirement(sizes[name], ">=", last, message), place)
            scope.need(Requirement(sizes[name], "<=", extents[axis], message), place)
        return {own: Layout((*extents[:axis], n, *extents[axis + 1 :]), layout.shape) for own, n in sizes.items()}

    def _check_list(self, part: Scattered, layout: Layout, place: Place) -> None:
        self.scope.indices[part.plate.variable] = part.plate
        self.scope.reserved.add(part.plate.variable.name)
        with self.scope.inside("", part.plate):
            for axis, index in part.indices:
                message = f"the index {index} must be a whole number from 1 to {layout.extents[axis]}"
                for relation, end in (("integer", 0), (">=", 1), ("<=", layout.extents[axis])):
                    self.scope.need(Requirement(index, relation, end, message), place)

    def _read(self, statement: Statement, narrowed: Narrowed | None = None) -> None:
        name = head(statement.subjects[0])[0]
        if (part := self._gapped.get(name)) is None:
            super()._read(statement)
        elif len(statement.subjects) > 1:
            raise statement.place.error(f"{name} has a joint law with other names, so all of it is observed or none")
        elif part.whole:
            super()._read(updated(statement, subjects=(updated(statement.subjects[0], value=part.whole),)))
            self._observe_entries(name, part, statement)
        elif isinstance(part, Partial):
            self._read_stretches(name, part, statement)
        else:
            self._read_as(part.other, statement, {})
            self._read_listed(name, part, statement)

    def _read_as(self, kept: str, statement: Statement, narrowed: Narrowed, offsets: Offsets = ()) -> None:
        self._target = kept, offsets
        super()._read(statement, narrowed)
        self._target = None

    def _read_stretches(self, name: str, part: Partial, statement: Statement) -> None:
        loop, (lower, upper) = self._along(statement, part.axis)
        for each in part.cuts(lower, upper, name in self.outline.reads[statement]):
            for end, relation, bound in ((each.lower, ">=", lower), (each.upper, "<=", upper)):
                message = f"the observed members of {name} must not end inside another of its statements"
                self.scope.need(Requirement(end, relation, bound, message), statement.place)
            self._read_as(each.name, statement, {loop: each[1:]}, ((part.axis, each.offset),))

    def _along(self, statement: Statement, axis: int) -> tuple[str, Ends]:
        """The loop that runs along an axis of its subject, if one does; and the range."""
        index = head(statement.subjects[0])[1][axis]
        loop = next((loop for loop in statement.loops if loop.value == index.value and index.kind == "name"), None)
        lower, upper = map(self.scalar, loop.parts if loop else (index, index))
        return loop.value if loop else "", (lower, upper)

    def _read_listed(self, name: str, part: Scattered, statement: Statement) -> None:
        """One statement for all the listed members, after the last of those that give the sequence its laws."""
        written = sorted(self.outline.draws.get(name, [statement]), key=lambda each: len(each.loops))
        if statement is not written[-1]:
            return
        if any(len(each.loops) for each in written[:-1]):
            raise statement.place.error(f"listed members of {name} can be observed only where one plate holds them")
        listed = {self._along(statement, axis)[0]: index for axis, index in part.indices}
        self._starts = [(loop, ends[0]) for loop, ends in (self._along(statement, axis) for axis, _ in part.indices)]
        self._firsts = [
            (And(*(Eq(index, self._along(each, axis)[1][0]) for axis, index in part.indices)), each.value)
            for each in written[:-1]
        ]
        with ExitStack() as entered:
            entered.enter_context(self.scope.inside("", part.plate))
            for loop, index in listed.items():
                entered.enter_context(self.scope.binding(loop, index))
            self._read_as(
                name, updated(statement, loops=tuple(x for x in statement.loops if x.value not in listed)), {}
            )
        items: list[Any] = self.draws if statement.kind == "~" else self.definitions
        items[-1] = updated(items[-1], plates=(part.plate, *items[-1].plates))
        self.places[id(items[-1])] = statement.place

    def law(self, term: Term) -> Distribution:
        """A listed member of a chain may be its first, which has a law of its own."""
        firsts, self._firsts = self._firsts, []
        with ExitStack() as entered:
            # Where the plate's law does not apply, it must still read members that exist.
            for loop, lower in self._starts if firsts else ():
                entered.enter_context(self.scope.binding(loop, Max(self.scope.bound[loop], lower)))
            law = super().law(term)
        for test, written in firsts:
            first = super().law(written)
            if type(first) is type(law) and isinstance(law, Family):
                pairs = ((key, first.parameters[key], value) for key, value in law.parameters.items())
                law = law.of(**{key: a if a == b else chosen((a, test), (b, S.true)) for key, a, b in pairs})
            else:
                law = Mixture([cases((side, test), (1 - side, True)) for side in (1, 0)], [first, law])
        return law

    def _observe_entries(self, name: str, part: Partial | Scattered, statement: Statement) -> None:
        scope = self.scope
        if isinstance(part, Partial):
            plates = [scope.plate("i", each.lower, each.upper) for each in part.stretches if each.name == name]
        for plate in plates if isinstance(part, Partial) else [part.plate]:
            index = plate.variable if isinstance(part, Partial) else part.indices[0][1]
            node, value = Element(scope.symbols[name], index), element(scope.value(name, (), statement.place), index)
            self.definitions.append(Definition(node.base, node, value, (plate,), statement.place.line))
            self.places[id(self.definitions[-1])] = statement.place
        scope.restricted_in[name] = []

    def _subject(self, subject: Term, plates: tuple[Plate, ...]) -> tuple[str, list[Expr]]:
        if self._target is None:
            return super()._subject(subject, plates)
        kept, offsets = self._target
        return kept, [self.scalar(index) - dict(offsets).get(axis, 0) for axis, index in enumerate(head(subject)[1])]

    def _extend(self, name: str, indices: list[Expr], plates: tuple[Plate, ...]) -> None:
        if self._target is None:
            super()._extend(name, indices, plates)

    def _check_order(self, draw: Draw) -> None:
        """The first reading has."""

    def _check_layouts(self) -> None:
        """The first reading has checked those of the partly observed names."""
        for name in self.outline.draws.keys() - self._gapped.keys():
            self._check_coverage(name)
        counts = Counter(draw.symbols[0] for draw in self.draws)
        for place, draw in enumerate(self.draws):
            # The rules know a sequence of one member only as a plate.
            if (
                draw.symbols[0].name not in self._written.scope.symbols
                and counts[draw.symbols[0]] == 1
                and S.One in node_indices(draw.nodes[0])
            ):
                plate = self.scope.plate("i", S.One, S.One, frozenset(each.variable for each in draw.plates))
                indices = [plate.variable if index == 1 else index for index in node_indices(draw.nodes[0])]
                node = self._node(draw.symbols[0].name, indices)
                self.draws[place] = updated(draw, nodes=(node,), plates=(plate, *draw.plates))
                self.places[id(self.draws[place])] = self.places[id(draw)]

    def is_known(self, value: Basic) -> bool:
        return super().is_known(value) and all(symbol.name in self._written.scope.symbols for symbol in free(value))
