"""Every way in, on a small and a large input, beside plain mpmath where it can do the same job.

Run: python benchmarks/interfaces.py [PART ...], where the parts are those of `PARTS`. `pymc` needs PyMC.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
from scipy import special
from startup import processor_seconds

import symbayes as sb
from symbayes.testing import assert_accurate, assert_draws, audit, check_draws, make_table

NORMAL = "v ~ InverseGamma(a, b); mu ~ Normal(m, var=v / k); x[i] ~ Normal(mu, var=v) for i in 1..n; observe x"
PRIOR = {"a": 2, "b": 3, "m": 0, "k": 1}
QUERIES = ["E(v)", "Var(mu)", "SD(v)", "Cov(mu, v)", "P(mu > 0)", "pdf(v, 1)", "logsf(v, 1)", "quantile(mu, 0.9)"]
QUERIES += ["mode(v)", "entropy(v)", "interval(v, 0.9)", "hpd(v, 0.9)", "log_evidence()", "bayes_factor(v > 1)"]
QUERIES += ["bayes_action(abs(d - v), d)"]
GAMMA = ("y ~ Gamma(a, rate=1)", "sf(y, x)")
GROUPS = """
    mu ~ Normal(0, sd=10); theta[j] ~ Normal(mu, sd=2) for j in 1..J
    y[i] ~ Normal(theta[farm[i]], sd=1) for i in 1..n; observe y
"""
MIXTURE = """
    vector w[K]; vector mu[K]; z[i] ~ Categorical(w) for i in 1..n
    x[i] ~ Normal(mu[z[i]], var=1) for i in 1..n; observe x
"""
BAYESIAN_MIXTURE = MIXTURE.replace(
    "vector w[K]; vector mu[K]", "vector alpha[K]; w ~ Dirichlet(alpha); mu[k] ~ Normal(0, var=100) for k in 1..K"
)
LOGISTIC = """
    matrix X[n, p]; beta ~ MvNormal(zeros(p), cov=4 * I(p))
    y[i] ~ Bernoulli(expit(X[i] @ beta)) for i in 1..n; observe y
"""
TRIAL = "p ~ Beta(1, 1); x ~ Binomial(n, p); y ~ Binomial(m, p); observe x"
SCHOOLS = """
    data { int<lower=0> J; array[J] real y; array[J] real<lower=0> sigma; }
    parameters { real mu; real<lower=0> tau; vector[J] eta; }
    transformed parameters { vector[J] theta = mu + tau * eta; }
    model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); eta ~ std_normal(); y ~ normal(theta, sigma); }
