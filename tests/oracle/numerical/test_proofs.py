"""Proved integrals, series, modes and level sets: each ball holds a truth that mpmath finds by another route."""

import pickle
import random
from math import inf

import mpmath
import numpy as np
import pytest
import sympy
from flint import arb, fmpq
from sympy import Abs, Integral, Piecewise, Sum, atan, cos, exp, factorial, floor, gamma, log, oo, pi, sin, sqrt
from sympy import Rational as R

import symbayes as sb
from symbayes.oracle.engines import ArbEngine
from symbayes.oracle.numerical import maximisers
from symbayes.oracle.numerical.cache import CACHE
from symbayes.oracle.numerical.integrand import Integrand, plan_of
from symbayes.oracle.numerical.proofs import samples
from symbayes.oracle.numerical.proofs.cells import Cell, End, Octaves
from symbayes.oracle.numerical.proofs.certificates import Certifier, Refuted
from symbayes.oracle.numerical.proofs.ends import Asymptotics
from symbayes.oracle.numerical.proofs.functions import Unbounded
from symbayes.oracle.numerical.proofs.quadrature import ELLIPSE, Piece
from symbayes.oracle.numerical.proofs.regions import Region
from symbayes.oracle.numerical.proofs.summation import Summation
from symbayes.oracle.numerical.proofs.terms import boxed
from symbayes.oracle.numerical.proofs.translation import Translator
from symbayes.oracle.numerical.segments import End as Limit
from symbayes.special import (
    ArgMax,
    BesselI,
    BesselK,
    BetaI,
    Element,
    GammaP,
    GammaQ,
    Hyp1F1,
    Hyp2F1,
    IntegerArgMax,
    LevelSet,
    ParabolicD,
    Phi,
    Requirement,
    Smallest,
    TricomiU,
    Where,
    over,
)

mp = mpmath.mp.clone()
mp.dps = 60
t, h, x = sympy.symbols("t h x", real=True)
k, j = sympy.symbols("k j", integer=True)
LINE, POSITIVE, UNIT = (t, -oo, oo), (t, 0, oo), (t, 0, 1)
IN_MPMATH = {
    "Phi": lambda z: mp.erfc(-z / mp.sqrt(2)) / 2,
    "GammaP": lambda a, z: mp.gammainc(a, 0, z, regularized=True),
    "GammaQ": lambda a, z: mp.gammainc(a, z, regularized=True),
    "BetaI": lambda a, b, z, _: mp.betainc(a, b, 0, z, regularized=True),
    "BesselI": mp.besseli,
    "BesselK": mp.besselk,
    "Hyp1F1": mp.hyp1f1,
    "Hyp2F1": mp.hyp2f1,
    "ParabolicD": mp.pcfd,
    "TricomiU": mp.hyperu,
    "polygamma": lambda n, z: mp.polygamma(int(n), z),
    "Add": lambda *terms: mp.fsum(terms),
    "Mul": lambda *factors: mp.fprod(factors),
    "Pow": mp.power,
    "Abs": abs,
}


def at(expression, point):
    if not expression.args:
        return point if expression == t else mp.mpf(expression.evalf(70))
    name = type(expression).__name__
    return (IN_MPMATH.get(name) or getattr(mp, name))(*(at(part, point) for part in expression.args))


def number(ball):
    mantissa, exponent = ball.man_exp()
    return mp.ldexp(int(mantissa), int(exponent))


def holds(ball, truth):
    ball = arb(ball)
    return not ball.is_finite() or abs(number(ball.mid()) - truth) <= number(ball.rad()) + abs(truth) * 1e-35


def check(expression, truth, digits=30, values=None):
    value = sb.evaluate(expression, values, digits=digits)
    assert value.proved, value.reason
    assert abs(mp.mpf(value) - truth) <= mp.mpf(value.error) + abs(truth) * 1e-55
    assert value.error < abs(truth) * 10.0**-digits


@pytest.fixture
def engine():
    engine = ArbEngine(30, inf)
    engine.bits, engine.goal = 192, 114
    before = engine.exchange(192)
    yield engine
    engine.exchange(before)


