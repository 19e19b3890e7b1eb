"""Collapsed, blocked and leave-one-out steps, against marginal joint densities that are written out with SciPy."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, special, stats

import symbayes as sb
from symbayes.special import free
from tests.gaussians import number

read = cache(sb.Model)
LABELS = "vector alpha[K]; w ~ Dirichlet(alpha); z[i] ~ Categorical(w) for i in 1..n\n"
TOPICS = """
    vector alpha[K]; vector eta[V]
    theta[d] ~ Dirichlet(alpha) for d in 1..D
    phi[k] ~ Dirichlet(eta) for k in 1..K
    z[d, j] ~ Categorical(theta[d]) for d in 1..D, j in 1..N
    x[d, j] ~ Categorical(phi[z[d, j]]) for d in 1..D, j in 1..N
    observe x
"""
COUNTS = LABELS + "l[k] ~ Gamma(2, rate=3) for k in 1..K; x[i] ~ Poisson(l[z[i]]) for i in 1..n; observe x"
GRAPH = LABELS + "B[k, l] ~ Beta(2, 3) for k in 1..K, l in 1..K\n"
GRAPH += "A[i, j] ~ Bernoulli(B[z[i], z[j]]) for i in 1..n, j in 1..i - 1; observe A"
CHAIN = """
    vector alpha[K]
    A[k] ~ Dirichlet(alpha) for k in 1..K
    z[1] ~ Categorical(alpha / sum(alpha))
    z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T
    x[t] ~ Normal(z[t], var=1) for t in 1..T
    observe x
"""
SELECTION = """
    matrix X[n, p]
    z[j] ~ Bernoulli(0.25) for j in 1..p
    u[j] ~ Normal(0, var=4 if z[j] == 1 else 0.5) for j in 1..p
    x ~ MvNormal(X @ u, cov=I(n))
    observe x
"""
RESTAURANT = "z ~ CRP(a, n); l[k] ~ Gamma(2, rate=3) for k in 1..n; x[i] ~ Poisson(l[z[i]]) for i in 1..n; observe x"
SHARED = LABELS + "v ~ InverseGamma(2, 3); mu[k] ~ Normal(0, var=4) for k in 1..K\n"
SHARED += "x[i] ~ Normal(mu[z[i]], var=v) for i in 1..n; observe x"
ALPHA, X = np.array([0.5, 1.5]), [3, 0, 1, 4]
DESIGN = [[1, 0, 2], [1, 2, -1], [0.5, -1, 1], [1, 3, 0]]


def urn(draws, alpha):
    """The log probability of a sequence of labels, once their Dirichlet shares are integrated out."""
    after = alpha + np.bincount(np.asarray(draws, int) - 1, minlength=len(alpha))
    return sum(sign * (special.gammaln(a).sum() - special.gammaln(a.sum())) for sign, a in ((1, after), (-1, alpha)))


def poisson_groups(z, x):
    totals = ((x[z == k].sum(), (z == k).sum()) for k in set(z))
    return sum(special.gammaln(2 + s) - (2 + s) * np.log(3 + n) + 2 * np.log(3) for s, n in totals)


def topics(z, x, eta, **_):
    return sum(urn(row, ALPHA) for row in z) + sum(urn(x[z == k], eta) for k in (1, 2))


def counts(z, x, **_):
    return urn(z, ALPHA) + poisson_groups(z, x)


def graph(z, A, **_):
    links = {pair: [] for pair in product((1, 2), repeat=2)}
    for i, row in enumerate(A):
        for j, link in enumerate(row):
            links[z[i], z[j]].append(2 - link)
    return urn(z, ALPHA) + sum(urn(own, np.array([2, 3])) for own in links.values())


def chain(z, x, **_):
    moves = sum(urn(z[1:][z[:-1] == k], ALPHA) for k in (1, 2))
    return np.log(ALPHA[z[0] - 1]) + moves + stats.norm.logpdf(x, z).sum()


def selection(z, x, X, **_):
    spread = np.eye(len(x)) + X @ np.diag(np.where(z == 1, 4, 0.5)) @ X.T
    return stats.bernoulli.logpmf(z, 0.25).sum() + stats.multivariate_normal.logpdf(x, cov=spread)


def seating(z, a):
    """Customer by customer; −∞ where the labels are out of order."""
    chances = [((z[:i] == k).sum() or a * (k == 1 + max(z[:i], default=0))) / (a + i) for i, k in enumerate(z)]
    return np.log(np.prod(chances)) if all(chances) else -np.inf


def restaurant(z, x, a, **_):
    return seating(z, a) + poisson_groups(z, x)


MODELS = {
    topics: (TOPICS, "theta, phi", {"z": [[1, 2, 2], [2, 1, 2]], "x": [[1, 3, 1], [1, 2, 3]], "eta": [1, 2, 0.5]}),
    counts: (COUNTS, "w, l", {"z": [1, 2, 1, 1], "x": X}),
    graph: (GRAPH, "w, B", {"z": [1, 2, 1, 2], "A": [[], [1], [0, 1], [1, 1, 0]]}),
    chain: (CHAIN, "A", {"z": [1, 1, 2, 1], "x": X}),
    selection: (SELECTION, "u", {"z": [1, 0, 1], "x": X, "X": DESIGN}),
}


def enumerated(joint, values, place, options):
    arrays = {name: value if name == "A" else np.array(value) for name, value in values.items()}
    heights = []
    for option in options:
        arrays["z"][tuple(k - 1 for k in place)] = option
        heights.append(joint(**arrays))
    return special.softmax(heights)


def case(joint):
    text, collapse, values = MODELS[joint]
    sizes = {"K": 2, "D": 2, "N": 3, "V": 3, "n": 4, "T": 4, "p": 3, "alpha": ALPHA.tolist()}
    values = {name: value for name, value in (sizes | values).items() if name in read(text).symbols}
    places = [tuple(k + 1 for k in place) for place in np.ndindex(np.shape(values["z"]))]
    return read(text), collapse, values, places, (0, 1) if joint is selection else (1, 2)


@pytest.mark.parametrize("joint", MODELS)
def test_a_collapsed_label_matches_enumeration(joint):
    model, collapse, values, places, options = case(joint)
    for place in places[1], places[-1]:
        law = model.conditional(f"z{list(place)}", collapse=collapse)
        assert [number(law.pdf(k), values) for k in options] == approx(enumerated(joint, values, place, options))


def worked(update, values):
    """The update's value at every index of its plates."""
    names = [str(plate.variable) for plate in update.plates]
    shape = [int(number(plate.upper, values)) for plate in update.plates]
    each = [
        number(update.value, values | {n: k + 1 for n, k in zip(names, at, strict=True)}) for at in np.ndindex(*shape)
    ]
    return np.reshape(each, (*shape, *np.shape(each[0])))


