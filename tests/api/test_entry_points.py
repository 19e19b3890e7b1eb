"""Every entry point answers the models that the planner must restate: a table of crossed effects, and a chain."""

import numpy as np
import pytest
from scipy import stats

import symbayes as sb

TABLE = """
    row[i] ~ Normal(0, sd=1) for i in 1..I
    column[j] ~ Normal(mu, sd=1) for j in 1..J
    y[i, j] ~ Normal(row[i] + column[j], sd=1) for i in 1..I, j in 1..J
    observe y
"""
Y, OTHER = np.array([[1, 2, 4], [0, 1, 5]]), np.array([[0, -1, 1], [-2, 0, -3]])
FIRST_ROW = np.repeat([1, 0], 3)
COV = np.kron(np.eye(2), np.ones((3, 3))) + np.kron(np.ones((2, 2)), np.eye(3)) + np.eye(6)
"""Of the six data, given mu."""
WEIGHTS = np.linalg.solve(COV, FIRST_ROW)
ROW = stats.norm(WEIGHTS @ Y.ravel(), np.sqrt(1 - WEIGHTS @ FIRST_ROW))
"""The posterior of row[1] at mu = 0."""
INFORMATION = np.linalg.inv(COV).sum()


def density(mu, spread=0):
    return stats.multivariate_normal(np.full(6, mu), COV + spread).pdf(Y.ravel())


def agrees(answer, expected, values=None):
    assert float(sb.evaluate(answer, values, digits=12)) == pytest.approx(expected, rel=1e-9)


@pytest.fixture(scope="module")
def fixed():
    return sb.Model(TABLE).given(y=Y, mu=0)


@pytest.fixture(scope="module")
def uncertain():
    return sb.Model(f"mu ~ Normal(0, sd=1)\n{TABLE}").given(y=Y)


def test_laws_and_reports(fixed):
    agrees(fixed.marginal("y[1, 1] + y[1, 2]").variance(), COV[:2, :2].sum())
    agrees(fixed.conditional("row[1]").mean(), (7 - 3) / 4, {"column": [0, 1, 2]})
    agrees(fixed.smallest_set("row[1]")[0][1], ROW.ppf(0.975))
    assert float(fixed.summary("row[1]")["row[1]"]["sd"].value) == pytest.approx(ROW.std(), rel=1e-5)


def test_decisions(fixed):
    agrees(fixed.bayes_action("exp(a - row[1]) - a"), ROW.mean() - ROW.var() / 2)
    agrees(fixed.expected_loss("row[1]^2"), ROW.moment(2))
    assert fixed.choose({"first": "row[1]", "second": "row[2]"}).best() == "second"


def test_questions_about_other_data_ignore_the_given_ones(fixed):
    agrees(fixed.bayes_risk("(a - row[1])^2"), ROW.var())
    truth = {"row": [1, 0], "column": [0, 0, 0]}
    estimate = stats.norm(WEIGHTS @ FIRST_ROW, np.linalg.norm(WEIGHTS))
    agrees(fixed.risk("(a - row[1])^2"), estimate.var() + (estimate.mean() - 1) ** 2, truth)
    agrees(fixed.coverage("row[1]", at=truth).above, estimate.cdf(1 - ROW.std() * stats.norm.ppf(0.975)))
    region = fixed.rejection_region("row[1] <= 0")
    assert [sb.evaluate(region, {"y": y}) for y in (Y, -Y)] == [True, False]


def test_hypotheses(fixed, uncertain):
    agrees(fixed.test("row[1] > 0").bayes_factor(), ROW.sf(0) / ROW.cdf(0))
    agrees(uncertain.test("mu == 0").bayes_factor(), density(0) / density(0, spread=1))
    agrees(uncertain.lower_bound("mu == 0").bayes_factor, density(0) / density(Y.mean()))


def test_comparison(fixed, uncertain):
    rivals, odds = sb.Comparison({"fixed": fixed, "uncertain": uncertain}), density(0) / density(0, spread=1)
    means = np.array([ROW.mean(), np.linalg.solve(COV + 1, FIRST_ROW) @ Y.ravel()])
    agrees(rivals.bayes_factor(), odds)
    agrees(rivals.average("E(row[1])"), means @ [odds, 1] / (odds + 1))


def test_estimates_follow_new_data():
    fitted = sb.Model(TABLE).given(y=Y).empirical_bayes("mu")
    agrees(fitted.estimates["mu"], Y.mean())
    agrees(fitted.given(y=OTHER).estimates["mu"], OTHER.mean())


def test_objective_priors(uncertain):
    agrees(uncertain.fisher_information("mu"), INFORMATION)
    assert uncertain.conjugate_prior("mu").family == "Normal"
    model = sb.Model(f"mu ~ Jeffreys()\n{TABLE}").given(y=Y)
    agrees(model.query("Var(mu)"), 1 / INFORMATION)
    agrees(model.given(y=OTHER).query("E(mu)"), OTHER.mean())


def test_a_chain_is_repeated_from_its_parameter():
    chain = sb.Model("""
        mu ~ Normal(0, sd=1)
        x[1] ~ Normal(mu, sd=1)
        x[t] ~ Normal(x[t - 1], sd=1) for t in 2..T
        y[t] ~ Normal(x[t], sd=1) for t in 1..T
        observe y
    """).given(y=[1, 2, 4])
    information = np.linalg.inv(np.minimum.outer([1, 2, 3], [1, 2, 3]) + np.eye(3)).sum()
    spread = 1 / (1 + information)
    estimate = stats.norm(information * spread, np.sqrt(information) * spread)
    agrees(chain.fisher_information(), information)
    agrees(chain.risk("(a - mu)^2"), estimate.var() + (estimate.mean() - 1) ** 2, {"mu": 1})
    agrees(chain.coverage("mu", at={"mu": 1}).above, estimate.cdf(1 - np.sqrt(spread) * stats.norm.ppf(0.975)))
    prior = np.minimum.outer([1, 2, 3], [1, 2, 3]) + 1
    agrees(chain.bayes_risk("(a - x[2])^2"), np.linalg.inv(np.linalg.inv(prior) + np.eye(3))[1, 1])
    assert chain.conjugate_prior().family == "Normal"
