"""The last steps of a derivation: moments, the answers to queries, and the values put in."""

from __future__ import annotations

from sympy import And, Basic, Expr, Mul, S, Tuple, oo, sqrt

from symbayes.algebra import cost
from symbayes.calculus.kernel import Kernel
from symbayes.calculus.nodes import dimensions, indicator, relation
from symbayes.calculus.parts import parts
from symbayes.calculus.steps import Equation, Maths
from symbayes.errors import UnsupportedError
from symbayes.inference.expectation import lifted
from symbayes.inference.queries import answer
from symbayes.inference.working.declared import total
from symbayes.inference.working.kernels import between, product_of, sum_of
from symbayes.inference.working.links import Conditional
from symbayes.inference.working.narrative import Narrative
from symbayes.model import Ask
from symbayes.special import Generic, Undefined, Where, free, nodes
from symbayes.special.matrices import has_matrix, is_matrix

LONGEST_RESTATED, LONGEST_SHOWN = 40, 200


def bare(value: Basic) -> tuple[Basic, list[Basic]]:
    """A formula, and the conditions under which it is finite."""
    value = value.args[0] if isinstance(value, Where) else value
    if is_matrix(value) and isinstance(value, Generic):
        return value.args[0], list(And.make_args(value.args[1]))
    value, conditions = (value, []) if is_matrix(value) else lifted(value, lambda _: True)
    return value, [part for condition in conditions for part in And.make_args(condition)]


def is_finite(value: Basic) -> bool:
    return value not in (oo, -oo) and not isinstance(value, Undefined)


def tell_moments(story: Narrative, quantity: Basic, found: Conditional) -> dict[Basic, Basic]:
    """The mean and variance, as far as they are finite and closed. Returns each node with its formula."""
    page, posterior, x = story.page, story.posterior, found.subject
    lines, conditions, against, results = [], [], {}, {}
    mean: Basic = S.Zero
    for letter, method in (("E", "mean"), ("Var", "variance")):
        if letter == "Var" and is_matrix(x) and x.shape[1] != 1:
            break
        try:
            value, needs = bare(answer(posterior, Ask(letter, quantity)))
        except UnsupportedError:
            break
        if not is_finite(value) or dimensions(value):
            break
        sides = [value]
        if found.law is not None:
            short = posterior.simplified(bare(getattr(found.law.under(()), method)())[0])
            if free(page.shown(short, False)) - free(value) and not dimensions(short) and cost(short) < LONGEST_SHOWN:
                sides = [short, value] if cost(page.abridged(value)) <= LONGEST_RESTATED else [short]
        if cost(page.abridged(sides[0])) > LONGEST_SHOWN:
            break
        node = page.operator(letter, x)
        lines.append(Equation.of(node, *sides, *(found.other_means if letter == "E" else ()), plates=page.plates_of(x)))
        conditions += needs
        if is_matrix(x):
            assert found.law is not None
            against[node] = getattr(found.law.under(()), method)()
        else:
            against[node] = total((x if letter == "E" else (x - mean) ** 2) * found.density, x, *found.ends)
        mean = results[node] = value
    if lines:
        is_both = len(lines) == 2
        spread = " and covariance" if is_matrix(x) else " and variance"
        source = "Read off the" if found.law is not None else "Integrate against this density for the"
        sentence = [f"{source} mean{spread * is_both} of ", x, ":"]
        title = f"Mean{spread * is_both}"
        page.add(title, sentence, *lines, against=against, conditions=conditions)
    return results


def tell_query(story: Narrative, query: Basic) -> dict[Basic, Basic]:
    """One step for each call in the query, after the laws that it rests on."""
    results: dict[Basic, Basic] = {}
    for ask in [node for node in nodes(query) if isinstance(node, Ask)][::-1]:
        if any(isinstance(node, Ask) for node in nodes(Tuple(*ask.arguments))):
            raise UnsupportedError("a derivation takes no query inside another; derive the inner one first")
        if ask.name not in _TELLERS:
            raise UnsupportedError(f"no derivation is written for {ask.name}; there is one for {', '.join(_TELLERS)}")
        results |= _TELLERS[ask.name](story, ask)
    return results


def _closed_answer(story: Narrative, ask: Ask) -> tuple[Basic, list[Basic]]:
    value, conditions = bare(answer(story.posterior, ask))
    if not is_finite(value):
        raise UnsupportedError(f"this {ask.name} is {value}, so it has no derivation")
    return value, conditions


def _tell_evidence(story: Narrative, ask: Ask) -> dict[Basic, Basic]:
    return {}


