"""Ends of supports, ends of parameter ranges, ties and far tails."""

import mpmath
import pytest
import sympy
from mpmath import inf, mpf

from symbayes import families as f
from symbayes.errors import DomainError
from symbayes.oracle import evaluate

X = sympy.Symbol("x")


def both_ways(family, values, method, *argument):
    """A query as two functions: one with numbers from the start, and one that is given them last."""
    symbolic = family(**{name: sympy.Symbol(name) for name in values})
    late = {**values, **dict(zip("x", argument, strict=False))}
    return [
        lambda: evaluate(getattr(family(**values), method)(*argument)),
        lambda: evaluate(getattr(symbolic, method)(*[X] * len(argument)), late),
    ]


@pytest.mark.parametrize(
    ("family", "values", "query", "expected"),
    [
        (f.Gamma, {"shape": 0.5, "rate": 2}, ("pdf", 0), inf),
        (f.Gamma, {"shape": 1, "rate": 2}, ("pdf", 0), 2),
        (f.Gamma, {"shape": 3, "rate": 2}, ("logpdf", 0), -inf),
        (f.Gamma, {"shape": 3, "rate": 2}, ("logcdf", -1), -inf),
        (f.Gamma, {"shape": 0.5, "rate": 2}, ("mode",), 0),
        (f.InverseGamma, {"shape": 3, "scale": 2}, ("pdf", 0), 0),
        (f.InverseGamma, {"shape": 3, "scale": 2}, ("sf", 0), 1),
        (f.InverseGamma, {"shape": 1, "scale": 2}, ("mean",), inf),
        (f.InverseGamma, {"shape": 1, "scale": 2}, ("sd",), inf),
        (f.InverseGamma, {"shape": 1, "scale": 2, "lower": 1}, ("variance",), inf),
        (f.LogNormal, {"mu": 0, "sd": 1}, ("pdf", 0), 0),
        (f.Weibull, {"shape": 1, "scale": 2}, ("pdf", 0), 0.5),
        (f.F, {"df1": 2, "df2": 2}, ("pdf", 0), 1),
        (f.F, {"df1": 2, "df2": 2}, ("mean",), inf),
        (f.Pareto, {"shape": 2, "minimum": 4}, ("pdf", 4), 0.5),
        (f.Pareto, {"shape": 2, "minimum": 4}, ("variance",), inf),
        (f.Beta, {"a": 1, "b": 1}, ("logpdf", 0), 0),
        (f.Beta, {"a": 3, "b": 1}, ("pdf", 1), 3),
        (f.Beta, {"a": 1, "b": 0.5}, ("mode",), 1),
        (f.Beta, {"a": 0.5, "b": 3}, ("mode",), 0),
        (f.Beta, {"a": 0.5, "b": 0.5, "lower": 0.25, "upper": 0.875}, ("mode",), 0.875),
        (f.Beta, {"a": 3, "b": 3, "upper": 0.25}, ("mode",), 0.25),
        (f.StudentT, {"df": 2}, ("variance",), inf),
        (f.StudentT, {"df": 1.5}, ("mean",), 0),
        (f.StudentT, {"df": 3}, ("quantile", 0.5), 0),
        (f.Cauchy, {"loc": 0, "scale": 2}, ("quantile", 0.5), 0),
        (f.Cauchy, {"loc": 0, "scale": 2}, ("cdf", 0), 0.5),
        (f.Normal, {"mean": 0, "sd": "0.3", "lower": "-0.7", "upper": "0.7"}, ("mean",), 0),
        (f.Normal, {"mean": 0, "sd": "0.3", "lower": "-0.7", "upper": "0.7"}, ("median",), 0),
        (f.Normal, {"mean": -1, "sd": 1, "lower": 0}, ("mode",), 0),
        (f.Normal, {"mean": -1, "sd": 1, "lower": 0}, ("quantile", 0), 0),
        (f.Exponential, {"rate": 2, "lower": -1, "upper": "oo"}, ("mean",), 0.5),
        (f.Normal, {"mean": 1, "sd": 2, "lower": "-oo", "upper": "oo"}, ("variance",), 4),
        (f.Bernoulli, {"p": 0}, ("pdf", 0), 1),
        (f.Bernoulli, {"p": 1}, ("logpdf", 0), -inf),
        (f.Bernoulli, {"p": 1}, ("entropy",), 0),
        (f.Binomial, {"n": 0, "p": 0.5}, ("median",), 0),
        (f.Binomial, {"n": 4, "p": 1}, ("mode",), 4),
        (f.Binomial, {"n": 4, "p": 1}, ("entropy",), 0),
        (f.Binomial, {"n": 4, "p": 1}, ("logcdf", 3), -inf),
        (f.Binomial, {"n": 4, "p": 0}, ("quantile", 1), 0),
        (f.Binomial, {"n": 25, "p": 0.5}, ("median",), 12),
        (f.Binomial, {"n": 10, "p": "0.1"}, ("quantile", "0.7360989291"), 1),
        (f.Poisson, {"rate": 0}, ("pdf", 0), 1),
        (f.Poisson, {"rate": 0}, ("mode",), 0),
        (f.Poisson, {"rate": 0}, ("median",), 0),
        (f.Poisson, {"rate": 3, "lower": 3}, ("mode",), 3),
        (f.Geometric, {"p": 1}, ("median",), 0),
        (f.Geometric, {"p": "0.1"}, ("quantile", "0.271"), 2),
        (f.Geometric, {"p": "0.1"}, ("quantile", "0.2710000000000000000000000000000000001"), 3),
        (f.Geometric, {"p": 0.75}, ("median",), 0),
        (f.BetaBinomial, {"n": 5, "a": 1, "b": 0.5}, ("mode",), 5),
        (f.BetaBinomial, {"n": 5, "a": 1, "b": 1}, ("median",), 2),
        (f.BetaNegativeBinomial, {"r": 2, "a": 1, "b": 2}, ("mean",), inf),
        (f.Hypergeometric, {"population": 1, "successes": 1, "draws": 1}, ("variance",), 0),
        (f.Hypergeometric, {"population": 0, "successes": 0, "draws": 0}, ("mean",), 0),
        (f.DiscreteUniform, {"lower": 1, "upper": 10}, ("quantile", "0.3"), 3),
    ],
    ids=lambda value: getattr(value, "family", str(value)),
)
def test_exact_values(family, values, query, expected):
    assert [route() for route in both_ways(family, values, *query)] == [expected] * 2


