"""The last steps of a query that is a derivative."""

from __future__ import annotations

from functools import partial

from sympy import Basic, Symbol

from symbayes.calculus.steps import Equation, Step
from symbayes.check.slopes import verify_slope
from symbayes.explain.narrative import Narrative
from symbayes.inference.queries import answer
from symbayes.special import formula
from symbayes.special.partials import Slope, unwrapped


def tell_slopes(story: Narrative, query: Basic) -> None:
    inner, entries = unwrapped(query)
    value = answer(story.posterior, inner)
    for order, entry in enumerate(entries, 1):
        slope = answer(story.posterior, inner := Slope.around(inner, entry))
        sentence = ("Differentiate ", "the last formula in ", Symbol(entry), ", by the chain rule:")
        line = Equation.of(Symbol(f"D_{order}"), formula(slope))
        check = partial(lambda *parts: verify_slope(*parts[:4]), story.page.sampler, value, slope, entry)
        story.page.steps.append(Step("Derivative", sentence, (line,), check=check))
        value = slope
