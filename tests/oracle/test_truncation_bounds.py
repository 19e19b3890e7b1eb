"""Each method is made to stop early while its arithmetic stays exact. Only its error bound can then hold the truth."""

from math import inf

import mpmath
import pytest
from flint import arb, ctx, fmpq

from symbayes.oracle.engines import ArbEngine
from symbayes.oracle.functions import arcs, elementary, exceedance, gamma, tails

mp = mpmath.mp.clone()
mp.dps = 60


class Coarse(ArbEngine):
    """An engine that aims for few bits, whatever precision the balls have."""

    def __init__(self, bits, goal):
        super().__init__(5, inf)
        self.bits, self.goal = bits, goal

    @staticmethod
    def exchange(bits):
        return bits


@pytest.fixture(autouse=True)
def exact_arithmetic():
    with ctx.workprec(400):
        yield


def number(ball):
    return mp.ldexp(*map(int, ball.mid().man_exp()))


def assert_holds(ball, truth):
    """The method really is short of the truth, and the radius makes up for that without being vacuous."""
    assert abs(truth) * 1e-50 < abs(number(ball) - truth) <= number(ball.rad()) < abs(truth)


def test_gauss_legendre_error():
    truth = mp.quad(lambda t: mp.exp(3 * mp.cos(t)), [0.25, 1])
    assert_holds(arcs.circular_arc(Coarse(100, 0), fmpq(3), fmpq(1, 4), fmpq(1)), truth)


def test_what_the_panels_leave_out():
    truth = mp.quad(lambda t: mp.exp(-40 * t - mp.cosh(t) / 64), mp.linspace(0, 4, 17))
    assert_holds(arcs.hyperbolic_tail(Coarse(100, 0), fmpq(-40), fmpq(1, 64), fmpq(0)), truth)
    truth = mp.quad(lambda t: mp.exp(400 * mp.cos(t)), mp.linspace(0.25, 1.25, 33))
    assert_holds(arcs.circular_arc(Coarse(100, 0), fmpq(400), fmpq(1, 4), fmpq(5, 4)), truth)


def taylor_integrand(*parameters):
    alpha, p, beta, q, rate = map(number, parameters)
    return lambda s: (1 + p * s) ** alpha * (1 + q * s) ** beta * mp.exp(-rate * s)


def test_taylor_remainder():
    parameters = arb(4096), arb(1) / 4096, arb(0), arb(0), arb(1)
    integral, reach, _ = tails._taylor(Coarse(100, -58), *parameters)
    assert_holds(integral, mp.quad(taylor_integrand(*parameters), [0, number(reach)]))


@pytest.fixture
def short_reach(monkeypatch):
    """An exact integral over a reach that leaves a tail, in place of the Taylor series."""
    taylor = tails._taylor

    def exact(engine, *parameters):
        reach, integrand = taylor(engine, *parameters)[1], taylor_integrand(*parameters)
        integral, height = mp.quad(integrand, [0, number(reach)]), integrand(number(reach))
        return engine.from_mpf(integral), reach, engine.from_mpf(height)

    monkeypatch.setattr(tails, "_taylor", exact)


@pytest.mark.parametrize(("x", "upper"), [(4200, True), (4000, False)])
def test_gamma_tail_beyond_the_reach(short_reach, x, upper):
    truth = mp.gammainc(4096, *((x, mp.inf) if upper else (0, x)), regularized=True)
    assert_holds(tails._gamma_tail(Coarse(100, -55), fmpq(4096), fmpq(x), upper), truth)


def test_beta_tail_beyond_the_reach(short_reach):
    truth = mp.fsum(mp.binomial(4095, k) * 31**k * 33 ** (4095 - k) for k in range(2048, 4096)) / mp.mpf(64) ** 4095
    assert_holds(tails._beta_tail(Coarse(100, -55), fmpq(2048), fmpq(2048), fmpq(31, 64), fmpq(33, 64)), truth)


def test_rest_of_a_series():
    assert_holds(tails._series(Coarse(10, 10), arb(3), arb(0.75), arb(5)), mp.hyp2f1(1, 4, 5, 0.75))


def exceeds(a, b, c, d):
    return mp.fsum(mp.beta(c + k, b + d) / ((b + k) * mp.beta(1 + k, b) * mp.beta(c, d)) for k in range(a))


def test_rest_of_the_recurrence():
    assert_holds(exceedance._recurrence(Coarse(10, 10), *map(arb, (20, 30, 25, 15))), exceeds(20, 30, 25, 15))


@pytest.mark.parametrize("table", [(400, 500, 500, 400), (480, 500, 500, 480), (4000, 50, 5000, 20)])
@pytest.mark.parametrize("goal", [-18, 0])
def test_aliases_of_the_inversion(table, goal):
    assert_holds(exceedance._inversion(Coarse(100, goal), *map(arb, table)), exceeds(*table))


def test_rest_of_the_inversion(monkeypatch):
    monkeypatch.setattr(exceedance, "count", lambda first: range(first, 16))
    table = 400, 500, 500, 400
    assert_holds(exceedance._inversion(Coarse(100, 40), *map(arb, table)), exceeds(*table))


@pytest.mark.parametrize(("s", "a"), [(30, 2), (1.5, 3)], ids=["direct sum", "Euler-Maclaurin"])
def test_rest_of_the_zeta_function(s, a):
    assert_holds(gamma._hurwitz(Coarse(20, 20), arb(s), arb(a)), mp.zeta(s, a))


def test_second_term_of_expm1():
    assert_holds(elementary.expm1(Coarse(10, 10), arb(2) ** -20), mp.expm1(mp.mpf(2) ** -20))
