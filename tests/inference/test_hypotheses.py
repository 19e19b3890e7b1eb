import mpmath as mp
import pytest
import sympy

import symbayes as sb

IQ = sb.Model("theta ~ Normal(100, sd=15); x ~ Normal(theta, sd=10); observe x")
SAMPLE = sb.Model("theta ~ Normal(theta0, sd=tau); x[i] ~ Normal(theta, sd=sigma) for i in 1..n; observe x")
Z = sb.Model("theta ~ Flat(); z ~ Normal(theta, sd=1); observe z")
COIN = "x ~ Binomial(n, p); observe x; p ~ "
SCORES = ("1.645", "1.960", "2.576", "3.291")


def key(z):
    return "z" + z.replace(".", "p")


def iq_chance(low, high, x=None):
    def weight(t):
        return mp.npdf(t, 100, 15) * (1 if x is None else mp.npdf(x, t, 10))

    return mp.quad(weight, mp.linspace(low, high, 12))


def test_one_sided(agrees):
    test = IQ.given(x=115).test("theta <= 105")
    after, before = ([iq_chance(*ends, x) for ends in ((-120, 105), (105, 320))] for x in (115, None))
    agrees(test.probabilities["H0"], after[0] / sum(after))
    agrees(test.odds(), after[0] / after[1])
    agrees(test.bayes_factor("H1", "H0"), after[1] / after[0] * before[0] / before[1])
    agrees(test.prior_probabilities["H1"], before[1])


def test_several_with_weights_of_their_own(agrees):
    events = {"low": "theta < 90", "middle": "90 <= theta <= 110", "high": "theta > 110"}
    test = IQ.given(x=115).test(events, prior={"high": "1/2", "low": "1/4", "middle": "1/4"})
    ranges = ((-120, 90), (90, 110), (110, 320))
    terms = [w * iq_chance(*ends, 115) / iq_chance(*ends) for w, ends in zip((1, 1, 2), ranges, strict=True)]
    agrees(list(test.probabilities.values()), [term / sum(terms) for term in terms])


def test_table_4_2(agrees, tables):
    model = sb.Model("theta ~ Normal(0, sd=1); xbar ~ Normal(theta, var=1/n); observe xbar")
    chance = model.test("theta == 0", prior="1/2").probabilities["H0"]
    for z in SCORES:
        for n in (1, 5, 10, 20, 50, 100, 1000):
            agrees(chance, tables[f"table-4-2-{key(z)}-n{n}"], {"n": n, "xbar": sympy.Rational(z) / sympy.sqrt(n)})


def test_a_sample_gives_the_same_through_its_mean(agrees, tables):
    chance = SAMPLE.test("theta == theta0", prior="1/2").probabilities["H0"]
    assert not sb.formula(chance).has(sympy.Sum)
    values = {"theta0": 1, "tau": 10, "sigma": 10, "x": ["0.96", "4.96"] * 50}
    agrees(chance, tables["table-4-2-z1p960-n100"], values)


def test_an_atom_in_the_prior_is_the_same_test(agrees, tables):
    spike = sb.Model("theta ~ Mixture([1/2, 1/2], [Point(0), Normal(0, sd=1)]); z ~ Normal(theta, sd=1); observe z")
    agrees(spike.test("theta == 0").probabilities["H0"], tables["table-4-2-z1p960-n1"], {"z": "1.96"})


def test_an_improper_nuisance_prior_cancels(agrees):
    model = sb.Model(
        "s ~ Density(1/s, lower=0); mu ~ Normal(0, sd=s); x[i] ~ Normal(mu, sd=s) for i in 1..n; observe x"
    )
    # For 1, 2, 4 the squares add up to 21 under the null, and to 21 − 7²/4 once mu is integrated out.
    agrees(model.test("mu == 0").bayes_factor(), 2 * (mp.mpf(35) / 84) ** 1.5, {"x": [1, 2, 4]})


