"""Conditional frequentist testing of two simple hypotheses."""

import symbayes as sb
from derivations.page import Page


def build() -> Page:
    page = Page("Conditional testing")
    page.say("""A classical test reports one error rate, however extreme the data. To condition on the larger of the two
        p-values gives a rate that is still frequentist, and that varies with the data. The lectures state this in
        general; take $θ = −1$ against $θ = 1$.""")
    model = page.model("simple_hypotheses")
    test = model.conditional_test("theta == -1", "theta == 1")
    page.work(test.derive())
    overall = page.record("simple-test-unconditional-error", sb.evaluate(test.unconditional_error))
    page.say("Either unconditional error rate is ", overall, ". The conditional one is the posterior probability:")
    rows = []
    for x in "0", "0.5", "1", "2", "3":
        strength, error, null = sb.evaluate([test.strength, test.error, model.query("P(theta == -1)")], {"x": x})
        rows.append(
            [x, page.record(f"simple-test-s-x{x}", strength), page.record(f"simple-test-cep-x{x}", error), null]
        )
    page.table(["$x$", "$s$", "$α(s)$", "$P(θ = −1 | x)$"], rows, ".6f")
    return page


if __name__ == "__main__":
    print(build())
