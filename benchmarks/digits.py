"""Proved digits against the same formulas hand-written in mpmath, and against SymPy's `N`.

Run: python benchmarks/digits.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath as mp
import numpy as np
import sympy

from symbayes.oracle import Oracle, evaluate
from symbayes.special import BetaI, Element, GammaP, Mean, Phi, Requirement, Where, over

a, b, c, x = SYMBOLS = sympy.symbols("a b c x")
POINT = (2.7, 13.1, 0.37, 4.9)
NORMAL = sympy.exp(-((x - a) ** 2) / (2 * (b**2 + c**2))) / sympy.sqrt(2 * sympy.pi * (b**2 + c**2))
EVIDENCE = sympy.loggamma(a + x) - sympy.loggamma(a) + a * sympy.log(b) - (a + x) * sympy.log(b + c)
STUDENT = sympy.gamma((b + 1) / 2) / sympy.gamma(b / 2) / sympy.sqrt(b * sympy.pi) * (1 + x**2 / b) ** (-(b + 1) / 2)
# Each has the oracle's expression, SymPy's own where that differs, and the formula in mpmath.
FORMULAS: dict[str, tuple[Any, Any, Callable[..., Any]]] = {
    "posterior mean": (
        (c**2 * a + b**2 * x) / (c**2 + b**2),
        None,
        lambda a, b, c, x: (c**2 * a + b**2 * x) / (c**2 + b**2),
    ),
    "normal marginal": (
        NORMAL,
        None,
        lambda a, b, c, x: mp.exp(-((x - a) ** 2) / (2 * (b**2 + c**2))) / mp.sqrt(2 * mp.pi * (b**2 + c**2)),
    ),
    "log evidence": (
        EVIDENCE,
        None,
        lambda a, b, c, x: mp.loggamma(a + x) - mp.loggamma(a) + a * mp.log(b) - (a + x) * mp.log(b + c),
    ),
    "t density": (
        STUDENT,
        None,
        lambda a, b, c, x: (
            mp.gamma((b + 1) / 2) / mp.gamma(b / 2) / mp.sqrt(b * mp.pi) * (1 + x**2 / b) ** (-(b + 1) / 2)
        ),
    ),
    "beta density": (
        c ** (a - 1) * (1 - c) ** (b - 1) / sympy.beta(a, b),
        None,
        lambda a, b, c, x: c ** (a - 1) * (1 - c) ** (b - 1) / mp.beta(a, b),
    ),
    "normal cdf": (Phi((x - a) / b), sympy.erfc((a - x) / b / sympy.sqrt(2)) / 2, lambda a, b, c, x: mp.ncdf(x, a, b)),
    "gamma cdf": (
        GammaP(a, x),
        sympy.lowergamma(a, x) / sympy.gamma(a),
        lambda a, b, c, x: mp.gammainc(a, 0, x, regularized=True),
    ),
    "beta cdf": (
        BetaI(a, b, c, 1 - c),
        sympy.betainc_regularized(a, b, 0, c),
        lambda a, b, c, x: mp.betainc(a, b, 0, c, regularized=True),
    ),
}


def seconds(job: Callable[[], Any], budget: float = 0.1) -> float:
    job()
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < budget:
        for _ in range(1 + calls // 4):
            job()
            calls += 1
    return spent / calls


def by_hand(formula: Callable[..., Any]) -> Any:
    return formula(*map(mp.mpf, POINT))


def compare(digits: int) -> None:
    ratios = []
    for name, (expression, in_sympy, formula) in FORMULAS.items():
        ours = partial(Oracle(expression, SYMBOLS).evaluate, *POINT, digits=digits)
        values = dict(zip(SYMBOLS, map(sympy.Rational, POINT), strict=True))
        with mp.workdps(digits):
            assert mp.almosteq(ours(), by_hand(formula), 10 ** mp.mpf(3 - digits))
            own, plain = seconds(ours), seconds(partial(by_hand, formula))
        symbolic = seconds(partial(sympy.N, in_sympy or expression, digits, subs=values))
        ratios.append((plain / own, symbolic / own))
        print(f"{digits:5} digits  {name:16} {own * 1e6:9.1f} µs {plain / own:6.1f}× mpmath {symbolic / own:7.1f}× N")
    plain, symbolic = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{digits:5} digits  {'geometric mean':29} {plain:6.1f}× mpmath {symbolic:7.1f}× N\n")


def compare_sums(size: int) -> None:
    data = np.random.default_rng(0).lognormal(size=size).tolist()
    i = sympy.Symbol("i")
    plate, datum = (i, 1, size), Element(x, i)
    squares = Where(over(sympy.Sum, (datum - Mean(datum, plate)) ** 2, plate), Requirement(datum, ">", plates=[plate]))
    start = time.process_time()
    ours = evaluate(squares, {x: data}, digits=50)
    middle = time.process_time()
    with mp.workdps(50):
        mean = mp.fsum(data) / size
        assert mp.almosteq(ours, mp.fsum((datum - mean for datum in data), squared=True), 1e-45)
    own, plain = middle - start, time.process_time() - middle
    print(f"sum of squares of {size:9,} floats {own:6.2f} s {plain / own:6.1f}× mpmath")


if __name__ == "__main__":
    for count in (17, 50, 1000):
        compare(count)
    for count in (100_000, 1_000_000):
        compare_sums(count)
