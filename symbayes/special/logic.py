"""Conditions just as SymPy builds them, without its repeated searches for a verdict and an order."""

from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne

from sympy import And, Basic, Dummy, Eq, Ge, Gt, Le, Lt, Ne, Or, S, Symbol
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean

_COMPARISONS = {Gt: gt, Ge: ge, Lt: lt, Le: le, Eq: eq, Ne: ne}
_SIGNS = {-1: "negative", 0: "zero", 1: "positive"}


@lru_cache(maxsize=1 << 14)
def compared(kind: type[Relational], left: Basic, right: Basic) -> Boolean:
    """`kind(left, right)`, quickly where it sets a number against another, or against a symbol plus a number."""
    if left.is_Rational and right.is_Rational:
        return S.true if _COMPARISONS[kind](left.p * right.q, right.p * left.q) else S.false
    shift, symbol = left.args if left.is_Add and len(left.args) == 2 else (S.Zero, left)
    if not (type(symbol) in (Symbol, Dummy) and shift.is_Rational and right.is_Rational):
        return kind(left, right)
    known = symbol.assumptions0
    if known.get("real") and "rational" not in known and "integer" not in known:
        verdict = _by_sign(kind, known, right.p * shift.q - shift.p * right.q)
    else:
        verdict = _for_any_name(kind.rel_op, frozenset(known.items()), shift, right)
    return kind(left, right, evaluate=False) if verdict is None else verdict


def _by_sign(kind: type[Relational], known: dict[str, bool], number: int) -> Boolean | None:
    """For a real symbol of which at most the sign is known. Only the number's sign matters then."""
    points = [sign * size for sign, name in _SIGNS.items() if known.get(name) is not False for size in (1, 2, 3)]
    verdicts = {_COMPARISONS[kind](point, 2 * ((number > 0) - (number < 0))) for point in points}
    return S(verdicts.pop()) if len(verdicts) == 1 else None


@lru_cache(maxsize=1 << 12)
def _for_any_name(operator: str, known: frozenset, shift: Basic, number: Basic) -> Boolean | None:
    verdict = Relational(Symbol("x", **dict(known)) + shift, number, operator)
    return None if verdict.is_Relational else verdict


def conjuncts(condition: Basic | bool) -> tuple[Boolean, ...]:
    """In a fixed order. SymPy's `make_args` gives a set, and an answer's form would then differ from run to run."""
    return condition.args if isinstance(condition, And) else (S(condition),)


def disjuncts(condition: Basic | bool) -> tuple[Boolean, ...]:
    return condition.args if isinstance(condition, Or) else (S(condition),)


def all_of(*conditions: Basic) -> Boolean:
    return _joined(And, *(condition for condition in conditions if condition is not S.true))


def any_of(*conditions: Basic) -> Boolean:
    return _joined(Or, *(condition for condition in conditions if condition is not S.false))


@lru_cache(maxsize=1 << 14)
def _joined(kind: type[Boolean], *conditions: Basic) -> Boolean:
    return S(conditions[0]) if len(set(conditions)) == 1 else kind(*conditions)
