"""Gaussian-process regression: the predictive law, the evidence, and an unknown length scale."""

import numpy as np

import symbayes as sb
from derivations.page import Page

X, Y = ["-2", "-1.2", "-0.3", "0.5", "2.4"], ["-0.6", "-1.1", "0.2", "0.9", "0.4"]
SETTINGS = {"y": Y, "s": 1, "sigma": "0.2"}
GRID = np.linspace(-3.01, 4.01, 36)


def build() -> Page:
    page = Page("Gaussian-process regression")
    page.say(
        """A function has a Gaussian-process prior if its values at any inputs are jointly normal. A kernel gives the
        covariance of two values from their inputs. Here the first $m$ of $n$ values are seen with noise, and the last
        is predicted. A subscript such as $1:m$ picks those rows or columns."""
    )
    model = page.model("gaussian_process")
    page.work(model.derive("g[n]"))
    page.say(
        """Only the covariance of the data is inverted, and the noise keeps that well conditioned. The kernel matrix
        itself is close to singular wherever inputs are close together."""
    )

    page.section("Five observations")
    page.say("Take $s = 1$, $l = 1$ and $σ = 0.2$, with these data.")
    page.table(["$x$", *map(float, X)], [["$y$", *map(float, Y)]], style=".2g")
    near, far = (model.given(SETTINGS, l=1, x=[*X, at]) for at in (0, 4))
    page.values(
        ("Mean at $x = 0$", near.query("E(g[n])")),
        ("Standard deviation at $x = 0$", near.query("SD(g[n])")),
        ("Mean at $x = 4$", far.query("E(g[n])")),
        ("Standard deviation at $x = 4$", far.query("SD(g[n])")),
        ("Log evidence", near.query("log_evidence()")),
    )
    curve = model.given(SETTINGS, l=1, x=[*X, *GRID])
    mean, sd = (np.array(sb.evaluate(curve.query(q), digits=5), dtype=float)[len(X) :] for q in ("E(g)", "SD(g)"))
    axes = page.plot("gaussian_process", "The data, the posterior mean, and two standard deviations on either side.")
    axes.fill_between(GRID, mean - 2 * sd, mean + 2 * sd, alpha=0.2, linewidth=0)
    axes.plot(GRID, mean)
    axes.plot(np.array(X, dtype=float), np.array(Y, dtype=float), "k.")
    axes.set(xlabel="$x$", ylabel="$g(x)$")

    page.section("An unknown length scale")
    page.say("The marginal density of the data is the likelihood of the kernel's constants. No prior is conjugate.")
    model = page.model("length_scale")
    page.work(model.derive("l"))
    page.say("For the same data, with $a = 3$ and $b = 2$:")
    fit = model.given(SETTINGS, x=X, a=3, b=2)
    page.values(("Mean of $l$", fit.query("E(l)")), ("Standard deviation of $l$", fit.query("SD(l)")))
    return page


if __name__ == "__main__":
    print(build())
