"""The mean and variance that follow a law, read off its family where it has one."""

from __future__ import annotations

from sympy import Add, Basic, Inverse, Mul, Pow, S, Sum, Tuple, expand

from symbayes.algebra import cost
from symbayes.calculus.existence import is_exception
from symbayes.calculus.nodes import dimensions
from symbayes.calculus.steps import Equation, Factors, Terms
from symbayes.check.declared import total
from symbayes.errors import UnsupportedError
from symbayes.explain.averages import bare
from symbayes.explain.kernels import sum_of
from symbayes.explain.narrative import Narrative
from symbayes.explain.told import ToldLaw
from symbayes.explain.values import Result, Results
from symbayes.families import Categorical, Normal, Truncated
from symbayes.inference.queries import answer
from symbayes.model import Ask
from symbayes.special import NormalDensity, free, nodes, replace
from symbayes.special.matrices import is_matrix

LONGEST_RESTATED, LONGEST_SHOWN = 22, 200


def tell_moments(story: Narrative, quantity: Basic, found: ToldLaw) -> Results:
    """The mean and variance, as far as they are finite. Only those that are closed and short are written out."""
    page, x = story.page, found.subject
    lines, conditions, against = [], [], {}
    results: Results = {}
    mean: Basic = S.Zero
    if isinstance(found.law, Categorical) and not found.law.size.is_Integer:
        return results  # Labels have no mean worth stating.
    shift = _name_shift(story, found)
    for letter in ("E", "Var") if not is_matrix(x) or x.shape[1] == 1 else ("E",):
        try:
            value, needs = bare(answer(story.posterior, Ask(letter, quantity)))
        except UnsupportedError:
            break
        if is_exception(value):
            break
        node = page.operator(letter, x)
        own = found.law and getattr(found.law.under(()), "mean" if letter == "E" else "variance")()
        weight = x if letter == "E" or is_matrix(x) else (x - mean) ** 2
        against[node] = own if is_matrix(x) else total(weight * found.density, x, *found.ends)
        if sides := [_with_shift(own, shift)] if shift else _forms(story, value, own):
            others = [_shrunk(story, each) for each in found.other_means if letter == "E"]
            lines.append(Equation.of(node, *sides, *others, plates=page.plates_of(x)))
            conditions += needs
        results[node], mean = Result(value, value if sides else against[node], tuple(needs)), value
    if lines:
        words = {"E": "mean", "Var": "covariance" if is_matrix(x) else "variance"}
        what = " and ".join(words[line.left.letter] for line in lines)
        source = "Read off the" if found.law is not None else "Integrate against this density for the"
        page.add(what.capitalize(), [f"{source} {what} of ", x, ":"], *lines, against=against, conditions=conditions)
    return results


def _shrunk(story: Narrative, mean: Basic) -> Basic:
    """A weighted mean of two, as Bμ + (1 − B)x: B is the shrinkage factor."""
    if not all(isinstance(term, Factors) and not term.args[0].is_Atom for term in mean.args):
        return mean
    (weight, first), (_, second) = (term.args for term in mean.args)
    factor = story.page.name(weight, "B", "w", positive=True)
    return Terms(Factors(factor, first), Factors(1 - factor, second))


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
        short = page.matrix_names(story.posterior.simplified(bare(own)[0]))
        if free(page.shown(short, False)) - free(value) and not dimensions(short) and cost(short) < LONGEST_SHOWN:
            is_name = (short.args[0] if isinstance(short, (Pow, Inverse)) else short).is_symbol
            is_restated = cost(page.abridged(value)) <= (LONGEST_SHOWN if is_name else LONGEST_RESTATED)
            forms = [short, value] if is_restated else [short]
    return forms if cost(page.abridged(forms[0])) <= LONGEST_SHOWN else []
