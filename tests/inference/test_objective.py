"""Information against numerical differentiation of SciPy's densities, and priors against their known forms."""

import math

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import symbayes as sb

SAMPLE = " for i in 1..n; observe x"
NORMAL = sb.Model("mu, sigma ~ Reference(); x[i] ~ Normal(mu, sd=sigma)" + SAMPLE)


def sample(names, law):
    return sb.Model(f"{names} ~ Jeffreys(); x[i] ~ {law}" + SAMPLE)


def number(answer, values=None):
    return float(sb.evaluate(answer, values, digits=12))


def shape(prior):
    """The kernel, inside its range."""
    return prior.kernel.args[0][0] if isinstance(prior.kernel, sympy.Piecewise) else prior.kernel


@pytest.mark.parametrize(
    ("law", "at", "peer"),
    [
        ("NegativeBinomial(3, p)", {"p": 0.4}, lambda p: stats.nbinom(3, p)),
        ("Bernoulli(Phi(b))", {"b": 0.7}, lambda b: stats.bernoulli(special.ndtr(b))),
        ("Gamma(a, rate=b)", {"a": 2.5, "b": 1.5}, lambda a, b: stats.gamma(a, scale=1 / b)),
        ("Beta(a, b)", {"a": 2.5, "b": 3.5}, stats.beta),
        ("Cauchy(m, s)", {"m": 1, "s": 2}, stats.cauchy),
        ("Laplace(m, s)", {"m": 1, "s": 2}, stats.laplace),
        ("Logistic(m, s)", {"m": 1, "s": 2}, stats.logistic),
        ("Gumbel(m, s)", {"m": 1, "s": 2}, stats.gumbel_r),
        ("StudentT(v)", {"v": 4.5}, stats.t),
        ("Weibull(k, s)", {"k": 1.5, "s": 2}, lambda k, s: stats.weibull_min(k, scale=s)),
        ("Lomax(a, s)", {"a": 3, "s": 2}, lambda a, s: stats.lomax(a, scale=s)),
        ("Normal(m, var=m)", {"m": 2}, lambda m: stats.norm(m, math.sqrt(m))),
        ("Exponential(rate=r, upper=2)", {"r": 0.75}, lambda r: stats.truncexpon(2 * r, scale=1 / r)),
    ],
)
def test_information_is_the_variance_of_the_score(law, at, peer):
    point = np.array(list(at.values()), dtype=float)
    truth = peer(*point)
    if is_discrete := hasattr(truth, "pmf"):
        x = np.arange(truth.isf(1e-15) + 1)
        weights = truth.pmf(x)
    else:
        # Gauss's rule in the logit of the probability, split at the median for Laplace's kink.
        places, sizes = np.polynomial.legendre.leggauss(80)
        chance = special.expit(14 * np.concatenate([places - 1, places + 1]))
        x, weights = truth.ppf(chance), 14 * np.tile(sizes, 2) * chance * (1 - chance)

    def logged(values):
        return peer(*values).logpmf(x) if is_discrete else peer(*values).logpdf(x)

    scores = np.array([(logged(point + step) - logged(point - step)) / 2e-6 for step in 1e-6 * np.eye(len(point))])
    information = sample(", ".join(at), law).fisher_information()
    found = np.array(sb.evaluate(information, at | {"n": 3}, digits=10, atol=1e-12), dtype=float)
    assert found.ravel() == pytest.approx(3 * (scores * weights @ scores.T).ravel(), rel=1e-5, abs=1e-6)


def test_the_priors_of_a_normal_mean_and_sd():
    sigma = NORMAL.symbols["sigma"]
    assert shape(NORMAL.jeffreys_prior()) == 1 / sigma**2
    assert shape(NORMAL.reference_prior()) == shape(NORMAL.reference_prior("sigma", "mu")) == 1 / sigma
    assert shape(NORMAL.right_haar_prior()) == 1 / sigma


@pytest.mark.parametrize(("rule", "freedom"), [("Reference()", 3), ("Jeffreys()", 4)])
def test_the_posterior_of_a_normal_mean(rule, freedom):
    data = np.array([1, 2, 4, 9])
    model = sb.Model(f"mu, sigma ~ {rule}; x[i] ~ Normal(mu, sd=sigma)" + SAMPLE).given(x=data.tolist())
    peer = stats.t(freedom, data.mean(), math.sqrt(data.var() / freedom))
    assert number(model.query("cdf(mu, 5)")) == pytest.approx(peer.cdf(5))


