"""The operations that generated code is made of. Unlike SymPy's nodes, they never rearrange what they are given."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from sympy import Rational, Rel, S, oo, sign

LOOPS = ("sum", "plain sum", "product", "largest", "smallest", "every")
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **{relation: partial(Rel, rop=relation) for relation in ("<", "<=", ">", ">=", "==", "!=")},
    "Abs": abs,
    "size": abs,
    "sign": sign,
    "Max": max,
    "Min": min,
    "log": lambda x: 0 if x == 1 else None,
}


@dataclass(frozen=True, eq=False)
class Op:
    """Equal operations are one object.

    A loop's arguments are (index, lower, upper, body). A "fold" has (index, lower, upper, result), then its state
    variables, their starts and their steps.
    """

    kind: str
    args: tuple[Op, ...]
    detail: Any
    variables: frozenset[Hashable]
    loops: bool
    raises: bool


_made: WeakValueDictionary[tuple[Hashable, ...], Op] = WeakValueDictionary()


def op(kind: str, *args: Op, detail: Hashable = None) -> Op:
    if (found := _made.get((kind, args, detail))) is not None:
        return found
    if kind in _OF_NUMBERS and args and all(arg.kind == "number" and arg.detail.is_Rational for arg in args):
        value = _OF_NUMBERS[kind](*(arg.detail for arg in args))
        if value is not None:
            return TRUE if value is S.true else FALSE if value is S.false else number(value)
    is_loop = kind in (*LOOPS, "fold")
    variables = frozenset([detail] if kind == "name" else []).union(*(arg.variables for arg in args))
    if is_loop:
        bound = (args[0], *args[4 : 4 + (len(args) - 4) // 3])
        outer = (*args[1:3], *args[3 + len(bound) : 2 + 2 * len(bound)])
        variables = variables.difference(each.detail for each in bound).union(*(each.variables for each in outer))
    elif kind == "root":
        variables -= args[0].variables
    loops, raises = is_loop or any(arg.loops for arg in args), kind == "undefined" or any(arg.raises for arg in args)
    made = _made[kind, args, detail] = Op(kind, args, detail, variables, loops, raises)
    return made


def number(value: object) -> Op:
    return op("number", detail=Rational(value) if isinstance(value, float) else S(value))


ZERO, ONE, MINUS_ONE, INFINITY = map(number, (0, 1, -1, oo))
TRUE, FALSE = op("true"), op("false")
State = Sequence[tuple[Op, Op, Op]]


def add(*terms: Op) -> Op:
    kept = [term for term in terms if term is not ZERO]
    return op("add", *kept) if len(kept) > 1 else kept[0] if kept else ZERO


def plus(*terms: Op) -> Op:
    """A sum whose order does not matter, with its numbers gathered."""
    terms = tuple(part for term in terms for part in (term.args if term.kind == "add" else [term]))
    constant = sum(term.detail for term in terms if term.kind == "number")
    return add(*(term for term in terms if term.kind != "number"), number(constant))


def multiply(*factors: Op) -> Op:
    kept = [factor for factor in factors if factor is not ONE]
    if MINUS_ONE in kept:
        kept.remove(MINUS_ONE)
        return negative(multiply(*kept))
    return op("multiply", *kept) if len(kept) > 1 else kept[0] if kept else ONE


def negative(x: Op) -> Op:
    return number(-x.detail) if x.kind == "number" else x.args[0] if x.kind == "negative" else op("negative", x)


def subtract(x: Op, y: Op) -> Op:
    return add(x, negative(y))


def divide(x: Op, y: Op) -> Op:
    return x if y is ONE else op("divide", x, y)


def choose(condition: Op, value: Op, otherwise: Op) -> Op:
    if condition is FALSE:
        return otherwise
    return value if value is otherwise or condition is TRUE else op("if", condition, value, otherwise)


def both(*tests: Op | None) -> Op | None:
    """None if any is."""
    result = TRUE
    for test in dict.fromkeys(tests):
        if test is None:
            return None
        result = test if result is TRUE else result if test is TRUE else op("And", result, test)
    return result


def fold(index: Op, lower: Op, upper: Op, result: Op, state: State) -> Op:
    """The state is (variable, start, step) for each variable. Those that the result does not need are left out."""
    needed, kept = result.variables, list[tuple[Op, Op, Op]]()
    while len(more := [entry for entry in state if entry[0].detail in needed]) > len(kept):
        needed, kept = needed.union(*(step.variables for _, _, step in more)), more
    return op("fold", index, lower, upper, result, *(entry[k] for k in range(3) for entry in kept)) if kept else result


def fold_parts(node: Op) -> tuple[Op, State]:
    """The result and the state."""
    result, *rest = node.args[3:]
    size = len(rest) // 3
    return result, list(zip(rest[:size], rest[size : 2 * size], rest[2 * size :], strict=True))
