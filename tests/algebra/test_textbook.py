import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Rational, count_ops, exp, expand, sqrt, symbols, together

from symbayes.algebra import coefficients, factors, is_zero, tidy

m, x, y = symbols("m x y", real=True)
b, k, n, s, sigma, tau = symbols("b k n s sigma tau", positive=True)

TEXTBOOK = [
    (sigma**2 * m + tau**2 * x) / (sigma**2 + tau**2),
    sigma**2 * tau**2 / (sigma**2 + tau**2),
    b + s / 2 + k * n * (x - m) ** 2 / (2 * (k + n)),
    sigma**2 * (1 + 1 / n + (x - y) ** 2 / s),
    (x - m) ** 2 / (sigma**2 + tau**2),
    s + n * (x - m) ** 2,
    1 / (1 + exp(-x)),
    (1 + sqrt(s)) ** 2,
]


@pytest.mark.parametrize("form", TEXTBOOK, ids=str)
def test_an_expanded_formula_returns_to_its_textbook_length(form):
    top, bottom = together(form).as_numer_denom()
    tidied = tidy(expand(top) / expand(bottom))
    assert is_zero(tidied - form)
    assert count_ops(tidied) <= count_ops(form)


leaves = st.sampled_from([m, x, b, sqrt(b), exp(x), exp(-x), Rational(-3, 2), Rational(2)])
operations = [lambda p, q: p + q, lambda p, q: p - q, lambda p, q: p * q, lambda p, q: p / (q**2 + 1)]
trees = st.recursive(
    leaves, lambda tree: st.builds(lambda f, p, q: f(p, q), st.sampled_from(operations), tree, tree), max_leaves=10
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(trees)
def test_tidying_and_factoring_keep_the_value(expression):
    point = {m: Rational(3, 7), x: Rational(-5, 11), b: Rational(169, 25)}
    expected = float(expression.subs(point))
    product, parts = factors(expression)
    for factor, multiplicity in parts:
        product *= factor**multiplicity
    for form in (tidy(expression), product):
        assert float(form.subs(point)) == pytest.approx(expected, rel=1e-9, abs=1e-12)


def test_coefficients_leave_constants_unexpanded():
    assert coefficients((b + k) ** 5 * (x - m) ** 2, x) == [m**2 * (b + k) ** 5, -2 * m * (b + k) ** 5, (b + k) ** 5]
    assert coefficients(exp(x), x) is None
