"""Random models from the grammar, each with brute-force answers from SciPy's densities and quadrature.

`python -m tests.random_models 2000` compares that many with symbayes.
"""

import random
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from math import prod

import numpy as np
import sympy
from scipy import special, stats

import symbayes as sb

INF = np.inf
TOLERANCE = 1e-7
# Lobatto's nodes, drawn in by a hair: a jump next to a panel's end is then seen, and a singular end is not touched.
LEGENDRE = np.polynomial.Legendre.basis(11)
NODES = np.r_[-1, LEGENDRE.deriv().roots().real, 1]
NODE_WEIGHTS = 2 / (12 * 11 * LEGENDRE(NODES) ** 2)
NODES *= 1 - 1e-13


class Law:
    """A SciPy law with its parameters. SciPy's own frozen laws take a millisecond to make."""

    def __init__(self, name, *shapes, **scales):
        family = getattr(stats, name)
        self.discrete = hasattr(family, "pmf")
        self.height = lambda x: (family.pmf if self.discrete else family.pdf)(x, *shapes, **scales)
        self.cdf, self.sf, self.ppf = (
            lambda x, f=f: f(x, *shapes, **scales) for f in (family.cdf, family.sf, family.ppf)
        )
        self.support = lambda: family.support(*shapes, **scales)


# Each law: how it is written, the kinds of its parameters, and SciPy's version.
REAL_LAWS = {
    "Normal({}, sd={})": (("real", "positive"), partial(Law, "norm")),
    "Normal({}, var={})": (("real", "positive"), lambda m, v: Law("norm", m, np.sqrt(v))),
    "Normal({}, prec={})": (("real", "positive"), lambda m, p: Law("norm", m, p**-0.5)),
    "Cauchy({}, {})": (("real", "positive"), partial(Law, "cauchy")),
    "Laplace({}, {})": (("real", "positive"), partial(Law, "laplace")),
    "Logistic({}, {})": (("real", "positive"), partial(Law, "logistic")),
    "Gumbel({}, {})": (("real", "positive"), partial(Law, "gumbel_r")),
    "StudentT(7, {}, {})": (("real", "positive"), lambda m, s: Law("t", 7, m, s)),
    "Uniform({0} - 2, {0} + 2)": (("real",), lambda m: Law("uniform", m - 2, 4)),
}
POSITIVE_LAWS = {
    "Gamma({}, rate={})": (("shape", "positive"), lambda a, b: Law("gamma", a, scale=1 / b)),
    "Gamma({}, scale={})": (("shape", "positive"), lambda a, b: Law("gamma", a, scale=b)),
    "Exponential(rate={})": (("positive",), lambda b: Law("expon", scale=1 / b)),
    "InverseGamma({} + 3, {})": (("shape", "positive"), lambda a, b: Law("invgamma", a + 3, scale=b)),
    "LogNormal({}, sd={})": (("real", "unit"), lambda m, s: Law("lognorm", s, scale=np.exp(m))),
    "Weibull(2, {})": (("positive",), lambda s: Law("weibull_min", 2, scale=s)),
    "Rayleigh({})": (("positive",), lambda s: Law("rayleigh", scale=s)),
    "Lomax({} + 3, {})": (("positive", "positive"), lambda a, s: Law("lomax", a + 3, scale=s)),
    "Pareto(shape={} + 3, minimum={})": (("positive", "positive"), lambda a, m: Law("pareto", a + 3, scale=m)),
    "BetaPrime({}, {} + 3)": (("shape", "shape"), lambda a, b: Law("betaprime", a, b + 3)),
    "InverseGaussian({}, {})": (("positive", "positive"), lambda m, s: Law("invgauss", m / s, scale=s)),
    "Uniform(0, {})": (("positive",), lambda top: Law("uniform", 0, top)),
}
UNIT_LAWS = {
    "Beta({}, {})": (("shape", "shape"), partial(Law, "beta")),
    "Beta({}, 1)": (("shape",), lambda a: Law("beta", a, 1)),
    "Uniform(0, 1)": ((), partial(Law, "uniform")),
}
COUNT_LAWS = {
    "Poisson({})": (("positive",), partial(Law, "poisson")),
    "Binomial(9, {})": (("unit",), lambda p: Law("binom", 9, p)),
    "Bernoulli({})": (("unit",), partial(Law, "bernoulli")),
    "Geometric({})": (("unit",), lambda p: Law("nbinom", 1, p)),
    "NegativeBinomial({}, {})": (("shape", "unit"), partial(Law, "nbinom")),
    "BetaBinomial(8, {}, {})": (("shape", "shape"), lambda a, b: Law("betabinom", 8, a, b)),
    "Binomial({}, {})": (("count", "unit"), partial(Law, "binom")),
}
PRIORS = {"real": REAL_LAWS, "positive": POSITIVE_LAWS, "unit": UNIT_LAWS, "count": COUNT_LAWS}
ALL_LAWS = REAL_LAWS | POSITIVE_LAWS | UNIT_LAWS | COUNT_LAWS

