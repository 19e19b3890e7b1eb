"""The least value of a constant at which a condition on answers holds."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import And, Basic, Dummy, Expr, Or, S, oo
from sympy.core.relational import Relational

from symbayes.algebra import Facts, linear, tidy
from symbayes.calculus.nodes import negation, relation
from symbayes.errors import ModelError
from symbayes.families.formulas import larger, smaller
from symbayes.special import Length, Requirement, Where, ceiling, floor, free, is_infinite, replace
from symbayes.special.implicit import Least


def least_value(condition: Basic, rules: Sequence[Requirement], n: Basic) -> Expr:
    """Among the values that meet the rules. An equation gives its least root."""
    if n not in free(condition):
        raise ModelError(f"the condition does not depend on {n}")
    sized = {r.left.args[0] for r in rules if isinstance(r.left, Length) and r.relation == "==" and n in free(r)}
    if used := sized & free(condition):
        raise ModelError(f"{n} is the length of {min(map(str, used))}, whose values the condition depends on")
    rules = [rule for rule in rules if free(rule).isdisjoint(sized)]
    own = [rule for rule in rules if n in free(rule)]
    others, facts = [rule for rule in rules if rule not in own], Facts(rules)
    lower, upper = _range(own, n)
    if (found := _in_closed_form(condition, n, lower, facts)) is not None and all(_is_bound(r, n) for r in own):
        message = f"the condition has no least value of {n} that the model allows"
        legal = (replace(Requirement(r.left, r.relation, r.right, message), {n: found}) for r in own)
        return Where(found, *others, *legal)
    x = Dummy(n.name, real=True, **({"integer": True} if n.is_integer else {}))
    checks = [rule for rule in own if rule.relation != "integer"]
    return Where(Least(x, replace(_checked(condition, checks), {n: x}), lower, upper), *others)


def _checked(condition: Basic, rules: Sequence[Requirement]) -> Basic:
    """With each comparison an error where a rule fails, so that a search passes over that value."""
    if isinstance(condition, (And, Or)):
        if any(part.rel_op == "==" for part in condition.atoms(Relational) & set(condition.args)):
            raise ModelError("solve takes one equation, or inequalities joined by `and` and `or`")
        return condition.func(*(_checked(part, rules) for part in condition.args))
    if not isinstance(condition, Relational):
        return _checked(negation(condition.args[0]), rules)
    if condition.rel_op == "!=":
        raise ModelError("solve takes an equation or an inequality, and != is neither")
    return relation(Where(condition.lhs, *rules), condition.rel_op, condition.rhs)


def _is_bound(rule: Requirement, n: Basic) -> bool:
    return not rule.plates and (rule.relation == "integer" or _end(rule, n) is not None)


def _end(rule: Requirement, n: Basic) -> tuple[bool, Expr] | None:
    """Whether the rule bounds n from below, and where."""
    if rule.plates or rule.relation not in ("<", "<=", ">", ">=") or is_infinite(rule.right):
        return None
    line = linear(rule.left - rule.right, n)
    if not line or not line[1].is_Number or line[1] == 0:
        return None
    return (">" in rule.relation) == bool(line[1] > 0), -line[0] / line[1]


def _range(rules: Sequence[Requirement], n: Basic) -> tuple[Expr, Expr]:
    lower, upper = -oo, oo
    for rule in rules:
        if (found := _end(rule, n)) is None:
            continue
        (is_lower, end), is_open = found, "=" not in rule.relation
        if is_lower:
            lower = larger(lower, end if not n.is_integer else floor(end) + 1 if is_open else ceiling(end))
        else:
            upper = smaller(upper, end if not n.is_integer else ceiling(end) - 1 if is_open else floor(end))
    return lower, upper


def _in_closed_form(condition: Basic, n: Basic, lower: Expr, facts: Facts) -> Expr | None:
    """Where the gap between the sides is linear in n, over a divisor of one sign."""
    if not isinstance(condition, Relational) or condition.rel_op == "!=" or condition.has(Where):
        return None
    top, bottom = tidy(condition.lhs - condition.rhs).as_numer_denom()
    if (signs := facts.signs(bottom)) not in ({1}, {-1}) or not (line := linear(top, n)) or line[1] == 0:
        return None
    root = tidy(-line[0] / line[1])
    if condition.rel_op == "==":
        return None if n.is_integer else root
    if facts.signs(line[1] * sum(signs) * (1 if ">" in condition.rel_op else -1)) != {1}:
        return None
    return larger(
        lower, root if not n.is_integer else ceiling(root) if "=" in condition.rel_op else floor(root) + S.One
    )
