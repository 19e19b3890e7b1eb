"""Two observations at θ ± 1: why coverage must be conditional."""

import symbayes as sb
from derivations.page import Page

GUESS = "x1 - 1 if x1 == x2 else (x1 + x2) / 2"
CONDITIONS = {
    "unconditional": ("Over all samples", None, "0.75"),
    "s2": ("Given $S = 2$", "abs(x1 - x2) == 2", "1"),
    "s0": ("Given $S = 0$", "abs(x1 - x2) == 0", "0.5"),
}


def build() -> Page:
    page = Page("Two observations at $θ ± 1$")
    page.say("""Each observation is $θ − 1$ or $θ + 1$, with equal chances. Guess their midpoint if they differ, and
        $x₁ − 1$ if they agree.""")
    model = page.model("plus_minus_one")
    page.say("How often is the guess right? That depends on $S = |x₁ − x₂|$, the strength of the evidence.")
    rows = []
    for name, (label, event, printed) in CONDITIONS.items():
        chance = sb.evaluate(model.coverage("theta", GUESS, {"theta": 0}, given=event).coverage)
        rows.append((label, page.record(f"plus-minus-one-coverage-{name}", chance), printed))
    page.values(*rows)
    page.say("The working for $S = 0$, where the guess is a set of one point:")
    page.work(model.coverage("theta", GUESS, {"theta": 0}, given=CONDITIONS["s0"][1]).derive(), start="Repeated data")
    page.say("""The overall figure describes neither kind of sample. A constant prior gives the conditional answers with
        no need to find $S$:""")
    page.values(
        ("$P(θ = 5 | x₁ = 4, x₂ = 6)$", model.given(x1=4, x2=6).query("P(theta == 5)")),
        ("$P(θ = 5 | x₁ = 6, x₂ = 6)$", model.given(x1=6, x2=6).query("P(theta == 5)")),
    )
    return page


if __name__ == "__main__":
    print(build())
