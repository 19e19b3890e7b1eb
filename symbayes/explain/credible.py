"""Worked derivations of smallest credible sets and of the normal approximation."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Expr, sqrt

from symbayes.calculus.nodes import relation
from symbayes.calculus.steps import Equation, Step, Terms
from symbayes.explain.derivations import derivation
from symbayes.explain.hypotheses import page_for
from symbayes.explain.queries import chance_of, tell_level_set
from symbayes.inference.credible import normal_approximation, smallest_set
from symbayes.inference.posterior import Posterior
from symbayes.model import Ask
from symbayes.special import PhiInverse


def smallest_set_steps(posterior: Posterior, quantity: Expr, level: Expr, size: Callable[[Expr], Expr]) -> list[Step]:
    law = posterior.law(quantity)
    pieces = smallest_set(law.under(posterior.requirements), level, size)
    page = page_for(posterior, pieces)
    page.steps += derivation(posterior, [quantity], {})[1]
    tell_level_set(page, law, quantity, level, size, pieces)
    return page.steps


def normal_approximation_steps(posterior: Posterior, quantity: Expr, level: Expr) -> list[Step]:
    law = posterior.law(quantity)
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
        page.settle(tail, chance_of(law, lambda x, sign=sign, end=end: relation(x, sign, end)))  # type: ignore[misc]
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
