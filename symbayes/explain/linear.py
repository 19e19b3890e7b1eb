"""The marginal law of a normal whose mean is linear in other normals, which needs no square completed."""

from __future__ import annotations

from typing import Any

from sympy import Basic, Mul

from symbayes.algebra import coefficients, cost, tidy
from symbayes.algebra.matrices import affine, normalised
from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.steps import Equation
from symbayes.calculus.trace import Trace
from symbayes.check.declared import density_of
from symbayes.explain.page import Page, given_as
from symbayes.explain.told import ToldLaw, range_of
from symbayes.families import Distribution, Normal
from symbayes.families.multivariate_elliptical import MvNormal
from symbayes.special import replace
from symbayes.special.matrices import chain, is_matrix, quadratic, total, transpose

NORMALS = (Normal, MvNormal)


def tell_linear(page: Page, trace: Trace, laws: list[ToldLaw]) -> ToldLaw:
    """The laws are those of the trace's sources, children first. The check is Bayes' rule at a point."""
    (*inner, last), (first, *parents) = trace.conditionals, laws
    x, law = last.variable, last.law.map(trace.simplified)
    pdf, forms, lines, against = page.pdf([x]), [law], [], dict[Basic, Any]()
    if first.law is not None:
        left = given_as(page.pdf([first.subject], page.unknowns(first.pdf.given)))
        lines.append(Equation.of(left, first.law, relation="~"))
        against[left] = first.density
    if len(parents) == 1 and (summed := _averaged(page, first, parents[0])):
        is_shorter = cost(expressions_of(page.in_names(law))) < cost(expressions_of(page.in_names(summed)))
        forms = [summed, law] if is_shorter else [summed]
    rest = Mul(*(density_of(each.law, each.variable) for each in inner))
    against[given_as(pdf)] = Mul(*(each.density for each in laws)) / rest
    lines.append(Equation(given_as(pdf), tuple(zip(("~", "="), forms, strict=False))))  # type: ignore[arg-type]
    unknowns = "a normal unknown. To average over it" if len(parents) == 1 else "normal unknowns. To average over each"
    added = "its variance times the square of its coefficient"
    if any(is_matrix(each.subject) for each in parents):
        added = "its covariance, multiplied by its coefficient on both sides"
    sentence = ["The mean of ", first.subject, f" is linear in {unknowns}"]
    sentence += [f", put its own mean in its place, and add {added}:"]
    page.add("Predictive law" if first.pdf.letter == "f" else "Marginal posterior", sentence, *lines, against=against)
    return ToldLaw(pdf, density_of(law, x), range_of(last), forms[-1])


def _averaged(page: Page, child: ToldLaw, parent: ToldLaw) -> Distribution | None:
    """𝒩(a + bm, v + b²w), from 𝒩(a + bθ, v) and θ ~ 𝒩(m, w), in the page's names for m, v and w."""
    if not (isinstance(child.law, NORMALS) and isinstance(parent.law, NORMALS)):
        return None
    theta, (centre, spread), (mean, noise) = page.shown(parent.subject), parent.law.args, child.law.args
    mean = page.spelt_out(mean)
    if is_matrix(theta):
        slope, moved = affine(mean, theta)[0], normalised(replace(mean, {theta: centre}))
        if is_matrix(mean):
            return MvNormal.of(mean=moved, cov=total(noise, normalised(chain(slope, spread, transpose(slope)))))
        return Normal.of(mean=moved, var=noise + normalised(quadratic(transpose(slope), spread)))
    if is_matrix(mean) or len(line := coefficients(mean, theta, 1) or []) != 2:
        return None
    return Normal.of(mean=tidy(replace(mean, {theta: centre})), var=noise + tidy(line[1]) ** 2 * spread)
