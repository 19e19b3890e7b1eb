import numpy as np
import pytest
import sympy

import symbayes as sb

x, a, b, c, s = sympy.symbols("x a b c s")
i, n = sympy.symbols("i n", integer=True)
A, v, w = sympy.MatrixSymbol("A", n, n), sympy.MatrixSymbol("v", n, 1), sympy.MatrixSymbol("w", n, 1)


@pytest.mark.parametrize(
    "quadratic",
    [a * x**2 + b * x + c, 2 * x**2 + 4 * x - 1, (x - a) ** 2 / s**2 + (x - b) ** 2, -(x - a) * (x - b), x**2],
)
def test_a_scalar_quadratic(quadratic):
    done = sb.complete_square(quadratic, x)
    assert sympy.simplify(done.expression - quadratic) == 0
    assert sympy.simplify(quadratic.diff(x).subs(x, done.centre)) == 0
    assert sympy.simplify(quadratic.diff(x, 2) / 2 - done.curvature) == 0
    assert sympy.simplify(quadratic.subs(x, done.centre) - done.remainder) == 0
    assert done.steps.verify()


def test_a_sum_of_squares_is_centred_on_the_mean():
    done = sb.complete_square(sympy.Sum((sympy.IndexedBase("y")[i] - x) ** 2, (i, 1, n)), "x")
    assert sb.evaluate([done.centre, done.curvature, done.remainder], {"y": [1, 2, 6], "n": 3}) == [3, 3, 14]
    assert done.steps.verify()


def test_a_matrix_that_is_not_symmetric():
    done = sb.complete_square(v.T * A * v - 2 * w.T * v + sympy.Matrix([[5]]), v)
    matrix, pull = np.array([[3, 1], [0, 2]]), np.array([1, -2])
    centre = np.linalg.solve((matrix + matrix.T) / 2, pull)
    values = {"A": matrix, "w": pull, "n": 2}
    assert np.array(sb.evaluate(done.centre, values), dtype=float).ravel() == pytest.approx(centre)
    assert float(sb.evaluate(done.remainder, values)) == pytest.approx(5 - pull @ centre)
    assert done.steps.verify()


@pytest.mark.parametrize(
    ("expression", "variable", "words"),
    [
        (x**3 + x**2, x, "degree two"),
        (a * x + 1, x, "degree two"),
        (sympy.exp(x) + x**2, x, "degree two"),
        ((x + 1) ** 2 - x**2, x, "degree two"),
        (a**2, x, "does not mention"),
        ("x^2", x, "SymPy expression"),
        (A * v, v, "takes a scalar"),
        (w.T * v, v, "not a quadratic"),
    ],
)
def test_anything_else_is_refused(expression, variable, words):
    with pytest.raises(sb.ModelError, match=words):
        sb.complete_square(expression, variable)
