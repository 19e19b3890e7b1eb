"""Worked derivations of smallest credible sets and of the normal approximation."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Basic, Dummy, Expr, S, sqrt

from symbayes.calculus.nodes import indicator, relation
from symbayes.calculus.steps import Equation, Step, Terms
from symbayes.families import Distribution
from symbayes.inference.credible import normal_approximation, smallest_set
from symbayes.inference.hypotheses.working import page_for
from symbayes.inference.posterior import Posterior
from symbayes.inference.pushforward import law_of
from symbayes.inference.working.declared import total
from symbayes.inference.working.derivations import derivation
from symbayes.model import Ask
from symbayes.special import Element, PhiInverse, cases

# An integer at the edge is exactly as high as the edge, which no precision can show.
_TIE = S(10) ** -20


def _chance(law: Distribution, event: Callable[[Expr], Basic]) -> Expr:
    x = Dummy("t", **{"integer" if law.on_integers else "real": True})
    return total(indicator(event(x)) * law.pdf(x), x, law.support.lower, law.support.upper)


def smallest_set_steps(posterior: Posterior, quantity: Expr, level: Expr, size: Callable[[Expr], Expr]) -> list[Step]:
    law = law_of(posterior, quantity)
    pieces = smallest_set(law.under(posterior.requirements), level, size)
    page = page_for(posterior, pieces)
    page.steps += derivation(posterior, [quantity], {})[1]
    low, high = (Element(pieces, 1, side) for side in (1, 2))
    heights = [law.pdf(end) / size(end) for end in (low, high)]
    # An end of the support is no edge of the set; among integers the two edges differ.
    is_edge = relation(high, "<", law.support.upper) if law.continuous else relation(heights[1], "<=", heights[0])
    edge, k = cases((heights[1], is_edge), (heights[0], True)), page.symbol("k")
    chance = page.operator("P", relation(page.pdf([quantity]), ">=", k * size(quantity)))
    page.add(
        "The smallest set",
        [
            "A point adds the most probability for its size where the ratio of the two is highest. Choose ",
            k,
            " so that:",
        ],
        Equation.of(level, chance, relation="=" if law.continuous else "≤"),
        against={chance: _chance(law, lambda x: relation(law.pdf(x) / size(x), ">=", edge * (1 - _TIE)))},
    )
    return page.steps


def normal_approximation_steps(posterior: Posterior, quantity: Expr, level: Expr) -> list[Step]:
    law = law_of(posterior, quantity)
    normal = normal_approximation(law)
    page = page_for(posterior, normal.interval(level))
    page.steps += derivation(posterior, [Ask("E", quantity), Ask("Var", quantity)], {})[1]
    mean, variance = page.operator("E", quantity), page.operator("Var", quantity)
    page.settle(mean, law.mean())
    page.settle(variance, law.variance())
    reach = PhiInverse((1 + level) / 2) * sqrt(variance)
    ends = [page.name(Terms(mean, side * reach), name) for side, name in ((-1, "l"), (1, "u"))]
    chance = page.operator("P", relation(ends[0], "<=", quantity) & relation(quantity, "<=", ends[1]))
    tails = [page.operator("P", relation(quantity, sign, end)) for sign, end in zip(("<", "<="), ends, strict=True)]
    for tail, sign, end in zip(tails, ("<", "<="), ends, strict=True):
        page.settle(tail, _chance(law, lambda x, sign=sign, end=end: relation(x, sign, end)))  # type: ignore[misc]
    page.add(
        "The normal approximation",
        [
            "The normal law with these moments gives the interval from ",
            ends[0],
            " to ",
            ends[1],
            ". The posterior gives it:",
        ],
        Equation.of(chance, Terms(tails[1], -tails[0])),
        against={chance: law.between(*normal.interval(level))},
    )
    return page.steps
