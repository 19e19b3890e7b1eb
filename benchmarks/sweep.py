"""Every family and special function at extreme arguments: the engines must agree, and more digits must only refine.

Run: python benchmarks/sweep.py [POINTS] [FIRST]

Each point is seeded by its number, so a run can be split or resumed, and `sweep.py 1 N` repeats point N.
"""

import random
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from time import process_time
from typing import Any

import mpmath
import sympy

from symbayes import special
from symbayes.errors import DomainError, PrecisionError
from symbayes.families import FAMILIES
from symbayes.families.parameters import Range
from symbayes.oracle import evaluate

AT_POINT = ("pdf", "logpdf", "cdf", "sf", "logcdf", "logsf")
AT_CHANCE = ("quantile", "isf")
SCALAR = sorted(
    name
    for name, family in FAMILIES.items()
    if family.univariate and family.declared and all(isinstance(each.domain, Range) for each in family.declared)
)
# A letter for each argument: positive, negative, real, a chance, or the sum of the first and a positive number.
FUNCTIONS = {
    **dict.fromkeys(("Phi", "NormalDensity", "Expm1"), "r"),
    **dict.fromkeys(("GammaP", "GammaQ", "BesselI"), "pp"),
    **dict.fromkeys(("UpperGamma", "BesselK", "FaddeevaRe", "FaddeevaIm", "ScaledE1Re", "ScaledE1Im"), "rp"),
    "PhiInverse": "c",
    "Log1p": "p",
    "BetaExceeds": "pppp",
    "Hyp1F1": "psr",
    "Hyp2F1": "prsc",
    "AppellF1": "prrscc",
    "TricomiU": "prp",
    "ParabolicD": "nr",
    "HurwitzZeta": "pp",
}
# How often a point is drawn, where either engine needs a search, or may need a quadrature, or always does.
SEARCH, AT_TIMES_QUADRATURE, QUADRATURE = 1 / 4, 1 / 20, 1 / 100
HYPERGEOMETRIC = {"Hyp1F1", "Hyp2F1", "TricomiU", "ParabolicD", "UpperGamma", "BesselK", "BesselI"}
PATIENCE = 2.0


class OutOfTime(BaseException):
    """Unlike `timeout`, this counts processor time, so that a busy machine changes no verdict."""


@cache
def answer(subject: str, method: str) -> sympy.Basic:
    if subject in FUNCTIONS:
        return getattr(special, subject)(*sympy.symbols(f"x:{len(FUNCTIONS[subject])}", real=True))
    names = [next(iter(each.spellings)) for each in FAMILIES[subject].declared]
    law = FAMILIES[subject](**{name: sympy.Symbol(name, real=True) for name in names})
    return getattr(law, method)(*([sympy.Symbol("at", real=True)] if method in AT_POINT + AT_CHANCE else []))


def weight(subject: str, method: str) -> float:
    kinds = {type(node).__name__ for node in special.nodes(answer(subject, method))}
    always = kinds & {"Integral", "AppellF1"} or (method == "entropy" and "Sum" in kinds)
    share = QUADRATURE if always else AT_TIMES_QUADRATURE if kinds & HYPERGEOMETRIC else 1
    return share * (SEARCH if kinds & {"Quantile", "IntegerQuantile"} else 1)


@cache
def subjects() -> tuple[list[tuple[str, str]], list[float]]:
    pairs = [(name, method) for name in SCALAR for method in (*AT_POINT, *AT_CHANCE, "mean", "variance", "entropy")]
    pairs += [(name, "value") for name in FUNCTIONS for _ in range(3)]
    return pairs, list(accumulate(weight(*pair) for pair in pairs))


def size(rng: random.Random) -> float:
    return 10 ** rng.choice([rng.uniform(-1, 2), rng.uniform(-3, 6), rng.uniform(-20, 13)])


def chance(rng: random.Random) -> float:
    return rng.choice([rng.random(), 10 ** -rng.uniform(0, 300), 1 - 10 ** -rng.uniform(0, 15), 0.5])


