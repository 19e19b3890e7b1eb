import random

import numpy as np
import pytest
import sympy
from sympy import MatrixSymbol, Symbol

from symbayes.algebra.matrices import (
    Mismatch,
    Quadratic,
    is_zero_matrix,
    normalised,
    simplified,
    trace_form,
    woodbury,
)
from symbayes.calculus.factors.gaussian import completed, completed_outer
from symbayes.errors import DomainError, ModelError
from symbayes.oracle import evaluate
from symbayes.special import (
    DefiniteSymbol,
    Det,
    MatrixMean,
    MatrixSum,
    Member,
    Scalar,
    Where,
    conditions,
    formula,
    over,
)
from symbayes.special import Requirement as Rule
from symbayes.special.definiteness import marked
from symbayes.special.matrices import (
    add,
    chain,
    det,
    diag,
    difference,
    element,
    identity,
    inverse,
    product,
    quadratic,
    stack,
    total,
    trace,
    transpose,
)
from symbayes.special.matrix_calculus import derivative

n, p, i = sympy.symbols("n p i", integer=True, positive=True)
v, k = sympy.symbols("v k", positive=True)
A, S = DefiniteSymbol("A", p, p), DefiniteSymbol("S", p, p)
B, X = MatrixSymbol("B", p, p), MatrixSymbol("X", n, p)
mu, x, y = MatrixSymbol("mu", p, 1), MatrixSymbol("x", p, 1), MatrixSymbol("y", n, 1)
GAP, COVARIANCE = inverse(total(A, S)), inverse(total(inverse(A), inverse(S)))
member = Member(Symbol("z"), (i,), p)


def draw(rows, columns, seed):
    rng = np.random.default_rng(seed)
    shapes = {
        "B": (columns, columns),
        "X": (rows, columns),
        "z": (rows, columns),
        "mu": columns,
        "x": columns,
        "y": rows,
    }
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
    expression = rng.choice(
        [matrix, det(matrix), trace(matrix), quadratic(difference(x, mu), matrix), element(matrix, 2, 1)]
    )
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


def plate_sum(body):
    return over(sympy.Sum, body, (i, 1, n))


PRIOR = quadratic(difference(x, mu), inverse(A))
FIT = quadratic(difference(y, chain(X, x)), identity(n)) / v
QUADRATICS = {
    "flat": FIT,
    "regression": PRIOR + FIT,
    "g-prior": quadratic(x, chain(transpose(X), X)) / (k * v) + FIT,
    "plate": PRIOR + plate_sum(quadratic(difference(member, x), inverse(S))),
    "shared covariance": k * PRIOR + plate_sum(quadratic(difference(member, x), inverse(A))),
    "rows": PRIOR + plate_sum((element(y, i) - product(element(X, i), x)) ** 2 / v),
    "weighted rows": PRIOR + plate_sum(i * (element(y, i) - product(element(X, i), x)) ** 2),
    "members as rows": PRIOR + plate_sum((element(y, i) - product(member, x)) ** 2),
    "entries": PRIOR + plate_sum((element(y, i) - element(x, 1) - i * element(x, 2)) ** 2),
    "filter": quadratic(difference(x, chain(B, mu)), inverse(total(S, chain(B, A, transpose(B))))) + FIT,
    "expanded": quadratic(x, A) + product(transpose(x), B, mu) + 3 + element(x, 1) * element(x, 2) / 100,
    "expanded square": PRIOR + product(mu, x) ** 2 / v - 2 * k * product(mu, x),
    "not symmetric": product(transpose(x), total(A, chain(sympy.Rational(1, 1000), B)), x) + product(mu, x),
}


@pytest.mark.parametrize("name", QUADRATICS)
def test_completing_the_square_is_an_identity(name):
    done, at = completed(Quadratic.of(QUADRATICS[name], x)), draw(5, 3, 2)
    assert x not in done.remainder.free_symbols | done.centre.free_symbols
    assert agree(QUADRATICS[name], quadratic(difference(x, done.centre), done.precision) + done.remainder, at)
    assert agree(done.covariance, inverse(done.precision), at)
    assert agree(done.determinant, det(done.precision), at)


def test_only_a_flat_prior_leaves_the_rank_in_doubt():
    assert completed(Quadratic.of(FIT, x)).doubtful == chain(transpose(X), X)
    assert completed(Quadratic.of(PRIOR + FIT, x)).doubtful is None


@pytest.mark.parametrize("expression", [PRIOR**2, sympy.exp(element(x, 1)), element(x, 1) ** 3, det(diag(x))])
def test_other_functions_are_not_quadratics(expression):
    with pytest.raises(Mismatch):
        Quadratic.of(expression, x)


def test_a_quadratic_written_with_sympys_operators():
    written = (y - X * x).T * (y - X * x) + k * x.T * A.inv() * x - 2 * mu.T * x
    done = completed(Quadratic.of(Scalar(written), x))
    assert agree(Scalar(written), quadratic(difference(x, done.centre), done.precision) + done.remainder, draw(5, 3, 5))


def test_trace_form():
    expression = plate_sum(quadratic(difference(member, x), inverse(A))) + trace(chain(B, A)) + element(A, 1, 2) + v
    direct, inverted, constant = trace_form(expression, A)
    assert agree(expression, trace(chain(direct, A)) + trace(chain(inverted, inverse(A))) + constant, draw(4, 3, 3))


def test_completing_an_outer_product():
    def outer(vector):
        return chain(vector, transpose(vector))

    matrix = total(S, chain(k, outer(difference(x, mu))), MatrixSum(outer(difference(member, x)), (i, 1, n)))
    scale, centre, rest = completed_outer(matrix, x)
    assert scale == k + n
    assert agree(matrix, total(rest, chain(scale, outer(difference(x, centre)))), draw(4, 3, 4))
