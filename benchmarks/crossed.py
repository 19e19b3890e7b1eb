"""Crossed effects at 30 digits, against a dense solve in NumPy's floats: `python benchmarks/crossed.py`."""

from time import process_time

import numpy as np

import symbayes as sb

PRIORS = "a[k] ~ Normal(0, sd=1) for k in 1..I\nb[l] ~ Normal(0, sd=1) for l in 1..J\n"
TABLE = PRIORS + "y[k, l] ~ Normal(a[k] + b[l], sd=1) for k in 1..I, l in 1..J\nobserve y"
LABELS = PRIORS + "y[i] ~ Normal(a[g[i]] + b[h[i]], sd=1) for i in 1..n\nobserve y"
QUERIES = ("E(a[1])", "Var(a[1])", "Cov(a[1], b[2])", "P(a[1] > a[2])", "interval(b[1], 0.9)", "log_evidence()")
RNG = np.random.default_rng(0)


def with_numpy(first, second, y, rows, columns):
    design = np.hstack([np.eye(rows)[first], np.eye(columns)[second]])
    return np.linalg.solve(np.eye(rows + columns) + design.T @ design, design.T @ y)[0]


def report(name, text, values, expected):
    start, times, answers = process_time(), [], []
    model = sb.Model(text).given(**values)
    for query in QUERIES:
        answers.append(sb.evaluate(model.query(query), digits=30))
        times.append(process_time() - start - sum(times))
    gap = abs(float(answers[0]) / expected - 1)
    print(f"{name}: slowest query {max(times):.2f} s, all six {sum(times):.2f} s (the mean differs by {gap:.0e})")


def main():
    for rows, columns in ((60, 50), (200, 100), (2000, 10)):
        y = RNG.normal(size=(rows, columns))
        expected = with_numpy(*np.indices(y.shape).reshape(2, -1), y.ravel(), rows, columns)
        report(f"{rows} × {columns} table", TABLE, {"y": y}, expected)
    for rows, columns in ((60, 50), (500, 200)):
        g, h, y = RNG.integers(rows, size=5000), RNG.integers(columns, size=5000), RNG.normal(size=5000)
        values = {"I": rows, "J": columns, "g": g + 1, "h": h + 1, "y": y}
        report(f"5,000 rows, {rows} and {columns} levels", LABELS, values, with_numpy(g, h, y, rows, columns))


if __name__ == "__main__":
    main()
