"""A variance component whose estimate is zero."""

import numpy as np

import symbayes as sb
from derivations.page import Page

SAMPLE = ["0.2", "-1.4", 1, 1]
EFFECTS = "mu[i] ~ Normal(0, var=tau2) for i in 1..p; x[i] ~ Normal(mu[i], var=1) for i in 1..p; observe x"
NO_EFFECTS = "x[i] ~ Normal(0, var=1) for i in 1..p; observe x"


def build() -> Page:
    page = Page("A variance component")
    page.say("Each of $p$ effects is seen once, with unit error. Their variance $τ²$ is unknown.")
    effects = sb.Model(EFFECTS)
    page.work(effects.empirical_bayes("tau2").derive())

    repeated = effects.prior().given(p=4, tau2=1)
    low, high = (sb.evaluate(repeated.query(f"P(sum(x[i]^2 for i in 1..p) {sign} p)")) for sign in "<>")
    page.say(
        "So the estimate is 0 whenever $S² = ∑ xᵢ²$ is below $p$. With $p = 4$ and $τ² = 1$, the chance of that is ",
        page.record("variance-component-prob-mle-zero", low),
        ". (The text of the lectures gives this figure for $S² > p$, whose probability is ",
        page.record("variance-component-prob-as-written", high),
        ".)",
        style=".4g",
    )

    page.section("The likelihood falls slowly")
    page.say("Let $p = 4$ and $S² = 4$. The estimate is 0, which says that all the effects are 0. The data do not.")
    likelihood, at_zero = (sb.Model(text).given(x=SAMPLE).query("evidence()") for text in (EFFECTS, NO_EFFECTS))
    relative, points = likelihood / at_zero, ["0.5", "1", "2", "4"]
    ratios = page.record("variance-component-likelihood-ratios", [sb.evaluate(relative, {"tau2": t}) for t in points])
    page.table(["$τ²$", *points], [["$L(τ²)/L(0)$", *ratios]], ".4f")
    axes, grid = (
        page.plot("variance_component", "The likelihood when $p = 4$ and $S² = 4$."),
        np.linspace(1e-3, 10, 120),
    )
    axes.plot(grid, sb.Oracle(relative, ["tau2"])(grid))
    axes.set(xlabel=r"$\tau^2$", ylabel=r"$L(\tau^2)/L(0)$", ylim=(0, 1.05))

    page.section("Integrating it out")
    page.say("""A posterior for $τ²$ carries that doubt into the effects. The lectures name no prior and no sample; take
        Jeffreys' prior, and $x = (0.2, −1.4, 1, 1)$.""")
    ask = page.model("variance_component").given(x=SAMPLE).query
    page.values(
        ("Median of $τ²$", ask("median(tau2)")),
        ("$P(τ² > 1 | x)$", ask("P(tau2 > 1)")),
        ("$E(μ₂ | x)$", ask("E(mu[2])")),
        ("$SD(μ₂ | x)$", ask("SD(mu[2])")),
    )
    return page


if __name__ == "__main__":
    print(build())
