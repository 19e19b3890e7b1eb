"""The error of each library function at exact arguments, in roundoffs. The figures are measured against the oracle."""

from collections.abc import Callable, Iterable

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
    **dict.fromkeys(("cot", "erf", "loggamma", "digamma"), 3),
    **dict.fromkeys(("PhiInverse", "PhiInverse of log", "polygamma"), 8),
}
_OTHERS = {**dict.fromkeys(("exp", "Expm1", "Pow", "sinh", "cosh"), 2), "gamma": 8, "factorial": 8}
IN_LONG_DOUBLE = {
    *("Pi", "Exp1", "EulerGamma", "exp", "Expm1", "Pow", "loggamma", "digamma", "log rising", "cot", "atan2"),
    *(f"{inverse}{name}{kind}" for inverse in ("", "a") for name in ("sin", "cos", "tan") for kind in ("", "h")),
}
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
        growth = _times(2, op("square", far))
        absolute = op("flush") if language == "numpy" else ZERO
    elif kind == "loggamma" and language == "numpy":  # near its zeros
        absolute = choose(op("integer", x), ZERO, number(3))
    elif kind in ("digamma", "polygamma"):
        absolute = number(2) if kind == "digamma" else ZERO
        growth = choose(op(">", x, ZERO), ZERO, INFINITY) if language == "numpy" else ZERO
    elif kind == "factorial":  # which rounds x + 1
        growth = choose(op("integer", x), ZERO, multiply(number(6), op("Abs", x)))
    elif kind.endswith(("BesselI", "BesselK")) and language == "numpy":
        order = value.args[0]
        # At a fractional order K loses three digits below 2.
        fixed = number(4 if order in (ZERO, ONE) else 40)
        if kind.endswith("K"):
            fixed = choose(op("And", op("<=", x, number(2)), op("Not", op("integer", order))), number(3000), fixed)
        growth, absolute = plus(fixed, _times(4, _size(order)), ZERO if "scaled" in kind else _size(x)), op("flush")
    elif language == "numpy":
        growth = number({"FaddeevaRe": 200, "FaddeevaIm": 4000, "HurwitzZeta": 12}.get(kind, 0))
    absolute = plus(absolute, ZERO if growth is ZERO else multiply(growth, size))
    return _IN_RANGE.get(kind) or _OTHERS.get(kind, 7), absolute, kind not in _IN_RANGE


def steepest(kind: str, x: Op, error: Op) -> Op | None:
    """A bound on the slope of a common function within the error of its argument. None for the others."""
    if kind == "exp":
        return op("exp", add(x, multiply(op("roundoff"), error)))
    if kind not in ("Phi", "log Phi"):
        return None
    least = subtract(_size(x) if kind == "Phi" else x, _times(2**-52, error))
    bell = op("exp", _times(-0.5, op("square", op("Max", least, ZERO))))
    return multiply(number(0.4) if kind == "Phi" else subtract(number(0.8), op("Min", least, ZERO)), bell)


