"""Sums, products and powers as SymPy builds them, without its searches for what cannot apply.

A number whose power would be huge is held, so that it is not computed.
"""

from collections import defaultdict
from functools import cmp_to_key, lru_cache, reduce
from operator import mul as times
from typing import Any

import sympy
from sympy import Basic, Expr, Integer, Pow, Rational
from sympy.core.expr import AtomicExpr

from symbayes.special.base import free, size

LARGEST_EXACT_ARGUMENT = 200
LARGEST_EXACT_POWER_BITS = 4096
LARGEST_ROOT_BITS = 64
LARGEST_OPENED_ROOT = 300
_ODD = (sympy.log, sympy.Float, *map(type, (sympy.I, sympy.oo, -sympy.oo, sympy.zoo, sympy.nan)))
_IN_SYMPYS_ORDER = cmp_to_key(Basic.compare)
_SPARE = sympy.Dummy()
"""A further factor, so that SymPy does not multiply a number into a lone sum."""


class Held(AtomicExpr):
    """A rational number that SymPy does not see as one. It prints and evaluates as that number."""

    is_commutative = True
    is_real = True
    is_number = False
    __slots__ = ("value",)
    value: Rational

    def __new__(cls, value: Rational) -> "Held":
        held = AtomicExpr.__new__(cls)
        held.value = value
        return held

    def __getnewargs__(self) -> tuple[Rational]:
        return (self.value,)

    def _hashable_content(self) -> tuple[Rational]:
        return (self.value,)

    def _eval_is_extended_positive(self) -> bool:
        return self.value.p > 0

    def _eval_is_extended_negative(self) -> bool:
        return self.value.p < 0

    def _eval_evalf(self, prec: int) -> Expr:
        return self.value._eval_evalf(prec)

    def _sympystr(self, printer: Any) -> str:
        text = printer._print(self.value)
        return text if self.value.is_Integer and self.value.p >= 0 else f"({text})"

    _pythoncode = _mpmathcode = _numpycode = _lambdacode = _ccode = _sympystr

    def _latex(self, printer: Any) -> str:
        return printer._print(self.value)


def unhold(expression: Expr) -> Expr:
    """The number itself, where the expression is a held one."""
    return expression.value if isinstance(expression, Held) else expression


@lru_cache(maxsize=1 << 16)
def _oddities(node: Basic) -> frozenset[type]:
    """The kinds of node in it on account of which SymPy may rewrite a power or an exponential."""
    own = frozenset((type(node),)) if isinstance(node, _ODD) else frozenset()
    return own.union(*map(_oddities, node.args))


def _is_plain(base: Expr) -> bool:
    """Whether it is a scalar in symbols whose powers SymPy never rewrites."""
    if base.is_Symbol:
        return bool(base.is_commutative)
    has_no_rule = _oddities(base) <= {sympy.log} if base.is_Add else _has_no_power_rule(type(base))
    return bool(has_no_rule and free(base) and base.is_commutative)


def _is_large_root(base: Expr, exponent: Expr) -> bool:
    """SymPy would seek the sign of each factor, to take it out of a root that is too long to read in any case."""
    return bool(exponent.is_Rational and exponent.q > 1 and base.is_commutative and size(base) > LARGEST_OPENED_ROOT)


def _has_no_power_rule(kind: type[Basic]) -> bool:
    return issubclass(kind, Expr) and kind._eval_power is Expr._eval_power and kind.as_base_exp is Expr.as_base_exp


def _as_written(base: Expr, exponent: Expr) -> Expr:
    """`Pow(base, exponent, evaluate=False)` of a scalar base."""
    node = Expr.__new__(Pow, base, exponent)
    node.is_commutative = exponent.is_commutative
    return node


def _as_node(operand: Expr | int) -> Expr:
    return operand if isinstance(operand, Basic) else Integer(operand) if type(operand) is int else sympy.S(operand)


@lru_cache(maxsize=1 << 14, typed=True)
def power(base: Expr, exponent: Expr | int) -> Expr:
    base, exponent = _as_node(base), _as_node(exponent)
    if exponent is sympy.S.One:
        return base
    if base is sympy.S.One and not exponent.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
        return base  # SymPy takes milliseconds to find that the exponent is finite
    if base is sympy.S.Zero and not exponent.is_number:
        return Pow(base, exponent, evaluate=False)  # SymPy takes 0^(−k) for a pole, even where k is 0
    if _is_plain(base) and (exponent.p if exponent.is_Rational else free(exponent) and not _oddities(exponent)):
        return _as_written(base, exponent)  # SymPy takes up to a millisecond to leave it as it is
    if exponent.is_Integer and base.is_Pow and base.exp.is_Integer and _is_plain(base.base):
        return power(base.base, base.exp * exponent)
    if exponent.is_Integer and base.is_Mul and all(map(_is_inert, base.args[base.args[0] is sympy.S.NegativeOne :])):
        return mul(*(power(factor, exponent) for factor in base.args))
    if _is_large_root(base, exponent):
        return Pow(base, exponent, evaluate=False)
    if not exponent.is_Rational or exponent is sympy.S.NegativeOne:
        return Pow(base, exponent)
    numbers = [factor.as_base_exp()[0] for factor in sympy.Mul.make_args(base)]
    bits = sum(max(abs(n.p), n.q).bit_length() - 1 for n in numbers if n.is_Rational)
    if bits * abs(exponent.p) > LARGEST_EXACT_POWER_BITS or (bits and exponent.q > LARGEST_EXACT_ARGUMENT):
        return Pow(base, Held(exponent))
    if exponent.q > 1 and bits > LARGEST_ROOT_BITS:
        # A root makes SymPy look for the factors of its base.
        coefficient, rest = base.as_coeff_Mul()
        return Pow(Held(coefficient) * rest, exponent)
    return Pow(base, exponent)


