"""Answers and pages in textbook form, and the names that they are printed in."""

import re
from math import exp, log, pi

import pytest
import sympy
from click.testing import CliRunner

import symbayes as sb
from symbayes.algebra import is_zero, tidy
from symbayes.cli import main
from symbayes.special import Element, NormalDensity

NORMAL = "mu ~ Normal(m, var=t); x ~ Normal(mu, var=v); observe x"
GROUPS = """vector w[K]; mu[k] ~ Normal(m, var=t) for k in 1..K; z[i] ~ Categorical(w) for i in 1..n
    x[i] ~ Normal(mu[z[i]], var=v) for i in 1..n; observe x, z"""
SCHOOLS = """mu ~ Flat(); theta[j] ~ Normal(mu, sd=tau) for j in 1..J
    y[j] ~ Normal(theta[j], sd=s[j]) for j in 1..J; observe y"""


def test_sums_are_equal_only_if_just_their_index_differs():
    i, j, n, x = sympy.symbols("i j n x")

    def total(index, *places, last=n):
        return sympy.Sum(Element(x, *places), (index, 1, last))

    assert tidy(total(i, i) - total(j, j)) == 0
    assert not is_zero(total(i, i, j) - total(j, j, j))
    assert not is_zero(total(i, i) - total(j, j, last=n - 1))


def test_a_total_over_its_size_is_the_mean():
    model = sb.Model("a ~ Flat(); b ~ Flat(); y[i] ~ Normal(a + b * (x[i] - sum(x)/n), var=v) for i in 1..n; observe y")
    assert sb.text(model.query("E(a)")) == "y\u0304"


@pytest.mark.parametrize(
    ("query", "truth"), [("E(mean((x[i] - mu)^2 for i in 1..n))", 4), ("Var(sum(x[i] * mu for i in 1..n))", 32)]
)
def test_a_polynomial_inside_a_sum_has_a_closed_mean(query, truth):
    answer = sb.Model("mu ~ Normal(m, var=v); y[i] ~ Normal(x[i], sd=1) for i in 1..n").query(query)
    assert not answer.has(sympy.Integral)
    assert sb.evaluate(answer, {"m": 1, "v": 2, "x": [1, 3], "n": 2}) == truth


def test_a_sum_over_labels_does_not_capture_the_index_of_a_group_mean():
    data = {"w": ["1/2", "1/2"], "m": 0, "t": 1, "v": 1, "z": [1, 1, 2], "x": [1, 3, 5]}
    # The covariance is [[2, 1], [1, 2]] ⊕ [2], so the quadratic form is 14/3 + 25/2.
    truth = -sympy.Rational(103, 12) - sympy.log(8 * sympy.sqrt(6 * (2 * sympy.pi) ** 3))
    found = sb.evaluate(sb.Model(GROUPS).query("log(evidence())"), data | {"n": 3, "K": 2})
    assert float(found) == pytest.approx(float(truth), rel=1e-12)


def test_a_group_has_a_size_and_a_mean():
    model = sb.Model(GROUPS)
    assert sb.text(model.posterior("mu[k]")).startswith("𝒩((mv + tnₖx̄ₖ)/(v + tnₖ), tv/(v + tnₖ))\nwhere\nnₖ = Σ")
    assert "Bₖm + (1 − Bₖ) x̄ₖ" in model.derive().text()


def test_a_regression_has_its_estimate_and_its_r_squared():
    model = sb.Model("""matrix X[n, p]; beta ~ MvNormal(zeros(p), cov=g * v * inv(X.T @ X))
        y ~ MvNormal(X @ beta, cov=v * I(n)); observe y""")
    page = model.derive().text(brief=True)
    assert page.count("β̂ = (XᵀX)⁻¹Xᵀy") == page.count("R² = yᵀX(XᵀX)⁻¹Xᵀy/(yᵀy)") == 1
    assert "(1 − R²) yᵀy" in page


def test_a_centred_regression_has_one_mean_of_x():
    model = sb.Model("a ~ Flat(); b ~ Flat(); y[i] ~ Normal(a + b * (x[i] - mean(x)), var=v) for i in 1..n; observe y")
    assert model.derive().text().count("(1/n) Σ") == 2


def test_weighted_squares_stay_squares():
    steps = sb.Model(SCHOOLS).derive("mu")
    assert steps.text().count("Σⱼ₌₁ᴶ (yⱼ − μ)²/(τ² + sⱼ²)") == 3
    assert steps.verify()


def test_a_law_is_rewritten_in_a_name_that_it_does_not_spell_out():
    law = sb.Model(SCHOOLS).conditional("theta[j]")
    assert sb.text(law, names={"B": "s[j]^2/(s[j]^2 + tau^2)"}).startswith("𝒩(yⱼ + Bⱼ(μ − yⱼ), τ²Bⱼ)")


