"""The two engines: what an algorithm may ask of the run that it is part of."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any, ClassVar

from flint import arb, ctx, fmpq
from mpmath.libmp import NoConvergence, from_man_exp

from symbayes.errors import BudgetError, DomainError, PrecisionError
from symbayes.oracle import interval
from symbayes.oracle.interval import Interval
from symbayes.oracle.numbers import Ball, Infinite, Number, Undecided, raw

EXACT_BITS_PER_BIT = 64


class Engine:
    """One run of a program. Precision is global to flint, so an engine exists only under the evaluator's lock.

    bits:      the working precision.
    goal:      the relative accuracy, in bits, that an iterative algorithm aims for. It rises with each new run.
    digits:    the decimal digits that the user asked for.
    careful:   whether an earlier run failed, so that exact routes are worth their cost.
    estimated: set it to True where a radius is an estimate and not a proof.
    reason:    why it is an estimate, in words for the user.
    given_bits: the accuracy of the coarsest `Value` that was passed in; infinite until the run meets one.
    sums:      in the search for a limit, each watched sum's value and then its terms.
    """

    name: ClassVar[str]
    ball: ClassVar[Any]  # makes a ball of an int, float, fmpq or ball
    pi: ClassVar[Any]  # returns π
    bits: int
    goal: int
    careful = False
    estimated = False
    reason = ""
    given_bits: float = inf
    sums: dict[Any, tuple[Number, ...]] | None = None

    def __init__(self, digits: int, deadline: float) -> None:
        self.digits, self.deadline = digits, deadline

    @staticmethod
    def exchange(bits: int) -> int:
        """Set the library's precision, and return what it was."""
        raise NotImplementedError

    @staticmethod
    def dyadic(mantissa: int, exponent: int) -> Ball:
        """mantissa × 2^exponent, exactly."""
        raise NotImplementedError

    def around(self, midpoint: Number, error: Number) -> Ball:
        """The ball midpoint ± |error|."""
        bound = self.ball(error).abs_upper()
        return self.ball(midpoint) + bound.union(-bound)

    def check(self) -> None:
        """Raise `BudgetError` once time has run out. Every long loop calls this."""
        if monotonic() > self.deadline:
            raise BudgetError("time ran out before the digits were certain; raise `timeout` or ask for fewer digits")

    def tame(self, x: Number) -> Number:
        """x, as a ball if it is a rational too long to be cheap."""
        return self.ball(x) if type(x) is fmpq and x.height_bits() > EXACT_BITS_PER_BIT * self.bits else x

    def accurate(self, x: Number) -> bool:
        """Whether x meets the goal."""
        return type(x) in (fmpq, Infinite) or (x.is_finite() and x.rel_accuracy_bits() >= self.goal)

    @contextmanager
    def precision(self, bits: int, goal: int | None = None) -> Iterator[None]:
        """Work at another precision, and for another goal, for a while."""
        before = self.bits, self.goal
        self.bits, self.goal = bits, self.goal if goal is None else goal
        self.exchange(bits)
        try:
            yield
        finally:
            self.bits, self.goal = before
            self.exchange(self.bits)

    def hoist(self, compute: Callable[[], Any], bits: int, goal: int) -> Any:
        """Compute a loop's invariant at the precision outside the loop, if that is higher."""
        if bits <= self.bits and goal <= self.goal:
            return compute()
        with self.precision(max(bits, self.bits), max(goal, self.goal)):
            return compute()

    def from_mpf(self, value: Any) -> Ball:
        """The exact ball of a finite mpmath number."""
        negative, mantissa, exponent, _ = value._mpf_
        return self.dyadic(int(-mantissa if negative else mantissa), int(exponent))

    def estimate(self, compute: Callable[..., Any], *arguments: Number) -> Ball:
        """`compute(context, *arguments)` in mpmath, with the error that moving each argument across its ball causes."""
        self.estimated = True
        context = interval.context
        balls = [self.ball(argument) for argument in arguments]
        if not all(ball.is_exact() or ball.rel_accuracy_bits() > 20 for ball in balls):
            raise Undecided("an argument of a special function is too uncertain")
        centre = [context.make_mpf(raw(ball.mid())) for ball in balls]

        def at(point: list[Any]) -> Any:
            self.check()
            try:
                value = context.convert(compute(context, *point))
            except (NoConvergence, ValueError, ZeroDivisionError, OverflowError) as failure:
                raise PrecisionError(f"mpmath cannot evaluate a special function here: {failure}") from failure
            if value.imag or not context.isfinite(value):
                raise DomainError("a special function has no finite real value here")
            return value.real

        with context.workprec(self.bits + interval.GUARD_BITS):
            value = at(centre)
            error = context.ldexp(abs(value), -self.bits)
            for place, ball in enumerate(balls):
                if not ball.is_exact():
                    moved = context.make_mpf(raw(ball.upper()))
                    error += 2 * abs(at([*centre[:place], moved, *centre[place + 1 :]]) - value)
        return self.around(self.from_mpf(value), self.from_mpf(error))


class ArbEngine(Engine):
    """Ball arithmetic: every radius is a proof, unless an algorithm says otherwise."""

    name = "arb"
    ball = arb
    pi = staticmethod(arb.pi)

    @staticmethod
    def exchange(bits: int) -> int:
        before, ctx.prec = ctx.prec, bits
        return before

    @staticmethod
    def dyadic(mantissa: int, exponent: int) -> Ball:
        return arb((mantissa, exponent))


class MpmathEngine(Engine):
    """mpmath alone, with a running error bound that trusts its special functions."""

    name = "mpmath"
    ball = staticmethod(Interval.of)
    pi = staticmethod(interval.pi)
    estimated = True
    reason = "mpmath's special functions are trusted, not proved"

    @staticmethod
    def exchange(bits: int) -> int:
        before, interval.context.prec = interval.context.prec, bits
        return before

    @staticmethod
    def dyadic(mantissa: int, exponent: int) -> Ball:
        point = from_man_exp(mantissa, exponent)
        return Interval((point, point))


ENGINES: dict[str, type[Engine]] = {"auto": ArbEngine, "arb": ArbEngine, "mpmath": MpmathEngine}
