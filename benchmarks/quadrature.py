"""Posterior summaries at 30 digits, against `mpmath.quad` and `findroot` given split points and starts by hand.

Run: python benchmarks/quadrature.py
Times are CPU seconds, the least of nine runs. Each run of symbayes starts with no stored values.
With 2,000 data there is one run, which takes over a minute in mpmath; pass --quick to leave it out.
"""

import sys
from time import process_time

import mpmath as mp
import numpy as np

import symbayes as sb
from symbayes.oracle.numerical.cache import CACHE

DIGITS, LEVEL = 30, "0.95"
QUERIES = ["E(theta)", "Var(theta)", "median(theta)", f"hpd(theta, {LEVEL})"]
mp.mp.dps = DIGITS + 2
LOCATIONS = ["-0.4", "1.3", "2.1", "0.9", "7.8"]
POINTS = list(map(mp.mpf, LOCATIONS))
LOG_SUM = mp.log(mp.mpf("1.8") * mp.mpf("2.9") * mp.mpf("0.9") * mp.mpf("2.2") * mp.mpf("3.6"))
# Each has a model, its values, the kernel in mpmath, split points, and starts for the median and the HPD set.
PROBLEMS = {
    "Cauchy location": (
        "theta ~ Normal(0, sd=5)\nx[i] ~ Cauchy(theta, 1) for i in 1..n\nobserve x",
        {"x": LOCATIONS},
        lambda t: mp.exp(-t * t / 50) / mp.fprod(1 + (t - x) ** 2 for x in POINTS),
        [-mp.inf, -0.4, 1.2, 3, 7.8, mp.inf],
        (1.2, -0.2, 2.5),
    ),
    "gamma shape": (
        "theta ~ Exponential(rate=1)\nx[i] ~ Gamma(theta, rate=1) for i in 1..n\nobserve x",
        {"x": ["1.8", "2.9", "0.9", "2.2", "3.6"]},
        lambda t: mp.exp(t * (LOG_SUM - 1)) * mp.rgamma(t) ** 5,
        [0, 2.2, 30],
        (2.3, 1.2, 3.5),
    ),
    "Poisson log-normal": (
        "theta ~ Normal(1/2, sd=1)\nx ~ Poisson(4 * exp(theta))\nobserve x",
        {"x": 11},
        lambda t: mp.exp(11 * t - 4 * mp.exp(t) - (t - 0.5) ** 2 / 2),
        [-8, 1, 4],
        (0.9, 0.3, 1.5),
    ),
}


def by_hand(kernel, splits, starts, count):
    total = mp.quad(kernel, splits)
    mean = mp.quad(lambda t: t * kernel(t), splits) / total
    if count == 1:
        return [mean]

    def mass(lower, upper):
        return mp.quad(kernel, [lower, *(s for s in splits if lower < s < upper), upper]) / total

    def slopes(a, b):
        return [
            [mp.diff(kernel, a) / kernel(a), -mp.diff(kernel, b) / kernel(b)],
            [-kernel(a) / total, kernel(b) / total],
        ]

    variance = mp.quad(lambda t: (t - mean) ** 2 * kernel(t), splits) / total
    median = mp.findroot(lambda t: mass(splits[0], t) - 0.5, starts[0], solver="newton", df=lambda t: kernel(t) / total)
    ends = mp.findroot(lambda a, b: (mp.log(kernel(a) / kernel(b)), mass(a, b) - mp.mpf(LEVEL)), starts[1:], J=slopes)
    return [mean, variance, median, *ends]


def by_symbayes(answers):
    CACHE.clear()
    values = [sb.evaluate(answer, digits=DIGITS) for answer in answers]
    found = [*values[:3], *(end for pieces in values[3:] for end in pieces[0])]
    assert all(value.proved for value in found)
    return found


def timed(runs, compute, *arguments):
    times = []
    for _ in range(runs):
        start = process_time()
        result = compute(*arguments)
        times.append(process_time() - start)
    return min(times), result


def many_cauchy_data():
    data = np.random.default_rng(7).standard_cauchy(2000) + 1
    points, middle = list(map(mp.mpf, data)), float(np.median(data))
    top = mp.fprod(1 + (middle - x) ** 2 for x in points)  # mpmath's tolerance is absolute

    def kernel(t):
        return mp.exp(-t * t / 50) * top / mp.fprod(1 + (t - x) ** 2 for x in points)

    splits, starts = [middle - 0.5, middle, middle + 0.5], (middle, middle - 0.06, middle + 0.06)
    return PROBLEMS["Cauchy location"][0], {"x": data}, kernel, splits, starts


def against_mpmath(name, problem, runs):
    text, values, kernel, splits, starts = problem
    model = sb.Model(text).given(values)
    for label, count in (("mean", 1), ("summary", len(QUERIES))):
        ours, found = timed(runs, by_symbayes, [model.query(query) for query in QUERIES[:count]])
        theirs, expected = timed(runs, by_hand, kernel, splits, starts, count)
        assert all(abs(a / b - 1) < 1e-28 for a, b in zip(found, expected, strict=True)), (found, expected)
        print(f"{name:20} {label:8} {ours:9.3f} {theirs:9.3f} {theirs / ours:8.1f}×", flush=True)


def laplace_likelihood():
    """A normal prior gives a closed form with a term for each datum, and a Student prior an integral."""
    print(f"{'Laplace data, prior':20} {'n = 100':>9} {'1,000':>9} {'10,000':>9}")
    for prior in ("Normal(0, sd=5)", "StudentT(4, 0, 5)"):
        model = sb.Model(f"theta ~ {prior}\nx[i] ~ Laplace(theta, 1) for i in 1..n\nobserve x")
        means = [
            model.given(x=np.random.default_rng(7).laplace(1, size=n)).query("E(theta)") for n in (100, 1000, 10000)
        ]
        print(f"{prior:20}", *(f"{timed(1, by_symbayes, [mean])[0]:9.3f}" for mean in means), flush=True)


def main():
    print(f"{'posterior':20} {'queries':8} {'symbayes':>9} {'mpmath':>9} {'speed-up':>9}")
    for name, problem in PROBLEMS.items():
        against_mpmath(name, problem, 9)
    laplace_likelihood()
    if "--quick" not in sys.argv:
        against_mpmath("2,000 Cauchy data", many_cauchy_data(), 1)


if __name__ == "__main__":
    main()
