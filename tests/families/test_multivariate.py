import itertools
import pickle

import numpy as np
import pytest
import sympy
from scipy import integrate, stats

import symbayes as sb
from symbayes.errors import DomainError, ModelError, UnsupportedError
from symbayes.families import (
    Dirichlet,
    DirichletMultinomial,
    InverseWishart,
    Multinomial,
    MvNormal,
    MvStudentT,
    Wishart,
)
from symbayes.oracle import evaluate

MEAN, ALPHA, PROBS = [0.5, -1, 2], [1.5, 2, 3.25], [0.25, 0.125, 0.625]
SPREAD = [[2, 0.5, 0.25], [0.5, 1, -0.25], [0.25, -0.25, 1.5]]
POINT = [[3, 1, 0], [1, 2, 0.5], [0, 0.5, 4]]

# Each law, SciPy's own, a value, and its covariance (for a matrix, each entry's variance).
LAWS = {
    "MvNormal": (MvNormal(MEAN, cov=SPREAD), stats.multivariate_normal(MEAN, SPREAD), [1, 0, 1], lambda s: s.cov),
    "MvStudentT": (
        MvStudentT(5, MEAN, SPREAD),
        stats.multivariate_t(MEAN, SPREAD, 5),
        [1, 0, 1],
        lambda s: s.shape * 5 / 3,
    ),
    "Dirichlet": (Dirichlet(ALPHA), stats.dirichlet(ALPHA), [0.2, 0.3, 0.5], lambda s: s.cov()),
    "Multinomial": (Multinomial(6, PROBS), stats.multinomial(6, PROBS), [2, 0, 4], lambda s: s.cov()),
    "DirichletMultinomial": (
        DirichletMultinomial(6, ALPHA),
        stats.dirichlet_multinomial(ALPHA, 6),
        [2, 0, 4],
        lambda s: s.cov(),
    ),
    "Wishart": (Wishart(5.5, SPREAD), stats.wishart(5.5, SPREAD), POINT, lambda s: s.var()),
    "InverseWishart": (InverseWishart(8.5, SPREAD), stats.invwishart(8.5, SPREAD), POINT, lambda s: s.var()),
}
COUNTS = [counts for counts in itertools.product(range(7), repeat=3) if sum(counts) == 6]


def number(expression, values=None):
    return np.array(evaluate(expression, values, digits=15, atol=1e-25), dtype=float)


def density(peer):
    return peer.pmf if hasattr(peer, "pmf") else peer.pdf


@pytest.mark.parametrize("name", LAWS)
def test_battery(name):
    law, peer, point, covariance = LAWS[name]
    assert number(law.pdf(point)) == pytest.approx(density(peer)(point))
    assert number(law.logpdf(point)) == pytest.approx(np.log(density(peer)(point)))
    assert density(law.to_scipy())(point) == pytest.approx(density(peer)(point))
    assert number(law.mean()) == pytest.approx(np.array(MEAN if name.startswith("Mv") else peer.mean()))
    assert number(law.variance()) == pytest.approx(covariance(peer))
    first = (2,) if law.shape[1] == 1 else (2, 2)
    assert number(law.element(*first).variance()) == pytest.approx(covariance(peer)[1, 1])
    assert number(law.element(*first).mean()) == pytest.approx(number(law.mean())[tuple(k - 1 for k in first)])
    assert pickle.loads(pickle.dumps(law)) == law


@pytest.mark.parametrize("name", LAWS)
def test_entropy(name):
    law, peer, _, _ = LAWS[name]
    if law.discrete:
        expected = -sum(peer.pmf(counts) * peer.logpmf(counts) for counts in COUNTS)
    elif name == "InverseWishart":
        # The Jacobian of inversion is det(W)^(p + 1).
        inverse = stats.wishart(8.5, np.linalg.inv(SPREAD))
        logs = sum(stats.chi2(8.5 - k).expect(np.log) for k in range(3)) - np.linalg.slogdet(SPREAD)[1]
        expected = inverse.entropy() - 4 * logs
    else:
        expected = peer.entropy()
    assert number(law.entropy()) == pytest.approx(expected)


@pytest.mark.parametrize("name", [name for name in LAWS if "Multinomial" not in name])
def test_the_mode_is_a_peak(name):
    law, peer, _, _ = LAWS[name]
    mode, rng = number(law.mode()), np.random.default_rng(0)
    for _ in range(20):
        step = rng.normal(size=mode.shape) / 1000
        step = step + step.T if mode.ndim == 2 else step - step.mean()
        assert peer.pdf(mode + step) < peer.pdf(mode)


def test_symbolic_dimensions():
    size = sympy.Symbol("p", integer=True)
    law = MvNormal(sympy.MatrixSymbol("m", size, 1), prec=sympy.MatrixSymbol("L", size, size))
    at = {"m": MEAN, "L": SPREAD}
    assert number(law.pdf([1, 0, 1]), at) == pytest.approx(
        stats.multivariate_normal(MEAN, np.linalg.inv(SPREAD)).pdf([1, 0, 1])
    )
    with pytest.raises(DomainError, match="but L is not"):
        evaluate(law.mean(), at | {"L": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]})
    with pytest.raises(DomainError, match="wrong shape"):
        evaluate(law.pdf([1, 0]), at)


