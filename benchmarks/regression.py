"""Bayesian linear regression at 30 digits, against `mpmath.matrix`: posterior mean, covariance and evidence.

Run it as `python benchmarks/regression.py`. Times are CPU seconds, and include converting the data.
"""

import resource
import sys
from time import process_time

import mpmath
import numpy as np

import symbayes as sb

DIGITS, COLUMNS, SIGMA = 30, 20, 0.75
MODEL = """
matrix X[n, p]
vector m[p]
matrix V[p, p]
beta ~ MvNormal(m, cov=V)
y ~ MvNormal(X @ beta, cov=sigma^2 * I(n))
observe y
"""


def data(rows):
    rng = np.random.default_rng(rows)
    design = rng.normal(size=(rows, COLUMNS))
    response = design @ rng.normal(size=COLUMNS) + SIGMA * rng.normal(size=rows)
    return {"X": design, "y": response, "m": np.zeros(COLUMNS), "V": np.eye(COLUMNS) + 0.5, "sigma": SIGMA}


def with_mpmath(values):
    """The p×p route, which is the fastest that `mpmath.matrix` has."""
    X, y, m, V = (mpmath.matrix(values[name].tolist()) for name in "XymV")
    noise, prior = mpmath.mpf(SIGMA) ** 2, V**-1
    precision, pull = prior + X.T * X / noise, prior * m + X.T * y / noise
    covariance = precision**-1
    mean = covariance * pull
    misfit = (y.T * y / noise + m.T * prior * m - pull.T * mean)[0]
    volume = len(y) * mpmath.log(2 * mpmath.pi * noise) + mpmath.log(mpmath.det(V) * mpmath.det(precision))
    return list(mean), covariance.tolist(), -(volume + misfit) / 2


def timed(job):
    start = process_time()
    return job(), process_time() - start


def main():
    model = sb.Model(MODEL)
    answers, seconds = timed(lambda: [model.query(query) for query in ("E(beta)", "Var(beta)", "log_evidence()")])
    print(f"derivation, once for every n and p: {seconds:.2f} s")
    values = data(10_000)
    _, seconds = timed(lambda: sb.evaluate(answers, values, digits=DIGITS))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"n = 10,000, p = {COLUMNS}: {seconds:.2f} s, peak memory {peak:.0f} MB")
    values = data(1000)
    ours, seconds = timed(lambda: sb.evaluate(answers, values, digits=DIGITS))
    with mpmath.workdps(DIGITS + 5):
        theirs, peer = timed(lambda: with_mpmath(values))
        gap = max(abs(a / b - 1) for a, b in zip([*ours[0], ours[2]], [*theirs[0], theirs[2]], strict=True))
    print(f"n = 1,000: {seconds:.3f} s; mpmath.matrix {peer:.2f} s, {peer / seconds:.0f} times as long")
    print(f"largest relative difference: {mpmath.nstr(gap, 2)}")


if __name__ == "__main__":
    main()
