"""What must hold of a model's constants and data for its posterior, or its evidence, to exist."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sympy import Basic, S, Sum, oo

from symbayes.algebra import collect, tidy
from symbayes.calculus.conditional import Conditional
from symbayes.calculus.conditions import simplified
from symbayes.calculus.factors.kernel import EULER
from symbayes.calculus.joint import Joint
from symbayes.calculus.nodes import Alternatives, Dirac, dimensions, relation
from symbayes.calculus.products import polished
from symbayes.calculus.strategies import Plan
from symbayes.calculus.trace import Trace
from symbayes.errors import DomainError, ImproperPosteriorError, UnsupportedError
from symbayes.families.built import Derived
from symbayes.special import Convergent, Element, Generic, Length, Requirement, any_of, free, holds_kind, nodes, power
from symbayes.special.tables import SumProduct

IMPOSSIBLE = "what is observed is impossible under the model"


def existence(plan: Plan) -> tuple[Requirement, ...]:
    """All that the posterior needs."""
    joint, trace, remainder = plan.joint, plan.trace, plan.trace.remainder
    if not remainder:
        raise DomainError(IMPOSSIBLE)
    if any(holds_kind(base, Dirac) for base, _ in remainder.powers):
        raise UnsupportedError(
            "the observed quantities determine one another, or fall on an atom, so they have no density"
        )
    rules = [*joint.requirements, *joint.sign_checks]
    rules += [
        Requirement(c, "holds", 0, f"{IMPOSSIBLE} unless {c}").within(plates) for c, plates in remainder.constraints
    ]
    improper = any(factor.proper is not S.true for factor in joint.bearing)
    rules += [rule for conditional in trace.conditionals for rule in conditional.propriety()] if improper else []
    for (base, plates), exponent in remainder.powers.items():
        if exponent != 1:
            continue
        if improper and dimensions(base) and not isinstance(base, Generic):
            rules.append(Requirement(Convergent(polished(base)), ">", 0, IMPOSSIBLE).within(plates))
        elif isinstance(base, (Alternatives, Sum, SumProduct)) and not trace.scope.facts.positive(polished(base)):
            rules.append(Requirement(polished(base), ">", 0, IMPOSSIBLE).within(plates))
    return tuple(polished(rule) if holds_kind(rule, Alternatives) else rule for rule in rules)


def finite_at_the_edge(trace: Trace) -> Iterator[Requirement]:
    """Under a proper prior too, data with no spread can make the integral over a variance diverge."""
    for conditional in trace.conditionals if trace.factors and trace.factors.proper else ():
        x = conditional.variable
        if not (type(conditional) is Conditional and conditional.solved and x.is_nonnegative) or conditional.parents:
            continue
        exponent = conditional.local.collapsed(conditional.outer).powers.get((EULER, ()), S.Zero)
        for statistic, weight in collect(exponent, frozenset((x,))).items() if not conditional.unknown.plates else ():
            if statistic in (power(x, -1), power(x, -2)) and conditional.outer.facts.signs(weight) == {0, -1}:
                total = polished(conditional.normaliser.unconstrained().expression(trace.scope))
                rule = any_of(relation(tidy(-weight), ">"), relation(total, "<", oo))
                message = f"the posterior is improper: its integral over {conditional.unknown} diverges"
                yield Requirement(rule, "holds", 0, message, error="ImproperPosteriorError")


def bearing_on(subject: Basic, plan: Plan, rules: Sequence[Requirement]) -> list[Requirement]:
    """Without those on constants that only other future data use: an answer does not ask for their values."""
    joint = plan.joint
    used, bearing = set(free(subject)), {id(factor.draw) for factor in joint.bearing}
    used.update(*(factor.whole.symbols for factor in joint.bearing), joint.graph.observed)
    for draw, read in reversed(joint.reads):
        if id(draw) in bearing or not used.isdisjoint(draw.symbols):
            used |= read
    # A condition that ties a constant to a used one may have been relied on; a shape never is.
    ties = [free(rule) for rule in rules if not holds_kind(rule.left, Length)]
    while reached := [symbols for symbols in ties if symbols & used and symbols - used]:
        used.update(*reached)
    shapes = (node for rule in rules if holds_kind(rule.left, Length) for node in nodes(rule.left))
    sized = {node.args[0] for node in shapes if isinstance(node, Length)}
    return [r for r in rules if free(r) & sized <= used and (not free(r) or free(r) & used)]


def possibility(joint: Joint) -> Iterator[Requirement]:
    """That no factor of the likelihood is 0 for all values of the unknowns, as with a count at no exposure."""
    scope = joint.base
    for factor in joint.bearing:
        if not (factor.draw and factor.draw.law.normalised and factor.draw.law.discrete):
            continue
        for (base, plates), exponent in factor.whole.split(*scope.unknowns)[1].powers.items():
            is_plain = all(n.is_Add or n.is_Mul or n.is_Atom or isinstance(n, Element) for n in nodes(base))
            if is_plain and base is not EULER and not scope.facts.positive(base):
                rule = simplified(any_of(relation(base, ">"), relation(exponent, "<=")), scope.facts)
                if rule is not S.true:
                    yield Requirement(rule, "holds", 0, IMPOSSIBLE).within(plates)


def fixed_scale(joint: Joint) -> Iterator[Requirement]:
    """That the evidence depends on no arbitrary constant."""
    for factor in joint.bearing:
        if factor.draw and isinstance(factor.draw.law, Derived) and factor.proper is not S.true:
            names = ", ".join(map(str, factor.draw.symbols))
            message = f"the objective prior of {names} is improper, so the evidence has an arbitrary constant"
            if factor.proper is S.false:
                raise ImproperPosteriorError(message)
            yield Requirement(factor.proper, "holds", 0, message, error="ImproperPosteriorError")
