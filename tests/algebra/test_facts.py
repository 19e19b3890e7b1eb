import pytest
from sympy import Max, Sum, Symbol, log, symbols

from symbayes.algebra import Facts
from symbayes.special import Element, over

p, lo, hi, r, x, n, z = symbols("p lo hi r x n z", real=True)
b = Symbol("b", positive=True)
i, size = symbols("i size", integer=True, nonnegative=True)
y = Element(Symbol("y"), i)
FACTS = Facts([p > lo, p < hi, lo >= 0, hi <= 1, x >= 0, x <= n, 1 - r**2 > 0, y <= 1, y >= 0])


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        (p > 0, True),
        (1 - p > 0, True),
        (1 - hi * p > 0, True),
        (b + n - x > 0, True),
        (b * (1 - r**2) > 0, True),
        (log(p) < 0, True),
        (b + size - over(Sum, y, (i, 1, size)) > 0, True),
        (Max(z, p) > 0, True),
        (p * (1 - p) < 0, False),
        (n - x > 0, None),
        (z * p > 0, None),
        (r > 0, None),
    ],
    ids=str,
)
def test_verdicts(claim, verdict):
    assert FACTS.holds(claim) is verdict
