"""Values that have no meaning, or no sign, in a part of a formula that does not count."""

from math import exp, log, tan

import pytest
from mpmath import ncdf, quad, sqrt
from sympy import Integral, Rational, symbols

import symbayes as sb
from symbayes.special import over


@pytest.mark.parametrize(
    ("text", "query", "values", "expected"),
    [
        ("a ~ Uniform(0, 1); b ~ LogNormal(0, sd=1)", "pdf(a + b, z)", {"z": "0.8"}, ncdf(log(0.8))),
        ("a ~ Uniform(0, 1)", "cdf(atan(k * a), 0.75)", {"k": 2}, tan(0.75) / 2),
        ("a ~ Mixture([0.5, 0.5], [Uniform(-2, -1), Uniform(0, 2)])", "median(exp(-abs(a)))", {}, exp(-4 / 3)),
    ],
)
def test_a_value(text, query, values, expected):
    assert float(sb.evaluate(sb.Model(text).query(query), values, digits=8)) == pytest.approx(float(expected))


def test_a_root_of_a_difference_of_peaks():
    t = symbols("t", real=True)
    body = (2 - 2 ** -(t**2)) ** Rational(1, 2)
    expected = quad(lambda u: sqrt(2 - 2 ** -(u**2)), [0, 3])
    assert float(sb.evaluate(over(Integral, body, (t, 0, 3)), digits=8)) == pytest.approx(float(expected))
