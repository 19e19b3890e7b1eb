"""When a posterior is proper, as a condition on the constants and the data."""

from __future__ import annotations

import sympy
from sympy import And, Basic, Expr, Gt, S, oo

from symbayes.calculus.nodes import relation
from symbayes.errors import ImproperPosteriorError
from symbayes.inference.posterior import Posterior
from symbayes.special import Convergent, Requirement, Smallest, cases


def propriety_rules(posterior: Posterior) -> list[Requirement]:
    """Raises an `ImproperPosteriorError` where no data would do."""
    posterior.require_anchored(sympy.Tuple(*posterior.plan.joint.unanchored))
    return [r for r in posterior.requirements if r.error is ImproperPosteriorError or isinstance(r.left, Convergent)]


def proper_when(posterior: Posterior) -> Basic:
    try:
        rules = propriety_rules(posterior)
    except ImproperPosteriorError:
        return S.false
    conditions = list(dict.fromkeys(map(_as_condition, rules)))
    facts = posterior.joint.base.facts
    for condition in list(conditions):
        others = facts.assuming(*(other for other in conditions if other != condition))
        if others.holds(condition) or (isinstance(condition, Gt) and others.at_most(condition.rhs + 1, condition.lhs)):
            conditions.remove(condition)
    return And(*conditions)


def _as_condition(rule: Requirement) -> Basic:
    if isinstance(rule.left, Convergent):
        condition = relation(rule.left.args[0], "<", oo)
    else:
        condition = _plain(rule.left - rule.right) if rule.relation == ">" else rule.condition
    if not rule.plates:
        return condition
    gap = condition.gts - condition.lts if hasattr(condition, "gts") and not condition.has(oo) else None
    least, operator = (
        (cases((1, condition), (0, True)), ">") if gap is None else (gap, ">" + "=" * ("=" in condition.rel_op))
    )
    for plate in reversed(rule.plates):
        least = Smallest(least, plate)
    return relation(least, operator)


def _plain(gap: Expr) -> Basic:
    """gap > 0 without its numeric factor. Between integers, n > 1 reads as n ≥ 2."""
    shift, rest = gap.as_coeff_Add()
    scale, rest = rest.as_content_primitive()
    bound = -shift / scale
    below = sum(-term for term in sympy.Add.make_args(rest) if term.could_extract_minus_sign())
    if rest.is_integer and bound != 0:
        return relation(rest + below, ">=", below + sympy.floor(bound) + 1)
    return relation(rest + below, ">", below + bound)
