"""Functions of whole numbers, right and deliberately wrong, against the search, the tables and `same`."""

import math

import mpmath
import pytest
import sympy

import symbayes as sb
from symbayes.testing import Range, audit, make_table
from symbayes.testing.search import condition_number

POISSON, BINOMIAL = sb.Model("y ~ Poisson(r)"), sb.Model("y ~ Binomial(n, p)")
LOG_MASS = sb.Oracle(POISSON.query("logpdf(y, k)"), ["k", "r"])
MASS = sb.Oracle(BINOMIAL.query("pdf(y, k)"), ["k", "n", "p"])


@mpmath.workdps(60)
def log_mass(k, r):
    return float(k * mpmath.log(r) - r - mpmath.loggamma(k + 1)) if r else -math.inf if k else 0.0


@mpmath.workdps(60)
def mass(k, n, p):
    assert type(k) is type(n) is int and 0 <= k <= n
    return float(mpmath.binomial(n, k) * mpmath.mpf(p) ** k * (1 - mpmath.mpf(p)) ** (n - k))


def test_right_functions_of_counts_are_accurate():
    assert audit(log_mass, LOG_MASS, samples=200).verdict == "accurate"
    assert audit(mass, MASS, samples=200).verdict == "accurate"


@pytest.mark.parametrize(
    "is_wrong", [lambda k: 100 <= k <= 1e5, lambda k: True, lambda k: k == 0, lambda k: k > 5e5, lambda k: 20 < k < 60]
)
def test_a_wrong_log_mass_is_blamed(is_wrong):
    report = audit(lambda k, r: log_mass(k, r) + is_wrong(k), LOG_MASS, {"r": (0.1, 1e6)}, samples=200)
    assert report.verdict == "unstable algorithm" and is_wrong(report.worst.inputs["k"])


@pytest.mark.parametrize("is_wrong", [lambda k, n: k == n > 0, lambda k, n: 1e4 < k < n - 1e4])
def test_a_wrong_mass_is_blamed(is_wrong):
    report = audit(lambda k, n, p: mass(k, n, p) * (1 + 1e-6 * is_wrong(k, n)), MASS, samples=600)
    assert report.verdict == "unstable algorithm"


def test_no_condition_number_is_taken_across_a_jump():
    assert condition_number(LOG_MASS, (3.0, 2.0)) == pytest.approx(1 / abs(log_mass(3, 2)))
    assert condition_number(MASS, (3.0, 4, 0.5)) == pytest.approx(2)
    assert audit(lambda k, r: log_mass(k, r) + 1, LOG_MASS, {"k": [3.0], "r": 2.0}).verdict == "unstable algorithm"


def test_a_hard_point_does_not_hide_an_easy_one():
    x = sympy.Symbol("x", real=True)
    oracle = sb.Oracle(sympy.exp(x / 3), ["x"])
    report = audit(lambda x: math.exp(x / 3) * (1 + 2e-14 * (x < 2)), oracle, {"x": (1, 2000)}, samples=200)
    assert report.worst.inputs["x"] > 100 and report.unexplained[0].inputs["x"] < 2
    assert report.verdict == "unstable algorithm" and "worst unexplained" in repr(report)


def drawn(model, query, **domain):
    table = make_table(model, query, sample=30, domain=domain)
    return [dict(zip(table.names, row.inputs, strict=True)) for row in table.rows]


@pytest.mark.parametrize("query", ["pdf(y, k)", "cdf(y, k)", "logsf(y, k)", "P(y == k)"])
def test_a_table_draws_counts_within_their_total(query):
    assert all(p["k"].is_integer() and 0 <= p["k"] <= p["n"] for p in drawn(BINOMIAL, query, n=(1, 500)))


@pytest.mark.parametrize(
    ("law", "query"),
    [
        ("Categorical([0.2, 0.3, 0.5])", "pdf(y, k)"),
        ("Hypergeometric(90, 40, 30)", "sf(y, k)"),
        ("Poisson(c)", "P(y < k)"),
    ],
)
def test_other_counts_are_whole(law, query):
    assert all(p["k"].is_integer() for p in drawn(f"y ~ {law}", query, k=(0, 99)))


def test_atoms_off_the_whole_numbers_are_drawn_and_so_are_the_points_between():
    assert 5 < sum(p["k"] % 1 == 0.5 for p in drawn("y ~ Poisson(3)", "pdf(y + 1/2, k)", k=(0, 50))) < 25
    mixed = "u ~ Poisson(3); v ~ Exponential(rate=1)"
    assert 5 < sum(p["k"].is_integer() for p in drawn(mixed, "cdf(u, k) + cdf(v, k)", k=(0, 50))) < 28


def test_sizes_and_bounds_follow_the_data():
    answer = sb.Model("p ~ Beta(1, 1)\nx[i] ~ Binomial(m, p) for i in 1..n\nobserve x").query("E(p)")
    oracle, domain = sb.Oracle(answer, ["m", "n", "x"]), {"x": Range(length=3)}
    report = audit(lambda m, n, x: (1 + sum(x)) / (2 + m * n), oracle, domain, samples=100)
    assert (report.verdict, report.undefined) == ("accurate", 0)


def test_same_compares_masses_at_counts():
    answer = POISSON.query("pdf(y, k)")
    assert not sb.same("0", answer)
    assert not sb.same(lambda k, r: math.exp(log_mass(k, r)) * (1 + (k == 0)), answer)
    assert sb.same(lambda k, n, p: math.comb(n, k) * p**k * (1 - p) ** (n - k), BINOMIAL.query("pdf(y, k)"))
    assert not sb.same("min(n, 1000) * p", BINOMIAL.query("E(y)"))
