"""The first steps of a derivation: the model, its joint density and its sufficient statistics."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from sympy import Basic, Mul, Piecewise, S, Tuple

from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.joint import Factor, Joint
from symbayes.calculus.nodes import Alternatives
from symbayes.calculus.steps import Equation, Given, Maths, Pdf
from symbayes.check.declared import declared, declared_joint, repeated, whole_of
from symbayes.explain.kernels import between, constant_first, domain_of, product_of, written
from symbayes.explain.page import Page, is_constant, listed
from symbayes.explain.statistics import LOOPS, summaries
from symbayes.families import Family, Mixture
from symbayes.families.built import Potential
from symbayes.model import Draw, Graph
from symbayes.special import (
    Length,
    Requirement,
    cases,
    free,
    nodes,
    replace,
)
from symbayes.special.matrices import has_matrix, is_matrix

MOST_LISTED_FACTORS = 16


def own_density(draw: Draw, graph: Graph) -> Pdf:
    """π(θ | φ) for a parameter, and f(x | θ) for a datum, present or future."""
    inside = expressions_of(draw.law)
    members = {node for node in nodes(inside) if whole_of(node) != node and whole_of(node) in graph.random}
    members = {node for node in members if free(node) <= free(inside)}
    wholes = free(inside) & graph.random - set(map(whole_of, members))
    order = {symbol: place for place, each in enumerate(graph.draws) for symbol in each.symbols}
    parents = sorted({*members, *wholes} - set(draw.nodes), key=lambda p: (order.get(whole_of(p), 0), str(p)))
    has_children = any(draw.symbols[0] in free(expressions_of(d.law)) for d in graph.draws if d is not draw)
    if isinstance(draw.law, Potential):
        weights = [each for each in graph.draws if isinstance(each.law, Potential)]
        place = sorted(weights, key=lambda each: is_constant(each, graph)).index(draw) + 1
        return Pdf(f"psi_{place}", [*parents, *(plate.variable for plate in draw.plates)] or [S.One], ())
    is_datum = draw.symbols[0] in graph.observed or (parents and not has_children)
    return Pdf("f" if is_datum else "pi", draw.nodes, parents)


def tell_model(page: Page, joint: Joint) -> None:
    graph, equations = page.graph, []
    against: dict[Basic, Maths] = {}
    for factor in {id(factor.draw): factor for factor in joint.factors if factor.draw}.values():
        draw = factor.draw
        assert draw is not None
        density, law = own_density(draw, graph), draw.law
        if is_constant(draw, graph):
            continue
        if isinstance(law, Potential):
            equations.append(Equation.of(density, law.weight, plates=draw.plates))
            against[density] = law.weight
        elif law.normalised or isinstance(law, Mixture):
            left = Given(draw.nodes[0], *density.given)
            equations.append(Equation.of(left, law, relation="~", plates=draw.plates))
            against[left] = law
        else:
            ends = () if is_matrix(draw.nodes[0]) else (law.support.lower, law.support.upper)
            domain = tuple(bound for node in draw.nodes if ends for bound in between(node, ends))
            kernel = law.density(draw.nodes if len(draw.nodes) > 1 else draw.nodes[0])
            equations.append(Equation.of(density, kernel, relation="∝", plates=draw.plates, domain=domain))
            against[density] = declared(Factor(factor.kernel, draw.plates, draw, S.false), joint)
    for each in graph.definitions:
        equations.append(Equation.of(each.node, each.value, plates=each.plates))
        against[each.node] = each.value
    rules = [rule for rule in graph.requirements if _is_worth_stating(rule, graph)]
    weights = [d.symbols[0] for d in graph.draws if isinstance(d.law, Potential) and not is_constant(d, graph)]
    constant = Mul(*(d.law.weight for d in graph.draws if isinstance(d.law, Potential) and is_constant(d, graph)))
    data = [each for each in page.data if each not in weights]
    seen = [", and ", *listed(data), f" {'is' if len(data) == 1 else 'are'} observed"] if data else []
    seen += [". The factors ", weights[0], " multiply the density, and count as given"] if weights else []
    opening = ["The joint density has a constant factor of ", constant, ". "] if constant != 1 else []
    opening += ["The variables have these laws", *seen, ":"]
    page.add("Model", opening, *equations, against=against, conditions=rules)


def _is_worth_stating(rule: Requirement, graph: Graph) -> bool:
    """Not that a list is long enough, that a count is a whole number and not negative, or that a vector has entries."""
    if rule.relation == ">=" and rule.left.is_Symbol and rule.left.is_integer:
        is_dimension = any(rule.left in layout.shape for layout in graph.layouts.values())
        if rule.right == 0 or (rule.right == 1 and is_dimension):
            return False
    return rule.relation != "integer" and not any(
        isinstance(node, Length) for node in nodes(Tuple(rule.left, rule.right))
    )


def joint_density(page: Page, unknowns: Iterable[Basic]) -> Pdf:
    """h(x, θ); with no unknown left, the marginal m(x)."""
    rest = list(unknowns)
    return Pdf("h" if rest else "m", [*page.data, *rest])


def _drawn_unknowns(joint: Joint, factors: list[Factor]) -> list[Basic]:
    return list(dict.fromkeys(s for f in factors if f.draw for s in f.draw.symbols if s in joint.base.unknowns))


def tell_restated_joint(page: Page, joint: Joint, written: Joint) -> Pdf:
    """Where it is in the model's own unknowns, it is held to the model as written."""
    unknowns = _drawn_unknowns(joint, joint.bearing)
    whole, value = joint_density(page, unknowns), joint.kernel.expression(joint.base)
    is_own = {whole_of(page.shown(each)) for each in joint.base.unknowns} == written.base.unknowns
    meaning = declared_joint(written, written.factors) if is_own and not joint.loose else value
    formula = constant_first(joint.kernel, unknowns, joint.base)
    line = Equation.of(whole, formula, domain=domain_of(joint.kernel, page.scalars(unknowns)))
    if len(joint.bearing) > MOST_LISTED_FACTORS:
        page.add("Joint density", [f"The joint density is the product of these {len(joint.bearing)} densities."])
    elif unknowns:
        page.add("Joint density", ["Multiply the densities that are left:"], line, against={whole: meaning})
    else:
        page.add(
            "Marginal density",
            ["That has integrated out every unknown that the data bear on, and leaves:"],
            line,
            against={whole: meaning},
        )
    page.settle(whole, value)
    return whole


