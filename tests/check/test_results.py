"""`verify` holds the answer to the declared densities, so a fault in the engine cannot hide behind sound steps."""

from dataclasses import replace

import pytest
import sympy
from sympy import Rational

import symbayes as sb
from symbayes.api.core import Core
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.steps import Given, Pdf
from symbayes.calculus.strategies import Planner
from symbayes.check.conditioning import subjects_and_given
from symbayes.families.multivariate_wishart import InverseWishart
from symbayes.inference import queries
from symbayes.inference.posterior import Posterior
from symbayes.special import Generic, undefined

NORMAL = "theta ~ Normal(mu, var=t); x ~ Normal(theta, var=s); observe x"
KALMAN = (
    "z[1] ~ Normal(0, var=v); z[t] ~ Normal(z[t-1], var=q) for t in 2..T;"
    "y[t] ~ Normal(z[t], var=r) for t in 1..T; observe y"
)
CROSSED = (
    "r[i] ~ Normal(0, sd=1) for i in 1..2; c[j] ~ Normal(0, sd=2) for j in 1..3;"
    "y[i, j] ~ Normal(r[i] + c[j], sd=1) for i in 1..2, j in 1..3; observe y"
)
FINITE = "a ~ Bernoulli(0.3); b ~ Bernoulli(0.8 if a == 1 else 0.1); c ~ Bernoulli(0.6 if b == 1 else 0.2); observe c"
SHARES = "w[j] ~ Beta(2, 3) for j in 1..4; x[j] ~ Binomial(5, w[j]) for j in 1..4; observe x"
WISHART = "S ~ InverseWishart(9, [[2, 1], [1, 3]]); x ~ MvNormal(0, cov=S); observe x"
PROBIT = (
    "b ~ Normal(0, sd=1); z[i] ~ Normal(b * x[i], sd=1) for i in 1..n;"
    "y[i] = 1 if z[i] > 0 else 0 for i in 1..n; observe y"
)


def result_of(derivation):
    """Without the steps, so that it is the check of the result that passes or fails."""
    return sb.Derivation("", [], derivation._claims)


def answer_of(model, *subjects):
    return sb.Derivation("", [], lambda: sb.api.claims.of_subjects(model, subjects))


def fails(derivation, match="the result"):
    with pytest.raises(sb.SymbayesError, match=match):
        derivation.verify()


def scale(monkeypatch, owner, name, factor):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **options: right(*arguments, **options) * factor)


@pytest.mark.parametrize(
    ("text", "query", "route", "factor"),
    [
        (NORMAL, "E(theta^2)", "quadrature", Rational(100001, 100000)),
        (CROSSED, "Cov(r[1], c[2])", "a dense precision matrix", Rational(100001, 100000)),
        (FINITE, "P(a == 1)", "enumeration", Rational(100001, 100000)),
        (SHARES, "E(w[1] * w[2])", "importance sampling", Rational(11, 10)),
        ("a ~ Normal(0, sd=1); b ~ Normal(1, sd=2); s = a + b; observe s", "Var(a)", "quadrature", Rational(101, 100)),
        *((NORMAL, query, "quadrature", Rational(11, 10)) for query in ("mode(theta)", "hpd(theta, 0.9)")),
        *(
            (NORMAL, query, "quadrature", Rational(21, 20))
            for query in ("evidence()", "pdf(theta, 1)", "median(theta)")
        ),
    ],
)
def test_each_route_passes_the_answer_and_fails_one_near_it(monkeypatch, text, query, route, factor):
    answer = answer_of(sb.Model(text), query)
    assert f"by {route}, to " in repr(answer.verify())
    right = Core.query

    def scaled(value):
        return sympy.Tuple(*map(scaled, value)) if isinstance(value, sympy.Tuple) else value * factor

    monkeypatch.setattr(Core, "query", lambda model, text: scaled(right(model, text)))
    fails(answer, "is said to be")


def test_a_restatement_with_nine_times_the_noise_is_caught(monkeypatch):
    assert result_of(sb.Model(KALMAN).derive("z[T]")).verify()
    right = Planner.__init__

    def noisy(planner, graph, *rest):
        def louder(draw):
            return replace(draw, law=draw.law.map(lambda part: 9 * part if str(part) == "q" else part))

        right(planner, replace(graph, draws=tuple(map(louder, graph.draws))), *rest)

    monkeypatch.setattr(Planner, "__init__", noisy)
    fails(result_of(sb.Model(KALMAN).derive("z[T]")), "a dense precision matrix gives")


def test_a_wrong_conditional_is_caught(monkeypatch):
    right = Conditional.named.func

    def wide(conditional):
        return right(conditional).affine(Rational(101, 100))

    monkeypatch.setattr(Conditional, "named", property(wide))
    fails(answer_of(sb.Model(NORMAL), "theta"), "is said to be")


def test_a_wrong_reduction_is_caught(monkeypatch):
    right = Posterior.worked

    def wrong(*arguments, **options):
        found = right(*arguments, **options)
        return replace(found, after=found.after + Rational(1, 1000))

    monkeypatch.setattr(Posterior, "worked", wrong)
    fails(answer_of(sb.Model(NORMAL), "Var(theta)"), "is said to be")