def term_of(engine, expression):
    return boxed(Translator(engine, t, {}, False).of(expression))


INTEGRALS = {
    "a root beside its branch point": (sqrt(t), (t, 1, 4), mp.mpf(14) / 3),
    "a branch cut that the ellipse would cross": (
        sqrt(t**2 + R(1, 100)),
        (t, -1, 1),
        mp.sqrt("1.01") + mp.asinh(10) / 100,
    ),
    "the root of a square": (sqrt((t - 1) ** 2 * exp(t)), (t, 0, 2), 8 * mp.sqrt(mp.e) - 2 * mp.e - 6),
    "two singular ends": (t ** R(-999, 1000) / sqrt(1 - t), UNIT, mp.beta(mp.mpf("0.001"), 0.5)),
    "a logarithm at an end": (log(t) * exp(-t), POSITIVE, -mp.euler),
    "an essential singularity": (exp(-1 / t) * t ** R(-5, 2), POSITIVE, mp.gamma(1.5)),
    "0/0 at an end": (t / (exp(t) - 1), POSITIVE, mp.pi**2 / 6),
    "a heavy tail": ((1 + t) ** R(-11, 10), POSITIVE, 10),
    "a faint heavy tail": (exp(-t) + (1 + t) ** R(-101, 100) / 10**9, POSITIVE, 1 + mp.mpf(10) ** -7),
    "a log-normal tail": (exp(-(log(t) ** 2) / 2) / t, POSITIVE, mp.sqrt(2 * mp.pi)),
    "a tail of irrational rate": (2**t * exp(-(2**t)), LINE, 1 / mp.log(2)),
    "a ratio of gamma functions": (gamma(t + 1) / gamma(t + 4), POSITIVE, mp.log(2) - mp.log(3) / 2),
    "trigamma": (sympy.polygamma(1, t), (t, 1, 3), 1.5),
    "a normal tail squared": (sympy.erfc(t) ** 2, POSITIVE, (2 - mp.sqrt(2)) / mp.sqrt(mp.pi)),
    "an incomplete gamma function": (GammaQ(R(5, 2), t), POSITIVE, 2.5),
    "an incomplete beta function": (BetaI(R(1, 2), R(7, 2), t, 1 - t), UNIT, 0.875),
    "Bessel I": (exp(-2 * t) * BesselI(0, t), POSITIVE, 1 / mp.sqrt(3)),
    "Bessel K": (BesselK(0, t), POSITIVE, mp.pi / 2),
    "Kummer's function": (exp(-t) * Hyp1F1(1, 2, -t), POSITIVE, mp.log(2)),
    "an arctangent": (atan(t) / (1 + t**2), POSITIVE, mp.pi**2 / 8),
    "a spike that no sample meets": (
        exp(-(t**2)) + exp(-((10**15 * (t - pi)) ** 2)) * 10**15,
        LINE,
        2 * mp.sqrt(mp.pi),
    ),
    "a kink at an irrational point": (Abs(exp(t) - 2), UNIT, mp.e + 4 * mp.log(2) - 5),
    "steps": (floor(3 * t) * t, UNIT, mp.mpf(13) / 18),
    "an irrational end": (sin(t), (t, 0, pi), 2),
}


@pytest.mark.parametrize("digits", [2, 30])
@pytest.mark.parametrize("name", INTEGRALS)
def test_integrals(name, digits):
    """At few digits the error is that of the rule and the tails alone, so it fails without their bounds."""
    CACHE.clear()
    body, limit, truth = INTEGRALS[name]
    check(over(Integral, body, limit), truth, digits)


