import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from scipy import integrate, stats

import symbayes as sb
from symbayes.special import Element

SAMPLE = sb.Model("m ~ Normal(0, var=c)\nx[i] ~ Normal(m, var=1) for i in 1..n\nobserve x")
COUNTS = sb.Model("r ~ Gamma(a, rate=b)\nx[i] ~ Poisson(r * t[i]) for i in 1..n\nobserve x")
COIN = sb.Model("p ~ Beta(a, b)\nx ~ Binomial(n, p)\nobserve x")
MEAN_BY_QUADRATURE = np.divide(*(integrate.quad(lambda z, k=k: z**k * np.exp(np.sin(z)), 0, 1)[0] for k in (1, 0)))
CASES = [
    (SAMPLE, "E(m) + x[1]", {"c": 2, "n": 3, "x": [1, 2, 4]}, 3),
    (SAMPLE, "P(0 < m < 1)", {"c": 2, "n": 3, "x": [1, 2, 4]}, np.diff(stats.norm.cdf([0, 1], 2, 3.5**-0.5))[0]),
    (COUNTS, "evidence()", {"a": 400, "b": 1, "n": 1, "x": [500], "t": [1]}, stats.nbinom.pmf(500, 400, 0.5)),
    (COUNTS, "median(r)", {"a": 2, "b": 1, "n": 2, "x": [1, 4], "t": [1, 2]}, stats.gamma.median(7) / 4),
    (COIN, "cdf(p, 1/2)", {"a": 1, "b": 1, "n": 3, "x": 1}, 0.6875),
    (COIN, "E(1/p)", {"a": 1, "b": 1, "n": 3, "x": 0}, math.inf),
    (sb.Model("z ~ Poisson(r)"), "median(z)", {"r": 7}, 7),
    (sb.Model("z ~ Density(exp(c * sin(z)), lower=0, upper=1)"), "E(z)", {"c": 1}, MEAN_BY_QUADRATURE),
]


def keyed(model, values):
    return {model.symbols[name]: value for name, value in values.items()}


@pytest.mark.parametrize(("model", "query", "values", "expected"), CASES)
def test_plain_sympy_is_right(model, query, values, expected):
    answer, point, near = model.query(query), keyed(model, values), pytest.approx(expected, rel=1e-10, abs=0)
    for modules in (None, "numpy", "scipy", "mpmath"):
        assert float(sympy.lambdify(list(point), answer, modules)(*values.values())) == near
    assert float(sb.lambdify(list(values), answer)(*values.values())) == near
    assert float(answer.subs(point).evalf()) == near
    assert pickle.loads(pickle.dumps(answer)) == answer


def test_a_bare_formula_counts_from_its_first_element():
    point = keyed(COUNTS, {"a": 2, "b": 1, "n": 2, "x": [1, 4], "t": [1, 2]})
    for modules in ("numpy", "mpmath"):
        assert sympy.lambdify(list(point), sb.formula(COUNTS.query("E(r) + x[1]")), modules)(*point.values()) == 2.75


def test_lambdify_keeps_precision_broadcasts_and_checks():
    symbols, answer = [COIN.symbols[name] for name in "abnx"], COIN.query("E(p)")
    with mpmath.workdps(50):
        assert abs(sympy.lambdify(symbols, answer, "mpmath")(1, 1, 5, 1) - mpmath.mpf(2) / 7) < 1e-49
    assert sympy.lambdify(symbols, answer)(1, 1, 2, np.arange(3)).tolist() == [0.25, 0.5, 0.75]
    with pytest.raises(sb.DomainError):
        sympy.lambdify(symbols, answer)(1, 1, 2, 3)
    with pytest.raises(sb.DomainError, match="no value is given for x"):
        sympy.lambdify(symbols[:3], answer)(1, 1, 2)


def test_subs_of_huge_counts_of_expressions_and_outside_the_domain():
    a, b, n, x = (COIN.symbols[name] for name in "abnx")
    evidence = COIN.query("evidence()")
    assert float(evidence.subs({a: 1, b: 1, n: 10**9, x: 10**8}).evalf()) == pytest.approx(1 / (10**9 + 1), rel=1e-12)
    assert COIN.query("E(p)").subs(b, a).subs([(a, 2), (n, 4), (x, 1)]) == Fraction(3, 8)
    assert COIN.query("E(p)").evalf(subs={a: 2, b: 2, n: 4, x: 1}) == 0.375
    with pytest.raises(sb.DomainError):
        evidence.subs({a: 1, b: 1, n: 2, x: 3}).evalf()


def test_derivatives_by_name_and_in_one_datum():
    values, answer = {"c": 2, "x": [1, 2, 4]}, SAMPLE.query("E(m)")
    # E(m) = 7c/(1 + 3c)
    assert float(sb.evaluate(sb.diff(answer, "c"), values)) == pytest.approx(1 / 7)
    assert float(sb.evaluate(answer.diff(SAMPLE.symbols["c"]), values)) == pytest.approx(1 / 7)
    assert float(sb.evaluate(sb.diff(answer, sympy.Symbol("c"), 2), values)) == pytest.approx(-6 / 49)
    assert float(sb.evaluate(sb.diff(answer, "x[2]"), values)) == pytest.approx(2 / 7)
    assert float(sb.evaluate(answer.diff(Element(SAMPLE.symbols["x"], 2)), values)) == pytest.approx(2 / 7)
    score = sb.diff(SAMPLE.query("log_evidence()"), "x[3]")
    assert float(sb.evaluate(score, values)) == pytest.approx(-np.linalg.solve(np.eye(3) + 2, [1, 2, 4])[2])
    with pytest.raises(sb.DomainError):
        sb.evaluate(sb.diff(answer, "x[4]"), values)
    for name in ("x", "d", "c[1]"):
        with pytest.raises(sb.DomainError):
            sb.diff(answer, name)


@pytest.mark.parametrize(
    ("law", "query"),
    [
        ("Gamma(3, rate=c)", "logsf(z, 2)"),
        ("Beta(2, 3)", "cdf(z, c)"),
        ("Normal(c, sd=1, lower=0)", "E(z)"),
        ("Normal(0, sd=c)", "P(1 < z < 2)"),
    ],
)
def test_derivatives_match_differences(law, query):
    answer, step = sb.Model(f"z ~ {law}").query(query), Fraction(1, 10**10)
    above, below = (sb.evaluate(answer, {"c": Fraction(1, 2) + shift}) for shift in (step, -step))
    assert float(sb.evaluate(sb.diff(answer, "c"), {"c": "1/2"})) == pytest.approx(float(above - below) / 2e-10)
