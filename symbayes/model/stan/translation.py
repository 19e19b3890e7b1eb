"""A Stan program as model text, and the checked model that the text states."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sympy import Basic, Expr, S, Tuple, oo

from symbayes.errors import ModelError
from symbayes.model.checker import check
from symbayes.model.stan.blocks import Blocks
from symbayes.model.stan.density import Density
from symbayes.model.stan.expressions import Effect
from symbayes.model.stan.syntax import Unreadable
from symbayes.model.stan.terms import Op, Range, at, between, holds_op, is_condition, is_op, negation
from symbayes.model.stan.writing import Writer
from symbayes.model.structure import Graph
from symbayes.model.syntax import parse_model
from symbayes.model.tokens import Place
from symbayes.special import Length, free


class Line(NamedTuple):
    text: str
    place: Place
    """In the program."""
    term: int | None = None
    """For a law that could be a factor instead."""
    symbol: Basic | None = None
    """For a statement that only transformed or generated quantities need."""


@dataclass(frozen=True)
class Translation:
    text: str
    graph: Graph
    parameters: tuple[str, ...]


def translated(program: Blocks) -> Translation:
    """The notation has to show that a law's parameters stay legal. Where it cannot, the term becomes a factor, which
    is 0 where they are not, as in Stan; and a generated quantity is left out."""
    demoted: set[int] = set()
    failures: dict[Basic, ModelError] = {}
    shapes: dict[Basic, tuple[Expr, ...]] = {}
    while True:
        script = _Script(program, Density(program, demoted), failures, shapes)
        text = "".join(f"{line.text}\n" for line in script.lines)
        try:
            graph = check(parse_model(text), is_typed=False)
            if not (misread := script.misread(graph)):
                return Translation(text, replace(graph, refusals=script.refusals), tuple(map(str, program.parameters)))
            shapes |= misread
        except ModelError as error:
            if not error.line:
                raise
            line = script.lines[error.line - 1]
            refusal = line.place.error(f"{error.message} (in `{line.text[:200]}`)", Unreadable)
            if line.term is not None:
                demoted.add(line.term)
            elif line.symbol is not None:
                failures[line.symbol] = refusal
            else:
                raise refusal from None


class _Script:
    def __init__(
        self,
        program: Blocks,
        density: Density,
        failures: Mapping[Basic, ModelError],
        shapes: Mapping[Basic, tuple[Expr, ...]],
    ) -> None:
        self.program, self.density = program, density
        if not program.parameters and not any(each.sign == "~" for each in program.sequences):
            raise ModelError("the program has no parameters, and draws nothing")
        self.writer = Writer([*program.scope, *program.derived], program.names)
        self.writer.shapes |= shapes
        self.refusals: dict[str, Exception] = {}
        factors = density.factors()
        parts = [Tuple(draw.symbol, draw.law, *_ends(draw.plates)) for draw in density.draws]
        parts += [_parts(effect) for effect in (*factors, *density.conditions)]
        needed = density.sources(Tuple(*parts))
        sequences = [self._sequence(symbol) for symbol in density.sequences if symbol in needed]
        laws = [
            self._draw(draw.symbol, draw.indices, draw.plates, draw.law, draw.place, draw.term)
            for draw in density.draws
        ]
        count = len(laws) - len(density.observed)
        computed, defined = (
            [line for line in sequences if line.text.startswith("data ") == side] for side in (True, False)
        )
        lines = [*computed, *laws[:count], *defined, *laws[count:], *map(self._factor, factors)]
        if density.observed:
            lines.append(Line(f"observe {', '.join(map(self.writer.name, density.observed))}", laws[-1].place))
        lines += [self._condition(effect) for effect in (*density.conditions, *self._bounds(factors))]
        lines += self._optional(needed, failures)
        declared = [self._shape(symbol, sizes, lines[0].place) for symbol, sizes in list(self.writer.shapes.items())]
        self.lines = list({line.text: line for line in declared}.values()) + [
            line
            for count, line in enumerate(lines)
            if not line.text.startswith("assume ") or all(line.text != other.text for other in lines[:count])
        ]

    def misread(self, graph: Graph) -> dict[Basic, tuple[Expr, ...]]:
        """The data whose sizes need declaring. The notation takes a sequence to end where the model stops reading."""
        found = {}
        computed = {symbol: tuple(axis.upper for axis in each.axes) for symbol, each in self.density.sequences.items()}
        for symbol, shape in (self.program.shapes | computed).items():
            layout = graph.layouts.get(self.writer.names.get(symbol, "" if symbol.is_Dummy else symbol.name))
            if layout and symbol not in self.writer.shapes and len(shape) <= 2 and not self.density.is_random(symbol):
                pairs = zip(layout.sizes, shape, strict=False)
                if any(not ours.has(Length) and str(ours) != str(declared) for ours, declared in pairs):
                    found[symbol] = shape
        return found

    def _shape(self, symbol: Basic, sizes: Sequence[Expr], place: Place) -> Line:
        declared = self.program.data.get(symbol) or self.program.parameters.get(symbol)
        text = f"{'vector' if len(sizes) == 1 else 'matrix'} {self.writer.text(at(symbol, *sizes))}"
        return Line(text, declared.place if declared else place)

    def _statement(self, form: str, plates: Sequence[Range], *parts: Basic) -> str:
        with self.writer.loops(plates) as loops:
            return form.format(*map(self.writer.text, parts)) + loops

    def _draw(
        self, symbol: Basic, indices: Sequence[Expr], plates: Sequence[Range], law: Expr, place: Place, term: int | None
    ) -> Line:
        if is_op(law, "Flat") and holds_op(law, "matrix"):
            self.writer.text(law)  # which notes the shape
            law = Op("Flat")
        return Line(self._statement("{} ~ {}", plates, at(symbol, *indices), law), place, term)

    def _sequence(self, symbol: Basic) -> Line:
        each = self.density.sequences[symbol]
        value = self.density.defined(Effect(each.value, S.One, each.axes, each.place)).value
        form = "{} " + each.sign + " {}" if self.density.is_random(symbol) else "data {} = {}"
        return Line(
            self._statement(form, each.axes, at(symbol, *(axis.variable for axis in each.axes)), value), each.place
        )

    def _factor(self, effect: Effect) -> Line:
        return Line(self._statement("factor {}", effect.plates, effect.value), effect.place)

    def _condition(self, effect: Effect) -> Line:
        """Over the loops that it is in, and over every other index in it."""
        value, plates = (
            Op("or", negation(effect.guard), effect.value),
            {plate.variable: plate for plate in effect.plates},
        )
        if self.density.is_random(value):
            raise effect.place.error(f"{effect.message}, and that depends on a parameter", Unreadable)
        used: dict[Basic, Range] = {}
        pending = [value]
        while pending:
            for index in (
                each for each in free(pending.pop()) - used.keys() if each.is_Dummy and each in self.program.ranges
            ):
                used[index] = plates.get(index) or Range(index, *self.program.ranges[index])
                pending.append(Tuple(*used[index][1:]))
        loops = sorted(used.values(), key=lambda span: span.variable.dummy_index)
        return Line(self._statement("assume {}", loops, value), effect.place)

    def _bounds(self, factors: Sequence[Effect]) -> Iterator[Effect]:
        """The declared bounds of the data in a restriction, from which it may be shown always to hold."""
        involved = self.density.sources(Tuple(*(each.value for each in factors if is_condition(each.value))))
        for symbol, each in self.program.data.items():
            if symbol in involved and each.variable.axes and (ends := self.program.ends(each)) != (-oo, oo):
                yield Effect(between(ends[0], at(symbol, *each.variable.indices), ends[1]), S.One, (), each.place)

    def _optional(self, needed: set[Basic], failures: Mapping[Basic, ModelError]) -> list[Line]:
        """The transformed parameters and generated quantities that the density does not read."""
        density, lines = self.density, dict[Basic, Line]()
        for name, symbol in self.program.derived.items():
            shapes = dict(self.writer.shapes)
            try:
                if isinstance(symbol, ModelError):
                    raise symbol
                own = [each for each in density.sequences if each in density.sources(symbol) - needed]
                for each in own:
                    if each in failures:
                        raise failures[each]
                    if holds_op(density.sequences[each].value, "unset"):
                        raise density.sequences[each].place.error(
                            "not every element is shown to be assigned", Unreadable
                        )
                lines |= {each: self._sequence(each)._replace(symbol=each) for each in own if each not in lines}
            except ModelError as error:
                self.writer.shapes = shapes
                self.refusals[name] = Unreadable(
                    f"{name} cannot be read: {error.message}", error.line, error.column, error.source
                )
        return list(lines.values())


def _ends(plates: Sequence[Range]) -> list[Expr]:
    return [end for plate in plates for end in plate[1:]]


def _parts(effect: Effect) -> Tuple:
    return Tuple(effect.value, effect.guard, *_ends(effect.plates))
