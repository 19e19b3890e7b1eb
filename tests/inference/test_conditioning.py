"""Queries with a bar, divergences and sample sizes, against NumPy and SciPy."""

from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import integrate, optimize, special, stats

import symbayes as sb
from symbayes.cli import main

BINOMIAL = "p ~ Beta(a, b); x ~ Binomial(n, p); y ~ Binomial(m, p); observe x"
NORMAL = """
theta ~ Normal(0, var=2)
x[i] ~ Normal(theta, var=3) for i in 1..n
y[j] ~ Normal(theta, var=3) for j in 1..k
ybar = mean(y)
observe x
"""
SCHOOLS = """
mu ~ Normal(0, sd=5)
theta[j] ~ Normal(mu, sd=2) for j in 1..J
y[j] ~ Normal(theta[j], sd=s[j]) for j in 1..J
observe y
"""
REGRESSION = """
matrix X[n, p]; vector m[p]; matrix V[p, p]
v ~ InverseGamma(3, 2)
beta ~ MvNormal(m, cov=v * V)
y ~ MvNormal(X @ beta, cov=v * I(n))
observe y
"""
TRIAL = "delta ~ Normal(0.5, var=0.04); d ~ Normal(delta, var=2 * 1.3^2 / n)"
DESIGN, PRIOR = np.array([[1, 0], [1, 1], [1, 2], [1, 5]]), {"m": [0, 0], "V": [[2, 0], [0, 1]]}


def number(answer, **values):
    return np.array(sb.evaluate(answer, values, digits=10), dtype=float)


def close(expected, rel=1e-7):
    return pytest.approx(expected, rel=rel)


def quad(function, *ends):
    return integrate.quad(function, *ends, limit=200)[0]


def given_normal(mean, cov, seen, values):
    """The mean and covariance of a normal vector, given the entries at some places."""
    gain = cov[:, seen] @ np.linalg.inv(cov[np.ix_(seen, seen)])
    return mean + gain @ (np.array(values) - mean[seen]), cov - gain @ cov[seen]


def normal_kl(mean, cov, other_mean, other_cov):
    gap, ratio = mean - other_mean, np.linalg.solve(other_cov, cov)
    return (np.trace(ratio) - len(gap) - np.linalg.slogdet(ratio)[1] + gap @ np.linalg.solve(other_cov, gap)) / 2


def schools():
    """The joint normal law of (mu, theta) before and after the data."""
    y, s = [3, -1, 5], np.array([1, 2, 2])
    cov = 25 + np.pad(np.kron(np.ones((2, 2)), 4 * np.eye(3)), (1, 0)) + np.diag([0, 0, 0, 0, *s**2])
    mean, after = given_normal(np.zeros(7), cov, [4, 5, 6], y)
    return sb.Model(SCHOOLS).given(y=y, s=s), cov[:4, :4], mean[:4], after[:4, :4]


def test_predictive_probability_of_success():
    model, y = sb.Model(BINOMIAL).given(a="0.6", b="0.4", n=23, x=16, m=17), np.arange(18)
    chances, weights = stats.beta.sf(0.6, 16.6 + y, 7.4 + 17 - y), stats.betabinom.pmf(y, 17, 16.6, 7.4)
    assert number(model.query("P(P(p > 0.6 | y) > 0.9)")) == close(weights[chances > 0.9].sum())
    assert number(model.query("P(p > 0.6 | y)"), y=4) == number(model.query("P(p > 0.6 | y == 4)")) == close(chances[4])
    success = weights * (chances > 0.9)
    assert number(model.query("E(p | P(p > 0.6 | y) > 0.9)")) == close(success @ (16.6 + y) / 41 / success.sum())


def test_three_levels_of_nesting():
    """The chance that a look after y finds the predictive probability of success above a half."""
    model = sb.Model("p ~ Beta(2, 3); y ~ Binomial(6, p); z ~ Binomial(8, p)")
    y, z = np.arange(7)[:, None], np.arange(9)
    wins = stats.beta.sf(0.3, 2 + y + z, 17 - y - z) > 0.8
    hopes = (stats.betabinom.pmf(z, 8, 2 + y, 9 - y) * wins).sum(axis=1)
    expected = stats.betabinom.pmf(y.ravel(), 6, 2, 3)[hopes > 0.5].sum()
    assert number(model.query("P(P(P(p > 0.3 | y, z) > 0.8 | y) > 0.5)")) == close(expected)


