"""Worked derivations of actions, tests and risks, each held to quadrature against the densities."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from sympy import Add, Basic, Derivative, Dummy, Expr, MatrixSymbol, Max, Min, Mul, S, Sum, Symbol, Tuple, oo

from symbayes.algebra import cost
from symbayes.calculus.nodes import dimensions, indicator, negation, relation
from symbayes.calculus.steps import Equation, Factors, Operator, Pdf, Step, Terms
from symbayes.check.declared import declared, density_of, difference, swapped, total
from symbayes.check.points import Sampler
from symbayes.explain.averages import MOST_CHECKED_DIMENSIONS, bare, in_names
from symbayes.explain.kernels import product_of
from symbayes.explain.narrative import Narrative
from symbayes.explain.opening import tell_model
from symbayes.explain.page import Page, listed
from symbayes.explain.told import ToldLaw
from symbayes.inference.decisions.actions import joint_action, minimum, normal_equations, vector_action
from symbayes.inference.decisions.choices import BayesTest, comparisons
from symbayes.inference.decisions.problem import Minimum, Problem
from symbayes.inference.frequentist.risk import Risk
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import between
from symbayes.special import (
    ArgMax,
    IntegerArgMax,
    Largest,
    Mean,
    Requirement,
    Root,
    Smallest,
    Where,
    formula,
    free,
    kind_of,
    nodes,
    rebuild,
    replace,
    rewrite,
)
from symbayes.special.matrices import chain, is_matrix

LONGEST_RESTATED = 16
CHECKED_SAMPLE = 2
"""The size of sample at which a risk is compared with a multiple integral."""


def _needs(answer: Basic) -> list[Requirement]:
    return [rule for node in nodes(answer) if isinstance(node, Where) for rule in node.args[1:] if not dimensions(rule)]


def _story(posterior: Posterior, subject: Basic, rules: Iterable[Basic] = ()) -> Narrative:
    return Narrative.of_posterior(posterior, [subject], rules)


def _laws(story: Narrative, weight: Basic) -> list[ToldLaw]:
    """The densities that the weight is averaged over, where they are few enough for quadrature to check."""
    plan = story.posterior.plan
    laws = story.ancestry(plan.translate(weight), plan.trace)
    return laws if len(laws) <= MOST_CHECKED_DIMENSIONS else []


def _integral(story: Narrative, weight: Expr) -> Expr:
    """The posterior mean of the weight, against densities that the page has verified."""
    if not (laws := _laws(story, weight)):
        return bare(story.posterior.simplified(story.posterior.expectation(weight)))[0]
    body = product_of([weight, *(law.pdf for law in laws)])
    for law in laws:
        if law.pdf != 1:
            story.page.settle(law.pdf, law.density)
        body = total(body, law.subject, *law.ends)
    return body


def _tell_mean(story: Narrative, title: str, sentence: list[Any], means: Mapping[Basic, tuple[Expr, Expr]]) -> None:
    """Each node is the mean of a weight, and has a value."""
    page, lines, against, conditions = story.page, [], {}, []
    for node, (weight, answer) in means.items():
        (value, needs), against[node], laws = bare(answer), _integral(story, weight), _laws(story, weight)
        short = in_names(page, laws, weight, value)
        is_restated = not dimensions(value) and (not short or cost(page.abridged(value)) <= LONGEST_RESTATED)
        lines.append(Equation.of(node, against[node], *short, *([value] if is_restated else [])))
        conditions += needs
    page.add(title, sentence, *lines, against=against, conditions=conditions)
    for line in lines:
        page.settle(line.left, line.run[-1][1])


def _visible(posterior: Posterior, action: Basic) -> Basic:
    """An ordinary symbol for the action, which no name of the model is mistaken for."""
    name = action.name
    while name in posterior.graph.symbols:
        name += "_d"
    return MatrixSymbol(name, *action.shape) if is_matrix(action) else Symbol(name, real=True)


def action_steps(
    posterior: Posterior, loss: Expr, action: Basic, ends: tuple = (-oo, oo), rules: Sequence[Requirement] = ()
) -> list[Step]:
    visible = {each: _visible(posterior, each) for each in (action if isinstance(action, Tuple) else [action])}
    loss, action = replace(loss, visible), replace(action, visible)
    if isinstance(action, Tuple):
        return _joint_steps(posterior, loss, action.args)
    if is_matrix(action):
        return _vector_steps(posterior, loss, action)
    problem = Problem(posterior, loss, action, *ends)
    found, inside = minimum(problem), between(action, *problem.ends)
    story = _story(posterior, Tuple(loss, *ends), [*rules, *_needs(found.action), *inside])
    page, risk, best = story.page, Pdf(story.page.loss_letter, [action]), Pdf("delta_pi", story.page.data)
    _tell_mean(story, "Expected loss", ["Average the loss over the posterior:"], {risk: (loss, problem.expect(loss))})
    value = posterior.simplified(formula(found.action))
    if found.slope is not None:
        _tell_slope(story, problem, found)
    if found.rule in ("root", "search"):
        name = page.name(value, "delta", "delta_pi")
        page.settle(Pdf(page.loss_letter, [name]), swapped(page.meanings[risk], {action: name}))
        how = (
            "rises, so the minimum is where it changes sign"
            if found.rule == "root"
            else "is searched for its least value"
        )
        subject = Derivative(risk, action, evaluate=False) if found.rule == "root" else risk
        line = Equation.of(Pdf(page.loss_letter, [name]), risk, relation="≤")
        page.add("Minimum", ["No closed form is derived. ", subject, f" {how}:"], line, conditions=inside)
        return page.steps
    sentence, general = _solution(page, problem, found)
    curve = page.spelt_out(risk)
    search = ArgMax(action, -curve, *problem.ends)
    if found.rule == "mode":
        k, span = Dummy("k", integer=True), posterior.law(found.quantity).support
        among_integers = IntegerArgMax(k, -replace(curve, {action: k}), span.lower, span.upper)
        search = among_integers if found.quantity.is_integer else found.action
    elif dimensions(curve) or (found.rule == "quantile" and found.quantity.is_integer):
        search = Root(action, found.slope, *problem.ends)
    line = Equation.of(best, *general, value)
    page.add("Minimum", sentence, line, against={best: search}, conditions=[*rules, *_needs(found.action)])
    return page.steps


def _operators(page: Page, found: Minimum) -> dict[Basic, Basic]:
    return {symbol: page.operator("E", weight) for symbol, (weight, _) in found.moments.items()}


def _tell_slope(story: Narrative, problem: Problem, found: Minimum) -> None:
    page, a = story.page, problem.variable
    risk, operators = Pdf(page.loss_letter, [a]), _operators(page, found)
    if operators:
        means = {operators[symbol]: pair for symbol, pair in found.moments.items()}
        sentence = ["The action comes out of the expectation. The terms that mention it need only these means:"]
        _tell_mean(story, "Posterior means", sentence, means)
    sentence, general = ["Differentiate in ", a, ":"], found.slope
    if operators:
        general = replace(found.general[0], operators)
    elif found.rule == "quantile":
        below = page.operator("P", relation(found.quantity, "<=", a))
        page.settle(below, _integral(story, indicator(relation(found.quantity, "<=", a))))
        sentence = ["The loss is continuous at its kink, so differentiate under the integral on each side of it:"]
        general = (
            Factors(found.general[0], Terms(below, -found.level)) if found.general[0] != 1 else below - found.level
        )
    slope = Derivative(risk, a, evaluate=False)
    page.add("Slope", sentence, Equation.of(slope, general), against={slope: difference(page.meanings[risk], a)})


def _solution(page: Page, problem: Problem, found: Minimum) -> tuple[list[Any], list[Basic]]:
    clipped = ", or the bound nearest to it:" if problem.ends != problem.hull else ":"
    if found.rule == "mode":
        return ["Only a hit lowers the loss, so the best action is the likeliest value of ", found.quantity, ":"], []
    if found.rule == "quantile":
        sentence = ["The slope turns from negative to positive at the ", found.level, " quantile of ", found.quantity]
        return [*sentence, f", which is the minimum{clipped}"], []
    sentence = [f"The slope has one zero, and rises through it, so that is the global minimum{clipped}"]
    return sentence, [problem.clipped(replace(found.general[1], _operators(page, found)))]


def _joint_steps(posterior: Posterior, loss: Expr, actions: tuple[Basic, ...]) -> list[Step]:
    best = joint_action(posterior, loss, actions)
    story = _story(posterior, loss, _needs(best))
    risk = Pdf(story.page.loss_letter, actions)
    page, expected = story.page, posterior.simplified(posterior.expectation(loss))
    _tell_mean(story, "Expected loss", ["Average the loss over the posterior:"], {risk: (loss, expected)})
    names = [page.name(posterior.simplified(formula(v)), f"delta_{k}") for k, v in enumerate(best, 1)]
    page.settle(Pdf(page.loss_letter, names), swapped(page.meanings[risk], dict(zip(actions, names, strict=True))))
    sentence = ["Set the slopes in ", *listed(actions), " to zero together. The solution is the minimum:"]
    page.add(
        "Minimum", sentence, Equation.of(Pdf(page.loss_letter, names), risk, relation="≤"), conditions=_needs(best)
    )
    return page.steps


def _vector_steps(posterior: Posterior, loss: Expr, action: Basic) -> list[Step]:
    best = vector_action(posterior, loss, action)
    page = _story(posterior, loss, _needs(best)).page
    risk = Pdf(page.loss_letter, [action])
    bend, pull = (
        page.name(formula(m), *names)
        for m, names in zip(normal_equations(posterior, loss, action), ("AH", "bg"), strict=True)
    )
    name, expected = page.name(formula(best), "delta", "delta_pi"), posterior.expectation(loss)
    page.add(
        "Minimum",
        ["The expected loss is quadratic, with gradient ", 2 * (chain(bend, action) - pull), ". Set that to zero:"],
        Equation.of(chain(bend, name), pull),
        Equation.of(Pdf(page.loss_letter, [name]), risk, relation="≤"),
        against={risk: expected, Pdf(page.loss_letter, [name]): replace(expected, {action: formula(best)})},
        conditions=_needs(best),
    )
    return page.steps


def choice_steps(posterior: Posterior, losses: Mapping[Any, Expr]) -> list[Step]:
    story = _story(posterior, Tuple(*losses.values()))
    risks = [Pdf(f"{story.page.loss_letter}_{k}", story.page.data) for k in range(1, len(losses) + 1)]
    means = {
        r: (loss, posterior.simplified(posterior.expectation(loss)))
        for r, loss in zip(risks, losses.values(), strict=True)
    }
    sentence = ["Average the loss of each action, in the order ", *listed(map(str, losses)), ", over the posterior:"]
    _tell_mean(story, "Expected losses", sentence, means)
    story.page.add("Best action", ["The Bayes action is the one with the least of ", *listed(risks), "."])
    return story.page.steps


def rejection_steps(test: BayesTest) -> list[Step]:
    region, null = test.region(), test.null
    story = _story(test.posterior, Tuple(null, test.accepting, test.rejecting), test.costs)
    page, chance = story.page, story.page.operator("P", null)
    _tell_mean(story, "The null", ["Integrate the posterior over the null:"], {chance: (indicator(null), test.chance)})
    losses = (test.accepting * indicator(negation(null)), test.rejecting * indicator(null))
    risks = {Pdf(f"{page.loss_letter}_{k}", page.data): _integral(story, loss) for k, loss in enumerate(losses)}
    lines = list(map(Equation.of, risks, (test.accepting * (1 - chance), test.rejecting * chance)))
    sentence = ["Rejecting is better than accepting where ", relation(chance, "<", test.level), ", since they cost:"]
    page.add("Expected losses", sentence, *lines, against=risks, conditions=test.costs)
    bounds = [c for c in comparisons(region) if c.lhs == test.statistic]
    names = {c.rhs: page.name(formula(c.rhs), "c") for c in sorted(bounds, key=str)}
    lines = [
        Equation.of(replace(test.chance, {test.statistic: c}), test.level) for v, c in names.items() if not v.has(Root)
    ]
    sentence = ["The test rejects where ", replace(region, names) if names else relation(chance, "<", test.level)]
    page.add("Rejection region", [*sentence, ", at whose edge the two costs are equal:" if lines else "."], *lines)
    return page.steps


def _written_out(expression: Basic) -> Basic:
    """With each loop over a plate of known size as its terms."""
    joins = {Sum: Add, Mean: lambda *terms: Add(*terms) / len(terms), Largest: Max, Smallest: Min}

    def rule(node: Basic, parts: tuple[Basic, ...]) -> Basic:
        if kind_of(node) not in joins or len(parts) != 2 or not parts[1][2].is_Integer:
            return rebuild(node, parts)
        index, lower, upper = parts[1]
        return joins[kind_of(node)](*(replace(parts[0], {index: S(k)}) for k in range(lower, upper + 1)))

    return rewrite(expression, rule)


def _sampled(risk: Risk, sizes: dict[Basic, Basic]) -> Expr:
    """The loss integrated against the density of each datum in turn."""
    body = _written_out(replace(risk.incurred, sizes))
    if any(is_matrix(draw.nodes[0]) for draw in risk.sampling.graph.draws):
        return risk.sampling.expectation(body)
    for draw in reversed(risk.sampling.graph.draws):
        ranges = ([(p.variable, S(k)) for k in range(p.lower, replace(p.upper, sizes) + 1)] for p in draw.plates)
        for at in ({**sizes, **dict(member)} for member in product(*ranges)):
            x, ends = replace(draw.nodes[0], at), replace(Tuple(draw.law.support.lower, draw.law.support.upper), at)
            density = replace(density_of(draw.law, draw.nodes[0], True), at)
            body = total(body * density, x, *ends) if x in nodes(body) else body
    return body


def risk_steps(risk: Risk) -> list[Step]:
    posterior, (value, needs) = risk.posterior, bare(risk.bare)
    sizes = {s: S(CHECKED_SAMPLE) for d in risk.sampling.graph.draws for p in d.plates for s in free(Tuple(*p[1:]))}
    fixed = {symbol.name: int(size) for symbol, size in sizes.items()}
    page = Page(Sampler(posterior.resolved, risk.requirements, fixed, free(risk.incurred)))
    tell_model(page, posterior.joint)
    priors = [f for f in posterior.joint.factors if f.draw and risk.fixed.intersection(f.draw.symbols)]
    supports = {node: f.draw.law.support for f in priors if f.draw for node in f.draw.nodes}
    own = list(supports)
    node, average = Pdf("R", own), Operator("E", [formula(risk.incurred)], own)
    page.add(
        "Risk",
        ["Put the rule into the loss, and average over the data at fixed ", *listed(own), ":"],
        Equation.of(node, average, *([] if dimensions(value) else [value])),
        against=dict.fromkeys((node, average), _sampled(risk, sizes)),
        conditions=needs,
    )
    if all(factor.proper is S.true and not factor.plates for factor in priors) and not any(map(is_matrix, own)):
        page.settle(node, value)
        prior, (overall, needs) = Pdf("pi", own), bare(risk.bayes())
        page.settle(prior, Mul(*(declared(factor, posterior.joint) for factor in priors)))
        integral = Factors(node, prior)
        for variable, ends in reversed(supports.items()):
            integral = total(integral, variable, ends.lower, ends.upper)
        line = Equation.of(Pdf("r", [Symbol("pi")]), integral, *([] if dimensions(overall) else [overall]))
        page.add(
            "Bayes risk", ["Average the risk over the prior:"], line, against={line.left: integral}, conditions=needs
        )
    return page.steps
