"""Constructors that never compute a huge exact number, nor judge a constant by a few digits.

SymPy's own do both: `gamma(10**9)` does not return, and `Abs(loggamma(1000001/1000000))` is 0.
"""

from functools import lru_cache, partial
from operator import is_
from typing import Any

import sympy
from sympy import Basic, Expr, Integral, Piecewise, Pow, Product, Sum, Tuple
from sympy.functions.elementary.piecewise import ExprCondPair

from symbayes.special.arithmetic import LARGEST_EXACT_ARGUMENT, Held, add, exp, mul, power
from symbayes.special.base import Numeric, free, is_infinite
from symbayes.special.data import Data
from symbayes.special.inexact import Inexact
from symbayes.special.logic import all_of, any_of, compared
from symbayes.special.opaque import Opaque, as_operand, as_result, reads_digits


def _hold_large(argument: Expr) -> Expr:
    argument = sympy.S(argument)
    return (
        Held(argument) if argument.is_Rational and abs(argument.p) > LARGEST_EXACT_ARGUMENT * argument.q else argument
    )


def gamma(argument: Expr) -> Expr:
    return sympy.gamma(_hold_large(argument))


def factorial(argument: Expr) -> Expr:
    return sympy.factorial(_hold_large(argument))


def binomial(total: Expr, chosen: Expr) -> Expr:
    total, chosen = sympy.S(total), sympy.S(chosen)
    if total.is_Rational and chosen.is_Rational:
        return sympy.binomial(_hold_large(total), _hold_large(chosen))
    # SymPy spends a millisecond to find that it has nothing to say of two unrelated symbols.
    return sympy.binomial(total, _hold_large(chosen), evaluate=bool(chosen.is_number or (total - chosen).is_number))


def beta(first: Expr, second: Expr) -> Expr:
    first, second = _hold_large(first), _hold_large(second)
    if first.is_Rational and second.is_Rational and first.p > 0 and second.p > 0 and {first.q, second.q} <= {1, 2}:
        return gamma(first) * gamma(second) / gamma(first + second)
    # SymPy would write B(a, a + 1) with a Catalan number.
    return sympy.beta(first, second, evaluate=second != first + 1)


def polygamma(order: int | Expr, argument: Expr) -> Expr:
    argument = sympy.S(argument)
    # SymPy expands every rational argument into a sum as long as its denominator.
    return sympy.polygamma(order, Held(argument) if argument.is_Rational and argument != 1 else argument)


class _Loop(Numeric):
    is_number = False

    def __new__(cls, body: Any, *limits: Any, **options: Any) -> Any:
        # SymPy would move the cases of an inner loop outside it, where its index is free.
        if isinstance(body, Basic) and _loops_over_cases(body) and all(type(limit) is Tuple for limit in limits):
            node = Expr.__new__(cls, body, *limits)
            node.is_commutative = True
            return node
        return super().__new__(cls, body, *limits, **options)  # type: ignore[call-arg]


class Quadrature(_Loop, Integral):
    """An `Integral` that SymPy does not take for a number, which it would evaluate, unchecked, to decide a sign."""


class NumericSum(_Loop, Sum):
    """A `Sum` of numbers or over given data. SymPy would estimate it, reading the data between their indices."""

    free_symbols = property(lambda self: set(free(self)))


class NumericProduct(_Loop, Product):
    free_symbols = property(lambda self: set(free(self)))


@lru_cache(maxsize=1 << 16)
def _holds_data(node: Basic) -> bool:
    return isinstance(node, Data) or any(map(_holds_data, node.args))


@lru_cache(maxsize=1 << 16)
def _loops_over_cases(node: Basic) -> bool:
    """To list a loop's symbols, SymPy rebuilds each such loop inside it, in time exponential in the cases."""
    return node.has(Piecewise) if hasattr(node, "bound_symbols") else any(map(_loops_over_cases, node.args))


def kind_of(node: Basic) -> type:
    """The class of a node, where a loop over numbers counts as the `Sum` or `Product` that it is."""
    return {NumericSum: Sum, NumericProduct: Product, UnboundedCases: Piecewise}.get(type(node), type(node))


def over(kind: type[Basic], body: Expr, *limits: tuple[Basic, Expr, Expr]) -> Expr:
    """A `Sum`, `Product` or `Integral` just as written, innermost limit first. SymPy's constructors refold the body."""
    node = Expr.__new__(Quadrature if kind is Integral else kind, sympy.S(body), *(Tuple(*limit) for limit in limits))
    if kind in (Sum, Product) and (not free(node) or _holds_data(node) or _loops_over_cases(node)):
        node = Expr.__new__(NumericSum if kind is Sum else NumericProduct, *node.args)
    node.is_commutative = True
    return node


