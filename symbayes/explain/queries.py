"""The steps for each call in a query."""

from __future__ import annotations

from collections.abc import Callable

from sympy import (
    Abs,
    Basic,
    Derivative,
    Dummy,
    Eq,
    Expr,
    Piecewise,
    S,
    Tuple,
    floor,
    log,
)

from symbayes.algebra import tidy
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import dimensions, indicator, relation
from symbayes.calculus.steps import Equation, Factors, Pdf
from symbayes.check.declared import difference, total
from symbayes.errors import UnsupportedError
from symbayes.explain.conditionals import ToldLaw
from symbayes.explain.kernels import between
from symbayes.explain.narrative import Narrative
from symbayes.explain.opening import joint_density
from symbayes.explain.page import Page
from symbayes.explain.summaries import closed_answer, has_atoms, tell_average
from symbayes.explain.values import Result, Results
from symbayes.families import Distribution, Family
from symbayes.inference.ranges import logarithm
from symbayes.model import Ask
from symbayes.special import (
    ArgMax,
    Element,
    IntegerArgMax,
    Root,
    cases,
    formula,
    free,
    nodes,
    replace,
)
from symbayes.special.matrices import derivative, is_matrix

# An integer at the edge is exactly as high as the edge, which no precision can show.
_TIE = S(10) ** -20


def tell_query(story: Narrative, query: Basic) -> Results:
    """One step for each call in the query, after the laws that it rests on."""
    results: Results = {}
    for ask in [node for node in nodes(query) if isinstance(node, Ask)][::-1]:
        if any(isinstance(node, Ask) for node in nodes(Tuple(*ask.arguments))):
            raise UnsupportedError("a derivation takes no query inside another; derive the inner one first")
        if ask.name not in _TELLERS:
            raise UnsupportedError(
                f"{ask.name} is derived on its own, by `model.test(event).derive()` or `derive_action`"
            )
        results |= _TELLERS[ask.name](story, ask)
    return results


def _tell_evidence(story: Narrative, ask: Ask) -> Results:
    """The steps to the posterior end in it."""
    value = closed_answer(story, ask)[0]
    return {joint_density(story.page, []): Result(value, value)}


def _tell_logarithm(story: Narrative, ask: Ask) -> Results:
    plain = Ask(ask.name.removeprefix("log").lstrip("_"), *ask.arguments)
    ((inner, result),) = _TELLERS[plain.name](story, plain).items()
    node, (value, needs) = log(inner, evaluate=False), closed_answer(story, ask)
    if not dimensions(value):
        story.page.add(
            "Logarithm",
            ["Take the logarithm:"],
            Equation.of(node, value),
            against={inner: result.meaning},
            conditions=needs,
        )
    return {node: Result(value, log(result.meaning) if dimensions(value) else value)}


def _density_for(story: Narrative, ask: Ask) -> ToldLaw:
    """The law of the query's quantity, which must have a density, or a mass on the integers."""
    found = None if is_matrix(ask.arguments[0]) else story.marginal(ask.arguments[0])
    if found is None or has_atoms(found):
        raise UnsupportedError(f"a derivation of {ask.name} needs a density in closed form; derive the variable itself")
    return found


def _tell_density(story: Narrative, ask: Ask) -> Results:
    page, found, at = story.page, _density_for(story, ask), ask.arguments[1]
    value, x = closed_answer(story, ask)[0], found.subject
    node = Pdf(found.pdf.letter, [relation(x, "==", at)], found.pdf.given)
    meaning = replace(page.spelt_out(found.density), {page.shown(x): at})
    meaning = cases((meaning, Eq(at, floor(at))), (0, True)) if x.is_integer else meaning
    line = Equation.of(node, value)
    page.add("Density at a point", ["Put ", at, " in place of ", x, ":"], line, against={node: meaning})
    return {node: Result(value, value)}


def _tell_entropy(story: Narrative, ask: Ask) -> Results:
    page, found = story.page, _density_for(story, ask)
    (value, conditions), node = closed_answer(story, ask), page.operator("H", found.subject)
    integral = Factors(-1, total(Factors(found.pdf, log(found.pdf, evaluate=False)), found.subject, *found.ends))
    page.add(
        "Entropy",
        ["Average minus the logarithm of the density:"],
        Equation.of(node, integral, *([] if dimensions(value) else [value])),
        against={found.pdf: found.density, node: integral},
        conditions=conditions,
    )
    return {node: Result(value, value, tuple(conditions))}