def tell_joint(page: Page, joint: Joint, factors: list[Factor] | None = None) -> Pdf:
    """Of the factors that bear on what is observed, and then their statistics; or just of the factors given."""
    scope, is_posterior = joint.base, factors is None
    factors = sorted(factors or joint.bearing, key=lambda f: not (f.draw and is_constant(f.draw, page.graph)))
    unknowns = _drawn_unknowns(joint, factors)
    whole, kernel = joint_density(page, unknowns), Kernel.product(factor.whole for factor in factors)
    if len(factors) > MOST_LISTED_FACTORS:
        page.add("Joint density", [f"The joint density is the product of these {len(factors)} densities."])
        page.settle(whole, kernel.expression(scope))
        return whole
    against: dict[Basic, Maths] = {whole: declared_joint(joint, factors)}
    letters = []
    for factor in {id(factor.draw or factor): factor for factor in factors}.values():
        if factor.draw is None or is_constant(factor.draw, page.graph):
            letters.append(written(factor.whole, scope))
        else:
            against[own := own_density(factor.draw, page.graph)] = declared(factor, joint)
            letters.append(repeated(own, factor.draw.plates))
    ranges = [bound for factor in factors for bound in _shared_range(factor)]
    formulas = [_as_declared(factor, joint) for factor in factors]
    formulas = list(map(scope.facts.assuming(*ranges).refine, formulas)) if ranges else formulas
    is_plated = any(factor.plates for factor in factors)
    merged = constant_first(kernel, unknowns, scope)
    is_mergeable = not is_plated and not any(isinstance(node, (Piecewise, Alternatives)) for node in nodes(merged))
    sides = [product_of(letters), product_of(formulas), *([merged] if is_mergeable else [])]
    improper = [node for f in factors if f.draw and f.proper is S.false for node in f.draw.nodes]
    priors, they = ("priors", "they are") if len(improper) > 1 else ("prior", "it is")
    aside = [f", taking the improper {priors} of ", *listed(improper), f" as {they} written"] if improper else []
    sentence = ["Multiply the densities" if len(unknowns) > 1 else "Multiply the prior by the likelihood", *aside, ":"]
    domain = (*ranges, *domain_of(kernel, page.scalars(unknowns)))
    page.add("Joint density", sentence, Equation.of(whole, *sides, domain=domain), against=against)
    page.settle(whole, kernel.expression(scope))
    statistics = summaries(joint, factors) if is_posterior and is_plated and not has_matrix(merged) else []
    if statistics and all(
        isinstance(each, LOOPS) or whole_of(each) != each or each.name not in page.graph.layouts for each in statistics
    ):
        opening = ["Carry the products into the exponents. The data bear on ", *listed(unknowns), " only through "]
        line = Equation.of(whole, merged, domain=domain)
        page.add("Sufficient statistics", [*opening, *listed(statistics), ":"], line, against={whole: against[whole]})
    return whole


def _shared_range(factor: Factor) -> tuple[Basic, ...]:
    """The ends of a mixture of densities, which its components then need not repeat."""
    draw = factor.draw
    if (
        draw is None
        or draw.plates
        or not (isinstance(draw.law, Mixture) and draw.law.univariate and draw.law.continuous)
    ):
        return ()
    return between(draw.nodes[0], (draw.law.support.lower, draw.law.support.upper))


def _as_declared(factor: Factor, joint: Joint) -> Basic:
    bounds = (c for c in factor.kernel.constraints if factor.plates and not _goes_without_saying(c[0], factor, joint))
    own = Kernel(factor.kernel.powers, tuple(bounds), factor.kernel.sign)
    law = factor.draw.law if factor.draw else None
    if (
        factor.draw
        and isinstance(law, Family)
        and law.normalised
        and not own.constraints
        and not isinstance(law, Mixture)
    ):
        # The kernel of a law that switches between parameters is a thicket of indicators.
        switches = {node for node in nodes(expressions_of(law)) if isinstance(node, Piecewise)}
        if switches:
            return repeated(_by_case(law, factor.draw.nodes[0], switches), factor.plates)
    return repeated(own.expression(joint.base), factor.plates)


def _goes_without_saying(bound: Basic, factor: Factor, joint: Joint) -> bool:
    """That a label is one of its values, or that a probability is below 1."""
    draw = factor.draw
    if draw is None or not isinstance(draw.law, Family) or free(bound) & joint.graph.random != set(draw.symbols):
        return False
    return bool(draw.nodes[0].is_integer) or free(bound) <= free(draw.nodes[0])


def _by_case(law: Family, x: Basic, switches: set[Piecewise]) -> Basic:
    """The density, with one line for each case where a single parameter switches."""
    switch, *others = switches
    if others:
        return law.density(x)
    laws = (law.map(partial(replace, replacements={switch: value})) for value, _ in switch.args)
    return cases(*((each.density(x), pair.cond) for each, pair in zip(laws, switch.args, strict=True)))
