"""Puts products of very large and very small factors on the log scale, for languages whose floats overflow."""

from collections.abc import Iterable
from functools import reduce

import sympy
from sympy import Basic, Expr, S

from symbayes import special
from symbayes.render.code.gammas import GammaLowering
from symbayes.render.code.lowering import with_expm1
from symbayes.render.code.operations import (
    INFINITY,
    ONE,
    ZERO,
    Op,
    add,
    choose,
    divide,
    multiply,
    negative,
    number,
    op,
    subtract,
)

LARGEST_PLAIN_EXPONENT, LARGEST_PLAIN_BITS = 8, 200
_CHOICES = (special.Where, special.Either, special.Generic, sympy.Piecewise)
_LOWEST = number(-(10**308))
Scaled = tuple[Op, Op]


class LogLowering(GammaLowering):
    def __init__(self, never_negative: Iterable[Expr]) -> None:
        super().__init__(never_negative)
        self._scaled: dict[Basic, Scaled] = {}
        self._extreme: dict[Basic, bool] = {}

    def lowered(self, node: Basic) -> Op:
        if isinstance(node, sympy.log) and self.is_extreme(x := with_expm1(node.args[0])):
            if isinstance(x, sympy.Piecewise):
                return self.branches(x, lambda value: self(sympy.log(value, evaluate=value.is_Number)))
            # 1 − y is at most 1 where y has a minus sign, and then log1p keeps more digits.
            is_near_one = x.as_coeff_Add()[0] == 1 and (x - 1).as_coeff_Mul()[0] < 0
            if not is_near_one and not isinstance(-x, special.Expm1):
                factor, exponent = self.scaled(x)
                return self.regrouped(add(_log(factor), exponent))
        if isinstance(node, special.PhiInverse) and self.is_extreme(node.args[0]):
            logged = self(sympy.log(node.args[0], evaluate=False))
            return choose(op("<", logged, number(-100)), op("PhiInverse of log", logged), self.translate(node))
        if not node.is_Matrix and self._risks_overflow(node):
            factor, exponent = self.scaled(node)
            return multiply(factor, op("exp", exponent))
        return self.regrouped(self.translate(node)) if node.is_Add else self.translate(node)

    def test(self, rule: special.Requirement) -> Op:
        if rule.relation == ">" and rule.right == 0 and self.is_extreme(rule.left):
            factor, exponent = self.scaled(rule.left)
            return op("And", op(">", factor, ZERO), op(">", exponent, negative(INFINITY)))
        return super().test(rule)

    def _risks_overflow(self, node: Basic) -> bool:
        """Whether a part may be out of range though the whole is not."""
        if node.is_Mul:
            return sum(map(self.is_extreme, node.args)) > 1
        if node.is_Pow:
            return self.is_extreme(node.base) or (self.is_extreme(node) and node.base.as_coeff_Add()[0] == 1)
        return isinstance(node, (sympy.Product, sympy.binomial, sympy.beta))

    def is_extreme(self, node: Basic) -> bool:
        """Whether ordinary arguments can take it out of the range of floats."""
        if node not in self._extreme:
            self._extreme[node] = self._decide(node)
        return self._extreme[node]

    def _decide(self, node: Basic) -> bool:
        if node.is_Matrix:
            return False
        if (value := special.unhold(node)).is_Rational:
            return abs(value.p.bit_length() - value.q.bit_length()) > LARGEST_PLAIN_BITS
        if node.is_Pow:
            return not (node.exp.is_Rational and abs(node.exp) <= LARGEST_PLAIN_EXPONENT) or self.is_extreme(node.base)
        if node.is_Mul or node.is_Add:
            return any(map(self.is_extreme, node.args))
        if isinstance(node, sympy.Piecewise):
            return any(self.is_extreme(value) for value, _ in node.args)
        if isinstance(node, (*_CHOICES, sympy.Sum, special.Convergent)):
            return self.is_extreme(node.args[0])
        return isinstance(node, _EXTREME) or (isinstance(node, special.Expm1) and not node.args[0].is_nonpositive)

    def scaled(self, node: Expr) -> Scaled:
        """A moderate factor and an exponent, such that the node is factor × exp(exponent)."""
        if node not in self._scaled:
            factor, exponent = self._split(node) if self.is_extreme(node) else (self(node), ZERO)
            self._scaled[node] = factor, self.regrouped(exponent)
        return self._scaled[node]

    def _log_size(self, node: Expr) -> Op:
        return _weight(*self.scaled(node))

    def _split(self, node: Expr) -> Scaled:
        if (value := special.unhold(node)).is_Rational:
            return number(sympy.sign(value)), number(sympy.Rational(str(sympy.log(abs(value).evalf(30)))))
        if (rewritten := with_expm1(node)) is not node:
            return self.scaled(rewritten)
        if node.is_Mul:
            factors, exponents = zip(*map(self.scaled, node.args), strict=True)
            return multiply(*factors), add(*exponents)
        if node.is_Add and node.as_coeff_Add()[0] == 1 and (rest := node - 1).is_nonnegative and not rest.is_Add:
            size = self._log_size(rest)
            return ONE, add(op("Max", size, ZERO), op("Log1p", op("exp", negative(op("Abs", size)))))
        if node.is_Add:
            parts = list(map(self.scaled, node.args))
            top = op("pivot", reduce(lambda x, y: op("Max", x, y), (_weight(*part) for part in parts), _LOWEST))
            return add(*(_relative(*part, top) for part in parts)), top
        if node.is_Pow:
            return self._split_power(node.base, node.exp)
        if isinstance(node, _CHOICES):
            return (
                self.branches(node, lambda value: self.scaled(value)[0], None, self._log_size),
                self.branches(node, lambda value: self.scaled(value)[1], ZERO, self._log_size),
            )
        if isinstance(node, (sympy.Sum, sympy.Product)):
            return self._split_loop(node)
        if isinstance(node, special.Convergent):
            return self.scaled(node.args[0])
        if isinstance(node, special.MultiGamma):
            return self.scaled(node.as_product())
        return self._split_function(node)

    def _split_power(self, base: Expr, power: Expr) -> Scaled:
        factor, exponent = self.scaled(base)
        if power.is_Rational and abs(power) <= LARGEST_PLAIN_EXPONENT:
            return self.power(factor, power), ZERO if exponent is ZERO else multiply(self(power), exponent)
        times = self(power)
        if exponent is ZERO:
            logged = self.log_power(base, power)
        else:
            logged = multiply(times, add(_log(factor if base.is_nonnegative else op("Abs", factor)), exponent))
            logged = logged if power.is_nonzero else choose(op("==", times, ZERO), ZERO, logged)
        return ONE if self.is_nonnegative(base) else op("sign of power", factor, times), logged

    def _split_loop(self, node: Expr) -> Scaled:
        factor, exponent = self.scaled(node.function)
        for limit in node.limits:
            if isinstance(node, sympy.Sum):
                top = op("pivot", op("Max", self.loop("largest", _weight(factor, exponent), limit), _LOWEST))
                factor, exponent = self.loop("sum", _relative(factor, exponent, top), limit), top
            elif factor is ONE or node.function.is_nonnegative:
                factor, exponent = ONE, self.loop("sum", add(_log(factor), exponent), limit)
            else:
                exponent = self.loop("sum", add(_log(op("Abs", factor)), exponent), limit)
                factor = self.loop("product", op("sign of power", factor, ONE), limit)
        return factor, exponent

    def _split_function(self, node: Expr) -> Scaled:
        first, last = self(node.args[0]), self(node.args[-1])
        if isinstance(node, (sympy.gamma, sympy.factorial)):
            return self._gamma(node.args[0] + int(isinstance(node, sympy.factorial)))
        if isinstance(node, sympy.binomial):
            total, chosen = node.args
            (top, above), *bottom = map(self._gamma, (total + 1, chosen + 1, total - chosen + 1))
            return multiply(top, *(sign for sign, _ in bottom)), subtract(above, add(*(size for _, size in bottom)))
        if isinstance(node, sympy.beta):
            signs, (one, other, total) = zip(*map(self._gamma, (*node.args, sympy.Add(*node.args))), strict=True)
            return multiply(*signs), subtract(add(one, other), total)
        if isinstance(node, special.NormalDensity):
            return divide(ONE, self(sympy.sqrt(2 * S.Pi))), negative(divide(op("square", first), number(2)))
        if isinstance(node, (special.BesselK, special.BesselI)):
            is_growing = isinstance(node, special.BesselI)
            return op(f"scaled {type(node).__name__}", first, last), last if is_growing else negative(last)
        if isinstance(node, special.Expm1):
            top = op("Max", first, ZERO)
            return subtract(op("Expm1", op("Min", first, ZERO)), op("Expm1", negative(top))), top
        if isinstance(node, special.Det):
            return op("sign of det", first), op("log det", first)
        return ONE, first if isinstance(node, sympy.exp) else op(f"log {type(node).__name__}", *map(self, node.args))

    def _gamma(self, argument: Expr) -> Scaled:
        return ONE if self.is_nonnegative(argument) else op("sign of gamma", self(argument)), self.log_gamma(argument)


_EXTREME = (
    sympy.exp,
    sympy.gamma,
    sympy.factorial,
    sympy.binomial,
    sympy.beta,
    sympy.Product,
    special.MultiGamma,
    special.NormalDensity,
    special.Phi,
    special.GammaP,
    special.GammaQ,
    special.BetaI,
    special.BesselI,
    special.BesselK,
    special.Det,
)


def _log(x: Op) -> Op:
    return ZERO if x is ONE else op("log", x)


def _weight(factor: Op, exponent: Op) -> Op:
    """The log of a term's size."""
    return exponent if factor is ONE else add(op("log", op("Abs", factor)), exponent)


def _relative(factor: Op, exponent: Op, top: Op) -> Op:
    """A term divided by exp(top)."""
    return multiply(ONE if factor is ONE else op("sign", factor), op("exp", subtract(_weight(factor, exponent), top)))
