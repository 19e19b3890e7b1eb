"""Holds the grids' error estimates to generated posteriors with known answers: `python -m tests.known_posteriors 300`.

Each answer must lie within its `.error` of the truth, or be refused. One that is infinite must be refused.
"""

import math
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import sympy
from scipy import stats
from sympy import Rational, exp, oo

import symbayes as sb
from symbayes.special import Element, Plate
from symbayes.special.estimates import Block, Estimate, Integrand, Question

LOGISTIC_VARIANCE = math.pi**2 / 3


def number(random, low, high):
    return Rational(f"{random.uniform(low, high):.3f}")


def scale(random, low, high):
    return Rational(f"{10 ** random.uniform(low, high):.2e}")


def logistic(x, centre=0, width=1):
    odds = exp((centre - x) / width, evaluate=False)
    return [(odds, 1), (1 + odds, -2), (sympy.S(width), -1)]


def real(x):
    return [Block(symbol) for symbol in x]


def funnel(random, x):
    spread, centre = number(random, 0.5, 3), number(random, -3, 3)
    powers = [(exp(-(x[0] ** 2) / spread**2 / 2), 1)]
    powers += [power for other in x[1:] for power in logistic(other, centre, exp(x[0] / 2))]
    return real(x), powers, [
        ("Cov", (x[0], x[0]), spread**2),
        ("E", (x[1],), centre),
        ("Cov", (x[1], x[1]), LOGISTIC_VARIANCE * math.exp(spread**2 / 2)),
        ("cdf", (x[0], spread), stats.norm.cdf(1)),
        ("log_evidence", (), math.log(spread) + math.log(2 * math.pi) / 2),
    ]  # fmt: skip


def modes(random, x):
    x, count, reach = x[:3], random.integers(2, 5), 10 ** random.uniform(0, 2)
    weights = [scale(random, -3, 0) for _ in range(count)]
    centres = [[number(random, -reach, reach) for _ in x] for _ in weights]
    widths = [scale(random, -0.7, 0.2) for _ in weights]
    density = sum(
        weight / width ** len(x) * exp(-sum((a - b) ** 2 for a, b in zip(x, centre, strict=True)) / width**2 / 2)
        for weight, centre, width in zip(weights, centres, widths, strict=True)
    )
    shares, first, spreads = (np.array(v, float) for v in (weights, [c[0] for c in centres], widths))
    total = shares.sum()
    mean = shares @ first / total
    return real(x), [(density, 1)], [
        ("E", (x[0],), mean),
        ("Cov", (x[0], x[0]), shares @ ((first - mean) ** 2 + spreads**2) / total),
        ("cdf", (x[0], centres[0][0]), shares @ stats.norm.cdf(first[0], first, spreads) / total),
        ("log_evidence", (), math.log(total) + len(x) * math.log(2 * math.pi) / 2),
    ]  # fmt: skip


def heavy(random, x):
    df, slope, centre, width = scale(random, 0, 1.3), number(random, -2, 2), number(random, 1, 9), scale(random, -2, 2)
    square = ((x[0] - centre) / width) ** 2 + sum((other - slope * (x[0] - centre) / width) ** 2 for other in x[1:])
    nu, size = float(df), len(x)
    evidence = math.lgamma(nu / 2) - math.lgamma((nu + size) / 2) + size / 2 * math.log(nu * math.pi) + math.log(width)
    return real(x), [(1 + square / df, -(df + size) / 2)], [
        ("E", (x[0],), centre if df > 1 else math.inf),
        ("Cov", (x[0], x[0]), width**2 * df / (df - 2) if df > 2 else math.inf),
        ("quantile", (x[0], Rational(9, 10)), stats.t.ppf(0.9, nu, float(centre), float(width))),
        ("log_evidence", (), evidence),
    ]  # fmt: skip


