"""Times every mean and sd of posteriors that are left to a grid: `python benchmarks/cubature.py [NAME...]`.

Each time is processor time from the model's text to the last digit. The smaller logistic regressions are
checked against a product Gauss–Hermite rule in NumPy.
"""

import sys
from time import process_time

import numpy as np
from scipy.special import expit

import symbayes as sb

LOGISTIC = """
matrix X[n, p]
beta ~ MvNormal(zeros(p), cov=25 * I(p))
y[i] ~ Bernoulli(expit(X[i] @ beta)) for i in 1..n
observe y
"""
INTERCEPTS = """
mu ~ Normal(0, sd=10); slope ~ Normal(0, sd=10)
tau ~ Normal(0, sd=1, lower=0); sigma ~ Normal(0, sd=1, lower=0)
alpha[j] ~ Normal(mu, sd=tau) for j in 1..J
y[i] ~ Normal(alpha[g[i]] + slope * x[i], sd=sigma) for i in 1..n
observe y
"""
BIOASSAY = """
alpha ~ Flat(); beta ~ Flat()
y[i] ~ Binomial(5, expit(alpha + beta * x[i])) for i in 1..4
observe y
"""
RATES = """
mu ~ Normal(0, sd=10); tau ~ Normal(0, sd=2, lower=0)
b[j] ~ Normal(mu, sd=tau) for j in 1..J
r[j] ~ Binomial(m[j], expit(b[j])) for j in 1..J
observe r
"""


def logistic(size, random):
    design = np.column_stack(
        [np.ones(3000), random.normal(size=(3000, size - 1)) + 0.5 * random.normal(size=(3000, 1))]
    )
    outcomes = random.binomial(1, expit(design @ np.resize([0.4, -0.7, 0.5], size)))
    return LOGISTIC, {"X": design, "y": outcomes}, ["beta"], 6


def intercepts(random):
    group, x = np.concatenate([np.arange(386), random.integers(386, size=11614)]), random.binomial(1, 0.3, 12000)
    y = random.normal(1, 0.5, 386)[group] - 0.6 * x + random.normal(0, 0.9, 12000)
    return INTERCEPTS, {"g": group + 1, "x": x, "y": y, "J": 386}, ["mu", "slope", "tau", "sigma", "alpha[1]"], 6


def rates(random):
    trials = random.integers(40, 400, 12)
    values = {"m": trials, "r": random.binomial(trials, expit(random.normal(-2.5, 0.4, 12)))}
    return RATES, values, ["mu", "tau", *(f"b[{j}]" for j in range(1, 13))], 6


def product_rule(design, outcomes, size):
    beta, prior = np.zeros(design.shape[1]), np.eye(design.shape[1]) / 25
    for _ in range(8):
        chances = expit(design @ beta)
        curvature = (design.T * chances * (1 - chances)) @ design + prior
        beta += np.linalg.solve(curvature, design.T @ (outcomes - chances) - prior @ beta)
    points, weights = np.polynomial.hermite_e.hermegauss(size)
    places = np.indices((size,) * len(beta)).reshape(len(beta), -1)
    nodes = beta[:, None] + np.linalg.cholesky(np.linalg.inv(curvature)) @ points[places]
    parts = (design @ part for part in np.array_split(nodes, 1 + places.shape[1] // 32, axis=1))
    logs = np.concatenate([outcomes @ eta - np.log1p(np.exp(eta)).sum(axis=0) for eta in parts])
    logs += (np.log(weights) + points**2 / 2)[places].sum(axis=0) - (nodes**2).sum(axis=0) / 50
    shares = np.exp(logs - logs.max())
    mean = nodes @ shares / shares.sum()
    return np.array([mean, np.sqrt((nodes - mean[:, None]) ** 2 @ shares / shares.sum())])


def main():
    random = np.random.default_rng(1)
    cases = {
        **{f"logistic-{size}": logistic(size, random) for size in (2, 4, 7)},
        "intercepts": intercepts(random),
        "bioassay": (BIOASSAY, {"x": ["-0.86", "-0.3", "-0.05", "0.73"], "y": [0, 1, 3, 5]}, ["alpha", "beta"], None),
        "rates": rates(random),
    }
    sb.evaluate(
        sb.Model(BIOASSAY).given(x=[1, 2, 3, 4], y=[1, 2, 2, 4]).query("E(beta)"), digits=2
    )  # loads the modules
    for name in sys.argv[1:] or cases:
        text, values, quantities, digits = cases[name]
        start, model = process_time(), sb.Model(text).given(values)
        queries = [f"{kind}({quantity})" for quantity in quantities for kind in ("E", "SD")]
        answers = [sb.evaluate(model.query(query), digits=digits, timeout=None) for query in queries]
        line = f"{name}: {process_time() - start:.2f} s, {queries[0]} = {answers[0]}"
        if name in ("logistic-2", "logistic-4"):
            assert np.allclose(product_rule(values["X"], values["y"], 8), np.array(answers, float), rtol=1e-6, atol=0)
        print(line, flush=True)


if __name__ == "__main__":
    main()
