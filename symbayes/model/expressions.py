"""From the syntax tree to SymPy expressions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import sympy
from sympy import Basic, Expr, ImmutableMatrix, S, Tuple
from sympy.logic.boolalg import Boolean

from symbayes.errors import ModelError
from symbayes.families import Distribution
from symbayes.model import functions
from symbayes.model.arrays import listed, slice_of
from symbayes.model.factors import LAW_FUNCTIONS, bases_of, of_law
from symbayes.model.laws import law_of, weights_of
from symbayes.model.limits import bounded, moderate, number
from symbayes.model.reductions import entry_of, reduction
from symbayes.model.scope import Scope, at
from symbayes.model.syntax import MISPLACED, Term
from symbayes.special import Plate, Requirement, all_of, cases, compared, free, matrices, power
from symbayes.special.array_nodes import Block
from symbayes.special.matrices import as_matrix, as_scalar, described, is_matrix
from symbayes.special.matrix_nodes import Stack
from symbayes.special.requirements import RELATIONS


def is_condition(value: Basic) -> bool:
    return isinstance(value, Boolean) and not isinstance(value, Expr)


def _root(term: Term) -> Term:
    return _root(term.parts[0]) if term.kind == "index" else term


class Reader:
    """Reads terms in a scope. A value is a scalar, a condition, a matrix or a `Tuple`."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.bases: set[Basic] = set()
        """What the densities read so far are made of, none of it negative."""

    def value(self, term: Term) -> Basic:
        with at(term.place):
            value = bounded(getattr(self, f"_{term.kind}")(term))
        self.scope.note(value, term.place)
        return value

    def operand(self, term: Term) -> Basic:
        """A scalar or a matrix. A condition counts as 1 where it holds and 0 elsewhere."""
        value = self.value(term)
        if is_condition(value):
            return cases((1, value), (0, True))
        with at(term.place):
            return as_matrix(value) if isinstance(value, Tuple) else value

    def scalar(self, term: Term) -> Expr:
        value = self.operand(term)
        if isinstance(value, Stack) and term.kind == "name":
            raise term.place.error(f"{term.value} is a sequence, and one number is needed here: write {term.value}[i]")
        with at(term.place):
            return as_scalar(value)

    def condition(self, term: Term) -> Basic:
        value = self.value(term)
        if not is_condition(value):
            raise term.place.error(f"a condition is needed here, such as `{value} > 0` or `{value} == 1`")
        return value

    def whole(self, term: Term) -> Basic:
        """A vector of weights or values. A new name is a sequence."""
        if term.kind == "name" and self.scope.is_new(term.value):
            self.scope.declare_sequence(term.value, 1)
        value = self.matrix(term)
        if not (value.is_Matrix and value.shape[1] == 1 and (value.is_MatMul or value.is_MatAdd)):
            return value
        # Entry by entry, weights such as w / sum(w) can be seen to be legal.
        if value.has(ImmutableMatrix) and S(value.shape[0]).is_Integer:
            return as_matrix([entry_of(value, index + 1) for index in range(value.shape[0])])
        return matrices.stack(entry_of(value, matrices.ENTRY), (matrices.ENTRY, 1, value.shape[0]))

    def matrix(self, term: Term) -> Basic:
        value = self.operand(term)
        if value.is_Symbol:
            raise term.place.error(
                f"{value} is one number here; declare its shape with `vector {value}[p]` or `matrix {value}[n, p]`"
            )
        return value

    @contextmanager
    def loops(
        self, loops: Sequence[Term], narrowed: Mapping[str, tuple[Expr, ...]] | None = None, *, from_one: bool = False
    ) -> Iterator[tuple[Plate, ...]]:
        """A loop may be `narrowed` to other ends and an offset. `from_one` moves a ragged row back to start at 1."""
        with ExitStack() as entered:
            plates = []
            for loop in loops:
                if loop.value in self.scope.bound:
                    raise loop.place.error(f"the index {loop.value} is already in use here; choose another name")
                lower, upper = ends = [self.scalar(end) for end in loop.parts]
                for end, term in zip(ends, loop.parts, strict=True):
                    self.scope.need(Requirement(end, "integer", 0, "a plate's ends must be integers"), term.place)
                offset = lower - 1 if from_one and not free(lower).isdisjoint(self.scope.indices) else S.Zero
                if narrowed and loop.value in narrowed:
                    lower, upper, offset = narrowed[loop.value]
                    if lower == upper and lower != 1:
                        entered.enter_context(self.scope.binding(loop.value, lower))
                        continue
                message = "a plate's size must not be negative"
                self.scope.need(Requirement(upper, ">=", lower - 1, message), loop.parts[1].place)
                plates.append(self.scope.plate(loop.value.partition("'")[0], lower - offset, upper - offset))
                entered.enter_context(self.scope.inside(loop.value, plates[-1]))
                entered.enter_context(self.scope.binding(loop.value, plates[-1].variable + offset))
            yield tuple(plates)

    def _number(self, term: Term) -> Basic:
        return number(term.value)

    def _name(self, term: Term) -> Basic:
        return self.named(term, ())

    def named(self, term: Term, indices: Sequence[Expr]) -> Basic:
        return self.scope.value(term.value, indices, term.place, self.is_known)

    def _index(self, term: Term) -> Basic:
        base, *written = term.parts
        while base.kind == "index" and _root(base).kind == "list":
            base, *written = *base.parts, *written
        if any(part.kind == "range" for part in written):
            return slice_of(self, base, written)
        indices = [self.scalar(part) for part in written]
        if base.kind == "name":
            return self.named(base, indices)
        value = self.value(base)
        if isinstance(value, Block) and base.kind == "list":
            raise ModelError("a list of vectors or matrices is one block matrix; choose among them with `if`")
        return self.scope.picked(value, indices, term.place)

    def _object(self, term: Term) -> Any:
        return term.value(*map(self.value, term.parts))

    def _law(self, term: Term) -> Basic:
        raise ModelError("a law is not a value: it stands after `~`")

    def _symbol(self, term: Term) -> Basic:
        return self.scope.symbol(term.value)

    def _member(self, term: Term) -> Basic:
        symbol, rows, columns, *indices = map(self.value, term.parts)
        if symbol.name not in self.scope.layouts:
            self.scope.declare_sequence(symbol.name, len(indices), (rows, columns))
        return self.scope.value(symbol.name, indices, term.place)

    def _claimed(self, term: Term) -> Basic:
        value = self.value(term.parts[0])
        for claim, relation in term.value.items() if not is_matrix(value) else ():
            self.scope.need(
                Requirement(value, relation, 0, f"the symbol of {value} says that it is {claim}"), term.place
            )
        return value

    def _list(self, term: Term) -> Basic:
        return listed(self, term)

    def _range(self, term: Term) -> Basic:
        raise ModelError("a slice is read, and never defined or drawn; give that part a name of its own")

    def _keyword(self, term: Term) -> Basic:
        raise ModelError(f"only a family takes a named argument; equality is written `{term.value} == ...`")

    def _generator(self, term: Term) -> Basic:
        raise ModelError(f"`for` belongs after a statement, or inside {', '.join(functions.REDUCTIONS)}")

    _loop = _generator

    def _given(self, term: Term) -> Basic:
        raise ModelError(f"unexpected `|`: {MISPLACED['_BAR']}")

    _barred = _bits = _given

    def _bit(self, term: Term) -> Basic:
        raise ModelError(f"unexpected `&`: {MISPLACED['_AMPERSAND']}")

    def _bundle(self, term: Term) -> Basic:
        raise ModelError("a list is written in square brackets")

    def _signed(self, term: Term) -> Basic:
        if term.value == "√":
            return power(self.scalar(term.parts[0]), S.Half)
        value = self.operand(term.parts[0])
        return value if term.value == "+" else _negated(value)

    def _sum(self, term: Term) -> Basic:
        first, *rest = map(self.operand, term.parts)
        rest = [value if sign.text == "+" else _negated(value) for sign, value in zip(term.value, rest, strict=True)]
        return matrices.add(first, *rest)

    def _product(self, term: Term) -> Basic:
        if all(sign.text != "@" for sign in term.value):
            values = list(map(self.operand, term.parts))
        else:
            signs = ["", *(sign.text for sign in term.value), ""]
            sides = zip(term.parts, pairwise(signs), strict=True)
            values = [self.matrix(part) if "@" in around else self.operand(part) for part, around in sides]
        result = values[0]
        for sign, value in zip(term.value, values[1:], strict=True):
            with at(sign.place):
                if sign.text == "/":
                    if is_matrix(value) and value.shape != (1, 1):
                        raise ModelError(f"cannot divide by {described(value)}; write inv({value})")
                    value = bounded(1 / as_scalar(value))
                    self.scope.note(value, sign.place)
                elif sign.text == "*" and is_matrix(result) and is_matrix(value):
                    raise ModelError(f"the product of {described(result)} and {described(value)} is written with `@`")
                result = bounded(matrices.product(result, value))
        return result

    def _power(self, term: Term) -> Basic:
        base, exponent = term.parts
        if base.kind == "name" and base.value == "e" and not self.defines("e"):
            raise ModelError("e is not defined; write exp(x) for e^x")
        value = self.operand(base)
        if is_matrix(value) and exponent.kind == "name" and exponent.value == "T":
            raise exponent.place.error(f"a transpose is written {value}.T")
        times = moderate(self.scalar(exponent))
        return matrices.matrix_power(value, times) if is_matrix(value) else power(value, times)

    def defines(self, name: str) -> bool:
        return name in self.scope.bound or name in self.scope.definitions

    def _transpose(self, term: Term) -> Basic:
        return matrices.transpose(self.matrix(term.parts[0]))

    def _comparison(self, term: Term) -> Basic:
        sides = pairwise(map(self.scalar, term.parts))
        try:
            return all_of(*(compared(RELATIONS[s.text], *pair) for s, pair in zip(term.value, sides, strict=True)))
        except TypeError:
            raise ModelError("only real numbers can be compared") from None

    def _and(self, term: Term) -> Basic:
        return sympy.And(*map(self.condition, term.parts))

    def _or(self, term: Term) -> Basic:
        return sympy.Or(*map(self.condition, term.parts))

    def _not(self, term: Term) -> Basic:
        return sympy.Not(self.condition(term.parts[0]))

    def _choice(self, term: Term) -> Basic:
        condition = self.condition(term.parts[1])
        with self.scope.where(condition):
            chosen = self.operand(term.parts[0])
        with self.scope.where(sympy.Not(condition)):
            other = self.operand(term.parts[2])
        if is_matrix(chosen) or is_matrix(other):
            return matrices.total(*map(matrices.chain, weights_of(condition), map(as_matrix, (chosen, other))))
        rest = [pair.args for pair in other.args] if isinstance(other, sympy.Piecewise) else [(other, True)]
        return cases((chosen, condition), *rest)

    def _call(self, term: Term) -> Basic:
        name, arguments = term.value, term.parts
        if arguments and arguments[-1].kind == "given":
            return self.value(arguments[-1])
        if name in LAW_FUNCTIONS:
            return self._of_law(term)
        if name in functions.REDUCTIONS:
            return reduction(self, name, arguments)
        if name in functions.MATRIX_FUNCTIONS:
            check_count(term, (1 + (name == "kron"),))
            return functions.MATRIX_FUNCTIONS[name](*map(self.whole if name == "diag" else self.matrix, arguments))
        if name not in functions.SCALAR_FUNCTIONS:
            raise self.unknown_function(name)
        function, counts = functions.SCALAR_FUNCTIONS[name]
        check_count(term, counts)
        return function(*map(self.scalar, arguments))

    def _of_law(self, term: Term) -> Basic:
        if len(term.parts) != 2 or term.parts[0].kind != "call":
            raise ModelError(f"in a model, {term.value} takes a law and a value: {term.value}(Normal(0, sd=1), x)")
        law, point = self.law(term.parts[0]), self.operand(term.parts[1])
        value, rules = of_law(term.value, law, point, self.is_known(point))
        for rule in rules:
            self.scope.need(rule, term.place)
        self.bases |= bases_of(term.value, value)
        return value

    def is_known(self, value: Basic) -> bool:
        """Whether it is certain to hold no unknown."""
        return False

    def unknown_function(self, name: str) -> ModelError:
        return functions.unknown_function(name)

    def law(self, term: Term) -> Distribution:
        with at(term.place):
            return self._object(term) if term.kind == "law" else law_of(self, term)


def check_count(call: Term, counts: tuple[int, ...]) -> None:
    if len(call.parts) not in counts:
        expected = " or ".join(map(str, counts))
        raise ModelError(f"{call.value} takes {expected} argument{'s' * (counts != (1,))}, not {len(call.parts)}")


def _negated(value: Basic) -> Basic:
    return matrices.chain(-1, value) if is_matrix(value) else -value
