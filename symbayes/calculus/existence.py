"""Means on the extended line: a formula, and the conditions under which it is finite, +∞, −∞ or undefined.

In an expression, a term that may diverge is `Generic(formula, condition, exception)`: a *guard*. SymPy would cancel
two guards or multiply one by 0, so they are taken out of the formula before any algebra, and put back at the end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from sympy import Add, Basic, Expr, Mul, Piecewise, S, oo

from symbayes.algebra import Facts
from symbayes.calculus.conditions import simplified
from symbayes.calculus.nodes import choices, negation, relation
from symbayes.calculus.scope import Scope
from symbayes.special import Generic, Undefined, add, all_of, any_of, cases, is_infinite, mul, undefined

NO_EXPECTATION = undefined("the expectation diverges or is undefined")
_NO_SCOPE = Scope(Facts(), frozenset())


@dataclass(frozen=True)
class Existence:
    """When E|q|, E(q⁺) and E(q⁻) are known to be finite. Where just one of the last two is, the mean is infinite."""

    finite: Basic = S.true
    above: Basic = S.true
    below: Basic = S.true
    reason: Expr = NO_EXPECTATION

    @staticmethod
    def only_if(condition: Basic, reason: Expr = NO_EXPECTATION) -> Existence:
        return Existence(condition, condition, condition, reason)

    @property
    def conditions(self) -> tuple[Basic, Basic, Basic]:
        return self.finite, self.above, self.below

    def __and__(self, other: Existence) -> Existence:
        """Of a sum."""
        reason = other.reason if self.reason == NO_EXPECTATION else self.reason
        return self._joined(all_of, other, reason)

    def __or__(self, other: Existence) -> Existence:
        """What two arguments about one mean show between them."""
        return self._joined(any_of, other, self.reason)

    def _joined(self, join: Callable[[Basic, Basic], Basic], other: Existence, reason: Expr) -> Existence:
        finite, above, below = map(join, self.conditions, other.conditions)
        return Existence(finite, above, below, reason)

    def map(self, change: Callable[[Basic], Basic]) -> Existence:
        return Existence(change(self.finite), change(self.above), change(self.below), self.reason)

    @property
    def defined(self) -> Basic:
        return any_of(self.above, self.below)

    def around(self, formula: Expr, sign: int | None = None) -> Expr:
        """The guarded formula. `sign` is that of the quantity, where it has one."""
        if sign:
            return Generic(formula, self.finite, sign * oo)
        below, above = (S.false if side == self.finite else side for side in (self.below, self.above))
        return Generic(formula, self.finite, Generic(oo, below, Generic(-oo, above, self.reason)))


@lru_cache(maxsize=1 << 14)
def has_guard(node: Basic) -> bool:
    """Whether a term, factor or case of the value may be infinite or undefined."""
    if isinstance(node, (Generic, Piecewise)):
        return any(has_guard(value) for _, value in _cases(node))
    if node.is_Pow:
        return bool(node.exp.is_Integer and node.exp > 0) and has_guard(node.base)
    return any(map(has_guard, node.args)) if node.is_Add or node.is_Mul else is_exception(node)


def is_exception(node: Basic) -> bool:
    """Whether the value is infinite or undefined in every case."""
    if isinstance(node, (Generic, Piecewise)):
        return all(is_exception(value) for _, value in _cases(node))
    if node.is_Add or node.is_Mul:
        return any(map(is_exception, node.args))
    return node in (oo, -oo, S.NaN, S.ComplexInfinity) or isinstance(node, Undefined)


def _cases(node: Basic) -> list[tuple[Basic, Expr]]:
    if isinstance(node, Generic):
        return [(node.args[1], node.args[0]), (negation(node.args[1]), node.args[2])]
    return choices(node) or []


def unguarded(value: Expr, scope: Scope = _NO_SCOPE) -> tuple[Expr, Existence]:
    """The formula, and when it is the value. A guard stays where the scope's unknowns decide whether it counts."""
    if not has_guard(value):
        return value, Existence()
    walk = _Walk(scope)
    formula = walk.formula(value, S.One, S.false)
    return add(formula, *walk.deferred), walk.existence


