"""Values at which a formula or a condition divides by zero."""

import pickle

import pytest
import sympy

from symbayes.errors import DomainError, PrecisionError
from symbayes.oracle import Oracle, evaluate, substitute
from symbayes.special import At, Requirement, Where

a, b, x = sympy.symbols("a b x")


@pytest.mark.parametrize(
    ("formula", "values", "limit"),
    [
        ((sympy.exp(a * x) - 1) / a, {"a": 0}, x),
        (x * (1 - sympy.cos(a)) / a**2, {"a": 0}, x / 2),
        (x * (sympy.log(a) - sympy.log(b)) / (a - b), {"a": 2, "b": 2}, x / 2),
    ],
)
def test_substitution_gives_the_limit_as_a_formula(formula, values, limit):
    assert substitute(formula, values) == limit


@pytest.mark.parametrize("formula", [a * b / (a**2 + b**2), a / b, abs(a) / a + b])
def test_a_limit_that_depends_on_the_direction_is_an_error(formula):
    with pytest.raises(DomainError):
        evaluate(substitute(formula, {"a": 0, "b": 0}))


def test_a_harder_limit_keeps_its_point():
    held = substitute(sympy.exp(x * sympy.sin(a) / a), {"a": 0})
    assert isinstance(held, At)
    assert pickle.loads(pickle.dumps(held)) == held
    assert sympy.lambdify(x, held)(1.0) == float(sympy.E)


def test_a_pole_breaks_a_requirement():
    answer = Where(a, Requirement(2 / a + x, ">", 0, "the shape must be positive"))
    with pytest.raises(DomainError, match="must be positive"):
        evaluate(answer, {"a": 0, "x": 1})
    with pytest.raises(DomainError, match="must be positive"):
        substitute(answer, {"a": 0, "x": 1})
    with pytest.raises(DomainError):
        evaluate(substitute(answer, {"a": 0}), {"x": 1})


def test_a_requirement_that_is_zero_over_zero_takes_its_limit():
    answer = Where(x + a, Requirement(sympy.sin(a) / a, ">", 0))
    assert float(evaluate(answer, {"a": 0, "x": 3})) == 3
    assert substitute(answer, {"a": 0}) == x


@pytest.mark.parametrize(
    ("formula", "limit"),
    [
        (sympy.besselj(1, a) / a - sympy.S.Half + sympy.exp(-700), sympy.exp(-700)),
        (sympy.besselj(1, a) / a - sympy.erf(25) / 2, sympy.erfc(25) / 2),
        (sympy.besselj(1, a) / (a * (a**2 + sympy.exp(-700))), sympy.exp(700) / 2),
    ],
)
def test_a_limit_is_found_beyond_a_tiny_term(formula, limit):
    for found in (evaluate(formula, {"a": 0}), evaluate(substitute(formula, {"a": 0}))):
        assert float(found) == pytest.approx(float(limit), rel=1e-14, abs=0)


def test_a_tiny_term_does_not_hide_a_pole():
    with pytest.raises(DomainError):
        evaluate(1 + sympy.exp(-3000) / a, {"a": 0})


def test_a_limit_of_zero_needs_a_proof_or_a_tolerance():
    assert evaluate(sympy.cos(a) / a - 1 / a, {"a": 0}).proved
    zero = sympy.besselj(1, a) ** 2 / a
    with pytest.raises(PrecisionError, match="atol"):
        evaluate(zero, {"a": 0})
    assert evaluate(zero, {"a": 0}, atol="1e-50") == Oracle(zero, a)(0) == 0


def test_a_zero_factor_keeps_the_poles_of_a_sum():
    i, data = sympy.Symbol("i", integer=True), sympy.IndexedBase("data")
    shares = a * sympy.Sum(b / (a + data[i]), (i, 1, 2))
    assert float(evaluate(substitute(shares, {"a": 0, "data": [0, 2]}), {"b": 3})) == 3
    assert substitute(shares, {"a": 0, "data": [1, 2]}) == 0


def test_a_limit_is_taken_at_the_edge_of_a_case():
    density = sympy.Piecewise((a * sympy.exp(a * x) / (sympy.exp(a) - 1), x >= 0), (0, True))
    assert evaluate(density, {"a": 0, "x": 0}) == 1


@pytest.mark.parametrize(
    "quotient",
    [lambda u, v: u**2 / v, lambda u, v: u**2 * v / (u**4 + v**2), lambda u, v: u * v / (u - v), lambda u, v: u**4 / v],
)
def test_a_limit_along_lines_alone_is_no_limit(quotient):
    formula, origin = 1 + quotient(*sympy.symbols("u v")), {"u": 0, "v": 0}
    for route in (lambda: evaluate(formula, origin), lambda: evaluate(substitute(formula, origin))):
        with pytest.raises(DomainError):
            route()