@pytest.mark.parametrize(
    ("names", "cause"),
    [({"v": "t + v"}, "in use"), ({"c": "m * t * v"}, "no part"), ({"c": "q + 1"}, "q"), ({"c": 3}, "expression")],
)
def test_a_bad_name_is_refused(names, cause):
    with pytest.raises(sb.ModelError, match=cause):
        sb.Model(NORMAL).derive().named(names)


def test_the_command_takes_names_and_symbols(tmp_path):
    (path := tmp_path / "normal.sb").write_text(NORMAL)
    options = ["--format", "latex", "--name", "w=v + t", "--symbol", r"w=\varsigma"]
    assert r"\mathcal{N}(m, \varsigma)" in CliRunner().invoke(main, ["derive", str(path), *options]).output


def test_a_2_after_any_scale_is_a_square():
    assert [sb.text(sympy.Symbol(name)) for name in ("tau2", "lambda2", "beta2")] == ["τ²", "λ²", "β₂"]


@pytest.mark.parametrize("query", ["E(max(x, y))", "E(y | x > y)", "Var(min(x, y))"])
def test_a_normal_density_has_one_spelling(query):
    model = sb.Model("x ~ Normal(a, var=u); y ~ Normal(b, var=v)")
    answer = sb.formula(model.query(query))
    assert not answer.has(sympy.exp) and len(answer.atoms(NormalDensity)) == 1
    # With equal standard normals, E max = −E min = 1/√π and E min² = 1.
    truth = {"E(max(x, y))": pi**-0.5, "E(y | x > y)": -(pi**-0.5), "Var(min(x, y))": 1 - 1 / pi}[query]
    assert float(sb.evaluate(answer, {"a": 0, "b": 0, "u": 1, "v": 1})) == pytest.approx(truth)


def test_the_evidence_of_a_hierarchy_is_centred_on_the_weighted_mean():
    answer = sb.Model(SCHOOLS).query("log_evidence()")
    assert "yⱼ²" not in sb.text(answer) and "log(2π)" in sb.text(answer)
    # Two groups give the density of y₁ − y₂, whose variance is 2 + 5.
    found = sb.evaluate(answer, {"y": [1, 4], "s": [1, 2], "tau": 1, "J": 2})
    assert float(found) == pytest.approx(-9 / 14 - log(14 * pi) / 2)


def test_the_mass_of_a_category_is_its_share():
    model = sb.Model(
        "vector a[K]; w ~ Dirichlet(a); z[i] ~ Categorical(w) for i in 1..n; u ~ Categorical(w); observe z"
    )
    assert sb.text(model.query("pdf(u, 2)")) == sb.text(model.query("P(u == 2)"))
    model = model.given(a=[1, 2, 1], z=[2, 2, 3, 1])
    assert [sb.evaluate(model.query(f"pdf(u, {at})")) for at in (0, 2, 2.5, 4)] == [0, 0.5, 0, 0]


def test_odds_with_small_counts_are_a_fraction():
    assert sb.Model("p ~ Beta(1, 1); x ~ Binomial(2, p); observe x").given(x=2).test("p > 1/2").odds() == 7


def page(text, *subjects):
    steps = sb.Model(text).derive(*subjects)
    return steps, steps.text(width=400)


def test_weighted_squares_are_never_multiplied_out_of_a_density():
    steps, text = page("b ~ Normal(0, var=v); y[i] ~ Normal(b * x[i], sd=s[i]) for i in 1..n; observe y")
    assert "π(b | y) ∝ exp{−b²/(2v) − ½ Σᵢ₌₁ⁿ (yᵢ − bxᵢ)²/sᵢ²}." in text
    assert "exp{−μₙ²/(2v) − ½ Σᵢ₌₁ⁿ (yᵢ − μₙxᵢ)²/sᵢ²}" in text
    assert steps.verify()


def test_a_prediction_from_a_vector_completes_no_second_square():
    steps, text = page(
        "matrix X[n, p]; vector x[p]; w ~ MvNormal(zeros(p), cov=I(p)/a); t ~ MvNormal(X @ w, cov=I(n)/b)\n"
        "u ~ Normal(x.T @ w, var=1/b); observe t",
        "u",
    )
    assert [step.title for step in steps].count("Complete the square") == 1
    assert "u | t ~ 𝒩(xᵀμ₁, 1/b + xᵀΛ₁⁻¹x)" in text


