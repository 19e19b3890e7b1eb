"""Bessel and hypergeometric functions of fixed parameters, through the Laplace transforms that they are.

The transform L of a positive measure falls, and so does the size of each derivative. At a complex point that size is at
most what it is at the real part. Values on the real line therefore bound L on any box.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from flint import arb

from symbayes.oracle.engines import Engine
from symbayes.oracle.functions import hypergeometric
from symbayes.oracle.numbers import HALF, ONE, OO, ZERO, Number, is_zero
from symbayes.oracle.numerical.cache import identity
from symbayes.oracle.numerical.proofs.functions import NIL, Quantity, Unbounded, compose, head, is_series, within
from symbayes.oracle.numerical.proofs.terms import (
    Operand,
    Term,
    Unproved,
    add,
    cases,
    exp,
    is_whole,
    multiply,
    power,
    subtract,
    term,
)

NO_BOUNDS = "a Bessel or hypergeometric function has no bounds"


class Transform(NamedTuple):
    """L(z) = function(*parameters, side × z), for z above `lower`.

    Its k-th derivative has the size of Π (above)ₖ / Π (below)ₖ times the same function with k added to each parameter.
    Between two positive points, log L falls by at most `steepest` × the rise in log z, plus `slack`.
    If it has a `spread`, the slope of log L at a negative z is at most |z| + spread in size.
    """

    function: Callable[..., Number]
    parameters: tuple[Number, ...]
    side: int
    above: tuple[Number, ...]
    below: tuple[Number, ...]
    lower: Number
    steepest: Number
    slack: arb = NIL
    spread: arb | None = None

    def size(self, engine: Engine, z: arb, order: int = 0) -> arb:
        """The size of a derivative at a real point."""
        if not (z.is_finite() and z > self.lower):
            raise Unbounded(f"{NO_BOUNDS} at the end of its range")
        above, below = (prod(arb(a).rising(order) for a in part) for part in (self.above, self.below))
        value = arb(self.function(engine, *(a + order for a in self.parameters), self.side * z)) * above / below
        if not value > 0:
            raise Unbounded(NO_BOUNDS)
        return value

    def logarithm(self, engine: Engine, x: Quantity) -> Quantity:
        """By Taylor's theorem for T(z) = L(z) exp(m(z − centre)), where m makes T level at the centre.

        T″ is such a transform too, and is convex, so it is greatest at an end of the real range.
        """
        z = head(x)
        ends = z.real.lower(), z.real.upper()
        if type(x) is arb:  # a wide ball of values would lose its lower end
            return self.size(engine, ends[0]).log().union(self.size(engine, ends[1]).log())
        if is_series(x) and x.prec > 3:
            raise Unbounded(f"{NO_BOUNDS} on its higher derivatives")
        centre = z.real.mid()
        value, fall = (self.size(engine, centre, order) for order in range(2))
        m, reach = (fall / value).mid(), (z - centre).abs_upper()

        def bend_at(end: arb) -> arb:
            sizes = [self.size(engine, end, order) for order in range(3)]
            return (sizes[2] - 2 * m * sizes[1] + m * m * sizes[0]) * (m * (end - centre)).exp()

        bend, slope = bend_at(ends[0]).max(bend_at(ends[1])), m * value - fall
        level = value + slope * (z - centre) + within(z, bend * reach * reach / 2)
        if not level.real > 0:
            raise Unbounded(NO_BOUNDS)
        return compose([level, slope + within(z, bend * reach), within(z, bend / 2)], x).log() - m * (x - centre)

    def of(self, x: Operand) -> Operand:
        return exp(term("log_transform", x, data=self, key=(self.function, *map(identity, self.parameters))))


def _require(condition: bool) -> None:
    if not condition:
        raise Unproved(f"{NO_BOUNDS} for these parameters")


def _of_beta_law(a: Number, b: Number, x: Term) -> Operand:
    """₁F₁(a; b; −x). A density with a pole at 1 is a flat one times a rising factor, whose mean gives the slack."""
    _require(b > a > 0)
    mean = arb(a + 1).lgamma() + arb(b - a).lgamma() - arb(b).lgamma()
    return Transform(hypergeometric.kummer, (a, b), -1, (a,), (b,), -OO, a, mean.max(NIL)).of(x)


def kummer(a: Number, b: Number, x: Term) -> Operand:
    return cases(x, _of_beta_law(a, b, multiply(-ONE, x)), ONE, multiply(exp(x), _of_beta_law(b - a, b, x)))


def _tricomi(engine: Engine, a: Number, b: Number, z: arb) -> Number:
    """Where it is a Bessel function, Arb has a quicker method."""
    if not is_zero(b - 2 * a):
        return hypergeometric.tricomi(engine, a, b, z)
    return hypergeometric.bessel_k(engine, a - HALF, z / 2) * (z / 2).exp() * z ** arb(HALF - a) / arb.pi().sqrt()


def tricomi(a: Number, b: Number, x: Term) -> Operand:
    _require(a > 0)
    steepest = arb(a).max(arb(b - 1)).upper()
    return Transform(_tricomi, (a, b), 1, (a,), (), ZERO, steepest).of(x)


def gauss(a: Number, b: Number, c: Number, x: Term) -> Operand:
    """By Euler's integral it is the mean of (1 − xs)⁻ᵃ under a beta law."""
    a, b = (a, b) if c > b else (b, a)
    _require(a > 0 and c > b > 0)
    return Transform(hypergeometric.gauss, (a, b, c), -1, (a, b), (c,), -ONE, a).of(multiply(-ONE, x))


def _cylinder(engine: Engine, a: Number, z: arb) -> Number:
    """∫ sᵃ⁻¹ exp(−s²/2 − zs) ds / Γ(a)."""
    return hypergeometric.parabolic_cylinder(engine, -a, z) * (z * z / 4).exp()


def parabolic_cylinder(order: Number, x: Term) -> Operand:
    """Under the integrand's law E s² = a − z E s, which bounds E s, the slope of the logarithm."""
    _require((a := -order) > 0)
    transform = Transform(_cylinder, (a,), 1, (a,), (), -OO, a, spread=arb(a).sqrt())
    return multiply(exp(multiply(-HALF / 2, power(x, 2 * ONE))), transform.of(x))


def bessel_i(order: Number, x: Term) -> Operand:
    order = abs(order) if is_whole(order) else order
    scaled = _of_beta_law(order + HALF, 2 * order + 1, add(x, x))
    return multiply(arb(order + 1).rgamma(), power(multiply(HALF, x), order), exp(x), scaled)


def bessel_k(order: Number, x: Term) -> Operand:
    order, twice = abs(order), add(x, x)
    scaled = tricomi(order + HALF, 2 * order + 1, twice)
    return multiply(arb.pi().sqrt(), power(twice, order), exp(subtract(ZERO, x)), scaled)
