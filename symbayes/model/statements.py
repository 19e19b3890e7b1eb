"""Reads a model's statements into draws, definitions and events, on symbols that are only known to be real."""

from collections.abc import Iterable, Mapping
from dataclasses import replace as changed
from itertools import combinations
from math import prod

import sympy
from sympy import Basic, Expr, MatrixSymbol, S, Sum, Tuple
from sympy.core.relational import Relational

from symbayes.errors import ModelError
from symbayes.families import Distribution, Mixture, Support
from symbayes.families.built import Flat, Kernel, Unnormalised
from symbayes.model.arrangements import Ragged
from symbayes.model.expressions import Reader, is_condition
from symbayes.model.factors import Factor, factor_of
from symbayes.model.outline import Outline, head
from symbayes.model.reads import expressions_of, extreme, parts
from symbayes.model.recurrences import solved
from symbayes.model.scales import scales_in
from symbayes.model.scope import Scope, at, node_indices
from symbayes.model.structure import Definition, Draw, Event, Layout
from symbayes.model.syntax import Statement, Term
from symbayes.model.tokens import Place
from symbayes.special import Element, Length, Plate, Requirement, cases, conjuncts, free
from symbayes.special.matrices import as_matrix, as_scalar, is_matrix, same_size
from symbayes.special.matrix_nodes import Member


