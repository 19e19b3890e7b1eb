"""Statistics of a plate, zero-inflated samples, and models that can be spelt in several ways."""

from fractions import Fraction
from itertools import product
from math import comb, factorial, prod

import mpmath as mp
import pytest
import sympy

import symbayes as sb

PLATE = " for i in 1..n"


def close(answer, expected, values=None):
    return mp.almosteq(sb.evaluate(answer, values, digits=14), float(expected), 1e-12, 0)


def beta(a, b):
    return Fraction(factorial(a - 1) * factorial(b - 1), factorial(a + b - 1))


def poissons(counts, extra=0):
    """Their mass times rate^extra, integrated over a Gamma(2, 1) rate."""
    order = sum(counts) + extra + 2
    return Fraction(factorial(order - 1), (len(counts) + 1) ** order * prod(map(factorial, counts)))


def binomials(counts, extra=0, ways=True):
    """The same for three trials each and a Beta(2, 1) chance."""
    orders = prod(comb(3, k) for k in counts) if ways else 1
    return orders * beta(sum(counts) + extra + 2, 3 * len(counts) - sum(counts) + 1) / beta(2, 1)


@pytest.mark.parametrize(
    ("text", "marginal"),
    [
        (f"q ~ Gamma(2, rate=1); x[i] ~ Poisson(q * r[i]){PLATE}", poissons),
        (f"q ~ Gamma(2, rate=1); x[i] ~ Poisson(q if r[i] == 1 else 0){PLATE}", poissons),
        (f"q ~ Gamma(2, rate=1); x[i] ~ Mixture([1 - p, p], [Point(0), Poisson(q)]){PLATE}", poissons),
        (f"q ~ Beta(2, 1); x[i] ~ Binomial(3, q * r[i]){PLATE}", binomials),
        (f"q ~ Beta(2, 1); x[i] ~ Mixture([p, 1 - p], [Binomial(3, q), Point(0)]){PLATE}", binomials),
        (f"q ~ Beta(2, 1); x[i, t] ~ Bernoulli(q * r[i]){PLATE}, t in 1..T", lambda *a: binomials(*a, ways=False)),
    ],
)
@pytest.mark.parametrize("counts", [[0, 3, 0, 1, 0], [0, 0], [2, 1]])
def test_a_zero_inflated_sample_is_a_finite_sum(text, marginal, counts):
    def total(in_p=0, in_q=0):
        flags = (
            r for r in product((0, 1), repeat=len(counts)) if all(a or not x for a, x in zip(r, counts, strict=True))
        )
        kept = ([x for a, x in zip(r, counts, strict=True) if a] for r in flags)
        return sum(beta(len(x) + 2 + in_p, len(counts) - len(x) + 3) / beta(2, 3) * marginal(x, in_q) for x in kept)

    model = sb.Model(f"p ~ Beta(2, 3); r[i] ~ Bernoulli(p){PLATE}; {text}; observe x")
    values = {"x": [[int(t < k) for t in range(3)] for k in counts], "T": 3} if "T" in model.symbols else {"x": counts}
    for query, expected in {"evidence()": total(), "E(p)": total(1) / total(), "E(q)": total(0, 1) / total()}.items():
        answer = model.query(query)
        assert not answer.has(sympy.Integral) and close(answer, expected, {"n": len(counts), **values}), query


def test_the_laws_of_sums_serve_queries():
    cauchy, normal = (sb.Model(f"x[i] ~ {law}{PLATE}") for law in ("Cauchy(1, 2)", "Normal(1, sd=2)"))
    assert close(cauchy.query("P(mean(x) > 3)"), 0.25, {"n": 700})
    scatter = f"sum((x[i] - mean(x))^2{PLATE})"
    assert close(normal.query(f"P({scatter} > 3 and mean(x) > 1)"), mp.exp(-0.375) / 2, {"n": 3})
    assert sb.evaluate(normal.query(f"E({scatter}^2)"), {"n": 1}) == 0
    with pytest.raises(sb.DomainError, match="two members"):
        sb.evaluate(normal.query(f"P({scatter} > 0)"), {"n": 1})


def test_a_polynomial_in_sums_has_its_mean_from_cumulants():
    model = sb.Model(f"x[i] ~ DiscreteUniform(1, 3){PLATE}")
    expected = sum(sum(x) ** 2 * sum(k * k for k in x) for x in product((1, 2, 3), repeat=4)) / 81
    assert close(model.query(f"E(sum(x)^2 * sum(x[i]^2{PLATE}))"), expected, {"n": 4})


def test_cumulants_do_not_hide_a_parent_with_no_moments():
    model = sb.Model(f"s ~ Cauchy(0, 1); x[i] ~ Uniform(-1, 1){PLATE}")
    with pytest.raises(sb.SymbayesError):
        sb.evaluate(model.query("E(s * sum(x)^3)"), {"n": 4})


@pytest.mark.parametrize(("seen", "values"), [("s", {"s": 30}), ("s == 30", {})])
def test_the_sum_of_a_plate_of_any_size_can_be_observed(seen, values):
    model = sb.Model(f"p ~ Beta(2, 1); x[i] ~ Bernoulli(p){PLATE}; s = sum(x); observe {seen}")
    assert close(model.query("E(p)"), Fraction(32, 1003), {"n": 1000, **values})
    assert close(model.given(n=4, **dict.fromkeys(values, 1)).prior().query("E(x[1])"), Fraction(2, 3))


