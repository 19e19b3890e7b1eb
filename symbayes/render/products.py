"""Sums, products and powers as a textbook arranges them: signs, fractions and square roots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from math import gcd

import sympy
from gmpy2 import mpz
from sympy import Add, Basic, Expr, Mul, Piecewise, Rational, S, Symbol, pi

from symbayes.calculus.steps import Operator
from symbayes.render.arithmetic import WIDEST_SLASHED, Factors, Fraction, Radical, Terms, root, superscript
from symbayes.render.boxes import Atom, Box, Style, call
from symbayes.render.order import DATUM, LOOPS, Order, all_negative, negated, signed
from symbayes.special import Element, Root, Scalar, free, nodes, unhold
from symbayes.special.matrix_nodes import Trace
from symbayes.special.requirements import Wrapper

WIDEST_EXPONENT_OF_E = 46
MOST_ZEROS = 9
ONE = Atom("1")
Power = tuple[Expr, Expr]


def numeral(number: int) -> Box:
    """A whole number that is not negative, with a long run of closing zeros as a power of ten."""
    digits = str(mpz(number))  # Python's own refuses thousands of digits
    head = digits.rstrip("0")
    if len(digits) - len(head) <= MOST_ZEROS:
        return Atom(digits)
    return multiplied([Atom(head)] * (head != "1") + [superscript(Atom("10"), Atom(str(len(digits) - len(head))))])


def multiplied(factors: list[Box]) -> Box:
    flat = [part for factor in factors for part in (factor.parts if isinstance(factor, Factors) else (factor,))]
    return Factors(*flat) if len(flat) > 1 else flat[0] if flat else ONE


def minus(box: Box) -> Box:
    return Terms([(True, box)])


def without_sign(box: Box) -> tuple[bool, Box]:
    lone = isinstance(box, Terms) and len(box.parts) == 1
    return (box.negative[0], box.parts[0]) if isinstance(box, Terms) and lone else (False, box)


def added(boxes: Iterable[Box]) -> Box:
    """A sum in the order given. A term that is itself a sum needs no brackets."""
    pairs = (zip(x.negative, x.parts, strict=True) if isinstance(x, Terms) else [(False, x)] for x in boxes)
    return Terms(pair for group in pairs for pair in group)


def _powers(expression: Expr) -> Iterable[Power]:
    for factor in Mul.make_args(expression):
        while isinstance(factor, Wrapper):
            factor = factor.args[0]
        if factor.is_Mul:
            yield from _powers(factor)
        elif isinstance(factor, sympy.exp) or factor is S.Exp1:
            yield S.Exp1, factor.as_base_exp()[1]
        else:
            yield (unhold(factor.base), unhold(factor.exp)) if factor.is_Pow else (unhold(factor), S.One)


def plainly_positive(expressions: Iterable[Basic]) -> set[Expr]:
    """The sums that stand alone under a root or a logarithm. As factors elsewhere, they keep that sign."""
    found = (node for expression in expressions for node in nodes(expression))
    inner = (x.args[0] for x in found if isinstance(x, sympy.log) or (x.is_Pow and getattr(x.exp, "q", 1) == 2))
    joined = (_with_squares_joined(list(_powers(x))) for x in inner if x.is_Add or x.is_Mul)
    sums = {base for (base, k), *others in joined if base.is_Add and k in (1, -1) and not others}
    return {x for x in sums if -x not in sums}


def _with_squares_joined(powers: list[Power]) -> list[Power]:
    """(1 − ρ)(1 + ρ) as 1 − ρ²."""
    for gap, exponent in powers:
        terms = [signed(term) for term in gap.args] if gap.is_Add and exponent.is_Integer else []
        if (
            len(terms) == 2
            and terms[0][0] != terms[1][0]
            and all(x.is_Atom or isinstance(x, Element) for _, x in terms)
        ):
            (_, first), (_, second) = sorted(terms, key=lambda term: term[0])
            if (partner := (first + second, exponent)) in powers:
                others = [power for power in powers if power not in (partner, (gap, exponent))]
                if len(others) == len(powers) - 2:
                    return _with_squares_joined([*others, (first**2 - second**2, exponent)])
    return powers


class Arithmetic:
    def __init__(self, show: Callable[[Basic], Box], order: Order, e_is_taken: bool, positive: set[Expr]) -> None:
        self.show, self.order, self.e_is_taken, self.positive = show, order, e_is_taken, positive

    def sum(self, total: Expr) -> Box:
        """SymPy multiplies (n − 1)/2 out, so short terms with one denominator go back over it."""
        groups: dict[int, list[Expr]] = defaultdict(list)
        for place, term in enumerate(self.order.terms(total.args)):
            coefficient, rest = term.as_coeff_Mul()
            is_short = all(x.is_Atom or isinstance(x, Element) for x in Mul.make_args(rest))
            below = getattr(coefficient, "q", 1)
            groups[below if is_short and below > 1 else -place].append(term)
        boxes = [self._over(terms, key) if terms[1:] else self.show(terms[0]) for key, terms in groups.items()]
        return added(boxes) if boxes[1:] else boxes[0]

    def _over(self, terms: list[Expr], below: int) -> Box:
        whole = Add(*(term * below for term in terms))
        flip = all_negative(whole)
        box = Fraction(self.show(-whole if flip else whole), numeral(below))
        return minus(box) if flip else box

    def exponent(self, exponent: Expr) -> Box:
        if exponent.is_Add and all_negative(exponent):
            return minus(self.show(negated(exponent)))
        return self.show(exponent)

    def product(self, expression: Expr) -> Box:
        coefficient, above, below = S.One, [], []
        for base, exponent in _with_squares_joined(list(_powers(expression))):
            if base.is_Rational and base != 0 and exponent in (1, -1):
                coefficient *= base**exponent
                continue
            if base.is_Pow and base.exp == -1 and exponent == S.Half:
                base, exponent = base.base, -exponent
            if base.is_Number and base.is_extended_negative and exponent == 1:
                coefficient, base = -coefficient, -base
            if base.is_Add and exponent.is_Integer:
                even = exponent % 2 == 0
                if self.order.faces_backwards(base) if even else all_negative(base) or -base in self.positive:
                    coefficient, base = coefficient if even else -coefficient, negated(base)
            if self._divides(base, exponent):
                below.append((base, negated(exponent)))
            else:
                above.append((base, exponent))
        coefficient *= _turn_sizes(above, below)
        box = self._quotient(abs(coefficient), above, below)
        return minus(box) if coefficient < 0 else box

    def _divides(self, base: Expr, exponent: Expr) -> bool:
        if base is S.Exp1:
            return False
        if exponent.is_Number:
            return bool(exponent.is_extended_negative)
        # A kernel keeps θ^−(a+1), and a base that holds a fraction stays on the line.
        if self.order.varies(base) or (base.is_Add and self._holds_fraction(base)):
            return False
        terms = Add.make_args(exponent)
        return all(signed(term)[0] or (term.is_Rational and not term.is_Integer) for term in terms)

    def _holds_fraction(self, base: Expr) -> bool:
        return any(self._is_fraction(term) for term in self.show(base).parts)

    @staticmethod
    def _is_fraction(term: Box) -> bool:
        lead = term.parts[0] if isinstance(term, Factors) else term
        return isinstance(lead, Fraction) and term.set(Style.DISPLAY).width > WIDEST_SLASHED

    def _quotient(self, coefficient: Rational, above: list[Power], below: list[Power]) -> Box:
        coefficient = _move_roots_down(coefficient, above, below)
        above, below = self._gathered(above), self._gathered(below)
        if coefficient == 1 and len(above) == len(below) == 1 and above[0][1] == below[0][1] == S.Half:
            return Radical(Fraction(self.show(above[0][0]), self.show(below[0][0])))
        top = self.order.factors(above)
        bottom = sorted(below, key=lambda power: self.order.factor_key(*power))
        inside = [power for power in top if not self._stands_outside(power, bottom)]
        outside = [self._power(*power) for power in top if power not in inside]
        numerator = [numeral(coefficient.p)] * (coefficient.p != 1) + [self._power(*power) for power in inside]
        denominator = [numeral(coefficient.q)] * (coefficient.q != 1) + [self._power(*power) for power in bottom]
        if not denominator:
            return multiplied([*numerator, *outside])
        leading = [box for box in outside if getattr(box, "kind", "") == "binom"]
        fraction = Fraction(multiplied(numerator), multiplied(denominator))
        return multiplied([*leading, fraction, *(box for box in outside if box not in leading)])

    def _stands_outside(self, power: Power, bottom: list[Power]) -> bool:
        """Whether a factor follows the fraction, where a person would not put it on top."""
        base, exponent = power
        inner = base.subjects[0] if isinstance(base, Operator) and base.subjects else base
        if isinstance(inner, (sympy.log, Trace)) and exponent == 1 and not bottom:
            return True
        if isinstance(base, Piecewise):
            return True
        if not bottom and not (isinstance(base, (*LOOPS, Scalar)) or base is S.Exp1 or base.is_Add):
            return False
        if any(type(other) is type(base) and isinstance(base, (*LOOPS, sympy.binomial)) for other, _ in bottom):
            return False
        if (
            any((other.is_Add or isinstance(other, sympy.Sum)) and other.has(sympy.exp) for other, _ in bottom)
            and base is S.Exp1
        ):
            return False
        if isinstance(base, (sympy.binomial, sympy.Product, sympy.Integral, Root)):
            return True
        steady = not any(self.order.varies(other) for other, _ in bottom)
        if base is S.Exp1:
            return self._is_long(exponent) or (steady and self.order.varies(exponent))
        if isinstance(base, LOOPS):
            return exponent == 1 and all(other.is_Atom for other, _ in bottom)
        if isinstance(base, Scalar):
            return exponent == 1 and not any(other.has(Scalar) for other, _ in bottom)
        kernel = steady and self.order.varies(base) and not exponent.is_Rational
        short = all(not other.is_Add or not k.is_Integer for other, k in bottom)
        return kernel or (base.is_Add and self._holds_fraction(base) and (short or not exponent.is_Integer))

    def _gathered(self, powers: list[Power]) -> list[Power]:
        """Square roots under one sign, and (2πσ²)^(n/2) as one power."""
        groups: dict[Expr, list[Expr]] = defaultdict(list)
        for base, exponent in powers:
            groups[exponent].append(base)
        gathered: list[Power] = []
        circular = next((k for k, bases in groups.items() if any(_is_circular(x) for x in bases)), None)
        if circular is not None and not circular.is_Integer:
            scales = [x for x in groups.get(2 * circular, ()) if self._is_scale(x)]
            if scales and all(not free(x) for x in groups[circular]):
                groups[2 * circular] = [x for x in groups[2 * circular] if x not in scales]
                groups[circular] += [scale**2 for scale in scales]
        for exponent, bases in groups.items():
            joins = exponent == S.Half or (exponent == circular and not exponent.is_Integer)
            joined = [x for x in bases if joins and x is not S.Exp1 and (exponent == S.Half or x.is_positive)]
            if len(joined) > 1:
                gathered.append((Mul(*joined, evaluate=False), exponent))
            gathered += [(x, exponent) for x in bases if len(joined) < 2 or x not in joined]
        return gathered

    def _is_scale(self, base: Expr) -> bool:
        plain = isinstance(base, (Symbol, Element)) and base.is_positive and not base.is_integer
        return bool(plain) and self.order.role(base) != DATUM

    def _is_long(self, exponent: Expr) -> bool:
        shown = self.show(exponent).set(Style.DISPLAY)
        return shown.width > WIDEST_EXPONENT_OF_E or (shown.height > 0 and ("^" in shown.source or shown.width > 30))

    def _power(self, base: Expr, exponent: Expr) -> Box:
        if base is S.Exp1:
            if self.e_is_taken or self._is_long(exponent):
                return call(Atom(r"\exp", "exp", 17), self.show(exponent), marks="{}")
            return Atom("e") if exponent == 1 else superscript(Atom("e"), self.exponent(exponent))
        if exponent == S.Half:
            return root(self.show(base))
        return self.show(base) if exponent == 1 else superscript(self.show(base), self.exponent(exponent))


def _turn_sizes(above: list[Power], below: list[Power]) -> int:
    """A divisor 4 − n becomes n − 4. A difference above takes the sign if there is one, and else it is returned."""
    sign = 1
    for place, (base, exponent) in enumerate(below):
        number, rest = base.as_coeff_Add()
        if exponent == 1 and number > 0 and (-rest).is_Symbol and rest.is_integer:
            below[place], sign = (negated(base), exponent), -sign
    for place, (base, exponent) in enumerate(above):
        if sign < 0 and exponent == 1 and base.is_Add and any(signed(term)[0] for term in base.args):
            above[place], sign = (negated(base), exponent), 1
    return sign


def _is_circular(base: Expr) -> bool:
    return pi in Mul.make_args(base)


def _move_roots_down(coefficient: Rational, above: list[Power], below: list[Power]) -> Rational:
    """Undo SymPy's rational denominators: √2/2 is 1/√2, and √2/(4π^(3/2)) is 1/(2π)^(3/2)."""
    for base, exponent in list(above):
        if base.is_Integer and base > 0 and exponent == S.Half and (shared := gcd(base.p, coefficient.q)) > 1:
            above.remove((base, exponent))
            above += [(base / shared, exponent)] * (base != shared)
            below.append((S(shared), exponent))
            coefficient *= shared
    order = next((k for x, k in below if x is pi and k.is_Rational and k.q == 2 and k > 1), None)
    if order is not None and (S(2), S.Half) in below and coefficient.q % 2 ** (order.p // 2) == 0:
        below[below.index((S(2), S.Half))] = (S(2), order)
        coefficient *= 2 ** (order.p // 2)
    return coefficient
