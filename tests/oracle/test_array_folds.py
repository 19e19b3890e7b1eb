"""Recurrences and sums over a grid's nodes, against plain loops."""

import numpy as np
import pytest
import sympy as sp
from scipy import special

from symbayes.errors import UnsupportedError
from symbayes.lowering.nodes import LogGamma, LogPhi
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.scalars import scalar
from symbayes.oracle.cubature.scopes import Table
from symbayes.oracle.cubature.terms import Tally, Term
from symbayes.special import Element, Fold, Plate, cases

a, y, h, g = sp.symbols("a y h g", real=True)
i, k, t = sp.symbols("i k t", integer=True, positive=True)
DATA = np.random.default_rng(0).normal(size=60)
STEPS = {
    "pointwise": (
        cases((a * h + Element(y, t) ** 2, h < 2), (g / 2, True)),
        lambda a, h, g, y: np.where(h < 2, a * h + y**2, g / 2),
    ),
    "with a loop": (
        sp.Sum(sp.cos(k * h) * a, (k, 1, 3)) / 9 + Element(y, t),
        lambda a, h, g, y: sum(np.cos(k * h) * a for k in (1, 2, 3)) / 9 + y,
    ),
    "free of the state": (a * Element(y, t), lambda a, h, g, y: a * y),
}


@pytest.mark.parametrize("width", [1, 7, 5000])
@pytest.mark.parametrize("kind", STEPS)
def test_each_row_reads_the_state_at_its_own_time(kind, width):
    step, advance = STEPS[kind]
    slopes, states = np.linspace(0.1, 0.9, width), [(np.ones(width), np.zeros(width))]
    for datum in DATA:
        states.append((advance(slopes, *states[-1], datum), states[-1][0]))

    def until(end):
        return scalar(Fold(h + g, sp.Tuple(h, g), sp.Tuple(1, 0), sp.Tuple(step, h), sp.Tuple(t, 1, end)))

    root = Scope({y: Table(DATA[:, None], 1)})
    nodes = Scope({a: slopes}, root)
    nodes.width = width
    assert nodes(until(60)) == pytest.approx(sum(states[60]))
    tally = Tally(Term((until(i - 1), Element(y, i)), (Plate(i, sp.S(1), sp.S(60)),)), root, frozenset([a]))
    assert tally.total(nodes) == pytest.approx(DATA @ np.sum(states[:60], axis=1))


@pytest.mark.parametrize("end", [sp.oo, 10**12, 10**12 * a])
@pytest.mark.parametrize("loop", [lambda total: total, sp.log])
def test_a_series_past_the_limit_is_refused(loop, end):
    with pytest.raises(UnsupportedError, match="5,000,000 terms"):
        Scope({a: np.ones(2)})(scalar(loop(sp.Sum(sp.exp(-a * k), (k, 1, end)))))


@pytest.mark.parametrize("size", [1, 800])
@pytest.mark.parametrize(
    ("term", "truth"),
    [
        (1 + sp.exp(a * Element(y, i)), lambda x: np.logaddexp(0, x)),
        (3 * sp.exp(a * Element(y, i)) + sp.exp(-a * Element(y, i)), lambda x: np.logaddexp(x + np.log(3), -x)),
        (1 + (a * Element(y, i)) ** 40, lambda x: np.log1p(x**40)),
    ],
)
def test_many_logarithms_are_added_without_overflow(term, truth, size):
    root, slopes = Scope({y: Table(DATA[:, None], 1)}), np.array([-size, size / 2])
    tally = Tally(Term((scalar(sp.log(term)),), (Plate(i, sp.S(1), sp.S(60)),)), root, frozenset([a]))
    assert tally.total(Scope({a: slopes}, root)) == pytest.approx(truth(DATA[:, None] * slopes).sum(axis=0), rel=1e-13)


@pytest.mark.parametrize("x", [-40.0, -29.0, -0.5, 0.3, 9.0, 1e5])
def test_functions_of_data_agree_with_scipy(x):
    for node, truth in ((LogPhi(a), special.log_ndtr(x)), (LogGamma(a), special.gammaln(x))):
        assert Scope({a: np.float64(x)})(node) == pytest.approx(truth, rel=1e-13, abs=0)
