"""One narrator for each rule that reduces a question about a moment, and a general one for any other rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sympy import Add, Basic, Eq, Expr, S, Tuple, oo, sqrt

from symbayes.algebra import Facts, cost
from symbayes.calculus.conditional import Conditional, divergence
from symbayes.calculus.existence import Existence, is_exception, unguarded
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.matrices.conditional import new_conditionals
from symbayes.calculus.nodes import Dirac, dimensions, indicator, restricted
from symbayes.calculus.parts import parts
from symbayes.calculus.plates import members
from symbayes.calculus.questions import moments
from symbayes.calculus.rules.table import TableConditional
from symbayes.calculus.scope import Scope
from symbayes.calculus.solve import Solver
from symbayes.calculus.steps import Equation, Factors, Operator, Terms
from symbayes.calculus.trace import Reduction, Trace
from symbayes.check.declared import is_delta, total
from symbayes.errors import SymbayesError
from symbayes.explain.kernels import between, product_of, sum_of
from symbayes.explain.narrative import Narrative
from symbayes.explain.page import Page, variables_in
from symbayes.explain.reductions import tell_marginal_vector, tell_new_unknowns
from symbayes.explain.told import ToldLaw
from symbayes.explain.wording import family_phrase
from symbayes.families import Distribution, Family, Mixture, Point
from symbayes.special import Generic, Where, conjuncts, free, nodes, replace
from symbayes.special.matrices import is_matrix

MOST_CHECKED_DIMENSIONS, MOST_TOLD_PARTS, MOST_TOLD_AVERAGES = 2, 4, 6


@dataclass(frozen=True)
class Goal:
    """What a reduction answers, as the reader is shown it."""

    node: Operator
    value: Basic
    conditions: tuple[Basic, ...] = ()


def bare(value: Basic) -> tuple[Basic, list[Basic]]:
    """A formula, and the conditions under which it is finite."""
    value = value.args[0] if isinstance(value, Where) else value
    if is_matrix(value) and isinstance(value, Generic):
        return value.args[0], list(conjuncts(value.args[1]))
    is_plain = is_matrix(value) or not isinstance(value, Expr) or is_exception(value)
    formula, existence = (value, Existence()) if is_plain else unguarded(value)
    return formula, [part for part in conjuncts(existence.finite) if part is not S.true]


def tell_reduction(
    story: Narrative, found: Reduction, goal: Goal | None = None, facts: tuple[Basic, ...] = ()
) -> Basic:
    """Tells the steps to a moment, and returns what stands for it. A part of a larger question has no goal."""
    if goal is None:
        value, needs = bare(found.trace.simplified(found.after))
        if found.rule == "constant":
            return value
        goal = Goal(_node(story, found), value, (*facts, *found.conditions, *needs))
        if (goal.node, *goal.conditions) in story.told:
            return goal.node
    story.told[goal.node, *goal.conditions] = goal
    _NARRATORS.get(found.rule, _in_general)(story, found, goal)
    story.page.settle(goal.node, goal.value)
    return goal.node


def _node(story: Narrative, found: Reduction) -> Operator:
    subjects = [
        _restored(found.trace, s) for s in (found.before if isinstance(found.before, Tuple) else [found.before])
    ]
    if len(subjects) == 2 or found.rule in ("variance", "root"):
        letter = "SD" if found.rule == "root" else "Cov" if len(set(subjects)) == 2 else "Var"
        return story.page.operator(letter, *map(story.labelled, dict.fromkeys(subjects)))
    return _mean_of(story, subjects[0])


def _mean_of(story: Narrative, weight: Basic, given: Sequence[Basic] = ()) -> Operator:
    event = _event(weight)
    subject = story.labelled(weight if event is None else event)
    return Operator("E" if event is None else "P", [subject], [*given, *story.page.data])


def _event(weight: Basic) -> Basic | None:
    cut = restricted(weight) if isinstance(weight, Expr) else None
    return cut[1] if cut and cut[0] == 1 else None


def _restored(trace: Trace, expression: Basic) -> Basic:
    """In the unknowns of the trace that this one reorders."""
    for symbol, value in reversed(trace.definitions if trace.sources else ()):
        expression = replace(expression, {symbol: value})
    return replace(expression, {symbol: member for _, member, symbol in trace.sources})


def _conclude(
    page: Page,
    goal: Goal,
    sentence: list[Any],
    sides: Sequence[Basic] = (),
    lines: Sequence[Equation] = (),
    **against: Any,
) -> None:
    """The step whose last line is the goal. Its first side is what the others are held to."""
    meanings = against.get("meanings", {})
    meanings.setdefault(goal.node, next((side for side in sides if side not in meanings), goal.value))
    if is_exception(goal.value):
        meanings |= {side: goal.value for side in (goal.node, *sides) if side != goal.value}
    line = Equation.of(goal.node, *sides, goal.value, plates=page.plates_of(Tuple(*goal.node.subjects)))
    title = _TITLES.get(goal.node.letter, "Expectation")
    page.add(title, sentence, *lines, line, against=meanings, conditions=goal.conditions, is_numerical=True)


def _in_turn(story: Narrative, found: Reduction, goal: Goal) -> None:
    """An average over one unknown after another."""
    page, trace = story.page, found.trace
    steps = [step for step in found.substeps if isinstance(step, Reduction) and step.rule == "average"]
    if len(steps) < len(found.substeps) or not steps or is_matrix(found.before):
        return _in_general(story, found, goal)
    if any(isinstance(step.substeps[0], TableConditional) for step in steps):
        return _over_network(story, found, goal)
    is_told = not trace.sources or story.reordered(trace)
    lines, meanings, weight = [], dict[Basic, Any](), found.before if is_told else _restored(trace, found.before)
    laws: list[ToldLaw] = []
    for step in steps if is_told and len(steps) <= MOST_TOLD_AVERAGES and not is_exception(goal.value) else ():
        conditional, member = _averaged_over(step)
        own = story.laws([(conditional, member)])
        is_last = step is steps[-1] and not conditional.parents
        if is_last or dimensions(step.after) or own[0].variable is not None:
            laws = own if is_last and not is_matrix(member) else []
            break
        held = [node for node in variables_in(Tuple(step.before, step.after), trace) if node != member]
        held = list(dict.fromkeys(page.shown(node) for node in (*held, *page.unknowns(own[0].pdf.given))))
        node, weight = _mean_of(story, step.before, held), step.after
        integral = [] if is_matrix(member) else [average(story, step.before, own)]
        lines.append(Equation.of(node, *integral, step.after))
        meanings |= {node: [*integral, step.after][0], own[0].pdf: own[0].density}
    if not laws and not (lines and trace.sources) and trace.scope.varies(weight) | bool(trace.sources):
        laws = story.ancestry(weight, trace)
        weight = _restored(trace, weight)
    sides = [_mean_of(story, weight)] if lines and trace.scope.varies(weight) else []
    if laws and max(len(laws), dimensions(goal.value)) <= MOST_CHECKED_DIMENSIONS:
        integral = [average(story, weight, laws)]
        meanings |= {law.pdf: law.density for law in laws if law.pdf != 1} | dict.fromkeys(
            (goal.node, *sides), *integral
        )
        # The integral of a density over one point only obscures the weight of an atom.
        is_atom = isinstance(event := _event(weight), Basic) and event.is_Equality and len(laws) == 1
        sides += [] if is_atom and not dimensions(goal.value) else integral
        sides += in_names(page, laws, weight, goal.value)
    else:
        meanings |= dict.fromkeys(sides, goal.value)
    verb = "Sum" if laws and all(law.subject.is_integer for law in laws) else "Integrate"
    law = "posterior" if page.data else "prior"
    sentence = [f"{verb} the density over the event:" if goal.node.letter == "P" else f"{verb} against the {law}:"]
    if is_exception(goal.value):
        sentence = _why_infinite(steps, goal)
    elif lines:
        sentence = ["Average over one unknown at a time, each given those that are left:"]
    elif laws and len(laws) == 1 and integral[0] not in sides:
        sentence = ["Read off the probability of this value:"]
    return _conclude(page, goal, sentence, sides, lines, meanings=meanings)


def _over_network(story: Narrative, found: Reduction, goal: Goal) -> None:
    sentence = "Sum over the network with the quantity as a further factor, and divide by the sum without it:"
    _conclude(story.page, goal, [sentence])


def _averaged_over(step: Reduction) -> tuple[Conditional, Basic]:
    (conditional,) = step.substeps
    assert isinstance(conditional, Conditional)
    if not conditional.unknown.plates:
        return conditional, conditional.variable
    before, after = (members(side, conditional.unknown.symbol) for side in (step.before, step.after))
    return conditional, next((member for member in before if member not in after), before[0])


def _why_infinite(steps: Sequence[Reduction], goal: Goal) -> list[Any]:
    """Names the unknown whose integral diverges, and the end of its range at which it does."""
    outcome = "is infinite" if goal.value in (oo, -oo) else "has no value"
    step = next((step for step in steps if is_exception(step.after)), None)
    weight = bare(step.before)[0] if step else None
    for each in steps if step is None else [step]:
        conditional, member = _averaged_over(each)
        with suppress(SymbayesError):
            general = replace(each.before if weight is None else weight, {member: conditional.variable})
            for term in Add.make_args(general):
                kernel = conditional.local * Kernel.of(term, conditional.scope)
                for piece in Solver(conditional.variable).pieces(kernel, conditional.outer):
                    for gap in piece.convergence if piece.diverges else ():
                        ends = (
                            divergence(conditional.unknown, piece, gap)
                            .partition(" diverges ")[2]
                            .replace("oo", "∞")
                            .replace("-", "−")
                        )
                        sentence = [
                            "The density of ",
                            member,
                            " does not fall fast enough to make up for ",
                            each.before,
                        ]
                        return [*sentence, f" {ends}, so the mean {outcome}:"]
    tails = "The posterior has too much mass where the quantity is large in size"
    return [f"{tails}, so the integral diverges and the mean {outcome}:"]


def average(story: Narrative, weight: Basic, laws: Sequence[ToldLaw]) -> Basic:
    """The integral of a weight or an event against the densities. An event narrows the innermost range."""
    density, x = product_of(law.pdf for law in laws), story.page.shown(laws[0].subject)
    weight = story.page.shown(weight, abridged=False)
    event = _event(weight) if isinstance(weight, Expr) else weight
    body: Basic = total(product_of([weight if event is None else indicator(event), density]), x, *laws[0].ends)
    if event is not None and x.is_Symbol and not has_atoms(laws[0]):
        scope = story.posterior.scope.including(x)
        with suppress(SymbayesError):
            found = parts(Kernel().where(event, *between(x, laws[0].ends, closed=True), scope=scope), x, scope)
            if found and not any(part.is_point or part.kernel.constraints for part in found):
                body = sum_of(total(density, x, part.lower, part.upper) for part in found)
    for law in laws[1:]:
        body = total(body, law.subject, *law.ends)
    return body


def has_atoms(law: ToldLaw) -> bool:
    return any(isinstance(node, Dirac) or is_delta(node) for node in nodes(law.density))


def in_names(page: Page, laws: Sequence[ToldLaw], weight: Basic, value: Basic) -> list[Basic]:
    """The mean in the names that the page has given to the law's parameters, where that is shorter than the value."""
    if len(laws) != 1 or (law := laws[0].law) is None or dimensions(value) or is_exception(value):
        return []
    x, law, weight = (page.shown(part, abridged=False) for part in (laws[0].subject, law, weight))
    if isinstance(law, Mixture):
        atoms = [(w, part) for w, part in zip(law.weights, law.components, strict=True) if not part.continuous]
        share, atom = atoms[0] if len(atoms) == 1 else (None, None)
        return [share] if isinstance(atom, Point) and weight == indicator(Eq(x, atom.args[0])) else []
    symbols = free(expressions_of(law))
    is_scalar = all(symbol.is_Symbol and symbol.name not in page.graph.layouts for symbol in (*symbols, x))
    if not (isinstance(law, Family) and is_scalar and symbols - set(page.graph.symbols.values())):
        return []
    (alone,) = new_conditionals([(x, law.under(()))], Scope(Facts(), frozenset()))
    trace = Trace((alone,), Kernel(), alone.outer, bounds=tuple(alone.local.conditions))
    with suppress(SymbayesError):
        short = bare(trace.simplified(moments.mean(trace, weight).after))[0]
        return [] if dimensions(short) or cost(short) >= cost(page.abridged(value)) else [short]
    return []