def test_average_length_of_a_future_interval():
    model, y = sb.Model("p ~ Beta(3, 2); y[i] ~ Bernoulli(p) for i in 1..n"), np.arange(81)
    lower, upper = stats.beta.interval(0.95, 3 + y, 82 - y)
    answer = model.query("E(interval(p, 0.95 | y)[2] - interval(p, 0.95 | y)[1])")
    assert number(answer, n=80) == close(stats.betabinom.pmf(y, 80, 3, 2) @ (upper - lower))


def test_two_arms_with_future_counts():
    model = sb.Model("p ~ Beta(4, 3); q ~ Beta(2, 5); y ~ Binomial(3, p); z ~ Binomial(2, q)")
    value = sum(
        stats.betabinom.pmf(y, 3, 4, 3) * stats.betabinom.pmf(z, 2, 2, 5) * max((4 + y) / 10, 2 * (2 + z) / 9)
        for y, z in product(range(4), range(3))
    )
    assert number(model.query("E(max(E(p | y, z), 2 * E(q | y, z)))")) == close(value)


def test_a_future_plate_and_its_statistic():
    model = sb.Model(NORMAL).given(x=[1, 2, "0.5"], k=10)
    now, later = 1 / (1 / 2 + 1), 1 / (1 / 2 + 13 / 3)
    centre = stats.norm(now * 3.5 / 3, np.sqrt(now - later))
    for given in ("y", "ybar", "sum(y)"):
        assurance = model.query(f"P(P(theta > 0 | {given}) > 0.975)")
        assert number(assurance) == close(centre.sf(stats.norm.ppf(0.975) * np.sqrt(later)))
    assert number(model.query("E(max(E(theta | y), 0))")) == close(centre.expect(lb=0))
    assert number(model.query("E(KL(theta | y))")) == close(np.log(now / later) / 2)
    assert number(model.query("E(theta | ybar)"), ybar=2) == close(later * 23.5 / 3)
    assert number(model.posterior("E(theta | y)").variance()) == close(now - later)


def test_one_member_of_a_plate_is_not_all_of_it():
    answer = sb.Model(NORMAL).query("E(theta | y[1])")
    assert number(answer, x=[1, 2], y=[4, 100], k=2) == close(7 / 3 / (1 / 2 + 1))
    observed = sb.Model("t ~ Normal(0, sd=1); y[j] ~ Normal(t, sd=1) for j in 1..k; g = y[1]; observe g")
    assert number(observed.query("E(t)"), g=3, k=9) == close(1.5)


def test_members_and_plates_of_a_hierarchy():
    model, before, mean, cov = schools()
    assert number(model.query("E(theta[2] | theta[1])"), theta=[1]) == close(given_normal(mean, cov, [1], [1])[0][2])
    within = given_normal(mean, cov, [1, 2, 3], [0, 0, 0])[1][0, 0]
    assert number(model.query("Var(E(mu | theta))")) == close(cov[0, 0] - within)
    assert number(model.query("KL(mu, theta)")) == close(normal_kl(mean, cov, np.zeros(4), before))
    total = np.trace(given_normal(mean, cov, [0], [0])[1])
    assert number(model.query("E(sum(Var(theta[j] | mu) for j in 1..J))")) == close(total)
    gap = stats.norm(mean[1] - mean[2], np.sqrt(cov[1, 1] + cov[2, 2] - 2 * cov[1, 2]))
    shift = (cov[1, 1] - cov[1, 2]) / gap.var() * (gap.expect(lb=0, conditional=True) - gap.mean())
    assert number(model.query("E(theta[1] | theta[1] > theta[2])")) == close(mean[1] + shift)


def test_d_optimality_is_the_expected_gain():
    model = sb.Model(
        "matrix X[n, p]; vector m[p]; matrix V[p, p]; beta ~ MvNormal(m, cov=V); y ~ MvNormal(X @ beta, cov=2 * I(n))"
    )
    gain = model.query("E(KL(beta | y))")
    expected = np.linalg.slogdet(np.eye(2) + np.diag([2, 1]) @ DESIGN.T @ DESIGN / 2)[1] / 2
    assert number(gain, X=DESIGN, **PRIOR) == close(expected)
    assert not sb.formula(gain).has(model.symbols["m"])


