"""Example 2: a normal sample."""

from derivations.page import Page


def build() -> Page:
    page = Page("Example 2: a normal sample")
    page.say("""With $n$ scores in place of one, the sample mean is sufficient, and Example 1 applies to it with
        variance $σ²/n$. Suppose that the child scores 115, 108, 121.5, 99 and 112.""")
    model = page.model("normal_sample").given(mu=100, tau=15, sigma=10, x=[115, 108, "121.5", 99, 112])
    page.work(model.derive("theta", "xnew"))
    page.values(
        ("95% HPD set for $θ$", model.query("hpd(theta, 0.95)")),
        ("Chance that the next score exceeds 120", model.query("P(xnew > 120)")),
    )
    return page


if __name__ == "__main__":
    print(build())