POSITIVE = {"exp({})": np.exp, "{}^3": lambda u: u**3, "1 / {}": np.reciprocal, "{} + {}^2": lambda u: u + u**2}
LIKELIHOODS = ["Poisson({})", "Gamma({}, rate=2)", "Normal({}, var={})", "Geometric(1 / (1 + {}))", "Lomax({}, 1)"]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(LIKELIHOODS), st.sampled_from(list(POSITIVE)), st.floats(0.2, 2), st.floats(0.2, 2))
def test_jeffreys_prior_is_invariant(law, change, first, second):
    def kernel(parameter):
        text = f"t ~ Jeffreys(lower=0); x[i] ~ {law.replace('{}', f'({parameter})')}" + SAMPLE
        return sb.Model(text).jeffreys_prior().kernel

    plain, changed, forward = kernel("t"), kernel(change.replace("{}", "t")), POSITIVE[change]

    def ratio(u):
        jacobian = abs(forward(u + 1e-6) - forward(u - 1e-6)) / 2e-6
        return number(changed, {"t": u}) / (number(plain, {"t": float(forward(u))}) * jacobian)

    assert ratio(first) == pytest.approx(ratio(second), rel=1e-6)


@pytest.mark.parametrize(
    ("text", "kernel"),
    [
        ("t ~ Jeffreys(); z[i] ~ Normal(0, sd=t) for i in 1..n; x[i] ~ Normal(z[i], sd=1)", lambda t: t / (1 + t * t)),
        (
            "t ~ Jeffreys(); z[i] ~ Normal(0, sd=1) for i in 1..n; x[i] ~ Normal(t * z[i], sd=1)",
            lambda t: t / (1 + t * t),
        ),
        ("t ~ Jeffreys(); z ~ Normal(0, sd=t); x[i] ~ Normal(z, sd=1)", lambda t: t / (1 + 5 * t * t)),
        (
            "t ~ Jeffreys(); z[i] ~ Gamma(2, rate=t) for i in 1..n; x[i] ~ Poisson(z[i])",
            lambda t: (t**2 + t**3) ** -0.5,
        ),
        ("t ~ Jeffreys(); x[i] ~ MvNormal([0, 0], cov=[[1, t], [t, 1]])", lambda t: (1 + t * t) ** 0.5 / (1 - t * t)),
    ],
)
def test_latent_variables_are_integrated_out_and_vectors_averaged(text, kernel):
    prior = sb.Model(text + SAMPLE).jeffreys_prior("t")
    first, second = (number(prior.kernel, {"t": t, "n": 5}) / kernel(t) for t in (0.3, 0.8))
    assert first == pytest.approx(second)


@pytest.mark.parametrize(
    ("law", "ends"),
    [("Poisson(t + 2)", (-2, sympy.oo)), ("Binomial(9, t^2)", (-1, 1)), ("Density(exp(-t * x^2))", (0, sympy.oo))],
)
def test_the_range_is_what_the_likelihood_allows(law, ends):
    support = sb.Model(f"t ~ Jeffreys(); x ~ {law}; observe x").jeffreys_prior().support
    assert (support.lower, support.upper) == ends


def test_the_prior_is_zero_where_the_data_say_nothing():
    model = sb.Model("t ~ Jeffreys(); x ~ Normal(max(t, 0), sd=1); observe x").given(x=1)
    assert number(model.query("E(t)")) == pytest.approx(stats.truncnorm(-1, np.inf, loc=1).mean())


def test_regression_with_a_vector_of_coefficients():
    text = "matrix X[n, p]; vector b[p]; b, s ~ {}; y ~ MvNormal(X @ b, cov=s^2 * I(n)); observe y"
    model = sb.Model(text.format("Reference()"))
    s, n, p = (model.symbols[name] for name in "snp")
    assert shape(model.jeffreys_prior()) == s ** (-p - 1)
    assert model.posterior("b").parameters["df"] == n - p


def test_the_reference_prior_depends_on_the_order():
    model = sb.Model("p, q ~ Reference(); x ~ Poisson(p * q); y ~ Poisson(q); observe x, y")
    for order, kernel in (("pq", lambda p, q: (p * (1 + p) * q) ** -0.5), ("qp", lambda p, q: (p * q) ** -0.5)):
        prior = model.reference_prior(*order).kernel
        first, second = (number(prior, {"p": p, "q": q}) / kernel(p, q) for p, q in ((1, 2), (3, 5)))
        assert first == pytest.approx(second)


def test_other_views_of_the_model_keep_the_prior():
    model = sb.Model("p ~ Jeffreys(); x ~ Binomial(n, p); y ~ Geometric(p); observe x")
    assert model.prior().posterior("p") == sb.Beta("1/2", "1/2")
    assert number(model.conditional("p").mean(), {"n": 4, "x": 1, "y": 2}) == pytest.approx(2.5 / 8)