def test_vectors_on_both_sides_of_the_bar():
    model = sb.Model(REGRESSION).given(X=DESIGN, y=[1, 2, 4, 3], **PRIOR)
    shape = np.linalg.inv(np.diag([0.5, 1]) + DESIGN.T @ DESIGN)
    centre = shape @ DESIGN.T @ [1, 2, 4, 3]
    scale = 2 + (30 - centre @ np.linalg.solve(shape, centre)) / 2
    assert number(model.query("Var(beta | v)"), v=2) == close(2 * shape)
    assert number(model.query("E(Var(beta | v))")) == close(scale / 4 * shape)
    assert number(model.query("E(E(v | beta))")) == close(scale / 4)
    new, old = stats.multivariate_t(centre, scale / 5 * shape, 10), stats.multivariate_t([0, 0], np.diag([4, 2]) / 3, 6)
    draws = new.rvs(200_000, random_state=1)
    gaps = new.logpdf(draws) - old.logpdf(draws)
    assert number(model.query("KL(beta)")) == pytest.approx(gaps.mean(), abs=4 * stats.sem(gaps))


def test_posterior_predictive_p_value_of_a_discrepancy():
    model = sb.Model("lam ~ Gamma(2, rate=1); x ~ Poisson(lam); y ~ Poisson(lam); observe x").given(x=7)
    law = stats.gamma(9, scale=1 / 2)
    assert number(model.query("E(P(y >= x | lam))")) == close(stats.nbinom.sf(6, 9, 2 / 3))
    spread = law.expect(lambda lam: stats.poisson.sf(6, lam) ** 2) - stats.nbinom.sf(6, 9, 2 / 3) ** 2
    assert number(model.query("Var(P(y >= x | lam))")) == close(spread)


def test_information_from_a_future_count():
    model, y = sb.Model("lam ~ Gamma(3, rate=2); y ~ Poisson(4 * lam)"), np.arange(300)
    fall = stats.gamma(3, scale=1 / 2).entropy() - stats.gamma(3 + y, scale=1 / 6).entropy()
    assert number(model.query("E(KL(lam | y))")) == close(stats.nbinom.pmf(y, 3, 1 / 3) @ fall)


def test_value_of_a_diagnostic_test():
    model = sb.Model("ill ~ Bernoulli(0.1); test ~ Bernoulli(0.9 if ill == 1 else 0.2)")
    joint = np.array([[0.72, 0.18], [0.01, 0.09]])
    information = special.rel_entr(joint, np.outer(joint.sum(1), joint.sum(0))).sum()
    assert number(model.query("E(KL(ill | test))")) == close(information)
    assert number(model.query("E(max(E(10 * ill - 2 | test), 0))")) == close(np.maximum([-2, 8] @ joint, 0).sum())


def test_partial_perfect_information_and_sobol_indices():
    model = sb.Model("a ~ Normal(1, sd=2); b ~ Gamma(2, rate=1); gain = a * b - 1")
    assert number(model.query("Var(E(gain | a)) / Var(gain)")) == close(16 / (5 * 6 - 4))
    assert number(model.query("E(max(E(gain | a), 0))")) == close(stats.norm(1, 4).expect(lb=0))
    assert number(model.query("E(max(E(gain | b), 0))")) == close(stats.gamma(2).expect(lambda b: b - 1, lb=1))


def test_an_inner_answer_that_needs_quadrature():
    model, grid = sb.Model("t ~ Normal(0, sd=1); y ~ Binomial(3, expit(t))"), np.linspace(-12, 12, 4001)
    joint = stats.norm.pdf(grid) * stats.binom.pmf(np.arange(4)[:, None], 3, special.expit(grid))
    joint /= joint.sum()
    assert number(model.query("E(E(t | y)^2)")) == close(((joint @ grid) ** 2 / joint.sum(1)).sum())


def test_states_of_a_chain():
    model = sb.Model("""
    z[1] ~ Normal(0, sd=1)
    z[t] ~ Normal(z[t - 1], sd=1) for t in 2..T
    y[t] ~ Normal(z[t], sd=1) for t in 1..T
    observe y
    """).given(y=[1, 3, 2])
    walk = np.minimum.outer([1, 2, 3], [1, 2, 3])
    cov = np.kron(np.ones((2, 2)), walk) + np.diag([0, 0, 0, 1, 1, 1])
    expected = given_normal(np.zeros(6), cov, [2, 3, 4, 5], [5, 1, 3, 2])[0][0]
    assert number(model.query("E(z[1] | z[3] == 5)")) == close(expected)


