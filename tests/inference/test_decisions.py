"""Actions against SciPy's minimiser, and risks against direct sums and integrals."""

import math
import tomllib
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy import integrate, optimize, stats

import symbayes as sb
from symbayes.calculus.nodes import dimensions

TABLES = {row["id"]: row for row in tomllib.loads((Path(__file__).parents[1] / "tables.toml").read_text())["value"]}
SAMPLE = " for i in 1..n; observe x"
IQ = sb.Model("t ~ Normal(mu, sd=tau); x ~ Normal(t, sd=s); observe x")
CLAIMS = sb.Model("t ~ Gamma(alpha, rate=beta); x[i] ~ Poisson(t)" + SAMPLE)
COIN = sb.Model("t ~ Beta(a, b); x ~ Binomial(n, t); observe x")
VECTOR = sb.Model("""
    vector m[p]; matrix V[p, p]; matrix Q[p, p]
    t ~ MvNormal(m, cov=V); x ~ MvNormal(t, cov=I(p)); observe x
""")
CHILD = {"mu": 100, "tau": 15, "s": 10, "x": 115}
PROBLEMS = {
    "normal": (IQ, {"mu": 0, "tau": 2, "s": 2, "x": 3}, stats.norm(1.5, math.sqrt(2)), (-3, 6)),
    "gamma": (CLAIMS, {"alpha": 3, "beta": 2, "n": 3, "x": [1, 2, 4]}, stats.gamma(10, scale=0.2), (0.3, 5)),
    "beta": (COIN, {"a": 2, "b": 3, "n": 10, "x": 4}, stats.beta(6, 9), (0.01, 0.99)),
}
SPIKE = "Mixture([0.6, 0.4], [Point(0), Normal(-1, sd=1)])"
log, exp = math.log, math.exp


def number(answer, values=None):
    return float(sb.evaluate(answer, values, digits=12))


def is_closed(answer):
    return not sb.formula(answer).has(sb.Root) and not dimensions(sb.formula(answer))


@pytest.mark.parametrize(
    ("problem", "text", "loss", "closed"),
    [
        ("normal", "exp((a - t) / 2) - (a - t) / 2 - 1", lambda t, a: exp((a - t) / 2) - (a - t) / 2 - 1, True),
        ("normal", "2 * a - 5 * min(t, a)", lambda t, a: 2 * a - 5 * min(t, a), True),
        ("normal", "3 * max(t - a, 0) + max(a - t, 0)", lambda t, a: 3 * max(t - a, 0) + max(a - t, 0), True),
        ("normal", "(t - a)^2 if t > 1 else 3 * (t - a)^2", lambda t, a: (t - a) ** 2 * (1 if t > 1 else 3), True),
        ("normal", "(t - a)^2 * (2 if t > a else 1)", lambda t, a: (t - a) ** 2 * (2 if t > a else 1), False),
        ("normal", "(t - a)^2 + abs(a)", lambda t, a: (t - a) ** 2 + abs(a), False),
        ("gamma", "(t - a)^2 / a^2", lambda t, a: (t - a) ** 2 / a**2, True),
        ("gamma", "(t - a)^2 / a if a > 0 else oo", lambda t, a: (t - a) ** 2 / a, True),
        ("gamma", "(a / t)^2 - 2 * log(a / t)", lambda t, a: (a / t) ** 2 - 2 * log(a / t), True),
        ("gamma", "(sqrt(a) - sqrt(t))^2", lambda t, a: (a**0.5 - t**0.5) ** 2, True),
        ("gamma", "abs(log(a / t))", lambda t, a: abs(log(a / t)), False),
        ("gamma", "abs(a / t - 1)", lambda t, a: abs(a / t - 1), False),
        ("gamma", "(t - a)^4", lambda t, a: (t - a) ** 4, False),
        ("gamma", "0 if abs(t - a) < 0.5 else 1", lambda t, a: abs(t - a) >= 0.5, False),
        ("beta", "(logit(a) - logit(t))^2", lambda t, a: log(a * (1 - t) / (t * (1 - a))) ** 2, True),
        ("beta", "abs(t - a)^3", lambda t, a: abs(t - a) ** 3, False),
    ],
)
def test_the_action_minimises_the_expected_loss(problem, text, loss, closed):
    model, values, law, bounds = PROBLEMS[problem]
    ends = law.ppf(1e-14), law.isf(1e-14)
    places, weights = np.polynomial.legendre.leggauss(40)

    def expected(a):
        cuts = np.unique(np.clip([*ends, a - 0.5, a, a + 0.5, 1], *ends))
        half = np.diff(cuts)[:, None] / 2
        t = (cuts[:-1, None] + half * (1 + places)).ravel()
        return np.sum((half * weights).ravel() * law.pdf(t) * [loss(each, a) for each in t])

    best = optimize.minimize_scalar(expected, bounds=bounds, options={"xatol": 1e-9}).x
    action = model.bayes_action(text)
    assert number(action, values) == pytest.approx(best, abs=1e-5)
    assert is_closed(action) == closed


