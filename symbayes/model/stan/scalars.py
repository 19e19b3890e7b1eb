"""Stan's constants, and its functions of numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from sympy import Expr, Rational, S, oo, pi

from symbayes.model.stan.terms import Op, power, weight

exp, log, sqrt, expit = (partial(Op, name) for name in ("exp", "log", "sqrt", "expit"))


def _log_choose(n: Expr, k: Expr) -> Expr:
    return Op("lgamma", n + 1) - Op("lgamma", k + 1) - Op("lgamma", n - k + 1)


def _times_log(x: Expr, y: Expr) -> Expr:
    return Op("if", Op("==", x, 0), 0, x * log(y))


CONSTANTS: dict[str, Expr] = {
    "pi": pi,
    "e": exp(1),
    "sqrt2": sqrt(2),
    "log2": log(2),
    "log10": log(10),
    "positive_infinity": oo,
    "negative_infinity": -oo,
    "machine_precision": Rational(1, 2**52),
}
_SAME = "exp log sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc Phi logit expm1 lgamma"
_RENAMED = {"inv_logit": "expit", "tgamma": "gamma", "inv_Phi": "probit", "std_normal_qf": "probit", "ceil": "ceiling"}
# By their names and numbers of arguments. Each is taken entry by entry.
SCALAR: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): partial(Op, name) for name in f"{_SAME} digamma trigamma floor abs".split()},
    **{(name, 1): partial(Op, ours) for name, ours in _RENAMED.items()},
    ("fabs", 1): partial(Op, "abs"),
    ("square", 1): lambda x: x**2,
    ("cbrt", 1): lambda x: Op("sign", x) * power(Op("abs", x), Rational(1, 3)),
    ("inv", 1): lambda x: 1 / x,
    ("inv_sqrt", 1): lambda x: 1 / sqrt(x),
    ("inv_square", 1): lambda x: x**-2,
    ("exp2", 1): lambda x: power(S(2), x),
    ("log2", 1): lambda x: log(x) / log(2),
    ("log10", 1): lambda x: log(x) / log(10),
    ("log1p", 1): lambda x: log(1 + x),
    ("log1m", 1): lambda x: log(1 - x),
    ("log1p_exp", 1): lambda x: log(1 + weight(x)),
    ("log1m_exp", 1): lambda x: log(1 - weight(x)),
    ("log_inv_logit", 1): lambda x: log(expit(x)),
    ("log1m_inv_logit", 1): lambda x: log(expit(-x)),
    ("inv_cloglog", 1): lambda x: 1 - exp(-exp(x)),
    ("Phi_approx", 1): lambda x: expit(Rational("0.07056") * x**3 + Rational("1.5976") * x),
    ("step", 1): lambda x: Op(">=", x, 0),
    ("round", 1): lambda x: Op("if", Op(">=", x, 0), Op("floor", x + S.Half), Op("ceiling", x - S.Half)),
    ("pow", 2): power,
    ("fmin", 2): partial(Op, "min"),
    ("fmax", 2): partial(Op, "max"),
    ("fdim", 2): lambda x, y: Op("max", x - y, 0),
    ("hypot", 2): lambda x, y: sqrt(x**2 + y**2),
    ("atan2", 2): partial(Op, "atan2"),
    ("beta", 2): partial(Op, "beta"),
    ("lbeta", 2): lambda a, b: Op("lgamma", a) + Op("lgamma", b) - Op("lgamma", a + b),
    ("lchoose", 2): _log_choose,
    ("lmultiply", 2): _times_log,
    ("multiply_log", 2): _times_log,
    ("log_sum_exp", 2): lambda x, y: log(weight(x) + weight(y)),
    ("log_diff_exp", 2): lambda x, y: log(weight(x) - weight(y)),
    ("log_inv_logit_diff", 2): lambda x, y: log(expit(x) - expit(y)),
    ("log_rising_factorial", 2): lambda x, n: Op("lgamma", x + n) - Op("lgamma", x),
    ("log_falling_factorial", 2): lambda x, n: Op("lgamma", x + 1) - Op("lgamma", x - n + 1),
    ("binary_log_loss", 2): lambda y, p: -log(Op("if", y, p, 1 - p)),
    ("gamma_p", 2): lambda a, x: Op("cdf", Op("Gamma", a, Op("=rate", 1)), x),
    ("gamma_q", 2): lambda a, x: Op("sf", Op("Gamma", a, Op("=rate", 1)), x),
    ("inc_beta", 3): lambda a, b, x: Op("cdf", Op("Beta", a, b), x),
    ("fma", 3): lambda x, y, z: x * y + z,
    ("log_mix", 3): lambda share, x, y: log(share * weight(x) + (1 - share) * weight(y)),
}
# These give an int of ints.
WHOLE: dict[tuple[str, int], Callable[..., Any]] = {
    ("abs", 1): partial(Op, "abs"),
    ("min", 2): partial(Op, "min"),
    ("max", 2): partial(Op, "max"),
    ("choose", 2): partial(Op, "binomial"),
}
