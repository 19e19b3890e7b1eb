"""The steps for each call in a query. Each ends in the call's own answer, and the last in the query's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Abs, Basic, Derivative, Dummy, Eq, Expr, Piecewise, S, Tuple, floor, log

from symbayes.algebra import tidy
from symbayes.calculus.existence import is_exception
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import dimensions, indicator, relation
from symbayes.calculus.steps import Equation, Factors, Operator, Pdf, Ratio, Terms
from symbayes.check.declared import difference, total
from symbayes.explain.averages import Goal, average, bare, has_atoms, in_names, tell_reduction
from symbayes.explain.kernels import between
from symbayes.explain.laws import tell_law
from symbayes.explain.narrative import Narrative
from symbayes.explain.opening import joint_density
from symbayes.explain.page import Page
from symbayes.explain.told import ToldLaw
from symbayes.explain.values import Result, Results
from symbayes.families import Distribution, Family
from symbayes.inference import posterior as questions
from symbayes.inference.queries import answer
from symbayes.inference.ranges import logarithm
from symbayes.model import Ask
from symbayes.special import ArgMax, Element, IntegerArgMax, Root, cases, formula, free, rebuild, replace, rewrite
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_calculus import derivative
from symbayes.special.requirements import split

# An integer at the edge is exactly as high as the edge, which no precision can show.
_TIE = S(10) ** -20
_QUESTIONS: dict[str, Any] = {
    "E": questions.mean,
    "Var": questions.variance,
    "SD": questions.deviation,
    "Cov": questions.covariance,
}


def tell_query(story: Narrative, query: Basic) -> Results:
    """The steps for each call, the innermost first, after the laws that it rests on."""
    page, whole = story.page, split(query)[0]
    results: Results = {}
    values: dict[Basic, Basic] = {}

    def told(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if not isinstance(node, Ask):
            return rebuild(node, parts)
        # The engine, too, answers a call with the answers of the calls inside it put in.
        ask = Ask(node.name, *(replace(argument, values) for argument in node.arguments))
        value, needs = bare(answer(story.posterior, query if node == whole else ask))
        goal = Goal(page.operator(ask.name, *map(story.labelled, ask.arguments)), value, tuple(needs))
        shown = _TELLERS.get(ask.name, _tell_call)(story, ask, goal)
        values[node], results[shown] = value, Result(value, value, tuple(needs))
        page.settle(shown, value)
        return shown

    written = rewrite(whole, told)
    if not isinstance(whole, Ask):
        value, needs = bare(answer(story.posterior, query))
        against = {written: value} if is_exception(value) or isinstance(value, Tuple) else {}
        _end(page, "Result", ["Put these together:"], written, Goal(written, value, tuple(needs)), against=against)
        results[written] = Result(value, value, tuple(needs))
    return {left: result for left, result in results.items() if not is_exception(result.formula)}


def _end(page: Page, title: str, sentence: list[Any], node: Basic, goal: Goal, *sides: Basic, **options: Any) -> Basic:
    line = Equation.of(node, *sides, goal.value)
    page.add(title, sentence, *options.pop("lines", ()), line, conditions=goal.conditions, is_numerical=True, **options)
    return node


def _tell_call(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    """For a call with no wording of its own."""
    story.follow(story.posterior.plan)
    return _end(story.page, "Result", ["The posterior gives:"], goal.node, goal, against={goal.node: goal.value})


def _tell_moment(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    subjects = [indicator(*ask.arguments)] if ask.name == "P" else ask.arguments
    return tell_reduction(story, story.asked(_QUESTIONS.get(ask.name, questions.mean), *subjects), goal)


def _tell_evidence(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    """The steps to the posterior end in it, though perhaps in their own names."""
    story.follow(story.posterior.plan)
    page, node = story.page, joint_density(story.page, [])
    last = page.steps[-1].equations[-1:]
    if last and last[0].left == node and page.spelt_out(last[0].run[-1][1]) == page.spelt_out(goal.value):
        return node
    against = {node: story.posterior.evidence()}
    return _end(page, "Evidence", ["So the marginal density of the data is:"], node, goal, against=against)


def _tell_logarithm(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    inner, *_ = tell_query(story, Ask(ask.name.removeprefix("log").lstrip("_"), *ask.arguments))
    node = log(inner, evaluate=False)
    against = {node: goal.value} if dimensions(goal.value) or is_exception(goal.value) else {}
    return _end(story.page, "Logarithm", ["Take the logarithm:"], node, goal, against=against)


def _tell_bayes_factor(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    (event,), page, prior = ask.arguments, story.page, story.posterior.prior
    (after,) = tell_query(story, Ask("P", event))
    before = Operator("P", [story.labelled(event)])
    page.settle(before, chance := bare(prior.simplified(story.posterior.prior_probability(event)))[0])
    # A prior that is improper in a nuisance parameter has no derivation of its own.
    if not prior.plan.joint.unanchored:
        tell_query(earlier := Narrative(prior, [event]), Ask("P", event))
        page.steps += earlier.page.steps[1:]
    node = Pdf("B", page.data)
    ratio = Factors(Ratio(after, Terms(1, -after)), Ratio(Terms(1, -before), before))
    sentence = ["The Bayes factor is the posterior odds over the prior odds:"]
    lines = [Equation.of(before, chance)] if prior.plan.joint.unanchored else []
    return _end(page, "Bayes factor", sentence, node, goal, ratio, lines=lines, against={node: ratio})


def _tell_action(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    from symbayes.explain.decisions import action_steps  # which few derivations need, and is slow to load

    page, node = story.page, Pdf("delta_pi", story.page.data)
    page.steps += action_steps(story.posterior, *ask.arguments)[1:]
    if page.steps[-1].equations[-1].run[-1][1] == goal.value:
        return node
    return _end(page, "Bayes action", ["So the Bayes action is:"], node, goal, against={node: goal.value})


def _density(story: Narrative, ask: Ask) -> ToldLaw | None:
    """Tells the law of the call's quantity. None unless it has a density, or a mass on the integers, on the page."""
    found = tell_law(story, ask.arguments[0])
    return None if found is None or is_matrix(found.subject) or has_atoms(found) else found