def ridge(random, x):
    bend, slope, width = number(random, 0, 1) * int(random.integers(2)), number(random, 1, 5), scale(random, -4, 0)
    powers = logistic(x[0], 1) + logistic(x[1], bend * x[0] ** 2 + slope * x[0], width)
    powers += [power for other in x[2:] for power in logistic(other, x[0])]
    return real(x), powers, [
        ("E", (x[1],), bend * (1 + LOGISTIC_VARIANCE) + slope),
        ("Cov", (x[0], x[1]), (2 * bend + slope) * LOGISTIC_VARIANCE),
        ("sf", (x[0], 2), 1 / (1 + math.e)),
        ("sf", (x[0] * (2 - x[0]), Rational(3, 4)), math.tanh(0.25)),
        ("E", (x[0] ** 2,), 1 + LOGISTIC_VARIANCE),
    ]  # fmt: skip


def boundary(random, x):
    """A chain of gamma steps under a beta share; a shape of at most 1 has its mode at the bound."""
    a, b, shape, rate = scale(random, -0.6, 0.5), scale(random, -0.1, 1), scale(random, -0.6, 0.3), scale(random, -2, 2)
    blocks = [Block(x[0], lower=sympy.S.Zero, upper=sympy.S.One), Block(x[1], lower=sympy.S.Zero, upper=oo)]
    blocks += [Block(later, lower=earlier) for earlier, later in pairwise(x[1:])]
    powers = [(x[0], a - 1), (1 - x[0], b - 1), (x[1], shape - 1), (rate * (1 + x[0]), shape)]
    powers += [(exp(-rate * (1 + x[0]) * x[1]), 1), (exp(x[1] - x[-1]), 1)]
    evidence = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b) + math.lgamma(shape)
    return blocks, powers, [
        ("E", (x[0],), a / (a + b)),
        ("E", (x[1] * (1 + x[0]) + x[-1] - x[1],), shape / rate + len(x) - 2),
        ("quantile", (x[0], Rational(1, 2)), stats.beta.median(float(a), float(b))),
        ("log_evidence", (), evidence),
    ]  # fmt: skip


def kinked(random, x):
    """A Laplace law, tilted so that its mode may leave the kink; and a second one where there is room."""
    centre, slope, width = number(random, 1, 3), number(random, -1, 1), scale(random, -2, 2)
    tilt = number(random, -0.8, 0.8)
    powers = [(exp((tilt * (x[0] - centre) - abs(x[0] - centre)) / width), 1), *logistic(x[1], slope * x[0])]
    powers += [(exp(-abs(2 * other + 1)), 1) for other in x[2:3]]
    up, down = width / (1 - tilt), width / (1 + tilt)
    return real(x[:3]), powers, [
        ("E", (x[0],), centre + up - down),
        ("Cov", (x[1], x[1]), slope**2 * (up**2 + down**2) + LOGISTIC_VARIANCE),
        ("sf", (x[0], centre + up), up / (up + down) / math.e),
        ("quantile", (x[0], Rational(1, 20)), centre + down * math.log((up + down) / down / 20)),
        ("log_evidence", (), math.log(up + down)),
    ]  # fmt: skip


def creased(random, x):
    """A kink along no coordinate."""
    centre, slope = number(random, 1, 3), number(random, -1, 1)
    powers = [*logistic(x[0], centre), (exp(-abs(x[1] - slope * x[0])), 1)]
    return real(x[:2]), powers, [("E", (x[0],), centre), ("Cov", (x[1], x[1]), 2 + slope**2 * LOGISTIC_VARIANCE)]


def capped(random, x):
    """Gamma steps down from a ceiling, and a share of a range that is not the unit one."""
    top, shape, a, b = number(random, -3, 3), scale(random, 0, 1), scale(random, 0, 1), scale(random, 0, 1)
    blocks = [Block(x[0], upper=top), Block(x[1], lower=top - 5, upper=top - 2)]
    blocks += [Block(other, upper=x[0]) for other in x[2:]]
    powers = [(top - x[0], shape - 1), (exp(x[0] - top), 1), (x[1] - top + 5, a - 1), (top - 2 - x[1], b - 1)]
    powers += [(exp(other - x[0]), 1) for other in x[2:]]
    return blocks, powers, [
        ("E", (x[0] + x[1],), 2 * top - shape - 5 + 3 * a / (a + b)),
        ("cdf", (x[0], top - 1), stats.gamma.sf(1, float(shape))),
        ("quantile", (x[0], Rational(1, 10)), top - stats.gamma.isf(0.1, float(shape))),
        ("pdf", (x[1], top - 3), stats.beta.pdf(2 / 3, float(a), float(b)) / 3),
    ]  # fmt: skip


