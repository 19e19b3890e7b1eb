"""The bounds over a cell hold the value and the size that mpmath gives at points of it."""

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Abs, Max, Mod, Piecewise, atan, cos, erfc, exp, floor, gamma, log, loggamma, sin, sqrt, tan, tanh

from symbayes.oracle.engines import ArbEngine
from symbayes.oracle.numerical.cells import Cells
from symbayes.oracle.numerical.enclosures import Constants

s, t = sympy.symbols("s t", real=True)


@pytest.mark.parametrize(
    "expression",
    [
        t**3 - 2 * s * t + 1 / (t - s) ** 2,
        sin(3 * t) * cos(t - s) + atan(t * s) - tan(t),
        exp(-(t**2) - s) * Abs(t) ** 2.5 / (1 + exp(40 * s * t)),
        log(exp(t) + exp(-s * t)) - sqrt(1 + t**2),
        Max(t, s**2) - floor(t) + Mod(3 * s, 2) * tanh(t),
        Piecewise((exp(t), (t > s) & (s < 1)), (t * s, Abs(t) > 2), (0, True)),
        gamma(1 + t**2) * erfc(s - t) - loggamma(Abs(s) + 0.1),
        gamma(400 * t**2 + 1) / gamma(400 * t**2 + 2.5) * sympy.beta(900 * s**2 + 1, 0.5),
        (t - 1) ** 11 * s**-3,
    ],
)
def test_bounds_hold_the_truth(expression):
    rng = np.random.default_rng(0)
    low = rng.normal(0, 3, (2, 150))
    cells = Cells(low, low + 10 ** rng.uniform(-9, 0.7, (2, 150)), np.zeros(150))
    engine = ArbEngine(15, np.inf)
    engine.bits = engine.goal = 64
    with np.errstate(all="ignore"), mpmath.workdps(40):
        bounds = cells.enclosure(Constants(engine, {}), [s, t])
        value, height, sign = bounds.value(expression), bounds.size(expression).height, bounds.sign(expression)
        function = sympy.lambdify((s, t), expression, "mpmath")
        for shares in ([[0], [1]], [[1], [0]], rng.uniform(size=(2, 150))):
            points = np.clip(cells.low + shares * (cells.high - cells.low), cells.low, cells.high)
            for cell, point in enumerate(points.T):
                truth = function(*map(mpmath.mpf, point))
                assert value.low[0, cell] <= truth <= value.high[0, cell]
                assert not truth or mpmath.log(abs(truth)) <= height[0, cell] + 1e-12
                assert cells.rows(sign)[0, cell] in (0, mpmath.sign(truth))
    assert np.mean((value.high - value.low < abs(value.high) / 10)[0]) > 0.4