def _tell_tail(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    (quantity, at), page, found = ask.arguments, story.page, _density(story, ask)
    sign = "<=" if ask.name == "cdf" else ">"
    node = page.operator("P", relation(story.labelled(quantity), sign, at))
    if found is None:
        return _end(page, "Probability", ["Add up the law over the event:"], node, goal, against={node: goal.value})
    event = relation(page.shown(found.subject), sign, at)
    integral, short = average(story, event, [found]), in_names(page, [found], indicator(event), goal.value)
    sentence = [f"{'Sum' if found.subject.is_integer else 'Integrate'} the density over the event:"]
    against = {found.pdf: found.density, node: integral}
    return _end(page, "Probability", sentence, node, goal, integral, *short, against=against)


def _tell_density(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    page, found, at = story.page, _density(story, ask), ask.arguments[1]
    x, meaning = found.subject if found else story.labelled(ask.arguments[0]), goal.value
    node = Pdf(
        found.pdf.letter if found else "pi", [Eq(x, at, evaluate=False)], found.pdf.given if found else page.data
    )
    if found:
        meaning = replace(page.spelt_out(found.density), {page.shown(x): at})
        meaning = cases((meaning, Eq(at, floor(at))), (0, True)) if x.is_integer else meaning
    return _end(page, "Density at a point", ["Put ", at, " in place of ", x, ":"], node, goal, against={node: meaning})


def _tell_entropy(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    page, found = story.page, _density(story, ask)
    node = page.operator("H", found.subject if found else story.labelled(ask.arguments[0]))
    sentence, sides, against = ["Average minus the logarithm of the density:"], [], {node: goal.value}
    if found:
        sides = [Factors(-1, total(Factors(found.pdf, log(found.pdf, evaluate=False)), found.subject, *found.ends))]
        against = {found.pdf: found.density, node: sides[0]}
    return _end(page, "Entropy", sentence, node, goal, *sides, against=against)


def _tell_mode(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    page, found, meaning = story.page, _density(story, ask), goal.value
    x = found.subject if found else story.labelled(ask.arguments[0])
    if found:
        t = Dummy("t", **{"integer" if x.is_integer else "real": True})
        height = replace(page.spelt_out(found.density), {page.shown(x): t})
        meaning = (IntegerArgMax if x.is_integer else ArgMax)(t, height, *found.ends)
        if isinstance(found.law, Family) and x.is_Symbol and not x.is_integer and not isinstance(goal.value, Root):
            _tell_slope(story, found, found.law)
    how = ", which is searched for:" if isinstance(goal.value, Root) else ":"
    node, sentence = page.operator("mode", x), ["The mode is where the density of ", x, f" is greatest{how}"]
    return _end(page, "Mode", sentence, node, goal, against={node: meaning})


def _tell_slope(story: Narrative, found: ToldLaw, law: Distribution) -> None:
    x, inside = found.subject, between(found.subject, found.ends)
    logged = logarithm(Kernel.of(law.density(x), story.posterior.scope.assuming(*inside)).split(x)[0])
    if not logged.has(Abs, Piecewise):
        slope = Derivative(log(found.pdf, evaluate=False), x, evaluate=False)
        story.page.add(
            "Slope",
            ["The density rises where this is positive, and falls where it is negative:"],
            Equation.of(slope, tidy(derivative(logged, x))),
            against={slope: difference(log(found.density), x)},
            conditions=inside,
        )


def chance_of(law: Distribution, event: Callable[[Expr], Basic]) -> Expr:
    x = Dummy("t", **{"integer" if law.on_integers else "real": True})
    return total(indicator(event(x)) * law.pdf(x), x, law.support.lower, law.support.upper)


def tell_level_set(
    page: Page, law: Distribution, quantity: Expr, level: Expr, size: Callable[[Expr], Expr], pieces: Basic
) -> None:
    """That the pieces are where the density is at least k times the size, for the k that gives them this level."""
    low, high = (Element(pieces, 1, side) for side in (1, 2))
    heights = [law.pdf(end) / size(end) for end in (low, high)]
    # An end of the support is no edge of the set; among integers the two edges differ.
    is_edge = relation(high, "<", law.support.upper) if law.continuous else relation(heights[1], "<=", heights[0])
    edge, k = cases((heights[1], is_edge), (heights[0], True)), page.symbol("k")
    chance = page.operator("P", relation(page.pdf([quantity]), ">=", k * size(quantity)))
    what = "the density" if size(quantity) == 1 else "the ratio of the two"
    page.add(
        "The smallest set",
        [f"A point adds the most probability for its size where {what} is highest. Choose ", k, " so that:"],
        Equation.of(level, chance, relation="=" if law.continuous else "≤"),
        against={chance: chance_of(law, lambda x: relation(law.pdf(x) / size(x), ">=", edge * (1 - _TIE)))},
        conditions=[relation(level, ">"), relation(level, "<", 1)] if free(level) else [],
        is_numerical=True,
    )


def _tell_hpd(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    page, (quantity, level), found = story.page, ask.arguments, _density(story, ask)
    x, law = found.subject if found else story.labelled(quantity), story.posterior.law(quantity)
    pieces, node = formula(law.hpd(level)), page.operator("HPD", x)
    sentence, lines, against = ["The set is made of these intervals:"], [], {node: goal.value}
    if found:
        tell_level_set(page, law, x, level, lambda _: S.One, pieces)
    else:
        sentence.insert(0, "Take the values from the likeliest down, until they hold the probability asked for. ")
    if found and isinstance(pieces, Tuple) and law.continuous:
        ends = [page.name(end, stem) for stem, end in zip("lu", pieces[0], strict=True)]
        sentence = ["The density is monotone, or symmetric about one peak, so the set lies between two quantiles:"]
        lines, against[found.pdf] = [Equation.of(total(found.pdf, x, *ends), level)], found.density
    return _end(page, "The ends", sentence, node, goal, lines=lines, against=against)


def _tell_quantile(story: Narrative, ask: Ask, goal: Goal) -> Basic:
    page, quantity, found = story.page, ask.arguments[0], _density(story, ask)
    x, level = found.subject if found else story.labelled(quantity), [S.Half, *ask.arguments[1:]][-1]
    levels = {"interval": [(1 - level) / 2, (1 + level) / 2], "isf": [1 - level]}.get(ask.name, [level])
    values = goal.value if isinstance(goal.value, Tuple) else [goal.value]
    lines, against, is_smooth = [], {goal.node: goal.value}, bool(found and not x.is_integer)
    for chance, value, stem in zip(levels, values, "lu" if len(levels) == 2 else "q", strict=True):
        end = page.name(formula(value), stem, f"{stem}_1")
        if found:
            below, against[found.pdf] = total(found.pdf, x, found.ends[0], end), found.density
        else:
            below = page.operator("P", relation(x, "<=", end))
            against[below] = story.posterior.law(quantity).under(()).cdf(end)
        lines.append(Equation.of(below, chance) if is_smooth else Equation.of(chance, below, relation="≤"))
    sentence = ["Invert the distribution function of ", x, ":"]
    if not is_smooth:
        sentence = ["A quantile is the least value at which the distribution function of ", x, " reaches its level:"]
    return _end(page, "Quantiles", sentence, goal.node, goal, lines=lines, against=against)


_TELLERS: dict[str, Callable[[Narrative, Ask, Goal], Basic]] = {
    **dict.fromkeys(("E", "Var", "SD", "Cov", "P"), _tell_moment),
    **dict.fromkeys(("cdf", "sf"), _tell_tail),
    **dict.fromkeys(("median", "quantile", "isf", "interval"), _tell_quantile),
    **dict.fromkeys(("logpdf", "logcdf", "logsf", "log_evidence"), _tell_logarithm),
    "pdf": _tell_density,
    "mode": _tell_mode,
    "entropy": _tell_entropy,
    "hpd": _tell_hpd,
    "evidence": _tell_evidence,
    "bayes_factor": _tell_bayes_factor,
    "bayes_action": _tell_action,
}
