"""Each node's stated derivative, against a difference quotient of its values."""

import pytest
import sympy

from symbayes import special
from symbayes.oracle import evaluate

x = sympy.Symbol("x")
a, b = sympy.Rational(3, 2), sympy.Rational(13, 3)
NODES = [
    *(node(x) for node in (special.Phi, special.NormalDensity, special.PhiInverse, special.Log1p, special.Expm1)),
    *(node(a, x) for node in (special.GammaP, special.GammaQ, special.BesselI, special.BesselK, special.HurwitzZeta)),
    *(node(-a, x) for node in (special.UpperGamma, special.ParabolicD)),
    *(node(x, x**2) for node in (special.FaddeevaRe, special.FaddeevaIm, special.ScaledE1Re, special.ScaledE1Im)),
    special.BetaI(a, b, x, 1 - x),
    special.Hyp1F1(a, b, x),
    special.Hyp2F1(a, 2, b, x),
    special.TricomiU(a, b, x),
]


@pytest.mark.parametrize("engine", ["auto", "mpmath"])
@pytest.mark.parametrize("node", NODES, ids=str)
def test_derivative(node, engine):
    point, step = sympy.Rational(3, 7), sympy.Rational(1, 10**12)
    above, below = (evaluate(node, {x: point + side * step}, digits=35, engine=engine) for side in (1, -1))
    slope = evaluate(node.diff(x), {x: point}, engine=engine)
    assert abs((above - below) * 10**12 / 2 / slope - 1) < 1e-20


def test_evalf_reaches_the_oracle():
    assert str(special.Phi(-20).evalf(20)) == "2.7536241186062336951e-89"
