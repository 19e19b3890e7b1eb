"""Products over a plate whose members are independent given the later unknowns, and so their maximum and minimum."""

from __future__ import annotations

from sympy import Add, Basic, Expr, Mul, Product

from symbayes.calculus.nodes import indicator, relation, restricted
from symbayes.calculus.plates import members
from symbayes.calculus.questions.averaging import over_conditional
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.trace import Reduction, Trace
from symbayes.special import Largest, Smallest, free, over


def _as_product(weight: Expr) -> Expr:
    """The maximum is below a level where every member is."""
    value, event = restricted(weight) or (weight, weight)
    if not event.is_Relational or event.rel_op in ("==", "!="):
        return weight
    event = event.reversed if isinstance(event.rhs, (Largest, Smallest)) else event
    if not isinstance(extreme := event.lhs, (Largest, Smallest)) or extreme.plate.variable in free(event.rhs):
        return weight
    is_all = (event.rel_op[0] == "<") is isinstance(extreme, Largest)
    side = event.rel_op if is_all else event.negated.rel_op
    every = over(Product, indicator(relation(extreme.body, side, event.rhs)), extreme.plate)
    return value * every if is_all else value - value * every


def factorised(trace: Trace, weight: Expr) -> Reduction | NoMatch:
    """E(Π f(θⱼ) | the rest) = Π E(f(θⱼ) | the rest), for an f that is never negative."""
    if not weight.has(Product, Largest, Smallest):
        return NoMatch()
    conditional = trace.mentioned(weight)[0]
    symbol, terms = conditional.unknown.symbol, list[Basic]()
    for term in Add.make_args(_as_product(weight)):
        own = [factor for factor in Mul.make_args(term) if symbol in free(factor)]
        if not own:
            terms.append(term)
            continue
        if len(own) > 1 or not isinstance(own[0], Product) or len(conditional.unknown.plates) != 1:
            return NoMatch()
        body, *limits = own[0].args
        indices = [getattr(member, "indices", None) for member in members(body, symbol)]
        if len(limits) > 1 or indices != [limits[0][:1]] or not trace.supports.facts.nonnegative(body):
            return NoMatch()
        terms.append(term / own[0] * over(Product, over_conditional(conditional, body, trace.scope), *limits))
    return Reduction("independent members", weight, Add(*terms), trace, (conditional,))
