"""Tables 4.3 and 4.4 and Figure 4.1: the most that data can say against a point null."""

import numpy as np
import sympy

import symbayes as sb
from derivations.page import Page, Printed

TABLE_4_3 = {
    "1.645": ("0.205", "3.87"),
    "1.960": ("0.127", "6.83"),
    "2.576": ("0.035", "27.60"),
    "3.291": ("0.0044", "224.83"),
}
TABLE_4_4 = {
    "1.645": ("0.390", "1.56"),
    "1.960": ("0.290", "2.45"),
    "2.576": ("0.109", "8.17"),
    "3.291": ("0.018", "54.56"),
}
z, k = sympy.symbols("z k", real=True)
NORMAL = sb.Normal(0, sd=1)
P_VALUE = 2 * NORMAL.sf(z)


def build() -> Page:
    page = Page("Example 11, continued: lower bounds")
    page.say("""Table 4.2 rests on one prior for the alternative. The conflict with p-values survives even the prior
        that is least favourable to the null. Measure $θ$ from $θ₀$ in standard errors, and let $π₀ = 1/2$.""")
    model = page.model("standard_score")
    every, symmetric = (model.lower_bound("theta == 0", kind) for kind in ("all", "symmetric"))

    page.section("Table 4.3: all alternatives")
    page.work(every.derive(), start="Likelihood")
    table_4_3(page, every)
    page.section("Table 4.4: symmetric unimodal alternatives")
    page.work(symmetric.derive(), start="Uniform alternatives")
    table_4_4(page, symmetric)
    page.section("The iteration (4.25)")
    iteration(page)

    page.section("Figure 4.1")
    caption = "The bound of Table 4.4 on the Bayes factor is close to the p-value of $z − 1$, and far from that of $z$."
    axes, grid = page.plot("figure_4_1", caption), np.linspace(0, 4, 81)
    p_value = sb.Oracle(P_VALUE, ["z"])
    axes.plot(
        grid, [float(sb.evaluate(symmetric.bayes_factor, {"z": at}, digits=4)) for at in grid], label="bound on $B$"
    )
    axes.plot(grid, p_value(np.maximum(grid - 1, 0)), "--", label="p-value of $(z - 1)^+$")
    axes.plot(grid, p_value(grid), ":", label="p-value of $z$")
    axes.set_xlabel("$z$")
    axes.legend(frameon=False)
    return page


def table_4_3(page: Page, bound) -> None:
    rows = []
    for score, printed in TABLE_4_3.items():
        formulas = {
            "table-4-3-p-value": P_VALUE,
            "table-4-3-alpha0": bound.probability,
            "table-4-3-inverse-b": 1 / bound.bayes_factor,
            "bound-4-21": 5 * z * P_VALUE / 4,
        }
        p, null, odds, rule = (page.record(f"{n}-z{score}", sb.evaluate(f, {"z": score})) for n, f in formulas.items())
        rows.append([score, p, *map(Printed, (null, odds), printed), rule])
    page.table(["$z$", "p-value $p$", "Least $P(θ = 0 | z)$", "Greatest $1/B$", "$1.25 z p$"], rows, "#.5g")

    slope = page.record("bound-4-21-constant", sb.evaluate(sharp := sympy.sqrt(sympy.pi / 2)))
    gaps = (sb.formula(bound.probability) - c * z * P_VALUE for c in (sympy.Rational(5, 4), sharp))
    plain, exact = (sb.evaluate(sb.Root(z, gap, 1, 2)) for gap in gaps)
    page.say(
        "The last column is the book's (4.21), a lower bound on the third for $z > 1.68$. It holds from ",
        page.record("bound-4-21-threshold", plain),
        ", and so just fails in the first row. Its constant stands for ",
        "$√(π/2)$, which is ",
        slope,
        "; with that, it holds from ",
        page.record("bound-4-21-threshold-sharp-constant", exact),
        ".",
    )


def table_4_4(page: Page, bound) -> None:
    rows = []
    for score, printed in TABLE_4_4.items():
        formulas = {
            "table-4-4-k": bound.least_favourable,
            "table-4-4-alpha0": bound.probability,
            "table-4-4-inverse-b": 1 / bound.bayes_factor,
            "figure-4-1-shifted-p-value": P_VALUE.subs(z, z - 1),
        }
        width, null, odds, p = (page.record(f"{n}-z{score}", sb.evaluate(f, {"z": score})) for n, f in formulas.items())
        rows.append([score, width, *map(Printed, (null, odds), printed), p])
    page.table(["$z$", "Half-width", "Least $P(θ = 0 | z)$", "Greatest $1/B$", "p-value of $z − 1$"], rows, "#.5g")
    page.say("The book's values of $1/B$ follow from its probabilities after rounding, and so have lost a digit.")


def iteration(page: Page) -> None:
    step = z + sympy.sqrt(2 * sympy.log(k / NORMAL.cdf(k - z)) - sympy.Rational("1.838"))
    odds = (NORMAL.pdf(k + z) + NORMAL.pdf(k - z)) / (2 * NORMAL.pdf(z))
    constant = page.record("iteration-4-25-constant", sb.evaluate(sympy.log(2 * sympy.pi)))
    page.say(
        """The book finds the half-width $k$ by iterating $k → z + (2 log(k/Φ(k − z)) − 1.838)^½$ from $k = z$.
        That drops two far tails from the exact equation, and rounds $log 2π$, which is """,
        constant,
        ". Three steps are enough, and the bounds (4.23) and (4.24) at the limit barely differ from the exact ones.",
        style=".7g",
    )
    rows = []
    for score in TABLE_4_4:
        guesses = [score]
        for _ in range(3):
            guesses.append(sb.evaluate(step, {"z": score, "k": guesses[-1]}))
        page.record(f"iteration-4-25-first-steps-z{score}", guesses[1:])
        limit = sb.evaluate(sb.Root(k, k - step, z, z + 3), {"z": score})
        at = {"z": score, "k": limit}
        found = {"k": limit, "alpha0": sb.evaluate(1 / (1 + odds), at), "inverse-b": sb.evaluate(odds, at)}
        rows.append([score, *guesses[1:], *(page.record(f"iteration-4-25-{n}-z{score}", v) for n, v in found.items())])
    page.table(["$z$", "$k₁$", "$k₂$", "$k₃$", "Limit", "Least $P(θ = 0 | z)$", "Greatest $1/B$"], rows, "#.5g")


if __name__ == "__main__":
    print(build())
