"""Section 4.2.3 and Example 8: improper priors."""

import symbayes as sb
from derivations.page import Page


def build() -> Page:
    page = Page("Example 8: improper priors")
    page.say("Bayes' formula can be applied to a prior of infinite mass, provided that $m(x)$ is finite.")
    model = page.model("flat_normal")
    page.work(model.derive("theta", "P(theta <= theta0)"))
    page.say("""The estimate, its error and the credible set are the classical ones, and the probability of
        $θ ≤ θ₀$ is the one-sided p-value. For the score of Example 1, $x = 115$ with $σ = 10$:""")
    ask = model.given(x=115, sigma=10).query
    page.values(
        ("95% HPD set", sb.evaluate(ask("hpd(theta, 0.95)"))[0], ["95.4", "134.6"]),
        ("$P(θ ≤ 100 | x)$", ask("P(theta <= 100)")),
    )

    page.section("When it fails")
    page.say("The proviso matters. Haldane's prior for a binomial proportion is an example:")
    haldane = page.model("haldane")
    page.say("Its posterior is ", haldane.posterior("p"), ", which is proper only if ", haldane.proper_when(), ".")
    return page


if __name__ == "__main__":
    print(build())