@pytest.mark.parametrize(("lower", "upper", "best"), [(0, 105, 105), (120, None, 120), (0, 200, 1435 / 13)])
@pytest.mark.parametrize("loss", ["(t - a)^2", "abs(t - a)", "(t - a)^4"])
def test_bounds_clip_the_action(loss, lower, upper, best):
    assert number(IQ.bayes_action(loss, lower=lower, upper=upper), CHILD) == pytest.approx(best)


def test_a_discrete_posterior_gives_its_quantile_or_mode():
    model = sb.Model("k ~ Poisson(3.5)")
    assert number(model.query("bayes_action(3 * (k - a) if k > a else a - k, a)")) == stats.poisson(3.5).ppf(0.75)
    assert number(model.query("bayes_action(0 if k == a else 1, a)")) == 3


def test_the_kelly_stake_is_twice_the_edge():
    stake = sb.Model("z ~ Bernoulli(w)").bayes_action("-log(1 + a) if z == 1 else -log(1 - a)")
    assert sb.formula(stake) == 2 * next(iter(stake.free_symbols)) - 1


@pytest.mark.parametrize(
    ("model", "loss", "message"),
    [
        ("t ~ Gamma(3, rate=1)", "(t - a)^2 / a", "unbounded below"),
        ("t ~ Normal(0, sd=1)", "-(t - a)^2", "unbounded below"),
        ("t ~ Normal(5, sd=1)", "(t - a^2)^2", "not unique"),
        ("t ~ Normal(0, sd=1)", "0 if t == a else 1", "not unique"),
        ("t ~ Binomial(5, 0.5)", "abs(t - a)", "not unique"),
        ("t ~ Mixture([0.5, 0.5], [Uniform(0, 1), Uniform(2, 3)])", "abs(t - a)", "not unique"),
        ("t ~ Uniform(0, 1)", "max(abs(t - a) - 1, 0)", "not unique"),
        ("t ~ Cauchy(0, 1)", "abs(t - a)", "infinite"),
        ("t ~ StudentT(1.5)", "(t - a)^2", "infinite"),
        ("t ~ Gamma(3, rate=1)", "exp(2 * (t - a)) - 2 * (t - a)", "infinite"),
        ("t ~ Cauchy(0, 1)", "abs(t - a)^1.5", "infinite"),
        ("t ~ Cauchy(0, 1)", "max(t - a, 0) + a^2", "infinite"),
        ("t ~ Cauchy(0, 1)", "a^2 + t * atan(t)", "infinite"),
        ("t ~ Poisson(3.5)", "(0 if a == t else 1) + 1 / t", "must not be 0"),
        ("t ~ Gamma(3, rate=1)", "(t + exp(a))^2", "keeps falling"),
        ("t ~ Gamma(3, rate=1)", "(t - a)^2 + (2 if a >= 2.5 else 0)", "no action reaches"),
        ("t ~ Gamma(3, rate=1)", "abs(t - a) + (t if a <= 3.5 else 0)", "no action reaches"),
        ("t ~ Gamma(3, rate=1)", "(t - a)^2 + (9 if abs(a) >= 1 else 0)", "no action reaches"),
        ("t ~ Gamma(3, rate=1)", "(t - a)^2 if a < 2 else oo", "no action reaches"),
        ("t ~ Gamma(3, rate=1)", "t / (1 + log(a)^2) + a", "no action reaches"),
        (f"t ~ {SPIKE}", "(t - a)^2 + (3 if t >= a else 0)", "no action reaches"),
        ("t ~ Gamma(3, rate=1)", "(t - a)^2 - (9 if 1 <= a <= 1 else 0)", "single action 1"),
    ],
)
def test_no_single_minimum_is_an_error(model, loss, message):
    with pytest.raises(sb.DomainError, match=message):
        sb.evaluate(sb.Model(model).bayes_action(loss))


