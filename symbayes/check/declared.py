"""Densities straight from the families' declarations, with no help from the rules: what a derivation is held to."""

from __future__ import annotations

from collections.abc import Iterable

import sympy
from sympy import Abs, Add, And, Basic, Dummy, Eq, Expr, Integral, Mul, Or, Product, S, Sum

from symbayes.algebra import linear
from symbayes.calculus.factors.densities import support_of
from symbayes.calculus.joint import Factor, Joint, lands_on
from symbayes.calculus.nodes import branches, indicator, plateaus
from symbayes.calculus.steps import Pdf
from symbayes.errors import UnsupportedError
from symbayes.families import Distribution, Mixture
from symbayes.inference.ranges import between
from symbayes.special import Element, Member, Plate, cases, free, nodes, over, replace
from symbayes.special.matrices import is_matrix
from symbayes.special.traversal import swapped as swapped

ATOM = S(10) ** 40
"""The value of δ(0): so large that an atom outweighs any density."""
NEGLIGIBLE = S(10) ** -30
STEP = S(10) ** -8


def whole_of(node: Basic) -> Basic:
    return node.args[0] if isinstance(node, (Element, Member)) else node


def indices_in(node: Basic) -> tuple[Basic, ...]:
    return tuple(node.indices) if isinstance(node, (Element, Member)) else ()


def difference(value: Expr, node: Basic) -> Expr:
    """A central difference, which owes nothing to symbolic differentiation."""
    return (swapped(value, {node: node + STEP}) - swapped(value, {node: node - STEP})) / (2 * STEP)


def delta(gap: Expr) -> Expr:
    return Pdf("delta", [gap])


def is_delta(node: Basic) -> bool:
    return isinstance(node, Pdf) and node.letter == "delta"


def repeated(body: Expr, plates: Iterable[Plate]) -> Expr:
    limits = tuple(plates)
    return over(Product, body, *reversed(limits)) if limits and body != 1 else body


def total(body: Expr, node: Basic, lower: Expr, upper: Expr) -> Expr:
    """The integral over a variable, or the sum where it is an integer."""
    return over(Sum if node.is_integer else Integral, body, (node, lower, upper))


def density_of(law: Distribution, node: Basic, is_known: bool = False) -> Expr:
    """The atoms of an unknown that is not an integer are written with δ. What is observed has plain masses."""
    if isinstance(law, Mixture):
        terms = [w * density_of(part, node, is_known) for w, part in zip(law.weights, law.components, strict=True)]
        if not is_known or law.discrete or law.continuous:
            return Add(*terms)
        masses = Add(*(term for term, part in zip(terms, law.components, strict=True) if part.discrete))
        landed = Or(*(Eq(node, value) for part in law.components for value, _ in part.atoms() or ()))
        return cases((masses, landed), (Add(*terms), True))
    if not is_matrix(node) and not is_known and not node.is_integer and (atoms := law.atoms()):
        return Add(*(mass * delta(node - value) for value, mass in atoms))
    return law.under(()).pdf(node)


def declared(factor: Factor, joint: Joint) -> Expr:
    """A statement's density at its general member. An improper one is its kernel as written."""
    assert factor.draw is not None
    law, own = factor.draw.law, factor.draw.nodes
    if law.normalised or isinstance(law, Mixture):
        return density_of(law, own[0], factor.draw.symbols[0] in joint.graph.observed)
    inside = And(*(bound for node in own for bound in support_of(law, node, strict=False)))
    kernel = law.density(own if len(own) > 1 else own[0])
    area = kernel
    for node in own if factor.proper is not S.false else ():
        area = total(area, node, law.support.lower, law.support.upper)
    return cases((cases((kernel / area, factor.proper), (kernel, True)), inside), (0, True))


def declared_joint(joint: Joint, factors: Iterable[Factor]) -> Expr:
    graph = joint.graph
    drawn = {id(factor.draw): factor for factor in factors if factor.draw is not None}
    parts = [repeated(declared(factor, joint), factor.draw.plates) for factor in drawn.values() if factor.draw]
    parts += [repeated(indicator(event.condition), event.plates) for event in graph.events]
    for each in graph.definitions:
        if each.symbol in graph.observed:
            is_count = all(symbol.is_integer for symbol in free(each.value) & joint.base.unknowns)
            landed = Or(
                is_count,
                *(lands_on(each.node, level, joint.base) for _, level in plateaus(each.value, joint.base.unknowns)),
            )
            tie = cases((indicator(Eq(each.node, each.value)), landed), (delta(each.node - each.value), True))
            parts.append(repeated(tie, each.plates))
    return Mul(*parts)


def with_atoms_apart(kind: type[Basic], body: Expr, variable: Basic, lower: Expr, upper: Expr) -> tuple[Expr, Expr]:
    """What the δ's in an integral or sum contribute, and the integrand without them."""
    terms = []
    for atom in sorted((node for node in nodes(body) if is_delta(node) and variable in free(node)), key=str):
        gap, rest = atom.subjects[0], swapped(body, {atom: S.Zero})
        weight = swapped(body, {atom: S.One}) - rest
        if kind is Sum and (upper - lower).is_Integer:
            body = rest + weight * indicator(Eq(gap, 0, evaluate=False))
            continue
        weight = weight / Abs(gap.diff(variable)) if kind is Integral else weight
        for root in roots(gap, variable):
            fits = [*between(root, lower, upper, closed=True), *([Eq(root, sympy.floor(root))] if kind is Sum else [])]
            value = replace(weight, {variable: root})
            if not linear(gap, variable):
                value = cases((value, Abs(swapped(gap, {variable: root})) < NEGLIGIBLE), (0, True))
            terms.append(cases((value, And(*fits)), (0, True)))
        body = rest
    return Add(*terms), body


def roots(gap: Expr, variable: Basic) -> list[Expr]:
    """Every real root, and perhaps other values."""
    plain, found = Dummy("t"), list[Expr]()
    for _, formula in branches(gap, frozenset((variable,))):
        try:
            line = linear(formula, variable)
            unchecked = swapped(formula, {variable: plain})
            found += [-line[0] / line[1]] if line else sympy.solve(unchecked, plain, check=False, simplify=False)
        except NotImplementedError:
            raise UnsupportedError(f"no rule solves {gap} = 0 for {variable}") from None
    return [
        root for root in dict.fromkeys(found) if not root.has(S.ImaginaryUnit) and root.is_extended_real is not False
    ]