def test_the_extremes_of_counts_are_the_same_for_a_plate_as_for_scalars():
    rolls = list(product(range(1, 7), repeat=3))
    plate = sb.Model(f"x[i] ~ DiscreteUniform(1, 6){PLATE}")
    scalars = sb.Model("; ".join(f"{name} ~ DiscreteUniform(1, 6)" for name in "abc"))
    for model, members in ((plate, "x"), (scalars, "a, b, c")):
        assert close(model.query(f"E(max({members}))"), sum(map(max, rolls)) / 216, {"n": 3})
        assert close(model.query(f"P(min({members}) == 2)"), sum(min(r) == 2 for r in rolls) / 216, {"n": 3})


@pytest.mark.parametrize(("seen", "values"), [("s", {"s": 0}), ("s == 0", {})])
def test_an_observed_count_that_a_continuous_unknown_switches_is_an_atom(seen, values):
    model = sb.Model(f"a ~ Normal(0, sd=1); k ~ Poisson(2); s = k if a > 1 else 0; observe {seen}")
    expected = mp.npdf(1) * (mp.exp(-2) - 1) / (mp.ncdf(1) + mp.ncdf(-1) * mp.exp(-2))
    assert close(model.query("E(a)"), expected, values)


@pytest.mark.parametrize(
    ("start", "move", "first", "states"),
    [
        ("Point(1)", "Bernoulli(0.8 if z[t - 1] == 1 else 0.3)", {1: 1}, (0, 1)),
        ("Bernoulli(1)", "Bernoulli([0.3, 0.8][z[t - 1] + 1])", {1: 1}, (0, 1)),
        ("Point(2)", "Categorical([[0.2, 0.8], [0.7, 0.3]][z[t - 1]])", {2: 1}, (1, 2)),
        ("Point(2)", "Bernoulli(0.8 if z[t - 1] == 1 else 0.3)", {2: 1}, (0, 1)),
    ],
)
def test_a_chain_may_start_at_a_known_state(start, move, first, states):
    model = sb.Model(f"z[1] ~ {start}; z[t] ~ {move} for t in 2..T; y[t] ~ Poisson(1 + z[t]) for t in 1..T; observe y")
    counts, masses = [2, 0, 1, 4] * 20, first
    for time, y in enumerate(counts):
        up = sum(mass * (0.8 if z == 1 else 0.3) for z, mass in masses.items())
        masses = dict(zip(states, (sum(masses.values()) - up, up), strict=True)) if time else masses
        masses = {z: mass * mp.exp(-1 - z) * (1 + z) ** y / factorial(y) for z, mass in masses.items()}
    assert close(model.query("evidence()"), sum(masses.values()), {"y": counts, "T": 80})


@pytest.mark.parametrize("parent", ["Uniform(0, 1)", "Bernoulli(1/2)", "Exponential(rate=50)"])
def test_a_kernel_that_is_negative_for_some_parents_is_refused(parent):
    model = sb.Model(f"s ~ {parent}; x ~ Density(exp(-x) + s * sin(9 * x), lower=0, upper=1)")
    with pytest.raises(sb.DomainError, match="must not be negative"):
        sb.evaluate(model.query("E(x)"), digits=3)


def test_a_kernel_that_is_never_negative_is_accepted_although_no_rule_shows_it():
    model = sb.Model("s ~ Uniform(0, 1/4); x ~ Density(exp(-x) + s * sin(9 * x), lower=0, upper=1)")
    wave = [mp.quad(lambda x, k=k: x**k * mp.sin(9 * x), [0, 1]) for k in (0, 1)]
    expected = 4 * mp.quad(lambda s: (1 - 2 / mp.e + s * wave[1]) / (1 - 1 / mp.e + s * wave[0]), [0, 0.25])
    assert mp.almosteq(sb.evaluate(model.query("E(x)"), digits=6), expected, 1e-5)


@pytest.mark.parametrize("law", ["Poisson(q * r[i])", "Mixture([p, 1 - p], [Poisson(q), Point(0)])"])
def test_the_derivation_of_a_zero_inflated_sample_verifies(law):
    model = sb.Model(
        f"p ~ Beta(2, 3); q ~ Gamma(2, rate=1); r[i] ~ Bernoulli(p){PLATE}; x[i] ~ {law}{PLATE}; observe x"
    )
    assert "Verified" in str(model.derive("E(q)").verify())


@pytest.mark.parametrize(
    ("part", "mean"),
    [("Bernoulli(c)", 1 / 4), ("Poisson(c)", 1 / 4), ("Normal(c, sd=1)", 1 / 4), ("Exponential(rate=c)", 4)],
)
def test_a_mixture_whose_component_is_chosen_by_if(part, mean):
    model = sb.Model(f"a ~ Bernoulli(1/3); c = 1/4 if a == 1 else 2/3; x ~ Mixture([1/3, 2/3], [Point(0), {part}])")
    assert close(model.query("E(x * a)"), mean * 2 / 9)


def test_a_switch_that_bounds_a_continuous_unknown_is_listed():
    answer = sb.Model("a ~ Bernoulli(1/3); u ~ Exponential(rate=2); observe u > 1 + a^2").query("evidence()")
    assert not answer.has(sympy.Integral) and close(answer, (2 * mp.exp(-2) + mp.exp(-4)) / 3)


def test_a_product_over_repeated_counts_takes_each_value_once():
    counts = [0, 3, 1, 0, 0, 2, 3] * 30
    model = sb.Model(f"c ~ Bernoulli(1/2); x[i] ~ Mixture([1/2, 1/2], [Poisson(1), Poisson(2 + c)]){PLATE}; observe x")
    masses = [mp.fprod((mp.exp(-1) + mp.exp(-r) * r**k) / factorial(k) / 2 for k in counts) for r in (2, 3)]
    assert close(model.query("P(c == 1)"), masses[1] / sum(masses), {"x": list(map(str, counts))})
