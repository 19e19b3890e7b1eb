"""Example 10 and Table 4.1: a Cauchy location, and the normal approximation."""

import symbayes as sb
from derivations.page import Page, Printed

LEVELS = ["0.025", "0.25", "0.5", "0.75", "0.975"]
TABLE_4_1 = {"actual": ["3.17", "4.07", "4.52", "5.00", "6.15"], "normal": ["3.08", "4.05", "4.55", "5.06", "6.02"]}
APPROXIMATE_SETS = {95: (["3.08", "6.02"], "0.948"), 90: (["3.32", "5.78"], "0.906")}
DIGITS = 12


def build() -> Page:
    page = Page("Example 10: a Cauchy location")
    page.say("""Five Cauchy observations, 4.0, 5.5, 7.5, 4.5 and 3.0, are centred on a positive $θ$. They have no
        sufficient statistic shorter than the sample.""")
    model = page.model("cauchy_location")
    page.work(model.derive("theta"))
    seen = model.given(x=[4, "5.5", "7.5", "4.5", 3])
    rows = [
        ("$E(θ | x)$", seen.query("E(theta)"), "4.55"),
        ("$Var(θ | x)$", seen.query("Var(theta)"), "0.562"),
        ("95% HPD set", sb.evaluate(seen.query("hpd(theta, 0.95)"), digits=6)[0], ["3.10", "6.06"]),
    ]
    for percent, (ends, share) in APPROXIMATE_SETS.items():
        normal = seen.normal_approximation("theta", f"{percent}/100")
        interval, mass = sb.evaluate([normal.interval, normal.probability], digits=DIGITS)
        page.record(f"ex10-normal-approx-interval-{percent}", interval)
        page.record(f"ex10-normal-approx-coverage-{percent}", mass)
        rows += [(f"{percent}% set of the normal approximation", interval, ends), ("Its true probability", mass, share)]
    page.values(*rows)

    page.section("Table 4.1: actual and approximate percentiles")
    page.say("""The normal law with the same mean and variance follows the posterior closely, even with five
        observations. The book's row for it inherits the errors in its mean and variance.""")
    rows = []
    for name, law in ("actual", seen.posterior("theta")), ("normal", normal.law):
        points = sb.evaluate([law.quantile(level) for level in LEVELS], digits=DIGITS)
        for level, point in zip(LEVELS, points, strict=True):
            page.record(f"table-4-1-{name}-{level}", point)
        rows.append([name.capitalize(), *map(Printed, points, TABLE_4_1[name])])
    page.table(["Probability", *LEVELS], rows, ".3f")
    return page


if __name__ == "__main__":
    print(build())
