"""Posteriors that are left to a grid, against dense NumPy and SciPy."""

import pickle
import threading
from collections import OrderedDict
from itertools import islice

import numpy as np
import pytest
import sympy
from scipy import integrate, special, stats

import symbayes as sb
from symbayes import budget
from symbayes.oracle.cubature import density, estimates, transport
from symbayes.special import Element, Plate
from symbayes.special.estimates import Block, Estimate, Integrand, Question
from tests import known_posteriors

BIOASSAY = sb.Model("a ~ Flat(); b ~ Flat(); y[i] ~ Binomial(5, expit(a + b * x[i])) for i in 1..4; observe y")
DOSES, DEATHS = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
# The last factor is 1 to hundreds of digits, and keeps the rules from taking the unknowns apart.
FOUR = """
a ~ Logistic(1, 1); b ~ Logistic(a, 1); c ~ Logistic(b, 1); d ~ Logistic(c, 1)
factor exp(d / 4); factor expit(a^2 + b^2 + c^2 + d^2 + 900)
"""


def ask(model, query, digits=6):
    return sb.evaluate(model.query(query), digits=digits)


def assert_holds(value, truth, slack=1e-11):
    assert not value.proved
    assert abs(float(value) - truth) <= float(value.error) + slack * abs(truth)


def normalised(logs):
    shares = np.exp(logs - logs.max())
    return shares / shares.sum()


def legendre(lower, upper, size):
    points, weights = np.polynomial.legendre.leggauss(size)
    return lower + (upper - lower) * (points + 1) / 2, weights * (upper - lower) / 2


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5, 6, 11, 12, 13, 16])
def test_the_truth_lies_within_the_error(seed):
    assert set(islice(known_posteriors.outcomes(seed, None), 2)) == {"right"}


@pytest.mark.parametrize(("seed", "count"), [(11086, 2), (11186, 3)])
def test_levels_that_agree_on_a_wrong_variance_are_not_trusted(seed, count):
    assert set(islice(known_posteriors.outcomes(seed, None), count)) <= {"right", "refused"}


def test_the_bioassay_answers_by_default_with_the_digits_that_it_knows():
    a, b = np.meshgrid(np.arange(-12, 40, 0.1), np.arange(-20, 200, 0.25))
    logs = sum(k * (a + b * x) - 5 * np.logaddexp(0, a + b * x) for x, k in zip(DOSES, DEATHS, strict=True))
    shares, model = normalised(logs), BIOASSAY.given(x=DOSES, y=DEATHS)
    value = sb.evaluate(model.query("E(b)"))
    assert_holds(value, np.sum(shares * b))
    assert 10 <= value.digits <= 30 and value.error < abs(value) / 10**value.digits
    below = integrate.simpson(shares.sum(axis=1)[:121])
    assert_holds(ask(model, "cdf(b, 10)", 4), below, 1e-6)


@pytest.mark.parametrize("is_centred", [True, False])
def test_varying_intercepts_match_a_dense_solve(is_centred):
    random = np.random.default_rng(2)
    group, x = np.arange(72) % 24, random.normal(size=72)
    y = 1000 + random.normal(0, 0.3, 24)[group] + x + random.normal(size=72)
    prior = "t[j] ~ Normal(m, sd=tau)" if is_centred else "z[j] ~ Normal(0, sd=1) for j in 1..24; t[j] = m + tau * z[j]"
    model = sb.Model(
        f"m ~ Normal(1000, sd=3); b ~ Normal(0, sd=3); tau ~ Uniform(0, 2); s ~ Uniform(0.3, 3); "
        f"{prior} for j in 1..24\n"
        "y[i] ~ Normal(t[g[i]] + b * x[i], sd=s) for i in 1..n; new ~ Normal(t[1], sd=s); observe y"
    ).given(g=group + 1, x=x, y=y)
    rows = []
    for tau, first in zip(*legendre(0, 2, 40), strict=True):
        values, vectors = np.linalg.eigh(9 + 9 * np.outer(x, x) + tau**2 * (group[:, None] == group))
        data, link = (y - 1000) @ vectors, (9 + tau**2 * (group == 0)) @ vectors
        for s, second in zip(*legendre(0.3, 3, 70), strict=True):
            total = values + s * s
            log = np.log(first * second) - (np.log(total) + data**2 / total).sum() / 2
            rows.append((log, tau, s, link @ (data / total), 9 + tau**2 - link @ (link / total)))
    logs, tau, s, mean, variance = np.transpose(rows)
    shares = normalised(logs)
    spread = shares @ (variance + mean**2) - (shares @ mean) ** 2
    assert_holds(ask(model, "E(tau)", 9), shares @ tau)
    assert_holds(ask(model, "Var(t[1])", 8), spread)
    assert_holds(ask(model, "P(t[1] > 1000)"), shares @ stats.norm.cdf(mean / np.sqrt(variance)))
    assert_holds(ask(model, "E((new - 1000)^2)"), shares @ (variance + mean**2 + s**2))
    evidence = special.logsumexp(logs) - np.log(2 * 2.7) - 36 * np.log(2 * np.pi)
    assert_holds(ask(model, "log_evidence()", 9), evidence)


