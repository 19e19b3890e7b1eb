"""Models outside the conjugate tables, against mpmath's quadrature with split points chosen by hand."""

from dataclasses import dataclass

import mpmath
import pytest
import sympy
from mpmath import erfc, exp, inf, log, mpf, ncdf, npdf, pi, sqrt

import symbayes as sb


@dataclass
class Problem:
    """A model in t, prior times likelihood up to a constant, and where an integrator has to be told to look."""

    text: str
    kernel: object
    points: list
    closed: bool = False
    weight: tuple = ("t^2", lambda t: t**2)


def cauchy(t, centre, scale=1):
    return 1 / (pi * scale * (1 + ((t - centre) / scale) ** 2))


def around(*centres, width=1):
    return [mpf(centre) + mpf(width) * k for centre in centres for k in (-40, -8, -2, 0, 2, 8, 40)]


CLOSED = {
    "half-Cauchy scale": Problem(
        "t ~ Cauchy(0, 2, lower=0); x ~ Normal(0, sd=t); y ~ Normal(0, sd=t); observe x, y | x=1, y=3",
        lambda t: cauchy(t, 0, 2) * npdf(1, 0, t) * npdf(3, 0, t),
        [0, 1, 3, 10, inf],
        True,
        ("1 / t", lambda t: 1 / t),
    ),
    "misclassified binomial": Problem(
        "t ~ Beta(2, 3); x ~ Binomial(12, 0.9 * t + 0.2 * (1 - t)); observe x | x=5",
        lambda t: t * (1 - t) ** 2 * (2 + 7 * t) ** 5 * (8 - 7 * t) ** 7,
        [0, 1],
        True,
    ),
    "Planck prior": Problem(
        "t ~ Density(t^2 / (exp(t) - 1), lower=0); x ~ Poisson(2 * t); observe x | x=3",
        lambda t: t**5 * exp(-2 * t) / mpmath.expm1(t),
        [0, 2, 10, inf],
        True,
    ),
    "zero-truncated count": Problem(
        "t ~ Gamma(2, rate=1); x ~ Poisson(t, lower=1); observe x | x=3",
        lambda t: t**4 * exp(-2 * t) / -mpmath.expm1(-t),
        [0, 2, 10, inf],
        True,
    ),
    "Pareto rate": Problem(
        "t ~ Pareto(shape=5, minimum=1); x ~ Exponential(rate=t); observe x | x=2",
        lambda t: t**-5 * exp(-2 * t),
        [1, 3, inf],
        True,
    ),
    "detection limit": Problem(
        "t ~ Normal(1, sd=2); x ~ Normal(t, sd=1); y ~ Normal(t, sd=1); observe y; observe x < -1 | y=0",
        lambda t: npdf(t, 1, 2) * npdf(0, t, 1) * ncdf(-1 - t),
        [-inf, -3, 0, 3, inf],
        True,
    ),
    "triangular prior": Problem(
        "t ~ Density(1 - abs(t), lower=-1, upper=1); x ~ Normal(t, sd=1); observe x | x=2",
        lambda t: (1 - abs(t)) * npdf(2, t, 1),
        [-1, 0, 1],
        True,
    ),
    "ordered rates": Problem(
        "t ~ Gamma(2, rate=1); u ~ Gamma(2, rate=1); x ~ Poisson(t); observe x; observe t < u | x=3",
        lambda t: t**4 * exp(-2 * t) * (1 + t) * exp(-t),
        [0, 2, 10, inf],
        True,
    ),
    "unknown trials and chance": Problem(
        "t ~ Beta(2, 2); N ~ Poisson(10); x ~ Binomial(N, t); observe x | x=4",
        lambda t: t**5 * (1 - t) * exp(-10 * t),
        [0, 1],
        True,
    ),
    "Weibull shape": Problem(
        "t ~ Gamma(2, rate=1); x ~ Weibull(t, 2); y ~ Weibull(t, 2); observe x, y | x=1, y=3",
        lambda t: t**3 * exp(-t) * mpf(0.75) ** t * exp(-(mpf(0.5) ** t) - mpf(1.5) ** t),
        [0, 1, 3, 10, 30],
    ),
}
TRAPS = {
    "needle far out": Problem(
        "t ~ StudentT(5); x ~ Logistic(t, 0.000001); observe x | x=3000000",
        lambda t: 10**45 * (5 + t**2) ** -3 * mpmath.sech((t - 3000000) * 500000) ** 2,
        [3000000 + mpf(k) / 10**6 for k in (-80, -20, -4, 0, 4, 20, 80)],
    ),
    "two modes a million apart": Problem(
        "t ~ Flat(); x ~ StudentT(9, t, 1); y ~ StudentT(9, t, 1); observe x, y | x=0, y=1000000",
        lambda t: 10**60 * ((9 + t**2) * (9 + (t - 10**6) ** 2)) ** -5,
        [-inf, -1000, *around(0), 1000, 500000, 999000, *around(10**6), 1001000, inf],
    ),
    "spike beside a bump": Problem(
        "t ~ Density(exp(-t^4) + 1000 * exp(-(10000 * (t - 3))^4)); x ~ Logistic(t, 5); observe x | x=1",
        lambda t: (exp(-(t**4)) + 1000 * exp(-((10000 * (t - 3)) ** 4))) * mpmath.sech((t - 1) / 10) ** 2,
        [-5, -1, 0, 1, 2, *around(3, width="0.00005"), 5],
    ),
    "kinks": Problem(
        "t ~ Logistic(0, 3); x ~ Laplace(t, 0.1); y ~ Laplace(t, 0.1); observe x, y | x=-7.3, y=11.9",
        lambda t: 10**84 * mpmath.sech(t / 6) ** 2 * exp(-10 * abs(t + mpf("7.3")) - 10 * abs(t - mpf("11.9"))),
        [-14, -9, "-7.3", 0, 6, "11.9", 13, 18],
    ),
    "far tail of the prior": Problem(
        "t ~ Normal(0, sd=1); x ~ Gumbel(t, 0.02); observe x | x=400",
        lambda t: npdf(t - 50) * exp(-exp(50 * (t - 400))),
        around(50),
    ),
    "singular end": Problem(
        "t ~ Gamma(0.5, rate=1); x ~ Bernoulli(Phi(-t)); observe x | x=1",
        lambda t: exp(-t) * erfc(t / sqrt(2)) / sqrt(t),
        [0, 1, 4, 20],
        weight=("log(t)", log),
    ),
}
PROBLEMS = CLOSED | TRAPS


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_moments_match_quadrature(problem):
    text, settings = problem.text.split(" | ")
    model = sb.Model(text).given(dict(setting.split("=") for setting in settings.split(", ")))
    with mpmath.workdps(40):
        points = [mpf(point) for point in problem.points]
        total = mpmath.quad(problem.kernel, points)
        for written, weight in (("1 + t", lambda t: 1 + t), problem.weight):
            expected = mpmath.quad(lambda t, weight=weight: weight(t) * problem.kernel(t) / total, points)
            answer = model.query(f"E({written})")
            assert not (problem.closed and sb.formula(answer).has(sympy.Integral))
            assert abs(sb.evaluate(answer, digits=16) / expected - 1) < 1e-15