def test_shares_after_future_counts():
    model = sb.Model("w ~ Dirichlet([1, 2, 3]); c ~ Multinomial(4, w)")
    assert number(model.query("E(w | c)"), c=[2, 1, 1]) == close([0.3, 0.3, 0.4])
    assert number(model.query("Var(E(w[1] | c))")) == close(stats.betabinom.var(4, 1, 5) / 100)


def test_a_law_with_a_bar():
    model = sb.Model("v ~ InverseGamma(2, 1); mu ~ Normal(0, var=v); x ~ Normal(mu, var=v); observe x").given(x=3)
    law = model.posterior("mu | v")
    assert law.family == "Normal" and number(law.variance(), v=5) == close(2.5)
    cut = model.posterior("mu | v == 2, mu > 1")
    assert number(cut.mean()) == close(stats.truncnorm.mean(-0.5, np.inf, 1.5, 1))
    fitted = sb.Model("t ~ Normal(m, sd=1); x ~ Normal(t, sd=1); y ~ Normal(t, sd=1); observe x").empirical_bayes("m")
    assert number(fitted.posterior("t | y").mean(), x=3, y=9) == number(fitted.query("E(t | y)"), x=3, y=9) == close(5)


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ("E(x | k > 5)", sb.DomainError, "probability 0"),
        ("E(nu | x + nu == 1)", sb.DomainError, "probability 0"),
        ("E(nu | k == 7)", sb.DomainError, "at most 5"),
        ("E(E(nu | k == 7, x))", sb.DomainError, "at most 5"),
        ("E(E(x | nu))", sb.DomainError, r"E\(x \| nu\) must be defined"),
        ("E(0 * E(x | nu))", sb.DomainError, "must be finite"),
        ("E(E(k | nu, nu > 3))", sb.DomainError, "must be possible"),
        ("E(log(x) | nu > 3)", sb.DomainError, "positive argument"),
        ("E(nu | log(x) < 1)", sb.DomainError, "positive argument"),
        ("E(log(E(k - 2 | nu)))", sb.DomainError, "positive argument"),
        ("E(Var(nu))", sb.ModelError, "about no random variable"),
        ("E(E(nu | nu > 3))", sb.ModelError, "about no random variable"),
        ("E(x | c)", sb.ModelError, "about no random variable"),
        ("E(x | nu) + k", sb.ModelError, "k is unknown"),
        ("P((x > 0 | k > 1))", sb.ModelError, "write `or`"),
        ("E(x | nu | k)", sb.ModelError, "a bar comes once"),
        ("evidence(| k)", sb.ModelError, r"write evidence\(\)"),
    ],
)
def test_ill_posed_questions(query, error, message):
    model = sb.Model("nu ~ Uniform(0.5, 10); x ~ StudentT(nu, 0, 1); k ~ Binomial(5, 0.3)")
    with pytest.raises(error, match=message):
        sb.evaluate(model.query(query))


def test_an_average_over_models_takes_no_bar():
    models = {m: sb.Model(f"t ~ Normal({m}, sd=1); x ~ Normal(t, sd=1); observe x").given(x=1) for m in "01"}
    for ask, text in ((sb.Comparison.average, "E(t | t > 0)"), (sb.Comparison.posterior, "t | t > 0")):
        with pytest.raises(sb.ModelError, match="takes no bar"):
            ask(sb.Comparison(models), text)