def test_random_effects_are_integrated_inside():
    counts = np.array([0, 3, 1, 7, 3, 12])
    model = sb.Model(
        "m ~ Normal(0, sd=2); s ~ Uniform(0.2, 2); b[j] ~ Normal(m, sd=s) for j in 1..6\n"
        "y[j] ~ Poisson(exp(b[j])) for j in 1..6; observe y"
    ).given(y=counts)
    (s, weights), m, b = legendre(0.2, 2, 40), np.arange(-6, 8, 0.08), np.arange(-22, 6, 0.08)
    prior, likelihood = stats.norm.pdf(b, m[:, None, None], s[:, None]), stats.poisson.pmf(counts, np.exp(b)[:, None])
    each = prior @ likelihood
    shares = normalised(np.log(each).sum(axis=2) + np.log(weights) - m[:, None] ** 2 / 8)
    assert_holds(ask(model, "E(s)", 8), np.sum(shares * s))
    assert_holds(ask(model, "E(b[1])", 8), np.sum(shares * (prior @ (b * likelihood[:, 0])) / each[..., 0]))


def with_effects(density):
    """E(x[1]²) on a grid, where four effects have this density and nothing else depends on them."""
    s, x, j = sympy.Symbol("s", real=True), sympy.Symbol("x", real=True), sympy.Symbol("j", integer=True)
    plates = (Plate(j, sympy.S.One, sympy.S(4)),)
    powers = (sympy.cosh(s), sympy.S(-9), ()), (density(Element(x, j)), sympy.S.One, plates)
    integrand = Integrand((Block(s), Block(x, (sympy.S(4),))), powers)
    return sb.evaluate(Estimate(Question("E", integrand, (Element(x, 1) ** 2,))), digits=4)


def test_an_effects_second_mode_is_counted_or_refused():
    def bump(x, centre, width):
        return sympy.exp(-(((x - centre) / width) ** 2) / 2) / width

    t = np.arange(-20, 50, 0.1)
    square = normalised(-((t * (t - 30) / 30) ** 2) / 2) @ t**2
    assert_holds(with_effects(lambda x: sympy.exp(-((x * (x - 30) / 30) ** 2) / 2)), square)
    assert_holds(with_effects(lambda x: 3 * bump(x, 0, 1) + bump(x, 30, 1)), 1 + 900 / 4)
    with pytest.raises(sb.PrecisionError, match="x has modes too far apart"):
        with_effects(lambda x: 3 * bump(x, 0, 1) + bump(x, 30, sympy.Rational(1, 1000)))


def student_variance(df, digits):
    """An estimator's successive errors, each of which is checked against the truth."""
    x, y, df = *sympy.symbols("x y", real=True), sympy.Rational(df)
    integrand = Integrand((Block(x), Block(y)), ((1 + (x**2 + y**2) / df, -df / 2 - 1, ()),))
    estimator = estimates.Estimator(Question("Cov", integrand, (x, x)), [], 10.0**-digits)
    while True:
        assert abs(estimator.value - df / (df - 2)) <= estimator.error
        yield estimator.error
        estimator.improve()


