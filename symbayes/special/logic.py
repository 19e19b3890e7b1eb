"""Conditions just as SymPy builds them, without its repeated searches for a verdict and an order."""

from functools import lru_cache

from sympy import And, Basic, Dummy, Or, S, Symbol
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean


@lru_cache(maxsize=1 << 14)
def compared(kind: type[Relational], left: Basic, right: Basic) -> Boolean:
    """`kind(left, right)`. Between a symbol and a number, the verdict rests on the assumptions and not on the name."""
    if not (type(left) in (Symbol, Dummy) and right.is_Rational):
        return kind(left, right)
    verdict = _for_any_name(kind, frozenset(left.assumptions0.items()), right)
    return kind(left, right, evaluate=False) if verdict.is_Relational else verdict


@lru_cache(maxsize=1 << 12)
def _for_any_name(kind: type[Relational], assumptions: frozenset[tuple[str, bool]], number: Basic) -> Boolean:
    return kind(Symbol("x", **dict(assumptions)), number)


def all_of(*conditions: Basic) -> Boolean:
    return _joined(And, *(condition for condition in conditions if condition is not S.true))


def any_of(*conditions: Basic) -> Boolean:
    return _joined(Or, *(condition for condition in conditions if condition is not S.false))


@lru_cache(maxsize=1 << 14)
def _joined(kind: type[Boolean], *conditions: Basic) -> Boolean:
    return S(conditions[0]) if len(set(conditions)) == 1 else kind(*conditions)
