"""The collapsed Gibbs sampler for latent Dirichlet allocation."""

import symbayes as sb
from derivations.page import Page

CORPUS = {"alpha": ["0.5", "0.5"], "eta": ["0.1"] * 3, "D": 2, "doc": [1, 1, 1, 2, 2, 2], "w": [1, 1, 2, 2, 3, 3]}
TOPICS = [1, 1, 1, 2, 2, 2]


def build() -> Page:
    page = Page("Collapsed Gibbs sampling for topics")
    page.say(
        """In latent Dirichlet allocation, each document has its own shares of K topics, and each topic has its own
        shares of V words. Both kinds of shares can be integrated out. The sampler then moves only the topics of the
        tokens, and each move needs only counts."""
    )
    model = page.model("topics")
    page.work(model.gibbs(collapse=["theta", "phi"]))

    page.section("One step")
    page.say(
        """Two invented documents have the words 1, 1, 2 and 2, 3, 3. Every token of the first has topic 1, and every
        token of the second has topic 2. The third token shares its document with topic 1, but its word with topic 2."""
    )
    laws = {token: model.given(CORPUS).conditional(f"z[{token}]", collapse=["theta", "phi"]) for token in (1, 3)}
    page.values(
        *(
            (f"Probability that token {token} keeps topic 1", sb.subs(law.pdf(1), {"z": TOPICS}))
            for token, law in laws.items()
        )
    )
    return page


if __name__ == "__main__":
    print(build())
