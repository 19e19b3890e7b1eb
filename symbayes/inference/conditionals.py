"""The law of one unknown given every other variable."""

from __future__ import annotations

from functools import partial

from sympy import Basic

from symbayes.algebra.matrices import normalised
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.neighbours import by_position, member_conditional
from symbayes.calculus.nodes import relation
from symbayes.calculus.plates import localised, members
from symbayes.calculus.questions.marginals import law_of
from symbayes.calculus.trace import Trace
from symbayes.errors import ModelError
from symbayes.families import Distribution, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.inference.posterior import Posterior
from symbayes.special import Element, Stack, cases, free, replace
from symbayes.special.matrices import chain, difference, element, index_over, inverse, is_matrix


def conditional_law(posterior: Posterior, quantity: Basic) -> Distribution:
    """Of an unknown, a member of one, or a function of either; with its conditions."""
    own = free(quantity).intersection(symbol for draw in posterior.graph.draws for symbol in draw.symbols)
    if len(own) != 1:
        raise ModelError(f"conditional takes one random variable, not {quantity}")
    (symbol,) = own
    step = posterior.given_all_but(symbol)
    if has_neighbours(step, symbol):
        return _given_neighbours(step, symbol, quantity)
    if is_matrix(symbol) and isinstance(quantity, Element) and type(whole := step.law(symbol)) is MvNormal:
        return _given_other_entries(whole, quantity).under(step.requirements)
    return step.law(quantity).under(step.requirements)


def has_neighbours(step: Posterior, symbol: Basic) -> bool:
    """Whether the members of the one unknown depend on one another."""
    draws = [draw for draw in step.graph.draws if symbol in draw.symbols]
    if len(draws) > 1 or not draws[0].plates:
        return len(draws) > 1
    return not localised(Kernel.product(factor.whole for factor in step.joint.factors), step.joint.unknowns[0])


def _given_neighbours(step: Posterior, symbol: Basic, quantity: Basic) -> Distribution:
    found = members(quantity, symbol)
    if len(found) != 1 or not free(found[0]) <= free(quantity):
        raise ModelError(f"the members of {symbol} depend on one another, so conditional takes one member")
    conditional, conditions = member_conditional(step.joint, found[0])
    alone = Trace((conditional,), Kernel(), conditional.outer)
    law = law_of(alone, replace(quantity, {found[0]: conditional.variable})).after
    law = law.map(partial(by_position, conditions=conditions, facts=conditional.outer.facts))
    return law.under((*step.joint.requirements, *step.graph.data_requirements.get(symbol, ())))


def _given_other_entries(law: MvNormal, entry: Element) -> Normal:
    (place,), plate = entry.indices, index_over(law.shape[0])
    others = Stack(
        cases((0, relation(plate.variable, "==", place)), (Element(entry.base, plate.variable), True)), plate
    )
    precision = normalised(inverse(law.spread))
    own = normalised(element(precision, place, place))
    return Normal.of(
        mean=normalised(element(chain(precision, difference(law.centre, others)), place)) / own, var=1 / own
    )
