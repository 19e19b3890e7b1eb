"""Generated sweeps on 100,000 data, against scikit-learn, BayesPy and JAGS: `python benchmarks/sweeps.py`.

The peers are not dependencies: `pip install scikit-learn bayespy`, and Debian's `jags`.
"""

import os
import subprocess
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from bayespy import nodes
from bayespy.inference import VB
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

import symbayes as sb

N, RNG = 100_000, np.random.default_rng(0)
LABELS = "z[i] ~ Categorical(w) for i in 1..n\n"
BAYESIAN = f"""vector alpha[K]; vector m[p]; matrix W0[p, p]
w ~ Dirichlet(alpha); Lambda[k] ~ Wishart(nu, W0) for k in 1..K
mu[k] ~ MvNormal(m, prec=kappa * Lambda[k]) for k in 1..K
{LABELS}x[i] ~ MvNormal(mu[z[i]], prec=Lambda[z[i]]) for i in 1..n; observe x"""
LIKELIHOOD = f"""vector w[K]; matrix mu[K, p]; matrix Sigma[p, p]; Sigma[k] ~ Flat() for k in 1..K
{LABELS}x[i] ~ MvNormal(mu[z[i]], cov=Sigma[z[i]]) for i in 1..n; observe x"""
HIERARCHY = """mu ~ Normal(0, var=100); a ~ Gamma(2, rate=2); b ~ Gamma(2, rate=2)
theta[j] ~ Normal(mu, prec=a) for j in 1..J; y[i] ~ Normal(theta[g[i]], prec=b) for i in 1..n; observe y"""
IN_JAGS = """model {
  mu ~ dnorm(0, 0.01); a ~ dgamma(2, 2); b ~ dgamma(2, 2)
  for (j in 1:J) { theta[j] ~ dnorm(mu, a) }
  for (i in 1:n) { y[i] ~ dnorm(theta[g[i]], b) }
}"""


def per_sweep(run, few=3, many=13):
    """The cost of the extra sweeps, so that neither side pays for setting up. The best of three."""

    def seconds(sweeps):
        start = process_time() + os.times().children_user
        run(sweeps)
        return process_time() + os.times().children_user - start

    return (min(seconds(many) for _ in range(3)) - min(seconds(few) for _ in range(3))) / (many - few)


def generated(make):
    start = process_time()
    exec(sb.code(make()), module := {})
    return module, process_time() - start


def report(name, own, derived, **peers):
    ratios = ", ".join(f"{seconds / own:.1f}× {peer}" for peer, seconds in peers.items())
    print(f"{name}: {1000 * own:.1f} ms a sweep, {ratios}; derived and written in {derived:.2f} s", flush=True)


def in_bayespy(x, z, count, sweeps):
    size = x.shape[1]
    w = nodes.Dirichlet(np.ones(count))
    labels = nodes.Categorical(w, plates=(len(x),))
    mu, precision = (
        nodes.Gaussian(np.zeros(size), np.eye(size), plates=(count,)),
        nodes.Wishart(size + 1, np.eye(size), plates=(count,)),
    )
    data = nodes.Mixture(labels, nodes.Gaussian, mu, precision)
    data.observe(x)
    labels.initialize_from_value(z - 1)
    VB(data, mu, precision, labels, w).update(repeat=sweeps, tol=-np.inf, verbose=False)


def mixtures(count, size):
    z = RNG.integers(1, count + 1, N)
    centres = RNG.normal(0, 2, (count, size))
    x = centres[z - 1] + RNG.normal(size=(N, size))
    options = {"tol": 0, "init_params": "random_from_data", "random_state": 0}
    vb, derived = generated(lambda: sb.Model(BAYESIAN).variational("z", "w", "mu, Lambda"))
    data = {"x": x, "alpha": np.ones(count), "m": np.zeros(size), "W0": np.eye(size), "nu": size + 1, "kappa": 1}
    report(
        f"Variational mixture, K = {count}, p = {size}",
        per_sweep(lambda sweeps: vb["fit"](data, {"z": z}, sweeps)),
        derived,
        sklearn=per_sweep(
            lambda sweeps: BayesianGaussianMixture(n_components=count, max_iter=sweeps, **options).fit(x)
        ),
        BayesPy=per_sweep(lambda sweeps: in_bayespy(x, z, count, sweeps), 1, 4),
    )
    em, derived = generated(lambda: sb.Model(LIKELIHOOD).em("w", "mu", "Sigma"))
    start = {"w": np.full(count, 1 / count), "mu": centres, "Sigma": [np.eye(size)] * count}
    report(
        f"EM for a mixture, K = {count}, p = {size}",
        per_sweep(lambda sweeps: em["fit"]({"x": x, "K": count}, start, sweeps)),
        derived,
        sklearn=per_sweep(lambda sweeps: GaussianMixture(count, max_iter=sweeps, **options).fit(x)),
    )


def hierarchy(groups=1000):
    g = RNG.integers(1, groups + 1, N)
    y = RNG.normal(RNG.normal(size=groups)[g - 1])
    sampler, derived = generated(lambda: sb.Model(HIERARCHY).gibbs())
    start = {"mu": 0, "a": 1, "b": 1, "theta": np.zeros(groups)}
    with TemporaryDirectory() as folder:
        Path(folder, "model").write_text(IN_JAGS)
        lists = (f"{name} <- c({', '.join(map(str, values))})\n" for name, values in (("y", y), ("g", g)))
        Path(folder, "data").write_text(f"n <- {N}\nJ <- {groups}\n{''.join(lists)}")

        def in_jags(sweeps):
            script = f'model in "model"\ndata in "data"\ncompile\ninitialize\nupdate {sweeps}\n'
            subprocess.run(["jags"], input=script, text=True, cwd=folder, check=True, capture_output=True)

        own = per_sweep(lambda sweeps: sampler["sample"]({"y": y, "g": g, "J": groups}, start, RNG, sweeps), 10, 210)
        report(f"Gibbs for a hierarchy of {groups} groups", own, derived, JAGS=per_sweep(in_jags, 10, 110))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    hierarchy()
    for shape in ((3, 2), (10, 8)):
        mixtures(*shape)