"""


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


def both(name: str, job: Callable[..., object], *sizes: int) -> None:
    """`job` takes a size. Its first run loads the code that it needs, and is shown apart."""
    times = [f"first {seconds(job, sizes[0] + 2):6.2f} s", *(f"{n:>9,}: {seconds(job, n):6.2f} s" for n in sizes)]
    print(f"{name:32}", *times)


def digits(answer: object) -> None:
    sb.evaluate(answer, digits=10)


def normal(size: int) -> sb.Model:
    return sb.Model(NORMAL).given(PRIOR, x=sample(size))


def farms(size: int, groups: int = 5) -> pd.DataFrame:
    return pd.DataFrame({"farm": [f"farm {k % groups}" for k in range(size)], "y": sample(size).round(4)})


def schools(size: int) -> dict[str, object]:
    return {"J": size, "y": (8 + 12 * sample(size)).round().tolist(), "sigma": [9 + k % 7 for k in range(size)]}


def draws(size: int) -> dict[str, np.ndarray]:
    """From the posterior of `normal(10)`."""
    laws, rng = (normal(10).posterior(name).to_scipy() for name in ("mu", "v")), np.random.default_rng(0)
    return {name: law.rvs(size, random_state=rng) for name, law in zip(("mu", "v"), laws, strict=True)}


def conditioning() -> None:
    def trial(size: int) -> sb.Model:
        return sb.Model(TRIAL).given(n=20, x=14, m=size)

    both("a bar", lambda n: sb.evaluate(normal(n).query("E(mu | v)"), {"v": 1}), 10, 100_000)
    both("an event after a bar", lambda n: digits(normal(n).query("E(mu | mu > 0)")), 10, 100_000)
    both("a nested probability", lambda m: digits(trial(m).query("P(P(p > 0.6 | y) > 0.9)")), 10, 1000)
    both("expected information", lambda m: digits(trial(m).query("E(KL(p | y))")), 10, 1000)
    both("KL", lambda n: digits(normal(n).query("KL(mu, v)")), 10, 100_000)
    both("solve", lambda n: digits(trial(1).solve(f"E(Var(p | y)) <= 1 / {100 + 5 * n}", "m")), 10, 10_000)
    both("diff", lambda n: digits(normal(n).query("diff(cdf(v, 1), a)")), 10, 100_000)


def schemes() -> None:
    def data(size: int) -> tuple[np.ndarray, np.ndarray]:
        labels = 1 + np.arange(size) % 2
        return sample(size) + 5 * labels, labels

    def mixture(size: int) -> sb.Model:
        return sb.Model(BAYESIAN_MIXTURE).given(alpha=[1, 1], x=data(size)[0])

    def collapsed(size: int) -> None:
        sb.evaluate(mixture(size).conditional("z[3]", collapse=["w", "mu"]).pdf(1), {"z": data(size)[1]})

    def sampled(size: int) -> None:
        x, labels = data(size)
        exec(sb.code(sb.Model(BAYESIAN_MIXTURE).gibbs()), module := {})
        module["sample"]({"x": x, "alpha": [1, 1]}, {"z": labels}, np.random.default_rng(0), draws=100)

    def variational(size: int) -> None:
        digits(mixture(size).variational().fit(start={"z": data(size)[1]}).query("E(mu[1])"))

    def em(size: int) -> None:
        scheme = sb.Model(MIXTURE).given(x=data(size)[0]).em("w", "mu")
        digits(scheme.fit(start={"w": [0.5, 0.5], "mu": [4, 11]}).estimates["mu"])

    def laplace(size: int) -> None:
        X = sample(3 * size).reshape(size, 3)
        model = sb.Model(LOGISTIC).given(X=X, y=(X[:, 0] + sample(size) > 0).astype(int))
        digits(model.laplace().query("Var(beta)"))

    both("a collapsed conditional", collapsed, 10, 10_000)
    both("100 sweeps of Gibbs code", sampled, 10, 10_000)
    both("a variational fit", variational, 10, 10_000)
    both("an EM fit", em, 10, 10_000)
    both("Laplace's approximation", laplace, 10, 10_000)
    for name, scheme in (
        ("collapsed Gibbs", lambda: sb.Model(BAYESIAN_MIXTURE).gibbs(collapse=["w", "mu"])),
        ("variational", lambda: sb.Model(BAYESIAN_MIXTURE).variational().derive()),
        ("EM", lambda: sb.Model(MIXTURE).em("w", "mu").derive()),
        ("Laplace", lambda: sb.Model(LOGISTIC).laplace().derive()),
    ):
        report(f"derive and latex, {name}", seconds(lambda scheme=scheme: scheme().latex()))
        report(f"verify, {name}", seconds(scheme().verify))


def decisions() -> None:
    def compared(size: int) -> None:
        digits(sb.Comparison({"narrow": normal(size), "wide": normal(size).given(k="0.1")}).bayes_factor())

    def fitted(size: int) -> None:
        means = sb.Model("m[i] ~ Normal(0, var=t) for i in 1..n; x[i] ~ Normal(m[i], var=1) for i in 1..n; observe x")
        digits(means.given(x=3 * sample(size)).empirical_bayes("t").query("E(m[1])"))

    def covered(size: int) -> None:
        digits(sb.Model(TRIAL).given(n=size, m=1).coverage("p", at={"p": "0.3"}).coverage)

    both("a point null", lambda n: digits(normal(n).test("mu == 0", prior="1/2").bayes_factor()), 10, 100_000)
    both("Comparison", compared, 10, 100_000)
    both("bayes_action", lambda n: digits(normal(n).bayes_action("(d - v)^2 / v", "d")), 10, 100_000)
    both("choose", lambda n: normal(n).choose({"go": "max(-mu, 0)", "stop": "max(mu, 0)"}).best(), 10, 100_000)
    both("empirical Bayes", fitted, 10, 100_000)
    both("coverage", covered, 10, 1000)
    report("reference prior", seconds(sb.Model(NORMAL).reference_prior, "mu", "v"))
    for language in ("numpy", "mpmath", "c", "stan"):
        report(f"code, {language}", seconds(sb.code, sb.Model(GAMMA[0]).query(GAMMA[1]), language))


def tables() -> None:
    def gapped(size: int) -> None:
        digits(sb.Model(NORMAL).given(PRIOR, x=np.where(np.arange(size) % 10 == 2, np.nan, sample(size))).query("E(v)"))

    def mixed(size: int) -> None:
        frame = farms(size, 8).assign(x=sample(size + 1)[1:])
        frame.loc[::10, "y"] = np.nan
        sb.Model(GROUPS.replace("[farm[i]]", "[farm[i]] + b * x[i]") + "b ~ Normal(0, sd=1)").given(frame).summary()

    def checked(size: int) -> None:
        check_draws({"theta": sample(1000 * size).reshape(1000, size)}, sb.Model(GROUPS).given(farms(20 * size, size)))

    both("a frame with named groups", lambda n: digits(sb.Model(GROUPS).given(farms(n)).query("E(mu)")), 10, 100_000)
    both("a tenth of the data missing", gapped, 10, 100_000)
    both("summary, conjugate", lambda n: normal(n).summary(), 10, 100_000)
    both("summary, by groups", lambda J: sb.Model(GROUPS).given(farms(20 * J, J)).summary(), 5, 100)
    both("summary, groups, slope and gaps", mixed, 100, 100_000)
    both("assert_draws", lambda n: assert_draws(draws(n), normal(10)), 1000, 1_000_000)
    both("check_draws, by groups", checked, 5, 100)


def stan() -> None:
    def model(size: int) -> sb.Model:
        return sb.Model.from_stan(SCHOOLS).given(schools(size))

    both("Stan, a mean", lambda J: sb.evaluate(model(J).query("E(theta[1])"), digits=6), 8, 1000)
    both("Stan, summary", lambda J: model(J).summary(), 8, 50)


def pymc() -> None:
    import pymc as pm

    def imported(size: int) -> None:
        with pm.Model() as theirs:
            pm.Normal(
                "y", pm.Normal("a") + pm.Normal("b") * sample(size), pm.HalfNormal("s"), observed=sample(size + 1)[1:]
            )
        sb.evaluate(sb.Model.from_pymc(theirs).query("E(b)"), digits=6)

    both("PyMC, a regression", imported, 10, 100_000)


def commands() -> None:
    """Each in a new process, start-up included. The first of two runs writes the bytecode, as installing would."""
    prior = [f"--set={name}={value}" for name, value in PRIOR.items()]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, text in (("normal.sb", NORMAL), ("groups.sb", GROUPS), ("gamma.sb", GAMMA[0]), ("s.stan", SCHOOLS)):
            Path(name).write_text(text)
        lines = [["derive", "normal.sb", "-o", "steps.tex"], ["derive", "normal.sb", "--verify"]]
        for size in (10, 100_000):
            Path(f"{size}.json").write_text(json.dumps({"x": sample(size).tolist()}))
            farms(size).to_csv(f"{size}.csv")
            farms(size).to_excel(f"{size}.xlsx")
            pd.DataFrame(draws(max(size, 1000))).to_csv(f"draws{size}.csv", index=False)
            lines += [["eval", "groups.sb", "E(mu)", "--data", f"{size}.{kind}"] for kind in ("csv", "xlsx")]
            for job in (["eval", "E(v)"], ["summary"], ["plot", "v", "-o", "v.png"]):
                lines.append([job[0], "normal.sb", *job[1:], "--data", f"{size}.json", *prior])
            lines.append(["check", "normal.sb", f"draws{size}.csv", "--data", "10.json", *prior])
        for size in (10, 10_000):
            lines.append(["table", "gamma.sb", GAMMA[1], f"--sample={size}", "--range=a=1:30", "-o", "table.json"])
            lines.append(["table", "--check", "table.json"])
        Path("8.json").write_text(json.dumps(schools(8)))
        lines += [["eval", "s.stan", "E(mu)", "--data", "8.json"], ["summary", "s.stan", "--data", "8.json"]]
        for line in lines:
            taken = min(processor_seconds(["-m", "symbayes", *line], f"{folder}/bytecode") for _ in range(2))
            print(f"{' '.join(word for word in line if word not in prior):72} {taken:6.2f} s")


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


def testing() -> None:
    for count in (200, 10_000):
        tools(count)


PARTS = [queries, derivations, conditioning, schemes, decisions, tables, stan, pymc, testing, commands]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