def _tell_mode(story: Narrative, ask: Ask) -> Results:
    page, found = story.page, _density_for(story, ask)
    (value, conditions), x = closed_answer(story, ask), found.subject
    node, t = page.operator("mode", x), Dummy("t", **{"integer" if x.is_integer else "real": True})
    height = replace(page.spelt_out(found.density), {page.shown(x): t})
    if isinstance(found.law, Family) and x.is_Symbol and not x.is_integer and not isinstance(value, Root):
        _tell_slope(story, found, found.law)
    how = ", which is searched for:" if isinstance(value, Root) else ":"
    page.add(
        "Mode",
        ["The mode is where the density of ", x, f" is greatest{how}"],
        Equation.of(node, value),
        against={node: (IntegerArgMax if x.is_integer else ArgMax)(t, height, *found.ends)},
        conditions=conditions,
    )
    return {node: Result(value, value)}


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
    # A probability needs the value of each normaliser, not just its integrand.
    standing, page.standing = page.standing, set()
    page.add(
        "The smallest set",
        [f"A point adds the most probability for its size where {what} is highest. Choose ", k, " so that:"],
        Equation.of(level, chance, relation="=" if law.continuous else "≤"),
        against={chance: chance_of(law, lambda x: relation(law.pdf(x) / size(x), ">=", edge * (1 - _TIE)))},
        conditions=[relation(level, ">"), relation(level, "<", 1)] if free(level) else [],
    )
    page.standing = standing


def _tell_hpd(story: Narrative, ask: Ask) -> Results:
    page, (quantity, level), found = story.page, ask.arguments, _density_for(story, ask)
    x, law = found.subject, story.posterior.law(quantity)
    pieces = formula(law.hpd(level))
    tell_level_set(page, law, x, level, lambda _: S.One, pieces)
    if isinstance(pieces, Tuple) and law.continuous:
        ends = {page.name(end, stem): Result(end, end) for stem, end in zip("lu", pieces[0], strict=True)}
        sentence = ["The density is monotone, or symmetric about one peak, so the set lies between two quantiles:"]
        page.add(
            "The ends", sentence, Equation.of(total(found.pdf, x, *ends), level), against={found.pdf: found.density}
        )
        return ends
    return {page.operator("HPD", x): Result(pieces, pieces)}


def _tell_quantile(story: Narrative, ask: Ask) -> Results:
    page, quantity, found = story.page, ask.arguments[0], _density_for(story, ask)
    if found.subject.is_integer:
        raise UnsupportedError(f"a derivation of {ask.name} needs a density, which a count lacks")
    x, level = found.subject, ask.arguments[-1] if len(ask.arguments) > 1 else S.Half
    levels = {"interval": [(1 - level) / 2, (1 + level) / 2], "isf": [1 - level]}.get(ask.name, [level])
    results, lines, against = {}, [], {found.pdf: found.density}
    for chance, stem in zip(levels, "lu" if len(levels) == 2 else "q", strict=True):
        value = closed_answer(story, Ask("quantile", quantity, chance))[0]
        end = page.name(value, stem, f"{stem}_1")
        lines.append(Equation.of(total(found.pdf, x, found.ends[0], end), chance))
        results[end] = Result(value, value)
    page.add("Quantiles", ["Invert the distribution function of ", x, ":"], *lines, against=against)
    return results


_TELLERS = {
    **dict.fromkeys(("E", "Var", "SD", "Cov", "P", "cdf", "sf"), tell_average),
    **dict.fromkeys(("median", "quantile", "isf", "interval"), _tell_quantile),
    **dict.fromkeys(("logpdf", "logcdf", "logsf", "log_evidence"), _tell_logarithm),
    "pdf": _tell_density,
    "mode": _tell_mode,
    "entropy": _tell_entropy,
    "hpd": _tell_hpd,
    "evidence": _tell_evidence,
}