def name_of(update):
    return (update.target.args[0] if update.plates else update.target).name


@pytest.mark.parametrize("joint", MODELS)
def test_a_sweep_leaves_each_member_out_of_its_totals(joint):
    model, collapse, values, places, options = case(joint)
    sampler, totals = model.gibbs(collapse=collapse), {}
    updates = iter(sampler.sweep.updates)
    while not (update := next(updates)).in_turn:
        totals[name_of(update)] = worked(update, values)
    for place in places[0], places[1], places[-1]:
        at = values | {str(plate.variable): k for plate, k in zip(update.plates, place, strict=True)}
        without = totals | {name_of(own): totals[name_of(own)] - worked(own, at) for own in update.own_terms}
        at |= {name: total.tolist() for name, total in without.items()}
        assert [number(update.value.pdf(k), at) for k in options] == approx(enumerated(joint, values, place, options))
    assert sampler.verify()


def test_a_topic_costs_no_sum_over_the_tokens():
    update = next(each for each in read(TOPICS).gibbs(collapse="theta, phi").sweep.updates if each.in_turn)
    assert {"z", "D", "N"}.isdisjoint(map(str, free(update.value.parameters["probs"])))


def draws_of(sampler):
    return [str(update.target) for update in sampler.sweep.updates if isinstance(update.value, sb.Distribution)]


def test_what_is_integrated_out_is_drawn_again_before_it_is_read():
    sampler = read(SHARED).gibbs(collapse=["w", "mu"])
    order = draws_of(sampler)
    assert (order[0], set(order[1:3]), order[3]) == ("z[i]", {"w", "mu[k]"}, "v")
    assert "Not collapsed" in [step.title for step in sampler]


NORMAL = "v ~ InverseGamma(2, 3); mu ~ Normal(1, var=2 * v); x[i] ~ Normal(mu, var=v) for i in 1..n; observe x"


