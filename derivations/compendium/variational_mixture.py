"""Variational inference for a mixture of multivariate normal laws."""

from derivations.page import Page

PRIOR = {"alpha": [1, 1], "m": [0, 0], "kappa": "0.25", "nu": 3, "W0": [[1, 0], [0, 1]]}
POINTS = [["-1.5", "0.25"], [-1, "-0.75"], [-2, "-0.5"], [0, "0.25"], [2, "1.25"], ["2.5", 2], ["1.5", "2.5"], [3, 1]]
START = {"z": [1, 1, 1, 1, 1, 1, 2, 2]}


def build() -> Page:
    page = Page("A variational mixture of normals")
    page.say(
        """The posterior of a mixture has a term for every way to label the data. A variational approximation takes
        the labels to be independent of the parameters, and keeps the mean and the precision of each component together.
        That the weights and the components are then independent too follows from the model."""
    )
    model = page.model("wishart_mixture")
    page.work(model.variational("z", "w, mu, Lambda").derive())

    page.section("A fit")
    page.say("Eight invented points lie in two groups of four. The start puts two of them in the wrong component.")
    vb = model.given(PRIOR, x=POINTS).variational("z", "w, mu, Lambda")
    fit = vb.fit(START)
    page.values(
        *((f"ELBO after sweep {steps}", vb.fit(START, steps).elbo) for steps in (1, 2, 5)),
        ("ELBO at the fixed point", fit.elbo),
        ("Mean weight of the first component", fit.query("E(w[1])")),
        ("Probability that the fourth point is in it", fit.query("P(z[4] == 1)")),
    )
    return page


if __name__ == "__main__":
    print(build())
