"""Steps that are told as an author would tell them. `verify` holds each to quadrature or to the declared densities."""

import pytest
import sympy

import symbayes as sb

IQ = "theta ~ Normal(mu, var=tau^2); x ~ Normal(theta, var=sigma^2); observe x"


def told(derivation):
    assert derivation.verify()
    return derivation.text(width=200)


def titles(derivation):
    return [step.title for step in derivation]


@pytest.mark.parametrize(
    ("model", "subject", "line"),
    [
        (IQ, "P(theta <= c)", "Φ((c − μ₁) √ρ)"),
        ("lam ~ Flat(lower=0); x ~ Normal(lam, sd=s); observe x", "lam", "E(λ | x) = x + ψ"),
        ("m ~ Normal(0, sd=1, upper=b); x ~ Normal(m, sd=s); observe x", "m", "E(m | x) = μ₁ + ψ"),
        ("m ~ Mixture([w, 1 - w], [Point(0), Normal(0, sd=t)]); x ~ Normal(m, sd=1); observe x", "P(m == 0)", "= p₁"),
        ("t ~ Cauchy(0, 1, lower=0); x ~ Density(exp(t - x), lower=t); observe x", "t", "m(x) = 2Z"),
        ("d ~ Bernoulli(p); x ~ Bernoulli(a if d == 1 else b); observe x", "d", "d = 0, 1"),
    ],
)
def test_later_steps_use_the_names_of_earlier_ones(model, subject, line):
    assert line in told(sb.Model(model).derive(subject))


def test_an_expected_loss_does_not_take_the_letter_of_the_precision():
    assert "ℓ(a) = " in told(sb.Model(IQ).derive_action("(theta - a)^2"))


def test_a_normal_that_is_linear_in_normals_completes_no_second_square():
    model = sb.Model("""
        m ~ Normal(0, sd=2); t ~ Normal(3 * m, sd=1); x ~ Normal(t, sd=1); y ~ Normal(t - c * m, sd=s); observe x
    """)
    steps = model.derive("y")
    told(steps)
    assert "Complete the square" not in titles(steps)[titles(steps).index("Marginal density") :]


def test_a_normal_whose_variance_is_unknown_is_not_averaged_as_if_it_were_known():
    model = sb.Model("v ~ InverseGamma(a, b); m ~ Normal(0, var=v); x ~ Normal(m, var=v); observe x")
    assert "Student t law" in told(model.derive("m"))


def test_the_chance_of_the_next_success_holds_no_beta_function():
    model = sb.Model("p ~ Beta(a, b); x ~ Binomial(n, p); y ~ Bernoulli(p); observe x")
    a, b, n, x = map(model.symbols.get, "abnx")
    assert sympy.cancel(sb.formula(model.query("P(y == 1)")) - (a + x) / (a + b + n)) == 0


def test_notation():
    theta = sympy.Symbol("theta")
    assert sb.text(sympy.Symbol("tau2hat")) == "τ̂²"
    assert sb.text(theta * (1 - theta)) == "θ(1 − θ)"
    assert r"\frac{\partial^{2}}{\partial \theta^{2}}" in sb.latex(sympy.Derivative(sympy.log(theta), theta, 2))
