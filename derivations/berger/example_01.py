"""Example 1: a normal mean with a normal prior, and a child's IQ."""

import symbayes as sb
from derivations.page import Page

CHILD = {"mu": 100, "tau": 15, "sigma": 10, "x": 115}


def build() -> Page:
    page = Page("Example 1: a normal mean")
    page.say("""A child's score $x$ on a test is normal about the true IQ $θ$, and $θ$ is normal in the population.
        The example runs through the whole chapter; its decisions come later, with Results 3 to 6.""")
    model = page.model("iq")
    child = model.given(CHILD)
    ask = child.query
    page.work(child.derive("theta"))
    page.say(
        """The posterior mean weighs the prior mean and the score by their precisions, and the precisions add.
        Before any test, scores follow """,
        child.marginal("x"),
        ".",
    )
    page.posterior("iq", child, "A score of 115 moves the estimate of $θ$ from 100 to a little over 110.")

    page.section("Estimates, errors and a credible set")
    page.say("""The posterior is symmetric, so its mean is also its mode and its median. To report the score itself
        adds the square of its distance from that mean to the error.""")
    page.values(
        ("$E(θ | x)$", ask("E(theta)"), "110.39"),
        ("$Var(θ | x)$", ask("Var(theta)"), "69.23"),
        ("$SD(θ | x)$", ask("SD(theta)"), "8.32"),
        ("Mean squared error of the estimate $x$", ask("E((theta - x)^2)"), "90.48"),
        ("Its square root", ask("sqrt(E((theta - x)^2))"), "9.49"),
        ("95% HPD set", sb.evaluate(ask("hpd(theta, 0.95)"))[0], ["94.08", "126.70"]),
    )

    page.section("Tests")
    page.say("""Is the child below average? The prior gives $θ ≤ 100$ even odds, so the Bayes factor equals the
        posterior odds. Three hypotheses are no harder than two.""")
    page.work(model.derive("P(theta <= 100)"), start="Probability")
    page.values(
        ("$P(θ ≤ 100 | x)$", ask("P(theta <= 100)"), "0.106"),
        ("$P(θ > 100 | x)$", ask("P(theta > 100)"), "0.894"),
        ("Bayes factor for $θ > 100$", ask("bayes_factor(theta > 100)"), "8.44"),
        ("$P(θ < 90 | x)$", ask("P(theta < 90)"), "0.007"),
        ("$P(90 ≤ θ ≤ 110 | x)$", ask("P(90 <= theta <= 110)"), "0.473"),
        ("$P(θ > 110 | x)$", ask("P(theta > 110)"), "0.520"),
    )
    return page


if __name__ == "__main__":
    print(build())
