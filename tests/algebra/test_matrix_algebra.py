import random

import numpy as np
import pytest
import sympy
from sympy import MatrixSymbol, Symbol

from symbayes.algebra.matrices import is_zero_matrix, normalised, simplified, woodbury
from symbayes.errors import DomainError, ModelError
from symbayes.oracle import evaluate
from symbayes.special import DefiniteSymbol, Det, MatrixMean, MatrixSum, Member, Scalar, Where, conditions, formula
from symbayes.special import Requirement as Rule
from symbayes.special.matrices import (
    add,
    chain,
    derivative,
    det,
    diag,
    difference,
    element,
    identity,
    inverse,
    marked,
    product,
    quadratic,
    stack,
    total,
    trace,
    transpose,
)

n, p, i = sympy.symbols("n p i", integer=True, positive=True)
v, k = sympy.symbols("v k", positive=True)
A, S = DefiniteSymbol("A", p, p), DefiniteSymbol("S", p, p)
B, X = MatrixSymbol("B", p, p), MatrixSymbol("X", n, p)
mu, x, y = MatrixSymbol("mu", p, 1), MatrixSymbol("x", p, 1), MatrixSymbol("y", n, 1)
GAP, COVARIANCE = inverse(total(A, S)), inverse(total(inverse(A), inverse(S)))
member = Member(Symbol("z"), (i,), p)


def draw(rows, columns, seed):
    rng = np.random.default_rng(seed)
    shapes = {"B": (columns, columns), "X": (rows, columns), "z": (rows, columns), "mu": columns, "x": columns, "y": rows}
    at = {name: rng.integers(1, 99, size=shape) * rng.choice([-1, 1], size=shape) for name, shape in shapes.items()}
    for name in "AS":
        root = rng.integers(-9, 9, size=(columns, columns))
        at[name] = root @ root.T + np.eye(columns, dtype=int)
    return at | {"n": rows, "p": columns, "v": "0.7", "k": 3}


def agree(first, second, at):
    one, other = (np.array(evaluate(each, at, digits=15), dtype=float) for each in (first, second))
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-12, atol=0)


def random_square(rng, depth):
    if not depth:
        return rng.choice([A, S, B, identity(p), chain(transpose(X), X), chain(x, transpose(mu)), diag(x)])
    left, right = random_square(rng, depth - 1), random_square(rng, rng.randrange(depth))
    return rng.choice(
        [
            total(left, right),
            difference(left, chain(k, right)),
            chain(left, right),
            chain(1 / v, left),
            transpose(left),
            chain(right, inverse(total(chain(v, A), right))),
            chain(inverse(total(left, S)), S),
            MatrixSum(chain(left, difference(member, mu), transpose(member)), (i, 1, n)),
            MatrixSum(chain(element(y, i), element(X, i), transpose(element(X, i)), left), (i, 1, n)),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_simplifying_never_changes_a_value(seed):
    rng = random.Random(seed)
    matrix = random_square(rng, 2)
    expression = rng.choice([matrix, det(matrix), trace(matrix), quadratic(difference(x, mu), matrix), element(matrix, 2, 1)])
    at = draw(4, 2 + seed % 2, seed)
    assert agree(expression, simplified(expression), at)
    assert agree(expression, normalised(expression, frozenset((mu, v))), at)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (total(chain(A, GAP), chain(S, GAP)), identity(p)),
        (chain(total(inverse(S), inverse(A)), COVARIANCE, x), x),
        (det(chain(v, A)), v**p * Det(A)),
        (det(chain(inverse(A), transpose(B))), Det(B) / Det(A)),
        (trace(chain(A, x, transpose(x))), Scalar(chain(transpose(x), A, x))),
        (inverse(total(chain(k, inverse(S)), chain(n, inverse(S)))), chain(1 / (k + n), S)),
        (MatrixSum(member, (i, 1, n)), chain(n, MatrixMean(member, (i, 1, n)))),
        (MatrixSum(chain(element(X, i), transpose(element(X, i))), (i, 1, n)), chain(transpose(X), X)),
        (stack(product(element(X, i), mu), (i, 1, n)), chain(X, mu)),
        (element(GAP, 2, 1), element(GAP, 1, 2)),
    ],
)
def test_textbook_forms(expression, expected):
    assert simplified(expression) == expected


def test_the_two_forms_of_the_normal_mean_are_one():
    weighted = chain(COVARIANCE, total(chain(inverse(A), mu), chain(inverse(S), x)))
    shrunk = difference(x, chain(S, GAP, difference(x, mu)))
    assert is_zero_matrix(difference(weighted, shrunk))
    assert is_zero_matrix(difference(COVARIANCE, difference(S, chain(S, GAP, S))))
    assert not is_zero_matrix(difference(weighted, difference(x, chain(A, GAP, difference(x, mu)))))


def test_woodbury():
    matrix = inverse(total(inverse(A), chain(1 / v, transpose(X), X)))
    other = woodbury(matrix)
    assert not other.has(inverse(A))
    assert agree(matrix, other, draw(4, 3, 0))


def test_a_zero_matrix_has_no_inverse():
    with pytest.raises(DomainError, match="no inverse"):
        simplified(inverse(difference(A, A)))


@pytest.mark.parametrize(
    "build", [lambda: product(A, y), lambda: add(x, y), lambda: add(x, 1), lambda: inverse(X), lambda: diag(A)]
)
def test_shapes_are_checked(build):
    with pytest.raises(ModelError, match=r"\([np]×[p1]\)"):
        build()


def test_conditions_travel_with_a_matrix():
    rule = Rule(A, "positive definite")
    answer = Where(chain(v, A), rule)
    assert (answer.shape, formula(answer), conditions(2 * answer)) == ((p, p), chain(v, A), [rule])


def test_covariances_mark_their_names():
    K, R = MatrixSymbol("K", p, p), MatrixSymbol("R", n, n)
    assert marked(chain(v, inverse(K))) == {K: DefiniteSymbol("K", p, p)}
    assert set(marked(total(chain(X, K, transpose(X)), R))) == {K, R}


def test_derivatives_match_differences():
    expression = sympy.log(det(total(chain(v, A), S))) + quadratic(x, inverse(total(chain(v**2, A), B)))
    at = draw(2, 3, 1)
    ends = [evaluate(expression, at | {"v": value}) for value in ("0.7000000001", "0.6999999999")]
    assert float(evaluate(derivative(expression, v), at)) == pytest.approx(float((ends[0] - ends[1]) / 2e-10))
