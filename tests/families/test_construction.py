from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational, S

from symbayes import families as f
from symbayes.errors import DomainError, ModelError, SymbayesError, UnsupportedError
from symbayes.oracle import evaluate

r, s, x = sympy.symbols("r s x")
a, b = sympy.symbols("a b", positive=True)


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda: f.Normal(100, 225), "sd="),
        (lambda: f.Gamma(2, 3), "scale="),
        (lambda: f.Exponential(2), "rate="),
        (lambda: f.Pareto(2, 3), "shape="),
        (lambda: f.Normal(0), "needs var="),
        (lambda: f.Normal(0, sigma=1), "no parameter 'sigma'"),
        (lambda: f.Normal(0, sd=1, var=1), "only once"),
        (lambda: f.Beta(1, 2, a=1), "only once"),
        (lambda: f.Beta(1, 2, 3), r"Beta\(a, b\)"),
        (lambda: f.Poisson([1, 2]), "Poisson's rate"),
        (lambda: f.Poisson(x > 0), "one number"),
        (lambda: f.Categorical(0.5), "list"),
        (lambda: f.Categorical([]), "empty"),
        (lambda: f.Mixture([1], [3]), "laws"),
        (lambda: f.Density(x, 3), "symbol"),
        (lambda: f.Density(x * s).mean(), "variable="),
        (lambda: f.Jeffreys().mean(), "likelihood"),
    ],
)
def test_a_bad_call_shows_the_choices(call, hint):
    with pytest.raises(ModelError, match=hint):
        call()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: f.Normal(0, sd=-1), "Normal's sd"),
        (lambda: f.Normal(0, prec=0), "Normal's prec"),
        (lambda: f.Normal(0, sd=1 - sympy.pi), "Normal's sd"),
        (lambda: f.Normal(float("nan"), sd=1), "Normal's mean"),
        (lambda: f.Normal(sympy.I, sd=1), "real"),
        (lambda: f.Uniform(2, 1), "below"),
        (lambda: f.Hypergeometric(5, 6, 2), "successes"),
        (lambda: f.Categorical(["0.33", "0.33", "0.33"]), "sum to 1"),
        (lambda: f.Categorical([1.5, -0.5]), "nonnegative"),
        (lambda: f.Finite([1, 2, 3], [0.5, 0.5]), "each value"),
        (lambda: f.Mixture([1], [f.Point(0), f.Point(1)]), "each component"),
        (lambda: f.Beta(1, 2, lower=1), "some probability"),
        (lambda: f.Poisson(1, lower=0.25, upper=0.75), "some probability"),
        (lambda: f.Poisson(0, lower=1), "some probability"),
        (lambda: f.Finite([0, 5], [0.5, 0.5], lower=1, upper=2), "some probability"),
        (lambda: f.Flat(lower=1, upper=1), "empty"),
        (lambda: f.Poisson(1).quantile(2), "probability"),
        (lambda: f.Poisson(1).hpd(0), "level"),
        (lambda: f.Poisson(1).moment(0.5), "whole"),
    ],
)
def test_a_number_outside_its_domain_is_refused(call, cause):
    with pytest.raises(DomainError, match=cause):
        call()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (0.1, Fraction(0.1)),
        (np.float32(0.1), Fraction(13421773, 2**27)),
        (sympy.Float(0.1), Fraction(0.1)),
        (mpmath.mpf(0.1), Fraction(0.1)),
        (np.int8(3), 3),
        (np.array(3), 3),
        ("0.1", Fraction(1, 10)),
        ("-1/3", Fraction(-1, 3)),
        (Decimal("1e-30"), Fraction(1, 10**30)),
        (Fraction(2, 7), Fraction(2, 7)),
    ],
)
def test_numbers_are_read_exactly(given, meant):
    assert f.Point(given).parameters == {"value": Rational(meant)}


@pytest.mark.parametrize("text", ["x + 1", "__import__('math').pi", "1/0", "", "1e999999999"])
def test_text_is_only_ever_a_number(text):
    with pytest.raises(SymbayesError, match="Point's value"):
        f.Point(text)


def test_a_huge_order_is_refused():
    with pytest.raises(UnsupportedError, match="order"):
        f.Poisson(1).moment(10**6)