@pytest.mark.parametrize("values", [{}, {"mu": 100, "t": 225, "s": 100, "x": 115}])
def test_doubled_parameters_are_caught(monkeypatch, values):
    steps, right = sb.Model(NORMAL).given(values).derive(), Core.posterior
    monkeypatch.setattr(Core, "posterior", lambda *given, **how: right(*given, **how).affine(2))
    fails(steps, "the law of theta")


def test_a_wrong_inverse_wishart_mean_is_caught(monkeypatch):
    assert answer_of(sb.Model(WISHART), "S").verify()
    monkeypatch.setattr(InverseWishart, "_mean", lambda law: law.scale / (law.df - law.size))
    fails(answer_of(sb.Model(WISHART), "S"), "the mean is said to be")


@pytest.mark.parametrize(("shift", "error"), [(Rational(1, 2), "diverges"), (-Rational(1, 2), "undefined")])
def test_a_wrong_condition_on_an_answer_is_caught(monkeypatch, shift, error):
    model = sb.Model("v ~ InverseGamma(a, scale=b)")
    a, b = model.symbols["a"], model.symbols["b"]
    assert "a - 1 > 0 from both sides" in repr(answer_of(model, "E(v)").verify())
    monkeypatch.setitem(queries.QUERIES, "E", lambda *_: Generic(b / (a - 1), a + shift > 1, undefined("no mean")))
    fails(answer_of(model, "E(v)"), error)


@pytest.mark.parametrize("shift", [Rational(1, 2), -Rational(1, 2)])
def test_a_wrong_condition_on_a_step_is_caught(shift):
    model = sb.Model("v ~ InverseGamma(a, scale=b); assume a > 0")
    steps, a = list(model.derive("E(v)")), model.symbols["a"]
    place = next(k for k, step in enumerate(steps) if any(c.is_Relational for c in step.conditions))
    assert "on both sides of a > 1" in repr(sb.Derivation("", steps).verify())
    steps[place] = replace(steps[place], conditions=(a + shift > 1,))
    fails(sb.Derivation("", steps), f"step {place + 1}")


def test_the_model_is_not_verified_by_itself():
    steps = sb.Model("a ~ Normal(0, sd=1); b ~ Normal(1, sd=2)").derive("max(a, b)")
    fails(sb.Derivation("", steps[:1]), "no equation")
    assert "distribution function by quadrature" in repr(steps.verify())


def test_a_result_that_no_route_reaches_does_not_pass():
    model = sb.Model("w[j] ~ Beta(2, 3) for j in 1..50")
    fails(answer_of(model, "E(w[1])"), "no route can check it")


def test_large_given_values_are_held_to_the_formula(monkeypatch):
    model = sb.Model(SHARES.replace("1..4", "1..J")).given(x=[1, 2, 4] * 20)
    assert "equals that formula" in repr(answer_of(model, "E(w[2])").verify())
    right = Core.query
    monkeypatch.setattr(Core, "query", lambda own, text: right(own, text) * (2 if own.values else 1))
    fails(answer_of(model, "E(w[2])"), "its formula gives")


def with_given(derivation, name, change):
    """The steps, with another list of what the law of that variable is conditional on."""
    for step in derivation:
        for line in step.equations if step.title != "Model" else ():
            if not isinstance(line.left, (Given, Pdf)) or line.run[-1][0] == "∝":
                continue
            (subject, *_), given = subjects_and_given(line.left)
            if str(subject).startswith(name):
                given = change(subject, *given)
                left = Given(subject, *given) if isinstance(line.left, Given) else Pdf("pi", [subject], given)
                check = replace(step.check, meanings={**step.check.meanings, left: step.check.meanings[line.left]})
                earlier = [replace(each, equations=()) for each in derivation]
                return sb.Derivation("", [*earlier, replace(step, equations=(replace(line, left=left),), check=check)])
    raise AssertionError(f"no law of {name}")


def test_a_law_that_drops_data_which_only_set_its_range_is_caught():
    steps = sb.Model(PROBIT).gibbs()
    assert steps.verify()
    dropped = with_given(steps, "z", lambda _, *given: [g for g in given if not str(g).startswith("y")])
    fails(dropped, r"depends on y\[i\]")


def test_a_law_conditional_on_its_own_entries_is_caught():
    steps = sb.Model("w ~ Dirichlet([1, 2, 3]); z[i] ~ Categorical(w) for i in 1..n; observe z").gibbs()
    fails(with_given(steps, "w", lambda w, *given: [sb.special.Element(w, 1), *given]), "the same variable")


def test_a_wrong_full_conditional_is_caught(monkeypatch):
    steps, right = sb.Model(KALMAN).gibbs(), Core.conditional
    monkeypatch.setattr(Core, "conditional", lambda *given, **how: right(*given, **how).affine(Rational(101, 100)))
    fails(result_of(steps), "is said to be")