@pytest.mark.parametrize(
    ("family", "values", "query", "cause"),
    [
        (f.Cauchy, {"loc": 0, "scale": 1}, ("mean",), "undefined"),
        (f.Cauchy, {"loc": 0, "scale": 1}, ("sd",), "undefined"),
        (f.StudentT, {"df": 0.5}, ("variance",), "undefined"),
        (f.Uniform, {"lower": 0, "upper": 1}, ("mode",), "not unique"),
        (f.Uniform, {"lower": 0, "upper": 1}, ("hpd", 0.5), "not unique"),
        (f.Beta, {"a": 0.5, "b": 0.75}, ("mode",), "not unique"),
        (f.Beta, {"a": 1, "b": 1}, ("mode",), "not unique"),
        (f.VonMises, {"loc": 1, "concentration": 0}, ("mode",), "not unique"),
        (f.Poisson, {"rate": 3}, ("mode",), "not unique"),
        (f.Binomial, {"n": 9, "p": "0.3"}, ("mode",), "not unique"),
        (f.Bernoulli, {"p": 0.5}, ("mode",), "not unique"),
        (f.BetaBinomial, {"n": 5, "a": 0.5, "b": 0.5}, ("mode",), "not unique"),
        (f.DiscreteUniform, {"lower": 1, "upper": 4}, ("hpd", 0.75), "not unique"),
    ],
    ids=lambda value: getattr(value, "family", str(value)),
)
def test_what_has_no_one_value_is_refused(family, values, query, cause):
    for route in both_ways(family, values, *query):
        with pytest.raises(DomainError, match=cause):
            route()


UNBOUNDED_LAWS = [
    f.Normal(0, sd=2),
    f.Cauchy(0, 2),
    f.StudentT(2),
    f.StudentT(4.5),
    f.Laplace(0, 2),
    f.Logistic(0, 2),
    f.Gumbel(0, 2),
    f.Exponential(rate=2),
    f.Gamma(2.5, rate=2),
    f.InverseGamma(2.5, 2),
    f.LogNormal(0, sd=2),
    f.Weibull(1.5, 2),
    f.Lomax(1.5, 2),
    f.BetaPrime(1.5, 1),
    f.BetaPrime(1.5, 2.5),
    f.InverseGaussian(2, 3),
]


@pytest.mark.parametrize("law", UNBOUNDED_LAWS, ids=str)
@pytest.mark.parametrize(("inverse", "tail", "other"), [("quantile", "cdf", "logsf"), ("isf", "sf", "logcdf")])
def test_far_quantiles_invert_far_tails(law, inverse, tail, other):
    at = evaluate(getattr(law, inverse)(X), {"x": "1e-300"}, digits=40)
    with mpmath.workdps(30):
        assert abs(evaluate(getattr(law, tail)(X), {"x": at}) / mpf("1e-300") - 1) < 1e-25
        assert abs(evaluate(getattr(law, other)(X), {"x": at}) / mpf("-1e-300") - 1) < 1e-25


@pytest.mark.parametrize("side", [1, -1])
def test_a_normal_truncated_a_million_deviations_out_is_nearly_exponential(side):
    rate = 10**6
    law = f.Normal(-side * rate, sd=1, **{"lower" if side > 0 else "upper": 0})
    expected = {"mean": side / rate, "variance": rate**-2, "median": side * mpmath.log(2) / rate}
    for method, value in expected.items():
        assert abs(evaluate(getattr(law, method)()) / value - 1) < 1e-10


def test_an_angles_mode_is_wrapped():
    assert float(evaluate(f.VonMises(X, 2).mode(), {"x": 4})) == pytest.approx(4 - 2 * float(sympy.pi))