def _by_total_covariance(story: Narrative, found: Reduction, goal: Goal) -> None:
    split, *means = found.substeps
    if split.rule != "total covariance":
        return _in_general(story, found, goal)
    (within, first, second), varies = split.after, found.trace.scope.varies
    is_product = varies(first) and varies(second)
    used = [step for step in (means if is_product else means[-1:]) if isinstance(step, Reduction)]
    *sides, whole = [tell_reduction(story, step, facts=_facts(found, goal)) for step in used]
    product = sides[0] ** 2 if is_product and sides[0] == sides[1] else product_of(sides)
    side, meanings = Terms(whole, Factors(-1, product)) if is_product else whole, dict[Basic, Any]()
    word = "variance" if split.before[0] == split.before[1] else "covariance"
    kind = "square less the square of the mean" if word == "variance" else "product less the product of the means"
    sentence: list[Any] = [f"A {word} is the mean of the {kind}:"]
    if (first, second) != tuple(split.before):
        sentence = [f"The {word} is the mean of the conditional {word}, ", bare(within)[0]]
        sentence += [f", plus the {word} of the conditional mean" + "s" * (word != "variance") + ":"]
        if not is_product:
            sentence = [f"Add up the {word} that each unknown brings, given those that are left after it:"]
        laws = story.ancestry(split.before, found.trace)
        if len(laws) == 1 and not is_exception(goal.value):
            one, other = (each - average(story, each, laws) for each in split.before)
            meanings = {laws[0].pdf: laws[0].density, goal.node: average(story, one * other, laws)}
            if not varies(within) and not is_product:
                sentence = [f"Read off the {word} from the law of ", laws[0].subject, ":"]
    if is_exception(goal.value):
        sentence, side = [f"The second moment is not finite, and so neither is the {word}:"], goal.value
    return _conclude(story.page, goal, sentence, [bare(side)[0]], meanings=meanings)


