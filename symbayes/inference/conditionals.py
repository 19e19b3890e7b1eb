"""The law of an unknown, a member or a block given every other variable, bar those that are integrated out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import cast

from sympy import Basic

from symbayes.algebra.matrices import normalised
from symbayes.calculus.collapse import Collapsed, eliminated, left_out
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.joint import Joint
from symbayes.calculus.neighbours import by_position
from symbayes.calculus.nodes import relation
from symbayes.calculus.parts import Unsolvable
from symbayes.calculus.plates import indices_of, localised, members
from symbayes.calculus.positions import position
from symbayes.calculus.questions.marginals import law_of
from symbayes.calculus.rewrite import NoMatch
from symbayes.calculus.rows import row_conditional
from symbayes.calculus.tallies import Tallies, base_of
from symbayes.calculus.totals import totals
from symbayes.calculus.trace import Trace
from symbayes.errors import ModelError, UnsupportedError
from symbayes.families import Distribution, Normal, StudentT
from symbayes.families.formulas import root
from symbayes.families.multivariate_elliptical import Elliptical, MvNormal, MvStudentT
from symbayes.families.partitions import CRP
from symbayes.inference.posterior import Posterior
from symbayes.model.structure import Graph, Layout
from symbayes.special import Element, Member, Stack, cases, free, replace
from symbayes.special.matrices import chain, difference, element, index_over, inverse, is_matrix, quadratic


def conditional_law(posterior: Posterior, quantity: Basic, collapse: Sequence[Basic] = ()) -> Distribution:
    """Of an unknown, a member or row of one, or a function of either; with its conditions.

    Each of `collapse` is a symbol or one member.
    """
    graph = posterior.resolved
    own = free(quantity).intersection(symbol for draw in graph.draws for symbol in draw.symbols)
    if len(own) != 1:
        raise ModelError(f"conditional takes one random variable, not {quantity}")
    (symbol,) = own
    require_apart(members(quantity, symbol)[:1] or [symbol], collapse)
    hidden = linked(graph, [symbol], collapse)
    step = posterior.given_all_but(symbol, *map(base_of, hidden))
    is_row = isinstance(quantity, Member) and not graph.layouts[symbol.name].shape
    is_entry = is_matrix(symbol) and isinstance(quantity, Element) and quantity.base == symbol
    if is_partition(graph, symbol) and not is_entry:
        raise UnsupportedError(f"the labels of a partition are drawn one at a time; ask about one, such as {symbol}[1]")
    if is_row:
        conditional = row_of(step.joint, symbol, hidden)
        at = partial(replace, replacements=position(conditional, quantity))
        return conditional.law.map(at).under(step.joint.requirements)
    is_single = is_partition(graph, symbol) or symbol in map(base_of, hidden) or any(h != base_of(h) for h in hidden)
    if not hidden and not (is_entry and is_single) and not has_neighbours(step, symbol):
        return _with_entries_given(step, symbol, quantity)
    if not graph.layouts.get(symbol.name, Layout()).extents and not (is_single and (is_entry or quantity == symbol)):
        # Nothing is given but whole variables, so every restatement of the model applies.
        return _with_entries_given(posterior.given_all_but(symbol, *hidden, restated=True), symbol, quantity, True)
    nodes = members(quantity, symbol) if quantity != symbol else [symbol]
    if len(nodes) != 1 or not free(nodes[0]) <= free(quantity):
        raise ModelError(f"the members of {symbol} depend on one another, so conditional takes one member")
    tallies = Tallies(graph)
    found = member_step(posterior, nodes[0], hidden, tallies)
    last = found.conditionals[-1]
    asked = replace(quantity, {member: variable for variable, member in found.nodes.items()})
    law = law_of(Trace((last,), Kernel(), last.outer), asked).after
    return _finished(law, found, step.joint, [symbol]).map(tallies.spelt_out)


def block_law(posterior: Posterior, block: Sequence[Basic], collapse: Sequence[Basic]) -> dict[Basic, Distribution]:
    """One of the block's laws with the others integrated out, then each further one's given those before it."""
    require_apart(block, collapse)
    hidden = linked(posterior.resolved, list(map(base_of, block)), collapse)
    joint = posterior.given_all_but(*map(base_of, (*block, *hidden))).joint
    found, laws = eliminated(joint, hidden, block), {}
    for each in found.conditionals[: -len(block) - 1 : -1]:
        node = found.nodes.get(each.variable, each.unknown.node)
        law = law_in(each).map(partial(replace, replacements=found.nodes))
        laws[node] = _finished(law, found, joint, map(base_of, found.nodes.values()))
    return laws


def law_in(conditional: Conditional) -> Distribution:
    return conditional.law.map(Trace((), Kernel(), conditional.outer).simplified).specific()


def in_each_position(law: Distribution, found: Collapsed) -> Distribution:
    return law.map(partial(by_position, conditions=found.positions, facts=found.conditionals[-1].outer.facts))


def _finished(law: Distribution, found: Collapsed, joint: Joint, read: Iterable[Basic]) -> Distribution:
    """`read` are the plates whose other members are given."""
    rules = (rule for symbol in read for rule in joint.graph.data_requirements.get(symbol, ()) if found.nodes)
    return in_each_position(law, found).under((*joint.requirements, *found.requirements, *rules))


def require_apart(asked: Sequence[Basic], collapse: Sequence[Basic]) -> None:
    for first, second in combinations((*asked, *collapse), 2):
        if second in (first, base_of(first)) or first == base_of(second):
            raise ModelError(f"{base_of(first)} is named twice; an unknown is asked about or integrated out, not both")


def linked(graph: Graph, symbols: Sequence[Basic], collapse: Sequence[Basic]) -> list[Basic]:
    """Those of `collapse` that share a statement with the symbols, directly or through one another."""
    statements = [
        *(free(expressions_of(draw.law)).union(draw.symbols) for draw in graph.draws),
        *(free(each.value) for each in graph.definitions if each.symbol in graph.observed),
        *(free(event.condition) for event in graph.events),
    ]
    reached, candidates = set(symbols), set(map(base_of, collapse))
    while fresh := {s for each in statements if each & reached for s in each & candidates} - reached:
        reached |= fresh
    return [node for node in collapse if base_of(node) in reached]


def member_step(posterior: Posterior, node: Basic, hidden: Sequence[Basic], tallies: Tallies) -> Collapsed:
    """For one member: the law of its plate's general member where they stay independent, and its own otherwise."""
    symbol = base_of(node)
    joint = posterior.given_all_but(symbol, *map(base_of, hidden)).joint
    if any(each != base_of(each) for each in hidden):
        return eliminated(joint, hidden, [node])
    if hidden and not is_matrix(symbol) and sum(each.symbol == symbol for each in joint.unknowns) == 1:
        with suppress(Unsolvable):
            return eliminated(joint, hidden, [symbol])
    try:
        return left_out(joint, node, tallies)
    except UnsupportedError as refusal:
        raise UnsupportedError(_reworded(refusal, node, hidden, joint)) from None


