"""Conditions as a person lists them: n > 3, where the rules ask for n > 0, n/2 > 1 and n/2 > 3/2."""

from __future__ import annotations

from collections.abc import Iterable

from sympy import Add, Basic, Expr, S

from symbayes.calculus.conditions import MIRRORED
from symbayes.special import Requirement, free

Bound = tuple[Expr, str, Expr]


def as_bound(condition: Basic) -> Bound | None:
    """An inequality, turned to read from smaller to larger."""
    if isinstance(condition, Requirement) and not condition.plates:
        condition = condition.condition
    relation = getattr(condition, "rel_op", "")
    if relation in (">", ">="):
        return condition.rhs, MIRRORED[relation], condition.lhs
    return (condition.lhs, relation, condition.rhs) if relation in ("<", "<=") else None


def chained(first: Bound, second: Bound) -> bool:
    return any(low[2] == high[0] and free(low[2]) for low, high in ((first, second), (second, first)))


def essential(conditions: Iterable[Basic]) -> list[Basic]:
    """Conditions that say the same as these together, with no bound that another implies."""
    kept = {as_bound(x) or x: x for x in map(_cleared, conditions) if x is not S.true}
    bounds = [key for key in kept if isinstance(key, tuple)]
    return [x for key, x in kept.items() if not (key in bounds and any(_implies(other, key) for other in bounds))]


def _cleared(condition: Basic) -> Basic:
    """n > 3 for n/2 > 3/2, and n > p for n/2 > p/2."""
    if as_bound(condition) is None:
        return condition
    plain = condition.condition if isinstance(condition, Requirement) else condition
    terms = [term for side in plain.args for term in Add.make_args(side) if free(term)]
    scales = {abs(term.as_coeff_Mul(rational=True)[0]) for term in terms}
    if len(scales) != 1 or scales == {1}:
        return condition
    left, right = (Add(*(term / min(scales) for term in Add.make_args(side))) for side in plain.args)
    shift = left.as_coeff_Add()[0] if right.is_Number else 0
    return plain.func(left - shift, right - shift, evaluate=False)


def _implies(strict: Bound, loose: Bound) -> bool:
    gap = strict[0] - loose[0]
    if not (gap.is_Number and gap is not S.NaN and strict[2] == loose[2]):
        return False
    return bool(gap > 0) or (gap == 0 and (strict[1], loose[1]) == ("<", "<="))
