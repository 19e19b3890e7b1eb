"""Recurrences."""

from collections.abc import Callable
from typing import Any

from flint import fmpq
from sympy import Basic

from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.loops import compile_range, position
from symbayes.special import Fold, free

State = list[Any]
After = Callable[[int], State]
"""The state after so many steps."""


class Remembered(Basic):
    """Remembered(state, start, step, time, lower): a `Fold` with no end, shared by every end that a loop asks for."""

    @property
    def bound_symbols(self) -> tuple[Basic, ...]:
        return (*self.args[0], self.args[3])


@rule(Fold)
def _compile_fold(compiler: Compiler, node: Fold) -> str:
    result, state, start, step, (time, lower, upper) = node.args
    endless = Remembered(state, start, step, time, lower)
    is_shared = any(map(compiler.counter, free(upper) - free(endless)))
    after = compiler.value(endless) if is_shared else _compile_recurrence(compiler, endless, remember=False)
    return compiler.call(_result, compiler.function(result, *state), after, compile_range(compiler, lower, upper))


@rule(Remembered)
def _compile_recurrence(compiler: Compiler, node: Remembered, remember: bool = True) -> str:
    state, start, step, time, lower = node.args
    operands = compiler.value(start), compiler.function(step, time, *state), position(compiler, lower)
    return compiler.call(_recurrence, *operands, str(remember))


def _recurrence(engine: Engine, start: State, step: Callable[..., State], lower: int, remember: bool) -> After:
    known = [start]

    def after(steps: int) -> State:
        state = known[min(steps, len(known) - 1)]
        for time in range(lower + len(known) - 1, lower + steps):
            engine.check()
            state = [engine.tame(entry) for entry in step(fmpq(time), *state)]
            if remember:
                known.append(state)
        return state

    return after


def _result(engine: Engine, result: Callable[..., Any], after: After, times: range) -> Any:
    return result(*after(len(times)))