# How an unknown of one kind may fill a parameter of another; c is a constant in (0, 1).
SAME = [("t", lambda t, c: t)] * 4
SCALED = [("{c} * t", lambda t, c: c * t), ("t + {c}", lambda t, c: t + c)]
POWERS = [("1 / t", lambda t, c: 1 / t), ("sqrt(t)", lambda t, c: np.sqrt(t)), ("t^2", lambda t, c: t**2)]
LINKS = {
    ("real", "real"): [*SAME, *SCALED, ("2 - t", lambda t, c: 2 - t)],
    ("real", "positive"): [("exp({c} * t)", lambda t, c: np.exp(c * t)), ("1 + t^2", lambda t, c: 1 + t**2)],
    ("real", "unit"): [("expit(t)", lambda t, c: special.expit(t)), ("Phi(t)", lambda t, c: special.ndtr(t))],
    ("positive", "real"): [*SAME, ("log(t)", lambda t, c: np.log(t))],
    ("positive", "positive"): [*SAME, *SAME, *SCALED, *POWERS],
    ("positive", "shape"): [("t + 1", lambda t, c: t + 1)],
    ("positive", "unit"): [("t / (1 + t)", lambda t, c: t / (1 + t)), ("exp(-t)", lambda t, c: np.exp(-t))],
    ("unit", "unit"): [
        *SAME,
        SCALED[0],
        ("1 - t", lambda t, c: 1 - t),
        POWERS[2],
        ("({c} + t) / 2", lambda t, c: (c + t) / 2),
    ],
    ("unit", "positive"): [*SAME, *SCALED],
    ("unit", "real"): [*SAME, ("logit(t)", lambda t, c: special.logit(t))],
    ("count", "count"): [*SAME, ("t + 2", lambda t, c: t + 2)],
    ("count", "real"): SAME,
    ("count", "positive"): [SCALED[1]],
    ("count", "shape"): [("t + 1", lambda t, c: t + 1)],
}
WEIGHTS = {
    "real": [
        ("abs(t - 1)", lambda t: abs(t - 1)),
        ("max(t, 0)", lambda t: np.maximum(t, 0)),
        ("exp(-t^2)", lambda t: np.exp(-(t**2))),
    ],
    "positive": [
        ("log(t)", np.log),
        ("sqrt(t)", np.sqrt),
        ("exp(-t)", lambda t: np.exp(-t)),
        ("t / (1 + t)", lambda t: t / (1 + t)),
    ],
    "unit": [
        ("log(t)^2", lambda t: np.log(t) ** 2),
        ("t * (1 - t)", lambda t: t * (1 - t)),
        ("min(t, 1/2)", lambda t: np.minimum(t, 0.5)),
    ],
    "count": [
        ("2^(-t)", lambda t: 2.0**-t),
        ("1 / (t + 1)", lambda t: 1 / (t + 1)),
        ("t * (t - 1)", lambda t: t * (t - 1)),
    ],
}
RANGES = {"real": (-2, 2), "positive": (0.5, 3), "shape": (1, 4), "unit": (0.2, 0.8)}


