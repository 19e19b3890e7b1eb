from concurrent.futures import ThreadPoolExecutor

import mpmath
import mpmath as mp
import numpy as np
import pytest
import sympy
from scipy import stats

import symbayes as sb

Z = sb.Model("theta ~ Flat(); z ~ Normal(theta, sd=1); observe z")
SAMPLE = sb.Model("theta ~ Normal(mu, sd=tau); x[i] ~ Normal(theta, sd=sigma) for i in 1..n; observe x")
COIN = sb.Model("p ~ Beta(1/2, 1/2); x ~ Binomial(n, p); observe x")
NOISE = "Z ~ Normal(0, sd=1); c1 ~ ChiSquared(n - 1); c2 ~ ChiSquared(n - 2); "
CORRELATIONS = [(3, "0.5"), (5, "0.9"), (10, "0"), (10, "0.6"), (20, "-0.3"), (50, "0.8")]


def key(number):
    return number.replace(".", "p").replace("-", "minus")


def rates(found):
    return [found.coverage, found.below, found.above]


def counted(masses, low, high, truth):
    return [masses[side].sum() for side in ((low <= truth) & (truth <= high), truth < low, truth > high)]


@pytest.mark.parametrize("x", ["0", "0.5", "1", "2", "3"])
def test_conditional_errors_of_the_lectures(agrees, tables, x):
    test = Z.given(z=x).conditional_test("theta == -1", "theta == 1")
    agrees(test.strength, tables[f"simple-test-s-x{key(x)}"])
    for error in (test.error, test.alpha(test.strength), test.beta(test.strength)):
        agrees(error, tables[f"simple-test-cep-x{key(x)}"])
    agrees(test.unconditional_error, tables["simple-test-unconditional-error"])


@pytest.mark.parametrize(
    ("law", "data", "rejects"),
    [
        ("Exponential(rate=t)", [1, 2, "0.5"], False),
        ("Exponential(rate=t)", ["0.1", "0.4"], True),
        ("Normal(t, sd=2)", [4, 1, 2], True),
    ],
)
def test_conditional_errors_are_posterior_probabilities(agrees, law, data, rejects):
    model = sb.Model(f"t ~ Finite([1, 2], [1/2, 1/2]); x[i] ~ {law} for i in 1..n; observe x").given(x=data)
    test = model.conditional_test("t == 1", "t == 2")
    assert sb.evaluate(test.rejects) is rejects
    chance = str(sb.evaluate(model.query("P(t == 1)" if rejects else "P(t == 2)")))
    agrees([test.error, (test.alpha if rejects else test.beta)(test.strength)], [chance, chance])


@pytest.mark.parametrize(
    ("name", "prior"), [("normal-sd2", "Normal(0, sd=2)"), ("point-2", "Point(2)"), ("uniform-4", "Uniform(-4, 4)")]
)
def test_share_of_true_nulls(agrees, tables, name, prior):
    model = sb.Model(f"theta ~ {prior}; z ~ Normal(theta, sd=1); observe z")
    for band in (("0.049", "0.05"), ("0.009", "0.01")):
        agrees(model.share_of_true_nulls("theta == 0", "abs(z)", band), tables[f"applet-{name}-p{key(band[1])}"])


def test_share_of_true_nulls_among_counts(agrees):
    x = np.arange(21)
    chosen = x[(stats.binom.sf(x - 1, 20, 0.5) > 0.01) & (stats.binom.sf(x - 1, 20, 0.5) <= 0.1)]
    null, other = stats.binom.pmf(chosen, 20, 0.5).sum(), stats.betabinom.pmf(chosen, 20, 0.5, 0.5).sum()
    share = COIN.given(n=20).share_of_true_nulls("p == 1/2", "x", ("0.01", "0.1"), prior="3/4")
    agrees(share, 3 * null / (3 * null + other), digits=12)


def test_enumerated_coverage(agrees):
    x, model, at = np.arange(21), COIN.given(n=20), {"p": "0.3"}
    masses, ends = stats.binom.pmf(x, 20, 0.3), stats.beta(x + 0.5, 20.5 - x).interval(0.95)
    found = model.coverage("p", at=at)
    assert found.coverage.is_Rational
    agrees(rates(found), counted(masses, *ends, 0.3), digits=12)
    agrees(model.coverage("p").coverage, counted(masses, *ends, 0.3)[0], at, digits=12)
    fixed_width = counted(masses, x / 20 - 0.12, x / 20 + 0.12, 0.3)
    for procedure in ("[x/n - 0.12, x/n + 0.12]", lambda x: (x / 20 - 0.12, x / 20 + 0.12)):
        agrees(rates(model.coverage("p", procedure, at)), fixed_width, digits=12)
    agrees(model.coverage("p", "abs(x/n - p) < 0.12", at).coverage, fixed_width[0], digits=12)