@pytest.mark.parametrize("digits", [2, 30])
@pytest.mark.parametrize(
    ("body", "lower", "truth"),
    [
        (R(7, 2) ** k / factorial(k), 0, mp.exp(3.5)),
        ((-3) ** k / factorial(k), 0, mp.exp(-3)),
        (k ** R(-11, 10), 1, mp.zeta(mp.mpf("1.1"))),
        (1 / (1 + k**2), -oo, mp.pi * mp.coth(mp.pi)),
        (R(9999, 10000) ** k, 0, 10**4),
        (Piecewise((10**6, sympy.Eq(k, 5000)), (R(1, 2) ** k, True)), 0, 10**6 + 2),
    ],
)
def test_series(body, lower, truth, digits):
    check(over(Sum, body, (k, lower, oo)), truth, digits)


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        (over(Integral, BesselI(t, 2), UNIT), "integral over t is not proved: BesselI has no bounds in its parameters"),
        (over(Integral, 1 / (t * log(t) ** 2), (t, 2, oo)), "tends to ∞"),
        (over(Integral, exp(-t * h), UNIT, (h, 0, 1)), "more than one dimension"),
        (over(Sum, (-1) ** k / k, (k, 1, oo)), "series over k"),
        (over(Integral, exp(t * sb.evaluate(sympy.pi, engine="mpmath")), UNIT), "estimated value"),
    ],
)
def test_an_estimate_says_why(expression, reason):
    for _ in range(2):  # the second time from what the first has stored
        value = sb.evaluate(expression, digits=8)
        assert not value.proved and reason in value.reason
    assert pickle.loads(pickle.dumps(1 - value)).reason == value.reason


def test_a_base_that_is_negative_where_the_mass_is_negligible_is_not_proved():
    with pytest.raises(sb.DomainError):
        sb.evaluate(over(Integral, sqrt(30 - t) * exp(-(t**2)), (t, 0, 40)), digits=5)


def test_a_requirement_must_hold_on_the_whole_range():
    def guarded(bound):
        return over(Integral, Where(t, Requirement(t, ">", bound)), UNIT)

    check(guarded(-1), 0.5)
    with pytest.raises(sb.DomainError):
        sb.evaluate(guarded(R(1, 4)))


def random_function(rng, depth):
    """Analytic, with no branch cut, for positive t."""
    c = R(rng.randint(1, 40), rng.choice([1, 3, 8]))
    if not depth:
        return rng.choice([t, t + c, c * t, 1 / t, c + t**2, (t - c) ** 2 + 1])
    f, g = random_function(rng, depth - 1), random_function(rng, rng.randrange(depth))
    choices = [
        lambda: f + g,
        lambda: f * g,
        lambda: f / g,
        lambda: f ** R(rng.randint(-9, 9) or 1, 2),
        lambda: exp(-f / c),
        lambda: log(1 + f),
        lambda: 2 + cos(log(f)),
        lambda: atan(f),
        lambda: g / gamma(t + c),
        lambda: g * gamma(t / 2 + c) / gamma(t / 2),
        lambda: g * t ** (2 * t) / (t + c) ** (2 * t + 1),
        lambda: g * Phi(rng.choice([-1, 1]) * (t - c)),
        lambda: g * rng.choice([GammaP, GammaQ])(c, t),
        lambda: g * BetaI(c, R(3, 2), t / (1 + t), 1 / (1 + t)),
        lambda: g * sympy.polygamma(rng.choice([1, 3]), t),
    ]
    return rng.choice(choices)()


def random_transform(rng, _):
    a, b, c = (R(rng.randint(1, 30), rng.choice([3, 7, 31])) for _ in range(3))
    z = rng.choice([t, c * t, 1 / t, sqrt(t)])
    kinds = [BesselI(a - R(1, 2), z), BesselK(a, z), TricomiU(a, b, z), Hyp2F1(c, a, a + b, -z)]
    f = rng.choice([*kinds, Hyp1F1(a, a + b, signed := rng.choice([z, -z])), ParabolicD(-a, signed)])
    return rng.choice([f, 1 / f, log(f)])


