"""The operations that other languages keep in helpers, in terms of those that every library has."""

from collections.abc import Callable
from functools import lru_cache, reduce
from math import log, pi

from sympy import Rational

from symbayes.render.code.operations import (
    MINUS_ONE,
    ONE,
    ZERO,
    Op,
    add,
    choose,
    divide,
    multiply,
    negative,
    number,
    op,
    subtract,
)

HALF, TWO, HALF_LOG_TWO_PI = number(0.5), number(2), number(log(2 * pi) / 2)
# From here on, this many terms of Stirling's series reach the precision of float64.
LARGE = number(8)
_STIRLING = [(43867, 244188), (-3617, 122400), (1, 156), (-691, 360360), (1, 1188), (-1, 1680), (1, 1260), (-1, 360)]


def _log(x: Op) -> Op:
    return op("log", x)


def _weighted_log(weight: Op, x: Op, rest: Op) -> Op:
    """weight × log x, where rest = 1 − x."""
    logged = choose(op("<", rest, HALF), op("Log1p", negative(rest)), _log(x))
    return choose(op("And", op("==", weight, ZERO), op("==", x, ZERO)), ZERO, multiply(weight, logged))


def _stirling(x: Op) -> Op:
    """log x! less Stirling's formula, for a large x."""
    t = divide(ONE, op("square", x))
    terms = (number(Rational(*pair)) for pair in (*_STIRLING, (1, 12)))
    return divide(reduce(lambda total, term: add(multiply(total, t), term), terms), x)


def _deviance(k: Op, mean: Op) -> Op:
    gap = subtract(k, mean)
    ratio = choose(op("<", k, multiply(HALF, mean)), _log(divide(k, mean)), op("Log1p", divide(gap, mean)))
    return subtract(multiply(k, ratio), gap)


def _log_rising(x: Op, step: Op) -> Op:
    end = add(x, step)
    main = subtract(multiply(subtract(x, HALF), op("Log1p", divide(step, x))), step)
    far = add(multiply(step, _log(end)), add(main, subtract(_stirling(end), _stirling(x))))
    return choose(op("<", op("Min", x, end), LARGE), subtract(op("loggamma", end), op("loggamma", x)), far)


def _log_gamma_density(shape: Op, x: Op) -> Op:
    """In Loader's saddle-point form."""
    k = subtract(shape, ONE)
    plain = subtract(_weighted_log(k, x, subtract(ONE, x)), add(x, op("loggamma", shape)))
    far = negative(add(_deviance(k, x), _stirling(k), multiply(HALF, _log(k)), HALF_LOG_TWO_PI))
    return choose(op("<", k, LARGE), plain, far)


def _log_trials(a: Op, b: Op, x: Op, y: Op, extra: Op) -> Op:
    k, j = subtract(a, ONE), subtract(b, ONE)
    n, is_first = add(k, j), op("<", a, b)
    low, high = choose(is_first, a, b), choose(is_first, b, a)
    front = subtract(_log_rising(high, add(low, extra, MINUS_ONE)), op("loggamma", low))
    plain = add(_weighted_log(k, x, y), _weighted_log(j, y, x), front)
    spread = add(multiply(HALF, _log(divide(n, multiply(k, j)))), multiply(extra, op("Log1p", n)))
    gaps = add(_stirling(k), _stirling(j), HALF_LOG_TWO_PI, _deviance(k, multiply(n, x)), _deviance(j, multiply(n, y)))
    return choose(op("<", low, add(LARGE, ONE)), plain, subtract(add(spread, _stirling(n)), gaps))


def _beta_tail(a: Op, b: Op, x: Op, y: Op) -> Op:
    """From the side of the bulk on which nothing cancels."""
    is_below = op("<=", multiply(x, add(b, ONE)), multiply(y, add(a, ONE)))
    return choose(is_below, op("betainc", a, b, x), subtract(ONE, op("betainc", b, a, y)))


def _log_tail(tail: Op, other: Op) -> Op:
    return choose(op(">", tail, HALF), op("Log1p", negative(other)), _log(tail))


def _log_phi(z: Op) -> Op:
    """Both libraries' own functions lose digits, in the value or in its gradient."""
    t = divide(MINUS_ONE, op("square", z))
    series = reduce(lambda total, k: multiply(number(k), t, add(ONE, total)), (9, 7, 5, 3, 1), ZERO)
    far = subtract(op("Log1p", series), add(multiply(HALF, op("square", z)), _log(negative(z)), HALF_LOG_TWO_PI))
    near = choose(op(">", z, ZERO), op("Log1p", negative(op("Phi", negative(z)))), _log(op("Phi", z)))
    return choose(op("<", z, number(-30)), far, near)


