"""Gaussian chains at 30 digits, against Kalman's filter in `mpmath.matrix`: `python benchmarks/chains.py`."""

from time import process_time

import mpmath
import numpy as np

import symbayes as sb

DIGITS, LENGTHS = 30, (1000, 10_000)
SCALARS = """
z[1] ~ Normal(0, sd=10)
z[t] ~ Normal(0.9 * z[t - 1], sd=0.5) for t in 2..T
y[t] ~ Normal(z[t], sd=1) for t in 1..T
observe y
"""
VECTORS = """
matrix A[p, p]; matrix H[q, p]
z[1] ~ MvNormal(zeros(p), cov=I(p))
z[t] ~ MvNormal(A @ z[t - 1], cov=I(p)) for t in 2..T
y[t] ~ MvNormal(H @ z[t], cov=I(q)) for t in 1..T
observe y
"""
RNG = np.random.default_rng(0)
A, H = np.linalg.qr(RNG.normal(size=(4, 4)))[0], RNG.normal(size=(2, 4))


def with_mpmath(seen):
    move, sensor, mean, spread = mpmath.matrix(A.tolist()), mpmath.matrix(H.tolist()), mpmath.zeros(4, 1), mpmath.eye(4)
    for time, value in enumerate(seen.tolist()):
        if time:
            mean, spread = move * mean, move * spread * move.T + mpmath.eye(4)
        reach = spread * sensor.T
        gain = reach * (sensor * reach + mpmath.eye(2)) ** -1
        mean, spread = mean + gain * (mpmath.matrix(value) - sensor * mean), spread - gain * reach.T
        spread = (spread + spread.T) / 2
    return list(mean)


def timed(job, *arguments, **options):
    start = process_time()
    return job(*arguments, **options), process_time() - start


def main():
    smoothed, filtered = sb.Model(SCALARS).query("E(z)"), sb.Model(VECTORS).query("E(z[T])")
    for length in LENGTHS:
        _, scalars = timed(sb.evaluate, smoothed, {"y": RNG.normal(size=length)}, digits=DIGITS)
        seen = RNG.normal(size=(length, 2))
        ours, vectors = timed(sb.evaluate, filtered, {"A": A, "H": H, "y": seen}, digits=DIGITS)
        with mpmath.workdps(DIGITS + 5):
            theirs, peer = timed(with_mpmath, seen)
            gap = max(abs(a / b - 1) for a, b in zip(ours, theirs, strict=True))
        print(
            f"T = {length}: every scalar state {scalars:.2f} s; the last of vectors {vectors:.2f} s, "
            f"{peer / vectors:.1f}× mpmath (they differ by {mpmath.nstr(gap, 2)})"
        )


if __name__ == "__main__":
    main()