def _facts(found: Reduction, goal: Goal) -> tuple[Basic, ...]:
    return tuple(fact for fact in goal.conditions if not dimensions(fact))


def _passed_on(story: Narrative, found: Reduction, goal: Goal) -> None:
    """It rewrites the question, or settles when the answer exists. The answer is that of the question inside."""
    first, *rest = found.substeps
    assert isinstance(first, Reduction)
    if found.rule != "variance":
        tell_new_unknowns(story, first)
    elif rest and is_exception(rest[0].after):
        tell_reduction(story, rest[0])  # type: ignore[arg-type]
        return _conclude(story.page, goal, ["The mean is not finite, and so neither is the variance:"])
    inner = first if found.rule == "variance" else rest[0]
    tell_reduction(story, inner, goal)  # type: ignore[arg-type]
    return None


def _root(story: Narrative, found: Reduction, goal: Goal) -> None:
    (inner,) = found.substeps
    assert isinstance(inner, Reduction)
    spread = tell_reduction(story, inner, facts=_facts(found, goal))
    if is_matrix(goal.value):
        return _conclude(story.page, goal, ["Take the root of each entry on the diagonal:"])
    return _conclude(story.page, goal, ["Take the root of the variance:"], [sqrt(spread, evaluate=False)])


def _of_named_law(story: Narrative, found: Reduction, goal: Goal) -> None:
    inner = next((step for step in found.substeps if step.rule == "function of a vector"), found)
    assert isinstance(inner, Reduction)
    source = tell_marginal_vector(story, inner)
    if source is None or source.law is None:
        return _in_general(story, found, goal)
    return _conclude(story.page, goal, ["Since ", source.subject, f" has {family_phrase(source.law)}:"])


