"""The law of a function of one vector or matrix, which the rules for its family give in one step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sympy import Basic, Eq, oo

from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.steps import Equation, Name, Step
from symbayes.check.checks import Checker, Reading
from symbayes.check.declared import density_of
from symbayes.check.points import Point, placed
from symbayes.deferred import np
from symbayes.errors import VerificationError
from symbayes.explain.page import Page, given_as
from symbayes.explain.told import ToldLaw
from symbayes.explain.wording import family_phrase
from symbayes.families import Distribution
from symbayes.oracle import evaluate, substitute
from symbayes.special import Where, nodes
from symbayes.special.matrices import is_matrix

DRAWS = 2000
LARGEST_GAP = 2.2 / DRAWS**0.5
"""Between two distribution functions. Chance alone passes it once in 8,000 samples."""


@dataclass(frozen=True)
class Simulation:
    """A `Check` that draws the vector from its verified law, and compares the function's values with their own."""

    checker: Checker
    source: ToldLaw
    quantity: Basic

    def __call__(self, step: Step, names: Mapping[Basic, Name]) -> Iterator[str]:
        reading = Reading(self.checker, step, names)
        if (point := next(reading.points(), None)) is None:
            raise VerificationError("no random point met its conditions")
        assert self.source.law is not None

        def frozen(law: Distribution) -> Distribution:
            return law.map(lambda part: substitute(reading.plain(part), point))

        draws = frozen(self.source.law).to_scipy().rvs(size=DRAWS, random_state=0)
        values = np.array([self._value(point, draw) for draw in draws], dtype=float).reshape(DRAWS, -1)
        for equation in step.equations:
            for _, law in equation.run:
                assert isinstance(law, Distribution)
                for place, column in enumerate(values.T, 1):
                    own = frozen(law.element(place) if is_matrix(self.quantity) else law)  # type: ignore[attr-defined]
                    for at in np.quantile(column, np.linspace(0.1, 0.9, 5), method="lower"):
                        if abs(float(evaluate(own.cdf(float(at)), digits=5)) - np.mean(column <= at)) > LARGEST_GAP:
                            raise VerificationError(f"{DRAWS} simulated values of {self.quantity} do not follow {law}")
                yield f"~ by simulation of {DRAWS} values"

    def _value(self, point: Point, draw: np.ndarray) -> object:
        return evaluate(self.quantity, placed(point, self.source.subject, draw.tolist()), digits=15)


def tell_image(page: Page, source: ToldLaw, quantity: Basic, name: Basic, law: Distribution) -> ToldLaw:
    """`name` is what the reader knows the quantity by."""
    assert source.law is not None
    needs = [
        *law.conditions,
        *(rule for node in nodes(expressions_of(law)) if isinstance(node, Where) for rule in node.args[1:]),
    ]
    pdf, equality = page.pdf([name]), Eq(name, quantity, evaluate=False)
    sentence = [
        "Since ",
        source.subject,
        f" has {family_phrase(source.law)}, ",
        equality,
        f" has {family_phrase(law)}:",
    ]
    page.add(
        "A function of " + ("the vector" if source.subject.shape[1] == 1 else "the matrix"),
        sentence,
        Equation.of(given_as(pdf), law, relation="~"),
        conditions=needs,
    )
    step = page.steps[-1]
    assert isinstance(step.check, Checker)
    page.steps[-1] = replace(step, check=Simulation(step.check, source, quantity))
    ends = (-oo, oo) if is_matrix(quantity) else (law.support.lower, law.support.upper)
    return ToldLaw(pdf, density_of(law, name), ends, law)
