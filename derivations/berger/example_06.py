"""Example 6: a mode at the edge, and an HPD set that depends on the parametrisation."""

from derivations.page import Page


def build() -> Page:
    page = Page("Example 6: a mode at the edge")
    page.say("An exponential observation starts at $θ$, which has a Cauchy prior.")
    model = page.model("shifted_exponential")
    page.work(model.derive("evidence()"))
    page.say("""The kernel never falls (its slope is zero only at $θ = 1$), so the generalised maximum likelihood
        estimate is $x$, the largest value that $θ$ can take. The mean and the median are better summaries.
        For $x = 3$:""")
    ask = model.given(x=3).query
    page.values(("Mode", ask("mode(theta)")), ("Median", ask("median(theta)")), ("Mean", ask("E(theta)")))

    page.section("HPD sets are not invariant")
    page.say("Now let $θ$ be positive, and let $η = e^θ$ be a second name for the same unknown.")
    positive = page.model("shifted_exponential_positive")
    page.work(positive.derive("eta"), start="Normalise", stop="Mean and variance")
    page.say("""The density of $θ$ rises, and that of $η$ falls. So one HPD set leaves out the lower tail and the other
        the upper. The second is the set in $θ$ that is smallest when size is measured by $e^θ$, as in (4.12).""")
    seen = positive.given(x=3)
    page.values(
        ("95% HPD set for $θ$", seen.query("hpd(theta, 0.95)")),
        ("95% HPD set for $η$", seen.query("hpd(eta, 0.95)")),
        ("The same set, in $θ$", seen.smallest_set("theta", "0.95", size="exp(theta)")),
    )
    return page


if __name__ == "__main__":
    print(build())
