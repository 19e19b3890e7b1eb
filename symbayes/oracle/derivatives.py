"""Derivatives of special functions in their parameters, and derivatives at the points where a formula changes."""

from collections.abc import Callable
from itertools import product
from math import comb, factorial, prod
from typing import Any

from flint import acb, arb, fmpq
from sympy import Dummy, Tuple

from symbayes.errors import DomainError, ImproperPosteriorError
from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.limits import agree, one_sided
from symbayes.oracle.numbers import ZERO, Ball, Infinite, Number, Undecided, dyadic, is_zero, magnitude
from symbayes.special.partials import AtKink, Partial

# Each of these is, but for gamma functions of what must be positive, an integral with its parameters in exponents
# and a positive integrand. So off the real axis it is no larger than on it, and along it it is log-convex.
# A noncentral tail is a sum of such terms, and is monotone in its shapes.
_POSITIVE: dict[str, Callable[..., list[Number]]] = {
    **dict.fromkeys(("GammaP", "GammaQ", "NoncentralGammaP", "NoncentralGammaQ", "TricomiU"), lambda a, *_: [a]),
    **dict.fromkeys(("UpperGamma", "BesselK", "IncompleteBesselI"), lambda *_: []),
    **dict.fromkeys(("BetaI", "NoncentralBetaP", "NoncentralBetaQ"), lambda a, b, *_: [a, b]),
    "BetaExceeds": lambda *shapes: list(shapes),
    "HurwitzZeta": lambda s, _: [s - 1],
    "ParabolicD": lambda order, _: [-order],
    "IncompleteBesselK": lambda _, z, u: [z],
    "AppellF1": lambda a, first, second, c, *_: [a, c - a],
}
_IN_ARB: dict[str, Callable[..., acb]] = {
    "Hyp1F1": lambda a, b, z: z.hypgeom_1f1(a, b),
    "Hyp2F1": lambda a, b, c, z: z.hypgeom_2f1(a, b, c),
    "BesselI": lambda order, z: z.bessel_i(order),
}
RADIUS_BITS = 12


@rule(Partial)
def _partial(compiler: Compiler, node: Partial) -> str:
    steps = [Dummy("h", real=True) for _ in node.orders]
    moved = (*(x + h for x, h in zip(node.arguments, steps, strict=False)), *node.arguments[len(steps) :])
    # Watched, so that the arguments too are worked out to the extra bits.
    compute = compiler.function(node.function(*moved, evaluate=False), *steps, watched=True)
    return compiler.call(_differenced, compiler.constant(node), compute, *map(compiler.value, node.arguments))


def _differenced(engine: Engine, node: Partial, compute: Callable[..., Number], *arguments: Number) -> Number:
    """A central difference, with Cauchy's bound on its error from the function's size on a small complex polydisc."""
    orders, total, name = node.orders, sum(node.orders), node.args[0].name
    compute(*[ZERO] * len(orders))  # so that an illegal argument is reported by the function itself
    margins = _POSITIVE[name](*arguments) if name in _POSITIVE else []
    if not all(margin > 0 for margin in margins):
        raise Undecided("a parameter is at the edge of its range")
    sizes = [abs(magnitude(x)) for x in (*arguments[: len(orders)], *margins) if not is_zero(x)]
    # On this radius each gamma function changes by less than a part in a hundred.
    depth = RADIUS_BITS + max(sizes, default=0).bit_length() + max([0, *(magnitude(1 / x) for x in margins)])
    depth += engine.goal // 2 * (name in _IN_ARB)
    radius = dyadic(1, -depth)
    if name in _IN_ARB and engine.name == "arb":
        bound = _size_in_arb(engine, name, arguments, orders, radius)
    else:
        corners = product(*((-radius, radius) if order else (ZERO,) for order in orders))
        bound = 2 * sum(abs(engine.ball(compute(*corner))) for corner in corners)
    spare = engine.goal + (total + 2) * (depth + 1) + factorial(total + 2).bit_length() + 2 * total.bit_length()
    step, extra = dyadic(1, -(spare // 2 + 8)), total * (spare // 2 + 10)
    with engine.precision(engine.bits + extra, engine.goal + extra):
        difference = sum(
            prod((-1) ** k * comb(order, k) for order, k in zip(orders, ks, strict=True))
            * engine.ball(compute(*(step * fmpq(order - 2 * k, 2) for order, k in zip(orders, ks, strict=True))))
            for ks in product(*(range(order + 1) for order in orders))
        )
    error = bound * (factorial(total + 2) * (total * step) ** 2 / (radius / 2) ** (total + 2))
    return engine.around(difference / step**total, error)


def _size_in_arb(
    engine: Engine, name: str, arguments: tuple[Number, ...], orders: tuple[int, ...], radius: fmpq
) -> Ball:
    disc = acb(arb(0, radius), arb(0, radius))
    balls = [acb(engine.ball(x)) + (disc if k < len(orders) and orders[k] else 0) for k, x in enumerate(arguments)]
    return _IN_ARB[name](*balls).abs_upper()


@rule(AtKink)
def _at_kink(compiler: Compiler, node: AtKink) -> str:
    step, function, slope = node.args
    return compiler.call(
        _from_either_side,
        compiler.function(Tuple(function, slope), step, watched=True),
        compiler.function(function, step),
    )


def _from_either_side(engine: Engine, near: Callable[..., Any], value: Callable[..., Any]) -> Number:
    """The slope that the legal sides agree on, if the value itself does not jump."""
    here, slopes = value(ZERO), []
    for side in () if type(here) is Infinite else (-1, 1):
        try:
            value(dyadic(side, -4 * engine.goal))
        except (DomainError, ImproperPosteriorError):
            continue
        height, slope = one_sided(engine, near, side) or (None, None)
        slopes.append(slope if agree(engine, here, height) else None)
    if not slopes or not all(agree(engine, slopes[0], slope) for slope in slopes):
        raise DomainError("there is no derivative here: the value jumps, has a kink or is not finite")
    engine.estimated, engine.reason = True, "it is a limit of derivatives, at a point where the formula changes"
    return slopes[0]
