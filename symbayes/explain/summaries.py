"""The steps that average against a law: moments, expectations and probabilities."""

from __future__ import annotations

from sympy import Add, And, Basic, Expr, Inverse, Mul, Pow, S, Sum, Tuple, expand, sqrt

from symbayes.algebra import cost
from symbayes.calculus.existence import Existence, is_exception, unguarded
from symbayes.calculus.factors.kernel import Kernel
from symbayes.calculus.nodes import Dirac, dimensions, indicator, relation
from symbayes.calculus.parts import parts
from symbayes.calculus.steps import Equation, Maths
from symbayes.check.declared import is_delta, swapped, total
from symbayes.errors import UnsupportedError
from symbayes.explain.conditionals import ToldLaw
from symbayes.explain.kernels import between, product_of, sum_of
from symbayes.explain.narrative import Narrative
from symbayes.explain.short import forms_of_average
from symbayes.explain.values import Result, Results
from symbayes.families import Normal, Truncated
from symbayes.inference.queries import answer
from symbayes.model import Ask
from symbayes.special import Generic, NormalDensity, Where, free, nodes, replace
from symbayes.special.matrices import is_matrix

LONGEST_RESTATED, LONGEST_SHOWN = 40, 200


def bare(value: Basic) -> tuple[Basic, list[Basic]]:
    """A formula, and the conditions under which it is finite."""
    value = value.args[0] if isinstance(value, Where) else value
    if is_matrix(value) and isinstance(value, Generic):
        return value.args[0], list(And.make_args(value.args[1]))
    formula, existence = (value, Existence()) if is_matrix(value) or is_exception(value) else unguarded(value)
    return formula, [part for part in And.make_args(existence.finite) if part is not S.true]


def is_finite(value: Basic) -> bool:
    return not is_exception(value)


def tell_moments(story: Narrative, quantity: Basic, found: ToldLaw) -> Results:
    """The mean and variance, as far as they are finite. Only those that are closed and short are written out."""
    page, x = story.page, found.subject
    lines, conditions, against = [], [], {}
    results: Results = {}
    mean: Basic = S.Zero
    shift = _name_shift(story, found)
    for letter in ("E", "Var") if not is_matrix(x) or x.shape[1] == 1 else ("E",):
        try:
            value, needs = bare(answer(story.posterior, Ask(letter, quantity)))
        except UnsupportedError:
            break
        if not is_finite(value):
            break
        node = page.operator(letter, x)
        own = found.law and getattr(found.law.under(()), "mean" if letter == "E" else "variance")()
        weight = x if letter == "E" or is_matrix(x) else (x - mean) ** 2
        against[node] = own if is_matrix(x) else total(weight * found.density, x, *found.ends)
        if sides := [_with_shift(own, shift)] if shift else _forms(story, value, own):
            others = found.other_means if letter == "E" else ()
            lines.append(Equation.of(node, *sides, *others, plates=page.plates_of(x)))
            conditions += needs
        results[node], mean = Result(value, value if sides else against[node], tuple(needs)), value
    if lines:
        words = {"E": "mean", "Var": "covariance" if is_matrix(x) else "variance"}
        what = " and ".join(words[line.left.letter] for line in lines)
        source = "Read off the" if found.law is not None else "Integrate against this density for the"
        page.add(what.capitalize(), [f"{source} {what} of ", x, ":"], *lines, against=against, conditions=conditions)
    return results


def _name_shift(story: Narrative, found: ToldLaw) -> dict[Basic, Basic]:
    """Names how far a cut at one end moves a normal mean. Returns the density at the cut in terms of that name."""
    law = found.law
    if not (isinstance(law, Truncated) and isinstance(law.base, Normal)) or story.page.plates_of(found.subject):
        return {}
    shift = bare(law.under(()).mean())[0] - bare(law.base.under(()).mean())[0]
    heights = [factor for factor in Mul.make_args(shift) if isinstance(factor, NormalDensity)]
    return {height: story.page.name(shift, "psi", "psi_1") * height / shift for height in heights}


def _with_shift(moment: Basic, shift: dict[Basic, Basic]) -> Basic:
    """The moment before the cut, and then the terms that the cut adds."""
    own = free(Tuple(*shift.values())) - free(moment)
    return sum_of(sorted(Add.make_args(expand(replace(bare(moment)[0], shift))), key=lambda t: bool(free(t) & own)))