def test_a_bar_can_make_a_question_well_posed():
    model = sb.Model("nu ~ Uniform(1.5, 10); x ~ StudentT(nu, 0, 1); t ~ Normal(0, sd=1)")
    assert number(model.query("E(Var(x | nu))")) == np.inf
    assert number(model.query("E(Var(x | nu) | nu > 3)")) == close(1 + 2 * np.log(8) / 7)
    assert number(model.query("E(log(t) | t > 0)")) == close(-(np.euler_gamma + np.log(2)) / 2)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (sb.Laplace(1, 2), sb.Normal(0, sd=1)),
        (sb.StudentT(5, 0, 1), sb.Normal(1, sd=2)),
        (sb.Normal(0, sd=1), sb.Cauchy(0, 1)),
        (sb.Gamma(3, rate=1), sb.InverseGamma(2, 3)),
        (sb.Beta(2, 3), sb.Uniform(-1, 3)),
        (sb.Normal(0, sd=1, lower=0), sb.Exponential(rate=1)),
        (sb.Poisson(2), sb.NegativeBinomial(3, "0.4")),
        (sb.Binomial(5, "0.3"), sb.Binomial(7, "0.3")),
        (sb.Bernoulli(0), sb.Bernoulli("0.5")),
        (sb.Poisson(3), sb.Poisson(0)),
        (sb.Poisson(2), sb.Binomial(5, "0.3")),
    ],
    ids=str,
)
def test_divergence_of_scalar_laws(p, q):
    first, second, counts = p.to_scipy(), q.to_scipy(), np.arange(200)
    if p.discrete:
        expected = special.rel_entr(first.pmf(counts), second.pmf(counts)).sum()
    else:
        expected = first.expect(lambda x: first.logpdf(x) - second.logpdf(x) if first.pdf(x) else 0)
    assert number(sb.kl(p, q)) == close(expected, 1e-6)


def test_divergence_where_supports_or_tails_differ():
    normal = sb.Normal(0, sd=1)
    for p, q in ((normal, sb.Gamma(2, rate=1)), (sb.StudentT(2, 0, 1), normal), (sb.Poisson(2), normal)):
        assert number(sb.kl(p, q)) == np.inf
    p, q = (sb.Mixture([w, 1 - w], [sb.Point(0), sb.Normal(m, sd=1)]) for w, m in ((0.25, 1), (0.5, 0)))
    assert number(sb.kl(p, q)) == close(special.rel_entr([0.25, 0.75], 0.5).sum() + 0.75 / 2)
    with pytest.raises(sb.DomainError, match="of 2×1 and of 3×1"):
        sb.kl(sb.Dirichlet([1, 2]), sb.Dirichlet([1, 2, 3]))


def test_least_value_of_a_condition_that_holds_only_for_a_while():
    """The net value of a sample rises and then falls, and a density is high only near its mode."""
    model = sb.Model(TRIAL)

    def net(n):
        return 1000 * 0.04 / np.sqrt(0.04 + 3.38 / n) * stats.norm.pdf(0) - n / 10 - 40

    found = model.solve("1000 * E(max(E(delta | d) - 0.5, 0)) - n / 10 >= 40", "n")
    assert number(found) == close(optimize.brentq(net, 1, 100)) and sb.evaluate(found).proved
    edge = optimize.brentq(lambda c: stats.norm.pdf(c, 0.5, 0.2) - 1.9947, 0, 0.5)
    assert number(model.given(n=7).solve("pdf(delta, c) >= 1.9947", "c")) == close(edge)


def test_least_whole_value_under_a_saw_tooth():
    def assurance(n):
        y = np.arange(n + 1)
        return stats.betabinom.pmf(y, n, 6, 4) @ (stats.beta.sf(0.4, 6 + y, 4 + n - y) > 0.95)

    holds = [assurance(n) >= 0.7 for n in range(40)]
    assert not all(holds[holds.index(True) :])
    model = sb.Model("p ~ Beta(6, 4); y ~ Binomial(n, p)").given(n=3)
    assert number(model.solve("P(P(p > 0.4 | y) > 0.95) >= 0.7", "n")) == holds.index(True)


def test_ties_and_large_whole_values():
    model = sb.Model("p ~ Beta(1, 1); y ~ Binomial(n, p)")  # P(y ≥ 1) = n/(n + 1)
    assert [number(model.solve(f"P(y >= 1) {sign} 0.95", "n")) for sign in (">=", ">", "==")] == [19, 20, 19]
    assert number(sb.Model("y ~ Binomial(n, 1e-6)").solve("P(y >= 1) >= 0.95", "n")) == np.ceil(
        np.log(0.05) / np.log1p(-1e-6)
    )
    assert number(sb.Model(NORMAL).solve("Var(theta) <= 0.05", "n"), k=1) == 59