def test_a_variance_that_lies_far_out_in_a_heavy_tail():
    assert min(islice(student_variance("3.3", 7), 4)) < 1e-5


@pytest.mark.parametrize("depth", [7, 10])
def test_a_tail_that_the_lattice_loses_is_counted_in_the_error(monkeypatch, depth):
    """With a polynomial for its scale, the tail becomes a thin ridge: beyond a short walk, or along a deep one."""
    monkeypatch.setattr(transport, "DEEPEST", 7)
    monkeypatch.setattr(transport, "DEEPEST_HEAVY", depth)
    monkeypatch.setattr(transport, "HEAVY", np.inf)
    monkeypatch.setattr(estimates, "_KEPT", OrderedDict())
    assert min(islice(student_variance("2.86", 5), 9)) < 1


def test_shares_labels_and_ordered_means():
    y = np.tile([-1.2, -0.4, 1.9, 2.6, 0.3, 3.1], 4)
    model = sb.Model(
        "w ~ Dirichlet([2, 3]); mu[k] ~ Logistic(0, 1) for k in 1..2; observe mu[1] < mu[2]\n"
        "z[i] ~ Categorical(w) for i in 1..n; y[i] ~ Normal(mu[z[i]], sd=1) for i in 1..n; observe y"
    ).given(y=y)
    axes = legendre(0, 1, 16), legendre(-10, 3, 100), legendre(0, 14, 100)
    w, low, gap = np.meshgrid(*(points for points, _ in axes), indexing="ij", sparse=True)
    shares = np.einsum("i,j,k->ijk", *(weights for _, weights in axes)) * w * (1 - w) ** 2
    shares = shares * stats.logistic.pdf(low) * stats.logistic.pdf(low + gap)
    parts = [(w * stats.norm.pdf(x - low), (1 - w) * stats.norm.pdf(x - low - gap)) for x in y]
    shares = shares * np.prod([a + b for a, b in parts], axis=0)
    shares /= shares.sum()
    assert_holds(ask(model, "E(w)", 5)[0], np.sum(shares * w), 1e-8)
    assert_holds(ask(model, "P(z[5] == 1)", 5), np.nansum(shares * parts[4][0] / (sum(parts[4]) + 1e-300)), 1e-8)


def test_a_recurrence_runs_over_all_nodes_at_once():
    y = np.random.default_rng(3).normal(size=250)
    model = sb.Model(
        "c ~ Uniform(-0.5, 0.5); s ~ Uniform(0.5, 2)\n"
        "e[t] = y[1] if t == 1 else y[t] - c * e[t - 1] for t in 1..n\n"
        "factor exp(-e[t]^2 / (2 * s^2)) / s for t in 1..n"
    ).given(y=y, n=250)
    (c, first), (s, second) = legendre(-0.5, 0.5, 60), legendre(0.5, 2, 120)
    error, squares = 0, 0
    for datum in y:
        squares += (error := datum - c * error) ** 2
    shares = normalised(np.log(np.outer(first, second)) - squares[:, None] / (2 * s * s) - 250 * np.log(s))
    assert_holds(ask(model, "E(c * s)", 8), c @ shares @ s)


def test_four_dimensions_and_their_summaries():
    """Tilting a logistic law by exp(x/4) makes it that of the logit of a Beta(5/4, 3/4)."""
    model, tilted = sb.Model(FOUR), stats.beta(1.25, 0.75)
    mean = special.digamma(1.25) - special.digamma(0.75)
    assert_holds(ask(model, "E(b)", 3), 1 + 2 * mean)
    assert_holds(ask(model, "median(a)", 2), 1 + special.logit(tilted.median()))
    assert_holds(sb.evaluate(model.posterior("a").mean(), digits=3), 1 + mean)
    with pytest.raises(sb.PrecisionError, match="up to 13 digits"):
        ask(model, "E(b)", 20)


