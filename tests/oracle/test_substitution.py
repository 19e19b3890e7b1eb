import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from sympy import Rational, Sum, exp

from symbayes.errors import DomainError
from symbayes.oracle import evaluate, substitute
from symbayes.special import Element, Fold, Generic, Largest, Length, Mean, Requirement, Where, cases, over

x, y, a, b, n, i = sympy.symbols("x y a b n i")
PLATE = (i, 1, n)
XI = Element(x, i)


def on_data(value):
    return Where(value, Requirement(Length(x), "==", n), Requirement(XI, ">", 0, "x must be positive", [PLATE]))


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
@pytest.mark.parametrize("size", [3, 200])
def test_sums_over_data_are_exact(container, size):
    first, second = np.random.default_rng(size).lognormal(0, 30, (2, size)).tolist()
    exact = list(map(Fraction, first))
    mean = sum(exact) / size
    statistics = sympy.Tuple(
        over(Sum, (XI - Mean(XI, PLATE)) ** 2, PLATE), over(Sum, XI * Element(y, i) + 1, PLATE), Largest(XI, PLATE)
    )
    assert list(substitute(on_data(statistics), {x: container(first), y: container(second)})) == [
        sum((value - mean) ** 2 for value in exact),
        sum(value * Fraction(other) + 1 for value, other in zip(exact, second, strict=True)),
        max(exact),
    ]


@pytest.mark.parametrize("route", [evaluate, substitute])
def test_a_broken_requirement_names_the_datum(route):
    with pytest.raises(DomainError, match=r"x must be positive.*i = 41, x\[i\] = -2.5"):
        route(on_data(Mean(XI, PLATE)), {x: [1.0] * 40 + [-2.5, 3.0]})


def test_data_stay_where_a_sum_is_not_rational():
    partial = substitute(on_data(over(Sum, sympy.log(XI + a), PLATE)), {x: [1, 2] * 20})
    assert pickle.loads(pickle.dumps(partial)) == partial
    assert float(evaluate(partial, {a: 1})) == pytest.approx(20 * np.log(6))


def test_a_recurrence():
    assert substitute(Fold(a, [a], [0], [10 * a + XI], PLATE), {x: [1, 2, 3], n: 3}) == 123


def test_huge_numbers_are_held():
    assert float(evaluate(substitute(sympy.gamma(a + 1) / sympy.gamma(a), {a: 10**9}))) == 10**9


def test_a_branch_not_taken_is_not_built():
    assert substitute(Generic(b / (a - 1), a > 1, sympy.oo), {a: 1}) == sympy.oo
    open_branch = substitute(cases((Where(a, Requirement(a, ">", 0)), b > 0), (Rational(1, 2), True)), {a: -1})
    assert evaluate(open_branch, {b: -1}) == 0.5
    with pytest.raises(DomainError):
        evaluate(open_branch, {b: 1})


def test_a_removable_singularity_keeps_its_limit():
    singular = substitute((exp(a * x) - exp(b * x)) / (a - b), {a: 2, b: 2})
    assert float(evaluate(singular, {x: 3})) == pytest.approx(3 * np.exp(6))
