"""Example 12: prediction from a straight line."""

from derivations.page import Page

INVENTED = {"y": [1, 2, 3, "4.5", 6, 8], "z": ["2.3", "2.9", "4.4", "5.1", "7.2", "8.6"], "sigma": "0.5", "ynew": 10}


def build() -> Page:
    page = Page("Example 12: prediction from a straight line")
    page.say("""The predictive law of a future response averages its density over the posterior of the line. The
        error variance is known. The values put in at the end are for six invented points:""")
    page.table(["$y$", *INVENTED["y"]], [["$z$", *INVENTED["z"]]])
    model = page.model("straight_line").given(INVENTED)
    page.work(model.derive("znew"))
    page.say("""The mean is the least-squares prediction. The variance adds the error of the fitted line to that of a
        single response, so the HPD set is the classical prediction interval.""")
    page.values(
        ("Intercept, $E(θ₁ | z)$", model.query("E(theta1)")),
        ("Slope, $E(θ₂ | z)$", model.query("E(theta2)")),
        ("95% HPD set for the response at $y = 10$", model.query("hpd(znew, 0.95)")),
    )
    return page


if __name__ == "__main__":
    print(build())
