"""One expression has one value in the exact program, on a grid and in generated code. mpmath gives the value."""

import math

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import symbayes as sb
from symbayes import special
from symbayes.lowering.definitions import _OF_ARGUMENTS, definition
from symbayes.oracle.cubature.arrays import Scope
from symbayes.oracle.cubature.scalars import logarithm, scalar

x, y = sp.symbols("x y", real=True)
ANYWHERE, INSIDE, OUTSIDE, ABOVE = (-2.25, -0.5, 0.75, 3.5), (-0.75, 0.25), (-2.5, 1.25), (1.25, 6.5)
Y = 0.625


def chance(condition):
    return special.cases((1, condition), (0, True))


def named(points, *names):
    return [(getattr(sp, name)(x, evaluate=False), getattr(mp, name), points) for name in names]


DEFINED = [
    *named(ANYWHERE, "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "sech", "csch", "asinh", "acsch"),
    *named((*ANYWHERE, 0), "sign", "frac", "sinc", "erf", "erfc", "acot"),
    *named(INSIDE, "asin", "acos", "atanh"),
    *named(OUTSIDE, "asec", "acsc", "acoth"),
    *named(ABOVE, "acosh", "factorial", "loggamma"),
    *named((0.25, 0.75), "asech"),
    (sp.ceiling(x), mp.ceil, (*ANYWHERE, 2)),
    (sp.Mod(x, y), lambda t: t % Y, ANYWHERE),
    (sp.Max(x, y, 0), lambda t: max(t, Y), ANYWHERE),
    (sp.Min(x, y, 0), lambda t: min(t, 0), ANYWHERE),
    (sp.Heaviside(x), lambda t: (1 + mp.sign(t)) / 2, (-1, 0, 1)),
    (sp.KroneckerDelta(x, y), lambda t: t == Y, (1, Y)),
    (special.Log1p(x), mp.log1p, INSIDE),
    (special.Expm1(x), mp.expm1, ANYWHERE),
    (special.NormalDensity(x), mp.npdf, ANYWHERE),
    (sp.beta(x, y), lambda t: mp.beta(t, Y), ABOVE),
    (sp.binomial(x, y), lambda t: mp.binomial(t, Y), ABOVE),
    (sp.log(x, y, evaluate=False), lambda t: mp.log(t, Y), ABOVE),
    (sp.catalan(x), lambda t: mp.binomial(2 * t, t) / (t + 1), ABOVE),
    (special.MultiGamma(2, x), lambda t: mp.sqrt(mp.pi) * mp.gamma(t) * mp.gamma(t - 0.5), ABOVE),
]
CONDITIONS = [
    (sp.Xor(x > 0, x > y), lambda t: (t > 0) != (t > Y)),
    (sp.Implies(x > 0, x > y), lambda t: t <= 0 or t > Y),
    (sp.Equivalent(x > 0, x > y), lambda t: (t > 0) == (t > Y)),
    (sp.ITE(x > 0, x > y, x < -1), lambda t: t > Y if t > 0 else t < -1),
]
CASES = [*DEFINED, *((chance(test), truth, (-2, -0.5, 0.25, 1)) for test, truth in CONDITIONS)]
IDS = [str(case[0]) for case in CASES]


def on_a_grid(expression, points):
    with np.errstate(all="ignore"):
        return Scope({x: np.array(points, dtype=float), y: np.float64(Y)})(expression)


def exactly(expression, t):
    values = {x: sp.Rational(t), y: sp.Rational(Y)}
    return float(sb.evaluate(expression, {str(name): values[name] for name in expression.free_symbols}, digits=16))


@pytest.mark.parametrize(("node", "truth", "points"), DEFINED, ids=IDS[: len(DEFINED)])
def test_a_definition_equals_its_node(node, truth, points):
    assert definition(node) != node
    assert [exactly(definition(node), t) for t in points] == pytest.approx([float(truth(t)) for t in points], rel=1e-13)


@pytest.mark.parametrize(("node", "truth", "points"), CASES, ids=IDS)
def test_every_back_end_gives_the_same_value(run, node, truth, points):
    expected = pytest.approx([float(truth(t)) for t in points], rel=1e-12)
    assert [exactly(node, t) for t in points] == expected
    assert list(on_a_grid(scalar(node), points)) == expected
    for language in ("numpy", "mpmath"):
        assert [float(run(node + y, language, x=t, y=Y)) - Y for t in points] == expected


def test_c_gives_the_same_values(run):
    for t in (1.25, -0.75):
        usable = [(node, truth) for node, truth, points in CASES if t in points or points is ANYWHERE]
        found = run(sp.Tuple(*(node for node, _ in usable)), "c", x=t, y=Y)
        assert found == pytest.approx([float(truth(t)) for _, truth in usable], rel=1e-12)


def test_a_new_definition_is_all_that_a_function_needs(run, monkeypatch):
    class Versine(special.base.Node):
        pass

    monkeypatch.setitem(_OF_ARGUMENTS, Versine, lambda t: 1 - sp.cos(t))
    found = [exactly(Versine(x), 2), *on_a_grid(Versine(x), [2]), run(Versine(x), "numpy", x=2)]
    assert found == pytest.approx([1 - math.cos(2)] * 3)


@pytest.mark.parametrize(
    ("product", "truth"),
    [
        (sp.gamma(x + y) / sp.gamma(x), lambda t: mp.rf(t, Y)),
        (sp.binomial(2 * x, x) * sp.Pow(4, -x), lambda t: mp.binomial(2 * t, t) / mp.mpf(4) ** t),
        (sp.exp(x**2 / 2) * special.Phi(-x), lambda t: mp.exp(mp.mpf(t) ** 2 / 2) * mp.ncdf(-t)),
        (sp.exp(-x) * special.BesselI(y, x), lambda t: mp.exp(-t) * mp.besseli(Y, t)),
        (sp.exp(x) / (sp.exp(x) + sp.exp(x + y)), lambda t: 1 / (1 + mp.exp(Y))),
    ],
)
def test_factors_beyond_the_range_of_floats_cancel(run, product, truth):
    expected = pytest.approx(float(truth(900)), rel=1e-9)
    assert np.exp(on_a_grid(logarithm(product), [900]))[0] == expected
    assert run(product * y, "numpy", x=900, y=Y) / Y == expected
