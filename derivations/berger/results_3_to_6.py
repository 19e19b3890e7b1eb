"""Results 3 to 6, and the decisions of Example 1."""

import symbayes as sb
from derivations.berger.example_01 import CHILD
from derivations.page import Page

LINEAR = "K0 * (theta - a) if theta >= a else K1 * (a - theta)"
RESULTS = {
    "Result 3: squared error": ("(theta - a)^2", "Under the loss $(θ − a)²$, the Bayes action is the posterior mean."),
    "Result 4: weighted squared error": (
        "theta^2 * (theta - a)^2",
        "Under $w(θ)(θ − a)²$ it is $E(w(θ) θ | x)/E(w(θ) | x)$: the weight acts as a prior does. Let $w(θ) = θ²$.",
    ),
    "Result 5: absolute error": ("abs(theta - a)", "Under $|θ − a|$ it is a posterior median."),
    "Result 6: linear loss": (LINEAR, "With costs of $K₀$ a unit too low and $K₁$ a unit too high, it is a quantile."),
}
GROUPS = {
    "Below average": ("0 if theta < 90 else (theta - 90 if theta <= 110 else 2 * (theta - 90))", "34.32"),
    "Average": ("max(90 - theta, 0) + max(theta - 110, 0)", "3.55"),
    "Above average": ("2 * (110 - theta) if theta < 90 else max(110 - theta, 0)", "3.27"),
}


def build() -> Page:
    page = Page("Results 3 to 6: Bayes actions")
    page.say("""A Bayes action minimises the posterior expected loss. Each result is worked for the model of Example 1;
        its slope, and the argument from there, hold for any posterior with a density. Recall that posterior:""")
    model = page.model("iq")
    child = model.given(CHILD)
    page.work(model.derive("evidence()"), start="Complete the square", stop="Marginal density")
    for title, (loss, statement) in RESULTS.items():
        page.section(title)
        page.say(statement)
        page.work(model.derive_action(loss), start="Expected loss")
    page.say("For the child of Example 1, with $K₀ = 2$ and $K₁ = 1$:")
    actions = [sb.evaluate(child.bayes_action(loss), {"K0": 2, "K1": 1}) for loss, _ in RESULTS.values()]
    page.values(
        ("Squared error", actions[0], "110.39"),
        ("Weighted squared error", actions[1]),
        ("Absolute error", actions[2]),
        ("Linear loss", actions[3], "113.97"),
    )
    page.say("Beside the last, the book twice misprints the variance 69.23 as 61.23; its answer uses the right one.")

    page.section("A test under 0–K loss")
    page.say("To accept $θ ≥ θ₀$ when it is false costs $K₀$, and to reject it when it is true costs $K₁$.")
    page.work(model.derive_rejection_region("theta >= theta0", "K0", "K1"), start="The null")
    edge = page.record("ex1-bayes-test-critical-x", sb.evaluate(child.rejection_region("theta >= 105", 2, 1).rhs))
    page.say(
        """The region has the classical form, but the losses and the prior set its size. With $θ₀ = 105$, $K₀ = 2$
        and $K₁ = 1$, the test rejects for scores below """,
        edge,
        ".",
    )

    page.section("Three reading groups")
    page.say("""The child is to be placed as below average ($θ < 90$), average, or above average ($θ > 110$). A wrong
        place costs the distance from $θ$ to that group's range, doubled if it is two groups away.""")
    losses = {name: loss for name, (loss, _) in GROUPS.items()}
    page.work(child.derive_choice(losses), start="Expected losses")
    choice = child.choose(losses)
    page.values(*((f"Expected loss: {n.lower()}", choice.losses[n], printed) for n, (_, printed) in GROUPS.items()))
    page.say(f"The Bayes action is *{choice.best().lower()}*.")

    page.section("An indifference region")
    page.say("""Two drugs count as equivalent if their cure rates are within 0.05. Under 0–1 loss, the best of the three
        verdicts is the likeliest. Suppose that they cure 11 of 15 patients and 6 of 12.""")
    ask = page.model("two_drugs").given(x1=11, n1=15, x2=6, n2=12).query
    page.values(
        ("$P(θ₁ − θ₂ > 0.05 | x)$", ask("P(theta1 - theta2 > 0.05)")),
        ("$P(|θ₁ − θ₂| ≤ 0.05 | x)$", ask("P(abs(theta1 - theta2) <= 0.05)")),
        ("$P(θ₁ − θ₂ < −0.05 | x)$", ask("P(theta1 - theta2 < -0.05)")),
    )

    page.section("A loss for a report of confidence")
    report = sb.evaluate(child.bayes_action("((1 if 95.4 < theta < 134.6 else 0) - a)^2"))
    page.say(
        """Score a stated confidence in a set by its squared distance from the set's indicator. By Result 3 the best
        statement is the set's posterior probability: for the classical 95% interval $(95.4, 134.6)$, it is """,
        report,
        ".",
        style=".4g",
    )
    return page


if __name__ == "__main__":
    print(build())