@pytest.mark.parametrize(
    ("text", "quantity", "family", "parameters"),
    [
        ("a ~ Gamma(2, rate=3); b ~ Gamma(5, rate=3)", "a + b", "Gamma", [7, 3]),
        ("a ~ Gamma(2, rate=3); b ~ Gamma(5, rate=3)", "a / (a + b)", "Beta", [2, 5]),
        ("a ~ Gamma(2, rate=3)", "1 / a", "InverseGamma", [2, 3]),
        ("a ~ Normal(0, sd=2); b ~ Normal(0, sd=1)", "a / b", "Cauchy", [0, 2]),
        ("a ~ Normal(0, sd=2); b ~ Normal(0, sd=2)", "sqrt(a^2 + b^2)", "Rayleigh", [2]),
        ("a ~ Normal(0, sd=1); b ~ ChiSquared(7)", "a / sqrt(b / 7)", "StudentT", [7, 0, 1]),
        ("a ~ Normal(1, sd=2)", "exp(a)", "LogNormal", [1, 4]),
        ("a ~ Exponential(rate=2); b ~ Exponential(rate=3)", "min(a, b)", "Exponential", [5]),
        ("a ~ Poisson(2); b ~ Poisson(3)", "a + b", "Poisson", [5]),
        ("a ~ Binomial(n, 1/4); b ~ Binomial(9 - n, 1/4)", "a + b", "Binomial", [9, sympy.Rational(1, 4)]),
    ],
)
def test_the_law_of_an_expression_gets_its_textbook_name(text, quantity, family, parameters):
    law = sb.Model(text).posterior(quantity)
    assert (law.family, list(law.parameters.values())) == (family, parameters)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("a ~ Normal(0, sd=1); b ~ Normal(0, sd=1)", "E(a / b)"),
        ("a ~ Normal(0, sd=1); b ~ Cauchy(0, 1)", "E(a * b)"),
        ("s ~ Cauchy(0, 1, lower=0); a ~ Normal(0, sd=s)", "E(a)"),
        ("v ~ InverseGamma(0.4, 1); a ~ Normal(0, var=v)", "Var(a)"),
    ],
)
def test_a_mean_that_exists_only_conditionally_is_undefined(text, query):
    with pytest.raises(sb.DomainError):
        sb.evaluate(sb.Model(text).query(query))


