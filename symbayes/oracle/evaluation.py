"""Runs a program at rising precision until its result is good enough."""

import os
import sys
from collections.abc import Callable, Mapping
from threading import RLock
from time import monotonic
from typing import Any

import sympy
from flint import fmpq
from mpmath.libmp import finf, fninf, from_rational, fzero
from sympy import Basic

from symbayes.errors import DomainError, PrecisionError, SymbayesError, UnsupportedError
from symbayes.oracle.engines import ENGINES, Engine
from symbayes.oracle.inputs import NotRational, by_name, exact
from symbayes.oracle.numbers import OO, ZERO, Indeterminate, Infinite, Undecided, raw
from symbayes.oracle.program import Program, program_of
from symbayes.oracle.value import Value, bits_for, make_value

MAX_DIGITS = 100_000
# The ball must be this much tighter than the last digit, and the first run carries this much more again.
MARGIN_BITS, GUARD_BITS = 10, 30
# Cancellation may cost this many bits; an estimated result, whose runs are slow, far fewer.
MAX_LOST_BITS, MAX_LOST_BITS_ESTIMATED = 1 << 16, 1 << 10
Finish = Callable[[Engine, Any], Any]

_lock = RLock()


def _renew_lock() -> None:
    global _lock
    _lock = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Shortfall(Undecided):
    """A result with too few correct bits."""

    def __init__(self, accuracy: int) -> None:
        super().__init__("the result cannot be told from zero" if accuracy <= 0 else "too many digits cancel")
        self.accuracy = accuracy


def evaluate(
    expression: Any,
    values: Mapping[Any, Any] | None = None,
    *,
    digits: int = 30,
    engine: str = "auto",
    atol: Any = 0,
    timeout: float | None = 60,
) -> Any:
    """The value of any SymPy expression as a `Value` with that many correct digits, or as nested lists of them.

    Symbols match `values` by name. `engine` is "auto" or "mpmath". A result within `atol` of the truth is accepted
    with fewer digits, which is the way to get a zero that cannot be proved. `timeout` is in seconds.
    """
    program, arguments = prepare(expression, values)
    return solve(program, arguments, digits, engine, timeout, tolerant(atol) if atol else to_value)


def holds(condition: Any, values: Mapping[Any, Any] | None = None) -> bool:
    """Whether a Boolean expression is true, for certain."""
    verdict = evaluate(condition, values, digits=15)
    if not isinstance(verdict, bool):
        raise DomainError(f"{condition} is not a condition")
    return verdict


def as_expression(expression: Any) -> Basic:
    if isinstance(expression, Basic):
        return expression
    if isinstance(expression, (list, tuple)):
        return sympy.Tuple(*map(as_expression, expression))
    if isinstance(expression, (bool, sympy.MatrixBase, sympy.NDimArray)):
        return sympy.sympify(expression, strict=True)
    from symbayes.oracle.substitution import symbolic

    return symbolic(exact(expression, "the expression"))


def prepare(expression: Any, values: Mapping[Any, Any] | None) -> tuple[Program, list[Any]]:
    program, named = program_of(as_expression(expression)), by_name(values)
    try:
        return program, program.arguments(named)
    except NotRational:
        from symbayes.oracle.substitution import substitute

        program = program_of(substitute(program.expression, named))
        return program, program.arguments({})


