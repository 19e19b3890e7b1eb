"""Runs Stan's statements on symbols."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sympy import Expr, S, Tuple, oo

from symbayes.errors import DomainError, ModelError
from symbayes.model.limits import bounded
from symbayes.model.stan.expressions import Evaluator, form_of
from symbayes.model.stan.laws import DISTRIBUTIONS, is_count
from symbayes.model.stan.syntax import Node, Unreadable
from symbayes.model.stan.tensors import RANKS, Slice, Tensor, number, scalar, whole_number
from symbayes.model.stan.terms import NeedsValues, Op, Range, between, conjuncts, negation, ops
from symbayes.model.stan.variables import Summary, Variable, Write
from symbayes.model.tokens import Place
from symbayes.special import free

SHORT_LOOP, LONGEST_UNROLLED_LOOP, DEEPEST_CALL = 8, 200, 20
_KINDS = {
    **dict.fromkeys(("int", "real"), ""),
    **dict.fromkeys(
        ("vector", "simplex", "ordered", "positive_ordered", "unit_vector", "sum_to_zero_vector"), "vector"
    ),
    **dict.fromkeys(("matrix", "cov_matrix", "corr_matrix", "cholesky_factor_cov", "cholesky_factor_corr"), "matrix"),
    "row_vector": "row_vector",
}
Exits = dict[str, Expr]
"""For each of break, continue and return, the condition under which a statement ends in it."""


@dataclass
class Declaration:
    """A variable of a block, with its constraints."""

    variable: Variable
    type: str
    lower: Tensor | None
    upper: Tensor | None
    place: Place


class Runner(Evaluator):
    def __init__(self) -> None:
        super().__init__()
        self.results: list[list[tuple[Expr, Tensor]]] = []
        """For each call in progress, what it returns under each condition."""
        self.fixed: set[Variable] = set()
        """The variables that may not be assigned here."""

    def run(self, node: Node) -> Exits:
        with self.at(node):
            if self.block != "generated quantities" or self.results:
                return getattr(self, f"_run_{node.kind}")(*node.parts) or {}
            try:
                return getattr(self, f"_run_{node.kind}")(*node.parts) or {}
            except (Unreadable, NeedsValues) as error:
                if any(each.kind == "jump" for each in node.walk()) and self.plates:
                    raise
                refusal = error if isinstance(error, Unreadable) else self.refusal(error.reason)
                declared = [each.parts[0] for each in node.parts if isinstance(each, Node) and each.kind == "declared"]
                for name in declared:
                    self.scope.setdefault(name, Variable(name, scalar(0), (), 0))
                for name in {*declared, *assigned_in(node)} & self.scope.keys():
                    self.scope[name].refusal = self.scope[name].refusal or refusal
                return {}

    def _run_block(self, *statements: Node) -> Exits:
        outer, self.scope, exits = self.scope, dict(self.scope), Exits()
        try:
            for statement in statements:
                if (going_on := self.decided(negation(Op("or", *exits.values())))) is S.Zero:
                    break
                with self.where(going_on):
                    for kind, condition in self.run(statement).items():
                        exits[kind] = Op("or", exits.get(kind, 0), Op("and", going_on, condition))
        finally:
            self.scope = outer
        return exits

    def _run_profile(self, name: str, block: Node) -> Exits:
        return self.run(block)

    def _run_declaration(self, *parts: Any) -> None:
        if any(each.lower or each.upper or each.type not in ("int", "real", *RANKS) for each in self.declare(*parts)):
            raise ModelError("a local variable takes no constraints")

    def declare(
        self, _: object, array: Node | None, base: str, limits: Node | None, sizes: Node | None, *names: Node
    ) -> list[Declaration]:
        if base not in _KINDS:
            raise self.refusal(f"the type {base} is not read")
        kind, own = _KINDS[base], list(map(whole_number, self.values(sizes)))
        own *= 2 if kind == "matrix" and base != "matrix" and len(own) == 1 else 1
        if len(own) != RANKS[kind]:
            raise ModelError(f"{base} takes {RANKS[kind]} sizes; an array is written `array[n] {base}`")
        ends = {each.parts[0]: self.value(each.parts[1]) for each in (limits.parts[:-1] if limits else ())}
        is_plain = base in ("int", "real", *RANKS)
        if ends and not (is_plain and (ends.keys() <= {"lower", "upper"} or ends.keys() <= {"offset", "multiplier"})):
            raise ModelError("a number, vector or matrix takes lower and upper, or else offset and multiplier")
        found = []
        for declared in names:
            name, after, start = declared.parts
            if name in self.scope:
                raise declared.place.error(f"{name} is declared twice")
            shape = (*map(whole_number, self.values(array) + self.values(after)), *own)
            if any(size.is_Integer and size < 0 for size in shape):
                raise declared.place.error(f"a size of {name} is negative")
            variable = self.new(name, Tensor(lambda: S.Zero, shape, kind, base == "int"))
            found.append(Declaration(variable, base, ends.get("lower"), ends.get("upper"), self.place))
            self.scope[name] = variable
            if start:
                self.store(variable, [], self.value(start))
        return found

    def new(self, name: str, form: Tensor, value: Tensor | None = None) -> Variable:
        axes = tuple(self.span(1, size, letter) for size, letter in zip(form.shape, "ijklmnop" * 99, strict=False))
        if len(axes) > 8:
            raise self.refusal("a variable has at most 8 axes")
        variable = Variable(name, Tensor(form.entry, form.shape, form.kind, form.is_int), axes, len(self.guards))
        if value:
            self.store(variable, [], value)
        return variable

    def _run_assign(self, left: Node, sign: str, right: Node) -> None:
        if left.kind == "name" and left.parts[0] in ("target", "jacobian") and left.parts[0] not in self.scope:
            if sign != "+=":
                raise ModelError(f"write `{left.parts[0]} += ...`")
            return self.add(self.reduced("sum", self.value(right), written_out=False))
        value = self.value(right)
        if sign != "=":
            value = self.operate(sign[:-1], self.value(left), value)
        indices: list[Tensor | Slice] = []
        while left.kind == "indexed":
            outer = self.indices(left.parts[1:])
            if indices and any(isinstance(each, Slice) or each.shape for each in outer):
                raise self.refusal("on the left of an assignment, only the last brackets may hold several places")
            left, indices = left.parts[0], outer + indices
        if left.kind != "name":
            raise ModelError("only a variable, or a part of one, can be assigned")
        if (variable := self.variable(left.parts[0])) in self.fixed:
            raise ModelError(f"{variable.name} cannot be assigned here")
        return None if variable.refusal else self.store(variable, indices, value)

    def limited(self, value: Expr) -> Expr:
        try:
            return bounded(value)
        except (ModelError, DomainError) as error:
            raise self.refusal(str(error)) from None

    def add(self, term: Expr) -> None:
        if self.block not in ("model", "transformed parameters"):
            raise ModelError(f"the density cannot be changed in {self.block}")
        self.record(self.limited(term))

    def store(self, variable: Variable, indices: list[Tensor | Slice], value: Tensor) -> None:
        form = self.indexed(variable.form, indices)
        if (form.kind, len(form.shape)) != (value.kind, len(value.shape)) or form.is_int > value.is_int:
            raise ModelError(f"{value} cannot be assigned to {form}")
        self.same_sizes(form.shape, value.shape)
        several = [axis for axis, index in enumerate(indices) if isinstance(index, Slice) or index.shape]
        if listed := [axis for axis in several if not isinstance(indices[axis], Slice)]:
            return self._scatter(variable, indices, value, listed[0], several.index(listed[0]))
        pins, tests, place = {}, list(self.guards[variable.depth :]), []
        for axis, span in enumerate(variable.axes):
            index = indices[axis] if axis < len(indices) else Slice(None, None)
            if isinstance(index, Slice):
                lower, upper = (default if end is None else end for end, default in zip(index, span[1:], strict=True))
                tests.append(between(lower, span.variable, upper))
                place.append(span.variable - lower + 1)
            else:
                pins[axis] = index.entry()
        condition = self.decided(Op("and", *tests))
        entry = self.pruned(value.entry(*place), conjuncts(Op("and", *self.guards)))
        is_whole = not indices and condition is S.One
        whole = (
            replace(value, shape=form.shape, is_int=form.is_int) if is_whole and (value.whole or value.gram) else None
        )
        variable.writes += (Write(pins, condition, self.limited(entry), whole),)
        return None

    def _scatter(self, variable: Variable, indices: list[Tensor | Slice], value: Tensor, axis: int, own: int) -> None:
        """Assigns to the places in an array of indices, one after another."""

        def turn(k: Tensor) -> Exits:
            places = indices[axis]
            assert isinstance(places, Tensor)
            part = self.indexed(value, [*[Slice(None, None)] * own, k])
            self.store(variable, [*indices[:axis], self.indexed(places, [k]), *indices[axis + 1 :]], part)
            return {}

        self.repeat(self.span(1, value.shape[own], "k"), turn, [variable])

    def _run_perform(self, call: Node) -> None:
        if call.kind != "call":
            raise ModelError("this is an expression, and no statement")
        name = call.parts[0]
        if name in ("reject", "fatal_error"):
            if name == "reject" and self.block in ("model", "transformed parameters"):
                return self.record(-oo)
            return self.require(S.Zero, "the program stops here, whose conditions must not be met")
        if name != "print" and self.call(name, self.values(call.parts[1]) + self.values(call.parts[2])) is not None:
            raise ModelError(f"the value of {name} is not used")
        return None

    def _run_draw(self, left: Node, name: str, parameters: Node, truncation: Node | None) -> None:
        arguments = [self.value(left), *self.values(parameters)]
        own = next((name + end for end in ("_lpdf", "_lpmf") if name + end in self.functions), None)
        if not own and name not in DISTRIBUTIONS:
            raise self.refusal(f"the distribution {name} is not read")
        given = truncation.parts if truncation else (None, None)
        lower, upper = (number(self.value(end)) if end else far for end, far in zip(given, (-oo, oo), strict=True))
        found = self.call(own or name + ("_lpmf" if is_count(name) else "_lpdf"), arguments, (lower, upper))
        assert found is not None
        self.add(number(found))
        if own and truncation:
            raise self.refusal("T[,] is read only after a built-in distribution")

    def _run_branch(self, condition: Node, then: Node, otherwise: Node | None) -> Exits:
        test, exits = self.test(number(self.value(condition))), Exits()
        for when, statement in ((test, then), (negation(test), otherwise)):
            if statement and when is not S.Zero:
                with self.where(when):
                    for kind, inner in self._run_block(statement).items():
                        exits[kind] = Op("or", exits.get(kind, 0), Op("and", when, inner))
        return exits

    def _run_jump(self, word: str) -> Exits:
        return {word: S.One}

    def _run_result(self, node: Node | None) -> Exits:
        if not self.results:
            raise ModelError("return stands only in a function")
        if node:
            self.results[-1].append((Op("and", *self.guards), self.value(node)))
        return {"return": S.One}

    def _run_loop(self, name: str, first: Node, last: Node | None, body: Node) -> Exits:
        start = self.value(first)
        members = None if last else start if start.arrays else self.stan_to_vector(start)
        lower, upper = (
            (whole_number(start), whole_number(self.value(last))) if last else (1, members and members.shape[0])
        )
        if name in self.scope:
            raise ModelError(f"{name} is declared twice")

        def turn(index: Tensor) -> Exits:
            value = self.indexed(members, [index]) if members else index
            outer, self.scope = self.scope, {**self.scope, name: self.new(name, value, value)}
            self.fixed.add(self.scope[name])
            try:
                return self.run(body)
            finally:
                self.scope = outer

        changed = [variable for each, variable in self.scope.items() if each in assigned_in(body)]
        return self.repeat(self.span(lower, upper, name if last else "i"), turn, changed)

    def _run_repeat(self, condition: Node, body: Node) -> Exits:
        def turns() -> Iterator[Callable[[], Exits]]:
            for _ in range(LONGEST_UNROLLED_LOOP):
                if not (test := self.test(number(self.value(condition)))).is_Number:
                    raise NeedsValues(free(test), "a while loop is read only where single data decide how long it runs")
                if not test:
                    return
                yield lambda: self._run_block(body)
            raise self.refusal(f"a while loop is read for at most {LONGEST_UNROLLED_LOOP} turns")

        return self._in_turn(turns())

    def _in_turn(self, turns: Iterator[Callable[[], Exits]]) -> Exits:
        left, returned = S.Zero, S.Zero
        for turn in turns:
            with self.where(going_on := negation(left)):
                exits = turn()
            returned = Op("or", returned, Op("and", going_on, exits.get("return", 0)))
            if (left := self.decided(Op("or", left, exits.get("break", 0), exits.get("return", 0)))) is S.One:
                break
        return {"return": returned} if returned != 0 else {}

    def repeat(self, span: Range, turn: Callable[[Tensor], Exits], changed: Sequence[Variable]) -> Exits:
        """A short loop is written out, and so is one of known length that has no summary."""
        size = span.size
        if not (size.is_Integer and size <= SHORT_LOOP):
            state = [variable.writes for variable in changed], len(self.effects), len(self.sequences)
            returns = [list(each) for each in self.results]
            try:
                return self._summarised(span, turn, changed)
            except NeedsValues as need:
                for variable, writes in zip(changed, state[0], strict=True):
                    variable.writes = writes
                del self.effects[state[1] :], self.sequences[state[2] :]
                self.results[:] = returns
                if need.symbols or not (size.is_Integer and size <= LONGEST_UNROLLED_LOOP):
                    raise NeedsValues(need.symbols or free(size), need.reason, need.place or self.place) from None
        return self._in_turn(lambda k=k: turn(scalar(span.lower + k, True)) for k in range(size))

    def _summarised(self, span: Range, turn: Callable[[Tensor], Exits], changed: Sequence[Variable]) -> Exits:
        outer, counts = self.plates, (len(self.effects), len(self.sequences))
        summary = Summary(self, span, outer, changed, self.place)
        self.plates = (*outer, span)
        try:
            exits = turn(scalar(span.variable, True))
        finally:
            self.plates = outer
        if exits.get("break", 0) != 0 or exits.get("return", 0) != 0:
            raise NeedsValues((), f"a loop that is left early is read only for up to {LONGEST_UNROLLED_LOOP} turns")
        effects, sequences = self.effects[counts[0] :], self.sequences[counts[1] :]
        ranges = [Tuple(*each[1:]) for made in effects for each in made.plates]
        summary.plan(Tuple(*(made.value for made in sequences), *(Tuple(e.value, e.guard) for e in effects), *ranges))

        def moved(spans: Sequence[Range]) -> tuple[Range, ...]:
            return tuple(
                Range(index, summary.resolved(lower), summary.resolved(upper)) for index, lower, upper in spans
            )

        for effect in effects:
            effect.value, effect.guard, effect.plates = (
                summary.resolved(effect.value),
                summary.resolved(effect.guard),
                moved(effect.plates),
            )
        for each in sequences:
            if not free(Tuple(each.value, *(axis.upper for axis in each.axes))).isdisjoint(summary.turns):
                raise NeedsValues((), "a recurrence or a draw inside a loop reads what earlier turns of that loop did")
        summary.finish()
        self.sequences += summary.sequences
        self._check_states(summary)
        return {}

    def _check_states(self, summary: Summary) -> None:
        """A recurrence carries a fixed number of values from one step to the next."""
        own = {each.symbol for each in summary.sequences}
        for each in summary.sequences:
            for read in (read for read in ops(each.value, "at") if read.operands[0] in own):
                source = next(other for other in summary.sequences if other.symbol == read.operands[0])
                for place, (index, axis) in enumerate(zip(read.operands[1:], source.axes, strict=True)):
                    gap = index - each.axes[min(place, len(each.axes) - 1)].variable
                    if not gap.is_Integer and (sizes := self._open_sizes(index, axis, each.axes)):
                        raise NeedsValues(sizes, f"the recurrence for {each.symbol.name} has a state of that size")

    def _open_sizes(self, index: Expr, axis: Range, own: Sequence[Range]) -> frozenset[Expr]:
        """The data that decide how many elements an index runs over."""
        others = free(index) - {span.variable for span in own}
        inner = [self.ranges[each] for each in others if each.is_Dummy and each in self.ranges]
        return free(Tuple(*(end for ends in inner for end in ends)) if inner else axis.upper) & self.scalars

    def called(self, definition: Node, arguments: Sequence[Tensor]) -> Tensor | None:
        """A function of the program's own, written out where it is called."""
        returned, name, *declared, body = definition.parts
        if len(self.results) >= DEEPEST_CALL:
            raise self.refusal(f"calls of {name} are nested more than {DEEPEST_CALL} deep")
        outer, self.scope = self.scope, {}
        self.results.append([])
        try:
            for (unsized, each), value in zip((node.parts for node in declared), arguments, strict=True):
                self.scope[each] = self.new(each, replace(value, is_int=form_of(unsized).is_int), value)
                self.fixed.add(self.scope[each])
            self.run(body)
        finally:
            self.scope, options = outer, self.results.pop()
        if returned == "void":
            return None
        if not options:
            raise definition.place.error(f"{name} returns nothing")
        found, form = self.chosen([(self.test(when), value) for when, value in options]), form_of(returned)
        if (found.kind, found.arrays) != (form.kind, form.arrays) or form.is_int > found.is_int:
            raise definition.place.error(f"{name} returns {found}, not {form}")
        return replace(found, is_int=form.is_int)


def assigned_in(statement: Node) -> set[str]:
    names = set()
    for left in (node.parts[0] for node in statement.walk() if node.kind == "assign"):
        while left.kind == "indexed":
            left = left.parts[0]
        names |= {left.parts[0]} if left.kind == "name" else set()
    return names