def test_a_block_draws_its_marginal_first():
    sampler = read(NORMAL).gibbs(blocks=["mu, v"])
    assert draws_of(sampler) == ["v", "mu"]
    assert "mu" not in map(str, free(sampler.sweep.updates[0].value.parameters["scale"]))
    assert sampler.verify()


def test_a_flag_and_its_coefficient_as_a_block():
    model = read("""
        g[j] ~ Bernoulli(0.25) for j in 1..p; u[j] ~ Normal(0, var=4) for j in 1..p
        x[i] ~ Normal(sum(X[i, j] * g[j] * u[j] for j in 1..p), var=1) for i in 1..n; observe x
    """)
    design, at = np.array(DESIGN), {"X": DESIGN, "x": X, "g": [1, 1, 1], "u": [0.5, -1, 2]}
    rest = X - design @ [0.5, 0, 2]
    spreads = (np.eye(4) + g * 4 * np.outer(design[:, 1], design[:, 1]) for g in (0, 1))
    shares = np.array([0.75, 0.25]) * [stats.multivariate_normal.pdf(rest, cov=spread) for spread in spreads]
    assert number(model.conditional("g[2]", collapse=["u[2]"]).mean(), at) == approx(shares[1] / shares.sum())


def test_a_spike_counts_towards_a_collapsed_weight():
    model = read("""
        w ~ Beta(2, 3); b[j] ~ Mixture([1 - w, w], [Point(0), Normal(0, var=4)]) for j in 1..p
        x[j] ~ Normal(b[j], var=1) for j in 1..p; observe x
    """)
    law = model.conditional("b[1]", collapse=["w"])
    slab, spike = (2 + 2) * stats.norm.pdf(3, scale=5**0.5), (3 + 1) * stats.norm.pdf(3)
    assert number(law.mean(), {"x": X, "b": [7, 0, 1, -2]}) == approx(slab / (slab + spike) * 3 * 4 / 5)


@pytest.mark.parametrize("data", ["x[i] ~ Normal(X[i] @ b, var=v) for i in 1..n", "x ~ MvNormal(X @ b, cov=v * I(n))"])
def test_leaving_a_datum_out_of_a_regression(data):
    model = read(f"matrix X[n, p]; v ~ InverseGamma(2, 3); b ~ MvNormal(zeros(p), cov=v * I(p)); {data}; observe x")
    shape, others = 1.5 * (np.eye(4) + np.array(DESIGN) @ np.transpose(DESIGN)), [0, 2, 3]
    whole = stats.multivariate_t.logpdf([3, 2, 1, 4], shape=shape, df=4)
    rest = stats.multivariate_t.logpdf([3, 1, 4], shape=shape[np.ix_(others, others)], df=4)
    law = model.given(X=DESIGN, x=X).conditional("x[2]", collapse=["b", "v"])
    assert (law.family, number(law.logpdf(2), {})) == ("StudentT", approx(whole - rest))


def test_a_vector_of_counts_that_is_left_out_keeps_its_own_total():
    model = read("w ~ Dirichlet([1, 2]); x[i] ~ Multinomial(N[i], w) for i in 1..n; observe x")
    law = model.given(N=[3, 5, 2], x=[[1, 2], [5, 0], [2, 0]]).conditional("x[2]", collapse=["w"])
    assert number(law.pdf([4, 1]), {}) == approx(stats.dirichlet_multinomial.pmf([4, 1], [1 + 3, 2 + 2], 5))


def test_a_restaurant_has_mass_only_on_ordered_labels():
    law = sb.CRP("1.5", 3)
    for z in product((1, 2, 3), repeat=3):
        assert number(law.pdf(list(z)), {}) == approx(np.exp(seating(np.array(z), 1.5)))


def test_an_early_customer_keeps_the_labels_in_order():
    values = {"z": [1, 2, 1, 3], "x": X, "a": 1.5}
    for place in 2, 3:
        law = read(RESTAURANT).conditional(f"z[{place}]", collapse=["l"])
        expected = enumerated(restaurant, values, (place,), range(1, 5))
        assert [number(law.pdf(k), values) for k in range(1, 5)] == approx(expected)