def tail_error(value: Op, shares: Iterable[Op], language: str) -> Op | None:
    """Of a gamma or beta tail, or its log, given the relative errors of its arguments. None for other functions.

    The lesser tail changes, for a relative change in any argument, by about its size times the sum of its log,
    the distance from the mean and the root of the shape.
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
    if kind == "BetaI" and language == "numpy":  # which reads only the lesser of x and y
        *shares, of_x, of_y = shares
        shares = [*shares, choose(op("<=", x, y), of_x, of_y)]
    distance, share = _size(distance), plus(*shares)
    error = ZERO if share is ZERO else multiply(add(ONE, depth, distance, op("sqrt", shape)), share)
    error = add(error, _times(3, depth), _times(6, distance), number(15 if kind == "BetaI" else 30))
    if language == "c":  # its continued fraction cancels at a large beta shape, and 1 − tail at a tiny shape
        error = add(error, _times(4, add(a, b) if kind == "BetaI" else op("sqrt", shape)))
        error = multiply(error, add(ONE, op("share", ONE, shape)))
    elif language == "numpy" and kind == "BetaI":
        error = add(error, _times(4, op("Min", shape, number(100))))
    elif language == "numpy":
        # Far from the mean, SciPy subtracts a log of a gamma function.
        is_far = op(">", distance, _times(0.39, shape))
        near = _times(2, op("Min", shape, number(20)))
        is_cut = op(
            "And",
            op(">", shape, number(LARGEST_GAMMA_SHAPE)),
            op("<", x, subtract(shape, _times(4, op("sqrt", shape)))),
        )
        error = add(
            error, choose(is_far, _times(4, multiply(shape, _size(op("log", x)))), choose(is_cut, INFINITY, near))
        )
    return add(multiply(lesser, error), op("flush") if language == "numpy" else ZERO)


# The functions that sums of log-gammas are regrouped into. Each takes the size of its value and its arguments,
# and gives its own error and a bound on its slope in each argument.
Errors = tuple[Op, list[Op]]


def _size(x: Op) -> Op:
    return op("size", x)


def _times(factor: float, x: Op) -> Op:
    return number(number(factor).detail * x.detail) if x.kind == "number" else multiply(number(factor), x)


def _digamma_gap(x: Op, shape: Op) -> Op:
    """|log x − ψ(shape)|."""
    return add(_size(op("log", op("share", x, shape))), op("share", ONE, _size(shape)))


def _rising(size: Op, x: Op, step: Op) -> Errors:
    end = add(x, step)
    low, high, span = op("Min", x, end), op("Max", x, end), _size(step)
    growth = op("share", span, low)
    own = add(
        _times(3, size), _times(6, span), _times(3, op("Log1p", growth)), op("Min", _times(2**50, span), number(0.25))
    )
    slope = multiply(growth, add(ONE, op("share", ONE, high)))
    own = add(own, choose(op("<", step, ZERO), multiply(slope, low), ZERO))
    # Beyond the poles it is a plain difference, which is trusted only where it is infinite.
    return choose(op(">", low, ZERO), own, _times(2**80, size)), [
        choose(op(">", low, ZERO), each, ZERO) for each in (slope, _digamma_gap(ONE, end))
    ]


def _gamma_density(size: Op, shape: Op, x: Op) -> Errors:
    gap = _size(subtract(subtract(shape, ONE), x))
    own = add(_times(3, size), _times(4, gap), choose(op("==", shape, ONE), ZERO, number(8)))
    return own, [_digamma_gap(x, shape), choose(op("==", x, ZERO), ONE, op("share", gap, _size(x)))]


def _trials(size: Op, a: Op, b: Op, x: Op, y: Op, extra: Op) -> Errors:
    k, j, total = subtract(a, ONE), subtract(b, ONE), add(a, b)
    gap, fewer = _size(subtract(multiply(k, y), multiply(j, x))), op("Min", _size(k), _size(j))
    logs = op("log", add(total, number(6)))
    few = multiply(logs, add(_times(6, fewer), _times(3, extra)) if extra is ONE else _times(6, fewer))
    few = add(few, choose(op("==", fewer, ZERO), ZERO, number(12)))
    own = add(_times(2.5, size), choose(op("<", op("Min", a, b), number(2)), few, add(_times(6, gap), number(10))))
    reach = add(_times(2, gap), op("Min", fewer, ONE))
    shapes = [
        add(_digamma_gap(multiply(total, share), shape), op("share", ONE, total)) for share, shape in ((x, a), (y, b))
    ]
    return own, [*shapes, *(choose(op("==", share, ZERO), total, op("share", reach, share)) for share in (x, y))]


REGROUPED: dict[str, Callable[..., Errors]] = {
    "log rising": _rising,
    "log gamma density": _gamma_density,
    "log trials": _trials,
}