def test_nulls_at_an_edge_and_between_unknowns(agrees):
    signal = sb.Model("s ~ Gamma(2, rate=1); x ~ Poisson(1 + s); observe x").given(x=3)
    agrees(signal.test("s == 0").bayes_factor(), 1 / mp.quad(lambda s: s * mp.exp(-2 * s) * (1 + s) ** 3, [0, mp.inf]))
    bounded = sb.Model("t ~ Pareto(shape=2, minimum=1); x ~ Uniform(0, t); observe x").test("t == 2")
    assert [sb.evaluate(bounded.bayes_factor(), {"x": x}) for x in (1, 3)] == [0.75, 0]
    two = sb.Model("a ~ Normal(0, sd=1); b ~ Normal(0, sd=1); x ~ Normal(a, sd=1); y ~ Normal(b, sd=1); observe x, y")
    agrees(two.test("a == b").bayes_factor(), mp.npdf(3, 0, mp.sqrt(2)) / mp.npdf(3, 0, 2), {"x": 4, "y": 1})


def test_models_are_compared_and_averaged(agrees):
    model = sb.Model(COIN + "Beta(a, a)").given(n=20, x=15)
    rivals = sb.Comparison({a: model.given(a=a) for a in (1, 30)}, prior=["1/4", "3/4"])
    weights = [w * mp.beta(a + 15, a + 5) / mp.beta(a, a) for w, a in ((1, 1), (3, 30))]
    agrees(rivals.odds(), weights[0] / weights[1])
    agrees(rivals.bayes_factor(30, 1), weights[1] / weights[0] / 3)
    mean = (weights[0] * 16 / 22 + weights[1] * 45 / 80) / sum(weights)
    agrees([rivals.average("E(p)"), rivals.posterior("p").mean()], [mean, mean])
    assert rivals.derive().verify().checked
    with pytest.raises(sb.ModelError, match="posterior"):
        rivals.average("Var(p)")