class ModelReader(Reader):
    """The model as written. `places` says where each draw, definition and event is."""

    def __init__(self, outline: Outline) -> None:
        super().__init__(Scope(reserved=set(outline.places)))
        self.outline = outline
        self.draws: list[Draw] = []
        self.definitions: list[Definition] = []
        self.events: list[Event] = []
        self.assumed: list[Event] = []
        self.places: dict[int, Place] = {}
        self._declared: dict[str, Layout] = {}
        """The declared shape of a name that a plate defines: of the whole, or of each member."""
        self.restricting: set[Place] = set()
        """Where an operation with no value makes the density 0, and is no error."""
        self._introduce_names()
        for statement in outline.order():
            name = head(statement.subjects[0])[0]
            if name not in outline.recurrences:
                self._read(statement)
            elif name not in self.scope.definitions:
                self._recur(outline.recurrences[name])
        self._check_layouts()
        self.draws = [self._narrowed(draw) for draw in self.draws]
        for found, written in ((self.events, outline.events), (self.assumed, outline.assumptions)):
            for term, statement in written:
                with self.loops(statement.loops) as plates:
                    found.append(Event(self.condition(term), plates, term.place.line))
                    self.places[id(found[-1])] = term.place
                    if found is self.assumed:
                        self._assume(term, found[-1].condition)
        self.factors = [self._factor(term, statement) for term, statement in outline.factors]

    def _read(self, statement: Statement, narrowed: Mapping[str, tuple[Expr, ...]] | None = None) -> None:
        is_kept = statement.kind == "~" or head(statement.subjects[0])[0] in self.outline.observed
        with at(statement.place), self.loops(statement.loops, narrowed, from_one=is_kept) as plates:
            if is_kept and any(not free(Tuple(*plate[1:])).isdisjoint(self.scope.indices) for plate in plates):
                self._arrange(statement, plates)
            read = (self._draw if statement.kind == "~" else self._define)(statement, plates)
        self.places[id(read)] = statement.place

    def _arrange(self, statement: Statement, plates: tuple[Plate, ...]) -> None:
        for name, indices in map(head, statement.subjects):
            is_alone = len(self.outline.draws.get(name, ())) < 2 and plates[0].lower == 1
            if not is_alone or [index.value for index in indices] != [loop.value for loop in statement.loops]:
                raise ModelError(f"a ragged plate is one statement from 1, with the indices of {name} in their order")
            offsets = (
                self.scope.bound[loop.value] - p.variable for loop, p in zip(statement.loops, plates, strict=True)
            )
            self.scope.arrangements[name] = Ragged(plates, tuple(offsets))

    def _check_layouts(self) -> None:
        outline = self.outline
        for name in outline.draws:
            self._check_coverage(name)
        for name, declared in self._declared.items():
            layout = self.scope.layouts[name]
            if not (_same_sizes(declared.sizes, layout.sizes) or _same_sizes(declared.shape, layout.shape)):
                sizes = ("×".join(map(str, each.sizes)) for each in (declared, layout))
                raise outline.places[name].error("{} is declared as {}, but its plate gives {}".format(name, *sizes))

    def _recur(self, statements: list[Statement]) -> None:
        count, scope = len(self.definitions), self.scope
        for statement in statements:
            self._read(statement)
        written = self.definitions[count:]
        own = {each.symbol for each in written}
        with at(statements[0].place):
            if any(symbol.name in self.outline.observed for symbol in own):
                raise ModelError("a recurrence cannot be observed; give its terms a density with `factor`")
            self.definitions[count:] = solved(written)
        scope.needs = [need for need in scope.needs if own.isdisjoint(free(Tuple(need.rule, need.guard)))]
        for each, statement in zip(self.definitions[count:], statements, strict=True):
            scope.definitions[each.symbol.name], scope.restricted_in[each.symbol.name] = each, []
            self.places[id(each)] = statement.place

    def _factor(self, term: Term, statement: Statement) -> Factor:
        scope = self.scope
        with self.loops(statement.loops) as plates:
            counts = len(scope.needs), len(scope.restricted)
            value = self.value(term)
            with at(term.place):
                factor = factor_of(
                    value if is_condition(value) else as_scalar(as_matrix(value)), plates, term.place, self.bases
                )
        self.restricting |= {term.place, *(need.place for need in scope.needs[counts[0] :])}
        self.restricting.update(list(scope.restricted.values())[counts[1] :])
        self.places[id(factor.item)] = term.place
        return factor

    def is_known(self, value: Basic) -> bool:
        return all(s.name in self.outline.observed or s.name not in self.outline.draws for s in free(value))

    def defines(self, name: str) -> bool:
        return super().defines(name) or not self.outline.is_constant(name)

    def _introduce_names(self) -> None:
        outline, scope = self.outline, self.scope
        for name in outline.places:
            if name in outline.declarations and not outline.rank(name):
                continue
            if rank := outline.rank(name):
                scope.declare_sequence(name, rank)
            elif not outline.is_constant(name):
                scope.symbol(name)
        for name, sizes in outline.declarations.items():
            shape = (*map(self._dimension, sizes), S.One)[:2]
            if name in scope.symbols and not outline.rank(name):
                raise outline.places[name].error(f"{name} is used as a dimension, so it is one number")
            if outline.rank(name):
                self._declared[name] = Layout((), shape)
            else:
                self._set_shape(name, shape, outline.places[name])
        for name, spans in outline.spans.items():
            if outline.is_constant(name) and scope.rank(name):
                extents = enumerate(scope.layouts[name].extents, start=1)
                known = (self._span(spans.get(axis), extent) for axis, extent in extents)
                scope.layouts[name] = Layout(tuple(known))

    def _span(self, end: Term | None, extent: Expr) -> Expr:
        plain = end and (
            end.kind == "number" or (end.value in self.outline.places and self.outline.is_constant(end.value))
        )
        return self.scalar(end) if end and plain else extent

    def _dimension(self, term: Term) -> Expr:
        size = self.scalar(term)
        if any(not self.outline.is_constant(symbol.name) for symbol in free(size)):
            raise term.place.error("a dimension is written in constants alone")
        if size.is_Number and not (size.is_Integer and size > 0):
            raise term.place.error(f"a dimension is a positive whole number, not {size}")
        return size

    def _set_shape(self, name: str, shape: tuple[Expr, ...], place: Place) -> None:
        """Gives a name, or each of its members, the shape that is declared or that its law has."""
        shape = tuple(map(S, shape))  # a list's is in Python integers
        scope = self.scope
        layout = scope.layouts.get(name, Layout())
        if layout.shape:
            if not _same_sizes(layout.shape, shape):
                found = "{}×{}".format(*shape) if shape else "one number"
                raise place.error("{} is {}×{}, but what defines it here is {}".format(name, *layout.shape, found))
        elif shape:
            scope.layouts[name] = Layout(layout.extents, shape)
            if not layout.extents:
                with at(place):
                    scope.symbols[name] = MatrixSymbol(name, *shape)

    def _subject(self, subject: Term, plates: tuple[Plate, ...]) -> tuple[str, list[Expr]]:
        name, terms = head(subject)
        if name in self.scope.bound:
            raise subject.place.error(f"{name} is the index of this plate, so it cannot be defined in it")
        indices = list(map(self.scalar, terms))
        if isinstance(ragged := self.scope.arrangements.get(name), Ragged):
            return name, ragged.kept(indices)
        variables = [plate.variable for plate in plates]
        for index, term in zip(indices, terms, strict=True):
            if index.is_Symbol and index not in variables:
                raise term.place.error(f"the index {index} has no plate; add `for {index} in 1..n`")
            if not (index in variables or (index.is_Integer and index > 0)) or (
                index in variables and indices.count(index) > 1
            ):
                raise term.place.error("on the left, an index is that of a plate, once, or a whole number from 1")
        written = [loop for loop, index in self.scope.bound.items() if index not in indices]
        if written:
            raise subject.place.error(f"{name} is inside a plate: write {name}[{', '.join(self.scope.bound)}]")
        for plate in plates:
            self.scope.need(Requirement(plate.lower, ">=", 1, "indices start at 1"), subject.place)
            if (plate.lower - 1).is_negative:
                raise subject.place.error(f"indices start at 1, but this plate starts at {plate.lower}")
        return name, indices

    def _node(self, name: str, indices: list[Expr]) -> Basic:
        symbol, shape = self.scope.symbols[name], self.scope.layouts.get(name, Layout()).shape
        if not indices:
            return symbol
        return Member(symbol, indices, *shape) if shape else Element(symbol, *indices)

    def _extend(self, name: str, indices: list[Expr], plates: tuple[Plate, ...]) -> None:
        """Widens a sequence to hold these elements."""
        if not indices:
            return
        layout = self.scope.layouts[name]
        if isinstance(ragged := self.scope.arrangements.get(name), Ragged):
            self.scope.layouts[name] = Layout(ragged.extents, layout.shape)
            return
        extents = []
        for index, extent in zip(indices, layout.extents, strict=True):
            top = next((plate.upper for plate in plates if plate.variable == index), index)
            shorter = not isinstance(extent, Length) and (
                top.is_Number > extent.is_Number or (extent - top).is_nonnegative
            )
            extents.append(extent if shorter else top)
        self.scope.layouts[name] = Layout(tuple(extents), layout.shape)

    def _draw(self, statement: Statement, plates: tuple[Plate, ...]) -> Draw:
        assert statement.value is not None
        subjects = [self._subject(subject, plates) for subject in statement.subjects]
        for name, indices in subjects:
            self._extend(name, indices, plates)
        law = self.law(statement.value)
        if len(subjects) > 1 and not isinstance(law, Unnormalised):
            raise statement.value.place.error(
                f"{law.family} is the law of one variable; a joint prior is a Density, Jeffreys() or Reference()"
            )
        if not isinstance(law, Unnormalised):
            self._set_shape(subjects[0][0], _shape_of(law), statement.place)
        for name, _ in subjects if isinstance(law, Unnormalised) else ():
            if name in self._declared and not _same_sizes(self._declared[name].sizes, self.scope.layouts[name].extents):
                self._set_shape(name, self._declared[name].shape, statement.place)
        nodes = tuple(self._node(*subject) for subject in subjects)
        if isinstance(law, Flat) and len(nodes) > 1:
            raise statement.value.place.error("give each variable its own `~ Flat()`, or write Density(1)")
        law = _about(law, nodes if len(nodes) > 1 else nodes[0])
        # A requirement on a whole vector has a fresh index each time that it is made.
        rules = {
            str(rule) if rule.plates or rule.left.has(Sum) else rule: rule
            for rule in (*law.conditions, *law.requirements())
        }
        for rule in rules.values():
            self.scope.need(rule, statement.value.place)
        symbols = tuple(self.scope.symbols[name] for name, _ in subjects)
        self.draws.append(Draw(symbols, nodes, law.under(()), plates, statement.place.line))
        self._check_order(self.draws[-1])
        return self.draws[-1]

    def _check_order(self, draw: Draw) -> None:
        _check_earlier(draw)

    def _narrowed(self, draw: Draw) -> Draw:
        """One `lower=` cannot say that sigma is positive and mu is not, so a joint kernel is cut to what is allowed."""
        if len(draw.symbols) == 1 or not isinstance(law := draw.law, Kernel) or law.support != Support():
            return draw
        limits = set()
        for rule in (need.rule for need in self.scope.needs if need.guard is S.true):
            if rule.relation in (">", ">=", "<", "<=") and rule.left in draw.nodes and rule.right.is_Number:
                limits.add(rule.condition)
            elif rule.relation == ">" and rule.right == 0:
                limits.update(scale > 0 for scale, _ in scales_in(rule.left) if scale in draw.nodes)
        kernel = cases((law.kernel, sympy.And(*limits)), (0, True))
        narrowed = changed(draw, law=law.of(**{**law.parameters, "kernel": kernel}))
        self.places[id(narrowed)] = self.places[id(draw)]
        return narrowed

    def _define(self, statement: Statement, plates: tuple[Plate, ...]) -> Definition:
        assert statement.value is not None
        name, indices = self._subject(statement.subjects[0], plates)
        if len(indices) != len(plates):
            raise ModelError(f"define every element of {name} at once: `{name}[i] = ... for i in 1..n`")
        outer, self.scope.restricted = self.scope.restricted, {}
        value = self.value(statement.value)
        self.scope.restricted_in[name] = list(self.scope.restricted)
        self.scope.restricted = outer | self.scope.restricted if name in self.outline.observed else outer
        if isinstance(value, Tuple):
            value = as_matrix(value)
        elif is_condition(value) and name in self.outline.observed:
            value = self.operand(statement.value)
        self._extend(name, indices, plates)
        self._set_shape(name, value.shape if is_matrix(value) else (), statement.place)
        definition = Definition(
            self.scope.symbols[name], self._node(name, indices), value, plates, statement.place.line
        )
        if name not in self.outline.observed and name not in self.outline.recurrences:
            self.scope.definitions[name] = definition
        self.definitions.append(definition)
        return definition

    def _assume(self, term: Term, condition: Basic) -> None:
        for fact in conjuncts(condition):
            left, relation, right = (
                (fact.lhs, fact.rel_op, fact.rhs) if isinstance(fact, Relational) else (fact, "holds", 0)
            )
            self.scope.need(Requirement(left, relation, right, f"the model assumes {fact}"), term.place)

    def _check_coverage(self, name: str) -> None:
        """That the statements of one sequence give each element exactly one law."""
        symbol = self.scope.symbols[name]
        boxes = []
        for draw in self.draws if self.scope.rank(name) and name not in self.scope.arrangements else ():
            if symbol in draw.symbols and (indices := node_indices(draw.nodes[draw.symbols.index(symbol)])):
                own = {plate.variable: plate[1:] for plate in draw.plates}
                boxes.append((tuple(own.get(index, (index, index)) for index in indices), self.places[id(draw)]))
        for axis in range(len(boxes[0][0]) if boxes else 0):
            ranges = {box[axis]: place for box, place in boxes}
            reached = S.Zero
            while ranges:
                step = next((ends for ends in ranges if same_size(ends[0], reached + 1)), None)
                if step is None:
                    (lower, _), place = next(iter(ranges.items()))
                    if (lower - reached).is_positive:
                        raise place.error(f"{name}[{reached + 1}] has no law; give it one, as in `{name}[1] ~ ...`")
                    raise place.error(f"{name}[{lower}] is defined twice, or an element before it has no law")
                reached = step[1]
                del ranges[step]
            layout = self.scope.layouts[name]
            extents = (*layout.extents[:axis], reached, *layout.extents[axis + 1 :])
            self.scope.layouts[name] = Layout(extents, layout.shape)
        for (first, _), (second, place) in combinations(boxes, 2):
            if first == second:
                raise place.error(f"these elements of {name} are defined twice")
        if boxes and len(boxes) != prod(len(set(axis)) for axis in zip(*(box for box, _ in boxes), strict=True)):
            raise boxes[-1][1].error(f"some elements of {name} have no law")


