"""Every full conditional of a model, as one derivation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace as updated

from sympy import Basic, Expr, S, Tuple

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.graph import Unknown
from symbayes.calculus.joint import Joint
from symbayes.calculus.neighbours import conditional_of, member_conditional
from symbayes.calculus.nodes import Dirac, ranges, relation
from symbayes.calculus.plates import members
from symbayes.calculus.steps import Equation, Step
from symbayes.check.checks import UpToConstant
from symbayes.check.declared import whole_of
from symbayes.check.points import Sampler
from symbayes.errors import ModelError, UnsupportedError
from symbayes.explain.conditionals import ConditionalStory
from symbayes.explain.opening import tell_joint, tell_model
from symbayes.explain.page import Page, given_as
from symbayes.inference.conditionals import has_neighbours
from symbayes.inference.posterior import Posterior
from symbayes.special import Plate, replace


def full_conditionals(posterior: Posterior) -> list[Step]:
    graph = posterior.resolved
    joint = Joint(graph)
    if not joint.unknowns:
        raise ModelError("the model has no unknown to sample")
    page = Page(Sampler(graph, joint.requirements))
    tell_model(page, joint)
    source = page.meanings[tell_joint(page, joint, joint.factors)]
    for unknown in joint.unknowns:
        page.heading("The step for ", unknown.node)
        step = posterior.given_all_but(unknown.symbol)
        if not has_neighbours(step, unknown.symbol):
            _tell(page, step.trace.conditionals[0], unknown.node, source)
            continue
        for member, plates, needs in _positions(unknown, joint):
            page.plates = (*plates, *(p for p in graph.plates if p.variable not in [own.variable for own in plates]))
            _tell(page, _conditional_at(step.joint, member, [*ranges(plates), *needs]), member, source)
            page.steps[-1] = updated(page.steps[-1], conditions=(*page.steps[-1].conditions, *needs))
        page.plates = graph.plates
    return page.steps


def _positions(unknown: Unknown, joint: Joint) -> Iterator[tuple[Basic, tuple[Plate, ...], list[Basic]]]:
    """The members that stand for all: the inner ones of a chain together, and each end by itself."""
    sizes = joint.graph.layouts[unknown.symbol.name].extents
    is_chain = sum(other.symbol == unknown.symbol for other in joint.unknowns) > 1
    needs = [relation(sizes[0], ">=", 2)] if is_chain and not sizes[0].is_Number else []
    if not is_chain or not unknown.plates:
        yield unknown.node, unknown.plates, needs
        return
    (index, lower, upper), *inner = unknown.plates
    yield unknown.node, (Plate(index, lower, upper - 1), *inner), []
    yield replace(unknown.node, {index: upper}), tuple(inner), needs


def _conditional_at(joint: Joint, member: Basic, position: list[Basic]) -> Conditional:
    """The member's conditional, with only the factors that take part at this position."""
    conditional, conditions = member_conditional(joint, member)
    scope = conditional.outer.assuming(*position)
    verdicts = {condition: scope.facts.holds(condition) for condition in conditions}
    if None in verdicts.values():
        raise UnsupportedError(f"the law of {member} changes along its plate; `conditional` gives each case")
    local = conditional.local.map(lambda part: replace(part, {c: S(verdict) for c, verdict in verdicts.items()}))
    return conditional_of(conditional.unknown, local, scope)


def _tell(page: Page, conditional: Conditional, member: Basic, source: Expr) -> None:
    symbol, local = whole_of(member), conditional.local
    if any(isinstance(base, Dirac) for base, _ in local.powers):
        raise UnsupportedError(f"the other variables fix {member} exactly, so a Gibbs sampler could never move it")
    page.stand_ins[conditional.variable] = member
    # A vector's entries are parts of it, and no neighbours.
    neighbours = members(Tuple(*local.unconstrained().parts), symbol) if member != symbol else []
    drawn = dict.fromkeys(other for draw in page.graph.draws for other in draw.symbols)
    others = [other for other in drawn if other in local.symbols - {symbol} - page.graph.observed]
    pdf = page.pdf([member], [*sorted(set(neighbours) - {member}, key=str), *others])
    if conditional.solved:
        ConditionalStory(page, conditional, pdf, source).told()
    else:
        line = Equation.of(given_as(pdf), conditional.law, relation="~", plates=conditional.unknown.plates)
        sentence = ["No other variable depends on ", member, ", so it is drawn from its own law:"]
        page.add("Own law", sentence, line, against={given_as(pdf): UpToConstant(source)})
    page.standing.clear()