def _in_general(story: Narrative, found: Reduction, goal: Goal) -> None:
    """The first few of the moments that it rests on, and then the answer."""
    page, steps = story.page, [step for step in found.substeps if isinstance(step, Reduction)]
    simpler = [
        step
        for step in steps
        if isinstance(step.after, Basic) and not found.trace.scope.varies(step.after) and step.rule != "cumulants"
    ]
    for step in steps:
        if isinstance(step.after, Distribution):
            tell_marginal_vector(story, step)
    for step in simpler[:MOST_TOLD_PARTS]:
        # A case in which two indices are equal is the moment of one member, and needs no steps of its own.
        if any(fact.is_Equality for fact in step.conditions):
            continue
        if isinstance(step.before, Basic) and page.adopt_indices(_restored(step.trace, step.before), step.conditions):
            tell_reduction(story, step, facts=_facts(found, goal))
    rule = next((step.rule for step in steps if step.rule == "cumulants"), found.rule)
    words = _WORDS.get(rule, f"By the rule “{rule}”")
    alike = f"The other {len(simpler) - MOST_TOLD_PARTS} parts are found alike. " if simpler[MOST_TOLD_PARTS:] else ""
    _conclude(page, goal, [f"{alike}{words}:"])


_TITLES = {"P": "Probability", "Var": "Variance", "Cov": "Covariance", "SD": "Standard deviation"}
_WORDS = {
    "constant": "Nothing in it is random",
    "linearity": "The moment is linear, so take it term by term",
    "cumulants": "The terms of the sums are independent, so their joint cumulants add up",
    "settled cases": "The constants decide which case holds, so take each in turn",
    "cases": "The members may be the same or differ, so take each case",
    "entry by entry": "Put the entries together",
    "mean": "Average over one unknown at a time, each given those that are left",
    "covariance": "The covariance is the mean of the conditional covariance, plus that of the conditional means",
    "moment of a vector": "The law of the vector has this moment",
    "moment of a law": "The law has this moment",
}
_NARRATORS: dict[str, Callable[[Narrative, Reduction, Goal], None]] = {
    "mean": _in_turn,
    "covariance": _by_total_covariance,
    "root": _root,
    "sum out": _over_network,
    **dict.fromkeys(("single out", "project", "variance"), _passed_on),
    **dict.fromkeys(("moment of a vector", "moment of a law"), _of_named_law),
}
