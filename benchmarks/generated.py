"""Generated NumPy code against `scipy.stats` on a million ordinary points: `python benchmarks/generated.py`."""

from time import process_time

import numpy as np
from scipy import stats

import symbayes as sb

POINTS, RNG = 10**6, np.random.default_rng(0)
ARRAYS = {
    "a": RNG.uniform(1, 30, POINTS),
    "b": RNG.uniform(1, 5, POINTS),
    "m": RNG.normal(0, 1, POINTS),
    "n": RNG.integers(5, 200, POINTS),
    "p": RNG.uniform(0.05, 0.95, POINTS),
}
SCALARS = {"a": 7.5, "b": 2.5, "m": 0.5, "n": 40, "p": 0.3}
# The law, its parameters, SciPy's law, and the name of SciPy's method.
CASES = [
    ("Normal(m, sd=b)", "mb", stats.norm, "logpdf"),
    ("Normal(m, sd=b)", "mb", stats.norm, "cdf"),
    ("StudentT(a)", "a", stats.t, "logpdf"),
    ("StudentT(a)", "a", stats.t, "cdf"),
    ("Gamma(a, rate=b)", "ab", lambda a, b: stats.gamma(a, scale=1 / b), "logpdf"),
    ("Gamma(a, rate=b)", "ab", lambda a, b: stats.gamma(a, scale=1 / b), "sf"),
    ("Beta(a, b)", "ab", stats.beta, "pdf"),
    ("Poisson(a)", "a", stats.poisson, "logpmf"),
    ("Binomial(n, p)", "np", stats.binom, "pmf"),
    ("Logistic(m, b)", "mb", stats.logistic, "logsf"),
    ("Weibull(b, a)", "ab", lambda a, b: stats.weibull_min(b, scale=a), "logpdf"),
    ("LogNormal(m, sd=b)", "mb", lambda m, b: stats.lognorm(b, scale=np.exp(m)), "pdf"),
]


def seconds(function, *arguments):
    """The best of three."""
    times = []
    for _ in range(3):
        start = process_time()
        function(*arguments)
        times.append(process_time() - start)
    return min(times)


def compared(function, law, method, parameters):
    """Our time, and SciPy's over ours, at draws from the law."""
    peer = law(*parameters)
    x, theirs = peer.rvs(POINTS, random_state=RNG).astype(float), getattr(peer, method)
    np.testing.assert_allclose(function(x, *parameters), theirs(x), rtol=1e-9, atol=1e-11)
    ours = seconds(function, x, *parameters)
    return ours, seconds(theirs, x) / ours


if __name__ == "__main__":
    ratios = []
    for text, names, law, method in CASES:
        answer = sb.Model(f"y ~ {text}").query(f"{method.replace('pmf', 'pdf')}(y, x)")
        exec(sb.code(answer, arguments=["x", *names]), module := {})
        row = [compared(module["answer"], law, method, [given[name] for name in names]) for given in (SCALARS, ARRAYS)]
        ratios.append([ratio for _, ratio in row])
        print(f"| `{text}` | `{method}` |", *(f"{1000 * ours:.0f} ms, {ratio:.2g}× |" for ours, ratio in row))
    print("| Geometric mean | |", *(f"{ratio:.2g}× |" for ratio in stats.gmean(ratios)))
