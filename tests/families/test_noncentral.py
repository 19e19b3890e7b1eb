"""The noncentral tails, against Boost's tables and against mpmath's sums and integrals."""

from pathlib import Path

import mpmath
import numpy as np
import pytest
import scipy.special
import sympy

import symbayes as sb

BOOST = Path(scipy.special.__file__).parent / "tests" / "data" / "boost.npz"
a, b, c, x = sympy.symbols("a b c x")


@pytest.mark.skipif(not BOOST.exists(), reason="this SciPy is installed without its tests")
@pytest.mark.parametrize("table", ["nccs", "nccs_big", "ncbeta", "ncbeta_big"])
def test_boosts_tables_are_met_bit_for_bit(table):
    rows = np.load(BOOST)[f"{table}_ipp-{table}"]
    law, names = (sb.NoncentralBeta(a, b, c), "abcx") if "beta" in table else (sb.NoncentralChiSquared(a, c), "acx")
    tails = law.cdf(x), law.sf(x)
    for row in rows[:: len(rows) // 40].tolist():
        values = [sb.evaluate(tail, dict(zip(names, row, strict=False))) for tail in tails]
        assert [(float(value), value.proved) for value in values] == [(row[-2], True), (row[-1], True)]


def agrees(value, expected):
    return abs(mpmath.mpf(str(value)) / expected - 1) < 1e-27


@pytest.mark.parametrize("engine", ["arb", "mpmath"])
@pytest.mark.parametrize("point", [(0.01, 0.125, 60, 0.25), (3, 0.5, 200, 0.96875), (40, 7, 2**-30, 2**-10)])
def test_beta_tails_are_the_whole_series(point, engine):
    law, (first, second, rate, at) = sb.NoncentralBeta(a, b, c), map(mpmath.mpf, point)
    with mpmath.workdps(45):
        weights = [mpmath.exp(-rate / 2) * (rate / 2) ** k / mpmath.factorial(k) for k in range(20 + 2 * int(rate))]
        for tail, shapes in (
            (law.cdf(x), lambda k: (first + k, second, 0, at)),
            (law.sf(x), lambda k: (second, first + k, 0, 1 - at)),
        ):
            expected = sum(w * mpmath.betainc(*shapes(k), regularized=True) for k, w in enumerate(weights))
            assert agrees(sb.evaluate(tail, dict(zip("abcx", point, strict=True)), engine=engine), expected)


@pytest.mark.parametrize(("shift", "at"), [(3, 2**-20), (30, 1), (1, 40), (100, 1000), (2**-40, 3)])
def test_one_degree_of_freedom_is_a_squared_normal(shift, at):
    law, values = sb.NoncentralChiSquared(a, c), {a: 1, c: shift**2, x: at**2}
    with mpmath.workdps(60):
        shift, at = mpmath.mpf(shift), mpmath.mpf(at)
        assert agrees(sb.evaluate(law.cdf(x), values), mpmath.ncdf(at - shift) - mpmath.ncdf(-at - shift))
        assert agrees(sb.evaluate(law.sf(x), values), mpmath.ncdf(shift - at) + mpmath.ncdf(-at - shift))


@pytest.mark.parametrize(
    ("shift", "at"),
    [(1.5, -2), (-1.5, -2), (1.5, 2), (-8, 3), (25, -4), (60, -1), (60, 20), (3000, 2000), (0, 1), (2, 0)],
)
def test_t_tails_with_two_degrees_of_freedom(shift, at):
    law, values = sb.NoncentralT(a, c), {a: 2, c: shift, x: at}
    with mpmath.workdps(1000):
        ratio = at / mpmath.sqrt(2 + at**2)
        lower = mpmath.ncdf(-shift) + ratio * mpmath.exp(-(mpmath.mpf(shift) ** 2) / (2 + at**2)) * mpmath.ncdf(
            ratio * shift
        )
        for tail, expected in ((law.cdf(x), lower), (law.sf(x), 1 - lower)):
            value = sb.evaluate(tail, values)
            assert agrees(value, expected)
            assert value.proved


@pytest.mark.parametrize("at", [-40, -3, 0, 0.5, 12])
def test_a_skew_normal_of_shape_1_is_the_larger_of_two_normals(at):
    law, values = sb.SkewNormal(0, 1, a), {a: 1, x: at}
    with mpmath.workdps(80):
        assert agrees(sb.evaluate(law.cdf(x), values), mpmath.ncdf(at) ** 2)
        assert agrees(sb.evaluate(law.sf(x), values), 1 - mpmath.ncdf(at) ** 2)


@pytest.mark.parametrize(
    ("law", "central"),
    [
        (sb.NoncentralChiSquared(3, c), sb.ChiSquared(3)),
        (sb.NoncentralBeta(3, 2, c), sb.Beta(3, 2)),
        (sb.NoncentralF(3, 5, c), sb.F(3, 5)),
        (sb.NoncentralT(3, c), sb.StudentT(3)),
        (sb.Rice(c, 2), sb.Rayleigh(2)),
        (sb.SkewNormal(1, 2, c), sb.Normal(1, sd=2)),
        (sb.GeneralizedExtremeValue(1, 2, c), sb.Gumbel(1, 2)),
        (sb.GeneralizedPareto(0, 2, c), sb.Exponential(scale=2)),
    ],
    ids=lambda law: law.family,
)
def test_at_0_it_is_the_central_law(law, central):
    def summaries(each):
        answers = (each.pdf(0.75), each.cdf(0.75), each.sf(0.75), each.quantile(0.25), each.mean(), each.variance())
        return [float(sb.evaluate(answer, {c: 0}, atol=1e-30)) for answer in answers]

    assert summaries(law) == pytest.approx(summaries(central), rel=1e-14)
    assert summaries(law.map(lambda part: part.subs(c, 0))) == pytest.approx(summaries(central), rel=1e-14)


def test_a_beta_density_of_large_shapes_is_the_slope_of_its_cdf():
    law, values, step = sb.NoncentralBeta(a, a, a), {a: 50_000, x: "0.6"}, sympy.Rational(1, 10**9)
    slope = sb.evaluate((law.cdf(x + step) - law.cdf(x - step)) / (2 * step), values, digits=12)
    assert float(sb.evaluate(law.pdf(x), values)) == pytest.approx(float(slope), rel=1e-10)


def test_a_noncentrality_past_reach_is_refused():
    with pytest.raises(sb.PrecisionError, match="too large"):
        sb.evaluate(sb.NoncentralChiSquared(2, c).cdf(c), {c: 10**20})
