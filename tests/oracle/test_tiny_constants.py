"""Constants that nearly cancel, under every operation that SymPy would decide from a few digits."""

import mpmath
import pytest
import sympy
from sympy import Rational, oo

import symbayes as sb

x = sympy.Symbol("x", positive=True)

# Each is nearly 0 at x = 1 + gap. It takes mpmath or SymPy.
NEARLY_ZERO = {
    "loggamma": lambda m, x: m.loggamma(x),
    "log": lambda m, x: m.log(x),
    "second order": lambda m, x: m.log(x) - (x - 1),
    "gamma": lambda m, x: m.gamma(x) - 1,
    "exp": lambda m, x: m.exp(1 - x) - 1,
    "erf": lambda m, x: m.erf(x) - m.erf(1),
    "root": lambda m, x: m.sqrt(x + 1) - m.sqrt(2),
    "sin": lambda m, x: m.sin(m.pi * m.exp(x - 1)),
    "atan": lambda m, x: 4 * m.atan(x) - m.pi,
    "nested": lambda m, x: m.log(m.cos(x - 1)),
}
OPERATIONS = {
    "abs": (sympy.Abs, abs),
    "sign": (sympy.sign, mpmath.sign),
    "floor": (lambda c: sympy.floor(c + 3), lambda c: mpmath.floor(c) + 3),
    "ceiling": (lambda c: sympy.ceiling(sympy.exp(c)), lambda c: 1 + (c > 0)),
    "exp": (lambda c: sympy.exp(c) - 1, mpmath.expm1),
    "acos": (lambda c: sympy.acos(c) - sympy.pi / 2, lambda c: -mpmath.asin(c)),
    "max": (lambda c: sympy.Max(c, -c, evaluate=False), abs),
    "cases": (lambda c: sympy.Piecewise((1, c > 0), (2, c < 0), (3, True)), lambda c: 1 if c > 0 else 2),
    "equal": (lambda c: sympy.KroneckerDelta(c, 0) + 1, lambda c: 1),
    "root": (lambda c: sympy.sqrt(c**2), abs),
    "power": (lambda c: 2**c - 1, lambda c: mpmath.powm1(2, c)),
    "log": (lambda c: sympy.log(c**2), lambda c: mpmath.log(c**2)),
    "reciprocal": (lambda c: 1 / c, lambda c: 1 / c),
    "infinity": (lambda c: sympy.atan(sympy.Mul(oo, c, evaluate=False)), lambda c: mpmath.sign(c) * mpmath.pi / 2),
}


def assert_close(value, truth):
    assert abs(mpmath.mp.make_mpf(value._mpf_) - truth) <= abs(truth) * 1e-14


@pytest.mark.parametrize("places", [6, 150])
@pytest.mark.parametrize("name", NEARLY_ZERO)
def test_substitution_decides_nothing_from_two_digits(name, places):
    for label, (operation, reference) in OPERATIONS.items():
        answer = sb.subs(operation(NEARLY_ZERO[name](sympy, x)), {"x": 1 + Rational(1, 10**places)})
        with mpmath.workdps(700):
            truth = reference(NEARLY_ZERO[name](mpmath, 1 + mpmath.mpf(10) ** -places))
            assert mpmath.almosteq(sb.evaluate(answer, digits=15), truth, 1e-14, 0), label


@pytest.mark.parametrize("given", [True, False])
def test_queries_on_a_tiny_log_gamma(given):
    model = sb.Model(f"y ~ Gamma({'a' if given else '1.000001'}, rate=1); observe y")
    model = model.given({"y": 1} | ({"a": "1.000001"} if given else {}))
    with mpmath.workdps(40):
        tiny = mpmath.loggamma(mpmath.mpf("1.000001"))
        assert_close(sb.evaluate(model.query("abs(log_evidence() + 1)")), -tiny)
        assert_close(sb.evaluate(model.query("exp(log_evidence())")), mpmath.exp(-1 - tiny))


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("abs(log(gamma(1.000001)))", lambda: -mpmath.loggamma(mpmath.mpf("1.000001"))),
        ("abs(log(1 + exp(-1000)))", lambda: mpmath.exp(-1000)),
        ("(1 if log(1 + 1e-20) > 1e-30 else 2)", lambda: 1),
        ("(2 if log(erf(30)) + 1e-500 > 0 else 1)", lambda: 1),
        ("sqrt(log(cos(1e-9))^2)", lambda: -mpmath.log(mpmath.cos(mpmath.mpf("1e-9")))),
    ],
)
def test_numbers_written_in_text(text, truth):
    with mpmath.workdps(60):
        assert_close(sb.evaluate(sb.Model(f"y ~ Exponential(rate=1 / {text})").query("E(y)")), truth())
        assert_close(sb.evaluate(sb.Model("y ~ Exponential(rate=1)").query(f"E(y * {text})")), truth())


def test_a_law_rounds_a_constant_that_is_nearly_an_integer():
    assert_close(sb.evaluate(sb.Poisson(1).cdf(sympy.erf(30))), mpmath.exp(-1))


def test_plain_constants_stay_plain():
    assert sb.subs(sympy.Abs(sympy.log(x)) + sympy.floor(sympy.exp(x)), {"x": "1/2"}) == sympy.log(2) + 1


def test_log_gamma_of_a_negative_number_is_not_real():
    with pytest.raises(sb.DomainError, match="not real"):
        sb.evaluate(sympy.loggamma(sympy.Symbol("z")), {"z": "-3/2"})


@pytest.mark.parametrize(
    "formula",
    [
        lambda z: abs(sympy.log(z)),
        lambda z: sympy.sqrt(z) * sympy.sqrt(z - 1),
        lambda z: sympy.frac(sympy.acosh(z)),
    ],
)
def test_a_complex_part_does_not_turn_real_again(formula):
    with pytest.raises(sb.DomainError):
        sb.evaluate(sb.subs(formula(sympy.Symbol("z")), {"z": -1}))