@pytest.mark.parametrize("query", ["evidence()", "log_evidence()", "bayes_factor(t > 1)"])
def test_an_arbitrary_constant_is_an_error(query):
    with pytest.raises(sb.ImproperPosteriorError):
        sample("t", "Poisson(t)").query(query)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("t ~ Jeffreys(); x ~ Uniform(0, t); observe x", sb.UnsupportedError, "support"),
        ("t ~ Jeffreys(); x ~ Normal(0, sd=1, lower=t); observe x", sb.UnsupportedError, "support"),
        ("t ~ Jeffreys(); x[i] ~ Normal(1 if i > t else 0, sd=1)" + SAMPLE, sb.UnsupportedError, "jump"),
        ("t ~ Jeffreys(); x ~ Exponential(rate=t); observe x > 3", sb.UnsupportedError, "event"),
        ("t ~ Jeffreys(); b ~ Gamma(2, rate=1); x ~ Poisson(t + b); observe x", sb.UnsupportedError, "depends on b"),
        ("t, b ~ Reference(); x ~ Beta(t, b); observe x", sb.UnsupportedError, "factorise"),
        ("t, b ~ Reference(); x ~ Categorical([t, b, 1 - t - b]); observe x", sb.UnsupportedError, "ranges"),
        ("t, b ~ Jeffreys(); x ~ Normal(t + b, sd=1); observe x", sb.DomainError, "singular"),
        ("t ~ Jeffreys()", sb.ModelError, "no likelihood"),
    ],
)
def test_refusals_name_their_cause(text, error, message):
    with pytest.raises(error, match=message):
        sb.Model(text).posterior("t")


@pytest.mark.parametrize(
    ("names", "law", "kernel"),
    [
        ("m, v", "Normal(m, var=v)", "1/v"),
        ("u", "Uniform(0, u)", "1/u"),
        ("l, u", "Uniform(l, u)", "1/(-l + u)"),
        ("a, b, s", "Cauchy(a + b * t[i], s)", "1/s"),
        ("m, w", "Laplace(m, exp(w))", "1"),
    ],
)
def test_right_haar_priors(names, law, kernel):
    assert str(shape(sample(names, law).right_haar_prior())) == kernel


@pytest.mark.parametrize(("names", "law"), [("p", "Bernoulli(p)"), ("a, b", "Gamma(a, rate=b)")])
def test_right_haar_needs_a_group(names, law):
    with pytest.raises(sb.UnsupportedError, match="location"):
        sample(names, law).right_haar_prior()


@pytest.mark.parametrize(
    ("law", "family"),
    [
        ("Geometric(t)", "Beta"),
        ("Poisson(t * w[i])", "Gamma"),
        ("Normal(t, sd=s)", "Normal"),
        ("Normal(0, var=t)", "InverseGamma"),
        ("Uniform(0, t)", "Pareto"),
        ("Pareto(shape=t, minimum=1)", "Gamma"),
    ],
)
def test_the_conjugate_family_is_closed_under_sampling(law, family):
    prior = sample("t", law).conjugate_prior()
    assert prior.family == family
    assert sb.Model(f"t ~ previous; x[i] ~ {law}" + SAMPLE, previous=prior).posterior("t").family == family


def test_conjugate_priors_of_several_parameters_and_of_none():
    joint = sample("m, v", "Normal(m, var=v)").conjugate_prior()
    assert (joint["v"].family, joint["m"].family) == ("InverseGamma", "Normal")
    with pytest.raises(sb.UnsupportedError, match="sufficient statistic"):
        sample("t", "Cauchy(t, 1)").conjugate_prior()


def test_propriety_as_a_condition_on_the_data():
    haldane = sb.Model("p ~ Density(1 / (p * (1 - p)), lower=0, upper=1); x ~ Binomial(n, p); observe x").proper_when()
    assert [sb.evaluate(haldane, {"n": 3, "x": x}) for x in range(4)] == [False, True, True, False]
    normal = NORMAL.proper_when()
    assert "n >= 2" in map(str, normal.args)
    assert [sb.evaluate(normal, {"n": len(x), "x": x}) for x in ([1], [1, 1], [1, 2])] == [False, False, True]
    assert sb.Model("t ~ Flat(); x ~ Bernoulli(expit(t)); observe x").proper_when() is sympy.false
    assert sb.Model("t ~ Jeffreys(); x ~ Poisson(t); observe x").proper_when() is sympy.true


@pytest.mark.parametrize(
    "derive",
    [
        lambda: NORMAL.derive_prior("jeffreys"),
        lambda: NORMAL.derive_prior("reference"),
        lambda: NORMAL.derive_prior("right_haar"),
        lambda: sample("t", "Poisson(t)").derive_prior("conjugate"),
        lambda: sample("t", "Laplace(t, 1)").derive_information(),
        NORMAL.derive_propriety,
    ],
)
def test_derivations_verify_and_print(derive):
    steps = derive()
    assert steps.verify().checked[-1][0] == steps[-1].title
    assert steps[-1].title in steps.latex()


def test_information_in_an_autoregression(agrees):
    model = sb.Model(
        "r ~ Jeffreys(); x[1] ~ Normal(0, sd=1); x[t] ~ Normal(r * x[t - 1], sd=1) for t in 2..n; observe x"
    )
    # The variances of x[1], x[2] and x[3] add up.
    agrees(model.fisher_information(), 1 + 1.25 + 1.3125, {"r": "1/2", "n": 4})


def test_information_in_a_kernel_on_the_whole_line(agrees):
    agrees(sb.Model("t ~ Jeffreys(); x ~ Density(1 / (1 + abs(x - t))^3); observe x").fisher_information(), 4.5)