def test_a_scale_mixture_keeps_its_centre():
    _, text = page(
        "matrix X[n, p]; v ~ InverseGamma(a, b); beta ~ MvNormal(zeros(p), cov=g * v * inv(X.T @ X))\n"
        "y ~ MvNormal(X @ beta, cov=v * I(n)); observe y",
        "beta",
    )
    assert "(g + 1)(β − μ₁)ᵀXᵀX(β − μ₁)" in text and "(g + 1) β" not in text


def test_a_filter_is_told_by_its_gain():
    steps, text = page(
        "z[1] ~ Normal(0, var=v); z[t] ~ Normal(a * z[t - 1], var=q) for t in 2..T\n"
        "y[t] ~ Normal(c * z[t], var=r) for t in 1..T; observe y",
        "z[T]",
    )
    assert "Kₜ = cRₜ/Sₜ" in text and "mₜ = fₜ + Kₜeₜ" in text and "Σₜ₌₁ᵀ eₜ²/Sₜ" in text
    assert steps.verify()


def test_a_sweep_counts_each_group_once_and_names_parts_after_their_unknown():
    box = sb.Model(GROUPS.replace("vector w[K]", "vector a[K]; w ~ Dirichlet(a)")).gibbs().text().partition("┌")[2]
    assert box.count("nₖ = ") == 1 and "μₖ | z, x ~ 𝒩(m_(μ,k), 1/ρ_(μ,k))" in box


def test_a_sweep_works_a_name_out_again_after_a_draw_changes_it():
    model = sb.Model("""vector a[K]; w ~ Dirichlet(a); z[i] ~ Categorical(w) for i in 1..n
        mu[k] ~ Normal(0, sd=1) for k in 1..K; x[i] ~ Normal(mu[z[i]], sd=1) for i in 1..n; observe x""")
    before, after = model.gibbs().text().partition("┌")[2].split("Draw zᵢ")
    assert "nₖ = " in before and "nₖ = " in after


def test_a_responsibility_is_a_share_of_named_weights():
    model = sb.Model(
        "vector w[K]; z[i] ~ Categorical(w) for i in 1..n; x[i] ~ Poisson(lam[z[i]]) for i in 1..n; observe x"
    )
    text = model.em("w", "lam").derive().text()
    assert text.count("ρᵢₖ/(Σₗ₌₁ᴷ ρᵢₗ)") == text.count("ρᵢₖ = ") == 2


def test_a_constant_factor_is_no_datum():
    _, text = page("p ~ Beta(1, 1); x ~ Bernoulli(p); factor 1/2; observe x")
    assert "ψ" not in text and "a constant factor of 1/2" in text


def test_a_squared_scale_takes_its_index_inside_a_power():
    v = Element(sympy.Symbol("sigma2", positive=True), sympy.Symbol("k", integer=True))
    assert [sb.text(v**2), sb.text(v ** sympy.Symbol("a"))] == ["σₖ⁴", "(σₖ²)^a"]


POINT_NULL = """theta ~ Mixture([1 - w, w], [Point(c), Normal(c, var=t)])
    x[i] ~ Normal(theta, var=v) for i in 1..n; observe x"""


def test_the_scatter_cancels_from_a_bayes_factor():
    answer = sb.Model(POINT_NULL).query("bayes_factor(theta == c)")
    assert "Σ" not in sb.text(answer)
    # x̄ − c = 1 has the variance 1/2 under the point and 2 under the slab.
    found = sb.evaluate(answer, {"x": [0, 4], "n": 2, "c": 1, "v": 1, "t": "3/2", "w": "1/2"})
    assert float(found) == pytest.approx(2 * exp(-1 + 1 / 4))


def test_a_label_keeps_its_squares():
    text = "vector w[K]; z ~ Categorical(w); x[d] ~ Normal(mu[z, d], sd=s) for d in 1..D; observe x"
    answer = sb.Model(text).query("P(z == 1)")
    assert "x_d²" not in sb.text(answer) + page(text)[1] and "is categorical" in page(text)[1]
    found = sb.evaluate(answer, {"w": ["1/2", "1/2"], "mu": [[0, 0], [1, 3]], "x": [1, 1], "s": 1, "K": 2, "D": 2})
    assert float(found) == pytest.approx(1 / (1 + exp(-1)))


def test_a_diffusion_step_has_one_fraction_bar_and_a_positive_variance():
    model = sb.Model("u ~ Normal(sqrt(a) * x, var=1 - a); y ~ Normal(sqrt(b) * u, var=1 - b); observe y")
    assert sb.text(model.query("E(u)")).count("/") == 1 and "ab − 1" not in sb.text(model.query("evidence()"))
    # The prior mean 1 and the datum's y/√b = 2 have the precisions 4/3 and 1/3.
    assert float(sb.evaluate(model.query("E(u)"), {"a": "1/4", "b": "1/4", "x": 2, "y": 1})) == pytest.approx(1.2)


