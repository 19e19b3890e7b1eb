"""Conjugate models that no rule was written for, against quadrature, and the laws that every model obeys."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import mpmath
import pytest
import sympy
from mpmath import beta, binomial, exp, gamma, inf, log, mpf, npdf, pi, sqrt

import symbayes as sb

bessel_k = cache(mpmath.besselk)


def gamma_density(t, shape, rate):
    return rate**shape * t ** (shape - 1) * exp(-rate * t) / gamma(shape)


def inverse_gamma_density(t, shape, scale):
    return gamma_density(1 / t, shape, scale) / t**2


@dataclass
class Pair:
    """A prior on t and the law of one datum, each as text and as an mpmath function."""

    family: str
    prior: str
    prior_density: object
    datum: str
    likelihood: object
    data: list
    points: tuple = (0, 1, 4, inf)

    def model(self, prior=None, data=None, **laws):
        text = f"t ~ {prior or self.prior}\nx[i] ~ {self.datum.replace('X', 'x[i]')} for i in 1..n\nobserve x\n"
        model = sb.Model(text + f"y ~ {self.datum.replace('X', 'y')}", **laws)
        return model.given(x=self.data if data is None else data)

    def integral(self, order):
        def integrand(t):
            return t**order * self.prior_density(t) * mpmath.fprod(self.likelihood(mpf(x), t) for x in self.data)

        return mpmath.quad(integrand, [mpf(point) for point in self.points])


GAMMA = ("Gamma", "Gamma(3, rate=2)", lambda t: gamma_density(t, 3, 2))
INVERSE_GAMMA = ("InverseGamma", "InverseGamma(4, 3)", lambda t: inverse_gamma_density(t, 4, 3))
POSITIVE = ["0.7", "2.1", "1.3"]
LINE = (-inf, -2, 0, 2, inf)
PAIRS = {
    "gamma rate": Pair(*GAMMA, "Gamma(2.5, rate=t)", lambda x, t: gamma_density(x, mpf(2.5), t), POSITIVE),
    "inverse gamma scale": Pair(*GAMMA, "InverseGamma(2, t)", lambda x, t: inverse_gamma_density(x, 2, t), POSITIVE),
    "lomax shape": Pair(*GAMMA, "Lomax(t, 2)", lambda x, t: t / 2 * (1 + x / 2) ** (-t - 1), POSITIVE),
    "weibull cubed scale": Pair(
        *INVERSE_GAMMA, "Weibull(3, t^(1/3))", lambda x, t: 3 * x**2 / t * exp(-(x**3) / t), POSITIVE
    ),
    "lognormal variance": Pair(
        *INVERSE_GAMMA, "LogNormal(1, var=t)", lambda x, t: npdf(log(x), 1, sqrt(t)) / x, POSITIVE
    ),
    "maxwell": Pair(
        *GAMMA,
        "Density(X^2 * exp(-t * X^2 / 2), lower=0)",
        lambda x, t: sqrt(2 / pi) * t**1.5 * x**2 * exp(-t * x**2 / 2),
        POSITIVE,
    ),
    "gumbel on the exponential scale": Pair(
        *GAMMA, "Gumbel(log(t), 1)", lambda x, t: t * exp(-x - t * exp(-x)), ["-0.4", "1.2", "0.3"]
    ),
    "lognormal location": Pair(
        "Normal",
        "Normal(1, sd=2)",
        lambda t: npdf(t, 1, 2),
        "LogNormal(3 - 2 * t, sd=1.5)",
        lambda x, t: npdf(log(x), 3 - 2 * t, mpf(1.5)) / x,
        POSITIVE,
        LINE,
    ),
    "negative binomial mean": Pair(
        "BetaPrime",
        "BetaPrime(2, 5, scale=3)",
        lambda t: (t / 3) * (1 + t / 3) ** -7 / (3 * beta(2, 5)),
        "NegativeBinomial(3, 3 / (3 + t))",
        lambda x, t: binomial(x + 2, x) * (3 / (3 + t)) ** 3 * (t / (3 + t)) ** x,
        [4, 0, 2],
    ),
    "hardy-weinberg": Pair(
        "Beta",
        "Beta(2, 3)",
        lambda t: t * (1 - t) ** 2 / beta(2, 3),
        "Categorical([t^2, 2 * t * (1 - t), (1 - t)^2])",
        lambda x, t: [t**2, 2 * t * (1 - t), (1 - t) ** 2][int(x) - 1],
        [1, 2, 3, 2],
        (0, 1),
    ),
    "symmetric uniform": Pair(
        "Pareto",
        "Pareto(shape=3, minimum=1)",
        lambda t: 3 / t**4,
        "Uniform(-t, t)",
        lambda x, t: 1 / (2 * t),
        ["0.5", "-2.25", "1.5"],
        ("2.25", 5, inf),
    ),
    "exponential with a GIG prior": Pair(
        "GIG",
        "GIG(-1, 2, 8)",
        lambda t: exp(-t - 4 / t) / (t**2 * bessel_k(1, 4)),
        "Exponential(scale=t)",
        lambda x, t: exp(-x / t) / t,
        POSITIVE,
    ),
}
each_pair = pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
CASES = tomllib.loads((Path(__file__).parents[1] / "cases/conjugate.toml").read_text(encoding="utf-8"))["case"]


def assert_same(first, second):
    with mpmath.workdps(40):
        first, second = (mpf(sb.evaluate(v, digits=25) if isinstance(v, sympy.Basic) else v) for v in (first, second))
        assert abs(first - second) <= abs(second) * mpf(10) ** -20


@each_pair
def test_family_and_moments_match_quadrature(pair):
    model = pair.model()
    assert model.posterior("t").family == pair.family
    with mpmath.workdps(30):
        total, first, second = map(pair.integral, range(3))
        expected = {"evidence()": total, "E(t)": first / total, "Var(t)": second / total - (first / total) ** 2}
    for query, value in expected.items():
        assert not model.query(query).has(sympy.Integral)
        assert_same(model.query(query), value)


@each_pair
def test_predictive_is_a_ratio_of_evidences(pair):
    *earlier, last = pair.data
    before = pair.model(data=earlier)
    assert_same(before.query(f"pdf(y, {last})"), pair.model().query("evidence()") / before.query("evidence()"))


@each_pair
def test_one_batch_equals_one_datum_at_a_time(pair):
    law = pair.model(data=pair.data[:1]).posterior("t")
    for datum in pair.data[1:]:
        law = pair.model("previous", [datum], previous=law).posterior("t")
    batch = pair.model().posterior("t")
    assert law.family == batch.family
    assert_same(law.mean(), batch.mean())
    assert_same(law.variance(), batch.variance())


def joint_density(model, point):
    """The declared densities multiplied out, at a value of each unknown."""
    factors = []
    for draw in model.graph.draws:
        if draw.symbols[0] in model.graph.observed or str(draw.symbols[0]) in point:
            height = draw.law.density(draw.nodes[0])
            factors.append(sympy.Product(height, *draw.plates) if draw.plates else height)
    return sb.subs(sympy.Mul(*factors), {**model.values, **point})


def assert_bayes_rule(model):
    names = [str(draw.symbols[0]) for draw in model.graph.draws if draw.symbols[0] not in model.graph.observed]
    point = {name: sb.evaluate(model.query(f"median({name})"), digits=3) for name in names}
    point = {name: mpmath.nstr(value, 3) for name, value in point.items()}
    law = model.posterior(*names)
    height = law.pdf(**point) if len(names) > 1 else law.pdf(*point.values())
    assert_same(height * model.query("evidence()"), joint_density(model, point))


@pytest.mark.parametrize(
    "pair", [pair for pair in PAIRS.values() if "Density" not in pair.datum], ids=lambda p: p.datum
)
def test_bayes_rule_at_a_point(pair):
    assert_bayes_rule(pair.model())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_bayes_rule_at_a_point_in_the_acceptance_cases(case):
    assert_bayes_rule(sb.Model(case["model"]).given(case["values"]))


def test_an_answer_needs_no_values_for_other_future_data():
    model = sb.Model("p ~ Beta(a, b); x ~ Binomial(n, p); y ~ Binomial(m, p); observe x")
    values = {"a": 1, "b": 1, "n": 3, "x": 1}
    assert model.given(values).query("E(p)") == sympy.Rational(2, 5)
    assert sb.Oracle(model.query("E(p)"), list(values))(*values.values()) == 0.4
    with pytest.raises(sb.DomainError):
        sb.evaluate(model.query("E(y)"), {**values, "m": -1})


def test_the_law_of_a_standard_deviation_has_closed_moments():
    model = sb.Model("s ~ Density(1 / s, lower=0); x[i] ~ Normal(0, sd=s) for i in 1..n; observe x")
    law = model.given(x=[1, -2, 2, 3]).posterior("s")
    assert not law.mean().has(sympy.Integral) and not law.variance().has(sympy.Integral)
    with mpmath.workdps(30):
        total, first = (mpmath.quad(lambda s, k=k: s ** (k - 5) * exp(-9 / s**2), [0, 2, 9, inf]) for k in (0, 1))
        assert_same(law.mean(), first / total)
