"""Worked derivations of Bayes factors, their bounds, and comparisons of models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace as updated
from typing import Any, NamedTuple

from sympy import Add, Basic, Expr, S, Symbol, Tuple

from symbayes.calculus.nodes import dimensions, relation
from symbayes.calculus.steps import Equation, Factors, Operator, Pdf, Ratio, Step, Terms
from symbayes.check.declared import declared_joint, total
from symbayes.check.points import Sampler
from symbayes.errors import ImproperPosteriorError
from symbayes.explain.derivations import derivation
from symbayes.explain.narrative import Narrative
from symbayes.explain.opening import tell_model
from symbayes.explain.page import Page
from symbayes.inference.hypotheses.bounds import AnyAlternative, SymmetricAlternative
from symbayes.inference.hypotheses.points import marginal_density, pinned
from symbayes.inference.hypotheses.weighing import Hypothesis, checked_weights
from symbayes.inference.posterior import Posterior
from symbayes.inference.ranges import between
from symbayes.model import Ask
from symbayes.oracle import substitute
from symbayes.special import Root, conditions, formula, free, nodes, replace

_CHECKED_SHARE_OF_RANGE = S(3) / 5


def page_for(posterior: Posterior, *answers: Basic, fixed: Mapping[str, Any] | None = None) -> Page:
    """A page that is checked where the model's conditions and those of the answers hold."""
    rules = [*posterior.requirements, *(rule for answer in answers for rule in _needs(answer))]
    fixed = fixed if posterior.plan is posterior.planner.first else {**posterior.values, **(fixed or {})}
    return Page(Sampler(posterior.resolved, rules, fixed, free(Tuple(*answers))))


def _needs(answer: Basic) -> list[Basic]:
    return [rule for rule in conditions(answer) if free(rule) <= free(answer) and not rule.has(Root)]


def closed(value: Basic) -> list[Basic]:
    """The formula as one more side of an equation, where it is fit to be read."""
    value = formula(value)
    return [] if dimensions(value) or any(isinstance(node, Root) for node in nodes(value)) else [value]


def _tell_marginal(page: Page, node: Basic, posterior: Posterior, sentence: list[Any], value: Expr) -> None:
    """A marginal density: as an integral that is checked here or, with more unknowns, after its own derivation."""
    joint = posterior.joint
    draws = [f.draw for f in joint.bearing if f.draw and joint.base.varies(Tuple(*f.draw.symbols))]
    if (
        posterior.plan.restatements
        or len(draws) > 1
        or any(draw.plates or draw.nodes[1:] or draw.nodes[0].is_Matrix for draw in draws)
    ):
        page.steps += Narrative.of_posterior(posterior).page.steps[1:]
        reference = value
    else:
        reference = declared_joint(joint, joint.bearing)
        for draw in draws:
            reference = total(reference, draw.nodes[0], draw.law.support.lower, draw.law.support.upper)
    page.add("Marginal density", sentence, Equation.of(node, formula(value)), against={node: reference})
    page.settle(node, value)


def _tell_update(page: Page, supports: Sequence[Basic], weights: Sequence[Expr], first: int = 0) -> None:
    """Bayes' rule, checked against the odds."""
    terms = [Factors(weight, support) for weight, support in zip(weights, supports, strict=True)]
    chances = [Pdf(f"alpha_{k}", page.data) for k in range(first, first + len(terms))]
    odds = [[other / term for other in terms] for term in terms]
    page.add(
        "Posterior probabilities",
        ["Weigh each by its prior probability:"],
        *(Equation.of(chance, Ratio(term, Terms(*terms))) for chance, term in zip(chances, terms, strict=True)),
        against={chance: 1 / Add(*row) for chance, row in zip(chances, odds, strict=True)},
        conditions=checked_weights(weights),
    )


def _tell_factors(page: Page, supports: Sequence[Basic], values: Sequence[Expr], first: int = 0) -> None:
    """Of the first against each of the others."""
    lines, against = [], {}
    for k in range(1, len(supports)):
        node, ratio = Pdf(f"B_{first}{first + k}", page.data), Ratio(supports[0], supports[k])
        lines.append(Equation.of(node, ratio, *closed(formula(values[0]) / formula(values[k]))))
        against[node] = values[0] / values[k]
    page.add("Bayes factor", ["A Bayes factor is the ratio of two of these:"], *lines, against=against)


