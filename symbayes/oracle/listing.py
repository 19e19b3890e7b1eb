"""An expression at every index of some plates, as a table of rational numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

from flint import fmpq
from sympy import Basic

from symbayes.errors import DomainError
from symbayes.oracle import loops
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.evaluation import prepare, simplified
from symbayes.oracle.numbers import Infinite, dyadic
from symbayes.oracle.runs import Shortfall, solve
from symbayes.oracle.value import bits_for
from symbayes.special import Plate
from symbayes.special.sequences import Loop

DIGITS = 50


class Listed(Loop):
    """The list of a body's values over a plate."""


@rule(Listed)
def _compile_listed(compiler: Compiler, node: Listed) -> str:
    index, lower, upper = node.plate
    body = compiler.function(node.body, index, counters=True)
    return compiler.call(_entries, body, loops.compile_range(compiler, lower, upper))


def _entries(engine: Engine, body: loops.Body, indices: range) -> list[Any]:
    return [body(index) for stretch in loops.stretches(engine, indices) for index in stretch]


def listed(body: Basic, plates: Sequence[Plate], values: Mapping[str, Any]) -> Any:
    """Nested lists of `fmpq`. An entry that is not found exactly is rounded to 50 digits."""
    for plate in reversed(plates):
        body = Listed(body, plate)
    program, arguments = prepare(body, values)
    return solve(program, arguments, DIGITS, "auto", 60, _rounded, simplified)


def _rounded(engine: Engine, result: Any) -> Any:
    if type(result) is list:
        return [_rounded(engine, entry) for entry in result]
    if type(result) in (fmpq, bool):
        return fmpq(int(result)) if type(result) is bool else result
    if type(result) is Infinite:
        raise DomainError("an entry is infinite")
    if (accuracy := result.rel_accuracy_bits()) >= bits_for(DIGITS):
        return dyadic(*map(int, result.mid().man_exp()))
    # A zero such as log(2) + log(3) - log(6) never gains digits, and is known only by how small it is.
    if result.contains(0) and result.rad() < fmpq(1, 10 ** (6 * DIGITS)):
        return fmpq(0)
    raise Shortfall(accuracy)