def test_hpd_coverage(agrees):
    # A point is in the 90% set where less than 90% of the posterior is denser than it.
    grid, x = np.linspace(0, 1, 20001), np.arange(9)
    laws = [stats.beta(k + 2, 10 - k) for k in x]
    inside = [(d := law.pdf(grid))[d > law.pdf(0.3)].sum() / 20000 < 0.9 for law in laws]
    model = sb.Model("p ~ Beta(2, 2); x ~ Binomial(8, p); observe x")
    found = model.coverage("p", "hpd(p, 0.9)", {"p": "0.3"})
    agrees(found.coverage, stats.binom.pmf(x[inside], 8, 0.3).sum(), digits=12)


def test_a_plate_of_unbounded_counts_goes_by_its_sum(agrees):
    model = sb.Model("rate ~ Gamma(1, rate=1); x[i] ~ Poisson(rate) for i in 1..100; observe x")
    total, found = np.arange(200), model.coverage("rate", at={"rate": "0.1"})
    ends = stats.gamma(total + 1, scale=1 / 101).interval(0.95)
    agrees(rates(found), counted(stats.poisson.pmf(total, 10), *ends, 0.1), digits=12)
    assert 0 < found.neglected <= sympy.Rational(1, 10**40)


def test_the_neglected_tail_is_an_error(agrees):
    model = sb.Model("l ~ Gamma(1, rate=1); x ~ Poisson(l); observe x")
    found = model.coverage("l", "[x/50, oo]", {"l": 1})
    tail = mpmath.gammainc(51, 0, 1, regularized=True)
    agrees(found.below, tail, digits=28)
    longer = sb.evaluate(found.below, digits=200)
    assert longer.digits < 200 and found.above == 0
    beyond = model.coverage("l", "[x/500, oo]", {"l": 1}).below
    with pytest.raises(sb.PrecisionError):
        sb.evaluate(beyond)
    assert sb.evaluate(beyond, atol="1e-35") == 0


def test_a_monotone_interval_never_misses_on_the_far_side():
    rate = sb.Model("l ~ Gamma(1, rate=1); x ~ Poisson(l); observe x")
    assert rate.coverage("l", at={"l": 1}).above == 0
    chance = sb.Model("p ~ Beta(1, 1); x ~ Geometric(p); observe x").coverage("p", at={"p": "0.5"})
    assert chance.below == 0 and chance.above != 0


def test_integrated_coverage(agrees):
    # With n = 4 and unit variances the interval is 4x̄/5 ± z/√5, and x̄ is normal about 1 with sd 1/2.
    reach = mp.sqrt(2) * mp.erfinv("0.95") / mp.sqrt(5)
    low, high = (mp.ncdf((1 + side * reach) * 5 / 4, 1, 0.5) for side in (-1, 1))
    agrees(
        rates(SAMPLE.coverage("theta")),
        [high - low, 1 - high, low],
        {"theta": 1, "mu": 0, "tau": 1, "sigma": 1, "n": 4},
    )


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("a, b ~ Reference(); x[i] ~ Normal(a, sd=b) for i in 1..5", "a"),
        ("a ~ Jeffreys(); x[i] ~ Exponential(rate=a * b) for i in 1..5", "a"),
        ("a ~ Flat(); x ~ Normal(a, sd=b); y ~ Normal(a, sd=b)", "y"),
    ],
)
def test_right_haar_intervals_match_exactly(agrees, text, target):
    found = sb.Model(f"{text}; observe x").coverage(target, at={"a": 3, "b": 2})
    agrees(rates(found), ["0.95", "0.025", "0.025"], digits=15)


