from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from flint import fmpq

from symbayes.errors import DomainError, ModelError
from symbayes.model import check_values, read_model

COUNTS = read_model("lam ~ Gamma(a, rate=b); x[i] ~ Poisson(lam * t[i]) for i in 1..n; y ~ Poisson(lam); observe x")
REGRESSION = read_model(
    "matrix X[n, p]; matrix V[p, p]; beta ~ MvNormal(zeros(p), cov=V); y ~ MvNormal(X @ beta, cov=I(n)); observe y"
)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_sizes_follow_from_the_data(kind):
    values = check_values(COUNTS, {"x": kind([3, 0, 1]), "a": "0.1", sympy.Symbol("b"): 0.5})
    assert (values["n"], values["a"], values["b"], values["x"].tolist()) == (3, fmpq(1, 10), fmpq(1, 2), [3, 0, 1])


def test_dimensions_follow_from_matrices():
    values = check_values(REGRESSION, {"X": np.ones((5, 2)), "y": np.ones((5, 1))})
    assert (values["n"], values["p"], values["y"].array.shape) == (5, 2, (5,))


def test_a_size_is_solved_for():
    graph = read_model("x[i] ~ Normal(t[i + 1] - t[i], sd=1) for i in 1..n")
    assert check_values(graph, {"t": [1, 2, 4]})["n"] == 2


@pytest.mark.parametrize(
    ("graph", "values", "error", "message"),
    [
        (COUNTS, {"aa": 1}, ModelError, "did you mean a"),
        (COUNTS, {"lam": 1}, ModelError, "not observed"),
        (COUNTS, {"a": 0}, DomainError, "shape must be positive"),
        (COUNTS, {"x": [1, -1]}, DomainError, "at least 0"),
        (COUNTS, {"x": [1, "oo"]}, DomainError, "finite"),
        (COUNTS, {"x": [1, float("nan")]}, DomainError, r"x\[2\]"),
        (COUNTS, {"x": [1, 2], "n": 3}, DomainError, "x has 2 values, but the model needs n = 3"),
        (COUNTS, {"x": [1, 2], "t": [1]}, DomainError, r"\(from [xt]\)"),
        (COUNTS, {"x": 1}, DomainError, "must be a list"),
        (COUNTS, {"a": [1, 2]}, DomainError, "one number"),
        (REGRESSION, {"X": [1, 2]}, DomainError, "X must be a n×p table"),
        (REGRESSION, {"V": [[1, 0, 0], [0, 1, 0]]}, DomainError, "V has 3 columns"),
        (REGRESSION, {"V": [[1, 2], [2, 1]]}, DomainError, "positive definite"),
    ],
)
def test_refusals(graph, values, error, message):
    with pytest.raises(error, match=message):
        check_values(graph, values)


def test_float_probabilities_are_renormalised():
    floats = [0.1, 0.2, 0.7]
    shares = [Fraction(each) / sum(map(Fraction, floats)) for each in floats]
    expected = [fmpq(share.numerator, share.denominator) for share in shares]
    scalars, vector = read_model("x ~ Categorical([a, b, c])"), read_model("vector w[K]; x ~ Categorical(w)")
    assert list(check_values(scalars, dict(zip("abc", floats, strict=True))).values()) == expected
    assert check_values(vector, {"w": floats})["w"].tolist() == expected
    assert check_values(read_model("x ~ Categorical(w)"), {"w": floats})["w"].tolist() == expected
    assert sum(check_values(read_model("x ~ Categorical([a, b, 1 - a - b])"), {"a": 0.1, "b": 0.9}).values()) == 1
    for wrong in ([0.1, 0.2, 0.71], ["0.1", "0.2", "0.70000000000000001"]):
        with pytest.raises(DomainError, match="sum to 1"):
            check_values(vector, {"w": wrong})
