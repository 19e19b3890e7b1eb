"""EM for a hidden Markov model."""

import symbayes as sb
from derivations.page import Page

COUNTS = [2, 0, 1, 1, 3, 7, 9, 6, 8, 4, 1, 0, 2, 1, 6, 10, 7, 2, 1, 0]
START = {"A": [["0.5", "0.5"], ["0.5", "0.5"]], "lam": [2, 4]}


def build() -> Page:
    page = Page("EM for a hidden Markov model")
    page.say(
        """Were the states known, each transition probability would be estimated by a proportion and each rate by a
        mean. EM puts the states' posterior probabilities in place of the states. Two recursions give all of those in
        time proportional to the length of the series, and the result is the algorithm of Baum and Welch."""
    )
    model = page.model("hidden_markov")
    page.work(model.em("A", "lam").derive())

    page.section("A fit")
    page.say("Twenty invented counts have two busy spells. Each state is equally likely to come first.")
    em = model.given(y=COUNTS, p0=["0.5", "0.5"]).em("A", "lam")
    fit = em.fit(START)
    page.values(
        *((f"Log likelihood after step {n}", em.fit(START, n).query("log_evidence()")) for n in (1, 2, 5)),
        ("Log likelihood in the limit", fit.query("log_evidence()")),
        *zip(("Rate in the quiet state", "Rate in the busy state"), sb.evaluate(fit.estimates["lam"]), strict=True),
        ("Probability that the tenth count is from the busy state", fit.query("P(z[10] == 2)")),
    )
    return page


if __name__ == "__main__":
    print(build())
