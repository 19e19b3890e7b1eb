"""Stan's values as formulas in their indices, with its arithmetic and indexing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

from sympy import Expr, S

from symbayes.errors import ModelError
from symbayes.model.stan.terms import TESTS, Known, Op, at, is_op, over, power
from symbayes.special import free

RANKS = {"": 0, "vector": 1, "row_vector": 1, "matrix": 2}
LONGEST_CHAIN = 16


@dataclass(frozen=True)
class Tensor:
    """A number, a vector or a matrix, or an array of them."""

    entry: Callable[..., Expr]
    shape: tuple[Expr, ...] = ()
    """The array's sizes, and then those of the vector or matrix."""
    kind: str = ""
    is_int: bool = False
    whole: Callable[[], Expr] | None = None
    """A vector or matrix in matrix algebra, from which a covariance can be seen to be one."""
    gram: Tensor | None = None
    """For a Cholesky factor L, the matrix LLᵀ."""
    flattened: Tensor | None = None
    """The table whose entries it lists."""

    @property
    def arrays(self) -> int:
        return len(self.shape) - RANKS[self.kind]

    @property
    def is_flat(self) -> bool:
        return not self.arrays

    def __str__(self) -> str:
        element = self.kind or ("int" if self.is_int else "real")
        return f"array[{',' * (self.arrays - 1)}] {element}" if self.arrays else element


class Slice(NamedTuple):
    lower: Expr | None
    upper: Expr | None


def scalar(value: Any, is_int: bool = False) -> Tensor:
    value = S(value)
    return Tensor(lambda: value, is_int=is_int)


def number(value: Tensor) -> Expr:
    if value.shape:
        raise ModelError(f"one number is needed here, not {value}")
    return value.entry()


def whole_number(value: Tensor) -> Expr:
    if value.shape or not value.is_int:
        raise ModelError(f"an int is needed here, not {value}")
    return value.entry()


def picked(options: Sequence[Expr], index: Expr) -> Expr:
    if index.is_Integer or len(options) > LONGEST_CHAIN:
        return at(Op("[]", *options), index)
    chosen = options[-1]
    for place in range(len(options) - 1, 0, -1):
        chosen = Op("if", Op("==", index, place), options[place - 1], chosen)
    return chosen


