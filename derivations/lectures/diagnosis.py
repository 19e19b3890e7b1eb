"""Medical diagnosis: credible intervals for the chance of disease, and how often they miss."""

from collections.abc import Sequence

import symbayes as sb
from derivations.page import Page, Printed

INTERVALS = {
    (20, 2, 18, 2): ["0.107", "0.872"],
    (20, 10, 18, 0): ["0.857", "1.000"],
    (80, 20, 60, 20): ["0.346", "0.658"],
    (80, 40, 72, 8): ["0.808", "0.952"],
}
MISSES = {
    ("1/2", "3/4", "1/4"): ["2.86", "2.71"],
    ("1/4", "3/4", "1/4"): ["2.86", "2.71"],
    ("1/10", "9/10", "1/10"): ["2.23", "2.47"],
    ("1/2", "9/10", "1/10"): ["2.81", "2.40"],
}
Q0, Q1, Q2 = (f"((x{i} + 1/2) / (n + 1))" for i in range(3))
LOG_ODDS = f"log({Q0} * {Q1} / ((1 - {Q0}) * {Q2}))"
ERROR = f"sqrt((1 / ({Q0} * (1 - {Q0})) + (1 - {Q1}) / {Q1} + (1 - {Q2}) / {Q2}) / (n + 1))"
WALD = [f"expit({LOG_ODDS} {sign} 1.959964 * {ERROR})" for sign in "-+"]


def build(samples: Sequence[tuple[int, ...]] = tuple(INTERVALS)) -> Page:
    page = Page("Medical diagnosis")
    page.say("""A disease has prevalence $p₀$. A test is positive with probability $p₁$ if it is present, and $p₂$ if
        not. Each is estimated from a binomial study, and $θ$ is the chance of disease after a positive test.""")
    model = page.model("diagnosis")
    page.say("Each proportion has Jeffreys' prior, which comes from the likelihood of one study.")
    page.work(sb.Model("p ~ Jeffreys(); x ~ Binomial(n, p); observe x").derive_prior("jeffreys"))
    page.say("That is ", model.marginal("p0"), ", and the three stay independent:")
    for i, sub in enumerate("₀₁₂"):
        page.show(f"p{sub} | x{sub}", model.posterior(f"p{i}"), stop=",,."[i])

    page.section("Table 1: 95% equal-tailed intervals")
    page.say("""The lectures simulate $θ$; here its quantiles are found by quadrature. In the first and third rows the
        posterior is symmetric about $1/2$, so the true ends add to 1.""")
    rows = []
    for n, x0, x1, x2 in samples:
        ends = sb.evaluate(model.given(n=n, x0=x0, x1=x1, x2=x2).query("interval(theta, 0.95)"), digits=6, timeout=600)
        rows.append([n, [x0, x1, x2], ends, INTERVALS[n, x0, x1, x2]])
    page.table(["$n$", "$(x₀, x₁, x₂)$", "Interval for $θ$", "Printed"], rows, ".5f")

    page.section("How often the intervals miss")
    page.say("""With $n = 20$ there are $21³$ outcomes, and a sum over them all gives the percentages in which $θ$ lies
        below the interval and above it. The ideal is 2.5 for each.""")
    study, rows = model.given(n=20), []
    for truth, printed in MISSES.items():
        at, name = dict(zip(["p0", "p1", "p2"], truth, strict=True)), "-".join(truth).replace("/", "o")
        bayes, wald = (percentages(study.coverage("theta", procedure, at)) for procedure in (None, WALD))
        page.record(f"diagnosis-miss-obayes-{name}", bayes)
        page.record(f"diagnosis-miss-log-odds-standin-{name}", wald)
        rows.append([f"$({', '.join(truth)})$", *map(Printed, bayes, printed), *wald])
    page.table(["$(p₀, p₁, p₂)$", "Bayes: below", "above", "Log odds: below", "above"], rows, ".3f")
    page.say("""The lectures label their first row $(1/2, 3/4, 1/4)$, but its figures belong to $(1/4, 3/4, 1/4)$; the
        other differences are simulation error. They do not define their three classical intervals. The one here is
        Wald's for $logit(θ)$, with $1/2$ added to every count, and it is close to their log-odds column.""")
    return page


def percentages(rates) -> list[sb.Value]:
    return sb.evaluate([100 * rates.below, 100 * rates.above])


if __name__ == "__main__":
    print(build())