@pytest.mark.parametrize(("null", "prior"), [("theta <= 0", None), ("theta == 0", "1/3")])
def test_a_wrong_bayes_factor_is_caught(monkeypatch, null, prior):
    test = sb.Model(NORMAL).test(null, prior=prior)
    assert len(test.derive().verify().results) == 2
    scale(monkeypatch, type(test), "bayes_factor", Rational(11, 10))
    fails(result_of(test.derive()), "the Bayes factor")


@pytest.mark.parametrize("loss", ["(theta - a)^2", "abs(theta - a)"])
def test_a_wrong_action_is_caught(monkeypatch, loss):
    steps = sb.Model(NORMAL).derive_action(loss)
    assert result_of(steps).verify()
    scale(monkeypatch, sb.Model, "bayes_action", Rational(51, 50))
    fails(result_of(steps), "excess loss")


def test_a_wrong_estimate_is_caught(monkeypatch):
    text = "m[j] ~ Normal(0, var=v) for j in 1..J; y[j] ~ Normal(m[j], sd=1) for j in 1..J; observe y"
    model = sb.Model(text).given(y=[3, -2, 4]).empirical_bayes("v")
    steps = result_of(model.derive("m[1]"))
    assert len(steps.verify().results) == 2
    right = type(model).estimates.fget
    monkeypatch.setattr(type(model), "estimates", property(lambda own: {"v": right(own)["v"] * Rational(11, 10)}))
    fails(steps, "log evidence")


def test_a_law_of_three_nested_integrals_is_checked(monkeypatch):
    model = sb.Model(
        "p ~ Uniform(0, 1); V ~ Density(1 / (1 + V)^2, lower=0);"
        "mu[i] ~ Mixture([p, 1 - p], [Point(0), Normal(0, var=V)]) for i in 1..m;"
        "x[i] ~ Normal(mu[i], var=1) for i in 1..m; observe x"
    )
    assert answer_of(model, "mu").verify()
    scale(monkeypatch, sb.Distribution, "cdf", Rational(6, 5))
    fails(answer_of(model, "mu"), "is said to be")


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("x ~ Normal(0, sd=1); y ~ Normal(0, sd=1); r = max(x, y)", "pdf(r, t)"),
        ("x ~ Normal(0, sd=1); c[i] ~ Bernoulli(1/2) for i in 1..3; r = x + sum(c)", "pdf(r, t)"),
        ("a ~ Bernoulli(1/2); c ~ Bernoulli(1/2); r = 1 if a == 0 else 20 + c", "pdf(r, 1)"),
        ("g ~ Bernoulli(p); h ~ Bernoulli(p); u ~ Uniform(0, 1); e = g if u > 1/3 else h; observe e", "E(g)"),
        ("n ~ Poisson(l); y ~ Binomial(n, p); z ~ Binomial(n, p); observe y, z", "n"),
        ("x ~ Uniform(0, 1); u = x", "P(x == u)"),
    ],
)
def test_a_right_page_with_branches_or_tied_counts_passes(text, subject):
    assert sb.Model(text).derive(subject).verify().results


COIN = "p ~ Beta(1/2, 1/2); x ~ Binomial(n, p); observe x"


@pytest.mark.parametrize(
    ("method", "derive", "title"),
    [
        ("risk", lambda coin: coin.derive_risk("(p - a)^2", "x / n"), "the risk"),
        ("bayes_risk", lambda coin: coin.derive_risk("(p - a)^2", "x / n"), "the Bayes risk"),
        ("fisher_information", lambda coin: coin.derive_prior("jeffreys"), "the information"),
    ],
)
def test_a_wrong_average_over_the_data_is_caught(monkeypatch, method, derive, title):
    steps = result_of(derive(sb.Model(COIN)))
    assert title in dict(steps.verify().results)
    scale(monkeypatch, sb.Model, method, Rational(101, 100))
    fails(steps, title)


def test_a_wrong_coverage_rate_is_caught():
    rates = sb.Model(COIN).given(n=20).coverage("p", at={"p": "0.3"})
    assert len(result_of(rates.derive()).verify().results) == 3
    rates.below, rates.above = rates.above, rates.below
    fails(result_of(rates.derive()), "the chance below")


def test_a_step_that_forgets_to_collapse_is_caught(monkeypatch):
    steps = result_of(sb.Model("p ~ Beta(a, b); z[i] ~ Bernoulli(p) for i in 1..n").gibbs(collapse=["p"]))
    assert "the law of z[i]" in dict(steps.verify().results)
    right = Core.conditional
    monkeypatch.setattr(Core, "conditional", lambda model, node, collapse: right(model, node))
    fails(steps, "the law of z")


def test_the_report_says_which_result_it_did_not_check():
    model = sb.Model(NORMAL)
    assert "Not checked: the result itself" in str(model.derive_rejection_region("theta >= 1").verify())
    assert "Not checked: the prior itself" in str(sb.Model(COIN).derive_prior("conjugate").verify())
    assert not model.derive("theta").verify().unchecked
