"""The operations that generated code is made of. Unlike SymPy's nodes, they never rearrange what they are given."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from sympy import S, oo

LOOPS = ("sum", "product", "largest", "smallest", "every")


@dataclass(frozen=True, eq=False)
class Op:
    """Equal operations are one object.

    A loop's arguments are (index, lower, upper, body). A "fold" has (index, lower, upper, result), then its state
    variables, their starts and their steps.
    """

    kind: str
    args: tuple[Op, ...]
    detail: Hashable
    variables: frozenset[Hashable]
    loops: bool


_made: WeakValueDictionary[tuple[Hashable, ...], Op] = WeakValueDictionary()


def op(kind: str, *args: Op, detail: Hashable = None) -> Op:
    if (found := _made.get((kind, args, detail))) is not None:
        return found
    is_loop = kind in (*LOOPS, "fold")
    variables = frozenset([detail] if kind == "name" else []).union(*(arg.variables for arg in args))
    if is_loop:
        bound = (args[0], *args[4 : 4 + (len(args) - 4) // 3])
        variables = variables.difference(each.detail for each in bound) | args[1].variables | args[2].variables
    made = _made[kind, args, detail] = Op(kind, args, detail, variables, is_loop or any(arg.loops for arg in args))
    return made


def number(value: object) -> Op:
    return op("number", detail=S(value))


ZERO, ONE, MINUS_ONE, INFINITY = map(number, (0, 1, -1, oo))


def add(*terms: Op) -> Op:
    kept = [term for term in terms if term is not ZERO]
    return op("add", *kept) if len(kept) > 1 else kept[0] if kept else ZERO


def multiply(*factors: Op) -> Op:
    kept = [factor for factor in factors if factor is not ONE]
    if MINUS_ONE in kept:
        kept.remove(MINUS_ONE)
        return negative(multiply(*kept))
    return op("multiply", *kept) if len(kept) > 1 else kept[0] if kept else ONE


def negative(x: Op) -> Op:
    return number(-x.detail) if x.kind == "number" else x.args[0] if x.kind == "negative" else op("negative", x)  # type: ignore[operator]


def subtract(x: Op, y: Op) -> Op:
    return add(x, negative(y))


def divide(x: Op, y: Op) -> Op:
    return x if y is ONE else op("divide", x, y)


def choose(condition: Op, value: Op, otherwise: Op) -> Op:
    return value if value is otherwise else op("if", condition, value, otherwise)
