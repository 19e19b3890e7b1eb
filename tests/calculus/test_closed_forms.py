"""Answers that must hold no integral, series or root, against searches and sums that share no code with them."""

from functools import cache, partial, reduce
from itertools import pairwise

import numpy as np
import pytest
import sympy
from scipy import integrate, signal, stats

import symbayes as sb


@cache
def derived(model, query):
    return sb.Model(model).query(query)


def closed(model, query, values=None):
    answer = derived(model, query)
    formula = sb.formula(answer)
    assert not formula.has(sympy.Integral, sb.Root)
    assert all(abs(end) != sympy.oo for total in formula.atoms(sympy.Sum) for _, *ends in total.limits for end in ends)
    used = {symbol.name for symbol in answer.free_symbols}
    return float(sb.evaluate(answer, {name: v for name, v in (values or {}).items() if name in used}, digits=12))


GAMMA = "Gamma(a, rate=b)", lambda a, b: stats.gamma(a, scale=1 / b)
INVERSE_GAMMA = "InverseGamma(a, b)", lambda a, b: stats.invgamma(a, scale=b)
BETA = "Beta(a, b)", stats.beta
MAPS = {
    "log(t)": np.log,
    "exp(t)": np.exp,
    "exp(-t)": lambda t: np.exp(-t),
    "sqrt(t)": np.sqrt,
    "t^2": np.square,
    "logit(t)": lambda t: np.log(t / (1 - t)),
}


@pytest.mark.parametrize(
    ("family", "quantity"),
    [
        *((GAMMA, q) for q in ("log(t)", "exp(t)", "exp(-t)", "sqrt(t)", "t^2")),
        *((INVERSE_GAMMA, q) for q in ("log(t)", "sqrt(t)")),
        *((BETA, q) for q in ("log(t)", "logit(t)", "t^2")),
    ],
)
@pytest.mark.parametrize(("a", "b"), [(3.5, 2), (0.25, 1.5)])
def test_a_mode_under_a_change_of_variable(family, quantity, a, b):
    t = np.linspace(1e-7, 1 - 1e-7 if family is BETA else 12, 400_001)
    image = MAPS[quantity](t)
    heights = family[1](a, b).pdf(t) / abs(MAPS[quantity](t + 1e-30j).imag)
    found = closed(f"t ~ {family[0]}", f"mode({quantity})", {"a": a, "b": b})
    assert found == pytest.approx(image[np.argmax(heights)], abs=1e-2)


COUNTS = np.arange(120)
SEASONS = "; ".join(
    [
        "n0 ~ Poisson(g)",
        *(f"stay{t} ~ Binomial(n{t - 1}, w); new{t} ~ Poisson(g); n{t} = stay{t} + new{t}" for t in (1, 2, 3)),
        *(f"y{t} ~ Binomial(n{t}, p); observe y{t}" for t in (1, 2, 3)),
    ]
)


@pytest.mark.parametrize(("g", "w", "p"), [(9, 0.5, 0.25), (4, 1, 0.5), (6, 0, 0.5), (3, 0.75, 1)])
def test_counts_of_an_open_population_agree_with_a_truncated_forward_pass(g, w, p):
    seen, arrivals = {"y1": 3, "y2": 5, "y3": 4}, stats.poisson(g).pmf(COUNTS)
    step = stats.binom.pmf(COUNTS, COUNTS[:, None], w) @ stats.poisson(g).pmf(COUNTS - COUNTS[:, None])
    joint = np.diag(arrivals)
    for y in seen.values():
        joint = joint @ step * stats.binom.pmf(y, COUNTS, p)
    first, last, values = joint.sum(1) / joint.sum(), joint.sum(0) / joint.sum(), {"g": g, "w": w, "p": p, **seen}
    expected = {"evidence()": joint.sum(), "E(n3)": last @ COUNTS, "E(n0)": first @ COUNTS, "P(n3 == 4)": last[4]}
    assert {query: closed(SEASONS, query, values) for query in expected} == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize(
    ("model", "likelihood"),
    [
        ("y ~ Binomial(a + b, 1/4); observe y", lambda a, b: stats.binom.pmf(3, a + b, 0.25)),
        (
            "y ~ Binomial(a + b, 1/4); z ~ Binomial(a, 1/2); observe y, z",
            lambda a, b: stats.binom.pmf(3, a + b, 0.25) * stats.binom.pmf(2, a, 0.5),
        ),
        (
            "y ~ Binomial(a + b + 2, 1/4); z ~ Binomial(a + b + 2, 1/2); observe y, z",
            lambda a, b: stats.binom.pmf(3, a + b + 2, 0.25) * stats.binom.pmf(2, a + b + 2, 0.5),
        ),
    ],
)
@pytest.mark.parametrize("rate", [0, 2.5])
def test_thinned_sums_agree_with_a_double_sum(model, likelihood, rate):
    a, b = COUNTS[:, None], COUNTS
    joint = stats.poisson(6).pmf(a) * stats.poisson(rate).pmf(b) * likelihood(a, b)
    weights = {"E(a)": a, "E(a * b + 1)": a * b + 1, "P(a + b == 7)": a + b == 7}
    for query, weight in weights.items():
        found = closed(f"a ~ Poisson(6); b ~ Poisson(rate); {model}", query, {"rate": rate, "y": 3, "z": 2})
        assert found == pytest.approx((joint * weight).sum() / joint.sum(), 1e-9)


