"""The reductions that questions about laws and about moments share: those that lead to other unknowns."""

from __future__ import annotations

from sympy import Basic, Eq, Tuple

from symbayes.calculus.conditional import Conditional
from symbayes.calculus.plates import members
from symbayes.calculus.trace import Reduction
from symbayes.explain.narrative import Narrative
from symbayes.explain.page import listed
from symbayes.explain.told import ToldLaw
from symbayes.model import Draw
from symbayes.special.matrices import is_matrix


def tell_marginal_vector(story: Narrative, found: Reduction) -> ToldLaw | None:
    """The marginal law of the one vector or matrix that the reduction is about, where it is about one."""
    for step in (found, *found.substeps):
        if isinstance(step, Reduction) and step.rule == "marginalise":
            last = step.trace.conditionals[-1]
            return story.laws([(last, last.variable)])[0] if story.reordered(step.trace) else None
    mentioned = found.trace.mentioned(found.before)
    if len(mentioned) != 1 or (own := mentioned[0]).parents or not is_matrix(own.variable):
        return None
    used = members(found.before, own.unknown.symbol) if own.unknown.plates else [own.variable]
    return story.laws([(own, used[0])])[0] if len(used) == 1 else None


def tell_new_unknowns(story: Narrative, found: Reduction) -> None:
    """An expression is written in new unknowns, each of which has a named law."""
    page, values = story.page, dict(found.trace.definitions)
    new = [step for step in reversed(found.substeps) if isinstance(step, Conditional)]
    if found.rule == "project":
        tell_marginal_vector(story, found)
    for each in new:
        x = each.variable
        if x in values:
            story.introduce(x, values[x], "q")
        else:
            page.stand_ins[x] = name = page.symbol("u", "w", "v", **x.assumptions0)
            page.widen(draws=(*page.sampler.graph.draws, Draw((name,), (name,), page.shown(each.law, abridged=False))))
    equal = [(x, value) for x, value in values.items() if x in page.stand_ins and not page.is_variable(value)]
    pairs = zip(_sides(found.before), _sides(found.after), strict=True) if len(equal) < len(new) else ()
    changes = [(a, " is ", b) for a, b in dict.fromkeys(pairs) if page.shown(a) != page.shown(b)]
    sentence = ["Write ", *listed(Eq(*pair, evaluate=False) for pair in equal), ". "] if equal else []
    if changes and not values:
        sentence += [
            "In new unknowns, ",
            *(part for k, c in enumerate(changes) for part in (" and " * bool(k), *c)),
            ". ",
        ]
    sentence.append(_WORDS.get(found.rule, f"The rule “{found.rule}” gives these laws"))
    story.state(new, "The unknowns in question", sentence)


def _sides(expression: Basic) -> tuple[Basic, ...]:
    return expression.args if isinstance(expression, Tuple) else (expression,)


_WORDS = {
    "single out": "The rest of the plate or chain is integrated out, which leaves",
    "project": "The vector matters only through scalars with these laws",
}