@pytest.mark.parametrize(
    ("law", "loss", "best"),
    [
        ("Gamma(3, rate=1)", "(t - a)^2 + (2 if a > 2.5 else 0)", 2.5),
        ("Gamma(3, rate=1)", "(t - a)^2 + (0.1 if a >= 2.5 else 0)", 3),
        ("Gamma(3, rate=1)", "(t - a)^2 + (9 if abs(a) > 1 else 0)", 1),
        ("Gamma(3, rate=1)", "(t - a)^2 if a <= 2 else oo", 2),
        (SPIKE, "(t - a)^2 + (3 if t > a else 0)", 0),
        ("Poisson(3.5)", "0 if a == 2 * t else 1", 6),
        ("Poisson(3.5)", "0 if 2 * a == t else 1", 1.5),
        ("Poisson(3.5)", "0 if exp(a) == t else 1", log(3)),
    ],
)
def test_a_minimum_that_is_reached_at_or_beside_a_jump(law, loss, best):
    assert number(sb.Model(f"t ~ {law}").bayes_action(loss)) == pytest.approx(best)


@pytest.mark.parametrize("loss", ["0 if abs(k - a) <= 1/2 else 1", "(k - a)^2 + (3 if k >= a else 0)"])
def test_jumps_at_every_count_are_not_searched(loss):
    with pytest.raises(sb.UnsupportedError, match="jumps"):
        sb.Model("k ~ Poisson(3.5)").bayes_action(loss)


@pytest.mark.parametrize(("loss", "action"), [("(u - t[1])^2 + v^2", ["u", "v"]), ("(t - a).T @ (t - a)", "a")])
def test_a_term_that_no_action_moves_must_be_finite_too(loss, action):
    model = sb.Model("t ~ MvNormal([1, 2], cov=I(2)); z ~ Cauchy(0, 1)")
    assert np.ravel(sb.evaluate(model.bayes_action(f"{loss} + atan(z)^2", action)))[0] == 1
    with pytest.raises(sb.DomainError, match="infinite"):
        sb.evaluate(model.bayes_action(f"{loss} + z * atan(z)", action))


def test_whether_a_jump_hides_the_minimum_depends_on_the_values():
    action = sb.Model("t ~ Normal(m, sd=1)").bayes_action("(t - a)^2 + (cost if a >= c else 0)")
    assert number(action, {"m": 3, "c": 1, "cost": 2}) == pytest.approx(3)
    assert number(action, {"m": 0, "c": 1, "cost": -2}) == 1
    with pytest.raises(sb.DomainError, match="no action reaches"):
        sb.evaluate(action, {"m": 3, "c": 2, "cost": 2})


def test_conditions_on_the_loss_travel_with_the_action():
    linex = IQ.bayes_action("exp(c * (a - t)) - c * (a - t) - 1")
    assert number(linex, CHILD | {"c": "-0.1"}) == pytest.approx(1435 / 13 + 0.05 * 900 / 13)
    with pytest.raises(sb.DomainError):
        sb.evaluate(linex, CHILD | {"c": 0})


@pytest.mark.parametrize(
    "call",
    [
        lambda: IQ.bayes_action("(t - d)^2"),
        lambda: IQ.bayes_action("(t - x)^2", "x"),
        lambda: IQ.bayes_action("(t - a)^2", lower="t"),
        lambda: IQ.bayes_action("t > a"),
        lambda: IQ.risk("(t - a)^2", "t + x"),
        lambda: IQ.rejection_region("t"),
        lambda: IQ.choose({"only": "t"}),
        lambda: COIN.expected_loss("(t - a)^2"),
    ],
)
def test_a_senseless_problem_is_a_model_error(call):
    with pytest.raises(sb.ModelError):
        call()


def test_an_improper_prior_gives_the_generalised_bayes_rule():
    model = sb.Model("t ~ Density(1 / t, lower=0); x[i] ~ Exponential(scale=t)" + SAMPLE)
    assert number(model.given(x=[1, 2, 6]).bayes_action("(a / t - 1)^2")) == 9 / 4


def test_a_vector_action_is_the_mean_whatever_the_metric():
    values = {"p": 2, "m": [1, -1], "V": [[2, 1], [1, 3]], "Q": [[5, 2], [2, 1]], "x": [0, 4]}
    precision = np.linalg.inv(values["V"])
    mean = np.linalg.solve(precision + np.eye(2), precision @ values["m"] + values["x"])
    action = VECTOR.query("bayes_action((t - a).T @ Q @ (t - a), a)")
    assert np.array(sb.evaluate(action, values), dtype=float).ravel() == pytest.approx(mean)
    with pytest.raises(sb.DomainError):
        sb.evaluate(action, values | {"Q": [[1, 2], [2, 1]]})


