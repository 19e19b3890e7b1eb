"""One narrator for each rule that reduces a question about a law, and a general one for any other rule."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sympy import Abs, Basic, Eq, oo

from symbayes.calculus.nodes import dimensions, relation
from symbayes.calculus.questions import marginals
from symbayes.calculus.steps import Equation, Pdf
from symbayes.calculus.trace import Reduction
from symbayes.check.declared import density_of, total
from symbayes.errors import UnsupportedError
from symbayes.explain.averages import MOST_CHECKED_DIMENSIONS, average, tell_reduction
from symbayes.explain.images import tell_image
from symbayes.explain.kernels import product_of
from symbayes.explain.narrative import Narrative
from symbayes.explain.page import given_as, listed, variables_in
from symbayes.explain.reductions import tell_marginal_vector, tell_new_unknowns
from symbayes.explain.told import ToldLaw
from symbayes.explain.wording import family_phrase
from symbayes.families import Distribution
from symbayes.families.multivariate_base import Multivariate
from symbayes.special import free
from symbayes.special.matrices import is_matrix


def tell_law(story: Narrative, quantity: Basic) -> ToldLaw | None:
    """Tells the law of the quantity, unless that is told already. None where it is left as an integral."""
    if quantity not in story.told:
        try:
            found = story.asked(marginals.law_of, quantity, is_final=marginals.is_explicit)
        except UnsupportedError:
            story.follow(plan := story.posterior.plan)
            story.told[quantity] = _as_average(story, Reduction("", plan.translate(quantity), None, plan.trace))
        else:
            story.told[quantity] = _told(story, found)
    return story.told[quantity]


def _told(story: Narrative, found: Reduction) -> ToldLaw | None:
    return _NARRATORS.get(found.rule, _in_general)(story, found)


def _own(story: Narrative, found: Reduction) -> ToldLaw | None:
    (conditional,), page, quantity = found.substeps, story.page, found.before
    (node,) = variables_in(quantity, found.trace)
    own, *others = story.laws([(conditional, node)])  # type: ignore[list-item]
    if others:
        return _as_average(story, found)
    if quantity != node:
        slope = Abs(quantity.xreplace({node: 1}) - quantity.xreplace({node: 0}))
        reference = own.density / slope if found.after.continuous else None
        return _stated(story, found, ["A shift and a scale move the law of ", node, " to"], reference)
    if own.pdf.given != tuple(page.data):
        page.add("Prior", ["Nothing observed depends on ", quantity, ", so its prior stands."])
    return own


def _marginalised(story: Narrative, found: Reduction) -> ToldLaw | None:
    if not story.reordered(found.trace):
        return _as_average(story, found)
    last = found.trace.conditionals[-1]
    return story.laws([(last, last.variable)])[0]


def _of_vector(story: Narrative, found: Reduction) -> ToldLaw | None:
    quantity, source = found.before, tell_marginal_vector(story, found)
    if source is None or not isinstance(source.law, Multivariate) or (is_matrix(quantity) and quantity.shape[1] != 1):
        return source if source and source.subject == quantity else _in_general(story, found)
    if story.page.shown(source.subject) == quantity:
        return source
    return tell_image(story.page, source, quantity, _name(story, found), found.after)


def _in_new_unknowns(story: Narrative, found: Reduction) -> ToldLaw | None:
    rewritten, rest = found.substeps
    assert isinstance(rewritten, Reduction) and isinstance(rest, Reduction)
    tell_new_unknowns(story, rewritten)
    if rest.rule != "own law" or not rest.before.is_Dummy:
        return _told(story, rest)
    return story.laws([(rest.substeps[0], rest.before)])[0]  # type: ignore[list-item]


def _in_general(story: Narrative, found: Reduction) -> ToldLaw | None:
    """What it rests on, and then the law."""
    for step in found.substeps:
        if isinstance(step, Reduction) and isinstance(step.after, Distribution):
            with suppress(UnsupportedError):
                tell_marginal_vector(story, step)
        elif isinstance(step, Reduction):
            tell_reduction(story, step)
    words = _WORDS.get(found.rule, f"The rule “{found.rule}” gives")
    return _stated(story, found, [words])


def _summed_out(story: Narrative, found: Reduction) -> ToldLaw | None:
    if isinstance(found.after, marginals.ImplicitLaw):
        return _as_average(story, found)
    return _stated(story, found, ["Summing over the network, with the nodes that matter held at each value, gives"])


def _name(story: Narrative, found: Reduction) -> Basic:
    """What the reader knows the quantity by."""
    page, quantity, own = story.page, found.before, story.labelled(found.before)
    if page.is_variable(own):
        return own
    traits = {"integer": True} if not is_matrix(quantity) and found.after.on_integers else {"real": True}
    return page.variable(quantity, own.name if own.is_symbol else None, "q", traits)


def _stated(story: Narrative, found: Reduction, opening: list[Any], reference: Basic | None = None) -> ToldLaw:
    """The law that the reduction ends in. The reference is its density by another route."""
    page, law, name = story.page, found.after, _name(story, found)
    pdf, density, is_named = page.pdf([name]), density_of(law, name), law.family != "Density"
    subject = name if page.is_variable(found.before) else Eq(name, found.before, evaluate=False)
    left = given_as(pdf) if is_named else pdf
    line = Equation.of(
        left, law if is_named else density, relation="~" if is_named else "=", plates=page.plates_of(name)
    )
    against = {left: reference if reference is not None else law if is_named else density}
    sentence = [*opening, f" {family_phrase(law) if is_named else 'this density'} for ", subject, ":"]
    page.add("Marginal posterior", sentence, line, against=against, conditions=[*found.conditions, *law.conditions])
    ends = (-oo, oo) if is_matrix(name) else (law.support.lower, law.support.upper)
    return ToldLaw(pdf, density, ends, law if is_named else None)


def _as_average(story: Narrative, found: Reduction) -> ToldLaw | None:
    """A law that no readable elimination leads to, as an average over the unknowns."""
    page, quantity, name = story.page, found.before, story.labelled(found.before)
    laws = story.ancestry(quantity, found.trace)
    subjects = [page.shown(law.subject) for law in laws]
    if page.shown(quantity) in subjects and laws[0].variable is not None:
        if len(laws) == 1:
            return laws[0]
        kernel, density, meaning = Pdf("k", laws[0].pdf.subjects), page.pdf([quantity]), laws[0].density
        area: Basic = kernel
        for law in (law for law in laws if law.subject != quantity):
            area, meaning = (total(body, law.subject, *law.ends) for body in (area, meaning))
        sentence = ["Integrate the kernel over the other unknowns to get the density of ", quantity, ":"]
        against = {density: meaning, kernel: laws[0].density}
        page.add("Marginal posterior", sentence, Equation.of(density, area, relation="∝"), against=against)
    elif subjects[:1] == [page.shown(quantity)] and laws[1:]:
        mixed, meaning = product_of(law.pdf for law in laws), laws[0].density
        for law in laws[1:]:
            mixed, meaning = (total(body, law.subject, *law.ends) for body in (mixed, meaning * law.density))
        density = page.pdf([quantity])
        against = {law.pdf: law.density for law in laws if law.pdf != 1} | {density: meaning}
        sentence = ["Average the conditional density of ", name, " over the unknowns that it depends on:"]
        line = Equation.of(density, mixed, plates=page.plates_of(quantity))
        page.add("Marginal posterior", sentence, line, against=against, standing=[law.subject for law in laws[1:]])
    elif found.after is None or is_matrix(quantity) or not _by_distribution_function(story, found, laws):
        inner = sorted(free(page.shown(quantity, abridged=False)) & story.written.base.unknowns, key=str)
        sentence = ["No closed form is derived for the law of ", name, ". Its summaries are averages over "]
        page.add("Marginal posterior", [*sentence, "the posterior of ", *listed(inner), "."])
    if found.rule != "marginalise" or dimensions(density_of(found.after, page.point("t", real=True))):
        return None
    return _stated(story, found, ["That gives"])


def _by_distribution_function(story: Narrative, found: Reduction, laws: list[ToldLaw]) -> bool:
    page, t = story.page, story.page.point("t", real=True)
    try:
        value = story.posterior.simplified(found.after.under(()).cdf(t))
    except UnsupportedError:
        return False
    event = relation(page.shown(found.before, abridged=False), "<=", t)
    node, integrals = page.operator("P", story.labelled(event)), [average(story, event, laws)] if laws else []
    is_checked = integrals and len(laws) <= MOST_CHECKED_DIMENSIONS
    sides = [*integrals, *([] if integrals and dimensions(value) else [value])] if is_checked else [value]
    page.add(
        "Distribution function",
        ["Add up the posterior where ", story.labelled(found.before), " is at most ", t, ":"],
        Equation.of(node, *sides),
        against={law.pdf: law.density for law in laws if law.pdf != 1} | {node: sides[0]},
    )
    return True


_WORDS = {
    "masses": "These probabilities make up",
    "constant": "Nothing in it is random, which leaves",
    "sum of normals": "A normal vector whose mean is normal is normal too, and the covariances add. That gives",
    "function of a vector": "The rules for functions of a vector give",
}
_NARRATORS: dict[str, Callable[[Narrative, Reduction], ToldLaw | None]] = {
    "sum out": _summed_out,
    "own law": _own,
    "marginalise": _marginalised,
    "implicit": _as_average,
    "function of a vector": _of_vector,
    "single out": _in_new_unknowns,
    "project": _in_new_unknowns,
}