@pytest.mark.parametrize(
    ("name", "given"), [("unconditional", None), ("s2", "abs(x[1] - x[2]) == 2"), ("s0", "x[1] == x[2]")]
)
def test_plus_or_minus_one(tables, name, given):
    model = sb.Model("theta ~ Flat(); x[i] ~ Finite([theta - 1, theta + 1], [1/2, 1/2]) for i in 1..2; observe x")
    expected = sympy.Rational(tables[f"plus-minus-one-coverage-{name}"])
    assert model.coverage("theta", "x[1] - 1 if x[1] == x[2] else mean(x)", given=given).coverage == expected
    in_python = model.coverage("theta", lambda x: x[0] - 1 if x[0] == x[1] else x.mean(), {"theta": 7}, given=given)
    assert in_python.coverage == expected


def test_coverage_where_the_ends_have_no_formula(agrees):
    def cdf(x):
        below, above = (mp.quad(lambda t: mp.exp(-abs(t) - (x - t) ** 2 / 2), e) for e in ([-20, 0, 2], [2, 25]))
        return below / (below + above)

    with mp.workdps(15):
        high, low = mp.findroot(lambda x: cdf(x) - 0.025, 5), mp.findroot(lambda x: cdf(x) - 0.975, 1)
    found = sb.Model("t ~ Laplace(0, 1); x ~ Normal(t, sd=1); observe x").coverage("t", at={"t": 2})
    agrees([found.below, found.above], [mp.ncdf(2 - high), mp.ncdf(low - 2)], digits=8)


def test_coverage_given_a_continuous_statistic(agrees):
    # Given the difference d, the midpoint is uniform on a range of 1 − d, of which d covers.
    model = sb.Model("t ~ Flat(); x ~ Uniform(t - 1/2, t + 1/2); y ~ Uniform(t - 1/2, t + 1/2); observe x, y")
    agrees(model.coverage("t", "[y, x]", {"t": 0}, given="x - y == 1/5").coverage, "0.25", digits=12)


def test_simulation_is_seeded_and_reports_its_error():
    model, calls = SAMPLE.given(n=3, sigma=1), []
    options = {"procedure": lambda x: (min(x), max(x)), "at": {"theta": 0}, "simulate": 2000}
    found = model.coverage("theta", **options, progress=lambda *call: calls.append(call))
    assert calls[-1] == (2000, 2000)
    assert found.standard_errors["coverage"] == pytest.approx((3 / 16 / 2000) ** 0.5, rel=0.05)
    assert abs(found.coverage - 0.75) < 4 * found.standard_errors["coverage"]
    with ThreadPoolExecutor(2) as executor:
        assert rates(model.coverage("theta", **options, executor=executor)) == rates(found)
    assert rates(model.coverage("theta", **options, seed=1)) != rates(found)


def test_simulation_draws_latent_variables():
    model = sb.Model("m ~ Flat(); u ~ Normal(m, sd=1); x ~ Normal(u, sd=1); observe x")
    found = model.coverage("m", "[x - 1, x + 1]", {"m": 5}, simulate=1000)
    assert abs(found.coverage - float(mp.erf(0.5))) < 4 * found.standard_errors["coverage"]


def test_medical_diagnosis(agrees, tables):
    model = sb.Model("""
        p0 ~ Beta(1/2, 1/2); x0 ~ Binomial(20, p0)
        p1 ~ Beta(1/2, 1/2); x1 ~ Binomial(20, p1)
        p2 ~ Beta(1/2, 1/2); x2 ~ Binomial(20, p2)
        theta = p0 * p1 / (p0 * p1 + (1 - p0) * p2)
        observe x0, x1, x2
    """)
    found = model.coverage("theta", at={"p0": "1/4", "p1": "3/4", "p2": "1/4"})
    agrees([100 * found.below, 100 * found.above], tables["diagnosis-miss-obayes-1o4-3o4-1o4"])


def test_bulk_bounds_with_two_unknowns(agrees):
    model = sb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Binomial(8, a); y ~ Binomial(8, b); observe x, y")
    x, y = np.ogrid[:9, :9]
    u = (np.arange(20000) + 0.5)[:, None, None] / 20000
    cdf = (stats.beta.pdf(u, y + 1, 9 - y) * stats.beta.cdf(u + 0.25, x + 1, 9 - x)).mean(axis=0)
    masses = stats.binom.pmf(x, 8, 0.5) * stats.binom.pmf(y, 8, 0.25)
    found = model.coverage("a - b", at={"a": "1/2", "b": "1/4"})
    agrees([found.below, found.above], [masses[cdf < 0.025].sum(), masses[cdf > 0.975].sum()], digits=12)


