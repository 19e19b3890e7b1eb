"""Every family's functions at extreme arguments: the two engines must agree, and more digits must only refine.

Run: python benchmarks/sweep.py [POINTS] [SEED]
"""

import random
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

import mpmath
import sympy

from symbayes.errors import DomainError, PrecisionError
from symbayes.families import FAMILIES
from symbayes.families.parameters import Range
from symbayes.oracle import evaluate

AT_POINT = ("pdf", "logpdf", "cdf", "sf", "logcdf", "logsf")
AT_CHANCE = ("quantile", "isf")
METHODS = (*AT_POINT, *AT_CHANCE, "mean", "variance", "entropy")
SCALAR = sorted(
    name
    for name, family in FAMILIES.items()
    if family.univariate and family.declared and all(isinstance(each.domain, Range) for each in family.declared)
)


@cache
def answer(family: str, method: str) -> sympy.Basic:
    names = [next(iter(each.spellings)) for each in FAMILIES[family].declared]
    law = FAMILIES[family](**{name: sympy.Symbol(name, real=True) for name in names})
    return getattr(law, method)(*([sympy.Symbol("at", real=True)] if method in AT_POINT + AT_CHANCE else []))


def size(rng: random.Random) -> float:
    return 10 ** rng.choice([rng.uniform(-1, 2), rng.uniform(-3, 6), rng.uniform(-20, 13)])


def chance(rng: random.Random) -> float:
    return rng.choice([rng.random(), 10 ** -rng.uniform(0, 300), 1 - 10 ** -rng.uniform(0, 15), 0.5])


def draw(rng: random.Random, domain: Range) -> float:
    if domain.upper.is_finite:
        return chance(rng)
    number = size(rng) * (1 if domain.lower.is_finite else rng.choice([-1, 1]))
    return round(number) if domain.integer else number


def point(rng: random.Random, family: str, values: dict[str, float], timeout: float) -> float:
    """Anywhere, or some standard deviations from the mean."""
    at = rng.choice([size(rng), -size(rng), chance(rng)])
    if rng.random() < 0.6:
        try:
            mean, variance = (evaluate(answer(family, name), values, timeout=timeout) for name in ("mean", "variance"))
        except (DomainError, PrecisionError):
            return at
        near = float(mean + rng.gauss(0, 10) * mpmath.sqrt(variance))
        at = near if mpmath.isfinite(near) else at
    return round(at) if FAMILIES[family].kind == "Counts" else at


def outcome(expression: sympy.Basic, values: dict[str, float], **options: Any) -> Any:
    try:
        return evaluate(expression, values, **options)
    except (DomainError, PrecisionError) as error:
        return error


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


def sweep(points: int, seed: int = 0, timeout: float = 5, methods: Any = METHODS) -> Iterator[tuple[str, str]]:
    """A verdict and a description for each point."""
    rng = random.Random(seed)
    for _ in range(points):
        family, method = rng.choice(SCALAR), rng.choice(methods)
        values = {next(iter(each.spellings)): draw(rng, each.domain) for each in FAMILIES[family].declared}
        values["at"] = chance(rng) if method in AT_CHANCE else point(rng, family, values, timeout)
        results = [
            outcome(answer(family, method), values, digits=digits, engine=engine, timeout=timeout)
            for digits, engine in ((17, "auto"), (40, "auto"), (17, "mpmath"))
        ]
        yield verdict(*results), f"{family}.{method} {values}: {', '.join(f'{result!s:.50}' for result in results)}"


if __name__ == "__main__":
    tally: Counter[str] = Counter()
    for found, description in sweep(*(map(int, sys.argv[1:]) if sys.argv[1:] else [1000])):
        tally[found] += 1
        if found not in ("agreed", "undefined"):
            print(found, description, flush=True)
    print(dict(tally))
    sys.exit(tally["WRONG"] > 0)