class Algebra(Known):
    """A subclass records what has to hold of the sizes."""

    def require(self, condition: Expr, message: str) -> None:
        raise NotImplementedError

    def same_sizes(self, first: Sequence[Expr], second: Sequence[Expr]) -> None:
        for one, other in zip(first, second, strict=True):
            self.require(Op("==", one, other), f"the sizes {one} and {other} must be the same")

    def mapped(self, function: Callable[..., Any], *operands: Tensor, is_int: bool = False) -> Tensor:
        """Entry by entry. A number stands for every entry."""
        full = [operand for operand in operands if operand.shape]
        if not full:
            return scalar(function(*map(number, operands)), is_int)
        form = max(full, key=lambda operand: RANKS[operand.kind])
        for other in full:
            if len(other.shape) != len(form.shape) or other.kind not in ("", form.kind):
                raise ModelError(f"{form} and {other} cannot be taken entry by entry")
            self.same_sizes(form.shape, other.shape)

        def entry(*place: Expr) -> Expr:
            return S(function(*(operand.entry(*place[: len(operand.shape)]) for operand in operands)))

        return Tensor(entry, form.shape, form.kind, is_int)

    def reduced(self, kind: str, value: Tensor, *, written_out: bool = True) -> Expr:
        """A sum, product, mean, maximum or minimum of all the entries."""
        spans = [self.span(1, size) for size in value.shape]
        found = value.entry(*(span.variable for span in spans))
        for span in reversed(spans):
            found = over(kind, found, span, written_out=written_out)
        return found

    def summed(self, size: Expr, term: Callable[[Expr], Expr], lower: Any = 1) -> Expr:
        span = self.span(lower, size, "j")
        return over("sum", term(span.variable), span)

    def listed(self, values: Sequence[Tensor], kind: str) -> Tensor:
        """The values along a new first axis."""
        for other in values:
            if str(replace(other, is_int=False)) != str(replace(values[0], is_int=False)):
                raise ModelError(f"a list cannot hold both {values[0]} and {other}")
            self.same_sizes(values[0].shape, other.shape)

        def entry(first: Expr, *rest: Expr) -> Expr:
            return picked([value.entry(*rest) for value in values], first)

        is_int = not kind and all(value.is_int for value in values)
        return Tensor(entry, (S(len(values)), *values[0].shape), kind, is_int)

    def check_index(self, index: Expr, size: Expr) -> None:
        if index.is_Integer and (index < 1 or (size.is_Integer and index > size)):
            self.require(S.Zero, f"the index {index} is outside 1..{size}")

    def indexed(self, value: Tensor, indices: Sequence[Tensor | Slice]) -> Tensor:
        if len(indices) > len(value.shape):
            raise ModelError(f"{value} takes at most {len(value.shape)} indices, not {len(indices)}")
        axes = [*indices, *[Slice(None, None)] * (len(value.shape) - len(indices))]
        maps = [self.axis(index, size) for index, size in zip(axes, value.shape, strict=True)]
        kept = [bool(each.shape) for each in maps]

        def entry(*place: Expr) -> Expr:
            given = iter(place)
            return value.entry(*(each.entry(next(given)) if each.shape else each.entry() for each in maps))

        own = tuple(kept[value.arrays :])
        kind = value.kind if all(own) else "vector" if own[0] else "row_vector" if any(own) else ""
        return Tensor(entry, tuple(size for each in maps for size in each.shape), kind, value.is_int)

    def axis(self, index: Tensor | Slice, size: Expr) -> Tensor:
        """The place or the places that an index takes."""
        if isinstance(index, Slice):
            lower, upper = S.One if index.lower is None else index.lower, size if index.upper is None else index.upper
            count = upper - lower + 1
            if count.is_Integer and count > 0:
                self.check_index(lower, size)
                self.check_index(upper, size)
            return Tensor(lambda k: k + lower - 1, (S(max(count, 0)) if count.is_Integer else count,), is_int=True)
        if not index.is_int or len(index.shape) > 1:
            raise ModelError(f"an index is an int or an array of them, not {index}")
        if not index.shape:
            self.check_index(index.entry(), size)
        return index

    def as_whole(self, value: Tensor) -> Expr:
        """A vector or a matrix as one expression. A row vector is written as the column of its entries."""
        if value.whole:
            return value.whole()
        spans = [self.span(1, size, name) for size, name in zip(value.shape, "ij", strict=False)]
        own = tuple(span.variable for span in spans)
        body = self.pruned(value.entry(*own))
        if body == 0:
            return Op("zeros", *value.shape)
        if is_op(body, "at") and body.operands[-len(own) :] == own:
            name, *outer = body.operands[: -len(own)]
            named = self.named_whole(name, len(outer), value.shape)
            if named is not None and all(free(each).isdisjoint(own) for each in outer):
                return at(named, *outer)
        for span in reversed(spans):
            body = over("list", body, span)
        return self.pruned(body)

    def named_whole(self, name: Expr, outer: int, shape: tuple[Expr, ...]) -> Expr | None:
        """The name, if after so many indices it is in the model a vector or a matrix of this shape."""
        raise NotImplementedError

    def of_whole(self, whole: Callable[[], Expr], shape: tuple[Expr, ...], kind: str = "matrix") -> Tensor:
        return Tensor(lambda *place: at(whole(), *place), shape, kind, whole=whole)

    def transposed(self, value: Tensor) -> Tensor:
        if not (value.kind and value.is_flat):
            raise ModelError(f"{value} has no transpose")
        if value.kind != "matrix":
            return replace(value, kind="vector" if value.kind == "row_vector" else "row_vector")

        def whole() -> Expr:
            matrix = self.as_whole(value)
            return matrix.operands[0] if is_op(matrix, ".T") else Op(".T", matrix)

        return Tensor(lambda i, j: value.entry(j, i), value.shape[::-1], "matrix", whole=whole)

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        """Of two vectors or matrices."""
        kinds = left.kind, right.kind
        if kinds == ("vector", "row_vector"):
            return Tensor(
                lambda i, j: left.entry(i) * right.entry(j),
                (*left.shape, *right.shape),
                "matrix",
                whole=lambda: Op("@", self.as_whole(left), Op(".T", self.as_whole(right))),
            )
        if left.kind == "vector" or right.kind == "row_vector":
            raise ModelError(f"{left} times {right} is not defined; entry by entry it is written .*")
        self.same_sizes(left.shape[-1:], right.shape[:1])
        rows, shape = len(left.shape) - 1, (*left.shape[:-1], *right.shape[1:])

        def entry(*place: Expr) -> Expr:
            return self.summed(right.shape[0], lambda k: left.entry(*place[:rows], k) * right.entry(k, *place[rows:]))

        def whole() -> Expr:
            first, second = self.as_whole(left), self.as_whole(right)
            return Op("@", first, second) if rows else Op("@", Op(".T", second), first)

        if not shape:
            return scalar(entry())
        return Tensor(entry, shape, right.kind if rows else "row_vector", whole=whole)

    def inverse(self, value: Tensor) -> Tensor:
        if value.kind != "matrix" or not value.is_flat:
            raise ModelError(f"{value} has no inverse")
        self.same_sizes(value.shape[:1], value.shape[1:])
        return self.of_whole(lambda: Op("inv", self.as_whole(value)), value.shape)

    def operate(self, sign: str, left: Tensor, right: Tensor) -> Tensor:
        """`left sign right`."""
        is_int = left.is_int and right.is_int
        if sign in (*TESTS, "&&", "||"):
            return scalar(Op({"&&": "and", "||": "or"}.get(sign, sign), number(left), number(right)), True)
        if sign in ("%", "%/%") or (sign == "/" and is_int):
            above, below = whole_number(left), whole_number(right)
            quotient = self.truncated(above / below, self.nonnegative(above) and self.nonnegative(below))
            return scalar(above - below * quotient if sign == "%" else quotient, True)
        if sign in ("^", ".^"):
            return self.mapped(power, left, right)
        if not (left.is_flat and right.is_flat):
            raise ModelError(f"{left} {sign} {right} is not defined; turn an array into a vector with to_vector")
        if sign == "\\":
            return self.product(self.inverse(left), right)
        if sign == "/" and right.shape:
            return self.product(left, self.inverse(right))
        if sign == "*" and left.shape and right.shape:
            return self.product(left, right)
        function = _ARITHMETIC[sign.lstrip(".")]
        found = self.mapped(function, left, right, is_int=is_int and sign in "+-*")
        is_linear = sign in "+-" if left.shape and right.shape else sign in "*/"
        if is_linear and found.shape and (found.kind == "matrix" or left.whole or right.whole):
            sides = (left, right)
            return replace(found, whole=lambda: function(*(self.as_whole(s) if s.shape else s.entry() for s in sides)))
        return found

    def truncated(self, value: Expr, is_nonnegative: bool = False) -> Expr:
        """Rounded towards 0."""
        if value.is_integer:
            return value
        return Op("if", 1 if is_nonnegative else Op(">=", value, 0), Op("floor", value), Op("ceiling", value))

    def chosen(self, options: Sequence[tuple[Expr, Tensor]]) -> Tensor:
        """The first value whose condition holds, or else the last."""

        def choose(other: Tensor, option: tuple[Expr, Tensor]) -> Tensor:
            when, value = option
            if (len(value.shape), value.kind) != (len(other.shape), other.kind):
                raise ModelError(f"one branch gives {value}, and another {other}")
            return self.mapped(lambda a, b: Op("if", when, a, b), value, other, is_int=value.is_int and other.is_int)

        return reduce(choose, reversed(options[:-1]), options[-1][1])


_ARITHMETIC: dict[str, Callable[[Expr, Expr], Expr]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
}
