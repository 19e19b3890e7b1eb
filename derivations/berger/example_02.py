"""Example 2: a normal sample."""

from derivations.page import Page


def build() -> Page:
    page = Page("Example 2: a normal sample")
    page.say("""With $n$ scores in place of one, the sample mean is sufficient, and Example 1 applies to it with
        variance $σ²/n$. The five scores here are invented.""")
    model = page.model("normal_sample").given(mu=100, tau=15, sigma=10, x=[115, 108, "121.5", 99, 112])
    page.work(model.derive("theta"))
    page.values(
        ("95% HPD set for $θ$", model.query("hpd(theta, 0.95)")),
        ("Variance of the next score", model.query("Var(xnew)")),
        ("Chance that it exceeds 120", model.query("P(xnew > 120)")),
    )
    return page


if __name__ == "__main__":
    print(build())
