"""From an expression and values to digits."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import sympy
from flint import fmpq
from mpmath import mp
from mpmath.libmp import MPZ_ONE, finf, fninf, fzero
from sympy import Basic

from symbayes.budget import budgeted
from symbayes.errors import DomainError
from symbayes.oracle.engines import Engine
from symbayes.oracle.estimation import estimated, has_estimate, with_grids
from symbayes.oracle.inputs import NotRational, as_expression, by_name, exact
from symbayes.oracle.numbers import OO, ZERO, Infinite, raw
from symbayes.oracle.program import Program, program_of
from symbayes.oracle.routes import by_best_route, without_grid
from symbayes.oracle.runs import MARGIN_BITS, Finish, Shortfall, solve
from symbayes.oracle.substitution import substitute
from symbayes.oracle.value import Value, bits_for, make_value
from symbayes.special import Either, Opaque, Phi, nodes, rebuild, rewrite

# Only an expression this small is expanded in search of an exact zero.
MOST_NODES_EXPANDED, HIGHEST_POWER_EXPANDED = 80, 4
FEWEST_BITS, SPARE_BITS = 5, 64


@budgeted
def evaluate(
    expression: Any,
    values: Mapping[Any, Any] | None = None,
    *,
    digits: int | None = None,
    engine: str = "auto",
    atol: Any = 0,
    timeout: float | None = 60,
) -> Any:
    """The value of any SymPy expression as a `Value` with that many correct digits, or as nested lists of them.

    Symbols match `values` by name. `engine` is "auto" or "mpmath". A result within `atol` of the truth is accepted
    with fewer digits, which is the way to get a zero that cannot be proved. `timeout` is in seconds.

    Without `digits` there are 30, except that an integral too costly for them gives those that a few seconds vouch for.

    Proved digits come from the ball arithmetic of Arb (Johansson, 2017).

    >>> value = sb.evaluate(sb.Model("z ~ Normal(0, sd=1)").query("cdf(z, x)"), {"x": "1.96"}, digits=10)
    >>> value, value.proved
    (0.9750021049, True)
    """
    expression, finish = with_grids(as_expression(expression)), tolerant(atol)

    def exactly(form: Basic, limit: float | None, usual: int) -> Any:
        return solve(*prepare(form, values), usual if digits is None else digits, engine, limit, finish, simplified)

    def on_grid(form: Basic, is_quick: bool) -> Any:
        return estimated(*prepare(form, values), digits, engine, timeout, _tolerance(atol), finish, is_quick)

    if has_estimate(expression):
        return by_best_route(expression, digits, timeout, exactly, on_grid)
    return without_grid(expression, digits, timeout, exactly)


def holds(condition: Any, values: Mapping[Any, Any] | None = None) -> bool:
    """Whether a Boolean expression is true, for certain."""
    verdict = evaluate(condition, values, digits=15)
    if not isinstance(verdict, bool):
        raise DomainError(f"{condition} is not a condition")
    return verdict


def prepare(expression: Any, values: Mapping[Any, Any] | None) -> tuple[Program, list[Any]]:
    program, named = program_of(as_expression(expression)), by_name(values)
    try:
        return program, program.arguments(named)
    except NotRational:
        program = program_of(substitute(program.expression, named))
        return program, program.arguments({})


def to_value(engine: Engine, result: Any, tolerance: fmpq = ZERO) -> Any:
    """The result as values, or a `Shortfall`."""
    kind, digits = type(result), engine.digits
    if kind is fmpq:
        result = engine.ball(result)
    elif kind is Infinite:
        return make_value(finf if result is OO else fninf, fzero, not engine.estimated, digits, engine.reason)
    elif kind is bool:
        return result
    elif kind is list or hasattr(result, "tolist"):
        return [to_value(engine, entry, tolerance) for entry in (result if kind is list else result.tolist())]
    if not result.is_finite():
        raise Shortfall(0)
    accuracy = result.rel_accuracy_bits()
    if accuracy < bits_for(digits) + MARGIN_BITS:
        # Past the bits that a given `Value` holds, more precision gains nothing.
        is_best = accuracy >= FEWEST_BITS and engine.goal > engine.given_bits + SPARE_BITS
        if not (is_best or (tolerance and result.rad() * 2 <= tolerance)):
            raise Shortfall(accuracy)
        if result.contains(0):
            return make_value(fzero, raw(result.abs_upper()), not engine.estimated, digits, engine.reason)
        digits = max(1, min(digits, accuracy * 1000 // 3322))
        return make_value(raw(result.mid()), raw(result.rad()), not engine.estimated, digits, engine.reason)
    number = raw(result.mid())
    # A power of two above the radius costs far less to build than the radius.
    error = fzero if result.is_exact() else (0, MPZ_ONE, number[2] + number[3] - accuracy, 1)
    return make_value(number, error, not engine.estimated, digits, engine.reason)


def _tolerance(atol: Any) -> fmpq:
    tolerance = ZERO if atol is None else exact(mp.make_mpf(atol._mpf_) if type(atol) is Value else atol, "atol")
    if type(tolerance) is not fmpq or tolerance < 0:
        raise DomainError(f"atol must be a finite number that is not negative, not {atol}")
    return tolerance


def tolerant(atol: Any) -> Finish:
    if atol is None or (type(atol) is int and not atol):
        return to_value
    return partial(to_value, tolerance=_tolerance(atol))


def simplified(program: Program, arguments: list[Any]) -> Program | None:
    """The program with its values written in, so that SymPy cancels what is exactly equal."""
    if program.iterates:
        return None
    plain = substitute(program.expression, dict(zip(program.names, arguments, strict=True)))
    return program_of(sympy.Tuple(*map(_cancelled, plain)) if isinstance(plain, sympy.Tuple) else _cancelled(plain))


def _cancelled(expression: Basic) -> Basic:
    parts = list(nodes(expression))
    if len(parts) > MOST_NODES_EXPANDED or any(
        part.is_Pow and part.exp.is_Number and abs(part.exp) > HIGHEST_POWER_EXPANDED for part in parts
    ):
        return expression
    expanded = rewrite(expression, _standard_form)
    return expanded if expanded.is_Rational or expanded in (sympy.true, sympy.false) else expression


def _standard_form(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    if isinstance(node, (Either, Opaque)):
        return parts[0]
    if isinstance(node, Phi) and parts[0].could_extract_minus_sign():
        return 1 - Phi(-parts[0])
    if isinstance(node, sympy.log) and parts[0].is_Rational and parts[0] > 0 and max(parts[0].p, parts[0].q) < 1 << 40:
        return sympy.Add(*(count * sympy.log(prime) for prime, count in sympy.factorrat(parts[0]).items()))
    if node.is_Relational:
        difference = parts[0] - parts[1]
        return node.func(difference, 0) if difference.is_Rational else node
    rebuilt = rebuild(node, parts)
    if (rebuilt.is_Mul or rebuilt.is_Pow) and not rebuilt.is_Matrix and sympy.count_ops(rebuilt) < MOST_NODES_EXPANDED:
        return rebuilt.expand(deep=False, power_base=False, power_exp=False, log=False)
    return rebuilt
