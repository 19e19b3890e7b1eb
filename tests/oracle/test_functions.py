from fractions import Fraction

import mpmath
import pytest
import sympy

from symbayes import special
from symbayes.oracle import evaluate, holds
from symbayes.special import BetaI, GammaP, GammaQ, IntegerQuantile, Phi, Quantile, Root

a, b, x, t, p = sympy.symbols("a b x t p")
engines = pytest.mark.parametrize("engine", ["auto", "mpmath"])
UNARY = (
    "sin cos tan cot sinh cosh tanh asin acos atan atanh asinh erf erfc erfinv gamma loggamma digamma zeta LambertW Ei"
)
EXPRESSIONS = [
    *(getattr(sympy, name)(x) for name in UNARY.split()),
    *(
        getattr(sympy, name)(a, x)
        for name in ["besselj", "besseli", "besselk", "uppergamma", "lowergamma", "beta", "rf"]
    ),
    sympy.binomial(b, a),
    sympy.atan2(x, -a),
    sympy.polygamma(2, a),
    sympy.harmonic(a),
    sympy.Mod(b, x),
    sympy.hyper([a, x], [b, b], x),
    sympy.hyper([a, x], [b], -b),
]


def close(value, expected):
    return abs(value - expected) <= abs(expected) / 10**28


@engines
@pytest.mark.parametrize("expression", EXPRESSIONS, ids=str)
def test_against_sympy(engine, expression):
    values = {a: sympy.Rational(7, 5), b: sympy.Rational(13, 3), x: sympy.Rational(3, 7)}
    with mpmath.workdps(50):
        assert close(evaluate(expression, values, engine=engine), mpmath.mpf(expression.subs(values).evalf(50)))


@engines
@pytest.mark.parametrize(
    ("n", "k", "chance"), [(6000, 3010, 0.5), (6000, 5900, 0.99), (3000, 2, 0.01), (9000, 700, 0.125)]
)
def test_beta_tails_are_binomial_sums(engine, n, k, chance):
    with mpmath.workdps(50):
        terms = [(1 - mpmath.mpf(chance)) ** n]
        for j in range(n):
            terms.append(terms[-1] * (n - j) / (j + 1) * chance / (1 - mpmath.mpf(chance)))
        tails = evaluate([BetaI(a, b, x, 1 - x), BetaI(b, a, 1 - x, x)], {a: k, b: n - k + 1, x: chance}, engine=engine)
        assert close(tails[0], mpmath.fsum(terms[k:])) and close(tails[1], mpmath.fsum(terms[:k]))


@engines
@pytest.mark.parametrize(("shape", "point"), [(8000, 7950), (8000, 8100), (8000, 30), (3, 9000), (600, 700)])
def test_gamma_tails_are_poisson_sums(engine, shape, point):
    with mpmath.workdps(50):
        terms = [mpmath.exp(-point)]
        for j in range(1, 12_000):
            terms.append(terms[-1] * point / j)
        lower, upper = evaluate([GammaP(a, x), GammaQ(a, x)], {a: shape, x: point}, engine=engine)
        assert close(lower, mpmath.fsum(terms[shape:])) and close(upper, mpmath.fsum(terms[:shape]))


@engines
def test_one_beta_exceeding_another(engine):
    with mpmath.workdps(50):
        # Beta(c, 1) has the cdf t^c, so the chance is a moment.
        expected = mpmath.beta(300.5 + 7.25, 41.5) / mpmath.beta(300.5, 41.5)
        assert close(evaluate(special.BetaExceeds(a, b, x, 1), {a: 300.5, b: 41.5, x: 7.25}, engine=engine), expected)


@engines
def test_bessel_k_of_high_order(engine):
    with mpmath.workdps(50):
        assert close(evaluate(special.BesselK(a, x), {a: -150.25, x: 40}, engine=engine), mpmath.besselk(150.25, 40))


def test_a_tie_in_a_beta_tail():
    assert holds(sympy.Eq(BetaI(a, b, x, 1 - x), p), {a: 2, b: 3, x: "0.1", p: Fraction(523, 10_000)})


@engines
@pytest.mark.parametrize("chance", ["1e-300", "0.3", "0.999999999999999999999"])
def test_a_quantile_with_no_hints(engine, chance):
    value = evaluate(Quantile(t, Phi(t), Phi(-t), 0, -sympy.oo, sympy.oo, p, 1 - p, 0), {p: chance}, engine=engine)
    with mpmath.workdps(80):
        assert abs(mpmath.ncdf(value) / mpmath.mpf(chance) - 1) < 1e-28
        assert close(evaluate(special.PhiInverse(p), {p: chance}, engine=engine), value)


@pytest.mark.parametrize(
    ("atom", "chance", "expected"), [(0, "0.5", 0), (2, "0.6", 2), (2, "0.25", 0), (2, 1, mpmath.inf)]
)
def test_a_quantile_at_an_atom(atom, chance, expected):
    cdf = Phi(t) / 2 + sympy.Piecewise((sympy.S.Half, t >= a), (0, True))
    quantile = Quantile(t, cdf, 1 - cdf, 0, -sympy.oo, sympy.oo, p, 1 - p, 0)
    assert float(evaluate(quantile, {a: atom, p: chance})) == expected


@pytest.mark.parametrize(("chance", "expected"), [(0, 0), ("0.875", 2), ("0.876", 3), (1, mpmath.inf)])
def test_an_integer_quantile(chance, expected):
    tail = 2 ** (-t - 1)
    assert evaluate(IntegerQuantile(t, 1 - tail, tail, 0, 0, sympy.oo, p, 1 - p, 0), {p: chance}) == expected


def test_roots():
    with mpmath.workdps(50):
        assert close(evaluate(Root(t, t**3 + a, -sympy.oo, sympy.oo), {a: 2}), -mpmath.cbrt(2))
        assert close(evaluate(Root(t, sympy.log(t) + a, 0, 1), {a: 10**9}), mpmath.exp(-(10**9)))
    assert [float(evaluate(Root(t, t - a, 1, 2), {a: end})) for end in (0, 5)] == [1, 2]


def test_tricomi_u_at_zero_has_the_sign_of_gamma():
    assert evaluate(special.TricomiU(a, 2, x), {a: -0.5, x: 0}) == -mpmath.inf
