"""Multiplicity: ten signals among more and more noise."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm

import symbayes as sb
from derivations.page import Page

CENTRAL = ["-5.43", "-4.81", "-2.64", "-2.40", "3.32", "4.07", "4.81"]
OUTER = ["-8.48", "5.81", "6.24"]
TABLE_2 = {
    10: ["1", "1", "0.94", "0.89", "0.99", "1", "1"],
    50: ["1", "1", "0.71", "0.59", "0.94", "1", "1"],
    500: ["1", "1", "0.26", "0.17", "0.67", "0.96", "1"],
    5000: ["1.0", "0.98", "0.03", "0.02", "0.16", "0.67", "0.98"],
}
SEED, DIGITS = 2004, 6


def build(seeded_sizes: Sequence[int] = tuple(TABLE_2)) -> Page:
    page = Page("Multiplicity")
    page.say("""Most of $m$ means are thought to be zero, and the task is to find the others. The share $p$ of zeros and
        the variance $V$ of the rest are unknown.""")
    model = page.model("multiplicity")
    page.work(model.derive("mu"))

    def chances(noise: np.ndarray) -> list[sb.Value]:
        seen = model.given(x=[*CENTRAL, *OUTER, *noise])
        return sb.evaluate([seen.query(f"P(mu[{j}] != 0)") for j in range(1, 8)], digits=DIGITS, timeout=600)

    header = ["$n$", *(f"${x}$" for x in CENTRAL)]
    page.section("Table 2: ten signals among $n$ noise values")
    page.say("""The lectures hide ten signals among standard normal noise, and give $P(μⱼ ≠ 0 | x)$ for the central
        seven; the others are $−8.48$, $5.81$ and $6.24$. They print:""")
    page.table(header, [[n, *row] for n, row in TABLE_2.items()])
    page.say(f"Their noise is not published. With noise from NumPy's generator, seeded with {SEED}:")
    noise = np.random.default_rng(SEED).standard_normal(max(TABLE_2))
    page.table(header, [[n, *chances(noise[:n])] for n in seeded_sizes], ".6f")
    page.say("With the normal quantiles at $(i − 1/2)/n$ as the noise, which takes chance out of it:")
    scores = {n: chances(norm.ppf((np.arange(n) + 0.5) / n)) for n in TABLE_2}
    page.table(header, [[n, *page.record(f"multiplicity-standin-noise-{n}", row)] for n, row in scores.items()], ".6f")
    page.say("""More noise moves $p$ up, and so each signal must be larger to stand out. No correction for multiple
        tests is added: the prior makes it.""")
    return page


if __name__ == "__main__":
    print(build())