def _is_inert(factor: Expr) -> bool:
    """Whether a product leaves it as it is, unless another factor has the same base."""
    if factor.is_Pow:
        return _is_plain(factor.base) or _is_large_root(*factor.args)
    return bool((free(factor) or type(factor) is sympy.exp) and factor.is_commutative)


@lru_cache(maxsize=1 << 14, typed=True)
def mul(*factors: Expr | int) -> Expr:
    """`Mul`. Powers of distinct symbolic bases cannot combine, so they skip its rebuilding of every power."""
    operands = [factor for factor in map(_as_node, factors) if factor is not sympy.S.One]
    if len(operands) < 2:
        return operands[0] if operands else sympy.S.One
    numbers: list[Expr] = []
    inert: list[Expr] = []
    others: list[Expr] = []
    for factor in operands:
        for part in factor.args if factor.is_Mul else (factor,):
            (numbers if part.is_Rational else inert if _is_inert(part) else others).append(part)
    if not others:
        coefficient = reduce(times, numbers) if numbers else sympy.S.One
        if not inert:
            return coefficient
    elif all(part.args and part.is_commutative for part in others):
        coefficient, rest = sympy.Mul(*numbers, *others, _SPARE).as_coeff_mul()
        inert = [part for part in (*inert, *rest) if part is not _SPARE] if _SPARE in rest else []
    else:
        return sympy.Mul(*factors)
    if not inert or coefficient is sympy.S.Zero:
        return sympy.Mul(*factors)
    if len(inert) > 1 and len({part.as_base_exp()[0] for part in inert}) < len(inert):
        joined = _with_powers_joined(coefficient, inert)
        return sympy.Mul(*factors) if joined is None else joined
    if len(inert) == 1 and inert[0].is_Add and coefficient is not sympy.S.One:
        return add(*(mul(coefficient, term) for term in inert[0].args))
    inert.sort(key=_IN_SYMPYS_ORDER)
    return sympy.Mul._from_args(inert if coefficient is sympy.S.One else [coefficient, *inert], True)


def _with_powers_joined(coefficient: Expr, factors: list[Expr]) -> Expr | None:
    """None unless each base that recurs is plain and has rational exponents."""
    powers: dict[Expr, list[Expr]] = defaultdict(list)
    for factor in factors:
        powers[factor.as_base_exp()[0]].append(factor)
    joined = []
    for base, own in powers.items():
        orders = [factor.as_base_exp()[1] for factor in own]
        if own[1:] and not (_is_plain(base) and all(order.is_Rational for order in orders)):
            return None
        joined.append(power(base, sum(orders)) if own[1:] else own[0])
    return mul(coefficient, *joined)


@lru_cache(maxsize=1 << 14, typed=True)
def add(*terms: Expr | int) -> Expr:
    """`Add`. A term that has no like term is kept as it is, where SymPy would take it apart and build it again."""
    operands = [term for term in map(_as_node, terms) if term is not sympy.S.Zero]
    if len(operands) < 2:
        return operands[0] if operands else sympy.S.Zero
    constant = sympy.S.Zero
    alike: dict[tuple[Expr, ...], list[Expr]] = defaultdict(list)
    for term in operands:
        for part in term.args if term.is_Add else (term,):
            if part.is_Rational:
                constant = part if constant is sympy.S.Zero else constant + part
                continue
            factors: tuple[Expr, ...] = part.args if part.is_Mul else (part,)
            rest = factors[1:] if factors[0].is_Rational else factors
            if not (part.is_commutative and free(part)) or rest[0].is_Number or (len(rest) == 1 and rest[0].is_Add):
                return sympy.Add(*terms)
            alike[rest].append(part)
    kept = [own[0] for own in alike.values() if len(own) == 1]
    for factors, own in alike.items():
        if own[1:] and (scale := sum(part.as_coeff_Mul()[0] for part in own)):
            kept.append(sympy.Mul._from_args(factors if scale is sympy.S.One else (scale, *factors), True))
    kept.sort(key=_IN_SYMPYS_ORDER)
    return sympy.Add._from_args(kept if constant is sympy.S.Zero else [constant, *kept], True)


def minus(left: Expr, right: Expr) -> Expr:
    return add(left, mul(sympy.S.NegativeOne, right))


def quotient(top: Expr, bottom: Expr) -> Expr:
    """top/bottom, without SymPy's slow check that no term of a sum in the divisor is infinite."""
    return mul(top, power(bottom, sympy.S.NegativeOne))


def exp(argument: Expr) -> Expr:
    def held(term: Expr) -> Expr:
        # SymPy turns exp(c·log(b)) into b^c, and computes that.
        coefficient, rest = term.as_coeff_Mul()
        large = coefficient.is_Rational and max(abs(coefficient.p), coefficient.q) > LARGEST_EXACT_ARGUMENT
        return sympy.Mul(Held(coefficient), rest) if large and rest.has(sympy.log) else term

    if argument.is_commutative and free(argument) and not _oddities(argument):
        return sympy.exp(argument, evaluate=False)  # SymPy would search each term for logarithms
    return sympy.exp(sympy.Add(*map(held, sympy.Add.make_args(argument))))
