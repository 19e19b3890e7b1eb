"""Runs a program that holds `Estimate`s, refining their grids until its result has the digits."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module
from typing import Any

from flint import fmpq
from mpmath.libmp import fzero
from sympy import Basic, Dummy, Integral, Mul, S, Tuple, exp, sift

from symbayes.budget import progress
from symbayes.errors import PrecisionError, UnsupportedError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import Infinite, Undecided, raw
from symbayes.oracle.options import positive_count
from symbayes.oracle.program import Program
from symbayes.oracle.runs import Finish, solve
from symbayes.oracle.value import bits_for, make_value
from symbayes.special import free, nodes, rebuild, replace, rewrite
from symbayes.special.estimates import MOST_DIMENSIONS, Block, Estimate, Integrand, Later, Question, TwoRoutes

MOST_NESTED = 3
MOST_DIGITS, USUAL_DIGITS, FEWEST_DIGITS = 13, 6, 2
# With no digits asked for, the operations on numbers that one more level may take: about two seconds.
QUICK_WORK = 4e8


class Run:
    """The estimates of one evaluation."""

    def __init__(self, digits: int) -> None:
        self.tolerance = max(10.0 ** -(digits + 1.5), 1e-15)
        self.estimators: dict[Hashable, Any] = {}
        self.is_hopeful = False
        """Whether to take each estimate that can still improve as exact."""

    def ball(self, engine: Engine, question: Question, values: list[Any]) -> Any:
        key = question, *map(import_module("symbayes.oracle.numerical.cache").identity, values)
        if key not in self.estimators:
            cubature = import_module("symbayes.oracle.cubature.estimates")  # it needs NumPy, which is slow to load
            self.estimators[key] = cubature.Estimator(question, values, self.tolerance)
        engine.estimated, engine.reason = (
            True,
            "it is an integral on a grid, whose error is estimated by comparing levels",
        )
        found = self.estimators[key]
        return engine.around(float(found.value), float(found.error) if found.is_spent or not self.is_hopeful else 0.0)

    def improve(self, most_work: float) -> bool:
        """The least accurate first, since they share their nodes."""
        ready = [each for each in self.estimators.values() if not each.is_spent and each.next_work <= most_work]
        errors = [each.error / (abs(each.value) + 1e-300) for each in ready]
        worst = [each for each, error in zip(ready, errors, strict=True) if error * 100 >= max(errors)]
        for each in worst:
            each.improve()
        return bool(worst)


_RUN: ContextVar[Run | None] = ContextVar("run", default=None)


def _is_ordered(lower: Basic, upper: Basic) -> bool:
    return lower is S.NegativeInfinity or upper is S.Infinity or bool((upper - lower).is_positive)


def _as_estimate(node: Basic, parts: tuple[Basic, ...]) -> Basic:
    """An integral of too many dimensions to nest: the mass of its positive factors, times the mean of the others."""
    node = rebuild(node, parts)
    if not isinstance(node, Integral) or not MOST_NESTED < len(node.limits) <= MOST_DIMENSIONS:
        return node
    if any(len(limit) != 3 or not _is_ordered(*limit[1:]) for limit in node.limits):
        return node
    names = {x: Dummy(x.name, positive=bool(lower.is_nonnegative) or None, real=True) for x, lower, _ in node.limits}
    body, *limits = replace(Tuple(*node.args), names)
    positive, rest = sift(Mul.make_args(body), lambda factor: bool(factor.is_nonnegative), binary=True)
    blocks = tuple(Block(x, lower=lower, upper=upper) for x, lower, upper in reversed(limits))
    integrand = Integrand(blocks, tuple((factor, S.One, ()) for factor in positive))
    weight, factor = sift(rest, lambda factor: not free(factor).isdisjoint(names.values()), binary=True)
    mean = Estimate(Question("E", integrand, (Mul(*weight),))) if weight else S.One
    return Mul(*factor) * exp(Estimate(Question("log_evidence", integrand, ()))) * mean


@lru_cache(maxsize=512)
def with_grids(expression: Basic) -> Basic:
    is_deep = any(isinstance(node, Integral) and len(node.limits) > MOST_NESTED for node in nodes(expression))
    return rewrite(expression, _as_estimate) if is_deep else expression


@lru_cache(maxsize=512)
def has_estimate(expression: Basic) -> bool:
    return bool(integrands(expression))


def integrands(expression: Basic) -> set[Integrand]:
    return {node.question.integrand for node in nodes(expression) if isinstance(node, Estimate)}


@lru_cache(maxsize=512)
def depth(expression: Basic) -> int:
    """How many integrals in it are one inside another."""
    if not any(isinstance(node, Integral) for node in nodes(expression)):
        return 0
    return len(import_module("symbayes.oracle.numerical.integrals").dimensions(expression))


def by_route(expression: Basic, route: int) -> Basic:
    """With the exact form (0) or the estimate (1), wherever it offers both."""
    return rewrite(
        expression,
        lambda node, parts: (
            parts[node.args.index(node.routes[route])] if isinstance(node, TwoRoutes) else rebuild(node, parts)
        ),
    )


def exact_form(expression: Basic, derive: Callable[[Later], bool]) -> Basic | None:
    """The expression with no estimate in it, if there is one. `derive` picks among what was left for later."""
    known = {}
    for node in nodes(expression):
        if isinstance(node, TwoRoutes) and isinstance(later := node.routes[0], Later):
            if not (later.derive and derive(later)):
                return None
            try:
                known[node] = later.derive()
            except UnsupportedError:
                return None
    exact = by_route(replace(expression, known), 0)
    return None if has_estimate(exact) else exact


rule(TwoRoutes)(lambda compiler, node: compiler.value(node.args[0]))


@rule(Estimate)
def _compile_estimate(compiler: Compiler, node: Estimate) -> str:
    return compiler.call(_estimate, compiler.constant(node.question), compiler.value(node.args[1]))


def _estimate(engine: Engine, question: Question, values: list[Any]) -> Any:
    if run := _RUN.get():
        return run.ball(engine, question, values)
    run = Run(engine.digits)
    while not engine.accurate(ball := run.ball(engine, question, values)):
        if engine.digits > MOST_DIGITS or not run.improve(float("inf")):
            raise PrecisionError(f"{question} is estimated on a grid, which cannot give {engine.digits} digits here")
    return ball


def _accuracy(result: Any, tolerance: fmpq) -> int:
    """The digits of the least accurate number."""
    if type(result) is list or hasattr(result, "tolist"):
        return min(_accuracy(x, tolerance) for x in (result if type(result) is list else result.tolist()))
    if type(result) in (fmpq, Infinite, bool) or (tolerance and result.rad() * 2 <= tolerance):
        return MOST_DIGITS
    bits = result.rel_accuracy_bits() if result.is_finite() else 0
    return next((digits for digits in range(MOST_DIGITS, 0, -1) if bits >= bits_for(digits)), 0)


def _values(engine: Engine, result: Any, digits: int, exactly: Finish) -> Any:
    if type(result) is list or hasattr(result, "tolist"):
        return [_values(engine, x, digits, exactly) for x in (result if type(result) is list else result.tolist())]
    if type(result) in (fmpq, Infinite, bool):
        return exactly(engine, result)
    if result.contains(0):
        return make_value(fzero, raw(result.abs_upper()), False, digits, engine.reason)
    return make_value(
        raw(result.mid()), raw(result.rad()), False, max(1, min(digits, _accuracy(result, fmpq(0)))), engine.reason
    )


def estimated(
    program: Program,
    arguments: list[Any],
    digits: int | None,
    name: str,
    timeout: Any,
    tolerance: fmpq,
    exactly: Finish,
    is_quick: bool,
) -> Any:
    """With `digits` None, as many as a few seconds give. If `is_quick`, it takes no longer for any `digits`."""
    digits = digits if digits is None else positive_count(digits, "digits")
    run = Run(digits or USUAL_DIGITS)

    def finish(engine: Engine, result: Any) -> Any:
        reached = _accuracy(result, tolerance)
        return reached, _values(engine, result, digits or MOST_DIGITS, exactly) if reached else None

    def attempt(is_hopeful: bool) -> tuple[int, Any]:
        run.is_hopeful = is_hopeful
        try:
            return solve(program, arguments, digits or MOST_DIGITS, name, timeout, finish, lambda *_: None, False)
        except Undecided:
            return 0, None

    if digits is not None and digits > MOST_DIGITS:
        raise PrecisionError(
            f"this answer is estimated on a grid, which gives up to {MOST_DIGITS} digits, not {digits}"
        )
    token = _RUN.set(run)
    try:
        while True:
            reached, found = attempt(False)
            if reached >= (digits or MOST_DIGITS - 1):
                return found
            # One entry that is 0 would otherwise have all the others refined to the limit.
            if any(each.is_spent for each in run.estimators.values()) and attempt(True)[0] <= reached:
                break
            if not run.improve(
                QUICK_WORK if is_quick or (digits is None and reached >= FEWEST_DIGITS) else float("inf")
            ):
                break
    finally:
        _RUN.reset(token)
        progress("")
    if digits is None and reached:
        return found
    advice = f"ask for {reached} digits, or pass `atol`" if reached else "if the value may be zero, pass `atol`"
    raise PrecisionError(f"the finest grid vouches for {reached or 'no'} digits of this answer; {advice}")