def to_value(engine: Engine, result: Any, tolerance: fmpq = ZERO) -> Any:
    """The result as values, or a `Shortfall`."""
    kind, digits = type(result), engine.digits
    if kind is fmpq:
        bits = bits_for(digits) + MARGIN_BITS + GUARD_BITS
        p, q = int(result.p), int(result.q)
        number = from_rational(p, q, bits, "n")
        rounded = q & (q - 1) or p.bit_length() > bits
        return make_value(number, (0, _UNIT, number[2] + number[3] - bits, 1) if rounded else fzero, not engine.estimated, digits)
    if kind is Infinite:
        return make_value(finf if result is OO else fninf, fzero, not engine.estimated, digits)
    if kind is bool:
        return result
    if kind is list or hasattr(result, "tolist"):
        return [to_value(engine, entry, tolerance) for entry in (result if kind is list else result.tolist())]
    if not result.is_finite():
        raise Shortfall(0)
    accuracy = result.rel_accuracy_bits()
    if accuracy < bits_for(digits) + MARGIN_BITS:
        if not (tolerance and result.rad() * 2 <= tolerance):
            raise Shortfall(accuracy)
        if result.contains(0):
            return make_value(fzero, raw(result.abs_upper()), not engine.estimated, digits)
        digits = max(1, min(digits, accuracy * 1000 // 3322))
    return make_value(raw(result.mid()), raw(result.rad()), not engine.estimated, digits)


_UNIT = from_rational(1, 1, 1)[1]


def tolerant(atol: Any) -> Finish:
    tolerance = exact(atol, "atol")
    if type(tolerance) is not fmpq or tolerance < 0:
        raise DomainError(f"atol must be a finite number that is not negative, not {atol}")
    return lambda engine, result: to_value(engine, result, tolerance)


def solve(program: Program, arguments: list[Any], digits: int, name: str, timeout: float | None, finish: Finish) -> Any:
    """`finish(engine, result)` of the first run for which it raises no `Undecided`."""
    if name not in ENGINES:
        raise DomainError(f'engine must be "auto" or "mpmath", not {name!r}')
    if type(digits) is not int or not 0 < digits <= MAX_DIGITS:
        if not hasattr(digits, "__index__") or digits < 1:
            raise DomainError(f"digits must be a positive integer, not {digits!r}")
        if digits > MAX_DIGITS:
            raise UnsupportedError(f"{digits} digits is past the limit of {MAX_DIGITS}")
        digits = int(digits)
    with _lock:
        engine = ENGINES[name](digits, monotonic() + (float("inf") if timeout is None else timeout))
        engine.goal = digits * 3322 // 1000 + MARGIN_BITS + 5
        engine.bits = engine.goal + GUARD_BITS
        outside = engine.exchange(engine.bits)
        depth = sys.getrecursionlimit() if program.thunk_count > 100 else 0
        try:
            if depth:
                sys.setrecursionlimit(depth + 3 * program.thunk_count)
            if program.assumptions and (error := program.broken_assumption(arguments)):
                raise _own_complaint(program, arguments, engine) or error
            try:
                return finish(engine, program.run(engine, *arguments))
            except Undecided as doubt:
                return _persist(program, arguments, engine, finish, doubt)
        except Indeterminate:
            raise
        except (TypeError, AttributeError) as confusion:
            if any(hasattr(argument, "array") for argument in arguments):
                raise DomainError(f"a sequence is used where a number is needed ({confusion})") from confusion
            raise
        finally:
            engine.exchange(outside)
            if depth:
                sys.setrecursionlimit(depth)


def _own_complaint(program: Program, arguments: list[Any], engine: Engine) -> SymbayesError | None:
    """The error of a broken requirement, which says more than a broken assumption does."""
    engine.deadline = min(engine.deadline, monotonic() + 1)
    try:
        program.run(engine, *arguments)
    except (SymbayesError, Undecided) as error:
        return error if isinstance(error, SymbayesError) and hasattr(error, "requirement") else None
    return None


def _persist(program: Program, arguments: list[Any], engine: Engine, finish: Finish, doubt: Undecided) -> Any:
    needed = engine.goal
    engine.careful = True
    while True:
        slow = engine.estimated and not type(engine).estimated
        if engine.goal > 2 * needed + (MAX_LOST_BITS_ESTIMATED if slow else MAX_LOST_BITS):
            raise PrecisionError(f"{doubt}, even with {engine.bits} bits; if the value may be zero, pass `atol`")
        engine.check()
        accuracy = getattr(doubt, "accuracy", 0)
        gain = max(needed - accuracy + GUARD_BITS, (engine.goal - needed) // 2) if accuracy > 0 else engine.goal
        engine.goal += gain
        engine.bits = engine.goal + GUARD_BITS + (engine.goal - needed) // 4
        engine.estimated = type(engine).estimated
        engine.exchange(engine.bits)
        try:
            return finish(engine, program.run(engine, *arguments))
        except Undecided as again:
            doubt = again
