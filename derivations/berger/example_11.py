"""Example 11, Table 4.2 and the Jeffreys-Lindley paradox: testing a point null."""

import numpy as np
import sympy

import symbayes as sb
from derivations.page import Page, Printed

SIZES = [1, 5, 10, 20, 50, 100, 1000]
TABLE_4_2 = {
    "1.645": ["0.42", "0.44", "0.49", "0.56", "0.65", "0.72", "0.89"],
    "1.960": ["0.35", "0.33", "0.37", "0.42", "0.52", "0.60", "0.80"],
    "2.576": ["0.21", "0.13", "0.14", "0.16", "0.22", "0.27", "0.53"],
    "3.291": ["0.086", "0.026", "0.024", "0.026", "0.034", "0.045", "0.124"],
}
JEFFREYS = {"pi0": "1/2", "theta0": 0, "tau": 1, "sigma": 1}


def build() -> Page:
    page = Page("Example 11: testing a point null")
    page.say("""The null $θ = θ₀$ has prior probability $π₀$, and the rest is spread about it. The mean of $n$
        observations enters as $z = √n (x̄ − θ₀)/σ$.""")
    model = page.model("point_null")
    page.work(model.derive("P(theta == theta0)"))
    page.say("That is the book's (4.17): the posterior odds are the prior odds times the Bayes factor")
    page.show("B", model.query("bayes_factor(theta == theta0)"))

    page.section("Table 4.2: the posterior probability of the null")
    page.say("""Take $π₀ = 1/2$ and $τ = σ$. The rows have two-sided p-values of 0.1, 0.05, 0.01 and 0.001, and every
        entry is many times its p-value.""")
    null = model.given(JEFFREYS).query("P(theta == theta0)")
    rows = []
    for z, printed in TABLE_4_2.items():
        cells = [page.record(f"table-4-2-z{z}-n{n}", sb.evaluate(null, {"z": z, "n": n})) for n in SIZES]
        rows.append([z, *map(Printed, cells, printed)])
    page.table(["$z$", f"$n = {SIZES[0]}$", *SIZES[1:]], rows, ".3f")

    page.section("When a point can stand for an interval")
    constant = page.record("ex11-flat-likelihood-constant", sb.evaluate(sympy.log(sympy.Rational(105, 100)) / 2))
    half_width = page.record("ex11-flat-likelihood-b", constant / (2 * 5))
    page.say(
        """A point null is a fair model of $|θ − θ₀| ≤ b$ if the likelihood is nearly constant there. For $z > 1$
        it varies by at most 5% when $b ≤ cσ/(z√n)$, where $c = ½ log 1.05$ is """,
        constant,
        ". With $z = 2$, $σ = 1$ and $n = 25$, that allows $b$ up to ",
        half_width,
        ".",
        style=".3g",
    )

    page.section("The Jeffreys–Lindley paradox")
    page.say("""Hold $z$ fixed and let $n$ grow. The Bayes factor grows as $√n$, so the null becomes certain while its
        p-value stays as small as one likes. The book bounds the probability by (4.18), and approximates it for large
        $n$ by (4.26). With $π₀ = 1/2$ and $τ = σ$, both have the form $1/(1 + exp(z²/2)/√k)$.""")
    z, k = sympy.symbols("z k")
    form = 1 / (1 + sympy.exp(z**2 / 2) / sympy.sqrt(k))
    bound, limit = (sb.evaluate(form, {"z": "1.96", "k": size}) for size in (1 + 10, 1000))
    page.values(
        ("The bound, with $k = n + 1$, at $z = 1.96$ and $n = 10$", page.record("bound-4-18-z1.960-n10", bound)),
        ("The approximation, with $k = n$, at $n = 1000$", page.record("approx-4-26-z1.960-n1000", limit)),
    )
    axes, sizes = page.plot("lindley", "At any fixed p-value, the null wins in the end."), np.geomspace(1, 1e9, 90)
    chance = sb.Oracle(null, ["z", "n"])
    for score, line in zip(TABLE_4_2, ["-", "--", "-.", ":"], strict=True):
        axes.semilogx(sizes, chance(float(score), sizes), line, label=f"$z$ = {score}")
    axes.set(xlabel="$n$", ylabel="probability of the null")
    axes.legend(frameon=False)
    return page


if __name__ == "__main__":
    print(build())