def test_the_tails_of_an_unknown_with_only_an_upper_bound():
    model = sb.Model(FOUR.replace("Logistic(1, 1)", "Normal(0, sd=1, upper=0)").replace("factor exp(d / 4);", ""))
    assert_holds(ask(model, "cdf(a, -1)", 2), 2 * stats.norm.cdf(-1))
    assert_holds(ask(model, "quantile(a, 0.1)", 2), stats.norm.ppf(0.05))


def test_laplace_priors_keep_their_digits():
    model = sb.Model(
        "b[k] ~ Laplace(k / 4, 1) for k in 1..2; y[i] ~ Binomial(5, expit(b[1] + b[2] * x[i])) for i in 1..n; observe y"
    ).given(x=np.tile(DOSES, 50), y=np.tile([2, 3, 3, 3], 50))
    offsets, weights = np.hstack([legendre(-1.5, 0, 80), legendre(0, 1.5, 80)])
    a, b, prior = 1 / 4 + offsets[:, None], 1 / 2 + offsets, np.log(weights) - abs(offsets)
    logs = sum(k * (a + b * x) - 5 * np.logaddexp(0, a + b * x) for x, k in zip(DOSES, [2, 3, 3, 3], strict=True))
    shares = normalised(50 * logs + prior[:, None] + prior)
    assert_holds(ask(model, "E(b[2])", 10), np.sum(shares * b))
    assert_holds(ask(model, "P(b[1] > 1/4)", 5), np.sum(shares * (a > 1 / 4)))


def test_inflated_zeros_go_on_a_grid():
    x, y = np.linspace(-1, 1, 12), np.array([0, 1, 0, 2, 0, 3, 2, 0, 5, 4, 0, 7])
    model = sb.Model(
        "a ~ Uniform(-1, 3); b ~ Uniform(-1, 3); w ~ Beta(1, 1)\n"
        "y[i] ~ Mixture([w, 1 - w], [Point(0), Poisson(exp(a + b * x[i]))]) for i in 1..n; observe y"
    ).given(x=x, y=y)
    (a, wide), (w, unit) = legendre(-1, 3, 50), legendre(0, 1, 8)
    counts = stats.poisson.pmf(y, np.exp(a[:, None, None] + a[:, None] * x))
    shares = np.array([np.prod(share * (y == 0) + (1 - share) * counts, axis=2) @ wide @ wide for share in w]) * unit
    value = ask(model, "E(w)")
    assert "grid" in value.reason
    assert_holds(value, shares @ w / shares.sum())


def test_a_mode_and_an_hpd_interval():
    model = sb.Model("s ~ Gamma(9, rate=2); t ~ Logistic(s, 1); u ~ Logistic(t, 1); factor 1 / (1 + (u - t)^2)")
    assert_holds(ask(model, "mode(s)", 2), 4)
    (ends,), law = np.array(ask(model, "hpd(s, 0.9)", 3), float), stats.gamma(9, scale=0.5)
    assert np.diff(law.cdf(ends)) == pytest.approx(0.9, abs=1e-3)
    assert law.pdf(ends[0]) == pytest.approx(law.pdf(ends[1]), rel=3e-3)


def test_separate_queries_share_their_nodes_and_survive_pickling():
    model = BIOASSAY.given(x=DOSES, y=[1, 1, 3, 4])
    ask(model, "SD(a)", 9)
    (kept,) = list(estimates._KEPT.values())[-1:]
    before, answer = kept.density.evaluations, model.query("Cov(a, b)")
    assert sb.evaluate(pickle.loads(pickle.dumps(answer)), digits=5) == sb.evaluate(answer, digits=5)
    assert kept.density.evaluations == before


def test_a_group_with_no_data_has_a_mean_of_zero_or_none():
    text = """
        s ~ Gamma(9, rate=9); t ~ Gamma(9, rate=9); b[j] ~ Normal(0, sd=s) for j in 1..20
        y[j] ~ Normal(b[j] * x[j], sd=t) for j in 1..20; observe y
    """
    mean = ask(sb.Model(text).given(x=range(20), y=np.linspace(1, 2, 20)), "E(b[1])", 3)
    assert mean == 0 and "grid" in mean.reason
    # With a half-Cauchy scale, a normal unknown has no mean.
    s, b = sympy.symbols("s b", real=True)
    density = sympy.exp(-((b - 1) ** 2) * sympy.exp(-2 * s) / 2 - s) / sympy.cosh(s)
    spread = Estimate(Question("E", Integrand((Block(s), Block(b)), ((density, sympy.S.One, ()),)), (b,)))
    with pytest.raises(sb.PrecisionError, match="diverges"):
        sb.evaluate(spread, digits=3)