def test_parameters_are_canonical():
    assert f.Normal(0, sd=2) == f.Normal(0, var=4) == f.Normal(mean=0, prec="1/4") == f.Normal.of(mean=0, var=4)
    assert repr(f.Gamma(a, scale=b)) == "Gamma(shape=a, rate=1/b)"
    assert f.StudentT(3).parameters == {"df": 3, "loc": 0, "scale": 1}


def test_conditions_are_on_what_was_written():
    assert list(map(str, f.Normal(0, sd=s).conditions)) == ["s > 0"]
    assert list(map(str, f.Normal(0, var=1 - r**2, lower=s, upper=2).conditions)) == ["1 - r**2 > 0", "s < 2"]
    assert f.Normal.of(mean=0, var=s).conditions == f.Normal(0, var=s).under(()).conditions == ()
    with pytest.raises(DomainError, match="Normal's sd"):
        evaluate(f.Mixture([r, 1 - r], [f.Point(0), f.Normal(0, sd=s)]).variance(), {"r": 0.5, "s": -1})


@pytest.mark.parametrize("kind", [float, np.float32])
def test_rounded_probabilities_are_renormalised(kind):
    assert sum(mass for _, mass in f.Categorical([kind(0.1)] * 10).atoms()) == 1


@pytest.mark.parametrize(
    ("law", "name"),
    [
        (f.BetaPrime(1, 3, 2), "Lomax"),
        (f.BetaPrime(2, 3, "3/2"), "F"),
        (f.F(2, 5), "Lomax"),
        (f.Gamma(1, rate=3), "Exponential"),
        (f.Gamma(1.5, scale=2), "ChiSquared"),
        (f.Gamma(1.5, rate=2), "Gamma"),
        (f.ChiSquared(2), "Exponential"),
        (f.StudentT(1, 2, 3), "Cauchy"),
        (f.Weibull(1, 3), "Exponential"),
        (f.Weibull(2, 3), "Rayleigh"),
        (f.GIG("-1/2", 2, 3), "InverseGaussian"),
        (f.Beta(1, 1), "Uniform"),
        (f.VonMises(1, 0), "Uniform"),
        (f.Binomial(1, 0.25), "Bernoulli"),
        (f.BetaBinomial(1, 2, 3), "Bernoulli"),
        (f.BetaBinomial(4, 1, 1), "DiscreteUniform"),
        (f.Hypergeometric(7, 3, 1), "Bernoulli"),
        (f.NegativeBinomial(1, 0.25), "Geometric"),
        (f.Finite([1, 0], [0.25, 0.75]), "Bernoulli"),
        (f.Finite([2, 1], [0.25, 0.75]), "Categorical"),
        (f.Mixture([0.25, 0.75], [f.Point(2), f.Point(0.5)]), "Finite"),
        (f.Mixture([0, 1], [f.Point(2), f.Gamma(1, rate=1)]), "Exponential"),
        (f.Gamma(2, rate=1, lower=-1), "Gamma"),
        (f.Gamma(1, rate=1, upper=3), "TruncatedExponential"),
        (f.Pareto(shape=2, minimum=0.5, lower=0.75), "Pareto"),
        (f.Beta(1, 1, upper=0.75), "Uniform"),
    ],
    ids=str,
)
def test_the_specific_name_is_of_the_same_law(law, name):
    named = law.specific()
    assert named.family == name
    for at in (0, S.Half, 1, 2):
        assert float(evaluate(named.pdf(at))) == pytest.approx(float(evaluate(law.pdf(at))))


def test_affine_images_are_named_where_the_family_is_closed():
    assert f.Normal(1, var=a).affine(s, r) == f.Normal.of(mean=s + r, var=s**2 * a)
    assert f.StudentT(3, 1, a).affine(s, r) == f.StudentT.of(df=3, loc=s + r, scale=abs(s) * a)
    assert f.Gamma(a, rate=2).affine(b) == f.Gamma.of(shape=a, rate=2 / b)
    assert f.Normal(0, sd=1, lower=1).affine(-2, 1) == f.Normal(1, sd=2, upper=-1)
    assert [f.Gamma(a, rate=2).affine(s), f.Gumbel(0, 1).affine(-1), f.Poisson(a).affine(2)] == [None] * 3
