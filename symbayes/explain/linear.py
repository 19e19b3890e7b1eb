"""The law of a normal unknown whose mean is linear in other normal unknowns, which needs no square completed."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Basic, Expr, Symbol, Tuple, oo

from symbayes.algebra import coefficients, tidy
from symbayes.calculus.scope import Scope
from symbayes.calculus.steps import Equation
from symbayes.check.declared import density_of, total
from symbayes.explain.conditionals import ToldLaw
from symbayes.explain.page import Page, given_as
from symbayes.families import Normal
from symbayes.special import free, replace
from symbayes.special.matrices import has_matrix

Moments = tuple[Expr, Expr]


def _moments(page: Page, scope: Scope, law: ToldLaw) -> Moments | None:
    """The mean and variance, with no unknown hidden in a name. None unless the variance is known."""
    if not (isinstance(law.law, Normal) and isinstance(law.subject, Symbol)):
        return None
    values = (law.law.parameters[role] for role in ("mean", "var"))
    mean, variance = (page.spelt_out(v) if scope.varies(page.spelt_out(v)) else v for v in values)
    return None if scope.varies(variance) or has_matrix(Tuple(mean, variance)) else (mean, variance)


def _averaged_in_turn(page: Page, scope: Scope, laws: Sequence[ToldLaw]) -> list[Moments] | None:
    """The first law's mean and variance at the start, and after each of the other laws is averaged over."""
    stages: list[Moments] = []
    for law in laws:
        if (own := _moments(page, scope, law)) is None:
            return None
        if stages:
            mean, variance = stages[-1]
            if not (line := coefficients(mean, law.subject, 1)) or scope.varies(slope := [*line, 0 * mean][1]):
                return None
            own = tidy(replace(mean, {law.subject: own[0]})), variance + tidy(slope) ** 2 * own[1]
        stages.append(own)
    return stages


def tell_linear(page: Page, scope: Scope, laws: Sequence[ToldLaw]) -> ToldLaw | None:
    """The marginal law of the first subject. The laws come children first."""
    if len(laws) < 2 or (stages := _averaged_in_turn(page, scope, laws)) is None:
        return None
    x, density = laws[0].subject, laws[0].density
    lines, against = [], dict[Basic, Expr]()
    for place, (mean, variance) in enumerate(stages):
        law = Normal.of(mean=mean, var=variance)
        pdf = page.pdf([x], [other.subject for other in reversed(laws[place + 1 :]) if other.subject in free(mean)])
        if place and given_as(pdf) in against:
            continue
        reference = total(density * laws[place].density, laws[place].subject, -oo, oo) if place else density
        against[given_as(pdf)], density = reference, density_of(law, x)
        lines.append(Equation.of(given_as(pdf), law, relation="~"))
    sentence = ["The mean of ", x, " is linear in "]
    sentence += ["a normal unknown. To average over it" if len(laws) == 2 else "normal unknowns. To average over each"]
    sentence += [", put its own mean in its place, and add its variance times the square of its coefficient:"]
    page.add("Predictive law" if laws[0].pdf.letter == "f" else "Marginal posterior", sentence, *lines, against=against)
    return ToldLaw(pdf, density, (-oo, oo), law)
