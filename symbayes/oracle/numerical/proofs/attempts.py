"""Where the estimating code asks for a proof first, and learns why there is none."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from flint import arb, fmpq

from symbayes.errors import DomainError, PrecisionError, UnsupportedError
from symbayes.oracle.numbers import ZERO, Infinite, Number, Undecided
from symbayes.oracle.numerical.cache import CACHE, identity
from symbayes.oracle.numerical.integrand import Integrand, working_bits
from symbayes.oracle.numerical.proofs.certificates import Certifier, Refuted
from symbayes.oracle.numerical.proofs.quadrature import Quadrature
from symbayes.oracle.numerical.proofs.summation import Summation
from symbayes.oracle.numerical.proofs.terms import Unproved, holds, is_whole
from symbayes.oracle.numerical.proofs.translation import translated
from symbayes.oracle.numerical.segments import End

Result = TypeVar("Result")
BULK_BITS = 20


def attempt(integrand: Integrand, subject: str, prove: Callable[[], Result], key: Any = None) -> Result | None:
    """The proved result. Without one, the run is marked as estimated, and told the reason.

    A failure is remembered under `key`, so that a search does not pay for it at each step.
    """
    engine = integrand.engine
    if engine.name != "arb":
        engine.estimated = True
        return None
    if integrand.is_inner or integrand.plan.iterative:
        reason = "it has more than one dimension"
    else:
        label = "unproved", subject, integrand.key(integrand.plan.whole), engine.digits, key
        reason = next(iter(CACHE.get(label, list[str])), "")
    if not reason:
        before, engine.estimated = engine.estimated, False
        try:
            with engine.precision(working_bits(engine)):
                result = prove()
            if not engine.estimated:
                return result
            CACHE.clear()  # what it holds would pass for proved
            reason = "it holds an estimated value"
        except (Unproved, Undecided, DomainError, PrecisionError, UnsupportedError) as failure:
            reason = str(failure)
        except RecursionError:
            reason = "its recurrence is too long"
        finally:
            engine.estimated = before
        CACHE.get(label, list[str]).append(reason)
    _give_up(integrand, subject, reason)
    return None


def _give_up(integrand: Integrand, subject: str, reason: str) -> None:
    engine, name = integrand.engine, integrand.plan.variable.name
    engine.estimated, engine.reason = True, engine.reason or f"the {subject} over {name} is not proved: {reason}"


def quadrature_of(integrand: Integrand) -> Quadrature:
    key = "quadrature", integrand.key(integrand.plan.whole), integrand.engine.bits
    found = CACHE.get(key, lambda: Quadrature(integrand, translated(integrand)))
    found.bind(integrand)
    return found


def proved_integral(integrand: Integrand, lower: End, upper: End) -> Number | None:
    def prove() -> Number:
        quadrature = quadrature_of(integrand)
        total = quadrature.between(lower.at, upper.at, goal)
        for end in (lower, upper):
            if end.blur:
                total += arb(0, quadrature.size(end.at - end.blur, end.at + end.blur))
        return ZERO if total.is_zero() else total

    goal = integrand.engine.goal
    # Whether a tail has a bound does not depend on where a finite end is.
    return attempt(integrand, "integral", prove, tuple(type(end.at) for end in (lower, upper)))


def proved_sum(term: Integrand, lower: Number, upper: Number) -> Number | None:
    def prove() -> Number:
        if not all(type(end) is Infinite or is_whole(end) for end in (lower, upper)):
            raise Unproved("its ends are not exact")
        total = Summation(term, translated(term, integers=True)).total(lower, upper, goal) if lower <= upper else arb(0)
        return ZERO if total.is_zero() else total

    goal = term.engine.goal
    return attempt(term, "series", prove, tuple(map(type, (lower, upper))))


def _certify(function: Integrand, subject: str, check: Callable[[Certifier], Result], key: Any) -> Result | None:
    try:
        return attempt(function, subject, lambda: check(Certifier(function.engine, translated(function))), key)
    except Refuted as place:
        name = function.plan.variable.name
        raise PrecisionError(
            f"the search for the {subject} has missed a narrow feature near {name} = {place}"
        ) from None


def bulk_of(function: Integrand, lower: Number, upper: Number) -> tuple[Number, Number]:
    """Where a search should look. A function with a kink at each datum is searched only where its mass is."""
    engine, ends = function.engine, (lower, upper)
    if engine.name != "arb" or function.plan.iterative or not function.plan.loops:
        return ends
    with suppress(Unproved, Undecided, DomainError), engine.precision(working_bits(engine)):
        if holds(translated(function), "distances") and all(type(end) in (fmpq, Infinite) for end in ends):
            quadrature = Quadrature(function, translated(function))
            quadrature.between(lower, upper, BULK_BITS)
            return quadrature.extent() or ends
    return ends


def proved_maximiser(function: Integrand, position: Number, lower: Number, upper: Number) -> Number:
    """The position that a search found, or a ball round it that is shown to hold the maximiser."""
    goal, found = function.engine.goal, End.of(position)

    def check(certifier: Certifier) -> Number:
        if not found.blur:
            with suppress(Unproved):
                certifier.maximiser(found.at, found.at, End.of(lower), End.of(upper))
                return position
        reach = 2 * found.blur + abs(found.at) / (4 << goal)
        certifier.maximiser(found.at - reach, found.at + reach, End.of(lower), End.of(upper))
        return function.engine.around(found.at, reach)

    shown = _certify(function, "maximum", check, tuple(map(identity, (lower, upper))))
    return position if shown is None else shown


def proved_integer_maximiser(function: Integrand, k: Number, lower: Number, upper: Number) -> Number:
    """Where the terms are values of a continuous function, that function is shown to be lower beyond k ± 1."""

    def prove() -> None:
        root, margin = translated(function, integers=True), fmpq(1, 1 << 32)
        if holds(root, "cases", "floor"):
            raise Unproved("it has jumps")
        certifier, height = (
            Certifier(function.engine, root),
            function.evaluate(function.plan.whole, k, function.engine.goal),
        )
        if k < upper:
            certifier.stays(k + 1 - margin, upper + margin, -1, height)
        if k > lower:
            certifier.stays(lower - margin, k - 1 + margin, -1, height)

    try:
        attempt(function, "maximum", prove, (identity(lower), identity(upper)))
    except Refuted:  # the place may lie between integers
        _give_up(function, "maximum", "it is higher between the integers")
    return k


def certify_level_set(height: Integrand, inner: Any, outer: Any, heights: Any, lower: Number, upper: Number) -> None:
    """`heights` are those of the outer and the inner set, if the search ended between two."""

    def check(certifier: Certifier) -> None:
        if not heights:
            raise Unproved("it ends where the density is flat or zero")
        certifier.level_set(inner, outer, heights, End.of(lower), End.of(upper))

    _certify(height, "level set", check, object())