def _tell_average(story: Narrative, ask: Ask) -> dict[Basic, Basic]:
    page, subject = story.page, ask.arguments[0]
    value, conditions = _closed_answer(story, ask)
    if has_matrix(subject):
        raise UnsupportedError("for a query about a vector or matrix, derive the vector or matrix itself")
    letter = ask.name
    if ask.name in ("cdf", "sf"):
        letter, subject = "P", relation(subject, "<=" if ask.name == "cdf" else ">", ask.arguments[1])
    subjects = ask.arguments if letter == "Cov" else (subject,)
    node = page.operator(letter, *(story.labelled(each) for each in subjects))
    laws, inner = _laws_for(story, subjects)
    means = [_closed_answer(story, Ask("E", each))[0] for each in subjects] if letter in ("Var", "SD", "Cov") else []
    centres = [page.operator("E", story.labelled(each)) for each in subjects]
    gaps = [each - centre for each, centre in zip(inner, centres, strict=True)] if means else []
    weight = inner[0] if not gaps else Mul(*gaps) if letter == "Cov" else gaps[0] ** 2
    integral = _average(story, weight, laws, letter == "P")
    integral = sqrt(integral) if letter == "SD" else integral
    against: dict[Basic, Maths] = {law.pdf: law.density for law in laws} | {node: integral}
    lines = []
    for centre, mean, each in zip(centres, means, inner, strict=False):
        against[centre] = _average(story, each, laws, False)
        lines.append(Equation.of(centre, against[centre] if dimensions(mean) else mean))
    lines.append(Equation.of(node, integral, *([] if dimensions(value) else [value])))
    verb = "Sum" if all(law.subject.is_integer for law in laws) else "Integrate"
    target = "the density over the event" if letter == "P" else "against the posterior"
    page.add(
        "Probability" if letter == "P" else "Expectation",
        [f"{verb} {target}:"],
        *lines,
        against=against,
        conditions=conditions,
    )
    return {node: value}


def _laws_for(story: Narrative, subjects: tuple[Basic, ...]) -> tuple[list[Conditional], list[Basic]]:
    """Densities whose product the subjects can be averaged over, and the subjects in those variables."""
    whole, scope = Tuple(*subjects), story.posterior.scope
    variables = story.variables_in(whole)
    sides = [side for side in subjects[0].args if scope.varies(side)] if subjects[0].is_Relational else []
    if len(variables) == 1:
        quantity = variables[0]
    elif len(subjects) == 1 and (len(sides) == 1 or isinstance(subjects[0], Expr)):
        quantity = sides[0] if sides else subjects[0]
    else:
        quantity = None
    if quantity is not None and (found := story.marginal(quantity)):
        return [found], list(story.page.shown(whole.xreplace({quantity: found.subject}), abridged=False))
    return [*story.ancestry(whole), *story.standing.as_laws(story.page)], list(subjects)


def _average(story: Narrative, weight: Basic, laws: list[Conditional], is_event: bool) -> Basic:
    """The integral of the weight against the densities, innermost first. An event narrows the innermost range."""
    density, x = product_of(law.pdf for law in laws), story.page.shown(laws[0].subject)
    body: Basic = total(product_of([indicator(weight) if is_event else weight, density]), x, *laws[0].ends)
    if is_event and x.is_Symbol:
        scope = story.posterior.scope.including(x)
        bounds = between(x, laws[0].ends, closed=True)
        found = parts(Kernel().where(weight, *bounds, scope=scope), x, scope)
        if found and not any(part.is_point or part.kernel.constraints for part in found) and not _has_atoms(laws[0]):
            body = sum_of(total(density, x, part.lower, part.upper) for part in found)
    for law in laws[1:]:
        body = total(body, law.subject, *law.ends)
    return body


def _has_atoms(law: Conditional) -> bool:
    return any(type(node).__name__ == "Dirac" or getattr(node, "letter", "") == "delta" for node in nodes(law.density))


def _tell_quantile(story: Narrative, ask: Ask) -> dict[Basic, Basic]:
    page, quantity = story.page, ask.arguments[0]
    found = story.marginal(quantity)
    if found is None or found.subject.is_integer or is_matrix(quantity) or _has_atoms(found):
        raise UnsupportedError(f"a derivation of {ask.name} needs a density in closed form; derive the variable itself")
    x, level = found.subject, ask.arguments[-1] if len(ask.arguments) > 1 else S.Half
    levels = {"interval": [(1 - level) / 2, (1 + level) / 2], "isf": [1 - level]}.get(ask.name, [level])
    results, lines, against = {}, [], {found.pdf: found.density}
    for chance, stem in zip(levels, "lu" if len(levels) == 2 else "q", strict=True):
        value = _closed_answer(story, Ask("quantile", quantity, chance))[0]
        end = page.name(value, stem, f"{stem}_1")
        lines.append(Equation.of(total(found.pdf, x, found.ends[0], end), chance))
        results[end] = value
    page.add("Quantiles", ["Invert the distribution function of ", x, ":"], *lines, against=against)
    return results


_TELLERS = {
    **dict.fromkeys(("E", "Var", "SD", "Cov", "P", "cdf", "sf"), _tell_average),
    **dict.fromkeys(("median", "quantile", "isf", "interval"), _tell_quantile),
    "evidence": _tell_evidence,
}