def draw(rng: random.Random, domain: Range) -> float:
    if domain.upper.is_finite:
        return chance(rng)
    number = size(rng) * (1 if domain.lower.is_finite else rng.choice([-1, 1]))
    return round(number) if domain.integer else number


def point(rng: random.Random, family: str, values: dict[str, Any]) -> float:
    """Anywhere, or some standard deviations from the mean."""
    at = rng.choice([size(rng), -size(rng), chance(rng)])
    if family == "VonMises":
        at = rng.uniform(-3.2, 3.2)
    elif rng.random() < 0.6:
        mean, variance = (outcome(answer(family, name), values, digits=17) for name in ("mean", "variance"))
        if not (isinstance(mean, Exception) or isinstance(variance, Exception)):
            near = float(mean + rng.gauss(0, 10) * mpmath.sqrt(variance))
            at = near if mpmath.isfinite(near) else at
    return round(at) if FAMILIES[family].kind == "Counts" else at


def arguments(rng: random.Random, subject: str, method: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if subject in FUNCTIONS:
        for place, letter in enumerate(FUNCTIONS[subject]):
            number = chance(rng) if letter == "c" else size(rng) * {"n": -1, "r": rng.choice([-1, 1])}.get(letter, 1)
            values[f"x{place}"] = number + values["x0"] * 1.001 if letter == "s" else number
        return values
    values = {next(iter(each.spellings)): draw(rng, each.domain) for each in FAMILIES[subject].declared}
    # Parameters that bound one another are put in order.
    for names in (("lower", "upper"), ("successes", "population"), ("draws", "population")):
        if set(names) <= values.keys():
            values.update(zip(names, sorted(map(values.get, names)), strict=True))
    if method in AT_POINT + AT_CHANCE:
        values["at"] = chance(rng) if method in AT_CHANCE else point(rng, subject, values)
    return values


def _expire(*_: Any) -> None:
    raise OutOfTime


def outcome(expression: sympy.Basic, values: dict[str, Any], **options: Any) -> Any:
    before = signal.signal(signal.SIGPROF, _expire)
    try:
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        try:
            return evaluate(expression, values, timeout=None, **options)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except (DomainError, PrecisionError) as error:
        return error
    except OutOfTime:
        return PrecisionError("out of time")
    finally:
        signal.signal(signal.SIGPROF, before)


def verdict(coarse: Any, fine: Any, other: Any) -> str:
    results = [result for result in (coarse, fine, other) if not isinstance(result, PrecisionError)]
    undefined = [isinstance(result, DomainError) for result in results]
    if any(undefined):
        return "undefined" if all(undefined) else "WRONG"
    with mpmath.workdps(100):
        for result in results[1:]:
            if result != results[0] and not abs(mpmath.fsub(result, results[0])) <= result.error + results[0].error:
                return "WRONG"
    if isinstance(coarse, PrecisionError) or isinstance(fine, PrecisionError):
        return "refused"
    return "refused by mpmath" if isinstance(other, PrecisionError) else "agreed"


def judge(number: int) -> tuple[str, str]:
    """The verdict on one point, and its description."""
    rng, (pairs, weights) = random.Random(number), subjects()
    [(subject, method)] = rng.choices(pairs, cum_weights=weights)
    values = arguments(rng, subject, method)
    results = [
        outcome(answer(subject, method), values, digits=digits, engine=engine)
        for digits, engine in ((17, "auto"), (40, "auto"), (17, "mpmath"))
    ]
    found = verdict(*results)
    shown = "" if found == "agreed" else ", ".join(f"{result!s:.50}" for result in results)
    return found, f"#{number} {subject}.{method} {values}: {shown}"


def sweep(points: int = 1000, first: int = 0) -> Iterator[tuple[str, str]]:
    return map(judge, range(first, first + points))


if __name__ == "__main__":
    tally: Counter[str] = Counter()
    for found, description in sweep(*map(int, sys.argv[1:])):
        tally[found] += 1
        if found not in ("agreed", "undefined"):
            print(found, description, flush=True)
    print(dict(tally), f"in {process_time():.0f} s")
    sys.exit(tally["WRONG"] > 0)
