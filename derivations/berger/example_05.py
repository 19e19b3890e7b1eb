"""Example 5: the conjugate family for Poisson counts."""

from derivations.page import Page


def build() -> Page:
    page = Page("Example 5: Poisson counts")
    page.say("""A conjugate family is found by reading the likelihood as a density in the parameter. For Poisson counts
        that gives the gamma laws. The book's $β$ is a scale; the counts 2, 0, 3, 1 and 4 are invented.""")
    model = page.model("poisson_gamma").given(alpha="2.5", beta="1.5", x=[2, 0, 3, 1, 4])
    page.work(model.derive("theta"))
    page.values(
        ("95% equal-tailed interval", model.query("interval(theta, 0.95)")),
        ("95% HPD set", model.query("hpd(theta, 0.95)")),
    )
    return page


if __name__ == "__main__":
    print(build())