@pytest.mark.parametrize("law", [MvNormal([1, 2], cov=[[2, 1], [1, 3]]), MvStudentT(4, [1, 2], [[2, 1], [1, 3]])])
def test_the_ellipsoid_holds_its_level(law):
    region, peer = law.hpd("0.9"), law.to_scipy()
    root = np.linalg.cholesky(np.linalg.inv(number(region.matrix)))
    ring = lambda r: 2 * np.pi * r * np.linalg.det(root) * peer.pdf(number(region.centre) + root @ [r, 0])  # noqa: E731
    assert integrate.quad(ring, 0, np.sqrt(number(region.bound)))[0] == pytest.approx(0.9)


def test_linear_maps_and_error_matrices():
    law, design = LAWS["MvStudentT"][0], np.array([[1, -1, 0], [2, 0, 1]])
    assert number(law.linear(design, [1, 1]).mean()) == pytest.approx(design @ MEAN + 1)
    assert number(law.linear(design).variance()) == pytest.approx(design @ SPREAD @ design.T * 5 / 3)
    assert law.linear(design[:1]).family == "StudentT"
    assert number(law.error_matrix([0, 0, 0])) == pytest.approx(np.array(SPREAD) * 5 / 3 + np.outer(MEAN, MEAN))
    assert number(law.sd()) == pytest.approx(np.sqrt(np.diag(SPREAD) * 5 / 3))


def test_determinant_moments():
    # Bartlett: det W is det V times independent chi-squares.
    law = LAWS["Wishart"][0]
    expected = np.linalg.det(SPREAD) ** 2 * np.prod([stats.chi2(5.5 - k).moment(2) for k in range(3)])
    assert number(law.determinant_moment(sympy.S(2))) == pytest.approx(expected)
    assert number(law.inverse().determinant_moment(sympy.S(-2))) == pytest.approx(expected)
    assert number(law.determinant_moment(sympy.S(-2))) == np.inf


@pytest.mark.parametrize("point", [[1, 1, 1], [7, -1, 0], [2.5, 1.5, 2]])
def test_counts_outside_the_support_have_no_mass(point):
    assert number(LAWS["Multinomial"][0].pdf(point)) == 0


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: MvNormal([0, 0], SPREAD), ModelError),
        (lambda: MvNormal([0, 0], cov=SPREAD), ModelError),
        (lambda: MvNormal([0, 0], cov=[[1, 2], [2, 1]]), DomainError),
        (lambda: MvNormal([0, 0], cov=[[1, 0, 0], [0, 1, 0]]), ModelError),
        (lambda: Dirichlet([1, 0]), DomainError),
        (lambda: Multinomial(3, [0.5, 0.6]), DomainError),
        (lambda: Wishart(2, SPREAD), DomainError),
        (lambda: evaluate(MvStudentT(2, MEAN, SPREAD).variance()), DomainError),
        (lambda: LAWS["MvNormal"][0].element(4), DomainError),
        (lambda: LAWS["MvNormal"][0].cdf(0), UnsupportedError),
    ],
)
def test_refusals(build, error):
    with pytest.raises(error):
        build()


def test_an_entry_of_a_one_by_one_matrix_takes_two_indices():
    assert evaluate(Wishart(3, [[2]]).element(1, 1).mean()) == 6


def test_a_dimension_that_is_one_in_only_some_matrices_is_refused():
    p = sympy.Symbol("p", integer=True, positive=True)
    law = MvNormal(sympy.MatrixSymbol("m", p, 1), cov=sympy.MatrixSymbol("V", p, p))
    with pytest.raises(UnsupportedError, match="p is 1 in only some"):
        law.linear([[2]])


def test_methods_take_plain_lists_and_numbers():
    scale = [[2, 1], [1, 3]]
    normal, wishart = sb.MvNormal([1, 2], cov=scale), sb.Wishart(4, scale)
    assert float(normal.distance(np.array([2.0, 0.0]))) == pytest.approx([1, -2] @ np.linalg.solve(scale, [1, -2]))
    assert wishart.quadratic([1, -1]) == sb.Gamma(2, scale=6)
    # det W is det(scale) times a χ² on 4 degrees of freedom and one on 3.
    expected = np.sqrt(5) * stats.chi(4).mean() * stats.chi(3).mean()
    assert float(wishart.determinant_moment(0.5)) == pytest.approx(expected)
    for call, vector in ((normal.distance, [1, 2, 3]), (wishart.quadratic, [1, 2, 3]), (wishart.quadratic, [0, 0])):
        with pytest.raises(sb.DomainError):
            call(vector)
    square = sympy.MatrixSymbol("A", *[sympy.Symbol("p", integer=True)] * 2)
    for call, value in ((wishart.quadratic, [np.inf, 1]), (normal.pdf, [1, np.inf]), (normal.distance, square)):
        with pytest.raises(sb.DomainError):
            call(value)
    for call in (normal.element, normal.linear, normal.distance):
        with pytest.raises(sb.ModelError, match="expected one number"):
            call(sympy.Symbol("t") > 0)