def test_a_restaurant_sampler_reaches_the_posterior_over_partitions():
    exec(sb.code(read(RESTAURANT).gibbs(collapse=["l"]), "numpy"), module := {})
    x = np.array(X[:3])
    draws = module["sample"]({"x": x, "a": 1.5}, {"z": [1, 1, 1]}, np.random.default_rng(0), draws=3000)["z"]
    states = np.array(list(product((1, 2, 3), repeat=3)))
    shares = [(draws == state).all(axis=1).mean() for state in states]
    assert shares == approx(special.softmax([restaurant(state, x, 1.5) for state in states]), abs=0.03)


def test_clusters_that_differ_by_their_number_are_never_relabelled():
    sampler = read(RESTAURANT.replace("Gamma(2,", "Gamma(k,")).gibbs(collapse=["l"])
    assert "Renumber" not in sampler.text()


@pytest.mark.parametrize(("b", "c"), [(1, 0), (2.5, -1.5)])
def test_polya_gamma_has_its_laplace_transform(b, c):
    law, x = sb.PolyaGamma(b, c), np.exp(np.linspace(-6, 2.25, 56))
    masses = np.array([number(law.pdf(at), {}) for at in x]) * x * 0.15
    assert masses @ np.exp(-2 * x) == approx((np.cosh(c / 2) / np.cosh(np.sqrt(c * c / 4 + 1))) ** b)
    mean = masses @ x
    assert [number(law.mean(), {}), number(law.variance(), {})] == approx([mean, masses @ (x - mean) ** 2])
    assert number(law.between(0.25, 0.5), {}) == approx(integrate.quad(lambda t: number(law.pdf(t), {}), 0.25, 0.5)[0])


@pytest.mark.parametrize(("y", "ends"), [(1, (-np.inf, 0)), (2, (0, 2)), (3, (2, np.inf))])
def test_an_ordered_probit_latent_is_a_truncated_normal(y, ends):
    model = read("""
        m ~ Normal(0, var=1); z[i] ~ Normal(m, var=1) for i in 1..n
        y[i] = 1 if z[i] < 0 else 2 if z[i] < 2 else 3 for i in 1..n; observe y
    """)
    law, peer = model.conditional("z[1]"), stats.truncnorm(*np.subtract(ends, 0.5), loc=0.5)
    found = [
        number(each, {"m": 0.5, "y": [y]}) for each in (law.mean(), law.variance(), law.quantile(0.25), law.cdf(1))
    ]
    assert (law.family, found) == ("TruncatedNormal", approx([peer.mean(), peer.var(), peer.ppf(0.25), peer.cdf(1)]))


def test_the_document_has_a_part_for_each_unknown_and_ends_with_the_algorithm():
    sampler = read(COUNTS).gibbs(collapse=["w", "l"])
    headings = [line for line in sampler.markdown(brief=True).splitlines() if line.startswith("#### ")]
    assert [line.partition(" $")[0][5:] for line in headings] == [
        *["Integrating out"] * 2,
        "The step for",
        "The algorithm",
    ]
    assert "is categorical" in sampler.text()
    assert sampler.text().splitlines()[-1].lstrip().startswith("└")


def test_a_count_that_keeps_the_member_in_fails_verification():
    sampler = read(COUNTS).gibbs(collapse=["w", "l"])
    names = {name.symbol.base.name: name for step in sampler for name in step.where}
    object.__setattr__(names["n^-i#k"], "value", names["n#k"].value)
    with pytest.raises(sb.SymbayesError, match="Leave one out"):
        sampler.verify()


@pytest.mark.parametrize(
    ("ask", "error", "words"),
    [
        (lambda m: m.conditional("w", collapse=["w"]), sb.ModelError, "named twice"),
        (lambda m: m.conditional("w", collapse=["x"]), sb.ModelError, "x is observed"),
        (lambda m: m.conditional("w", collapse=None), sb.ModelError, "not a variable"),
        (lambda m: m.conditional("z[1]", collapse=["ww"]), sb.ModelError, "did you mean w"),
        (lambda m: m.gibbs(collapse=["l[1]"]), sb.ModelError, "whole variables"),
        (lambda m: m.gibbs(collapse=["w"], blocks=["w, l"]), sb.ModelError, "named twice"),
        (lambda m: m.gibbs(collapse=["w", "l", "z"]), sb.ModelError, "no unknown left"),
        (lambda m: m.gibbs(blocks=["w, z"]), sb.UnsupportedError, "joint law of w, z"),
    ],
)
def test_refusals_name_their_cause(ask, error, words):
    with pytest.raises(error, match=words):
        ask(read(COUNTS))
