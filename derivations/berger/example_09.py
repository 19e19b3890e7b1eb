"""Example 9: a vector of normal means."""

import symbayes as sb
from derivations.page import Page

INVENTED = {
    "mu": [0, 2],
    "A": [[4, 1], [1, 3]],
    "Sigma": [[2, "0.5"], ["0.5", 1]],
    "x": ["1.5", "0.2"],
}


def build() -> Page:
    page = Page("Example 9: a vector of normal means")
    page.say("Example 1 in $p$ dimensions, which the book leaves as an exercise. The values are invented.")
    model = page.model("multivariate_normal").given(INVENTED)
    page.work(model.derive("theta"))

    page.section("The credible ellipsoid")
    _, _, bound = sb.evaluate(model.query("hpd(theta, 0.95)"))
    page.say(
        """The density falls as the quadratic form in its exponent grows, and that form is chi-squared on $p$
        degrees of freedom. So the 95% HPD set, the book's (4.11), is the ellipse on which the form is at most """,
        bound,
        ".",
    )
    return page


if __name__ == "__main__":
    print(build())