def test_a_replaced_count_is_still_random_where_a_question_must_be_defined():
    model = sb.Model("a ~ Poisson(2); b ~ Poisson(3); y ~ Binomial(a + b, 1/2); observe y")
    with pytest.raises(sb.DomainError, match="positive probability"):
        sb.evaluate(model.query("P(b / (a + b) > 0)"), {"y": 0})


TERMS = {
    "Uniform(0, 1)": stats.uniform(0, 1),
    "Uniform(-2, -1/2)": stats.uniform(-2, 1.5),
    "Exponential(rate=2)": stats.expon(scale=0.5),
    "Laplace(1, 1/2)": stats.laplace(1, 0.5),
}


@pytest.mark.parametrize(
    ("picks", "weights"),
    [((0, 0, 0, 0, 0), (1, 1, 1, 1, 1)), ((1, 1, 0, 1), (1, 2, -1, 1)), ((0, 2, 3, 2), (1, -1, 1, 2))],
)
def test_a_sum_of_uniforms_and_exponentials_agrees_with_convolution_on_a_grid(picks, weights):
    laws, step = [list(TERMS)[pick] for pick in picks], 1 / 500
    edges = (np.arange(-12_000, 12_002) - 0.5) * step
    cells = (abs(np.diff(TERMS[law].cdf(edges / weight))) for law, weight in zip(laws, weights, strict=True))
    masses = reduce(partial(signal.fftconvolve, mode="same"), cells)
    model = "; ".join(f"t{k} ~ {law}" for k, law in enumerate(laws))
    total = " + ".join(f"({weight}) * t{k}" for k, weight in enumerate(weights))
    for place in np.searchsorted(np.cumsum(masses), [0.02, 0.3, 0.6, 0.95]):
        z = {"z": edges[place + 1]}
        assert closed(model, f"cdf({total}, z)", z) == pytest.approx(masses[: place + 1].sum(), abs=1e-5)
        assert closed(model, f"pdf({total}, z)", z) == pytest.approx(masses[place : place + 2].mean() / step, abs=1e-4)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("Flat()", lambda m: 1),
        ("Normal(1, sd=2)", stats.norm(1, 2).pdf),
        ("Exponential(rate=1/2)", stats.expon(0, 2).pdf),
    ],
)
@pytest.mark.parametrize("x", [[0.25], [-1, 0.5, 0.5, 3], [7, 2, -1, 3, 2]])
def test_the_location_of_a_laplace_sample_agrees_with_quadrature(prior, density, x):
    def area(weight):
        def height(m):
            return weight(m) * density(m) * np.prod(np.exp(-abs(m - np.array(x)) / 2) / 4)

        return sum(integrate.fixed_quad(np.vectorize(height), *ends, n=30)[0] for ends in pairwise(cuts))

    cuts = sorted({-70, -20, 0, 1, 20, 70, *x})
    model, total = f"m ~ {prior}; x[i] ~ Laplace(m, 2) for i in 1..n; observe x", area(lambda m: 1)
    expected = {"evidence()": total, "E(m)": area(lambda m: m) / total, "cdf(m, 1)": area(lambda m: m <= 1) / total}
    assert {query: closed(model, query, {"x": x}) for query in expected} == pytest.approx(expected, 1e-8)


def test_symmetric_laplace_data_have_a_mean_of_exactly_0():
    assert closed("m ~ Flat(); x[i] ~ Laplace(m, 1) for i in 1..3; observe x", "E(m)", {"x": [-1, 0, 1]}) == 0


def test_counts_at_many_sites_are_thinned_site_by_site():
    model = (
        "a[i] ~ Poisson(r[i]) for i in 1..n; b[i] ~ Poisson(3) for i in 1..n; "
        "y[i] ~ Binomial(a[i] + b[i], 1/4) for i in 1..n; z[i] ~ Binomial(a[i], 1/2) for i in 1..n; observe y, z"
    )
    data, a, b = {"r": [6, 9], "y": [3, 1], "z": [2, 5]}, COUNTS[:, None], COUNTS
    first, second = (
        stats.poisson(r).pmf(a) * stats.poisson(3).pmf(b) * stats.binom.pmf(y, a + b, 0.25) * stats.binom.pmf(z, a, 0.5)
        for r, y, z in zip(*data.values(), strict=True)
    )
    assert closed(model, "evidence()", data) == pytest.approx(first.sum() * second.sum(), 1e-9)
    means = (first * b).sum() / first.sum() + (second * a).sum() / second.sum()
    assert closed(model, "E(b[1] + a[2])", data) == pytest.approx(means, 1e-9)
