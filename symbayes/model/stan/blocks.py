"""Runs a program's blocks in order, and gives each of their variables its place in the model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sympy import Basic, Expr, S, Symbol, Tuple, oo

from symbayes.errors import ModelError
from symbayes.model.stan.expressions import Effect
from symbayes.model.stan.statements import Declaration, Runner
from symbayes.model.stan.syntax import Node, Unreadable
from symbayes.model.stan.tensors import Tensor
from symbayes.model.stan.terms import NeedsValues, Op, at, between, holds_op, is_op, negation, symbol
from symbayes.model.stan.variables import Sequenced, Variable
from symbayes.special import free, nodes

PARAMETER_TYPES = (
    "real",
    "vector",
    "row_vector",
    "matrix",
    "simplex",
    "ordered",
    "positive_ordered",
    "cov_matrix",
    "corr_matrix",
)
_KEYWORDS = ("and", "or", "not", "oo")
_ALGEBRA = ("matrix", "@", "inv", "det", "diag", "I", "zeros")
TOLERANCE = S(1) / 10**8
"""Stan's own, for the sum of a simplex."""


class Blocks(Runner):
    """`known` holds the single data that stand as numbers."""

    def __init__(self, known: Mapping[str, Expr]) -> None:
        super().__init__()
        self.known = known
        self.data: dict[Basic, Declaration] = {}
        self.parameters: dict[Basic, Declaration] = {}
        self.names: dict[Basic, str] = {}
        """Of the sequences that a block's variable stands for."""
        self.shapes: dict[Basic, tuple[Expr, ...]] = {}
        self.derived: dict[str, Basic | ModelError] = {}
        """Each transformed parameter and generated quantity, or why it cannot be read."""
        self.definite: list[tuple[Expr, Declaration]] = []

    def read(self, blocks: Mapping[str, tuple[Node, ...]]) -> None:
        for self.block, statements in blocks.items():
            self.fixed = set(self.scope.values())
            if self.block == "functions":
                for function in (node for node in statements if getattr(node.parts[-1], "kind", "") == "block"):
                    self.functions.setdefault(function.parts[1], []).append(function)
            elif self.block == "model":
                self._within(self._run_block(*statements))
            else:
                declared = [each for statement in statements for each in self._top(statement)]
                for each in declared if self.block not in ("data", "parameters") else ():
                    self.place = each.place
                    self._publish(each)
        for whole, each in self.definite:
            if whole not in self.covariances:
                raise each.place.error(f"a {each.type} is read only where a distribution takes it as it is", Unreadable)

    def _within(self, exits: Mapping[str, Expr]) -> None:
        if exits:
            raise ModelError(f"{next(iter(exits))} in the {self.block} block stands outside any loop")

    def _top(self, statement: Node) -> list[Declaration]:
        is_input = self.block in ("data", "parameters")
        if statement.kind != "declaration":
            if is_input and statement.parts:
                raise statement.place.error(f"the {self.block} block holds only declarations")
            self._within(self.run(statement))
            return []
        with self.at(statement):
            try:
                declared = self.declare(*statement.parts)
            except (Unreadable, NeedsValues) as error:
                if self.block != "generated quantities":
                    raise
                for name in (each.parts[0] for each in statement.parts[5:]):
                    self.derived[name] = refusal = (
                        error if isinstance(error, Unreadable) else self.refusal(error.reason)
                    )
                    self.scope[name] = Variable(name, Tensor(lambda: S.Zero), (), 0, refusal=refusal)
                return []
            for each in declared:
                name = each.variable.name
                if name in _KEYWORDS or (name in ("pi", "inf") and self.block == "data" and not each.variable.axes):
                    raise self.refusal(f"the notation keeps the name {name} for itself; rename it")
                if is_input:
                    self._input(each)
        return declared

    def _input(self, each: Declaration) -> None:
        variable = each.variable
        own = symbol(variable.name, variable.form.is_int)
        if variable.writes:
            raise ModelError(f"a variable of the {self.block} block takes no value here")
        if self.block == "parameters" and each.type not in PARAMETER_TYPES:
            raise self.refusal(f"a parameter of type {each.type} is not read")
        (self.data if self.block == "data" else self.parameters)[own] = each
        self.shapes[own] = variable.form.shape
        variable.hold(self.known.get(variable.name, at(own, *variable.indices)))
        if self.block == "data":
            self._data(own, each)
        elif not free(Tuple(*variable.form.shape)).isdisjoint(self.parameters):
            raise ModelError("a size cannot depend on a parameter")
        elif each.type.endswith("ordered"):
            self._constrain(replace(each, type="ordered"))

    def _data(self, own: Symbol, each: Declaration) -> None:
        lower, upper = self.ends(each)
        if not each.variable.axes:
            self.scalars.add(own)
            self.ranges[own] = (lower if lower.is_Number else -oo, oo)
        if not free(Tuple(lower, upper)) <= self.scalars or holds_op(
            Tuple(lower, upper), *_non_arithmetic(lower, upper)
        ):
            self._constrain(replace(each, type="real"))

    def ends(self, each: Declaration) -> tuple[Expr, Expr]:
        """The bounds of a variable's general element."""
        place, found = each.variable.indices, []
        for end, far in ((each.lower, S.Zero if each.type == "positive_ordered" else -oo), (each.upper, oo)):
            if end and end.shape:
                if len(end.shape) > len(place):
                    raise ModelError(f"{end} cannot bound {each.variable.form}")
                self.same_sizes(end.shape, each.variable.form.shape[-len(end.shape) :])
            found.append(end.entry(*place[len(place) - len(end.shape) :]) if end else far)
        return found[0], found[1]

    def _constrain(self, each: Declaration) -> None:
        """Data have to meet their constraints. Where a transformed parameter does not, the density is 0."""
        variable, value = each.variable, each.variable.value(self)
        axes, (*outer, last) = variable.axes, variable.axes or (self.span(1, 1),)
        lower, upper = self.ends(each) if self.block != "parameters" else (-oo, oo)
        general = value.entry(*variable.indices)
        tests = [(between(lower, general, upper), axes)]
        row = [axis.variable for axis in outer]
        if each.type.endswith("ordered"):
            step = self.span(2, last.upper, "k")
            rises = Op(">", value.entry(*row, step.variable), value.entry(*row, step.variable - 1))
            tests.append((rises, (*outer, step)))
        elif each.type == "simplex" and not self._is_entry(general, last.variable, "simplex"):
            total = self.summed(last.upper, lambda k: value.entry(*row, k))
            tests += [(Op(">=", general, 0), axes), (Op("<=", Op("abs", total - 1), TOLERANCE), tuple(outer))]
        elif each.type == "cov_matrix" and not value.arrays:
            self.definite.append((self.as_whole(value), each))
        elif each.type not in ("int", "real", "vector", "row_vector", "matrix", "simplex"):
            raise self.refusal(f"the constraint of a {each.type} is not read in {self.block}")
        for test, plates in tests:
            if (test := self.decided(test)) is not S.One:
                message = f"{variable.name} must meet its declared constraints" * self.block.endswith("data")
                self.effects.append(
                    Effect(test, S.One, plates, each.place, message)
                    if message
                    else Effect(-oo, negation(test), plates, each.place)
                )

    def is_ordered(self, vector: Tensor) -> bool:
        place = self.span(1, vector.shape[0]).variable
        return self._is_entry(vector.entry(place), place, "ordered")

    def _is_entry(self, value: Expr, index: Basic, constraint: str) -> bool:
        """Whether it is, whatever the other indices, the entry of a parameter with this constraint."""
        if is_op(value, "if"):
            return index not in free(value.operands[0]) and all(
                self._is_entry(side, index, constraint) for side in value.operands[1:]
            )
        source = self.parameters.get(value.operands[0]) if is_op(value, "at") else None
        return bool(source and source.type.endswith(constraint) and value.operands[-1] == index)

    def _publish(self, each: Declaration) -> None:
        """Names a transformed or generated variable. Later statements use the name, unless they need the formula."""
        variable, is_data = each.variable, self.block == "transformed data"
        if variable.refusal:
            self.derived[variable.name] = variable.refusal
            return
        held = variable.value(self)
        body = self.pruned(held.entry(*variable.indices))
        # A covariance is seen to be one from its formula in matrices.
        is_covariance = bool(held.whole) and held.kind == "matrix" and len(set(held.shape)) == 1
        is_inline = is_covariance or held.gram is not None or holds_op(body, "?", "logpdf", "pdf") or body.has(oo, -oo)
        if is_data:
            is_worked = holds_op(body, "for sum", "for mean", "for max", "for min", "for prod")
            is_inline |= holds_op(body, *_ALGEBRA) or not (is_worked or (variable.axes and holds_op(body, "at")))
            is_inline |= holds_op(body, "unset") and not is_worked
        else:
            is_inline |= holds_op(body, "unset") or not any(
                node.is_Add or node.is_Mul or _non_arithmetic(node) for node in nodes(body)
            )
        own = None if is_data and is_inline else self._named(variable, body, each)
        if own is not None and not is_data:
            self.derived[variable.name] = own
        if own is not None and not is_inline:
            self.shapes[own] = variable.form.shape
            variable.hold(at(own, *variable.indices))
        if self.block != "generated quantities":
            self._constrain(each)

    def _named(self, variable: Variable, body: Expr, each: Declaration) -> Basic:
        for other in self.sequences:
            is_same = (
                body == at(other.symbol, *variable.indices) and other.symbol.is_Dummy and other.symbol not in self.names
            )
            if is_same and all(axis.upper == size for axis, size in zip(other.axes, variable.form.shape, strict=False)):
                self.names[other.symbol] = variable.name
                return other.symbol
        own = symbol(variable.name, variable.form.is_int)
        self.sequences.append(Sequenced(own, variable.axes, body, each.place))
        return own

    def named_whole(self, name: Expr, outer: int, shape: tuple[Expr, ...]) -> Expr | None:
        full = self.shapes.get(name, ())
        if full[outer:] != shape:
            return None
        if name in self.data and len(full) <= 2:
            return Op("matrix", name, *full)
        is_covariance = name in self.parameters and self.parameters[name].type in ("cov_matrix", "corr_matrix")
        return name if len(shape) == 1 or is_covariance else None


def _non_arithmetic(*values: Basic) -> list[str]:
    """The operations in them, other than those that only pick an element."""
    picks = ("at", "if", "==", "[]", "and", "or", "<", "<=", ">", ">=", "!=")
    return [node.name for value in values for node in nodes(value) if isinstance(node, Op) and node.name not in picks]
