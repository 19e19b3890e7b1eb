"""Every way in, on a small and a large input, beside plain mpmath where it can do the same job.

Run: python benchmarks/interfaces.py
"""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
from scipy import special

import symbayes as sb
from symbayes.testing import assert_accurate, audit, make_table

NORMAL = "v ~ InverseGamma(a, b); mu ~ Normal(m, var=v / k); x[i] ~ Normal(mu, var=v) for i in 1..n; observe x"
PRIOR = {"a": 2, "b": 3, "m": 0, "k": 1}
QUERIES = ["E(v)", "Var(mu)", "SD(v)", "Cov(mu, v)", "P(mu > 0)", "pdf(v, 1)", "logsf(v, 1)", "quantile(mu, 0.9)"]
QUERIES += ["mode(v)", "entropy(v)", "interval(v, 0.9)", "hpd(v, 0.9)", "log_evidence()", "bayes_factor(v > 1)"]
QUERIES += ["bayes_action(abs(d - v), d)"]
GAMMA = ("y ~ Gamma(a, rate=1)", "sf(y, x)")


def seconds(job: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start


def report(name: str, ours: float, peer: float | None = None) -> None:
    print(f"{name:52} {ours * 1e3:9.1f} ms" + (f"  {peer / ours:5.1f}× mpmath" if peer else ""))


def sample(size: int) -> np.ndarray:
    return np.random.default_rng(size).normal(0, 1, size)


def ask(query: str, data: np.ndarray, digits: int = 30) -> None:
    sb.evaluate(sb.Model(NORMAL).given(PRIOR, x=data).query(query), digits=digits)


def sums_in_mpmath(data: list[float]) -> None:
    with mpmath.workdps(50):
        mpmath.fsum(data), mpmath.fsum(data, squared=True)


def tails_in_mpmath(shapes: np.ndarray, points: np.ndarray) -> None:
    with mpmath.workdps(20):
        for shape, point in zip(shapes.tolist(), points.tolist(), strict=True):
            float(mpmath.gammainc(shape, point, regularized=True))


def queries() -> None:
    ask("E(mu)", sample(3))
    for size in (100_000, 1_000_000):
        data = sample(size)
        report(
            f"posterior from {size:,} floats, 50 digits",
            seconds(ask, "E(v)", data, 50),
            seconds(sums_in_mpmath, data.tolist()),
        )
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    for query in QUERIES:
        for size in (10, 100_000):
            report(f"{query}, n = {size:,}", seconds(ask, query, sample(size)))


def derivations() -> None:
    for name, text in (
        ("normal mean", "t ~ Normal(m, sd=s); x ~ Normal(t, sd=u); observe x"),
        ("normal-inverse-gamma", NORMAL),
    ):
        report(f"derive, {name}", seconds(sb.Model(text).derive))
        steps = sb.Model(text).derive()
        report(f"latex, {name}", seconds(steps.latex))
        report(f"verify, {name}", seconds(steps.verify))


def tools(size: int) -> None:
    oracle = sb.Oracle(sb.Model(GAMMA[0]).query(GAMMA[1]), ["a", "x"])
    shapes, points = np.random.default_rng(size).uniform(0.5, 30, (2, size))
    peer, inputs = seconds(tails_in_mpmath, shapes, points), {"a": (0.5, 30), "x": (0.5, 30)}
    # One worker, so that CPU time is all in this process.
    with ThreadPoolExecutor(1) as worker:
        jobs = {
            "Oracle": lambda: oracle(shapes, points),
            "assert_accurate": lambda: assert_accurate(
                special.gammaincc, oracle, list(zip(shapes, points, strict=True)), ulps=1e4, executor=worker
            ),
            "audit": lambda: audit(special.gammaincc, oracle, inputs, samples=size, executor=worker),
            "make_table": lambda: make_table(*GAMMA, sample=size, domain=inputs, executor=worker),
        }
        for name, job in jobs.items():
            report(f"{name}, {size:,} gamma tails", seconds(job), peer)


if __name__ == "__main__":
    queries()
    derivations()
    for count in (200, 10_000):
        tools(count)
