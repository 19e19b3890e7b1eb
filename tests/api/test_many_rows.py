"""Common models on a thousand rows of floats, against their conjugate updates in NumPy."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import symbayes as sb
from symbayes.cli import main

N = 1000
random = np.random.default_rng(0)
y, x, s = random.normal(1, 2, N), random.normal(size=N), random.uniform(0.5, 2, N)
t, k, m = random.gamma(3, 1, N), random.poisson(3 * s), random.integers(20, 30, N).astype(float)
g = random.integers(1, 4, N)


def weighted(design, prior, column):
    """The law of one coefficient, for y ~ N(design · b, s²) and b ~ N(0, prior)."""
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ (design / s[:, None] ** 2))
    return stats.norm((covariance @ design.T @ (y / s**2))[column], covariance[column, column] ** 0.5)


# Each is a model of q, its data, and q's posterior.
MODELS = {
    "weighted mean": (
        "q ~ Normal(0, sd=1); y[i] ~ Normal(q, sd=s[i])",
        {"y": y, "s": s},
        weighted(np.ones((N, 1)), np.eye(1), 0),
    ),
    "weighted line": (
        "a ~ Normal(0, sd=1); q ~ Normal(0, sd=1); y[i] ~ Normal(a + q * x[i], sd=s[i])",
        {"y": y, "s": s, "x": x},
        weighted(np.c_[np.ones(N), x], np.eye(2), 1),
    ),
    "groups": (
        "q ~ Normal(0, sd=1); a[j] ~ Normal(q, sd=1) for j in 1..3; y[i] ~ Normal(a[g[i]], sd=s[i])",
        {"y": y, "s": s, "g": g},
        weighted(np.eye(4)[g], 1 + np.diag([0, 1, 1, 1]), 0),
    ),
    "weighted variance": (
        "q ~ InverseGamma(2, scale=1); y[i] ~ Normal(0, var=q * s[i])",
        {"y": y, "s": s},
        stats.invgamma(2 + N / 2, scale=1 + np.sum(y**2 / s) / 2),
    ),
    "lognormal": (
        "q ~ Flat(); v ~ Density(1/v, lower=0); y[i] ~ LogNormal(q, var=v)",
        {"y": t},
        stats.t(N - 1, np.log(t).mean(), stats.sem(np.log(t))),
    ),
    "exposures": (
        "q ~ Gamma(2, rate=1); y[i] ~ Poisson(q * s[i])",
        {"y": k, "s": s},
        stats.gamma(2 + k.sum(), scale=1 / (1 + s.sum())),
    ),
    "binomial": (
        "q ~ Beta(1, 1); y[i] ~ Binomial(m[i], q)",
        {"y": k, "m": m},
        stats.beta(1 + k.sum(), 1 + np.sum(m - k)),
    ),
    "gamma": (
        "q ~ Gamma(1, rate=1); y[i] ~ Gamma(s[i], rate=q / m[i])",
        {"y": t, "s": s, "m": m},
        stats.gamma(1 + s.sum(), scale=1 / (1 + np.sum(t / m))),
    ),
    "pareto": (
        "q ~ Gamma(1, rate=1); y[i] ~ Pareto(shape=q, minimum=s[i])",
        {"y": s + t, "s": s},
        stats.gamma(1 + N, scale=1 / (1 + np.log((s + t) / s).sum())),
    ),
    "uniform": (
        "q ~ Pareto(shape=2, minimum=1); y[i] ~ Uniform(0, q * s[i])",
        {"y": t, "s": s},
        stats.pareto(2 + N, scale=np.max(t / s)),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_summary_and_the_command(name, tmp_path):
    text, data, law = MODELS[name]
    text += " for i in 1..n; observe y"
    row = sb.Model(text).given(data).summary("q", digits=12)["q"]
    assert not [cell.error for cell in row.values() if cell.error]
    found = [row[column].value for column in ("mean", "sd", "median")] + row["interval"].value
    assert list(map(float, found)) == pytest.approx([law.mean(), law.std(), law.median(), *law.interval(0.95)], 1e-9)

    (file := tmp_path / "data.json").write_text(json.dumps({name: column.tolist() for name, column in data.items()}))
    result = CliRunner().invoke(main, ["eval", "-", f"P(q < {law.ppf(0.3)})", "--data", str(file), "--json"], text)
    assert float(json.loads(result.stdout)[0]["value"]) == pytest.approx(0.3, 1e-8)
