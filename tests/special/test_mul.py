"""The quick constructors give exactly what SymPy's own give."""

import random
from itertools import product

import sympy
from sympy import Mul, Pow, Rational, exp, gamma, log, pi, sqrt

from symbayes.special import add, all_of, any_of, arithmetic, compared, conjuncts, disjuncts, mul, power, quotient
from symbayes.special.requirements import RELATIONS

a, b = sympy.symbols("a b", positive=True)
x, k = sympy.Symbol("x", real=True), sympy.Symbol("k", integer=True)
BASES = [-a * x, x / (a + b), (a + b) ** -2, a * exp(x), x + log(a), sympy.Abs(x) * b]
BASES += [gamma(a) * b, sympy.Sum(k * x, (k, 1, 3)), log(x), sympy.Max(a, x), sympy.Piecewise((a, x > 0), (b, True))]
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


def test_like_powers_and_like_terms_combine_as_in_sympy():
    draw = random.Random(1)
    for _ in range(600):
        pool = [Pow(base, order) for base in draw.sample(BASES, 2) for order in draw.sample(ORDERS, 3)]
        pool += [draw.choice(OTHERS), Rational(-1, 2), sympy.S(2)]
        factors = [draw.choices(pool, k=draw.randint(1, 3)) for _ in range(3)]
        terms = [Mul(*each) for each in factors]
        if any(factor.is_Mul for term in terms for factor in Mul.make_args(term)):
            continue  # SymPy leaves √−x·√−x as a product inside a product
        assert [mul(*each) for each in factors] == terms, factors
        terms += [draw.choice([-1, 2]) * term for term in terms[: draw.randint(0, 3)]]
        assert add(*terms) == sympy.Add(*terms), terms


def test_conditions_are_sympys():
    kinds = ("nonnegative", "negative", "nonzero", "extended_positive", "irrational", "complex")
    sides = [a, k, x, sympy.Symbol("n", integer=True, positive=True), a + x, a + 2, k - 1, sympy.S(1)]
    sides += [sympy.Symbol("s", **{kind: True}) - shift for kind in kinds for shift in (0, Rational(1, 2))]
    found = [sympy.true, sympy.false]
    for kind, left, right in product(RELATIONS.values(), sides, (-1, 0, 1, 2, Rational(-1, 2))):
        found.append(compared(kind, left, sympy.S(right)))
        assert found[-1] == kind(left, right), (kind, sympy.srepr(left), right)
    draw = random.Random(2)
    for parts in (draw.choices(found, k=draw.randint(0, 3)) for _ in range(200)):
        assert (all_of(*parts), any_of(*parts)) == (sympy.And(*parts), sympy.Or(*parts))


def test_the_parts_of_a_condition_come_in_an_order_that_no_hash_decides():
    tests = tuple(symbol > 0 for symbol in sympy.symbols("c:m", real=True))
    assert conjuncts(sympy.And(*tests[::-1])) == tests == disjuncts(sympy.Or(*tests[::-1]))
    assert conjuncts(tests[0]) == tests[:1] == disjuncts(tests[0])


def test_a_quotient_and_an_exponential_are_sympys():
    assert all(quotient(top, bottom) == top / bottom for top in BASES for bottom in BASES)
    assert all(arithmetic.exp(one + other) == exp(one + other) for one in BASES for other in [*OTHERS, k * log(b)])
