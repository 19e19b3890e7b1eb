from fractions import Fraction

import numpy as np
import pytest
import sympy

import symbayes as sb

IQ = sb.Model("theta ~ Normal(mu, var=tau^2)\nx ~ Normal(theta, var=sigma^2)\nobserve x")
COUNTS = sb.Model("r ~ Gamma(a, rate=b)\nx[i] ~ Poisson(r * t[i]) for i in 1..n\nobserve x")
mu, tau, sigma, x, a, b, n, i = sympy.symbols("mu tau sigma x a b n i")


def test_symbols_match_by_name():
    assert sb.same(x - sigma**2 / (sigma**2 + tau**2) * (x - mu), IQ.query("E(theta)"))


def test_a_counterexample_is_a_real_one():
    result = sb.same((sigma * mu + tau * x) / (sigma + tau), IQ.query("E(theta)"))
    assert not result
    m, s, t, datum = (Fraction(result.counterexample[name]) for name in ("mu", "sigma", "tau", "x"))
    assert float(result.answer) == pytest.approx((s * s * m + t * t * datum) / (s * s + t * t))
    assert float(result.mine) == pytest.approx((s * m + t * datum) / (s + t))


def test_a_tiny_difference_counts():
    assert not sb.same((1 + sympy.Rational(1, 10**20)) / (1 / sigma**2 + 1 / tau**2), IQ.query("Var(theta)"))


def test_only_legal_values_are_tried():
    answer = sb.Model("p ~ Beta(a, b)\nx ~ Binomial(n, p)\nobserve x\nassume a > 1000").query("E(p)")
    assert sb.same((abs(a - 1000) + 1000 + sympy.Min(sympy.floor(x), n)) / (a + abs(b) + n), answer)


def test_assumptions_on_my_symbols_do_not_hide_a_difference():
    positive = sympy.Symbol("x", positive=True)
    assert sb.same((sigma**2 * mu + tau**2 * positive) / (sigma**2 + tau**2), IQ.query("E(theta)"))
    assert not sb.same((sigma**2 * mu + tau**2 * abs(x)) / (sigma**2 + tau**2), IQ.query("E(theta)"))


def test_sequences_as_sympy_text_and_functions():
    answer, counts, times = COUNTS.query("E(r)"), sympy.IndexedBase("x"), sympy.IndexedBase("t")
    assert sb.same((a + sympy.Sum(counts[i], (i, 1, n))) / (b + sympy.Sum(times[i], (i, 1, n))), answer)
    assert sb.same("(a + n * mean(x)) / (b + sum(t[i] for i in 1..n))", answer)
    assert sb.same(lambda a, b, x, t: (a + x.sum()) / (b + t.sum()), answer)
    assert not sb.same(lambda a, b, x, n: (a + x.sum()) / (b + n), answer)


def test_matrices_and_counts_with_a_total():
    normal = sb.Model(
        "vector m[p]; matrix A[p, p]; matrix S[p, p]\nz ~ MvNormal(m, cov=A)\nx ~ MvNormal(z, cov=S)\nobserve x"
    ).query("E(z)")
    assert sb.same(lambda m, A, S, x: m + A @ np.linalg.solve(A + S, x - m), normal, points=8)
    assert not sb.same(lambda m, A, S, x: m + np.linalg.solve(A + S, A @ (x - m)), normal)
    poll = sb.Model("vector c[K]\np ~ Dirichlet(c)\nx ~ Multinomial(n, p)\nobserve x").query("E(p)")
    assert sb.same(lambda c, x: (c + x) / (c + x).sum(), poll, points=8)


def test_no_legal_point_is_not_agreement():
    answer = sb.Model("z ~ Normal(a, sd=1)\nassume sin(a) > 1 - 10^-30").query("E(z)")
    with pytest.raises(sb.UnsupportedError):
        sb.same(a, answer, points=1)
