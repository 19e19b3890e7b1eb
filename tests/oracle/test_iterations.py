import mpmath
import numpy as np
import pytest
from sympy import MatrixSymbol, Rational, Sum, Symbol, cos, exp, symbols

import symbayes as sb
from symbayes.inference.fits import fitted
from symbayes.inference.sweeps import Sweep, Update
from symbayes.special import Element, Plate, over
from symbayes.special.matrices import identity, inverse, total

x, y, a, m, r = symbols("x y a m r", real=True)
i, k, n = symbols("i k n", integer=True, positive=True)


def run(updates, start, steps=None):
    return fitted(Sweep(None, tuple(Update(*update) for update in updates)), start, steps)


@pytest.mark.parametrize("engine", ["auto", "mpmath"])
def test_a_limit_has_any_number_of_digits_and_is_not_called_proved(engine):
    limit = run([(x, a * cos(x))], {x: 1})[x]
    for digits in (20, 200):
        value = sb.evaluate(limit, {"a": 1}, digits=digits, engine=engine)
        with mpmath.workdps(digits + 10):
            assert abs(mpmath.mpf(value) - mpmath.findroot(lambda t: mpmath.cos(t) - t, 1)) < mpmath.mpf(10) ** -digits
        assert not value.proved


def test_a_given_number_of_steps_is_proved():
    value = sb.evaluate(run([(x, cos(x))], {x: 1}, steps=3)[x])
    assert value.proved
    assert float(value) == pytest.approx(np.cos(np.cos(np.cos(1))), rel=1e-15)


def test_a_matrix_in_the_state():
    P, S = MatrixSymbol("P", 2, 2), MatrixSymbol("S", 2, 2)
    limit = run([(P, inverse(total(P, S, identity(2))))], {P: [[1, 0], [0, 1]]})[P]
    found = np.array(sb.evaluate(limit, {"S": [[2, 1], [1, 3]]}), dtype=float)
    assert found @ (found + np.array([[3, 1], [1, 4]])) == pytest.approx(np.eye(2), abs=1e-15)


def test_members_in_turn_read_the_new_values():
    updates = [(Element(m, 1), Rational(1)), (Element(m, i), 2 * Element(m, i - 1), (Plate(i, 2, n),), True)]
    assert sb.evaluate(run(updates, {}, steps=1)[m], {"n": 4}) == [1, 2, 4, 8]


def test_plates_against_numpy():
    rows, groups = Plate(i, 1, n), Plate(k, 1, 2)
    weight, share = exp(-((Element(y, i) - Element(m, k)) ** 2)), Element(r, i, k)
    updates = [
        (share, weight / over(Sum, weight, groups), (rows, groups)),
        (Element(m, k), over(Sum, share * Element(y, i), rows) / over(Sum, share, rows), (groups,)),
    ]
    data, means = np.random.default_rng(1).normal(size=60), np.array([-1.0, 1.0])
    for _ in range(500):
        shares = np.exp(-((data[:, None] - means) ** 2))
        shares /= shares.sum(1, keepdims=True)
        means = data @ shares / shares.sum(0)
    found = sb.evaluate(run(updates, {m: [-1, 1]})[m], {"y": data, "n": 60})
    assert np.array(found, dtype=float) == pytest.approx(means, rel=1e-12)


def test_a_saddle_that_the_iteration_passes_is_not_taken_for_its_limit():
    limit = run([(x, x / 2 + 1), (y, 1 + (y - 1) * (3 - (y - 1) ** 2) / 2)], {x: 0, y: "1.0000000000000000001"})
    assert float(sb.evaluate(limit[y])) == 2


def test_among_a_continuum_of_fixed_points_the_path_decides():
    limit = run([(y, y + x**2), (x, x / 2)], {x: 1, y: 1})
    assert str(sb.evaluate(limit[y])).startswith("2.3333333333333333333333333333")


def test_a_coordinate_that_ends_on_an_edge_is_exact():
    limit = run([(x, x / (x + 2 * (1 - x))), (y, y / 2 + 1 + x)], {x: "0.5", y: 0})
    assert [float(value) for value in sb.evaluate([limit[x], limit[y]])] == [0, 2]


@pytest.mark.parametrize(
    ("step", "trouble"), [(3 * x, "x grows without bound"), (exp(-1 / x), "x falls to 0"), (3 - x, "still moving")]
)
def test_no_limit_is_refused(step, trouble, monkeypatch):
    monkeypatch.setattr("symbayes.oracle.fixed_points.MOST_STEPS", 1000)
    with pytest.raises(sb.DomainError, match=trouble):
        sb.evaluate(run([(x, step)], {x: 1})[x])


def test_a_start_must_give_the_state():
    with pytest.raises(sb.ModelError, match="needs a value for x"):
        run([(x, cos(x) + Symbol("c"))], {})


def test_a_fall_towards_an_illegal_zero_is_given_no_digits():
    limit = run([(x, x / 4 + x**2 / (x + x**2) * x / 8)], {x: 1})[x]
    assert sb.evaluate(limit, atol=1e-20) == 0
