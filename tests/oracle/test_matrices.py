import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from sympy import MatrixSymbol, Symbol

from symbayes.errors import DomainError
from symbayes.oracle import evaluate, matrix_grids, substitute
from symbayes.special import DefiniteSymbol, MatrixMean, MatrixSum, Member, MultiGamma, Requirement, Where
from symbayes.special import matrices as m

n, p, i = sympy.symbols("n p i", integer=True)
v = Symbol("v", positive=True)
X, y, w, b = MatrixSymbol("X", n, p), MatrixSymbol("y", n, 1), MatrixSymbol("w", n, 1), MatrixSymbol("b", p, 1)
A, B = DefiniteSymbol("A", p, p), MatrixSymbol("B", p, p)
Xt = m.transpose(X)
ENGINES = ["auto", "mpmath"]


def draw(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(columns, columns))
    return {
        "n": rows,
        "p": columns,
        "v": 0.7,
        "X": rng.normal(size=(rows, columns)),
        "y": rng.normal(size=rows),
        "w": rng.uniform(1, 2, size=rows),
        "b": rng.normal(size=columns),
        "A": root @ root.T + np.eye(columns),
        "B": rng.normal(size=(columns, columns)),
    }


def floats(value):
    return np.array(value, dtype=float)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("scale", [v, sympy.sqrt(v)])
@pytest.mark.parametrize("weighted", [False, True])
def test_lazy_matrices_agree_with_dense_ones(engine, scale, weighted):
    at = draw(26, 2)
    noise = m.chain(scale, m.diag(w) if weighted else m.identity(n))
    whole = m.total(noise, m.chain(X, A, Xt), m.chain(y, m.transpose(y)))
    dense = float(scale.subs(v, at["v"])) * np.diag(at["w"] if weighted else np.ones(26))
    dense += at["X"] @ at["A"] @ at["X"].T + np.outer(at["y"], at["y"])
    undone = np.linalg.inv(dense)
    for expression, expected in [
        (m.det(whole), np.linalg.det(dense)),
        (m.quadratic(w, m.inverse(whole)), at["w"] @ undone @ at["w"]),
        (m.trace(m.chain(m.inverse(whole), m.total(whole, m.diag(y)))), 26 + np.diag(undone) @ at["y"]),
        (m.element(m.inverse(whole), 3, 5), undone[2, 4]),
        (m.chain(Xt, m.inverse(whole)), at["X"].T @ undone),
    ]:
        assert floats(evaluate(expression, at, digits=15, engine=engine)) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("engine", ENGINES)
def test_balls_carry_thirty_digits(engine):
    at = draw(3, 3)
    whole = m.total(m.chain(sympy.pi, A), B)
    with mpmath.workdps(60):
        exact = mpmath.pi * mpmath.matrix(at["A"].tolist()) + mpmath.matrix(at["B"].tolist())
        solution = mpmath.lu_solve(exact, mpmath.matrix(at["b"].tolist()))
        found = evaluate([m.det(whole), m.chain(m.inverse(whole), b)], at, engine=engine)
        for value, truth in zip([found[0], *found[1]], [mpmath.det(exact), *solution], strict=True):
            assert abs(mpmath.mpf(value) / truth - 1) < 1e-30


def test_no_large_square_is_formed(monkeypatch):
    monkeypatch.setattr(matrix_grids, "MOST_ENTRIES", 10_000)
    at = draw(2000, 3)
    whole = m.total(m.chain(v, m.identity(n)), m.chain(X, A, Xt))
    small = np.eye(3) + at["A"] @ at["X"].T @ at["X"] / 0.7
    found = evaluate(Where(sympy.log(m.det(whole)), Requirement(whole, "positive definite")), at)
    assert float(found) == pytest.approx(2000 * np.log(0.7) + np.linalg.slogdet(small)[1])


def test_an_ill_conditioned_regression_is_proved():
    points = [Fraction(k, 4) for k in range(1, 41)]
    design = [[t**power for power in range(11)] for t in points]
    data = [Fraction(k * k % 17, 3) for k in range(40)]
    assert np.linalg.cond(floats(design).T @ floats(design)) > 1e15
    rows = sympy.Matrix(design)
    exact = (rows.T * rows).LUsolve(rows.T * sympy.Matrix(data))
    found = evaluate(m.chain(m.inverse(m.chain(Xt, X)), Xt, y), {"X": design, "y": data})
    with mpmath.workdps(60):
        assert all(a.proved and abs(mpmath.mpf(a) * e.q / e.p - 1) < 1e-30 for a, e in zip(found, exact, strict=True))


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_plates_of_vectors(rows):
    data = np.random.default_rng(1).normal(size=(rows, 2))
    member = Member(Symbol("x"), (i,), p)
    at = {"x": data, "n": rows, "p": 2}
    scatter = evaluate(MatrixSum(m.chain(member, m.transpose(member)), (i, 1, n)), at)
    assert floats(scatter) == pytest.approx(data.T @ data)
    assert floats(evaluate(MatrixMean(member, (i, 1, n)), at)) == pytest.approx(data.sum(0) / max(rows, 1))


def test_multivariate_gamma():
    from scipy.special import multigammaln

    assert float(evaluate(sympy.log(MultiGamma(p, v)), {"p": 4, "v": 3.2})) == pytest.approx(multigammaln(3.2, 4))


@pytest.mark.parametrize(
    ("expression", "change", "complaint"),
    [
        (m.chain(A, b), {"b": [1, 2, 3]}, r"A \(2×2\) cannot multiply b \(3×1\)"),
        (m.total(A, B), {"B": [[1, 2, 3], [4, 5, 6]]}, r"B \(2×3\) must have one shape"),
        (m.chain(A, b), {"b": [[1, 2], [3, 4]]}, r"b \(2×2\) has the wrong shape"),
        (m.inverse(B), {"B": [[1, 2], [2, 4]]}, "B .* is singular"),
        (m.det(B), {"B": [[1, 2]]}, "B .* must be square"),
        (m.element(b, 3), {}, r"b .* has no entry"),
        (Where(v, Requirement(A, "positive definite")), {"A": [[1, 2], [2, 1]]}, "A is positive definite"),
        (Where(v, Requirement(A, "positive definite")), {"A": [[1, 1], [1, 1]]}, "A is positive definite"),
        (Where(v, Requirement(A, "positive definite")), {"A": [[2, 1], [0, 2]]}, "A is positive definite"),
        (Where(v, Requirement(B, "symmetric")), {}, "B is symmetric"),
    ],
)
def test_errors_name_the_matrix(expression, change, complaint):
    with pytest.raises(DomainError, match=complaint):
        evaluate(expression, draw(3, 2) | change)


@pytest.mark.parametrize("rows", [4, 80])
def test_substitution_keeps_the_value(rows):
    at = draw(rows, 2)
    expression = m.chain(m.inverse(m.total(m.inverse(A), m.chain(1 / v, Xt, X))), Xt, y)
    given = pickle.loads(pickle.dumps(substitute(expression, at)))
    assert not given.free_symbols
    expected = np.linalg.solve(np.linalg.inv(at["A"]) + at["X"].T @ at["X"] / 0.7, at["X"].T @ at["y"])
    assert floats(evaluate(given)) == pytest.approx(expected)
