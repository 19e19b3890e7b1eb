"""From model text to posterior mean, variance and evidence, beside SymPy's `integrate` and `simplify`.

Each timing is the CPU time of a fresh process that has solved one unrelated problem, and then cleared SymPy's cache.
"""

import gc
import multiprocessing
import statistics
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

import sympy
from sympy import Symbol, beta, binomial, exp, factorial, gamma, oo, pi, sqrt

import symbayes as sb

PATIENCE = 30
t, m, x = sympy.symbols("t m x", real=True)
a, b, r, s, u, y, positive = sympy.symbols("a b r s u y t", positive=True)
k, n = (Symbol(name, integer=True, nonnegative=True) for name in "kn")


def normal(value: sympy.Expr, mean: sympy.Expr, var: sympy.Expr) -> sympy.Expr:
    return exp(-((value - mean) ** 2) / (2 * var)) / sqrt(2 * pi * var)


def gamma_density(value: sympy.Expr, shape: sympy.Expr, rate: sympy.Expr) -> sympy.Expr:
    return rate**shape * value ** (shape - 1) * exp(-rate * value) / gamma(shape)


# One datum each: `integrate` does nothing with a product over a symbolic n.
GAMMA = gamma_density(positive, a, b)
INVERSE_GAMMA = b ** (a + 2) * positive ** (-a - 3) * exp(-b / positive) / gamma(a + 2)
BETA = positive ** (a - 1) * (1 - positive) ** (b - 1) / beta(a, b)
LINE, HALF_LINE, UNIT = (t, -oo, oo), (positive, 0, oo), (positive, 0, 1)
MODELS = {
    "t ~ Normal(m, var=s^2); x ~ Normal(t, var=u^2); observe x": (normal(t, m, s**2) * normal(x, t, u**2), LINE),
    "t ~ Normal(m, var=s); x ~ Normal(a * t + b, var=u); observe x": (normal(t, m, s) * normal(x, a * t + b, u), LINE),
    "t ~ Gamma(a, rate=b); k ~ Poisson(u * t); observe k": (
        GAMMA * (u * positive) ** k * exp(-u * positive) / factorial(k),
        HALF_LINE,
    ),
    "t ~ Gamma(a, rate=b); y ~ Exponential(rate=t); observe y": (GAMMA * gamma_density(y, 1, positive), HALF_LINE),
    "t ~ Gamma(a, rate=b); y ~ Gamma(r, rate=t); observe y": (GAMMA * gamma_density(y, r, positive), HALF_LINE),
    "t ~ Gamma(a, rate=b); x ~ Normal(m, prec=t); observe x": (GAMMA * normal(x, m, 1 / positive), HALF_LINE),
    "t ~ InverseGamma(a + 2, b); x ~ Normal(m, var=t); observe x": (INVERSE_GAMMA * normal(x, m, positive), HALF_LINE),
    "t ~ InverseGamma(a + 2, b); y ~ Exponential(scale=t); observe y": (
        INVERSE_GAMMA * gamma_density(y, 1, 1 / positive),
        HALF_LINE,
    ),
    "t ~ Beta(a, b); k ~ Binomial(k + n, t); observe k": (
        BETA * binomial(k + n, k) * positive**k * (1 - positive) ** n,
        UNIT,
    ),
    "t ~ Beta(a, b); k ~ Geometric(t); observe k": (BETA * positive * (1 - positive) ** k, UNIT),
}


def with_symbayes(text: str, name: str = "t") -> None:
    model = sb.Model(text)
    for query in (f"E({name})", f"Var({name})", "evidence()"):
        model.query(query)


def with_sympy(joint: sympy.Expr, limits: tuple) -> None:
    evidence, first, second = (sympy.integrate(limits[0] ** order * joint, limits) for order in range(3))
    answers = [sympy.simplify(e) for e in (evidence, first / evidence, second / evidence - (first / evidence) ** 2)]
    if any(answer.has(sympy.Integral) for answer in answers):
        raise NotImplementedError


def warm_up() -> None:
    """Unrelated work, so that neither side is charged for loading modules, or for copying a forked process's pages."""
    with_symbayes("w ~ Pareto(shape=c, minimum=d); z ~ Uniform(0, w); observe z", "w")
    with_sympy(exp(-y) * y**r, (y, 0, oo))


def _timed(job: Callable[..., None], *arguments: object) -> float:
    warm_up()
    sympy.core.cache.clear_cache()
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start


def seconds(job: Callable[..., None], *arguments: object) -> float | None:
    """None where the job gives up or runs out of patience."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(_timed, (job, *arguments)).get(PATIENCE)
        except (multiprocessing.TimeoutError, NotImplementedError):
            return None


def ours(text: str, name: str = "t") -> float:
    return min(seconds(with_symbayes, text, name) or float("inf") for _ in range(3))


def chain(steps: int) -> str:
    lines = (f"s{j} ~ Normal(s{j - 1}, var=q); y{j} ~ Normal(s{j}, var=r); observe y{j}" for j in range(1, steps + 1))
    return "\n".join(["s0 ~ Normal(m, var=p)", *lines])


def main() -> None:
    warm_up()
    # Else each forked process would spend its time copying the pages that the garbage collector visits.
    gc.freeze()
    ratios = []
    for text, problem in MODELS.items() if "--no-peer" not in sys.argv else ():
        mine, theirs = ours(text.replace("k + n", "n")), seconds(with_sympy, *problem)
        ratios += [theirs / mine] if theirs else []
        print(f"{mine * 1e3:5.0f} ms  {f'{theirs / mine:5.0f}×' if theirs else 'no end'}  {text}")
    if ratios:
        print(f"geometric mean over {len(ratios)} models that SymPy finishes: {statistics.geometric_mean(ratios):.0f}×")
    cases = tomllib.loads((Path(__file__).parents[1] / "tests/cases/conjugate.toml").read_text(encoding="utf-8"))
    times = [ours(case["model"], next(iter(case["family"]))) for case in cases["case"]]
    median, slowest = statistics.median(times) * 1e3, max(times) * 1e3
    print(f"{len(times)} conjugate cases: median {median:.0f} ms, slowest {slowest:.0f} ms")
    print(f"a chain of 101 scalar statements: {ours(chain(50), 's50'):.1f} s")


if __name__ == "__main__":
    main()