def test_a_function_that_is_flat_somewhere_has_an_atom():
    answer = sb.Model("a ~ Exponential(rate=2)").query("P(max(a - 1, 0) == 0)")
    assert float(sb.evaluate(answer)) == pytest.approx(1 - exp(-2), rel=1e-14)


def test_a_prior_weight_of_one_leaves_no_doubt():
    model = sb.Model("z ~ Bernoulli(w); x ~ Normal(z, sd=1); observe x")
    assert sb.evaluate(model.query("P(z == 1)"), {"w": 1, "x": 0}) == 1


def test_too_many_dimensions_are_refused_by_name():
    priors = "; ".join(f"{name} ~ Logistic(0, 1)" for name in "abcdefghk")
    with pytest.raises(sb.UnsupportedError, match=r"a, b, c, d.*conditional"):
        sb.Model(f"{priors}; x ~ Cauchy(a + b + c + d + e + f + g + h + k, 1); observe x").query("E(a)")


def test_an_improper_posterior_says_where_it_diverges():
    model = sb.Model("p ~ Density(1 / (p * (1 - p)), lower=0, upper=1); x ~ Binomial(5, p); observe x")
    with pytest.raises(sb.ImproperPosteriorError, match="towards 1"):
        sb.evaluate(model.query("E(p)"), {"x": 5})


def test_too_many_mixture_terms_are_refused_by_name():
    names = [f"t{k}" for k in range(14)]
    priors = "; ".join(f"{name} ~ Mixture([1/2, 1/2], [Point(0), Normal(0, sd=1)])" for name in names)
    with pytest.raises(sb.UnsupportedError, match="512 mixture terms"):
        sb.Model(f"{priors}; x ~ Normal({' + '.join(names)}, sd=1); observe x").query("E(t1)")


@pytest.mark.parametrize(
    ("law", "mass"),
    [
        ("Poisson(3)", lambda k: exp(-3) * 3**k / mpmath.factorial(k)),
        ("Binomial(7, 1/4)", lambda k: mpmath.binomial(7, k) * 3 ** (7 - k) / 4**7),
        ("NegativeBinomial(3, 1/2)", lambda k: mpmath.binomial(k + 2, k) / 2 ** (k + 3)),
    ],
)
@pytest.mark.parametrize(("text", "weight"), [("1 / (k + 1)", lambda k: 1 / (k + 1)), ("k / 2^k", lambda k: k / 2**k)])
def test_a_weight_that_shifts_a_factorial(law, mass, text, weight):
    expected = mpmath.fsum(weight(mpf(k)) * mass(mpf(k)) for k in range(200))
    assert float(sb.evaluate(sb.Model(f"k ~ {law}").query(f"E({text})"))) == pytest.approx(float(expected), rel=1e-12)


@pytest.mark.parametrize(("seen", "mean"), [(3, 2), ("2.5", 1), (0, 0.5)])
def test_a_whole_number_comes_from_the_count_component_of_a_mixture(seen, mean):
    """A density gives a whole number no mass, so the posterior is Gamma(1 + x, rate=2) there, else the prior."""
    model = sb.Model("l ~ Gamma(1, rate=1); x ~ Mixture([0.5, 0.5], [Poisson(l), Exponential(rate=1)]); observe x")
    assert float(sb.evaluate(model.query("E(l)"), {"x": seen})) == pytest.approx(mean)
