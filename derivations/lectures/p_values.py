"""The p-value experiment: how often the null is true when p is near 0.05."""

import symbayes as sb
from derivations.page import Page

ALTERNATIVES = {"normal-sd2": "Normal(0, sd=2)", "point-2": "Point(2)", "uniform-4": "Uniform(-4, 4)"}
BANDS = [("0.049", "0.05"), ("0.009", "0.01")]


def build() -> Page:
    page = Page("The p-value experiment")
    page.say("""The lectures' applet simulates a long series of tests of $θ = 0$, and counts how often the null is true
        among those whose p-value falls in a narrow band. The long-run share is a posterior probability, given that
        event. Let half the nulls be true, and draw the other means from a law of one's choice.""")
    models = {
        name: sb.Model(f"theta ~ {law}; z ~ Normal(theta, sd=1); observe z") for name, law in ALTERNATIVES.items()
    }
    page.work(models["normal-sd2"].derive_share_of_true_nulls("theta == 0", "abs(z)", BANDS[0], "1/2"))
    rows = []
    for name, model in models.items():
        shares = {b: sb.evaluate(model.share_of_true_nulls("theta == 0", "abs(z)", (a, b), "1/2")) for a, b in BANDS}
        rows.append([model.marginal("theta"), *(page.record(f"applet-{name}-p{b}", v) for b, v in shares.items())])
    page.table(["Law of the other means", *(f"${low} < p ≤ {high}$" for low, high in BANDS)], rows, ".4f")
    page.say("The second row is about the worst case for the null, and still over a fifth of those at 0.05 are true.")
    return page


if __name__ == "__main__":
    print(build())
