"""A `Value` that is passed back in keeps its error, and its being estimated."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import symbayes as sb

x, y = sympy.symbols("x y")
SAMPLE = sb.Model("mu ~ Normal(m, sd=1); y[i] ~ Normal(mu, sd=1) for i in 1..n; observe y")
VECTOR = sb.Model("vector m[2]; b ~ MvNormal(m, cov=I(2))")

# Each route gives the number back, in exact arithmetic.
ROUTES = {
    "alone": lambda v: (v, {}),
    "value": lambda v: (x, {"x": v}),
    "expression": lambda v: (x * v / 2, {"x": 2}),
    "arithmetic": lambda v: (x / 3, {"x": v * 4 - v}),
    "rational": lambda v: (x - 1, {"x": v + sympy.Integer(1)}),
    "subs": lambda v: (sb.subs(x * y, {"x": v}), {"y": 1}),
    "method": lambda v: (SAMPLE.query("E(mu)").subs(SAMPLE.symbols["m"], 2 * v), {"y": [0]}),
    "given": lambda v: (SAMPLE.given(m=2 * v, y=[0]).query("E(mu)"), {}),
    "list": lambda v: (SAMPLE.given(y=[3 * v, 1]).given(m=-1).query("E(mu)"), {}),
    "array": lambda v: (SAMPLE.query("E(mu)"), {"m": -1, "y": np.array([3 * v, 1], dtype=object)}),
    "vector": lambda v: (VECTOR.given(m=[v, 0]).query("E(b[1] + b[2])"), {}),
    "law": lambda v: (sb.Normal(v, sd=1).mean(), {}),
    "search": lambda v: (sb.Gamma(2, rate=1).quantile(sb.Gamma(2, rate=1).cdf(v)), {}),
    "pickled": lambda v: (pickle.loads(pickle.dumps(x * v)), {"x": 1}),
}


@pytest.mark.parametrize("engine", ["auto", "mpmath"])
@pytest.mark.parametrize("route", ROUTES)
def test_the_error_is_carried(route, engine):
    given = sb.evaluate(sympy.pi / 4, digits=10, engine=engine)
    value = sb.evaluate(*ROUTES[route](given), digits=40)
    assert value.proved == (engine == "auto")
    assert 10 <= value.digits < 40
    with mpmath.workdps(60):
        assert abs(mpmath.mpf(value) - mpmath.pi / 4) <= value.error
        assert value.error >= given.error / 2


def test_a_decision_on_an_estimate_is_estimated():
    estimate = sb.evaluate(sympy.pi, engine="mpmath")
    for step in (sympy.sign(x), sympy.floor(x), sympy.Piecewise((1, x > 0), (2, True))):
        assert not sb.evaluate(step, {"x": estimate}).proved


def test_two_numbers_with_the_same_digits_do_not_cancel():
    one, other = (sb.evaluate(sympy.pi + sympy.exp(-k)) for k in (500, 600))
    with pytest.raises(sb.PrecisionError):
        sb.evaluate(x - y, {"x": one, "y": other})


def test_an_exact_value_is_a_rational():
    assert sb.subs(x, {"x": sb.evaluate("0.375")}) == sympy.Rational(3, 8)


@pytest.mark.parametrize("units", [0, 1, 2, 5, 2**30, 2**52 - 1])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_subnormal_is_rounded_once(units, side):
    number = (units + Fraction(1, 2) + Fraction(side, 2**70)) / 2**1074
    assert float(sb.evaluate(number, digits=50)) == (units + (side > 0)) * 5e-324
