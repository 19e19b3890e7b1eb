"""The quick constructors give exactly what SymPy's own give."""

import random

import sympy
from sympy import Mul, Pow, Rational, exp, gamma, log, pi, sqrt

from symbayes.special import held, mul, power, quotient

a, b = sympy.symbols("a b", positive=True)
x, k = sympy.Symbol("x", real=True), sympy.Symbol("k", integer=True)
BASES = [-a * x, x / (a + b), (a + b) ** -2, a * exp(x), x + log(a), sympy.Abs(x) * b]
BASES += [a, b, x, a + b, x - a, 1 - x, -a - b, 2 * a + 4, 2 * a, a * b, a * x, sympy.S(2), sympy.S(-1), pi, gamma(a)]
ORDERS = [0, 1, 1, -1, 2, -3, Rational(1, 2), Rational(-1, 2), k, -k, 2 * k + 1, a, -a - k, a / log(b)]
OTHERS = [sympy.S(0), sympy.S(3), Rational(-1, 2), sympy.oo, sympy.E, sympy.I, sqrt(2), exp(x), exp(-x), exp(a * b - 1)]


def test_a_power_is_sympys():
    assert all(power(base, order) == Pow(base, order) for base in BASES for order in ORDERS)


def test_a_product_is_sympys():
    draw = random.Random(0)
    pool = [Pow(base, order) for base in BASES for order in ORDERS] + 6 * OTHERS
    for _ in range(1500):
        factors = draw.choices(pool, k=draw.randint(1, 4))
        assert mul(*factors) == Mul(*factors), factors


def test_a_quotient_and_an_exponential_are_sympys():
    assert all(quotient(top, bottom) == top / bottom for top in BASES for bottom in BASES)
    assert all(held.exp(one + other) == exp(one + other) for one in BASES for other in [*OTHERS, k * log(b)])