def quadrature(function, ends, panels):
    """Gauss-Lobatto on panels in asinh(t), each halved until that changes nothing."""

    def rule(left, right):
        u = (left + right)[:, None] / 2 + (right - left)[:, None] / 2 * NODES
        return (function(np.sinh(u)) * np.cosh(u)) @ NODE_WEIGHTS * (right - left) / 2

    edges = np.unique([np.linspace(a, b, panels) for a, b in pairwise(np.clip(np.arcsinh(ends), -40, 40))])
    left, right, settled = edges[:-1], edges[1:], 0.0
    whole = rule(left, right)
    for _ in range(60):
        middle = (left + right) / 2
        halves = rule(np.r_[left, middle], np.r_[middle, right]).reshape(2, -1)
        rough = abs(halves.sum(axis=0) - whole) > 1e-12 * (abs(settled) + abs(halves).sum())
        settled += halves[:, ~rough].sum()
        left, right = np.r_[left[rough], middle[rough]], np.r_[middle[rough], right[rough]]
        whole = halves[:, rough].ravel()
        if not 0 < len(whole) < 2000:
            break
    return np.nan if len(whole) else settled


@dataclass
class Example:
    """A model in one unknown t. Each factor is a function of t; their product is prior times likelihood."""

    dice: random.Random
    lines: list = field(default_factory=list)
    values: dict = field(default_factory=dict)
    factors: list = field(default_factory=list)
    breaks: set = field(default_factory=lambda: {0.0, 0.5, 1.0})

    def constant(self, kind):
        """A number as text and as a float; half of them are names."""
        number = self.dice.randint(3, 9) if kind == "count" else round(self.dice.uniform(*RANGES[kind]), 1)
        if self.dice.random() < 0.5:
            return f"({number})", number
        name = f"c{len(self.values)}"
        self.values[name] = str(number)
        return name, number

    def fixed_law(self, kind):
        text, (kinds, build) = self.dice.choice(list(PRIORS[kind].items()))
        constants = [self.constant(slot) for slot in kinds]
        law = build(*(number for _, number in constants))
        self.breaks |= {*law.support(), *(float(number) for _, number in constants[:1])}
        return text.format(*(name for name, _ in constants)), law

    def add_prior(self):
        self.kind = self.dice.choice(["real", "positive", "positive", "unit", "count"])
        text, law = self.fixed_law(self.kind)
        self.truth, style = law.ppf(self.dice.uniform(0.35, 0.65)), self.dice.random()
        self.lower, self.upper = law.support()
        if style < 0.2 and not text.startswith("Uniform"):
            side = self.dice.choice(["lower", "upper"])
            cut = round(float(law.ppf(0.2 if side == "lower" else 0.8)), 2)
            setattr(self, side, cut)
            mass = law.cdf(cut) if side == "upper" else law.sf(cut - (self.kind == "count"))
            text = f"{text[:-1]}, {side}={cut})"
            self.factors.append(lambda t: law.height(t) / mass)
        elif style < 0.35:
            other_text, other = self.fixed_law(self.kind)
            name, weight = self.constant("unit")
            text = f"Mixture([{name}, 1 - {name}], [{text}, {other_text}])"
            self.lower, self.upper = min(self.lower, other.support()[0]), max(self.upper, other.support()[1])
            self.factors.append(lambda t: weight * law.height(t) + (1 - weight) * other.height(t))
        else:
            self.factors.append(lambda t: law.height(t))
        self.lines.append(f"t ~ {text}")

    def child_law(self):
        """A law with t in one of its parameters."""
        options = [
            (text, k)
            for text, (kinds, _) in ALL_LAWS.items()
            for k, slot in enumerate(kinds)
            if (self.kind, slot) in LINKS
        ]
        text, place = self.dice.choice(options)
        kinds, build = ALL_LAWS[text]
        link_text, link = self.dice.choice(LINKS[self.kind, kinds[place]])
        name, c = self.constant("unit") if "{c}" in link_text else ("", 0)
        constants = [
            (f"({link_text.format(c=name)})", None) if k == place else self.constant(slot)
            for k, slot in enumerate(kinds)
        ]
        written = text.format(*(name for name, _ in constants))
        return written, lambda t: build(*(link(t, c) if number is None else number for _, number in constants))

    def draw(self, law):
        value = law.ppf(self.dice.uniform(0.1, 0.9))
        return int(value) if law.discrete else float(f"{value:.3g}")

    def add_data(self, name):
        text, law = self.child_law()
        data, style = [self.draw(law(self.truth)) for _ in range(self.dice.randint(1, 3))], self.dice.random()
        if style < 0.15:
            data = data[:1]
            self.lines += [f"{name} ~ {text}", f"observe {name} <= {data[0]}"]
            self.factors.append(lambda t: law(t).cdf(data[0]))
        else:
            plate = len(data) > 1
            self.lines += [
                f"{name}[i] ~ {text} for i in 1..n{name}" if plate else f"{name} ~ {text}",
                f"observe {name}",
            ]
            self.values[name] = list(map(str, data)) if plate else str(data[0])
            self.values |= {f"n{name}": len(data)} if plate else {}
            self.factors += [lambda t, x=x: law(t).height(x) for x in data]

    def total(self, weight, upper=INF):
        """The sum or integral of weight × prior × likelihood; NaN where SciPy cannot vouch for it."""

        def integrand(t):
            return np.nan_to_num(prod(factor(t) for factor in self.factors) * weight(t), posinf=0, neginf=0)

        top = min(upper, self.upper)
        if self.kind == "count":
            return integrand(np.arange(self.lower, min(top, 600) + 1)).sum()
        ends = sorted({self.lower, top, *(x for x in (*self.breaks, self.truth) if self.lower < x < top)})
        # A second run on other panels shows whether the first found every jump that the data put in the integrand.
        runs = [quadrature(integrand, ends, panels) for panels in (7, 11)]
        return runs[0] if top > self.lower and abs(runs[0] - runs[1]) <= 1e-9 * abs(runs[0]) else np.nan

    def expected(self):
        """Queries with their brute-force answers."""
        evidence = self.total(lambda t: 1)
        point = int(self.truth) if self.kind == "count" else float(f"{self.truth:.2g}")
        text, weight = self.dice.choice(WEIGHTS[self.kind])
        future_text, future = self.child_law()
        level = self.draw(future(self.truth))
        self.lines.append(f"w ~ {future_text}")
        queries = {
            f"E({text})": lambda: self.total(weight),
            f"P(t <= {point})": lambda: self.total(lambda t: 1, point),
            f"cdf(t, {point})": lambda: self.total(lambda t: 1, point),
            "E(t)": lambda: self.total(lambda t: t),
            "Var(t)": lambda: self.total(lambda t: t**2) - self.total(lambda t: t) ** 2 / evidence,
            f"P(w <= {level})": lambda: self.total(lambda t: future(t).cdf(level)),
            f"pdf(w, {level})": lambda: self.total(lambda t: future(t).height(level)),
        }
        heavy = any(line.startswith("t") and "Cauchy" in line for line in self.lines)
        chosen = self.dice.sample([q for q in queries if not (heavy and q[0] in "EV")], 2)
        return {"evidence()": evidence} | {query: queries[query]() / evidence for query in chosen}


