"""The correlation coefficient, where the credible interval is an exact confidence interval."""

from statistics import correlation

import symbayes as sb
from derivations.page import Page

SAMPLES = [(3, "0.5"), (5, "0.9"), (10, "0"), (10, "0.6"), (20, "-0.3"), (50, "0.8")]
PAIRS = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": ["2.1", "1.4", "3.9", "3.0", "5.6", "3.8", "4.9", "7.2"]}
DIGITS = 6


def build() -> Page:
    page = Page("The correlation coefficient")
    page.say("""Bivariate normal pairs have five parameters. Under the right-Haar prior $1/(σ₁²(1 − ρ²))$, the credible
        interval for $ρ$ is Fisher's fiducial interval, and its frequentist coverage is exact.""")
    model = page.model("correlation")
    page.work(model.derive("rho"), start="Joint density")
    pairs = model.given(PAIRS)
    page.say("""The posterior of $ρ$ depends only on $n$ and the sample correlation $r$. The lectures draw from it by
        this recipe, whose last factor is garbled in their text:""")
    recipe = page.model("correlation_recipe")
    page.say("Quadrature takes the place of their 10,000 draws.")
    rows = []
    for n, r in SAMPLES:
        ends = sb.evaluate(recipe.given(n=n, r=r).query("interval(rho, 0.95)"), digits=DIGITS)
        rows.append([n, f"${r}$", page.record(f"correlation-interval-n{n}-r{r.replace('-', 'minus')}", ends)])
    page.table(["$n$", "$r$", "95% equal-tailed interval for $ρ$"], rows, ".5f")

    page.section("The recipe against the model")
    r = correlation(*(list(map(float, column)) for column in PAIRS.values()))
    page.say(f"For eight invented pairs, with $r = {r:.4f}$, the two give the same posterior.")
    rows = [
        [label, *sb.evaluate([model.query(f"P(rho > {t})") for t in (0, 0.5, 0.9)], digits=DIGITS)]
        for label, model in (("Five parameters", pairs), ("The recipe", recipe.given(n=8, r=r)))
    ]
    page.table(["", "$P(ρ > 0)$", "$P(ρ > 0.5)$", "$P(ρ > 0.9)$"], rows, ".6f")
    return page


if __name__ == "__main__":
    print(build())