def hypothesis_steps(hypotheses: Sequence[Hypothesis], weights: Sequence[Expr] | None) -> list[Step]:
    posterior = hypotheses[0].posterior
    weighty = [each for each in hypotheses if not each.is_massless and each.after != 1]
    asks: list[Basic] = [Ask("P", each.event) for each in weighty]
    asks += [h.event.lhs - h.event.rhs for h in hypotheses if h.is_massless and not h.point]
    steps = derivation(posterior, asks, {})[1] if asks else []
    try:
        values = [posterior.simplified(each.support) for each in hypotheses]
    except ImproperPosteriorError:
        if len(weighty) < len(hypotheses) or weights:
            raise
        return [*steps, Step("Bayes factor", ("The prior is improper, so there are no prior odds to divide by.",))]
    page = page_for(posterior, *values, *(each.event for each in hypotheses), *weights or ())
    if asks:
        # A prior that is improper in a nuisance parameter has no derivation of its own.
        page.steps += steps + (
            [] if posterior.prior.plan.joint.unanchored else derivation(posterior.prior, asks, {})[1][1:]
        )
    else:
        tell_model(page, posterior.joint)
    whole = Pdf("m", page.data)
    if any(each.point for each in hypotheses):
        _tell_marginal(
            page, whole, posterior, ["Under the model's own prior the data have density"], marginal_density(posterior)
        )
    ratios = [_support(page, k, each, whole) for k, each in enumerate(hypotheses)]
    supports = [Pdf(f"r_{k}", page.data) for k in range(len(hypotheses))]
    named = [part for k, h in enumerate(hypotheses) for part in (", ", Symbol(f"H_{k}"), ": ", h.event)][1:]
    page.add(
        "Support for each hypothesis",
        ["The hypotheses are ", *named, ". The data multiply the prior probability of each by:"],
        *(Equation.of(s, ratio, *closed(v)) for s, ratio, v in zip(supports, ratios, values, strict=True)),
        against=dict(zip(supports, values, strict=True)),
    )
    for support, value in zip(supports, values, strict=True):
        page.settle(support, value)
    _tell_factors(page, supports, values)
    if weights:
        _tell_update(page, supports, weights)
    return page.steps


def _support(page: Page, place: int, each: Hypothesis, whole: Basic) -> Basic:
    """m(x | H) / m(x), in terms that earlier steps have worked out."""
    if each.point:
        null, node = Posterior(pinned(each.posterior.resolved, each.point)), Pdf(f"m_{place}", page.data)
        _tell_marginal(page, node, null, ["With ", each.event, " they have density"], marginal_density(null))
        return Ratio(node, whole)
    if each.after == 1 and each.before == 1:
        return S.One
    if each.is_massless:
        sides, values = (page.pdf([each.event]), Pdf("pi", [each.event])), each.densities
    else:
        sides, values = (page.operator("P", each.event), Operator("P", [each.event])), (each.after, each.before)
    for side, value in zip(sides, values, strict=True):
        page.settle(side, value)
    return Ratio(*sides)


class Rival(NamedTuple):
    name: str
    posterior: Posterior
    marginal: Expr
    values: Mapping[str, Any]


def comparison_steps(rivals: Sequence[Rival], weights: Sequence[Expr]) -> list[Step]:
    steps, supports, values = [], [], []
    for number, (name, posterior, marginal, given) in enumerate(rivals, 1):
        page = page_for(posterior, marginal)
        tell_model(page, posterior.joint)
        supports.append(Pdf(f"m_{number}", page.data))
        _tell_marginal(page, supports[-1], posterior, ["Under it the data have density"], marginal)
        steps += [updated(step, title=f"{step.title} ({name})") for step in page.steps]
        # Two models may give one constant different values.
        seen = {symbol.name for symbol in posterior.graph.observed}
        own = {key: v for key, v in given.items() if key not in seen and key not in posterior.graph.layouts}
        values.append(substitute(marginal, own))
    first = rivals[0].posterior
    layouts = {name: layout for rival in rivals for name, layout in rival.posterior.graph.layouts.items()}
    fixed = {name: value for rival in reversed(rivals) for name, value in rival.values.items()}
    rules = [rule for value in values for rule in _needs(value)]
    page = Page(Sampler(updated(first.resolved, layouts=layouts), rules, fixed, free(Tuple(*values, *weights))))
    for support, value in zip(supports, values, strict=True):
        page.settle(support, value)
    _tell_factors(page, supports, values, 1)
    _tell_update(page, supports, weights, 1)
    return steps + page.steps