def fisher_density(r, rho, n):
    scale = (n - 2) * mp.gamma(n - 1) / mp.gamma(n - 0.5) / mp.sqrt(2 * mp.pi) * (1 - rho**2) ** ((n - 1) / 2)
    return (
        scale * (1 - r**2) ** (n / 2 - 2) * (1 - rho * r) ** (1.5 - n) * mp.hyp2f1(0.5, 0.5, n - 0.5, (1 + rho * r) / 2)
    )


@pytest.fixture(scope="module")
def correlation():
    return sb.Model(NOISE + "Y = (sqrt(c2) * r / sqrt(1 - r^2) - Z) / sqrt(c1); rho = Y / sqrt(1 + Y^2)")


@pytest.mark.parametrize(("n", "r"), CORRELATIONS)
def test_the_correlation_interval_has_its_nominal_coverage(agrees, tables, correlation, n, r):
    # Each end rises with r. So at rho equal to an end, the interval misses on that side just when R is beyond r.
    low, high = tables[f"correlation-interval-n{n}-r{key(r)}"]
    given = correlation.given(n=n, r=r)
    agrees([given.query(f"P(rho < {low})"), given.query(f"P(rho > {high})")], ["0.025"] * 2, digits=8)
    with mp.workdps(20):
        for rho, ends in ((low, [r, 1]), (high, [-1, r])):
            assert float(mp.quad(lambda t, rho=rho: fisher_density(t, mp.mpf(rho), n), ends)) == pytest.approx(0.025)


@pytest.mark.parametrize(
    "derive",
    [
        lambda: Z.conditional_test("theta == -1", "theta == 1").derive(),
        lambda: SAMPLE.conditional_test("theta == 1", "theta == 0").derive(),
        lambda: SAMPLE.given(mu=0).derive_share_of_true_nulls("theta == 0", "mean(x)", ("0.01", "0.05")),
        lambda: SAMPLE.coverage("theta").derive(),
        lambda: COIN.given(n=6).coverage("p", at={"p": "0.3"}).derive(),
    ],
)
def test_derivations_verify(derive):
    steps = derive()
    assert steps.verify().checked
    assert steps.latex()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: COIN.given(n=5).coverage("p", at={"p": 2}), sb.DomainError, "p"),
        (lambda: COIN.given(n=5).coverage("p", at={"x": 2}), sb.ModelError, "afresh"),
        (lambda: COIN.given(n=5).coverage("p", "[0, p]"), sb.ModelError, "data alone"),
        (lambda: COIN.given(n=5).coverage("p", lambda y: y), sb.ModelError, "by name"),
        (lambda: COIN.given(n=5).coverage("p", lambda x: (1, 0), {"p": 0.5}), sb.DomainError, "order"),
        (lambda: COIN.given(n=5).coverage("p", at={"p": 0.5}, given="x > 5"), sb.DomainError, "probability 0"),
        (lambda: COIN.given(n=10**9).coverage("p", at={"p": 0.5}), sb.UnsupportedError, "simulate"),
        (lambda: Z.coverage("theta", lambda z: z, {"theta": 0}), sb.UnsupportedError, "simulate"),
        (lambda: Z.coverage("theta", simulate=10), sb.DomainError, "theta"),
        (lambda: COIN.conditional_test("p == 1/4", "p == 1/2"), sb.UnsupportedError, "density"),
        (lambda: Z.conditional_test("theta == a", "theta == b"), sb.UnsupportedError, "rises or falls"),
        (lambda: Z.share_of_true_nulls("theta == 0", "z", ("0.1", "0.05")), sb.DomainError, "band"),
        (lambda: Z.share_of_true_nulls("theta == 0", "z", ("0.01", "0.05")), sb.ImproperPosteriorError, "improper"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_true_value_on_an_atom_of_the_target(agrees):
    # The interval starts at 0 just when P(theta <= 0 | z) = Φ(−z) is 0.025 or more.
    found = Z.coverage("theta + abs(theta)", at={"theta": -1})
    agrees(found.coverage, stats.norm.cdf(1 + stats.norm.ppf(0.975)), digits=12)
    assert found.above == 0 and "below=0.00153838" in repr(found)


def test_coverage_given_that_two_continuous_data_are_equal(agrees):
    model = sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); y ~ Normal(t, sd=1); observe x, y")
    agrees(model.coverage("t", ["x - 1", "x + 1"], {"t": 0}, given="x == y").coverage, mp.erf(1))
