"""Examples 3 and 4: Bayes' theorem for two states."""

from derivations.page import Page


def build() -> Page:
    page = Page("Examples 3 and 4: two states")
    page.say("""A state $θ$ is 1 with probability $p$. A signal $x$ is 1 with probability $a$ in that state, and $b$
        in the other.""")
    model = page.model("two_states")
    page.work(model.derive("theta"))

    page.section("Example 3: a blood test")
    page.say("""A disease has prevalence $p = 0.05$. The test finds it with probability $a = 0.8$, and raises a false
        alarm with probability $b = 0.3$. Even after a positive result, disease is the less likely state.""")
    positive, negative = (model.given(p="0.05", a="0.8", b="0.3", x=x).query for x in (1, 0))
    page.values(
        ("$m(1)$", positive("evidence()"), "0.325"),
        ("$P(θ = 1 | x = 1)$", positive("P(theta == 1)"), "0.123"),
        ("$P(θ = 0 | x = 1)$", positive("P(theta == 0)"), "0.877"),
        ("$m(0)$", negative("evidence()"), "0.675"),
        ("$P(θ = 1 | x = 0)$", negative("P(theta == 1)"), "0.0148"),
        ("$P(θ = 0 | x = 0)$", negative("P(theta == 0)"), "0.9852"),
    )

    page.section("Example 4: a warning light")
    page.say("""Landing gear extends with probability $p = 0.997$. A warning shows with probability $a = 0.005$ when it
        has, and $b = 0.999$ when it has not. Failure is so rare that most warnings are false.""")
    warned = model.given(p="0.997", a="0.005", b="0.999", x=1)
    page.values(("Chance that the gear has extended, given a warning", warned.query("P(theta == 1)"), "0.62"))
    return page


if __name__ == "__main__":
    print(build())
