"""Hypotheses that give values to unknowns, and the model that each one leaves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace as updated
from functools import partial
from itertools import permutations

from sympy import Basic, Eq, Expr, S, Sum, Tuple

from symbayes.algebra import mentions
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.kernel import Kernel
from symbayes.errors import ImproperPosteriorError, ModelError
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Graph
from symbayes.special import Mean, Plate, Requirement, Where, conjuncts, free, nodes, replace

Point = dict[Basic, Expr]


def point_of(graph: Graph, event: Basic) -> Point | None:
    """The values, where the event says just that some unknowns, each with a prior of its own, have them."""
    alone = {draw.nodes[0] for draw in graph.draws if draw.nodes == draw.symbols and len(draw.nodes) == 1}
    point: Point = {}
    for part in conjuncts(event):
        sides = [part.args, part.args[::-1]] if isinstance(part, Eq) else []
        found = [(a, b) for a, b in sides if a in alone - graph.observed and not mentions(b, graph.random)]
        if not found or found[0][0] in point:
            return None
        point.update(found)
    return point


def required_point(graph: Graph, event: Basic) -> Point:
    if (point := point_of(graph, event)) is None:
        raise ModelError(f"{event} must give a value to an unknown with a prior of its own, as theta == 0 does")
    return point


def pinned(graph: Graph, point: Mapping[Basic, Basic]) -> Graph:
    """The model with the values written in. An unknown that has one loses its prior; the others keep theirs."""
    put = partial(replace, replacements=point)

    def moved(plates: tuple[Plate, ...]) -> tuple[Plate, ...]:
        return tuple(Plate(*map(put, plate)) for plate in plates)

    kept = [draw for draw in graph.draws if point.keys().isdisjoint(draw.symbols)]
    rules = (rule.within(draw.plates) for draw in kept for rule in draw.law.requirements())
    needed = [put(rule) for rule in rules if mentions(rule, set(point))]
    parts = [*point.values(), *(each.condition for each in graph.events), *graph.observed]
    parts += [part for draw in kept for part in (expressions_of(draw.law), *draw.nodes, *draw.plates)]
    parts += [each.value for each in graph.definitions if each.symbol in graph.observed]
    # The constants of a prior that is gone need no values.
    known = [put(rule) for rule in graph.requirements if free(rule) <= free(Tuple(*parts))]
    return updated(
        graph,
        draws=tuple(updated(draw, law=draw.law.map(put), plates=moved(draw.plates)) for draw in kept),
        events=tuple(updated(e, condition=put(e.condition), plates=moved(e.plates)) for e in graph.events),
        definitions=tuple(updated(d, value=put(d.value), plates=moved(d.plates)) for d in graph.definitions),
        requirements=(*known, *(r for r in needed if not mentions(r, graph.random))),
    )


def marginal_kernel(posterior: Posterior) -> Kernel:
    """m(x), with improper priors as written, and 0 for data that the model rules out."""
    posterior.require_anchored(Tuple(*posterior.plan.joint.unanchored))
    return posterior.trace.remainder


def marginal_density(posterior: Posterior) -> Expr:
    kernel = marginal_kernel(posterior)
    return posterior.simplified(kernel.expression(posterior.trace.scope)) if kernel else S.Zero


def propriety(posterior: Posterior) -> list[Requirement]:
    """What makes m(x) finite and its formula right, without what makes it positive."""
    rules = [*posterior.joint.requirements]
    return rules + [
        rule
        for conditional in posterior.trace.conditionals
        if posterior.joint.is_improper
        for rule in conditional.propriety()
    ]


def proper_priors(posterior: Posterior, symbols: set[Basic], consequence: str) -> list[Requirement]:
    """That each of the unknowns has a proper prior. One that plainly has not is an error at once."""
    rules = []
    for factor in posterior.joint.factors:
        if factor.draw and factor.proper is not S.true and (own := symbols.intersection(factor.draw.symbols)):
            message = f"the prior of {', '.join(sorted(map(str, own)))} is improper, so {consequence}"
            if factor.proper is S.false:
                raise ImproperPosteriorError(message)
            rules.append(Requirement(factor.proper, "holds", 0, message, factor.plates, "ImproperPosteriorError"))
    return rules


def about_means(value: Expr) -> Expr:
    """Σ(xᵢ − c)² as Σ(xᵢ − x̄)² + n(x̄ − c)², where the value has both, so that the first part can cancel."""
    squares = [n for n in nodes(value) if isinstance(n, Sum) and len(n.args) == 2 and n.function.is_Pow]
    swaps = {}
    for scatter, other in permutations([node for node in squares if node.function.exp == 2], 2):
        (index, first, last), gap = scatter.args[1], scatter.function.base
        mean = next((node for node in nodes(gap) if isinstance(node, Mean)), None)
        is_scatter = (
            mean and tuple(mean.args[1]) == (index, first, last) and gap in (mean - mean.body, mean.body - mean)
        )
        shifts = (other.function.base - gap, other.function.base + gap) if other.args[1] == scatter.args[1] else ()
        for shift in (shift for shift in shifts if is_scatter and index not in free(shift)):
            swaps[other] = scatter + (last - first + 1) * shift**2
    return replace(value, swaps)


def marginal_ratio(posterior: Posterior, point: Point) -> Expr:
    """m(x | point) / m(x). The constant of an improper prior on any other unknown cancels."""
    rules = proper_priors(posterior, set(point), "a Bayes factor against a point has an arbitrary constant")
    null = Posterior(pinned(posterior.resolved, point), posterior.values)
    above = marginal_kernel(null)
    ratio = (above / marginal_kernel(posterior)).expression(posterior.trace.scope) if above else S.Zero
    return Where(about_means(ratio), *rules, *propriety(null))