@pytest.mark.parametrize("draw", [random_function, random_transform])
def test_bounds_on_cells_and_rectangles_hold_the_values(engine, draw, seeds=range(60)):
    bounded = 0
    for rng in map(random.Random, seeds):
        f, low = draw(rng, rng.randint(1, 2)), fmpq(rng.randint(2, 90), 4)
        octave = rng.randint(-12, 12)
        cell = rng.choice([Cell(low, low + fmpq(1, rng.choice([1, 4, 30]))), Octaves(fmpq(0), 1, octave, octave + 1)])
        region, root = Region(engine, cell), term_of(engine, f)
        for shape, wide, high in (("cell", 1, 0), (ELLIPSE, *ELLIPSE)):
            try:
                ball, sizes = (
                    region.box(shape).value(root),
                    [region.box(shape).size(root), region.sharp_size(root, shape)],
                )
            except Unbounded:
                continue
            bounded += 1
            for a, b in ((-1, 1), (1, 1), (0, 1), (rng.uniform(-1, 1), 0)):
                z = number(region.centre.mid()) + number(region.radius.mid()) * (
                    mp.mpc(a * wide, b * high) if high else a
                )
                truth = at(f, z if cell.origin is None else mp.exp(z))
                assert abs(truth) <= number(min(sizes)) * (1 + mp.mpf(1e-35)), (f, z)
                assert holds(ball.real, truth.real) and holds(ball.imag, truth.imag), (f, z)
        if direction := region.direction(root):
            ends = [at(f, mp.mpf(int(end.p)) / int(end.q)) for end in (cell.low, cell.high)]
            assert (ends[1] - ends[0]) * direction >= -abs(ends[0]) * 1e-50, f
    assert bounded > len(seeds)


@pytest.mark.parametrize("draw", [random_function, random_transform])
def test_expansions_at_the_ends_hold_the_values(engine, draw, seeds=range(80)):
    bounded = 0
    for rng in map(random.Random, seeds):
        f, octave, outwards = draw(rng, rng.randint(1, 2)), rng.randint(2, 9), rng.choice([-1, 1])
        far = Asymptotics(engine, End(fmpq(0), 1, outwards * octave, outwards))
        try:
            order, ball = far.leading(far.of(term_of(engine, f)))
        except Unbounded:
            continue
        bounded += 1
        r, p, q = (mp.mpf(int(part.numerator)) / int(part.denominator) for part in order)
        for s in (mp.ldexp(factor, octave) for factor in (1, 1.5, 20)):
            assert holds(ball, at(f, s**outwards) / (mp.exp(r * s) * s**p * mp.log(s) ** q)), (f, s, outwards)
    assert bounded > len(seeds) / 2


def test_the_ball_holds_the_integral_of_a_random_derivative(seeds=range(12)):
    for rng in map(random.Random, seeds):
        scale, centre = R(10) ** rng.randint(-9, 6), R(rng.randint(-999, 999)) * R(10) ** rng.randint(-6, 6)
        z, tail = (t - centre) / scale, R(rng.randint(1, 20), 10)
        cdf = rng.choice([atan(z) / pi + R(1, 2), Phi(z), 1 / (1 + exp(-z))]) - (2 + t**2) ** -tail
        end = centre + scale * R(rng.randint(-30, 30), 10)
        truth = 1 - at(cdf, mp.mpf(end.p) / end.q)
        value = sb.evaluate(over(Integral, cdf.diff(t), (t, end, oo)), digits=rng.choice([3, 12, 30]))
        assert value.proved and abs(mp.mpf(value) - truth) <= mp.mpf(value.error) + 1e-45, (cdf, value.reason)


@pytest.mark.parametrize("tolerance", [1e-5, 1e-12, 1e-30])
def test_the_corrections_of_a_long_sum_hold_their_remainder(engine, tolerance):
    summation = Summation(Integrand(engine, plan_of(t**-2, t), {}), term_of(engine, t**-2))
    piece = Piece(Cell(fmpq(401, 2), fmpq(601, 2)))
    piece.majorant = summation._majorant(piece, ELLIPSE)
    gap = mp.zeta(2, 201) - mp.zeta(2, 301) - (mp.mpf(2) / 401 - mp.mpf(2) / 601)
    assert holds(summation._correction(piece, arb(tolerance)), gap)


def test_modes_and_level_sets():
    check(ArgMax(t, t**3 * exp(-t), 0, oo), 3)
    check(ArgMax(t, 1 / gamma(t), 0, oo), mp.findroot(mp.digamma, 1.5))
    check(IntegerArgMax(k, R(19, 2) ** k / factorial(k), 0, oo), 9)
    ((low, high),) = sb.evaluate(LevelSet(t, exp(-(t**2) / 2), 0, Phi(t), -oo, oo, R(9, 10)))
    assert low.proved and abs(mp.mpf(high) - mp.sqrt(2) * mp.erfinv(mp.mpf("0.9"))) <= high.error


