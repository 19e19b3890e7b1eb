"""Infinite sums against closed forms in mpmath."""

import mpmath
import pytest
from sympy import Abs, KroneckerDelta, Mod, Rational, Sum, Symbol, binomial, exp, factorial, oo, sin

from symbayes.errors import DomainError, ImproperPosteriorError, PrecisionError
from symbayes.oracle import evaluate
from symbayes.special import Convergent, over

mp = mpmath.mp.clone()
mp.dps = 80
k, a = Symbol("k", integer=True), Symbol("a")


def series(term, lower=0):
    return over(Sum, term, (k, lower, oo))


@pytest.mark.parametrize(
    ("expression", "value", "truth"),
    [
        (series(a**k / factorial(k)), 1000, mp.exp(1000)),
        (series(k * a**k * exp(-a) / factorial(k)), 10**12, 10**12),
        (series(Mod(k, 2) * a**k), "0.99", mp.mpf("0.99") / (1 - mp.mpf("0.99") ** 2)),
        (series(sin(k) * a**k / factorial(k)), 3, mp.exp(3 * mp.cos(1)) * mp.sin(3 * mp.sin(1))),
        (series((1 - (-1) ** k) * a**k / factorial(k)), 300, 2 * mp.sinh(300)),
        (series(binomial(k, 600) * binomial(a, k)), 700, mp.binomial(700, 600) * 2**100),
        (series(KroneckerDelta(k, a) * k), 100, 100),
        (series(a**k), "0.999999", 10**6),
        (series(k**-a, 1), "1.1", mp.zeta("1.1")),
        (series(k**-a, 1), 8, mp.zeta(8)),
        (series(1 / (a + k**2), -oo), 1, mp.pi * mp.coth(mp.pi)),
        (series((-1) ** k / k, 1), 0, -mp.log(2)),
        (series((-a) ** k / factorial(k)), 50, mp.exp(-50)),
        (series(exp(-Abs(k - a) / 1000)), "10000000.5", 1 / mp.sinh(mp.mpf(1) / 2000)),
        (series(Rational(1, 2) ** k + exp(-((k - a) ** 2))), 10**9, 2 + mp.jtheta(3, 0, mp.exp(-1))),
    ],
)
def test_sums(expression, value, truth):
    total = evaluate(expression, {"a": value})
    assert abs(mp.mpf(total) - truth) <= mp.mpf(total.error) < abs(truth) * 1e-30


def test_divergence():
    assert evaluate(series(-(3**k))) == -mp.inf
    with pytest.raises(ImproperPosteriorError, match="k → ∞"):
        evaluate(Convergent(series(1 / k, 1)))
    with pytest.raises(DomainError, match="do not tend to zero"):
        evaluate(series((-1) ** k))


def test_odd_terms_give_zero():
    assert evaluate(series(k * exp(-(k**2)), -oo)) == 0


@pytest.mark.parametrize("factor", [sin(k), 1 + (-1) ** k])
def test_irregular_slow_terms_are_refused(factor):
    with pytest.raises(PrecisionError):
        evaluate(series(factor / k**2, 1))