def _same_sizes(first: tuple[Expr, ...], second: tuple[Expr, ...]) -> bool:
    return len(first) == len(second) and all(map(same_size, first, second))


def _shape_of(law: Distribution) -> tuple[Expr, ...]:
    shapes = set(map(_shape_of, law.components)) if isinstance(law, Mixture) else {tuple(getattr(law, "shape", ()))}
    if len(shapes) > 1:
        raise ModelError("the components of a Mixture must all have one shape")
    return shapes.pop()


def _about(law: Distribution, node: Basic | tuple[Basic, ...]) -> Distribution:
    """Tells each kernel in a law which variable it is written in."""
    if isinstance(law, Kernel):
        return law.about(node)
    if isinstance(law, Mixture) and any(isinstance(part, (Kernel, Mixture)) for part in law.components):
        components = [_about(part, node) for part in law.components]
        return Mixture.of(weights=law.args[0], components=components).under((*law.conditions, *law.requirements()))
    return law


def kernels_of(law: Distribution) -> Iterable[Kernel]:
    if isinstance(law, Mixture):
        return [kernel for part in law.components for kernel in kernels_of(part)]
    return [law] if isinstance(law, Kernel) else []


def _check_earlier(draw: Draw) -> None:
    """That a law reads its own variable only in a kernel, or at an earlier index."""
    own = {part for kernel in kernels_of(draw.law) for part in (kernel.kernel, kernel.variable)}
    for expression in expressions_of(draw.law):
        for symbol, node in zip(draw.symbols, draw.nodes, strict=True):
            if symbol not in free(expression):
                continue
            reads = [part for part in parts([expression]) if getattr(part.node, "base", None) == symbol]
            for read, plates, _ in reads if node_indices(node) else [(symbol, (), None)]:
                if not (read == node and expression in own) and not _is_earlier(read, plates, node, draw.plates):
                    raise ModelError(f"the law of {node} reads {read}; it may read only earlier elements of a chain")


def _is_earlier(read: Basic, inner: tuple[Plate, ...], node: Basic, plates: tuple[Plate, ...]) -> bool:
    gaps = [
        extreme(own - index, inner, top=False)
        for own, index in zip(node_indices(node), node_indices(read), strict=True)
    ]
    lead = next((gap for gap in gaps if gap != 0), S.Zero)
    return bool(extreme(lead, plates, top=False).is_positive)