def added(terms: Iterable[Expr], scope: Scope = _NO_SCOPE) -> Expr:
    """The sum of means. Two that cancel as formulas leave it undefined where they diverge."""
    terms = list(terms)
    if len(terms) < 2 or not any(map(has_guard, terms)):
        return add(*terms)
    formulas, existence = list[Expr](), Existence()
    for term in terms:
        formula, own = unguarded(term, scope)
        formulas, existence = [*formulas, formula], existence & own
    if existence.finite is S.false and scope.varies(total := add(*formulas)):
        # SymPy's ∞ would swallow terms that may yet diverge the other way.
        return Add(total, existence.around(S.Zero), evaluate=False)
    return existence.around(add(*formulas))


class _Walk:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.existence = scope, Existence()
        self.deferred: list[Expr] = []
        """Exceptions whose factor is random, and may be 0 with probability 1."""

    def formula(self, node: Expr, scale: Expr, absent: Basic) -> Expr:
        """The node is a factor, beside `scale`, of a term that counts except where `absent` holds."""
        if not has_guard(node):
            return node
        if node.is_Add:
            return add(*(self.formula(term, scale, absent) for term in node.args))
        if node.is_Mul or node.is_Pow:
            factors = node.args if node.is_Mul else (node.base,) * int(node.exp)
            plain = mul(*(factor for factor in factors if not has_guard(factor)))
            guarded = [factor for factor in factors if has_guard(factor)]
            if len(guarded) == 1:
                return plain * self.formula(guarded[0], scale * plain, absent)
            # The sign of one factor's formula says nothing where that factor diverges.
            signs = [self.scope.facts.direction(_Walk(self.scope).formula(f, S.One, S.false)) for f in guarded]
            outside = scale * plain * mul(*signs) if None not in signs else None
            return plain * mul(*(self._factor(f, outside, s, absent) for f, s in zip(guarded, signs, strict=True)))
        if not isinstance(node, (Generic, Piecewise)):
            self._record(node, scale, absent)
            return S.Zero
        options = _cases(node)
        if any(self.scope.varies(when) and has_guard(value) for when, value in options):
            return node
        found = [(self.formula(value, scale, any_of(absent, negation(when))), when) for when, value in options]
        kept = [pair for pair, (_, value) in zip(found, options, strict=True) if not is_exception(value)]
        if len(kept) == 2 and isinstance(node, Generic):
            return Generic(kept[0][0], kept[0][1], kept[1][0])
        return cases(*kept[:-1], (kept[-1][0], True)) if kept else S.Zero

    def _factor(self, factor: Expr, outside: Expr | None, sign: int | None, absent: Basic) -> Expr:
        if outside is not None:
            return self.formula(factor, outside * sign, absent)
        formula, own = unguarded(factor, self.scope)
        self.existence &= Existence.only_if(any_of(own.finite, absent), own.reason)
        return formula

    def _record(self, exception: Expr, scale: Expr, absent: Basic) -> None:
        facts = self.scope.facts
        random = mul(*(factor for factor in Mul.make_args(scale) if self.scope.varies(factor)))
        constant = mul(*(factor for factor in Mul.make_args(scale) if not self.scope.varies(factor)))
        signs = facts.signs(random)
        if signs in ({0, 1}, {0, -1}):
            self.deferred.append(scale * Generic(0, absent, exception))
            return
        # A formula such as k/(k − 1) is a factor only where it is finite, so only its zeros are of interest.
        finite = any_of(absent, simplified(relation(constant, "=="), facts))
        if not is_infinite(exception) or len(signs) > 1:
            self.existence &= Existence.only_if(
                finite, exception if isinstance(exception, Undefined) else NO_EXPECTATION
            )
            return
        towards = constant * sum(signs) * (1 if exception is oo else -1)
        above, below = (any_of(absent, simplified(relation(towards, side), facts)) for side in ("<=", ">="))
        self.existence &= Existence(finite, above, below)