def _reworded(refusal: UnsupportedError, node: Basic, hidden: Sequence[Basic], joint: Joint) -> str:
    """The engine's advice is to ask for a conditional, which is what was asked for."""
    reason = str(refusal).partition("; `conditional`")[0]
    if is_tied(joint, base_of(node)):
        row = ", ".join(map(str, indices_of(node)[:-1]))
        return f"{reason}: their total is observed" + f", so ask for the row {base_of(node)}[{row}]" * bool(row)
    return f"{reason}; integrate out fewer unknowns" if hidden else reason


def row_of(joint: Joint, symbol: Basic, hidden: Sequence[Basic]) -> Conditional:
    """The law of the general row of a plate, along its last index."""
    unknowns = [each for each in joint.unknowns if each.symbol == symbol]
    if hidden or len(unknowns) > 1:
        cause = f"with {hidden[0]} integrated out" if hidden else "where it has several statements"
        raise UnsupportedError(f"no rule draws the members of {symbol} together {cause}")
    kernel = Kernel.product(factor.whole for factor in joint.factors)
    if isinstance(found := row_conditional(kernel, unknowns[0], joint.base), NoMatch):
        raise UnsupportedError(
            f"the members of {symbol} along its last index are neither normal nor multinomial together"
        )
    return found


def is_tied(joint: Joint, symbol: Basic) -> bool:
    """Whether a sum of its members is observed, so that none of them can move alone."""
    seen = (each.value for each in joint.graph.definitions if each.symbol in joint.graph.observed)
    return not is_matrix(symbol) and any(list(totals(value, frozenset((symbol,)))) for value in seen)


def is_partition(graph: Graph, symbol: Basic) -> bool:
    return any(isinstance(draw.law, CRP) for draw in graph.draws if symbol in draw.symbols)


def has_neighbours(step: Posterior, symbol: Basic) -> bool:
    """Whether the members of the one unknown depend on one another."""
    draws = [draw for draw in step.graph.draws if symbol in draw.symbols]
    if len(draws) > 1 or not draws[0].plates:
        return len(draws) > 1
    return not localised(Kernel.product(factor.whole for factor in step.joint.factors), step.joint.unknowns[0])


def _with_entries_given(step: Posterior, symbol: Basic, quantity: Basic, is_collapsed: bool = False) -> Distribution:
    """An entry of a normal or Student vector is given the other entries too."""
    if is_matrix(symbol) and isinstance(quantity, Element):
        if type(whole := step.law(symbol)) in (MvNormal, MvStudentT):
            return _given_other_entries(cast(Elliptical, whole), quantity).under(step.requirements)
        if is_collapsed:
            raise UnsupportedError(f"no rule gives {quantity} given the other entries of a {whole.family} law")
    return step.law(quantity).under(step.requirements)


def _given_other_entries(law: Elliptical, entry: Element) -> Distribution:
    (place,), plate = entry.indices, index_over(law.shape[0])
    others = Stack(
        cases((0, relation(plate.variable, "==", place)), (Element(entry.base, plate.variable), True)), plate
    )
    precision, gap = normalised(inverse(law.spread)), difference(law.centre, others)
    own, slope = normalised(element(precision, place, place)), normalised(element(chain(precision, gap), place))
    if isinstance(law, MvNormal):
        return Normal.of(mean=slope / own, var=1 / own)
    df = law.parameters["df"]
    distance, wider = normalised(quadratic(gap, precision)) - slope**2 / own, df + plate.upper - 1
    return StudentT.of(df=wider, loc=slope / own, scale=root((df + distance) / (wider * own)))
