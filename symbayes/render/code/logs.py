"""When generated code takes the log scale, and the operations for the nodes that it then meets."""

from collections.abc import Iterable
from functools import reduce

import sympy
from sympy import Basic, Expr

from symbayes import special
from symbayes.lowering import nodes
from symbayes.lowering.definitions import with_expm1
from symbayes.lowering.signed_logs import SignedLogScale
from symbayes.render.code.gammas import GammaTranslator
from symbayes.render.code.operations import (
    INFINITY,
    ONE,
    ZERO,
    Op,
    add,
    choose,
    multiply,
    negative,
    number,
    op,
    subtract,
)

_LOWEST = number(-(10**308))
_KINDS = {
    nodes.Log: "log",
    nodes.LogPhi: "log Phi",
    nodes.LogDet: "log det",
    nodes.DetSign: "sign of det",
    nodes.GammaSign: "sign of gamma",
    nodes.PowerSign: "sign of power",
    nodes.ScaledBesselI: "scaled BesselI",
    nodes.ScaledBesselK: "scaled BesselK",
    nodes.Better: "either",
}


class LogTranslator(GammaTranslator):
    """For languages whose floats overflow."""

    def __init__(self, never_negative: Iterable[Expr]) -> None:
        self.scale = SignedLogScale(never_negative)
        super().__init__(self.scale.is_nonnegative)

    def lowered(self, node: Basic) -> Op:
        if isinstance(node, sympy.log) and not node.args[1:] and self.scale.is_extreme(x := with_expm1(node.args[0])):
            if isinstance(x, sympy.Piecewise):
                return self.branches(x, lambda value: self(sympy.log(value, evaluate=value.is_Number)))
            # 1 − y is at most 1 where y has a minus sign, and then log1p keeps more digits.
            is_near_one = x.as_coeff_Add()[0] == 1 and (x - 1).as_coeff_Mul()[0] < 0
            if not is_near_one and not isinstance(-x, special.Expm1):
                return self(self.scale.logarithm(x))
        if isinstance(node, special.PhiInverse) and self.scale.is_extreme(node.args[0]):
            logged = self(sympy.log(node.args[0], evaluate=False))
            return choose(op("<", logged, number(-100)), op("PhiInverse of log", logged), self.translate(node))
        if not node.is_Matrix and self._risks_overflow(node):
            factor, exponent = map(self, self.scale.scaled(node))
            return multiply(factor, op("exp", exponent))
        return self.regrouped(self.translate(node)) if node.is_Add else self._of_log_scale(node) or self.translate(node)

    def test(self, rule: special.Requirement) -> Op:
        if rule.relation == ">" and rule.right == 0 and self.scale.is_extreme(rule.left):
            factor, exponent = map(self, self.scale.scaled(rule.left))
            return op("And", op(">", factor, ZERO), op(">", exponent, negative(INFINITY)))
        return super().test(rule)

    def _risks_overflow(self, node: Basic) -> bool:
        """Whether a part may be out of range though the whole is not."""
        is_extreme = self.scale.is_extreme
        if node.is_Mul:
            return sum(map(is_extreme, node.args)) > 1
        if node.is_Pow:
            return is_extreme(node.base) or (is_extreme(node) and node.base.as_coeff_Add()[0] == 1)
        return isinstance(node, (sympy.Product, sympy.binomial, sympy.beta))

    def _of_log_scale(self, node: Basic) -> Op | None:
        if type(node) in _KINDS:
            return op(_KINDS[type(node)], *map(self, node.args))
        if isinstance(node, nodes.LogTail):
            return op(f"log {type(node.args[0]).__name__}", *map(self, node.args[0].args))
        if isinstance(node, nodes.LogGamma):
            return self.log_gamma(*node.args)
        if isinstance(node, nodes.LogPower):
            return self.log_power(*node.args)
        if isinstance(node, nodes.SignOfProduct):
            return self.loop("product", self(node.body), node.args[1])
        if isinstance(node, (nodes.Share, nodes.Top)):
            return self._share_and_top(*node.args)[isinstance(node, nodes.Top)]
        if isinstance(node, nodes.LogSum):
            x = self(node.args[3])  # by itself, it is always log(1 + exp(x))
            return add(op("Max", x, ZERO), op("Log1p", op("exp", negative(op("Abs", x)))))
        return None

    def _share_and_top(self, total: nodes.LogSum | nodes.LogTotal) -> tuple[Op, Op]:
        if isinstance(total, nodes.LogTotal):
            term, plate = (self(total.args[0]), self(total.args[1])), total.args[2]
            top = op("pivot", op("Max", self.loop("largest", _weight(*term), plate), _LOWEST))
            return self.loop("sum", _relative(*term, top), plate), top
        terms = [(self(factor), self(exponent)) for factor, exponent in total.terms]
        top = op("pivot", reduce(lambda x, y: op("Max", x, y), (_weight(*term) for term in terms), _LOWEST))
        return add(*(_relative(*term, top) for term in terms)), top


def _weight(factor: Op, exponent: Op) -> Op:
    """The log of a term's size."""
    return exponent if factor is ONE else add(op("log", op("Abs", factor)), exponent)


def _relative(factor: Op, exponent: Op, top: Op) -> Op:
    """A term divided by exp(top)."""
    return multiply(ONE if factor is ONE else op("sign", factor), op("exp", subtract(_weight(factor, exponent), top)))