class UnboundedCases(Piecewise):
    """One with an infinite value. SymPy does not count ∞ as positive, and would conclude that it is at most 0."""

    def _eval_template_is_attr(self, fact: str) -> bool | None:
        return super()._eval_template_is_attr(fact) if fact.startswith("is_extended") else None


def cases(*pairs: tuple[Expr, Basic | bool]) -> Expr:
    """A `Piecewise` without SymPy's slow attempt to merge conditions."""
    kept = []
    for value, condition in pairs:
        if condition is True or condition is sympy.true:
            kept.append((sympy.S(value), sympy.true))
            break
        if condition is not False and condition is not sympy.false:
            kept.append((sympy.S(value), condition))
    if kept and kept[-1][1] is sympy.true and all(value == kept[0][0] for value, _ in kept):
        return kept[0][0]
    kind = (
        UnboundedCases if any(is_infinite(value) or type(value) is UnboundedCases for value, _ in kept) else Piecewise
    )
    return Basic.__new__(kind, *(Tuple.__new__(ExprCondPair, *pair) for pair in kept)) if kept else sympy.nan


def extremum(kind: type[Expr], *candidates: Expr) -> Expr:
    """A `Max` or `Min` that compares only plain numbers. SymPy's own compares every pair, at length."""
    flat = [part for whole in candidates for part in (whole.args if isinstance(whole, kind) else (whole,))]
    numbers, others = sympy.sift(flat, lambda part: bool(part.is_Number), binary=True)
    if sympy.nan in numbers:
        return sympy.nan  # it may lie in a branch that is not taken
    best = kind(*numbers) if numbers else kind.identity
    kept = dict.fromkeys(others if best is kind.identity else [best, *others])
    if best is kind.zero or not others:
        return best
    return next(iter(kept)) if len(kept) == 1 else kind(*kept, evaluate=False)


def log(argument: Expr) -> Expr:
    return -sympy.oo if argument == 0 else as_result(sympy.log(_operand(argument)))


def floor(argument: Expr) -> Expr:
    return sympy.floor(_operand(argument))


def ceiling(argument: Expr) -> Expr:
    return sympy.ceiling(_operand(argument))


def _operand(argument: Expr) -> Expr:
    return as_operand(guarded(sympy.S(argument)))


_CONSTRUCTORS: dict[type, Any] = {
    Opaque: lambda constant: constant if constant.is_Number else as_operand(constant),
    Pow: power,
    sympy.Add: add,
    sympy.Mul: mul,
    sympy.And: all_of,
    sympy.Or: any_of,
    sympy.exp: exp,
    sympy.gamma: gamma,
    sympy.factorial: factorial,
    sympy.binomial: binomial,
    sympy.beta: beta,
    sympy.polygamma: polygamma,
    Piecewise: cases,
    # SymPy's own lifts a case distinction out of the condition, even from under a bound variable.
    ExprCondPair: partial(Tuple.__new__, ExprCondPair),
    sympy.atan2: lambda y, x: sympy.atan2(y, x, evaluate=bool(y.is_Number and x.is_Number)),
    sympy.Max: partial(extremum, sympy.Max),
    sympy.Min: partial(extremum, sympy.Min),
    sympy.log: log,
    sympy.loggamma: lambda argument: sympy.loggamma(_hold_large(argument)),
}


def rebuild(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
    """The same kind of node on new arguments."""
    if len(arguments) == len(old := node.args) and all(map(is_, arguments, old)):
        return node
    return guarded(_construct(node, _guarded_parts(node, arguments)))


def guarded(expression: Basic) -> Basic:
    """The expression with every constant that SymPy would misjudge made opaque."""
    changed = _guarded(expression) if expression.args else None
    return expression if changed is None else changed


@lru_cache(maxsize=1 << 16)
def _guarded(node: Basic) -> Basic | None:
    if isinstance(node, Opaque):
        return None
    if isinstance(node, Inexact):
        return Opaque(node)
    parts = _guarded_parts(node, node.args)
    is_same = all(map(is_, parts, node.args))
    if type(node) in (Sum, Product, Integral) and not free(node):
        return over(type(node), *parts)
    result = as_result(node if is_same else _construct(node, parts))
    return None if result is node else result


def _guarded_parts(node: Basic, parts: tuple[Basic, ...]) -> tuple[Basic, ...]:
    return tuple(map(_operand if reads_digits(node) else guarded, parts))


def _construct(node: Basic, arguments: tuple[Basic, ...]) -> Basic:
    kind = kind_of(node)
    if isinstance(node, (Sum, Product, Integral)):
        return over(kind, *arguments)
    if node.is_Relational and any(side.has(Integral) for side in arguments):
        return kind(*arguments, evaluate=False)
    if node.is_Relational:
        try:
            return compared(kind, *arguments)
        except TypeError:
            # A side is not real. Another condition may rule this one out; if not, evaluating it raises the error.
            return kind(*arguments, evaluate=False)
    return _CONSTRUCTORS.get(kind, node.func)(*arguments)