def test_a_process_mean_ends_in_the_data():
    model = sb.Model("""matrix K[n, n]; vector k[n]; f ~ MvNormal(zeros(n), cov=K); y ~ MvNormal(f, cov=v * I(n))
        u ~ Normal(k.T @ inv(K) @ f, var=c - k.T @ inv(K) @ k); observe y""")
    assert sb.text(model.posterior("u")) == "𝒩(kᵀ(K + vIₙ)⁻¹y, c − kᵀ(K + vIₙ)⁻¹k)"


def test_every_bar_is_defined():
    _, text = page(
        "mu ~ Flat(); a[j] ~ Normal(mu, var=t) for j in 1..J\n"
        "y[i, j] ~ Normal(a[j], var=v) for i in 1..n, j in 1..J; observe y"
    )
    assert text.count("y\u0304·ⱼ = (1/n) Σ") == text.count("y\u0304·· = (1/(Jn)) Σ") == 1


def test_independent_unknowns_are_derived_once():
    steps, _ = page("p ~ Beta(a, b); q ~ Beta(a, b); x ~ Binomial(n, p); y ~ Binomial(n, q); observe x, y", "P(p > q)")
    assert [step.title for step in steps].count("Recognise the family") == 2
    assert "where" not in steps.latex(width=250).partition("Probability")[2]


def test_a_chain_and_its_data_share_an_index_and_a_sweep_drops_remainders():
    steps = sb.Model("""z[1] ~ Normal(0, var=v); z[t] ~ Normal(z[t - 1], var=q) for t in 2..T
        y[t] ~ Normal(z[t], var=r) for t in 1..T; observe y""").gibbs()
    assert "ᵢ" not in steps.text() and "ρ(zₜ − mₜ)² + const" in steps.text()


@pytest.mark.parametrize(
    ("text", "names", "parts"),
    [
        ("x[i] ~ Mixture([p, 1 - p], [Normal(a, sd=1), Normal(b, sd=1)]) for i in 1..n", "p a b", ["b = x̄₂", "ρᵢₖ/"]),
        (
            "vector w[K]; z[i] ~ Categorical(w) for i in 1..n; x[i] ~ Normal(0, var=v[z[i]]) for i in 1..n",
            "v",
            ["ρᵢₖ/"],
        ),
        (
            "vector w[K]; z[i] ~ Categorical(w) for i in 1..n; x[i] ~ Bernoulli(p[z[i]]) for i in 1..n",
            "w p",
            ["xᵢ)/Nₖ"],
        ),
    ],
)
def test_a_mixture_is_fitted_in_its_customary_names(text, names, parts):
    told = sb.Model(f"{text}; observe x").em(*names.split()).derive().text()
    assert [part for part in parts if part not in told] == []


def test_the_step_for_a_censored_value_is_told_by_case():
    steps = sb.Model("""mu ~ Normal(0, sd=1); z[i] ~ Normal(mu, sd=1) for i in 1..n
        y[i] = max(z[i], 0) for i in 1..n; observe y""").gibbs()
    assert "truncated to (−∞, 0]" in steps.text() and "max(0, yᵢ)" not in steps.text()


def test_the_two_indices_of_a_table_keep_their_letters_beside_a_chain():
    steps = sb.Model("""z[1] ~ Normal(0, sd=1); z[t] ~ Normal(z[t - 1], sd=1) for t in 2..T; m ~ Normal(0, sd=1)
        y[i, j] ~ Normal(m, sd=1) for i in 1..T, j in 1..T; observe y""").gibbs()
    assert "yₜₜ" not in steps.text()


def test_a_mixed_model_names_its_covariance():
    model = sb.Model("""matrix X[n, p]; matrix Z[n, q]; vector beta[p]; beta ~ Flat(); u ~ MvNormal(zeros(q), cov=I(q))
        y ~ MvNormal(X @ beta + Z @ u, cov=v * I(n)); observe y""")
    assert sb.text(model.posterior("beta")).startswith("𝒩((XᵀV⁻¹X)⁻¹XᵀV⁻¹y, (XᵀV⁻¹X)⁻¹)\nwhere\nV = ZZᵀ + vIₙ")


def test_conditions_that_share_a_range_do_not_capture_an_index():
    text = (
        sb.Model("""vector p[K]; matrix A[K, K]; z[1] ~ Categorical(p); z[t] ~ Categorical(A[z[t - 1]]) for t in 2..T
        y[t] ~ Poisson(lam[z[t]]) for t in 1..T; observe y""")
        .em("A", "lam")
        .derive()
        .text()
    )
    assert not re.search(r"A(.)\1", text)
