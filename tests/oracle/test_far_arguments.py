"""Arguments at which a library's own routine loses its digits."""

import mpmath
import pytest
import sympy

from symbayes.oracle import evaluate
from symbayes.special import BesselK, Expm1, GammaP, HurwitzZeta, Hyp1F1, Hyp2F1

x = sympy.Symbol("x", real=True)
CASES = {
    "erfc": (sympy.erfc(x), 650_000, mpmath.erfc),
    "expm1": (Expm1(sympy.exp(x)), -(10**21), mpmath.exp),
    "gamma": (GammaP(351.5, x), 321.75, lambda x: mpmath.gammainc(351.5, 0, x, regularized=True)),
    "kummer": (Hyp1F1(0.25, 3000, x), 28, lambda x: mpmath.hyp1f1(0.25, 3000, x)),
    "negative kummer": (Hyp1F1(268.5, 272, x), -236, lambda x: mpmath.hyp1f1(268.5, 272, x)),
    "gauss near 1": (
        Hyp2F1(62.25, 6240.125, 71.5, 1 - x),
        2.0**-42,
        lambda x: mpmath.hyp2f1(62.25, 6240.125, 71.5, 1 - x),
    ),
    "gauss far out": (Hyp2F1(2.25, 940.125, 7.5, x), -(2**40), lambda x: mpmath.hyp2f1(2.25, 940.125, 7.5, x)),
    "bessel": (BesselK(250.25, x), 3, lambda x: mpmath.besselk(250.25, x)),
    "zeta": (HurwitzZeta(10**6, x), 27.75, lambda x: sum((x + k) ** -(10**6) for k in range(3))),
    "slow zeta": (HurwitzZeta(1.5, x), 0.25, lambda x: mpmath.zeta(1.5, x)),
    "steep integral": (
        sympy.Integral(sympy.exp(-sympy.exp(x) + x), (x, sympy.log(10**20), sympy.oo)),
        10**20,
        lambda x: mpmath.exp(-x),
    ),
}


@pytest.mark.parametrize("engine", ["auto", "mpmath"])
@pytest.mark.parametrize("name", CASES)
def test_against_mpmath_with_digits_to_spare(name, engine):
    expression, point, reference = CASES[name]
    value = evaluate(expression, {"x": point}, digits=20, engine=engine)
    with mpmath.workdps(80):
        assert abs(value / reference(mpmath.mpf(point)) - 1) < 1e-19