def bound_steps(null: AnyAlternative | SymmetricAlternative, prior: Expr) -> list[Step]:
    page = page_for(null.posterior, null.bayes_factor, prior)
    tell_model(page, null.posterior.joint)
    theta, bound = null.parameter, Pdf("B_min", page.data)
    _tell_marginal(page, Pdf("L", [theta]), null.given, ["The likelihood of ", theta, " is"], null.likelihood)
    page.steps[-1] = updated(page.steps[-1], title="Likelihood")
    page.settle(centre := Pdf("L", [null.value]), null.at(null.value))
    best = _tell_peak(page, null) if isinstance(null, AnyAlternative) else _tell_width(page, null)
    page.add(
        "Bound on the Bayes factor",
        ["The marginal density under the alternative is at most that, so the Bayes factor is at least:"],
        Equation.of(bound, Ratio(centre, best), *closed(null.bayes_factor)),
        against={bound: null.bayes_factor},
    )
    page.settle(bound, null.bayes_factor)
    least = Pdf("alpha_min", page.data)
    odds, rest = (bound, S.One) if prior == S.Half else (Factors(prior, bound), 1 - prior)
    page.add(
        "Bound on the probability",
        ["The posterior probability of the null rises with the Bayes factor, so it is at least:"],
        Equation.of(least, Ratio(odds, Terms(odds, rest))),
        against={least: 1 / (1 + (1 - prior) / (prior * bound))},
        conditions=checked_weights([prior, 1 - prior]),
    )
    return page.steps


def _tell_peak(page: Page, null: AnyAlternative) -> Basic:
    theta = null.parameter
    name = page.name(formula(null.least_favourable), f"{theta}hat", "t")
    page.settle(peak := Pdf("L", [name]), null.at(null.least_favourable))
    page.add(
        "Least favourable prior",
        ["An average of the likelihood is at most its greatest value, which an atom at ", name, " reaches:"],
        Equation.of(Pdf("L", [theta]), peak, relation="≤"),
        conditions=between(theta, null.range.lower, null.range.upper),
    )
    return peak


def _tell_width(page: Page, null: SymmetricAlternative) -> Basic:
    k = page.symbol("k", positive=True)
    if null.widest.is_infinite:
        page.sampler.constants.append(k)
    else:
        page.defined[k] = null.widest * _CHECKED_SHARE_OF_RANGE
    mean, (centre, average) = Pdf("A", [k]), (replace(part, {null.width: k}) for part in null.forms[0])
    inside = [] if null.widest.is_infinite else [relation(k, "<", null.widest)]
    written = null.posterior.simplified(formula(null.at(null.value) / centre)) * average
    integral = total(Pdf("L", [null.parameter]), null.parameter, null.value - k, null.value + k)
    page.add(
        "Uniform alternatives",
        ["A symmetric unimodal prior is a mixture of uniform ones centred on ", null.value, ". One of them gives:"],
        Equation.of(mean, Ratio(integral, 2 * k), *closed(written)),
        against={mean: null.integrated(k)},
        conditions=[*inside, *_needs(average / centre)],
    )
    page.settle(mean, null.integrated(k))
    name = page.symbol("khat")
    page.settle(best := Pdf("A", [name]), null.at(null.value) / null.bayes_factor)
    page.add(
        "Least favourable prior",
        [
            "No mixture does better than its best part. Let ",
            name,
            " be the half-width at which ",
            mean,
            " is greatest:",
        ],
        Equation.of(mean, best, relation="≤"),
        conditions=inside,
    )
    return best
