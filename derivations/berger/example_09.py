"""Example 9: a vector of normal means."""

from sympy import Matrix

import symbayes as sb
from derivations.page import Page

INVENTED = {
    "mu": Matrix([0, 2]),
    "A": Matrix([[4, 1], [1, 3]]),
    "Sigma": Matrix([[2, 1], [1, 1]]),
    "x": Matrix([3, -1]),
}


def build() -> Page:
    page = Page("Example 9: a vector of normal means")
    page.say("Example 1 in $p$ dimensions, which the book leaves as an exercise.")
    model = page.model("multivariate_normal")
    page.work(model.derive("theta"))

    page.section("The credible ellipsoid")
    page.say("Invent a case with $p = 2$:")
    page.table(["$μ$", "$A$", "$Σ$", "$x$"], [list(INVENTED.values())])
    centre, _, bound = sb.evaluate(model.given(INVENTED).query("hpd(theta, 0.95)"))
    page.say(
        """The density falls as the quadratic form in its exponent grows, and that form is chi-squared on $p$
        degrees of freedom. So the 95% HPD set, the book's (4.11), is the ellipse about """,
        centre,
        " on which the form is at most ",
        bound,
        ".",
    )
    return page


if __name__ == "__main__":
    print(build())