def compare(seed, closed_only=False):
    """Yields (outcome, description) for each query on one random model."""
    example = Example(random.Random(seed))
    example.add_prior()
    for name in ("x", "y")[: example.dice.choice([1, 1, 2])]:
        example.add_data(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = example.expected()
        except OverflowError:  # from SciPy's beta density
            expected = {"evidence()": np.nan}
    text = "\n".join(example.lines)
    for query, truth in expected.items():
        where = f"seed {seed}: {query} of {'; '.join(example.lines)} at {example.values}"
        if not np.isfinite(truth) or not 1e-200 < expected["evidence()"] < 1e20:
            yield "no reference", where
            continue
        try:
            answer = sb.Model(text).query(query)
            kind = "integral" if sb.formula(answer).has(sympy.Integral) else "closed"
            if closed_only and kind != "closed":
                continue
            got = float(sb.evaluate(answer, example.values, digits=10, atol=1e-25, timeout=20))
        except sb.SymbayesError as error:
            yield "refused", f"{where}: {type(error).__name__}: {error}"
        else:
            agrees = abs(got - truth) <= TOLERANCE * abs(truth) + 1e-13
            yield (kind if agrees else "WRONG"), f"{where}: {got}, expected {truth}"


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        for outcome, description in compare(seed):
            tally[outcome] += 1
            if outcome in ("WRONG", "refused"):
                print(outcome, description, flush=True)
    print(dict(tally))
