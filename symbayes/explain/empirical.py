"""The worked derivation of empirical Bayes estimates."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Basic, Derivative, Expr, log

from symbayes.algebra import tidy
from symbayes.calculus.steps import Equation, Operator, Pdf, Step
from symbayes.check.declared import difference
from symbayes.explain.laws import tell_law
from symbayes.explain.moments import tell_moments
from symbayes.explain.narrative import Narrative
from symbayes.explain.opening import joint_density
from symbayes.explain.page import Page, listed
from symbayes.inference.empirical import Estimates, Stage, search
from symbayes.special import formula, replace
from symbayes.special.matrices import is_matrix
from symbayes.special.matrix_calculus import derivative


def estimation(fit: Estimates, subjects: Sequence[Basic]) -> list[Step]:
    """The marginal density, its maximum over each constant in turn, and each subject's mean at the estimates."""
    story = Narrative.of_posterior(fit.posterior, subjects)
    page, marginal = story.page, joint_density(story.page, [])
    for subject in subjects:
        if found := tell_law(story, subject):
            tell_moments(story, subject, found)
    page.settle(marginal, fit.posterior.evidence())
    left, height = list(fit.symbols), fit.log_marginal
    sentence = ["Take the logarithm of the marginal density, as a function of ", *listed(left), ":"]
    line = Equation.of(Pdf("ell", left), log(marginal), height)
    page.add("Log marginal", sentence, line, against={Pdf("ell", left): log(marginal)})
    hats: dict[Basic, Basic] = {}
    for stage in fit.stages:
        page.settle(Pdf("ell", left), height)
        hats[stage.symbol] = _tell_stage(page, stage, Pdf("ell", left), height)
        left.remove(stage.symbol)
        profile = replace(height, {stage.symbol: stage.value})
        height = tidy(profile)
        if left and stage.is_closed:
            sentence = ["Put it back, which leaves a function of ", *listed(left), ":"]
            line = Equation.of(Pdf("ell", left), height)
            page.add("Profile", sentence, line, against={line.left: profile}, conditions=stage.needs)
    for symbol, hat in hats.items():
        page.settle(hat, fit.values[symbol])
    for subject in (subject for subject in subjects if not is_matrix(subject)):
        mean = formula(fit.posterior.simplified(fit.posterior.expectation(subject)))
        node = Operator("E", [subject], [*page.data, *hats.values()])
        line = Equation.of(node, replace(mean, hats))
        against = {node: replace(mean, fit.values)}
        page.add("Plug in", ["Put the estimates into the posterior mean:"], line, against=against)
    return page.steps


def _tell_stage(page: Page, stage: Stage, curve: Pdf, height: Expr) -> Basic:
    """Returns the name of the estimate."""
    x = stage.symbol
    hat, others = page.symbol(f"{x}hat"), [each for each in curve.subjects if each != x]
    held = [" with ", *listed(others), " held fixed"] if others else []
    if stage.is_closed:
        slope = Derivative(curve, x, evaluate=False)
        line = Equation.of(slope, tidy(derivative(height, x)))
        page.add("Slope", ["Differentiate in ", x, *held, ":"], line, against={slope: difference(height, x)})
        sentence = ["The slope changes sign at most once, from positive to negative, so ", curve, " is greatest"]
        sentence.append(" where the slope is 0, or at the nearest value that is allowed:")
    else:
        sentence = ["No closed form is derived for the maximum over ", x, *held, ", so it is searched for:"]
    against = {hat: search(height, x, stage.lower, stage.upper)}
    page.add("Maximum", sentence, Equation.of(hat, stage.value), against=against, conditions=stage.needs)
    return hat
