"""Derivations with vectors and matrices, whose dimensions stay symbols."""

from derivations.page import Page


def build() -> Page:
    page = Page("Vectors and matrices")
    page.say("Every dimension stays a symbol, so each derivation holds for all sizes. Example 9 is the first of these.")

    page.section("Least squares")
    page.say("With a constant prior, the posterior is centred on the least-squares estimate.")
    page.work(page.model("least_squares").derive("beta"))

    page.section("Regression with an unknown variance")
    page.say("The coefficients are normal given the variance, and Student's t once it is integrated out.")
    page.work(page.model("regression").derive("sigma2", "beta"))

    page.section("A covariance matrix")
    page.work(page.model("covariance").derive("Sigma"))

    page.section("Multinomial counts")
    page.work(page.model("shares").derive("theta"))

    page.section("The Kalman filter")
    page.say(
        """Suppose that, given the earlier data, a state is normal. One step of the filter gives the law of the next
        state once its datum is seen. That law is normal again, so the step is repeated to the end of the chain, and
        the marginal densities multiply to that of all the data."""
    )
    page.work(page.model("kalman_step").derive("s1"))

    page.section("A whole chain")
    page.say("The smoother takes every state at once. One state is a block of this vector.")
    page.work(page.model("kalman").derive("s[t]"), stop="A function of the vector")
    return page


if __name__ == "__main__":
    print(build())