def _forms(story: Narrative, value: Basic, own: Basic | None) -> list[Basic]:
    """A moment in the page's names, and then in the model's, as far as each is worth printing."""
    page = story.page
    loops = [node for node in nodes(value) if isinstance(node, Sum)]
    if dimensions(value) or any(story.posterior.scope.varies(Tuple(*loop.variables)) for loop in loops):
        return []
    forms = [value]
    if own is not None:
        short = story.posterior.simplified(bare(own)[0])
        if free(page.shown(short, False)) - free(value) and not dimensions(short) and cost(short) < LONGEST_SHOWN:
            is_name = (short.args[0] if isinstance(short, (Pow, Inverse)) else short).is_symbol
            is_restated = cost(page.abridged(value)) <= (LONGEST_SHOWN if is_name else LONGEST_RESTATED)
            forms = [short, value] if is_restated else [short]
    return forms if cost(page.abridged(forms[0])) <= LONGEST_SHOWN else []


def closed_answer(story: Narrative, ask: Ask) -> tuple[Basic, list[Basic]]:
    value, conditions = bare(answer(story.posterior, ask))
    if not is_finite(value):
        raise UnsupportedError(f"this {ask.name} is {value}, so it has no derivation")
    return value, conditions


def tell_average(story: Narrative, ask: Ask) -> Results:
    page, subject = story.page, ask.arguments[0]
    if is_matrix(subject):
        found = story.marginal(subject) if ask.name in ("E", "Var") else None
        if found is None:
            raise UnsupportedError(f"no derivation is written for {ask.name} of {subject}")
        return tell_moments(story, subject, found)
    value, conditions = closed_answer(story, ask)
    letter = ask.name
    if ask.name in ("cdf", "sf"):
        letter, subject = "P", relation(subject, "<=" if ask.name == "cdf" else ">", ask.arguments[1])
    subjects = ask.arguments if letter == "Cov" else (subject,)
    node = page.operator(letter, *(story.labelled(each) for each in subjects))
    laws, inner = _laws_for(story, subjects)
    means = [closed_answer(story, Ask("E", each))[0] for each in subjects] if letter in ("Var", "SD", "Cov") else []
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
    sides = [] if dimensions(value) else [value]
    if letter in ("E", "P"):
        sides = forms_of_average(story, indicator(subject) if letter == "P" else subject, value)
    # The integral of a density over one point only obscures the weight of an atom.
    is_atom = bool(sides) and subject.is_Equality
    lines.append(Equation.of(node, *([] if is_atom else [integral]), *sides))
    verb = "Sum" if all(law.subject.is_integer for law in laws) else "Integrate"
    target = "the density over the event" if letter == "P" else "against the posterior"
    page.add(
        "Probability" if letter == "P" else "Expectation",
        ["Read off the probability of this value:" if is_atom else f"{verb} {target}:"],
        *lines,
        against=against,
        conditions=conditions,
    )
    return {node: Result(value, swapped(integral, against) if dimensions(value) else value, tuple(conditions))}


def _laws_for(story: Narrative, subjects: tuple[Basic, ...]) -> tuple[list[ToldLaw], list[Basic]]:
    """Densities whose product the subjects can be averaged over, and the subjects in those variables."""
    whole, scope = Tuple(*subjects), story.posterior.scope
    variables = story.variables_in(whole)
    sides = [side for side in subjects[0].args if scope.varies(side)] if subjects[0].is_Relational else []
    if len(variables) == 1 and not is_matrix(variables[0]):
        quantity = variables[0]
    elif len(subjects) == 1 and (len(sides) == 1 or isinstance(subjects[0], Expr)):
        quantity = sides[0] if sides else subjects[0]
    else:
        quantity = None
    if quantity is not None and (found := story.marginal(quantity)):
        return [found], list(story.page.shown(whole.xreplace({quantity: found.subject}), abridged=False))
    if any(map(is_matrix, variables)):
        raise UnsupportedError("no derivation is written for this average over a vector or matrix")
    return [*story.ancestry(whole), *story.standing.as_laws(story.page)], list(subjects)


def _average(story: Narrative, weight: Basic, laws: list[ToldLaw], is_event: bool) -> Basic:
    """The integral of the weight against the densities, innermost first. An event narrows the innermost range."""
    density, x = product_of(law.pdf for law in laws), story.page.shown(laws[0].subject)
    body: Basic = total(product_of([indicator(weight) if is_event else weight, density]), x, *laws[0].ends)
    if is_event and x.is_Symbol:
        scope = story.posterior.scope.including(x)
        bounds = between(x, laws[0].ends, closed=True)
        found = parts(Kernel().where(weight, *bounds, scope=scope), x, scope)
        if found and not any(part.is_point or part.kernel.constraints for part in found) and not has_atoms(laws[0]):
            body = sum_of(total(density, x, part.lower, part.upper) for part in found)
    for law in laws[1:]:
        body = total(body, law.subject, *law.ends)
    return body


def has_atoms(law: ToldLaw) -> bool:
    return any(isinstance(node, Dirac) or is_delta(node) for node in nodes(law.density))
