"""The error of each library function at exact arguments, in roundoffs. The figures are measured against the oracle."""

from collections.abc import Iterable

from symbayes.render.code.functions import FUNCTIONS
from symbayes.render.code.operations import (
    INFINITY,
    ONE,
    ZERO,
    Op,
    add,
    choose,
    multiply,
    number,
    op,
    plus,
    subtract,
)

_TAILS = ("GammaP", "GammaQ", "BetaI")
# Those that neither overflow nor underflow at ordinary arguments.
_IN_RANGE = {
    **dict.fromkeys(("Pi", "Exp1", "EulerGamma"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "tanh", "asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh"), 2),
    **dict.fromkeys(("cot", "erf", "loggamma"), 3),
    **dict.fromkeys(("PhiInverse", "PhiInverse of log", "polygamma"), 6),
}
_OTHERS = {**dict.fromkeys(("exp", "Expm1", "Pow", "sinh", "cosh"), 2), "gamma": 8, "factorial": 8}
# SciPy's gamma tails stop their series after 2,000 terms, which is too few beyond this shape.
LARGEST_GAMMA_SHAPE = 10**5


def own_error(value: Op, size: Op, language: str) -> tuple[float, Op, bool]:
    """The relative error, the absolute error beyond it, and whether the value can leave the range of floats."""
    kind, x = value.kind, value.args[-1] if value.args else ZERO
    if language == "numpy" and FUNCTIONS[kind].numpy is None:
        return 1, ZERO, True
    growth, absolute = ZERO, ZERO
    if kind in ("Phi", "log Phi", "erfc", "NormalDensity"):
        far = x if kind == "NormalDensity" else op("Min" if kind == "Phi" else "Max", x, ZERO)
        growth = multiply(number(2), op("Min", op("square", far), number(10**5)))
        absolute = op("flush") if language == "numpy" else ZERO
    elif kind == "loggamma" and language == "numpy":  # near its zeros
        absolute = choose(op("integer", x), ZERO, number(2))
    elif kind == "polygamma":
        absolute = choose(op("==", value.args[0], ZERO), number(2), ZERO)
        growth = choose(op(">", x, ZERO), ZERO, INFINITY) if language == "numpy" else ZERO
    elif kind == "factorial":  # which rounds x + 1
        growth = choose(op("integer", x), ZERO, multiply(number(6), op("Abs", x)))
    elif kind.endswith(("BesselI", "BesselK")) and language == "numpy":
        # SciPy has its own routines for the orders 0 and 1 only.
        growth, absolute = multiply(number(8), op("Abs", value.args[0])), op("flush")
        growth = plus(
            growth, ZERO if value.args[0] in (ZERO, ONE) else number(200), ZERO if "scaled" in kind else op("Abs", x)
        )
    elif kind in ("FaddeevaRe", "FaddeevaIm", "HurwitzZeta") and language == "numpy":
        growth = number(200)
    absolute = plus(absolute, ZERO if growth is ZERO else multiply(growth, size))
    return _IN_RANGE.get(kind) or _OTHERS.get(kind, 6), absolute, kind not in _IN_RANGE


def tail_error(value: Op, shares: Iterable[Op], language: str) -> Op | None:
    """Of a gamma or beta tail, or its log, given the relative errors of its arguments. None for other functions.

    The lesser tail changes, for a relative change in any argument, by about its size times `steepness`.
    """
    kind = value.kind.removeprefix("log ")
    if kind not in _TAILS:
        return None
    if kind == "BetaI":
        a, b, x, y = value.args
        shape, distance = op("Min", a, b), subtract(multiply(a, y), multiply(b, x))
    else:
        (shape, x), a, b = value.args, value.args[0], ZERO
        distance = subtract(x, shape)
    if kind == value.kind:
        lesser = op("Min", value, op("Abs", subtract(ONE, value)))
        depth = op("Abs", op("log", add(lesser, number(2**-1000))))
    else:
        lesser = op("Min", ONE, op("Abs", value))
        depth = op("Max", op("size", value), op("Abs", op("log", add(lesser, number(2**-1000)))))
    steepness = add(ONE, depth, op("size", distance), op("sqrt", shape))
    error = multiply(steepness, plus(number(2), *shares))
    if language == "c":  # its logs of gamma functions cancel, and so does 1 − tail at a tiny shape
        total = add(a, b, number(2))
        error = multiply(add(error, multiply(number(4), total, op("log", total))), add(ONE, op("divide", ONE, shape)))
    error = multiply(lesser, error)
    if language == "numpy":
        error = add(error, op("flush"))
        if kind != "BetaI":
            is_cut = op(
                "And",
                op(">", shape, number(LARGEST_GAMMA_SHAPE)),
                op("<", distance, multiply(number(-4), op("sqrt", shape))),
            )
            error = choose(op("And", is_cut, op(">", x, multiply(shape, number(0.9)))), INFINITY, error)
    return error
