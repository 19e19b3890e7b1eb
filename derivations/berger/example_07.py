"""Example 7: a normal mean that is known to be positive."""

import numpy as np

import symbayes as sb
from derivations.page import Page


def build() -> Page:
    page = Page("Example 7: a positive mean")
    page.say("""When $θ$ must be positive, a negative $x$ is no estimate of it. A constant prior on the half-line
        gives one that is always legal, with an error to match.""")
    model = page.model("positive_mean")
    page.work(model.derive("theta"))

    page.section("The frequentist alternative")
    page.say("The classical estimate is $δ(x) = max(x, 0)$. Its mean squared error is")
    risk = model.risk("(theta - a)^2", "max(x, 0)")
    page.show("R(θ)", risk)
    page.say("""This rises from $σ²/2$ towards $σ²$, so a report of its supremum gains nothing from knowing that
        $θ > 0$. The posterior variance is always less than $σ²$. With $σ = 1$:""")
    variance = sb.evaluate(model.query("Var(theta)"), {"x": 0, "sigma": 1})
    error = sb.evaluate(risk, {"theta": 1, "sigma": 1})
    page.values(
        ("$Var(θ | x = 0)$, which is $1 − 2/π$", page.record("ex7-variance-at-zero", variance)),
        ("$R(1)$", page.record("ex7-mse-of-positive-part-at-1", error)),
    )

    axes, x = page.plot("positive_mean", "The two estimates and the posterior error, with $σ = 1$."), np.linspace(-4, 4)
    for query, line, label in ("E(theta)", "-", "posterior mean"), ("SD(theta)", "--", "posterior standard deviation"):
        axes.plot(x, sb.Oracle(model.query(query), ["x", "sigma"])(x, 1), line, label=label)
    axes.plot([-4, 0, 4], [0, 0, 4], ":", label="max(x, 0)")
    axes.set_xlabel("$x$")
    axes.legend(frameon=False)
    return page


if __name__ == "__main__":
    print(build())
