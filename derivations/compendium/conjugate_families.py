"""A compendium of conjugate families. Only the two laws of each pair are written here; the engine finds the rest."""

import symbayes as sb
from derivations.page import Page

PAIRS = {
    "Bernoulli": ("Bernoulli(theta)", "Beta(a, b)"),
    "Binomial": ("Binomial(k, theta)", "Beta(a, b)"),
    "Geometric": ("Geometric(theta)", "Beta(a, b)"),
    "Negative binomial": ("NegativeBinomial(r, theta)", "Beta(a, b)"),
    "Poisson": ("Poisson(theta)", "Gamma(a, rate=b)"),
    "Exponential": ("Exponential(rate=theta)", "Gamma(a, rate=b)"),
    "Gamma, known shape": ("Gamma(k, rate=theta)", "Gamma(a, rate=b)"),
    "Inverse gamma, known shape": ("InverseGamma(k, theta)", "Gamma(a, rate=b)"),
    "Normal mean": ("Normal(theta, var=sigma^2)", "Normal(mu, var=tau^2)"),
    "Normal variance": ("Normal(mu, var=theta)", "InverseGamma(a, b)"),
    "Normal precision": ("Normal(mu, prec=theta)", "Gamma(a, rate=b)"),
    "Log-normal location": ("LogNormal(theta, var=sigma^2)", "Normal(mu, var=tau^2)"),
    "Laplace scale": ("Laplace(mu, theta)", "InverseGamma(a, b)"),
    "Pareto shape": ("Pareto(shape=theta, minimum=c)", "Gamma(a, rate=b)"),
    "Uniform upper end": ("Uniform(0, theta)", "Pareto(shape=a, minimum=b)"),
}


def build() -> Page:
    page = Page("Conjugate families")
    page.say("""Each entry is for a sample $x₁, …, xₙ$. Only its first line is given to the engine, which has no
        table of such pairs. The mean and variance are those of the posterior, wherever they are finite. The marginal
        law is that of one observation $y$ before any is seen, and the predictive law that of $y$ after the sample.
        Gamma and exponential laws are given by their rates, and Student's t by its squared scale.""")
    for title, (likelihood, prior) in PAIRS.items():
        model = sb.Model(f"theta ~ {prior}; x[i] ~ {likelihood} for i in 1..n; y ~ {likelihood}; observe x")
        page.section(title)
        rows = [
            ("Model", "$xᵢ | θ ∼$ ", model.conditional("y"), " and $θ ∼$ ", model.marginal("theta")),
            ("Posterior", model.posterior("theta")),
            ("Mean", model.query("E(theta)")),
            ("Variance", model.query("Var(theta)")),
            ("Marginal", model.marginal("y")),
            ("Predictive", model.posterior("y")),
            ("Jeffreys' prior", *jeffreys(model)),
        ]
        page.entries(rows)
    return page


def jeffreys(model: sb.Model) -> tuple:
    try:
        return "$π(θ) ∝$ ", model.jeffreys_prior("theta").kernel
    except sb.UnsupportedError:
        return "None, as the support moves; the right-Haar prior is ", model.right_haar_prior("theta").kernel


if __name__ == "__main__":
    print(build())