def test_a_certificate_finds_what_a_search_has_missed(engine):
    certifier = Certifier(engine, term_of(engine, exp(-(t**2)) + 2 * exp(-((10**6 * (t - pi)) ** 2))))
    with pytest.raises(Refuted, match=r"3\.14159"):
        certifier.stays(fmpq(1), fmpq(50), -1, arb(1))
    inner, outer = ([[(fmpq(-a - 1, 100), fmpq(-a, 100)), (fmpq(a, 100), fmpq(a + 1, 100))]] for a in (109, 197))
    certifier.level_set(inner, outer, [arb(0.02), arb(0.3)], Limit(fmpq(-9)), Limit(fmpq(3)))
    with pytest.raises(Refuted, match=r"3\.14159"):
        certifier.level_set(inner, outer, [arb(0.02), arb(0.3)], Limit(fmpq(-9)), Limit(fmpq(9)))


def test_a_wrong_mode_is_refused(monkeypatch):
    monkeypatch.setattr(maximisers, "_alone", lambda tops: max(tops, key=lambda top: -abs(top.t - 3)))
    monkeypatch.setattr(maximisers, "_contenders", lambda turns, ends: turns)
    with pytest.raises(sb.PrecisionError, match="missed a narrow feature"):
        sb.evaluate(ArgMax(t, exp(-((t - 3) ** 2)) + 2 * exp(-((t + 3) ** 2)), -9, 9))


def mean_of(kernel, *splits):
    with mp.workdps(25):
        return mp.quad(lambda v: v * kernel(v), splits) / mp.quad(kernel, splits)


def test_factors_need_no_value_where_a_datum_is_beyond_the_support():
    model = sb.Model("k ~ Normal(0, sd=1, upper=-1/10); x[i] ~ GeneralizedPareto(0, 4, k) for i in 1..n; observe x")
    model = model.given(x=[1, 2, 3, 8, 5, 6])

    def kernel(k):
        return mp.npdf(k) * mp.fprod((1 + k * y / 4) ** (-1 - 1 / k) for y in (1, 2, 3, 8, 5, 6))

    mean, ((low, _),) = (sb.evaluate(model.query(query), digits=10) for query in ("E(k)", "hpd(k, 0.9)"))
    assert mean.proved and abs(mp.mpf(mean) - mean_of(kernel, -0.5, -0.1)) < 1e-10
    assert -0.5 < low < mean


def test_the_mode_of_degrees_of_freedom():
    """Far out, the powers of two gamma functions all but cancel."""
    model = sb.Model("v ~ Gamma(2, rate=1/10); x[i] ~ StudentT(v) for i in 1..n; observe x").given(x=[1, 2, 4, 0, 3])

    def height(v):
        ratio = mp.loggamma((v + 1) / 2) - mp.loggamma(v / 2) - mp.log(v) / 2
        return mp.log(v) - v / 10 + sum(ratio - (v + 1) / 2 * mp.log1p(y * y / v) for y in (1, 2, 4, 0, 3))

    check(model.query("mode(v)"), mp.findroot(lambda v: mp.diff(height, v), 2), 10)


def normal_kernel(covariance, y):
    return mp.exp(-(y.T * mp.lu_solve(covariance, y))[0] / 2) / mp.sqrt(mp.det(covariance))