def test_arbitrary_constants_are_errors(agrees):
    for test in (Z.test("theta == 0"), Z.test("theta < 0")):
        with pytest.raises(sb.ImproperPosteriorError):
            test.bayes_factor()
    agrees(Z.test("theta < 0").probabilities["H0"], mp.ncdf(-2), {"z": 2})
    text = "s ~ Density(1/s, lower=0); observe x; x ~ "
    models = {"normal": sb.Model(text + "Normal(0, sd=s)"), "Laplace": sb.Model(text + "Laplace(0, s)")}
    with pytest.raises(sb.ImproperPosteriorError, match="shared"):
        sb.Comparison(models).bayes_factor()
    # One datum cannot tell two symmetric scale families apart.
    agrees(sb.Comparison(models, shared=["s"]).bayes_factor(), 1, {"x": 3})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: IQ.test("theta == 100").probabilities, sb.ModelError, "prior="),
        (lambda: IQ.test("theta + 1"), sb.ModelError, "event"),
        (lambda: IQ.test("x > 1"), sb.ModelError, "unknowns"),
        (lambda: IQ.test("theta > 1", prior=["1/2", "1/3"]), sb.DomainError, "add up"),
        (lambda: IQ.test("theta > 1", prior=2), sb.DomainError, "negative"),
        (lambda: IQ.test("theta > 1").odds("H2"), sb.ModelError, "H2"),
        (lambda: IQ.lower_bound("theta > 1"), sb.ModelError, "value"),
        (lambda: IQ.lower_bound("theta == 1", "normal"), sb.ModelError, "symmetric"),
        (lambda: sb.Model(COIN + "Uniform(0, 1/2)").lower_bound("p == 3/4"), sb.DomainError, "range"),
        (lambda: sb.Comparison({"a": IQ, "b": Z}), sb.ModelError, "same data"),
        (lambda: sb.Comparison({"a": IQ.given(x=1), "b": IQ.given(x=2)}), sb.ModelError, "same data"),
        (lambda: sb.Comparison({"a": IQ, "b": sb.Model(COIN + "Beta(1, 1)")}), sb.ModelError, "counts"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("z", SCORES)
def test_tables_4_3_and_4_4(agrees, tables, z):
    model = Z.given(z=z)
    for table, alternatives in (("4-3", "all"), ("4-4", "symmetric")):
        bound = model.lower_bound("theta == 0", alternatives)
        agrees(bound.probability, tables[f"table-{table}-alpha0-{key(z)}"])
        agrees(1 / bound.bayes_factor, tables[f"table-{table}-inverse-b-{key(z)}"])
    agrees(bound.least_favourable, tables[f"table-4-4-k-{key(z)}"])
    # Berger's (4.25) drops two far tails from the equation for k.
    agrees(bound.least_favourable, tables[f"iteration-4-25-k-{key(z)}"], digits=3)


def test_where_the_bound_passes_a_multiple_of_the_p_value(agrees, tables):
    z = mp.mpf(tables["bound-4-21-threshold"])
    agrees(Z.lower_bound("theta == 0").probability, 2.5 * z * mp.ncdf(-z), {"z": tables["bound-4-21-threshold"]})


@pytest.mark.parametrize("z", ["0", "0.5", "1"])
def test_no_symmetric_prior_beats_the_null_within_one_standard_error(z):
    bound = Z.lower_bound("theta == 0", "symmetric")
    assert sb.evaluate([bound.bayes_factor, bound.least_favourable], {"z": z}) == [1, 0]


def test_bounds_for_a_binomial(agrees):
    model = sb.Model(COIN + "Beta(1, 1)")
    bound = model.lower_bound("p == 1/2")
    assert sb.formula(bound.least_favourable) == model.symbols["x"] / model.symbols["n"]
    agrees(bound.bayes_factor, mp.mpf(2) ** 20 / 3**15, {"n": 20, "x": 15})
    agrees(bound.bayes_factor, 2.0**-20, {"n": 20, "x": 0})

    def average(k):
        return mp.betainc(16, 6, 0.5 - k, 0.5 + k) / (2 * k)

    best = mp.findroot(lambda k: mp.diff(average, k) / average(k), 0.33)
    symmetric = model.lower_bound("p == 1/2", "symmetric").bayes_factor
    agrees(symmetric, 2.0**-20 / average(best), {"n": 20, "x": 15})
    agrees(symmetric, 21 * 2.0**-20, {"n": 20, "x": 20})


def test_bounds_with_no_closed_form(agrees):
    model = sb.Model("t ~ Flat(); x[i] ~ Cauchy(t, 1) for i in 1..n; observe x").given(x=[2, 3, "4.5"])

    def likelihood(t):
        return 1 / mp.fprod(1 + (x - t) ** 2 for x in (2, 3, 4.5))

    peak = mp.findroot(lambda t: mp.diff(likelihood, t), 3)
    agrees(model.lower_bound("t == 0").bayes_factor, likelihood(0) / likelihood(peak))
    k = mp.findroot(lambda k: mp.quad(likelihood, [-k, 0, 2, 3, k]) - k * (likelihood(k) + likelihood(-k)), 4.1)
    bound = model.lower_bound("t == 0", "symmetric").bayes_factor
    agrees(bound, 2 * likelihood(0) / (likelihood(k) + likelihood(-k)), digits=10)


@pytest.mark.parametrize(
    "result",
    [
        lambda: IQ.test(["theta < 90", "90 <= theta <= 110", "theta > 110"], prior=[0.2, 0.3, 0.5]),
        lambda: SAMPLE.test("theta == theta0", prior="pi0"),
        lambda: Z.test("theta < 0"),
        lambda: SAMPLE.lower_bound("theta == theta0"),
        lambda: Z.lower_bound("theta == 0", "symmetric"),
        lambda: sb.Model(COIN + "Beta(1, 1)").lower_bound("p == 1/2", "symmetric"),
    ],
)
def test_derivations_verify(result):
    steps = result().derive()
    assert steps.verify().checked
    assert "Bayes factor" in steps.latex()


def test_an_equation_in_continuous_unknowns_may_have_probability(agrees):
    model = sb.Model("u ~ Uniform(0, 1); w ~ Normal(0, sd=1); t = w if u < 1/2 else 0; x ~ Normal(t, sd=1); observe x")
    agrees(model.given(x=1).test("t == 0").bayes_factor(), mp.npdf(1) / mp.npdf(1, 0, mp.sqrt(2)))


def test_an_atom_beside_an_improper_nuisance_prior(agrees):
    model = sb.Model("""
        v ~ Density(1 / v, lower=0)
        t ~ Mixture([1/2, 1/2], [Point(0), Normal(0, var=v)])
        x[i] ~ Normal(t, var=v) for i in 1..n
        observe x
    """)
    # √(n + 1) times the ratio of the two residual sums of squares, to the power n/2.
    agrees(model.given(x=[1, 2, 4]).test("t == 0").bayes_factor(), 2 * (1 - mp.mpf(49) / 84) ** 1.5)