@pytest.mark.parametrize(
    ("text", "condition", "name", "message"),
    [
        (TRIAL, "P(d > 0) >= 0.999", "n", "at no value"),
        (TRIAL, "P(d > 0) >= 0.1", "n", "no value is the least"),
        (TRIAL, "P(delta > 0) > 0.5", "n", "does not depend on n"),
        (TRIAL, "P(d > 0) > 0.9", "delta", "not a single constant"),
        ("p ~ Beta(1, 1); y ~ Binomial(n, p)", "P(y >= 1) == 0.949", "n", "between 18 and 19"),
        ("y ~ Poisson(3)", "P(y <= c) == 0.5", "c", "jump past"),
        (NORMAL, "E(theta) > 1", "n", "the length of x"),
    ],
)
def test_conditions_with_no_least_value(text, condition, name, message):
    with pytest.raises(sb.SymbayesError, match=message):
        sb.evaluate(sb.Model(text).solve(condition, name))


@pytest.mark.parametrize(
    ("text", "query", "values"),
    [
        (BINOMIAL, "P(P(p > 0.6 | y) > 0.9)", {"a": 1, "b": 2, "n": 9, "x": 7, "m": 5}),
        (BINOMIAL, "quantile(p, 0.3) + quantile(y, 0.3)", {"a": 1, "b": 2, "n": 9, "x": 7, "m": 5}),
        (NORMAL, "entropy(theta) + log_evidence()", {"x": [1, 2], "k": 1}),
        ("t ~ Cauchy(0, 1); x[i] ~ Normal(t, sd=1) for i in 1..n; observe x", "E(t)", {"x": [1, 2]}),
        (REGRESSION, "E(v) + Var(beta[2])", {"X": DESIGN, "y": [1, 2, 4, 3], **PRIOR}),
    ],
)
def test_the_text_of_an_answer_reads_back(text, query, values):
    answer = sb.Model(text).query(query)
    again = sb.Model(f"{text}\nu ~ Normal({answer}, sd=1)").given(values)
    assert number(again.query("E(u)")) == close(number(answer, **values))
    assert number(again.query(f"P(u > {answer} + 1)")) == close(stats.norm.sf(1))


def test_a_joint_posterior_is_the_next_prior():
    model, y = sb.Model(REGRESSION).given(PRIOR), [1, 2, 4, 3]
    first = model.given(X=DESIGN[:3], y=y[:3]).posterior("beta", "v")
    text = "matrix Z[k, 2]; beta, v ~ previous; w ~ MvNormal(Z @ beta, cov=v * I(k)); observe w"
    in_turn = sb.Model(text, previous=first).given(Z=DESIGN[3:], w=y[3:])
    assert number(in_turn.query("Var(beta)")) == close(number(model.given(X=DESIGN, y=y).query("Var(beta)")))
    assert number(sb.kl(in_turn.posterior("beta", "v"), first)) == close(number(in_turn.query("KL(beta, v)")))
    with pytest.raises(sb.ModelError, match="is of v, beta"):
        sb.Model("b, v ~ previous", previous=first)
    with pytest.raises(sb.ModelError, match="one member"):
        sb.Model("mu, theta[j] ~ previous for j in 1..3", previous=schools()[0].posterior())


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        (BINOMIAL, "p | y"),
        (BINOMIAL, "E(Var(y | p)) + Var(E(y | p))"),
        (BINOMIAL, "KL(p)"),
        (NORMAL, "E(theta | mean(y))"),
        (TRIAL, "E(delta | d > 3)"),
        (TRIAL, "E(KL(delta | d))"),
        (TRIAL, "solve(P(d > 0) >= 0.9, n)"),
    ],
)
def test_derivations_verify(text, subject):
    report = sb.Model(text).derive(subject).verify()
    assert report.relations and report.results


def test_the_command(tmp_path):
    (path := tmp_path / "trial.sb").write_text(TRIAL)
    queries = ["E(delta | d)", "solve(E(Var(delta | d)) == 0.02, n)"]
    result = CliRunner().invoke(main, ["eval", str(path), *queries, "--set", "d=1", "--set", "n=84.5", "--digits", "3"])
    assert "= 0.75 " in result.output
    assert "= 84.5" in result.output
    assert "Complete the square" in CliRunner().invoke(main, ["derive", str(path), "delta | d"]).output


def test_the_chance_of_success_from_an_unbounded_count():
    model = sb.Model("l ~ Gamma(9, rate=4); z ~ Poisson(3 * l)")
    z = np.arange(300)
    expected = stats.nbinom.pmf(z, 9, 4 / 7) @ (stats.gamma.sf(2, 9 + z, scale=1 / 7) > 0.9)
    assert float(sb.evaluate(model.query("P(P(l > 2 | z) > 0.9)"))) == pytest.approx(expected, rel=1e-12)