def _parity(x: Op) -> Op:
    whole = op("floor", x)
    return subtract(ONE, multiply(TWO, subtract(whole, multiply(TWO, op("floor", multiply(HALF, whole))))))


def _error(x: Op) -> Op:
    """Roughly, in roundoffs. An input has none."""
    return add(op("Abs", x), _excess(x)) if x.variables and x.args else ZERO


def _excess(x: Op) -> Op:
    """The part of its error that comes of cancellation."""
    kind, first = x.kind, x.args[0] if x.args else ZERO
    if kind in ("add", "if", "negative"):
        parts = list(map(_error if kind == "add" else _excess, x.args))
        return add(*parts) if kind == "add" else choose(first, *parts[1:]) if kind == "if" else parts[0]
    slopes = {"log": first, "Log1p": add(ONE, first), "PhiInverse": op("NormalDensity", x)}
    if kind in slopes:
        return ZERO if _error(first) is ZERO else divide(_error(first), op("Abs", slopes[kind]))
    if kind in ("exp", "Expm1"):
        return ZERO if _excess(first) is ZERO else multiply(op("exp", first), _excess(first))
    shares = (divide(_excess(part), op("Abs", part)) for part in x.args if _excess(part) is not ZERO)
    return ZERO if (total := add(*shares)) is ZERO else multiply(op("Abs", x), total)


def _better(first: Op, second: Op, *logs: Op) -> Op:
    """Of two forms of one value. Where their logarithms follow, they are judged by those."""
    one, other = (_excess(form) for form in logs or (first, second))
    if ZERO in (one, other):
        return first if one is ZERO else second
    return choose(op("Or", op("<", other, one), op("!=", one, one)), second, first)


@lru_cache(maxsize=1 << 12)
def _resolved(node: Op) -> Op:
    """With a choice in place of each pair of forms."""
    parts = tuple(map(_resolved, node.args))
    return (
        _better(*parts)
        if node.kind == "either"
        else parts[0]
        if node.kind == "pivot"
        else op(node.kind, *parts, detail=node.detail)
    )


_EXPANSIONS: dict[str, Callable[..., Op]] = {
    "log rising": _log_rising,
    "log gamma density": _log_gamma_density,
    "log trials": _log_trials,
    "BetaI": _beta_tail,
    "log BetaI": lambda a, b, x, y: _log_tail(_beta_tail(a, b, x, y), _beta_tail(b, a, y, x)),
    "log GammaP": lambda a, x: _log_tail(op("GammaP", a, x), op("GammaQ", a, x)),
    "log GammaQ": lambda a, x: _log_tail(op("GammaQ", a, x), op("GammaP", a, x)),
    "log Phi": _log_phi,
    "PhiInverse of log": lambda x: op("PhiInverse", op("exp", x)),
    "NormalDensity": lambda z: op("exp", negative(add(multiply(HALF, op("square", z)), HALF_LOG_TWO_PI))),
    "Phi": lambda z: multiply(HALF, op("erfc", multiply(z, number(-(0.5**0.5))))),
    "factorial": lambda x: op("gamma", add(x, ONE)),
    "sign of gamma": lambda x: choose(op("<", x, ZERO), _parity(x), ONE),
    "sign of power": lambda x, power: choose(op("<", x, ZERO), _parity(power), ONE),
    "sign": lambda x: choose(op("<", x, ZERO), MINUS_ONE, choose(op(">", x, ZERO), ONE, ZERO)),
    "integer": lambda x: op("==", op("floor", x), x),
    "close": lambda x, y: op("<=", op("Abs", subtract(x, y)), multiply(number(1e-12), op("Abs", y))),
    "Pi": lambda: number(pi),
    "Exp1": lambda: op("exp", ONE),
    "EulerGamma": lambda: negative(op("digamma", ONE)),
    "cot": lambda x: divide(ONE, op("tan", x)),
}


@lru_cache(maxsize=1 << 12)
def _expanded(node: Op) -> Op:
    parts = tuple(map(_expanded, node.args))
    return (
        _expanded(_EXPANSIONS[node.kind](*parts))
        if node.kind in _EXPANSIONS
        else op(node.kind, *parts, detail=node.detail)
    )


def expanded(node: Op) -> Op:
    return _expanded(_resolved(node))