def test_several_actions_solve_their_normal_equations():
    found = sb.Model("t ~ Normal(1, sd=2)").bayes_action("(t - u)^2 + (u - v)^2 + (t^2 - v)^2", ["u", "v"])
    assert list(map(number, found)) == pytest.approx(np.linalg.solve([[2, -1], [-1, 2]], [1, 5]))


def test_the_three_classes_of_iq():
    choice = IQ.given(CHILD).choose({
        "below": "0 if t < 90 else (t - 90 if t <= 110 else 2 * (t - 90))",
        "average": "max(90 - t, 0) + max(t - 110, 0)",
        "above": "2 * (110 - t) if t < 90 else max(110 - t, 0)",
    })  # fmt: skip
    assert list(map(number, choice.losses.values())) == pytest.approx([34.2880, 3.5347, 3.2930], abs=1e-4)
    assert choice.best() == "above"


def test_a_tie_between_listed_actions_is_an_error():
    with pytest.raises(sb.DomainError, match="not unique"):
        sb.Model("z ~ Bernoulli(w)").choose({"yes": "1 - z", "no": "z"}).best({"w": "0.5"})


def test_the_critical_score():
    region = IQ.given(CHILD).rejection_region("t >= 105", K0=2, K1=1)
    assert (str(region.lhs), region.rel_op) == ("x", "<")
    assert (
        abs(Fraction(str(sb.evaluate(region.rhs))) - Fraction(TABLES["ex1-bayes-test-critical-x"]["correct"])) < 1e-25
    )


@pytest.mark.parametrize("null", ["t <= 0.3", "t >= 0.6", "t <= 0.001", "t <= 0.999"])
def test_a_region_holds_just_the_counts_that_reject(null):
    region = COIN.given(a=2, b=3, n=10).rejection_region(null, K0=1, K1=4)
    for x in range(11):
        below = stats.beta(2 + x, 13 - x).cdf(float(null[5:]))
        assert sb.evaluate(region, {"x": x}) == ((below if "<" in null else 1 - below) < 0.2)


def test_a_point_null_is_rejected_in_both_tails():
    model = sb.Model("t ~ Mixture([0.5, 0.5], [Point(0), Normal(0, sd=2)]); x ~ Normal(t, sd=1); observe x")
    edge = optimize.brentq(lambda x: stats.norm.pdf(x) - stats.norm.pdf(x, 0, 5**0.5), 0, 5)
    assert sorted(number(side.rhs) for side in model.rejection_region("t == 0").args) == pytest.approx([-edge, edge])


def test_the_minimax_binomial_rule_has_constant_risk():
    model = sb.Model("p ~ Beta(sqrt(n) / 2, sqrt(n) / 2); x ~ Binomial(n, p); observe x")
    root = sympy.sqrt(model.symbols["n"])
    assert sympy.simplify(sb.formula(model.risk("(p - a)^2")) - 1 / (4 * (1 + root) ** 2)) == 0


def test_the_risk_of_the_positive_part():
    risk = sb.evaluate(IQ.risk("(t - a)^2", "max(x, 0)"), {"t": 1, "s": 1, "tau": 1})
    assert abs(Fraction(str(risk)) - Fraction(TABLES["ex7-mse-of-positive-part-at-1"]["correct"])) < 1e-25


@pytest.mark.parametrize(("text", "loss"), [("(t - a)^4", lambda gap: gap**4), ("abs(t - a)", abs)])
def test_the_risk_of_a_poisson_mean(text, loss):
    totals = np.arange(80)
    direct = np.sum(stats.poisson(6.8).pmf(totals) * loss(totals / 4 - 1.7))
    assert number(CLAIMS.risk(text, "mean(x)"), {"t": "1.7", "n": 4, "alpha": 1, "beta": 1}) == pytest.approx(direct)


