"""The findings in docs/audit.md: `python benchmarks/audit_findings.py [FOLDER FOR PLOTS]`.

It needs conjugate-models and JAX, which are no dependencies of this package.
"""

import sys
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
from conjugate.distributions import NormalInverseGamma
from conjugate.models import normal
from jax.scipy import special as jax_special
from jax.scipy import stats as jax_stats
from scipy import stats

import symbayes as sb
from symbayes.testing import Range, assert_accurate, audit

NORMAL_SAMPLE = """
v ~ InverseGamma(1, 1)
mu ~ Normal(m, var=v)
x[i] ~ Normal(mu, var=v) for i in 1..n
observe x
"""


def truncated_variance(a):
    return stats.truncnorm.var(a, np.inf)


def gamma_cdf(x, a):
    return stats.gamma.cdf(x, a)


def expected_variance(m, x):
    x = np.array(x)
    prior = NormalInverseGamma(mu=m, nu=1, alpha=1, beta=1)
    posterior = normal(x_total=x.sum(), x2_total=(x**2).sum(), n=len(x), prior=prior)
    return posterior.beta / (posterior.alpha - 1)


def log_ndtr_slope(x):
    return float(jax.grad(jax_special.log_ndtr)(x))


def t_slope_in_df(df, x):
    return float(jax.grad(jax_stats.t.logpdf, argnums=1)(x, df))


def subjects():
    """Each function with its oracle, a domain to search and one input to check."""
    variance = sb.Model("z ~ Normal(0, sd=1, lower=a)").query("Var(z)")
    yield truncated_variance, sb.Oracle(variance, ["a"]), {"a": (0, 1000)}, (1000.0,)
    cdf = sb.Model("y ~ Gamma(a, rate=1)").query("cdf(y, x)")
    yield gamma_cdf, sb.Oracle(cdf, ["x", "a"]), {"x": (1, 1e9), "a": (1, 1e9)}, (9.99e8, 1e9)
    mean = sb.Model(NORMAL_SAMPLE).query("E(v)")
    domain = {"m": 1e9, "x": Range(1e9 - 10, 1e9 + 10, length=5)}
    data = [1e9 + k for k in (-2, -1, 0, 1, 2)]
    yield expected_variance, sb.Oracle(mean, ["m", "x"]), domain, (1e9, data)
    slope = sb.Model("y ~ Normal(0, sd=1)").query("diff(logcdf(y, x), x)")
    yield log_ndtr_slope, sb.Oracle(slope, ["x"]), {"x": (-1e6, 30)}, (-993136.8690671695,)
    slope = sb.Model("y ~ StudentT(df)").query("diff(logpdf(y, x), df)")
    domain = {"df": (1, 1e6), "x": (-10, 10)}
    yield t_slope_in_df, sb.Oracle(slope, ["df", "x"]), domain, (999953.238801515, 0.0)


def main():
    jax.config.update("jax_enable_x64", True)
    print(", ".join(f"{name} {version(name)}" for name in ("scipy", "conjugate-models", "jax")))
    for function, oracle, domain, point in subjects():
        print(f"\n{function.__name__}")
        try:
            print(assert_accurate(function, oracle, [point], rtol=1e-6))
        except AssertionError as failure:
            print(failure)
        report = audit(function, oracle, domain)
        print(report)
        if sys.argv[1:]:
            report.plot(Path(sys.argv[1], f"{function.__name__}.png"))


if __name__ == "__main__":
    main()
