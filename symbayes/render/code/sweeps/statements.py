"""An update as statements: one assignment for a whole plate, or a loop where its members depend on one another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from sympy import Add, Basic, Dummy, Expr, Tuple

from symbayes.errors import UnsupportedError
from symbayes.families import Distribution
from symbayes.inference.sweeps import Update
from symbayes.lowering.entries import delta, sizes_of
from symbayes.render.code.sweeps.arrays import Indices
from symbayes.render.code.sweeps.draws import NoRule, drawn
from symbayes.render.code.sweeps.entries import Call
from symbayes.render.code.sweeps.sums import Summing, separated
from symbayes.render.code.sweeps.terms import Array, Axes, Block, Term, aligned
from symbayes.render.code.sweeps.variables import Variables, key, places_of, whole_of
from symbayes.special import Element, Member, Plate, Requirement, free, mul, nodes
from symbayes.special.matrices import index_over, is_matrix
from symbayes.special.requirements import RELATIONS
from symbayes.special.solutions import Fitted


class Statements(Summing):
    def __init__(self, variables: Variables) -> None:
        super().__init__(variables)
        self.open: list[list[Term | Block]] = [[]]
        """The body of each block that is being written, outermost first."""

    @property
    def depth(self) -> int:
        return len(self.open) - 1

    def add(self, template: str, *parts: Term, depth: int = -1) -> None:
        self.open[depth].append(Term(template, parts, stem=""))

    @contextmanager
    def block(self, head: str, *parts: Term) -> Iterator[None]:
        body: list[Term | Block] = []
        self.open.append(body)
        yield
        self.open.pop()
        self.open[-1].append(Block(Term(head, parts, stem=""), body))

    def assign(self, symbol: Basic, value: Term, depth: int | None = None, is_last: bool = False) -> Term:
        depth = self.depth if depth is None else depth
        name = self.variables.written(symbol, depth)
        self.open[depth].append(Term(f"{name.template} = {{0}}", (value,), stem=name.template * is_last))
        return name

    def require(self, rule: Requirement) -> None:
        at, _ = self.within(rule.plates, {})
        if rule.relation == "==" and not (rule.left.is_integer and rule.right.is_integer):
            test = Call("np.isclose({0}, {1}, rtol=1e-9)", (), rule.left, rule.right)
        elif rule.relation in (*RELATIONS, "holds"):
            test = rule.condition
        elif rule.relation != "integer":
            check = "np.allclose({0}, {0:4}.mT)" if rule.relation == "symmetric" else "_is_definite({0})"
            test = Call(check, (), rule.left)
        elif self.variables.is_whole(rule.left, at):
            return
        else:
            test = Call("({0:2} % 1 == 0)", (), rule.left)
        self.add("_require({0}, {1})", self(test, at).term, Term(repr(rule.message or f"{rule} must hold")))

    def update(self, update: Update, is_last: bool, is_constant: bool) -> None:
        """`is_last` says that nothing changes the target afterwards, and `is_constant` that it may be set just once."""
        symbol = whole_of(update.target)
        if isinstance(update.value, Basic) and update.value.has(Fitted):
            raise UnsupportedError(f"the step for {symbol} has no closed form, so there is no standalone code for it")
        if not update.in_turn and is_whole_array(update, self.variables):
            value = self._value(update, update.plates, {})
            is_hoisted = is_constant and not value.term.depth
            self.assign(symbol, value.term, 0 if is_hoisted else None, is_last)
            return
        changed = list(dict.fromkeys([symbol, *(whole_of(own.target) for own in update.own_terms)]))
        for each in changed:
            copy = (
                "{0:4}.copy()"
                if key(each) in self.variables.whole_numbers and each == symbol
                else "np.array({0}, float)"
            )
            self.assign(each, Term(copy, (self.variables.read(each),), self.depth))
        turns = _in_turn(update)
        self._loop(update, update.plates[:turns], update.plates[turns:], changed, {})
        for each in changed:
            self.variables.written(each, self.depth)

    def _loop(
        self, update: Update, turns: Sequence[Plate], rest: Sequence[Plate], changed: list[Basic], at: Indices
    ) -> None:
        if turns:
            index, lower, upper = turns[0]
            name = self.variables.identifier(key(index))
            with self.block(f"for {name} in range({{0}}, {{1}}):", self(lower, at).term, self(upper + 1, at).term):
                for each in changed:
                    self.variables.written(each, self.depth)
                self._loop(update, turns[1:], rest, changed, {**at, index: Array(Term(name, depth=self.depth))})
            return
        for own in update.own_terms:
            self._increment(own, "-=", at)
        value = self._value(update, rest, at)
        inner, _ = self.within(rest, at)
        self._store(whole_of(update.target), places_of(update.target), "=", value, inner)
        for own in update.own_terms:
            self._increment(own, "+=", at)

    def _store(self, symbol: Basic, places: Sequence[Expr], operator: str, value: Array, at: Indices) -> None:
        """The value has the axes of the places, and then any others that the symbol has."""
        name = Array(Term(self.variables.read(symbol).template, depth=self.depth))
        slot = self.indexed(name, self.variables.extents(symbol), places, at)
        axes = (*slot.axes, *(axis for axis in value.axes if axis not in slot.axes))
        left = slot.term if slot.term.args else Term("{0}[...]", (slot.term,))
        self.add(f"{{1}} {operator} {{0}}", aligned(self.terms, value, axes), Term(left.template, left.args, stem=""))
        self.variables.written(symbol, self.depth)

    def _increment(self, own: Update, operator: str, outer: Indices) -> None:
        """Only the cells that the member's labels pick are touched."""
        body, plates = self.entry.general(own.value)
        places = (*places_of(own.target), *(plate.variable for plate in plates))
        for term in Add.make_args(body):
            at = dict(self.within([*own.plates, *plates], outer)[0])
            factors, equalities = separated(term)
            for equality in equalities:
                sides = (
                    pair for pair in (equality.args, equality.args[::-1]) if self.is_label_for(pair[0], pair[1], at)
                )
                index, label = next(sides, (None, None))
                if index is None or self(label, at).axes:
                    factors.append(delta(*equality.args))
                else:
                    at[index] = self(label, at)
            self._store(whole_of(own.target), places, operator, self(mul(*factors), at), at)

    def _value(self, update: Update, plates: Sequence[Plate], outer: Indices) -> Array:
        """With an axis for each plate, and then those of a vector or matrix."""
        own = [index_over(size) for size in sizes_of(update.target)]
        at, axes = self.within([*plates, *own], outer)
        places, law = [plate.variable for plate in own], update.value
        if not isinstance(law, Distribution):
            body = self.entry(law, *places)
        else:
            try:
                body = drawn(law, places, partial(self._noise, plates, outer), self.variables)
            except NoRule:
                return self._sliced(update.target, law, axes, at)
        term = self.filled(self(body, at), axes, at)
        is_cast = key(update.target) in self.variables.whole_numbers and not term.template.startswith(("rng", "_categ"))
        return Array(self.terms("np.int_({0})", term) if is_cast else term, axes)

    def _noise(
        self,
        plates: Sequence[Plate],
        outer: Indices,
        call: str,
        *parameters: Basic,
        shape: Sequence[Expr] = (),
        at: Sequence[Expr] = (),
    ) -> Expr:
        inner, axes = self.within(plates, outer)
        wholes = (self.whole(parameter, inner) for parameter in parameters)
        operands = [aligned(self.terms, array, (*axes, *own)) for array, own in wholes]
        full = self.within(map(index_over, shape), inner)[1]
        sizes = [self.shape(each, inner) if each else Term("None") for each in (axes, (*axes, *full))]
        word, size = ("{full}", sizes[1]) if "{full}" in call else ("{size}", sizes[0])
        if size.template == "None" and call.startswith(("rng", "(")):
            template, parts = call.replace(f", {word}", "").replace(word, ""), operands
        else:
            template, parts = call.replace(word, f"{{{len(operands)}}}"), [*operands, size]
        name, is_sum = Dummy("noise", real=True), template.startswith("(")
        # Made directly, so that two draws are never taken for one.
        draw = Term(
            template[1:-1] if is_sum else template, tuple(parts) or (size,), self.depth, 1 if is_sum else 4, "draw"
        )
        self.variables.values[name] = draw
        self.variables.shapes[name] = (*(plate.size for plate in plates), *shape)
        places = [*(plate.variable - plate.lower + 1 for plate in plates), *at]
        return Element(name, *places) if places else name

    def _sliced(self, target: Basic, law: Distribution, axes: Axes, at: Indices) -> Array:
        """A law with no name is slice sampled from the present value."""
        if is_matrix(target) or not law.continuous:
            raise UnsupportedError(
                f"the conditional law of {target} is no standard one, so there is no code to draw it"
            )
        point, name = Dummy("x", real=True), self.variables.fresh("log_density")
        argument = self.variables.fresh("x")
        with self.block(f"def {name}({argument}):"):
            inner = {**at, point: Array(Term(argument, depth=self.depth), axes)}
            parts = Add.make_args(self.scale.logarithm(law.density(point)))
            height = self(Add(*(part for part in parts if point in free(part))), inner)
            self.add("return {0}", aligned(self.terms, height, axes))
        ends = (aligned(self.terms, self(end, at), axes) for end in (law.support.lower, law.support.upper))
        present = self.filled(self(target, at), axes, at)
        return Array(Term(f"_slice(rng, {name}, {{0}}, {{1}}, {{2}})", (present, *ends), self.depth), axes)


def is_whole_array(update: Update, variables: Variables) -> bool:
    """Whether its plates run over every member of its target."""
    extents = variables.extents(whole_of(update.target))
    covers = all((plate.lower, plate.upper) == (1, size) for plate, size in zip(update.plates, extents, strict=False))
    return covers and places_of(update.target) == tuple(plate.variable for plate in update.plates)


def _in_turn(update: Update) -> int:
    """How many of its plates must be loops. A recursion that reads only other times takes the rest at once."""
    if not update.in_turn or update.own_terms or isinstance(update.value, Distribution):
        return len(update.plates) if update.in_turn else 0
    own = key(update.target)
    reads = (node for node in nodes(Tuple(update.value)) if isinstance(node, (Element, Member)) and key(node) == own)
    gaps = (places_of(node)[0] - places_of(update.target)[0] for node in reads)
    leads = update.plates[0].variable in free(places_of(update.target)[0])
    return 1 if leads and all(gap.is_Integer and gap for gap in gaps) else len(update.plates)
