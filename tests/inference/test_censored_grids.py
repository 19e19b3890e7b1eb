"""Censored regressions on a grid, against SciPy on a dense lattice."""

import numpy as np
import pytest
from scipy import special, stats

import symbayes as sb
from symbayes.oracle.estimation import by_route

PRIOR = "a ~ Normal(0, sd=1); b ~ Normal(0, sd=1); k ~ LogNormal(0, sd=1/2)\n"
U = np.linspace(-1, 1, 12).round(2)
Y, C = np.array([1, 2, 3, 1, 3, 2, 4, 1, 2, 4, 3, 4]), np.array([3] * 6 + [4] * 6)
A, B, LOG_K = np.meshgrid(*(np.linspace(-4, 4, size)[:, None] for size in (81, 41, 41)), indexing="ij")
A, B, K = A.reshape(-1, 1), B.reshape(-1, 1), np.exp(LOG_K.reshape(-1, 1) * 0.6)
LAWS = {
    "Weibull(shape=k, scale=exp(a + b * u[i]))": stats.weibull_min(K, scale=np.exp(A + B * U)),
    "NegativeBinomial(r=k, p=expit(a + b * u[i]))": stats.nbinom(K, special.expit(A + B * U)),
    "Normal(a + b * u[i], sd=k)": stats.norm(A + B * U, K),
}
WEIBULL, COUNT, NORMAL = LAWS


def compare(law, seen, values, likelihood, questions):
    model = sb.Model(f"{PRIOR}t[i] ~ {law} for i in 1..12\n{seen}").given(u=U, **values)
    prior = stats.norm.pdf(A) * stats.norm.pdf(B) * stats.norm.pdf(np.log(K), 0, 0.5) * 0.1 * 0.2 * 0.12
    weights = prior[:, 0] * likelihood.prod(axis=1)
    truths = {query: weights @ np.nan_to_num(x) / weights.sum() for query, x in ({"E(b)": B[:, 0]} | questions).items()}
    for query, truth in (truths | {"evidence()": weights.sum()}).items():
        assert sb.evaluate(by_route(model.query(query), 1), digits=4) == pytest.approx(truth, rel=1e-3), query


@pytest.mark.parametrize("law", [WEIBULL, COUNT])
def test_times_censored_on_the_right(law):
    each, step = LAWS[law], int(law == COUNT)
    tail, density = each.sf(Y - step), each.pmf(Y) if step else each.pdf(Y)
    with np.errstate(all="ignore"):
        questions = {"P(t[3] > 5)": each.sf(5)[:, 2] / tail[:, 2], "E(t[2] * k)": 2 * K[:, 0]}
    seen = "y[i] = min(t[i], c[i]) for i in 1..12; observe y"
    compare(law, seen, {"y": Y, "c": C}, np.where(Y == C, tail, density), questions)


@pytest.mark.parametrize(
    ("datum", "y", "lower", "upper"),
    [
        ("max(t[i], 0)", [0, 0, 1, 2], [-np.inf, -np.inf, 1, 2], [0, 0, 1, 2]),
        ("min(max(t[i], 0), 2)", [0, 0.5, 1, 2], [-np.inf, 0.5, 1, 2], [0, 0.5, 1, np.inf]),
        ("floor(t[i])", [-1, 0, 1, 2], [-1, 0, 1, 2], [0, 1, 2, 3]),
        ("1 if t[i] < 0 else 2 if t[i] < 1 else 3", [1, 2, 3, 2], [-np.inf, 0, 1, 0], [0, 1, np.inf, 1]),
    ],
)
def test_a_normal_regression_seen_coarsely(datum, y, lower, upper):
    each, (y, lower, upper) = LAWS[NORMAL], np.tile([y, lower, upper], 3)
    likelihood = np.where(lower == upper, each.pdf(y), each.cdf(upper) - each.cdf(lower))
    compare(NORMAL, f"y[i] = {datum} for i in 1..12; observe y", {"y": y}, likelihood, {})


def test_a_level_that_two_ranges_share_and_an_unknown_threshold():
    each, y = LAWS[NORMAL], Y % 2
    inside = each.cdf(K) - each.cdf(-1)
    seen = "y[i] = 0 if t[i] < -1 else 1 if t[i] < k else 0 for i in 1..12; observe y"
    compare(NORMAL, seen, {"y": y}, np.where(y, inside, 1 - inside), {})


def test_counts_between_a_strict_bound_and_a_weak_one():
    each = LAWS[COUNT]
    seen = "observe t[i] > y[i] for i in 1..12; observe t[i] <= y[i] + 2 for i in 1..12"
    compare(COUNT, seen, {"y": Y}, each.pmf(Y + 1) + each.pmf(Y + 2), {})


def test_a_regression_written_with_its_errors():
    errors, seen = (Y - A - B * U) / K, "y[i] = a + b * u[i] - k * t[i] for i in 1..12; observe y"
    compare("Gumbel(0, 1)", seen, {"y": Y}, stats.gumbel_r.pdf(-errors) / K, {"E(t[4])": -errors[:, 3]})


def test_times_that_entered_late():
    each = LAWS[WEIBULL]
    with np.errstate(all="ignore"):
        likelihood = np.exp(np.where(Y == C, each.logsf(Y), each.logpdf(Y)) - each.logsf(0.5))
    seen = "y[i] = min(t[i], c[i]) for i in 1..12; observe y"
    compare(WEIBULL[:-1] + ", lower=1/2)", seen, {"y": Y, "c": C}, np.nan_to_num(likelihood), {})


def test_a_time_past_its_limit_is_impossible():
    model = sb.Model(f"{PRIOR}t[i] ~ {WEIBULL} for i in 1..12; y[i] = min(t[i], 3) for i in 1..12; observe y")
    with pytest.raises(sb.DomainError, match="impossible"):
        sb.evaluate(model.given(u=U, y=Y).query("E(b)"))


def test_a_summary_leaves_the_censored_out():
    model = sb.Model(f"{PRIOR}t[i] ~ {NORMAL} for i in 1..12; y[i] = min(t[i], 4) for i in 1..12; observe y")
    summary = model.given(u=U, y=Y).summary(digits=2)
    assert list(summary.cells) == ["a", "b", "k"] and "t is left out" in summary.remarks[0]
