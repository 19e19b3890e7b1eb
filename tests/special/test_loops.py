"""SymPy's constructors move a case out of an inner loop, which frees its index. Ours leave it where it is."""

import pickle

import pytest
import sympy

import symbayes as sb
from symbayes.special import Element, Mean, cases, over

i, j = sympy.symbols("i j", integer=True, positive=True)
g, t = sympy.Symbol("g"), sympy.Symbol("t", real=True)
IN_GROUP = cases((1, sympy.Eq(Element(g, i), j)), (0, True))
COUNTS = [over(sympy.Sum, IN_GROUP, (i, 1, 3)), 3 * Mean(IN_GROUP, sympy.Tuple(i, 1, 3))]


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize(
    "rebuilt",
    [abs, lambda e: e.subs(t, 1), lambda e: e.xreplace({t: 1}), lambda e: pickle.loads(pickle.dumps(e))],
)
def test_a_sum_over_counts_survives_being_rebuilt(count, rebuilt):
    total = 1 + over(sympy.Sum, count / (t + count), (j, 1, 2))
    assert float(sb.evaluate(rebuilt(total), {"g": [1, 2, 1], "t": 1})) == pytest.approx(1 + 2 / 3 + 1 / 2)