def test_the_risk_of_a_sample_variance_and_of_a_maximum():
    normal = sb.Model("m, v ~ Reference(); x[i] ~ Normal(m, var=v)" + SAMPLE)
    risk = normal.risk("(v - a)^2", "sum((x[i] - mean(x))^2 for i in 1..n) / (n + 1)")
    assert number(risk, {"v": 3, "n": 5}) == pytest.approx(stats.chi2(4).expect(lambda c: (3 - c / 2) ** 2))
    uniform = sb.Model("t ~ Density(1 / t, lower=0); x[i] ~ Uniform(0, t)" + SAMPLE)
    direct = integrate.quad(lambda u: (2 - 2 * u * 4 / 3) ** 2 * 4 * u**3, 0, 1)[0]
    assert number(uniform.risk("(t - a)^2"), {"t": 2, "n": 4}) == pytest.approx(direct)


def test_the_bayes_risk_is_the_mean_posterior_variance():
    direct = sum(stats.betabinom(10, 2, 3).pmf(x) * stats.beta(2 + x, 13 - x).var() for x in range(11))
    assert number(COIN.bayes_risk("(t - d)^2", action="d"), {"a": 2, "b": 3, "n": 10}) == pytest.approx(direct)
    with pytest.raises(sb.ImproperPosteriorError):
        sb.Model("t ~ Flat(); x ~ Normal(t, sd=1); observe x").bayes_risk("(t - a)^2")


def test_a_rule_that_some_data_leave_undefined_has_no_risk():
    model = sb.Model("p ~ Density(1 / (p * (1 - p)), lower=0, upper=1); x ~ Binomial(n, p); observe x")
    with pytest.raises(sb.DomainError, match="no value for some data"):
        model.risk("(p - a)^2")


@pytest.mark.parametrize(
    "derive",
    [
        lambda: CLAIMS.derive_action("exp(c * (a - t)) - c * (a - t) - 1", lower=1),
        lambda: IQ.derive_action("K0 * (t - a) if t >= a else K1 * (a - t)"),
        lambda: IQ.derive("bayes_action((t - a)^4, a)"),
        lambda: sb.Model("k ~ Poisson(rate)").derive_action("0 if k == a else 1"),
        lambda: IQ.derive_action("(t - u)^2 + (u - v)^2", ["u", "v"]),
        lambda: VECTOR.derive_action("(t - a).T @ Q @ (t - a)"),
        lambda: IQ.derive_choice({"wait": "max(t - 1, 0)", "act": "max(2 - t, 0)"}),
        lambda: IQ.derive_rejection_region("t >= t0", "K0", "K1"),
        lambda: CLAIMS.derive_risk("(t - a)^2"),
    ],
)
def test_derivations_verify_and_print(derive):
    steps = derive()
    assert steps.verify().checked[-1][0] == steps[-1].title
    assert steps[-1].title in steps.latex()


NORMALS = sb.Model("m, v ~ Reference(); x[i] ~ Normal(m, var=v)" + SAMPLE)


def test_a_sum_with_shared_members_or_an_atom_is_not_averaged_as_if_it_had_none(agrees):
    values = {"m": 1, "v": 2, "n": 5}
    agrees(NORMALS.risk("(m - a)^2", "sum(x[i] - x[1] for i in 1..n)"), 1 + 2 * (4**2 + 4), values)
    agrees(NORMALS.risk("(m - a)^2", "sum(x[i] + x[n + 1 - i] for i in 1..n)"), 9**2 + 4 * 5 * 2, values)
    with pytest.raises(sb.UnsupportedError, match="whole plate"):
        NORMALS.risk("(m - a)^2", "1 if sum(max(x[i], 0) for i in 1..n) > 0 else 0")


@pytest.mark.parametrize("rule", ["1 / mean(x)", "log(sum(x))", "mean(x) / mean(x)"])
def test_a_rule_must_be_defined_for_almost_every_sample(rule):
    with pytest.raises(sb.DomainError, match="positive probability"):
        sb.Model("l ~ Gamma(2, rate=1); x[i] ~ Poisson(l)" + SAMPLE).risk("(l - a)^2", rule)


def test_steins_risk_of_the_sample_variance(agrees):
    risk = NORMALS.risk("a / v - log(a / v) - 1", "sum((x[i] - mean(x))^2 for i in 1..n) / (n - 1)")
    agrees(risk, (sympy.log(2) - sympy.digamma(2)).evalf(40), {"m": 0, "v": 2, "n": 5})


def test_a_loss_that_rewards_a_hit_picks_the_heaviest_atom():
    model = sb.Model("t ~ Mixture([1/10, 2/10, 7/10], [Point(0), Point(3), Normal(0, sd=1)])")
    assert number(model.bayes_action("0 if a == t else 1")) == 3
