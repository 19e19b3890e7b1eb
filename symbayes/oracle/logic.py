"""Conditions, branches and requirements."""

from collections.abc import Callable
from typing import Any

import sympy
from flint import fmpq
from sympy import Basic
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanAtom

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle.compiler import Compiler, function, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.inputs import refuse_rounded_decimal
from symbayes.oracle.numbers import ONE, ZERO, Indeterminate, Number, Undecided, compare, is_integer, show
from symbayes.special import Either, Length, Requirement, Shortcut, Undefined, Where, cases, undefined

Lazy = Callable[[], Any]


def equal(engine: Engine, x: Any, y: Any) -> bool:
    if type(x) is fmpq and type(y) is fmpq:
        if x == y:
            return True
        refuse_rounded_decimal(x, y)
        return False
    return x == y if type(x) is bool else compare(x, y) == 0


# The test of each relation: test(engine, left, right).
RELATIONS: dict[str, Callable[[Engine, Any, Any], bool]] = {
    ">": lambda engine, x, y: x > y or (not x <= y and compare(x, y) > 0),
    ">=": lambda engine, x, y: x >= y or compare(x, y) >= 0,
    "<": lambda engine, x, y: x < y or (not x >= y and compare(x, y) < 0),
    "<=": lambda engine, x, y: x <= y or compare(x, y) <= 0,
    "==": equal,
    "!=": lambda engine, x, y: not equal(engine, x, y),
    "integer": lambda engine, x, _: is_integer(x),
    "holds": lambda engine, x, _: x,
}


@rule(BooleanAtom)
def _truth(compiler: Compiler, node: Basic) -> str:
    return compiler.constant(bool(node))


@rule(Relational)
def _relation(compiler: Compiler, node: Relational) -> str:
    if any(side.is_Matrix for side in node.args):
        raise UnsupportedError("matrices are compared entry by entry, not whole")
    return compiler.call(RELATIONS[node.rel_op], *map(compiler.value, node.args))


@rule(sympy.Contains)
def _membership(compiler: Compiler, node: sympy.Contains) -> str:
    member, collection = node.args
    if collection is sympy.S.Integers:
        return compiler.call(RELATIONS["integer"], compiler.value(member), "None")
    if not hasattr(collection, "as_relational"):
        raise UnsupportedError(f"membership of {collection} cannot be evaluated")
    return compiler.value(collection.as_relational(member))


@rule(sympy.And, sympy.Or)
def _connective(compiler: Compiler, node: Basic) -> str:
    return compiler.call(_search, str(isinstance(node, sympy.Or)), *map(compiler.lazy, node.args))


def _search(engine: Engine, decisive: bool, *conditions: Lazy) -> bool:
    """SymPy sorts the conditions, so one that fails counts only if no other settles the matter."""
    failure: Exception | None = None
    for condition in conditions:
        try:
            if condition() == decisive:
                return decisive
        except (Undecided, DomainError) as error:
            failure = failure if isinstance(failure, Undecided) else error
    if failure:
        raise failure
    return not decisive


function(sympy.Not)(lambda engine, x: not x)
function(sympy.KroneckerDelta)(lambda engine, x, y: ONE if equal(engine, x, y) else ZERO)


@rule(sympy.Piecewise)
def _piecewise(compiler: Compiler, node: sympy.Piecewise) -> str:
    (value, condition), *rest = (pair.args for pair in node.args)
    otherwise, result = cases(*rest) if rest else undefined("no case of a piecewise formula applies"), compiler.fresh()
    with compiler.block(f"if {compiler.value(condition)}:"):
        compiler.write(f"{result} = {compiler.value(value)}")
    with compiler.block("else:"):
        compiler.write(f"{result} = {compiler.value(otherwise)}")
    return result


@rule(Undefined)
def _undefined(compiler: Compiler, node: Undefined) -> str:
    return compiler.call(refuse, compiler.constant(node.args[0].name))


def refuse(engine: Engine, message: str) -> None:
    raise DomainError(message)


rule(Shortcut)(lambda compiler, node: compiler.value(node.args[1]))


@rule(Either)
def _either(compiler: Compiler, node: Either) -> str:
    return compiler.call(better, *map(compiler.lazy, node.args))


def better(engine: Engine, first: Lazy, second: Lazy) -> Number:
    """The first form if it is accurate, and else the tighter of the two."""
    try:
        one = first()
    except (Undecided, Indeterminate):
        return second()
    if engine.accurate(one):
        return one
    try:
        other = second()
    except (Undecided, Indeterminate):
        return one
    return other if engine.accurate(other) or not one.is_finite() or other.rad() < one.rad() else one


@rule(Where)
def _where(compiler: Compiler, node: Where) -> str:
    for requirement in node.args[1:]:
        compiler.value(requirement)
    return compiler.value(node.args[0])


def require(engine: Engine, requirement: Requirement, test: Any, left: Any, right: Any, *indices: int) -> bool:
    # A sample with no members has every width.
    if test(engine, left, right) or (type(requirement.left) is Length and requirement.left.args[1] > 1 and left == 0):
        return True
    raise complaint(requirement, left, right, indices)


def complaint(requirement: Requirement, left: Any, right: Any, indices: Any = ()) -> Exception:
    """The error of a broken requirement, with the values and indices that break it."""
    facts = [f"{plate.variable.name} = {index}" for plate, index in zip(requirement.plates, indices, strict=False)]
    sides = [(requirement.left, left), (requirement.right, right)] if requirement.relation != "holds" else []
    facts += [f"{side!s:.80} = {show(value):.80}" for side, value in sides if not side.is_Number]
    message = requirement.message or f"{requirement!s:.200} must hold"
    error = requirement.error(f"{message} (here {', '.join(facts) or f'{requirement!s:.200} fails'})")
    error.requirement = True
    return error