def effects(random, x):
    """Random effects with no data leave their parents' law as it was."""
    theta, j, shape = sympy.Symbol("theta", real=True), sympy.Symbol("j", integer=True), scale(random, 0.6, 1.3)
    blocks = [Block(x[0]), Block(x[1], lower=sympy.S.Zero), Block(theta, (sympy.S(5),))]
    plated = [(*power, (Plate(j, sympy.S.One, sympy.S(5)),)) for power in logistic(Element(theta, j), x[0] * j, x[1])]
    return blocks, [*logistic(x[0], 2), (x[1], shape - 1), (exp(-x[1]), 1), *plated], [
        ("E", (x[1],), shape),
        ("Cov", (Element(theta, 2),) * 2, LOGISTIC_VARIANCE * (4 + shape * (shape + 1))),
        ("log_evidence", (), math.lgamma(shape)),
    ]  # fmt: skip


def skewed(random, x):
    """Nearly normal, as a posterior from many data is, in up to eight dimensions."""
    x = sympy.symbols(f"x:{random.integers(4, 9)}", real=True)
    shapes = [scale(random, 1.5, 3) for _ in x]
    logs = [now - number(random, -1, 1) * before for now, before in zip(x[1:], x, strict=False)]
    powers = [(exp(shape * log - exp(log)), 1) for shape, log in zip(shapes, [x[0], *logs], strict=True)]
    return real(x), powers, [
        ("E", (exp(logs[-1]),), shapes[-1]),
        ("Cov", (x[0], x[0]), stats.loggamma.var(float(shapes[0]))),
        ("quantile", (x[0], Rational(1, 40)), stats.loggamma.ppf(1 / 40, float(shapes[0]))),
        ("log_evidence", (), math.fsum(map(math.lgamma, shapes))),
    ]  # fmt: skip


KINDS = (funnel, modes, heavy, ridge, boundary, skewed, effects, funnel, modes, heavy, ridge, capped, kinked, creased)


def outcomes(seed, seconds=3):
    """For each question: "right", "refused", or what is wrong."""
    random = np.random.default_rng(seed)
    x = sympy.symbols(f"x:{random.choice([2, 2, 2, 3, 3, 4])}", real=True)
    blocks, powers, checks = (kind := KINDS[seed % len(KINDS)])(random, x)
    integrand = Integrand(
        tuple(blocks), tuple((base, sympy.S(power), *(rest or [()])) for base, power, *rest in powers)
    )
    digits = 2 if kind is creased else int(random.choice([3, 6, 9] if len(blocks) < 3 else [3, 4, 6]))
    for question, quantities, truth in checks:
        asked = digits if question in ("E", "Cov", "log_evidence") else min(digits, 3 if len(blocks) < 4 else 2)
        answer = Estimate(Question(question, integrand, tuple(map(sympy.S, quantities))))
        try:
            value = sb.evaluate(answer, digits=asked, timeout=seconds)
        except sb.SymbayesError as refusal:
            yield "refused"
            if isinstance(refusal, sb.BudgetError):
                return
        else:
            # The truth is a float too.
            is_right = abs(float(value) - float(truth)) <= float(value.error) + 4e-15 * abs(float(value))
            yield "right" if is_right else f"{seed} {kind.__name__}: {answer} is {value} ± {value.error}, not {truth}"


def main():
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        print(seed, end="\r", file=sys.stderr)
        for outcome in outcomes(seed):
            is_wrong = outcome not in ("right", "refused")
            tally[KINDS[seed % len(KINDS)].__name__, "wrong" if is_wrong else outcome] += 1
            if is_wrong:
                print(outcome, flush=True)
    for (kind, outcome), count in sorted(tally.items()):
        print(f"{kind}: {count} {outcome}")
    sys.exit(any(outcome == "wrong" for _, outcome in tally))


if __name__ == "__main__":
    main()
