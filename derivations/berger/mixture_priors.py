"""Section 4.2.2: mixtures of conjugate priors, and a prior that is not conjugate."""

from derivations.page import Page


def build() -> Page:
    page = Page("Mixture priors and heavy tails")
    page.say("""Finite mixtures of conjugate priors, the book's (4.1), are conjugate too. Each component is updated as
        if it stood alone, and gains weight according to how well it foresaw the data. The values are invented.""")
    mixture = page.model("normal_mixture")
    page.work(mixture.derive("theta"))
    fitted = mixture.given(w="0.7", mu1=100, tau1=5, mu2=140, tau2=6, sigma=10, x=121)
    caption = """Components $𝒩(100, 5²)$ and $𝒩(140, 6²)$ with $w = 0.7$, and a score $x = 121$ between them, with
        $σ = 10$. The HPD set has two pieces."""
    page.posterior("mixture", fitted, caption)

    page.section("A Cauchy prior")
    page.say("""The book gives this model as one that can only be handled numerically. Its marginal density and its
        moments have closed forms in the Faddeeva function $w$; only probabilities need quadrature.""")
    cauchy = page.model("normal_cauchy")
    page.work(cauchy.derive("evidence()"))
    page.say("With $μ = 100$, $β = σ = 10$ and $x = 115$:")
    ask = cauchy.given(mu=100, beta=10, sigma=10, x=115).query
    page.values(
        ("$m(x)$", ask("evidence()")),
        ("$E(θ | x)$", ask("E(theta)")),
        ("$Var(θ | x)$", ask("Var(theta)")),
        ("$P(θ ≤ 100 | x)$", ask("P(theta <= 100)")),
    )
    return page


if __name__ == "__main__":
    print(build())
