"""Runs a program at rising precision until its result is good enough."""

import os
import sys
from collections.abc import Callable, Iterable
from threading import RLock
from time import monotonic
from typing import Any

from symbayes.budget import seconds
from symbayes.errors import DomainError, PrecisionError, SymbayesError, UnsupportedError
from symbayes.oracle.engines import ENGINES, Engine
from symbayes.oracle.limits import limit
from symbayes.oracle.numbers import Indeterminate, Undecided
from symbayes.oracle.options import positive_count
from symbayes.oracle.program import Program
from symbayes.oracle.value import bits_for

MAX_DIGITS = 100_000
# The ball must be this much tighter than the last digit, and the first run carries this much more again.
MARGIN_BITS, GUARD_BITS = 10, 30
# With these, about one float in a thousand is too near a tie to round.
FLOAT_GOAL_BITS, FLOAT_BITS = 63, 80
# Cancellation may cost this many bits; in quadrature and root finding, whose runs are slow, far fewer.
MAX_LOST_BITS, MAX_LOST_BITS_ITERATING = 1 << 15, 1 << 9
# A program with fewer thunks cannot overflow the stack.
SHALLOW = 100
Finish = Callable[[Engine, Any], Any]
Simplify = Callable[[Program, list[Any]], Program | None]

# Precision is global to flint. A fork gets a new lock, since the thread that held the old one is gone.
_locks = [RLock()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _locks.insert(0, RLock()))


class Shortfall(Undecided):
    """A result with too few correct bits."""

    def __init__(self, accuracy: int) -> None:
        super().__init__("the result cannot be told from zero" if accuracy <= 0 else "too many digits cancel")
        self.accuracy = accuracy


def solve(
    program: Program,
    arguments: list[Any],
    digits: int,
    name: str,
    timeout: float | None,
    finish: Finish,
    simplify: Simplify | None,
    persist: bool = True,
) -> Any:
    """`finish(engine, result)` of the first run for which it raises no `Undecided`.

    `simplify` offers an equal program with no arguments, in which exact terms may have cancelled. With None in its
    place there is one careful run, whose raw result is returned. Without `persist`, the first run's failure is raised.
    """
    if type(name) is not str or name not in ENGINES:
        raise DomainError(f'engine must be "auto" or "mpmath", not {name!r}')
    if type(digits) is not int or not 0 < digits <= MAX_DIGITS:
        digits = _checked(digits)
    if type(timeout) is not int or timeout < 0:
        timeout = seconds(timeout)
    with _locks[0]:
        engine = ENGINES[name](digits, monotonic() + timeout)
        engine.goal = bits_for(digits) + MARGIN_BITS + 4
        engine.bits = engine.goal + GUARD_BITS
        outside = engine.exchange(engine.bits)
        depth = program.thunk_count > SHALLOW and sys.getrecursionlimit()
        try:
            if depth:
                sys.setrecursionlimit(depth + 3 * program.thunk_count)
            if simplify is None:
                engine.careful = True
                return program.run(engine, *arguments)
            if program.assumptions and (error := program.broken_assumption(arguments)):
                raise _own_complaint(program, arguments, engine) or error
            try:
                return finish(engine, program.run(engine, *arguments))
            except (Undecided, Indeterminate) as doubt:
                if not persist:
                    raise
                return _persist(program, arguments, engine, finish, simplify, doubt)
        except (TypeError, AttributeError) as confusion:
            if error := program.misused_sequence(arguments):
                raise error from confusion
            raise
        finally:
            engine.exchange(outside)
            if depth:
                sys.setrecursionlimit(depth)


def first_tries(program: Program, points: Iterable[Any], timeout: float | None, finish: Finish) -> list[Any]:
    """One quick run at each point, for a float. It leaves None where that settles nothing."""
    results, run, allowed = [], program.run, seconds(timeout)
    with _locks[0]:
        engine = ENGINES["auto"](17, 0)
        engine.goal, engine.bits = FLOAT_GOAL_BITS, FLOAT_BITS
        outside = engine.exchange(engine.bits)
        try:
            for point in points:
                engine.deadline = monotonic() + allowed
                try:
                    results.append(finish(engine, run(engine, *point)))
                except (Undecided, DomainError):
                    results.append(None)
        finally:
            engine.exchange(outside)
    return results


def run_once(program: Program, arguments: list[Any], timeout: float) -> Any:
    """The raw result of one run, of use where it is exact."""
    try:
        return solve(program, arguments, 50, "auto", timeout, lambda _, result: result, None)
    except Undecided as doubt:
        raise PrecisionError(str(doubt)) from doubt


def _checked(digits: Any) -> int:
    if positive_count(digits, "digits") > MAX_DIGITS:
        raise UnsupportedError(f"{digits} digits is past the limit of {MAX_DIGITS}")
    return int(digits)


def _own_complaint(program: Program, arguments: list[Any], engine: Engine) -> SymbayesError | None:
    """The error of a broken requirement, which says more than a broken assumption does."""
    engine.deadline = min(engine.deadline, monotonic() + 1)
    try:
        program.run(engine, *arguments)
    except (SymbayesError, Undecided) as error:
        return error if isinstance(error, SymbayesError) and hasattr(error, "requirement") else None
    return None


def _result(program: Program, arguments: list[Any], engine: Engine) -> Any:
    def legally(*point: Any) -> Any:
        if error := program.broken_assumption(list(point)):
            raise error
        return program.watched(engine, *point)

    try:
        return program.run(engine, *arguments)
    except Indeterminate as failure:
        return limit(engine, legally, arguments, failure)


def _persist(
    program: Program, arguments: list[Any], engine: Engine, finish: Finish, simplify: Simplify, doubt: Exception
) -> Any:
    needed, simplified = engine.goal, False
    while True:
        engine.check()
        accuracy, lost = getattr(doubt, "accuracy", 0), engine.goal - needed
        if engine.careful and accuracy <= 0 and not simplified:
            simplified = True
            if plainer := simplify(program, arguments):
                program, arguments = plainer, []
        elif lost > needed + (
            MAX_LOST_BITS_ITERATING * (1 if engine.estimated else 8) if program.iterates else MAX_LOST_BITS
        ):
            raise PrecisionError(f"{doubt}, even with {engine.bits} bits; if the value may be zero, pass `atol`")
        elif isinstance(doubt, Undecided):
            engine.goal += max(needed - accuracy + GUARD_BITS, lost // 2) if accuracy > 0 else engine.goal
        engine.bits = engine.goal + GUARD_BITS + (engine.goal - needed) // 4
        engine.careful, engine.estimated, engine.reason = True, type(engine).estimated, type(engine).reason
        engine.exchange(engine.bits)
        try:
            return finish(engine, _result(program, arguments, engine))
        except Undecided as again:
            doubt = again
        except Indeterminate:
            # With the values written in, each case is chosen before the limit is taken, so that no step disturbs it.
            if simplified or not (plainer := simplify(program, arguments)):
                raise
            program, arguments, simplified = plainer, [], True