@pytest.mark.parametrize(
    ("text", "covariance"),
    [
        ("b ~ MvNormal(zeros(2), cov=I(2)); y ~ MvNormal(X @ b, cov=v * I(3))", lambda v, X: X * X.T + v * mp.eye(3)),
        (
            "y ~ MvNormal(zeros(3), cov=v * [[2, 1, 1], [1, 2, 1], [1, 1, 2]] + I(3))",
            lambda v, X: v * mp.ones(3) + (1 + v) * mp.eye(3),
        ),
        (
            "s[1] ~ Normal(0, var=1); s[k] ~ Normal(s[k - 1], var=v) for k in 2..3\n"
            "y[k] ~ Normal(s[k], var=1) for k in 1..3",
            lambda v, X: mp.matrix([[1 + v * min(a, b) + (a == b) for a in range(3)] for b in range(3)]),
        ),
    ],
)
def test_normal_models_with_one_variance(text, covariance):
    values = {"y": [1, 4, -2]} | ({"X": [[1, 2], [1, -1], [1, 3]]} if "X" in text else {})
    model = sb.Model(f"{'matrix X[3, 2]' * ('X' in text)}\nv ~ Uniform(1, 3)\n{text}\nobserve y").given(values)
    found, design = sb.evaluate(model.query("E(v)")), mp.matrix([[1, 2], [1, -1], [1, 3]])
    assert found.proved, found.reason
    assert abs(found - mean_of(lambda v: normal_kernel(covariance(v, design), mp.matrix(values["y"])), 1, 3)) < 1e-22


@pytest.mark.parametrize(
    "matrix",
    [
        [[2 + t, exp(-1), 0], [exp(-1), 3 + t, pi / 9], [0, pi / 9, 1 + t]],
        [[2, exp(-t), t / 3], [exp(-t), 3, 1], [t / 3, 1, 2 + t**2]],
    ],
)
def test_matrices_that_are_inexact_or_no_pencil(matrix):
    inverse = sympy.Inverse(sympy.ImmutableMatrix(matrix))
    body = Element(inverse, 1, 2) * sympy.Determinant(sympy.ImmutableMatrix(matrix))
    check(over(Integral, body, UNIT), mp.quad(lambda v: at(sympy.Matrix(matrix).cofactor(0, 1), v), [0, 1]))


def test_a_summary_costs_about_one_integral(monkeypatch):
    counts, column = [], samples.Samples.__init__
    monkeypatch.setattr(samples.Samples, "__init__", lambda *a: counts.append(len(a[2])) or column(*a))
    model = sb.Model("t ~ Normal(0, sd=5); x[i] ~ Cauchy(t, 1) for i in 1..n; observe x").given(x=[0, 1, 2, 8])
    CACHE.clear()
    assert sb.evaluate(model.query("evidence()")).proved
    first = sum(counts)
    assert all(sb.evaluate(model.query(query)).proved for query in ("E(t)", "Var(t)", "median(t)", "P(t < 1.3)"))
    assert sum(counts) < 1.5 * first


@pytest.mark.parametrize("prior", ["Flat()", "Density(exp(-t^4 / 10^60))"])
def test_a_laplace_likelihood_with_ties(prior):
    data = sorted(np.random.default_rng(0).integers(-40, 40, 101).tolist())
    heights = [mp.exp(-mp.mpf(sum(abs(edge - other) for other in data)) / 8) for edge in data]
    mass = (heights[0] + heights[-1]) / 101 + sum((heights[i] - heights[i - 1]) / (101 - 2 * i) for i in range(1, 101))
    model = sb.Model(f"t ~ {prior}; x[i] ~ Laplace(t, 8) for i in 1..n; observe x").given(x=data)
    below = heights[0] / 101 + sum((heights[i] - heights[i - 1]) / (101 - 2 * i) for i in range(1, 51))
    check(model.query(f"P(t < {data[50]})"), below / mass)
    assert sb.evaluate(model.query("mode(t)")) == data[50]


def test_a_loop_over_a_moving_threshold():
    data = np.random.default_rng(1).integers(0, 30, 40).tolist()
    own, other = Element(x, k), Element(x, j)
    above = Smallest(Piecewise((own, own > other), (99, True)), (k, 1, 40))
    ties = over(Sum, Piecewise((k, sympy.Eq(own, other)), (own, True)), (k, 1, 40))
    truth = sum(
        min([a for a in data if a > b] + [99]) * sum(i if a == b else a for i, a in enumerate(data, 1)) for b in data
    )
    assert sb.evaluate(over(Sum, above * ties, (j, 1, 40)), {"x": data}) == truth