def test_an_entry_that_is_zero_is_refused_without_refining_the_others():
    x, y = sympy.symbols("x y", real=True)
    integrand = Integrand((Block(x), Block(y)), ((sympy.cosh(x) * sympy.cosh(y - 1), sympy.S(-9), ()),))
    with pytest.raises(sb.PrecisionError, match="atol"):
        sb.evaluate(sympy.Tuple(*(Estimate(Question("E", integrand, (q,))) for q in (x, abs(y)))), digits=3)
    assert next(reversed(estimates._KEPT.values())).density.evaluations < 20_000


def test_a_far_narrow_component_is_found():
    model = sb.Model(
        "a ~ Mixture([0.999, 0.001], [Logistic(0, 1), Logistic(5000, 0.001)]); b ~ Logistic(0, 1)\n"
        "factor 1 / (1 + exp(-a^2 - b^2 - 900))"
    )
    assert_holds(ask(model, "E(a)", 3), 5)


def test_an_infinite_moment_and_an_improper_posterior_are_refused():
    with pytest.raises(sb.PrecisionError, match="diverges"):
        ask(sb.Model(FOUR), "E(exp(3 * c))")
    with pytest.raises((sb.ImproperPosteriorError, sb.PrecisionError), match="improper"):
        ask(sb.Model(FOUR.replace("/ 4", "* 2")), "E(a)")


def test_too_many_dimensions_are_refused_with_their_count():
    model = sb.Model("b[j] ~ Logistic(0, 1) for j in 1..p; y ~ Cauchy(sum(b[j] for j in 1..p), 1); observe y")
    with pytest.raises(sb.UnsupportedError, match=r"b \(70\): that is 70 dimensions"):
        model.given(p=70, y=1).query("E(b[1])")


def test_a_long_evaluation_reports_its_progress(monkeypatch):
    reports = []
    monkeypatch.setattr(budget, "listeners", [reports.append])
    monkeypatch.setattr(density, "THREADED_WORK", 0)
    monkeypatch.setattr(density, "BEST_ARRAY", 64)
    ask(BIOASSAY.given(x=DOSES, y=[1, 2, 3, 4]), "E(a)")
    assert "Integrating over a, b: 100%" in "".join(reports) and reports[-1] == ""


def test_an_hpd_set_past_the_grids_digits_comes_from_the_rules():
    model = sb.Model("""
        a ~ Exponential(rate=1); r[j] ~ Gamma(a, rate=a) for j in 1..J
        c[j] ~ Poisson(r[j]) for j in 1..J; observe c
    """).given(c=np.arange(30) % 5)

    def height(a):
        return np.exp(50 - a + stats.nbinom.logpmf(np.arange(30) % 5, a, a / (a + 1)).sum())

    (ends,) = np.array(ask(model, "hpd(a, 0.9)", 14), float)
    assert height(ends[0]) == pytest.approx(height(ends[1]), rel=1e-10)
    assert integrate.quad(height, *ends)[0] == pytest.approx(0.9 * integrate.quad(height, 0, 60)[0])


def test_many_nodes_are_taken_in_bounded_chunks_on_several_threads(monkeypatch):
    monkeypatch.setattr(density.os, "cpu_count", lambda: 2)
    ask(BIOASSAY.given(x=DOSES, y=[1, 2, 2, 4]), "E(a)", 3)
    found, together = next(reversed(estimates._KEPT.values())).density, threading.Barrier(2, timeout=20)

    def work(u):
        together.wait()
        return u.shape[1]

    sizes = found.in_chunks(work, np.zeros((2, 20_000)), width=density.LARGEST_ARRAY // 10)
    assert sum(sizes) == 20_000 and max(sizes) <= 10
