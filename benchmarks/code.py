"""Generated NumPy code against the matching method of `scipy.stats`, on a million ordinary points.

Every argument is an array. Run it with `python -m benchmarks.code`.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import symbayes as sb

POINTS = 10**6
random = np.random.default_rng(0)
a, b, m = random.uniform(1, 30, POINTS), random.uniform(1, 5, POINTS), random.normal(0, 1, POINTS)
n, p = np.floor(random.uniform(5, 200, POINTS)), random.uniform(0.05, 0.95, POINTS)
# Our law and query, then SciPy's law and method.
CASES = [
    ("Normal(m, sd=b)", "logpdf", stats.norm(m, b), "logpdf"),
    ("Normal(m, sd=b)", "cdf", stats.norm(m, b), "cdf"),
    ("StudentT(a)", "logpdf", stats.t(a), "logpdf"),
    ("StudentT(a)", "cdf", stats.t(a), "cdf"),
    ("Gamma(a, rate=b)", "logpdf", stats.gamma(a, scale=1 / b), "logpdf"),
    ("Gamma(a, rate=b)", "sf", stats.gamma(a, scale=1 / b), "sf"),
    ("Beta(a, b)", "pdf", stats.beta(a, b), "pdf"),
    ("Poisson(a)", "logpdf", stats.poisson(a), "logpmf"),
    ("Binomial(n, p)", "pdf", stats.binom(n.astype(int), p), "pmf"),
    ("Logistic(m, b)", "logsf", stats.logistic(m, b), "logsf"),
    ("Weibull(b, a)", "logpdf", stats.weibull_min(b, scale=a), "logpdf"),
    ("LogNormal(m, sd=b)", "pdf", stats.lognorm(b, scale=np.exp(m)), "pdf"),
]


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    ratios = []
    for law, query, peer, method in CASES:
        names = [name for name in "abmnp" if name in law.partition("(")[2].replace("rate=", "")]
        namespace: dict[str, Any] = {}
        exec(sb.code(sb.Model(f"y ~ {law}").query(f"{query}(y, x)"), arguments=["x", *names]), namespace)
        x = peer.rvs(random_state=random).astype(float)
        arguments = x, *(globals()[name] for name in names)
        np.testing.assert_allclose(namespace["answer"](*arguments), getattr(peer, method)(x), rtol=1e-9, atol=1e-11)
        ours, theirs = seconds(namespace["answer"], *arguments), seconds(getattr(peer, method), x)
        ratios.append(theirs / ours)
        print(f"| `{law}` | `{query}` | {1000 * ours:.0f} | {1000 * theirs:.0f} | {ratios[-1]:.2f} |", flush=True)
    print(f"geometric mean: {stats.gmean(ratios):.2f} times as fast")


if __name__ == "__main__":
    main()
